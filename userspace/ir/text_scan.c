// SPDX-License-Identifier: MIT
#include "ir/text_scan.h"

#include <inttypes.h>
#include <string.h>

#define MAX_WORD 255

char zdpu_scan_peek(struct zdpu_scanner *s)
{
	while (s->next < s->end && (*s->next == ' ' || *s->next == '\t' || *s->next == '\r'))
		s->next++;
	if (s->next < s->end && *s->next == '#')
		while (s->next < s->end && *s->next != '\n')
			s->next++;
	if (s->next == s->end)
		return '\n';
	return *s->next;
}

bool zdpu_scan_accept(struct zdpu_scanner *s, char c)
{
	if (zdpu_scan_peek(s) != c)
		return false;
	if (s->next < s->end)
		s->next++;
	s->line += c == '\n';
	return true;
}

int zdpu_scan_expect(struct zdpu_scanner *s, char c)
{
	if (zdpu_scan_accept(s, c))
		return 0;
	if (c == '\n')
		return zdpu_fail(s->err, -EINVAL, "expected the end of the line");
	return zdpu_fail(s->err, -EINVAL, "expected '%c'", c);
}

static bool is_word_character(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
	       c == '_' || c == '.' || c == '+' || c == '-';
}

struct zdpu_word zdpu_scan_word(struct zdpu_scanner *s)
{
	struct zdpu_word word = { 0 };

	zdpu_scan_peek(s);
	word.start = s->next;
	for (; s->next < s->end && is_word_character(*s->next) && word.length < MAX_WORD; s->next++)
		word.length++;
	return word;
}

bool zdpu_word_is(struct zdpu_word word, const char *string)
{
	return !strncmp(string, word.start, word.length) && !string[word.length];
}

static void scan_terminated(struct zdpu_scanner *s, char text[MAX_WORD + 1])
{
	struct zdpu_word word = zdpu_scan_word(s);

	memcpy(text, word.start, word.length);
	text[word.length] = '\0';
	errno = 0;
}

int zdpu_scan_integer(struct zdpu_scanner *s, int64_t low, int64_t high, int64_t *value)
{
	char text[MAX_WORD + 1], *end;

	scan_terminated(s, text);
	*value = strtoll(text, &end, 10);
	if (end == text || *end || errno || *value < low || *value > high)
		return zdpu_fail(s->err, -EINVAL,
				 "expected an integer from %" PRId64 " to %" PRId64 ", not '%s'",
				 low, high, text);
	return 0;
}

void zdpu_text_set_item(enum zdpu_dtype dtype, void *data, size_t index, uint64_t value)
{
	switch (zdpu_dtype_size(dtype)) {
	case 1:
		((uint8_t *)data)[index] = value;
		break;
	case 2:
		((uint16_t *)data)[index] = value;
		break;
	case 4:
		((uint32_t *)data)[index] = value;
		break;
	default:
		((uint64_t *)data)[index] = value;
	}
}

/* The types whose range an int64_t does not hold. */
static int scan_wide_number(struct zdpu_scanner *s, enum zdpu_dtype dtype, void *data, size_t index)
{
	char text[MAX_WORD + 1], *end;

	scan_terminated(s, text);
	if (dtype == ZDPU_FLOAT32)
		((float *)data)[index] = strtof(text, &end);
	else if (dtype == ZDPU_FLOAT64)
		((double *)data)[index] = strtod(text, &end);
	else
		((uint64_t *)data)[index] = strtoull(text, &end, 10);
	if (end == text || *end || (dtype == ZDPU_UINT64 && (errno || *text == '-')))
		return zdpu_fail(s->err, -EINVAL, "expected a %s number, not '%s'",
				 zdpu_dtype_name(dtype), text);
	return 0;
}

