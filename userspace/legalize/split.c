// SPDX-License-Identifier: MIT
/*
 * Sums that are too large for the banks. No engine carries a sum from one instruction to the next,
 * so the parts are rounded to int8 and then added. That changes the result a little, and is the one
 * way in which two standard targets can differ.
 */
#include <inttypes.h>

#include "dpu/emit.h"
#include "isa/target.h"
#include "legalize/legalize.h"

/* The filters of one group, and how many of its channels go into each partial sum. */
struct split {
	const struct zdpu_node *node;
	struct zdpu_tensor *weights, *bias;
	int64_t first_channel, channels, share;
};

/* The bias often cancels the mean of the sum, so each part needs its share to stay in range. */
static struct zdpu_tensor *share_bias(struct zdpu_builder *b, const struct zdpu_tensor *bias,
				      int64_t index, int64_t count)
{
	struct zdpu_tensor *share;

	if (!bias)
		return NULL;
	share = zdpu_emit_filled(b, bias->shape, bias->position, 0);
	for (int64_t c = 0; share && c < bias->shape.dim[0]; c++)
		zdpu_values(share)[c] = (int8_t)zdpu_floor_div(zdpu_values(bias)[c] + index, count);
	return share;
}

/*
 * A part is smaller than the whole, so the result's position serves. ReLU6 and leaky ReLU, though,
 * leave a range that says too little about the sum before them, and get one bit of headroom.
 */
static int partial_position(const struct zdpu_node *node)
{
	bool hides_range = node->attrs.act == ZDPU_ACT_RELU6 || node->attrs.act == ZDPU_ACT_LEAKY;

	return (int)zdpu_max(node->outputs[0]->position - hides_range, -ZDPU_MAX_POSITION);
}

static struct zdpu_tensor *emit_partial(struct zdpu_builder *b, const struct split *s,
					int64_t index, int64_t count)
{
	int64_t first = index * s->share, length = zdpu_min(s->share, s->channels - first);
	struct zdpu_tensor *x = s->node->inputs[0], *weights;
	struct zdpu_attrs attrs = s->node->attrs;

	attrs.groups = 1;
	attrs.act = ZDPU_ACT_NONE;
	x = zdpu_emit_slice(b, x, x->shape.rank - 1, s->first_channel + first, 1, length);
	weights = zdpu_constant_slice(b, s->weights, s->weights->shape.rank - 1, first, 1, length);
	x = zdpu_emit_like(b, s->node, &attrs, x, weights, share_bias(b, s->bias, index, count));
	return zdpu_with_position(x, partial_position(s->node));
}

static struct zdpu_tensor *emit_group(struct zdpu_builder *b, const struct split *s)
{
	int64_t count = zdpu_ceil_div(s->channels, s->share);
	struct zdpu_tensor *sum = emit_partial(b, s, 0, count);

	for (int64_t i = 1; i < count; i++)
		sum = ZDPU_EMIT(
			b, ZDPU_OP_ADD,
			ZDPU_ATTRS(.act = i == count - 1 ? s->node->attrs.act : ZDPU_ACT_NONE), sum,
			emit_partial(b, s, i, count));
	return zdpu_with_position(sum, s->node->outputs[0]->position);
}

static struct zdpu_tensor *split_layer(struct zdpu_builder *b, const struct zdpu_node *node,
				       int64_t share)
{
	struct zdpu_conv_form form = zdpu_conv_form_of(node);
	struct zdpu_tensor **groups = zdpu_tensor_list(b, node->attrs.groups);

	if (!groups)
		return NULL;
	for (int64_t g = 0; g < node->attrs.groups; g++) {
		struct split s = {
			.node = node,
			.weights = zdpu_constant_slice(b, node->inputs[1], 0, g * form.filters, 1,
						       form.filters),
			.bias = zdpu_constant_slice(b, zdpu_bias_of(node), 0, g * form.filters, 1,
						    form.filters),
			.first_channel = g * form.channels,
			.channels = form.channels,
			.share = share,
		};

		if (!s.weights)
			return NULL;
		groups[g] = emit_group(b, &s);
	}
	return zdpu_emit_concat(b, ZDPU_AXIS_C, node->attrs.groups, groups);
}

