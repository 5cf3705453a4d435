// SPDX-License-Identifier: MIT
/* Windows that do less work in another shape. */
#include <string.h>

#include "codegen/layout/reform.h"

/* A row shorter than this in each lane would not repay the trip through DDR. */
#define LEAST_COLUMNS 8

static int replace(struct zdpu_builder *b, struct zdpu_node *node, struct zdpu_tensor *result)
{
	return zdpu_replace_node(b, node, zdpu_with_position(result, node->outputs[0]->position));
}

static bool is_sliding_max(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_MAX_POOL && node->attrs.window.stride[0] == 1 &&
	       node->attrs.window.stride[1] == 1;
}

/*
 * The window that, over the result of @small, gives that of @large. Every window must hold a real
 * pixel, and @small must keep the size of its input, or its edges would not stand for the padding.
 */
static bool rest_of_window(const struct zdpu_window *large, const struct zdpu_window *small,
			   struct zdpu_window *rest)
{
	*rest = (struct zdpu_window){ 0 };
	for (int i = 0; i < 2; i++) {
		rest->kernel[i] = large->kernel[i] - small->kernel[i] + 1;
		rest->pad_before[i] = large->pad_before[i] - small->pad_before[i];
		rest->pad_after[i] = large->pad_after[i] - small->pad_after[i];
		if (small->pad_before[i] + small->pad_after[i] != small->kernel[i] - 1 ||
		    rest->pad_before[i] < 0 || rest->pad_after[i] < 0 ||
		    rest->pad_before[i] + rest->pad_after[i] != rest->kernel[i] - 1)
			return false;
	}
	return true;
}

static int taps(const struct zdpu_window *window)
{
	return window->kernel[0] * window->kernel[1];
}

/* Rounding is monotonic, so it does not matter which pool of a cascade rescales. */
static int cascade(const struct zdpu_reformer *r, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_attrs best = node->attrs;
	struct zdpu_node *smaller = NULL, *first;

	zdpu_for_each_use(use, node->inputs[0]) {
		struct zdpu_node *other = use->node;
		int position = other->outputs[0]->position;
		struct zdpu_window rest;

		if (is_sliding_max(other) &&
		    taps(&other->attrs.window) < taps(&node->attrs.window) &&
		    (position == node->inputs[0]->position ||
		     position == node->outputs[0]->position) &&
		    rest_of_window(&node->attrs.window, &other->attrs.window, &rest) &&
		    taps(&rest) < taps(&best.window)) {
			best.window = rest;
			smaller = other;
		}
	}
	if (!smaller)
		return 0;
	first = node->inputs[0]->producer ? node->inputs[0]->producer->next : r->graph->first;
	if (first != smaller)
		zdpu_node_move(r->graph, smaller, first);
	return replace(&b, node, ZDPU_EMIT(&b, ZDPU_OP_MAX_POOL, &best, smaller->outputs[0]));
}

static struct zdpu_attrs along(const struct zdpu_window *window, int axis)
{
	struct zdpu_attrs attrs = { .window.kernel = { 1, 1 } };

	attrs.window.kernel[axis] = window->kernel[axis];
	attrs.window.stride[axis] = window->stride[axis];
	attrs.window.pad_before[axis] = window->pad_before[axis];
	attrs.window.pad_after[axis] = window->pad_after[axis];
	return attrs;
}

/* Rows first. No pass is quicker than the write port, which takes one row a cycle. */
static int separate(const struct zdpu_reformer *r, struct zdpu_node *node)
{
	const struct zdpu_window *window = &node->attrs.window;
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_attrs down = along(window, 0), across = along(window, 1);
	int64_t port = r->target->ap, in = zdpu_dim(node->inputs[0], ZDPU_AXIS_W);
	int64_t out = zdpu_dim(node->outputs[0], ZDPU_AXIS_W);
	int64_t apart =
		in * zdpu_max(window->kernel[0], port) + out * zdpu_max(window->kernel[1], port);
	struct zdpu_tensor *x;

	if (5 * apart > 4 * out * taps(window))
		return 0;
	x = ZDPU_EMIT(&b, ZDPU_OP_MAX_POOL, &down, node->inputs[0]);
	return replace(&b, node, ZDPU_EMIT(&b, ZDPU_OP_MAX_POOL, &across, x));
}

