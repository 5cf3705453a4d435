// SPDX-License-Identifier: MIT
/* The JSON form of a spec. */
#include <ctype.h>
#include <json-c/json.h>
#include <limits.h>
#include <string.h>
#include <zlib.h>

#include "base/json_read.h"
#include "base/json_write.h"
#include "base/output.h"
#include "quant/spec.h"

#define SPEC_VERSION 1

static const char *const modes[] = { "full", "partial" };
static const char *const placements[] = { "dpu", "inputs" };
static const char *const selectors[] = { "name", "glob", "class" };

/* In the order of their flags, from ZDPU_SPEC_FINER_CURVE on. */
static const char *const repairs[] = { "finer-curve",	 "finest-curve",     "host-scales",
				       "group-shifts",	 "two-term-weights", "two-term-input",
				       "two-term-result" };

static const struct {
	const char *key;
	unsigned int flags;
} switches[] = {
	{ "quantize", ZDPU_SPEC_FLOAT },
	{ "input", ZDPU_SPEC_FLOAT_INPUT },
	{ "weight", ZDPU_SPEC_FLOAT_WEIGHT },
};

static int expect(struct json_object *value, enum json_type type, const char *key, const char *what,
		  struct zdpu_error *err)
{
	if (!json_object_is_type(value, type))
		return zdpu_fail(err, -EINVAL, "\"%s\" must be %s", key, what);
	return 0;
}

/* Returns the index of the word, or a negative errno. */
static int read_either(struct json_object *value, const char *key, const char *const words[2],
		       struct zdpu_error *err)
{
	for (int i = 0; i < 2 && json_object_is_type(value, json_type_string); i++)
		if (!strcmp(json_object_get_string(value), words[i]))
			return i;
	return zdpu_fail(err, -EINVAL, "\"%s\" must be \"%s\" or \"%s\"", key, words[0], words[1]);
}

static int read_indices(struct zdpu_spec *spec, struct zdpu_spec_entry *entry,
			struct json_object *list, struct zdpu_error *err)
{
	const char *what = "a list of indices, such as [0]";
	int *indices;

	if (expect(list, json_type_array, "inputs", what, err))
		return err->code;
	entry->input_count = json_object_array_length(list);
	indices = zdpu_arena_alloc(&spec->arena, entry->input_count, sizeof(*indices), err);
	if (!indices)
		return err->code;
	for (size_t i = 0; i < entry->input_count; i++) {
		struct json_object *index = json_object_array_get_idx(list, i);

		if (expect(index, json_type_int, "inputs", what, err))
			return err->code;
		indices[i] = json_object_get_int(index);
	}
	entry->inputs = indices;
	return 0;
}

static int read_repairs(struct zdpu_spec_entry *entry, struct json_object *list,
			struct zdpu_error *err)
{
	const char *what =
		"a list of finer-curve, finest-curve, host-scales, group-shifts, two-term-weights, two-term-input or two-term-result";

	if (expect(list, json_type_array, "repairs", what, err))
		return err->code;
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		const char *word = json_object_get_string(json_object_array_get_idx(list, i)) ?: "";
		int bit = 0;

		while (bit < ARRAY_SIZE(repairs) && strcmp(word, repairs[bit]))
			bit++;
		if (bit == ARRAY_SIZE(repairs))
			return zdpu_fail(err, -EINVAL, "\"repairs\" must be %s", what);
		entry->flags |= ZDPU_SPEC_FINER_CURVE << bit;
	}
	return 0;
}

static int read_entry_key(struct zdpu_spec *spec, struct zdpu_spec_entry *entry, const char *key,
			  struct json_object *value, struct zdpu_error *err)
{
	for (int i = 0; i < ARRAY_SIZE(selectors); i++) {
		if (strcmp(key, selectors[i]))
			continue;
		if (entry->pattern)
			return zdpu_fail(err, -EINVAL, "it has both \"%s\" and \"%s\"; keep one",
					 selectors[entry->selector], key);
		if (expect(value, json_type_string, key, "a string", err))
			return err->code;
		entry->selector = i;
		entry->pattern = json_object_get_string(value);
		return 0;
	}
	for (int i = 0; i < ARRAY_SIZE(switches); i++) {
		if (strcmp(key, switches[i].key))
			continue;
		if (!json_object_get_boolean(value))
			entry->flags |= switches[i].flags;
		return expect(value, json_type_boolean, key, "true or false", err);
	}
	if (!strcmp(key, "inputs"))
		return read_indices(spec, entry, value, err);
	if (!strcmp(key, "repairs"))
		return read_repairs(entry, value, err);
	return zdpu_fail(
		err, -EINVAL,
		"unknown key \"%s\"; the keys are name, glob, class, quantize, input, weight, inputs and repairs",
		key);
}

