// SPDX-License-Identifier: MIT
/* The list of nodes, and the use lists that keep rewriting linear. */
#include "ir/graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct zdpu_graph *zdpu_graph_new(struct zdpu_error *err)
{
	return zdpu_calloc(1, sizeof(struct zdpu_graph), err);
}

void zdpu_graph_del(struct zdpu_graph *graph)
{
	if (!graph)
		return;
	zdpu_vec_for_each(constant, &graph->constants)
		zdpu_blob_put((*constant)->data);
	zdpu_vec_fini(&graph->constants);
	zdpu_vec_fini(&graph->inputs);
	zdpu_vec_fini(&graph->outputs);
	zdpu_vec_fini(&graph->sources);
	zdpu_vec_fini(&graph->notes);
	zdpu_arena_fini(&graph->arena);
	free(graph);
}

const char *zdpu_graph_string(struct zdpu_graph *graph, const char *string, struct zdpu_error *err)
{
	size_t size = string ? strlen(string) + 1 : 1;
	char *copy;

	if (size == 1)
		return "";
	copy = zdpu_arena_alloc(&graph->arena, size, 1, err);
	return copy ? memcpy(copy, string, size) : NULL;
}

struct zdpu_tensor *zdpu_graph_add_input(struct zdpu_graph *graph, const char *name,
					 enum zdpu_dtype dtype, const struct zdpu_shape *shape,
					 struct zdpu_error *err)
{
	struct zdpu_port port = { .tensor = zdpu_tensor_new(graph, name, dtype, shape, err) };

	if (!port.tensor)
		return NULL;
	port.name = port.tensor->name;
	return zdpu_vec_push(&graph->inputs, port, err) ? NULL : port.tensor;
}

int zdpu_graph_add_output(struct zdpu_graph *graph, const char *name, struct zdpu_tensor *tensor,
			  struct zdpu_error *err)
{
	struct zdpu_port port = { .tensor = tensor };

	if (!tensor)
		return err->code;
	port.name = zdpu_graph_string(graph, name, err);
	if (!port.name || zdpu_vec_push(&graph->outputs, port, err))
		return err->code;
	tensor->output_count++;
	return 0;
}

void zdpu_graph_set_output(struct zdpu_graph *graph, size_t index, struct zdpu_tensor *tensor)
{
	graph->outputs.items[index].tensor->output_count--;
	graph->outputs.items[index].tensor = tensor;
	tensor->output_count++;
}

int zdpu_graph_add_source(struct zdpu_graph *graph, const char *name, const char *op,
			  struct zdpu_error *err)
{
	struct zdpu_source source = {
		.name = zdpu_graph_string(graph, name, err),
		.op = zdpu_graph_string(graph, op, err),
	};

	if (graph->sources.count >= ZDPU_MAX_NODES)
		return zdpu_fail(err, -E2BIG, "more than the limit of %d nodes", ZDPU_MAX_NODES);
	if (!source.name || !source.op || zdpu_vec_push(&graph->sources, source, err))
		return err->code;
	return (int)graph->sources.count - 1;
}

int zdpu_graph_add_note(struct zdpu_graph *graph, struct zdpu_error *err,
			enum zdpu_severity severity, const char *code, const char *format, ...)
{
	struct zdpu_note note = { .severity = severity,
				  .code = zdpu_graph_string(graph, code, err) };
	va_list args;

	va_start(args, format);
	note.text = zdpu_arena_vprintf(&graph->arena, err, format, args);
	va_end(args);
	return note.code && note.text ? zdpu_vec_push(&graph->notes, note, err) : err->code;
}

static void link_use(struct zdpu_use *use, struct zdpu_tensor *tensor)
{
	use->next = tensor->uses;
	use->link = &tensor->uses;
	if (use->next)
		use->next->link = &use->next;
	tensor->uses = use;
}

static void unlink_use(struct zdpu_use *use)
{
	*use->link = use->next;
	if (use->next)
		use->next->link = use->link;
}

