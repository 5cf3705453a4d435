/* SPDX-License-Identifier: MIT */
/*
 * From pictures to inputs, as a struct zdpu_preprocess describes it. Part of libzdpu.
 *
 * zdpu_request_set_frame() does it all in one pass. Where there is no request, zdpu_picture_fit()
 * brings a picture to the input's size, and zdpu_pixels_convert() makes values of its pixels. In
 * those two, a NULL @preprocess stands for all defaults.
 */
#ifndef ZDPU_PREPROCESS_H
#define ZDPU_PREPROCESS_H

#include <zdpu/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * struct zdpu_picture - 8-bit pixels in rows from the top down; it will never grow
 * @pixels: interleaved, red first
 * @stride: the bytes from one row to the next, or 0 if rows are dense
 * @width: in pixels
 * @height: in pixels
 * @channels: 1 for grey, 3 for RGB or 4 for RGBA
 */
struct zdpu_picture {
	uint8_t *pixels;
	size_t stride;
	uint32_t width;
	uint32_t height;
	uint32_t channels;
};

/**
 * struct zdpu_frame_shape - an input, seen as pictures; it will never grow
 * @layout: never ZDPU_LAYOUT_AUTO
 * @batch: how many pictures
 * @height: of each
 * @width: of each
 * @channels: at most ZDPU_MAX_CHANNELS
 */
struct zdpu_frame_shape {
	enum zdpu_layout layout;
	uint32_t batch;
	uint32_t height;
	uint32_t width;
	uint32_t channels;
};

/**
 * struct zdpu_fit - where a picture landed in a frame; it will never grow
 * @x: column c of the picture is at @x + c * @scale_x in the frame
 * @y: row r is at @y + r * @scale_y
 * @scale_x: see @x
 * @scale_y: see @y
 */
struct zdpu_fit {
	double x;
	double y;
	double scale_x;
	double scale_y;
};

enum zdpu_pixel_format {
	ZDPU_PIXELS_RGB = 0,
	ZDPU_PIXELS_BGR = 1,
	ZDPU_PIXELS_GREY = 2,
	ZDPU_PIXELS_RGBA = 3,
	ZDPU_PIXELS_NV12 = 4, /* a plane of Y, and one with U and V for each 2x2 pixels */
	ZDPU_PIXELS_YUYV = 5, /* Y, U, Y and V for each two pixels; also called YUY2 */
};

/* Y, U and V are those of BT.709, as in most HD video, and not of BT.601. */
#define ZDPU_FRAME_BT709 (1u << 0)
/* They run from 0 to 255, as in JPEG, and not from 16 to 235 or 240. */
#define ZDPU_FRAME_FULL_RANGE (1u << 1)
/* The frame is in the dma-buf @fd, and not at @data. */
#define ZDPU_FRAME_DMABUF (1u << 2)

/**
 * struct zdpu_frame - a picture of any size, as a camera or a decoder gives it
 * @size: sizeof(struct zdpu_frame)
 * @flags: ZDPU_FRAME_*
 * @format: of the pixels
 * @width: in pixels
 * @height: in pixels
 * @fd: the buffer, with ZDPU_FRAME_DMABUF
 * @data: the buffer otherwise, which only drawing writes to
 * @bytes: the size of @data
 * @offset: of the top row in the buffer
 * @stride: the bytes from one row to the next, or 0 if rows are dense
 * @chroma_offset: of NV12's second plane in the buffer, or 0 if it follows the first
 * @chroma_stride: of that plane, or 0 if it is @stride
 */
struct zdpu_frame {
	uint32_t size;
	uint32_t flags;
	enum zdpu_pixel_format format;
	uint32_t width;
	uint32_t height;
	int fd;
	void *data;
	size_t bytes;
	size_t offset;
	size_t stride;
	size_t chroma_offset;
	size_t chroma_stride;
};

struct zdpu_request;

/*
 * Converts the colours of @frame, fits it to an input and writes that input's values, in one pass
 * on the device's threads. A NULL @preprocess stands for the model's. Of a batch, the first item is
 * set. The frame is not needed afterwards. It allocates only when the frame's size or fitting
 * differs from that of the previous call.
 */
ZDPU_API int zdpu_request_set_frame(struct zdpu_request *request, unsigned int index,
				    const struct zdpu_frame *frame,
				    const struct zdpu_preprocess *preprocess,
				    struct zdpu_error *err);

/* Fails if @input does not hold pictures, or if its shape leaves the layout in doubt. */
ZDPU_API int zdpu_frame_shape(const struct zdpu_array *input,
			      const struct zdpu_preprocess *preprocess,
			      struct zdpu_frame_shape *shape, struct zdpu_error *err);

/*
 * Fills the pixels of @frame from @picture. The filter is bilinear, and widens as a picture
 * shrinks, so that every pixel counts. Grey and colour are converted to each other, and a missing
 * alpha is opaque. @fit may be NULL.
 */
ZDPU_API int zdpu_picture_fit(const struct zdpu_picture *frame, const struct zdpu_picture *picture,
			      const struct zdpu_preprocess *preprocess, struct zdpu_fit *fit,
			      struct zdpu_error *err);

/*
 * Fills the data of @input from a frame for each item of its batch, one under the other, in rows
 * @stride bytes apart, or dense if that is 0. It allocates nothing.
 *
 * Float and ZDPU_FIX8 inputs get normalised values. An integer input gets the pixels themselves,
 * less 128 if it is ZDPU_INT8. Only the calls on a request know a port's scale and zero point, and
 * take normalised values through those.
 */
ZDPU_API int zdpu_pixels_convert(const struct zdpu_array *input, const uint8_t *pixels,
				 size_t bytes, size_t stride,
				 const struct zdpu_preprocess *preprocess, struct zdpu_error *err);

#ifdef __cplusplus
}
#endif

#endif
