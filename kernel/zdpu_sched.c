// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which job runs next: waiting for dependencies, and taking turns between clients.
 *
 * The DRM scheduler is missing from most kernels that boards have, and would have little to do: the
 * dispatcher chooses cores, watches them and recovers them.
 *
 * A job waits for its dependencies one at a time, and holds up no other job meanwhile. It then
 * joins its client's queue, and the clients that have a queue start one job each in turn. Even a
 * job that is doomed waits first, since its fence may stand for its dependencies on a buffer or a
 * timeline. Nothing allocates or takes a reservation lock between zdpu_sched_arm() and the fence's
 * signal.
 */

#include "zdpu_client.h"
#include "zdpu_device.h"
#include "zdpu_dispatch.h"
#include "zdpu_drv.h"
#include "zdpu_job.h"
#include "zdpu_sched.h"
#include "zdpu_trace.h"

/**
 * zdpu_sched_add_dependency() - keep a job from starting before a fence has signalled
 * @job: a job that is not armed yet
 * @fence: any fence. The caller keeps its reference.
 *
 * Return: 0 or a negative errno.
 */
int zdpu_sched_add_dependency(struct zdpu_job *job, struct dma_fence *fence)
{
	u32 index;
	int ret;

	if (dma_fence_is_signaled(fence))
		return 0;

	ret = xa_alloc(&job->dependencies, &index, fence, xa_limit_32b, GFP_KERNEL_ACCOUNT);
	if (!ret)
		dma_fence_get(fence);
	return ret;
}

/**
 * zdpu_sched_arm() - make a job's fence fit to be published
 * @job: a complete job, which the caller must now push
 */
void zdpu_sched_arm(struct zdpu_job *job)
{
	struct dma_fence *dependency;
	unsigned long index;

	xa_for_each(&job->dependencies, index, dependency) {
		if (zdpu_fence_init_after(job->fence, dependency))
			return;
	}
	zdpu_fence_init(job->fence);
}

/* This may be called in any context, and under the lock of another job's fence. */
static void zdpu_sched_dependency_met(struct dma_fence *fence, struct dma_fence_cb *callback)
{
	queue_work(zdpu_signal_wq, &container_of(callback, struct zdpu_job, callback)->advance);
}

static void zdpu_sched_advance(struct work_struct *work)
{
	struct zdpu_job *job = container_of(work, struct zdpu_job, advance);
	bool cookie = dma_fence_begin_signalling();
	struct dma_fence *dependency;
	unsigned long index;

	xa_for_each(&job->dependencies, index, dependency) {
		if (!dma_fence_add_callback(dependency, &job->callback, zdpu_sched_dependency_met))
			goto end_signalling;
		dma_fence_put(xa_erase(&job->dependencies, index));
	}

	/* The job may end at once, and after an unbind nothing else need hold the device. */
	zdpu_dispatch_job(zdpu_job_get(job));
	zdpu_job_put(job);

end_signalling:
	dma_fence_end_signalling(cookie);
}

/**
 * zdpu_sched_push() - run a job once its dependencies are met and its turn has come
 * @job: an armed job, whose reference is taken over
 */
void zdpu_sched_push(struct zdpu_job *job)
{
	atomic_inc(&job->fence->client->unstarted);
	trace_zdpu_job_submit(job);

	INIT_WORK(&job->advance, zdpu_sched_advance);
	zdpu_sched_advance(&job->advance);
}

/**
 * zdpu_sched_enqueue() - queue a job behind the others of its client
 * @job: a job whose dependencies are met
 */
void zdpu_sched_enqueue(struct zdpu_job *job)
{
	struct zdpu_client *client = job->fence->client;

	lockdep_assert_held(&client->zdev->lock);

	if (list_empty(&client->queue))
		list_add_tail(&client->turn, &client->zdev->turns);
	list_add_tail(&job->link, &client->queue);
}

/**
 * zdpu_sched_requeue() - give a job its turn back
 * @job: a job that was dequeued and has not started
 */
void zdpu_sched_requeue(struct zdpu_job *job)
{
	struct zdpu_client *client = job->fence->client;

	lockdep_assert_held(&client->zdev->lock);

	list_move(&client->turn, &client->zdev->turns);
	list_add(&job->link, &client->queue);
}

/**
 * zdpu_sched_next_client() - find whose turn it is
 * @zdev: the device
 *
 * Return: a client with a queued job, or NULL.
 */
struct zdpu_client *zdpu_sched_next_client(struct zdpu_device *zdev)
{
	lockdep_assert_held(&zdev->lock);

	return list_first_entry_or_null(&zdev->turns, struct zdpu_client, turn);
}

/**
 * zdpu_sched_dequeue() - use up a client's turn
 * @client: a client with a queued job
 *
 * Return: the oldest of them.
 */
struct zdpu_job *zdpu_sched_dequeue(struct zdpu_client *client)
{
	struct zdpu_job *job = list_first_entry(&client->queue, struct zdpu_job, link);

	lockdep_assert_held(&client->zdev->lock);

	list_del(&job->link);
	if (list_empty(&client->queue))
		list_del_init(&client->turn);
	else
		list_move_tail(&client->turn, &client->zdev->turns);
	return job;
}

/**
 * zdpu_sched_fail_queue() - finish all of a client's queued jobs without running them
 * @client: the client, which may be gone on return
 * @error: their status
 */
void zdpu_sched_fail_queue(struct zdpu_client *client, int error)
{
	struct zdpu_job *job, *next;
	LIST_HEAD(doomed);

	lockdep_assert_held(&client->zdev->lock);

	list_splice_init(&client->queue, &doomed);
	list_del_init(&client->turn);
	list_for_each_entry_safe(job, next, &doomed, link)
		zdpu_job_finish(job, error);
}
