/* SPDX-License-Identifier: MIT */
/*
 * Reading FlatBuffers, and maps of FlexBuffers, with every access checked. What is absent or out of
 * bounds reads as empty or as its default, and damage is remembered, so a reader asks only once.
 */
#ifndef ZDPU_FORMATS_TFLITE_FLATBUFFER_H
#define ZDPU_FORMATS_TFLITE_FLATBUFFER_H

#include "base/util.h"

struct zdpu_flatbuffer {
	const uint8_t *data;
	size_t size;
	bool damaged;
};

/* Fields are numbered in the order of the schema, where a union counts twice. */
struct zdpu_fb_table {
	struct zdpu_flatbuffer *file;
	size_t at; /* 0 if it is absent */
	size_t vtable, fields;
};

struct zdpu_fb_vector {
	struct zdpu_flatbuffer *file;
	size_t at, count, width; /* all of it lies inside the file */
};

struct zdpu_fb_table zdpu_fb_root(struct zdpu_flatbuffer *file);
/* A signed field of @width bytes. */
int64_t zdpu_fb_integer(struct zdpu_fb_table table, int field, size_t width, int64_t fallback);
float zdpu_fb_float(struct zdpu_fb_table table, int field);
struct zdpu_fb_table zdpu_fb_table(struct zdpu_fb_table table, int field);
/* Elements of @width bytes; tables take 4. */
struct zdpu_fb_vector zdpu_fb_vector(struct zdpu_fb_table table, int field, size_t width);
/* Points into the file; never NULL. */
const char *zdpu_fb_string(struct zdpu_fb_table table, int field);

static inline int zdpu_fb_byte(struct zdpu_fb_table table, int field)
{
	return (int)zdpu_fb_integer(table, field, sizeof(int8_t), 0);
}

static inline int zdpu_fb_int(struct zdpu_fb_table table, int field)
{
	return (int)zdpu_fb_integer(table, field, sizeof(int32_t), 0);
}

int64_t zdpu_fb_integer_at(struct zdpu_fb_vector vector, size_t index);
float zdpu_fb_float_at(struct zdpu_fb_vector vector, size_t index);
struct zdpu_fb_table zdpu_fb_table_at(struct zdpu_fb_vector vector, size_t index);

/* The number or truth value under @key, in a FlexBuffer whose root is a map. */
double zdpu_flex_number(struct zdpu_flatbuffer *flex, const char *key, double fallback);

#endif
