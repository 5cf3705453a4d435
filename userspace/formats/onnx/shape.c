// SPDX-License-Identifier: MIT
/* ONNX's constants, and its operators that ask for a shape or change one. */
#include <math.h>

#include "formats/onnx/reader.h"

static struct zdpu_tensor *identity(struct onnx_node *n)
{
	return n->in[0];
}

static struct zdpu_tensor *expand_to(const struct onnx_node *n, struct zdpu_tensor *x,
				     struct zdpu_shape shape)
{
	if (!x || zdpu_shape_equal(&x->shape, &shape))
		return x;
	return ONNX_EMIT(n, ZDPU_OP_EXPAND, ZDPU_ATTRS(.shape = shape), x);
}

static struct zdpu_tensor *dropout(struct onnx_node *n)
{
	static const uint8_t kept = 1;

	if (onnx_int_operand(n, 2, "training_mode", 0) && onnx_float_operand(n, 1, "ratio", 0.5f))
		return onnx_unsupported(n,
					"it is in training mode; export the model for inference");
	if (onnx_wants(n, 1))
		n->out[1] = expand_to(n, zdpu_emit_constant(n->b, ZDPU_BOOL, ONNX_SCALAR, &kept),
				      n->in[0]->shape);
	return n->in[0];
}

static struct zdpu_tensor *constant(struct onnx_node *n)
{
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, "value");

	if (attr && attr->t)
		return onnx_load_tensor(n->reader, attr->t);
	attr = onnx_attr(n, "value_float");
	if (attr)
		return zdpu_emit_scalar(n->b, attr->f);
	attr = onnx_attr(n, "value_floats");
	if (attr)
		return zdpu_emit_constant(n->b, ZDPU_FLOAT32, ZDPU_SHAPE((int64_t)attr->n_floats),
					  attr->floats);
	attr = onnx_attr(n, "value_int");
	if (attr)
		return onnx_integer(n, attr->i);
	attr = onnx_attr(n, "value_ints");
	if (attr)
		return onnx_int_constant(n, ZDPU_SHAPE((int64_t)attr->n_ints), attr->ints);
	return onnx_unsupported(n, "only dense numbers are supported");
}

static struct zdpu_tensor *constant_of_shape(struct onnx_node *n)
{
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, "value");
	struct zdpu_tensor *value =
		attr && attr->t ? onnx_load_tensor(n->reader, attr->t) : zdpu_emit_scalar(n->b, 0);

	value = onnx_reshape(n, value, ONNX_SCALAR);
	return expand_to(n, value, onnx_shape(n, onnx_ints(n, 0, "shape")));
}

static struct zdpu_tensor *range(struct onnx_node *n)
{
	static const char *const names[] = { "start", "limit", "delta" };
	enum zdpu_dtype dtype = n->in[0]->dtype;
	struct zdpu_tensor *steps;
	double value[3], count;

	for (int i = 0; i < 3; i++)
		value[i] = dtype == ZDPU_FLOAT32 ? (double)onnx_float_operand(n, i, names[i], 0) :
						   (double)onnx_int_operand(n, i, names[i], 0);
	count = ceil((value[1] - value[0]) / value[2]);
	if (!isfinite(count) || count > INT32_MAX)
		return onnx_invalid(n, "too many steps of %g from %g to %g", value[2], value[0],
				    value[1]);
	steps = onnx_cast(n, onnx_iota(n, (int64_t)fmax(count, 0)), dtype);
	steps = ONNX_EMIT(n, ZDPU_OP_MUL, NULL, steps, n->in[2]);
	return ONNX_EMIT(n, ZDPU_OP_ADD, NULL, steps, n->in[0]);
}

/* An index that may count from the back, kept within @low and @high. */
static int64_t clamp_index(int64_t index, int64_t size, int64_t low, int64_t high)
{
	return zdpu_clamp(index < 0 ? index + size : index, low, high);
}

