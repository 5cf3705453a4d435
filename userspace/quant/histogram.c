// SPDX-License-Identifier: MIT
#include "quant/histogram.h"

#include <math.h>
#include <string.h>

#include "quant/lanes.h"
#include "quant/rounding.h"

/* What is left of a float's 23 fraction bits after the five that choose the bin. */
#define BIN_SHIFT 18

static int32_t bits_of(float value)
{
	int32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits & INT32_MAX;
}

/* Bins count downwards from the peak's. */
static double bin_centre(const struct zdpu_histogram *histogram, int bin)
{
	int32_t key = (bits_of(histogram->peak) >> BIN_SHIFT) - bin;
	int32_t bits = key > 0 ? key << BIN_SHIFT | 1 << (BIN_SHIFT - 1) : 0;
	float centre;

	memcpy(&centre, &bits, sizeof(centre));
	return fminf(centre, histogram->peak);
}

void zdpu_histogram_init(struct zdpu_histogram *histogram, float peak)
{
	*histogram = (struct zdpu_histogram){ .peak = peak, .gain = 1 };
}

void zdpu_histogram_add(struct zdpu_histogram *histogram, const float *values, int64_t count,
			float low, float high, const float *gains, int64_t channels)
{
	/* Neighbours often share a bin, and four tables keep them from waiting on one another. */
	uint32_t counts[ZDPU_QUAD][ZDPU_HISTOGRAM_BINS] = { 0 };
	int32_t top = bits_of(histogram->peak) >> BIN_SHIFT;
	int64_t width = gains ? channels : count;

	for (int64_t i = 0, c = 0; i < count;) {
		int64_t left = width - c;
		zdpu_quad quad = zdpu_quad_clamp(zdpu_quad_load(values + i, left),
						 zdpu_quad_of(low), zdpu_quad_of(high));
		zdpu_quad_int bins;

		if (gains)
			quad *= zdpu_quad_load(gains + c, left);
		bins = top - (((zdpu_quad_int)quad & INT32_MAX) >> BIN_SHIFT);
		bins = ((bins & (bins > 0)) | (bins >= ZDPU_HISTOGRAM_BINS)) &
		       (ZDPU_HISTOGRAM_BINS - 1);
#pragma GCC unroll 4
		for (int lane = 0; lane < ZDPU_QUAD; lane++)
			counts[lane][bins[lane]] += lane < left;
		i += zdpu_min(left, ZDPU_QUAD);
		c = left > ZDPU_QUAD ? c + ZDPU_QUAD : 0;
	}
	for (int bin = 0; bin < ZDPU_HISTOGRAM_BINS; bin++)
		histogram->counts[bin] +=
			counts[0][bin] + counts[1][bin] + counts[2][bin] + counts[3][bin];
	histogram->total += count;
}

static float peak_of(const float *values, int64_t count)
{
	float peak = 0;

	for (int64_t i = 0; i < count; i++)
		peak = fabsf(values[i]) > peak ? fabsf(values[i]) : peak;
	return peak;
}

void zdpu_histogram_of_values(struct zdpu_histogram *histogram, const float *values, int64_t count)
{
	zdpu_histogram_init(histogram, peak_of(values, count));
	zdpu_histogram_add(histogram, values, count, -INFINITY, INFINITY, NULL, 0);
}

/* A density that falls straight to nothing at the peak forgives a slight excess, and no more. */
void zdpu_histogram_of_range(struct zdpu_histogram *histogram, float peak)
{
	enum {
		POINTS = 128
	};

	zdpu_histogram_init(histogram, peak);
	for (int i = 0; i < POINTS; i++) {
		float value = peak * ((float)i + 0.5f) / POINTS;
		int32_t bin = (bits_of(peak) >> BIN_SHIFT) - (bits_of(value) >> BIN_SHIFT);

		histogram->counts[zdpu_min(bin, ZDPU_HISTOGRAM_BINS - 1)] += POINTS - i;
		histogram->total += POINTS - i;
	}
}

