// SPDX-License-Identifier: MIT
/* TFLite's operators that take parts of a tensor. */
#include "formats/slice.h"
#include "formats/tflite/model.h"

/* Fields of the options. */
enum {
	SLICE_BEGIN_MASK,
	SLICE_END_MASK,
	SLICE_ELLIPSIS_MASK,
	SLICE_NEW_AXIS_MASK,
	SLICE_SHRINK_MASK,
	SLICE_END_IS_OFFSET
};
enum {
	UNPACK_AXIS = 1
};
enum {
	GATHER_AXIS,
	GATHER_BATCH_AXES
};

struct zdpu_tensor *zdpu_tflite_slice(const struct zdpu_tflite_op *op)
{
	struct zdpu_attrs attrs = { .shape = op->in[0]->shape };

	if (zdpu_tflite_expect_ints(op, 1, attrs.shape.rank) ||
	    zdpu_tflite_expect_ints(op, 2, attrs.shape.rank))
		return NULL;
	for (int axis = 0; axis < attrs.shape.rank; axis++) {
		int64_t size = zdpu_tflite_int(op, 2, axis);

		attrs.begin[axis] = zdpu_tflite_int(op, 1, axis);
		attrs.shape.dim[axis] =
			size == -1 ? attrs.shape.dim[axis] - attrs.begin[axis] : size;
	}
	return TFLITE_EMIT(op, ZDPU_OP_SLICE, &attrs, op->in[0]);
}

static bool masked(const struct zdpu_tflite_op *op, int mask, int term)
{
	return (unsigned int)zdpu_fb_int(op->options, mask) >> term & 1;
}

static struct zdpu_slice_term read_term(const struct zdpu_tflite_op *op, int i)
{
	struct zdpu_slice_term term = { ZDPU_SLICE_RANGE, zdpu_tflite_int(op, 1, i),
					zdpu_tflite_int(op, 2, i), zdpu_tflite_int(op, 3, i) };

	if (zdpu_fb_byte(op->options, SLICE_END_IS_OFFSET))
		term.end += term.begin;
	if (masked(op, SLICE_BEGIN_MASK, i))
		term.begin = term.step < 0 ? INT32_MAX : 0;
	if (masked(op, SLICE_END_MASK, i))
		term.end = term.step < 0 ? INT32_MIN : INT32_MAX;
	if (masked(op, SLICE_ELLIPSIS_MASK, i))
		term.kind = ZDPU_SLICE_ELLIPSIS;
	else if (masked(op, SLICE_NEW_AXIS_MASK, i))
		term.kind = ZDPU_SLICE_NEW_AXIS;
	else if (masked(op, SLICE_SHRINK_MASK, i))
		term.kind = ZDPU_SLICE_INDEX;
	return term;
}

struct zdpu_tensor *zdpu_tflite_strided_slice(const struct zdpu_tflite_op *op)
{
	int count = (int)zdpu_min(zdpu_tensor_elements(op->in[1]), ZDPU_MAX_SLICE_TERMS);
	struct zdpu_slice_term terms[ZDPU_MAX_SLICE_TERMS];

	for (int input = 1; input <= 3; input++)
		if (zdpu_tflite_expect_ints(op, input, count))
			return NULL;
	for (int i = 0; i < count; i++)
		terms[i] = read_term(op, i);
	return zdpu_import_slice(op->b, op->in[0], terms, count);
}

struct zdpu_tensor *zdpu_tflite_reverse(const struct zdpu_tflite_op *op)
{
	struct zdpu_attrs attrs = { .shape = op->in[0]->shape };
	int axes = zdpu_tflite_axes_input(op, 1, attrs.shape.rank);

	if (axes < 0)
		return NULL;
	for (int axis = 0; axis < attrs.shape.rank; axis++) {
		if (axes >> axis & 1) {
			attrs.begin[axis] = attrs.shape.dim[axis] - 1;
			attrs.step[axis] = -1;
		}
	}
	return TFLITE_EMIT(op, ZDPU_OP_SLICE, &attrs, op->in[0]);
}

static struct zdpu_tensor *piece(const struct zdpu_tflite_op *op, struct zdpu_tensor *x, int axis,
				 int64_t begin, int64_t count)
{
	return zdpu_fold(op->b, zdpu_emit_slice(op->b, x, axis, begin, 1, count));
}

static struct zdpu_tensor *split_evenly(const struct zdpu_tflite_op *op, struct zdpu_tensor *x,
					int axis, bool squeeze)
{
	int64_t size;

	if (axis < 0)
		return NULL;
	size = x->shape.dim[axis] / op->output_count;
	if (size * op->output_count != x->shape.dim[axis])
		return zdpu_tflite_refuse(op, "axis %d of shape %s does not divide into %d", axis,
					  zdpu_shape_text(&x->shape).text, op->output_count);
	for (int i = 0; i < op->output_count; i++) {
		op->out[i] = piece(op, x, axis, i * size, size);
		if (squeeze)
			op->out[i] = zdpu_fold_reshape(
				op->b, op->out[i], zdpu_tflite_without_axes(&x->shape, 1U << axis));
		if (!op->out[i])
			return NULL;
	}
	return op->out[0];
}

