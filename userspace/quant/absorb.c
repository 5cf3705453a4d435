// SPDX-License-Identifier: MIT
/* Rewrites before calibration, after which the float graph computes what the DPU will. */
#include <math.h>

#include "dpu/positions.h"
#include "quant/curves.h"

static bool owns_bias(const struct zdpu_node *layer)
{
	return layer->input_count < 3 ||
	       (layer->inputs[2]->data && zdpu_sole_user(layer->inputs[2]));
}

/* Multiplies a constant by @factor and adds @offset. */
static int rescale(struct zdpu_quantizer *q, struct zdpu_tensor *constant, float factor,
		   float offset)
{
	float *values = zdpu_own_floats(constant, q->err);

	if (!values)
		return q->err->code;
	for (int64_t i = 0; i < zdpu_tensor_elements(constant); i++)
		values[i] = values[i] * factor + offset;
	return 0;
}

/*
 * The DPU's own hard sigmoid of 6 * a * x + 6 * b - 3 is that of a * x + b. A ramp has any slope,
 * but is finer if it starts at an input of zero, as many gates stay close to that end.
 */
static int absorb_gate(struct zdpu_quantizer *q, struct zdpu_node *gate)
{
	struct zdpu_quant_tensor *input = zdpu_state(q, gate->inputs[0]);
	float beta = zdpu_ramps_of(q, gate) ? 0 : 0.5f;
	float factor = 6 * gate->attrs.alpha, offset = 6 * (gate->attrs.beta - beta);
	struct zdpu_node *layer = gate->inputs[0]->producer;

	if ((beta && zdpu_is_dpu_hard_sigmoid(&gate->attrs)) || !(factor > 0) || !layer ||
	    !zdpu_sole_user(gate->inputs[0]) || !zdpu_owns_weights(q, layer) || layer->attrs.act ||
	    !owns_bias(layer) || (offset && layer->input_count < 3))
		return 0;
	if (rescale(q, layer->inputs[1], factor, 0) ||
	    (layer->input_count > 2 && rescale(q, layer->inputs[2], factor, offset)))
		return q->err->code;
	input->range.low = input->range.low * factor + offset;
	input->range.high = input->range.high * factor + offset;
	gate->attrs.alpha = 1.0f / 6;
	gate->attrs.beta = beta;
	return 0;
}

static bool has_one_divisor(const struct zdpu_node *pool)
{
	const struct zdpu_window *w = &pool->attrs.window;

	if (pool->op == ZDPU_OP_REDUCE_MEAN)
		return true;
	if (pool->attrs.count_pad)
		return !w->overhang[0] && !w->overhang[1];
	return !w->pad_before[0] && !w->pad_before[1] && !w->pad_after[0] && !w->pad_after[1];
}

/* The DPU multiplies by a reciprocal of seven bits, and the next layer can undo its error. */
static int absorb_average(struct zdpu_quantizer *q, struct zdpu_node *pool)
{
	struct zdpu_node *user = zdpu_sole_user(pool->outputs[0]);
	int64_t area = zdpu_pool_area(pool);
	int factor, shift;
	double excess;

	while (user && zdpu_keeps_position(user))
		user = zdpu_sole_user(user->outputs[0]);
	if (!zdpu_state(q, pool->inputs[0])->wanted || pool->attrs.factor ||
	    !has_one_divisor(pool) || !user || !zdpu_owns_weights(q, user))
		return 0;
	zdpu_reciprocal(area, &factor, &shift);
	excess = ldexp(factor * (double)area, -shift);
	if (excess == 1 || !area)
		return 0;
	pool->attrs.factor = factor;
	pool->attrs.shift = shift;
	return rescale(q, user->inputs[1], (float)(1 / excess), 0);
}

int zdpu_absorb(struct zdpu_quantizer *q)
{
	zdpu_for_each_node(node, q->graph) {
		int ret = 0;

		if (!q->nodes[node->id].fixed)
			continue;
		if (node->op == ZDPU_OP_LEAKY_RELU)
			ret = zdpu_repair_slope(q->graph, node, q->err);
		else if (node->op == ZDPU_OP_HARD_SIGMOID)
			ret = absorb_gate(q, node);
		else if (node->op == ZDPU_OP_AVG_POOL || node->op == ZDPU_OP_REDUCE_MEAN)
			ret = absorb_average(q, node);
		if (ret)
			return ret;
	}
	return 0;
}

/*
 * A gate saturates at 127/128, and a deep model would lose that share of its large values in every
 * layer. So the input of a gated curve gets a gain that its result does not have.
 */
static int absorb_ceiling(struct zdpu_quantizer *q, const struct zdpu_node *curve)
{
	const float gain = (float)-INT8_MIN / INT8_MAX;
	const struct zdpu_tensor *x = curve->inputs[0];
	const struct zdpu_node *layer = x->producer;

	if (!layer || !zdpu_state(q, x)->channels || !zdpu_sole_user(x) ||
	    !zdpu_owns_weights(q, layer) || layer->attrs.act || !owns_bias(layer))
		return 0;
	for (int i = 1; i < layer->input_count; i++)
		if (rescale(q, layer->inputs[i], gain, 0))
			return q->err->code;
	for (int64_t c = 0; c < zdpu_channels(x); c++)
		zdpu_add_gain(zdpu_state(q, x), c, gain);
	return 0;
}

int zdpu_absorb_ceilings(struct zdpu_quantizer *q)
{
	zdpu_for_each_node(node, q->graph)
		if (zdpu_ramps_of(q, node) && zdpu_is_gated(node) && absorb_ceiling(q, node))
			return q->err->code;
	return 0;
}
