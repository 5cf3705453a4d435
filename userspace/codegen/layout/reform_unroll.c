// SPDX-License-Identifier: MIT
/*
 * The channels of a pixel that are left over after its full lines (A) take a line of their own (r)
 * under every tap. Unrolling puts the pixels of a kernel's rows side by side, so that their
 * left-overs can share a line, and the kernel is one row high:
 *
 *     row above   A A r
 *     own row     B B s    >    A A B B C C rst
 *     row below   C C t
 *
 * The ALU does that, and it cannot move a byte to another lane. But the convolution that makes the
 * pixel has idle lanes in its last line, and repeats the left-over filters there at no cost.
 */
#include <string.h>

#include "codegen/layout/reform.h"

/* The most lines between the taps of an ALU in AMD's code. */
#define MAX_LINES 60

/* Tensors that must have the same channels, as layers that treat each alone lie between them. */
struct family {
	size_t parent; /* of a tensor that does not stand for its family */
	bool fixed;    /* something other than a convolution makes or reads one of them */
	int channels;  /* that it had */
	int copies;    /* of the left-overs, or 0 if it stays as it is */
};

struct unroller {
	const struct zdpu_reformer *r;
	int least_percent;
	struct family *families;       /* by tensor */
	bool *chosen;		       /* by node */
	struct zdpu_tensor **unrolled; /* by node: its input, once a sibling has made that */
};

/* An unrolled pixel: the full lines of each row, of which the last @mixed end in a shared line. */
struct layout {
	int cp, rows;
	int full, left; /* the channels in the full lines of a pixel, and after them */
	int copies, mixed;
};

static struct layout find_layout(const struct unroller *u, const struct zdpu_node *conv,
				 int channels)
{
	struct layout l = { u->r->target->cp, conv->attrs.window.kernel[0] };

	l.left = channels % l.cp;
	l.full = channels - l.left;
	l.copies = l.left ? zdpu_min(l.cp / l.left, l.rows) : 1;
	l.mixed = zdpu_ceil_div(l.rows, l.copies);
	return l;
}

/* The first channel of the unrolled pixel that comes from @row. */
static int row_start(const struct layout *l, int row)
{
	return row * l->full + zdpu_max(row - (l->rows - l->mixed), 0) * l->cp;
}

/* The channel, among the copies, that @row of the kernel takes for @channel. */
static int source_of(const struct layout *l, int row, int channel)
{
	return channel < l->full ? channel : channel + row % l->copies * l->left;
}

/* Where that goes in the unrolled pixel. It keeps its lane. */
static int place_of(const struct layout *l, int row, int channel)
{
	return row_start(l, channel < l->full ? row : l->rows - l->mixed + row / l->copies) +
	       source_of(l, row, channel);
}

static struct family *family_of(const struct unroller *u, const struct zdpu_tensor *x)
{
	struct family *family = &u->families[x->id];

	while (family != &u->families[family->parent]) {
		family->parent = u->families[family->parent].parent;
		family = &u->families[family->parent];
	}
	return family;
}

static bool treats_channels_alike(const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_MAX_POOL:
	case ZDPU_OP_AVG_POOL:
	case ZDPU_OP_ADD:
	case ZDPU_OP_CONVERT:
	case ZDPU_OP_LEAKY_RELU:
	case ZDPU_OP_INTERLEAVE:
		return true;
	case ZDPU_OP_SLICE:
		return zdpu_channels(node->inputs[0]) == zdpu_channels(node->outputs[0]);
	default:
		return false;
	}
}

static bool is_plain_conv(const struct zdpu_node *node)
{
	return zdpu_is_full_conv(node) && node->inputs[1]->data &&
	       (!zdpu_bias_of(node) || zdpu_bias_of(node)->data);
}

static void find_families(const struct unroller *u)
{
	const struct zdpu_graph *graph = u->r->graph;

	for (size_t i = 0; i < graph->tensor_ids; i++)
		u->families[i].parent = i;
	zdpu_for_each_node(node, graph)
		for (int i = 0; treats_channels_alike(node) && i < node->input_count; i++)
			family_of(u, node->inputs[i])->parent = node->outputs[0]->id;
	zdpu_for_each_node(node, graph) {
		bool other = !is_plain_conv(node) && !treats_channels_alike(node);
		struct family *family = family_of(u, node->outputs[0]);

		family->channels = (int)zdpu_channels(node->outputs[0]);
		family->fixed |= other || node->outputs[0]->output_count;
		for (int i = 0; i < node->input_count; i++)
			family_of(u, node->inputs[i])->fixed |= other || !node->inputs[i]->producer;
	}
}

