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
		state->dealt = false;
		state->first_block = 0;
		state->end_block = 0;
		for (int part = 0; part < 2; part++) {
			state->parts[part].bank_group = -1;
			state->parts[part].claim = 0;
		}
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
	walk->most_lines[ring] = zdpu_max(walk->most_lines[ring],
					  ZDPU_BANK_LINES - walk->timeline.rings[ring].free_lines);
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

int zdpu_block_take_spare(struct zdpu_walk *walk, struct zdpu_block *block, int lines)
{
	struct zdpu_ring_offer best = { -1, INT64_MAX };
	int best_group = 0;

	for (int g = 0; g < walk->segment.mg->target->groups; g++) {
		struct zdpu_ring_offer offer = find(walk, g, lines, 0);

		if (offer.extent >= 0 && offer.time < best.time) {
			best = offer;
			best_group = g;
		}
	}
	return best.extent < 0 ? -ENOSPC : take(walk, block, best_group, best, lines);
}

void zdpu_block_release(struct zdpu_walk *walk, struct zdpu_block *block)
{
	if (block->ring >= 0)
		zdpu_ring_release(&walk->timeline.rings[block->ring], block->line, block->last_use);
	block->ring = -1;
}

static int block_lines(const struct zdpu_plane *plane, bool planar)
{
	return zdpu_block_columns(plane) * zdpu_range_size(zdpu_part_groups(plane, planar)) *
	       plane->stride;
}

/* The pieces of a stack take their blocks together, as one. */
static int stack_lines(const struct zdpu_plane *plane, bool planar)
{
	return block_lines(plane, planar) * zdpu_stack_size(plane);
}

/* Where the laps follow each other, the last block needs only those that it has. */
static int next_block_lines(struct zdpu_walk *walk, const struct zdpu_plane *plane, bool planar)
{
	int first = plane->origin +
		    zdpu_plane_state(walk, plane)->end_block * zdpu_block_rows(walk, plane);
	int laps = zdpu_ceil_div(plane->box.rows.end - first, zdpu_lap_rows(walk, plane));
	int columns = zdpu_range_size(plane->frame);

	if (laps > plane->laps || planar || plane->stride > 1 || plane->stacked_by || plane->margin)
		return stack_lines(plane, planar);
	return ((laps - 1) * columns + (plane->dealt_length ?: columns)) *
	       zdpu_range_size(zdpu_part_groups(plane, planar));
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

/* The blocks that @plane will yet take and hold at once, in the same group. */
static int expected_blocks(struct zdpu_walk *walk, const struct zdpu_plane *plane)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	int total, expected;

	if (!plane->spanned)
		return 1;
	total = zdpu_ceil_div(plane->box.rows.end - plane->origin, zdpu_block_rows(walk, plane));
	expected = plane->writer && plane->writer->whole ? total : STREAMING_BLOCKS;
	for (uint64_t readers = plane->readers; readers; readers &= readers - 1)
		if (walk->segment.stages[__builtin_ctzll(readers)].whole)
			expected = total;
	return zdpu_clamp(expected - (state->end_block - state->first_block), 0,
			  zdpu_max(total - state->end_block, 0));
}

/* Notes what a spanned plane will still take of its group, so that others leave it that room. */
static void update_claim(struct zdpu_walk *walk, const struct zdpu_plane *plane)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	int expected;

	if (!plane->spanned)
		return;
	expected = expected_blocks(walk, plane);
	for (int planar = 0; planar < 2; planar++) {
		struct zdpu_part_state *part = &state->parts[planar];
		int claim = expected * block_lines(plane, planar);

		if (part->bank_group >= 0)
			walk->claims[part->bank_group] += claim - part->claim;
		part->claim = claim;
	}
}

static bool same_range(struct zdpu_range a, struct zdpu_range b)
{
	return a.begin == b.begin && a.end == b.end;
}

