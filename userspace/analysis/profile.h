/* SPDX-License-Identifier: MIT */
/* Where the modelled time of a compiled model goes. */
#ifndef ZDPU_ANALYSIS_PROFILE_H
#define ZDPU_ANALYSIS_PROFILE_H

#include "container/executable.h"
#include "isa/check.h"
#include "isa/timing.h"

/* The engines, and then instruction fetch. */
#define ZDPU_UNITS (ZDPU_ENGINES + 1)

struct zdpu_layer_profile {
	const struct zdpu_node *node;
	int64_t cycles; /* its share of its part's */
	int64_t busy[ZDPU_UNITS], ddr_bytes;
	size_t instructions;
};

/* A time in which one engine works for one layer, or for none (-1). */
struct zdpu_profile_span {
	int64_t start, end;
	int layer;
};

struct zdpu_part_profile {
	size_t first, count; /* its layers */
	double host_ns;	     /* for a DPU part, that of starting it */
	struct zdpu_timing timing;
	int64_t contended_cycles;
	uint32_t unproven;
	int unproven_layers[ZDPU_UNPROVEN_COUNT];
	ZDPU_VEC(struct zdpu_profile_span) spans[ZDPU_ENGINES];
};

struct zdpu_profile {
	const struct zdpu_executable *exe;
	struct zdpu_target target;
	struct zdpu_layer_profile *layers; /* in the order of the graph's nodes */
	struct zdpu_part_profile *parts;
	int64_t cycles, contended_cycles;
	double host_ns; /* all the work of the host, on one core */
	double ends_ns; /* its share outside any layer: converting fix8 ports, and decoding boxes */
	/* The host's work if a detector starts from a frame of the size below; otherwise 0. */
	double video_ns;
	struct zdpu_head head;
};

#define ZDPU_VIDEO_WIDTH 640
#define ZDPU_VIDEO_HEIGHT 480

/* Without @by_layer only the totals are worked out. Finish it after a failure too. */
int zdpu_profile_init(struct zdpu_profile *profile, const struct zdpu_executable *exe,
		      bool by_layer, struct zdpu_error *err);
void zdpu_profile_fini(struct zdpu_profile *profile);

/*
 * For each instruction of a DPU part, an int32_t: the place in the graph of the layer that it works
 * for, or -1. An .xmodel does not record them, so there they are inferred.
 */
struct zdpu_blob *zdpu_instruction_layers(const struct zdpu_executable *exe, size_t part,
					  struct zdpu_error *err);

/* Entry @index of the above, or -1 if there is none. */
int zdpu_layer_at(const struct zdpu_blob *layers, size_t index);

#endif
