// SPDX-License-Identifier: MIT
/* TFLite's element-wise operators and reductions, and the helpers of every rule. */
#include "formats/tflite/model.h"

enum {
	ACTIVATION_NONE,
	ACTIVATION_RELU,
	ACTIVATION_RELU_N1_TO_1,
	ACTIVATION_RELU6,
	ACTIVATION_TANH
};

/* Fields of the options. Where there is only one, it is SOLE_OPTION. */
enum {
	SOLE_OPTION
};
enum {
	CUMSUM_EXCLUSIVE,
	CUMSUM_REVERSE
};

#define L2_NORM_FLOOR 1e-6f

int zdpu_tflite_expect_ints(const struct zdpu_tflite_op *op, int input, int64_t count)
{
	const struct zdpu_tensor *x = op->in[input];

	if (!x->data)
		return zdpu_fail(
			op->b->err, -ENOTSUP,
			"input %d is only known at run time, but must be a constant, since shapes are static",
			input);
	if (!zdpu_dtype_is(x->dtype, ZDPU_TYPES_INTEGER))
		return zdpu_fail(op->b->err, -EINVAL, "input %d is %s, but must hold integers",
				 input, zdpu_dtype_name(x->dtype));
	if (count != TFLITE_ANY_COUNT && zdpu_tensor_elements(x) != count)
		return zdpu_fail(op->b->err, -EINVAL,
				 "input %d has %" PRId64 " elements, but needs %" PRId64, input,
				 zdpu_tensor_elements(x), count);
	return 0;
}

int64_t zdpu_tflite_int(const struct zdpu_tflite_op *op, int input, int64_t i)
{
	const struct zdpu_tensor *x = op->in[input];

	return zdpu_clamp(zdpu_load_integer(x, x->data->data, i), -INT32_MAX, INT32_MAX);
}

int zdpu_tflite_real(const struct zdpu_tflite_op *op, int input, double *value)
{
	const struct zdpu_tensor *x = zdpu_weights_of(op->in[input]);

	if (!x || zdpu_tensor_elements(x) != 1)
		return zdpu_fail(op->b->err, -ENOTSUP, "input %d must be a single constant", input);
	*value = zdpu_load_real(x, x->data->data, 0);
	return 0;
}

int zdpu_tflite_axis(const struct zdpu_tflite_op *op, int64_t axis, int rank)
{
	if (axis < -rank || axis >= rank)
		return zdpu_fail(op->b->err, -EINVAL, "there is no axis %" PRId64 " among %d", axis,
				 rank);
	return (int)(axis < 0 ? axis + rank : axis);
}

int zdpu_tflite_axis_input(const struct zdpu_tflite_op *op, int input, int rank)
{
	return zdpu_tflite_expect_ints(op, input, 1) ?:
		       zdpu_tflite_axis(op, zdpu_tflite_int(op, input, 0), rank);
}

int zdpu_tflite_axes_input(const struct zdpu_tflite_op *op, int input, int rank)
{
	int axes = zdpu_tflite_expect_ints(op, input, TFLITE_ANY_COUNT);

	for (int64_t i = 0; axes >= 0 && i < zdpu_tensor_elements(op->in[input]); i++) {
		int axis = zdpu_tflite_axis(op, zdpu_tflite_int(op, input, i), rank);

		axes = axis < 0 ? axis : axes | 1 << axis;
	}
	return axes;
}

struct zdpu_tensor *zdpu_tflite_scalar(const struct zdpu_tflite_op *op, enum zdpu_dtype dtype,
				       double value)
{
	struct zdpu_tensor *x = zdpu_emit_constant(op->b, dtype, (struct zdpu_shape){ 0 }, NULL);

	if (x)
		zdpu_store_real(x, x->data->data, 0, value);
	return x;
}

