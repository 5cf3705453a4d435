// SPDX-License-Identifier: MIT
/*
 * WHILE, which is how converters write every GRU and, since Keras 3, every LSTM. Its number of
 * steps must follow from shapes and constants. It is unrolled, and a recurrent layer is then rolled
 * up.
 */
#include "formats/reroll.h"
#include "formats/tflite/model.h"

/* Fields of the options. */
enum {
	WHILE_CONDITION,
	WHILE_BODY
};

struct loop {
	const struct zdpu_tflite_op *op;
	struct zdpu_tflite_function *condition, *body;
	ZDPU_VEC(struct zdpu_tensor *) values; /* before each step, and after the last */
};

static struct zdpu_tensor **latest_values(const struct loop *l)
{
	return l->values.items + l->values.count - l->op->input_count;
}

/*
 * A constant first state would be folded into the first step, which then would not look like the
 * others. So it has a stand-in until the loop is done.
 */
static int start(struct loop *l)
{
	const struct zdpu_tflite_op *op = l->op;

	for (int i = 0; i < op->input_count; i++) {
		struct zdpu_tensor *x = op->in[i];

		if (zdpu_weights_of(x) && x->dtype == ZDPU_FLOAT32 && x->shape.rank == 2 &&
		    !zdpu_tflite_passes_on(l->body, i))
			x = zdpu_tensor_new(op->b->graph, "", x->dtype, &x->shape, op->b->err);
		if (!x || zdpu_vec_push(&l->values, x, op->b->err))
			return op->b->err->code;
	}
	return 0;
}

static void finish(const struct loop *l)
{
	const struct zdpu_tflite_op *op = l->op;

	for (int i = 0; i < op->input_count; i++)
		op->out[i] = latest_values(l)[i];
	for (int i = 0; i < op->input_count; i++) {
		struct zdpu_tensor *stand_in = l->values.items[i];

		if (stand_in == op->in[i])
			continue;
		zdpu_replace_uses(op->b->graph, stand_in, op->in[i]);
		for (int j = 0; j < op->input_count; j++)
			if (op->out[j] == stand_in)
				op->out[j] = op->in[i];
	}
}

static int unroll(struct loop *l)
{
	const struct zdpu_tflite_op *op = l->op;
	struct zdpu_tensor *more;

	while (!zdpu_tflite_call(l->condition, latest_values(l), &more)) {
		if (!more->data || zdpu_tensor_elements(more) != 1)
			return zdpu_fail(
				op->b->err, -ENOTSUP,
				"its number of steps depends on the data; convert the model with a fixed length");
		if (!zdpu_load_real(more, more->data->data, 0))
			return 0;
		if (zdpu_tflite_call(l->body, latest_values(l), op->out))
			break;
		for (int i = 0; i < op->input_count; i++)
			if (zdpu_vec_push(&l->values, op->out[i], op->b->err))
				return -ENOMEM;
	}
	return op->b->err->code;
}

struct zdpu_tensor *zdpu_tflite_while(const struct zdpu_tflite_op *op)
{
	size_t count = op->input_count;
	struct loop l = { op };
	int ret;

	if (op->output_count != op->input_count || count > ZDPU_MAX_LOOP_VALUES)
		return zdpu_tflite_refuse(
			op,
			"it has %d operands and %d results, and needs as many of each, up to %d",
			op->input_count, op->output_count, ZDPU_MAX_LOOP_VALUES);
	l.condition =
		zdpu_tflite_open(op->model, zdpu_fb_int(op->options, WHILE_CONDITION), count, 1);
	if (l.condition)
		l.body = zdpu_tflite_open(op->model, zdpu_fb_int(op->options, WHILE_BODY), count,
					  count);
	if (!l.body)
		return NULL;
	ret = start(&l) ?: unroll(&l);
	if (!ret)
		ret = zdpu_reroll(op->b, l.values.items, (int64_t)(l.values.count / count) - 1,
				  op->input_count);
	if (!ret)
		finish(&l);
	zdpu_vec_fini(&l.values);
	return ret ? NULL : op->out[0];
}

/* @x with @update in it, where the two are alike in the axes before @axis. */
static struct zdpu_tensor *put_in(const struct zdpu_tflite_op *op, struct zdpu_tensor *x, int axis)
{
	struct zdpu_tensor *update = op->in[1], *parts[3];
	int64_t size, length, begin;

	while (x && axis < x->shape.rank && x->shape.dim[axis] == update->shape.dim[axis])
		axis++;
	if (!x || axis == x->shape.rank)
		return x ? update : NULL;
	size = x->shape.dim[axis];
	length = update->shape.dim[axis];
	begin = zdpu_clamp(zdpu_tflite_int(op, 2, axis), 0, size - length);
	parts[0] = zdpu_emit_slice(op->b, x, axis, 0, 1, begin);
	parts[1] = put_in(op, zdpu_emit_slice(op->b, x, axis, begin, 1, length), axis + 1);
	parts[2] = zdpu_emit_slice(op->b, x, axis, begin + length, 1, size - begin - length);
	return zdpu_emit(op->b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = axis), 3, parts);
}

/* (x, update, where it starts), with which a loop stores the result of a step. */
struct zdpu_tensor *zdpu_tflite_update_slice(const struct zdpu_tflite_op *op)
{
	const struct zdpu_shape *whole = &op->in[0]->shape, *part = &op->in[1]->shape;
	bool fits = whole->rank == part->rank;

	for (int axis = 0; fits && axis < whole->rank; axis++)
		fits = part->dim[axis] <= whole->dim[axis];
	if (!fits)
		return zdpu_tflite_refuse(op, "an update of shape %s does not fit shape %s",
					  zdpu_shape_text(part).text, zdpu_shape_text(whole).text);
	return zdpu_tflite_expect_ints(op, 2, whole->rank) ? NULL : put_in(op, op->in[0], 0);
}
