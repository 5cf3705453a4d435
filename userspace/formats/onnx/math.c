// SPDX-License-Identifier: MIT
/* ONNX's element-wise operators and reductions. */
#include <float.h>
#include <math.h>

#include "formats/onnx/reader.h"

static struct zdpu_tensor *direct(struct onnx_node *n)
{
	return onnx_emit(n, n->op->op, NULL, n->op->required_inputs, n->in);
}

static struct zdpu_tensor *swapped(struct onnx_node *n)
{
	return ONNX_EMIT(n, n->op->op, NULL, n->in[1], n->in[0]);
}

static struct zdpu_tensor *variadic(struct onnx_node *n)
{
	struct zdpu_tensor *result = n->in[0];

	for (int i = 1; i < n->input_count; i++)
		result = ONNX_EMIT(n, n->op->op, NULL, result, n->in[i]);
	return result;
}

static struct zdpu_tensor *mean(struct onnx_node *n)
{
	return onnx_with_scalar(n, ZDPU_OP_DIV, variadic(n), (float)n->input_count);
}

static struct zdpu_tensor *modulo(struct onnx_node *n)
{
	return onnx_emit(n, onnx_int(n, "fmod", 0) ? ZDPU_OP_FMOD : ZDPU_OP_MOD, NULL, 2, n->in);
}

/* The exponent may have another type than the base, whose type the result has. */
static struct zdpu_tensor *power(struct onnx_node *n)
{
	enum zdpu_dtype base = n->in[0]->dtype;
	enum zdpu_dtype common = n->in[1]->dtype == ZDPU_FLOAT32 ? ZDPU_FLOAT32 : base;
	struct zdpu_tensor *x = onnx_cast(n, n->in[0], common);

	return onnx_cast(n, ONNX_EMIT(n, ZDPU_OP_POW, NULL, x, onnx_cast(n, n->in[1], common)),
			 base);
}

static struct zdpu_tensor *unary(const struct onnx_node *n, enum zdpu_op op, struct zdpu_tensor *x)
{
	return ONNX_EMIT(n, op, NULL, x);
}

static struct zdpu_tensor *with_alpha(struct onnx_node *n)
{
	float alpha = onnx_float(n, "alpha", n->op->op == ZDPU_OP_ELU ? 1 : 0.01f);

	return ONNX_EMIT(n, n->op->op, ZDPU_ATTRS(.alpha = alpha), n->in[0]);
}

static struct zdpu_tensor *hard_sigmoid(struct onnx_node *n)
{
	float alpha = onnx_float(n, "alpha", 0.2f), beta = onnx_float(n, "beta", 0.5f);

	return ONNX_EMIT(n, ZDPU_OP_HARD_SIGMOID, ZDPU_ATTRS(.alpha = alpha, .beta = beta),
			 n->in[0]);
}

static struct zdpu_tensor *selu(struct onnx_node *n)
{
	float alpha = onnx_float(n, "alpha", 1.67326319f),
	      gamma = onnx_float(n, "gamma", 1.05070102f);

	return onnx_with_scalar(n, ZDPU_OP_MUL,
				ONNX_EMIT(n, ZDPU_OP_ELU, ZDPU_ATTRS(.alpha = alpha), n->in[0]),
				gamma);
}

static struct zdpu_tensor *celu(struct onnx_node *n)
{
	float alpha = onnx_float(n, "alpha", 1);
	struct zdpu_tensor *x = onnx_with_scalar(n, ZDPU_OP_DIV, n->in[0], alpha);

	return onnx_with_scalar(n, ZDPU_OP_MUL,
				ONNX_EMIT(n, ZDPU_OP_ELU, ZDPU_ATTRS(.alpha = 1), x), alpha);
}

static struct zdpu_tensor *gelu(struct onnx_node *n)
{
	bool by_tanh = ONNX_CHOOSE(n, "approximate", "none", "tanh");

