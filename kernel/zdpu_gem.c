// SPDX-License-Identifier: GPL-2.0-only
/*
 * Buffers.
 *
 * The DPU does not snoop the CPU's caches, and no emulated test can see a missing sync. These are
 * the rules of ownership:
 *
 *  - An uncached buffer or a program is only ever accessed write-combined. The barrier in the
 *    writel() that starts a core drains the CPU's writes.
 *  - A cached buffer begins with its zeroes in memory and no dirty line. From then on userspace
 *    hands ranges back and forth with DRM_IOCTL_ZDPU_SYNC_BO, or the whole with DMA_BUF_IOCTL_SYNC.
 *    The driver never syncs on its behalf, since only userspace knows what the CPU has touched.
 *  - An import is its exporter's business.
 *
 * A client that breaks the rules reads old or new contents of its own buffer, and nothing else.
 *
 * The GEM DMA helper is not used. Its cached buffers are only for devices that never write to them,
 * and a kernel has it only if some other driver selects it.
 */

#include <drm/drm_drv.h>
#include <drm/drm_print.h>
#include <linux/dma-mapping.h>
#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "zdpu_compat.h"
#include "zdpu_device.h"
#include "zdpu_gem.h"
#include "zdpu_prime.h"
#include "zdpu_program.h"

#define ZDPU_MAX_BO_SIZE SZ_2G

static void zdpu_gem_free(struct drm_gem_object *obj)
{
	struct zdpu_bo *bo = to_zdpu_bo(obj);

	if (bo->payer)
		zdpu_program_refund(bo->payer, obj->size);

	if (obj->import_attach)
		drm_prime_gem_destroy(obj, bo->sgt);
	else if (bo->vaddr && bo->kind == ZDPU_BO_CACHED)
		dma_free_noncoherent(obj->dev->dev, obj->size, bo->vaddr, bo->dma_addr,
				     DMA_BIDIRECTIONAL);
	else if (bo->vaddr)
		dma_free_wc(obj->dev->dev, obj->size, bo->vaddr, bo->dma_addr);

	drm_gem_object_release(obj);
	kfree(bo);
}

/* A mapping is whole from the start and is never revoked, so there are no faults to handle. */
static const struct vm_operations_struct zdpu_gem_vm_ops = {
	.open = drm_gem_vm_open,
	.close = drm_gem_vm_close,
};

static int zdpu_gem_mmap(struct drm_gem_object *obj, struct vm_area_struct *vma)
{
	struct zdpu_bo *bo = to_zdpu_bo(obj);

	if (!(BIT(bo->kind) & ZDPU_BO_NATIVE))
		return -EACCES;
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;

	vma->vm_pgoff -= drm_vma_node_start(&obj->vma_node);
	vma->vm_ops = &zdpu_gem_vm_ops;
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);

	if (bo->kind == ZDPU_BO_CACHED)
		return dma_mmap_pages(obj->dev->dev, vma, obj->size, virt_to_page(bo->vaddr));
	return dma_mmap_wc(obj->dev->dev, vma, bo->vaddr, bo->dma_addr, obj->size);
}

static struct sg_table *zdpu_gem_get_sg_table(struct drm_gem_object *obj)
{
	struct sg_table *sgt = kzalloc(sizeof(*sgt), GFP_KERNEL);
	struct zdpu_bo *bo = to_zdpu_bo(obj);
	int ret;

	if (!sgt)
		return ERR_PTR(-ENOMEM);

	ret = dma_get_sgtable(obj->dev->dev, sgt, bo->vaddr, bo->dma_addr, obj->size);
	if (ret) {
		kfree(sgt);
		return ERR_PTR(ret);
	}
	return sgt;
}

static const struct drm_gem_object_funcs zdpu_gem_funcs = {
	.free = zdpu_gem_free,
	.export = zdpu_prime_export,
	.get_sg_table = zdpu_gem_get_sg_table,
	.vmap = zdpu_compat_vmap,
	.mmap = zdpu_gem_mmap,
	/* clang-format off */
	ZDPU_GEM_ALWAYS_RESIDENT
	/* clang-format on */
};

/**
 * zdpu_bo_create_empty() - create an object whose memory the caller supplies
 * @drm: the device
 * @size: in bytes, a multiple of the page size
 * @kind: what it will be
 *
 * Return: a reference to the object, or an error pointer.
 */
struct zdpu_bo *zdpu_bo_create_empty(struct drm_device *drm, size_t size, enum zdpu_bo_kind kind)
{
	struct zdpu_bo *bo = kzalloc(sizeof(*bo), GFP_KERNEL_ACCOUNT);

	if (!bo)
		return ERR_PTR(-ENOMEM);

	bo->base.funcs = &zdpu_gem_funcs;
	drm_gem_private_object_init(drm, &bo->base, size);
	bo->kind = kind;
	return bo;
}

static int zdpu_bo_alloc_memory(struct zdpu_bo *bo)
{
	const gfp_t flags = GFP_KERNEL | __GFP_NOWARN;
	struct device *dev = bo->base.dev->dev;
	size_t size = bo->base.size;

	if (bo->kind == ZDPU_BO_CACHED)
		bo->vaddr =
			dma_alloc_noncoherent(dev, size, &bo->dma_addr, DMA_BIDIRECTIONAL, flags);
	else
		bo->vaddr = dma_alloc_wc(dev, size, &bo->dma_addr, flags);
	if (!bo->vaddr)
		return -ENOMEM;

	/*
	 * So far the zeroes may be in the cache only. A job, or a sync that invalidates them, would
	 * find what the previous owner of the pages left.
	 */
	zdpu_bo_sync_for_device(bo, 0, size);
	return 0;
}

