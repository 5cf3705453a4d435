/* SPDX-License-Identifier: MIT */
/* Choosing where segments end and how each is tiled. */
#ifndef ZDPU_CODEGEN_TILING_PLAN_H
#define ZDPU_CODEGEN_TILING_PLAN_H

#include "codegen/tiling/memo.h"
#include "codegen/tiling/timeline.h"

struct zdpu_planned_segment {
	int first, count;
	struct zdpu_tiling tiling;
	int64_t cost;

	/* Once its steps are recorded. */
	size_t end_step;
	int64_t estimated_cycles; /* by which it delays the end */
	int most_lines[ZDPU_RINGS];
	uint64_t sweepers, dealers, restriders; /* stages that do so in the last tile */
};

struct zdpu_plan {
	ZDPU_VEC(struct zdpu_planned_segment) segments;
	int64_t cost;	      /* estimated cycles, with a surcharge for DDR traffic */
	int64_t bytes, words; /* of that traffic and of code, once its steps are recorded */
};

/* Both fill in something zeroed, which the caller frees even if they fail. */
int zdpu_plan_graph(const struct zdpu_machine_graph *mg, struct zdpu_memo *memo,
		    struct zdpu_plan *plan, struct zdpu_error *err);
/* This also brings @plan up to date: a segment may turn out to need another tiling, or a cut. */
int zdpu_plan_steps(const struct zdpu_machine_graph *mg, struct zdpu_plan *plan,
		    struct zdpu_steps *steps, struct zdpu_error *err);

#endif
