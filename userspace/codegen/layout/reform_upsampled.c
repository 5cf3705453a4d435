// SPDX-License-Identifier: MIT
/*
 * After an upsampling by two, a 3x3 window covers only four pixels of the small image: its own one
 * with four taps, one beside it and one above or below with two each, and a corner. The weights of
 * those taps can be added up. A sum may not fit a byte, and then takes two taps or more after all.
 *
 * Filters differ in how many they need. So each row of the small image is repeated, in turn as it
 * is (P) and moved sideways by a pixel (S), and a window one column wide covers as much as it needs
 * of two such runs:
 *
 *     the row above   P S P S P     corner and above: the last S and P, and maybe the P before
 *     its own row     P S P S P     own and beside: the first P and S, and maybe more of each
 *
 * The rest of the kernel is zeroes, which the machine graph trims for each group of filters.
 */
#include <string.h>

#include "codegen/layout/reform.h"
#include "isa/timing.h"

#define PHASES 4
#define TAPS 9
/* Of the cycles before. The rest is for the trips through DDR. */
#define MOST_PERCENT 85

/* The weights for one input channel, in one phase of the results. */
struct sums {
	int own, beside, vertical, corner;
};

/* The repeats that a window covers, of its own row and of the other. */
struct reach {
	int own, other;
};

struct ranked_filter {
	int index, taps;
	struct reach reach[PHASES];
};

struct merger {
	struct zdpu_builder b;
	struct zdpu_node *conv;
	int filters, depth;
	struct ranked_filter *ranks; /* in the order of the new results */
	struct reach most;
	int repeats;
};

static struct sums add_up(const struct merger *m, int filter, int channel, int phase)
{
	const int8_t *weights =
		zdpu_values(m->conv->inputs[1]) + (size_t)filter * TAPS * m->depth + channel;
	int sums[2][2] = { 0 };

	for (int i = 0; i < 3; i++)
		for (int j = 0; j < 3; j++)
			sums[i == phase / 2 * 2][j == phase % 2 * 2] +=
				weights[(size_t)(3 * i + j) * m->depth];
	return (struct sums){ sums[0][0], sums[0][1], sums[1][0], sums[1][1] };
}

static int bytes_for(int sum)
{
	return zdpu_max(zdpu_ceil_div(abs(sum), sum < 0 ? -INT8_MIN : INT8_MAX), 1);
}

static void cover(struct reach *reach, struct reach more)
{
	reach->own = zdpu_max(reach->own, more.own);
	reach->other = zdpu_max(reach->other, more.other);
}

/* Every second repeat is the same, and the vertical neighbour has the first and the third. */
static struct reach reach_of(struct sums sums)
{
	return (struct reach){ zdpu_max(2 * bytes_for(sums.own) - 1, 2 * bytes_for(sums.beside)),
			       1 + bytes_for(sums.vertical) };
}

static void measure_filters(struct merger *m)
{
	for (int filter = 0; filter < m->filters; filter++) {
		struct ranked_filter *rank = &m->ranks[filter];
		struct reach all = { 0 };

		rank->index = filter;
		for (int phase = 0; phase < PHASES; phase++) {
			for (int c = 0; c < m->depth; c++)
				cover(&rank->reach[phase], reach_of(add_up(m, filter, c, phase)));
			cover(&all, rank->reach[phase]);
		}
		rank->taps = 2 * all.own + all.other;
		cover(&m->most, all);
	}
	m->repeats = zdpu_max(m->most.own, m->most.other) | 1;
}

static int compare_ranks(const void *a, const void *b)
{
	const struct ranked_filter *left = a, *right = b;

	return left->taps != right->taps ? left->taps - right->taps : left->index - right->index;
}

/* Whether only convolutions read @y, however often upsampled, and so can take any order. */
static bool can_reorder(const struct zdpu_tensor *y)
{
	zdpu_for_each_use(use, y)
		if (!zdpu_is_full_conv(use->node) &&
		    !(zdpu_is_upsampling(use->node) &&
		      (use->index || can_reorder(use->node->outputs[0]))))
			return false;
	return !y->output_count;
}

/* Each of the runs of @x, which have a byte for each filter, in the order of the ranks. */
static struct zdpu_tensor *in_new_order(struct merger *m, const struct zdpu_tensor *x)
{
	struct zdpu_tensor *y = zdpu_emit_filled(&m->b, x->shape, x->position, 0);

