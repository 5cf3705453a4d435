// SPDX-License-Identifier: MIT
/*
 * Which nodes run in fix8. By default these are the layers and whatever leads to one. After the
 * last layer only its bias, activation, residual add and pooling do, as box decoding does not
 * survive eight bits. The spec overrides both.
 */
#include <string.h>

#include "quant/curves.h"

/* What lies around a node. */
struct context {
	bool leads_to_layer; /* through nodes that can all be fix8 */
	bool before_layer, after_layer;
	bool only_moved;    /* nothing but movement follows it */
	bool only_finished; /* nothing but movement, rectifiers and pools */
	bool reshaped;	    /* movement has come between it and the layer before */
};

struct quant_planner {
	struct zdpu_quantizer *q;
	struct context *around;
	bool has_layers;
};

/* A softmax and a layer with one output take an expectation, which is how some boxes decode. */
static bool is_layer(const struct zdpu_node *node)
{
	const struct zdpu_node *source;

	if (zdpu_role_of(node) != ZDPU_ROLE_LAYER)
		return false;
	if (zdpu_channels(node->outputs[0]) > 1)
		return true;
	source = node->inputs[0]->producer;
	while (source && zdpu_op_is(source->op, ZDPU_OPF_MOVEMENT))
		source = source->inputs[0]->producer;
	return !source || source->op != ZDPU_OP_SOFTMAX;
}

/* Whether @node could be a step from a detector's last layer to its boxes or scores. */
static bool decodes(const struct zdpu_node *node)
{
	enum zdpu_role role = zdpu_role_of(node);

	return role != ZDPU_ROLE_MOVEMENT && role != ZDPU_ROLE_RECTIFIER &&
	       role != ZDPU_ROLE_POOL && role != ZDPU_ROLE_ARG_MAX &&
	       !zdpu_is_fix8_quant(node, NULL);
}

static void look_ahead(struct quant_planner *p)
{
	zdpu_for_each_node_reverse(node, p->q->graph) {
		struct context *here = &p->around[node->id];
		bool passes = (zdpu_role_of(node) != ZDPU_ROLE_FLOAT && !zdpu_needs_cpu(node)) ||
			      zdpu_is_fix8_quant(node, NULL);

		here->leads_to_layer = here->before_layer = is_layer(node);
		here->only_moved = here->only_finished = true;
		p->q->nodes[node->id].entry =
			zdpu_spec_find(p->q->options->spec, p->q->graph, node);
		p->q->nodes[node->id].repairs =
			zdpu_spec_repairs(p->q->options->spec, p->q->graph, node);
		p->has_layers |= here->before_layer;
		for (int i = 0; i < node->output_count; i++) {
			zdpu_for_each_use(use, node->outputs[i]) {
				const struct context *next = &p->around[use->node->id];

				here->leads_to_layer |= passes && next->leads_to_layer;
				here->before_layer |= next->before_layer;
				here->only_moved &= next->only_moved &&
						    (zdpu_op_is(use->node->op, ZDPU_OPF_MOVEMENT) ||
						     zdpu_is_fix8_quant(use->node, NULL));
				here->only_finished &= next->only_finished && !decodes(use->node);
			}
		}
		if (p->q->nodes[node->id].entry)
			here->leads_to_layer &=
				!(p->q->nodes[node->id].entry->flags & ZDPU_SPEC_FLOAT_INPUT);
	}
}

static void look_back(struct quant_planner *p, const struct zdpu_node *node)
{
	struct context *here = &p->around[node->id];

	here->after_layer = is_layer(node);
	for (int i = 0; !is_layer(node) && i < node->input_count; i++) {
		const struct zdpu_node *source = node->inputs[i]->producer;

		if (!source)
			continue;
		here->after_layer |= p->around[source->id].after_layer;
		here->reshaped |=
			p->around[source->id].reshaped || zdpu_op_is(source->op, ZDPU_OPF_MOVEMENT);
	}
}

