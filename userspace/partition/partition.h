/* SPDX-License-Identifier: MIT */
/* Deciding what runs where, and cutting the graph into as few parts as that allows. */
#ifndef ZDPU_PARTITION_PARTITION_H
#define ZDPU_PARTITION_PARTITION_H

#include "container/executable.h"
#include "dpu/machine.h"

/*
 * Fills in the parts of @exe, as yet without programs, and puts the nodes of its graph in their
 * order. Each node on the CPU gets a reason and a remedy, and one that came with them stays there.
 * Nodes that came with parts keep them, if the DPU can still run its own.
 *
 * A NULL @machine leaves everything to the CPU.
 */
int zdpu_partition(struct zdpu_executable *exe, const struct zdpu_machine *machine,
		   struct zdpu_error *err);

/* A step of the above: gives the ends of parts the user's names. */
void zdpu_name_ends(struct zdpu_graph *graph);
/* Once the graph is final: gives the tensors between parts names that all differ. */
int zdpu_name_ports(struct zdpu_executable *exe, struct zdpu_error *err);

/* Whether a node only changes the type or the layout of a tensor. */
bool zdpu_is_conversion(const struct zdpu_node *node);

static inline bool zdpu_is_on_dpu(const struct zdpu_executable *exe, const struct zdpu_node *node)
{
	return node && node->part != ZDPU_NO_PART && exe->parts.items[node->part].on_dpu;
}

static inline bool zdpu_is_on_cpu(const struct zdpu_executable *exe, const struct zdpu_node *node)
{
	return node && node->part != ZDPU_NO_PART && !exe->parts.items[node->part].on_dpu;
}

/*
 * For free(): by the id of each node on the CPU, the nanoseconds that having it there costs. Those
 * are its own, and its share of its part's conversions, transfers and the DPU's restart.
 */
double *zdpu_cut_costs(const struct zdpu_executable *exe, struct zdpu_error *err);

#endif
