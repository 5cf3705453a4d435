// SPDX-License-Identifier: MIT
/* The ops of an .xmodel that have weights or a window. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "formats/xmodel/ops.h"
#include "formats/xmodel/xmodel.h"

/* Far above any real window, and low enough for products of two to fit an int. */
#define MAX_WINDOW (1 << 15)

struct zdpu_tensor *zdpu_xreader_constant(struct zdpu_xreader *r, const struct zdpu_tensor *like,
					  struct zdpu_shape shape, struct zdpu_blob *data)
{
	return zdpu_with_position(
		zdpu_constant_new(r->b.graph, like->name, like->dtype, &shape, data, r->b.err),
		like->position);
}

/* The constant that @weights are, or that they round. */
static struct zdpu_tensor *stored_weights(struct zdpu_tensor *weights)
{
	if (weights->producer && weights->producer->op == ZDPU_OP_FAKE_QUANT)
		weights = weights->producer->inputs[0];
	return weights->data ? weights : NULL;
}

/* Rounds @replacement as @weights round their constant. */
static struct zdpu_tensor *round_alike(struct zdpu_xreader *r, const struct zdpu_tensor *weights,
				       struct zdpu_tensor *replacement)
{
	const struct zdpu_node *fix = weights->producer;

	if (!fix)
		return replacement;
	return ZDPU_EMIT(&r->b, fix->op, &fix->attrs, replacement, fix->inputs[1], fix->inputs[2]);
}

/* Taps that are sorted by phase: how many of @size lie in earlier phases than @tap, and in its. */
static void count_phase(int tap, int size, int stride, int64_t *earlier, int64_t *same)
{
	int phase = tap % stride;

	*earlier = (int64_t)phase * (size / stride) + zdpu_min(phase, size % stride);
	*same = zdpu_ceil_div(size - phase, stride);
}

static int64_t place_by_phase(const struct zdpu_window *w, int64_t tap)
{
	int y = (int)(tap / w->kernel[1]), x = (int)(tap % w->kernel[1]);
	int64_t rows_before, rows, columns_before, columns;

	count_phase(y, w->kernel[0], w->stride[0], &rows_before, &rows);
	count_phase(x, w->kernel[1], w->stride[1], &columns_before, &columns);
	return rows_before * w->kernel[1] + rows * columns_before + y / w->stride[0] * columns +
	       x / w->stride[1];
}

void zdpu_xmodel_rearrange(const struct zdpu_rearrangement *how, char *to, const char *from,
			   size_t size)
{
	for (int64_t outer = 0; outer < how->outer; outer++) {
		for (int64_t tap = 0; tap < how->taps; tap++) {
			int64_t stored = how->phases ? place_by_phase(how->phases, tap) : tap;
			int64_t row = outer * how->taps + (how->flip ? how->taps - 1 - tap : tap);
			const char *run = from + (outer * how->taps + stored) * how->inner * size;

			if (!how->inner_first) {
				memcpy(to + row * how->inner * size, run, how->inner * size);
				continue;
			}
			for (int64_t i = 0; i < how->inner; i++)
				memcpy(to + (i * how->outer * how->taps + row) * size,
				       run + i * size, size);
		}
	}
}

static struct zdpu_tensor *rearrange(struct zdpu_xreader *r, struct zdpu_tensor *weights,
				     const struct zdpu_rearrangement *how, struct zdpu_shape shape)
{
	struct zdpu_tensor *stored = stored_weights(weights), *moved;
	bool moves = how->inner_first || how->flip;

	if (!moves && zdpu_shape_equal(&weights->shape, &shape))
		return weights;
	if (!stored)
		return zdpu_xreader_fail(r, -ENOTSUP, "its weights are not constant");
	moved = zdpu_xreader_constant(r, stored, shape, moves ? NULL : stored->data);
	if (moved && moves)
		zdpu_xmodel_rearrange(how, moved->data->data, stored->data->data,
				      zdpu_dtype_size(stored->dtype));
	return round_alike(r, weights, moved);
}

