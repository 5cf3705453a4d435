// SPDX-License-Identifier: MIT
/*
 * A convolution of a volume stacks, along the channels, the planes that its taps along the depth
 * meet. That leaves one sum for each result, and so one rounding.
 */
#include "formats/volume.h"

#include <inttypes.h>

enum {
	AXIS_DEPTH = 1,
	AXIS_CHANNELS = 4,
	RANK,
};

/* Taps along the depth: plane i of the result weighs plane @first[n] + i * @step by @tap[n]. */
struct taps {
	int count;
	int64_t tap[ZDPU_MAX_DEPTH_TAPS], first[ZDPU_MAX_DEPTH_TAPS];
	int64_t step, planes;
};

struct convolution {
	struct zdpu_builder *b;
	enum zdpu_op op;
	const struct zdpu_attrs *attrs;
	const struct zdpu_window *depth;
	struct zdpu_tensor *x, *weights, *bias;
};

struct zdpu_shape zdpu_planes_of(const struct zdpu_shape *volume)
{
	const int64_t *d = volume->dim;

	return ZDPU_SHAPE(d[0] * d[1], d[2], d[3], d[4]);
}

struct zdpu_shape zdpu_columns_of(const struct zdpu_shape *volume)
{
	const int64_t *d = volume->dim;

	return ZDPU_SHAPE(d[0], d[1], d[2] * d[3], d[4]);
}

static struct zdpu_tensor *from_planes(struct zdpu_builder *b, struct zdpu_tensor *y, int64_t batch,
				       int64_t depth)
{
	if (!y)
		return NULL;
	return zdpu_emit_reshape(
		b, y, ZDPU_SHAPE(batch, depth, y->shape.dim[1], y->shape.dim[2], y->shape.dim[3]));
}

static struct zdpu_tensor *from_columns(struct zdpu_builder *b, struct zdpu_tensor *y,
					struct zdpu_shape volume)
{
	if (!y)
		return NULL;
	volume.dim[AXIS_DEPTH] = y->shape.dim[ZDPU_AXIS_H];
	volume.dim[AXIS_CHANNELS] = y->shape.dim[ZDPU_AXIS_C];
	return zdpu_emit_reshape(b, y, volume);
}

static bool does_nothing(const struct zdpu_window *w, int side)
{
	return w->kernel[side] == 1 && w->stride[side] <= 1 && !w->pad_before[side] &&
	       !w->pad_after[side];
}

static struct zdpu_tensor *convolve(const struct convolution *c, const struct zdpu_attrs *attrs,
				    struct zdpu_tensor *x, struct zdpu_tensor *weights)
{
	return zdpu_emit(c->b, c->op, attrs, c->bias ? 3 : 2,
			 (struct zdpu_tensor *[]){ x, weights, c->bias });
}

static struct zdpu_tensor *convolve_columns(const struct convolution *c)
{
	struct zdpu_tensor *x = zdpu_emit_reshape(c->b, c->x, zdpu_columns_of(&c->x->shape));
	struct zdpu_attrs attrs = *c->attrs;

	attrs.window = *c->depth;
	x = convolve(c, &attrs, x,
		     zdpu_fold_reshape(c->b, c->weights, zdpu_columns_of(&c->weights->shape)));
	return from_columns(c->b, x, c->x->shape);
}

/* The planes of each tap side by side, within each group of channels. */
static struct zdpu_tensor *stack_planes(const struct convolution *c, const struct taps *taps)
{
	const int64_t *d = c->x->shape.dim;
	struct zdpu_shape image = ZDPU_SHAPE(d[0] * taps->planes, d[2], d[3], d[4]),
			  grouped = image;
	struct zdpu_tensor *x = c->x, *parts[ZDPU_MAX_DEPTH_TAPS];
	struct zdpu_attrs pad = { 0 };

