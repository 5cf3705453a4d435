// SPDX-License-Identifier: MIT
/* Each operator of the IR in ONNX's terms. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "cpu/rounding.h"
#include "formats/onnx/writer.h"
#include "ir/custom.h"

#define GELU_OPSET 20
#define SCALAR ((struct zdpu_shape){ 0 })
#define CHANNELS_FIRST ((struct zdpu_order){ { 0, 3, 1, 2, 4, 5, 6, 7 } })

struct rule {
	const char *type;
	void (*write)(struct zdpu_qdq_writer *w, const char *type);
};

void zdpu_qdq_refuse(struct zdpu_qdq_writer *w, const char *why)
{
	if (!w->out.failed)
		zdpu_error_set(w->out.err, -ENOTSUP, "node '%s' cannot be written as ONNX: %s",
			       w->node->name, why);
	w->out.failed = true;
}

static const char *own_name(const struct zdpu_qdq_writer *w)
{
	return w->names[w->node->id];
}

static char *input(struct zdpu_qdq_writer *w, int index, struct zdpu_order order)
{
	return zdpu_qdq_read(w, w->node->inputs[index], order);
}

static char *helper_name(struct zdpu_qdq_writer *w, const char *suffix)
{
	return zdpu_onnx_name(&w->out, zdpu_qdq_stem(w, w->node->outputs[0]), suffix);
}

static char *filled(struct zdpu_qdq_writer *w, enum zdpu_dtype dtype, struct zdpu_shape shape,
		    double value)
{
	return zdpu_onnx_filled(&w->out, zdpu_qdq_stem(w, w->node->outputs[0]), dtype, shape,
				value);
}

static char *scalar(struct zdpu_qdq_writer *w, double value)
{
	return filled(w, w->node->inputs[0]->dtype, SCALAR, value);
}

static char *integers(struct zdpu_qdq_writer *w, const int64_t *values, int count)
{
	return zdpu_onnx_integers(&w->out, zdpu_qdq_stem(w, w->node->outputs[0]), values, count);
}

/* What an average's factor multiplies the mean by; 1 if it is the one that would be chosen anyway.
 */
static double average_gain(const struct zdpu_node *node)
{
	int64_t area = (int64_t)node->attrs.window.kernel[0] * node->attrs.window.kernel[1];
	double ratio = ldexp(node->attrs.factor, -node->attrs.shift);
	int factor, shift;

	if (!zdpu_op_reads(node->op, ZDPU_KEY_FACTOR) || !node->attrs.factor)
		return 1;
	if (node->op == ZDPU_OP_REDUCE_MEAN)
		area = zdpu_tensor_elements(node->inputs[0]) /
		       zdpu_max(zdpu_tensor_elements(node->outputs[0]), 1);
	zdpu_reciprocal(area, &factor, &shift);
	return ratio == ldexp(factor, -shift) ? 1 : ratio * (double)area;
}

/* Writes the node's own operator. A fused activation or an average's gain follows it. */
static char *emit(struct zdpu_qdq_writer *w, const char *type, struct zdpu_order order, int count,
		  char *const *inputs)
{
	char *result = w->node->attrs.act || average_gain(w->node) != 1 ?
			       helper_name(w, "_linear") :
			       zdpu_qdq_define(w, w->node->outputs[0], order);

	w->views[w->node->outputs[0]->id].order = order;
	return zdpu_onnx_op(&w->out, type, own_name(w), result, count, inputs);
}

/* Operands are evaluated in no fixed order, so at most one of them may write anything. */
#define EMIT(w, type, order, ...) \
	emit(w, type, order, ARRAY_SIZE(((char *[]){ __VA_ARGS__ })), (char *[]){ __VA_ARGS__ })

/* The user's name for the activation that was fused into the node, or "". */
static const char *activation_name(const struct zdpu_qdq_writer *w)
{
	for (int i = w->node->source_count; i--;) {
		const struct zdpu_source *source = &w->graph->sources.items[w->node->sources[i]];

		if (strcasestr(source->op, "relu") || !strcmp(source->op, "Clip"))
			return source->name;
	}
	return "";
}

static void write_activation(struct zdpu_qdq_writer *w)
{
	static const char *const types[] = { NULL, "Relu", "Clip", "LeakyRelu" };
	const struct zdpu_tensor *result = w->node->outputs[0];
	enum zdpu_activation act = w->node->attrs.act;
	char *inputs[3] = { w->out.nodes.items[w->out.nodes.count - 1]->output[0] };

	if (act == ZDPU_ACT_RELU6) {
		inputs[1] = scalar(w, 0);
		inputs[2] = scalar(w, 6);
	}
	zdpu_onnx_op(&w->out, types[act], activation_name(w),
		     zdpu_qdq_define(w, result, w->views[result->id].order),
		     act == ZDPU_ACT_RELU6 ? 3 : 1, inputs);
	if (act == ZDPU_ACT_LEAKY)
		zdpu_onnx_set_float(&w->out, "alpha", ZDPU_LEAKY_SLOPE);
}

static void write_gain(struct zdpu_qdq_writer *w)
{
	const struct zdpu_tensor *result = w->node->outputs[0];
	char *mean = w->out.nodes.items[w->out.nodes.count - 1]->output[0];
	char *gain = scalar(w, average_gain(w->node));

	ZDPU_ONNX_OP(&w->out, "Mul", "", zdpu_qdq_define(w, result, w->views[result->id].order),
		     mean, gain);
}

static void set_window(struct zdpu_qdq_writer *w, const int pad_before[2], const int pad_after[2])
{
	const struct zdpu_window *window = &w->node->attrs.window;
	const int pads[] = { pad_before[0], pad_before[1], pad_after[0], pad_after[1] };

	zdpu_onnx_set_ints(&w->out, "kernel_shape", window->kernel, 2);
	zdpu_onnx_set_ints(&w->out, "strides", window->stride, 2);
	/* ONNX Runtime's quantized average pool refuses the attribute, even with its default. */
	if (window->dilation[0] > 1 || window->dilation[1] > 1)
		zdpu_onnx_set_ints(&w->out, "dilations", window->dilation, 2);
	zdpu_onnx_set_ints(&w->out, "pads", pads, 4);
}

