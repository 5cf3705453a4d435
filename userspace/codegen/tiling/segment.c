// SPDX-License-Identifier: MIT
#include "codegen/tiling/segment.h"

#include <string.h>

#include "dpu/geometry.h"
#include "isa/check.h"

/* The narrowest of the instructions' fields. */
#define MAX_GROUPS 256
#define MAX_COLUMNS 1024
/* Layers that share neither data nor weights overlap as well from separate segments. */
#define MAX_COMPONENTS 6

static struct zdpu_plane *new_plane(struct zdpu_segment *segment, const struct zdpu_map *map)
{
	struct zdpu_plane *plane = &segment->planes[segment->plane_count++];

	*plane = (struct zdpu_plane){ .map = map };
	return plane;
}

static struct zdpu_plane *find_plane(struct zdpu_segment *segment, const struct zdpu_map *map,
				     int stride)
{
	if (map->producer && map->producer->index >= segment->first)
		return &segment->planes[map->producer->index - segment->first];
	for (int i = segment->count; i < segment->plane_count; i++)
		if (segment->planes[i].map == map && segment->planes[i].stride == stride)
			return &segment->planes[i];
	return new_plane(segment, map);
}

/* All the lanes of a lap must find their windows within the reach of the base addresses. */
static int phases_in_laps(const struct zdpu_target *target, const struct zdpu_layer *layer)
{
	int reach = (zdpu_window_bases(layer->opcode) - 1) * target->pp * layer->window.stride[0];

	return layer->output->height > 1 ? zdpu_ceil_div(layer->window.kernel[0] - 1, reach) : 1;
}

/* A stage that works in phases leaves that many rows in each bank, and its readers follow suit. */
static int least_stride(const struct zdpu_segment *segment, const struct zdpu_layer *layer)
{
	int stride = layer->opcode == ZDPU_INSN_CONV ?
			     zdpu_least_phases(&layer->window, zdpu_layer_stride_w(layer),
					       layer->output->height) :
			     layer->window.dilation[0];

	if (segment->tall)
		stride = zdpu_max(stride, phases_in_laps(segment->mg->target, layer));
	for (int i = 0; i < layer->input_count; i++) {
		const struct zdpu_layer *producer = layer->inputs[i]->producer;

		if (producer && producer->index >= segment->first)
			stride = zdpu_max(
				stride,
				zdpu_ceil_div(segment->stages[producer->index - segment->first]
						      .least_stride,
					      layer->window.stride[0]));
	}
	return stride;
}

/* Otherwise one instruction deals its rows out to the banks, by stride_out. */
static bool works_in_phases(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	const struct zdpu_layer *layer = stage->layer;
	int most = zdpu_target_max_stride_out(segment->mg->target, zdpu_layer_engine(layer));

	/* No max pool of AMD's has a stride_out above 1. */
	if (layer->opcode == ZDPU_INSN_ALU && layer->mode == ZDPU_ALU_MAX_POOL)
		most = 1;
	return segment->tall || zdpu_keeps_layout(layer) || stage->least_stride > 1 ||
	       stage->output->stride > most;
}

/*
 * Rows that share a bank make every layer before work in phases, or keep a tensor from a reader
 * that has no stride. An ELEW can end that, but then it cannot write over its input.
 */
static bool should_restride(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	const struct zdpu_layer *layer = stage->layer;
	bool computed = false;

	if (!segment->restrides || layer->opcode != ZDPU_INSN_ELEW || stage->phases % 2 ||
	    stage->phases / 2 < stage->least_stride)
		return false;
	for (int i = 0; i < layer->input_count; i++) {
		const struct zdpu_layer *producer = layer->inputs[i]->producer;

		if (!producer || producer->index < segment->first)
			continue;
		if (segment->planes[producer->index - segment->first].stride == stage->phases)
			return false;
		computed = true;
	}
	return computed;
}

/*
 * A window needs as many rows in each bank as its stride or dilation. Stages come last to
 * first, each still a component by itself.
 */