	return unary(n, by_tanh ? ZDPU_OP_GELU_TANH : ZDPU_OP_GELU, n->in[0]);
}

static struct zdpu_tensor *swish(struct onnx_node *n)
{
	struct zdpu_tensor *x =
		onnx_with_scalar(n, ZDPU_OP_MUL, n->in[0], onnx_float(n, "alpha", 1));

	return ONNX_EMIT(n, ZDPU_OP_MUL, NULL, n->in[0], unary(n, ZDPU_OP_SIGMOID, x));
}

static struct zdpu_tensor *swish_gated(struct onnx_node *n)
{
	return ONNX_EMIT(n, ZDPU_OP_MUL, NULL, swish(n), n->in[1]);
}

static struct zdpu_tensor *gelu_gated(struct onnx_node *n)
{
	return ONNX_EMIT(n, ZDPU_OP_MUL, NULL, gelu(n), n->in[1]);
}

static struct zdpu_tensor *shrink(struct onnx_node *n)
{
	struct zdpu_tensor *x = onnx_cast(n, n->in[0], ZDPU_FLOAT32), *small;

	small = onnx_with_scalar(n, ZDPU_OP_LESS_EQUAL, unary(n, ZDPU_OP_ABS, x),
				 onnx_float(n, "lambd", 0.5f));
	x = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, x,
		      onnx_with_scalar(n, ZDPU_OP_MUL, unary(n, ZDPU_OP_SIGN, x),
				       onnx_float(n, "bias", 0)));
	return onnx_cast(n, ONNX_EMIT(n, ZDPU_OP_WHERE, NULL, small, zdpu_emit_scalar(n->b, 0), x),
			 n->in[0]->dtype);
}

/* tanh(x / 2) * (e^x + 1), in which nothing cancels near 0. */
static struct zdpu_tensor *exp_minus_one(struct onnx_node *n)
{
	struct zdpu_tensor *x = n->in[0],
			   *sum = onnx_with_scalar(n, ZDPU_OP_ADD, unary(n, ZDPU_OP_EXP, x), 1);

	return ONNX_EMIT(n, ZDPU_OP_MUL, NULL,
			 unary(n, ZDPU_OP_TANH, onnx_with_scalar(n, ZDPU_OP_MUL, x, 0.5f)), sum);
}

/* Near 0, where 1 + x would lose x, it is 2 * atanh(x / (x + 2)). */
static struct zdpu_tensor *log_one_plus(struct onnx_node *n)
{
	struct zdpu_tensor *x = n->in[0], *near, *far;

	near = ONNX_EMIT(n, ZDPU_OP_DIV, NULL, x, onnx_with_scalar(n, ZDPU_OP_ADD, x, 2));
	near = onnx_with_scalar(n, ZDPU_OP_MUL, unary(n, ZDPU_OP_ATANH, near), 2);
	far = unary(n, ZDPU_OP_LOG, onnx_with_scalar(n, ZDPU_OP_ADD, x, 1));
	return ONNX_EMIT(n, ZDPU_OP_WHERE, NULL,
			 onnx_with_scalar(n, ZDPU_OP_LESS, unary(n, ZDPU_OP_ABS, x), 0.5f), near,
			 far);
}

static struct zdpu_tensor *complement(struct onnx_node *n)
{
	return ONNX_EMIT(n, ZDPU_OP_XOR, NULL, n->in[0],
			 onnx_cast(n, onnx_integer(n, -1), n->in[0]->dtype));
}

static struct zdpu_tensor *shift(struct onnx_node *n)
{
	bool left = ONNX_CHOOSE(n, "direction", "RIGHT", "LEFT");

	return onnx_emit(n, left ? ZDPU_OP_SHIFT_LEFT : ZDPU_OP_SHIFT_RIGHT, NULL, 2, n->in);
}

static struct zdpu_tensor *softsign(struct onnx_node *n)
{
	struct zdpu_tensor *size = unary(n, ZDPU_OP_ABS, n->in[0]);

