// SPDX-License-Identifier: MIT
/*
 * The order of the calls in each model. A functional model lists its layers, each with the
 * arguments of all its calls, and refers to a tensor as [layer, call, result].
 */
#include "formats/keras/model.h"

#define MAX_RESULTS 4096

struct layer_planner {
	struct keras_reader *r;
	struct keras_plan *plan;
	struct keras_ends *ends;
	ZDPU_VEC(size_t) stack;
};

static struct json_object *history_of(struct json_object *value)
{
	if (keras_is_class(value, "__keras_tensor__"))
		value = keras_member(zdpu_json_member(value, "config"), "keras_history");
	if (zdpu_json_count(value) < 3 || !zdpu_json_text(zdpu_json_item(value, 0), NULL) ||
	    !json_object_is_type(zdpu_json_item(value, 1), json_type_int) ||
	    json_object_get_int64(zdpu_json_item(value, 1)) < 0)
		return NULL;
	return value;
}

bool keras_is_reference(struct json_object *value)
{
	return history_of(value);
}

struct visit {
	struct keras_reader *r;
	bool keywords;
	keras_visit_fn *visit;
	void *context;
};

static int visit_value(const struct visit *v, struct json_object *value, const char *key);

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Keras flattens a dictionary in the order of its keys. */
static int visit_members(const struct visit *v, struct json_object *object)
{
	const char **keys = keras_alloc(v->r, json_object_object_length(object), sizeof(*keys));
	struct json_object_iterator at = json_object_iter_begin(object);
	struct json_object_iterator end = json_object_iter_end(object);
	size_t count = 0;

	if (!keys)
		return v->r->err->code;
	for (; !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
		keys[count++] = json_object_iter_peek_name(&at);
	qsort(keys, count, sizeof(*keys), compare_keys);
	for (size_t i = 0; i < count; i++)
		if (visit_value(v, zdpu_json_member(object, keys[i]), keys[i]))
			return v->r->err->code;
	return 0;
}

static int visit_value(const struct visit *v, struct json_object *value, const char *key)
{
	value = keras_unwrap(value);
	if (keras_spend(v->r, 1))
		return v->r->err->code;
	if (keras_is_reference(value)) {
		if (v->visit(v->context, value, key))
			return v->r->err->code;
		return v->keywords ? visit_value(v, zdpu_json_item(value, 3), NULL) : 0;
	}
	if (json_object_is_type(value, json_type_object))
		return visit_members(v, value);
	for (size_t i = 0; i < zdpu_json_count(value); i++)
		if (visit_value(v, zdpu_json_item(value, i), NULL))
			return v->r->err->code;
	return 0;
}

int keras_visit(struct keras_reader *r, struct json_object *value, bool keywords,
		keras_visit_fn *visit, void *context)
{
	return visit_value(&(struct visit){ r, keywords, visit, context }, value, NULL);
}

static int compare_layers(const void *a, const void *b)
{
	return strcmp((*(struct keras_layer *const *)a)->name,
		      (*(struct keras_layer *const *)b)->name);
}

static struct keras_layer *find_layer(const struct keras_plan *plan, const char *name)
{
	const struct keras_layer *key = &(struct keras_layer){ .name = name };
	struct keras_layer **found =
		bsearch(&key, plan->by_name, plan->layer_count, sizeof(void *), compare_layers);

	return found ? *found : NULL;
}

static const char *name_in(struct json_object *reference)
{
	return json_object_get_string(zdpu_json_item(history_of(reference), 0));
}

static int64_t number_in(struct json_object *reference, size_t place)
{
	return json_object_get_int64(zdpu_json_item(history_of(reference), place));
}

/*
 * A nested model counts the call that built it, which the file does not list. Keras 3 does so only
 * in the list of outputs, where it refers to tensors as Keras 2 does everywhere.
 */
int keras_resolve(struct keras_reader *r, const struct keras_plan *plan,
		  struct json_object *reference, struct keras_end *end)
{
	const struct keras_layer *layer = find_layer(plan, name_in(reference));
	int64_t call = number_in(reference, 1), index = number_in(reference, 2);

	if (layer && json_object_is_type(reference, json_type_array))
		call -= layer->first_index;
	if (!layer || call < 0 || call >= (int64_t)layer->node_count || index < 0 ||
	    index >= MAX_RESULTS)
		return zdpu_fail(r->err, -EINVAL,
				 "the model refers to a call of '%s' that it does not describe",
				 name_in(reference));
	*end = (struct keras_end){ layer->name, layer->first_node + call, index };
	return 0;
}

/* Whether a Sequential counts such a call depends on how it was built, so the numbers must say. */
static int note_first_index(void *context, struct json_object *reference, const char *key)
{
	struct keras_layer *layer = find_layer(context, name_in(reference));

	if (layer && !number_in(reference, 1))
		layer->first_index = 0;
	return 0;
}

static int find_first_indices(struct layer_planner *p, const struct keras_layer *model)
{
	for (size_t i = 0; i < model->child_count; i++) {
		struct keras_layer *layer = &model->children[i];

		layer->first_index =
			layer->plan && (p->r->file->version == 2 || !layer->plan->is_sequential);
	}
	if (p->r->file->version > 2)
		return 0;
	for (size_t i = 0; i < p->plan->node_count; i++)
		if (keras_visit(p->r, p->plan->nodes[i].json, true, note_first_index, p->plan))
			return p->r->err->code;
	return keras_visit(p->r, zdpu_json_member(model->config, "output_layers"), false,
			   note_first_index, p->plan);
}

static int list_nodes(struct layer_planner *p, const struct keras_layer *model)
{
	struct keras_plan *plan = p->plan;

	plan->layer_count = model->child_count;
	plan->by_name = keras_alloc(p->r, model->child_count, sizeof(void *));
	for (size_t i = 0; plan->by_name && i < model->child_count; i++) {
		struct keras_layer *layer = &model->children[i];
		bool once = plan->is_sequential || layer->rule == &keras_input_rule;

		plan->by_name[i] = layer;
		layer->first_node = plan->node_count;
		layer->node_count =
			once ? 1 : zdpu_json_count(zdpu_json_member(layer->json, "inbound_nodes"));
		plan->node_count += layer->node_count;
	}
	plan->nodes = keras_alloc(p->r, plan->node_count, sizeof(*plan->nodes));
	plan->order = keras_alloc(p->r, plan->node_count, sizeof(*plan->order));
	if (!plan->by_name || !plan->nodes || !plan->order)
		return p->r->err->code;
	for (size_t i = 0; i < model->child_count; i++) {
		struct keras_layer *layer = &model->children[i];
		struct json_object *calls =
			plan->is_sequential ? NULL : zdpu_json_member(layer->json, "inbound_nodes");

		for (size_t call = 0; call < layer->node_count; call++)
			plan->nodes[layer->first_node + call] =
				(struct keras_node){ layer, zdpu_json_item(calls, call) };
	}
	qsort(plan->by_name, plan->layer_count, sizeof(void *), compare_layers);
	return 0;
}

static int add_end(void *context, struct json_object *reference, const char *key)
{
	struct layer_planner *p = context;
	struct keras_end *end = p->ends->items ? &p->ends->items[p->ends->count] : NULL;

	p->ends->count++;
	if (end && keras_resolve(p->r, p->plan, reference, end))
		return p->r->err->code;
	if (end && key)
		end->name = key;
	return 0;
}

/* The first visit counts. */
static int list_ends(struct layer_planner *p, struct json_object *list, struct keras_ends *ends)
{
	p->ends = ends;
	if (keras_visit(p->r, list, false, add_end, p))
		return p->r->err->code;
	*ends = (struct keras_ends){ 0, keras_alloc(p->r, ends->count, sizeof(*ends->items)) };
	return ends->items ? keras_visit(p->r, list, false, add_end, p) : p->r->err->code;
}

static int find_ends(struct layer_planner *p, const struct keras_layer *model)
{
	struct keras_plan *plan = p->plan;
	struct keras_end *last;

	if (!plan->is_sequential) {
		if (find_first_indices(p, model) ||
		    list_ends(p, zdpu_json_member(model->config, "input_layers"), &plan->inputs))
			return p->r->err->code;
		return list_ends(p, zdpu_json_member(model->config, "output_layers"),
				 &plan->outputs);
	}
	last = keras_alloc(p->r, 1, sizeof(*last));
	if (!last)
		return p->r->err->code;
	*last = (struct keras_end){ model->children[model->child_count - 1].name,
				    plan->node_count - 1, KERAS_ALL_RESULTS };
	plan->outputs = (struct keras_ends){ 1, last };
	return 0;
}

static bool find_named_end(const struct keras_plan *plan, const char *name, struct keras_end *end)
{
	const struct keras_layer *layer = find_layer(plan, name);

	for (size_t i = 0; i < plan->outputs.count; i++) {
		*end = plan->outputs.items[i];
		if (!strcmp(end->name, name))
			return true;
	}
	*end = (struct keras_end){ name, layer ? layer->first_node : 0 };
	return layer && layer->node_count;
}

/* Other names than those of the outermost layers are looked for once the whole model is read. */
static int end_at_options(struct layer_planner *p, bool *cut)
{
	const struct zdpu_import_options *options = p->r->options;
	struct keras_ends ends = { options->output_count };

	ends.items = keras_alloc(p->r, ends.count, sizeof(*ends.items));
	if (!ends.items)
		return p->r->err->code;
	*cut = ends.count;
	for (size_t i = 0; i < ends.count; i++)
		*cut &= find_named_end(p->plan, options->outputs[i], &ends.items[i]);
	if (*cut)
		p->plan->outputs = ends;
	return 0;
}

static int want(struct layer_planner *p, size_t index, size_t result)
{
	struct keras_node *node = &p->plan->nodes[index];

	if (node->visited && !node->needed)
		return zdpu_fail(p->r->err, -EINVAL, "layer '%s' depends on its own result",
				 node->layer->name);
	if (result != KERAS_ALL_RESULTS && result >= node->result_count)
		node->result_count = result + 1;
	return node->needed ? 0 : zdpu_vec_push(&p->stack, index, p->r->err);
}

static int want_reference(void *context, struct json_object *reference, const char *key)
{
	struct layer_planner *p = context;
	struct keras_end end;

	if (keras_resolve(p->r, p->plan, reference, &end))
		return p->r->err->code;
	if (!end.index && zdpu_json_member(reference, "config"))
		p->plan->nodes[end.node].declared = zdpu_json_member(reference, "config");
	return want(p, end.node, end.index);
}

/* Depth first, with a stack of its own, as a model may be a chain of any length. */
static int order_up_to(struct layer_planner *p, const struct keras_end *end)
{
	struct keras_plan *plan = p->plan;
	int ret = want(p, end->node, end->index);

	while (!ret && p->stack.count) {
		size_t index = p->stack.items[p->stack.count - 1];
		struct keras_node *node = &plan->nodes[index];

		if (node->visited) {
			if (!node->needed)
				plan->order[plan->order_count++] = index;
			node->needed = true;
			p->stack.count--;
			continue;
		}
		node->visited = true;
		if (plan->is_sequential)
			ret = index ? want(p, index - 1, 0) : 0;
		else
			ret = keras_visit(p->r, node->json, true, want_reference, p);
	}
	return ret;
}

static int plan_model(struct layer_planner *p, struct keras_layer *model, bool *cut)
{
	model->plan = keras_alloc(p->r, 1, sizeof(*model->plan));
	if (!model->plan)
		return p->r->err->code;
	p->plan = model->plan;
	p->plan->is_sequential = !zdpu_json_member(model->config, "output_layers");
	if (list_nodes(p, model) || find_ends(p, model) ||
	    (model == &p->r->root && end_at_options(p, cut)))
		return p->r->err->code;
	if (!p->plan->outputs.count)
		return zdpu_fail(p->r->err, -EINVAL, "the model '%s' has no outputs", model->name);
	for (size_t i = 0; i < p->plan->outputs.count; i++)
		if (order_up_to(p, &p->plan->outputs.items[i]))
			return p->r->err->code;
	return 0;
}

int keras_plan_models(struct keras_reader *r, bool *cut)
{
	struct layer_planner p = { r };
	int ret = 0;

	/* From the end, so that a model comes after those within it. */
	for (struct keras_layer *layer = r->last; layer && !ret; layer = layer->earlier)
		if (layer->rule == &keras_model_rule)
			ret = plan_model(&p, layer, cut);
	zdpu_vec_fini(&p.stack);
	return ret;
}
