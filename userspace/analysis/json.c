// SPDX-License-Identifier: MIT
#include "analysis/json.h"

#include <inttypes.h>
#include <math.h>

#define REPLACEMENT 0xfffd
#define MILLION 1000000

/* Takes one character off a string. A byte that begins none is taken as U+FFFD. */
static uint32_t next_character(const unsigned char **string)
{
	static const uint32_t least[] = { 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (*string)++;
	int more = (bytes[0] >= 0xc0) + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	uint32_t code = bytes[0] & (0x7f >> (more + !!more));

	if (bytes[0] >= 0xf8 || (bytes[0] >= 0x80 && !more))
		return REPLACEMENT;
	for (int i = 1; i <= more; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return REPLACEMENT;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return REPLACEMENT;
	*string += more;
	return code;
}

/* Control codes, and the marks that break a line or turn its direction. */
static bool acts_on_display(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

void zdpu_json_escape(struct zdpu_buffer *text, const char *string)
{
	const unsigned char *rest = (const unsigned char *)string;

	while (*rest) {
		const unsigned char *start = rest;
		uint32_t code = next_character(&rest);

		if (code == '"' || code == '\\')
			zdpu_buffer_printf(text, "\\%c", (int)code);
		else if (acts_on_display(code) || code == REPLACEMENT)
			zdpu_buffer_printf(text, "\\u%04x", (unsigned int)code);
		else
			zdpu_buffer_append(text, start, rest - start);
	}
}

static void begin_value(struct zdpu_json *json, const char *key)
{
	if (json->after_value)
		zdpu_buffer_append(&json->text, ",", 1);
	if (key)
		zdpu_buffer_printf(&json->text, "\"%s\":", key);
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
	if (!value) {
		zdpu_buffer_printf(&json->text, "null");
		return;
	}
	zdpu_buffer_append(&json->text, "\"", 1);
	zdpu_json_escape(&json->text, value);
	zdpu_buffer_append(&json->text, "\"", 1);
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
