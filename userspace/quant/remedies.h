/* SPDX-License-Identifier: MIT */
/* The repairs that a spec can ask for, as rewrites of the graph. Finer curves are in curves.c. */
#ifndef ZDPU_QUANT_REMEDIES_H
#define ZDPU_QUANT_REMEDIES_H

#include "quant/quantizer.h"

/* How many output channels share their shifts after ZDPU_SPEC_GROUP_SHIFTS; 0 if it cannot apply.
 */
int64_t zdpu_shift_group_size(const struct zdpu_node *layer);

/* Before anything is planned: makes each layer with that flag a concat of narrower ones. */
int zdpu_split_into_groups(struct zdpu_graph *graph, const struct zdpu_spec *spec,
			   struct zdpu_error *err);

/* host_scales.c, after planning, which must then be done again if nodes were added. */
int zdpu_add_host_scales(struct zdpu_quantizer *q);
/* Whether @node multiplies each channel in float, so that its two sides may have any gains. */
bool zdpu_is_host_scale(const struct zdpu_quantizer *q, const struct zdpu_node *node);

/* After planning: takes the ZDPU_SPEC_TWO_TERM_* flags from the nodes that they do not suit. */
void zdpu_plan_terms(struct zdpu_quantizer *q);
/* Whether @node is a layer that is to run with @term, a ZDPU_SPEC_TWO_TERM_* flag. */
bool zdpu_has_second_term(const struct zdpu_quantizer *q, const struct zdpu_node *node,
			  unsigned int term);
/* Whether @tensor reaches its only reader as two terms, and so is as good as not rounded. */
bool zdpu_is_two_terms(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor);
/* Once the FAKE_QUANTs are in: makes each such layer a sum of layers. */
int zdpu_expand_terms(struct zdpu_quantizer *q);

#endif
