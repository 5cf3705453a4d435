// SPDX-License-Identifier: MIT
#include "ir/ops.h"

#include <limits.h>
#include <math.h>

/* Exporters write 1/6 to as few as five digits. */
#define HARD_SIGMOID_TOLERANCE 1e-5f

static const struct zdpu_op_info ops[ZDPU_OP_COUNT] = {
	[ZDPU_OP_CONV] = { "conv", 2, 3, 1, ZDPU_OPF_WEIGHTED | ZDPU_OPF_FUSES_ACT },
	[ZDPU_OP_CONV_TRANSPOSE] = { "conv_transpose", 2, 3, 1,
				     ZDPU_OPF_WEIGHTED | ZDPU_OPF_FUSES_ACT },
	[ZDPU_OP_DENSE] = { "dense", 2, 3, 1, ZDPU_OPF_WEIGHTED | ZDPU_OPF_FUSES_ACT },
	[ZDPU_OP_AFFINE] = { "affine", 2, 3, 1, ZDPU_OPF_WEIGHTED | ZDPU_OPF_FUSES_ACT },
	[ZDPU_OP_MATMUL] = { "matmul", 2, 2, 1, 0 },
	[ZDPU_OP_MAX_POOL] = { "max_pool", 1, 1, 1, 0 },
	[ZDPU_OP_AVG_POOL] = { "avg_pool", 1, 1, 1, 0 },
	[ZDPU_OP_ADD] = { "add", 2, 2, 1, ZDPU_OPF_BROADCAST | ZDPU_OPF_FUSES_ACT },
	[ZDPU_OP_SUB] = { "sub", 2, 2, 1, ZDPU_OPF_BROADCAST | ZDPU_OPF_FUSES_ACT },
	[ZDPU_OP_MUL] = { "mul", 2, 2, 1, ZDPU_OPF_BROADCAST | ZDPU_OPF_FUSES_ACT },
	[ZDPU_OP_DIV] = { "div", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_POW] = { "pow", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_MOD] = { "mod", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_FMOD] = { "fmod", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_MIN] = { "min", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_MAX] = { "max", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_PRELU] = { "prelu", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_EQUAL] = { "equal", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_LESS] = { "less", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_LESS_EQUAL] = { "less_equal", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_AND] = { "and", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_OR] = { "or", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_XOR] = { "xor", 2, 2, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_WHERE] = { "where", 3, 3, 1, ZDPU_OPF_BROADCAST },
	[ZDPU_OP_RELU] = { "relu", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_CLIP] = { "clip", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_LEAKY_RELU] = { "leaky_relu", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_HARD_SIGMOID] = { "hard_sigmoid", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_HARD_SWISH] = { "hard_swish", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_SIGMOID] = { "sigmoid", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_SILU] = { "silu", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_TANH] = { "tanh", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_GELU] = { "gelu", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_GELU_TANH] = { "gelu_tanh", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_ELU] = { "elu", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_SOFTPLUS] = { "softplus", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_MISH] = { "mish", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_ERF] = { "erf", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_EXP] = { "exp", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_LOG] = { "log", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_SQRT] = { "sqrt", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_RECIPROCAL] = { "reciprocal", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_SIN] = { "sin", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_COS] = { "cos", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_NEG] = { "neg", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_ABS] = { "abs", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_SIGN] = { "sign", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_FLOOR] = { "floor", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_CEIL] = { "ceil", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_ROUND] = { "round", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_NOT] = { "not", 1, 1, 1, ZDPU_OPF_UNARY },
	[ZDPU_OP_REDUCE_SUM] = { "reduce_sum", 1, 1, 1, ZDPU_OPF_REDUCTION },
	[ZDPU_OP_REDUCE_MEAN] = { "reduce_mean", 1, 1, 1, ZDPU_OPF_REDUCTION },
	[ZDPU_OP_REDUCE_MAX] = { "reduce_max", 1, 1, 1, ZDPU_OPF_REDUCTION },
	[ZDPU_OP_REDUCE_MIN] = { "reduce_min", 1, 1, 1, ZDPU_OPF_REDUCTION },
	[ZDPU_OP_REDUCE_PROD] = { "reduce_prod", 1, 1, 1, ZDPU_OPF_REDUCTION },
	[ZDPU_OP_ARG_MAX] = { "arg_max", 1, 1, 1, 0 },
	[ZDPU_OP_ARG_MIN] = { "arg_min", 1, 1, 1, 0 },
	[ZDPU_OP_SOFTMAX] = { "softmax", 1, 1, 1, 0 },
	[ZDPU_OP_LOG_SOFTMAX] = { "log_softmax", 1, 1, 1, 0 },
	[ZDPU_OP_CUMSUM] = { "cumsum", 1, 1, 1, 0 },
	[ZDPU_OP_TOP_K] = { "top_k", 1, 1, 2, 0 },
	[ZDPU_OP_NORMALIZE] = { "normalize", 1, 1, 1, 0 },
	[ZDPU_OP_LRN] = { "lrn", 1, 1, 1, 0 },
	[ZDPU_OP_RESHAPE] = { "reshape", 1, 1, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_TRANSPOSE] = { "transpose", 1, 1, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_SLICE] = { "slice", 1, 1, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_CONCAT] = { "concat", 1, INT_MAX, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_INTERLEAVE] = { "interleave", 1, INT_MAX, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_PAD] = { "pad", 1, 1, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_EXPAND] = { "expand", 1, 1, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_TILE] = { "tile", 1, 1, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_GATHER] = { "gather", 2, 2, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_GATHER_ELEMENTS] = { "gather_elements", 2, 2, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_GATHER_ND] = { "gather_nd", 2, 2, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_SCATTER_ND] = { "scatter_nd", 3, 3, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_DEPTH_TO_SPACE] = { "depth_to_space", 1, 1, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_SPACE_TO_DEPTH] = { "space_to_depth", 1, 1, 1, ZDPU_OPF_MOVEMENT },
	[ZDPU_OP_RESIZE] = { "resize", 1, 1, 1, 0 },
	[ZDPU_OP_CONVERT] = { "convert", 1, 1, 1, ZDPU_OPF_CONVERSION | ZDPU_OPF_FUSES_ACT },
	[ZDPU_OP_CAST] = { "cast", 1, 1, 1, ZDPU_OPF_CONVERSION },
	[ZDPU_OP_QUANTIZE_LINEAR] = { "quantize_linear", 3, 3, 1, ZDPU_OPF_CONVERSION },
	[ZDPU_OP_DEQUANTIZE_LINEAR] = { "dequantize_linear", 3, 3, 1, ZDPU_OPF_CONVERSION },
	[ZDPU_OP_FAKE_QUANT] = { "fake_quant", 3, 3, 1, ZDPU_OPF_CONVERSION },
	[ZDPU_OP_NON_MAX_SUPPRESSION] = { "non_max_suppression", 2, 2, 2, 0 },
	[ZDPU_OP_CUSTOM] = { "custom", 0, INT_MAX, 0, 0 },
};

const struct zdpu_op_info *zdpu_op_info(enum zdpu_op op)
{
	return &ops[op];
}

bool zdpu_is_dpu_hard_sigmoid(const struct zdpu_attrs *attrs)
{
	return fabsf(attrs->alpha - 1.0f / 6) < HARD_SIGMOID_TOLERANCE && attrs->beta == 0.5f;
}

static int64_t nearest_factor(int64_t area, int shift)
{
	return ((INT64_C(1) << shift) + area / 2) / area;
}

void zdpu_reciprocal(int64_t area, int *factor, int *shift)
{
	int bits = 0;

	area = zdpu_clamp(area, 1, INT64_C(1) << 48);
	while (nearest_factor(area, bits + 1) <= INT8_MAX)
		bits++;
	*factor = (int)nearest_factor(area, bits);
	for (; bits && *factor % 2 == 0; bits--)
		*factor /= 2;
	*shift = bits;
}
