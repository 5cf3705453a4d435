/* SPDX-License-Identifier: MIT */
/* Networks repeat their blocks, and variants most of their layers. A segment is searched once. */
#ifndef ZDPU_CODEGEN_TILING_MEMO_H
#define ZDPU_CODEGEN_TILING_MEMO_H

#include "codegen/tiling/segment.h"

#define ZDPU_MEMO_ENTRIES 8192

struct zdpu_memo {
	struct zdpu_memo_entry {
		uint64_t key; /* 0 while it is empty */
		struct zdpu_tiling tiling;
		int64_t cost;
	} entries[ZDPU_MEMO_ENTRIES];
};

/*
 * A hash of all that the search for a tiling of @segment looks at. If two collide, the code is
 * slower but still right: a tiling is tried again when its steps are recorded.
 */
uint64_t zdpu_segment_key(const struct zdpu_segment *segment);
/* The entry that has @key, or else the one to overwrite with it. */
struct zdpu_memo_entry *zdpu_memo_find(struct zdpu_memo *memo, uint64_t key);

#endif