/* (axis, x) */
struct zdpu_tensor *zdpu_tflite_split(const struct zdpu_tflite_op *op)
{
	return split_evenly(op, op->in[1], zdpu_tflite_axis_input(op, 0, op->in[1]->shape.rank),
			    false);
}

struct zdpu_tensor *zdpu_tflite_unpack(const struct zdpu_tflite_op *op)
{
	int axis =
		zdpu_tflite_axis(op, zdpu_fb_int(op->options, UNPACK_AXIS), op->in[0]->shape.rank);

	return split_evenly(op, op->in[0], axis, true);
}

/* (x, sizes, axis). A size of -1 takes what is left. */
struct zdpu_tensor *zdpu_tflite_split_v(const struct zdpu_tflite_op *op)
{
	int axis = zdpu_tflite_axis_input(op, 2, op->in[0]->shape.rank);
	int64_t begin = 0, rest;

	if (axis < 0 || zdpu_tflite_expect_ints(op, 1, op->output_count))
		return NULL;
	rest = op->in[0]->shape.dim[axis];
	for (int i = 0; i < op->output_count; i++)
		rest -= zdpu_max(zdpu_tflite_int(op, 1, i), 0);
	for (int i = 0; i < op->output_count; i++) {
		int64_t size = zdpu_tflite_int(op, 1, i) == -1 ? rest : zdpu_tflite_int(op, 1, i);

		op->out[i] = piece(op, op->in[0], axis, begin, size);
		if (!op->out[i])
			return NULL;
		begin += size;
	}
	return op->out[0];
}

static int append_dim(const struct zdpu_tflite_op *op, struct zdpu_shape *shape, int64_t size)
{
	if (zdpu_tflite_insert_axis(op, shape, shape->rank))
		return op->b->err->code;
	shape->dim[shape->rank - 1] = size;
	return 0;
}

/* As GATHER_ELEMENTS on [batch, outer, axis, inner], with the indices spread to match. */
static struct zdpu_tensor *gather_batched(const struct zdpu_tflite_op *op, int axis, int batch_axes)
{
	const struct zdpu_shape *data = &op->in[0]->shape, *indices = &op->in[1]->shape;
	struct zdpu_shape flat = ZDPU_SHAPE(
		zdpu_shape_product(data, 0, batch_axes), zdpu_shape_product(data, batch_axes, axis),
		data->dim[axis], zdpu_shape_product(data, axis + 1, data->rank));
	struct zdpu_tensor *x = zdpu_fold_reshape(op->b, op->in[0], flat), *chosen;
	struct zdpu_shape result = zdpu_tflite_without_axes(data, ZDPU_ALL_AXES << axis);

	for (int i = batch_axes; i < indices->rank; i++)
		if (append_dim(op, &result, indices->dim[i]))
			return NULL;
	for (int i = axis + 1; i < data->rank; i++)
		if (append_dim(op, &result, data->dim[i]))
			return NULL;
	if (!x)
		return NULL;
	flat.dim[2] = zdpu_shape_product(indices, batch_axes, indices->rank);
	chosen = zdpu_fold_reshape(op->b, op->in[1], ZDPU_SHAPE(flat.dim[0], 1, flat.dim[2], 1));
	chosen = TFLITE_EMIT(op, ZDPU_OP_EXPAND, ZDPU_ATTRS(.shape = flat), chosen);
	return zdpu_fold_reshape(
		op->b, TFLITE_EMIT(op, ZDPU_OP_GATHER_ELEMENTS, ZDPU_ATTRS(.axis = 2), x, chosen),
		result);
}

struct zdpu_tensor *zdpu_tflite_gather(const struct zdpu_tflite_op *op)
{
	int axis =
		zdpu_tflite_axis(op, zdpu_fb_int(op->options, GATHER_AXIS), op->in[0]->shape.rank);
	int batch_axes = zdpu_fb_int(op->options, GATHER_BATCH_AXES);

	if (axis < 0)
		return NULL;
	if (!batch_axes)
		return TFLITE_EMIT(op, ZDPU_OP_GATHER, ZDPU_ATTRS(.axis = axis), op->in[0],
				   op->in[1]);
	if (batch_axes < 0)
		batch_axes += op->in[1]->shape.rank;
	if (batch_axes < 0 || batch_axes > zdpu_min(axis, op->in[1]->shape.rank))
		return zdpu_tflite_refuse(op, "%d batch dimensions do not fit axis %d", batch_axes,
					  axis);
	return gather_batched(op, axis, batch_axes);
}
