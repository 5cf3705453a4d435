// SPDX-License-Identifier: MIT
/* Tensors that are stacked only to be summed or cut apart again, and cut only to be joined. */
#include "simplify/rules.h"

/* Of a sum that becomes additions. */
#define MAX_TERMS 8
/* Of the products that we look into, which bounds the recursion. */
#define MAX_DEPTH 3
/* A slice looks through a concatenation of no more parts, or many slices would take long. */
#define MAX_PARTS 4

static struct zdpu_shape without_axis(const struct zdpu_shape *shape, int axis)
{
	struct zdpu_shape rest = { 0 };

	for (int i = 0; i < shape->rank; i++)
		if (i != axis)
			rest.dim[rest.rank++] = shape->dim[i];
	return rest;
}

/* The axis of an @operand of @result that @axis is, which is negative if it has none. */
static int operand_axis(const struct zdpu_tensor *operand, const struct zdpu_tensor *result,
			int axis)
{
	return axis - (result->shape.rank - operand->shape.rank);
}

static bool is_stack(const struct simplifier *s, const struct zdpu_tensor *x, int axis)
{
	const struct zdpu_node *concat = x->producer;

	if (!simplify_moves(s, concat, ZDPU_OP_CONCAT) || concat->attrs.axis != axis)
		return false;
	for (int i = 0; i < concat->input_count; i++)
		if (concat->inputs[i]->shape.dim[axis] != 1)
			return false;
	return true;
}

/* If a reshape makes @axis of @x by cutting an axis into equal blocks, that axis; else -1. */
static int blocked_axis(const struct simplifier *s, const struct zdpu_tensor *x, int axis)
{
	const struct zdpu_shape *from;

	if (!simplify_moves(s, x->producer, ZDPU_OP_RESHAPE))
		return -1;
	from = &x->producer->inputs[0]->shape;
	for (int i = 0; i < from->rank; i++)
		if (zdpu_shape_product(from, 0, i) == zdpu_shape_product(&x->shape, 0, axis) &&
		    from->dim[i] > x->shape.dim[axis] && from->dim[i] % x->shape.dim[axis] == 0)
			return i;
	return -1;
}

static const struct zdpu_node *private_product(const struct simplifier *s,
					       const struct zdpu_tensor *x, int depth)
{
	return depth && zdpu_sole_user(x) ? simplify_made_by(s, x, ZDPU_OP_MUL) : NULL;
}

/* Whether the entries of @x along @axis were separate, but perhaps for their weights. */
static bool has_terms(const struct simplifier *s, const struct zdpu_tensor *x, int axis, int depth)
{
	const struct zdpu_node *mul = private_product(s, x, depth);

	if (axis < 0 || x->shape.dim[axis] == 1)
		return false;
	for (int i = 0; mul && i < 2; i++)
		if (has_terms(s, mul->inputs[i], operand_axis(mul->inputs[i], x, axis), depth - 1))
			return true;
	return is_stack(s, x, axis) || blocked_axis(s, x, axis) >= 0;
}

/* Entry @index of @x along @axis, without that axis. */
static struct zdpu_tensor *term(struct simplifier *s, struct zdpu_tensor *x, int axis, int index,
				int depth)
{
	const struct zdpu_node *mul = private_product(s, x, depth);
	struct zdpu_tensor *part = x, *factors[2];
	int blocked;

	if (axis < 0)
		return x;
	if (mul && has_terms(s, x, axis, depth)) {
		for (int i = 0; i < 2; i++)
			factors[i] = term(s, mul->inputs[i], operand_axis(mul->inputs[i], x, axis),
					  index, depth - 1);
		return zdpu_emit(&s->b, ZDPU_OP_MUL, NULL, 2, factors);
	}
	if (x->shape.dim[axis] == 1)
		return zdpu_fold_reshape(&s->b, x, without_axis(&x->shape, axis));
	blocked = blocked_axis(s, x, axis);
	if (is_stack(s, x, axis)) {
		part = x->producer->inputs[index];
	} else if (blocked >= 0) {
		int64_t length = x->producer->inputs[0]->shape.dim[blocked] / x->shape.dim[axis];

		part = zdpu_emit_slice(&s->b, x->producer->inputs[0], blocked, index * length, 1,
				       length);
	} else {
		part = zdpu_fold(&s->b, zdpu_emit_slice(&s->b, x, axis, index, 1, 1));
	}
	return zdpu_fold_reshape(&s->b, part, without_axis(&x->shape, axis));
}

