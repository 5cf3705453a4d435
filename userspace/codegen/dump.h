/* SPDX-License-Identifier: MIT */
/* The plan and the tasks as text. Documentation/code-generation.md says how to read them. */
#ifndef ZDPU_CODEGEN_DUMP_H
#define ZDPU_CODEGEN_DUMP_H

#include "codegen/emit/tasks.h"
#include "codegen/tiling/plan.h"

/* Shows both to the callback of the options. @program has the code that was made of @tasks. */
int zdpu_dump_code(const struct zdpu_machine_graph *mg, const struct zdpu_plan *plan,
		   const struct zdpu_tasks *tasks, const struct zdpu_program *program,
		   struct zdpu_error *err);

#endif
