// SPDX-License-Identifier: MIT
/* Applying rules to a graph, and the questions that many rules ask. */
#include <string.h>

#include "simplify/rules.h"

/* A node lists no more of the user's nodes than this. Those left out count as folded. */
#define MAX_SOURCES 256

int simplify_absorb(struct simplifier *s, struct zdpu_node *node, const struct zdpu_node *absorbed)
{
	if (node->source_count + absorbed->source_count <= MAX_SOURCES)
		return zdpu_node_absorb(s->graph, node, absorbed, s->err);
	if (absorbed->source_count > node->source_count) {
		node->source_count = absorbed->source_count;
		node->sources = absorbed->sources;
	}
	return 0;
}

static bool is_dead(const struct zdpu_node *node)
{
	for (int i = 0; i < node->output_count; i++)
		if (node->outputs[i]->uses || node->outputs[i]->output_count)
			return false;
	return true;
}

static int suspect_inputs(struct simplifier *s, const struct zdpu_node *node)
{
	for (int i = 0; i < node->input_count; i++)
		if (zdpu_vec_push(&s->unused, node->inputs[i], s->err))
			return s->err->code;
	return 0;
}

/* Rules count uses, so what only @replaced needed goes at once. @cursor moves off it. */
static int remove_dead(struct simplifier *s, struct zdpu_node *replaced, struct zdpu_node **cursor)
{
	int ret = suspect_inputs(s, replaced);

	while (!ret && s->unused.count) {
		struct zdpu_node *node = s->unused.items[--s->unused.count]->producer;

		if (!node || !is_dead(node))
			continue;
		if (*cursor == node)
			*cursor = node->next;
		zdpu_node_remove(s->graph, node);
		for (int i = 0; i < node->output_count; i++)
			node->outputs[i]->producer = NULL;
		ret = suspect_inputs(s, node);
		if (!ret && s->absorbs && node->op != ZDPU_OP_FAKE_QUANT)
			ret = simplify_absorb(s, replaced, node);
	}
	return ret;
}

/* Puts @replacement in the place of @node. @cursor is the first node that the rule has built. */
static int replace(struct simplifier *s, struct zdpu_node *node, struct zdpu_tensor *replacement,
		   struct zdpu_node **cursor)
{
	const struct zdpu_node *end = node->next;
	const int *own_sources = node->sources;
	int own_count = node->source_count;

	if (*cursor == node)
		*cursor = node->next;
	if (zdpu_replace_node(&s->b, node, replacement) || remove_dead(s, node, cursor))
		return s->err->code;
	for (struct zdpu_node *built = *cursor; built != end; built = built->next) {
		if (!*built->outputs[0]->name)
			built->outputs[0]->name = node->outputs[0]->name;
		if (built->sources == own_sources && built->source_count == own_count) {
			built->sources = node->sources;
			built->source_count = node->source_count;
		}
	}
	s->changed = true;
	return simplify_set_destination(s, replacement, simplify_destination(s, node->outputs[0]));
}

static struct zdpu_tensor *try_rules(struct simplifier *s, struct zdpu_node *node,
				     simplify_rule_fn *const rules[])
{
	struct zdpu_tensor *replacement = NULL;

	if (node->output_count != 1 || node->op == ZDPU_OP_CUSTOM)
		return NULL;
	for (; *rules && !replacement && !s->err->code; rules++) {
		s->b = zdpu_builder_at(s->graph, node, s->err);
		s->absorbs = true;
		replacement = (*rules)(s, node);
	}
	return replacement;
}

int simplify_sweep(struct simplifier *s, simplify_rule_fn *const rules[])
{
	struct zdpu_node *cursor = s->graph->first;

	while (cursor && s->budget) {
		struct zdpu_node *node = cursor, *before = node->prev;
		struct zdpu_tensor *replacement = try_rules(s, node, rules);

		if (s->err->code)
			return zdpu_wrap(s->err, "node '%s'", node->name);
		if (!replacement) {
			cursor = node->next;
			continue;
		}
		cursor = before ? before->next : s->graph->first;
		if (replace(s, node, replacement, &cursor))
			return s->err->code;
		s->budget--;
	}
	zdpu_graph_prune(s->graph);
	return 0;
}

bool simplify_keeps(const struct simplifier *s, const struct zdpu_node *node)
{
	return s->options->keep && s->options->keep(s->options->context, s->graph, node);
}

struct zdpu_node *simplify_made_by(const struct simplifier *s, const struct zdpu_tensor *x,
				   enum zdpu_op op)
{
	struct zdpu_node *node = x ? x->producer : NULL;

	return node && node->op == op && !node->attrs.act && !simplify_keeps(s, node) ? node : NULL;
}

bool simplify_moves(const struct simplifier *s, const struct zdpu_node *node, enum zdpu_op op)
{
	return node && node->op == op && node->inputs[0]->position == node->outputs[0]->position &&
	       !simplify_keeps(s, node);
}

struct zdpu_node *simplify_private_producer(const struct simplifier *s, const struct zdpu_tensor *x)
{
	return x->producer && zdpu_sole_user(x) && !simplify_keeps(s, x->producer) ? x->producer :
										     NULL;
}

bool simplify_is_scalar(const struct zdpu_tensor *x, float *value)
{
	const float *values = x->data ? x->data->data : NULL;

	if (!values || x->dtype != ZDPU_FLOAT32 || !x->data->size)
		return false;
	*value = values[0];
	return !memcmp(values, values + 1, x->data->size - sizeof(*values));
}

struct zdpu_tensor *simplify_split_scalar(const struct zdpu_node *node, float *value)
{
	for (int i = 0; node && i < 2; i++)
		if (zdpu_shape_equal(&node->inputs[i]->shape, &node->outputs[0]->shape) &&
		    simplify_is_scalar(node->inputs[!i], value))
			return node->inputs[i];
	return NULL;
}

bool simplify_is_never_negative(const struct zdpu_tensor *x)
{
	const struct zdpu_node *node = x->producer;

	if (node && node->op == ZDPU_OP_FAKE_QUANT)
		node = node->inputs[0]->producer;
	return node &&
	       (node->op == ZDPU_OP_RELU || node->attrs.act == ZDPU_ACT_RELU ||
		node->attrs.act == ZDPU_ACT_RELU6 ||
		(node->op == ZDPU_OP_CLIP && node->attrs.alpha >= 0 && node->attrs.beta >= 0));
}

bool simplify_owns_weights(const struct simplifier *s, struct zdpu_tensor *weights)
{
	const struct zdpu_tensor *constant = zdpu_weights_of(weights);

	return constant && constant->id < s->merged_ids && zdpu_sole_user(constant) &&
	       zdpu_sole_user(weights);
}

struct zdpu_tensor *simplify_rebuild(struct simplifier *s, const struct zdpu_node *like,
				     const struct zdpu_attrs *attrs, int count,
				     struct zdpu_tensor *const *inputs)
{
	struct zdpu_builder b = s->b;

	b.name = like->name;
	return zdpu_with_position(zdpu_emit(&b, like->op, attrs, count, inputs),
				  like->outputs[0]->position);
}

struct zdpu_tensor *simplify_rebuild_on(struct simplifier *s, const struct zdpu_node *like,
					const struct zdpu_attrs *attrs, struct zdpu_tensor *x)
{
	struct zdpu_tensor *inputs[3] = { x };

	for (int i = 1; i < like->input_count; i++)
		inputs[i] = like->inputs[i];
	return simplify_rebuild(s, like, attrs, like->input_count, inputs);
}
