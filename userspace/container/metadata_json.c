// SPDX-License-Identifier: MIT
/* The JSON form of metadata. Unknown keys are ignored, so that later releases can add some. */
#include <float.h>
#include <math.h>

#include "base/json_read.h"
#include "base/json_write.h"
#include "container/metadata.h"

#define MAX_DEPTH 32

static const char *const layouts[] = { "auto", "nhwc", "nchw", NULL };
static const char *const resizes[] = { "stretch", "crop", "letterbox", "letterbox-corner", NULL };
static const char *const box_codings[] = { "corners", "corners-yx", "distances", "yolox",
					   "yolov3",  "yolov5",	    NULL };
static const char *const score_codings[] = { "plain", "sigmoid", "softmax", NULL };

static void print_strings(struct zdpu_json *json, const char *key, const zdpu_strings *strings)
{
	if (!strings->count)
		return;
	zdpu_json_open(json, key, '[');
	zdpu_vec_for_each(string, strings)
		zdpu_json_string(json, NULL, *string);
	zdpu_json_close(json, ']');
}

static void print_reals(struct zdpu_json *json, const char *key, const float *values, size_t count)
{
	zdpu_json_open(json, key, '[');
	for (size_t i = 0; i < count; i++)
		zdpu_json_exact(json, NULL, values[i], FLT_DECIMAL_DIG);
	zdpu_json_close(json, ']');
}

static bool is_valid(const struct zdpu_preprocess *p)
{
	bool finite = isfinite(p->scale);

	for (int c = 0; c < ZDPU_MAX_CHANNELS; c++)
		finite &= isfinite(p->mean[c]) && isfinite(p->std[c]);
	return finite && p->crop >= 0 && p->crop <= 1 && p->fill <= UINT8_MAX &&
	       (size_t)p->layout < ARRAY_SIZE(layouts) - 1 &&
	       (size_t)p->resize < ARRAY_SIZE(resizes) - 1;
}

static int refuse_preprocess(const char *input, struct zdpu_error *err)
{
	return zdpu_fail(err, -EINVAL, "the preprocessing of input '%s' has a value out of range",
			 input);
}

static void print_preprocess(struct zdpu_json *json, const char *input,
			     const struct zdpu_preprocess *p)
{
	zdpu_json_open(json, input, '{');
	zdpu_json_exact(json, "scale", p->scale, FLT_DECIMAL_DIG);
	print_reals(json, "mean", p->mean, ZDPU_MAX_CHANNELS);
	print_reals(json, "std", p->std, ZDPU_MAX_CHANNELS);
	zdpu_json_exact(json, "crop", p->crop, FLT_DECIMAL_DIG);
	zdpu_json_string(json, "layout", layouts[p->layout]);
	zdpu_json_string(json, "resize", resizes[p->resize]);
	zdpu_json_integer(json, "fill", p->fill);
	zdpu_json_bool(json, "bgr", p->flags & ZDPU_PREPROCESS_BGR);
	zdpu_json_bool(json, "truncate", p->flags & ZDPU_PREPROCESS_TRUNCATE);
	zdpu_json_close(json, '}');
}

static int print_inputs(struct zdpu_json *json, const struct zdpu_metadata *metadata,
			const struct zdpu_graph *graph, struct zdpu_error *err)
{
	size_t printed = 0;

	for (size_t i = 0; graph && i < graph->inputs.count; i++) {
		const struct zdpu_preprocess *p = zdpu_metadata_preprocess(metadata, i);

		if (!p)
			continue;
		if (!is_valid(p))
			return refuse_preprocess(graph->inputs.items[i].name, err);
		if (!printed++)
			zdpu_json_open(json, "preprocess", '{');
		print_preprocess(json, graph->inputs.items[i].name, p);
	}
	if (printed)
		zdpu_json_close(json, '}');
	return 0;
}

static void print_field(struct zdpu_json *json, const char *key, const struct zdpu_head_field *f)
{
	const uint32_t numbers[] = { f->output, f->offset, f->cell_step, f->anchor_step, f->step };

	zdpu_json_open(json, key, '[');
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		zdpu_json_integer(json, NULL, numbers[i]);
	zdpu_json_close(json, ']');
}

static void print_level(struct zdpu_json *json, const struct zdpu_head *head,
			const struct zdpu_head_level *level)
{
	zdpu_json_open(json, NULL, '{');
	zdpu_json_integer(json, "rows", level->rows);
	zdpu_json_integer(json, "columns", level->columns);
	zdpu_json_integer(json, "anchors", level->anchors);
	print_reals(json, "stride", level->stride, 2);
	if (zdpu_head_has_anchors(head))
		print_reals(json, "sizes", (const float *)level->sizes, 2 * (size_t)level->anchors);
	for (size_t k = 0; k < ZDPU_HEAD_FIELDS; k++)
		if (zdpu_head_has_field(head, k))
			print_field(json, zdpu_field_name(k), &level->fields[k]);
	zdpu_json_close(json, '}');
}

