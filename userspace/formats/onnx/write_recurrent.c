// SPDX-License-Identifier: MIT
/*
 * Recurrent layers in ONNX's terms. Its operators include the projection of the input, which for us
 * is a layer of its own with a quantized result, so they are given the identity as their weights.
 */
#include "cpu/element.h"
#include "formats/onnx/writer.h"
#include "ir/recurrent.h"

#define SCALAR ((struct zdpu_shape){ 0 })
#define MAX_FUNCTIONS 3
/* Of a layer that is written step by step. */
#define MAX_STEPS 10000

struct layer {
	struct zdpu_qdq_writer *w;
	const struct zdpu_node *node;
	struct zdpu_recurrence size;
	const char *stem;
	struct zdpu_order time_first;
};

/* An operator whose result is nothing of the graph's. */
#define STEP(l, type, ...)                                                                      \
	ZDPU_ONNX_OP(&(l)->w->out, type, "", zdpu_onnx_name(&(l)->w->out, (l)->stem, "_" type), \
		     __VA_ARGS__)

static char *integer(const struct layer *l, int64_t value)
{
	return zdpu_onnx_integers(&l->w->out, l->stem, &value, 1);
}

static char *scalar(const struct layer *l, float value)
{
	return zdpu_onnx_filled(&l->w->out, l->stem, ZDPU_FLOAT32, SCALAR, value);
}

static char *operand(const struct layer *l, int index)
{
	return zdpu_qdq_read(l->w, l->node->inputs[index],
			     index ? ZDPU_PLAIN_ORDER : l->time_first);
}

static char *result(const struct layer *l, int index)
{
	return zdpu_qdq_define(l->w, l->node->outputs[index],
			       index ? ZDPU_PLAIN_ORDER : l->time_first);
}

static char *with_first_axis(const struct layer *l, char *x)
{
	char *axis = integer(l, 0);

	return STEP(l, "Unsqueeze", x, axis);
}

static char *identity(const struct layer *l)
{
	struct zdpu_onnx_out *out = &l->w->out;
	int64_t width = l->size.gates * l->size.units;
	uint8_t *ones = zdpu_onnx_alloc(out, width, width);
	char *name;

	for (int64_t i = 0; ones && i < width; i++)
		ones[i * (width + 1)] = 1;
	name = zdpu_onnx_constant(out, zdpu_onnx_name(out, l->stem, "_identity"), ZDPU_UINT8,
				  &ZDPU_SHAPE(1, width, width), ones);
	name = STEP(l, "Cast", name);
	zdpu_onnx_set_int(out, "to", zdpu_onnx_type_of(ZDPU_FLOAT32));
	return name;
}

/* The candidate's is the last of six blocks. */
static char *gru_bias(const struct layer *l)
{
	char *bias = operand(l, ZDPU_GRU_BIAS);
	char *pads =
		zdpu_onnx_integers(&l->w->out, l->stem, (int64_t[]){ 5 * l->size.units, 0 }, 2);

	return with_first_axis(l, STEP(l, "Pad", bias, pads));
}

static void set_functions(const struct layer *l)
{
	const struct zdpu_attrs *a = &l->node->attrs;
	const enum zdpu_cell_function functions[] = { a->gate, a->candidate, a->candidate };
	int first = l->node->op == ZDPU_OP_RNN, end = l->node->op == ZDPU_OP_LSTM ? 3 : 2,
	    count = 0;
	float alphas[MAX_FUNCTIONS], betas[MAX_FUNCTIONS];
	const char *names[MAX_FUNCTIONS];

	for (int i = first; i < end; i++) {
		bool linear = functions[i] == ZDPU_CELL_LINEAR;

		names[i - first] = zdpu_onnx_cell_function(functions[i]);
		if (linear || functions[i] == ZDPU_CELL_HARD_SIGMOID) {
			alphas[count] = linear ? 1 : a->alpha;
			betas[count++] = linear ? 0 : a->beta;
		}
	}
	zdpu_onnx_set_strings(&l->w->out, "activations", names, end - first);
	if (count) {
		zdpu_onnx_set_floats(&l->w->out, "activation_alpha", alphas, count);
		zdpu_onnx_set_floats(&l->w->out, "activation_beta", betas, count);
	}
}

