/* SPDX-License-Identifier: MIT */
/*
 * Made-up pictures, for converting a model without data. They cannot tell how large activations
 * get, but they do tell their means, which channels are alive, and which are far below the rest.
 */
#ifndef ZDPU_QUANT_SYNTHETIC_H
#define ZDPU_QUANT_SYNTHETIC_H

#include "quant/quantizer.h"

struct zdpu_synthetic {
	struct zdpu_calibration source;
	const struct zdpu_tensor *input;
	struct zdpu_interval range;
	bool planar;
};

/* False unless the only input is a colour picture whose range @graph, which must last, records. */
bool zdpu_synthetic_init(struct zdpu_synthetic *synthetic, const struct zdpu_graph *graph);

#endif
