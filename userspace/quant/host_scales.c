// SPDX-License-Identifier: MIT
/*
 * Gains stop at a node in float, so beside a layer norm or an attention all channels share one
 * step, however unlike they are. A multiplication on the host, where the values cross over, lets
 * each channel have its own. It starts as a factor of 1, to which equalisation gives any gain.
 */
#include "quant/remedies.h"

/* So many nodes that only move values are looked through. */
#define MAX_MOVES 8

bool zdpu_is_host_scale(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	if (!node || node->op != ZDPU_OP_AFFINE || q->nodes[node->id].fixed ||
	    q->nodes[node->id].entry || node->attrs.act || zdpu_placed_on_inputs(q) ||
	    node->attrs.axis != node->inputs[0]->shape.rank - 1 || node->inputs[0]->data)
		return false;
	for (int i = 1; i < node->input_count; i++)
		if (!node->inputs[i]->data || !zdpu_sole_user(node->inputs[i]))
			return false;
	return true;
}

static bool is_new(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	return node->id >= q->node_count;
}

static bool is_fixed(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	return node && !is_new(q, node) && q->nodes[node->id].fixed;
}

static bool only_moves(const struct zdpu_node *node)
{
	return zdpu_role_of(node) == ZDPU_ROLE_MOVEMENT && zdpu_keeps_position(node);
}

static bool asks_for_scales(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	return is_fixed(q, node) && !only_moves(node) &&
	       q->nodes[node->id].repairs & (ZDPU_SPEC_HOST_SCALES | ZDPU_SPEC_TWO_TERM_INPUT);
}

static bool goes_to_host(const struct zdpu_quantizer *q, const struct zdpu_node *reader, int moves)
{
	if (is_new(q, reader))
		return false;
	if (!is_fixed(q, reader))
		return moves || !zdpu_is_host_scale(q, reader);
	if (!only_moves(reader) || reader->outputs[0]->output_count || moves == MAX_MOVES)
		return false;
	zdpu_for_each_use(use, reader->outputs[0])
		if (!goes_to_host(q, use->node, moves + 1))
			return false;
	return true;
}

static bool comes_from_host(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	const struct zdpu_node *maker = tensor->producer;

	if (maker && (is_new(q, maker) || (zdpu_is_host_scale(q, maker) && zdpu_sole_user(tensor))))
		return false;
	while (is_fixed(q, maker) && only_moves(maker))
		maker = maker->inputs[0]->producer;
	return maker ? !is_fixed(q, maker) : !q->options->plain_ends;
}

static bool needs_scale(const struct zdpu_quantizer *q, const struct zdpu_use *use)
{
	const struct zdpu_tensor *x = use->node->inputs[use->index];

	if (asks_for_scales(q, x->producer))
		return goes_to_host(q, use->node, 0);
	return asks_for_scales(q, use->node) && comes_from_host(q, x);
}

static struct zdpu_tensor *emit_scale(struct zdpu_quantizer *q, struct zdpu_tensor *x)
{
	struct zdpu_builder b = zdpu_builder_append(q->graph, q->err);
	struct zdpu_tensor *ones, *y;

	b.before = x->producer ? x->producer->next : q->graph->first;
	b.name = zdpu_arena_printf(&q->graph->arena, q->err, "%s_scaled", x->name);
	if (!b.name)
		return NULL;
	ones = zdpu_emit_constant(&b, ZDPU_FLOAT32, ZDPU_SHAPE(zdpu_channels(x)), NULL);
	for (int64_t c = 0; ones && c < zdpu_channels(x); c++)
		((float *)ones->data->data)[c] = 1;
	y = ZDPU_EMIT(&b, ZDPU_OP_AFFINE, ZDPU_ATTRS(.axis = x->shape.rank - 1), x, ones);
	if (y)
		y->producer->placement = zdpu_on_cpu(ZDPU_CPU_ACCURACY);
	return y;
}

static int scale_tensor(struct zdpu_quantizer *q, struct zdpu_tensor *x)
{
	struct zdpu_tensor *scaled = NULL;

	if (!zdpu_state(q, x)->wanted || x->data || !x->shape.rank || !zdpu_tensor_elements(x))
		return 0;
	for (struct zdpu_use *use = x->uses, *next; use; use = next) {
		next = use->next;
		if (!needs_scale(q, use))
			continue;
		scaled = scaled ?: emit_scale(q, x);
		if (!scaled)
			return q->err->code;
		zdpu_node_set_input(use->node, use->index, scaled);
	}
	return 0;
}

int zdpu_add_host_scales(struct zdpu_quantizer *q)
{
	zdpu_vec_for_each(tensor, &q->wanted)
		if (!zdpu_placed_on_inputs(q) && scale_tensor(q, *tensor))
			return q->err->code;
	return 0;
}