static bool is_fixed(const struct quant_planner *p, const struct zdpu_tensor *tensor)
{
	return zdpu_state(p->q, tensor)->pinned ||
	       (tensor->producer && p->q->nodes[tensor->producer->id].fixed);
}

/* Whether nothing that @node reads was computed in float, and something in fix8. */
static bool continues_fixed(const struct quant_planner *p, const struct zdpu_node *node)
{
	bool any = !p->has_layers;

	for (int i = 0; i < zdpu_data_inputs(node); i++) {
		const struct zdpu_tensor *input = node->inputs[i];

		if (is_fixed(p, input))
			any = true;
		else if (input->producer && (p->around[input->producer->id].after_layer ||
					     !zdpu_copies_values(input->producer)))
			return false;
	}
	return any;
}

static bool has_constant_operand(const struct zdpu_node *node)
{
	for (int i = 0; i < node->input_count; i++)
		if (node->inputs[i]->data)
			return true;
	return false;
}

static bool finishes_layer(const struct quant_planner *p, const struct zdpu_node *node)
{
	const struct context *here = &p->around[node->id];
	bool image = node->outputs[0]->shape.rank == 4;

	switch (zdpu_role_of(node)) {
	case ZDPU_ROLE_CURVE:
		if (node->op == ZDPU_OP_SIGMOID || node->op == ZDPU_OP_TANH)
			return p->q->options->approximate && !here->reshaped && here->only_moved;
		return zdpu_is_gated(node);
	case ZDPU_ROLE_ARITHMETIC:
		if (node->op == ZDPU_OP_AFFINE)
			return !here->reshaped;
		if (node->op != ZDPU_OP_ADD)
			return false;
		return !here->reshaped || (image && !has_constant_operand(node));
	case ZDPU_ROLE_MOVEMENT:
		/* Joining boxes and scores would force one scale on both. */
		return node->op != ZDPU_OP_CONCAT ||
		       (here->only_finished && (image || !here->only_moved));
	default:
		return zdpu_role_of(node) != ZDPU_ROLE_LAYER;
	}
}

/* The residual stream of a transformer has outliers that eight bits cannot span. */
static bool feeds_layer_norm(const struct zdpu_node *node)
{
	zdpu_for_each_use(use, node->outputs[0])
		if (use->node->op == ZDPU_OP_NORMALIZE && node->outputs[0]->shape.rank != 4)
			return true;
	return false;
}

static bool fixed_by_default(const struct quant_planner *p, const struct zdpu_node *node)
{
	enum zdpu_role role = zdpu_role_of(node);

	if (is_layer(node) || zdpu_state(p->q, node->outputs[0])->pinned)
		return true;
	if (feeds_layer_norm(node))
		return false;
	if (!p->around[node->id].leads_to_layer)
		return continues_fixed(p, node) && (!p->has_layers || finishes_layer(p, node));
	if (continues_fixed(p, node) || !node->inputs[0]->producer)
		return true;
	if (role == ZDPU_ROLE_CURVE && !zdpu_is_gated(node) && !zdpu_is_step(node))
		return false;
	return node->outputs[0]->shape.rank == 4;
}

bool zdpu_placed_on_inputs(const struct zdpu_quantizer *q)
{
	return q->options->spec && q->options->spec->placement == ZDPU_PLACEMENT_INPUTS;
}

static bool is_parameter(const struct zdpu_node *node, int index)
{
	return index && (zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) || node->op == ZDPU_OP_PRELU);
}

static bool entry_allows(const struct zdpu_spec_entry *entry, const struct zdpu_node *node,
			 int index)
{
	if (is_parameter(node, index))
		return !(entry->flags & ZDPU_SPEC_FLOAT_WEIGHT);
	if (!entry->inputs || !zdpu_joins_inputs(node))
		return !(entry->flags & ZDPU_SPEC_FLOAT_INPUT);
	for (size_t i = 0; i < entry->input_count; i++)
		if (entry->inputs[i] == index)
			return true;
	return false;
}

