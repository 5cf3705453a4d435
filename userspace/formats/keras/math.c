// SPDX-License-Identifier: MIT
/* Keras's layers that normalise a tensor, or merge several. */
#include "formats/keras/model.h"

#define DEFAULT_EPSILON 1e-3f
#define LEAST_DEVIATION 1e-7f
#define LEAST_SQUARES 1e-12f

static unsigned int read_axes(const struct keras_call *c, unsigned int fallback)
{
	return keras_axes(c, keras_setting(c, "axis"), c->x->shape.rank, fallback);
}

static unsigned int last_axis(const struct keras_call *c)
{
	return 1U << keras_axis(c, -1, c->x->shape.rank);
}

/* Shapes a parameter that has a value for each place along @axes, to broadcast against @c->x. */
static struct zdpu_tensor *along(const struct keras_call *c, struct zdpu_tensor *parameter,
				 unsigned int axes)
{
	struct zdpu_shape shape = { 0 };

	if (!parameter || zdpu_tensor_elements(parameter) == 1)
		return keras_reshape(c, parameter, KERAS_SCALAR);
	for (int i = 0; i < c->x->shape.rank; i++)
		if (shape.rank || axes >> i & 1)
			shape.dim[shape.rank++] = axes >> i & 1 ? c->x->shape.dim[i] : 1;
	return keras_reshape(c, parameter, shape);
}

/* Either of @scale and @offset may be NULL. */
static struct zdpu_tensor *scale_and_offset(const struct keras_call *c, struct zdpu_tensor *x,
					    struct zdpu_tensor *scale, struct zdpu_tensor *offset,
					    unsigned int axes)
{
	if (scale)
		x = KERAS_EMIT(c, ZDPU_OP_MUL, NULL, x, along(c, scale, axes));
	return offset ? KERAS_EMIT(c, ZDPU_OP_ADD, NULL, x, along(c, offset, axes)) : x;
}

static struct zdpu_tensor *with_gamma_and_beta(const struct keras_call *c, struct zdpu_tensor *x,
					       unsigned int axes)
{
	struct zdpu_tensor *gamma = keras_weight(c, "gamma", -1);

	return scale_and_offset(c, x, gamma, keras_weight(c, "beta", -1), axes);
}

static struct zdpu_tensor *values_of(const struct keras_call *c, const char *weight, float fallback)
{
	struct zdpu_tensor *x = keras_weight(c, weight, -1);

	if (keras_failed(c))
		return NULL;
	return x ? zdpu_import_dequantized(c->b, x) : zdpu_emit_scalar(c->b, fallback);
}

static struct zdpu_tensor *batch_norm(struct keras_call *c)
{
	unsigned int axes = read_axes(c, last_axis(c));
	struct zdpu_tensor *scale = values_of(c, "moving_variance", 1), *offset;

	scale = keras_with_scalar(c, ZDPU_OP_ADD, scale,
				  keras_float(c, "epsilon", DEFAULT_EPSILON));
	scale = KERAS_EMIT(c, ZDPU_OP_SQRT, NULL, scale);
	scale = KERAS_EMIT(c, ZDPU_OP_DIV, NULL, values_of(c, "gamma", 1), scale);
	offset = KERAS_EMIT(c, ZDPU_OP_MUL, NULL, values_of(c, "moving_mean", 0), scale);
	offset = KERAS_EMIT(c, ZDPU_OP_SUB, NULL, values_of(c, "beta", 0), offset);
	if (!offset || __builtin_popcount(axes) != 1)
		return scale_and_offset(c, c->x, scale, offset, axes);
	return KERAS_EMIT(c, ZDPU_OP_AFFINE, ZDPU_ATTRS(.axis = __builtin_ctz(axes)), c->x, scale,
			  offset);
}

static struct zdpu_tensor *standardised(const struct keras_call *c, struct zdpu_tensor *x,
					unsigned int axes)
{
	float epsilon = keras_float(c, "epsilon", DEFAULT_EPSILON);

	return KERAS_EMIT(c, ZDPU_OP_NORMALIZE, ZDPU_ATTRS(.axes = axes, .alpha = epsilon), x);
}

struct zdpu_tensor *keras_layer_norm(struct keras_call *c)
{
	unsigned int axes = read_axes(c, last_axis(c));

	if (keras_flag(c, "rms_scaling", false))
		return keras_unsupported(c, "rms_scaling is not supported");
	return with_gamma_and_beta(c, standardised(c, c->x, axes), axes);
}

static struct zdpu_tensor *group_norm(struct keras_call *c)
{
	const struct zdpu_shape *shape = &c->x->shape;
	int axis = keras_axis(c, keras_int(c, keras_setting(c, "axis"), -1), shape->rank);
	int64_t channels = shape->dim[axis], groups = keras_int(c, keras_setting(c, "groups"), 32);
	struct zdpu_tensor *x;