/*
 * A weighted fusion of feature maps stacks them, scales the stack and sums over it. As additions
 * the maps stay images, and no fifth axis stops their change of layout.
 */
struct zdpu_tensor *simplify_unstack_sum(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0], *sum;
	int axis, count;

	if ((node->op != ZDPU_OP_REDUCE_SUM && node->op != ZDPU_OP_REDUCE_MEAN) ||
	    __builtin_popcount(node->attrs.axes) != 1 || node->attrs.factor ||
	    x->dtype != ZDPU_FLOAT32 || x->shape.rank != 5 || !zdpu_tensor_elements(x) ||
	    simplify_keeps(s, node))
		return NULL;
	axis = __builtin_ctz(node->attrs.axes);
	if (x->shape.dim[axis] > MAX_TERMS || !has_terms(s, x, axis, MAX_DEPTH))
		return NULL;
	count = (int)x->shape.dim[axis];
	sum = term(s, x, axis, 0, MAX_DEPTH);
	for (int i = 1; sum && i < count; i++)
		sum = ZDPU_EMIT(&s->b, ZDPU_OP_ADD, NULL, sum, term(s, x, axis, i, MAX_DEPTH));
	if (sum && node->op == ZDPU_OP_REDUCE_MEAN)
		sum = ZDPU_EMIT(&s->b, ZDPU_OP_MUL, NULL, sum,
				zdpu_emit_scalar(&s->b, 1.0f / (float)count));
	return zdpu_emit_reshape(&s->b, sum, node->outputs[0]->shape);
}

/* Whether @node is a slice that takes one run along @axis, and all of every other. */
static bool takes_run(const struct simplifier *s, const struct zdpu_node *node, int axis)
{
	if (!simplify_moves(s, node, ZDPU_OP_SLICE))
		return false;
	for (int i = 0; i < node->attrs.shape.rank; i++)
		if (node->attrs.step[i] != 1 ||
		    (i != axis && node->attrs.shape.dim[i] != node->inputs[0]->shape.dim[i]))
			return false;
	return true;
}

/* A list that a loop fills is cut and joined at each step. Nothing but slices reads it. */
struct zdpu_tensor *simplify_slice_concat(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *concat = node->inputs[0]->producer;
	struct zdpu_tensor *parts[MAX_PARTS];
	int64_t begin, end;
	int axis, count = 0;

	if (!simplify_moves(s, concat, ZDPU_OP_CONCAT) || concat->input_count > MAX_PARTS ||
	    node->inputs[0]->dtype != ZDPU_FLOAT32 || !takes_run(s, node, concat->attrs.axis) ||
	    !zdpu_tensor_elements(node->outputs[0]))
		return NULL;
	zdpu_for_each_use(use, node->inputs[0])
		if (use->node->op != ZDPU_OP_SLICE || ++count > MAX_PARTS)
			return NULL;
	axis = concat->attrs.axis;
	begin = node->attrs.begin[axis];
	end = begin + node->attrs.shape.dim[axis];
	count = 0;
	for (int i = 0; i < concat->input_count; i++) {
		int64_t length = concat->inputs[i]->shape.dim[axis], first = zdpu_max(begin, 0);

		if (first < zdpu_min(end, length))
			parts[count++] = zdpu_emit_slice(&s->b, concat->inputs[i], axis, first, 1,
							 zdpu_min(end, length) - first);
		begin -= length;
		end -= length;
	}
	return count == 1 ? parts[0] :
			    zdpu_emit(&s->b, ZDPU_OP_CONCAT, &concat->attrs, count, parts);
}

struct zdpu_tensor *simplify_join_slices(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *first = node->inputs[0]->producer;
	int axis = node->attrs.axis;
	int64_t next = 0;

	if (!simplify_moves(s, node, ZDPU_OP_CONCAT))
		return NULL;
	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_node *slice = node->inputs[i]->producer;

		if (!takes_run(s, slice, axis) || slice->inputs[0] != first->inputs[0] ||
		    slice->attrs.begin[axis] != first->attrs.begin[axis] + next)
			return NULL;
		next += slice->attrs.shape.dim[axis];
	}
	return zdpu_emit_slice(&s->b, first->inputs[0], axis, first->attrs.begin[axis], 1, next);
}
