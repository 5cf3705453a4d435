/* SPDX-License-Identifier: MIT */
/* The right class of each sample, and the names of classes. */
#ifndef ZDPU_TOOL_LABELS_H
#define ZDPU_TOOL_LABELS_H

#include "data/samples.h"

/* The lines of a text in UTF-8 or UTF-16, without a byte order mark or the spaces around each. */
struct lines {
	char *text;
	char **items;
	size_t count;
};

int lines_read(struct lines *lines, const char *path, struct zdpu_error *err);
void lines_fini(struct lines *lines);

/*
 * Gives a class below @classes for each of @count samples, for free(). The file is an array of
 * classes or of one-hot rows, or a text with "CLASS" or "FILE CLASS" on each line.
 */
size_t *labels_read(const char *path, const struct samples *samples, size_t count, size_t classes,
		    struct zdpu_error *err);

#endif