static void link_node(struct zdpu_graph *graph, struct zdpu_node *node, struct zdpu_node *before)
{
	node->next = before;
	node->prev = before ? before->prev : graph->last;
	*(node->prev ? &node->prev->next : &graph->first) = node;
	*(before ? &before->prev : &graph->last) = node;
}

static void unlink_node(struct zdpu_graph *graph, struct zdpu_node *node)
{
	*(node->prev ? &node->prev->next : &graph->first) = node->next;
	*(node->next ? &node->next->prev : &graph->last) = node->prev;
}

static bool own_string(struct zdpu_graph *graph, const char **string, struct zdpu_error *err)
{
	if (!*string)
		return true;
	*string = zdpu_graph_string(graph, *string, err);
	return *string;
}

static struct zdpu_node *alloc_node(struct zdpu_graph *graph, const struct zdpu_attrs *attrs,
				    int input_count, int output_count, struct zdpu_error *err)
{
	struct zdpu_arena *arena = &graph->arena;
	struct zdpu_node *node = zdpu_arena_alloc(arena, 1, sizeof(*node), err);

	if (!node)
		return NULL;
	node->inputs = zdpu_arena_alloc(arena, input_count, sizeof(void *), err);
	node->input_uses = zdpu_arena_alloc(arena, input_count, sizeof(*node->input_uses), err);
	node->outputs = zdpu_arena_alloc(arena, output_count, sizeof(void *), err);
	if (!node->inputs || !node->input_uses || !node->outputs)
		return NULL;
	if (attrs)
		node->attrs = *attrs;
	if (!own_string(graph, &node->attrs.text, err) ||
	    !own_string(graph, &node->attrs.keys, err))
		return NULL;
	return node;
}

void zdpu_attrs_complete(struct zdpu_attrs *attrs, enum zdpu_op op, int input_count,
			 struct zdpu_tensor *const *inputs)
{
	bool convolves = op == ZDPU_OP_CONV || op == ZDPU_OP_CONV_TRANSPOSE;

	for (int i = 0; i < 2; i++) {
		attrs->window.stride[i] += !attrs->window.stride[i];
		attrs->window.dilation[i] += !attrs->window.dilation[i];
		if (convolves && input_count > 1 && inputs[1]->shape.rank == 4)
			attrs->window.kernel[i] = (int)inputs[1]->shape.dim[ZDPU_AXIS_H + i];
	}
	for (int i = 0; i < ZDPU_MAX_RANK; i++)
		attrs->step[i] += !attrs->step[i];
	attrs->groups += !attrs->groups;
}

struct zdpu_node *zdpu_node_insert(struct zdpu_graph *graph, struct zdpu_node *before,
				   enum zdpu_op op, const struct zdpu_attrs *attrs, int input_count,
				   struct zdpu_tensor *const *inputs, int output_count,
				   struct zdpu_tensor *const *outputs, struct zdpu_error *err)
{
	struct zdpu_node *node;

	if (graph->node_count >= ZDPU_MAX_NODES) {
		zdpu_error_set(err, -E2BIG, "more than the limit of %d nodes", ZDPU_MAX_NODES);
		return NULL;
	}
	node = alloc_node(graph, attrs, input_count, output_count, err);
	if (!node)
		return NULL;
	node->id = graph->node_ids++;
	node->name = "";
	node->op = op;
	node->part = ZDPU_NO_PART;
	node->layer = -1;
	node->input_count = input_count;
	node->output_count = output_count;
	zdpu_attrs_complete(&node->attrs, op, input_count, inputs);
	for (int i = 0; i < input_count; i++) {
		node->inputs[i] = inputs[i];
		node->input_uses[i].node = node;
		node->input_uses[i].index = i;
		link_use(&node->input_uses[i], inputs[i]);
	}
	for (int i = 0; i < output_count; i++) {
		node->outputs[i] = outputs[i];
		outputs[i]->producer = node;
	}
	link_node(graph, node, before);
	graph->node_count++;
	return node;
}

void zdpu_node_remove(struct zdpu_graph *graph, struct zdpu_node *node)
{
	for (int i = 0; i < node->input_count; i++)
		unlink_use(&node->input_uses[i]);
	unlink_node(graph, node);
	graph->node_count--;
}

