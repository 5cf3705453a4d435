/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ZDPU_JOB_H
#define ZDPU_JOB_H

#include <linux/kref.h>
#include <linux/sched.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "zdpu_fence.h"
#include "zdpu_layout.h"

struct zdpu_bo;
struct zdpu_client;

/**
 * struct zdpu_job - one run of a program
 * @refcount: held until it is finished, and by a core that hung on it, and by a coredump
 * @id: its number on the device, for tracing
 * @fence: signalled by zdpu_job_finish()
 * @program: what it runs
 * @buffers: of each region that the program uses, otherwise NULL
 * @launch: their addresses
 * @pid: of the submitting process, for reports
 * @comm: its name
 * @dependencies: references to the fences that it has yet to wait for
 * @callback: on the first of those
 * @advance: goes on to the next
 * @link: in &zdpu_client.queue
 * @release: dropping a buffer may take its reservation lock, so the release is deferred
 *
 * A job holds its buffers and a runtime PM reference for as long as it exists.
 */
struct zdpu_job {
	struct kref refcount;
	u64 id;
	struct zdpu_fence *fence;
	struct zdpu_bo *program;
	struct zdpu_bo *buffers[ZDPU_REGIONS];
	struct zdpu_launch launch;
	pid_t pid;
	char comm[TASK_COMM_LEN];

	struct xarray dependencies;
	struct dma_fence_cb callback;
	struct work_struct advance;
	struct list_head link;
	struct work_struct release;
};

static inline struct zdpu_job *zdpu_job_get(struct zdpu_job *job)
{
	kref_get(&job->refcount);
	return job;
}

struct zdpu_job *zdpu_job_create(struct zdpu_client *client);
void zdpu_job_discard(struct zdpu_job *job);
void zdpu_job_start(struct zdpu_job *job, unsigned int core, ktime_t now);
void zdpu_job_finish(struct zdpu_job *job, int error);
void zdpu_job_put(struct zdpu_job *job);

#endif
