// SPDX-License-Identifier: MIT
/* Windows that do less work in another shape. */
#include <string.h>

#include "codegen/layout/reform.h"
#include "isa/timing.h"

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

/* Whether the input of @node is made in the graph, and one layout serves all its readers. */
static bool shares_stride(const struct zdpu_node *node)
{
	if (!node->inputs[0]->producer || node->inputs[0]->output_count)
		return false;
	zdpu_for_each_use(use, node->inputs[0])
		if (!zdpu_has_window(use->node) ||
		    use->node->attrs.window.stride[0] != node->attrs.window.stride[0])
			return false;
	return true;
}

int zdpu_reform_subsampling(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_for_each_node(node, r->graph)
		if (!ret && node->op == ZDPU_OP_CONV && node->attrs.window.kernel[0] == 1 &&
		    node->attrs.window.stride[0] > 1 && !shares_stride(node))
			ret = subsample(r, node);
	return ret;
}

/* Whether two convolutions differ only in their weights, and in the columns that they read. */
static bool are_phases(const struct zdpu_node *a, const struct zdpu_node *b)
{
	const struct zdpu_window *first = &a->attrs.window, *second;

	if (!b || !zdpu_is_full_conv(b) || !zdpu_sole_user(b->outputs[0]) ||
	    a->inputs[0] != b->inputs[0] || a->input_count != b->input_count ||
	    a->attrs.act != b->attrs.act)
		return false;
	for (int i = 1; i < a->input_count; i++)
		if (a->inputs[i]->position != b->inputs[i]->position)
			return false;
	second = &b->attrs.window;
	return first->kernel[0] == second->kernel[0] &&
	       first->pad_before[0] == second->pad_before[0] &&
	       first->stride[0] == second->stride[0] && first->stride[1] == second->stride[1];
}

/* The window that covers those of all the convolutions that make @pieces. */
static struct zdpu_window covering_window(struct zdpu_tensor *const *pieces, int count)
{
	const struct zdpu_node *first = pieces[0]->producer;
	struct zdpu_window all = first->attrs.window;
	int end = 0;

	for (int i = 0; i < count; i++) {
		const struct zdpu_window *window = &pieces[i]->producer->attrs.window;

		all.pad_before[1] = zdpu_max(all.pad_before[1], window->pad_before[1]);
		end = zdpu_max(end, window->kernel[1] - window->pad_before[1]);
	}
	all.kernel[1] = all.pad_before[1] + end;
	all.pad_after[1] = zdpu_max((zdpu_dim(pieces[0], ZDPU_AXIS_W) - 1) * all.stride[1] + end -
					    zdpu_dim(first->inputs[0], ZDPU_AXIS_W),
				    0);
	return all;
}

/* The filters of all of them, one after the other, each at its own place in @window. */
static struct zdpu_tensor *stack_filters(struct zdpu_builder *b, struct zdpu_tensor *const *pieces,
					 int count, const struct zdpu_window *window)
{
	const struct zdpu_tensor *first = pieces[0]->producer->inputs[1];
	int64_t filters = first->shape.dim[0], depth = zdpu_channels(first);
	int64_t rows = filters * window->kernel[0];
	struct zdpu_tensor *stack = zdpu_emit_filled(
		b, ZDPU_SHAPE(count * filters, window->kernel[0], window->kernel[1], depth),
		first->position, 0);

	for (int64_t row = 0; stack && row < count * rows; row++) {
		const struct zdpu_node *conv = pieces[row / rows]->producer;
		int64_t bytes = conv->attrs.window.kernel[1] * depth;
		int shift = window->pad_before[1] - conv->attrs.window.pad_before[1];

		memcpy(zdpu_values(stack) + (row * window->kernel[1] + shift) * depth,
		       zdpu_values(conv->inputs[1]) + row % rows * bytes, bytes);
	}
	return stack;
}

static struct zdpu_tensor *stack_biases(struct zdpu_builder *b, struct zdpu_tensor *const *pieces,
					int count)
{
	const struct zdpu_tensor *first = zdpu_bias_of(pieces[0]->producer);
	int64_t filters = zdpu_channels(first);
	struct zdpu_tensor *stack =
		zdpu_emit_filled(b, ZDPU_SHAPE(count * filters), first->position, 0);

	for (int i = 0; stack && i < count; i++)
		memcpy(zdpu_values(stack) + i * filters,
		       zdpu_values(zdpu_bias_of(pieces[i]->producer)), filters);
	return stack;
}

