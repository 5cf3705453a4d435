// SPDX-License-Identifier: MIT
/* The reference for functions of one or two elements, and for conversions. */
#include "cpu/reference.h"

/* The ALU's 1/6, and the position of the gate of its hard swish (isa.md sections 7 and 11.5). */
#define DPU_SIXTH (2731.0 / 16384)
#define GATE_POSITION 7

/* NaN passes, and the upper limit wins over the lower. */
static double clamp(double x, double low, double high)
{
	x = x < low ? low : x;
	return x > high ? high : x;
}

static double sigmoid(double x)
{
	return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
	return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

static double dpu_hard_sigmoid(double x)
{
	return fmax(x + 3, 0) * DPU_SIXTH;
}

static double hard_swish(enum zdpu_dtype dtype, double x)
{
	int gate;

	if (dtype != ZDPU_FIX8)
		return x * clamp(x / 6 + 0.5, 0, 1);
	gate = zdpu_fix_from_real(dpu_hard_sigmoid(x), GATE_POSITION, ZDPU_ROUND_HALF_UP);
	return x * zdpu_fix_to_real(gate, GATE_POSITION);
}

double zdpu_unary_real(enum zdpu_op op, const struct zdpu_attrs *attrs, enum zdpu_dtype dtype,
		       double x)
{
	switch ((enum zdpu_unary)op) {
	case ZDPU_UNARY_RELU:
		return x < 0 ? 0 : x;
	case ZDPU_UNARY_CLIP:
		return clamp(x, attrs->alpha, attrs->beta);
	case ZDPU_UNARY_LEAKY_RELU:
		return x < 0 ? x * attrs->alpha : x;
	case ZDPU_UNARY_HARD_SIGMOID:
		if (dtype == ZDPU_FIX8 && zdpu_is_dpu_hard_sigmoid(attrs))
			return dpu_hard_sigmoid(x);
		return clamp(x * attrs->alpha + attrs->beta, 0, 1);
	case ZDPU_UNARY_HARD_SWISH:
		return hard_swish(dtype, x);
	case ZDPU_UNARY_SIGMOID:
		return sigmoid(x);
	case ZDPU_UNARY_SILU:
		return x * sigmoid(x);
	case ZDPU_UNARY_TANH:
		return tanh(x);
	case ZDPU_UNARY_GELU:
		return x / 2 * erfc(-x * M_SQRT1_2);
	case ZDPU_UNARY_GELU_TANH:
		return x * sigmoid(ZDPU_GELU_SCALE * (x + ZDPU_GELU_CUBIC * x * x * x));
	case ZDPU_UNARY_ELU:
		return x < 0 ? attrs->alpha * expm1(x) : x;
	case ZDPU_UNARY_SOFTPLUS:
		return softplus(x);
	case ZDPU_UNARY_MISH:
		return x * tanh(softplus(x));
	case ZDPU_UNARY_ERF:
		return erf(x);
	case ZDPU_UNARY_EXP:
		return exp(x);
	case ZDPU_UNARY_LOG:
		return log(x);
	case ZDPU_UNARY_SQRT:
		return sqrt(x);
	case ZDPU_UNARY_RECIPROCAL:
		return 1 / x;
	case ZDPU_UNARY_SIN:
		return sin(x);
	case ZDPU_UNARY_COS:
		return cos(x);
	case ZDPU_UNARY_ATAN:
		return atan(x);
	case ZDPU_UNARY_ASIN:
		return asin(x);
	case ZDPU_UNARY_ACOS:
		return acos(x);
	case ZDPU_UNARY_SINH:
		return sinh(x);
	case ZDPU_UNARY_COSH:
		return cosh(x);
	case ZDPU_UNARY_ASINH:
		return asinh(x);
	case ZDPU_UNARY_ACOSH:
		return acosh(x);
	case ZDPU_UNARY_ATANH:
		return atanh(x);
	case ZDPU_UNARY_NEG:
		return -x;
	case ZDPU_UNARY_ABS:
		return fabs(x);
	case ZDPU_UNARY_SIGN:
		return isnan(x) ? x : (x > 0) - (x < 0);
	case ZDPU_UNARY_FLOOR:
		return floor(x);
	case ZDPU_UNARY_CEIL:
		return ceil(x);
	case ZDPU_UNARY_ROUND:
		return zdpu_round(x, ZDPU_ROUND_HALF_EVEN);
	case ZDPU_UNARY_NOT:
		return x == 0;
	}
	return NAN;
}

void zdpu_reference_unary(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	const struct zdpu_tensor *y = node->outputs[0];
	int64_t count = zdpu_tensor_elements(y);

	for (int64_t i = 0; i < count; i++) {
		double x = zdpu_input_real(call, 0, i);
		double value = zdpu_unary_real(node->op, &node->attrs, y->dtype, x);

		/* An integer that is kept or negated must not lose the bits that a double lacks. */
		if (zdpu_is_integral(y) && value == x)
			zdpu_output_copy(call, i, 0, i);
		else if (zdpu_is_integral(y) && value == -x)
			zdpu_output_integer(call, i, -(uint64_t)zdpu_input_integer(call, 0, i));
		else
			zdpu_output_real(call, i, value);
	}
}

static double binary_real(enum zdpu_op op, double a, double b)
{
	double rest;

	switch ((enum zdpu_binary)op) {
	case ZDPU_BINARY_ADD:
		return a + b;
	case ZDPU_BINARY_SUB:
		return a - b;
	case ZDPU_BINARY_MUL:
		return a * b;
	case ZDPU_BINARY_DIV:
		return a / b;
	case ZDPU_BINARY_POW:
		return b == 2 ? a * a : pow(a, b);
	case ZDPU_BINARY_MOD:
		rest = fmod(a, b);
		return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
	case ZDPU_BINARY_FMOD:
		return fmod(a, b);
	case ZDPU_BINARY_MIN:
		return a < b || isnan(a) ? a : b;
	case ZDPU_BINARY_MAX:
		return a > b || isnan(a) ? a : b;
	case ZDPU_BINARY_PRELU:
		return a < 0 ? a * b : a;
	case ZDPU_BINARY_EQUAL:
		return a == b;
	case ZDPU_BINARY_LESS:
		return a < b;
	case ZDPU_BINARY_LESS_EQUAL:
		return a <= b;
	case ZDPU_BINARY_SHIFT_LEFT:
	case ZDPU_BINARY_SHIFT_RIGHT:
	case ZDPU_BINARY_AND:
	case ZDPU_BINARY_OR:
	case ZDPU_BINARY_XOR:
		break; /* their operands are never real */
	}
	return NAN;
}

static int64_t integer_power(enum zdpu_dtype dtype, int64_t base, int64_t exponent)
{
	uint64_t result = 1, square = base;

	if (zdpu_integer_less(dtype, exponent, 0) && base != 1 && base != -1)
		return 0;
	for (uint64_t bits = exponent; bits; bits >>= 1, square *= square)
		if (bits & 1)
			result *= square;
	return (int64_t)result;
}

static int64_t integer_division(enum zdpu_op op, enum zdpu_dtype dtype, int64_t a, int64_t b)
{
	if (dtype == ZDPU_UINT64)
		return op == ZDPU_OP_DIV ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
	if (b == -1) /* INT64_MIN would trap */
		return op == ZDPU_OP_DIV ? -(uint64_t)a : 0;
	if (op == ZDPU_OP_DIV)
		return a / b;
	return op == ZDPU_OP_MOD && a % b && (a < 0) != (b < 0) ? a % b + b : a % b;
}

static int64_t binary_integer(enum zdpu_op op, enum zdpu_dtype dtype, int64_t a, int64_t b)
{
	switch ((enum zdpu_binary)op) {
	case ZDPU_BINARY_ADD:
		return (uint64_t)a + b;
	case ZDPU_BINARY_SUB:
		return (uint64_t)a - b;
	case ZDPU_BINARY_MUL:
		return (uint64_t)a * b;
	case ZDPU_BINARY_POW:
		return integer_power(dtype, a, b);
	case ZDPU_BINARY_MIN:
		return zdpu_integer_less(dtype, a, b) ? a : b;
	case ZDPU_BINARY_MAX:
		return zdpu_integer_less(dtype, a, b) ? b : a;
	case ZDPU_BINARY_PRELU:
		return zdpu_integer_less(dtype, a, 0) ? (uint64_t)a * b : a;
	case ZDPU_BINARY_EQUAL:
		return a == b;
	case ZDPU_BINARY_LESS:
		return zdpu_integer_less(dtype, a, b);
	case ZDPU_BINARY_LESS_EQUAL:
		return !zdpu_integer_less(dtype, b, a);
	case ZDPU_BINARY_SHIFT_LEFT:
		return (uint64_t)b < 64 ? (uint64_t)a << b : 0;
	case ZDPU_BINARY_SHIFT_RIGHT:
		if (dtype == ZDPU_UINT64)
			return (uint64_t)b < 64 ? (uint64_t)a >> b : 0;
		return a >> ((uint64_t)b < 64 ? b : 63);
	case ZDPU_BINARY_AND:
		return a & b;
	case ZDPU_BINARY_OR:
		return a | b;
	case ZDPU_BINARY_XOR:
		return a ^ b;
	case ZDPU_BINARY_DIV:
	case ZDPU_BINARY_MOD:
	case ZDPU_BINARY_FMOD:
		break;
	}
	return integer_division(op, dtype, a, b);
}

static int combine_integers(const struct zdpu_call *call, int64_t i, int64_t a, int64_t b)
{
	const struct zdpu_node *node = call->node;
	bool divides =
		node->op == ZDPU_OP_DIV || node->op == ZDPU_OP_MOD || node->op == ZDPU_OP_FMOD;
	double value;

	if (divides && !b)
		return zdpu_fail(call->err, -EDOM, "integer division by zero");
	zdpu_output_integer(call, i, binary_integer(node->op, node->inputs[0]->dtype, a, b));
	if (!zdpu_op_is(node->op, ZDPU_OPF_FUSES_ACT) || node->attrs.act == ZDPU_ACT_NONE)
		return 0;
	value = zdpu_load_real(node->outputs[0], call->out[0], i);
	if (value < 0 || node->attrs.act == ZDPU_ACT_RELU6)
		zdpu_output_activated(call, i, value, ZDPU_ROUND_HALF_UP);
	return 0;
}

static int8_t add_fix(const struct zdpu_node *node, int64_t a, int64_t b)
{
	int pa = node->inputs[0]->position, pb = node->inputs[1]->position;
	int coarser = (int)zdpu_min(pa, pb), to = node->outputs[0]->position;

	if (node->op == ZDPU_OP_ADD)
		return zdpu_fix_activate(zdpu_floor_shift(4 * a, pa - coarser) +
						 zdpu_floor_shift(4 * b, pb - coarser),
					 coarser + 2, node->attrs.act, to);
	if (pa > pb)
		return zdpu_fix_activate_sum(a, -b, pa - pb, pa, node->attrs.act, to);
	return zdpu_fix_activate_sum(-b, a, pb - pa, pb, node->attrs.act, to);
}

/* Makes element @i of elements @a and @b. */
static int combine(const struct zdpu_call *call, int64_t i, int64_t a, int64_t b)
{
	const struct zdpu_node *node = call->node;
	double value;

	if (zdpu_is_integral(node->inputs[0]))
		return combine_integers(call, i, zdpu_input_integer(call, 0, a),
					zdpu_input_integer(call, 1, b));
	if (node->inputs[0]->dtype == ZDPU_FIX8 &&
	    (node->op == ZDPU_OP_ADD || node->op == ZDPU_OP_SUB)) {
		zdpu_output_integer(call, i,
				    add_fix(node, zdpu_input_integer(call, 0, a),
					    zdpu_input_integer(call, 1, b)));
		return 0;
	}
	value = binary_real(node->op, zdpu_input_real(call, 0, a), zdpu_input_real(call, 1, b));
	if (zdpu_op_is(node->op, ZDPU_OPF_FUSES_ACT))
		zdpu_output_activated(call, i, value, ZDPU_ROUND_HALF_UP);
	else
		zdpu_output_real(call, i, value);
	return 0;
}

int zdpu_reference_broadcast(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	const struct zdpu_shape *shape = &node->outputs[0]->shape;

	zdpu_for_each_index(at, i, shape) {
		int64_t from[3] = { 0 };

		for (int input = 0; input < node->input_count; input++)
			from[input] =
				zdpu_index_offset(&node->inputs[input]->shape, at, shape->rank);
		if (node->op == ZDPU_OP_WHERE) {
			int chosen = zdpu_input_integer(call, 0, from[0]) ? 1 : 2;

			zdpu_output_copy(call, i, chosen, from[chosen]);
		} else if (combine(call, i, from[0], from[1])) {
			return call->err->code;
		}
	}
	return 0;
}

/* The steps are single precision, as ONNX has them. */
static double quantize_linear(const struct zdpu_call *call, const int64_t *at, int64_t i)
{
	const struct zdpu_node *node = call->node;
	int64_t channel = (unsigned int)node->attrs.axis < ZDPU_MAX_RANK ? at[node->attrs.axis] : 0;
	float scale = (float)zdpu_channel_parameter(call, 1, channel);
	double zero = zdpu_channel_parameter(call, 2, channel);
	enum zdpu_dtype integer = node->inputs[2]->dtype;
	double value = zdpu_input_real(call, 0, i);

	if (node->op != ZDPU_OP_DEQUANTIZE_LINEAR) {
		bool fake = node->op == ZDPU_OP_FAKE_QUANT;

		value = zdpu_round((float)value / scale,
				   fake ? node->attrs.rounding : ZDPU_ROUND_HALF_EVEN);
		value = clamp((isnan(value) ? 0 : value) + zero, (double)zdpu_dtype_min(integer),
			      (double)zdpu_dtype_max(integer));
	}
	return node->op == ZDPU_OP_QUANTIZE_LINEAR ? value : (float)(value - zero) * scale;
}

void zdpu_reference_conversion(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	bool integral = zdpu_is_integral(node->inputs[0]) && zdpu_is_integral(node->outputs[0]);

	zdpu_for_each_index(at, i, &node->outputs[0]->shape) {
		if (node->op == ZDPU_OP_CONVERT)
			zdpu_output_activated(call, i, zdpu_input_real(call, 0, i),
					      node->attrs.rounding);
		else if (node->op != ZDPU_OP_CAST)
			zdpu_output_real(call, i, quantize_linear(call, at, i));
		else if (integral)
			zdpu_output_integer(call, i, zdpu_input_integer(call, 0, i));
		else
			zdpu_output_real(call, i, zdpu_input_real(call, 0, i));
	}
}