static void emit_layer(struct zdpu_qdq_writer *w, const char *type, struct zdpu_order order,
		       char *weights)
{
	char *inputs[3] = { NULL, weights };

	if (w->node->input_count > 2)
		inputs[2] = input(w, 2, ZDPU_PLAIN_ORDER);
	inputs[0] = input(w, 0, order);
	emit(w, type, order, w->node->input_count, inputs);
}

static void write_conv(struct zdpu_qdq_writer *w, const char *type)
{
	emit_layer(w, type, CHANNELS_FIRST, input(w, 1, CHANNELS_FIRST));
	set_window(w, w->node->attrs.window.pad_before, w->node->attrs.window.pad_after);
	zdpu_onnx_set_int(&w->out, "group", w->node->attrs.groups);
}

static char *transposed_weights(struct zdpu_qdq_writer *w)
{
	const struct zdpu_tensor *weights = w->node->inputs[1];
	int64_t groups = w->node->attrs.groups;
	const int64_t *dim = weights->shape.dim;

	if (groups == 1)
		return input(w, 1, (struct zdpu_order){ { 3, 0, 1, 2 } });
	if (!zdpu_qdq_constant(weights)) {
		zdpu_qdq_refuse(w, "its weights are grouped and not constant");
		return NULL;
	}
	return zdpu_qdq_read_constant(
		w, weights, &ZDPU_SHAPE(groups, dim[0] / groups, dim[1], dim[2], dim[3]),
		(struct zdpu_order){ { 0, 4, 1, 2, 3 } },
		&ZDPU_SHAPE(groups * dim[3], dim[0] / groups, dim[1], dim[2]));
}

static void write_conv_transpose(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_window *window = &w->node->attrs.window;
	int pad_after[2], extra[2];

	for (int side = 0; side < 2; side++) {
		pad_after[side] = (int)zdpu_max(window->pad_after[side], 0);
		extra[side] = pad_after[side] - window->pad_after[side];
		if (window->pad_before[side] < 0)
			zdpu_qdq_refuse(w, "its padding is negative");
	}
	emit_layer(w, type, CHANNELS_FIRST, transposed_weights(w));
	set_window(w, window->pad_before, pad_after);
	zdpu_onnx_set_ints(&w->out, "output_padding", extra, 2);
	zdpu_onnx_set_int(&w->out, "group", w->node->attrs.groups);
}

static void write_dense(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_node *node = w->node;
	char *x, *weights;

	if (node->inputs[0]->shape.rank == 2) {
		emit_layer(w, type, ZDPU_PLAIN_ORDER, input(w, 1, ZDPU_PLAIN_ORDER));
		zdpu_onnx_set_int(&w->out, "transB", 1);
		return;
	}
	x = input(w, 0, ZDPU_PLAIN_ORDER);
	weights = input(w, 1, (struct zdpu_order){ { 1, 0 } });
	if (node->input_count < 3) {
		EMIT(w, "MatMul", ZDPU_PLAIN_ORDER, x, weights);
		return;
	}
	x = ZDPU_ONNX_OP(&w->out, "MatMul", own_name(w), helper_name(w, "_product"), x, weights);
	EMIT(w, "Add", ZDPU_PLAIN_ORDER, x, input(w, 2, ZDPU_PLAIN_ORDER));
}

/* The order that the first input has, but with @axis moved to place @to. */
static struct zdpu_order with_axis_at(const struct zdpu_qdq_writer *w, int axis, int to)
{
	struct zdpu_order order = zdpu_qdq_order(w, w->node->inputs[0]);
	int at = zdpu_axis_in_order(order, axis);

	for (; at != to; at += at < to ? 1 : -1)
		order.of[at] = order.of[at < to ? at + 1 : at - 1];
	order.of[to] = axis;
	return order;
}

/* Its parameters are on their grid, but get no pair: runtimes want them as plain constants. */
static void write_affine(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_node *node = w->node;
	const struct zdpu_shape *channels = &node->inputs[1]->shape;
	bool is_vector = node->inputs[0]->shape.rank == 1;
	struct zdpu_order order = with_axis_at(w, node->attrs.axis, !is_vector);
	char *inputs[5] = { input(w, 0, order) };

	for (int i = 1; i < 3; i++)
		inputs[i] =
			i < node->input_count ?
				zdpu_qdq_read(w,
					      zdpu_qdq_constant(node->inputs[i]) ?: node->inputs[i],
					      ZDPU_PLAIN_ORDER) :
				filled(w, ZDPU_FLOAT32, *channels, 0);
	if (is_vector) {
		inputs[1] = zdpu_onnx_op(&w->out, "Mul", "", helper_name(w, "_product"), 2, inputs);
		emit(w, "Add", order, 2, inputs + 1);
		return;
	}
	inputs[3] = filled(w, ZDPU_FLOAT32, *channels, 0);
	inputs[4] = filled(w, ZDPU_FLOAT32, *channels, 1);
	emit(w, type, order, 5, inputs);
	zdpu_onnx_set_float(&w->out, "epsilon", 0);
}

/*
 * Runtimes refuse a pool whose padding is as large as its kernel, and make no last window that
 * starts in the padding. A pool that took in a PAD can have either.
 */
static bool needs_own_pad(const struct zdpu_node *node)
{
	const struct zdpu_window *window = &node->attrs.window;

	if (node->op == ZDPU_OP_AVG_POOL && !node->attrs.count_pad)
		return false;
	for (int side = 0; side < 2; side++) {
		int64_t size = node->inputs[0]->shape.dim[ZDPU_AXIS_H + side];
		int64_t last = node->outputs[0]->shape.dim[ZDPU_AXIS_H + side] - 1;

		if (window->pad_before[side] >= window->kernel[side] ||
		    window->pad_after[side] - window->overhang[side] >= window->kernel[side] ||
		    last * window->stride[side] >= size + window->pad_before[side])
			return true;
	}
	return false;
}

