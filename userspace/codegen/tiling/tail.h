/* SPDX-License-Identifier: MIT */
/*
 * The tail of a map is the rows left over after its last full band, and a CONV of those leaves
 * lanes idle. Dealing the tail out cuts columns off its right, and gives them to those lanes.
 *
 *     lane 0   a a a a A A          a a a a
 *     lane 1   b b b b B B    >     b b b b
 *     lane 2                        A A B B
 */
#ifndef ZDPU_CODEGEN_TILING_TAIL_H
#define ZDPU_CODEGEN_TILING_TAIL_H

#include <stdbool.h>

struct zdpu_tail {
	int row, rows, columns;
	int lanes;
	int gap;    /* results to skip between two pieces in a lane, whose windows would overlap */
	int length; /* the results in each lane, or 0 if only its own lanes are used */
};

/* A rectangle of the tail, and the lane and the column at which it is made. */
struct zdpu_tail_piece {
	int row, rows, column, columns;
	int lane, at;
};

/* With all its columns in each lane, the other lanes just make results that nobody reads. */
static inline bool zdpu_tail_is_dealt(const struct zdpu_tail *tail)
{
	return tail->length && tail->length < tail->columns;
}

/* The least @length with which all the pieces find room. */
int zdpu_tail_least_length(struct zdpu_tail tail);
/* Visits the pieces, starting from a zeroed one. The first stays where it is. */
bool zdpu_next_tail_piece(const struct zdpu_tail *tail, struct zdpu_tail_piece *piece);

#endif
