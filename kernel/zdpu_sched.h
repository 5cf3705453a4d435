/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ZDPU_SCHED_H
#define ZDPU_SCHED_H

struct dma_fence;
struct zdpu_client;
struct zdpu_device;
struct zdpu_job;

int zdpu_sched_add_dependency(struct zdpu_job *job, struct dma_fence *fence);
void zdpu_sched_arm(struct zdpu_job *job);
void zdpu_sched_push(struct zdpu_job *job);

/* These need &zdpu_device.lock. */
void zdpu_sched_enqueue(struct zdpu_job *job);
void zdpu_sched_requeue(struct zdpu_job *job);
struct zdpu_client *zdpu_sched_next_client(struct zdpu_device *zdev);
struct zdpu_job *zdpu_sched_dequeue(struct zdpu_client *client);
void zdpu_sched_fail_queue(struct zdpu_client *client, int error);

#endif