static bool entry_allows_all(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	const struct zdpu_spec_entry *entry = q->nodes[node->id].entry;

	/* By TensorRT's convention, the other inputs take their scale from the result. */
	if (entry->inputs && entry->input_count && zdpu_placed_on_inputs(q) &&
	    zdpu_joins_inputs(node))
		return true;
	for (int i = 0; i < zdpu_data_inputs(node); i++)
		if (!entry_allows(entry, node, i))
			return false;
	return true;
}

/* Whether @node only rearranges floats, which the spec wants one of its readers to have. */
static bool moves_for_float_reader(const struct quant_planner *p, const struct zdpu_node *node)
{
	if (!zdpu_keeps_position(node) || is_fixed(p, node->inputs[0]))
		return false;
	zdpu_for_each_use(use, node->outputs[0]) {
		const struct zdpu_spec_entry *entry = p->q->nodes[use->node->id].entry;

		if (entry && !entry_allows(entry, use->node, use->index))
			return true;
	}
	return false;
}

static void explain_default(const struct quant_planner *p, struct zdpu_node *node)
{
	const struct context *here = &p->around[node->id];

	if (here->after_layer && !here->before_layer)
		node->placement = zdpu_on_cpu(ZDPU_CPU_AFTER_LAST_LAYER);
	else
		node->placement = zdpu_on_cpu(ZDPU_CPU_FLOAT_NEIGHBOURS);
}

static int plan_node(struct quant_planner *p, struct zdpu_node *node)
{
	struct zdpu_quantizer *q = p->q;
	const struct zdpu_spec *spec = q->options->spec;
	struct zdpu_quant_node *plan = &q->nodes[node->id];

	look_back(p, node);
	if (zdpu_role_of(node) == ZDPU_ROLE_FLOAT) {
		if (!plan->entry || plan->entry->flags || plan->entry->selector != ZDPU_SELECT_NAME)
			return 0;
		return zdpu_graph_warn(q->graph, q->err, "spec-not-quantizable",
				       "the spec names '%s', but a %s cannot be quantized",
				       plan->entry->pattern, zdpu_op_info(node->op)->name);
	}
	if (plan->entry) {
		plan->fixed = entry_allows_all(q, node);
		if (!plan->fixed)
			node->placement = zdpu_on_cpu(ZDPU_CPU_SPEC_ENTRY);
	} else if (zdpu_needs_cpu(node)) {
		return 0;
	} else if (spec && spec->mode == ZDPU_SPEC_PARTIAL) {
		/* Moving values that are quantized already changes nothing. */
		if (zdpu_role_of(node) == ZDPU_ROLE_MOVEMENT && node->op != ZDPU_OP_CONCAT)
			return 0;
		node->placement = zdpu_on_cpu(ZDPU_CPU_SPEC_PARTIAL);
	} else {
		plan->fixed = fixed_by_default(p, node) && !moves_for_float_reader(p, node);
		if (!plan->fixed && (!zdpu_copies_values(node) || node->op == ZDPU_OP_CONCAT))
			explain_default(p, node);
	}
	return 0;
}

static bool asks_for(const struct zdpu_quantizer *q, const struct zdpu_node *node, int index)
{
	const struct zdpu_quant_node *plan = &q->nodes[node->id];
	enum zdpu_role role = zdpu_role_of(node);
	bool bias = index == 2 && zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED);

	if (role == ZDPU_ROLE_FLOAT || index >= zdpu_data_inputs(node))
		return false;
	if (plan->entry ? !entry_allows(plan->entry, node, index) : !plan->fixed)
		return false;
	if (!zdpu_placed_on_inputs(q))
		return plan->fixed || !bias;
	if (role == ZDPU_ROLE_LAYER)
		return !bias;
	return plan->entry && !is_parameter(node, index) &&
	       (plan->entry->selector != ZDPU_SELECT_GLOB || node->op == ZDPU_OP_AFFINE ||
		zdpu_joins_inputs(node));
}

