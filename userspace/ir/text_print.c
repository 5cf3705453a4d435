// SPDX-License-Identifier: MIT
/* From a graph to its text form. Tensors are numbered in the order of their definitions. */
#include "ir/text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "ir/text_attrs.h"

#define BRIEF_ELEMENTS 16

struct printer {
	struct zdpu_buffer *text;
	struct zdpu_error *err;
	zdpu_text_store_fn *store;
	void *context;
	bool brief;
	size_t *numbers; /* by tensor id: one more than its number, or 0 until it is defined */
	size_t defined;
};

static void put(struct printer *p, const char *string)
{
	zdpu_buffer_append(p->text, string, strlen(string));
}

void zdpu_print_string(struct zdpu_buffer *text, const char *string)
{
	zdpu_buffer_append(text, "\"", 1);
	for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
		if (*c == '"' || *c == '\\')
			zdpu_buffer_printf(text, "\\%c", *c);
		else if (*c < ' ' || *c > '~')
			zdpu_buffer_printf(text, "\\x%02x", *c);
		else
			zdpu_buffer_append(text, c, 1);
	}
	zdpu_buffer_append(text, "\"", 1);
}

static void print_float(struct printer *p, float value)
{
	char text[32];

	for (int digits = 6; digits <= 9; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		if (strtof(text, NULL) == value)
			break;
	}
	put(p, text);
}

static void print_number(struct printer *p, enum zdpu_dtype dtype, const void *data, size_t i)
{
	switch (dtype) {
	case ZDPU_FLOAT32:
		print_float(p, ((const float *)data)[i]);
		break;
	case ZDPU_FLOAT64:
		zdpu_buffer_printf(p->text, "%.17g", ((const double *)data)[i]);
		break;
	case ZDPU_FIX8:
	case ZDPU_INT8:
		zdpu_buffer_printf(p->text, "%d", ((const int8_t *)data)[i]);
		break;
	case ZDPU_UINT8:
	case ZDPU_BOOL:
		zdpu_buffer_printf(p->text, "%u", ((const uint8_t *)data)[i]);
		break;
	case ZDPU_INT16:
		zdpu_buffer_printf(p->text, "%d", ((const int16_t *)data)[i]);
		break;
	case ZDPU_UINT16:
	case ZDPU_FLOAT16:
		zdpu_buffer_printf(p->text, "%u", ((const uint16_t *)data)[i]);
		break;
	case ZDPU_INT32:
		zdpu_buffer_printf(p->text, "%" PRId32, ((const int32_t *)data)[i]);
		break;
	case ZDPU_UINT32:
		zdpu_buffer_printf(p->text, "%" PRIu32, ((const uint32_t *)data)[i]);
		break;
	case ZDPU_INT64:
		zdpu_buffer_printf(p->text, "%" PRId64, ((const int64_t *)data)[i]);
		break;
	case ZDPU_UINT64:
		zdpu_buffer_printf(p->text, "%" PRIu64, ((const uint64_t *)data)[i]);
		break;
	}
}

static void print_list(struct printer *p, enum zdpu_dtype dtype, const void *data, size_t count)
{
	put(p, "[");
	for (size_t i = 0; i < count; i++) {
		put(p, i ? "," : "");
		print_number(p, dtype, data, i);
	}
	put(p, "]");
}

static void print_use(struct printer *p, const struct zdpu_tensor *tensor)
{
	zdpu_buffer_printf(p->text, "%%%zu", p->numbers[tensor->id] - 1);
}

static void print_definition(struct printer *p, const struct zdpu_tensor *tensor)
{
	p->numbers[tensor->id] = ++p->defined;
	print_use(p, tensor);
	if (*tensor->name) {
		put(p, " ");
		zdpu_print_string(p->text, tensor->name);
	}
	zdpu_buffer_printf(p->text, ": %s", zdpu_dtype_name(tensor->dtype));
	if (tensor->dtype == ZDPU_FIX8)
		zdpu_buffer_printf(p->text, "@%d", tensor->position);
	print_list(p, ZDPU_INT64, tensor->shape.dim, tensor->shape.rank);
}