static int read_entry(struct zdpu_spec *spec, struct json_object *object, struct zdpu_error *err)
{
	struct zdpu_spec_entry entry = { .size = sizeof(entry) };
	struct json_object_iter member;

	if (!json_object_is_type(object, json_type_object))
		return zdpu_fail(err, -EINVAL, "it must be an object, such as {\"name\": \"fc\"}");
	json_object_object_foreachC(object, member)
		if (read_entry_key(spec, &entry, member.key, member.val, err))
			return err->code;
	if (!entry.pattern)
		return zdpu_fail(err, -EINVAL, "it needs a \"name\", a \"glob\" or a \"class\"");
	return zdpu_spec_add(spec, &entry, err);
}

static int read_entries(struct zdpu_spec *spec, struct json_object *list, struct zdpu_error *err)
{
	if (expect(list, json_type_array, "entries", "a list", err))
		return err->code;
	for (size_t i = 0; i < json_object_array_length(list); i++)
		if (read_entry(spec, json_object_array_get_idx(list, i), err))
			return zdpu_wrap(err, "entries[%zu]", i);
	return 0;
}

static int read_key(struct zdpu_spec *spec, const char *key, struct json_object *value,
		    struct zdpu_error *err)
{
	int choice;

	if (!strcmp(key, "entries"))
		return read_entries(spec, value, err);
	/* zdpu_spec_parse() checks it, once all else is read. */
	if (!strcmp(key, "checksum"))
		return 0;
	if (!strcmp(key, "version")) {
		if (json_object_is_type(value, json_type_string))
			return zdpu_fail(err, -EINVAL,
					 "\"version\" must be a number, without quotes");
		if (zdpu_json_number(value, 0) == SPEC_VERSION)
			return 0;
		return zdpu_fail(err, -EINVAL, "this zdpu reads only \"version\": %d",
				 SPEC_VERSION);
	}
	if (!strcmp(key, "mode")) {
		choice = read_either(value, key, modes, err);
		spec->mode = choice > 0 ? ZDPU_SPEC_PARTIAL : ZDPU_SPEC_FULL;
	} else if (!strcmp(key, "placement")) {
		choice = read_either(value, key, placements, err);
		spec->placement = choice > 0 ? ZDPU_PLACEMENT_INPUTS : ZDPU_PLACEMENT_DPU;
	} else {
		return zdpu_fail(
			err, -EINVAL,
			"unknown key \"%s\"; the keys are version, mode, placement and entries",
			key);
	}
	return choice < 0 ? choice : 0;
}

static int read_spec(struct zdpu_spec *spec, struct json_object *root, struct zdpu_error *err)
{
	struct json_object_iter member;

	if (!json_object_is_type(root, json_type_object))
		return zdpu_fail(err, -EINVAL,
				 "a spec is a JSON object, such as {\"entries\": []}");
	json_object_object_foreachC(root, member)
		if (read_key(spec, member.key, member.val, err))
			return err->code;
	return 0;
}

static int parse_json(const char *json, size_t size, struct json_object **root,
		      struct zdpu_error *err)
{
	struct json_tokener *tokener;
	enum json_tokener_error error;
	size_t end, line = 1;

	if (size > INT_MAX)
		return zdpu_fail(err, -E2BIG, "%zu bytes are too many for a spec", size);
	tokener = json_tokener_new();
	if (!tokener)
		return zdpu_no_memory(err);
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	*root = json_tokener_parse_ex(tokener, size ? json : "", (int)size);
	error = json_tokener_get_error(tokener);
	end = json_tokener_get_parse_end(tokener);
	json_tokener_free(tokener);
	if (error == json_tokener_success)
		return 0;
	for (size_t i = 0; i < end && i < size; i++)
		line += json[i] == '\n';
	if (error == json_tokener_error_depth)
		return zdpu_fail(err, -EINVAL, "line %zu: nested deeper than the limit of %d", line,
				 JSON_TOKENER_DEFAULT_DEPTH);
	if (error == json_tokener_error_parse_unexpected && end < size &&
	    isgraph((unsigned char)json[end]))
		return zdpu_fail(
			err, -EINVAL,
			"line %zu: not JSON: unexpected '%c'; JSON has no comments, and no comma after a last item",
			line, json[end]);
	return zdpu_fail(err, -EINVAL, "line %zu: not JSON: %s", line,
			 error == json_tokener_continue ? "it ends too early" :
							  json_tokener_error_desc(error));
}

