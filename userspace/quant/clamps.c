// SPDX-License-Identifier: MIT
/*
 * Converters drop a ReLU or a clip when the range of the next quantization does its work. Our
 * ranges are wider, being symmetric powers of two, so the clamp has to become a node again.
 *
 * A ReLU is free on the DPU, and is restored wherever a range starts at zero. Any other clamp costs
 * passes, and most ranges only record where the values happened to end. So those are restored
 * where values are seen to cross them, or where the range is one that a person would write.
 */
#include <math.h>

#include "quant/prepare.h"
#include "quant/probe.h"
#include "quant/quantizer.h"

#define RELU6_LIMIT 6.0f
/* A range clamps if what it cuts off has this share of the tensor's energy, which is -30 dB. */
#define HARMFUL_EXCESS 1e-3
/* Noise drives a network harder than its real inputs do. */
#define HARMFUL_EXCESS_OF_NOISE 1e-2
/* A span counts as written by a person if it has three digits, to the precision of a float. */
#define ROUND_DIGITS 3
#define ROUND_TOLERANCE 2e-7

struct clamp {
	struct zdpu_node *node;
	struct zdpu_interval range;
	struct zdpu_interval input; /* bounds that hold for any sample */
	float step;
	double energy, excess; /* the sums of the squares of what it keeps and of what it cuts */
};

struct clamp_finder {
	struct zdpu_graph *graph;
	const struct zdpu_quant_options *options;
	struct zdpu_error *err;
	struct zdpu_arena arena;
	ZDPU_VEC(struct clamp) clamps;
	struct clamp **of_clip; /* by the id of a node of the graph that is probed */
};

bool zdpu_is_foreign_quant(const struct zdpu_node *node)
{
	return node && node->op == ZDPU_OP_FAKE_QUANT && node->inputs[1]->data &&
	       node->inputs[2]->data && !zdpu_is_fix8_quant(node, NULL);
}

static bool read_range(const struct zdpu_node *node, struct zdpu_interval *bounds, float *step)
{
	struct zdpu_affine_range range;

	if ((node->op != ZDPU_OP_FAKE_QUANT && node->op != ZDPU_OP_DEQUANTIZE_LINEAR) ||
	    !zdpu_affine_range(node, &range))
		return false;
	bounds->low = (float)(-range.scale * (double)range.below);
	bounds->high = (float)(range.scale * (double)range.above);
	*step = (float)range.scale;
	return true;
}

static bool is_clamp(const struct zdpu_node *node, struct clamp *clamp)
{
	return zdpu_is_foreign_quant(node) && node->inputs[0]->dtype == ZDPU_FLOAT32 &&
	       read_range(node, &clamp->range, &clamp->step);
}

static struct zdpu_interval bound_result(const struct zdpu_node *node,
					 const struct zdpu_interval *bounds)
{
	struct zdpu_interval all = { 0, 0 };
	float step;

	if (read_range(node, &all, &step))
		return all;
	if (node->op == ZDPU_OP_CLIP)
		return (struct zdpu_interval){ node->attrs.alpha, node->attrs.beta };
	if (node->op == ZDPU_OP_SIGMOID || node->op == ZDPU_OP_HARD_SIGMOID ||
	    node->op == ZDPU_OP_SOFTMAX || node->op == ZDPU_OP_TANH)
		return (struct zdpu_interval){ node->op == ZDPU_OP_TANH ? -1 : 0, 1 };
	if (node->attrs.act == ZDPU_ACT_RELU6)
		return (struct zdpu_interval){ 0, RELU6_LIMIT };
	if (node->attrs.act == ZDPU_ACT_RELU)
		return (struct zdpu_interval){ 0, INFINITY };
	if (!zdpu_copies_values(node) && zdpu_role_of(node) != ZDPU_ROLE_POOL &&
	    node->op != ZDPU_OP_RESIZE)
		return (struct zdpu_interval){ -INFINITY, INFINITY };
	for (int i = 0; i < zdpu_data_inputs(node); i++) {
		all.low = fminf(all.low, bounds[node->inputs[i]->id].low);
		all.high = fmaxf(all.high, bounds[node->inputs[i]->id].high);
	}
	if (node->op == ZDPU_OP_RELU)
		all.low = 0;
	return all;
}

/* A model's inputs keep bounds of zero, as they are meant to lie within their ranges. */
static int list_clamps(struct clamp_finder *f)
{
	struct zdpu_interval *bounds =
		zdpu_arena_alloc(&f->arena, f->graph->tensor_ids, sizeof(*bounds), f->err);

	if (!bounds)
		return f->err->code;
	zdpu_for_each_node(node, f->graph) {
		struct clamp clamp = { node };

		for (int i = 0; i < node->output_count; i++)
			bounds[node->outputs[i]->id] = bound_result(node, bounds);
		if (!is_clamp(node, &clamp))
			continue;
		clamp.input = bounds[node->inputs[0]->id];
		if (zdpu_vec_push(&f->clamps, clamp, f->err))
			return f->err->code;
	}
	return 0;
}

/* What a ReLU or ReLU6 that is restored anyway leaves of the input. */
static struct zdpu_interval rectified(const struct clamp *clamp)
{
	bool relu6 = fabsf(clamp->range.high - RELU6_LIMIT) < clamp->step;

	if (clamp->range.low || !(clamp->input.low < 0))
		return (struct zdpu_interval){ -INFINITY, INFINITY };
	return (struct zdpu_interval){ 0, relu6 ? RELU6_LIMIT : INFINITY };
}

static inline float limit(float value, struct zdpu_interval to)
{
	return value < to.low ? to.low : value > to.high ? to.high : value;
}

