// SPDX-License-Identifier: MIT
/* ONNX's operators on images and volumes, each between transposes to channels last and back. */
#include "formats/onnx/reader.h"
#include "formats/volume.h"

enum auto_pad {
	PAD_EXPLICIT,
	PAD_VALID,
	PAD_SAME_UPPER,
	PAD_SAME_LOWER,
};

/* Which spatial axes a window is for. A depth takes the first side, and the second does nothing. */
enum sides {
	PLANE,
	DEPTH,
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
	if (!x || x->shape.rank != 3)
		return x;
	return onnx_reshape(n, x, ZDPU_SHAPE(x->shape.dim[0], 1, x->shape.dim[1], x->shape.dim[2]));
}

struct zdpu_tensor *onnx_to_channels_last(const struct onnx_node *n, struct zdpu_tensor *x)
{
	if (!x)
		return NULL;
	if (x->shape.rank < 3 || x->shape.rank > 5)
		return onnx_unsupported(n, "shape %s: only one to three spatial axes are supported",
					zdpu_shape_text(&x->shape).text);
	return sourceless(with_height(n, onnx_move_axis(n, x, 1, x->shape.rank - 1)), x);
}

/* The image that the window for some @sides of @x slides over. */
static struct zdpu_shape image_for(const struct zdpu_tensor *x, enum sides sides)
{
	if (x->shape.rank == 4)
		return x->shape;
	return sides == DEPTH ? zdpu_columns_of(&x->shape) : zdpu_planes_of(&x->shape);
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
static bool read_pairs(const struct onnx_node *n, enum sides sides, const char *name, int low,
		       int high, int sets, int *const *pairs)
{
	struct onnx_ints ints = onnx_ints(n, -1, name);
	int axes = n->in[0]->shape.rank - 2;

	if (!ints.count || onnx_failed(n))
		return false;
	if (ints.count != sets * axes)
		return onnx_invalid(n, "%s has %zu values, but needs %d", name, ints.count,
				    sets * axes);
	for (int i = 0; i < ints.count; i++) {
		int side = sides == DEPTH ? -(i % axes) : 2 - axes + i % axes;

		if (ints.items[i] < low || ints.items[i] > high)
			return onnx_invalid(n, "%s has %" PRId64 ", outside %d to %d", name,
					    ints.items[i], low, high);
		if (side >= 0)
			pairs[i / axes][side] = (int)ints.items[i];
	}
	return true;
}

static bool read_pair(const struct onnx_node *n, enum sides sides, const char *name, int low,
		      int *pair)
{
	return read_pairs(n, sides, name, low, ZDPU_MAX_WINDOW, 1, &pair);
}

/* The kernel is that of @weights, if there are any. */
static struct zdpu_window read_window(const struct onnx_node *n, enum sides sides,
				      const struct zdpu_tensor *weights)
{
	struct zdpu_window w = { .kernel = { 1, 1 }, .stride = { 1, 1 }, .dilation = { 1, 1 } };

	if (!weights && !read_pair(n, sides, "kernel_shape", 1, w.kernel))
		onnx_set_error(n, -EINVAL, "kernel_shape is missing");
	for (int side = 0; weights && side < (sides == DEPTH ? 1 : 2); side++) {
		int64_t size = image_for(weights, sides).dim[ZDPU_AXIS_H + side];

		if (size < 1 || size > ZDPU_MAX_WINDOW)
			onnx_set_error(n, -EINVAL, "a kernel of %" PRId64 ", outside 1 to %d", size,
				       ZDPU_MAX_WINDOW);
		else
			w.kernel[side] = (int)size;
	}
	read_pair(n, sides, "strides", 1, w.stride);
	read_pair(n, sides, "dilations", 1, w.dilation);
	read_pairs(n, sides, "pads", 0, ZDPU_MAX_WINDOW, 2, (int *[]){ w.pad_before, w.pad_after });
	return w;
}

static enum auto_pad read_auto_pad(const struct onnx_node *n)
{
	return ONNX_CHOOSE(n, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER");
}

static void apply_auto_pad(const struct onnx_node *n, struct zdpu_shape image,
			   struct zdpu_window *w)
{
	enum auto_pad mode = read_auto_pad(n);

