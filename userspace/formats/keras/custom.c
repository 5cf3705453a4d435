// SPDX-License-Identifier: MIT
/* A layer whose code is not Keras's own, as a custom operator. Its code is never read. */
#include "formats/keras/model.h"

static const char *custom_type(const struct keras_reader *r, const struct keras_layer *layer)
{
	/* Every Lambda has that class, so its name can tell it from the others. */
	if (!strcmp(layer->type, "Lambda") && zdpu_import_is_custom(r->options, layer->name))
		return layer->name;
	return layer->type;
}

static bool is_needed(const struct keras_layer *parent, const struct keras_layer *child)
{
	for (size_t call = 0; parent->plan && call < child->node_count; call++)
		if (parent->plan->nodes[child->first_node + call].needed)
			return true;
	return !parent->plan;
}

static void find_unknown(const struct keras_reader *r, struct keras_layer *layer,
			 struct zdpu_unknown_ops *unknown)
{
	layer->is_unknown =
		!layer->rule && !zdpu_import_is_custom(r->options, custom_type(r, layer));
	if (layer->is_unknown)
		zdpu_unknown_ops_add(unknown, layer->type, layer->name);
	for (size_t i = 0; i < layer->child_count; i++) {
		if (is_needed(layer, &layer->children[i]))
			find_unknown(r, &layer->children[i], unknown);
		layer->is_unknown |= layer->children[i].is_unknown;
	}
}

struct cutter {
	struct keras_reader *r;
	enum zdpu_origin *origins, origin; /* by node, and that of the node in hand */
	bool keeps, is_nameless;
};

/* A layer's name stands for the first result of its first call, and no other has one. */
static int trace_operand(struct cutter *cutter, const struct keras_end *end)
{
	const struct keras_layer *layer = cutter->r->root.plan->nodes[end->node].layer;
	enum zdpu_origin *origin = &cutter->origins[end->node];

	cutter->origin = zdpu_origin_join(cutter->origin, *origin);
	if (!cutter->keeps)
		return 0;
	if (*origin == ZDPU_ORIGIN_COMPUTED || *origin == ZDPU_ORIGIN_KEPT)
		cutter->is_nameless |= end->node != layer->first_node ||
				       (end->index && end->index != KERAS_ALL_RESULTS);
	return zdpu_cut_keep(cutter->r->options->cut, origin, layer->name, cutter->r->err);
}

static int trace_reference(void *context, struct json_object *reference, const char *key)
{
	struct cutter *cutter = context;
	struct keras_end end;

	return keras_resolve(cutter->r, cutter->r->root.plan, reference, &end) ?:
		       trace_operand(cutter, &end);
}

static int trace_operands(struct cutter *cutter, size_t index, bool keeps)
{
	const struct keras_plan *plan = cutter->r->root.plan;

	cutter->keeps = keeps;
	if (!plan->is_sequential)
		return keras_visit(cutter->r, plan->nodes[index].json, true, trace_reference,
				   cutter);
	return index ? trace_operand(cutter, &(struct keras_end){ .node = index - 1 }) : 0;
}

/* Finds where to end the outermost model so that no unknown layer is needed. */
static int find_cut(struct keras_reader *r)
{
	const struct keras_plan *plan = r->root.plan;
	struct cutter cutter = { r, keras_alloc(r, plan->node_count, sizeof(*cutter.origins)) };

	for (size_t i = 0; !r->err->code && i < plan->order_count; i++) {
		size_t index = plan->order[i];
		const struct keras_layer *layer = plan->nodes[index].layer;

		cutter.origin = layer->is_unknown ? ZDPU_ORIGIN_AVOIDED : ZDPU_ORIGIN_COMPUTED;
		if (!trace_operands(&cutter, index, false) && cutter.origin == ZDPU_ORIGIN_AVOIDED)
			trace_operands(&cutter, index, true);
		cutter.origins[index] =
			layer->rule == &keras_input_rule ? ZDPU_ORIGIN_INPUT : cutter.origin;
	}
	cutter.keeps = true;
	for (size_t i = 0; !r->err->code && i < plan->outputs.count; i++)
		trace_operand(&cutter, &plan->outputs.items[i]);
	if (cutter.is_nameless)
		r->options->cut->names.count = 0;
	return r->err->code;
}

int keras_refuse_unknown(struct keras_reader *r)
{
	struct zdpu_unknown_ops unknown = { .cut = r->options->cut };

	find_unknown(r, &r->root, &unknown);
	if (unknown.count && unknown.cut && find_cut(r))
		return r->err->code;
	return zdpu_unknown_ops_report(&unknown, r->err);
}

