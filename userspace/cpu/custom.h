/* SPDX-License-Identifier: MIT */
/* Between the IR's tensors and the arrays that an application's custom operator sees. */
#ifndef ZDPU_CPU_CUSTOM_H
#define ZDPU_CPU_CUSTOM_H

#include "ir/graph.h"

/* The type of @tensor, with @data as its elements. */
struct zdpu_array zdpu_tensor_array(const struct zdpu_tensor *tensor, const void *data);

struct zdpu_custom_use {
	struct zdpu_custom_call call;
	const struct zdpu_attrs *attrs;
};

/* @arrays holds @input_count inputs, of which the last are the attributes, and then the outputs. */
struct zdpu_custom_use zdpu_custom_use(const struct zdpu_attrs *attrs, const char *node,
				       int input_count, int output_count,
				       struct zdpu_array *arrays);

/* Runs a ZDPU_OP_CUSTOM node. @arrays is room for one of each of its inputs and outputs. */
int zdpu_custom_run(const struct zdpu_custom_op *op, const struct zdpu_node *node,
		    const void *const *inputs, void *const *outputs, struct zdpu_array *arrays,
		    struct zdpu_error *err);

#endif
