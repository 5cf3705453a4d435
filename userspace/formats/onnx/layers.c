// SPDX-License-Identifier: MIT
/* ONNX's operators on images, each between a transpose to NHWC and one back. */
#include <math.h>

#include "formats/onnx/reader.h"

enum auto_pad {
	PAD_EXPLICIT,
	PAD_VALID,
	PAD_SAME_UPPER,
	PAD_SAME_LOWER,
};

/* Simplification moves or cancels changes of layout, so they stand for no node of the user's. */
static struct zdpu_tensor *sourceless(struct zdpu_tensor *result, const struct zdpu_tensor *x)
{
	for (struct zdpu_tensor *t = result; t && t != x && t->producer;
	     t = t->producer->inputs[0]) {
		if (t->producer->op == ZDPU_OP_FAKE_QUANT)
			break;
		t->producer->source_count = 0;
	}
	return result;
}

static struct zdpu_tensor *with_height(const struct onnx_node *n, struct zdpu_tensor *x)
{
	if (!x || x->shape.rank == 4)
		return x;
	return onnx_reshape(n, x, ZDPU_SHAPE(x->shape.dim[0], 1, x->shape.dim[1], x->shape.dim[2]));
}

struct zdpu_tensor *onnx_to_image(const struct onnx_node *n, struct zdpu_tensor *x)
{
	if (!x)
		return NULL;
	if (x->shape.rank != 3 && x->shape.rank != 4)
		return onnx_unsupported(n, "shape %s: only one or two spatial axes are supported",
					zdpu_shape_text(&x->shape).text);
	return sourceless(with_height(n, onnx_move_axis(n, x, 1, x->shape.rank - 1)), x);
}

struct zdpu_tensor *onnx_from_image(const struct onnx_node *n, struct zdpu_tensor *x, int rank)
{
	struct zdpu_tensor *y = x;

	if (x && rank == 3)
		y = onnx_reshape(n, x,
				 ZDPU_SHAPE(x->shape.dim[0], x->shape.dim[2], x->shape.dim[3]));
	return sourceless(onnx_move_axis(n, y, rank - 1, 1), x);
}

/* Reads @sets pairs of (height, width), of which a 1-D operator gives only the widths. */
static bool read_pairs(const struct onnx_node *n, const char *name, int low, int high, int sets,
		       int *const *pairs)
{
	struct onnx_ints ints = onnx_ints(n, -1, name);
	int axes = n->in[0]->shape.rank - 2;

	if (!ints.count || onnx_failed(n))
		return false;
	if (ints.count != sets * axes)
		return onnx_invalid(n, "%s has %zu values, but needs %d", name, ints.count,
				    sets * axes);
	for (int i = 0; i < ints.count; i++) {
		if (ints.items[i] < low || ints.items[i] > high)
			return onnx_invalid(n, "%s has %" PRId64 ", outside %d to %d", name,
					    ints.items[i], low, high);
		pairs[i / axes][2 - axes + i % axes] = (int)ints.items[i];
	}
	return true;
}

static bool read_pair(const struct onnx_node *n, const char *name, int low, int *pair)
{
	return read_pairs(n, name, low, ZDPU_MAX_WINDOW, 1, &pair);
}

/* The kernel is that of @weights, if there are any. */
static struct zdpu_window read_window(const struct onnx_node *n, const struct zdpu_tensor *weights)
{
	struct zdpu_window w = { .kernel = { 1, 1 }, .stride = { 1, 1 }, .dilation = { 1, 1 } };

