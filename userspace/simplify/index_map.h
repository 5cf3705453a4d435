/* SPDX-License-Identifier: MIT */
/*
 * What a chain of reshapes, transposes, slices and repeats does, however an exporter spelled it.
 *
 * The place of an element in the result is a number in a mixed radix. Each of its digits moves the
 * place that it comes from by a stride of its own. A reshape leaves the digits alone, and a
 * transpose reorders them.
 */
#ifndef ZDPU_SIMPLIFY_INDEX_MAP_H
#define ZDPU_SIMPLIFY_INDEX_MAP_H

#include "simplify/rules.h"

/* Every digit has a size of 2 or more, and no tensor has 2^32 elements. */
#define MAX_DIGITS 32
#define MAX_CHAIN 10

struct index_map {
	int count;
	struct digit {
		int64_t size, stride;
	} digit[MAX_DIGITS];
	int64_t base;
	int first[ZDPU_MAX_RANK + 1]; /* of each axis, after index_map_group() */
};

/* The nodes that lead to a tensor, the nearest first. */
struct chain {
	int length;
	const struct zdpu_node *node[MAX_CHAIN];
};

struct chain chain_to(const struct simplifier *s, const struct zdpu_tensor *x);
/* The tensor that the nearest @length nodes start from. */
struct zdpu_tensor *chain_start(const struct chain *chain, int length);

/* Those of a tensor as it lies. Each function that gives false leaves the digits unusable. */
struct index_map index_map_of(const struct zdpu_tensor *x);
/* Applies the nearest @length nodes. */
bool index_map_follow(struct index_map *d, const struct chain *chain, int length);
bool index_map_transpose(struct index_map *d, const struct zdpu_shape *shape, const int *perm);
/* Divides the digits among the axes of @shape, if that can be done. */
bool index_map_group(struct index_map *d, const struct zdpu_shape *shape);
/* How far @index along @axis moves the place that an element comes from. */
int64_t index_map_offset(const struct index_map *d, int axis, int64_t index);

#endif
