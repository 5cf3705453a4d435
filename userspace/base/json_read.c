// SPDX-License-Identifier: MIT
#include "base/json_read.h"

#include <limits.h>

int zdpu_json_parse(const char *text, size_t size, int depth, bool strict,
		    struct json_object **root, struct zdpu_error *err)
{
	struct json_tokener *tokener;
	enum json_tokener_error error;
	size_t end, line = 1;

	*root = NULL;
	if (size > INT_MAX)
		return zdpu_fail(err, -E2BIG, "%zu bytes of JSON, limit %d", size, INT_MAX);
	tokener = json_tokener_new_ex(depth);
	if (!tokener)
		return zdpu_no_memory(err);
	json_tokener_set_flags(tokener, strict ? JSON_TOKENER_STRICT : 0);
	*root = json_tokener_parse_ex(tokener, size ? text : "", (int)size);
	error = json_tokener_get_error(tokener);
	end = json_tokener_get_parse_end(tokener);
	json_tokener_free(tokener);
	if (error == json_tokener_success)
		return 0;
	for (size_t i = 0; i < end && i < size; i++)
		line += text[i] == '\n';
	if (error == json_tokener_error_depth)
		return zdpu_fail(err, -EINVAL, "line %zu: nested deeper than the limit of %d", line,
				 depth);
	return zdpu_fail(err, -EINVAL, "line %zu: not JSON: %s", line,
			 error == json_tokener_continue ? "it ends too early" :
							  json_tokener_error_desc(error));
}

struct json_object *zdpu_json_member(struct json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

size_t zdpu_json_count(struct json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

struct json_object *zdpu_json_item(struct json_object *array, size_t index)
{
	return index < zdpu_json_count(array) ? json_object_array_get_idx(array, index) : NULL;
}

const char *zdpu_json_text(struct json_object *value, const char *fallback)
{
	return json_object_is_type(value, json_type_string) ? json_object_get_string(value) :
							      fallback;
}

double zdpu_json_number(struct json_object *value, double fallback)
{
	enum json_type type = json_object_get_type(value);

	if (type != json_type_int && type != json_type_double && type != json_type_boolean)
		return fallback;
	return json_object_get_double(value);
}
