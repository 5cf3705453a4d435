// SPDX-License-Identifier: MIT
/*
 * Which array of the file is which weight of which layer. Keras goes by order, which depends on
 * what was frozen, and the names in a file may be those from before a layer was renamed.
 */
#include <ctype.h>
#include <stdio.h>

#include "formats/keras/model.h"

#define STORE(r) (&(r)->file->weights)

/* The arrays that an .h5 file has for one layer of the outermost model. Those taken are NULL. */
struct pool {
	struct keras_reader *r;
	size_t count, next, prefix; /* @prefix is the length of their group's name */
	const struct zdpu_hdf5_entry **entries;
	bool is_frozen; /* as a whole */
	bool shares;	/* a layer that is there twice has its weights only once */
};

static bool has_own_name(const struct zdpu_hdf5_entry *entry, const char *stem, const char *suffix)
{
	const char *slash = strrchr(entry->name, '/'), *name = slash ? slash + 1 : entry->name;
	size_t length = strcspn(name, ":");

	return length == strlen(stem) + strlen(suffix) && !strncmp(name, stem, strlen(stem)) &&
	       !strncmp(name + strlen(stem), suffix, strlen(suffix));
}

const struct zdpu_hdf5_entry *keras_named_weight(const struct keras_layer *layer, const char *stem,
						 const char *suffix)
{
	for (size_t i = 0; i < layer->weight_count; i++)
		if (layer->weights[i].entry && has_own_name(layer->weights[i].entry, stem, suffix))
			return layer->weights[i].entry;
	return NULL;
}

static bool knows_weights(const struct keras_layer *layer)
{
	return layer->rule && !(layer->rule->flags & KERAS_BY_NAME);
}

/*
 * A layer that several models share is described in each of them, and not always with its identity.
 * Gives its first description since @from, or NULL if there is none or it is in doubt.
 */
static const struct keras_layer *find_original(const struct keras_layer *layer,
					       const struct keras_layer *from)
{
	struct json_object *id = zdpu_json_member(layer->json, "shared_object_id");
	const struct keras_layer *other = layer, *found = NULL;
	size_t count = 0;

	while (other != from) {
		struct json_object *other_id;

		other = other->earlier;
		if (other->is_copy || other->rule != layer->rule ||
		    other->child_count != layer->child_count ||
		    strcmp(other->name, layer->name) != 0)
			continue;
		other_id = zdpu_json_member(other->json, "shared_object_id");
		if (id && json_object_equal(id, other_id))
			return other;
		if (!id || !other_id) {
			found = other;
			count++;
		}
	}
	return count == 1 ? found : NULL;
}

static void share_weights(struct keras_layer *layer, const struct keras_layer *original)
{
	if (layer->rule != original->rule || layer->child_count != original->child_count)
		return;
	layer->is_copy = true;
	layer->weights = original->weights;
	layer->weight_count = original->weight_count;
	for (size_t i = 0; i < layer->child_count; i++)
		share_weights(&layer->children[i], &original->children[i]);
}

/* .h5 files */

static bool is_in_scope(const char *path, const char *scope)
{
	for (const char *at = path; *scope && (at = strstr(at, scope)); at++)
		if ((at == path || at[-1] == '/') && at[strlen(scope)] == '/')
			return true;
	return false;
}

/* The layers that a wrapper holds take theirs by name, from among its own. */
static void pass_down(struct keras_layer *layer, const struct keras_layer *wrapper)
{
	for (struct keras_layer *child = layer->children;
	     child < layer->children + layer->child_count; child++) {
		if (!child->rule) {
			child->weights = wrapper->weights;
			child->weight_count = wrapper->weight_count;
		}
		for (size_t i = 0; child->rule && i < child->weight_count; i++)
			child->weights[i].entry =
				keras_named_weight(wrapper, child->weights[i].slot->name, "");
	}
}

/* Where the class does not say how many weights there are, only their scope can. */
static int take_by_scope(struct pool *pool, struct keras_layer *layer, bool is_outermost)
{
	if (knows_weights(layer)) {
		for (size_t i = 0; i < layer->child_count; i++)
			if (take_by_scope(pool, &layer->children[i], false))
				return pool->r->err->code;
		return 0;
	}
	layer->weights = keras_alloc(pool->r, pool->count, sizeof(*layer->weights));
	if (!layer->weights)
		return pool->r->err->code;
	for (size_t i = 0; i < pool->count; i++) {
		if (pool->entries[i] &&
		    (is_outermost ||
		     is_in_scope(pool->entries[i]->name + pool->prefix, layer->name))) {
			layer->weights[layer->weight_count++].entry = pool->entries[i];
			pool->entries[i] = NULL;
		}
	}
	pass_down(layer, layer);
	return 0;
}

