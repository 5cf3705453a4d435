// SPDX-License-Identifier: MIT
/* Arithmetic on two operands, with every broadcast. */
#include <string.h>

#include "cpu/fold.h"
#include "cpu/rounding.h"
#include "lower/rewrite.h"

#define MAX_BIAS_SHIFT 19
#define MAX_PRODUCT_SHIFT 15

struct zdpu_tensor *zdpu_lower_affine(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0], *vectors[2] = { NULL, NULL };
	int64_t length = x->shape.dim[node->attrs.axis];
	int64_t inner = zdpu_shape_product(&x->shape, node->attrs.axis + 1, x->shape.rank);

	/* All that follows the axis counts as channels, with each value repeated. */
	for (int i = 1; i < node->input_count; i++) {
		const struct zdpu_tensor *given = node->inputs[i];
		struct zdpu_tensor *vector = node->inputs[i];

		if (inner > 1)
			vector = zdpu_emit_filled(&l->b, ZDPU_SHAPE(length * inner),
						  given->position, 0);
		if (!vector)
			return NULL;
		for (int64_t c = 0; inner > 1 && c < length; c++)
			memset(zdpu_values(vector) + c * inner, zdpu_values(given)[c], inner);
		vectors[i - 1] = vector;
	}
	return zdpu_emit_scaled(&l->b, zdpu_view_pixels(&l->b, x, length * inner), vectors[0],
				vectors[1], node->attrs.act, node->outputs[0]->position);
}

static bool is_whole(const struct zdpu_node *node, int input)
{
	return zdpu_tensor_elements(node->inputs[input]) == zdpu_tensor_elements(node->outputs[0]);
}

/* Whether an operand has one value, or one for each channel, and the other needs no broadcast. */
static bool is_vector(const struct zdpu_node *node, int input)
{
	int64_t count = zdpu_tensor_elements(node->inputs[input]);

	return is_whole(node, !input) && count == zdpu_channels(node->inputs[input]);
}

static int find_constant_vector(const struct zdpu_node *node)
{
	for (int input = 1; input >= 0; input--)
		if (node->inputs[input]->data && is_vector(node, input))
			return input;
	return -1;
}

static struct zdpu_tensor *expand(struct zdpu_builder *b, struct zdpu_tensor *x,
				  struct zdpu_shape shape)
{
	if (!x || zdpu_tensor_elements(x) == zdpu_shape_elements(&shape))
		return x;
	return zdpu_fold(b, ZDPU_EMIT(b, ZDPU_OP_EXPAND, ZDPU_ATTRS(.shape = shape), x));
}

/* Both operands as images of the same shape. False on failure. */
static bool as_equal_images(struct zdpu_builder *b, const struct zdpu_node *node,
			    struct zdpu_tensor *images[2])
{
	const struct zdpu_tensor *out = node->outputs[0];
	int lead = node->inputs[0]->data || !is_whole(node, 0);

	images[lead] =
		zdpu_view_pixels(b, expand(b, node->inputs[lead], out->shape), zdpu_channels(out));
	if (!images[lead])
		return false;
	images[!lead] =
		zdpu_view(b, expand(b, node->inputs[!lead], out->shape), images[lead]->shape);
	return images[!lead];
}

static struct zdpu_tensor *lower_operands(struct zdpu_builder *b, const struct zdpu_node *node)
{
	struct zdpu_tensor *images[2];

	if (zdpu_is_image(node->inputs[0]) &&
	    zdpu_shape_equal(&node->inputs[0]->shape, &node->inputs[1]->shape))
		return node->outputs[0];
	if (!as_equal_images(b, node, images))
		return NULL;
	return zdpu_emit_like(b, node, &node->attrs, images[0], images[1], NULL);
}

struct zdpu_tensor *zdpu_emit_paired_rows(struct zdpu_builder *b,
					  struct zdpu_tensor *const images[2])
{
	return zdpu_emit(b, ZDPU_OP_INTERLEAVE, ZDPU_ATTRS(.window.stride = { 2, 1 }), 2, images);
}