	groups = groups == -1 ? channels : groups;
	if (!axis || groups < 1 || channels % groups)
		return keras_invalid(c, "%" PRId64 " groups do not divide axis %d of shape %s",
				     groups, axis, zdpu_shape_text(shape).text);
	x = keras_reshape(c, c->x,
			  ZDPU_SHAPE(shape->dim[0], zdpu_shape_product(shape, 1, axis), groups,
				     zdpu_shape_product(shape, axis, shape->rank) / groups));
	x = standardised(c, x, 1U << 1 | 1U << 3);
	return with_gamma_and_beta(c, keras_reshape(c, x, *shape), 1U << axis);
}

struct zdpu_tensor *keras_unit_length(const struct keras_call *c, struct zdpu_tensor *x,
				      unsigned int axes)
{
	struct zdpu_tensor *sum = KERAS_EMIT(c, ZDPU_OP_MUL, NULL, x, x);

	sum = KERAS_EMIT(c, ZDPU_OP_REDUCE_SUM, ZDPU_ATTRS(.axes = axes, .keep_dims = true), sum);
	sum = keras_with_scalar(c, ZDPU_OP_MAX, sum, LEAST_SQUARES);
	return KERAS_EMIT(c, ZDPU_OP_DIV, NULL, x, KERAS_EMIT(c, ZDPU_OP_SQRT, NULL, sum));
}

static struct zdpu_tensor *unit_norm(struct keras_call *c)
{
	return keras_unit_length(c, c->x, read_axes(c, last_axis(c)));
}

static struct zdpu_tensor *statistic(const struct keras_call *c, const char *name,
				     unsigned int axes)
{
	struct json_object *given = keras_setting(c, name);

	return along(c, given ? keras_operand(c, given, ZDPU_FLOAT32) : keras_weight(c, name, -1),
		     axes);
}

static struct zdpu_tensor *normalization(struct keras_call *c)
{
	unsigned int axes = read_axes(c, 0);
	struct zdpu_tensor *mean = statistic(c, "mean", axes), *x;
	struct zdpu_tensor *deviation =
		KERAS_EMIT(c, ZDPU_OP_SQRT, NULL, statistic(c, "variance", axes));

	if (!mean || !deviation)
		return keras_invalid(c, "it needs both a mean and a variance");
	deviation = keras_with_scalar(c, ZDPU_OP_MAX, deviation, LEAST_DEVIATION);
	if (keras_flag(c, "invert", false)) {
		x = KERAS_EMIT(c, ZDPU_OP_MUL, NULL, c->x, deviation);
		return KERAS_EMIT(c, ZDPU_OP_ADD, NULL, x, mean);
	}
	x = KERAS_EMIT(c, ZDPU_OP_SUB, NULL, c->x, mean);
	return KERAS_EMIT(c, ZDPU_OP_DIV, NULL, x, deviation);
}

static struct zdpu_tensor *rescaling(struct keras_call *c)
{
	struct zdpu_tensor *x = keras_operand(c, keras_setting(c, "scale"), ZDPU_FLOAT32);
	struct json_object *offset = keras_setting(c, "offset");

	x = KERAS_EMIT(c, ZDPU_OP_MUL, NULL, c->x, x);
	if (!offset || !zdpu_json_number(offset, 1))
		return x;
	return KERAS_EMIT(c, ZDPU_OP_ADD, NULL, x, keras_operand(c, offset, ZDPU_FLOAT32));
}

/* An input of lower rank gets its missing axes after the batch, where NumPy has them before. */
static struct zdpu_tensor *merge(struct keras_call *c)
{
	struct zdpu_tensor *y = NULL;
	int rank = 0;

	for (size_t i = 0; i < c->in.count; i++)
		rank = (int)zdpu_max(rank, c->in.items[i]->shape.rank);
	for (size_t i = 0; i < c->in.count; i++) {
		struct zdpu_tensor *x = keras_cast(c, c->in.items[i], ZDPU_FLOAT32);

		while (x && x->shape.rank < rank)
			x = keras_insert_axis(c, x, !!x->shape.rank);
		y = i ? KERAS_EMIT(c, c->op, NULL, y, x) : x;
	}
	return y;
}

/* Keras lets a constant be one of the things to merge. */
static struct zdpu_tensor *merge_any(struct keras_call *c)
{
	struct json_object *args = keras_member(c->node->json, "args");
	struct json_object *list = args ? keras_unwrap(zdpu_json_item(args, 0)) : c->node->json;
	size_t count = zdpu_json_count(list);
	struct zdpu_tensor *y = NULL;

	if (count <= c->in.count)
		return merge(c);
	for (size_t i = 0; i < count; i++) {
		struct zdpu_tensor *x = keras_operand(c, zdpu_json_item(list, i), ZDPU_FLOAT32);

		y = i ? KERAS_EMIT(c, c->op, NULL, y, x) : x;
	}
	c->in.count = count;
	return y;
}