/**
 * zdpu_bo_create() - allocate zeroed memory that the cores can reach
 * @zdev: the device
 * @size: in bytes, to be rounded up to whole pages
 * @kind: any but %ZDPU_BO_IMPORTED. Memory that cannot be cached makes an uncached buffer.
 *
 * Return: a reference to the object, or an error pointer.
 */
struct zdpu_bo *zdpu_bo_create(struct zdpu_device *zdev, size_t size, enum zdpu_bo_kind kind)
{
	struct zdpu_bo *bo;
	int ret;

	if (kind == ZDPU_BO_CACHED && !zdev->has_pages)
		kind = ZDPU_BO_UNCACHED;

	bo = zdpu_bo_create_empty(&zdev->drm, PAGE_ALIGN(size), kind);
	if (IS_ERR(bo))
		return bo;

	ret = zdpu_bo_alloc_memory(bo);
	if (!ret && kind != ZDPU_BO_PROGRAM)
		ret = drm_gem_create_mmap_offset(&bo->base);
	if (ret) {
		zdpu_bo_put(bo);
		return ERR_PTR(ret);
	}
	return bo;
}

/**
 * zdpu_bo_lookup() - find the object behind a handle
 * @file: the handle's file
 * @handle: any value
 * @kinds: a bit for each &enum zdpu_bo_kind that will do
 *
 * Return: a reference, or an error pointer: %-ENOENT for no object, %-EINVAL for another kind.
 */
struct zdpu_bo *zdpu_bo_lookup(struct drm_file *file, u32 handle, unsigned long kinds)
{
	struct drm_gem_object *obj = drm_gem_object_lookup(file, handle);

	if (!obj)
		return ERR_PTR(-ENOENT);
	if (!(BIT(to_zdpu_bo(obj)->kind) & kinds)) {
		drm_dbg(obj->dev, "handle %u is the wrong kind of object\n", handle);
		drm_gem_object_put(obj);
		return ERR_PTR(-EINVAL);
	}
	return to_zdpu_bo(obj);
}

void zdpu_bo_sync_for_device(struct zdpu_bo *bo, size_t offset, size_t size)
{
	if (bo->kind == ZDPU_BO_CACHED && size)
		dma_sync_single_range_for_device(bo->base.dev->dev, bo->dma_addr, offset, size,
						 DMA_BIDIRECTIONAL);
}

void zdpu_bo_sync_for_cpu(struct zdpu_bo *bo, size_t offset, size_t size)
{
	if (bo->kind == ZDPU_BO_CACHED && size)
		dma_sync_single_range_for_cpu(bo->base.dev->dev, bo->dma_addr, offset, size,
					      DMA_BIDIRECTIONAL);
}

int zdpu_ioctl_create_bo(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_zdpu_create_bo *args = data;
	bool cached = args->flags & DRM_ZDPU_BO_CACHED;
	struct zdpu_bo *bo;
	int ret, idx;

	if (args->flags & ~DRM_ZDPU_BO_CACHED || !args->size)
		return -EINVAL;
	if (args->size > ZDPU_MAX_BO_SIZE)
		return -E2BIG;

	if (!drm_dev_enter(drm, &idx))
		return -ENODEV;
	bo = zdpu_bo_create(to_zdpu_device(drm), args->size,
			    cached ? ZDPU_BO_CACHED : ZDPU_BO_UNCACHED);
	drm_dev_exit(idx);
	if (IS_ERR(bo))
		return PTR_ERR(bo);

	args->size = bo->base.size;
	ret = drm_gem_handle_create(file, &bo->base, &args->handle);
	zdpu_bo_put(bo);
	return ret;
}

int zdpu_ioctl_mmap_offset(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_zdpu_mmap_offset *args = data;
	struct zdpu_bo *bo;

	if (args->flags)
		return -EINVAL;

	bo = zdpu_bo_lookup(file, args->handle, ZDPU_BO_NATIVE);
	if (IS_ERR(bo))
		return PTR_ERR(bo);

	args->offset = drm_vma_node_offset_addr(&bo->base.vma_node);
	zdpu_bo_put(bo);
	return 0;
}

int zdpu_ioctl_sync_bo(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_zdpu_sync_bo *args = data;
	struct zdpu_bo *bo;
	int ret = 0;
	u64 end;

	bo = zdpu_bo_lookup(file, args->handle, ZDPU_BO_NATIVE);
	if (IS_ERR(bo))
		return PTR_ERR(bo);

	if (check_add_overflow(args->offset, args->size, &end) || end > bo->base.size)
		ret = -ERANGE;
	else if (args->direction == DRM_ZDPU_SYNC_FOR_DEVICE)
		zdpu_bo_sync_for_device(bo, args->offset, args->size);
	else if (args->direction == DRM_ZDPU_SYNC_FOR_CPU)
		zdpu_bo_sync_for_cpu(bo, args->offset, args->size);
	else
		ret = -EINVAL;

	zdpu_bo_put(bo);
	return ret;
}
