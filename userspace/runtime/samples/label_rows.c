// SPDX-License-Identifier: MIT
/* Which row of a sheet is for which sample: by the name of its file, or else by position. */
#include <ctype.h>

#include "runtime/samples/labels.h"

#define DIGITS "0123456789"
#define NO_ROW SIZE_MAX

/* A file's name, from a sample or from a row. */
struct key {
	const char *path;
	const char *stem; /* its last component, without leading zeroes if that is a number */
	size_t stem_size; /* and without the suffix of a picture or array */
	bool has_suffix;
	size_t row;
	const char *taken_by; /* the sample that it was found for */
};

static bool is_slash(char c)
{
	return c == '/' || c == '\\';
}

static struct key key_of(const char *path)
{
	static const char *const suffixes[] = { ".png", ".jpg", ".jpeg", ".bmp", ".npy", ".npz" };
	struct key key = { .path = path, .stem = path + strlen(path) };

	while (key.stem > path && !is_slash(key.stem[-1]))
		key.stem--;
	key.stem_size = strlen(key.stem);
	for (size_t i = 0; !key.has_suffix && i < ARRAY_SIZE(suffixes); i++) {
		key.has_suffix = zdpu_has_suffix(key.stem, suffixes[i]);
		key.stem_size -= key.has_suffix ? strlen(suffixes[i]) : 0;
	}
	if (strspn(key.stem, DIGITS) == key.stem_size) {
		for (; key.stem_size > 1 && *key.stem == '0'; key.stem_size--)
			key.stem++;
	}
	return key;
}

static int compare_stems(const void *left, const void *right)
{
	const struct key *a = left, *b = right;

	return memcmp(a->stem, b->stem, zdpu_min(a->stem_size, b->stem_size)) ?:
		       (a->stem_size > b->stem_size) - (a->stem_size < b->stem_size);
}

/* How many components and suffixes two paths with equal stems have in common, from the end. */
static size_t likeness(const struct key *row, const struct key *file)
{
	size_t r = row->stem + row->stem_size - row->path;
	size_t f = file->stem + file->stem_size - file->path, folders = 0;

	for (; r && f; r--, f--) {
		bool slash = is_slash(row->path[r - 1]) && is_slash(file->path[f - 1]);

		if (!slash && row->path[r - 1] != file->path[f - 1])
			break;
		folders += slash;
	}
	folders += (!r || is_slash(row->path[r - 1])) && (!f || is_slash(file->path[f - 1]));
	return 2 * folders + !strcmp(row->stem + row->stem_size, file->stem + file->stem_size);
}

static const char *label_in(const struct zdpu_label_sheet *sheet, size_t row)
{
	return zdpu_row_field(&sheet->table.rows.items[row], sheet->label_column);
}

static size_t line_of(const struct zdpu_label_sheet *sheet, size_t row)
{
	return sheet->table.rows.items[row].line;
}

/* @keys has one for each row, sorted by stem. */
static size_t find_row(const struct zdpu_label_sheet *sheet, struct key *keys, const char *path,
		       struct zdpu_error *err)
{
	struct key file = key_of(path), *end = keys + sheet->table.rows.count, *best, *rival = NULL;
	struct key *key = bsearch(&file, keys, end - keys, sizeof(*keys), compare_stems);

	if (!key) {
		zdpu_error_set(err, -EINVAL, "no line names %s", path);
		return NO_ROW;
	}
	while (key > keys && !compare_stems(key - 1, &file))
		key--;
	for (best = key; key < end && !compare_stems(key, &file); key++) {
		if (likeness(key, &file) > likeness(best, &file)) {
			best = key;
			rival = NULL;
		} else if (likeness(key, &file) == likeness(best, &file) &&
			   strcmp(label_in(sheet, key->row), label_in(sheet, best->row))) {
			rival = key;
		}
	}
	if (rival)
		zdpu_error_set(err, -EINVAL, "lines %zu and %zu give %s different labels",
			       line_of(sheet, zdpu_min(best->row, rival->row)),
			       line_of(sheet, zdpu_max(best->row, rival->row)), path);
	else if (best->taken_by && strcmp(best->taken_by, path))
		zdpu_error_set(err, -EINVAL, "line %zu could be for %s or for %s",
			       line_of(sheet, best->row), best->taken_by, path);
	else
		best->taken_by = path;
	return !rival && best->taken_by == path ? best->row : NO_ROW;
}

static void sort_keys(const struct zdpu_label_sheet *sheet, size_t column, struct key *keys)
{
	for (size_t i = 0; i < sheet->table.rows.count; i++) {
		keys[i] = key_of(zdpu_row_field(&sheet->table.rows.items[i], column));
		keys[i].row = i;
	}
	qsort(keys, sheet->table.rows.count, sizeof(*keys), compare_stems);
}

/* Returns 1 if the column names every sample's file, and 0 if it is about something else. */
static int match_column(const struct zdpu_labeller *labeller, const struct zdpu_label_sheet *sheet,
			size_t column, struct key *keys, size_t *rows, struct zdpu_error *err)
{
	const char *first = zdpu_row_field(sheet->table.rows.items, column);
	double number;

	sort_keys(sheet, column, keys);
	for (size_t i = 0; i < labeller->count; i++) {
		rows[i] = find_row(sheet, keys, zdpu_sample_file(labeller->samples, i), err);
		if (rows[i] != NO_ROW)
			continue;
		/* Numbers may match a few files by chance, but other names do not. */
		if (key_of(first).has_suffix || (i && !zdpu_parse_number(first, &number)))
			return -EINVAL;
		return 0;
	}
	return 1;
}

