// SPDX-License-Identifier: GPL-2.0-only
/* The device node: an accel node, or a render node on kernels without that subsystem. */

#include <drm/drm_ioctl.h>
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "zdpu_client.h"
#include "zdpu_compat.h"
#include "zdpu_device.h"
#include "zdpu_drv.h"
#include "zdpu_fence.h"
#include "zdpu_gem.h"
#include "zdpu_node.h"
#include "zdpu_prime.h"
#include "zdpu_program.h"
#include "zdpu_submit.h"

static int zdpu_ioctl_query(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct zdpu_device *zdev = to_zdpu_device(drm);
	struct drm_zdpu_device_info info = zdev->info;
	struct drm_zdpu_query *args = data;
	void __user *answer = u64_to_user_ptr(args->pointer);
	size_t size = min_t(size_t, args->size, sizeof(info));

	if (args->type != DRM_ZDPU_QUERY_DEVICE)
		return -EINVAL;

	info.flags = READ_ONCE(zdev->polling) ? DRM_ZDPU_DEVICE_POLLING : 0;
	info.core_mask = zdpu_device_core_mask(zdev);
	info.timeout_ms = READ_ONCE(zdpu_timeout_ms);
	info.stall_ms = READ_ONCE(zdpu_stall_ms);

	if (copy_to_user(answer, &info, size) || clear_user(answer + size, args->size - size))
		return -EFAULT;
	args->size = sizeof(info);
	return 0;
}

static const struct drm_ioctl_desc zdpu_ioctls[] = {
	DRM_IOCTL_DEF_DRV(ZDPU_QUERY, zdpu_ioctl_query, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(ZDPU_CREATE_BO, zdpu_ioctl_create_bo, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(ZDPU_MMAP_OFFSET, zdpu_ioctl_mmap_offset, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(ZDPU_SYNC_BO, zdpu_ioctl_sync_bo, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(ZDPU_CREATE_PROGRAM, zdpu_ioctl_create_program, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(ZDPU_SUBMIT, zdpu_ioctl_submit, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(ZDPU_WAIT, zdpu_ioctl_wait, DRM_RENDER_ALLOW),
};

/* DRM ignores the members of a newer caller's structure that we do not know. We refuse them. */
static int zdpu_node_check_tail(unsigned int cmd, unsigned long arg)
{
	unsigned int index = _IOC_NR(cmd) - DRM_COMMAND_BASE, known;
	int zeroed;

	if (_IOC_TYPE(cmd) != DRM_IOCTL_BASE || !(cmd & IOC_IN) || index >= ARRAY_SIZE(zdpu_ioctls))
		return 0;

	known = _IOC_SIZE(zdpu_ioctls[array_index_nospec(index, ARRAY_SIZE(zdpu_ioctls))].cmd);
	if (_IOC_SIZE(cmd) <= known)
		return 0;

	zeroed = check_zeroed_user((void __user *)arg + known, _IOC_SIZE(cmd) - known);
	return zeroed ? min(zeroed, 0) : -E2BIG;
}

static long zdpu_node_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	return zdpu_node_check_tail(cmd, arg) ?: drm_ioctl(filp, cmd, arg);
}

#ifdef CONFIG_COMPAT
static long zdpu_node_compat_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	return zdpu_node_check_tail(cmd, arg) ?: drm_compat_ioctl(filp, cmd, arg);
}
#else
#define zdpu_node_compat_ioctl NULL
#endif

static int zdpu_node_open(struct inode *inode, struct file *filp)
{
	int ret = zdpu_compat_open(inode, filp);

	if (!ret)
		zdpu_gem_keep_mappings(filp);
	return ret;
}

static const struct file_operations zdpu_fops = {
	.owner = THIS_MODULE,
	.open = zdpu_node_open,
	.release = drm_release,
	.unlocked_ioctl = zdpu_node_ioctl,
	.compat_ioctl = zdpu_node_compat_ioctl,
	.poll = drm_poll,
	.read = drm_read,
	.llseek = noop_llseek,
	.mmap = drm_gem_mmap,
	.show_fdinfo = zdpu_client_show_fdinfo,
	/* clang-format off */
	ZDPU_FOPS_FLAGS
	/* clang-format on */
};

/* Not const, which Linux 5.10 does not accept. */
struct drm_driver zdpu_drm_driver __ro_after_init = {
	.driver_features =
		ZDPU_NODE_FEATURE | DRIVER_GEM | DRIVER_SYNCOBJ | DRIVER_SYNCOBJ_TIMELINE,
	.open = zdpu_client_open,
	.postclose = zdpu_client_close,
	.gem_prime_import = zdpu_prime_import,
	.gem_prime_import_sg_table = zdpu_prime_import_sg_table,
	.ioctls = zdpu_ioctls,
	.num_ioctls = ARRAY_SIZE(zdpu_ioctls),
	.fops = &zdpu_fops,
	.name = "zdpu",
	.desc = "AMD DPUCZDX8G",
	.major = 1,
	/* clang-format off */
	ZDPU_DRIVER_DATE
	ZDPU_DRIVER_PRIME
	/* clang-format on */
};
