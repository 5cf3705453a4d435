// SPDX-License-Identifier: MIT
#include "compiler/recompile.h"

#include "dpu/capabilities.h"
#include "dpu/machine.h"
#include "compiler/network.h"

/* The fix8 tensor that @x is a conversion of, or NULL. */
static struct zdpu_tensor *converted_from(const struct zdpu_tensor *x)
{
	const struct zdpu_node *convert = x->producer;

	if (x->dtype != ZDPU_FLOAT32 || !convert || convert->op != ZDPU_OP_CONVERT ||
	    convert->attrs.act != ZDPU_ACT_NONE || convert->inputs[0]->dtype != ZDPU_FIX8)
		return NULL;
	return convert->inputs[0];
}

/* Whether @node gives in fix8 what it gives between two conversions. */
static bool needs_no_float(const struct zdpu_node *node)
{
	const struct zdpu_node *user = zdpu_sole_user(node->outputs[0]);

	if (!zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT) && node->op != ZDPU_OP_RESIZE &&
	    node->op != ZDPU_OP_MAX_POOL && node->op != ZDPU_OP_REDUCE_MAX &&
	    node->op != ZDPU_OP_RELU && node->op != ZDPU_OP_CLIP && !zdpu_is_curve(node))
		return false;
	for (int i = 0; i < node->input_count; i++)
		if (!converted_from(node->inputs[i]))
			return false;
	return user && user->op == ZDPU_OP_CONVERT && user->outputs[0]->dtype == ZDPU_FIX8 &&
	       user->attrs.rounding == ZDPU_ROUND_HALF_UP && user->attrs.act == ZDPU_ACT_NONE;
}

void zdpu_undo_cuts(struct zdpu_graph *graph)
{
	zdpu_forget_placement(graph);
	zdpu_for_each_node(node, graph) {
		struct zdpu_tensor *out = node->outputs[0], *converted;

		if (zdpu_needs_cpu(node) || !needs_no_float(node))
			continue;
		converted = zdpu_sole_user(out)->outputs[0];
		for (int i = 0; i < node->input_count; i++)
			zdpu_node_set_input(node, i, converted_from(node->inputs[i]));
		out->dtype = ZDPU_FIX8;
		out->position = converted->position;
		out->name = converted->name;
		zdpu_replace_uses(graph, converted, out);
	}
	zdpu_graph_prune(graph);
}
