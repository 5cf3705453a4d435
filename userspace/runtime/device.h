/* SPDX-License-Identifier: MIT */
/* A back end, and the threads that every model on it shares. */
#ifndef ZDPU_RUNTIME_DEVICE_H
#define ZDPU_RUNTIME_DEVICE_H

#include <stdatomic.h>
#include <sys/types.h>

#include "runtime/backend.h"
#include "runtime/scheduler.h"

struct zdpu_device {
	atomic_uint references;
	pid_t owner;
	struct zdpu_device_info info;
	struct zdpu_backend *backend; /* NULL for the reference */
	struct zdpu_pool *pool;
	struct zdpu_scheduler *scheduler;
};

/* A new reference, for zdpu_device_close(). */
struct zdpu_device *zdpu_device_get(struct zdpu_device *device);

/*
 * A child of fork() has none of the threads, may find locks held for ever, and shares the DPU's
 * buffers and handles with its parent. So it can neither use nor release anything on the device.
 */
bool zdpu_device_is_inherited(const struct zdpu_device *device);
/* Fails with -ECHILD for such a device. */
int zdpu_device_expect_own(const struct zdpu_device *device, struct zdpu_error *err);

/* The target that the device runs code for @fingerprint as, or ZDPU_ERROR_MISMATCH. */
int zdpu_device_target(const struct zdpu_device *device, uint64_t fingerprint, bool relaxed,
		       struct zdpu_target *target, struct zdpu_error *err);

/* These two accept a NULL @memory. */
void zdpu_memory_del(struct zdpu_backend *backend, struct zdpu_memory *memory);
int zdpu_memory_sync(struct zdpu_backend *backend, struct zdpu_memory *memory, size_t offset,
		     size_t size, enum zdpu_sync direction, struct zdpu_error *err);
/* @size bytes that begin with a copy of @data, ready for the device. */
struct zdpu_memory *zdpu_memory_from(struct zdpu_backend *backend, size_t size, const void *data,
				     size_t data_size, struct zdpu_error *err);

#endif
