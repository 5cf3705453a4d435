// SPDX-License-Identifier: MIT
/*
 * Bank lines for planes. A window has a base address for each block that it touches, and no result
 * crosses from one block to the next, so every block can lie wherever there is room.
 */
#include "codegen/tiling/walk.h"

/* The block being written, the one being read and the one that a window reaches back into. */
#define STREAMING_BLOCKS 3

void zdpu_planes_reset(struct zdpu_walk *walk)
{
	for (int i = 0; i < walk->segment.plane_count; i++) {
		struct zdpu_plane_state *state = &walk->planes[i];

		state->rows_done = walk->segment.planes[i].box.rows.begin;
		state->rows_saved = state->rows_done;
		state->first_block = 0;
		state->end_block = 0;
		state->bank_group = -1;
		state->claim = 0;
	}
	for (int g = 0; g < ZDPU_MAX_BANK_GROUPS; g++)
		walk->claims[g] = 0;
}

static int take(struct zdpu_walk *walk, struct zdpu_block *block, int ring,
		struct zdpu_ring_offer offer, int lines)
{
	if (offer.extent < 0) {
		walk->short_of_one_piece = walk->timeline.rings[ring].free_lines >= lines;
		return -ENOSPC;
	}
	*block = (struct zdpu_block){
		.ring = ring,
		.line = zdpu_ring_take(&walk->timeline.rings[ring], offer, lines),
		.idle_from = offer.time,
		.made.begin = INT64_MAX,
		.last_use = offer.time,
	};
	return 0;
}

static struct zdpu_ring_offer find(const struct zdpu_walk *walk, int ring, int lines,
				   int64_t wanted)
{
	return zdpu_ring_find(&walk->timeline.rings[ring], lines,
			      walk->segment.tiling.tight ? INT64_MAX : wanted);
}

int zdpu_block_take(struct zdpu_walk *walk, struct zdpu_block *block, int ring, int lines)
{
	return take(walk, block, ring, find(walk, ring, lines, 0), lines);
}

void zdpu_block_release(struct zdpu_walk *walk, struct zdpu_block *block)
{
	if (block->ring >= 0)
		zdpu_ring_release(&walk->timeline.rings[block->ring], block->line, block->last_use);
	block->ring = -1;
}

static int block_lines(const struct zdpu_plane *plane)
{
	return zdpu_range_size(plane->box.columns) * zdpu_range_size(plane->box.groups) *
	       plane->stride;
}

/* The first row that a stage other than @except has yet to read. */
static int first_row_needed(struct zdpu_walk *walk, const struct zdpu_plane *plane,
			    const struct zdpu_stage *except)
{
	int first = INT32_MAX;

	for (uint64_t readers = plane->readers; readers; readers &= readers - 1) {
		const struct zdpu_stage *reader = &walk->segment.stages[__builtin_ctzll(readers)];
		struct zdpu_range left = { zdpu_plane_state(walk, reader->output)->rows_done,
					   reader->output->box.rows.end };

		if (reader != except && left.begin < left.end)
			first = zdpu_min(first,
					 zdpu_window_reach(&reader->layer->window, 0, left).begin);
	}
	return first;
}

/* Notes what a spanned plane will still take of its group, so that others leave it that room. */
static void update_claim(struct zdpu_walk *walk, const struct zdpu_plane *plane)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	int total =
		zdpu_ceil_div(plane->box.rows.end - plane->origin, zdpu_block_rows(walk, plane));
	int expected = plane->writer && plane->writer->whole ? total : STREAMING_BLOCKS;

	if (state->bank_group < 0)
		return;
	for (uint64_t readers = plane->readers; readers; readers &= readers - 1)
		if (walk->segment.stages[__builtin_ctzll(readers)].whole)
			expected = total;
	expected = zdpu_clamp(expected - (state->end_block - state->first_block), 0,
			      total - state->end_block);
	walk->claims[state->bank_group] += expected * block_lines(plane) - state->claim;
	state->claim = expected * block_lines(plane);
}

static bool same_range(struct zdpu_range a, struct zdpu_range b)
{
	return a.begin == b.begin && a.end == b.end;
}

/* An ELEW may write exactly over an input that nothing else needs. */
static bool take_over_input(struct zdpu_walk *walk, const struct zdpu_plane *plane,
			    struct zdpu_block *block)
{
	const struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	const struct zdpu_stage *stage = plane->writer;
	int row = state->rows_done;