	for (int i = 0; i < taps->count; i++) {
		int64_t last = taps->first[i] + (taps->planes - 1) * taps->step;

		pad.before[AXIS_DEPTH] = zdpu_max(pad.before[AXIS_DEPTH], -taps->first[i]);
		pad.after[AXIS_DEPTH] = zdpu_max(pad.after[AXIS_DEPTH], last + 1 - d[AXIS_DEPTH]);
	}
	if (pad.before[AXIS_DEPTH] || pad.after[AXIS_DEPTH])
		x = ZDPU_EMIT(c->b, ZDPU_OP_PAD, &pad, x);
	if (c->attrs->groups > 1)
		grouped = ZDPU_SHAPE(image.dim[0], d[2], d[3], c->attrs->groups,
				     d[4] / c->attrs->groups);
	for (int i = 0; i < taps->count; i++) {
		parts[i] = zdpu_emit_slice(c->b, x, AXIS_DEPTH,
					   taps->first[i] + pad.before[AXIS_DEPTH], taps->step,
					   taps->planes);
		parts[i] = zdpu_emit_reshape(c->b, parts[i], grouped);
	}
	x = taps->count == 1 ? parts[0] :
			       zdpu_emit(c->b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = grouped.rank - 1),
					 taps->count, parts);
	image.dim[ZDPU_AXIS_C] *= taps->count;
	return zdpu_emit_reshape(c->b, x, image);
}

static struct zdpu_tensor *stack_weights(const struct convolution *c, const struct taps *taps)
{
	const int64_t *d = c->weights->shape.dim;
	struct zdpu_tensor *w = c->weights;

	if (taps->count != d[AXIS_DEPTH]) {
		w = zdpu_emit_constant(c->b, ZDPU_INT64, ZDPU_SHAPE(taps->count), taps->tap);
		w = w ? zdpu_fold_gather(c->b, c->weights, AXIS_DEPTH, w) : NULL;
	}
	w = zdpu_fold_transpose(c->b, w, (int[]){ 0, 2, 3, 1, 4 });
	return zdpu_fold_reshape(c->b, w, ZDPU_SHAPE(d[0], d[2], d[3], taps->count * d[4]));
}

static struct zdpu_tensor *convolve_planes(const struct convolution *c, const struct taps *taps)
{
	struct zdpu_tensor *x = stack_planes(c, taps);

	x = x ? convolve(c, c->attrs, x, stack_weights(c, taps)) : NULL;
	return from_planes(c->b, x, c->x->shape.dim[0], taps->planes);
}

static struct zdpu_tensor *convolve_forward(const struct convolution *c, int64_t planes)
{
	struct taps taps = { c->depth->kernel[0], .step = c->depth->stride[0], .planes = planes };

	for (int i = 0; i < taps.count; i++) {
		taps.tap[i] = i;
		taps.first[i] = (int64_t)i * c->depth->dilation[0] - c->depth->pad_before[0];
	}
	return convolve_planes(c, &taps);
}

/* Every stride'th plane of the result, from @phase on. */
static struct zdpu_tensor *transposed_phase(const struct convolution *c, int phase, int64_t planes)
{
	const struct zdpu_window *w = c->depth;
	struct taps taps = { .step = 1, .planes = planes };

	for (int64_t tap = 0; tap < w->kernel[0]; tap++) {
		int64_t reach = (int64_t)phase + w->pad_before[0] - tap * w->dilation[0];

		if (reach % w->stride[0] == 0) {
			taps.tap[taps.count] = tap;
			taps.first[taps.count++] = reach / w->stride[0];
		}
	}
	/* A phase without taps is all bias, which a tap on nothing but padding gives. */
	if (!taps.count)
		taps.first[taps.count++] = -planes;
	return convolve_planes(c, &taps);
}

static struct zdpu_tensor *convolve_transposed(const struct convolution *c, int64_t planes)
{
	struct zdpu_tensor *phases[ZDPU_MAX_DEPTH_TAPS], *y;
	int stride = c->depth->stride[0];
	struct zdpu_shape shape;

	for (int phase = 0; phase < stride; phase++)
		phases[phase] = transposed_phase(c, phase, zdpu_ceil_div(planes, stride));
	/* Planes that are joined along their height lie one after the other. */
	y = zdpu_emit(c->b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = AXIS_DEPTH + 1), stride, phases);
	if (!y)
		return NULL;
	shape = y->shape;
	shape.dim[AXIS_DEPTH] *= stride;
	shape.dim[AXIS_DEPTH + 1] /= stride;
	return zdpu_emit_slice(c->b, zdpu_emit_reshape(c->b, y, shape), AXIS_DEPTH, 0, 1, planes);
}

