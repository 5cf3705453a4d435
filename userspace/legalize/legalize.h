/* SPDX-License-Identifier: MIT */
/*
 * Rewrites that make a quantized graph fit a target, and may change its results. They are made on
 * the whole graph, where the reference interpreter runs them too, and each leaves a note.
 */
#ifndef ZDPU_LEGALIZE_LEGALIZE_H
#define ZDPU_LEGALIZE_LEGALIZE_H

#include "container/executable.h"
#include "dpu/machine.h"
#include "ir/builder.h"

/* Whether @node is a curve that the DPU could take over. */
bool zdpu_can_approximate(const struct zdpu_node *node);
/* Replaces all of those by curves that the DPU can compute. */
int zdpu_approximate(struct zdpu_graph *graph, struct zdpu_error *err);

/* Replaces @node, if it is a bilinear resize that the DPU can do only with rounded weights. */
int zdpu_round_resize(struct zdpu_builder *b, struct zdpu_node *node);
/* Places all of those on the CPU instead. */
void zdpu_keep_resizes_exact(struct zdpu_graph *graph);

/* Gives each other curve an exact form for the DPU, where that is quicker than a trip to the CPU.
 */
int zdpu_lower_tables(struct zdpu_graph *graph, const struct zdpu_machine *machine,
		      struct zdpu_error *err);

/* Before placement: rewrites the nodes that the DPU can run in another form only. */
int zdpu_legalize(struct zdpu_graph *graph, const struct zdpu_machine *machine,
		  struct zdpu_error *err);

/* After placement: replaces each sum on the DPU that is too large for the banks by partial sums. */
int zdpu_split_sums(struct zdpu_executable *exe, const struct zdpu_machine *machine,
		    struct zdpu_error *err);

#endif
