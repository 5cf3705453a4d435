/* SPDX-License-Identifier: MIT */
/* Error by layer: a quantized graph measured against the float graph that it was made from. */
#ifndef ZDPU_ANALYSIS_ERRORS_H
#define ZDPU_ANALYSIS_ERRORS_H

#include "analysis/judge.h"

/* Sums of squares. */
struct zdpu_energy {
	double signal, noise;
};

struct zdpu_layer_error {
	const struct zdpu_tensor *exact;     /* an input or result of the float graph */
	const struct zdpu_tensor *quantized; /* its fix8 counterpart */
	struct zdpu_energy added; /* against the float node on the same quantized inputs */
	struct zdpu_energy total; /* against the whole float graph */
	double rounding;  /* the part of the added noise that rounding the result alone causes */
	double saturated; /* the share of its values that do not fit */
	/* The noise that the added error alone causes in the outputs, over their signal. */
	double harm;
};

/* A zeroed one is empty. */
struct zdpu_errors {
	ZDPU_VEC(struct zdpu_layer_error) layers; /* those that add any, the most harmful first */
	struct zdpu_energy *outputs;

	/* If set beforehand, a layer's harm is its part of these losses of the judge's groups. */
	const struct zdpu_judge *judge;
	const double *losses;
};

/*
 * The outputs are compared with those of @source, which is what the user's file computes. The
 * layers are compared with @floats, from zdpu_fake_quantize(), whose tensors are matched by name.
 */
int zdpu_measure_errors(struct zdpu_errors *errors, const struct zdpu_graph *source,
			const struct zdpu_float_forms *floats, const struct zdpu_graph *quantized,
			struct zdpu_sampler *samples, const struct zdpu_quant_options *options,
			struct zdpu_error *err);
void zdpu_errors_fini(struct zdpu_errors *errors);

#endif
