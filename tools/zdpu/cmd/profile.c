// SPDX-License-Identifier: MIT
#include "cmd/commands.h"
#include "view/table.h"
#include "view/views.h"

/* The rows of an abridged table. */
#define COSTLIEST_LAYERS 40

static struct phrase whole_text(struct json_object *item, const char *key)
{
	return phrase("%s", number_of(item, key) ? string_of(item, key) : "");
}

static int compare_times(const void *left, const void *right)
{
	struct json_object *a = *(struct json_object *const *)left;
	struct json_object *b = *(struct json_object *const *)right;
	double difference = number_of(b, "ms") - number_of(a, "ms");

	return difference ? (difference > 0) - (difference < 0) :
			    (int)(number_of(a, "index") - number_of(b, "index"));
}

static void add_layer(struct table *table, struct json_object *report, struct json_object *layer)
{
	double ms = number_of(layer, "ms"), bytes = number_of(layer, "ddr_bytes");
	double total = number_of(member(report, "verdict"), "latency_ms");
	double efficiency = number_of(layer, "efficiency");

	table_row(table, string_of(layer, "name"), string_of(layer, "op"), device_text(layer),
		  whole_text(layer, "cycles").text, ms_text(ms).text,
		  ms ? percent_text(ms / total).text : "",
		  efficiency ? percent_text(efficiency).text : "",
		  bytes ? bytes_text(bytes).text : "", bound_text(layer));
}

/* The part of the latency that belongs to no layer. */
static void add_launches(struct table *table, struct json_object *report)
{
	double total = number_of(member(report, "verdict"), "latency_ms"), ms = total;

	for_each_item(layer, member(report, "layers"))
		ms -= number_of(layer, "ms");
	if (number_of(member(report, "verdict"), "dpu_parts"))
		table_row(table, LAUNCH_TEXT, "", "host", "", ms_text(ms).text,
			  percent_text(ms / total).text, "", "", "");
}

static void print_layers(struct json_object *report, bool all)
{
	static const struct column columns[] = {
		{ "Layer", COLUMN_NAME },
		{ "Kind", COLUMN_NAME },
		{ "On" },
		{ "Cycles", COLUMN_NUMBER },
		{ "Time", COLUMN_NUMBER },
		{ "Share", COLUMN_NUMBER },
		{ "Efficiency", COLUMN_NUMBER },
		{ "DDR", COLUMN_NUMBER },
		{ "Bound by" },
	};
	struct table table = { columns, ARRAY_SIZE(columns) };
	size_t count = length_of(member(report, "layers"));
	struct json_object **layers = xcalloc(count, sizeof(*layers));

	for_each_item(layer, member(report, "layers"))
		layers[layer_index] = layer;
	if (all || count <= LONG_TABLE) {
		puts("\nModelled, by layer:\n");
	} else {
		printf("\nModelled, the %d costliest of %zu layers (--all lists them all in order):\n\n",
		       COSTLIEST_LAYERS, count);
		qsort(layers, count, sizeof(*layers), compare_times);
		count = COSTLIEST_LAYERS;
	}
	for (size_t i = 0; i < count; i++)
		add_layer(&table, report, layers[i]);
	add_launches(&table, report);
	table_print(&table);
	free(layers);
}

static struct phrase busy_text(struct json_object *part, const char *engine)
{
	double cycles = number_of(part, "cycles");

	return cycles ? percent_text(number_of(member(part, "busy"), engine) / cycles) :
			(struct phrase){ "" };
}

