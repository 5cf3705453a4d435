// SPDX-License-Identifier: MIT
/* Keras's convolutions and pools, of one to three spatial axes. */
#include "formats/keras/model.h"
#include "formats/volume.h"

enum padding {
	VALID,
	SAME,
	CAUSAL,
};

/* A signal is an image of one row, and a volume has a second window for its depth. */
struct sweep {
	struct zdpu_attrs plane, depth;
};

static struct zdpu_window *window_of(const struct keras_call *c, struct sweep *s, int axis,
				     int *side)
{
	int place = axis + 2 - c->sides;

	*side = (int)zdpu_max(place, 0);
	return place < 0 ? &s->depth.window : &s->plane.window;
}

/* The setting for one spatial @axis, where a single number stands for all. */
static int read_size(const struct keras_call *c, const char *names, int axis, int least,
		     int fallback)
{
	struct keras_ints sizes = keras_ints(c, keras_setting(c, names));
	int64_t size = sizes.count ? sizes.items[sizes.count > 1 ? axis : 0] : fallback;

	if (!sizes.count)
		return fallback;
	if ((sizes.count == 1 || sizes.count == c->sides) && size >= least &&
	    size <= ZDPU_MAX_WINDOW)
		return (int)size;
	keras_set_error(c, -EINVAL, "its %s must be %d numbers from %d to %d", names, c->sides,
			least, ZDPU_MAX_WINDOW);
	return 1;
}

/* The result is as large as Keras says, and has the padding of the convolution that it undoes. */
static void pad_transposed(const struct keras_call *c, struct zdpu_window *w, int side, int axis,
			   enum padding padding)
{
	int span = (w->kernel[side] - 1) * w->dilation[side] + 1, total = span - w->stride[side];
	int extra = read_size(c, "output_padding", axis, 0, -1);

	if (extra >= 0)
		total = (padding == SAME ? span / 2 * 2 : 0) - extra;
	else if (padding != SAME)
		total = (int)zdpu_min(total, 0);
	w->pad_before[side] = (int)zdpu_max(total, 0) / 2;
	w->pad_after[side] = total - w->pad_before[side];
}

static struct sweep read_sweep(const struct keras_call *c, const char *kernel, bool strided)
{
	const struct zdpu_window idle = { { 1, 1 }, { 1, 1 }, { 1, 1 } };
	enum padding padding = KERAS_CHOOSE(c, "padding", "valid", "same", "causal");
	struct sweep s = { { idle }, { idle } };

	for (int axis = 0, side; axis < c->sides; axis++) {
		struct zdpu_window *w = window_of(c, &s, axis, &side);

		w->kernel[side] = read_size(c, kernel, axis, 1, 1);
		w->stride[side] = read_size(c, "strides", axis, 1, strided ? w->kernel[side] : 1);
		w->dilation[side] = read_size(c, "dilation_rate", axis, 1, 1);
		if (c->op == ZDPU_OP_CONV_TRANSPOSE)
			pad_transposed(c, w, side, axis, padding);
		else if (padding == SAME)
			zdpu_window_pad_same(w, side, c->x->shape.dim[1 + axis], false);
		else if (padding == CAUSAL)
			w->pad_before[side] = (w->kernel[side] - 1) * w->dilation[side];
	}
	return s;
}

static struct zdpu_tensor *as_image(const struct keras_call *c, struct zdpu_tensor *x)
{
	return c->sides == 1 ? keras_insert_axis(c, x, ZDPU_AXIS_H) : x;
}

static struct zdpu_tensor *from_image(const struct keras_call *c, struct zdpu_tensor *y)
{
	return c->sides == 1 ? keras_remove_axes(c, y, 1U << ZDPU_AXIS_H) : y;
}

/* @weights have their output channels first. */
static struct zdpu_tensor *convolve(const struct keras_call *c, const struct sweep *s,
				    struct zdpu_tensor *x, struct zdpu_tensor *weights,
				    struct zdpu_tensor *bias)
{
	if (c->sides < 3)
		return from_image(c, keras_emit_layer(c, c->op, &s->plane, as_image(c, x),
						      as_image(c, weights), bias));
	if (keras_failed(c))
		return NULL;
	return zdpu_convolve_volume(c->b, c->op, &s->plane, &s->depth.window,
				    (struct zdpu_tensor *[]){ x, weights, bias });
}

/* The file has them last, or in a transposed convolution last but one. */
static struct zdpu_tensor *filters(const struct keras_call *c, struct zdpu_tensor *kernel)
{
	return keras_move_axis(c, kernel, c->sides + (c->op == ZDPU_OP_CONV), 0);
}