/* The same integers at another position. */
static struct zdpu_tensor *relabel(struct zdpu_builder *b, struct zdpu_tensor *x, int position)
{
	int unit = ZDPU_UNIT_POSITION + position - x->position;

	if (x->position == position)
		return x;
	return zdpu_emit_scaled(b, x, zdpu_emit_filled(b, ZDPU_SHAPE(1), unit, ZDPU_UNIT), NULL,
				ZDPU_ACT_NONE, position);
}

/* The element-wise engine cannot subtract, and negating -128 first would saturate. */
static struct zdpu_tensor *lower_weighted_sum(struct zdpu_builder *b, const struct zdpu_node *node)
{
	int coarse = (int)zdpu_min(node->inputs[0]->position, node->inputs[1]->position);
	struct zdpu_attrs attrs = { .window.stride = { 2, 1 }, .act = node->attrs.act };
	struct zdpu_tensor *images[2], *weights;

	if (abs(node->inputs[0]->position - node->inputs[1]->position) > ZDPU_UNIT_POSITION) {
		zdpu_error_set(b->err, -ERANGE, "the positions of its inputs are over %d apart",
			       ZDPU_UNIT_POSITION);
		return NULL;
	}
	if (!as_equal_images(b, node, images))
		return NULL;
	attrs.groups = (int)zdpu_channels(images[0]);
	weights = zdpu_emit_filled(b, ZDPU_SHAPE(attrs.groups, 2, 1, 1), ZDPU_UNIT_POSITION, 0);
	for (int i = 0; weights && i < 2; i++) {
		int weight = ZDPU_UNIT >> (images[i]->position - coarse);

		for (int c = 0; c < attrs.groups; c++)
			zdpu_values(weights)[2 * c + i] =
				(int8_t)(i && node->op == ZDPU_OP_SUB ? -weight : weight);
		images[i] = relabel(b, images[i], coarse);
	}
	return zdpu_emit_conv(
		b, &attrs, zdpu_emit_paired_rows(b, images), weights, NULL,
		(int)zdpu_min(node->outputs[0]->position, coarse + ZDPU_UNIT_POSITION));
}

/* Whether a depthwise convolution with the constant @input as its bias gives the same. */
static bool suits_bias(const struct zdpu_node *node, int input)
{
	const struct zdpu_tensor *x = node->inputs[!input], *constant = node->inputs[input];
	int finer = x->position - constant->position, out = node->outputs[0]->position;

	if (ZDPU_UNIT_POSITION + finer > MAX_BIAS_SHIFT || out > x->position + ZDPU_UNIT_POSITION)
		return false;
	if (node->op == ZDPU_OP_SUB)
		return -finer <= ZDPU_UNIT_POSITION &&
		       (!input || !memchr(zdpu_values(constant), INT8_MIN, constant->data->size));
	/* An ADD floors a much finer @x, which only a coarse result hides. */
	return finer <= ZDPU_ADD_GUARD_BITS ||
	       (out <= constant->position + 1 && node->attrs.act != ZDPU_ACT_LEAKY);
}

static struct zdpu_tensor *lower_bias(struct zdpu_builder *b, const struct zdpu_node *node,
				      int input)
{
	struct zdpu_tensor *x = node->inputs[!input], *constant = node->inputs[input], *bias, *unit;
	bool subtracts = node->op == ZDPU_OP_SUB;
	int lost = subtracts ?
			   0 :
			   (int)zdpu_max(constant->position - x->position - ZDPU_ADD_GUARD_BITS, 0);

	bias = zdpu_emit_filled(b, constant->shape, constant->position - lost, 0);
	if (!bias)
		return NULL;
	for (size_t c = 0; c < bias->data->size; c++) {
		int64_t value = zdpu_floor_shift(zdpu_values(constant)[c], lost);

		zdpu_values(bias)[c] = (int8_t)(subtracts && input ? -value : value);
	}
	unit = zdpu_emit_filled(b, ZDPU_SHAPE(1), ZDPU_UNIT_POSITION,
				subtracts && !input ? -ZDPU_UNIT : ZDPU_UNIT);
	return zdpu_emit_scaled(b, zdpu_view_image(b, x), unit, bias, node->attrs.act,
				node->outputs[0]->position);
}

