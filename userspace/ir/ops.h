/* SPDX-License-Identifier: MIT */
/*
 * The operators of the IR and what they compute.
 *
 * Shapes are static. Images are [N, H, W, C], and pairs in a window are (height, width).
 * Element-wise operators broadcast as NumPy does. Axes in attributes are never negative.
 *
 * A node's data is either all ZDPU_FIX8, weights and bias included, or has none of it; only
 * CONVERT crosses over. Indices, conditions and affine scales are not data. On fix8 a node gives
 * the exact result for the real values of its inputs, after its fused activation, rounded once to
 * the position of its output, ties upwards, and saturated. Where the DPU departs from that rule,
 * the operator says "Fix8:" and the IR follows the DPU, so that every device gives one answer.
 */
#ifndef ZDPU_IR_OPS_H
#define ZDPU_IR_OPS_H

#include <zdpu/common.h>

#include "base/util.h"

/* Files store operators by name, so the order is free but a name is for ever. */
enum zdpu_op {
	/*
	 * (x, weights [Cout, KH, KW, Cin / groups], optional bias [Cout]); window, groups, act.
	 * Depthwise is groups == Cin. Fix8, here and in the next three: a bias finer than position
	 * fi + fw + 1 is first floored to that position.
	 */
	ZDPU_OP_CONV,
	/*
	 * Operands as for CONV. Input pixel (y, x) adds tap (i, j) to output pixel
	 * (y * stride + i * dilation - pad_before, ...). The pads crop the result; a negative
	 * pad_after extends it, which is how output padding is written.
	 */
	ZDPU_OP_CONV_TRANSPOSE,
	ZDPU_OP_DENSE,	/* (x [..., K], weights [N, K], optional bias [N]); act */
	ZDPU_OP_AFFINE, /* (x, scale [C], optional bias [C]) along axis, as a batch norm; act */
	ZDPU_OP_MATMUL, /* (a, b), as NumPy's */

	ZDPU_OP_MAX_POOL, /* window; padding never wins */
	/*
	 * window. With a factor, every sum is multiplied by factor / 2^shift. Without, it is
	 * divided by its number of real elements, or with count_pad by the number that are not in
	 * the overhang. Fix8: zdpu_reciprocal() replaces the division, and the product of sum and
	 * factor is rounded to 24 significant bits (isa.md section 7).
	 */
	ZDPU_OP_AVG_POOL,

	/* (a, b); act. Fix8 ADD floors each input two bits below the coarser (isa.md section 8). */
	ZDPU_OP_ADD,
	ZDPU_OP_SUB,
	ZDPU_OP_MUL,
	/* (a, b) */
	ZDPU_OP_DIV, /* integers truncate */
	ZDPU_OP_POW,
	ZDPU_OP_MOD,  /* the sign of b */
	ZDPU_OP_FMOD, /* the sign of a */
	ZDPU_OP_MIN,
	ZDPU_OP_MAX,
	ZDPU_OP_PRELU, /* (x, slope) */
	ZDPU_OP_EQUAL,
	ZDPU_OP_LESS,
	ZDPU_OP_LESS_EQUAL,
	ZDPU_OP_AND,
	ZDPU_OP_OR,
	ZDPU_OP_XOR,
	ZDPU_OP_WHERE, /* (condition, a, b) */

	/* (x). On fix8 each of these is a table of 256 entries. */
	ZDPU_OP_RELU,
	ZDPU_OP_CLIP,	    /* to alpha..beta, which may be infinite */
	ZDPU_OP_LEAKY_RELU, /* slope alpha */
	/*
	 * clamp(alpha * x + beta, 0, 1). Fix8, if zdpu_is_dpu_hard_sigmoid():
	 * max(0, x + 3) * 2731 / 2^14, with saturation as the only ceiling.
	 */
	ZDPU_OP_HARD_SIGMOID,
	/* x * clamp(x / 6 + 1 / 2, 0, 1). Fix8: the gate is the DPU's, rounded to position 7. */
	ZDPU_OP_HARD_SWISH,
	ZDPU_OP_SIGMOID,
	ZDPU_OP_SILU,
	ZDPU_OP_TANH,
	ZDPU_OP_GELU,
	ZDPU_OP_GELU_TANH,
	ZDPU_OP_ELU, /* x < 0 ? alpha * (e^x - 1) : x */
	ZDPU_OP_SOFTPLUS,
	ZDPU_OP_MISH,
	ZDPU_OP_ERF,
	ZDPU_OP_EXP,
	ZDPU_OP_LOG,
	ZDPU_OP_SQRT,
	ZDPU_OP_RECIPROCAL,
	ZDPU_OP_SIN,
	ZDPU_OP_COS,
	ZDPU_OP_NEG,
	ZDPU_OP_ABS,
	ZDPU_OP_SIGN,
	ZDPU_OP_FLOOR,
	ZDPU_OP_CEIL,
	ZDPU_OP_ROUND, /* ties to even */
	ZDPU_OP_NOT,

