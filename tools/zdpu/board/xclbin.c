// SPDX-License-Identifier: MIT
/* The layout is in Documentation/hardware/boards.md. All of it is little-endian. */
#include "board/xclbin.h"

#include <inttypes.h>

#define MAGIC "xclbin2"
#define HEADER_FILE_SIZE 304
#define HEADER_UUID 416
#define HEADER_SECTION_COUNT 448
#define HEADER_SIZE 456

#define SECTION_OFFSET 24
#define SECTION_LENGTH 32
#define SECTION_SIZE 40
#define KIND_BLOCKS 8

#define FIRST_BLOCK 8
#define BLOCK_PROPERTIES 4
#define BLOCK_ADDRESS 8
#define BLOCK_NAME 16
#define BLOCK_SIZE 80
#define TYPE_KERNEL 1
#define CORE_PREFIX "DPUCZDX8G:"

struct byte_range {
	const uint8_t *data;
	size_t size;
};

static int find_blocks(struct byte_range *blocks, struct byte_range file, struct zdpu_error *err)
{
	uint64_t count = load_le(file.data + HEADER_SECTION_COUNT, 4);

	if (count > (file.size - HEADER_SIZE) / SECTION_SIZE)
		return fail(err, -EINVAL, "damaged: its %" PRIu64 " sections do not fit", count);

	for (size_t i = 0; i < count; i++) {
		const uint8_t *section = file.data + HEADER_SIZE + i * SECTION_SIZE;
		uint64_t offset = load_le(section + SECTION_OFFSET, 8);
		uint64_t length = load_le(section + SECTION_LENGTH, 8);

		if (load_le(section, 4) != KIND_BLOCKS)
			continue;
		if (offset > file.size || length > file.size - offset || length < FIRST_BLOCK)
			return fail(err, -EINVAL, "damaged: its table of blocks does not fit");
		*blocks = (struct byte_range){ file.data + offset, length };
		return 0;
	}
	return fail(err, -ENODEV, "it has no table of blocks, and so no DPU");
}

static bool is_core(const uint8_t *block)
{
	return load_le(block, 4) == TYPE_KERNEL &&
	       !memcmp(block + BLOCK_NAME, CORE_PREFIX, strlen(CORE_PREFIX));
}

static int add_core(struct xclbin *xclbin, const uint8_t *block, struct zdpu_error *err)
{
	uint64_t properties = load_le(block + BLOCK_PROPERTIES, 4);
	uint64_t address = load_le(block + BLOCK_ADDRESS, 8);
	unsigned int place = xclbin->core_count;

	if (place == MAX_CORES)
		return fail(err, -E2BIG,
			    "it has more than %d DPU cores, which is the driver's limit",
			    MAX_CORES);
	/* The SoC's bus has 40 bits. A block without registers has the address -1. */
	if (!address || address >> 40 || address % CORE_WINDOW)
		return fail(err, -EINVAL, "damaged: no core can be at %#" PRIx64, address);

	for (; place && xclbin->cores[place - 1].address >= address; place--) {
		if (xclbin->cores[place - 1].address == address)
			return fail(err, -EINVAL, "damaged: two cores are at %#" PRIx64, address);
		xclbin->cores[place] = xclbin->cores[place - 1];
	}
	xclbin->cores[place].address = address;
	xclbin->cores[place].interrupt = properties & 1 ? properties >> 1 & 0x7f : NO_INTERRUPT;
	xclbin->core_count++;
	return 0;
}

static int read_cores(struct xclbin *xclbin, struct byte_range blocks, struct zdpu_error *err)
{
	uint64_t count = load_le(blocks.data, 4);

	if (count > (blocks.size - FIRST_BLOCK) / BLOCK_SIZE)
		return fail(err, -EINVAL, "damaged: its %" PRIu64 " blocks do not fit", count);

	for (size_t i = 0; i < count; i++) {
		const uint8_t *block = blocks.data + FIRST_BLOCK + i * BLOCK_SIZE;

		if (is_core(block) && add_core(xclbin, block, err))
			return err->code;
	}
	if (!xclbin->core_count)
		return fail(err, -ENODEV,
			    "the design has no DPUCZDX8G among its %" PRIu64 " block%s", count,
			    plural(count));
	return 0;
}

static void format_uuid(char *text, const uint8_t *uuid)
{
	for (int i = 0; i < 16; i++)
		text += sprintf(text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
				uuid[i]);
}

int xclbin_parse(struct xclbin *xclbin, const uint8_t *data, size_t size, struct zdpu_error *err)
{
	struct byte_range blocks = { 0 };

	*xclbin = (struct xclbin){ 0 };
	if (size < sizeof(MAGIC) || memcmp(data, MAGIC, sizeof(MAGIC)) != 0)
		return fail(err, -EINVAL, "not an .xclbin file, which begins with '" MAGIC "'");
	if (size < HEADER_SIZE || size < load_le(data + HEADER_FILE_SIZE, 8))
		return fail(err, -EINVAL, "the file is cut short after %zu bytes", size);

	format_uuid(xclbin->uuid, data + HEADER_UUID);
	return find_blocks(&blocks, (struct byte_range){ data, size }, err) ?:
		       read_cores(xclbin, blocks, err);
}
