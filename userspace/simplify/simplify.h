/* SPDX-License-Identifier: MIT */
/*
 * Rewrites of a graph that keep its function, up to float rounding, and know nothing of any
 * target. They leave images in NHWC, layers with their bias and activation, and the idioms of
 * exporters as single operators.
 *
 * FAKE_QUANT stays where it is, on constants too: nothing is folded or fused across it, though a
 * rearrangement of quantized weights passes below it. On fix8 data only those rewrites are made
 * that change no bit of the result.
 */
#ifndef ZDPU_SIMPLIFY_SIMPLIFY_H
#define ZDPU_SIMPLIFY_SIMPLIFY_H

#include "ir/graph.h"

struct zdpu_simplify_options {
	/*
	 * True for a node that must not be folded or fused into a neighbour. It may still change
	 * its form, as from MATMUL to DENSE, and keeps its name and sources. May be NULL.
	 */
	bool (*keep)(void *context, const struct zdpu_graph *graph, const struct zdpu_node *node);
	void *context;
};

/* @options may be NULL. After an error the graph is only good for deleting. */
int zdpu_simplify(struct zdpu_graph *graph, const struct zdpu_simplify_options *options,
		  struct zdpu_error *err);

#endif
