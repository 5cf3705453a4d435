// SPDX-License-Identifier: MIT
/*
 * Recurrent layers. A step is a product of the states and the packed weights, then a few passes
 * over the gates. Sequences go through their steps a tile's rows at a time, so that they share the
 * reading of the weights, and threads take different sequences.
 */
#include <string.h>

#include "cpu/kernel.h"
#include "ir/recurrent.h"

/* Rows of the weights, as the panels of struct zdpu_tile. */
struct matrix {
	int64_t columns;
	float *panels;
};

struct recurrent {
	const struct zdpu_routines *routines;
	const struct zdpu_attrs *attrs;
	struct zdpu_recurrence size;
	struct matrix gates;
	struct matrix candidate; /* of a GRU, which has a bias and may have an input of its own */
};

/* One sequence at one step. @sums has a block for each gate, and one to spare. */
struct lane {
	const float *x;
	float *state, *cell, *sums, *y;
};

static const struct zdpu_finish unfinished = { .low = -INFINITY, .high = INFINITY };

static int pack(struct zdpu_kernel *kernel, struct matrix *m, int64_t first_block, int64_t blocks,
		const float *bias, struct zdpu_error *err)
{
	const struct zdpu_tensor *weights = kernel->node->inputs[ZDPU_RECURRENT_WEIGHTS];
	const struct zdpu_routines *r = kernel->routines;
	int64_t units = weights->shape.dim[1];
	const float *rows = (const float *)weights->data->data + first_block * units * units;

	m->columns = blocks * units;
	m->panels = zdpu_alloc_lines(
		&kernel->arena, zdpu_round_up(m->columns, r->lanes) * (units + 1) * sizeof(float),
		err);
	if (!m->panels)
		return -ENOMEM;
	for (int64_t first = 0; first < m->columns; first += r->panel_columns) {
		int64_t count = zdpu_min(r->panel_columns, m->columns - first);
		int64_t width = zdpu_round_up(count, r->lanes);
		float *panel = m->panels + first * (units + 1);

		if (bias)
			memcpy(panel, bias + first, count * sizeof(*bias));
		r->float32.transpose((const char *)(rows + first * units), units * sizeof(float),
				     (char *)(panel + width), width * sizeof(float), units, count);
	}
	return 0;
}

/* Puts into each lane's sums, from @block on, @m times its state or else its spare block. */
static void multiply(const struct recurrent *p, const struct matrix *m, int block, bool of_spare,
		     const struct lane *lanes, int count)
{
	static const ptrdiff_t origin;
	int64_t units = p->size.units;
	struct zdpu_tile tile = {
		.rows = count, .offsets = &origin, .runs = 1, .units = units, .finish = unfinished
	};

	for (int64_t first = 0; first < m->columns; first += p->routines->panel_columns) {
		tile.columns = (int)zdpu_min(p->routines->panel_columns, m->columns - first);
		tile.panel = (const char *)(m->panels + first * (units + 1));
		for (int i = 0; i < count; i++) {
			tile.in[i] =
				(const char *)(of_spare ? lanes[i].sums + p->size.gates * units :
							  lanes[i].state);
			tile.out[i] = (char *)(lanes[i].sums + block * units + first);
		}
		p->routines->float32.tile(&tile);
	}
}

/* @out = @a @op @b over some @blocks, held within @limit if that is not 0. */
static void combine_within(const struct recurrent *p, float *out, const float *a, enum zdpu_op op,
			   const float *b, int blocks, float limit)
{
	struct zdpu_pairs pairs = { .op = op,
				    .rows = 1,
				    .columns = blocks * p->size.units,
				    .in = { (const char *)a, (const char *)b },
				    .out = (char *)out,
				    .finish = unfinished };

	if (limit)
		pairs.finish = (struct zdpu_finish){ .low = -limit, .high = limit };
	p->routines->float32.pairs(&pairs);
}

