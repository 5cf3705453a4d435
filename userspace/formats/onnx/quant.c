// SPDX-License-Identifier: MIT
/*
 * ONNX's quantized operators, as float operators between FAKE_QUANT nodes.
 *
 * QuantizeLinear becomes QUANTIZE_LINEAR(FAKE_QUANT(x)), and whatever dequantizes that again takes
 * the FAKE_QUANT. So the integers are only ever computed where the model gives them out.
 */
#include <math.h>
#include <string.h>

#include "formats/onnx/reader.h"

/* The operands of a quantization: the same triple stands in every operator's inputs. */
enum {
	VALUE,
	SCALE,
	ZERO_POINT,
	TRIPLE,
};

struct quantization {
	struct zdpu_tensor *scale, *zero_point;
	int axis;
};

static struct zdpu_tensor *scalar_if_single(const struct onnx_node *n, struct zdpu_tensor *x)
{
	return x && zdpu_tensor_elements(x) == 1 ? onnx_reshape(n, x, ONNX_SCALAR) : x;
}

/* From the inputs at @scale and after it. Without a zero point the integers are of @dtype. */
static struct quantization read_quantization(const struct onnx_node *n, int scale,
					     enum zdpu_dtype dtype, int64_t axis, int rank)
{
	struct quantization q = { scalar_if_single(n, n->in[scale]) };

	if (!q.scale) {
		onnx_set_error(n, -EINVAL, "input %d is missing", scale);
		return q;
	}
	q.zero_point = scalar_if_single(n, n->in[scale + 1]) ?:
			       zdpu_emit_constant(n->b, dtype, q.scale->shape, NULL);
	if (q.scale->shape.rank || (q.zero_point && q.zero_point->shape.rank))
		q.axis = onnx_axis(n, axis, rank);
	return q;
}

/* Whether values come back from a trip through integers, as a FAKE_QUANT assumes. */
static bool is_ordinary(const struct quantization *q)
{
	if (!q->scale->data || !q->zero_point->data || q->scale->dtype != ZDPU_FLOAT32)
		return false;
	for (int64_t i = 0; i < zdpu_tensor_elements(q->scale); i++) {
		float scale = ((const float *)q->scale->data->data)[i];

		if (!isnormal(scale) || scale < 0)
			return false;
	}
	return true;
}

static struct zdpu_tensor *apply(const struct onnx_node *n, enum zdpu_op op, struct zdpu_tensor *x,
				 const struct quantization *q)
{
	struct zdpu_attrs attrs = { .axis = q->axis };

	if (op == ZDPU_OP_FAKE_QUANT)
		attrs.rounding = ZDPU_ROUND_HALF_EVEN;
	return ONNX_EMIT(n, op, &attrs, x, q->scale, q->zero_point);
}

/* The FAKE_QUANT that @x is the integers of, or NULL. */
static const struct zdpu_node *fake_quant_behind(const struct zdpu_tensor *x)
{
	const struct zdpu_node *node = x->producer, *fake;

	if (!node || node->op != ZDPU_OP_QUANTIZE_LINEAR)
		return NULL;
	fake = node->inputs[VALUE]->producer;
	if (!fake || fake->op != ZDPU_OP_FAKE_QUANT || fake->inputs[SCALE] != node->inputs[SCALE] ||
	    fake->inputs[ZERO_POINT] != node->inputs[ZERO_POINT])
		return NULL;
	return fake;
}

static struct quantization quantization_of(const struct zdpu_node *fake)
{
	return (struct quantization){ fake->inputs[SCALE], fake->inputs[ZERO_POINT],
				      fake->attrs.axis };
}

static bool quantizes_as(const struct zdpu_node *fake, const struct quantization *q)
{
	return fake && fake->attrs.axis == q->axis &&
	       zdpu_same_value(fake->inputs[SCALE], q->scale) &&
	       zdpu_same_value(fake->inputs[ZERO_POINT], q->zero_point);
}

static struct zdpu_tensor *quantize(const struct onnx_node *n, struct zdpu_tensor *x,
				    const struct quantization *q)
{
	x = onnx_cast(n, x, ZDPU_FLOAT32);
	if (onnx_failed(n))
		return NULL;
	/* Constants too: weights that are not rounded yet show that the ranges were learned. */
	if (is_ordinary(q))
		x = apply(n, ZDPU_OP_FAKE_QUANT, x, q);
	return apply(n, ZDPU_OP_QUANTIZE_LINEAR, x, q);
}

