// SPDX-License-Identifier: MIT
#include "view/report.h"

#include "view/abbreviate.h"

#define MAX_OPERATORS 4
#define MAX_LISTED_NAME 60

const char *const track_names[TRACK_COUNT] = { "load", "save", "conv", "misc", "CPU" };

uint32_t flags_for_looking(const struct options *options)
{
	return options->calib.count ? 0 : ZDPU_COMPILE_PLACEHOLDERS;
}

struct json_object *report_new(const struct workflow *flow, uint32_t flags, struct zdpu_error *err)
{
	const struct zdpu_report_options settings = { sizeof(settings), flags,
						      flow->options->clock };
	char *text = zdpu_build_report(flow->build, &settings, err);
	struct json_object *report = text ? need(json_tokener_parse(text)) : NULL;

	free(text);
	return report;
}

static struct phrase counted(struct json_object *verdict, const char *key, const char *noun)
{
	size_t count = number_of(verdict, key);

	return count ? phrase("%zu %s%s", count, noun, plural(count)) : phrase("no %s", noun);
}

static struct phrase placement_line(struct json_object *verdict)
{
	size_t cpu = number_of(verdict, "cpu_nodes"), folded = number_of(verdict, "folded_nodes");

	return phrase("%s and %s: %s on the DPU, %s on the CPU%s",
		      counted(verdict, "dpu_parts", "DPU part").text,
		      counted(verdict, "cpu_parts", "CPU part").text,
		      counted(verdict, "dpu_nodes", "node").text,
		      cpu ? phrase("%zu", cpu).text : "none",
		      folded ? phrase(", %zu folded away", folded).text : "");
}

static struct phrase work_line(struct json_object *verdict)
{
	struct phrase share;

	if (!number_of(verdict, "macs"))
		return phrase("no multiply-accumulates");
	share = phrase("%s of %s multiply-accumulates (MACs) on the DPU",
		       percent_text(number_of(verdict, "dpu_mac_share")).text,
		       count_text(number_of(verdict, "macs")).text);
	if (!number_of(verdict, "dpu_macs"))
		return share;
	return phrase("%s, at %s of its peak rate", share.text,
		      percent_text(number_of(verdict, "efficiency")).text);
}

static struct phrase time_line(struct json_object *verdict)
{
	struct phrase latency = time_text(number_of(verdict, "latency_ms") / 1000);

	if (!number_of(verdict, "dpu_parts"))
		return phrase("%s modelled, all of it on the CPU", latency.text);
	return phrase("%s modelled (DPU %s, host about %s)", latency.text,
		      time_text(number_of(verdict, "dpu_ms") / 1000).text,
		      time_text(number_of(verdict, "cpu_ms") / 1000).text);
}

static struct phrase rate_line(struct json_object *times)
{
	double rate = number_of(times, "frames_per_second");

	return phrase("%.*f frames/s pipelined, bound by %s", rate < 100, rate,
		      string_is(times, "bound", "dpu") ? "one DPU core" : "the host's four cores");
}

static struct phrase video_line(struct json_object *video)
{
	return phrase("%gx%g NV12 to boxes in %s; %s", number_of(video, "width"),
		      number_of(video, "height"),
		      time_text(number_of(video, "latency_ms") / 1000).text, rate_line(video).text);
}

static struct phrase memory_line(struct json_object *verdict)
{
	if (!number_of(verdict, "contiguous_bytes"))
		return phrase("needs no contiguous memory");
	return phrase("%s contiguous: %s for the model and %s for each request",
		      bytes_text(number_of(verdict, "contiguous_bytes")).text,
		      bytes_text(number_of(verdict, "model_bytes")).text,
		      bytes_text(number_of(verdict, "request_bytes")).text);
}

static struct phrase accuracy_line(struct json_object *verdict)
{
	if (!member(verdict, "accuracy"))
		return phrase("that of the model as it came");
	return phrase("%s", string_of(verdict, "accuracy"));
}

struct verdict report_verdict(struct json_object *report)
{
	struct json_object *verdict = member(report, "verdict"), *video = member(verdict, "video");

	return (struct verdict){
		.target = phrase("%s (%s) at %g MHz%s", string_of(report, "target_name"),
				 string_of(report, "target"), number_of(report, "clock_mhz"),
				 string_is(report, "code", "amd") ? ", with AMD's code" : ""),
		.lines = {
			{ "Placement", placement_line(verdict) },
			{ "Work", work_line(verdict) },
			{ "Time", time_line(verdict) },
			{ "Rate", video ? video_line(video) : rate_line(verdict) },
			{ "Memory", memory_line(verdict) },
			{ "Accuracy", accuracy_line(verdict) },
		},
	};
}

void print_verdict(struct json_object *report, const char *path)
{
	struct verdict verdict = report_verdict(report);
	char *title = xprintf("%s on %s", base_name(path), verdict.target.text);

	put_paragraph(stdout, "", title, 0);
	for (size_t i = 0; i < ARRAY_SIZE(verdict.lines); i++) {
		put_paragraph(stdout, phrase("  %s", verdict.lines[i].title).text,
			      verdict.lines[i].text.text, LEAD_WIDTH);
	}
	free(title);
}

const char *device_text(struct json_object *item)
{
	if (string_is(item, "device", "dpu"))
		return "DPU";
	return string_is(item, "device", "cpu") ? "CPU" : string_of(item, "device");
}

struct phrase place_text(struct json_object *item)
{
	const char *key = json_object_object_get_ex(item, "part", NULL) ? "part" : "index";

	return phrase("%s%s%s", device_text(item), member(item, key) ? " part " : "",
		      string_of(item, key));
}

struct phrase macs_text(double macs)
{
	return macs ? count_text(macs) : (struct phrase){ "" };
}