static const struct zdpu_hdf5_entry *take_next(struct pool *pool)
{
	while (pool->next < pool->count && !pool->entries[pool->next])
		pool->next++;
	return pool->next < pool->count ? pool->entries[pool->next++] : NULL;
}

/* The statistics of a batch norm have the shapes of its other weights, so nothing else shows. */
static bool could_be(const struct zdpu_hdf5_entry *entry, const struct keras_slot *slot)
{
	return entry &&
	       !strstr(strrchr(entry->name, '/'), "moving_") == !strstr(slot->name, "moving_");
}

/* Hands out the weights that training changes, or else the others. False if they do not fit. */
static bool take_in_order(struct pool *pool, const struct keras_layer *outermost,
			  struct keras_layer *layer, bool frozen, bool trained)
{
	const struct keras_layer *original = NULL;
	bool fit = true;

	if (!knows_weights(layer))
		return true;
	if (pool->shares && (layer->weight_count || layer->child_count))
		original = find_original(layer, outermost);
	if (original) {
		share_weights(layer, original);
		return true;
	}
	frozen |= !zdpu_json_number(zdpu_json_member(layer->config, "trainable"), true);
	for (struct keras_weight *w = layer->weights; w < layer->weights + layer->weight_count;
	     w++) {
		if (trained == (frozen || w->slot->fixed))
			continue;
		w->entry = take_next(pool);
		fit &= could_be(w->entry, w->slot);
	}
	/* Layers of a frozen model may have been thawed again, which each Keras orders its own way.
	 */
	if (frozen && pool->r->file->version == 2) {
		if (trained)
			return fit;
		for (size_t i = 0; i < layer->child_count; i++)
			fit &= take_in_order(pool, outermost, &layer->children[i], false, true);
	}
	frozen &= pool->r->file->version > 2 && pool->is_frozen;
	for (size_t i = 0; i < layer->child_count; i++)
		fit &= take_in_order(pool, outermost, &layer->children[i], frozen, trained);
	return fit;
}

/* Marks what it hands out in @used. False unless each layer's scope holds just its weights. */
static bool take_by_name(struct pool *pool, struct keras_layer *layer, bool *used)
{
	size_t count = 0;

	if (!knows_weights(layer))
		return true;
	if (layer->weight_count && keras_spend(pool->r, pool->count / 16))
		return false;
	for (size_t i = 0; layer->weight_count && i < pool->count; i++) {
		const struct zdpu_hdf5_entry *entry = pool->entries[i];

		if (!entry || !is_in_scope(entry->name + pool->prefix, layer->name))
			continue;
		if (count == layer->weight_count || !could_be(entry, layer->weights[count].slot))
			return false;
		layer->weights[count++].entry = entry;
		used[i] = true;
	}
	for (size_t i = 0; i < layer->child_count; i++)
		if (!take_by_name(pool, &layer->children[i], used))
			return false;
	return count == layer->weight_count;
}

/* Keras 2 does not record that a Sequential was frozen, so names that fit throughout are surer. */
static bool names_fit(struct pool *pool, struct keras_layer *layer)
{
	bool *used = keras_alloc(pool->r, pool->count, sizeof(*used));
	bool fit = used && take_by_name(pool, layer, used);

	for (size_t i = 0; fit && i < pool->count; i++)
		fit = used[i] || !pool->entries[i];
	return fit;
}

static bool take_all(struct pool *pool, struct keras_layer *layer, bool shares)
{
	pool->next = 0;
	pool->shares = shares;
	pool->is_frozen = !zdpu_json_number(zdpu_json_member(layer->config, "trainable"), true);
	return take_in_order(pool, layer, layer, false, true) &&
	       take_in_order(pool, layer, layer, false, false) && !take_next(pool);
}

/* A list that is too long for one attribute is in several, which are numbered. */
static const struct zdpu_hdf5_entry *names_part(const struct keras_reader *r, const char *group,
						size_t part)
{
	const struct zdpu_hdf5_entry *whole =
		zdpu_hdf5_find(STORE(r), ZDPU_HDF5_TEXTS, group, "@weight_names");
	char key[64];

	if (whole)
		return part ? NULL : whole;
	snprintf(key, sizeof(key), "@weight_names%zu", part);
	return zdpu_hdf5_find(STORE(r), ZDPU_HDF5_TEXTS, group, key);
}

