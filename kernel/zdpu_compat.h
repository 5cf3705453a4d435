/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * All that differs between kernels from 5.10 on. compat.mk defines the ZDPU_HAVE_ macros.
 *
 * What an older kernel merely lacks is supplied under the name that it has today.
 */
#ifndef ZDPU_COMPAT_H
#define ZDPU_COMPAT_H

#include <drm/drm_drv.h>
#include <drm/drm_file.h>
#include <drm/drm_gem.h>
#include <drm/drm_prime.h>
#include <drm/drm_print.h>
#include <linux/dma-buf.h>
#include <linux/dma-fence-chain.h>
#include <linux/dma-mapping.h>
#include <linux/dma-resv.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/of_device.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#ifdef ZDPU_HAVE_DRM_TIMEOUT_H
#include <drm/drm_timeout.h>
#else
#include <drm/drm_utils.h>
#endif

#include "zdpu_drv.h"
#include "zdpu_gem.h"

/* The kind of node */

#if IS_ENABLED(CONFIG_DRM_ACCEL)
#include <drm/drm_accel.h>

#define ZDPU_NODE_FEATURE DRIVER_COMPUTE_ACCEL
#define ZDPU_NODE_MINOR accel
#define zdpu_compat_open accel_open
#else
#define ZDPU_NODE_FEATURE DRIVER_RENDER
#define ZDPU_NODE_MINOR render
#define zdpu_compat_open drm_open
#endif

/* Members that not every kernel has. Each macro stands for a list of initialisers. */

#ifdef FOP_UNSIGNED_OFFSET
#define ZDPU_FOPS_FLAGS .fop_flags = FOP_UNSIGNED_OFFSET,
#else
#define ZDPU_FOPS_FLAGS
#endif

#ifdef ZDPU_HAVE_DRIVER_DATE
#define ZDPU_DRIVER_DATE .date = "0",
#else
#define ZDPU_DRIVER_DATE
#endif

/* These became the default when gem_prime_mmap went. */
#ifdef ZDPU_HAVE_DRIVER_PRIME_MMAP
#define ZDPU_DRIVER_PRIME                                 \
	.prime_handle_to_fd = drm_gem_prime_handle_to_fd, \
	.prime_fd_to_handle = drm_gem_prime_fd_to_handle,
#else
#define ZDPU_DRIVER_PRIME
#endif

/* Modules, devices and power */

/* MODULE_IMPORT_NS() has taken both a bare name and a string. This is what either gives. */
#define ZDPU_IMPORT_NS(string) MODULE_INFO(import_ns, string)

#ifdef ZDPU_HAVE_REMOVE_STATUS
static inline int zdpu_compat_remove(struct platform_device *pdev)
{
	zdpu_remove(pdev);
	return 0;
}
#else
#define zdpu_compat_remove zdpu_remove
#endif

#ifndef RUNTIME_PM_OPS
#define RUNTIME_PM_OPS SET_RUNTIME_PM_OPS
#define SYSTEM_SLEEP_PM_OPS SET_SYSTEM_SLEEP_PM_OPS
#endif

#ifndef ZDPU_HAVE_COMPONENT_COMPARE
static inline int component_compare_of(struct device *dev, void *node)
{
	return dev->of_node == node;
}

static inline void component_release_of(struct device *dev, void *node)
{
	of_node_put(node);
}
#endif

/* Mappings */

#ifndef ZDPU_HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#ifndef ZDPU_HAVE_DMA_MMAP_PAGES
static inline int dma_mmap_pages(struct device *dev, struct vm_area_struct *vma, size_t size,
				 struct page *page)
{
	unsigned long pages = PFN_UP(size);

	if (vma->vm_pgoff >= pages || vma_pages(vma) > pages - vma->vm_pgoff)
		return -ENXIO;
	return remap_pfn_range(vma, vma->vm_start, page_to_pfn(page) + vma->vm_pgoff,
			       vma->vm_end - vma->vm_start, vma->vm_page_prot);
}
#endif

