// SPDX-License-Identifier: MIT
/* Shape inference for operators that move values about, resizing included. */
#include <limits.h>
#include <math.h>

#include "ir/infer_rules.h"

#define MAX_DIM ZDPU_MAX_TENSOR_BYTES
#define MAX_BLOCK (1 << 15)

/* The result has the shape attribute, if @fits says that the input can become it. */
static int take_shape(const struct zdpu_inference *node, const char *verb,
		      bool (*fits)(const struct zdpu_shape *from, const struct zdpu_shape *to))
{
	node->out->shape = node->attrs->shape;
	if (zdpu_shape_check(&node->out->shape, node->out->dtype, node->err))
		return node->err->code;
	if (!fits(&node->in[0]->shape, &node->out->shape))
		return zdpu_invalid(node, "cannot %s %s to %s", verb, SHAPE_OF(node->in[0]),
				    SHAPE_OF(node->out));
	return 0;
}

static bool reshapes(const struct zdpu_shape *from, const struct zdpu_shape *to)
{
	return zdpu_shape_elements(from) == zdpu_shape_elements(to);
}

static bool expands(const struct zdpu_shape *from, const struct zdpu_shape *to)
{
	struct zdpu_shape both = *from;

	return zdpu_broadcast(&both, to) && zdpu_shape_equal(&both, to);
}

static bool same_rank(const struct zdpu_shape *from, const struct zdpu_shape *to)
{
	return from->rank == to->rank;
}

static bool tiles(const struct zdpu_shape *from, const struct zdpu_shape *to)
{
	if (!same_rank(from, to))
		return false;
	for (int axis = 0; axis < to->rank; axis++)
		if (from->dim[axis] ? to->dim[axis] % from->dim[axis] : to->dim[axis])
			return false;
	return true;
}

static bool resizes(const struct zdpu_shape *from, const struct zdpu_shape *to)
{
	return from->rank == 4 && to->rank == 4 && from->dim[ZDPU_AXIS_H] &&
	       from->dim[ZDPU_AXIS_W] && from->dim[ZDPU_AXIS_N] == to->dim[ZDPU_AXIS_N] &&
	       from->dim[ZDPU_AXIS_C] == to->dim[ZDPU_AXIS_C];
}

int zdpu_infer_reshape(const struct zdpu_inference *node)
{
	return take_shape(node, "reshape", reshapes);
}

int zdpu_infer_expand(const struct zdpu_inference *node)
{
	return take_shape(node, "broadcast", expands);
}

int zdpu_infer_tile(const struct zdpu_inference *node)
{
	return take_shape(node, "tile", tiles);
}

int zdpu_infer_transpose(const struct zdpu_inference *node)
{
	const struct zdpu_shape *in = &node->in[0]->shape;
	unsigned int seen = 0;

	for (int axis = 0; axis < in->rank; axis++) {
		int from = node->attrs->perm[axis];

		if (zdpu_expect_range(node, "an axis of the permutation", from, 0, in->rank - 1))
			return -EINVAL;
		if (seen >> from & 1)
			return zdpu_invalid(node, "the permutation has axis %d twice", from);
		seen |= 1U << from;
		node->out->shape.dim[axis] = in->dim[from];
	}
	return 0;
}

int zdpu_infer_slice(const struct zdpu_inference *node)
{
	const struct zdpu_attrs *a = node->attrs;
	int ret = take_shape(node, "slice", same_rank);

	for (int axis = 0; !ret && axis < a->shape.rank; axis++) {
		int64_t count = a->shape.dim[axis], size = node->in[0]->shape.dim[axis];
		int64_t first = a->begin[axis], last;

		if (zdpu_expect_range(node, "the step", a->step[axis], -MAX_DIM, MAX_DIM) ||
		    zdpu_expect_range(node, "the start", first, -MAX_DIM, MAX_DIM))
			return -EINVAL;
		if (!a->step[axis])
			return zdpu_invalid(node, "the step of axis %d is 0", axis);
		last = first + (count - 1) * a->step[axis];
		if (count && (zdpu_min(first, last) < 0 || zdpu_max(first, last) >= size))
			return zdpu_invalid(node,
					    "elements %" PRId64 " to %" PRId64
					    " lie outside axis %d of shape %s",
					    first, last, axis, SHAPE_OF(node->in[0]));
	}
	return ret;
}