struct zdpu_tensor *zdpu_tflite_cast(struct zdpu_builder *b, struct zdpu_tensor *x,
				     enum zdpu_dtype dtype)
{
	if (!x || x->dtype == dtype)
		return x;
	return zdpu_fold(b, ZDPU_EMIT(b, ZDPU_OP_CAST, ZDPU_ATTRS(.dtype = dtype), x));
}

static struct zdpu_tensor *clip(const struct zdpu_tflite_op *op, struct zdpu_tensor *x, float low,
				float high)
{
	return TFLITE_EMIT(op, ZDPU_OP_CLIP, ZDPU_ATTRS(.alpha = low, .beta = high), x);
}

struct zdpu_tensor *zdpu_tflite_activate(const struct zdpu_tflite_op *op, struct zdpu_tensor *x,
					 int activation)
{
	switch (x ? activation : ACTIVATION_NONE) {
	case ACTIVATION_NONE:
		return x;
	case ACTIVATION_RELU:
		return TFLITE_EMIT(op, ZDPU_OP_RELU, NULL, x);
	case ACTIVATION_RELU_N1_TO_1:
		return clip(op, x, -1, 1);
	case ACTIVATION_RELU6:
		return clip(op, x, 0, 6);
	case ACTIVATION_TANH:
		return TFLITE_EMIT(op, ZDPU_OP_TANH, NULL, x);
	default:
		return zdpu_tflite_refuse(op, "fused activation %d is not supported", activation);
	}
}

/* For operators that only change how a value is stored. */
struct zdpu_tensor *zdpu_tflite_identity(const struct zdpu_tflite_op *op)
{
	return op->in[0];
}

/* For operators that the IR has, with the same operands and no attributes. */
struct zdpu_tensor *zdpu_tflite_plain(const struct zdpu_tflite_op *op)
{
	return zdpu_fold(op->b,
			 zdpu_emit(op->b, op->op, NULL, zdpu_op_info(op->op)->min_inputs, op->in));
}

struct zdpu_tensor *zdpu_tflite_swapped(const struct zdpu_tflite_op *op)
{
	return TFLITE_EMIT(op, op->op, NULL, op->in[1], op->in[0]);
}

struct zdpu_tensor *zdpu_tflite_not_equal(const struct zdpu_tflite_op *op)
{
	return TFLITE_EMIT(op, ZDPU_OP_NOT, NULL, zdpu_tflite_plain(op));
}

struct zdpu_tensor *zdpu_tflite_relu6(const struct zdpu_tflite_op *op)
{
	return clip(op, op->in[0], 0, 6);
}

struct zdpu_tensor *zdpu_tflite_relu_n1_to_1(const struct zdpu_tflite_op *op)
{
	return clip(op, op->in[0], -1, 1);
}

struct zdpu_tensor *zdpu_tflite_relu_0_to_1(const struct zdpu_tflite_op *op)
{
	return clip(op, op->in[0], 0, 1);
}

struct zdpu_tensor *zdpu_tflite_leaky_relu(const struct zdpu_tflite_op *op)
{
	float slope = zdpu_fb_float(op->options, SOLE_OPTION);

	return TFLITE_EMIT(op, ZDPU_OP_LEAKY_RELU, ZDPU_ATTRS(.alpha = slope), op->in[0]);
}

struct zdpu_tensor *zdpu_tflite_elu(const struct zdpu_tflite_op *op)
{
	return TFLITE_EMIT(op, ZDPU_OP_ELU, ZDPU_ATTRS(.alpha = 1), op->in[0]);
}

struct zdpu_tensor *zdpu_tflite_gelu(const struct zdpu_tflite_op *op)
{
	bool approximate = zdpu_fb_byte(op->options, SOLE_OPTION);

	return TFLITE_EMIT(op, approximate ? ZDPU_OP_GELU_TANH : ZDPU_OP_GELU, NULL, op->in[0]);
}

