// SPDX-License-Identifier: MIT
/*
 * Making the instructions of a tile long, and their lanes full. A window that is one row high does
 * not see where rows end, so if laps lie side by side, one instruction can sweep several.
 */
#include "codegen/tiling/segment.h"
#include "dpu/geometry.h"
#include "isa/timing.h"

/* An instruction of this many cycles would gain little by being longer. */
#define LONG_CYCLES (32 * ZDPU_OPERATION_CYCLES)
#define MAX_LENGTH 512 /* of a CONV in AMD's code */
#define MAX_PITCH 1024

static int count_columns(const struct zdpu_stage *stage)
{
	return zdpu_range_size(stage->output->box.columns);
}

static int count_laps(const struct zdpu_segment *segment, const struct zdpu_plane *plane)
{
	return zdpu_ceil_div(plane->box.rows.end, segment->mg->target->pp * plane->stride);
}

/* Whether the lines of each input are, in order and without a gap, those of the results. */
static bool is_flat(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	const struct zdpu_window *window = &stage->layer->window;
	const struct zdpu_plane *out = stage->output;

	if (segment->tall || segment->tiling.single_rows || window->kernel[0] > 1 ||
	    window->stride[0] > 1 || window->kernel[1] != window->stride[1] ||
	    window->pad_before[1] || zdpu_restrides(stage) ||
	    zdpu_range_size(out->frame) != count_columns(stage))
		return false;
	for (int i = 0; i < stage->layer->input_count; i++) {
		const struct zdpu_plane *in = stage->inputs[i];

		if (in->origin || in->box.rows.end != out->box.rows.end ||
		    zdpu_range_size(in->frame) != count_columns(stage) * window->stride[1] ||
		    in->frame.begin != out->frame.begin * window->stride[1])
			return false;
	}
	return true;
}

bool zdpu_can_sweep(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	return stage->phases == stage->output->stride && count_laps(segment, stage->output) > 1 &&
	       is_flat(segment, stage);
}

/* The cycles of one instruction for each column, with @rows in its lanes. */
static int column_cycles(const struct zdpu_target *target, const struct zdpu_stage *stage, int rows)
{
	const struct zdpu_layer *layer = stage->layer;

	if (layer->opcode == ZDPU_INSN_CONV)
		return zdpu_max(layer->filters.lines,
				zdpu_ceil_div(rows, target->conv_write_parallel));
	if (stage->shared)
		return zdpu_ceil_div(rows, target->conv_write_parallel);
	return zdpu_range_size(stage->output->box.groups) *
	       zdpu_ceil_div(zdpu_min(rows, target->ap), target->alu_write_parallel);
}

static int lap_lines(const struct zdpu_plane *plane)
{
	return zdpu_range_size(plane->frame) * zdpu_range_size(plane->box.groups) * plane->stride *
	       zdpu_stack_size(plane);
}

/* A power of two, so that the blocks of neighbouring planes end together, but for corrections. */
static int choose_laps(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	const struct zdpu_target *target = segment->mg->target;
	int longest = zdpu_max(MAX_LENGTH / zdpu_range_size(stage->inputs[0]->frame), 1);
	int all = count_laps(segment, stage->output), lines = lap_lines(stage->output), laps = 1;
	int64_t cycles = (int64_t)count_columns(stage) * column_cycles(target, stage, target->pp);

	for (int i = 0; i < stage->layer->input_count; i++)
		lines = zdpu_max(lines, lap_lines(stage->inputs[i]));
	while (laps < all && laps * cycles < LONG_CYCLES) {
		int more = zdpu_min(2 * laps, all);

		if ((int64_t)more * lines > segment->tiling.sweep_lines || more > longest)
			break;
		laps = more;
	}
	laps += segment->tiling.extra_laps[stage - segment->stages];
	return zdpu_clamp(laps, 1, zdpu_min(all, longest));
}

static void widen_blocks(const struct zdpu_plane *plane, struct zdpu_segment *segment, int laps)
{
	for (int i = 0; i < zdpu_stack_size(plane); i++) {
		struct zdpu_plane *piece =
			&segment->planes[zdpu_stack_piece(plane, i) - segment->planes];

		piece->laps = zdpu_max(piece->laps, laps);
	}
}

static void plan_sweeps(struct zdpu_segment *segment)
{
	zdpu_for_each_stage(stage, segment) {
		int laps = zdpu_can_sweep(segment, stage) ? choose_laps(segment, stage) : 1;

		stage->sweeps = laps > 1;
		widen_blocks(stage->output, segment, laps);
		for (int i = 0; i < stage->layer->input_count; i++)
			widen_blocks(stage->inputs[i], segment, laps);
	}
}

static struct zdpu_tail find_tail(const struct zdpu_segment *segment,
				  const struct zdpu_stage *stage)
{
	const struct zdpu_window *window = &stage->layer->window;
	int height = stage->output->box.rows.end, pp = segment->mg->target->pp;

	return (struct zdpu_tail){
		.row = height - height % pp,
		.rows = height % pp,
		.columns = count_columns(stage),
		.lanes = pp,
		.gap = (window->kernel[1] - 1) / window->stride[1],
	};
}

/* Whether its inputs can be dealt out just as its results are. */
static bool can_deal_in_place(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	return stage->layer->window.stride[1] == 1 && stage->phases == 1 && is_flat(segment, stage);
}

/* The height of the kernel becomes the stride_h. */
static bool can_gather(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	const struct zdpu_layer *layer = stage->layer;

	return !segment->tall && !segment->tiling.single_rows && stage->phases == 1 &&
	       zdpu_layer_pieces(layer) == 1 && layer->window.kernel[0] <= ZDPU_PROVEN_STRIDE &&
	       (layer->window.kernel[0] == 1 || layer->window.kernel[0] >= layer->window.stride[1]);
}

