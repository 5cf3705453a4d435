// SPDX-License-Identifier: MIT
#include "dpu/capabilities.h"

/* An operator without a row runs on the CPU, in float. */
static const struct zdpu_capability capabilities[ZDPU_OP_COUNT] = {
	[ZDPU_OP_CONV] = { ZDPU_ROLE_LAYER,
			   "The convolution engine, or the ALU if depthwise. Any groups, multiplier, dilation, stride and padding. A filter too large for the banks is split, with a note" },
	[ZDPU_OP_CONV_TRANSPOSE] = { ZDPU_ROLE_LAYER,
				     "One convolution for each phase of the output, without zero taps" },
	[ZDPU_OP_DENSE] = { ZDPU_ROLE_LAYER,
			    "A convolution, which absorbs a flatten and its transpose. Split, with a note, if too large" },
	[ZDPU_OP_AFFINE] = { ZDPU_ROLE_ARITHMETIC, "A 1x1 depthwise convolution" },
	[ZDPU_OP_MAX_POOL] = { ZDPU_ROLE_POOL, "The ALU, in steps if the window is large" },
	[ZDPU_OP_AVG_POOL] = { ZDPU_ROLE_POOL,
			       "The ALU, with one pool for each divisor at the edges. A global pool too large for the banks is split, with a note" },
	[ZDPU_OP_ADD] = { ZDPU_ROLE_ARITHMETIC,
			  "The element-wise engine, or the bias of a depthwise convolution. Any broadcast" },
	[ZDPU_OP_SUB] = { ZDPU_ROLE_ARITHMETIC, "A depthwise convolution. Any broadcast" },
	[ZDPU_OP_MUL] = { ZDPU_ROLE_ARITHMETIC,
			  "The element-wise engine, or the ALU for one factor a channel. Any broadcast" },
	[ZDPU_OP_MIN] = { ZDPU_ROLE_ARITHMETIC, "As `clip`" },
	[ZDPU_OP_MAX] = { ZDPU_ROLE_ARITHMETIC, "As `clip` with one constant, else a max pool" },
	[ZDPU_OP_PRELU] = { ZDPU_ROLE_RECTIFIER,
			    "The ALU, with slopes rounded to int8; five passes if one is negative" },
	[ZDPU_OP_RELU] = { ZDPU_ROLE_RECTIFIER, "Fused into the layer before, or a copy" },
	[ZDPU_OP_CLIP] = { ZDPU_ROLE_RECTIFIER, "ReLU, ReLU6, or additions that saturate" },
	[ZDPU_OP_LEAKY_RELU] = { ZDPU_ROLE_RECTIFIER,
				 "The ALU, with the nearest slope m/2^n and a note. The slope 26/256 fuses into a convolution" },
	[ZDPU_OP_HARD_SIGMOID] = { ZDPU_ROLE_RECTIFIER,
				   "The ALU. Other coefficients than 1/6 and 1/2 are rounded, with a note" },
	[ZDPU_OP_HARD_SWISH] = { ZDPU_ROLE_RECTIFIER, "A hard sigmoid and a multiplication" },
	[ZDPU_OP_SIGMOID] = { ZDPU_ROLE_CURVE, .approximated = true },
	[ZDPU_OP_SILU] = { ZDPU_ROLE_CURVE, .approximated = true },
	[ZDPU_OP_TANH] = { ZDPU_ROLE_CURVE, .approximated = true },
	[ZDPU_OP_GELU] = { ZDPU_ROLE_CURVE },
	[ZDPU_OP_GELU_TANH] = { ZDPU_ROLE_CURVE },
	[ZDPU_OP_ELU] = { ZDPU_ROLE_CURVE },
	[ZDPU_OP_SOFTPLUS] = { ZDPU_ROLE_CURVE },
	[ZDPU_OP_MISH] = { ZDPU_ROLE_CURVE },
	[ZDPU_OP_NEG] = { ZDPU_ROLE_ARITHMETIC, "A depthwise convolution" },
	[ZDPU_OP_ABS] = { ZDPU_ROLE_ARITHMETIC, "The larger of the value and its negative" },
	[ZDPU_OP_REDUCE_SUM] = { ZDPU_ROLE_ARITHMETIC,
				 "An average pool with a factor of 1. A sum over up to 8 stacked tensors has become additions by then" },
	[ZDPU_OP_REDUCE_MEAN] = { ZDPU_ROLE_POOL, "An average pool" },
	[ZDPU_OP_REDUCE_MAX] = { ZDPU_ROLE_POOL, "A max pool" },
	[ZDPU_OP_ARG_MAX] = { ZDPU_ROLE_ARG_MAX, "The save engine" },
	[ZDPU_OP_RESHAPE] = { ZDPU_ROLE_MOVEMENT, "Addressing" },
	[ZDPU_OP_TRANSPOSE] = { ZDPU_ROLE_MOVEMENT, "Slices joined again, or a channel shuffle" },
	[ZDPU_OP_SLICE] = { ZDPU_ROLE_MOVEMENT, "Addressing. Any steps, negative ones too" },
	[ZDPU_OP_CONCAT] = { ZDPU_ROLE_MOVEMENT, "Addressing, along any axis" },
	[ZDPU_OP_INTERLEAVE] = { ZDPU_ROLE_MOVEMENT, "Addressing" },
	[ZDPU_OP_PAD] = { ZDPU_ROLE_MOVEMENT,
			  "The padding of the convolution after it, or a concatenation. Any mode" },
	[ZDPU_OP_EXPAND] = { ZDPU_ROLE_MOVEMENT, "Addressing" },
	[ZDPU_OP_TILE] = { ZDPU_ROLE_MOVEMENT, "Addressing" },
	[ZDPU_OP_GATHER] = { ZDPU_ROLE_MOVEMENT,
			     "Slices joined again. A channel shuffle goes into the weights of a neighbour, or becomes a convolution" },
	[ZDPU_OP_DEPTH_TO_SPACE] = { ZDPU_ROLE_MOVEMENT, "Addressing" },
	[ZDPU_OP_SPACE_TO_DEPTH] = { ZDPU_ROLE_MOVEMENT, "Addressing" },
	[ZDPU_OP_RESIZE] = { ZDPU_ROLE_ARITHMETIC,
			     "Nearest: addressing, at any scale. Bilinear: one depthwise convolution for each phase, or else the columns and then the rows, with a note" },
	[ZDPU_OP_CONVERT] = { ZDPU_ROLE_FLOAT, "A copy that changes the position" },
};

const struct zdpu_capability *zdpu_capability(enum zdpu_op op)
{
	return &capabilities[op];
}

const char *zdpu_lowering_summary(enum zdpu_op op)
{
	return capabilities[op].lowering;
}

bool zdpu_is_curve(const struct zdpu_node *node)
{
	return capabilities[node->op].approximated;
}

struct zdpu_tensor *zdpu_arithmetic_operand(const struct zdpu_node *node)
{
	struct zdpu_tensor *x = NULL;

	if (node->op != ZDPU_OP_ADD && node->op != ZDPU_OP_SUB && node->op != ZDPU_OP_MUL &&
	    node->op != ZDPU_OP_AFFINE)
		return NULL;
	for (int i = 0; i < node->input_count; i++) {
		if (node->inputs[i]->data)
			continue;
		if (x)
			return NULL;
		x = node->inputs[i];
	}
	if (!x || x->dtype != ZDPU_FLOAT32)
		return NULL;
	return zdpu_shape_equal(&x->shape, &node->outputs[0]->shape) ? x : NULL;
}