static struct zdpu_tensor *shape_of(struct onnx_node *n)
{
	const struct zdpu_shape *shape = &n->in[0]->shape;
	int64_t start = clamp_index(onnx_int(n, "start", 0), shape->rank, 0, shape->rank);
	int64_t end = clamp_index(onnx_int(n, "end", shape->rank), shape->rank, start, shape->rank);

	return onnx_int_constant(n, ZDPU_SHAPE(end - start), shape->dim + start);
}

static struct zdpu_tensor *size_of(struct onnx_node *n)
{
	return onnx_integer(n, zdpu_tensor_elements(n->in[0]));
}

static struct zdpu_tensor *to_shape(struct onnx_node *n)
{
	struct zdpu_shape wanted = onnx_shape(n, onnx_ints(n, 1, "shape")), shape = wanted;
	int64_t elements = zdpu_tensor_elements(n->in[0]), known = 1;
	bool zero_copies = !onnx_int(n, "allowzero", 0), fits = true;
	int open = -1;

	for (int axis = 0; axis < shape.rank; axis++) {
		if (!shape.dim[axis] && zero_copies)
			shape.dim[axis] = n->in[0]->shape.dim[axis];
		if (shape.dim[axis] == -1 && open < 0)
			open = axis;
		else if (shape.dim[axis] < 0 || check_mul_overflow(known, shape.dim[axis], &known))
			fits = false;
	}
	if (!fits || (open < 0 ? known != elements : !known || elements % known))
		return onnx_invalid(n, "cannot reshape %s to %s",
				    zdpu_shape_text(&n->in[0]->shape).text,
				    zdpu_shape_text(&wanted).text);
	if (open >= 0)
		shape.dim[open] = elements / known;
	return onnx_reshape(n, n->in[0], shape);
}

static struct zdpu_tensor *flatten(struct onnx_node *n)
{
	const struct zdpu_shape *shape = &n->in[0]->shape;
	int64_t given = onnx_int(n, "axis", 1);
	int axis = given == shape->rank ? shape->rank : onnx_axis(n, given, shape->rank);

	return onnx_reshape(n, n->in[0],
			    ZDPU_SHAPE(zdpu_shape_product(shape, 0, axis),
				       zdpu_shape_product(shape, axis, shape->rank)));
}

static struct zdpu_tensor *remove_axes(const struct onnx_node *n, struct zdpu_tensor *x,
				       unsigned int axes)
{
	struct zdpu_shape shape = { 0 };

	for (int axis = 0; x && axis < x->shape.rank; axis++)
		if (!(axes >> axis & 1))
			shape.dim[shape.rank++] = x->shape.dim[axis];
	return onnx_reshape(n, x, shape);
}

static struct zdpu_tensor *squeeze(struct onnx_node *n)
{
	const struct zdpu_shape *shape = &n->in[0]->shape;
	struct onnx_ints given = onnx_ints(n, 1, "axes");
	unsigned int axes = onnx_axis_mask(n, given, shape->rank);

	for (int axis = 0; !given.count && axis < shape->rank; axis++)
		if (shape->dim[axis] == 1)
			axes |= 1U << axis;
	return remove_axes(n, n->in[0], axes);
}

static struct zdpu_tensor *insert_axes(const struct onnx_node *n, struct zdpu_tensor *x,
				       struct onnx_ints given)
{
	struct zdpu_shape shape = { .rank = x->shape.rank + onnx_shape(n, given).rank };
	unsigned int axes = onnx_axis_mask(n, given, shape.rank);

	if (onnx_failed(n) || __builtin_popcount(axes) != given.count)
		return onnx_invalid(n, "an axis is given twice");
	for (int axis = 0, old = 0; axis < shape.rank; axis++)
		shape.dim[axis] = axes >> axis & 1 ? 1 : x->shape.dim[old++];
	return onnx_reshape(n, x, shape);
}

static struct zdpu_tensor *unsqueeze(struct onnx_node *n)
{
	return insert_axes(n, n->in[0], onnx_ints(n, 1, "axes"));
}

