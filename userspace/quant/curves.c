// SPDX-License-Identifier: MIT
#include "quant/curves.h"

#include <math.h>
#include <stdio.h>

#include "cpu/reference.h"
#include "cpu/rounding.h"

/* So much of the weight is spread over all inputs: always, and as that of so many samples. */
#define UNSEEN_SHARE 0.01f
#define UNSEEN_SAMPLES 32.0f
/*
 * Further ramps cost little on a small map, or beside a layer with many weights in each filter, and
 * next to nothing on a few pixels.
 */
#define SMALL_MAP 400
#define HEAVY_LAYER 128
#define FEW_PIXELS 4
#define MAX_STEP_GAIN 32.0
/* The slopes for a coarser input would have no position. Only its sign matters by then. */
#define COARSEST_INPUT (-40)
/* A wider tensor is hardly a feature map, and its tables would be larger than its weights. */
#define MAX_CHANNELS (1 << 16)

bool zdpu_is_gated(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_SILU || node->op == ZDPU_OP_HARD_SWISH ||
	       node->op == ZDPU_OP_GELU || node->op == ZDPU_OP_GELU_TANH ||
	       node->op == ZDPU_OP_MISH;
}

bool zdpu_is_step(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_SIGMOID || node->op == ZDPU_OP_TANH ||
	       (node->op == ZDPU_OP_HARD_SIGMOID && node->attrs.alpha > 0);
}

bool zdpu_is_gate(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	const struct zdpu_node *node = tensor->producer;

	while (node && zdpu_keeps_position(node))
		node = node->inputs[0]->producer;
	return zdpu_ramps_of(q, node) && zdpu_is_step(node);
}

bool zdpu_is_smooth(const struct zdpu_node *node)
{
	return (zdpu_is_gated(node) || zdpu_is_step(node)) && node->op != ZDPU_OP_HARD_SWISH &&
	       node->op != ZDPU_OP_HARD_SIGMOID;
}

static int count_ramps(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	const struct zdpu_tensor *x = node->inputs[0];
	int64_t weights = x->producer ? zdpu_node_macs(x->producer) / zdpu_tensor_elements(x) : 0;
	int64_t pixels = zdpu_tensor_elements(x) / zdpu_channels(x);
	int count = zdpu_is_gated(node) ? 2 : 4;

	if (!zdpu_is_smooth(node))
		return 1;
	if (q->options->approximate)
		count /= 2;
	else if (weights >= HEAVY_LAYER || pixels <= SMALL_MAP)
		count = 4;
	if (pixels <= FEW_PIXELS)
		count = 4;
	if (q->nodes[node->id].repairs & ZDPU_SPEC_FINEST_CURVE)
		count *= 4;
	else if (q->nodes[node->id].repairs & ZDPU_SPEC_FINER_CURVE)
		count *= 2;
	return (int)zdpu_min(count, ZDPU_MOST_RAMPS);
}

int zdpu_plan_curves(struct zdpu_quantizer *q)
{
	zdpu_for_each_node(node, q->graph) {
		const struct zdpu_tensor *x = node->input_count ? node->inputs[0] : NULL;
		struct zdpu_ramps *ramps;

		if (!x || !q->nodes[node->id].fixed || zdpu_placed_on_inputs(q) ||
		    (!zdpu_is_gated(node) && !zdpu_is_step(node)) || !zdpu_state(q, x)->wanted ||
		    !zdpu_state(q, node->outputs[0])->wanted || x->data || !x->shape.rank ||
		    !zdpu_tensor_elements(x) || zdpu_channels(x) > MAX_CHANNELS)
			continue;
		ramps = zdpu_arena_alloc(&q->arena, 1, sizeof(*ramps), q->err);
		if (!ramps)
			return q->err->code;
		ramps->count = count_ramps(q, node);
		ramps->floor = node->op == ZDPU_OP_TANH ? INT8_MIN : 0;
		ramps->gate = zdpu_is_gated(node);
		ramps->channels = zdpu_channels(x);
		q->nodes[node->id].ramps = ramps;
	}
	return 0;
}

struct zdpu_interval zdpu_curve_domain(const struct zdpu_node *node)
{
	const struct zdpu_attrs *attrs = &node->attrs;

