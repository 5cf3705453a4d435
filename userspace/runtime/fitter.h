/* SPDX-License-Identifier: MIT */
/* Fitting a frame to an input's size, a row at a time, with no whole picture in between. */
#ifndef ZDPU_RUNTIME_FITTER_H
#define ZDPU_RUNTIME_FITTER_H

#include "base/pool.h"
#include "runtime/frame.h"

/* All that a fitter depends on. */
struct zdpu_fitting {
	uint32_t from[2], to[2]; /* widths and heights */
	uint32_t channels, threads;
	enum zdpu_resize resize;
	uint32_t fill;
	float crop;
};

/* The filters and the working memory for one fitting. */
struct zdpu_fitter;

/* Keeps *@fitter if it is for this fitting, and else makes or replaces it. */
int zdpu_fitter_prepare(struct zdpu_fitter **fitter, const struct zdpu_fitting *fitting,
			struct zdpu_error *err);
void zdpu_fitter_del(struct zdpu_fitter *fitter);
struct zdpu_fit zdpu_fitter_fit(const struct zdpu_fitter *fitter);

/* Is given each row of the result, in any order and on any thread. */
typedef void zdpu_row_fn(const void *context, size_t y, const uint8_t *pixels);

/* Allocates nothing. @pool has at most the fitting's threads. */
void zdpu_fitter_run(const struct zdpu_fitter *fitter, const struct zdpu_frame_view *view,
		     struct zdpu_pool *pool, zdpu_row_fn *take, const void *context);

#endif
