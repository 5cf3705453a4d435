// SPDX-License-Identifier: MIT
/* Operators that move data by strides: each input is one nest of loops into the result. */
#include <string.h>

#include "cpu/nest.h"

/* A transposed block is about square, so that both sides use whole cache lines. */
#define TRANSPOSE_WIDTH 64

struct copy {
	struct zdpu_nest nest;
	ptrdiff_t to, from;
	size_t size;		      /* of what the innermost loop moves */
	zdpu_transpose_fn *transpose; /* if the two innermost loops are one */
};

static inline void copy_elements(char *to, const char *from, const struct zdpu_nest_block *block,
				 size_t size)
{
	const struct zdpu_nest_loop rows = block->rows, columns = block->columns;

	for (int64_t y = 0; y < rows.count; y++)
		for (int64_t x = 0; x < columns.count; x++)
			memcpy(to + y * rows.step[0] + x * columns.step[0],
			       from + y * rows.step[1] + x * columns.step[1], size);
}

static void copy_block(const struct zdpu_kernel_job *job, const struct zdpu_nest_block *block)
{
	const struct copy *copy = job->plan;
	const char *from = job->in + copy->from + block->offset[1];
	char *to = job->out + copy->to + block->offset[0];
	const ptrdiff_t *step = block->columns.step;

	if (copy->transpose)
		copy->transpose(from, step[1], to, block->rows.step[0], block->rows.count,
				block->columns.count);
	else if (step[0] == copy->size && step[1] == copy->size)
		for (int64_t y = 0; y < block->rows.count; y++)
			memcpy(to + y * block->rows.step[0], from + y * block->rows.step[1],
			       block->columns.count * copy->size);
	else if (copy->size == sizeof(uint8_t))
		copy_elements(to, from, block, sizeof(uint8_t));
	else if (copy->size == sizeof(uint32_t))
		copy_elements(to, from, block, sizeof(uint32_t));
	else
		copy_elements(to, from, block, copy->size);
}

static void fill_padding(const struct zdpu_call *call)
{
	const struct zdpu_tensor *y = call->node->outputs[0];
	size_t done = zdpu_dtype_size(y->dtype), bytes = zdpu_tensor_bytes(y);
	char *out = call->out[0];

	zdpu_output_real(call, 0, call->node->attrs.value);
	while (done < bytes) {
		size_t more = zdpu_min(zdpu_min(done, ZDPU_BLOCK_ELEMENTS), bytes - done);

		memcpy(out + done, out, more);
		done += more;
	}
}

static void run(const struct zdpu_kernel *kernel, const struct zdpu_call *call)
{
	const struct copy *copies = kernel->plan;
	struct zdpu_kernel_job job = zdpu_kernel_job(kernel, call);

	if (call->node->op == ZDPU_OP_PAD)
		fill_padding(call);
	for (int i = 0; i < call->node->input_count; i++) {
		const struct zdpu_nest *nest = &copies[i].nest;
		int64_t widest = ZDPU_BLOCK_ELEMENTS;

		if (copies[i].transpose)
			widest = zdpu_max(widest / nest->loops[nest->depth - 2].count /
						  TRANSPOSE_WIDTH,
					  1) *
				 TRANSPOSE_WIDTH;
		job.plan = &copies[i];
		job.in = zdpu_rescaled_input(kernel, call, i);
		zdpu_nest_run(nest, &job, widest, copy_block);
	}
}

static void add_loop(struct copy *copy, int64_t count, ptrdiff_t to, ptrdiff_t from)
{
	zdpu_nest_add(&copy->nest, (struct zdpu_nest_loop){ count, { to, from } });
}

/* Both directions walk the image that has the blocks as pixels, in its own order. */
static void describe_blocks(struct copy *copy, const struct zdpu_node *node)
{
	bool to_space = node->op == ZDPU_OP_DEPTH_TO_SPACE;
	const struct zdpu_tensor *deep = to_space ? node->inputs[0] : node->outputs[0];
	const int64_t *dim = deep->shape.dim, block = node->attrs.count;
	ptrdiff_t pixel = dim[ZDPU_AXIS_C] * copy->size, piece = pixel / block;
	ptrdiff_t row = dim[ZDPU_AXIS_W] * piece;

	add_loop(copy, dim[ZDPU_AXIS_N] * dim[ZDPU_AXIS_H], block * row, block * row);
	add_loop(copy, block, to_space ? row : piece, to_space ? piece : row);
	add_loop(copy, dim[ZDPU_AXIS_W], to_space ? piece : pixel, to_space ? pixel : piece);
	add_loop(copy, dim[ZDPU_AXIS_C] / block, copy->size, copy->size);
}

