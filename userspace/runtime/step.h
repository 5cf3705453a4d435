/* SPDX-License-Identifier: MIT */
/*
 * A step is a stretch of nodes that runs as one task: a part, or conversions at the model's ends.
 * The model holds what never changes, and each request an instance with the memory to work in.
 */
#ifndef ZDPU_RUNTIME_STEP_H
#define ZDPU_RUNTIME_STEP_H

#include "container/executable.h"
#include "cpu/custom.h"
#include "runtime/backend.h"

/* Where the device can reach a tensor. No memory if it cannot. */
struct zdpu_location {
	struct zdpu_memory *memory;
	size_t offset;
};

/* Where a request has a tensor that passes between steps. Indexed by the tensor's id. */
struct zdpu_value {
	void *home; /* the request's own memory for it */
	void *data; /* its home, or the caller's memory */
	struct zdpu_location home_location, caller_location;
	bool pinned; /* its home is in a region that cannot be pointed elsewhere */
};

struct zdpu_run_step {
	const struct zdpu_step_ops *ops;
	struct zdpu_model *model;
	int part;
	size_t node_count;
	struct zdpu_node **nodes;
	/* What it reads and makes; for a DPU part on a device, in the order of the bindings. */
	size_t input_count, output_count;
	struct zdpu_tensor **inputs, **outputs;
	void *prepared;
};

struct zdpu_step_ops {
	/* Sets @prepared and the ports. Once that is set, @release follows even if this fails. */
	int (*prepare)(struct zdpu_run_step *step, struct zdpu_error *err);
	void (*release)(struct zdpu_run_step *step);

	/* May give homes to the step's ports. */
	void *(*instance_new)(const struct zdpu_run_step *step, struct zdpu_value *values,
			      struct zdpu_error *err);
	void (*instance_del)(const struct zdpu_run_step *step, void *instance);
	/* Allocates nothing, and changes no struct zdpu_value. */
	int (*run)(const struct zdpu_run_step *step, void *instance,
		   const struct zdpu_value *values, struct zdpu_part_stats *stats,
		   struct zdpu_error *err);
};

extern const struct zdpu_step_ops zdpu_cpu_step_ops, zdpu_dpu_step_ops;

/*
 * The bytes around @input that a step's program reads. False if the step cannot read it anywhere
 * but in the request's own memory.
 */
bool zdpu_dpu_step_margins(const struct zdpu_run_step *step, size_t input, size_t *headroom,
			   size_t *tailroom);
/* Whether a step reads the constants of @region where the executable has them. */
bool zdpu_dpu_step_reads_in_place(const struct zdpu_run_step *step, int region);

#endif
