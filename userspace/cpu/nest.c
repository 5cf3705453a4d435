// SPDX-License-Identifier: MIT
#include "cpu/nest.h"

void zdpu_nest_add(struct zdpu_nest *nest, struct zdpu_nest_loop loop)
{
	bool merges = nest->depth > 0;

	if (loop.count == 1)
		return;
	for (int i = 0; merges && i < ZDPU_NEST_OPERANDS; i++)
		merges = nest->loops[nest->depth - 1].step[i] == loop.step[i] * loop.count;
	if (merges)
		loop.count *= nest->loops[--nest->depth].count;
	nest->loops[nest->depth++] = loop;
}

struct nest_walk {
	struct zdpu_kernel_job job;
	const struct zdpu_kernel_job *callers;
	const struct zdpu_nest *nest;
	zdpu_block_fn *fn;
	struct zdpu_nest_loop rows, columns;
	int64_t height, width; /* of a whole block */
};

/* Takes the place in @loop, which is cut into pieces of @size, off the end of @number. */
static struct zdpu_nest_loop take_piece(struct zdpu_nest_block *block, struct zdpu_nest_loop loop,
					int64_t size, int64_t *number)
{
	int64_t pieces = zdpu_ceil_div(loop.count, size), first = *number % pieces * size;

	*number /= pieces;
	for (int i = 0; i < ZDPU_NEST_OPERANDS; i++)
		block->offset[i] += first * loop.step[i];
	loop.count = zdpu_min(size, loop.count - first);
	return loop;
}

static void run_blocks(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
		       unsigned int thread)
{
	const struct nest_walk *walk = container_of(job, struct nest_walk, job);

	for (int64_t i = first; i < end; i++) {
		struct zdpu_nest_block block = { 0 };
		int64_t number = i;

		block.columns = take_piece(&block, walk->columns, walk->width, &number);
		block.rows = take_piece(&block, walk->rows, walk->height, &number);
		for (int loop = walk->nest->depth - 3; loop >= 0; loop--)
			take_piece(&block, walk->nest->loops[loop], 1, &number);
		walk->fn(walk->callers, &block);
	}
}

void zdpu_nest_run(const struct zdpu_nest *nest, const struct zdpu_kernel_job *job, int64_t widest,
		   zdpu_block_fn *fn)
{
	struct nest_walk walk = { *job, job, nest, fn, .rows.count = 1, .columns.count = 1 };
	int64_t blocks;

	if (nest->depth > 0)
		walk.columns = nest->loops[nest->depth - 1];
	if (nest->depth > 1)
		walk.rows = nest->loops[nest->depth - 2];
	walk.width = zdpu_min(walk.columns.count, widest);
	walk.height = zdpu_min(walk.rows.count, ZDPU_BLOCK_ELEMENTS / walk.width);
	blocks = zdpu_ceil_div(walk.columns.count, walk.width) *
		 zdpu_ceil_div(walk.rows.count, walk.height);
	for (int loop = 0; loop < nest->depth - 2; loop++)
		blocks *= nest->loops[loop].count;
	zdpu_parallel(&walk.job, blocks, walk.width * walk.height, run_blocks);
}

void zdpu_tensor_steps(const struct zdpu_tensor *tensor, ptrdiff_t steps[ZDPU_MAX_RANK])
{
	ptrdiff_t step = zdpu_dtype_size(tensor->dtype);

	for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
		steps[axis] = step;
		step *= tensor->shape.dim[axis];
	}
}

void zdpu_broadcast_steps(const struct zdpu_tensor *tensor, int rank,
			  ptrdiff_t steps[ZDPU_MAX_RANK])
{
	ptrdiff_t own[ZDPU_MAX_RANK] = { 0 };

	zdpu_tensor_steps(tensor, own);
	for (int axis = 0; axis < rank; axis++) {
		int from = axis - (rank - tensor->shape.rank);

		steps[axis] = from < 0 || tensor->shape.dim[from] == 1 ? 0 : own[from];
	}
}
