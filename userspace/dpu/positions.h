/* SPDX-License-Identifier: MIT */
/* Which positions and slopes the instruction fields can express (isa.md section 11.1). */
#ifndef ZDPU_DPU_POSITIONS_H
#define ZDPU_DPU_POSITIONS_H

#include "ir/graph.h"

/* The operands that limits speak of: the first three inputs, by index, and then the result. */
#define ZDPU_OPERAND_OUTPUT 3
#define ZDPU_OPERANDS 4

/* A limit that is broken, and the least change that mends it. */
struct zdpu_repair {
	int operand, position;
	const char *limit; /* as a phrase */
};

/* NULL if @node has no such operand. */
struct zdpu_tensor *zdpu_operand(const struct zdpu_node *node, int operand);

/*
 * Finds a limit that @node breaks with operands at @positions. Those whose bit is in @chosen are
 * ours to choose, and are also held to the narrower ranges that AMD's tools keep to and in which
 * an add is exact. Nearly every repair lowers a position, so that no value saturates.
 */
bool zdpu_find_repair(const struct zdpu_node *node, const int positions[ZDPU_OPERANDS],
		      unsigned int chosen, struct zdpu_repair *repair);

/* For a fix8 node as it stands. */
bool zdpu_positions_expressible(const struct zdpu_node *node, struct zdpu_repair *repair);

/* The positions that a bias of our choosing may have in a sum at position @sum. */
int zdpu_clamp_bias_position(int position, int sum);

/* The @factor / 2^@shift nearest to @slope with a factor within +-127, in lowest terms. */
float zdpu_nearest_slope(float slope, int *factor, int *shift);

/* Gives a LEAKY_RELU the nearest slope that the DPU has, with a note. */
int zdpu_repair_slope(struct zdpu_graph *graph, struct zdpu_node *node, struct zdpu_error *err);

/*
 * Repairs the positions and slopes of a fix8 graph that the instruction fields cannot express,
 * with a note for each, and keeps all others.
 */
int zdpu_repair_positions(struct zdpu_graph *graph, struct zdpu_error *err);

/* Repairs can undo one another only for absurd values, and what is left then goes to the CPU. */
#define ZDPU_MAX_REPAIR_SWEEPS 64

#endif
