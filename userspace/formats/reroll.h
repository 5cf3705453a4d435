/* SPDX-License-Identifier: MIT */
/* A loop that an importer unrolls, and in which a recurrent layer is then found. */
#ifndef ZDPU_FORMATS_REROLL_H
#define ZDPU_FORMATS_REROLL_H

#include "ir/builder.h"

#define ZDPU_MAX_LOOP_VALUES 256

/* Start with the first three members set, and call zdpu_loop_fini() whatever happens. */
struct zdpu_loop {
	struct zdpu_builder *b;
	int count; /* of the values that it carries from step to step */
	struct zdpu_tensor *const *initial;
	ZDPU_VEC(struct zdpu_tensor *) values; /* before each step, and after the last */
	int64_t steps;
};

/* @invariant says, for each value, whether it is known that no step changes it. */
int zdpu_loop_begin(struct zdpu_loop *loop, const bool *invariant);
/* What the next step is given. */
struct zdpu_tensor **zdpu_loop_values(const struct zdpu_loop *loop);
int zdpu_loop_add_step(struct zdpu_loop *loop, struct zdpu_tensor *const *results);
/*
 * Gives the last values. Where one of them is the state of an LSTM, GRU or plain RNN that reads a
 * sequence row by row, that layer is added and takes over from the unrolled nodes.
 */
int zdpu_loop_end(struct zdpu_loop *loop, struct zdpu_tensor **results);
void zdpu_loop_fini(struct zdpu_loop *loop);

#endif