/* NULL with no error for a setting that is neither a text, a number nor a list of numbers. */
static struct zdpu_tensor *attribute(const struct keras_call *c, struct json_object *value)
{
	size_t count = zdpu_json_count(value);
	enum zdpu_dtype dtype = ZDPU_INT64;

	if (json_object_is_type(value, json_type_string))
		return zdpu_emit_constant(c->b, ZDPU_UINT8,
					  ZDPU_SHAPE(json_object_get_string_len(value)),
					  json_object_get_string(value));
	for (size_t i = 0; i < (count ?: 1); i++) {
		struct json_object *item = count ? zdpu_json_item(value, i) : value;

		if (isnan(zdpu_json_number(item, NAN)))
			return NULL;
		if (json_object_is_type(item, json_type_double))
			dtype = ZDPU_FLOAT32;
	}
	return keras_operand(c, value, dtype);
}

static int set_attributes(const struct keras_call *c, struct zdpu_custom_draft *draft)
{
	struct json_object_iterator at, end;

	if (!json_object_is_type(c->config, json_type_object))
		return 0;
	end = json_object_iter_end(c->config);
	for (at = json_object_iter_begin(c->config);
	     !keras_spend(c->r, 1) && !json_object_iter_equal(&at, &end);
	     json_object_iter_next(&at)) {
		struct zdpu_tensor *value =
			attribute(c, keras_unwrap(json_object_iter_peek_value(&at)));

		if (value)
			zdpu_custom_set(draft, json_object_iter_peek_name(&at), value);
	}
	return c->r->err->code;
}

/* Keras 3 declares a tensor where it is used. Failing that, a result is like the first input. */
static struct zdpu_type expected_type(const struct keras_call *c, const struct zdpu_tensor *x)
{
	struct json_object *dims = keras_member(c->node->declared, "shape");
	struct zdpu_type type = { x->dtype, x->shape };

	if (c->node->layer != c->layer || !dims || zdpu_json_count(dims) > ZDPU_MAX_RANK)
		return type;
	type.dtype = keras_dtype(c, zdpu_json_member(c->node->declared, "dtype"), ZDPU_FLOAT32);
	type.shape = (struct zdpu_shape){ (int)zdpu_json_count(dims) };
	for (int i = 0; i < (int)zdpu_json_count(dims); i++) {
		type.shape.dim[i] = keras_int(c, zdpu_json_item(dims, i), i ? -1 : x->shape.dim[0]);
		if (type.shape.dim[i] < 0)
			type.shape.rank = -1;
	}
	return type;
}

/* The tensors of the call, then those among its keyword arguments, and then the weights. */
static struct keras_values list_operands(const struct keras_call *c)
{
	struct keras_values keywords = keras_tensors(c, keras_keywords(c)), all = { 0 };

	all.items = keras_alloc(c->r, c->in.count + keywords.count + c->layer->weight_count,
				sizeof(void *));
	for (size_t i = 0; all.items && i < c->in.count + keywords.count; i++)
		all.items[all.count++] =
			i < c->in.count ? c->in.items[i] : keywords.items[i - c->in.count];
	for (size_t i = 0; all.items && i < c->layer->weight_count; i++) {
		struct keras_weight *weight = &c->layer->weights[i];

		weight->value = weight->value ?: keras_load(c, weight->entry);
		all.items[all.count++] = weight->value;
	}
	return all;
}

struct zdpu_tensor *keras_custom(struct keras_call *c)
{
	size_t count = c->node->result_count ?: 1;
	struct zdpu_type *types = keras_alloc(c->r, count, sizeof(*types));
	struct keras_values operands = list_operands(c);
	struct zdpu_custom_draft draft;
	struct zdpu_node *node;

	if (!types || !operands.count || keras_failed(c))
		return keras_invalid(c, "it has no input");
	for (size_t i = 0; i < count; i++)
		types[i] = (struct zdpu_type){ ZDPU_FLOAT32, { -1 } };
	types[0] = expected_type(c, operands.items[0]);
	if (keras_failed(c) ||
	    zdpu_custom_begin(&draft, c->b, custom_type(c->r, c->layer), (int)operands.count,
			      operands.items) ||
	    set_attributes(c, &draft))
		return NULL;
	node = zdpu_import_custom(&draft, c->r->options, (int)count, types);
	/* A plug-in's callback leaves an error behind even when it succeeds. */
	if (node)
		c->r->err->code = 0;
	if (!node || !keras_results(c, count))
		return NULL;
	memcpy(c->out.items, node->outputs, count * sizeof(void *));
	return c->out.items[0];
}
