/* SPDX-License-Identifier: MIT */
/*
 * Matrix products, channel-wise windows and resizing. Lanes hold different results, never parts
 * of one sum, so the order of summation is the reference's whatever their number.
 */
#ifndef ZDPU_CPU_LANES_LAYERS_H
#define ZDPU_CPU_LANES_LAYERS_H

#include "cpu/lanes.h"

#define FIX_UNIT_BYTES (UNIT_CHANNELS * CHANNEL_BYTES)
#define STRIP_PIXELS 4 /* at once, so that their sums do not wait for each other */

/* Parameters from @fix on are constants wherever this is inlined, here and below. */
INLINE void tile_sums(const struct zdpu_tile *tile, vf sums[][PANEL_VECTORS], bool fix, int rows,
		      int vectors)
{
	const size_t unit = fix ? FIX_UNIT_BYTES : sizeof(float);
	const char *panel = tile->panel + vectors * sizeof(vf);
	vf sum[ZDPU_TILE_ROWS][PANEL_VECTORS], weights[PANEL_VECTORS];
	const char *in[ZDPU_TILE_ROWS];

	unrolled_for(int row = 0; row < rows; row++) {
		in[row] = tile->in[row < tile->rows ? row : 0];
		unrolled_for(int v = 0; v < vectors; v++)
			sum[row][v] =
				fix ? vf_splat(0) : vf_load(tile->panel + v * sizeof(vf), LANES);
	}
	for (size_t run = 0; run < tile->runs; run++) {
		ptrdiff_t at = tile->offsets[run], end = at + tile->units * unit;

		for (; at != end; at += unit) {
			unrolled_for(int v = 0; v < vectors; v++, panel += LANES * unit)
				weights[v] = fix ? (vf)vi_load_units(panel) : vf_load(panel, LANES);
			unrolled_for(int row = 0; row < rows; row++) {
				vf x = fix ? (vf)vi_splat_unit(in[row] + at) :
					     vf_splat(*(const float *)(in[row] + at));

				unrolled_for(int v = 0; v < vectors; v++)
					sum[row][v] = fix ? (vf)vi_dot((vi)x, (vi)weights[v],
								       (vi)sum[row][v]) :
							    vf_fma(x, weights[v], sum[row][v]);
			}
		}
	}
	unrolled_for(int row = 0; row < rows; row++)
		unrolled_for(int v = 0; v < vectors; v++)
			sums[row][v] = sum[row][v];
}

INLINE void run_tile(const struct zdpu_tile *tile, bool fix)
{
	const struct zdpu_finish finish = tile->finish;
	int rows = tile->rows, columns = tile->columns, vectors = (columns + LANES - 1) / LANES;
	vf sums[ZDPU_TILE_ROWS][PANEL_VECTORS];

	unrolled_for(int width = 1; width <= PANEL_VECTORS; width++) {
		if (vectors == width && rows == 1)
			tile_sums(tile, sums, fix, 1, width);
		else if (vectors == width)
			tile_sums(tile, sums, fix, ZDPU_TILE_ROWS, width);
	}
	for (int row = 0; row < rows; row++) {
		char *out = tile->out[row];

		for (int v = 0; v < vectors; v++) {
			size_t count = columns - v * LANES;

			if (fix)
				vi_store_bytes(
					out + v * LANES,
					vi_finish(vi_add_bias((vi)sums[row][v],
							      tile->panel + v * sizeof(vf), LANES),
						  &finish),
					count);
			else
				vf_store(out + v * sizeof(vf), vf_finish(sums[row][v], &finish),
					 count);
		}
	}
}

static TARGET void tile_float32(const struct zdpu_tile *tile)
{
	run_tile(tile, false);
}

static TARGET void tile_fix8(const struct zdpu_tile *tile)
{
	run_tile(tile, true);
}

static TARGET void stage(const int8_t *in, void *out, size_t count)
{
	typedef int8_t bytes __attribute__((vector_size(16)));
	typedef int16_t words __attribute__((vector_size(32)));
	size_t i = 0;

	for (; i + sizeof(bytes) <= count; i += sizeof(bytes)) {
		bytes narrow;
		words wide;

		memcpy(&narrow, in + i, sizeof(narrow));
		narrow ^= (int8_t)INPUT_OFFSET;
		wide = __builtin_convertvector(narrow, words);
		if (CHANNEL_BYTES == 1)
			memcpy((int8_t *)out + i, &narrow, sizeof(narrow));
		else
			memcpy((int16_t *)out + i, &wide, sizeof(wide));
	}
	for (; i < count; i++) {
		if (CHANNEL_BYTES == 1)
			((uint8_t *)out)[i] = in[i] + INPUT_OFFSET;
		else
			((int16_t *)out)[i] = in[i];
	}
}

