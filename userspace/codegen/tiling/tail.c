// SPDX-License-Identifier: MIT
#include "codegen/tiling/tail.h"

#include "base/util.h"

/* Pieces have all the rows while there are lanes for that. The rest lie side by side. */
static bool has_room(const struct zdpu_tail *tail)
{
	int left = tail->columns - tail->lanes / tail->rows * tail->length;
	int lanes = tail->lanes % tail->rows;

	return left <= 0 || (lanes && zdpu_ceil_div(tail->rows, lanes) * (left + tail->gap) <=
					      tail->length + tail->gap);
}

int zdpu_tail_least_length(struct zdpu_tail tail)
{
	tail.length = zdpu_ceil_div(tail.rows * tail.columns, tail.lanes);
	while (!has_room(&tail))
		tail.length++;
	return tail.length;
}

bool zdpu_next_tail_piece(const struct zdpu_tail *tail, struct zdpu_tail_piece *piece)
{
	if (piece->rows && piece->row + piece->rows < tail->rows) {
		piece->row += piece->rows;
		piece->at += piece->columns + tail->gap;
	} else {
		piece->column += piece->columns;
		piece->columns = zdpu_min(tail->length, tail->columns - piece->column);
		piece->lane += piece->rows;
	}
	piece->rows = zdpu_min(tail->rows - piece->row, tail->lanes - piece->lane);
	return piece->columns > 0;
}
