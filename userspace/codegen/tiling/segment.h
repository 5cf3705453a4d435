/* SPDX-License-Identifier: MIT */
/*
 * A segment is a run of layers that pass their results to each other through the banks. It is cut
 * into tiles, by strips of columns and slices of channels, and the rows of a tile stream through
 * all its layers. Where a window overlaps the next strip, both compute the overlap.
 */
#ifndef ZDPU_CODEGEN_TILING_SEGMENT_H
#define ZDPU_CODEGEN_TILING_SEGMENT_H

#include "codegen/tiling/step.h"

#define ZDPU_MAX_STAGES 64 /* sets of them are 64-bit masks */
#define ZDPU_MAX_PLANES (3 * ZDPU_MAX_STAGES)
#define ZDPU_WHOLE_SHARE 16

/* What to do about weights that do not all fit into their banks. */
enum zdpu_weight_plan {
	ZDPU_WEIGHTS_KEPT, /* they do fit, and stay for all the strips of a slice */
	ZDPU_WEIGHTS_FILL, /* a layer that would overfill the banks does its whole tile at once */
	ZDPU_WEIGHTS_HALF, /* the same at half of them, which leaves room to load ahead */
	ZDPU_WEIGHTS_IN_TURN,  /* every layer does */
	ZDPU_WEIGHTS_PER_BAND, /* such a layer loads its weights again for each band of rows */
	ZDPU_WEIGHT_PLANS
};

struct zdpu_tiling {
	int strips, slices; /* a tall segment has blocks of rows in place of strips */
	int share;	    /* the conv engine's part of the depthwise work, of ZDPU_WHOLE_SHARE */
	int8_t extra_shares[ZDPU_MAX_STAGES]; /* corrections to that, by stage */
	int piece_cycles;   /* of the misc engine's pieces of a small map, or 0 for the usual */
	bool all_in_pieces; /* cut all its layers so, not only those that read a CONV */
	int sweep_lines;    /* the most in a block of several laps, or 0 for one lap in each */
	int8_t extra_laps[ZDPU_MAX_STAGES]; /* corrections to that, by stage */
	int tail_price;	      /* the percent of its copying that a tail must gain; 0 deals none */
	uint64_t other_tails; /* stages that do the opposite of what that says */
	enum zdpu_weight_plan weights;
	int bundle_lines;  /* the most that kept filters of several layers load together, or 0 */
	bool small_chunks; /* load filters in pieces that are ready sooner, but more to fetch */
	bool single_rows;  /* each result row is a tile, for windows that cannot stream */
	bool margins;	   /* a signal in one block has zeroes beside it, in place of padding */
	bool tight;	   /* pack the banks, even if that means waiting for lines */
	/* With @grouped, each part of each plane has a bit for the group that it prefers. */
	bool grouped;
	bool firm; /* it would rather wait for lines there than take the other group's */
	uint64_t groups[2 * ZDPU_MAX_PLANES / 64];
};

/* A map as it lies in the banks. One that is loaded has a plane for each layout that is wanted. */
struct zdpu_plane {
	const struct zdpu_map *map;
	struct zdpu_stage *writer; /* NULL if it is loaded */
	uint64_t readers;
	int stride;
	bool spilled, saved; /* to its home; to anywhere */
	bool spanned;	     /* by a window, so that its blocks must share a bank group */
	/* If not NULL, its blocks lie in a stack with those of the other inputs of this stage. */
	const struct zdpu_stage *stacked_by;

	/*
	 * Under the current tiling, this many of its last groups are a second part, in which each
	 * has a row of its own. A CONV can read one of those without reading all.
	 */
	int planar;

	/* In the current tile. */
	struct zdpu_box box, share; /* what is present; what of that is saved */
	struct zdpu_range frame;    /* the columns that a block has room for */
	int origin;		    /* the first row of block 0 */
	int laps;		    /* in a block */
	int margin;		    /* more laps on each side of those, for zeroes */
	int dealt_length; /* of its tail, if that is made on all the lanes and only read there */
};

struct zdpu_stage {
	const struct zdpu_layer *layer;
	struct zdpu_plane *inputs[ZDPU_MAX_LAYER_INPUTS], *output;
	uint64_t component; /* the stages that it shares data with, however indirectly */

	int least_stride; /* of its output */
	int phases;	  /* an instruction makes every so many rows */

	/* Under the current tiling. */
	int shared;		   /* its last groups, that the conv engine does for the ALU */
	bool whole;		   /* it does all its rows in one go */
	bool transient;		   /* its weights go as soon as they have been used */
	struct zdpu_stage *owner;  /* the first stage with the same weights, or of its bundle */
	struct zdpu_bundle bundle; /* of an owner */
	int weights_offset, bias_offset; /* in its owner's bundle */

	/* In the current tile. */
	bool unpadded;	       /* it finds its padding in the margins of its input */
	bool sweeps;	       /* an instruction goes through the laps of a block */
	struct zdpu_tail tail; /* of its results */
	bool gathers; /* it copies the windows of its tail, where others deal their inputs */
};

