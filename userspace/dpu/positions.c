// SPDX-License-Identifier: MIT
#include "dpu/positions.h"

#include <math.h>

#include "zdpu_isa_rules.h"

#define MAX_CUT 62
#define USUAL_CUT 16
/* The field counts from a doubled sum. */
#define MAX_BIAS_SHIFT (ZDPU_MAX_SHIFT_BIAS - 1)
#define USUAL_BIAS_SHIFT 16
#define MAX_ELEW_SHIFT 15
/* The fraction bits that an add keeps below its coarser input. */
#define ADD_GUARD_BITS 2
/* A subtraction is a sum with the weights 1 and -2^n. */
#define MAX_SUB_SPREAD 6
#define MAX_GATE_INPUT 15
#define GATE_POSITION 7
#define GATE_SHIFT 14
#define MAX_SLOPE_SHIFT 16

enum {
	INPUT,
	WEIGHTS,
	BIAS,
	OUTPUT
};

struct check {
	const int *at;
	unsigned int chosen;
	struct zdpu_repair *repair;
};

static bool at_most(const struct check *c, int operand, int most, const char *limit)
{
	if (c->at[operand] <= most || most < -ZDPU_MAX_POSITION)
		return true;
	*c->repair = (struct zdpu_repair){ operand, most, limit };
	return false;
}

static bool at_least(const struct check *c, int operand, int least, const char *limit)
{
	if (c->at[operand] >= least)
		return true;
	*c->repair = (struct zdpu_repair){ operand, least, limit };
	return false;
}

static bool rather_at_most(const struct check *c, int operand, int most)
{
	return !(c->chosen & 1u << operand) || at_most(c, operand, most, "the usual range");
}

static bool layer_fits(const struct check *c, bool biased)
{
	int in = c->at[INPUT], out = c->at[OUTPUT], sum = in + c->at[WEIGHTS];

	if (!at_least(c, WEIGHTS, -ZDPU_MAX_POSITION - in, "a sum's position is at least -64") ||
	    !at_most(c, OUTPUT, sum, "an output cannot be finer than its sum") ||
	    !rather_at_most(c, WEIGHTS, out + USUAL_CUT - in) ||
	    !at_most(c, WEIGHTS, out + MAX_CUT - in, "a sum is shifted by at most 62 bits"))
		return false;
	return !biased || (rather_at_most(c, BIAS, sum) &&
			   rather_at_most(c, WEIGHTS, c->at[BIAS] + USUAL_BIAS_SHIFT - in) &&
			   at_most(c, WEIGHTS, c->at[BIAS] + MAX_BIAS_SHIFT - in,
				   "a bias is shifted by at most 19 bits"));
}

static bool sum_fits(const struct check *c, bool subtracts)
{
	int fine = c->at[1] > c->at[0], coarse = !fine, base = c->at[coarse];
	const char *result = "the result of an add is shifted by at most 15 bits";

	if (subtracts)
		return at_most(c, fine, base + MAX_SUB_SPREAD,
			       "the inputs of a subtraction are at most 6 bits apart") &&
		       at_most(c, OUTPUT, c->at[fine], "an output cannot be finer than its sum");
	if (!at_most(c, fine, base + MAX_ELEW_SHIFT,
		     "the inputs of an add are at most 15 bits apart") ||
	    !at_most(c, OUTPUT, base + MAX_ELEW_SHIFT, result) ||
	    !at_most(c, coarse, c->at[OUTPUT] + MAX_ELEW_SHIFT, result))
		return false;
	return c->at[fine] <= base + ADD_GUARD_BITS ||
	       (rather_at_most(c, OUTPUT, base + 1) &&
		(c->at[OUTPUT] <= base + 1 || rather_at_most(c, fine, base + ADD_GUARD_BITS)));
}

/* Lowering can do any product exactly, but one within these limits takes a single instruction. */
static bool product_fits(const struct check *c)
{
	int fine = c->at[1] > c->at[0];

	return rather_at_most(c, OUTPUT, c->at[0] + c->at[1]) &&
	       rather_at_most(c, fine, c->at[OUTPUT] + MAX_ELEW_SHIFT - c->at[!fine]);
}

static bool gate_input_fits(const struct check *c)
{
	return at_most(c, INPUT, MAX_GATE_INPUT,
		       "a hard sigmoid's input is at most at position 15");
}

static bool hard_sigmoid_fits(const struct check *c)
{
	int product = (int)zdpu_max(c->at[INPUT], 0) + GATE_SHIFT;

	return gate_input_fits(c) &&
	       at_least(c, OUTPUT, GATE_POSITION, "only saturation caps a hard sigmoid at 1") &&
	       at_most(c, OUTPUT, product, "a hard sigmoid cannot shift left");
}

static bool hard_swish_fits(const struct check *c)
{
	return gate_input_fits(c) && rather_at_most(c, OUTPUT, c->at[INPUT] + GATE_POSITION) &&
	       rather_at_most(c, INPUT, c->at[OUTPUT] + MAX_ELEW_SHIFT - GATE_POSITION);
}

struct zdpu_tensor *zdpu_operand(const struct zdpu_node *node, int operand)
{
	if (operand == ZDPU_OPERAND_OUTPUT)
		return node->output_count ? node->outputs[0] : NULL;
	return operand < node->input_count ? node->inputs[operand] : NULL;
}

bool zdpu_find_repair(const struct zdpu_node *node, const int positions[ZDPU_OPERANDS],
		      unsigned int chosen, struct zdpu_repair *repair)
{
	const struct check c = { positions, chosen, repair };

	switch (node->op) {
	case ZDPU_OP_ADD:
	case ZDPU_OP_SUB:
		return !sum_fits(&c, node->op == ZDPU_OP_SUB);
	case ZDPU_OP_MUL:
		return !product_fits(&c);
	case ZDPU_OP_HARD_SIGMOID:
		return zdpu_is_dpu_hard_sigmoid(&node->attrs) && !hard_sigmoid_fits(&c);
	case ZDPU_OP_HARD_SWISH:
		return !hard_swish_fits(&c);
	default:
		return zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) &&
		       !layer_fits(&c, node->input_count > BIAS);
	}
}

bool zdpu_positions_expressible(const struct zdpu_node *node, struct zdpu_repair *repair)
{
	int positions[ZDPU_OPERANDS] = { 0 };

	for (int i = 0; i < ZDPU_OPERANDS; i++)
		if (zdpu_operand(node, i))
			positions[i] = zdpu_operand(node, i)->position;
	return !zdpu_find_repair(node, positions, 0, repair);
}

int zdpu_clamp_bias_position(int position, int sum)
{
	position = (int)zdpu_clamp(position, sum - USUAL_BIAS_SHIFT, sum);
	return (int)zdpu_clamp(position, -ZDPU_MAX_POSITION, ZDPU_MAX_POSITION);
}

float zdpu_nearest_slope(float slope, int *factor, int *shift)
{
	int bits = 0;

	while (bits < MAX_SLOPE_SHIFT && fabs(ldexp(slope, bits + 1)) < INT8_MAX + 0.5)
		bits++;
	*factor = (int)fmin(fmax(round(ldexp(slope, bits)), -INT8_MAX), INT8_MAX);
	for (; bits && *factor % 2 == 0; bits--)
		*factor /= 2;
	*shift = bits;
	return ldexpf((float)*factor, -bits);
}
