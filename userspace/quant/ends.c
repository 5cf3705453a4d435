// SPDX-License-Identifier: MIT
/*
 * Arithmetic at a model's ends: standardising an input, scaling and offsetting an output, adding an
 * epsilon. Eight bits would be spent on the offset or on the largest channel, and the host converts
 * these tensors anyway, so it does that arithmetic too, in float.
 */
#include <math.h>

#include "quant/prepare.h"
#include "quant/probe.h"
#include "quant/rules.h"
#include "quant/spec.h"

/* A last layer's bias leaves it if its results are this many times as large as without. */
#define DOMINANT_BIAS 3
/* So does a level that a vector of so many results share, if it makes them this much larger. */
#define LEVEL_CHANNELS 16
#define DOMINANT_LEVEL 2

/* What lies around a node. */
struct surroundings {
	bool at_input;	   /* it only converts an input, or does arithmetic with constants on one */
	bool before_layer; /* it is a layer, or one reads its result sooner or later */
	bool only_moved;   /* its result is only moved to the outputs */
	bool float_result; /* none of its readers has a use for int8 */

	bool last_layer;
	float peak, peak_without_bias, peak_without_level;
};

struct end_placer {
	struct zdpu_graph *graph;
	const struct zdpu_quant_options *options;
	struct zdpu_error *err;
	struct surroundings *around; /* by node id */
	bool has_layers;
};

bool zdpu_is_ours_to_place(const struct zdpu_graph *graph, const struct zdpu_quant_options *options,
			   const struct zdpu_node *node)
{
	const struct zdpu_spec *spec = options->spec;

	if (spec && (spec->mode != ZDPU_SPEC_FULL || spec->placement == ZDPU_PLACEMENT_INPUTS ||
		     zdpu_spec_find(spec, graph, node)))
		return false;
	return !zdpu_fake_quant_after(node->outputs[0], NULL);
}

static struct surroundings *around(const struct end_placer *p, const struct zdpu_node *node)
{
	return &p->around[node->id];
}

static bool only_moves(const struct zdpu_node *node)
{
	return zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT) || zdpu_is_foreign_quant(node);
}

/* A positive floor keeps a logarithm or a quotient finite, as an added epsilon does. */
static bool is_floor(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_CLIP && node->attrs.alpha > 0;
}

static bool takes_float(const struct end_placer *p, const struct zdpu_node *user)
{
	enum zdpu_role role = zdpu_role_of(user);

	if (only_moves(user) || is_floor(user) || zdpu_arithmetic_operand(user))
		return around(p, user)->float_result && !user->attrs.act;
	if (role == ZDPU_ROLE_FLOAT)
		return user->op != ZDPU_OP_FAKE_QUANT;
	return role == ZDPU_ROLE_CURVE && !around(p, user)->before_layer;
}

static void look_ahead(struct end_placer *p)
{
	zdpu_for_each_node_reverse(node, p->graph) {
		struct surroundings *here = around(p, node);
		bool is_layer = zdpu_role_of(node) == ZDPU_ROLE_LAYER;

		here->only_moved = here->float_result = true;
		for (int i = 0; i < node->output_count; i++) {
			zdpu_for_each_use(use, node->outputs[i]) {
				const struct surroundings *next = around(p, use->node);

				here->before_layer |= next->before_layer;
				here->only_moved &= only_moves(use->node) && next->only_moved;
				here->float_result &= takes_float(p, use->node);
			}
		}
		here->last_layer = is_layer && !here->before_layer && here->float_result &&
				   !node->attrs.act && node->inputs[1]->data &&
				   (node->input_count < 3 || node->inputs[2]->data) &&
				   zdpu_is_ours_to_place(p->graph, p->options, node);
		here->before_layer |= is_layer;
		p->has_layers |= is_layer;
	}
}

static bool continues_input(const struct end_placer *p, const struct zdpu_node *node)
{
	const struct zdpu_tensor *x = zdpu_arithmetic_operand(node);

	if (node->op == ZDPU_OP_TRANSPOSE || node->op == ZDPU_OP_RESHAPE ||
	    node->op == ZDPU_OP_CAST || node->op == ZDPU_OP_DEQUANTIZE_LINEAR ||
	    zdpu_is_foreign_quant(node))
		x = node->inputs[0];
	return x && !x->data && (!x->producer || around(p, x->producer)->at_input);
}

static bool is_uniform_scale(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_MUL &&
	       zdpu_tensor_elements(node->inputs[!node->inputs[0]->data]) == 1;
}

