// SPDX-License-Identifier: MIT
/* What each engine does when: as part of the page, and as a trace for Perfetto. */
#include <math.h>

#include "view/views.h"

/* The page's picture has this many steps across. Shorter spans merge, and the result is paler. */
#define STEPS 4000
#define MODELLED_PROCESS 1
#define MEASURED_PROCESS 2

static const char *const track_meanings[TRACK_COUNT] = {
	"from DDR", "to DDR", "convolutions", "pools, adds", "the host",
};

static void put_bar(FILE *out, const struct span *bar, double busy_ms, double step_ms)
{
	double length = bar->end_ms - bar->start_ms;
	int index = number_of(bar->layer, "index");

	if (length <= 0)
		return;
	fprintf(out, "<rect x=\"%.2f\" width=\"%.2f\" height=\"1\" class=\"%s%s\"",
		bar->start_ms / step_ms, length / step_ms, string_of(bar->layer, "device"),
		index % 2 ? " odd" : "");
	if (busy_ms < 0.95 * length)
		fprintf(out, " opacity=\"%.2f\"", busy_ms / length);
	if (bar->layer)
		fprintf(out, " data-layer=\"%d\"", index);
	if (!bar->layer && bar->track == CPU_TRACK)
		fputs("><title>" LAUNCH_TEXT "</title></rect>\n", out);
	else
		fputs("/>\n", out);
}

static void put_track(FILE *out, const struct span *spans, size_t count, int track, double step_ms)
{
	struct span bar = { 0 };
	double busy_ms = 0;

	fprintf(out, "<svg class=\"track\" viewBox=\"0 0 %d 1\" preserveAspectRatio=\"none\">\n",
		STEPS);
	for (size_t i = 0; i < count; i++) {
		const struct span *span = &spans[i];

		if (span->track != track)
			continue;
		if (!busy_ms || span->start_ms - bar.end_ms > step_ms ||
		    (span->layer != bar.layer && span->end_ms - bar.start_ms > step_ms)) {
			put_bar(out, &bar, busy_ms, step_ms);
			bar = *span;
			busy_ms = 0;
		}
		bar.end_ms = span->end_ms;
		busy_ms += span->end_ms - span->start_ms;
	}
	put_bar(out, &bar, busy_ms, step_ms);
	fputs("</svg>\n", out);
}

static void put_axis(FILE *out, double total_ms)
{
	double tick = pow(10, floor(log10(total_ms / 2)));

	if (total_ms / tick > 10)
		tick *= 2;
	fputs("<div class=\"axis\">", out);
	for (int i = 0; i * tick < 0.95 * total_ms; i++) {
		fprintf(out, "<span style=\"left:%.2f%%\">%s</span>", 100 * i * tick / total_ms,
			i ? ms_text(i * tick).text : "0");
	}
	fputs("</div>\n", out);
}

void put_timeline(FILE *out, struct json_object *report)
{
	size_t count;
	struct span *spans = report_spans(report, &count);
	double total_ms = 0;

	for (size_t i = 0; i < count; i++)
		total_ms = MAX(total_ms, spans[i].end_ms);
	fputs("<div id=\"timeline\"><div>\n", out);
	for (int track = 0; track < TRACK_COUNT; track++) {
		fprintf(out, "<div class=\"track\">%s <small>%s</small></div>\n",
			track_names[track], track_meanings[track]);
	}
	fputs("</div><div class=\"scroll\"><div id=\"tracks\">\n", out);
	for (int track = 0; total_ms && track < TRACK_COUNT; track++)
		put_track(out, spans, count, track, total_ms / STEPS);
	if (total_ms)
		put_axis(out, total_ms);
	fputs("</div></div></div>\n", out);
	free(spans);
}

static void put_name_event(FILE *out, const char *kind, int process, int thread, const char *name)
{
	fprintf(out,
		",\n{\"ph\": \"M\", \"name\": \"%s_name\", \"pid\": %d, \"tid\": %d, \"args\": {\"name\": ",
		kind, process, thread);
	put_json_string(out, name);
	fputs("}}", out);
}

/* Both ends are rounded alike, so that neighbours never overlap. */
static void put_event(FILE *out, int process, int thread, const char *name, double start_ms,
		      double end_ms)
{
	double start = round(1e6 * start_ms), end = round(1e6 * end_ms);

	fprintf(out,
		",\n{\"ph\": \"X\", \"pid\": %d, \"tid\": %d, \"ts\": %.3f, \"dur\": %.3f, \"name\": ",
		process, thread, start / 1000, (end - start) / 1000);
	put_json_string(out, name);
	fputc('}', out);
}

/* Parts may have run at the same time, so each has a thread of its own. */
static void put_measured_events(FILE *out, struct json_object *measured)
{
	put_name_event(out, "process", MEASURED_PROCESS, 0,
		       phrase("Measured on %s", string_of(measured, "description")).text);
	for_each_item(part, member(measured, "parts")) {
		int thread = TRACK_COUNT + 1 + part_index;
		double start = number_of(part, "start_ms");

		put_name_event(out, "thread", MEASURED_PROCESS, thread, place_text(part).text);
		put_event(out, MEASURED_PROCESS, thread, place_text(part).text, start,
			  start + number_of(part, "ms"));
	}
}

void put_trace(FILE *out, struct json_object *report)
{
	size_t count;
	struct span *spans = report_spans(report, &count);

	fprintf(out,
		"{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n"
		"{\"ph\": \"M\", \"name\": \"process_sort_index\", \"pid\": %d, \"tid\": 0, \"args\": {\"sort_index\": 0}}",
		MODELLED_PROCESS);
	put_name_event(out, "process", MODELLED_PROCESS, 0,
		       phrase("Modelled for %s", report_verdict(report).target.text).text);
	for (int track = 0; track < TRACK_COUNT; track++)
		put_name_event(out, "thread", MODELLED_PROCESS, track + 1, track_names[track]);
	for (size_t i = 0; i < count; i++) {
		const struct span *span = &spans[i];
		const char *other = span->track == CPU_TRACK ? LAUNCH_TEXT : "(no layer)";

		put_event(out, MODELLED_PROCESS, span->track + 1,
			  span->layer ? string_of(span->layer, "name") : other, span->start_ms,
			  span->end_ms);
	}
	if (member(report, "measured"))
		put_measured_events(out, member(report, "measured"));
	fputs("\n]}\n", out);
	free(spans);
}
