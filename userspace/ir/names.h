/* SPDX-License-Identifier: MIT */
/* Handing out names, none of them twice. */
#ifndef ZDPU_IR_NAMES_H
#define ZDPU_IR_NAMES_H

#include "ir/graph.h"

/* A zeroed one is empty and ready. */
struct zdpu_names {
	void *tree;
	struct zdpu_arena arena;
};

/* Gives @stem and @suffix, with a number after them if that is taken. It lives in @names. */
char *zdpu_names_claim(struct zdpu_names *names, const char *stem, const char *suffix,
		       struct zdpu_error *err);
void zdpu_names_fini(struct zdpu_names *names);

/* Renames the results of nodes that have no name, or the same as an input or an earlier one. */
int zdpu_name_tensors(struct zdpu_graph *graph, struct zdpu_error *err);

#endif
