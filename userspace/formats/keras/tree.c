// SPDX-License-Identifier: MIT
/* The layers that a model's JSON describes, and the rule for each. */
#include "formats/keras/model.h"

#define VITIS_PACKAGE "Vitis>"

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool matches(const char *pattern, size_t length, const char *name)
{
	for (size_t i = 0; i < length; i++)
		if (pattern[i] == '#' ? name[i] < '1' || name[i] > '3' : pattern[i] != name[i])
			return false;
	return !name[length];
}

const struct keras_rule *keras_find_rule(const struct keras_rule *rules, const char *name)
{
	for (; rules->names; rules++) {
		for (const char *word = rules->names; *word; word += *word == ' ') {
			size_t length = strcspn(word, " ");

			if (matches(word, length, name))
				return rules;
			word += length;
		}
	}
	return NULL;
}

/* A .keras file tells a user's class from one of Keras's that has the same name. */
static bool is_built_in(const struct keras_layer *layer)
{
	struct json_object *module;
	const char *name;

	/* Keras 2 registers the one own layer of its Inception-ResNet as a user would. */
	if (strchr(layer->class_name, '>'))
		return !strcmp(layer->class_name, "Custom>CustomScaleLayer");
	if (!json_object_object_get_ex(layer->json, "module", &module))
		return true;
	name = zdpu_json_text(module, "");
	return !strcmp(name, "keras") || starts_with(name, "keras.") ||
	       starts_with(name, "tf_keras") || starts_with(name, "tensorflow.");
}

/* A Sequential of the first releases is nothing but the list of its layers. */
static struct json_object *layers_of(const struct keras_layer *layer)
{
	if (!strcmp(layer->type, "Sequential"))
		return zdpu_json_member(layer->config, "layers") ?: layer->config;
	return zdpu_json_member(layer->config, "output_layers") ?
		       zdpu_json_member(layer->config, "layers") :
		       NULL;
}

static const struct keras_rule *operator_rule(const char *type)
{
	return keras_find_rule(keras_operator_rules, type) ?:
		       keras_find_rule(keras_function_rules, type);
}

/* Keras 3 saves a function of keras.ops as a layer that lacks the settings of one. */
static void find_operator(const struct keras_reader *r, struct keras_layer *layer)
{
	struct json_object *node = zdpu_json_member(layer->config, "node_def");

	if (!strcmp(layer->type, "TFOpLambda") || !strcmp(layer->type, "SlicingOpLambda")) {
		layer->style = KERAS_OPERATOR;
		layer->type = zdpu_json_text(zdpu_json_member(layer->config, "function"), "");
	} else if (!strcmp(layer->type, "TensorFlowOpLayer")) {
		layer->style = KERAS_GRAPH_OPERATOR;
		layer->type = zdpu_json_text(zdpu_json_member(node, "op"), "");
	} else if (r->file->version > 2 && !zdpu_json_member(layer->config, "trainable") &&
		   operator_rule(layer->type)) {
		layer->style = KERAS_OPERATOR;
	}
}

static const struct keras_rule *choose_rule(const struct keras_reader *r, struct keras_layer *layer)
{
	static const struct keras_rule *const tables[] = {
		keras_window_rules,   keras_math_rules,	      keras_shape_rules,
		keras_sequence_rules, keras_activation_rules,
	};
	const struct keras_rule *rule = NULL;

	if (starts_with(layer->class_name, VITIS_PACKAGE))
		return keras_find_rule(keras_vitis_rules, layer->type);
	if (zdpu_json_count(layers_of(layer)))
		return &keras_model_rule;
	if (!is_built_in(layer))
		return NULL;
	if (!strcmp(layer->type, "InputLayer"))
		return &keras_input_rule;
	find_operator(r, layer);
	if (layer->style != KERAS_LAYER)
		return operator_rule(layer->type);
	for (size_t i = 0; !rule && i < ARRAY_SIZE(tables); i++)
		rule = keras_find_rule(tables[i], layer->type);
	return rule;
}

static bool has_slot(const struct keras_layer *layer, const struct keras_slot *slot)
{
	if (slot->unless && zdpu_json_member(layer->config, slot->unless))
		return false;
	return !slot->flag || zdpu_json_number(zdpu_json_member(layer->config, slot->flag), true);
}

static int list_weights(struct keras_reader *r, struct keras_layer *layer)
{
	const struct keras_slot *slots = layer->rule ? layer->rule->slots : NULL;
	size_t count = 0;

	while (slots && slots[count].name)
		count++;
	layer->weights = keras_alloc(r, count, sizeof(*layer->weights));
	if (!layer->weights)
		return r->err->code;
	for (size_t i = 0; i < count; i++)
		if (has_slot(layer, &slots[i]))
			layer->weights[layer->weight_count++].slot = &slots[i];
	return 0;
}

/* Keras 2 describes the second direction only where it is not like the first. */
static struct json_object *child_json(const struct keras_layer *layer, size_t index)
{
	if (layer->rule == &keras_model_rule)
		return zdpu_json_item(layers_of(layer), index);
	return (index ? zdpu_json_member(layer->config, "backward_layer") : NULL) ?:
		       zdpu_json_member(layer->config, "layer");
}

static size_t count_children(const struct keras_layer *layer)
{
	if (layer->rule == &keras_model_rule)
		return zdpu_json_count(layers_of(layer));
	if (!layer->rule || !(layer->rule->flags & KERAS_WRAPS))
		return 0;
	return strcmp(layer->type, "Bidirectional") ? 1 : 2;
}

static int read_layer(struct keras_reader *r, struct keras_layer *layer, struct json_object *json,
		      int depth)
{
	const char *package;

	layer->json = json;
	layer->config = zdpu_json_member(json, "config");
	layer->class_name = zdpu_json_text(zdpu_json_member(json, "class_name"), NULL);
	if (!layer->class_name)
		return zdpu_fail(r->err, -EINVAL,
				 "the model's description has a layer of no class");
	package = strrchr(layer->class_name, '>');
	layer->type = package ? package + 1 : layer->class_name;
	layer->name = zdpu_json_text(zdpu_json_member(json, "name"), NULL) ?:
			      zdpu_json_text(zdpu_json_member(layer->config, "name"), "");
	layer->rule = choose_rule(r, layer);
	layer->earlier = r->last;
	r->last = layer;

	layer->child_count = count_children(layer);
	r->layer_count += layer->child_count;
	if (r->layer_count > KERAS_MAX_LAYERS)
		return zdpu_fail(r->err, -E2BIG, "more than %d layers", KERAS_MAX_LAYERS);
	if (layer->child_count && depth == KERAS_MAX_NESTING)
		return zdpu_fail(r->err, -E2BIG, "layers are nested deeper than the limit of %d",
				 KERAS_MAX_NESTING);
	layer->children = keras_alloc(r, layer->child_count, sizeof(*layer->children));
	if (!layer->children)
		return r->err->code;
	for (size_t i = 0; i < layer->child_count; i++)
		if (read_layer(r, &layer->children[i], child_json(layer, i), depth + 1))
			return r->err->code;
	return list_weights(r, layer);
}

int keras_read_tree(struct keras_reader *r, struct json_object *root)
{
	if (read_layer(r, &r->root, root, 0))
		return r->err->code;
	if (r->root.rule != &keras_model_rule)
		return zdpu_fail(
			r->err, -ENOTSUP,
			"the model is of the class %s, whose layers the file does not describe; rebuild it as a functional model",
			r->root.type);
	return 0;
}
