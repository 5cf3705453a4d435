// SPDX-License-Identifier: MIT
/* Finding the translator of a node, and the helpers that translators are written with. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "formats/onnx/reader.h"

/* So that a few bytes of a file cannot make us fill gigabytes. */
#define MAX_IOTA (1 << 24)

static const struct onnx_op *find_in(const struct onnx_op *op, const char *type)
{
	for (; op->type; op++)
		if (*op->type == *type && !strcmp(op->type, type))
			return op;
	return NULL;
}

const struct onnx_op *onnx_find_op(const char *domain, const char *type)
{
	static const struct {
		const char *domain;
		const struct onnx_op *ops;
	} tables[] = {
		{ "", onnx_layer_ops },
		{ "", onnx_math_ops },
		{ "", onnx_norm_ops },
		{ "", onnx_shape_ops },
		{ "", onnx_index_ops },
		{ "", onnx_matrix_ops },
		{ "", onnx_quant_ops },
		{ "com.microsoft", onnx_microsoft_ops },
		/* These two families have changed their domain with nearly every release. */
		{ "com.amd.quark", onnx_amd_ops },
		{ "com.vai.quantize", onnx_amd_ops },
		{ "ai.onnx.contrib", onnx_amd_ops },
		{ "vai", onnx_amd_ops },
		{ "qonnx.custom_op.general", onnx_qonnx_ops },
		{ "finn.custom_op.general", onnx_qonnx_ops },
		{ "onnx.brevitas", onnx_qonnx_ops },
	};
	const struct onnx_op *op = NULL;

	for (size_t i = 0; !op && i < ARRAY_SIZE(tables); i++)
		if (!strcmp(tables[i].domain, domain))
			op = find_in(tables[i].ops, type);
	return op;
}

static void check_inputs(const struct onnx_node *n)
{
	bool takes_sequence = n->op->flags & ONNX_TAKES_SEQUENCE;
	int required = n->op->required_inputs;

	if (n->op->flags & ONNX_VARIADIC)
		required = (int)zdpu_max(required, n->input_count);
	if (takes_sequence != !!n->sequence_in.items)
		onnx_set_error(n, -EINVAL, "input 0 must be a %s",
			       takes_sequence ? "sequence" : "tensor");
	for (int i = takes_sequence; i < required; i++)
		if (!n->in[i])
			onnx_set_error(n, -EINVAL, "input %d is missing", i);
}

int onnx_translate(struct onnx_node *n)
{
	check_inputs(n);
	if (!onnx_failed(n))
		n->out[0] = n->op->flags & ONNX_SELECTS ? onnx_translate_selection(n) :
							  n->op->translate(n);
	return n->b->err->code;
}

void onnx_set_error(const struct onnx_node *n, int code, const char *format, ...)
{
	char message[sizeof(n->b->err->message)];
	va_list args;

	if (onnx_failed(n))
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	zdpu_error_set(n->b->err, code, "%s", message);
}

bool onnx_wants(const struct onnx_node *n, int index)
{
	return index < n->output_count && *n->proto->output[index];
}

static const Zdpu__Onnx__Attribute *find_attr(Zdpu__Onnx__Attribute *const *attrs, size_t count,
					      const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(attrs[i]->name ?: "", name))
			return attrs[i];
	return NULL;
}

const Zdpu__Onnx__Attribute *onnx_attr(const struct onnx_node *n, const char *name)
{
	const Zdpu__Onnx__Attribute *attr =
		find_attr(n->proto->attribute, n->proto->n_attribute, name);

	if (attr && attr->ref_attr_name && *attr->ref_attr_name)
		attr = n->caller ? onnx_attr(n->caller, attr->ref_attr_name) : NULL;
	if (!attr && n->function)
		attr = find_attr(n->function->attribute_proto, n->function->n_attribute_proto,
				 name);
	return attr;
}

static const Zdpu__Onnx__Attribute *typed_attr(const struct onnx_node *n, const char *name,
					       enum zdpu_onnx_attribute_type type)
{
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, name);

	if (attr && attr->type && attr->type != type)
		return onnx_invalid(n, "attribute '%s' has the wrong type", name);
	return attr;
}