struct zdpu_tensor *zdpu_lower_sum(struct zdpu_lowering *l, struct zdpu_node *node)
{
	int constant = find_constant_vector(node);

	if (constant >= 0 && suits_bias(node, constant))
		return lower_bias(&l->b, node, constant);
	if (node->op == ZDPU_OP_SUB || node->attrs.act == ZDPU_ACT_LEAKY)
		return lower_weighted_sum(&l->b, node);
	return lower_operands(&l->b, node);
}

/* A gate that the network computes, as in squeeze-and-excite. */
static struct zdpu_tensor *lower_gate(struct zdpu_builder *b, const struct zdpu_node *node,
				      int input)
{
	struct zdpu_tensor *x = node->inputs[!input], *gate = node->inputs[input];
	struct zdpu_shape shape = ZDPU_SHAPE(1, 1, 1, zdpu_channels(x));

	if (input && zdpu_is_image(x) && zdpu_shape_equal(&gate->shape, &shape))
		return node->outputs[0];
	gate = zdpu_view(b, expand(b, zdpu_view(b, gate, ZDPU_SHAPE(zdpu_channels(gate))), shape),
			 shape);
	return zdpu_emit_like(b, node, &node->attrs, zdpu_view_image(b, x), gate, NULL);
}

struct zdpu_tensor *zdpu_lower_product(struct zdpu_lowering *l, struct zdpu_node *node)
{
	int exact = node->inputs[0]->position + node->inputs[1]->position;
	int position = node->outputs[0]->position, constant = find_constant_vector(node);
	struct zdpu_builder *b = &l->b;

	if (position < exact - MAX_PRODUCT_SHIFT) /* no product is half a step */
		return zdpu_emit_filled(b, node->outputs[0]->shape, position, 0);
	if (constant >= 0)
		return zdpu_emit_scaled(b, zdpu_view_image(b, node->inputs[!constant]),
					node->inputs[constant], NULL, node->attrs.act, position);
	/* What saturates at its own position saturates at any finer one. */
	if (position > exact + (is_whole(node, 0) && is_whole(node, 1) ? MAX_PRODUCT_SHIFT : 0))
		return zdpu_with_position(zdpu_emit(b, node->op, &node->attrs, 2, node->inputs),
					  exact);
	for (int input = 0; input < 2; input++)
		if (!is_whole(node, input) && is_vector(node, input))
			return lower_gate(b, node, input);
	return lower_operands(b, node);
}

/* Rounding keeps the order of values, so it may come first. */
struct zdpu_tensor *zdpu_lower_extreme(struct zdpu_lowering *l, struct zdpu_node *node)
{
	const struct zdpu_attrs pool = { .window = { .kernel = { 2, 1 }, .stride = { 2, 1 } } };
	int position = node->outputs[0]->position;
	struct zdpu_builder *b = &l->b;
	struct zdpu_tensor *images[2];

	for (int i = 0; i < 2; i++) {
		const struct zdpu_tensor *limit = node->inputs[i];
		bool lower = node->op == ZDPU_OP_MAX;
		int value;

		if (!limit->data || zdpu_tensor_elements(limit) > 1)
			continue;
		value = zdpu_fix_shift(zdpu_values(limit)[0], limit->position - position);
		return zdpu_emit_clamp(l, zdpu_emit_fix(b, node->inputs[!i], position),
				       lower ? value : INT8_MIN, lower ? INT8_MAX : value);
	}
	if (!as_equal_images(b, node, images))
		return NULL;
	for (int i = 0; i < 2; i++)
		images[i] = zdpu_emit_fix(b, images[i], position);
	return ZDPU_EMIT(b, ZDPU_OP_MAX_POOL, &pool, zdpu_emit_paired_rows(b, images));
}
