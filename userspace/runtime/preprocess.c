// SPDX-License-Identifier: MIT
/* Fitting pictures to an input's size, and turning their pixels into its values. */
#include <zdpu/preprocess.h>

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/sized.h"
#include "cpu/kernel.h"
#include "ir/graph.h"

/* With 8 bits for the pixel, this leaves a sum two bits of an int32_t to spare. */
#define WEIGHT_BITS 22
#define MAX_SIDE (1 << 24)

static int read_settings(struct zdpu_preprocess *settings, const struct zdpu_preprocess *given,
			 struct zdpu_error *err)
{
	int ret = zdpu_sized_copy(settings, sizeof(*settings), given, "zdpu_preprocess", err);

	if (ret)
		return ret;
	if (settings->resize > ZDPU_RESIZE_LETTERBOX_CORNER ||
	    settings->layout > ZDPU_LAYOUT_NCHW || settings->fill > UINT8_MAX ||
	    !(settings->crop >= 0 && settings->crop <= 1))
		return zdpu_fail(
			err, -EINVAL,
			"the preprocessing's resize, layout, fill or crop is out of range");
	return 0;
}

/* How well @size would do as a number of channels. */
static int channel_merit(int64_t size)
{
	return size == 3 ? 3 : size == 1 ? 2 : size > 1 && size <= ZDPU_MAX_CHANNELS;
}

static int find_shape(const struct zdpu_array *input, enum zdpu_layout layout,
		      struct zdpu_frame_shape *shape, struct zdpu_error *err)
{
	int64_t size[4] = { 1, 1, 1, 1 };
	int rank = input->rank, first, last;
	bool planar;

	if (rank < 2 || rank > 4)
		return zdpu_fail(err, -EINVAL, "a picture needs 2 to 4 axes, and the input has %d",
				 rank);
	memcpy(size + 4 - rank, input->shape, rank * sizeof(*size));
	/* Three axes of which neither end can be the channels are a batch of grey pictures. */
	if (!channel_merit(size[1]) && !channel_merit(size[3]) && rank == 3) {
		size[0] = size[1];
		size[1] = 1;
	}
	first = layout == ZDPU_LAYOUT_NHWC && rank == 4 ? 0 : channel_merit(size[1]);
	last = layout == ZDPU_LAYOUT_NCHW && rank == 4 ? 0 : channel_merit(size[3]);
	planar = first > last;
	if ((!first && !last) || (rank == 2 && size[2] == 1))
		return zdpu_fail(err, -EINVAL, "the input does not have the shape of a picture");
	if (first == last && size[1] > 1)
		return zdpu_fail(err, -EINVAL,
				 "the input could be NCHW or NHWC; set the preprocessing's layout");
	for (int axis = 0; axis < 4; axis++) {
		if (size[axis] < 1 || size[axis] > MAX_SIDE)
			return zdpu_fail(err, -EINVAL, "the sides of a frame are from 1 to %d",
					 MAX_SIDE);
	}

	*shape = (struct zdpu_frame_shape){
		.layout = planar ? ZDPU_LAYOUT_NCHW : ZDPU_LAYOUT_NHWC,
		.batch = size[0],
		.height = size[1 + planar],
		.width = size[2 + planar],
		.channels = size[planar ? 1 : 3],
	};
	return 0;
}

int zdpu_frame_shape(const struct zdpu_array *input, const struct zdpu_preprocess *preprocess,
		     struct zdpu_frame_shape *shape, struct zdpu_error *err)
{
	struct zdpu_preprocess settings;

	return read_settings(&settings, preprocess, err) ?:
		       find_shape(input, settings.layout, shape, err);
}

/* One axis of a resize: @length of the picture's @limit pixels, from @start, become @count. */
struct filter {
	double start, length;
	int limit;
	int offset, count; /* in the frame */

	int taps;	  /* the picture's pixels that make one of the frame */
	int *first;	  /* for each pixel of the frame, the first of those */
	int32_t *weights; /* and a weight for each */
};

