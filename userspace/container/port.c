// SPDX-License-Identifier: MIT
#include "container/port.h"

#include <math.h>

#include "ir/infer.h"

/* How many changes of layout are looked through. */
#define MAX_MOVES 8

/* Whether its result holds values of its first operand, and no others. */
static bool only_moves(const struct zdpu_node *node)
{
	return zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT) && node->input_count == 1;
}

static const struct zdpu_node *find_dequantizer(const struct zdpu_tensor *x, int moves)
{
	zdpu_for_each_use(use, x) {
		const struct zdpu_node *node = use->node;

		if (moves && only_moves(node))
			node = find_dequantizer(node->outputs[0], moves - 1);
		if (node && !use->index && node->op == ZDPU_OP_DEQUANTIZE_LINEAR)
			return node;
	}
	return NULL;
}

static const struct zdpu_node *find_quantizer(const struct zdpu_tensor *y)
{
	const struct zdpu_node *node = y->producer;

	for (int moves = 0; node && moves < MAX_MOVES && only_moves(node); moves++)
		node = node->inputs[0]->producer;
	return node && node->op == ZDPU_OP_QUANTIZE_LINEAR ? node : NULL;
}

static bool is_one_value(const struct zdpu_tensor *x)
{
	return x->data && zdpu_tensor_elements(x) == 1;
}

static int32_t zero_point_of(const struct zdpu_tensor *zero)
{
	const void *data = zero->data->data;

	switch (zero->dtype) {
	case ZDPU_INT8:
		return *(const int8_t *)data;
	case ZDPU_UINT8:
		return *(const uint8_t *)data;
	case ZDPU_INT16:
		return *(const int16_t *)data;
	default:
		return *(const uint16_t *)data;
	}
}

void zdpu_port_find_scale(struct zdpu_port_info *info, const struct zdpu_tensor *tensor)
{
	const struct zdpu_node *node;
	float scale;

	if (!zdpu_dtype_is(tensor->dtype, ZDPU_TYPES_INTEGER) ||
	    zdpu_dtype_size(tensor->dtype) > sizeof(int16_t))
		return;
	node = tensor->producer ? find_quantizer(tensor) : find_dequantizer(tensor, MAX_MOVES);
	if (!node || !is_one_value(node->inputs[1]) || !is_one_value(node->inputs[2]) ||
	    node->inputs[2]->dtype != tensor->dtype)
		return;
	scale = *(const float *)node->inputs[1]->data->data;
	if (isfinite(scale) && scale > 0) {
		info->scale = scale;
		info->zero_point = zero_point_of(node->inputs[2]);
	}
}