static void write_whole(const struct layer *l, const char *type)
{
	const struct zdpu_node *node = l->node;
	struct zdpu_onnx_out *out = &l->w->out;
	char *inputs[8], *outputs[ZDPU_MAX_INFERRED];
	int count = 0;

	inputs[count++] = operand(l, ZDPU_RECURRENT_X);
	inputs[count++] = identity(l);
	inputs[count++] = with_first_axis(l, operand(l, ZDPU_RECURRENT_WEIGHTS));
	inputs[count++] = node->op == ZDPU_OP_GRU ? gru_bias(l) : "";
	inputs[count++] = operand(l, ZDPU_RECURRENT_LENGTHS);
	for (int i = ZDPU_RECURRENT_STATE; i < node->input_count - (node->op == ZDPU_OP_GRU); i++)
		inputs[count++] = with_first_axis(l, operand(l, i));
	for (int i = 0; i < node->output_count; i++)
		outputs[i] = zdpu_onnx_name(out, l->stem, i ? "_state" : "_sequence");
	zdpu_onnx_node(out, type, l->w->names[node->id], count, inputs, node->output_count,
		       outputs);
	zdpu_onnx_set_int(out, "hidden_size", l->size.units);
	zdpu_onnx_set_string(out, "direction", node->attrs.reverse ? "reverse" : "forward");
	set_functions(l);
	if (node->attrs.value)
		zdpu_onnx_set_float(out, "clip", node->attrs.value);
	if (node->op == ZDPU_OP_GRU)
		zdpu_onnx_set_int(out, "linear_before_reset", node->attrs.reset_after);
	for (int i = 0; i < node->output_count; i++) {
		char *directions = integer(l, !i);

		ZDPU_ONNX_OP(out, "Squeeze", "", result(l, i), outputs[i], directions);
	}
}

/* The values that every step of an LSTM shares, and its state. */
struct steps {
	char *x, *weights, *peepholes;
	char *bounds[ZDPU_LSTM_CANDIDATE + 2], *last_axis, *limits[2], *cell_limits[2];
	char *state, *cell;
};

static char *apply(const struct layer *l, enum zdpu_cell_function function, char *x)
{
	struct zdpu_onnx_out *out = &l->w->out;

	if (function == ZDPU_CELL_LINEAR)
		return x;
	x = ZDPU_ONNX_OP(out, zdpu_onnx_cell_function(function), "",
			 zdpu_onnx_name(out, l->stem, "_gate"), x);
	if (function == ZDPU_CELL_HARD_SIGMOID) {
		zdpu_onnx_set_float(out, "alpha", l->node->attrs.alpha);
		zdpu_onnx_set_float(out, "beta", l->node->attrs.beta);
	}
	return x;
}

static char *block_of(const struct layer *l, const struct steps *s, char *x, int block)
{
	return STEP(l, "Slice", x, s->bounds[block], s->bounds[block + 1], s->last_axis);
}

static char *gate(const struct layer *l, const struct steps *s, char *sums, int block)
{
	const struct zdpu_attrs *a = &l->node->attrs;
	char *x = block_of(l, s, sums, block);

	if (s->peepholes && block != ZDPU_LSTM_CANDIDATE) {
		char *seen = block_of(l, s, s->peepholes, block);

		seen = STEP(l, "Mul", s->cell, seen);
		x = STEP(l, "Add", x, seen);
	}
	if (a->value)
		x = STEP(l, "Clip", x, s->limits[0], s->limits[1]);
	return apply(l, block == ZDPU_LSTM_CANDIDATE ? a->candidate : a->gate, x);
}

