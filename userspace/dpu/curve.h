/* SPDX-License-Identifier: MIT */
/*
 * Fitting a function of one int8 with what the ALU has. A 1x1 depthwise convolution saturates, so
 * it is a ramp between two flats, and any piecewise-linear function is a weighted sum of ramps.
 */
#ifndef ZDPU_DPU_CURVE_H
#define ZDPU_DPU_CURVE_H

#include "ir/graph.h"

#define ZDPU_MAX_RAMPS 40
/* In steps of the output, over all 256 inputs. */
#define ZDPU_CURVE_TOLERANCE 2.0
#define ZDPU_RAMP_POSITION 7

/* Integers throughout: (factor * x + (bias << bias_shift)) / 2^shift, rounded and saturated. */
struct zdpu_ramp {
	int factor, bias;
	int bias_shift, shift;
	bool rectified; /* it stops at 0 */
};

struct zdpu_curve {
	enum zdpu_op op;
	int input_position, output_position;

	/* The input times its one ramp, which stops at 0. That is two passes, so it is tried first.
	 */
	bool gated;
	int count;
	struct zdpu_ramp ramps[ZDPU_MAX_RAMPS];
	/* Otherwise (sum of weight * ramp + (bias << bias_shift)) / 2^shift. */
	int weights[ZDPU_MAX_RAMPS];
	int bias, bias_shift, shift;

	double error; /* the largest, in steps of the output */
};

/* Fills in a curve from its operator and positions, with as few ramps as meet the tolerance. */
void zdpu_fit_curve(struct zdpu_curve *curve);

/*
 * Likewise, but so that it gives the 256 results in @table exactly. The count is 0 if that takes
 * too many ramps.
 */
int zdpu_fit_exact_curve(struct zdpu_curve *curve, const int8_t *table, struct zdpu_error *err);

#endif
