/* SPDX-License-Identifier: MIT */
/* What the tuned kernels share. Each family plans the nodes that it can do at kernel_*.c. */
#ifndef ZDPU_CPU_KERNEL_H
#define ZDPU_CPU_KERNEL_H

#include "cpu/reference.h"
#include "cpu/routines.h"

#define ZDPU_CACHE_LINE 64

struct zdpu_kernel {
	const struct zdpu_node *node;
	const struct zdpu_routines *routines;
	const struct zdpu_typed_routines *typed; /* for the first input; NULL if there are none */
	struct zdpu_arena arena;

	/* Set by the family that takes the node. Without @run, the reference does. */
	void (*run)(const struct zdpu_kernel *kernel, const struct zdpu_call *call);
	const void *plan;
	size_t shared_scratch, thread_scratch;
};

/*
 * Each returns 0 whether or not it takes the node, or -ENOMEM. No tensor of the node is empty.
 * The node is of the right family, and for the first five is float32 or fix8.
 */
int zdpu_plan_product(struct zdpu_kernel *kernel, struct zdpu_error *err);
int zdpu_plan_window(struct zdpu_kernel *kernel, struct zdpu_error *err);
int zdpu_plan_pairs(struct zdpu_kernel *kernel, struct zdpu_error *err);
int zdpu_plan_lines(struct zdpu_kernel *kernel, struct zdpu_error *err);
int zdpu_plan_interpolation(struct zdpu_kernel *kernel, struct zdpu_error *err);
int zdpu_plan_recurrent(struct zdpu_kernel *kernel, struct zdpu_error *err);
int zdpu_plan_map(struct zdpu_kernel *kernel, struct zdpu_error *err);
int zdpu_plan_copy(struct zdpu_kernel *kernel, struct zdpu_error *err);
int zdpu_plan_gather(struct zdpu_kernel *kernel, struct zdpu_error *err);

/* Makes the kernel of a node that zdpu_resize_feeds_arg_max() give the result of both. */
void zdpu_kernel_take_arg_max(struct zdpu_kernel *kernel);

/* Zeroed, on a cache line, and freed with @arena. */
void *zdpu_alloc_lines(struct zdpu_arena *arena, size_t bytes, struct zdpu_error *err);
/* Gives @kernel a copy of a plan. */
int zdpu_kernel_take(struct zdpu_kernel *kernel,
		     void (*run)(const struct zdpu_kernel *kernel, const struct zdpu_call *call),
		     const void *plan, size_t size, struct zdpu_error *err);

/* The context of a parallel loop. Without @in and @out of its own, it has the node's first. */
struct zdpu_kernel_job {
	const struct zdpu_kernel *kernel;
	const struct zdpu_call *call;
	const void *plan;
	const char *in;
	char *out;
};

static inline struct zdpu_kernel_job zdpu_kernel_job(const struct zdpu_kernel *kernel,
						     const struct zdpu_call *call)
{
	return (struct zdpu_kernel_job){ kernel, call, kernel->plan, call->in[0], call->out[0] };
}

/* The shared scratch is call->scratch itself. Both start on a cache line. */
void *zdpu_thread_scratch(const struct zdpu_kernel_job *job, unsigned int thread);

typedef void zdpu_range_fn(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
			   unsigned int thread);

/* Shares out @count things of about @cost elements each, in ranges worth a thread's while. */
void zdpu_parallel(const struct zdpu_kernel_job *job, int64_t count, int64_t cost,
		   zdpu_range_fn *fn);

/* Applies the node's activation, if it has one. Fix8 values come at position @from. */
struct zdpu_finish zdpu_finish_for(const struct zdpu_node *node, int from);

/* Whether they can be packed once, with the bias, and not in every run. */
static inline bool zdpu_has_constant_weights(const struct zdpu_node *node)
{
	return node->inputs[1]->data && (node->input_count < 3 || node->inputs[2]->data);
}

/* Whether a fix8 layer's doubled sum of @terms products, with its bias, always fits 32 bits. */
bool zdpu_sum_fits(const struct zdpu_node *node, int64_t terms);
/* The 32 bits of a channel's bias: a float, or an integer at the position of the doubled sum. */
uint32_t zdpu_bias_bits(const struct zdpu_node *node, const void *bias, int64_t channel);

/* The bytes of scratch in which zdpu_rescaled_input() may put its result. */
size_t zdpu_rescale_scratch(const struct zdpu_node *node);
/* An input of a node that moves data, brought to the position of its result if it is fix8. */
const char *zdpu_rescaled_input(const struct zdpu_kernel *kernel, const struct zdpu_call *call,
				int input);

#endif