void zdpu_node_move(struct zdpu_graph *graph, struct zdpu_node *node, struct zdpu_node *before)
{
	if (node == before)
		return;
	unlink_node(graph, node);
	link_node(graph, node, before);
}

void zdpu_node_set_input(struct zdpu_node *node, int index, struct zdpu_tensor *tensor)
{
	unlink_use(&node->input_uses[index]);
	node->inputs[index] = tensor;
	link_use(&node->input_uses[index], tensor);
}

static int compare_ints(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

int zdpu_node_absorb(struct zdpu_graph *graph, struct zdpu_node *node,
		     const struct zdpu_node *absorbed, struct zdpu_error *err)
{
	int total = node->source_count + absorbed->source_count;
	int *sources;

	if (!absorbed->source_count)
		return 0;
	/* Nodes share these arrays, so one is never changed in place. */
	sources = zdpu_arena_alloc(&graph->arena, total, sizeof(*sources), err);
	if (!sources)
		return err->code;
	for (int i = 0; i < node->source_count; i++)
		sources[i] = node->sources[i];
	memcpy(sources + node->source_count, absorbed->sources,
	       absorbed->source_count * sizeof(*sources));
	qsort(sources, total, sizeof(*sources), compare_ints);
	node->sources = sources;
	node->source_count = 0;
	for (int i = 0; i < total; i++)
		if (!i || sources[i] != sources[node->source_count - 1])
			sources[node->source_count++] = sources[i];
	return 0;
}

void zdpu_replace_uses(struct zdpu_graph *graph, struct zdpu_tensor *old,
		       struct zdpu_tensor *replacement)
{
	struct zdpu_use *next;

	if (old == replacement)
		return;
	for (struct zdpu_use *use = old->uses; use; use = next) {
		next = use->next;
		if (use->node != replacement->producer)
			zdpu_node_set_input(use->node, use->index, replacement);
	}
	for (size_t i = 0; old->output_count && i < graph->outputs.count; i++)
		if (graph->outputs.items[i].tensor == old)
			zdpu_graph_set_output(graph, i, replacement);
}

static bool is_needed(const struct zdpu_tensor *tensor)
{
	return tensor->uses || tensor->output_count;
}

static void drop_unused_constants(struct zdpu_graph *graph)
{
	size_t kept = 0;

	zdpu_vec_for_each(constant, &graph->constants) {
		if (is_needed(*constant)) {
			graph->constants.items[kept++] = *constant;
		} else {
			zdpu_blob_put((*constant)->data);
			(*constant)->data = NULL;
		}
	}
	graph->constants.count = kept;
}

bool zdpu_graph_prune(struct zdpu_graph *graph)
{
	size_t before = graph->node_count;

	zdpu_for_each_node_reverse(node, graph) {
		bool needed = false;

		for (int i = 0; i < node->output_count; i++)
			needed |= is_needed(node->outputs[i]);
		if (!needed)
			zdpu_node_remove(graph, node);
	}
	drop_unused_constants(graph);
	return graph->node_count != before;
}

int64_t zdpu_node_macs(const struct zdpu_node *node)
{
	const struct zdpu_shape *x, *weights;

	if (zdpu_op_is(node->op, ZDPU_OPF_RECURRENT))
		return zdpu_tensor_elements(node->inputs[0]) * node->inputs[1]->shape.dim[1];
	if (node->op != ZDPU_OP_MATMUL &&
	    (!zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) || node->op == ZDPU_OP_AFFINE))
		return 0;
	x = &node->inputs[0]->shape;
	weights = &node->inputs[1]->shape;
	if (node->op == ZDPU_OP_MATMUL)
		return zdpu_tensor_elements(node->outputs[0]) * x->dim[x->rank - 1];
	if (node->op == ZDPU_OP_CONV_TRANSPOSE)
		return zdpu_shape_product(x, 0, ZDPU_AXIS_C) * zdpu_shape_elements(weights);
	return zdpu_tensor_elements(node->outputs[0]) *
	       zdpu_shape_product(weights, 1, weights->rank);
}
