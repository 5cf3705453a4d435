// SPDX-License-Identifier: MIT
#include "dpu/rules.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "dpu/emit.h"

#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

static ZDPU_PRINTF(2, 3) bool refuse(struct zdpu_refusal *why, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(why->reason, sizeof(why->reason), format, args);
	va_end(args);
	return false;
}

static bool within(struct zdpu_refusal *why, const char *what, int64_t value, int64_t limit)
{
	return value <= limit ||
	       refuse(why, "%s is %" PRId64 ", and the limit is %" PRId64, what, value, limit);
}

static bool is_pool(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_MAX_POOL || node->op == ZDPU_OP_AVG_POOL;
}

static bool is_conv(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_CONV || node->op == ZDPU_OP_CONV_TRANSPOSE;
}

static bool is_local_pool(const struct zdpu_node *node)
{
	struct zdpu_blocks blocks;

	return is_pool(node) && !zdpu_plan_blocks(node, &blocks);
}

static bool not_custom(const struct zdpu_node *node, const struct zdpu_machine *machine,
		       struct zdpu_refusal *why)
{
	return node->op != ZDPU_OP_CUSTOM ||
	       refuse(why, "%.100s is a custom operator", node->attrs.text);
}

static bool not_a_curve(const struct zdpu_node *node, const struct zdpu_machine *machine,
			struct zdpu_refusal *why)
{
	return !zdpu_is_curve(node) ||
	       refuse(why, "the DPU has no exact %s", zdpu_op_info(node->op)->name);
}

static bool has_lowering(const struct zdpu_node *node, const struct zdpu_machine *machine,
			 struct zdpu_refusal *why)
{
	if (node->op == ZDPU_OP_MATMUL)
		return true;
	return zdpu_lowering_summary(node->op) ||
	       refuse(why, "the DPU has no %s", zdpu_op_info(node->op)->name);
}

static bool has_constant_weights(const struct zdpu_node *node, const struct zdpu_machine *machine,
				 struct zdpu_refusal *why)
{
	if (node->op == ZDPU_OP_MATMUL)
		return refuse(why, "it multiplies %s by %s, and the DPU needs one constant matrix",
			      zdpu_shape_text(&node->inputs[0]->shape).text,
			      zdpu_shape_text(&node->inputs[1]->shape).text);
	if (!zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) && node->op != ZDPU_OP_PRELU)
		return true;
	for (int i = 1; i < node->input_count; i++)
		if (!node->inputs[i]->data)
			return refuse(why, "its %s computed at run time",
				      i == 1 ? "weights are" : "bias is");
	return true;
}

static bool is_fix8(const struct zdpu_node *node, const struct zdpu_machine *machine,
		    struct zdpu_refusal *why)
{
	enum zdpu_dtype in = node->inputs[0]->dtype, out = node->outputs[0]->dtype;

	if (node->op == ZDPU_OP_CONVERT && in != out)
		return refuse(why, "it converts between int8 and float32 for a node on the CPU");
	return in == ZDPU_FIX8 || refuse(why, "it works on %s, and the DPU only on quantized int8",
					 zdpu_dtype_name(in));
}

static bool is_not_empty(const struct zdpu_node *node, const struct zdpu_machine *machine,
			 struct zdpu_refusal *why)
{
	for (int i = 0; i <= node->input_count; i++) {
		const struct zdpu_tensor *t = i ? node->inputs[i - 1] : node->outputs[0];

		if (!zdpu_tensor_elements(t))
			return refuse(why, "a tensor of shape %s is empty",
				      zdpu_shape_text(&t->shape).text);
	}
	return true;
}

static bool axes_are_short(const struct zdpu_node *node, const struct zdpu_machine *machine,
			   struct zdpu_refusal *why)
{
	for (int i = 0; i <= node->input_count; i++) {
		const struct zdpu_tensor *t = i ? node->inputs[i - 1] : node->outputs[0];

		for (int axis = 0; axis < t->shape.rank; axis++)
			if (!within(why, "the length of an axis", t->shape.dim[axis],
				    ZDPU_LIMIT_AXIS))
				return false;
	}
	return true;
}

