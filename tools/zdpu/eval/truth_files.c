// SPDX-License-Identifier: MIT
/* Finding and reading the files with labels of boxes. */
#include "data/folder.h"
#include "eval/eval.h"
#include "eval/truth.h"

/* For free(), terminated, and without a byte order mark. An empty file is an empty text. */
static char *read_text(const char *path, struct zdpu_error *err)
{
	struct file file;
	size_t mark;
	char *text;

	if (file_read(&file, path, err))
		return err->code == -ENODATA ? xcalloc(1, 1) : NULL;
	if (file.size > MAX_LABEL_BYTES || memchr(file.data, 0, file.size)) {
		set_error(err, -EINVAL, "%s: labels are UTF-8 text of up to %d bytes", path,
			  MAX_LABEL_BYTES);
		file_fini(&file);
		return NULL;
	}
	mark = file_starts_with(&file, "\xef\xbb\xbf") ? 3 : 0;
	text = memcpy(xcalloc(file.size + 1, 1), file.data + mark, file.size - mark);
	file_fini(&file);
	return text;
}

static int read_yolo_file(struct scene *scene, const char *path, size_t classes,
			  struct zdpu_error *err)
{
	char *text = read_text(path, err);
	int ret = text ? 0 : err->code;

	if (text && scene_parse_yolo(scene, text, classes, err))
		ret = wrap(err, "%s", path);
	free(text);
	return ret;
}

/* A picture without a file has no object. */
static int read_yolo(struct truth *truth, const char *folder, size_t classes,
		     struct zdpu_error *err)
{
	size_t found = 0;
	int ret = 0;

	truth->fractions = true;
	for (size_t i = 0; !ret && i < truth->count; i++) {
		char *path = find_companion(truth->scenes[i].picture, folder, ".txt");

		if (path)
			ret = read_yolo_file(&truth->scenes[i], path, classes, err);
		found += !!path;
		free(path);
	}
	if (!ret && !found)
		return fail(
			err, -ENOENT,
			"no picture has a .txt of its name %s%s\n  --labels takes a folder of YOLO's labels, or COCO's .json",
			folder ? "in " : "beside it, or under labels/ in place of images/",
			folder ?: "");
	if (!ret && 2 * found < truth->count)
		warning("only %zu of %zu pictures have labels; the others count as empty", found,
			truth->count);
	return ret;
}

static int read_coco(struct truth *truth, const char *path, const struct class_names *classes,
		     struct zdpu_error *err)
{
	char *text = read_text(path, err);
	int ret = text ? 0 : err->code;

	if (text && truth_parse_coco(truth, text, classes, err))
		ret = wrap(err, "%s", path);
	free(text);
	return ret;
}

int truth_read(struct truth *truth, const struct runner *runner, const struct class_names *classes,
	       struct zdpu_error *err)
{
	const char *path = runner->flow.options->labels;

	*truth = (struct truth){ xcalloc(runner->info->count, sizeof(*truth->scenes)),
				 runner->info->count };
	if (expect_pictures(runner, err))
		return err->code;
	for (size_t i = 0; i < truth->count; i++)
		truth->scenes[i] = (struct scene){ zdpu_samples_source(runner->samples, 0, i)->path,
						   .order = (int64_t)i };
	if (path && !is_folder(path))
		return read_coco(truth, path, classes, err);
	return read_yolo(truth, path, classes->count ?: MAX_BOX_CLASSES, err);
}
