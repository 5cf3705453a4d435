// SPDX-License-Identifier: MIT
/* Keras's layers for sequences: embeddings, recurrent layers, their wrappers, and attention. */
#include "formats/keras/model.h"
#include "formats/recurrent.h"

#define TIME 1
#define MAX_CAUSAL_STEPS 4096

static struct zdpu_tensor *embedding(struct keras_call *c)
{
	struct zdpu_tensor *table = keras_weight(c, "embeddings", 2), *x = c->x;

	if (keras_flag(c, "mask_zero", false))
		return keras_unsupported(c, "mask_zero is not supported");
	if (x->dtype != ZDPU_INT64)
		x = keras_cast(c, x, ZDPU_INT32);
	return KERAS_EMIT(c, ZDPU_OP_GATHER, NULL, table, x);
}

static enum zdpu_cell_function cell_function(const struct keras_call *c, const char *setting)
{
	static const char *const names[] = {
		[ZDPU_CELL_LINEAR] = "linear",
		[ZDPU_CELL_SIGMOID] = "sigmoid",
		[ZDPU_CELL_HARD_SIGMOID] = "hard_sigmoid",
		[ZDPU_CELL_TANH] = "tanh",
		[ZDPU_CELL_RELU] = "relu",
	};
	struct json_object *function = keras_setting(c, setting);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!function || !strcmp(keras_function_name(function), names[i]))
			return i;
	keras_set_error(c, -ENOTSUP, "%s='%.64s' is not supported", setting,
			keras_function_name(function));
	return ZDPU_CELL_LINEAR;
}

static struct zdpu_attrs read_cell(const struct keras_call *c)
{
	struct zdpu_attrs attrs = keras_hard_sigmoid(c);

	attrs.axis = keras_flag(c, "time_major", false) ? 0 : TIME;
	attrs.gate = cell_function(c, "recurrent_activation");
	attrs.candidate = cell_function(c, "activation");
	attrs.reset_after = keras_flag(c, "reset_after", false);
	if (attrs.gate != ZDPU_CELL_HARD_SIGMOID && attrs.candidate != ZDPU_CELL_HARD_SIGMOID)
		attrs.alpha = attrs.beta = 0;
	if (keras_flag(c, "stateful", false))
		keras_set_error(
			c, -EINVAL,
			"a model keeps no state between runs; make the state an input and an output");
	return attrs;
}

/* Keras 2 lists the first states after the sequence, and Keras 3 as a keyword argument. */
static struct keras_values first_states(const struct keras_call *c)
{
	if (c->in.count > 1)
		return (struct keras_values){ c->in.count - 1, c->in.items + 1 };
	return keras_tensors(c, keras_setting(c, "initial_state"));
}

static struct zdpu_node *recur(struct keras_call *c, struct keras_values states, bool reverse)
{
	struct zdpu_recurrent_layer layer = { c->op, read_cell(c), true, c->x };

	layer.attrs.reverse = reverse;
	layer.kernel = keras_move_axis(c, keras_weight(c, "kernel", 2), 1, 0);
	layer.weights = keras_move_axis(c, keras_weight(c, "recurrent_kernel", 2), 1, 0);
	layer.bias = keras_weight(c, "bias", layer.attrs.reset_after ? 2 : 1);
	if (layer.bias && layer.attrs.reset_after) {
		layer.recurrent_bias = keras_remove_axes(c, keras_slice(c, layer.bias, 0, 1, 1), 1);
		layer.bias = keras_remove_axes(c, keras_slice(c, layer.bias, 0, 0, 1), 1);
	}
	if (states.count && states.count != zdpu_op_info(c->op)->outputs - 1)
		return keras_invalid(c, "it cannot start from %zu states", states.count);
	layer.state = states.count ? states.items[0] : NULL;
	layer.cell = states.count > 1 ? states.items[1] : NULL;
	return keras_failed(c) ? NULL : zdpu_import_recurrent(c->b, &layer);
}

static struct zdpu_tensor *result_of(const struct keras_call *c, const struct zdpu_node *node)
{
	return node->outputs[!keras_flag(c, "return_sequences", false)];
}

/* A layer that goes backwards gives its sequence in the order in which it was computed. */
static struct zdpu_tensor *recurrent(struct keras_call *c)
{
	const struct zdpu_node *node =
		recur(c, first_states(c), keras_flag(c, "go_backwards", false));
	struct zdpu_tensor *y = node ? result_of(c, node) : NULL;
	int64_t steps;

	if (!y || !keras_results(c, keras_flag(c, "return_state", false) ? node->output_count : 1))
		return NULL;
	memcpy(c->out.items, node->outputs, c->out.count * sizeof(void *));
	if (!node->attrs.reverse || y != node->outputs[0])
		return y;
	steps = y->shape.dim[node->attrs.axis];
	return zdpu_emit_slice(c->b, y, node->attrs.axis, steps - 1, -1, steps);
}

