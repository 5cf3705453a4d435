/* SPDX-License-Identifier: MIT */
/* Tables for a terminal, which keep within PAGE_WIDTH columns. */
#ifndef ZDPU_TOOL_TABLE_H
#define ZDPU_TOOL_TABLE_H

#include "text.h"

struct column {
	const char *title;
	enum {
		COLUMN_TEXT,
		COLUMN_NUMBER,
		COLUMN_NAME, /* text that is abbreviated if the page is too narrow */
	} kind;
};

/* Set the first two members, and leave the rest zero. */
struct table {
	const struct column *columns;
	size_t column_count;
	char ***rows;
	size_t row_count;
};

/* @cells has a text for each column, which is copied. NULL is an empty one. */
void table_add(struct table *table, const char *const *cells);
#define table_row(table, ...) table_add(table, (const char *const[]){ __VA_ARGS__ })
/* Prints the table, without the columns that are empty throughout, and frees it. */
void table_print(struct table *table);

#endif
