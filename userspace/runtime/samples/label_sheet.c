// SPDX-License-Identifier: MIT
/* Finds the header, the data and the column of labels in a text or CSV file. */
#include <stdio.h>

#include "runtime/samples/labels.h"

/* Titles may come before the header. */
#define MAX_HEADER_ROW 20
#define MAX_COLUMNS 4096
#define NO_COLUMN SIZE_MAX

/* What people call the column of labels. Of several in one header, the first here wins. */
static const char *const label_headings[] = {
	"label",	"labels",     "label id",    "label index",   "label idx",
	"true label",	"class",      "classes",     "class id",      "classid",
	"class index",	"class idx",  "class label", "true class",    "target",
	"ground truth", "gt",	      "truth",	     "y true",	      "category",
	"category id",	"label name", "class name",  "category name", "y",
};

static bool is_class(const struct zdpu_labeller *labeller, const char *text)
{
	double number;

	return zdpu_parse_number(text, &number) ||
	       zdpu_find_class(&labeller->from, text) != ZDPU_NO_CLASS;
}

static bool has_class(const struct zdpu_labeller *labeller, const struct zdpu_row *row)
{
	for (size_t column = 0; column < row->field_count; column++) {
		if (is_class(labeller, row->fields[column]))
			return true;
	}
	return false;
}

static size_t find_label_heading(const struct zdpu_row *row)
{
	for (size_t i = 0; i < ARRAY_SIZE(label_headings); i++) {
		for (size_t column = 0; column < row->field_count; column++) {
			const char *field = row->fields[column];

			if (zdpu_same_words(field, strlen(field), label_headings[i]))
				return column;
		}
	}
	return NO_COLUMN;
}

/* The index of the last row near the top that has a heading for labels, plus 1; or 0. */
static size_t find_header(const struct zdpu_table *table, const struct zdpu_labeller *labeller)
{
	size_t found = 0;

	for (size_t i = 0; i < table->rows.count && i < MAX_HEADER_ROW; i++) {
		const struct zdpu_row *row = &table->rows.items[i];
		size_t column = find_label_heading(row);

		if (column != NO_COLUMN && !is_class(labeller, row->fields[column]) &&
		    !(row->is_comment && i && !row[-1].is_comment))
			found = i + 1;
		else if (found && has_class(labeller, row))
			break;
	}
	return found;
}

/* Only blanks separate the fields, though a file's or a class's name may have some too. */
static int split_in_two(struct zdpu_table *table, struct zdpu_row *row,
			const struct zdpu_labeller *labeller, struct zdpu_error *err)
{
	const char *text = row->text, *first;

	if (row->field_count < 2 || !labeller->from.class_names) {
		if (row->field_count <= 2 || !is_class(labeller, row->fields[row->field_count - 1]))
			return 0;
		text = strrchr(text, ' ') ?: text;
	}
	for (; *text; text += strcspn(text + 1, " \t") + 1) {
		const char *label = zdpu_table_field(table, text, strlen(text), err);

		if (label && !is_class(labeller, label))
			continue;
		first = zdpu_table_field(table, row->text, text - row->text, err);
		if (!label || !first)
			return -ENOMEM;
		row->field_count = 0;
		if (*first)
			row->fields[row->field_count++] = first;
		row->fields[row->field_count++] = label;
		break;
	}
	return 0;
}

/* Whether blanks divide every row as they do the header. */
static bool has_columns(const struct zdpu_table *table, size_t first, const struct zdpu_row *header)
{
	for (size_t i = first; i < table->rows.count; i++) {
		const struct zdpu_row *row = &table->rows.items[i];

		if (!row->is_comment && row->field_count != header->field_count)
			return false;
	}
	return true;
}

static int refuse_rows(const struct zdpu_row *row, const struct zdpu_labeller *labeller,
		       struct zdpu_error *err)
{
	if (!row)
		return zdpu_fail(err, -EINVAL, "the file has no labels");
	if (labeller->from.class_names)
		return zdpu_fail(err, -EINVAL,
				 "no line has the number or name of a class; line %zu is '%.100s'",
				 row->line, row->text);
	return zdpu_fail(
		err, -EINVAL,
		"no line has the number of a class; line %zu is '%.100s'\n  names need {classes}",
		row->line, row->text);
}

/* Leaves only the rows with data in the table. */
static int keep_data(struct zdpu_label_sheet *sheet, const struct zdpu_labeller *labeller,
		     struct zdpu_error *err)
{
	struct zdpu_table *table = &sheet->table;
	size_t first = find_header(table, labeller), kept = 0;
	bool has_heading = first, in_two;
	const struct zdpu_row *last = NULL;

