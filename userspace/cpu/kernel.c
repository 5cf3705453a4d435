// SPDX-License-Identifier: MIT
/* Choosing a tuned kernel for a node, and the services that every kernel uses. */
#include "cpu/kernel.h"

#include <string.h>

/* About as many elements as take a microsecond or two. */
#define RANGE_ELEMENTS 16384

/* With at most this many products and this shift of a bias, a doubled sum fits an int32_t. */
#define MAX_TERMS 49152
#define MAX_BIAS_SHIFT 21

const struct zdpu_routines *zdpu_routines_for(enum zdpu_simd simd)
{
	switch (simd) {
#if defined(__x86_64__)
	case ZDPU_SIMD_AVX2:
		return &zdpu_routines_avx2;
	case ZDPU_SIMD_AVX512:
		return &zdpu_routines_avx512;
#elif defined(__aarch64__)
	case ZDPU_SIMD_NEON:
		return &zdpu_routines_neon;
#endif
	default:
		return &zdpu_routines_scalar;
	}
}

static void *next_line(void *address)
{
	return (char *)address + -(uintptr_t)address % ZDPU_CACHE_LINE;
}

static size_t whole_lines(size_t bytes)
{
	return zdpu_round_up(bytes, ZDPU_CACHE_LINE);
}

void *zdpu_alloc_lines(struct zdpu_arena *arena, size_t bytes, struct zdpu_error *err)
{
	void *memory = zdpu_arena_alloc(arena, bytes + ZDPU_CACHE_LINE, 1, err);

	return memory ? next_line(memory) : NULL;
}

int zdpu_kernel_take(struct zdpu_kernel *kernel,
		     void (*run)(const struct zdpu_kernel *kernel, const struct zdpu_call *call),
		     const void *plan, size_t size, struct zdpu_error *err)
{
	void *copy = zdpu_arena_alloc(&kernel->arena, 1, size, err);

	if (!copy)
		return -ENOMEM;
	kernel->plan = memcpy(copy, plan, size);
	kernel->run = run;
	return 0;
}

void *zdpu_thread_scratch(const struct zdpu_kernel_job *job, unsigned int thread)
{
	return (char *)job->call->scratch + whole_lines(job->kernel->shared_scratch) +
	       thread * whole_lines(job->kernel->thread_scratch);
}

struct ranges {
	const struct zdpu_kernel_job *job;
	zdpu_range_fn *fn;
	int64_t count, length;
};

static void run_range(void *context, size_t item, unsigned int thread)
{
	const struct ranges *r = context;

	r->fn(r->job, item * r->length, zdpu_min((item + 1) * r->length, r->count), thread);
}

void zdpu_parallel(const struct zdpu_kernel_job *job, int64_t count, int64_t cost,
		   zdpu_range_fn *fn)
{
	const int ranges_per_thread = 8;
	unsigned int threads = zdpu_pool_threads(job->call->pool);
	struct ranges r = { job, fn, count, zdpu_ceil_div(RANGE_ELEMENTS, zdpu_max(cost, 1)) };

	r.length = zdpu_max(r.length, threads == 1 ? count : count / (threads * ranges_per_thread));
	zdpu_pool_run(job->call->pool, zdpu_ceil_div(count, r.length), run_range, &r);
}

struct zdpu_finish zdpu_finish_for(const struct zdpu_node *node, int from)
{
	const struct zdpu_tensor *y = node->outputs[0];
	enum zdpu_activation act =
		zdpu_op_is(node->op, ZDPU_OPF_FUSES_ACT) ? node->attrs.act : ZDPU_ACT_NONE;
	bool rectified = act == ZDPU_ACT_RELU || act == ZDPU_ACT_RELU6;
	struct zdpu_finish finish = { .leaky = act == ZDPU_ACT_LEAKY };

	if (y->dtype == ZDPU_FIX8) {
		finish.low = rectified ? 0 : INT8_MIN;
		finish.high = zdpu_fix_ceiling(act, y->position);
		finish.left = zdpu_clamp(y->position + 1 - from, 0, ZDPU_MAX_LEFT_SHIFT);
		finish.right = zdpu_clamp(from - y->position - 1, 0, 31);
	} else {
		finish.low = rectified ? 0 : -INFINITY;
		finish.high = act == ZDPU_ACT_RELU6 ? 6 : INFINITY;
	}
	return finish;
}

