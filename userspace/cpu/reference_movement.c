// SPDX-License-Identifier: MIT
/* The reference for operators that move values about: for each result, where it comes from. */
#include <inttypes.h>
#include <string.h>

#include "cpu/reference.h"

#define PADDING (-1)

int64_t zdpu_pad_source(enum zdpu_pad_mode mode, int64_t i, int64_t size)
{
	if (i >= 0 && i < size)
		return i;
	switch (mode) {
	case ZDPU_PAD_EDGE:
		return zdpu_clamp(i, 0, size - 1);
	case ZDPU_PAD_REFLECT:
		i = zdpu_mod(i, zdpu_max(2 * size - 2, 1));
		return i < size ? i : 2 * size - 2 - i;
	case ZDPU_PAD_SYMMETRIC:
		i = zdpu_mod(i, 2 * size);
		return i < size ? i : 2 * size - 1 - i;
	case ZDPU_PAD_WRAP:
		return zdpu_mod(i, size);
	default:
		return PADDING;
	}
}

static void move_blocks(const struct zdpu_node *node, const int64_t *at, int64_t *from)
{
	int64_t block = node->attrs.count, y = at[ZDPU_AXIS_H], x = at[ZDPU_AXIS_W];
	int64_t channels, place;

	if (node->op == ZDPU_OP_DEPTH_TO_SPACE) {
		channels = node->outputs[0]->shape.dim[ZDPU_AXIS_C];
		from[ZDPU_AXIS_H] = y / block;
		from[ZDPU_AXIS_W] = x / block;
		from[ZDPU_AXIS_C] = (y % block * block + x % block) * channels + at[ZDPU_AXIS_C];
	} else {
		channels = node->inputs[0]->shape.dim[ZDPU_AXIS_C];
		place = at[ZDPU_AXIS_C] / channels;
		from[ZDPU_AXIS_H] = y * block + place / block;
		from[ZDPU_AXIS_W] = x * block + place % block;
		from[ZDPU_AXIS_C] = at[ZDPU_AXIS_C] % channels;
	}
}

/* Turns @from, a copy of @at, into an index of the input whose number it returns, or PADDING. */
static int find_source(const struct zdpu_node *node, const int64_t *at, int64_t *from)
{
	const struct zdpu_shape *in = &node->inputs[0]->shape;
	const struct zdpu_attrs *a = &node->attrs;
	const int *stride = a->window.stride;

	if (node->op == ZDPU_OP_INTERLEAVE) {
		from[ZDPU_AXIS_H] /= stride[0];
		from[ZDPU_AXIS_W] /= stride[1];
		return (int)(at[ZDPU_AXIS_H] % stride[0] * stride[1] + at[ZDPU_AXIS_W] % stride[1]);
	}
	if (node->op == ZDPU_OP_DEPTH_TO_SPACE || node->op == ZDPU_OP_SPACE_TO_DEPTH)
		move_blocks(node, at, from);
	for (int axis = 0; axis < in->rank; axis++) {
		if (node->op == ZDPU_OP_TRANSPOSE)
			from[a->perm[axis]] = at[axis];
		if (node->op == ZDPU_OP_SLICE)
			from[axis] = a->begin[axis] + at[axis] * a->step[axis];
		if (node->op == ZDPU_OP_TILE)
			from[axis] %= in->dim[axis];
		if (node->op != ZDPU_OP_PAD)
			continue;
		from[axis] =
			zdpu_pad_source(a->pad_mode, at[axis] - a->before[axis], in->dim[axis]);
		if (from[axis] == PADDING)
			return PADDING;
	}
	return 0;
}

void zdpu_reference_rearrange(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	const struct zdpu_shape *out = &node->outputs[0]->shape;

	zdpu_for_each_index(at, i, out) {
		int64_t from[ZDPU_MAX_RANK];
		int input;

		memcpy(from, at, sizeof(from));
		input = find_source(node, at, from);
		if (input == PADDING)
			zdpu_output_real(call, i, node->attrs.value);
		else
			zdpu_output_copy(
				call, i, input,
				zdpu_index_offset(&node->inputs[0]->shape, from, out->rank));
	}
}

