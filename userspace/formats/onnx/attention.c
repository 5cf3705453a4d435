// SPDX-License-Identifier: MIT
/* ONNX's Attention, which PyTorch writes for a transformer from opset 23 on. */
#include <math.h>

#include "formats/onnx/reader.h"

enum {
	QUERY,
	KEY,
	VALUE,
	MASK,
	PAST_KEY,
	PAST_VALUE,
	VALID_LENGTH,
};

/* The axes of every tensor in between. */
enum {
	BATCH,
	HEAD,
	POSITION,
	FEATURE,
};

static struct zdpu_tensor *by_head(const struct onnx_node *n, int input, const char *attribute)
{
	struct zdpu_tensor *x = n->in[input];
	int64_t heads = onnx_int(n, attribute, 0);
	const int64_t *d = x->shape.dim;

	if (x->shape.rank == 4 && zdpu_tensor_elements(x))
		return x;
	if (x->shape.rank != 3 || !zdpu_tensor_elements(x) || heads < 1 || d[2] % heads)
		return onnx_invalid(n, "input %d of shape %s does not divide into heads", input,
				    zdpu_shape_text(&x->shape).text);
	x = onnx_reshape(n, x, ZDPU_SHAPE(d[0], d[1], heads, d[2] / heads));
	return onnx_move_axis(n, x, 2, HEAD);
}

/* Keys or values after their past, with each head repeated for the queries that share it. */
static struct zdpu_tensor *memory(struct onnx_node *n, int input, int64_t query_heads)
{
	struct zdpu_tensor *x = by_head(n, input, "kv_num_heads");
	struct zdpu_tensor *past = n->in[input - KEY + PAST_KEY];
	const int64_t *d;

	if (past)
		x = ONNX_EMIT(n, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = POSITION), past, x);
	n->out[input] = x;
	if (!x || x->shape.dim[HEAD] == query_heads)
		return x;
	d = x->shape.dim;
	x = onnx_reshape(n, x, ZDPU_SHAPE(d[0], d[1], 1, d[2], d[3]));
	x = ONNX_EMIT(n, ZDPU_OP_EXPAND,
		      ZDPU_ATTRS(.shape = ZDPU_SHAPE(d[0], d[1], query_heads / d[1], d[2], d[3])),
		      x);
	return onnx_reshape(n, x, ZDPU_SHAPE(d[0], query_heads, d[2], d[3]));
}

static struct zdpu_tensor *only_where(const struct onnx_node *n, struct zdpu_tensor *allowed,
				      struct zdpu_tensor *scores)
{
	return ONNX_EMIT(n, ZDPU_OP_WHERE, NULL, allowed, scores,
			 zdpu_emit_scalar(n->b, -INFINITY));
}

/* A mask that is too short hides the keys beyond it. */
static struct zdpu_tensor *apply_mask(const struct onnx_node *n, struct zdpu_tensor *scores,
				      int64_t keys)
{
	struct zdpu_tensor *mask = n->in[MASK];
	int last = onnx_axis(n, -1, mask->shape.rank);
	bool is_bool = mask->dtype == ZDPU_BOOL;
	struct zdpu_attrs pad = { .value = is_bool ? 0 : -INFINITY };

	pad.after[last] = keys - mask->shape.dim[last];
	mask = ONNX_EMIT(n, ZDPU_OP_PAD, &pad, mask);
	return is_bool ? only_where(n, mask, scores) :
			 ONNX_EMIT(n, ZDPU_OP_ADD, NULL, scores, mask);
}

