/* SPDX-License-Identifier: MIT */
/* Rewrites that usually gain, but not always, are planned both ways. */
#ifndef ZDPU_CODEGEN_TILING_VARIANTS_H
#define ZDPU_CODEGEN_TILING_VARIANTS_H

#include "codegen/tiling/plan.h"

struct zdpu_variant {
	struct zdpu_machine_graph mg;
	struct zdpu_plan plan;
	struct zdpu_steps steps;
};

/* The cheapest that was found, with its steps. @primitives keeps its ports, but is rewritten. */
struct zdpu_variant *zdpu_best_variant(struct zdpu_graph *primitives,
				       const struct zdpu_target *target,
				       const struct zdpu_codegen_options *options,
				       struct zdpu_error *err);
void zdpu_variant_del(struct zdpu_variant *variant);

#endif
