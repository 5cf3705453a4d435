// SPDX-License-Identifier: MIT
/*
 * The lines are fitted in float, one at a time and by least squares over the inputs at which they
 * do not saturate. The shifts that all channels share are then chosen, and the lines are rounded in
 * turn, so that each makes up for those before it.
 */
#include "quant/ramps.h"

#include <math.h>

#include "cpu/rounding.h"
#include "quant/lanes.h"
#include "quant/rounding.h"

#define SWEEPS 5
#define MAX_SHIFT 12
/* A steeper ramp would cost the biases of the other channels too many bits. */
#define STEEPEST 32.0f

struct ramp_line {
	float slope, offset;
};

/* One channel. */
struct fit {
	const struct zdpu_ramps *ramps;
	struct zdpu_ramp_goal goal;
	struct ramp_line *lines;
	float rest[ZDPU_LEVELS]; /* what the other lines leave for the one being fitted */
};

/* Weighted sums for one line: of its squared error, and of its normal equations. */
struct moments {
	float error, count, x, xx, y, xy;
};

static zdpu_quad inputs_from(int level)
{
	return (zdpu_quad){ 0, 1, 2, 3 } + (float)(level + INT8_MIN);
}

static zdpu_quad saturate(const struct fit *f, zdpu_quad y)
{
	return zdpu_quad_clamp(y, zdpu_quad_of((float)f->ramps->floor), zdpu_quad_of(INT8_MAX));
}

static float total(zdpu_quad quad)
{
	return quad[0] + quad[1] + quad[2] + quad[3];
}

static void find_rest(struct fit *f, int fitted)
{
	for (int i = 0; i < ZDPU_LEVELS; i += ZDPU_QUAD) {
		zdpu_quad rest =
			zdpu_quad_load(f->goal.value + i, ZDPU_QUAD) * (float)f->ramps->count;

		for (int k = 0; k < f->ramps->count; k++)
			if (k != fitted)
				rest -= saturate(f, inputs_from(i) * f->lines[k].slope +
							    f->lines[k].offset);
		zdpu_quad_store(f->rest + i, rest, ZDPU_QUAD);
	}
}

static struct moments moments_of(const struct fit *f, struct ramp_line line)
{
	zdpu_quad error = { 0 }, count = { 0 }, sx = { 0 }, sxx = { 0 }, sy = { 0 }, sxy = { 0 };

	for (int i = 0; i < ZDPU_LEVELS; i += ZDPU_QUAD) {
		zdpu_quad x = inputs_from(i), y = x * line.slope + line.offset;
		zdpu_quad miss = zdpu_quad_load(f->rest + i, ZDPU_QUAD) - saturate(f, y);
		zdpu_quad weight = zdpu_quad_load(f->goal.weight + i, ZDPU_QUAD);

		error += weight * miss * miss;
		weight = zdpu_quad_select(y == saturate(f, y), weight, zdpu_quad_of(0));
		count += weight;
		sx += weight * x;
		sxx += weight * x * x;
		sy += weight * miss;
		sxy += weight * x * miss;
	}
	return (struct moments){ total(error), total(count), total(sx),
				 total(sxx),   total(sy),    total(sxy) };
}

/* The line of this slope that has the least error where @line does not saturate. */
static struct ramp_line with_slope(struct ramp_line line, const struct moments *m, float slope)
{
	if (m->count > 0)
		line.offset += (m->y - (slope - line.slope) * m->x) / m->count;
	line.slope = slope;
	return line;
}

static float best_slope(struct ramp_line line, const struct moments *m)
{
	float spread = m->count > 0 ? m->xx - m->x * m->x / m->count : 0;

	if (!(spread > 1e-4f * m->xx))
		return line.slope;
	return fminf(fmaxf(line.slope + (m->xy - m->x * m->y / m->count) / spread, 0), STEEPEST);
}

/* The step moves the ends of the ramp, which it took to be fixed, so it may have to be shorter. */
static void improve(struct fit *f, int k)
{
	struct ramp_line old = f->lines[k], next;
	struct moments m;

	find_rest(f, k);
	m = moments_of(f, old);
	next = with_slope(old, &m, best_slope(old, &m));
	for (int tries = 0; tries < 3; tries++) {
		if (moments_of(f, next).error < m.error) {
			f->lines[k] = next;
			return;
		}
		next = (struct ramp_line){ (old.slope + next.slope) / 2,
					   (old.offset + next.offset) / 2 };
	}
}

/* Nested ramps have twice the corners that consecutive ones have, so each starts inside the last.
 */
static struct ramp_line first_line(const struct fit *f, int k)
{
	float low = (float)f->ramps->floor, share = ((float)k + 0.5f) / (float)f->ramps->count;
	float margin = (INT8_MAX - low) * share * share * share / 2, from, to, slope;
	const float *value = f->goal.value;
	int first = 0, last = ZDPU_LEVELS - 1;

	while (first < last - 1 && value[first + 1] < low + margin)
		first++;
	while (last > first + 1 && value[last - 1] > INT8_MAX - margin)
		last--;
	from = value[first] < low + margin ? low : value[first];
	to = value[last] > INT8_MAX - margin ? INT8_MAX : value[last];
	if (last == first + 1 && (!first || last == ZDPU_LEVELS - 1))
		return (struct ramp_line){ 0, value[ZDPU_LEVELS / 2] };
	slope = fminf(fmaxf((to - from) / (float)(last - first), 0), STEEPEST);
	return (struct ramp_line){ slope,
				   (from + to - slope * (float)(first + last + 2 * INT8_MIN)) / 2 };
}