	/* (x) over axes; keep_dims */
	ZDPU_OP_REDUCE_SUM,
	ZDPU_OP_REDUCE_MEAN, /* Fix8: as an AVG_POOL of that many elements, factor and shift too */
	ZDPU_OP_REDUCE_MAX,
	ZDPU_OP_REDUCE_MIN,
	ZDPU_OP_REDUCE_PROD,
	/* (x) along axis; keep_dims, last (which of equals wins), dtype of the index */
	ZDPU_OP_ARG_MAX,
	ZDPU_OP_ARG_MIN,
	/* (x) along axis */
	ZDPU_OP_SOFTMAX,
	ZDPU_OP_LOG_SOFTMAX,
	ZDPU_OP_CUMSUM,
	ZDPU_OP_TOP_K, /* count, smallest; gives sorted values and int64 indices */
	/* (x): zero mean and unit variance over axes, with epsilon alpha. No scale or bias. */
	ZDPU_OP_NORMALIZE,
	/* (x) along axis: x / (value + alpha / count * sum of count neighbours squared)^beta */
	ZDPU_OP_LRN,

	/* Data movement. On fix8 the positions may differ, and values are then rescaled. */
	ZDPU_OP_RESHAPE,   /* to shape */
	ZDPU_OP_TRANSPOSE, /* output axis i is input axis perm[i] */
	ZDPU_OP_SLICE,	   /* shape elements from begin, step apart; a step may be negative */
	ZDPU_OP_CONCAT,	   /* any number of inputs, along axis */
	/* Images of one shape; input py * stride[1] + px becomes pixels [py::stride[0], px::...].
	 */
	ZDPU_OP_INTERLEAVE,
	ZDPU_OP_PAD,		 /* before, after (never negative), pad_mode, value */
	ZDPU_OP_EXPAND,		 /* broadcast to shape */
	ZDPU_OP_TILE,		 /* repeat up to shape */
	ZDPU_OP_GATHER,		 /* (x, indices) along axis */
	ZDPU_OP_GATHER_ELEMENTS, /* (x, indices) along axis */
	ZDPU_OP_GATHER_ND,	 /* (x, indices), with axis batch dimensions */
	ZDPU_OP_SCATTER_ND,	 /* (x, indices, updates) */
	/* Channel (dy * count + dx) * C + c of a pixel is channel c of (dy, dx) in its block. */
	ZDPU_OP_DEPTH_TO_SPACE,
	ZDPU_OP_SPACE_TO_DEPTH,
	/*
	 * An image to shape; filter, coordinates, rounding for nearest, scale (0: out / in).
	 * Fix8: interpolated in single precision, which is exact for the weights that a DPU has.
	 */
	ZDPU_OP_RESIZE,

	/* (x) to dtype, float32 or fix8, keeping the real value; rounding, and act before it */
	ZDPU_OP_CONVERT,
	ZDPU_OP_CAST, /* (x) to dtype as ONNX does; never fix8 */
	/*
	 * Other people's quantization: (x, float32 scale, zero point). Both are scalars, or vectors
	 * along axis. The zero point's type is the integer type. Ties go to even.
	 */
	ZDPU_OP_QUANTIZE_LINEAR,
	ZDPU_OP_DEQUANTIZE_LINEAR,
	ZDPU_OP_FAKE_QUANT, /* one after the other, but with ties as rounding says */

	/*
	 * (boxes [B, N, 4], scores [B, classes, N]); count per class, IoU threshold alpha, score
	 * threshold beta, centered. Gives int64 (batch, class, box) [B * classes * count, 3], with
	 * rows of -1 at the end, and the int64 [1] number of real rows.
	 */
	ZDPU_OP_NON_MAX_SUPPRESSION,
	/* Any operands; its type is in text, its results are given, and custom.h explains keys. */
	ZDPU_OP_CUSTOM,

	ZDPU_OP_COUNT,
};

enum zdpu_activation {
	ZDPU_ACT_NONE,
	ZDPU_ACT_RELU,
	ZDPU_ACT_RELU6, /* Fix8: the ceiling is the integer 96 at positions up to 4, as on the DPU
			 */
	ZDPU_ACT_LEAKY, /* slope exactly 26/256 */
};

