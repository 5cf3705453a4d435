/* SPDX-License-Identifier: MIT */
/*
 * Smooth activations on the DPU. A sigmoid, hard sigmoid or tanh is a *step*, and runs as the mean
 * of some ramps. SiLU, hard-swish, GELU and Mish are *gated*: the input times such a step. The
 * ramps have a weight for each channel, which undoes the gain of the input. So the gains of a gated
 * curve pass through it, and a step may have any on either side.
 *
 * While the quantizer works a curve stays one node, which stands for
 * output gain * function(input / input gain).
 */
#ifndef ZDPU_QUANT_CURVES_H
#define ZDPU_QUANT_CURVES_H

#include "quant/quantizer.h"

/* Of a step's result and of a gate: saturation is the ceiling of 1. */
#define ZDPU_STEP_POSITION 7

bool zdpu_is_gated(const struct zdpu_node *node);
bool zdpu_is_step(const struct zdpu_node *node);
/* Whether @node is one of those, and not a single ramp by its nature. */
bool zdpu_is_smooth(const struct zdpu_node *node);

/* NULL unless @node is to run as ramps. */
static inline struct zdpu_ramps *zdpu_ramps_of(const struct zdpu_quantizer *q,
					       const struct zdpu_node *node)
{
	return node ? q->nodes[node->id].ramps : NULL;
}

/* Whether @tensor is the result of a step that runs as ramps, perhaps after it was moved. */
bool zdpu_is_gate(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor);

/* Gives ramps to each curve whose input and result have positions of our choosing. */
int zdpu_plan_curves(struct zdpu_quantizer *q);
/* The inputs beyond which the ramps of @node are flat. */
struct zdpu_interval zdpu_curve_domain(const struct zdpu_node *node);
/* The gain that brings a channel of a step's result up to the full range. */
double zdpu_step_gain(const struct zdpu_quantizer *q, const struct zdpu_node *step,
		      int64_t channel);

/* Fits the ramps of @node to @count values of its input, on their grid, and runs them. */
int zdpu_tune_curve(struct zdpu_quantizer *q, const struct zdpu_node *node, const float *inputs,
		    float *results, int64_t count);
/* Replaces each curve by its ramps, once the FAKE_QUANTs are in. Fits any that is not yet. */
int zdpu_expand_curves(struct zdpu_quantizer *q);
/* Makes @copy, a clone of the graph, compute what the curves stand for. */
int zdpu_spell_out_gains(const struct zdpu_quantizer *q, struct zdpu_graph *copy);

#endif
