/* SPDX-License-Identifier: MIT */
#ifndef ZDPU_TESTS_PRIMITIVES_H
#define ZDPU_TESTS_PRIMITIVES_H

#include "ir/graph.h"
#include "isa/target.h"

/*
 * A random graph within the code generator's contract for @target, rich in branches and views. With
 * @stacks, a third of its nodes are 1x1 convolutions of a concat of equal pieces.
 */
struct zdpu_graph *random_primitives(uint64_t *state, const struct zdpu_target *target,
				     bool stacks);

#endif