static bool connect_inputs(struct zdpu_segment *segment, struct zdpu_stage *stage)
{
	const struct zdpu_layer *layer = stage->layer;
	const struct zdpu_window *window = &layer->window;
	struct zdpu_plane *output = stage->output;
	int limit =
		layer->opcode == ZDPU_INSN_CONV ? ZDPU_LIMIT_CONV_STRIDE : ZDPU_LIMIT_ALU_WINDOW;
	int stride;

	output->stride = output->stride ?: stage->least_stride;
	stage->phases = works_in_phases(segment, stage) ? output->stride : 1;
	stride = should_restride(segment, stage) ? stage->phases / 2 :
						   stage->phases * window->stride[0];
	if (output->stride < stage->least_stride ||
	    (zdpu_is_dilated(window) && stride != window->dilation[0]))
		return false;
	/* A layer that needs such a stride by itself must have it, but fusing is no reason to. */
	if (segment->count > 1 && stage->phases > 1 && stride > ZDPU_PROVEN_STRIDE &&
	    window->kernel[0] * window->stride[0] > 1 && !zdpu_is_dilated(window))
		return false;
	if (segment->plane_count + layer->input_count > ZDPU_MAX_PLANES)
		return false;
	segment->needs_single_rows |= stride > limit;

	for (int i = 0; i < layer->input_count; i++) {
		struct zdpu_plane *plane = find_plane(segment, layer->inputs[i], stride);

		if (plane->stride && plane->stride != stride)
			return false;
		plane->stride = stride;
		plane->readers |= stage->component;
		plane->spanned |=
			window->pad_before[0] || zdpu_window_extent(window, 0) > window->stride[0];
		stage->inputs[i] = plane;
	}
	return true;
}

/* Returns false if one of the inputs of @stage is in another stack, or at another place in it. */
static bool stack_inputs(const struct zdpu_stage *stage)
{
	int pieces = zdpu_layer_pieces(stage->layer);
	bool spanned = false;

	if (pieces == 1)
		return true;
	for (int i = 0; i < pieces; i++) {
		const struct zdpu_plane *piece = stage->inputs[i];

		if (piece->stacked_by && (zdpu_stack_size(piece) != pieces ||
					  memcmp(piece->stacked_by->inputs, stage->inputs,
						 pieces * sizeof(struct zdpu_plane *)) != 0))
			return false;
		spanned |= piece->spanned;
	}
	for (int i = 0; i < pieces; i++) {
		stage->inputs[i]->stacked_by = stage;
		stage->inputs[i]->spanned = spanned;
	}
	return true;
}

static bool is_one_pixel_wide(const struct zdpu_layer *layer)
{
	return layer->inputs[0]->width == 1 && layer->output->width == 1 &&
	       layer->window.kernel[1] == 1;
}

static bool is_tall(const struct zdpu_machine_graph *mg, int first, int count)
{
	bool high = false;

	for (int i = first; i < first + count; i++) {
		if (!is_one_pixel_wide(mg->layers.items[i]))
			return false;
		high |= mg->layers.items[i]->output->height > mg->target->pp;
	}
	return high && zdpu_optimises(mg->options, ZDPU_OPT_FOLD);
}

static int count_laps(const struct zdpu_segment *segment)
{
	int laps = 1;

	for (int i = 0; i < segment->count; i++)
		laps = zdpu_max(laps,
				zdpu_ceil_div(segment->planes[i].map->height,
					      segment->mg->target->pp * segment->planes[i].stride));
	return laps;
}

/* Returns how many there are. */
static int find_components(struct zdpu_segment *segment)
{
	int count = 0;

	for (int i = 0; i < segment->plane_count; i++) {
		const struct zdpu_plane *plane = &segment->planes[i];
		uint64_t users = plane->readers | (plane->writer ? UINT64_C(1) << i : 0), all = 0;

		for (; users; users &= users - 1)
			all |= segment->stages[__builtin_ctzll(users)].component;
		for (users = all; users; users &= users - 1)
			segment->stages[__builtin_ctzll(users)].component = all;
	}
	for (int i = 0; i < segment->count; i++)
		count += __builtin_ctzll(segment->stages[i].component) == i;
	return count;
}

static bool same_filters(const struct zdpu_layer *a, const struct zdpu_layer *b)
{
	return a->opcode == ZDPU_INSN_CONV && a->weights.store == b->weights.store &&
	       a->bias == b->bias && !a->trim && !b->trim && a->filters.lines == b->filters.lines;
}

/* Unrolling is cheap enough to be done again for each slice. */
static bool convolves_results(const struct zdpu_stage *stage)
{
	for (int i = 0; i < stage->layer->input_count; i++)
		if (stage->inputs[i]->writer && !stage->inputs[i]->writer->layer->sources)
			return zdpu_mixes_groups(stage->layer);
	return false;
}