enum window_kind {
	WINDOW_DEPTHWISE,
	WINDOW_MAXIMUM,
	WINDOW_AVERAGE
};

/* Doubles are kept as two halves, which each fill a register. */
#define HALF_LANES ((LANES + 1) / 2)
typedef double vd __attribute__((vector_size(HALF_LANES * sizeof(double))));
typedef float vf_half __attribute__((vector_size(HALF_LANES * sizeof(float))));

union halves {
	vf whole;
	vf_half half[LANES / HALF_LANES];
};

/* One vector of channels of one pixel. Only one member is in use. */
struct window_sum {
	vf real;
	vi integer;
	vd precise[LANES / HALF_LANES];
};

INLINE void window_add(struct window_sum *sum, const char *in, vf weight, size_t count, bool fix,
		       enum window_kind kind)
{
	union halves x = { fix ? (vf)vi_load_bytes(in, true, count) : vf_load(in, count) };

	if (fix && kind == WINDOW_MAXIMUM)
		sum->integer = vi_clamp((vi)x.whole, sum->integer, vi_splat(INT32_MAX));
	else if (fix)
		sum->integer += kind == WINDOW_DEPTHWISE ? (vi)x.whole * (vi)weight : (vi)x.whole;
	else if (kind == WINDOW_MAXIMUM)
		sum->real = vf_max(x.whole, sum->real);
	else if (kind == WINDOW_DEPTHWISE)
		sum->real = vf_fma(x.whole, weight, sum->real);
	else
		unrolled_for(size_t i = 0; i < ARRAY_SIZE(x.half); i++)
			sum->precise[i] += __builtin_convertvector(x.half[i], vd);
}

INLINE vf window_real(const struct zdpu_strip *s, const struct window_sum *sum,
		      enum window_kind kind)
{
	union halves mean;

	if (kind != WINDOW_AVERAGE)
		return kind == WINDOW_MAXIMUM ? sum->real : vf_finish(sum->real, &s->finish);
	unrolled_for(size_t i = 0; i < ARRAY_SIZE(mean.half); i++)
		mean.half[i] =
			__builtin_convertvector(sum->precise[i] * s->factor / s->divisor, vf_half);
	return mean.whole;
}

INLINE vi window_integer(const struct zdpu_strip *s, vi sum, size_t channel, size_t count,
			 enum window_kind kind)
{
	vf mean;

	if (kind == WINDOW_DEPTHWISE)
		sum = vi_add_bias(sum, s->bias + channel * sizeof(int32_t), count);
	if (kind != WINDOW_AVERAGE)
		return vi_finish(sum, &s->finish);
	/* The first product is rounded to 24 bits, as on the DPU. The second is exact. */
	mean = vf_from_vi(sum) * (float)s->factor * (float)(1 / s->divisor);
	return vi_from_vf(vf_round(vf_clamp(mean, INT8_MIN, INT8_MAX), ZDPU_ROUND_HALF_UP));
}

/* @count channels from @channel, of @pixels pixels from @pixel. */
INLINE void run_windows(const struct zdpu_strip *s, size_t pixel, size_t channel, size_t count,
			bool fix, enum window_kind kind, int pixels)
{
	const size_t size = fix ? 1 : sizeof(float);
	const char *in = s->in + pixel * s->pixel_step + channel * size;
	struct window_sum sums[STRIP_PIXELS], start = { 0 };

	if (kind == WINDOW_MAXIMUM)
		start = (struct window_sum){ vf_splat(-INFINITY), vi_splat(INT8_MIN) };
	if (kind == WINDOW_DEPTHWISE && !fix)
		start.real = vf_load(s->bias + channel * sizeof(float), count);
	unrolled_for(int p = 0; p < pixels; p++)
		sums[p] = start;

	for (size_t y = 0; y < s->rows; y++) {
		for (size_t x = 0; x < s->columns; x++) {
			const char *tap = in + y * s->row_step + x * s->column_step;
			vf weight = { 0 };

			if (kind == WINDOW_DEPTHWISE)
				weight = vf_load(s->weights + y * s->weight_row_step +
							 (x * s->pitch + channel) * sizeof(float),
						 count);
			unrolled_for(int p = 0; p < pixels; p++)
				window_add(&sums[p], tap + p * s->pixel_step, weight, count, fix,
					   kind);
		}
	}
	unrolled_for(int p = 0; p < pixels; p++) {
		char *out = s->out + ((pixel + p) * s->pitch + channel) * size;

		if (fix)
			vi_store_bytes(out,
				       window_integer(s, sums[p].integer, channel, count, kind),
				       count);
		else
			vf_store(out, window_real(s, &sums[p], kind), count);
	}
}

