// SPDX-License-Identifier: MIT
#include "codegen/emit/tasks.h"

#include <string.h>

#include "isa/encode.h"

/* The slower encoder says which field is out of range. */
static int explain(const struct zdpu_insn *insn, struct zdpu_error *err)
{
	struct zdpu_buffer unused = { 0 };
	int ret = zdpu_encode(&unused, insn, err);

	zdpu_buffer_fini(&unused);
	return ret;
}

int zdpu_tasks_add(struct zdpu_tasks *tasks, const struct zdpu_insn *insns, int count, int layer,
		   struct zdpu_error *err)
{
	struct zdpu_task task = { .engine = zdpu_opcode_engine(insns->opcode),
				  .layer = layer,
				  .segment = tasks->segment,
				  .repeat = tasks->repeat };

	for (int i = 0; i < count; i++) {
		int words = zdpu_insn_encode(&insns[i], task.code + task.words);

		if (!words)
			return explain(&insns[i], err);
		task.words += words;
	}
	if (zdpu_check_code_size(tasks->list.count * ZDPU_LEAST_TASK_BYTES, err))
		return err->code;
	return zdpu_vec_push(&tasks->list, task, err);
}

int zdpu_emit_step(struct zdpu_tasks *tasks, const struct zdpu_step *step,
		   const struct zdpu_codegen_options *options, struct zdpu_error *err)
{
	if (step->kind == ZDPU_STEP_COMPUTE)
		return zdpu_emit_operations(tasks, step, err);
	if (zdpu_step_is_move(step))
		return zdpu_emit_moves(tasks, step, err);
	return zdpu_emit_transfers(tasks, step, zdpu_optimises(options, ZDPU_OPT_PAIR_SAVES), err);
}

int zdpu_link_tasks(struct zdpu_tasks *tasks, const struct zdpu_codegen_options *options,
		    struct zdpu_program *program, struct zdpu_error *err)
{
	int ret = zdpu_find_dependencies(tasks, err);

	ret = ret ?: zdpu_schedule(tasks, zdpu_optimises(options, ZDPU_OPT_REORDER), err);
	return ret ?: zdpu_write_stream(tasks, program, err);
}

int zdpu_task_decode(const struct zdpu_task *task, struct zdpu_insn insns[ZDPU_TASK_INSNS])
{
	int count = 0;

	for (int word = 0; word < task->words; word += zdpu_opcode_words(insns[count++].opcode))
		zdpu_insn_decode(&insns[count], task->code + word,
				 (task->words - word) * sizeof(*task->code));
	return count;
}

void zdpu_edges_fini(struct zdpu_edges *edges)
{
	free(edges->first);
	edges->first = NULL;
	zdpu_vec_fini(&edges->tasks);
}

void zdpu_tasks_fini(struct zdpu_tasks *tasks)
{
	zdpu_vec_fini(&tasks->list);
	zdpu_edges_fini(&tasks->before);
	free(tasks->order);
}

struct zdpu_bank_place zdpu_placement_at(const struct zdpu_target *target,
					 const struct zdpu_placement *place, int row, int column,
					 int group)
{
	int lane = (row - place->row) / place->stride, lap = zdpu_bank_lap(target, lane);

	return zdpu_bank_place(target, place->bank_group * target->pp, lane,
			       place->blocks[lap / place->laps] +
				       (row - place->row) % place->stride * place->pitch +
				       (column - place->column + lap % place->laps * place->width) *
					       place->jump +
				       (group - place->group) * place->group_jump);
}

bool zdpu_task_repeats_init(const struct zdpu_task *task, const struct zdpu_task *previous)
{
	struct zdpu_insn first;

	if (!previous || task->engine < ZDPU_ENGINE_CONV || task->code[0] != previous->code[0])
		return false;
	zdpu_insn_decode(&first, task->code, sizeof(task->code));
	return first.opcode != ZDPU_INSN_ELEWINIT &&
	       !memcmp(task->code, previous->code,
		       zdpu_opcode_words(first.opcode) * sizeof(uint32_t));
}
