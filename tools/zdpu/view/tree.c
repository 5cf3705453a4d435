// SPDX-License-Identifier: MIT
#include "view/tree.h"

#include "text.h"

/* Down to this depth, each member or item has a line of its own. */
#define OPEN_DEPTH 2

struct json_object *member(struct json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

const char *string_of(struct json_object *object, const char *key)
{
	return json_object_get_string(member(object, key)) ?: "";
}

double number_of(struct json_object *object, const char *key)
{
	return json_object_get_double(member(object, key));
}

bool string_is(struct json_object *object, const char *key, const char *value)
{
	return !strcmp(string_of(object, key), value);
}

size_t length_of(struct json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

struct json_object *item_at(struct json_object *array, size_t index)
{
	return index < length_of(array) ? json_object_array_get_idx(array, index) : NULL;
}

struct json_object *item_for(struct json_object *array, struct json_object *index)
{
	return index ? item_at(array, json_object_get_int64(index)) : NULL;
}

void set_member(struct json_object *object, const char *key, struct json_object *value)
{
	if (json_object_object_add(object, key, need(value)))
		out_of_memory();
}

void add_item(struct json_object *array, struct json_object *value)
{
	if (json_object_array_add(array, need(value)))
		out_of_memory();
}

static void put_gap(FILE *out, size_t index, int depth)
{
	fputs(index ? "," : "", out);
	if (depth < OPEN_DEPTH)
		fprintf(out, "\n%*s", 2 * (depth + 1), "");
	else if (index)
		fputc(' ', out);
}

static void put_end(FILE *out, char bracket, size_t count, int depth)
{
	if (count && depth < OPEN_DEPTH)
		fprintf(out, "\n%*s", 2 * depth, "");
	fputc(bracket, out);
}

static void put_value(FILE *out, struct json_object *value, int depth)
{
	struct json_object_iter entry;
	size_t count = 0;

	switch (json_object_get_type(value)) {
	case json_type_string:
		put_json_string(out, json_object_get_string(value));
		break;
	case json_type_array:
		fputc('[', out);
		for (; count < length_of(value); count++) {
			put_gap(out, count, depth);
			put_value(out, item_at(value, count), depth + 1);
		}
		put_end(out, ']', count, depth);
		break;
	case json_type_object:
		fputc('{', out);
		json_object_object_foreachC(value, entry) {
			put_gap(out, count++, depth);
			put_json_string(out, entry.key);
			fputs(": ", out);
			put_value(out, entry.val, depth + 1);
		}
		put_end(out, '}', count, depth);
		break;
	default:
		fputs(need((char *)json_object_to_json_string(value)), out);
	}
}

void put_json(FILE *out, struct json_object *value)
{
	put_value(out, value, 0);
	fputc('\n', out);
}
