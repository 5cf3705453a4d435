/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ZDPU_FENCE_H
#define ZDPU_FENCE_H

#include <drm/drm_file.h>
#include <linux/dma-fence.h>

#include "zdpu_layout.h"

struct zdpu_client;

/**
 * struct zdpu_fence - the fence of a job, with what the job measured
 * @base: the fence
 * @lock: for @base
 * @client: a reference to the submitter, which keeps the device and the module alive
 * @core: the index of the core that ran the job
 * @start: when it was started, or 0
 * @end: when it was seen to end or to hang
 * @counters: at that time
 *
 * The results last as long as something holds the job's fence, so nobody has to collect them.
 * They are final once it is signalled.
 */
struct zdpu_fence {
	struct dma_fence base;
	spinlock_t lock; /* see above */
	struct zdpu_client *client;
	unsigned int core;
	ktime_t start;
	ktime_t end;
	struct zdpu_counters counters;
};

struct zdpu_fence *zdpu_fence_alloc(struct zdpu_client *client);
void zdpu_fence_init(struct zdpu_fence *fence);
bool zdpu_fence_init_after(struct zdpu_fence *fence, struct dma_fence *dependency);

int zdpu_ioctl_wait(struct drm_device *drm, void *data, struct drm_file *file);

#endif