	return ONNX_EMIT(n, ZDPU_OP_DIV, NULL, n->in[0], onnx_with_scalar(n, ZDPU_OP_ADD, size, 1));
}

static struct zdpu_tensor *thresholded_relu(struct onnx_node *n)
{
	struct zdpu_tensor *off =
		onnx_with_scalar(n, ZDPU_OP_LESS_EQUAL, n->in[0], onnx_float(n, "alpha", 1));

	return ONNX_EMIT(n, ZDPU_OP_WHERE, NULL, off, zdpu_emit_scalar(n->b, 0), n->in[0]);
}

static struct zdpu_tensor *tangent(struct onnx_node *n)
{
	struct zdpu_tensor *sine = unary(n, ZDPU_OP_SIN, n->in[0]);

	return ONNX_EMIT(n, ZDPU_OP_DIV, NULL, sine, unary(n, ZDPU_OP_COS, n->in[0]));
}

/* Not in the standard, but it is how tf2onnx writes Keras's GELU. */
static struct zdpu_tensor *erf_complement(struct onnx_node *n)
{
	struct zdpu_tensor *negated = onnx_with_scalar(n, ZDPU_OP_MUL, n->in[0], -1);

	return onnx_with_scalar(n, ZDPU_OP_ADD, unary(n, ZDPU_OP_ERF, negated), 1);
}

static struct zdpu_tensor *is_nan(struct onnx_node *n)
{
	return unary(n, ZDPU_OP_NOT, ONNX_EMIT(n, ZDPU_OP_EQUAL, NULL, n->in[0], n->in[0]));
}

static struct zdpu_tensor *is_inf(struct onnx_node *n)
{
	/* Nothing equals NaN. */
	float high = onnx_int(n, "detect_positive", 1) ? INFINITY : NAN;
	float low = onnx_int(n, "detect_negative", 1) ? -INFINITY : NAN;
	struct zdpu_tensor *is_high = onnx_with_scalar(n, ZDPU_OP_EQUAL, n->in[0], high);

	return ONNX_EMIT(n, ZDPU_OP_OR, NULL, is_high,
			 onnx_with_scalar(n, ZDPU_OP_EQUAL, n->in[0], low));
}

/* The standard's default bounds are the largest floats, and exporters write them out. */
static float read_bound(const struct onnx_node *n, int input, const char *name, float none)
{
	float bound = onnx_float_operand(n, input, name, none);

	return fabsf(bound) == FLT_MAX ? copysignf(INFINITY, bound) : bound;
}

static struct zdpu_tensor *clip(struct onnx_node *n)
{
	struct zdpu_tensor *x = n->in[0], *low = n->in[1], *high = n->in[2];

	if (x->dtype == ZDPU_FLOAT32 && (!low || low->data) && (!high || high->data)) {
		float upper = read_bound(n, 2, "max", INFINITY);
		float lower = fminf(read_bound(n, 1, "min", -INFINITY), upper);

		return ONNX_EMIT(n, ZDPU_OP_CLIP, ZDPU_ATTRS(.alpha = lower, .beta = upper), x);
	}
	if (low)
		x = ONNX_EMIT(n, ZDPU_OP_MAX, NULL, x, low);
	return high ? ONNX_EMIT(n, ZDPU_OP_MIN, NULL, x, high) : x;
}

static struct zdpu_tensor *cast(struct onnx_node *n)
{
	int64_t type = onnx_int(n, "to", 0);
	enum zdpu_dtype dtype = ZDPU_FLOAT32;

	if (type != ZDPU_ONNX_BFLOAT16 && onnx_dtype(type, &dtype, n->b->err))
		return NULL;
	return onnx_cast(n, n->in[0], onnx_working_dtype(dtype));
}

static struct zdpu_tensor *cast_like(struct onnx_node *n)
{
	return onnx_cast(n, n->in[0], n->in[1]->dtype);
}

