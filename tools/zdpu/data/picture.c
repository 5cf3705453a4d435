// SPDX-License-Identifier: MIT
#include "data/picture.h"

#include <setjmp.h>

#include <jpeglib.h>

#include <jerror.h>
#include <png.h>

#define EXIF_ORIENTATION 0x112
#define EXIF_ENTRY_SIZE 12

static uint32_t exif_number(const uint8_t *exif, size_t offset, int size)
{
	uint32_t value = load_le(exif + offset, size);

	return exif[0] == 'M' ? __builtin_bswap32(value) >> (32 - 8 * size) : value;
}

/* From the first directory of a TIFF structure. 0 if it does not say. */
static int exif_orientation(const uint8_t *exif, size_t size)
{
	size_t at = size < 8 ? size : exif_number(exif, 4, 4);
	unsigned int entries;

	if (at >= size || size - at < 2)
		return 0;
	entries = exif_number(exif, at, 2);
	for (at += 2; entries-- && size - at >= EXIF_ENTRY_SIZE; at += EXIF_ENTRY_SIZE) {
		if (exif_number(exif, at, 2) == EXIF_ORIENTATION)
			return exif_number(exif, at + 8, 2);
	}
	return 0;
}

static void turn_upright(struct zdpu_picture *picture, int orientation)
{
	/* What each of EXIF's orientations does to the stored columns and rows. */
	static const struct {
		bool mirror, flip, transpose;
	} turns[] = {
		[2] = { 1, 0, 0 }, [3] = { 1, 1, 0 }, [4] = { 0, 1, 0 }, [5] = { 0, 0, 1 },
		[6] = { 0, 1, 1 }, [7] = { 1, 1, 1 }, [8] = { 1, 0, 1 },
	};
	const struct zdpu_picture stored = *picture;
	const uint8_t *from = stored.pixels;

	if (orientation < 2 || orientation >= ARRAY_SIZE(turns))
		return;
	picture->pixels = xcalloc(stored.width * stored.height, stored.channels);
	if (turns[orientation].transpose) {
		picture->width = stored.height;
		picture->height = stored.width;
	}
	for (size_t row = 0; row < stored.height; row++) {
		for (size_t column = 0; column < stored.width; column++, from += stored.channels) {
			size_t x = turns[orientation].mirror ? stored.width - 1 - column : column;
			size_t y = turns[orientation].flip ? stored.height - 1 - row : row;
			size_t to = turns[orientation].transpose ? x * picture->width + y :
								   y * picture->width + x;

			memcpy(picture->pixels + to * stored.channels, from, stored.channels);
		}
	}
	free(stored.pixels);
}

static void on_png_error(png_structp png, const char *message)
{
	set_error(png_get_error_ptr(png), -EINVAL, "cannot decode the PNG: %s", message);
	png_longjmp(png, 1);
}

/* These concern colour profiles, text and other chunks that are not used. */
static void on_png_warning(png_structp png, const char *message)
{
}

static void read_png_bytes(png_structp png, uint8_t *data, size_t size)
{
	struct file *rest = png_get_io_ptr(png);

	if (size > rest->size)
		png_error(png, "the file is cut off");
	memcpy(data, rest->data, size);
	rest->data += size;
	rest->size -= size;
}

static int read_png(png_structp png, png_infop info, bool indices, struct zdpu_picture *picture,
		    struct zdpu_error *err)
{
	png_uint_32 exif_size;
	int passes, ret;
	uint8_t *exif;

	if (setjmp(png_jmpbuf(png)))
		return -EINVAL;
	png_read_info(png, info);
	if (indices && (png_get_channels(png, info) > 1 || png_get_bit_depth(png, info) > 8))
		return fail(err, -EINVAL,
			    "a mask has 8-bit grey levels or a palette, and no colours of its own");
	if (indices)
		png_set_packing(png);
	else
		png_set_expand(png);
	png_set_strip_16(png);
	png_set_strip_alpha(png);
	passes = png_set_interlace_handling(png);
	png_read_update_info(png, info);
	ret = zdpu_picture_alloc(picture, png_get_image_width(png, info),
				 png_get_image_height(png, info), png_get_channels(png, info), err);
	if (ret)
		return ret;
	while (passes--) {
		for (size_t y = 0; y < picture->height; y++)
			png_read_row(png, picture->pixels + y * png_get_rowbytes(png, info), NULL);
	}
	png_read_end(png, info);
	if (png_get_eXIf_1(png, info, &exif_size, &exif))
		turn_upright(picture, exif_orientation(exif, exif_size));
	return 0;
}

static int decode_png(struct zdpu_picture *picture, const struct file *file, bool indices,
		      struct zdpu_error *err)
{
	png_structp png = need(
		png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_png_error, on_png_warning));
	png_infop info = need(png_create_info_struct(png));
	struct file rest = *file;
	int ret;

	png_set_read_fn(png, &rest, read_png_bytes);
	ret = read_png(png, info, indices, picture, err);
	png_destroy_read_struct(&png, &info, NULL);
	return ret;
}

struct jpeg_reader {
	struct jpeg_decompress_struct jpeg;
	struct jpeg_error_mgr errors;
	jmp_buf escape;
	bool at_end; /* the file had no marker for it, and the library has supplied one */
	struct zdpu_error *err;
};

