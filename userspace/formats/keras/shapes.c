// SPDX-License-Identifier: MIT
/* Keras's layers that move or resample values, and those that do nothing outside training. */
#include "formats/keras/model.h"
#include "formats/volume.h"

struct zdpu_tensor *keras_reshape_to(const struct keras_call *c, struct zdpu_tensor *x,
				     struct keras_ints dims)
{
	struct zdpu_shape shape = { (int)dims.count };
	int unknown = -1;

	if (dims.count > ZDPU_MAX_RANK)
		keras_set_error(c, -E2BIG, "rank %zu, limit %d", dims.count, ZDPU_MAX_RANK);
	if (keras_failed(c))
		return NULL;
	for (int i = 0; i < shape.rank; i++) {
		unknown = unknown < 0 && dims.items[i] == -1 ? i : unknown;
		shape.dim[i] = unknown == i ? 1 : dims.items[i];
	}
	if (zdpu_shape_check(&shape, x->dtype, c->b->err))
		return NULL;
	if (unknown >= 0)
		shape.dim[unknown] =
			zdpu_tensor_elements(x) / zdpu_max(zdpu_shape_elements(&shape), 1);
	return keras_reshape(c, x, shape);
}

struct zdpu_tensor *keras_permute(const struct keras_call *c, struct zdpu_tensor *x,
				  struct keras_ints order)
{
	int perm[ZDPU_MAX_RANK];

	if (order.count != x->shape.rank)
		return keras_invalid(c, "it orders %zu axes, but its input has %d", order.count,
				     x->shape.rank);
	for (size_t i = 0; i < order.count; i++)
		perm[i] = keras_axis(c, order.items[i], x->shape.rank);
	return keras_transpose(c, x, perm);
}

/* The settings of a layer leave out the batch. */
static struct keras_ints with_batch(const struct keras_call *c, const char *name, int64_t batch)
{
	struct keras_ints given = keras_ints(c, keras_setting(c, name)), all = { 1, { batch } };

	for (size_t i = 0; i < given.count && all.count < ARRAY_SIZE(all.items); i++)
		all.items[all.count++] = given.items[i];
	return all;
}

static int64_t batch_of(const struct keras_call *c)
{
	return c->x->shape.dim[keras_axis(c, 0, c->x->shape.rank)];
}

static struct zdpu_tensor *reshape(struct keras_call *c)
{
	return keras_reshape_to(c, c->x, with_batch(c, "target_shape", batch_of(c)));
}

static struct zdpu_tensor *permute(struct keras_call *c)
{
	return keras_permute(c, c->x, with_batch(c, "dims", 0));
}

static struct zdpu_tensor *flatten(struct keras_call *c)
{
	const struct zdpu_shape *shape = &c->x->shape;
	struct zdpu_tensor *x = c->x;

	if (KERAS_CHOOSE(c, "data_format", "channels_last", "channels_first") && shape->rank > 2)
		x = keras_move_axis(c, x, 1, shape->rank - 1);
	return keras_reshape(c, x,
			     ZDPU_SHAPE(batch_of(c), zdpu_shape_product(shape, 1, shape->rank)));
}

static struct zdpu_tensor *repeat_vector(struct keras_call *c)
{
	struct zdpu_tensor *x = keras_insert_axis(c, c->x, 1);
	struct zdpu_attrs attrs = { .shape = x ? x->shape : KERAS_SCALAR };

	attrs.shape.dim[1] = keras_int(c, keras_setting(c, "n"), 1);
	return KERAS_EMIT(c, ZDPU_OP_TILE, &attrs, x);
}

struct zdpu_tensor *keras_concatenate(const struct keras_call *c, int64_t axis)
{
	struct zdpu_attrs attrs = { 0 };

	if (!c->in.count)
		return keras_invalid(c, "it has no input");
	attrs.axis = keras_axis(c, axis, c->in.items[0]->shape.rank);
	return keras_emit(c, ZDPU_OP_CONCAT, &attrs, (int)c->in.count, c->in.items);
}

static struct zdpu_tensor *concatenate(struct keras_call *c)
{
	return keras_concatenate(c, keras_int(c, keras_setting(c, "axis"), -1));
}

/* Gives both ends of each spatial axis, from one number, one for each axis, or two for each. */
static struct zdpu_attrs read_margins(const struct keras_call *c, const char *name)
{
	struct keras_ints given = keras_ints(c, keras_setting(c, name));
	struct zdpu_attrs attrs = { 0 };

	if (given.count != 1 && given.count != c->sides && given.count != 2 * c->sides)
		keras_set_error(c, -EINVAL, "its %s does not fit %d axes", name, c->sides);
	for (size_t i = 0; i < c->sides; i++) {
		attrs.before[1 + i] = given.items[2 * i * given.count / (2 * c->sides)];
		attrs.after[1 + i] = given.items[(2 * i + 1) * given.count / (2 * c->sides)];
	}
	return attrs;
}

static struct zdpu_tensor *zero_padding(struct keras_call *c)
{
	struct zdpu_attrs attrs = read_margins(c, "padding");

	return KERAS_EMIT(c, ZDPU_OP_PAD, &attrs, c->x);
}

static struct zdpu_tensor *cropping(struct keras_call *c)
{
	struct zdpu_attrs margins = read_margins(c, "cropping"), attrs = { .shape = c->x->shape };

	for (int axis = 1; axis <= c->sides; axis++) {
		attrs.begin[axis] = margins.before[axis];
		attrs.shape.dim[axis] -= margins.before[axis] + margins.after[axis];
	}
	return KERAS_EMIT(c, ZDPU_OP_SLICE, &attrs, c->x);
}

