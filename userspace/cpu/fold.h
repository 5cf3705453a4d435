/* SPDX-License-Identifier: MIT */
/* Computing at compile time, for the importers and the passes alike. */
#ifndef ZDPU_CPU_FOLD_H
#define ZDPU_CPU_FOLD_H

#include "ir/builder.h"

/*
 * If every input of the node that makes @result is a constant, replaces the node by constants and
 * returns the one for @result. Otherwise returns @result, as it does for FAKE_QUANT, CUSTOM, and a
 * huge result of small inputs. Passes NULL on, as the builder does.
 */
struct zdpu_tensor *zdpu_fold(struct zdpu_builder *b, struct zdpu_tensor *result);

#define ZDPU_FOLD(b, op, attrs, ...) zdpu_fold(b, ZDPU_EMIT(b, op, attrs, __VA_ARGS__))

/* The constant that @x is, or that it is the FAKE_QUANT of; else NULL. */
struct zdpu_tensor *zdpu_weights_of(struct zdpu_tensor *x);

/* As the builder's, but folded, and below the FAKE_QUANT of weights where its scales allow. */
struct zdpu_tensor *zdpu_fold_reshape(struct zdpu_builder *b, struct zdpu_tensor *x,
				      struct zdpu_shape shape);
struct zdpu_tensor *zdpu_fold_transpose(struct zdpu_builder *b, struct zdpu_tensor *x,
					const int *perm);
/* Likewise. @indices is a constant vector. */
struct zdpu_tensor *zdpu_fold_gather(struct zdpu_builder *b, struct zdpu_tensor *x, int axis,
				     struct zdpu_tensor *indices);

/* Whether @a and @b are one tensor, or constants of the same type, shape and values. */
bool zdpu_same_value(const struct zdpu_tensor *a, const struct zdpu_tensor *b);
/* Whether a FAKE_QUANT, QUANTIZE_LINEAR or DEQUANTIZE_LINEAR has parameters along its axis. */
bool zdpu_is_per_axis(const struct zdpu_node *node);

#endif
