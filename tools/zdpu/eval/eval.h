/* SPDX-License-Identifier: MIT */
/* The measures of zdpu eval for detectors and segmenters. Each prints its result. */
#ifndef ZDPU_TOOL_EVAL_H
#define ZDPU_TOOL_EVAL_H

#include "runner.h"

int eval_boxes(struct runner *runner, struct zdpu_error *err);
int eval_masks(struct runner *runner, struct zdpu_error *err);

/*
 * The file in @folder that goes with a picture: one with its name and @suffix, under as many of
 * its own folders as there are. Without a @folder, it is under "labels" in place of "images", or
 * else beside the picture. For free(); NULL if there is none.
 */
char *find_companion(const char *picture, const char *folder, const char *suffix);
/* Fails unless every sample is a picture file. */
int expect_pictures(const struct runner *runner, struct zdpu_error *err);

#endif
