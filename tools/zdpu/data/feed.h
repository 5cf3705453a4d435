/* SPDX-License-Identifier: MIT */
/* The files that supply one input of a model. Only the file being read is in memory. */
#ifndef ZDPU_TOOL_FEED_H
#define ZDPU_TOOL_FEED_H

#include <zdpu/zdpu.h>

#include "data/convert.h"

struct source {
	char *path;
	size_t first, items;
	bool is_picture;
	enum zdpu_dtype dtype; /* of an array */
	uint8_t *frame;	       /* a picture after fitting, if there was room to keep it */
};

struct feed {
	char *name;
	struct zdpu_array type;
	struct zdpu_preprocess preprocess;
	bool by_name; /* the model has other inputs, so an archive must name this one */

	struct source *sources;
	size_t source_count, items;
	size_t frame_budget; /* bytes left for keeping fitted pictures */

	const char *loaded; /* the path of the source that the next two hold */
	struct file file;
	struct array array;
};

/* Adds a file, or the files of a folder. Those in a folder that are of no use draw a warning. */
int feed_add(struct feed *feed, const char *path, struct zdpu_error *err);
void feed_fini(struct feed *feed);

/* The type that feed_read() gives: the input's, or ZDPU_FLOAT32 to be rounded to ZDPU_FIX8. */
enum zdpu_dtype feed_dtype(const struct feed *feed);
const struct source *feed_source(const struct feed *feed, size_t item);
/* @dtype is feed_dtype(). */
int feed_read(struct feed *feed, size_t item, enum zdpu_dtype dtype, void *to,
	      struct zdpu_error *err);

#endif
