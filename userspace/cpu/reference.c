// SPDX-License-Identifier: MIT
/* Dispatch from a node to its reference function, and helpers that store results. */
#include "cpu/reference.h"

#include <string.h>

void zdpu_output_activated(const struct zdpu_call *call, int64_t i, double value,
			   enum zdpu_rounding rounding)
{
	const struct zdpu_tensor *y = call->node->outputs[0];
	enum zdpu_activation act = call->node->attrs.act;

	if (y->dtype == ZDPU_FLOAT32)
		value = (float)value;
	if (value < 0 && act != ZDPU_ACT_NONE)
		value = act == ZDPU_ACT_LEAKY ? value * ZDPU_LEAKY_SLOPE : 0;

	if (y->dtype == ZDPU_FIX8)
		zdpu_output_integer(call, i,
				    zdpu_min(zdpu_fix_from_real(value, y->position, rounding),
					     zdpu_fix_ceiling(act, y->position)));
	else
		zdpu_output_real(call, i, act == ZDPU_ACT_RELU6 && value > 6 ? 6 : value);
}

void zdpu_output_copy(const struct zdpu_call *call, int64_t to, int input, int64_t from)
{
	const struct zdpu_tensor *x = call->node->inputs[input], *y = call->node->outputs[0];
	size_t size = zdpu_dtype_size(y->dtype);

	if (y->dtype == ZDPU_FIX8)
		zdpu_output_integer(call, to,
				    zdpu_fix_shift(zdpu_input_integer(call, input, from),
						   x->position - y->position));
	else
		memcpy((char *)call->out[0] + to * size,
		       (const char *)call->in[input] + from * size, size);
}

void zdpu_average_ratio(const struct zdpu_node *node, int64_t count, double *factor,
			double *divisor)
{
	int numerator = node->attrs.factor, shift = node->attrs.shift;

	if (!numerator && node->outputs[0]->dtype == ZDPU_FIX8)
		zdpu_reciprocal(count, &numerator, &shift);
	*factor = numerator ?: 1;
	*divisor = numerator ? ldexp(1, shift) : (double)count;
}

void zdpu_output_average(const struct zdpu_call *call, int64_t i, double sum, int64_t count)
{
	double factor, divisor;

	zdpu_average_ratio(call->node, count, &factor, &divisor);
	sum *= factor;
	if (call->node->outputs[0]->dtype == ZDPU_FIX8) {
		int exponent;
		/* Single precision has the 24 bits, but not the range of every position. */
		float fraction = (float)frexp(sum, &exponent);

		sum = ldexp(fraction, exponent);
	}
	zdpu_output_real(call, i, sum / divisor);
}

size_t zdpu_reference_scratch(const struct zdpu_node *node)
{
	if (node->op == ZDPU_OP_GRU)
		return node->inputs[1]->shape.dim[1] * sizeof(double);
	if (node->op == ZDPU_OP_TOP_K)
		return node->inputs[0]->shape.dim[node->attrs.axis] * sizeof(int64_t);
	if (node->op == ZDPU_OP_NON_MAX_SUPPRESSION)
		return node->inputs[0]->shape.dim[1] * sizeof(int64_t);
	return 0;
}

