// SPDX-License-Identifier: MIT
/* The one UTF-8 decoder and list of unsafe characters, for both libraries and their users. */
#include <zdpu/text.h>

#include <stdio.h>

#include "base/util.h"

static void decode(struct zdpu_character *c, const uint8_t *bytes)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	int size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t code = bytes[0] & (0x7f >> size);

	c->size = 1;
	c->code = bytes[0] < 0x80 ? bytes[0] : ZDPU_NOT_UTF8;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return;
	for (int i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[size] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return;
	c->size = size;
	c->code = code;
}

static bool is_unsafe(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff ||
	       code == ZDPU_NOT_UTF8;
}

const char *zdpu_text_next(const char *text, struct zdpu_character *c)
{
	*c = (struct zdpu_character){ 0 };
	decode(c, (const uint8_t *)text);
	c->unsafe = is_unsafe(c->code);
	if (!c->unsafe)
		memcpy(c->shown, text, c->size);
	else if (c->code == '\n' || c->code == '\t')
		snprintf(c->shown, sizeof(c->shown), "\\%c", c->code == '\n' ? 'n' : 't');
	else if (c->size == 1)
		snprintf(c->shown, sizeof(c->shown), "\\x%02x", (uint8_t)*text);
	else
		snprintf(c->shown, sizeof(c->shown), "\\u%04x", c->code);
	return text + c->size;
}
