// SPDX-License-Identifier: MIT
/* The cost of a step, from the timing model's cost of one typical instruction of it. */
#include "codegen/tiling/segment.h"
#include "isa/contention.h"

static struct zdpu_step_cost times(const struct zdpu_insn_cost *cost, int64_t count)
{
	return (struct zdpu_step_cost){
		.engine = zdpu_opcode_engine(cost->opcode),
		.cycles = cost->work * count,
		.words = zdpu_opcode_words(cost->opcode) * count,
		.bytes = cost->ddr_bytes * count,
		.bus = (int64_t)(zdpu_contended_bus_cycles(cost) * (double)count),
	};
}

static struct zdpu_step_cost loads(const struct zdpu_target *target, int count, int length,
				   int channel, int64_t jump)
{
	struct zdpu_insn insn = {
		.opcode = ZDPU_INSN_LOAD,
		.load = { .length = length,
			  .channel = channel,
			  .jump_read = zdpu_min(jump, ZDPU_MAX_DDR_JUMP) },
	};
	struct zdpu_insn_cost cost = zdpu_insn_cost(target, NULL, &insn);

	return times(&cost, count);
}

/* The LOADs or SAVEs of a step: @count of them, each of @length pixels that are @jump apart. */
struct transfers {
	int count, length, channel;
	int64_t jump, lines;
};

static struct transfers transfers_of(const struct zdpu_target *target, const struct zdpu_step *step,
				     const struct zdpu_view *view, int channels)
{
	int rows = zdpu_range_size(step->box.rows), groups = zdpu_range_size(step->box.groups);
	struct transfers t = { rows, zdpu_range_size(step->box.columns), channels,
			       view->pixel_stride };
	int lap = target->pp * step->out.stride;

	t.lines = (int64_t)rows * t.length * groups;
	if (step->out.tall) {
		t.count = zdpu_min(rows, lap);
		t.length = zdpu_ceil_div(rows, lap);
		t.jump = lap * view->row_stride;
	}
	if (step->out.planar) {
		t.count *= groups;
		t.channel = zdpu_min(channels, target->cp);
	}
	if (t.jump > ZDPU_MAX_DDR_JUMP) {
		t.count *= t.length;
		t.length = 1;
	}
	return t;
}

static struct zdpu_step_cost image_loads(const struct zdpu_target *target,
					 const struct zdpu_step *step, int channels)
{
	struct transfers t = transfers_of(target, step, &step->map->home, channels);
	struct zdpu_step_cost step_cost = loads(target, t.count, t.length, t.channel, t.jump);

	step_cost.writes = zdpu_rate_cycles(ZDPU_CONTENDED_LOAD_LINE_RATE * t.lines);
	return step_cost;
}

static struct zdpu_step_cost saves(const struct zdpu_machine_graph *mg,
				   const struct zdpu_step *step, int channels)
{
	struct transfers t = transfers_of(mg->target, step, step->view, channels);
	struct zdpu_insn insn = {
		.opcode = ZDPU_INSN_SAVE,
		.save.length = t.length,
		.save.channel = t.channel,
		.save.jump_write = zdpu_min(t.jump, ZDPU_MAX_DDR_JUMP),
		.save.argmax = step->map->argmax ? ZDPU_ARGMAX_INDEX : 0,
	};
	struct zdpu_insn_cost cost = zdpu_insn_cost(mg->target, NULL, &insn);
	int pairs = zdpu_optimises(mg->options, ZDPU_OPT_PAIR_SAVES) ? t.count / 2 : 0;
	struct zdpu_step_cost step_cost = times(&cost, t.count);
	int64_t bank = zdpu_save_bank_cycles(cost.lines);

	/* The halves of a pair share the bus but read their banks side by side. */
	step_cost.cycles = pairs * (zdpu_max(bank, 2 * cost.work) + ZDPU_DDR_LATENCY) +
			   (t.count - 2 * pairs) * (zdpu_max(bank, cost.work) + ZDPU_DDR_LATENCY);
	step_cost.reads = bank * (t.count - pairs);
	return step_cost;
}

/* The cycles that an instruction of @step reads for each line of its results. */
static int count_taps(const struct zdpu_step *step)
{
	const struct zdpu_layer *layer = step->layer;

	if (step->opcode == ZDPU_INSN_CONV)
		return zdpu_diagonal_taps(layer) * zdpu_conv_depth(step) * zdpu_layer_pieces(layer);
	return step->opcode == ZDPU_INSN_ELEW ? layer->input_count : zdpu_layer_taps(layer);
}

