// SPDX-License-Identifier: MIT
#include "simplify/index_map.h"

static bool can_follow(const struct simplifier *s, const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_RESHAPE:
	case ZDPU_OP_TRANSPOSE:
	case ZDPU_OP_SLICE:
	case ZDPU_OP_TILE:
	case ZDPU_OP_EXPAND:
	case ZDPU_OP_DEPTH_TO_SPACE:
	case ZDPU_OP_SPACE_TO_DEPTH:
		return simplify_moves(s, node, node->op) && zdpu_tensor_elements(node->outputs[0]);
	default:
		return false;
	}
}

struct chain chain_to(const struct simplifier *s, const struct zdpu_tensor *x)
{
	struct chain chain = { 0 };

	while (chain.length < MAX_CHAIN && x->producer && can_follow(s, x->producer)) {
		chain.node[chain.length++] = x->producer;
		x = x->producer->inputs[0];
	}
	return chain;
}

struct zdpu_tensor *chain_start(const struct chain *chain, int length)
{
	return chain->node[length - 1]->inputs[0];
}

static void append(struct index_map *d, int64_t size, int64_t stride)
{
	if (size > 1)
		d->digit[d->count++] = (struct digit){ size, stride };
}

static void append_axis(struct index_map *d, const struct index_map *from, int axis)
{
	for (int i = from->first[axis]; i < from->first[axis + 1]; i++)
		append(d, from->digit[i].size, from->digit[i].stride);
}

struct index_map index_map_of(const struct zdpu_tensor *x)
{
	struct index_map d = { 0 };

	append(&d, zdpu_tensor_elements(x), 1);
	return d;
}

/* Neighbours that step through memory as one digit would are made one. */
static struct index_map joined(const struct index_map *d)
{
	struct index_map result = { .base = d->base };

	for (int i = 0; i < d->count; i++) {
		struct digit next = d->digit[i];

		if (result.count &&
		    result.digit[result.count - 1].stride == next.size * next.stride)
			next.size *= result.digit[--result.count].size;
		append(&result, next.size, next.stride);
	}
	return result;
}

bool index_map_group(struct index_map *d, const struct zdpu_shape *shape)
{
	struct index_map rest = joined(d);
	struct digit *next = rest.digit;

	d->count = 0;
	for (int axis = 0; axis < shape->rank; axis++) {
		d->first[axis] = d->count;
		for (int64_t needed = shape->dim[axis]; needed > 1;) {
			int64_t size = zdpu_min(needed, next->size);

			if (size < 2 || needed % size || next->size % size)
				return false;
			next->size /= size;
			append(d, size, next->stride * next->size);
			needed /= size;
			next += next->size == 1;
		}
	}
	d->first[shape->rank] = d->count;
	return true;
}

int64_t index_map_offset(const struct index_map *d, int axis, int64_t index)
{
	int64_t offset = 0;

	for (int i = d->first[axis + 1]; i-- > d->first[axis]; index /= d->digit[i].size)
		offset += index % d->digit[i].size * d->digit[i].stride;
	return offset;
}

bool index_map_transpose(struct index_map *d, const struct zdpu_shape *shape, const int *perm)
{
	struct index_map result = { .base = d->base };

	if (!index_map_group(d, shape))
		return false;
	for (int axis = 0; axis < shape->rank; axis++)
		append_axis(&result, d, perm[axis]);
	*d = result;
	return true;
}

static bool slice(struct index_map *d, const struct zdpu_shape *shape, const struct zdpu_attrs *a)
{
	struct index_map result = { .base = d->base };

	if (!index_map_group(d, shape))
		return false;
	for (int axis = 0; axis < shape->rank; axis++) {
		int64_t count = a->shape.dim[axis];

		result.base += index_map_offset(d, axis, a->begin[axis]);
		if (count == shape->dim[axis] && !a->begin[axis])
			append_axis(&result, d, axis);
		else if (count > 1 && d->first[axis + 1] - d->first[axis] != 1)
			return false;
		else if (count > 1)
			append(&result, count, d->digit[d->first[axis]].stride * a->step[axis]);
	}
	*d = result;
	return true;
}

static bool repeat(struct index_map *d, const struct zdpu_shape *from, const struct zdpu_shape *to)
{
	struct index_map result = { .base = d->base };
	int added = to->rank - from->rank;

	if (!index_map_group(d, from))
		return false;
	append(&result, zdpu_shape_product(to, 0, added), 0);
	for (int axis = 0; axis < from->rank; axis++) {
		append(&result, to->dim[added + axis] / from->dim[axis], 0);
		append_axis(&result, d, axis);
	}
	*d = result;
	return true;
}

static bool follow(struct index_map *d, const struct zdpu_node *node)
{
	static const int swap_blocks[] = { 0, 1, 3, 2, 4, 5 };
	const int64_t *in = node->inputs[0]->shape.dim, *out = node->outputs[0]->shape.dim;
	int64_t block = node->attrs.count;

	switch (node->op) {
	case ZDPU_OP_TRANSPOSE:
		return index_map_transpose(d, &node->inputs[0]->shape, node->attrs.perm);
	case ZDPU_OP_SLICE:
		return slice(d, &node->inputs[0]->shape, &node->attrs);
	case ZDPU_OP_TILE:
	case ZDPU_OP_EXPAND:
		return repeat(d, &node->inputs[0]->shape, &node->outputs[0]->shape);
	case ZDPU_OP_DEPTH_TO_SPACE:
		return index_map_transpose(
			d, &ZDPU_SHAPE(in[0], in[1], in[2], block, block, out[3]), swap_blocks);
	case ZDPU_OP_SPACE_TO_DEPTH:
		return index_map_transpose(
			d, &ZDPU_SHAPE(in[0], out[1], block, out[2], block, in[3]), swap_blocks);
	default:
		return node->op == ZDPU_OP_RESHAPE;
	}
}

bool index_map_follow(struct index_map *d, const struct chain *chain, int length)
{
	while (length--)
		if (!follow(d, chain->node[length]))
			return false;
	return true;
}