/* ONNX Runtime would fold a plain Pad back into the pool, but not one that names its axes. */
static char *write_own_pad(struct zdpu_qdq_writer *w, char *x, const int before[2],
			   const int after[2])
{
	char *pads = integers(w, (int64_t[]){ before[0], before[1], after[0], after[1] }, 4);
	char *value = scalar(w, w->node->op == ZDPU_OP_AVG_POOL ? 0 : -INFINITY);
	char *axes = integers(w, (int64_t[]){ 2, 3 }, 2);

	return ZDPU_ONNX_OP(&w->out, "Pad", "", helper_name(w, "_padded"), x, pads, value, axes);
}

static void write_pool(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_attrs *attrs = &w->node->attrs;
	const struct zdpu_window *window = &attrs->window;
	const int none[2] = { 0 }, *before = window->pad_before;
	const int *after = (int[]){ window->pad_after[0] - window->overhang[0],
				    window->pad_after[1] - window->overhang[1] };
	char *x = input(w, 0, CHANNELS_FIRST);

	if (needs_own_pad(w->node)) {
		x = write_own_pad(w, x, before, after);
		before = after = none;
	}
	EMIT(w, type, CHANNELS_FIRST, x);
	set_window(w, before, after);
	zdpu_onnx_set_int(&w->out, "ceil_mode", window->overhang[0] || window->overhang[1]);
	if (w->node->op == ZDPU_OP_AVG_POOL)
		zdpu_onnx_set_int(&w->out, "count_include_pad", attrs->count_pad);
}

static void write_pool_index(struct zdpu_qdq_writer *w, const char *type)
{
	char *x = input(w, 0, CHANNELS_FIRST), *outputs[2] = { helper_name(w, "_maxima") };

	outputs[1] = zdpu_qdq_define(w, w->node->outputs[0], CHANNELS_FIRST);
	zdpu_onnx_node(&w->out, type, own_name(w), 1, &x, 2, outputs);
	set_window(w, w->node->attrs.window.pad_before, w->node->attrs.window.pad_after);
}

static void write_roi_align(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_attrs *attrs = &w->node->attrs;
	char *inputs[3];

	for (int i = 0; i < 3; i++)
		inputs[i] = input(w, i, i ? ZDPU_PLAIN_ORDER : CHANNELS_FIRST);
	emit(w, type, CHANNELS_FIRST, 3, inputs);
	zdpu_onnx_set_int(&w->out, "output_height", attrs->window.kernel[0]);
	zdpu_onnx_set_int(&w->out, "output_width", attrs->window.kernel[1]);
	zdpu_onnx_set_int(&w->out, "sampling_ratio", attrs->count);
	zdpu_onnx_set_float(&w->out, "spatial_scale", attrs->alpha);
	zdpu_onnx_set_string(&w->out, "mode", attrs->maximum ? "max" : "avg");
	zdpu_onnx_set_string(&w->out, "coordinate_transformation_mode",
			     attrs->centered ? "half_pixel" : "output_half_pixel");
}

/* A depthwise DeformConv with a filter for each tap, which picks that tap. */
static void write_deform(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_node *node = w->node;
	const int *kernel = node->attrs.window.kernel;
	int64_t filters = node->outputs[0]->shape.dim[ZDPU_AXIS_C],
		taps = (int64_t)kernel[0] * kernel[1];
	float *picks = zdpu_onnx_alloc(&w->out, filters, taps * sizeof(*picks));
	char *inputs[5] = { [3] = "" };

	for (int64_t i = 0; picks && i < filters; i++)
		picks[i * taps + i % taps] = 1;
	inputs[1] = zdpu_onnx_constant(&w->out, helper_name(w, "_taps"), ZDPU_FLOAT32,
				       &ZDPU_SHAPE(filters, 1, kernel[0], kernel[1]), picks);
	for (int i = 0; i < node->input_count; i++)
		inputs[2 * i] = input(w, i, CHANNELS_FIRST);
	emit(w, type, CHANNELS_FIRST, 2 * node->input_count - 1, inputs);
	set_window(w, node->attrs.window.pad_before, node->attrs.window.pad_after);
	zdpu_onnx_set_int(&w->out, "group", filters / taps);
	zdpu_onnx_set_int(&w->out, "offset_group", node->attrs.groups);
}

/* The order of the first input that has one of its own, if all the others can follow it. */
static struct zdpu_order common_order(const struct zdpu_qdq_writer *w)
{
	const struct zdpu_tensor *leader = NULL;

	for (int i = 0; i < w->node->input_count; i++) {
		const struct zdpu_tensor *x = w->node->inputs[i];

		if (zdpu_qdq_constant(x))
			continue;
		if (x->shape.rank != w->node->outputs[0]->shape.rank)
			return ZDPU_PLAIN_ORDER;
		if (!leader || zdpu_tensor_elements(x) > zdpu_tensor_elements(leader))
			leader = x;
	}
	return leader ? zdpu_qdq_order(w, leader) : ZDPU_PLAIN_ORDER;
}

static char *broadcast_input(struct zdpu_qdq_writer *w, int index, struct zdpu_order order)
{
	const struct zdpu_tensor *x = w->node->inputs[index];
	struct zdpu_shape padded = { .rank = w->node->outputs[0]->shape.rank }, final;
	int missing = padded.rank - x->shape.rank;

	if (!missing)
		return input(w, index, order);
	if (!zdpu_qdq_constant(x) || zdpu_tensor_elements(x) == 1)
		return input(w, index, ZDPU_PLAIN_ORDER);
	for (int i = 0; i < padded.rank; i++)
		padded.dim[i] = i < missing ? 1 : x->shape.dim[i - missing];
	final = zdpu_shape_in_order(&padded, order);
	return zdpu_qdq_read_constant(w, x, &padded, order, &final);
}

/* All the inputs in one order, which the result has too. */
static struct zdpu_order emit_in_common_order(struct zdpu_qdq_writer *w, const char *type)
{
	char **inputs = zdpu_onnx_alloc(&w->out, w->node->input_count, sizeof(*inputs));
	struct zdpu_order order = common_order(w);

	for (int i = 0; inputs && i < w->node->input_count; i++)
		inputs[i] = broadcast_input(w, i, order);
	emit(w, type, order, w->node->input_count, inputs);
	return order;
}

