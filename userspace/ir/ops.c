// SPDX-License-Identifier: MIT
#include "ir/ops.h"

#include <limits.h>
#include <math.h>

/* Exporters write 1/6 to as few as five digits. */
#define HARD_SIGMOID_TOLERANCE 1e-5f

/* The attributes, as the rows spell them. */
enum {
	WINDOW = ZDPU_KEY_WINDOW,
	GROUPS = ZDPU_KEY_GROUPS,
	ACT = ZDPU_KEY_ACT,
	FACTOR = ZDPU_KEY_FACTOR,
	COUNT_PAD = ZDPU_KEY_COUNT_PAD,
	AXIS = ZDPU_KEY_AXIS,
	AXES = ZDPU_KEY_AXES,
	KEEP_DIMS = ZDPU_KEY_KEEP_DIMS,
	LAST = ZDPU_KEY_LAST,
	SMALLEST = ZDPU_KEY_SMALLEST,
	CENTERED = ZDPU_KEY_CENTERED,
	COUNT = ZDPU_KEY_COUNT,
	ALPHA = ZDPU_KEY_ALPHA,
	BETA = ZDPU_KEY_BETA,
	VALUE = ZDPU_KEY_VALUE,
	SHAPE = ZDPU_KEY_SHAPE,
	PERM = ZDPU_KEY_PERM,
	RANGE = ZDPU_KEY_RANGE,
	PADDING = ZDPU_KEY_PADDING,
	SAMPLING = ZDPU_KEY_SAMPLING,
	DTYPE = ZDPU_KEY_DTYPE,
	ROUNDING = ZDPU_KEY_ROUNDING,
	TEXT = ZDPU_KEY_TEXT,
	MAXIMUM = ZDPU_KEY_MAXIMUM,
	CELL = ZDPU_KEY_CELL,
};

static const struct zdpu_op_info ops[] = {
#define ZDPU_OP(NAME, name, least, most, results, class, data, keys, shape)                        \
	{ #name, least, most, results, ZDPU_OPF_##class | (ACT & (keys) ? ZDPU_OPF_FUSES_ACT : 0), \
	  keys },
#include "ir/ops.def"
};

/* The ranges of ZDPU_OP_ANY_UNARY and ZDPU_OP_ANY_BINARY hold their families and nothing else. */
#define BETWEEN(op, first, last) ((op) >= (first) && (op) <= (last))
#define AMONG(NAME, FIRST, LAST) BETWEEN(ZDPU_OP_##NAME, ZDPU_OP_##FIRST, ZDPU_OP_##LAST)
#define ZDPU_UNARY(NAME, ...) _Static_assert(AMONG(NAME, RELU, NOT), #NAME " is out of place");
#define ZDPU_BINARY(NAME, ...) _Static_assert(AMONG(NAME, ADD, XOR), #NAME " is out of place");
#define ZDPU_OP(NAME, ...) \
	_Static_assert(!AMONG(NAME, RELU, NOT) && !AMONG(NAME, ADD, XOR), #NAME " is out of place");
#include "ir/ops.def"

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
