// SPDX-License-Identifier: GPL-2.0-only
/*
 * The fences of jobs, and the wait ioctl.
 *
 * The fences of a timeline must signal in order, and cores finish in any order, so independent jobs
 * cannot share one. A job does carry on the timeline of a job that it waits for, if it is the first
 * to do so. A buffer then holds one fence for a whole chain of jobs, and not one for each.
 */

#include <drm/drm_syncobj.h>
#include <linux/slab.h>

#include "zdpu_client.h"
#include "zdpu_compat.h"
#include "zdpu_device.h"
#include "zdpu_fence.h"

/* The next point of the fence's timeline has been taken. */
#define ZDPU_FENCE_HAS_SUCCESSOR DMA_FENCE_FLAG_USER_BITS

static struct zdpu_fence *to_zdpu_fence(struct dma_fence *fence)
{
	return container_of(fence, struct zdpu_fence, base);
}

static const char *zdpu_fence_name(struct dma_fence *fence)
{
	return "zdpu";
}

static void zdpu_fence_release(struct dma_fence *fence)
{
	struct zdpu_client *client = to_zdpu_fence(fence)->client;

	dma_fence_free(fence);
	zdpu_client_put(client);
}

static const struct dma_fence_ops zdpu_fence_ops = {
	.get_driver_name = zdpu_fence_name,
	.get_timeline_name = zdpu_fence_name,
	.release = zdpu_fence_release,
};

/**
 * zdpu_fence_alloc() - allocate a fence that has no timeline yet
 * @client: the submitter
 *
 * Return: NULL, or a fence that must be initialised before it is used or put.
 */
struct zdpu_fence *zdpu_fence_alloc(struct zdpu_client *client)
{
	struct zdpu_fence *fence = kzalloc(sizeof(*fence), GFP_KERNEL_ACCOUNT);

	if (!fence)
		return NULL;

	fence->client = zdpu_client_get(client);
	spin_lock_init(&fence->lock);
	return fence;
}

/**
 * zdpu_fence_init() - begin a timeline
 * @fence: its first fence
 */
void zdpu_fence_init(struct zdpu_fence *fence)
{
	dma_fence_init(&fence->base, &zdpu_fence_ops, &fence->lock, dma_fence_context_alloc(1), 1);
}

/**
 * zdpu_fence_init_after() - try to carry on a timeline
 * @fence: the new fence
 * @dependency: any fence that is certain to signal before it
 *
 * Return: true if @fence has been initialised.
 */
bool zdpu_fence_init_after(struct zdpu_fence *fence, struct dma_fence *dependency)
{
	if (dependency->ops != &zdpu_fence_ops ||
	    test_and_set_bit(ZDPU_FENCE_HAS_SUCCESSOR, &dependency->flags))
		return false;

	dma_fence_init(&fence->base, &zdpu_fence_ops, &fence->lock, dependency->context,
		       dependency->seqno + 1);
	return true;
}

static void zdpu_wait_report(struct drm_zdpu_wait *args, struct zdpu_fence *fence)
{
	args->status = min(dma_fence_get_status(&fence->base), 0);
	args->core = fence->core;
	args->start_ns = ktime_to_ns(fence->start);
	args->end_ns = ktime_to_ns(fence->end);
	args->cycles = fence->counters.cycles;
	memcpy(args->started, fence->counters.started, sizeof(args->started));
	memcpy(args->finished, fence->counters.finished, sizeof(args->finished));
}

int zdpu_ioctl_wait(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_zdpu_wait *args = data;
	struct dma_fence *fence;
	long ret;

	if (args->flags)
		return -EINVAL;

	ret = drm_syncobj_find_fence(file, args->syncobj, 0, 0, &fence);
	if (ret)
		return ret;

	if (fence->ops != &zdpu_fence_ops || &to_zdpu_fence(fence)->client->zdev->drm != drm) {
		ret = -EINVAL;
		goto put_fence;
	}

	ret = dma_fence_wait_timeout(fence, true, drm_timeout_abs_to_jiffies(args->deadline_ns));
	if (ret > 0) {
		zdpu_wait_report(args, to_zdpu_fence(fence));
		ret = 0;
	} else if (!ret) {
		ret = -ETIME;
	}

put_fence:
	dma_fence_put(fence);
	return ret;
}