	if (node->op == ZDPU_OP_HARD_SIGMOID)
		return (struct zdpu_interval){ -attrs->beta / attrs->alpha,
					       (1 - attrs->beta) / attrs->alpha };
	if (node->op == ZDPU_OP_SIGMOID)
		return (struct zdpu_interval){ -7.9f, 5.9f };
	if (node->op == ZDPU_OP_TANH)
		return (struct zdpu_interval){ -3, 3 };
	if (node->op == ZDPU_OP_SILU || node->op == ZDPU_OP_MISH)
		return (struct zdpu_interval){ -5, INFINITY };
	return (struct zdpu_interval){ -3, INFINITY };
}

static double function_at(const struct zdpu_node *node, double x)
{
	return zdpu_unary_real(node->op, &node->attrs, ZDPU_FLOAT32, x);
}

/* Some squeeze-and-excite gates never open beyond 0.03. Others may go further than was seen. */
double zdpu_step_gain(const struct zdpu_quantizer *q, const struct zdpu_node *step, int64_t channel)
{
	const struct zdpu_quant_tensor *input = zdpu_state(q, step->inputs[0]);
	const struct zdpu_interval *seen = input->channels ? &input->channels[channel].seen : NULL;
	double margin, reach;

	if (!seen || !q->options->calibration || q->learned)
		return 1;
	margin = (seen->high - seen->low) / 2;
	reach = fmax(fabs(function_at(step, seen->high + margin)),
		     fabs(function_at(step, seen->low - margin)));
	return fmax(1 / fmax(1.1 * reach, 1 / MAX_STEP_GAIN), 1);
}

/* One curve, and what is known of its inputs. */
struct curve {
	const struct zdpu_node *node;
	const struct zdpu_quant_tensor *in, *out;
	const uint32_t *counts; /* of each level in each channel; or NULL */
	int64_t pixels;
};

static double gain_of(const struct zdpu_quant_tensor *state, int64_t channel)
{
	return state->gains ? state->gains[channel] : 1;
}

static void describe_goal(const void *context, int64_t channel, struct zdpu_ramp_goal *goal)
{
	const struct curve *c = context;
	double step = ldexp(1, -c->in->position) / gain_of(c->in, channel);
	float unseen = (UNSEEN_SHARE * (float)c->pixels + UNSEEN_SAMPLES) / ZDPU_LEVELS;
	bool gated = zdpu_is_gated(c->node);

	for (int i = 0; i < ZDPU_LEVELS; i++) {
		/* A gate is the function over its input, which therefore must not be quite 0. */
		double level = i + INT8_MIN ?: 1e-3, y = function_at(c->node, level * step);
		float count = c->counts ? (float)c->counts[channel * ZDPU_LEVELS + i] : 0;

		y *= gain_of(c->out, channel) / (gated ? ldexp(level, -c->in->position) : 1);
		goal->value[i] =
			(float)fmin(fmax(ldexp(y, ZDPU_STEP_POSITION), INT8_MIN), INT8_MAX);
		goal->weight[i] = (count + unseen) / (float)(c->pixels + 1);
		if (gated)
			goal->weight[i] *= (float)(level * level);
	}
}

static struct curve curve_of(const struct zdpu_quantizer *q, const struct zdpu_node *node,
			     const struct zdpu_tensor *input)
{
	return (struct curve){ node, zdpu_state(q, input), zdpu_state(q, node->outputs[0]) };
}

static void tabulate(const struct curve *c, const struct zdpu_ramps *ramps, float *table)
{
	int shift = (ramps->gate ? c->in->position : 0) + ZDPU_STEP_POSITION - c->out->position;
	float step = ldexpf(1, -c->out->position);

	for (int64_t channel = 0; channel < ramps->channels; channel++) {
		for (int x = INT8_MIN; x <= INT8_MAX; x++) {
			int64_t y = zdpu_ramps_at(ramps, channel, x);

			*table++ = step * (float)zdpu_fix_shift(ramps->gate ? x * y : y, shift);
		}
	}
}

