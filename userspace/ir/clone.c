// SPDX-License-Identifier: MIT
/* Copies of a whole graph, or of some of its nodes. */
#include "ir/graph.h"

struct cloner {
	struct zdpu_graph *copy;
	struct zdpu_tensor **copies; /* by the id of the original */
	struct zdpu_error *err;
};

static int cloner_init(struct cloner *c, const struct zdpu_graph *graph, struct zdpu_error *err)
{
	c->err = err;
	c->copy = zdpu_graph_new(err);
	c->copies = zdpu_calloc(graph->tensor_ids, sizeof(void *), err);
	return c->copy && c->copies ? 0 : -ENOMEM;
}

static struct zdpu_graph *cloner_fini(struct cloner *c, int ret)
{
	free(c->copies);
	if (!ret)
		return c->copy;
	zdpu_graph_del(c->copy);
	return NULL;
}

static struct zdpu_tensor *record(struct cloner *c, const struct zdpu_tensor *original,
				  struct zdpu_tensor *copy)
{
	if (copy)
		copy->position = original->position;
	c->copies[original->id] = copy;
	return copy;
}

static struct zdpu_tensor *copy_input(struct cloner *c, const char *name,
				      const struct zdpu_tensor *t)
{
	return record(c, t, zdpu_graph_add_input(c->copy, name, t->dtype, &t->shape, c->err));
}

/* A value that no copied node has made becomes an input. */
static struct zdpu_tensor *copy_operand(struct cloner *c, const struct zdpu_tensor *t)
{
	if (c->copies[t->id])
		return c->copies[t->id];
	if (!t->data)
		return copy_input(c, t->name, t);
	return record(c, t,
		      zdpu_constant_new(c->copy, t->name, t->dtype, &t->shape, t->data, c->err));
}

/* False if memory ran out. NULL stays NULL. */
static bool copy_string(struct cloner *c, const char **string)
{
	if (!*string)
		return true;
	*string = zdpu_graph_string(c->copy, *string, c->err);
	return *string;
}

static int copy_labels(struct cloner *c, struct zdpu_node *copy, const struct zdpu_node *node)
{
	copy->part = node->part;
	copy->layer = node->layer;
	copy->name = zdpu_graph_string(c->copy, node->name, c->err);
	copy->placement = node->placement;
	if (!copy->name || !copy_string(c, &copy->placement.rule) ||
	    !copy_string(c, &copy->placement.reason) || !copy_string(c, &copy->placement.remedy))
		return -ENOMEM;
	return zdpu_node_absorb(c->copy, copy, node, c->err);
}

static int copy_node(struct cloner *c, const struct zdpu_node *node)
{
	int count = node->input_count + node->output_count;
	struct zdpu_tensor **operands =
		zdpu_arena_alloc(&c->copy->arena, count, sizeof(void *), c->err);
	struct zdpu_tensor **results;
	struct zdpu_node *copy;

	if (!operands)
		return -ENOMEM;
	for (int i = 0; i < node->input_count; i++) {
		operands[i] = copy_operand(c, node->inputs[i]);
		if (!operands[i])
			return c->err->code;
	}
	results = operands + node->input_count;
	for (int i = 0; i < node->output_count; i++) {
		const struct zdpu_tensor *t = node->outputs[i];

		results[i] = record(c, t,
				    zdpu_tensor_new(c->copy, t->name, t->dtype, &t->shape, c->err));
		if (!results[i])
			return c->err->code;
	}
	copy = zdpu_node_insert(c->copy, NULL, node->op, &node->attrs, node->input_count, operands,
				node->output_count, results, c->err);
	return copy ? copy_labels(c, copy, node) : c->err->code;
}

static int copy_sources(struct cloner *c, const struct zdpu_graph *graph)
{
	zdpu_vec_for_each(source, &graph->sources)
		if (zdpu_graph_add_source(c->copy, source->name, source->op, c->err) < 0)
			return c->err->code;
	return 0;
}

static int copy_all(struct cloner *c, const struct zdpu_graph *graph)
{
	if (copy_sources(c, graph))
		return c->err->code;
	zdpu_vec_for_each(note, &graph->notes)
		if (zdpu_graph_add_note(c->copy, c->err, note->severity, note->code, "%s",
					note->text))
			return c->err->code;
	zdpu_vec_for_each(port, &graph->inputs)
		if (!copy_input(c, port->name, port->tensor))
			return c->err->code;
	zdpu_for_each_node(node, graph)
		if (copy_node(c, node))
			return c->err->code;
	zdpu_vec_for_each(port, &graph->outputs)
		if (zdpu_graph_add_output(c->copy, port->name, copy_operand(c, port->tensor),
					  c->err))
			return c->err->code;
	c->copy->given_bytes = graph->given_bytes;
	c->copy->folded_bytes = graph->folded_bytes;
	return 0;
}

struct zdpu_graph *zdpu_graph_clone(const struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct cloner c;
	int ret = cloner_init(&c, graph, err);

	return cloner_fini(&c, ret ? ret : copy_all(&c, graph));
}

static size_t count_uses(const struct zdpu_tensor *tensor)
{
	size_t count = tensor->output_count;

	zdpu_for_each_use(use, tensor)
		count++;
	return count;
}

static int copy_some(struct cloner *c, struct zdpu_node *const *nodes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (copy_node(c, nodes[i]))
			return c->err->code;
	for (size_t i = 0; i < count; i++) {
		for (int j = 0; j < nodes[i]->output_count; j++) {
			const struct zdpu_tensor *result = nodes[i]->outputs[j];
			struct zdpu_tensor *copy = c->copies[result->id];

			if (count_uses(result) > count_uses(copy) &&
			    zdpu_graph_add_output(c->copy, result->name, copy, c->err))
				return c->err->code;
		}
	}
	return 0;
}

static int map_originals(struct cloner *c, struct zdpu_node *const *nodes, size_t count,
			 struct zdpu_tensor ***originals)
{
	struct zdpu_tensor **map = zdpu_calloc(c->copy->tensor_ids, sizeof(void *), c->err);

	if (!map)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		for (int j = 0; j < nodes[i]->input_count; j++)
			map[c->copies[nodes[i]->inputs[j]->id]->id] = nodes[i]->inputs[j];
		for (int j = 0; j < nodes[i]->output_count; j++)
			map[c->copies[nodes[i]->outputs[j]->id]->id] = nodes[i]->outputs[j];
	}
	*originals = map;
	return 0;
}

struct zdpu_graph *zdpu_graph_extract(const struct zdpu_graph *graph,
				      struct zdpu_node *const *nodes, size_t count,
				      struct zdpu_tensor ***originals, struct zdpu_error *err)
{
	struct cloner c;
	int ret = cloner_init(&c, graph, err);

	if (!ret)
		ret = copy_some(&c, nodes, count);
	if (!ret && originals)
		ret = map_originals(&c, nodes, count, originals);
	/* Copying the table of sources for every part would take quadratic time. */
	if (!ret)
		zdpu_for_each_node(node, c.copy)
			node->source_count = 0;
	return cloner_fini(&c, ret);
}
