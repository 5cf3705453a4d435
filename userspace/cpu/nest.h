/* SPDX-License-Identifier: MIT */
/* Nested loops over strided operands, cut into two-dimensional blocks for the threads. */
#ifndef ZDPU_CPU_NEST_H
#define ZDPU_CPU_NEST_H

#include "cpu/kernel.h"

/* The result is operand 0. */
#define ZDPU_NEST_OPERANDS 3

struct zdpu_nest_loop {
	int64_t count;
	ptrdiff_t step[ZDPU_NEST_OPERANDS]; /* in bytes */
};

/* Outermost loop first. A zeroed nest is ready, and runs once. */
struct zdpu_nest {
	int depth;
	struct zdpu_nest_loop loops[2 * ZDPU_MAX_RANK];
};

/* Adds a loop inside the others, and merges it with the last if the two are really one. */
void zdpu_nest_add(struct zdpu_nest *nest, struct zdpu_nest_loop loop);

/* Part of the two innermost loops, from @offset in each operand. */
struct zdpu_nest_block {
	ptrdiff_t offset[ZDPU_NEST_OPERANDS];
	struct zdpu_nest_loop rows, columns;
};

typedef void zdpu_block_fn(const struct zdpu_kernel_job *job, const struct zdpu_nest_block *block);

/* Calls @fn for blocks of up to @widest columns. */
void zdpu_nest_run(const struct zdpu_nest *nest, const struct zdpu_kernel_job *job, int64_t widest,
		   zdpu_block_fn *fn);

/* The bytes between neighbours along each axis of a tensor. */
void zdpu_tensor_steps(const struct zdpu_tensor *tensor, ptrdiff_t steps[ZDPU_MAX_RANK]);
/* The same for the @rank axes of something that it broadcasts to; 0 where it repeats. */
void zdpu_broadcast_steps(const struct zdpu_tensor *tensor, int rank,
			  ptrdiff_t steps[ZDPU_MAX_RANK]);

#define ZDPU_BLOCK_ELEMENTS 16384

#endif
