// SPDX-License-Identifier: MIT
/* Shape inference for element-wise operators, reductions and conversions. */
#include <limits.h>
#include <math.h>

#include "ir/infer_rules.h"

int zdpu_infer_broadcast(const struct zdpu_inference *node)
{
	int first = node->op == ZDPU_OP_WHERE;

	if (zdpu_expect_same_types(node, first))
		return -EINVAL;
	if (zdpu_op_reads(node->op, ZDPU_KEY_ACT) && node->attrs->act == ZDPU_ACT_LEAKY &&
	    zdpu_expect_type(node, first, ZDPU_TYPES_REAL))
		return -EINVAL;
	for (int i = 1; i < node->count; i++)
		if (!zdpu_broadcast(&node->out->shape, &node->in[i]->shape))
			return zdpu_invalid(node, "shapes %s and %s do not broadcast",
					    SHAPE_OF(node->out), SHAPE_OF(node->in[i]));
	node->out->dtype = node->in[first]->dtype;
	return 0;
}

int zdpu_infer_comparison(const struct zdpu_inference *node)
{
	int ret = zdpu_infer_broadcast(node);

	node->out->dtype = ZDPU_BOOL;
	return ret;
}

int zdpu_infer_unary(const struct zdpu_inference *node)
{
	if (isnan(node->attrs->alpha) || isnan(node->attrs->beta))
		return zdpu_invalid(node, "a coefficient is not a number");
	return 0;
}

int zdpu_infer_over_axes(const struct zdpu_inference *node)
{
	if (node->attrs->axes >> node->in[0]->shape.rank)
		return zdpu_invalid(node, "an input of shape %s has no axis %d",
				    SHAPE_OF(node->in[0]), 31 - __builtin_clz(node->attrs->axes));
	return 0;
}

int zdpu_infer_along_axis(const struct zdpu_inference *node)
{
	return zdpu_expect_axis(node);
}

int zdpu_infer_lrn(const struct zdpu_inference *node)
{
	return zdpu_expect_axis(node) ?:
		       zdpu_expect_range(node, "the size", node->attrs->count, 1, INT_MAX);
}

static void reduce_shape(const struct zdpu_inference *node, unsigned int axes)
{
	const struct zdpu_shape *in = &node->in[0]->shape;
	struct zdpu_shape *out = &node->out->shape;

	out->rank = 0;
	for (int axis = 0; axis < in->rank; axis++)
		if (!(axes >> axis & 1))
			out->dim[out->rank++] = in->dim[axis];
		else if (node->attrs->keep_dims)
			out->dim[out->rank++] = 1;
}

int zdpu_infer_reduction(const struct zdpu_inference *node)
{
	if (zdpu_infer_over_axes(node) || zdpu_expect_factor(node))
		return -EINVAL;
	reduce_shape(node, node->attrs->axes);
	return 0;
}

int zdpu_infer_arg_extreme(const struct zdpu_inference *node)
{
	enum zdpu_dtype dtype = node->attrs->dtype ?: ZDPU_INT64;

	if (zdpu_expect_axis(node))
		return -EINVAL;
	if (!zdpu_dtype_is(dtype, ZDPU_TYPES_INTEGER | ZDPU_TYPE(ZDPU_FIX8)))
		return zdpu_invalid(node, "an index cannot be of type %s", zdpu_dtype_name(dtype));
	node->out->dtype = dtype;
	reduce_shape(node, 1U << node->attrs->axis);
	return zdpu_expect_range(node, "the last index",
				 node->in[0]->shape.dim[node->attrs->axis] - 1, 0,
				 zdpu_dtype_max(dtype));
}

int zdpu_infer_top_k(const struct zdpu_inference *node)
{
	const struct zdpu_attrs *a = node->attrs;

	if (zdpu_expect_axis(node) ||
	    zdpu_expect_range(node, "k", a->count, 0, node->in[0]->shape.dim[a->axis]))
		return -EINVAL;
	node->out[0].shape.dim[a->axis] = a->count;
	node->out[1] = (struct zdpu_type){ ZDPU_INT64, node->out[0].shape };
	return 0;
}

static int convert_within(const struct zdpu_inference *node, unsigned int types)
{
	node->out->dtype = node->attrs->dtype;
	if (!zdpu_dtype_is(node->attrs->dtype, types))
		return zdpu_invalid(node, "the result cannot be of type %s",
				    zdpu_dtype_name(node->attrs->dtype));
	return zdpu_expect_type(node, 0, types);
}

int zdpu_infer_convert(const struct zdpu_inference *node)
{
	return convert_within(node, ZDPU_TYPES_LAYER);
}

int zdpu_infer_cast(const struct zdpu_inference *node)
{
	return convert_within(node, ZDPU_TYPES_ANY & ~ZDPU_TYPE(ZDPU_FIX8));
}

int zdpu_infer_linear(const struct zdpu_inference *node)
{
	enum zdpu_dtype integer = node->in[2]->dtype;
	bool from_integer = node->op == ZDPU_OP_DEQUANTIZE_LINEAR;

	if (zdpu_expect_type(node, 2, ZDPU_TYPES_INTEGER) ||
	    zdpu_expect_type(node, 1, ZDPU_TYPE(ZDPU_FLOAT32)) ||
	    zdpu_expect_type(node, 0, ZDPU_TYPE(from_integer ? integer : ZDPU_FLOAT32)))
		return -EINVAL;
	for (int i = 1; i <= 2; i++) {
		int64_t count = zdpu_tensor_elements(node->in[i]);

		if (count == 1)
			continue;
		if (zdpu_expect_axis(node) || zdpu_expect_rank(node, i, 1, 1))
			return -EINVAL;
		if (count != node->in[0]->shape.dim[node->attrs->axis])
			return zdpu_invalid(node, "%" PRId64 " %s do not fit axis %d of shape %s",
					    count, i == 1 ? "scales" : "zero points",
					    node->attrs->axis, SHAPE_OF(node->in[0]));
	}
	node->out->dtype = node->op == ZDPU_OP_QUANTIZE_LINEAR ? integer : ZDPU_FLOAT32;
	return 0;
}

int zdpu_infer_suppression(const struct zdpu_inference *node)
{
	const int64_t *boxes = node->in[0]->shape.dim, *scores = node->in[1]->shape.dim;

	if (zdpu_expect_same_types(node, 0) || zdpu_expect_rank(node, 0, 3, 3) ||
	    zdpu_expect_rank(node, 1, 3, 3) ||
	    zdpu_expect_range(node, "the number of boxes per class", node->attrs->count, 0,
			      INT_MAX))
		return -EINVAL;
	if (boxes[0] != scores[0] || boxes[1] != scores[2] || boxes[2] != 4)
		return zdpu_invalid(node, "boxes of shape %s do not fit scores of shape %s",
				    SHAPE_OF(node->in[0]), SHAPE_OF(node->in[1]));
	node->out[0].dtype = ZDPU_INT64;
	node->out[0].shape = ZDPU_SHAPE(scores[0] * scores[1] * node->attrs->count, 3);
	node->out[1] = (struct zdpu_type){ ZDPU_INT64, ZDPU_SHAPE(1) };
	return 0;
}
