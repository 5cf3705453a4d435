/* SPDX-License-Identifier: MIT */
/* The command line: what a command is, and what the user asked of it. */
#ifndef ZDPU_TOOL_OPTIONS_H
#define ZDPU_TOOL_OPTIONS_H

#include "util.h"

/* In the order in which the help lists them. */
enum option_id {
	OPTION_INPUT,
	OPTION_LABELS,
	OPTION_OUTPUT,
	OPTION_TOP,
	OPTION_CLASSES,
	OPTION_SCORE,
	OPTION_IOU,
	OPTION_AGNOSTIC,
	OPTION_DRAW,
	OPTION_REQUESTS,
	OPTION_SECONDS,
	OPTION_FRAME,
	OPTION_PART,
	OPTION_JSON,
	OPTION_SVG,
	OPTION_HTML,
	OPTION_TRACE,
	OPTION_RAW_DIR,
	OPTION_REPORT,
	OPTION_SKIP,
	OPTION_ROOT,
	OPTION_ALL,
	OPTION_CLOCK,
	OPTION_MAX_DROP,
	OPTION_TARGET,
	OPTION_DEVICE,
	OPTION_THREADS,
	OPTION_SHAPE,
	OPTION_OUTPUTS,
	OPTION_SIGNATURE,
	OPTION_TASK,
	OPTION_HEAD,
	OPTION_ANCHORS,
	OPTION_PLUGIN,
	OPTION_CALIB,
	OPTION_SPEC,
	OPTION_MIN_FIDELITY,
	OPTION_FINETUNE,
	OPTION_NO_EQUALISE,
	OPTION_NO_BIAS_CORRECTION,
	OPTION_PREPROCESS,
	OPTION_SCALE,
	OPTION_MEAN,
	OPTION_STD,
	OPTION_BGR,
	OPTION_RESIZE,
	OPTION_LAYOUT,
	OPTION_APPROXIMATE,
	OPTION_CONSERVATIVE,
	OPTION_REPARTITION,
	OPTION_REQUIRE_DPU,
	OPTION_DISABLE,
	OPTION_DUMP,
	OPTION_HELP,
	OPTION_COUNT
};

/* Sets of options are masks: OPT(JSON) | OPT(SVG). */
#define OPT(name) (UINT64_C(1) << OPTION_##name)

#define OPTS_BOXES (OPT(SCORE) | OPT(IOU) | OPT(AGNOSTIC) | OPT(TOP))
#define OPTS_HEAD (OPT(HEAD) | OPT(ANCHORS))
#define OPTS_NETWORK                                                                        \
	(OPT(TASK) | OPTS_HEAD | OPT(SHAPE) | OPT(OUTPUTS) | OPT(SIGNATURE) | OPT(PLUGIN) | \
	 OPT(THREADS))
#define OPTS_NORMALISE (OPT(PREPROCESS) | OPT(SCALE) | OPT(MEAN) | OPT(STD))
#define OPTS_PIXELS (OPTS_NORMALISE | OPT(BGR) | OPT(RESIZE) | OPT(LAYOUT))
#define OPTS_QUANTIZE                                                                    \
	(OPT(CALIB) | OPT(SPEC) | OPT(MIN_FIDELITY) | OPT(FINETUNE) | OPT(NO_EQUALISE) | \
	 OPT(NO_BIAS_CORRECTION))
#define OPTS_COMPILE                                                                  \
	(OPT(APPROXIMATE) | OPT(CONSERVATIVE) | OPT(REPARTITION) | OPT(REQUIRE_DPU) | \
	 OPT(DISABLE) | OPT(DUMP))
/* What every command that compiles a model accepts. */
#define OPTS_MODEL \
	(OPT(TARGET) | OPT(DEVICE) | OPTS_NETWORK | OPTS_PIXELS | OPTS_QUANTIZE | OPTS_COMPILE)

struct strings {
	const char **items;
	size_t count;
};

struct channel_values {
	float values[ZDPU_MAX_CHANNELS];
	int count; /* 1 stands for every channel */
};

struct shape_option {
	char *name; /* NULL for a model's only input */
	int rank;
	int64_t shape[ZDPU_MAX_RANK];
};

enum task {
	TASK_NONE,
	TASK_DETECT,
	TASK_SEGMENT,
	TASK_DETECT_IF_KNOWN,
};

struct reals {
	float *values;
	size_t count;
};

/* What was not given is zero. A switch has no member: ask given(options, OPT(JSON)). */
struct options {
	uint64_t given;
	struct strings operands;
	const char *model; /* the first operand */

	struct strings inputs, calib, plugins;
	struct strings outputs, disabled, skipped; /* split at commas; these own their items */
	const char *output, *labels, *classes, *spec, *target, *device, *dump;
	const char *signature;
	const char *svg, *html, *trace, *raw_dir, *report, *root;
	unsigned int top, part, threads;
	double clock, max_drop;
	double min_fidelity;
	struct shape_option *shapes;
	size_t shape_count;

	enum task task;
	const char *head, *draw;
	struct reals anchors;
	double score, iou, seconds;
	unsigned int requests, frame[2];
	bool only_timing; /* the results do not matter, so a float model needs no calibration */

	const char *preset;
	double scale;
	struct channel_values mean, std;
	enum zdpu_layout layout;
	enum zdpu_resize resize;
	unsigned int fill;
	float crop;
};

/* Each is defined in cmd_NAME.c, declared in commands.h and listed in main.c. */
struct command {
	const char *name;
	const char *usage;   /* what follows the name */
	const char *summary; /* a few words for the list of commands */
	const char *details; /* a paragraph for its own help; may be NULL */
	enum {
		NO_OPERANDS,
		ONE_MODEL,
		ANY_OPERANDS
	} operands;
	uint64_t accepted, required;
	/* Returns 0, an error in @err for main() to print, or ALREADY_REPORTED. */
	int (*run)(const struct options *options, struct zdpu_error *err);
};

static inline bool given(const struct options *options, uint64_t any)
{
	return options->given & any;
}

/* @arguments follow the command's name. Call options_fini() even if it fails. */
int options_parse(struct options *options, const struct command *command, char **arguments,
		  struct zdpu_error *err);
void options_fini(struct options *options);
void options_put_help(FILE *out, uint64_t set);
/* The long name, without dashes, of the first option in @set. */
const char *option_name(uint64_t set);

/* What the options say about pixels, on top of @stored, which may be NULL. */
struct zdpu_preprocess options_preprocess(const struct options *options,
					  const struct zdpu_preprocess *stored);
/* How many channels the options have values for, or 0 if they suit any number. */
int options_channels(const struct options *options);

#endif
