// SPDX-License-Identifier: MIT
/* Shape inference for operators with weights or a window. */
#include <limits.h>

#include "ir/infer_rules.h"

/* For each side of a bin of ROI_ALIGN. */
#define MAX_SAMPLES 1024

static int check_window(const struct zdpu_inference *node, int side)
{
	const struct zdpu_window *w = &node->attrs->window;
	int least_pad = node->op == ZDPU_OP_CONV_TRANSPOSE ? -INT_MAX : 0;

	if (zdpu_expect_range(node, "the kernel size", w->kernel[side], 1, INT_MAX) ||
	    zdpu_expect_range(node, "the stride", w->stride[side], 1, INT_MAX) ||
	    zdpu_expect_range(node, "the dilation", w->dilation[side], 1, INT_MAX) ||
	    zdpu_expect_range(node, "the padding", w->pad_before[side], least_pad, INT_MAX) ||
	    zdpu_expect_range(node, "the padding", w->pad_after[side], least_pad, INT_MAX) ||
	    zdpu_expect_range(node, "the span of the window",
			      (int64_t)(w->kernel[side] - 1) * w->dilation[side] + 1, 1, INT_MAX))
		return -EINVAL;
	if (node->op != ZDPU_OP_AVG_POOL)
		return 0;
	return zdpu_expect_range(node, "the overhang", w->overhang[side], 0, w->pad_after[side]);
}

static int slide_window(const struct zdpu_inference *node)
{
	const struct zdpu_window *w = &node->attrs->window;

	for (int side = 0; side < 2; side++) {
		int64_t size = node->in[0]->shape.dim[ZDPU_AXIS_H + side];
		int64_t pads = (int64_t)w->pad_before[side] + w->pad_after[side];
		int64_t span, result;

		if (check_window(node, side))
			return -EINVAL;
		span = (int64_t)(w->kernel[side] - 1) * w->dilation[side] + 1;
		if (node->op == ZDPU_OP_CONV_TRANSPOSE)
			result = (size - 1) * w->stride[side] + span - pads;
		else
			result = zdpu_floor_div(size + pads - span, w->stride[side]) + 1;
		if (size < 1 || result < 1)
			return zdpu_invalid(node,
					    "a %s of %" PRId64 ", a window of %" PRId64
					    " and padding of %" PRId64 " leave no output",
					    side ? "width" : "height", size, span, pads);
		node->out->shape.dim[ZDPU_AXIS_H + side] = result;
	}
	return 0;
}

static int expect_vector(const struct zdpu_inference *node, int input, const char *what,
			 int64_t channels)
{
	if (input < node->count &&
	    !zdpu_shape_equal(&node->in[input]->shape, &ZDPU_SHAPE(channels)))
		return zdpu_invalid(node, "the %s has shape %s, but there are %" PRId64 " channels",
				    what, SHAPE_OF(node->in[input]), channels);
	return 0;
}

int zdpu_infer_conv(const struct zdpu_inference *node)
{
	const int64_t *x = node->in[0]->shape.dim, *w = node->in[1]->shape.dim;
	const int *kernel = node->attrs->window.kernel;
	int groups = node->attrs->groups;

	if (zdpu_expect_same_types(node, 0) || zdpu_expect_rank(node, 0, 4, 4) ||
	    zdpu_expect_rank(node, 1, 4, 4) ||
	    zdpu_expect_range(node, "the number of groups", groups, 1, INT_MAX))
		return -EINVAL;
	if (w[0] < 1 || w[3] < 1 || w[0] % groups || w[3] * groups != x[ZDPU_AXIS_C])
		return zdpu_invalid(
			node,
			"weights of shape %s in %d group%s do not fit an input of %" PRId64
			" channels",
			SHAPE_OF(node->in[1]), groups, groups == 1 ? "" : "s", x[ZDPU_AXIS_C]);
	if (kernel[0] != w[1] || kernel[1] != w[2])
		return zdpu_invalid(node, "the kernel is %dx%d, but the weights have shape %s",
				    kernel[0], kernel[1], SHAPE_OF(node->in[1]));
	node->out->shape.dim[ZDPU_AXIS_C] = w[0];
	return expect_vector(node, 2, "bias", w[0]) ?: slide_window(node);
}

int zdpu_infer_dense(const struct zdpu_inference *node)
{
	const struct zdpu_shape *x = &node->in[0]->shape, *w = &node->in[1]->shape;

	if (zdpu_expect_same_types(node, 0) || zdpu_expect_rank(node, 0, 1, ZDPU_MAX_RANK) ||
	    zdpu_expect_rank(node, 1, 2, 2))
		return -EINVAL;
	if (w->dim[0] < 1 || w->dim[1] < 1 || w->dim[1] != x->dim[x->rank - 1])
		return zdpu_invalid(node, "weights of shape %s do not fit an input of shape %s",
				    SHAPE_OF(node->in[1]), SHAPE_OF(node->in[0]));
	node->out->shape.dim[x->rank - 1] = w->dim[0];
	return expect_vector(node, 2, "bias", w->dim[0]);
}

