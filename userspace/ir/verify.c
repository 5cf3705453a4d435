// SPDX-License-Identifier: MIT
/* The invariants of a graph, checked in one pass over it. */
#include "ir/infer.h"

struct tensor_state {
	const struct zdpu_tensor *tensor; /* once it is defined */
	size_t reads, ports;
};

struct graph_verifier {
	const struct zdpu_graph *graph;
	struct tensor_state *tensors; /* by id */
	struct zdpu_error *err;
};

static int bad_tensor(const struct graph_verifier *v, const struct zdpu_tensor *tensor,
		      const char *fault)
{
	return zdpu_fail(v->err, -EINVAL, "tensor '%s' %s", tensor->name, fault);
}

static int define(struct graph_verifier *v, const struct zdpu_tensor *tensor,
		  const struct zdpu_node *producer)
{
	if (tensor->id >= v->graph->tensor_ids)
		return bad_tensor(v, tensor, "belongs to another graph");
	if (v->tensors[tensor->id].tensor)
		return bad_tensor(v, tensor, "is written twice");
	if (tensor->producer != producer || (producer && tensor->data))
		return bad_tensor(v, tensor, "names the wrong producer");
	if (!zdpu_dtype_is(tensor->dtype, ZDPU_TYPES_ANY))
		return bad_tensor(v, tensor, "has an unknown type");
	if (zdpu_shape_check(&tensor->shape, tensor->dtype, v->err))
		return zdpu_wrap(v->err, "tensor '%s'", tensor->name);
	if (tensor->data && tensor->data->size < zdpu_tensor_bytes(tensor))
		return bad_tensor(v, tensor, "has too few bytes for its shape");
	if (tensor->dtype == ZDPU_FIX8 &&
	    (tensor->position < -ZDPU_MAX_POSITION || tensor->position > ZDPU_MAX_POSITION))
		return zdpu_fail(v->err, -EINVAL,
				 "tensor '%s' has position %d, beyond the limit of %d",
				 tensor->name, tensor->position, ZDPU_MAX_POSITION);
	v->tensors[tensor->id].tensor = tensor;
	return 0;
}

/* A constant is defined by its first use. */
static int expect_defined(struct graph_verifier *v, const struct zdpu_tensor *tensor)
{
	if (tensor->id < v->graph->tensor_ids && v->tensors[tensor->id].tensor == tensor)
		return 0;
	if (tensor->data)
		return define(v, tensor, NULL);
	return bad_tensor(v, tensor, "is read before it is written");
}

static int verify_results(struct graph_verifier *v, const struct zdpu_node *node)
{
	struct zdpu_type types[ZDPU_MAX_INFERRED];
	int count;

	if (zdpu_infer(node->op, &node->attrs, node->input_count, node->inputs, types, v->err))
		return v->err->code;
	count = zdpu_op_info(node->op)->outputs;
	if (count && node->output_count != count)
		return zdpu_fail(v->err, -EINVAL, "it has %d results instead of %d",
				 node->output_count, count);
	for (int i = 0; i < node->output_count; i++) {
		const struct zdpu_tensor *result = node->outputs[i];

		if (define(v, result, node))
			return v->err->code;
		if (count && (result->dtype != types[i].dtype ||
			      !zdpu_shape_equal(&result->shape, &types[i].shape)))
			return zdpu_fail(v->err, -EINVAL, "result %d is %s %s, but should be %s %s",
					 i, zdpu_dtype_name(result->dtype),
					 zdpu_shape_text(&result->shape).text,
					 zdpu_dtype_name(types[i].dtype),
					 zdpu_shape_text(&types[i].shape).text);
	}
	return 0;
}

static int verify_node(struct graph_verifier *v, const struct zdpu_node *node)
{
	if (node->id >= v->graph->node_ids)
		return zdpu_fail(v->err, -EINVAL, "it belongs to another graph");
	for (int i = 0; i < node->source_count; i++)
		if ((size_t)node->sources[i] >= v->graph->sources.count)
			return zdpu_fail(v->err, -EINVAL, "there is no source node %d",
					 node->sources[i]);
	for (int i = 0; i < node->input_count; i++) {
		if (expect_defined(v, node->inputs[i]))
			return v->err->code;
		v->tensors[node->inputs[i]->id].reads++;
	}
	return verify_results(v, node);
}

static int verify_nodes(struct graph_verifier *v)
{
	const struct zdpu_node *previous = NULL;
	size_t count = 0;

	zdpu_for_each_node(node, v->graph) {
		if (node->prev != previous)
			break;
		if (verify_node(v, node))
			return zdpu_wrap(v->err, "node '%s'", node->name);
		previous = node;
		count++;
	}
	if (previous != v->graph->last || count != v->graph->node_count)
		return zdpu_fail(v->err, -EINVAL, "the list of nodes is broken");
	return 0;
}

static int verify_uses(const struct graph_verifier *v, const struct tensor_state *state)
{
	size_t uses = 0;

	zdpu_for_each_use(use, state->tensor)
		if (++uses > state->reads || use->index >= use->node->input_count ||
		    use->node->inputs[use->index] != state->tensor)
			return bad_tensor(v, state->tensor, "lists a use that does not exist");
	if (uses != state->reads || state->ports != state->tensor->output_count)
		return bad_tensor(v, state->tensor, "does not list all of its uses");
	return 0;
}

static int verify(struct graph_verifier *v)
{
	zdpu_vec_for_each(port, &v->graph->inputs)
		if (define(v, port->tensor, NULL))
			return zdpu_wrap(v->err, "input '%s'", port->name);
	if (verify_nodes(v))
		return v->err->code;
	zdpu_vec_for_each(port, &v->graph->outputs) {
		if (expect_defined(v, port->tensor))
			return zdpu_wrap(v->err, "output '%s'", port->name);
		v->tensors[port->tensor->id].ports++;
	}
	for (size_t id = 0; id < v->graph->tensor_ids; id++)
		if (v->tensors[id].tensor && verify_uses(v, &v->tensors[id]))
			return v->err->code;
	return 0;
}

int zdpu_graph_verify(const struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct graph_verifier v = { .graph = graph, .err = err };
	int ret;

	v.tensors = zdpu_calloc(graph->tensor_ids, sizeof(*v.tensors), err);
	if (!v.tensors)
		return -ENOMEM;
	ret = verify(&v);
	free(v.tensors);
	return ret;
}
