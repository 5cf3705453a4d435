// SPDX-License-Identifier: MIT
/* The fake quantization that other quantizers write as operators of their own domains. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/fake_quant.h"
#include "formats/onnx/reader.h"

#define MAX_BITS 32
/* With fewer steps than this, the rounding is part of what a network has learned. */
#define COARSE_STEPS 64
#define MAX_NUMBER_TEXT 16

/* real = (integer - zero) * scale, for the integers from @low to @high. */
struct grid {
	struct zdpu_tensor *scale, *zero; /* float32, and they broadcast against the values */
	double low, high;
	enum zdpu_rounding rounding;
};

static void set_bits(const struct onnx_node *n, struct grid *grid, double bits, bool is_signed)
{
	if (!(bits >= 1 && bits <= MAX_BITS && bits == floor(bits))) {
		onnx_set_error(n, -ENOTSUP, "a width of %g bits, outside 1 to %d", bits, MAX_BITS);
		return;
	}
	grid->low = is_signed ? -exp2(bits - 1) : 0;
	grid->high = grid->low + exp2(bits) - 1;
}

/* The smallest type that has the integers. Signed comes first, as the DPU's is. */
static enum zdpu_dtype integer_type(const struct grid *grid)
{
	static const enum zdpu_dtype types[] = { ZDPU_INT8, ZDPU_UINT8, ZDPU_INT16, ZDPU_UINT16,
						 ZDPU_INT32 };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (grid->low >= (double)zdpu_dtype_min(types[i]) &&
		    grid->high <= (double)zdpu_dtype_max(types[i]))
			return types[i];
	return ZDPU_UINT32;
}

/* Whether the scale is positive and the zero point one of the integers, as a FAKE_QUANT needs. */
static bool is_ordinary(const struct grid *grid)
{
	if (!grid->scale->data || !grid->zero->data)
		return false;
	for (int64_t i = 0; i < zdpu_tensor_elements(grid->scale); i++)
		if (!isnormal(zdpu_floats(grid->scale)[i]) || zdpu_floats(grid->scale)[i] < 0)
			return false;
	for (int64_t i = 0; i < zdpu_tensor_elements(grid->zero); i++) {
		float zero = zdpu_floats(grid->zero)[i];

		if (zero != floorf(zero) || zero < grid->low || zero > grid->high)
			return false;
	}
	return true;
}

/* Whether @parameter varies along no axis of @x but @axis, which is -1 until one is found. */
static bool find_axis(const struct zdpu_tensor *x, const struct zdpu_tensor *parameter, int *axis)
{
	for (int i = 0; i < parameter->shape.rank; i++) {
		int own = i + x->shape.rank - parameter->shape.rank;

		if (parameter->shape.dim[i] == 1)
			continue;
		if (own < 0 || (*axis >= 0 && *axis != own))
			return false;
		*axis = own;
	}
	return true;
}

static struct zdpu_tensor *as_list(const struct onnx_node *n, struct zdpu_tensor *x)
{
	int64_t count = zdpu_tensor_elements(x);

	return onnx_reshape(n, x, count == 1 ? ONNX_SCALAR : ZDPU_SHAPE(count));
}

static struct zdpu_tensor *real_value(const struct onnx_node *n, const struct grid *grid,
				      struct zdpu_tensor *integer)
{
	return ONNX_EMIT(n, ZDPU_OP_MUL, NULL, ONNX_EMIT(n, ZDPU_OP_SUB, NULL, integer, grid->zero),
			 grid->scale);
}

static struct zdpu_tensor *in_steps(const struct onnx_node *n, const struct grid *grid,
				    struct zdpu_tensor *x)
{
	return ONNX_EMIT(n, ZDPU_OP_ADD, NULL, ONNX_EMIT(n, ZDPU_OP_DIV, NULL, x, grid->scale),
			 grid->zero);
}

static struct zdpu_tensor *in_arithmetic(const struct onnx_node *n, const struct grid *grid,
					 struct zdpu_tensor *x)
{
	const struct zdpu_attrs range = { .alpha = (float)grid->low, .beta = (float)grid->high };

