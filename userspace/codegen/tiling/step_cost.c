// SPDX-License-Identifier: MIT
/* The cost of a step, from the timing model's cost of one typical instruction of it. */
#include "codegen/tiling/segment.h"
#include "isa/timing.h"

#define MAX_JUMP 65536

static struct zdpu_step_cost times(const struct zdpu_insn_cost *cost, int64_t count)
{
	return (struct zdpu_step_cost){
		.engine = zdpu_opcode_engine(cost->opcode),
		.cycles = cost->work * count,
		.words = zdpu_opcode_words(cost->opcode) * count,
		.bytes = cost->ddr_bytes * count,
	};
}

static struct zdpu_step_cost loads(const struct zdpu_target *target, int count, int length,
				   int channel, int64_t jump)
{
	struct zdpu_insn insn = {
		.opcode = ZDPU_INSN_LOAD,
		.load = { .length = length,
			  .channel = channel,
			  .jump_read = zdpu_min(jump, MAX_JUMP) },
	};
	struct zdpu_insn_cost cost = zdpu_insn_cost(target, NULL, &insn);

	return times(&cost, count);
}

static struct zdpu_step_cost saves(const struct zdpu_machine_graph *mg,
				   const struct zdpu_step *step, int channel)
{
	struct zdpu_insn insn = {
		.opcode = ZDPU_INSN_SAVE,
		.save.length = zdpu_range_size(step->box.columns),
		.save.channel = channel,
		.save.jump_write = zdpu_min(step->view->pixel_stride, MAX_JUMP),
		.save.argmax = step->map->argmax ? ZDPU_ARGMAX_INDEX : 0,
	};
	struct zdpu_insn_cost cost = zdpu_insn_cost(mg->target, NULL, &insn);
	int rows = zdpu_range_size(step->box.rows);
	int pairs = zdpu_optimises(mg->options, ZDPU_OPT_PAIR_SAVES) ? rows / 2 : 0;
	struct zdpu_step_cost step_cost = times(&cost, rows);

	/* The halves of a pair share the bus but read their banks side by side. */
	step_cost.cycles =
		pairs * (zdpu_max(cost.lines, 2 * cost.work) + ZDPU_DDR_LATENCY) +
		(rows - 2 * pairs) * (zdpu_max(cost.lines, cost.work) + ZDPU_DDR_LATENCY);
	return step_cost;
}

static struct zdpu_step_cost operations(const struct zdpu_target *target,
					const struct zdpu_step *step)
{
	const struct zdpu_layer *layer = step->layer;
	int rows = zdpu_range_size(step->box.rows), groups = zdpu_range_size(step->box.groups);
	int64_t columns = zdpu_range_size(step->box.columns);
	struct zdpu_insn_cost cost = { .opcode = layer->opcode };
	struct zdpu_step_cost step_cost;
	int across = zdpu_min(layer->window.dilation[1], columns);
	int count = 1, steps = zdpu_layer_taps(layer);

	if (layer->opcode == ZDPU_INSN_CONV) {
		cost.work = zdpu_operation_work(columns, layer->filters.lines, rows,
						target->conv_write_parallel);
		return times(&cost, groups);
	}
	if (layer->opcode == ZDPU_INSN_ELEW)
		steps = layer->input_count;
	if (zdpu_keeps_layout(layer))
		count = zdpu_min(step->out.stride, rows);
	cost.work = zdpu_operation_work(zdpu_ceil_div(columns, across) * groups, steps,
					zdpu_ceil_div(rows, count), target->alu_write_parallel);
	count *= across;
	step_cost = times(&cost, count);
	step_cost.words += (int64_t)count * zdpu_opcode_words(ZDPU_INSN_ALUINIT);
	return step_cost;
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
		return loads(target, zdpu_range_size(box->rows), zdpu_range_size(box->columns),
			     channels, step->map->home.pixel_stride);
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
		return loads(target, step->bundle.banks + 1, step->bundle.lines, target->cp,
			     target->cp);
	case ZDPU_STEP_BIAS:
		return loads(target, 1, 1, channels, channels);
	default:
		return operations(target, step);
	}
}
