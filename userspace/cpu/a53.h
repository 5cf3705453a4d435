/* SPDX-License-Identifier: MIT */
/*
 * The loops that matter most on a board, in NEON's 8-bit and 16-bit lanes. Each does as many
 * leading elements of the routine of its name as suits it, with the same results, and returns
 * their number. `make bench BENCH=a53` times them.
 */
#ifndef ZDPU_CPU_A53_H
#define ZDPU_CPU_A53_H

#include "cpu/routines.h"

size_t zdpu_a53_look_up(const uint8_t *table, const uint8_t *in, uint8_t *out, size_t count);
/* Only for ties upwards, no zero point and no division. */
size_t zdpu_a53_quantize(const struct zdpu_linear *how, const float *in, int8_t *out, size_t count);
size_t zdpu_a53_dequantize(const struct zdpu_linear *how, const uint8_t *in, float *out,
			   size_t count);
/* e^(@sign * x - @offset), in multiples of 16. @out may be @in. */
size_t zdpu_a53_exp(const float *in, float *out, size_t count, float sign, float offset);
/* The sigmoid, or with @itself x times it. */
size_t zdpu_a53_gate(const float *in, float *out, size_t count, bool itself);
/* Weighs two rows into one. */
size_t zdpu_a53_blend(const float *first, float first_weight, const float *second,
		      float second_weight, float *out, size_t count);
/* One row of fix8 pairs. */
size_t zdpu_a53_pairs(const struct zdpu_pairs *pairs, size_t row);

size_t zdpu_a53_nv12_to_rgb(const struct zdpu_yuv *matrix, const uint8_t *luma,
			    const uint8_t *chroma, uint8_t *out, size_t width);
size_t zdpu_a53_yuyv_to_rgb(const struct zdpu_yuv *matrix, const uint8_t *in, uint8_t *out,
			    size_t width);
/* For three channels. */
size_t zdpu_a53_filter_across(const struct zdpu_pixel_filter *filter, const uint8_t *in,
			      uint8_t *out);
size_t zdpu_a53_filter_down(const uint32_t *weights, const uint8_t *const *rows, size_t taps,
			    uint8_t *out, size_t count);
/* Stops before a block that holds what is sought. */
size_t zdpu_a53_find(const int8_t *in, size_t count, int8_t least);

#endif