static void print_parts(struct json_object *report)
{
	static const struct column columns[] = {
		{ "Part" },
		{ "Cycles", COLUMN_NUMBER },
		{ "Contended", COLUMN_NUMBER },
		{ "Time", COLUMN_NUMBER },
		{ "Instructions", COLUMN_NUMBER },
		{ "DDR", COLUMN_NUMBER },
		{ "load", COLUMN_NUMBER },
		{ "save", COLUMN_NUMBER },
		{ "conv", COLUMN_NUMBER },
		{ "misc", COLUMN_NUMBER },
	};
	struct table table = { columns, ARRAY_SIZE(columns) };

	puts("\nModelled, by part, with the share of its time for which each engine is busy:\n");
	for_each_item(part, member(report, "parts")) {
		double bytes = number_of(part, "ddr_loaded") + number_of(part, "ddr_saved");

		table_row(&table, place_text(part).text, whole_text(part, "cycles").text,
			  whole_text(part, "contended_cycles").text,
			  ms_text(number_of(part, "ms")).text,
			  whole_text(part, "instructions").text,
			  bytes ? bytes_text(bytes).text : "", busy_text(part, "load").text,
			  busy_text(part, "save").text, busy_text(part, "conv").text,
			  busy_text(part, "misc").text);
	}
	table_print(&table);
}

static void print_measured(struct json_object *measured)
{
	static const struct column columns[] = {
		{ "Part" },
		{ "Time", COLUMN_NUMBER },
		{ "Core", COLUMN_NUMBER },
		{ "Cycles", COLUMN_NUMBER },
		{ "load", COLUMN_NUMBER },
		{ "save", COLUMN_NUMBER },
		{ "conv", COLUMN_NUMBER },
		{ "misc", COLUMN_NUMBER },
	};
	struct table table = { columns, ARRAY_SIZE(columns) };
	size_t runs = number_of(measured, "runs");

	printf("\nMeasured on %s, the best of %zu run%s%s:\n\n", string_of(measured, "description"),
	       runs, plural(runs),
	       json_object_get_boolean(member(measured, "hardware")) ?
		       ", with each engine's count of instructions" :
		       "; this says nothing of a DPU's speed");
	for_each_item(part, member(measured, "parts")) {
		struct json_object *counts = member(part, "finished");

		table_row(&table, place_text(part).text, ms_text(number_of(part, "ms")).text,
			  string_of(part, "core"), string_of(part, "cycles"),
			  string_of(counts, "load"), string_of(counts, "save"),
			  string_of(counts, "conv"), string_of(counts, "misc"));
	}
	table_print(&table);
}

/* The modelled figures are worth having even if the model cannot run here. */
static int add_measurements(struct workflow *flow, struct json_object *report,
			    struct zdpu_error *err)
{
	struct json_object *measured = measure_parts(flow, err);

	if (!measured && flow->options->device)
		return err->code;
	if (measured)
		set_member(report, "measured", measured);
	else
		warning("nothing was measured: %s", err->message);
	return 0;
}

static int show(struct json_object *report, const struct options *options, struct zdpu_error *err)
{
	struct document trace;

	if (options->trace) {
		document_open(&trace);
		put_trace(trace.stream, report);
		if (document_save(&trace, options->trace, err))
			return err->code;
	}
	if (given(options, OPT(JSON))) {
		json_object_object_del(report, "timeline");
		put_json(stdout, report);
		return 0;
	}
	print_verdict(report, options->model);
	print_layers(report, given(options, OPT(ALL)));
	print_parts(report);
	if (member(report, "measured"))
		print_measured(member(report, "measured"));
	return 0;
}

static int profile_main(const struct options *options, struct zdpu_error *err)
{
	struct workflow flow = { .options = options };
	struct json_object *report = NULL;
	int ret;

	if (!workflow_build(&flow, flags_for_looking(options), err))
		report = report_new(&flow, options->trace ? ZDPU_REPORT_TIMELINE : 0, err);
	ret = report ? add_measurements(&flow, report, err) : err->code;
	if (!ret)
		ret = show(report, options, err);
	json_object_put(report);
	workflow_fini(&flow);
	return ret;
}

const struct command profile_command = {
	.name = "profile",
	.usage = "MODEL [--json] [--trace FILE]",
	.summary = "show where the time goes, layer by layer",
	.details =
		"Gives each layer's modelled cycles, efficiency and DDR traffic, and what bounds it. "
		"Apart from those, it runs the model and gives each part's measured time, with the "
		"core's counters if the device is a DPU. It needs no calibration data.",
	.operands = ONE_MODEL,
	.accepted = OPT(JSON) | OPT(TRACE) | OPT(ALL) | OPT(CLOCK) | OPTS_MODEL,
	.run = profile_main,
};
