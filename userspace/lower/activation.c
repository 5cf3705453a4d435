// SPDX-License-Identifier: MIT
/* Activations that stand alone, and changes of position. */
#include "cpu/rounding.h"
#include "dpu/positions.h"
#include "lower/rewrite.h"

static struct zdpu_tensor *emit_unit(struct zdpu_builder *b)
{
	return zdpu_emit_filled(b, ZDPU_SHAPE(1), ZDPU_UNIT_POSITION, ZDPU_UNIT);
}

/* Adds @offset to the integers of @x, which saturate. */
static struct zdpu_tensor *add_integer(struct zdpu_builder *b, struct zdpu_tensor *x, int offset)
{
	while (x && offset) {
		int8_t step = zdpu_saturate(offset);
		struct zdpu_tensor *bias = zdpu_emit_filled(b, ZDPU_SHAPE(1), x->position, step);

		x = zdpu_emit_scaled(b, bias ? x : NULL, emit_unit(b), bias, ZDPU_ACT_NONE,
				     x->position);
		offset -= step;
	}
	return x;
}

/* Saturation is the only clamp there is, so the values are pushed against each end in turn. */
struct zdpu_tensor *zdpu_emit_clamp(struct zdpu_lowering *l, struct zdpu_tensor *x, int low,
				    int high)
{
	struct zdpu_builder *b = &l->b;
	int above = INT8_MAX - high, below = low - INT8_MIN;

	x = zdpu_view_image(b, x);
	if (x && !low && !l->conservative && above &&
	    high == zdpu_fix_ceiling(ZDPU_ACT_RELU6, x->position))
		return zdpu_emit_scaled(b, x, emit_unit(b), NULL, ZDPU_ACT_RELU6, x->position);
	if (!low) {
		x = ZDPU_EMIT(b, ZDPU_OP_CONVERT,
			      ZDPU_ATTRS(.dtype = ZDPU_FIX8, .act = ZDPU_ACT_RELU), x);
		below = 0;
	}
	return add_integer(b, add_integer(b, add_integer(b, x, above), -above - below), below);
}

/* The element-wise engine shifts by at most this, either way. */
#define MAX_COPY_SHIFT 15
/* And the ALU's rectifier by this. */
#define MAX_RECTIFIER_SHIFT 31
#define GATE_POSITION 7
#define GATE_SHIFT 14
/* The finest position whose range still reaches 3, where a hard sigmoid turns flat. */
#define SATURATED_GATE_INPUT 5

static struct zdpu_tensor *emit_convert(struct zdpu_builder *b, struct zdpu_tensor *x,
					enum zdpu_activation act, int position)
{
	return zdpu_with_position(
		ZDPU_EMIT(b, ZDPU_OP_CONVERT, ZDPU_ATTRS(.dtype = ZDPU_FIX8, .act = act), x),
		position);
}

static struct zdpu_tensor *lower_rank(struct zdpu_builder *b, const struct zdpu_node *node)
{
	if (zdpu_is_image(node->inputs[0]))
		return node->outputs[0];
	return zdpu_emit_like(b, node, &node->attrs, zdpu_view_image(b, node->inputs[0]), NULL,
			      NULL);
}

/* ReLU gives the same before rounding as after, so the layer before can do it. */
static bool fuse_relu(struct zdpu_node *node)
{
	struct zdpu_node *layer = node->inputs[0]->producer;

	if (!layer || !zdpu_op_is(layer->op, ZDPU_OPF_FUSES_ACT))
		return false;
	if (layer->attrs.act == ZDPU_ACT_NONE && zdpu_sole_user(node->inputs[0]))
		layer->attrs.act = ZDPU_ACT_RELU;
	return layer->attrs.act == ZDPU_ACT_RELU || layer->attrs.act == ZDPU_ACT_RELU6;
}

/* Done to each piece before they are joined, it can follow their layers without a trip to DDR. */
static struct zdpu_tensor *convert_pieces(struct zdpu_builder *b, const struct zdpu_node *node,
					  const struct zdpu_node *join)
{
	struct zdpu_tensor **pieces = zdpu_tensor_list(b, join->input_count);

	if (!pieces)
		return NULL;
	for (int i = 0; i < join->input_count; i++)
		pieces[i] =
			i && join->inputs[i] == join->inputs[i - 1] ?
				pieces[i - 1] :
				zdpu_emit_like(b, node, &node->attrs, join->inputs[i], NULL, NULL);
	return zdpu_emit(b, join->op, &join->attrs, join->input_count, pieces);
}

struct zdpu_tensor *zdpu_lower_convert(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0];
	int position = node->outputs[0]->position;
	int reach = (int)zdpu_clamp(position, x->position - MAX_COPY_SHIFT,
				    x->position + MAX_COPY_SHIFT);

	if (node->attrs.act == ZDPU_ACT_LEAKY)
		return zdpu_with_position(ZDPU_EMIT(&l->b, ZDPU_OP_LEAKY_RELU,
						    ZDPU_ATTRS(.alpha = ZDPU_LEAKY_SLOPE), x),
					  position);
	if (position == x->position && (node->attrs.act == ZDPU_ACT_NONE || fuse_relu(node)))
		return x;
	if (zdpu_sole_user(x) &&
	    (zdpu_made_by(x, ZDPU_OP_INTERLEAVE) || zdpu_made_by(x, ZDPU_OP_CONCAT)))
		return convert_pieces(&l->b, node, x->producer);
	/* By then every value is 0 or saturated, and stays so. */
	if (reach != position)
		return emit_convert(&l->b, x, node->attrs.act, reach);
	return lower_rank(&l->b, node);
}