static void add_operations(struct zdpu_step_cost *cost, const struct zdpu_target *target,
			   const struct zdpu_step *step, int groups, int taps)
{
	bool conv = step->opcode == ZDPU_INSN_CONV;
	int columns = zdpu_range_size(step->box.columns);
	int ports = conv ? target->conv_write_parallel : target->alu_write_parallel;
	int words =
		zdpu_opcode_words(step->opcode) + (conv ? 0 : zdpu_opcode_words(ZDPU_INSN_ALUINIT));
	int count = conv || zdpu_step_is_planar(step) ? groups : 1;

	if (!conv)
		count *= zdpu_min(step->layer->window.dilation[1], columns);
	for (struct zdpu_lanes lanes = { 0 }; zdpu_next_lanes(target, step, &lanes);) {
		int64_t results = (int64_t)zdpu_lanes_length(step, &lanes, columns) * groups;

		cost->cycles += zdpu_operation_work(results, taps, lanes.count, ports) +
				(int64_t)(count - 1) * ZDPU_OPERATION_CYCLES;
		cost->words += (int64_t)count * words;
		cost->reads += step->opcode == ZDPU_INSN_ELEW ? results : results * taps;
		cost->writes += results * lanes.count;
	}
}

static struct zdpu_step_cost operations(const struct zdpu_target *target,
					const struct zdpu_step *step)
{
	struct zdpu_step_cost cost = { .engine = zdpu_opcode_engine(step->opcode) };
	const struct zdpu_trim *trim = step->layer->trim;
	struct zdpu_range groups = step->box.groups;

	if (!trim)
		add_operations(&cost, target, step, zdpu_range_size(groups), count_taps(step));
	for (int g = groups.begin; trim && g < groups.end; g++)
		add_operations(&cost, target, step, 1,
			       step->layer->window.kernel[0] * zdpu_range_size(trim->lines[g]));
	return cost;
}

/* For @count ELEWs that each copy @lines to every one of some of @lanes. */
static void add_copies(struct zdpu_step_cost *cost, const struct zdpu_target *target, int count,
		       int lanes, int64_t lines)
{
	int64_t instructions = count * zdpu_ceil_div(lanes, target->ap);

	cost->cycles += instructions * ZDPU_OPERATION_CYCLES +
			count * lines * zdpu_ceil_div(lanes, target->alu_write_parallel);
	cost->words += instructions *
		       (zdpu_opcode_words(ZDPU_INSN_ELEWINIT) + zdpu_opcode_words(ZDPU_INSN_ELEW));
	cost->reads += instructions * lines;
	cost->writes += count * lines * lanes;
}

static struct zdpu_step_cost moves(const struct zdpu_target *target, const struct zdpu_step *step)
{
	struct zdpu_step_cost cost = { .engine = ZDPU_ENGINE_MISC };
	const struct zdpu_window *window = &step->layer->window;
	int64_t groups = zdpu_range_size(step->box.groups);

	for (struct zdpu_tail_piece piece = { 0 }; zdpu_next_tail_piece(&step->tail, &piece);) {
		struct zdpu_range columns = { 0, piece.columns };

		/* Padding, and rows in another block, take about one more. */
		if (step->kind == ZDPU_STEP_GATHER) {
			add_copies(&cost, target, window->kernel[0], piece.rows,
				   groups * zdpu_range_size(zdpu_window_reach(window, 1, columns)));
			add_copies(&cost, target, window->kernel[0] - 1, 1, 0);
		} else if (piece.lane) {
			add_copies(&cost, target, 1, piece.rows, groups * piece.columns);
		}
	}
	return cost;
}

static struct zdpu_step_cost clears(const struct zdpu_target *target, const struct zdpu_step *step)
{
	struct zdpu_step_cost cost = { .engine = ZDPU_ENGINE_MISC };
	int rows = zdpu_range_size(step->box.rows);

	add_copies(&cost, target, zdpu_min(rows, step->out.stride),
		   zdpu_ceil_div(rows, step->out.stride), zdpu_range_size(step->box.groups));
	return cost;
}

struct zdpu_step_cost zdpu_cost_of_step(const struct zdpu_machine_graph *mg,
					const struct zdpu_step *step)
{
	const struct zdpu_target *target = mg->target;
	const struct zdpu_layer *layer = step->layer;
	const struct zdpu_box *box = &step->box;
	int channels = zdpu_range_size(zdpu_group_channels(target, step->map, box->groups));

	switch (step->kind) {
	case ZDPU_STEP_LOAD:
		return image_loads(target, step, channels);
	case ZDPU_STEP_SAVE:
		return saves(mg, step, channels);
	case ZDPU_STEP_WEIGHTS:
		if (layer->opcode != ZDPU_INSN_CONV)
			return loads(target, 1, zdpu_layer_taps(layer), channels,
				     layer->weights.pixel_stride);
		return loads(target, zdpu_min(channels, target->cp),
			     zdpu_range_size(box->groups) * layer->filters.lines, target->cp,
			     target->cp);
	case ZDPU_STEP_BUNDLE:
	case ZDPU_STEP_DIAGONALS:
		return loads(target, step->bundle.banks + !!step->bundle.groups, step->bundle.lines,
			     target->cp, target->cp);
	case ZDPU_STEP_BIAS:
		return loads(target, 1, 1, channels, channels);
	case ZDPU_STEP_COMPUTE:
		return operations(target, step);
	case ZDPU_STEP_CLEAR:
		return clears(target, step);
	default:
		return moves(target, step);
	}
}
