// SPDX-License-Identifier: MIT
#include "quant/rules.h"

#include <math.h>

#include "cpu/element.h"
#include "ir/infer.h"

/* Channels are taken to have different units if their weights differ this much in size. */
#define UNEVEN_CHANNELS 16

static bool is_constant(const struct zdpu_tensor *tensor)
{
	const struct zdpu_node *producer = tensor->producer;

	return tensor->data ||
	       (producer && producer->op == ZDPU_OP_FAKE_QUANT && producer->inputs[0]->data);
}

static bool has_constant_parameters(const struct zdpu_node *node)
{
	for (int i = 1; i < node->input_count; i++)
		if (!is_constant(node->inputs[i]))
			return false;
	return true;
}

/* The operator's role in the DPU's table, unless this node's operands or attributes deny it. */
static enum zdpu_role role_of_op(const struct zdpu_node *node)
{
	bool has_parameters = zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) || node->op == ZDPU_OP_PRELU;

	if (has_parameters && !has_constant_parameters(node))
		return ZDPU_ROLE_FLOAT;
	if (node->op == ZDPU_OP_PAD && !isfinite(node->attrs.value))
		return ZDPU_ROLE_FLOAT;
	if (node->op == ZDPU_OP_RESIZE && node->attrs.filter == ZDPU_FILTER_NEAREST)
		return ZDPU_ROLE_MOVEMENT;
	return zdpu_capability(node->op)->role;
}

enum zdpu_role zdpu_role_of(const struct zdpu_node *node)
{
	if (!node->input_count || node->inputs[0]->dtype != ZDPU_FLOAT32)
		return ZDPU_ROLE_FLOAT;
	return role_of_op(node);
}

bool zdpu_is_activation(const struct zdpu_node *node)
{
	enum zdpu_role role = zdpu_role_of(node);

	return role == ZDPU_ROLE_RECTIFIER || role == ZDPU_ROLE_CURVE;
}

bool zdpu_joins_inputs(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_CONCAT ||
	       (node->op != ZDPU_OP_PRELU && zdpu_op_is(node->op, ZDPU_OPF_BROADCAST));
}

bool zdpu_copies_values(const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_MAX_POOL:
	case ZDPU_OP_REDUCE_MAX:
	case ZDPU_OP_RELU:
		return true;
	case ZDPU_OP_PAD:
		return node->attrs.pad_mode != ZDPU_PAD_CONSTANT || node->attrs.value == 0;
	default:
		return role_of_op(node) == ZDPU_ROLE_MOVEMENT;
	}
}

bool zdpu_keeps_position(const struct zdpu_node *node)
{
	return zdpu_copies_values(node) && zdpu_data_inputs(node) == 1;
}

bool zdpu_keeps_channels(const struct zdpu_node *node)
{
	int last = node->inputs[0]->shape.rank - 1;

	if (last < 0 || zdpu_channels(node->inputs[0]) != zdpu_channels(node->outputs[0]))
		return false;
	if (zdpu_op_is(node->op, ZDPU_OPF_REDUCTION))
		return !(node->attrs.axes >> last & 1);
	return !zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT | ZDPU_OPF_WEIGHTED) ||
	       node->op == ZDPU_OP_RESHAPE || node->op == ZDPU_OP_PAD;
}

int zdpu_data_inputs(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_GATHER ? 1 : node->input_count;
}

int64_t zdpu_pool_area(const struct zdpu_node *node)
{
	if (!zdpu_op_is(node->op, ZDPU_OPF_REDUCTION))
		return (int64_t)node->attrs.window.kernel[0] * node->attrs.window.kernel[1];
	return zdpu_tensor_elements(node->inputs[0]) /
	       zdpu_max(zdpu_tensor_elements(node->outputs[0]), 1);
}

int64_t zdpu_channels(const struct zdpu_tensor *tensor)
{
	return tensor->shape.rank ? zdpu_max(tensor->shape.dim[tensor->shape.rank - 1], 1) : 1;
}

struct zdpu_weight_layout zdpu_weight_layout(const struct zdpu_node *node)
{
	const struct zdpu_shape *shape = &node->inputs[1]->shape;
	int64_t rows = shape->dim[0];

	if (node->op == ZDPU_OP_AFFINE)
		return (struct zdpu_weight_layout){ rows, 1, 1, 1 };
	if (node->op == ZDPU_OP_DENSE)
		return (struct zdpu_weight_layout){ rows, 1, shape->dim[1], rows };
	return (struct zdpu_weight_layout){ rows, shape->dim[1] * shape->dim[2], shape->dim[3],
					    rows / node->attrs.groups };
}

float zdpu_row_norm(const struct zdpu_tensor *weights, int64_t row)
{
	int64_t length = zdpu_tensor_elements(weights) / weights->shape.dim[0];
	double sum = 0;

	for (const float *w = zdpu_floats(weights) + row * length; length--; w++)
		sum += (double)*w * *w;
	return (float)sqrt(sum);
}

bool zdpu_has_uneven_channels(const struct zdpu_node *layer)
{
	float least = INFINITY, most = 0;

	for (int64_t row = 0; row < layer->inputs[1]->shape.dim[0]; row++) {
		float norm = zdpu_row_norm(layer->inputs[1], row);

		least = isnormal(norm) ? fminf(least, norm) : least;
		most = fmaxf(most, norm);
	}
	return isfinite(most) && most >= UNEVEN_CHANNELS * least;
}

const struct zdpu_node *zdpu_fake_quant_behind(const struct zdpu_tensor *tensor)
{
	const struct zdpu_node *node = tensor->producer;

	while (node && zdpu_keeps_position(node))
		node = node->inputs[0]->producer;
	return zdpu_is_fix8_quant(node, NULL) ? node : NULL;
}

bool zdpu_is_quantized_layer(const struct zdpu_node *node)
{
	return zdpu_role_of(node) == ZDPU_ROLE_LAYER && zdpu_fake_quant_behind(node->inputs[0]) &&
	       zdpu_is_fix8_quant(node->inputs[1]->producer, NULL);
}

struct zdpu_node *zdpu_fake_quant_after(const struct zdpu_tensor *tensor, int *position)
{
	struct zdpu_node *fake_quant = NULL;
	int lowest = 0, at;

	zdpu_for_each_use(use, tensor) {
		if (!use->index && zdpu_is_fix8_quant(use->node, &at) &&
		    (!fake_quant || at <= lowest)) {
			fake_quant = use->node;
			lowest = at;
		}
	}
	if (fake_quant && position)
		*position = lowest;
	return fake_quant;
}

void zdpu_hoist_fake_quants(struct zdpu_graph *graph)
{
	zdpu_for_each_node_safe(node, graph) {
		if (zdpu_is_fix8_quant(node, NULL)) {
			struct zdpu_node *source = node->inputs[0]->producer;

			zdpu_node_move(graph, node, source ? source->next : graph->first);
		}
	}
}
