// SPDX-License-Identifier: MIT
/*
 * Models write minus infinity as -1e4, -1e9 or the lowest float, and add it or pad with it before
 * a softmax or a maximum. Eight bits that span such a value hold nothing else, so whatever makes or
 * reads a masked tensor stays in float.
 */
#include <math.h>

#include "quant/prepare.h"
#include "quant/rules.h"

#define LEAST_MASK (-1e4f)
/* Large positive factors and offsets are common, so only a vast one is a mask. */
#define LEAST_POSITIVE_MASK 1e8f
/* In a bias, masks are alike to within this share, and the other values smaller than it. */
#define MASK_TOLERANCE 1e-2f

static bool is_mask(float value)
{
	return !(value > LEAST_MASK && value < LEAST_POSITIVE_MASK) && !isnan(value);
}

static bool holds_mask(const struct zdpu_tensor *x)
{
	if (!x->data || x->dtype != ZDPU_FLOAT32)
		return false;
	for (int64_t i = 0, count = zdpu_tensor_elements(x); i < count; i++)
		if (is_mask(zdpu_floats(x)[i]))
			return true;
	return false;
}

/* A layer for large inputs has large biases too, but those differ among themselves. */
static bool has_masked_bias(const struct zdpu_node *layer)
{
	const struct zdpu_tensor *bias = layer->inputs[2];
	float least = INFINITY, most = 0, ordinary = 0;
	int64_t masks = 0;

	if (!holds_mask(bias))
		return false;
	for (int64_t i = 0; i < zdpu_tensor_elements(bias); i++) {
		float size = fabsf(zdpu_floats(bias)[i]);

		if (is_mask(zdpu_floats(bias)[i])) {
			least = fminf(least, size);
			most = fmaxf(most, size);
			masks++;
		} else {
			ordinary = fmaxf(ordinary, size);
		}
	}
	return masks < zdpu_tensor_elements(bias) && ordinary < least * MASK_TOLERANCE &&
	       (least >= LEAST_POSITIVE_MASK || least >= most * (1 - MASK_TOLERANCE));
}

/* Simplifying takes a constant mask after a layer for part of its bias. */
static int split_bias(struct zdpu_graph *graph, struct zdpu_node *layer, struct zdpu_error *err)
{
	struct zdpu_builder b = zdpu_builder_at(graph, layer, err);
	const struct zdpu_tensor *both = layer->inputs[2];
	struct zdpu_tensor *bias = zdpu_emit_constant(&b, ZDPU_FLOAT32, both->shape, NULL);
	struct zdpu_tensor *mask = zdpu_emit_constant(&b, ZDPU_FLOAT32, both->shape, NULL), *y;
	struct zdpu_attrs attrs = layer->attrs;

	if (!bias || !mask)
		return err->code;
	for (int64_t i = 0; i < zdpu_tensor_elements(both); i++) {
		float value = zdpu_floats(both)[i];

		((float *)(is_mask(value) ? mask : bias)->data->data)[i] = value;
	}
	attrs.act = ZDPU_ACT_NONE;
	y = ZDPU_EMIT(&b, layer->op, &attrs, layer->inputs[0], layer->inputs[1], bias);
	b.source_count = 0;
	y = ZDPU_EMIT(&b, ZDPU_OP_ADD, ZDPU_ATTRS(.act = layer->attrs.act), y, mask);
	return zdpu_replace_node(&b, layer, y);
}

static bool reads_mask(const struct zdpu_node *node, const bool *masked)
{
	if (node->op == ZDPU_OP_PAD && is_mask(node->attrs.value))
		return true;
	for (int i = 0; i < node->input_count; i++)
		if (masked[node->inputs[i]->id] || holds_mask(node->inputs[i]))
			return true;
	return false;
}

static bool passes_mask_on(const struct zdpu_node *node)
{
	if (node->attrs.act || node->op == ZDPU_OP_MAX || node->op == ZDPU_OP_MIN)
		return false;
	return zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT | ZDPU_OPF_BROADCAST) ||
	       node->op == ZDPU_OP_AFFINE || zdpu_is_foreign_quant(node);
}

int zdpu_place_masks(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
		     struct zdpu_error *err)
{
	bool *masked;

	zdpu_for_each_node_safe(node, graph)
		if (zdpu_role_of(node) == ZDPU_ROLE_LAYER && node->input_count > 2 &&
		    zdpu_is_ours_to_place(graph, options, node) && has_masked_bias(node) &&
		    split_bias(graph, node, err))
			return err->code;
	masked = zdpu_calloc(graph->tensor_ids, sizeof(*masked), err);
	if (!masked)
		return err->code;
	zdpu_for_each_node(node, graph) {
		enum zdpu_role role = zdpu_role_of(node);

		if (role == ZDPU_ROLE_LAYER || !node->output_count ||
		    node->outputs[0]->dtype == ZDPU_FIX8 || !reads_mask(node, masked))
			continue;
		masked[node->outputs[0]->id] =
			node->outputs[0]->dtype == ZDPU_FLOAT32 && passes_mask_on(node);
		if (role != ZDPU_ROLE_FLOAT && zdpu_is_ours_to_place(graph, options, node))
			node->placement = zdpu_on_cpu(ZDPU_CPU_MASK);
	}
	free(masked);
	return 0;
}
