/* SPDX-License-Identifier: MIT */
/* The search for a good tiling of one segment. */
#ifndef ZDPU_CODEGEN_TILING_TILING_H
#define ZDPU_CODEGEN_TILING_TILING_H

#include "codegen/tiling/plan.h"
#include "codegen/tiling/walk.h"

/*
 * Sets the tiling and cost of @planned, or returns false if its layers cannot be one segment. If it
 * has a tiling already, the search starts near that. Unless @certain, only some tiles are tried.
 */
bool zdpu_find_tiling(struct zdpu_walk *walk, const struct zdpu_machine_graph *mg,
		      struct zdpu_planned_segment *planned, bool certain);

/*
 * Tries small changes to the tiling of a segment that has been chosen. Few are, so it tries many.
 * @memo has the results of earlier calls.
 */
void zdpu_refine_tiling(struct zdpu_walk *walk, const struct zdpu_machine_graph *mg,
			struct zdpu_memo *memo, struct zdpu_planned_segment *planned);

/* Whether to compare ways of doing that layer, or to take the first that fits. */
bool zdpu_is_worth_searching(const struct zdpu_machine_graph *mg, size_t layer);

#endif
