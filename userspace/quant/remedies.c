// SPDX-License-Identifier: MIT
#include "quant/remedies.h"

#include <math.h>

#include "dpu/positions.h"
#include "quant/rounding.h"

/* Groups are a multiple of the channels that the largest DPU computes at once. */
#define GROUP_CHANNELS 16
#define MAX_GROUPS 8
/* What rounding leaves is at most half a step, which fits an int8 at this many more bits. */
#define SECOND_TERM_BITS 7
/* The second term's result is small, so it gets one more bit than the sum. */
#define SMALL_RESULT_BITS 1

static bool is_depthwise(const struct zdpu_node *layer)
{
	struct zdpu_weight_layout w = zdpu_weight_layout(layer);

	return w.group_rows == 1 && w.columns == 1;
}

int64_t zdpu_shift_group_size(const struct zdpu_node *layer)
{
	int64_t rows = zdpu_channels(layer->outputs[0]);
	int64_t size = zdpu_ceil_div(rows, (int64_t)MAX_GROUPS * GROUP_CHANNELS) * GROUP_CHANNELS;

	if (zdpu_role_of(layer) != ZDPU_ROLE_LAYER || !layer->inputs[1]->data || size >= rows ||
	    (layer->input_count > 2 && !layer->inputs[2]->data))
		return 0;
	return layer->attrs.groups <= 1 || is_depthwise(layer) ? size : 0;
}

static struct zdpu_tensor *emit_rows(struct zdpu_builder *b, const struct zdpu_tensor *constant,
				     int64_t first, int64_t count)
{
	struct zdpu_shape shape = constant->shape;
	int64_t length = zdpu_shape_product(&shape, 1, shape.rank);

	shape.dim[0] = count;
	return zdpu_emit_constant(b, ZDPU_FLOAT32, shape, zdpu_floats(constant) + first * length);
}

static struct zdpu_tensor *emit_groups(struct zdpu_builder *b, const struct zdpu_node *layer,
				       struct zdpu_tensor *x)
{
	int64_t rows = zdpu_channels(layer->outputs[0]), size = zdpu_shift_group_size(layer);
	int axis = layer->outputs[0]->shape.rank - 1, count = 0;
	struct zdpu_tensor *pieces[MAX_GROUPS];

	for (int64_t first = 0; first < rows; first += size) {
		int64_t width = zdpu_min(size, rows - first);
		struct zdpu_tensor *inputs[3] = { x };
		struct zdpu_attrs attrs = layer->attrs;

		if (attrs.groups > 1) {
			inputs[0] = zdpu_emit_slice(b, x, axis, first, 1, width);
			attrs.groups = (int)width;
		}
		for (int i = 1; i < layer->input_count; i++)
			inputs[i] = emit_rows(b, layer->inputs[i], first, width);
		pieces[count++] = zdpu_emit(b, layer->op, &attrs, layer->input_count, inputs);
	}
	return zdpu_emit(b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = axis), count, pieces);
}

int zdpu_split_into_groups(struct zdpu_graph *graph, const struct zdpu_spec *spec,
			   struct zdpu_error *err)
{
	zdpu_for_each_node_safe(node, graph) {
		struct zdpu_builder b = zdpu_builder_at(graph, node, err);

		if (zdpu_spec_repairs(spec, graph, node) & ZDPU_SPEC_GROUP_SHIFTS &&
		    zdpu_shift_group_size(node) &&
		    zdpu_replace_node(&b, node, emit_groups(&b, node, node->inputs[0])))
			return err->code;
	}
	return 0;
}

