// SPDX-License-Identifier: MIT
/*
 * A strided 1x1 window skips pixels. If all the readers of a tensor do, those pixels need not be
 * made, as at the end of each stage of the first ResNets.
 */
#include "codegen/layout/reform.h"

/* If @reader takes every so many pixels along @axis from the first to the end, how many; else 1. */
static int64_t step_of(const struct zdpu_node *reader, int axis)
{
	const struct zdpu_window *window = &reader->attrs.window;
	int64_t step = 1;

	if (reader->op == ZDPU_OP_SLICE && !reader->attrs.begin[axis])
		step = reader->attrs.step[axis];
	else if (zdpu_has_window(reader) && window->kernel[axis - ZDPU_AXIS_H] == 1)
		step = window->stride[axis - ZDPU_AXIS_H];
	if (step > 1 && zdpu_dim(reader->outputs[0], axis) !=
				zdpu_ceil_div(zdpu_dim(reader->inputs[0], axis), step))
		return 1;
	return step;
}

static int common_step(const struct zdpu_tensor *y, int axis)
{
	int64_t step = y->uses && !y->output_count ? step_of(y->uses->node, axis) : 1;

	zdpu_for_each_use(use, y)
		if (step_of(use->node, axis) != step)
			return 1;
	return step <= ZDPU_PROVEN_STRIDE ? (int)step : 1;
}

static bool can_take_stride(const struct zdpu_node *node, int axis, int step)
{
	const struct zdpu_window *window = &node->attrs.window;

	if (!zdpu_has_window(node))
		return zdpu_is_elementwise(node);
	return !zdpu_is_dilated(window) &&
	       window->stride[axis - ZDPU_AXIS_H] * step <= ZDPU_PROVEN_STRIDE;
}

/* What @node would make, but only every @step pixels along @axis. */
static struct zdpu_tensor *emit_strided(struct zdpu_builder *b, const struct zdpu_node *node,
					int axis, int step)
{
	int64_t count = zdpu_ceil_div(zdpu_dim(node->outputs[0], axis), step);
	struct zdpu_tensor *inputs[3] = { NULL };
	struct zdpu_attrs attrs = node->attrs;

	if (zdpu_has_window(node))
		attrs.window.stride[axis - ZDPU_AXIS_H] *= step;
	for (int i = 0; i < node->input_count; i++)
		inputs[i] = zdpu_has_window(node) || i >= zdpu_map_inputs(node) ?
				    node->inputs[i] :
				    zdpu_emit_slice(b, node->inputs[i], axis, 0, step, count);
	return zdpu_emit_like(b, node, &attrs, inputs[0], inputs[1], inputs[2]);
}

static bool takes_all(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_SLICE && !node->outputs[0]->output_count &&
	       zdpu_shape_equal(&node->inputs[0]->shape, &node->outputs[0]->shape);
}

static int take_stride(const struct zdpu_reformer *r, struct zdpu_node *node, int axis, int step)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_tensor *y = emit_strided(&b, node, axis, step);

	if (!y)
		return r->err->code;
	while (node->outputs[0]->uses) {
		struct zdpu_node *reader = node->outputs[0]->uses->node;

		if (zdpu_has_window(reader))
			reader->attrs.window.stride[axis - ZDPU_AXIS_H] = 1;
		else
			reader->attrs.step[axis] = 1;
		zdpu_node_set_input(reader, 0, y);
		if (takes_all(reader)) {
			zdpu_replace_uses(r->graph, reader->outputs[0], y);
			zdpu_node_remove(r->graph, reader);
		}
	}
	return 0;
}

/* Going backwards, a stride moves on for as long as it meets layers that have no other readers. */
int zdpu_reform_strides(const struct zdpu_reformer *r)
{
	for (int axis = ZDPU_AXIS_H; axis <= ZDPU_AXIS_W; axis++)
		for (struct zdpu_node *node = r->graph->last, *next; node; node = next) {
			int step = common_step(node->outputs[0], axis);
			bool moves = step > 1 && can_take_stride(node, axis, step);

			if (moves && take_stride(r, node, axis, step))
				return r->err->code;
			next = node->prev;
			if (moves)
				zdpu_node_remove(r->graph, node);
		}
	return 0;
}
