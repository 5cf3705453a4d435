// SPDX-License-Identifier: MIT
/*
 * Models that are quantized already. A FAKE_QUANT whose values are those of a fix8 stays, and pins
 * a position. Any other is taken out: its weights become floats again, and its range is recorded.
 */
#include <math.h>
#include <string.h>

#include "cpu/rounding.h"
#include "quant/lanes.h"
#include "quant/prepare.h"
#include "quant/quantizer.h"

static bool is_bias(const struct zdpu_node *node)
{
	return node->inputs[0]->data && node->inputs[2]->dtype == ZDPU_INT32;
}

static int bypass(struct zdpu_quantizer *q, struct zdpu_node *node, struct zdpu_tensor *value)
{
	struct zdpu_builder b = zdpu_builder_at(q->graph, node, q->err);

	return zdpu_replace_node(&b, node, value);
}

static int dequantize_constant(struct zdpu_quantizer *q, struct zdpu_node *node)
{
	const struct zdpu_tensor *x = node->inputs[0];
	const void *inputs[] = { x->data->data, node->inputs[1]->data->data,
				 node->inputs[2]->data->data };
	struct zdpu_tensor *values =
		zdpu_constant_new(q->graph, x->name, x->dtype, &x->shape, NULL, q->err);

	if (!values || zdpu_reference_run(node, inputs, &values->data->data, q->err))
		return q->err->code;
	/* Only training keeps the weights from before rounding. */
	for (int64_t i = 0; !is_bias(node) && !q->learned && i < zdpu_tensor_elements(x); i++)
		q->learned = x->dtype == ZDPU_FLOAT32 &&
			     fabsf(zdpu_floats(x)[i] - zdpu_floats(values)[i]) >
				     1e-3f * fabsf(zdpu_floats(x)[i]);
	return bypass(q, node, values);
}

static bool ends_in_range(const struct zdpu_node *node)
{
	while (node && node->op != ZDPU_OP_FAKE_QUANT &&
	       (node->op == ZDPU_OP_RELU || node->op == ZDPU_OP_CLIP ||
		zdpu_op_is(node->op, ZDPU_OPF_FUSES_ACT) ||
		zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT)))
		node = zdpu_sole_user(node->outputs[0]);
	return node && node->op == ZDPU_OP_FAKE_QUANT;
}

static bool is_fusable_rectifier(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_RELU ||
	       (node->op == ZDPU_OP_CLIP && !node->attrs.alpha && node->attrs.beta == 6);
}

/* Whether @node stands inside what could be one layer, such as between a MatMul and its bias. */
static bool splits_layer(const struct zdpu_node *node)
{
	const struct zdpu_node *source = node->inputs[0]->producer;
	const struct zdpu_node *user = zdpu_sole_user(node->outputs[0]);

	if (!source || !user)
		return false;
	if (source->op == ZDPU_OP_SIGMOID && user->op == ZDPU_OP_MUL)
		return (user->inputs[0] == source->inputs[0] ||
			user->inputs[1] == source->inputs[0]) &&
		       ends_in_range(user);
	if (source->op != ZDPU_OP_MATMUL && !zdpu_op_is(source->op, ZDPU_OPF_FUSES_ACT))
		return false;
	if (user->op == ZDPU_OP_ADD || user->op == ZDPU_OP_MUL)
		return (user->inputs[0]->data || user->inputs[1]->data) && ends_in_range(user) &&
		       !zdpu_op_is(source->op, ZDPU_OPF_BROADCAST) && !source->attrs.act;
	return (is_fusable_rectifier(user) || (user->op == ZDPU_OP_AFFINE && !source->attrs.act)) &&
	       ends_in_range(user);
}

/* Quantizers give zeroes the scale 1 for want of a range. To keep it would coarsen their sum. */
static bool quantizes_zeroes(const struct zdpu_node *node)
{
	if (!zdpu_is_fix8_quant(node, NULL) || !node->inputs[0]->data)
		return false;
	for (int64_t i = 0; i < zdpu_tensor_elements(node->inputs[0]); i++)
		if (zdpu_floats(node->inputs[0])[i] != 0)
			return false;
	return true;
}

static int note_conversion(struct zdpu_quantizer *q)
{
	const char *how =
		q->learned ?
			"the ranges that it learned are kept" :
		q->options->calibration ?
			"the new scales come from the calibration data" :
			"the new scales come from its recorded ranges; calibration data would do better";

	return zdpu_graph_note(
		q->graph, q->err, "converted",
		"the model's quantization was converted, as the DPU needs one power-of-two scale a tensor and no zero point: %s",
		how);
}

static int convert(struct zdpu_quantizer *q)
{
	zdpu_for_each_node_safe(node, q->graph) {
		if (!zdpu_is_foreign_quant(node))
			continue;
		q->converted |= !is_bias(node);
		if (node->inputs[0]->data && dequantize_constant(q, node))
			return q->err->code;
	}
	if (!q->converted)
		return 0;
	if (zdpu_restore_clamps(q->graph, q->options, q->err))
		return q->err->code;
	zdpu_for_each_node_safe(node, q->graph)
		if ((zdpu_is_foreign_quant(node) ? splits_layer(node) : quantizes_zeroes(node)) &&
		    bypass(q, node, node->inputs[0]))
			return q->err->code;
	return note_conversion(q);
}

