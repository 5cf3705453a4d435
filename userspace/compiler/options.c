// SPDX-License-Identifier: MIT
/* Files hold words and not bits, so that optimisations can come and go. */
#include "compiler/options.h"

#include <stdio.h>

#define DISABLE "disable="

static const struct {
	const char *word;
	uint32_t flag;
} flags[] = {
	{ "conservative", ZDPU_COMPILE_CONSERVATIVE },
	{ "approximate", ZDPU_COMPILE_APPROXIMATE },
	{ "repartition", ZDPU_COMPILE_REPARTITION },
};

int zdpu_options_record(const struct zdpu_compile_options *options, zdpu_strings *words,
			struct zdpu_error *err)
{
	const char *name;
	char word[64];

	zdpu_strings_fini(words);
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (options->flags & flags[i].flag &&
		    zdpu_strings_add(words, flags[i].word, strlen(flags[i].word), err))
			return -ENOMEM;
	for (unsigned int i = 0; (name = zdpu_compile_optimisation(i)); i++) {
		snprintf(word, sizeof(word), DISABLE "%s", name);
		if (options->disabled >> i & 1 && zdpu_strings_add(words, word, strlen(word), err))
			return -ENOMEM;
	}
	return 0;
}

static bool has_word(const zdpu_strings *words, const char *prefix, const char *rest)
{
	zdpu_vec_for_each(word, words)
		if (!strncmp(*word, prefix, strlen(prefix)) &&
		    !strcmp(*word + strlen(prefix), rest))
			return true;
	return false;
}

bool zdpu_options_are_final(const zdpu_strings *words)
{
	return has_word(words, "", ZDPU_OPTION_FINAL);
}

bool zdpu_options_restore(struct zdpu_compile_options *options, const zdpu_strings *words)
{
	bool same = true;
	const char *name;

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (has_word(words, "", flags[i].word))
			options->flags |= flags[i].flag;
		else if (options->flags & flags[i].flag)
			same = false;
	}
	for (unsigned int i = 0; (name = zdpu_compile_optimisation(i)); i++) {
		if (has_word(words, DISABLE, name))
			options->disabled |= 1u << i;
		else if (options->disabled >> i & 1)
			same = false;
	}
	return same;
}