static void write_elementwise(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_attrs *attrs = &w->node->attrs;
	enum zdpu_op op = w->node->op;

	emit_in_common_order(w, type);
	if (zdpu_op_reads(op, ZDPU_KEY_ALPHA))
		zdpu_onnx_set_float(&w->out, "alpha", attrs->alpha);
	if (zdpu_op_reads(op, ZDPU_KEY_BETA))
		zdpu_onnx_set_float(&w->out, "beta", attrs->beta);
	if (op == ZDPU_OP_FMOD)
		zdpu_onnx_set_int(&w->out, "fmod", 1);
	if (op == ZDPU_OP_SHIFT_LEFT || op == ZDPU_OP_SHIFT_RIGHT)
		zdpu_onnx_set_string(&w->out, "direction",
				     op == ZDPU_OP_SHIFT_LEFT ? "LEFT" : "RIGHT");
	if (op == ZDPU_OP_CAST)
		zdpu_onnx_set_int(&w->out, "to", zdpu_onnx_type_of(attrs->dtype));
	if (op == ZDPU_OP_GELU || op == ZDPU_OP_GELU_TANH) {
		zdpu_onnx_set_string(&w->out, "approximate", op == ZDPU_OP_GELU ? "none" : "tanh");
		w->out.opset = GELU_OPSET;
	}
}

/* On truth values the same operators go without their "Bitwise". */
static void write_logic(struct zdpu_qdq_writer *w, const char *type)
{
	emit_in_common_order(
		w, type + (w->node->inputs[0]->dtype == ZDPU_BOOL ? strlen("Bitwise") : 0));
}

static void write_clip(struct zdpu_qdq_writer *w, const char *type)
{
	struct zdpu_order order = common_order(w);
	char *low = scalar(w, w->node->attrs.alpha), *high = scalar(w, w->node->attrs.beta);

	EMIT(w, type, order, input(w, 0, order), low, high);
}

static void write_silu(struct zdpu_qdq_writer *w, const char *type)
{
	struct zdpu_order order = common_order(w);
	char *x = input(w, 0, order);

	EMIT(w, type, order, x, ZDPU_ONNX_OP(&w->out, "Sigmoid", "", helper_name(w, "_gate"), x));
}

/* The order that is left when the axes in @mask are gone. */
static struct zdpu_order without_axes(struct zdpu_order order, unsigned int mask, int rank)
{
	struct zdpu_order left = ZDPU_PLAIN_ORDER;

	for (int i = 0, count = 0; i < rank; i++)
		if (!(mask >> order.of[i] & 1))
			left.of[count++] =
				order.of[i] - __builtin_popcount(mask & ((1u << order.of[i]) - 1));
	return left;
}

static void write_reduction(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_attrs *attrs = &w->node->attrs;
	struct zdpu_order order = zdpu_qdq_order(w, w->node->inputs[0]);
	int rank = w->node->inputs[0]->shape.rank, count = 0;
	char *x = input(w, 0, order);
	int64_t axes[ZDPU_MAX_RANK];

	for (int i = 0; i < rank; i++)
		if (attrs->axes >> order.of[i] & 1)
			axes[count++] = i;
	if (w->node->op == ZDPU_OP_REDUCE_MEAN && attrs->keep_dims && rank == 4 && count == 2 &&
	    axes[0] == 2) {
		EMIT(w, "GlobalAveragePool", order, x);
		return;
	}
	EMIT(w, type, attrs->keep_dims ? order : without_axes(order, attrs->axes, rank), x,
	     integers(w, axes, count));
	zdpu_onnx_set_int(&w->out, "keepdims", attrs->keep_dims);
	zdpu_onnx_set_int(&w->out, "noop_with_empty_axes", !count);
}

static void write_arg_extreme(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_node *node = w->node;
	struct zdpu_order order = zdpu_qdq_order(w, node->inputs[0]), left = order;
	char *x = input(w, 0, order);
	bool casts = node->outputs[0]->dtype != ZDPU_INT64;

	if (!node->attrs.keep_dims)
		left = without_axes(order, 1u << node->attrs.axis, node->inputs[0]->shape.rank);
	x = casts ? ZDPU_ONNX_OP(&w->out, type, own_name(w), helper_name(w, "_index"), x) :
		    EMIT(w, type, left, x);
	zdpu_onnx_set_int(&w->out, "axis", zdpu_axis_in_order(order, node->attrs.axis));
	zdpu_onnx_set_int(&w->out, "keepdims", node->attrs.keep_dims);
	zdpu_onnx_set_int(&w->out, "select_last_index", node->attrs.last);
	if (casts) {
		EMIT(w, "Cast", left, x);
		zdpu_onnx_set_int(&w->out, "to", zdpu_onnx_type_of(node->outputs[0]->dtype));
	}
}

static void write_along_axis(struct zdpu_qdq_writer *w, const char *type)
{
	struct zdpu_order order = emit_in_common_order(w, type);

	zdpu_onnx_set_int(&w->out, "axis", zdpu_axis_in_order(order, w->node->attrs.axis));
}

/* All the inputs in the IR's own order. */
static void write_plain(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_node *node = w->node;
	char *inputs[3];

	for (int i = 0; i < node->input_count; i++)
		inputs[i] = input(w, i, ZDPU_PLAIN_ORDER);
	emit(w, type, ZDPU_PLAIN_ORDER, node->input_count, inputs);
	if (node->op == ZDPU_OP_GATHER_ND)
		zdpu_onnx_set_int(&w->out, "batch_dims", node->attrs.axis);
	else if (node->op != ZDPU_OP_MATMUL && node->op != ZDPU_OP_SCATTER_ND)
		zdpu_onnx_set_int(&w->out, "axis", node->attrs.axis);
}

static void write_gather(struct zdpu_qdq_writer *w, const char *type)
{
	struct zdpu_order order = zdpu_qdq_order(w, w->node->inputs[0]);
	char *x;

	if (w->node->inputs[1]->shape.rank != 1) {
		write_plain(w, type);
		return;
	}
	x = input(w, 0, order);
	EMIT(w, type, order, x, input(w, 1, ZDPU_PLAIN_ORDER));
	zdpu_onnx_set_int(&w->out, "axis", zdpu_axis_in_order(order, w->node->attrs.axis));
}

