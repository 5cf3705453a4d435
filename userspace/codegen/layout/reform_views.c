// SPDX-License-Identifier: MIT
/* Views that need not be there, or not so early. Each costs a copy or a trip through DDR. */
#include "codegen/layout/reform.h"

/* Whether @slice takes a run of one @axis, and all of the others. */
static bool cuts_only(const struct zdpu_node *slice, int axis)
{
	if (!slice || slice->op != ZDPU_OP_SLICE)
		return false;
	for (int i = ZDPU_AXIS_H; i <= ZDPU_AXIS_C; i++)
		if (i == axis ? slice->attrs.step[i] != 1 :
				zdpu_dim(slice->outputs[0], i) != zdpu_dim(slice->inputs[0], i))
			return false;
	return true;
}

/* A slice that lies within one piece of a concat is a slice of that piece. */
static int look_through_concat(const struct zdpu_reformer *r, struct zdpu_node *slice)
{
	const struct zdpu_node *join = zdpu_made_by(slice->inputs[0], ZDPU_OP_CONCAT);
	struct zdpu_builder b = zdpu_builder_at(r->graph, slice, r->err);
	int axis = join ? join->attrs.axis : 0, piece = 0;
	int64_t begin = slice->attrs.begin[axis], count = zdpu_dim(slice->outputs[0], axis);

	if (!join || !cuts_only(slice, axis))
		return 0;
	while (begin >= zdpu_dim(join->inputs[piece], axis))
		begin -= zdpu_dim(join->inputs[piece++], axis);
	if (begin + count > zdpu_dim(join->inputs[piece], axis) || slice->outputs[0]->output_count)
		return 0;
	return zdpu_replace_node(&b, slice,
				 zdpu_emit_slice(&b, join->inputs[piece], axis, begin, 1, count));
}

/* How many pieces of @join, from @first on, are all of one tensor in order; or 0. */
static int count_rejoined(const struct zdpu_node *join, int first)
{
	const struct zdpu_node *slice = join->inputs[first]->producer;
	int axis = join->attrs.axis;
	int64_t end = 0;

	for (int i = first; i < join->input_count; i++) {
		const struct zdpu_node *next = join->inputs[i]->producer;

		if (!cuts_only(next, axis) || next->inputs[0] != slice->inputs[0] ||
		    next->attrs.begin[axis] != end)
			return 0;
		end += zdpu_dim(join->inputs[i], axis);
		if (end == zdpu_dim(slice->inputs[0], axis))
			return i - first + 1;
	}
	return 0;
}

/* A layer can save its whole result into a concat, but not a slice of it. */
static int rejoin_slices(const struct zdpu_reformer *r, struct zdpu_node *join)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, join, r->err);
	struct zdpu_tensor **pieces = zdpu_tensor_list(&b, join->input_count);
	int count = 0;

	if (!pieces)
		return -ENOMEM;
	for (int i = 0, run; i < join->input_count; i += run ?: 1) {
		run = count_rejoined(join, i);
		pieces[count++] = run ? join->inputs[i]->producer->inputs[0] : join->inputs[i];
	}
	if (count == join->input_count || (count == 1 && join->outputs[0]->output_count))
		return 0;
	return zdpu_replace_node(&b, join, zdpu_emit_concat(&b, join->attrs.axis, count, pieces));
}

/* Whether only slices of channels read the result of @conv, and those have no more lines in all. */
static bool is_only_split(const struct zdpu_target *target, const struct zdpu_node *conv)
{
	const struct zdpu_tensor *y = conv->outputs[0];
	int64_t groups = 0;

	zdpu_for_each_use(use, y) {
		if (!cuts_only(use->node, ZDPU_AXIS_C))
			return false;
		groups += zdpu_ceil_div(zdpu_channels(use->node->outputs[0]), target->cp);
	}
	return !y->output_count && groups <= zdpu_ceil_div(zdpu_channels(y), target->cp);
}

/* Each slice becomes a convolution with its own filters, whose result can stay in the banks. */
static int split_filters(const struct zdpu_reformer *r, struct zdpu_node *conv)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, conv, r->err);
	int ret = 0;

	while (!ret && conv->outputs[0]->uses) {
		struct zdpu_node *slice = conv->outputs[0]->uses->node;
		int64_t begin = slice->attrs.begin[ZDPU_AXIS_C],
			count = zdpu_channels(slice->outputs[0]);
		struct zdpu_tensor *weights =
			zdpu_constant_slice(&b, conv->inputs[1], 0, begin, 1, count);
		struct zdpu_tensor *bias =
			zdpu_constant_slice(&b, zdpu_bias_of(conv), 0, begin, 1, count);

		ret = zdpu_replace_node(
			&b, slice,
			zdpu_emit_like(&b, conv, &conv->attrs, conv->inputs[0], weights, bias));
	}
	return ret;
}

int zdpu_reform_views(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_for_each_node_safe(node, r->graph)
		if (!ret && node->op == ZDPU_OP_SLICE)
			ret = look_through_concat(r, node);
		else if (!ret && node->op == ZDPU_OP_CONCAT)
			ret = rejoin_slices(r, node);
	zdpu_graph_prune(r->graph);
	zdpu_for_each_node(node, r->graph)
		if (!ret && zdpu_is_full_conv(node) && is_only_split(r->target, node))
			ret = split_filters(r, node);
	zdpu_graph_prune(r->graph);
	return ret;
}

/* Whether @node treats each pixel alone, of an image that is nothing but another one repeated. */
static bool is_pointwise_on_upsampled(const struct zdpu_node *node)
{
	const struct zdpu_node *join = zdpu_made_by(node->inputs[0], ZDPU_OP_INTERLEAVE);
	const struct zdpu_window *window = &node->attrs.window;

	if (!join || node->op != ZDPU_OP_CONV)
		return false;
	for (int i = 1; i < join->input_count; i++)
		if (join->inputs[i] != join->inputs[0])
			return false;
	return window->kernel[0] * window->kernel[1] * window->stride[0] * window->stride[1] == 1;
}

static int convolve_first(const struct zdpu_reformer *r, struct zdpu_node *conv)
{
	const struct zdpu_node *join = conv->inputs[0]->producer;
	struct zdpu_builder b = zdpu_builder_at(r->graph, conv, r->err);
	struct zdpu_tensor **pieces = zdpu_tensor_list(&b, join->input_count);

	if (!pieces)
		return -ENOMEM;
	pieces[0] = zdpu_emit_like(&b, conv, &conv->attrs, join->inputs[0], conv->inputs[1],
				   zdpu_bias_of(conv));
	for (int i = 1; i < join->input_count; i++)
		pieces[i] = pieces[0];
	return zdpu_replace_node(&b, conv,
				 zdpu_emit(&b, join->op, &join->attrs, join->input_count, pieces));
}

int zdpu_reform_upsampling(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_for_each_node_safe(node, r->graph)
		if (!ret && is_pointwise_on_upsampled(node))
			ret = convolve_first(r, node);
	return ret;
}