	for (size_t run = 0; y && run < x->data->size; run += m->filters)
		for (int i = 0; i < m->filters; i++)
			zdpu_values(y)[run + i] = zdpu_values(x)[run + m->ranks[i].index];
	return y;
}

static int reorder_readers(struct merger *m, const struct zdpu_tensor *y)
{
	zdpu_for_each_use(use, y) {
		struct zdpu_tensor *weights;

		if (use->node->op == ZDPU_OP_INTERLEAVE) {
			if (!use->index && reorder_readers(m, use->node->outputs[0]))
				return m->b.err->code;
			continue;
		}
		weights = in_new_order(m, use->node->inputs[1]);
		if (!weights)
			return m->b.err->code;
		zdpu_node_set_input(use->node, 1, weights);
	}
	return 0;
}

/* For a group of filters that have @lines each, over @image: computing, or else loading them. */
static int64_t group_cycles(const struct zdpu_target *target, const struct zdpu_tensor *image,
			    int lines, int loaded_lines)
{
	return zdpu_max(zdpu_ceil_div(zdpu_dim(image, ZDPU_AXIS_H), target->pp) *
				zdpu_operation_work(zdpu_dim(image, ZDPU_AXIS_W), lines, target->pp,
						    target->conv_write_parallel),
			zdpu_rate_cycles((int64_t)ZDPU_LOAD_LINE_RATE * target->cp * loaded_lines));
}

static bool gains(const struct merger *m, const struct zdpu_target *target)
{
	const struct zdpu_tensor *large = m->conv->inputs[0], *small = large->producer->inputs[0];
	int lines = zdpu_ceil_div(m->depth, target->cp);
	int64_t before = 0, after = 0;

	if (lines * (m->repeats + m->most.other) > ZDPU_BANK_LINES / 4)
		return false;
	for (int first = 0; first < m->filters; first += target->cp) {
		before += group_cycles(target, large, TAPS * lines, TAPS * lines);
		for (int phase = 0; phase < PHASES; phase++) {
			struct reach all = { 0 };

			for (int i = first; i < zdpu_min(first + target->cp, m->filters); i++)
				cover(&all, m->ranks[i].reach[phase]);
			after += group_cycles(target, small, (all.own + all.other) * lines,
					      (m->most.own + m->most.other) * lines);
		}
	}
	return 100 * after < MOST_PERCENT * before;
}

/* Spreads @sum over the taps of a filter that lie @step bytes apart, from @tap on. */
static void spread(int8_t *tap, ptrdiff_t step, int sum)
{
	for (ptrdiff_t at = 0; sum; at += step) {
		tap[at] = (int8_t)zdpu_clamp(sum, INT8_MIN, INT8_MAX);
		sum -= tap[at];
	}
}

/* An upper phase looks up from the start of its own row, and a lower one down from the end. */
static struct zdpu_tensor *emit_phase(struct merger *m, struct zdpu_tensor *repeated,
				      struct zdpu_tensor *bias, int phase)
{
	bool lower = phase / 2;
	int rows = (lower ? m->repeats : m->most.own) + m->most.other;
	ptrdiff_t own = lower ? m->repeats - 1 : m->most.other, in = lower ? -m->depth : m->depth;
	struct zdpu_attrs attrs = { .window.stride = { m->repeats, 1 }, .act = m->conv->attrs.act };
	struct zdpu_tensor *weights = zdpu_emit_filled(
		&m->b, ZDPU_SHAPE(m->filters, rows, 1, m->depth), m->conv->inputs[1]->position, 0);

	(lower ? attrs.window.pad_after : attrs.window.pad_before)[0] = m->most.other;
	for (int i = 0; weights && i < m->filters; i++)
		for (int c = 0; c < m->depth; c++) {
			int8_t *tap =
				zdpu_values(weights) + ((ptrdiff_t)i * rows + own) * m->depth + c;
			struct sums sums = add_up(m, m->ranks[i].index, c, phase);

			spread(tap, 2 * in, sums.own);
			spread(tap + in, 2 * in, sums.beside);
			spread(tap - in, -2 * in, sums.vertical);
			tap[-2 * in] = (int8_t)sums.corner;
		}
	return zdpu_emit_conv(&m->b, &attrs, repeated, weights, bias,
			      m->conv->outputs[0]->position);
}

