// SPDX-License-Identifier: MIT
/* The formats of pixels. */
#include "runtime/frame.h"

#include <math.h>

#include "base/sized.h"

#define FRAME_FLAGS (ZDPU_FRAME_BT709 | ZDPU_FRAME_FULL_RANGE | ZDPU_FRAME_DMABUF)

/* In the first plane. */
static const size_t pixel_bytes[] = {
	[ZDPU_PIXELS_RGB] = 3,	[ZDPU_PIXELS_BGR] = 3,	[ZDPU_PIXELS_GREY] = 1,
	[ZDPU_PIXELS_RGBA] = 4, [ZDPU_PIXELS_NV12] = 1, [ZDPU_PIXELS_YUYV] = 2,
};

/* The shares of luma that ITU-R gives each colour, and the spans of the coded values. */
struct colour_space {
	double red, green, blue;
	double black, luma_span, chroma_span;
};

static struct colour_space colour_space(uint32_t flags)
{
	double red = flags & ZDPU_FRAME_BT709 ? 0.2126 : 0.299;
	double blue = flags & ZDPU_FRAME_BT709 ? 0.0722 : 0.114;

	if (flags & ZDPU_FRAME_FULL_RANGE)
		return (struct colour_space){ red, 1 - red - blue, blue, 0, 255, 255 };
	return (struct colour_space){ red, 1 - red - blue, blue, 16, 219, 224 };
}

static int16_t yuv_factor(double factor)
{
	return (int16_t)lround(ldexp(factor, ZDPU_YUV_BITS));
}

static struct zdpu_yuv yuv_matrix(uint32_t flags)
{
	struct colour_space s = colour_space(flags);
	double red = 2 * (1 - s.red) * 255 / s.chroma_span;
	double blue = 2 * (1 - s.blue) * 255 / s.chroma_span;

	return (struct zdpu_yuv){
		.black = (int16_t)s.black,
		.luma = yuv_factor(255 / s.luma_span),
		.red_v = yuv_factor(red),
		.green_u = yuv_factor(-blue * s.blue / s.green),
		.green_v = yuv_factor(-red * s.red / s.green),
		.blue_u = yuv_factor(blue),
	};
}

static int check_size(size_t width, size_t height, struct zdpu_error *err)
{
	if (!width || width > ZDPU_MAX_FRAME_SIDE || !height || height > ZDPU_MAX_FRAME_SIDE)
		return zdpu_fail(err, -EINVAL, "the picture is %zux%zu; a side is from 1 to %d",
				 width, height, ZDPU_MAX_FRAME_SIDE);
	return 0;
}

static int check_stride(size_t stride, size_t row_bytes, struct zdpu_error *err)
{
	if (!stride || stride < row_bytes)
		return zdpu_fail(err, -EINVAL, "a stride of %zu bytes is shorter than a row of %zu",
				 stride, row_bytes);
	return 0;
}

/* The last row needs no padding. */
static int check_plane(size_t bytes, size_t offset, size_t stride, size_t rows, size_t row_bytes,
		       struct zdpu_error *err)
{
	if (check_stride(stride, row_bytes, err))
		return -EINVAL;
	if (offset > bytes || row_bytes > bytes - offset ||
	    (bytes - offset - row_bytes) / stride < rows - 1)
		return zdpu_fail(
			err, -EINVAL,
			"the frame's %zu bytes do not hold %zu rows of %zu bytes from offset %zu at a stride of %zu",
			bytes, rows, row_bytes, offset, stride);
	return 0;
}

