// SPDX-License-Identifier: MIT
/*
 * Bilinear resizes whose weights are not exact in int8, such as any with aligned corners. Along one
 * side the DPU can have other weights for each row or column, so they take a pass for each side.
 */
#include "dpu/emit.h"
#include "legalize/legalize.h"

static bool needs_rounding(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_RESIZE && node->inputs[0]->dtype == ZDPU_FIX8 &&
	       !zdpu_needs_cpu(node) && zdpu_tensor_elements(node->outputs[0]) &&
	       zdpu_resize_is_separable(node) && !zdpu_resize_is_exact(node);
}

/* The result keeps the position of @x: a blend of two values cannot saturate. */
static struct zdpu_tensor *resize_side(struct zdpu_builder *b, const struct zdpu_node *node,
				       int side, struct zdpu_tensor *x)
{
	struct zdpu_attrs attrs = node->attrs;

	if (!x || zdpu_resize_keeps_side(node, side))
		return x;
	attrs.shape = x->shape;
	attrs.shape.dim[ZDPU_AXIS_H + side] = node->attrs.shape.dim[ZDPU_AXIS_H + side];
	attrs.scale[!side] = 0;
	attrs.count = ZDPU_RESIZE_PLACES;
	return ZDPU_EMIT(b, ZDPU_OP_RESIZE, &attrs, x);
}

int zdpu_round_resize(struct zdpu_builder *b, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0], *out = node->outputs[0];
	int first;

	if (!needs_rounding(node))
		return 0;
	/* Columns cost more than rows, so they are done while there are fewer rows. */
	first = out->shape.dim[ZDPU_AXIS_H] >= x->shape.dim[ZDPU_AXIS_H];
	x = resize_side(b, node, !first, resize_side(b, node, first, x));
	if (x &&
	    zdpu_graph_note(
		    b->graph, b->err, "rounded-resize",
		    "The bilinear resize '%s' runs one side at a time, with its weights rounded to multiples of 1/%d.",
		    node->name, ZDPU_RESIZE_PLACES))
		return -ENOMEM;
	return zdpu_replace_node(b, node, zdpu_with_position(x, out->position));
}

void zdpu_keep_resizes_exact(struct zdpu_graph *graph)
{
	zdpu_for_each_node(node, graph)
		if (needs_rounding(node))
			node->placement = (struct zdpu_node_placement){
				ZDPU_PLACED_ON_CPU,
				"exact-resize",
				"the DPU would round its weights, and an xmodel keeps its exact results",
				"compile the xmodel with {approximate}",
			};
}
