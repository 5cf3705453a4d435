// SPDX-License-Identifier: MIT
#include "formats/tflite/flatbuffer.h"

#include <string.h>

#define OFFSET_BYTES 4
#define SLOT_BYTES 2
#define VTABLE_HEADER_SLOTS 2

enum flex_type {
	FLEX_INT = 1,
	FLEX_UINT = 2,
	FLEX_FLOAT = 3,
	FLEX_MAP = 9,
	FLEX_BOOL = 26,
};

static bool holds(struct zdpu_flatbuffer *file, uint64_t at, uint64_t bytes)
{
	if (at <= file->size && bytes <= file->size - at)
		return true;
	file->damaged = true;
	return false;
}

static uint64_t read_unsigned(struct zdpu_flatbuffer *file, uint64_t at, size_t width)
{
	uint64_t value = 0;

	if (holds(file, at, width))
		while (width--)
			value = value << 8 | file->data[at + width];
	return value;
}

static int64_t read_signed(struct zdpu_flatbuffer *file, uint64_t at, size_t width)
{
	uint64_t sign = width ? UINT64_C(1) << (8 * width - 1) : 0;

	return (int64_t)((read_unsigned(file, at, width) ^ sign) - sign);
}

static double read_real(struct zdpu_flatbuffer *file, uint64_t at, size_t width)
{
	uint64_t bits = read_unsigned(file, at, width);
	uint32_t narrow_bits = (uint32_t)bits;
	float narrow;
	double wide;

	memcpy(&narrow, &narrow_bits, sizeof(narrow));
	memcpy(&wide, &bits, sizeof(wide));
	return width == sizeof(wide) ? wide : narrow;
}

static uint64_t follow(struct zdpu_flatbuffer *file, uint64_t at)
{
	return at + read_unsigned(file, at, OFFSET_BYTES);
}

static struct zdpu_fb_table table_at(struct zdpu_flatbuffer *file, uint64_t at)
{
	uint64_t vtable = at - read_signed(file, at, OFFSET_BYTES);
	uint64_t slots = read_unsigned(file, vtable, SLOT_BYTES) / SLOT_BYTES;

	if (!at || slots < VTABLE_HEADER_SLOTS || !holds(file, vtable, slots * SLOT_BYTES)) {
		file->damaged = true;
		return (struct zdpu_fb_table){ file };
	}
	return (struct zdpu_fb_table){ file, at, vtable, slots - VTABLE_HEADER_SLOTS };
}

/* Where a field is, or 0. */
static uint64_t find_field(struct zdpu_fb_table table, int field)
{
	uint64_t slot = table.vtable + (VTABLE_HEADER_SLOTS + field) * SLOT_BYTES;
	uint64_t offset = field < table.fields ? read_unsigned(table.file, slot, SLOT_BYTES) : 0;

	return offset ? table.at + offset : 0;
}

struct zdpu_fb_table zdpu_fb_root(struct zdpu_flatbuffer *file)
{
	return table_at(file, follow(file, 0));
}

int64_t zdpu_fb_integer(struct zdpu_fb_table table, int field, size_t width, int64_t fallback)
{
	uint64_t at = find_field(table, field);

	return at ? read_signed(table.file, at, width) : fallback;
}

float zdpu_fb_float(struct zdpu_fb_table table, int field)
{
	uint64_t at = find_field(table, field);

	return at ? (float)read_real(table.file, at, sizeof(float)) : 0;
}

struct zdpu_fb_table zdpu_fb_table(struct zdpu_fb_table table, int field)
{
	uint64_t at = find_field(table, field);

	return at ? table_at(table.file, follow(table.file, at)) :
		    (struct zdpu_fb_table){ table.file };
}

struct zdpu_fb_vector zdpu_fb_vector(struct zdpu_fb_table table, int field, size_t width)
{
	struct zdpu_fb_vector vector = { table.file, .width = width };
	uint64_t at = find_field(table, field), count;

