/* SPDX-License-Identifier: MIT */
/*
 * From a quantized graph to the primitives of codegen/codegen.h.
 *
 * These rewrites are exact. They are made on a copy of each DPU part, and show only in its code.
 */
#ifndef ZDPU_LOWER_LOWER_H
#define ZDPU_LOWER_LOWER_H

#include "dpu/machine.h"

/*
 * Rewrites a graph whose nodes all pass dpu/rules.h, and have been legalized and split,
 * to primitives that give the same bytes. After a failure the graph is only fit for deleting.
 */
int zdpu_lower(struct zdpu_graph *graph, const struct zdpu_machine *machine,
	       struct zdpu_error *err);

/* True of just the operators that dpu/capabilities.c gives the DPU. */
bool zdpu_can_lower(enum zdpu_op op);

/* Into how many frames, that might run apart, the first axis of every tensor divides. */
int64_t zdpu_count_frames(const struct zdpu_graph *graph);
/* How many of those @frames are worth lowering as one graph. It divides @frames. */
int64_t zdpu_frames_together(const struct zdpu_graph *graph, int64_t frames);
/* A new graph that does one of @shares equal shares of the frames. */
struct zdpu_graph *zdpu_graph_share(const struct zdpu_graph *graph, int64_t shares,
				    struct zdpu_error *err);

#endif