int zdpu_reform_pools(const struct zdpu_reformer *r)
{
	int ret = 0;

	/* Backwards, so that the smaller pools still read the same input. */
	zdpu_for_each_node_reverse(node, r->graph)
		if (!ret && is_sliding_max(node))
			ret = cascade(r, node);
	zdpu_for_each_node_safe(node, r->graph)
		if (!ret && node->op == ZDPU_OP_MAX_POOL)
			ret = separate(r, node);
	return ret;
}

static int subsample(const struct zdpu_reformer *r, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_window *window = &node->attrs.window;
	struct zdpu_tensor *x = node->inputs[0];

	for (int i = 0; i < 2; i++) {
		/* Short runs cost more than the pixels between them. */
		if (window->kernel[i] > 1 || window->stride[i] == 1 ||
		    (i && zdpu_channels(node->inputs[0]) < 4L * r->target->cp))
			continue;
		x = zdpu_emit_slice(&b, x, ZDPU_AXIS_H + i, 0, window->stride[i],
				    zdpu_dim(node->outputs[0], ZDPU_AXIS_H + i));
		window->stride[i] = 1;
	}
	if (!x)
		return r->err->code;
	zdpu_node_set_input(node, 0, x);
	return 0;
}

/* If it is the only reader, its input can be laid out for it in the banks instead. */
int zdpu_reform_subsampling(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_for_each_node(node, r->graph)
		if (!ret && node->op == ZDPU_OP_CONV && node->attrs.window.kernel[0] == 1 &&
		    node->attrs.window.stride[0] > 1 &&
		    (!node->inputs[0]->producer || !zdpu_sole_user(node->inputs[0])))
			ret = subsample(r, node);
	return ret;
}

static bool differ_in_weights_only(const struct zdpu_node *a, const struct zdpu_node *b)
{
	if (!b || !zdpu_is_full_conv(b) || !zdpu_sole_user(b->outputs[0]) ||
	    a->inputs[0] != b->inputs[0] || a->input_count != b->input_count ||
	    a->attrs.act != b->attrs.act ||
	    memcmp(&a->attrs.window, &b->attrs.window, sizeof(a->attrs.window)) != 0)
		return false;
	for (int i = 1; i < a->input_count; i++)
		if (a->inputs[i]->position != b->inputs[i]->position)
			return false;
	return true;
}

/* Operand @index of the convolutions that make @pieces, one after the other. */
static struct zdpu_tensor *stack_operands(struct zdpu_builder *b, struct zdpu_tensor *const *pieces,
					  int count, int index)
{
	const struct zdpu_tensor *first = pieces[0]->producer->inputs[index];
	struct zdpu_shape shape = first->shape;
	size_t bytes = zdpu_tensor_bytes(first);
	struct zdpu_tensor *stack;

	shape.dim[0] *= count;
	stack = zdpu_emit_constant(b, ZDPU_FIX8, shape, NULL);
	for (int i = 0; stack && i < count; i++)
		memcpy(zdpu_values(stack) + i * bytes,
		       zdpu_values(pieces[i]->producer->inputs[index]), bytes);
	return zdpu_with_position(stack, first->position);
}

/* The channels of the result are @count pixels, so it is saved in long runs, not in combs. */
static struct zdpu_tensor *merge_row(struct zdpu_builder *b, struct zdpu_tensor *const *pieces,
				     int count)
{
	const struct zdpu_node *first = pieces[0]->producer;
	struct zdpu_tensor *weights = stack_operands(b, pieces, count, 1);
	struct zdpu_tensor *bias = zdpu_bias_of(first) ? stack_operands(b, pieces, count, 2) : NULL;
	struct zdpu_shape shape = pieces[0]->shape;

	if (zdpu_bias_of(first) && !bias)
		return NULL;
	shape.dim[ZDPU_AXIS_W] *= count;
	return zdpu_emit_reshape(b,
				 zdpu_emit_conv(b, &first->attrs, first->inputs[0], weights, bias,
						pieces[0]->position),
				 shape);
}

static int merge_phases(const struct zdpu_reformer *r, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	int rows = node->attrs.window.stride[0], columns = node->attrs.window.stride[1];
	struct zdpu_tensor **merged;

	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_node *first = node->inputs[i - i % columns]->producer;

		if (!first || !differ_in_weights_only(first, node->inputs[i]->producer))
			return 0;
	}
	merged = zdpu_tensor_list(&b, rows);
	if (!merged)
		return -ENOMEM;
	for (int i = 0; i < rows; i++)
		merged[i] = merge_row(&b, node->inputs + (size_t)i * columns, columns);
	return replace(&b, node,
		       zdpu_emit(&b, ZDPU_OP_INTERLEAVE, ZDPU_ATTRS(.window.stride = { rows, 1 }),
				 rows, merged));
}

