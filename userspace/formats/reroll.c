// SPDX-License-Identifier: MIT
/*
 * Each step is matched from its new state backwards. Converters order and fuse the sums inside the
 * gates in many ways, so a sum is taken apart into its terms and not matched as a pattern.
 */
#include "formats/reroll.h"

#include <string.h>

#include "cpu/element.h"
#include "formats/recurrent.h"

#define MAX_GATES (ZDPU_LSTM_CANDIDATE + 1)
#define MAX_BIASES 4
/* Of the sums that we look into, which bounds the recursion. */
#define MAX_DEPTH 8

/* The rows of a constant from @first on, one for each unit. */
struct rows {
	struct zdpu_tensor *constant;
	int32_t first;
	int32_t axis; /* 1 if the rows are its columns, as in a MATMUL */
};

/* Steps are compared by memcmp(), for which this has no padding. */
struct gate {
	struct rows kernel, weights;
	struct rows biases[2][MAX_BIASES]; /* outside and inside a GRU's reset */
};

struct cell {
	enum zdpu_op op;
	enum zdpu_cell_function candidate;
	bool reset_after;
	struct gate gates[MAX_GATES];

	struct zdpu_tensor *x, *state, *new_state;
	struct zdpu_tensor *memory, *new_memory; /* an LSTM's cell state */
	struct zdpu_tensor *reset;		 /* a GRU's reset gate */
};

/* The recurrence runs in float, so the rounding between its operators is left out. */
static struct zdpu_tensor *unrounded(struct zdpu_tensor *x)
{
	while (x && x->producer && x->producer->op == ZDPU_OP_FAKE_QUANT)
		x = x->producer->inputs[0];
	return x;
}

/* Operand @index of the node that makes @x, if that is an @op; else NULL, which is passed on. */
static struct zdpu_tensor *operand(struct zdpu_tensor *x, enum zdpu_op op, int index)
{
	const struct zdpu_node *node = x ? unrounded(x)->producer : NULL;

	return node && node->op == op && !node->attrs.act ? unrounded(node->inputs[index]) : NULL;
}

/* The other factor, if @x is a product with @factor. */
static struct zdpu_tensor *other_factor(struct zdpu_tensor *x, const struct zdpu_tensor *factor)
{
	for (int i = 0; i < 2; i++)
		if (factor && operand(x, ZDPU_OP_MUL, i) == factor)
			return operand(x, ZDPU_OP_MUL, !i);
	return NULL;
}

/* The factor of @x that is a sigmoid, or NULL. */
static struct zdpu_tensor *gate_of(struct zdpu_tensor *x)
{
	for (int i = 0; i < 2; i++)
		if (operand(operand(x, ZDPU_OP_MUL, i), ZDPU_OP_SIGMOID, 0))
			return operand(x, ZDPU_OP_MUL, i);
	return NULL;
}

/* What @x is the candidate's function of, or NULL. The first call decides on the function. */
static struct zdpu_tensor *before_function(struct cell *c, struct zdpu_tensor *x)
{
	if (!c->candidate)
		c->candidate = operand(x, ZDPU_OP_RELU, 0) ? ZDPU_CELL_RELU : ZDPU_CELL_TANH;
	return operand(x, c->candidate == ZDPU_CELL_RELU ? ZDPU_OP_RELU : ZDPU_OP_TANH, 0);
}

/* Where in the sum of one gate a term is. */
struct term_place {
	int gate;
	int64_t first; /* of the term's columns that count */
	bool inside_reset;
	int depth;
};

static bool take_rows(struct rows *rows, struct zdpu_tensor *constant, int64_t first, int axis)
{
	if (rows->constant || !constant)
		return false;
	*rows = (struct rows){ constant, (int32_t)first, axis };
	return true;
}

static bool add_bias(struct cell *c, struct term_place at, struct zdpu_tensor *bias, int64_t width)
{
	if (!bias || !bias->shape.rank || zdpu_tensor_elements(bias) != width ||
	    bias->shape.dim[bias->shape.rank - 1] != width)
		return false;
	for (int i = 0; i < MAX_BIASES; i++)
		if (take_rows(&c->gates[at.gate].biases[at.inside_reset][i], bias, at.first, 0))
			return true;
	return false;
}

/* Whether a reset gate can still come between the state and this sum. */
static bool awaits_reset(const struct cell *c, struct term_place at)
{
	return c->op == ZDPU_OP_GRU && at.gate == ZDPU_GRU_CANDIDATE && !at.inside_reset;
}

