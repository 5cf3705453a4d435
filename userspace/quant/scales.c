// SPDX-License-Identifier: MIT
#include "quant/scales.h"

#include <math.h>
#include <string.h>

#include "quant/remedies.h"

/* Gains stay within this factor of 1, so that no weight leaves the range of a float. */
#define MAX_GAIN 65536.0
/* Scales travel through data movement as floats, which count exactly up to here. */
#define MAX_SCALES (1 << 24)
/* A channel that stays below this in calibration is taken never to meet the ceiling of ReLU6. */
#define CLEAR_OF_SIX 4.0

static int root_of(struct zdpu_scales *s, int scale)
{
	struct zdpu_scale *all = s->all.items;

	while (all[scale].parent != scale)
		scale = all[scale].parent = all[all[scale].parent].parent;
	return scale;
}

/* The lower one stays the root, so that whatever joins ZDPU_FROZEN is frozen. */
static void join(struct zdpu_scales *s, int a, int b)
{
	a = root_of(s, a);
	b = root_of(s, b);
	s->all.items[zdpu_max(a, b)].parent = (int)zdpu_min(a, b);
}

static void join_tensors(struct zdpu_scales *s, const struct zdpu_tensor *a,
			 const struct zdpu_tensor *b)
{
	for (int64_t c = 0; c < zdpu_channels(a); c++)
		join(s, s->of[a->id][c], s->of[b->id][c]);
}

static void freeze(struct zdpu_scales *s, const struct zdpu_tensor *tensor)
{
	for (int64_t c = 0; s->of[tensor->id] && c < zdpu_channels(tensor); c++)
		join(s, s->of[tensor->id][c], ZDPU_FROZEN);
}

static int new_scale(struct zdpu_scales *s)
{
	struct zdpu_scale scale = { (int)s->all.count, 1, 1 / MAX_GAIN, MAX_GAIN };

	if (s->all.count == MAX_SCALES)
		return ZDPU_FROZEN;
	return zdpu_vec_push(&s->all, scale, s->q->err) ?: scale.parent;
}

static int add_tensor(struct zdpu_scales *s, const struct zdpu_tensor *tensor)
{
	bool known =
		zdpu_state(s->q, tensor)->channels && tensor->producer && !tensor->output_count;
	int *scales = zdpu_arena_alloc(&s->q->arena, zdpu_channels(tensor), sizeof(int), s->q->err);

	if (!scales)
		return s->q->err->code;
	s->of[tensor->id] = scales;
	for (int64_t c = 0; known && c < zdpu_channels(tensor); c++) {
		scales[c] = new_scale(s);
		if (scales[c] < 0)
			return scales[c];
	}
	return 0;
}

static bool is_rescalable_user(const struct zdpu_quantizer *q, const struct zdpu_use *use)
{
	const struct zdpu_node *node = use->node;

	if (!q->nodes[node->id].fixed || !zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) ||
	    use->index != 1 || node->inputs[0]->data)
		return false;
	if (node->op == ZDPU_OP_AFFINE && node->attrs.axis != node->inputs[0]->shape.rank - 1)
		return false;
	return node->input_count < 3 || zdpu_state(q, node->inputs[2])->partner == node->inputs[1];
}

bool zdpu_can_rescale(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	return zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) &&
	       zdpu_state(q, node->inputs[1])->rescalable;
}

/* A bias can follow the gains of one set of weights, and weights those of one kind of layer. */
static void find_rescalable(struct zdpu_quantizer *q)
{
	zdpu_for_each_node(node, q->graph) {
		const struct zdpu_tensor *bias = node->input_count == 3 ? node->inputs[2] : NULL;
		bool alone = true;

		if (!bias || !bias->data || bias->uses->node != node)
			continue;
		zdpu_for_each_use(use, bias)
			alone &= use->index == 2 && use->node->inputs[1] == node->inputs[1];
		zdpu_state(q, bias)->partner =
			alone && !bias->output_count ? node->inputs[1] : NULL;
	}
	zdpu_vec_for_each(tensor, &q->wanted) {
		struct zdpu_quant_tensor *state = zdpu_state(q, *tensor);

		state->rescalable = (*tensor)->data && !state->related && !(*tensor)->output_count;
		zdpu_for_each_use(use, *tensor)
			state->rescalable &=
				is_rescalable_user(q, use) &&
				use->node->attrs.groups == (*tensor)->uses->node->attrs.groups;
	}
}

