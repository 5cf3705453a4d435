/* SPDX-License-Identifier: MIT */
/* Compiling what was compiled before. */
#ifndef ZDPU_COMPILER_RECOMPILE_H
#define ZDPU_COMPILER_RECOMPILE_H

#include "ir/graph.h"

/* Forgets a file's parts, and returns to fix8 the nodes that were float only for being in one. */
void zdpu_undo_cuts(struct zdpu_graph *graph);

#endif