/* The cycles that the conv engine saves if @stage deals @tail out. This sets its length. */
static int64_t dealing_gain(const struct zdpu_segment *segment, const struct zdpu_stage *stage,
			    struct zdpu_tail *tail)
{
	const struct zdpu_target *target = segment->mg->target;
	const struct zdpu_layer *layer = stage->layer;

	if (!tail->rows || layer->opcode != ZDPU_INSN_CONV || layer->trim ||
	    !(can_deal_in_place(segment, stage) || can_gather(segment, stage)))
		return 0;
	tail->length = zdpu_tail_least_length(*tail);
	if (zdpu_gathered_columns(&layer->window, tail) * layer->inputs[0]->groups > MAX_PITCH)
		return 0;
	return ((int64_t)tail->columns * column_cycles(target, stage, tail->rows) -
		(int64_t)tail->length * column_cycles(target, stage, target->pp)) *
	       zdpu_range_size(stage->output->box.groups);
}

bool zdpu_can_deal(const struct zdpu_segment *segment, const struct zdpu_stage *stage)
{
	struct zdpu_tail tail = find_tail(segment, stage);

	return dealing_gain(segment, stage, &tail) > ZDPU_OPERATION_CYCLES;
}

/* What the misc engine takes to bring the input to the lanes and the results back. */
static int64_t copying_cycles(const struct zdpu_segment *segment, const struct zdpu_stage *stage,
			      const struct zdpu_tail *tail)
{
	struct zdpu_step step = { ZDPU_STEP_COLLECT, stage->layer, stage->output->map,
				  .box = stage->output->box, .tail = *tail };
	int64_t cycles = zdpu_cost_of_step(segment->mg, &step).cycles;

	step.box = stage->inputs[0]->box;
	if (!can_deal_in_place(segment, stage)) {
		step.kind = ZDPU_STEP_GATHER;
		return cycles + zdpu_cost_of_step(segment->mg, &step).cycles;
	}
	/* The wider of the two is likely to be dealt out for its other users too. */
	return 2 * zdpu_min(cycles, zdpu_cost_of_step(segment->mg, &step).cycles);
}

static bool conv_deals(const struct zdpu_segment *segment, const struct zdpu_stage *stage,
		       struct zdpu_tail *tail)
{
	int price = segment->tiling.tail_price;
	int64_t gain = price ? dealing_gain(segment, stage, tail) : 0;

	if (gain <= ZDPU_OPERATION_CYCLES)
		return false;
	return (100 * gain >= price * copying_cycles(segment, stage, tail)) !=
	       (segment->tiling.other_tails >> (stage - segment->stages) & 1);
}

/* The misc engine gains nothing itself, but it need not have a dealt input collected first. */
static bool follows_dealer(const struct zdpu_segment *segment, const struct zdpu_stage *stage,
			   struct zdpu_tail *tail)
{
	for (int i = 0; i < stage->layer->input_count; i++) {
		const struct zdpu_stage *writer = stage->inputs[i]->writer;

		if (writer && zdpu_deals_in_place(writer)) {
			tail->length = writer->tail.length;
			return stage->output->stride == 1 && can_deal_in_place(segment, stage);
		}
	}
	return false;
}

/* Results for rows that are not there can take less time than an instruction for the tail. */
static bool sweeps_past_end(const struct zdpu_segment *segment, const struct zdpu_stage *stage,
			    const struct zdpu_tail *tail)
{
	const struct zdpu_target *target = segment->mg->target;
	int more =
		column_cycles(target, stage, target->pp) - column_cycles(target, stage, tail->rows);

	return stage->sweeps && stage->phases == 1 && tail->rows &&
	       tail->row / target->pp % stage->output->laps &&
	       tail->columns * more < ZDPU_OPERATION_CYCLES;
}

static void plan_tail(const struct zdpu_segment *segment, struct zdpu_stage *stage)
{
	struct zdpu_tail tail = find_tail(segment, stage);

	if (stage->layer->opcode != ZDPU_INSN_CONV) {
		if (follows_dealer(segment, stage, &tail))
			stage->tail = tail;
	} else if (conv_deals(segment, stage, &tail)) {
		stage->tail = tail;
		stage->gathers = !can_deal_in_place(segment, stage);
		stage->sweeps &= !stage->gathers;
	} else if (sweeps_past_end(segment, stage, &tail)) {
		stage->tail = tail;
		stage->tail.length = tail.columns;
	}
}

static bool stays_dealt(const struct zdpu_segment *segment, const struct zdpu_plane *plane)
{
	for (uint64_t readers = plane->readers; readers; readers &= readers - 1)
		if (!zdpu_deals_in_place(&segment->stages[__builtin_ctzll(readers)]))
			return false;
	return !plane->saved && zdpu_deals_in_place(plane->writer);
}

void zdpu_tile_plan_lanes(struct zdpu_segment *segment)
{
	for (int i = 0; i < segment->plane_count; i++)
		segment->planes[i].laps = 1;
	zdpu_for_each_stage(stage, segment) {
		stage->sweeps = false;
		stage->tail.length = 0;
		stage->gathers = false;
	}
	if (segment->tiling.sweep_lines)
		plan_sweeps(segment);
	if (segment->tiling.sweep_lines || segment->tiling.tail_price)
		zdpu_for_each_stage(stage, segment)
			plan_tail(segment, stage);
	zdpu_for_each_stage(stage, segment)
		stage->output->dealt_length =
			stays_dealt(segment, stage->output) ? stage->tail.length : 0;
}