enum zdpu_rounding {
	ZDPU_ROUND_HALF_UP,
	ZDPU_ROUND_HALF_EVEN,
	ZDPU_ROUND_HALF_AWAY,
	ZDPU_ROUND_HALF_DOWN,
	ZDPU_ROUND_FLOOR,
	ZDPU_ROUND_CEIL,
};

enum zdpu_pad_mode {
	ZDPU_PAD_CONSTANT,
	ZDPU_PAD_EDGE,
	ZDPU_PAD_REFLECT,
	ZDPU_PAD_SYMMETRIC,
	ZDPU_PAD_WRAP,
};

enum zdpu_filter {
	ZDPU_FILTER_NEAREST,
	ZDPU_FILTER_LINEAR,
	ZDPU_FILTER_CUBIC, /* with coefficient alpha */
};

/* Where output pixel i lies in the input. */
enum zdpu_coordinates {
	ZDPU_COORD_ASYMMETRIC,	       /* i / scale */
	ZDPU_COORD_HALF_PIXEL,	       /* (i + 1/2) / scale - 1/2 */
	ZDPU_COORD_PYTORCH_HALF_PIXEL, /* the same, but 0 for an output of one pixel */
	ZDPU_COORD_TF_HALF_PIXEL,      /* (i + 1/2) / scale */
	ZDPU_COORD_ALIGN_CORNERS,      /* i * (in - 1) / (out - 1) */
};

struct zdpu_shape {
	int rank;
	int64_t dim[ZDPU_MAX_RANK];
};

#define ZDPU_SHAPE(...) \
	((struct zdpu_shape){ ARRAY_SIZE(((int64_t[]){ __VA_ARGS__ })), { __VA_ARGS__ } })

enum {
	ZDPU_AXIS_N,
	ZDPU_AXIS_H,
	ZDPU_AXIS_W,
	ZDPU_AXIS_C
};

/* Pads are explicit, and sizes round down. The kernel of a convolution comes from its weights. */
struct zdpu_window {
	int kernel[2], stride[2], dilation[2];
	int pad_before[2], pad_after[2];
	int overhang[2]; /* how much of pad_after only makes the size round up */
};

/*
 * Every attribute of every operator; an operator reads those that its comment names. Zero is the
 * default throughout, and a new node turns a stride, dilation, step or groups of 0 into 1.
 */
struct zdpu_attrs {
	struct zdpu_window window;
	int groups;
	enum zdpu_activation act;
	int factor, shift;
	bool count_pad;

	int axis;
	unsigned int axes; /* a bit for each axis */
	bool keep_dims, last, smallest, centered;
	int64_t count;
	float alpha, beta, value;

	struct zdpu_shape shape;
	int perm[ZDPU_MAX_RANK];
	int64_t begin[ZDPU_MAX_RANK], step[ZDPU_MAX_RANK];
	int64_t before[ZDPU_MAX_RANK], after[ZDPU_MAX_RANK];
	enum zdpu_pad_mode pad_mode;
	enum zdpu_filter filter;
	enum zdpu_coordinates coordinates;
	float scale[2];

	enum zdpu_dtype dtype;
	enum zdpu_rounding rounding;
	const char *text, *keys;
};

#define ZDPU_ATTRS(...) (&(struct zdpu_attrs){ __VA_ARGS__ })

enum zdpu_op_flags {
	ZDPU_OPF_UNARY = 1 << 0,      /* a function of each element of its only input */
	ZDPU_OPF_BROADCAST = 1 << 1,  /* element by element over broadcast inputs */
	ZDPU_OPF_MOVEMENT = 1 << 2,   /* only moves values */
	ZDPU_OPF_WEIGHTED = 1 << 3,   /* (x, weights, optional bias) */
	ZDPU_OPF_REDUCTION = 1 << 4,  /* over axes, with keep_dims */
	ZDPU_OPF_FUSES_ACT = 1 << 5,  /* honours act */
	ZDPU_OPF_CONVERSION = 1 << 6, /* each element of its first input, in another type */
};

struct zdpu_op_info {
	const char *name;		     /* in the text form */
	int min_inputs, max_inputs, outputs; /* outputs is 0 where any number is allowed */
	unsigned int flags;
};

const struct zdpu_op_info *zdpu_op_info(enum zdpu_op op);

static inline bool zdpu_op_is(enum zdpu_op op, enum zdpu_op_flags flags)
{
	return zdpu_op_info(op)->flags & flags;
}

/* Whether alpha and beta are 1/6 and 1/2, the only hard sigmoid that the ALU has. */
bool zdpu_is_dpu_hard_sigmoid(const struct zdpu_attrs *attrs);

/* The @factor / 2^@shift nearest to 1 / @area with a factor up to 127, in lowest terms. */
void zdpu_reciprocal(int64_t area, int *factor, int *shift);

#endif