static struct zdpu_tensor *average(struct keras_call *c)
{
	struct zdpu_tensor *sum = merge_any(c);

	return keras_with_scalar(c, ZDPU_OP_MUL, sum, 1 / (float)c->in.count);
}

/* As a batch of matrices whose rows are to be multiplied. */
static struct zdpu_tensor *dot_operand(const struct keras_call *c, size_t index,
				       struct zdpu_shape *result)
{
	struct keras_ints axes = keras_ints(c, keras_setting(c, "axes"));
	struct zdpu_tensor *x = keras_cast(c, c->in.items[index], ZDPU_FLOAT32);
	int rank = c->in.items[index]->shape.rank;
	int axis = keras_axis(c, axes.items[axes.count > 1 ? index : 0], rank);

	if (!axis || result->rank + rank - 2 > ZDPU_MAX_RANK)
		return keras_invalid(c, "it cannot sum over axis %d of rank %d", axis, rank);
	if (keras_flag(c, "normalize", false))
		x = keras_unit_length(c, x, 1U << axis);
	x = keras_move_axis(c, x, axis, rank - 1);
	if (!x)
		return NULL;
	for (int i = 1; i < rank - 1; i++)
		result->dim[result->rank++] = x->shape.dim[i];
	return keras_reshape(c, x,
			     ZDPU_SHAPE(x->shape.dim[0], zdpu_shape_product(&x->shape, 1, rank - 1),
					x->shape.dim[rank - 1]));
}

static struct zdpu_tensor *dot(struct keras_call *c)
{
	struct zdpu_shape shape = { 1, { c->x->shape.dim[0], 1 } };
	struct zdpu_tensor *a, *b;

	if (c->in.count != 2)
		return keras_invalid(c, "it takes 2 inputs, not %zu", c->in.count);
	a = dot_operand(c, 0, &shape);
	b = keras_move_axis(c, dot_operand(c, 1, &shape), 2, 1);
	shape.rank = (int)zdpu_max(shape.rank, 2);
	return keras_reshape(c, KERAS_EMIT(c, ZDPU_OP_MATMUL, NULL, a, b), shape);
}

/* ConvNeXt's. A user's class of that name has other settings. */
static struct zdpu_tensor *layer_scale(struct keras_call *c)
{
	if (!keras_setting(c, "projection_dim"))
		return keras_unsupported(c, "it is not the layer of keras.applications");
	return scale_and_offset(c, c->x, keras_weight(c, "gamma", 1), NULL, last_axis(c));
}

/* Inception-ResNet's. */
static struct zdpu_tensor *scaled_sum(struct keras_call *c)
{
	if (c->in.count != 2 || !keras_setting(c, "scale"))
		return keras_unsupported(c, "it is not the layer of keras.applications");
	return KERAS_EMIT(
		c, ZDPU_OP_ADD, NULL, c->x,
		keras_with_scalar(c, ZDPU_OP_MUL, c->in.items[1], keras_float(c, "scale", 1)));
}

static const struct keras_slot batch_norm_slots[] = {
	{ "gamma", "scale" },
	{ "beta", "center" },
	{ "moving_mean", .fixed = true },
	{ "moving_variance", .fixed = true },
	{ NULL },
};
const struct keras_slot keras_norm_slots[] = { { "gamma", "scale" },
					       { "beta", "center" },
					       { NULL } };
static const struct keras_slot statistics_slots[] = {
	{ "mean", .unless = "mean", .fixed = true },
	{ "variance", .unless = "mean", .fixed = true },
	{ "count", .unless = "mean", .fixed = true },
	{ NULL },
};
static const struct keras_slot scale_slots[] = { { "gamma" }, { NULL } };

const struct keras_rule keras_math_rules[] = {
	{ "BatchNormalization BatchNormalizationV1 SyncBatchNormalization", batch_norm,
	  .flags = KERAS_TRAINS, batch_norm_slots },
	{ "GroupNormalization", group_norm, .slots = keras_norm_slots },
	{ "LayerNormalization", keras_layer_norm, .slots = keras_norm_slots },
	{ "Normalization", normalization, .slots = statistics_slots },
	{ "Rescaling", rescaling },
	{ "UnitNormalization", unit_norm },
	{ "Add", merge_any, ZDPU_OP_ADD },
	{ "Average", average, ZDPU_OP_ADD },
	{ "Dot", dot },
	{ "Maximum", merge_any, ZDPU_OP_MAX },
	{ "Minimum", merge_any, ZDPU_OP_MIN },
	{ "Multiply", merge_any, ZDPU_OP_MUL },
	{ "Subtract", merge_any, ZDPU_OP_SUB },
	{ "CustomScaleLayer", scaled_sum },
	{ "LayerScale", layer_scale, .slots = scale_slots },
	{ NULL },
};
