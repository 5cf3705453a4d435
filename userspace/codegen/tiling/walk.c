// SPDX-License-Identifier: MIT
/*
 * Rows are made on demand. To advance a stage by one instruction's rows, the stages before it are
 * advanced as far as its window reaches, so that only a few blocks of each plane are ever present.
 * The recursion is no deeper than a segment is long.
 */
#include "codegen/tiling/walk.h"

#include <string.h>

#include "isa/timing.h"

/* Filters are loaded about this many lines at a time. Below 43, fetching a LOAD takes longer. */
#define CHUNK_LINES 256
#define SMALL_CHUNK_LINES 80
/* A map of few bands is pipelined by channels too, in pieces of at least this many cycles. */
#define FEW_BANDS 4
#define PIECE_CYCLES (14L * ZDPU_OPERATION_CYCLES)
#define SAMPLED_STRIPS 3
#define SAMPLED_SLICES 2

static int advance(struct zdpu_walk *walk, struct zdpu_stage *stage);

static struct zdpu_stage_state *stage_state(struct zdpu_walk *walk, const struct zdpu_stage *stage)
{
	return &walk->stages[stage - walk->segment.stages];
}

/* Notes the cycles for which @engine reads and writes the part of @plane that is at @place. */
static void tally_ports(struct zdpu_walk *walk, const struct zdpu_plane *plane,
			const struct zdpu_placement *place, enum zdpu_engine engine, int64_t reads,
			int64_t writes)
{
	struct zdpu_port_cycles *part =
		&walk->uses[zdpu_part_index(&walk->segment, plane, place->planar)].ports;
	struct zdpu_port_cycles *group = &walk->timeline.tally.ports[place->bank_group];

	part->reads[engine] += reads;
	part->writes[engine] += writes;
	group->reads[engine] += reads;
	group->writes[engine] += writes;
}

/* The first piece of a stack stands for all. */
static int count_placements(const struct zdpu_layer *layer)
{
	return layer->input_count / zdpu_layer_pieces(layer);
}

/* Times and records @step. @plane is the one at its @out, or NULL if it loads parameters. */
static int run(struct zdpu_walk *walk, const struct zdpu_step *step, const struct zdpu_plane *plane,
	       int64_t ready, struct zdpu_span *span)
{
	struct zdpu_step_cost cost = zdpu_cost_of_step(walk->segment.mg, step);
	bool computes = step->kind == ZDPU_STEP_COMPUTE;

	*span = zdpu_timeline_run(&walk->timeline, &cost, ready);
	if (plane)
		tally_ports(walk, plane, &step->out, cost.engine, computes ? 0 : cost.reads,
			    cost.writes);
	for (int i = 0; computes && i < count_placements(step->layer); i++)
		tally_ports(walk, plane->writer->inputs[i], &step->in[i], cost.engine, cost.reads,
			    0);
	if (!walk->steps)
		return 0;
	if (zdpu_check_code_size(walk->steps->list.count * ZDPU_LEAST_TASK_BYTES, walk->err))
		return walk->err->code;
	return zdpu_vec_push(&walk->steps->list, *step, walk->err);
}

static void note_use(struct zdpu_block *block, int64_t until)
{
	block->last_use = zdpu_max(block->last_use, until);
}

static void note_made(struct zdpu_block *block, struct zdpu_span span)
{
	block->made.begin = zdpu_min(block->made.begin, span.begin);
	block->made.end = zdpu_max(block->made.end, span.end);
	note_use(block, span.end);
}

static int load_into(struct zdpu_walk *walk, const struct zdpu_step *step,
		     const struct zdpu_plane *plane, struct zdpu_block *block)
{
	struct zdpu_span span;
	int ret = run(walk, step, plane, block->idle_from, &span);

	note_made(block, span);
	return ret;
}

/* The first of @groups that lie in one part of @plane. */
static struct zdpu_range within_part(const struct zdpu_plane *plane, struct zdpu_range groups)
{
	struct zdpu_range part = zdpu_part_groups(plane, zdpu_is_planar(plane, groups.begin));

	return (struct zdpu_range){ groups.begin, zdpu_min(groups.end, part.end) };
}

