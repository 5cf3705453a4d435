/* SPDX-License-Identifier: MIT */
/* The geometry of a ZDPU_OP_RESIZE, for row (@side 0) or column (@side 1) @i of its output. */
#ifndef ZDPU_CPU_RESIZE_H
#define ZDPU_CPU_RESIZE_H

#include "ir/graph.h"

/* Where it lies in the input, which may be a little outside. */
double zdpu_resize_source(const struct zdpu_node *node, int side, int64_t i);
/* What ZDPU_FILTER_NEAREST copies. */
int64_t zdpu_resize_nearest(const struct zdpu_node *node, int side, int64_t i);

#define ZDPU_MAX_RESIZE_TAPS 4

/* The rows or columns of the input that one of the output is made of. */
struct zdpu_resize_taps {
	int count;
	int64_t at[ZDPU_MAX_RESIZE_TAPS];
	double weight[ZDPU_MAX_RESIZE_TAPS];
};

struct zdpu_resize_taps zdpu_resize_taps(const struct zdpu_node *node, int side, int64_t i);

#endif
