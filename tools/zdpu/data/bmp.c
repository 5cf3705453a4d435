// SPDX-License-Identifier: MIT
/* Uncompressed Windows and OS/2 bitmaps, of any depth. */
#include "data/picture.h"

#define FILE_HEADER_SIZE 14
#define CORE_HEADER_SIZE 12
#define INFO_HEADER_SIZE 40

enum {
	PLAIN = 0,
	BIT_FIELDS = 3,
	ALPHA_BIT_FIELDS = 6,
};

struct bmp {
	int64_t width, height; /* rows go from the bottom up, unless the height is negative */
	uint32_t depth, compression;
	uint32_t masks[3];
	const uint8_t *palette;
	size_t palette_entries, entry_size;
	size_t data_offset;
};

static int cut_off(struct zdpu_error *err)
{
	return fail(err, -EINVAL, "cannot decode the BMP: the file is cut off or damaged");
}

static int read_masks(struct bmp *bmp, const struct file *file, struct zdpu_error *err)
{
	const size_t offset = FILE_HEADER_SIZE + INFO_HEADER_SIZE;
	int bits = bmp->depth == 16 ? 5 : 8;

	if (bmp->compression != PLAIN && bmp->data_offset < offset + sizeof(bmp->masks))
		return cut_off(err);
	for (int c = 0; c < 3; c++) {
		bmp->masks[c] = bmp->compression == PLAIN ? ((1u << bits) - 1) << (2 - c) * bits :
							    load_le(file->data + offset + 4 * c, 4);
	}
	return 0;
}

static int read_header(struct bmp *bmp, const struct file *file, struct zdpu_error *err)
{
	const uint8_t *header = file->data + FILE_HEADER_SIZE;
	size_t size = load_le(header, 4);
	bool core = size == CORE_HEADER_SIZE;

	bmp->data_offset = load_le(file->data + 10, 4);
	if ((!core && size < INFO_HEADER_SIZE) || bmp->data_offset < FILE_HEADER_SIZE + size ||
	    bmp->data_offset > file->size)
		return cut_off(err);
	bmp->width = core ? load_le(header + 4, 2) : load_le(header + 4, 4);
	bmp->height = (int32_t)(core ? load_le(header + 6, 2) : load_le(header + 8, 4));
	bmp->depth = load_le(header + (core ? 10 : 14), 2);
	bmp->compression = core ? PLAIN : load_le(header + 16, 4);
	bmp->palette = header + size;
	bmp->entry_size = core ? 3 : 4;
	bmp->palette_entries = (bmp->data_offset - FILE_HEADER_SIZE - size) / bmp->entry_size;

	if (bmp->compression != PLAIN && bmp->compression != BIT_FIELDS &&
	    bmp->compression != ALPHA_BIT_FIELDS)
		return fail(err, -EINVAL, "the BMP is compressed; save it uncompressed or as PNG");
	if (!bmp->depth || bmp->depth > 32 || (8 % bmp->depth && bmp->depth % 8))
		return fail(err, -EINVAL, "cannot decode a BMP of %u bits a pixel", bmp->depth);
	return read_masks(bmp, file, err);
}

static void read_pixel(const struct bmp *bmp, const uint8_t *row, size_t x, uint8_t *rgb)
{
	size_t bit = x * bmp->depth;
	uint64_t value = load_le(row + bit / 8, MAX(bmp->depth / 8, 1));

	if (bmp->depth > 8) {
		for (int c = 0; c < 3; c++) {
			uint32_t mask = bmp->masks[c];

			rgb[c] = mask ? (value & mask) * 255 / mask : 0;
		}
		return;
	}
	value = value >> (8 - bmp->depth - bit % 8) & ((1u << bmp->depth) - 1);
	for (int c = 0; c < 3 && value < bmp->palette_entries; c++)
		rgb[c] = bmp->palette[value * bmp->entry_size + 2 - c];
}

int bmp_decode(struct zdpu_picture *picture, const struct file *file, struct zdpu_error *err)
{
	uint64_t stride, height;
	struct bmp bmp;
	int ret;

	ret = read_header(&bmp, file, err);
	if (ret)
		return ret;
	height = llabs(bmp.height);
	stride = (bmp.width * bmp.depth + 31) / 32 * 4;
	if (stride && height > (file->size - bmp.data_offset) / stride)
		return cut_off(err);
	ret = zdpu_picture_alloc(picture, bmp.width, height, 3, err);
	if (ret)
		return ret;

	for (size_t y = 0; y < height; y++) {
		const uint8_t *row = file->data + bmp.data_offset +
				     stride * (bmp.height < 0 ? y : height - 1 - y);

		for (size_t x = 0; x < picture->width; x++)
			read_pixel(&bmp, row, x, picture->pixels + 3 * (y * picture->width + x));
	}
	return 0;
}
