// SPDX-License-Identifier: MIT
/* From a segmenter's output to the class of each pixel of the caller's picture. */
#include <math.h>

#include "cpu/element.h"
#include "ir/infer.h"
#include "runtime/request.h"

/* How far a map's proportions may be from the input's, as a ratio. */
#define MOST_STRETCH 1.25

static bool has_proportions(int64_t height, int64_t width, const struct zdpu_frame_shape *frame)
{
	double stretch = (double)width * frame->height / ((double)height * frame->width);

	return height > 1 && width > 1 && stretch < MOST_STRETCH && stretch > 1 / MOST_STRETCH;
}

static bool read_as(struct zdpu_class_map *map, const struct zdpu_array *type, bool planar,
		    const struct zdpu_frame_shape *frame)
{
	const int64_t *size = type->shape + (type->rank > 2) + (type->rank == 4 && planar);

	*map = (struct zdpu_class_map){ size[1], size[0], 1, planar ? 1 : 3 };
	if (type->rank == 4)
		map->scores = type->shape[map->class_axis];
	return map->scores && map->scores < ZDPU_NO_CLASS &&
	       has_proportions(size[0], size[1], frame);
}

int zdpu_class_map_init(struct zdpu_class_map *map, const struct zdpu_port_info *input,
			const struct zdpu_port_info *output, struct zdpu_error *err)
{
	const struct zdpu_array *type = &output->type;
	struct zdpu_shape shape = { type->rank };
	struct zdpu_frame_shape frame;
	bool planar;

	err = zdpu_error_or_local(err);
	if (zdpu_frame_shape(&input->type, input->preprocess, &frame, err))
		return zdpu_wrap(err, "input '%s'", input->name);
	planar = frame.layout == ZDPU_LAYOUT_NCHW;
	memcpy(shape.dim, type->shape, sizeof(shape.dim));
	if (type->rank < 2 || type->rank > 4 || (type->rank > 2 && type->shape[0] != 1) ||
	    (!read_as(map, type, planar, &frame) && !read_as(map, type, !planar, &frame)))
		return zdpu_fail(
			err, -ENOTSUP,
			"output '%s' is %s, not the class or the scores of each pixel of one picture",
			output->name, zdpu_shape_text(&shape).text);
	if (map->scores == 1 && !output->scale && !zdpu_dtype_is(type->dtype, ZDPU_TYPES_REAL))
		map->scores = 0;
	return 0;
}

struct map_reader {
	struct zdpu_class_map map;
	const struct zdpu_port_info *port;
	const struct zdpu_tensor *tensor;
	const void *data;
	double threshold; /* for a single score */
};

static double value_at(const struct map_reader *r, int64_t i)
{
	double value = zdpu_load_real(r->tensor, r->data, i);

	return r->port->scale ? (value - r->port->zero_point) * r->port->scale : value;
}

/* A single score is a probability or a logit, and only its range tells which. */
static double threshold_of(const struct map_reader *r)
{
	for (int64_t i = 0; i < (int64_t)r->map.width * r->map.height; i++)
		if (value_at(r, i) < 0 || value_at(r, i) > 1)
			return 0;
	return 0.5;
}

static uint16_t class_at(const struct map_reader *r, int64_t pixel)
{
	bool planar = r->map.class_axis == 1;
	int64_t step = planar ? (int64_t)r->map.width * r->map.height : 1;
	int64_t first = planar || !r->map.scores ? pixel : pixel * r->map.scores;
	double largest = value_at(r, first);
	uint16_t best = 0;

	if (!r->map.scores)
		return largest >= 0 && largest < ZDPU_NO_CLASS ? (uint16_t)largest : ZDPU_NO_CLASS;
	if (r->map.scores == 1)
		return largest > r->threshold;
	for (uint32_t c = 1; c < r->map.scores; c++) {
		double score = value_at(r, first + c * step);

		best = score > largest ? c : best;
		largest = fmax(score, largest);
	}
	return best;
}

/* Pixel i of the caller's lies at offset + (i + 1/2) * scale in the map, which has @size. */
struct map_axis {
	double offset, scale;
	uint32_t size;
};

static int64_t locate(const struct map_axis *axis, size_t i)
{
	double place = floor(axis->offset + ((double)i + 0.5) * axis->scale);

	return place >= 0 && place < axis->size ? (int64_t)place : -1;
}

static struct map_axis axis_of(uint32_t wanted, uint32_t picture, double offset, double scale,
			       uint32_t input, uint32_t map)
{
	double shrink = (double)map / input;

	return (struct map_axis){ offset * shrink, (double)picture / wanted * scale * shrink, map };
}

int zdpu_request_segment(struct zdpu_request *request, uint16_t *classes, uint32_t width,
			 uint32_t height, struct zdpu_error *err)
{
	const struct zdpu_model *model = request->model;
	const struct zdpu_port_info *input = zdpu_model_input(model, 0);
	struct map_reader r = { .port = zdpu_model_output(model, 0) };
	struct zdpu_frame_shape frame;
	struct map_axis across, down;
	struct zdpu_origin o;

	err = zdpu_error_or_local(err);
	if (!input || !r.port)
		return zdpu_fail(err, -EINVAL, "the model has no input or no output");
	if (zdpu_request_expect_idle(request, err) ||
	    zdpu_class_map_init(&r.map, input, r.port, err) ||
	    zdpu_frame_shape(&input->type, input->preprocess, &frame, err))
		return err->code;
	r.tensor = model->outputs.tensors[0];
	r.data = zdpu_request_output(request, 0);
	r.threshold = r.map.scores == 1 ? threshold_of(&r) : 0;
	o = request->inputs[0].origin;
	if (!o.width)
		o = (struct zdpu_origin){ frame.width, frame.height, { 0, 0, 1, 1 } };
	across = axis_of(width, o.width, o.fit.x, o.fit.scale_x, frame.width, r.map.width);
	down = axis_of(height, o.height, o.fit.y, o.fit.scale_y, frame.height, r.map.height);

	for (size_t y = 0; y < height; y++) {
		int64_t row = locate(&down, y);

		for (size_t x = 0; x < width; x++) {
			int64_t column = locate(&across, x);

			*classes++ = row < 0 || column < 0 ?
					     ZDPU_NO_CLASS :
					     class_at(&r, row * r.map.width + column);
		}
	}
	return 0;
}
