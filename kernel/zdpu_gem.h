/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ZDPU_GEM_H
#define ZDPU_GEM_H

#include <drm/drm_gem.h>
#include <linux/fs.h>

#include "zdpu_validate.h"

struct zdpu_client;
struct zdpu_device;

/**
 * enum zdpu_bo_kind - what a GEM object is, and so what may be done with it
 * @ZDPU_BO_UNCACHED: a write-combined buffer
 * @ZDPU_BO_CACHED: a buffer that the CPU reaches through its caches
 * @ZDPU_BO_IMPORTED: a dma-buf. Its exporter maps and synchronises it.
 * @ZDPU_BO_PROGRAM: validated instructions. Neither userspace nor a job can read or write them.
 */
enum zdpu_bo_kind {
	ZDPU_BO_UNCACHED,
	ZDPU_BO_CACHED,
	ZDPU_BO_IMPORTED,
	ZDPU_BO_PROGRAM,
};

/**
 * struct zdpu_bo - a GEM object; none of it changes once it has a handle
 * @base: the object
 * @dma_addr: of its memory, which is contiguous on the bus
 * @vaddr: the same for the kernel, unless it is imported
 * @sgt: the mapping of another exporter's dma-buf
 * @kind: what it is
 * @read_only: it was imported from a dma-buf that is not open for writing
 * @code_size: of a program, in bytes and without padding
 * @extents: of a program
 * @payer: the client whose budget a program counts against, if any
 */
struct zdpu_bo {
	struct drm_gem_object base;
	dma_addr_t dma_addr;
	void *vaddr;
	struct sg_table *sgt;
	enum zdpu_bo_kind kind;
	bool read_only;

	u32 code_size;
	struct zdpu_extent extents[ZDPU_REGIONS];
	struct zdpu_client *payer;
};

static inline struct zdpu_bo *to_zdpu_bo(struct drm_gem_object *obj)
{
	return container_of(obj, struct zdpu_bo, base);
}

/* Accepts NULL. */
static inline void zdpu_bo_put(struct zdpu_bo *bo)
{
	if (bo)
		drm_gem_object_put(&bo->base);
}

/*
 * DRM revokes the mappings in its own address space when a device is unplugged. Buffers are plain
 * memory that lasts as long as a mapping does, so files that map them use their inode's instead.
 */
static inline void zdpu_gem_keep_mappings(struct file *filp)
{
	filp->f_mapping = file_inode(filp)->i_mapping;
}

struct zdpu_bo *zdpu_bo_create_empty(struct drm_device *drm, size_t size, enum zdpu_bo_kind kind);
struct zdpu_bo *zdpu_bo_create(struct zdpu_device *zdev, size_t size, enum zdpu_bo_kind kind);
struct zdpu_bo *zdpu_bo_lookup(struct drm_file *file, u32 handle, unsigned long kinds);
void zdpu_bo_sync_for_device(struct zdpu_bo *bo, size_t offset, size_t size);
void zdpu_bo_sync_for_cpu(struct zdpu_bo *bo, size_t offset, size_t size);

int zdpu_ioctl_create_bo(struct drm_device *drm, void *data, struct drm_file *file);
int zdpu_ioctl_mmap_offset(struct drm_device *drm, void *data, struct drm_file *file);
int zdpu_ioctl_sync_bo(struct drm_device *drm, void *data, struct drm_file *file);

/* Sets of kinds: those that are ours to map, and those that a job may use as a region. */
#define ZDPU_BO_NATIVE (BIT(ZDPU_BO_UNCACHED) | BIT(ZDPU_BO_CACHED))
#define ZDPU_BO_DATA (ZDPU_BO_NATIVE | BIT(ZDPU_BO_IMPORTED))

#endif