static struct zdpu_tensor *center_crop(struct keras_call *c)
{
	struct zdpu_tensor *x = c->x;

	for (int axis = ZDPU_AXIS_H; axis <= ZDPU_AXIS_W; axis++) {
		int64_t size =
			keras_int(c, keras_setting(c, axis == ZDPU_AXIS_H ? "height" : "width"), 0);

		if (size > c->x->shape.dim[axis])
			return keras_unsupported(c, "it would enlarge an input of shape %s",
						 zdpu_shape_text(&c->x->shape).text);
		x = keras_slice(c, x, axis, (c->x->shape.dim[axis] - size) / 2, size);
	}
	return x;
}

struct zdpu_tensor *keras_resize(const struct keras_call *c, struct zdpu_tensor *x, int64_t height,
				 int64_t width)
{
	struct zdpu_attrs attrs = {
		.shape = x->shape,
		.filter = ZDPU_FILTER_LINEAR,
		.coordinates = ZDPU_COORD_HALF_PIXEL,
	};

	if (keras_flag(c, "crop_to_aspect_ratio preserve_aspect_ratio", false) ||
	    keras_flag(c, "pad_to_aspect_ratio", false) || keras_flag(c, "antialias", false))
		return keras_unsupported(
			c, "keeping the aspect ratio and antialias are not supported");
	if (KERAS_CHOOSE(c, "interpolation method", "bilinear", "nearest")) {
		attrs.filter = ZDPU_FILTER_NEAREST;
		attrs.rounding = ZDPU_ROUND_HALF_UP;
	}
	attrs.shape.dim[ZDPU_AXIS_H] = height;
	attrs.shape.dim[ZDPU_AXIS_W] = width;
	return KERAS_EMIT(c, ZDPU_OP_RESIZE, &attrs, x);
}

static struct zdpu_tensor *resizing(struct keras_call *c)
{
	int64_t height = keras_int(c, keras_setting(c, "height"), 0);

	return keras_resize(c, c->x, height, keras_int(c, keras_setting(c, "width"), 0));
}

static struct zdpu_tensor *up_sampling(struct keras_call *c)
{
	struct keras_ints factors = keras_ints(c, keras_setting(c, "size"));
	struct zdpu_attrs plane = { .rounding = ZDPU_ROUND_FLOOR }, depth = plane;
	struct zdpu_tensor *x = c->sides == 1 ? keras_insert_axis(c, c->x, ZDPU_AXIS_H) : c->x;
	int64_t sizes[3] = { 1, 1, 1 };

	if (!x || (factors.count != 1 && factors.count != c->sides))
		return keras_invalid(c, "its size does not fit %d axes", c->sides);
	for (int i = 0; i < c->sides; i++)
		sizes[3 - c->sides + i] = c->x->shape.dim[1 + i] * factors.items[i % factors.count];
	if (c->sides == 2 && KERAS_CHOOSE(c, "interpolation", "nearest", "bilinear"))
		return keras_resize(c, x, sizes[1], sizes[2]);
	plane.shape =
		ZDPU_SHAPE(x->shape.dim[0], sizes[1], sizes[2], c->x->shape.dim[c->sides + 1]);
	depth.shape.dim[ZDPU_AXIS_H] = sizes[0];
	if (c->sides == 3)
		return keras_failed(c) ? NULL :
					 zdpu_sweep_volume(c->b, ZDPU_OP_RESIZE, &plane, &depth, x);
	x = KERAS_EMIT(c, ZDPU_OP_RESIZE, &plane, x);
	return c->sides == 1 ? keras_remove_axes(c, x, 1U << ZDPU_AXIS_H) : x;
}

/* ConvNeXt's. Other classes of that name also add a shortcut. */
static struct zdpu_tensor *stochastic_depth(struct keras_call *c)
{
	if (c->in.count != 1 || !keras_setting(c, "drop_path_rate"))
		return keras_unsupported(c, "it is not the layer of keras.applications");
	return c->x;
}

const struct keras_rule keras_shape_rules[] = {
	{ "Concatenate", concatenate, .flags = KERAS_ANY_TYPE },
	{ "Cropping#D", cropping, .flags = KERAS_SPATIAL | KERAS_ANY_TYPE },
	{ "Flatten", flatten, .flags = KERAS_ANY_TYPE },
	{ "Permute", permute, .flags = KERAS_ANY_TYPE },
	{ "RepeatVector", repeat_vector, .flags = KERAS_ANY_TYPE },
	{ "Reshape", reshape, .flags = KERAS_ANY_TYPE },
	{ "ZeroPadding#D", zero_padding, .flags = KERAS_SPATIAL | KERAS_ANY_TYPE },
	{ "CenterCrop", center_crop, .flags = KERAS_SPATIAL },
	{ "Resizing", resizing, .flags = KERAS_SPATIAL },
	{ "UpSampling#D", up_sampling, .flags = KERAS_SPATIAL },
	{ "ActivityRegularization Identity", keras_identity, .flags = KERAS_ANY_TYPE },
	{ "AlphaDropout Dropout FixedDropout GaussianDropout GaussianNoise SpatialDropout#D",
	  keras_identity, .flags = KERAS_TRAINS },
	{ "RandomBrightness RandomContrast RandomFlip RandomRotation RandomTranslation RandomZoom",
	  keras_identity, .flags = KERAS_TRAINS },
	{ "StochasticDepth", stochastic_depth, .flags = KERAS_TRAINS },
	{ NULL },
};