int zdpu_infer_affine(const struct zdpu_inference *node)
{
	int64_t channels;

	if (zdpu_expect_same_types(node, 0) || zdpu_expect_axis(node))
		return -EINVAL;
	channels = node->in[0]->shape.dim[node->attrs->axis];
	return expect_vector(node, 1, "scale", channels) ?:
							   expect_vector(node, 2, "bias", channels);
}

int zdpu_infer_matmul(const struct zdpu_inference *node)
{
	const struct zdpu_shape *a = &node->in[0]->shape, *b = &node->in[1]->shape;
	struct zdpu_shape *out = &node->out->shape, b_batch = *b;

	if (zdpu_expect_same_types(node, 0) || zdpu_expect_rank(node, 0, 1, ZDPU_MAX_RANK) ||
	    zdpu_expect_rank(node, 1, 1, ZDPU_MAX_RANK))
		return -EINVAL;
	out->rank = (int)zdpu_max(a->rank - 2, 0);
	b_batch.rank = (int)zdpu_max(b->rank - 2, 0);
	if (a->dim[a->rank - 1] != b->dim[b_batch.rank] || !zdpu_broadcast(out, &b_batch))
		return zdpu_invalid(node, "cannot multiply matrices of shapes %s and %s",
				    SHAPE_OF(node->in[0]), SHAPE_OF(node->in[1]));
	if (a->rank > 1)
		out->dim[out->rank++] = a->dim[a->rank - 2];
	if (b->rank > 1)
		out->dim[out->rank++] = b->dim[b->rank - 1];
	return 0;
}

int zdpu_infer_pool(const struct zdpu_inference *node)
{
	if (zdpu_expect_rank(node, 0, 4, 4) || zdpu_expect_factor(node))
		return -EINVAL;
	return slide_window(node);
}

int zdpu_infer_pool_index(const struct zdpu_inference *node)
{
	node->out->dtype = ZDPU_INT64;
	return zdpu_infer_pool(node);
}

int zdpu_infer_roi_align(const struct zdpu_inference *node)
{
	const struct zdpu_shape *boxes = &node->in[1]->shape, *indices = &node->in[2]->shape;
	const int *bins = node->attrs->window.kernel;

	if (zdpu_expect_rank(node, 0, 4, 4) || zdpu_expect_type(node, 1, ZDPU_TYPES_FLOAT32) ||
	    zdpu_expect_type(node, 2, ZDPU_TYPES_INTEGER) || zdpu_expect_rank(node, 2, 1, 1) ||
	    zdpu_expect_range(node, "the number of bins", zdpu_min(bins[0], bins[1]), 1, INT_MAX) ||
	    zdpu_expect_range(node, "the number of samples", node->attrs->count, 0, MAX_SAMPLES))
		return -EINVAL;
	if (!zdpu_shape_equal(boxes, &ZDPU_SHAPE(indices->dim[0], 4)))
		return zdpu_invalid(node, "boxes of shape %s do not fit indices of shape %s",
				    SHAPE_OF(node->in[1]), SHAPE_OF(node->in[2]));
	node->out->shape =
		ZDPU_SHAPE(indices->dim[0], bins[0], bins[1], node->in[0]->shape.dim[ZDPU_AXIS_C]);
	return 0;
}

int zdpu_infer_deform(const struct zdpu_inference *node)
{
	const struct zdpu_attrs *a = node->attrs;
	int64_t taps = (int64_t)a->window.kernel[0] * a->window.kernel[1];
	struct zdpu_shape *out = &node->out->shape;

	if (zdpu_expect_same_types(node, 0) || zdpu_expect_rank(node, 0, 4, 4) ||
	    slide_window(node) || zdpu_expect_range(node, "the number of taps", taps, 1, INT_MAX) ||
	    zdpu_expect_range(node, "the number of groups", a->groups, 1, INT_MAX))
		return -EINVAL;
	if (out->dim[ZDPU_AXIS_C] % a->groups)
		return zdpu_invalid(node, "%d groups of offsets do not divide %" PRId64 " channels",
				    a->groups, out->dim[ZDPU_AXIS_C]);
	for (int i = 1; i < node->count; i++) {
		struct zdpu_shape expected = *out;

		expected.dim[ZDPU_AXIS_C] = a->groups * taps * (i == 1 ? 2 : 1);
		if (!zdpu_shape_equal(&node->in[i]->shape, &expected))
			return zdpu_invalid(node, "the shape of the %s is %s, but should be %s",
					    i == 1 ? "offsets" : "mask", SHAPE_OF(node->in[i]),
					    zdpu_shape_text(&expected).text);
	}
	out->dim[ZDPU_AXIS_C] *= taps;
	return 0;
}