static struct zdpu_tensor *transpose(struct onnx_node *n)
{
	struct onnx_ints given = onnx_ints(n, -1, "perm");
	int rank = n->in[0]->shape.rank, perm[ZDPU_MAX_RANK];

	if (given.count && given.count != rank)
		return onnx_invalid(n, "perm has %zu axes, but the input has %d", given.count,
				    rank);
	for (int axis = 0; axis < rank; axis++)
		perm[axis] = given.count ? onnx_axis(n, given.items[axis], rank) : rank - 1 - axis;
	return onnx_transpose(n, n->in[0], perm);
}

static struct zdpu_tensor *expand(struct onnx_node *n)
{
	struct zdpu_shape shape = onnx_shape(n, onnx_ints(n, 1, "shape"));

	if (!zdpu_broadcast(&shape, &n->in[0]->shape))
		return onnx_invalid(n, "cannot broadcast %s to %s",
				    zdpu_shape_text(&n->in[0]->shape).text,
				    zdpu_shape_text(&shape).text);
	return expand_to(n, n->in[0], shape);
}

static struct zdpu_tensor *tile(struct onnx_node *n)
{
	struct zdpu_shape repeats = onnx_shape(n, onnx_ints(n, 1, "repeats")), shape = repeats;

	for (int axis = 0; axis < shape.rank; axis++)
		if (check_mul_overflow(repeats.dim[axis], n->in[0]->shape.dim[axis],
				       &shape.dim[axis]))
			return onnx_invalid(n, "%s repeats overflow",
					    zdpu_shape_text(&repeats).text);
	return ONNX_EMIT(n, ZDPU_OP_TILE, ZDPU_ATTRS(.shape = shape), n->in[0]);
}

static struct zdpu_tensor *join(const struct onnx_node *n, size_t count,
				struct zdpu_tensor *const *parts)
{
	int axis = onnx_axis(n, onnx_int(n, "axis", 0), parts[0]->shape.rank);

	return onnx_emit(n, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = axis), (int)count, parts);
}

static struct zdpu_tensor *concat(struct onnx_node *n)
{
	return join(n, n->input_count, n->in);
}

/* Cuts @count parts of the given @sizes, or else of @chunk elements while they last. */
static void cut(const struct onnx_node *n, int axis, struct onnx_ints sizes, int64_t chunk,
		size_t count, struct zdpu_tensor **parts)
{
	int64_t total = n->in[0]->shape.dim[axis], begin = 0;
	bool fits = !sizes.count || sizes.count == count;

	for (size_t i = 0; fits && i < count; i++) {
		int64_t size = sizes.count ? sizes.items[i] : zdpu_min(chunk, total - begin);

		fits = size >= 0 && size <= total - begin;
		if (fits) {
			parts[i] = onnx_slice(n, n->in[0], axis, begin, size);
			begin += size;
		}
	}
	if (!fits || begin != total)
		onnx_set_error(n, -EINVAL, "the sizes of the %zu parts do not add up to %" PRId64,
			       count, total);
}

static struct zdpu_tensor *split(struct onnx_node *n)
{
	int axis = onnx_axis(n, onnx_int(n, "axis", 0), n->in[0]->shape.rank);

	cut(n, axis, onnx_ints(n, 1, "split"),
	    zdpu_ceil_div(n->in[0]->shape.dim[axis], n->output_count), n->output_count, n->out);
	return n->out[0];
}

static void slice_axis(struct zdpu_attrs *attrs, int axis, int64_t start, int64_t end, int64_t step)
{
	int64_t size = attrs->shape.dim[axis], count;

	if (step > 0) {
		start = clamp_index(start, size, 0, size);
		count = zdpu_ceil_div(clamp_index(end, size, 0, size) - start, step);
	} else {
		start = clamp_index(start, size, 0, size - 1);
		count = zdpu_ceil_div(start - clamp_index(end, size, -1, size - 1), -step);
	}
	attrs->shape.dim[axis] = zdpu_max(count, 0);
	attrs->begin[axis] = count > 0 ? start : 0;
	attrs->step[axis] = count > 1 ? step : 1;
}