	if (!at)
		return vector;
	at = follow(table.file, at);
	count = read_unsigned(table.file, at, OFFSET_BYTES);
	if (holds(table.file, at + OFFSET_BYTES, count * width)) {
		vector.at = at + OFFSET_BYTES;
		vector.count = count;
	}
	return vector;
}

const char *zdpu_fb_string(struct zdpu_fb_table table, int field)
{
	struct zdpu_fb_vector text = zdpu_fb_vector(table, field, 1);
	size_t end = text.at + text.count;

	if (!text.count)
		return "";
	if (holds(table.file, end, 1) && !table.file->data[end])
		return (const char *)table.file->data + text.at;
	table.file->damaged = true;
	return "";
}

/* Where an element is, or a place that no read accepts. */
static uint64_t find_element(struct zdpu_fb_vector vector, size_t index)
{
	return index < vector.count ? vector.at + index * vector.width : UINT64_MAX;
}

int64_t zdpu_fb_integer_at(struct zdpu_fb_vector vector, size_t index)
{
	return read_signed(vector.file, find_element(vector, index), vector.width);
}

float zdpu_fb_float_at(struct zdpu_fb_vector vector, size_t index)
{
	return (float)read_real(vector.file, find_element(vector, index), sizeof(float));
}

struct zdpu_fb_table zdpu_fb_table_at(struct zdpu_fb_vector vector, size_t index)
{
	return table_at(vector.file, follow(vector.file, find_element(vector, index)));
}

/* FlexBuffers point backwards, with offsets as wide as the elements around them. */
static uint64_t follow_back(struct zdpu_flatbuffer *flex, uint64_t at, size_t width)
{
	return at - read_unsigned(flex, at, width);
}

static size_t read_width(struct zdpu_flatbuffer *flex, uint64_t at, size_t width)
{
	uint64_t value = read_unsigned(flex, at, width);

	if (value == 1 || value == 2 || value == 4 || value == 8)
		return value;
	flex->damaged = true;
	return 1;
}

static bool is_key(struct zdpu_flatbuffer *flex, uint64_t at, const char *key)
{
	size_t bytes = strlen(key) + 1;

	return holds(flex, at, 1) && bytes <= flex->size - at &&
	       !memcmp(flex->data + at, key, bytes);
}

static double read_flex_number(struct zdpu_flatbuffer *flex, uint64_t at, size_t width, int type)
{
	if (type == FLEX_INT)
		return (double)read_signed(flex, at, width);
	if (type == FLEX_UINT || type == FLEX_BOOL)
		return (double)read_unsigned(flex, at, width);
	if (type == FLEX_FLOAT && width >= sizeof(float))
		return read_real(flex, at, width);
	flex->damaged = true;
	return 0;
}

/*
 * The buffer ends with the root, its type and its width. Before a map's values come the place of
 * its keys, their width and their number; after them, a type for each. A type byte has the
 * logarithm of a width in its two low bits.
 */
double zdpu_flex_number(struct zdpu_flatbuffer *flex, const char *key, double fallback)
{
	uint64_t end = flex->size, type = read_unsigned(flex, end - 2, 1);
	size_t root_width = read_width(flex, end - 1, 1), width = 1U << (type & 3);
	uint64_t map = follow_back(flex, end - 2 - root_width, root_width);
	uint64_t keys = follow_back(flex, map - 3 * width, width);
	size_t key_width = read_width(flex, map - 2 * width, width);
	uint64_t count = read_unsigned(flex, map - width, width);

	if (type >> 2 != FLEX_MAP)
		flex->damaged = true;
	for (uint64_t i = 0; i < count && !flex->damaged; i++)
		if (is_key(flex, follow_back(flex, keys + i * key_width, key_width), key))
			return read_flex_number(
				flex, map + i * width, width,
				(int)read_unsigned(flex, map + count * width + i, 1) >> 2);
	return fallback;
}
