// SPDX-License-Identifier: MIT
/* Parsing labels of boxes. */
#include "eval/truth.h"

#include <math.h>

#include "view/tree.h"

#define BLANKS " \t\r"
#define JSON_DEPTH 16
/* Tools round, and let boxes reach a little over the edge. */
#define MOST_FRACTION 1.5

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

int scene_parse_yolo(struct scene *scene, char *text, size_t classes, struct zdpu_error *err)
{
	char *line;

	for (size_t number = 1; (line = strsep(&text, "\n")); number++) {
		struct object object;

		if (!line[strspn(line, BLANKS)])
			continue;
		if (parse_line(&object, line, classes, err))
			return wrap(err, "line %zu", number);
		append(scene->objects, scene->count, object);
	}
	return 0;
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

static int match_images(struct coco *coco, struct truth *truth, struct zdpu_error *err)
{
	for_each_item(image, member(coco->root, "images")) {
		const char *name = base_name(string_of(image, "file_name"));

		/* A name that two have stands for neither. */
		set_member(coco->images, name,
			   member(coco->images, name) ? json_object_new_boolean(false) :
							json_object_get(image));
	}
	for (size_t i = 0; i < truth->count; i++) {
		const char *name = base_name(truth->scenes[i].picture);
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

int truth_parse_coco(struct truth *truth, const char *text, const struct class_names *classes,
		     struct zdpu_error *err)
{
	struct coco coco = { parse_json(text, err), need(json_object_new_object()),
			     need(json_object_new_object()), need(json_object_new_object()) };
	int ret;

	match_categories(&coco, classes);
	ret = coco.root ? match_images(&coco, truth, err) : err->code;
	if (!ret)
		ret = read_annotations(&coco, truth, err);
	json_object_put(coco.classes);
	json_object_put(coco.samples);
	json_object_put(coco.images);
	json_object_put(coco.root);
	return ret;
}

void truth_fini(struct truth *truth)
{
	for (size_t i = 0; i < truth->count; i++)
		free(truth->scenes[i].objects);
	free(truth->scenes);
}