static const struct zdpu_node *recur_in_direction(struct keras_call *c, bool backward,
						  struct keras_call *inner)
{
	struct keras_values states = first_states(c);

	*inner = keras_inner_call(c, backward);
	inner->config = inner->layer->config;
	if (!inner->layer->rule || inner->layer->rule->translate != recurrent ||
	    (!backward && keras_flag(inner, "go_backwards", false)))
		return keras_unsupported(
			c, "it must wrap an LSTM, GRU or SimpleRNN that goes forwards");
	inner->op = inner->layer->rule->op;
	states.count /= 2;
	if (backward && states.count)
		states.items += states.count;
	return recur(inner, states, backward);
}

static struct zdpu_tensor *merge_directions(const struct keras_call *c, struct zdpu_tensor *a,
					    struct zdpu_tensor *b)
{
	static const enum zdpu_op ops[] = { ZDPU_OP_CONCAT, ZDPU_OP_MUL, ZDPU_OP_ADD, ZDPU_OP_ADD };
	int mode = KERAS_CHOOSE(c, "merge_mode", "concat", "mul", "sum", "ave");
	struct zdpu_tensor *y =
		KERAS_EMIT(c, ops[mode], ZDPU_ATTRS(.axis = mode ? 0 : a->shape.rank - 1), a, b);

	return mode == 3 ? keras_with_scalar(c, ZDPU_OP_MUL, y, 0.5f) : y;
}

static struct zdpu_tensor *bidirectional(struct keras_call *c)
{
	struct keras_call inner;
	const struct zdpu_node *forward = recur_in_direction(c, false, &inner);
	const struct zdpu_node *backward = recur_in_direction(c, true, &inner);
	struct zdpu_tensor **out = keras_results(c, 2 * ZDPU_MAX_INFERRED);

	if (!forward || !backward || !out)
		return NULL;
	*out++ = result_of(&inner, forward);
	*out++ = result_of(&inner, backward);
	if (keras_setting(c, "merge_mode"))
		c->out.items[0] = merge_directions(c, c->out.items[0], *--out);
	for (int i = 1; keras_flag(&inner, "return_state", false) && i < forward->output_count; i++)
		*out++ = forward->outputs[i];
	for (int i = 1; keras_flag(&inner, "return_state", false) && i < backward->output_count;
	     i++)
		*out++ = backward->outputs[i];
	c->out.count = out - c->out.items;
	return c->out.items[0];
}

/* The steps of every sequence are one batch for the inner layer. */
static struct zdpu_tensor *time_distributed(struct keras_call *c)
{
	struct keras_call inner = keras_inner_call(c, 0);
	const struct zdpu_shape *from = &c->x->shape;
	struct zdpu_shape shape = { from->rank - 1 };
	struct zdpu_tensor *x, *y;

	if (from->rank < 2 || c->in.count != 1)
		return keras_invalid(c, "it needs one input with an axis of time");
	memcpy(shape.dim, from->dim + 1, shape.rank * sizeof(shape.dim[0]));
	shape.dim[0] *= from->dim[0];
	x = keras_reshape(c, c->x, shape);
	inner.in = (struct keras_values){ 1, keras_alloc(c->r, 1, sizeof(void *)) };
	if (!inner.in.items)
		return NULL;
	inner.in.items[0] = x;
	y = keras_insert_axis(c, keras_translate(&inner), TIME);
	if (!y || inner.out.count != 1)
		return keras_unsupported(c, "its layer must have one result");
	shape = y->shape;
	memcpy(shape.dim, from->dim, 2 * sizeof(shape.dim[0]));
	return keras_reshape(c, y, shape);
}

/* A dense layer whose @kernel has rank 3, of which the first @summed axes meet the input. */
static struct zdpu_tensor *project(const struct keras_call *c, struct zdpu_tensor *x,
				   const char *kernel, const char *bias, int summed)
{
	struct zdpu_tensor *weights = keras_weight(c, kernel, 3),
			   *offsets = keras_weight(c, bias, -1);
	int64_t units;

	if (!weights)
		return NULL;
	units = zdpu_shape_product(&weights->shape, summed, 3);
	weights =
		keras_reshape(c, weights, ZDPU_SHAPE(zdpu_tensor_elements(weights) / units, units));
	offsets = keras_reshape(c, offsets, ZDPU_SHAPE(units));
	return keras_emit_layer(c, ZDPU_OP_DENSE, NULL, x, keras_move_axis(c, weights, 1, 0),
				offsets);
}

