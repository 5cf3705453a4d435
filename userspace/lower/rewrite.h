/* SPDX-License-Identifier: MIT */
/*
 * What the exact rewrites share. Each takes one step towards the primitives, and the nodes that it
 * makes are lowered in their turn, so none needs to know more than its own case.
 *
 * As in ir/builder.h, a function that gives a tensor gives NULL on failure and passes NULL on.
 */
#ifndef ZDPU_LOWER_REWRITE_H
#define ZDPU_LOWER_REWRITE_H

#include "dpu/emit.h"
#include "lower/lower.h"

struct zdpu_lowering {
	struct zdpu_builder b; /* inserts before the node being rewritten */
	const struct zdpu_target *target;
	bool conservative;
	bool keep_shuffles; /* leave channel gathers for their users to absorb */
};

/*
 * Gives the node's own result if it is a primitive. Otherwise gives a tensor of the same elements,
 * which the caller reshapes and rescales to match.
 */
typedef struct zdpu_tensor *zdpu_rewrite_fn(struct zdpu_lowering *l, struct zdpu_node *node);

zdpu_rewrite_fn zdpu_lower_conv, zdpu_lower_conv_transpose, zdpu_lower_dense;
zdpu_rewrite_fn zdpu_lower_pool, zdpu_lower_reduction, zdpu_lower_total, zdpu_lower_arg_max;
zdpu_rewrite_fn zdpu_lower_affine, zdpu_lower_sum, zdpu_lower_product, zdpu_lower_extreme;
zdpu_rewrite_fn zdpu_lower_convert, zdpu_lower_clip, zdpu_lower_sign_change, zdpu_lower_leaky;
zdpu_rewrite_fn zdpu_lower_hard_sigmoid, zdpu_lower_hard_swish;
zdpu_rewrite_fn zdpu_lower_reshape, zdpu_lower_transpose, zdpu_lower_slice, zdpu_lower_join;
zdpu_rewrite_fn zdpu_lower_pad, zdpu_lower_repeat, zdpu_lower_blocks;
zdpu_rewrite_fn zdpu_lower_gather, zdpu_lower_resize;

/* Steps that convolutions and pools share, and those that only a convolution can take. */
zdpu_rewrite_fn zdpu_lower_batch, zdpu_lower_phases, zdpu_lower_padding;
zdpu_rewrite_fn zdpu_lower_dilation, zdpu_lower_large_filter, zdpu_absorb_shuffle;

/* The rows of two images in turn, so that a window two rows high sees a pixel of each. */
struct zdpu_tensor *zdpu_emit_paired_rows(struct zdpu_builder *b,
					  struct zdpu_tensor *const images[2]);

/* Whether samples can stand one above another, because no window of @node would see two of them. */
bool zdpu_samples_stack(const struct zdpu_node *node);

/* Holds the integers of @x between @low and @high. */
struct zdpu_tensor *zdpu_emit_clamp(struct zdpu_lowering *l, struct zdpu_tensor *x, int low,
				    int high);

/*
 * Gives the view of @x that @sweeps read, and sets @window to match. @fill is the value of padding,
 * for a window that sees nothing else.
 */
struct zdpu_tensor *zdpu_emit_swept(struct zdpu_builder *b, struct zdpu_tensor *x,
				    const struct zdpu_sweep sweeps[2], int fill,
				    struct zdpu_window *window);

#endif
