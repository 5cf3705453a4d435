/* SPDX-License-Identifier: MIT */
/*
 * Adding nodes to a graph. Every function here returns NULL once the error is set, and passes a
 * NULL operand on as a NULL result, so a chain of calls needs only one check, at its end.
 */
#ifndef ZDPU_IR_BUILDER_H
#define ZDPU_IR_BUILDER_H

#include "ir/graph.h"

struct zdpu_builder {
	struct zdpu_graph *graph;
	struct zdpu_error *err;
	struct zdpu_node *before; /* NULL appends */

	/* What new nodes are given. Strings and arrays must live as long as the graph. */
	const char *name;
	int source_count;
	const int *sources;
	int part, layer;
};

/* Appends nodes that stand for nothing of the user's. */
struct zdpu_builder zdpu_builder_append(struct zdpu_graph *graph, struct zdpu_error *err);
/* Inserts before @node, and hands on its name, sources, part and layer. */
struct zdpu_builder zdpu_builder_at(struct zdpu_graph *graph, struct zdpu_node *node,
				    struct zdpu_error *err);
/* For importers: registers a node of the user's file, which new nodes then stand for. */
int zdpu_builder_begin_source(struct zdpu_builder *b, const char *name, const char *op);

/*
 * Adds a node with inferred results and returns the first; the others are its producer's. A fix8
 * result starts with the position of the first fix8 input. @attrs may be NULL.
 */
struct zdpu_tensor *zdpu_emit(struct zdpu_builder *b, enum zdpu_op op,
			      const struct zdpu_attrs *attrs, int count,
			      struct zdpu_tensor *const *inputs);

#define ZDPU_EMIT(b, op, attrs, ...)                                                   \
	zdpu_emit(b, op, attrs, ARRAY_SIZE(((struct zdpu_tensor *[]){ __VA_ARGS__ })), \
		  (struct zdpu_tensor *[]){ __VA_ARGS__ })

/* Adds a ZDPU_OP_CUSTOM node. @outputs come from zdpu_tensor_new(). */
struct zdpu_node *zdpu_emit_custom(struct zdpu_builder *b, const struct zdpu_attrs *attrs,
				   int input_count, struct zdpu_tensor *const *inputs,
				   int output_count, struct zdpu_tensor *const *outputs);

/* A constant with a copy of @data, or with zeroes to fill in if that is NULL. */
struct zdpu_tensor *zdpu_emit_constant(struct zdpu_builder *b, enum zdpu_dtype dtype,
				       struct zdpu_shape shape, const void *data);
struct zdpu_tensor *zdpu_emit_scalar(struct zdpu_builder *b, float value);

/* Sets the position of a tensor that was just made, and returns it. */
struct zdpu_tensor *zdpu_with_position(struct zdpu_tensor *tensor, int position);

/* These four return @x itself when they would change nothing. */
struct zdpu_tensor *zdpu_emit_reshape(struct zdpu_builder *b, struct zdpu_tensor *x,
				      struct zdpu_shape shape);
struct zdpu_tensor *zdpu_emit_transpose(struct zdpu_builder *b, struct zdpu_tensor *x,
					const int *perm);
/* @count elements of one axis. */
struct zdpu_tensor *zdpu_emit_slice(struct zdpu_builder *b, struct zdpu_tensor *x, int axis,
				    int64_t begin, int64_t step, int64_t count);
/* Float32 or fix8 to fix8 at @position. */
struct zdpu_tensor *zdpu_emit_fix(struct zdpu_builder *b, struct zdpu_tensor *x, int position);

/*
 * Ends a rewrite: the users of @node's first result read @replacement, and @node is removed.
 * Returns 0, or the error if @replacement is NULL.
 */
int zdpu_replace_node(struct zdpu_builder *b, struct zdpu_node *node,
		      struct zdpu_tensor *replacement);

#endif