/* Moves the numbers of the scales as @node moves values, and joins those that meet in a channel. */
static int follow_movement(struct zdpu_scales *s, const struct zdpu_node *node,
			   struct zdpu_arena *scratch)
{
	const struct zdpu_tensor *result = node->outputs[0];
	struct zdpu_error *err = s->q->err;
	const void **inputs = zdpu_arena_alloc(scratch, node->input_count, sizeof(void *), err);
	float *moved = zdpu_arena_alloc(scratch, zdpu_tensor_bytes(result), 1, err);
	int64_t channels = zdpu_channels(result);

	if (!inputs || !moved)
		return err->code;
	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_tensor *x = node->inputs[i];
		int64_t count = zdpu_tensor_elements(x), width = zdpu_channels(x);
		float *labels;

		if (i >= zdpu_data_inputs(node)) {
			inputs[i] = x->data->data;
			continue;
		}
		inputs[i] = labels = zdpu_arena_alloc(scratch, count, sizeof(*labels), err);
		if (!labels)
			return err->code;
		/* Zero is left for padding, which suits any gain. */
		for (int64_t j = 0; j < count; j++)
			labels[j] = 1.0f + (float)(x->data ? ZDPU_FROZEN : s->of[x->id][j % width]);
	}
	if (zdpu_reference_run(node, inputs, (void *[]){ moved }, err))
		return err->code;
	for (int64_t j = 0, count = zdpu_tensor_elements(result); j < count; j++)
		if (moved[j] != 0 && (j < channels || moved[j] != moved[j - channels]))
			join(s, s->of[result->id][j % channels], (int)moved[j] - 1);
	return 0;
}

static bool is_like(const struct zdpu_tensor *input, const struct zdpu_tensor *result)
{
	return !input->data && zdpu_channels(input) == zdpu_channels(result);
}

/* The gains of a product are those of both factors multiplied, so only one may change at a time. */
static int passed_factor(const struct zdpu_scales *s, const struct zdpu_node *node)
{
	struct zdpu_tensor *const *in = node->inputs;

	if (zdpu_is_gate(s->q, in[0]) != zdpu_is_gate(s->q, in[1]))
		return zdpu_is_gate(s->q, in[1]) == s->of_gates;
	return zdpu_tensor_elements(in[1]) > zdpu_tensor_elements(in[0]);
}

/* A bit for each input whose gains pass straight to the result. The others must have none. */
static unsigned int passed_inputs(const struct zdpu_scales *s, const struct zdpu_node *node)
{
	struct zdpu_tensor *const *in = node->inputs, *out = node->outputs[0];

	if (zdpu_ramps_of(s->q, node))
		return zdpu_is_gated(node);
	switch (node->op) {
	case ZDPU_OP_ADD:
	case ZDPU_OP_SUB:
	case ZDPU_OP_MAX:
	case ZDPU_OP_MIN:
		return is_like(in[0], out) && is_like(in[1], out) ? 3 : 0;
	case ZDPU_OP_MUL:
		return is_like(in[passed_factor(s, node)], out) << passed_factor(s, node);
	case ZDPU_OP_PAD:
		return zdpu_copies_values(node) && zdpu_keeps_channels(node) && !in[0]->data;
	case ZDPU_OP_RELU:
	case ZDPU_OP_LEAKY_RELU:
	case ZDPU_OP_PRELU:
	case ZDPU_OP_RESIZE:
	case ZDPU_OP_RESHAPE:
		return zdpu_keeps_channels(node) && !in[0]->data;
	default:
		return zdpu_role_of(node) == ZDPU_ROLE_POOL && zdpu_keeps_channels(node) &&
		       !in[0]->data;
	}
}

