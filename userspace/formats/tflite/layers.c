// SPDX-License-Identifier: MIT
/* TFLite's operators with weights or a window. Its images are NHWC already. */
#include <string.h>

#include "formats/tflite/model.h"
#include "formats/volume.h"

/* Fields of the options. Pairs have the width first. */
enum {
	WINDOW_PADDING,
	WINDOW_STRIDES,
	POOL_KERNEL = 3,
	CONV_DILATIONS,
	DEPTHWISE_DILATIONS
};
enum {
	VOLUME_STRIDES = 1, /* the depth, and then a pair */
	VOLUME_DILATIONS = 5
};
enum {
	DENSE_WEIGHTS_FORMAT = 1,
	DENSE_KEEPS_RANK
};
enum {
	MATMUL_TRANSPOSES_A,
	MATMUL_TRANSPOSES_B
};
enum {
	NEAREST_ALIGNS_CORNERS,
	BILINEAR_ALIGNS_CORNERS = 2
};
enum {
	LRN_RADIUS,
	LRN_BIAS,
	LRN_ALPHA,
	LRN_BETA
};

#define PADDING_SAME 0

static int expect_images(const struct zdpu_tflite_op *op, const struct zdpu_tensor *x,
			 const struct zdpu_tensor *weights)
{
	const struct zdpu_tensor *wrong = x->shape.rank != 4 ? x : weights;

	if (wrong && wrong->shape.rank != 4)
		return zdpu_fail(op->b->err, -EINVAL,
				 "an operand has shape %s, but needs 4 dimensions",
				 zdpu_shape_text(&wrong->shape).text);
	return 0;
}

static void read_pair(const struct zdpu_tflite_op *op, int field, int pair[2])
{
	for (int side = 0; side < 2; side++)
		pair[side] =
			(int)zdpu_fb_integer(op->options, field + 1 - side, sizeof(int32_t), 1);
}

static void kernel_of(const struct zdpu_tensor *weights, int kernel[2])
{
	for (int side = 0; side < 2; side++)
		kernel[side] = (int)zdpu_min(weights->shape.dim[ZDPU_AXIS_H + side], INT32_MAX);
}

/* Pads @window so that it slides over @image as "same" asks, or only checks it. */
static int pad_window(const struct zdpu_tflite_op *op, struct zdpu_window *window,
		      const struct zdpu_shape *image, bool same)
{
	for (int side = 0; side < 2; side++) {
		int kernel = window->kernel[side], stride = window->stride[side];
		int dilation = window->dilation[side];

		if (zdpu_min(zdpu_min(kernel, stride), dilation) < 1 ||
		    zdpu_max(zdpu_max(kernel, stride), dilation) > ZDPU_MAX_WINDOW)
			return zdpu_fail(
				op->b->err, -EINVAL,
				"kernel %d, stride %d and dilation %d must each be from 1 to %d",
				kernel, stride, dilation, ZDPU_MAX_WINDOW);
		if (same)
			zdpu_window_pad_same(window, side, image->dim[ZDPU_AXIS_H + side], false);
	}
	return 0;
}

static bool pads_same(const struct zdpu_tflite_op *op)
{
	return zdpu_fb_byte(op->options, WINDOW_PADDING) == PADDING_SAME;
}

/* Old models have an empty bias for none, or one with axes of size 1. */
static struct zdpu_tensor *emit_layer(const struct zdpu_tflite_op *op,
				      const struct zdpu_attrs *attrs, struct zdpu_tensor *x,
				      struct zdpu_tensor *weights, struct zdpu_tensor *bias)
{
	if (!bias || !zdpu_tensor_elements(bias))
		return TFLITE_EMIT(op, op->op, attrs, x, weights);
	if (!x || !weights)
		return NULL;
	return TFLITE_EMIT(op, op->op, attrs, x, weights,
			   zdpu_fold_reshape(op->b, bias, ZDPU_SHAPE(zdpu_tensor_elements(bias))));
}

