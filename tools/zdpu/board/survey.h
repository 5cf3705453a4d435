/* SPDX-License-Identifier: MIT */
/* What "zdpu selftest --report" finds out about a board, and the file that it writes. */
#ifndef ZDPU_TOOL_SURVEY_H
#define ZDPU_TOOL_SURVEY_H

#include <zdpu/zdpu.h>

#include "options.h"

struct survey {
	const struct options *options;
	struct zdpu_device *device;
	size_t failures;
	bool is_stranded; /* no core is left */

	struct json_object *forms, *timing, *vectors;
};

void survey_init(struct survey *survey, const struct options *options, struct zdpu_device *device);
void survey_fini(struct survey *survey);

/* These print their findings. They fail if the survey cannot go on, and not if the DPU is wrong. */
int survey_run_probes(struct survey *survey, struct zdpu_error *err);
/* Says whether to run a step, and if so first saves the report with the step's name in it. */
int survey_begin_step(struct survey *survey, const char *name, bool *run, struct zdpu_error *err);
/* @code is the result of zdpu_device_run_vector(). */
void survey_add_vector(struct survey *survey, const char *name, int code);
int survey_finish(struct survey *survey, struct zdpu_error *err);

#endif