/* Defines @tensor if it is a constant that the text has not met yet. */
static int print_constant(struct printer *p, const struct zdpu_tensor *tensor)
{
	int64_t elements = zdpu_tensor_elements(tensor);
	uint64_t reference;

	if (p->numbers[tensor->id])
		return 0;
	if (!tensor->data)
		return zdpu_fail(p->err, -EINVAL, "tensor '%s' is read before it is written",
				 tensor->name);

	put(p, "const ");
	print_definition(p, tensor);
	put(p, " = ");
	if (p->store) {
		if (p->store(p->context, tensor, &reference, p->err))
			return p->err->code;
		zdpu_buffer_printf(p->text, "ref(%" PRIu64 ")", reference);
	} else if (p->brief && elements > BRIEF_ELEMENTS) {
		zdpu_buffer_printf(p->text, "random(%zu)", p->defined);
	} else {
		print_list(p, tensor->dtype, tensor->data->data, elements);
	}
	put(p, "\n");
	return 0;
}

/* How many numbers of an attribute there are up to the last that is not the default. */
static int significant_numbers(const struct zdpu_attr_info *info, const void *member)
{
	int count = zdpu_max(info->length, 1);

	for (; count; count--) {
		int32_t narrow;
		int64_t bits;

		if (info->kind == ZDPU_ATTR_INT64) {
			bits = ((const int64_t *)member)[count - 1];
		} else {
			memcpy(&narrow, (const int32_t *)member + count - 1, sizeof(narrow));
			bits = narrow;
		}
		if (bits && !(info->starts_at_one && bits == 1))
			break;
	}
	return count;
}

static bool is_default(const struct zdpu_attr_info *info, const void *member)
{
	switch (info->kind) {
	case ZDPU_ATTR_BOOL:
		return !*(const bool *)member;
	case ZDPU_ATTR_SHAPE:
		return !((const struct zdpu_shape *)member)->rank;
	case ZDPU_ATTR_STRING:
		return !*(const char *const *)member;
	default:
		return !significant_numbers(info, member);
	}
}

static void print_axes(struct printer *p, unsigned int mask)
{
	int32_t axes[32];
	size_t count = 0;

	for (int axis = 0; axis < 32; axis++)
		if (mask >> axis & 1)
			axes[count++] = axis;
	print_list(p, ZDPU_INT32, axes, count);
}

static void print_attr(struct printer *p, const struct zdpu_attr_info *info, const void *member,
		       int rank)
{
	const struct zdpu_shape *shape = member;

	zdpu_buffer_printf(p->text, " %s=", info->name);
	switch (info->kind) {
	case ZDPU_ATTR_BOOL:
		put(p, "true");
		break;
	case ZDPU_ATTR_ENUM:
		put(p, info->names[*(const int *)member]);
		break;
	case ZDPU_ATTR_DTYPE:
		put(p, zdpu_dtype_name(*(const enum zdpu_dtype *)member));
		break;
	case ZDPU_ATTR_AXES:
		print_axes(p, *(const unsigned int *)member);
		break;
	case ZDPU_ATTR_SHAPE:
		print_list(p, ZDPU_INT64, shape->dim, shape->rank);
		break;
	case ZDPU_ATTR_STRING:
		zdpu_print_string(p->text, *(const char *const *)member);
		break;
	default:
		if (!info->length)
			print_number(p, zdpu_attr_dtype(info), member, 0);
		else if (info->length < ZDPU_MAX_RANK)
			print_list(p, zdpu_attr_dtype(info), member, info->length);
		else
			print_list(p, zdpu_attr_dtype(info), member,
				   zdpu_max(rank, significant_numbers(info, member)));
	}
}

static void print_labelled(struct printer *p, const char *label, const char *string)
{
	if (!string)
		return;
	put(p, label);
	zdpu_print_string(p->text, string);
}

