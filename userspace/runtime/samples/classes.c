// SPDX-License-Identifier: MIT
/* The names of classes: reading a list of them, and looking one up. */
#include <ctype.h>
#include <locale.h>

#include <zdpu/text.h>

#include "runtime/samples/labels.h"

#define BACKGROUND "background"
/* TensorFlow's ImageNet models put a class for "none of these" before the usual thousand. */
#define IMAGENET_CLASSES 1000
#define NUMBER_SEPARATORS " \t:,;"

/* Which lines are not names. The first choice that leaves the right number is taken. */
enum filter {
	DROP_BLANK,
	DROP_BLANK_AND_COMMENTS,
	DROP_FINAL_BLANK,
	FILTER_COUNT
};

struct name_list {
	struct zdpu_table table;
	ZDPU_VEC(const char *) names;
};

bool zdpu_parse_number(const char *text, double *value)
{
	char number[64], *end;
	locale_t plain;

	if (!*text || strlen(text) >= sizeof(number) || text[strspn(text, "0123456789+-.,eE")])
		return false;
	for (size_t i = 0; i <= strlen(text); i++)
		number[i] = text[i] == ',' ? (char)'.' : text[i];
	plain = newlocale(LC_ALL_MASK, "C", NULL);
	if (!plain)
		return false;
	*value = strtod_l(number, &end, plain);
	freelocale(plain);
	return !*end;
}

static int folded(char c)
{
	return c == '_' || c == '-' ? ' ' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool zdpu_same_words(const char *a, size_t size, const char *b)
{
	size_t i = 0;

	while (i < size && b[i] && folded(a[i]) == folded(b[i]))
		i++;
	return i == size && !b[i];
}

static bool is_exactly(const char *line, const char *name)
{
	return !strcmp(line, name);
}

static bool is_roughly(const char *line, const char *name)
{
	return zdpu_same_words(line, strlen(line), name);
}

/* ImageNet's lines are like "n01440764 tench, Tinca tinca". */
static bool has_synonym(const char *line, const char *name)
{
	size_t id = *line == 'n' ? 1 + strspn(line + 1, "0123456789") : 0;

	if (id > 1 && line[id] == ' ') {
		if (zdpu_same_words(line, id, name) || is_roughly(line + id + 1, name))
			return true;
		line += id;
	}
	for (size_t size; *line; line += size) {
		line += strspn(line, ", ");
		size = strcspn(line, ",");
		if (size && zdpu_same_words(line, size, name))
			return true;
	}
	return false;
}

size_t zdpu_find_class(const struct zdpu_labels *labels, const char *name)
{
	static bool (*const tests[])(const char *, const char *) = { is_exactly, is_roughly,
								     has_synonym };
	size_t found = ZDPU_NO_CLASS;

	if (!labels->class_names || !*name)
		return ZDPU_NO_CLASS;
	for (size_t test = 0; found == ZDPU_NO_CLASS && test < ARRAY_SIZE(tests); test++) {
		for (size_t i = 0; i < labels->class_count; i++) {
			if (tests[test](labels->class_names[i], name))
				found = found == ZDPU_NO_CLASS ? i : ZDPU_SEVERAL_CLASSES;
		}
	}
	return found;
}

static int check_encoding(const struct zdpu_table *table, struct zdpu_error *err)
{
	struct zdpu_character character;

	zdpu_vec_for_each(row, &table->rows) {
		for (const char *at = row->text; *at;) {
			at = zdpu_text_next(at, &character);
			if (character.code == ZDPU_NOT_UTF8)
				return zdpu_fail(err, -EINVAL,
						 "line %zu is not UTF-8; save the file as UTF-8",
						 row->line);
		}
	}
	return 0;
}

static int collect(struct name_list *list, enum filter filter, struct zdpu_error *err)
{
	size_t filled = 0;

	list->names.count = 0;
	zdpu_vec_for_each(row, &list->table.rows) {
		const char *line = row->text - row->is_comment, *name;
		/* A spreadsheet writes separators for its empty cells. */
		size_t size = strlen(line);

		while (size && strchr(",;", line[size - 1]))
			size--;
		if ((!size && filter != DROP_FINAL_BLANK) ||
		    (row->is_comment && filter == DROP_BLANK_AND_COMMENTS))
			continue;
		name = zdpu_table_field(&list->table, line, size, err);
		if (!name || zdpu_vec_push(&list->names, name, err))
			return -ENOMEM;
		filled = size ? list->names.count : filled;
	}
	list->names.count = filled;
	return 0;
}

/* The name in a line such as "7 Sneaker" or "7: Sneaker", or NULL. */
static const char *after_number(const char *line, size_t *number)
{
	char *end;

	*number = strtoul(line, &end, 10);
	if (!isdigit((unsigned char)*line) || !*end || !strchr(NUMBER_SEPARATORS, *end))
		return NULL;
	return end + strspn(end, NUMBER_SEPARATORS);
}

/* Where the lines are numbered from @base in whatever order, the numbers count. */
static int apply_numbering(struct name_list *list, size_t base, struct zdpu_error *err)
{
	size_t count = list->names.count, number;
	const char **names = zdpu_arena_alloc(&list->table.arena, count, sizeof(*names), err);

	if (!names)
		return -ENOMEM;
	zdpu_vec_for_each(line, &list->names) {
		const char *name = after_number(*line, &number);

		if (!name || number - base >= count || names[number - base])
			return 0;
		names[number - base] = zdpu_table_field(&list->table, name, strlen(name), err);
		if (!names[number - base])
			return -ENOMEM;
	}
	if (count)
		memcpy(list->names.items, names, count * sizeof(*names));
	return 0;
}

static bool is_background(const char *name)
{
	static const char *const words[] = { BACKGROUND, "bg", "dummy", "???" };

	name += strspn(name, "_");
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (zdpu_same_words(name, strcspn(name, "_"), words[i]))
			return true;
	}
	return false;
}

