// SPDX-License-Identifier: MIT
/*
 * A window with a dilation of d never mixes the d phases of its input, and on one phase it is a
 * plain window. The conv engine can then share a depthwise layer without zero taps, and a block
 * holds a d-th of the lines. Phases are dealt and joined in DDR, so the layers around, which see
 * one pixel at a time, work on the phases too, as far as their tensors get smaller.
 */
#include "codegen/layout/reform.h"

/* Every phase has instructions and loads weights of its own, which must not outweigh its work. */
#define LEAST_PHASE_LENGTH 8
#define MOST_PHASES 8

struct splitter {
	const struct zdpu_reformer *r;
	int axis;
	size_t old_nodes; /* those with lower ids were there before */
	int *phases;	  /* by node: how many it is split into, or 0 */
};

static int *phases_of(const struct splitter *s, const struct zdpu_node *node)
{
	return &s->phases[node->id];
}

/* The phases that the window of @node keeps apart, if they are all alike; or 0. */
static int own_phases(const struct splitter *s, const struct zdpu_node *node)
{
	const struct zdpu_window *window = &node->attrs.window;
	int side = s->axis - ZDPU_AXIS_H, count = window->dilation[side];
	int length;

	if (node->op != ZDPU_OP_CONV || count < 2 || count > MOST_PHASES)
		return 0;
	length = zdpu_dim(node->inputs[0], s->axis);
	if (window->stride[side] > 1 || window->pad_before[side] % count ||
	    window->pad_after[side] % count || zdpu_dim(node->outputs[0], s->axis) != length)
		return 0;
	return length % count || length / count < LEAST_PHASE_LENGTH ? 0 : count;
}

static bool can_follow(const struct splitter *s, const struct zdpu_node *node)
{
	const struct zdpu_window *window = &node->attrs.window;
	int side = s->axis - ZDPU_AXIS_H;

	if (*phases_of(s, node))
		return false;
	return zdpu_has_window(node) ? window->kernel[side] == 1 && window->stride[side] == 1 :
				       zdpu_is_elementwise(node);
}

static bool is_smaller(const struct zdpu_tensor *a, const struct zdpu_tensor *b)
{
	return zdpu_tensor_elements(a) < zdpu_tensor_elements(b);
}

/* The phases of the readers of @node, if they all have the same; or 0. */
static int phases_of_readers(const struct splitter *s, const struct zdpu_node *node)
{
	const struct zdpu_tensor *y = node->outputs[0];
	int count = y->uses ? *phases_of(s, y->uses->node) : 0;

	zdpu_for_each_use(use, y)
		if (*phases_of(s, use->node) != count)
			return 0;
	return count;
}

/* Of a residual add, that is the branch and not the shortcut. */
static const struct zdpu_tensor *latest_input(const struct zdpu_node *node)
{
	for (const struct zdpu_node *before = node->prev; before && zdpu_map_inputs(node) > 1;
	     before = before->prev)
		for (int i = 0; i < node->input_count; i++)
			if (node->inputs[i]->producer == before)
				return node->inputs[i];
	return node->inputs[0];
}

/* Returns whether any node is to be split. */
static bool choose_nodes(const struct splitter *s)
{
	bool any = false;

	zdpu_for_each_node_reverse(node, s->r->graph) {
		*phases_of(s, node) = own_phases(s, node);
		any |= *phases_of(s, node) > 0;
		if (can_follow(s, node) && is_smaller(node->inputs[0], node->outputs[0]))
			*phases_of(s, node) = phases_of_readers(s, node);
	}
	zdpu_for_each_node(node, s->r->graph) {
		const struct zdpu_tensor *x = can_follow(s, node) ? latest_input(node) : NULL;

		if (x && x->producer && !is_smaller(x, node->outputs[0]))
			*phases_of(s, node) = *phases_of(s, x->producer);
	}
	return any;
}

static struct zdpu_attrs join_attrs(int axis, int count)
{
	struct zdpu_attrs attrs = { .window.stride = { 1, 1 } };

	attrs.window.stride[axis - ZDPU_AXIS_H] = count;
	return attrs;
}

static bool is_phase(const struct zdpu_node *slice, int axis, int phase, int count)
{
	return slice->op == ZDPU_OP_SLICE && slice->attrs.begin[axis] == phase &&
	       slice->attrs.step[axis] == count &&
	       zdpu_tensor_elements(slice->outputs[0]) * count ==
		       zdpu_tensor_elements(slice->inputs[0]);
}

/* Looks through a join of the same phases, and takes the slice that an earlier reader has. */
static struct zdpu_tensor *emit_phase(const struct splitter *s, struct zdpu_builder *b,
				      struct zdpu_tensor *x, int phase, int count)
{
	const struct zdpu_node *join = zdpu_made_by(x, ZDPU_OP_INTERLEAVE);

	if (join && join->input_count == count &&
	    join->attrs.window.stride[s->axis - ZDPU_AXIS_H] == count)
		return join->inputs[phase];
	zdpu_for_each_use(use, x)
		if (use->node->id >= s->old_nodes && is_phase(use->node, s->axis, phase, count))
			return use->node->outputs[0];
	return zdpu_emit_slice(b, x, s->axis, phase, count, zdpu_dim(x, s->axis) / count);
}

static int split(const struct splitter *s, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(s->r->graph, node, s->r->err);
	int count = *phases_of(s, node), side = s->axis - ZDPU_AXIS_H;
	struct zdpu_attrs attrs = node->attrs, join = join_attrs(s->axis, count);
	struct zdpu_tensor *pieces[MOST_PHASES];

	if (own_phases(s, node)) {
		attrs.window.dilation[side] = 1;
		attrs.window.pad_before[side] /= count;
		attrs.window.pad_after[side] /= count;
	}
	for (int phase = 0; phase < count; phase++) {
		struct zdpu_tensor *inputs[3] = { NULL };

		for (int i = 0; i < node->input_count; i++)
			inputs[i] = i < zdpu_map_inputs(node) ?
					    emit_phase(s, &b, node->inputs[i], phase, count) :
					    node->inputs[i];
		pieces[phase] = zdpu_emit_like(&b, node, &attrs, inputs[0], inputs[1], inputs[2]);
	}
	return zdpu_replace_node(&b, node, zdpu_emit(&b, ZDPU_OP_INTERLEAVE, &join, count, pieces));
}

int zdpu_reform_dilation(const struct zdpu_reformer *r, int axis)
{
	struct splitter s = { r, axis, r->graph->node_ids,
			      zdpu_calloc(r->graph->node_ids, sizeof(*s.phases), r->err) };
	int ret = s.phases ? choose_nodes(&s) : -ENOMEM;

	zdpu_for_each_node_safe(node, r->graph)
		if (ret > 0 && *phases_of(&s, node) && split(&s, node))
			ret = r->err->code;
	free(s.phases);
	zdpu_graph_prune(r->graph);
	return ret;
}