/* Whether @other reads the same rows of its input as @conv does. */
static bool is_sibling(const struct zdpu_node *conv, const struct zdpu_node *other)
{
	const struct zdpu_window *a = &conv->attrs.window, *b = &other->attrs.window;

	return zdpu_is_full_conv(other) && a->kernel[0] == b->kernel[0] &&
	       a->stride[0] == b->stride[0] && a->pad_before[0] == b->pad_before[0] &&
	       zdpu_dim(conv->outputs[0], ZDPU_AXIS_H) == zdpu_dim(other->outputs[0], ZDPU_AXIS_H);
}

/* For a band of the results of @conv and its siblings, if a column of the kernel has @lines. */
static int64_t conv_cycles(const struct zdpu_target *target, const struct zdpu_node *conv,
			   int lines)
{
	int64_t cycles = 0;

	zdpu_for_each_use(use, conv->inputs[0]) {
		const struct zdpu_tensor *y = use->node->outputs[0];

		if (is_sibling(conv, use->node))
			cycles += zdpu_dim(y, ZDPU_AXIS_W) *
				  zdpu_ceil_div(zdpu_channels(y), target->cp) *
				  zdpu_max(lines * use->node->attrs.window.kernel[1],
					   target->pp / target->conv_write_parallel);
	}
	return cycles;
}

static bool gains(const struct unroller *u, const struct zdpu_node *conv, const struct layout *l)
{
	const struct zdpu_target *target = u->r->target;
	int64_t width = zdpu_dim(conv->inputs[0], ZDPU_AXIS_W), misc, before, after;
	int lines = row_start(l, l->rows) / l->cp;

	if (l->mixed == l->rows || !l->full || lines > MAX_LINES || width == 1 ||
	    zdpu_dim(conv->outputs[0], ZDPU_AXIS_H) == 1)
		return false;
	misc = width * lines * (target->pp / target->ap) *
	       zdpu_max(l->rows, target->ap / target->alu_write_parallel);
	before = conv_cycles(target, conv, l->rows * (l->full / l->cp + 1));
	after = zdpu_max(conv_cycles(target, conv, lines), misc);
	return 100 * (before - after) >= u->least_percent * before;
}

/* Returns how many. */
static int choose_convs(const struct unroller *u)
{
	int count = 0;

	zdpu_for_each_node(node, u->r->graph) {
		struct family *family = family_of(u, node->inputs[0]);
		struct layout l;

		if (!is_plain_conv(node) || family->fixed)
			continue;
		l = find_layout(u, node, family->channels);
		u->chosen[node->id] = gains(u, node, &l);
		if (u->chosen[node->id])
			family->copies = zdpu_max(family->copies, l.copies);
		count += u->chosen[node->id];
	}
	return count;
}

static int count_left(const struct unroller *u, const struct family *family)
{
	return family->channels % u->r->target->cp;
}

static int count_channels(const struct unroller *u, const struct family *family)
{
	return family->channels + zdpu_max(family->copies - 1, 0) * count_left(u, family);
}

/* Gives the filters or the bias of @conv, which is its operand @index, their copies. */
static int repeat_left_overs(const struct unroller *u, struct zdpu_node *conv, int index)
{
	const struct family *family = family_of(u, conv->outputs[0]);
	struct zdpu_builder b = zdpu_builder_at(u->r->graph, conv, u->r->err);
	const struct zdpu_tensor *old = conv->inputs[index];
	size_t size = old->data->size, left = size / family->channels * count_left(u, family);
	struct zdpu_shape shape = old->shape;
	struct zdpu_tensor *wide;

	shape.dim[0] = count_channels(u, family);
	wide = zdpu_emit_filled(&b, shape, old->position, 0);
	if (!wide)
		return b.err->code;
	memcpy(zdpu_values(wide), zdpu_values(old), size);
	for (size_t at = size; at < wide->data->size; at += left)
		memcpy(zdpu_values(wide) + at, zdpu_values(old) + size - left, left);
	zdpu_node_set_input(conv, index, wide);
	return 0;
}

/* A reader that is not unrolled has zero weights for the copies. */
static int ignore_copies(const struct unroller *u, struct zdpu_node *conv)
{
	struct zdpu_builder b = zdpu_builder_at(u->r->graph, conv, u->r->err);
	const struct zdpu_tensor *old = conv->inputs[1];
	size_t depth = zdpu_channels(old), wider = zdpu_channels(conv->inputs[0]);
	struct zdpu_shape shape = old->shape;
	struct zdpu_tensor *wide;

	shape.dim[ZDPU_AXIS_C] = (int64_t)wider;
	wide = zdpu_emit_filled(&b, shape, old->position, 0);
	if (!wide)
		return b.err->code;
	for (size_t tap = 0; tap < old->data->size / depth; tap++)
		memcpy(zdpu_values(wide) + tap * wider, zdpu_values(old) + tap * depth, depth);
	zdpu_node_set_input(conv, 1, wide);
	return 0;
}

