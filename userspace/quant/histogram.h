/* SPDX-License-Identifier: MIT */
/* The magnitudes of a tensor's values, from which the error at any step size follows. */
#ifndef ZDPU_QUANT_HISTOGRAM_H
#define ZDPU_QUANT_HISTOGRAM_H

#include "ir/graph.h"

/* A bin is the leading bits of a float: 32 to an octave, for 16 octaves below the peak. */
#define ZDPU_HISTOGRAM_BINS 512

struct zdpu_histogram {
	float peak;
	double gain;  /* by which the values were multiplied after they were counted */
	double crowd; /* how many values of as much other data are expected to exceed the peak */
	double tail;  /* by what share of it, on average; 0 if none can */
	uint64_t total, counts[ZDPU_HISTOGRAM_BINS];
};

/* The largest magnitude to expect. */
static inline double zdpu_histogram_reach(const struct zdpu_histogram *histogram)
{
	return histogram->peak * histogram->gain * (1 + 4 * histogram->tail);
}

/* No magnitude will count as more than @peak. */
void zdpu_histogram_init(struct zdpu_histogram *histogram, float peak);
/* Counts values as if they were clamped to @low and @high, and then multiplied by @gains. */
void zdpu_histogram_add(struct zdpu_histogram *histogram, const float *values, int64_t count,
			float low, float high, const float *gains, int64_t channels);
void zdpu_histogram_of_values(struct zdpu_histogram *histogram, const float *values, int64_t count);
/* Stands in for values of which only the range is known. */
void zdpu_histogram_of_range(struct zdpu_histogram *histogram, float peak);

/* The magnitude that @share of the values stay within, before any gain. */
float zdpu_histogram_quantile(const struct zdpu_histogram *histogram, double share);
/* Counts larger magnitudes as @peak. */
void zdpu_histogram_cap(struct zdpu_histogram *histogram, float peak);

/* The finest position at which @peak fits. */
int zdpu_covering_position(double peak);
/*
 * The sum of squared errors if the values times @gain were rounded to @position, in the units
 * that they have without @gain. The error of a value that saturates counts @caution times.
 */
double zdpu_histogram_error(const struct zdpu_histogram *histogram, double gain, int position,
			    double caution);
/* The position for which that is least, and the least @error. */
int zdpu_histogram_position(const struct zdpu_histogram *histogram, double gain, double caution,
			    double *error);

/* The position at which a constant's exact squared error is least. Zeroes get the highest. */
int zdpu_least_squares_position(const float *values, int64_t count);

/* How many positions finer than the covering one are worth trying. */
#define ZDPU_FINER_POSITIONS 6

#endif