static int refuse_array(struct keras_reader *r, const char *group, const char *name)
{
	if (zdpu_hdf5_find(STORE(r), ZDPU_HDF5_OPAQUE, group, name))
		return zdpu_fail(r->err, -EINVAL,
				 "the weights '%s%s' are not plain numbers; save them as float32",
				 group, name);
	return zdpu_fail(r->err, -EINVAL, "the file lacks the weights '%s%s'", group, name);
}

static int fill_pool(struct pool *pool, const char *group)
{
	const struct zdpu_hdf5_entry *names, *entry;
	struct keras_reader *r = pool->r;
	size_t count = 0;

	for (size_t part = 0; (names = names_part(r, group, part)); part++)
		for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1)
			count++;
	pool->entries = keras_alloc(r, count, sizeof(void *));
	if (!pool->entries)
		return r->err->code;
	for (size_t part = 0; (names = names_part(r, group, part)); part++) {
		for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1) {
			entry = zdpu_hdf5_find(STORE(r), ZDPU_HDF5_ARRAY, group, names->data + at);
			if (!entry)
				return refuse_array(r, group, names->data + at);
			pool->entries[pool->count++] = entry;
		}
	}
	return 0;
}

static int bind_in_h5(struct keras_reader *r, struct keras_layer *layer)
{
	const char *group = zdpu_arena_printf(&r->arena, r->err, "model_weights/%s/", layer->name);
	struct pool pool = { r, .prefix = group ? strlen(group) : 0 };

	if (!group || fill_pool(&pool, group) || take_by_scope(&pool, layer, true))
		return r->err->code;
	if (names_fit(&pool, layer) || r->err->code)
		return r->err->code;
	if (!take_all(&pool, layer, false) && !take_all(&pool, layer, true))
		return zdpu_fail(
			r->err, -ENOTSUP,
			"the %zu weights of layer '%s' (%s) are not those that its settings call for; save the model as .keras",
			pool.count, layer->name, layer->type);
	return 0;
}

/* .keras files */

/* Each layer of a model has a group named after its class, as in conv2d_transpose_1. */
static const char *class_folder(struct keras_reader *r, const struct keras_layer *model,
				const struct keras_layer *layer)
{
	const char *type = layer->type;
	size_t length = 0, repeats = 0;
	char *folder = keras_alloc(r, strlen(type) + 1, 2);

	for (size_t i = 0; folder && type[i]; i++) {
		unsigned char letter = type[i];

		if (i && isupper(letter) &&
		    (islower((unsigned char)type[i - 1]) || islower((unsigned char)type[i + 1])))
			folder[length++] = '_';
		folder[length++] = (char)tolower(letter);
	}
	for (const struct keras_layer *other = model->children; other < layer; other++)
		repeats += other->style == KERAS_LAYER && !strcmp(other->type, type);
	return folder && repeats ? zdpu_arena_printf(&r->arena, r->err, "%s_%zu", folder, repeats) :
				   folder;
}

/* Releases differ in whether the attribute that holds an inner layer is private. */
static const char *inner_group(struct keras_reader *r, const char *group, const char *name)
{
	const char *path = zdpu_arena_printf(&r->arena, r->err, "%s_%s/", group, name);

	if (!path || zdpu_hdf5_find(STORE(r), ZDPU_HDF5_GROUP, path, "vars/"))
		return path;
	return zdpu_arena_printf(&r->arena, r->err, "%s%s/", group, name);
}

static const char *child_group(struct keras_reader *r, const char *group,
			       const struct keras_layer *layer, size_t index)
{
	/* The second is what Keras 2.12 and 2.13 wrote. */
	static const char *const lists[] = { "layers/", "_layer_checkpoint_dependencies/" };
	const char *folder;

	if (layer->rule != &keras_model_rule && layer->child_count == 1)
		return inner_group(r, group, "layer");
	if (layer->rule != &keras_model_rule)
		return inner_group(r, group, index ? "backward_layer" : "forward_layer");
	folder = class_folder(r, layer, &layer->children[index]);
	return folder ? zdpu_arena_printf(
				&r->arena, r->err, "%s%s%s/", group,
				lists[!!zdpu_hdf5_find(STORE(r), ZDPU_HDF5_GROUP, group, lists[1])],
				folder) :
			NULL;
}

