/* SPDX-License-Identifier: MIT */
/*
 * The plain reference: what each operator computes, an element at a time.
 *
 * Real values are worked out in double precision, with the C library's functions, and rounded when
 * they are stored. One exception lets vector code give the same bits: a float32 sum of products
 * starts from its bias and takes one fused multiply-add for each term, in the order of the weights.
 */
#ifndef ZDPU_CPU_REFERENCE_H
#define ZDPU_CPU_REFERENCE_H

#include "cpu/cpu.h"
#include "cpu/element.h"

/* One run of one node. */
struct zdpu_call {
	const struct zdpu_node *node;
	const void *const *in;
	void *const *out;
	void *scratch;
	struct zdpu_pool *pool;
	struct zdpu_error *err;
};

static inline double zdpu_input_real(const struct zdpu_call *call, int input, int64_t i)
{
	return zdpu_load_real(call->node->inputs[input], call->in[input], i);
}

static inline int64_t zdpu_input_integer(const struct zdpu_call *call, int input, int64_t i)
{
	return zdpu_load_integer(call->node->inputs[input], call->in[input], i);
}

/* Of an input that has a value for each channel, or one for all. */
static inline double zdpu_channel_parameter(const struct zdpu_call *call, int input,
					    int64_t channel)
{
	return zdpu_input_real(call, input,
			       zdpu_tensor_elements(call->node->inputs[input]) == 1 ? 0 : channel);
}

static inline void zdpu_output_real(const struct zdpu_call *call, int64_t i, double value)
{
	zdpu_store_real(call->node->outputs[0], call->out[0], i, value);
}

static inline void zdpu_output_integer(const struct zdpu_call *call, int64_t i, int64_t value)
{
	zdpu_store_integer(call->node->outputs[0], call->out[0], i, value);
}

/* One step of a sum of products. */
static inline double zdpu_multiply_add(enum zdpu_dtype dtype, double a, double b, double sum)
{
	return dtype == ZDPU_FLOAT32 ? fmaf((float)a, (float)b, (float)sum) : a * b + sum;
}

/* Stores @value after the node's activation. Only fix8 heeds @rounding. */
void zdpu_output_activated(const struct zdpu_call *call, int64_t i, double value,
			   enum zdpu_rounding rounding);
/* Element @from of an input becomes element @to of the first output, rescaled if it is fix8. */
void zdpu_output_copy(const struct zdpu_call *call, int64_t to, int input, int64_t from);
/* An average of @count elements is their sum times @factor over @divisor. */
void zdpu_average_ratio(const struct zdpu_node *node, int64_t count, double *factor,
			double *divisor);
/* Stores the average of @count elements, as ZDPU_OP_AVG_POOL defines it. */
void zdpu_output_average(const struct zdpu_call *call, int64_t i, double sum, int64_t count);

/* The bytes of scratch that zdpu_reference_call() needs. */
size_t zdpu_reference_scratch(const struct zdpu_node *node);
/* zdpu_reference_run() without an allocation. */
int zdpu_reference_call(const struct zdpu_call *call);

/* The families. None is called for a node whose results are all empty. */
void zdpu_reference_conv(const struct zdpu_call *call);
void zdpu_reference_dense(const struct zdpu_call *call);
void zdpu_reference_affine(const struct zdpu_call *call);
void zdpu_reference_matmul(const struct zdpu_call *call);
void zdpu_reference_pool(const struct zdpu_call *call);
void zdpu_reference_pool_index(const struct zdpu_call *call);
void zdpu_reference_recurrent(const struct zdpu_call *call);
int zdpu_reference_roi_align(const struct zdpu_call *call);
void zdpu_reference_deform(const struct zdpu_call *call);
void zdpu_reference_resize(const struct zdpu_call *call);
void zdpu_reference_unary(const struct zdpu_call *call);
int zdpu_reference_broadcast(const struct zdpu_call *call);
void zdpu_reference_conversion(const struct zdpu_call *call);
void zdpu_reference_reduction(const struct zdpu_call *call);
void zdpu_reference_normalize(const struct zdpu_call *call);
void zdpu_reference_along_axis(const struct zdpu_call *call);
void zdpu_reference_arg_extreme(const struct zdpu_call *call);
void zdpu_reference_top_k(const struct zdpu_call *call);
void zdpu_reference_suppression(const struct zdpu_call *call);
void zdpu_reference_reshape(const struct zdpu_call *call);
void zdpu_reference_rearrange(const struct zdpu_call *call);
void zdpu_reference_concat(const struct zdpu_call *call);
int zdpu_reference_gather(const struct zdpu_call *call);
int zdpu_reference_gather_elements(const struct zdpu_call *call);
int zdpu_reference_tuples(const struct zdpu_call *call);

/* Rules that the tuned kernels share with the reference. */

/* GELU_TANH is x times the sigmoid of ZDPU_GELU_SCALE * (x + ZDPU_GELU_CUBIC * x^3). */
#define ZDPU_GELU_SCALE (M_2_SQRTPI * M_SQRT2)
#define ZDPU_GELU_CUBIC 0.044715

/* What a function of ZDPU_OPF_UNARY gives for a real @x in a tensor of @dtype. */
double zdpu_unary_real(enum zdpu_op op, const struct zdpu_attrs *attrs, enum zdpu_dtype dtype,
		       double x);

/* The unary operator that a function other than the linear one is. */
enum zdpu_op zdpu_cell_operator(enum zdpu_cell_function function);
/* Zeroes the sequence that a recurrent layer gives, and sets its last states to the first. */
void zdpu_recurrent_start(const struct zdpu_call *call);

/* The position of the doubled sum of a fix8 layer, which leaves the bias one more bit. */
static inline int zdpu_sum_position(const struct zdpu_node *node)
{
	return node->inputs[0]->position + node->inputs[1]->position + 1;
}

/* A ZDPU_OP_MATMUL as a batch of [rows, depth] times [depth, columns]. */
struct zdpu_matmul {
	int64_t rows, depth, columns;
	struct zdpu_shape batch, a_batch, b_batch;
};

struct zdpu_matmul zdpu_matmul_sizes(const struct zdpu_node *node);

/* The element of an axis of @size that stands at @i, which may be outside; -1 for the constant. */
int64_t zdpu_pad_source(enum zdpu_pad_mode mode, int64_t i, int64_t size);

/* The taps of a window that meet real elements: @count of them from @first, which reads @at. */
struct zdpu_taps {
	int64_t first, count, at;
	int64_t counted; /* this side's share of an average's divisor */
};

/* For output row or column @i of a convolution or pool. */
struct zdpu_taps zdpu_window_taps(const struct zdpu_node *node, int side, int64_t i);

/* A float32 softmax over the innermost axis keeps this many running sums, and adds them so. */
#define ZDPU_SOFTMAX_SUMS 16

static inline float zdpu_softmax_total(float sums[ZDPU_SOFTMAX_SUMS])
{
#pragma GCC unroll 4
	for (int half = ZDPU_SOFTMAX_SUMS / 2; half; half /= 2)
#pragma GCC unroll 8
		for (int i = 0; i < half; i++)
			sums[i] += sums[i + half];
	return sums[0];
}

#endif
