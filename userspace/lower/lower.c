// SPDX-License-Identifier: MIT
/* Applies the exact rewrites until only primitives are left. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "cpu/rounding.h"
#include "lower/rewrite.h"

static zdpu_rewrite_fn *const rewrites[ZDPU_OP_COUNT] = {
	[ZDPU_OP_CONV] = zdpu_lower_conv,
	[ZDPU_OP_CONV_TRANSPOSE] = zdpu_lower_conv_transpose,
	[ZDPU_OP_DENSE] = zdpu_lower_dense,
	[ZDPU_OP_AFFINE] = zdpu_lower_affine,
	[ZDPU_OP_MAX_POOL] = zdpu_lower_pool,
	[ZDPU_OP_AVG_POOL] = zdpu_lower_pool,
	[ZDPU_OP_ADD] = zdpu_lower_sum,
	[ZDPU_OP_SUB] = zdpu_lower_sum,
	[ZDPU_OP_MUL] = zdpu_lower_product,
	[ZDPU_OP_MIN] = zdpu_lower_extreme,
	[ZDPU_OP_MAX] = zdpu_lower_extreme,
	[ZDPU_OP_PRELU] = zdpu_lower_leaky,
	[ZDPU_OP_RELU] = zdpu_lower_clip,
	[ZDPU_OP_CLIP] = zdpu_lower_clip,
	[ZDPU_OP_LEAKY_RELU] = zdpu_lower_leaky,
	[ZDPU_OP_HARD_SIGMOID] = zdpu_lower_hard_sigmoid,
	[ZDPU_OP_HARD_SWISH] = zdpu_lower_hard_swish,
	[ZDPU_OP_NEG] = zdpu_lower_sign_change,
	[ZDPU_OP_ABS] = zdpu_lower_sign_change,
	[ZDPU_OP_REDUCE_SUM] = zdpu_lower_total,
	[ZDPU_OP_REDUCE_MEAN] = zdpu_lower_reduction,
	[ZDPU_OP_REDUCE_MAX] = zdpu_lower_reduction,
	[ZDPU_OP_ARG_MAX] = zdpu_lower_arg_max,
	[ZDPU_OP_RESHAPE] = zdpu_lower_reshape,
	[ZDPU_OP_TRANSPOSE] = zdpu_lower_transpose,
	[ZDPU_OP_SLICE] = zdpu_lower_slice,
	[ZDPU_OP_CONCAT] = zdpu_lower_join,
	[ZDPU_OP_INTERLEAVE] = zdpu_lower_join,
	[ZDPU_OP_PAD] = zdpu_lower_pad,
	[ZDPU_OP_EXPAND] = zdpu_lower_repeat,
	[ZDPU_OP_TILE] = zdpu_lower_repeat,
	[ZDPU_OP_GATHER] = zdpu_lower_gather,
	[ZDPU_OP_DEPTH_TO_SPACE] = zdpu_lower_blocks,
	[ZDPU_OP_SPACE_TO_DEPTH] = zdpu_lower_blocks,
	[ZDPU_OP_RESIZE] = zdpu_lower_resize,
	[ZDPU_OP_CONVERT] = zdpu_lower_convert,
};

bool zdpu_can_lower(enum zdpu_op op)
{
	return rewrites[op];
}

/* Only the two engines with weights have ReLU6, and AMD's compiler never asks for it. */
static struct zdpu_tensor *lower_relu6(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_tensor *out = node->outputs[0];
	int ceiling = zdpu_fix_ceiling(ZDPU_ACT_RELU6, out->position);

	if (ceiling < INT8_MAX && !l->conservative && zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED))
		return out;
	node->attrs.act = ZDPU_ACT_RELU;
	if (ceiling == INT8_MAX)
		return out;
	out = zdpu_emit(&l->b, node->op, &node->attrs, node->input_count, node->inputs);
	return zdpu_emit_clamp(l, zdpu_with_position(out, node->outputs[0]->position), 0, ceiling);
}

static struct zdpu_tensor *rewrite(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_tensor *result = node->outputs[0];

	if (!zdpu_can_lower(node->op)) {
		zdpu_error_set(l->b.err, -EINVAL, "the DPU has no %s",
			       zdpu_op_info(node->op)->name);
		return NULL;
	}
	if (node->attrs.act == ZDPU_ACT_RELU6 && zdpu_op_is(node->op, ZDPU_OPF_FUSES_ACT))
		result = lower_relu6(l, node);
	return result == node->outputs[0] ? rewrites[node->op](l, node) : result;
}

