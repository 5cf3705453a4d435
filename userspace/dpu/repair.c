// SPDX-License-Identifier: MIT
/* Repairing the positions and slopes of a fix8 graph that the instruction fields cannot express. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cpu/rounding.h"
#include "dpu/positions.h"

int zdpu_repair_slope(struct zdpu_graph *graph, struct zdpu_node *node, struct zdpu_error *err)
{
	float wanted = node->attrs.alpha;
	int factor, shift;
	char note[160];

	if (!(fabsf(wanted) <= INT8_MAX))
		return 0;
	node->attrs.alpha = zdpu_nearest_slope(wanted, &factor, &shift);
	if (node->attrs.alpha == wanted)
		return 0;
	(void)snprintf(note, sizeof(note),
		       "a leaky ReLU slope of %g becomes %d/%d = %g, the nearest that the DPU has",
		       wanted, factor, 1 << shift, node->attrs.alpha);
	zdpu_vec_for_each(earlier, &graph->notes)
		if (!strcmp(earlier->text, note))
			return 0;
	return zdpu_graph_note(graph, err, "rounded-slope", "%s", note);
}

static int move_position(struct zdpu_tensor *tensor, int position, struct zdpu_error *err)
{
	if (tensor->data) {
		struct zdpu_blob *moved = zdpu_blob_new(tensor->data->size, err);
		const int8_t *from = tensor->data->data;

		if (!moved)
			return err->code;
		for (size_t i = 0; i < moved->size; i++)
			((int8_t *)moved->data)[i] =
				zdpu_fix_from_real(zdpu_fix_to_real(from[i], tensor->position),
						   position, ZDPU_ROUND_HALF_AWAY);
		zdpu_blob_put(tensor->data);
		tensor->data = moved;
	}
	tensor->position = position;
	return 0;
}

static const char *operand_name(const struct zdpu_node *node, int operand)
{
	static const char *const names[][ZDPU_OPERANDS] = {
		{ "first input", "second input", "third input", "output" },
		{ "input", "weights", "bias", "output" },
	};

	return names[node->input_count == 1 || zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED)][operand];
}

static bool is_fix8(const struct zdpu_node *node)
{
	return node->output_count == 1 && node->outputs[0]->dtype == ZDPU_FIX8;
}

/* Returns how many repairs it made, or a negative errno. */
static int repair_node(struct zdpu_graph *graph, const struct zdpu_node *node,
		       struct zdpu_error *err)
{
	struct zdpu_repair repair;
	int count = 0;

	for (; count < ZDPU_OPERANDS && !zdpu_positions_expressible(node, &repair); count++) {
		struct zdpu_tensor *tensor = zdpu_operand(node, repair.operand);

		if (zdpu_graph_note(graph, err, "moved-position",
				    "node '%s': the position of its %s moves from %d to %d, as %s",
				    node->name, operand_name(node, repair.operand),
				    tensor->position, repair.position, repair.limit) ||
		    move_position(tensor, repair.position, err))
			return err->code;
	}
	return count;
}

int zdpu_repair_positions(struct zdpu_graph *graph, struct zdpu_error *err)
{
	bool moved = true;

	zdpu_for_each_node(node, graph)
		if (node->op == ZDPU_OP_LEAKY_RELU && is_fix8(node) &&
		    zdpu_repair_slope(graph, node, err))
			return err->code;
	for (int sweep = 0; moved && sweep < ZDPU_MAX_REPAIR_SWEEPS; sweep++) {
		moved = false;
		zdpu_for_each_node(node, graph) {
			int repairs = is_fix8(node) ? repair_node(graph, node, err) : 0;

			if (repairs < 0)
				return repairs;
			moved |= repairs > 0;
		}
	}
	return 0;
}