/* The group that the tiling prefers for a part, if that has room for it, or else -1. */
static int preferred_group(struct zdpu_walk *walk, const struct zdpu_plane *plane, bool planar)
{
	int group = zdpu_preferred_group(&walk->segment.tiling,
					 zdpu_part_index(&walk->segment, plane, planar));
	int lines = expected_blocks(walk, plane) * stack_lines(plane, planar);

	return group >= 0 && walk->timeline.rings[group].free_lines - walk->claims[group] >= lines ?
		       group :
		       -1;
}

/* An ELEW may write exactly over an input that nothing else needs. */
static bool take_over_input(struct zdpu_walk *walk, const struct zdpu_plane *plane, bool planar,
			    struct zdpu_block *block)
{
	const struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	struct zdpu_range groups = zdpu_part_groups(plane, planar);
	int bank_group = state->parts[planar].bank_group;
	const struct zdpu_stage *stage = plane->writer;
	int row = state->rows_done;

	if (bank_group < 0 && !walk->segment.tiling.tight)
		bank_group = preferred_group(walk, plane, planar);
	for (int i = stage->layer->input_count - 1; i >= 0; i--) {
		const struct zdpu_plane *input = stage->inputs[i];
		struct zdpu_block *old = zdpu_block_at(walk, input, row, groups.begin);
		int end = zdpu_min(zdpu_block_end(walk, input, row), input->box.rows.end);

		if (input->saved || !same_range(input->box.columns, plane->box.columns) ||
		    !same_range(input->frame, plane->frame) || input->laps != plane->laps ||
		    input->stride != plane->stride ||
		    (input->dealt_length && !plane->dealt_length && end == input->box.rows.end) ||
		    !same_range(zdpu_part_groups(input, planar), groups) ||
		    !same_range(input->box.rows, plane->box.rows) ||
		    first_row_needed(walk, input, stage) < end ||
		    (bank_group >= 0 && bank_group != old->ring))
			continue;
		*block = *old;
		block->made = (struct zdpu_span){ INT64_MAX, 0 };
		old->lent = true;
		return true;
	}
	return false;
}

/*
 * The group with room for good, or else with lines idle soonest, or else the emptier. The preferred
 * group counts as the emptier for as long as it has room.
 */
static int take_from_best_group(struct zdpu_walk *walk, const struct zdpu_plane *plane, bool planar,
				struct zdpu_block *block, int64_t wanted)
{
	int best_group = 0, best_room = 0, lines = next_block_lines(walk, plane, planar);
	int preferred = preferred_group(walk, plane, planar);
	struct zdpu_ring_offer best = { -1 };
	int64_t best_delay = 0;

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
		if (g == preferred && walk->segment.tiling.firm)
			delay = 0;
		if (g == preferred)
			room += ZDPU_BANK_LINES;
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

static int extend_part(struct zdpu_walk *walk, const struct zdpu_plane *plane, bool planar,
		       int64_t wanted)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	struct zdpu_part_state *part = &state->parts[planar];
	struct zdpu_block *block = &part->blocks[state->end_block % ZDPU_LIVE_BLOCKS];
	bool elew = plane->writer && plane->writer->layer->opcode == ZDPU_INSN_ELEW;
	int lines = next_block_lines(walk, plane, planar), group = part->bank_group, ret = 0;

	block->ring = -1;
	if (!lines)
		return 0;
	walk->uses[zdpu_part_index(&walk->segment, plane, planar)].lines =
		stack_lines(plane, planar) * (plane->spanned ? 2 : 1);
	if (!elew || plane->stacked_by || !take_over_input(walk, plane, planar, block))
		ret = group < 0 ? take_from_best_group(walk, plane, planar, block, wanted) :
				  take(walk, block, group, find(walk, group, lines, wanted), lines);
	if (plane->spanned)
		part->bank_group = block->ring;
	return ret;
}