/* A 1-D op is a 2-D one on an image of one row. */
static struct zdpu_tensor *image_input(struct zdpu_xreader *r)
{
	struct zdpu_tensor *x = zdpu_xreader_operand(r, "input", 0);
	const int64_t *dim;

	if (!x)
		return NULL;
	if (x->shape.rank != r->shape.rank || x->shape.rank < 3 || x->shape.rank > 4)
		return zdpu_xreader_fail(r, -EINVAL, "a window cannot make %s of %s",
					 zdpu_shape_text(&r->shape).text,
					 zdpu_shape_text(&x->shape).text);
	dim = x->shape.dim;
	if (x->shape.rank == 3)
		return zdpu_emit_reshape(&r->b, x, ZDPU_SHAPE(dim[0], 1, dim[1], dim[2]));
	return x;
}

/* Attributes give the width first. The kernel is only read where there are no weights. */
static int read_window(const struct zdpu_xreader *r, struct zdpu_window *w)
{
	struct zdpu_xattrs attrs = r->op->attrs;

	for (int side = 0; side < 2; side++) {
		size_t item = 1 - side;

		w->kernel[side] = w->kernel[side] ?: zdpu_xattr_item(attrs, "kernel", item, 1);
		w->stride[side] = zdpu_xattr_item(attrs, "stride", item, 1);
		w->dilation[side] = zdpu_xattr_item(attrs, "dilation", item, 1);
		w->pad_before[side] = zdpu_xattr_item(attrs, "pad", 2 * item, 0);
		w->pad_after[side] = zdpu_xattr_item(attrs, "pad", 2 * item + 1, 0);
		if (zdpu_min(w->kernel[side], zdpu_min(w->stride[side], w->dilation[side])) < 1 ||
		    zdpu_max(w->kernel[side], zdpu_max(w->stride[side], w->dilation[side])) >
			    MAX_WINDOW ||
		    llabs(w->pad_before[side]) + llabs(w->pad_after[side]) > 2 * MAX_WINDOW)
			return zdpu_fail(r->b.err, -EINVAL,
					 "its kernel, stride, dilation or pad lies outside 1 to %d",
					 MAX_WINDOW);
	}
	return 0;
}

/* Makes explicit whatever padding the declared size of the result implies. */
static void resolve_pads(const struct zdpu_xreader *r, const struct zdpu_tensor *x, enum zdpu_op op,
			 struct zdpu_window *w)
{
	bool same =
		x->dtype != ZDPU_FIX8 && !strcmp(zdpu_xattr_text(r->op->attrs, "pad_mode"), "SAME");

	for (int side = r->shape.rank == 3; side < 2; side++) {
		int64_t in = x->shape.dim[ZDPU_AXIS_H + side];
		int64_t out = r->shape.dim[r->shape.rank - 3 + side];
		int64_t span = (int64_t)(w->kernel[side] - 1) * w->dilation[side] + 1;
		int64_t stride = w->stride[side], given = w->pad_before[side] + w->pad_after[side];
		int64_t extra, before = 0;

		if (op == ZDPU_OP_CONV_TRANSPOSE) {
			extra = (in - 1) * stride + span - given - out;
			before = same ? zdpu_max(extra, 0) / 2 : 0;
		} else {
			extra = (out - 1) * stride + (same ? zdpu_max(span, stride) : span) - in -
				given;
			extra = zdpu_max(extra, 0);
			before = same ? extra / 2 : 0;
		}
		/* No mode adds more, so the declared size is wrong, and will be reported. */
		if (llabs(extra) > span + stride)
			continue;
		w->pad_before[side] += (int)before;
		w->pad_after[side] += (int)(extra - before);
		if (op == ZDPU_OP_AVG_POOL && !same)
			w->overhang[side] = (int)extra;
	}
}

