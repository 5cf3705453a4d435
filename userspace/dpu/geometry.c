// SPDX-License-Identifier: MIT
#include "dpu/geometry.h"

#include <math.h>

#include "cpu/resize.h"

/* A square of bytes that is worth shuffling, however few the pixels. */
#define SHUFFLE_SIDE 16
#define SMALL_SHUFFLE 256

#define MAX_BLEND_BITS 7

int64_t zdpu_gcd(int64_t a, int64_t b)
{
	while (b) {
		int64_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

int64_t zdpu_phase_count(const struct zdpu_node *node, int side)
{
	const struct zdpu_window *w = &node->attrs.window;
	int64_t outputs = node->outputs[0]->shape.dim[ZDPU_AXIS_H + side];
	int64_t dilation = w->kernel[side] > 1 ? w->dilation[side] : 1;
	int64_t phases = dilation / zdpu_gcd(dilation, w->stride[side]);

	if (node->op == ZDPU_OP_CONV_TRANSPOSE)
		phases *= w->stride[side];
	return zdpu_max(zdpu_min(phases, outputs), 1);
}

struct zdpu_conv_form zdpu_conv_form_of(const struct zdpu_node *node)
{
	const struct zdpu_shape *weights = &node->inputs[1]->shape, *out = &node->outputs[0]->shape;
	const struct zdpu_window *w = &node->attrs.window;
	struct zdpu_conv_form form = {
		.channels = weights->dim[weights->rank - 1],
		.filters = weights->dim[0] / node->attrs.groups,
		.kernel = { 1, 1 },
		.stride = { 1, 1 },
		.out = { zdpu_shape_product(out, 0, out->rank - 1), 1 },
	};

	for (int side = 0; node->op != ZDPU_OP_DENSE && side < 2; side++) {
		int64_t dilation = w->kernel[side] > 1 ? w->dilation[side] : 1;
		int64_t stride = zdpu_max(w->stride[side] / zdpu_gcd(w->stride[side], dilation), 1);

		form.out[side] =
			zdpu_ceil_div(out->dim[ZDPU_AXIS_H + side], zdpu_phase_count(node, side));
		if (node->op == ZDPU_OP_CONV_TRANSPOSE) {
			form.kernel[side] = zdpu_ceil_div(w->kernel[side], stride);
		} else {
			form.kernel[side] = w->kernel[side];
			if (form.out[side] > 1 || stride <= ZDPU_LIMIT_CONV_STRIDE)
				form.stride[side] = stride;
		}
	}
	return form;
}

int64_t zdpu_conv_lines(const struct zdpu_conv_form *form, const struct zdpu_target *target)
{
	return form->kernel[0] * form->kernel[1] * zdpu_ceil_div(form->channels, target->cp);
}

static bool side_is_primitive(const struct zdpu_conv_form *form, int side)
{
	return form->kernel[side] <= ZDPU_LIMIT_CONV_KERNEL &&
	       form->stride[side] <= ZDPU_LIMIT_CONV_STRIDE;
}

bool zdpu_conv_is_primitive(const struct zdpu_conv_form *form, const struct zdpu_target *target)
{
	return side_is_primitive(form, 0) && side_is_primitive(form, 1) &&
	       form->channels <= (int64_t)ZDPU_LIMIT_CHANNEL_GROUPS * target->cp &&
	       zdpu_conv_lines(form, target) <= ZDPU_LIMIT_LINES;
}

bool zdpu_plan_tap_fold(const struct zdpu_conv_form *form, int side, struct zdpu_tap_fold *fold)
{
	int64_t kernel = form->kernel[side], stride = form->stride[side];

	if (side_is_primitive(form, side))
		return false;
	if (stride == 1) {
		/* Runs of neighbouring taps, at the price of copies of the input. */
		fold->pieces = zdpu_ceil_div(kernel, ZDPU_LIMIT_CONV_KERNEL);
		fold->kernel = zdpu_ceil_div(kernel, fold->pieces);
		fold->apart = fold->kernel;
		fold->step = 1;
		fold->stride = 1;
		return true;
	}
	/* The phases of the input, which hold each pixel once. Across a row they are a reshape. */
	fold->stride = 1;
	if (side == 0 && kernel <= ZDPU_LIMIT_CONV_KERNEL && kernel > 1)
		for (fold->stride = ZDPU_LIMIT_CONV_STRIDE; stride % fold->stride;)
			fold->stride--;
	fold->step = stride / fold->stride;
	fold->pieces = zdpu_min(fold->step, kernel);
	fold->kernel = zdpu_ceil_div(kernel, fold->step);
	fold->apart = 1;
	return true;
}

int zdpu_plan_channel_fold(const struct zdpu_conv_form *form, const struct zdpu_target *target)
{
	int padded = 0;

	for (int pixels = 2; pixels <= ZDPU_LIMIT_CONV_KERNEL; pixels++) {
		struct zdpu_conv_form folded = *form;

		folded.channels = zdpu_ceil_div(form->channels, pixels);
		folded.kernel[1] *= pixels;
		folded.stride[1] = form->out[1] > 1 ? form->stride[1] * pixels : 1;
		if (!zdpu_conv_is_primitive(&folded, target))
			continue;
		if (form->channels % pixels == 0)
			return pixels;
		padded = padded ?: pixels;
	}
	return padded;
}

bool zdpu_conv_fits(struct zdpu_conv_form form, const struct zdpu_target *target)
{
	struct zdpu_tap_fold fold;

	for (int side = 1; side >= 0; side--) {
		while (zdpu_plan_tap_fold(&form, side, &fold)) {
			if (fold.pieces > ZDPU_LIMIT_PIECES)
				return false;
			form.channels *= fold.pieces;
			form.kernel[side] = fold.kernel;
			form.stride[side] = fold.stride;
		}
	}
	return zdpu_conv_is_primitive(&form, target) || zdpu_plan_channel_fold(&form, target);
}

int64_t zdpu_conv_capacity(struct zdpu_conv_form form, const struct zdpu_target *target)
{
	int64_t low = 0, high = form.channels;

	if (zdpu_conv_fits(form, target))
		return high;
	while (high - low > 1) {
		form.channels = (low + high) / 2;
		if (zdpu_conv_fits(form, target))
			low = form.channels;
		else
			high = form.channels;
	}
	return low;
}

bool zdpu_suits_alu(const struct zdpu_node *node)
{
	struct zdpu_conv_form form = zdpu_conv_form_of(node);

	for (int side = 0; side < 2; side++)
		if (zdpu_max(form.kernel[side], form.stride[side]) > ZDPU_LIMIT_ALU_WINDOW)
			return false;
	return node->attrs.groups > 1 && form.channels == 1 && form.filters == 1 &&
	       form.kernel[0] * form.kernel[1] <= ZDPU_LIMIT_LINES;
}

bool zdpu_pool_fits(int64_t height, int64_t width, const struct zdpu_target *target)
{
	return zdpu_max(height, width) <= ZDPU_LIMIT_ALU_WINDOW &&
	       zdpu_ceil_div(height, target->pp) * width <= ZDPU_LIMIT_LINES;
}

static bool plan_global_pool(const struct zdpu_node *node, struct zdpu_blocks *blocks)
{
	const struct zdpu_window *w = &node->attrs.window;
	const int64_t *dim = node->inputs[0]->shape.dim;

	for (int side = 0; side < 2; side++)
		if (w->kernel[side] != dim[ZDPU_AXIS_H + side] || w->pad_before[side] ||
		    (w->dilation[side] > 1 && w->kernel[side] > 1) ||
		    node->outputs[0]->shape.dim[ZDPU_AXIS_H + side] > 1)
			return false;
	*blocks = (struct zdpu_blocks){ dim[0], 1, dim[1], dim[2], dim[3] };
	return true;
}

bool zdpu_plan_blocks(const struct zdpu_node *node, struct zdpu_blocks *blocks)
{
	const struct zdpu_shape *shape = &node->inputs[0]->shape;
	int first = shape->rank, last = -1;

	if (!zdpu_op_is(node->op, ZDPU_OPF_REDUCTION))
		return plan_global_pool(node, blocks);
	for (int axis = 0; axis < shape->rank; axis++) {
		if ((node->attrs.axes >> axis & 1) && shape->dim[axis] > 1) {
			first = (int)zdpu_min(first, axis);
			last = axis;
		}
	}
	if (last < 0) {
		*blocks = (struct zdpu_blocks){ 1, 1, 1, 1, zdpu_shape_elements(shape) };
		return true;
	}
	for (int axis = first; axis < last; axis++)
		if (!(node->attrs.axes >> axis & 1) && shape->dim[axis] > 1)
			return false;
	blocks->height = zdpu_shape_product(shape, first, last);
	blocks->width = shape->dim[last];
	blocks->channels = zdpu_shape_product(shape, last + 1, shape->rank);
	blocks->rows = zdpu_shape_product(shape, 0, first);
	blocks->columns = 1;
	if (blocks->height == 1 && first && blocks->rows > shape->dim[first - 1]) {
		blocks->columns = shape->dim[first - 1];
		blocks->rows /= blocks->columns;
	}
	return true;
}

int64_t zdpu_average_run(const struct zdpu_node *node, int side, int64_t index)
{
	int64_t outputs = node->outputs[0]->shape.dim[ZDPU_AXIS_H + side];
	int64_t count = zdpu_window_taps(node, side, index).counted, end = index + 1;

	while (end < outputs && zdpu_window_taps(node, side, end).counted == count)
		end++;
	return end - index;
}

struct zdpu_permutation zdpu_permutation_of(const struct zdpu_node *transpose)
{
	struct zdpu_permutation p = { .shape = transpose->inputs[0]->shape };

	for (int i = 0; i < p.shape.rank; i++)
		p.perm[i] = transpose->attrs.perm[i];
	return p;
}

/* Drops the axis that is @at in the result. */
static void drop_axis(struct zdpu_permutation *p, int at)
{
	int axis = p->perm[at];

	p->shape.rank--;
	for (int i = axis; i < p->shape.rank; i++)
		p->shape.dim[i] = p->shape.dim[i + 1];
	for (int i = 0; i < p->shape.rank; i++) {
		int from = p->perm[i + (i >= at)];

		p->perm[i] = from - (from > axis);
	}
}

/* Axes of one element go, and axes that stay neighbours become one. */
static void merge_axes(struct zdpu_permutation *p)
{
	for (int i = p->shape.rank - 1; i >= 0; i--)
		if (p->shape.dim[p->perm[i]] == 1)
			drop_axis(p, i);
	for (int i = p->shape.rank - 1; i > 0; i--) {
		if (p->perm[i] == p->perm[i - 1] + 1) {
			p->shape.dim[p->perm[i - 1]] *= p->shape.dim[p->perm[i]];
			drop_axis(p, i);
		}
	}
}

/* Exchanges the axes from @begin up to @middle with those from there up to @end. */
static struct zdpu_swap exchange(struct zdpu_permutation *p, int begin, int middle, int end)
{
	const struct zdpu_shape old = p->shape;

	for (int i = 0; i < old.rank; i++) {
		int axis = p->perm[i];

		if (axis >= begin && axis < end)
			p->perm[i] += axis < middle ? end - middle : begin - middle;
		p->shape.dim[p->perm[i]] = old.dim[axis];
	}
	return (struct zdpu_swap){
		.outer = zdpu_shape_product(&old, 0, begin),
		.first = zdpu_shape_product(&old, begin, middle),
		.second = zdpu_shape_product(&old, middle, end),
		.inner = zdpu_shape_product(&old, end, old.rank),
	};
}

/* Weights grow with the square of the channels, so many channels need many pixels to pay. */
int64_t zdpu_largest_shuffle(int64_t pixels)
{
	return zdpu_min(zdpu_max(pixels * SHUFFLE_SIDE, SMALL_SHUFFLE), ZDPU_LIMIT_SHUFFLE);
}

static int64_t largest_factor(int64_t number, int64_t limit)
{
	while (number % limit)
		limit--;
	return limit;
}

/* Makes two axes of @axis, the second of @size elements, and gives the number of that one. */
static int split_axis(struct zdpu_permutation *p, int axis, int64_t size)
{
	const struct zdpu_permutation old = *p;

	if (size == old.shape.dim[axis])
		return axis;
	p->shape.rank = 0;
	for (int i = 0; i < old.shape.rank; i++) {
		p->shape.dim[i + (i > axis)] = old.shape.dim[i];
		p->perm[p->shape.rank++] = old.perm[i] + (old.perm[i] > axis);
		if (old.perm[i] == axis)
			p->perm[p->shape.rank++] = axis + 1;
	}
	p->shape.dim[axis] /= size;
	p->shape.dim[axis + 1] = size;
	return axis + 1;
}

/*
 * A step towards another innermost axis, which takes a shuffle of bytes. If that would be large,
 * it is done in tiles: a factor of that axis moves next to a factor of the present one.
 */
static struct zdpu_swap plan_innermost(struct zdpu_permutation *p)
{
	int last = p->shape.rank - 1, axis = p->perm[last];
	int64_t rows = p->shape.dim[axis], columns = p->shape.dim[last];

	if (zdpu_shape_product(&p->shape, axis, last + 1) <=
		    zdpu_largest_shuffle(zdpu_shape_product(&p->shape, 0, axis)) ||
	    p->shape.rank + 2 > ZDPU_MAX_RANK)
		return exchange(p, axis, axis + 1, last + 1);
	if (rows > SHUFFLE_SIDE)
		rows = largest_factor(rows, SMALL_SHUFFLE / zdpu_min(columns, SHUFFLE_SIDE));
	if (rows == 1)
		rows = largest_factor(p->shape.dim[axis], SMALL_SHUFFLE / 2);
	columns = largest_factor(columns, SMALL_SHUFFLE / rows);
	if (rows == 1 || columns == 1)
		return exchange(p, axis, axis + 1, last + 1);
	split_axis(p, last, columns);
	axis = split_axis(p, axis, rows);
	last = p->shape.rank - 1;
	return exchange(p, axis, axis + 1, axis + 1 < last ? last : last + 1);
}

bool zdpu_plan_swap(struct zdpu_permutation *rest, struct zdpu_swap *swap)
{
	int last, at = 0;

	merge_axes(rest);
	last = rest->shape.rank - 1;
	if (last < 1)
		return false;
	/* Once the innermost axis is in its place, the other steps move whole runs of bytes. */
	if (rest->perm[last] != last) {
		*swap = plan_innermost(rest);
		return true;
	}
	while (rest->perm[at] == at)
		at++;
	*swap = exchange(rest, at, rest->perm[at], rest->perm[at] + 1);
	return true;
}

bool zdpu_resize_only_picks(const struct zdpu_node *resize)
{
	return resize->attrs.filter == ZDPU_FILTER_NEAREST ||
	       zdpu_shape_product(&resize->inputs[0]->shape, ZDPU_AXIS_H, ZDPU_AXIS_C) == 1;
}

static bool repeats_after(const struct zdpu_node *resize, int side, int64_t phases, double stride)
{
	int64_t outputs = resize->outputs[0]->shape.dim[ZDPU_AXIS_H + side];

	for (int64_t i = phases; i < outputs; i++)
		if (zdpu_resize_source(resize, side, i) !=
		    zdpu_resize_source(resize, side, i - phases) + stride)
			return false;
	return true;
}

static bool plan_period(const struct zdpu_node *resize, int side, struct zdpu_blend *blend)
{
	int64_t outputs = resize->outputs[0]->shape.dim[ZDPU_AXIS_H + side];

	for (blend->phases = 1; blend->phases <= ZDPU_LIMIT_BLEND_PHASES; blend->phases++) {
		double stride = zdpu_resize_source(resize, side, blend->phases % outputs) -
				zdpu_resize_source(resize, side, 0);

		if (blend->phases == outputs)
			stride = 1;
		if (stride >= 1 && stride <= ZDPU_LIMIT_ALU_WINDOW && stride == floor(stride) &&
		    repeats_after(resize, side, blend->phases, stride)) {
			blend->stride = (int64_t)stride;
			return true;
		}
	}
	return false;
}

/* Gives the largest weight of the side, or 0 if one is not a short binary fraction. */
static int plan_blend(const struct zdpu_node *resize, int side, struct zdpu_blend *blend)
{
	int largest = 1;

	if (!plan_period(resize, side, blend))
		return 0;
	for (int p = 0; p < blend->phases; p++) {
		double source = zdpu_resize_source(resize, side, p), part = source - floor(source);
		int bits = 0;

		if (fabs(source) > (double)ZDPU_MAX_TENSOR_BYTES)
			return 0;
		while (ldexp(part, bits) != floor(ldexp(part, bits)))
			if (++bits > MAX_BLEND_BITS)
				return 0;
		blend->first[p] = (int64_t)floor(source);
		blend->bits[p] = bits;
		blend->weight[p] = (int)ldexp(part, bits);
		largest = (int)zdpu_max(largest,
					zdpu_max(blend->weight[p], (1 << bits) - blend->weight[p]));
	}
	return largest;
}

bool zdpu_plan_blends(const struct zdpu_node *resize, struct zdpu_blend blends[2])
{
	int largest = plan_blend(resize, 0, &blends[0]) * plan_blend(resize, 1, &blends[1]);

	return largest && largest <= 2 * INT8_MAX;
}

bool zdpu_resize_keeps_side(const struct zdpu_node *resize, int side)
{
	int64_t outputs = resize->outputs[0]->shape.dim[ZDPU_AXIS_H + side];

	for (int64_t i = 0; i < outputs; i++)
		if (zdpu_resize_source(resize, side, i) != (double)i)
			return false;
	return outputs == resize->inputs[0]->shape.dim[ZDPU_AXIS_H + side];
}

bool zdpu_resize_is_separable(const struct zdpu_node *resize)
{
	const struct zdpu_shape *out = &resize->outputs[0]->shape;

	/* TensorFlow's half pixel moves even a side that keeps its size. */
	return resize->attrs.filter == ZDPU_FILTER_LINEAR &&
	       resize->attrs.coordinates != ZDPU_COORD_TF_HALF_PIXEL &&
	       (out->dim[ZDPU_AXIS_W] <= ZDPU_LIMIT_PHASES || zdpu_resize_keeps_side(resize, 1)) &&
	       (zdpu_shape_product(out, 0, ZDPU_AXIS_W) <= ZDPU_LIMIT_PHASES ||
		zdpu_resize_keeps_side(resize, 0));
}

bool zdpu_plan_one_side(const struct zdpu_node *resize, int *side)
{
	*side = zdpu_resize_keeps_side(resize, 0);
	if (!zdpu_resize_is_separable(resize) || !zdpu_resize_keeps_side(resize, !*side))
		return false;
	for (int64_t i = 0; i < resize->outputs[0]->shape.dim[ZDPU_AXIS_H + *side]; i++) {
		double place = zdpu_resize_source(resize, *side, i) * ZDPU_RESIZE_PLACES;

		if (place != floor(place))
			return false;
	}
	return true;
}

bool zdpu_resize_is_exact(const struct zdpu_node *resize)
{
	struct zdpu_blend blends[2];
	int side;

	return zdpu_resize_only_picks(resize) ||
	       (resize->attrs.filter == ZDPU_FILTER_LINEAR &&
		(zdpu_plan_blends(resize, blends) || zdpu_plan_one_side(resize, &side)));
}

struct zdpu_sweep zdpu_sweep_of(const struct zdpu_node *node, int side)
{
	const struct zdpu_window *w = &node->attrs.window;

	return (struct zdpu_sweep){
		.origin = -(int64_t)w->pad_before[side],
		.step = 1,
		.count = node->outputs[0]->shape.dim[ZDPU_AXIS_H + side],
		.kernel = w->kernel[side],
		.stride = w->stride[side],
		.dilation = w->kernel[side] > 1 ? w->dilation[side] : 1,
	};
}
