// SPDX-License-Identifier: GPL-2.0-only
/*
 * Open files.
 *
 * Jobs go on after their file is closed, and their fences can be kept for ever, in a sync file or
 * on a dma-buf. Fences point to the device and into this module, so both hang on the client's
 * reference count.
 */

#include <drm/drm_drv.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "zdpu_client.h"
#include "zdpu_compat.h"
#include "zdpu_device.h"
#include "zdpu_dispatch.h"
#include "zdpu_drv.h"

/* How long the jobs of a process that is exiting have to start. */
#define ZDPU_EXIT_GRACE HZ

/* The module's exit waits for the workqueue, so this may drop the last reference to it. */
static void zdpu_client_release_work(struct work_struct *work)
{
	struct zdpu_client *client = container_of(work, struct zdpu_client, release);

	drm_dev_put(&client->zdev->drm);
	kfree(client);
	module_put(THIS_MODULE);
}

static void zdpu_client_release(struct kref *refcount)
{
	queue_work(zdpu_cleanup_wq, &container_of(refcount, struct zdpu_client, refcount)->release);
}

void zdpu_client_put(struct zdpu_client *client)
{
	kref_put(&client->refcount, zdpu_client_release);
}

int zdpu_client_open(struct drm_device *drm, struct drm_file *file)
{
	struct zdpu_client *client;

	/* A render node comes with a primary one, which has other permissions and global names. */
	if (drm_is_primary_client(file))
		return -EACCES;

	client = kzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);
	if (!client)
		return -ENOMEM;

	kref_init(&client->refcount);
	client->zdev = to_zdpu_device(drm);
	client->id = zdpu_compat_client_id(file);
	INIT_LIST_HEAD(&client->queue);
	INIT_LIST_HEAD(&client->turn);
	init_waitqueue_head(&client->all_started);
	INIT_WORK(&client->release, zdpu_client_release_work);
	drm_dev_get(drm);
	__module_get(THIS_MODULE);

	file->driver_priv = client;
	return 0;
}

/* Others may be waiting for the client's jobs, so those get their chance to start. */
void zdpu_client_close(struct drm_device *drm, struct drm_file *file)
{
	struct zdpu_client *client = file->driver_priv;

	/* A process that is exiting can no longer be killed. */
	if (current->flags & PF_EXITING)
		wait_event_timeout(client->all_started, !atomic_read(&client->unstarted),
				   ZDPU_EXIT_GRACE);
	else
		wait_event_killable(client->all_started, !atomic_read(&client->unstarted));

	zdpu_dispatch_close(client);
	zdpu_client_put(client);
}

void zdpu_client_show_fdinfo(struct seq_file *m, struct file *filp)
{
	struct drm_file *file = filp->private_data;
	struct zdpu_client *client = file->driver_priv;
	const struct drm_zdpu_device_info *info = &client->zdev->info;

	zdpu_compat_show_fdinfo(m, filp, client->id);
	seq_printf(m, "drm-engine-dpu:\t%lld ns\n", atomic64_read(&client->busy_ns));
	seq_printf(m, "drm-engine-capacity-dpu:\t%u\n", info->core_count);
	seq_printf(m, "drm-cycles-dpu:\t%lld\n", atomic64_read(&client->cycles));
	seq_printf(m, "drm-maxfreq-dpu:\t%u MHz\n", info->clock_mhz);
}