/* @start is where a concatenation has got to along its axis. */
static void describe_axes(struct copy *copy, const struct zdpu_node *node, int input, int64_t start)
{
	const struct zdpu_shape *in = &node->inputs[input]->shape, *out = &node->outputs[0]->shape;
	const struct zdpu_attrs *a = &node->attrs;
	ptrdiff_t to[ZDPU_MAX_RANK], from[ZDPU_MAX_RANK];

	zdpu_tensor_steps(node->outputs[0], to);
	zdpu_broadcast_steps(node->inputs[input], out->rank, from);
	for (int axis = 0; axis < out->rank; axis++) {
		const int *stride = a->window.stride;
		int64_t first = 0, spacing = 1;

		if (node->op == ZDPU_OP_TRANSPOSE) {
			add_loop(copy, out->dim[axis], to[axis], from[a->perm[axis]]);
			continue;
		}
		if (node->op == ZDPU_OP_SLICE) {
			copy->from += a->begin[axis] * from[axis];
			add_loop(copy, out->dim[axis], to[axis], a->step[axis] * from[axis]);
			continue;
		}
		if (node->op == ZDPU_OP_EXPAND) {
			add_loop(copy, out->dim[axis], to[axis], from[axis]);
			continue;
		}
		/* The others walk their input, which starts at @first in the result. */
		if (node->op == ZDPU_OP_TILE)
			add_loop(copy, out->dim[axis] / in->dim[axis], in->dim[axis] * to[axis], 0);
		if (node->op == ZDPU_OP_PAD)
			first = a->before[axis];
		if (node->op == ZDPU_OP_CONCAT && axis == a->axis)
			first = start;
		if (node->op == ZDPU_OP_INTERLEAVE &&
		    (axis == ZDPU_AXIS_H || axis == ZDPU_AXIS_W)) {
			first = axis == ZDPU_AXIS_H ? input / stride[1] : input % stride[1];
			spacing = stride[axis - ZDPU_AXIS_H];
		}
		copy->to += first * to[axis];
		add_loop(copy, in->dim[axis], spacing * to[axis], from[axis]);
	}
}

/* Finds a loop that reads adjacent elements, to pair with an innermost one that writes them. */
static void find_transpose(struct copy *copy, const struct zdpu_routines *routines)
{
	struct zdpu_nest_loop *loops = copy->nest.loops, found;
	int last = copy->nest.depth - 1, loop = 0;

	if (last < 1 || loops[last].step[0] != copy->size || loops[last].step[1] == copy->size ||
	    (copy->size != 1 && copy->size != sizeof(float)))
		return;
	while (loop < last && loops[loop].step[1] != copy->size)
		loop++;
	if (loop == last)
		return;
	found = loops[loop];
	memmove(loops + loop, loops + loop + 1, (last - 1 - loop) * sizeof(*loops));
	loops[last - 1] = found;
	copy->transpose = copy->size == 1 ? routines->fix8.transpose : routines->float32.transpose;
}

int zdpu_plan_copy(struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	const struct zdpu_node *node = kernel->node;
	struct copy *copies;
	int64_t start = 0;

	if (node->op == ZDPU_OP_GATHER_ELEMENTS || node->op == ZDPU_OP_GATHER_ND ||
	    node->op == ZDPU_OP_SCATTER_ND)
		return 0;
	copies = zdpu_arena_alloc(&kernel->arena, node->input_count, sizeof(*copies), err);
	if (!copies)
		return -ENOMEM;
	for (int i = 0; i < node->input_count; i++) {
		struct copy *copy = &copies[i];

		copy->size = zdpu_dtype_size(node->outputs[0]->dtype);
		if (node->op == ZDPU_OP_RESHAPE)
			add_loop(copy, zdpu_tensor_elements(node->outputs[0]), copy->size,
				 copy->size);
		else if (node->op == ZDPU_OP_DEPTH_TO_SPACE || node->op == ZDPU_OP_SPACE_TO_DEPTH)
			describe_blocks(copy, node);
		else
			describe_axes(copy, node, i, start);
		if (node->op == ZDPU_OP_CONCAT)
			start += node->inputs[i]->shape.dim[node->attrs.axis];
		find_transpose(copy, kernel->routines);
	}
	kernel->plan = copies;
	kernel->run = run;
	kernel->shared_scratch = zdpu_rescale_scratch(node);
	return 0;
}
