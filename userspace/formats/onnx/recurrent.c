// SPDX-License-Identifier: MIT
/* ONNX's LSTM, GRU and RNN. Each direction is a layer of its own. */
#include "formats/recurrent.h"

#include <string.h>
#include <strings.h>

#include "formats/onnx/reader.h"

enum {
	IN_X,
	IN_W,
	IN_R,
	IN_BIAS,
	IN_LENGTHS,
	IN_STATE,
	IN_CELL,
	IN_PEEPHOLES,
	/* Of DynamicQuantizeLSTM: a scale and a zero point for W, then for R. */
	IN_SCALES,
	IN_QUANTIZED_END = IN_SCALES + 4,
};

enum direction {
	FORWARD,
	REVERSE,
	BIDIRECTIONAL,
};

/* The lists of functions and of their coefficients, which the directions take from in turn. */
struct functions {
	const Zdpu__Onnx__Attribute *names;
	struct onnx_floats alphas, betas;
	size_t next, coefficients;
	bool has_coefficients; /* in this direction */
};

static bool is_named(ProtobufCBinaryData name, const char *text)
{
	return strlen(text) == name.len && !strncasecmp(text, (const char *)name.data, name.len);
}

static enum zdpu_cell_function next_function(const struct onnx_node *n, struct functions *f,
					     enum zdpu_cell_function usual,
					     struct zdpu_attrs *attrs)
{
	enum zdpu_cell_function function = ZDPU_CELL_LINEAR;
	ProtobufCBinaryData name;
	float alpha, beta;
	size_t at;

	if (!f->names || f->next >= f->names->n_strings)
		return usual;
	name = f->names->strings[f->next++];
	while (function <= ZDPU_CELL_RELU && !is_named(name, zdpu_onnx_cell_function(function)))
		function++;
	if (function != ZDPU_CELL_LINEAR && function != ZDPU_CELL_HARD_SIGMOID &&
	    function <= ZDPU_CELL_RELU)
		return function;

	at = f->coefficients++;
	alpha = at < f->alphas.count ? f->alphas.items[at] : function ? 0.2f : 1;
	beta = at < f->betas.count ? f->betas.items[at] : function ? 0.5f : 0;
	if (function == ZDPU_CELL_LINEAR && alpha == 1 && !beta)
		return function;
	if (function == ZDPU_CELL_HARD_SIGMOID &&
	    (!f->has_coefficients || (alpha == attrs->alpha && beta == attrs->beta))) {
		f->has_coefficients = true;
		attrs->alpha = alpha;
		attrs->beta = beta;
		return function;
	}
	onnx_set_error(
		n, -ENOTSUP,
		"the activation '%.*s' is not supported here; Sigmoid, Tanh, Relu, the identity and one HardSigmoid are",
		(int)zdpu_min(name.len, 64), name.len ? (const char *)name.data : "");
	return usual;
}

static struct zdpu_attrs read_attrs(const struct onnx_node *n, struct functions *f)
{
	struct zdpu_attrs attrs = { .axis = !!onnx_int(n, "layout", 0),
				    .reset_after = onnx_int(n, "linear_before_reset", 0),
				    .value = onnx_float(n, "clip", 0) };

	f->has_coefficients = false;
	if (n->op->op != ZDPU_OP_RNN)
		attrs.gate = next_function(n, f, ZDPU_CELL_SIGMOID, &attrs);
	attrs.candidate = next_function(n, f, ZDPU_CELL_TANH, &attrs);
	if (n->op->op == ZDPU_OP_LSTM &&
	    next_function(n, f, ZDPU_CELL_TANH, &attrs) != attrs.candidate)
		onnx_set_error(n, -ENOTSUP, "the second and third activations must be the same");
	return attrs;
}

/* One direction's share of an input of @rank, which has the directions along @axis; or NULL. */
static struct zdpu_tensor *share(const struct onnx_node *n, int input, int rank, int axis,
				 int64_t direction, int directions)
{
	struct zdpu_tensor *x = n->in[input], *index;
	struct zdpu_shape shape = { 0 };

	if (!x)
		return NULL;
	if (x->shape.rank != rank || x->shape.dim[axis] != directions)
		return onnx_invalid(n, "input %d has shape %s, which is not that of %d direction%s",
				    input, zdpu_shape_text(&x->shape).text, directions,
				    directions == 1 ? "" : "s");
	for (int i = 0; i < rank; i++)
		if (i != axis)
			shape.dim[shape.rank++] = x->shape.dim[i];
	index = onnx_int_constant(n, ZDPU_SHAPE(1), &direction);
	if (index && directions > 1)
		x = zdpu_fold_gather(n->b, x, axis, index);
	return onnx_reshape(n, x, shape);
}