static struct zdpu_tensor *dequantize(const struct onnx_node *n, struct zdpu_tensor *x,
				      const struct quantization *q)
{
	if (onnx_failed(n))
		return NULL;
	if (quantizes_as(fake_quant_behind(x), q))
		return x->producer->inputs[VALUE];
	x = apply(n, ZDPU_OP_DEQUANTIZE_LINEAR, x, q);
	return is_ordinary(q) ? apply(n, ZDPU_OP_FAKE_QUANT, x, q) : x;
}

/* The real values of the triple of inputs from @first on. */
static struct zdpu_tensor *real_input(const struct onnx_node *n, int first, int64_t axis)
{
	struct zdpu_tensor *x = n->in[first];
	struct quantization q;

	if (!x)
		return onnx_invalid(n, "input %d is missing", first);
	q = read_quantization(n, first + SCALE, x->dtype, axis, x->shape.rank);
	return dequantize(n, x, &q);
}

static struct zdpu_tensor *quantized_result(const struct onnx_node *n, struct zdpu_tensor *y,
					    int scale, enum zdpu_dtype dtype, int64_t axis)
{
	struct quantization q = read_quantization(n, scale, dtype, axis, y ? y->shape.rank : 0);

	return quantize(n, y, &q);
}

static int64_t read_axis(const struct onnx_node *n)
{
	if (onnx_int(n, "block_size", 0))
		onnx_set_error(n, -ENOTSUP, "quantization in blocks is not supported");
	return onnx_int(n, "axis", 1);
}

static struct zdpu_tensor *quantize_linear(struct onnx_node *n)
{
	enum zdpu_dtype dtype;

	if (onnx_dtype(onnx_int(n, "output_dtype", 0) ?: ZDPU_ONNX_UINT8, &dtype, n->b->err))
		return NULL;
	return quantized_result(n, n->in[VALUE], SCALE, dtype, read_axis(n));
}

static struct zdpu_tensor *dequantize_linear(struct onnx_node *n)
{
	return real_input(n, VALUE, read_axis(n));
}

/* Runs the standard's operator @type with the attributes of @n on other inputs. */
static struct zdpu_tensor *as_float(const struct onnx_node *n, const char *type, int count,
				    struct zdpu_tensor **inputs)
{
	struct onnx_node plain = *n;

	plain.op = onnx_find_op("", type);
	plain.in = inputs;
	plain.input_count = count;
	return onnx_failed(n) ? NULL : plain.op->translate(&plain);
}

static struct zdpu_tensor *on_floats(const struct onnx_node *n, const char *type,
				     struct zdpu_tensor *a, struct zdpu_tensor *b,
				     struct zdpu_tensor *c)
{
	struct zdpu_tensor *inputs[ONNX_MAX_OPERANDS] = { a, b, c };

	return as_float(n, type, 3, inputs);
}

/* An int32 bias is in units of the product of the scales of the first two triples. */
static struct zdpu_tensor *real_bias(const struct onnx_node *n, struct zdpu_tensor *bias)
{
	struct quantization q = { 0 };

	if (!bias)
		return NULL;
	q.scale = scalar_if_single(
		n, ONNX_EMIT(n, ZDPU_OP_MUL, NULL, n->in[SCALE], n->in[TRIPLE + SCALE]));
	if (!q.scale)
		return NULL;
	q.zero_point = zdpu_emit_constant(n->b, bias->dtype, q.scale->shape, NULL);
	q.axis = q.scale->shape.rank ? onnx_axis(n, -1, bias->shape.rank) : 0;
	return dequantize(n, bias, &q);
}

static struct zdpu_tensor *qlinear_conv(struct onnx_node *n)
{
	struct zdpu_tensor *x = real_input(n, 0, 1), *w = real_input(n, TRIPLE, 0);
	struct zdpu_tensor *y = on_floats(n, "Conv", x, w, real_bias(n, n->in[8]));

	return quantized_result(n, y, 2 * TRIPLE, n->in[0]->dtype, 1);
}

static struct zdpu_tensor *qlinear_gemm(struct onnx_node *n)
{
	struct zdpu_tensor *a = real_input(n, 0, 0);
	struct zdpu_tensor *b = real_input(n, TRIPLE, !onnx_int(n, "transB", 0));
	struct zdpu_tensor *c = real_bias(n, n->in[2 * TRIPLE]), *y;
	float alpha = onnx_float(n, "alpha", 1);

