/* SPDX-License-Identifier: MIT */
/*
 * An allocator for the lines of a bank, or of a group of banks that are used in step. It remembers
 * when each free line was last in use, so that it can hand out lines that nobody has to wait for.
 */
#ifndef ZDPU_CODEGEN_TILING_RING_H
#define ZDPU_CODEGEN_TILING_RING_H

#include "base/util.h"

#define ZDPU_RING_EXTENTS 128

/* The extents follow each other round the bank, starting anywhere. */
struct zdpu_ring {
	int count, free_lines;
	struct zdpu_extent {
		int16_t line, size;
		bool taken;
		int64_t idle_from;
	} extents[ZDPU_RING_EXTENTS];
};

struct zdpu_ring_offer {
	int extent; /* -1 if there is no room */
	int64_t time;
};

void zdpu_ring_init(struct zdpu_ring *ring);
/* The @size lines that are idle soonest. Of those idle by @wanted, the ones that pack best. */
struct zdpu_ring_offer zdpu_ring_find(const struct zdpu_ring *ring, int size, int64_t wanted);
/* Takes what was offered and returns its first line. It may wrap past the end of the bank. */
int zdpu_ring_take(struct zdpu_ring *ring, struct zdpu_ring_offer offer, int size);
/* Cuts the last @size lines off what was taken last, and returns the first of them, or -1. */
int zdpu_ring_split(struct zdpu_ring *ring, int size);
void zdpu_ring_release(struct zdpu_ring *ring, int line, int64_t time);

#endif
