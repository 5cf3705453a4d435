// SPDX-License-Identifier: MIT
/* From operators and fixed-point positions to instruction fields: isa.md section 11.1. */
#include <math.h>

#include "codegen/machine/graph.h"
#include "dpu/emit.h"

/* Where the right shifts start in each field that has a direction and a magnitude. */
enum {
	POOL_RIGHT = 8,
	ELEW_RIGHT = 16,
	PRELU_RIGHT = 32,
};

#define HARD_SIGMOID_BITS 14
#define MAX_SLOPE_BITS 31

/* Seven places to the left already saturate everything but zero, so more need not be expressed. */
static int directed_shift(int right_shift, int base)
{
	return right_shift > 0 ? base + right_shift : zdpu_min(-right_shift, base - 1);
}

static int act_type(enum zdpu_activation act, int position)
{
	switch (act) {
	case ZDPU_ACT_RELU:
		return ZDPU_ACT_TYPE_RELU;
	case ZDPU_ACT_RELU6:
		/* At finer positions, saturation comes before 6. */
		return position > 4 ? ZDPU_ACT_TYPE_RELU : ZDPU_ACT_TYPE_RELU6;
	case ZDPU_ACT_LEAKY:
		return ZDPU_ACT_TYPE_LEAKY_RELU;
	default:
		return ZDPU_ACT_TYPE_NONE;
	}
}

bool zdpu_node_is_gate(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_MUL &&
	       !zdpu_shape_equal(&node->inputs[0]->shape, &node->inputs[1]->shape);
}

bool zdpu_conv_can_add(const struct zdpu_target *target, const struct zdpu_node *node)
{
	const struct zdpu_tensor *a = node->inputs[0], *b = node->inputs[node->input_count - 1];
	const struct zdpu_tensor *sum = node->outputs[0];

	/* An ELEW keeps the bits of the finer input only so far. */
	return node->op == ZDPU_OP_ADD && a != b && sum->shape.dim[ZDPU_AXIS_W] > 1 &&
	       abs(a->position - b->position) <= ZDPU_ADD_GUARD_BITS &&
	       llabs(sum->position - zdpu_min(a->position, b->position)) <= ZDPU_UNIT_POSITION &&
	       2 * zdpu_ceil_div(zdpu_channels(sum), target->cp) <=
		       target->pp / target->conv_write_parallel;
}

static void describe_products(struct zdpu_layer *layer, const struct zdpu_node *node)
{
	int product = node->inputs[0]->position + node->inputs[1]->position;
	bool biased = node->input_count > 2;

	if (node->op == ZDPU_OP_CONV && node->attrs.groups == 1)
		layer->opcode = ZDPU_INSN_CONV;
	else
		layer->mode = biased ? ZDPU_ALU_DEPTHWISE : ZDPU_ALU_DEPTHWISE_NO_BIAS;
	layer->shift_cut = product - node->outputs[0]->position;
	/* If this is negative, packing shifts the bias instead. */
	if (biased)
		layer->shift_bias = product - node->inputs[2]->position + 1;
}

static void describe_rectifier(struct zdpu_layer *layer, int mode, int rescale, int slope_bits)
{
	layer->mode = mode;
	layer->shift_prelu_p = directed_shift(rescale, PRELU_RIGHT);
	layer->shift_prelu_n = directed_shift(rescale + slope_bits, PRELU_RIGHT);
}

static int describe_leaky_relu(struct zdpu_layer *layer, float slope, int rescale,
			       struct zdpu_error *err)
{
	for (int bits = 0; bits <= MAX_SLOPE_BITS; bits++) {
		float factor = ldexpf(slope, bits);

		if (factor >= 0 && factor <= INT8_MAX && factor == floorf(factor)) {
			layer->multi_factor = (int)factor;
			describe_rectifier(layer, ZDPU_ALU_LEAKY_RELU, rescale, bits);
			return 0;
		}
	}
	return zdpu_fail(err, -EINVAL, "the slope %g is not m / 2^n with m from 0 to 127", slope);
}

static void describe_elementwise(struct zdpu_layer *layer, const struct zdpu_node *node)
{
	int first = node->inputs[0]->position, last = node->inputs[node->input_count - 1]->position;
	int position = zdpu_min(first, last);

	layer->opcode = ZDPU_INSN_ELEW;
	layer->input_count = node->input_count;
	if (node->op == ZDPU_OP_MUL) {
		layer->mode = ZDPU_ELEW_MUL;
		position = first + last;
	} else {
		layer->shift_read[0] = first - position;
		layer->shift_read[1] = last - position;
	}
	if (node->op != ZDPU_OP_ARG_MAX)
		layer->shift_cut =
			directed_shift(position - node->outputs[0]->position, ELEW_RIGHT);
}

