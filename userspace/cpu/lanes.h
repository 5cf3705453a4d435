/* SPDX-License-Identifier: MIT */
/*
 * Vectors of LANES 32-bit elements. A routines_*.c defines these, includes this file, supplies
 * the primitives declared below, and ends by including lanes_routines.h.
 *
 *   TARGET          the attribute that lets a function use the instruction set
 *   LANES           and ZIP_LOW and ZIP_HIGH, the indices that interleave two vectors
 *   PANEL_VECTORS   the width of a tile, which with ZDPU_TILE_ROWS must fit the registers
 *   UNIT_CHANNELS   how many fix8 products vi_dot() adds to a lane, of CHANNEL_BYTES operands,
 *                   after INPUT_OFFSET was added to the inputs
 *   ROUTINES        the name of the table
 *
 * NEON also defines A53(), which lets a loop of cpu/a53.h go first.
 */
#ifndef ZDPU_CPU_LANES_H
#define ZDPU_CPU_LANES_H

#include <string.h>

#include "cpu/reference.h"
#include "cpu/routines.h"

#ifndef A53
#define A53(loop, ...) 0
#endif

#define INLINE static inline __attribute__((always_inline)) TARGET
/* For a loop with a constant count, whose arrays are meant to live in registers. */
#define unrolled_for(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)

#define ZIP_LOW_16 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH_16 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31

typedef float vf __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t vi __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef uint32_t vu __attribute__((vector_size(LANES * sizeof(uint32_t))));

/* Loads and stores take the first @count lanes, or all if there are fewer. Other lanes load 0. */
INLINE vf vf_load(const void *from, size_t count);
INLINE void vf_store(void *to, vf v, size_t count);
INLINE vi vi_load_bytes(const void *from, bool is_signed, size_t count);
/* Keeps the low byte of each lane. */
INLINE void vi_store_bytes(void *to, vi v, size_t count);

INLINE vf vf_fma(vf a, vf b, vf sum);
/* Exactly a > b ? a : b, and a < b ? a : b, so that NaN gives @b. */
INLINE vf vf_max(vf a, vf b);
INLINE vf vf_min(vf a, vf b);
INLINE vf vf_floor(vf v);
INLINE vf vf_sqrt(vf v);
INLINE vi vi_clamp(vi v, vi low, vi high);

/* The operands of vi_dot(): one unit for every lane, and a unit of weights for each. */
INLINE vi vi_splat_unit(const void *from);
INLINE vi vi_load_units(const void *from);
INLINE vi vi_dot(vi inputs, vi weights, vi sum);

/* Looks up as many leading bytes as suits it, and returns their number. */
INLINE size_t look_up_vectors(const uint8_t *table, const uint8_t *in, uint8_t *out, size_t count);

INLINE vf vf_splat(float value)
{
	const vf zero = { 0 };

	return value - zero;
}

INLINE vi vi_splat(int32_t value)
{
	const vi zero = { 0 };

	return value + zero;
}

INLINE vi vi_select(vi mask, vi a, vi b)
{
	return (mask & a) | (~mask & b);
}

INLINE vf vf_select(vi mask, vf a, vf b)
{
	return (vf)vi_select(mask, (vi)a, (vi)b);
}

INLINE vi vi_shift_left(vi v, int bits)
{
	return (vi)((vu)v << bits);
}

INLINE vf vf_from_vi(vi v)
{
	return __builtin_convertvector(v, vf);
}

INLINE vi vi_from_vf(vf v)
{
	return __builtin_convertvector(v, vi);
}

INLINE vf vf_abs(vf v)
{
	return (vf)((vi)v & INT32_MAX);
}

INLINE vi vf_is_number(vf v)
{
	return v <= INFINITY;
}

/* @magnitude must not be negative. */
INLINE vf vf_with_sign(vf magnitude, vf sign)
{
	return (vf)((vi)magnitude | ((vi)sign & INT32_MIN));
}

/* NaN passes. */
INLINE vf vf_clamp(vf v, float low, float high)
{
	return vf_min(vf_splat(high), vf_max(vf_splat(low), v));
}

INLINE vi vi_lane_numbers(void)
{
	vi numbers;

	unrolled_for(int lane = 0; lane < LANES; lane++)
		numbers[lane] = lane;
	return numbers;
}

/* Adding this leaves a float below 2^22 no fraction, and its integer in the low bits. */
#define ROUNDER 0x1.8p23f

/* For values below 2^22. */
INLINE vf vf_round(vf v, enum zdpu_rounding rounding)
{
	vf size, below;

	if (rounding == ZDPU_ROUND_HALF_EVEN)
		return v + ROUNDER - ROUNDER;
	size = rounding == ZDPU_ROUND_HALF_AWAY ? vf_abs(v) : v;
	below = vf_floor(size);
	size = vf_select(size - below >= 0.5f, below + 1, below);
	return rounding == ZDPU_ROUND_HALF_AWAY ? vf_with_sign(size, v) : size;
}

INLINE vf vf_finish(vf v, const struct zdpu_finish *finish)
{
	if (finish->leaky)
		return vf_select(v < 0, v * ZDPU_LEAKY_SLOPE, v);
	return vf_clamp(v, finish->low, finish->high);
}

/* This survives the leaky slope and still saturates, as does 1 shifted by ZDPU_MAX_LEFT_SHIFT. */
#define SATURATING (1 << ZDPU_MAX_LEFT_SHIFT)

INLINE vi vi_finish(vi v, const struct zdpu_finish *finish)
{
	if (finish->left)
		v = vi_shift_left(vi_clamp(v, vi_splat(-SATURATING), vi_splat(SATURATING)),
				  finish->left);
	/* The product is floored in two halves, which cannot overflow. */
	if (finish->leaky)
		v = vi_select(v < 0,
			      (v >> ZDPU_LEAKY_SHIFT) * ZDPU_LEAKY_FACTOR +
				      ((v & UINT8_MAX) * ZDPU_LEAKY_FACTOR >> ZDPU_LEAKY_SHIFT),
			      v);
	return vi_clamp(((v >> finish->right) + 1) >> 1, vi_splat((int32_t)finish->low),
			vi_splat((int32_t)finish->high));
}

/* The DPU doubles a sum before it adds the bias. With INPUT_OFFSET, only the total is in range. */
INLINE vi vi_add_bias(vi sum, const void *bias, size_t count)
{
	return (vi)((vu)sum + (vu)sum + (vu)vf_load(bias, count));
}

/* For instruction sets that cannot mask an access: fewer than @limit bytes, and no call. */
INLINE void copy_few(void *to, const void *from, size_t bytes, size_t limit)
{
	size_t done = 0;

	unrolled_for(size_t piece = limit / 2; piece; piece /= 2) {
		if (bytes & piece)
			memcpy((char *)to + done, (const char *)from + done, piece);
		done += bytes & piece;
	}
}

#endif
