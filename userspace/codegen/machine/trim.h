/* SPDX-License-Identifier: MIT */
/*
 * In a folded convolution, each group of filters has zeroes for most of the lines under a kernel
 * row. A row in a bank is just a run of lines, though, so a CONV can treat a few of them as a
 * pixel, and have a window of its own that covers only those that matter. Its stride_w grows to
 * match.
 */
#ifndef ZDPU_CODEGEN_MACHINE_TRIM_H
#define ZDPU_CODEGEN_MACHINE_TRIM_H

#include "ir/graph.h"
#include "isa/target.h"

#define ZDPU_MAX_TRIMMED_GROUPS 16
/* The largest stride of any CONV in AMD's code. */
#define ZDPU_PROVEN_STRIDE 3

struct zdpu_range {
	int begin, end;
};

static inline int zdpu_range_size(struct zdpu_range range)
{
	return range.end - range.begin;
}

struct zdpu_trim {
	int unit;   /* the lines that count as a pixel, or 0 if windows are whole */
	int stride; /* in those units */
	/* For each group of filters, the lines of a kernel row that it reads. */
	struct zdpu_range lines[ZDPU_MAX_TRIMMED_GROUPS];
};

/* A convolution with @rows rows of results, and with pixels of @depth and of @groups lines. */
struct zdpu_trim_problem {
	const struct zdpu_window *window;
	int rows, depth, groups;
	bool keeps_stride; /* so that it cannot need more phases */
};

/*
 * No CONV of AMD's has a stride_h below its stride_w. Making every second or third row at a time
 * multiplies stride_h. With one row of taps or of results, any stride_h will do.
 */
static inline int zdpu_least_phases(const struct zdpu_window *window, int stride_w, int64_t rows)
{
	int phases = (int)zdpu_ceil_div(stride_w, window->stride[0]);

	return window->kernel[0] > 1 && rows != 1 && phases > 1 ? phases : 1;
}

/* Whether a CONV does that window, with @stride_w, within the strides of AMD's code. */
static inline bool zdpu_has_proven_strides(const struct zdpu_window *window, int stride_w,
					   int64_t rows)
{
	return stride_w <= ZDPU_PROVEN_STRIDE &&
	       zdpu_least_phases(window, stride_w, rows) * window->stride[0] <= ZDPU_PROVEN_STRIDE;
}

/*
 * @trim has the lines under which there are weights. Widens them to the best unit, and returns
 * whether that gains over whole windows. If not, the unit is 0.
 */
bool zdpu_trim_choose(struct zdpu_trim *trim, const struct zdpu_trim_problem *problem,
		      const struct zdpu_target *target);

#endif
