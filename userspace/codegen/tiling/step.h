/* SPDX-License-Identifier: MIT */
/* A few like instructions whose tile and bank addresses are settled. */
#ifndef ZDPU_CODEGEN_TILING_STEP_H
#define ZDPU_CODEGEN_TILING_STEP_H

#include <zdpu_isa_rules.h>

#include "codegen/machine/graph.h"

struct zdpu_range {
	int begin, end;
};

static inline int zdpu_range_size(struct zdpu_range range)
{
	return range.end - range.begin;
}

/* Part @index of @count nearly equal parts, of which the first is a largest. */
static inline struct zdpu_range zdpu_range_part(struct zdpu_range range, int index, int count)
{
	int64_t size = zdpu_range_size(range);

	return (struct zdpu_range){ range.begin + zdpu_ceil_div(size * index, count),
				    range.begin + zdpu_ceil_div(size * (index + 1), count) };
}

/* Part of a map. Channels count in groups of CP. */
struct zdpu_box {
	struct zdpu_range rows, columns, groups;
};

/* How some rows of a map lie in the image banks: isa.md 11.2, with a free address for each block.
 */
struct zdpu_placement {
	int bank_group;
	int stride;		/* rows that share a bank; a block is PP times as many */
	int row, column, group; /* of the first line of the first block */
	int jump, pitch;	/* lines in a pixel and in a row */
	int blocks[ZDPU_INPUT_BASES];
};

/* The filters and biases of several small CONV layers, which share their LOADs to save fetching. */
struct zdpu_bundle {
	uint64_t members; /* bit 0 is the first of those layers */
	int banks, lines, groups;
	struct zdpu_store *store; /* made once the steps are final */
};

enum zdpu_step_kind {
	ZDPU_STEP_LOAD,	   /* @box of @map, from its home to @out */
	ZDPU_STEP_SAVE,	   /* @box of @map, from @out to @view */
	ZDPU_STEP_WEIGHTS, /* for the groups of @box, to line @weights */
	ZDPU_STEP_BIAS,	   /* for the groups of @box, to line @bias */
	ZDPU_STEP_BUNDLE,  /* @bundle, to lines @weights and @bias */
	ZDPU_STEP_COMPUTE, /* @box of the layer's output, from @in to @out */
};

struct zdpu_step {
	enum zdpu_step_kind kind;
	const struct zdpu_layer *layer;
	const struct zdpu_map *map;
	const struct zdpu_view *view;
	struct zdpu_bundle bundle;
	struct zdpu_box box;
	struct zdpu_placement in[2], out;
	int weights, weights_pitch, bias; /* lines of the first group of @box */
};

struct zdpu_steps {
	ZDPU_VEC(struct zdpu_step) list;
};

/* constants.c: gives each bundle its store. */
int zdpu_pack_bundles(struct zdpu_machine_graph *mg, struct zdpu_steps *steps,
		      struct zdpu_error *err);

/* The channels of @map in @groups. */
static inline struct zdpu_range zdpu_group_channels(const struct zdpu_target *target,
						    const struct zdpu_map *map,
						    struct zdpu_range groups)
{
	return (struct zdpu_range){ groups.begin * target->cp,
				    zdpu_min((int64_t)groups.end * target->cp, map->channels) };
}

/* What a step will cost once it is instructions. Addresses in the banks are not looked at. */
struct zdpu_step_cost {
	enum zdpu_engine engine;
	int64_t cycles, words, bytes;
};

struct zdpu_step_cost zdpu_cost_of_step(const struct zdpu_machine_graph *mg,
					const struct zdpu_step *step);

#endif