/* Gives [batch, heads, steps, features]. */
static struct zdpu_tensor *split_heads(const struct keras_call *c, struct zdpu_tensor *x,
				       const char *kernel, const char *bias)
{
	int64_t heads = keras_int(c, keras_setting(c, "num_heads"), 1);

	x = project(c, x, kernel, bias, 1);
	if (!x || x->shape.rank != 3)
		return keras_unsupported(c, "only sequences of vectors can attend");
	x = keras_reshape_to(
		c, x, (struct keras_ints){ 4, { x->shape.dim[0], x->shape.dim[TIME], heads, -1 } });
	return keras_move_axis(c, x, 2, 1);
}

static struct zdpu_tensor *hide_the_future(const struct keras_call *c, struct zdpu_tensor *scores)
{
	int64_t rows = scores->shape.dim[2], columns = scores->shape.dim[3];
	struct zdpu_tensor *past;

	if (rows > MAX_CAUSAL_STEPS || columns > MAX_CAUSAL_STEPS)
		return keras_invalid(c, "a causal mask has up to %d steps", MAX_CAUSAL_STEPS);
	past = zdpu_emit_constant(c->b, ZDPU_BOOL, ZDPU_SHAPE(rows, columns), NULL);
	for (int64_t i = 0; past && i < rows * columns; i++)
		((bool *)past->data->data)[i] = i % columns <= i / columns;
	return KERAS_EMIT(c, ZDPU_OP_WHERE, NULL, past, scores, zdpu_emit_scalar(c->b, -INFINITY));
}

static struct zdpu_tensor *attention(struct keras_call *c)
{
	struct json_object *value = keras_argument(c, 1, "value"),
			   *key = keras_argument(c, 2, "key");
	struct zdpu_tensor *q = split_heads(c, c->x, "query_kernel", "query_bias"), *k, *v, *y;

	if (keras_flag(c, "use_gate", false) || keras_setting(c, "sliding_window"))
		return keras_unsupported(c, "gates and sliding windows are not supported");
	k = split_heads(c, keras_operand(c, key ?: value, ZDPU_FLOAT32), "key_kernel", "key_bias");
	v = split_heads(c, keras_operand(c, value, ZDPU_FLOAT32), "value_kernel", "value_bias");
	if (!v || !keras_results(c, 1 + keras_flag(c, "return_attention_scores", false)))
		return NULL;
	q = keras_with_scalar(c, ZDPU_OP_MUL, q, 1 / sqrtf((float)q->shape.dim[3]));
	y = KERAS_EMIT(c, ZDPU_OP_MATMUL, NULL, q, keras_move_axis(c, k, 3, 2));
	if (y && keras_flag(c, "use_causal_mask", false))
		y = hide_the_future(c, y);
	y = KERAS_EMIT(c, ZDPU_OP_SOFTMAX, ZDPU_ATTRS(.axis = 3), y);
	c->out.items[c->out.count - 1] = y;
	y = keras_move_axis(c, KERAS_EMIT(c, ZDPU_OP_MATMUL, NULL, y, v), 1, 2);
	if (!y)
		return NULL;
	y = keras_reshape_to(c, y,
			     (struct keras_ints){ 3, { y->shape.dim[0], y->shape.dim[TIME], -1 } });
	return project(c, y, "output_kernel", "output_bias", 2);
}

static const struct keras_slot embedding_slots[] = { { "embeddings" }, { NULL } };
static const struct keras_slot cell_slots[] = {
	{ "kernel", NULL, "cell" },
	{ "recurrent_kernel", NULL, "cell" },
	{ "bias", "use_bias", "cell" },
	{ NULL },
};
static const struct keras_slot attention_slots[] = {
	{ "query_kernel", NULL, "query_dense" },
	{ "query_bias", "use_bias", "query_dense" },
	{ "key_kernel", NULL, "key_dense" },
	{ "key_bias", "use_bias", "key_dense" },
	{ "value_kernel", NULL, "value_dense" },
	{ "value_bias", "use_bias", "value_dense" },
	{ "output_kernel", NULL, "output_dense" },
	{ "output_bias", "use_bias", "output_dense" },
	{ NULL },
};

const struct keras_rule keras_sequence_rules[] = {
	{ "Embedding", embedding, .flags = KERAS_ANY_TYPE, embedding_slots },
	{ "GRU", recurrent, ZDPU_OP_GRU, .slots = cell_slots },
	{ "LSTM", recurrent, ZDPU_OP_LSTM, .slots = cell_slots },
	{ "SimpleRNN", recurrent, ZDPU_OP_RNN, .slots = cell_slots },
	{ "Bidirectional", bidirectional, .flags = KERAS_WRAPS },
	{ "TimeDistributed", time_distributed, .flags = KERAS_WRAPS | KERAS_ANY_TYPE },
	{ "MultiHeadAttention", attention, .slots = attention_slots },
	{ NULL },
};
