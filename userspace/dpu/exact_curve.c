// SPDX-License-Identifier: MIT
/*
 * A table of 256 results, exactly. Each result has a window of sums that round to it, so any broken
 * line through all the windows will do. A corner of the line is a rectified ramp of slope 1, which
 * needs no rounding. The line with the fewest corners is a shortest path, on each side of zero.
 */
#include <string.h>

#include "base/memory.h"
#include "dpu/curve.h"

#define INPUTS 256
#define SIDE (INPUTS / 2)
/* The bits that a sum may have below the step of the result. */
#define LEAST_SHIFT 3
#define MOST_SHIFT 7
#define UNIT_SHIFT 6
#define UNREACHED UINT8_MAX

/* A sum in the window at some distance from zero, and the best way to end a segment there. */
struct curve_point {
	uint8_t segments;
	uint8_t from; /* the distance at which the last of them starts */
	int slope;
};

/* One side of the table. Slopes are by distance from zero. */
struct curve_path {
	const int8_t *zero;
	int direction, length, shift;
	struct curve_point points[SIDE + 1][1 << MOST_SHIFT];
};

static int window_start(const struct curve_path *p, int distance)
{
	return p->zero[p->direction * distance] * (1 << p->shift) - (1 << (p->shift - 1));
}

static void extend(struct curve_path *p, int from, int sum, int slope, int segments)
{
	for (int distance = from + 1; distance <= p->length; distance++) {
		int offset = (sum += slope) - window_start(p, distance);

		if (offset < 0 || offset >= 1 << p->shift)
			return;
		if (segments < p->points[distance][offset].segments)
			p->points[distance][offset] = (struct curve_point){ segments, from, slope };
	}
}

/* Returns the offset in the last window at which the best line ends. */
static int find_path(struct curve_path *p)
{
	int width = 1 << p->shift, best = 0;

	memset(p->points, UNREACHED, sizeof(p->points));
	p->points[0][width / 2].segments = 0;
	for (int distance = 0; distance < p->length; distance++) {
		for (int offset = 0; offset < width; offset++) {
			int sum = window_start(p, distance) + offset;
			int segments = p->points[distance][offset].segments;

			for (int next = 0; segments != UNREACHED && next < width; next++)
				extend(p, distance, sum, window_start(p, distance + 1) + next - sum,
				       segments + 1);
		}
	}
	for (int offset = 0; offset < width; offset++)
		if (p->points[p->length][offset].segments < p->points[p->length][best].segments)
			best = offset;
	return best;
}

/* A weight beyond int8 takes several ramps. Returns false if there are too many. */
static bool add_ramp(struct zdpu_curve *c, int direction, int distance, bool rectified, int weight)
{
	while (weight) {
		if (c->count == ZDPU_MAX_RAMPS)
			return false;
		c->ramps[c->count] = (struct zdpu_ramp){ direction * (1 << UNIT_SHIFT), -distance,
							 UNIT_SHIFT, UNIT_SHIFT, rectified };
		c->weights[c->count] = (int)zdpu_clamp(weight, INT8_MIN, INT8_MAX);
		weight -= c->weights[c->count++];
	}
	return true;
}

/* Adds the corners of one side, from the outside in, and gives the @slope that it starts with. */
static bool add_corners(struct zdpu_curve *c, struct curve_path *p, int direction, int *slope)
{
	int distance = direction > 0 ? INT8_MAX : -INT8_MIN, offset;

	p->direction = direction;
	p->length = distance;
	offset = find_path(p);
	for (;;) {
		struct curve_point last = p->points[distance][offset];

		*slope = last.slope;
		if (!last.from)
			return true;
		offset += window_start(p, distance) - last.slope * (distance - last.from) -
			  window_start(p, last.from);
		distance = last.from;
		if (!add_ramp(c, direction, distance, true,
			      last.slope - p->points[distance][offset].slope))
			return false;
	}
}

static bool fit_at_shift(struct zdpu_curve *c, struct curve_path *p)
{
	int left, right;

	c->count = 0;
	c->bias = (int)*p->zero;
	c->bias_shift = c->shift = p->shift;
	return add_corners(c, p, -1, &left) && add_corners(c, p, 1, &right) &&
	       add_ramp(c, 1, 0, false, -left) && add_ramp(c, 1, 0, true, right + left) && c->count;
}

int zdpu_fit_exact_curve(struct zdpu_curve *curve, const int8_t *table, struct zdpu_error *err)
{
	struct curve_path *p = zdpu_calloc(1, sizeof(*p), err);
	struct zdpu_curve trial = *curve;

	if (!p)
		return err->code;
	p->zero = table - INT8_MIN;
	curve->count = 0;
	for (p->shift = LEAST_SHIFT; p->shift <= MOST_SHIFT; p->shift++)
		if (fit_at_shift(&trial, p) && (!curve->count || trial.count < curve->count))
			*curve = trial;
	free(p);
	return 0;
}