static struct zdpu_tensor *activated(const struct keras_call *c, struct zdpu_tensor *y)
{
	return keras_activate(c, y, keras_setting(c, "activation"));
}

static struct zdpu_tensor *conv(struct keras_call *c)
{
	struct zdpu_tensor *kernel = filters(c, keras_weight(c, "kernel", c->sides + 2));
	struct sweep s = read_sweep(c, "kernel_size", false);

	s.plane.groups = (int)keras_int(c, keras_setting(c, "groups"), 1);
	return activated(c, convolve(c, &s, c->x, kernel, keras_weight(c, "bias", 1)));
}

static struct zdpu_tensor *convolve_channels(const struct keras_call *c, struct zdpu_tensor *bias)
{
	struct zdpu_tensor *kernel = keras_weight(c, "depthwise_kernel", c->sides + 2);
	struct sweep s = read_sweep(c, "kernel_size", false);
	struct zdpu_shape shape;

	if (!kernel)
		return NULL;
	shape = kernel->shape;
	s.plane.groups = (int)shape.dim[c->sides];
	shape.dim[c->sides + 1] *= shape.dim[c->sides];
	shape.dim[c->sides] = 1;
	return convolve(c, &s, c->x, filters(c, keras_reshape(c, kernel, shape)), bias);
}

static struct zdpu_tensor *depthwise(struct keras_call *c)
{
	return activated(c, convolve_channels(c, keras_weight(c, "bias", 1)));
}

static struct zdpu_tensor *separable(struct keras_call *c)
{
	struct zdpu_tensor *x = convolve_channels(c, NULL);
	struct zdpu_tensor *kernel = filters(c, keras_weight(c, "pointwise_kernel", c->sides + 2));

	return activated(c,
			 convolve(c, &(struct sweep){ 0 }, x, kernel, keras_weight(c, "bias", 1)));
}

struct zdpu_tensor *keras_pool(struct keras_call *c)
{
	struct sweep s = read_sweep(c, "pool_size", true);

	if (c->sides < 3)
		return from_image(c, KERAS_EMIT(c, c->op, &s.plane, as_image(c, c->x)));
	return keras_failed(c) ? NULL : zdpu_sweep_volume(c->b, c->op, &s.plane, &s.depth, c->x);
}

struct zdpu_tensor *keras_global_pool(struct keras_call *c)
{
	const struct zdpu_attrs attrs = {
		.axes = ((1U << c->sides) - 1) << 1,
		.keep_dims = keras_flag(c, "keepdims", false),
	};

	return KERAS_EMIT(c, c->op, &attrs, c->x);
}

static struct zdpu_tensor *dense(struct keras_call *c)
{
	struct zdpu_tensor *kernel = keras_move_axis(c, keras_weight(c, "kernel", 2), 1, 0);

	return activated(c, keras_emit_layer(c, ZDPU_OP_DENSE, NULL, c->x, kernel,
					     keras_weight(c, "bias", 1)));
}

static const struct keras_slot plain_slots[] = { { "kernel" }, { "bias", "use_bias" }, { NULL } };
static const struct keras_slot depthwise_slots[] = {
	{ "depthwise_kernel" },
	{ "bias", "use_bias" },
	{ NULL },
};
static const struct keras_slot separable_slots[] = {
	{ "depthwise_kernel" },
	{ "pointwise_kernel" },
	{ "bias", "use_bias" },
	{ NULL },
};

const struct keras_rule keras_window_rules[] = {
	{ "Dense", dense, .slots = plain_slots },
	{ "Conv#D", conv, ZDPU_OP_CONV, KERAS_SPATIAL, plain_slots },
	{ "Conv#DTranspose", conv, ZDPU_OP_CONV_TRANSPOSE, KERAS_SPATIAL, plain_slots },
	{ "DepthwiseConv#D", depthwise, ZDPU_OP_CONV, KERAS_SPATIAL, depthwise_slots },
	{ "SeparableConv#D", separable, ZDPU_OP_CONV, KERAS_SPATIAL, separable_slots },
	{ "MaxPooling#D", keras_pool, ZDPU_OP_MAX_POOL, KERAS_SPATIAL },
	{ "AveragePooling#D", keras_pool, ZDPU_OP_AVG_POOL, KERAS_SPATIAL },
	{ "GlobalMaxPooling#D", keras_global_pool, ZDPU_OP_REDUCE_MAX, KERAS_SPATIAL },
	{ "GlobalAveragePooling#D", keras_global_pool, ZDPU_OP_REDUCE_MEAN, KERAS_SPATIAL },
	{ NULL },
};