static void filter_place(struct filter *filter, const struct zdpu_preprocess *settings, int from,
			 int to, double scale)
{
	*filter = (struct filter){ .length = from, .limit = from, .count = to };
	if (settings->resize == ZDPU_RESIZE_CROP) {
		filter->length = fmin(to / scale, from) * (settings->crop ?: 1);
		filter->start = (from - filter->length) / 2;
	} else if (settings->resize != ZDPU_RESIZE_STRETCH) {
		filter->count = zdpu_clamp(lround(from * scale), 1, to);
		if (settings->resize == ZDPU_RESIZE_LETTERBOX)
			filter->offset = (to - filter->count) / 2;
	}
}

static double triangle(int pixel, double centre, double radius)
{
	return fmax(1 - fabs(pixel + 0.5 - centre) / radius, 0);
}

static int filter_weigh(struct filter *filter, struct zdpu_error *err)
{
	double step = filter->length / filter->count, radius = fmax(step, 1);

	filter->taps = zdpu_min((int64_t)ceil(2 * radius), filter->limit);
	filter->first = zdpu_calloc(filter->count, sizeof(*filter->first), err);
	filter->weights = zdpu_calloc(filter->count, filter->taps * sizeof(int32_t), err);
	if (!filter->first || !filter->weights)
		return -ENOMEM;

	for (size_t i = 0; i < filter->count; i++) {
		double centre = filter->start + (i + 0.5) * step, sum = 0;
		int first = zdpu_clamp(lround(centre - radius), 0, filter->limit - filter->taps);
		int32_t *weights = filter->weights + i * filter->taps;

		filter->first[i] = first;
		for (int t = 0; t < filter->taps; t++)
			sum += triangle(first + t, centre, radius);
		for (int t = 0; t < filter->taps; t++)
			weights[t] = lround(
				ldexp(triangle(first + t, centre, radius) / sum, WEIGHT_BITS));
	}
	return 0;
}

/* Makes item @index of the result, which is @size bytes, from items of @from that are as long. */
static inline void filter_apply(const struct filter *filter, size_t index, size_t size,
				const uint8_t *restrict from, uint8_t *restrict to)
{
	const int32_t *weights = filter->weights + index * filter->taps;

	from += filter->first[index] * size;
	for (size_t i = 0; i < size; i++) {
		int64_t sum = 1 << (WEIGHT_BITS - 1);

		for (int t = 0; t < filter->taps; t++)
			sum += weights[t] * from[t * size + i];
		to[i] = zdpu_min(sum >> WEIGHT_BITS, UINT8_MAX);
	}
}

static uint8_t *picture_row(const struct zdpu_picture *picture, size_t y)
{
	return picture->pixels +
	       y * (picture->stride ?: (size_t)picture->width * picture->channels);
}

/* Row @y of @picture with @channels channels, made in @scratch unless it has that many. */
static const uint8_t *recoloured_row(const struct zdpu_picture *picture, size_t y, size_t channels,
				     uint8_t *scratch)
{
	const uint8_t *from = picture_row(picture, y);
	uint8_t *to = scratch;

	if (picture->channels == channels)
		return from;
	for (size_t x = 0; x < picture->width; x++, from += picture->channels, to += channels) {
		/* The luma of ITU-R BT.601. */
		if (channels == 1)
			*to = (19595 * from[0] + 38470 * from[1] + 7471 * from[2] + 0x8000) >> 16;
		for (size_t c = 0; channels > 1 && c < channels; c++)
			to[c] = c == 3 ? UINT8_MAX : from[picture->channels == 1 ? 0 : c];
	}
	return scratch;
}

static int resize(const struct zdpu_picture *frame, const struct zdpu_picture *picture,
		  const struct filter *across, const struct filter *down, struct zdpu_error *err)
{
	size_t channels = frame->channels, row_size = across->count * channels;
	uint8_t *narrowed = zdpu_calloc(picture->height, row_size, err);
	uint8_t *scratch = zdpu_calloc(picture->width, channels, err);
	int ret = narrowed && scratch ? 0 : -ENOMEM;

	for (int y = down->first[0]; !ret && y < down->first[down->count - 1] + down->taps; y++) {
		const uint8_t *row = recoloured_row(picture, y, channels, scratch);

		for (size_t x = 0; x < across->count; x++)
			filter_apply(across, x, channels, row,
				     narrowed + y * row_size + x * channels);
	}
	for (int y = 0; !ret && y < down->count; y++)
		filter_apply(down, y, row_size, narrowed,
			     picture_row(frame, down->offset + y) + across->offset * channels);
	free(scratch);
	free(narrowed);
	return ret;
}

