// SPDX-License-Identifier: MIT
#include "codegen/tiling/memo.h"

#define PROBES 4

static uint64_t mix(uint64_t hash, const int64_t *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		hash = (hash ^ (uint64_t)values[i]) * UINT64_C(0x9e3779b97f4a7c15);
		hash ^= hash >> 32;
	}
	return hash;
}

#define MIX(hash, ...) \
	mix(hash, (const int64_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((const int64_t[]){ __VA_ARGS__ })))

static uint64_t mix_plane(uint64_t hash, const struct zdpu_plane *plane)
{
	const struct zdpu_map *map = plane->map;

	hash = MIX(hash, map->height, map->width, map->channels, map->argmax, map->row_bytes,
		   plane->stride, (int64_t)plane->readers, plane->spilled);
	if (!plane->writer || plane->spilled)
		hash = MIX(hash, map->home.row_stride, map->home.pixel_stride);
	zdpu_vec_for_each(view, &map->destinations)
		if (plane->writer)
			hash = MIX(hash, view->row_stride, view->pixel_stride);
	return hash;
}

static uint64_t mix_stage(uint64_t hash, const struct zdpu_segment *segment,
			  const struct zdpu_stage *stage)
{
	const struct zdpu_layer *layer = stage->layer;
	const struct zdpu_window *window = &layer->window;
	const struct zdpu_store *weights = layer->weights.store;
	const struct zdpu_stage *first = segment->stages;

	hash = MIX(hash, layer->opcode, layer->input_count, layer->mode, layer->shareable,
		   !layer->bias, stage->inputs[0] - segment->planes);
	for (int i = 0; i < 2; i++)
		hash = MIX(hash, window->kernel[i], window->stride[i], window->dilation[i],
			   window->pad_before[i]);
	for (int g = 0; layer->trim && g < layer->output->groups; g++)
		hash = MIX(hash, layer->trim->stride, zdpu_range_size(layer->trim->lines[g]));
	if (!weights)
		return hash;
	while (first->layer->weights.store != weights || first->layer->bias != layer->bias)
		first++;
	return MIX(hash, first - segment->stages, weights->verbatim, weights->users > 1);
}

uint64_t zdpu_segment_key(const struct zdpu_segment *segment)
{
	uint64_t hash = segment->count;

	for (int i = 0; i < segment->plane_count; i++)
		hash = mix_plane(hash, &segment->planes[i]);
	for (int i = 0; i < segment->count; i++)
		hash = mix_stage(hash, segment, &segment->stages[i]);
	return hash ?: 1;
}

struct zdpu_memo_entry *zdpu_memo_find(struct zdpu_memo *memo, uint64_t key)
{
	for (int probe = 0; probe < PROBES; probe++) {
		struct zdpu_memo_entry *entry = &memo->entries[(key + probe) % ZDPU_MEMO_ENTRIES];

		if (!entry->key || entry->key == key)
			return entry;
	}
	return &memo->entries[key % ZDPU_MEMO_ENTRIES];
}