/* Hides the keys that lie too far before or after each query, or beyond the valid ones. */
static struct zdpu_tensor *apply_window(const struct onnx_node *n, struct zdpu_tensor *scores,
					int64_t queries, int64_t keys)
{
	int64_t left = onnx_int(n, "left_window_size", -1);
	int64_t right = onnx_int(n, "is_causal", 0) ? 0 : onnx_int(n, "right_window_size", -1);
	struct zdpu_tensor *first, *key = onnx_iota(n, keys), *ahead = key;

	if (n->in[VALID_LENGTH]) {
		first = onnx_reshape(n, n->in[VALID_LENGTH],
				     ZDPU_SHAPE(n->in[QUERY]->shape.dim[BATCH], 1, 1, 1));
		scores = only_where(n, ONNX_EMIT(n, ZDPU_OP_LESS, NULL, key, first), scores);
		first = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, first, onnx_integer(n, queries));
	} else {
		first = onnx_integer(n, n->in[PAST_KEY] ? n->in[PAST_KEY]->shape.dim[POSITION] : 0);
	}
	if (left < 0 && right < 0)
		return scores;
	ahead = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, ahead, first);
	ahead = ONNX_EMIT(n, ZDPU_OP_SUB, NULL, ahead,
			  onnx_reshape(n, onnx_iota(n, queries), ZDPU_SHAPE(queries, 1)));
	if (left >= 0)
		scores = only_where(
			n, ONNX_EMIT(n, ZDPU_OP_LESS_EQUAL, NULL, onnx_integer(n, -left), ahead),
			scores);
	if (right >= 0)
		scores = only_where(
			n, ONNX_EMIT(n, ZDPU_OP_LESS_EQUAL, NULL, ahead, onnx_integer(n, right)),
			scores);
	return scores;
}

/* The fourth result is any one of the steps from products to weights. */
static struct zdpu_tensor *weigh(struct onnx_node *n, struct zdpu_tensor *products)
{
	int64_t queries = products->shape.dim[2], keys = products->shape.dim[3];
	int64_t shown = onnx_int(n, "qk_matmul_output_mode", 0);
	float cap = onnx_float(n, "softcap", 0);
	struct zdpu_tensor *step[4] = { products, products };

	if (cap) {
		step[1] = onnx_with_scalar(n, ZDPU_OP_DIV, products, cap);
		step[1] = onnx_with_scalar(n, ZDPU_OP_MUL,
					   ONNX_EMIT(n, ZDPU_OP_TANH, NULL, step[1]), cap);
	}
	step[2] = apply_window(n, n->in[MASK] ? apply_mask(n, step[1], keys) : step[1], queries,
			       keys);
	step[3] = ONNX_EMIT(n, ZDPU_OP_SOFTMAX, ZDPU_ATTRS(.axis = 3), step[2]);
	/* A query that may see no key has weights of zero, where a softmax gives NaN. */
	if (step[2] != step[1])
		step[3] = ONNX_EMIT(n, ZDPU_OP_WHERE, NULL,
				    ONNX_EMIT(n, ZDPU_OP_EQUAL, NULL, step[3], step[3]), step[3],
				    zdpu_emit_scalar(n->b, 0));
	n->out[3] = step[zdpu_clamp(shown, 0, 3)];
	return step[3];
}

struct zdpu_tensor *onnx_attention(struct onnx_node *n)
{
	struct zdpu_tensor *q = by_head(n, QUERY, "q_num_heads"), *k, *v, *y;
	const int64_t *d;

	if (!q)
		return NULL;
	k = onnx_move_axis(n, memory(n, KEY, q->shape.dim[HEAD]), FEATURE, POSITION);
	v = memory(n, VALUE, q->shape.dim[HEAD]);
	q = onnx_with_scalar(n, ZDPU_OP_MUL, q,
			     onnx_float(n, "scale", 1 / sqrtf((float)q->shape.dim[FEATURE])));
	y = ONNX_EMIT(n, ZDPU_OP_MATMUL, NULL, q, k);
	y = y ? ONNX_EMIT(n, ZDPU_OP_MATMUL, NULL, weigh(n, y), v) : NULL;
	if (!y || n->in[QUERY]->shape.rank == 4)
		return y;
	d = y->shape.dim;
	return onnx_reshape(n, onnx_move_axis(n, y, HEAD, 2),
			    ZDPU_SHAPE(d[BATCH], d[POSITION], d[HEAD] * d[FEATURE]));
}