/* As a convolution that only picks, which zdpu_layer_unroll() then gives to the ALU. */
static struct zdpu_tensor *emit_unrolled(struct zdpu_builder *b, const struct zdpu_node *conv,
					 const struct layout *l)
{
	const struct zdpu_window *window = &conv->attrs.window;
	struct zdpu_tensor *x = conv->inputs[0];
	int64_t depth = zdpu_channels(x);
	struct zdpu_attrs attrs = { .window = { .stride = { window->stride[0], 1 },
						.pad_before = { window->pad_before[0] },
						.pad_after = { window->pad_after[0] } } };
	struct zdpu_tensor *picks = zdpu_emit_filled(
		b, ZDPU_SHAPE(row_start(l, l->rows), l->rows, 1, depth), ZDPU_UNIT_POSITION, 0);

	for (int row = 0; picks && row < l->rows; row++)
		for (int c = 0; c < l->full + l->left; c++)
			zdpu_values(picks)[(place_of(l, row, c) * l->rows + row) * depth +
					   source_of(l, row, c)] = ZDPU_UNIT;
	return zdpu_emit_conv(b, &attrs, x, picks, NULL, x->position);
}

static struct zdpu_tensor *unroll_filters(struct zdpu_builder *b, const struct zdpu_tensor *old,
					  const struct layout *l)
{
	int64_t filters = old->shape.dim[0], columns = old->shape.dim[2];
	int64_t depth = row_start(l, l->rows);
	struct zdpu_tensor *unrolled =
		zdpu_emit_filled(b, ZDPU_SHAPE(filters, 1, columns, depth), old->position, 0);
	const int8_t *from = zdpu_values(old);

	for (int64_t tap = 0; unrolled && tap < filters * l->rows * columns; tap++) {
		int8_t *to = zdpu_values(unrolled) +
			     (tap / (l->rows * columns) * columns + tap % columns) * depth;
		int row = (int)(tap / columns % l->rows);

		memcpy(to + place_of(l, row, 0), from, l->full);
		memcpy(to + place_of(l, row, l->full), from + l->full, l->left);
		from += l->full + l->left;
	}
	return unrolled;
}

static int unroll(const struct unroller *u, struct zdpu_node *conv)
{
	const struct layout l = find_layout(u, conv, (int)zdpu_channels(conv->inputs[1]));
	struct zdpu_builder b = zdpu_builder_at(u->r->graph, conv, u->r->err);
	struct zdpu_tensor *x = u->unrolled[conv->id] ?: emit_unrolled(&b, conv, &l);
	struct zdpu_tensor *filters = unroll_filters(&b, conv->inputs[1], &l);
	struct zdpu_window *window = &conv->attrs.window;

	if (!x || !filters)
		return b.err->code;
	zdpu_for_each_use(use, conv->inputs[0])
		if (use->node->outputs[0] != x && is_sibling(conv, use->node))
			u->unrolled[use->node->id] = x;
	zdpu_node_set_input(conv, 0, x);
	zdpu_node_set_input(conv, 1, filters);
	window->kernel[0] = 1;
	window->stride[0] = 1;
	window->pad_before[0] = 0;
	window->pad_after[0] = 0;
	return 0;
}

/* The nodes before it are done, so its input has its copies already. */
static int rewrite_node(const struct unroller *u, struct zdpu_node *node)
{
	const struct family *family = family_of(u, node->outputs[0]);
	bool conv = is_plain_conv(node);
	int ret = 0;

	if (family->copies)
		node->outputs[0]->shape.dim[ZDPU_AXIS_C] = count_channels(u, family);
	if (family->copies && node->op == ZDPU_OP_SLICE)
		node->attrs.shape = node->outputs[0]->shape;
	for (int i = 1; !ret && conv && family->copies && i < node->input_count; i++)
		ret = repeat_left_overs(u, node, i);
	if (ret || !conv || !family_of(u, node->inputs[0])->copies)
		return ret;
	return u->chosen[node->id] ? unroll(u, node) : ignore_copies(u, node);
}

int zdpu_reform_unroll(const struct zdpu_reformer *r, int least_percent)
{
	/* Unrolling adds at most one node for each that there is. */
	size_t nodes = r->graph->node_ids + r->graph->node_count;
	const struct unroller u = {
		r,
		least_percent,
		zdpu_calloc(r->graph->tensor_ids, sizeof(*u.families), r->err),
		zdpu_calloc(nodes, sizeof(*u.chosen), r->err),
		zdpu_calloc(nodes, sizeof(struct zdpu_tensor *), r->err),
	};
	int ret = -ENOMEM;

	if (u.families && u.chosen && u.unrolled) {
		find_families(&u);
		ret = choose_convs(&u);
	}
	zdpu_for_each_node(node, r->graph)
		if (ret > 0 && rewrite_node(&u, node))
			ret = r->err->code;
	free(u.families);
	free(u.chosen);
	free(u.unrolled);
	return ret;
}