/* Slices would repeat whatever feeds a CONV, which needs every channel. */
static void find_limits(struct zdpu_segment *segment)
{
	segment->max_strips = INT32_MAX;
	segment->max_slices = INT32_MAX;
	segment->repeats_weights = false;
	zdpu_for_each_stage(stage, segment) {
		const struct zdpu_map *map = stage->output->map;

		if (stage->output->saved) {
			segment->max_strips = zdpu_min(segment->max_strips, map->width);
			segment->max_slices = zdpu_min(segment->max_slices, map->groups);
		}
		if (stage > segment->stages && same_filters(stage->layer, stage[-1].layer))
			segment->repeats_weights = true;
		if (map->argmax || convolves_results(stage))
			segment->max_slices = 1;
	}
	if (segment->tall)
		segment->max_strips = count_laps(segment);
}

/* Makes the stages and their planes. */
static bool connect_stages(struct zdpu_segment *segment, bool restrides)
{
	const struct zdpu_machine_graph *mg = segment->mg;
	int first = segment->first, count = segment->count;

	segment->restrides = restrides;
	segment->plane_count = 0;
	segment->needs_single_rows = false;
	for (int i = 0; i < count; i++) {
		const struct zdpu_layer *layer = mg->layers.items[first + i];
		const struct zdpu_map *map = layer->output;
		struct zdpu_plane *output = new_plane(segment, map);

		if (layer->after >= first)
			return false;
		segment->stages[i] =
			(struct zdpu_stage){ .layer = layer,
					     .output = output,
					     .component = UINT64_C(1) << i,
					     .least_stride = least_stride(segment, layer) };
		output->writer = &segment->stages[i];
		output->spilled = map->spill && map->last_reader >= first + count;
		output->saved = output->spilled || map->destinations.count;
	}
	for (int i = count - 1; i >= 0; i--)
		if (!connect_inputs(segment, &segment->stages[i]))
			return false;
	zdpu_for_each_stage(stage, segment)
		if (!stack_inputs(stage))
			return false;
	return true;
}

bool zdpu_segment_init(struct zdpu_segment *segment, const struct zdpu_machine_graph *mg, int first,
		       int count)
{
	bool may_restride = zdpu_optimises(mg->options, ZDPU_OPT_STRIDES);

	segment->mg = mg;
	segment->first = first;
	segment->count = count;
	segment->tall = is_tall(mg, first, count);
	/*
	 * Phases shorten every instruction of a signal, so that restrides wherever it can. Those of
	 * an image keep their length, so that restrides only if its layers do not connect
	 * otherwise.
	 */
	if (!connect_stages(segment, may_restride && segment->tall) &&
	    !(may_restride && connect_stages(segment, !segment->tall)))
		return false;
	find_limits(segment);
	if (find_components(segment) > MAX_COMPONENTS && !segment->repeats_weights)
		return false;
	return count == 1 || !segment->needs_single_rows;
}

static struct zdpu_stage *find_owner(struct zdpu_segment *segment, struct zdpu_stage *stage)
{
	for (struct zdpu_stage *other = segment->stages; other < stage; other++)
		if (same_filters(stage->layer, other->layer) && !other->transient)
			return other;
	return stage;
}

/* The lines that a stage needs of the filter, tap and bias banks. */
static void parameter_lines(const struct zdpu_segment *segment, const struct zdpu_stage *stage,
			    int64_t lines[3])
{
	const struct zdpu_layer *layer = stage->layer;
	int64_t groups = zdpu_ceil_div(layer->output->groups, segment->tiling.slices);
	bool taps = layer->opcode == ZDPU_INSN_ALU && layer->weights.store;

	lines[0] =
		groups * layer->filters.lines + (int64_t)stage->shared * zdpu_diagonal_lines(stage);
	lines[1] = taps ? groups * zdpu_layer_taps(layer) : 0;
	lines[2] = zdpu_reads_bias(stage) ? groups : 0;
}

/*
 * Rows stream through several stages only while all their weights are present. A stage that does
 * its whole tile at once finishes all before it, and can take its own weights a few at a time.
 */
