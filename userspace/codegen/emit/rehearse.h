/* SPDX-License-Identifier: MIT */
/* Timing a few steps as the instructions that they will be, before the program is complete. */
#ifndef ZDPU_CODEGEN_EMIT_REHEARSE_H
#define ZDPU_CODEGEN_EMIT_REHEARSE_H

#include "codegen/tiling/step.h"

struct zdpu_modelled_cycles {
	int64_t alone, contended;
};

/* A stream's time under both timing models. */
int zdpu_time_program(const struct zdpu_target *target, const struct zdpu_program *program,
		      struct zdpu_modelled_cycles *cycles, struct zdpu_error *err);
/*
 * The same for the steps from @first on, after the last few before them. It gives their stores
 * addresses that hold only until the next call. Returns -ENOSPC, without setting the error, if
 * those would not fit a region.
 */
int zdpu_rehearse(const struct zdpu_machine_graph *mg, const struct zdpu_steps *steps, size_t first,
		  struct zdpu_modelled_cycles *cycles, struct zdpu_error *err);

#endif