int zdpu_infer_concat(const struct zdpu_inference *node)
{
	int axis = node->attrs->axis;

	if (zdpu_expect_axis(node) || zdpu_expect_same_types(node, 0))
		return -EINVAL;
	for (int i = 1; i < node->count; i++) {
		struct zdpu_shape rest = node->in[i]->shape;

		rest.dim[axis] = node->in[0]->shape.dim[axis];
		if (!zdpu_shape_equal(&rest, &node->in[0]->shape))
			return zdpu_invalid(node, "cannot join shapes %s and %s along axis %d",
					    SHAPE_OF(node->in[0]), SHAPE_OF(node->in[i]), axis);
		node->out->shape.dim[axis] += node->in[i]->shape.dim[axis];
	}
	return 0;
}

int zdpu_infer_interleave(const struct zdpu_inference *node)
{
	const int *stride = node->attrs->window.stride;

	if (zdpu_expect_rank(node, 0, 4, 4) || zdpu_expect_same_types(node, 0))
		return -EINVAL;
	if (stride[0] < 1 || (int64_t)stride[0] * stride[1] != node->count)
		return zdpu_invalid(node, "strides of %d and %d do not fit %d inputs", stride[0],
				    stride[1], node->count);
	for (int i = 1; i < node->count; i++)
		if (!zdpu_shape_equal(&node->in[i]->shape, &node->in[0]->shape))
			return zdpu_invalid(node, "the inputs have shapes %s and %s",
					    SHAPE_OF(node->in[0]), SHAPE_OF(node->in[i]));
	node->out->shape.dim[ZDPU_AXIS_H] *= stride[0];
	node->out->shape.dim[ZDPU_AXIS_W] *= stride[1];
	return 0;
}

int zdpu_infer_pad(const struct zdpu_inference *node)
{
	const struct zdpu_attrs *a = node->attrs;
	struct zdpu_shape *out = &node->out->shape;

	for (int axis = 0; axis < out->rank; axis++) {
		if (zdpu_expect_range(node, "the padding", a->before[axis], 0, MAX_DIM) ||
		    zdpu_expect_range(node, "the padding", a->after[axis], 0, MAX_DIM))
			return -EINVAL;
		if (!out->dim[axis] && a->pad_mode != ZDPU_PAD_CONSTANT &&
		    a->before[axis] + a->after[axis])
			return zdpu_invalid(node, "axis %d is empty, so has nothing to repeat",
					    axis);
		out->dim[axis] += a->before[axis] + a->after[axis];
	}
	return 0;
}

/* Appends the dimensions of @from between @begin and @end. */
static int append_dims(const struct zdpu_inference *node, struct zdpu_shape *to,
		       const struct zdpu_shape *from, int begin, int end)
{
	if (zdpu_expect_range(node, "the rank of the result", to->rank + end - begin, 0,
			      ZDPU_MAX_RANK))
		return -EINVAL;
	for (int axis = begin; axis < end; axis++)
		to->dim[to->rank++] = from->dim[axis];
	return 0;
}

static int bad_indices(const struct zdpu_inference *node)
{
	return zdpu_invalid(node, "indices of shape %s do not fit data of shape %s",
			    SHAPE_OF(node->in[1]), SHAPE_OF(node->in[0]));
}

int zdpu_infer_gather(const struct zdpu_inference *node)
{
	const struct zdpu_shape *data = &node->in[0]->shape, *indices = &node->in[1]->shape;
	struct zdpu_shape *out = &node->out->shape;

	if (zdpu_expect_axis(node) || zdpu_expect_type(node, 1, ZDPU_TYPES_INTEGER))
		return -EINVAL;
	out->rank = node->attrs->axis;
	return append_dims(node, out, indices, 0, indices->rank) ?:
		       append_dims(node, out, data, node->attrs->axis + 1, data->rank);
}

