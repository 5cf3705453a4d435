// SPDX-License-Identifier: MIT
/* Moving an order of channels into the weights of the layer next to it. */
#include <string.h>

#include "simplify/index_map.h"

/* The inverse of @list, if that is a constant vector that has each of 0 to @count - 1 once. */
static struct zdpu_tensor *inverse_of(struct simplifier *s, const struct zdpu_tensor *list,
				      int64_t count)
{
	struct zdpu_tensor *inverse;
	int64_t *places;

	if (!list || !list->data || !zdpu_shape_equal(&list->shape, &ZDPU_SHAPE(count)))
		return NULL;
	inverse = zdpu_emit_constant(&s->b, ZDPU_INT64, list->shape, NULL);
	if (!inverse)
		return NULL;
	places = memset(inverse->data->data, -1, inverse->data->size);
	for (int64_t i = 0; i < count; i++) {
		int64_t index = zdpu_load_integer(list, list->data->data, i);

		if (index < 0 || index >= count || places[index] >= 0)
			return NULL;
		places[index] = i;
	}
	return inverse;
}

/* If the nearest @length nodes only reorder each run of @count elements, where each comes from. */
static struct zdpu_tensor *order_in_rows(struct simplifier *s, const struct chain *chain,
					 int length, int64_t count)
{
	const struct zdpu_tensor *x = chain_start(chain, length);
	int64_t rows = zdpu_tensor_elements(x) / count;
	struct index_map d = index_map_of(x);
	struct zdpu_tensor *list;

	for (int i = 0; i < length; i++)
		if (chain->node[i]->op != ZDPU_OP_RESHAPE &&
		    chain->node[i]->op != ZDPU_OP_TRANSPOSE)
			return NULL;
	if (!index_map_follow(&d, chain, length) ||
	    !index_map_group(&d, &ZDPU_SHAPE(rows, count)) || d.count - d.first[1] < 2 ||
	    d.first[1] > 1 || (rows > 1 && d.digit[0].stride != count))
		return NULL;
	list = zdpu_emit_constant(&s->b, ZDPU_INT64, ZDPU_SHAPE(count), NULL);
	for (int64_t i = 0; list && i < count; i++)
		((int64_t *)list->data->data)[i] = index_map_offset(&d, 1, i);
	return list;
}

/* @layer on @x, which has its channels in an order that @inverse lists. */
static struct zdpu_tensor *reorder_inputs(struct simplifier *s, const struct zdpu_node *layer,
					  struct zdpu_tensor *x, struct zdpu_tensor *inverse)
{
	struct zdpu_tensor *w = layer->inputs[1];
	struct zdpu_tensor *inputs[] = { x, zdpu_fold_gather(&s->b, w, w->shape.rank - 1, inverse),
					 layer->inputs[layer->input_count - 1] };

	/* The moving nodes are reported as folded, not as fused into the layer. */
	s->absorbs = false;
	return simplify_rebuild(s, layer, &layer->attrs, layer->input_count, inputs);
}

static bool can_reorder(const struct simplifier *s, const struct zdpu_node *layer)
{
	return layer && zdpu_op_is(layer->op, ZDPU_OPF_WEIGHTED) && layer->op != ZDPU_OP_AFFINE &&
	       layer->attrs.groups == 1 && simplify_owns_weights(s, layer->inputs[1]) &&
	       zdpu_weights_of(layer->inputs[layer->input_count - 1]);
}

static struct zdpu_tensor *reorder_outputs(struct simplifier *s, const struct zdpu_node *layer,
					   struct zdpu_tensor *list)
{
	struct zdpu_tensor *inputs[3] = { layer->inputs[0] };

	for (int i = 1; i < layer->input_count; i++)
		inputs[i] = zdpu_fold_gather(&s->b, layer->inputs[i], 0, list);
	return simplify_rebuild(s, layer, &layer->attrs, layer->input_count, inputs);
}

/* PyTorch flattens channel by channel. The dense layer can as well take NHWC as it lies. */
struct zdpu_tensor *simplify_permute_dense_input(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0], *inverse = NULL;
	struct chain chain = chain_to(s, x);

	if (node->op != ZDPU_OP_DENSE || !zdpu_weights_of(node->inputs[1]))
		return NULL;
	for (int length = chain.length; length; length--) {
		int64_t count = x->shape.dim[x->shape.rank - 1];

		inverse = inverse_of(s, order_in_rows(s, &chain, length, count), count);
		if (inverse)
			return reorder_inputs(
				s, node,
				zdpu_emit_reshape(&s->b, chain_start(&chain, length), x->shape),
				inverse);
	}
	return NULL;
}

/* The same for a dense layer whose result is reshaped to an image, as in a generator. */
struct zdpu_tensor *simplify_permute_dense_output(struct simplifier *s, struct zdpu_node *node)
{
	struct chain chain = chain_to(s, node->outputs[0]);
	const struct zdpu_node *dense;
	struct zdpu_tensor *list;

	if (node->op != ZDPU_OP_TRANSPOSE || chain.length != 2 || !zdpu_sole_user(node->inputs[0]))
		return NULL;
	dense = simplify_private_producer(s, chain_start(&chain, 2));
	if (!can_reorder(s, dense) || dense->op != ZDPU_OP_DENSE)
		return NULL;
	list = order_in_rows(s, &chain, 2, dense->inputs[1]->shape.dim[0]);
	return list ? zdpu_emit_reshape(&s->b, reorder_outputs(s, dense, list),
					node->outputs[0]->shape) :
		      NULL;
}

static bool picks_channels(const struct simplifier *s, const struct zdpu_node *node)
{
	return simplify_moves(s, node, ZDPU_OP_GATHER) && node->inputs[1]->data &&
	       node->inputs[1]->shape.rank == 1 && zdpu_tensor_elements(node->outputs[0]) &&
	       node->attrs.axis == node->inputs[0]->shape.rank - 1;
}

/* A shuffle of channels goes into the filters of the layer before it, or else of the one after. */
struct zdpu_tensor *simplify_permute_filters(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *before = simplify_private_producer(s, node->inputs[0]);
	struct zdpu_tensor *inverse;

	if (picks_channels(s, node) && can_reorder(s, before) &&
	    node->inputs[1]->shape.dim[0] <= before->inputs[1]->shape.dim[0])
		return reorder_outputs(s, before, node->inputs[1]);

	if (!picks_channels(s, before) || !can_reorder(s, node))
		return NULL;
	inverse =
		inverse_of(s, before->inputs[1], before->inputs[0]->shape.dim[before->attrs.axis]);
	return inverse ? reorder_inputs(s, node, before->inputs[0], inverse) : NULL;
}