int zdpu_scan_number(struct zdpu_scanner *s, enum zdpu_dtype dtype, void *data, size_t index)
{
	/* Float16 is written as its bits. */
	static const int64_t ranges[][2] = {
		[ZDPU_FIX8] = { INT8_MIN, INT8_MAX }, [ZDPU_INT8] = { INT8_MIN, INT8_MAX },
		[ZDPU_UINT8] = { 0, UINT8_MAX },      [ZDPU_INT16] = { INT16_MIN, INT16_MAX },
		[ZDPU_UINT16] = { 0, UINT16_MAX },    [ZDPU_INT32] = { INT32_MIN, INT32_MAX },
		[ZDPU_UINT32] = { 0, UINT32_MAX },    [ZDPU_INT64] = { INT64_MIN, INT64_MAX },
		[ZDPU_FLOAT16] = { 0, UINT16_MAX },   [ZDPU_BOOL] = { 0, 1 },
	};
	int64_t value;

	if (dtype == ZDPU_FLOAT32 || dtype == ZDPU_FLOAT64 || dtype == ZDPU_UINT64)
		return scan_wide_number(s, dtype, data, index);
	if (zdpu_scan_integer(s, ranges[dtype][0], ranges[dtype][1], &value))
		return s->err->code;
	zdpu_text_set_item(dtype, data, index, value);
	return 0;
}

int64_t zdpu_scan_list(struct zdpu_scanner *s, enum zdpu_dtype dtype, void *data, int64_t limit)
{
	int64_t count = 0;

	if (zdpu_scan_expect(s, '['))
		return s->err->code;
	while (!zdpu_scan_accept(s, ']')) {
		if (count && zdpu_scan_expect(s, ','))
			return s->err->code;
		if (count == limit)
			return zdpu_fail(s->err, -EINVAL, "more than %" PRId64 " numbers in a list",
					 limit);
		if (zdpu_scan_number(s, dtype, data, count++))
			return s->err->code;
	}
	return count;
}

int64_t zdpu_scan_list_length(struct zdpu_scanner *s)
{
	bool empty = true;
	int64_t commas = 0;

	for (const char *c = s->next; c < s->end && *c != ']' && *c != '\n'; c++) {
		commas += *c == ',';
		empty &= !is_word_character(*c);
	}
	return empty ? 0 : commas + 1;
}

int zdpu_scan_dtype(struct zdpu_scanner *s, enum zdpu_dtype *dtype)
{
	struct zdpu_word word = zdpu_scan_word(s);

	for (*dtype = 0; *dtype <= ZDPU_FLOAT64; (*dtype)++)
		if (zdpu_word_is(word, zdpu_dtype_name(*dtype)))
			return 0;
	return zdpu_fail(s->err, -EINVAL, "unknown type '%.*s'", word.length, word.start);
}

int zdpu_scan_shape(struct zdpu_scanner *s, struct zdpu_shape *shape)
{
	int64_t rank = zdpu_scan_list(s, ZDPU_INT64, shape->dim, ZDPU_MAX_RANK);

	if (rank < 0)
		return (int)rank;
	shape->rank = (int)rank;
	return 0;
}

static int hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* Reads what follows a backslash, in a string that ends at @close. Gives 0 if it means nothing. */
static char scan_escape(struct zdpu_scanner *s, const char *close)
{
	const char *c = s->next;

	if (*c == '"' || *c == '\\')
		return *s->next++;
	if (*c != 'x' || close - c < 3 || hex_digit(c[1]) < 0 || hex_digit(c[2]) < 0)
		return 0;
	s->next += 3;
	return (char)(hex_digit(c[1]) * 16 + hex_digit(c[2]));
}

const char *zdpu_scan_string(struct zdpu_scanner *s, struct zdpu_arena *arena)
{
	const char *close;
	char *string;

	if (zdpu_scan_expect(s, '"'))
		return NULL;
	for (close = s->next; close < s->end && *close != '"' && *close != '\n'; close++)
		close += *close == '\\' && close + 1 < s->end;
	if (close == s->end || *close != '"') {
		zdpu_error_set(s->err, -EINVAL, "a string has no closing quote");
		return NULL;
	}
	string = zdpu_arena_alloc(arena, close - s->next + 1, 1, s->err);
	for (char *out = string; string && s->next < close; out++) {
		*out = *s->next++;
		if (*out == '\\')
			*out = scan_escape(s, close);
		if (!*out) {
			zdpu_error_set(s->err, -EINVAL,
				       "a string has a zero or a bad escape in it");
			return NULL;
		}
	}
	s->next = close + 1;
	return string;
}
