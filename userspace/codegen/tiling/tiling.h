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

/* Gives the true cost of a tiling, or INT64_MAX. It must leave the search's walk alone. */
struct zdpu_judge {
	int64_t (*cost)(void *context, const struct zdpu_planned_segment *planned);
	void *context;
};

/*
 * Tries small changes to the tiling of a segment that has been chosen. Few are, so it tries many,
 * and asks @judge about those that the estimates cannot tell from the best.
 */
void zdpu_refine_tiling(struct zdpu_walk *walk, const struct zdpu_machine_graph *mg,
			const struct zdpu_judge *judge, struct zdpu_planned_segment *planned);
/* What the search minimises: the mean of the two timing models, and a charge for using DDR. */
int64_t zdpu_tiling_cost(int64_t alone, int64_t contended, int64_t bytes);

/* Whether to compare ways of doing that layer, or to take the first that fits. */
bool zdpu_is_worth_searching(const struct zdpu_machine_graph *mg, size_t layer);

#endif
