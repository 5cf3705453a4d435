/* SPDX-License-Identifier: MIT */
/* Rewrites of the float graph that come before anything is decided about its scales. */
#ifndef ZDPU_QUANT_PREPARE_H
#define ZDPU_QUANT_PREPARE_H

#include "quant/quant.h"

/*
 * dynamic.c, on a graph as it was imported: a layer whose input is quantized at run time, with
 * scales found at run time, becomes a float layer with the same weights.
 */
int zdpu_undo_dynamic_quantization(struct zdpu_graph *graph, struct zdpu_error *err);

/* Whether @node is a FAKE_QUANT with constant scales that the DPU lacks. @node may be NULL. */
bool zdpu_is_foreign_quant(const struct zdpu_node *node);

/*
 * clamps.c: where such a FAKE_QUANT does the work of a ReLU or a clip, that becomes a node again,
 * so that it outlives the change of scales.
 */
int zdpu_restore_clamps(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
			struct zdpu_error *err);

/* masks.c: places on the CPU what handles values that stand for minus infinity. */
int zdpu_place_masks(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
		     struct zdpu_error *err);

/* ends.c: places on the CPU the offsets and scales at the graph's ends, and epsilons. */
int zdpu_place_ends(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
		    struct zdpu_error *err);

/* sums.c: where a layer reads x beside x + r in a concat, it gets r in place of the sum. */
int zdpu_fold_sums(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
		   struct zdpu_error *err);

/* Whether those three may decide about @node: neither the spec nor the model has done so. */
bool zdpu_is_ours_to_place(const struct zdpu_graph *graph, const struct zdpu_quant_options *options,
			   const struct zdpu_node *node);

#endif