/* One factor for a whole input, such as 1/255, loses nothing on the DPU. */
static bool is_lone_scale(const struct zdpu_node *node)
{
	const struct zdpu_node *before = zdpu_arithmetic_operand(node)->producer;
	const struct zdpu_node *after = zdpu_sole_user(node->outputs[0]);

	while (before && only_moves(before))
		before = before->inputs[0]->producer;
	while (after && only_moves(after))
		after = zdpu_sole_user(after->outputs[0]);
	return is_uniform_scale(node) && !(before && zdpu_arithmetic_operand(before)) &&
	       !(after && zdpu_arithmetic_operand(after));
}

static bool belongs_to_host(const struct end_placer *p, const struct zdpu_node *node)
{
	const struct surroundings *here = around(p, node);

	if (!is_floor(node) && !zdpu_arithmetic_operand(node))
		return false;
	if (here->at_input)
		return !p->options->plain_ends && !is_lone_scale(node);
	if (here->only_moved && p->options->plain_ends)
		return false;
	return here->float_result && !node->attrs.act && node->op != ZDPU_OP_MUL;
}

static float mean_of(const float *values, int64_t count, int64_t stride)
{
	double sum = 0;

	for (int64_t i = 0; i < count; i++)
		sum += values[i * stride];
	return (float)(sum / (double)count);
}

static int observe(void *context, const struct zdpu_tensor *tensor, void *data,
		   struct zdpu_error *err)
{
	const struct zdpu_node *layer = tensor->producer;
	int64_t channels = zdpu_channels(tensor), count = zdpu_tensor_elements(tensor);
	struct surroundings *here = layer ? around(context, layer) : NULL;
	const float *values = data, *bias;

	if (!here || !here->last_layer || layer->input_count < 3)
		return 0;
	bias = zdpu_floats(layer->inputs[2]);
	for (int64_t row = 0; row < count; row += channels) {
		float level = mean_of(values + row, channels, 1);

		for (int64_t c = 0; c < channels; c++) {
			here->peak = fmaxf(here->peak, fabsf(values[row + c]));
			here->peak_without_level =
				fmaxf(here->peak_without_level, fabsf(values[row + c] - level));
			here->peak_without_bias =
				fmaxf(here->peak_without_bias, fabsf(values[row + c] - bias[c]));
		}
	}
	return 0;
}

/* Gives weights whose rows have one size, and in @scales what restores each. */
static struct zdpu_tensor *even_out(struct zdpu_builder *b, const struct zdpu_tensor *weights,
				    struct zdpu_tensor **scales)
{
	int64_t rows = weights->shape.dim[0], length = zdpu_tensor_elements(weights) / rows;
	struct zdpu_tensor *even = zdpu_emit_constant(b, ZDPU_FLOAT32, weights->shape, NULL);

	*scales = zdpu_emit_constant(b, ZDPU_FLOAT32, ZDPU_SHAPE(rows), NULL);
	if (!even || !*scales)
		return NULL;
	even->name = weights->name;
	for (int64_t row = 0; row < rows; row++) {
		float norm = zdpu_row_norm(weights, row), scale = isnormal(norm) ? norm : 0;

		((float *)(*scales)->data->data)[row] = scale;
		for (int64_t i = row * length; scale && i < (row + 1) * length; i++)
			((float *)even->data->data)[i] = zdpu_floats(weights)[i] / scale;
	}
	return even;
}

/* The layer keeps its name. What leaves it stands for none of the user's nodes. */
static int peel(struct end_placer *p, struct zdpu_node *layer, bool with_scales)
{
	struct zdpu_builder b = zdpu_builder_at(p->graph, layer, p->err);
	struct zdpu_shape vector = ZDPU_SHAPE(zdpu_channels(layer->outputs[0]));
	struct zdpu_tensor *zeroes = zdpu_emit_constant(&b, ZDPU_FLOAT32, vector, NULL);
	struct zdpu_tensor *weights = layer->inputs[1], *scales = NULL, *y;
	struct zdpu_tensor *bias = layer->input_count > 2 ?
					   layer->inputs[2] :
					   zdpu_emit_constant(&b, ZDPU_FLOAT32, vector, NULL);

	if (with_scales)
		weights = even_out(&b, weights, &scales);
	y = ZDPU_EMIT(&b, layer->op, &layer->attrs, layer->inputs[0], weights, zeroes);
	b.source_count = 0;
	if (with_scales)
		y = ZDPU_EMIT(&b, ZDPU_OP_AFFINE,
			      ZDPU_ATTRS(.axis = layer->outputs[0]->shape.rank - 1), y, scales,
			      bias);
	else
		y = ZDPU_EMIT(&b, ZDPU_OP_ADD, NULL, y, bias);
	if (y)
		y->producer->placement = zdpu_on_cpu(ZDPU_CPU_MODEL_END);
	return zdpu_replace_node(&b, layer, y);
}

