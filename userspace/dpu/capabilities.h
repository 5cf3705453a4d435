/* SPDX-License-Identifier: MIT */
/*
 * Which operators the DPU has at all: the one table that the quantizer, placement and the manual
 * ask. dpu/rules.h has the limits on each.
 */
#ifndef ZDPU_DPU_CAPABILITIES_H
#define ZDPU_DPU_CAPABILITIES_H

#include "ir/graph.h"

/* What an operator is to the quantizer. */
enum zdpu_role {
	ZDPU_ROLE_FLOAT, /* never fix8 */
	ZDPU_ROLE_LAYER, /* a convolution or dense layer with constant weights */
	ZDPU_ROLE_ARITHMETIC,
	ZDPU_ROLE_RECTIFIER, /* an activation that the DPU has */
	ZDPU_ROLE_CURVE,     /* one that is a table on the CPU */
	ZDPU_ROLE_POOL,
	ZDPU_ROLE_MOVEMENT,
	ZDPU_ROLE_ARG_MAX,
};

struct zdpu_capability {
	enum zdpu_role role;
	const char *lowering; /* see zdpu_lowering_summary() */
	bool approximated;    /* legalize/ can replace it with operators that the DPU has */
};

const struct zdpu_capability *zdpu_capability(enum zdpu_op op);

/* In words, what an operator becomes on the DPU; NULL if it never runs there. */
const char *zdpu_lowering_summary(enum zdpu_op op);

/* Whether @node is a smooth function that the DPU can approximate. */
bool zdpu_is_curve(const struct zdpu_node *node);

/*
 * If @node only scales or offsets a float tensor by constants, as the host can while it converts a
 * port, gives that tensor. Otherwise NULL.
 */
struct zdpu_tensor *zdpu_arithmetic_operand(const struct zdpu_node *node);

#endif
