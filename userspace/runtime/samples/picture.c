// SPDX-License-Identifier: MIT
/* Which files are pictures. The application decodes them, so that libzdpu links no codec. */
#include <endian.h>

#include "runtime/samples/set.h"

#define BMP_HEADER_SIZE_OFFSET 14
#define BMP_MAX_HEADER_SIZE 124
#define NO_PICTURE (-1)

int zdpu_picture_alloc(struct zdpu_picture *picture, size_t width, size_t height,
		       unsigned int channels, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	*picture = (struct zdpu_picture){ 0 };
	if (!width || !height || width > ZDPU_MAX_PICTURE_PIXELS / height)
		return zdpu_fail(err, -EINVAL,
				 "the picture is %zux%zu; the limits are 1 and %d pixels", width,
				 height, ZDPU_MAX_PICTURE_PIXELS);
	*picture = (struct zdpu_picture){ zdpu_calloc(width * height, channels, err), 0, width,
					  height, channels };
	return picture->pixels ? 0 : -ENOMEM;
}

/* An enum zdpu_picture_format, or NO_PICTURE. */
static int picture_format(const struct zdpu_blob *file)
{
	uint32_t header_size;

	if (zdpu_starts_with(file, "\x89PNG"))
		return ZDPU_PICTURE_PNG;
	if (zdpu_starts_with(file, "\xff\xd8\xff"))
		return ZDPU_PICTURE_JPEG;
	if (!zdpu_starts_with(file, "BM") ||
	    file->size < BMP_HEADER_SIZE_OFFSET + sizeof(header_size))
		return NO_PICTURE;
	/* Two letters are too little to go by: a text file may well start with them. */
	memcpy(&header_size, (char *)file->data + BMP_HEADER_SIZE_OFFSET, sizeof(header_size));
	return le32toh(header_size) <= BMP_MAX_HEADER_SIZE ? ZDPU_PICTURE_BMP : NO_PICTURE;
}

int zdpu_expect_picture(const struct zdpu_blob *file, struct zdpu_error *err)
{
	static const struct {
		size_t offset;
		char magic[4];
		const char *name;
	} formats[] = {
		{ 0, "GIF8", "GIF" },  { 0, "II*\0", "TIFF" }, { 0, "MM\0*", "TIFF" },
		{ 8, "WEBP", "WebP" }, { 8, "heic", "HEIC" },  { 8, "avif", "AVIF" },
	};

	if (picture_format(file) != NO_PICTURE)
		return 0;
	for (size_t i = 0; file->size >= 12 && i < ARRAY_SIZE(formats); i++) {
		if (!memcmp((char *)file->data + formats[i].offset, formats[i].magic, 4))
			return zdpu_fail(err, ZDPU_STRAY_FILE,
					 "%s pictures are not read; convert it to PNG or JPEG",
					 formats[i].name);
	}
	return zdpu_fail(err, ZDPU_STRAY_FILE,
			 "not a PNG, JPEG or BMP picture, nor a .npy or .npz array");
}

int zdpu_picture_decode(struct zdpu_picture *picture, const struct zdpu_blob *file,
			zdpu_picture_decode_fn *decode, void *context, struct zdpu_error *err)
{
	int ret;

	*picture = (struct zdpu_picture){ 0 };
	if (picture_format(file) == NO_PICTURE)
		return zdpu_fail(err, -EINVAL, "not a PNG, JPEG or BMP picture");
	if (!decode)
		return zdpu_fail(err, -ENOTSUP,
				 "a picture file needs a decoder, and none is given");
	zdpu_error_set(err, -EINVAL, "cannot decode the picture");
	ret = decode(context, picture_format(file), file->data, file->size, picture, err);
	if (!ret && picture->pixels)
		return 0;
	free(picture->pixels);
	*picture = (struct zdpu_picture){ 0 };
	err->code = ret < 0 ? ret : -EINVAL;
	return err->code;
}

int zdpu_picture_read(struct zdpu_picture *picture, const char *path,
		      zdpu_picture_decode_fn *decode, void *context, struct zdpu_error *err)
{
	struct zdpu_blob *file;
	int ret;

	err = zdpu_error_or_local(err);
	*picture = (struct zdpu_picture){ 0 };
	file = zdpu_data_file_read(path, err);
	if (!file)
		return err->code;
	ret = zdpu_picture_decode(picture, file, decode, context, err);
	zdpu_blob_put(file);
	return ret ? zdpu_wrap(err, "%s", path) : 0;
}
