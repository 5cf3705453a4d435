/* SPDX-License-Identifier: MIT */
/* What the exports of Ultralytics say about themselves. */
#ifndef ZDPU_FORMATS_ULTRALYTICS_H
#define ZDPU_FORMATS_ULTRALYTICS_H

#include "container/metadata.h"

/* The values of those keys in the file; NULL where it has none. */
struct zdpu_ultralytics {
	const char *author, *description, *task, *stride;
	const char *names; /* a list, or a dictionary by number, in Python's notation or JSON */
};

/* Gives @metadata the classes and preprocessing of @graph, if @keys are such an export's. */
int zdpu_ultralytics_read(const struct zdpu_ultralytics *keys, const struct zdpu_graph *graph,
			  struct zdpu_metadata *metadata, struct zdpu_error *err);
/* The same from one dictionary of all the keys, as a TFLite file has it. */
int zdpu_ultralytics_parse(const char *text, size_t size, const struct zdpu_graph *graph,
			   struct zdpu_metadata *metadata, struct zdpu_error *err);

#endif