static bool plan_weights(struct zdpu_segment *segment)
{
	static const int budgets[ZDPU_WEIGHT_PLANS] = {
		[ZDPU_WEIGHTS_KEPT] = ZDPU_BANK_LINES,
		[ZDPU_WEIGHTS_FILL] = ZDPU_BANK_LINES,
		[ZDPU_WEIGHTS_HALF] = ZDPU_BANK_LINES / 2,
		[ZDPU_WEIGHTS_PER_BAND] = ZDPU_BANK_LINES / 2,
	};
	enum zdpu_weight_plan plan = segment->tiling.weights;
	int64_t held[3] = { 0 }, lines[3];

	zdpu_for_each_stage(stage, segment) {
		stage->owner = find_owner(segment, stage);
		stage->bundle = (struct zdpu_bundle){ 0 };
		stage->weights_offset = 0;
		stage->bias_offset = 0;
		stage->transient = false;
		stage->whole = false;
		if (stage->owner != stage)
			continue;
		parameter_lines(segment, stage, lines);
		for (int i = 0; i < 3; i++)
			stage->transient |= lines[i] && held[i] + lines[i] > (i ? ZDPU_BANK_LINES :
										  budgets[plan]);
		if (stage->transient && plan == ZDPU_WEIGHTS_KEPT)
			return false;
		stage->whole = stage->transient && plan != ZDPU_WEIGHTS_PER_BAND;
		for (int i = 0; i < 3; i++)
			held[i] = stage->whole ? 0 : held[i] + (stage->transient ? 0 : lines[i]);
	}
	return true;
}

/* Weights that something else uses too stay by themselves, so that they are stored once. */
static void plan_bundles(struct zdpu_segment *segment)
{
	struct zdpu_stage *owner = NULL;

	zdpu_for_each_stage(stage, segment) {
		const struct zdpu_layer *layer = stage->layer;
		int lines = layer->filters.lines * layer->output->groups;
		struct zdpu_bundle *bundle;

		if (!lines || lines > segment->tiling.bundle_lines ||
		    layer->weights.store->verbatim || layer->weights.store->users > 1)
			continue;
		if (!owner || owner->bundle.lines + lines > segment->tiling.bundle_lines)
			owner = stage;
		bundle = &owner->bundle;
		stage->owner = owner;
		stage->weights_offset = bundle->lines;
		stage->bias_offset = bundle->groups;
		bundle->members |= UINT64_C(1) << (layer->index - owner->layer->index);
		bundle->banks =
			zdpu_clamp(layer->output->channels, bundle->banks, segment->mg->target->cp);
		bundle->lines += lines;
		bundle->groups += layer->output->groups;
	}
}

/*
 * With one result row the stride is free, so choose it to put the window in one block. That of a
 * CONV must also reach its stride_w, unless strips are one column wide and that is free too.
 */
static int single_row_stride(const struct zdpu_segment *segment, int strips)
{
	const struct zdpu_layer *layer = segment->stages[0].layer;
	bool sweeps = layer->opcode == ZDPU_INSN_CONV && layer->window.kernel[0] > 1 &&
		      strips < layer->output->width;

	return zdpu_max(zdpu_ceil_div(layer->window.kernel[0], segment->mg->target->pp),
			sweeps ? zdpu_layer_stride_w(layer) : 1);
}

bool zdpu_segment_set_tiling(struct zdpu_segment *segment, const struct zdpu_tiling *tiling)
{
	struct zdpu_stage *stage = &segment->stages[0];
	bool lone_window = segment->count == 1 && !zdpu_keeps_layout(stage->layer) &&
			   zdpu_layer_pieces(stage->layer) == 1;

	if (tiling->single_rows ? !lone_window : segment->needs_single_rows)
		return false;
	if (lone_window)
		stage->inputs[0]->stride = tiling->single_rows ?
						   single_row_stride(segment, tiling->strips) :
						   stage->phases * stage->layer->window.stride[0];
	segment->tiling = *tiling;
	segment->laps = 1;
	if (segment->tall && !tiling->single_rows)
		segment->laps = zdpu_ceil_div(segment->max_strips, tiling->strips ?: 1);
	zdpu_segment_share(segment);
	if (!plan_weights(segment))
		return false;
	if (tiling->bundle_lines && tiling->weights == ZDPU_WEIGHTS_KEPT && tiling->slices == 1)
		plan_bundles(segment);
	return true;
}

