// SPDX-License-Identifier: MIT
/*
 * What AMD's PyTorch quantizer has no op for, it writes under its own name, "nndct_*", or under
 * PyTorch's, "aten::*", with all operands in the role "input". An "aten::" op loses every argument
 * that is not a tensor, and so do many of the others. Such an op is read only if the shapes tell
 * all that was lost, which for a softplus they do not.
 *
 * Next to a convolution, the quantizer moves the channels of a norm or log-softmax to the end, and
 * leaves its attributes as they were. Only the shapes can show that.
 */
#include <math.h>
#include <string.h>

#include "formats/xmodel/functions.h"

static struct zdpu_tensor *input(struct zdpu_xreader *r)
{
	return zdpu_xreader_real(r, "input", 0);
}

static bool has_operand(const struct zdpu_xreader *r, size_t index)
{
	return zdpu_xop_operand(&r->file, r->op, "input", index);
}

static struct zdpu_tensor *apply(struct zdpu_xreader *r, enum zdpu_op op, struct zdpu_tensor *x)
{
	return ZDPU_EMIT(&r->b, op, NULL, x);
}

static struct zdpu_tensor *with_scalar(struct zdpu_xreader *r, enum zdpu_op op,
				       struct zdpu_tensor *x, float value)
{
	return ZDPU_EMIT(&r->b, op, NULL, x, zdpu_emit_scalar(&r->b, value));
}

static struct zdpu_tensor *square(struct zdpu_xreader *r, struct zdpu_tensor *x)
{
	return ZDPU_EMIT(&r->b, ZDPU_OP_MUL, NULL, x, x);
}

static struct zdpu_tensor *read_square(struct zdpu_xreader *r, enum zdpu_op op)
{
	return square(r, input(r));
}

static struct zdpu_tensor *read_rsqrt(struct zdpu_xreader *r, enum zdpu_op op)
{
	return apply(r, ZDPU_OP_RECIPROCAL, apply(r, ZDPU_OP_SQRT, input(r)));
}

static struct zdpu_tensor *read_softsign(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *x = input(r);

	return ZDPU_EMIT(&r->b, ZDPU_OP_DIV, NULL, x,
			 with_scalar(r, ZDPU_OP_ADD, apply(r, ZDPU_OP_ABS, x), 1));
}

static struct zdpu_tensor *read_log_sigmoid(struct zdpu_xreader *r, enum zdpu_op op)
{
	return apply(r, ZDPU_OP_NEG, apply(r, ZDPU_OP_SOFTPLUS, apply(r, ZDPU_OP_NEG, input(r))));
}

static struct zdpu_tensor *read_log2(struct zdpu_xreader *r, enum zdpu_op op)
{
	return with_scalar(r, ZDPU_OP_MUL, apply(r, ZDPU_OP_LOG, input(r)), (float)M_LOG2E);
}

static struct zdpu_tensor *read_log10(struct zdpu_xreader *r, enum zdpu_op op)
{
	return with_scalar(r, ZDPU_OP_MUL, apply(r, ZDPU_OP_LOG, input(r)), (float)M_LOG10E);
}

static struct zdpu_tensor *read_cast(struct zdpu_xreader *r, enum zdpu_op op)
{
	return ZDPU_EMIT(&r->b, ZDPU_OP_CAST, ZDPU_ATTRS(.dtype = r->dtype), input(r));
}

/* Despite its name, "nndct_normalize" is torch.norm(): the length itself. */
static struct zdpu_tensor *read_norm(struct zdpu_xreader *r, enum zdpu_op op)
{
	float p = zdpu_xattr_float(r->op->attrs, "p", NAN);
	struct zdpu_tensor *x = input(r), *y;
	struct zdpu_attrs attrs = { 0 };

	if (!x)
		return NULL;
	if (!(p > 0))
		return zdpu_xreader_fail(r, -ENOTSUP, "its order is missing or not positive");
	attrs.axes = zdpu_xreader_axes(r, "dim", x->shape.rank) ?: (1U << x->shape.rank) - 1;
	if (p == 2) {
		y = apply(r, ZDPU_OP_SQRT,
			  ZDPU_EMIT(&r->b, ZDPU_OP_REDUCE_SUM, &attrs, square(r, x)));
	} else if (isinf(p)) {
		y = ZDPU_EMIT(&r->b, ZDPU_OP_REDUCE_MAX, &attrs, apply(r, ZDPU_OP_ABS, x));
	} else {
		y = with_scalar(r, ZDPU_OP_POW, apply(r, ZDPU_OP_ABS, x), p);
		y = with_scalar(r, ZDPU_OP_POW, ZDPU_EMIT(&r->b, ZDPU_OP_REDUCE_SUM, &attrs, y),
				1 / p);
	}
	return zdpu_emit_reshape(&r->b, y, r->shape);
}