	x = ONNX_EMIT(n, ZDPU_OP_CLIP, &range, in_steps(n, grid, x));
	if (grid->rounding == ZDPU_ROUND_FLOOR || grid->rounding == ZDPU_ROUND_CEIL)
		x = ONNX_EMIT(n, grid->rounding == ZDPU_ROUND_FLOOR ? ZDPU_OP_FLOOR : ZDPU_OP_CEIL,
			      NULL, x);
	else if (grid->rounding == ZDPU_ROUND_HALF_EVEN)
		x = ONNX_EMIT(n, ZDPU_OP_ROUND, NULL, x);
	else
		return onnx_unsupported(
			n, "this rounding needs constant scales and whole zero points");
	return real_value(n, grid, x);
}

/* For a grid of fewer integers than its type has. */
static struct zdpu_tensor *within_grid(const struct onnx_node *n, const struct grid *grid,
				       struct zdpu_tensor *x)
{
	struct zdpu_tensor *low = real_value(n, grid, zdpu_emit_scalar(n->b, (float)grid->low));
	struct zdpu_tensor *high = real_value(n, grid, zdpu_emit_scalar(n->b, (float)grid->high));

	if (low && high && zdpu_tensor_elements(low) == 1)
		return ONNX_EMIT(
			n, ZDPU_OP_CLIP,
			ZDPU_ATTRS(.alpha = zdpu_floats(low)[0], .beta = zdpu_floats(high)[0]), x);
	return ONNX_EMIT(n, ZDPU_OP_MIN, NULL, ONNX_EMIT(n, ZDPU_OP_MAX, NULL, x, low), high);
}

static struct zdpu_tensor *on_int8_grid(const struct onnx_node *n, struct zdpu_tensor *x,
					float step, enum zdpu_rounding rounding)
{
	struct zdpu_tensor *zero = zdpu_emit_constant(n->b, ZDPU_INT8, ONNX_SCALAR, NULL);

	return ONNX_EMIT(n, ZDPU_OP_FAKE_QUANT, ZDPU_ATTRS(.rounding = rounding), x,
			 zdpu_emit_scalar(n->b, step), zero);
}

/*
 * The quantizer replaces a scale that the DPU lacks by a finer one, which loses the rounding. So a
 * coarse grid is spelt out in whole steps, whose scale of 1 it keeps. The layer before can then
 * take in the division, and round straight to those steps.
 */
static struct zdpu_tensor *on_coarse_grid(const struct onnx_node *n, const struct grid *grid,
					  struct zdpu_tensor *x)
{
	float zero = zdpu_floats(grid->zero)[0];
	const struct zdpu_attrs range = { .alpha = (float)grid->low - zero,
					  .beta = (float)grid->high - zero };

	if (!range.alpha && x->producer && x->producer->op == ZDPU_OP_RELU)
		x = x->producer->inputs[0];
	x = on_int8_grid(n, ONNX_EMIT(n, ZDPU_OP_DIV, NULL, x, grid->scale), 1, grid->rounding);
	x = on_int8_grid(n, ONNX_EMIT(n, ZDPU_OP_CLIP, &range, x), 1, grid->rounding);
	x = ONNX_EMIT(n, ZDPU_OP_MUL, NULL, x, grid->scale);
	if (zdpu_tensor_elements(grid->scale) != 1)
		return x;
	/* This one changes no value, but tells the quantizer the range. */
	return on_int8_grid(n, x,
			    zdpu_floats(grid->scale)[0] /
				    floorf(INT8_MAX / fmaxf(fmaxf(-range.alpha, range.beta), 1)),
			    grid->rounding);
}

static bool needs_spelling_out(const struct grid *grid)
{
	int exponent;

	return grid->high - grid->low < COARSE_STEPS && zdpu_tensor_elements(grid->zero) == 1 &&
	       (zdpu_tensor_elements(grid->scale) != 1 || zdpu_floats(grid->zero)[0] ||
		frexpf(zdpu_floats(grid->scale)[0], &exponent) != 0.5f);
}

static struct zdpu_tensor *fake_quantize(const struct onnx_node *n, const struct grid *grid)
{
	struct zdpu_attrs attrs = { .axis = -1, .rounding = grid->rounding };
	struct zdpu_tensor *x = n->in[0], *scale;
	enum zdpu_dtype dtype = integer_type(grid);

