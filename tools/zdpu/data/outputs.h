/* SPDX-License-Identifier: MIT */
/* No command writes over a file that it reads, by whatever path or link. */
#ifndef ZDPU_TOOL_OUTPUTS_H
#define ZDPU_TOOL_OUTPUTS_H

#include <zdpu/samples.h>

#include "options.h"

/* Holds every output on the command line against the files that it names, and the other outputs. */
int outputs_spare_inputs(const struct options *options, struct zdpu_error *err);
/* The same for the files that were found in folders. */
int outputs_spare_samples(const struct options *options, const struct zdpu_samples *samples,
			  struct zdpu_error *err);
/* The first of those for an output whose name the command makes itself. */
int output_spares_inputs(const char *path, const struct options *options, struct zdpu_error *err);
/* The same for a file that an input refers to. */
int outputs_spare_file(const struct options *options, const char *input, struct zdpu_error *err);

#endif
