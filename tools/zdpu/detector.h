/* SPDX-License-Identifier: MIT */
/* A runner's boxes, with the thresholds and the class names of the options. */
#ifndef ZDPU_TOOL_DETECTOR_H
#define ZDPU_TOOL_DETECTOR_H

#include <zdpu/detect.h>

#include "runner.h"

struct detector {
	struct runner *runner;
	struct zdpu_detect_options options;
	struct class_names classes; /* the count is 0 if it is not known */
	struct zdpu_detection *found;
	size_t count, capacity;
};

/* @score is the default, or 0 for the model's. Call detector_fini() even if it fails. */
int detector_init(struct detector *detector, struct runner *runner, float score,
		  struct zdpu_error *err);
/* Sets found and count. */
int detector_run(struct detector *detector, size_t sample, struct zdpu_error *err);
void detector_fini(struct detector *detector);

#endif
