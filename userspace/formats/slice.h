/* SPDX-License-Identifier: MIT */
/* Indexing a tensor as NumPy does, which TensorFlow and Keras both have. */
#ifndef ZDPU_FORMATS_SLICE_H
#define ZDPU_FORMATS_SLICE_H

#include "cpu/fold.h"

#define ZDPU_MAX_SLICE_TERMS 32 /* the bits of TensorFlow's masks */

/* One of the things between the brackets. Its numbers have up to 34 bits. */
struct zdpu_slice_term {
	enum {
		ZDPU_SLICE_RANGE,
		ZDPU_SLICE_INDEX, /* of @begin */
		ZDPU_SLICE_NEW_AXIS,
		ZDPU_SLICE_ELLIPSIS,
	} kind;
	int64_t begin, end, step;
};

struct zdpu_tensor *zdpu_import_slice(struct zdpu_builder *b, struct zdpu_tensor *x,
				      const struct zdpu_slice_term *terms, int count);

#endif
