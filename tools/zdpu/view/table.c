// SPDX-License-Identifier: MIT
#include "view/table.h"

#include "view/abbreviate.h"

#define GAP 2
#define LEAST_NAME_WIDTH 12

void table_add(struct table *table, const char *const *cells)
{
	char **row = xcalloc(table->column_count, sizeof(*row));

	for (size_t i = 0; i < table->column_count; i++)
		row[i] = xprintf("%s", cells[i] ?: "");
	append(table->rows, table->row_count, row);
}

static void measure(const struct table *table, int *widths)
{
	for (size_t i = 0; i < table->column_count; i++) {
		for (size_t row = 0; row < table->row_count; row++) {
			int width = text_width(table->rows[row][i]);

			widths[i] = MAX(widths[i], width);
		}
		if (widths[i])
			widths[i] = MAX(widths[i], (int)strlen(table->columns[i].title));
	}
}

/* Narrows the widest column of names, again and again, until the table fits. */
static void fit(const struct table *table, int *widths)
{
	int total = -GAP;

	for (size_t i = 0; i < table->column_count; i++) {
		widths[i] = MIN(widths[i], PAGE_WIDTH);
		total += widths[i] ? widths[i] + GAP : 0;
	}
	for (; total > PAGE_WIDTH; total--) {
		int *widest = NULL;

		for (size_t i = 0; i < table->column_count; i++) {
			if (table->columns[i].kind == COLUMN_NAME &&
			    widths[i] > (widest ? *widest : LEAST_NAME_WIDTH))
				widest = &widths[i];
		}
		if (!widest)
			return;
		--*widest;
	}
}

static void abbreviate_column(struct table *table, size_t column, int width)
{
	char **names = xcalloc(table->row_count, sizeof(*names));

	for (size_t row = 0; row < table->row_count; row++)
		names[row] = table->rows[row][column];
	abbreviate(names, table->row_count, width);
	for (size_t row = 0; row < table->row_count; row++)
		table->rows[row][column] = names[row];
	free(names);
}

/* With NULL @cells, the titles. */
static void print_row(const struct table *table, const int *widths, char *const *cells)
{
	/* Spaces wait until there is text to follow them, so that no line ends in any. */
	int owed = 0;

	for (size_t i = 0; i < table->column_count; i++) {
		char *text;
		int slack;

		if (!widths[i])
			continue;
		text = text_shorten(cells ? cells[i] : table->columns[i].title, widths[i]);
		slack = widths[i] - text_width(text);
		if (table->columns[i].kind == COLUMN_NUMBER) {
			owed += slack;
			slack = 0;
		}
		if (*text) {
			printf("%*s", owed, "");
			put_text(stdout, text);
			owed = 0;
		}
		owed += slack + GAP;
		free(text);
	}
	putchar('\n');
}

void table_print(struct table *table)
{
	int *widths = xcalloc(table->column_count, sizeof(*widths));

	measure(table, widths);
	fit(table, widths);
	for (size_t i = 0; i < table->column_count; i++) {
		if (table->columns[i].kind == COLUMN_NAME)
			abbreviate_column(table, i, widths[i]);
	}
	print_row(table, widths, NULL);
	for (size_t i = 0; i < table->row_count; i++) {
		print_row(table, widths, table->rows[i]);
		for (size_t column = 0; column < table->column_count; column++)
			free(table->rows[i][column]);
		free(table->rows[i]);
	}
	free(table->rows);
	free(widths);
}