/* Gives @piece its part of the block that was taken for its stack. */
static int add_piece(struct zdpu_walk *walk, const struct zdpu_plane *piece,
		     struct zdpu_block block)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, piece);

	if (state->end_block - state->first_block == ZDPU_LIVE_BLOCKS)
		return -ENOSPC;
	state->parts[0].blocks[state->end_block % ZDPU_LIVE_BLOCKS] = block;
	state->parts[1].blocks[state->end_block % ZDPU_LIVE_BLOCKS].ring = -1;
	if (piece->spanned)
		state->parts[0].bank_group = block.ring;
	state->end_block++;
	update_claim(walk, piece);
	return 0;
}

/* Each piece lets go of its own lines. A CONV reads it, so none is planar. */
static int deal_out(struct zdpu_walk *walk, const struct zdpu_plane *plane)
{
	const struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	const struct zdpu_block all = state->parts[0].blocks[state->end_block % ZDPU_LIVE_BLOCKS];
	int lines = block_lines(plane, false);

	for (int i = zdpu_stack_size(plane) - 1; i >= 0; i--) {
		struct zdpu_block block = all;

		if (i)
			block.line = zdpu_ring_split(&walk->timeline.rings[all.ring], lines);
		if (block.line < 0 || add_piece(walk, zdpu_stack_piece(plane, i), block))
			return -ENOSPC;
	}
	/* One that has fewer rows than @plane may be finished already. */
	for (int i = 0; i < zdpu_stack_size(plane); i++)
		zdpu_plane_trim(walk, zdpu_stack_piece(plane, i));
	return 0;
}

int zdpu_plane_extend(struct zdpu_walk *walk, const struct zdpu_plane *plane, int row,
		      int64_t wanted)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);

	if (row < plane->origin + state->end_block * zdpu_block_rows(walk, plane))
		return 0;
	if (state->end_block - state->first_block == ZDPU_LIVE_BLOCKS ||
	    extend_part(walk, plane, false, wanted) || extend_part(walk, plane, true, wanted))
		return -ENOSPC;
	if (plane->stacked_by)
		return deal_out(walk, plane);
	state->end_block++;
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
		for (int planar = 0; planar < 2; planar++) {
			struct zdpu_block *block =
				&state->parts[planar].blocks[state->first_block % ZDPU_LIVE_BLOCKS];

			if (!block->lent)
				zdpu_block_release(walk, block);
		}
	}
	if (state->first_block != before)
		update_claim(walk, plane);
}

void zdpu_plane_placement(struct zdpu_walk *walk, const struct zdpu_plane *plane,
			  struct zdpu_range rows, int group, struct zdpu_placement *place)
{
	int first = zdpu_max(rows.begin, 0), end = zdpu_min(rows.end, plane->box.rows.end);
	int width = zdpu_block_columns(plane);
	struct zdpu_range groups;

	place->bank_group = zdpu_block_at(walk, plane, plane->margin ? 0 : first, group)->ring;
	place->stride = plane->stride;
	place->laps = plane->laps;
	place->width = zdpu_range_size(plane->frame);
	place->tall = walk->segment.laps > 1;
	place->planar = zdpu_is_planar(plane, group);
	if (!walk->steps)
		return;
	groups = zdpu_part_groups(plane, place->planar);
	place->row = zdpu_block_end(walk, plane, rows.begin) - zdpu_block_rows(walk, plane);
	place->column = plane->frame.begin;
	place->group = groups.begin;
	place->jump = place->planar ? 1 : zdpu_range_size(groups);
	place->group_jump = place->planar ? width : 1;
	place->pitch = width * zdpu_range_size(groups);
	for (int row = first; row < end; row = zdpu_block_end(walk, plane, row))
		place->blocks[(row - place->row) / zdpu_block_rows(walk, plane)] =
			zdpu_block_at(walk, plane, row, group)->line;
	/* The margins are the ends of the blocks that would come before and after the only one. */
	for (int i = 0; plane->margin && i < ZDPU_INPUT_BASES; i++) {
		int lap = place->row / zdpu_lap_rows(walk, plane) + i * plane->laps;

		place->blocks[i] = zdpu_block_at(walk, plane, 0, group)->line +
				   (plane->margin + lap) * place->jump;
	}
}
