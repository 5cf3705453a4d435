// SPDX-License-Identifier: MIT
/*
 * What there is to judge in a graph. Usually that is its outputs. But after a selection, such as a
 * top-k, the least error reorders the results, so the tensors that it selects from are judged.
 */
#include <string.h>

#include "analysis/judge.h"
#include "cpu/reference.h"
#include "quant/prepare.h"
#include "quant/rules.h"

/* A concat of more pieces is likely to be a sequence, whose steps are all of one kind. */
#define MAX_PIECES 16
/* A layer with more channels gives many results of a kind, not one for each quantity. */
#define MAX_QUANTITIES 16
/* So many nodes are looked at behind each head. */
#define MAX_VISITS 256

struct lineage {
	bool after_layer;
	bool selected; /* it depends on a choice that was made after the last layer */
	bool needed;   /* it is selected, and an output depends on it through such nodes alone */
};

static bool selects(const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_ARG_MAX:
	case ZDPU_OP_ARG_MIN:
	case ZDPU_OP_TOP_K:
	case ZDPU_OP_NON_MAX_SUPPRESSION:
	case ZDPU_OP_EQUAL:
	case ZDPU_OP_LESS:
	case ZDPU_OP_LESS_EQUAL:
		return true;
	case ZDPU_OP_CUSTOM:
		/* One with several results is often the end of a detector. */
		return node->output_count > 1;
	default:
		return false;
	}
}

static struct lineage lineage_of(const struct lineage *all, const struct zdpu_tensor *tensor)
{
	return tensor->producer ? all[tensor->producer->id] : (struct lineage){ 0 };
}

static void trace(const struct zdpu_graph *graph, struct lineage *all)
{
	zdpu_for_each_node(node, graph) {
		struct lineage *here = &all[node->id];

		for (int i = 0; i < node->input_count; i++) {
			here->after_layer |= lineage_of(all, node->inputs[i]).after_layer;
			here->selected |= lineage_of(all, node->inputs[i]).selected;
		}
		here->selected |= here->after_layer && selects(node);
		if (zdpu_role_of(node) == ZDPU_ROLE_LAYER)
			*here = (struct lineage){ .after_layer = true };
	}
	zdpu_for_each_node_reverse(node, graph) {
		struct lineage *here = &all[node->id];

		for (int i = 0; here->selected && i < node->output_count; i++) {
			here->needed |= node->outputs[i]->output_count > 0;
			zdpu_for_each_use(use, node->outputs[i])
				here->needed |= all[use->node->id].needed;
		}
	}
}

static int add_head(struct zdpu_judge *j, const struct zdpu_tensor *tensor, struct zdpu_judged head)
{
	head.elements = zdpu_tensor_elements(tensor);
	if (!head.elements || tensor->data)
		return 0;
	head.expected = zdpu_arena_alloc(&j->arena, head.elements, 2 * sizeof(double), j->err);
	if (!head.expected)
		return j->err->code;
	head.actual = head.expected + head.elements;
	return zdpu_vec_push(&j->heads, head, j->err);
}

static int add_heads(struct zdpu_judge *j, const struct zdpu_graph *graph,
		     const struct lineage *all)
{
	for (int i = 0; i < graph->outputs.count; i++) {
		const struct zdpu_port *port = &graph->outputs.items[i];

		if (!lineage_of(all, port->tensor).selected &&
		    add_head(j, port->tensor, (struct zdpu_judged){ port->name, NULL, i }))
			return j->err->code;
	}
	zdpu_for_each_node(node, graph) {
		for (int i = 0; all[node->id].needed && i < node->input_count; i++) {
			const struct zdpu_tensor *x = node->inputs[i];
			struct lineage before = lineage_of(all, x);

			if (before.after_layer && !before.selected && x->dtype == ZDPU_FLOAT32 &&
			    add_head(j, x, (struct zdpu_judged){ x->producer->name, node, i }))
				return j->err->code;
		}
	}
	return 0;
}

/* A result without a name is given that of its port when it is quantized. */
static bool is_same_selector(const struct zdpu_node *node, const struct zdpu_node *selector)
{
	if (!*selector->outputs[0]->name)
		return !strcmp(node->name, selector->name);
	return !strcmp(node->outputs[0]->name, selector->outputs[0]->name);
}

