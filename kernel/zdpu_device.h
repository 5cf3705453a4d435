/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ZDPU_DEVICE_H
#define ZDPU_DEVICE_H

#include <drm/drm_device.h>
#include <linux/component.h>
#include <linux/mutex.h>
#include <linux/pm_runtime.h>

#include "zdpu_core.h"
#include "zdpu_coredump.h"

struct zdpu_bo;

/**
 * struct zdpu_device - one to four cores, as one DRM device
 * @drm: the DRM device, whose parent is the leading block
 * @info: what the query reports, as far as it never changes
 * @target: the decoded fingerprint
 * @has_pages: buffers have struct pages, as caching and exporting need. A "no-map" region has none.
 * @last_job_id: numbers the jobs
 * @wipe: the program that clears the banks
 * @zeroes: what it loads
 * @scratch: where the bases of unused regions point
 * @lock: protects all registers, the cores and the members below. Fences are signalled under it,
 *	so nothing may allocate while holding it.
 * @cores: fixed once bound. Their blocks must not be touched once @gone is set and @busy is clear.
 * @core_storage: where they are
 * @turns: the clients with a job that waits for nothing but a core, in the order of their turns
 * @monitor: watches the cores that are active or retired
 * @idle: woken when @busy is cleared
 * @busy: a core is active
 * @powered: a runtime PM reference is held, for an active core or a retired one
 * @has_run: some run has ended, so the cores are known to work
 * @polling: @monitor looks for the end of runs as fast as interrupts would report it
 * @paused: for system sleep: no job may start
 * @gone: the device is being unbound, or has been
 * @coredump: the record of the latest hang
 *
 * It outlives the unbinding of its blocks for as long as a file, a dma-buf or a fence needs it.
 */
struct zdpu_device {
	struct drm_device drm;
	struct drm_zdpu_device_info info;
	struct zdpu_target target;
	bool has_pages;
	atomic64_t last_job_id;
	struct zdpu_bo *wipe;
	struct zdpu_bo *zeroes;
	struct zdpu_bo *scratch;

	struct mutex lock; /* see above */
	struct list_head cores;
	struct zdpu_core core_storage[ZDPU_MAX_CORES];
	struct list_head turns;
	struct delayed_work monitor;
	wait_queue_head_t idle;
	bool busy;
	bool powered;
	bool has_run;
	bool polling;
	bool paused;
	bool gone;
	struct zdpu_coredump coredump;
};

static inline struct zdpu_device *to_zdpu_device(struct drm_device *drm)
{
	return container_of(drm, struct zdpu_device, drm);
}

/* The leader's runtime PM reference keeps every block clocked. */
static inline int zdpu_device_power_get(struct zdpu_device *zdev)
{
	return pm_runtime_resume_and_get(zdev->drm.dev);
}

static inline void zdpu_device_power_put(struct zdpu_device *zdev)
{
	pm_runtime_mark_last_busy(zdev->drm.dev);
	pm_runtime_put_autosuspend(zdev->drm.dev);
}

extern const struct component_ops zdpu_block_component_ops;
extern const struct component_master_ops zdpu_device_master_ops;

u32 zdpu_device_core_mask(struct zdpu_device *zdev);

#endif