static void combine(const struct recurrent *p, float *out, const float *a, enum zdpu_op op,
		    const float *b)
{
	combine_within(p, out, a, op, b, 1, 0);
}

static void apply(const struct recurrent *p, enum zdpu_cell_function function, float *values,
		  int blocks)
{
	if (function != ZDPU_CELL_LINEAR)
		p->routines->unary(zdpu_cell_operator(function), p->attrs, values, values,
				   blocks * p->size.units);
}

/* Adds x to some @blocks of the sums, and takes @function of them. Returns the first. */
static float *activate(const struct recurrent *p, const struct lane *l,
		       enum zdpu_cell_function function, int block, int blocks)
{
	float *sums = l->sums + block * p->size.units;

	combine_within(p, sums, sums, ZDPU_OP_ADD, l->x + block * p->size.units, blocks,
		       p->attrs->value);
	apply(p, function, sums, blocks);
	return sums;
}

static float *lstm_gate(const struct recurrent *p, const struct lane *l, const float *peepholes,
			int block)
{
	int64_t units = p->size.units;
	float *sums = l->sums + block * units, *spare = l->sums + p->size.gates * units;

	if (peepholes) {
		combine(p, spare, l->cell, ZDPU_OP_MUL, peepholes + block * units);
		combine(p, sums, sums, ZDPU_OP_ADD, spare);
	}
	return activate(p, l, p->attrs->gate, block, 1);
}

static void finish_lstm(const struct recurrent *p, const struct lane *l, const float *peepholes)
{
	float *candidate = activate(p, l, p->attrs->candidate, ZDPU_LSTM_CANDIDATE, 1);

	combine(p, candidate, candidate, ZDPU_OP_MUL, lstm_gate(p, l, peepholes, ZDPU_LSTM_INPUT));
	combine(p, l->cell, l->cell, ZDPU_OP_MUL, lstm_gate(p, l, peepholes, ZDPU_LSTM_FORGET));
	combine_within(p, l->cell, l->cell, ZDPU_OP_ADD, candidate, 1, p->attrs->cell_limit);
	memcpy(candidate, l->cell, p->size.units * sizeof(*candidate));
	apply(p, p->attrs->candidate, candidate, 1);
	combine(p, l->state, candidate, ZDPU_OP_MUL, lstm_gate(p, l, peepholes, ZDPU_LSTM_OUTPUT));
}

static void finish_gru(const struct recurrent *p, const struct lane *lanes, int count)
{
	int64_t units = p->size.units;
	bool reset_after = p->attrs->reset_after;

	for (const struct lane *l = lanes; l < lanes + count; l++) {
		activate(p, l, p->attrs->gate, ZDPU_GRU_UPDATE, 2);
		if (!reset_after)
			combine(p, l->sums + p->size.gates * units, l->state, ZDPU_OP_MUL,
				l->sums + ZDPU_GRU_RESET * units);
	}
	multiply(p, &p->candidate, ZDPU_GRU_CANDIDATE, !reset_after, lanes, count);
	for (const struct lane *l = lanes; l < lanes + count; l++) {
		float *candidate = l->sums + ZDPU_GRU_CANDIDATE * units;

		if (reset_after)
			combine(p, candidate, candidate, ZDPU_OP_MUL,
				l->sums + ZDPU_GRU_RESET * units);
		activate(p, l, p->attrs->candidate, ZDPU_GRU_CANDIDATE, 1);
		/* candidate + update * (state - candidate) */
		combine(p, l->state, l->state, ZDPU_OP_SUB, candidate);
		combine(p, l->state, l->state, ZDPU_OP_MUL, l->sums + ZDPU_GRU_UPDATE * units);
		combine(p, l->state, l->state, ZDPU_OP_ADD, candidate);
	}
}