static void write_cumsum(struct zdpu_qdq_writer *w, const char *type)
{
	char *axis = filled(w, ZDPU_INT64, SCALAR, w->node->attrs.axis);

	EMIT(w, type, ZDPU_PLAIN_ORDER, input(w, 0, ZDPU_PLAIN_ORDER), axis);
}

static void write_top_k(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_node *node = w->node;
	char *inputs[2], *outputs[2];

	inputs[0] = input(w, 0, ZDPU_PLAIN_ORDER);
	inputs[1] = integers(w, &node->attrs.count, 1);
	for (int i = 0; i < 2; i++)
		outputs[i] = zdpu_qdq_define(w, node->outputs[i], ZDPU_PLAIN_ORDER);
	zdpu_onnx_node(&w->out, type, own_name(w), 2, inputs, 2, outputs);
	zdpu_onnx_set_int(&w->out, "axis", node->attrs.axis);
	zdpu_onnx_set_int(&w->out, "largest", !node->attrs.smallest);
}

static void write_normalize(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_tensor *x = w->node->inputs[0];
	struct zdpu_order order = ZDPU_PLAIN_ORDER;
	struct zdpu_shape inner = { 0 };
	int count = 0;
	char *ones;

	for (unsigned int normalised = 0; normalised < 2; normalised++) {
		for (int axis = 0; axis < x->shape.rank; axis++) {
			if ((w->node->attrs.axes >> axis & 1) != normalised)
				continue;
			order.of[count++] = axis;
			if (normalised)
				inner.dim[inner.rank++] = x->shape.dim[axis];
		}
	}
	ones = filled(w, x->dtype, inner, 1);
	EMIT(w, type, order, input(w, 0, order), ones);
	zdpu_onnx_set_int(&w->out, "axis", x->shape.rank - inner.rank);
	zdpu_onnx_set_float(&w->out, "epsilon", w->node->attrs.alpha);
}

static void write_lrn(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_attrs *attrs = &w->node->attrs;
	struct zdpu_order order = with_axis_at(w, attrs->axis, w->node->inputs[0]->shape.rank > 1);

	EMIT(w, type, order, input(w, 0, order));
	zdpu_onnx_set_int(&w->out, "size", attrs->count);
	zdpu_onnx_set_float(&w->out, "alpha", attrs->alpha);
	zdpu_onnx_set_float(&w->out, "beta", attrs->beta);
	zdpu_onnx_set_float(&w->out, "bias", attrs->value);
}

static void write_reshape(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_shape *from = &w->node->inputs[0]->shape,
				*to = &w->node->outputs[0]->shape;
	struct zdpu_order order = zdpu_qdq_order(w, w->node->inputs[0]);
	char *x = input(w, 0, zdpu_order_moves_nothing(from, order) ? order : ZDPU_PLAIN_ORDER);
	struct zdpu_shape shape;

	order = to->rank == 4 && zdpu_order_moves_nothing(to, CHANNELS_FIRST) ? CHANNELS_FIRST :
										ZDPU_PLAIN_ORDER;
	shape = zdpu_shape_in_order(to, order);
	EMIT(w, type, order, x, integers(w, shape.dim, shape.rank));
	if (!zdpu_shape_elements(to))
		zdpu_onnx_set_int(&w->out, "allowzero", 1);
}

static void write_repeat(struct zdpu_qdq_writer *w, const char *type)
{
	struct zdpu_shape argument = w->node->outputs[0]->shape;
	char *x = input(w, 0, ZDPU_PLAIN_ORDER);

	for (int i = 0; w->node->op == ZDPU_OP_TILE && i < argument.rank; i++)
		argument.dim[i] /= zdpu_max(w->node->inputs[0]->shape.dim[i], 1);
	EMIT(w, type, ZDPU_PLAIN_ORDER, x, integers(w, argument.dim, argument.rank));
}

static void write_slice(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_attrs *attrs = &w->node->attrs;
	struct zdpu_order order = zdpu_qdq_order(w, w->node->inputs[0]);
	int64_t starts_ends_axes_steps[4][ZDPU_MAX_RANK];
	char *inputs[5] = { input(w, 0, order) };

	for (int i = 0; i < attrs->shape.rank; i++) {
		int axis = order.of[i];
		int64_t end = attrs->begin[axis] + attrs->shape.dim[axis] * attrs->step[axis];

		starts_ends_axes_steps[0][i] = attrs->begin[axis];
		starts_ends_axes_steps[1][i] = end < 0 ? INT32_MIN : end;
		starts_ends_axes_steps[2][i] = i;
		starts_ends_axes_steps[3][i] = attrs->step[axis];
	}
	for (int i = 0; i < 4; i++)
		inputs[1 + i] = integers(w, starts_ends_axes_steps[i], attrs->shape.rank);
	emit(w, type, order, 5, inputs);
}

/* ONNX mirrors only without repeating the edge, so the indices are spelt out, an axis at a time. */
static void write_symmetric_pad(struct zdpu_qdq_writer *w, struct zdpu_order order, char *x)
{
	const struct zdpu_shape *from = &w->node->inputs[0]->shape,
				*to = &w->node->outputs[0]->shape;

	for (int i = 0; i < from->rank; i++) {
		int64_t size = from->dim[order.of[i]], count = to->dim[order.of[i]];
		int64_t *indices;
		char *list;

		if (count == size)
			continue;
		indices = zdpu_onnx_alloc(&w->out, count, sizeof(*indices));
		for (int64_t j = 0; indices && j < count; j++) {
			int64_t phase = zdpu_mod(j - w->node->attrs.before[order.of[i]], 2 * size);

			indices[j] = phase < size ? phase : 2 * size - 1 - phase;
		}
		list = integers(w, indices, (int)count);
		x = ZDPU_ONNX_OP(&w->out, "Gather", "", helper_name(w, "_mirrored"), x, list);
		zdpu_onnx_set_int(&w->out, "axis", i);
	}
	EMIT(w, "Identity", order, x);
}

