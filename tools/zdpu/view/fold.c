// SPDX-License-Identifier: MIT
/*
 * Exporters name a layer by the path of modules that leads to it, as in "/model.2/cv1/Conv",
 * "layer1.0.conv1" or "Net__backbone__dark2". A block is all that shares the start of such a path.
 */
#include "view/fold.h"

/* A model of up to this many layers is drawn whole. */
#define MOST_UNFOLDED 64
/* At about 60 points each, these fill two screens. */
#define MOST_BOXES 36
#define FEWEST_BOXES 8
#define MOST_PARTS 12
#define MAX_DEPTH 12

/* The length of the first @depth steps of a path. */
static size_t block_length(const char *name, int depth)
{
	const char *mark = strchr(name, '/') ? "/" : strstr(name, "__") ? "__" : ".";
	const char *end = name;

	while (depth-- && end)
		end = *end ? strstr(end + 1, mark) : NULL;
	return end ? (size_t)(end - name) : strlen(name);
}

/* Conversions at the model's ends are in no part, and stay out of its blocks. */
static char *key_of(const struct folding *folding, struct json_object *layer, int depth)
{
	const char *name = string_of(layer, "name");
	const char *part = !member(layer, "part") ? string_of(layer, "index") :
			   folding->spans_parts	  ? "" :
						    string_of(layer, "part");

	return xprintf("%s%s %.*s", member(layer, "part") ? "" : "host", part,
		       (int)block_length(name, depth), name);
}

/* Returns the number of blocks. */
static size_t fold_at(struct folding *folding, struct json_object *layers, int depth)
{
	struct json_object *firsts = need(json_object_new_object());
	size_t blocks = 0;

	for_each_item(layer, layers) {
		char *key = key_of(folding, layer, depth);

		if (!member(firsts, key)) {
			set_member(firsts, key, json_object_new_uint64(layer_index));
			blocks += !!member(layer, "part");
		}
		folding->box[layer_index] = json_object_get_uint64(member(firsts, key));
		free(key);
	}
	json_object_put(firsts);
	return blocks;
}

static void name_blocks(struct folding *folding, struct json_object *layers, int depth)
{
	for_each_item(layer, layers) {
		const char *name = string_of(layer, "name");

		if (folding->box[layer_index] == layer_index)
			folding->titles[layer_index] =
				need(strndup(name, block_length(name, depth)));
	}
}

/* Where names tell too little, each @share blocks in a row become one. */
static void join_neighbours(struct folding *folding, struct json_object *layers, size_t share)
{
	size_t first = 0, joined = share;

	for_each_item(layer, layers) {
		struct json_object *part = member(layer, "part");
		size_t *box = &folding->box[layer_index];

		if (*box != layer_index || !part) {
			*box = folding->box[*box];
			continue;
		}
		if (joined == share ||
		    (!folding->spans_parts &&
		     !json_object_equal(part, member(item_at(layers, first), "part")))) {
			first = layer_index;
			joined = 0;
		}
		*box = first;
		joined++;
	}
}

static void fold(struct folding *folding, struct json_object *layers)
{
	size_t fewer = 0, blocks = 0;
	int depth = 1;

	for (; depth <= MAX_DEPTH; depth++, fewer = blocks) {
		blocks = fold_at(folding, layers, depth);
		if (blocks > MOST_BOXES)
			break;
	}
	if (fewer >= FEWEST_BOXES) {
		fold_at(folding, layers, depth - 1);
		name_blocks(folding, layers, depth - 1);
		return;
	}
	/* Some models give many layers one name. */
	for (size_t i = 0; blocks <= MOST_BOXES && i < folding->count; i++)
		folding->box[i] = i;
	join_neighbours(
		folding, layers,
		howmany(blocks <= MOST_BOXES ? folding->count : blocks, MOST_BOXES * 2 / 3));
}

void folding_init(struct folding *folding, struct json_object *report, bool all)
{
	struct json_object *layers = member(report, "layers");
	size_t count = length_of(layers);

	*folding = (struct folding){ xcalloc(count, sizeof(size_t)), xcalloc(count, sizeof(size_t)),
				     xcalloc(count, sizeof(char *)), .count = count };
	for (size_t i = 0; i < count; i++)
		folding->box[i] = i;
	if (!all && count > MOST_UNFOLDED) {
		folding->spans_parts = length_of(member(report, "parts")) > MOST_PARTS;
		fold(folding, layers);
	}
	for (size_t i = 0; i < count; i++)
		folding->size[folding->box[i]]++;
}

void folding_fini(struct folding *folding)
{
	for (size_t i = 0; i < folding->count; i++)
		free(folding->titles[i]);
	free(folding->titles);
	free(folding->size);
	free(folding->box);
}
