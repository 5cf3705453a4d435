/* SPDX-License-Identifier: MIT */
/*
 * The words, numbers and strings of the text form. Every function skips blanks and comments first,
 * but never a line's end. Floats need the "C" locale to be the thread's.
 */
#ifndef ZDPU_IR_TEXT_SCAN_H
#define ZDPU_IR_TEXT_SCAN_H

#include "ir/graph.h"

struct zdpu_scanner {
	const char *next, *end;
	size_t line;
	struct zdpu_error *err;
};

/* Letters, digits and "_.+-": a keyword, a name or a number. Not terminated. */
struct zdpu_word {
	const char *start;
	int length;
};

/* The next character, which stays unread; a newline at the end of the text. */
char zdpu_scan_peek(struct zdpu_scanner *s);
bool zdpu_scan_accept(struct zdpu_scanner *s, char c);
int zdpu_scan_expect(struct zdpu_scanner *s, char c);

/* Empty if none comes next. */
struct zdpu_word zdpu_scan_word(struct zdpu_scanner *s);
bool zdpu_word_is(struct zdpu_word word, const char *string);

int zdpu_scan_integer(struct zdpu_scanner *s, int64_t low, int64_t high, int64_t *value);
/* Stores a number of type @dtype as element @index of @data. */
int zdpu_scan_number(struct zdpu_scanner *s, enum zdpu_dtype dtype, void *data, size_t index);
/* "[1,2,3]". Returns how many there were, which is at most @limit, or a negative errno. */
int64_t zdpu_scan_list(struct zdpu_scanner *s, enum zdpu_dtype dtype, void *data, int64_t limit);
/* How many items the list that comes next seems to have. Reads nothing. */
int64_t zdpu_scan_list_length(struct zdpu_scanner *s);
int zdpu_scan_dtype(struct zdpu_scanner *s, enum zdpu_dtype *dtype);
int zdpu_scan_shape(struct zdpu_scanner *s, struct zdpu_shape *shape);
const char *zdpu_scan_string(struct zdpu_scanner *s, struct zdpu_arena *arena);

/* Stores the low bits of @value as element @index of an array of an integer type. */
void zdpu_text_set_item(enum zdpu_dtype dtype, void *data, size_t index, uint64_t value);

#endif