INLINE void run_channels(const struct zdpu_strip *s, size_t pixel, bool fix, enum window_kind kind,
			 int pixels)
{
	size_t channel = 0;

	for (; channel + LANES <= s->channels; channel += LANES)
		run_windows(s, pixel, channel, LANES, fix, kind, pixels);
	if (channel < s->channels)
		run_windows(s, pixel, channel, s->channels % LANES, fix, kind, pixels);
}

INLINE void run_strip(const struct zdpu_strip *strip, bool fix, enum window_kind kind)
{
	const struct zdpu_strip s = *strip; /* a copy, which no store can change */
	size_t pixel = 0;

	for (; pixel + STRIP_PIXELS <= s.pixels; pixel += STRIP_PIXELS)
		run_channels(&s, pixel, fix, kind, STRIP_PIXELS);
	for (; pixel < s.pixels; pixel++)
		run_channels(&s, pixel, fix, kind, 1);
}

static TARGET void depthwise_float32(const struct zdpu_strip *strip)
{
	run_strip(strip, false, WINDOW_DEPTHWISE);
}

static TARGET void depthwise_fix8(const struct zdpu_strip *strip)
{
	run_strip(strip, true, WINDOW_DEPTHWISE);
}

static TARGET void maximum_float32(const struct zdpu_strip *strip)
{
	run_strip(strip, false, WINDOW_MAXIMUM);
}

static TARGET void maximum_fix8(const struct zdpu_strip *strip)
{
	run_strip(strip, true, WINDOW_MAXIMUM);
}

static TARGET void average_float32(const struct zdpu_strip *strip)
{
	run_strip(strip, false, WINDOW_AVERAGE);
}

static TARGET void average_fix8(const struct zdpu_strip *strip)
{
	run_strip(strip, true, WINDOW_AVERAGE);
}

INLINE void weigh(const struct zdpu_resize_taps *taps, const float *const *in, float *out,
		  size_t count, int terms)
{
	vf weights[ZDPU_MAX_RESIZE_TAPS];
	size_t i = 0;

	unrolled_for(int tap = 0; tap < terms; tap++)
		weights[tap] = vf_splat((float)taps->weight[tap]);
	if (terms == 2 && count >= 32)
		i = A53(blend, in[0], weights[0][0], in[1], weights[1][0], out, count);
	for (; i < count; i += LANES) {
		vf sum = { 0 };

		unrolled_for(int tap = 0; tap < terms; tap++)
			sum = vf_fma(weights[tap], vf_load(in[tap] + i, count - i), sum);
		vf_store(out + i, sum, count - i);
	}
}

static TARGET void blend(const struct zdpu_resize_taps *taps, const float *const *in, float *out,
			 size_t count)
{
	if (taps->count == 2)
		weigh(taps, in, out, count, 2);
	else
		weigh(taps, in, out, count, ZDPU_MAX_RESIZE_TAPS);
}

INLINE void resample_by(const struct zdpu_resize_taps *taps, const float *in, float *out,
			size_t width, size_t channels, int terms)
{
	for (; width--; taps++, out += channels) {
		const float *pixels[ZDPU_MAX_RESIZE_TAPS];
		float grey = 0;

		unrolled_for(int tap = 0; tap < terms; tap++)
			pixels[tap] = in + taps->at[tap] * channels;
		if (channels > 1) {
			weigh(taps, pixels, out, channels, terms);
			continue;
		}
		unrolled_for(int tap = 0; tap < terms; tap++)
			grey = fmaf((float)taps->weight[tap], *pixels[tap], grey);
		*out = grey;
	}
}

static TARGET void resample(const struct zdpu_resize_taps *taps, const float *in, float *out,
			    size_t width, size_t channels)
{
	if (taps->count == 2)
		resample_by(taps, in, out, width, channels, 2);
	else
		resample_by(taps, in, out, width, channels, ZDPU_MAX_RESIZE_TAPS);
}

#endif
