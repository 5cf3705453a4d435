// SPDX-License-Identifier: GPL-2.0-only
/* Sharing buffers as dma-bufs, with no more rights than the descriptor gives. */

#include <drm/drm_drv.h>
#include <drm/drm_prime.h>
#include <drm/drm_print.h>
#include <linux/dma-mapping.h>

#include "zdpu_device.h"
#include "zdpu_gem.h"
#include "zdpu_prime.h"

static int zdpu_dmabuf_begin_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction direction)
{
	/* Even before a write: the rest of a stale line would be written back with it. */
	zdpu_bo_sync_for_cpu(to_zdpu_bo(dmabuf->priv), 0, dmabuf->size);
	return 0;
}

static int zdpu_dmabuf_end_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction direction)
{
	if (direction != DMA_FROM_DEVICE)
		zdpu_bo_sync_for_device(to_zdpu_bo(dmabuf->priv), 0, dmabuf->size);
	return 0;
}

static int zdpu_dmabuf_mmap(struct dma_buf *dmabuf, struct vm_area_struct *vma)
{
	return drm_gem_prime_mmap(dmabuf->priv, vma);
}

static const struct dma_buf_ops zdpu_dmabuf_ops = {
	.attach = drm_gem_map_attach,
	.detach = drm_gem_map_detach,
	.map_dma_buf = drm_gem_map_dma_buf,
	.unmap_dma_buf = drm_gem_unmap_dma_buf,
	.release = drm_gem_dmabuf_release,
	.begin_cpu_access = zdpu_dmabuf_begin_cpu_access,
	.end_cpu_access = zdpu_dmabuf_end_cpu_access,
	.mmap = zdpu_dmabuf_mmap,
	.vmap = drm_gem_dmabuf_vmap,
	.vunmap = drm_gem_dmabuf_vunmap,
};

struct dma_buf *zdpu_prime_export(struct drm_gem_object *obj, int flags)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *dmabuf;

	if (!(BIT(to_zdpu_bo(obj)->kind) & ZDPU_BO_NATIVE))
		return ERR_PTR(-EINVAL);
	if (!to_zdpu_device(obj->dev)->has_pages)
		return ERR_PTR(-EOPNOTSUPP);

	info.ops = &zdpu_dmabuf_ops;
	info.size = obj->size;
	info.flags = flags;
	info.resv = obj->resv;
	info.priv = obj;
	dmabuf = drm_gem_dmabuf_export(obj->dev, &info);
	if (!IS_ERR(dmabuf))
		zdpu_gem_keep_mappings(dmabuf->file);
	return dmabuf;
}

static bool zdpu_dmabuf_is_read_only(struct dma_buf *dmabuf)
{
	return !(dmabuf->file->f_mode & FMODE_WRITE);
}

struct drm_gem_object *zdpu_prime_import_sg_table(struct drm_device *drm,
						  struct dma_buf_attachment *attach,
						  struct sg_table *sgt)
{
	u64 limit = DMA_BIT_MASK(to_zdpu_device(drm)->info.address_bits);
	struct zdpu_bo *bo;

	if (!PAGE_ALIGNED(attach->dmabuf->size | sg_dma_address(sgt->sgl))) {
		drm_dbg(drm, "the dma-buf is not made of whole pages\n");
		return ERR_PTR(-EINVAL);
	}
	if (sg_dma_address(sgt->sgl) + attach->dmabuf->size - 1 > limit) {
		drm_dbg(drm, "the dma-buf lies beyond the cores' reach\n");
		return ERR_PTR(-ERANGE);
	}
	if (drm_prime_get_contiguous_size(sgt) < attach->dmabuf->size) {
		drm_dbg(drm, "the dma-buf is not contiguous\n");
		return ERR_PTR(-EINVAL);
	}

	bo = zdpu_bo_create_empty(drm, attach->dmabuf->size, ZDPU_BO_IMPORTED);
	if (IS_ERR(bo))
		return ERR_CAST(bo);

	bo->dma_addr = sg_dma_address(sgt->sgl);
	bo->sgt = sgt;
	bo->read_only = zdpu_dmabuf_is_read_only(attach->dmabuf);
	return &bo->base;
}

/*
 * A handle of the original object would carry the right to write. The importer gets an object of
 * its own instead, which shares the memory, its bus address and its fences.
 */
static struct drm_gem_object *zdpu_prime_import_view(struct drm_device *drm, struct dma_buf *dmabuf)
{
	struct dma_buf_attachment *attach;
	struct zdpu_bo *view;

	attach = dma_buf_attach(dmabuf, drm->dev);
	if (IS_ERR(attach))
		return ERR_CAST(attach);

	view = zdpu_bo_create_empty(drm, dmabuf->size, ZDPU_BO_IMPORTED);
	if (IS_ERR(view)) {
		dma_buf_detach(dmabuf, attach);
		return ERR_CAST(view);
	}

	get_dma_buf(dmabuf);
	view->read_only = true;
	view->dma_addr = to_zdpu_bo(dmabuf->priv)->dma_addr;
	view->base.import_attach = attach;
	view->base.resv = dmabuf->resv;
	return &view->base;
}

struct drm_gem_object *zdpu_prime_import(struct drm_device *drm, struct dma_buf *dmabuf)
{
	struct drm_gem_object *obj = dmabuf->priv;
	int idx;

	if (!drm_dev_enter(drm, &idx))
		return ERR_PTR(-ENODEV);

	if (dmabuf->ops != &zdpu_dmabuf_ops || obj->dev != drm)
		obj = drm_gem_prime_import(drm, dmabuf);
	else if (zdpu_dmabuf_is_read_only(dmabuf))
		obj = zdpu_prime_import_view(drm, dmabuf);
	else
		drm_gem_object_get(obj);

	drm_dev_exit(idx);
	return obj;
}