struct zdpu_tensor *zdpu_tflite_rsqrt(const struct zdpu_tflite_op *op)
{
	return TFLITE_EMIT(op, ZDPU_OP_RECIPROCAL, NULL, zdpu_tflite_plain(op));
}

struct zdpu_tensor *zdpu_tflite_square(const struct zdpu_tflite_op *op)
{
	return TFLITE_EMIT(op, ZDPU_OP_MUL, NULL, op->in[0], op->in[0]);
}

struct zdpu_tensor *zdpu_tflite_squared_difference(const struct zdpu_tflite_op *op)
{
	struct zdpu_tensor *difference = zdpu_tflite_plain(op);

	return TFLITE_EMIT(op, ZDPU_OP_MUL, NULL, difference, difference);
}

struct zdpu_tensor *zdpu_tflite_floor_div(const struct zdpu_tflite_op *op)
{
	struct zdpu_tensor *a = op->in[0], *b = op->in[1];

	if (!zdpu_is_integral(a))
		return TFLITE_EMIT(op, ZDPU_OP_FLOOR, NULL, zdpu_tflite_plain(op));
	a = TFLITE_EMIT(op, ZDPU_OP_SUB, NULL, a, TFLITE_EMIT(op, ZDPU_OP_MOD, NULL, a, b));
	return TFLITE_EMIT(op, ZDPU_OP_DIV, NULL, a, b);
}

struct zdpu_tensor *zdpu_tflite_add_n(const struct zdpu_tflite_op *op)
{
	struct zdpu_tensor *sum = op->in[0];

	for (int i = 1; i < op->input_count; i++)
		sum = TFLITE_EMIT(op, ZDPU_OP_ADD, NULL, sum, op->in[i]);
	return sum;
}

/* In this older form, a vector of conditions chooses along the first axis. */
struct zdpu_tensor *zdpu_tflite_select(const struct zdpu_tflite_op *op)
{
	struct zdpu_shape shape = op->in[0]->shape;

	while (shape.rank && shape.rank < op->in[1]->shape.rank)
		shape.dim[shape.rank++] = 1;
	return TFLITE_EMIT(op, ZDPU_OP_WHERE, NULL, zdpu_fold_reshape(op->b, op->in[0], shape),
			   op->in[1], op->in[2]);
}

struct zdpu_tensor *zdpu_tflite_convert(const struct zdpu_tflite_op *op)
{
	return zdpu_tflite_cast(op->b, op->in[0], op->declared.dtype);
}

struct zdpu_tensor *zdpu_tflite_softmax(const struct zdpu_tflite_op *op)
{
	float beta = op->op == ZDPU_OP_SOFTMAX ? zdpu_fb_float(op->options, SOLE_OPTION) : 1;
	struct zdpu_tensor *x = op->in[0];

	if (beta != 1)
		x = TFLITE_EMIT(op, ZDPU_OP_MUL, NULL, x, zdpu_tflite_scalar(op, x->dtype, beta));
	return TFLITE_EMIT(op, op->op, ZDPU_ATTRS(.axis = op->in[0]->shape.rank - 1), x);
}

struct zdpu_tensor *zdpu_tflite_l2_norm(const struct zdpu_tflite_op *op)
{
	unsigned int last = 1U << op->in[0]->shape.rank >> 1;
	struct zdpu_tensor *norm = zdpu_tflite_square(op);

	norm = TFLITE_EMIT(op, ZDPU_OP_REDUCE_SUM, ZDPU_ATTRS(.axes = last, .keep_dims = true),
			   norm);
	norm = clip(op, TFLITE_EMIT(op, ZDPU_OP_SQRT, NULL, norm), L2_NORM_FLOOR, INFINITY);
	return TFLITE_EMIT(op, ZDPU_OP_DIV, NULL, op->in[0], norm);
}