/* Operands 1 and 2 are the weight and the bias, if it has them. They get this @shape. */
static struct zdpu_tensor *scale_and_shift(struct zdpu_xreader *r, struct zdpu_tensor *y,
					   struct zdpu_shape shape)
{
	if (y && has_operand(r, 3))
		return zdpu_xreader_fail(r, -ENOTSUP, "it has running statistics");
	for (size_t i = 1; has_operand(r, i) && i < 3; i++)
		y = ZDPU_EMIT(&r->b, i == 1 ? ZDPU_OP_MUL : ZDPU_OP_ADD, NULL, y,
			      zdpu_emit_reshape(&r->b, zdpu_xreader_real(r, "input", i), shape));
	return y;
}

static bool ends_with(const struct zdpu_shape *shape, const struct zdpu_shape *end)
{
	return !memcmp(shape->dim + shape->rank - end->rank, end->dim,
		       end->rank * sizeof(*end->dim));
}

static struct zdpu_tensor *read_layer_norm(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { .alpha = zdpu_xattr_float(r->op->attrs, "eps", NAN) };
	struct zdpu_shape last = { 0 }, channels_first = r->shape;
	int rank = r->shape.rank, size;

	while (last.rank < rank &&
	       (size = zdpu_xattr_item(r->op->attrs, "normalized_shape", last.rank, 0)))
		last.dim[last.rank++] = size;
	for (int axis = 1; axis < rank; axis++)
		channels_first.dim[axis] = r->shape.dim[axis == 1 ? rank - 1 : axis - 1];
	if (!last.rank || isnan(attrs.alpha) || !ends_with(&r->shape, &last) ||
	    (rank > 2 && ends_with(&channels_first, &last)))
		return zdpu_xreader_fail(r, -ENOTSUP, "the file does not tell its axes");
	attrs.axes = ((1U << last.rank) - 1) << (rank - last.rank);
	return scale_and_shift(r, ZDPU_EMIT(&r->b, ZDPU_OP_NORMALIZE, &attrs, input(r)), last);
}

/* An instance norm has a group for each channel. */
static struct zdpu_tensor *read_group_norm(struct zdpu_xreader *r, enum zdpu_op op)
{
	int channels = zdpu_xattr_int(r->op->attrs, "num_features",
				      zdpu_xattr_int(r->op->attrs, "num_channels", 0));
	int groups = zdpu_xattr_int(r->op->attrs, "num_groups", channels);
	int last = r->shape.rank - 1, axis = r->shape.dim[1] == channels ? 1 : last;
	struct zdpu_shape by_channel = { r->shape.rank };

	if (last < 1 || r->shape.dim[axis] != channels ||
	    (axis != last && r->shape.dim[last] == channels))
		return zdpu_xreader_fail(r, -ENOTSUP, "the file does not tell its channels' axis");
	if (has_operand(r, 1) && !zdpu_xattr_int(r->op->attrs, "affine", 1))
		return zdpu_xreader_fail(r, -ENOTSUP, "it has running statistics");
	for (int i = 0; i <= last; i++)
		by_channel.dim[i] = i == axis ? channels : 1;
	return scale_and_shift(r, zdpu_xreader_group_norm(r, input(r), axis, groups), by_channel);
}

static struct zdpu_tensor *read_log_softmax(struct zdpu_xreader *r, enum zdpu_op op)
{
	if (r->shape.rank > 2)
		return zdpu_xreader_fail(r, -ENOTSUP, "the file does not tell its axis");
	return zdpu_xmodel_softmax(r, ZDPU_OP_LOG_SOFTMAX);
}

/*
 * From [A, in, B] to [A, out, window, B]. Window i runs from floor(i * in / out) to
 * ceil((i + 1) * in / out). A short one repeats its last element, which has no weight in an
 * average.
 */
static struct zdpu_tensor *uneven_windows(struct zdpu_xreader *r, struct zdpu_tensor *x,
					  int64_t out, bool weighted)
{
	int64_t in = x->shape.dim[1], window = in / out + 2;
	struct zdpu_tensor *places = zdpu_xreader_table(r, ZDPU_INT32, ZDPU_SHAPE(out, window));
	struct zdpu_tensor *weights =
		zdpu_xreader_table(r, ZDPU_FLOAT32, ZDPU_SHAPE(out, window, 1));

	if (!places || !weights)
		return NULL;
	for (int64_t i = 0; i < out * window; i++) {
		int64_t first = i / window * in / out, at = first + i % window;
		int64_t end = zdpu_ceil_div((i / window + 1) * in, out);

		((int32_t *)places->data->data)[i] = (int32_t)zdpu_min(at, end - 1);
		((float *)weights->data->data)[i] = at < end ? 1 / (float)(end - first) : 0;
	}
	x = ZDPU_EMIT(&r->b, ZDPU_OP_GATHER, ZDPU_ATTRS(.axis = 1), x, places);
	return weighted ? ZDPU_EMIT(&r->b, ZDPU_OP_MUL, NULL, x, weights) : x;
}

