/* SPDX-License-Identifier: MIT */
/* Reading JSON from files with json-c, where any value may be missing or of the wrong type. */
#ifndef ZDPU_BASE_JSON_READ_H
#define ZDPU_BASE_JSON_READ_H

#include <json-c/json.h>

#include "base/error.h"

/*
 * Gives a @root for json_object_put(), with arrays and objects at most @depth deep. Unless it is
 * @strict, it takes NaN and Infinity, as Python writes them.
 */
int zdpu_json_parse(const char *text, size_t size, int depth, bool strict,
		    struct json_object **root, struct zdpu_error *err);

/* Each of these takes any value or NULL, and gives NULL, 0 or the @fallback for another type. */
struct json_object *zdpu_json_member(struct json_object *object, const char *key);
size_t zdpu_json_count(struct json_object *array);
struct json_object *zdpu_json_item(struct json_object *array, size_t index);
const char *zdpu_json_text(struct json_object *value, const char *fallback);
/* Truth values count as 0 and 1. */
double zdpu_json_number(struct json_object *value, double fallback);

#endif
