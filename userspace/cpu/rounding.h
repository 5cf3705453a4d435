/* SPDX-License-Identifier: MIT */
/* Rounding to integers, to fix8 and to float16. */
#ifndef ZDPU_CPU_ROUNDING_H
#define ZDPU_CPU_ROUNDING_H

#include <math.h>

#include "ir/ops.h"

/* The DPU's ReLU6 stops at this integer, which is 6.0 at ZDPU_RELU6_POSITION. */
#define ZDPU_RELU6_CEILING 96
#define ZDPU_RELU6_POSITION 4
/* The slope of ZDPU_ACT_LEAKY is ZDPU_LEAKY_FACTOR / 2^ZDPU_LEAKY_SHIFT. */
#define ZDPU_LEAKY_FACTOR 26
#define ZDPU_LEAKY_SHIFT 8
#define ZDPU_LEAKY_SLOPE ((float)ZDPU_LEAKY_FACTOR / (1 << ZDPU_LEAKY_SHIFT))

static inline int8_t zdpu_saturate(int64_t value)
{
	return (int8_t)zdpu_clamp(value, INT8_MIN, INT8_MAX);
}

/* @value / 2^@shift rounded down, for any @shift that is not negative. */
static inline int64_t zdpu_floor_shift(int64_t value, int shift)
{
	return value >> zdpu_min(shift, 63);
}

/* @value / 2^@shift with ties upwards, saturated: Q of isa.md section 3.1, for any @shift. */
static inline int8_t zdpu_fix_shift(int64_t value, int shift)
{
	if (shift > 0)
		return zdpu_saturate((zdpu_floor_shift(value, shift - 1) + 1) >> 1);
	return zdpu_saturate((int64_t)zdpu_saturate(value) * (1 << zdpu_min(-shift, 8)));
}

/* The largest integer that @act lets through at @position. */
static inline int zdpu_fix_ceiling(enum zdpu_activation act, int position)
{
	bool capped = act == ZDPU_ACT_RELU6 && position <= ZDPU_RELU6_POSITION;

	return capped ? ZDPU_RELU6_CEILING : INT8_MAX;
}

/* Takes @value, of up to 58 bits, from position @from through @act to position @to. */
static inline int8_t zdpu_fix_activate(int64_t value, int from, enum zdpu_activation act, int to)
{
	if (value >= 0 || act == ZDPU_ACT_NONE)
		return (int8_t)zdpu_min(zdpu_fix_shift(value, from - to),
					zdpu_fix_ceiling(act, to));
	if (act == ZDPU_ACT_LEAKY)
		return zdpu_fix_shift(value * ZDPU_LEAKY_FACTOR, from + ZDPU_LEAKY_SHIFT - to);
	return 0;
}

/*
 * The same for the exact sum of @fine, of up to 48 bits at position @from, and @coarse, of up to 9
 * bits at a position that is lower by @gap.
 */
int8_t zdpu_fix_activate_sum(int64_t fine, int64_t coarse, int gap, int from,
			     enum zdpu_activation act, int to);

/* The integer that @rounding chooses. Infinities and NaN stay as they are. */
double zdpu_round(double value, enum zdpu_rounding rounding);

/* The fix8 at @position for a real @value, saturated. NaN gives 0. */
int8_t zdpu_fix_from_real(double value, int position, enum zdpu_rounding rounding);

static inline double zdpu_fix_to_real(int value, int position)
{
	return ldexp(value, -position);
}

float zdpu_half_to_float(uint16_t half);
/* To nearest, with ties to even. */
uint16_t zdpu_half_from_real(double value);

#endif
