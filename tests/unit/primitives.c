// SPDX-License-Identifier: MIT
#include "primitives.h"

#include <math.h>

#include "dpu/geometry.h"
#include "ir/builder.h"
#include "support.h"

#define MAX_NODES 24
#define MAX_ELEMENTS 600000
#define MAX_PRODUCTS 60000000
/* Every tensor has this one, so that any can be joined with any other. */
#define POSITION 4

struct maker {
	uint64_t *state;
	const struct zdpu_target *target;
	struct zdpu_builder b;
	struct zdpu_tensor *made[MAX_NODES + 1];
	int count;
	enum primitives_mix mix;
};

static int between(struct maker *m, int low, int high)
{
	return random_between(m->state, low, high);
}

/* Mostly small, and as likely to be in any octave as in any other. */
static int size_up_to(struct maker *m, int64_t most)
{
	int high = zdpu_clamp(most, 1, INT32_MAX / 2), bits = between(m, 0, ilogb(high));

	return zdpu_min(between(m, 1 << bits, (2 << bits) - 1), high);
}

static int dim(const struct zdpu_tensor *x, int axis)
{
	return x->shape.dim[axis];
}

static struct zdpu_tensor *constant(struct maker *m, struct zdpu_shape shape, int position)
{
	struct zdpu_tensor *tensor = zdpu_emit_constant(&m->b, ZDPU_FIX8, shape, NULL);

	assert_made(tensor, m->b.err);
	random_fill(m->state, tensor->data->data, tensor->data->size);
	return zdpu_with_position(tensor, position);
}

static struct zdpu_tensor *input(struct maker *m, struct zdpu_shape shape)
{
	return zdpu_with_position(zdpu_graph_add_input(m->b.graph, "", ZDPU_FIX8, &shape, m->b.err),
				  POSITION);
}

/* In a quarter of them, runs of filters have zeroes at the ends of their kernel rows. */
static struct zdpu_tensor *draw_filters(struct maker *m, struct zdpu_shape shape, int position)
{
	struct zdpu_tensor *tensor = constant(m, shape, position);
	int row = shape.dim[2] * shape.dim[3], begin = 0, end = 0;
	int64_t run = shape.dim[1] * row * between(m, 1, 32);
	int8_t *values = tensor->data->data;

	if (between(m, 0, 3))
		return tensor;
	for (size_t i = 0; i < tensor->data->size; i++) {
		if (i % run == 0) {
			begin = between(m, 0, row);
			end = between(m, begin, row);
		}
		if (i % row < begin || i % row >= end)
			values[i] = 0;
	}
	return tensor;
}

/* Another tensor like @x but for @axis: one made before if there is one, else a new one. */
static struct zdpu_tensor *partner(struct maker *m, struct zdpu_tensor *x, int axis)
{
	for (int tries = 0; tries < 8; tries++) {
		struct zdpu_tensor *other = m->made[between(m, 0, m->count - 1)];
		struct zdpu_shape shape = other->shape;

		shape.dim[axis] = x->shape.dim[axis];
		if (zdpu_shape_equal(&shape, &x->shape) && (other != x || tries > 4))
			return other;
	}
	return between(m, 0, 2) ? input(m, x->shape) : constant(m, x->shape, POSITION);
}

static struct zdpu_window window_on(struct maker *m, const struct zdpu_tensor *x, int kernel,
				    int stride)
{
	struct zdpu_window window = { 0 };
	bool usual = between(m, 0, 2);
	int k = 2 * between(m, 0, 2) + 1, s = between(m, 0, 3) ? 1 : 2;

	for (int i = 0; i < 2; i++) {
		int before = k / 2, after = k / 2;

		if (!usual) {
			k = size_up_to(m, kernel);
			s = between(m, 0, 1) ? 1 : size_up_to(m, stride);
			before = between(m, 0, zdpu_min(k - 1, 15));
			after = between(m, 0, k - 1);
		}
		window.kernel[i] = zdpu_min(k, dim(x, ZDPU_AXIS_H + i) + before + after);
		window.stride[i] = s;
		window.pad_before[i] = before;
		window.pad_after[i] = after;
	}
	return window;
}

