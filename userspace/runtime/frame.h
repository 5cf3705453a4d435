/* SPDX-License-Identifier: MIT */
/* A caller's frame or picture, checked, and read a row at a time. */
#ifndef ZDPU_RUNTIME_FRAME_H
#define ZDPU_RUNTIME_FRAME_H

#include <zdpu/preprocess.h>

#include "cpu/routines.h"
#include "runtime/dmabuf.h"

#define ZDPU_MAX_FRAME_SIDE (1 << 24)

struct zdpu_frame_view {
	enum zdpu_pixel_format format;
	uint32_t flags;
	size_t width, height;
	uint8_t *pixels, *chroma;
	size_t stride, chroma_stride;
	struct zdpu_yuv matrix;
	const struct zdpu_routines *routines;
	struct zdpu_dmabuf dmabuf;
};

/* A frame in a dma-buf is mapped for reading until the view is closed. */
int zdpu_frame_open(struct zdpu_frame_view *view, const struct zdpu_frame *given,
		    struct zdpu_error *err);
void zdpu_frame_close(struct zdpu_frame_view *view);
/* This view needs no closing. */
int zdpu_picture_open(struct zdpu_frame_view *view, const struct zdpu_picture *picture,
		      struct zdpu_error *err);

/* For each pixel of a row. */
#define ZDPU_ROW_SCRATCH (3 + ZDPU_MAX_CHANNELS)

/* Row @y as grey, RGB or RGBA. It is made in @scratch unless the frame has it so. */
const uint8_t *zdpu_frame_row(const struct zdpu_frame_view *view, size_t y, size_t channels,
			      uint8_t *scratch);

/* Paints what lies in the frame of the rectangle from (@x1, @y1) up to (@x2, @y2) in 0xRRGGBB. */
void zdpu_frame_fill(const struct zdpu_frame_view *view, int64_t x1, int64_t y1, int64_t x2,
		     int64_t y2, uint32_t colour);

#endif