static int fit_background(struct name_list *list, size_t count, struct zdpu_error *err)
{
	const char **names = list->names.items;

	if (!count)
		return 0;
	if (list->names.count == count + 1 && is_background(names[0]))
		memmove(names, names + 1, --list->names.count * sizeof(*names));
	else if (list->names.count == count + 1 && is_background(names[count]))
		list->names.count--;
	if (list->names.count != IMAGENET_CLASSES || count != IMAGENET_CLASSES + 1 ||
	    is_background(names[0]))
		return 0;
	if (zdpu_vec_push(&list->names, BACKGROUND, err))
		return -ENOMEM;
	names = list->names.items;
	memmove(names + 1, names, IMAGENET_CLASSES * sizeof(*names));
	names[0] = BACKGROUND;
	return 0;
}

static int choose_names(struct name_list *list, size_t count, struct zdpu_error *err)
{
	size_t found = 0;

	for (enum filter filter = 0; filter < FILTER_COUNT; filter++) {
		if (collect(list, filter, err) || apply_numbering(list, 0, err) ||
		    apply_numbering(list, 1, err) || fit_background(list, count, err))
			return -ENOMEM;
		if (list->names.count == count || !count)
			return 0;
		found = found ?: list->names.count;
	}
	return zdpu_fail(
		err, -EINVAL,
		"the file has %zu name%s, but the model has %zu classes; it needs one on each line, and no heading",
		found, zdpu_plural(found), count);
}

char **zdpu_class_names_read(const char *path, size_t count, struct zdpu_error *err)
{
	struct name_list list = { 0 };
	struct zdpu_blob *file;
	char **names = NULL;

	err = zdpu_error_or_local(err);
	file = zdpu_data_file_read(path, err);
	if (!file)
		return NULL;
	if (zdpu_table_read(&list.table, file, false, err) || check_encoding(&list.table, err) ||
	    choose_names(&list, count, err))
		zdpu_wrap(err, "%s", path);
	else
		names = zdpu_pack_strings(list.names.items, list.names.count, err);
	zdpu_vec_fini(&list.names);
	zdpu_table_fini(&list.table);
	zdpu_blob_put(file);
	return names;
}
