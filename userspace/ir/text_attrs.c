// SPDX-License-Identifier: MIT
/* The names of attributes and their values. Files store them, so a name is for ever. */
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

#define ATTR(member, type) #member, ZDPU_ATTR_##type, offsetof(struct zdpu_attrs, member)
#define WINDOW(member) #member, ZDPU_ATTR_INT, offsetof(struct zdpu_attrs, window.member), 2

const struct zdpu_attr_info zdpu_attr_table[] = {
	{ WINDOW(kernel) },
	{ WINDOW(stride), .starts_at_one = true },
	{ WINDOW(dilation), .starts_at_one = true },
	{ WINDOW(pad_before) },
	{ WINDOW(pad_after) },
	{ WINDOW(overhang) },
	{ ATTR(groups, INT), .starts_at_one = true },
	{ ATTR(act, ENUM), .names = activations },
	{ ATTR(factor, INT) },
	{ ATTR(shift, INT) },
	{ ATTR(count_pad, BOOL) },
	{ ATTR(axis, INT) },
	{ ATTR(axes, AXES) },
	{ ATTR(keep_dims, BOOL) },
	{ ATTR(last, BOOL) },
	{ ATTR(smallest, BOOL) },
	{ ATTR(centered, BOOL) },
	{ ATTR(count, INT64) },
	{ ATTR(alpha, FLOAT) },
	{ ATTR(beta, FLOAT) },
	{ ATTR(value, FLOAT) },
	{ ATTR(shape, SHAPE) },
	{ ATTR(perm, INT), ZDPU_MAX_RANK },
	{ ATTR(begin, INT64), ZDPU_MAX_RANK },
	{ ATTR(step, INT64), ZDPU_MAX_RANK, .starts_at_one = true },
	{ ATTR(before, INT64), ZDPU_MAX_RANK },
	{ ATTR(after, INT64), ZDPU_MAX_RANK },
	{ ATTR(pad_mode, ENUM), .names = pad_modes },
	{ ATTR(filter, ENUM), .names = filters },
	{ ATTR(coordinates, ENUM), .names = coordinates },
	{ ATTR(scale, FLOAT), 2 },
	{ ATTR(dtype, DTYPE) },
	{ ATTR(rounding, ENUM), .names = roundings },
	{ ATTR(text, STRING) },
	{ ATTR(keys, STRING) },
	{ NULL },
};

enum zdpu_dtype zdpu_attr_dtype(const struct zdpu_attr_info *info)
{
	if (info->kind == ZDPU_ATTR_FLOAT)
		return ZDPU_FLOAT32;
	return info->kind == ZDPU_ATTR_INT64 ? ZDPU_INT64 : ZDPU_INT32;
}