static void write_step(const struct layer *l, struct steps *s, int64_t time)
{
	char *x = zdpu_onnx_filled(&l->w->out, l->stem, ZDPU_INT64, SCALAR, (double)time);
	char *sums, *input, *candidate, *kept;

	x = STEP(l, "Gather", s->x, x);
	sums = STEP(l, "Gemm", s->state, s->weights, x);
	zdpu_onnx_set_int(&l->w->out, "transB", 1);
	input = gate(l, s, sums, ZDPU_LSTM_INPUT);
	candidate = gate(l, s, sums, ZDPU_LSTM_CANDIDATE);
	kept = gate(l, s, sums, ZDPU_LSTM_FORGET);
	kept = STEP(l, "Mul", kept, s->cell);
	x = STEP(l, "Mul", input, candidate);
	x = STEP(l, "Add", kept, x);
	s->cell = STEP(l, "Clip", x, s->cell_limits[0], s->cell_limits[1]);
	x = gate(l, s, sums, ZDPU_LSTM_OUTPUT);
	candidate = apply(l, l->node->attrs.candidate, s->cell);
	s->state = STEP(l, "Mul", x, candidate);
}

static bool can_write_steps(const struct layer *l)
{
	const struct zdpu_tensor *lengths = l->node->inputs[ZDPU_RECURRENT_LENGTHS];

	for (int64_t i = 0; lengths->data && i < l->size.batch; i++)
		if (zdpu_load_integer(lengths, lengths->data->data, i) < l->size.steps)
			return false;
	return lengths->data && l->size.steps && l->size.steps <= MAX_STEPS;
}

/* ONNX's LSTM cannot limit its cell, as TFLite's does. */
static void write_steps(const struct layer *l)
{
	const struct zdpu_attrs *a = &l->node->attrs;
	struct zdpu_onnx_out *out = &l->w->out;
	char **states = zdpu_onnx_alloc(out, l->size.steps, sizeof(*states));
	struct steps s = { .last_axis = integer(l, -1) };

	s.x = operand(l, ZDPU_RECURRENT_X);
	s.weights = operand(l, ZDPU_RECURRENT_WEIGHTS);
	s.state = operand(l, ZDPU_RECURRENT_STATE);
	s.cell = operand(l, ZDPU_LSTM_CELL);
	if (l->node->input_count > ZDPU_LSTM_PEEPHOLES)
		s.peepholes = operand(l, ZDPU_LSTM_PEEPHOLES);
	for (size_t i = 0; i < ARRAY_SIZE(s.bounds); i++)
		s.bounds[i] = integer(l, (int64_t)i * l->size.units);
	for (int i = 0; i < 2; i++) {
		s.limits[i] = a->value ? scalar(l, i ? a->value : -a->value) : NULL;
		s.cell_limits[i] = scalar(l, i ? a->cell_limit : -a->cell_limit);
	}
	for (int64_t step = 0; states && step < l->size.steps; step++) {
		int64_t time = a->reverse ? l->size.steps - 1 - step : step;

		write_step(l, &s, time);
		states[time] = with_first_axis(l, s.state);
	}
	zdpu_onnx_op(out, "Concat", l->node->name, result(l, 0), (int)l->size.steps, states);
	zdpu_onnx_set_int(out, "axis", 0);
	ZDPU_ONNX_OP(out, "Identity", "", result(l, 1), s.state);
	ZDPU_ONNX_OP(out, "Identity", "", result(l, 2), s.cell);
}

void zdpu_qdq_write_recurrent(struct zdpu_qdq_writer *w, const char *type)
{
	const struct zdpu_node *node = w->node;
	/* ONNX Runtime has no layout but time first. */
	struct layer l = { w, node, zdpu_recurrence_of(node), zdpu_qdq_stem(w, node->outputs[0]),
			   ZDPU_PLAIN_ORDER };

	l.time_first.of[0] = node->attrs.axis;
	l.time_first.of[1] = !node->attrs.axis;
	if (node->op != ZDPU_OP_LSTM || !node->attrs.cell_limit)
		write_whole(&l, type);
	else if (can_write_steps(&l))
		write_steps(&l);
	else
		zdpu_qdq_refuse(w, "it limits its cell, and its sequences are uneven or too long");
}
