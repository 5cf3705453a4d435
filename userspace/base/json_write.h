/* SPDX-License-Identifier: MIT */
/*
 * Writing JSON as it comes. A timeline has too many spans to build as a tree first, and names from
 * a model need more care than json-c gives: they come out as valid UTF-8 without control codes.
 */
#ifndef ZDPU_BASE_JSON_WRITE_H
#define ZDPU_BASE_JSON_WRITE_H

#include "base/buffer.h"

/* A zeroed one is ready. */
struct zdpu_json {
	struct zdpu_buffer text;
	bool after_value;
	bool lossless; /* keep bytes that are not UTF-8, in names that must be found again */
};

/* @key is NULL inside an array, and at the top. @bracket is one of "{[" and "}]". */
void zdpu_json_open(struct zdpu_json *json, const char *key, char bracket);
void zdpu_json_close(struct zdpu_json *json, char bracket);
/* A NULL @value is null. */
void zdpu_json_string(struct zdpu_json *json, const char *key, const char *value);
void zdpu_json_bool(struct zdpu_json *json, const char *key, bool value);
void zdpu_json_unsigned(struct zdpu_json *json, const char *key, uint64_t value);
void zdpu_json_integer(struct zdpu_json *json, const char *key, int64_t value);
/* Null if @value is negative. */
void zdpu_json_index(struct zdpu_json *json, const char *key, int64_t value);
/* To six places, whatever the locale. */
void zdpu_json_real(struct zdpu_json *json, const char *key, double value);
/* To FLT_DECIMAL_DIG or DBL_DECIMAL_DIG @digits. What is not finite is a string, such as "inf". */
void zdpu_json_exact(struct zdpu_json *json, const char *key, double value, int digits);

/* Appends a string alone, for a caller that lays out the text itself. */
void zdpu_json_quote(struct zdpu_json *json, const char *string);
/* Appends @string as it would stand between the quotes. */
void zdpu_json_escape(struct zdpu_buffer *text, const char *string);

#endif
