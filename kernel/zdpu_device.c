// SPDX-License-Identifier: GPL-2.0-only
/* The DRM device: putting it together from its blocks, and taking it apart. */

#include <drm/drm_drv.h>
#include <drm/drm_managed.h>
#include <drm/drm_print.h>
#include <linux/kmemleak.h>
#include <linux/slab.h>

#include "zdpu_client.h"
#include "zdpu_debugfs.h"
#include "zdpu_device.h"
#include "zdpu_dispatch.h"
#include "zdpu_gem.h"
#include "zdpu_memory.h"
#include "zdpu_node.h"
#include "zdpu_program.h"
#include "zdpu_wipe.h"

/**
 * zdpu_device_core_mask() - find the cores that are in service
 * @zdev: the device
 *
 * Return: a bit for each core that is not retired. Unless the lock is held, that may change.
 */
u32 zdpu_device_core_mask(struct zdpu_device *zdev)
{
	struct zdpu_core *core;
	u32 mask = 0;

	list_for_each_entry(core, &zdev->cores, link) {
		if (READ_ONCE(core->state) != ZDPU_CORE_RETIRED)
			mask |= BIT(core->index);
	}
	return mask;
}

static int zdpu_block_bind(struct device *dev, struct device *leader, void *data)
{
	const u32 link_flags = DL_FLAG_STATELESS | DL_FLAG_PM_RUNTIME | DL_FLAG_RPM_ACTIVE;
	struct zdpu_block *block = dev_get_drvdata(dev);
	struct zdpu_device *zdev = data;
	struct drm_zdpu_device_info *info = &zdev->info;

	/* A program is validated once, and may then run on any core. */
	if (block->fingerprint != info->fingerprint)
		return dev_err_probe(dev, -EINVAL, "fingerprint %#018llx is not %s's %#018llx\n",
				     block->fingerprint, dev_name(leader), info->fingerprint);

	if (dev != leader) {
		block->link = device_link_add(leader, dev, link_flags);
		if (!block->link)
			return -ENOMEM;
	}

	for (unsigned int slot = 0; slot < block->core_count; slot++) {
		struct zdpu_core *core = &zdev->core_storage[info->core_count];

		core->zdev = zdev;
		core->block = block;
		core->slot = slot;
		core->index = info->core_count++;
		core->owner = ZDPU_OWNER_UNKNOWN;
		list_add_tail(&core->link, &zdev->cores);
	}
	info->address_bits = min(info->address_bits, block->address_bits);
	block->zdev = zdev;
	return 0;
}

static void zdpu_block_unbind(struct device *dev, struct device *leader, void *data)
{
	struct zdpu_block *block = dev_get_drvdata(dev);

	if (dev != leader)
		device_link_del(block->link);
	block->zdev = NULL;
}

const struct component_ops zdpu_block_component_ops = {
	.bind = zdpu_block_bind,
	.unbind = zdpu_block_unbind,
};

static void zdpu_device_put_bo(struct drm_device *drm, void *bo)
{
	zdpu_bo_put(bo);
}

/* Passes an error on, or makes @bo last as long as the device. */
static int zdpu_device_adopt_bo(struct zdpu_device *zdev, struct zdpu_bo *bo)
{
	if (IS_ERR(bo))
		return PTR_ERR(bo);
	return drmm_add_action_or_reset(&zdev->drm, zdpu_device_put_bo, bo);
}

static int zdpu_device_create_buffers(struct zdpu_device *zdev)
{
	struct zdpu_verdict verdict;
	void *code;
	u32 size;
	int ret;

	zdev->zeroes = zdpu_bo_create(zdev, ZDPU_WIPE_ZEROES_SIZE, ZDPU_BO_UNCACHED);
	ret = zdpu_device_adopt_bo(zdev, zdev->zeroes);
	if (ret)
		return ret;

	zdev->scratch = zdpu_bo_create(zdev, PAGE_SIZE, ZDPU_BO_UNCACHED);
	ret = zdpu_device_adopt_bo(zdev, zdev->scratch);
	if (ret)
		return ret;

	code = kmalloc(ZDPU_WIPE_MAX_SIZE, GFP_KERNEL);
	if (!code)
		return -ENOMEM;

	size = zdpu_wipe_write(&zdev->target, code);
	if (drm_WARN_ON(&zdev->drm, zdpu_validate(&zdev->target, code, size, &verdict)))
		zdev->wipe = ERR_PTR(-EINVAL);
	else
		zdev->wipe = zdpu_program_create(zdev, code, size, &verdict);
	kfree(code);
	return zdpu_device_adopt_bo(zdev, zdev->wipe);
}