	for (int side = 0; side < 2; side++) {
		if (mode == PAD_VALID)
			w->pad_before[side] = w->pad_after[side] = 0;
		else if (mode != PAD_EXPLICIT)
			zdpu_window_pad_same(w, side, image.dim[ZDPU_AXIS_H + side],
					     mode == PAD_SAME_LOWER);
	}
}

static int64_t window_span(const struct zdpu_window *w, int side)
{
	return (int64_t)(w->kernel[side] - 1) * w->dilation[side] + 1;
}

static int read_groups(const struct onnx_node *n, const char *name)
{
	int64_t groups = onnx_int(n, name, 1);

	if (groups >= 1 && groups <= INT32_MAX)
		return (int)groups;
	onnx_set_error(n, -EINVAL, "the number of groups is %" PRId64, groups);
	return 1;
}

static struct zdpu_tensor *read_filters(const struct onnx_node *n)
{
	if (n->in[1]->shape.rank != n->in[0]->shape.rank)
		return onnx_invalid(n, "weights of shape %s do not fit an input of shape %s",
				    zdpu_shape_text(&n->in[1]->shape).text,
				    zdpu_shape_text(&n->in[0]->shape).text);
	return onnx_to_channels_last(n, n->in[1]);
}

/* From [Cin, ..., Cout / groups] to [Cout, ..., Cin / groups]. */
static struct zdpu_tensor *swap_channels(const struct onnx_node *n, struct zdpu_tensor *w,
					 int groups)
{
	struct zdpu_shape shape = w->shape;
	int last = shape.rank - 1;
	int64_t in = shape.dim[0] / groups, out = shape.dim[last];

	if (shape.dim[0] % groups)
		return onnx_invalid(n, "%d groups do not divide %" PRId64 " channels", groups,
				    shape.dim[0]);
	w = onnx_reshape(n, w, ZDPU_SHAPE(groups, in, zdpu_shape_product(&shape, 1, last), out));
	shape.dim[0] = groups * out;
	shape.dim[last] = in;
	return onnx_reshape(n, onnx_transpose(n, w, (int[]){ 0, 3, 2, 1 }), shape);
}

static void pad_transposed(const struct onnx_node *n, enum sides sides, struct zdpu_shape image,
			   struct zdpu_window *w)
{
	int extra[2] = { 0, 0 }, wanted[2] = { 1, 1 };
	bool given = read_pairs(n, sides, "output_shape", 1, INT32_MAX, 1, (int *[]){ wanted });
	enum auto_pad mode = read_auto_pad(n);

