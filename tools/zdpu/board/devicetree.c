// SPDX-License-Identifier: MIT
#include "board/devicetree.h"

#include <arpa/inet.h>
#include <sys/stat.h>

#define MAX_DEPTH 16

typedef bool match_fn(const char *node, const void *wanted);

static char *search(const char *node, int depth, match_fn *match, const void *wanted)
{
	struct names children;
	char *found = NULL;

	if (match(node, wanted))
		return xprintf("%s", node);
	if (depth == MAX_DEPTH)
		return NULL;

	children = list_names(path_of("%s", node));
	for (size_t i = 0; i < children.count && !found; i++) {
		struct path child = path_of("%s/%s", node, children.items[i]);
		struct stat status;

		if (!lstat(child.text, &status) && S_ISDIR(status.st_mode))
			found = search(child.text, depth + 1, match, wanted);
	}
	names_fini(&children);
	return found;
}

static bool is_enabled(const char *node)
{
	char *status = read_attribute(path_of("%s/status", node), NULL);
	bool enabled = !status || !strcmp(status, "okay") || !strcmp(status, "ok");

	free(status);
	return enabled;
}

static bool is_compatible(const char *node, const void *prefix)
{
	size_t size = 0;
	char *list = read_attribute(path_of("%s/compatible", node), &size);
	bool found = false;

	for (size_t at = 0; list && at < size && !found; at += strlen(list + at) + 1)
		found = !strncmp(list + at, prefix, strlen(prefix));
	free(list);
	return found && is_enabled(node);
}

char *devicetree_find(const char *root, const char *compatible)
{
	return search(path_of("%s" DEVICE_TREE, root).text, 0, is_compatible, compatible);
}

/* Big-endian cells for free(), or NULL and a @count of 0. */
static uint32_t *read_cells(const char *node, const char *property, size_t *count)
{
	size_t size = 0;
	void *cells = read_attribute(path_of("%s/%s", node, property), &size);

	*count = size / sizeof(uint32_t);
	return cells;
}

uint32_t devicetree_cell(const char *node, const char *property, uint32_t otherwise)
{
	size_t count;
	uint32_t *cells = read_cells(node, property, &count);
	uint32_t value = count == 1 ? ntohl(*cells) : otherwise;

	free(cells);
	return value;
}

static bool has_phandle(const char *node, const void *phandle)
{
	return devicetree_cell(node, "phandle", 0) == *(const uint32_t *)phandle;
}

/* How many cells a controller takes, or 0 if it is unknown or takes more than we can hold. */
static unsigned int controller_cells(const char *root, uint32_t phandle)
{
	struct path base = path_of("%s" DEVICE_TREE, root);
	char *controller = phandle ? search(base.text, 0, has_phandle, &phandle) : NULL;
	uint32_t cells = controller ? devicetree_cell(controller, "#interrupt-cells", 0) : 0;

	free(controller);
	return cells <= MAX_INTERRUPT_CELLS ? cells : 0;
}

/* A node inherits this from the nearest of its ancestors that has it. */
static uint32_t interrupt_parent(const char *root, const char *node)
{
	size_t top = strlen(root) + strlen(DEVICE_TREE);
	struct path path = path_of("%s", node);
	uint32_t phandle;

	while (!(phandle = devicetree_cell(path.text, "interrupt-parent", 0)) &&
	       strlen(path.text) > top)
		*strrchr(path.text, '/') = 0;
	return phandle;
}

struct interrupt devicetree_interrupt(const char *root, const char *node, unsigned int index)
{
	bool extended = exists(path_of("%s/interrupts-extended", node));
	uint32_t parent = interrupt_parent(root, node), *cells;
	struct interrupt interrupt = { 0 };
	size_t count, width = 0;

	cells = read_cells(node, extended ? "interrupts-extended" : "interrupts", &count);
	for (size_t at = 0; at < count; at += width) {
		if (extended)
			parent = ntohl(cells[at++]);
		if (extended || !width)
			width = controller_cells(root, parent);
		if (!width || width > count - at)
			break;
		if (index--)
			continue;

		interrupt.cells[0] = htonl(parent);
		memcpy(interrupt.cells + 1, cells + at, width * sizeof(*cells));
		interrupt.count = 1 + width;
		break;
	}
	free(cells);
	return interrupt;
}
