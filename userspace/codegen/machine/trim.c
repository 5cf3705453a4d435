// SPDX-License-Identifier: MIT
#include "codegen/machine/trim.h"

#include <math.h>

#include "dpu/geometry.h"

/* Phases make blocks larger and strips narrower, so each must gain this much. */
#define PHASE_COST 0.025
#define LEAST_GAIN 0.05

/* To whole units, and so that the first and the last window hold a real line. */
static struct zdpu_range widen(struct zdpu_range lines, const struct zdpu_trim_problem *problem,
			       int unit)
{
	const struct zdpu_window *window = problem->window;
	int first_real = window->pad_before[1] * problem->depth;
	int last_real = (window->kernel[1] - window->pad_after[1]) * problem->depth - 1;

	return (struct zdpu_range){ zdpu_min(lines.begin, last_real) / unit * unit,
				    zdpu_round_up(zdpu_max(lines.end, first_real + 1), unit) };
}

/* For one column of results, or infinite if no CONV can do it. */
static double column_cycles(const struct zdpu_trim *trim, const struct zdpu_trim_problem *problem,
			    const struct zdpu_target *target)
{
	const struct zdpu_window *window = problem->window;
	int phases = zdpu_least_phases(window, trim->stride, problem->rows);
	int64_t bands = phases * zdpu_ceil_div(problem->rows, (int64_t)phases * target->pp),
		steps = 0;

	if (!zdpu_has_proven_strides(window, trim->stride, problem->rows))
		return INFINITY;
	for (int g = 0; g < problem->groups; g++) {
		int lines = zdpu_range_size(trim->lines[g]);

		if (lines > ZDPU_LIMIT_CONV_KERNEL * trim->unit)
			return INFINITY;
		steps += zdpu_max(window->kernel[0] * lines,
				  target->pp / target->conv_write_parallel);
	}
	return (double)(bands * steps) * (1 + PHASE_COST * phases);
}

bool zdpu_trim_choose(struct zdpu_trim *trim, const struct zdpu_trim_problem *problem,
		      const struct zdpu_target *target)
{
	const struct zdpu_trim needed = *trim;
	struct zdpu_trim other = { problem->depth, problem->window->stride[1] };
	double least;

	for (int g = 0; g < problem->groups; g++)
		other.lines[g] =
			(struct zdpu_range){ 0, problem->window->kernel[1] * problem->depth };
	least = column_cycles(&other, problem, target) * (1 - LEAST_GAIN);
	trim->unit = 0;
	for (other.unit = 1; problem->rows > 1 && other.unit <= problem->depth; other.unit++) {
		double cycles;

		if (problem->depth % other.unit ||
		    (problem->keeps_stride && other.unit < problem->depth))
			continue;
		other.stride = problem->window->stride[1] * problem->depth / other.unit;
		for (int g = 0; g < problem->groups; g++)
			other.lines[g] = widen(needed.lines[g], problem, other.unit);
		cycles = column_cycles(&other, problem, target);
		if (cycles < least) {
			least = cycles;
			*trim = other;
		}
	}
	return trim->unit;
}