struct zdpu_linear zdpu_linear_fix8(int position, enum zdpu_rounding rounding)
{
	return (struct zdpu_linear){ .scale = ldexpf(1, -position),
				     .low = INT8_MIN,
				     .high = INT8_MAX,
				     .is_signed = true,
				     .rounding = rounding };
}

static int bias_shift(const struct zdpu_node *node)
{
	return node->input_count > 2 ? zdpu_sum_position(node) - node->inputs[2]->position : 0;
}

bool zdpu_sum_fits(const struct zdpu_node *node, int64_t terms)
{
	return node->inputs[0]->dtype != ZDPU_FIX8 ||
	       (terms <= MAX_TERMS && bias_shift(node) <= MAX_BIAS_SHIFT);
}

uint32_t zdpu_bias_bits(const struct zdpu_node *node, const void *bias, int64_t channel)
{
	int shift = bias_shift(node);
	uint32_t bits = 0;

	if (bias && node->inputs[0]->dtype == ZDPU_FLOAT32)
		memcpy(&bits, (const float *)bias + channel, sizeof(bits));
	else if (bias && shift < 0)
		bits = (uint32_t)zdpu_floor_shift(((const int8_t *)bias)[channel], -shift);
	else if (bias)
		bits = (uint32_t)((const int8_t *)bias)[channel] << shift;
	return bits;
}

static bool has_empty_tensor(const struct zdpu_node *node)
{
	for (int i = 0; i < node->input_count; i++)
		if (!zdpu_tensor_elements(node->inputs[i]))
			return true;
	return !zdpu_tensor_elements(node->outputs[0]);
}

static int plan_conv(struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	int ret = zdpu_plan_window(kernel, err);

	return ret || kernel->run ? ret : zdpu_plan_product(kernel, err);
}

typedef int plan_fn(struct zdpu_kernel *kernel, struct zdpu_error *err);

/* Arithmetic is tuned for float32 and fix8 alone. */
static plan_fn *if_typed(const struct zdpu_kernel *kernel, plan_fn *family)
{
	return kernel->typed ? family : NULL;
}

/* The family that may take the node, or NULL to leave it to the reference. */
static plan_fn *family_for(const struct zdpu_kernel *kernel)
{
	const struct zdpu_attrs *attrs = &kernel->node->attrs;

	switch (kernel->node->op) {
	case ZDPU_OP_CONV:
		return if_typed(kernel, plan_conv);
	case ZDPU_OP_CONV_TRANSPOSE:
	case ZDPU_OP_DENSE:
	case ZDPU_OP_MATMUL:
		return if_typed(kernel, zdpu_plan_product);
	case ZDPU_OP_AFFINE:
	case ZDPU_OP_MAX_POOL:
	case ZDPU_OP_AVG_POOL:
	case ZDPU_OP_REDUCE_SUM:
	case ZDPU_OP_REDUCE_MEAN:
	case ZDPU_OP_REDUCE_MAX:
		return if_typed(kernel, zdpu_plan_window);
	case ZDPU_OP_SOFTMAX:
	case ZDPU_OP_NORMALIZE:
	case ZDPU_OP_ARG_MAX:
		return if_typed(kernel, zdpu_plan_lines);
	case ZDPU_OP_RNN:
	case ZDPU_OP_GRU:
	case ZDPU_OP_LSTM:
		return zdpu_plan_recurrent;
	case ZDPU_OP_ANY_BINARY:
		return if_typed(kernel, zdpu_plan_pairs);
	case ZDPU_OP_ANY_UNARY:
	case ZDPU_OP_CONVERT:
	case ZDPU_OP_CAST:
	case ZDPU_OP_QUANTIZE_LINEAR:
	case ZDPU_OP_DEQUANTIZE_LINEAR:
	case ZDPU_OP_FAKE_QUANT:
		return zdpu_plan_map;
	case ZDPU_OP_RESHAPE:
	case ZDPU_OP_TRANSPOSE:
	case ZDPU_OP_SLICE:
	case ZDPU_OP_CONCAT:
	case ZDPU_OP_INTERLEAVE:
	case ZDPU_OP_EXPAND:
	case ZDPU_OP_TILE:
	case ZDPU_OP_DEPTH_TO_SPACE:
	case ZDPU_OP_SPACE_TO_DEPTH:
		return zdpu_plan_copy;
	case ZDPU_OP_PAD:
		return attrs->pad_mode == ZDPU_PAD_CONSTANT ? zdpu_plan_copy : zdpu_plan_gather;
	case ZDPU_OP_GATHER:
		return zdpu_plan_gather;
	case ZDPU_OP_RESIZE:
		if (attrs->filter == ZDPU_FILTER_NEAREST)
			return zdpu_plan_gather;
		return if_typed(kernel, zdpu_plan_interpolation);
	case ZDPU_OP_MAX_POOL_INDEX:
	case ZDPU_OP_ROI_ALIGN:
	case ZDPU_OP_DEFORM:
	case ZDPU_OP_WHERE:
	case ZDPU_OP_REDUCE_MIN:
	case ZDPU_OP_REDUCE_PROD:
	case ZDPU_OP_ARG_MIN:
	case ZDPU_OP_LOG_SOFTMAX:
	case ZDPU_OP_CUMSUM:
	case ZDPU_OP_TOP_K:
	case ZDPU_OP_LRN:
	case ZDPU_OP_GATHER_ELEMENTS:
	case ZDPU_OP_GATHER_ND:
	case ZDPU_OP_SCATTER_ND:
	case ZDPU_OP_NON_MAX_SUPPRESSION:
	case ZDPU_OP_CUSTOM:
	case ZDPU_OP_COUNT:
		break;
	}
	return NULL;
}

