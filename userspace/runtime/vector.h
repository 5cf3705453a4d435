/* SPDX-License-Identifier: MIT */
#ifndef ZDPU_RUNTIME_VECTOR_H
#define ZDPU_RUNTIME_VECTOR_H

#include "emu/vector.h"
#include "runtime/backend.h"

/* Runs it as any other job, and compares each region for which it has expected bytes. */
int zdpu_backend_run_vector(struct zdpu_backend *backend, const struct zdpu_vector *vector,
			    struct zdpu_part_stats *stats, struct zdpu_error *err);

#endif
