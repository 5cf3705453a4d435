/* SPDX-License-Identifier: MIT */
/* A few like instructions whose tile and bank addresses are known. */
#ifndef ZDPU_CODEGEN_TILING_STEP_H
#define ZDPU_CODEGEN_TILING_STEP_H

#include <zdpu_isa_rules.h>

#include "codegen/machine/graph.h"
#include "codegen/tiling/tail.h"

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

/* The rows or columns of the input under @results, padding included. */
static inline struct zdpu_range zdpu_window_reach(const struct zdpu_window *window, int axis,
						  struct zdpu_range results)
{
	int stride = window->stride[axis], pad = window->pad_before[axis];

	return (struct zdpu_range){ results.begin * stride - pad,
				    (results.end - 1) * stride - pad +
					    zdpu_window_extent(window, axis) };
}

/*
 * How some rows of a map lie in the image banks: isa.md 11.2, with a free address for each block.
 * A lap is @stride rows in each bank of a group. The @laps of a block lie side by side, as if each
 * were the next @width columns of the one before.
 */
struct zdpu_placement {
	int bank_group;
	int stride, laps, width;
	bool tall;   /* its laps are single pixels, so one transfer moves a row of each */
	bool planar; /* each group of channels has a row of its own */
	int row, column, group;	     /* of the first line of the first block */
	int jump, group_jump, pitch; /* lines to the next pixel, group and row in the bank */
	int blocks[ZDPU_INPUT_BASES];
};

/* The filters and biases of several small CONV layers, which share their LOADs to save fetching. */
struct zdpu_bundle {
	uint64_t members; /* bit 0 is the first of those layers */
	int banks, lines, groups;
	struct zdpu_store *store; /* made once the steps are final */
};

enum zdpu_step_kind {
	ZDPU_STEP_LOAD,	     /* @box of @map, from its home to @out */
	ZDPU_STEP_SAVE,	     /* @box of @map, from @out to @view */
	ZDPU_STEP_WEIGHTS,   /* for the groups of @box, to line @weights */
	ZDPU_STEP_BIAS,	     /* for the groups of @box, to line @bias */
	ZDPU_STEP_BUNDLE,    /* @bundle, to lines @weights and @bias */
	ZDPU_STEP_DIAGONALS, /* a depthwise layer's filters for the conv engine, as @bundle */
	ZDPU_STEP_COMPUTE,   /* @box of the layer's output, from @in to @out */
	/* ELEWs that copy the pieces of @tail, for the groups of @box. */
	ZDPU_STEP_DEAL,	   /* from their rows to their lanes, within @out */
	ZDPU_STEP_COLLECT, /* and back */
	ZDPU_STEP_GATHER,  /* each lane's windows, from @in to a bank of its own in @out */
	ZDPU_STEP_CLEAR,   /* ELEWs that write zeroes to @box, in a margin of @out */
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

	/* Of ZDPU_STEP_COMPUTE. */
	enum zdpu_opcode opcode; /* CONV for the conv engine's share of a depthwise layer */
	int phases;		 /* an instruction makes every so many rows */
	bool sweeps;		 /* and goes on through the laps of its block */
	bool unpadded;		 /* @in has zeroes in place of padding rows */
	bool gathered;		 /* @in is what a ZDPU_STEP_GATHER made */
	struct zdpu_tail tail;	 /* with a length, if the step makes that on all the lanes */
};

static inline bool zdpu_step_is_move(const struct zdpu_step *step)
{
	return step->kind > ZDPU_STEP_COMPUTE;
}

/* The one that it loads from or saves to, or NULL. */
static inline struct zdpu_store *zdpu_step_store(const struct zdpu_step *step)
{
	switch (step->kind) {
	case ZDPU_STEP_LOAD:
		return step->map->home.store;
	case ZDPU_STEP_SAVE:
		return step->view->store;
	case ZDPU_STEP_WEIGHTS:
		return step->layer->weights.store;
	case ZDPU_STEP_BIAS:
		return step->layer->bias;
	default:
		return step->bundle.store;
	}
}

/* The pixels in each row of a lane's gathered windows. */
static inline int zdpu_gathered_columns(const struct zdpu_window *window,
					const struct zdpu_tail *tail)
{
	return (tail->length - 1) * window->stride[1] + window->kernel[1];
}

/* The lines that a CONV reads for each tap. */
static inline int zdpu_conv_depth(const struct zdpu_step *step)
{
	return step->in[0].planar ? 1 : step->layer->inputs[0]->groups;
}

/* The banks from one lane of an ELEW to the next, in its inputs. */
static inline int zdpu_elew_bank_jump(const struct zdpu_step *step)
{
	return step->phases / step->in[0].stride;
}

/* Whether an ALU, ELEW or transfer of @step can do only one group of channels. */
static inline bool zdpu_step_is_planar(const struct zdpu_step *step)
{
	return step->in[0].planar || step->in[1].planar || step->out.planar;
}

/* The result rows of one instruction: @count of them a phase apart, in each of @laps laps. */
struct zdpu_lanes {
	int row, count, laps;
	int phase, lane, width; /* private */
};

/* lanes.c: visits those of a ZDPU_STEP_COMPUTE, starting from a zeroed @lanes. */
bool zdpu_next_lanes(const struct zdpu_target *target, const struct zdpu_step *step,
		     struct zdpu_lanes *lanes);
/* The results in each lane, of which a lap has @columns. */
int zdpu_lanes_length(const struct zdpu_step *step, const struct zdpu_lanes *lanes, int columns);
/*
 * The most result rows of one instruction whose window is @extent rows high, and starts @top rows
 * into a lap with @stride rows in each bank. It is not positive if the window is too high.
 */
int zdpu_most_lanes(const struct zdpu_target *target, enum zdpu_opcode opcode, int stride, int top,
		    int extent);

struct zdpu_steps {
	ZDPU_VEC(struct zdpu_step) list;
};

/* constants.c: gives each bundle, and each set of diagonal filters, its store. */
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

/* What a step will cost once it is instructions. Lines in the banks are not looked at. */
struct zdpu_step_cost {
	enum zdpu_engine engine;
	int64_t cycles, words, bytes;
	int64_t reads, writes; /* cycles of the image banks' ports; @reads is for each input */
	int64_t bus;	       /* cycles of DDR, in the model with contention */
};

struct zdpu_step_cost zdpu_cost_of_step(const struct zdpu_machine_graph *mg,
					const struct zdpu_step *step);

#endif
