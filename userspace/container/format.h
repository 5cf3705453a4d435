/* SPDX-License-Identifier: MIT */
/* The frame of a .zdpu file, which Documentation/file-format.md describes. */
#ifndef ZDPU_CONTAINER_FORMAT_H
#define ZDPU_CONTAINER_FORMAT_H

#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

/* Files are mapped and their constants used in place. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "zdpu needs a little-endian host");

/* As in PNG, the last four bytes catch a transfer that changed the line endings. */
#define ZDPU_FILE_MAGIC "\x89ZDP\r\n\x1a\n"
#define ZDPU_FILE_VERSION 1
#define ZDPU_FILE_MAX_SECTIONS 256
#define ZDPU_FILE_ALIGNMENT 16

struct zdpu_file_header {
	char magic[8];
	uint32_t version;
	uint32_t checksum; /* of the rest of the header, and the table after it */
	uint64_t size;
	uint64_t fingerprint;
	uint64_t section_count;
};

enum zdpu_section_type {
	ZDPU_SECTION_DATA = 1,
	ZDPU_SECTION_GRAPH = 2,
	ZDPU_SECTION_PARTS = 3,
	ZDPU_SECTION_SOURCE = 4,
	ZDPU_SECTION_PREPROCESS = 5,
	ZDPU_SECTION_METADATA = 6,
	ZDPU_SECTION_END
};

/* A reader that does not know the section's type may ignore it. */
#define ZDPU_SECTION_OPTIONAL (1u << 0)

struct zdpu_file_section {
	uint16_t type;
	uint16_t flags;
	uint32_t checksum; /* from the end of the previous section, so padding is covered too */
	uint64_t offset;
	uint64_t size;
};

static inline uint32_t zdpu_file_checksum(const void *file, size_t begin, size_t end)
{
	return crc32_z(0, (const Bytef *)file + begin, end - begin);
}

static inline size_t zdpu_file_table_end(size_t section_count)
{
	return sizeof(struct zdpu_file_header) + section_count * sizeof(struct zdpu_file_section);
}

static inline uint32_t zdpu_file_header_checksum(const void *file, size_t section_count)
{
	return zdpu_file_checksum(file, offsetof(struct zdpu_file_header, size),
				  zdpu_file_table_end(section_count));
}

#endif
