// SPDX-License-Identifier: MIT
/*
 * The exporter stores what Python prints for a dictionary, or else JSON, so a few lines scan both.
 * A text that they cannot follow is someone else's, and is ignored.
 */
#include "formats/ultralytics.h"

#include <ctype.h>

#define LETTERBOX_GREY 114
#define BLANKS " \t\r\n"

/* Where the string that opens at @text ends, just past its quote, or NULL. */
static const char *skip_string(const char *text)
{
	char quote = *text++;

	while (*text && *text != quote)
		text += *text == '\\' && text[1] ? 2 : 1;
	return *text ? text + 1 : NULL;
}

static bool is_string(const char *text)
{
	return *text == '\'' || *text == '"';
}

/* The comma, colon or closing bracket that ends the key or value at @text, or NULL. */
static const char *skip_value(const char *text)
{
	size_t depth = 0;

	while (text && *text && (depth || !strchr(",:)]}", *text))) {
		depth += !!strchr("([{", *text);
		depth -= !!strchr(")]}", *text);
		text = is_string(text) ? skip_string(text) : text + 1;
	}
	return text && *text ? text : NULL;
}

struct item {
	const char *key; /* NULL in a list */
	const char *value;
	const char *end; /* the bracket or comma before the next item; NULL after an error */
};

static bool next_item(struct item *item)
{
	if (!item->end || !*item->end || !strchr("[{,", *item->end))
		return false;
	item->key = NULL;
	item->value = item->end + 1 + strspn(item->end + 1, BLANKS);
	item->end = skip_value(item->value);
	if (item->end && *item->end == ':') {
		item->key = item->value;
		item->value = item->end + 1 + strspn(item->end + 1, BLANKS);
		item->end = skip_value(item->value);
	}
	return item->end && item->end != item->value;
}

static void append_utf8(struct zdpu_buffer *text, uint32_t code)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	zdpu_buffer_append(text, &(uint8_t){ leads[more] | code >> 6 * more }, 1);
	while (more--)
		zdpu_buffer_append(text, &(uint8_t){ 0x80 | (code >> 6 * more & 0x3f) }, 1);
}

/* Takes the character that follows a backslash off @text. */
static uint32_t take_escape(const char **text)
{
	unsigned char letter = *(*text)++;
	int digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
	uint32_t code = 0;

	if (!digits)
		return letter == 'n' ? '\n' : letter == 't' ? '\t' : letter == 'r' ? '\r' : letter;
	for (; digits-- && isxdigit((unsigned char)**text); ++*text)
		code = code << 4 | (**text <= '9' ? **text - '0' : (**text | 0x20) - 'a' + 10);
	return code;
}

/* Appends the contents of a string that is known to end, or else the bare word at @value. */
static void unquote(struct zdpu_buffer *text, const char *value)
{
	char quote = *value;

	if (!is_string(value)) {
		zdpu_buffer_append(text, value, strcspn(value, BLANKS ",:]}"));
		return;
	}
	for (value++; *value != quote;) {
		uint32_t code;

		if (*value++ != '\\') {
			zdpu_buffer_append(text, value - 1, 1);
			continue;
		}
		code = take_escape(&value);
		/* JSON spells the rarer characters as two halves. */
		if (code >> 10 == 0xd800 >> 10 && !strncmp(value, "\\u", 2)) {
			value++;
			code = 0x10000 + ((code & 0x3ff) << 10 | (take_escape(&value) & 0x3ff));
		}
		append_utf8(text, code && code <= 0x10ffff ? code : 0xfffd);
	}
}

static bool is_numbered(const char *key, size_t number)
{
	key += is_string(key);
	return isdigit((unsigned char)*key) && strtoull(key, NULL, 10) == number;
}

static int read_names(const char *names, zdpu_strings *classes, struct zdpu_error *err)
{
	struct item item = { .end = names };
	bool in_order = true;
	int ret = 0;

	zdpu_strings_fini(classes);
	while (!ret && next_item(&item)) {
		struct zdpu_buffer name = { 0 };

		in_order &= !item.key || is_numbered(item.key, classes->count);
		unquote(&name, item.value);
		ret = zdpu_buffer_status(&name, err) ?:
			      zdpu_strings_add(classes, name.data, name.size, err);
		zdpu_buffer_fini(&name);
	}
	if (!item.end || !in_order)
		zdpu_strings_fini(classes);
	return ret;
}

static bool mentions(const char *text, const char *word)
{
	return text && strcasestr(text, word);
}

int zdpu_ultralytics_read(const struct zdpu_ultralytics *keys, const struct zdpu_graph *graph,
			  struct zdpu_metadata *metadata, struct zdpu_error *err)
{
	struct zdpu_preprocess preprocess = { .scale = 1.0f / 255 };
	bool signed_by_them = mentions(keys->author, "Ultralytics");

	/* YOLOv5 writes only the stride and the names. */
	if (!keys->names || (!signed_by_them && !keys->stride) ||
	    strlen(keys->names) > ZDPU_MAX_METADATA_BYTES)
		return 0;
	if (read_names(keys->names, &metadata->classes, err))
		return -ENOMEM;
	if (!graph->inputs.count || graph->inputs.items[0].tensor->shape.rank != 4)
		return 0;
	/* Its classifiers normalise in a way that the file does not tell. */
	if (!signed_by_them && graph->outputs.items[0].tensor->shape.rank < 3)
		return 0;
	if (mentions(keys->task, "classify")) {
		preprocess.resize = ZDPU_RESIZE_CROP;
	} else if (!mentions(keys->description, "rtdetr") &&
		   !mentions(keys->description, "rt-detr")) {
		preprocess.resize = ZDPU_RESIZE_LETTERBOX;
		preprocess.fill = LETTERBOX_GREY;
	}
	return zdpu_metadata_set_preprocess(metadata, 0, &preprocess, err);
}

/* The text of the value under @key, ended in place in @copy, which is a copy of @dictionary. */
static const char *find_value(const char *dictionary, char *copy, const char *key)
{
	struct item item = { .end = dictionary + strspn(dictionary, BLANKS) };

	while (next_item(&item)) {
		if (item.key && is_string(item.key) && !strncmp(item.key + 1, key, strlen(key)) &&
		    is_string(item.key + 1 + strlen(key))) {
			copy[item.end - dictionary] = '\0';
			return copy + (item.value - dictionary);
		}
	}
	return NULL;
}

int zdpu_ultralytics_parse(const char *text, size_t size, const struct zdpu_graph *graph,
			   struct zdpu_metadata *metadata, struct zdpu_error *err)
{
	char *whole = zdpu_calloc(2, size + 1, err), *cut;
	struct zdpu_ultralytics keys;
	int ret;

	if (!whole)
		return -ENOMEM;
	memcpy(whole, text, size);
	cut = memcpy(whole + size + 1, text, size);
	keys = (struct zdpu_ultralytics){
		.author = find_value(whole, cut, "author"),
		.description = find_value(whole, cut, "description"),
		.task = find_value(whole, cut, "task"),
		.stride = find_value(whole, cut, "stride"),
		.names = find_value(whole, cut, "names"),
	};
	ret = zdpu_ultralytics_read(&keys, graph, metadata, err);
	free(whole);
	return ret;
}
