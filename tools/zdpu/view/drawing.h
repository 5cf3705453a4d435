/* SPDX-License-Identifier: MIT */
/* The pictures that --draw writes: one file, or a folder with one for each sample. */
#ifndef ZDPU_TOOL_DRAWING_H
#define ZDPU_TOOL_DRAWING_H

#include <zdpu/detect.h>

#include "runner.h"

/* Says at once if @path cannot be what is meant, so that no calibration is waited for. */
int drawing_check_name(const char *path, struct zdpu_error *err);
/* Checks that every sample is a picture, with a file of its own to go to, and makes the folder. */
int drawing_prepare(const struct runner *runner, struct zdpu_error *err);

int draw_boxes(const struct runner *runner, size_t sample, const struct zdpu_detection *detections,
	       size_t count, struct zdpu_error *err);
/* Tints the picture of the latest run by class, and tells @out how much of it each class has. */
int draw_classes(const struct runner *runner, size_t sample, const struct class_names *names,
		 FILE *out, struct zdpu_error *err);

#endif
