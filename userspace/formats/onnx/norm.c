// SPDX-License-Identifier: MIT
/* ONNX's normalisations. */
#include "formats/onnx/reader.h"

#define DEFAULT_EPSILON 1e-5f

static unsigned int axes_from(int first, int rank)
{
	return ((1U << rank) - 1) >> first << first;
}

static struct zdpu_tensor *normalize(const struct onnx_node *n, struct zdpu_tensor *x,
				     unsigned int axes)
{
	float epsilon = onnx_float(n, "epsilon", DEFAULT_EPSILON);

	return ONNX_EMIT(n, ZDPU_OP_NORMALIZE, ZDPU_ATTRS(.axes = axes, .alpha = epsilon), x);
}

static struct zdpu_tensor *scale_channels(const struct onnx_node *n, struct zdpu_tensor *x,
					  struct zdpu_tensor *scale, struct zdpu_tensor *bias)
{
	return ONNX_EMIT(n, ZDPU_OP_AFFINE, ZDPU_ATTRS(.axis = 1), x, scale, bias);
}

static struct zdpu_tensor *deviation(const struct onnx_node *n, struct zdpu_tensor *variance)
{
	float epsilon = onnx_float(n, "epsilon", DEFAULT_EPSILON);

	return ONNX_EMIT(n, ZDPU_OP_SQRT, NULL,
			 onnx_with_scalar(n, ZDPU_OP_ADD, variance, epsilon));
}

static struct zdpu_tensor *mean_of(const struct onnx_node *n, struct zdpu_tensor *x,
				   unsigned int axes)
{
	return ONNX_EMIT(n, ZDPU_OP_REDUCE_MEAN, ZDPU_ATTRS(.axes = axes, .keep_dims = true), x);
}

static struct zdpu_tensor *mean_square(const struct onnx_node *n, struct zdpu_tensor *x,
				       unsigned int axes)
{
	return mean_of(n, ONNX_EMIT(n, ZDPU_OP_MUL, NULL, x, x), axes);
}

static struct zdpu_tensor *blend(const struct onnx_node *n, struct zdpu_tensor *running,
				 struct zdpu_tensor *current)
{
	float momentum = onnx_float(n, "momentum", 0.9f);

	running = onnx_with_scalar(n, ZDPU_OP_MUL, running, momentum);
	return ONNX_EMIT(n, ZDPU_OP_ADD, NULL, running,
			 onnx_with_scalar(n, ZDPU_OP_MUL, current, 1 - momentum));
}

/* Networks with standardised weights run this on them, also when exported for inference. */
static struct zdpu_tensor *batch_norm_in_training(struct onnx_node *n)
{
	struct zdpu_tensor *x = n->in[0];
	unsigned int axes = axes_from(0, x->shape.rank) & ~(1U << 1);
	struct zdpu_tensor *mean = mean_of(n, x, axes);
	struct zdpu_tensor *variance =
		mean_square(n, ONNX_EMIT(n, ZDPU_OP_SUB, NULL, x, mean), axes);

	n->out[1] = blend(n, n->in[3], onnx_reshape(n, mean, n->in[3]->shape));
	n->out[2] = blend(n, n->in[4], onnx_reshape(n, variance, n->in[4]->shape));
	return scale_channels(n, normalize(n, x, axes), n->in[1], n->in[2]);
}

/* The values of a quantized constant, which can be computed with. Any other @x is as it was. */
static struct zdpu_tensor *rounded(const struct onnx_node *n, struct zdpu_tensor *x)
{
	const struct zdpu_node *fake = zdpu_weights_of(x) ? x->producer : NULL;

	if (!fake)
		return x;
	x = onnx_emit(n, ZDPU_OP_QUANTIZE_LINEAR, ZDPU_ATTRS(.axis = fake->attrs.axis), 3,
		      fake->inputs);
	return ONNX_EMIT(n, ZDPU_OP_DEQUANTIZE_LINEAR, ZDPU_ATTRS(.axis = fake->attrs.axis), x,
			 fake->inputs[1], fake->inputs[2]);
}

static bool is_all(const struct zdpu_tensor *x, double value)
{
	for (int64_t i = 0; x && x->data && i < zdpu_tensor_elements(x); i++)
		if (zdpu_load_real(x, x->data->data, i) != value)
			return false;
	return x && x->data;
}

static struct zdpu_tensor *batch_norm(struct onnx_node *n)
{
	struct zdpu_tensor *gamma = n->in[1], *beta = n->in[2], *mean, *spread, *scale;

	/* Before opset 14, the running statistics among its results say so. */
	if (onnx_int(n, "training_mode", n->opset < 14 && onnx_wants(n, 1)))
		return batch_norm_in_training(n);
	mean = rounded(n, n->in[3]);
	spread = deviation(n, rounded(n, n->in[4]));
	/* AMD's quantizer folds the statistics into the other two, which keep their positions. */
	if (is_all(mean, 0) && is_all(spread, 1))
		return scale_channels(n, n->in[0], gamma, beta);
	scale = ONNX_EMIT(n, ZDPU_OP_DIV, NULL, rounded(n, gamma), spread);
	mean = ONNX_EMIT(n, ZDPU_OP_MUL, NULL, mean, scale);
	return scale_channels(n, n->in[0], scale,
			      ONNX_EMIT(n, ZDPU_OP_SUB, NULL, rounded(n, beta), mean));
}

static struct zdpu_tensor *instance_norm(struct onnx_node *n)
{
	struct zdpu_tensor *x = normalize(n, n->in[0], axes_from(2, n->in[0]->shape.rank));

