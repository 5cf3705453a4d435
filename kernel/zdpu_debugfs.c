// SPDX-License-Identifier: GPL-2.0-only
/*
 * Files in the node's folder of debugfs. There is no register dump: on the per-core layout, reading
 * the control register would steal the end of a run.
 */

#include <drm/drm_file.h>
#include <linux/debugfs.h>
#include <linux/seq_file.h>

#include "zdpu_compat.h"
#include "zdpu_debugfs.h"
#include "zdpu_device.h"
#include "zdpu_dispatch.h"

static int zdpu_cores_show(struct seq_file *m, void *unused)
{
	struct zdpu_device *zdev = m->private;
	struct zdpu_core *core;

	mutex_lock(&zdev->lock);
	seq_puts(m, "core state          jobs      wipes  hangs banks\n");
	list_for_each_entry(core, &zdev->cores, link) {
		seq_printf(m, "%4u %-8s %10llu %10llu %6llu ", core->index,
			   zdpu_core_state_name(core), core->jobs, core->wipes, core->hangs);
		if (core->owner == ZDPU_OWNER_NONE)
			seq_puts(m, "clean\n");
		else if (core->owner == ZDPU_OWNER_UNKNOWN)
			seq_puts(m, "unknown\n");
		else
			seq_printf(m, "client %llu\n", core->owner);
	}
	mutex_unlock(&zdev->lock);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(zdpu_cores);

static int zdpu_reset_set(void *zdev, u64 value)
{
	return value == 1 ? zdpu_dispatch_reset(zdev) : -EINVAL;
}
DEFINE_DEBUGFS_ATTRIBUTE(zdpu_reset_fops, NULL, zdpu_reset_set, "%llu\n");

/* Unregistering the device removes the files, and waits for those who are using them. */
void zdpu_debugfs_init(struct zdpu_device *zdev)
{
	struct dentry *root = zdev->drm.ZDPU_NODE_MINOR->debugfs_root;

	debugfs_create_file("cores", 0444, root, zdev, &zdpu_cores_fops);
	debugfs_create_file_unsafe("reset", 0200, root, zdev, &zdpu_reset_fops);
}