static void dilate(struct maker *m, const struct zdpu_tensor *x, struct zdpu_window *window)
{
	struct zdpu_window wide = *window;

	for (int i = 0; i < 2; i++) {
		wide.dilation[i] = between(m, 1, 4);
		wide.pad_before[i] *= wide.dilation[i];
		wide.pad_after[i] =
			wide.pad_after[i] * wide.dilation[i] - between(m, 0, !!wide.pad_after[i]);
		if (dim(x, ZDPU_AXIS_H + i) + wide.pad_before[i] + wide.pad_after[i] <=
		    (wide.kernel[i] - 1) * wide.dilation[i])
			return;
	}
	if (zdpu_alu_dilates(&wide))
		*window = wide;
}

static struct zdpu_tensor *add_conv(struct maker *m, struct zdpu_tensor *x, bool depthwise)
{
	struct zdpu_window window = window_on(m, x, depthwise ? 40 : 16, depthwise ? 12 : 8);
	int channels = dim(x, ZDPU_AXIS_C), taps = window.kernel[0] * window.kernel[1];
	int64_t pixels = (int64_t)dim(x, ZDPU_AXIS_H) * dim(x, ZDPU_AXIS_W) + taps;
	int64_t most = zdpu_min(MAX_ELEMENTS / pixels, MAX_PRODUCTS / pixels / taps / channels);
	int groups = zdpu_ceil_div(channels, m->target->cp);
	int outputs = depthwise || !between(m, 0, m->mix == MIX_DEEP ? 1 : 2) ?
			      channels :
			      size_up_to(m, zdpu_min(most, 2000));
	int depth = depthwise ? 1 : channels;
	int position = 7 + ilogb((double)taps * depth) / 2;
	struct zdpu_tensor *inputs[3] = { x };

	if (!depthwise && (outputs > most || groups > 256 || taps * groups > 2048))
		return NULL;
	if (depthwise && channels == 1)
		return NULL;
	if (depthwise && between(m, 0, 1))
		dilate(m, x, &window);
	inputs[1] = draw_filters(m, ZDPU_SHAPE(outputs, window.kernel[0], window.kernel[1], depth),
				 position);
	inputs[2] = constant(m, ZDPU_SHAPE(outputs), between(m, 5, 20));
	return zdpu_emit(&m->b, ZDPU_OP_CONV,
			 ZDPU_ATTRS(.window = window, .groups = depthwise ? channels : 1,
				    .act = between(m, 0, 1) ? 0 : between(m, 0, depthwise ? 2 : 3)),
			 between(m, 2, 3), inputs);
}

static struct zdpu_tensor *add_pool(struct maker *m, struct zdpu_tensor *x, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { .window = window_on(m, x, 60, 40) };

	if (!between(m, 0, 4) && dim(x, ZDPU_AXIS_H) <= 64 && dim(x, ZDPU_AXIS_W) <= 64)
		attrs.window = (struct zdpu_window){ { dim(x, ZDPU_AXIS_H), dim(x, ZDPU_AXIS_W) } };
	if (op == ZDPU_OP_AVG_POOL)
		zdpu_reciprocal((int64_t)attrs.window.kernel[0] * attrs.window.kernel[1],
				&attrs.factor, &attrs.shift);
	return ZDPU_EMIT(&m->b, op, &attrs, x);
}

