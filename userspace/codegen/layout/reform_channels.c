// SPDX-License-Identifier: MIT
/* Layers that treat each channel alone. */
#include <string.h>

#include "codegen/layout/reform.h"

#define MAX_SHIFT_CUT 15

static bool is_same_in_every_pixel(const struct zdpu_tensor *image)
{
	size_t pixel = zdpu_channels(image);

	return image->data &&
	       !memcmp(zdpu_values(image), zdpu_values(image) + pixel, image->data->size - pixel);
}

/* The constant is then not loaded for every pixel, and either engine can do the work. */
static int scale_channels(const struct zdpu_reformer *r, struct zdpu_node *product, int constant)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, product, r->err);
	const struct zdpu_tensor *factors = product->inputs[constant];
	int64_t channels = zdpu_channels(factors);
	struct zdpu_tensor *weights =
		zdpu_emit_filled(&b, ZDPU_SHAPE(channels, 1, 1, 1), factors->position, 0);

	if (weights)
		memcpy(zdpu_values(weights), zdpu_values(factors), channels);
	return zdpu_replace_node(
		&b, product,
		zdpu_emit_conv(&b, ZDPU_ATTRS(.groups = (int)channels, .act = product->attrs.act),
			       product->inputs[!constant], weights, NULL,
			       product->outputs[0]->position));
}

int zdpu_reform_products(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_for_each_node_safe(node, r->graph) {
		int shift, constant;

		if (ret || node->op != ZDPU_OP_MUL || zdpu_node_is_gate(node))
			continue;
		shift = node->inputs[0]->position + node->inputs[1]->position -
			node->outputs[0]->position;
		constant = is_same_in_every_pixel(node->inputs[1]);
		if (shift >= 0 && shift <= MAX_SHIFT_CUT &&
		    (constant || is_same_in_every_pixel(node->inputs[0])))
			ret = scale_channels(r, node, constant);
	}
	return ret;
}

static bool reads_concat_for_stack(const struct zdpu_reformer *r, const struct zdpu_node *node)
{
	const struct zdpu_node *join = zdpu_made_by(node->inputs[0], ZDPU_OP_CONCAT);

	return node->op == ZDPU_OP_CONV && node->attrs.groups > 1 && join &&
	       zdpu_sole_user(node->inputs[0]) &&
	       zdpu_can_stack_for(r->target, join, node->outputs[0]);
}

static int split_depthwise(const struct zdpu_reformer *r, struct zdpu_node *node)
{
	const struct zdpu_node *join = node->inputs[0]->producer;
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_tensor *pieces[ZDPU_MAX_LAYER_INPUTS];
	int64_t channels = zdpu_channels(join->inputs[0]);
	struct zdpu_attrs attrs = node->attrs;

	attrs.groups = (int)channels;
	for (int i = 0; i < join->input_count; i++)
		pieces[i] = zdpu_emit_like(
			&b, node, &attrs, join->inputs[i],
			zdpu_constant_slice(&b, node->inputs[1], 0, i * channels, 1, channels),
			zdpu_constant_slice(&b, zdpu_bias_of(node), 0, i * channels, 1, channels));
	return zdpu_replace_node(&b, node,
				 zdpu_emit_concat(&b, ZDPU_AXIS_C, join->input_count, pieces));
}

int zdpu_reform_depthwise_concats(const struct zdpu_reformer *r)
{
	bool changed = false;

	zdpu_for_each_node_safe(node, r->graph) {
		/* A piece of one channel would be a full convolution, with narrower limits. */
		if (!reads_concat_for_stack(r, node) ||
		    zdpu_channels(node->inputs[0]->producer->inputs[0]) == 1)
			continue;
		if (split_depthwise(r, node))
			return r->err->code;
		changed = true;
	}
	return changed;
}
