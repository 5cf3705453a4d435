// SPDX-License-Identifier: MIT
/* Translating each call in the order of the plans, from the model's inputs to its outputs. */
#include "formats/keras/model.h"
#include "ir/names.h"

struct gathering {
	const struct keras_call *call;
	struct keras_values values;
};

static struct zdpu_tensor *result_of(const struct keras_call *c, const struct keras_frame *frame,
				     const struct keras_end *end)
{
	const struct keras_values *results = &frame->results[end->node];

	if (end->index >= results->count || !results->items[end->index])
		return keras_invalid(c, "layer '%s' has no result %zu",
				     frame->plan->nodes[end->node].layer->name, end->index);
	return results->items[end->index];
}

static int gather(void *context, struct json_object *reference, const char *key)
{
	struct gathering *g = context;
	const struct keras_call *c = g->call;
	struct keras_end end;

	if (!c->frame)
		keras_set_error(c, -EINVAL, "a setting refers to a tensor");
	else if (g->values.items && !keras_resolve(c->r, c->frame->plan, reference, &end))
		g->values.items[g->values.count] = result_of(c, c->frame, &end);
	g->values.count++;
	return c->r->err->code;
}

/* The first visit counts. */
struct keras_values keras_tensors(const struct keras_call *c, struct json_object *value)
{
	struct gathering g = { c };

	if (!keras_failed(c) && !keras_visit(c->r, value, false, gather, &g))
		g.values = (struct keras_values){ 0, keras_alloc(c->r, g.values.count,
								 sizeof(void *)) };
	if (keras_failed(c) || keras_visit(c->r, value, false, gather, &g))
		g.values.count = 0;
	return g.values;
}

struct zdpu_tensor **keras_results(struct keras_call *c, size_t count)
{
	c->out = (struct keras_values){ count, keras_alloc(c->r, count, sizeof(void *)) };
	return c->out.items;
}

struct keras_call keras_inner_call(const struct keras_call *c, size_t index)
{
	struct keras_call inner = *c;

	inner.layer = &c->layer->children[index];
	inner.out = (struct keras_values){ 0 };
	return inner;
}