void zdpu_plan_terms(struct zdpu_quantizer *q)
{
	zdpu_for_each_node(node, q->graph) {
		struct zdpu_quant_node *plan = &q->nodes[node->id];
		const struct zdpu_tensor *x = node->input_count ? node->inputs[0] : NULL;

		if (!x || zdpu_role_of(node) != ZDPU_ROLE_LAYER || !zdpu_owns_weights(q, node) ||
		    !zdpu_state(q, node->outputs[0])->wanted) {
			plan->repairs &= ~(ZDPU_SPEC_TWO_TERM_WEIGHTS | ZDPU_SPEC_TWO_TERM_INPUT);
			continue;
		}
		if (node->input_count > 2 &&
		    (!zdpu_state(q, node->inputs[2])->wanted || !zdpu_sole_user(node->inputs[2])))
			plan->repairs &= ~ZDPU_SPEC_TWO_TERM_WEIGHTS;
		/* Only the host has the bits that rounding loses. */
		if (x->data || !zdpu_state(q, x)->wanted ||
		    (x->producer && q->nodes[x->producer->id].fixed))
			plan->repairs &= ~ZDPU_SPEC_TWO_TERM_INPUT;
	}
}

bool zdpu_has_second_term(const struct zdpu_quantizer *q, const struct zdpu_node *node,
			  unsigned int term)
{
	return q->nodes[node->id].repairs & term;
}

bool zdpu_is_two_terms(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	return tensor->uses &&
	       zdpu_has_second_term(q, tensor->uses->node, ZDPU_SPEC_TWO_TERM_INPUT);
}

/* Two quantized tensors whose sum is far closer to a third than either. */
struct terms {
	struct zdpu_tensor *high, *low;
};

static struct zdpu_tensor *emit_fake_quant(const struct zdpu_builder *b, struct zdpu_tensor *x,
					   int position)
{
	struct zdpu_builder plain = zdpu_builder_append(b->graph, b->err);

	plain.before = b->before;
	return zdpu_emit_fix8_quant(
		&plain, x, (int)zdpu_clamp(position, -ZDPU_MAX_POSITION, ZDPU_MAX_POSITION));
}

static int position_of(const struct zdpu_tensor *quantized)
{
	int position = 0;

	zdpu_is_fix8_quant(quantized->producer, &position);
	return position;
}

/* @x is the result of a FAKE_QUANT of floats. The host rounds, so that both terms agree on ties. */
static struct terms split_input(const struct zdpu_builder *at, const struct zdpu_tensor *x)
{
	struct zdpu_builder b = *at;
	int position = position_of(x);
	struct zdpu_tensor *step = zdpu_emit_scalar(&b, ldexpf(1, -position)), *steps, *whole,
			   *rest;

	b.source_count = 0;
	b.name = "";
	steps = ZDPU_EMIT(&b, ZDPU_OP_MUL, NULL, x->producer->inputs[0],
			  zdpu_emit_scalar(&b, ldexpf(1, position)));
	whole = ZDPU_EMIT(&b, ZDPU_OP_ROUND, NULL, steps);
	rest = ZDPU_EMIT(&b, ZDPU_OP_MUL, NULL, ZDPU_EMIT(&b, ZDPU_OP_SUB, NULL, steps, whole),
			 step);
	whole = ZDPU_EMIT(&b, ZDPU_OP_MUL, NULL, whole, step);
	whole = emit_fake_quant(&b, whole, position);
	return (struct terms){ whole, emit_fake_quant(&b, rest, position + SECOND_TERM_BITS) };
}

/* @x is the result of a FAKE_QUANT of a constant that is not on its grid yet. */
static struct terms split_constant(struct zdpu_builder *b, const struct zdpu_tensor *x, int least,
				   int most)
{
	const struct zdpu_tensor *exact = x->producer->inputs[0];
	struct zdpu_tensor *high = zdpu_emit_constant(b, ZDPU_FLOAT32, exact->shape, NULL);
	struct zdpu_tensor *low = zdpu_emit_constant(b, ZDPU_FLOAT32, exact->shape, NULL);
	int64_t count = zdpu_tensor_elements(exact);
	int position = position_of(x);
	float *rest;

	if (!high || !low)
		return (struct terms){ 0 };
	rest = low->data->data;
	zdpu_round_constant(high->data->data, zdpu_floats(exact), count, position);
	for (int64_t i = 0; i < count; i++)
		rest[i] = zdpu_floats(exact)[i] - zdpu_floats(high)[i];
	high->name = exact->name;
	high = emit_fake_quant(b, high, position);
	position = (int)zdpu_clamp(zdpu_least_squares_position(rest, count), least, most);
	zdpu_round_constant(rest, rest, count, position);
	return (struct terms){ high, emit_fake_quant(b, low, position) };
}