static bool add_product(struct cell *c, struct term_place at, const struct zdpu_node *dense)
{
	struct zdpu_tensor *x = unrounded(dense->inputs[0]), *w = zdpu_weights_of(dense->inputs[1]);
	struct gate *gate = &c->gates[at.gate];
	int axis = dense->op == ZDPU_OP_MATMUL;

	if (dense->input_count > 2 &&
	    !add_bias(c, at, zdpu_weights_of(dense->inputs[2]), dense->inputs[1]->shape.dim[0]))
		return false;
	if (x == c->state)
		return !awaits_reset(c, at) && take_rows(&gate->weights, w, at.first, axis);
	if (awaits_reset(c, at) && !c->reset && other_factor(x, c->state)) {
		c->reset = other_factor(x, c->state);
		return take_rows(&gate->weights, w, at.first, axis);
	}
	c->x = c->x ?: x;
	return x == c->x && !at.inside_reset && take_rows(&gate->kernel, w, at.first, axis);
}

/* Adds @x, which must be @width wide, to the sum of a gate. */
static bool add_term(struct cell *c, struct term_place at, struct zdpu_tensor *x, int64_t width)
{
	const struct zdpu_node *node = x ? unrounded(x)->producer : NULL;

	if (x && zdpu_weights_of(x))
		return add_bias(c, at, zdpu_weights_of(x), width);
	if (!node || node->attrs.act || ++at.depth > MAX_DEPTH ||
	    !zdpu_shape_equal(&x->shape, &ZDPU_SHAPE(c->state->shape.dim[0], width)))
		return false;
	if (node->op == ZDPU_OP_ADD)
		return add_term(c, at, node->inputs[0], width) &&
		       add_term(c, at, node->inputs[1], width);
	if (node->op == ZDPU_OP_DENSE ||
	    (node->op == ZDPU_OP_MATMUL && node->inputs[0]->shape.rank == 2 &&
	     node->inputs[1]->shape.rank == 2))
		return add_product(c, at, node);
	if (node->op == ZDPU_OP_SLICE && node->attrs.step[0] == 1 && node->attrs.step[1] == 1) {
		at.first += node->attrs.begin[1];
		return add_term(c, at, node->inputs[0], node->inputs[0]->shape.dim[1]);
	}
	if (!awaits_reset(c, at) || c->reset || width != c->state->shape.dim[1])
		return false;
	c->reset = gate_of(x);
	c->reset_after = at.inside_reset = true;
	return add_term(c, at, other_factor(x, c->reset), width);
}

static bool match_sum(struct cell *c, int gate, struct zdpu_tensor *sum)
{
	return add_term(c, (struct term_place){ gate }, sum, c->state->shape.dim[1]) &&
	       c->gates[gate].kernel.constant && c->gates[gate].weights.constant;
}

static bool match_gate(struct cell *c, int gate, struct zdpu_tensor *x)
{
	return match_sum(c, gate, operand(x, ZDPU_OP_SIGMOID, 0));
}

/* memory = forget * memory + input * candidate, where @order says which term is the first. */
static bool match_lstm(struct cell *c, int order)
{
	struct zdpu_tensor *output = gate_of(c->new_state), *kept, *added;

	c->new_memory = before_function(c, other_factor(c->new_state, output));
	kept = operand(c->new_memory, ZDPU_OP_ADD, order);
	added = operand(c->new_memory, ZDPU_OP_ADD, !order);
	c->memory = other_factor(kept, gate_of(kept));
	return c->memory && zdpu_shape_equal(&c->memory->shape, &c->state->shape) &&
	       match_gate(c, ZDPU_LSTM_OUTPUT, output) &&
	       match_gate(c, ZDPU_LSTM_FORGET, gate_of(kept)) &&
	       match_gate(c, ZDPU_LSTM_INPUT, gate_of(added)) &&
	       match_sum(c, ZDPU_LSTM_CANDIDATE,
			 before_function(c, other_factor(added, gate_of(added))));
}

static bool is_complement(struct zdpu_tensor *x, const struct zdpu_tensor *gate)
{
	const struct zdpu_tensor *one = operand(x, ZDPU_OP_SUB, 0);

	return one && one->data && zdpu_tensor_elements(one) == 1 &&
	       zdpu_load_real(one, one->data->data, 0) == 1 && operand(x, ZDPU_OP_SUB, 1) == gate;
}

/* state = update * state + (1 - update) * candidate */
static bool match_gru(struct cell *c, int order)
{
	struct zdpu_tensor *update =
		other_factor(operand(c->new_state, ZDPU_OP_ADD, order), c->state);
	struct zdpu_tensor *added = operand(c->new_state, ZDPU_OP_ADD, !order);
	int share = is_complement(operand(added, ZDPU_OP_MUL, 1), update);

	return is_complement(operand(added, ZDPU_OP_MUL, share), update) &&
	       match_gate(c, ZDPU_GRU_UPDATE, update) &&
	       match_sum(c, ZDPU_GRU_CANDIDATE,
			 before_function(c, operand(added, ZDPU_OP_MUL, !share))) &&
	       match_gate(c, ZDPU_GRU_RESET, c->reset);
}

