/* SPDX-License-Identifier: MIT */
/* Finding the right class of each sample: from an array, a table or the samples' folders. */
#ifndef ZDPU_RUNTIME_SAMPLES_LABELS_H
#define ZDPU_RUNTIME_SAMPLES_LABELS_H

#include "runtime/samples/set.h"
#include "runtime/samples/table.h"

#define ZDPU_NO_CLASS SIZE_MAX
#define ZDPU_SEVERAL_CLASSES (SIZE_MAX - 1)

struct zdpu_labeller {
	struct zdpu_samples *samples;
	struct zdpu_labels from;
	size_t count;
	size_t *classes; /* the result */
};

/* Where the data and the labels are in a table. */
struct zdpu_label_sheet {
	struct zdpu_table table; /* of the rows with data alone */
	struct zdpu_row header;	 /* has no fields if there is none */
	size_t width, label_column;
};

/* classes.c */
/* Whether all of @text is a number, with a point or a comma for decimals. */
bool zdpu_parse_number(const char *text, double *value);
/* Equal but for case, and for '_', '-' and ' ' in each other's place. */
bool zdpu_same_words(const char *a, size_t size, const char *b);
/* The class with this name or synonym, ZDPU_NO_CLASS or ZDPU_SEVERAL_CLASSES. */
size_t zdpu_find_class(const struct zdpu_labels *labels, const char *name);

/* label_sheet.c: call zdpu_table_fini() even if it fails. */
int zdpu_label_sheet_read(struct zdpu_label_sheet *sheet, const struct zdpu_blob *file,
			  const struct zdpu_labeller *labeller, struct zdpu_error *err);

/* label_rows.c */
/* Sets the index of each sample's row: by the name of its file if the sheet has those. */
int zdpu_label_rows(const struct zdpu_labeller *labeller, const struct zdpu_label_sheet *sheet,
		    size_t *rows, struct zdpu_error *err);
/* Whether @count labels can be dealt to the samples in order. */
int zdpu_check_positional(const struct zdpu_labeller *labeller, size_t count,
			  struct zdpu_error *err);

/* The file that holds this sample and no other, or NULL. */
static inline const char *zdpu_sample_file(const struct zdpu_samples *samples, size_t sample)
{
	if (!samples->feed_count || samples->feeds->sources.count != samples->info.count)
		return NULL;
	return samples->feeds->sources.items[sample].info.path;
}

#endif