/* People edit these files, so each entry is one line. */
static void print_entry(struct zdpu_json *json, const struct zdpu_spec_entry *entry)
{
	struct zdpu_buffer *text = &json->text;

	zdpu_buffer_printf(text, "    {\"%s\": ", selectors[entry->selector]);
	zdpu_json_quote(json, entry->pattern);
	for (int i = 0; i < ARRAY_SIZE(switches); i++)
		if (entry->flags == switches[i].flags)
			zdpu_buffer_printf(text, ", \"%s\": false", switches[i].key);
	for (int bit = 0, count = 0; bit < ARRAY_SIZE(repairs); bit++)
		if (entry->flags & ZDPU_SPEC_FINER_CURVE << bit)
			zdpu_buffer_printf(text, ", %s\"%s\"", count++ ? "" : "\"repairs\": [",
					   repairs[bit]);
	if (entry->flags & ZDPU_SPEC_REPAIRS)
		zdpu_buffer_printf(text, "]");
	if (entry->inputs) {
		zdpu_buffer_printf(text, ", \"inputs\": [");
		for (size_t i = 0; i < entry->input_count; i++)
			zdpu_buffer_printf(text, "%s%d", i ? ", " : "", entry->inputs[i]);
		zdpu_buffer_printf(text, "]");
	}
	zdpu_buffer_printf(text, "}");
}

/* Prints all but the closing brace, and gives the checksum of that. */
static unsigned long print_members(struct zdpu_json *json, const struct zdpu_spec *spec)
{
	struct zdpu_buffer *text = &json->text;

	zdpu_buffer_printf(text, "{\n  \"version\": %d,\n  \"mode\": \"%s\",\n", SPEC_VERSION,
			   modes[spec->mode]);
	zdpu_buffer_printf(text, "  \"placement\": \"%s\",\n  \"entries\": [",
			   placements[spec->placement]);
	for (size_t i = 0; i < spec->entries.count; i++) {
		zdpu_buffer_printf(text, "%s\n", i ? "," : "");
		print_entry(json, &spec->entries.items[i]);
	}
	zdpu_buffer_printf(text, "%s]", spec->entries.count ? "\n  " : "");
	return crc32_z(0, (const Bytef *)text->data, text->size);
}

static int read_checksum(struct zdpu_spec *spec, struct json_object *root, struct zdpu_error *err)
{
	struct json_object *stated = zdpu_json_member(root, "checksum");
	struct zdpu_json json = { .lossless = true };
	int ret;

	if (!stated)
		return 0;
	spec->fitted = zdpu_json_number(stated, -1) == (double)print_members(&json, spec);
	ret = zdpu_buffer_status(&json.text, err);
	zdpu_buffer_fini(&json.text);
	return ret;
}

struct zdpu_spec *zdpu_spec_parse(const char *json, size_t size, struct zdpu_error *err)
{
	size_t bom = zdpu_bom_size(json, size);
	struct json_object *root = NULL;
	struct zdpu_spec *spec;

	err = zdpu_error_or_local(err);
	spec = zdpu_spec_clone(NULL, err);
	if (spec && (parse_json(bom ? json + bom : json, size - bom, &root, err) ||
		     read_spec(spec, root, err) || read_checksum(spec, root, err))) {
		zdpu_spec_del(spec);
		spec = NULL;
	}
	json_object_put(root);
	return spec;
}

struct zdpu_spec *zdpu_spec_load(const char *path, struct zdpu_error *err)
{
	struct zdpu_blob *file;
	struct zdpu_spec *spec;

	err = zdpu_error_or_local(err);
	file = zdpu_blob_map(path, err);
	if (!file)
		return NULL;
	spec = zdpu_spec_parse(file->data, file->size, err);
	if (!spec)
		zdpu_wrap(err, "%s", path);
	zdpu_blob_put(file);
	return spec;
}

int zdpu_spec_save(const struct zdpu_spec *spec, const char *path, struct zdpu_error *err)
{
	struct zdpu_json json = { .lossless = true };
	unsigned long checksum = print_members(&json, spec);
	struct zdpu_buffer *text = &json.text;
	int ret;

	err = zdpu_error_or_local(err);
	if (spec->fitted)
		zdpu_buffer_printf(text, ",\n  \"checksum\": %lu", checksum);
	zdpu_buffer_printf(text, "\n}\n");
	ret = zdpu_buffer_status(text, err) ?: zdpu_output_write(path, text->data, text->size, err);
	zdpu_buffer_fini(text);
	return ret;
}

int zdpu_spec_is_fitted(const struct zdpu_spec *spec)
{
	return spec->fitted;
}