	if (!weights && !read_pair(n, "kernel_shape", 1, w.kernel))
		onnx_set_error(n, -EINVAL, "kernel_shape is missing");
	for (int side = 0; weights && side < 2; side++) {
		int64_t size = weights->shape.dim[ZDPU_AXIS_H + side];

		if (size < 1 || size > ZDPU_MAX_WINDOW)
			onnx_set_error(n, -EINVAL, "a kernel of %" PRId64 ", outside 1 to %d", size,
				       ZDPU_MAX_WINDOW);
		else
			w.kernel[side] = (int)size;
	}
	read_pair(n, "strides", 1, w.stride);
	read_pair(n, "dilations", 1, w.dilation);
	read_pairs(n, "pads", 0, ZDPU_MAX_WINDOW, 2, (int *[]){ w.pad_before, w.pad_after });
	return w;
}

static enum auto_pad read_auto_pad(const struct onnx_node *n)
{
	return ONNX_CHOOSE(n, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER");
}

static void apply_auto_pad(const struct onnx_node *n, const struct zdpu_tensor *image,
			   struct zdpu_window *w)
{
	enum auto_pad mode = read_auto_pad(n);

	for (int side = 0; side < 2; side++) {
		if (mode == PAD_VALID)
			w->pad_before[side] = w->pad_after[side] = 0;
		else if (mode != PAD_EXPLICIT)
			zdpu_window_pad_same(w, side, image->shape.dim[ZDPU_AXIS_H + side],
					     mode == PAD_SAME_LOWER);
	}
}

static int64_t window_span(const struct zdpu_window *w, int side)
{
	return (int64_t)(w->kernel[side] - 1) * w->dilation[side] + 1;
}

static int read_groups(const struct onnx_node *n)
{
	int64_t groups = onnx_int(n, "group", 1);

	if (groups >= 1 && groups <= INT32_MAX)
		return (int)groups;
	onnx_set_error(n, -EINVAL, "the number of groups is %" PRId64, groups);
	return 1;
}

static struct zdpu_tensor *convolve(const struct onnx_node *n, const struct zdpu_attrs *attrs,
				    enum zdpu_op op, struct zdpu_tensor *x, struct zdpu_tensor *w)
{
	struct zdpu_tensor *inputs[] = { x, w, n->in[2] };

	return onnx_from_image(n, onnx_emit(n, op, attrs, n->in[2] ? 3 : 2, inputs),
			       n->in[0]->shape.rank);
}

static struct zdpu_tensor *read_filters(const struct onnx_node *n)
{
	if (n->in[1]->shape.rank != n->in[0]->shape.rank)
		return onnx_invalid(n, "weights of shape %s do not fit an input of shape %s",
				    zdpu_shape_text(&n->in[1]->shape).text,
				    zdpu_shape_text(&n->in[0]->shape).text);
	return onnx_to_image(n, n->in[1]);
}

static struct zdpu_tensor *conv(struct onnx_node *n)
{
	struct zdpu_tensor *x = onnx_to_image(n, n->in[0]), *w = read_filters(n);
	struct zdpu_attrs attrs = { .groups = read_groups(n) };

	if (!x || !w)
		return NULL;
	attrs.window = read_window(n, w);
	apply_auto_pad(n, x, &attrs.window);
	return convolve(n, &attrs, ZDPU_OP_CONV, x, w);
}

/* From [Cin, KH, KW, Cout / groups] to [Cout, KH, KW, Cin / groups]. */
static struct zdpu_tensor *swap_channels(const struct onnx_node *n, struct zdpu_tensor *w,
					 int groups)
{
	const int64_t *d = w->shape.dim;

	if (d[0] % groups)
		return onnx_invalid(n, "%d groups do not divide %" PRId64 " channels", groups,
				    d[0]);
	w = onnx_reshape(n, w, ZDPU_SHAPE(groups, d[0] / groups, d[1], d[2], d[3]));
	w = onnx_transpose(n, w, (int[]){ 0, 4, 2, 3, 1 });
	return onnx_reshape(n, w, ZDPU_SHAPE(groups * d[3], d[1], d[2], d[0] / groups));
}

static void pad_transposed(const struct onnx_node *n, const struct zdpu_tensor *x,
			   struct zdpu_window *w)
{
	int extra[2] = { 0, 0 }, wanted[2] = { 1, 1 };
	bool given = read_pairs(n, "output_shape", 1, INT32_MAX, 1, (int *[]){ wanted });
	enum auto_pad mode = read_auto_pad(n);

