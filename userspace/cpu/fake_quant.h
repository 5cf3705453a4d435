/* SPDX-License-Identifier: MIT */
/* Reading and making the constants of a FAKE_QUANT, for the quantizer and the writers alike. */
#ifndef ZDPU_CPU_FAKE_QUANT_H
#define ZDPU_CPU_FAKE_QUANT_H

#include "ir/builder.h"

static inline const float *zdpu_floats(const struct zdpu_tensor *constant)
{
	return constant->data->data;
}

/* The same for float constants that hold the same values, in whatever order. */
uint64_t zdpu_unordered_hash(const struct zdpu_tensor *constant);

/* The scale and zero point of a node of other people's quantization, if it has just one of each. */
struct zdpu_affine_range {
	double scale;
	int64_t below, above; /* how many steps there are on each side of zero */
};

bool zdpu_affine_range(const struct zdpu_node *node, struct zdpu_affine_range *range);
/* Whether those are the values of a fix8, and at which @position. */
bool zdpu_is_fix_range(const struct zdpu_affine_range *range, int *position);
/* Whether @node is a FAKE_QUANT to the values of a fix8. Both arguments may be NULL. */
bool zdpu_is_fix8_quant(const struct zdpu_node *node, int *position);
struct zdpu_tensor *zdpu_emit_fix8_quant(struct zdpu_builder *b, struct zdpu_tensor *x,
					 int position);

#endif
