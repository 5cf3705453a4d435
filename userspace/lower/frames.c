// SPDX-License-Identifier: MIT
/* A batch whose frames never meet is the same work several times over. */
#include "lower/rewrite.h"

/* More frames than this gain little more from sharing their weights, and take long to plan. */
#define MOST_UNROLLED_FRAMES 4
#define MOST_UNROLLED_NODES 1024
/* More frames than this that all stack are the rows of one image, and never quicker apart. */
#define MOST_STACKED_FRAMES 16

/* Whether the attributes of @node leave its first axis alone. */
static bool spares_first_axis(const struct zdpu_node *node)
{
	const struct zdpu_attrs *attrs = &node->attrs;
	unsigned int keys = zdpu_op_info(node->op)->keys;

	if (node->op == ZDPU_OP_DENSE)
		return node->inputs[0]->shape.rank > 1;
	return !(keys & ZDPU_KEY_AXIS && attrs->axis == 0) && !(attrs->axes & 1) &&
	       !attrs->perm[0] && !attrs->before[0] && !attrs->after[0] &&
	       (node->op != ZDPU_OP_SLICE || (attrs->begin[0] == 0 && attrs->step[0] == 1));
}

static bool is_same_for_all_frames(const struct zdpu_node *node, int index)
{
	const struct zdpu_shape *shape = &node->inputs[index]->shape;

	if (zdpu_op_is(node->op, ZDPU_OPF_BROADCAST))
		return shape->rank < node->outputs[0]->shape.rank || shape->dim[0] == 1;
	return index > 0 && (zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) || node->op == ZDPU_OP_GATHER);
}

/* Whether each equal share of the result's first axis comes from that share of the operands'. */
static bool keeps_frames_apart(const struct zdpu_node *node)
{
	const struct zdpu_shape *out = &node->outputs[0]->shape;
	bool broadcasts = zdpu_op_is(node->op, ZDPU_OPF_BROADCAST) || node->op == ZDPU_OP_EXPAND;

	if (!out->rank || !spares_first_axis(node))
		return false;
	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_shape *in = &node->inputs[i]->shape;

		if (node->inputs[i]->data ?
			    !is_same_for_all_frames(node, i) :
			    node->op != ZDPU_OP_RESHAPE && (in->dim[0] != out->dim[0] ||
							    (broadcasts && in->rank != out->rank)))
			return false;
	}
	return true;
}

/* Whether lowering makes a layer for each frame of some node, and not one of frames stacked. */
static bool unrolls(const struct zdpu_graph *graph)
{
	zdpu_for_each_node(node, graph)
		if (node->op == ZDPU_OP_RESIZE ||
		    (zdpu_op_info(node->op)->keys & ZDPU_KEY_WINDOW && !zdpu_samples_stack(node)))
			return true;
	return false;
}

int64_t zdpu_count_frames(const struct zdpu_graph *graph)
{
	int64_t frames = 0;

	zdpu_vec_for_each(port, &graph->inputs)
		frames =
			zdpu_gcd(frames, port->tensor->shape.rank ? port->tensor->shape.dim[0] : 1);
	zdpu_for_each_node(node, graph)
		frames = keeps_frames_apart(node) ?
				 zdpu_gcd(frames, node->outputs[0]->shape.dim[0]) :
				 1;
	return frames > MOST_STACKED_FRAMES && !unrolls(graph) ? 1 : zdpu_max(frames, 1);
}

int64_t zdpu_frames_together(const struct zdpu_graph *graph, int64_t frames)
{
	int64_t together =
		zdpu_min(MOST_UNROLLED_NODES / (graph->node_count + 1), MOST_UNROLLED_FRAMES);

	if (!unrolls(graph))
		return frames;
	for (; together > 1; together--)
		if (frames % together == 0)
			return together;
	return 1;
}

struct zdpu_graph *zdpu_graph_share(const struct zdpu_graph *graph, int64_t shares,
				    struct zdpu_error *err)
{
	struct zdpu_graph *share = zdpu_graph_clone(graph, err);

	if (!share || shares == 1)
		return share;
	zdpu_vec_for_each(port, &share->inputs)
		port->tensor->shape.dim[0] /= shares;
	zdpu_for_each_node(node, share) {
		node->outputs[0]->shape.dim[0] /= shares;
		if (zdpu_op_info(node->op)->keys & ZDPU_KEY_SHAPE)
			node->attrs.shape.dim[0] /= shares;
	}
	return share;
}