/* One of the layers that are summed. */
static struct zdpu_tensor *emit_term(struct zdpu_builder *b, const struct zdpu_node *layer,
				     int count, struct zdpu_tensor *const *inputs, int position)
{
	struct zdpu_attrs attrs = layer->attrs;

	attrs.act = ZDPU_ACT_NONE;
	return emit_fake_quant(b, zdpu_emit(b, layer->op, &attrs, count, inputs), position);
}

/* What the second terms of the weights and bias add. Leaves the first terms in @inputs. */
static struct zdpu_tensor *emit_weights_term(struct zdpu_builder *b, const struct zdpu_node *layer,
					     struct zdpu_tensor **inputs, int input_at,
					     int position)
{
	int weights_at = position_of(inputs[1]), sum;
	struct zdpu_tensor *lows[3] = { inputs[0] };
	struct terms terms = split_constant(b, inputs[1], weights_at + SMALL_RESULT_BITS,
					    weights_at + SECOND_TERM_BITS);

	inputs[1] = terms.high;
	lows[1] = terms.low;
	if (!terms.low)
		return NULL;
	sum = input_at + position_of(terms.low);
	if (inputs[2]) {
		terms = split_constant(b, inputs[2], zdpu_clamp_bias_position(INT8_MIN, sum), sum);
		inputs[2] = terms.high;
		lows[2] = terms.low;
	}
	return emit_term(b, layer, layer->input_count, lows, position);
}

static int expand(struct zdpu_quantizer *q, struct zdpu_node *layer)
{
	const struct zdpu_quant_node *plan = &q->nodes[layer->id];
	struct zdpu_builder b = zdpu_builder_at(q->graph, layer, q->err);
	int position = zdpu_state(q, layer->outputs[0])->position, input_at = 0;
	int fine = position + SMALL_RESULT_BITS;
	struct zdpu_tensor *inputs[3] = { 0 }, *rest = NULL, *y;
	struct terms x = { layer->inputs[0] };

	zdpu_is_fix8_quant(zdpu_fake_quant_behind(x.high), &input_at);
	if (plan->repairs & ZDPU_SPEC_TWO_TERM_INPUT)
		x = split_input(&b, x.high);
	inputs[0] = x.high;
	inputs[1] = layer->inputs[1];
	inputs[2] = layer->input_count > 2 ? layer->inputs[2] : NULL;
	if (plan->repairs & ZDPU_SPEC_TWO_TERM_WEIGHTS) {
		rest = emit_weights_term(&b, layer, inputs, input_at, fine);
		if (!rest)
			return q->err->code;
	}
	if (plan->repairs & ZDPU_SPEC_TWO_TERM_INPUT) {
		y = emit_term(&b, layer, 2, (struct zdpu_tensor *[]){ x.low, inputs[1] }, fine);
		rest = rest ? emit_fake_quant(&b, ZDPU_EMIT(&b, ZDPU_OP_ADD, NULL, rest, y), fine) :
			      y;
	}
	y = emit_term(&b, layer, layer->input_count, inputs, position);
	return zdpu_replace_node(
		&b, layer,
		ZDPU_EMIT(&b, ZDPU_OP_ADD, ZDPU_ATTRS(.act = layer->attrs.act), y, rest));
}

int zdpu_expand_terms(struct zdpu_quantizer *q)
{
	zdpu_for_each_node_safe(node, q->graph)
		if (node->id < q->node_count && !q->final &&
		    zdpu_has_second_term(q, node,
					 ZDPU_SPEC_TWO_TERM_WEIGHTS | ZDPU_SPEC_TWO_TERM_INPUT) &&
		    expand(q, node))
			return q->err->code;
	zdpu_graph_prune(q->graph);
	return 0;
}
