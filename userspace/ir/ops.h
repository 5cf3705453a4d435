/* SPDX-License-Identifier: MIT */
/* The operators of the IR and their attributes. ir/ops.def says what each computes. */
#ifndef ZDPU_IR_OPS_H
#define ZDPU_IR_OPS_H

#include <zdpu/common.h>

#include "base/util.h"

/*
 * A layer that dispatches on the operator does so in a switch without a default, which -Wswitch
 * keeps complete, or in a table that tests/unit/test_ops.c checks.
 */
enum zdpu_op {
#define ZDPU_OP(NAME, ...) ZDPU_OP_##NAME,
#include "ir/ops.def"
	ZDPU_OP_COUNT,
};

/* Case labels, for a switch that treats a whole family alike. */
#define ZDPU_OP_ANY_UNARY ZDPU_OP_RELU... ZDPU_OP_NOT
#define ZDPU_OP_ANY_BINARY ZDPU_OP_ADD... ZDPU_OP_XOR

/* The same operators again, for a switch that must be complete over one family. */
enum zdpu_unary {
#define ZDPU_UNARY(NAME, ...) ZDPU_UNARY_##NAME = ZDPU_OP_##NAME,
#include "ir/ops.def"
};

enum zdpu_binary {
#define ZDPU_BINARY(NAME, ...) ZDPU_BINARY_##NAME = ZDPU_OP_##NAME,
#include "ir/ops.def"
};

enum zdpu_activation {
	ZDPU_ACT_NONE,
	ZDPU_ACT_RELU,
	/* Fix8: the ceiling is the integer 96 at positions up to 4, as on the DPU. */
	ZDPU_ACT_RELU6,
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

/* In a recurrent layer. */
enum zdpu_cell_function {
	ZDPU_CELL_LINEAR,
	ZDPU_CELL_SIGMOID,
	ZDPU_CELL_HARD_SIGMOID, /* with alpha and beta */
	ZDPU_CELL_TANH,
	ZDPU_CELL_RELU,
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
 * Every attribute of every operator; an operator reads those that its row names. Zero is the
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
	bool keep_dims, last, smallest, centered, maximum;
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

	enum zdpu_cell_function gate, candidate;
	bool reverse, reset_after;
	float cell_limit;

	enum zdpu_dtype dtype;
	enum zdpu_rounding rounding;
	const char *text, *keys;
};

#define ZDPU_ATTRS(...) (&(struct zdpu_attrs){ __VA_ARGS__ })

/* The members of struct zdpu_attrs, with those that go together under one bit. */
enum zdpu_key {
	ZDPU_KEY_WINDOW = 1 << 0,
	ZDPU_KEY_GROUPS = 1 << 1,
	ZDPU_KEY_ACT = 1 << 2,
	ZDPU_KEY_FACTOR = 1 << 3, /* and shift */
	ZDPU_KEY_COUNT_PAD = 1 << 4,
	ZDPU_KEY_AXIS = 1 << 5,
	ZDPU_KEY_AXES = 1 << 6,
	ZDPU_KEY_KEEP_DIMS = 1 << 7,
	ZDPU_KEY_LAST = 1 << 8,
	ZDPU_KEY_SMALLEST = 1 << 9,
	ZDPU_KEY_CENTERED = 1 << 10,
	ZDPU_KEY_COUNT = 1 << 11,
	ZDPU_KEY_ALPHA = 1 << 12,
	ZDPU_KEY_BETA = 1 << 13,
	ZDPU_KEY_VALUE = 1 << 14,
	ZDPU_KEY_SHAPE = 1 << 15,
	ZDPU_KEY_PERM = 1 << 16,
	ZDPU_KEY_RANGE = 1 << 17,    /* begin and step */
	ZDPU_KEY_PADDING = 1 << 18,  /* before, after and pad_mode */
	ZDPU_KEY_SAMPLING = 1 << 19, /* filter, coordinates and scale */
	ZDPU_KEY_DTYPE = 1 << 20,
	ZDPU_KEY_ROUNDING = 1 << 21,
	ZDPU_KEY_TEXT = 1 << 22, /* and keys */
	ZDPU_KEY_MAXIMUM = 1 << 23,
	ZDPU_KEY_CELL = 1 << 24, /* gate, candidate, reverse, reset_after and cell_limit */
};

enum zdpu_op_flags {
	ZDPU_OPF_OTHER = 0,
	ZDPU_OPF_UNARY = 1 << 0,      /* a function of each element of its only input */
	ZDPU_OPF_BROADCAST = 1 << 1,  /* element by element over broadcast inputs */
	ZDPU_OPF_MOVEMENT = 1 << 2,   /* only moves values */
	ZDPU_OPF_WEIGHTED = 1 << 3,   /* (x, weights, optional bias) */
	ZDPU_OPF_REDUCTION = 1 << 4,  /* over axes, with keep_dims */
	ZDPU_OPF_FUSES_ACT = 1 << 5,  /* reads ZDPU_KEY_ACT */
	ZDPU_OPF_CONVERSION = 1 << 6, /* each element of its first input, in another type */
	ZDPU_OPF_RECURRENT = 1 << 7,  /* see ir/recurrent.h */
};

struct zdpu_op_info {
	const char *name;		     /* in the text form */
	int min_inputs, max_inputs, outputs; /* outputs is 0 where any number is allowed */
	unsigned int flags;
	unsigned int keys; /* the attributes that it reads */
};

const struct zdpu_op_info *zdpu_op_info(enum zdpu_op op);

static inline bool zdpu_op_is(enum zdpu_op op, enum zdpu_op_flags flags)
{
	return zdpu_op_info(op)->flags & flags;
}

static inline bool zdpu_op_reads(enum zdpu_op op, enum zdpu_key key)
{
	return zdpu_op_info(op)->keys & key;
}

/* Whether alpha and beta are 1/6 and 1/2, the only hard sigmoid that the ALU has. */
bool zdpu_is_dpu_hard_sigmoid(const struct zdpu_attrs *attrs);

/* The @factor / 2^@shift nearest to 1 / @area with a factor up to 127, in lowest terms. */
void zdpu_reciprocal(int64_t area, int *factor, int *shift);

#endif