static int connect_node(struct zdpu_scales *s, const struct zdpu_node *node)
{
	bool fixed = s->q->nodes[node->id].fixed;
	unsigned int passed = fixed ? passed_inputs(s, node) : 0;

	/* The ramps of a step undo any gain of its input. Its result stays as it was widened. */
	if (zdpu_ramps_of(s->q, node) && zdpu_is_step(node)) {
		if (!s->of_gates)
			freeze(s, node->outputs[0]);
		return 0;
	}
	if (zdpu_is_host_scale(s->q, node))
		return 0;
	if (zdpu_can_rescale(s->q, node)) {
		const struct zdpu_node *first = node->inputs[1]->uses->node;

		join_tensors(s, node->inputs[0], first->inputs[0]);
		join_tensors(s, node->outputs[0], first->outputs[0]);
		return 0;
	}
	if (fixed && !passed && zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT) &&
	    zdpu_copies_values(node) && (node->op != ZDPU_OP_GATHER || node->inputs[1]->data)) {
		struct zdpu_arena scratch = { 0 };
		int ret = follow_movement(s, node, &scratch);

		zdpu_arena_fini(&scratch);
		return ret;
	}
	for (int i = 0; i < node->input_count; i++) {
		if (i < 2 && passed >> i & 1)
			join_tensors(s, node->inputs[i], node->outputs[0]);
		else
			freeze(s, node->inputs[i]);
	}
	for (int i = 0; !passed && i < node->output_count; i++)
		freeze(s, node->outputs[i]);
	return 0;
}

/* The ceiling of ReLU6 does not scale, so only channels that stay clear of it can. */
static void respect_ceiling(struct zdpu_scales *s, const struct zdpu_tensor *tensor)
{
	const struct zdpu_channel *channels = zdpu_state(s->q, tensor)->channels;

	for (int64_t c = 0; channels && c < zdpu_channels(tensor); c++) {
		struct zdpu_scale *scale = &s->all.items[s->of[tensor->id][c]];

		if (channels[c].peak >= CLEAR_OF_SIX)
			scale->least = 1;
		scale->most = fmin(scale->most, fmax(CLEAR_OF_SIX / channels[c].peak, 1));
	}
}

int zdpu_find_scales(struct zdpu_scales *s)
{
	struct zdpu_quantizer *q = s->q;

	s->of = zdpu_arena_alloc(&q->arena, q->tensor_count, sizeof(*s->of), q->err);
	if (!s->of || zdpu_vec_push(&s->all, ((struct zdpu_scale){ ZDPU_FROZEN, 1, 1, 1 }), q->err))
		return q->err->code;
	find_rescalable(q);
	zdpu_vec_for_each(tensor, &q->activations)
		if (add_tensor(s, *tensor))
			return q->err->code;
	zdpu_for_each_node(node, q->graph)
		if (connect_node(s, node))
			return q->err->code;
	zdpu_vec_for_each(tensor, &q->activations) {
		const struct zdpu_node *producer = (*tensor)->producer;
		int *scales = s->of[(*tensor)->id];

		for (int64_t c = 0; c < zdpu_channels(*tensor); c++)
			scales[c] = root_of(s, scales[c]);
		if (producer && producer->attrs.act == ZDPU_ACT_RELU6)
			respect_ceiling(s, *tensor);
	}
	return 0;
}

static float gain_of(const struct zdpu_scales *s, const struct zdpu_tensor *tensor, int64_t channel)
{
	return (float)s->all.items[s->of[tensor->id][channel]].gain;
}

