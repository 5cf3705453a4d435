/* SPDX-License-Identifier: MIT */
/* Reading a struct zdpu_calibration for a graph, one sample at a time. */
#ifndef ZDPU_QUANT_SAMPLES_H
#define ZDPU_QUANT_SAMPLES_H

#include "quant/quant.h"

struct zdpu_sampler {
	const struct zdpu_calibration *source;
	const struct zdpu_graph *graph;
	size_t count;
	void **inputs; /* of the sample that was read last */
	struct zdpu_arena arena;
};

/* There is at least one sample. @samples must be closed even after a failure. */
int zdpu_sampler_open(struct zdpu_sampler *samples, const struct zdpu_calibration *source,
		      const struct zdpu_graph *graph, struct zdpu_error *err);
void zdpu_sampler_close(struct zdpu_sampler *samples);
/* Refuses NaN and infinity. */
int zdpu_sampler_read(struct zdpu_sampler *samples, size_t index, struct zdpu_error *err);
/* Puts the name of a sample before the error's message, and returns its code. */
int zdpu_sampler_blame(const struct zdpu_sampler *samples, size_t index, struct zdpu_error *err);

/* Samples that are spread evenly over some calibration data, or all the others. */
struct zdpu_subset {
	struct zdpu_calibration source;
	const struct zdpu_calibration *whole;
	size_t total, picked;
	bool of_picked;
};

void zdpu_subset_init(struct zdpu_subset *subset, const struct zdpu_calibration *whole,
		      size_t total, size_t picked, bool of_picked);

/* "NaN" or "infinity" if @values have one, else NULL. */
const char *zdpu_find_non_finite(const float *values, int64_t count);

struct zdpu_interpreter *zdpu_quant_interpreter(const struct zdpu_graph *graph,
						const struct zdpu_quant_options *options,
						struct zdpu_error *err);
void zdpu_quant_progress(const struct zdpu_quant_options *options, const char *stage, size_t done,
			 size_t total);

#endif
