/* SPDX-License-Identifier: MIT */
/*
 * From the user's arrays to a model's inputs. An item is a slice of an input along its first
 * axis, so that a run takes as many items as the batch is long.
 */
#ifndef ZDPU_TOOL_CONVERT_H
#define ZDPU_TOOL_CONVERT_H

#include "data/array.h"

size_t batch_of(const struct zdpu_array *type);
/* The elements of one item. */
size_t item_size(const struct zdpu_array *type);

/* How many items @array holds for an input of @type, or an error that says why none. */
int count_items(const struct array *array, const struct zdpu_array *type, size_t *items,
		struct zdpu_error *err);

/* Whether convert_item() takes these elements for pixels, and so normalises them. */
bool is_normalised(enum zdpu_dtype from, const struct zdpu_array *type);

/*
 * Writes item @index of @array to @to, as elements of @dtype. That is the type of the input,
 * or ZDPU_FLOAT32 for a ZDPU_FIX8 one.
 */
int convert_item(void *to, enum zdpu_dtype dtype, const struct zdpu_array *type,
		 const struct zdpu_preprocess *preprocess, const struct array *array, size_t index,
		 struct zdpu_error *err);

#endif