int64_t onnx_int(const struct onnx_node *n, const char *name, int64_t fallback)
{
	const Zdpu__Onnx__Attribute *attr = typed_attr(n, name, ZDPU_ONNX_ATTR_INT);

	return attr ? attr->i : fallback;
}

float onnx_float(const struct onnx_node *n, const char *name, float fallback)
{
	const Zdpu__Onnx__Attribute *attr = typed_attr(n, name, ZDPU_ONNX_ATTR_FLOAT);

	return attr ? attr->f : fallback;
}

int onnx_choose(const struct onnx_node *n, const char *name, const char *const *choices)
{
	const Zdpu__Onnx__Attribute *attr = typed_attr(n, name, ZDPU_ONNX_ATTR_STRING);

	if (!attr || !attr->s.len)
		return 0;
	for (int i = 0; choices[i]; i++)
		if (strlen(choices[i]) == attr->s.len &&
		    !strncasecmp(choices[i], (const char *)attr->s.data, attr->s.len))
			return i;
	onnx_set_error(n, -ENOTSUP, "%s '%.*s' is not supported", name,
		       (int)zdpu_min(attr->s.len, 64), (const char *)attr->s.data);
	return 0;
}

static const void *constant_operand(const struct onnx_node *n, int input, const char *name,
				    enum zdpu_dtype dtype, size_t *count)
{
	struct zdpu_tensor *x = onnx_cast(n, zdpu_import_dequantized(n->b, n->in[input]), dtype);

	if (!x || !x->data)
		return onnx_unsupported(
			n,
			"input %d (%s) must be a constant, because shapes are static; export the model with a fixed value, or end the graph earlier with {outputs}",
			input, name);
	*count = zdpu_tensor_elements(x);
	return x->data->data;
}

struct onnx_ints onnx_ints(const struct onnx_node *n, int input, const char *name)
{
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, name);
	struct onnx_ints ints = { 0 };

	if (input >= 0 && n->in[input])
		ints.items = constant_operand(n, input, name, ZDPU_INT64, &ints.count);
	else if (attr && attr->type == ZDPU_ONNX_ATTR_INT)
		ints = (struct onnx_ints){ 1, &attr->i };
	else if (attr && typed_attr(n, name, ZDPU_ONNX_ATTR_INTS))
		ints = (struct onnx_ints){ attr->n_ints, attr->ints };
	return ints;
}

struct onnx_floats onnx_floats(const struct onnx_node *n, int input, const char *name)
{
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, name);
	struct onnx_floats floats = { 0 };

	if (input >= 0 && n->in[input])
		floats.items = constant_operand(n, input, name, ZDPU_FLOAT32, &floats.count);
	else if (attr && attr->type == ZDPU_ONNX_ATTR_FLOAT)
		floats = (struct onnx_floats){ 1, &attr->f };
	else if (attr && typed_attr(n, name, ZDPU_ONNX_ATTR_FLOATS))
		floats = (struct onnx_floats){ attr->n_floats, attr->floats };
	return floats;
}

static bool is_single(const struct onnx_node *n, const char *name, size_t count)
{
	if (count > 1)
		onnx_set_error(n, -EINVAL, "%s has %zu values, but needs one", name, count);
	return count == 1;
}

int64_t onnx_int_operand(const struct onnx_node *n, int input, const char *name, int64_t fallback)
{
	struct onnx_ints ints = onnx_ints(n, input, name);

	return is_single(n, name, ints.count) ? ints.items[0] : fallback;
}

float onnx_float_operand(const struct onnx_node *n, int input, const char *name, float fallback)
{
	struct onnx_floats floats = onnx_floats(n, input, name);

	return is_single(n, name, floats.count) ? floats.items[0] : fallback;
}

int onnx_axis(const struct onnx_node *n, int64_t axis, int rank)
{
	if (rank <= ZDPU_MAX_RANK && axis >= -rank && axis < rank)
		return (int)(axis < 0 ? axis + rank : axis);
	if (rank > ZDPU_MAX_RANK)
		onnx_set_error(n, -E2BIG, "rank %d, limit %d", rank, ZDPU_MAX_RANK);
	onnx_set_error(n, -EINVAL, "a tensor of rank %d has no axis %" PRId64, rank, axis);
	return 0;
}

