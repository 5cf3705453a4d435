// SPDX-License-Identifier: MIT
#include "formats/common.h"

#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "cpu/element.h"
#include "cpu/fold.h"

bool zdpu_import_is_custom(const struct zdpu_import_options *options, const char *type)
{
	return options->custom_known && options->custom_known(options->custom_context, type);
}

void zdpu_unknown_ops_add(struct zdpu_unknown_ops *unknown, const char *type, const char *node)
{
	size_t i = 0;

	while (i < unknown->count &&
	       strncmp(unknown->ops[i].type, type, sizeof(unknown->ops[i].type) - 1))
		i++;
	if (i == ARRAY_SIZE(unknown->ops))
		return;
	if (i == unknown->count) {
		snprintf(unknown->ops[i].type, sizeof(unknown->ops[i].type), "%s", type);
		snprintf(unknown->ops[i].first_node, sizeof(unknown->ops[i].first_node), "%s",
			 node);
		unknown->count++;
	}
	unknown->ops[i].uses++;
}

int zdpu_unknown_ops_report(const struct zdpu_unknown_ops *unknown, struct zdpu_error *err)
{
	/* A message has room for every type, but not for as many node names. */
	bool with_nodes = unknown->count <= 12, several = unknown->count > 1;
	struct zdpu_buffer list = { 0 };
	int ret;

	if (!unknown->count)
		return 0;
	for (size_t i = 0; i < unknown->count; i++) {
		zdpu_buffer_printf(&list, "%s%s", i ? ", " : "", unknown->ops[i].type);
		if (!with_nodes)
			continue;
		zdpu_buffer_printf(&list, " (node '%s'", unknown->ops[i].first_node);
		if (unknown->ops[i].uses > 1)
			zdpu_buffer_printf(&list, " and %zu more", unknown->ops[i].uses - 1);
		zdpu_buffer_printf(&list, ")");
	}
	if (unknown->count == ARRAY_SIZE(unknown->ops))
		zdpu_buffer_printf(&list, " and perhaps others");
	ret = zdpu_buffer_status(&list, err);
	if (!ret)
		ret = zdpu_fail(err, -ENOTSUP, "unknown operator%s %s; supply %s with {plugins}%s",
				several ? "s" : "", list.data, several ? "them" : "it",
				unknown->cut ? "" : ", or end the model earlier");
	zdpu_buffer_fini(&list);
	return ret == -ENOTSUP && unknown->cut ? zdpu_cut_advise(unknown->cut, err) : ret;
}

struct zdpu_node *zdpu_import_custom(const struct zdpu_custom_draft *draft,
				     const struct zdpu_import_options *options, int output_count,
				     struct zdpu_type *results)
{
	struct zdpu_builder *b = draft->b;
	struct zdpu_tensor **outputs =
		zdpu_arena_alloc(&b->graph->arena, output_count, sizeof(void *), b->err);

	if (!outputs)
		return NULL;
	if (options->custom_infer &&
	    options->custom_infer(options->custom_context, &draft->attrs, draft->input_count,
				  draft->inputs, output_count, results, b->err))
		return NULL;
	for (int i = 0; i < output_count; i++) {
		if (results[i].shape.rank < 0) {
			zdpu_error_set(
				b->err, -EINVAL,
				"the file does not give the shape of result %d of %s, so the operator needs an infer function",
				i, draft->attrs.text);
			return NULL;
		}
		outputs[i] =
			zdpu_tensor_new(b->graph, "", results[i].dtype, &results[i].shape, b->err);
		if (!outputs[i])
			return NULL;
	}
	return zdpu_custom_emit(draft, output_count, outputs);
}

static bool is_meant_for(const struct zdpu_input_shape *given, const char *name, size_t input_count)
{
	return given->name && *given->name ? !strcmp(given->name, name) : input_count == 1;
}

/* As zdpu_shape_text(), with a question mark for each symbolic size. */
static struct zdpu_shape_text symbolic_text(const struct zdpu_shape *shape)
{
	struct zdpu_shape_text result = zdpu_shape_text(shape);

	for (char *minus; (minus = strstr(result.text, "-1"));) {
		memmove(minus, minus + 1, strlen(minus));
		*minus = '?';
	}
	return result;
}

static int take_given_shape(const char *name, const struct zdpu_shape *given,
			    struct zdpu_shape *shape, struct zdpu_error *err)
{
	bool fits = shape->rank < 0 || shape->rank == given->rank;

	for (int i = 0; fits && i < shape->rank; i++)
		fits = shape->dim[i] < 0 || shape->dim[i] == given->dim[i];
	if (!fits)
		return zdpu_fail(
			err, -EINVAL,
			"input '%s' has shape %s, which cannot become %s; export the model with that size, or a symbolic one",
			name, symbolic_text(shape).text, zdpu_shape_text(given).text);
	*shape = *given;
	return 0;
}

