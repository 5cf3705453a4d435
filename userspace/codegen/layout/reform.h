/* SPDX-License-Identifier: MIT */
/* Exact rewrites from primitives to primitives that the machine does sooner. */
#ifndef ZDPU_CODEGEN_LAYOUT_REFORM_H
#define ZDPU_CODEGEN_LAYOUT_REFORM_H

#include "codegen/machine/views.h"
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

static inline bool zdpu_has_window(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_CONV || node->op == ZDPU_OP_MAX_POOL ||
	       node->op == ZDPU_OP_AVG_POOL;
}

static inline bool zdpu_is_elementwise(const struct zdpu_node *node)
{
	return !zdpu_op_is_view(node->op) && !zdpu_has_window(node) &&
	       node->op != ZDPU_OP_ARG_MAX && !zdpu_node_is_gate(node);
}

/* Whether a layer makes @tensor, and so can leave it in the banks. */
static inline bool zdpu_is_computed(const struct zdpu_tensor *tensor)
{
	return tensor->producer && !zdpu_op_is_view(tensor->producer->op);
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
/* Cancels, nests and computes slices and concats, so that fewer pass through DDR. */
int zdpu_reform_views(const struct zdpu_reformer *r);
/* Does 1x1 convolutions of an upsampled image before the upsampling. */
int zdpu_reform_upsampling(const struct zdpu_reformer *r);
/* Moves a stride up to the layers before it, if nothing reads the pixels that it skips. */
int zdpu_reform_strides(const struct zdpu_reformer *r);
/* Makes a depthwise layer of a product with a constant that is the same in every pixel. */
int zdpu_reform_products(const struct zdpu_reformer *r);
/* Lets LOAD skip what a strided 1x1 window does not read. */
int zdpu_reform_subsampling(const struct zdpu_reformer *r);
/* Makes one convolution of those whose results become neighbouring pixels. */
int zdpu_reform_phases(const struct zdpu_reformer *r);
/*
 * A signal is the same bytes as a row or as a column. Forms are chosen on rows, and columns fill
 * the lanes.
 */
int zdpu_reform_signals_to_rows(const struct zdpu_reformer *r);
int zdpu_reform_signals_to_columns(const struct zdpu_reformer *r);
/*
 * Puts a copy between two layers that halve a signal, so that both can be in one segment. That
 * gains only sometimes. Returns whether it changed anything, or an error.
 */
int zdpu_reform_signal_strides(const struct zdpu_reformer *r);

/* Gives readers that want the same reshape of a tensor the same one, so that it is loaded once. */
void zdpu_reform_equal_reshapes(const struct zdpu_reformer *r);

/*
 * Does a depthwise layer of a concat on each piece, if the results can be read as a stack. That
 * gains only sometimes. Returns whether it changed anything, or an error.
 */
int zdpu_reform_depthwise_concats(const struct zdpu_reformer *r);

/*
 * Lays the rows under a kernel side by side, where that should save @least_percent of a
 * convolution's time. Returns for how many it did, or an error.
 */
int zdpu_reform_unroll(const struct zdpu_reformer *r, int least_percent);

/*
 * Splits dilated depthwise layers, and the layers around them, into their phases along @axis.
 * Returns whether it changed anything, or an error.
 */
int zdpu_reform_dilation(const struct zdpu_reformer *r, int axis);

/* How to choose forms, and what came of it. */
struct zdpu_pixel_policy {
	double misc_price;     /* of a cycle of the misc engine, in cycles of the conv engine */
	double transfer_price; /* the share of the time of a transfer that other work does not hide
				*/
	bool trims; /* whether windows may be trimmed; cleared if no choice counts on that */
	/*
	 * A close call is a convolution that folding would speed up, were it not for the transfers.
	 * Each has a bit: in @eager it favours its quickest form, and in @plain it does not fold.
	 */
	uint32_t eager, plain;
	int close_calls;    /* how many were found */
	uint64_t signature; /* stands for the choices, and is 0 if nothing changed */
};

/* Folds thin pixels together, and moves depthwise work to the conv engine, where that is cheaper.
 */
int zdpu_reform_pixels(const struct zdpu_reformer *r, struct zdpu_pixel_policy *policy);
/* Puts each node soon after those that it reads. Returns whether any moved, or an error. */
int zdpu_reform_order(const struct zdpu_reformer *r);

#endif
