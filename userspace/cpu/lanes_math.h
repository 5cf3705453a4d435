/* SPDX-License-Identifier: MIT */
/* Functions of float32 elements, to a few units in the last place, and softmax. */
#ifndef ZDPU_CPU_LANES_MATH_H
#define ZDPU_CPU_LANES_MATH_H

#include "cpu/exp.h"
#include "cpu/lanes_elements.h"

/* Highest power first. */
INLINE vf vf_polynomial(vf x, const float *terms, int count)
{
	vf sum = vf_splat(terms[0]);

	unrolled_for(int i = 1; i < count; i++)
		sum = vf_fma(sum, x, vf_splat(terms[i]));
	return sum;
}

INLINE vf vf_exp(vf x)
{
	static const float series[] = { ZDPU_EXP_SERIES };
	vf bounded = vf_clamp(x, ZDPU_EXP_LEAST, ZDPU_EXP_MOST);
	vf rounded = vf_fma(bounded, vf_splat((float)M_LOG2E), vf_splat(ROUNDER));
	vf n = rounded - ROUNDER, r = vf_fma(n, vf_splat(ZDPU_MINUS_LN2), bounded);
	vf half_power = (vf)(((vu)rounded + (ZDPU_FLOAT_BIAS - 1)) << ZDPU_FRACTION_BITS);

	r = vf_fma(n, vf_splat(ZDPU_MINUS_LN2_REST), r);
	return vf_select(x < ZDPU_EXP_LEAST, vf_splat(0),
			 vf_polynomial(r, series, ARRAY_SIZE(series)) * half_power);
}

/* @numerator times the sigmoid of @x. */
INLINE vf vf_gated(vf numerator, vf x)
{
	return numerator / (1 + vf_exp(-x));
}

/* The closed form cancels near 0, where the Taylor series takes over. So too for erf. */
INLINE vf vf_tanh(vf x)
{
	static const float series[] = { 62.0f / 2835, -17.0f / 315, 2.0f / 15, -1.0f / 3, 1 };
	vf size = vf_abs(x), far = 1 - 2 / (vf_exp(size + size) + 1);

	return vf_select(size < 0.25f, x * vf_polynomial(x * x, series, ARRAY_SIZE(series)),
			 vf_with_sign(far, x));
}

/* Abramowitz and Stegun's formula 7.1.26, for a @size that is not negative. */
INLINE vf vf_erfc(vf size)
{
	static const float fit[] = { 1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f,
				     0.254829592f };
	vf t = 1 / vf_fma(size, vf_splat(0.3275911f), vf_splat(1));

	return t * vf_polynomial(t, fit, ARRAY_SIZE(fit)) * vf_exp(-size * size);
}

INLINE vf vf_erf(vf x)
{
	static const float series[] = { -1.0f / 1320, 1.0f / 216, -1.0f / 42,
					1.0f / 10,    -1.0f / 3,  1 };
	vf near = x * (float)M_2_SQRTPI * vf_polynomial(x * x, series, ARRAY_SIZE(series));

	return vf_select(vf_abs(x) < 0.5f, near, vf_with_sign(1 - vf_erfc(vf_abs(x)), x));
}

INLINE vf vf_unary(enum zdpu_op op, float alpha, float beta, vf x)
{
	vf tail;

	switch (op) {
	case ZDPU_OP_RELU:
		return vf_max(vf_splat(0), x);
	case ZDPU_OP_CLIP:
		return vf_clamp(x, alpha, beta);
	case ZDPU_OP_LEAKY_RELU:
		return vf_select(x < 0, x * alpha, x);
	case ZDPU_OP_HARD_SIGMOID:
		return vf_clamp(vf_fma(x, vf_splat(alpha), vf_splat(beta)), 0, 1);
	case ZDPU_OP_HARD_SWISH:
		return x * vf_clamp(vf_fma(x, vf_splat(1.0f / 6), vf_splat(0.5f)), 0, 1);
	case ZDPU_OP_SIGMOID:
		return vf_gated(vf_splat(1), x);
	case ZDPU_OP_SILU:
		return vf_gated(x, x);
	case ZDPU_OP_TANH:
		return vf_tanh(x);
	case ZDPU_OP_GELU:
		tail = vf_erfc(vf_abs(x) * (float)M_SQRT1_2) * 0.5f;
		return x * vf_select(x < 0, tail, 1 - tail);
	case ZDPU_OP_GELU_TANH:
		return vf_gated(
			x, x * (float)ZDPU_GELU_SCALE *
				   vf_fma(x * x, vf_splat((float)ZDPU_GELU_CUBIC), vf_splat(1)));
	case ZDPU_OP_ERF:
		return vf_erf(x);
	case ZDPU_OP_EXP:
		return vf_exp(x);
	case ZDPU_OP_SQRT:
		return vf_sqrt(x);
	case ZDPU_OP_RECIPROCAL:
		return 1 / x;
	case ZDPU_OP_NEG:
		return -x;
	case ZDPU_OP_ABS:
		return vf_abs(x);
	default:
		return vf_floor(x);
	}
}

