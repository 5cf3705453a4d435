/* SPDX-License-Identifier: MIT */
/* Where a device first gives other bytes than the integer reference. */
#ifndef ZDPU_COMPILER_MISMATCH_H
#define ZDPU_COMPILER_MISMATCH_H

#include "analysis/build.h"
#include "compiler/context.h"
#include "quant/samples.h"

struct zdpu_mismatch {
	const struct zdpu_tensor *tensor; /* of a build's graph; NULL if the two agree */
	size_t sample;
	int64_t differing, first; /* elements */
	int expected, actual;	  /* the first of them */
	struct zdpu_build *build; /* for deleting: a second one that had to be made, or NULL */
};

/* @build is of the context's network. */
int zdpu_find_mismatch(struct zdpu_mismatch *mismatch, const struct zdpu_context *ctx,
		       struct zdpu_build *build, struct zdpu_device *device,
		       struct zdpu_sampler *samples);

#endif