static struct zdpu_tensor *add_activation(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_tensor *slope;

	switch (between(m, 0, 3)) {
	case 0:
		return ZDPU_EMIT(&m->b, ZDPU_OP_LEAKY_RELU,
				 ZDPU_ATTRS(.alpha = between(m, 0, 127) / 128.f), x);
	case 1:
		slope = constant(m, ZDPU_SHAPE(dim(x, ZDPU_AXIS_C)), 7);
		for (size_t i = 0; i < slope->data->size; i++)
			((int8_t *)slope->data->data)[i] &= INT8_MAX;
		return ZDPU_EMIT(&m->b, ZDPU_OP_PRELU, NULL, x, slope);
	case 2:
		x = ZDPU_EMIT(&m->b, ZDPU_OP_HARD_SIGMOID,
			      ZDPU_ATTRS(.alpha = 1.f / 6, .beta = .5f), x);
		x = zdpu_with_position(x, 7);
		/* fall through */
	default:
		return ZDPU_EMIT(&m->b, ZDPU_OP_CONVERT,
				 ZDPU_ATTRS(.dtype = ZDPU_FIX8, .act = between(m, 0, 1)), x);
	}
}

static struct zdpu_tensor *add_gate(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_attrs corner = { .shape = ZDPU_SHAPE(1, 1, 1, dim(x, ZDPU_AXIS_C)) };
	struct zdpu_tensor *gate = ZDPU_EMIT(&m->b, ZDPU_OP_SLICE, &corner, x);

	return ZDPU_EMIT(&m->b, ZDPU_OP_MUL, NULL, x, zdpu_with_position(gate, POSITION));
}

static struct zdpu_tensor *add_slice(struct maker *m, struct zdpu_tensor *x)
{
	for (int axis = ZDPU_AXIS_H; x && axis <= ZDPU_AXIS_C; axis++) {
		int begin = size_up_to(m, dim(x, axis)) - 1;
		int step = axis == ZDPU_AXIS_C ? 1 : size_up_to(m, 3);
		int count = zdpu_ceil_div(dim(x, axis) - begin, step);

		if (between(m, 0, 1))
			x = zdpu_emit_slice(&m->b, x, axis, begin, step,
					    between(m, (count + 1) / 2, count));
	}
	return x;
}

static struct zdpu_tensor *add_reshape(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_shape shape = x->shape;
	int from = between(m, ZDPU_AXIS_H, ZDPU_AXIS_C), to = between(m, ZDPU_AXIS_H, ZDPU_AXIS_C);
	int factor = between(m, 1, dim(x, from));

	while (dim(x, from) % factor)
		factor++;
	shape.dim[from] /= factor;
	shape.dim[to] *= factor;
	return zdpu_emit_reshape(&m->b, x, shape);
}

static struct zdpu_tensor *add_join(struct maker *m, struct zdpu_tensor *x, bool interleave)
{
	struct zdpu_attrs attrs = { .window.stride = { between(m, 1, 2), 2 } };
	int count = interleave ? 2 * attrs.window.stride[0] : between(m, 2, 3);
	struct zdpu_tensor *inputs[4] = { x };

	if (!interleave)
		attrs.axis = zdpu_min(between(m, ZDPU_AXIS_H, 6), ZDPU_AXIS_C);
	if (zdpu_tensor_elements(x) * count > MAX_ELEMENTS)
		return NULL;
	for (int i = 1; i < count; i++)
		inputs[i] = partner(m, x, attrs.axis);
	return zdpu_emit(&m->b, interleave ? ZDPU_OP_INTERLEAVE : ZDPU_OP_CONCAT, &attrs, count,
			 inputs);
}

/* Of the same shape as @x: another tensor, or one that a layer makes of it. */
static struct zdpu_tensor *add_piece(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_attrs pool = {
		.window = { .kernel = { 3, 3 }, .pad_before = { 1, 1 }, .pad_after = { 1, 1 } }
	};
	int kind = between(m, 0, 3);

	if (kind == 0)
		return partner(m, x, ZDPU_AXIS_N);
	if (kind == 1)
		x = ZDPU_EMIT(&m->b, ZDPU_OP_ADD, NULL, x, partner(m, x, ZDPU_AXIS_N));
	else
		x = ZDPU_EMIT(&m->b, ZDPU_OP_MAX_POOL, &pool, x);
	return zdpu_with_position(x, POSITION);
}

/* A 1x1 convolution of a concat of equal pieces, which can be read as a stack. */
static struct zdpu_tensor *add_stack(struct maker *m, struct zdpu_tensor *x)
{
	int count = between(m, 2, 4), channels = dim(x, ZDPU_AXIS_C), depth = count * channels;
	struct zdpu_tensor *pieces[4] = { x }, *weights;

