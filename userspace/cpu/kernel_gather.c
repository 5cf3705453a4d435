// SPDX-License-Identifier: MIT
/*
 * Operators whose every axis looks up its source in a table: gathers with constant indices,
 * nearest resizing, and padding that repeats the input.
 */
#include <string.h>

#include "cpu/nest.h"

struct gather_plan {
	struct zdpu_shape rows;		  /* the axes before the last one that has a table */
	ptrdiff_t *tables[ZDPU_MAX_RANK]; /* offsets in the input; NULL where they are regular */
	ptrdiff_t steps[ZDPU_MAX_RANK];
	int64_t width;
	size_t size; /* of what that last table selects */
};

static inline void gather_row(char *to, const char *from, const ptrdiff_t *table, int64_t width,
			      size_t size)
{
	for (int64_t i = 0; i < width; i++)
		memcpy(to + i * size, from + table[i], size);
}

static void gather_rows(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
			unsigned int thread)
{
	const struct gather_plan *p = job->plan;
	const ptrdiff_t *table = p->tables[p->rows.rank];
	size_t bytes = p->width * p->size;
	const char *previous = NULL;
	int64_t at[ZDPU_MAX_RANK];

	zdpu_index_at(&p->rows, first, at);
	for (int64_t row = first; row < end; row++, zdpu_index_next(&p->rows, ZDPU_ALL_AXES, at)) {
		char *to = job->out + row * bytes;
		const char *from = job->in;

		for (int axis = 0; axis < p->rows.rank; axis++)
			from += p->tables[axis] ? p->tables[axis][at[axis]] :
						  at[axis] * p->steps[axis];
		if (from == previous)
			memcpy(to, to - bytes, bytes);
		else if (p->size == sizeof(uint8_t))
			gather_row(to, from, table, p->width, sizeof(uint8_t));
		else if (p->size == sizeof(uint32_t))
			gather_row(to, from, table, p->width, sizeof(uint32_t));
		else
			gather_row(to, from, table, p->width, p->size);
		previous = from;
	}
}

static void run(const struct zdpu_kernel *kernel, const struct zdpu_call *call)
{
	const struct gather_plan *p = kernel->plan;
	struct zdpu_kernel_job job = zdpu_kernel_job(kernel, call);

	job.in = zdpu_rescaled_input(kernel, call, 0);
	zdpu_parallel(&job, zdpu_shape_elements(&p->rows), p->width * p->size / sizeof(float),
		      gather_rows);
}

static bool has_table(const struct zdpu_node *node, int axis)
{
	if (node->op == ZDPU_OP_GATHER)
		return axis == node->attrs.axis;
	if (node->op == ZDPU_OP_RESIZE)
		return axis == ZDPU_AXIS_H || axis == ZDPU_AXIS_W;
	return !axis || node->attrs.before[axis] || node->attrs.after[axis];
}

static int64_t source(const struct zdpu_node *node, int axis, int64_t i)
{
	int64_t size = node->inputs[0]->shape.dim[axis];

	if (node->op == ZDPU_OP_RESIZE)
		return zdpu_resize_nearest(node, axis - ZDPU_AXIS_H, i);
	if (node->op == ZDPU_OP_PAD)
		return zdpu_pad_source(node->attrs.pad_mode, i - node->attrs.before[axis], size);
	i = zdpu_load_integer(node->inputs[1], node->inputs[1]->data->data, i);
	return i < 0 ? i + size : i;
}

int zdpu_plan_gather(struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	const struct zdpu_node *node = kernel->node;
	const struct zdpu_shape *in = &node->inputs[0]->shape;
	struct gather_plan p = { .rows = node->outputs[0]->shape };

	if (!in->rank || (node->op == ZDPU_OP_GATHER && !node->inputs[1]->data))
		return 0;
	if (node->op == ZDPU_OP_GATHER)
		p.rows.dim[node->attrs.axis] = zdpu_tensor_elements(node->inputs[1]);
	zdpu_tensor_steps(node->inputs[0], p.steps);
	for (int axis = 0; axis < in->rank; axis++) {
		if (!has_table(node, axis))
			continue;
		p.rows.rank = axis;
		p.width = p.rows.dim[axis];
		p.size = p.steps[axis];
		p.tables[axis] = zdpu_arena_alloc(&kernel->arena, p.width, sizeof(ptrdiff_t), err);
		if (!p.tables[axis])
			return -ENOMEM;
		for (int64_t i = 0; i < p.width; i++) {
			int64_t from = source(node, axis, i);

			/* The reference reports it, if the node ever runs. */
			if (from < 0 || from >= in->dim[axis])
				return 0;
			p.tables[axis][i] = from * p.steps[axis];
		}
	}
	kernel->shared_scratch = zdpu_rescale_scratch(node);
	return zdpu_kernel_take(kernel, run, &p, sizeof(p), err);
}