static void print_annotations(struct printer *p, const struct zdpu_node *node)
{
	if (strcmp(node->name, node->output_count ? node->outputs[0]->name : ""))
		print_labelled(p, " name=", node->name);
	if (node->source_count) {
		put(p, " sources=");
		print_list(p, ZDPU_INT32, node->sources, node->source_count);
	}
	if (node->part != ZDPU_NO_PART)
		zdpu_buffer_printf(p->text, " part=%d", node->part);
	if (node->layer >= 0)
		zdpu_buffer_printf(p->text, " layer=%d", node->layer);
	print_labelled(p, " rule=", node->placement.rule);
	print_labelled(p, " reason=", node->placement.reason);
	print_labelled(p, " remedy=", node->placement.remedy);
}

static int print_node(struct printer *p, const struct zdpu_node *node)
{
	int rank = node->input_count ? node->inputs[0]->shape.rank : 0;

	for (int i = 0; i < node->input_count; i++)
		if (print_constant(p, node->inputs[i]))
			return p->err->code;

	for (int i = 0; i < node->output_count; i++) {
		put(p, i ? ", " : "");
		print_definition(p, node->outputs[i]);
	}
	zdpu_buffer_printf(p->text, " = %s(", zdpu_op_info(node->op)->name);
	for (int i = 0; i < node->input_count; i++) {
		put(p, i ? ", " : "");
		print_use(p, node->inputs[i]);
	}
	put(p, ")");

	for (const struct zdpu_attr_info *info = zdpu_attr_table; info->name; info++) {
		const void *member = (const char *)&node->attrs + info->offset;

		if (!is_default(info, member))
			print_attr(p, info, member, rank);
	}
	print_annotations(p, node);
	put(p, "\n");
	return 0;
}

static void print_port_name(struct printer *p, const struct zdpu_port *port)
{
	if (strcmp(port->name, port->tensor->name))
		print_labelled(p, " as ", port->name);
	put(p, "\n");
}

static int print_statements(struct printer *p, const struct zdpu_graph *graph)
{
	zdpu_vec_for_each(note, &graph->notes) {
		print_labelled(p, note->severity == ZDPU_SEVERITY_WARNING ? "warning " : "note ",
			       note->text);
		print_labelled(p, " ", *note->code ? note->code : NULL);
		put(p, "\n");
	}
	zdpu_vec_for_each(source, &graph->sources) {
		print_labelled(p, "source ", source->name);
		print_labelled(p, " ", source->op);
		put(p, "\n");
	}
	zdpu_vec_for_each(port, &graph->inputs) {
		put(p, "input ");
		print_definition(p, port->tensor);
		print_port_name(p, port);
	}
	zdpu_for_each_node(node, graph)
		if (print_node(p, node))
			return p->err->code;
	zdpu_vec_for_each(port, &graph->outputs) {
		if (print_constant(p, port->tensor))
			return p->err->code;
		put(p, "output ");
		print_use(p, port->tensor);
		print_port_name(p, port);
	}
	return zdpu_buffer_status(p->text, p->err);
}

static int print_graph(struct printer *p, const struct zdpu_graph *graph)
{
	locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), previous;
	int ret;

	if (!plain)
		return zdpu_no_memory(p->err);
	previous = uselocale(plain);
	p->numbers = zdpu_calloc(graph->tensor_ids, sizeof(*p->numbers), p->err);
	ret = p->numbers ? print_statements(p, graph) : -ENOMEM;
	free(p->numbers);
	uselocale(previous);
	freelocale(plain);
	return ret;
}

int zdpu_graph_print(struct zdpu_buffer *text, const struct zdpu_graph *graph,
		     zdpu_text_store_fn *store, void *context, struct zdpu_error *err)
{
	struct printer p = { .text = text, .err = err, .store = store, .context = context };

	return print_graph(&p, graph);
}

int zdpu_graph_print_brief(struct zdpu_buffer *text, const struct zdpu_graph *graph,
			   struct zdpu_error *err)
{
	struct printer p = { .text = text, .err = err, .brief = true };

	return print_graph(&p, graph);
}