/* The place of a value on the grid in its channel's table. */
static int64_t entry_of(int64_t channel, float steps)
{
	return channel * ZDPU_LEVELS + (int)steps - INT8_MIN;
}

int zdpu_tune_curve(struct zdpu_quantizer *q, const struct zdpu_node *node, const float *inputs,
		    float *results, int64_t count)
{
	struct zdpu_ramps *ramps = zdpu_ramps_of(q, node);
	struct curve c = curve_of(q, node, node->inputs[0]);
	int64_t channels = ramps->channels;
	uint32_t *counts = zdpu_calloc(channels, ZDPU_LEVELS * sizeof(*counts), q->err);
	float *table = zdpu_calloc(channels, ZDPU_LEVELS * sizeof(*table), q->err);
	float scale = ldexpf(1, c.in->position);
	int ret = counts && table ? 0 : q->err->code;

	for (int64_t row = 0; counts && row < count; row += channels)
		for (int64_t i = 0; i < channels; i++)
			counts[entry_of(i, inputs[row + i] * scale)]++;
	c.counts = counts;
	c.pixels = count / channels;
	ret = ret ?: zdpu_fit_ramps(ramps, describe_goal, &c, &q->arena, q->err);
	if (!ret && table) {
		tabulate(&c, ramps, table);
		for (int64_t row = 0; row < count; row += channels)
			for (int64_t i = 0; i < channels; i++)
				results[row + i] = table[entry_of(i, inputs[row + i] * scale)];
	}
	free(counts);
	free(table);
	return ret;
}

/* Names @tensor after the result of @node, so that a QDQ file and a dump can be read. */
static struct zdpu_tensor *named(struct zdpu_builder *b, struct zdpu_tensor *tensor,
				 const struct zdpu_node *node, const char *part, int index)
{
	char name[256];

	snprintf(name, sizeof(name), "%.200s_%s%d", node->outputs[0]->name, part, index);
	if (tensor)
		tensor->name = zdpu_graph_string(b->graph, name, b->err);
	return tensor && tensor->name ? tensor : NULL;
}

static struct zdpu_tensor *emit_fake_quant(const struct zdpu_builder *b, struct zdpu_tensor *x,
					   int position)
{
	struct zdpu_builder plain = zdpu_builder_append(b->graph, b->err);

	plain.before = b->before;
	plain.name = x ? x->name : "";
	return zdpu_emit_fix8_quant(&plain, x, position);
}

static struct zdpu_tensor *emit_vector(struct zdpu_builder *b, const int8_t *levels, int64_t count,
				       int position)
{
	struct zdpu_tensor *vector = zdpu_emit_constant(b, ZDPU_FLOAT32, ZDPU_SHAPE(count), NULL);

	for (int64_t c = 0; vector && c < count; c++)
		((float *)vector->data->data)[c] = ldexpf(levels[c], -position);
	return vector;
}

static struct zdpu_tensor *emit_ramp(struct zdpu_builder *b, const struct curve *c,
				     const struct zdpu_ramps *ramps, int k, int position)
{
	const struct zdpu_channel_ramp *ramp = &ramps->ramps[k];
	int weights_at = position + ramp->shift - (int)zdpu_max(c->in->position, COARSEST_INPUT);
	int biases_at = position + ramp->shift - ramp->bias_shift;
	struct zdpu_tensor *x = c->node->inputs[0], *weights, *biases;

	if (c->in->position < COARSEST_INPUT)
		x = emit_fake_quant(b, x, COARSEST_INPUT);
	weights = named(b, emit_vector(b, ramp->weights, ramps->channels, weights_at), c->node,
			"slope", k);
	biases = named(b, emit_vector(b, ramp->biases, ramps->channels, biases_at), c->node,
		       "offset", k);
	weights = emit_fake_quant(b, weights, weights_at);
	biases = emit_fake_quant(b, biases, biases_at);
	return ZDPU_EMIT(b, ZDPU_OP_AFFINE,
			 ZDPU_ATTRS(.axis = c->node->inputs[0]->shape.rank - 1,
				    .act = ramps->floor ? ZDPU_ACT_NONE : ZDPU_ACT_RELU),
			 x, weights, biases);
}

