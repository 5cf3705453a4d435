/* SPDX-License-Identifier: MIT */
/*
 * The IR: a list of nodes in running order, joined by tensors that are each written once.
 * The graph owns its nodes, tensors and strings, which stay valid until it is deleted.
 */
#ifndef ZDPU_IR_GRAPH_H
#define ZDPU_IR_GRAPH_H

#include "base/blob.h"
#include "base/memory.h"
#include "ir/ops.h"
#include "ir/placement.h"

/* Limits on any graph, well above real models. */
#define ZDPU_MAX_NODES 1000000
#define ZDPU_MAX_TENSOR_BYTES (INT64_C(1) << 31)
#define ZDPU_MAX_POSITION 64 /* in either direction */

/* One input of one node. */
struct zdpu_use {
	struct zdpu_node *node;
	int index;
	struct zdpu_use *next, **link;
};

struct zdpu_tensor {
	size_t id;	  /* below graph->tensor_ids, for side tables */
	const char *name; /* never NULL, but may be empty or repeated */
	enum zdpu_dtype dtype;
	int position; /* of ZDPU_FIX8; set by whoever makes the tensor, never inferred */
	struct zdpu_shape shape;

	/* A graph input has neither. A constant is one object however many nodes use it. */
	struct zdpu_node *producer;
	struct zdpu_blob *data; /* dense, row-major and aligned to its type */

	struct zdpu_use *uses;
	int output_count; /* how many outputs of the graph it is */
};

/* A node of the user's file. */
struct zdpu_source {
	const char *name, *op;
};

/* The part of a node that is not placed yet, or that converts an input or output of the model. */
#define ZDPU_NO_PART (-1)

struct zdpu_node {
	size_t id;	  /* below graph->node_ids, for side tables */
	const char *name; /* the user's, where there is one; never NULL */
	enum zdpu_op op;
	struct zdpu_attrs attrs;
	int input_count, output_count;
	struct zdpu_tensor **inputs; /* change them through zdpu_node_set_input() */
	struct zdpu_tensor **outputs;

	/* Indices into graph->sources of the user's nodes whose work this one does. */
	int source_count;
	const int *sources;

	int part;
	struct zdpu_node_placement placement;
	int layer; /* in a lowered part, the place in the placed graph of the node it came from */

	struct zdpu_node *prev, *next;
	struct zdpu_use *input_uses; /* private */
};

static inline bool zdpu_needs_cpu(const struct zdpu_node *node)
{
	return node->placement.device == ZDPU_PLACED_ON_CPU;
}

/* An input or output of the graph. Its name is the user's, and outlives any rewriting. */
struct zdpu_port {
	const char *name;
	struct zdpu_tensor *tensor;
};

struct zdpu_graph {
	struct zdpu_node *first, *last;
	size_t node_count;
	size_t node_ids, tensor_ids;
	ZDPU_VEC(struct zdpu_port) inputs, outputs;
	ZDPU_VEC(struct zdpu_source) sources;
	/* What the user should know about how the graph came to be. */
	ZDPU_VEC(struct zdpu_note) notes;

	/* The bytes of all constants that folding did not make, and what folding has cost. */
	int64_t given_bytes, folded_bytes;

	struct zdpu_arena arena;
	ZDPU_VEC(struct zdpu_tensor *) constants; /* private */
};

#define zdpu_for_each_node(node, graph) \
	for (struct zdpu_node *node = (graph)->first; node; node = node->next)
#define zdpu_for_each_node_reverse(node, graph) \
	for (struct zdpu_node *node = (graph)->last; node; node = node->prev)
