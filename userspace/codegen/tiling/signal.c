// SPDX-License-Identifier: MIT
/*
 * The blocks of a signal. Padding applies to every lap that an instruction sweeps, so the first and
 * the last lap need instructions of their own, unless there are real zeroes beside them.
 */
#include "codegen/tiling/segment.h"

/* A window spans at most that many laps, and must not reach beyond the next block. */
#define LEAST_LAPS ZDPU_INPUT_BASES
#define WIDEST_MARGIN 2 /* in laps */

static int lap_rows(const struct zdpu_segment *segment, const struct zdpu_plane *plane)
{
	return segment->mg->target->pp * plane->stride;
}

/* The laps of zeroes that @stage would read in place of its padding, or 0 if it cannot. */
static int margin_for(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	const struct zdpu_layer *layer = stage->layer;
	const struct zdpu_plane *in = stage->inputs[0];
	struct zdpu_range reach = zdpu_window_reach(&layer->window, 0, stage->output->box.rows);
	int rows = zdpu_max(-reach.begin, reach.end - in->map->height);

	if (layer->opcode == ZDPU_INSN_ALU && layer->mode == ZDPU_ALU_MAX_POOL)
		return 0;
	return rows <= WIDEST_MARGIN * lap_rows(segment, in) ?
		       zdpu_ceil_div(rows, lap_rows(segment, in)) :
		       0;
}

void zdpu_tile_plan_signal(struct zdpu_segment *segment)
{
	bool margins = segment->tiling.margins && segment->laps > 1 &&
		       segment->laps == segment->max_strips && segment->laps >= LEAST_LAPS;
	int margin = 0;

	zdpu_for_each_stage(stage, segment) {
		int laps = margins ? margin_for(segment, stage) : 0;

		stage->sweeps = segment->laps > 1;
		stage->unpadded = laps > 0;
		margin = zdpu_max(margin, laps);
	}
	/*
	 * All have the same margin, so that a sum can take the place of its input. Margins lie
	 * beside one block, which must hold a loaded signal even if that has more laps than any
	 * result.
	 */
	for (int i = 0; i < segment->plane_count; i++) {
		struct zdpu_plane *plane = &segment->planes[i];
		int laps = zdpu_ceil_div(plane->map->height, lap_rows(segment, plane));

		laps = zdpu_max(laps, LEAST_LAPS);
		plane->laps = margin ? laps : zdpu_min(laps, segment->laps);
		plane->margin = margin;
	}
}
