/* SPDX-License-Identifier: MIT */
/* Reading and printing json-c's objects. What is missing or null reads as empty or zero. */
#ifndef ZDPU_TOOL_TREE_H
#define ZDPU_TOOL_TREE_H

#include <json.h>

#include "util.h"

struct json_object *member(struct json_object *object, const char *key);
const char *string_of(struct json_object *object, const char *key);
double number_of(struct json_object *object, const char *key);
bool string_is(struct json_object *object, const char *key, const char *value);

size_t length_of(struct json_object *array);
struct json_object *item_at(struct json_object *array, size_t index);
/* The item of @array whose index the number @index holds, or NULL. */
struct json_object *item_for(struct json_object *array, struct json_object *index);

/* Declares @item, and its position as item_index. */
#define for_each_item(item, array)                                                     \
	for (size_t item##_index = 0; item##_index < length_of(array); item##_index++) \
		for (struct json_object *item = item_at(array, item##_index); item; item = NULL)

/* Prints a value and a newline. Unlike json-c's own, its strings are inert on a terminal. */
void put_json(FILE *out, struct json_object *value);
/* Sets a member, and takes over @value. */
void set_member(struct json_object *object, const char *key, struct json_object *value);
/* Appends to an array, likewise. */
void add_item(struct json_object *array, struct json_object *value);

#endif