/* About the squared error that a channel gets when its slope is rounded at this @shift. */
static float rounding_cost(const struct zdpu_ramps *ramps, float slope, int shift)
{
	float rounded = ldexpf(zdpu_nearest_level(ldexpf(slope, shift)), -shift);
	float width = fminf(INT8_MAX / fmaxf(rounded, 1e-3f), 160);
	float error = fminf(fabsf(rounded - slope) * width / 3.5f, 30);

	if (ramps->gate)
		error *= width / 400;
	return error * error * fminf(width / 64, 1);
}

static void choose_shifts(struct zdpu_ramps *ramps, const struct ramp_line *lines, int k)
{
	struct zdpu_channel_ramp *ramp = &ramps->ramps[k];
	float least = INFINITY, peak = 1;

	for (int shift = 0; shift <= MAX_SHIFT; shift++) {
		float cost = 0;

		for (int64_t c = 0; c < ramps->channels; c++)
			cost += rounding_cost(ramps, lines[c * ramps->count + k].slope, shift);
		if (cost < least) {
			least = cost;
			ramp->shift = shift;
		}
	}
	for (int64_t c = 0; c < ramps->channels; c++) {
		const struct ramp_line *line = &lines[c * ramps->count + k];
		float kept = fminf(ldexpf(INT8_MAX, -ramp->shift) / fmaxf(line->slope, 1e-9f), 1);

		peak = fmaxf(peak, fabsf(line->offset) * kept);
	}
	/* A gate rises about zero, so only a stray line has an offset beyond the range of an int8.
	 */
	if (ramps->gate)
		peak = fminf(peak, ramps->count > 1 ? INT8_MAX : INT8_MAX / 2.0f);
	while (ramp->bias_shift < 16 && ldexpf(peak, ramp->shift - ramp->bias_shift) > INT8_MAX)
		ramp->bias_shift++;
}

static void round_line(struct fit *f, int k, int64_t channel)
{
	const struct zdpu_channel_ramp *ramp = &f->ramps->ramps[k];
	float slope_step = ldexpf(1, -ramp->shift), least = INFINITY;
	float offset_step = ldexpf(slope_step, ramp->bias_shift);
	struct ramp_line fitted = f->lines[k];
	struct moments m = moments_of(f, fitted);

	for (int above = 0; above < 2; above++) {
		float weight = zdpu_nearest_level(floorf(fitted.slope / slope_step) + (float)above);
		struct ramp_line line = with_slope(fitted, &m, weight * slope_step);
		float bias = zdpu_nearest_level(line.offset / offset_step), error;

		line.offset = bias * offset_step;
		error = moments_of(f, line).error;
		if (error < least) {
			least = error;
			f->lines[k] = line;
			ramp->weights[channel] = (int8_t)weight;
			ramp->biases[channel] = (int8_t)bias;
		}
	}
}

/* Each add of the tree rounds ties upwards, which raises the mean by a quarter of a step. */
static void allow_for_ties(struct fit *f)
{
	float excess = (float)__builtin_ctz(f->ramps->count) / 4;

	for (int i = 0; i < ZDPU_LEVELS; i++)
		f->goal.value[i] -= excess;
}

static void fit_all(struct zdpu_ramps *ramps, zdpu_ramp_goal_fn *goal, const void *context,
		    struct ramp_line *lines, struct fit *f)
{
	for (int64_t c = 0; c < ramps->channels; c++) {
		f->lines = lines + c * ramps->count;
		goal(context, c, &f->goal);
		for (int k = 0; k < ramps->count; k++)
			f->lines[k] = first_line(f, k);
		for (int step = 0; step < SWEEPS * ramps->count; step++)
			improve(f, step % ramps->count);
	}
	for (int k = 0; k < ramps->count; k++)
		choose_shifts(ramps, lines, k);
	for (int64_t c = 0; c < ramps->channels; c++) {
		f->lines = lines + c * ramps->count;
		goal(context, c, &f->goal);
		allow_for_ties(f);
		for (int k = 0; k < ramps->count; k++) {
			improve(f, k);
			round_line(f, k, c);
		}
	}
}

int zdpu_fit_ramps(struct zdpu_ramps *ramps, zdpu_ramp_goal_fn *goal, const void *context,
		   struct zdpu_arena *arena, struct zdpu_error *err)
{
	struct ramp_line *lines;
	struct fit *fit;

	for (int k = 0; k < ramps->count; k++) {
		int8_t *values = zdpu_arena_alloc(arena, ramps->channels, 2, err);

		if (!values)
			return err->code;
		ramps->ramps[k] =
			(struct zdpu_channel_ramp){ 0, 0, values, values + ramps->channels };
	}
	if (!goal)
		return 0;
	lines = zdpu_arena_alloc(arena, ramps->channels, ramps->count * sizeof(*lines), err);
	fit = zdpu_arena_alloc(arena, 1, sizeof(*fit), err);
	if (!lines || !fit)
		return err->code;
	fit->ramps = ramps;
	fit_all(ramps, goal, context, lines, fit);
	return 0;
}

int zdpu_ramps_at(const struct zdpu_ramps *ramps, int64_t channel, int x)
{
	int64_t y[ZDPU_MOST_RAMPS] = { 0 };

	for (int k = 0; k < ramps->count; k++) {
		const struct zdpu_channel_ramp *ramp = &ramps->ramps[k];
		int64_t sum = (int64_t)ramp->weights[channel] * x +
			      ramp->biases[channel] * (INT64_C(1) << ramp->bias_shift);

		y[k] = zdpu_max(zdpu_fix_shift(sum, ramp->shift), ramps->floor);
	}
	for (int64_t left = ramps->count / 2; left; left /= 2)
		for (int64_t k = 0; k < left; k++)
			y[k] = zdpu_fix_shift(y[2 * k] + y[2 * k + 1], 1);
	return (int)y[0];
}
