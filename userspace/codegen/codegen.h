/* SPDX-License-Identifier: MIT */
/*
 * From a graph of primitives to one checked instruction stream.
 *
 * Every tensor is fix8, and all but the operands of RESHAPE are images [1, H, W, C] of any size.
 * Data operands may be constants. Positions must fit the instruction fields (isa.md 11.1).
 * Windows have no dilation but as below, each pad is below the kernel, and leading pads are to 15.
 *
 *   CONV, groups 1     Kernel to 16, stride to 8, ceil(Cin / CP) to 256 and KH * KW times that to
 *                      2048. Any act that the target's CONV has.
 *   CONV, depthwise    Multiplier 1, kernel and stride to 256, KH * KW to 2048. Any act that the
 *                      target's ALU has. Dilated if zdpu_alu_dilates() says so.
 *   MAX_POOL, AVG_POOL Kernel and stride to 256, ceil(KH / PP) * KW to 2048. AVG_POOL has a factor.
 *   LEAKY_RELU         alpha is exactly m / 2^n with m from 0 to 127.
 *   PRELU              A constant slope [C], none negative.
 *   HARD_SIGMOID       The DPU's.
 *   ADD, MUL           Equal shapes; act none or ReLU. MUL also takes a gate [1, 1, 1, C] as its
 *                      second input, if its output is no finer than the product.
 *   CONVERT            A copy that rescales; act none or ReLU.
 *   ARG_MAX            Over up to 128 channels with keep_dims, to int8; only as an output.
 *   RESHAPE, SLICE,    Views, at one position. Steps are positive, and 1 across channels. They cost
 *   CONCAT, INTERLEAVE nothing where addressing can do them, and are copied where it cannot.
 */
#ifndef ZDPU_CODEGEN_CODEGEN_H
#define ZDPU_CODEGEN_CODEGEN_H

#include "container/program.h"

struct zdpu_target;

/* None of them changes a result. */
enum zdpu_optimisation {
	ZDPU_OPT_FUSE = 1 << 0,	   /* pass tensors between layers through the banks */
	ZDPU_OPT_AUGMENT = 1 << 1, /* gather kernel rows of a thin input while loading */
	ZDPU_OPT_PAIR_SAVES = 1 << 2,
	ZDPU_OPT_REORDER = 1 << 3,   /* prefetch, and overlap neighbouring layers */
	ZDPU_OPT_SEARCH = 1 << 4,    /* try tilings against the timing model */
	ZDPU_OPT_FOLD = 1 << 5,	     /* treat neighbouring thin pixels as one; refold flat maps */
	ZDPU_OPT_POOLS = 1 << 6,     /* separate and cascade large max pools */
	ZDPU_OPT_BALANCE = 1 << 7,   /* move work to the engine that does it sooner */
	ZDPU_OPT_VIEWS = 1 << 8,     /* cancel slices and concats; convolve before upsampling */
	ZDPU_OPT_FRAMES = 1 << 9,    /* run the frames of a batch one or a few at a time */
	ZDPU_OPT_TRIM = 1 << 10,     /* skip the lines for which filters have only zeroes */
	ZDPU_OPT_SWEEP = 1 << 11,    /* do several laps with one instruction */
	ZDPU_OPT_TAILS = 1 << 12,    /* deal the rows that are left over out to all the lanes */
	ZDPU_OPT_STRIDES = 1 << 13,  /* make only the pixels that a stride reads; restride */
	ZDPU_OPT_UNROLL = 1 << 14,   /* let the rows of a kernel share a line that none fills */
	ZDPU_OPT_REHEARSE = 1 << 15, /* time the instructions of close tilings and variants */
	ZDPU_OPT_PHASES = 1 << 16,   /* do dilated depthwise layers one phase at a time */
	ZDPU_OPT_ALL = (1 << 17) - 1,
};

struct zdpu_codegen_options {
	unsigned int disabled; /* enum zdpu_optimisation */
	/* If not NULL, it is shown the stages "plan" and "tasks" as text. */
	void (*dump)(void *context, const char *stage, const char *text);
	void *context;
};

/* The option's name for one bit, or NULL. */
const char *zdpu_optimisation_name(enum zdpu_optimisation optimisation);

/*
 * Fills in a zeroed @program, whose bindings follow the order of the ports of @primitives and
 * point into it. Its layers are those of the nodes. The graph may be rewritten on the way.
 */
int zdpu_codegen(struct zdpu_graph *primitives, const struct zdpu_target *target,
		 const struct zdpu_codegen_options *options, struct zdpu_program *program,
		 struct zdpu_error *err);

/* A graph that is run @repeats times, on inputs and outputs that follow each other in memory. */
struct zdpu_repeated_graph {
	struct zdpu_graph *primitives;
	int64_t repeats;
};

/*
 * As zdpu_codegen(), for the quickest of @count graphs that do the same work. Each binding
 * has the tensor of the first repeat.
 */
int zdpu_codegen_quickest(const struct zdpu_repeated_graph *graphs, int count,
			  const struct zdpu_target *target,
			  const struct zdpu_codegen_options *options, struct zdpu_program *program,
			  struct zdpu_error *err);

/* Fails once a program is known to need more than the limit: at least @bytes. */
int zdpu_check_code_size(size_t bytes, struct zdpu_error *err);
/* Each step and task has a LOAD, SAVE or operation, and none of those is shorter. */
#define ZDPU_LEAST_TASK_BYTES 12

#endif