static int load_rows(struct zdpu_walk *walk, const struct zdpu_plane *plane, int end)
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
		step.box.groups = within_part(plane, left);
		zdpu_plane_placement(walk, plane, step.box.rows, left.begin, &step.out);
		ret = load_into(walk, &step, plane, zdpu_block_at(walk, plane, row, left.begin));
	}
	return ret;
}

/* Has the rows of @plane before @end present. */
static int demand(struct zdpu_walk *walk, const struct zdpu_plane *plane, int end)
{
	int ret = 0;

	end = zdpu_min(end, plane->box.rows.end);
	while (!ret && zdpu_plane_state(walk, plane)->rows_done < end)
		ret = plane->writer ? advance(walk, plane->writer) : load_rows(walk, plane, end);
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

		step.box.groups = within_part(plane, left);
		zdpu_plane_placement(walk, plane, rows, left.begin, &step.out);
		ret = run(walk, &step, plane, block->made.end, &span);
		note_use(block, span.end);
	}
	return ret;
}

/* Rows wait until their partners in the next bank are done too. */
static int save_rows(struct zdpu_walk *walk, const struct zdpu_plane *plane)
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

static int sweep_end(const struct zdpu_walk *walk, const struct zdpu_stage *stage, int row)
{
	int end = zdpu_min(zdpu_block_end(walk, stage->output, row), stage->output->box.rows.end);

	if (walk->segment.tall && !zdpu_restrides(stage))
		return end;
	for (int i = 0; i < stage->layer->input_count; i++)
		end = zdpu_min(end, zdpu_block_end(walk, stage->inputs[i], row));
	return end;
}

/* The result rows from @row on that one instruction can do, or one for each phase. */
static struct zdpu_range band_at(const struct zdpu_walk *walk, const struct zdpu_stage *stage,
				 int row)
{
	const struct zdpu_target *target = walk->segment.mg->target;
	const struct zdpu_window *window = &stage->layer->window;
	const struct zdpu_plane *in = stage->inputs[0], *out = stage->output;
	int lap = zdpu_lap_rows(walk, out), extent = zdpu_window_extent(window, 0), top, lanes;
	int end = zdpu_min(row + lap - (row - out->origin) % lap, out->box.rows.end);

	if (stage->sweeps)
		return (struct zdpu_range){ row, sweep_end(walk, stage, row) };
	if (stage->tail.length && !stage->gathers && row == stage->tail.row)
		return (struct zdpu_range){ row, end };
	top = row * window->stride[0] - window->pad_before[0] - in->origin;
	top = zdpu_mod(top, zdpu_lap_rows(walk, in));
	if (zdpu_restrides(stage))
		return (struct zdpu_range){ row,
					    zdpu_min(row + zdpu_lap_rows(walk, in) - top, end) };
	extent += (zdpu_min(stage->phases, end - row) - 1) * window->stride[0];
	lanes = zdpu_most_lanes(target, stage->shared ? ZDPU_INSN_CONV : stage->layer->opcode,
				in->stride, top, extent);
	/* The next block may be in another group of banks. */
	if (!in->spanned)
		lanes = zdpu_min(lanes, target->pp - (top + extent - 1) / in->stride);
	return (struct zdpu_range){ row, zdpu_min(row + lanes * stage->phases, end) };
}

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

		step.box.groups = within_part(plane, left);
		zdpu_plane_placement(walk, plane, step.box.rows, left.begin, &step.out);
		ret = run(walk, &step, plane, block->made.end, &span);
		note_made(block, span);
	}
	return ret;
}

