// SPDX-License-Identifier: MIT
#include "analysis/notes.h"

void zdpu_put_notes(struct zdpu_json *json, const struct zdpu_graph *graph)
{
	zdpu_json_open(json, "notes", '[');
	zdpu_vec_for_each(note, &graph->notes)
		zdpu_json_string(json, NULL, note->text);
	zdpu_json_close(json, ']');
	zdpu_json_open(json, "note_kinds", '[');
	zdpu_vec_for_each(note, &graph->notes) {
		zdpu_json_open(json, NULL, '{');
		zdpu_json_string(json, "code", note->code);
		zdpu_json_string(json, "severity",
				 note->severity == ZDPU_SEVERITY_WARNING ? "warning" : "note");
		zdpu_json_close(json, '}');
	}
	zdpu_json_close(json, ']');
}
