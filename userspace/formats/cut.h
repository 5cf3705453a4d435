/* SPDX-License-Identifier: MIT */
/* Where to end a model, so that it keeps all that does not depend on some of its nodes. */
#ifndef ZDPU_FORMATS_CUT_H
#define ZDPU_FORMATS_CUT_H

#include "ir/graph.h"

/* What a value comes from. That of a node's results is the greatest of its operands'. */
enum zdpu_origin {
	ZDPU_ORIGIN_CONSTANT,
	ZDPU_ORIGIN_INPUT,
	ZDPU_ORIGIN_COMPUTED,
	ZDPU_ORIGIN_KEPT,    /* computed, and among the new outputs */
	ZDPU_ORIGIN_AVOIDED, /* a node that is to be avoided */
};

/* The new outputs. A zeroed one is empty, and an empty one means that there is no such cut. */
struct zdpu_cut {
	ZDPU_VEC(const char *) names;
	struct zdpu_arena arena;
};

/* The origin of a node's results, from what it was so far and from one more operand's. */
enum zdpu_origin zdpu_origin_join(enum zdpu_origin so_far, enum zdpu_origin operand);
/* For each output of the model and each operand of an avoided node. @name is copied. */
int zdpu_cut_keep(struct zdpu_cut *cut, enum zdpu_origin *origin, const char *name,
		  struct zdpu_error *err);
void zdpu_cut_fini(struct zdpu_cut *cut);

typedef bool zdpu_avoid_fn(const void *context, const struct zdpu_node *node);

/* Fills an empty @cut for a graph that has the user's names. */
int zdpu_cut_graph(struct zdpu_cut *cut, const struct zdpu_graph *graph, zdpu_avoid_fn *avoid,
		   const void *context, struct zdpu_error *err);

/* As one word for a shell, such as "a,b". Empty if no such word fits a message. */
struct zdpu_cut_text {
	char text[1400];
};

struct zdpu_cut_text zdpu_cut_text(const struct zdpu_cut *cut);
/* Adds to the message of @err how to end the model at @cut, if it can. Returns its code. */
int zdpu_cut_advise(const struct zdpu_cut *cut, struct zdpu_error *err);

#endif
