/* SPDX-License-Identifier: MIT */
/* Choosing the nodes to leave in float, so that a classifier keeps its accuracy. */
#ifndef ZDPU_COMPILER_FIT_H
#define ZDPU_COMPILER_FIT_H

#include <zdpu/accuracy.h>

#include "quant/quant.h"

/* As zdpu_network_fit_spec(), for a simplified graph. */
struct zdpu_spec *zdpu_fit_spec(const struct zdpu_graph *graph,
				const struct zdpu_quant_options *options,
				const struct zdpu_accuracy_goal *goal,
				struct zdpu_accuracy *accuracy, struct zdpu_error *err);

#endif
