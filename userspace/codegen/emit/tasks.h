/* SPDX-License-Identifier: MIT */
/*
 * Instructions before they have tokens. In the order in which they are made, they give the right
 * result; from then on, only what they read and write matters.
 */
#ifndef ZDPU_CODEGEN_EMIT_TASKS_H
#define ZDPU_CODEGEN_EMIT_TASKS_H

#include "codegen/tiling/step.h"
#include "isa/work.h"

#define ZDPU_TASK_INSNS 3

/* What stays together: a LOAD, a SAVE or a pair of them, or an operation with its INITs. */
struct zdpu_task {
	uint32_t code[2 * ZDPU_MAX_INSN_WORDS];
	uint8_t words, engine;
	int32_t layer, segment, repeat;
};

/* For each task, a list of other tasks. */
struct zdpu_edges {
	uint32_t *first; /* one more than there are tasks */
	ZDPU_VEC(uint32_t) tasks;
};

#define zdpu_for_each_edge(other, edges, task)                                    \
	for (const uint32_t *other = (edges)->tasks.items + (edges)->first[task]; \
	     other < (edges)->tasks.items + (edges)->first[(task) + 1]; other++)

struct zdpu_tasks {
	const struct zdpu_target *target;
	ZDPU_VEC(struct zdpu_task) list;
	struct zdpu_edges before; /* those that must be done first */
	uint32_t *order;	  /* of the stream */
	int segment, repeat;	  /* that new tasks belong to */
};

/* tasks.c */
int zdpu_tasks_add(struct zdpu_tasks *tasks, const struct zdpu_insn *insns, int count, int layer,
		   struct zdpu_error *err);
int zdpu_emit_step(struct zdpu_tasks *tasks, const struct zdpu_step *step,
		   const struct zdpu_codegen_options *options, struct zdpu_error *err);
/* Finds the dependencies, schedules the tasks and writes the stream. */
int zdpu_link_tasks(struct zdpu_tasks *tasks, const struct zdpu_codegen_options *options,
		    struct zdpu_program *program, struct zdpu_error *err);
/* Returns the number of instructions. */
int zdpu_task_decode(const struct zdpu_task *task, struct zdpu_insn insns[ZDPU_TASK_INSNS]);
/* Whether the INIT of @task is in force after @previous, the task before on its engine or NULL. */
bool zdpu_task_repeats_init(const struct zdpu_task *task, const struct zdpu_task *previous);
void zdpu_edges_fini(struct zdpu_edges *edges);
void zdpu_tasks_fini(struct zdpu_tasks *tasks);

/* transfers.c, operations.c and moves.c: the tasks of one step. */
int zdpu_emit_transfers(struct zdpu_tasks *tasks, const struct zdpu_step *step, bool pair_saves,
			struct zdpu_error *err);
int zdpu_emit_operations(struct zdpu_tasks *tasks, const struct zdpu_step *step,
			 struct zdpu_error *err);
int zdpu_emit_moves(struct zdpu_tasks *tasks, const struct zdpu_step *step, struct zdpu_error *err);

/* depend.c: fills in @before, and drops the tasks whose results nobody reads. */
int zdpu_find_dependencies(struct zdpu_tasks *tasks, struct zdpu_error *err);
/* schedule.c: fills in @order. Without @reorder, that is the order of the list. */
int zdpu_schedule(struct zdpu_tasks *tasks, bool reorder, struct zdpu_error *err);
/* tokens.c: the finished stream, and the layer of each of its instructions. */
int zdpu_write_stream(struct zdpu_tasks *tasks, struct zdpu_program *program,
		      struct zdpu_error *err);

/* Where a pixel lies. @row may be padding, for which the line is of no use. */
struct zdpu_bank_place zdpu_placement_at(const struct zdpu_target *target,
					 const struct zdpu_placement *place, int row, int column,
					 int group);

static inline int zdpu_wrap_line(int line)
{
	return line & (ZDPU_BANK_LINES - 1);
}

#endif