static bool batch_is_small(const struct zdpu_node *node, const struct zdpu_machine *machine,
			   struct zdpu_refusal *why)
{
	if (!is_conv(node) && !is_local_pool(node) && node->op != ZDPU_OP_RESIZE)
		return true;
	return within(why, "the batch", node->inputs[0]->shape.dim[ZDPU_AXIS_N], ZDPU_LIMIT_PIECES);
}

static int64_t count_divisors(const struct zdpu_node *node, int side)
{
	int64_t count = 0;

	for (int64_t at = 0; at < node->outputs[0]->shape.dim[ZDPU_AXIS_H + side]; count++)
		at += zdpu_average_run(node, side, at);
	return count;
}

static bool phases_are_few(const struct zdpu_node *node, const struct zdpu_machine *machine,
			   struct zdpu_refusal *why)
{
	if (node->op == ZDPU_OP_AVG_POOL && !node->attrs.factor)
		return within(why, "the number of patches with a divisor of their own",
			      count_divisors(node, 0) * count_divisors(node, 1), ZDPU_LIMIT_PHASES);
	if (!is_conv(node) && !is_pool(node))
		return true;
	return within(why, "the number of phases that its dilation and stride make",
		      zdpu_phase_count(node, 0) * zdpu_phase_count(node, 1), ZDPU_LIMIT_PHASES);
}

static bool filter_fits(const struct zdpu_node *node, const struct zdpu_machine *machine,
			struct zdpu_refusal *why)
{
	struct zdpu_conv_form form;
	int64_t capacity;

	if ((!is_conv(node) && node->op != ZDPU_OP_DENSE) || zdpu_suits_alu(node))
		return true;
	form = zdpu_conv_form_of(node);
	capacity = zdpu_conv_capacity(form, &machine->target);
	if (!capacity)
		return refuse(why,
			      "even one channel of its %" PRId64 "x%" PRId64
			      " kernel does not fit the %d lines of a bank",
			      form.kernel[0], form.kernel[1], ZDPU_LIMIT_LINES);
	return capacity == form.channels ||
	       within(why, "the number of partial sums",
		      zdpu_ceil_div(form.channels, capacity) * node->attrs.groups,
		      ZDPU_LIMIT_PIECES);
}

static bool pool_window_fits(const struct zdpu_node *node, const struct zdpu_machine *machine,
			     struct zdpu_refusal *why)
{
	for (int side = 0; is_local_pool(node) && side < 2; side++) {
		struct zdpu_sweep s = zdpu_sweep_of(node, side);

		if (!within(why, "the kernel size", s.kernel, ZDPU_LIMIT_ALU_WINDOW) ||
		    !within(why, "the stride", s.count > 1 ? s.stride : 1, ZDPU_LIMIT_ALU_WINDOW))
			return false;
	}
	return true;
}

static bool windows_see_pixels(const struct zdpu_node *node, const struct zdpu_machine *machine,
			       struct zdpu_refusal *why)
{
	for (int side = 0; is_pool(node) && side < 2; side++)
		for (int64_t i = 0; i < node->outputs[0]->shape.dim[ZDPU_AXIS_H + side]; i++)
			if (!zdpu_window_taps(node, side, i).count)
				return refuse(why,
					      "the window of %s %" PRId64 " holds only padding",
					      side ? "column" : "row", i);
	return true;
}

static bool average_fits(const struct zdpu_node *node, const struct zdpu_machine *machine,
			 struct zdpu_refusal *why)
{
	const int *kernel = node->attrs.window.kernel;

	if (node->op != ZDPU_OP_AVG_POOL || !is_local_pool(node))
		return true;
	return within(why, "the number of bank lines under its window",
		      zdpu_ceil_div(kernel[0], machine->target.pp) * kernel[1], ZDPU_LIMIT_LINES);
}

static bool average_is_dense(const struct zdpu_node *node, const struct zdpu_machine *machine,
			     struct zdpu_refusal *why)
{
	for (int side = 0; node->op == ZDPU_OP_AVG_POOL && side < 2; side++)
		if (!within(why, "the dilation", zdpu_sweep_of(node, side).dilation, 1))
			return false;
	return true;
}

static bool axes_are_neighbours(const struct zdpu_node *node, const struct zdpu_machine *machine,
				struct zdpu_refusal *why)
{
	struct zdpu_blocks blocks;

	if (!zdpu_op_is(node->op, ZDPU_OPF_REDUCTION) || zdpu_plan_blocks(node, &blocks))
		return true;
	return refuse(why, "the axes of %s that it reduces are not neighbours",
		      zdpu_shape_text(&node->inputs[0]->shape).text);
}

