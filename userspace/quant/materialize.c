// SPDX-License-Identifier: MIT
/*
 * From marks to fix8. A node becomes fix8 if its inputs are and its result has a position: its own
 * mark's, its input's if it only copies values, or one that suits the nodes that read it.
 */
#include <limits.h>
#include <math.h>

#include "cpu/rounding.h"
#include "dpu/positions.h"
#include "quant/quantizer.h"
#include "quant/rounding.h"

#define NO_POSITION INT_MAX
/* Inputs up to 8 cover all that a sigmoid or the dip of a swish needs. */
#define CURVE_POSITION 4

struct tensor_slot {
	int position;		  /* that the readers ask for */
	bool marked;		  /* a FAKE_QUANT asks for it */
	bool converted;		  /* it was float, and its float readers need the twin */
	struct zdpu_tensor *twin; /* the same values in the other type */
};

/* What a node was, before the types of its inputs began to change. */
struct original {
	enum zdpu_role role;
	bool quantized_layer, fake_quant;
	int position;
};

struct materializer {
	struct zdpu_graph *graph;
	struct zdpu_error *err;
	ZDPU_VEC(struct tensor_slot) slots; /* by tensor id */
};

static struct tensor_slot *slot_of(const struct materializer *r, const struct zdpu_tensor *tensor)
{
	return &r->slots.items[tensor->id];
}

static int cover_new_tensors(struct materializer *r)
{
	const struct tensor_slot empty = { .position = NO_POSITION };

	while (r->slots.count < r->graph->tensor_ids)
		if (zdpu_vec_push(&r->slots, empty, r->err))
			return -ENOMEM;
	return 0;
}

/* The position at which input @index of @node would have about the range that its result has. */
static int position_from_reader(const struct materializer *r, const struct zdpu_node *node,
				int index)
{
	enum zdpu_role role = zdpu_role_of(node);
	int position, other;

	if (zdpu_needs_cpu(node) || role == ZDPU_ROLE_FLOAT || role == ZDPU_ROLE_LAYER)
		return NO_POSITION;
	if (node->op == ZDPU_OP_SIGMOID || node->op == ZDPU_OP_TANH ||
	    node->op == ZDPU_OP_HARD_SIGMOID)
		return CURVE_POSITION;
	position = slot_of(r, node->outputs[0])->position;
	if (position == NO_POSITION || node->op == ZDPU_OP_MUL || node->op == ZDPU_OP_AFFINE)
		return NO_POSITION;
	if (role == ZDPU_ROLE_CURVE || node->op == ZDPU_OP_HARD_SWISH)
		return (int)zdpu_min(position, CURVE_POSITION);
	/* A mean is smaller than its peak: twice for a small window, four times for a map. */
	if (node->op == ZDPU_OP_AVG_POOL || node->op == ZDPU_OP_REDUCE_MEAN)
		return (int)zdpu_max(position - 1 - (zdpu_pool_area(node) > 9), -ZDPU_MAX_POSITION);
	if (role == ZDPU_ROLE_ARITHMETIC && node->input_count == 2 &&
	    zdpu_is_fix8_quant(node->inputs[!index]->producer, &other))
		return (int)zdpu_min(position, other);
	return position;
}

static void find_positions(struct materializer *r)
{
	zdpu_for_each_node_reverse(node, r->graph) {
		struct tensor_slot *slot = node->output_count ? slot_of(r, node->outputs[0]) : NULL;

		if (!slot)
			continue;
		slot->marked = zdpu_fake_quant_after(node->outputs[0], &slot->position);
		if (slot->marked || node->outputs[0]->output_count)
			continue;
		zdpu_for_each_use(use, node->outputs[0])
			slot->position = (int)zdpu_min(
				slot->position, position_from_reader(r, use->node, use->index));
	}
}

static struct zdpu_tensor *fix_constant(struct materializer *r, const struct zdpu_tensor *constant,
					int position, bool ties_to_even)
{
	struct zdpu_tensor *fixed = zdpu_constant_new(r->graph, constant->name, ZDPU_FIX8,
						      &constant->shape, NULL, r->err);
	float scale = ldexpf(1, position);

	for (size_t i = 0; fixed && i < fixed->data->size; i++) {
		float steps = zdpu_floats(constant)[i] * scale;
		float level = zdpu_nearest_level(steps);

		if (ties_to_even && fabsf(level - steps) == 0.5f)
			level = zdpu_nearest_level(rintf(steps));
		((int8_t *)fixed->data->data)[i] = (int8_t)level;
	}
	return zdpu_with_position(fixed, position);
}