/* Merged phases are saved in whole rows, so those must not become combs on the way to DDR. */
static bool gains_by_merging(const struct zdpu_target *target, const struct zdpu_node *node)
{
	int64_t channels = zdpu_channels(node->outputs[0]);

	if (node->op != ZDPU_OP_INTERLEAVE || node->attrs.window.stride[1] == 1)
		return false;
	zdpu_for_each_use(use, node->outputs[0])
		if (zdpu_joins_with_gaps(use->node))
			return false;
	return channels % target->cp || channels < 4L * target->cp;
}

int zdpu_reform_phases(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_for_each_node_safe(node, r->graph)
		if (!ret && gains_by_merging(r->target, node))
			ret = merge_phases(r, node);
	return ret;
}

/* The @count pixels of a row from @first on, with zeroes for those outside it. */
static struct zdpu_tensor *cut_row(struct zdpu_builder *b, struct zdpu_tensor *x, int64_t first,
				   int64_t count)
{
	int64_t begin = zdpu_max(first, 0), end = zdpu_min(first + count, zdpu_dim(x, ZDPU_AXIS_W));
	int64_t pads[2] = { begin - first, first + count - end };
	struct zdpu_tensor *pieces[3];
	int n = 0;

	for (int side = 0; side < 2; side++) {
		if (side)
			pieces[n++] = zdpu_emit_slice(b, x, ZDPU_AXIS_W, begin, 1, end - begin);
		if (pads[side])
			pieces[n++] = zdpu_emit_filled(
				b, ZDPU_SHAPE(1, 1, pads[side], zdpu_channels(x)), x->position, 0);
	}
	return zdpu_emit_concat(b, ZDPU_AXIS_W, n, pieces);
}

/* Copies overlapping pieces of the row below each other, one for each lane. */
static int stack_row(const struct zdpu_reformer *r, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_tensor *pieces[ZDPU_MAX_PP], *y = node->outputs[0];
	struct zdpu_attrs attrs = node->attrs;
	int64_t width = zdpu_dim(y, ZDPU_AXIS_W), columns = zdpu_ceil_div(width, r->target->pp);
	int64_t rows = zdpu_ceil_div(width, columns), stride = attrs.window.stride[1];

	for (int i = 0; i < rows; i++)
		pieces[i] = cut_row(&b, node->inputs[0],
				    i * columns * stride - attrs.window.pad_before[1],
				    (columns - 1) * stride + attrs.window.kernel[1]);
	attrs.window.stride[0] = 1;
	attrs.window.pad_before[1] = 0;
	attrs.window.pad_after[1] = 0;
	y = zdpu_emit_conv(&b, &attrs, zdpu_emit_concat(&b, ZDPU_AXIS_H, rows, pieces),
			   node->inputs[1], zdpu_bias_of(node), y->position);
	y = zdpu_emit_reshape(&b, y,
			      ZDPU_SHAPE(1, 1, rows * columns, zdpu_channels(node->outputs[0])));
	return replace(&b, node, zdpu_emit_slice(&b, y, ZDPU_AXIS_W, 0, 1, width));
}

/* The copy takes about four cycles for each line that goes in, and two for each that comes out. */
static bool gains_by_stacking(const struct zdpu_target *target, const struct zdpu_node *node)
{
	const struct zdpu_window *window = &node->attrs.window;
	int64_t width = zdpu_dim(node->outputs[0], ZDPU_AXIS_W);
	int64_t in = zdpu_ceil_div(zdpu_channels(node->inputs[0]), target->cp);
	int64_t out = zdpu_ceil_div(zdpu_channels(node->outputs[0]), target->cp);
	int64_t steps = window->kernel[1] * (zdpu_is_full_conv(node) ? in : 1);

	/* A 1x1 window over a width that divides needs only a view, which folding finds. */
	if (zdpu_dim(node->inputs[0], ZDPU_AXIS_H) > 1 || window->kernel[0] > 1 ||
	    zdpu_is_dilated(window) || width < (int64_t)LEAST_COLUMNS * target->pp ||
	    (window->kernel[1] == 1 && window->stride[1] == 1 && width % target->pp == 0))
		return false;
	return steps * out > 4 * in * window->stride[1] + 2 * out;
}

int zdpu_reform_flat_maps(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_for_each_node_safe(node, r->graph)
		if (!ret && node->op == ZDPU_OP_CONV && gains_by_stacking(r->target, node))
			ret = stack_row(r, node);
	return ret;
}