static int check_picture(const struct zdpu_picture *picture, struct zdpu_error *err)
{
	if (picture->channels != 1 && picture->channels != 3 && picture->channels != 4)
		return zdpu_fail(err, -EINVAL, "a picture has 1, 3 or 4 channels, not %u",
				 picture->channels);
	if (!picture->width || picture->width > MAX_SIDE || !picture->height ||
	    picture->height > MAX_SIDE)
		return zdpu_fail(err, -EINVAL, "the picture is %ux%u; a side is from 1 to %d",
				 picture->width, picture->height, MAX_SIDE);
	if (picture->stride && picture->stride < picture->width * picture->channels)
		return zdpu_fail(err, -EINVAL, "a stride of %zu bytes is shorter than a row",
				 picture->stride);
	return 0;
}

int zdpu_picture_fit(const struct zdpu_picture *frame, const struct zdpu_picture *picture,
		     const struct zdpu_preprocess *preprocess, struct zdpu_fit *fit,
		     struct zdpu_error *err)
{
	struct zdpu_preprocess settings;
	struct filter across, down;
	double scale;
	int ret;

	if (read_settings(&settings, preprocess, err) || check_picture(frame, err) ||
	    check_picture(picture, err))
		return err->code;
	scale = (settings.resize == ZDPU_RESIZE_CROP ? fmax : fmin)(
		(double)frame->width / picture->width, (double)frame->height / picture->height);
	filter_place(&across, &settings, picture->width, frame->width, scale);
	filter_place(&down, &settings, picture->height, frame->height, scale);
	if (fit) {
		fit->scale_x = across.count / across.length;
		fit->scale_y = down.count / down.length;
		fit->x = across.offset - across.start * fit->scale_x;
		fit->y = down.offset - down.start * fit->scale_y;
	}

	for (size_t y = 0; y < frame->height; y++)
		memset(picture_row(frame, y), settings.fill, frame->width * frame->channels);
	ret = filter_weigh(&across, err) ?: filter_weigh(&down, err);
	if (!ret)
		ret = resize(frame, picture, &across, &down, err);
	free(across.first);
	free(across.weights);
	free(down.first);
	free(down.weights);
	return ret;
}

/* The element that each value of a pixel becomes, in one channel, for the rarer types. */
union table {
	uint8_t u8[256];
	uint16_t u16[256];
	uint32_t u32[256];
	uint64_t u64[256];
	double f64[256];
};

static void fill_table(union table *table, const struct zdpu_array *input,
		       const struct zdpu_preprocess *settings, int channel)
{
	size_t size = zdpu_dtype_size(input->dtype);

	for (int pixel = 0; pixel < 256; pixel++) {
		float value = ((float)pixel * (settings->scale ?: 1) - settings->mean[channel]) /
			      (settings->std[channel] ?: 1);

		if (input->dtype == ZDPU_FLOAT16)
			table->u16[pixel] = zdpu_half_from_real(value);
		else if (input->dtype == ZDPU_FLOAT64)
			table->f64[pixel] = value;
		else if (size == 1)
			table->u8[pixel] = input->dtype == ZDPU_INT8 ? pixel - 128 : pixel;
		else if (size == 2)
			table->u16[pixel] = pixel;
		else if (size == 4)
			table->u32[pixel] = pixel;
		else
			table->u64[pixel] = pixel;
	}
}

/* Inlined with a constant @size, so that each copy is one move. */
static inline void look_up(uint8_t *restrict to, size_t to_step, const uint8_t *restrict from,
			   size_t from_step, size_t count, const union table *table, size_t size)
{
	for (size_t i = 0; i < count; i++)
		memcpy(to + i * to_step * size, (const uint8_t *)table + from[i * from_step] * size,
		       size);
}

/* @row counts through the whole batch. */
static void convert_row(const struct zdpu_array *input, const struct zdpu_frame_shape *shape,
			size_t row, size_t channel, const uint8_t *from, const union table *table)
{
	size_t size = zdpu_dtype_size(input->dtype), width = shape->width;
	size_t plane = row / shape->height * shape->channels + channel;
	bool planar = shape->layout == ZDPU_LAYOUT_NCHW;
	size_t start = planar ? (plane * shape->height + row % shape->height) * width :
				row * width * shape->channels + channel;
	size_t step = planar ? 1 : shape->channels;
	uint8_t *to = (uint8_t *)input->data + start * size;

	if (size == 1)
		look_up(to, step, from, shape->channels, width, table, 1);
	else if (size == 4)
		look_up(to, step, from, shape->channels, width, table, 4);
	else
		look_up(to, step, from, shape->channels, width, table, size);
}