	read_pair(n, sides, "output_padding", 0, extra);
	for (int side = 0; side < (sides == DEPTH ? 1 : 2); side++) {
		int64_t size = image.dim[ZDPU_AXIS_H + side], stride = w->stride[side];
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

static struct zdpu_window conv_window(const struct onnx_node *n, enum sides sides,
				      const struct zdpu_tensor *x,
				      const struct zdpu_tensor *weights)
{
	struct zdpu_window w = read_window(n, sides, weights);

	if (n->op->op == ZDPU_OP_CONV_TRANSPOSE)
		pad_transposed(n, sides, image_for(x, sides), &w);
	else
		apply_auto_pad(n, image_for(x, sides), &w);
	return w;
}

static struct zdpu_tensor *conv(struct onnx_node *n)
{
	struct zdpu_tensor *x = onnx_to_channels_last(n, n->in[0]), *w = read_filters(n), *y;
	struct zdpu_tensor *inputs[] = { x, w, n->in[2] };
	struct zdpu_attrs attrs = { .groups = read_groups(n, "group") };

	if (!x || !w)
		return NULL;
	attrs.window = conv_window(n, PLANE, x, w);
	if (n->op->op == ZDPU_OP_CONV_TRANSPOSE)
		inputs[1] = swap_channels(n, w, attrs.groups);
	if (x->shape.rank == 4) {
		y = onnx_emit(n, n->op->op, &attrs, n->in[2] ? 3 : 2, inputs);
	} else {
		struct zdpu_window depth = conv_window(n, DEPTH, x, w);

		y = onnx_failed(n) ? NULL :
				     zdpu_convolve_volume(n->b, n->op->op, &attrs, &depth, inputs);
	}
	return onnx_from_image(n, y, n->in[0]->shape.rank);
}

/* As our own files have, where what weighs the taps is a quantized layer of its own. */
static bool only_lists_taps(const struct zdpu_tensor *w, int64_t groups)
{
	int64_t taps = zdpu_shape_product(&w->shape, 2, 4);

	if (!w->data || w->shape.dim[1] != 1 || w->shape.dim[0] != groups * taps)
		return false;
	for (int64_t i = 0; i < zdpu_tensor_elements(w); i++)
		if (zdpu_load_real(w, w->data->data, i) != (i / taps % taps == i % taps))
			return false;
	return true;
}

/* The CPU finds what each tap sees, which leaves the DPU a 1x1 convolution. */
static struct zdpu_tensor *deform_conv(struct onnx_node *n)
{
	struct zdpu_attrs attrs = { .groups = read_groups(n, "offset_group") };
	struct zdpu_tensor *sampled[3], *weighed[3] = { NULL, n->in[1], n->in[3] };
	const struct zdpu_shape *w = &n->in[1]->shape;
	int groups = read_groups(n, "group");

	if (n->in[0]->shape.rank != 4 || w->rank != 4)
		return onnx_unsupported(n, "shapes %s and %s: only images can be sampled",
					zdpu_shape_text(&n->in[0]->shape).text,
					zdpu_shape_text(w).text);
	for (int i = 0; i < 3; i++)
		sampled[i] = onnx_to_channels_last(n, n->in[2 * i]);
	weighed[1] = onnx_to_channels_last(n, n->in[1]);
	if (onnx_failed(n))
		return NULL;
	attrs.window = read_window(n, PLANE, weighed[1]);
	weighed[0] = onnx_emit(n, ZDPU_OP_DEFORM, &attrs, n->in[4] ? 3 : 2, sampled);
	if (!n->in[3] && groups == n->in[0]->shape.dim[1] && only_lists_taps(n->in[1], groups))
		return onnx_from_image(n, weighed[0], 4);
	weighed[1] =
		onnx_reshape(n, n->in[1], ZDPU_SHAPE(w->dim[0], 1, 1, zdpu_shape_product(w, 1, 4)));
	return onnx_from_image(
		n,
		onnx_emit(n, ZDPU_OP_CONV, ZDPU_ATTRS(.groups = groups), n->in[3] ? 3 : 2, weighed),
		4);
}

/* A last window that would start in the padding is not made. */
static int overhang(const struct zdpu_window *w, int side, int64_t size)
{
	int64_t stride = w->stride[side];
	int64_t room = size + w->pad_before[side] + w->pad_after[side] - window_span(w, side);
	int64_t last_start = zdpu_ceil_div(room, stride) * stride;

	return last_start < size + w->pad_before[side] ? (int)(last_start - room) : 0;
}

static struct zdpu_attrs read_pool(const struct onnx_node *n, enum sides sides,
				   const struct zdpu_tensor *x)
{
	struct zdpu_attrs attrs = { .window = read_window(n, sides, NULL) };
	bool round_up = onnx_int(n, "ceil_mode", 0),
	     count_pad = onnx_int(n, "count_include_pad", 0);
	struct zdpu_shape image = image_for(x, sides);
	struct zdpu_window *w = &attrs.window;

	apply_auto_pad(n, image, w);
	for (int side = 0; side < 2; side++) {
		int extra = round_up ? overhang(w, side, image.dim[ZDPU_AXIS_H + side]) : 0;

		attrs.count_pad |= count_pad && (w->pad_before[side] || w->pad_after[side]);
		w->pad_after[side] += extra;
		w->overhang[side] = n->op->op == ZDPU_OP_AVG_POOL ? extra : 0;
	}
	return attrs;
}

/* Renumbers indices into images @x so that they run down each column first. */
static struct zdpu_tensor *by_columns(const struct onnx_node *n, struct zdpu_tensor *index,
				      const struct zdpu_tensor *x)
{
	struct zdpu_tensor *height = onnx_integer(n, x->shape.dim[ZDPU_AXIS_H]);
	struct zdpu_tensor *width = onnx_integer(n, x->shape.dim[ZDPU_AXIS_W]);
	struct zdpu_tensor *area = ONNX_EMIT(n, ZDPU_OP_MUL, NULL, height, width);
	struct zdpu_tensor *pixel = ONNX_EMIT(n, ZDPU_OP_MOD, NULL, index, area);
	struct zdpu_tensor *column = ONNX_EMIT(n, ZDPU_OP_MOD, NULL, pixel, width);

	index = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, index, pixel);
	index = ONNX_EMIT(n, ZDPU_OP_ADD, NULL, index,
			  ONNX_EMIT(n, ZDPU_OP_DIV, NULL, pixel, width));
	return ONNX_EMIT(n, ZDPU_OP_ADD, NULL, index,
			 ONNX_EMIT(n, ZDPU_OP_MUL, NULL, column, height));
}

static struct zdpu_tensor *pool(struct onnx_node *n)
{
	struct zdpu_tensor *x = onnx_to_channels_last(n, n->in[0]);
	int rank = n->in[0]->shape.rank;
	struct zdpu_attrs attrs;

