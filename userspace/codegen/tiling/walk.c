// SPDX-License-Identifier: MIT
/*
 * Rows are made on demand. To advance a stage by one instruction's rows, the stages before it are
 * advanced as far as its window reaches, so that only a few blocks of each plane are ever present.
 * The recursion is no deeper than a segment is long.
 */
#include "codegen/tiling/walk.h"

#include <string.h>

#include "codegen/tiling/walk_steps.h"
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

/* Has the rows of @plane before @end present. */
static int demand(struct zdpu_walk *walk, const struct zdpu_plane *plane, int end)
{
	int ret = 0;

	end = zdpu_min(end, plane->box.rows.end);
	while (!ret && zdpu_plane_state(walk, plane)->rows_done < end)
		ret = plane->writer ? advance(walk, plane->writer) :
				      zdpu_load_rows(walk, plane, end);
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

/* Points @step at its weights and bias, and returns the block of the weights. */
static struct zdpu_block *find_parameters(const struct zdpu_weight_pass *pass,
					  struct zdpu_step *step)
{
	const struct zdpu_stage *stage = pass->stage;
	int group = step->box.groups.begin;

	step->bias =
		pass->bias->line + stage->bias_offset + group - stage->output->box.groups.begin;
	if (step->opcode != stage->layer->opcode) {
		step->weights = pass->diagonals->line + (group - zdpu_first_shared_group(stage)) *
								zdpu_diagonal_lines(stage);
		return pass->diagonals;
	}
	step->weights = pass->weights->line + stage->weights_offset +
			(group - pass->groups.begin) * (stage->layer->filters.lines ?: 1);
	step->weights_pitch = zdpu_range_size(pass->groups);
	return pass->weights;
}

/* Whether @rows end with a tail that is to be made on all the lanes. */
static bool has_tail(const struct zdpu_stage *stage, struct zdpu_range rows)
{
	return stage->tail.length && rows.end == stage->output->box.rows.end &&
	       (stage->sweeps ? rows.begin <= stage->tail.row : rows.begin == stage->tail.row);
}

static void find_inputs(struct zdpu_walk *walk, const struct zdpu_stage *stage,
			struct zdpu_step *step, struct zdpu_operands *operands)
{
	if (has_tail(stage, step->box.rows))
		step->tail = stage->tail;
	step->gathered = step->tail.length && stage->gathers;
	if (!step->gathered) {
		zdpu_find_operands(walk, stage, step, operands);
		return;
	}
	step->in[0] = zdpu_place_windows(walk, stage);
	*operands = (struct zdpu_operands){ 1, { &walk->windows }, walk->windows.made.end };
}

/* @groups lie in one part of each plane, and are one engine's. */
static int compute_groups(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass,
			  struct zdpu_range rows, struct zdpu_range groups)
{
	const struct zdpu_stage *stage = pass->stage;
	const struct zdpu_plane *out = stage->output;
	struct zdpu_step step = { ZDPU_STEP_COMPUTE, stage->layer, out->map };
	struct zdpu_block *result, *weights;
	struct zdpu_operands operands;
	struct zdpu_span span;
	int64_t ready;
	int ret;

	step.box = (struct zdpu_box){ rows, out->box.columns, groups };
	step.opcode = groups.begin < zdpu_first_shared_group(stage) ? stage->layer->opcode :
								      ZDPU_INSN_CONV;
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

	ret = zdpu_walk_step(walk, &step, out, zdpu_max(ready, result->idle_from), &span);
	zdpu_note_made(result, span);
	zdpu_note_use(weights, span.end);
	zdpu_note_use(pass->bias, span.end);
	for (int i = 0; i < operands.count; i++)
		zdpu_note_use(operands.blocks[i], span.end);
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

static int compute_parts(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass,
			 struct zdpu_range rows, struct zdpu_range left)
{
	const struct zdpu_stage *stage = pass->stage;
	int ret = 0;

	while (!ret && left.begin < left.end) {
		struct zdpu_range groups = zdpu_within_part(stage->output, left);

		for (int i = 0; !zdpu_mixes_groups(stage->layer) && i < stage->layer->input_count;
		     i++)
			groups = zdpu_within_part(stage->inputs[i], groups);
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

static int compute_pieces(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass,
			  struct zdpu_range rows, struct zdpu_range groups)
{
	int pieces = count_pieces(walk, pass->stage, rows, zdpu_range_size(groups)), ret = 0;

	for (int piece = 0; !ret && piece < pieces; piece++)
		ret = compute_parts(walk, pass, rows, zdpu_range_part(groups, piece, pieces));
	return ret;
}

/* Of a shared band, the ALU can start the upper half before the next band's input is there. */
static int compute(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass,
		   struct zdpu_range rows)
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
	ret = stage->output->saved ? zdpu_save_rows(walk, stage->output) : 0;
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
static int compute_tail(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass,
			struct zdpu_range rows)
{
	struct zdpu_stage *stage = pass->stage;
	int ret = 0;

	if (pass->groups.begin == stage->output->box.groups.begin)
		ret = stage->gathers ? zdpu_gather_windows(walk, stage) :
				       zdpu_deal_inputs(walk, stage);
	ret = ret ?: compute(walk, pass, rows);
	return ret || !stage->tail.length ? ret : zdpu_collect_results(walk, stage, pass->groups);
}

static int run_pass(struct zdpu_walk *walk, const struct zdpu_weight_pass *pass,
		    struct zdpu_range rows)
{
	bool last = pass->groups.end == pass->stage->output->box.groups.end;
	int ret = zdpu_load_parameters(walk, pass);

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
		ret = zdpu_clear_margins(walk, stage);
	if (rows.end == box->rows.end && !walk->keep_weights && !--state->users)
		release = true;

	for (int i = 0; !ret && i < passes; i++) {
		struct zdpu_weight_pass pass = { stage, zdpu_range_part(box->groups, i, passes),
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