static int bind_slots(struct keras_reader *r, struct keras_layer *layer, const char *group)
{
	const char *folder = "", *holder = group;
	size_t index = 0;
	char key[64];

	for (struct keras_weight *w = layer->weights; w < layer->weights + layer->weight_count;
	     w++) {
		if (w->slot->folder && strcmp(w->slot->folder, folder) != 0) {
			folder = w->slot->folder;
			holder = inner_group(r, group, folder);
			index = 0;
		}
		if (!holder)
			return -ENOMEM;
		snprintf(key, sizeof(key), "vars/%zu", index++);
		w->entry = zdpu_hdf5_find(STORE(r), ZDPU_HDF5_ARRAY, holder, key);
		if (!w->entry)
			return refuse_array(r, holder, key);
	}
	return 0;
}

static int compare_weights(const void *a, const void *b)
{
	return strverscmp(((const struct keras_weight *)a)->entry->name,
			  ((const struct keras_weight *)b)->entry->name);
}

static int bind_everything_in(struct keras_reader *r, struct keras_layer *layer,
			      const struct zdpu_hdf5_entry *group)
{
	const struct zdpu_hdf5_entry *entry;
	size_t count = 0;

	for (entry = group; entry; entry = zdpu_hdf5_next(STORE(r), group, entry))
		count++;
	layer->weights = keras_alloc(r, count, sizeof(*layer->weights));
	if (!layer->weights)
		return r->err->code;
	for (entry = group; entry; entry = zdpu_hdf5_next(STORE(r), group, entry))
		if (entry->kind == ZDPU_HDF5_ARRAY)
			layer->weights[layer->weight_count++].entry = entry;
	qsort(layer->weights, layer->weight_count, sizeof(*layer->weights), compare_weights);
	return 0;
}

static int bind_in_archive(struct keras_reader *r, struct keras_layer *layer, const char *path)
{
	const struct zdpu_hdf5_entry *group = zdpu_hdf5_find(STORE(r), ZDPU_HDF5_GROUP, path, "");
	const struct keras_layer *original = group ? NULL : find_original(layer, &r->root);

	if (original) {
		share_weights(layer, original);
		return 0;
	}
	if (!layer->rule)
		return group ? bind_everything_in(r, layer, group) : 0;
	if (!knows_weights(layer))
		return zdpu_fail(
			r->err, -EINVAL,
			"layer '%s' (%s) needs the names of its weights, which only an .h5 file has",
			layer->name, layer->type);
	for (size_t i = 0; i < layer->child_count; i++) {
		struct keras_layer *child = &layer->children[i];
		const char *inner;

		if (child->style != KERAS_LAYER ||
		    (child->rule && !child->weight_count && !child->child_count))
			continue;
		inner = child_group(r, path, layer, i);
		if (!inner || bind_in_archive(r, child, inner))
			return r->err->code;
	}
	return bind_slots(r, layer, path);
}

int keras_bind_weights(struct keras_reader *r)
{
	if (r->file->is_archive)
		return bind_in_archive(r, &r->root, "");
	for (size_t i = 0; i < r->root.child_count; i++)
		if (bind_in_h5(r, &r->root.children[i]))
			return r->err->code;
	return 0;
}

struct zdpu_tensor *keras_load(const struct keras_call *c, const struct zdpu_hdf5_entry *entry)
{
	if (keras_failed(c))
		return NULL;
	return zdpu_emit_constant(c->b, ZDPU_FLOAT32, entry->shape, entry->data);
}

struct zdpu_tensor *keras_weight(const struct keras_call *c, const char *name, int rank)
{
	const struct keras_layer *layer = c->layer;

	for (struct keras_weight *w = layer->weights; w < layer->weights + layer->weight_count;
	     w++) {
		if (!w->slot || strcmp(w->slot->name, name) != 0)
			continue;
		if (!w->entry)
			return keras_invalid(c, "the file lacks its %s", name);
		if ((rank >= 0 && w->entry->shape.rank != rank) || !w->entry->size)
			return keras_invalid(c, "its %s cannot have shape %s", name,
					     zdpu_shape_text(&w->entry->shape).text);
		if (!w->value) {
			struct zdpu_tensor *value = keras_load(c, w->entry);

			if (value)
				value->name =
					zdpu_arena_printf(&c->b->graph->arena, c->b->err, "%s/%s", layer->name, name) ?:
						"";
			w->value = keras_quantize_weight(c, name, value);
		}
		return w->value;
	}
	return NULL;
}
