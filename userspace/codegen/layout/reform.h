/* SPDX-License-Identifier: MIT */
/* Exact rewrites from primitives to primitives that the machine does sooner. */
#ifndef ZDPU_CODEGEN_LAYOUT_REFORM_H
#define ZDPU_CODEGEN_LAYOUT_REFORM_H

#include "codegen/machine/graph.h"
#include "dpu/emit.h"

struct zdpu_reformer {
	struct zdpu_graph *graph;
	const struct zdpu_target *target;
	const struct zdpu_codegen_options *options;
	struct zdpu_error *err;
};

static inline int zdpu_dim(const struct zdpu_tensor *image, int axis)
{
	return (int)image->shape.dim[axis];
}

static inline bool zdpu_is_full_conv(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_CONV && node->attrs.groups == 1;
}

/* Whether @node puts the pixels of each row of its inputs apart from each other. */
static inline bool zdpu_joins_with_gaps(const struct zdpu_node *node)
{
	if (node->op == ZDPU_OP_INTERLEAVE)
		return node->attrs.window.stride[1] > 1;
	return node->op == ZDPU_OP_CONCAT && node->attrs.axis == ZDPU_AXIS_C;
}

/* Each returns 0 or an error, and may leave dead nodes behind. */

/* Computes large max pools from smaller ones, and one axis at a time. */
int zdpu_reform_pools(const struct zdpu_reformer *r);
/* Lets LOAD skip what a strided 1x1 window does not read. */
int zdpu_reform_subsampling(const struct zdpu_reformer *r);
/* Makes one convolution of those whose results become neighbouring pixels. */
int zdpu_reform_phases(const struct zdpu_reformer *r);
/* Spreads a window over one long row across the lanes. */
int zdpu_reform_flat_maps(const struct zdpu_reformer *r);
/*
 * Folds thin pixels together, and moves depthwise work to the conv engine, where that is cheaper if
 * a cycle of the misc engine costs @misc_price cycles of the conv engine. Sets @signature to a
 * number that stands for the choices, and is 0 if nothing changed.
 */
int zdpu_reform_pixels(const struct zdpu_reformer *r, double misc_price, uint64_t *signature);
/* Puts each node soon after those that it reads. Returns whether any moved, or an error. */
int zdpu_reform_order(const struct zdpu_reformer *r);

#endif
