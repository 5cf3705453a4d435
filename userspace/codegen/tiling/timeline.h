/* SPDX-License-Identifier: MIT */
/*
 * A coarse picture of the core while steps are being chosen: who holds which bank lines, and when
 * each engine is busy. A step may fill time that an engine left idle earlier, which is what the
 * scheduler will do with its instructions.
 */
#ifndef ZDPU_CODEGEN_TILING_TIMELINE_H
#define ZDPU_CODEGEN_TILING_TIMELINE_H

#include "codegen/tiling/ring.h"
#include "codegen/tiling/step.h"

#define ZDPU_MAX_BANK_GROUPS 3
#define ZDPU_IDLE_SPANS 12

/* The rings after those of the image groups. */
enum {
	ZDPU_RING_FILTERS = ZDPU_MAX_BANK_GROUPS,
	ZDPU_RING_TAPS,
	ZDPU_RING_BIAS,
	ZDPU_RINGS
};

struct zdpu_span {
	int64_t begin, end;
};

/* Cycles for which each engine uses the read and the write port of a group of banks. */
struct zdpu_port_cycles {
	int64_t reads[ZDPU_ENGINES], writes[ZDPU_ENGINES];
};

/* Sums that grow with every step. */
struct zdpu_tally {
	int64_t cycles, busy[ZDPU_ENGINES], words, bytes, bus;
	struct zdpu_port_cycles ports[ZDPU_MAX_BANK_GROUPS];
};

struct zdpu_timeline {
	struct zdpu_ring rings[ZDPU_RINGS];
	struct zdpu_engine_timeline {
		int64_t end;
		int count;
		struct zdpu_span idle[ZDPU_IDLE_SPANS]; /* the latest ones, in order */
	} engines[ZDPU_ENGINES];
	struct zdpu_tally tally;
};

void zdpu_timeline_init(struct zdpu_timeline *timeline);
/* The first moment from @ready on at which @engine is idle. */
int64_t zdpu_timeline_next_idle(const struct zdpu_timeline *timeline, enum zdpu_engine engine,
				int64_t ready);
/* Gives @step_cost the first idle cycles of its engine from @ready on. */
struct zdpu_span zdpu_timeline_run(struct zdpu_timeline *timeline,
				   const struct zdpu_step_cost *step_cost, int64_t ready);

/* Adds @times / @per times what was added between @before and @after. */
void zdpu_tally_repeat(struct zdpu_tally *sum, const struct zdpu_tally *before,
		       const struct zdpu_tally *after, int64_t times, int64_t per);

#endif
