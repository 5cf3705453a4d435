// SPDX-License-Identifier: GPL-2.0-only
/* Where buffers come from: the DMA masks, and the memory-region. */

#include <drm/drm_managed.h>
#include <linux/dma-mapping.h>
#include <linux/of.h>
#include <linux/of_reserved_mem.h>
#include <linux/slab.h>

#include "zdpu_device.h"
#include "zdpu_memory.h"

/**
 * struct zdpu_claim - the assignment of a memory-region to a platform device
 * @link: in zdpu_claims
 * @dev: the device
 * @users: the DRM devices that have buffers in the region
 *
 * A buffer can only be freed while the assignment stands. Buffers outlive unbinding, and the node
 * may be bound again meanwhile, so the old DRM device and the new one have to share it.
 */
struct zdpu_claim {
	struct list_head link;
	struct device *dev;
	unsigned int users;
};

static LIST_HEAD(zdpu_claims);
static DEFINE_MUTEX(zdpu_claims_lock);

/* Returns a claim on the memory-region of @node for @dev, or an error pointer. */
static struct zdpu_claim *zdpu_claim_get(struct device *dev, struct device_node *node)
{
	struct zdpu_claim *claim;
	int ret;

	lockdep_assert_held(&zdpu_claims_lock);

	list_for_each_entry(claim, &zdpu_claims, link) {
		if (claim->dev == dev) {
			claim->users++;
			return claim;
		}
	}

	claim = kzalloc(sizeof(*claim), GFP_KERNEL);
	if (!claim)
		return ERR_PTR(-ENOMEM);

	ret = of_reserved_mem_device_init_by_idx(dev, node, 0);
	if (ret) {
		kfree(claim);
		return ERR_PTR(ret);
	}

	claim->dev = dev;
	claim->users = 1;
	list_add(&claim->link, &zdpu_claims);
	return claim;
}

static void zdpu_claim_put(struct drm_device *drm, void *data)
{
	struct zdpu_claim *claim = data;

	mutex_lock(&zdpu_claims_lock);
	if (!--claim->users) {
		of_reserved_mem_device_release(claim->dev);
		list_del(&claim->link);
		kfree(claim);
	}
	mutex_unlock(&zdpu_claims_lock);
}

/* Makes buffers come from @region, which @node names. */
static int zdpu_memory_use_region(struct zdpu_device *zdev, struct device_node *node,
				  struct device_node *region)
{
	const struct reserved_mem *memory = of_reserved_mem_lookup(region);
	struct device *dev = zdev->drm.dev;
	struct zdpu_claim *claim;

	/* The DMA layer allocates from a "no-map" region without looking at the mask. */
	if (memory && memory->base + memory->size - 1 > DMA_BIT_MASK(zdev->info.address_bits))
		return dev_err_probe(dev, -ERANGE, "%pOF lies beyond an xlnx,addrwidth of %u\n",
				     region, zdev->info.address_bits);

	mutex_lock(&zdpu_claims_lock);
	claim = zdpu_claim_get(dev, node);
	mutex_unlock(&zdpu_claims_lock);
	if (IS_ERR(claim))
		return dev_err_probe(dev, PTR_ERR(claim), "cannot use the memory-region\n");

	zdev->has_pages = of_property_read_bool(region, "reusable");
	return drmm_add_action_or_reset(&zdev->drm, zdpu_claim_put, claim);
}

/**
 * zdpu_memory_init() - prepare the leading block for the allocation of buffers
 * @zdev: a device whose blocks are bound
 *
 * Return: 0 or a negative errno.
 */
int zdpu_memory_init(struct zdpu_device *zdev)
{
	struct device *dev = zdev->drm.dev;
	struct zdpu_core *core;
	int ret;

	/*
	 * Only imports are mapped for streaming. With the true mask, one that is out of reach would
	 * be bounced, and jobs would work on a stale copy: zdpu_prime.c refuses it instead.
	 */
	ret = dma_set_mask(dev, DMA_BIT_MASK(64));
	if (!ret)
		ret = dma_set_coherent_mask(dev, DMA_BIT_MASK(zdev->info.address_bits));
	if (ret)
		return dev_err_probe(dev, ret, "cannot set the DMA masks\n");
	dma_set_max_seg_size(dev, UINT_MAX);

	list_for_each_entry(core, &zdev->cores, link) {
		struct device_node *node = core->block->dev->of_node;
		struct device_node *region = of_parse_phandle(node, "memory-region", 0);

		if (region) {
			ret = zdpu_memory_use_region(zdev, node, region);
			of_node_put(region);
			return ret;
		}
	}

	zdev->has_pages = true;
	return 0;
}
