// SPDX-License-Identifier: MIT
#include "runtime/samples/labels.h"

#include <limits.h>
#include <math.h>

#include <zdpu/text.h>

#include "base/sized.h"

static int set_number(const struct zdpu_labeller *labeller, size_t sample, double number,
		      struct zdpu_error *err)
{
	size_t classes = labeller->from.class_count ?: INT_MAX;

	if (number != trunc(number) || number < 0 || number >= (double)classes)
		return zdpu_fail(err, -EINVAL, "the label is %g, but the classes are 0 to %zu",
				 number, classes - 1);
	labeller->classes[sample] = (size_t)number;
	return 0;
}

/* macOS writes an accent as a character of its own, so two names can differ and look the same. */
static bool has_combining_mark(const char *text)
{
	struct zdpu_character c = { 0 };

	while (*text && !(c.code >= 0x300 && c.code < 0x370))
		text = zdpu_text_next(text, &c);
	return c.code >= 0x300 && c.code < 0x370;
}

static int refuse_name(const struct zdpu_labels *from, const char *text, struct zdpu_error *err)
{
	bool marks = has_combining_mark(text);

	for (size_t i = 0; i < from->class_count; i++)
		marks |= has_combining_mark(from->class_names[i]);
	return zdpu_fail(
		err, -EINVAL, "'%.200s' is not the number or name of a class%s", text,
		marks ? "\n  some names have their accents as separate characters (NFD); save labels and classes in one form" :
			"");
}

static int set_text(const struct zdpu_labeller *labeller, size_t sample, const char *text,
		    bool names_first, struct zdpu_error *err)
{
	double number;
	size_t class;

	if (!names_first && zdpu_parse_number(text, &number))
		return set_number(labeller, sample, number, err);
	class = zdpu_find_class(&labeller->from, text);
	labeller->classes[sample] = class;
	if (class == ZDPU_SEVERAL_CLASSES)
		return zdpu_fail(err, -EINVAL, "several classes are called '%.200s'; use numbers",
				 text);
	if (class != ZDPU_NO_CLASS)
		return 0;
	if (!*text)
		return zdpu_fail(err, -EINVAL, "the label is missing");
	if (labeller->from.class_names)
		return refuse_name(&labeller->from, text, err);
	return zdpu_fail(err, -EINVAL,
			 "'%.200s' is not the number of a class; names need {classes}", text);
}

/* Classes may be called "1" to "10". Labels that are all such names mean those classes. */
static bool all_are_names(const struct zdpu_labeller *labeller, const char *const *texts)
{
	for (size_t i = 0; i < labeller->count; i++) {
		if (zdpu_find_class(&labeller->from, texts[i]) == ZDPU_NO_CLASS)
			return false;
	}
	return true;
}

static size_t argmax(const struct zdpu_array *array, size_t first, size_t count)
{
	size_t best = 0;

	for (size_t i = 1; i < count; i++) {
		if (zdpu_array_value(array, first + i) > zdpu_array_value(array, first + best))
			best = i;
	}
	return best;
}

static int from_array(const struct zdpu_labeller *labeller, const struct zdpu_array *array,
		      struct zdpu_error *err)
{
	size_t count = zdpu_array_count(array), classes = labeller->from.class_count;
	size_t last = array->rank > 1 ? array->shape[array->rank - 1] : 1;
	bool one_hot = last > 1 && count != labeller->count && (!classes || last == classes);
	size_t width = one_hot ? last : 1;

	if (zdpu_check_positional(labeller, count / width, err))
		return err->code;
	for (size_t i = 0; i < labeller->count; i++) {
		double number = one_hot ? (double)argmax(array, i * width, width) :
					  zdpu_array_value(array, i);

		if (set_number(labeller, i, number, err))
			return zdpu_wrap(err, "sample %zu", i);
	}
	return 0;
}

static int from_sheet(const struct zdpu_labeller *labeller, const struct zdpu_label_sheet *sheet,
		      const char **texts, struct zdpu_error *err)
{
	const struct zdpu_row *rows = sheet->table.rows.items;
	size_t *indices = labeller->classes;
	bool names_first;

	if (zdpu_label_rows(labeller, sheet, indices, err))
		return err->code;
	for (size_t i = 0; i < labeller->count; i++)
		texts[i] = zdpu_row_field(&rows[indices[i]], sheet->label_column);
	names_first = all_are_names(labeller, texts);
	for (size_t i = 0; i < labeller->count; i++) {
		size_t line = rows[indices[i]].line;

		if (set_text(labeller, i, texts[i], names_first, err))
			return zdpu_wrap(err, "line %zu", line);
	}
	return 0;
}

static int from_file(const struct zdpu_labeller *labeller, const char **texts,
		     struct zdpu_error *err)
{
	struct zdpu_blob *file = zdpu_data_file_read(labeller->from.path, err);
	struct zdpu_label_sheet sheet = { 0 };
	struct zdpu_file_array stored = { 0 };
	int ret;

	if (!file)
		return err->code;
	if (zdpu_is_npy(file))
		ret = zdpu_npy_parse(&stored, file, err) ?:
							   from_array(labeller, &stored.array, err);
	else if (zdpu_has_suffix(labeller->from.path, ".npz"))
		ret = zdpu_npz_parse(&stored, file, "labels", true, err) ?:
			      from_array(labeller, &stored.array, err);
	else
		ret = zdpu_label_sheet_read(&sheet, file, labeller, err) ?:
			      from_sheet(labeller, &sheet, texts, err);
	zdpu_table_fini(&sheet.table);
	zdpu_file_array_fini(&stored);
	zdpu_blob_put(file);
	return ret ? zdpu_wrap(err, "%s", labeller->from.path) : 0;
}

