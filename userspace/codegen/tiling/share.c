// SPDX-License-Identifier: MIT
/*
 * Sharing depthwise layers between the engines. With diagonal weights, a CONV does twice the rows
 * of an ALU in the same time. It reads every line of a pixel, though, so either the pixels are
 * thin, or the groups that it takes are laid out as planes of their own.
 */
#include "codegen/tiling/segment.h"
#include "dpu/geometry.h"
#include "isa/timing.h"

/* Whether the conv engine can read whole pixels and still keep up with its write port, or nearly.
 */
static bool reads_whole_pixels(const struct zdpu_segment *segment, const struct zdpu_layer *layer)
{
	int groups = layer->output->groups;

	return groups == 1 || (segment->tiling.slices == 1 &&
			       zdpu_diagonal_taps(layer) * groups <= 2 * segment->mg->target->pp);
}

static bool can_be_planar(const struct zdpu_segment *segment, const struct zdpu_plane *plane)
{
	for (uint64_t readers = plane->readers; readers; readers &= readers - 1) {
		const struct zdpu_layer *layer = segment->stages[__builtin_ctzll(readers)].layer;

		if (zdpu_mixes_groups(layer) ||
		    (layer->shareable && reads_whole_pixels(segment, layer)))
			return false;
	}
	return !plane->map->argmax;
}

/* For all the rows of one group of channels, at @taps cycles for @lanes rows. */
static int64_t group_cycles(const struct zdpu_map *map, int taps, int lanes)
{
	return (int64_t)map->height * map->width * zdpu_max(taps, lanes) / lanes;
}

static int64_t misc_cycles(const struct zdpu_segment *segment, const struct zdpu_layer *layer)
{
	return group_cycles(layer->output, zdpu_layer_taps(layer), segment->mg->target->ap);
}

/* On a small map, loading the zeroes of diagonal filters takes as long as the ALU's work. */
static bool repays_its_filters(const struct zdpu_segment *segment, const struct zdpu_layer *layer,
			       int times)
{
	int64_t lines = (int64_t)zdpu_diagonal_taps(layer) * segment->mg->target->cp;

	if (reads_whole_pixels(segment, layer))
		lines *= layer->output->groups;
	return misc_cycles(segment, layer) > times * zdpu_rate_cycles(ZDPU_LOAD_LINE_RATE * lines);
}

bool zdpu_can_share(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	const struct zdpu_layer *layer = stage->layer;

	return layer->shareable && !segment->tiling.single_rows &&
	       repays_its_filters(segment, layer, 1) &&
	       stage->inputs[0]->stride <= ZDPU_LIMIT_CONV_STRIDE &&
	       (stage->phases > 1 ||
		stage->output->stride <=
			zdpu_target_max_stride_out(segment->mg->target, ZDPU_ENGINE_CONV)) &&
	       (reads_whole_pixels(segment, layer) || can_be_planar(segment, stage->inputs[0]));
}

/* The others are shared only one by one, when the tiling is refined. */
static bool takes_common_share(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	return zdpu_can_share(segment, stage) && repays_its_filters(segment, stage->layer, 2);
}

void zdpu_shareable_cycles(const struct zdpu_segment *segment, int64_t *misc, int64_t *conv)
{
	*misc = 0;
	*conv = 0;
	for (int i = 0; i < segment->count; i++) {
		const struct zdpu_layer *layer = segment->stages[i].layer;
		int groups = layer->output->groups, taps = zdpu_diagonal_taps(layer);

		if (!takes_common_share(segment, &segment->stages[i]))
			continue;
		taps *= reads_whole_pixels(segment, layer) ? groups : 1;
		*misc += groups * misc_cycles(segment, layer);
		*conv += groups * group_cycles(layer->output, taps, segment->mg->target->pp);
	}
}

/* What one layer cannot hand over, for want of a fraction of a group, is left to the next. */
void zdpu_segment_share(struct zdpu_segment *segment)
{
	const struct zdpu_stage *last = NULL;
	double owed = 0;

	for (int i = 0; i < segment->plane_count; i++)
		segment->planes[i].planar = 0;
	zdpu_for_each_stage(stage, segment)
		if (segment->tiling.share && takes_common_share(segment, stage))
			last = stage;
	zdpu_for_each_stage(stage, segment) {
		int groups = stage->layer->output->groups / segment->tiling.slices, unit;
		double cycles;
		bool whole;

		stage->shared = 0;
		if (!(segment->tiling.share ||
		      segment->tiling.extra_shares[stage - segment->stages]) ||
		    !groups || !zdpu_can_share(segment, stage))
			continue;
		/* Dividing a thin layer contends for its write port: do so only once. */
		whole = reads_whole_pixels(segment, stage->layer);
		unit = whole && stage != last ? groups : 1;
		cycles = (double)misc_cycles(segment, stage->layer);
		if (repays_its_filters(segment, stage->layer, 2)) {
			owed += cycles * groups * segment->tiling.share / ZDPU_WHOLE_SHARE;
			stage->shared =
				zdpu_clamp((int64_t)(owed / cycles / unit + 0.5) * unit, 0, groups);
			owed -= cycles * stage->shared;
		}
		stage->shared += unit * segment->tiling.extra_shares[stage - segment->stages];
		stage->shared = zdpu_clamp(stage->shared, 0, groups);
		if (!whole)
			stage->inputs[0]->planar =
				zdpu_max(stage->inputs[0]->planar, stage->shared);
	}
}
