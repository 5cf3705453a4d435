// SPDX-License-Identifier: MIT
/*
 * Quantized operands as LiteRT's kernels take them. Most kernels honour each tensor's scale and
 * zero point. The others assume what the converter usually arranges, and do not check it. A model
 * was tested on the kernels, so where its parameters say otherwise, the kernels are right.
 */
#include "formats/tflite/model.h"

/* Scales that move no value by this much of a step count as the same. */
#define NEGLIGIBLE_STEPS 0.25

#define WEIGHTS 1
#define LEFT_OUT (-1)

static bool same_grid(const struct zdpu_tflite_grid *a, const struct zdpu_tflite_grid *b)
{
	double steps = (double)zdpu_dtype_max(a->dtype) - (double)zdpu_dtype_min(a->dtype);

	return a->zero == b->zero && fabs(a->scale / b->scale - 1) * steps < NEGLIGIBLE_STEPS;
}

struct zdpu_tensor *zdpu_tflite_reinterpret(struct zdpu_tflite *t, struct zdpu_tensor *x,
					    size_t from, size_t to)
{
	struct zdpu_tflite_grid old = zdpu_tflite_grid(t, from), new = zdpu_tflite_grid(t, to);
	struct zdpu_builder *b = &t->b;

	if (!x || old.dtype != new.dtype || old.channels > 1 || new.channels > 1 ||
	    (!old.channels && !new.channels))
		return x;
	if (!new.channels)
		return zdpu_tflite_levels(t, from, x);
	if (!old.channels)
		return zdpu_tflite_quantized(t, to, x);
	if (same_grid(&old, &new))
		return x;
	x = ZDPU_FOLD(b, ZDPU_OP_MUL, NULL, zdpu_weights_of(x) ?: x,
		      zdpu_emit_scalar(b, (float)(new.scale / old.scale)));
	if (x && old.zero != new.zero)
		x = ZDPU_FOLD(
			b, ZDPU_OP_ADD, NULL, x,
			zdpu_emit_scalar(b, (float)((double)(old.zero - new.zero) * new.scale)));
	return zdpu_tflite_quantized(t, to, x);
}

static int64_t operand(struct zdpu_fb_vector inputs, size_t i)
{
	return i < inputs.count ? zdpu_fb_integer_at(inputs, i) : LEFT_OUT;
}

/* A transposed convolution has the shape of its result first. */
static int64_t layer_data(const struct zdpu_tflite_rule *rule, struct zdpu_fb_vector inputs)
{
	return operand(inputs, rule->translate == zdpu_tflite_transpose_conv ? 2 : 0);
}

/*
 * With float activations, weights are int8 whatever their type says, as the first converters wrote
 * them. Signed convolutions ignore the zero point of their weights too.
 */
static bool has_symmetric_weights(struct zdpu_tflite *t, const struct zdpu_tflite_rule *rule,
				  size_t result)
{
	enum zdpu_dtype dtype = zdpu_tflite_grid(t, result).dtype;

	return dtype == ZDPU_FLOAT32 ||
	       (dtype != ZDPU_UINT8 &&
		(rule->op == ZDPU_OP_CONV || rule->op == ZDPU_OP_CONV_TRANSPOSE));
}

static struct zdpu_tensor *layer_operand(struct zdpu_tflite *t, const struct zdpu_tflite_rule *rule,
					 struct zdpu_fb_vector inputs, size_t i, size_t result)
{
	int64_t data = layer_data(rule, inputs), weights = operand(inputs, WEIGHTS);
	size_t index = operand(inputs, i);
	enum zdpu_dtype dtype = zdpu_tflite_grid(t, index).dtype;

	if (i == WEIGHTS && has_symmetric_weights(t, rule, result))
		return zdpu_tflite_read_symmetric(t, index);
	if (rule->op == ZDPU_OP_GATHER)
		return zdpu_tflite_reinterpret(t, zdpu_tflite_read(t, index), index, result);
	/* A bias is added to the sum of the products, and so has their scale. */
	if (i > WEIGHTS && i + 1 == inputs.count && data != LEFT_OUT && weights != LEFT_OUT &&
	    (dtype == ZDPU_INT32 || dtype == ZDPU_INT64) && zdpu_tflite_grid(t, data).channels &&
	    zdpu_tflite_grid(t, weights).channels)
		return zdpu_tflite_read_bias(t, index, data, weights);
	return zdpu_tflite_read(t, index);
}

/* An integer bias comes this many operands after the weights of its gate's input. */
#define LSTM_BIAS_DISTANCE 11

static struct zdpu_tensor *recurrent_operand(struct zdpu_tflite *t, struct zdpu_fb_vector inputs,
					     size_t i)
{
	int64_t weights =
		i > LSTM_BIAS_DISTANCE ? operand(inputs, i - LSTM_BIAS_DISTANCE) : LEFT_OUT;
	int64_t data = operand(inputs, 0), index = operand(inputs, i);

	if (zdpu_tflite_grid(t, index).dtype == ZDPU_INT32 && data != LEFT_OUT &&
	    weights != LEFT_OUT && zdpu_tflite_grid(t, data).channels &&
	    zdpu_tflite_grid(t, weights).channels)
		return zdpu_tflite_read_bias(t, index, data, weights);
	return i ? zdpu_tflite_read_symmetric(t, index) : zdpu_tflite_read(t, index);
}

/* The converter merges equal constants, even if one is to be the variable of an LSTM. */
static struct zdpu_tensor *first_state(struct zdpu_tflite *t, size_t index)
{
	struct zdpu_type type;

	if (zdpu_tflite_type(t, index, &type))
		return NULL;
	return ZDPU_FOLD(&t->b, ZDPU_OP_EXPAND, ZDPU_ATTRS(.shape = type.shape),
			 zdpu_emit_scalar(&t->b, 0));
}

struct zdpu_tensor *zdpu_tflite_operand(struct zdpu_tflite *t, const struct zdpu_tflite_rule *rule,
					struct zdpu_fb_vector inputs, size_t i, size_t result)
{
	size_t index = operand(inputs, i);
	enum zdpu_tflite_kernel kernel = rule ? rule->kernel : TFLITE_RESCALES;
	enum zdpu_dtype dtype = zdpu_tflite_grid(t, index).dtype;

	if (kernel == TFLITE_LAYER)
		return layer_operand(t, rule, inputs, i, result);
	if (kernel == TFLITE_RECURRENT)
		return recurrent_operand(t, inputs, i);
	if (kernel == TFLITE_LOOPS && zdpu_tflite_is_variable(t, index))
		return first_state(t, index);
	if (kernel == TFLITE_COPIES || (kernel == TFLITE_JOINS && dtype != ZDPU_UINT8))
		return zdpu_tflite_reinterpret(t, zdpu_tflite_read(t, index), index, result);
	if (kernel == TFLITE_ON_INTEGERS || (kernel == TFLITE_COMPARES && dtype == ZDPU_INT16))
		return zdpu_tflite_levels(t, index, zdpu_tflite_read(t, index));
	return zdpu_tflite_read(t, index);
}