int zdpu_infer_gather_elements(const struct zdpu_inference *node)
{
	const struct zdpu_shape *data = &node->in[0]->shape, *indices = &node->in[1]->shape;

	if (zdpu_expect_axis(node) || zdpu_expect_type(node, 1, ZDPU_TYPES_INTEGER))
		return -EINVAL;
	if (indices->rank != data->rank)
		return bad_indices(node);
	for (int axis = 0; axis < data->rank; axis++)
		if (axis != node->attrs->axis && indices->dim[axis] > data->dim[axis])
			return bad_indices(node);
	node->out->shape = *indices;
	return 0;
}

/* The shape of all that a tensor of index tuples selects. */
static int select_by_tuples(const struct zdpu_inference *node, int batch, struct zdpu_shape *shape)
{
	const struct zdpu_shape *data = &node->in[0]->shape, *indices = &node->in[1]->shape;
	int64_t depth;

	if (zdpu_expect_type(node, 1, ZDPU_TYPES_INTEGER) ||
	    zdpu_expect_rank(node, 1, 1, ZDPU_MAX_RANK) ||
	    zdpu_expect_range(node, "the number of batch dimensions", batch, 0, indices->rank - 1))
		return -EINVAL;
	depth = indices->dim[indices->rank - 1];
	if (batch + depth > data->rank)
		return bad_indices(node);
	for (int axis = 0; axis < batch; axis++)
		if (indices->dim[axis] != data->dim[axis])
			return bad_indices(node);
	*shape = *indices;
	shape->rank--;
	return append_dims(node, shape, data, batch + (int)depth, data->rank);
}

int zdpu_infer_gather_nd(const struct zdpu_inference *node)
{
	return select_by_tuples(node, node->attrs->axis, &node->out->shape);
}

int zdpu_infer_scatter_nd(const struct zdpu_inference *node)
{
	struct zdpu_type updates;

	if (select_by_tuples(node, 0, &updates.shape) ||
	    zdpu_expect_type(node, 2, ZDPU_TYPE(node->in[0]->dtype)))
		return -EINVAL;
	if (!zdpu_shape_equal(&updates.shape, &node->in[2]->shape))
		return zdpu_invalid(node, "the updates have shape %s, but the indices select %s",
				    SHAPE_OF(node->in[2]), SHAPE_OF(&updates));
	return 0;
}

int zdpu_infer_blocks(const struct zdpu_inference *node)
{
	int64_t block = node->attrs->count, *dim = node->out->shape.dim;
	bool to_space = node->op == ZDPU_OP_DEPTH_TO_SPACE;

	if (zdpu_expect_rank(node, 0, 4, 4) ||
	    zdpu_expect_range(node, "the block size", block, 1, MAX_BLOCK))
		return -EINVAL;
	for (int axis = ZDPU_AXIS_H; axis <= ZDPU_AXIS_C; axis++) {
		bool channels = axis == ZDPU_AXIS_C;
		int64_t factor = channels ? block * block : block;

		if (channels != to_space)
			dim[axis] *= factor;
		else if (dim[axis] % factor == 0)
			dim[axis] /= factor;
		else
			return zdpu_invalid(node, "blocks of %" PRId64 " do not divide shape %s",
					    block, SHAPE_OF(node->in[0]));
	}
	return 0;
}

int zdpu_infer_resize(const struct zdpu_inference *node)
{
	const struct zdpu_attrs *a = node->attrs;

	if ((a->filter != ZDPU_FILTER_NEAREST && zdpu_expect_type(node, 0, ZDPU_TYPES_NUMBER)) ||
	    zdpu_expect_range(node, "the number of places in a pixel", a->count, 0, INT32_MAX))
		return -EINVAL;
	for (int side = 0; side < 2; side++)
		if (!isfinite(a->scale[side]) || a->scale[side] < 0)
			return zdpu_invalid(node, "a scale is negative or not finite");
	return take_shape(node, "resize", resizes);
}