/* One axis after another, wherever the sizes differ. So it does not matter where channels are. */
static struct zdpu_tensor *read_adaptive_pool(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *x = input(r);

	if (x && (x->shape.rank != r->shape.rank || !zdpu_tensor_elements(x) ||
		  !zdpu_shape_elements(&r->shape)))
		return zdpu_xreader_fail(r, -ENOTSUP, "its result is not a pooling of its input");
	for (int axis = 0; x && axis < r->shape.rank; axis++) {
		struct zdpu_shape shape = x->shape;
		int64_t in = shape.dim[axis], out = r->shape.dim[axis];
		int64_t before = zdpu_shape_product(&shape, 0, axis);
		int64_t after = zdpu_shape_product(&shape, axis + 1, shape.rank);
		bool weighted = in % out && op == ZDPU_OP_REDUCE_MEAN;

		if (in == out)
			continue;
		x = zdpu_emit_reshape(&r->b, x,
				      in % out ? ZDPU_SHAPE(before, in, after) :
						 ZDPU_SHAPE(before, out, in / out, after));
		if (x && in % out)
			x = uneven_windows(r, x, out, weighted);
		x = ZDPU_EMIT(&r->b, weighted ? ZDPU_OP_REDUCE_SUM : op,
			      ZDPU_ATTRS(.axes = 1U << 2), x);
		shape.dim[axis] = out;
		x = zdpu_emit_reshape(&r->b, x, shape);
	}
	return ZDPU_EMIT(&r->b, ZDPU_OP_RESHAPE, ZDPU_ATTRS(.shape = r->shape), x);
}

/* With a second tensor these are element-wise. */
static struct zdpu_tensor *read_extreme(struct zdpu_xreader *r, enum zdpu_op op)
{
	if (has_operand(r, 1))
		return zdpu_xmodel_function(r, op);
	return zdpu_xmodel_reduce(r, op == ZDPU_OP_MIN ? ZDPU_OP_REDUCE_MIN : ZDPU_OP_REDUCE_MAX);
}

static struct zdpu_tensor *read_select(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *x = input(r);
	int64_t index = zdpu_xattr_int(r->op->attrs, "index", INT32_MIN);
	unsigned int axes = x ? zdpu_xreader_axes(r, "dim", x->shape.rank) : 0;
	int axis = axes ? __builtin_ctz(axes) : ZDPU_MAX_RANK;

	if (!x)
		return NULL;
	if (axis >= x->shape.rank || index == INT32_MIN)
		return zdpu_xreader_fail(r, -ENOTSUP, "the file does not hold its axis or index");
	index += index < 0 ? x->shape.dim[axis] : 0;
	return ZDPU_EMIT(&r->b, ZDPU_OP_RESHAPE, ZDPU_ATTRS(.shape = r->shape),
			 zdpu_emit_slice(&r->b, x, axis, index, 1, 1));
}

/* The table and the indices, in either order. */
static struct zdpu_tensor *read_embedding(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *a = input(r), *b = zdpu_xreader_real(r, "input", 1);
	bool swapped = a && a->dtype != ZDPU_FLOAT32;

	if (a && b && a->dtype == b->dtype)
		return zdpu_xreader_fail(r, -ENOTSUP, "its indices are not integers");
	return ZDPU_EMIT(&r->b, ZDPU_OP_GATHER, NULL, swapped ? b : a, swapped ? a : b);
}

