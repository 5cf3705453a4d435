// SPDX-License-Identifier: MIT
#include "runtime/shortcut.h"

#include <math.h>
#include <string.h>

static bool makes_nhwc(const struct zdpu_node *node)
{
	static const int perm[] = { 0, 2, 3, 1 };

	return node->op == ZDPU_OP_TRANSPOSE && node->outputs[0]->shape.rank == 4 &&
	       !memcmp(node->attrs.perm, perm, sizeof(perm));
}

static bool rounds(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_CONVERT && node->attrs.rounding == ZDPU_ROUND_HALF_UP;
}

static bool is_arithmetic(const struct zdpu_node *node)
{
	return (node->op == ZDPU_OP_ADD || node->op == ZDPU_OP_MUL || node->op == ZDPU_OP_AFFINE) &&
	       node->outputs[0]->dtype == ZDPU_FLOAT32;
}

/* Whether @node reads @x once, and otherwise only constants. */
static bool continues(const struct zdpu_node *node, const struct zdpu_tensor *x)
{
	for (int i = 0; i < node->input_count; i++)
		if (node->inputs[i] != x && !node->inputs[i]->data)
			return false;
	return zdpu_sole_user(x) == node && !node->attrs.act &&
	       (node->op != ZDPU_OP_AFFINE || node->inputs[0] == x) &&
	       (!is_arithmetic(node) || zdpu_shape_equal(&x->shape, &node->outputs[0]->shape));
}

bool zdpu_has_shortcut(const struct zdpu_run_step *step)
{
	size_t roundings = 0, transposes = 0;
	const struct zdpu_tensor *x;

	if (step->part != ZDPU_NO_PART || step->input_count != 1 || step->output_count != 1)
		return false;
	x = step->inputs[0];
	if (x->producer || x->dtype != ZDPU_FLOAT32)
		return false;
	for (size_t i = 0; i < step->node_count; i++) {
		const struct zdpu_node *node = step->nodes[i];

		if (!(rounds(node) || makes_nhwc(node) || is_arithmetic(node)) ||
		    !continues(node, x))
			return false;
		roundings += rounds(node);
		transposes += makes_nhwc(node);
		x = node->outputs[0];
		if (x->dtype == ZDPU_FIX8 && x->position != step->outputs[0]->position)
			return false;
	}
	return roundings == 1 && transposes <= 1 && x == step->outputs[0] &&
	       x->dtype == ZDPU_FIX8 && !x->output_count;
}

/* Whether the constants of @node vary along @axis of its result at most. */
static bool varies_only_along(const struct zdpu_node *node, int axis)
{
	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_tensor *constant = node->inputs[i];
		int own = axis - (node->outputs[0]->shape.rank - constant->shape.rank);

		if (!constant->data || zdpu_tensor_elements(constant) == 1)
			continue;
		if (node->op == ZDPU_OP_AFFINE ?
			    node->attrs.axis != axis :
			    own < 0 || constant->shape.dim[own] != zdpu_tensor_elements(constant))
			return false;
	}
	return true;
}

bool zdpu_shortcut_takes(const struct zdpu_run_step *step, const struct zdpu_frame_shape *shape,
			 enum zdpu_layout *layout)
{
	const struct zdpu_shape *input = &step->inputs[0]->shape;
	int axis = input->rank - (shape->layout == ZDPU_LAYOUT_NCHW ? 3 : 1);

	*layout = shape->layout;
	/* A grey picture's input need not have an axis of channels. */
	if (shape->channels == 1)
		axis = -1;
	for (size_t i = 0; i < step->node_count; i++) {
		if (!varies_only_along(step->nodes[i], axis))
			return false;
		if (!makes_nhwc(step->nodes[i]))
			continue;
		if (*layout != ZDPU_LAYOUT_NCHW)
			return false;
		*layout = ZDPU_LAYOUT_NHWC;
		axis = axis < 0 ? axis : ZDPU_AXIS_C;
	}
	return true;
}

static float value_for(const struct zdpu_tensor *constant, size_t channel)
{
	return ((const float *)
			constant->data->data)[zdpu_tensor_elements(constant) > 1 ? channel : 0];
}

void zdpu_shortcut_apply(const struct zdpu_run_step *step, size_t channel, float *values,
			 size_t count)
{
	for (size_t n = 0; n < step->node_count; n++) {
		const struct zdpu_node *node = step->nodes[n];
		float first, factor, offset;

		if (!is_arithmetic(node))
			continue;
		first = value_for(node->inputs[!node->inputs[0]->data], channel);
		factor = node->op == ZDPU_OP_ADD ? 1 : first;
		offset = node->op == ZDPU_OP_ADD ? first : 0;
		if (node->input_count > 2)
			offset = value_for(node->inputs[2], channel);
		/* One rounding for each node, as its kernel has. */
		for (size_t i = 0; i < count; i++)
			values[i] = fmaf(values[i], factor, offset);
	}
}