/* Quantizing may have replaced the tensor, but the node that selects from it is still there. */
static struct zdpu_tensor *find_head(const struct zdpu_graph *graph, const struct zdpu_judged *head)
{
	const struct zdpu_node *selector = head->selector;

	if (!selector)
		return graph->outputs.items[head->index].tensor;
	zdpu_for_each_node(node, graph)
		if (node->op == selector->op && node->input_count == selector->input_count &&
		    is_same_selector(node, selector) &&
		    zdpu_tensor_elements(node->inputs[head->index]) == head->elements)
			return node->inputs[head->index];
	return NULL;
}

static int expose_heads(const struct zdpu_judge *j, struct zdpu_graph *graph)
{
	struct zdpu_builder b = zdpu_builder_append(graph, j->err);
	size_t own = graph->outputs.count;

	zdpu_vec_for_each(head, &j->heads) {
		struct zdpu_tensor *x = find_head(graph, head);

		if (!x)
			return zdpu_fail(
				j->err, -EINVAL,
				"the accuracy cannot be checked, as '%s' was rewritten; {min_fidelity} 0 skips the check",
				head->name);
		if (x->dtype == ZDPU_FIX8)
			x = ZDPU_EMIT(&b, ZDPU_OP_CONVERT, ZDPU_ATTRS(.dtype = ZDPU_FLOAT32), x);
		if (zdpu_graph_add_output(graph, head->name, x, j->err))
			return j->err->code;
	}
	for (size_t i = 0; i < own; i++)
		graph->outputs.items[i].tensor->output_count--;
	graph->outputs.count -= own;
	if (own)
		memmove(graph->outputs.items, graph->outputs.items + own,
			graph->outputs.count * sizeof(*graph->outputs.items));
	zdpu_graph_prune(graph);
	return 0;
}

struct zdpu_graph *zdpu_judged_part(const struct zdpu_judge *judge, const struct zdpu_graph *graph)
{
	struct zdpu_graph *part = zdpu_graph_clone(graph, judge->err);

	if (part && !expose_heads(judge, part))
		return part;
	zdpu_graph_del(part);
	return NULL;
}

/* Another tool's rounding is noise that no repair could match. Its ranges are the model's own. */
static int keep_only_ranges(struct zdpu_graph *graph, struct zdpu_error *err)
{
	zdpu_for_each_node_safe(node, graph) {
		struct zdpu_builder b = zdpu_builder_at(graph, node, err);
		struct zdpu_affine_range range;
		struct zdpu_attrs clip = { 0 };

		if (!zdpu_is_foreign_quant(node) || node->inputs[0]->data ||
		    !zdpu_affine_range(node, &range))
			continue;
		clip.alpha = (float)(-range.scale * (double)range.below);
		clip.beta = (float)(range.scale * (double)range.above);
		if (zdpu_replace_node(&b, node,
				      ZDPU_EMIT(&b, ZDPU_OP_CLIP, &clip, node->inputs[0])))
			return err->code;
	}
	return 0;
}

struct labeller {
	struct zdpu_judge *judge;
	struct zdpu_arena scratch;
	size_t head;
	int visits;
};

/* The input that @node hands on element by element, with no other activation mixed in. */
static const struct zdpu_tensor *handed_on(const struct zdpu_node *node)
{
	/* Whatever layers they come from, probabilities have one unit. */
	if (node->op == ZDPU_OP_SIGMOID)
		return NULL;
	if (zdpu_op_is(node->op, ZDPU_OPF_UNARY | ZDPU_OPF_CONVERSION) ||
	    node->op == ZDPU_OP_RESHAPE)
		return node->inputs[0];
	return zdpu_arithmetic_operand(node);
}

static bool only_moves(const struct zdpu_node *node)
{
	return (node->op == ZDPU_OP_CONCAT || node->op == ZDPU_OP_TRANSPOSE ||
		node->op == ZDPU_OP_SLICE) &&
	       node->outputs[0]->dtype == ZDPU_FLOAT32 && node->input_count <= MAX_PIECES;
}