/* By the name after either prefix. */
static const struct zdpu_xhandler handlers[] = {
	{ "abs", zdpu_xmodel_function, ZDPU_OP_ABS },
	{ "ceil", zdpu_xmodel_function, ZDPU_OP_CEIL },
	{ "cos", zdpu_xmodel_function, ZDPU_OP_COS },
	{ "elemwise_exp", zdpu_xmodel_function, ZDPU_OP_EXP },
	{ "erf", zdpu_xmodel_function, ZDPU_OP_ERF },
	{ "exp", zdpu_xmodel_function, ZDPU_OP_EXP },
	{ "floor", zdpu_xmodel_function, ZDPU_OP_FLOOR },
	{ "log", zdpu_xmodel_function, ZDPU_OP_LOG },
	{ "mish", zdpu_xmodel_function, ZDPU_OP_MISH },
	{ "neg", zdpu_xmodel_function, ZDPU_OP_NEG },
	{ "reciprocal", zdpu_xmodel_function, ZDPU_OP_RECIPROCAL },
	{ "sigmoid", zdpu_xmodel_function, ZDPU_OP_SIGMOID },
	{ "sign", zdpu_xmodel_function, ZDPU_OP_SIGN },
	{ "silu", zdpu_xmodel_function, ZDPU_OP_SILU },
	{ "sin", zdpu_xmodel_function, ZDPU_OP_SIN },
	{ "sqrt", zdpu_xmodel_function, ZDPU_OP_SQRT },
	{ "swish", zdpu_xmodel_function, ZDPU_OP_SILU },
	{ "tanh", zdpu_xmodel_function, ZDPU_OP_TANH },
	{ "clamp", zdpu_xmodel_clamp },
	{ "log10", read_log10 },
	{ "log2", read_log2 },
	{ "log_sigmoid", read_log_sigmoid },
	{ "rsqrt", read_rsqrt },
	{ "selu", zdpu_xmodel_selu },
	{ "softsign", read_softsign },
	{ "square", read_square },

	{ "maximum", zdpu_xmodel_function, ZDPU_OP_MAX },
	{ "minimum", zdpu_xmodel_function, ZDPU_OP_MIN },
	{ "pow", zdpu_xmodel_function, ZDPU_OP_POW },
	{ "max", read_extreme, ZDPU_OP_MAX },
	{ "min", read_extreme, ZDPU_OP_MIN },
	{ "amax", zdpu_xmodel_reduce, ZDPU_OP_REDUCE_MAX },
	{ "amin", zdpu_xmodel_reduce, ZDPU_OP_REDUCE_MIN },
	{ "mean", zdpu_xmodel_reduce, ZDPU_OP_REDUCE_MEAN },
	{ "prod", zdpu_xmodel_reduce, ZDPU_OP_REDUCE_PROD },
	{ "sum", zdpu_xmodel_reduce, ZDPU_OP_REDUCE_SUM },
	{ "log_softmax", read_log_softmax },
	{ "normalize", read_norm },
	{ "group_norm", read_group_norm },
	{ "instance_norm", read_group_norm },
	{ "layer_norm", read_layer_norm },

	{ "adaptive_avg_pool1d", read_adaptive_pool, ZDPU_OP_REDUCE_MEAN },
	{ "adaptive_avg_pool2d", read_adaptive_pool, ZDPU_OP_REDUCE_MEAN },
	{ "adaptive_avg_pool3d", read_adaptive_pool, ZDPU_OP_REDUCE_MEAN },
	{ "adaptive_max_pool1d", read_adaptive_pool, ZDPU_OP_REDUCE_MAX },
	{ "adaptive_max_pool2d", read_adaptive_pool, ZDPU_OP_REDUCE_MAX },
	{ "adaptive_max_pool3d", read_adaptive_pool, ZDPU_OP_REDUCE_MAX },

	{ "clone", zdpu_xmodel_to_shape, ZDPU_OP_RESHAPE },
	{ "contiguous", zdpu_xmodel_to_shape, ZDPU_OP_RESHAPE },
	{ "dequant_stub", zdpu_xmodel_to_shape, ZDPU_OP_RESHAPE },
	{ "detach", zdpu_xmodel_to_shape, ZDPU_OP_RESHAPE },
	{ "dropout", zdpu_xmodel_to_shape, ZDPU_OP_RESHAPE },
	{ "identity", zdpu_xmodel_to_shape, ZDPU_OP_RESHAPE },
	{ "unflatten", zdpu_xmodel_to_shape, ZDPU_OP_RESHAPE },
	{ "unsqueeze", zdpu_xmodel_to_shape, ZDPU_OP_RESHAPE },
	{ "expand", zdpu_xmodel_to_shape, ZDPU_OP_EXPAND },
	{ "expand_as", zdpu_xmodel_to_shape, ZDPU_OP_EXPAND },
	{ "repeat", zdpu_xmodel_to_shape, ZDPU_OP_TILE },
	{ "tile", zdpu_xmodel_to_shape, ZDPU_OP_TILE },
	{ "cast", read_cast },
	{ "embedding", read_embedding },
	{ "select", read_select },
};

const struct zdpu_xhandler *zdpu_xmodel_torch_op(const struct zdpu_xop *op)
{
	const size_t prefix = strlen("aten::");

	if (strncmp(op->type, "aten::", prefix) != 0 && strncmp(op->type, "nndct_", prefix) != 0)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
		size_t length = strlen(handlers[i].type);
		const char *name = op->type + prefix;

		/* A trailing underscore marks PyTorch's in-place form. */
		if (!strncmp(name, handlers[i].type, length) &&
		    (!name[length] || !strcmp(name + length, "_")))
			return &handlers[i];
	}
	return NULL;
}
