// SPDX-License-Identifier: MIT
#include "quant/rounding.h"

#include <math.h>
#include <string.h>

#include "quant/lanes.h"

/* The assumed correlation of two pixels side by side in a feature map. */
#define NEIGHBOUR_CORRELATION 0.6f
/* Larger kernels are rounded to the nearest, as their feedback grows with the square. */
#define MAX_KERNEL_TAPS 256
#define LANES 8

void zdpu_round_constant(float *to, const float *from, int64_t count, int position)
{
	float scale = ldexpf(1, position), step = ldexpf(1, -position);

	for (int64_t i = 0; i < count; i++)
		to[i] = zdpu_nearest_level(from[i] * scale) * step;
}

void zdpu_round_activation(float *values, int64_t count, int position)
{
	float scale = ldexpf(1, position), step = ldexpf(1, -position);

	for (int64_t i = 0; i < count; i += ZDPU_QUAD) {
		zdpu_quad steps = zdpu_quad_clamp(zdpu_quad_load(values + i, count - i) * scale,
						  zdpu_quad_of(INT8_MIN), zdpu_quad_of(INT8_MAX));
		/* Shifted to be positive, where truncating is flooring. */
		zdpu_quad_int levels =
			__builtin_convertvector(steps + (0.5f - INT8_MIN), zdpu_quad_int);

		steps = __builtin_convertvector(levels + INT8_MIN, zdpu_quad);
		zdpu_quad_store(values + i, steps * step, count - i);
	}
}

/* Sums in fixed lanes, which the compiler makes vector code of without reordering anything. */
static float dot(const float *a, const float *b, int64_t count)
{
	float lanes[LANES] = { 0 }, sum = 0;
	int64_t i = 0;

	for (; i + LANES <= count; i += LANES)
		for (int lane = 0; lane < LANES; lane++)
			lanes[lane] += a[i + lane] * b[i + lane];
	for (; i < count; i++)
		sum += a[i] * b[i];
	for (int lane = 0; lane < LANES; lane++)
		sum += lanes[lane];
	return sum;
}

static void add_multiple(float *restrict to, const float *restrict from, float factor,
			 int64_t count)
{
	int64_t i = 0;

	for (; i + LANES <= count; i += LANES)
		for (int lane = 0; lane < LANES; lane++)
			to[i + lane] += factor * from[i + lane];
	for (; i < count; i++)
		to[i] += factor * from[i];
}

/* Cholesky's L, with each column then divided by its diagonal. */
void zdpu_factor_covariance(float *matrix, int64_t size)
{
	for (int64_t i = 0; i < size; i++) {
		float *row = matrix + i * size;

		for (int64_t j = 0; j < i; j++)
			row[j] = (row[j] - dot(row, matrix + j * size, j)) / matrix[j * size + j];
		row[i] = sqrtf(fmaxf(row[i] - dot(row, row, i), 1e-6f * row[i]));
	}
	for (int64_t i = 0; i < size; i++)
		for (int64_t j = 0; j < i; j++)
			matrix[i * size + j] /= matrix[j * size + j];
}

double zdpu_whiten(float *vector, const float *feedback, int64_t size)
{
	double explained = 0;

	for (int64_t i = 0; i < size; i++) {
		double whitened;

		vector[i] -= dot(feedback + i * size, vector, i);
		whitened = vector[i] / feedback[i * size + i];
		explained += whitened * whitened;
	}
	return explained;
}

void zdpu_solve_whitened(float *vector, const float *feedback, int64_t size)
{
	for (int64_t i = 0; i < size; i++)
		vector[i] /= feedback[i * size + i] * feedback[i * size + i];
	for (int64_t i = size; i--;)
		add_multiple(vector, feedback + i * size, -vector[i], i);
}

void zdpu_round_together(float *steps, const float *feedback, int64_t size, float *carried)
{
	memset(carried, 0, size * sizeof(*carried));
	for (int64_t i = size; i--;) {
		float level = zdpu_nearest_level(steps[i] + carried[i]);

		add_multiple(carried, feedback + i * size, steps[i] - level, i);
		steps[i] = level;
	}
}

static void model_neighbours(float *matrix, const struct zdpu_node *layer, int taps)
{
	const struct zdpu_window *window = &layer->attrs.window;
	int width = window->kernel[1];

	for (int i = 0; i < taps; i++) {
		for (int j = 0; j <= i; j++) {
			int rows = i / width - j / width, columns = i % width - j % width;

			matrix[i * taps + j] =
				powf(NEIGHBOUR_CORRELATION, hypotf((float)rows, (float)columns));
		}
	}
	zdpu_factor_covariance(matrix, taps);
}

int zdpu_round_kernels(float *rounded, const struct zdpu_node *layer, int position,
		       struct zdpu_error *err)
{
	struct zdpu_weight_layout w = zdpu_weight_layout(layer);
	float scale = ldexpf(1, position), step = ldexpf(1, -position);
	float steps[MAX_KERNEL_TAPS], carried[MAX_KERNEL_TAPS], *feedback;
	const float *weights = zdpu_floats(layer->inputs[1]);

	if (layer->op != ZDPU_OP_CONV || w.taps == 1 || w.taps > MAX_KERNEL_TAPS) {
		zdpu_round_constant(rounded, weights, w.rows * w.taps * w.columns, position);
		return 0;
	}
	feedback = zdpu_calloc(w.taps * w.taps, sizeof(*feedback), err);
	if (!feedback)
		return err->code;
	model_neighbours(feedback, layer, (int)w.taps);
	for (int64_t kernel = 0; kernel < w.rows * w.columns; kernel++) {
		int64_t first = kernel / w.columns * w.taps * w.columns + kernel % w.columns;

		for (int64_t tap = 0; tap < w.taps; tap++)
			steps[tap] = weights[first + tap * w.columns] * scale;
		zdpu_round_together(steps, feedback, w.taps, carried);
		for (int64_t tap = 0; tap < w.taps; tap++)
			rounded[first + tap * w.columns] = steps[tap] * step;
	}
	free(feedback);
	return 0;
}
