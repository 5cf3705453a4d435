// SPDX-License-Identifier: MIT
#include "runtime/drm_device.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xf86drm.h>

/* On a kernel without the accel subsystem, a DPU is a render node. */
#define ACCEL_MAJOR 261
#define DRM_NODE_MAJOR 226
#define FIRST_RENDER_MINOR 128

#ifdef HAVE_UDEV
#include <libudev.h>

/* What the udev rule calls a render node. If there are several DPUs, one of them gets the name. */
#define RENDER_ALIAS "/dev/accel/accel0"

static const char *node_path(struct udev_device *node)
{
	struct stat alias;

	if (!stat(RENDER_ALIAS, &alias) && alias.st_rdev == udev_device_get_devnum(node))
		return RENDER_ALIAS;
	return udev_device_get_devnode(node);
}

static int add_node(struct zdpu_drm_nodes *nodes, struct udev *udev, const char *syspath,
		    struct zdpu_error *err)
{
	struct udev_device *node = udev_device_new_from_syspath(udev, syspath);
	const char *driver, *path;
	struct udev_device *parent;
	char *copy;
	int ret = 0;

	/* It may have been unbound since it was listed. */
	if (!node)
		return errno == ENOMEM ? zdpu_no_memory(err) : 0;

	errno = 0;
	parent = udev_device_get_parent(node);
	driver = parent ? udev_device_get_driver(parent) : NULL;
	path = driver ? node_path(node) : NULL;
	if (path && !strcmp(driver, ZDPU_DRIVER_NAME)) {
		copy = zdpu_strdup(path, err);
		if (!copy || zdpu_vec_push(&nodes->paths, copy, err)) {
			free(copy);
			ret = -ENOMEM;
		}
	} else if (!path && errno == ENOMEM) {
		ret = zdpu_no_memory(err);
	}
	udev_device_unref(node);
	return ret;
}

static int compare_paths(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

static int scan_nodes(struct udev_enumerate *search)
{
	int ret = udev_enumerate_add_match_subsystem(search, "accel");

	if (ret >= 0)
		ret = udev_enumerate_add_match_subsystem(search, "drm");
	if (ret >= 0)
		ret = udev_enumerate_add_match_sysname(search, "accel*");
	if (ret >= 0)
		ret = udev_enumerate_add_match_sysname(search, "renderD*");
	return ret < 0 ? ret : udev_enumerate_scan_devices(search);
}

/* libdrm's own discovery does not know accel nodes. */
int zdpu_drm_find(struct zdpu_drm_nodes *nodes, struct zdpu_error *err)
{
	struct udev_enumerate *search;
	struct udev_list_entry *entry;
	struct udev *udev;
	int ret;

	/* Spares the hosts that lack the driver, or sysfs, a search of every bus. */
	if (access("/sys/bus/platform/drivers/" ZDPU_DRIVER_NAME, F_OK))
		return 0;

	udev = udev_new();
	search = udev ? udev_enumerate_new(udev) : NULL;
	ret = search ? scan_nodes(search) : -ENOMEM;
	if (ret < 0) {
		errno = -ret;
		ret = zdpu_fail_errno(err, "cannot list the accel devices");
	} else {
		ret = 0;
		udev_list_entry_foreach(entry, udev_enumerate_get_list_entry(search))
			ret = ret ?: add_node(nodes, udev, udev_list_entry_get_name(entry), err);
	}
	udev_enumerate_unref(search);
	udev_unref(udev);

	if (ret)
		zdpu_drm_nodes_fini(nodes);
	else if (nodes->paths.count)
		qsort(nodes->paths.items, nodes->paths.count, sizeof(char *), compare_paths);
	return ret;
}
#else
/* A build without libudev opens a DPU only by its path. */
int zdpu_drm_find(struct zdpu_drm_nodes *nodes, struct zdpu_error *err)
{
	return 0;
}
#endif

void zdpu_drm_nodes_fini(struct zdpu_drm_nodes *nodes)
{
	zdpu_vec_for_each(path, &nodes->paths)
		free(*path);
	zdpu_vec_fini(&nodes->paths);
}

/* The numbers of our ioctls mean other things to other drivers, so the name comes first. */
static int identify(int fd, const char *path, struct drm_zdpu_device_info *info,
		    struct zdpu_error *err)
{
	char name[32] = "";
	struct drm_version version = { .name = name, .name_len = sizeof(name) - 1 };
	struct drm_zdpu_query query = {
		.type = DRM_ZDPU_QUERY_DEVICE,
		.size = sizeof(*info),
		.pointer = (uintptr_t)info,
	};

	if (drmIoctl(fd, DRM_IOCTL_VERSION, &version))
		return zdpu_fail_errno(err, "%s: cannot get the driver's name", path);
	if (strcmp(name, ZDPU_DRIVER_NAME))
		return zdpu_fail(err, -ENODEV, "%s is not a DPU: its driver is %s", path, name);
	if (drmIoctl(fd, DRM_IOCTL_ZDPU_QUERY, &query))
		return zdpu_fail_errno(err, "%s: cannot query the DPU", path);
	return 0;
}

static int fail_to_open(const char *path, struct zdpu_error *err)
{
	int code = -errno;

	return zdpu_fail(err, code, "cannot open %s: %s; 'zdpu doctor' may say why", path,
			 strerror(-code));
}

static bool may_be_dpu(dev_t node)
{
	return major(node) == ACCEL_MAJOR ||
	       (major(node) == DRM_NODE_MAJOR && minor(node) >= FIRST_RENDER_MINOR);
}

int zdpu_drm_open(const char *path, struct drm_zdpu_device_info *info, struct zdpu_error *err)
{
	struct stat status;
	int fd;

	/* Merely opening some other device could have effects, or block. */
	if (stat(path, &status))
		return fail_to_open(path, err);
	if (!S_ISCHR(status.st_mode) || !may_be_dpu(status.st_rdev))
		return zdpu_fail(err, -ENODEV,
				 "%s is not an accel device; 'zdpu query' lists those", path);

	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return fail_to_open(path, err);
	if (identify(fd, path, info, err)) {
		close(fd);
		return err->code;
	}
	return fd;
}