struct phrase ms_text(double ms)
{
	return ms ? time_text(ms / 1000) : (struct phrase){ "" };
}

struct phrase result_text(struct json_object *item)
{
	int rank = MIN(length_of(member(item, "shape")), ZDPU_MAX_RANK);
	int64_t shape[ZDPU_MAX_RANK];

	for (int axis = 0; axis < rank; axis++)
		shape[axis] = json_object_get_int64(item_at(member(item, "shape"), axis));
	return shape_text(rank, shape);
}

const char *bound_text(struct json_object *layer)
{
	static const char *const words[][2] = {
		{ "load", "loads" },	   { "save", "saves" },	    { "conv", "conv engine" },
		{ "misc", "misc engine" }, { "fetch", "fetching" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (string_is(layer, "bound", words[i][0]))
			return words[i][1];
	}
	return "";
}

char *node_names(struct json_object *report, struct json_object *indices, size_t most)
{
	size_t count = length_of(indices), shown = count > most + 1 ? most : count;
	struct document list;

	document_open(&list);
	for (size_t i = 0; i < shown; i++) {
		struct json_object *node = item_for(member(report, "nodes"), item_at(indices, i));
		char *name = text_shorten(string_of(node, "name"), MAX_LISTED_NAME);

		fprintf(list.stream, "%s%s", i ? ", " : "", name);
		if (!strcasestr(name, string_of(node, "op")))
			fprintf(list.stream, " (%s)", string_of(node, "op"));
		free(name);
	}
	if (shown < count)
		fprintf(list.stream, " and %zu more", count - shown);
	return document_close(&list);
}

char **layer_labels(struct json_object *report)
{
	struct json_object *layers = member(report, "layers");
	char **names = xcalloc(length_of(layers), sizeof(*names));

	for_each_item(layer, layers)
		names[layer_index] = xprintf("%s", string_of(layer, "name"));
	abbreviate(names, length_of(layers), MAX_LABEL_WIDTH);
	return names;
}

/* Such as the reshape that a dense layer needs first: it is not what its node is known for. */
static bool is_auxiliary(struct json_object *report, struct json_object *layer)
{
	struct json_object *node =
		item_for(member(report, "nodes"), item_at(member(layer, "nodes"), 0));

	return !number_of(layer, "macs") && length_of(member(node, "layers")) > 1;
}

char *layer_operators(struct json_object *report, struct json_object *layer)
{
	struct json_object *indices = member(layer, "nodes");
	struct document list;

	if (!length_of(indices) || is_auxiliary(report, layer))
		return xprintf("%s", string_of(layer, "op"));
	document_open(&list);
	for (size_t i = 0; i < MIN(length_of(indices), MAX_OPERATORS); i++) {
		struct json_object *node = item_for(member(report, "nodes"), item_at(indices, i));
		bool is_norm = string_is(node, "op", "BatchNormalization");

		fprintf(list.stream, "%s%s", i ? " + " : "",
			is_norm ? "BN" : string_of(node, "op"));
	}
	if (length_of(indices) > MAX_OPERATORS)
		fprintf(list.stream, " + %zu more", length_of(indices) - MAX_OPERATORS);
	return document_close(&list);
}

struct phrase reason_heading(struct json_object *reason)
{
	size_t count = length_of(member(reason, "nodes"));

	return phrase("%zu node%s, costing about %s", count, plural(count),
		      time_text(number_of(reason, "cost_ms") / 1000).text);
}

char *unproven_text(struct json_object *report, struct json_object *use)
{
	struct json_object *layer = item_for(member(report, "layers"), member(use, "layer"));
	char *name = text_shorten(string_of(layer, "name"), MAX_LISTED_NAME);
	bool avoidable = !strcmp(string_of(use, "kind"), "mode");
	char *text =
		xprintf("%s, in part %d%s%s%s", string_of(use, "form"), (int)number_of(use, "part"),
			layer ? " from " : "", name, avoidable ? "; --conservative avoids it" : "");

	free(name);
	return text;
}

static struct span engine_span(struct json_object *report, struct json_object *entry,
			       const double *starts)
{
	double start = starts[(size_t)number_of(entry, "part")];
	double cycles_per_ms = 1000 * number_of(report, "clock_mhz");
	int track = 0;

	while (track < CPU_TRACK - 1 && !string_is(entry, "engine", track_names[track]))
		track++;
	return (struct span){
		.track = track,
		.start_ms = start + number_of(entry, "start") / cycles_per_ms,
		.end_ms = start + number_of(entry, "end") / cycles_per_ms,
		.layer = item_for(member(report, "layers"), member(entry, "layer")),
	};
}

struct span *report_spans(struct json_object *report, size_t *count)
{
	struct json_object *parts = member(report, "parts"), *previous = NULL;
	double *starts = xcalloc(length_of(parts), sizeof(*starts)), now = 0;
	struct span *spans = NULL;

	*count = 0;
	for_each_item(layer, member(report, "layers")) {
		struct json_object *part = item_for(parts, member(layer, "part"));
		struct span span = { CPU_TRACK, now, now + number_of(layer, "ms"), layer };

		if (!string_is(layer, "device", "dpu")) {
			append(spans, *count, span);
			now = span.end_ms;
		} else if (part != previous) {
			/* The gap after the part before is the cost of starting this one. */
			now += number_of(part, "start_ms") - number_of(previous, "start_ms") -
			       number_of(previous, "ms");
			append(spans, *count, (struct span){ CPU_TRACK, span.start_ms, now });
			starts[(size_t)number_of(part, "index")] = now;
			now += number_of(part, "ms");
		}
		previous = part ?: previous;
	}
	for_each_item(entry, member(report, "timeline"))
		append(spans, *count, engine_span(report, entry, starts));
	free(starts);
	return spans;
}
