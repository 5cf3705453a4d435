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

/* The inputs of @node that are data, as opposed to weights that get packed. */
int zdpu_map_inputs(const struct zdpu_node *node);

/* Makes the maps and their stores. Gives an array by tensor id, which the network owns. */
struct zdpu_placed_tensor *zdpu_place_tensors(struct zdpu_machine_graph *mg,
					      const struct zdpu_graph *graph,
					      struct zdpu_error *err);

#endif
