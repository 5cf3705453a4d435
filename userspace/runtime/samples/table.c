// SPDX-License-Identifier: MIT
#include "runtime/samples/table.h"

#include <iconv.h>

#include "runtime/samples/array.h"

/* DOS ended a text with 0x1a. */
#define BLANKS " \t\x1a"
#define NO_BREAK_SPACE "\xc2\xa0"
#define DELIMITERS "\t;,|"

static int not_text(struct zdpu_error *err)
{
	return zdpu_fail(err, -EINVAL, "not a text in UTF-8 or UTF-16; save it as text or CSV");
}

/* As PowerShell and Excel write it. */
static int from_utf16(char *text, size_t room, const struct zdpu_blob *file, struct zdpu_error *err)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	char *in = file->data, *out = text;
	size_t left = file->size;

	if ((intptr_t)converter == -1)
		return zdpu_fail_errno(err, "cannot read UTF-16");
	iconv(converter, &in, &left, &out, &room);
	iconv_close(converter);
	return left || memchr(text, 0, out - text) ? not_text(err) : 0;
}

static char *decode_text(struct zdpu_table *table, const struct zdpu_blob *file,
			 struct zdpu_error *err)
{
	bool wide = zdpu_starts_with(file, "\xff\xfe") || zdpu_starts_with(file, "\xfe\xff");
	size_t room = wide ? 2 * file->size : file->size;
	char *text;

	if (file->size > ZDPU_MAX_TEXT_BYTES) {
		zdpu_error_set(err, -EFBIG, "a text may have %d MiB", ZDPU_MAX_TEXT_BYTES >> 20);
		return NULL;
	}
	text = zdpu_arena_alloc(&table->arena, room + 1, 1, err);
	if (!text || (wide && from_utf16(text, room, file, err)) ||
	    (!wide && memchr(file->data, 0, file->size) && not_text(err)))
		return NULL;
	if (!wide)
		memcpy(text, file->data, file->size);
	return text + zdpu_bom_size(text, room);
}

static size_t blank_size(const char *text)
{
	if (!strncmp(text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
		return strlen(NO_BREAK_SPACE);
	return *text && strchr(BLANKS, *text);
}

/* In place. Tabs at the start stay if they may be separators. */
static char *trim(char *text, bool keep_tabs)
{
	char *end;

	while (blank_size(text) && !(keep_tabs && *text == '\t'))
		text += blank_size(text);
	end = text;
	for (char *at = text; *at; at += blank_size(at) ?: 1) {
		if (!blank_size(at))
			end = at + 1;
	}
	*end = '\0';
	return text;
}

/* The length up to the first of @stops that is not within a quoted field. */
static size_t span_unquoted(const char *text, const char *stops)
{
	const char *at = text;

	for (; *at && !strchr(stops, *at); at++) {
		const char *close;

		if (*at != '"' || (at > text && !strchr(DELIMITERS " \"", at[-1])))
			continue;
		close = strchr(at + 1, '"');
		at = close ?: at;
	}
	return at - text;
}

int zdpu_table_read(struct zdpu_table *table, const struct zdpu_blob *file, bool is_csv,
		    struct zdpu_error *err)
{
	char *line = decode_text(table, file, err), *next;
	size_t number = 1;

	if (!line)
		return err->code;
	for (; *line; line = next) {
		bool has_quotes = is_csv && *line != '#';
		char *end = line + (has_quotes ? span_unquoted : strcspn)(line, "\r\n");
		struct zdpu_row row = { .line = number++ };

		for (const char *at = line; at < end; at++)
			number += *at == '\n';
		next = end + (strncmp(end, "\r\n", 2) ? !!*end : 2);
		*end = '\0';
		line = trim(line, is_csv);
		row.is_comment = *line == '#';
		row.text = line + row.is_comment;
		if (zdpu_vec_push(&table->rows, row, err))
			return -ENOMEM;
	}
	return 0;
}

char zdpu_table_guess_delimiter(const struct zdpu_table *table)
{
	for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
		size_t with = 0, without = 0;

		zdpu_vec_for_each(row, &table->rows) {
			if (row->is_comment || !*row->text)
				continue;
			if (row->text[span_unquoted(row->text, (char[]){ *delimiter, 0 })])
				with++;
			else
				without++;
		}
		if (with > without)
			return *delimiter;
	}
	return ' ';
}

const char *zdpu_table_field(struct zdpu_table *table, const char *text, size_t size,
			     struct zdpu_error *err)
{
	char *field = zdpu_arena_alloc(&table->arena, size + 1, 1, err), *to;

	if (!field)
		return NULL;
	field = trim(memcpy(field, text, size), false);
	size = strlen(field);
	if (size < 2 || !strchr("\"'", *field) || field[size - 1] != *field)
		return field;
	field[size - 1] = '\0';
	to = field + 1;
	/* Within quotes, a quote is doubled. */
	for (const char *from = field + 1; *from; from += 1 + !strncmp(from, "\"\"", 2))
		*to++ = *from;
	*to = '\0';
	return trim(field + 1, false);
}

static int split_row(struct zdpu_table *table, struct zdpu_row *row, struct zdpu_error *err)
{
	bool by_blanks = table->delimiter == ' ';
	const char stops[] = { table->delimiter, by_blanks ? '\t' : 0, 0 };
	size_t room = 1, count = 0;

	for (const char *at = row->text; *at; at++)
		room += !!strchr(stops, *at);
	row->fields = zdpu_arena_alloc(&table->arena, room, sizeof(*row->fields), err);
	if (!row->fields)
		return -ENOMEM;
	for (const char *at = row->text; *at; at += !!*at) {
		size_t size = span_unquoted(at, stops);
		const char *field = zdpu_table_field(table, at, size, err);

		if (!field)
			return -ENOMEM;
		at += size;
		if (by_blanks && !*field)
			continue;
		row->fields[count++] = field;
		if (*field)
			row->field_count = count;
	}
	return 0;
}

int zdpu_table_split(struct zdpu_table *table, char delimiter, struct zdpu_error *err)
{
	size_t kept = 0;

	table->delimiter = delimiter;
	zdpu_vec_for_each(row, &table->rows) {
		if (split_row(table, row, err))
			return -ENOMEM;
		if (row->field_count)
			table->rows.items[kept++] = *row;
	}
	table->rows.count = kept;
	return 0;
}

void zdpu_table_fini(struct zdpu_table *table)
{
	zdpu_vec_fini(&table->rows);
	zdpu_arena_fini(&table->arena);
}
