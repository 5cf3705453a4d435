// SPDX-License-Identifier: MIT
/* The reference for recurrent layers, one unit of one step at a time. */
#include <string.h>

#include "cpu/reference.h"
#include "ir/recurrent.h"

/* One step of one sequence. */
struct time_step {
	const struct zdpu_call *call;
	const struct zdpu_attrs *attrs;
	int64_t units;
	const float *x, *state;
	float *cell;
};

static double apply(const struct time_step *s, enum zdpu_cell_function function, double x)
{
	enum zdpu_op op = zdpu_cell_operator(function);

	return function == ZDPU_CELL_LINEAR ? x : zdpu_unary_real(op, s->attrs, ZDPU_FLOAT32, x);
}

static double limited(double x, float limit)
{
	return limit && fabs(x) > limit ? copysign(limit, x) : x;
}

static const float *weights_of(const struct time_step *s, int block, int64_t unit)
{
	return (const float *)s->call->in[ZDPU_RECURRENT_WEIGHTS] +
	       (block * s->units + unit) * s->units;
}

static double feedback(const struct time_step *s, int block, int64_t unit)
{
	const float *weights = weights_of(s, block, unit);
	double sum = 0;

	for (int64_t i = 0; i < s->units; i++)
		sum += (double)weights[i] * s->state[i];
	return sum;
}

/* @function of the unit's share of x, and of @more. */
static double activate(const struct time_step *s, enum zdpu_cell_function function, int block,
		       int64_t unit, double more)
{
	return apply(s, function, limited(s->x[block * s->units + unit] + more, s->attrs->value));
}

static double gate(const struct time_step *s, int block, int64_t unit)
{
	double sum = feedback(s, block, unit);

	if (s->call->node->input_count > ZDPU_LSTM_PEEPHOLES)
		sum += s->cell[unit] *
		       zdpu_input_real(s->call, ZDPU_LSTM_PEEPHOLES, block * s->units + unit);
	return activate(s, s->attrs->gate, block, unit, sum);
}

static double lstm_unit(const struct time_step *s, int64_t unit)
{
	double candidate = activate(s, s->attrs->candidate, ZDPU_LSTM_CANDIDATE, unit,
				    feedback(s, ZDPU_LSTM_CANDIDATE, unit));
	double cell = gate(s, ZDPU_LSTM_FORGET, unit) * s->cell[unit] +
		      gate(s, ZDPU_LSTM_INPUT, unit) * candidate;

	s->cell[unit] = (float)limited(cell, s->attrs->cell_limit);
	return gate(s, ZDPU_LSTM_OUTPUT, unit) * apply(s, s->attrs->candidate, s->cell[unit]);
}

static double gru_unit(const struct time_step *s, const double *resets, int64_t unit)
{
	const float *weights = weights_of(s, ZDPU_GRU_CANDIDATE, unit);
	double sum = zdpu_input_real(s->call, ZDPU_GRU_BIAS, unit);
	double update = gate(s, ZDPU_GRU_UPDATE, unit);

	if (s->attrs->reset_after)
		sum = resets[unit] * (sum + feedback(s, ZDPU_GRU_CANDIDATE, unit));
	else
		for (int64_t i = 0; i < s->units; i++)
			sum += weights[i] * resets[i] * s->state[i];
	return update * s->state[unit] +
	       (1 - update) * activate(s, s->attrs->candidate, ZDPU_GRU_CANDIDATE, unit, sum);
}

static void take_step(const struct time_step *s, float *next)
{
	enum zdpu_op op = s->call->node->op;
	double *resets = s->call->scratch;

	for (int64_t unit = 0; op == ZDPU_OP_GRU && unit < s->units; unit++)
		resets[unit] = gate(s, ZDPU_GRU_RESET, unit);
	for (int64_t unit = 0; unit < s->units; unit++) {
		if (op == ZDPU_OP_LSTM)
			next[unit] = (float)lstm_unit(s, unit);
		else if (op == ZDPU_OP_GRU)
			next[unit] = (float)gru_unit(s, resets, unit);
		else
			next[unit] = (float)activate(s, s->attrs->candidate, 0, unit,
						     feedback(s, 0, unit));
	}
}

enum zdpu_op zdpu_cell_operator(enum zdpu_cell_function function)
{
	static const enum zdpu_op operators[] = {
		[ZDPU_CELL_LINEAR] = ZDPU_OP_RESHAPE,
		[ZDPU_CELL_SIGMOID] = ZDPU_OP_SIGMOID,
		[ZDPU_CELL_HARD_SIGMOID] = ZDPU_OP_HARD_SIGMOID,
		[ZDPU_CELL_TANH] = ZDPU_OP_TANH,
		[ZDPU_CELL_RELU] = ZDPU_OP_RELU,
	};

	return operators[function];
}

void zdpu_recurrent_start(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;

	memset(call->out[0], 0, zdpu_tensor_bytes(node->outputs[0]));
	for (int i = 1; i < node->output_count; i++)
		memcpy(call->out[i], call->in[ZDPU_RECURRENT_STATE + i - 1],
		       zdpu_tensor_bytes(node->outputs[i]));
}

void zdpu_reference_recurrent(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	struct zdpu_recurrence size = zdpu_recurrence_of(node);

	zdpu_recurrent_start(call);
	for (int64_t sequence = 0; sequence < size.batch; sequence++) {
		float *state = (float *)call->out[1] + sequence * size.units;
		float *cell = (float *)call->out[node->output_count - 1] + sequence * size.units;
		struct time_step s = { call, &node->attrs, size.units, .state = state,
				       .cell = cell };

		for (int64_t step = 0; step < size.steps; step++) {
			int64_t row = zdpu_recurrent_row(node, call->in[ZDPU_RECURRENT_LENGTHS],
							 sequence, step);
			float *next;

			if (row < 0)
				break;
			s.x = (const float *)call->in[ZDPU_RECURRENT_X] +
			      row * size.gates * size.units;
			next = (float *)call->out[0] + row * size.units;
			take_step(&s, next);
			memcpy(state, next, size.units * sizeof(*state));
		}
	}
}