/* Equal shares, in whole lines if the capacity allows. */
static int64_t choose_share(int64_t channels, int64_t capacity, int line)
{
	int64_t share = zdpu_ceil_div(channels, zdpu_ceil_div(channels, capacity));

	return zdpu_round_up(share, line) <= capacity ? zdpu_round_up(share, line) : share;
}

/* The mean of runs of pixels, then of those means. The two factors multiply to the original. */
static struct zdpu_tensor *split_average(struct zdpu_builder *b, const struct zdpu_node *node,
					 const struct zdpu_blocks *blocks,
					 const struct zdpu_target *target)
{
	const int run = ZDPU_LIMIT_ALU_WINDOW, run_shift = __builtin_ctz(run);
	struct zdpu_attrs rest = { .axes = 1 << ZDPU_AXIS_W,
				   .factor = node->attrs.factor,
				   .shift = node->attrs.shift };
	int64_t area = blocks->height * blocks->width;
	struct zdpu_tensor *x = zdpu_emit_reshape(
		b, node->inputs[0],
		ZDPU_SHAPE(1, blocks->rows * blocks->columns, area, blocks->channels));

	if (!rest.factor)
		zdpu_reciprocal(area, &rest.factor, &rest.shift);
	for (; area > zdpu_largest_average(target); area = zdpu_ceil_div(area, run)) {
		struct zdpu_attrs runs = { .window = { { 1, run }, { 1, run } },
					   .factor = 1,
					   .shift = (int)zdpu_min(run_shift, rest.shift) };

		runs.window.pad_after[1] = (int)(zdpu_round_up(area, run) - area);
		x = ZDPU_EMIT(b, ZDPU_OP_AVG_POOL, &runs, x);
		rest.shift -= runs.shift;
	}
	x = zdpu_with_position(ZDPU_EMIT(b, ZDPU_OP_REDUCE_MEAN, &rest, x),
			       node->outputs[0]->position);
	return zdpu_emit_reshape(b, x, node->outputs[0]->shape);
}

static int report_split(struct zdpu_builder *b, struct zdpu_node *node, struct zdpu_tensor *result,
			int64_t terms, int64_t parts, const struct zdpu_target *target)
{
	char name[ZDPU_TARGET_NAME_SIZE];

	if (result &&
	    zdpu_graph_note(
		    b->graph, b->err, "split-sum",
		    "The sum of %" PRId64
		    " terms in '%s' does not fit the banks of %s, so it is split into %" PRId64
		    " parts that are each rounded to int8.",
		    terms, node->name, zdpu_target_name(target, name), parts))
		return -ENOMEM;
	return zdpu_replace_node(b, node, result);
}

static int split_sum(struct zdpu_graph *graph, struct zdpu_node *node,
		     const struct zdpu_machine *machine, struct zdpu_error *err)
{
	struct zdpu_builder b = zdpu_builder_at(graph, node, err);
	const struct zdpu_target *target = &machine->target;
	struct zdpu_conv_form form;
	struct zdpu_blocks blocks;
	int64_t share;

	if (node->op == ZDPU_OP_AVG_POOL || node->op == ZDPU_OP_REDUCE_MEAN) {
		int64_t area = zdpu_plan_blocks(node, &blocks) ? blocks.height * blocks.width : 0;

		if (area <= zdpu_largest_average(target))
			return 0;
		return report_split(&b, node, split_average(&b, node, &blocks, target), area,
				    zdpu_ceil_div(area, ZDPU_LIMIT_ALU_WINDOW), target);
	}
	if (!zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) || node->op == ZDPU_OP_AFFINE ||
	    zdpu_suits_alu(node))
		return 0;
	form = zdpu_conv_form_of(node);
	share = zdpu_conv_capacity(form, target);
	if (share == form.channels)
		return 0;
	share = choose_share(form.channels, share, target->cp);
	return report_split(&b, node, split_layer(&b, node, share),
			    form.channels * form.kernel[0] * form.kernel[1],
			    zdpu_ceil_div(form.channels, share), target);
}

int zdpu_split_sums(struct zdpu_executable *exe, const struct zdpu_machine *machine,
		    struct zdpu_error *err)
{
	zdpu_for_each_node_safe(node, exe->graph)
		if (node->part != ZDPU_NO_PART && exe->parts.items[node->part].on_dpu &&
		    split_sum(exe->graph, node, machine, err))
			return zdpu_wrap(err, "splitting '%s'", node->name);
	zdpu_graph_prune(exe->graph);
	return 0;
}
