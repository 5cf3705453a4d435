// SPDX-License-Identifier: MIT
/*
 * Dynamic quantization writes a layer as float(int32(layer(x / s - zero, w))) * (s * t), where s
 * is found from x at run time and t is the scale of the weights. The layer is linear, so without
 * its rounding that is layer(x, w) * t.
 */
#include "quant/prepare.h"
#include "quant/rules.h"

static struct zdpu_node *made_by(const struct zdpu_tensor *x, enum zdpu_op op)
{
	return x->producer && x->producer->op == op ? x->producer : NULL;
}

/* The tensor that @x is a change of layout of, with no other reader on the way; or NULL. */
static struct zdpu_tensor *before_layout(struct zdpu_tensor *x)
{
	while (zdpu_sole_user(x) && x->producer && zdpu_keeps_position(x->producer) &&
	       zdpu_op_is(x->producer->op, ZDPU_OPF_MOVEMENT))
		x = x->producer->inputs[0];
	return zdpu_sole_user(x) ? x : NULL;
}

/* The QUANTIZE_LINEAR at run-time scales whose integers, less their zero point, @x holds. */
static const struct zdpu_node *dynamic_source(const struct zdpu_tensor *x)
{
	const struct zdpu_node *centre = x ? made_by(x, ZDPU_OP_DEQUANTIZE_LINEAR) : NULL;
	const struct zdpu_node *quantize =
		centre ? made_by(centre->inputs[0], ZDPU_OP_QUANTIZE_LINEAR) : NULL;

	if (!quantize || quantize->inputs[1]->data || quantize->inputs[1]->shape.rank ||
	    quantize->inputs[2] != centre->inputs[2] || !centre->inputs[1]->data ||
	    centre->inputs[1]->shape.rank || centre->inputs[1]->dtype != ZDPU_FLOAT32)
		return NULL;
	return zdpu_floats(centre->inputs[1])[0] == 1 ? quantize : NULL;
}

/* The float sums that @x is, after their trip through int32; or NULL. */
static struct zdpu_tensor *sums_behind(const struct zdpu_tensor *x)
{
	const struct zdpu_node *to_float = made_by(x, ZDPU_OP_CAST), *to_integer;

	if (!to_float || x->dtype != ZDPU_FLOAT32 || !zdpu_sole_user(x))
		return NULL;
	x = to_float->inputs[0];
	to_integer = made_by(x, ZDPU_OP_CAST);
	return to_integer && x->dtype == ZDPU_INT32 && zdpu_sole_user(x) ? to_integer->inputs[0] :
									   NULL;
}

/* Returns 1 if @node ended such a layer, with the sums in its input @side. */
static int undo_layer(struct zdpu_builder *b, struct zdpu_node *node, int side)
{
	struct zdpu_tensor *sums = sums_behind(node->inputs[side]), *factors[2], *centred[2];
	const struct zdpu_node *product = made_by(node->inputs[!side], ZDPU_OP_MUL), *layer;
	const struct zdpu_tensor *result = sums ? before_layout(sums) : NULL;
	const struct zdpu_node *sources[2];

	layer = result ? made_by(result, ZDPU_OP_CONV) ?: made_by(result, ZDPU_OP_MATMUL) : NULL;
	if (!layer || layer->input_count != 2 || !product)
		return 0;
	factors[0] = product->inputs[0];
	factors[1] = product->inputs[1];
	for (int i = 0; i < 2; i++) {
		centred[i] = before_layout(layer->inputs[i]);
		sources[i] = dynamic_source(centred[i]);
		if (!sources[i])
			continue;
		if (factors[0] != sources[i]->inputs[1] && factors[1] != sources[i]->inputs[1])
			return 0;
		factors[factors[0] != sources[i]->inputs[1]] = NULL;
	}
	if (!sources[0] && !sources[1])
		return 0;
	for (int i = 0; i < 2; i++) {
		if (sources[i])
			zdpu_replace_uses(b->graph, centred[i], sources[i]->inputs[0]);
		if (factors[i])
			sums = ZDPU_EMIT(b, ZDPU_OP_MUL, NULL, sums, factors[i]);
	}
	return zdpu_replace_node(b, node, sums) ?: 1;
}

int zdpu_undo_dynamic_quantization(struct zdpu_graph *graph, struct zdpu_error *err)
{
	int layers = 0;

	zdpu_for_each_node_safe(node, graph) {
		struct zdpu_builder b = zdpu_builder_at(graph, node, err);
		int ret;

		if (node->op != ZDPU_OP_MUL)
			continue;
		ret = undo_layer(&b, node, 0) ?: undo_layer(&b, node, 1);
		if (ret < 0)
			return ret;
		layers += ret;
	}
	if (!layers)
		return 0;
	zdpu_graph_prune(graph);
	return zdpu_graph_note(
		graph, err, "dynamic-quantization",
		"the model finds the scales of %d layer%s at run time, which the DPU cannot do: fixed ones come from calibration data",
		layers, layers == 1 ? "" : "s");
}