static void print_head(struct zdpu_json *json, const struct zdpu_metadata *metadata)
{
	const struct zdpu_head *head = &metadata->head;

	if (!head->level_count)
		return;
	zdpu_json_open(json, "head", '{');
	zdpu_json_string(json, "box_coding", box_codings[head->box_coding]);
	zdpu_json_string(json, "score_coding", score_codings[head->score_coding]);
	zdpu_json_bool(json, "unique", head->flags & ZDPU_HEAD_UNIQUE);
	zdpu_json_integer(json, "classes", head->classes);
	zdpu_json_integer(json, "bins", head->bins);
	zdpu_json_integer(json, "width", head->size[0]);
	zdpu_json_integer(json, "height", head->size[1]);
	zdpu_json_exact(json, "iou", head->iou, FLT_DECIMAL_DIG);
	print_strings(json, "outputs", &metadata->head_outputs);
	zdpu_json_open(json, "levels", '[');
	for (size_t i = 0; i < head->level_count; i++)
		print_level(json, head, &head->levels[i]);
	zdpu_json_close(json, ']');
	zdpu_json_close(json, '}');
}

int zdpu_metadata_print(struct zdpu_buffer *text, const struct zdpu_metadata *metadata,
			const struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct zdpu_json json = { .text = *text, .lossless = true };
	int ret;

	zdpu_json_open(&json, NULL, '{');
	ret = print_inputs(&json, metadata, graph, err);
	print_strings(&json, "classes", &metadata->classes);
	print_strings(&json, "options", &metadata->options);
	print_head(&json, metadata);
	zdpu_json_close(&json, '}');
	*text = json.text;
	if (ret || zdpu_buffer_status(text, err))
		return err->code;
	if (text->size > ZDPU_MAX_METADATA_BYTES)
		return zdpu_fail(err, -E2BIG, "the metadata has %zu bytes, limit %d", text->size,
				 ZDPU_MAX_METADATA_BYTES);
	if (!strcmp(text->data, "{}"))
		zdpu_buffer_fini(text);
	return 0;
}

static int parse_strings(zdpu_strings *strings, struct json_object *list, struct zdpu_error *err)
{
	zdpu_strings_fini(strings);
	for (size_t i = 0; i < zdpu_json_count(list); i++) {
		const char *text = zdpu_json_text(zdpu_json_item(list, i), NULL);

		if (!text)
			return zdpu_fail(err, -EINVAL, "item %zu of a list is not a string", i);
		if (zdpu_strings_add(strings, text, strlen(text), err))
			return -ENOMEM;
	}
	return 0;
}

/* The place of the NULL for a word that is not among @words. */
static unsigned int parse_word(struct json_object *value, const char *const *words)
{
	const char *word = zdpu_json_text(value, value ? "" : words[0]);
	unsigned int i = 0;

	while (words[i] && strcmp(words[i], word) != 0)
		i++;
	return i;
}

/* What is missing has its default, and what is no number is not valid. */
static float parse_real(struct json_object *value)
{
	return value ? (float)zdpu_json_number(value, NAN) : 0;
}

static struct zdpu_preprocess parse_preprocess(struct json_object *object)
{
	float fill = parse_real(zdpu_json_member(object, "fill"));
	struct zdpu_preprocess p = {
		.scale = parse_real(zdpu_json_member(object, "scale")),
		.crop = parse_real(zdpu_json_member(object, "crop")),
		.layout = parse_word(zdpu_json_member(object, "layout"), layouts),
		.resize = parse_word(zdpu_json_member(object, "resize"), resizes),
		.fill = fill >= 0 && fill <= UINT8_MAX ? (uint32_t)fill : UINT32_MAX,
	};

	for (int c = 0; c < ZDPU_MAX_CHANNELS; c++) {
		p.mean[c] = parse_real(zdpu_json_item(zdpu_json_member(object, "mean"), c));
		p.std[c] = parse_real(zdpu_json_item(zdpu_json_member(object, "std"), c));
	}
	if (json_object_get_boolean(zdpu_json_member(object, "bgr")))
		p.flags |= ZDPU_PREPROCESS_BGR;
	if (json_object_get_boolean(zdpu_json_member(object, "truncate")))
		p.flags |= ZDPU_PREPROCESS_TRUNCATE;
	return p;
}

static int parse_inputs(struct zdpu_metadata *metadata, struct json_object *inputs,
			const struct zdpu_graph *graph, struct zdpu_error *err)
{
	for (size_t i = 0; graph && i < graph->inputs.count; i++) {
		const char *name = graph->inputs.items[i].name;
		struct json_object *object = zdpu_json_member(inputs, name);
		struct zdpu_preprocess p = parse_preprocess(object);

		if (!is_valid(&p))
			return refuse_preprocess(name, err);
		if (object && zdpu_metadata_set_preprocess(metadata, i, &p, err))
			return -ENOMEM;
	}
	return 0;
}

