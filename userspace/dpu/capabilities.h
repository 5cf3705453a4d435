/* SPDX-License-Identifier: MIT */
/* Which operators the DPU has at all. dpu/rules.h has the limits on each. */
#ifndef ZDPU_DPU_CAPABILITIES_H
#define ZDPU_DPU_CAPABILITIES_H

#include "ir/graph.h"

/* In words, what an operator becomes on the DPU; NULL if it never runs there. */
const char *zdpu_lowering_summary(enum zdpu_op op);

/* Whether @node is a SiLU, sigmoid or tanh. */
bool zdpu_is_curve(const struct zdpu_node *node);

#endif
