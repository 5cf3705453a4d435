/* SPDX-License-Identifier: MIT */
/* Shape inference, which is also the IR's type checker. */
#ifndef ZDPU_IR_INFER_H
#define ZDPU_IR_INFER_H

#include "ir/graph.h"

#define ZDPU_MAX_INFERRED 3

/* Sets of element types. */
#define ZDPU_TYPE(dtype) (1U << (dtype))
#define ZDPU_TYPES_FLOAT \
	(ZDPU_TYPE(ZDPU_FLOAT16) | ZDPU_TYPE(ZDPU_FLOAT32) | ZDPU_TYPE(ZDPU_FLOAT64))
#define ZDPU_TYPES_INTEGER (ZDPU_TYPE(ZDPU_UINT64 + 1) - ZDPU_TYPE(ZDPU_INT8))
#define ZDPU_TYPES_BOOL ZDPU_TYPE(ZDPU_BOOL)
#define ZDPU_TYPES_BITS (ZDPU_TYPES_BOOL | ZDPU_TYPES_INTEGER)
#define ZDPU_TYPES_FLOAT32 ZDPU_TYPE(ZDPU_FLOAT32)
#define ZDPU_TYPES_LAYER (ZDPU_TYPE(ZDPU_FLOAT32) | ZDPU_TYPE(ZDPU_FIX8))
#define ZDPU_TYPES_REAL (ZDPU_TYPES_FLOAT | ZDPU_TYPE(ZDPU_FIX8))
#define ZDPU_TYPES_NUMBER (ZDPU_TYPES_REAL | ZDPU_TYPES_INTEGER)
#define ZDPU_TYPES_ANY (ZDPU_TYPES_NUMBER | ZDPU_TYPES_BOOL)

static inline bool zdpu_dtype_is(enum zdpu_dtype dtype, unsigned int types)
{
	return (unsigned int)dtype <= ZDPU_FLOAT64 && (ZDPU_TYPE(dtype) & types);
}

/* The types that the first input of @op may have. */
unsigned int zdpu_op_types(enum zdpu_op op);

/* The values of an integer type, as far as an int64_t reaches. */
int64_t zdpu_dtype_min(enum zdpu_dtype dtype);
int64_t zdpu_dtype_max(enum zdpu_dtype dtype);

/* Widens @shape to what it and @other broadcast to. False if they do not. */
bool zdpu_broadcast(struct zdpu_shape *shape, const struct zdpu_shape *other);

struct zdpu_type {
	enum zdpu_dtype dtype;
	struct zdpu_shape shape;
};

/*
 * Gives the types of the zdpu_op_info(@op)->outputs results. It checks every operand and
 * attribute, so that what it accepts is safe to run, whatever file it came from.
 */
int zdpu_infer(enum zdpu_op op, const struct zdpu_attrs *attrs, int input_count,
	       struct zdpu_tensor *const *inputs, struct zdpu_type results[ZDPU_MAX_INFERRED],
	       struct zdpu_error *err);

/* Checks order, uses, positions, and each node's results against inference. */
int zdpu_graph_verify(const struct zdpu_graph *graph, struct zdpu_error *err);

#endif
