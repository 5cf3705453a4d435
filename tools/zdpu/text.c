// SPDX-License-Identifier: MIT
#include "text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <wchar.h>

#include <zdpu/text.h>

static struct zdpu_character next_character(const char **text)
{
	struct zdpu_character c;

	*text = zdpu_text_next(*text, &c);
	return c;
}

static int character_width(const struct zdpu_character *c)
{
	static locale_t utf8;
	locale_t before;
	int width;

	if (!(c->shown[0] & 0x80))
		return strlen(c->shown);
	/* The user's locale plays no part, and the process keeps "C". */
	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	before = uselocale(utf8);
	width = wcwidth(c->code);
	uselocale(before);
	return width < 0 ? 1 : width;
}

void put_text_span(FILE *out, const char *text, size_t size)
{
	for (const char *end = text + size; text < end;)
		fputs(next_character(&text).shown, out);
}

void put_text(FILE *out, const char *text)
{
	put_text_span(out, text, strlen(text));
}

void put_markup(FILE *out, const char *text)
{
	while (*text) {
		struct zdpu_character c = next_character(&text);

		if (c.code < 0x80 && strchr("<>&\"'", c.code))
			fprintf(out, "&#%u;", c.code);
		else
			fputs(c.shown, out);
	}
}

void put_json_string(FILE *out, const char *text)
{
	fputc('"', out);
	while (*text) {
		struct zdpu_character c = next_character(&text);

		if (c.code == ZDPU_NOT_UTF8)
			fputs("\\ufffd", out);
		else if (c.unsafe)
			fprintf(out, "\\u%04x", c.code);
		else
			fprintf(out, "%s%s", c.code == '"' || c.code == '\\' ? "\\" : "", c.shown);
	}
	fputc('"', out);
}

static int span_width(const char *text, size_t size)
{
	int width = 0;

	for (const char *end = text + size; text < end;) {
		struct zdpu_character c = next_character(&text);

		width += character_width(&c);
	}
	return width;
}

int text_width(const char *text)
{
	return span_width(text, strlen(text));
}

void put_paragraph(FILE *out, const char *lead, const char *text, int indent)
{
	int column = indent;

	fprintf(out, "%-*s", indent, lead);
	while (*text) {
		size_t size = strcspn(text, " ");
		int width = span_width(text, size);

		if (column > indent && column + 1 + width > PAGE_WIDTH) {
			fprintf(out, "\n%*s", indent, "");
			column = indent;
		} else if (column > indent) {
			fputc(' ', out);
			column++;
		}
		put_text_span(out, text, size);
		column += width;
		text += size + (text[size] == ' ');
	}
	fputc('\n', out);
}

char *text_shorten(const char *text, int width)
{
	/* Names in one model mostly differ near their ends, so the end gets more room. */
	int head = (width - 3) / 3, tail = width - 3 - head;
	int total = text_width(text), used = 0;
	const char *head_end = text, *rest = text;

	if (total <= width)
		return xprintf("%s", text);
	while (*rest && total - used > tail) {
		struct zdpu_character c = next_character(&rest);

		used += character_width(&c);
		if (used <= head)
			head_end = rest;
	}
	return xprintf("%.*s...%s", (int)(head_end - text), text, rest);
}

struct phrase phrase(const char *format, ...)
{
	struct phrase result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}

struct phrase shape_text(int rank, const int64_t *shape)
{
	struct phrase result = { "scalar" };

	for (int i = 0, at = 0; i < rank; i++)
		at += snprintf(result.text + at, sizeof(result.text) - at, "%s%" PRId64,
			       i ? "x" : "", shape[i]);
	return result;
}

/* Three figures, in the largest of four units that leaves a whole part. */
static struct phrase scaled(double value, double step, const char *const units[4])
{
	int unit = 0, decimals;

	for (; unit < 3 && value >= 999.5; unit++)
		value /= step;
	decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
	return phrase("%.*f%s", decimals, value, units[unit]);
}

struct phrase count_text(double count)
{
	return scaled(count, 1000, (const char *[]){ "", " k", " M", " G" });
}

struct phrase bytes_text(double bytes)
{
	return scaled(bytes, 1024, (const char *[]){ " B", " KiB", " MiB", " GiB" });
}

struct phrase time_text(double seconds)
{
	return scaled(seconds * 1e9, 1000, (const char *[]){ " ns", " us", " ms", " s" });
}

struct phrase percent_text(double fraction)
{
	if (fraction > 0 && fraction < 0.0005)
		return phrase("<0.1%%");
	if (fraction < 1 && fraction >= 0.9995)
		return phrase(">99.9%%");
	return phrase("%.*f%%", fraction > 0 && fraction < 1, 100 * fraction);
}