static int deal_inputs(struct zdpu_walk *walk, const struct zdpu_stage *stage)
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
static int collect_results(struct zdpu_walk *walk, const struct zdpu_stage *stage,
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

/* One use of some weights: groups of a stage's results, and what they need in the banks. */
struct weight_pass {
	struct zdpu_stage *stage;
	struct zdpu_range groups;
	struct zdpu_block *weights, *diagonals, *bias;
};

static int first_shared_group(const struct zdpu_stage *stage)
{
	return stage->output->box.groups.end - stage->shared;
}

static int load_bundle(struct zdpu_walk *walk, const struct weight_pass *pass)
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

static int load_diagonals(struct zdpu_walk *walk, const struct weight_pass *pass)
{
	const struct zdpu_target *target = walk->segment.mg->target;
	const struct zdpu_stage *stage = pass->stage;
	struct zdpu_step step = { ZDPU_STEP_DIAGONALS, stage->layer, stage->layer->output };
	int ret;

	step.box.groups = (struct zdpu_range){ first_shared_group(stage), pass->groups.end };
	step.in[0].planar = stage->inputs[0]->planar;
	step.bundle.banks =
		zdpu_min(zdpu_range_size(zdpu_group_channels(target, step.map, step.box.groups)),
			 target->cp);
	step.bundle.lines = stage->shared * zdpu_diagonal_lines(stage);
	ret = zdpu_block_take(walk, pass->diagonals, ZDPU_RING_FILTERS, step.bundle.lines);
	step.weights = pass->diagonals->line;
	return ret ?: load_into(walk, &step, NULL, pass->diagonals);
}

static int load_parameters(struct zdpu_walk *walk, const struct weight_pass *pass)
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
	    first_shared_group(pass->stage) == pass->groups.begin)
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

/* The blocks that a step reads, and when what it needs of them is there. */
struct operands {
	int count;
	struct zdpu_block *blocks[ZDPU_MAX_LAYER_INPUTS * ZDPU_INPUT_BASES];
	int64_t ready;
};

/* When the groups of @part that come before @end are there. */
static int64_t groups_ready(const struct zdpu_block *block, struct zdpu_range part, int end)
{
	int64_t span = block->by_channels ? block->made.end - block->made.begin : 0;

	return block->made.end -
	       span * zdpu_max(part.end - end, 0) / zdpu_max(zdpu_range_size(part), 1);
}

static void find_operands(struct zdpu_walk *walk, const struct zdpu_stage *stage,
			  struct zdpu_step *step, struct operands *operands)
{
	struct zdpu_range rows = zdpu_window_reach(&stage->layer->window, 0, step->box.rows);
	int group = zdpu_source_group(stage->layer, step->box.groups.begin);

	operands->count = 0;
	operands->ready = 0;
	for (int i = 0; i < stage->layer->input_count; i++) {
		const struct zdpu_plane *in = stage->inputs[i];
		struct zdpu_range part = zdpu_part_groups(in, zdpu_is_planar(in, group));
		int needed = step->opcode == ZDPU_INSN_CONV && !in->planar ?
				     part.end :
				     group + zdpu_range_size(step->box.groups);
		int end = zdpu_min(rows.end, in->box.rows.end);

		for (int row = zdpu_max(rows.begin, 0); row < end;
		     row = zdpu_block_end(walk, in, row)) {
			struct zdpu_block *block = zdpu_block_at(walk, in, row, group);

			operands->blocks[operands->count++] = block;
			operands->ready =
				zdpu_max(operands->ready, groups_ready(block, part, needed));
		}
		if (i < count_placements(stage->layer))
			zdpu_plane_placement(walk, in, rows, group, &step->in[i]);
	}
}

/* Points @step at its weights and bias, and returns the block of the weights. */
static struct zdpu_block *find_parameters(const struct weight_pass *pass, struct zdpu_step *step)
{
	const struct zdpu_stage *stage = pass->stage;
	int group = step->box.groups.begin;

	step->bias =
		pass->bias->line + stage->bias_offset + group - stage->output->box.groups.begin;
	if (step->opcode != stage->layer->opcode) {
		step->weights = pass->diagonals->line +
				(group - first_shared_group(stage)) * zdpu_diagonal_lines(stage);
		return pass->diagonals;
	}
	step->weights = pass->weights->line + stage->weights_offset +
			(group - pass->groups.begin) * (stage->layer->filters.lines ?: 1);
	step->weights_pitch = zdpu_range_size(pass->groups);
	return pass->weights;
}

