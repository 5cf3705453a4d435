/* SPDX-License-Identifier: MIT */
/* A compiled model in memory: what the compiler makes, files hold and the runtime runs. */
#ifndef ZDPU_CONTAINER_EXECUTABLE_H
#define ZDPU_CONTAINER_EXECUTABLE_H

#include "container/metadata.h"
#include "container/program.h"

/* The nodes of the graph whose part is this one's index. */
struct zdpu_part {
	bool on_dpu;
	struct zdpu_program program; /* its bindings point into the executable's graph */
};

struct zdpu_executable {
	uint64_t fingerprint; /* 0 for a float model, which has CPU parts only */
	/*
	 * The quantized graph before any target's rewrites, from which it can be compiled again.
	 * NULL where that is @graph itself.
	 */
	struct zdpu_graph *source;
	/*
	 * The placed graph: the source after those rewrites that change results, such as a split
	 * sum. Each part's nodes are adjacent, and parts are in running order. Interpreting all of
	 * it is the integer reference; exact lowering shows in the programs alone.
	 */
	struct zdpu_graph *graph;
	ZDPU_VEC(struct zdpu_part) parts;
	struct zdpu_metadata metadata;
};

struct zdpu_executable *zdpu_executable_new(struct zdpu_error *err);
void zdpu_executable_del(struct zdpu_executable *exe);

/* Whether the result of a node is read outside its part, or is an output of the graph. */
bool zdpu_leaves_part(const struct zdpu_tensor *result);

/*
 * Checks the graph, the order of the parts, and that each program has a place for all that crosses
 * its edge. What passes is safe to give to the runtime, whatever file it came from.
 */
int zdpu_executable_verify(const struct zdpu_executable *exe, struct zdpu_error *err);

#endif
