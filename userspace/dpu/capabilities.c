// SPDX-License-Identifier: MIT
#include "dpu/capabilities.h"

static const char *const summaries[ZDPU_OP_COUNT] = {
	[ZDPU_OP_CONV] =
		"The convolution engine, or the ALU if depthwise. Any groups, multiplier, dilation, stride and padding. A filter too large for the banks is split, with a note",
	[ZDPU_OP_CONV_TRANSPOSE] =
		"One convolution for each phase of the output, without zero taps",
	[ZDPU_OP_DENSE] =
		"A convolution, which absorbs a flatten and its transpose. Split, with a note, if too large",
	[ZDPU_OP_AFFINE] = "A 1x1 depthwise convolution",
	[ZDPU_OP_MAX_POOL] = "The ALU, in steps if the window is large",
	[ZDPU_OP_AVG_POOL] =
		"The ALU, with one pool for each divisor at the edges. A global pool too large for the banks is split, with a note",
	[ZDPU_OP_ADD] =
		"The element-wise engine, or the bias of a depthwise convolution. Any broadcast",
	[ZDPU_OP_SUB] = "A depthwise convolution. Any broadcast",
	[ZDPU_OP_MUL] =
		"The element-wise engine, or the ALU for one factor a channel. Any broadcast",
	[ZDPU_OP_MIN] = "As `clip`",
	[ZDPU_OP_MAX] = "As `clip` with one constant, else a max pool",
	[ZDPU_OP_PRELU] = "The ALU, with slopes rounded to int8; five passes if one is negative",
	[ZDPU_OP_RELU] = "Fused into the layer before, or a copy",
	[ZDPU_OP_CLIP] = "ReLU, ReLU6, or additions that saturate",
	[ZDPU_OP_LEAKY_RELU] =
		"The ALU, with the nearest slope m/2^n and a note. The slope 26/256 fuses into a convolution",
	[ZDPU_OP_HARD_SIGMOID] =
		"The ALU. Other coefficients than 1/6 and 1/2 are rounded, with a note",
	[ZDPU_OP_HARD_SWISH] = "A hard sigmoid and a multiplication",
	[ZDPU_OP_NEG] = "A depthwise convolution",
	[ZDPU_OP_ABS] = "The larger of the value and its negative",
	[ZDPU_OP_REDUCE_MEAN] = "An average pool",
	[ZDPU_OP_REDUCE_MAX] = "A max pool",
	[ZDPU_OP_ARG_MAX] = "The save engine",
	[ZDPU_OP_RESHAPE] = "Addressing",
	[ZDPU_OP_TRANSPOSE] = "Slices joined again, or a channel shuffle",
	[ZDPU_OP_SLICE] = "Addressing. Any steps, negative ones too",
	[ZDPU_OP_CONCAT] = "Addressing, along any axis",
	[ZDPU_OP_INTERLEAVE] = "Addressing",
	[ZDPU_OP_PAD] = "The padding of the convolution after it, or a concatenation. Any mode",
	[ZDPU_OP_EXPAND] = "Addressing",
	[ZDPU_OP_TILE] = "Addressing",
	[ZDPU_OP_GATHER] =
		"Slices joined again. A channel shuffle goes into the weights of a neighbour, or becomes a convolution",
	[ZDPU_OP_DEPTH_TO_SPACE] = "Addressing",
	[ZDPU_OP_SPACE_TO_DEPTH] = "Addressing",
	[ZDPU_OP_RESIZE] =
		"Nearest: addressing, at any scale. Bilinear: one depthwise convolution for each phase",
	[ZDPU_OP_CONVERT] = "A copy that changes the position",
};

const char *zdpu_lowering_summary(enum zdpu_op op)
{
	return summaries[op];
}

bool zdpu_is_curve(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_SILU || node->op == ZDPU_OP_SIGMOID || node->op == ZDPU_OP_TANH;
}
