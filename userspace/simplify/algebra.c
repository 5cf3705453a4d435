// SPDX-License-Identifier: MIT
/* Nodes that do nothing, pairs that are one, and a single spelling for what has several. */
#include <math.h>

#include "simplify/rules.h"

static bool same_type(const struct zdpu_tensor *a, const struct zdpu_tensor *b)
{
	return a->dtype == b->dtype && a->position == b->position &&
	       zdpu_shape_equal(&a->shape, &b->shape);
}

static bool is_unit_window(const struct zdpu_attrs *a)
{
	const struct zdpu_window *w = &a->window;

	return !a->factor && w->kernel[0] == 1 && w->kernel[1] == 1 && w->stride[0] == 1 &&
	       w->stride[1] == 1;
}

/* Whether a node whose result has the type of its first input also has its values. */
static bool changes_nothing(const struct zdpu_node *node)
{
	const struct zdpu_attrs *a = &node->attrs;
	bool same = true;

	switch (node->op) {
	case ZDPU_OP_RESHAPE:
	case ZDPU_OP_CONCAT:
	case ZDPU_OP_PAD:
	case ZDPU_OP_EXPAND:
	case ZDPU_OP_TILE:
	case ZDPU_OP_CAST:
	case ZDPU_OP_CONVERT:
	case ZDPU_OP_DEPTH_TO_SPACE:
	case ZDPU_OP_SPACE_TO_DEPTH:
		return true;
	case ZDPU_OP_TRANSPOSE:
	case ZDPU_OP_SLICE:
		for (int axis = 0; axis < node->inputs[0]->shape.rank; axis++)
			same &= node->op == ZDPU_OP_SLICE ? !a->begin[axis] : a->perm[axis] == axis;
		return same;
	case ZDPU_OP_MAX_POOL:
	case ZDPU_OP_AVG_POOL:
		return is_unit_window(a);
	case ZDPU_OP_RESIZE:
		return !a->scale[0] && !a->scale[1] && a->coordinates != ZDPU_COORD_TF_HALF_PIXEL;
	case ZDPU_OP_CLIP:
		return a->alpha == -INFINITY && a->beta == INFINITY;
	case ZDPU_OP_RELU:
		return simplify_is_never_negative(node->inputs[0]);
	default:
		return zdpu_op_is(node->op, ZDPU_OPF_REDUCTION) && !a->factor;
	}
}

struct zdpu_tensor *simplify_drop_identity(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0];
	float value;

	if (node->attrs.act)
		return NULL;
	if (node->op == ZDPU_OP_ADD || node->op == ZDPU_OP_MUL) {
		x = simplify_split_scalar(node, &value);
		if (!x || value != (node->op == ZDPU_OP_MUL ? 1 : 0))
			return NULL;
	} else if (!same_type(x, node->outputs[0]) || !changes_nothing(node)) {
		return NULL;
	}
	return simplify_keeps(s, node) ? NULL : x;
}

struct zdpu_tensor *simplify_drop_empty_parts(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor **parts, *joined = NULL;
	int count = 0;

	if (node->op != ZDPU_OP_CONCAT)
		return NULL;
	parts = zdpu_calloc(node->input_count, sizeof(void *), s->err);
	for (int i = 0; parts && i < node->input_count; i++)
		if (zdpu_tensor_elements(node->inputs[i]))
			parts[count++] = node->inputs[i];
	if (count && count < node->input_count)
		joined = simplify_rebuild(s, node, &node->attrs, count, parts);
	free(parts);
	return joined;
}

static bool pads_with_zeroes(const struct zdpu_node *node)
{
	return node && node->op == ZDPU_OP_PAD && node->attrs.pad_mode == ZDPU_PAD_CONSTANT &&
	       !node->attrs.value;
}

/* Values that are on a grid stay there, and every grid has a zero. */
struct zdpu_tensor *simplify_drop_fake_quant(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *first = node->inputs[0]->producer;

	if (node->op != ZDPU_OP_FAKE_QUANT || zdpu_is_per_axis(node))
		return NULL;
	if (pads_with_zeroes(first))
		first = first->inputs[0]->producer;
	if (!first || first->op != ZDPU_OP_FAKE_QUANT || simplify_keeps(s, node) ||
	    !zdpu_same_value(first->inputs[1], node->inputs[1]) ||
	    !zdpu_same_value(first->inputs[2], node->inputs[2]))
		return NULL;
	return node->inputs[0];
}

struct zdpu_tensor *simplify_move_weights(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0], *moved = NULL;

	if (x->data || !zdpu_weights_of(x))
		return NULL;
	if (node->op == ZDPU_OP_TRANSPOSE)
		moved = zdpu_fold_transpose(&s->b, x, node->attrs.perm);
	else if (node->op == ZDPU_OP_RESHAPE)
		moved = zdpu_fold_reshape(&s->b, x, node->attrs.shape);
	return moved && zdpu_weights_of(moved) ? moved : NULL;
}