	if (!x)
		return NULL;
	attrs = read_pool(n, PLANE, x);
	if (rank == 5) {
		struct zdpu_attrs depth = read_pool(n, DEPTH, x);

		x = onnx_failed(n) ? NULL : zdpu_sweep_volume(n->b, n->op->op, &attrs, &depth, x);
		return onnx_from_image(n, x, rank);
	}
	if (n->op->op == ZDPU_OP_MAX_POOL && onnx_wants(n, 1)) {
		struct zdpu_tensor *index = ONNX_EMIT(n, ZDPU_OP_MAX_POOL_INDEX, &attrs, x);

		n->out[1] = onnx_from_image(
			n, onnx_int(n, "storage_order", 0) ? by_columns(n, index, x) : index, rank);
	}
	return onnx_from_image(n, ONNX_EMIT(n, n->op->op, &attrs, x), rank);
}

static struct zdpu_shape unpooled_shape(const struct onnx_node *n)
{
	struct onnx_ints kernel = onnx_ints(n, -1, "kernel_shape"), pads = onnx_ints(n, -1, "pads");
	struct onnx_ints strides = onnx_ints(n, -1, "strides");
	struct zdpu_shape shape = n->in[0]->shape;
	size_t axes = zdpu_max(shape.rank - 2, 0);

	if (n->in[2])
		return onnx_shape(n, onnx_ints(n, 2, "output_shape"));
	if (kernel.count != axes || (strides.count ?: axes) != axes ||
	    (pads.count ?: 2 * axes) != 2 * axes)
		onnx_set_error(n, -EINVAL,
			       "its kernel, strides and pads do not fit %zu spatial axes", axes);
	for (size_t i = 0; !onnx_failed(n) && i < axes; i++) {
		int64_t sizes[] = { kernel.items[i], strides.count ? strides.items[i] : 1,
				    pads.count ? pads.items[i] : 0,
				    pads.count ? pads.items[axes + i] : 0 };

		for (size_t j = 0; j < ARRAY_SIZE(sizes); j++)
			if (sizes[j] < 0 || sizes[j] > ZDPU_MAX_WINDOW)
				onnx_set_error(n, -EINVAL,
					       "its window has %" PRId64 ", outside 0 to %d",
					       sizes[j], ZDPU_MAX_WINDOW);
		if (!onnx_failed(n))
			shape.dim[2 + i] =
				(shape.dim[2 + i] - 1) * sizes[1] + sizes[0] - sizes[2] - sizes[3];
	}
	return shape;
}

/* The indices count through the whole result, so the order of the values does not matter. */
static struct zdpu_tensor *max_unpool(struct onnx_node *n)
{
	struct zdpu_shape shape = unpooled_shape(n);
	int64_t count = zdpu_tensor_elements(n->in[0]);
	struct zdpu_tensor *lists[2], *zeroes;

