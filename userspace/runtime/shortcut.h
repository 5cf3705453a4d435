/* SPDX-License-Identifier: MIT */
/*
 * The step that converts a float input often treats each value of a channel alike. A pixel has only
 * 256 values, so a table for each channel can then do the whole step, with no float image.
 */
#ifndef ZDPU_RUNTIME_SHORTCUT_H
#define ZDPU_RUNTIME_SHORTCUT_H

#include <zdpu/preprocess.h>

#include "runtime/model.h"

/* Whether @step only scales, offsets and rounds a float input, and perhaps makes it NHWC. */
bool zdpu_has_shortcut(const struct zdpu_run_step *step);
/* Whether tables can do such a step for frames of @shape. If so, gives its result's @layout. */
bool zdpu_shortcut_takes(const struct zdpu_run_step *step, const struct zdpu_frame_shape *shape,
			 enum zdpu_layout *layout);
/* Does the step's arithmetic, but not its rounding, on @count values of one channel. */
void zdpu_shortcut_apply(const struct zdpu_run_step *step, size_t channel, float *values,
			 size_t count);

#endif