static struct zdpu_tensor *conv_weights(struct zdpu_xreader *r, enum zdpu_op op,
					const struct zdpu_tensor *x, struct zdpu_attrs *attrs)
{
	struct zdpu_tensor *weights = zdpu_xreader_operand(r, "weights", 0);
	bool depthwise = strstr(r->op->type, "depthwise");
	struct zdpu_rearrangement how = { .inner_first = depthwise };
	struct zdpu_shape shape;

	if (!weights)
		return NULL;
	shape = weights->shape;
	if (shape.rank == 3)
		shape = ZDPU_SHAPE(shape.dim[0], 1, shape.dim[1], shape.dim[2]);
	if (shape.rank != 4 || !zdpu_shape_elements(&shape))
		return zdpu_xreader_fail(r, -EINVAL, "its weights have shape %s",
					 zdpu_shape_text(&weights->shape).text);
	for (int side = 0; side < 2; side++)
		attrs->window.kernel[side] = (int)zdpu_min(shape.dim[1 + side], INT_MAX);
	if (read_window(r, &attrs->window))
		return NULL;

	how.outer = shape.dim[0];
	how.taps = shape.dim[1] * shape.dim[2];
	how.inner = shape.dim[3];
	if (depthwise)
		shape = ZDPU_SHAPE(how.inner * how.outer, shape.dim[1], shape.dim[2], 1);
	attrs->groups = (int)zdpu_min(x->shape.dim[ZDPU_AXIS_C] / shape.dim[3], INT_MAX);
	/* The file's taps slide over a spread-out input, while ours scatter: a mirror image. */
	how.flip = op == ZDPU_OP_CONV_TRANSPOSE;
	if (how.flip && zdpu_xop_operand(&r->file, r->op, "weights", 0)->from_blob)
		how.phases = &attrs->window;
	return rearrange(r, weights, &how, shape);
}

/* AMD's compiler shifts a bias that is too fine for the hardware, but keeps its old fix point. */
static struct zdpu_tensor *conv_bias(struct zdpu_xreader *r, int product_position)
{
	struct zdpu_tensor *bias = zdpu_xreader_operand(r, "bias", 0);

	if (!bias || bias->position <= product_position + 1)
		return bias;
	if (r->program && r->storage == ZDPU_XSTORAGE_IN_OPS)
		return zdpu_xreader_fail(
			r, -EINVAL,
			"its bias is finer than its products, and the file does not say whether the compiler for %s shifted it",
			zdpu_xfile_target(&r->file).text);
	if (!zdpu_xop_operand(&r->file, r->op, "bias", 0)->from_blob)
		return bias;
	return zdpu_with_position(zdpu_xreader_constant(r, bias, bias->shape, bias->data),
				  product_position + 1);
}

static int position_attribute(const struct zdpu_xreader *r, const char *name)
{
	return (int)zdpu_clamp(zdpu_xattr_int(r->op->attrs, name, 0), -SHRT_MAX, SHRT_MAX);
}

/* Activations that take a pass of their own. @y is the layer's result, not yet placed. */
static struct zdpu_tensor *activate_apart(struct zdpu_xreader *r, struct zdpu_tensor *y)
{
	const char *name = zdpu_xattr_text(r->op->attrs, "nonlinear");
	struct zdpu_attrs attrs = { .alpha = 1.0f / 6, .beta = 0.5f };
	struct zdpu_tensor *gate;
	int inner = position_attribute(r, "hsigmoid_in");