/* Each bank holds the rows under one lane's windows. */
static struct zdpu_placement place_windows(const struct zdpu_walk *walk,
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
static int gather_windows(struct zdpu_walk *walk, struct zdpu_stage *stage)
{
	const struct zdpu_plane *in = stage->inputs[0], *out = stage->output;
	struct zdpu_step step = { ZDPU_STEP_GATHER, stage->layer, in->map, .tail = stage->tail };
	struct operands operands;
	struct zdpu_span span;
	int ret = zdpu_plane_extend(walk, out, step.tail.row, 0);

	step.out = place_windows(walk, stage);
	if (ret || zdpu_block_take_spare(walk, &walk->windows, step.out.stride * step.out.pitch)) {
		stage->tail.length = 0;
		return ret;
	}
	step.out.bank_group = walk->windows.ring;
	step.out.blocks[0] = walk->windows.line;
	step.box = (struct zdpu_box){ { step.tail.row, out->box.rows.end },
				      out->box.columns,
				      in->box.groups };
	find_operands(walk, stage, &step, &operands);
	ret = run(walk, &step, in, zdpu_max(operands.ready, walk->windows.idle_from), &span);
	note_made(&walk->windows, span);
	for (int i = 0; i < operands.count; i++)
		note_use(operands.blocks[i], span.end);
	return ret;
}

/* Whether @rows end with a tail that is to be made on all the lanes. */
static bool has_tail(const struct zdpu_stage *stage, struct zdpu_range rows)
{
	return stage->tail.length && rows.end == stage->output->box.rows.end &&
	       (stage->sweeps ? rows.begin <= stage->tail.row : rows.begin == stage->tail.row);
}

static void find_inputs(struct zdpu_walk *walk, const struct zdpu_stage *stage,
			struct zdpu_step *step, struct operands *operands)
{
	if (has_tail(stage, step->box.rows))
		step->tail = stage->tail;
	step->gathered = step->tail.length && stage->gathers;
	if (!step->gathered) {
		find_operands(walk, stage, step, operands);
		return;
	}
	step->in[0] = place_windows(walk, stage);
	*operands = (struct operands){ 1, { &walk->windows }, walk->windows.made.end };
}

/* @groups lie in one part of each plane, and are one engine's. */
static int compute_groups(struct zdpu_walk *walk, const struct weight_pass *pass,
			  struct zdpu_range rows, struct zdpu_range groups)
{
	const struct zdpu_stage *stage = pass->stage;
	const struct zdpu_plane *out = stage->output;
	struct zdpu_step step = { ZDPU_STEP_COMPUTE, stage->layer, out->map };
	struct zdpu_block *result, *weights;
	struct operands operands;
	struct zdpu_span span;
	int64_t ready;
	int ret;

	step.box = (struct zdpu_box){ rows, out->box.columns, groups };
	step.opcode =
		groups.begin < first_shared_group(stage) ? stage->layer->opcode : ZDPU_INSN_CONV;
	step.phases = stage->phases;
	step.sweeps = stage->sweeps;
	step.unpadded = stage->unpadded;
	find_inputs(walk, stage, &step, &operands);
	weights = find_parameters(pass, &step);
	ready = zdpu_max(operands.ready, zdpu_max(weights->made.end, pass->bias->made.end));
	ret = zdpu_plane_extend(
		walk, out, rows.begin,
		zdpu_timeline_next_idle(&walk->timeline, zdpu_opcode_engine(step.opcode), ready));
	if (ret)
		return ret;
	zdpu_plane_placement(walk, out, rows, groups.begin, &step.out);
	result = zdpu_block_at(walk, out, rows.begin, groups.begin);
	result->by_channels = stage->layer->opcode == ZDPU_INSN_CONV;
	if (out->laps > 1 && groups.begin == out->box.groups.begin)
		result->made.begin = INT64_MAX;

	ret = run(walk, &step, out, zdpu_max(ready, result->idle_from), &span);
	note_made(result, span);
	note_use(weights, span.end);
	note_use(pass->bias, span.end);
	for (int i = 0; i < operands.count; i++)
		note_use(operands.blocks[i], span.end);
	return ret;
}

/* The first of @groups whose @sources follow each other. */
static struct zdpu_range within_run(const int *sources, struct zdpu_range groups)
{
	int end = groups.begin + 1;

	while (end < groups.end && sources[end] == sources[end - 1] + 1)
		end++;
	return (struct zdpu_range){ groups.begin, end };
}

static int compute_parts(struct zdpu_walk *walk, const struct weight_pass *pass,
			 struct zdpu_range rows, struct zdpu_range left)
{
	const struct zdpu_stage *stage = pass->stage;
	int ret = 0;

	while (!ret && left.begin < left.end) {
		struct zdpu_range groups = within_part(stage->output, left);

		for (int i = 0; !zdpu_mixes_groups(stage->layer) && i < stage->layer->input_count;
		     i++)
			groups = within_part(stage->inputs[i], groups);
		if (stage->layer->sources)
			groups = within_run(stage->layer->sources, groups);
		ret = compute_groups(walk, pass, rows, groups);
		left.begin = groups.end;
	}
	return ret;
}

/* Whether an input of @stage is made a few groups of channels at a time. */
static bool follows_conv(const struct zdpu_tiling *tiling, const struct zdpu_stage *stage)
{
	for (int i = 0; i < stage->layer->input_count; i++) {
		const struct zdpu_stage *writer = stage->inputs[i]->writer;

		if (writer && (writer->layer->opcode == ZDPU_INSN_CONV || tiling->all_in_pieces))
			return true;
	}
	return false;
}

/*
 * With many bands, the engines overlap by working on different ones. With few, the misc engine
 * should start on the first channels while a CONV still makes the others.
 */
static int count_pieces(const struct zdpu_walk *walk, const struct zdpu_stage *stage,
			struct zdpu_range rows, int groups)
{
	const struct zdpu_machine_graph *mg = walk->segment.mg;
	int64_t results = (int64_t)zdpu_range_size(stage->output->box.columns) * groups;

	if (stage->layer->opcode == ZDPU_INSN_CONV ||
	    !zdpu_optimises(mg->options, ZDPU_OPT_REORDER) ||
	    zdpu_range_size(stage->output->box.rows) >
		    FEW_BANDS * mg->target->pp * stage->inputs[0]->laps)
		return 1;
	if (stage->sweeps)
		results *= zdpu_ceil_div(zdpu_range_size(rows), zdpu_lap_rows(walk, stage->output));
	if (!follows_conv(&walk->segment.tiling, stage))
		return 1;
	return zdpu_clamp(zdpu_operation_work(results, zdpu_layer_taps(stage->layer),
					      zdpu_min(zdpu_range_size(rows), mg->target->ap),
					      mg->target->alu_write_parallel) /
				  (walk->segment.tiling.piece_cycles ?: PIECE_CYCLES),
			  1, groups);
}

static int compute_pieces(struct zdpu_walk *walk, const struct weight_pass *pass,
			  struct zdpu_range rows, struct zdpu_range groups)
{
	int pieces = count_pieces(walk, pass->stage, rows, zdpu_range_size(groups)), ret = 0;

	for (int piece = 0; !ret && piece < pieces; piece++)
		ret = compute_parts(walk, pass, rows, zdpu_range_part(groups, piece, pieces));
	return ret;
}

/* Of a shared band, the ALU can start the upper half before the next band's input is there. */
static int compute(struct zdpu_walk *walk, const struct weight_pass *pass, struct zdpu_range rows)
{
	const struct zdpu_stage *stage = pass->stage;
	struct zdpu_range own = { pass->groups.begin, pass->groups.end - stage->shared };
	int half = rows.begin + walk->segment.mg->target->ap * stage->phases, ret = 0;

	if (!stage->shared || stage->layer->window.kernel[0] == 1 || walk->segment.tall)
		half = rows.end;
	if (own.begin < own.end)
		ret = compute_pieces(walk, pass,
				     (struct zdpu_range){ rows.begin, zdpu_min(half, rows.end) },
				     own);
	if (!ret && own.begin < own.end && half < rows.end)
		ret = compute_pieces(walk, pass, (struct zdpu_range){ half, rows.end }, own);
	return ret   ?:
		       compute_parts(walk, pass, rows,
				     (struct zdpu_range){ own.end, pass->groups.end });
}

/* Tells the stage's neighbours that its rows before @end are complete. */
static int finish_rows(struct zdpu_walk *walk, const struct zdpu_stage *stage, int end)
{
	int ret;

	zdpu_plane_state(walk, stage->output)->rows_done = end;
	ret = stage->output->saved ? save_rows(walk, stage->output) : 0;
	for (int i = 0; i < stage->layer->input_count; i++)
		zdpu_plane_trim(walk, stage->inputs[i]);
	zdpu_plane_trim(walk, stage->output);
	return ret;
}

static int demand_inputs(struct zdpu_walk *walk, const struct zdpu_stage *stage,
			 struct zdpu_range rows)
{
	int end = zdpu_window_reach(&stage->layer->window, 0, rows).end, ret = 0;

	/* What is loaded comes last, so that it does not take room while the rest is computed. */
	for (int loaded = 0; loaded < 2; loaded++)
		for (int i = 0; !ret && i < stage->layer->input_count; i++)
			if (loaded == !stage->inputs[i]->writer)
				ret = demand(walk, stage->inputs[i], end);
	return ret;
}

/* The inputs of a tail are put in their lanes once, before its first groups. */
static int compute_tail(struct zdpu_walk *walk, const struct weight_pass *pass,
			struct zdpu_range rows)
{
	struct zdpu_stage *stage = pass->stage;
	int ret = 0;

	if (pass->groups.begin == stage->output->box.groups.begin)
		ret = stage->gathers ? gather_windows(walk, stage) : deal_inputs(walk, stage);
	ret = ret ?: compute(walk, pass, rows);
	return ret || !stage->tail.length ? ret : collect_results(walk, stage, pass->groups);
}

static int run_pass(struct zdpu_walk *walk, const struct weight_pass *pass, struct zdpu_range rows)
{
	bool last = pass->groups.end == pass->stage->output->box.groups.end;
	int ret = load_parameters(walk, pass);

	while (!ret && rows.begin < rows.end) {
		struct zdpu_range band = band_at(walk, pass->stage, rows.begin);

		if (band.end <= band.begin)
			return -ENOSPC;
		if (zdpu_tail_is_dealt(&pass->stage->tail) && has_tail(pass->stage, band))
			ret = compute_tail(walk, pass, band);
		else
			ret = compute(walk, pass, band);
		if (!ret && last)
			ret = finish_rows(walk, pass->stage, band.end);
		rows.begin = band.end;
	}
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

		step.box.groups = within_part(in, left);
		zdpu_plane_placement(walk, in, rows, left.begin, &step.out);
		ret = run(walk, &step, in, zdpu_block_at(walk, in, 0, left.begin)->idle_from,
			  &span);
	}
	return ret;
}

