// SPDX-License-Identifier: MIT
#include "emu/vector.h"

#include <endian.h>
#include <string.h>

#include "base/memory.h"
#include "isa/target.h"

#define MAGIC "ZDPUVEC1"
#define JUNK_SEED 0x9e3779b97f4a7c15u

struct file_header {
	char magic[8];
	uint64_t fingerprint;
	uint32_t words, regions;
};

struct region_header {
	uint32_t reg_id, size;
};

struct byte_cursor {
	const uint8_t *at;
	size_t left;
};

static const uint8_t *take(struct byte_cursor *cursor, uint64_t size, struct zdpu_error *err)
{
	if (size > cursor->left) {
		zdpu_error_set(err, -EINVAL, "the conformance vector is cut off");
		return NULL;
	}
	cursor->at += size;
	cursor->left -= size;
	return cursor->at - size;
}

/* @lowest is the lowest reg_id that may come next. */
static int parse_region(struct zdpu_vector *vector, struct byte_cursor *cursor, uint32_t *lowest,
			struct zdpu_error *err)
{
	const uint8_t *bytes = take(cursor, sizeof(struct region_header), err);
	struct region_header header;
	uint32_t id, size;

	if (!bytes)
		return -EINVAL;
	memcpy(&header, bytes, sizeof(header));
	id = le32toh(header.reg_id);
	size = le32toh(header.size);
	if (id < *lowest || id >= ZDPU_REGIONS)
		return zdpu_fail(err, -EINVAL, "region %u is out of order, or above %d", id,
				 ZDPU_REGIONS - 1);
	if (!size || size % 4)
		return zdpu_fail(err, -EINVAL,
				 "the size of region %u is %u, not a positive multiple of 4", id,
				 size);
	bytes = take(cursor, 2 * (uint64_t)size, err);
	if (!bytes)
		return -EINVAL;
	vector->regions[id].initial = bytes;
	vector->regions[id].expected = bytes + size;
	vector->regions[id].size = size;
	*lowest = id + 1;
	return 0;
}

int zdpu_vector_parse(struct zdpu_vector *vector, const void *data, size_t size,
		      struct zdpu_error *err)
{
	struct byte_cursor cursor = { data, size };
	struct file_header header;
	uint32_t lowest = 0;

	*vector = (struct zdpu_vector){ 0 };
	if (size < sizeof(header.magic) || memcmp(data, MAGIC, sizeof(header.magic)) != 0)
		return zdpu_fail(err, -EINVAL,
				 "not a conformance vector: it does not begin with " MAGIC);
	if (!take(&cursor, sizeof(header), err))
		return -EINVAL;
	memcpy(&header, data, sizeof(header));
	if (zdpu_target_init(&vector->target, le64toh(header.fingerprint), err))
		return -EINVAL;
	vector->code = take(&cursor, 4 * (uint64_t)le32toh(header.words), err);
	if (!vector->code)
		return -EINVAL;
	vector->code_size = 4 * (size_t)le32toh(header.words);

	for (uint32_t i = 0; i < le32toh(header.regions); i++)
		if (parse_region(vector, &cursor, &lowest, err))
			return -EINVAL;
	if (cursor.left)
		return zdpu_fail(err, -EINVAL, "%zu bytes follow the vector's last region",
				 cursor.left);
	return 0;
}

int zdpu_vector_compare(const struct zdpu_vector *vector, int region, const void *actual,
			struct zdpu_error *err)
{
	const int8_t *expected = (const int8_t *)vector->regions[region].expected, *got = actual;

	for (size_t i = 0; i < vector->regions[region].size; i++)
		if (got[i] != expected[i])
			return zdpu_fail(err, -EILSEQ, "byte %zu of region %d is %d instead of %d",
					 i, region, got[i], expected[i]);
	return 0;
}

static int run_on_regions(const struct zdpu_vector *vector, struct zdpu_emu *emu,
			  const struct zdpu_emu_program *program, struct zdpu_error *err)
{
	struct zdpu_emu_region regions[ZDPU_REGIONS] = { 0 };
	int ret = 0;

	for (int i = 0; i < ZDPU_REGIONS && !ret; i++) {
		size_t size = vector->regions[i].size;

		if (!size)
			continue;
		regions[i] = (struct zdpu_emu_region){ zdpu_calloc(size, 1, err), size, true };
		if (regions[i].data)
			memcpy(regions[i].data, vector->regions[i].initial, size);
		else
			ret = -ENOMEM;
	}
	if (!ret)
		ret = zdpu_emu_run(emu, program, regions, NULL, err);
	for (int i = 0; i < ZDPU_REGIONS; i++) {
		if (!ret && regions[i].data)
			ret = zdpu_vector_compare(vector, i, regions[i].data, err);
		free(regions[i].data);
	}
	return ret;
}

int zdpu_vector_emulate(const struct zdpu_vector *vector, enum zdpu_simd simd,
			struct zdpu_pool *pool, struct zdpu_error *err)
{
	struct zdpu_emu_program *program;
	struct zdpu_emu *emu;
	int ret;

	program = zdpu_emu_program_new(&vector->target, vector->code, vector->code_size,
				       zdpu_pool_threads(pool) > 1, err);
	if (!program)
		return err->code;
	emu = zdpu_emu_new(&vector->target, simd, pool, err);
	if (emu) {
		zdpu_emu_fill_banks(emu, JUNK_SEED);
		ret = run_on_regions(vector, emu, program, err);
	} else {
		ret = err->code;
	}
	zdpu_emu_del(emu);
	zdpu_emu_program_del(program);
	return ret;
}