	read_pair(n, "output_padding", 0, extra);
	for (int side = 0; side < 2; side++) {
		int64_t size = x->shape.dim[ZDPU_AXIS_H + side], stride = w->stride[side];
		int64_t total = (size - 1) * stride + extra[side] + window_span(w, side) -
				(given ? wanted[side] : size * stride);

		if (given || mode >= PAD_SAME_UPPER) {
			total = zdpu_clamp(total, INT32_MIN / 2, INT32_MAX / 2);
			w->pad_before[side] =
				(int)zdpu_max(total + (mode != PAD_SAME_UPPER), 0) / 2;
			w->pad_after[side] = (int)total - w->pad_before[side];
		}
		w->pad_after[side] -= extra[side];
	}
}

static struct zdpu_tensor *conv_transpose(struct onnx_node *n)
{
	struct zdpu_tensor *x = onnx_to_image(n, n->in[0]), *w = read_filters(n);
	struct zdpu_attrs attrs = { .groups = read_groups(n) };

	if (!x || !w)
		return NULL;
	attrs.window = read_window(n, w);
	pad_transposed(n, x, &attrs.window);
	return convolve(n, &attrs, ZDPU_OP_CONV_TRANSPOSE, x, swap_channels(n, w, attrs.groups));
}

/* A last window that would start in the padding is not made. */
static int overhang(const struct zdpu_window *w, int side, int64_t size)
{
	int64_t stride = w->stride[side];
	int64_t room = size + w->pad_before[side] + w->pad_after[side] - window_span(w, side);
	int64_t last_start = zdpu_ceil_div(room, stride) * stride;

	return last_start < size + w->pad_before[side] ? (int)(last_start - room) : 0;
}

static struct zdpu_tensor *pool_image(const struct onnx_node *n, enum zdpu_op op,
				      struct zdpu_tensor *x, bool count_pad)
{
	struct zdpu_attrs attrs = { .window = read_window(n, NULL) };
	bool round_up = onnx_int(n, "ceil_mode", 0);
	struct zdpu_window *w = &attrs.window;

	if (!x)
		return NULL;
	apply_auto_pad(n, x, w);
	for (int side = 0; side < 2; side++) {
		int extra = round_up ? overhang(w, side, x->shape.dim[ZDPU_AXIS_H + side]) : 0;

		attrs.count_pad |= count_pad && (w->pad_before[side] || w->pad_after[side]);
		w->pad_after[side] += extra;
		w->overhang[side] = op == ZDPU_OP_AVG_POOL ? extra : 0;
	}
	return ONNX_EMIT(n, op, &attrs, x);
}

static struct zdpu_tensor *pool(struct onnx_node *n)
{
	struct zdpu_tensor *x = onnx_to_image(n, n->in[0]);

	x = pool_image(n, n->op->op, x, onnx_int(n, "count_include_pad", 0));
	return onnx_from_image(n, x, n->in[0]->shape.rank);
}

static struct zdpu_tensor *global_pool(struct onnx_node *n)
{
	unsigned int spatial = ((1U << n->in[0]->shape.rank) - 1) & ~3U;

	return ONNX_EMIT(n, n->op->op, ZDPU_ATTRS(.axes = spatial, .keep_dims = true), n->in[0]);
}

/* Reorders channels from (channel, place in the block) to (place, channel). */
static struct zdpu_tensor *places_first(const struct onnx_node *n, struct zdpu_tensor *x,
					int64_t places)
{
	int64_t channels = x->shape.dim[ZDPU_AXIS_C];
	struct zdpu_tensor *order = onnx_iota(n, channels);

	order = onnx_reshape(n, order, ZDPU_SHAPE(channels / places, places));
	order = onnx_reshape(n, onnx_move_axis(n, order, 1, 0), ZDPU_SHAPE(channels));
	return ONNX_EMIT(n, ZDPU_OP_GATHER, ZDPU_ATTRS(.axis = ZDPU_AXIS_C), x, order);
}

static struct zdpu_tensor *move_blocks(struct onnx_node *n)
{
	int64_t block = onnx_int(n, "blocksize", 0);
	bool channel_first = ONNX_CHOOSE(n, "mode", "DCR", "CRD");
	struct zdpu_tensor *x = onnx_to_image(n, n->in[0]);