/* Whether the model has been through a quantizer that did more than compress its weights. */
static bool came_quantized(const struct zdpu_graph *graph)
{
	zdpu_for_each_node(node, graph) {
		if (node->op == ZDPU_OP_FAKE_QUANT &&
		    (!node->inputs[0]->data || zdpu_is_fix8_quant(node, NULL)))
			return true;
		if (node->output_count && node->outputs[0]->dtype == ZDPU_FIX8)
			return true;
	}
	return false;
}

int zdpu_convert_quantization(struct zdpu_graph *graph, struct zdpu_quant_options *options,
			      struct zdpu_error *err)
{
	struct zdpu_quantizer q = { .graph = graph, .options = options, .err = err };
	bool quantized = options->origin.quantized || came_quantized(graph);
	int ret = convert(&q);

	options->origin = (struct zdpu_history){ quantized, q.converted, q.learned };
	return ret;
}

static void record(struct zdpu_quantizer *q, const struct zdpu_node *node,
		   const struct zdpu_tensor *tensor)
{
	struct zdpu_quant_tensor *state = zdpu_state(q, tensor);
	struct zdpu_affine_range range;
	float low, high;

	if (!zdpu_affine_range(node, &range))
		return;
	low = (float)(-range.scale * (double)range.below);
	high = (float)(range.scale * (double)range.above);
	/* Readers with ranges of their own need the widest of them. */
	state->range.low = state->recorded ? fminf(state->range.low, low) : low;
	state->range.high = state->recorded ? fmaxf(state->range.high, high) : high;
	state->recorded = true;
}

static void pin(struct zdpu_quantizer *q, const struct zdpu_node *fake_quant)
{
	struct zdpu_quant_tensor *in = zdpu_state(q, fake_quant->inputs[0]);
	struct zdpu_quant_tensor *out = zdpu_state(q, fake_quant->outputs[0]);

	if (!in->pinned)
		in->pinned = zdpu_fake_quant_after(fake_quant->inputs[0], &in->position);
	out->pinned = zdpu_is_fix8_quant(fake_quant, &out->position);
	record(q, fake_quant, fake_quant->outputs[0]);
}

/* Values that are only moved after a FAKE_QUANT are on its grid still. */
static void pin_moved(struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	const struct zdpu_tensor *from = node->inputs[0];
	struct zdpu_quant_tensor *to = zdpu_state(q, node->outputs[0]);

	if (!zdpu_state(q, from)->pinned || zdpu_fake_quant_after(from, NULL))
		return;
	to->pinned = to->moved = true;
	to->position = zdpu_state(q, from)->position;
}

/* A FAKE_QUANT after data movement is as good as one before it. */
static void pin_before_movement(struct zdpu_quantizer *q)
{
	zdpu_for_each_node_reverse(node, q->graph) {
		struct zdpu_quant_tensor *from, *to;

		if (zdpu_role_of(node) != ZDPU_ROLE_MOVEMENT || !zdpu_keeps_position(node))
			continue;
		from = zdpu_state(q, node->inputs[0]);
		to = zdpu_state(q, node->outputs[0]);
		if (to->pinned && !from->pinned && zdpu_sole_user(node->inputs[0])) {
			from->pinned = true;
			from->position = to->position;
		}
	}
}

int zdpu_adopt_ranges(struct zdpu_quantizer *q)
{
	zdpu_for_each_node_safe(node, q->graph) {
		if (zdpu_is_fix8_quant(node, NULL)) {
			pin(q, node);
		} else if (zdpu_is_foreign_quant(node)) {
			record(q, node, node->inputs[0]);
			if (bypass(q, node, node->inputs[0]))
				return q->err->code;
		} else if (node->op == ZDPU_OP_DEQUANTIZE_LINEAR) {
			record(q, node, node->outputs[0]);
		} else if (zdpu_role_of(node) == ZDPU_ROLE_MOVEMENT && zdpu_keeps_position(node)) {
			pin_moved(q, node);
		}
	}
	pin_before_movement(q);
	return 0;
}

void zdpu_clamp_to_range(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor,
			 float *values)
{
	const struct zdpu_quant_tensor *state = zdpu_state(q, tensor);
	int64_t count = zdpu_tensor_elements(tensor), channels = zdpu_channels(tensor);

	if (!state->recorded || !state->channels || !tensor->producer)
		return;
	for (int64_t row = 0; row < count; row += channels) {
		for (int64_t c = 0; c < channels; c += ZDPU_QUAD) {
			zdpu_quad value = zdpu_quad_load(values + row + c, channels - c);
			zdpu_quad gain = zdpu_quad_load(state->gains + c, channels - c);

			value = zdpu_quad_clamp(value, gain * state->range.low,
						gain * state->range.high);
			zdpu_quad_store(values + row + c, value, channels - c);
		}
	}
}