static int find_planes(struct zdpu_frame_view *view, const struct zdpu_frame *frame, uint8_t *data,
		       size_t bytes, struct zdpu_error *err)
{
	size_t paired = zdpu_round_up(frame->width, 2), chroma_offset = frame->chroma_offset;
	size_t row_bytes = pixel_bytes[frame->format] *
			   (frame->format == ZDPU_PIXELS_YUYV ? paired : frame->width);

	view->stride = frame->stride ?: row_bytes;
	if (check_plane(bytes, frame->offset, view->stride, frame->height, row_bytes, err))
		return -EINVAL;
	view->pixels = data + frame->offset;
	if (frame->format != ZDPU_PIXELS_NV12)
		return 0;
	if (!chroma_offset && (check_mul_overflow(view->stride, view->height, &chroma_offset) ||
			       check_add_overflow(chroma_offset, frame->offset, &chroma_offset)))
		chroma_offset = SIZE_MAX;
	view->chroma_stride = frame->chroma_stride ?: frame->stride ?: paired;
	if (check_plane(bytes, chroma_offset, view->chroma_stride, (view->height + 1) / 2, paired,
			err))
		return zdpu_wrap(err, "chroma");
	view->chroma = data + chroma_offset;
	return 0;
}

static int open_dmabuf(struct zdpu_frame_view *view, const struct zdpu_frame *frame,
		       struct zdpu_error *err)
{
	struct zdpu_dmabuf *dmabuf = &view->dmabuf;

	if (zdpu_dmabuf_open(dmabuf, frame->fd, err))
		return err->code;
	if (!zdpu_dmabuf_map(dmabuf, err) &&
	    !find_planes(view, frame, dmabuf->mapping.data, dmabuf->mapping.size, err) &&
	    !zdpu_dmabuf_begin_read(dmabuf, err))
		return 0;
	zdpu_dmabuf_close(dmabuf, NULL);
	return err->code;
}

int zdpu_frame_open(struct zdpu_frame_view *view, const struct zdpu_frame *given,
		    struct zdpu_error *err)
{
	struct zdpu_frame frame;

	if (zdpu_sized_copy(&frame, sizeof(frame), given, "zdpu_frame", err) ||
	    check_size(frame.width, frame.height, err))
		return err->code;
	if ((unsigned int)frame.format >= ARRAY_SIZE(pixel_bytes) || frame.flags & ~FRAME_FLAGS)
		return zdpu_fail(err, -EINVAL,
				 "the frame's format %u or its flags 0x%x are unknown",
				 frame.format, frame.flags);
	*view = (struct zdpu_frame_view){ frame.format,
					  frame.flags,
					  frame.width,
					  frame.height,
					  .matrix = yuv_matrix(frame.flags),
					  .routines = zdpu_routines_for(zdpu_simd_best()) };
	if (frame.flags & ZDPU_FRAME_DMABUF)
		return open_dmabuf(view, &frame, err);
	return find_planes(view, &frame, frame.data, frame.data ? frame.bytes : 0, err);
}

void zdpu_frame_close(struct zdpu_frame_view *view)
{
	if (view->dmabuf.open)
		zdpu_dmabuf_end_read(&view->dmabuf);
	zdpu_dmabuf_close(&view->dmabuf, NULL);
}

int zdpu_picture_open(struct zdpu_frame_view *view, const struct zdpu_picture *picture,
		      struct zdpu_error *err)
{
	size_t channels = picture->channels, row_bytes = picture->width * channels;

	if (channels != 1 && channels != 3 && channels != 4)
		return zdpu_fail(err, -EINVAL, "a picture has 1, 3 or 4 channels, not %zu",
				 channels);
	*view = (struct zdpu_frame_view){
		.format = channels == 3 ? ZDPU_PIXELS_RGB :
			  channels == 1 ? ZDPU_PIXELS_GREY :
					  ZDPU_PIXELS_RGBA,
		.width = picture->width,
		.height = picture->height,
		.pixels = picture->pixels,
		.stride = picture->stride ?: row_bytes,
		.routines = zdpu_routines_for(zdpu_simd_best()),
	};
	return check_size(view->width, view->height, err) ?:
		       check_stride(view->stride, row_bytes, err);
}