static bool match_rnn(struct cell *c, int order)
{
	return match_sum(c, 0, before_function(c, c->new_state));
}

static bool match_cell(struct cell *c, struct zdpu_tensor *state, struct zdpu_tensor *new_state)
{
	static const struct {
		enum zdpu_op op;
		bool (*match)(struct cell *c, int order);
	} kinds[] = { { ZDPU_OP_LSTM, match_lstm },
		      { ZDPU_OP_GRU, match_gru },
		      { ZDPU_OP_RNN, match_rnn } };

	if (state->dtype != ZDPU_FLOAT32 || state->shape.rank != 2 ||
	    !zdpu_tensor_elements(state) || !zdpu_shape_equal(&state->shape, &new_state->shape))
		return false;
	for (size_t i = 0; i < 2 * ARRAY_SIZE(kinds); i++) {
		*c = (struct cell){ kinds[i / 2].op, .state = unrounded(state),
				    .new_state = unrounded(new_state) };
		if (kinds[i / 2].match(c, i % 2))
			return true;
	}
	return false;
}

/* The sequence [@steps, B, K] that @x is row @step of, or NULL. */
static struct zdpu_tensor *sequence_behind(struct zdpu_tensor *x, int64_t step, int64_t steps)
{
	const struct zdpu_shape whole = ZDPU_SHAPE(steps, x->shape.dim[0], x->shape.dim[1]);
	const struct zdpu_tensor *index;
	const struct zdpu_node *node;

	while (operand(x, ZDPU_OP_RESHAPE, 0))
		x = operand(x, ZDPU_OP_RESHAPE, 0);
	node = x->producer;
	if (!node || !node->input_count || !zdpu_shape_equal(&node->inputs[0]->shape, &whole))
		return NULL;
	if (node->op == ZDPU_OP_SLICE)
		return x->shape.dim[0] == 1 && node->attrs.begin[0] == step &&
				       node->attrs.step[1] == 1 && node->attrs.step[2] == 1 ?
			       node->inputs[0] :
			       NULL;
	index = node->op == ZDPU_OP_GATHER && !node->attrs.axis ? node->inputs[1] : NULL;
	return index && index->data && zdpu_tensor_elements(index) == 1 &&
			       zdpu_load_integer(index, index->data->data, 0) == step ?
		       node->inputs[0] :
		       NULL;
}

/* One of the values of a loop, which may be a layer's state. */
struct recurrence {
	struct zdpu_builder b;
	const struct zdpu_loop *loop;
	int index;
	struct cell first, last;
	struct zdpu_tensor *sequence;
};

static struct zdpu_tensor *state_before(const struct recurrence *r, int64_t step)
{
	return r->loop->values.items[step * r->loop->count + r->index];
}

static bool follows(const struct cell *c, const struct cell *before)
{
	return c->op == before->op && c->candidate == before->candidate &&
	       c->reset_after == before->reset_after && c->memory == before->new_memory &&
	       !memcmp(c->gates, before->gates, sizeof(c->gates));
}

static bool match_steps(struct recurrence *r)
{
	for (int64_t step = 0; step < r->loop->steps; step++) {
		struct cell c;

		if (!match_cell(&c, state_before(r, step), state_before(r, step + 1)))
			return false;
		if (!step) {
			r->first = c;
			r->sequence = sequence_behind(c.x, 0, r->loop->steps);
		} else if (!follows(&c, &r->last) ||
			   sequence_behind(c.x, step, r->loop->steps) != r->sequence) {
			return false;
		}
		r->last = c;
	}
	return r->sequence;
}

static struct zdpu_tensor *matrix_rows(struct recurrence *r, struct rows rows)
{
	struct zdpu_tensor *block = zdpu_emit_slice(&r->b, rows.constant, rows.axis, rows.first, 1,
						    r->first.state->shape.dim[1]);

	return zdpu_fold_transpose(&r->b, zdpu_fold(&r->b, block),
				   (int[]){ rows.axis, !rows.axis });
}

static struct zdpu_tensor *sum_of_biases(struct recurrence *r, const struct rows *biases)
{
	int64_t units = r->first.state->shape.dim[1];
	struct zdpu_tensor *sum = zdpu_emit_constant(&r->b, ZDPU_FLOAT32, ZDPU_SHAPE(units), NULL);