/* As our own files have, where the projection is a quantized layer of its own. */
static bool is_identity(const struct zdpu_tensor *w)
{
	int64_t size = w->shape.dim[0];

	if (!w->data || size != w->shape.dim[1])
		return false;
	for (int64_t i = 0; i < size * size; i++)
		if (zdpu_load_real(w, w->data->data, i) != (i % (size + 1) == 0))
			return false;
	return true;
}

/* Makes the forget gate one minus the input gate, which is the sigmoid of the negated sum. */
static struct zdpu_tensor *couple(const struct onnx_node *n, struct zdpu_tensor *x, int64_t units)
{
	struct zdpu_tensor *parts[3];
	int64_t kept = ZDPU_LSTM_FORGET * units;

	if (!x)
		return NULL;
	parts[0] = onnx_slice(n, x, 0, 0, kept);
	parts[1] = ONNX_EMIT(n, ZDPU_OP_NEG, NULL, onnx_slice(n, x, 0, 0, units));
	parts[2] = onnx_slice(n, x, 0, kept + units, zdpu_max(x->shape.dim[0] - kept - units, 0));
	return onnx_emit(n, ZDPU_OP_CONCAT, NULL, 3, parts);
}

static void couple_gates(const struct onnx_node *n, struct zdpu_recurrent_layer *l)
{
	struct zdpu_tensor **all[] = { &l->kernel, &l->weights, &l->bias, &l->recurrent_bias,
				       &l->peepholes };
	int64_t units = l->weights->shape.dim[1];

	if (l->attrs.gate != ZDPU_CELL_SIGMOID)
		onnx_set_error(n, -ENOTSUP, "input_forget is supported only with sigmoid gates");
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		*all[i] = couple(n, *all[i], units);
}

static const struct zdpu_node *one_direction(const struct onnx_node *n, struct zdpu_attrs attrs,
					     int index, int count)
{
	struct zdpu_recurrent_layer l = { n->op->op, attrs, .x = n->in[IN_X] };
	struct zdpu_tensor *biases = share(n, IN_BIAS, 2, 0, index, count);

	l.kernel = share(n, IN_W, 3, 0, index, count);
	l.weights = share(n, IN_R, 3, 0, index, count);
	l.lengths = onnx_cast(n, n->in[IN_LENGTHS], ZDPU_INT32);
	l.state = share(n, IN_STATE, 3, attrs.axis, index, count);
	l.cell = share(n, IN_CELL, 3, attrs.axis, index, count);
	l.peepholes = share(n, IN_PEEPHOLES, 2, 0, index, count);
	if (biases) {
		int64_t half = biases->shape.dim[0] / 2;

		l.bias = onnx_slice(n, biases, 0, 0, half);
		l.recurrent_bias = onnx_slice(n, biases, 0, half, biases->shape.dim[0] - half);
	}
	if (!onnx_failed(n) && onnx_int(n, "input_forget", 0))
		couple_gates(n, &l);
	if (onnx_failed(n))
		return NULL;
	if (is_identity(l.kernel))
		l.kernel = NULL;
	return zdpu_import_recurrent(n->b, &l);
}

/* Result @index of each direction, along a new @axis. */
static struct zdpu_tensor *stack(const struct onnx_node *n, const struct zdpu_node *const *layers,
				 int count, int index, int axis)
{
	const struct zdpu_shape *from = &layers[0]->outputs[index]->shape;
	struct zdpu_shape shape = { from->rank + 1 };
	struct zdpu_tensor *parts[2];

	for (int i = 0; i < shape.rank; i++)
		shape.dim[i] = i == axis ? 1 : from->dim[i - (i > axis)];
	for (int i = 0; i < count; i++)
		parts[i] = onnx_reshape(n, layers[i]->outputs[index], shape);
	return count == 1 ? parts[0] :
			    onnx_emit(n, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = axis), count, parts);
}

struct zdpu_tensor *onnx_recurrent(struct onnx_node *n)
{
	enum direction direction =
		ONNX_CHOOSE(n, "direction", "forward", "reverse", "bidirectional");
	struct functions functions = { onnx_attr(n, "activations"),
				       onnx_floats(n, -1, "activation_alpha"),
				       onnx_floats(n, -1, "activation_beta") };
	int count = direction == BIDIRECTIONAL ? 2 : 1, time;
	const struct zdpu_node *layers[2];

