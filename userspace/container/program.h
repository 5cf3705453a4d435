/* SPDX-License-Identifier: MIT */
/* One DPU part, ready to run: an instruction stream and the memory that it expects. */
#ifndef ZDPU_CONTAINER_PROGRAM_H
#define ZDPU_CONTAINER_PROGRAM_H

#include "ir/graph.h"

#define ZDPU_PROGRAM_REGIONS 8
/* No instruction reaches further. */
#define ZDPU_MAX_REGION_BYTES (1 << 30)
/* The most that the driver takes. */
#define ZDPU_MAX_CODE_BYTES (60 << 20)

enum zdpu_region_kind {
	ZDPU_REGION_UNUSED,
	ZDPU_REGION_CONSTANT,  /* shared by all requests */
	ZDPU_REGION_WORKSPACE, /* any contents will do */
	ZDPU_REGION_INTERFACE, /* holds inputs or outputs, and in AMD's files perhaps more */
};

struct zdpu_program_region {
	enum zdpu_region_kind kind;
	size_t size;
	struct zdpu_blob *data; /* of a constant region */
};

/* Where an input or output of the part lies, dense. */
struct zdpu_binding {
	struct zdpu_tensor *tensor;
	int region;
	size_t offset;
};

/* A constant of the graph that lies in a region unchanged, so that a file stores it once. */
struct zdpu_verbatim {
	struct zdpu_blob *data; /* a reference, for its identity */
	int region;
	size_t offset;
};

struct zdpu_program {
	struct zdpu_blob *code; /* little-endian words */
	/*
	 * For each instruction, an int32_t: the place in the graph's list of the node that it
	 * works for, or -1. NULL for AMD's programs.
	 */
	struct zdpu_blob *layers;
	struct zdpu_program_region regions[ZDPU_PROGRAM_REGIONS];
	ZDPU_VEC(struct zdpu_binding) inputs, outputs;
	ZDPU_VEC(struct zdpu_verbatim) verbatim;
};

/* Leaves it zeroed, which is also how it starts. */
void zdpu_program_fini(struct zdpu_program *program);

#endif
