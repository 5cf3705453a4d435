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

static int unroll(const struct zdpu_tflite_op *op, struct zdpu_loop *loop,
		  struct zdpu_tflite_function *condition, struct zdpu_tflite_function *body)
{
	bool invariant[ZDPU_MAX_LOOP_VALUES];
	struct zdpu_tensor *more;

	for (int i = 0; i < loop->count; i++)
		invariant[i] = zdpu_tflite_passes_on(body, i);
	if (zdpu_loop_begin(loop, invariant))
		return op->b->err->code;
	while (!zdpu_tflite_call(condition, zdpu_loop_values(loop), &more)) {
		if (!more->data || zdpu_tensor_elements(more) != 1)
			return zdpu_fail(
				op->b->err, -ENOTSUP,
				"its number of steps depends on the data; convert the model with a fixed length");
		if (!zdpu_load_real(more, more->data->data, 0))
			return zdpu_loop_end(loop, op->out);
		if (zdpu_tflite_call(body, zdpu_loop_values(loop), op->out) ||
		    zdpu_loop_add_step(loop, op->out))
			break;
	}
	return op->b->err->code;
}

struct zdpu_tensor *zdpu_tflite_while(const struct zdpu_tflite_op *op)
{
	struct zdpu_loop loop = { op->b, op->input_count, op->in };
	struct zdpu_tflite_function *condition, *body;
	int ret;

	if (op->output_count != loop.count || loop.count > ZDPU_MAX_LOOP_VALUES)
		return zdpu_tflite_refuse(
			op,
			"it has %d operands and %d results, and needs as many of each, up to %d",
			loop.count, op->output_count, ZDPU_MAX_LOOP_VALUES);
	condition = zdpu_tflite_open(op->model, zdpu_fb_int(op->options, WHILE_CONDITION),
				     loop.count, 1);
	if (!condition)
		return NULL;
	body = zdpu_tflite_open(op->model, zdpu_fb_int(op->options, WHILE_BODY), loop.count,
				loop.count);
	if (!body)
		return NULL;
	ret = unroll(op, &loop, condition, body);
	zdpu_loop_fini(&loop);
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
