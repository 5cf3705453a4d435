/* SPDX-License-Identifier: MIT */
/* Where a Vitis design's DPU cores are, as its .xclbin file tells. */
#ifndef ZDPU_TOOL_XCLBIN_H
#define ZDPU_TOOL_XCLBIN_H

#include "util.h"

/* As in the driver. */
#define MAX_CORES 4
#define CORE_WINDOW 0x1000

#define NO_INTERRUPT (-1)
#define UUID_LENGTH 36

struct xclbin_core {
	uint64_t address;
	int interrupt; /* an index into the interrupts of zocl's node, or NO_INTERRUPT */
};

struct xclbin {
	char uuid[UUID_LENGTH + 1];
	unsigned int core_count;
	struct xclbin_core cores[MAX_CORES]; /* by address */
};

/* Succeeds only for one to MAX_CORES cores, each with a window of its own in the fabric. */
int xclbin_parse(struct xclbin *xclbin, const uint8_t *data, size_t size, struct zdpu_error *err);

#endif
