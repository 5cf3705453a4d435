/* SPDX-License-Identifier: MIT */
/* The kinds of step that walk.c puts in order. Those that return an int fail as a walk does. */
#ifndef ZDPU_CODEGEN_TILING_WALK_STEPS_H
#define ZDPU_CODEGEN_TILING_WALK_STEPS_H

#include "codegen/tiling/walk.h"

/* One use of some weights: groups of a stage's results, and what they need in the banks. */
struct zdpu_weight_pass {
	struct zdpu_stage *stage;
	struct zdpu_range groups;
	struct zdpu_block *weights, *diagonals, *bias;
};

static inline int zdpu_first_shared_group(const struct zdpu_stage *stage)
{
	return stage->output->box.groups.end - stage->shared;
}

/* The blocks that a step reads, and when what it needs of them is there. */
struct zdpu_operands {
	int count;
	struct zdpu_block *blocks[ZDPU_MAX_LAYER_INPUTS * ZDPU_INPUT_BASES];
	int64_t ready;
};

static inline void zdpu_note_use(struct zdpu_block *block, int64_t until)
{
	block->last_use = zdpu_max(block->last_use, until);
}

static inline void zdpu_note_made(struct zdpu_block *block, struct zdpu_span span)
{
	block->made.begin = zdpu_min(block->made.begin, span.begin);
	block->made.end = zdpu_max(block->made.end, span.end);
	zdpu_note_use(block, span.end);
}

/* The first of @groups that lie in one part of @plane. */
static inline struct zdpu_range zdpu_within_part(const struct zdpu_plane *plane,
						 struct zdpu_range groups)
{
	struct zdpu_range part = zdpu_part_groups(plane, zdpu_is_planar(plane, groups.begin));

	return (struct zdpu_range){ groups.begin, zdpu_min(groups.end, part.end) };
}

/* walk_steps.c */
/* Times and records @step. @plane is the one at its @out, or NULL if it loads parameters. */
int zdpu_walk_step(struct zdpu_walk *walk, const struct zdpu_step *step,
		   const struct zdpu_plane *plane, int64_t ready, struct zdpu_span *span);
/* Also fills in the placements of the inputs of @step. */
void zdpu_find_operands(struct zdpu_walk *walk, const struct zdpu_stage *stage,
			struct zdpu_step *step, struct zdpu_operands *operands);

/* walk_transfers.c */
/* The next rows before @end, as far as they lie in one block. */
int zdpu_load_rows(struct zdpu_walk *walk, const struct zdpu_plane *plane, int end);
int zdpu_save_rows(struct zdpu_walk *walk, const struct zdpu_plane *plane);
/* Those that are not in the banks yet. */
int zdpu_load_parameters(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass);

/* walk_moves.c */
int zdpu_deal_inputs(struct zdpu_walk *walk, const struct zdpu_stage *stage);
int zdpu_gather_windows(struct zdpu_walk *walk, struct zdpu_stage *stage);
struct zdpu_placement zdpu_place_windows(const struct zdpu_walk *walk,
					 const struct zdpu_stage *stage);
int zdpu_collect_results(struct zdpu_walk *walk, const struct zdpu_stage *stage,
			 struct zdpu_range groups);
int zdpu_clear_margins(struct zdpu_walk *walk, const struct zdpu_stage *stage);

#endif