static void widen(struct zdpu_range *range, struct zdpu_range more, int size)
{
	more = (struct zdpu_range){ zdpu_max(more.begin, 0), zdpu_min(more.end, size) };
	if (range->begin == range->end)
		*range = more;
	else
		*range = (struct zdpu_range){ zdpu_min(range->begin, more.begin),
					      zdpu_max(range->end, more.end) };
}

static void widen_input(const struct zdpu_stage *stage, struct zdpu_plane *input)
{
	const struct zdpu_window *window = &stage->layer->window;
	const struct zdpu_box *results = &stage->output->box;
	const struct zdpu_map *map = input->map;
	struct zdpu_range all = { 0, map->groups };

	widen(&input->box.rows, zdpu_window_reach(window, 0, results->rows), map->height);
	widen(&input->box.columns, zdpu_window_reach(window, 1, results->columns), map->width);
	widen(&input->box.groups, zdpu_mixes_groups(stage->layer) ? all : results->groups,
	      map->groups);
}

/* AMD's code never pads a LOAD of one or two pixels, so load more than is needed. */
static void widen_augmented(struct zdpu_plane *plane)
{
	struct zdpu_range *columns = &plane->box.columns;
	int width = plane->map->width;

	columns->begin = zdpu_min(columns->begin, width - ZDPU_LEAST_PADDED_PIXELS);
	columns->end = zdpu_max(columns->end, columns->begin + ZDPU_LEAST_PADDED_PIXELS);
}

/*
 * A band of results reads three blocks if they start at row 0, but only two if they start where its
 * window does. LOADs can put rows anywhere; a layer would need one band more.
 */
static int choose_origin(const struct zdpu_segment *segment, const struct zdpu_plane *plane)
{
	int pad = 0;

	if (plane->writer || plane->box.rows.end <= 2 * segment->mg->target->pp * plane->stride ||
	    segment->tiling.single_rows || segment->tall || plane->stacked_by)
		return plane->box.rows.begin;
	for (uint64_t readers = plane->readers; readers; readers &= readers - 1) {
		const struct zdpu_layer *layer = segment->stages[__builtin_ctzll(readers)].layer;

		if (zdpu_keeps_layout(layer))
			return 0;
		pad = zdpu_max(pad, layer->window.pad_before[0]);
	}
	return -(pad % (segment->mg->target->pp * plane->stride));
}

bool zdpu_segment_set_tile(struct zdpu_segment *segment, int slice, int strip, int row)
{
	const struct zdpu_tiling *tiling = &segment->tiling;
	struct zdpu_plane *planes = segment->planes, *end = planes + segment->plane_count;

	for (struct zdpu_plane *plane = planes; plane < end; plane++) {
		struct zdpu_box all = { { 0, plane->map->height },
					{ 0, plane->map->width },
					{ 0, plane->map->groups } };

		plane->share = (struct zdpu_box){ 0 };
		if (plane->saved)
			plane->share = (struct zdpu_box){
				tiling->single_rows ? (struct zdpu_range){ row, row + 1 } :
						      all.rows,
				zdpu_range_part(all.columns, strip, zdpu_segment_strips(segment)),
				zdpu_range_part(all.groups, slice, tiling->slices),
			};
		plane->box = plane->share;
	}
	for (int s = segment->count - 1; s >= 0; s--)
		for (int i = 0; i < segment->stages[s].layer->input_count; i++)
			widen_input(&segment->stages[s], segment->stages[s].inputs[i]);

	for (struct zdpu_plane *plane = planes; plane < end; plane++) {
		if (plane->map->row_bytes)
			widen_augmented(plane);
		plane->frame = plane->box.columns;
		for (int i = 0; plane->stacked_by && i < zdpu_stack_size(plane); i++)
			widen(&plane->frame, zdpu_stack_piece(plane, i)->box.columns,
			      plane->map->width);
		plane->origin = choose_origin(segment, plane);
	}
	if (segment->tall)
		zdpu_tile_plan_signal(segment);
	else
		zdpu_tile_plan_lanes(segment);
	for (const struct zdpu_plane *plane = planes; plane < end; plane++) {
		int groups = zdpu_range_size(plane->box.groups);
		int columns = zdpu_block_columns(plane);

		if (columns > MAX_COLUMNS || groups > MAX_GROUPS ||
		    columns * groups * plane->stride * zdpu_stack_size(plane) > ZDPU_BANK_LINES)
			return false;
	}
	return true;
}