/*
 * A stride means nothing along an axis with one result. The vertical one still sets how many rows
 * share a bank, so take the smallest with which the base addresses reach the whole window.
 */
static void free_strides(struct zdpu_layer *layer, const struct zdpu_shape *result, int pp)
{
	struct zdpu_window *window = &layer->window;
	int above = window->pad_before[0], below = window->kernel[0] - above;
	int block = pp;

	if (result->dim[ZDPU_AXIS_W] == 1)
		window->stride[1] = 1;
	if (result->dim[ZDPU_AXIS_H] > 1 || zdpu_is_dilated(window))
		return;
	while (zdpu_ceil_div(above, block) + zdpu_ceil_div(below, block) >
	       zdpu_window_bases(layer->opcode))
		block += pp;
	window->stride[0] = block / pp;
	/* No CONV of AMD's has a stride_h below its stride_w. */
	if (layer->opcode == ZDPU_INSN_CONV && window->kernel[0] > 1)
		window->stride[0] = zdpu_max(window->stride[0], window->stride[1]);
}

/* Whether a CONV with diagonal weights can do this depthwise layer, in a form that AMD uses. */
static bool suits_conv_engine(const struct zdpu_layer *layer, const struct zdpu_target *target)
{
	const struct zdpu_window *window = &layer->window;

	return window->kernel[0] <= 2 * target->pp + 1 &&
	       window->kernel[0] <= ZDPU_LIMIT_CONV_KERNEL &&
	       zdpu_window_extent(window, 1) <= ZDPU_LIMIT_CONV_KERNEL &&
	       window->stride[0] <= ZDPU_PROVEN_STRIDE && window->stride[1] <= window->stride[0] &&
	       (layer->act_type != ZDPU_ACT_TYPE_LEAKY_RELU ||
		target->features & ZDPU_FEATURE_CONV_LEAKY_RELU);
}

static int describe_operation(struct zdpu_layer *layer, const struct zdpu_node *node,
			      struct zdpu_error *err)
{
	int rescale = node->inputs[0]->position - node->outputs[0]->position;

	switch (node->op) {
	case ZDPU_OP_CONV:
		layer->window = node->attrs.window;
		describe_products(layer, node);
		return 0;
	case ZDPU_OP_MAX_POOL:
		layer->window = node->attrs.window;
		layer->mode = ZDPU_ALU_MAX_POOL;
		layer->shift_cut = directed_shift(rescale, POOL_RIGHT);
		return 0;
	case ZDPU_OP_AVG_POOL:
		layer->window = node->attrs.window;
		layer->mode = ZDPU_ALU_AVG_POOL;
		layer->multi_factor = node->attrs.factor;
		layer->shift_cut = directed_shift(rescale + node->attrs.shift, POOL_RIGHT);
		return 0;
	case ZDPU_OP_LEAKY_RELU:
		return describe_leaky_relu(layer, node->attrs.alpha, rescale, err);
	case ZDPU_OP_PRELU:
		describe_rectifier(layer, ZDPU_ALU_PRELU, rescale, node->inputs[1]->position);
		return 0;
	case ZDPU_OP_HARD_SIGMOID:
		layer->mode = ZDPU_ALU_HARD_SIGMOID;
		layer->shift_bias = node->inputs[0]->position;
		layer->shift_cut = HARD_SIGMOID_BITS + rescale;
		return 0;
	case ZDPU_OP_ADD:
	case ZDPU_OP_MUL:
	case ZDPU_OP_CONVERT:
	case ZDPU_OP_ARG_MAX:
		if (zdpu_node_is_gate(node))
			describe_products(layer, node);
		else
			describe_elementwise(layer, node);
		return 0;
	default:
		return zdpu_fail(err, -EINVAL, "%s is not a primitive of the DPU",
				 zdpu_op_info(node->op)->name);
	}
}

int zdpu_layer_describe(struct zdpu_layer *layer, const struct zdpu_node *node,
			const struct zdpu_target *target, struct zdpu_error *err)
{
	int ret;

	layer->opcode = ZDPU_INSN_ALU;
	layer->input_count = 1;
	if (zdpu_op_is(node->op, ZDPU_OPF_FUSES_ACT) || node->op == ZDPU_OP_CONVERT)
		layer->act_type = act_type(node->attrs.act, node->outputs[0]->position);
	ret = describe_operation(layer, node, err);
	if (!ret && layer->opcode != ZDPU_INSN_ELEW)
		free_strides(layer, &node->outputs[0]->shape, target->pp);
	layer->shareable = node->op == ZDPU_OP_CONV && layer->opcode == ZDPU_INSN_ALU &&
			   suits_conv_engine(layer, target);
	return ret;
}