static int clear_margins(struct zdpu_walk *walk, const struct zdpu_stage *stage)
{
	struct zdpu_range reach =
		zdpu_window_reach(&stage->layer->window, 0, stage->output->box.rows);
	struct zdpu_range above = { reach.begin, 0 };
	struct zdpu_range below = { stage->inputs[0]->map->height, reach.end };

	return clear_rows(walk, stage, above) ?: clear_rows(walk, stage, below);
}

static int count_passes(const struct zdpu_walk *walk, const struct zdpu_stage *stage)
{
	int chunk = walk->segment.tiling.small_chunks ? SMALL_CHUNK_LINES : CHUNK_LINES;
	int lines = stage->layer->filters.lines;

	if (!lines || stage->owner->bundle.members)
		return 1;
	return zdpu_ceil_div(zdpu_range_size(stage->output->box.groups),
			     zdpu_max(chunk / lines, 1));
}

static int advance(struct zdpu_walk *walk, struct zdpu_stage *stage)
{
	const struct zdpu_box *box = &stage->output->box;
	struct zdpu_stage_state *state = stage_state(walk, stage->owner);
	struct zdpu_range rows =
		band_at(walk, stage, zdpu_plane_state(walk, stage->output)->rows_done);
	int passes = count_passes(walk, stage), ret;
	bool release = stage->transient;

	if (stage->whole)
		rows.end = box->rows.end;
	if (rows.end <= rows.begin)
		return -ENOSPC;
	ret = demand_inputs(walk, stage, rows);
	if (!ret && stage->unpadded)
		ret = clear_margins(walk, stage);
	if (rows.end == box->rows.end && !walk->keep_weights && !--state->users)
		release = true;

	for (int i = 0; !ret && i < passes; i++) {
		struct weight_pass pass = { stage, zdpu_range_part(box->groups, i, passes),
					    &state->weights[i % ZDPU_LIVE_CHUNKS],
					    &state->diagonals, &state->bias };

		ret = run_pass(walk, &pass, rows);
		if (!ret && release)
			zdpu_block_release(walk, pass.weights);
	}
	if (!ret && release) {
		zdpu_block_release(walk, &state->diagonals);
		zdpu_block_release(walk, &state->bias);
	}
	return ret;
}

