// SPDX-License-Identifier: GPL-2.0-only
/* The life of a job, and its accounting. zdpu_sched.c and zdpu_dispatch.c decide when it runs. */

#include <drm/drm_drv.h>
#include <linux/slab.h>

#include "zdpu_client.h"
#include "zdpu_device.h"
#include "zdpu_drv.h"
#include "zdpu_gem.h"
#include "zdpu_job.h"

#define CREATE_TRACE_POINTS
#include "zdpu_trace.h"

static void zdpu_job_free(struct zdpu_job *job)
{
	struct dma_fence *dependency;
	unsigned long index;

	xa_for_each(&job->dependencies, index, dependency)
		dma_fence_put(dependency);
	xa_destroy(&job->dependencies);

	for (int region = 0; region < ZDPU_REGIONS; region++)
		zdpu_bo_put(job->buffers[region]);
	zdpu_bo_put(job->program);
	zdpu_device_power_put(job->fence->client->zdev);

	/* Last, since this is what keeps the device alive. */
	dma_fence_put(&job->fence->base);
	kfree(job);
}

static void zdpu_job_release_work(struct work_struct *work)
{
	zdpu_job_free(container_of(work, struct zdpu_job, release));
}

static void zdpu_job_release(struct kref *refcount)
{
	queue_work(zdpu_cleanup_wq, &container_of(refcount, struct zdpu_job, refcount)->release);
}

void zdpu_job_put(struct zdpu_job *job)
{
	kref_put(&job->refcount, zdpu_job_release);
}

/* The cores are woken here, since that may allocate and the way to a fence must not. */
static int zdpu_job_wake_device(struct zdpu_device *zdev)
{
	int ret, idx;

	if (!drm_dev_enter(&zdev->drm, &idx))
		return -ENODEV;
	ret = zdpu_device_core_mask(zdev) ? zdpu_device_power_get(zdev) : -EIO;
	drm_dev_exit(idx);
	return ret;
}

/**
 * zdpu_job_create() - make a job with no program, buffers or dependencies yet
 * @client: the submitter
 *
 * Return: a job for zdpu_sched_arm() or zdpu_job_discard(), or an error pointer.
 */
struct zdpu_job *zdpu_job_create(struct zdpu_client *client)
{
	struct zdpu_job *job;
	int ret;

	if (!atomic_add_unless(&client->jobs, 1, ZDPU_MAX_JOBS))
		return ERR_PTR(-EBUSY);

	ret = zdpu_job_wake_device(client->zdev);
	if (ret)
		goto uncount;

	ret = -ENOMEM;
	job = kzalloc(sizeof(*job), GFP_KERNEL_ACCOUNT);
	if (!job)
		goto put_power;

	job->fence = zdpu_fence_alloc(client);
	if (!job->fence)
		goto free_job;

	kref_init(&job->refcount);
	job->id = atomic64_inc_return(&client->zdev->last_job_id);
	job->pid = task_tgid_nr(current);
	get_task_comm(job->comm, current);
	xa_init_flags(&job->dependencies, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	INIT_WORK(&job->release, zdpu_job_release_work);
	return job;

free_job:
	kfree(job);
put_power:
	zdpu_device_power_put(client->zdev);
uncount:
	atomic_dec(&client->jobs);
	return ERR_PTR(ret);
}

void zdpu_job_discard(struct zdpu_job *job)
{
	atomic_dec(&job->fence->client->jobs);
	zdpu_fence_init(job->fence);
	zdpu_job_free(job);
}

static void zdpu_job_end_waiting(struct zdpu_job *job)
{
	struct zdpu_client *client = job->fence->client;

	if (atomic_dec_and_test(&client->unstarted))
		wake_up(&client->all_started);
}

/**
 * zdpu_job_start() - note that a core has begun a job
 * @job: the job
 * @core: the core's index
 * @now: the time
 */
void zdpu_job_start(struct zdpu_job *job, unsigned int core, ktime_t now)
{
	job->fence->core = core;
	job->fence->start = now;
	zdpu_job_end_waiting(job);
	trace_zdpu_job_start(job);
}

/**
 * zdpu_job_finish() - account for a job and signal its fence
 * @job: a job that was pushed. It may be gone on return unless the caller has a reference.
 * @error: 0 or a negative errno
 */
void zdpu_job_finish(struct zdpu_job *job, int error)
{
	struct zdpu_fence *fence = job->fence;
	struct zdpu_client *client = fence->client;

	if (!fence->start)
		zdpu_job_end_waiting(job);
	atomic64_add(ktime_to_ns(ktime_sub(fence->end, fence->start)), &client->busy_ns);
	atomic64_add(fence->counters.cycles, &client->cycles);
	atomic_dec(&client->jobs);
	trace_zdpu_job_finish(job, error);

	if (error)
		dma_fence_set_error(&fence->base, error);
	dma_fence_signal(&fence->base);
	zdpu_job_put(job);
}