static int check_convolution(const struct convolution *c)
{
	const struct zdpu_shape *x = &c->x->shape, *w = &c->weights->shape;
	int64_t taps = zdpu_max(w->dim[AXIS_DEPTH], c->depth->stride[0]);

	if (x->rank != RANK || w->rank != RANK || !zdpu_shape_elements(w) ||
	    !zdpu_shape_elements(x) ||
	    w->dim[AXIS_CHANNELS] * zdpu_max(c->attrs->groups, 1) != x->dim[AXIS_CHANNELS])
		return zdpu_fail(c->b->err, -EINVAL,
				 "weights of shape %s do not fit a volume of shape %s",
				 zdpu_shape_text(w).text, zdpu_shape_text(x).text);
	if (taps > ZDPU_MAX_DEPTH_TAPS)
		return zdpu_fail(c->b->err, -E2BIG,
				 "a kernel or stride of %" PRId64 " along the depth, limit %d",
				 taps, ZDPU_MAX_DEPTH_TAPS);
	return 0;
}

struct zdpu_tensor *zdpu_convolve_volume(struct zdpu_builder *b, enum zdpu_op op,
					 const struct zdpu_attrs *attrs,
					 const struct zdpu_window *depth,
					 struct zdpu_tensor *const inputs[3])
{
	struct zdpu_window w = *depth, plane = attrs->window;
	const struct convolution c = { b, op, attrs, &w, inputs[0], inputs[1], inputs[2] };
	int64_t span, pads = (int64_t)w.pad_before[0] + w.pad_after[0], size, planes;

	if (!c.x || !c.weights || check_convolution(&c))
		return NULL;
	w.kernel[0] = (int)c.weights->shape.dim[AXIS_DEPTH];
	w.stride[0] = (int)zdpu_max(w.stride[0], 1);
	w.dilation[0] = (int)zdpu_max(w.dilation[0], 1);
	plane.kernel[0] = plane.kernel[1] =
		(int)zdpu_min(zdpu_shape_product(&c.weights->shape, 2, 4), 2);
	if (does_nothing(&plane, 0) && does_nothing(&plane, 1))
		return convolve_columns(&c);

	size = c.x->shape.dim[AXIS_DEPTH];
	span = (int64_t)(w.kernel[0] - 1) * w.dilation[0] + 1;
	planes = op == ZDPU_OP_CONV ? zdpu_floor_div(size + pads - span, w.stride[0]) + 1 :
				      (size - 1) * w.stride[0] + span - pads;
	if (planes < 1 || planes > INT32_MAX) {
		zdpu_error_set(b->err, -EINVAL,
			       "a depth of %" PRId64 ", a window of %" PRId64
			       " and padding of %" PRId64 " give %" PRId64 " planes",
			       size, span, pads, planes);
		return NULL;
	}
	return op == ZDPU_OP_CONV ? convolve_forward(&c, planes) : convolve_transposed(&c, planes);
}

/* @op on the first @sides of @x seen as @image, unless that would change nothing. */
static struct zdpu_tensor *sweep(struct zdpu_builder *b, enum zdpu_op op, struct zdpu_attrs attrs,
				 int sides, struct zdpu_tensor *x, struct zdpu_shape image)
{
	struct zdpu_shape resized = image;
	bool idle = true;

	for (int side = 0; side < sides; side++) {
		int axis = ZDPU_AXIS_H + side;

		resized.dim[axis] = attrs.shape.dim[axis];
		idle &= op == ZDPU_OP_RESIZE ?
				resized.dim[axis] == image.dim[axis] && !attrs.scale[side] :
				does_nothing(&attrs.window, side);
	}
	if (op == ZDPU_OP_RESIZE)
		attrs.shape = resized;
	x = zdpu_emit_reshape(b, x, image);
	return idle ? x : ZDPU_EMIT(b, op, &attrs, x);
}

struct zdpu_tensor *zdpu_sweep_volume(struct zdpu_builder *b, enum zdpu_op op,
				      const struct zdpu_attrs *plane,
				      const struct zdpu_attrs *depth, struct zdpu_tensor *x)
{
	if (x)
		x = from_planes(b, sweep(b, op, *plane, 2, x, zdpu_planes_of(&x->shape)),
				x->shape.dim[0], x->shape.dim[AXIS_DEPTH]);
	return x ? from_columns(b, sweep(b, op, *depth, 1, x, zdpu_columns_of(&x->shape)),
				x->shape) :
		   NULL;
}