	if (onnx_failed(n))
		return NULL;
	if (!is_ordinary(grid) || !find_axis(x, grid->scale, &attrs.axis) ||
	    !find_axis(x, grid->zero, &attrs.axis))
		return in_arithmetic(n, grid, x);
	/* A FAKE_QUANT may be rewritten as if it rounded to the nearest. */
	if (grid->rounding == ZDPU_ROUND_FLOOR || grid->rounding == ZDPU_ROUND_CEIL) {
		x = in_arithmetic(n, grid, x);
		attrs.rounding = ZDPU_ROUND_HALF_EVEN;
	} else if (!zdpu_weights_of(x) && needs_spelling_out(grid)) {
		return on_coarse_grid(n, grid, x);
	} else if (grid->low != (double)zdpu_dtype_min(dtype) ||
		   grid->high != (double)zdpu_dtype_max(dtype)) {
		x = within_grid(n, grid, x);
	}
	attrs.axis = (int)zdpu_max(attrs.axis, 0);
	scale = as_list(n, grid->scale);
	return ONNX_EMIT(n, ZDPU_OP_FAKE_QUANT, &attrs, x, scale,
			 onnx_cast(n, as_list(n, grid->zero), dtype));
}

/* QONNX's single signed bit is -1 or 1, and zero counts as positive. */
static struct zdpu_tensor *sign_of(const struct onnx_node *n, struct zdpu_tensor *x)
{
	struct zdpu_tensor *negative = onnx_with_scalar(n, ZDPU_OP_LESS, x, 0);
	struct zdpu_tensor *minus_one = zdpu_emit_scalar(n->b, -1);

	return ONNX_EMIT(n, ZDPU_OP_WHERE, NULL, negative, minus_one, zdpu_emit_scalar(n->b, 1));
}

static struct zdpu_tensor *qonnx_bipolar(struct onnx_node *n)
{
	return ONNX_EMIT(n, ZDPU_OP_MUL, NULL, sign_of(n, n->in[0]), n->in[1]);
}

static struct zdpu_tensor *qonnx_quant(struct onnx_node *n)
{
	static const enum zdpu_rounding roundings[] = { ZDPU_ROUND_HALF_EVEN, ZDPU_ROUND_HALF_EVEN,
							ZDPU_ROUND_HALF_AWAY, ZDPU_ROUND_FLOOR,
							ZDPU_ROUND_CEIL };
	bool is_signed = onnx_int(n, "signed", 1), narrow = onnx_int(n, "narrow", 0);
	float bits = onnx_float_operand(n, 3, "bit width", 0);
	struct grid grid = { .rounding =
				     roundings[ONNX_CHOOSE(n, "rounding_mode", "ROUND", "HALF_EVEN",
							   "HALF_UP", "FLOOR", "CEIL")] };

	grid.scale = onnx_cast(n, n->in[1], ZDPU_FLOAT32);
	grid.zero = onnx_cast(n, n->in[2], ZDPU_FLOAT32);
	if (bits == 1 && is_signed)
		return real_value(n, &grid, sign_of(n, in_steps(n, &grid, n->in[0])));
	set_bits(n, &grid, bits, is_signed);
	grid.low += narrow && is_signed;
	grid.high -= narrow && !is_signed;
	return fake_quantize(n, &grid);
}

/* Operators that were written in Python have only strings as attributes. */
static double whole_attr(const struct onnx_node *n, const char *name, double fallback)
{
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, name);
	char text[MAX_NUMBER_TEXT] = { 0 }, *end;
	long value;

	if (!attr || attr->type != ZDPU_ONNX_ATTR_STRING)
		return attr ? (double)onnx_int(n, name, 0) : fallback;
	if (attr->s.len && attr->s.len < sizeof(text))
		memcpy(text, attr->s.data, attr->s.len);
	value = strtol(text, &end, 10);
	if (end == text || *end)
		onnx_set_error(n, -EINVAL, "attribute '%s' is not a whole number", name);
	return (double)value;
}

