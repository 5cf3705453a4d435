// SPDX-License-Identifier: MIT
/* The limits on positions, for a framework that trains with the DPU's rounding. */
#include <zdpu/quantize.h>

#include "dpu/positions.h"

#define ALL_CHOSEN ((1u << ZDPU_OPERANDS) - 1)

static int make_node(struct zdpu_node *node, const char *name, size_t count, struct zdpu_error *err)
{
	for (enum zdpu_op op = 0; op < ZDPU_OP_COUNT; op++) {
		const struct zdpu_op_info *info = zdpu_op_info(op);

		if (strcmp(info->name, name) != 0)
			continue;
		if (!count || count > ZDPU_OPERANDS || (int)count <= info->min_inputs ||
		    (int)count - 1 > info->max_inputs)
			return zdpu_fail(err, -EINVAL, "%s cannot have %zu positions", name, count);
		*node = (struct zdpu_node){ .op = op, .input_count = (int)count - 1 };
		/* The only hard sigmoid that the DPU has. */
		node->attrs.alpha = 1.0f / 6;
		node->attrs.beta = 0.5f;
		return 0;
	}
	return zdpu_fail(err, -EINVAL, "there is no operator '%.200s'", name);
}

int zdpu_positions_fit(const char *op, int *positions, size_t count, struct zdpu_error *err)
{
	int at[ZDPU_OPERANDS] = { 0 }, repairs = 0;
	struct zdpu_repair repair;
	struct zdpu_node node = { 0 };

	err = zdpu_error_or_local(err);
	if (make_node(&node, op, count, err))
		return err->code;
	for (size_t i = 0; i < count; i++) {
		if (positions[i] < -ZDPU_MAX_POSITION || positions[i] > ZDPU_MAX_POSITION)
			return zdpu_fail(err, -EINVAL, "a position is from -%d to %d, not %d",
					 ZDPU_MAX_POSITION, ZDPU_MAX_POSITION, positions[i]);
		at[i + 1 < count ? i : ZDPU_OPERAND_OUTPUT] = positions[i];
	}
	while (repairs < ZDPU_MAX_REPAIR_SWEEPS &&
	       zdpu_find_repair(&node, at, ALL_CHOSEN, &repair)) {
		at[repair.operand] = repair.position;
		repairs++;
	}
	for (size_t i = 0; i < count; i++)
		positions[i] = at[i + 1 < count ? i : ZDPU_OPERAND_OUTPUT];
	return repairs > 0;
}
