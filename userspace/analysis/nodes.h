/* SPDX-License-Identifier: MIT */
/* A placed graph as its user knows it: where each node of their file ended up, and why. */
#ifndef ZDPU_ANALYSIS_NODES_H
#define ZDPU_ANALYSIS_NODES_H

#include "container/executable.h"

struct zdpu_user_node {
	const struct zdpu_node *layer; /* the one that decides its device; NULL if it is folded */
	int *layers;		       /* the places of all that work for it */
	int layer_count;
	double cost_ns;
	int next_alike; /* in its group; -1 for the last */
};

/* Nodes on the CPU whose reasons differ in their numbers at most. */
struct zdpu_reason_group {
	int first;
	const struct zdpu_user_node *costliest;
	double cost_ns;
};

struct zdpu_user_nodes {
	struct zdpu_user_node *nodes;	  /* as the graph's sources */
	struct zdpu_reason_group *groups; /* the costliest first */
	size_t group_count;
	struct zdpu_arena arena;
};

/* Whether @layer is work of the CPU: in a part, or as arithmetic in the conversion of a port. */
bool zdpu_is_host_work(const struct zdpu_executable *exe, const struct zdpu_node *layer);

/* Finish it after a failure too. */
int zdpu_user_nodes_init(struct zdpu_user_nodes *view, const struct zdpu_executable *exe,
			 struct zdpu_error *err);
void zdpu_user_nodes_fini(struct zdpu_user_nodes *view);

#endif
