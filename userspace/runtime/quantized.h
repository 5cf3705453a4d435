/* SPDX-License-Identifier: MIT */
/* Real values for an integer input that has a scale and a zero point. */
#ifndef ZDPU_RUNTIME_QUANTIZED_H
#define ZDPU_RUNTIME_QUANTIZED_H

#include <zdpu/zdpu.h>

#include "base/util.h"

/* Rounds @count values to the type of a @port that has a scale, and saturates them. */
void zdpu_port_quantize(const struct zdpu_port_info *port, const float *reals, void *levels,
			size_t count);

/*
 * Whether pixels become real values by @preprocess, which may be NULL, and then go through the
 * scale of @port. If not, an integer input takes the pixels themselves.
 */
bool zdpu_port_normalises(const struct zdpu_port_info *port,
			  const struct zdpu_preprocess *preprocess);

#endif