/* A resize that repeats each pixel a whole number of times, in the form that we build. */
static bool repeats_pixels(const struct zdpu_node *node)
{
	const int64_t *in = node->inputs[0]->shape.dim, *out = node->outputs[0]->shape.dim;
	const struct zdpu_attrs *a = &node->attrs;

	return a->filter == ZDPU_FILTER_NEAREST && a->coordinates == ZDPU_COORD_ASYMMETRIC &&
	       a->rounding == ZDPU_ROUND_FLOOR && !a->scale[0] && !a->scale[1] &&
	       out[ZDPU_AXIS_H] % in[ZDPU_AXIS_H] == 0 && out[ZDPU_AXIS_W] % in[ZDPU_AXIS_W] == 0;
}

/* Changes @attrs, which start as those of @outer, to do the work of @inner first. */
static bool compose(const struct zdpu_node *inner, const struct zdpu_node *outer,
		    struct zdpu_attrs *attrs)
{
	const struct zdpu_attrs *first = &inner->attrs;
	int rank = outer->outputs[0]->shape.rank;

	switch (outer->op) {
	case ZDPU_OP_RESHAPE:
		return true;
	case ZDPU_OP_TRANSPOSE:
		for (int axis = 0; axis < rank; axis++)
			attrs->perm[axis] = first->perm[attrs->perm[axis]];
		return true;
	case ZDPU_OP_SLICE:
		for (int axis = 0; axis < rank; axis++) {
			attrs->begin[axis] =
				first->begin[axis] + attrs->begin[axis] * first->step[axis];
			attrs->step[axis] = attrs->shape.dim[axis] > 1 ?
						    attrs->step[axis] * first->step[axis] :
						    1;
		}
		return zdpu_tensor_elements(outer->outputs[0]);
	case ZDPU_OP_PAD:
		for (int axis = 0; axis < rank; axis++) {
			attrs->before[axis] += first->before[axis];
			attrs->after[axis] += first->after[axis];
		}
		return pads_with_zeroes(inner) && pads_with_zeroes(outer);
	case ZDPU_OP_RESIZE:
		return repeats_pixels(inner) && repeats_pixels(outer);
	case ZDPU_OP_CLIP:
		attrs->alpha = fmaxf(attrs->alpha, first->alpha);
		attrs->beta = fminf(attrs->beta, first->beta);
		return attrs->alpha <= attrs->beta && outer->outputs[0]->dtype == ZDPU_FLOAT32;
	default:
		return false;
	}
}

struct zdpu_tensor *simplify_compose_pair(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *inner = node->inputs[0]->producer;
	struct zdpu_attrs attrs = node->attrs;

	if (!simplify_moves(s, inner, node->op) || !compose(inner, node, &attrs) ||
	    simplify_keeps(s, node))
		return NULL;
	return simplify_rebuild_on(s, node, &attrs, inner->inputs[0]);
}

/* Index @i of a GATHER from the front, or -1 if it is out of range. */
static int64_t gathered_index(const struct zdpu_node *node, int64_t i)
{
	const struct zdpu_tensor *indices = node->inputs[1];
	int64_t size = node->inputs[0]->shape.dim[node->attrs.axis];
	int64_t index = zdpu_load_integer(indices, indices->data->data, i);

	return index < -size || index >= size ? -1 : zdpu_mod(index, size);
}

struct zdpu_tensor *simplify_gather_to_slice(struct simplifier *s, struct zdpu_node *node)
{
	int64_t count, begin, step;

	if (!simplify_moves(s, node, ZDPU_OP_GATHER) || !node->inputs[1]->data ||
	    !zdpu_tensor_elements(node->outputs[0]))
		return NULL;
	count = zdpu_tensor_elements(node->inputs[1]);
	begin = gathered_index(node, 0);
	step = count > 1 ? gathered_index(node, 1) - begin : 1;
	for (int64_t i = 0; i < count; i++)
		if (!step || begin + i * step < 0 || gathered_index(node, i) != begin + i * step)
			return NULL;
	return zdpu_emit_reshape(
		&s->b,
		zdpu_emit_slice(&s->b, node->inputs[0], node->attrs.axis, begin, step, count),
		node->outputs[0]->shape);
}

/* Where a quotient is made whole, the last bit of a reciprocal would show. */
static bool is_rounded_next(const struct zdpu_tensor *x)
{
	zdpu_for_each_use(use, x)
		if (use->node->op == ZDPU_OP_FLOOR || use->node->op == ZDPU_OP_CEIL ||
		    use->node->op == ZDPU_OP_ROUND || use->node->op == ZDPU_OP_CAST)
			return true;
	return false;
}

