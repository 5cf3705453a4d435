/* SPDX-License-Identifier: MIT */
/* PNG, JPEG and BMP files. */
#ifndef ZDPU_TOOL_PICTURE_H
#define ZDPU_TOOL_PICTURE_H

#include <zdpu/preprocess.h>

#include "util.h"

bool is_picture(const struct file *file);
/* The name of a well-known picture format that is not read, such as "WebP", or NULL. */
const char *foreign_picture_format(const struct file *file);
/*
 * Gives dense rows of grey or RGB pixels, for free(), upright whatever the EXIF orientation.
 * Alpha is dropped and colour profiles are ignored.
 */
int picture_decode(struct zdpu_picture *picture, const struct file *file, struct zdpu_error *err);

/* For the decoders, which leave the pixels to picture_decode() when they fail. */
int picture_allocate(struct zdpu_picture *picture, size_t width, size_t height, int channels,
		     struct zdpu_error *err);
bool is_bmp(const struct file *file);
int bmp_decode(struct zdpu_picture *picture, const struct file *file, struct zdpu_error *err);

#endif