INLINE bool map_unary(enum zdpu_op op, const struct zdpu_attrs *attrs, const float *in, float *out,
		      size_t count)
{
	float alpha = attrs->alpha, beta = attrs->beta;
	size_t i = 0, rest = count % LANES;

	if (op == ZDPU_OP_EXP)
		i = A53(exp, in, out, count, 1, 0);
	if (op == ZDPU_OP_SIGMOID || op == ZDPU_OP_SILU)
		i = A53(gate, in, out, count, op == ZDPU_OP_SILU);
	for (; i < count - rest; i += LANES)
		vf_store(out + i, vf_unary(op, alpha, beta, vf_load(in + i, LANES)), LANES);
	if (rest)
		vf_store(out + i, vf_unary(op, alpha, beta, vf_load(in + i, rest)), rest);
	return true;
}

/* Each case gets a loop of its own. */
static TARGET bool unary(enum zdpu_op op, const struct zdpu_attrs *attrs, const float *in,
			 float *out, size_t count)
{
	switch (op) {
	case ZDPU_OP_RELU:
		return map_unary(ZDPU_OP_RELU, attrs, in, out, count);
	case ZDPU_OP_CLIP:
		return map_unary(ZDPU_OP_CLIP, attrs, in, out, count);
	case ZDPU_OP_LEAKY_RELU:
		return map_unary(ZDPU_OP_LEAKY_RELU, attrs, in, out, count);
	case ZDPU_OP_HARD_SIGMOID:
		return map_unary(ZDPU_OP_HARD_SIGMOID, attrs, in, out, count);
	case ZDPU_OP_HARD_SWISH:
		return map_unary(ZDPU_OP_HARD_SWISH, attrs, in, out, count);
	case ZDPU_OP_SIGMOID:
		return map_unary(ZDPU_OP_SIGMOID, attrs, in, out, count);
	case ZDPU_OP_SILU:
		return map_unary(ZDPU_OP_SILU, attrs, in, out, count);
	case ZDPU_OP_TANH:
		return map_unary(ZDPU_OP_TANH, attrs, in, out, count);
	case ZDPU_OP_GELU:
		return map_unary(ZDPU_OP_GELU, attrs, in, out, count);
	case ZDPU_OP_GELU_TANH:
		return map_unary(ZDPU_OP_GELU_TANH, attrs, in, out, count);
	case ZDPU_OP_ERF:
		return map_unary(ZDPU_OP_ERF, attrs, in, out, count);
	case ZDPU_OP_EXP:
		return map_unary(ZDPU_OP_EXP, attrs, in, out, count);
	case ZDPU_OP_SQRT:
		return map_unary(ZDPU_OP_SQRT, attrs, in, out, count);
	case ZDPU_OP_RECIPROCAL:
		return map_unary(ZDPU_OP_RECIPROCAL, attrs, in, out, count);
	case ZDPU_OP_NEG:
		return map_unary(ZDPU_OP_NEG, attrs, in, out, count);
	case ZDPU_OP_ABS:
		return map_unary(ZDPU_OP_ABS, attrs, in, out, count);
	case ZDPU_OP_FLOOR:
		return map_unary(ZDPU_OP_FLOOR, attrs, in, out, count);
	default:
		return false;
	}
}

/* The lanes from @count on are replaced. */
INLINE vf vf_keep(vf v, size_t count, float filler)
{
	return count >= LANES ? v :
				vf_select(vi_lane_numbers() < (int32_t)count, v, vf_splat(filler));
}

INLINE float row_largest(const float *in, size_t length)
{
	size_t whole = length / LANES * LANES, rest = length % LANES;
	vf largest = vf_splat(-INFINITY);
	float lanes[LANES];

	for (size_t i = 0; i < whole; i += LANES)
		largest = vf_max(vf_load(in + i, LANES), largest);
	if (rest)
		largest = vf_max(vf_keep(vf_load(in + whole, rest), rest, -INFINITY), largest);
	memcpy(lanes, &largest, sizeof(lanes));
	unrolled_for(int half = LANES / 2; half; half /= 2)
		unrolled_for(int i = 0; i < half; i++)
			lanes[i] = lanes[i] > lanes[i + half] ? lanes[i] : lanes[i + half];
	return lanes[0];
}

#define SUM_VECTORS (ZDPU_SOFTMAX_SUMS / LANES)

