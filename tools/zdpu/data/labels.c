// SPDX-License-Identifier: MIT
#include "data/labels.h"

#include <iconv.h>
#include <math.h>

#define SEPARATORS " \t,;"
#define UTF8_MARK "\xef\xbb\xbf"

struct label {
	double value;
	const char *file; /* that it is for, or NULL if labels go by their order */
};

struct label_list {
	struct label *items;
	size_t count;
};

/* As PowerShell and Excel write it. NULL if it is damaged. */
static char *from_utf16(const struct file *file)
{
	size_t left = file->size, room = 2 * file->size;
	char *text = xcalloc(room + 1, 1), *in = (char *)file->data, *out = text;
	iconv_t converter = iconv_open("UTF-8", "UTF-16");

	if ((intptr_t)converter != -1) {
		iconv(converter, &in, &left, &out, &room);
		iconv_close(converter);
	}
	if (!left)
		return text;
	free(text);
	return NULL;
}

static char *decode_text(const struct file *file)
{
	size_t mark = file_starts_with(file, UTF8_MARK) ? strlen(UTF8_MARK) : 0;

	if (file_starts_with(file, "\xff\xfe") || file_starts_with(file, "\xfe\xff"))
		return from_utf16(file);
	if (memchr(file->data, 0, file->size))
		return NULL;
	return need(strndup((char *)file->data + mark, file->size - mark));
}

/* In place. */
static char *trim(char *text, const char *unwanted)
{
	size_t length;

	text += strspn(text, unwanted);
	for (length = strlen(text); length && strchr(unwanted, text[length - 1]); length--)
		text[length - 1] = '\0';
	return text;
}

static int split_lines(struct lines *lines, const struct file *file, struct zdpu_error *err)
{
	*lines = (struct lines){ .text = decode_text(file) };
	if (!lines->text)
		return fail(err, -EINVAL, "not a text file");
	for (char *line = lines->text, *next; *line; line = next) {
		char *end = line + strcspn(line, "\r\n");

		next = end + (strncmp(end, "\r\n", 2) ? !!*end : 2);
		*end = '\0';
		append(lines->items, lines->count, trim(line, " \t"));
	}
	return 0;
}

int lines_read(struct lines *lines, const char *path, struct zdpu_error *err)
{
	struct file file;
	int ret = file_read(&file, path, err);

	*lines = (struct lines){ 0 };
	if (!ret && split_lines(lines, &file, err))
		ret = wrap(err, "%s", path);
	file_fini(&file);
	return ret;
}

void lines_fini(struct lines *lines)
{
	free(lines->items);
	free(lines->text);
}

/* The class is the line's last field. What comes before it names a file. */
static bool parse_line(char *line, struct label *label)
{
	char *field = line + strlen(line), *end;

	while (field > line && !strchr(SEPARATORS, field[-1]))
		field--;
	label->file = NULL;
	if (field > line) {
		field[-1] = '\0';
		label->file = trim(line, SEPARATORS "\"");
	}
	field = trim(field, "\"");
	label->value = strtod(field, &end);
	return end != field && !*end;
}

static int parse_text(struct label_list *list, const struct lines *lines, struct zdpu_error *err)
{
	bool had_heading = false;

	for (size_t i = 0; i < lines->count; i++) {
		char *line = trim(lines->items[i], SEPARATORS "\x1a");
		struct label label;

		if (!*line || *line == '#')
			continue;
		if (parse_line(line, &label))
			append(list->items, list->count, label);
		else if (list->count || had_heading)
			return fail(err, -EINVAL, "line %zu does not end in the number of a class",
				    i + 1);
		else
			had_heading = true;
	}
	return 0;
}

static int parse_array(struct label_list *list, const struct file *file, size_t count,
		       size_t classes, struct zdpu_error *err)
{
	struct array array;
	int ret = npy_parse(&array, file->data, file->size, err);
	bool one_hot =
		array.rank > 1 && array.shape[array.rank - 1] == classes && array.count != count;
	size_t width = one_hot ? classes : 1;

	for (size_t at = 0; !ret && at < array.count; at += width) {
		struct label label = { load_element(array.data, array.dtype, at) };
		size_t best = 0;

		for (size_t i = 1; i < width; i++) {
			if (load_element(array.data, array.dtype, at + i) >
			    load_element(array.data, array.dtype, at + best))
				best = i;
		}
		if (one_hot)
			label.value = best;
		append(list->items, list->count, label);
	}
	array_fini(&array);
	return ret;
}

static int compare_files(const void *a, const void *b)
{
	return strcmp(((const struct label *)a)->file ?: "", ((const struct label *)b)->file ?: "");
}

/* The label that names the longest tail of @path, in a list sorted by file. */
static const struct label *label_for_file(const struct label_list *list, const char *path)
{
	const struct label *found = NULL;

	for (struct label key = { .file = path }; !found && key.file;) {
		found = bsearch(&key, list->items, list->count, sizeof(key), compare_files);
		key.file = strchr(key.file, '/');
		key.file = key.file ? key.file + 1 : NULL;
	}
	return found;
}

static int assign(size_t *labels, struct label_list *list, const struct samples *samples,
		  size_t count, size_t classes, struct zdpu_error *err)
{
	const struct feed *feed = samples->feeds;
	bool by_file = list->count && list->items[0].file && feed->source_count == count;

	if (by_file)
		qsort(list->items, list->count, sizeof(*list->items), compare_files);
	else if (list->count != count)
		return fail(err, -EINVAL, "%zu label%s for %zu sample%s", list->count,
			    plural(list->count), count, plural(count));

	for (size_t i = 0; i < count; i++) {
		const struct label *label =
			by_file ? label_for_file(list, feed->sources[i].path) : &list->items[i];

		if (!label)
			return fail(err, -EINVAL, "no line names %s", feed->sources[i].path);
		if (label->value != trunc(label->value) || label->value < 0 ||
		    label->value >= classes)
			return fail(err, -EINVAL,
				    "sample %zu has the label %g, but the classes are 0 to %zu", i,
				    label->value, classes - 1);
		labels[i] = label->value;
	}
	return 0;
}

size_t *labels_read(const char *path, const struct samples *samples, size_t count, size_t classes,
		    struct zdpu_error *err)
{
	struct label_list list = { 0 };
	struct lines lines = { 0 };
	struct file file;
	size_t *labels;
	int ret;

	if (file_read(&file, path, err))
		return NULL;
	labels = xcalloc(count, sizeof(*labels));
	if (is_npy(&file))
		ret = parse_array(&list, &file, count, classes, err);
	else if (split_lines(&lines, &file, err))
		ret = fail(err, -EINVAL,
			   "labels are a .npy array or a text file, and this is neither");
	else
		ret = parse_text(&list, &lines, err);
	if (!ret)
		ret = assign(labels, &list, samples, count, classes, err);
	if (ret) {
		wrap(err, "%s", path);
		free(labels);
	}
	free(list.items);
	lines_fini(&lines);
	file_fini(&file);
	return ret ? NULL : labels;
}
