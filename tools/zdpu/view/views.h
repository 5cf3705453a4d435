/* SPDX-License-Identifier: MIT */
/* Ways to show a report. */
#ifndef ZDPU_TOOL_VIEWS_H
#define ZDPU_TOOL_VIEWS_H

#include "view/report.h"

/* The graph in Graphviz's language, or as the SVG that its dot program draws. For free(). */
char *graph_dot(struct json_object *report, bool all);
char *graph_svg(struct json_object *report, bool all, struct zdpu_error *err);

/* One self-contained page. @svg may be NULL, and the report needs a timeline. */
void put_page(FILE *out, struct json_object *report, const char *model, const char *svg);
void put_timeline(FILE *out, struct json_object *report);

/* Chrome's trace format, which Perfetto reads. */
void put_trace(FILE *out, struct json_object *report);

/* Runs flow->build and gives the "measured" member of a profile, or NULL. */
struct json_object *measure_parts(struct workflow *flow, struct zdpu_error *err);

#endif