/* The sum of @count ramps from @first on, which fills an int8 at @position. */
static struct zdpu_tensor *emit_mean(struct zdpu_builder *b, const struct curve *c,
				     const struct zdpu_ramps *ramps, int first, int count,
				     int position)
{
	struct zdpu_tensor *halves[2];

	if (count == 1)
		return emit_ramp(b, c, ramps, first, position);
	for (int i = 0; i < 2; i++) {
		int start = first + i * count / 2;

		halves[i] = emit_mean(b, c, ramps, start, count / 2, position + 1);
		halves[i] = named(b, halves[i], c->node, count == 2 ? "ramp" : "sum",
				  count == 2 ? start : start + count / 4);
		halves[i] = emit_fake_quant(b, halves[i], position + 1);
	}
	return zdpu_emit(b, ZDPU_OP_ADD, NULL, 2, halves);
}

static int expand(struct zdpu_quantizer *q, struct zdpu_node *node)
{
	struct zdpu_builder b = zdpu_builder_at(q->graph, node, q->err);
	struct curve c = curve_of(q, node, node->inputs[0]->producer->inputs[0]);
	struct zdpu_ramps *ramps = zdpu_ramps_of(q, node);
	struct zdpu_tensor *y;

	if (!ramps->ramps[0].weights &&
	    zdpu_fit_ramps(ramps,
			   q->options->placeholders && !c.in->channels ? NULL : describe_goal, &c,
			   &q->arena, q->err))
		return q->err->code;
	y = emit_mean(&b, &c, ramps, 0, ramps->count, ZDPU_STEP_POSITION);
	if (ramps->gate || c.out->position != ZDPU_STEP_POSITION)
		y = emit_fake_quant(&b, named(&b, y, node, "gate", 0), ZDPU_STEP_POSITION);
	if (ramps->gate)
		y = ZDPU_EMIT(&b, ZDPU_OP_MUL, NULL, node->inputs[0], y);
	if (y)
		y->name = node->outputs[0]->name;
	return zdpu_replace_node(&b, node, y);
}

int zdpu_expand_curves(struct zdpu_quantizer *q)
{
	/* Backwards, so that the input of each curve is still the tensor that the tables know. */
	for (struct zdpu_node *node = q->graph->last, *before; node; node = before) {
		before = node->prev;
		if (node->op != ZDPU_OP_FAKE_QUANT && zdpu_ramps_of(q, node) && expand(q, node))
			return q->err->code;
	}
	return 0;
}

static struct zdpu_tensor *emit_gains(struct zdpu_builder *b, struct zdpu_tensor *x,
				      const struct zdpu_quant_tensor *state, bool inverse)
{
	struct zdpu_tensor *gains;

	if (!x || !state->gains)
		return x;
	gains = zdpu_emit_constant(b, ZDPU_FLOAT32, ZDPU_SHAPE(zdpu_channels(x)), state->gains);
	for (int64_t c = 0; gains && inverse && c < zdpu_channels(x); c++)
		((float *)gains->data->data)[c] = 1 / state->gains[c];
	return ZDPU_EMIT(b, ZDPU_OP_MUL, NULL, x, gains);
}

int zdpu_spell_out_gains(const struct zdpu_quantizer *q, struct zdpu_graph *copy)
{
	const struct zdpu_node *original = q->graph->first;

	zdpu_for_each_node_safe(node, copy) {
		struct zdpu_builder b = zdpu_builder_at(copy, node, q->err);
		const struct zdpu_node *curve = original;
		struct zdpu_tensor *y;

		original = original->next;
		if (!zdpu_ramps_of(q, curve))
			continue;
		y = emit_gains(&b, node->inputs[0], zdpu_state(q, curve->inputs[0]), true);
		if (y != node->inputs[0])
			y = named(&b, y, node, "unscaled", 0);
		y = named(&b, ZDPU_EMIT(&b, node->op, &node->attrs, y), node, "unscaled", 1);
		y = emit_gains(&b, y, zdpu_state(q, curve->outputs[0]), false);
		if (y)
			y->name = node->outputs[0]->name;
		if (zdpu_replace_node(&b, node, y))
			return q->err->code;
	}
	return 0;
}