static struct zdpu_tensor *convolve(const struct zdpu_tflite_op *op, struct zdpu_tensor *weights,
				    int dilations)
{
	const struct zdpu_shape *image = &op->in[0]->shape;
	struct zdpu_attrs attrs = { 0 };

	if (!weights)
		return NULL;
	attrs.groups =
		(int)(image->dim[ZDPU_AXIS_C] / zdpu_max(weights->shape.dim[ZDPU_AXIS_C], 1));
	kernel_of(weights, attrs.window.kernel);
	read_pair(op, WINDOW_STRIDES, attrs.window.stride);
	read_pair(op, dilations, attrs.window.dilation);
	if (pad_window(op, &attrs.window, image, pads_same(op)))
		return NULL;
	return emit_layer(op, &attrs, op->in[0], weights, op->in[2]);
}

struct zdpu_tensor *zdpu_tflite_conv(const struct zdpu_tflite_op *op)
{
	return expect_images(op, op->in[0], op->in[1]) ? NULL :
							 convolve(op, op->in[1], CONV_DILATIONS);
}

/* The weights are [1, KH, KW, Cout]. */
struct zdpu_tensor *zdpu_tflite_depthwise(const struct zdpu_tflite_op *op)
{
	if (expect_images(op, op->in[0], op->in[1]))
		return NULL;
	return convolve(op, zdpu_fold_transpose(op->b, op->in[1], (int[]){ 3, 1, 2, 0 }),
			DEPTHWISE_DILATIONS);
}

/* Makes a transposed convolution of @size elements end after @wanted. */
static void crop_to(struct zdpu_window *w, int side, int64_t size, int64_t wanted)
{
	int64_t full = (size - 1) * w->stride[side] +
		       (int64_t)(w->kernel[side] - 1) * w->dilation[side] + 1;

	w->pad_after[side] = (int)zdpu_min(full - w->pad_before[side] - wanted, INT32_MAX);
}

/* The padding is that of the convolution which would lead from @result back to @x. */
static struct zdpu_tensor *convolve_back(const struct zdpu_tflite_op *op, struct zdpu_attrs *attrs,
					 struct zdpu_tensor *x, struct zdpu_tensor *bias,
					 const struct zdpu_shape *result, bool same)
{
	struct zdpu_window *w = &attrs->window;

	if (expect_images(op, x, op->in[1]) || zdpu_shape_check(result, ZDPU_FLOAT32, op->b->err))
		return NULL;
	kernel_of(op->in[1], w->kernel);
	w->dilation[0] = w->dilation[1] = 1;
	if (pad_window(op, w, result, same))
		return NULL;
	for (int side = 0; side < 2; side++)
		crop_to(w, side, x->shape.dim[ZDPU_AXIS_H + side], result->dim[ZDPU_AXIS_H + side]);
	return emit_layer(op, attrs, x, op->in[1], bias);
}

/* (shape of the result, weights, x, optional bias) */
struct zdpu_tensor *zdpu_tflite_transpose_conv(const struct zdpu_tflite_op *op)
{
	struct zdpu_attrs attrs = { 0 };

	if (zdpu_tflite_expect_ints(op, 0, 4))
		return NULL;
	read_pair(op, WINDOW_STRIDES, attrs.window.stride);
	return convolve_back(op, &attrs, op->in[2], op->in[3],
			     &ZDPU_SHAPE(1, zdpu_tflite_int(op, 0, ZDPU_AXIS_H),
					 zdpu_tflite_int(op, 0, ZDPU_AXIS_W), 1),
			     pads_same(op));
}

/* (x, weights, bias), with a C structure for options. */
struct zdpu_tensor *zdpu_tflite_mediapipe_transpose_conv(const struct zdpu_tflite_op *op)
{
	struct {
		int32_t padding, stride_w, stride_h;
	} options;
	struct zdpu_attrs attrs = { 0 };
	const int32_t same = 1;

	if (op->custom_options.size < sizeof(options) || op->declared.shape.rank != 4)
		return zdpu_tflite_refuse(op, "its options or the shape of its result are missing");
	memcpy(&options, op->custom_options.data, sizeof(options));
	attrs.window.stride[0] = options.stride_h;
	attrs.window.stride[1] = options.stride_w;
	return convolve_back(op, &attrs, op->in[0], op->in[2], &op->declared.shape,
			     options.padding == same);
}