static void write_pad(struct zdpu_qdq_writer *w, const char *type)
{
	static const char *const modes[] = { "constant", "edge", "reflect", NULL, "wrap" };
	const struct zdpu_attrs *attrs = &w->node->attrs;
	struct zdpu_order order = zdpu_qdq_order(w, w->node->inputs[0]);
	int rank = w->node->inputs[0]->shape.rank;
	char *x = input(w, 0, order), *value;
	int64_t pads[2 * ZDPU_MAX_RANK];

	if (attrs->pad_mode == ZDPU_PAD_SYMMETRIC) {
		write_symmetric_pad(w, order, x);
		return;
	}
	for (int i = 0; i < rank; i++) {
		pads[i] = attrs->before[order.of[i]];
		pads[rank + i] = attrs->after[order.of[i]];
	}
	value = scalar(w, attrs->value);
	EMIT(w, type, order, x, integers(w, pads, 2 * rank), value);
	zdpu_onnx_set_string(&w->out, "mode", modes[attrs->pad_mode]);
}

static void write_blocks(struct zdpu_qdq_writer *w, const char *type)
{
	EMIT(w, type, CHANNELS_FIRST, input(w, 0, CHANNELS_FIRST));
	zdpu_onnx_set_int(&w->out, "blocksize", w->node->attrs.count);
}

static void set_resize_modes(struct zdpu_qdq_writer *w)
{
	static const char *const filters[] = { "nearest", "linear", "cubic" };
	static const char *const coordinates[] = { "asymmetric", "half_pixel", "pytorch_half_pixel",
						   "tf_half_pixel_for_nn", "align_corners" };
	static const char *const roundings[] = { "round_prefer_ceil",
						 "round_prefer_floor",
						 "round_prefer_ceil",
						 "round_prefer_floor",
						 "floor",
						 "ceil" };
	struct zdpu_attrs attrs = w->node->attrs;

	/* The standard has dropped that mode, whose points lie half a pixel further on. */
	if (attrs.coordinates == ZDPU_COORD_TF_HALF_PIXEL && attrs.filter == ZDPU_FILTER_NEAREST &&
	    (attrs.rounding == ZDPU_ROUND_FLOOR || attrs.rounding == ZDPU_ROUND_HALF_DOWN)) {
		attrs.coordinates = ZDPU_COORD_HALF_PIXEL;
		attrs.rounding =
			attrs.rounding == ZDPU_ROUND_FLOOR ? ZDPU_ROUND_HALF_UP : ZDPU_ROUND_CEIL;
	}
	zdpu_onnx_set_string(&w->out, "mode", filters[attrs.filter]);
	zdpu_onnx_set_string(&w->out, "coordinate_transformation_mode",
			     coordinates[attrs.coordinates]);
	if (attrs.filter == ZDPU_FILTER_NEAREST)
		zdpu_onnx_set_string(&w->out, "nearest_mode", roundings[attrs.rounding]);
	if (attrs.filter == ZDPU_FILTER_CUBIC)
		zdpu_onnx_set_float(&w->out, "cubic_coeff_a", attrs.alpha);
}

static float size_ratio(const struct zdpu_node *node, int side)
{
	return (float)((double)node->outputs[0]->shape.dim[ZDPU_AXIS_H + side] /
		       (double)node->inputs[0]->shape.dim[ZDPU_AXIS_H + side]);
}

/* Fills in ONNX's scales. False if the sizes that follow from them are not those of @node. */
static bool find_scales(const struct zdpu_node *node, float scales[4])
{
	bool fit = true;

	for (int side = 0; side < 2; side++) {
		float in = (float)node->inputs[0]->shape.dim[ZDPU_AXIS_H + side];
		float out = (float)node->outputs[0]->shape.dim[ZDPU_AXIS_H + side];

		scales[side] = 1;
		scales[2 + side] = node->attrs.scale[side] ?: size_ratio(node, side);
		fit &= floorf(scales[2 + side] * in) == out;
	}
	return fit;
}

/* A scale that gives sizes by rounding to nearest is the one of a resize that keeps its aspect. */
static void write_resize_to_fit(struct zdpu_qdq_writer *w, const char *type, char *x)
{
	const struct zdpu_node *node = w->node;
	bool shrinks_to_fit = true;
	int axes[2], count = 0;
	int64_t sizes[2];

	for (int side = 0; side < 2; side++) {
		if (!node->attrs.scale[side])
			continue;
		shrinks_to_fit &= size_ratio(node, side) >= node->attrs.scale[side];
		sizes[count] = node->outputs[0]->shape.dim[ZDPU_AXIS_H + side];
		axes[count++] = 2 + side;
	}
	EMIT(w, type, CHANNELS_FIRST, x, "", "", integers(w, sizes, count));
	zdpu_onnx_set_ints(&w->out, "axes", axes, count);
	zdpu_onnx_set_string(&w->out, "keep_aspect_ratio_policy",
			     shrinks_to_fit ? "not_larger" : "not_smaller");
}

static void write_resize(struct zdpu_qdq_writer *w, const char *type)
{
	const float *scale = w->node->attrs.scale;
	struct zdpu_shape shape = zdpu_shape_in_order(&w->node->outputs[0]->shape, CHANNELS_FIRST);
	float *scales = zdpu_onnx_alloc(&w->out, 4, sizeof(*scales));
	char *x = input(w, 0, CHANNELS_FIRST);

	if (!scales || (!scale[0] && !scale[1]))
		EMIT(w, type, CHANNELS_FIRST, x, "", "", integers(w, shape.dim, 4));
	else if (find_scales(w->node, scales))
		EMIT(w, type, CHANNELS_FIRST, x, "",
		     zdpu_onnx_constant(&w->out, helper_name(w, "_scales"), ZDPU_FLOAT32,
					&ZDPU_SHAPE(4), scales));
	else
		write_resize_to_fit(w, type, x);
	set_resize_modes(w);
}