static struct zdpu_attrs read_reduction(const struct onnx_node *n)
{
	int rank = n->in[0]->shape.rank;
	unsigned int axes = onnx_axis_mask(n, onnx_ints(n, 1, "axes"), rank);

	if (!axes && !onnx_int(n, "noop_with_empty_axes", 0))
		axes = (1U << rank) - 1;
	return (struct zdpu_attrs){ .axes = axes, .keep_dims = onnx_int(n, "keepdims", 1) };
}

static struct zdpu_tensor *reduce_by(const struct onnx_node *n, enum zdpu_op op,
				     struct zdpu_tensor *x)
{
	struct zdpu_attrs attrs = read_reduction(n);

	return attrs.axes ? ONNX_EMIT(n, op, &attrs, x) : x;
}

static struct zdpu_tensor *reduce(struct onnx_node *n)
{
	return reduce_by(n, n->op->op, n->in[0]);
}

static struct zdpu_tensor *reduce_l1(struct onnx_node *n)
{
	return reduce_by(n, ZDPU_OP_REDUCE_SUM, unary(n, ZDPU_OP_ABS, n->in[0]));
}

static struct zdpu_tensor *reduce_sum_square(struct onnx_node *n)
{
	return reduce_by(n, ZDPU_OP_REDUCE_SUM,
			 ONNX_EMIT(n, ZDPU_OP_MUL, NULL, n->in[0], n->in[0]));
}

static struct zdpu_tensor *reduce_l2(struct onnx_node *n)
{
	return unary(n, ZDPU_OP_SQRT, reduce_sum_square(n));
}

static struct zdpu_tensor *reduce_log_sum(struct onnx_node *n)
{
	return unary(n, ZDPU_OP_LOG, reduce_by(n, ZDPU_OP_REDUCE_SUM, n->in[0]));
}

/* Takes the largest element out first, so that no exponential overflows. */
static struct zdpu_tensor *reduce_log_sum_exp(struct onnx_node *n)
{
	struct zdpu_attrs kept = { .axes = read_reduction(n).axes, .keep_dims = true };
	struct zdpu_tensor *peak = ONNX_EMIT(n, ZDPU_OP_REDUCE_MAX, &kept, n->in[0]), *sum;

	peak = ONNX_EMIT(n, ZDPU_OP_CLIP, ZDPU_ATTRS(.alpha = -FLT_MAX, .beta = FLT_MAX), peak);
	sum = unary(n, ZDPU_OP_EXP, ONNX_EMIT(n, ZDPU_OP_SUB, NULL, n->in[0], peak));
	sum = unary(n, ZDPU_OP_LOG, reduce_by(n, ZDPU_OP_REDUCE_SUM, sum));
	return sum ? ONNX_EMIT(n, ZDPU_OP_ADD, NULL, sum, onnx_reshape(n, peak, sum->shape)) : NULL;
}

static struct zdpu_tensor *arg_extreme(struct onnx_node *n)
{
	struct zdpu_attrs attrs = {
		.axis = onnx_axis(n, onnx_int(n, "axis", 0), n->in[0]->shape.rank),
		.keep_dims = onnx_int(n, "keepdims", 1),
		.last = onnx_int(n, "select_last_index", 0),
		.dtype = ZDPU_INT64,
	};

	return ONNX_EMIT(n, n->op->op, &attrs, n->in[0]);
}

/* Before opset 13 it runs over all the axes from the given one on. */
static struct zdpu_tensor *softmax(struct onnx_node *n)
{
	struct zdpu_tensor *x = n->in[0];
	struct zdpu_shape flat = x->shape;
	int axis = onnx_axis(n, onnx_int(n, "axis", n->opset < 13 ? 1 : -1), flat.rank);

	if (n->opset < 13 && zdpu_shape_product(&flat, axis + 1, flat.rank) != 1) {
		flat.dim[axis] = zdpu_shape_product(&flat, axis, flat.rank);
		flat.rank = axis + 1;
	}
	x = ONNX_EMIT(n, n->op->op, ZDPU_ATTRS(.axis = axis), onnx_reshape(n, x, flat));
	return onnx_reshape(n, x, n->in[0]->shape);
}