/* The body may remove the current node. Nodes that it inserts just after are not visited. */
#define zdpu_for_each_node_safe(node, graph)                        \
	for (struct zdpu_node *node = (graph)->first, *node##_next; \
	     node && (node##_next = node->next, true); node = node##_next)
#define zdpu_for_each_use(use, tensor) \
	for (struct zdpu_use *use = (tensor)->uses; use; use = use->next)

size_t zdpu_dtype_size(enum zdpu_dtype dtype);
const char *zdpu_dtype_name(enum zdpu_dtype dtype);

/* Fails unless the rank, dimensions and bytes are within the limits. Dimensions may be 0. */
int zdpu_shape_check(const struct zdpu_shape *shape, enum zdpu_dtype dtype, struct zdpu_error *err);
/* These trust their shapes, as that of any tensor can be. */
int64_t zdpu_shape_elements(const struct zdpu_shape *shape);
/* The product of the dimensions from @begin up to @end. */
int64_t zdpu_shape_product(const struct zdpu_shape *shape, int begin, int end);
bool zdpu_shape_equal(const struct zdpu_shape *a, const struct zdpu_shape *b);

/* For messages: printf("%s", zdpu_shape_text(&shape).text) gives 1x3x224x224, or "scalar". */
struct zdpu_shape_text {
	char text[ZDPU_MAX_RANK * 21 + 1];
};

struct zdpu_shape_text zdpu_shape_text(const struct zdpu_shape *shape);

int64_t zdpu_tensor_elements(const struct zdpu_tensor *tensor);
size_t zdpu_tensor_bytes(const struct zdpu_tensor *tensor);
/* The node that reads @tensor, if exactly one input does and it is not an output of the graph. */
struct zdpu_node *zdpu_sole_user(const struct zdpu_tensor *tensor);

struct zdpu_graph *zdpu_graph_new(struct zdpu_error *err);
void zdpu_graph_del(struct zdpu_graph *graph);
/* A copy without dead objects, that shares the bytes of constants. */
struct zdpu_graph *zdpu_graph_clone(const struct zdpu_graph *graph, struct zdpu_error *err);
/*
 * A graph of copies of @nodes, given in running order. Its inputs are the tensors that they read
 * from elsewhere, in order of first use, and its outputs those read elsewhere, in running order.
 * @originals, if not NULL, receives an array for free() that maps the id of each tensor of the
 * copy to its original. The copies have no sources.
 */
struct zdpu_graph *zdpu_graph_extract(const struct zdpu_graph *graph,
				      struct zdpu_node *const *nodes, size_t count,
				      struct zdpu_tensor ***originals, struct zdpu_error *err);

/* A copy of @string that lives as long as the graph. NULL counts as empty. */
const char *zdpu_graph_string(struct zdpu_graph *graph, const char *string, struct zdpu_error *err);

/* A tensor with no producer yet. Strings are copied, here and everywhere. */
struct zdpu_tensor *zdpu_tensor_new(struct zdpu_graph *graph, const char *name,
				    enum zdpu_dtype dtype, const struct zdpu_shape *shape,
				    struct zdpu_error *err);
/* Takes a reference to @data, or a copy if it is misaligned. NULL gives zeroes to fill in. */
struct zdpu_tensor *zdpu_constant_new(struct zdpu_graph *graph, const char *name,
				      enum zdpu_dtype dtype, const struct zdpu_shape *shape,
				      struct zdpu_blob *data, struct zdpu_error *err);
struct zdpu_tensor *zdpu_graph_add_input(struct zdpu_graph *graph, const char *name,
					 enum zdpu_dtype dtype, const struct zdpu_shape *shape,
					 struct zdpu_error *err);
int zdpu_graph_add_output(struct zdpu_graph *graph, const char *name, struct zdpu_tensor *tensor,
			  struct zdpu_error *err);
void zdpu_graph_set_output(struct zdpu_graph *graph, size_t index, struct zdpu_tensor *tensor);
/* Returns the new index, or a negative errno. */
int zdpu_graph_add_source(struct zdpu_graph *graph, const char *name, const char *op,
			  struct zdpu_error *err);
/* @code names the kind of note for programs, and is never changed once it is released. */
int zdpu_graph_add_note(struct zdpu_graph *graph, struct zdpu_error *err,
			enum zdpu_severity severity, const char *code, const char *format, ...)
	ZDPU_PRINTF(5, 6);

#define zdpu_graph_note(graph, err, code, format, ...) \
	zdpu_graph_add_note(graph, err, ZDPU_SEVERITY_NOTE, code, format, ##__VA_ARGS__)
#define zdpu_graph_warn(graph, err, code, format, ...) \
	zdpu_graph_add_note(graph, err, ZDPU_SEVERITY_WARNING, code, format, ##__VA_ARGS__)

/* Fills in what a zero stands for, and a convolution's kernel. New nodes get this done for them. */
void zdpu_attrs_complete(struct zdpu_attrs *attrs, enum zdpu_op op, int input_count,
			 struct zdpu_tensor *const *inputs);
/* Inserts a node with these outputs as they are. Most callers want builder.h instead. */
struct zdpu_node *zdpu_node_insert(struct zdpu_graph *graph, struct zdpu_node *before,
				   enum zdpu_op op, const struct zdpu_attrs *attrs, int input_count,
				   struct zdpu_tensor *const *inputs, int output_count,
				   struct zdpu_tensor *const *outputs, struct zdpu_error *err);
/* Takes it out of the list and out of its inputs' uses. Its own prev and next stay readable. */
void zdpu_node_remove(struct zdpu_graph *graph, struct zdpu_node *node);
/* A NULL @before is the end of the list, here and above. */
void zdpu_node_move(struct zdpu_graph *graph, struct zdpu_node *node, struct zdpu_node *before);
void zdpu_node_set_input(struct zdpu_node *node, int index, struct zdpu_tensor *tensor);
/* Records that @node now also does the work of @absorbed. */
int zdpu_node_absorb(struct zdpu_graph *graph, struct zdpu_node *node,
		     const struct zdpu_node *absorbed, struct zdpu_error *err);

/* Makes every node and graph output that reads @old read @replacement, but for its producer. */
void zdpu_replace_uses(struct zdpu_graph *graph, struct zdpu_tensor *old,
		       struct zdpu_tensor *replacement);
/*
 * Removes nodes that no output needs, and lets go of the bytes of constants without a use.
 * Returns whether a node went.
 */
bool zdpu_graph_prune(struct zdpu_graph *graph);

/* The multiply-accumulates of a convolution or matrix product; 0 for any other node. */
int64_t zdpu_node_macs(const struct zdpu_node *node);

#endif
