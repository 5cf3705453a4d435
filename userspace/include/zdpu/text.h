/* SPDX-License-Identifier: MIT */
/* Showing names from models and files, which may hold any bytes. Part of libzdpu. */
#ifndef ZDPU_TEXT_H
#define ZDPU_TEXT_H

#include <zdpu/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The code of a byte that begins no character of UTF-8. */
#define ZDPU_NOT_UTF8 UINT32_MAX

/**
 * struct zdpu_character - one character of a text, or one stray byte; it will never grow
 * @code: its code point, or ZDPU_NOT_UTF8
 * @size: how many bytes of the text it takes
 * @unsafe: 1 for a stray byte, a control code, a mark that breaks a line or turns its direction,
 *	and what XML forbids
 * @shown: its bytes, or if it is unsafe, an escape such as \n, \x1b or \u202e
 */
struct zdpu_character {
	uint32_t code;
	int size;
	int unsafe;
	char shown[8];
};

/* Decodes the first character of a text that is not empty. Returns what follows it. */
ZDPU_API const char *zdpu_text_next(const char *text, struct zdpu_character *character);

#ifdef __cplusplus
}
#endif

#endif