struct zdpu_segment {
	const struct zdpu_machine_graph *mg;
	int first, count, plane_count;
	int max_strips, max_slices;
	bool repeats_weights; /* in neighbouring stages, as the phases of one layer do */
	bool tall;	      /* its maps are one pixel wide, so that a block can hold many laps */
	bool needs_single_rows;
	bool restrides; /* its ELEWs may put twice as many rows in each bank as they find there */
	int laps;	/* in a block of a tall segment, under the current tiling */
	struct zdpu_stage stages[ZDPU_MAX_STAGES];
	struct zdpu_plane planes[ZDPU_MAX_PLANES];
	struct zdpu_tiling tiling;
};

#define zdpu_for_each_stage(stage, segment)                \
	for (struct zdpu_stage *stage = (segment)->stages; \
	     stage < (segment)->stages + (segment)->count; stage++)

static inline int zdpu_segment_strips(const struct zdpu_segment *segment)
{
	return segment->tall ? 1 : segment->tiling.strips;
}

/* A plane that is in no stack is the only piece of its own. */
static inline int zdpu_stack_size(const struct zdpu_plane *plane)
{
	return plane->stacked_by ? plane->stacked_by->layer->input_count : 1;
}

static inline const struct zdpu_plane *zdpu_stack_piece(const struct zdpu_plane *plane, int index)
{
	return plane->stacked_by ? plane->stacked_by->inputs[index] : plane;
}

/* The groups of @plane, in the current tile, that are in its first or in its planar part. */
static inline struct zdpu_range zdpu_part_groups(const struct zdpu_plane *plane, bool planar)
{
	struct zdpu_range all = plane->box.groups;

	return planar ? (struct zdpu_range){ all.end - plane->planar, all.end } :
			(struct zdpu_range){ all.begin, all.end - plane->planar };
}

static inline bool zdpu_is_planar(const struct zdpu_plane *plane, int group)
{
	return group >= plane->box.groups.end - plane->planar;
}

/* The lines of one diagonal filter of @stage. */
static inline int zdpu_diagonal_lines(const struct zdpu_stage *stage)
{
	const struct zdpu_plane *in = stage->inputs[0];

	return zdpu_diagonal_taps(stage->layer) * (in->planar ? 1 : in->map->groups);
}

static inline bool zdpu_reads_bias(const struct zdpu_stage *stage)
{
	return stage->layer->bias &&
	       (stage->layer->mode != ZDPU_ALU_DEPTHWISE_NO_BIAS || stage->shared);
}

/*
 * Whether it takes each of the rows that share a bank in turn. Its input then has the layout of its
 * output, unless it restrides.
 */
static inline bool zdpu_keeps_layout(const struct zdpu_layer *layer)
{
	return layer->opcode == ZDPU_INSN_ELEW || zdpu_is_dilated(&layer->window);
}

/* Whether it is an ELEW that reads every second bank, to lay its results out for a stride. */
static inline bool zdpu_restrides(const struct zdpu_stage *stage)
{
	return stage->layer->opcode == ZDPU_INSN_ELEW && stage->inputs[0]->stride < stage->phases;
}

/* The pixels that a block of @plane has room for in each of its rows. */
static inline int zdpu_block_columns(const struct zdpu_plane *plane)
{
	return zdpu_range_size(plane->frame) * plane->laps + 2 * plane->margin;
}

static inline bool zdpu_deals_in_place(const struct zdpu_stage *stage)
{
	return zdpu_tail_is_dealt(&stage->tail) && !stage->gathers;
}

/* share.c: sets @shared of each stage and @planar of each plane, for the segment's tiling. */
void zdpu_segment_share(struct zdpu_segment *segment);
bool zdpu_can_share(const struct zdpu_segment *segment, const struct zdpu_stage *stage);
/* The cycles that the work which could be shared takes on the misc and on the conv engine. */
void zdpu_shareable_cycles(const struct zdpu_segment *segment, int64_t *misc, int64_t *conv);

/* sweep.c: sets @laps of each plane, and how each stage sweeps them and does its tail. */
void zdpu_tile_plan_lanes(struct zdpu_segment *segment);
/* Whether, in the current tile, there is such a choice to make for @stage. */
bool zdpu_can_sweep(const struct zdpu_segment *segment, const struct zdpu_stage *stage);
bool zdpu_can_deal(const struct zdpu_segment *segment, const struct zdpu_stage *stage);

/* signal.c: the same for a tall segment, with the margins. */
void zdpu_tile_plan_signal(struct zdpu_segment *segment);

/* Each of these three returns false if the machine cannot do it, however much room it had. */
bool zdpu_segment_init(struct zdpu_segment *segment, const struct zdpu_machine_graph *mg, int first,
		       int count);
bool zdpu_segment_set_tiling(struct zdpu_segment *segment, const struct zdpu_tiling *tiling);
bool zdpu_segment_set_tile(struct zdpu_segment *segment, int slice, int strip, int row);

#endif