/* The rows of @x in turn with those of its left or @right neighbours. */
static struct zdpu_tensor *emit_repeats(struct merger *m, struct zdpu_tensor *x, bool right)
{
	struct zdpu_tensor **rows = zdpu_tensor_list(&m->b, m->repeats), *moved;
	struct zdpu_tensor *picks =
		zdpu_emit_filled(&m->b, ZDPU_SHAPE(m->depth, 1, 2, 1), ZDPU_UNIT_POSITION, 0);
	struct zdpu_attrs attrs = { .groups = m->depth };

	if (!rows || !picks)
		return NULL;
	for (int c = 0; c < m->depth; c++)
		zdpu_values(picks)[2 * c + right] = ZDPU_UNIT;
	(right ? attrs.window.pad_after : attrs.window.pad_before)[1] = 1;
	moved = zdpu_emit_conv(&m->b, &attrs, x, picks, NULL, x->position);
	for (int i = 0; i < m->repeats; i++)
		rows[i] = i % 2 ? moved : x;
	return zdpu_emit(&m->b, ZDPU_OP_INTERLEAVE, ZDPU_ATTRS(.window.stride = { m->repeats, 1 }),
			 m->repeats, rows);
}

static int emit_phases(struct merger *m)
{
	struct zdpu_tensor *x = m->conv->inputs[0]->producer->inputs[0], *phases[PHASES];
	struct zdpu_tensor *bias = zdpu_bias_of(m->conv);

	if (bias)
		bias = in_new_order(m, bias);
	if (zdpu_bias_of(m->conv) && !bias)
		return m->b.err->code;
	for (int right = 0; right < 2; right++) {
		struct zdpu_tensor *repeated = emit_repeats(m, x, right);

		phases[right] = emit_phase(m, repeated, bias, right);
		phases[2 + right] = emit_phase(m, repeated, bias, 2 + right);
	}
	return zdpu_replace_node(&m->b, m->conv,
				 zdpu_emit(&m->b, ZDPU_OP_INTERLEAVE,
					   ZDPU_ATTRS(.window.stride = { 2, 2 }), PHASES, phases));
}

/* Returns whether it did, or an error. */
static int merge_taps(const struct zdpu_reformer *r, struct zdpu_node *conv)
{
	struct merger m = { zdpu_builder_at(r->graph, conv, r->err), conv,
			    (int)zdpu_channels(conv->outputs[0]),
			    (int)zdpu_channels(conv->inputs[0]) };
	bool reorders = can_reorder(conv->outputs[0]);
	int ret = 0;

	m.ranks = zdpu_calloc(m.filters, sizeof(*m.ranks), r->err);
	if (!m.ranks)
		return -ENOMEM;
	measure_filters(&m);
	/* The filter that needs the most taps decides for its whole group. */
	if (reorders)
		qsort(m.ranks, m.filters, sizeof(*m.ranks), compare_ranks);
	if (gains(&m, r->target)) {
		ret = reorders ? reorder_readers(&m, conv->outputs[0]) : 0;
		ret = ret ?: emit_phases(&m) ?: true;
	}
	free(m.ranks);
	return ret;
}

static bool is_3x3_on_doubled(const struct zdpu_node *node)
{
	const struct zdpu_node *join = node->inputs[0]->producer;
	const struct zdpu_window *window = &node->attrs.window;

	if (!zdpu_is_full_conv(node) || !zdpu_is_upsampling(join) || !node->inputs[1]->data ||
	    (zdpu_bias_of(node) && !zdpu_bias_of(node)->data))
		return false;
	for (int i = 0; i < 2; i++)
		if (join->attrs.window.stride[i] != 2 || window->kernel[i] != 3 ||
		    window->stride[i] != 1 || window->pad_before[i] != 1 ||
		    window->pad_after[i] != 1 || zdpu_dim(join->inputs[0], ZDPU_AXIS_H + i) == 1)
			return false;
	return true;
}

int zdpu_reform_upsampled_taps(const struct zdpu_reformer *r)
{
	bool changed = false;

	zdpu_for_each_node_safe(node, r->graph) {
		int ret = is_3x3_on_doubled(node) ? merge_taps(r, node) : 0;

		if (ret < 0)
			return ret;
		changed |= ret;
	}
	return changed;
}