static int dispatch(const struct zdpu_call *call)
{
	switch (call->node->op) {
	case ZDPU_OP_CONV:
	case ZDPU_OP_CONV_TRANSPOSE:
		zdpu_reference_conv(call);
		return 0;
	case ZDPU_OP_DENSE:
		zdpu_reference_dense(call);
		return 0;
	case ZDPU_OP_AFFINE:
		zdpu_reference_affine(call);
		return 0;
	case ZDPU_OP_MATMUL:
		zdpu_reference_matmul(call);
		return 0;
	case ZDPU_OP_MAX_POOL:
	case ZDPU_OP_AVG_POOL:
		zdpu_reference_pool(call);
		return 0;
	case ZDPU_OP_MAX_POOL_INDEX:
		zdpu_reference_pool_index(call);
		return 0;
	case ZDPU_OP_RNN:
	case ZDPU_OP_GRU:
	case ZDPU_OP_LSTM:
		zdpu_reference_recurrent(call);
		return 0;
	case ZDPU_OP_ANY_BINARY:
	case ZDPU_OP_WHERE:
		return zdpu_reference_broadcast(call);
	case ZDPU_OP_ANY_UNARY:
		zdpu_reference_unary(call);
		return 0;
	case ZDPU_OP_REDUCE_SUM:
	case ZDPU_OP_REDUCE_MEAN:
	case ZDPU_OP_REDUCE_MAX:
	case ZDPU_OP_REDUCE_MIN:
	case ZDPU_OP_REDUCE_PROD:
		zdpu_reference_reduction(call);
		return 0;
	case ZDPU_OP_ARG_MAX:
	case ZDPU_OP_ARG_MIN:
		zdpu_reference_arg_extreme(call);
		return 0;
	case ZDPU_OP_SOFTMAX:
	case ZDPU_OP_LOG_SOFTMAX:
	case ZDPU_OP_CUMSUM:
	case ZDPU_OP_LRN:
		zdpu_reference_along_axis(call);
		return 0;
	case ZDPU_OP_TOP_K:
		zdpu_reference_top_k(call);
		return 0;
	case ZDPU_OP_NORMALIZE:
		zdpu_reference_normalize(call);
		return 0;
	case ZDPU_OP_RESHAPE:
		zdpu_reference_reshape(call);
		return 0;
	case ZDPU_OP_CONCAT:
		zdpu_reference_concat(call);
		return 0;
	case ZDPU_OP_TRANSPOSE:
	case ZDPU_OP_SLICE:
	case ZDPU_OP_INTERLEAVE:
	case ZDPU_OP_PAD:
	case ZDPU_OP_EXPAND:
	case ZDPU_OP_TILE:
	case ZDPU_OP_DEPTH_TO_SPACE:
	case ZDPU_OP_SPACE_TO_DEPTH:
		zdpu_reference_rearrange(call);
		return 0;
	case ZDPU_OP_GATHER:
		return zdpu_reference_gather(call);
	case ZDPU_OP_GATHER_ELEMENTS:
		return zdpu_reference_gather_elements(call);
	case ZDPU_OP_GATHER_ND:
	case ZDPU_OP_SCATTER_ND:
		return zdpu_reference_tuples(call);
	case ZDPU_OP_RESIZE:
		zdpu_reference_resize(call);
		return 0;
	case ZDPU_OP_ROI_ALIGN:
		return zdpu_reference_roi_align(call);
	case ZDPU_OP_DEFORM:
		zdpu_reference_deform(call);
		return 0;
	case ZDPU_OP_CONVERT:
	case ZDPU_OP_CAST:
	case ZDPU_OP_QUANTIZE_LINEAR:
	case ZDPU_OP_DEQUANTIZE_LINEAR:
	case ZDPU_OP_FAKE_QUANT:
		zdpu_reference_conversion(call);
		return 0;
	case ZDPU_OP_NON_MAX_SUPPRESSION:
		zdpu_reference_suppression(call);
		return 0;
	case ZDPU_OP_CUSTOM:
	case ZDPU_OP_COUNT:
		break;
	}
	return zdpu_fail(call->err, -ENOTSUP, "nothing supplies the custom operator '%s'",
			 call->node->attrs.text);
}

static bool has_only_empty_results(const struct zdpu_node *node)
{
	for (int i = 0; i < node->output_count; i++)
		if (zdpu_tensor_elements(node->outputs[i]))
			return false;
	return true;
}

int zdpu_reference_call(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;

	if (node->op != ZDPU_OP_CUSTOM && has_only_empty_results(node))
		return 0;
	return dispatch(call) ? zdpu_wrap(call->err, "node '%s'", node->name) : 0;
}

int zdpu_reference_run(const struct zdpu_node *node, const void *const *inputs,
		       void *const *outputs, struct zdpu_error *err)
{
	struct zdpu_call call = { .node = node, .in = inputs, .out = outputs, .err = err };
	int ret;

	call.scratch = zdpu_calloc(zdpu_reference_scratch(node), 1, err);
	if (!call.scratch)
		return -ENOMEM;
	ret = zdpu_reference_call(&call);
	free(call.scratch);
	return ret;
}
