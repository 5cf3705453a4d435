/* SPDX-License-Identifier: MIT */
/* Post-training quantization to powers of two. Documentation/quantization.md has the method. */
#ifndef ZDPU_QUANT_QUANT_H
#define ZDPU_QUANT_QUANT_H

#include <zdpu/quantize.h>

#include "cpu/cpu.h"

/* How a model came, as zdpu_convert_quantization() finds it. */
struct zdpu_history {
	bool quantized; /* by a tool that did more than compress its weights */
	bool converted; /* it had scales that the DPU lacks */
	bool learned;	/* its ranges come from training, and must stay */
};

/* A zeroed one quantizes by the default rules, from the ranges that the graph records. */
struct zdpu_quant_options {
	const struct zdpu_calibration *calibration; /* or NULL */
	const struct zdpu_calibration *made_up;	    /* if there is none; see synthetic.h */
	const struct zdpu_spec *spec;		    /* or NULL */
	unsigned int flags;			    /* enum zdpu_quantize_flags */
	/*
	 * Where neither data nor a recorded range gives a position, invent a legal one instead of
	 * failing. The nodes come out as they would with data; only the numbers are meaningless.
	 */
	bool placeholders;
	bool approximate; /* curves start with half as many ramps */
	struct zdpu_history origin;
	bool plain_ends; /* the runtime will convert only the scale and layout of the ports */

	zdpu_custom_node_fn *custom; /* for running the graph; or NULL */
	void *custom_context;
	struct zdpu_pool *pool;	    /* or NULL; the result does not depend on it */
	zdpu_progress_fn *progress; /* or NULL */
	void *progress_context;
};

/*
 * Comes first, for a model that another tool has quantized: makes its weights floats again, and its
 * clamps nodes, and sets @options->origin. A converted graph is worth simplifying once more.
 */
int zdpu_convert_quantization(struct zdpu_graph *graph, struct zdpu_quant_options *options,
			      struct zdpu_error *err);

/*
 * Rewrites a simplified graph so that each node is fix8 or float, with CONVERT between the two,
 * and every position fits the instruction fields. The ports keep their types. A node left in
 * float that might have been fix8 has a reason and a remedy, and warnings become notes of the
 * graph. Nodes that are fix8 already stay so. After a failure the graph is only fit for deleting.
 *
 * Fails with -ENODATA if it needs calibration data and has none.
 */
int zdpu_quantize_graph(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
			struct zdpu_error *err);

/* Two graphs of one form, with the channels' new scales, and the quantized one's tensor names. */
struct zdpu_float_forms {
	struct zdpu_graph *exact; /* it computes what the source does */
	struct zdpu_graph *tuned; /* its layers make up for earlier errors, but are not rounded */
};

void zdpu_float_forms_fini(struct zdpu_float_forms *forms);

/*
 * The first half of the above. The graph stays in float, and each choice becomes a FAKE_QUANT,
 * which is what a QDQ file holds. @forms is NULL, or zeroed and to be finished whatever the result.
 */
int zdpu_fake_quantize(struct zdpu_graph *graph, const struct zdpu_quant_options *options,
		       struct zdpu_float_forms *forms, struct zdpu_error *err);

/*
 * The second half, which needs no data, so that a QDQ file compiles as its float model does.
 * Nodes that have a reason stay in float.
 */
int zdpu_materialize(struct zdpu_graph *graph, struct zdpu_error *err);

#endif