	if (zdpu_tensor_elements(x) * count > MAX_ELEMENTS || depth > 512)
		return NULL;
	for (int i = 1; i < count; i++)
		pieces[i] = add_piece(m, pieces[between(m, 0, i - 1)]);
	x = zdpu_emit(&m->b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = ZDPU_AXIS_C), count, pieces);
	x = zdpu_with_position(x, POSITION);
	weights = constant(m, ZDPU_SHAPE(channels, 1, 1, depth), 7 + ilogb(depth) / 2);
	return ZDPU_EMIT(&m->b, ZDPU_OP_CONV, ZDPU_ATTRS(.window.kernel = { 1, 1 }, .groups = 1), x,
			 weights);
}

static struct zdpu_tensor *add_square_conv(struct maker *m, struct zdpu_tensor *x, int groups,
					   int kernel, int stride)
{
	int pad = kernel / 2, channels = dim(x, ZDPU_AXIS_C), depth = channels / groups;
	int outputs = groups > 1 ? channels : between(m, 20, 100);
	struct zdpu_attrs attrs = { .window = { .kernel = { kernel, kernel },
						.stride = { stride, stride },
						.pad_before = { pad, pad },
						.pad_after = { pad, pad } },
				    .groups = groups };
	struct zdpu_tensor *weights = draw_filters(m, ZDPU_SHAPE(outputs, kernel, kernel, depth),
						   6 + ilogb(kernel * kernel * depth) / 2);

	return zdpu_with_position(ZDPU_EMIT(&m->b, ZDPU_OP_CONV, &attrs, x, weights,
					    constant(m, ZDPU_SHAPE(outputs), 6)),
				  POSITION);
}

static struct zdpu_tensor *add_upsampled_conv(struct maker *m, struct zdpu_tensor *x)
{
	if (zdpu_tensor_elements(x) > 25000)
		return NULL;
	x = ZDPU_EMIT(&m->b, ZDPU_OP_INTERLEAVE, ZDPU_ATTRS(.window.stride = { 2, 2 }), x, x, x, x);
	return add_square_conv(m, zdpu_with_position(x, POSITION), 1, 3, 1);
}

/* With a constant that is the same in every pixel; then a sum of two different positions. */
static struct zdpu_tensor *add_scaled_sum(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_tensor *factors = constant(m, x->shape, 6), *product;
	int8_t *values = factors->data->data;

	for (size_t i = dim(x, ZDPU_AXIS_C); i < factors->data->size; i++)
		values[i] = values[i - dim(x, ZDPU_AXIS_C)];
	product = zdpu_with_position(ZDPU_EMIT(&m->b, ZDPU_OP_MUL, NULL, x, factors),
				     POSITION + between(m, -3, 3));
	return ZDPU_EMIT(&m->b, ZDPU_OP_ADD, ZDPU_ATTRS(.act = between(m, 0, 1)), product, x);
}

static struct zdpu_tensor *add_separable_on_concat(struct maker *m, struct zdpu_tensor *x)
{
	x = ZDPU_EMIT(&m->b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = ZDPU_AXIS_C), add_piece(m, x), x);
	x = zdpu_with_position(x, POSITION);
	return add_square_conv(m, add_square_conv(m, x, dim(x, ZDPU_AXIS_C), 3, 1), 1, 1, 1);
}

static struct zdpu_tensor *add_dilated(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_attrs attrs = { .groups = dim(x, ZDPU_AXIS_C) };
	struct zdpu_window *window = &attrs.window;

	for (int i = 0; i < 2; i++) {
		window->kernel[i] = between(m, 0, 3) ? 3 : between(m, 1, 5);
		window->stride[i] = 1;
		window->dilation[i] = between(m, 1, 5);
		window->pad_before[i] = window->kernel[i] / 2 * window->dilation[i];
		window->pad_after[i] = (window->kernel[i] - 1) / 2 * window->dilation[i];
	}
	if (attrs.groups == 1 || !zdpu_alu_dilates(window))
		return NULL;
	return ZDPU_EMIT(
		&m->b, ZDPU_OP_CONV, &attrs, x,
		constant(m, ZDPU_SHAPE(attrs.groups, window->kernel[0], window->kernel[1], 1), 8));
}

