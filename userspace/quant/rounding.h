/* SPDX-License-Identifier: MIT */
/* Putting floats on the grid of a position: each to the nearest, or so that errors cancel. */
#ifndef ZDPU_QUANT_ROUNDING_H
#define ZDPU_QUANT_ROUNDING_H

#include "quant/rules.h"

/* The nearest int8 to @steps, with ties away from zero as AMD's tools round weights. */
static inline float zdpu_nearest_level(float steps)
{
	steps = steps > INT8_MIN ? steps : INT8_MIN;
	steps = steps < INT8_MAX ? steps : INT8_MAX;
	return (float)(int)(steps + __builtin_copysignf(0.49999997f, steps));
}

/* @from and @to may be the same. */
void zdpu_round_constant(float *to, const float *from, int64_t count, int position);
/* With ties upwards, as the DPU rounds. */
void zdpu_round_activation(float *values, int64_t count, int position);

/*
 * Turns the covariance of @size inputs, positive definite and in the lower triangle of @matrix,
 * into the feedback that zdpu_round_together() takes.
 */
void zdpu_factor_covariance(float *matrix, int64_t size);
/*
 * The two halves of multiplying @vector by the inverse of that covariance. If it has the inputs'
 * moments with some target, the first returns how much of the target's energy they explain.
 */
double zdpu_whiten(float *vector, const float *feedback, int64_t size);
void zdpu_solve_whitened(float *vector, const float *feedback, int64_t size);
/*
 * Rounds the weights of those inputs, given in steps, from the last to the first. Each makes up
 * for the errors so far as well as its input can, which is Babai's nearest plane, or GPTQ.
 * @carried is scratch for @size floats.
 */
void zdpu_round_together(float *steps, const float *feedback, int64_t size, float *carried);

/* Rounds the weights of a layer, knowing only that neighbouring pixels are alike. */
int zdpu_round_kernels(float *rounded, const struct zdpu_node *layer, int position,
		       struct zdpu_error *err);

#endif
