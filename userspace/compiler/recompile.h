/* SPDX-License-Identifier: MIT */
/* Compiling what was compiled before. */
#ifndef ZDPU_COMPILER_RECOMPILE_H
#define ZDPU_COMPILER_RECOMPILE_H

#include "base/pool.h"
#include "container/executable.h"

/* Forgets a file's parts, and returns to fix8 the nodes that were float only for being in one. */
void zdpu_undo_cuts(struct zdpu_graph *graph);

/*
 * Runs the code of both images on random inputs, and fails unless the new computes what the old
 * does. A file's weights are recovered by rules that a new version of AMD's compiler could break.
 */
int zdpu_check_recompiled(const struct zdpu_executable *old, const struct zdpu_executable *new,
			  struct zdpu_pool *pool, struct zdpu_error *err);

#endif
