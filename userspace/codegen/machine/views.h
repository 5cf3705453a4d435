/* SPDX-License-Identifier: MIT */
/* Where each tensor lies in DDR, so that reshaping, slicing and joining need no instruction. */
#ifndef ZDPU_CODEGEN_MACHINE_VIEWS_H
#define ZDPU_CODEGEN_MACHINE_VIEWS_H

#include "codegen/machine/graph.h"

struct zdpu_placed_tensor {
	struct zdpu_map *map;
	/*
	 * The result of a copy of @map, if the tensor is wanted somewhere and no layer makes it
	 * that could save it there.
	 */
	struct zdpu_map *copy;
	struct zdpu_view dense; /* a place without gaps, if a RESHAPE reads it */

	bool read, viewed, reshaped; /* by a layer; from DDR in any case; by a RESHAPE */
	int written_by;		     /* the last layer that has a part in it, or -1 */
	bool begun;		     /* an input or constant whose copy is made */
};

static inline bool zdpu_op_is_view(enum zdpu_op op)
{
	return op == ZDPU_OP_RESHAPE || op == ZDPU_OP_SLICE || op == ZDPU_OP_CONCAT ||
	       op == ZDPU_OP_INTERLEAVE;
}

/* Whether @node makes an image that is nothing but another one repeated. */
static inline bool zdpu_is_upsampling(const struct zdpu_node *node)
{
	if (!node || node->op != ZDPU_OP_INTERLEAVE)
		return false;
	for (int i = 1; i < node->input_count; i++)
		if (node->inputs[i] != node->inputs[0])
			return false;
	return true;
}

/* Whether each result of @conv comes from the one pixel at its own place. */
static inline bool zdpu_has_unit_window(const struct zdpu_node *conv)
{
	const struct zdpu_window *window = &conv->attrs.window;

	return window->kernel[0] * window->kernel[1] == 1 &&
	       window->stride[0] * window->stride[1] == 1;
}

/* The inputs of @node that are data, as opposed to weights that get packed. */
int zdpu_map_inputs(const struct zdpu_node *node);

/*
 * A 1x1 convolution need not have a concat built. If the pieces are equally wide and lie at equal
 * distances in each bank, as a stack, a CONV can take each for one row of its kernel. Returns
 * whether @node is a concat whose readers all can.
 */
bool zdpu_can_stack(const struct zdpu_target *target, const struct zdpu_node *node);
/* The same, if its pieces went through a layer that makes @y of them, channel by channel. */
bool zdpu_can_stack_for(const struct zdpu_target *target, const struct zdpu_node *node,
			const struct zdpu_tensor *y);
/* The node whose inputs are the data of @node: the concat that it reads as a stack, or itself. */
const struct zdpu_node *zdpu_operand_holder(const struct zdpu_machine_graph *mg,
					    const struct zdpu_node *node);

/* Makes the maps and their stores. Gives an array by tensor id, which the network owns. */
struct zdpu_placed_tensor *zdpu_place_tensors(struct zdpu_machine_graph *mg,
					      const struct zdpu_graph *graph,
					      struct zdpu_error *err);

#endif
