// SPDX-License-Identifier: MIT
/* Writing PNG and JPEG files. */
#include <stdio.h>

#include <jpeglib.h>
#include <png.h>

#include "data/picture.h"

#define JPEG_QUALITY 92

/* With valid settings and a buffer in memory, nothing else can go wrong. */
static void on_jpeg_error(j_common_ptr jpeg)
{
	out_of_memory();
}

static int encode_jpeg(FILE *out, const struct zdpu_picture *picture, struct zdpu_error *err)
{
	struct jpeg_compress_struct jpeg;
	struct jpeg_error_mgr errors;

	if (MAX(picture->width, picture->height) > JPEG_MAX_DIMENSION)
		return fail(err, -E2BIG, "a JPEG has at most %ld pixels a side; write a .png",
			    JPEG_MAX_DIMENSION);
	jpeg.err = jpeg_std_error(&errors);
	errors.error_exit = on_jpeg_error;
	jpeg_create_compress(&jpeg);
	jpeg_stdio_dest(&jpeg, out);
	jpeg.image_width = picture->width;
	jpeg.image_height = picture->height;
	jpeg.input_components = 3;
	jpeg.in_color_space = JCS_RGB;
	jpeg_set_defaults(&jpeg);
	jpeg_set_quality(&jpeg, JPEG_QUALITY, TRUE);
	/* Thin coloured lines and letters need colour for every pixel. */
	jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
	jpeg_start_compress(&jpeg, TRUE);
	for (size_t y = 0; y < picture->height; y++) {
		uint8_t *row = picture->pixels + y * picture->width * 3;

		jpeg_write_scanlines(&jpeg, &row, 1);
	}
	jpeg_finish_compress(&jpeg);
	jpeg_destroy_compress(&jpeg);
	return 0;
}

static int encode_png(FILE *out, const struct zdpu_picture *picture, struct zdpu_error *err)
{
	png_image png = { .version = PNG_IMAGE_VERSION,
			  .width = picture->width,
			  .height = picture->height,
			  .format = PNG_FORMAT_RGB };

	if (!png_image_write_to_stdio(&png, out, 0, picture->pixels, 0, NULL))
		return fail(err, -EIO, "cannot encode the PNG: %s", png.message);
	return 0;
}

bool is_picture_name(const char *path)
{
	return has_suffix(path, ".png") || has_suffix(path, ".jpg") || has_suffix(path, ".jpeg");
}

int picture_write(const struct zdpu_picture *picture, const char *path, struct zdpu_error *err)
{
	struct document file;

	document_open(&file);
	if (!(has_suffix(path, ".png") ? encode_png : encode_jpeg)(file.stream, picture, err))
		return document_save(&file, path, err);
	free(document_close(&file));
	return wrap(err, "%s", path);
}
