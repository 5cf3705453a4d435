/* SPDX-License-Identifier: MIT */
#ifndef ZDPU_ANALYSIS_NOTES_H
#define ZDPU_ANALYSIS_NOTES_H

#include "base/json_write.h"
#include "ir/graph.h"

/* Writes the keys "notes" and "note_kinds" of Documentation/report.md. */
void zdpu_put_notes(struct zdpu_json *json, const struct zdpu_graph *graph);
/* The one note that the above leaves out: how accurate the graph is, or null. */
void zdpu_put_accuracy(struct zdpu_json *json, const struct zdpu_graph *graph);

#endif
