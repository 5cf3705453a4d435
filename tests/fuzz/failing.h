/* SPDX-License-Identifier: MIT */
/* An allocator that fails each allocation in turn, for every library in the process. */
#ifndef ZDPU_TESTS_FAILING_H
#define ZDPU_TESTS_FAILING_H

#include <stdbool.h>

#include <zdpu/common.h>

/* Returns 0 or the error's code, frees all that it takes, and adds its results to @digest. */
typedef int scenario_fn(const void *context, unsigned long *digest, struct zdpu_error *err);

enum scenario_kind {
	SCENARIO_PLAIN,
	SCENARIO_THREADED,
};

struct sweep {
	bool distinct; /* skip an allocation if one with the same callers has been failed */
	long failures;
	long absorbed; /* by a system library that did without, so that the results were right */
	long faults;
};

/*
 * Runs @scenario in a child process for each allocation, which must then report that memory ran
 * out, and leak nothing. A scenario that fails anyway is left out. Faults are printed under @name.
 */
void sweep_scenario(struct sweep *sweep, const char *name, scenario_fn *scenario,
		    const void *context, enum scenario_kind kind);

#endif