/* What is no count becomes one that is too large for any head. */
static uint32_t parse_count(struct json_object *value)
{
	double number = zdpu_json_number(value, -1);

	return number >= 0 && number < UINT32_MAX ? (uint32_t)number : UINT32_MAX;
}

static struct zdpu_head_level parse_level(struct json_object *object)
{
	struct json_object *sizes = zdpu_json_member(object, "sizes");
	struct zdpu_head_level level = { parse_count(zdpu_json_member(object, "rows")),
					 parse_count(zdpu_json_member(object, "columns")),
					 parse_count(zdpu_json_member(object, "anchors")) };

	for (size_t i = 0; i < 2; i++) {
		level.stride[i] = parse_real(zdpu_json_item(zdpu_json_member(object, "stride"), i));
		for (size_t k = 0; k < ZDPU_HEAD_ANCHORS; k++)
			level.sizes[k][i] = parse_real(zdpu_json_item(sizes, 2 * k + i));
	}
	for (size_t k = 0; k < ZDPU_HEAD_FIELDS; k++) {
		struct json_object *field = zdpu_json_member(object, zdpu_field_name(k));
		uint32_t n[5];

		for (size_t i = 0; i < ARRAY_SIZE(n); i++)
			n[i] = parse_count(zdpu_json_item(field, i));
		level.fields[k] = (struct zdpu_head_field){ n[0], n[1], n[2], n[3], n[4] };
	}
	return level;
}

/* Whether it fits the outputs is for zdpu_metadata_head() to say. */
static int parse_head(struct zdpu_metadata *metadata, struct json_object *object,
		      struct zdpu_error *err)
{
	struct json_object *levels = zdpu_json_member(object, "levels");
	struct json_object *first = zdpu_json_item(levels, 0);
	struct zdpu_head head = {
		.level_count = zdpu_json_count(levels),
		.box_coding = parse_word(zdpu_json_member(object, "box_coding"), box_codings),
		.score_coding = parse_word(zdpu_json_member(object, "score_coding"), score_codings),
		.classes = parse_count(zdpu_json_member(object, "classes")),
		.bins = parse_count(zdpu_json_member(object, "bins")),
		.size = { parse_count(zdpu_json_member(object, "width")),
			  parse_count(zdpu_json_member(object, "height")) },
		.iou = parse_real(zdpu_json_member(object, "iou")),
	};

	if (head.level_count > ZDPU_HEAD_LEVELS || head.box_coding == ZDPU_BOX_CODINGS ||
	    head.score_coding == ZDPU_SCORE_CODINGS)
		return zdpu_fail(err, -ENOTSUP, "the detection head is of an unknown kind");
	if (json_object_get_boolean(zdpu_json_member(object, "unique")))
		head.flags |= ZDPU_HEAD_UNIQUE;
	if (zdpu_json_member(first, zdpu_field_name(ZDPU_FIELD_OBJECTNESS)))
		head.flags |= ZDPU_HEAD_OBJECTNESS;
	if (zdpu_json_member(first, zdpu_field_name(ZDPU_FIELD_LABEL)))
		head.flags |= ZDPU_HEAD_LABELLED;
	for (size_t i = 0; i < head.level_count; i++) {
		head.levels[i] = parse_level(zdpu_json_item(levels, i));
		if (head.levels[i].anchors > ZDPU_HEAD_ANCHORS)
			return zdpu_fail(err, -E2BIG, "a grid has more than %d anchors",
					 ZDPU_HEAD_ANCHORS);
	}
	metadata->head = head;
	return parse_strings(&metadata->head_outputs, zdpu_json_member(object, "outputs"), err);
}

int zdpu_metadata_parse(struct zdpu_metadata *metadata, const char *text, size_t size,
			const struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct json_object *root;
	bool failed;

	if (!size)
		return 0;
	if (size > ZDPU_MAX_METADATA_BYTES)
		return zdpu_fail(err, -E2BIG, "the metadata has %zu bytes, limit %d", size,
				 ZDPU_MAX_METADATA_BYTES);
	failed = zdpu_json_parse(text, size, MAX_DEPTH, true, &root, err) ||
		 parse_inputs(metadata, zdpu_json_member(root, "preprocess"), graph, err) ||
		 parse_head(metadata, zdpu_json_member(root, "head"), err) ||
		 parse_strings(&metadata->classes, zdpu_json_member(root, "classes"), err) ||
		 parse_strings(&metadata->options, zdpu_json_member(root, "options"), err);
	json_object_put(root);
	return failed ? zdpu_wrap(err, "the metadata") : 0;
}
