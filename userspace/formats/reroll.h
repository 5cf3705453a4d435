/* SPDX-License-Identifier: MIT */
/* Finding the recurrent layer in a loop that an importer has unrolled. */
#ifndef ZDPU_FORMATS_REROLL_H
#define ZDPU_FORMATS_REROLL_H

#include "ir/builder.h"

#define ZDPU_MAX_LOOP_VALUES 256

/*
 * @values are the @count tensors that the loop carries, before each of its @steps and after the
 * last. Where one of them is the state of an LSTM, GRU or plain RNN that reads a sequence row by
 * row, adds that layer and makes everything read its results instead, the last @values too.
 * The unrolled nodes are then dead. Any other loop is left as it is.
 */
int zdpu_reroll(const struct zdpu_builder *b, struct zdpu_tensor **values, int64_t steps,
		int count);

#endif