static struct zdpu_tensor *add_wide_conv(struct maker *m, struct zdpu_tensor *x, int outputs,
					 struct zdpu_window window)
{
	int taps = window.kernel[0] * window.kernel[1], depth = dim(x, ZDPU_AXIS_C);
	struct zdpu_tensor *inputs[] = {
		x,
		draw_filters(m, ZDPU_SHAPE(outputs, window.kernel[0], window.kernel[1], depth),
			     7 + ilogb(taps * depth) / 2),
		constant(m, ZDPU_SHAPE(outputs), 6),
	};

	return zdpu_with_position(zdpu_emit(&m->b, ZDPU_OP_CONV,
					    ZDPU_ATTRS(.window = window, .groups = 1),
					    between(m, 2, 3), inputs),
				  POSITION);
}

/* A few channels more than whole lines, for convolutions with many filters. */
static struct zdpu_tensor *add_left_overs(struct maker *m, struct zdpu_tensor *x)
{
	int cp = m->target->cp, channels = between(m, 1, 3) * cp + between(m, 1, cp / 2);
	struct zdpu_window window = window_on(m, x, 6, 3), unit = { .kernel = { 1, 1 } };
	struct zdpu_tensor *y = add_wide_conv(m, x, channels, unit);

	if (!between(m, 0, 2))
		y = ZDPU_EMIT(&m->b, ZDPU_OP_ADD, NULL, y, add_wide_conv(m, x, channels, unit));
	if (!between(m, 0, 2))
		y = add_piece(m, zdpu_with_position(y, POSITION));
	x = add_wide_conv(m, zdpu_with_position(y, POSITION), between(m, 5, 8) * cp, window);
	if (between(m, 0, 1))
		return x;
	return ZDPU_EMIT(&m->b, ZDPU_OP_ADD, NULL, x,
			 add_wide_conv(m, y, dim(x, ZDPU_AXIS_C), window));
}

static struct zdpu_tensor *add_idiom(struct maker *m, struct zdpu_tensor *x)
{
	if (zdpu_tensor_elements(x) > MAX_ELEMENTS / 4 || dim(x, ZDPU_AXIS_C) > 200)
		return NULL;
	switch (between(m, 0, 9)) {
	case 7 ... 9:
		return add_left_overs(m, x);
	case 5 ... 6:
		return add_dilated(m, x);
	case 0:
		return add_scaled_sum(m, x);
	case 1:
		return add_separable_on_concat(m, x);
	case 2:
		return add_square_conv(m, x, 1, 2 * between(m, 0, 2) + 1, between(m, 1, 2));
	case 3:
		return add_square_conv(m, x, 1, 1, between(m, 2, 3));
	default:
		return add_upsampled_conv(m, x);
	}
}

/* Down a signal, padded to keep its length. */
static struct zdpu_window signal_window(struct maker *m, int stride)
{
	int kernel = between(m, 0, 3) ? between(m, 2, 7) : between(m, 1, 16);
	int before = between(m, 0, 3) ? kernel / 2 : between(m, 0, kernel - 1);

	return (struct zdpu_window){ .kernel = { kernel, 1 },
				     .stride = { stride, 1 },
				     .pad_before = { before },
				     .pad_after = { kernel - 1 - before } };
}