static int observe(void *context, const struct zdpu_tensor *tensor, void *data,
		   struct zdpu_error *err)
{
	const struct clamp_finder *f = context;
	const float *values = data;

	zdpu_for_each_use(use, tensor) {
		struct clamp *clamp = f->of_clip[use->node->id];
		double energy = 0, excess = 0;
		struct zdpu_interval first;

		if (!clamp)
			continue;
		first = rectified(clamp);
		for (int64_t i = 0, count = zdpu_tensor_elements(tensor); i < count; i++) {
			float value = limit(values[i], first), kept = limit(value, clamp->range);

			energy += kept * kept;
			excess += (value - kept) * (value - kept);
		}
		clamp->energy += energy;
		clamp->excess += excess;
	}
	return 0;
}

/* Clips stand in for the FAKE_QUANTs of @copy, as they are far quicker. */
static int measure_on(struct clamp_finder *f, struct zdpu_graph *copy)
{
	struct clamp *next = f->clamps.items;

	f->of_clip = zdpu_arena_alloc(&f->arena, copy->node_ids + f->clamps.count, sizeof(void *),
				      f->err);
	if (!f->of_clip)
		return f->err->code;
	zdpu_for_each_node_safe(node, copy) {
		struct zdpu_builder b = zdpu_builder_at(copy, node, f->err);
		struct zdpu_tensor *clipped;
		struct clamp clamp;

		if (!is_clamp(node, &clamp))
			continue;
		clipped = ZDPU_EMIT(&b, ZDPU_OP_CLIP,
				    ZDPU_ATTRS(.alpha = clamp.range.low, .beta = clamp.range.high),
				    node->inputs[0]);
		if (!clipped)
			return f->err->code;
		f->of_clip[clipped->producer->id] = next++;
		/* The FAKE_QUANT of an input stays, as it tells the noise its range. */
		if (!next[-1].input.low && !next[-1].input.high)
			zdpu_node_set_input(node, 0, clipped);
		else if (zdpu_replace_node(&b, node, clipped))
			return f->err->code;
	}
	return zdpu_probe(copy, f->options, observe, f, f->err);
}

static int measure(struct clamp_finder *f)
{
	struct zdpu_graph *copy = zdpu_graph_clone(f->graph, f->err);
	int ret = copy ? measure_on(f, copy) : f->err->code;

	zdpu_graph_del(copy);
	/* Made-up inputs may not suit the model, and a custom operator may be missing. */
	return ret == -ENOMEM || f->options->calibration ? ret : 0;
}

static bool is_round(double span)
{
	double digits = span * pow(10, ROUND_DIGITS - 1 - floor(log10(span)));

	return fabs(digits - rint(digits)) < digits * ROUND_TOLERANCE;
}

static bool needs_clip(const struct clamp_finder *f, const struct clamp *clamp)
{
	struct zdpu_interval first = rectified(clamp), range = clamp->range;
	bool can_cross = limit(clamp->input.low, first) < range.low - clamp->step ||
			 limit(clamp->input.high, first) > range.high + clamp->step;

	if (f->options->calibration)
		return clamp->excess > HARMFUL_EXCESS * clamp->energy;
	return can_cross && (clamp->excess > HARMFUL_EXCESS_OF_NOISE * clamp->energy ||
			     is_round((double)range.high - range.low));
}

/* The new node stands for the layer before it, into which it is likely to be fused. */
static int restore_rectifier(struct clamp_finder *f, const struct clamp *clamp)
{
	struct zdpu_builder b = zdpu_builder_at(f->graph, clamp->node, f->err);
	struct zdpu_interval to = rectified(clamp);
	struct zdpu_tensor *x = clamp->node->inputs[0];

	if (to.low)
		return 0;
	b.name = x->producer->name;
	b.source_count = x->producer->source_count;
	b.sources = x->producer->sources;
	x = isinf(to.high) ? ZDPU_EMIT(&b, ZDPU_OP_RELU, NULL, x) :
			     ZDPU_EMIT(&b, ZDPU_OP_CLIP, ZDPU_ATTRS(.beta = to.high), x);
	if (!x)
		return f->err->code;
	zdpu_node_set_input(clamp->node, 0, x);
	return 0;
}

/* The clip gets the range on both sides, since a tensor without one would stay in float. */
static int restore_clip(struct clamp_finder *f, const struct clamp *clamp)
{
	struct zdpu_node *node = clamp->node;
	struct zdpu_builder b = zdpu_builder_at(f->graph, node, f->err);
	struct zdpu_tensor *x = zdpu_emit(&b, node->op, &node->attrs, 3, node->inputs);

	x = ZDPU_EMIT(&b, ZDPU_OP_CLIP,
		      ZDPU_ATTRS(.alpha = clamp->range.low, .beta = clamp->range.high), x);
	if (!x)
		return f->err->code;
	zdpu_node_set_input(node, 0, x);
	return 0;
}

static int restore(struct clamp_finder *f)
{
	if (list_clamps(f) || (f->clamps.count && measure(f)))
		return f->err->code;
	zdpu_vec_for_each(clamp, &f->clamps)
		if (restore_rectifier(f, clamp) || (needs_clip(f, clamp) && restore_clip(f, clamp)))
			return f->err->code;
	return 0;
}

int zdpu_restore_clamps(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
			struct zdpu_error *err)
{
	struct clamp_finder f = { .graph = graph, .options = options, .err = err };
	int ret = restore(&f);

	zdpu_vec_fini(&f.clamps);
	zdpu_arena_fini(&f.arena);
	return ret;
}
