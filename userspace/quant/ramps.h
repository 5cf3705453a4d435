/* SPDX-License-Identifier: MIT */
/*
 * A rising function of one int8, for each channel, as the mean of some ramps. A ramp is a 1x1
 * depthwise convolution: a line between the two flats at which it saturates. The DPU's adds take
 * the mean in pairs, so there are 1, 2, 4 or 8.
 */
#ifndef ZDPU_QUANT_RAMPS_H
#define ZDPU_QUANT_RAMPS_H

#include "base/memory.h"

#define ZDPU_MOST_RAMPS 8
/* The values of an int8, from -128 up. */
#define ZDPU_LEVELS 256

/* One channel's function in steps of the result, and how much the error at each input counts. */
struct zdpu_ramp_goal {
	float value[ZDPU_LEVELS], weight[ZDPU_LEVELS];
};

typedef void zdpu_ramp_goal_fn(const void *context, int64_t channel, struct zdpu_ramp_goal *goal);

/* (weight * x + (bias << bias_shift)) / 2^shift, rounded and saturated. */
struct zdpu_channel_ramp {
	int shift, bias_shift;
	int8_t *weights, *biases; /* by channel */
};

struct zdpu_ramps {
	int count;
	int floor; /* where they saturate below: 0 after a ReLU, or -128 */
	bool gate; /* the result will be multiplied by the input */
	int64_t channels;
	struct zdpu_channel_ramp ramps[ZDPU_MOST_RAMPS];
};

/* Fills in the ramps, in @arena. Without a @goal they are all zero. */
int zdpu_fit_ramps(struct zdpu_ramps *ramps, zdpu_ramp_goal_fn *goal, const void *context,
		   struct zdpu_arena *arena, struct zdpu_error *err);
/* Exactly what the DPU gives for their mean. */
int zdpu_ramps_at(const struct zdpu_ramps *ramps, int64_t channel, int x);

#endif
