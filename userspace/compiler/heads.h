/* SPDX-License-Identifier: MIT */
/*
 * Recognising a detection head. A detector ends in layers that give maps of raw values, and perhaps
 * a tail that decodes them. The maps' shapes suggest how they are coded, and running the tail
 * confirms it, so that neither names nor an exporter's way of spelling the arithmetic matter.
 */
#ifndef ZDPU_COMPILER_HEADS_H
#define ZDPU_COMPILER_HEADS_H

#include "ir/head.h"

/* Boxes, objectness and scores for each level. */
#define ZDPU_HEAD_MAPS (3 * ZDPU_HEAD_LEVELS)

/* The result of one of the last layers. */
struct zdpu_head_map {
	struct zdpu_tensor *tensor;
	bool planar; /* NCHW */
	uint32_t rows, columns, channels;
};

struct zdpu_ending {
	struct zdpu_graph *graph;
	/* The finest grid first. The fields of a head that is being tried count these as outputs.
	 */
	size_t map_count;
	struct zdpu_head_map maps[ZDPU_HEAD_MAPS];
	ZDPU_VEC(struct zdpu_node *) tail; /* in running order */
};

/* Leaves no maps if the graph does not end in convolutions. Finish it after a failure too. */
int zdpu_ending_init(struct zdpu_ending *ending, struct zdpu_graph *graph, struct zdpu_error *err);
void zdpu_ending_fini(struct zdpu_ending *ending);
bool zdpu_tail_has(const struct zdpu_ending *ending, enum zdpu_op op);
/* Whether the tail does more than rearrange the maps and take sigmoids. */
bool zdpu_tail_decodes(const struct zdpu_ending *ending);

/* If the graph's outputs hold the maps as they are, makes the fields of @head point there. */
bool zdpu_head_find_in_outputs(struct zdpu_head *head, const struct zdpu_ending *ending);
/* Ends the graph at the maps, in NHWC, and makes the fields of @head point there. */
int zdpu_head_cut(struct zdpu_head *head, const struct zdpu_ending *ending, struct zdpu_error *err);
/* Once a graph that was cut is quantized, lets its outputs be the DPU's own integers. */
void zdpu_head_keep_integers(const struct zdpu_head *head, struct zdpu_graph *graph);

struct zdpu_head_probe;

struct zdpu_head_probe *zdpu_probe_new(const struct zdpu_ending *ending, struct zdpu_error *err);
void zdpu_probe_del(struct zdpu_head_probe *probe);
/* 1 if the tail gives the boxes that @head does, whose anchors it sets; else 0 or an error. */
int zdpu_probe_confirms(struct zdpu_head_probe *probe, struct zdpu_head *head,
			struct zdpu_error *err);
/* Likewise 1 if maps of zeros give the corners of prior boxes. Sets their order and their unit. */
int zdpu_probe_priors(struct zdpu_head_probe *probe, struct zdpu_head *head,
		      struct zdpu_error *err);

#endif