static bool sum_is_short(const struct zdpu_node *node, const struct zdpu_machine *machine,
			 struct zdpu_refusal *why)
{
	return node->op != ZDPU_OP_REDUCE_SUM ||
	       within(why, "the number of terms",
		      zdpu_tensor_elements(node->inputs[0]) /
			      zdpu_tensor_elements(node->outputs[0]),
		      ZDPU_LIMIT_SUM);
}

static bool target_has_arg_max(const struct zdpu_node *node, const struct zdpu_machine *machine,
			       struct zdpu_refusal *why)
{
	return node->op != ZDPU_OP_ARG_MAX || (machine->target.features & ZDPU_FEATURE_ARGMAX) ||
	       refuse(why, "the target has no argmax (bit 30 of the fingerprint)");
}

static bool arg_max_is_allowed(const struct zdpu_node *node, const struct zdpu_machine *machine,
			       struct zdpu_refusal *why)
{
	return node->op != ZDPU_OP_ARG_MAX || !machine->conservative ||
	       refuse(why, "AMD's compiler is not known to use the argmax of the save engine");
}

static bool arg_max_fits(const struct zdpu_node *node, const struct zdpu_machine *machine,
			 struct zdpu_refusal *why)
{
	struct zdpu_lines lines;

	if (node->op != ZDPU_OP_ARG_MAX)
		return true;
	lines = zdpu_lines_along(&node->inputs[0]->shape, node->attrs.axis);
	if (lines.inner > 1)
		return refuse(why, "it searches axis %d of %s, and the DPU only the channels",
			      node->attrs.axis, zdpu_shape_text(&node->inputs[0]->shape).text);
	if (node->attrs.last)
		return refuse(why, "it takes the last of equal values, and the DPU the first");
	return within(why, "the number of channels", lines.length, ZDPU_LIMIT_ARG_MAX);
}

static bool minimum_is_a_clip(const struct zdpu_node *node, const struct zdpu_machine *machine,
			      struct zdpu_refusal *why)
{
	if (node->op != ZDPU_OP_MIN)
		return true;
	for (int i = 0; i < 2; i++)
		if (node->inputs[i]->data && zdpu_tensor_elements(node->inputs[i]) == 1)
			return true;
	return refuse(why, "the DPU has no minimum of two tensors");
}

static bool slopes_follow_channels(const struct zdpu_node *node, const struct zdpu_machine *machine,
				   struct zdpu_refusal *why)
{
	const struct zdpu_tensor *x = node->inputs[0], *slope;

	if (node->op == ZDPU_OP_LEAKY_RELU && !(fabsf(node->attrs.alpha) <= INT8_MAX))
		return refuse(why, "its slope is %g, and the limit is %d", node->attrs.alpha,
			      INT8_MAX);
	if (node->op != ZDPU_OP_PRELU)
		return true;
	slope = node->inputs[1];
	if (zdpu_tensor_elements(slope) == zdpu_channels(slope) &&
	    zdpu_tensor_elements(x) == zdpu_tensor_elements(node->outputs[0]))
		return true;
	return refuse(why, "its slopes have shape %s, and the DPU has one for each channel of %s",
		      zdpu_shape_text(&slope->shape).text, zdpu_shape_text(&x->shape).text);
}

static int64_t largest_shuffle(int64_t pixels, const struct zdpu_target *target)
{
	return zdpu_min(zdpu_largest_shuffle(pixels), ZDPU_LIMIT_CHANNEL_GROUPS * target->cp);
}

static bool transpose_moves_runs(const struct zdpu_node *node, const struct zdpu_machine *machine,
				 struct zdpu_refusal *why)
{
	struct zdpu_permutation rest;
	struct zdpu_swap swap;

	if (node->op != ZDPU_OP_TRANSPOSE)
		return true;
	for (rest = zdpu_permutation_of(node); zdpu_plan_swap(&rest, &swap);) {
		if (swap.inner == 1 &&
		    !within(why,
			    "it moves the channels, and the number of bytes to shuffle together",
			    swap.first * swap.second,
			    largest_shuffle(swap.outer, &machine->target)))
			return false;
		if (!within(why, "the shorter of two axes that it exchanges",
			    zdpu_min(swap.first, swap.second), ZDPU_LIMIT_SWAP))
			return false;
	}
	return true;
}