static void write_conversion(struct zdpu_qdq_writer *w, const char *type)
{
	struct zdpu_order order = zdpu_qdq_order(w, w->node->inputs[0]);
	int axis = zdpu_axis_in_order(order, w->node->attrs.axis);
	char *inputs[3];

	for (int i = 0; i < 3; i++)
		inputs[i] = input(w, i, i ? ZDPU_PLAIN_ORDER : order);
	if (w->node->op == ZDPU_OP_FAKE_QUANT) {
		inputs[0] = zdpu_onnx_op(&w->out, "QuantizeLinear", "",
					 helper_name(w, "_quantized"), 3, inputs);
		zdpu_onnx_set_int(&w->out, "axis", axis);
	}
	emit(w, type, order, 3, inputs);
	if (w->node->inputs[1]->shape.rank)
		zdpu_onnx_set_int(&w->out, "axis", axis);
}

static char *rows_of(struct zdpu_qdq_writer *w, char *x, char *result, int axis, int64_t count)
{
	char *start = integers(w, (int64_t[]){ 0 }, 1), *end = integers(w, &count, 1);

	return ZDPU_ONNX_OP(&w->out, "Slice", "", result, x, start, end,
			    integers(w, (int64_t[]){ axis }, 1));
}

/* ONNX gives only the real rows, so the rows of -1 and the count are worked out after it. */
static void write_suppression(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_node *node = w->node;
	struct zdpu_onnx_out *out = &w->out;
	char *inputs[5], *x, *other;

	inputs[0] = input(w, 0, ZDPU_PLAIN_ORDER);
	inputs[1] = input(w, 1, ZDPU_PLAIN_ORDER);
	inputs[2] = integers(w, &node->attrs.count, 1);
	inputs[3] = scalar(w, node->attrs.alpha);
	inputs[4] = scalar(w, node->attrs.beta);
	x = zdpu_onnx_op(out, type, own_name(w), helper_name(w, "_selected"), 5, inputs);
	zdpu_onnx_set_int(out, "center_point_box", node->attrs.centered);
	other = filled(w, ZDPU_INT64, node->outputs[0]->shape, -1);
	x = ZDPU_ONNX_OP(out, "Concat", "", helper_name(w, "_padded"), x, other);
	zdpu_onnx_set_int(out, "axis", 0);
	x = rows_of(w, x, zdpu_qdq_define(w, node->outputs[0], ZDPU_PLAIN_ORDER), 0,
		    node->outputs[0]->shape.dim[0]);
	x = rows_of(w, x, helper_name(w, "_batches"), 1, 1);
	other = filled(w, ZDPU_INT64, SCALAR, 0);
	x = ZDPU_ONNX_OP(out, "GreaterOrEqual", "", helper_name(w, "_real"), x, other);
	x = ZDPU_ONNX_OP(out, "Cast", "", helper_name(w, "_ones"), x);
	zdpu_onnx_set_int(out, "to", ZDPU_ONNX_INT64);
	other = integers(w, (int64_t[]){ 0 }, 1);
	ZDPU_ONNX_OP(out, "ReduceSum", "", zdpu_qdq_define(w, node->outputs[1], ZDPU_PLAIN_ORDER),
		     x, other);
	zdpu_onnx_set_int(out, "keepdims", 0);
}

static void write_custom(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_node *node = w->node;
	int count = zdpu_operand_count(node);
	char **inputs = zdpu_onnx_alloc(&w->out, count + node->output_count, sizeof(char *));
	char **outputs;

	if (!inputs)
		return;
	outputs = inputs + count;
	for (int i = 0; i < count; i++)
		inputs[i] = input(w, i, ZDPU_PLAIN_ORDER);
	for (int i = 0; i < node->output_count; i++) {
		outputs[i] = zdpu_qdq_define(w, node->outputs[i], ZDPU_PLAIN_ORDER);
		zdpu_onnx_declare(&w->out, &w->out.others, outputs[i], node->outputs[i]);
	}
	zdpu_onnx_node(&w->out, node->attrs.text, own_name(w), count, inputs, node->output_count,
		       outputs);
	for (int i = count; i < node->input_count; i++) {
		const char *key =
			zdpu_custom_key(&node->attrs, i - count, &w->out.arena, w->out.err);

		w->out.failed |= !key;
		zdpu_onnx_set_array(&w->out, key, node->inputs[i]);
	}
	zdpu_onnx_set_custom(&w->out);
}

