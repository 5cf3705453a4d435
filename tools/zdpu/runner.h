/* SPDX-License-Identifier: MIT */
/* Runs the model, or the part that --part names, on the samples of -i. */
#ifndef ZDPU_TOOL_RUNNER_H
#define ZDPU_TOOL_RUNNER_H

#include <zdpu/detect.h>

#include "workflow.h"

struct runner {
	struct workflow flow;
	struct zdpu_request *request;
	struct zdpu_samples *samples;
	const struct zdpu_samples_info *info; /* of the samples */

	const struct zdpu_port_info **ports; /* of the outputs */
	size_t output_count;
	void **part_inputs, **part_outputs; /* each ends in NULL */
};

/* Call runner_fini() even if it fails. */
int runner_open(struct runner *runner, const struct options *options, struct zdpu_error *err);
int runner_run(struct runner *runner, size_t run, struct zdpu_error *err);
const void *runner_output(const struct runner *runner, size_t output);
/* Warns of inputs whose values suggest the wrong preprocessing. */
int runner_check_ranges(const struct runner *runner, struct zdpu_error *err);
void runner_fini(struct runner *runner);

/* The samples that one run gives results for: those of the batch, or just one. */
size_t runner_rows(const struct runner *runner, size_t output);
/* The same for all runs together, without what fills up the last one. */
size_t runner_total_rows(const struct runner *runner, size_t output);
/* The elements of one row, and the real value of one in the latest run. */
size_t runner_row_size(const struct runner *runner, size_t output);
double runner_value(const struct runner *runner, size_t output, size_t row, size_t index);
/* Whether a row is a vector that could hold a score for each class. */
bool runner_gives_scores(const struct runner *runner, size_t output);
/* Fails unless the first output has a class, or scores, for each pixel. */
int runner_class_map(const struct runner *runner, struct zdpu_class_map *map,
		     struct zdpu_error *err);
/* The names for @count classes, from --classes or the model. */
int runner_class_names(const struct runner *runner, size_t count, struct class_names *classes,
		       struct zdpu_error *err);

static inline bool dtype_is_float(enum zdpu_dtype dtype)
{
	return dtype == ZDPU_FLOAT32 || dtype == ZDPU_FLOAT16 || dtype == ZDPU_FLOAT64;
}

#endif