/* Takes one element for each partial sum, or @count if that is fewer. */
INLINE void add_powers(const float *in, float *out, size_t count, float largest, vf *sums)
{
	unrolled_for(size_t k = 0; k < SUM_VECTORS; k++) {
		size_t i = k * LANES;
		vf power;

		if (i >= count)
			break;
		power = vf_exp(vf_load(in + i, count - i) - largest);
		vf_store(out + i, power, count - i);
		sums[k] += vf_keep(power, count - i, 0);
	}
}

INLINE void softmax_row(const float *in, float *out, size_t length)
{
	float largest = row_largest(in, length), partial[ZDPU_SOFTMAX_SUMS], scale;
	vf sums[SUM_VECTORS] = { 0 };
	size_t i = 0, done = A53(exp, in, out, length, 1, largest);

	for (; i < done; i += ZDPU_SOFTMAX_SUMS)
		unrolled_for(size_t k = 0; k < SUM_VECTORS; k++)
			sums[k] += vf_load(out + i + k * LANES, LANES);
	for (; i + ZDPU_SOFTMAX_SUMS <= length; i += ZDPU_SOFTMAX_SUMS)
		add_powers(in + i, out + i, ZDPU_SOFTMAX_SUMS, largest, sums);
	add_powers(in + i, out + i, length - i, largest, sums);
	memcpy(partial, sums, sizeof(partial));
	scale = 1 / zdpu_softmax_total(partial);
	for (i = 0; i + LANES <= length; i += LANES)
		vf_store(out + i, vf_load(out + i, LANES) * scale, LANES);
	for (; i < length; i++)
		out[i] *= scale;
}

#define SHORT_ROW 64

INLINE void exponentiate(vf *x, size_t count)
{
	for (size_t i = A53(exp, (float *)x, (float *)x, count * LANES, 1, 0) / LANES; i < count;
	     i++)
		x[i] = vf_exp(x[i]);
}

/* Stores the powers of up to SHORT_ROW rows of @count columns, and adds them to @sum. */
INLINE vf add_column_powers(const float *in, float *out, size_t count, size_t rows, size_t pitch,
			    vf largest, vf sum)
{
	vf x[SHORT_ROW];

	for (size_t i = 0; i < rows; i++)
		x[i] = vf_load(in + i * pitch, count) - largest;
	exponentiate(x, rows);
	for (size_t i = 0; i < rows; i++) {
		vf_store(out + i * pitch, x[i], count);
		sum += x[i];
	}
	return sum;
}

static TARGET void softmax_columns(const float *in, float *out, size_t columns, size_t length,
				   size_t pitch)
{
	for (size_t first = 0; first < columns; first += LANES) {
		size_t count = columns - first, end = first + length * pitch;
		vf largest = vf_splat(-INFINITY), sum = { 0 };

		for (size_t i = first; i < end; i += pitch)
			largest = vf_max(vf_load(in + i, count), largest);
		for (size_t row = 0; row < length; row += SHORT_ROW)
			sum = add_column_powers(in + first + row * pitch, out + first + row * pitch,
						count, zdpu_min(length - row, SHORT_ROW), pitch,
						largest, sum);
		sum = 1 / sum;
		for (size_t i = first; i < end; i += pitch)
			vf_store(out + i, vf_load(out + i, count) * sum, count);
	}
}

/* LANES rows, turned so that each has a lane: short ones would spend their time across lanes. */
INLINE void softmax_short_rows(const float *in, float *out, size_t length)
{
	vf x[SHORT_ROW], sums[ZDPU_SOFTMAX_SUMS] = { 0 }, largest = vf_splat(-INFINITY), scale;

	transpose_float32((const char *)in, length * sizeof(float), (char *)x, sizeof(vf), length,
			  LANES);
	for (size_t i = 0; i < length; i++)
		largest = vf_max(x[i], largest);
	for (size_t i = 0; i < length; i++)
		x[i] -= largest;
	exponentiate(x, length);
	for (size_t i = 0; i < length; i++)
		sums[i % ZDPU_SOFTMAX_SUMS] += x[i];
	unrolled_for(int half = ZDPU_SOFTMAX_SUMS / 2; half; half /= 2)
		unrolled_for(int i = 0; i < half; i++)
			sums[i] += sums[i + half];
	scale = 1 / sums[0];
	for (size_t i = 0; i < length; i++)
		x[i] *= scale;
	transpose_float32((const char *)x, sizeof(vf), (char *)out, length * sizeof(float), LANES,
			  length);
}

static TARGET void softmax_rows(const float *in, float *out, size_t rows, size_t length)
{
	size_t row = 0;

	for (; LANES > 1 && length <= SHORT_ROW && row + LANES <= rows; row += LANES)
		softmax_short_rows(in + row * length, out + row * length, length);
	for (; row < rows; row++)
		softmax_row(in + row * length, out + row * length, length);
}

#endif
