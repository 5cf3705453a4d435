/* SPDX-License-Identifier: MIT */
/* Folding the layers of a large model into few boxes, by the blocks that their names tell. */
#ifndef ZDPU_TOOL_FOLD_H
#define ZDPU_TOOL_FOLD_H

#include "view/tree.h"

struct folding {
	size_t *box;	  /* for each layer, the first of those that share its box */
	size_t *size;	  /* for that first one, how many do */
	char **titles;	  /* and the block's name, or NULL if they are mere neighbours */
	bool spans_parts; /* there are too many parts to keep them apart */
	size_t count;
};

/* With @all, each layer has its own box. */
void folding_init(struct folding *folding, struct json_object *report, bool all);
void folding_fini(struct folding *folding);

#endif
