// SPDX-License-Identifier: MIT
#include "eval/truth.h"

#include <math.h>

#include "data/folder.h"
#include "eval/eval.h"
#include "view/tree.h"

#define BLANKS " \t\r"
#define JSON_DEPTH 16
/* Tools round, and let boxes reach a little over the edge. */
#define MOST_FRACTION 1.5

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

/* The class, and then a centre and a size, or else the points of an outline. */
static int parse_line(struct object *object, char *line, size_t classes, struct zdpu_error *err)
{
	double low[2] = { INFINITY, INFINITY }, high[2] = { -INFINITY, -INFINITY }, first[4];
	double class_id = strtod(line, &line);
	size_t count = 0;

	for (char *end; *(line += strspn(line, BLANKS)); line = end, count++) {
		double value = strtod(line, &end);

		if (end == line)
			return fail(err, -EINVAL, "'%.20s' is not a number", line);
		if (!(fabs(value) <= MOST_FRACTION))
			return fail(err, -EINVAL, "%g is not a fraction of the picture's side",
				    value);
		if (count < 4)
			first[count] = value;
		low[count % 2] = fmin(low[count % 2], value);
		high[count % 2] = fmax(high[count % 2], value);
	}
	if (count < 4 || count % 2)
		return fail(err, -EINVAL,
			    "a line has CLASS X Y WIDTH HEIGHT, or a class and points");
	if (!(class_id >= 0 && class_id < (double)classes) || class_id != floor(class_id))
		return fail(err, -EINVAL, "class %g is not one of the model's %zu", class_id,
			    classes);
	if (count == 4)
		*object = (struct object){ first[0] - first[2] / 2, first[1] - first[3] / 2,
					   first[2], first[3], (size_t)class_id };
	else
		*object = (struct object){ low[0], low[1], high[0] - low[0], high[1] - low[1],
					   (size_t)class_id };
	return 0;
}

static int read_yolo_file(struct scene *scene, const char *path, size_t classes,
			  struct zdpu_error *err)
{
	char *text = read_text(path, err), *rest = text, *line;
	int ret = text ? 0 : err->code;

	for (size_t number = 1; !ret && (line = strsep(&rest, "\n")); number++) {
		struct object object;

		if (!line[strspn(line, BLANKS)])
			continue;
		if (parse_line(&object, line, classes, err))
			ret = wrap(err, "%s, line %zu", path, number);
		else
			append(scene->objects, scene->count, object);
	}
	free(text);
	return ret;
}

static const char *picture_path(const struct runner *runner, size_t sample)
{
	return zdpu_samples_source(runner->samples, 0, sample)->path;
}

/* A picture without a file has no object. */
static int read_yolo(struct truth *truth, const struct runner *runner, size_t classes,
		     struct zdpu_error *err)
{
	const char *folder = runner->job.options->labels;
	size_t found = 0;
	int ret = 0;

