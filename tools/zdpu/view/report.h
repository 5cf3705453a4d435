/* SPDX-License-Identifier: MIT */
/* The compiler's report, which Documentation/report.md describes, and the words that views share.
 */
#ifndef ZDPU_TOOL_REPORT_H
#define ZDPU_TOOL_REPORT_H

#include "workflow.h"
#include "view/tree.h"

/* A longer table is abridged, unless --all is given. */
#define LONG_TABLE 250
/* The room for a title to the left of a paragraph. */
#define LEAD_WIDTH 13

/* The flags for workflow_build() in a command that only looks at a model. */
uint32_t flags_for_looking(const struct options *options);
/* The report on flow->build, for json_object_put(). @flags are ZDPU_REPORT_*. */
struct json_object *report_new(const struct workflow *flow, uint32_t flags, struct zdpu_error *err);

/* A few facts about the whole model, each under a short title. */
struct verdict {
	struct phrase target;
	struct verdict_line {
		const char *title;
		struct phrase text;
	} lines[6];
};

struct verdict report_verdict(struct json_object *report);
void print_verdict(struct json_object *report, const char *path);

/* "DPU", "CPU", "host" or "folded". */
const char *device_text(struct json_object *item);
/* Where a node, layer or part runs: "DPU part 0", "CPU part 1", "host" or "folded". */
struct phrase place_text(struct json_object *item);
/* These two are empty for zero. */
struct phrase macs_text(double macs);
struct phrase ms_text(double ms);
struct phrase result_text(struct json_object *item); /* its shape */
/* What holds a DPU layer back, in plain words. */
const char *bound_text(struct json_object *layer);

/* The rest are for free(). */

/* "conv1, 459 (Mul) and 3 more", from indices of nodes. */
char *node_names(struct json_object *report, struct json_object *indices, size_t most);
/* The names of all layers within MAX_LABEL_WIDTH columns. Each is for free() too. */
#define MAX_LABEL_WIDTH 34
char **layer_labels(struct json_object *report);
/* The operators of a layer's nodes, as the user's file calls them: "Conv + Relu". */
char *layer_operators(struct json_object *report, struct json_object *layer);
/* "3 nodes, costing about 1.20 ms", for an entry of "reasons". */
struct phrase reason_heading(struct json_object *reason);
/* A line on an entry of "unproven", to stand under this heading. */
#define UNPROVEN_HEADING "Instruction forms that AMD's compiler is not known to use"
char *unproven_text(struct json_object *report, struct json_object *use);

/* The engines in the order of their counters, and then the host. */
#define CPU_TRACK ZDPU_ENGINE_COUNT
#define TRACK_COUNT (CPU_TRACK + 1)
extern const char *const track_names[TRACK_COUNT];

/* A stretch of modelled time from the start of a run. */
struct span {
	int track;
	double start_ms, end_ms;
	struct json_object *layer; /* may be NULL; on the CPU, that is the start of a DPU part */
};

#define LAUNCH_TEXT "(starting the DPU)"

/* Needs a report with a timeline. The spans of each track are in order. */
struct span *report_spans(struct json_object *report, size_t *count);

#endif
