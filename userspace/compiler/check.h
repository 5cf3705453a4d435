/* SPDX-License-Identifier: MIT */
/* Quantizing a graph, checking the result against it, and repairing or refusing a poor one. */
#ifndef ZDPU_COMPILER_CHECK_H
#define ZDPU_COMPILER_CHECK_H

#include "quant/quant.h"

/* A zeroed one is empty. */
struct zdpu_quantized {
	struct zdpu_graph *fake; /* in float with FAKE_QUANTs, as a QDQ file has it */
	struct zdpu_float_forms floats;
	struct zdpu_graph *fixed; /* in fix8 */
	struct zdpu_spec *spec;	  /* the user's and the repairs; NULL if there were no repairs */
};

void zdpu_quantized_fini(struct zdpu_quantized *quantized);
/* Finishes @quantized but for one @form of it, which it returns. */
struct zdpu_graph *zdpu_quantized_keep(struct zdpu_quantized *quantized, struct zdpu_graph **form);

/* Something more that the result must achieve, even if the CPU then does most of the work. */
struct zdpu_demand {
	/* Returns whether @fixed achieves it, or a negative errno. */
	int (*is_met)(void *context, const struct zdpu_graph *fixed);
	void *context;
};

struct zdpu_check {
	const struct zdpu_graph
		*source; /* simplified, and with any quantization that it came with */
	const struct zdpu_graph *graph; /* the same, ready for zdpu_fake_quantize() */
	const struct zdpu_quant_options *options;
	double min_fidelity;		  /* as in struct zdpu_compile_options */
	const struct zdpu_demand *demand; /* or NULL */
	bool lenient;			  /* a result below the floor is kept, with a warning */
};

/*
 * Fails with ZDPU_ERROR_INACCURATE if no repairs reach the floor, and with -ERANGE if none meet the
 * demand. The verdict and the repairs become notes of the graphs.
 */
int zdpu_quantize_and_check(struct zdpu_quantized *result, const struct zdpu_check *check,
			    struct zdpu_error *err);

#endif