static struct zdpu_tensor *add_signal_layer(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_attrs attrs = { .window = signal_window(m, between(m, 0, 2) ? 1 : 2) };
	int channels = dim(x, ZDPU_AXIS_C), kernel = attrs.window.kernel[0];

	if (channels > 200)
		return NULL;
	if (dim(x, ZDPU_AXIS_H) >= kernel && between(m, 0, 1)) {
		attrs.window.pad_before[0] *= between(m, 0, 1);
		attrs.window.pad_after[0] *= between(m, 0, 1);
	}
	switch (between(m, channels == 1, 7)) {
	case 0:
		attrs.groups = channels;
		return ZDPU_EMIT(&m->b, ZDPU_OP_CONV, &attrs, x,
				 constant(m, ZDPU_SHAPE(channels, kernel, 1, 1), 8));
	case 1:
		return ZDPU_EMIT(&m->b, ZDPU_OP_MAX_POOL, &attrs, x);
	case 2:
		zdpu_reciprocal(kernel, &attrs.factor, &attrs.shift);
		return ZDPU_EMIT(&m->b, ZDPU_OP_AVG_POOL, &attrs, x);
	case 3 ... 4:
		return ZDPU_EMIT(&m->b, ZDPU_OP_ADD, NULL, x,
				 add_wide_conv(m, x, channels, signal_window(m, 1)));
	case 5:
		return add_dilated(m, x);
	default:
		return add_wide_conv(m, x, between(m, 4, 70), attrs.window);
	}
}

/* An inverted residual block, or a part of one. */
static struct zdpu_tensor *add_dilated_block(struct maker *m, struct zdpu_tensor *x)
{
	const struct zdpu_window unit = { .kernel = { 1, 1 } };
	int dilation = between(m, 2, 4), channels = dim(x, ZDPU_AXIS_C);
	struct zdpu_attrs attrs = { .window = { .kernel = { 3, 3 },
						.dilation = { dilation, dilation },
						.pad_before = { dilation, dilation },
						.pad_after = { dilation, dilation } } };
	struct zdpu_tensor *y = x;

	if (channels == 1 || between(m, 0, 1))
		y = add_wide_conv(m, x, 2 * channels, unit);
	attrs.groups = dim(y, ZDPU_AXIS_C);
	for (int i = between(m, 1, 2); i; i--)
		y = zdpu_with_position(ZDPU_EMIT(&m->b, ZDPU_OP_CONV, &attrs, y,
						 constant(m, ZDPU_SHAPE(attrs.groups, 3, 3, 1), 8)),
				       POSITION);
	y = add_wide_conv(m, y, channels, unit);
	return between(m, 0, 2) ? ZDPU_EMIT(&m->b, ZDPU_OP_ADD, NULL, x, y) : y;
}

/* A transposed convolution along the rows, as it is lowered. */
static struct zdpu_tensor *add_phases(struct maker *m, struct zdpu_tensor *x)
{
	int count = between(m, 2, 3), filters = between(m, 1, 40), depth = dim(x, ZDPU_AXIS_C);
	struct zdpu_tensor *phases[3];

	for (int i = 0; i < count; i++) {
		int kernel = between(m, 1, 3), before = between(m, 0, kernel - 1);
		struct zdpu_attrs attrs = { .window = { .kernel = { 2, kernel },
							.pad_before = { 1, before },
							.pad_after = { 0, kernel - 1 - before } },
					    .groups = 1 };

		phases[i] = zdpu_with_position(
			ZDPU_EMIT(&m->b, ZDPU_OP_CONV, &attrs, x,
				  constant(m, ZDPU_SHAPE(filters, 2, kernel, depth), 10)),
			POSITION);
	}
	return zdpu_emit(&m->b, ZDPU_OP_INTERLEAVE, ZDPU_ATTRS(.window.stride = { 1, count }),
			 count, phases);
}

/* NULL if what was drawn would be too large. */
static struct zdpu_tensor *add_node(struct maker *m, struct zdpu_tensor *x)
{
	int kind = between(m, 0, m->mix == MIX_ANY ? 19 : 29);

