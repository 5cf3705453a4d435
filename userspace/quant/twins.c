// SPDX-License-Identifier: MIT
#include "quant/twins.h"

#include "quant/prepare.h"

/* What a node does with twins. */
enum handling {
	REFUSES,
	CARRIES, /* they pass from its inputs to its result */
	MIXES,	 /* it is a layer that can merge those of its input, and make new ones */
};

static bool is_wide(const struct zdpu_node *node, int index)
{
	return zdpu_channels(node->inputs[index]) > 1 || node->op == ZDPU_OP_CONCAT ||
	       zdpu_channels(node->outputs[0]) == 1;
}

static bool carries_twins(const struct zdpu_node *node)
{
	int last = node->outputs[0]->shape.rank - 1;

	switch (node->op) {
	case ZDPU_OP_CONCAT:
		return true;
	case ZDPU_OP_SLICE:
		return node->attrs.step[last] == 1;
	case ZDPU_OP_AFFINE:
		return node->attrs.axis == last;
	default:
		return zdpu_op_is(node->op, ZDPU_OPF_BROADCAST) || zdpu_keeps_channels(node);
	}
}

static enum handling handling_of(const struct zdpu_graph *graph, const struct zdpu_spec *spec,
				 const struct zdpu_node *node)
{
	enum zdpu_role role = zdpu_role_of(node);

	if (zdpu_is_foreign_quant(node))
		return zdpu_tensor_elements(node->inputs[1]) == 1 ? CARRIES : REFUSES;
	if (role == ZDPU_ROLE_FLOAT || role == ZDPU_ROLE_ARG_MAX || zdpu_needs_cpu(node) ||
	    node->outputs[0]->shape.rank < 2 || zdpu_spec_find(spec, graph, node))
		return REFUSES;
	for (int i = 0; i < node->input_count; i++)
		if (node->inputs[i]->dtype != ZDPU_FLOAT32 ||
		    (zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) && !node->inputs[i]->data != !i))
			return REFUSES;
	if (role != ZDPU_ROLE_LAYER)
		return carries_twins(node) ? CARRIES : REFUSES;
	return MIXES;
}

/* A union-find forest, in which tensor n is entry n + 1. */
static size_t root_of(size_t *parents, size_t entry)
{
	while (parents[entry] != entry)
		entry = parents[entry] = parents[parents[entry]];
	return entry;
}

/* The lower one stays the root, so that whatever joins ZDPU_NO_BUNDLE is in none. */
static void join(size_t *parents, const struct zdpu_tensor *tensor, size_t entry)
{
	size_t a = root_of(parents, tensor->id + 1), b = root_of(parents, entry);

	parents[a > b ? a : b] = a > b ? b : a;
}

static void join_operands(size_t *parents, const struct zdpu_node *node, enum handling handling)
{
	for (int i = 0; handling != MIXES && i < node->input_count; i++) {
		if (node->inputs[i]->data)
			continue;
		if (handling == REFUSES || !is_wide(node, i))
			join(parents, node->inputs[i], ZDPU_NO_BUNDLE);
		else
			join(parents, node->inputs[i], node->outputs[0]->id + 1);
	}
	for (int i = 0; i < node->output_count; i++)
		if (handling == REFUSES || node->outputs[i]->output_count ||
		    (int64_t)zdpu_tensor_bytes(node->outputs[i]) > ZDPU_MAX_TENSOR_BYTES / 2)
			join(parents, node->outputs[i], ZDPU_NO_BUNDLE);
}

size_t *zdpu_find_bundles(const struct zdpu_graph *graph, const struct zdpu_spec *spec,
			  struct zdpu_arena *arena, struct zdpu_error *err)
{
	size_t *parents = zdpu_arena_alloc(arena, graph->tensor_ids + 1, sizeof(*parents), err);