	if (c && alpha != 1)
		c = onnx_with_scalar(n, ZDPU_OP_MUL, c, alpha);
	y = on_floats(n, "Gemm", a, b, c);
	return n->in[7] ? quantized_result(n, y, 7, n->in[0]->dtype, 1) : y;
}

/* QLinearX is X between quantizations. */
static const char *float_type(const struct onnx_node *n)
{
	return n->op->type + strlen("QLinear");
}

static struct zdpu_tensor *qlinear_binary(struct onnx_node *n)
{
	struct zdpu_tensor *a = real_input(n, 0, -2), *b = real_input(n, TRIPLE, -1);

	return quantized_result(n, on_floats(n, float_type(n), a, b, NULL), 2 * TRIPLE,
				n->in[0]->dtype, -2);
}

static struct zdpu_tensor *qlinear_unary(struct onnx_node *n)
{
	bool channels_last = onnx_int(n, "channels_last", 0);
	int last = onnx_axis(n, -1, n->in[0]->shape.rank);
	struct zdpu_tensor *x = real_input(n, 0, 1);

	/* QLinearSoftmax says which opset's Softmax it means. */
	n->opset = onnx_int(n, "opset", n->opset);
	if (channels_last)
		x = onnx_move_axis(n, x, last, 1);
	x = on_floats(n, float_type(n), x, NULL, NULL);
	if (channels_last)
		x = onnx_move_axis(n, x, 1, last);
	return quantized_result(n, x, TRIPLE, n->in[0]->dtype, 1);
}

/* The result's scale and zero point come first, then a triple for each part. */
static struct zdpu_tensor *qlinear_concat(struct onnx_node *n)
{
	int count = (n->input_count - 2) / TRIPLE;
	struct zdpu_tensor **parts =
		zdpu_arena_alloc(&n->reader->arena, count, sizeof(void *), n->b->err);

	if (!parts)
		return NULL;
	for (int i = 0; i < count; i++)
		parts[i] = real_input(n, 2 + i * TRIPLE, 1);
	return quantized_result(n, as_float(n, "Concat", count, parts), 0, n->in[2]->dtype, 1);
}

static struct zdpu_tensor *microsoft_gelu(struct onnx_node *n)
{
	return ONNX_EMIT(n, ZDPU_OP_GELU, NULL, n->in[0]);
}

/* Input @index less its zero point, which lies along @axis. */
static struct zdpu_tensor *centred(const struct onnx_node *n, int index, int64_t axis)
{
	struct zdpu_tensor *x = n->in[index];
	struct quantization q = { .zero_point = scalar_if_single(n, n->in[2 + index]) };

	if (!q.zero_point)
		return onnx_cast(n, x, ZDPU_FLOAT32);
	q.scale = zdpu_emit_scalar(n->b, 1);
	q.axis = q.zero_point->shape.rank ? onnx_axis(n, axis, x->shape.rank) : 0;
	return apply(n, ZDPU_OP_DEQUANTIZE_LINEAR, x, &q);
}

/* ConvInteger and MatMulInteger. Their sums are exact in float up to 2^24. */
static struct zdpu_tensor *integer_product(struct onnx_node *n)
{
	bool is_conv = n->op->op == ZDPU_OP_CONV;
	struct zdpu_tensor *a = centred(n, 0, is_conv ? 1 : -2),
			   *b = centred(n, 1, is_conv ? 0 : -1);

	return onnx_cast(n, on_floats(n, is_conv ? "Conv" : "MatMul", a, b, NULL), ZDPU_INT32);
}

static struct zdpu_tensor *dynamic_quantize(struct onnx_node *n)
{
	const struct zdpu_attrs all = { .axes = (1U << n->in[0]->shape.rank) - 1 };
	struct zdpu_tensor *low = ONNX_EMIT(n, ZDPU_OP_REDUCE_MIN, &all, n->in[0]);
	struct zdpu_tensor *high = ONNX_EMIT(n, ZDPU_OP_REDUCE_MAX, &all, n->in[0]);
	struct quantization q = { 0 };

