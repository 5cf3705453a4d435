// SPDX-License-Identifier: MIT
#include "base/json_write.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include <zdpu/text.h>

#define MILLION 1000000

static void escape(struct zdpu_buffer *text, const char *string, bool lossless)
{
	struct zdpu_character c;

	for (const char *next; *string; string = next) {
		next = zdpu_text_next(string, &c);
		if (c.code == '"' || c.code == '\\')
			zdpu_buffer_printf(text, "\\%c", (int)c.code);
		else if (!c.unsafe || (c.code == ZDPU_NOT_UTF8 && lossless))
			zdpu_buffer_append(text, string, c.size);
		else
			zdpu_buffer_printf(text, "\\u%04x",
					   c.code == ZDPU_NOT_UTF8 ? 0xfffd : c.code);
	}
}

void zdpu_json_escape(struct zdpu_buffer *text, const char *string)
{
	escape(text, string, false);
}

void zdpu_json_quote(struct zdpu_json *json, const char *string)
{
	zdpu_buffer_append(&json->text, "\"", 1);
	escape(&json->text, string, json->lossless);
	zdpu_buffer_append(&json->text, "\"", 1);
}

static void begin_value(struct zdpu_json *json, const char *key)
{
	if (json->after_value)
		zdpu_buffer_append(&json->text, ",", 1);
	if (key) {
		zdpu_json_quote(json, key);
		zdpu_buffer_append(&json->text, ":", 1);
	}
	json->after_value = true;
}

void zdpu_json_open(struct zdpu_json *json, const char *key, char bracket)
{
	begin_value(json, key);
	zdpu_buffer_append(&json->text, &bracket, 1);
	json->after_value = false;
}

void zdpu_json_close(struct zdpu_json *json, char bracket)
{
	zdpu_buffer_append(&json->text, &bracket, 1);
	json->after_value = true;
}

void zdpu_json_string(struct zdpu_json *json, const char *key, const char *value)
{
	begin_value(json, key);
	if (value)
		zdpu_json_quote(json, value);
	else
		zdpu_buffer_printf(&json->text, "null");
}

void zdpu_json_bool(struct zdpu_json *json, const char *key, bool value)
{
	begin_value(json, key);
	zdpu_buffer_printf(&json->text, "%s", value ? "true" : "false");
}

void zdpu_json_unsigned(struct zdpu_json *json, const char *key, uint64_t value)
{
	begin_value(json, key);
	zdpu_buffer_printf(&json->text, "%" PRIu64, value);
}

void zdpu_json_integer(struct zdpu_json *json, const char *key, int64_t value)
{
	begin_value(json, key);
	zdpu_buffer_printf(&json->text, "%" PRId64, value);
}

void zdpu_json_index(struct zdpu_json *json, const char *key, int64_t value)
{
	if (value < 0)
		zdpu_json_string(json, key, NULL);
	else
		zdpu_json_integer(json, key, value);
}

void zdpu_json_real(struct zdpu_json *json, const char *key, double value)
{
	int64_t millionths = llround(fmin(isnan(value) ? 0 : fabs(value), 1e12) * MILLION);

	begin_value(json, key);
	zdpu_buffer_printf(&json->text, "%s%" PRId64 ".%06" PRId64, value < 0 ? "-" : "",
			   millionths / MILLION, millionths % MILLION);
}

void zdpu_json_exact(struct zdpu_json *json, const char *key, double value, int digits)
{
	char number[32], *comma;

	snprintf(number, sizeof(number), "%.*g", digits, value);
	if (!isfinite(value)) {
		zdpu_json_string(json, key, number);
		return;
	}
	/* The program's locale may have a decimal comma. */
	comma = strchr(number, ',');
	if (comma)
		*comma = '.';
	begin_value(json, key);
	zdpu_buffer_printf(&json->text, "%s", number);
}
