/* SPDX-License-Identifier: MIT */
/*
 * Activations as two int8 terms, for ZDPU_SPEC_TWO_TERM_RESULT. The layer that makes a tensor
 * computes each channel twice, the twins are rounded differently, and the layer that reads them
 * takes their mean. Whatever lies between two such layers treats each channel by itself, and
 * carries the twins along. The tensors that are joined in that way are a bundle.
 */
#ifndef ZDPU_QUANT_TWINS_H
#define ZDPU_QUANT_TWINS_H

#include "quant/quantizer.h"

/* The bundle of the tensors that cannot have twins, as they reach a port or a node in float. */
#define ZDPU_NO_BUNDLE 0

/* Returns the bundle of each tensor by its id, in @arena. No bundle exceeds graph->tensor_ids. */
size_t *zdpu_find_bundles(const struct zdpu_graph *graph, const struct zdpu_spec *spec,
			  struct zdpu_arena *arena, struct zdpu_error *err);

/* Before anything is planned: doubles the channels of each bundle that the spec asks it for. */
int zdpu_make_twins(struct zdpu_quantizer *q);
/* Whether channels 2c and 2c + 1 of @tensor are twins. */
bool zdpu_has_twins(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor);

#endif