static void copy_run(const struct zdpu_call *call, int64_t to, int input, int64_t from,
		     int64_t count)
{
	for (int64_t i = 0; i < count; i++)
		zdpu_output_copy(call, to + i, input, from + i);
}

void zdpu_reference_concat(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	struct zdpu_lines out = zdpu_lines_along(&node->outputs[0]->shape, node->attrs.axis);
	int64_t to = 0;

	for (int64_t outer = 0; outer < out.outer; outer++) {
		for (int input = 0; input < node->input_count; input++) {
			int64_t count =
				node->inputs[input]->shape.dim[node->attrs.axis] * out.inner;

			copy_run(call, to, input, outer * count, count);
			to += count;
		}
	}
}

/* Element @i of the indices, as a place along @axis of the data. Negative counts from the end. */
static int64_t load_index(const struct zdpu_call *call, int64_t i, int axis)
{
	const struct zdpu_shape *data = &call->node->inputs[0]->shape;
	int64_t index = zdpu_input_integer(call, 1, i), size = data->dim[axis];

	if (index < -size || index >= size)
		return zdpu_fail(call->err, -ERANGE,
				 "index %" PRId64 " is outside axis %d of shape %s", index, axis,
				 zdpu_shape_text(data).text);
	return index < 0 ? index + size : index;
}

int zdpu_reference_gather(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	struct zdpu_lines data = zdpu_lines_along(&node->inputs[0]->shape, node->attrs.axis);
	int64_t count = zdpu_tensor_elements(node->inputs[1]);

	for (int64_t i = 0; i < data.outer * count; i++) {
		int64_t index = load_index(call, i % count, node->attrs.axis);

		if (index < 0)
			return (int)index;
		copy_run(call, i * data.inner, 0, (i / count * data.length + index) * data.inner,
			 data.inner);
	}
	return 0;
}

int zdpu_reference_gather_elements(const struct zdpu_call *call)
{
	const struct zdpu_shape *data = &call->node->inputs[0]->shape;
	int axis = call->node->attrs.axis;

	zdpu_for_each_index(at, i, &call->node->outputs[0]->shape) {
		int64_t from[ZDPU_MAX_RANK];

		memcpy(from, at, sizeof(from));
		from[axis] = load_index(call, i, axis);
		if (from[axis] < 0)
			return (int)from[axis];
		zdpu_output_copy(call, i, 0, zdpu_index_offset(data, from, data->rank));
	}
	return 0;
}

/* GATHER_ND and SCATTER_ND, whose indices are tuples that each select a run of the data. */
int zdpu_reference_tuples(const struct zdpu_call *call)
{
	const struct zdpu_node *node = call->node;
	const struct zdpu_shape *data = &node->inputs[0]->shape, *indices = &node->inputs[1]->shape;
	bool scatter = node->op == ZDPU_OP_SCATTER_ND;
	int batch = scatter ? 0 : node->attrs.axis, depth = (int)indices->dim[indices->rank - 1];
	int64_t tuples = zdpu_shape_product(indices, 0, indices->rank - 1);
	int64_t per_batch = zdpu_shape_product(indices, batch, indices->rank - 1);
	int64_t run = zdpu_shape_product(data, batch + depth, data->rank);

	if (scatter)
		copy_run(call, 0, 0, 0, zdpu_shape_elements(data));
	for (int64_t tuple = 0; tuple < tuples; tuple++) {
		int64_t place = tuple / per_batch;

		for (int i = 0; i < depth; i++) {
			int64_t index = load_index(call, tuple * depth + i, batch + i);

			if (index < 0)
				return (int)index;
			place = place * data->dim[batch + i] + index;
		}
		if (scatter)
			copy_run(call, place * run, 2, tuple * run, run);
		else
			copy_run(call, tuple * run, 0, place * run, run);
	}
	return 0;
}

void zdpu_reference_reshape(const struct zdpu_call *call)
{
	copy_run(call, 0, 0, 0, zdpu_tensor_elements(call->node->outputs[0]));
}
