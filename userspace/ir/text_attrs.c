// SPDX-License-Identifier: MIT
/* The names of attributes and their values. Files store them, so a name never changes. */
#include "ir/text_attrs.h"

static const char *const activations[] = {
	[ZDPU_ACT_NONE] = "none",
	[ZDPU_ACT_RELU] = "relu",
	[ZDPU_ACT_RELU6] = "relu6",
	[ZDPU_ACT_LEAKY] = "leaky",
	NULL,
};

static const char *const roundings[] = {
	[ZDPU_ROUND_HALF_UP] = "half_up",
	[ZDPU_ROUND_HALF_EVEN] = "half_even",
	[ZDPU_ROUND_HALF_AWAY] = "half_away",
	[ZDPU_ROUND_HALF_DOWN] = "half_down",
	[ZDPU_ROUND_FLOOR] = "floor",
	[ZDPU_ROUND_CEIL] = "ceil",
	NULL,
};

static const char *const pad_modes[] = {
	[ZDPU_PAD_CONSTANT] = "constant", [ZDPU_PAD_EDGE] = "edge",
	[ZDPU_PAD_REFLECT] = "reflect",	  [ZDPU_PAD_SYMMETRIC] = "symmetric",
	[ZDPU_PAD_WRAP] = "wrap",	  NULL,
};

static const char *const filters[] = {
	[ZDPU_FILTER_NEAREST] = "nearest",
	[ZDPU_FILTER_LINEAR] = "linear",
	[ZDPU_FILTER_CUBIC] = "cubic",
	NULL,
};

static const char *const coordinates[] = {
	[ZDPU_COORD_ASYMMETRIC] = "asymmetric",
	[ZDPU_COORD_HALF_PIXEL] = "half_pixel",
	[ZDPU_COORD_PYTORCH_HALF_PIXEL] = "pytorch_half_pixel",
	[ZDPU_COORD_TF_HALF_PIXEL] = "tf_half_pixel",
	[ZDPU_COORD_ALIGN_CORNERS] = "align_corners",
	NULL,
};

static const char *const cell_functions[] = {
	[ZDPU_CELL_LINEAR] = "linear",
	[ZDPU_CELL_SIGMOID] = "sigmoid",
	[ZDPU_CELL_HARD_SIGMOID] = "hard_sigmoid",
	[ZDPU_CELL_TANH] = "tanh",
	[ZDPU_CELL_RELU] = "relu",
	NULL,
};

#define ATTR(member, key, type) \
#member, ZDPU_KEY_##key, ZDPU_ATTR_##type, offsetof(struct zdpu_attrs, member)
#define WINDOW(member) \
#member, ZDPU_KEY_WINDOW, ZDPU_ATTR_INT, offsetof(struct zdpu_attrs, window.member), 2

const struct zdpu_attr_info zdpu_attr_table[] = {
	{ WINDOW(kernel) },
	{ WINDOW(stride), .starts_at_one = true },
	{ WINDOW(dilation), .starts_at_one = true },
	{ WINDOW(pad_before) },
	{ WINDOW(pad_after) },
	{ WINDOW(overhang) },
	{ ATTR(groups, GROUPS, INT), .starts_at_one = true },
	{ ATTR(act, ACT, ENUM), .names = activations },
	{ ATTR(factor, FACTOR, INT) },
	{ ATTR(shift, FACTOR, INT) },
	{ ATTR(count_pad, COUNT_PAD, BOOL) },
	{ ATTR(axis, AXIS, INT) },
	{ ATTR(axes, AXES, AXES) },
	{ ATTR(keep_dims, KEEP_DIMS, BOOL) },
	{ ATTR(last, LAST, BOOL) },
	{ ATTR(smallest, SMALLEST, BOOL) },
	{ ATTR(centered, CENTERED, BOOL) },
	{ ATTR(maximum, MAXIMUM, BOOL) },
	{ ATTR(count, COUNT, INT64) },
	{ ATTR(alpha, ALPHA, FLOAT) },
	{ ATTR(beta, BETA, FLOAT) },
	{ ATTR(value, VALUE, FLOAT) },
	{ ATTR(shape, SHAPE, SHAPE) },
	{ ATTR(perm, PERM, INT), ZDPU_MAX_RANK },
	{ ATTR(begin, RANGE, INT64), ZDPU_MAX_RANK },
	{ ATTR(step, RANGE, INT64), ZDPU_MAX_RANK, .starts_at_one = true },
	{ ATTR(before, PADDING, INT64), ZDPU_MAX_RANK },
	{ ATTR(after, PADDING, INT64), ZDPU_MAX_RANK },
	{ ATTR(pad_mode, PADDING, ENUM), .names = pad_modes },
	{ ATTR(filter, SAMPLING, ENUM), .names = filters },
	{ ATTR(coordinates, SAMPLING, ENUM), .names = coordinates },
	{ ATTR(scale, SAMPLING, FLOAT), 2 },
	{ ATTR(gate, CELL, ENUM), .names = cell_functions },
	{ ATTR(candidate, CELL, ENUM), .names = cell_functions },
	{ ATTR(reverse, CELL, BOOL) },
	{ ATTR(reset_after, CELL, BOOL) },
	{ ATTR(cell_limit, CELL, FLOAT) },
	{ ATTR(dtype, DTYPE, DTYPE) },
	{ ATTR(rounding, ROUNDING, ENUM), .names = roundings },
	{ ATTR(text, TEXT, STRING) },
	{ ATTR(keys, TEXT, STRING) },
	{ NULL },
};

enum zdpu_dtype zdpu_attr_dtype(const struct zdpu_attr_info *info)
{
	if (info->kind == ZDPU_ATTR_FLOAT)
		return ZDPU_FLOAT32;
	return info->kind == ZDPU_ATTR_INT64 ? ZDPU_INT64 : ZDPU_INT32;
}