static bool indices_are_known(const struct zdpu_node *node, const struct zdpu_machine *machine,
			      struct zdpu_refusal *why)
{
	const struct zdpu_tensor *indices;
	int64_t size;

	if (node->op != ZDPU_OP_GATHER)
		return true;
	indices = node->inputs[1];
	size = node->inputs[0]->shape.dim[node->attrs.axis];
	if (!indices->data)
		return refuse(why, "its indices are computed at run time");
	for (int64_t i = 0; i < zdpu_tensor_elements(indices); i++) {
		int64_t index = zdpu_load_integer(indices, indices->data->data, i);

		if (index < -size || index >= size)
			return refuse(why, "index %" PRId64 " lies outside an axis of %" PRId64,
				      index, size);
	}
	return true;
}

/* At most how many slices one axis of the result is put together from. */
static int64_t count_pieces(const struct zdpu_node *node, int axis)
{
	const struct zdpu_shape *in = &node->inputs[0]->shape, *out = &node->outputs[0]->shape;
	int64_t length = out->dim[axis];
	const struct zdpu_attrs *a = &node->attrs;
	int from = axis - (out->rank - in->rank);

	switch (node->op) {
	case ZDPU_OP_GATHER:
		length = zdpu_tensor_elements(node->inputs[1]);
		/* A shuffle of channels is one convolution. */
		return a->axis == in->rank - 1 &&
				       zdpu_max(length, in->dim[a->axis]) <= ZDPU_LIMIT_SHUFFLE ?
			       1 :
			       length;
	case ZDPU_OP_SLICE:
		return a->step[axis] < 0 ? length : 1;
	case ZDPU_OP_PAD:
		return a->pad_mode == ZDPU_PAD_CONSTANT ? 1 : length - in->dim[axis];
	case ZDPU_OP_EXPAND:
	case ZDPU_OP_TILE:
		return from < 0 ? length : length / in->dim[from];
	case ZDPU_OP_DEPTH_TO_SPACE:
	case ZDPU_OP_SPACE_TO_DEPTH:
		return a->count;
	case ZDPU_OP_RESIZE:
		if (!zdpu_resize_only_picks(node))
			return 1;
		return length / (a->coordinates == ZDPU_COORD_ALIGN_CORNERS ?
					 1 :
					 zdpu_gcd(length, in->dim[axis]));
	default:
		return 1;
	}
}

static bool pieces_are_few(const struct zdpu_node *node, const struct zdpu_machine *machine,
			   struct zdpu_refusal *why)
{
	for (int axis = 0; axis < node->outputs[0]->shape.rank; axis++)
		if (!within(why, "the number of slices to join", count_pieces(node, axis),
			    ZDPU_LIMIT_PIECES))
			return false;
	return true;
}

static bool resize_is_exact(const struct zdpu_node *node, const struct zdpu_machine *machine,
			    struct zdpu_refusal *why)
{
	const int64_t *in = node->inputs[0]->shape.dim, *out = node->outputs[0]->shape.dim;

	if (node->op != ZDPU_OP_RESIZE || zdpu_resize_is_exact(node))
		return true;
	return refuse(why,
		      "the weights of a %s resize from %" PRId64 "x%" PRId64 " to %" PRId64
		      "x%" PRId64 " are not exact in int8",
		      node->attrs.filter == ZDPU_FILTER_LINEAR ? "bilinear" : "bicubic", in[1],
		      in[2], out[1], out[2]);
}

