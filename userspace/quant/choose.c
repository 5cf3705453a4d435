// SPDX-License-Identifier: MIT
/* Least-squares positions, lowered until the instruction fields can express them. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "dpu/positions.h"
#include "quant/curves.h"
#include "quant/remedies.h"
#include "quant/rounding.h"

/* For an activation without data, or that was always zero: values up to 8. */
#define DEFAULT_POSITION 4

/* Moving values at one position is only addressing, where changing it would take a copy. */
void zdpu_tie_copies(struct zdpu_quantizer *q)
{
	zdpu_for_each_node(node, q->graph) {
		if (!zdpu_copies_values(node) || zdpu_needs_cpu(node))
			continue;
		/* The negative values that a ReLU drops may be of use to another reader. */
		if (node->op == ZDPU_OP_RELU && !zdpu_sole_user(node->inputs[0]))
			continue;
		for (int i = 0; i < zdpu_data_inputs(node); i++)
			if (zdpu_state(q, node->inputs[i])->wanted &&
			    zdpu_state(q, node->outputs[0])->wanted &&
			    (zdpu_data_inputs(node) == 1 || !zdpu_is_gate(q, node->inputs[i])))
				zdpu_tie(q, node->inputs[i], node->outputs[0]);
	}
	for (size_t i = q->wanted.count; i--;) {
		struct zdpu_tensor *tensor = q->wanted.items[i];

		zdpu_state(q, tensor)->next_tied = zdpu_leader(q, tensor)->first_tied;
		zdpu_leader(q, tensor)->first_tied = tensor;
	}
}

static const struct zdpu_histogram *voter(const struct zdpu_quantizer *q,
					  const struct zdpu_tensor *tensor)
{
	const struct zdpu_histogram *histogram = zdpu_state(q, tensor)->histogram;

	return histogram && histogram->peak > 0 ? histogram : NULL;
}

static double error_at(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor,
		       double gain, int position)
{
	double error = 0;

	zdpu_for_each_tied(tied, q, tensor)
		if (voter(q, tied))
			error += zdpu_histogram_error(voter(q, tied), gain, position,
						      zdpu_caution(q, tied));
	return error;
}

int zdpu_vote_position(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor,
		       double gain)
{
	double reach = 0, least;
	int position;

	zdpu_for_each_tied(tied, q, tensor)
		if (voter(q, tied))
			reach = fmax(reach, zdpu_histogram_reach(voter(q, tied)));
	if (!reach)
		return tensor->data ? ZDPU_MAX_POSITION : DEFAULT_POSITION;
	position = zdpu_covering_position(reach * gain);
	least = error_at(q, tensor, gain, position);
	for (int i = 0; i < ZDPU_FINER_POSITIONS && position < ZDPU_MAX_POSITION; i++, position++) {
		double error = error_at(q, tensor, gain, position + 1);

		if (!(error < least))
			break;
		least = error;
	}
	return position;
}

static void choose_activations(struct zdpu_quantizer *q)
{
	zdpu_vec_for_each(tensor, &q->wanted)
		if (!zdpu_state(q, *tensor)->next_tied)
			zdpu_leader(q, *tensor)->position = zdpu_vote_position(q, *tensor, 1);
	zdpu_vec_for_each(tensor, &q->wanted)
		if (zdpu_is_gate(q, *tensor))
			zdpu_leader(q, *tensor)->position = ZDPU_STEP_POSITION;
}

static void choose_constants(struct zdpu_quantizer *q)
{
	zdpu_vec_for_each(tensor, &q->wanted) {
		struct zdpu_quant_tensor *leader = zdpu_leader(q, *tensor);

		if ((*tensor)->data)
			leader->position = (int)zdpu_min(
				leader->position,
				zdpu_least_squares_position(zdpu_floats(*tensor),
							    zdpu_tensor_elements(*tensor)));
	}
}

/* A gated curve ends in a product, which cannot be finer than its factors make it. */
static bool repair_curve(struct zdpu_quantizer *q, const struct zdpu_node *curve,
			 const int positions[ZDPU_OPERANDS])
{
	int finest = positions[0] + ZDPU_STEP_POSITION;

	if (!zdpu_is_gated(curve) || positions[ZDPU_OPERAND_OUTPUT] <= finest)
		return false;
	zdpu_leader(q, curve->outputs[0])->position = finest;
	return true;
}

/* Returns whether it moved a position. Pinned ones are for zdpu_repair_positions(), which says so.
 */
static bool repair_node(struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	int positions[ZDPU_OPERANDS] = { 0 };
	struct zdpu_repair repair;
	unsigned int chosen = 0;

	for (int i = 0; i < ZDPU_OPERANDS; i++) {
		const struct zdpu_tensor *operand = zdpu_operand(node, i);

		if (!operand)
			continue;
		if (!zdpu_state(q, operand)->wanted && !zdpu_state(q, operand)->pinned)
			return false;
		chosen |= (unsigned int)zdpu_state(q, operand)->wanted << i;
		positions[i] = zdpu_leader(q, operand)->position;
	}
	if (zdpu_ramps_of(q, node))
		return repair_curve(q, node, positions);
	if (!zdpu_find_repair(node, positions, chosen, &repair) || !(chosen & 1u << repair.operand))
		return false;
	zdpu_leader(q, zdpu_operand(node, repair.operand))->position = repair.position;
	return true;
}

static void repair_positions(struct zdpu_quantizer *q)
{
	bool moved = true;

	for (int sweep = 0; moved && sweep < ZDPU_MAX_REPAIR_SWEEPS; sweep++) {
		moved = false;
		zdpu_for_each_node(node, q->graph)
			for (int i = 0; i < ZDPU_OPERANDS && q->nodes[node->id].fixed; i++)
				moved |= repair_node(q, node);
	}
}

static int round_constant(struct zdpu_quantizer *q, const struct zdpu_tensor *constant)
{
	struct zdpu_quant_tensor *state = zdpu_state(q, constant);
	const struct zdpu_use *use = constant->uses;

	state->rounded = zdpu_blob_new(constant->data->size, q->err);
	if (!state->rounded)
		return q->err->code;
	if (use->index && zdpu_has_second_term(q, use->node, ZDPU_SPEC_TWO_TERM_WEIGHTS)) {
		memcpy(state->rounded->data, constant->data->data, constant->data->size);
		return 0;
	}
	if (use->index == 1 && zdpu_role_of(use->node) == ZDPU_ROLE_LAYER && !state->related)
		return zdpu_round_kernels(state->rounded->data, use->node, state->position, q->err);
	zdpu_round_constant(state->rounded->data, zdpu_floats(constant),
			    zdpu_tensor_elements(constant), state->position);
	return 0;
}

int zdpu_choose(struct zdpu_quantizer *q)
{
	choose_activations(q);
	choose_constants(q);
	repair_positions(q);
	zdpu_vec_for_each(tensor, &q->wanted) {
		zdpu_state(q, *tensor)->position = zdpu_leader(q, *tensor)->position;
		if ((*tensor)->data && round_constant(q, *tensor))
			return q->err->code;
	}
	return 0;
}
