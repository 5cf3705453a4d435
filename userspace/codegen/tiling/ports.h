/* SPDX-License-Identifier: MIT */
/* Keeping engines that work at the same time away from each other's ports of the banks. */
#ifndef ZDPU_CODEGEN_TILING_PORTS_H
#define ZDPU_CODEGEN_TILING_PORTS_H

#include "codegen/tiling/segment.h"
#include "codegen/tiling/timeline.h"

/* What one part of a plane asks of the group of banks that it is in. */
struct zdpu_part_use {
	struct zdpu_port_cycles ports;
	int lines; /* of a block */
};

/* The pieces of a stack count as one part. */
static inline int zdpu_part_index(const struct zdpu_segment *segment,
				  const struct zdpu_plane *plane, bool planar)
{
	return 2 * (int)(zdpu_stack_piece(plane, 0) - segment->planes) + planar;
}

/* The group of banks that a part prefers under @tiling, or -1. */
static inline int zdpu_preferred_group(const struct zdpu_tiling *tiling, int part)
{
	return tiling->grouped ? (int)(tiling->groups[part / 64] >> part % 64 & 1) : -1;
}

/* The cycles that the work of @tally can expect to lose to contention for ports. */
int64_t zdpu_tally_contention(const struct zdpu_tally *tally);
/* Sets the preferences of @tiling. @uses has @count parts, and @tally the work that they are of. */
void zdpu_choose_groups(struct zdpu_tiling *tiling, const struct zdpu_part_use *uses, int count,
			const struct zdpu_tally *tally);

#endif