/* Goes back to the first new node after each rewrite, so operands are lowered before users. */
static int lower_nodes(struct zdpu_lowering *l, struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct zdpu_node *node = graph->first;

	while (node) {
		struct zdpu_tensor *out = node->outputs[0], *result;
		struct zdpu_node *done = node->prev;

		l->b = zdpu_builder_at(graph, node, err);
		result = out->uses || out->output_count ? rewrite(l, node) : out;
		if (result == out) {
			node = node->next;
			continue;
		}
		if (out->dtype == ZDPU_FIX8)
			result = zdpu_emit_fix(&l->b, result, out->position);
		if (zdpu_replace_node(&l->b, node, zdpu_view(&l->b, result, out->shape)))
			return zdpu_wrap(err, "lowering '%s'", node->name);
		node = done ? done->next : graph->first;
	}
	zdpu_graph_prune(graph);
	return 0;
}

/* Rewrites can leave an output that nothing writes: an input, a constant or another output. */
static int copy_aliased_outputs(struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct zdpu_builder b = zdpu_builder_append(graph, err);

	for (size_t i = 0; i < graph->outputs.count; i++) {
		struct zdpu_tensor *out = graph->outputs.items[i].tensor, *copy;

		if (out->producer && out->output_count == 1)
			continue;
		copy = ZDPU_EMIT(&b, ZDPU_OP_CONVERT, ZDPU_ATTRS(.dtype = ZDPU_FIX8),
				 zdpu_view_image(&b, out));
		copy = zdpu_emit_reshape(&b, copy, out->shape);
		if (!copy)
			return err->code;
		zdpu_graph_set_output(graph, i, copy);
	}
	return 0;
}

struct keyed_constant {
	struct zdpu_tensor *tensor;
	unsigned long checksum;
};

static int compare_contents(const struct keyed_constant *a, const struct keyed_constant *b)
{
	const struct zdpu_blob *first = a->tensor->data, *second = b->tensor->data;

	if (first->size != second->size)
		return first->size < second->size ? -1 : 1;
	if (a->checksum != b->checksum)
		return a->checksum < b->checksum ? -1 : 1;
	return first == second ? 0 : memcmp(first->data, second->data, first->size);
}

/* The oldest of equals comes first, so that the graph's own bytes are kept, not a rewrite's. */
static int compare_constants(const void *left, const void *right)
{
	const struct keyed_constant *a = left, *b = right;

	return compare_contents(a, b) ?:
		       (a->tensor->id > b->tensor->id) - (a->tensor->id < b->tensor->id);
}

/* Each use of a shared layer rearranges the weights for itself. Equal bytes become one again. */
static int share_constants(struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct keyed_constant *keys = zdpu_calloc(graph->constants.count, sizeof(*keys), err);
	size_t count = 0;

	if (!keys)
		return -ENOMEM;
	zdpu_vec_for_each(constant, &graph->constants) {
		const struct zdpu_blob *data = (*constant)->data;

		keys[count++] =
			(struct keyed_constant){ *constant, adler32_z(1, data->data,
								      zdpu_min(data->size, 4096)) };
	}
	qsort(keys, count, sizeof(*keys), compare_constants);
	for (size_t i = 1; i < count; i++) {
		if (!compare_contents(&keys[i - 1], &keys[i])) {
			struct zdpu_blob *shared = zdpu_blob_get(keys[i - 1].tensor->data);

			zdpu_blob_put(keys[i].tensor->data);
			keys[i].tensor->data = shared;
		}
	}
	free(keys);
	return 0;
}

int zdpu_lower(struct zdpu_graph *graph, const struct zdpu_machine *machine, struct zdpu_error *err)
{
	struct zdpu_lowering l = {
		.target = &machine->target,
		.conservative = machine->conservative,
		.keep_shuffles = true,
	};

	if (lower_nodes(&l, graph, err))
		return err->code;
	l.keep_shuffles = false;
	if (lower_nodes(&l, graph, err) || copy_aliased_outputs(graph, err))
		return err->code;
	zdpu_graph_prune(graph);
	return share_constants(graph, err);
}
