// SPDX-License-Identifier: MIT
#include "ir/builder.h"

#include <string.h>

#include "ir/infer.h"

struct zdpu_builder zdpu_builder_append(struct zdpu_graph *graph, struct zdpu_error *err)
{
	return (struct zdpu_builder){
		.graph = graph,
		.err = err,
		.name = "",
		.part = ZDPU_NO_PART,
		.layer = -1,
	};
}

struct zdpu_builder zdpu_builder_at(struct zdpu_graph *graph, struct zdpu_node *node,
				    struct zdpu_error *err)
{
	return (struct zdpu_builder){
		.graph = graph,
		.err = err,
		.before = node,
		.name = node->name,
		.source_count = node->source_count,
		.sources = node->sources,
		.part = node->part,
		.layer = node->layer,
	};
}

int zdpu_builder_begin_source(struct zdpu_builder *b, const char *name, const char *op)
{
	int *index = zdpu_arena_alloc(&b->graph->arena, 1, sizeof(*index), b->err);

	if (!index)
		return -ENOMEM;
	*index = zdpu_graph_add_source(b->graph, name, op, b->err);
	if (*index < 0)
		return *index;
	b->name = b->graph->sources.items[*index].name;
	b->source_count = 1;
	b->sources = index;
	return 0;
}

static bool all_made(int count, struct zdpu_tensor *const *tensors)
{
	for (int i = 0; i < count; i++)
		if (!tensors[i])
			return false;
	return true;
}

static struct zdpu_node *labelled(const struct zdpu_builder *b, struct zdpu_node *node)
{
	if (node) {
		node->name = b->name ? b->name : "";
		node->source_count = b->source_count;
		node->sources = b->sources;
		node->part = b->part;
		node->layer = b->layer;
	}
	return node;
}

static int first_position(int count, struct zdpu_tensor *const *inputs)
{
	for (int i = 0; i < count; i++)
		if (inputs[i]->dtype == ZDPU_FIX8)
			return inputs[i]->position;
	return 0;
}

struct zdpu_tensor *zdpu_emit(struct zdpu_builder *b, enum zdpu_op op,
			      const struct zdpu_attrs *attrs, int count,
			      struct zdpu_tensor *const *inputs)
{
	struct zdpu_attrs complete = attrs ? *attrs : (struct zdpu_attrs){ 0 };
	struct zdpu_tensor *results[ZDPU_MAX_INFERRED] = { NULL };
	struct zdpu_type types[ZDPU_MAX_INFERRED];
	int result_count = zdpu_op_info(op)->outputs;

	if (!all_made(count, inputs))
		return NULL;
	zdpu_attrs_complete(&complete, op, count, inputs);
	if (zdpu_infer(op, &complete, count, inputs, types, b->err))
		return NULL;
	for (int i = 0; i < result_count; i++) {
		results[i] = zdpu_tensor_new(b->graph, "", types[i].dtype, &types[i].shape, b->err);
		if (!results[i])
			return NULL;
		if (types[i].dtype == ZDPU_FIX8)
			results[i]->position = first_position(count, inputs);
	}
	if (!labelled(b, zdpu_node_insert(b->graph, b->before, op, &complete, count, inputs,
					  result_count, results, b->err)))
		return NULL;
	return results[0];
}

struct zdpu_node *zdpu_emit_custom(struct zdpu_builder *b, const struct zdpu_attrs *attrs,
				   int input_count, struct zdpu_tensor *const *inputs,
				   int output_count, struct zdpu_tensor *const *outputs)
{
	if (!all_made(input_count, inputs) || !all_made(output_count, outputs))
		return NULL;
	return labelled(b, zdpu_node_insert(b->graph, b->before, ZDPU_OP_CUSTOM, attrs, input_count,
					    inputs, output_count, outputs, b->err));
}

struct zdpu_tensor *zdpu_emit_constant(struct zdpu_builder *b, enum zdpu_dtype dtype,
				       struct zdpu_shape shape, const void *data)
{
	struct zdpu_tensor *tensor = zdpu_constant_new(b->graph, "", dtype, &shape, NULL, b->err);

	if (tensor && data)
		memcpy(tensor->data->data, data, tensor->data->size);
	return tensor;
}

struct zdpu_tensor *zdpu_emit_scalar(struct zdpu_builder *b, float value)
{
	return zdpu_emit_constant(b, ZDPU_FLOAT32, (struct zdpu_shape){ 0 }, &value);
}

struct zdpu_tensor *zdpu_with_position(struct zdpu_tensor *tensor, int position)
{
	if (tensor)
		tensor->position = position;
	return tensor;
}

struct zdpu_tensor *zdpu_emit_reshape(struct zdpu_builder *b, struct zdpu_tensor *x,
				      struct zdpu_shape shape)
{
	if (!x || zdpu_shape_equal(&x->shape, &shape))
		return x;
	return ZDPU_EMIT(b, ZDPU_OP_RESHAPE, ZDPU_ATTRS(.shape = shape), x);
}

struct zdpu_tensor *zdpu_emit_transpose(struct zdpu_builder *b, struct zdpu_tensor *x,
					const int *perm)
{
	struct zdpu_attrs attrs = { 0 };
	bool moves = false;

	for (int i = 0; x && i < x->shape.rank; i++) {
		attrs.perm[i] = perm[i];
		moves |= perm[i] != i;
	}
	return moves ? ZDPU_EMIT(b, ZDPU_OP_TRANSPOSE, &attrs, x) : x;
}

struct zdpu_tensor *zdpu_emit_slice(struct zdpu_builder *b, struct zdpu_tensor *x, int axis,
				    int64_t begin, int64_t step, int64_t count)
{
	struct zdpu_attrs attrs = { 0 };

	if (!x || (!begin && step == 1 && count == x->shape.dim[axis]))
		return x;
	attrs.shape = x->shape;
	attrs.shape.dim[axis] = count;
	attrs.begin[axis] = begin;
	attrs.step[axis] = step;
	return ZDPU_EMIT(b, ZDPU_OP_SLICE, &attrs, x);
}

struct zdpu_tensor *zdpu_emit_fix(struct zdpu_builder *b, struct zdpu_tensor *x, int position)
{
	if (!x || (x->dtype == ZDPU_FIX8 && x->position == position))
		return x;
	return zdpu_with_position(ZDPU_EMIT(b, ZDPU_OP_CONVERT, ZDPU_ATTRS(.dtype = ZDPU_FIX8), x),
				  position);
}

int zdpu_replace_node(struct zdpu_builder *b, struct zdpu_node *node,
		      struct zdpu_tensor *replacement)
{
	if (!replacement)
		return b->err->code;
	if (!*replacement->name)
		replacement->name = node->outputs[0]->name;
	if (b->before == node)
		b->before = node->next;
	zdpu_replace_uses(b->graph, node->outputs[0], replacement);
	zdpu_node_remove(b->graph, node);
	return 0;
}
