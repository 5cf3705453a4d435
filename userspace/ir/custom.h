/* SPDX-License-Identifier: MIT */
/*
 * The attributes of a custom operator. They are constants at the end of the node's inputs, so that
 * they are cloned, printed and stored as any others are, and attrs.keys lists their names with
 * commas between. Integers are int64, reals float32, and strings uint8.
 */
#ifndef ZDPU_IR_CUSTOM_H
#define ZDPU_IR_CUSTOM_H

#include "ir/builder.h"

#define ZDPU_MAX_CUSTOM_ATTRIBUTES 64

/* A custom node in the making. Its memory is the graph's. */
struct zdpu_custom_draft {
	struct zdpu_builder *b;
	struct zdpu_attrs attrs;
	int input_count;
	struct zdpu_tensor **inputs;
};

/* Inputs that are NULL are left out. */
int zdpu_custom_begin(struct zdpu_custom_draft *draft, struct zdpu_builder *b, const char *type,
		      int input_count, struct zdpu_tensor *const *inputs);
/* @value is a constant, or NULL if making it failed. */
int zdpu_custom_set(struct zdpu_custom_draft *draft, const char *name, struct zdpu_tensor *value);
/* Adds the node. @outputs come from zdpu_tensor_new(). */
struct zdpu_node *zdpu_custom_emit(const struct zdpu_custom_draft *draft, int output_count,
				   struct zdpu_tensor *const *outputs);

int zdpu_custom_key_count(const struct zdpu_attrs *attrs);
/* Which attribute has that name, or -1. */
int zdpu_custom_key_index(const struct zdpu_attrs *attrs, const char *name);
/* The name of an attribute, as a copy in @arena. */
const char *zdpu_custom_key(const struct zdpu_attrs *attrs, int index, struct zdpu_arena *arena,
			    struct zdpu_error *err);

/* How many of the inputs of @node are not attributes. */
static inline int zdpu_operand_count(const struct zdpu_node *node)
{
	return node->input_count -
	       (node->op == ZDPU_OP_CUSTOM ? zdpu_custom_key_count(&node->attrs) : 0);
}

#endif