/* Those without a function are written by write_elementwise(). */
static const struct rule rules[ZDPU_OP_COUNT] = {
	[ZDPU_OP_CONV] = { "Conv", write_conv },
	[ZDPU_OP_CONV_TRANSPOSE] = { "ConvTranspose", write_conv_transpose },
	[ZDPU_OP_DENSE] = { "Gemm", write_dense },
	[ZDPU_OP_AFFINE] = { "BatchNormalization", write_affine },
	[ZDPU_OP_MATMUL] = { "MatMul", write_plain },
	[ZDPU_OP_MAX_POOL] = { "MaxPool", write_pool },
	[ZDPU_OP_AVG_POOL] = { "AveragePool", write_pool },
	[ZDPU_OP_MAX_POOL_INDEX] = { "MaxPool", write_pool_index },
	[ZDPU_OP_RNN] = { "RNN", zdpu_qdq_write_recurrent },
	[ZDPU_OP_GRU] = { "GRU", zdpu_qdq_write_recurrent },
	[ZDPU_OP_LSTM] = { "LSTM", zdpu_qdq_write_recurrent },
	[ZDPU_OP_ADD] = { "Add" },
	[ZDPU_OP_SUB] = { "Sub" },
	[ZDPU_OP_MUL] = { "Mul" },
	[ZDPU_OP_DIV] = { "Div" },
	[ZDPU_OP_POW] = { "Pow" },
	[ZDPU_OP_MOD] = { "Mod" },
	[ZDPU_OP_FMOD] = { "Mod" },
	[ZDPU_OP_MIN] = { "Min" },
	[ZDPU_OP_MAX] = { "Max" },
	[ZDPU_OP_PRELU] = { "PRelu" },
	[ZDPU_OP_EQUAL] = { "Equal" },
	[ZDPU_OP_LESS] = { "Less" },
	[ZDPU_OP_LESS_EQUAL] = { "LessOrEqual" },
	[ZDPU_OP_SHIFT_LEFT] = { "BitShift" },
	[ZDPU_OP_SHIFT_RIGHT] = { "BitShift" },
	[ZDPU_OP_AND] = { "BitwiseAnd", write_logic },
	[ZDPU_OP_OR] = { "BitwiseOr", write_logic },
	[ZDPU_OP_XOR] = { "BitwiseXor", write_logic },
	[ZDPU_OP_WHERE] = { "Where" },
	[ZDPU_OP_RELU] = { "Relu" },
	[ZDPU_OP_CLIP] = { "Clip", write_clip },
	[ZDPU_OP_LEAKY_RELU] = { "LeakyRelu" },
	[ZDPU_OP_HARD_SIGMOID] = { "HardSigmoid" },
	[ZDPU_OP_HARD_SWISH] = { "HardSwish" },
	[ZDPU_OP_SIGMOID] = { "Sigmoid" },
	[ZDPU_OP_SILU] = { "Mul", write_silu },
	[ZDPU_OP_TANH] = { "Tanh" },
	[ZDPU_OP_GELU] = { "Gelu" },
	[ZDPU_OP_GELU_TANH] = { "Gelu" },
	[ZDPU_OP_ELU] = { "Elu" },
	[ZDPU_OP_SOFTPLUS] = { "Softplus" },
	[ZDPU_OP_MISH] = { "Mish" },
	[ZDPU_OP_ERF] = { "Erf" },
	[ZDPU_OP_EXP] = { "Exp" },
	[ZDPU_OP_LOG] = { "Log" },
	[ZDPU_OP_SQRT] = { "Sqrt" },
	[ZDPU_OP_RECIPROCAL] = { "Reciprocal" },
	[ZDPU_OP_SIN] = { "Sin" },
	[ZDPU_OP_COS] = { "Cos" },
	[ZDPU_OP_ATAN] = { "Atan" },
	[ZDPU_OP_ASIN] = { "Asin" },
	[ZDPU_OP_ACOS] = { "Acos" },
	[ZDPU_OP_SINH] = { "Sinh" },
	[ZDPU_OP_COSH] = { "Cosh" },
	[ZDPU_OP_ASINH] = { "Asinh" },
	[ZDPU_OP_ACOSH] = { "Acosh" },
	[ZDPU_OP_ATANH] = { "Atanh" },
	[ZDPU_OP_NEG] = { "Neg" },
	[ZDPU_OP_ABS] = { "Abs" },
	[ZDPU_OP_SIGN] = { "Sign" },
	[ZDPU_OP_FLOOR] = { "Floor" },
	[ZDPU_OP_CEIL] = { "Ceil" },
	[ZDPU_OP_ROUND] = { "Round" },
	[ZDPU_OP_NOT] = { "Not" },
	[ZDPU_OP_REDUCE_SUM] = { "ReduceSum", write_reduction },
	[ZDPU_OP_REDUCE_MEAN] = { "ReduceMean", write_reduction },
	[ZDPU_OP_REDUCE_MAX] = { "ReduceMax", write_reduction },
	[ZDPU_OP_REDUCE_MIN] = { "ReduceMin", write_reduction },
	[ZDPU_OP_REDUCE_PROD] = { "ReduceProd", write_reduction },
	[ZDPU_OP_ARG_MAX] = { "ArgMax", write_arg_extreme },
	[ZDPU_OP_ARG_MIN] = { "ArgMin", write_arg_extreme },
	[ZDPU_OP_SOFTMAX] = { "Softmax", write_along_axis },
	[ZDPU_OP_LOG_SOFTMAX] = { "LogSoftmax", write_along_axis },
	[ZDPU_OP_CUMSUM] = { "CumSum", write_cumsum },
	[ZDPU_OP_TOP_K] = { "TopK", write_top_k },
	[ZDPU_OP_NORMALIZE] = { "LayerNormalization", write_normalize },
	[ZDPU_OP_LRN] = { "LRN", write_lrn },
	[ZDPU_OP_RESHAPE] = { "Reshape", write_reshape },
	[ZDPU_OP_SLICE] = { "Slice", write_slice },
	[ZDPU_OP_CONCAT] = { "Concat", write_along_axis },
	[ZDPU_OP_PAD] = { "Pad", write_pad },
	[ZDPU_OP_EXPAND] = { "Expand", write_repeat },
	[ZDPU_OP_TILE] = { "Tile", write_repeat },
	[ZDPU_OP_GATHER] = { "Gather", write_gather },
	[ZDPU_OP_GATHER_ELEMENTS] = { "GatherElements", write_plain },
	[ZDPU_OP_GATHER_ND] = { "GatherND", write_plain },
	[ZDPU_OP_SCATTER_ND] = { "ScatterND", write_plain },
	[ZDPU_OP_DEPTH_TO_SPACE] = { "DepthToSpace", write_blocks },
	[ZDPU_OP_SPACE_TO_DEPTH] = { "SpaceToDepth", write_blocks },
	[ZDPU_OP_RESIZE] = { "Resize", write_resize },
	[ZDPU_OP_ROI_ALIGN] = { "RoiAlign", write_roi_align },
	[ZDPU_OP_DEFORM] = { "DeformConv", write_deform },
	[ZDPU_OP_CAST] = { "Cast" },
	[ZDPU_OP_QUANTIZE_LINEAR] = { "QuantizeLinear", write_conversion },
	[ZDPU_OP_DEQUANTIZE_LINEAR] = { "DequantizeLinear", write_conversion },
	[ZDPU_OP_FAKE_QUANT] = { "DequantizeLinear", write_conversion },
	[ZDPU_OP_NON_MAX_SUPPRESSION] = { "NonMaxSuppression", write_suppression },
	[ZDPU_OP_CUSTOM] = { "", write_custom },
};

void zdpu_qdq_write_node(struct zdpu_qdq_writer *w)
{
	const struct rule *rule = &rules[w->node->op];

	if (!rule->type || !w->node->output_count || w->node->outputs[0]->dtype == ZDPU_FIX8) {
		zdpu_qdq_refuse(w,
				"it is in the DPU's own form already; compile the model instead");
		return;
	}
	(rule->write ?: write_elementwise)(w, rule->type);
	if (w->node->attrs.act && !w->out.failed)
		write_activation(w);
	if (average_gain(w->node) != 1 && !w->out.failed)
		write_gain(w);
}
