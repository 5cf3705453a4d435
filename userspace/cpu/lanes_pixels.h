/* SPDX-License-Identifier: MIT */
/* Rows of 8-bit pixels: colour conversion, resizing, and the tables that make them inputs. */
#ifndef ZDPU_CPU_LANES_PIXELS_H
#define ZDPU_CPU_LANES_PIXELS_H

#include "cpu/lanes_elements.h"

/* With constant @channels and @size, each value is two loads and a store. */
INLINE void recode_pixels(const struct zdpu_recoding *how, const uint8_t *in, char *out,
			  size_t width, size_t channels, size_t size, bool reversed, size_t group)
{
	const size_t pixel_step = how->plane_step ? size : channels * size;
	const size_t channel_step = how->plane_step ?: size;

	for (; width >= group; width -= group, in += group * channels, out += group * pixel_step) {
		uint64_t values[4][ZDPU_MAX_CHANNELS];

		/* All the loads come first, as a store might change what they read. */
		unrolled_for(size_t x = 0; x < group; x++)
			unrolled_for(size_t c = 0; c < channels; c++) {
				size_t pixel = in[x * channels + (reversed && c < 3 ? 2 - c : c)];

				values[x][c] = 0;
				memcpy(&values[x][c], how->tables[c] + pixel * size, size);
			}
		unrolled_for(size_t x = 0; x < group; x++)
			unrolled_for(size_t c = 0; c < channels; c++)
				memcpy(out + x * pixel_step + c * channel_step, &values[x][c],
				       size);
	}
}

INLINE size_t recode_colours(const struct zdpu_recoding *how, const uint8_t *in, char *out,
			     size_t width, size_t size)
{
	if (how->reversed)
		recode_pixels(how, in, out, width, 3, size, true, 4);
	else
		recode_pixels(how, in, out, width, 3, size, false, 4);
	return width / 4 * 4;
}

static TARGET __attribute__((noinline)) size_t recode_to_bytes(const struct zdpu_recoding *how,
							       const uint8_t *in, char *out,
							       size_t width)
{
	return recode_colours(how, in, out, width, 1);
}

static TARGET void recode(const struct zdpu_recoding *how, const uint8_t *in, char *out,
			  size_t width)
{
	const size_t channels = how->channels, size = how->size;
	size_t x = 0;

	if (size == 1 && (channels == 1 || (how->uniform && !how->reversed && !how->plane_step))) {
		look_up(how->tables[0], in, (uint8_t *)out, width * channels);
		return;
	}
	if (channels == 3 && size == 1)
		x = recode_to_bytes(how, in, out, width);
	else if (channels == 3 && size == sizeof(float))
		x = recode_colours(how, in, out, width, sizeof(float));
	for (; x < width; x++) {
		for (size_t c = 0; c < channels; c++) {
			size_t pixel = in[x * channels + (how->reversed && c < 3 ? 2 - c : c)];

			memcpy(out + (how->plane_step ? c * how->plane_step + x * size :
							(x * channels + c) * size),
			       how->tables[c] + pixel * size, size);
		}
	}
}

/* One term of a colour, as NEON's SQRDMULH gives it: with five bits after the point. */
INLINE int yuv_term(int difference, int factor)
{
	return (difference * 128 * factor + (1 << 14)) >> 15;
}

INLINE void yuv_pixel(const struct zdpu_yuv *m, int y, int u, int v, uint8_t *out)
{
	int luma = yuv_term(y - m->black, m->luma) + 16;

	u -= 128;
	v -= 128;
	out[0] = zdpu_clamp((luma + yuv_term(v, m->red_v)) >> 5, 0, UINT8_MAX);
	out[1] = zdpu_clamp((luma + yuv_term(u, m->green_u) + yuv_term(v, m->green_v)) >> 5, 0,
			    UINT8_MAX);
	out[2] = zdpu_clamp((luma + yuv_term(u, m->blue_u)) >> 5, 0, UINT8_MAX);
}

static TARGET void nv12_to_rgb(const struct zdpu_yuv *matrix, const uint8_t *luma,
			       const uint8_t *chroma, uint8_t *out, size_t width)
{
	const struct zdpu_yuv m = *matrix;

	for (size_t x = A53(nv12_to_rgb, matrix, luma, chroma, out, width); x < width; x++)
		yuv_pixel(&m, luma[x], chroma[x & ~1UL], chroma[x | 1], out + 3 * x);
}

static TARGET void yuyv_to_rgb(const struct zdpu_yuv *matrix, const uint8_t *in, uint8_t *out,
			       size_t width)
{
	const struct zdpu_yuv m = *matrix;

	for (size_t x = A53(yuyv_to_rgb, matrix, in, out, width); x < width; x++)
		yuv_pixel(&m, in[2 * x], in[x / 2 * 4 + 1], in[x / 2 * 4 + 3], out + 3 * x);
}

#define FILTER_HALF (1U << (ZDPU_FILTER_BITS - 1))

INLINE void filter_pixels(const struct zdpu_pixel_filter *filter, const uint8_t *in, uint8_t *out,
			  size_t first, size_t channels)
{
	const size_t taps = filter->taps;

	for (size_t x = first; x < filter->count; x++) {
		const uint8_t *from = in + filter->first[x] * channels;
		const uint32_t *weights = filter->weights + x * taps;
		uint32_t sums[ZDPU_MAX_CHANNELS] = { 0 };

		for (size_t t = 0; t < taps; t++)
			unrolled_for(size_t c = 0; c < channels; c++)
				sums[c] += weights[t] * from[t * channels + c];
		unrolled_for(size_t c = 0; c < channels; c++)
			out[x * channels + c] =
				zdpu_min((sums[c] + FILTER_HALF) >> ZDPU_FILTER_BITS, UINT8_MAX);
	}
}

static TARGET void filter_across(const struct zdpu_pixel_filter *filter, const uint8_t *in,
				 uint8_t *out, size_t channels)
{
	if (channels == 1)
		filter_pixels(filter, in, out, 0, 1);
	else if (channels == 3)
		filter_pixels(filter, in, out, A53(filter_across, filter, in, out), 3);
	else
		filter_pixels(filter, in, out, 0, 4);
}

static TARGET void filter_down(const uint32_t *weights, const uint8_t *const *rows, size_t taps,
			       uint8_t *out, size_t count)
{
	for (size_t i = A53(filter_down, weights, rows, taps, out, count); i < count; i += LANES) {
		vu sum = (vu)vi_splat(FILTER_HALF);

		for (size_t t = 0; t < taps; t++)
			sum += (vu)vi_load_bytes(rows[t] + i, false, count - i) * weights[t];
		vi_store_bytes(
			out + i,
			vi_clamp((vi)(sum >> ZDPU_FILTER_BITS), vi_splat(0), vi_splat(UINT8_MAX)),
			count - i);
	}
}

static TARGET size_t find(const int8_t *in, size_t count, int8_t least)
{
	typedef int8_t bytes __attribute__((vector_size(16)));
	size_t i = A53(find, in, count, least);

	for (; LANES > 1 && i + sizeof(bytes) <= count; i += sizeof(bytes)) {
		uint64_t halves[2];
		bytes v;

		memcpy(&v, in + i, sizeof(v));
		v = v >= least;
		memcpy(halves, &v, sizeof(v));
		if (halves[0] | halves[1])
			break;
	}
	while (i < count && in[i] < least)
		i++;
	return i;
}

#endif
