/* SPDX-License-Identifier: MIT */
/* The data of -i or --calib, matched to a model's inputs and dealt out run by run. */
#ifndef ZDPU_TOOL_SAMPLES_H
#define ZDPU_TOOL_SAMPLES_H

#include "data/feed.h"
#include "options.h"
#include "text.h"

struct samples {
	struct feed *feeds; /* one for each input */
	size_t feed_count;
	enum zdpu_dtype *dtypes; /* that samples_read() gives for each */
	size_t runs;
	size_t batch; /* items in a run, of the first input */
	size_t items; /* of the first input; the last run is filled up with the first items */
};

/* Describes the next input. The options' preprocessing goes on top of the port's. */
void samples_add_input(struct samples *samples, const struct zdpu_port_info *port,
		       const struct options *options);
/* Finds and checks the files of @option, which is OPT(INPUT) or OPT(CALIB). */
int samples_open(struct samples *samples, const struct options *options, uint64_t option,
		 struct zdpu_error *err);
void samples_fini(struct samples *samples);

/* The bytes that samples_read() writes for an input. */
size_t samples_bytes(const struct samples *samples, size_t input);
int samples_read(struct samples *samples, size_t run, void *const *data, struct zdpu_error *err);
/* Its file, with an index if that holds several. For free(). */
char *samples_item_name(const struct samples *samples, size_t item);

#endif