/* The padding of a transposed convolution is that of the one which leads from @large to @x. */
static struct zdpu_tensor *convolve_volume(const struct zdpu_tflite_op *op, struct zdpu_tensor *x,
					   struct zdpu_tensor *bias, const struct zdpu_shape *large)
{
	static const int forward[] = { 4, 0, 1, 2, 3 }, transposed[] = { 3, 0, 1, 2, 4 };
	const struct zdpu_shape *w = &op->in[1]->shape;
	struct zdpu_window depth = { { 1, 1 }, { 1, 1 }, { 1, 1 } };
	struct zdpu_tensor *inputs[] = { x, NULL, bias };
	struct zdpu_attrs attrs = { 0 };

	if (x->shape.rank != 5 || w->rank != 5)
		return zdpu_tflite_refuse(op, "its input and its weights need 5 dimensions");
	if (zdpu_shape_check(large, ZDPU_FLOAT32, op->b->err))
		return NULL;
	depth.stride[0] = zdpu_fb_int(op->options, VOLUME_STRIDES);
	depth.dilation[0] = (int)zdpu_fb_integer(op->options, VOLUME_DILATIONS, sizeof(int32_t), 1);
	read_pair(op, VOLUME_STRIDES + 1, attrs.window.stride);
	read_pair(op, VOLUME_DILATIONS + 1, attrs.window.dilation);
	for (int axis = 0; axis < 3; axis++)
		(axis ? attrs.window.kernel : depth.kernel)[axis == 2] =
			(int)zdpu_min(w->dim[axis], INT32_MAX);
	if (pad_window(op, &depth, &ZDPU_SHAPE(1, large->dim[1], 1, 1), pads_same(op)) ||
	    pad_window(op, &attrs.window, &ZDPU_SHAPE(1, large->dim[2], large->dim[3], 1),
		       pads_same(op)))
		return NULL;
	for (int axis = 1; op->op == ZDPU_OP_CONV_TRANSPOSE && axis <= 3; axis++)
		crop_to(axis == 1 ? &depth : &attrs.window, axis == 3, x->shape.dim[axis],
			large->dim[axis]);
	inputs[1] = zdpu_fold_transpose(op->b, op->in[1],
					op->op == ZDPU_OP_CONV ? forward : transposed);
	return zdpu_convolve_volume(op->b, op->op, &attrs, &depth, inputs);
}

/* The weights are [KD, KH, KW, Cin, Cout]. */
struct zdpu_tensor *zdpu_tflite_conv_3d(const struct zdpu_tflite_op *op)
{
	return convolve_volume(op, op->in[0], op->in[2], &op->in[0]->shape);
}

/* (shape of the result, weights [KD, KH, KW, Cout, Cin], x, optional bias) */
struct zdpu_tensor *zdpu_tflite_transpose_conv_3d(const struct zdpu_tflite_op *op)
{
	if (zdpu_tflite_expect_ints(op, 0, 5))
		return NULL;
	return convolve_volume(op, op->in[2], op->in[3],
			       &ZDPU_SHAPE(1, zdpu_tflite_int(op, 0, 1), zdpu_tflite_int(op, 0, 2),
					   zdpu_tflite_int(op, 0, 3), 1));
}

struct zdpu_tensor *zdpu_tflite_dense(const struct zdpu_tflite_op *op)
{
	const struct zdpu_shape *w = &op->in[1]->shape;
	struct zdpu_tensor *x = op->in[0];

	if (zdpu_fb_byte(op->options, DENSE_WEIGHTS_FORMAT))
		return zdpu_tflite_refuse(
			op, "shuffled weights are not supported; convert the model again");
	if (!zdpu_fb_byte(op->options, DENSE_KEEPS_RANK) && w->rank == 2 && w->dim[1])
		x = zdpu_fold_reshape(op->b, x,
				      ZDPU_SHAPE(zdpu_tensor_elements(x) / w->dim[1], w->dim[1]));
	return emit_layer(op, NULL, x, op->in[1], op->in[2]);
}

static struct zdpu_tensor *matrix_operand(const struct zdpu_tflite_op *op, int input, int field)
{
	int rank = op->in[input]->shape.rank, perm[ZDPU_MAX_RANK];