	return scale_channels(n, x, n->in[1], n->in[2]);
}

static struct zdpu_tensor *group_norm(struct onnx_node *n)
{
	const struct zdpu_shape *shape = &n->in[0]->shape;
	int64_t groups = onnx_int(n, "num_groups", 0);
	struct zdpu_tensor *x;

	if (shape->rank < 2 || groups < 1 || shape->dim[1] % groups)
		return onnx_invalid(n, "%" PRId64 " groups do not divide the channels of shape %s",
				    groups, zdpu_shape_text(shape).text);
	x = onnx_reshape(n, n->in[0],
			 ZDPU_SHAPE(shape->dim[0], groups, shape->dim[1] / groups,
				    zdpu_shape_product(shape, 2, shape->rank)));
	x = normalize(n, x, axes_from(2, 4));
	/* Opset 18 has a scale and a bias for each group, later ones for each channel. */
	if (zdpu_tensor_elements(n->in[1]) != shape->dim[1])
		return onnx_reshape(n, scale_channels(n, x, n->in[1], n->in[2]), *shape);
	return scale_channels(n, onnx_reshape(n, x, *shape), n->in[1], n->in[2]);
}

static unsigned int trailing_axes(const struct onnx_node *n)
{
	int rank = n->in[0]->shape.rank;

	return axes_from(onnx_axis(n, onnx_int(n, "axis", -1), rank), rank);
}

static struct zdpu_tensor *layer_norm(struct onnx_node *n)
{
	unsigned int axes = trailing_axes(n);
	struct zdpu_tensor *x = n->in[0], *y;

	if (n->output_count > 1) {
		n->out[1] = mean_of(n, x, axes);
		y = mean_square(n, ONNX_EMIT(n, ZDPU_OP_SUB, NULL, x, n->out[1]), axes);
		n->out[2] = ONNX_EMIT(n, ZDPU_OP_RECIPROCAL, NULL, deviation(n, y));
	}
	y = ONNX_EMIT(n, ZDPU_OP_MUL, NULL, normalize(n, x, axes), n->in[1]);
	return n->in[2] ? ONNX_EMIT(n, ZDPU_OP_ADD, NULL, y, n->in[2]) : y;
}

static struct zdpu_tensor *rms_norm(struct onnx_node *n)
{
	struct zdpu_tensor *rms = deviation(n, mean_square(n, n->in[0], trailing_axes(n)));

	return ONNX_EMIT(n, ZDPU_OP_MUL, NULL, ONNX_EMIT(n, ZDPU_OP_DIV, NULL, n->in[0], rms),
			 n->in[1]);
}

/* Unlike the others, it adds epsilon after taking the root. */
static struct zdpu_tensor *mean_variance_norm(struct onnx_node *n)
{
	struct zdpu_tensor *x = n->in[0], *spread;
	unsigned int axes = 1U << 0 | 1U << 2 | 1U << 3;
	int rank = x->shape.rank;

	if (onnx_attr(n, "axes"))
		axes = onnx_axis_mask(n, onnx_ints(n, -1, "axes"), rank) ?: axes_from(0, rank);
	x = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, x, mean_of(n, x, axes));
	spread = ONNX_EMIT(n, ZDPU_OP_SQRT, NULL, mean_square(n, x, axes));
	return ONNX_EMIT(n, ZDPU_OP_DIV, NULL, x,
			 onnx_with_scalar(n, ZDPU_OP_ADD, spread, onnx_float(n, "epsilon", 1e-9f)));
}

static struct zdpu_tensor *lp_norm(struct onnx_node *n)
{
	struct zdpu_tensor *x = n->in[0], *norm;
	int axis = onnx_axis(n, onnx_int(n, "axis", -1), x->shape.rank);
	int64_t p = onnx_int(n, "p", 2);

	if (p != 1 && p != 2)
		return onnx_invalid(n, "p is %" PRId64 ", but must be 1 or 2", p);
	norm = p == 1 ? ONNX_EMIT(n, ZDPU_OP_ABS, NULL, x) : ONNX_EMIT(n, ZDPU_OP_MUL, NULL, x, x);
	norm = ONNX_EMIT(n, ZDPU_OP_REDUCE_SUM, ZDPU_ATTRS(.axes = 1U << axis, .keep_dims = true),
			 norm);
	if (p == 2)
		norm = ONNX_EMIT(n, ZDPU_OP_SQRT, NULL, norm);
	/* A vector of zeroes stays one. */
	return ONNX_EMIT(n, ZDPU_OP_DIV, NULL, x, onnx_with_scalar(n, ZDPU_OP_MAX, norm, 1e-37f));
}

static struct zdpu_tensor *local_response_norm(struct onnx_node *n)
{
	struct zdpu_attrs attrs = {
		.axis = 1,
		.count = onnx_int(n, "size", 0),
		.alpha = onnx_float(n, "alpha", 1e-4f),
		.beta = onnx_float(n, "beta", 0.75f),
		.value = onnx_float(n, "bias", 1),
	};

	return ONNX_EMIT(n, ZDPU_OP_LRN, &attrs, n->in[0]);
}

const struct onnx_op onnx_norm_ops[] = {
	{ "BatchNormalization", 5, batch_norm },
	{ "InstanceNormalization", 3, instance_norm },
	{ "GroupNormalization", 3, group_norm },
	{ "LayerNormalization", 2, layer_norm },
	{ "RMSNormalization", 2, rms_norm },
	{ "MeanVarianceNormalization", 1, mean_variance_norm },
	{ "LpNormalization", 1, lp_norm },
	{ "LRN", 1, local_response_norm },
	{ NULL },
};
