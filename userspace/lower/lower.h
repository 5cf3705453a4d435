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

#endif
