// SPDX-License-Identifier: MIT
/*
 * A block of YOLO's kind joins a tensor x with the sum x + r, and a convolution reads the lot. An
 * add gives its operands the gains of its result, and a concat gives its pieces one position, so x
 * would have the coarse steps of the sum. But A x + B (x + r) is (A + B) x + B r: the concat can
 * take r in place of the sum. Then x and r have gains of their own, and a last add is not needed.
 */
#include "quant/prepare.h"
#include "quant/quantizer.h"

/* The layer that alone reads a concat of channels, if its weights are ours to change; or NULL. */
static struct zdpu_node *reader_of(const struct zdpu_graph *graph,
				   const struct zdpu_quant_options *options,
				   const struct zdpu_node *concat)
{
	struct zdpu_node *layer;

	if (concat->op != ZDPU_OP_CONCAT || concat->attrs.act ||
	    concat->attrs.axis != concat->outputs[0]->shape.rank - 1 ||
	    !zdpu_is_ours_to_place(graph, options, concat))
		return NULL;
	layer = zdpu_sole_user(concat->outputs[0]);
	if (!layer || layer->op != ZDPU_OP_CONV || layer->attrs.groups != 1 ||
	    zdpu_role_of(layer) != ZDPU_ROLE_LAYER || !layer->inputs[1]->data ||
	    !zdpu_sole_user(layer->inputs[1]) || !zdpu_is_ours_to_place(graph, options, layer))
		return NULL;
	return layer;
}

static bool is_plain_sum(const struct zdpu_graph *graph, const struct zdpu_quant_options *options,
			 const struct zdpu_tensor *tensor)
{
	const struct zdpu_node *add = tensor->producer;

	if (!add || add->op != ZDPU_OP_ADD || add->attrs.act || add->inputs[0] == add->inputs[1] ||
	    zdpu_needs_cpu(add) || !zdpu_is_ours_to_place(graph, options, add) ||
	    zdpu_spec_repairs(options->spec, graph, add) & ZDPU_SPEC_TWO_TERM_RESULT)
		return false;
	for (int i = 0; i < 2; i++)
		if (add->inputs[i]->data ||
		    !zdpu_shape_equal(&add->inputs[i]->shape, &tensor->shape))
			return false;
	return true;
}

/* The first channel of @piece in @concat, or -1. */
static int64_t channel_of(const struct zdpu_node *concat, const struct zdpu_tensor *piece)
{
	int64_t channel = 0;

	for (int i = 0; i < concat->input_count; channel += zdpu_channels(concat->inputs[i++]))
		if (concat->inputs[i] == piece)
			return channel;
	return -1;
}

/* Adds the weights for @count input channels from @from on to those from @to on. */
static int add_columns(struct zdpu_node *layer, int64_t to, int64_t from, int64_t count,
		       struct zdpu_error *err)
{
	int64_t columns = zdpu_channels(layer->inputs[0]);
	float *weights = zdpu_own_floats(layer->inputs[1], err);

	if (!weights)
		return err->code;
	for (int64_t tap = 0; tap < zdpu_tensor_elements(layer->inputs[1]); tap += columns)
		for (int64_t c = 0; c < count; c++)
			weights[tap + to + c] += weights[tap + from + c];
	return 0;
}

/* Input @index of @concat is a sum, and starts at @channel. */
static int fold_sum(struct zdpu_node *layer, struct zdpu_node *concat, int index, int64_t channel,
		    struct zdpu_error *err)
{
	const struct zdpu_node *add = concat->inputs[index]->producer;

	for (int i = 0; i < 2; i++) {
		int64_t kept = channel_of(concat, add->inputs[i]);

		if (kept < 0)
			continue;
		zdpu_node_set_input(concat, index, add->inputs[!i]);
		return add_columns(layer, kept, channel, zdpu_channels(add->outputs[0]), err);
	}
	return 0;
}

int zdpu_fold_sums(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
		   struct zdpu_error *err)
{
	zdpu_for_each_node(node, graph) {
		struct zdpu_node *layer = reader_of(graph, options, node);
		int64_t channel = layer ? zdpu_channels(node->outputs[0]) : 0;

		/* Backwards, as each sum is an operand of the next. */
		for (int i = node->input_count; layer && i--;) {
			channel -= zdpu_channels(node->inputs[i]);
			if (is_plain_sum(graph, options, node->inputs[i]) &&
			    fold_sum(layer, node, i, channel, err))
				return err->code;
		}
	}
	return 0;
}
