// SPDX-License-Identifier: MIT
/* ONNX's Resize and Upsample. */
#include <math.h>

#include "formats/onnx/reader.h"
#include "formats/volume.h"

/* The size and the scale of every axis after a Resize. A scale of 0 follows from the sizes. */
struct resizing {
	struct zdpu_shape shape;
	float scale[ZDPU_MAX_RANK];
};

static void keep_aspect_ratio(const struct onnx_node *n, unsigned int axes, struct resizing *to)
{
	int policy =
		ONNX_CHOOSE(n, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
	const struct zdpu_shape *from = &n->in[0]->shape;
	double scale = policy == 1 ? INFINITY : 0;

	for (int axis = 0; policy && axis < from->rank; axis++) {
		double own = (double)to->shape.dim[axis] / (double)zdpu_max(from->dim[axis], 1);

		if (axes >> axis & 1)
			scale = policy == 1 ? fmin(scale, own) : fmax(scale, own);
	}
	for (int axis = 0; policy && axis < from->rank; axis++) {
		if (axes >> axis & 1) {
			to->scale[axis] = (float)scale;
			to->shape.dim[axis] = llround(scale * (double)from->dim[axis]);
		}
	}
}

static struct resizing read_resizing(const struct onnx_node *n)
{
	const struct zdpu_shape *from = &n->in[0]->shape;
	struct onnx_floats scales = onnx_floats(n, n->input_count > 2 ? 2 : 1, "scales");
	struct onnx_ints sizes = onnx_ints(n, 3, "sizes"), axes = onnx_ints(n, -1, "axes");
	size_t count = axes.count ?: from->rank;
	struct resizing to = { *from };
	unsigned int mask = 0;

	if ((sizes.count ?: scales.count) != count)
		onnx_set_error(n, -EINVAL, "it needs %zu scales or sizes", count);
	for (size_t i = 0; !onnx_failed(n) && i < count; i++) {
		int axis = axes.count ? onnx_axis(n, axes.items[i], from->rank) : (int)i;
		double size = sizes.count ? (double)sizes.items[i] :
					    floorf(scales.items[i] * (float)from->dim[axis]);

		if (!(size >= 1 && size <= INT32_MAX))
			onnx_set_error(n, -EINVAL, "axis %d would have a size of %g", axis, size);
		else
			to.shape.dim[axis] = (int64_t)size;
		if (!sizes.count && scales.items[i] * (double)from->dim[axis] != size)
			to.scale[axis] = scales.items[i];
		mask |= 1U << axis;
	}
	if (sizes.count && !onnx_failed(n))
		keep_aspect_ratio(n, mask, &to);
	return to;
}

static struct zdpu_attrs read_sampling(const struct onnx_node *n, bool shrinks)
{
	static const enum zdpu_coordinates coordinates[] = {
		ZDPU_COORD_HALF_PIXEL,	  ZDPU_COORD_PYTORCH_HALF_PIXEL, ZDPU_COORD_ALIGN_CORNERS,
		ZDPU_COORD_TF_HALF_PIXEL, ZDPU_COORD_ASYMMETRIC,
	};
	static const enum zdpu_rounding roundings[] = { ZDPU_ROUND_HALF_DOWN, ZDPU_ROUND_HALF_UP,
							ZDPU_ROUND_FLOOR, ZDPU_ROUND_CEIL };
	static const enum zdpu_filter filters[] = { ZDPU_FILTER_NEAREST, ZDPU_FILTER_LINEAR,
						    ZDPU_FILTER_LINEAR, ZDPU_FILTER_CUBIC };
	struct zdpu_attrs attrs = {
		.filter = filters[ONNX_CHOOSE(n, "mode", "nearest", "linear", "bilinear", "cubic")],
	};
	enum zdpu_rounding rounding = shrinks ? ZDPU_ROUND_CEIL : ZDPU_ROUND_FLOOR;

	/* Upsample, and the first Resize, have no say in where they sample. */
	if (n->opset >= 11) {
		attrs.coordinates = coordinates[ONNX_CHOOSE(
			n, "coordinate_transformation_mode", "half_pixel", "pytorch_half_pixel",
			"align_corners", "tf_half_pixel_for_nn", "asymmetric")];
		rounding = roundings[ONNX_CHOOSE(n, "nearest_mode", "round_prefer_floor",
						 "round_prefer_ceil", "floor", "ceil")];
	}
	if (attrs.filter == ZDPU_FILTER_NEAREST)
		attrs.rounding = rounding;
	else if (shrinks && onnx_int(n, "antialias", 0))
		onnx_set_error(n, -ENOTSUP, "antialias is not supported when shrinking");
	if (attrs.filter == ZDPU_FILTER_CUBIC) {
		attrs.alpha = onnx_float(n, "cubic_coeff_a", -0.75f);
		if (onnx_int(n, "exclude_outside", 0))
			onnx_set_error(n, -ENOTSUP, "exclude_outside is not supported");
	}
	return attrs;
}

static bool resizes_axis(const struct zdpu_shape *from, const struct resizing *to, int axis)
{
	return from->dim[axis] != to->shape.dim[axis] || to->scale[axis];
}

static bool shrinks_any(const struct zdpu_shape *from, const struct zdpu_shape *to)
{
	for (int axis = 1; axis < from->rank; axis++)
		if (to->dim[axis] < from->dim[axis])
			return true;
	return false;
}

/* Gives some sides of @attrs the sizes and scales of @to from @axis on. */
static struct zdpu_attrs with_sizes(struct zdpu_attrs attrs, const struct resizing *to, int axis,
				    int first_side, int end_side)
{
	for (int side = first_side; side < end_side; side++, axis++) {
		attrs.shape.dim[ZDPU_AXIS_H + side] = to->shape.dim[axis];
		attrs.scale[side] = to->scale[axis];
	}
	return attrs;
}

/* The first Resize rounds up along an axis that shrinks, and down along one that grows. */
static struct zdpu_tensor *resize_image(const struct onnx_node *n, struct zdpu_attrs attrs,
					struct zdpu_tensor *x)
{
	for (int side = 0; x && n->opset < 11 && attrs.rounding == ZDPU_ROUND_CEIL && side < 2;
	     side++) {
		struct zdpu_attrs shrinking = attrs;
		int axis = ZDPU_AXIS_H + side;

		if (attrs.shape.dim[axis] <= x->shape.dim[axis] && attrs.scale[side] <= 1)
			continue;
		shrinking.shape.dim[axis] = x->shape.dim[axis];
		shrinking.scale[side] = 0;
		x = ONNX_EMIT(n, ZDPU_OP_RESIZE, &shrinking, x);
		attrs.scale[!side] = 0;
		attrs.rounding = ZDPU_ROUND_FLOOR;
	}
	return ONNX_EMIT(n, ZDPU_OP_RESIZE, &attrs, x);
}

struct zdpu_tensor *onnx_resize(struct onnx_node *n)
{
	const struct zdpu_shape *from = &n->in[0]->shape;
	struct resizing to = read_resizing(n);
	struct zdpu_attrs attrs = read_sampling(n, shrinks_any(from, &to.shape));
	/* Resize knows no layout, and converters from TensorFlow give it the channels last. */
	bool channels_last = from->rank >= 4 && resizes_axis(from, &to, 1);
	int first = channels_last ? 1 : 2, channels = channels_last ? from->rank - 1 : 1;
	struct zdpu_tensor *x = channels_last ? n->in[0] : onnx_to_channels_last(n, n->in[0]);

	if (!x || from->rank > 5 || resizes_axis(from, &to, 0) || resizes_axis(from, &to, channels))
		return onnx_unsupported(n, "%s to %s: only depth, height and width can be resized",
					zdpu_shape_text(from).text,
					zdpu_shape_text(&to.shape).text);
	attrs.shape = x->shape;
	if (from->rank == 5) {
		struct zdpu_attrs depth = with_sizes(attrs, &to, first, 0, 1);

		attrs = with_sizes(attrs, &to, first + 1, 0, 2);
		x = onnx_failed(n) ? NULL :
				     zdpu_sweep_volume(n->b, ZDPU_OP_RESIZE, &attrs, &depth, x);
	} else {
		x = resize_image(n, with_sizes(attrs, &to, first, 4 - from->rank, 2), x);
	}
	return channels_last ? x : onnx_from_image(n, x, from->rank);
}
