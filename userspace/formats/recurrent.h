/* SPDX-License-Identifier: MIT */
/* A recurrent layer as the frameworks have it, for every importer. */
#ifndef ZDPU_FORMATS_RECURRENT_H
#define ZDPU_FORMATS_RECURRENT_H

#include "cpu/fold.h"
#include "ir/recurrent.h"

/* One direction. ir/ops.def explains the attributes and the order of the gates. */
struct zdpu_recurrent_layer {
	enum zdpu_op op;
	struct zdpu_attrs attrs;
	/* An LSTM's blocks are input, forget, candidate, output, as in Keras and TFLite. */
	bool output_gate_last;

	struct zdpu_tensor *x;	     /* [T, B, K], or [B, T, K] */
	struct zdpu_tensor *kernel;  /* [gates * H, K]; NULL if @x has been through it */
	struct zdpu_tensor *weights; /* [gates * H, H] */
	/* Each of these may be NULL. */
	struct zdpu_tensor *bias, *recurrent_bias; /* [gates * H] */
	struct zdpu_tensor *lengths, *state, *cell, *peepholes;
};

/*
 * Adds a dense layer over the whole sequence, which the DPU can do, and the recurrence. Returns
 * the latter, whose results are the sequence and the last states, or NULL with the error set.
 */
struct zdpu_node *zdpu_import_recurrent(struct zdpu_builder *b,
					const struct zdpu_recurrent_layer *layer);

#endif
