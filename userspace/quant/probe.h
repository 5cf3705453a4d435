/* SPDX-License-Identifier: MIT */
/* A quick look at a graph's tensors, for the rewrites that come before calibration. */
#ifndef ZDPU_QUANT_PROBE_H
#define ZDPU_QUANT_PROBE_H

#include "quant/quant.h"

/*
 * Shows @observer every tensor of @graph on a few of the calibration samples. Without those it
 * uses noise that suits the ranges which the graph records for its inputs.
 */
int zdpu_probe(const struct zdpu_graph *graph, const struct zdpu_quant_options *options,
	       zdpu_observer_fn *observer, void *context, struct zdpu_error *err);

#endif
