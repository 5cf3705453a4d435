/* SPDX-License-Identifier: MIT */
/*
 * The second timing model, of scheduling.md section 4.4: engines share the DDR bus, and the read
 * and write port of each group of image banks. It is good for ratios only. The start, the fetch,
 * the fixed cost and the latency are those of isa/timing.h.
 */
#ifndef ZDPU_ISA_CONTENTION_H
#define ZDPU_ISA_CONTENTION_H

#include "isa/timing.h"

#define ZDPU_CONTENDED_QUEUE_DEPTH 32

/* Of a transfer that is alone, in hundredths of a cycle. */
#define ZDPU_CONTENDED_LOAD_LINE_RATE 50
#define ZDPU_CONTENDED_LOAD_BEAT_RATE 50
#define ZDPU_CONTENDED_LOAD_RUN_RATE 200
#define ZDPU_CONTENDED_SAVE_BEAT_RATE 75
#define ZDPU_CONTENDED_SAVE_RUN_RATE 200

/* For how long a LOAD or SAVE has the DDR bus, if it is alone. */
double zdpu_contended_bus_cycles(const struct zdpu_insn_cost *cost);

/* Times a stream. Fails if it is illegal, or waits for a token that is never sent. */
int zdpu_time_contended(const struct zdpu_target *target, const void *code, size_t size,
			int64_t *cycles, struct zdpu_error *err);

#endif