	if (has_heading)
		sheet->header = table->rows.items[first - 1];
	in_two = table->delimiter == ' ' && !has_columns(table, first, &sheet->header);
	if (in_two && sheet->header.field_count <= 2)
		sheet->header.field_count = 0;
	for (size_t i = first; i < table->rows.count; i++) {
		struct zdpu_row *row = &table->rows.items[i];

		if (row->is_comment || (has_heading && !strcmp(row->text, sheet->header.text)))
			continue;
		if (in_two && split_in_two(table, row, labeller, err))
			return -ENOMEM;
		last = row;
		if (!kept && !has_heading && !has_class(labeller, row))
			sheet->header = *row;
		else
			table->rows.items[kept++] = *row;
	}
	if (in_two)
		sheet->header.field_count = 0;
	table->rows.count = kept;
	return kept ? 0 : refuse_rows(last, labeller, err);
}

/* Turns "3, 1, 4" or "[3 1 4]", which is all of the file, into a row for each. */
static int unfold_list(struct zdpu_table *table, struct zdpu_error *err)
{
	struct zdpu_row list = table->rows.items[0];

	table->rows.count = 0;
	for (size_t i = 0; i < list.field_count; i++) {
		struct zdpu_row row = { list.line, .fields = &list.fields[i], .field_count = 1 };
		const char *field = list.fields[i] + (!i && *list.fields[i] == '[');

		row.text = zdpu_table_field(table, field, strcspn(field, "]"), err);
		list.fields[i] = row.text;
		if (!row.text || zdpu_vec_push(&table->rows, row, err))
			return -ENOMEM;
	}
	return 0;
}

static bool is_used(const struct zdpu_table *table, size_t column)
{
	zdpu_vec_for_each(row, &table->rows) {
		if (*zdpu_row_field(row, column))
			return true;
	}
	return false;
}

/* Without a heading to go by, the labels are the last of at most two columns, else the first. */
static int guess_label_column(struct zdpu_label_sheet *sheet, const struct zdpu_labeller *labeller,
			      struct zdpu_error *err)
{
	const struct zdpu_row *row = sheet->table.rows.items;
	size_t used[2] = { 0 }, count = 0;

	for (size_t column = 0; column < sheet->width; column++) {
		if (!is_used(&sheet->table, column))
			continue;
		if (count == ARRAY_SIZE(used))
			return zdpu_fail(
				err, -EINVAL,
				"there are more than two columns, and no header calls one 'label' or 'class'");
		used[count++] = column;
	}
	sheet->label_column = used[count - 1];
	if (!is_class(labeller, zdpu_row_field(row, sheet->label_column)) &&
	    is_class(labeller, zdpu_row_field(row, used[0])))
		sheet->label_column = used[0];
	return 0;
}

static int find_columns(struct zdpu_label_sheet *sheet, const struct zdpu_labeller *labeller,
			struct zdpu_error *err)
{
	const struct zdpu_row *header = &sheet->header;

	sheet->label_column = find_label_heading(header);
	zdpu_vec_for_each(row, &sheet->table.rows) {
		sheet->width = zdpu_max(sheet->width, row->field_count);
		if (sheet->width > MAX_COLUMNS)
			return zdpu_fail(err, -EINVAL, "line %zu has more than %d fields",
					 row->line, MAX_COLUMNS);
		/* An unquoted separator within a field would shift the columns after it. */
		if (sheet->label_column != NO_COLUMN && row->field_count > header->field_count)
			return zdpu_fail(err, -EINVAL,
					 "line %zu has %zu fields, and the header %zu", row->line,
					 row->field_count, header->field_count);
	}
	return sheet->label_column == NO_COLUMN ? guess_label_column(sheet, labeller, err) : 0;
}

/* A list of names such as "tench, Tinca tinca" has commas, but only one column. */
static char choose_delimiter(const struct zdpu_table *table, const struct zdpu_labeller *labeller)
{
	zdpu_vec_for_each(row, &table->rows) {
		if (strchr(row->text, ',') &&
		    zdpu_find_class(&labeller->from, row->text) != ZDPU_NO_CLASS)
			return ' ';
		if (row - table->rows.items > MAX_HEADER_ROW)
			break;
	}
	return zdpu_table_guess_delimiter(table);
}

int zdpu_label_sheet_read(struct zdpu_label_sheet *sheet, const struct zdpu_blob *file,
			  const struct zdpu_labeller *labeller, struct zdpu_error *err)
{
	struct zdpu_table *table = &sheet->table;

	*sheet = (struct zdpu_label_sheet){ 0 };
	if (zdpu_table_read(table, file, true, err) ||
	    zdpu_table_split(table, choose_delimiter(table, labeller), err))
		return err->code;
	if (table->rows.count == 1 && labeller->count > 1 &&
	    table->rows.items->field_count == labeller->count && unfold_list(table, err))
		return -ENOMEM;
	return keep_data(sheet, labeller, err) ?: find_columns(sheet, labeller, err);
}
