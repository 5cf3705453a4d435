// SPDX-License-Identifier: MIT
/*
 * Exporters make names of whole paths, such as /model/backbone/stages.3/blocks.0/conv/Conv, and
 * the part that matters may be anywhere in them. Cutting out the middle would leave many alike.
 */
#include "view/abbreviate.h"

#include <ctype.h>

#define SEPARATORS "/;:._ "
#define GAP ".."
/* The rest of a name with more is one word. */
#define MAX_WORDS 64

struct word {
	const char *text;
	size_t size;
	size_t uses; /* in all the names together */
	bool dropped;
};

struct vocabulary {
	struct word *words; /* in the order of compare_words() */
	size_t count;
};

/* A number belongs to the word before it, as in stages.3 or conv2d_1. */
static size_t word_size(const char *text)
{
	size_t size = strcspn(text, SEPARATORS);

	while (text[size] && isdigit((unsigned char)text[size + 1]))
		size += 1 + strcspn(text + size + 1, SEPARATORS);
	return size;
}

static size_t split(const char *name, struct word words[MAX_WORDS])
{
	size_t count = 0;

	for (name += strspn(name, SEPARATORS); *name; name += strspn(name, SEPARATORS)) {
		words[count] = (struct word){ name, count < MAX_WORDS - 1 ? word_size(name) :
									    strlen(name) };
		name += words[count++].size;
	}
	return count;
}

static int compare_words(const void *left, const void *right)
{
	const struct word *a = left, *b = right;

	return a->size == b->size ? memcmp(a->text, b->text, a->size) : a->size < b->size ? -1 : 1;
}

static struct vocabulary count_words(char *const *names, size_t count)
{
	struct word words[MAX_WORDS], *all = xcalloc(1, sizeof(*all));
	size_t total = 0, distinct = 0;

	for (size_t i = 0; i < count; i++) {
		for (size_t w = 0, length = split(names[i], words); w < length; w++)
			append(all, total, words[w]);
	}
	qsort(all, total, sizeof(*all), compare_words);
	for (size_t i = 0; i < total; i++) {
		if (!distinct || compare_words(&all[distinct - 1], &all[i]))
			all[distinct++] = all[i];
		all[distinct - 1].uses++;
	}
	return (struct vocabulary){ all, distinct };
}

/* Words that are neighbours keep what stood between them. */
static char *join(const char *name, const struct word *words, size_t count)
{
	struct document result;

	document_open(&result);
	for (size_t i = 0; i < count; i++) {
		bool after_gap = i && words[i - 1].dropped;
		const char *from = after_gap ? words[i].text : name;

		name = words[i].text + words[i].size;
		if (!words[i].dropped)
			fwrite(from, 1, name - from, result.stream);
		else if (!after_gap)
			fputs(GAP, result.stream);
	}
	if (!count || !words[count - 1].dropped)
		fputs(name, result.stream);
	return document_close(&result);
}

/* A word that the name has had before tells nothing new, and counts as the commonest of all. */
static size_t count_uses(const struct vocabulary *vocabulary, const struct word *words,
			 size_t index)
{
	const struct word *entry = bsearch(&words[index], vocabulary->words, vocabulary->count,
					   sizeof(*entry), compare_words);

	for (size_t i = 0; i < index; i++) {
		if (!compare_words(&words[i], &words[index]))
			return SIZE_MAX;
	}
	return entry->uses;
}

/* NULL if only one is left. */
static struct word *commonest(struct word *words, size_t count)
{
	struct word *best = NULL;
	size_t left = 0;

	for (struct word *word = words; word < words + count; word++) {
		left += !word->dropped;
		if (!word->dropped && (!best || word->uses > best->uses))
			best = word;
	}
	return left > 1 ? best : NULL;
}

static char *abbreviate_one(const struct vocabulary *vocabulary, const char *name, int width)
{
	struct word words[MAX_WORDS], *next;
	size_t count = split(name, words);
	char *joined = xprintf("%s", name), *result;

	for (size_t i = 0; i < count; i++)
		words[i].uses = count_uses(vocabulary, words, i);
	while (text_width(joined) > width && (next = commonest(words, count))) {
		next->dropped = true;
		free(joined);
		joined = join(name, words, count);
	}
	result = text_shorten(joined, width);
	free(joined);
	return result;
}

void abbreviate(char **names, size_t count, int width)
{
	struct vocabulary vocabulary = count_words(names, count);
	char **results = xcalloc(count, sizeof(*results));

	for (size_t i = 0; i < count; i++)
		results[i] = abbreviate_one(&vocabulary, names[i], width);
	for (size_t i = 0; i < count; i++) {
		free(names[i]);
		names[i] = results[i];
	}
	free(results);
	free(vocabulary.words);
}
