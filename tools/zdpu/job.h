/* SPDX-License-Identifier: MIT */
/*
 * The steps from the model on the command line to one that runs. Each step does the earlier
 * ones itself, and what it makes stays in the job until job_fini():
 *
 *	struct job job = { .options = options };
 *	ret = job_build(&job, 0, err);
 *	...
 *	job_fini(&job);
 */
#ifndef ZDPU_TOOL_JOB_H
#define ZDPU_TOOL_JOB_H

#include <zdpu/compiler.h>

#include "data/samples.h"

struct job {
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
int job_prepare(struct job *job, struct zdpu_error *err);
/* Sets device. */
int job_open_device(struct job *job, struct zdpu_error *err);
/* Sets model, compiling if that is needed and possible. */
int job_load(struct job *job, struct zdpu_error *err);
/* Once the model is loaded, says on standard error which device "auto" chose. */
void job_name_device(const struct job *job);
void job_fini(struct job *job);

bool wants_all_targets(const struct options *options);
struct phrase target_text(uint64_t fingerprint); /* B4096 */
/* The error for a --part that is not a DPU part of a model with @count parts. */
int no_such_part(const struct options *options, unsigned int count, struct zdpu_error *err);

/* The rest needs the compiler. */

/* Sets network and compile. */
int job_open_network(struct job *job, struct zdpu_error *err);
/* Replaces network by its quantized form, so that several builds need one calibration. */
int job_quantize(struct job *job, struct zdpu_error *err);
/* Sets build, with ZDPU_COMPILE_* @flags besides those of the options. */
int job_build(struct job *job, uint32_t flags, struct zdpu_error *err);
/* Sets model from build. */
int job_load_build(struct job *job, struct zdpu_error *err);
/* Puts the option that would help after a library's message. Returns the error's code. */
int job_explain(const struct job *job, struct zdpu_error *err);
/* On standard error. */
void print_note(enum zdpu_severity severity, const char *sentence);
void print_build_notes(const struct zdpu_build *build, bool with_accuracy);
void job_fini_compiler(struct job *job);

#endif