/* Columns of names come before those of numbers, which may merely count the rows. */
static int match_files(const struct zdpu_labeller *labeller, const struct zdpu_label_sheet *sheet,
		       struct key *keys, size_t *rows, struct zdpu_error *err)
{
	struct zdpu_error refusal = { 0 };
	double number;

	for (int numbers = 0; numbers < 2 && !refusal.code; numbers++) {
		for (size_t column = 0; column < sheet->width; column++) {
			const char *first = zdpu_row_field(sheet->table.rows.items, column);
			/* pandas writes its row numbers under an empty heading. */
			bool counts_rows = numbers && sheet->header.field_count &&
					   !*zdpu_row_field(&sheet->header, column);
			int ret;

			if (column == sheet->label_column || counts_rows ||
			    zdpu_parse_number(first, &number) != numbers)
				continue;
			ret = match_column(labeller, sheet, column, keys, rows, err);
			if (ret > 0)
				return 1;
			if (ret && !refusal.code)
				refusal = *err;
		}
	}
	*err = refusal;
	return refusal.code;
}

/* Whether @b would come before @a if runs of digits were compared as numbers, only then. */
static bool order_is_in_doubt(const char *a, const char *b)
{
	size_t at = 0;

	while (a[at] && a[at] == b[at])
		at++;
	while (at && isdigit((unsigned char)a[at - 1]))
		at--;
	a += at + strspn(a + at, "0");
	return strspn(b + at, DIGITS) &&
	       strspn(a, DIGITS) > strspn(b + at + strspn(b + at, "0"), DIGITS);
}

int zdpu_check_positional(const struct zdpu_labeller *labeller, size_t count,
			  struct zdpu_error *err)
{
	const struct zdpu_feed *feed = labeller->samples->feeds;

	if (count != labeller->count)
		return zdpu_fail(err, -EINVAL, "%zu label%s for %zu sample%s", count,
				 zdpu_plural(count), labeller->count, zdpu_plural(labeller->count));
	for (size_t i = 1; labeller->samples->feed_count && i < feed->sources.count; i++) {
		const char *a = feed->sources.items[i - 1].info.path;
		const char *b = feed->sources.items[i].info.path;

		if (a && b && strcmp(a, b) < 0 && order_is_in_doubt(a, b))
			return zdpu_fail(
				err, -EINVAL,
				"the labels go by position, but the files' order is in doubt: %s is before %s by its bytes, and after it by its number\n  give FILE CLASS on each line, or pad the numbers with zeroes",
				a, b);
	}
	return 0;
}

/* Rows that are numbered 0, 1, 2... in another order may or may not be in that of the samples. */
static int check_numbering(const struct zdpu_label_sheet *sheet, size_t column, struct key *keys,
			   struct zdpu_error *err)
{
	size_t count = sheet->table.rows.count, descent = 0;
	double number, before = -1, most = 0;

	for (size_t i = 0; i < count; i++) {
		if (!zdpu_parse_number(zdpu_row_field(&sheet->table.rows.items[i], column),
				       &number))
			return 0;
		descent = descent ?: number < before ? i : 0;
		most = number > most ? number : most;
		before = number;
	}
	sort_keys(sheet, column, keys);
	for (size_t i = 1; i < count; i++) {
		if (compare_stems(&keys[i - 1], &keys[i]))
			continue;
		/* Two columns of numbers without a header may be one with decimal commas. */
		if (!sheet->header.field_count)
			return zdpu_fail(
				err, -EINVAL,
				"there are two columns of numbers; add a header that calls one 'label'");
		return 0;
	}
	if (descent && most <= (double)count)
		return zdpu_fail(
			err, -EINVAL,
			"the rows are numbered, and line %zu is out of order; put them in the order of the samples, or leave the numbers out",
			line_of(sheet, descent));
	return 0;
}

/* A row too many is usually one of units or of totals, so the ends are shown. */
static int refuse_count(const struct zdpu_labeller *labeller, const struct zdpu_label_sheet *sheet,
			struct zdpu_error *err)
{
	size_t count = sheet->table.rows.count;
	const struct zdpu_row *first = sheet->table.rows.items, *last = first + count - 1;

	return zdpu_fail(
		err, -EINVAL,
		"%zu label%s for %zu sample%s, from line %zu ('%.60s') to line %zu ('%.60s')",
		count, zdpu_plural(count), labeller->count, zdpu_plural(labeller->count),
		first->line, first->text, last->line, last->text);
}

static int match_positions(const struct zdpu_labeller *labeller,
			   const struct zdpu_label_sheet *sheet, struct key *keys, size_t *rows,
			   struct zdpu_error *err)
{
	int ret = sheet->table.rows.count == labeller->count ?
			  zdpu_check_positional(labeller, labeller->count, err) :
			  refuse_count(labeller, sheet, err);

	for (size_t column = 0; !ret && column < sheet->width; column++) {
		if (column != sheet->label_column)
			ret = check_numbering(sheet, column, keys, err);
	}
	for (size_t i = 0; i < labeller->count; i++)
		rows[i] = i;
	return ret;
}

int zdpu_label_rows(const struct zdpu_labeller *labeller, const struct zdpu_label_sheet *sheet,
		    size_t *rows, struct zdpu_error *err)
{
	struct key *keys = zdpu_calloc(sheet->table.rows.count, sizeof(*keys), err);
	bool has_files = true;
	int ret = 0;

	if (!keys)
		return -ENOMEM;
	for (size_t i = 0; i < labeller->count; i++)
		has_files &= !!zdpu_sample_file(labeller->samples, i);
	if (has_files)
		ret = match_files(labeller, sheet, keys, rows, err);
	if (!ret)
		ret = match_positions(labeller, sheet, keys, rows, err);
	free(keys);
	return ret < 0 ? ret : 0;
}