bool zdpu_reads_quantized(const struct zdpu_quantizer *q, const struct zdpu_node *node, int index)
{
	const struct zdpu_spec_entry *entry = q->nodes[node->id].entry;
	const struct zdpu_tensor *tensor = node->inputs[index];
	const struct zdpu_quant_tensor *state = zdpu_state(q, tensor);

	if (zdpu_is_fix8_quant(node, NULL) || (!state->wanted && !state->pinned))
		return false;
	if (asks_for(q, node, index))
		return true;
	/* Every user of a weight sees the same values, unless the spec says that it must not. */
	if (tensor->data)
		return zdpu_role_of(node) == ZDPU_ROLE_LAYER &&
		       (!entry || entry_allows(entry, node, index));
	if (state->pinned && !q->options->spec)
		return true;
	return !zdpu_placed_on_inputs(q) && tensor->producer &&
	       q->nodes[tensor->producer->id].fixed;
}

static int want(struct zdpu_quantizer *q, struct zdpu_tensor *tensor)
{
	struct zdpu_quant_tensor *state = zdpu_state(q, tensor);

	if (state->moved && !zdpu_fake_quant_after(tensor, NULL)) {
		state->moved = false;
		return zdpu_vec_push(&q->restated, tensor, q->err);
	}
	if (state->wanted || state->pinned || tensor->dtype != ZDPU_FLOAT32)
		return 0;
	state->wanted = true;
	return zdpu_vec_push(&q->wanted, tensor, q->err);
}

static int want_operands(struct zdpu_quantizer *q, struct zdpu_node *node)
{
	for (int i = 0; i < node->input_count; i++)
		if (asks_for(q, node, i) && want(q, node->inputs[i]))
			return q->err->code;
	if (q->nodes[node->id].fixed && !zdpu_placed_on_inputs(q))
		return want(q, node->outputs[0]);
	return 0;
}

struct fingerprinted {
	struct zdpu_tensor *weights;
	uint64_t print;
};

static int compare_prints(const void *a, const void *b)
{
	const struct fingerprinted *x = a, *y = b;

	if (x->print != y->print)
		return x->print < y->print ? -1 : 1;
	return (x->weights->id > y->weights->id) - (x->weights->id < y->weights->id);
}

static void relate(struct zdpu_quantizer *q, struct zdpu_tensor *a, struct zdpu_tensor *b)
{
	if (a == b)
		return;
	zdpu_state(q, a)->related = zdpu_state(q, b)->related = true;
	zdpu_tie(q, a, b);
}

/* A weight that reaches a user through a reshape or transpose was folded into a second constant. */
static int find_relatives(struct zdpu_quantizer *q)
{
	struct fingerprinted *all = zdpu_calloc(q->graph->node_count, sizeof(*all), q->err);
	size_t count = 0;
	int ret = 0;

	if (!all)
		return q->err->code;
	zdpu_for_each_node(node, q->graph)
		if (zdpu_role_of(node) == ZDPU_ROLE_LAYER && node->inputs[1]->data)
			all[count++] =
				(struct fingerprinted){ node->inputs[1],
							zdpu_unordered_hash(node->inputs[1]) };
	qsort(all, count, sizeof(*all), compare_prints);
	for (size_t first = 0, end; first < count; first = end) {
		bool wanted = false;

		for (end = first; end < count && all[end].print == all[first].print; end++) {
			relate(q, all[first].weights, all[end].weights);
			wanted |= zdpu_state(q, all[end].weights)->wanted;
		}
		for (size_t i = first; wanted && !ret && i < end; i++)
			ret = want(q, all[i].weights);
	}
	free(all);
	return ret;
}

int zdpu_plan(struct zdpu_quantizer *q)
{
	struct quant_planner p = { .q = q };

	p.around = zdpu_arena_alloc(&q->arena, q->graph->node_ids, sizeof(*p.around), q->err);
	if (!p.around)
		return q->err->code;
	look_ahead(&p);
	zdpu_for_each_node(node, q->graph)
		if (plan_node(&p, node) || want_operands(q, node))
			return q->err->code;
	return find_relatives(q);
}