	for (const struct rows *bias = biases; sum && bias < biases + MAX_BIASES; bias++)
		for (int64_t i = 0; bias->constant && i < units; i++)
			((float *)sum->data->data)[i] +=
				((const float *)bias->constant->data->data)[bias->first + i];
	return sum;
}

static struct zdpu_node *emit_layer(struct recurrence *r)
{
	const struct cell *c = &r->first;
	struct zdpu_recurrent_layer l = {
		c->op,
		{ .gate = ZDPU_CELL_SIGMOID,
		  .candidate = c->candidate,
		  .reset_after = c->reset_after },
		.x = r->sequence,
		.state = c->state,
		.cell = c->memory,
	};
	struct zdpu_tensor **joined[] = { &l.kernel, &l.weights, &l.bias, &l.recurrent_bias };
	struct zdpu_tensor *blocks[ARRAY_SIZE(joined)][MAX_GATES];

	for (int i = 0; i < zdpu_gate_count(c->op); i++) {
		blocks[0][i] = matrix_rows(r, c->gates[i].kernel);
		blocks[1][i] = matrix_rows(r, c->gates[i].weights);
		blocks[2][i] = sum_of_biases(r, c->gates[i].biases[false]);
		blocks[3][i] = sum_of_biases(r, c->gates[i].biases[true]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(joined); i++) {
		*joined[i] = zdpu_fold(&r->b, zdpu_emit(&r->b, ZDPU_OP_CONCAT, NULL,
							zdpu_gate_count(c->op), blocks[i]));
		if (!*joined[i])
			return NULL;
	}
	return zdpu_import_recurrent(&r->b, &l);
}

static void replace(const struct zdpu_loop *loop, struct zdpu_tensor *old,
		    struct zdpu_tensor *result)
{
	struct zdpu_tensor **last = zdpu_loop_values(loop);

	zdpu_replace_uses(loop->b->graph, old, result);
	for (int i = 0; i < loop->count; i++)
		if (last[i] == old)
			last[i] = result;
}

static int roll_up(struct recurrence *r)
{
	struct zdpu_node *layer;

	/* All that the layer reads is there by the end of the first step. */
	r->b.before = r->first.new_state->producer;
	layer = emit_layer(r);
	if (!layer)
		return r->b.err->code;
	for (int64_t step = 0; step < r->loop->steps; step++) {
		struct zdpu_tensor *row = zdpu_emit_slice(&r->b, layer->outputs[0], 0, step, 1, 1);

		row = zdpu_emit_reshape(&r->b, row, r->first.state->shape);
		if (!row)
			return r->b.err->code;
		replace(r->loop, unrounded(state_before(r, step + 1)), row);
	}
	if (r->last.new_memory)
		replace(r->loop, r->last.new_memory, layer->outputs[2]);
	return 0;
}

/*
 * A constant first state would be folded into the first step, which then would not look like the
 * others. So it has a stand-in until the loop is done.
 */
int zdpu_loop_begin(struct zdpu_loop *loop, const bool *invariant)
{
	struct zdpu_builder *b = loop->b;

	for (int i = 0; i < loop->count; i++) {
		struct zdpu_tensor *x = loop->initial[i];

		if (zdpu_weights_of(x) && x->dtype == ZDPU_FLOAT32 && x->shape.rank == 2 &&
		    !invariant[i])
			x = zdpu_tensor_new(b->graph, "", x->dtype, &x->shape, b->err);
		if (!x || zdpu_vec_push(&loop->values, x, b->err))
			return b->err->code;
	}
	return 0;
}

struct zdpu_tensor **zdpu_loop_values(const struct zdpu_loop *loop)
{
	return loop->count ? loop->values.items + loop->steps * loop->count : NULL;
}

int zdpu_loop_add_step(struct zdpu_loop *loop, struct zdpu_tensor *const *results)
{
	for (int i = 0; i < loop->count; i++)
		if (zdpu_vec_push(&loop->values, results[i], loop->b->err))
			return -ENOMEM;
	loop->steps++;
	return 0;
}

int zdpu_loop_end(struct zdpu_loop *loop, struct zdpu_tensor **results)
{
	struct zdpu_tensor **last = zdpu_loop_values(loop);

	for (int index = 0; loop->steps > 1 && index < loop->count; index++) {
		struct recurrence r = { *loop->b, loop, index };

		if (match_steps(&r) && roll_up(&r))
			return loop->b->err->code;
	}
	for (int i = 0; i < loop->count; i++)
		if (loop->values.items[i] != loop->initial[i])
			replace(loop, loop->values.items[i], loop->initial[i]);
	for (int i = 0; i < loop->count; i++)
		results[i] = last[i];
	return 0;
}

void zdpu_loop_fini(struct zdpu_loop *loop)
{
	zdpu_vec_fini(&loop->values);
}
