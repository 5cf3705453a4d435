/* SPDX-License-Identifier: MIT */
/* Reading the live device tree, in which a node is a folder and a property is a file. */
#ifndef ZDPU_TOOL_DEVICETREE_H
#define ZDPU_TOOL_DEVICETREE_H

#include "board/machine.h"

#define DEVICE_TREE "/sys/firmware/devicetree/base"
#define ZOCL_COMPATIBLE "xlnx,zocl"
#define MAX_INTERRUPT_CELLS 4

/* One entry of "interrupts-extended": a controller's phandle and its cells, big-endian. */
struct interrupt {
	uint32_t cells[1 + MAX_INTERRUPT_CELLS];
	unsigned int count; /* 0 if there is none */
};

/* The first enabled node with a compatible string that begins so, for free(), or NULL. */
char *devicetree_find(const char *root, const char *compatible);
/* A property of one cell, or @otherwise. */
uint32_t devicetree_cell(const char *node, const char *property, uint32_t otherwise);
struct interrupt devicetree_interrupt(const char *root, const char *node, unsigned int index);

#endif
