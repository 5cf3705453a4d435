// SPDX-License-Identifier: MIT
#include "analysis/notes.h"

#include <string.h>

#include <zdpu/compiler.h>

static bool is_verdict(const struct zdpu_note *note)
{
	return !strcmp(note->code, ZDPU_NOTE_CHECKED) || !strcmp(note->code, ZDPU_NOTE_UNCHECKED);
}

void zdpu_put_accuracy(struct zdpu_json *json, const struct zdpu_graph *graph)
{
	const char *text = NULL;

	zdpu_vec_for_each(note, &graph->notes)
		text = is_verdict(note) ? note->text : text;
	zdpu_json_string(json, "accuracy", text);
}

void zdpu_put_notes(struct zdpu_json *json, const struct zdpu_graph *graph)
{
	zdpu_json_open(json, "notes", '[');
	zdpu_vec_for_each(note, &graph->notes)
		if (!is_verdict(note))
			zdpu_json_string(json, NULL, note->text);
	zdpu_json_close(json, ']');
	zdpu_json_open(json, "note_kinds", '[');
	zdpu_vec_for_each(note, &graph->notes) {
		if (is_verdict(note))
			continue;
		zdpu_json_open(json, NULL, '{');
		zdpu_json_string(json, "code", note->code);
		zdpu_json_string(json, "severity",
				 note->severity == ZDPU_SEVERITY_WARNING ? "warning" : "note");
		zdpu_json_close(json, '}');
	}
	zdpu_json_close(json, ']');
}
