// SPDX-License-Identifier: MIT
#include "formats/recurrent.h"

#include "cpu/element.h"

/* A first state of zeroes is not stored in the file, so the file's size does not bound it. */
#define MAX_STATE (1 << 24)

static int check_shape(struct zdpu_builder *b, const struct zdpu_tensor *x, const char *what,
		       struct zdpu_shape shape)
{
	if (x && !zdpu_shape_equal(&x->shape, &shape))
		return zdpu_fail(b->err, -EINVAL, "the shape of the %s is %s, but should be %s",
				 what, zdpu_shape_text(&x->shape).text,
				 zdpu_shape_text(&shape).text);
	return 0;
}

static int check_layer(struct zdpu_builder *b, const struct zdpu_recurrent_layer *l)
{
	const struct zdpu_shape *x = &l->x->shape;
	int64_t units = l->weights->shape.dim[1], width = zdpu_gate_count(l->op) * units;

	if (x->rank != 3 || !units || x->dim[!l->attrs.axis] * units > MAX_STATE)
		return zdpu_fail(
			b->err, -EINVAL,
			"an input of shape %s and weights of shape %s make no recurrent layer of up to %d states",
			zdpu_shape_text(x).text, zdpu_shape_text(&l->weights->shape).text,
			MAX_STATE);
	if (check_shape(b, l->weights, "recurrent weights", ZDPU_SHAPE(width, units)) ||
	    check_shape(b, l->kernel, "weights", ZDPU_SHAPE(width, x->dim[2])) ||
	    check_shape(b, l->bias, "bias", ZDPU_SHAPE(width)) ||
	    check_shape(b, l->recurrent_bias, "recurrent bias", ZDPU_SHAPE(width)))
		return -EINVAL;
	return 0;
}

static struct zdpu_tensor *zeroes(struct zdpu_builder *b, struct zdpu_shape shape)
{
	return zdpu_emit_constant(b, ZDPU_FLOAT32, shape, NULL);
}

static struct zdpu_tensor *full_lengths(struct zdpu_builder *b, int64_t batch, int64_t steps)
{
	struct zdpu_tensor *lengths = zdpu_emit_constant(b, ZDPU_INT32, ZDPU_SHAPE(batch), NULL);

	for (int64_t i = 0; lengths && i < batch; i++)
		((int32_t *)lengths->data->data)[i] = (int32_t)zdpu_min(steps, INT32_MAX);
	return lengths;
}

static int reorder_gates(struct zdpu_builder *b, struct zdpu_recurrent_layer *l)
{
	static const int from[] = { [ZDPU_LSTM_INPUT] = 0,
				    [ZDPU_LSTM_FORGET] = 1,
				    [ZDPU_LSTM_CANDIDATE] = 2,
				    [ZDPU_LSTM_OUTPUT] = 3 };
	struct zdpu_tensor **blocked[] = { &l->kernel, &l->weights, &l->bias, &l->recurrent_bias };
	int64_t rows = l->weights->shape.dim[0], units = l->weights->shape.dim[1];
	struct zdpu_tensor *order = zdpu_emit_constant(b, ZDPU_INT64, ZDPU_SHAPE(rows), NULL);

	if (!order)
		return b->err->code;
	for (int64_t i = 0; i < rows; i++)
		((int64_t *)order->data->data)[i] = from[i / units] * units + i % units;
	for (size_t i = 0; i < ARRAY_SIZE(blocked); i++) {
		if (!*blocked[i])
			continue;
		*blocked[i] = zdpu_fold_gather(b, *blocked[i], 0, order);
		if (!*blocked[i])
			return b->err->code;
	}
	return 0;
}

/* The reset gate may come between a GRU's two biases for the candidate, so those stay apart. */
static struct zdpu_tensor *split_candidate_bias(struct zdpu_builder *b,
						struct zdpu_recurrent_layer *l)
{
	int64_t units = l->weights->shape.dim[1], gates = ZDPU_GRU_CANDIDATE * units;
	struct zdpu_tensor *whole = l->recurrent_bias;

	if (!whole)
		return zeroes(b, ZDPU_SHAPE(units));
	l->recurrent_bias = ZDPU_FOLD(b, ZDPU_OP_PAD, ZDPU_ATTRS(.after = { units }),
				      zdpu_fold(b, zdpu_emit_slice(b, whole, 0, 0, 1, gates)));
	return l->recurrent_bias ? zdpu_fold(b, zdpu_emit_slice(b, whole, 0, gates, 1, units)) :
				   NULL;
}

static bool is_zero(const struct zdpu_tensor *x)
{
	for (int64_t i = 0; x->data && i < zdpu_tensor_elements(x); i++)
		if (zdpu_load_real(x, x->data->data, i))
			return false;
	return x->data;
}

static struct zdpu_tensor *project(struct zdpu_builder *b, const struct zdpu_recurrent_layer *l)
{
	struct zdpu_tensor *bias = l->bias ?: l->recurrent_bias;

	if (l->bias && l->recurrent_bias) {
		bias = ZDPU_FOLD(b, ZDPU_OP_ADD, NULL, l->bias, l->recurrent_bias);
		if (!bias)
			return NULL;
	}
	if (l->kernel)
		return zdpu_emit(b, ZDPU_OP_DENSE, NULL, bias ? 3 : 2,
				 (struct zdpu_tensor *[]){ l->x, l->kernel, bias });
	return bias && !is_zero(bias) ? ZDPU_EMIT(b, ZDPU_OP_ADD, NULL, l->x, bias) : l->x;
}

struct zdpu_node *zdpu_import_recurrent(struct zdpu_builder *b,
					const struct zdpu_recurrent_layer *layer)
{
	struct zdpu_tensor *in[ZDPU_LSTM_PEEPHOLES + 1], *y;
	struct zdpu_recurrent_layer l = *layer;
	int count = zdpu_op_info(l.op)->min_inputs;
	struct zdpu_shape state;

	if (!l.x || !l.weights || check_layer(b, &l) ||
	    (l.op == ZDPU_OP_LSTM && l.output_gate_last && reorder_gates(b, &l)))
		return NULL;
	state = ZDPU_SHAPE(l.x->shape.dim[!l.attrs.axis], l.weights->shape.dim[1]);
	if (l.op == ZDPU_OP_GRU)
		in[ZDPU_GRU_BIAS] = split_candidate_bias(b, &l);
	if (l.op == ZDPU_OP_LSTM) {
		in[ZDPU_LSTM_CELL] = l.cell ?: zeroes(b, state);
		in[ZDPU_LSTM_PEEPHOLES] = l.peepholes;
		count += !!l.peepholes;
	}
	in[ZDPU_RECURRENT_X] = project(b, &l);
	in[ZDPU_RECURRENT_WEIGHTS] = l.weights;
	in[ZDPU_RECURRENT_LENGTHS] =
		l.lengths ?: full_lengths(b, state.dim[0], l.x->shape.dim[l.attrs.axis]);
	in[ZDPU_RECURRENT_STATE] = l.state ?: zeroes(b, state);
	y = zdpu_emit(b, l.op, &l.attrs, count, in);
	return y ? y->producer : NULL;
}