	truth->fractions = true;
	for (size_t i = 0; !ret && i < truth->count; i++) {
		char *path = find_companion(picture_path(runner, i), folder, ".txt");

		truth->scenes[i].order = (int64_t)i;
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

/* Identifiers may be numbers or strings, and tables are json-c's objects, keyed by their text. */
static const char *key_of(struct json_object *object, const char *name)
{
	return json_object_get_string(member(object, name)) ?: "";
}

struct coco {
	struct json_object *root, *images; /* by the base name of the file */
	struct json_object *samples;	   /* by image id, a list of those that show it */
	struct json_object *classes;	   /* by category id */
};

static int match_images(struct coco *coco, struct truth *truth, const struct runner *runner,
			struct zdpu_error *err)
{
	for_each_item(image, member(coco->root, "images")) {
		const char *name = base_name(string_of(image, "file_name"));

		/* A name that two have stands for neither. */
		set_member(coco->images, name,
			   member(coco->images, name) ? json_object_new_boolean(false) :
							json_object_get(image));
	}
	for (size_t i = 0; i < truth->count; i++) {
		const char *name = base_name(picture_path(runner, i));
		struct json_object *image = member(coco->images, name);

		if (!member(image, "id"))
			return fail(err, -ENOENT, "%s image is named '%s'",
				    image ? "more than one" : "no", name);
		if (!member(coco->samples, key_of(image, "id")))
			set_member(coco->samples, key_of(image, "id"), json_object_new_array());
		add_item(member(coco->samples, key_of(image, "id")), json_object_new_uint64(i));
		truth->scenes[i].order = json_object_get_int64(member(image, "id"));
	}
	return 0;
}

static int64_t class_named(const struct class_names *classes, const char *name)
{
	for (size_t i = 0; classes->names && i < classes->count; i++)
		if (!strcasecmp(classes->names[i], name))
			return (int64_t)i;
	return -1;
}

static int64_t rank_by_id(struct json_object *categories, struct json_object *category)
{
	int64_t rank = 0;

	for_each_item(other, categories)
		rank += number_of(other, "id") < number_of(category, "id");
	return rank;
}

/*
 * By name, unless the names do not do and there are as many categories as classes: then in order,
 * as COCO's own 80 have gaps between their ids. A model that has neither counts from id 1.
 */
static void match_categories(struct coco *coco, const struct class_names *classes)
{
	struct json_object *categories = member(coco->root, "categories");
	bool in_order = false;

	for_each_item(category, categories)
		in_order |= length_of(categories) == classes->count &&
			    class_named(classes, string_of(category, "name")) < 0;
	for_each_item(category, categories) {
		int64_t class_id = class_named(classes, string_of(category, "name"));

		if (in_order)
			class_id = rank_by_id(categories, category);
		else if (!classes->count)
			class_id = MAX(json_object_get_int64(member(category, "id")), 0) - 1;
		if (class_id >= 0 && class_id < MAX_BOX_CLASSES)
			set_member(coco->classes, key_of(category, "id"),
				   json_object_new_int64(class_id));
	}
}

static int read_annotation(struct object *object, const struct coco *coco,
			   struct json_object *annotation, struct zdpu_error *err)
{
	struct json_object *class_id = member(coco->classes, key_of(annotation, "category_id"));
	struct json_object *box = member(annotation, "bbox");
	double n[4];

	if (!class_id)
		return fail(err, -EINVAL,
			    "category '%s' is none of the model's classes; --classes names them",
			    key_of(annotation, "category_id"));
	for (size_t i = 0; i < ARRAY_SIZE(n); i++) {
		n[i] = json_object_get_double(item_at(box, i));
		if (length_of(box) != ARRAY_SIZE(n) || !isfinite(n[i]))
			return fail(err, -EINVAL, "its bbox is not four numbers");
	}
	*object = (struct object){ n[0],
				   n[1],
				   n[2],
				   n[3],
				   json_object_get_int64(class_id),
				   json_object_get_boolean(member(annotation, "iscrowd")) };
	return 0;
}

static int read_annotations(const struct coco *coco, struct truth *truth, struct zdpu_error *err)
{
	for_each_item(annotation, member(coco->root, "annotations")) {
		for_each_item(sample, member(coco->samples, key_of(annotation, "image_id"))) {
			struct scene *scene = &truth->scenes[json_object_get_uint64(sample)];
			struct object object;

			if (read_annotation(&object, coco, annotation, err))
				return wrap(err, "annotation %zu", annotation_index);
			append(scene->objects, scene->count, object);
		}
	}
	return 0;
}

static struct json_object *parse_json(const char *text, struct zdpu_error *err)
{
	struct json_tokener *tokener = need(json_tokener_new_ex(JSON_DEPTH));
	struct json_object *root = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);

	if (!member(root, "images") || !member(root, "annotations")) {
		set_error(
			err, -EINVAL,
			"the labels of a detector are a folder of YOLO's .txt files, or COCO's JSON with images and annotations%s%s",
			root ? "" : "; this is no JSON: ",
			root ? "" : json_tokener_error_desc(json_tokener_get_error(tokener)));
		json_object_put(root);
		root = NULL;
	}
	json_tokener_free(tokener);
	return root;
}

static int read_coco(struct truth *truth, const struct runner *runner,
		     const struct class_names *classes, struct zdpu_error *err)
{
	const char *path = runner->job.options->labels;
	char *text = read_text(path, err);
	struct coco coco;
	int ret;

	if (!text)
		return err->code;
	coco = (struct coco){ parse_json(text, err), need(json_object_new_object()),
			      need(json_object_new_object()), need(json_object_new_object()) };
	free(text);
	match_categories(&coco, classes);
	ret = coco.root ? match_images(&coco, truth, runner, err) : err->code;
	if (ret || read_annotations(&coco, truth, err))
		ret = wrap(err, "%s", path);
	json_object_put(coco.classes);
	json_object_put(coco.samples);
	json_object_put(coco.images);
	json_object_put(coco.root);
	return ret;
}

int truth_read(struct truth *truth, const struct runner *runner, const struct class_names *classes,
	       struct zdpu_error *err)
{
	const char *path = runner->job.options->labels;

	*truth = (struct truth){ xcalloc(runner->info->count, sizeof(*truth->scenes)),
				 runner->info->count };
	if (expect_pictures(runner, err))
		return err->code;
	if (path && !is_folder(path))
		return read_coco(truth, runner, classes, err);
	return read_yolo(truth, runner, classes->count ?: MAX_BOX_CLASSES, err);
}

void truth_fini(struct truth *truth)
{
	for (size_t i = 0; i < truth->count; i++)
		free(truth->scenes[i].objects);
	free(truth->scenes);
}
