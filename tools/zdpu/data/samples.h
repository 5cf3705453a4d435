/* SPDX-License-Identifier: MIT */
/* The arguments of -i or --calib, handed to the library's set of samples. */
#ifndef ZDPU_TOOL_SAMPLES_H
#define ZDPU_TOOL_SAMPLES_H

#include <zdpu/samples.h>

#include "options.h"
#include "text.h"

/* With the command's decoders, and ZDPU_SAMPLES_* @flags. */
struct zdpu_samples_options samples_options(uint32_t flags);
/*
 * Fills an empty set from @option, which is OPT(INPUT) or OPT(CALIB), and finishes it. The
 * options' preprocessing goes on top of the model's. It refuses data that an output would replace.
 */
int samples_fill(struct zdpu_samples *samples, const struct options *options, uint64_t option,
		 struct zdpu_error *err);
/* Prints the warnings that have gathered. */
void samples_warn(struct zdpu_samples *samples);
/* For free(). */
char *samples_name(const struct zdpu_samples *samples, size_t sample);

struct class_names {
	const char *const *names; /* NULL if there are none */
	size_t count;
	void *owned;
};

/* Those of --classes, or else the model's @own if they fit. @count is 0 if it is not known. */
int class_names_init(struct class_names *classes, const struct options *options, size_t count,
		     const char *const *own, size_t own_count, struct zdpu_error *err);
void class_names_fini(struct class_names *classes);
/* The class of each sample, by --labels or else by its folder, for free(). */
size_t *samples_labels(struct zdpu_samples *samples, const struct options *options,
		       const struct class_names *classes, struct zdpu_error *err);

#endif