static struct zdpu_tensor *float_constant(struct materializer *r,
					  const struct zdpu_tensor *constant)
{
	struct zdpu_tensor *real = zdpu_constant_new(r->graph, constant->name, ZDPU_FLOAT32,
						     &constant->shape, NULL, r->err);
	const int8_t *levels = constant->data->data;
	float step = ldexpf(1, -constant->position);

	for (size_t i = 0; real && i < constant->data->size; i++)
		((float *)real->data->data)[i] = (float)levels[i] * step;
	return real;
}

/* Conversions stand for nothing of the user's, so that a Q/DQ pair counts as folded. */
static struct zdpu_builder builder_before(struct materializer *r, struct zdpu_node *node,
					  const char *name)
{
	struct zdpu_builder b = zdpu_builder_append(r->graph, r->err);

	b.before = node;
	b.name = name;
	return b;
}

static int materialize_fake_quant(struct materializer *r, struct zdpu_node *fake_quant,
				  int position)
{
	struct zdpu_tensor *x = fake_quant->inputs[0], *fixed = slot_of(r, x)->twin;
	struct zdpu_builder b = builder_before(r, fake_quant, x->name);

	if (!fixed || fixed->dtype != ZDPU_FIX8 || fixed->position != position) {
		if (x->data && x->dtype == ZDPU_FLOAT32)
			fixed = fix_constant(r, x, position, true);
		else
			fixed = zdpu_emit_fix(&b, x, position);
	}
	if (zdpu_replace_node(&b, fake_quant, fixed) || cover_new_tensors(r))
		return r->err->code;
	slot_of(r, fixed)->converted = true;
	if (x->dtype == ZDPU_FLOAT32)
		slot_of(r, x)->twin = fixed;
	return 0;
}

/* The fix8 form of an input that has one. A FAKE_QUANT beside this reader will do. */
static struct zdpu_tensor *fixed_form(const struct materializer *r, struct zdpu_tensor *tensor)
{
	return tensor->dtype == ZDPU_FIX8 ? tensor : slot_of(r, tensor)->twin;
}

static bool inputs_are_fixed(const struct materializer *r, const struct zdpu_node *node,
			     const struct original *was)
{
	bool worthwhile = was->quantized_layer || slot_of(r, node->outputs[0])->marked;

	if (was->role == ZDPU_ROLE_LAYER && !was->quantized_layer)
		return false;
	for (int i = 0; i < zdpu_data_inputs(node); i++) {
		if (!node->inputs[i]->data && !fixed_form(r, node->inputs[i]))
			return false;
		worthwhile |= node->inputs[i]->dtype == ZDPU_FIX8;
	}
	return worthwhile;
}

/* Biases and other small constants need no FAKE_QUANT, as their values are all there is to know. */
static struct zdpu_tensor *fix_input(struct materializer *r, const struct zdpu_node *node,
				     int index)
{
	struct zdpu_tensor *x = node->inputs[index], *twin = fixed_form(r, x);
	int position;

	if (twin)
		return twin;
	position = zdpu_least_squares_position(zdpu_floats(x), zdpu_tensor_elements(x));
	if (index == 2 && zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED))
		position = (int)zdpu_clamp(node->inputs[0]->position + node->inputs[1]->position,
					   -ZDPU_MAX_POSITION, position);
	else if (position == ZDPU_MAX_POSITION)
		position = 0;
	return fix_constant(r, x, position, false);
}

static int make_fixed(struct materializer *r, struct zdpu_node *node)
{
	struct zdpu_tensor *result = node->outputs[0];
	const struct tensor_slot *slot;

	for (int i = 0; i < zdpu_data_inputs(node); i++) {
		struct zdpu_tensor *input = fix_input(r, node, i);

		if (!input || cover_new_tensors(r))
			return r->err->code;
		zdpu_node_set_input(node, i, input);
	}
	if (result->dtype != ZDPU_FLOAT32)
		return 0;
	slot = slot_of(r, result);
	result->dtype = ZDPU_FIX8;
	result->position = !slot->marked && zdpu_keeps_position(node) ? node->inputs[0]->position :
									slot->position;
	slot_of(r, result)->converted = true;
	return 0;
}

static struct zdpu_tensor *float_form(struct materializer *r, struct zdpu_tensor *x,
				      struct zdpu_node *before)
{
	struct zdpu_builder b = builder_before(r, before, x->name);
	struct zdpu_tensor *real = slot_of(r, x)->twin;