static void take_step(const struct recurrent *p, const struct zdpu_call *call,
		      const struct lane *lanes, int count)
{
	const struct zdpu_node *node = call->node;
	const float *peepholes =
		node->input_count > ZDPU_LSTM_PEEPHOLES ? call->in[ZDPU_LSTM_PEEPHOLES] : NULL;
	size_t bytes = p->size.units * sizeof(float);

	multiply(p, &p->gates, 0, false, lanes, count);
	if (node->op == ZDPU_OP_GRU)
		finish_gru(p, lanes, count);
	for (const struct lane *l = lanes; l < lanes + count; l++) {
		if (node->op == ZDPU_OP_LSTM)
			finish_lstm(p, l, peepholes);
		else if (node->op == ZDPU_OP_RNN)
			memcpy(l->state, activate(p, l, p->attrs->candidate, 0, 1), bytes);
		memcpy(l->y, l->state, bytes);
	}
}

/* Fills @lanes with those of a tile's sequences that have not ended, and returns their number. */
static int find_lanes(const struct zdpu_kernel_job *job, int64_t tile, int64_t step, float *sums,
		      struct lane lanes[ZDPU_TILE_ROWS])
{
	const struct zdpu_recurrence *size = &((const struct recurrent *)job->plan)->size;
	const struct zdpu_call *call = job->call;
	int64_t end = zdpu_min((tile + 1) * ZDPU_TILE_ROWS, size->batch);
	int count = 0;

	for (int64_t i = tile * ZDPU_TILE_ROWS; i < end; i++) {
		int64_t row =
			zdpu_recurrent_row(call->node, call->in[ZDPU_RECURRENT_LENGTHS], i, step);

		if (row < 0)
			continue;
		lanes[count] = (struct lane){
			.x = (const float *)job->in + row * size->gates * size->units,
			.state = (float *)call->out[1] + i * size->units,
			.cell = (float *)call->out[call->node->output_count - 1] + i * size->units,
			.sums = sums + count * size->units * (size->gates + 1),
			.y = (float *)job->out + row * size->units,
		};
		count++;
	}
	return count;
}

static void run_tiles(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
		      unsigned int thread)
{
	struct lane lanes[ZDPU_TILE_ROWS];

	for (int64_t tile = first; tile < end; tile++) {
		for (int64_t step = 0;; step++) {
			int count = find_lanes(job, tile, step, zdpu_thread_scratch(job, thread),
					       lanes);

			if (!count)
				break;
			take_step(job->plan, job->call, lanes, count);
		}
	}
}

static void run_recurrent(const struct zdpu_kernel *kernel, const struct zdpu_call *call)
{
	const struct recurrent *p = kernel->plan;
	struct zdpu_kernel_job job = zdpu_kernel_job(kernel, call);

	zdpu_recurrent_start(call);
	zdpu_parallel(&job, zdpu_ceil_div(p->size.batch, ZDPU_TILE_ROWS),
		      p->size.steps * p->gates.columns * p->size.units, run_tiles);
}

int zdpu_plan_recurrent(struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	const struct zdpu_node *node = kernel->node;
	struct recurrent p = { kernel->routines, &node->attrs, zdpu_recurrence_of(node) };
	bool is_gru = node->op == ZDPU_OP_GRU;

	if (!node->inputs[ZDPU_RECURRENT_WEIGHTS]->data ||
	    (is_gru && !node->inputs[ZDPU_GRU_BIAS]->data))
		return 0;
	if (pack(kernel, &p.gates, 0, p.size.gates - is_gru, NULL, err) ||
	    (is_gru && pack(kernel, &p.candidate, ZDPU_GRU_CANDIDATE, 1,
			    node->inputs[ZDPU_GRU_BIAS]->data->data, err)))
		return -ENOMEM;
	kernel->thread_scratch = ZDPU_TILE_ROWS * p.size.units * (p.size.gates + 1) * sizeof(float);
	return zdpu_kernel_take(kernel, run_recurrent, &p, sizeof(p), err);
}
