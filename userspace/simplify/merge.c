// SPDX-License-Identifier: MIT
/* Common constants and subexpressions. Exporters copy a shared layer's weights for each use. */
#include <string.h>
#include <zlib.h>

#include "ir/text_attrs.h"
#include "simplify/rules.h"

struct seen_value {
	uint32_t hash;
	struct zdpu_tensor *tensor;
};

/* An open-addressed set of constants, and of nodes by their first result. */
struct seen_values {
	struct seen_value *entries;
	size_t size; /* a power of two, and never reached */
};

static uint32_t mix(uint32_t hash, const void *data, size_t size)
{
	return (uint32_t)crc32_z(hash, data, size);
}

static uint32_t mix_shape(uint32_t hash, const struct zdpu_shape *shape)
{
	return mix(hash, shape->dim, shape->rank * sizeof(shape->dim[0]));
}

/* Attributes are compared one by one, because the padding between them is undefined. */
static size_t attr_size(const struct zdpu_attr_info *info)
{
	switch (info->kind) {
	case ZDPU_ATTR_INT:
	case ZDPU_ATTR_INT64:
	case ZDPU_ATTR_FLOAT:
		return zdpu_dtype_size(zdpu_attr_dtype(info)) * (info->length ?: 1);
	case ZDPU_ATTR_BOOL:
		return sizeof(bool);
	case ZDPU_ATTR_SHAPE:  /* the shape of the result tells it */
	case ZDPU_ATTR_STRING: /* only custom nodes have one */
		return 0;
	default:
		return sizeof(int);
	}
}

static const char *attr_of(const struct zdpu_node *node, const struct zdpu_attr_info *info)
{
	return (const char *)&node->attrs + info->offset;
}

static uint32_t hash_node(const struct zdpu_node *node)
{
	uint32_t hash = mix_shape(node->op, &node->outputs[0]->shape);

	for (int i = 0; i < node->input_count; i++)
		hash = mix(hash, &node->inputs[i]->id, sizeof(node->inputs[i]->id));
	for (const struct zdpu_attr_info *info = zdpu_attr_table; info->name; info++)
		hash = mix(hash, attr_of(node, info), attr_size(info));
	return hash;
}

static uint32_t hash_constant(struct simplifier *s, const struct zdpu_tensor *constant)
{
	uint32_t *hash = &s->hashes.items[constant->id];

	if (!*hash)
		*hash = mix(mix_shape(1, &constant->shape), constant->data->data,
			    constant->data->size);
	return *hash;
}

static bool same_node(const struct zdpu_node *a, const struct zdpu_node *b)
{
	if (!a || !b || a->op != b->op || a->input_count != b->input_count || a->part != b->part ||
	    memcmp(a->inputs, b->inputs, a->input_count * sizeof(void *)))
		return false;
	for (int i = 0; i < a->output_count; i++)
		if (a->outputs[i]->position != b->outputs[i]->position ||
		    !zdpu_shape_equal(&a->outputs[i]->shape, &b->outputs[i]->shape))
			return false;
	for (const struct zdpu_attr_info *info = zdpu_attr_table; info->name; info++)
		if (memcmp(attr_of(a, info), attr_of(b, info), attr_size(info)))
			return false;
	return true;
}

/* The first tensor seen that has the value of @tensor. */
static struct zdpu_tensor *intern(struct seen_values *table, struct zdpu_tensor *tensor,
				  uint32_t hash)
{
	for (size_t i = hash;; i++) {
		struct seen_value *entry = &table->entries[i & (table->size - 1)];

		if (!entry->tensor)
			*entry = (struct seen_value){ hash, tensor };
		if (entry->hash == hash && (zdpu_same_value(entry->tensor, tensor) ||
					    same_node(entry->tensor->producer, tensor->producer)))
			return entry->tensor;
	}
}

static int merge_node(struct simplifier *s, struct seen_values *table, struct zdpu_node *node)
{
	struct zdpu_node *first;

	for (int i = 0; i < node->input_count; i++) {
		struct zdpu_tensor *input = node->inputs[i];

		if (input->data)
			zdpu_replace_uses(s->graph, input,
					  intern(table, input, hash_constant(s, input)));
	}
	if (node->op == ZDPU_OP_CUSTOM || simplify_keeps(s, node))
		return 0;
	first = intern(table, node->outputs[0], hash_node(node))->producer;
	if (first == node)
		return 0;
	for (int i = 0; i < node->output_count; i++)
		zdpu_replace_uses(s->graph, node->outputs[i], first->outputs[i]);
	zdpu_node_remove(s->graph, node);
	s->changed = true;
	return simplify_absorb(s, first, node);
}

int simplify_merge(struct simplifier *s)
{
	struct seen_values table = { .size = 1 };
	size_t candidates = 0;
	int ret = 0;

	while (s->hashes.count < s->graph->tensor_ids)
		if (zdpu_vec_push(&s->hashes, 0, s->err))
			return s->err->code;
	zdpu_for_each_node(node, s->graph)
		candidates += 1 + node->input_count;
	while (table.size <= 2 * candidates)
		table.size *= 2;
	table.entries = zdpu_calloc(table.size, sizeof(*table.entries), s->err);
	if (!table.entries)
		return s->err->code;
	zdpu_for_each_node_safe(node, s->graph)
		if (!ret)
			ret = merge_node(s, &table, node);
	free(table.entries);
	s->merged_ids = s->graph->tensor_ids;
	return ret;
}