static int plan(struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	const struct zdpu_node *node = kernel->node;
	plan_fn *family;

	if (node->op == ZDPU_OP_CUSTOM || has_empty_tensor(node))
		return 0;
	if (node->inputs[0]->dtype == ZDPU_FLOAT32)
		kernel->typed = &kernel->routines->float32;
	if (node->inputs[0]->dtype == ZDPU_FIX8)
		kernel->typed = &kernel->routines->fix8;
	family = family_for(kernel);
	return family ? family(kernel, err) : 0;
}

struct zdpu_kernel *zdpu_kernel_new(const struct zdpu_node *node, enum zdpu_simd simd,
				    struct zdpu_error *err)
{
	struct zdpu_kernel *kernel = zdpu_calloc(1, sizeof(*kernel), err);

	if (!kernel)
		return NULL;
	kernel->node = node;
	kernel->routines = zdpu_routines_for(simd);
	if (plan(kernel, err)) {
		zdpu_kernel_del(kernel);
		return NULL;
	}
	return kernel;
}

void zdpu_kernel_del(struct zdpu_kernel *kernel)
{
	if (kernel)
		zdpu_arena_fini(&kernel->arena);
	free(kernel);
}

bool zdpu_kernel_approximates(const struct zdpu_node *node)
{
	if (!node->input_count || node->inputs[0]->dtype != ZDPU_FLOAT32)
		return false;
	if (zdpu_op_is(node->op, ZDPU_OPF_UNARY))
		return zdpu_routines_scalar.unary(node->op, &node->attrs, NULL, NULL, 0);
	return node->op == ZDPU_OP_SOFTMAX || zdpu_op_is(node->op, ZDPU_OPF_RECURRENT);
}

size_t zdpu_kernel_scratch(const struct zdpu_kernel *kernel, unsigned int threads)
{
	size_t bytes = whole_lines(kernel->shared_scratch) +
		       zdpu_max(threads, 1) * whole_lines(kernel->thread_scratch);

	if (!kernel->run)
		return zdpu_reference_scratch(kernel->node);
	return bytes ? bytes + ZDPU_CACHE_LINE : 0;
}

int zdpu_kernel_run(const struct zdpu_kernel *kernel, const void *const *inputs,
		    void *const *outputs, void *scratch, struct zdpu_pool *pool,
		    struct zdpu_error *err)
{
	struct zdpu_call call = { kernel->node, inputs, outputs, scratch, pool, err };

	if (!kernel->run)
		return zdpu_reference_call(&call);
	if (kernel->shared_scratch || kernel->thread_scratch)
		call.scratch = next_line(scratch);
	kernel->run(kernel, &call);
	return 0;
}
