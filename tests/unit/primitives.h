/* SPDX-License-Identifier: MIT */
#ifndef ZDPU_TESTS_PRIMITIVES_H
#define ZDPU_TESTS_PRIMITIVES_H

#include "ir/graph.h"
#include "isa/target.h"

enum primitives_mix {
	MIX_ANY,
	MIX_STACKS,  /* a third of the nodes are 1x1 convolutions of a concat of equal pieces */
	MIX_DEEP,    /* the same on small maps of many channels, which most layers keep */
	MIX_IDIOMS,  /* on such maps, half of the nodes are what some rewrite looks for */
	MIX_SIGNALS, /* on a map one pixel wide, most are the layers of a 1-D network */
	MIX_PHASES,  /* most are blocks round a dilated layer, or transposed convolutions */
};

/* A random graph within the code generator's contract for @target, rich in branches and views. */
struct zdpu_graph *random_primitives(uint64_t *state, const struct zdpu_target *target,
				     enum primitives_mix mix);

#endif