	for (int i = 0; i < count; i++) {
		struct zdpu_attrs attrs = read_attrs(n, &functions);

		attrs.reverse = i || direction == REVERSE;
		layers[i] = one_direction(n, attrs, i, count);
		if (!layers[i])
			return NULL;
	}
	time = layers[0]->attrs.axis;
	for (int i = 1; i < layers[0]->output_count; i++)
		n->out[i] = stack(n, layers, count, i, time);
	return stack(n, layers, count, 0, time + 1);
}

/* From integers [directions, K, 4 * H], scaled by direction or column, to real [.., 4 * H, K]. */
static struct zdpu_tensor *real_weights(const struct onnx_node *n, struct zdpu_tensor *w,
					struct zdpu_tensor *scale, struct zdpu_tensor *zero)
{
	struct zdpu_shape along;

	if (!scale || !zero || w->shape.rank != 3 || !w->shape.dim[0])
		return onnx_invalid(n, "its weights need three axes, a scale and a zero point");
	along = ZDPU_SHAPE(w->shape.dim[0], 1, zdpu_tensor_elements(scale) / w->shape.dim[0]);
	zero = onnx_reshape(n, onnx_cast(n, zero, ZDPU_FLOAT32), along);
	w = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, onnx_cast(n, w, ZDPU_FLOAT32), zero);
	w = ONNX_EMIT(n, ZDPU_OP_MUL, NULL, w, onnx_reshape(n, scale, along));
	return onnx_move_axis(n, w, 2, 1);
}

/* What ONNX Runtime's dynamic quantization makes of an LSTM. Only its weights stay rounded. */
struct zdpu_tensor *onnx_dynamic_lstm(struct onnx_node *n)
{
	if (n->input_count < IN_QUANTIZED_END)
		return onnx_invalid(n, "it has %d inputs, but needs %d", n->input_count,
				    IN_QUANTIZED_END);
	for (int i = 0; i < 2; i++)
		n->in[IN_W + i] = real_weights(n, n->in[IN_W + i], n->in[IN_SCALES + 2 * i],
					       n->in[IN_SCALES + 2 * i + 1]);
	return onnx_failed(n) ? NULL : onnx_recurrent(n);
}

/* Converters from TensorFlow put one on each side of a layer that runs backwards. */
struct zdpu_tensor *onnx_reverse_sequence(struct onnx_node *n)
{
	const struct zdpu_shape *shape = &n->in[0]->shape;
	int time = onnx_axis(n, onnx_int(n, "time_axis", 0), shape->rank);
	int batch = onnx_axis(n, onnx_int(n, "batch_axis", 1), shape->rank);
	struct zdpu_shape along_time = { shape->rank }, along_batch = along_time;
	struct zdpu_tensor *lengths, *now, *then;
	bool whole = n->in[1]->data;

	for (int i = 0; i < shape->rank; i++) {
		along_time.dim[i] = i == time ? shape->dim[i] : 1;
		along_batch.dim[i] = i == batch ? shape->dim[i] : 1;
	}
	lengths = onnx_reshape(n, onnx_cast(n, n->in[1], ZDPU_INT64), along_batch);
	for (int64_t i = 0; lengths && whole && i < shape->dim[batch]; i++)
		whole = lengths->data &&
			zdpu_load_integer(lengths, lengths->data->data, i) == shape->dim[time];
	if (lengths && whole)
		return zdpu_emit_slice(n->b, n->in[0], time, shape->dim[time] - 1, -1,
				       shape->dim[time]);

	now = onnx_reshape(n, onnx_iota(n, shape->dim[time]), along_time);
	then = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, onnx_with_scalar(n, ZDPU_OP_SUB, lengths, 1), now);
	then = ONNX_EMIT(n, ZDPU_OP_WHERE, NULL, ONNX_EMIT(n, ZDPU_OP_LESS, NULL, now, lengths),
			 then, now);
	then = ONNX_EMIT(n, ZDPU_OP_EXPAND, ZDPU_ATTRS(.shape = *shape), then);
	return ONNX_EMIT(n, ZDPU_OP_GATHER_ELEMENTS, ZDPU_ATTRS(.axis = time), n->in[0], then);
}