struct zdpu_tensor *zdpu_lower_clip(struct zdpu_lowering *l, struct zdpu_node *node)
{
	int position = node->outputs[0]->position, low = 0, high = INT8_MAX;
	struct zdpu_tensor *x = node->inputs[0];

	if (node->op == ZDPU_OP_CLIP) {
		high = zdpu_fix_from_real(node->attrs.beta, position, ZDPU_ROUND_HALF_UP);
		low = zdpu_fix_from_real(node->attrs.alpha, position, ZDPU_ROUND_HALF_UP);
		low = (int)zdpu_min(low, high);
	}
	if (!low && x->position != position)
		x = emit_convert(&l->b, x, ZDPU_ACT_RELU, position);
	return zdpu_emit_clamp(l, zdpu_emit_fix(&l->b, x, position), low, high);
}

struct zdpu_tensor *zdpu_lower_sign_change(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_builder *b = &l->b;
	struct zdpu_tensor *x = zdpu_view_image(b, node->inputs[0]), *negated;
	int position = node->outputs[0]->position;

	negated = zdpu_emit_scaled(
		b, x, zdpu_emit_filled(b, ZDPU_SHAPE(1), ZDPU_UNIT_POSITION, -ZDPU_UNIT), NULL,
		ZDPU_ACT_NONE, position);
	if (node->op == ZDPU_OP_NEG)
		return negated;
	return ZDPU_EMIT(b, ZDPU_OP_MAX, NULL, negated, x);
}

/* The slope of a LEAKY_RELU as a constant. The quantizer has made it exact in eight bits. */
static struct zdpu_tensor *emit_slope(struct zdpu_builder *b, float alpha)
{
	int factor, shift;

	zdpu_nearest_slope(alpha, &factor, &shift);
	return zdpu_emit_filled(b, ZDPU_SHAPE(1), shift, factor);
}

static bool rectifier_takes(const struct zdpu_node *node, const struct zdpu_tensor *slope)
{
	int shift = node->inputs[0]->position - node->outputs[0]->position;

	/* It picks its shift by the sign of the product, which a negative slope turns round. */
	for (size_t c = 0; c < slope->data->size; c++)
		if (zdpu_values(slope)[c] < 0)
			return false;
	return abs(shift) <= MAX_RECTIFIER_SHIFT && slope->position >= 0 &&
	       abs(shift + slope->position) <= MAX_RECTIFIER_SHIFT;
}

struct zdpu_tensor *zdpu_lower_leaky(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_builder *b = &l->b;
	struct zdpu_tensor *x = node->inputs[0], *slope, *above, *below;
	int position = node->outputs[0]->position;
	struct zdpu_shape vector = ZDPU_SHAPE(zdpu_channels(x));

	slope = node->op == ZDPU_OP_PRELU ? node->inputs[1] : emit_slope(b, node->attrs.alpha);
	if (!slope)
		return NULL;
	if (l->conservative || !rectifier_takes(node, slope)) {
		/* One of the two halves is always 0, so each can be rounded alone. */
		x = zdpu_view_image(b, x);
		above = emit_convert(b, x, ZDPU_ACT_RELU, position);
		below = zdpu_emit_scaled(b, zdpu_emit_clamp(l, x, INT8_MIN, 0), slope, NULL,
					 ZDPU_ACT_NONE, position);
		return ZDPU_EMIT(b, ZDPU_OP_ADD, NULL, above, below);
	}
	if (node->op == ZDPU_OP_LEAKY_RELU)
		return lower_rank(b, node);
	if (zdpu_is_image(x) && zdpu_shape_equal(&slope->shape, &vector))
		return node->outputs[0];
	if (zdpu_tensor_elements(slope) == 1)
		slope = zdpu_emit_filled(b, vector, slope->position, zdpu_values(slope)[0]);
	return zdpu_emit_like(b, node, NULL, zdpu_view_image(b, x), zdpu_view(b, slope, vector),
			      NULL);
}

struct zdpu_tensor *zdpu_lower_hard_sigmoid(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0];
	int coarsest = (int)zdpu_max(node->outputs[0]->position - GATE_SHIFT, 0);

	/* The ALU cannot shift left. Inputs that a copy saturates are beyond the slope anyway. */
	if (x->position < coarsest && coarsest <= SATURATED_GATE_INPUT)
		return zdpu_emit_like(&l->b, node, &node->attrs, zdpu_emit_fix(&l->b, x, coarsest),
				      NULL, NULL);
	return lower_rank(&l->b, node);
}

struct zdpu_tensor *zdpu_lower_hard_swish(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_builder *b = &l->b;
	struct zdpu_tensor *x = zdpu_view_image(b, node->inputs[0]), *gate;

	gate = ZDPU_EMIT(b, ZDPU_OP_HARD_SIGMOID, ZDPU_ATTRS(.alpha = 1.0f / 6, .beta = 0.5f), x);
	return zdpu_with_position(
		ZDPU_EMIT(b, ZDPU_OP_MUL, NULL, x, zdpu_with_position(gate, GATE_POSITION)),
		node->outputs[0]->position);
}
