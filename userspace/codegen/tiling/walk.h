/* SPDX-License-Identifier: MIT */
/* Turning a segment into steps, which is also how one finds out whether it fits and what it costs.
 */
#ifndef ZDPU_CODEGEN_TILING_WALK_H
#define ZDPU_CODEGEN_TILING_WALK_H

#include "codegen/tiling/ports.h"

#define ZDPU_LIVE_BLOCKS 32
#define ZDPU_LIVE_CHUNKS 64

/* Lines taken from a ring, and when their contents are made and last read. */
struct zdpu_block {
	int ring, line; /* a ring of -1 holds nothing */
	int64_t idle_from;
	struct zdpu_span made;
	int64_t last_use;
	bool by_channels; /* it is made one group of channels after the other */
	bool lent;	  /* the result of an ELEW has taken the lines over */
};

struct zdpu_plane_state {
	int rows_done, rows_saved;
	bool dealt;		    /* the pieces of its tail are in their lanes */
	int first_block, end_block; /* those that hold lines, modulo ZDPU_LIVE_BLOCKS */
	struct zdpu_part_state {
		int bank_group; /* of a spanned plane, or -1 */
		int claim;	/* lines of that group that it is expected to take yet */
		struct zdpu_block blocks[ZDPU_LIVE_BLOCKS];
	} parts[2]; /* the second is the planar one */
};

struct zdpu_stage_state {
	struct zdpu_block weights[ZDPU_LIVE_CHUNKS], diagonals, bias;
	int users; /* unfinished stages that have this one as their owner */
};

/* Large, so make one and use it again. */
struct zdpu_walk {
	struct zdpu_segment segment;
	struct zdpu_timeline timeline;
	struct zdpu_steps *steps; /* where they are recorded, or NULL */
	struct zdpu_memo *memo;	  /* of earlier searches, or NULL */
	struct zdpu_error *err;

	bool short_of_one_piece; /* it did not fit, though there were enough free lines */

	int most_lines[ZDPU_RINGS]; /* that were taken at once; for the caller to reset */

	/* By zdpu_part_index(), of the last walk; and room for a search to keep those of its best.
	 */
	struct zdpu_part_use uses[2 * ZDPU_MAX_PLANES], best_uses[2 * ZDPU_MAX_PLANES];

	/* private */
	struct zdpu_plane_state planes[ZDPU_MAX_PLANES];
	struct zdpu_stage_state stages[ZDPU_MAX_STAGES];
	int claims[ZDPU_MAX_BANK_GROUPS];
	struct zdpu_block windows; /* gathered for the tail that is being made */
	bool keep_weights;	   /* for the next tile */
};

/*
 * Runs the segment, under its tiling, from where the timeline stands. Returns -ENOSPC, without
 * setting the error, if it does not fit. With @estimate, only enough tiles to fill that in are run.
 */
int zdpu_walk_segment(struct zdpu_walk *walk, struct zdpu_tally *estimate);

/* blocks.c: the bank lines of planes. */
static inline struct zdpu_plane_state *zdpu_plane_state(struct zdpu_walk *walk,
							const struct zdpu_plane *plane)
{
	return &walk->planes[plane - walk->segment.planes];
}

static inline int zdpu_lap_rows(const struct zdpu_walk *walk, const struct zdpu_plane *plane)
{
	return walk->segment.mg->target->pp * plane->stride;
}

static inline int zdpu_block_rows(const struct zdpu_walk *walk, const struct zdpu_plane *plane)
{
	return zdpu_lap_rows(walk, plane) * plane->laps;
}

/* The first row after the block that holds @row. */
static inline int zdpu_block_end(const struct zdpu_walk *walk, const struct zdpu_plane *plane,
				 int row)
{
	int rows = zdpu_block_rows(walk, plane);

	return row + rows - zdpu_mod(row - plane->origin, rows);
}

/* The block that holds @group of @row, which must be a real one. */
static inline struct zdpu_block *zdpu_block_at(struct zdpu_walk *walk,
					       const struct zdpu_plane *plane, int row, int group)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	unsigned int index = (row - plane->origin) / zdpu_block_rows(walk, plane);

	return &state->parts[zdpu_is_planar(plane, group)].blocks[index % ZDPU_LIVE_BLOCKS];
}

void zdpu_planes_reset(struct zdpu_walk *walk);
int zdpu_block_take(struct zdpu_walk *walk, struct zdpu_block *block, int ring, int lines);
/* From the group of image banks in which they are idle soonest. */
int zdpu_block_take_spare(struct zdpu_walk *walk, struct zdpu_block *block, int lines);
void zdpu_block_release(struct zdpu_walk *walk, struct zdpu_block *block);
/* Makes sure that there is a block for @row, the next of @plane, best idle by time @wanted. */
int zdpu_plane_extend(struct zdpu_walk *walk, const struct zdpu_plane *plane, int row,
		      int64_t wanted);
/* Lets go of the blocks that no reader needs any more. */
void zdpu_plane_trim(struct zdpu_walk *walk, const struct zdpu_plane *plane);
/* Of the part that holds @group. Lines are filled in only while steps are recorded. */
void zdpu_plane_placement(struct zdpu_walk *walk, const struct zdpu_plane *plane,
			  struct zdpu_range rows, int group, struct zdpu_placement *place);

#endif