/* Of the ONNX quantizer of Vitis AI: a scale and a zero point, or else a position. */
static struct zdpu_tensor *fix_neuron(struct onnx_node *n)
{
	struct grid grid = { n->in[1], .rounding = ZDPU_ROUND_HALF_EVEN };

	if (!grid.scale && !onnx_attr(n, "pos"))
		return onnx_invalid(n, "it has neither a scale nor a position");
	if (!grid.scale)
		grid.scale = zdpu_emit_scalar(n->b, (float)exp2(-whole_attr(n, "pos", 0)));
	grid.scale = onnx_cast(n, grid.scale, ZDPU_FLOAT32);
	grid.zero = onnx_cast(n, n->in[2] ?: zdpu_emit_scalar(n->b, 0), ZDPU_FLOAT32);
	set_bits(n, &grid, whole_attr(n, "bit_width", 8),
		 !n->in[2] || n->in[2]->dtype != ZDPU_UINT8);
	return fake_quantize(n, &grid);
}

/* Of its PyTorch quantizer: the largest integer or one more, the steps in a unit, and a method. */
static struct zdpu_tensor *torch_fix_neuron(struct onnx_node *n)
{
	enum {
		HALF_EVEN = -1,
		HALF_UP = 2,
		HALF_AWAY = 3,
		FLOOR = 4
	};
	float largest = onnx_float_operand(n, 1, "largest value", 0);
	float steps = onnx_float_operand(n, 2, "amplification", 0);
	int64_t method = onnx_int_operand(n, 3, "method", HALF_UP);
	struct grid grid = { .rounding = ZDPU_ROUND_HALF_UP };

	if (method == HALF_EVEN)
		grid.rounding = ZDPU_ROUND_HALF_EVEN;
	else if (method == HALF_AWAY)
		grid.rounding = ZDPU_ROUND_HALF_AWAY;
	else if (method == FLOOR)
		grid.rounding = ZDPU_ROUND_FLOOR;
	else if (method != HALF_UP)
		return onnx_unsupported(n, "rounding method %" PRId64 " is not supported", method);
	grid.scale = zdpu_emit_scalar(n->b, 1 / steps);
	grid.zero = zdpu_emit_scalar(n->b, 0);
	set_bits(n, &grid, ceilf(log2f(largest)) + 1, true);
	return fake_quantize(n, &grid);
}

/* Quark's pairs also go to half-precision floats, which like every cast between floats keep all. */
static struct zdpu_tensor *extended_linear(struct onnx_node *n)
{
	bool quantizes = n->op->op == ZDPU_OP_QUANTIZE_LINEAR;
	struct grid grid = { n->in[1], n->in[2] };

	if (!grid.zero || grid.zero->dtype != ZDPU_FLOAT32)
		return onnx_find_op("", quantizes ? "QuantizeLinear" : "DequantizeLinear")
			->translate(n);
	if (zdpu_tensor_elements(grid.scale) != 1 || zdpu_tensor_elements(grid.zero) != 1)
		return onnx_unsupported(n, "a conversion to floats can have only one scale");
	grid.scale = as_list(n, grid.scale);
	grid.zero = as_list(n, grid.zero);
	return quantizes ? in_steps(n, &grid, n->in[0]) : real_value(n, &grid, n->in[0]);
}

const struct onnx_op onnx_amd_ops[] = {
	{ "ExtendedQuantizeLinear", 2, extended_linear, ZDPU_OP_QUANTIZE_LINEAR },
	{ "ExtendedDequantizeLinear", 2, extended_linear, ZDPU_OP_DEQUANTIZE_LINEAR },
	{ "VitisQuantizeLinear", 2, extended_linear, ZDPU_OP_QUANTIZE_LINEAR },
	{ "VitisDequantizeLinear", 2, extended_linear, ZDPU_OP_DEQUANTIZE_LINEAR },
	{ "FixNeuron", 1, fix_neuron },
	{ "fix_neuron", 4, torch_fix_neuron },
	{ NULL },
};

const struct onnx_op onnx_qonnx_ops[] = {
	{ "Quant", 4, qonnx_quant },
	{ "IntQuant", 4, qonnx_quant },
	{ "BipolarQuant", 2, qonnx_bipolar },
	{ NULL },
};