static bool has_reciprocals(const struct zdpu_tensor *constant)
{
	const float *values = constant->data->data;

	for (int64_t i = 0; i < zdpu_tensor_elements(constant); i++)
		if (!isnormal(values[i]) || !isnormal(1 / values[i]))
			return false;
	return true;
}

static struct zdpu_tensor *clip(struct simplifier *s, struct zdpu_tensor *x, float low, float high)
{
	if (isnan(low) || isnan(high))
		return NULL;
	return ZDPU_EMIT(&s->b, ZDPU_OP_CLIP, ZDPU_ATTRS(.alpha = low, .beta = high), x);
}

static struct zdpu_tensor *canonicalise_binary(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor *a = node->inputs[0], *b = node->inputs[1], *x;
	float value;

	x = simplify_split_scalar(node, &value);
	if (node->op == ZDPU_OP_SUB && b->data)
		return ZDPU_EMIT(&s->b, ZDPU_OP_ADD, &node->attrs, a,
				 ZDPU_FOLD(&s->b, ZDPU_OP_NEG, NULL, b));
	if (node->op == ZDPU_OP_DIV && b->data && has_reciprocals(b) &&
	    !is_rounded_next(node->outputs[0]))
		return ZDPU_EMIT(&s->b, ZDPU_OP_MUL, NULL, a,
				 ZDPU_FOLD(&s->b, ZDPU_OP_RECIPROCAL, NULL, b));
	if (node->op == ZDPU_OP_MAX && x)
		return clip(s, x, value, INFINITY);
	if (node->op == ZDPU_OP_MIN && x)
		return clip(s, x, -INFINITY, value);
	if (node->op == ZDPU_OP_PRELU && x == a && !isnan(value))
		return ZDPU_EMIT(&s->b, ZDPU_OP_LEAKY_RELU, ZDPU_ATTRS(.alpha = value), x);
	if (node->op == ZDPU_OP_POW && x == a && value == 2)
		return ZDPU_EMIT(&s->b, ZDPU_OP_MUL, NULL, x, x);
	return NULL;
}

struct zdpu_tensor *simplify_canonicalise(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_attrs *a = &node->attrs;
	struct zdpu_tensor *x = node->inputs[0];
	const struct zdpu_node *relu;

	if (node->outputs[0]->dtype != ZDPU_FLOAT32)
		return NULL;
	if (zdpu_op_is(node->op, ZDPU_OPF_BROADCAST) && node->input_count == 2)
		return canonicalise_binary(s, node);
	if ((node->op == ZDPU_OP_CLIP && !a->alpha && a->beta == INFINITY) ||
	    (node->op == ZDPU_OP_LEAKY_RELU && !a->alpha))
		return ZDPU_EMIT(&s->b, ZDPU_OP_RELU, NULL, x);
	relu = node->op == ZDPU_OP_CLIP ? simplify_made_by(s, x, ZDPU_OP_RELU) : NULL;
	if (relu && a->beta >= 0 && !simplify_keeps(s, node))
		return clip(s, relu->inputs[0], fmaxf(a->alpha, 0), a->beta);
	return NULL;
}

struct zdpu_tensor *simplify_matmul_to_dense(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor *w = node->op == ZDPU_OP_MATMUL ? node->inputs[1] : NULL;

	if (!w || !zdpu_weights_of(w) || w->shape.rank != 2 || !zdpu_tensor_elements(w) ||
	    !zdpu_dtype_is(w->dtype, ZDPU_TYPES_LAYER))
		return NULL;
	w = zdpu_fold_transpose(&s->b, w, (int[]){ 1, 0 });
	return zdpu_with_position(ZDPU_EMIT(&s->b, ZDPU_OP_DENSE, NULL, node->inputs[0], w),
				  node->outputs[0]->position);
}

/* Exporters flatten the rows around a dense layer, which takes any rank as it is. */
struct zdpu_tensor *simplify_unwrap_dense(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *dense = simplify_private_producer(s, node->inputs[0]), *flatten;
	struct zdpu_shape shape = node->outputs[0]->shape;

	if (!dense || dense->op != ZDPU_OP_DENSE || !simplify_moves(s, node, ZDPU_OP_RESHAPE))
		return NULL;
	flatten = dense->inputs[0]->producer;
	if (!simplify_moves(s, flatten, ZDPU_OP_RESHAPE) || !shape.rank ||
	    shape.dim[shape.rank - 1] != dense->inputs[1]->shape.dim[0])
		return NULL;
	shape.dim[shape.rank - 1] = dense->inputs[1]->shape.dim[1];
	return simplify_rebuild_on(s, dense, &dense->attrs,
				   zdpu_emit_reshape(&s->b, flatten->inputs[0], shape));
}