static struct zdpu_tensor *slice(struct onnx_node *n)
{
	struct onnx_ints starts = onnx_ints(n, 1, "starts"), ends = onnx_ints(n, 2, "ends");
	struct onnx_ints axes = onnx_ints(n, 3, "axes"), steps = onnx_ints(n, 4, "steps");
	struct zdpu_attrs attrs = { .shape = n->in[0]->shape };

	if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
	    (steps.count && steps.count != starts.count))
		return onnx_invalid(n, "starts, ends, axes and steps differ in length");
	for (size_t i = 0; i < starts.count; i++) {
		int axis = onnx_axis(n, axes.count ? axes.items[i] : (int64_t)i, attrs.shape.rank);
		int64_t step = steps.count ? zdpu_max(steps.items[i], -INT64_MAX) : 1;

		if (!step)
			return onnx_invalid(n, "the step of axis %d is 0", axis);
		slice_axis(&attrs, axis, starts.items[i], ends.items[i], step);
	}
	return ONNX_EMIT(n, ZDPU_OP_SLICE, &attrs, n->in[0]);
}

/* A negative pad crops, and what it cannot take from @x it takes from the other side's pad. */
static struct zdpu_tensor *pad_axis(const struct onnx_node *n, struct zdpu_tensor *x,
				    struct zdpu_attrs *attrs, int axis, int64_t before,
				    int64_t after)
{
	int64_t size = x->shape.dim[axis];
	int64_t front = -zdpu_clamp(before, INT32_MIN, 0), back = -zdpu_clamp(after, INT32_MIN, 0);

	attrs->before[axis] = zdpu_max(before, 0) - zdpu_max(back - size, 0);
	attrs->after[axis] = zdpu_max(after, 0) - zdpu_max(front - size, 0);
	front = zdpu_min(front, size);
	return onnx_slice(n, x, axis, front, size - front - zdpu_min(back, size));
}

static struct zdpu_tensor *pad(struct onnx_node *n)
{
	static const enum zdpu_pad_mode modes[] = { ZDPU_PAD_CONSTANT, ZDPU_PAD_EDGE,
						    ZDPU_PAD_REFLECT, ZDPU_PAD_WRAP };
	struct onnx_ints pads = onnx_ints(n, 1, "pads"), axes = onnx_ints(n, 3, "axes");
	struct zdpu_attrs attrs = {
		.pad_mode = modes[ONNX_CHOOSE(n, "mode", "constant", "edge", "reflect", "wrap")],
		.value = onnx_float(n, "value", 0),
	};
	struct zdpu_tensor *x = n->in[0];
	size_t count = axes.count ?: x->shape.rank;

	if (pads.count != 2 * count)
		return onnx_invalid(n, "pads has %zu values, but needs %zu", pads.count, 2 * count);
	for (size_t i = 0; x && i < count; i++) {
		int axis = axes.count ? onnx_axis(n, axes.items[i], x->shape.rank) : (int)i;

		x = pad_axis(n, x, &attrs, axis, pads.items[i], pads.items[count + i]);
	}
	return onnx_failed(n) ? NULL : zdpu_import_pad(n->b, &attrs, x, n->in[2]);
}

/* A sequence exists only while we read: PyTorch writes chunk() and unbind() with one. */
static struct zdpu_tensor **new_sequence(struct onnx_node *n, size_t count)
{
	if (count > ZDPU_MAX_NODES)
		return onnx_invalid(n, "%zu tensors, limit %d", count, ZDPU_MAX_NODES);
	n->sequence_out.count = count;
	n->sequence_out.items =
		zdpu_arena_alloc(&n->reader->arena, count, sizeof(void *), n->b->err);
	return n->sequence_out.items;
}

static struct zdpu_tensor *sequence_construct(struct onnx_node *n)
{
	struct zdpu_tensor **items = new_sequence(n, n->input_count);