	if (rank < 2 || !zdpu_fb_byte(op->options, field))
		return op->in[input];
	for (int axis = 0; axis < rank; axis++)
		perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
	return zdpu_fold_transpose(op->b, op->in[input], perm);
}

struct zdpu_tensor *zdpu_tflite_matmul(const struct zdpu_tflite_op *op)
{
	struct zdpu_tensor *a = matrix_operand(op, 0, MATMUL_TRANSPOSES_A);

	return a ? TFLITE_EMIT(op, ZDPU_OP_MATMUL, NULL, a,
			       matrix_operand(op, 1, MATMUL_TRANSPOSES_B)) :
		   NULL;
}

static struct zdpu_tensor *pool(const struct zdpu_tflite_op *op, struct zdpu_tensor *x)
{
	struct zdpu_attrs attrs = { .window.dilation = { 1, 1 } };

	read_pair(op, POOL_KERNEL, attrs.window.kernel);
	read_pair(op, WINDOW_STRIDES, attrs.window.stride);
	if (!x || expect_images(op, x, NULL) ||
	    pad_window(op, &attrs.window, &x->shape, pads_same(op)))
		return NULL;
	return TFLITE_EMIT(op, op->op, &attrs, x);
}

struct zdpu_tensor *zdpu_tflite_pool(const struct zdpu_tflite_op *op)
{
	return pool(op, op->in[0]);
}

struct zdpu_tensor *zdpu_tflite_l2_pool(const struct zdpu_tflite_op *op)
{
	return TFLITE_EMIT(op, ZDPU_OP_SQRT, NULL, pool(op, zdpu_tflite_square(op)));
}

/* The option that follows @aligns_corners asks for half-pixel centres. */
static struct zdpu_tensor *resize(const struct zdpu_tflite_op *op, enum zdpu_filter filter,
				  int aligns_corners)
{
	struct zdpu_attrs attrs = { .shape = op->in[0]->shape, .filter = filter };
	bool nearest = filter == ZDPU_FILTER_NEAREST;

	if (expect_images(op, op->in[0], NULL) || zdpu_tflite_expect_ints(op, 1, 2))
		return NULL;
	attrs.shape.dim[ZDPU_AXIS_H] = zdpu_tflite_int(op, 1, 0);
	attrs.shape.dim[ZDPU_AXIS_W] = zdpu_tflite_int(op, 1, 1);
	if (zdpu_fb_byte(op->options, aligns_corners))
		attrs.coordinates = ZDPU_COORD_ALIGN_CORNERS;
	else if (zdpu_fb_byte(op->options, aligns_corners + 1))
		attrs.coordinates = nearest ? ZDPU_COORD_TF_HALF_PIXEL : ZDPU_COORD_HALF_PIXEL;
	if (nearest && attrs.coordinates != ZDPU_COORD_ALIGN_CORNERS)
		attrs.rounding = ZDPU_ROUND_FLOOR;
	return TFLITE_EMIT(op, ZDPU_OP_RESIZE, &attrs, op->in[0]);
}

struct zdpu_tensor *zdpu_tflite_bilinear(const struct zdpu_tflite_op *op)
{
	return resize(op, ZDPU_FILTER_LINEAR, BILINEAR_ALIGNS_CORNERS);
}

struct zdpu_tensor *zdpu_tflite_nearest(const struct zdpu_tflite_op *op)
{
	return resize(op, ZDPU_FILTER_NEAREST, NEAREST_ALIGNS_CORNERS);
}

/* TFLite's alpha multiplies the sum, and the IR's the mean. */
struct zdpu_tensor *zdpu_tflite_lrn(const struct zdpu_tflite_op *op)
{
	int64_t count = 2 * (int64_t)zdpu_fb_int(op->options, LRN_RADIUS) + 1;

	return TFLITE_EMIT(op, ZDPU_OP_LRN,
			   ZDPU_ATTRS(.axis = op->in[0]->shape.rank - 1, .count = count,
				      .value = zdpu_fb_float(op->options, LRN_BIAS),
				      .alpha = zdpu_fb_float(op->options, LRN_ALPHA) * count,
				      .beta = zdpu_fb_float(op->options, LRN_BETA)),
			   op->in[0]);
}
