// SPDX-License-Identifier: MIT
#include "codegen/tiling/ring.h"

#include <stdlib.h>
#include <string.h>
#include <zdpu_isa.h>

/* Beyond this many extents, free neighbours are joined to keep the search short. */
#define TIDY_ABOVE 24

void zdpu_ring_init(struct zdpu_ring *ring)
{
	ring->count = 1;
	ring->free_lines = ZDPU_BANK_LINES;
	ring->extents[0] = (struct zdpu_extent){ .size = ZDPU_BANK_LINES };
}

static int next(const struct zdpu_ring *ring, int i)
{
	return i + 1 < ring->count ? i + 1 : 0;
}

/* When @size lines from extent @i on are all idle, or -1 if they are not all free. */
static int64_t idle_time(const struct zdpu_ring *ring, int i, int size)
{
	int64_t time = 0;

	for (; size > 0; size -= ring->extents[i].size, i = next(ring, i)) {
		if (ring->extents[i].taken)
			return -1;
		time = zdpu_max(time, ring->extents[i].idle_from);
	}
	return time;
}

/* The gap that starts at extent @i. Starting in the middle of one would cut it, which is worse. */
static int waste(const struct zdpu_ring *ring, int i)
{
	int lines = 0;

	if (!ring->extents[(i ?: ring->count) - 1].taken)
		return ZDPU_BANK_LINES;
	for (; !ring->extents[i].taken; i = next(ring, i))
		lines += ring->extents[i].size;
	return lines;
}

struct zdpu_ring_offer zdpu_ring_find(const struct zdpu_ring *ring, int size, int64_t wanted)
{
	struct zdpu_ring_offer best = { -1, INT64_MAX };
	int best_waste = 0;

	if (size > ring->free_lines || ring->count == ZDPU_RING_EXTENTS)
		return best;
	for (int i = 0; i < ring->count; i++) {
		int64_t time = idle_time(ring, i, size);
		int64_t delay = zdpu_max(time, wanted), best_delay = zdpu_max(best.time, wanted);
		int lines;

		if (time < 0 || delay > best_delay)
			continue;
		lines = waste(ring, i);
		if (best.extent < 0 || delay < best_delay || lines < best_waste ||
		    (lines == best_waste && time < best.time)) {
			best = (struct zdpu_ring_offer){ i, time };
			best_waste = lines;
		}
	}
	return best;
}

int zdpu_ring_take(struct zdpu_ring *ring, struct zdpu_ring_offer offer, int size)
{
	struct zdpu_extent rest[ZDPU_RING_EXTENTS];
	int line = ring->extents[offer.extent].line;
	int count = 0, covered = size;

	for (int n = 0, i = offer.extent; n < ring->count; n++, i = next(ring, i)) {
		struct zdpu_extent extent = ring->extents[i];
		int lost = zdpu_min(covered, extent.size);

		covered -= lost;
		extent.line = (int16_t)((extent.line + lost) % ZDPU_BANK_LINES);
		extent.size = (int16_t)(extent.size - lost);
		if (extent.size)
			rest[count++] = extent;
	}
	ring->extents[0] = (struct zdpu_extent){ (int16_t)line, (int16_t)size, true };
	memcpy(ring->extents + 1, rest, count * sizeof(*rest));
	ring->count = count + 1;
	ring->free_lines -= size;
	return line;
}

int zdpu_ring_split(struct zdpu_ring *ring, int size)
{
	struct zdpu_extent *taken = ring->extents;

	if (ring->count == ZDPU_RING_EXTENTS)
		return -1;
	memmove(taken + 1, taken, ring->count++ * sizeof(*taken));
	taken[0].size = (int16_t)(taken[0].size - size);
	taken[1].size = (int16_t)size;
	taken[1].line = (int16_t)((taken[0].line + taken[0].size) % ZDPU_BANK_LINES);
	return taken[1].line;
}

/* Joins the two free neighbours whose times are nearest. */
static void tidy(struct zdpu_ring *ring)
{
	struct zdpu_extent *best = NULL, *end = ring->extents + ring->count;
	int64_t least = INT64_MAX;

	for (struct zdpu_extent *e = ring->extents; e + 1 < end; e++) {
		int64_t distance = llabs(e[0].idle_from - e[1].idle_from);

		if (!e[0].taken && !e[1].taken && distance < least) {
			least = distance;
			best = e;
		}
	}
	if (!best)
		return;
	best[0].size = (int16_t)(best[0].size + best[1].size);
	best[0].idle_from = zdpu_max(best[0].idle_from, best[1].idle_from);
	memmove(best + 1, best + 2, (end - best - 2) * sizeof(*best));
	ring->count--;
}

void zdpu_ring_release(struct zdpu_ring *ring, int line, int64_t time)
{
	struct zdpu_extent *extent = ring->extents;

	while (extent->line != line)
		extent++;
	extent->taken = false;
	extent->idle_from = time;
	ring->free_lines += extent->size;
	if (ring->count > TIDY_ABOVE)
		tidy(ring);
}