int zdpu_import_fix_shape(const struct zdpu_import_options *options, const char *name,
			  size_t input_count, struct zdpu_shape *shape, struct zdpu_error *err)
{
	for (size_t i = options->shape_count; i--;)
		if (is_meant_for(&options->shapes[i], name, input_count))
			return take_given_shape(name, &options->shapes[i].shape, shape, err);

	if (shape->rank < 0)
		return zdpu_fail(err, -EINVAL,
				 "input '%s' has no shape; give one as in {shapes} %s=1x3x224x224",
				 name, name);
	if (shape->rank && shape->dim[0] < 0)
		shape->dim[0] = 1;
	for (int i = 1; i < shape->rank; i++)
		if (shape->dim[i] < 0)
			return zdpu_fail(
				err, -EINVAL,
				"input '%s' has symbolic sizes; give {shapes} %s=%s with a number for each '?'",
				name, name, symbolic_text(shape).text);
	return 0;
}

static int refuse_shape(const struct zdpu_input_shape *given, const struct zdpu_graph *graph,
			struct zdpu_error *err)
{
	struct zdpu_buffer names = { 0 };
	int ret;

	zdpu_vec_for_each(port, &graph->inputs)
		zdpu_buffer_printf(&names, "%s'%s'", names.size ? ", " : "", port->name);
	ret = zdpu_buffer_status(&names, err);
	if (!ret)
		ret = zdpu_fail(err, -EINVAL, "{shapes} %s=%s names no input; the model has %s",
				given->name ?: "", zdpu_shape_text(&given->shape).text,
				names.data ?: "none");
	zdpu_buffer_fini(&names);
	return ret;
}

int zdpu_import_check_shapes(const struct zdpu_import_options *options,
			     const struct zdpu_graph *graph, struct zdpu_error *err)
{
	for (size_t i = 0; i < options->shape_count; i++) {
		bool used = false;

		zdpu_vec_for_each(port, &graph->inputs)
			used |= is_meant_for(&options->shapes[i], port->name, graph->inputs.count);
		if (!used)
			return refuse_shape(&options->shapes[i], graph, err);
	}
	return 0;
}

struct zdpu_tensor *zdpu_import_dequantized(struct zdpu_builder *b, struct zdpu_tensor *x)
{
	const struct zdpu_node *fake = x && zdpu_weights_of(x) ? x->producer : NULL;
	struct zdpu_attrs attrs = { 0 };

	if (!fake)
		return x;
	attrs.axis = fake->attrs.axis;
	x = ZDPU_FOLD(b, ZDPU_OP_QUANTIZE_LINEAR, &attrs, fake->inputs[0], fake->inputs[1],
		      fake->inputs[2]);
	return ZDPU_FOLD(b, ZDPU_OP_DEQUANTIZE_LINEAR, &attrs, x, fake->inputs[1], fake->inputs[2]);
}

/* Attributes are floats, which hold integers only up to 2^24. */
static bool fits_attribute(const struct zdpu_tensor *value)
{
	return value->data && (!zdpu_is_integral(value) ||
			       fabs(zdpu_load_real(value, value->data->data, 0)) <= 0x1p24);
}

struct zdpu_tensor *zdpu_import_pad(struct zdpu_builder *b, const struct zdpu_attrs *attrs,
				    struct zdpu_tensor *x, struct zdpu_tensor *value)
{
	struct zdpu_attrs own = *attrs;
	struct zdpu_tensor *inside;

	if (!x || !value || attrs->pad_mode != ZDPU_PAD_CONSTANT)
		return ZDPU_FOLD(b, ZDPU_OP_PAD, attrs, x);
	value = zdpu_import_dequantized(b, zdpu_fold_reshape(b, value, (struct zdpu_shape){ 0 }));
	if (!value)
		return NULL;
	own.value = fits_attribute(value) ? (float)zdpu_load_real(value, value->data->data, 0) : 0;
	if (fits_attribute(value))
		return ZDPU_FOLD(b, ZDPU_OP_PAD, &own, x);
	inside = zdpu_emit_constant(b, ZDPU_BOOL, (struct zdpu_shape){ 0 }, &(bool){ true });
	inside = ZDPU_FOLD(b, ZDPU_OP_EXPAND, ZDPU_ATTRS(.shape = x->shape), inside);
	inside = ZDPU_FOLD(b, ZDPU_OP_PAD, &own, inside);
	x = ZDPU_FOLD(b, ZDPU_OP_PAD, &own, x);
	return ZDPU_FOLD(b, ZDPU_OP_WHERE, NULL, inside, x, value);
}

void zdpu_window_pad_same(struct zdpu_window *window, int axis, int64_t size, bool lower)
{
	int64_t stride = window->stride[axis];
	int64_t span = (int64_t)(window->kernel[axis] - 1) * window->dilation[axis] + 1;
	int total = (int)zdpu_max((zdpu_ceil_div(size, stride) - 1) * stride + span - size, 0);

	window->pad_before[axis] = (total + lower) / 2;
	window->pad_after[axis] = total - window->pad_before[axis];
}
