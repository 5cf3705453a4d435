/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ZDPU_CLIENT_H
#define ZDPU_CLIENT_H

#include <drm/drm_file.h>
#include <linux/kref.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#define ZDPU_MAX_JOBS 1024

struct seq_file;

/**
 * struct zdpu_client - an open file, and the unit of isolation
 * @refcount: held by the file, by its programs and by the fences of its jobs
 * @zdev: the device. The client keeps it, and the module, alive.
 * @id: the DRM client id, which is never 0 and never used again
 * @queue: its jobs that wait for nothing but a core, oldest first. Under &zdpu_device.lock.
 * @turn: in &zdpu_device.turns while @queue has a job, under the same lock
 * @closed: no more of its jobs may start, under the same lock
 * @jobs: the number of its unfinished jobs
 * @unstarted: the number of those that no core has begun
 * @all_started: woken when @unstarted becomes 0
 * @program_bytes: spent of its budget
 * @busy_ns: the time that cores have spent on its jobs
 * @cycles: the same in cycles
 * @release: the last reference can go in any context, so the release is deferred
 */
struct zdpu_client {
	struct kref refcount;
	struct zdpu_device *zdev;
	u64 id;

	struct list_head queue;
	struct list_head turn;
	bool closed;

	atomic_t jobs;
	atomic_t unstarted;
	wait_queue_head_t all_started;
	atomic_long_t program_bytes;
	atomic64_t busy_ns;
	atomic64_t cycles;
	struct work_struct release;
};

static inline struct zdpu_client *zdpu_client_get(struct zdpu_client *client)
{
	kref_get(&client->refcount);
	return client;
}

void zdpu_client_put(struct zdpu_client *client);

int zdpu_client_open(struct drm_device *drm, struct drm_file *file);
void zdpu_client_close(struct drm_device *drm, struct drm_file *file);
void zdpu_client_show_fdinfo(struct seq_file *m, struct file *filp);

#endif
