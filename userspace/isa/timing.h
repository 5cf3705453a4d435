/* SPDX-License-Identifier: MIT */
/*
 * The timing model of scheduling.md section 4.1. Times are modelled DPU clock cycles. Every
 * estimate in the compiler takes its constants from here, so a measurement changes one place.
 */
#ifndef ZDPU_ISA_TIMING_H
#define ZDPU_ISA_TIMING_H

#include <zdpu_isa_rules.h>

#include "base/error.h"

#define ZDPU_QUEUE_DEPTH 128
#define ZDPU_START_CYCLES 750
#define ZDPU_FETCH_CYCLES 6	 /* for each word */
#define ZDPU_OPERATION_CYCLES 64 /* the fixed part of a CONV, ALU or ELEW */
#define ZDPU_DDR_LATENCY 40
#define ZDPU_BEAT_BYTES 16

/* Rates of transfers, in hundredths of a cycle. A run is a stretch of adjacent bytes in DDR. */
#define ZDPU_RATE_UNIT 100
#define ZDPU_LOAD_LINE_RATE 70
#define ZDPU_LOAD_BEAT_RATE 70
#define ZDPU_LOAD_RUN_RATE 200
#define ZDPU_SAVE_LINE_RATE 100
#define ZDPU_SAVE_BEAT_RATE 125
#define ZDPU_SAVE_RUN_RATE 100

/* For fetching a LOAD, SAVE, CONV or ALU. */
#define ZDPU_INSN_FETCH_CYCLES (5 * ZDPU_FETCH_CYCLES)

static inline int64_t zdpu_rate_cycles(int64_t hundredths)
{
	return zdpu_ceil_div(hundredths, ZDPU_RATE_UNIT);
}

/* For a SAVE to read @lines from its bank. */
static inline int64_t zdpu_save_bank_cycles(int64_t lines)
{
	return zdpu_rate_cycles(ZDPU_SAVE_LINE_RATE * lines);
}

/* All that the model needs to know of one instruction. It does not depend on the schedule. */
struct zdpu_insn_cost {
	int64_t work;  /* cycles for which it occupies its engine; for a SAVE, the bus */
	int ddr_bytes; /* moved; the overlapping pixels of an augmented LOAD count once */
	int lines;     /* moved by a LOAD or SAVE */
	int runs, beats;
	uint8_t opcode;
	bool second_of_pair; /* a SAVE without its own bit in dpdon */
};

/* Each of @results lines a row takes @steps cycles, unless the write port is slower. */
static inline int64_t zdpu_operation_work(int64_t results, int steps, int rows, int write_parallel)
{
	return ZDPU_OPERATION_CYCLES +
	       results * zdpu_max(steps, zdpu_ceil_div(rows, write_parallel));
}

/* @state need only hold the INIT that a CONV or ALU uses. */
struct zdpu_insn_cost zdpu_insn_cost(const struct zdpu_target *target,
				     const struct zdpu_isa_state *state,
				     const struct zdpu_insn *insn);

/* The machine after some instructions. Holds no pointers, so it can be copied. */
struct zdpu_clock {
	int64_t fetched, bus;
	int64_t free[ZDPU_ENGINES], finished[ZDPU_ENGINES];
	uint32_t issued[ZDPU_ENGINES];
	int64_t starts[ZDPU_ENGINES][ZDPU_QUEUE_DEPTH];
};

struct zdpu_insn_time {
	int64_t start, end;
	int64_t done; /* it and all before it on its engine have ended, and its tokens are sent */
};

void zdpu_clock_init(struct zdpu_clock *clock);
/* When an instruction would run if it came next. @ready is the latest @done of its senders, or 0.
 */
struct zdpu_insn_time zdpu_clock_peek(const struct zdpu_clock *clock,
				      const struct zdpu_insn_cost *cost, int64_t ready);
/* The same, and it does come next. INITs and END must be issued too: they take time to fetch. */
struct zdpu_insn_time zdpu_clock_issue(struct zdpu_clock *clock, const struct zdpu_insn_cost *cost,
				       int64_t ready);
/* When everything issued so far has ended. */
int64_t zdpu_clock_cycles(const struct zdpu_clock *clock);

struct zdpu_timing {
	int64_t cycles;
	int64_t busy[ZDPU_ENGINES], busy_fetch;
	int64_t ddr_loaded, ddr_saved; /* bytes */
	size_t instructions;
};

/* Told of each instruction in stream order. */
typedef void zdpu_timing_fn(void *context, size_t index, const struct zdpu_insn *insn,
			    const struct zdpu_insn_cost *cost, const struct zdpu_insn_time *time);

/* Times a stream. @fn may be NULL. Fails if it is illegal, or waits for a token not yet sent. */
int zdpu_time_stream(const struct zdpu_target *target, const void *code, size_t size,
		     struct zdpu_timing *timing, zdpu_timing_fn *fn, void *context,
		     struct zdpu_error *err);

#endif
