// SPDX-License-Identifier: MIT
#include "dpu/curve.h"

#include "cpu/reference.h"

#define INPUTS 256
#define MAX_SHIFT 16
#define MAX_ROUNDS 200
#define MAX_CHORDS 16

/* The function in steps of the output, for inputs from -128 up. */
struct curve_table {
	double y[INPUTS];
};

static int ramp_at(const struct zdpu_ramp *r, int x)
{
	return zdpu_fix_shift((int64_t)r->factor * x + r->bias * (INT64_C(1) << r->bias_shift),
			      r->shift);
}

/* Exactly what the DPU will give. */
static int curve_at(const struct zdpu_curve *c, int x)
{
	int64_t sum = c->bias * (INT64_C(1) << c->bias_shift);

	if (c->gated)
		return zdpu_fix_shift(x * zdpu_max(ramp_at(c->ramps, x), 0),
				      c->input_position + ZDPU_RAMP_POSITION - c->output_position);
	for (int i = 0; i < c->count; i++)
		sum += c->weights[i] * ramp_at(&c->ramps[i], x);
	return zdpu_fix_shift(sum, c->shift);
}

/*
 * Sets the curve's error and gives a figure to minimise. Calibration has fitted the input's range
 * to the data, most of which lies near zero, so that is where errors count most. Any error near
 * the tolerance counts for much more.
 */
static double assess(struct zdpu_curve *c, const struct curve_table *t)
{
	double figure = 0;

	c->error = 0;
	for (int i = 0; i < INPUTS; i++) {
		int x = i + INT8_MIN;
		double error = fabs(curve_at(c, x) - t->y[i]);
		double excess = fmax(error - 0.9 * ZDPU_CURVE_TOLERANCE, 0);

		c->error = fmax(c->error, error);
		figure += error * error / (1 + x * x / 512.0) + 1000 * excess * excess;
	}
	return figure;
}

/* Moves one integer at a time for as long as that helps. */
static void refine(struct zdpu_curve *c, const struct curve_table *t)
{
	int *values[3 * ZDPU_MAX_RAMPS + 1], count = 0;
	double least = assess(c, t);
	bool moved = true;

	for (int i = 0; i < c->count; i++) {
		values[count++] = &c->ramps[i].factor;
		values[count++] = &c->ramps[i].bias;
		values[count++] = &c->weights[i];
	}
	values[count++] = &c->bias;
	for (int round = 0; moved && round < MAX_ROUNDS; round++) {
		moved = false;
		for (int i = 0; i < 4 * count; i++) {
			static const int steps[] = { 1, -1, 3, -3 };
			int *value = values[i / 4], old = *value;
			double figure;

			*value = zdpu_saturate(old + steps[i % 4]);
			figure = assess(c, t);
			if (figure < least) {
				least = figure;
				moved = true;
			} else {
				*value = old;
			}
		}
	}
	assess(c, t);
}

/* The largest shift up to the limit that leaves @value, and some room to refine it, in int8. */
static int finest_shift(double value)
{
	int shift = 0;

	while (shift < MAX_SHIFT && fabs(ldexp(value, shift + 1)) < 120)
		shift++;
	return shift;
}

static void set_bias(double value, int *bias, int *shift)
{
	*shift = 0;
	while (*shift < MAX_SHIFT && fabs(ldexp(value, -*shift)) > 120)
		++*shift;
	*bias = zdpu_fix_from_real(value, -*shift, ZDPU_ROUND_HALF_UP);
}

static struct zdpu_ramp make_ramp(double slope, double offset)
{
	struct zdpu_ramp r = { .shift = finest_shift(slope) };

	r.factor = zdpu_fix_from_real(slope, r.shift, ZDPU_ROUND_HALF_UP);
	set_bias(ldexp(offset, r.shift), &r.bias, &r.bias_shift);
	return r;
}

/* Hard-swish is the place to start from. */
static void fit_gate(struct zdpu_curve *c, const struct curve_table *t)
{
	c->gated = true;
	c->count = 1;
	c->ramps[0] = make_ramp(ldexp(1.0 / 6, ZDPU_RAMP_POSITION - c->input_position),
				ldexp(0.5, ZDPU_RAMP_POSITION));
	refine(c, t);
}

static bool chord_holds(const struct curve_table *t, int first, int last, double tolerance)
{
	double slope = (t->y[last] - t->y[first]) / (last - first);

	for (int i = first + 1; i < last; i++)
		if (fabs(t->y[first] + slope * (i - first) - t->y[i]) > tolerance)
			return false;
	return true;
}

/* One ramp for each of the longest chords that stay within @tolerance. Flats need none. */
static void fit_chords(struct zdpu_curve *c, const struct curve_table *t, double tolerance)
{
	double rises[MAX_CHORDS], level, largest = 0;
	int first = 0, end = INPUTS - 1, last;

	while (first < end - 1 && fabs(t->y[first + 1] - t->y[0]) <= tolerance / 2)
		first++;
	while (end > first + 1 && fabs(t->y[end - 1] - t->y[INPUTS - 1]) <= tolerance / 2)
		end--;
	level = t->y[first];
	c->gated = false;
	for (c->count = 0; first < end && c->count < MAX_CHORDS; first = last) {
		double slope;

		for (last = end; !chord_holds(t, first, last, tolerance);)
			last--;
		slope = fmin((double)(INPUTS - 1) / (last - first), INT8_MAX);
		c->ramps[c->count] =
			make_ramp(slope, -slope * ((first + last) / 2.0 + INT8_MIN) - 0.5);
		rises[c->count] = (t->y[last] - t->y[first]) / (INPUTS - 1);
		level -= rises[c->count] * INT8_MIN;
		largest = fmax(largest, fabs(rises[c->count++]));
	}
	c->shift = finest_shift(largest);
	for (int i = 0; i < c->count; i++)
		c->weights[i] = zdpu_fix_from_real(rises[i], c->shift, ZDPU_ROUND_HALF_UP);
	set_bias(ldexp(level, c->shift), &c->bias, &c->bias_shift);
	refine(c, t);
}

void zdpu_fit_curve(struct zdpu_curve *curve)
{
	/* Refining takes about half off the error of a chord, and rounding adds to it. */
	static const double tolerances[] = { 5, 4, 3.2, 2.6, 2.1, 1.7, 1.3, 1, 0.7, 0.5, 0.35 };
	const struct zdpu_attrs none = { 0 };
	struct zdpu_curve trial = *curve;
	struct curve_table t;

	for (int i = 0; i < INPUTS; i++) {
		double x = zdpu_fix_to_real(i + INT8_MIN, curve->input_position);
		double y = zdpu_unary_real(curve->op, &none, ZDPU_FIX8, x);

		t.y[i] = fmin(fmax(ldexp(y, curve->output_position), INT8_MIN), INT8_MAX);
	}
	curve->error = INFINITY;
	if (curve->op == ZDPU_OP_SILU)
		fit_gate(curve, &t);
	for (size_t i = 0; i < ARRAY_SIZE(tolerances) && curve->error > ZDPU_CURVE_TOLERANCE; i++) {
		fit_chords(&trial, &t, tolerances[i]);
		if (trial.error < curve->error)
			*curve = trial;
	}
}
