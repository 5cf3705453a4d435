// SPDX-License-Identifier: MIT
/* The steps of a walk that copy the pieces of a tail, or clear the margins of a signal. */
#include "codegen/tiling/walk_steps.h"

/* Copies the pieces of a tail within @plane: to their lanes, or back to their rows. */
static int move_tail(struct zdpu_walk *walk, const struct zdpu_stage *stage,
		     const struct zdpu_plane *plane, struct zdpu_range left,
		     enum zdpu_step_kind kind)
{
	struct zdpu_step step = { kind, stage->layer, plane->map, .tail = stage->tail };
	int ret = 0;

	step.box = (struct zdpu_box){ { step.tail.row, plane->box.rows.end }, plane->box.columns };
	for (; !ret && left.begin < left.end; left.begin = step.box.groups.end) {
		struct zdpu_block *block = zdpu_block_at(walk, plane, step.tail.row, left.begin);
		struct zdpu_span span;

		step.box.groups = zdpu_within_part(plane, left);
		zdpu_plane_placement(walk, plane, step.box.rows, left.begin, &step.out);
		ret = zdpu_walk_step(walk, &step, plane, block->made.end, &span);
		zdpu_note_made(block, span);
	}
	return ret;
}

int zdpu_deal_inputs(struct zdpu_walk *walk, const struct zdpu_stage *stage)
{
	int ret = 0;

	for (int i = 0; !ret && i < stage->layer->input_count; i++) {
		struct zdpu_plane_state *state = zdpu_plane_state(walk, stage->inputs[i]);

		if (!state->dealt)
			ret = move_tail(walk, stage, stage->inputs[i], stage->inputs[i]->box.groups,
					ZDPU_STEP_DEAL);
		state->dealt = true;
	}
	return ret;
}

static bool is_read_by_channels(const struct zdpu_walk *walk, const struct zdpu_plane *plane)
{
	for (uint64_t readers = plane->readers; readers; readers &= readers - 1)
		if (walk->segment.stages[__builtin_ctzll(readers)].layer->opcode != ZDPU_INSN_CONV)
			return true;
	return false;
}

/* After @groups are made. The misc engine can go on with some groups before the others are. */
int zdpu_collect_results(struct zdpu_walk *walk, const struct zdpu_stage *stage,
			 struct zdpu_range groups)
{
	const struct zdpu_plane *out = stage->output;
	bool last = groups.end == out->box.groups.end;

	if (last) {
		zdpu_block_release(walk, &walk->windows);
		zdpu_plane_state(walk, out)->dealt = !stage->gathers;
	}
	if (out->dealt_length)
		return 0;
	if (is_read_by_channels(walk, out))
		return move_tail(walk, stage, out, groups, ZDPU_STEP_COLLECT);
	return last ? move_tail(walk, stage, out, out->box.groups, ZDPU_STEP_COLLECT) : 0;
}

/* Each bank holds the rows under one lane's windows. */
struct zdpu_placement zdpu_place_windows(const struct zdpu_walk *walk,
					 const struct zdpu_stage *stage)
{
	const struct zdpu_window *window = &stage->layer->window;
	int groups = stage->inputs[0]->map->groups;
	int width = zdpu_gathered_columns(window, &stage->tail);

	return (struct zdpu_placement){ .bank_group = walk->windows.ring,
					.stride = window->kernel[0],
					.laps = 1,
					.width = width,
					.jump = groups,
					.group_jump = 1,
					.pitch = width * groups,
					.blocks = { walk->windows.line } };
}

/* If there is no room for the windows, the tail is made on its own lanes after all. */
int zdpu_gather_windows(struct zdpu_walk *walk, struct zdpu_stage *stage)
{
	const struct zdpu_plane *in = stage->inputs[0], *out = stage->output;
	struct zdpu_step step = { ZDPU_STEP_GATHER, stage->layer, in->map, .tail = stage->tail };
	struct zdpu_operands operands;
	struct zdpu_span span;
	int ret = zdpu_plane_extend(walk, out, step.tail.row, 0);

	step.out = zdpu_place_windows(walk, stage);
	if (ret || zdpu_block_take_spare(walk, &walk->windows, step.out.stride * step.out.pitch)) {
		stage->tail.length = 0;
		return ret;
	}
	step.out.bank_group = walk->windows.ring;
	step.out.blocks[0] = walk->windows.line;
	step.box = (struct zdpu_box){ { step.tail.row, out->box.rows.end },
				      out->box.columns,
				      in->box.groups };
	zdpu_find_operands(walk, stage, &step, &operands);
	ret = zdpu_walk_step(walk, &step, in, zdpu_max(operands.ready, walk->windows.idle_from),
			     &span);
	zdpu_note_made(&walk->windows, span);
	for (int i = 0; i < operands.count; i++)
		zdpu_note_use(operands.blocks[i], span.end);
	return ret;
}

static int clear_rows(struct zdpu_walk *walk, const struct zdpu_stage *stage,
		      struct zdpu_range rows)
{
	const struct zdpu_plane *in = stage->inputs[0];
	struct zdpu_step step = { ZDPU_STEP_CLEAR, stage->layer, in->map, .box.rows = rows };
	int ret = 0;

	for (struct zdpu_range left = in->box.groups;
	     !ret && rows.begin < rows.end && left.begin < left.end;
	     left.begin = step.box.groups.end) {
		struct zdpu_span span;

		step.box.groups = zdpu_within_part(in, left);
		zdpu_plane_placement(walk, in, rows, left.begin, &step.out);
		ret = zdpu_walk_step(walk, &step, in,
				     zdpu_block_at(walk, in, 0, left.begin)->idle_from, &span);
	}
	return ret;
}

int zdpu_clear_margins(struct zdpu_walk *walk, const struct zdpu_stage *stage)
{
	struct zdpu_range reach =
		zdpu_window_reach(&stage->layer->window, 0, stage->output->box.rows);
	struct zdpu_range above = { reach.begin, 0 };
	struct zdpu_range below = { stage->inputs[0]->map->height, reach.end };

	return clear_rows(walk, stage, above) ?: clear_rows(walk, stage, below);
}
