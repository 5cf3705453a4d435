// SPDX-License-Identifier: MIT
/* Fitting pictures to an input's size, and turning their pixels into its values. */
#include "runtime/preprocess.h"

#include <math.h>

#include "base/sized.h"
#include "cpu/element.h"
#include "runtime/quantized.h"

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
		if (size[axis] < 1 || size[axis] > ZDPU_MAX_FRAME_SIDE)
			return zdpu_fail(err, -EINVAL, "the sides of a frame are from 1 to %d",
					 ZDPU_MAX_FRAME_SIDE);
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

	err = zdpu_error_or_local(err);
	return read_settings(&settings, preprocess, err) ?:
		       find_shape(input, settings.layout, shape, err);
}

static struct zdpu_fitting fitting_for(const struct zdpu_frame_view *view, size_t width,
				       size_t height, size_t channels,
				       const struct zdpu_preprocess *settings)
{
	return (struct zdpu_fitting){
		.from = { view->width, view->height },
		.to = { width, height },
		.channels = channels,
		.threads = 1,
		.resize = settings->resize,
		.fill = settings->fill,
		.crop = settings->crop,
	};
}

static void copy_row(const void *context, size_t y, const uint8_t *pixels)
{
	const struct zdpu_picture *frame = context;
	size_t row_bytes = (size_t)frame->width * frame->channels;

	memcpy(frame->pixels + y * (frame->stride ?: row_bytes), pixels, row_bytes);
}

int zdpu_picture_fit(const struct zdpu_picture *frame, const struct zdpu_picture *picture,
		     const struct zdpu_preprocess *preprocess, struct zdpu_fit *fit,
		     struct zdpu_error *err)
{
	struct zdpu_fitter *fitter = NULL;
	struct zdpu_preprocess settings;
	struct zdpu_frame_view from, to;
	struct zdpu_fitting fitting;

	err = zdpu_error_or_local(err);
	if (read_settings(&settings, preprocess, err) || zdpu_picture_open(&to, frame, err) ||
	    zdpu_picture_open(&from, picture, err))
		return err->code;
	fitting = fitting_for(&from, to.width, to.height, frame->channels, &settings);
	if (zdpu_fitter_prepare(&fitter, &fitting, err))
		return err->code;
	zdpu_fitter_run(fitter, &from, NULL, copy_row, frame);
	if (fit)
		*fit = zdpu_fitter_fit(fitter);
	zdpu_fitter_del(fitter);
	return 0;
}

static void fill_fix8_table(void *table, float *values, int position, bool truncate)
{
	const struct zdpu_linear fix = zdpu_linear_fix8(position, ZDPU_ROUND_HALF_UP);

	for (int pixel = 0; truncate && pixel < 256; pixel++)
		values[pixel] = truncf(values[pixel] / fix.scale) * fix.scale;
	zdpu_routines_for(zdpu_simd_best())->quantize(&fix, values, table, 256);
}

/* The element that each value of a pixel becomes, in one channel. */
static void fill_table(uint8_t *table, const struct zdpu_port_info *port,
		       const struct zdpu_preprocess *settings, const struct zdpu_run_step *skipped,
		       size_t channel)
{
	const struct zdpu_tensor type = { .dtype = port->type.dtype };
	float values[256];

	for (int pixel = 0; pixel < 256; pixel++)
		values[pixel] = ((float)pixel * (settings->scale ?: 1) - settings->mean[channel]) /
				(settings->std[channel] ?: 1);
	if (skipped)
		zdpu_shortcut_apply(skipped, channel, values, ARRAY_SIZE(values));
	if (type.dtype == ZDPU_FIX8) {
		fill_fix8_table(table, values, port->type.position,
				settings->flags & ZDPU_PREPROCESS_TRUNCATE);
		return;
	}
	if (zdpu_port_normalises(port, settings)) {
		zdpu_port_quantize(port, values, table, ARRAY_SIZE(values));
		return;
	}
	for (int pixel = 0; pixel < 256; pixel++) {
		if (zdpu_is_integral(&type))
			zdpu_store_integer(&type, table, pixel,
					   type.dtype == ZDPU_INT8 ? pixel - 128 : pixel);
		else
			zdpu_store_real(&type, table, pixel, values[pixel]);
	}
}