	if (!x || n->in[0]->shape.rank != 4 || block < 1 || block > ZDPU_MAX_WINDOW)
		return onnx_invalid(n, "blocks of %" PRId64 " do not fit shape %s", block,
				    zdpu_shape_text(&n->in[0]->shape).text);
	if (channel_first && n->op->op == ZDPU_OP_DEPTH_TO_SPACE)
		x = places_first(n, x, block * block);
	x = ONNX_EMIT(n, n->op->op, ZDPU_ATTRS(.count = block), x);
	if (x && channel_first && n->op->op == ZDPU_OP_SPACE_TO_DEPTH)
		x = places_first(n, x, zdpu_max(n->in[0]->shape.dim[1], 1));
	return onnx_from_image(n, x, 4);
}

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

static struct zdpu_tensor *resize(struct onnx_node *n)
{
	const struct zdpu_shape *from = &n->in[0]->shape;
	struct resizing to = read_resizing(n);
	struct zdpu_attrs attrs =
		read_sampling(n, to.shape.dim[1] < from->dim[1] || to.shape.dim[2] < from->dim[2] ||
					 to.shape.dim[3] < from->dim[3]);
	/* Resize knows no layout, and converters from TensorFlow give it NHWC. */
	bool nhwc = from->rank == 4 && resizes_axis(from, &to, 1);
	struct zdpu_tensor *x = nhwc ? n->in[0] : onnx_to_image(n, n->in[0]);

	if (!x || resizes_axis(from, &to, 0) || resizes_axis(from, &to, nhwc ? 3 : 1))
		return onnx_unsupported(n, "%s to %s: only height and width can be resized",
					zdpu_shape_text(from).text,
					zdpu_shape_text(&to.shape).text);
	attrs.shape = x->shape;
	for (int side = 4 - from->rank; side < 2; side++) {
		int axis = nhwc ? 1 + side : from->rank - 2 + side;

		attrs.shape.dim[ZDPU_AXIS_H + side] = to.shape.dim[axis];
		attrs.scale[side] = to.scale[axis];
	}
	x = ONNX_EMIT(n, ZDPU_OP_RESIZE, &attrs, x);
	return nhwc ? x : onnx_from_image(n, x, from->rank);
}

const struct onnx_op onnx_layer_ops[] = {
	{ "Conv", 2, conv },
	{ "ConvTranspose", 2, conv_transpose },
	{ "MaxPool", 1, pool, ZDPU_OP_MAX_POOL, ONNX_SELECTS },
	{ "AveragePool", 1, pool, ZDPU_OP_AVG_POOL },
	{ "GlobalMaxPool", 1, global_pool, ZDPU_OP_REDUCE_MAX, ONNX_SELECTS },
	{ "GlobalAveragePool", 1, global_pool, ZDPU_OP_REDUCE_MEAN },
	{ "DepthToSpace", 1, move_blocks, ZDPU_OP_DEPTH_TO_SPACE, ONNX_SELECTS },
	{ "SpaceToDepth", 1, move_blocks, ZDPU_OP_SPACE_TO_DEPTH, ONNX_SELECTS },
	{ "Resize", 1, resize, ZDPU_OP_RESIZE, ONNX_SELECTS },
	{ "Upsample", 1, resize, ZDPU_OP_RESIZE, ONNX_SELECTS },
	{ "GridSample", 2, onnx_grid_sample },
	{ NULL },
};
