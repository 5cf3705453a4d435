// SPDX-License-Identifier: GPL-2.0-only
/* The submit ioctl: from handles and offsets to a job whose every transfer is in bounds. */

#include <drm/drm_print.h>
#include <drm/drm_syncobj.h>
#include <linux/dma-fence-chain.h>
#include <linux/dma-resv.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "zdpu_client.h"
#include "zdpu_compat.h"
#include "zdpu_device.h"
#include "zdpu_gem.h"
#include "zdpu_job.h"
#include "zdpu_sched.h"
#include "zdpu_submit.h"

static_assert(DRM_ZDPU_MAX_REGIONS == ZDPU_REGIONS);
static_assert(DRM_ZDPU_ENGINES == ZDPU_ENGINES);

/**
 * struct zdpu_signal - a syncobj that is to get the job's fence
 * @syncobj: a reference
 * @point: on its timeline, or 0
 * @chain: allocated beforehand for a timeline, since nothing may fail once the job is pushed
 */
struct zdpu_signal {
	struct drm_syncobj *syncobj;
	u64 point;
	struct dma_fence_chain *chain;
};

/**
 * struct zdpu_submit - a submission in progress
 * @zdev: the device
 * @file: the submitter
 * @args: the ioctl's argument
 * @job: what is being filled in
 * @objects: one for each reservation object that the job uses. Regions may share one.
 * @written: whether the job writes to any region behind each of those
 * @object_count: their number
 * @signals: the syncobjs to signal
 * @signal_count: their number
 */
struct zdpu_submit {
	struct zdpu_device *zdev;
	struct drm_file *file;
	const struct drm_zdpu_submit *args;
	struct zdpu_job *job;

	struct drm_gem_object *objects[ZDPU_REGIONS];
	bool written[ZDPU_REGIONS];
	unsigned int object_count;

	struct zdpu_signal *signals;
	unsigned int signal_count;
};

/* Elements may be larger than we know them, as long as the excess is zero. */
static int zdpu_copy_element(void *element, size_t size, u64 array, u32 stride, u32 index)
{
	if (stride < size || stride > PAGE_SIZE)
		return -EINVAL;
	return copy_struct_from_user(element, size, u64_to_user_ptr(array) + index * stride,
				     stride);
}

static int zdpu_submit_check_region(struct zdpu_submit *submit, unsigned int index,
				    struct zdpu_bo *bo, s64 offset)
{
	const struct zdpu_extent *extent = &submit->job->program->extents[index];
	struct drm_device *drm = &submit->zdev->drm;

	if (!zdpu_extent_fits(extent, offset, bo->base.size)) {
		drm_dbg(drm, "region %u: bytes %u to %u at offset %lld are not within %zu\n", index,
			extent->start, extent->end, offset, bo->base.size);
		return -ERANGE;
	}
	/* Nothing says that a core's address arithmetic wraps as ours does. */
	if ((s64)bo->dma_addr + offset < 0) {
		drm_dbg(drm, "region %u: offset %lld leads off the bus\n", index, offset);
		return -ERANGE;
	}
	if (!IS_ALIGNED(offset, submit->zdev->info.offset_alignment)) {
		drm_dbg(drm, "region %u: offset %lld is misaligned\n", index, offset);
		return -EINVAL;
	}
	if (extent->written && bo->read_only) {
		drm_dbg(drm, "region %u is written, and its dma-buf is read-only\n", index);
		return -EACCES;
	}
	return 0;
}

static void zdpu_submit_add_object(struct zdpu_submit *submit, struct drm_gem_object *obj,
				   bool written)
{
	unsigned int i = 0;

	while (i < submit->object_count && submit->objects[i]->resv != obj->resv)
		i++;
	if (i == submit->object_count)
		submit->objects[submit->object_count++] = obj;
	submit->written[i] |= written;
}

static int zdpu_submit_bind_region(struct zdpu_submit *submit, unsigned int index,
				   const struct drm_zdpu_region *region)
{
	struct zdpu_job *job = submit->job;
	const struct zdpu_extent *extent = &job->program->extents[index];
	struct zdpu_bo *bo;
	int ret;

	if (region->flags)
		return -EINVAL;
	if (!region->handle) {
		if (extent->end)
			drm_dbg(&submit->zdev->drm, "region %u has no buffer\n", index);
		return extent->end || region->offset ? -EINVAL : 0;
	}

	bo = zdpu_bo_lookup(submit->file, region->handle, ZDPU_BO_DATA);
	if (IS_ERR(bo))
		return PTR_ERR(bo);
	if (!extent->end) {
		zdpu_bo_put(bo);
		return 0;
	}
	job->buffers[index] = bo;

	ret = zdpu_submit_check_region(submit, index, bo, region->offset);
	if (ret)
		return ret;

	job->launch.bases[index] = bo->dma_addr + region->offset;
	zdpu_submit_add_object(submit, &bo->base, extent->written);
	return 0;
}

static int zdpu_submit_bind_memory(struct zdpu_submit *submit)
{
	const struct drm_zdpu_submit *args = submit->args;
	struct zdpu_bo *program;
	int ret;

	program = zdpu_bo_lookup(submit->file, args->program, BIT(ZDPU_BO_PROGRAM));
	if (IS_ERR(program))
		return PTR_ERR(program);
	submit->job->program = program;
	zdpu_launch_init(&submit->job->launch, submit->zdev, program);

	for (unsigned int i = 0; i < ZDPU_REGIONS; i++) {
		struct drm_zdpu_region region = {};

		if (i < args->region_count) {
			ret = zdpu_copy_element(&region, sizeof(region), args->regions,
						args->region_size, i);
			if (ret)
				return ret;
		}

		ret = zdpu_submit_bind_region(submit, i, &region);
		if (ret)
			return ret;
	}
	return 0;
}

