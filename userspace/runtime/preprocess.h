/* SPDX-License-Identifier: MIT */
/* Turning rows of pixels into an input's values. */
#ifndef ZDPU_RUNTIME_PREPROCESS_H
#define ZDPU_RUNTIME_PREPROCESS_H

#include <zdpu/zdpu.h>

#include "runtime/fitter.h"
#include "runtime/shortcut.h"

struct zdpu_converter {
	struct zdpu_preprocess settings;
	struct zdpu_frame_shape shape;
	char *data;
	const struct zdpu_routines *routines;
	struct zdpu_recoding recoding;
};

/* For the data of @port's type, which is to be filled, perhaps in place of a @skipped step. */
int zdpu_converter_init(struct zdpu_converter *converter, const struct zdpu_port_info *port,
			const struct zdpu_preprocess *preprocess,
			const struct zdpu_run_step *skipped, struct zdpu_error *err);
/* From a frame for each item of the batch, as zdpu_pixels_convert() takes them. */
int zdpu_converter_take_pixels(const struct zdpu_converter *converter, const uint8_t *pixels,
			       size_t bytes, size_t stride, struct zdpu_error *err);
/* From a frame of any size, to the first item of the batch. *@fitter is kept for the next. */
int zdpu_converter_take_frame(const struct zdpu_converter *converter,
			      const struct zdpu_frame_view *view, struct zdpu_fitter **fitter,
			      struct zdpu_pool *pool, struct zdpu_error *err);

#endif