static struct zdpu_tensor *reversed(const struct onnx_node *n, struct zdpu_tensor *x, int axis)
{
	if (!x || onnx_failed(n))
		return NULL;
	return zdpu_fold(n->b, zdpu_emit_slice(n->b, x, axis, x->shape.dim[axis] - 1, -1,
					       x->shape.dim[axis]));
}

static struct zdpu_tensor *cumulative_sum(struct onnx_node *n)
{
	struct zdpu_tensor *x = n->in[0];
	int axis = onnx_axis(n, onnx_int_operand(n, 1, "axis", 0), x->shape.rank);
	bool reverse = onnx_int(n, "reverse", 0);
	struct zdpu_attrs shift = { 0 };

	if (reverse)
		x = reversed(n, x, axis);
	if (onnx_int(n, "exclusive", 0)) {
		shift.before[axis] = 1;
		x = onnx_slice(n, ONNX_EMIT(n, ZDPU_OP_PAD, &shift, x), axis, 0,
			       n->in[0]->shape.dim[axis]);
	}
	x = ONNX_EMIT(n, ZDPU_OP_CUMSUM, ZDPU_ATTRS(.axis = axis), x);
	return reverse ? reversed(n, x, axis) : x;
}

const struct onnx_op onnx_math_ops[] = {
	{ "Add", 2, direct, ZDPU_OP_ADD },
	{ "Sub", 2, direct, ZDPU_OP_SUB },
	{ "Mul", 2, direct, ZDPU_OP_MUL },
	{ "Div", 2, direct, ZDPU_OP_DIV },
	{ "Pow", 2, power },
	{ "Mod", 2, modulo },
	{ "Min", 1, variadic, ZDPU_OP_MIN, ONNX_VARIADIC },
	{ "Max", 1, variadic, ZDPU_OP_MAX, ONNX_VARIADIC },
	{ "Sum", 1, variadic, ZDPU_OP_ADD, ONNX_VARIADIC },
	{ "Mean", 1, mean, ZDPU_OP_ADD, ONNX_VARIADIC },
	{ "Equal", 2, direct, ZDPU_OP_EQUAL },
	{ "Less", 2, direct, ZDPU_OP_LESS },
	{ "LessOrEqual", 2, direct, ZDPU_OP_LESS_EQUAL },
	{ "Greater", 2, swapped, ZDPU_OP_LESS },
	{ "GreaterOrEqual", 2, swapped, ZDPU_OP_LESS_EQUAL },
	{ "And", 2, direct, ZDPU_OP_AND },
	{ "Or", 2, direct, ZDPU_OP_OR },
	{ "Xor", 2, direct, ZDPU_OP_XOR },
	{ "Not", 1, direct, ZDPU_OP_NOT },
	{ "BitwiseAnd", 2, direct, ZDPU_OP_AND },
	{ "BitwiseOr", 2, direct, ZDPU_OP_OR },
	{ "BitwiseXor", 2, direct, ZDPU_OP_XOR },
	{ "BitwiseNot", 1, complement },
	{ "BitShift", 2, shift },
	{ "Where", 3, direct, ZDPU_OP_WHERE },
	{ "IsNaN", 1, is_nan },
	{ "IsInf", 1, is_inf },

	{ "Relu", 1, direct, ZDPU_OP_RELU },
	{ "PRelu", 2, direct, ZDPU_OP_PRELU },
	{ "LeakyRelu", 1, with_alpha, ZDPU_OP_LEAKY_RELU },
	{ "ThresholdedRelu", 1, thresholded_relu },
	{ "Clip", 1, clip, ZDPU_OP_CLIP, ONNX_SELECTS },
	{ "Elu", 1, with_alpha, ZDPU_OP_ELU },
	{ "Selu", 1, selu },
	{ "Celu", 1, celu },
	{ "Gelu", 1, gelu },
	{ "HardSigmoid", 1, hard_sigmoid },
	{ "HardSwish", 1, direct, ZDPU_OP_HARD_SWISH },
	{ "Sigmoid", 1, direct, ZDPU_OP_SIGMOID },
	{ "Swish", 1, swish },
	{ "SwiGLU", 2, swish_gated },
	{ "GeGLU", 2, gelu_gated },
	{ "Shrink", 1, shrink },
	{ "Mish", 1, direct, ZDPU_OP_MISH },
	{ "Softplus", 1, direct, ZDPU_OP_SOFTPLUS },
	{ "Softsign", 1, softsign },
	{ "Tanh", 1, direct, ZDPU_OP_TANH },

	{ "Erf", 1, direct, ZDPU_OP_ERF },
	{ "Erfc", 1, erf_complement },
	{ "Exp", 1, direct, ZDPU_OP_EXP },
	{ "Log", 1, direct, ZDPU_OP_LOG },
	{ "Sqrt", 1, direct, ZDPU_OP_SQRT },
	{ "Reciprocal", 1, direct, ZDPU_OP_RECIPROCAL },
	{ "Sin", 1, direct, ZDPU_OP_SIN },
	{ "Cos", 1, direct, ZDPU_OP_COS },
	{ "Tan", 1, tangent },
	{ "Atan", 1, direct, ZDPU_OP_ATAN },
	{ "Asin", 1, direct, ZDPU_OP_ASIN },
	{ "Acos", 1, direct, ZDPU_OP_ACOS },
	{ "Sinh", 1, direct, ZDPU_OP_SINH },
	{ "Cosh", 1, direct, ZDPU_OP_COSH },
	{ "Asinh", 1, direct, ZDPU_OP_ASINH },
	{ "Acosh", 1, direct, ZDPU_OP_ACOSH },
	{ "Atanh", 1, direct, ZDPU_OP_ATANH },
	{ "Expm1", 1, exp_minus_one },
	{ "Log1p", 1, log_one_plus },
	{ "Neg", 1, direct, ZDPU_OP_NEG },
	{ "Abs", 1, direct, ZDPU_OP_ABS },
	{ "Sign", 1, direct, ZDPU_OP_SIGN },
	{ "Floor", 1, direct, ZDPU_OP_FLOOR },
	{ "Ceil", 1, direct, ZDPU_OP_CEIL },
	{ "Round", 1, direct, ZDPU_OP_ROUND },
	{ "Cast", 1, cast },
	{ "CastLike", 2, cast_like },

	{ "ReduceSum", 1, reduce, ZDPU_OP_REDUCE_SUM },
	{ "ReduceMean", 1, reduce, ZDPU_OP_REDUCE_MEAN },
	{ "ReduceMax", 1, reduce, ZDPU_OP_REDUCE_MAX, ONNX_SELECTS },
	{ "ReduceMin", 1, reduce, ZDPU_OP_REDUCE_MIN, ONNX_SELECTS },
	{ "ReduceProd", 1, reduce, ZDPU_OP_REDUCE_PROD },
	{ "ReduceL1", 1, reduce_l1 },
	{ "ReduceL2", 1, reduce_l2 },
	{ "ReduceSumSquare", 1, reduce_sum_square },
	{ "ReduceLogSum", 1, reduce_log_sum },
	{ "ReduceLogSumExp", 1, reduce_log_sum_exp },
	{ "ArgMax", 1, arg_extreme, ZDPU_OP_ARG_MAX },
	{ "ArgMin", 1, arg_extreme, ZDPU_OP_ARG_MIN },
	{ "Softmax", 1, softmax, ZDPU_OP_SOFTMAX },
	{ "LogSoftmax", 1, softmax, ZDPU_OP_LOG_SOFTMAX },
	{ "CumSum", 2, cumulative_sum },
	{ NULL },
};
