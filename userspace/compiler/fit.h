/* SPDX-License-Identifier: MIT */
/* Choosing repairs, so that a classifier keeps its accuracy. */
#ifndef ZDPU_COMPILER_FIT_H
#define ZDPU_COMPILER_FIT_H

#include <zdpu/accuracy.h>

#include "compiler/context.h"

/* As zdpu_network_fit_spec(). */
struct zdpu_spec *zdpu_fit_spec(const struct zdpu_context *ctx,
				const struct zdpu_accuracy_goal *goal,
				struct zdpu_accuracy *accuracy);

#endif
