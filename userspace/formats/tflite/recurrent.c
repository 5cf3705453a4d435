// SPDX-License-Identifier: MIT
/* TFLite's operators that take an LSTM or a plain RNN through a whole sequence. */
#include "formats/recurrent.h"

#include "formats/tflite/model.h"

/* Fields of the options. */
enum {
	LSTM_ACTIVATION,
	LSTM_CELL_LIMIT,
	LSTM_TIME_FIRST = 3,
	TWO_LSTMS_MERGE = 3,
	TWO_LSTMS_TIME_FIRST
};
enum {
	RNN_TIME_FIRST,
	RNN_ACTIVATION,
	TWO_RNNS_MERGE
};

/* The operands of one direction, from its first. Gates are input, forget, candidate, output. */
enum {
	LSTM_KERNELS,
	LSTM_WEIGHTS = 4,
	LSTM_PEEPHOLES = 8, /* the candidate has none */
	LSTM_BIASES = 11,
	LSTM_PROJECTION = 15,
	LSTM_OPERANDS = 17,
	LSTM_STATES = 2
};
enum {
	RNN_KERNEL,
	RNN_WEIGHTS,
	RNN_BIAS,
	RNN_STATE,
	RNN_OPERANDS
};

#define ACTIVATION_RELU 1
#define ACTIVATION_TANH 4

static struct zdpu_tensor *operand(const struct zdpu_tflite_op *op, int index)
{
	return index < op->input_count ? op->in[index] : NULL;
}

/* The real values, as a plain constant where they are one. */
static struct zdpu_tensor *parameter(const struct zdpu_tflite_op *op, int index)
{
	struct zdpu_tensor *x = operand(op, index);

	return x ? zdpu_weights_of(x) ?: x : NULL;
}

static int read_activation(const struct zdpu_tflite_op *op, int field, struct zdpu_attrs *attrs)
{
	int code = zdpu_fb_byte(op->options, field);

	if (code && code != ACTIVATION_RELU && code != ACTIVATION_TANH)
		return zdpu_fail(op->b->err, -ENOTSUP,
				 "its activation must be tanh, ReLU or none, but is number %d",
				 code);
	attrs->candidate = code == ACTIVATION_TANH ? ZDPU_CELL_TANH :
			   code			   ? ZDPU_CELL_RELU :
						     ZDPU_CELL_LINEAR;
	return 0;
}

static int refuse_operands(const struct zdpu_tflite_op *op, int first, int end, const char *what)
{
	for (int i = first; i < end; i++)
		if (operand(op, i) && zdpu_tensor_elements(op->in[i]))
			return zdpu_fail(
				op->b->err, -ENOTSUP,
				"%s is not supported; convert the model with its steps unrolled",
				what);
	return 0;
}

/* Joins @count blocks from operand @first on, in the IR's order. */
static struct zdpu_tensor *join_gates(const struct zdpu_tflite_op *op, int first, int count)
{
	struct zdpu_tensor *blocks[] = {
		[ZDPU_LSTM_INPUT] = parameter(op, first),
		[ZDPU_LSTM_OUTPUT] = parameter(op, first + count - 1),
		[ZDPU_LSTM_FORGET] = parameter(op, first + 1),
		[ZDPU_LSTM_CANDIDATE] = parameter(op, first + 2),
	};

	for (int i = ZDPU_LSTM_OUTPUT; i < count; i++)
		if (!blocks[i])
			return zdpu_tflite_refuse(op, "one of inputs %d to %d is missing",
						  first + 1, first + count - 1);
	/* Without its own, the input gate is one minus the forget gate: that of the negated sum. */
	if (!blocks[ZDPU_LSTM_INPUT])
		blocks[ZDPU_LSTM_INPUT] =
			TFLITE_EMIT(op, ZDPU_OP_NEG, NULL, blocks[ZDPU_LSTM_FORGET]);
	return zdpu_fold(op->b, zdpu_emit(op->b, ZDPU_OP_CONCAT, NULL, count, blocks));
}

static struct zdpu_tensor *sequence_of(const struct zdpu_tflite_op *op,
				       const struct zdpu_recurrent_layer *layer)
{
	struct zdpu_node *node = zdpu_import_recurrent(op->b, layer);

	return node ? node->outputs[0] : NULL;
}