static void on_jpeg_error(j_common_ptr jpeg)
{
	struct jpeg_reader *reader = jpeg->client_data;
	char message[JMSG_LENGTH_MAX] = "the file is cut off";

	if (!reader->at_end)
		jpeg->err->format_message(jpeg, message);
	set_error(reader->err, -EINVAL, "cannot decode the JPEG: %s", message);
	longjmp(reader->escape, 1);
}

/*
 * For missing or garbled data the library merely warns, and makes up grey pixels. The end of the
 * file does no harm in itself: some cameras leave out the final marker.
 */
static void on_jpeg_message(j_common_ptr jpeg, int level)
{
	struct jpeg_reader *reader = jpeg->client_data;

	switch (jpeg->err->msg_code) {
	case JWRN_JPEG_EOF:
		reader->at_end = true;
		break;
	case JWRN_HIT_MARKER:
	case JWRN_HUFF_BAD_CODE:
	case JWRN_MUST_RESYNC:
		on_jpeg_error(jpeg);
	}
}

/* A progressive file may end between two of its scans. */
static bool has_every_scan(const struct jpeg_decompress_struct *jpeg)
{
	for (int c = 0; c < jpeg->num_components; c++) {
		if (!jpeg->comp_info[c].quant_table)
			return false;
		for (int i = 0; jpeg->coef_bits && i < DCTSIZE2; i++) {
			if (jpeg->coef_bits[c][i])
				return false;
		}
	}
	return true;
}

/* In place. Adobe's files, the usual source, store each ink inverted. */
static void cmyk_to_rgb(struct zdpu_picture *picture, bool inverted)
{
	uint8_t *pixels = picture->pixels, mask = inverted ? 0 : 0xff;

	for (size_t i = 0; i < picture->width * picture->height; i++) {
		unsigned int light = pixels[4 * i + 3] ^ mask;

		for (int c = 0; c < 3; c++)
			pixels[3 * i + c] = ((pixels[4 * i + c] ^ mask) * light + 127) / 255;
	}
	picture->channels = 3;
}

static int jpeg_orientation(const struct jpeg_decompress_struct *jpeg)
{
	static const char tag[6] = "Exif";

	for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
		if (marker->data_length >= sizeof(tag) && !memcmp(marker->data, tag, sizeof(tag)))
			return exif_orientation(marker->data + sizeof(tag),
						marker->data_length - sizeof(tag));
	}
	return 0;
}

static int read_jpeg(struct jpeg_reader *reader, struct zdpu_picture *picture,
		     const struct file *file)
{
	struct jpeg_decompress_struct *jpeg = &reader->jpeg;
	int ret;

	if (setjmp(reader->escape))
		return -EINVAL;
	jpeg_create_decompress(jpeg);
	jpeg_mem_src(jpeg, file->data, file->size);
	jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
	jpeg_read_header(jpeg, TRUE);
	jpeg_calc_output_dimensions(jpeg);
	if (jpeg->out_color_space == JCS_UNKNOWN)
		return fail(reader->err, -EINVAL, "the JPEG is neither grey, RGB nor CMYK");
	ret = zdpu_picture_alloc(picture, jpeg->output_width, jpeg->output_height,
				 jpeg->output_components, reader->err);
	if (ret)
		return ret;
	jpeg_start_decompress(jpeg);
	if (reader->at_end && !has_every_scan(jpeg))
		on_jpeg_error((j_common_ptr)jpeg);
	for (size_t y = 0; y < picture->height; y++) {
		uint8_t *row = picture->pixels + y * picture->width * picture->channels;

		jpeg_read_scanlines(jpeg, &row, 1);
	}
	if (jpeg->out_color_space == JCS_CMYK)
		cmyk_to_rgb(picture, jpeg->saw_Adobe_marker);
	turn_upright(picture, jpeg_orientation(jpeg));
	return 0;
}

static int decode_jpeg(struct zdpu_picture *picture, const struct file *file,
		       struct zdpu_error *err)
{
	struct jpeg_reader reader = { .jpeg.client_data = &reader, .err = err };
	int ret;

	reader.jpeg.err = jpeg_std_error(&reader.errors);
	reader.errors.error_exit = on_jpeg_error;
	reader.errors.emit_message = on_jpeg_message;
	ret = read_jpeg(&reader, picture, file);
	jpeg_destroy_decompress(&reader.jpeg);
	return ret;
}

int picture_decode(void *context, enum zdpu_picture_format format, const void *data, size_t size,
		   struct zdpu_picture *picture, struct zdpu_error *err)
{
	const struct file file = { (uint8_t *)data, size };

	if (format == ZDPU_PICTURE_PNG)
		return decode_png(picture, &file, false, err);
	if (format == ZDPU_PICTURE_JPEG)
		return decode_jpeg(picture, &file, err);
	return bmp_decode(picture, &file, err);
}

int picture_read(struct zdpu_picture *picture, const char *path, struct zdpu_error *err)
{
	return zdpu_picture_read(picture, path, picture_decode, NULL, err);
}

static int decode_mask(void *context, enum zdpu_picture_format format, const void *data,
		       size_t size, struct zdpu_picture *mask, struct zdpu_error *err)
{
	if (format != ZDPU_PICTURE_PNG)
		return fail(err, -EINVAL, "a mask must be a PNG");
	return decode_png(mask, &(struct file){ (uint8_t *)data, size }, true, err);
}

int mask_read(struct zdpu_picture *mask, const char *path, struct zdpu_error *err)
{
	return zdpu_picture_read(mask, path, decode_mask, NULL, err);
}