static struct zdpu_device *zdpu_device_alloc(struct zdpu_block *leader)
{
	struct zdpu_device *zdev;

	zdev = devm_drm_dev_alloc(leader->dev, &zdpu_drm_driver, struct zdpu_device, drm);
	if (IS_ERR(zdev))
		return zdev;

	zdev->info = (struct drm_zdpu_device_info){
		.fingerprint = leader->fingerprint,
		.max_program_size = ZDPU_MAX_PROGRAM_SIZE,
		.program_budget = ZDPU_PROGRAM_BUDGET,
		.layout = leader->layout->id,
		.ip_version = leader->ip_version,
		.clock_mhz = leader->clock_mhz,
		.address_bits = leader->address_bits,
		.offset_alignment = 1,
		.max_jobs = ZDPU_MAX_JOBS,
	};
	zdpu_target_decode(&zdev->target, leader->fingerprint);
	INIT_LIST_HEAD(&zdev->cores);
	return zdev;
}

/* All of this is undone by managed actions, or by zdpu_dispatch_stop() once it has started. */
static int zdpu_device_init(struct zdpu_device *zdev)
{
	int ret;

	ret = zdpu_memory_init(zdev);
	if (ret)
		return ret;

	ret = zdpu_device_create_buffers(zdev);
	if (ret)
		return ret;

	zdpu_coredump_init(zdev);
	return zdpu_dispatch_start(zdev);
}

static int zdpu_device_bind(struct device *dev)
{
	struct zdpu_device *zdev;
	int ret;

	zdev = zdpu_device_alloc(dev_get_drvdata(dev));
	if (IS_ERR(zdev))
		return PTR_ERR(zdev);

	ret = zdpu_device_power_get(zdev);
	if (ret)
		return ret;

	ret = component_bind_all(dev, zdev);
	if (ret)
		goto put_power;

	ret = zdpu_device_init(zdev);
	if (ret)
		goto unbind_blocks;

	ret = drm_dev_register(&zdev->drm, 0);
	if (ret)
		goto stop_dispatch;

	zdpu_debugfs_init(zdev);
	zdpu_device_power_put(zdev);
	return 0;

stop_dispatch:
	zdpu_dispatch_stop(zdev);
unbind_blocks:
	component_unbind_all(dev, zdev);
put_power:
	zdpu_device_power_put(zdev);
	return ret;
}

/* A core that would not stop may yet use the memory of its last run, so that is never freed. */
static void zdpu_device_abandon(struct zdpu_device *zdev)
{
	struct zdpu_core *core;

	list_for_each_entry(core, &zdev->cores, link) {
		if (core->state == ZDPU_CORE_RETIRED && core->launched) {
			drm_err(&zdev->drm, "core %u has not stopped: leaking its buffers\n",
				core->index);
			drm_dev_get(&zdev->drm);
			kmemleak_not_leak(zdev);
		}
	}
}

static void zdpu_device_unbind(struct device *dev)
{
	struct zdpu_block *leader = dev_get_drvdata(dev);
	struct zdpu_device *zdev = leader->zdev;

	drm_dev_unplug(&zdev->drm);
	zdpu_dispatch_stop(zdev);
	zdpu_coredump_flush(zdev);
	zdpu_device_abandon(zdev);
	component_unbind_all(dev, zdev);
}

const struct component_master_ops zdpu_device_master_ops = {
	.bind = zdpu_device_bind,
	.unbind = zdpu_device_unbind,
};
