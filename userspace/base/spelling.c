// SPDX-License-Identifier: MIT
/* Messages name options neutrally, and the program that shows them says how its users write them.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include <zdpu/common.h>

static const struct zdpu_option_spelling plain = { sizeof(plain), "the option '", "'" };
static _Atomic(const struct zdpu_option_spelling *) current = &plain;

void zdpu_set_option_spelling(const struct zdpu_option_spelling *spelling)
{
	current = spelling ?: &plain;
}

/* The length of the name in a "{name}" at @text, or 0. */
static size_t name_length(const char *text)
{
	size_t length = *text == '{' ? strspn(text + 1, "abcdefghijklmnopqrstuvwxyz_") : 0;

	return length && text[1 + length] == '}' ? length : 0;
}

static void spell(char *spelled, size_t size, const char *name, size_t length)
{
	const struct zdpu_option_spelling *spelling = current;

	for (const char *const *pair = spelling->renames; pair && *pair; pair += 2) {
		if (strlen(pair[0]) == length && !strncmp(pair[0], name, length)) {
			name = pair[1];
			length = strlen(name);
			break;
		}
	}
	snprintf(spelled, size, "%s%.*s%s", spelling->prefix ?: "", (int)length, name,
		 spelling->suffix ?: "");
}

void zdpu_spell_options(char *spelled, size_t size, const char *text)
{
	size_t used = 0;

	if (!size)
		return;
	while (*text && used + 1 < size) {
		size_t length = name_length(text);

		if (!length) {
			spelled[used++] = *text++;
			continue;
		}
		spell(spelled + used, size - used, text + 1, length);
		/* The result may serve as a format, in which a spelling must convert nothing. */
		used += strcspn(spelled + used, "%");
		text += length + 2;
	}
	spelled[used] = '\0';
}
