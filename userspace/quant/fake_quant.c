// SPDX-License-Identifier: MIT
/* Putting the choices into the graph, each as a FAKE_QUANT. */
#include "quant/quantizer.h"

static struct zdpu_tensor *new_fake_quant(struct zdpu_quantizer *q, struct zdpu_tensor *tensor)
{
	struct zdpu_builder b = zdpu_builder_append(q->graph, q->err);
	const struct zdpu_quant_tensor *state = zdpu_state(q, tensor);

	b.before = tensor->producer ? tensor->producer->next : q->graph->first;
	b.name = tensor->name;
	if (tensor->data)
		tensor = zdpu_constant_new(q->graph, tensor->name, ZDPU_FLOAT32, &tensor->shape,
					   state->rounded, q->err);
	return zdpu_emit_fix8_quant(&b, tensor, state->position);
}

/* @marked has the quantized form of each tensor that has one. */
static void reroute(struct zdpu_quantizer *q, struct zdpu_tensor *const *marked)
{
	zdpu_for_each_node(node, q->graph) {
		if (node->op == ZDPU_OP_FAKE_QUANT)
			continue;
		for (int i = 0; i < node->input_count; i++)
			if (marked[node->inputs[i]->id] && zdpu_reads_quantized(q, node, i))
				zdpu_node_set_input(node, i, marked[node->inputs[i]->id]);
	}
	for (size_t i = 0; i < q->graph->outputs.count; i++) {
		const struct zdpu_tensor *tensor = q->graph->outputs.items[i].tensor;

		if (marked[tensor->id] && tensor->producer &&
		    q->nodes[tensor->producer->id].fixed && !zdpu_placed_on_inputs(q))
			zdpu_graph_set_output(q->graph, i, marked[tensor->id]);
	}
}

/* A bias that stays in float may have been corrected all the same. */
static void keep_corrections(struct zdpu_quantizer *q)
{
	zdpu_vec_for_each(constant, &q->graph->constants) {
		const struct zdpu_quant_tensor *state;

		if ((*constant)->id >= q->tensor_count)
			continue;
		state = zdpu_state(q, *constant);
		if (state->rounded && !state->wanted) {
			zdpu_blob_put((*constant)->data);
			(*constant)->data = zdpu_blob_get(state->rounded);
		}
	}
}

/* Simplifying may have lifted a FAKE_QUANT over the movement before a layer. It goes back down. */
static void drop_fake_quant_above(struct zdpu_quantizer *q, const struct zdpu_tensor *moved)
{
	const struct zdpu_node *node = moved->producer;

	while (node && zdpu_keeps_position(node) && zdpu_sole_user(node->inputs[0]))
		node = node->inputs[0]->producer;
	if (node && zdpu_is_fix8_quant(node, NULL) &&
	    !zdpu_is_fix8_quant(node->inputs[0]->producer, NULL))
		zdpu_replace_uses(q->graph, node->outputs[0], node->inputs[0]);
}

static int add_fake_quants(struct zdpu_quantizer *q, struct zdpu_tensor **marked,
			   struct zdpu_tensor *const *tensors, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		marked[tensors[i]->id] = new_fake_quant(q, tensors[i]);
		if (!marked[tensors[i]->id])
			return q->err->code;
	}
	return 0;
}

int zdpu_insert_fake_quants(struct zdpu_quantizer *q)
{
	struct zdpu_tensor **marked =
		zdpu_arena_alloc(&q->arena, q->tensor_count, sizeof(void *), q->err);

	if (!marked)
		return q->err->code;
	zdpu_for_each_node(node, q->graph)
		if (!q->final && zdpu_is_fix8_quant(node, NULL) &&
		    zdpu_fake_quant_after(node->inputs[0], NULL) == node &&
		    !zdpu_is_fix8_quant(node->inputs[0]->producer, NULL))
			marked[node->inputs[0]->id] = node->outputs[0];
	if (add_fake_quants(q, marked, q->restated.items, q->restated.count) ||
	    add_fake_quants(q, marked, q->wanted.items, q->final ? 0 : q->wanted.count))
		return q->err->code;
	reroute(q, marked);
	keep_corrections(q);
	for (size_t i = 0; zdpu_placed_on_inputs(q) && i < q->restated.count; i++)
		drop_fake_quant_above(q, q->restated.items[i]);
	zdpu_graph_prune(q->graph);
	return 0;
}