static void refuse_masks(const struct keras_call *c)
{
	static const char *const names[] = { "mask", "attention_mask", "query_mask", "value_mask",
					     "key_mask" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (keras_tensors(c, zdpu_json_member(keras_keywords(c), names[i])).count)
			keras_set_error(c, -ENOTSUP, "its %s is not supported; call it without",
					names[i]);
}

/* Refuses what changes a layer's function, but has no place in its own rule. */
static void check_call(const struct keras_call *c)
{
	struct json_object *policy = zdpu_json_member(c->config, "dtype");
	struct json_object *settings = zdpu_json_member(policy, "config");
	const char *name = zdpu_json_text(zdpu_json_member(settings, "name") ?: policy, "");

	if (strstr(name, "_from_") || zdpu_json_member(settings, "mode"))
		keras_set_error(c, -EINVAL, "Keras has quantized it; give the float model");
	if (c->layer->rule->flags & KERAS_TRAINS && keras_flag(c, "trainable", true) &&
	    zdpu_json_number(zdpu_json_member(keras_keywords(c), "training"), false))
		keras_set_error(
			c, -ENOTSUP,
			"it is called with training=True, which is not inference; call it without");
	refuse_masks(c);
}

static struct zdpu_tensor *translate_spatial(struct keras_call *c)
{
	bool channels_first = KERAS_CHOOSE(c, "data_format", "channels_last", "channels_first");
	const char *digit = strpbrk(c->layer->type, "123");
	int last = c->x->shape.rank - 1;
	struct zdpu_tensor *y;

	c->sides = digit ? *digit - '0' : 2;
	if (c->x->shape.rank != c->sides + 2 || !zdpu_tensor_elements(c->x))
		return keras_invalid(c, "an input of shape %s does not have %d spatial axes",
				     zdpu_shape_text(&c->x->shape).text, c->sides);
	if (channels_first)
		c->x = keras_move_axis(c, c->x, 1, last);
	y = c->x ? c->layer->rule->translate(c) : NULL;
	return y && channels_first && y->shape.rank > 2 ? keras_move_axis(c, y, last, 1) : y;
}

static struct zdpu_tensor *translate_known(struct keras_call *c)
{
	const struct keras_rule *rule = c->layer->rule;

	check_call(c);
	c->op = rule->op;
	if (c->layer->style == KERAS_LAYER)
		c->x = c->in.count ? c->in.items[0] : keras_invalid(c, "it has no input");
	else
		c->x = c->in.count ? c->in.items[0] : NULL;
	if (!(rule->flags & KERAS_ANY_TYPE))
		c->x = c->x ? keras_cast(c, c->x, ZDPU_FLOAT32) :
			      keras_invalid(c, "it has no input");
	if (keras_failed(c))
		return NULL;
	return rule->flags & KERAS_SPATIAL ? translate_spatial(c) : rule->translate(c);
}

struct zdpu_tensor *keras_translate(struct keras_call *c)
{
	struct zdpu_tensor *y;

	if (keras_failed(c))
		return NULL;
	c->config = c->layer->config;
	y = c->layer->rule ? translate_known(c) : keras_custom(c);
	if (!y || keras_failed(c) || (!c->out.count && !keras_results(c, 1)))
		return NULL;
	c->out.items[0] = y;
	return y;
}

/* The calls of a shared layer are "head", "head:1" and so on, and hold "head:1/conv". */
static const char *name_call(const struct keras_call *outer, const struct keras_node *node,
			     size_t index)
{
	struct zdpu_arena *arena = &outer->b->graph->arena;
	const char *slash = *outer->name ? "/" : "";
	size_t call = index - node->layer->first_node;

	if (!call)
		return zdpu_arena_printf(arena, outer->b->err, "%s%s%s", outer->name, slash,
					 node->layer->name);
	return zdpu_arena_printf(arena, outer->b->err, "%s%s%s:%zu", outer->name, slash,
				 node->layer->name, call);
}

static const char *type_shown(const struct keras_layer *layer)
{
	return layer->child_count && layer->rule->flags & KERAS_BY_NAME ? layer->children->type :
									  layer->type;
}

static struct keras_values arguments_of(const struct keras_call *c)
{
	struct keras_values in =
		keras_tensors(c, zdpu_json_member(c->node->json, "args") ?: c->node->json);

	return in.count ? in : keras_tensors(c, keras_setting(c, "inputs x query sequences"));
}

static int run_node(const struct keras_call *outer, const struct keras_frame *frame, size_t index)
{
	const struct keras_node *node = &frame->plan->nodes[index];
	struct keras_call c = { outer->r, outer->b, frame, node, name_call(outer, node, index) };
	struct keras_reader *r = outer->r;

	c.layer = node->layer;
	if (!c.name || keras_spend(r, strlen(c.name) / 64))
		return r->err->code;
	if (!frame->plan->is_sequential)
		c.in = arguments_of(&c);
	else
		c.in = index ? frame->results[index - 1] : outer->in;
	if (!keras_failed(&c) && c.layer->rule != &keras_model_rule &&
	    c.layer->rule != &keras_input_rule)
		zdpu_builder_begin_source(c.b, c.name, type_shown(c.layer));
	if (!keras_translate(&c)) {
		if (!r->blamed)
			zdpu_wrap(r->err, "layer '%s' (%s)", c.name, type_shown(c.layer));
		r->blamed = true;
		return r->err->code;
	}
	if (c.out.items[0]->producer && !*c.out.items[0]->name)
		c.out.items[0]->name = c.name;
	frame->results[index] = c.out;
	return 0;
}

static struct zdpu_tensor *collect_outputs(struct keras_call *c, const struct keras_frame *frame)
{
	const struct keras_ends *outputs = &frame->plan->outputs;

	if (outputs->count == 1 && outputs->items->index == KERAS_ALL_RESULTS) {
		c->out = frame->results[outputs->items->node];
		return c->out.items[0];
	}
	if (!keras_results(c, outputs->count))
		return NULL;
	for (size_t i = 0; i < outputs->count; i++) {
		struct keras_end end = outputs->items[i];

		end.index = end.index == KERAS_ALL_RESULTS ? 0 : end.index;
		c->out.items[i] = result_of(c, frame, &end);
	}
	return keras_failed(c) ? NULL : c->out.items[0];
}

static struct zdpu_tensor *run_model(struct keras_call *c)
{
	const struct keras_plan *plan = c->layer->plan;
	struct keras_frame frame = { plan };

	if (!plan->is_sequential && c->in.count != plan->inputs.count)
		return keras_invalid(c, "it takes %zu inputs, not %zu", plan->inputs.count,
				     c->in.count);
	frame.results = keras_alloc(c->r, plan->node_count, sizeof(*frame.results));
	if (!frame.results)
		return NULL;
	for (size_t i = 0; i < plan->inputs.count; i++)
		frame.results[plan->inputs.items[i].node] =
			(struct keras_values){ 1, &c->in.items[i] };
	for (size_t i = 0; i < plan->order_count; i++)
		if (!frame.results[plan->order[i]].count && run_node(c, &frame, plan->order[i]))
			return NULL;
	return collect_outputs(c, &frame);
}

const struct keras_rule keras_input_rule = { "", keras_identity, .flags = KERAS_ANY_TYPE };
const struct keras_rule keras_model_rule = { "", run_model,
					     .flags = KERAS_ANY_TYPE | KERAS_TRAINS };

/* A Sequential that began without an input has its shape in one of several other places. */
static struct json_object *input_shape(const struct keras_layer *model,
				       const struct keras_layer *first)
{
	struct json_object *places[] = {
		keras_member(first->config, "batch_shape"),
		keras_member(first->config, "batch_input_shape"),
		keras_member(model->config, "build_input_shape"),
		keras_member(zdpu_json_member(model->json, "build_config"), "input_shape"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (zdpu_json_count(places[i]))
			return places[i];
	return NULL;
}

static struct zdpu_tensor *add_input(const struct keras_call *c, const struct keras_layer *first,
				     const char *name)
{
	struct json_object *dims = input_shape(c->layer, first);
	struct zdpu_shape shape = { dims ? (int)zdpu_min(zdpu_json_count(dims), INT32_MAX) : -1 };
	enum zdpu_dtype dtype = ZDPU_FLOAT32;
	struct zdpu_tensor *x;

	if (shape.rank > ZDPU_MAX_RANK) {
		keras_set_error(c, -E2BIG, "input '%s' has rank %d, limit %d", name, shape.rank,
				ZDPU_MAX_RANK);
		return NULL;
	}
	for (int i = 0; i < shape.rank; i++)
		shape.dim[i] = zdpu_max(keras_int(c, zdpu_json_item(dims, i), -1), -1);
	if (first->rule == &keras_input_rule)
		dtype = keras_dtype(c, zdpu_json_member(first->config, "dtype"), dtype);
	if (keras_failed(c) ||
	    zdpu_import_fix_shape(c->r->options, name, c->in.count, &shape, c->b->err))
		return NULL;
	x = zdpu_graph_add_input(c->b->graph, name, dtype, &shape, c->b->err);
	return zdpu_dtype_is(dtype, ZDPU_TYPES_FLOAT) ? keras_cast(c, x, ZDPU_FLOAT32) : x;
}

static int add_inputs(struct keras_call *c)
{
	const struct keras_plan *plan = c->layer->plan;
	const struct keras_layer *first = c->layer->children;

	c->in.count = plan->is_sequential ? 1 : plan->inputs.count;
	c->in.items = keras_alloc(c->r, c->in.count, sizeof(void *));
	if (!c->in.items)
		return c->r->err->code;
	if (plan->is_sequential) {
		const char *name =
			zdpu_arena_printf(&c->r->arena, c->r->err, "%s%s", first->name,
					  first->rule == &keras_input_rule ? "" : "_input");

		c->in.items[0] = name ? add_input(c, first, name) : NULL;
	}
	for (size_t i = 0; !keras_failed(c) && i < plan->inputs.count; i++) {
		const struct keras_node *node = &plan->nodes[plan->inputs.items[i].node];

		/* An input that only the part cut off would read is dropped. */
		if (node->needed || !c->r->options->output_count)
			c->in.items[i] = add_input(c, node->layer, plan->inputs.items[i].name);
	}
	return c->r->err->code ?: zdpu_import_check_shapes(c->r->options, c->b->graph, c->b->err);
}

/* Outputs have the names of their layers, with a number where that repeats, as in Keras 2. */
static int add_outputs(const struct keras_call *c)
{
	const struct keras_ends *ends = &c->layer->plan->outputs;
	struct zdpu_names names = { 0 };
	int ret = 0;

	for (size_t i = 0; !ret && i < c->out.count; i++) {
		const char *name = zdpu_names_claim(
			&names, ends->items[zdpu_min(i, ends->count - 1)].name, "", c->b->err);

		ret = name ? zdpu_graph_add_output(c->b->graph, name, c->out.items[i], c->b->err) :
			     -ENOMEM;
	}
	zdpu_names_fini(&names);
	return ret;
}

int keras_walk(struct keras_reader *r)
{
	struct keras_call c = { .r = r, .b = &r->b, .name = "", .layer = &r->root };

	if (keras_refuse_unknown(r) || add_inputs(&c) || !run_model(&c))
		return r->err->code;
	return add_outputs(&c);
}
