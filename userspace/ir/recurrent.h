/* SPDX-License-Identifier: MIT */
/* The operands and sizes of ZDPU_OP_LSTM, ZDPU_OP_GRU and ZDPU_OP_RNN. */
#ifndef ZDPU_IR_RECURRENT_H
#define ZDPU_IR_RECURRENT_H

#include "ir/graph.h"

enum {
	ZDPU_RECURRENT_X,
	ZDPU_RECURRENT_WEIGHTS,
	ZDPU_RECURRENT_LENGTHS,
	ZDPU_RECURRENT_STATE,
	ZDPU_GRU_BIAS,
	ZDPU_LSTM_CELL = ZDPU_GRU_BIAS,
	ZDPU_LSTM_PEEPHOLES,
};

/* The blocks of a row of x, and of the weights. The candidate is always the last. */
enum {
	ZDPU_LSTM_INPUT,
	ZDPU_LSTM_OUTPUT,
	ZDPU_LSTM_FORGET,
	ZDPU_LSTM_CANDIDATE,
};

enum {
	ZDPU_GRU_UPDATE,
	ZDPU_GRU_RESET,
	ZDPU_GRU_CANDIDATE,
};

/* The candidate counts as one. */
static inline int zdpu_gate_count(enum zdpu_op op)
{
	if (op == ZDPU_OP_LSTM)
		return ZDPU_LSTM_CANDIDATE + 1;
	return op == ZDPU_OP_GRU ? ZDPU_GRU_CANDIDATE + 1 : 1;
}

struct zdpu_recurrence {
	int64_t steps, batch, units;
	int gates;
};

static inline struct zdpu_recurrence zdpu_recurrence_of(const struct zdpu_node *node)
{
	const int64_t *y = node->outputs[0]->shape.dim;

	return (struct zdpu_recurrence){ y[node->attrs.axis], y[!node->attrs.axis], y[2],
					 zdpu_gate_count(node->op) };
}

/*
 * The row of x and of the first result that @sequence is at after @step steps, or -1 if it has
 * ended. @lengths are the node's.
 */
static inline int64_t zdpu_recurrent_row(const struct zdpu_node *node, const int32_t *lengths,
					 int64_t sequence, int64_t step)
{
	struct zdpu_recurrence size = zdpu_recurrence_of(node);
	int64_t length = zdpu_min(lengths[sequence], size.steps);
	int64_t time = node->attrs.reverse ? length - 1 - step : step;

	if (step >= length)
		return -1;
	return node->attrs.axis ? sequence * size.steps + time : time * size.batch + sequence;
}

#endif