	for (int i = stage->layer->input_count - 1; i >= 0; i--) {
		const struct zdpu_plane *input = stage->inputs[i];
		struct zdpu_block *old = zdpu_block_at(walk, input, row);
		int end = zdpu_min(zdpu_block_end(walk, input, row), input->box.rows.end);

		if (input->saved || !same_range(input->box.columns, plane->box.columns) ||
		    !same_range(input->box.groups, plane->box.groups) ||
		    !same_range(input->box.rows, plane->box.rows) ||
		    first_row_needed(walk, input, stage) < end ||
		    (state->bank_group >= 0 && state->bank_group != old->ring))
			continue;
		*block = *old;
		block->made = (struct zdpu_span){ INT64_MAX, 0 };
		old->lent = true;
		return true;
	}
	return false;
}

/* The group with room for good, or else with lines idle soonest, or else the emptier. */
static int take_from_best_group(struct zdpu_walk *walk, const struct zdpu_plane *plane,
				struct zdpu_block *block, int64_t wanted)
{
	struct zdpu_ring_offer best = { -1 };
	int64_t best_delay = 0;
	int best_group = 0, best_room = 0, lines = block_lines(plane);

	for (int g = 0; g < walk->segment.mg->target->groups; g++) {
		struct zdpu_ring_offer offer = find(walk, g, lines, wanted);
		int room = walk->timeline.rings[g].free_lines - walk->claims[g];
		int64_t delay = zdpu_max(offer.time, wanted);

		if (best.extent < 0 && walk->timeline.rings[g].free_lines >= lines)
			best_group = g;
		if (offer.extent < 0)
			continue;
		if (plane->spanned || walk->segment.tiling.tight || room < lines)
			delay = INT64_MAX;
		if (best.extent < 0 || delay < best_delay ||
		    (delay == best_delay && room > best_room)) {
			best = offer;
			best_delay = delay;
			best_group = g;
			best_room = room;
		}
	}
	return take(walk, block, best_group, best, lines);
}

int zdpu_plane_extend(struct zdpu_walk *walk, const struct zdpu_plane *plane, int row,
		      int64_t wanted)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	struct zdpu_block *block = &state->blocks[state->end_block % ZDPU_LIVE_BLOCKS];
	bool elew = plane->writer && plane->writer->layer->opcode == ZDPU_INSN_ELEW;
	int lines = block_lines(plane), group = state->bank_group, ret = 0;

	if (row < plane->origin + state->end_block * zdpu_block_rows(walk, plane))
		return 0;
	if (state->end_block - state->first_block == ZDPU_LIVE_BLOCKS)
		return -ENOSPC;
	if (!elew || !take_over_input(walk, plane, block))
		ret = group < 0 ? take_from_best_group(walk, plane, block, wanted) :
				  take(walk, block, group, find(walk, group, lines, wanted), lines);
	if (ret)
		return ret;
	state->end_block++;
	if (plane->spanned)
		state->bank_group = block->ring;
	update_claim(walk, plane);
	return 0;
}

void zdpu_plane_trim(struct zdpu_walk *walk, const struct zdpu_plane *plane)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	int rows = zdpu_block_rows(walk, plane), before = state->first_block;
	int keep_from = first_row_needed(walk, plane, NULL);

	if (state->rows_done < plane->box.rows.end)
		keep_from = zdpu_min(keep_from, state->rows_done);
	for (; state->first_block < state->end_block &&
	       plane->origin + (state->first_block + 1) * rows <= keep_from;
	     state->first_block++) {
		struct zdpu_block *block = &state->blocks[state->first_block % ZDPU_LIVE_BLOCKS];

		if (!block->lent)
			zdpu_block_release(walk, block);
	}
	if (state->first_block != before)
		update_claim(walk, plane);
}

struct zdpu_placement zdpu_plane_placement(struct zdpu_walk *walk, const struct zdpu_plane *plane,
					   struct zdpu_range rows)
{
	int block_rows = zdpu_block_rows(walk, plane);
	struct zdpu_placement place = {
		.stride = plane->stride,
		.row = zdpu_block_end(walk, plane, rows.begin) - block_rows,
		.column = plane->box.columns.begin,
		.group = plane->box.groups.begin,
		.jump = zdpu_range_size(plane->box.groups),
		.pitch = block_lines(plane) / plane->stride,
	};
	int end = zdpu_min(rows.end, plane->box.rows.end);

	for (int row = zdpu_max(rows.begin, 0); row < end; row = zdpu_block_end(walk, plane, row)) {
		const struct zdpu_block *block = zdpu_block_at(walk, plane, row);

		place.bank_group = block->ring;
		place.blocks[(row - place.row) / block_rows] = block->line;
	}
	return place;
}