/* A GEM object's vmap callback. Buffers are mapped for as long as they exist. */
#if defined(ZDPU_HAVE_IOSYS_MAP)
static inline int zdpu_compat_vmap(struct drm_gem_object *obj, struct iosys_map *map)
{
	iosys_map_set_vaddr(map, to_zdpu_bo(obj)->vaddr);
	return 0;
}
#elif defined(ZDPU_HAVE_DMA_BUF_MAP)
static inline int zdpu_compat_vmap(struct drm_gem_object *obj, struct dma_buf_map *map)
{
	dma_buf_map_set_vaddr(map, to_zdpu_bo(obj)->vaddr);
	return 0;
}
#else
static inline void *zdpu_compat_vmap(struct drm_gem_object *obj)
{
	return to_zdpu_bo(obj)->vaddr;
}
#endif

/* Fences */

#ifndef ZDPU_HAVE_FENCE_CHAIN_ALLOC
static inline struct dma_fence_chain *dma_fence_chain_alloc(void)
{
	return kmalloc(sizeof(struct dma_fence_chain), GFP_KERNEL);
}

static inline void dma_fence_chain_free(struct dma_fence_chain *chain)
{
	kfree(chain);
}
#endif

#ifdef ZDPU_HAVE_RESV_USAGE
static inline void zdpu_compat_resv_add(struct dma_resv *resv, struct dma_fence *fence, bool write)
{
	dma_resv_add_fence(resv, fence, write ? DMA_RESV_USAGE_WRITE : DMA_RESV_USAGE_READ);
}
#else
static inline int dma_resv_reserve_fences(struct dma_resv *resv, unsigned int count)
{
	return dma_resv_reserve_shared(resv, count);
}

/* An exclusive fence replaces all others, so it must not signal before they have. */
static inline void zdpu_compat_resv_add(struct dma_resv *resv, struct dma_fence *fence, bool write)
{
	if (write)
		dma_resv_add_excl_fence(resv, fence);
	else
		dma_resv_add_shared_fence(resv, fence);
}

#define dma_resv_usage_rw(write) (write)
#endif

/* Calls @visit for each fence of the locked @resv that an access must follow, until one fails. */
static inline int zdpu_compat_resv_visit(struct dma_resv *resv, bool write,
					 int (*visit)(void *data, struct dma_fence *fence),
					 void *data)
{
	struct dma_fence *fence;
	int ret = 0;
#ifdef dma_resv_for_each_fence
	struct dma_resv_iter cursor;

	dma_resv_for_each_fence(&cursor, resv, dma_resv_usage_rw(write), fence)
		ret = ret ?: visit(data, fence);
#else
	struct dma_resv_list *readers = rcu_dereference_protected(resv->fence, true);

	for (u32 i = 0; write && readers && i < readers->shared_count; i++)
		ret = ret ?: visit(data, rcu_dereference_protected(readers->shared[i], true));

	fence = rcu_dereference_protected(resv->fence_excl, true);
	if (fence)
		ret = ret ?: visit(data, fence);
#endif
	return ret;
}

/* Usage statistics */

#ifdef ZDPU_HAVE_FDINFO
static inline u64 zdpu_compat_client_id(struct drm_file *file)
{
	return file->client_id;
}

static inline void zdpu_compat_show_fdinfo(struct seq_file *m, struct file *filp, u64 client_id)
{
	struct drm_printer p = drm_seq_file_printer(m);

	drm_show_fdinfo(m, filp);
	drm_show_memory_stats(&p, filp->private_data);
}

static inline enum drm_gem_object_status zdpu_compat_resident(struct drm_gem_object *obj)
{
	return DRM_GEM_OBJECT_RESIDENT;
}

#define ZDPU_GEM_ALWAYS_RESIDENT .status = zdpu_compat_resident,
#else
/* To be called once for a file, and from one place. */
static inline u64 zdpu_compat_client_id(struct drm_file *file)
{
	static atomic64_t last_id;

	return atomic64_inc_return(&last_id);
}

static inline void zdpu_compat_show_fdinfo(struct seq_file *m, struct file *filp, u64 client_id)
{
	struct drm_file *file = filp->private_data;
	struct drm_gem_object *obj;
	size_t total = 0;
	int handle;

	spin_lock(&file->table_lock);
	idr_for_each_entry(&file->object_idr, obj, handle)
		total += obj->size;
	spin_unlock(&file->table_lock);

	seq_printf(m, "drm-driver:\t%s\n", file->minor->dev->driver->name);
	seq_printf(m, "drm-client-id:\t%llu\n", client_id);
	seq_printf(m, "drm-total-memory:\t%zu KiB\n", total / 1024);
}

#define ZDPU_GEM_ALWAYS_RESIDENT
#endif

#endif
