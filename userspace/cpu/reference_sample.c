// SPDX-License-Identifier: MIT
/*
 * The reference for operators that read a float32 image at places that the data decides. Each
 * finds a place once for all its channels, which is fast enough to need no tuned kernel.
 */
#include <inttypes.h>
#include <string.h>

#include "cpu/reference.h"

#define CORNERS 4
/* A bin that needs more samples than this for each pixel of the image lies mostly outside it. */
#define MAX_OVERSAMPLING 4

struct image {
	const float *pixels;
	int64_t size[2], channels;
};

/* A point between four pixels. One that is outside the image is NULL. */
struct point {
	const float *pixel[CORNERS];
	float weight[CORNERS];
};

static struct image image_of(const struct zdpu_call *call, int64_t index)
{
	const struct zdpu_shape *x = &call->node->inputs[0]->shape;

	return (struct image){ (const float *)call->in[0] +
				       index * zdpu_shape_product(x, ZDPU_AXIS_H, 4),
			       { x->dim[ZDPU_AXIS_H], x->dim[ZDPU_AXIS_W] },
			       x->dim[ZDPU_AXIS_C] };
}

static struct point point_at(const struct image *image, float y, float x)
{
	float top = floorf(y), left = floorf(x);
	struct point point = { 0 };

	if (!(y > -1 && y < (float)image->size[0] && x > -1 && x < (float)image->size[1]))
		return point;
	for (int corner = 0; corner < CORNERS; corner++) {
		int64_t row = (int64_t)top + corner / 2, column = (int64_t)left + corner % 2;

		if (row < 0 || row >= image->size[0] || column < 0 || column >= image->size[1])
			continue;
		point.pixel[corner] =
			image->pixels + (row * image->size[1] + column) * image->channels;
		point.weight[corner] = (corner / 2 ? y - top : 1 - (y - top)) *
				       (corner % 2 ? x - left : 1 - (x - left));
	}
	return point;
}

static float corner_value(const struct point *point, int corner, int64_t channel)
{
	return point->pixel[corner] ? point->weight[corner] * point->pixel[corner][channel] : 0;
}

static float point_value(const struct point *point, int64_t channel)
{
	return corner_value(point, 0, channel) + corner_value(point, 1, channel) +
	       corner_value(point, 2, channel) + corner_value(point, 3, channel);
}

/* One side of a region, in pixels. */
struct region_side {
	float start, bin;
	int64_t samples, size;
};

static struct region_side span_of(const struct zdpu_attrs *a, const float *box, int side,
				  int64_t size)
{
	float offset = a->centered ? 0.5f : 0;
	float start = box[!side] * a->alpha - offset,
	      length = box[2 + !side] * a->alpha - offset - start;
	struct region_side span = { start,
				    (a->centered ? length : fmaxf(length, 1)) /
					    (float)a->window.kernel[side],
				    a->count, size };

	if (!span.samples)
		span.samples =
			(int64_t)fmin(fmaxf(ceilf(span.bin), 0), (double)size * MAX_OVERSAMPLING);
	return span;
}

/* Within a pixel of the image, a sample is moved to its edge. */
static float sample_place(const struct region_side *s, int64_t bin, int64_t sample)
{
	float at = s->start + (float)bin * s->bin +
		   ((float)sample + 0.5f) * s->bin / (float)s->samples;

	return at >= -1 && at <= (float)s->size ? fminf(fmaxf(at, 0), (float)s->size - 1) : NAN;
}

static void pool_bin(const struct image *image, const struct region_side spans[2],
		     const int64_t *bin, bool maximum, float *out)
{
	int64_t count = spans[0].samples * spans[1].samples;

	for (int64_t c = 0; c < image->channels; c++)
		out[c] = maximum && count ? -INFINITY : 0;
	for (int64_t i = 0; i < count; i++) {
		struct point point =
			point_at(image, sample_place(&spans[0], bin[0], i / spans[1].samples),
				 sample_place(&spans[1], bin[1], i % spans[1].samples));

		for (int64_t c = 0; !maximum && c < image->channels; c++)
			out[c] += point_value(&point, c);
		for (int corner = 0; maximum && corner < CORNERS; corner++)
			for (int64_t c = 0; c < image->channels; c++)
				out[c] = fmaxf(out[c], corner_value(&point, corner, c));
	}
	for (int64_t c = 0; !maximum && count && c < image->channels; c++)
		out[c] /= (float)count;
}

int zdpu_reference_roi_align(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	int64_t images = node->inputs[0]->shape.dim[ZDPU_AXIS_N];
	struct zdpu_shape bins = node->outputs[0]->shape;

	bins.rank--;
	zdpu_for_each_index(at, i, &bins) {
		int64_t index = zdpu_input_integer(call, 2, at[0]);
		const float *box = (const float *)call->in[1] + 4 * at[0];
		struct region_side spans[2];
		struct image image;

		if (index < 0 || index >= images)
			return zdpu_fail(call->err, -ERANGE,
					 "region %" PRId64 " is of image %" PRId64
					 ", but the batch has %" PRId64,
					 at[0], index, images);
		image = image_of(call, index);
		for (int side = 0; side < 2; side++)
			spans[side] = span_of(&node->attrs, box, side, image.size[side]);
		pool_bin(&image, spans, at + ZDPU_AXIS_H, node->attrs.maximum,
			 (float *)call->out[0] + i * image.channels);
	}
	return 0;
}

void zdpu_reference_deform(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	const struct zdpu_window *w = &node->attrs.window;
	const int64_t *y = node->outputs[0]->shape.dim;
	const struct zdpu_shape samples =
		ZDPU_SHAPE(y[0], y[1], y[2], node->attrs.groups, w->kernel[0], w->kernel[1]);
	int64_t taps = zdpu_shape_product(&samples, 4, 6),
		channels = y[3] / taps / node->attrs.groups;

	zdpu_for_each_index(at, i, &samples) {
		struct image image = image_of(call, at[ZDPU_AXIS_N]);
		float factor = node->input_count > 2 ? ((const float *)call->in[2])[i] : 1,
		      place[2];
		float *out = (float *)call->out[0] + i / taps * channels * taps + i % taps;
		struct point point;

		for (int side = 0; side < 2; side++)
			place[side] =
				(float)(at[ZDPU_AXIS_H + side] * w->stride[side] -
					w->pad_before[side] + at[4 + side] * w->dilation[side]) +
				((const float *)call->in[1])[2 * i + side];
		point = point_at(&image, place[0], place[1]);
		for (int64_t c = 0; c < channels; c++)
			out[c * taps] = factor * point_value(&point, at[3] * channels + c);
	}
}
