// SPDX-License-Identifier: MIT
/* Putting one step of a walk on the timeline, once what it reads is there. */
#include "codegen/tiling/walk_steps.h"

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

int zdpu_walk_step(struct zdpu_walk *walk, const struct zdpu_step *step,
		   const struct zdpu_plane *plane, int64_t ready, struct zdpu_span *span)
{
	struct zdpu_step_cost cost = zdpu_cost_of_step(walk->segment.mg, step);
	bool computes = step->kind == ZDPU_STEP_COMPUTE;

	*span = zdpu_timeline_run(&walk->timeline, &cost, ready);
	if (plane)
		tally_ports(walk, plane, &step->out, cost.engine, computes ? 0 : cost.reads,
			    cost.writes);
	for (int i = 0; plane && computes && i < count_placements(step->layer); i++)
		tally_ports(walk, plane->writer->inputs[i], &step->in[i], cost.engine, cost.reads,
			    0);
	if (!walk->steps)
		return 0;
	if (zdpu_check_code_size(walk->steps->list.count * ZDPU_LEAST_TASK_BYTES, walk->err))
		return walk->err->code;
	return zdpu_vec_push(&walk->steps->list, *step, walk->err);
}

/* When the groups of @part that come before @end are there. */
static int64_t groups_ready(const struct zdpu_block *block, struct zdpu_range part, int end)
{
	int64_t span = block->by_channels ? block->made.end - block->made.begin : 0;

	return block->made.end -
	       span * zdpu_max(part.end - end, 0) / zdpu_max(zdpu_range_size(part), 1);
}

void zdpu_find_operands(struct zdpu_walk *walk, const struct zdpu_stage *stage,
			struct zdpu_step *step, struct zdpu_operands *operands)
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
