// SPDX-License-Identifier: MIT
/* The steps of a walk that load rows and parameters, and save rows. */
#include "codegen/tiling/walk_steps.h"

static int load_into(struct zdpu_walk *walk, const struct zdpu_step *step,
		     const struct zdpu_plane *plane, struct zdpu_block *block)
{
	struct zdpu_span span;
	int ret = zdpu_walk_step(walk, step, plane, block->idle_from, &span);

	zdpu_note_made(block, span);
	return ret;
}

int zdpu_load_rows(struct zdpu_walk *walk, const struct zdpu_plane *plane, int end)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	struct zdpu_step step = { .kind = ZDPU_STEP_LOAD, .map = plane->map, .box = plane->box };
	int row = state->rows_done, ret = zdpu_plane_extend(walk, plane, row, 0);

	/* One LOAD brings a row of every lap. */
	if (walk->segment.laps > 1)
		end = plane->box.rows.end;
	step.layer = walk->segment.stages[__builtin_ctzll(plane->readers)].layer;
	step.box.rows = (struct zdpu_range){ row, zdpu_min(end, zdpu_block_end(walk, plane, row)) };
	state->rows_done = step.box.rows.end;
	for (struct zdpu_range left = plane->box.groups; !ret && left.begin < left.end;
	     left.begin = step.box.groups.end) {
		step.box.groups = zdpu_within_part(plane, left);
		zdpu_plane_placement(walk, plane, step.box.rows, left.begin, &step.out);
		ret = load_into(walk, &step, plane, zdpu_block_at(walk, plane, row, left.begin));
	}
	return ret;
}

static int save_to(struct zdpu_walk *walk, const struct zdpu_plane *plane, struct zdpu_range rows,
		   const struct zdpu_view *view)
{
	struct zdpu_step step = { ZDPU_STEP_SAVE, plane->writer->layer, plane->map, view };
	int ret = 0;

	step.box = (struct zdpu_box){ rows, plane->share.columns };
	for (struct zdpu_range left = plane->share.groups; !ret && left.begin < left.end;
	     left.begin = step.box.groups.end) {
		struct zdpu_block *block = zdpu_block_at(walk, plane, rows.begin, left.begin);
		struct zdpu_span span;

		step.box.groups = zdpu_within_part(plane, left);
		zdpu_plane_placement(walk, plane, rows, left.begin, &step.out);
		ret = zdpu_walk_step(walk, &step, plane, block->made.end, &span);
		zdpu_note_use(block, span.end);
	}
	return ret;
}

/* Rows wait until their partners in the next bank are done too. */
int zdpu_save_rows(struct zdpu_walk *walk, const struct zdpu_plane *plane)
{
	struct zdpu_plane_state *state = zdpu_plane_state(walk, plane);
	int end = state->rows_done, ret = 0;

	if (end < plane->box.rows.end)
		end -= (end - plane->origin) % (2 * plane->stride);
	while (!ret && state->rows_saved < end) {
		struct zdpu_range rows = { state->rows_saved,
					   zdpu_min(end, zdpu_block_end(walk, plane,
									state->rows_saved)) };

		state->rows_saved = rows.end;
		if (plane->spilled)
			ret = save_to(walk, plane, rows, &plane->map->home);
		zdpu_vec_for_each(view, &plane->map->destinations)
			ret = ret ?: save_to(walk, plane, rows, view);
	}
	return ret;
}

static int load_bundle(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass)
{
	const struct zdpu_stage *owner = pass->stage->owner;
	struct zdpu_step step = { ZDPU_STEP_BUNDLE, owner->layer, owner->layer->output };
	int ret = zdpu_block_take(walk, pass->weights, ZDPU_RING_FILTERS, owner->bundle.lines);

	ret = ret ?: zdpu_block_take(walk, pass->bias, ZDPU_RING_BIAS, owner->bundle.groups);
	step.bundle = owner->bundle;
	step.weights = pass->weights->line;
	step.bias = pass->bias->line;
	return ret ?: load_into(walk, &step, NULL, pass->weights);
}

static int load_diagonals(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass)
{
	const struct zdpu_target *target = walk->segment.mg->target;
	const struct zdpu_stage *stage = pass->stage;
	struct zdpu_step step = { ZDPU_STEP_DIAGONALS, stage->layer, stage->layer->output };
	int ret;

	step.box.groups = (struct zdpu_range){ zdpu_first_shared_group(stage), pass->groups.end };
	step.in[0].planar = stage->inputs[0]->planar;
	step.bundle.banks =
		zdpu_min(zdpu_range_size(zdpu_group_channels(target, step.map, step.box.groups)),
			 target->cp);
	step.bundle.lines = stage->shared * zdpu_diagonal_lines(stage);
	ret = zdpu_block_take(walk, pass->diagonals, ZDPU_RING_FILTERS, step.bundle.lines);
	step.weights = pass->diagonals->line;
	return ret ?: load_into(walk, &step, NULL, pass->diagonals);
}

int zdpu_load_parameters(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass)
{
	const struct zdpu_layer *layer = pass->stage->layer;
	struct zdpu_step step = { ZDPU_STEP_BIAS, layer, layer->output };
	bool conv = layer->opcode == ZDPU_INSN_CONV;
	int lines, ret = 0;

	if (pass->stage->owner->bundle.members)
		return pass->weights->ring < 0 ? load_bundle(walk, pass) : 0;
	if (zdpu_reads_bias(pass->stage) && pass->bias->ring < 0) {
		step.box.groups = pass->stage->output->box.groups;
		ret = zdpu_block_take(walk, pass->bias, ZDPU_RING_BIAS,
				      zdpu_range_size(step.box.groups));
		step.bias = pass->bias->line;
		ret = ret ?: load_into(walk, &step, NULL, pass->bias);
	}
	if (!ret && pass->stage->shared && pass->diagonals->ring < 0)
		ret = load_diagonals(walk, pass);
	if (ret || !layer->weights.store || pass->weights->ring >= 0 ||
	    zdpu_first_shared_group(pass->stage) == pass->groups.begin)
		return ret;
	step.kind = ZDPU_STEP_WEIGHTS;
	step.box.groups = pass->groups;
	lines = zdpu_range_size(pass->groups) *
		(conv ? layer->filters.lines : zdpu_layer_taps(layer));
	ret = zdpu_block_take(walk, pass->weights, conv ? ZDPU_RING_FILTERS : ZDPU_RING_TAPS,
			      lines);
	step.weights = pass->weights->line;
	return ret ?: load_into(walk, &step, NULL, pass->weights);
}