/* Each may rely on those above it. */
static const struct zdpu_rule_info rules[] = {
	{ "custom", "A custom operator", "express it with standard operators", not_custom },
	{ "curve", "SiLU, sigmoid or tanh at fixed positions, unless its exact form is quicker",
	  "compile with {approximate}, or train with ReLU, hard-swish or hard-sigmoid",
	  not_a_curve },
	{ "operator", "Any other operator that is not in the table above",
	  "use an operator that the DPU has, or keep this one at an end of the model", has_lowering,
	  .final = true },
	{ "weights", "Weights, a bias or slopes that are not constants",
	  "make the weights constants, or keep such layers together", has_constant_weights },
	{ "type", "Data that is not quantized",
	  "quantize the nodes around it, or keep such arithmetic at an end of the model", is_fix8,
	  .final = true },
	{ "empty", "A tensor without elements", "remove the empty tensor from the model",
	  is_not_empty },
	{ "length", "A tensor with an axis longer than " TEXT(ZDPU_LIMIT_AXIS),
	  "give the tensor more axes, or work on it in pieces", axes_are_short },
	{ "batch", "A convolution, pool or resize of more than " TEXT(ZDPU_LIMIT_PIECES) " images",
	  "use a smaller batch, and run the model several times", batch_is_small },
	{ "pool-window",
	  "A pool that is not global, with a kernel or stride above " TEXT(ZDPU_LIMIT_ALU_WINDOW),
	  "use two smaller pools, one after the other", pool_window_fits },
	{ "pool-padding", "A pool with a window that holds only padding",
	  "make the padding smaller than the kernel", windows_see_pixels },
	{ "average-area",
	  "An average pool that is not global, with ceil(height / PP) x width above " TEXT(
		  ZDPU_LIMIT_LINES),
	  "average the rows and the columns in two pools", average_fits },
	{ "average-dilation", "A dilated average pool",
	  "use a depthwise convolution with equal weights", average_is_dense },
	{ "phases",
	  "A dilated, transposed or edge-corrected window that takes more than " TEXT(
		  ZDPU_LIMIT_PHASES) " separate ones",
	  "use a smaller dilation or stride, or count the padding in an average", phases_are_few },
	{ "filter",
	  "A kernel of which one channel does not fit a bank, or a sum in more than " TEXT(
		  ZDPU_LIMIT_PIECES) " parts",
	  "use a smaller kernel, or pool before this layer", filter_fits },
	{ "reduction-axes", "A reduction over axes that are not neighbours",
	  "reduce one axis at a time", axes_are_neighbours },
	{ "sum-length", "A `reduce_sum` of more than " TEXT(ZDPU_LIMIT_SUM) " terms",
	  "take the mean, and scale the layer after it", sum_is_short },
	{ "argmax-target", "Argmax on a target without it",
	  "use a DPU of Vitis AI 3.0 or later, with argmax enabled", target_has_arg_max },
	{ "argmax-conservative", "Argmax in conservative code", "compile without {conservative}",
	  arg_max_is_allowed },
	{ "argmax-form",
	  "Argmax that is not the first maximum of up to " TEXT(ZDPU_LIMIT_ARG_MAX) " channels",
	  "search up to " TEXT(ZDPU_LIMIT_ARG_MAX) " channels for the first maximum",
	  arg_max_fits },
	{ "minimum", "A minimum with anything but one constant",
	  "write min(a, b) as a - relu(a - b)", minimum_is_a_clip },
	{ "slopes", "A slope beyond 127, or slopes that vary along another axis than the channels",
	  "use one small slope for each channel", slopes_follow_channels },
	{ "transpose",
	  "A transpose that exchanges two axes longer than " TEXT(
		  ZDPU_LIMIT_SWAP) ", or moves the channels and has no small tiles",
	  "keep the channels innermost, or transpose at an end of the model",
	  transpose_moves_runs },
	{ "indices", "A gather whose indices are not constants inside the axis",
	  "use constant indices, or gather at an end of the model", indices_are_known },
	{ "pieces",
	  "A gather, reversal, repeat, reflection or uneven resize of more than " TEXT(
		  ZDPU_LIMIT_PIECES) " slices",
	  "use slices with a positive step, and resize by a whole factor", pieces_are_few },
	{ "resize",
	  "A bicubic resize, or a bilinear one with uneven weights and more than " TEXT(
		  ZDPU_LIMIT_PHASES) " columns, or rows in its whole batch",
	  "use nearest or bilinear, and a smaller batch", resize_is_exact },
};

const struct zdpu_rule_info *zdpu_rule_at(size_t index)
{
	return index < ARRAY_SIZE(rules) ? &rules[index] : NULL;
}

bool zdpu_runs_on_dpu(const struct zdpu_node *node, const struct zdpu_machine *machine,
		      struct zdpu_refusal *why)
{
	for (why->rule = rules; why->rule < rules + ARRAY_SIZE(rules); why->rule++)
		if (!why->rule->holds(node, machine, why))
			return false;
	why->rule = NULL;
	return true;
}
