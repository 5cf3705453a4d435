/* SPDX-License-Identifier: MIT */
/* What the two halves of the .xmodel writer share. */
#ifndef ZDPU_FORMATS_XMODEL_WRITER_H
#define ZDPU_FORMATS_XMODEL_WRITER_H

#include "formats/xmodel/draft.h"

/* The ops that stand for a tensor. */
struct zdpu_xvalue {
	struct zdpu_xdraft_op *outside; /* for other subgraphs; may have the type of a port */
	struct zdpu_xdraft_op *inside;	/* for subgraph number @subgraph */
	size_t subgraph;
};

struct zdpu_xwriter {
	struct zdpu_xdraft draft;
	struct zdpu_xvalue *values;	    /* by tensor id */
	const struct zdpu_program *program; /* of the current subgraph, or NULL */
	const struct zdpu_xfile *origin; /* the compiled file that the model came from, or NULL */
	bool on_cpu;			 /* the current subgraph is the CPU's */

	/* By node id, or NULL. With it, writing goes on past a node that cannot be expressed. */
	bool *refused;
	struct zdpu_error refusal; /* of the first such node */
};

void zdpu_xwriter_define(struct zdpu_xwriter *w, const struct zdpu_tensor *tensor,
			 struct zdpu_xdraft_op *op);
/* The op that the current subgraph reads @tensor from. Constants are written on first use. */
struct zdpu_xdraft_op *zdpu_xwriter_operand(struct zdpu_xwriter *w,
					    const struct zdpu_tensor *tensor);
struct zdpu_xdraft_op *zdpu_xwriter_reshape(struct zdpu_xwriter *w, const char *name,
					    struct zdpu_xdraft_op *x, struct zdpu_shape shape);
/* Adds the ops for @node, or says why there are none. */
int zdpu_xwriter_node(struct zdpu_xwriter *w, const struct zdpu_node *node);

/* The op of the original file that @node is a piece of, if that is to be copied; or NULL. */
const struct zdpu_xop *zdpu_xwriter_original(const struct zdpu_xwriter *w,
					     const struct zdpu_graph *graph,
					     const struct zdpu_node *node);
/* Is called for each of those pieces, and adds the copy for the last. */
int zdpu_xwriter_copy(struct zdpu_xwriter *w, const struct zdpu_graph *graph,
		      const struct zdpu_node *node, const struct zdpu_xop *op);

#endif
