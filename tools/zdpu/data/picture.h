/* SPDX-License-Identifier: MIT */
/* The command's decoders of PNG, JPEG and BMP files. */
#ifndef ZDPU_TOOL_PICTURE_H
#define ZDPU_TOOL_PICTURE_H

#include <zdpu/samples.h>

#include "util.h"

/*
 * A zdpu_picture_decode_fn with no context. Pictures come upright whatever the EXIF orientation.
 * Alpha is dropped and colour profiles are ignored.
 */
int picture_decode(void *context, enum zdpu_picture_format format, const void *data, size_t size,
		   struct zdpu_picture *picture, struct zdpu_error *err);
/* The same from a file. The pixels are for free(). */
int picture_read(struct zdpu_picture *picture, const char *path, struct zdpu_error *err);

/* A PNG with a class for each pixel: its grey level, or its index into a palette. */
int mask_read(struct zdpu_picture *mask, const char *path, struct zdpu_error *err);

/* Whether it ends in .png, .jpg or .jpeg. */
bool is_picture_name(const char *path);
/* Writes dense RGB pixels, as a PNG if the name says so, and else as a JPEG. */
int picture_write(const struct zdpu_picture *picture, const char *path, struct zdpu_error *err);

int bmp_decode(struct zdpu_picture *picture, const struct file *file, struct zdpu_error *err);

#endif