/* How many groups the result of @node is: one, or one for each channel if they have other units. */
static int64_t count_quantities(const struct zdpu_node *node)
{
	if (!node || zdpu_role_of(node) != ZDPU_ROLE_LAYER || !node->inputs[1]->data ||
	    zdpu_channels(node->outputs[0]) > MAX_QUANTITIES || !zdpu_has_uneven_channels(node))
		return 1;
	return zdpu_channels(node->outputs[0]);
}

static int label_as_new(struct labeller *l, const struct zdpu_tensor *tensor, bool unchanged,
			float *labels)
{
	struct zdpu_group group = { l->head, tensor->producer };
	const struct zdpu_node *node = tensor->producer;
	int64_t quantities = count_quantities(node);
	struct zdpu_judge *j = l->judge;

	if (node && unchanged && (node->op == ZDPU_OP_SOFTMAX || node->op == ZDPU_OP_LOG_SOFTMAX)) {
		group.classes = tensor->shape.dim[node->attrs.axis];
		group.measure = node->op == ZDPU_OP_SOFTMAX ? ZDPU_MEASURE_PROBABILITIES :
							      ZDPU_MEASURE_LOG_PROBABILITIES;
	}
	if (node && unchanged && node->op == ZDPU_OP_SIGMOID)
		group.measure = ZDPU_MEASURE_SCORES;
	for (int64_t i = 0, count = zdpu_tensor_elements(tensor); i < count; i++)
		labels[i] = (float)(j->groups.count - j->heads.items[l->head].first_group +
				    i % quantities);
	while (quantities--)
		if (zdpu_vec_push(&j->groups, group, j->err))
			return j->err->code;
	return 0;
}

/* Numbers the groups in @tensor, and moves the numbers as the graph moves the values. */
static int label(struct labeller *l, const struct zdpu_tensor *tensor, bool unchanged,
		 float *labels)
{
	const struct zdpu_node *node = l->visits++ < MAX_VISITS ? tensor->producer : NULL;
	const struct zdpu_tensor *before = node ? handed_on(node) : NULL;
	struct zdpu_error *err = l->judge->err;
	const void *inputs[MAX_PIECES];

	if (before && zdpu_tensor_elements(before) == zdpu_tensor_elements(tensor))
		return label(l, before,
			     unchanged &&
				     (node->op == ZDPU_OP_RESHAPE || node->op == ZDPU_OP_CLIP ||
				      node->op == ZDPU_OP_FAKE_QUANT),
			     labels);
	if (!node || !only_moves(node))
		return label_as_new(l, tensor, unchanged, labels);
	for (int i = 0; i < node->input_count; i++) {
		float *piece = zdpu_arena_alloc(&l->scratch, zdpu_tensor_elements(node->inputs[i]),
						sizeof(*piece), err);

		if (!piece || label(l, node->inputs[i], unchanged, piece))
			return err->code;
		inputs[i] = piece;
	}
	return zdpu_reference_run(node, inputs, (void *[]){ labels }, err);
}

static int find_groups(struct zdpu_judge *j, size_t index)
{
	struct labeller l = { .judge = j, .head = index };
	struct zdpu_judged *head = &j->heads.items[index];
	float *labels = zdpu_arena_alloc(&j->arena, head->elements, sizeof(*labels), j->err);
	int ret;

	if (!labels)
		return j->err->code;
	head->first_group = j->groups.count;
	ret = label(&l, j->source->outputs.items[index].tensor, true, labels);
	head->group_count = j->groups.count - head->first_group;
	head->labels = head->group_count > 1 ? labels : NULL;
	zdpu_arena_fini(&l.scratch);
	return ret;
}

int zdpu_find_groups(struct zdpu_judge *judge, const struct zdpu_graph *source)
{
	struct zdpu_error *err = judge->err;
	struct lineage *all = zdpu_arena_alloc(&judge->arena, source->node_ids, sizeof(*all), err);

	if (!all)
		return err->code;
	trace(source, all);
	if (add_heads(judge, source, all))
		return err->code;
	judge->source = zdpu_judged_part(judge, source);
	if (!judge->source || keep_only_ranges(judge->source, err))
		return err->code;
	for (size_t i = 0; i < judge->heads.count; i++)
		if (find_groups(judge, i))
			return err->code;
	return 0;
}