	for (int i = 0; items && i < n->input_count; i++)
		items[i] = n->in[i];
	return NULL;
}

static struct zdpu_tensor *split_to_sequence(struct onnx_node *n)
{
	int axis = onnx_axis(n, onnx_int(n, "axis", 0), n->in[0]->shape.rank);
	struct onnx_ints sizes = onnx_ints(n, 1, "split");
	struct zdpu_tensor **items;
	size_t count = sizes.count;
	int64_t chunk = 1;

	if (!n->in[1] || !n->in[1]->shape.rank) {
		chunk = zdpu_max(onnx_int_operand(n, 1, "split", 1), 1);
		count = zdpu_ceil_div(n->in[0]->shape.dim[axis], chunk);
		sizes.count = 0;
	}
	items = new_sequence(n, count);
	if (!items)
		return NULL;
	cut(n, axis, sizes, chunk, count, items);
	for (size_t i = 0; !n->in[1] && !onnx_int(n, "keepdims", 1) && i < count; i++)
		items[i] = remove_axes(n, items[i], 1U << axis);
	return NULL;
}

static struct zdpu_tensor *sequence_at(struct onnx_node *n)
{
	int64_t index = onnx_int_operand(n, 1, "position", 0), count = n->sequence_in.count;

	if (index < -count || index >= count)
		return onnx_invalid(n, "a sequence of %" PRId64 " has no position %" PRId64, count,
				    index);
	return n->sequence_in.items[index < 0 ? index + count : index];
}

static struct zdpu_tensor *concat_from_sequence(struct onnx_node *n)
{
	size_t count = n->sequence_in.count;
	struct zdpu_tensor **parts =
		zdpu_arena_alloc(&n->reader->arena, count, sizeof(void *), n->b->err);
	int64_t axis = onnx_int(n, "axis", 0);

	if (!parts || !count)
		return onnx_invalid(n, "the sequence is empty");
	for (size_t i = 0; i < count; i++) {
		parts[i] = n->sequence_in.items[i];
		if (onnx_int(n, "new_axis", 0))
			parts[i] = insert_axes(n, parts[i], (struct onnx_ints){ 1, &axis });
	}
	return parts[0] ? join(n, count, parts) : NULL;
}

const struct onnx_op onnx_shape_ops[] = {
	{ "Identity", 1, identity },
	{ "Dropout", 1, dropout },
	{ "Constant", 0, constant },
	{ "ConstantOfShape", 1, constant_of_shape },
	{ "Range", 3, range },
	{ "Shape", 1, shape_of },
	{ "Size", 1, size_of },
	{ "Reshape", 2, to_shape, .flags = ONNX_SELECTS },
	{ "Flatten", 1, flatten, .flags = ONNX_SELECTS },
	{ "Squeeze", 1, squeeze, .flags = ONNX_SELECTS },
	{ "Unsqueeze", 1, unsqueeze, .flags = ONNX_SELECTS },
	{ "Transpose", 1, transpose, .flags = ONNX_SELECTS },
	{ "Expand", 2, expand, .flags = ONNX_SELECTS },
	{ "Tile", 2, tile, .flags = ONNX_SELECTS },
	{ "Concat", 1, concat, .flags = ONNX_SELECTS | ONNX_VARIADIC },
	{ "Split", 1, split, .flags = ONNX_SELECTS },
	{ "Slice", 1, slice, .flags = ONNX_SELECTS },
	{ "Pad", 1, pad, ZDPU_OP_PAD, ONNX_SELECTS },
	{ "SequenceConstruct", 1, sequence_construct, .flags = ONNX_VARIADIC },
	{ "SplitToSequence", 1, split_to_sequence },
	{ "SequenceAt", 2, sequence_at, .flags = ONNX_TAKES_SEQUENCE },
	{ "ConcatFromSequence", 1, concat_from_sequence, .flags = ONNX_TAKES_SEQUENCE },
	{ NULL },
};