	if (!strcmp(name, "PRELU") || !strcmp(name, "LEAKYRELU")) {
		float slope = name[0] == 'L' ?
				      zdpu_xattr_float(r->op->attrs, "LEAKYRELU_alpha", 0) :
				      ldexpf((float)zdpu_xattr_int(r->op->attrs, "prelu_in", 0),
					     -position_attribute(r, "prelu_shift"));

		return ZDPU_EMIT(&r->b, ZDPU_OP_LEAKY_RELU, ZDPU_ATTRS(.alpha = slope),
				 zdpu_xreader_place(r, y));
	}
	if (strcmp(name, "HSIGMOID") && strcmp(name, "HSWISH"))
		return zdpu_xreader_fail(r, -ENOTSUP, "there is no activation '%s'", name);
	gate = ZDPU_EMIT(&r->b, ZDPU_OP_HARD_SIGMOID, &attrs, zdpu_with_position(y, inner));
	if (!strcmp(name, "HSIGMOID"))
		return gate;
	zdpu_with_position(gate,
			   ZDPU_XMODEL_GATE_BITS + inner - position_attribute(r, "shift_hsigmoid"));
	return ZDPU_EMIT(&r->b, ZDPU_OP_MUL, NULL, y, gate);
}

static struct zdpu_tensor *finish_image(struct zdpu_xreader *r, struct zdpu_tensor *y)
{
	y = zdpu_xreader_place(r, y);
	return r->shape.rank == 3 ? zdpu_emit_reshape(&r->b, y, r->shape) : y;
}

struct zdpu_tensor *zdpu_xmodel_conv(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *in[3] = { image_input(r) }, *y;
	struct zdpu_attrs attrs = { 0 };
	bool fused = zdpu_xreader_activation(r, &attrs.act);
	int count = 2;

	in[1] = in[0] ? conv_weights(r, op, in[0], &attrs) : NULL;
	if (!in[1])
		return NULL;
	if (zdpu_xop_operand(&r->file, r->op, "bias", 0))
		in[count++] = conv_bias(r, in[0]->position + in[1]->position);
	resolve_pads(r, in[0], op, &attrs.window);
	y = zdpu_emit(&r->b, op, &attrs, count, in);
	return finish_image(r, y && !fused ? activate_apart(r, y) : y);
}

static struct zdpu_tensor *swap_last_axes(struct zdpu_xreader *r, struct zdpu_tensor *x)
{
	int perm[ZDPU_MAX_RANK];

	if (x->shape.rank < 2)
		return x;
	for (int axis = 0; axis < x->shape.rank; axis++)
		perm[axis] = axis < x->shape.rank - 2 ? axis : 2 * x->shape.rank - 3 - axis;
	return zdpu_emit_transpose(&r->b, x, perm);
}

struct zdpu_tensor *zdpu_xmodel_matmul(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *in[3] = { zdpu_xreader_operand(r, "input", 0),
				      zdpu_xreader_operand(r, "input", 1) };
	bool transposed = zdpu_xattr_int(r->op->attrs, "transpose_b", 0);
	bool biased = zdpu_xop_operand(&r->file, r->op, "bias", 0);
	struct zdpu_tensor *y;

	if (biased)
		in[2] = zdpu_xreader_operand(r, "bias", 0);
	if (!in[0] || !in[1])
		return NULL;
	if (zdpu_xattr_int(r->op->attrs, "transpose_a", 0))
		in[0] = swap_last_axes(r, in[0]);

	if (in[1]->shape.rank == 2 && stored_weights(in[1])) {
		const int64_t *dim = in[1]->shape.dim;
		struct zdpu_rearrangement how = { dim[0], 1, dim[1], .inner_first = true };

		if (!transposed)
			in[1] = rearrange(r, in[1], &how, ZDPU_SHAPE(dim[1], dim[0]));
		return zdpu_emit(&r->b, ZDPU_OP_DENSE, NULL, 2 + biased, in);
	}
	y = ZDPU_EMIT(&r->b, op, NULL, in[0], transposed ? swap_last_axes(r, in[1]) : in[1]);
	return biased ? ZDPU_EMIT(&r->b, ZDPU_OP_ADD, NULL, zdpu_xreader_place(r, y), in[2]) : y;
}

