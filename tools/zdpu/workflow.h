/* SPDX-License-Identifier: MIT */
/*
 * The steps from the model on the command line to one that runs. Each step does the earlier
 * ones itself, and what it makes stays in the workflow until workflow_fini():
 *
 *	struct workflow flow = { .options = options };
 *	ret = workflow_build(&flow, 0, err);
 *	...
 *	workflow_fini(&flow);
 */
#ifndef ZDPU_TOOL_WORKFLOW_H
#define ZDPU_TOOL_WORKFLOW_H

#include <zdpu/compiler.h>

#include "data/samples.h"

struct workflow {
	const struct options *options;
	uint64_t target; /* of --target, or 0 */
	struct zdpu_registry *registry;
	struct zdpu_device *device;
	struct zdpu_model *model;

	uint32_t network_flags;
	struct zdpu_network *network;
	struct zdpu_compile_options compile; /* all that the options say, ready for the library */
	struct zdpu_spec *spec;
	struct zdpu_calibration calibration;
	struct zdpu_samples *calibration_samples;
	struct zdpu_build *build;
};

/* Sets target and registry. */
int workflow_prepare(struct workflow *flow, struct zdpu_error *err);
/* Sets device. */
int workflow_open_device(struct workflow *flow, struct zdpu_error *err);
/* Sets model, compiling if that is needed and possible. */
int workflow_load(struct workflow *flow, struct zdpu_error *err);
/* Once the model is loaded, says on standard error which device "auto" chose. */
void workflow_name_device(const struct workflow *flow);
void workflow_fini(struct workflow *flow);

bool wants_all_targets(const struct options *options);
struct phrase target_text(uint64_t fingerprint); /* B4096 */
/* The error for a --part that is not a DPU part of a model with @count parts. */
int no_such_part(const struct options *options, unsigned int count, struct zdpu_error *err);

/* The rest needs the compiler. */

/* Sets network and compile. */
int workflow_open_network(struct workflow *flow, struct zdpu_error *err);
/* Replaces network by its quantized form, so that several builds need one calibration. */
int workflow_quantize(struct workflow *flow, struct zdpu_error *err);
/* Sets build, with ZDPU_COMPILE_* @flags besides those of the options. */
int workflow_build(struct workflow *flow, uint32_t flags, struct zdpu_error *err);
/* Sets model from build. */
int workflow_load_build(struct workflow *flow, struct zdpu_error *err);
/* Puts the option that would help after a library's message. Returns the error's code. */
int workflow_explain(const struct workflow *flow, struct zdpu_error *err);
/* On standard error. */
void print_note(enum zdpu_severity severity, const char *sentence);
void print_build_notes(const struct zdpu_build *build, bool with_accuracy);
void workflow_fini_compiler(struct workflow *flow);

#endif