	if (!parents)
		return NULL;
	if (spec && (spec->mode != ZDPU_SPEC_FULL || spec->placement != ZDPU_PLACEMENT_DPU))
		return parents + 1;
	for (size_t entry = 0; entry <= graph->tensor_ids; entry++)
		parents[entry] = entry;
	zdpu_vec_for_each(port, &graph->inputs)
		join(parents, port->tensor, ZDPU_NO_BUNDLE);
	zdpu_for_each_node(node, graph)
		join_operands(parents, node, handling_of(graph, spec, node));
	for (size_t entry = 0; entry <= graph->tensor_ids; entry++)
		parents[entry] = root_of(parents, entry);
	return parents + 1;
}

/* Gives @node a constant input that has each slice along @axis twice, times @factor. */
static int repeat(struct zdpu_quantizer *q, struct zdpu_node *node, int index, int axis,
		  float factor)
{
	const struct zdpu_tensor *single = node->inputs[index];
	int64_t run = zdpu_shape_product(&single->shape, axis + 1, single->shape.rank);
	struct zdpu_shape shape = single->shape;
	struct zdpu_tensor *doubled;

	shape.dim[axis] *= 2;
	doubled = zdpu_constant_new(q->graph, single->name, ZDPU_FLOAT32, &shape, NULL, q->err);
	if (!doubled)
		return q->err->code;
	for (int64_t i = 0, count = zdpu_tensor_elements(doubled); i < count; i++)
		((float *)doubled->data->data)[i] =
			factor * zdpu_floats(single)[i / (2 * run) * run + i % run];
	zdpu_node_set_input(node, index, doubled);
	return 0;
}

static int widen_result(struct zdpu_quantizer *q, struct zdpu_node *node)
{
	struct zdpu_shape *shape = &node->outputs[0]->shape;
	bool weighted = zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED);
	int last = shape->rank - 1;

	for (int i = 0; node->op != ZDPU_OP_FAKE_QUANT && i < node->input_count; i++) {
		const struct zdpu_tensor *x = node->inputs[i];

		if (x->data && x->shape.rank && (weighted || is_wide(node, i)) &&
		    repeat(q, node, i, weighted ? 0 : x->shape.rank - 1, 1))
			return q->err->code;
	}
	shape->dim[last] *= 2;
	if (node->attrs.shape.rank)
		node->attrs.shape = *shape;
	node->attrs.begin[last] *= 2;
	return 0;
}

bool zdpu_has_twins(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	return tensor->id < q->twinned_count && q->twinned[tensor->id];
}

static int mark_twins(struct zdpu_quantizer *q)
{
	const struct zdpu_spec *spec = q->options->spec;
	size_t count = q->graph->tensor_ids;
	size_t *bundles = zdpu_find_bundles(q->graph, spec, &q->arena, q->err);
	bool *asked = zdpu_arena_alloc(&q->arena, count + 1, sizeof(*asked), q->err);

	q->twinned = zdpu_arena_alloc(&q->arena, count, sizeof(*q->twinned), q->err);
	if (!bundles || !asked || !q->twinned)
		return q->err->code;
	zdpu_for_each_node(node, q->graph)
		if (zdpu_spec_repairs(spec, q->graph, node) & ZDPU_SPEC_TWO_TERM_RESULT &&
		    node->output_count)
			asked[bundles[node->outputs[0]->id]] = true;
	for (size_t id = 0; id < count; id++)
		q->twinned[id] = bundles[id] != ZDPU_NO_BUNDLE && asked[bundles[id]];
	q->twinned_count = count;
	return 0;
}

int zdpu_make_twins(struct zdpu_quantizer *q)
{
	if (!zdpu_spec_has_repairs(q->options->spec))
		return 0;
	if (mark_twins(q))
		return q->err->code;
	/* Backwards, so that each node is seen with the inputs that its bundle was found from. */
	zdpu_for_each_node_reverse(node, q->graph) {
		enum handling handling = handling_of(q->graph, q->options->spec, node);

		if (handling == REFUSES)
			continue;
		if (handling == MIXES && zdpu_has_twins(q, node->inputs[0]) &&
		    repeat(q, node, 1, node->inputs[1]->shape.rank - 1, 0.5f))
			return q->err->code;
		if (zdpu_has_twins(q, node->outputs[0]) && widen_result(q, node))
			return q->err->code;
	}
	return 0;
}