/* Float32 and fix8 take one vector pass. */
static void convert_frame(const struct zdpu_array *input, const struct zdpu_frame_shape *shape,
			  const struct zdpu_preprocess *settings, const uint8_t *pixels,
			  size_t stride, bool swap)
{
	const struct zdpu_routines *routines = zdpu_routines_for(zdpu_simd_best());
	const struct zdpu_linear fix = zdpu_linear_fix8(input->position, ZDPU_ROUND_HALF_UP);
	size_t line = shape->width * zdpu_dtype_size(input->dtype), plane = shape->height * line;
	bool planar = shape->layout == ZDPU_LAYOUT_NCHW;
	float std[ZDPU_MAX_CHANNELS];
	struct zdpu_pixel_row row = {
		.width = shape->width,
		.channels = (int)shape->channels,
		.reversed = swap,
		.scale = settings->scale ?: 1,
		.mean = settings->mean,
		.std = std,
		.fix = input->dtype == ZDPU_FIX8 ? &fix : NULL,
		.truncate = settings->flags & ZDPU_PREPROCESS_TRUNCATE,
		.plane_step = planar ? plane : 0,
	};
	/* Dense rows are as good as one long one. */
	size_t at_once = stride == row.width * row.channels ? shape->height : 1;

	for (int c = 0; c < ZDPU_MAX_CHANNELS; c++)
		std[c] = settings->std[c] ?: 1;
	row.width *= at_once;
	for (size_t image = 0; image < shape->batch; image++) {
		for (size_t y = 0; y < shape->height; y += at_once) {
			row.in = pixels + (image * shape->height + y) * stride;
			row.out = (char *)input->data + image * plane * row.channels +
				  y * line * (planar ? 1 : row.channels);
			routines->pixels(&row);
		}
	}
}

int zdpu_pixels_convert(const struct zdpu_array *input, const uint8_t *pixels, size_t bytes,
			size_t stride, const struct zdpu_preprocess *preprocess,
			struct zdpu_error *err)
{
	union table tables[ZDPU_MAX_CHANNELS];
	struct zdpu_preprocess settings;
	struct zdpu_frame_shape shape;
	size_t rows, row_size;
	bool swap;
	int ret;

	ret = read_settings(&settings, preprocess, err) ?:
		      find_shape(input, settings.layout, &shape, err);
	if (ret)
		return ret;
	if (input->dtype == ZDPU_BOOL || input->dtype > ZDPU_FLOAT64)
		return zdpu_fail(err, -EINVAL, "an input of this type cannot take pixels");
	rows = (size_t)shape.batch * shape.height;
	row_size = (size_t)shape.width * shape.channels;
	stride = stride ?: row_size;
	if (input->bytes / zdpu_dtype_size(input->dtype) / row_size < rows)
		return zdpu_fail(err, -EINVAL, "%zu bytes are too few for the input's shape",
				 input->bytes);
	if (stride < row_size || bytes < row_size || (bytes - row_size) / stride < rows - 1)
		return zdpu_fail(
			err, -EINVAL,
			"%zu bytes at a stride of %zu do not hold the input's %zu rows of %zu bytes",
			bytes, stride, rows, row_size);

	swap = settings.flags & ZDPU_PREPROCESS_BGR && shape.channels >= 3;
	if (input->dtype == ZDPU_FLOAT32 || input->dtype == ZDPU_FIX8) {
		convert_frame(input, &shape, &settings, pixels, stride, swap);
		return 0;
	}
	for (size_t c = 0; c < shape.channels; c++)
		fill_table(&tables[c], input, &settings, c);
	for (size_t row = 0; row < rows; row++) {
		for (size_t c = 0; c < shape.channels; c++)
			convert_row(input, &shape, row, c,
				    pixels + row * stride + (swap && c < 3 ? 2 - c : c),
				    &tables[c]);
	}
	return 0;
}