static struct zdpu_tensor *one_lstm(const struct zdpu_tflite_op *op, int first, int state,
				    bool time_first)
{
	struct zdpu_recurrent_layer l = {
		ZDPU_OP_LSTM,
		{ .axis = !time_first, .reverse = first > 1, .gate = ZDPU_CELL_SIGMOID },
		.x = op->in[0],
		.state = operand(op, state),
		.cell = operand(op, state + 1),
	};

	l.attrs.cell_limit = fmaxf(zdpu_fb_float(op->options, LSTM_CELL_LIMIT), 0);
	if (read_activation(op, LSTM_ACTIVATION, &l.attrs) ||
	    refuse_operands(op, first + LSTM_PROJECTION, first + LSTM_OPERANDS,
			    "an LSTM with a projection"))
		return NULL;
	if (operand(op, first + LSTM_PEEPHOLES + 1)) {
		l.peepholes = join_gates(op, first + LSTM_PEEPHOLES, 3);
		if (!l.peepholes)
			return NULL;
	}
	l.kernel = join_gates(op, first + LSTM_KERNELS, 4);
	l.weights = l.kernel ? join_gates(op, first + LSTM_WEIGHTS, 4) : NULL;
	l.bias = l.weights ? join_gates(op, first + LSTM_BIASES, 4) : NULL;
	return l.bias ? sequence_of(op, &l) : NULL;
}

static struct zdpu_tensor *one_rnn(const struct zdpu_tflite_op *op, int first)
{
	struct zdpu_recurrent_layer l = {
		ZDPU_OP_RNN,
		{ .axis = !zdpu_fb_byte(op->options, RNN_TIME_FIRST), .reverse = first > 1 },
		.x = op->in[0],
		.kernel = operand(op, first + RNN_KERNEL),
		.weights = parameter(op, first + RNN_WEIGHTS),
		.bias = operand(op, first + RNN_BIAS),
		.state = operand(op, first + RNN_STATE),
	};

	if (!l.kernel || !l.weights)
		return zdpu_tflite_refuse(op, "its weights are missing");
	return read_activation(op, RNN_ACTIVATION, &l.attrs) ? NULL : sequence_of(op, &l);
}

static struct zdpu_tensor *both_directions(const struct zdpu_tflite_op *op,
					   struct zdpu_tensor *forward,
					   struct zdpu_tensor *backward, int merges)
{
	if (zdpu_fb_byte(op->options, merges))
		return ZDPU_EMIT(op->b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = 2), forward, backward);
	op->out[1] = backward;
	return backward ? forward : NULL;
}

struct zdpu_tensor *zdpu_tflite_lstm(const struct zdpu_tflite_op *op)
{
	const int state = 1 + LSTM_OPERANDS;

	if (refuse_operands(op, state + LSTM_STATES, op->input_count,
			    "an LSTM with layer normalisation"))
		return NULL;
	return one_lstm(op, 1, state, zdpu_fb_byte(op->options, LSTM_TIME_FIRST));
}

struct zdpu_tensor *zdpu_tflite_bidirectional_lstm(const struct zdpu_tflite_op *op)
{
	bool time_first = zdpu_fb_integer(op->options, TWO_LSTMS_TIME_FIRST, sizeof(int8_t), 1);
	const int state = 1 + 2 * LSTM_OPERANDS;
	struct zdpu_tensor *forward;

	if (refuse_operands(op, state + 2 * LSTM_STATES, op->input_count, "an auxiliary input"))
		return NULL;
	forward = one_lstm(op, 1, state, time_first);
	if (!forward)
		return NULL;
	return both_directions(op, forward,
			       one_lstm(op, 1 + LSTM_OPERANDS, state + LSTM_STATES, time_first),
			       TWO_LSTMS_MERGE);
}

struct zdpu_tensor *zdpu_tflite_rnn(const struct zdpu_tflite_op *op)
{
	return one_rnn(op, 1);
}

struct zdpu_tensor *zdpu_tflite_bidirectional_rnn(const struct zdpu_tflite_op *op)
{
	struct zdpu_tensor *forward;

	if (refuse_operands(op, 1 + 2 * RNN_OPERANDS, op->input_count, "an auxiliary input"))
		return NULL;
	forward = one_rnn(op, 1);
	return forward ?
		       both_directions(op, forward, one_rnn(op, 1 + RNN_OPERANDS), TWO_RNNS_MERGE) :
		       NULL;
}