/* The channels of the result are @count pixels, so it is saved in long runs, not in combs. */
static struct zdpu_tensor *merge_row(struct zdpu_builder *b, struct zdpu_tensor *const *pieces,
				     int count)
{
	const struct zdpu_node *first = pieces[0]->producer;
	struct zdpu_attrs attrs = { .window = covering_window(pieces, count),
				    .act = first->attrs.act };
	struct zdpu_tensor *weights = stack_filters(b, pieces, count, &attrs.window);
	struct zdpu_tensor *bias = zdpu_bias_of(first) ? stack_biases(b, pieces, count) : NULL;
	struct zdpu_shape shape = pieces[0]->shape;

	if (zdpu_bias_of(first) && !bias)
		return NULL;
	shape.dim[ZDPU_AXIS_W] *= count;
	return zdpu_emit_reshape(
		b, zdpu_emit_conv(b, &attrs, first->inputs[0], weights, bias, pieces[0]->position),
		shape);
}

/* For each pixel of a CONV with that many @filters, in hundredths of a cycle. */
static int64_t conv_rate(const struct zdpu_target *target, const struct zdpu_node *conv,
			 const struct zdpu_window *window, int64_t filters)
{
	int64_t lines = taps(window) * zdpu_ceil_div(zdpu_channels(conv->inputs[0]), target->cp);

	if (lines > ZDPU_BANK_LINES || window->kernel[1] > ZDPU_LIMIT_CONV_KERNEL)
		return INT32_MAX;
	return ZDPU_RATE_UNIT * zdpu_ceil_div(filters, target->cp) * zdpu_max(lines, target->pp) /
	       target->pp;
}

/* The same for all of @pieces as one, if each group of filters is trimmed to the phases in it. */
static int64_t trimmed_rate(const struct zdpu_target *target, struct zdpu_tensor *const *pieces,
			    int count)
{
	int64_t filters = zdpu_channels(pieces[0]), rate = 0;

	for (int64_t o = 0; o < count * filters; o += target->cp) {
		int64_t last = zdpu_min((o + target->cp - 1) / filters, count - 1);
		struct zdpu_window window =
			covering_window(pieces + o / filters, (int)(last - o / filters) + 1);

		rate += conv_rate(target, pieces[0]->producer, &window, 1);
	}
	return rate;
}

static int64_t merged_rate(const struct zdpu_reformer *r, struct zdpu_tensor *const *pieces,
			   int count)
{
	const struct zdpu_node *conv = pieces[0]->producer;
	struct zdpu_window all = covering_window(pieces, count);
	int64_t filters = count * zdpu_channels(pieces[0]);
	int64_t rate = conv_rate(r->target, conv, &all, filters);

	if (rate == INT32_MAX || !zdpu_optimises(r->options, ZDPU_OPT_TRIM) ||
	    zdpu_max(filters, zdpu_channels(conv->inputs[0])) >
		    (int64_t)ZDPU_MAX_TRIMMED_GROUPS * r->target->cp)
		return rate;
	return trimmed_rate(r->target, pieces, count);
}

/* Whether whole rows for the SAVEs are worth the zero weights. Saving partly overlaps the rest. */
static bool row_gains(const struct zdpu_reformer *r, struct zdpu_tensor *const *pieces, int count)
{
	int64_t filters = zdpu_channels(pieces[0]), apart = 0;

	for (int i = 0; i < count; i++)
		apart += conv_rate(r->target, pieces[i]->producer,
				   &pieces[i]->producer->attrs.window, filters) +
			 (ZDPU_SAVE_RUN_RATE +
			  (filters % ZDPU_BEAT_BYTES ? ZDPU_SAVE_BEAT_RATE : 0)) /
				 2;
	return merged_rate(r, pieces, count) < apart;
}

static int merge_phases(const struct zdpu_reformer *r, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	int rows = node->attrs.window.stride[0], columns = node->attrs.window.stride[1];
	struct zdpu_tensor **merged;

	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_node *first = node->inputs[i - i % columns]->producer;

		if (!first || !are_phases(first, node->inputs[i]->producer))
			return 0;
	}
	for (int i = 0; i < node->input_count; i += columns)
		if (!row_gains(r, node->inputs + i, columns))
			return 0;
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