/* That of ITU-R BT.601, as for a JPEG file. */
static uint8_t grey_of(int red, int green, int blue)
{
	return (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
}

static void recolour(const uint8_t *from, enum zdpu_pixel_format format, uint8_t *to,
		     size_t channels, size_t width)
{
	size_t step = pixel_bytes[format], green = step > 1;
	size_t red = format == ZDPU_PIXELS_BGR ? 2 : 0, blue = 2 * green - red;

	for (size_t x = 0; x < width; x++, from += step, to += channels) {
		uint8_t r = from[red], g = from[green], b = from[blue];

		if (channels == 1) {
			*to = grey_of(r, g, b);
			continue;
		}
		to[0] = r;
		to[1] = g;
		to[2] = b;
		if (channels == 4)
			to[3] = UINT8_MAX;
	}
}

const uint8_t *zdpu_frame_row(const struct zdpu_frame_view *view, size_t y, size_t channels,
			      uint8_t *scratch)
{
	const struct zdpu_routines *routines = view->routines;
	const uint8_t *row = view->pixels + y * view->stride;
	enum zdpu_pixel_format format = view->format;

	if (format == ZDPU_PIXELS_NV12)
		routines->nv12_to_rgb(&view->matrix, row,
				      view->chroma + y / 2 * view->chroma_stride, scratch,
				      view->width);
	if (format == ZDPU_PIXELS_YUYV)
		routines->yuyv_to_rgb(&view->matrix, row, scratch, view->width);
	if (format == ZDPU_PIXELS_NV12 || format == ZDPU_PIXELS_YUYV) {
		row = scratch;
		format = ZDPU_PIXELS_RGB;
	}
	if (format != ZDPU_PIXELS_BGR && pixel_bytes[format] == channels)
		return row;
	recolour(row, format, scratch + 3 * view->width, channels, view->width);
	return scratch + 3 * view->width;
}

/* The channels of a colour in the frame's own order; Y, U and V for those formats. */
static void encode_colour(const struct zdpu_frame_view *view, uint32_t colour, uint8_t *out)
{
	const uint8_t rgb[] = { colour >> 16, colour >> 8, colour };
	struct colour_space s = colour_space(view->flags);
	double luma = (s.red * rgb[0] + s.green * rgb[1] + s.blue * rgb[2]) / 255;
	double u = (rgb[2] / 255.0 - luma) / (2 * (1 - s.blue));
	double v = (rgb[0] / 255.0 - luma) / (2 * (1 - s.red));

	if (view->format == ZDPU_PIXELS_NV12 || view->format == ZDPU_PIXELS_YUYV) {
		out[0] = lround(s.black + luma * s.luma_span);
		out[1] = zdpu_clamp(lround(128 + u * s.chroma_span), 0, UINT8_MAX);
		out[2] = zdpu_clamp(lround(128 + v * s.chroma_span), 0, UINT8_MAX);
		return;
	}
	recolour(rgb, view->format == ZDPU_PIXELS_BGR ? ZDPU_PIXELS_BGR : ZDPU_PIXELS_RGB, out,
		 pixel_bytes[view->format], 1);
}

void zdpu_frame_fill(const struct zdpu_frame_view *view, int64_t x1, int64_t y1, int64_t x2,
		     int64_t y2, uint32_t colour)
{
	size_t size = pixel_bytes[view->format];
	uint8_t coded[ZDPU_MAX_CHANNELS];

	encode_colour(view, colour, coded);
	for (int64_t y = zdpu_max(y1, 0); y < zdpu_min(y2, view->height); y++) {
		uint8_t *row = view->pixels + y * view->stride;

		for (int64_t x = zdpu_max(x1, 0); x < zdpu_min(x2, view->width); x++) {
			if (view->format == ZDPU_PIXELS_NV12) {
				row[x] = coded[0];
				memcpy(view->chroma + y / 2 * view->chroma_stride + x / 2 * 2,
				       coded + 1, 2);
			} else if (view->format == ZDPU_PIXELS_YUYV) {
				row[2 * x] = coded[0];
				row[x / 2 * 4 + 1] = coded[1];
				row[x / 2 * 4 + 3] = coded[2];
			} else {
				memcpy(row + x * size, coded, size);
			}
		}
	}
}