static int zdpu_submit_add_wait(struct zdpu_submit *submit, const struct drm_zdpu_syncobj *sync)
{
	struct dma_fence *fence;
	int ret;

	ret = drm_syncobj_find_fence(submit->file, sync->handle, sync->point, 0, &fence);
	if (ret)
		return ret;
	ret = zdpu_sched_add_dependency(submit->job, fence);
	dma_fence_put(fence);
	return ret;
}

static int zdpu_submit_add_signal(struct zdpu_submit *submit, const struct drm_zdpu_syncobj *sync)
{
	struct zdpu_signal *signal = &submit->signals[submit->signal_count];

	signal->syncobj = drm_syncobj_find(submit->file, sync->handle);
	if (!signal->syncobj)
		return -ENOENT;
	submit->signal_count++;

	if (!sync->point)
		return 0;
	signal->point = sync->point;
	signal->chain = dma_fence_chain_alloc();
	return signal->chain ? 0 : -ENOMEM;
}

static int zdpu_submit_bind_syncobjs(struct zdpu_submit *submit)
{
	const u32 known = DRM_ZDPU_SYNCOBJ_WAIT | DRM_ZDPU_SYNCOBJ_SIGNAL;
	const struct drm_zdpu_submit *args = submit->args;

	submit->signals = kcalloc(args->syncobj_count, sizeof(*submit->signals), GFP_KERNEL);
	if (!submit->signals)
		return -ENOMEM;

	for (unsigned int i = 0; i < args->syncobj_count; i++) {
		struct drm_zdpu_syncobj sync;
		int ret;

		ret = zdpu_copy_element(&sync, sizeof(sync), args->syncobjs, args->syncobj_size, i);
		if (ret)
			return ret;
		if (!sync.flags || sync.flags & ~known)
			return -EINVAL;

		if (sync.flags & DRM_ZDPU_SYNCOBJ_WAIT)
			ret = zdpu_submit_add_wait(submit, &sync);
		if (!ret && sync.flags & DRM_ZDPU_SYNCOBJ_SIGNAL)
			ret = zdpu_submit_add_signal(submit, &sync);
		if (ret)
			return ret;
	}
	return 0;
}

static int zdpu_submit_add_implicit_fence(void *job, struct dma_fence *fence)
{
	return zdpu_sched_add_dependency(job, fence);
}

static int zdpu_submit_add_implicit_fences(struct zdpu_submit *submit)
{
	for (unsigned int i = 0; i < submit->object_count; i++) {
		struct drm_gem_object *obj = submit->objects[i];
		int ret;

		ret = dma_resv_reserve_fences(obj->resv, 1);
		if (ret)
			return ret;

		ret = zdpu_compat_resv_visit(obj->resv, submit->written[i],
					     zdpu_submit_add_implicit_fence, submit->job);
		if (ret)
			return ret;
	}
	return 0;
}

static void zdpu_submit_publish(struct zdpu_submit *submit, struct dma_fence *fence)
{
	for (unsigned int i = 0; i < submit->object_count; i++)
		zdpu_compat_resv_add(submit->objects[i]->resv, fence, submit->written[i]);

	for (unsigned int i = 0; i < submit->signal_count; i++) {
		struct zdpu_signal *signal = &submit->signals[i];

		if (signal->chain)
			drm_syncobj_add_point(signal->syncobj, signal->chain, fence, signal->point);
		else
			drm_syncobj_replace_fence(signal->syncobj, fence);
		signal->chain = NULL;
	}
}

/* On success the job belongs to the scheduler. */
static int zdpu_submit_push(struct zdpu_submit *submit)
{
	struct ww_acquire_ctx context;
	int ret;

	ret = drm_gem_lock_reservations(submit->objects, submit->object_count, &context);
	if (ret)
		return ret;

	ret = zdpu_submit_add_implicit_fences(submit);
	if (!ret) {
		zdpu_sched_arm(submit->job);
		zdpu_submit_publish(submit, &submit->job->fence->base);
	}
	drm_gem_unlock_reservations(submit->objects, submit->object_count, &context);

	if (!ret)
		zdpu_sched_push(submit->job);
	return ret;
}

int zdpu_ioctl_submit(struct drm_device *drm, void *data, struct drm_file *file)
{
	const struct drm_zdpu_submit *args = data;
	struct zdpu_submit submit = { .zdev = to_zdpu_device(drm), .file = file, .args = args };
	int ret;

	if (args->flags || args->region_count > DRM_ZDPU_MAX_REGIONS ||
	    args->syncobj_count > DRM_ZDPU_MAX_SYNCS)
		return -EINVAL;

	submit.job = zdpu_job_create(file->driver_priv);
	if (IS_ERR(submit.job))
		return PTR_ERR(submit.job);

	ret = zdpu_submit_bind_memory(&submit);
	if (!ret)
		ret = zdpu_submit_bind_syncobjs(&submit);
	if (!ret)
		ret = zdpu_submit_push(&submit);
	if (ret)
		zdpu_job_discard(submit.job);

	for (unsigned int i = 0; i < submit.signal_count; i++) {
		dma_fence_chain_free(submit.signals[i].chain);
		drm_syncobj_put(submit.signals[i].syncobj);
	}
	kfree(submit.signals);
	return ret;
}