/* Of the stages in @component that nothing reads, the one that is furthest behind. */
static struct zdpu_stage *slowest_sink(struct zdpu_walk *walk, uint64_t component)
{
	struct zdpu_stage *slowest = NULL;
	int64_t done = 1, total = 1;

	for (; component; component &= component - 1) {
		struct zdpu_stage *stage = &walk->segment.stages[__builtin_ctzll(component)];
		int rows = zdpu_plane_state(walk, stage->output)->rows_done;

		if (!stage->output->readers && rows * total < done * stage->output->box.rows.end) {
			slowest = stage;
			done = rows;
			total = stage->output->box.rows.end;
		}
	}
	return slowest;
}

static int walk_tile(struct zdpu_walk *walk)
{
	struct zdpu_segment *segment = &walk->segment;
	struct zdpu_stage *sink;
	int ret = 0;

	zdpu_planes_reset(walk);
	zdpu_for_each_stage(stage, segment) {
		stage_state(walk, stage)->users = 0;
		stage_state(walk, stage->owner)->users++;
	}
	zdpu_for_each_stage(stage, segment) {
		if (__builtin_ctzll(stage->component) == stage - segment->stages)
			while (!ret && (sink = slowest_sink(walk, stage->component)))
				ret = advance(walk, sink);
		/* No reader may want its last rows, and yet they must be saved. */
		ret = ret ?: demand(walk, stage->output, INT32_MAX);
	}
	return ret;
}

