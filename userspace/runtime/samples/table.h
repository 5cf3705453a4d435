/* SPDX-License-Identifier: MIT */
/* Texts as editors and spreadsheets save them: lines, and tables of fields. */
#ifndef ZDPU_RUNTIME_SAMPLES_TABLE_H
#define ZDPU_RUNTIME_SAMPLES_TABLE_H

#include "base/blob.h"
#include "base/memory.h"

#define ZDPU_MAX_TEXT_BYTES (256 << 20)

struct zdpu_row {
	size_t line; /* from 1 */
	bool is_comment;
	const char *text; /* without the spaces around it, or the '#' of a comment */
	const char **fields;
	size_t field_count; /* up to the last that is not empty */
};

/* A zeroed one is empty. */
struct zdpu_table {
	struct zdpu_arena arena;
	ZDPU_VEC(struct zdpu_row) rows;
	char delimiter; /* ' ' stands for any run of blanks */
};

/*
 * Makes a row, without fields, of each line of a text in UTF-8 or UTF-16. With @is_csv, a line
 * break within quotes does not end a row.
 */
int zdpu_table_read(struct zdpu_table *table, const struct zdpu_blob *file, bool is_csv,
		    struct zdpu_error *err);
/* The separator that most rows have. */
char zdpu_table_guess_delimiter(const struct zdpu_table *table);
/* Sets the fields, without their quotes and spaces, and drops the rows that have none. */
int zdpu_table_split(struct zdpu_table *table, char delimiter, struct zdpu_error *err);
void zdpu_table_fini(struct zdpu_table *table);

/* A copy of @size bytes, without the spaces and quotes around them. */
const char *zdpu_table_field(struct zdpu_table *table, const char *text, size_t size,
			     struct zdpu_error *err);

static inline const char *zdpu_row_field(const struct zdpu_row *row, size_t column)
{
	return column < row->field_count ? row->fields[column] : "";
}

#endif
