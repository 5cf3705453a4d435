// SPDX-License-Identifier: MIT
/* Signals, which are maps one pixel high or wide. Exchanging their axes moves no byte. */
#include "codegen/layout/reform.h"
#include "codegen/machine/views.h"

static void exchange_pair(int pair[2])
{
	int first = pair[0];

	pair[0] = pair[1];
	pair[1] = first;
}

static void exchange_sides(int64_t axes[ZDPU_MAX_RANK])
{
	int64_t height = axes[ZDPU_AXIS_H];

	axes[ZDPU_AXIS_H] = axes[ZDPU_AXIS_W];
	axes[ZDPU_AXIS_W] = height;
}

static int other_axis(int axis)
{
	return axis == ZDPU_AXIS_H ? ZDPU_AXIS_W : ZDPU_AXIS_H;
}

/* Whether @node works on signals that are one pixel along @axis, and makes one. */
static bool lies_across(const struct zdpu_reformer *r, const struct zdpu_node *node, int axis)
{
	int length;

	if (node->op == ZDPU_OP_RESHAPE || node->op == ZDPU_OP_ARG_MAX ||
	    node->attrs.window.kernel[axis - ZDPU_AXIS_H] > 1 ||
	    zdpu_dim(node->outputs[0], axis) > 1)
		return false;
	for (int i = 0; i < zdpu_map_inputs(node); i++)
		if (zdpu_dim(node->inputs[i], axis) > 1)
			return false;
	length = zdpu_max(zdpu_dim(node->inputs[0], other_axis(axis)),
			  zdpu_dim(node->outputs[0], other_axis(axis)));
	/* A short one that an ordinary layer leaves in the banks is not worth a trip through DDR.
	 */
	return length >= (zdpu_is_computed(node->inputs[0]) ? 2 * r->target->pp : 2);
}

static struct zdpu_attrs exchanged_attrs(const struct zdpu_node *node)
{
	struct zdpu_attrs attrs = node->attrs;

	exchange_pair(attrs.window.kernel);
	exchange_pair(attrs.window.stride);
	exchange_pair(attrs.window.dilation);
	exchange_pair(attrs.window.pad_before);
	exchange_pair(attrs.window.pad_after);
	exchange_pair(attrs.window.overhang);
	if (node->op == ZDPU_OP_SLICE) {
		exchange_sides(attrs.begin);
		exchange_sides(attrs.step);
		exchange_sides(attrs.shape.dim);
	}
	if (node->op == ZDPU_OP_CONCAT && attrs.axis != ZDPU_AXIS_C)
		attrs.axis = other_axis(attrs.axis);
	return attrs;
}

static struct zdpu_tensor *exchanged(struct zdpu_builder *b, struct zdpu_tensor *x)
{
	struct zdpu_shape shape = x->shape;

	/* Biases and slopes have no such axes. */
	if (shape.rank != 4)
		return x;
	exchange_sides(shape.dim);
	return zdpu_view(b, x, shape);
}

static int exchange_axes(const struct zdpu_reformer *r, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_tensor **inputs = zdpu_tensor_list(&b, node->input_count), *y;
	struct zdpu_attrs attrs = exchanged_attrs(node);

	if (!inputs)
		return -ENOMEM;
	for (int i = 0; i < node->input_count; i++)
		inputs[i] = exchanged(&b, node->inputs[i]);
	y = zdpu_with_position(zdpu_emit(&b, node->op, &attrs, node->input_count, inputs),
			       node->outputs[0]->position);
	return zdpu_replace_node(&b, node, zdpu_emit_reshape(&b, y, node->outputs[0]->shape));
}

static int lay_along(const struct zdpu_reformer *r, int axis)
{
	int ret = 0;

	zdpu_for_each_node_safe(node, r->graph)
		if (!ret && lies_across(r, node, axis))
			ret = exchange_axes(r, node);
	zdpu_graph_prune(r->graph);
	return ret;
}

int zdpu_reform_signals_to_rows(const struct zdpu_reformer *r)
{
	return lay_along(r, ZDPU_AXIS_W);
}

int zdpu_reform_signals_to_columns(const struct zdpu_reformer *r)
{
	return lay_along(r, ZDPU_AXIS_H);
}

static bool halves_signal(const struct zdpu_node *node)
{
	return !zdpu_op_is_view(node->op) && node->attrs.window.stride[0] == 2 &&
	       zdpu_dim(node->inputs[0], ZDPU_AXIS_W) == 1 &&
	       zdpu_dim(node->outputs[0], ZDPU_AXIS_H) > 1;
}

static bool is_elew(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_ADD || node->op == ZDPU_OP_CONVERT ||
	       (node->op == ZDPU_OP_MUL && !zdpu_node_is_gate(node));
}

/* The layer before @node that halved the signal, unless an ELEW between can change the layout. */
static struct zdpu_node *previous_halving(const struct zdpu_node *node)
{
	struct zdpu_node *before = node->inputs[0]->producer;

	while (before && !zdpu_op_is_view(before->op) && !is_elew(before)) {
		if (halves_signal(before))
			return before;
		before = before->inputs[0]->producer;
	}
	return NULL;
}

/* The copy goes straight after @node, where the signal is already halved. */
static int copy_result(const struct zdpu_reformer *r, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_tensor *y =
		zdpu_emit_like(&b, node, &node->attrs, node->inputs[0],
			       node->input_count > 1 ? node->inputs[1] : NULL, zdpu_bias_of(node));

	return zdpu_replace_node(&b, node,
				 ZDPU_EMIT(&b, ZDPU_OP_CONVERT, ZDPU_ATTRS(.dtype = ZDPU_FIX8), y));
}

int zdpu_reform_signal_strides(const struct zdpu_reformer *r)
{
	bool changed = false;

	zdpu_for_each_node(node, r->graph) {
		struct zdpu_node *before = halves_signal(node) ? previous_halving(node) : NULL;

		if (before && copy_result(r, before))
			return r->err->code;
		changed |= !!before;
	}
	return changed;
}