int zdpu_converter_init(struct zdpu_converter *converter, const struct zdpu_port_info *port,
			const struct zdpu_preprocess *preprocess,
			const struct zdpu_run_step *skipped, struct zdpu_error *err)
{
	const struct zdpu_frame_shape *shape = &converter->shape;
	struct zdpu_recoding *how = &converter->recoding;
	const struct zdpu_array *input = &port->type;

	if (read_settings(&converter->settings, preprocess, err) ||
	    find_shape(input, converter->settings.layout, &converter->shape, err))
		return err->code;
	if (input->dtype == ZDPU_BOOL || input->dtype > ZDPU_FLOAT64)
		return zdpu_fail(err, -EINVAL, "an input of this type cannot take pixels");
	how->size = zdpu_dtype_size(input->dtype);
	how->channels = shape->channels;
	if (input->bytes / how->size / shape->width / how->channels / shape->height < shape->batch)
		return zdpu_fail(err, -EINVAL, "%zu bytes are too few for the input's shape",
				 input->bytes);
	converter->data = input->data;
	converter->routines = zdpu_routines_for(zdpu_simd_best());
	how->reversed = converter->settings.flags & ZDPU_PREPROCESS_BGR && how->channels >= 3;
	how->plane_step =
		shape->layout == ZDPU_LAYOUT_NCHW ? how->size * shape->height * shape->width : 0;
	how->uniform = true;
	for (size_t c = 0; c < how->channels; c++) {
		fill_table(how->tables[c], port, &converter->settings, skipped, c);
		how->uniform &= !memcmp(how->tables[c], how->tables[0], 256 * how->size);
	}
	return 0;
}

/* @row counts through the whole batch. */
static void convert_row(const void *context, size_t row, const uint8_t *pixels)
{
	const struct zdpu_converter *converter = context;
	const struct zdpu_recoding *how = &converter->recoding;
	size_t line = converter->shape.width * how->size, y = row % converter->shape.height;
	size_t offset = how->plane_step ? ((row - y) * how->channels + y) * line :
					  row * how->channels * line;

	converter->routines->recode(how, pixels, converter->data + offset, converter->shape.width);
}

int zdpu_converter_take_pixels(const struct zdpu_converter *converter, const uint8_t *pixels,
			       size_t bytes, size_t stride, struct zdpu_error *err)
{
	const struct zdpu_frame_shape *shape = &converter->shape;
	size_t rows = (size_t)shape->batch * shape->height;
	size_t row_size = (size_t)shape->width * shape->channels;

	stride = stride ?: row_size;
	if (stride < row_size || bytes < row_size || (bytes - row_size) / stride < rows - 1)
		return zdpu_fail(
			err, -EINVAL,
			"%zu bytes at a stride of %zu do not hold the input's %zu rows of %zu bytes",
			bytes, stride, rows, row_size);
	if ((bytes - 1) / stride >= rows)
		return zdpu_fail(
			err, -EINVAL,
			"%zu bytes are more than the input's %zu rows at a stride of %zu; a frame of another size must be fitted first",
			bytes, rows, stride);
	for (size_t row = 0; row < rows; row++)
		convert_row(converter, row, pixels + row * stride);
	return 0;
}

int zdpu_converter_take_frame(const struct zdpu_converter *converter,
			      const struct zdpu_frame_view *view, struct zdpu_fitter **fitter,
			      struct zdpu_pool *pool, struct zdpu_error *err)
{
	const struct zdpu_frame_shape *shape = &converter->shape;
	struct zdpu_fitting fitting = fitting_for(view, shape->width, shape->height,
						  shape->channels, &converter->settings);

	fitting.threads = zdpu_pool_threads(pool);
	if (zdpu_fitter_prepare(fitter, &fitting, err))
		return err->code;
	zdpu_fitter_run(*fitter, view, pool, convert_row, converter);
	return 0;
}

int zdpu_pixels_convert(const struct zdpu_array *input, const uint8_t *pixels, size_t bytes,
			size_t stride, const struct zdpu_preprocess *preprocess,
			struct zdpu_error *err)
{
	const struct zdpu_port_info port = { .type = *input };
	struct zdpu_converter converter;

	err = zdpu_error_or_local(err);
	return zdpu_converter_init(&converter, &port, preprocess, NULL, err) ?:
		       zdpu_converter_take_pixels(&converter, pixels, bytes, stride, err);
}
