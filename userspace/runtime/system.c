// SPDX-License-Identifier: MIT
#include <unistd.h>

#include <zdpu/system.h>

#include "runtime/drm_device.h"

struct dpu {
	struct zdpu_dpu_info info;
	struct zdpu_error error;
};

struct zdpu_dpu_list {
	struct zdpu_drm_nodes nodes;
	struct dpu *dpus;
};

static void describe(struct dpu *dpu, const char *path)
{
	struct drm_zdpu_device_info device;
	int fd = zdpu_drm_open(path, &device, &dpu->error);

	if (fd < 0) {
		dpu->info = (struct zdpu_dpu_info){ .path = path, .error = &dpu->error };
		return;
	}
	close(fd);

	dpu->info = (struct zdpu_dpu_info){
		.path = path,
		.layout = device.layout == DRM_ZDPU_LAYOUT_SHARED ? "shared" : "per-core",
		.fingerprint = device.fingerprint,
		.cores = device.core_count,
		.core_mask = device.core_mask,
		.ip_version = device.ip_version,
		.clock_mhz = device.clock_mhz,
		.address_bits = device.address_bits,
		.polling = !!(device.flags & DRM_ZDPU_DEVICE_POLLING),
		.timeout_ms = device.timeout_ms,
		.stall_ms = device.stall_ms,
	};
}

struct zdpu_dpu_list *zdpu_dpu_list_new(struct zdpu_error *err)
{
	struct zdpu_dpu_list *list;

	err = zdpu_error_or_local(err);
	list = zdpu_calloc(1, sizeof(*list), err);
	if (!list)
		return NULL;
	if (!zdpu_drm_find(&list->nodes, err))
		list->dpus = zdpu_calloc(list->nodes.paths.count, sizeof(*list->dpus), err);
	if (!list->dpus) {
		zdpu_dpu_list_del(list);
		return NULL;
	}

	for (size_t i = 0; i < list->nodes.paths.count; i++)
		describe(&list->dpus[i], list->nodes.paths.items[i]);
	return list;
}

void zdpu_dpu_list_del(struct zdpu_dpu_list *list)
{
	if (!list)
		return;
	zdpu_drm_nodes_fini(&list->nodes);
	free(list->dpus);
	free(list);
}

const struct zdpu_dpu_info *zdpu_dpu_list_get(const struct zdpu_dpu_list *list, unsigned int index)
{
	return index < list->nodes.paths.count ? &list->dpus[index].info : NULL;
}