	if (m->mix == MIX_IDIOMS && between(m, 0, 1))
		return add_idiom(m, x);
	if (m->mix == MIX_SIGNALS && between(m, 0, 7))
		return add_signal_layer(m, x);
	if (m->mix == MIX_PHASES && between(m, 0, 4) &&
	    zdpu_tensor_elements(x) < MAX_ELEMENTS / 6 && dim(x, ZDPU_AXIS_C) <= 200)
		return between(m, 0, 2) ? add_dilated_block(m, x) : add_phases(m, x);
	if (m->mix == MIX_DEEP && kind > 21)
		kind = between(m, 0, 1) ? 0 : 12;
	switch (kind) {
	case 0 ... 8:
		return add_conv(m, x, kind > 6);
	case 9 ... 10:
		return add_pool(m, x, between(m, 0, 1) ? ZDPU_OP_MAX_POOL : ZDPU_OP_AVG_POOL);
	case 11 ... 13:
		return ZDPU_EMIT(&m->b, kind == 11 ? ZDPU_OP_MUL : ZDPU_OP_ADD,
				 ZDPU_ATTRS(.act = between(m, 0, 1)), x,
				 partner(m, x, ZDPU_AXIS_N));
	case 14:
		return between(m, 0, 3) ? add_activation(m, x) : add_gate(m, x);
	case 15:
		return add_slice(m, x);
	case 16:
		return add_reshape(m, x);
	case 20 ... 29:
		return add_stack(m, x);
	default:
		return add_join(m, x, kind == 17);
	}
}

static void add_outputs(struct maker *m)
{
	for (int i = 0; i < m->count; i++) {
		struct zdpu_tensor *y = m->made[i];

		if (y->uses && between(m, 0, 9))
			continue;
		if (dim(y, ZDPU_AXIS_C) <= 128 && m->target->features & ZDPU_FEATURE_ARGMAX &&
		    !between(m, 0, 9))
			y = ZDPU_EMIT(&m->b, ZDPU_OP_ARG_MAX,
				      ZDPU_ATTRS(.axis = ZDPU_AXIS_C, .keep_dims = true,
						 .dtype = ZDPU_INT8),
				      y);
		assert_made(y, m->b.err);
		assert_ok(zdpu_graph_add_output(m->b.graph, "", y, m->b.err), m->b.err);
	}
}

struct zdpu_graph *random_primitives(uint64_t *state, const struct zdpu_target *target,
				     enum primitives_mix mix)
{
	struct zdpu_error err = { 0 };
	struct maker m = { state, target, zdpu_builder_append(zdpu_graph_new(&err), &err) };
	int nodes = size_up_to(&m, MAX_NODES), channels = size_up_to(&m, 2000);
	int width = size_up_to(&m, zdpu_min(MAX_ELEMENTS / 4 / channels, 1500));
	int height = size_up_to(&m, zdpu_min(MAX_ELEMENTS / channels / width, 600));

	m.mix = mix;
	if (mix == MIX_DEEP) {
		channels = between(&m, 30, 140);
		width = between(&m, 5, 28);
		height = between(&m, 2, 30);
	}
	if (mix == MIX_IDIOMS) {
		nodes = between(&m, 1, 6);
		channels = between(&m, 8, 64);
		width = between(&m, 8, 24);
		height = between(&m, 6, 24);
	}
	if (mix == MIX_PHASES) {
		nodes = between(&m, 1, 3);
		channels = between(&m, 8, 40);
		width = 12 * between(&m, 2, 4);
		height = 12 * between(&m, 1, 3);
	}
	/* Even sizes are the usual ones, and the ones that can be folded. */
	if (between(&m, 0, 1))
		width = zdpu_round_up(width, 4);
	if (mix == MIX_SIGNALS) {
		nodes = between(&m, 2, 12);
		channels = between(&m, 1, 60);
		width = 1;
		height = 20 + size_up_to(&m, 5000);
	}
	m.made[m.count++] = input(&m, ZDPU_SHAPE(1, height, width, channels));
	while (m.count <= nodes) {
		int back = between(&m, 0, 2) ? 1 : size_up_to(&m, m.count);
		struct zdpu_tensor *y = add_node(&m, m.made[m.count - back]);

		assert_ok(err.code, &err);
		if (y)
			m.made[m.count++] = zdpu_with_position(y, POSITION);
	}
	add_outputs(&m);
	return m.b.graph;
}