unsigned int onnx_axis_mask(const struct onnx_node *n, struct onnx_ints axes, int rank)
{
	unsigned int mask = 0;

	for (size_t i = 0; i < axes.count; i++)
		mask |= 1U << onnx_axis(n, axes.items[i], rank);
	return mask;
}

struct zdpu_shape onnx_shape(const struct onnx_node *n, struct onnx_ints dims)
{
	struct zdpu_shape shape = { 0 };

	if (dims.count > ZDPU_MAX_RANK)
		onnx_set_error(n, -E2BIG, "rank %zu, limit %d", dims.count, ZDPU_MAX_RANK);
	else
		for (; shape.rank < dims.count; shape.rank++)
			shape.dim[shape.rank] = dims.items[shape.rank];
	return shape;
}

struct zdpu_tensor *onnx_emit(const struct onnx_node *n, enum zdpu_op op,
			      const struct zdpu_attrs *attrs, int count,
			      struct zdpu_tensor *const *inputs)
{
	return onnx_failed(n) ? NULL : zdpu_fold(n->b, zdpu_emit(n->b, op, attrs, count, inputs));
}

struct zdpu_tensor *onnx_reshape(const struct onnx_node *n, struct zdpu_tensor *x,
				 struct zdpu_shape shape)
{
	return onnx_failed(n) ? NULL : zdpu_fold_reshape(n->b, x, shape);
}

struct zdpu_tensor *onnx_transpose(const struct onnx_node *n, struct zdpu_tensor *x,
				   const int *perm)
{
	return onnx_failed(n) ? NULL : zdpu_fold_transpose(n->b, x, perm);
}

struct zdpu_tensor *onnx_slice(const struct onnx_node *n, struct zdpu_tensor *x, int axis,
			       int64_t begin, int64_t count)
{
	struct zdpu_tensor *part =
		onnx_failed(n) ? NULL : zdpu_emit_slice(n->b, x, axis, begin, 1, count);

	return part == x ? x : zdpu_fold(n->b, part);
}

struct zdpu_tensor *onnx_cast(const struct onnx_node *n, struct zdpu_tensor *x,
			      enum zdpu_dtype dtype)
{
	if (!x || x->dtype == dtype)
		return x;
	return ONNX_EMIT(n, ZDPU_OP_CAST, ZDPU_ATTRS(.dtype = dtype), x);
}

struct zdpu_tensor *onnx_move_axis(const struct onnx_node *n, struct zdpu_tensor *x, int from,
				   int to)
{
	int perm[ZDPU_MAX_RANK];

	for (int axis = 0, next = 0; axis < ZDPU_MAX_RANK; axis++) {
		next += next == from;
		perm[axis] = axis == to ? from : next++;
	}
	return onnx_transpose(n, x, perm);
}

struct zdpu_tensor *onnx_with_scalar(const struct onnx_node *n, enum zdpu_op op,
				     struct zdpu_tensor *x, float value)
{
	if (!x)
		return NULL;
	return ONNX_EMIT(n, op, NULL, x, onnx_cast(n, zdpu_emit_scalar(n->b, value), x->dtype));
}

struct zdpu_tensor *onnx_int_constant(const struct onnx_node *n, struct zdpu_shape shape,
				      const int64_t *values)
{
	return onnx_failed(n) ? NULL : zdpu_emit_constant(n->b, ZDPU_INT64, shape, values);
}

struct zdpu_tensor *onnx_integer(const struct onnx_node *n, int64_t value)
{
	return onnx_int_constant(n, ONNX_SCALAR, &value);
}

struct zdpu_tensor *onnx_iota(const struct onnx_node *n, int64_t count)
{
	struct zdpu_tensor *vector;

	if (count > MAX_IOTA)
		onnx_set_error(n, -E2BIG, "a range of %" PRId64 " numbers, limit %d", count,
			       MAX_IOTA);
	vector = onnx_int_constant(n, ZDPU_SHAPE(count), NULL);
	for (int64_t i = 0; vector && i < count; i++)
		((int64_t *)vector->data->data)[i] = i;
	return vector;
}