/* Caffe's dense layer, which flattens its input from "axis" on. */
struct zdpu_tensor *zdpu_xmodel_inner_product(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *in[3] = { zdpu_xreader_operand(r, "input", 0),
				      zdpu_xreader_operand(r, "weights", 0) };
	bool biased = zdpu_xop_operand(&r->file, r->op, "bias", 0);
	int axis = zdpu_xattr_int(r->op->attrs, "axis", 1);
	const struct zdpu_rearrangement unchanged = { 0 };
	struct zdpu_shape rows;
	int64_t length;

	if (biased)
		in[2] = zdpu_xreader_operand(r, "bias", 0);
	if (!in[0] || !in[1])
		return NULL;
	rows = in[0]->shape;
	axis += axis < 0 ? rows.rank : 0;
	length = axis >= 0 && axis < rows.rank ? zdpu_shape_product(&rows, axis, rows.rank) : 0;
	if (!length || zdpu_tensor_elements(in[1]) % length)
		return zdpu_xreader_fail(r, -EINVAL, "its weights do not fit its input");
	rows.dim[axis] = length;
	rows.rank = axis + 1;
	in[0] = zdpu_emit_reshape(&r->b, in[0], rows);
	in[1] = rearrange(r, in[1], &unchanged,
			  ZDPU_SHAPE(zdpu_tensor_elements(in[1]) / length, length));
	return zdpu_emit_reshape(
		&r->b, zdpu_xreader_place(r, zdpu_emit(&r->b, op, NULL, 2 + biased, in)), r->shape);
}

void zdpu_xmodel_reciprocal(int height, int width, int *factor, int *shift)
{
	static const struct {
		int size, factor, shift;
	} squares[] = { { 3, 7, 6 }, { 5, 10, 8 }, { 6, 7, 8 }, { 7, 21, 10 }, { 14, 21, 12 } };

	zdpu_reciprocal((int64_t)height * width, factor, shift);
	for (size_t i = 0; i < ARRAY_SIZE(squares); i++) {
		if (height == squares[i].size && width == height) {
			*factor = squares[i].factor;
			*shift = squares[i].shift;
		}
	}
}

struct zdpu_tensor *zdpu_xmodel_pool(struct zdpu_xreader *r, enum zdpu_op op)
{
	const char *type = zdpu_xattr_text(r->op->attrs, "type");
	struct zdpu_tensor *x = image_input(r);
	struct zdpu_attrs attrs = { 0 };
	struct zdpu_window *w = &attrs.window;

	if (!x)
		return NULL;
	if (!strcmp(type, "AVG"))
		op = ZDPU_OP_AVG_POOL;
	else if (*type && strcmp(type, "MAX"))
		return zdpu_xreader_fail(r, -ENOTSUP, "there is no pooling of type '%s'", type);

	if (zdpu_xattr_int(r->op->attrs, "global", 0)) {
		w->kernel[0] = (int)zdpu_min(x->shape.dim[ZDPU_AXIS_H], INT_MAX);
		w->kernel[1] = (int)zdpu_min(x->shape.dim[ZDPU_AXIS_W], INT_MAX);
	} else {
		if (read_window(r, w))
			return NULL;
		resolve_pads(r, x, op, w);
	}
	if (op == ZDPU_OP_AVG_POOL && x->dtype == ZDPU_FIX8) {
		zdpu_xmodel_reciprocal(w->kernel[0], w->kernel[1], &attrs.factor, &attrs.shift);
	} else if (op == ZDPU_OP_AVG_POOL) {
		attrs.count_pad = zdpu_xattr_int(r->op->attrs, "count_include_pad", 1);
		if (zdpu_xattr_int(r->op->attrs, "count_include_invalid", 0))
			w->overhang[0] = w->overhang[1] = 0;
	}
	return finish_image(r, ZDPU_EMIT(&r->b, op, &attrs, x));
}
