/* SPDX-License-Identifier: MIT */
/* The device tree overlay that describes a design's cores to the driver. */
#ifndef ZDPU_TOOL_OVERLAY_H
#define ZDPU_TOOL_OVERLAY_H

#include "board/devicetree.h"
#include "board/xclbin.h"

struct overlay {
	uint64_t blob[256];
	size_t size;
};

/* The overlay holds phandles of the live tree, and so fits no other. */
int overlay_make(struct overlay *overlay, const char *root, const struct xclbin *xclbin,
		 struct zdpu_error *err);

/* These go through configfs, where zdpu has one overlay at most. */
bool overlay_is_present(const char *root);
int overlay_apply(const struct overlay *overlay, const char *root, struct zdpu_error *err);
int overlay_remove(const char *root, struct zdpu_error *err);

#endif