static int rescale_weights(const struct zdpu_scales *s, const struct zdpu_node *node)
{
	struct zdpu_weight_layout w = zdpu_weight_layout(node);
	int64_t channels = zdpu_channels(node->inputs[0]);
	float *inverse = zdpu_calloc(channels, sizeof(*inverse), s->q->err);
	float *weight = inverse ? zdpu_own_floats(node->inputs[1], s->q->err) : NULL;

	for (int64_t c = 0; weight && c < channels; c++)
		inverse[c] = 1 / gain_of(s, node->inputs[0], c);
	for (int64_t row = 0; weight && row < w.rows; row++) {
		const float *column = inverse + zdpu_first_column(&w, row);
		float gain = gain_of(s, node->outputs[0], row);

		for (int64_t tap = 0; tap < w.taps; tap++)
			for (int64_t c = 0; c < w.columns; c++)
				*weight++ *= gain * column[c];
	}
	free(inverse);
	return weight ? 0 : s->q->err->code;
}

static int rescale_bias(const struct zdpu_scales *s, const struct zdpu_node *node)
{
	float *bias = zdpu_own_floats(node->inputs[2], s->q->err);

	if (!bias)
		return s->q->err->code;
	for (int64_t c = 0; c < zdpu_channels(node->outputs[0]); c++)
		bias[c] *= gain_of(s, node->outputs[0], c);
	return 0;
}

static void rescale_statistics(const struct zdpu_scales *s, const struct zdpu_tensor *tensor)
{
	const struct zdpu_quant_tensor *state = zdpu_state(s->q, tensor);

	for (int64_t c = 0; state->channels && c < zdpu_channels(tensor); c++)
		zdpu_add_gain(state, c, gain_of(s, tensor, c));
	/* Once there are histograms, a tensor's channels all change alike. */
	if (state->histogram)
		state->histogram->gain *= gain_of(s, tensor, 0);
}

int zdpu_apply_gains(const struct zdpu_scales *s)
{
	zdpu_for_each_node(node, s->q->graph) {
		if (!zdpu_can_rescale(s->q, node) && !zdpu_is_host_scale(s->q, node))
			continue;
		/* What several nodes share is done for the first of its users. */
		if (node->inputs[1]->uses->node == node && rescale_weights(s, node))
			return s->q->err->code;
		if (node->input_count > 2 && node->inputs[2]->uses->node == node &&
		    rescale_bias(s, node))
			return s->q->err->code;
	}
	zdpu_vec_for_each(tensor, &s->q->activations)
		rescale_statistics(s, *tensor);
	return 0;
}

static void limit_by_step(struct zdpu_scales *s, const struct zdpu_node *step, bool *reached)
{
	for (int64_t c = 0; c < zdpu_channels(step->outputs[0]); c++) {
		int index = s->of[step->outputs[0]->id][c];
		struct zdpu_scale *scale = &s->all.items[index];

		scale->most = fmin(scale->most, zdpu_step_gain(s->q, step, c));
		reached[index] = true;
	}
}

static int widen_steps(struct zdpu_scales *s)
{
	bool *reached = zdpu_arena_alloc(&s->q->arena, s->all.count, sizeof(*reached), s->q->err);

	if (!reached)
		return s->q->err->code;
	zdpu_for_each_node(node, s->q->graph)
		if (zdpu_ramps_of(s->q, node) && zdpu_is_step(node))
			limit_by_step(s, node, reached);
	for (size_t i = 0; i < s->all.count; i++)
		if (reached[i])
			s->all.items[i].gain = s->all.items[i].most;
	return zdpu_apply_gains(s);
}

int zdpu_widen_steps(struct zdpu_quantizer *q)
{
	struct zdpu_scales scales = { .q = q, .of_gates = true };
	bool any = false;
	int ret;

	zdpu_for_each_node(node, q->graph)
		any |= zdpu_ramps_of(q, node) && zdpu_is_step(node);
	ret = any ? zdpu_find_scales(&scales) ?: widen_steps(&scales) : 0;
	zdpu_vec_fini(&scales.all);
	return ret;
}