struct zdpu_tensor *zdpu_tflite_reduce(const struct zdpu_tflite_op *op)
{
	int axes = zdpu_tflite_axes_input(op, 1, op->in[0]->shape.rank);
	bool keep = zdpu_fb_byte(op->options, SOLE_OPTION);

	if (axes < 0)
		return NULL;
	return TFLITE_EMIT(op, op->op, ZDPU_ATTRS(.axes = axes, .keep_dims = keep), op->in[0]);
}

struct zdpu_tensor *zdpu_tflite_arg_extreme(const struct zdpu_tflite_op *op)
{
	int axis = zdpu_tflite_axis_input(op, 1, op->in[0]->shape.rank);

	if (axis < 0)
		return NULL;
	return TFLITE_EMIT(op, op->op, ZDPU_ATTRS(.axis = axis, .dtype = op->declared.dtype),
			   op->in[0]);
}

struct zdpu_tensor *zdpu_tflite_top_k(const struct zdpu_tflite_op *op)
{
	struct zdpu_attrs attrs = { .axis = op->in[0]->shape.rank - 1 };
	struct zdpu_tensor *values;

	if (zdpu_tflite_expect_ints(op, 1, 1))
		return NULL;
	attrs.count = zdpu_tflite_int(op, 1, 0);
	values = ZDPU_EMIT(op->b, ZDPU_OP_TOP_K, &attrs, op->in[0]);
	if (values)
		op->out[1] = values->producer->outputs[1];
	return values;
}

struct zdpu_tensor *zdpu_tflite_cumsum(const struct zdpu_tflite_op *op)
{
	const struct zdpu_shape *shape = &op->in[0]->shape;
	int axis = zdpu_tflite_axis_input(op, 1, shape->rank);
	bool reverse = zdpu_fb_byte(op->options, CUMSUM_REVERSE);
	struct zdpu_attrs attrs = { .axis = axis };
	struct zdpu_tensor *x = op->in[0];

	if (axis < 0)
		return NULL;
	if (reverse)
		x = zdpu_emit_slice(op->b, x, axis, shape->dim[axis] - 1, -1, shape->dim[axis]);
	if (zdpu_fb_byte(op->options, CUMSUM_EXCLUSIVE)) {
		struct zdpu_attrs shift = { 0 };

		shift.before[axis] = 1;
		x = zdpu_emit_slice(op->b, ZDPU_EMIT(op->b, ZDPU_OP_PAD, &shift, x), axis, 0, 1,
				    shape->dim[axis]);
	}
	x = TFLITE_EMIT(op, ZDPU_OP_CUMSUM, &attrs, x);
	return reverse ?
		       zdpu_emit_slice(op->b, x, axis, shape->dim[axis] - 1, -1, shape->dim[axis]) :
		       x;
}

/* (indices, depth, value where hot, value elsewhere) */
struct zdpu_tensor *zdpu_tflite_one_hot(const struct zdpu_tflite_op *op)
{
	struct zdpu_shape indices = op->in[0]->shape, classes;
	int axis = zdpu_tflite_axis(op, zdpu_fb_int(op->options, SOLE_OPTION), indices.rank + 1);
	struct zdpu_tensor *numbers, *hot;

	if (axis < 0 || zdpu_tflite_expect_ints(op, 1, 1) ||
	    zdpu_tflite_insert_axis(op, &indices, axis))
		return NULL;
	classes = ZDPU_SHAPE(zdpu_tflite_int(op, 1, 0));
	while (classes.rank < indices.rank - axis)
		classes.dim[classes.rank++] = 1;
	numbers = zdpu_tflite_sequence(op, op->in[0]->dtype, classes, 0, 1);
	if (!numbers)
		return NULL;
	hot = TFLITE_EMIT(op, ZDPU_OP_EQUAL, NULL, zdpu_fold_reshape(op->b, op->in[0], indices),
			  numbers);
	return TFLITE_EMIT(op, ZDPU_OP_WHERE, NULL, hot, op->in[2], op->in[3]);
}
