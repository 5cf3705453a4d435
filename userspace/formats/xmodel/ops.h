/* SPDX-License-Identifier: MIT */
/* From the ops of an .xmodel to nodes. One function serves a float op and its "-fix" form. */
#ifndef ZDPU_FORMATS_XMODEL_OPS_H
#define ZDPU_FORMATS_XMODEL_OPS_H

#include "container/program.h"
#include "formats/xmodel/foreign.h"
#include "ir/builder.h"

/* A node of ours that AMD has no op for: the type's prefix, and the attribute with its text. */
#define ZDPU_XMODEL_OWN_TYPE "zdpu::"
#define ZDPU_XMODEL_OWN_ATTRIBUTE "zdpu_node"

/*
 * Which layer each of our instructions works for. The DPU subgraph has a list with a number for
 * each instruction, or 0 for none, and the tensor of each layer's op has that layer's number.
 */
#define ZDPU_XMODEL_LAYERS "zdpu_layers"
#define ZDPU_XMODEL_LAYER "zdpu_layer"

/* The gate of a hard sigmoid has this many fraction bits before its shift. */
#define ZDPU_XMODEL_GATE_BITS 14
#define ZDPU_XMODEL_LEAKY_SLOPE (26.0f / 256)

struct zdpu_xreader {
	struct zdpu_xfile file;
	struct zdpu_builder b;
	struct zdpu_program *program; /* of the current subgraph, or NULL */
	enum zdpu_xstorage storage;

	/* The current op, and what it declares of its result. */
	struct zdpu_xop *op;
	enum zdpu_dtype dtype;
	struct zdpu_shape shape;
	int position;
};

#define zdpu_xreader_fail(r, code, ...) (zdpu_error_set((r)->b.err, code, __VA_ARGS__), NULL)

/* Like the builder's functions, all of these give NULL once the error is set. */
typedef struct zdpu_tensor *zdpu_xop_fn(struct zdpu_xreader *r, enum zdpu_op op);

struct zdpu_xhandler {
	const char *type;
	zdpu_xop_fn *read;
	enum zdpu_op op;
};

zdpu_xop_fn zdpu_xmodel_conv, zdpu_xmodel_inner_product, zdpu_xmodel_matmul, zdpu_xmodel_pool;

struct zdpu_tensor *zdpu_xreader_operand(struct zdpu_xreader *r, const char *role, size_t index);
/* A constant with the name, type and position of @like. A NULL @data gives zeroes to fill in. */
struct zdpu_tensor *zdpu_xreader_constant(struct zdpu_xreader *r, const struct zdpu_tensor *like,
					  struct zdpu_shape shape, struct zdpu_blob *data);
/* Gives a new fix8 @tensor the position of the current op's result. */
struct zdpu_tensor *zdpu_xreader_place(struct zdpu_xreader *r, struct zdpu_tensor *tensor);
/* Whether an attribute of a custom op is one of those that give the type of its result. */
bool zdpu_xmodel_declares(const char *attribute);

/* The IR's name for the "nonlinear" attribute. False if it cannot be fused. */
bool zdpu_xreader_activation(const struct zdpu_xreader *r, enum zdpu_activation *act);

/* Weights as three axes, and what becomes of them. */
struct zdpu_rearrangement {
	int64_t outer, taps, inner;
	bool inner_first;		  /* [outer, taps, inner] becomes [inner, outer, taps] */
	bool flip;			  /* the taps are reversed */
	const struct zdpu_window *phases; /* if they come sorted by phase */
};

/* Elements have @size bytes. */
void zdpu_xmodel_rearrange(const struct zdpu_rearrangement *how, char *to, const char *from,
			   size_t size);

/* The first of AMD's float types that is read as @op, or NULL. */
const char *zdpu_xmodel_type(enum zdpu_op op);

/* Whether @op on fix8 is the rounded float function. The DPU's own two are not. */
static inline bool zdpu_xmodel_tabulates(enum zdpu_op op)
{
	return zdpu_op_is(op, ZDPU_OPF_UNARY) && op != ZDPU_OP_HARD_SIGMOID &&
	       op != ZDPU_OP_HARD_SWISH;
}

/* False for an op that is put together from others, or that we do not know. */
bool zdpu_xmodel_is_basic(const struct zdpu_xop *op);

/* Adds the nodes for @op, and sets its tensor. */
int zdpu_xmodel_translate(struct zdpu_xreader *r, struct zdpu_xop *op);

#endif
