/* SPDX-License-Identifier: MIT */
/* The quantization spec, and the nodes that its entries select. */
#ifndef ZDPU_QUANT_SPEC_H
#define ZDPU_QUANT_SPEC_H

#include <zdpu/quantize.h>

#include "ir/graph.h"

#define ZDPU_SPEC_REPAIRS (2 * ZDPU_SPEC_TWO_TERM_RESULT - ZDPU_SPEC_FINER_CURVE)

struct zdpu_spec {
	enum zdpu_spec_mode mode;
	enum zdpu_spec_placement placement;
	ZDPU_VEC(struct zdpu_spec_entry) entries;
	struct zdpu_arena arena;
	bool fitted; /* zdpu_network_fit_spec() found it, and nothing has changed it since */
};

/* NULL gives the default spec. */
struct zdpu_spec *zdpu_spec_clone(const struct zdpu_spec *spec, struct zdpu_error *err);

/* The last entry that selects @node and is no repair, or NULL. @spec may be NULL, here and below.
 */
const struct zdpu_spec_entry *zdpu_spec_find(const struct zdpu_spec *spec,
					     const struct zdpu_graph *graph,
					     const struct zdpu_node *node);

/* The repairs of all the entries that select @node. */
unsigned int zdpu_spec_repairs(const struct zdpu_spec *spec, const struct zdpu_graph *graph,
			       const struct zdpu_node *node);
bool zdpu_spec_has_repairs(const struct zdpu_spec *spec);

/* Refuses indices that @graph does not have, and adds a note for each entry that does nothing. */
int zdpu_spec_check(const struct zdpu_spec *spec, struct zdpu_graph *graph, struct zdpu_error *err);

/* For zdpu_simplify_options: whether an entry singles out @node, so that it must not be fused. */
bool zdpu_spec_keeps(void *spec, const struct zdpu_graph *graph, const struct zdpu_node *node);

#endif