	low = onnx_with_scalar(n, ZDPU_OP_MIN, low, 0);
	high = onnx_with_scalar(n, ZDPU_OP_MAX, high, 0);
	q.scale = onnx_with_scalar(n, ZDPU_OP_DIV, ONNX_EMIT(n, ZDPU_OP_SUB, NULL, high, low),
				   UINT8_MAX);
	/* An input of zeroes has a scale of 1. */
	q.scale = ONNX_EMIT(n, ZDPU_OP_WHERE, NULL, onnx_with_scalar(n, ZDPU_OP_EQUAL, q.scale, 0),
			    zdpu_emit_scalar(n->b, 1), q.scale);
	q.zero_point = zdpu_emit_constant(n->b, ZDPU_UINT8, ONNX_SCALAR, NULL);
	q.zero_point = apply(n, ZDPU_OP_QUANTIZE_LINEAR, ONNX_EMIT(n, ZDPU_OP_NEG, NULL, low), &q);
	n->out[1] = q.scale;
	n->out[2] = q.zero_point;
	return apply(n, ZDPU_OP_QUANTIZE_LINEAR, n->in[0], &q);
}

/* The bounds of a clip and the value to pad with are among the integers too. */
static void dequantize_operands(struct onnx_node *n, const struct quantization *q)
{
	if (n->op->op != ZDPU_OP_CLIP && n->op->op != ZDPU_OP_PAD)
		return;
	if (n->op->op == ZDPU_OP_PAD && !n->in[2])
		n->in[2] = zdpu_emit_constant(n->b, q->zero_point->dtype, ONNX_SCALAR, NULL);
	for (int i = n->op->op == ZDPU_OP_PAD ? 2 : 1; i <= 2; i++)
		if (n->in[i])
			n->in[i] = apply(n, ZDPU_OP_DEQUANTIZE_LINEAR, n->in[i], q);
}

struct zdpu_tensor *onnx_translate_selection(struct onnx_node *n)
{
	const struct zdpu_node *fake = fake_quant_behind(n->in[0]);
	int count = n->op->flags & ONNX_VARIADIC ? n->input_count : 1;
	struct quantization q;

	if (!fake || zdpu_is_per_axis(fake))
		return n->op->translate(n);
	q = quantization_of(fake);
	for (int i = 1; i < count; i++)
		if (!quantizes_as(fake_quant_behind(n->in[i]), &q))
			return n->op->translate(n);

	for (int i = 0; i < count; i++)
		n->in[i] = dequantize(n, n->in[i], &q);
	dequantize_operands(n, &q);
	n->out[0] = onnx_failed(n) ? NULL : n->op->translate(n);
	for (int i = 0; i < n->output_count; i++)
		if (n->out[i] && n->out[i]->dtype == ZDPU_FLOAT32)
			n->out[i] = quantize(n, n->out[i], &q);
	return n->out[0];
}

const struct onnx_op onnx_quant_ops[] = {
	{ "QuantizeLinear", 2, quantize_linear },
	{ "DequantizeLinear", 2, dequantize_linear },
	{ "DynamicQuantizeLinear", 1, dynamic_quantize },
	{ "QLinearConv", 8, qlinear_conv },
	{ "QLinearMatMul", 8, qlinear_binary },
	{ "ConvInteger", 2, integer_product, ZDPU_OP_CONV },
	{ "MatMulInteger", 2, integer_product, ZDPU_OP_MATMUL },
	{ NULL },
};

/* ONNX Runtime's own operators, which its quantizer writes. */
const struct onnx_op onnx_microsoft_ops[] = {
	{ "QuantizeLinear", 2, quantize_linear },
	{ "DequantizeLinear", 2, dequantize_linear },
	{ "QLinearAdd", 2, qlinear_binary },
	{ "QLinearMul", 2, qlinear_binary },
	{ "QLinearAveragePool", 2, qlinear_unary },
	{ "QLinearGlobalAveragePool", 2, qlinear_unary },
	{ "QLinearReduceMean", 2, qlinear_unary },
	{ "QLinearLeakyRelu", 2, qlinear_unary },
	{ "QLinearSigmoid", 2, qlinear_unary },
	{ "QLinearSoftmax", 2, qlinear_unary },
	{ "QLinearConcat", 5, qlinear_concat },
	{ "DynamicQuantizeLSTM", 3, onnx_dynamic_lstm, ZDPU_OP_LSTM },
	{ "QGemm", 5, qlinear_gemm },
	{ "Gelu", 1, microsoft_gelu },
	{ NULL },
};