static int no_folders(struct zdpu_error *err)
{
	return zdpu_fail(err, -EINVAL,
			 "give {labels}, or data with a folder of files for each class");
}

/* The length of the folder that all of the samples' files are in or below, with its slash. */
static size_t common_folder(const struct zdpu_labeller *labeller)
{
	const char *first = zdpu_samples_source(labeller->samples, 0, 0)->path;
	size_t size = strlen(first);

	for (size_t i = 0; i < labeller->count; i++) {
		const char *path = zdpu_samples_source(labeller->samples, 0, i)->path;

		while (size && (first[size - 1] != '/' || strncmp(first, path, size)))
			size--;
	}
	return size;
}

/* Sets each sample's text to the folder that sets it apart from the others. */
static int name_folders(const struct zdpu_labeller *labeller, const char **texts,
			struct zdpu_error *err)
{
	size_t common;

	for (size_t i = 0; i < labeller->count; i++) {
		const struct zdpu_sample_source *source =
			zdpu_samples_source(labeller->samples, 0, i);

		if (!source || !source->path)
			return no_folders(err);
	}
	common = common_folder(labeller);
	for (size_t i = 0; i < labeller->count; i++) {
		const char *path = zdpu_samples_source(labeller->samples, 0, i)->path;
		const char *end = strchr(path + common, '/');

		if (!end) {
			no_folders(err);
			return zdpu_wrap(err, "%s is in no class's folder", path);
		}
		texts[i] = zdpu_arena_printf(&labeller->samples->arena, err, "%.*s",
					     (int)(end - path - common), path + common);
		if (!texts[i])
			return -ENOMEM;
	}
	return 0;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* PyTorch and Keras number the classes by their folders' sorted names. */
static int number_folders(const struct zdpu_labeller *labeller, const char *const *texts,
			  struct zdpu_error *err)
{
	struct zdpu_samples *samples = labeller->samples;
	const char **sorted =
		zdpu_arena_alloc(&samples->arena, labeller->count, sizeof(*texts), err);
	size_t count = 0;

	if (!sorted)
		return -ENOMEM;
	memcpy(sorted, texts, labeller->count * sizeof(*texts));
	qsort(sorted, labeller->count, sizeof(*sorted), compare_texts);
	for (size_t i = 0; i < labeller->count; i++) {
		if (!count || strcmp(sorted[count - 1], sorted[i]))
			sorted[count++] = sorted[i];
	}
	if (count != labeller->from.class_count)
		return zdpu_fail(
			err, -EINVAL,
			"the %zu folders are not one for each of the model's classes, and '%.200s' is not the number or name of one\n  give {classes} with the folders' names, or {labels}",
			count, sorted[0]);
	for (size_t i = 0; i < labeller->count; i++) {
		const char **found =
			bsearch(&texts[i], sorted, count, sizeof(*sorted), compare_texts);

		labeller->classes[i] = found - sorted;
	}
	return zdpu_samples_warn(
		samples, err, "sorted-classes",
		"taking the classes to be in the sorted order of their folders, from '%s' to '%s'\n  {classes} with the folders' names gives another order",
		sorted[0], sorted[count - 1]);
}

static int from_folders(const struct zdpu_labeller *labeller, const char **texts,
			struct zdpu_error *err)
{
	bool names_first, any_known = false;
	double number;

	if (name_folders(labeller, texts, err))
		return err->code;
	for (size_t i = 0; i < labeller->count && !any_known; i++)
		any_known = zdpu_parse_number(texts[i], &number) ||
			    zdpu_find_class(&labeller->from, texts[i]) != ZDPU_NO_CLASS;
	if (!any_known)
		return number_folders(labeller, texts, err);
	names_first = all_are_names(labeller, texts);
	for (size_t i = 0; i < labeller->count; i++) {
		if (set_text(labeller, i, texts[i], names_first, err))
			return zdpu_wrap(err, "the folder of %s",
					 zdpu_samples_source(labeller->samples, 0, i)->path);
	}
	return 0;
}

static int find_labels(const struct zdpu_labeller *labeller, struct zdpu_error *err)
{
	const struct zdpu_labels *from = &labeller->from;
	const char **texts;
	int ret;

	if (from->flags || (from->path && from->array))
		return zdpu_fail(err, -EINVAL, "labels have no flags, and a path or an array");
	if (from->array)
		return zdpu_array_check(from->array, err) ?: from_array(labeller, from->array, err);
	texts = zdpu_calloc(labeller->count, sizeof(*texts), err);
	if (!texts)
		return -ENOMEM;
	ret = from->path ? from_file(labeller, texts, err) : from_folders(labeller, texts, err);
	free(texts);
	return ret;
}

size_t *zdpu_samples_labels(struct zdpu_samples *samples, const struct zdpu_labels *labels,
			    struct zdpu_error *err)
{
	struct zdpu_labeller labeller = { .samples = samples, .count = samples->info.count };

	err = zdpu_error_or_local(err);
	if (zdpu_samples_expect_finished(samples, err) ||
	    zdpu_sized_copy(&labeller.from, sizeof(labeller.from), labels, "zdpu_labels", err))
		return NULL;
	labeller.classes = zdpu_calloc(labeller.count, sizeof(*labeller.classes), err);
	if (labeller.classes && !find_labels(&labeller, err))
		return labeller.classes;
	free(labeller.classes);
	return NULL;
}