static int walk_slice(struct zdpu_walk *walk, int slice, struct zdpu_tally *skipped)
{
	struct zdpu_segment *segment = &walk->segment;
	const struct zdpu_tiling *tiling = &segment->tiling;
	int rows = tiling->single_rows ? segment->stages[0].layer->output->height : 1;
	int strips = zdpu_segment_strips(segment);
	int64_t tiles = (int64_t)strips * rows;
	int64_t walked = skipped ? zdpu_min(tiles, SAMPLED_STRIPS) : tiles;
	struct zdpu_tally after_first;

	for (int64_t tile = 0; tile < walked; tile++) {
		int ret = -ENOSPC;

		walk->keep_weights = tiling->weights == ZDPU_WEIGHTS_KEPT && tile + 1 < walked;
		if (zdpu_segment_set_tile(segment, slice, tile % strips, tile / strips))
			ret = walk_tile(walk);
		if (ret)
			return ret;
		if (!tile)
			after_first = walk->timeline.tally;
	}
	if (walked < tiles)
		zdpu_tally_repeat(skipped, &after_first, &walk->timeline.tally, tiles - walked,
				  walked - 1);
	return 0;
}

int zdpu_walk_segment(struct zdpu_walk *walk, struct zdpu_tally *estimate)
{
	static const struct zdpu_tally zero;
	int slices = walk->segment.tiling.slices;
	int walked = estimate ? zdpu_min(slices, SAMPLED_SLICES) : slices;
	struct zdpu_tally before = zero, skipped = zero;

	for (int i = 0; i < walk->segment.count; i++) {
		walk->stages[i].bias = (struct zdpu_block){ .ring = -1 };
		walk->stages[i].weights[0] = walk->stages[i].bias;
		walk->stages[i].diagonals = walk->stages[i].bias;
		for (int chunk = 1; chunk < ZDPU_LIVE_CHUNKS; chunk++)
			walk->stages[i].weights[chunk].ring = -1;
	}
	walk->windows.ring = -1;
	memset(walk->uses, 0, sizeof(*walk->uses) * 2 * walk->segment.plane_count);
	if (estimate)
		*estimate = zero;
	for (int slice = 0; slice < walked; slice++) {
		int ret;

		before = walk->timeline.tally;
		skipped = zero;
		ret = walk_slice(walk, slice, estimate ? &skipped : NULL);
		if (ret)
			return ret;
		if (estimate)
			zdpu_tally_repeat(estimate, &zero, &skipped, 1, 1);
	}
	if (estimate) {
		zdpu_tally_repeat(estimate, &zero, &walk->timeline.tally, 1, 1);
		zdpu_tally_repeat(estimate, &before, &walk->timeline.tally, slices - walked, 1);
		zdpu_tally_repeat(estimate, &zero, &skipped, slices - walked, 1);
	}
	return 0;
}