	if (!zdpu_shape_equal(&n->in[0]->shape, &n->in[1]->shape) || n->in[0]->shape.rank < 2)
		return onnx_invalid(n, "indices of shape %s do not fit values of shape %s",
				    zdpu_shape_text(&n->in[1]->shape).text,
				    zdpu_shape_text(&n->in[0]->shape).text);
	if (onnx_failed(n) || zdpu_shape_check(&shape, n->in[0]->dtype, n->b->err))
		return NULL;
	for (int i = 0; i < 2; i++) {
		lists[i] = sourceless(onnx_move_axis(n, n->in[i], 1, n->in[i]->shape.rank - 1),
				      n->in[i]);
		lists[i] = onnx_reshape(n, lists[i], i ? ZDPU_SHAPE(count, 1) : ZDPU_SHAPE(count));
	}
	zeroes = zdpu_emit_constant(n->b, n->in[0]->dtype, ONNX_SCALAR, NULL);
	zeroes = ONNX_EMIT(n, ZDPU_OP_EXPAND,
			   ZDPU_ATTRS(.shape = ZDPU_SHAPE(zdpu_shape_elements(&shape))), zeroes);
	return onnx_reshape(n, ONNX_EMIT(n, ZDPU_OP_SCATTER_ND, NULL, zeroes, lists[1], lists[0]),
			    shape);
}

static struct zdpu_tensor *roi_align(struct onnx_node *n)
{
	struct zdpu_attrs attrs = { .count = zdpu_max(onnx_int(n, "sampling_ratio", 0), 0),
				    .alpha = onnx_float(n, "spatial_scale", 1),
				    .maximum = ONNX_CHOOSE(n, "mode", "avg", "max") };
	struct zdpu_tensor *x = n->in[0];

	attrs.centered = n->opset >= 16 && !ONNX_CHOOSE(n, "coordinate_transformation_mode",
							"half_pixel", "output_half_pixel");
	attrs.window.kernel[0] = (int)zdpu_clamp(onnx_int(n, "output_height", 1), 0, INT32_MAX);
	attrs.window.kernel[1] = (int)zdpu_clamp(onnx_int(n, "output_width", 1), 0, INT32_MAX);
	if (x->shape.rank == 4)
		x = onnx_to_channels_last(n, x);
	return onnx_from_image(n, ONNX_EMIT(n, ZDPU_OP_ROI_ALIGN, &attrs, x, n->in[1], n->in[2]),
			       4);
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
	struct zdpu_tensor *x = onnx_to_channels_last(n, n->in[0]);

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

const struct onnx_op onnx_layer_ops[] = {
	{ "Conv", 2, conv, ZDPU_OP_CONV },
	{ "ConvTranspose", 2, conv, ZDPU_OP_CONV_TRANSPOSE },
	{ "DeformConv", 3, deform_conv },
	{ "LSTM", 3, onnx_recurrent, ZDPU_OP_LSTM },
	{ "GRU", 3, onnx_recurrent, ZDPU_OP_GRU },
	{ "RNN", 3, onnx_recurrent, ZDPU_OP_RNN },
	{ "ReverseSequence", 2, onnx_reverse_sequence },
	{ "MaxUnpool", 2, max_unpool },
	{ "RoiAlign", 3, roi_align },
	{ "MaxPool", 1, pool, ZDPU_OP_MAX_POOL, ONNX_SELECTS },
	{ "AveragePool", 1, pool, ZDPU_OP_AVG_POOL },
	{ "GlobalMaxPool", 1, global_pool, ZDPU_OP_REDUCE_MAX, ONNX_SELECTS },
	{ "GlobalAveragePool", 1, global_pool, ZDPU_OP_REDUCE_MEAN },
	{ "DepthToSpace", 1, move_blocks, ZDPU_OP_DEPTH_TO_SPACE, ONNX_SELECTS },
	{ "SpaceToDepth", 1, move_blocks, ZDPU_OP_SPACE_TO_DEPTH, ONNX_SELECTS },
	{ "Resize", 1, onnx_resize, ZDPU_OP_RESIZE, ONNX_SELECTS },
	{ "Upsample", 1, onnx_resize, ZDPU_OP_RESIZE, ONNX_SELECTS },
	{ "GridSample", 2, onnx_grid_sample },
	{ NULL },
};