float zdpu_histogram_quantile(const struct zdpu_histogram *histogram, double share)
{
	double above = 0;
	int bin = 0;

	for (; bin < ZDPU_HISTOGRAM_BINS - 1; bin++) {
		above += (double)histogram->counts[bin];
		if (above > (1 - share) * (double)histogram->total)
			break;
	}
	return (float)bin_centre(histogram, bin);
}

void zdpu_histogram_cap(struct zdpu_histogram *histogram, float peak)
{
	int32_t dropped = (bits_of(histogram->peak) >> BIN_SHIFT) - (bits_of(peak) >> BIN_SHIFT);

	for (int bin = 1; dropped > 0 && bin < ZDPU_HISTOGRAM_BINS - 1; bin++) {
		histogram->counts[zdpu_max(bin - dropped, 0)] += histogram->counts[bin];
		histogram->counts[bin] = 0;
	}
	histogram->peak = fminf(histogram->peak, peak);
	histogram->tail = 0;
}

int zdpu_covering_position(double peak)
{
	int exponent;

	if (!(peak > 0))
		return ZDPU_MAX_POSITION;
	if (isinf(peak))
		return -ZDPU_MAX_POSITION;
	(void)frexp(peak / (INT8_MAX + 0.5), &exponent);
	return (int)zdpu_clamp(-exponent, -ZDPU_MAX_POSITION, ZDPU_MAX_POSITION);
}

/* The expected squared error of a value beyond the peak, in steps. */
static double unseen_error(const struct zdpu_histogram *histogram, double step)
{
	double steps = histogram->peak * histogram->gain / step;
	double tail = histogram->tail * steps, room = INT8_MAX - steps;

	if (room < 0)
		return (tail - room) * (tail - room) + tail * tail;
	return tail > 0 ? 2 * tail * tail * exp(-room / tail) : 0;
}

double zdpu_histogram_error(const struct zdpu_histogram *histogram, double gain, int position,
			    double caution)
{
	double step = ldexp(1, -position) / gain;
	double error = histogram->tail ? histogram->crowd * unseen_error(histogram, step) : 0;

	for (int bin = 0; bin < ZDPU_HISTOGRAM_BINS - 1; bin++) {
		double steps, excess, squared;

		if (!histogram->counts[bin])
			continue;
		steps = bin_centre(histogram, bin) * histogram->gain / step;
		excess = fmax(steps - (INT8_MAX + 0.5), 0);
		squared =
			(steps < 0.5 ? steps * steps : 1.0 / 12) + caution * excess * (excess + 1);
		error += squared * (double)histogram->counts[bin];
	}
	return error * step * step;
}

int zdpu_histogram_position(const struct zdpu_histogram *histogram, double gain, double caution,
			    double *error)
{
	int first = zdpu_covering_position(zdpu_histogram_reach(histogram) * gain), best = first;
	int last = (int)zdpu_min(first + ZDPU_FINER_POSITIONS, ZDPU_MAX_POSITION);

	*error = zdpu_histogram_error(histogram, gain, first, caution);
	for (int position = first + 1; position <= last; position++) {
		double tried = zdpu_histogram_error(histogram, gain, position, caution);

		if (tried >= *error)
			break;
		*error = tried;
		best = position;
	}
	return best;
}

static double squared_error(const float *values, int64_t count, int position)
{
	float scale = ldexpf(1, position);
	double sum = 0;

	for (int64_t i = 0; i < count; i++) {
		float steps = values[i] * scale, error = steps - zdpu_nearest_level(steps);

		sum += error * error;
	}
	return ldexp(sum, -2 * position);
}

int zdpu_least_squares_position(const float *values, int64_t count)
{
	int position = zdpu_covering_position(peak_of(values, count));
	double least = squared_error(values, count, position);

	for (; position < ZDPU_MAX_POSITION; position++) {
		double error = squared_error(values, count, position + 1);

		if (!(error < least))
			break;
		least = error;
	}
	return position;
}
