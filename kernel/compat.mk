# SPDX-License-Identifier: GPL-2.0-only
#
# Tells zdpu_compat.h what the kernel offers. Stable and vendor trees take back-ports, so headers
# are probed and version numbers ignored.

# $(call zdpu-probe,NAME,header,regular expression)
zdpu-probe = $(shell grep -qs '$(3)' $(srctree)/include/$(2) && echo -DZDPU_HAVE_$(1))

subdir-ccflags-y += \
	$(call zdpu-probe,COMPONENT_COMPARE,linux/component.h,component_compare_of) \
	$(call zdpu-probe,DMA_BUF_MAP,drm/drm_gem.h,struct dma_buf_map) \
	$(call zdpu-probe,DMA_MMAP_PAGES,linux/dma-mapping.h,dma_mmap_pages) \
	$(call zdpu-probe,DRIVER_DATE,drm/drm_drv.h,char .date;) \
	$(call zdpu-probe,DRIVER_PRIME_MMAP,drm/drm_drv.h,gem_prime_mmap..struct) \
	$(call zdpu-probe,DRM_TIMEOUT_H,drm/drm_timeout.h,drm_timeout_abs_to_jiffies) \
	$(call zdpu-probe,FDINFO,drm/drm_file.h,drm_show_memory_stats) \
	$(call zdpu-probe,FENCE_CHAIN_ALLOC,linux/dma-fence-chain.h,dma_fence_chain_alloc) \
	$(call zdpu-probe,IOSYS_MAP,drm/drm_gem.h,struct iosys_map) \
	$(call zdpu-probe,REMOVE_STATUS,linux/platform_device.h,int ..remove..struct platform_device) \
	$(call zdpu-probe,RESV_USAGE,linux/dma-resv.h,dma_resv_usage_rw) \
	$(call zdpu-probe,VM_FLAGS_SET,linux/mm.h,vm_flags_set)

ifneq ($(filter -std=gnu89,$(KBUILD_CFLAGS)),)
subdir-ccflags-y += -std=gnu11
endif