	if (!slot_of(r, x)->converted)
		return x;
	if (real)
		return real;
	real = x->data ? float_constant(r, x) :
			 ZDPU_EMIT(&b, ZDPU_OP_CONVERT, ZDPU_ATTRS(.dtype = ZDPU_FLOAT32), x);
	if (!real || cover_new_tensors(r))
		return NULL;
	slot_of(r, x)->twin = real;
	return real;
}

static int keep_float(struct materializer *r, struct zdpu_node *node)
{
	for (int i = 0; i < node->input_count; i++) {
		struct zdpu_tensor *input = float_form(r, node->inputs[i], node);

		if (!input)
			return r->err->code;
		zdpu_node_set_input(node, i, input);
	}
	return 0;
}

static int materialize_node(struct materializer *r, struct zdpu_node *node,
			    const struct original *was)
{
	enum zdpu_role role = was->role;

	if (role == ZDPU_ROLE_FLOAT || zdpu_needs_cpu(node))
		return keep_float(r, node);
	if (inputs_are_fixed(r, node, was)) {
		if (role == ZDPU_ROLE_ARG_MAX || zdpu_keeps_position(node) ||
		    slot_of(r, node->outputs[0])->position != NO_POSITION)
			return make_fixed(r, node);
		node->placement = zdpu_on_cpu(ZDPU_CPU_NO_OUTPUT_SCALE);
	} else if (role == ZDPU_ROLE_LAYER) {
		node->placement = zdpu_on_cpu(ZDPU_CPU_FLOAT_LAYER);
	} else {
		node->placement = zdpu_on_cpu(ZDPU_CPU_FLOAT_INPUTS);
	}
	return keep_float(r, node);
}

static int materialize_nodes(struct materializer *r)
{
	struct original *was = zdpu_calloc(r->graph->node_ids, sizeof(*was), r->err);
	int ret = 0;

	if (!was)
		return -ENOMEM;
	zdpu_for_each_node(node, r->graph) {
		was[node->id].role = zdpu_role_of(node);
		was[node->id].quantized_layer = zdpu_is_quantized_layer(node);
		was[node->id].fake_quant = zdpu_is_fix8_quant(node, &was[node->id].position);
	}
	zdpu_for_each_node_safe(node, r->graph) {
		if (ret)
			break;
		ret = was[node->id].fake_quant ?
			      materialize_fake_quant(r, node, was[node->id].position) :
			      materialize_node(r, node, &was[node->id]);
	}
	free(was);
	return ret;
}

static int restore_outputs(struct materializer *r)
{
	for (size_t i = 0; i < r->graph->outputs.count; i++) {
		struct zdpu_tensor *real = float_form(r, r->graph->outputs.items[i].tensor, NULL);

		if (!real)
			return r->err->code;
		zdpu_graph_set_output(r->graph, i, real);
	}
	return 0;
}

/* The DPU's ceiling is an integer, which is 6 at no position below ZDPU_RELU6_POSITION. */
static int unfuse_coarse_relu6(struct materializer *r, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_tensor *x = node->outputs[0], *clipped;

	if (x->position >= ZDPU_RELU6_POSITION || !slot_of(r, x)->converted)
		return 0;
	node->attrs.act = ZDPU_ACT_RELU;
	b.before = node->next;
	clipped = ZDPU_EMIT(&b, ZDPU_OP_CLIP, ZDPU_ATTRS(.beta = 6), x);
	if (!clipped)
		return r->err->code;
	clipped->name = x->name;
	x->name = "";
	zdpu_replace_uses(r->graph, x, clipped);
	return 0;
}

static int materialize(struct materializer *r)
{
	if (cover_new_tensors(r))
		return r->err->code;
	zdpu_hoist_fake_quants(r->graph);
	find_positions(r);
	if (materialize_nodes(r) || restore_outputs(r))
		return r->err->code;
	zdpu_graph_prune(r->graph);
	if (zdpu_repair_positions(r->graph, r->err))
		return r->err->code;
	zdpu_for_each_node_safe(node, r->graph)
		if (node->attrs.act == ZDPU_ACT_RELU6 && unfuse_coarse_relu6(r, node))
			return r->err->code;
	return 0;
}

int zdpu_materialize(struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct materializer r = { .graph = graph, .err = err };
	int ret = materialize(&r);

	zdpu_vec_fini(&r.slots);
	return ret;
}