/* Softmax ignores what all logits have in common, so training lets that drift to any size. */
static bool has_dominant_level(const struct zdpu_node *layer, const struct surroundings *here)
{
	const struct zdpu_tensor *result = layer->outputs[0];

	return here->peak > DOMINANT_LEVEL * here->peak_without_level && layer->attrs.groups <= 1 &&
	       zdpu_channels(result) >= LEVEL_CHANNELS &&
	       zdpu_tensor_elements(result) == result->shape.dim[0] * zdpu_channels(result);
}

/* Returns @constant less the mean of its rows, and that one row in @mean. */
static struct zdpu_tensor *centre_rows(struct zdpu_builder *b, const struct zdpu_tensor *constant,
				       struct zdpu_tensor **mean)
{
	int64_t rows = constant->shape.dim[0], length = zdpu_tensor_elements(constant) / rows;
	struct zdpu_shape shape = constant->shape;
	struct zdpu_tensor *rest = zdpu_emit_constant(b, ZDPU_FLOAT32, shape, NULL);
	float *row;

	shape.dim[0] = 1;
	*mean = zdpu_emit_constant(b, ZDPU_FLOAT32, shape, NULL);
	if (!rest || !*mean)
		return NULL;
	rest->name = constant->name;
	row = (*mean)->data->data;
	for (int64_t i = 0; i < length; i++)
		row[i] = mean_of(zdpu_floats(constant) + i, rows, length);
	for (int64_t i = 0; i < rows * length; i++)
		((float *)rest->data->data)[i] = zdpu_floats(constant)[i] - row[i % length];
	return rest;
}

/* A second layer, of one filter, gives the level. */
static int peel_level(struct end_placer *p, struct zdpu_node *layer)
{
	struct zdpu_builder b = zdpu_builder_at(p->graph, layer, p->err);
	struct zdpu_tensor *rest[3] = { layer->inputs[0] }, *means[3] = { layer->inputs[0] };
	struct zdpu_tensor *y, *level;

	for (int i = 1; i < 3; i++)
		rest[i] = centre_rows(&b, layer->inputs[i], &means[i]);
	y = zdpu_emit(&b, layer->op, &layer->attrs, 3, rest);
	level = zdpu_emit(&b, layer->op, &layer->attrs, 3, means);
	b.source_count = 0;
	y = ZDPU_EMIT(&b, ZDPU_OP_ADD, NULL, y, level);
	if (y)
		y->producer->placement = zdpu_on_cpu(ZDPU_CPU_MODEL_END);
	return zdpu_replace_node(&b, layer, y);
}

static int peel_last_layers(struct end_placer *p)
{
	bool any_bias = false;

	zdpu_for_each_node(node, p->graph)
		any_bias |= around(p, node)->last_layer && node->input_count > 2;
	if (any_bias && zdpu_probe(p->graph, p->options, observe, p, p->err))
		return p->err->code;
	zdpu_for_each_node_safe(node, p->graph) {
		const struct surroundings *here = around(p, node);
		bool uneven = here->last_layer && here->only_moved &&
			      zdpu_sole_user(node->inputs[1]) && zdpu_has_uneven_channels(node);
		int ret = 0;

		if (uneven || here->peak > DOMINANT_BIAS * here->peak_without_bias)
			ret = peel(p, node, uneven);
		else if (here->last_layer && has_dominant_level(node, here))
			ret = peel_level(p, node);
		if (ret)
			return ret;
	}
	zdpu_graph_prune(p->graph);
	return 0;
}

static int place(struct end_placer *p)
{
	look_ahead(p);
	if (!p->has_layers)
		return 0;
	zdpu_for_each_node(node, p->graph) {
		struct surroundings *here = around(p, node);

		here->at_input = continues_input(p, node);
		if (belongs_to_host(p, node) && !zdpu_needs_cpu(node) &&
		    zdpu_is_ours_to_place(p->graph, p->options, node))
			node->placement = zdpu_on_cpu(here->at_input || here->before_layer ?
							      ZDPU_CPU_MODEL_END :
							      ZDPU_CPU_AFTER_LAST_LAYER);
	}
	return p->options->calibration && !p->options->plain_ends ? peel_last_layers(p) : 0;
}

int zdpu_place_ends(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
		    struct zdpu_error *err)
{
	struct end_placer p = { .graph = graph, .options = options, .err = err };
	int ret;

	p.around = zdpu_calloc(graph->node_ids, sizeof(*p.around), err);
	ret = p.around ? place(&p) : -ENOMEM;
	free(p.around);
	return ret;
}
