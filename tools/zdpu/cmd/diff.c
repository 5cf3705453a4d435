// SPDX-License-Identifier: MIT
#include <zdpu/accuracy.h>

#include "cmd/commands.h"
#include "workflow.h"
#include "view/table.h"
#include "view/tree.h"

#define SHOWN_LAYERS 15
/* The library's figure for no noise at all. */
#define EXACT_DB 300

static struct phrase decibels_text(struct json_object *object, const char *key)
{
	double decibels = number_of(object, key);

	return decibels >= EXACT_DB ? phrase("exact") : phrase("%.1f dB", decibels);
}

static void print_outputs(struct json_object *report)
{
	static const struct column columns[] = { { "Output", COLUMN_NAME },
						 { "SNR", COLUMN_NUMBER } };
	struct table table = { columns, ARRAY_SIZE(columns) };

	for_each_item(output, member(report, "outputs"))
		table_row(&table, string_of(output, "name"), decibels_text(output, "snr_db").text);
	table_print(&table);
}

static void print_layers(struct json_object *layers, size_t shown)
{
	static const struct column columns[] = {
		{ "Layer", COLUMN_NAME },	  { "Operator", COLUMN_TEXT },
		{ "Error share", COLUMN_NUMBER }, { "Own SNR", COLUMN_NUMBER },
		{ "SNR so far", COLUMN_NUMBER },  { "Saturated", COLUMN_NUMBER },
		{ "Position", COLUMN_NUMBER },
	};
	struct table table = { columns, ARRAY_SIZE(columns) };

	for (size_t i = 0; i < MIN(length_of(layers), shown); i++) {
		struct json_object *layer = item_at(layers, i);

		table_row(&table, string_of(layer, "name"), string_of(layer, "op"),
			  phrase("%.1f%%", 100 * number_of(layer, "error_share")).text,
			  decibels_text(layer, "snr_db").text,
			  decibels_text(layer, "cumulative_snr_db").text,
			  phrase("%.3f%%", 100 * number_of(layer, "saturation")).text,
			  phrase("%.0f", number_of(layer, "position")).text);
	}
	table_print(&table);
	if (length_of(layers) > shown)
		printf("and %zu more; --all lists them\n", length_of(layers) - shown);
}

static void print_device(struct json_object *report)
{
	struct json_object *departure = member(report, "departure");
	char *text;

	if (departure)
		text = xprintf(
			"Device %s first departs from the integer reference at tensor '%s' of node '%s', in sample %.0f: %.0f of %.0f values differ, and value %.0f is %.0f where it should be %.0f.",
			string_of(report, "device"), string_of(departure, "tensor"),
			string_of(departure, "node"), number_of(departure, "sample"),
			number_of(departure, "differing"), number_of(departure, "elements"),
			number_of(departure, "first"), number_of(departure, "actual"),
			number_of(departure, "expected"));
	else
		text = xprintf("Device %s gives the same bytes as the integer reference.",
			       string_of(report, "device"));
	put_paragraph(stdout, "", text, 0);
	free(text);
}

static void print_report(struct json_object *report, const struct options *options)
{
	size_t samples = (size_t)number_of(report, "samples");

	if (length_of(member(report, "outputs"))) {
		printf("Quantized against float, on %zu sample%s:\n\n", samples, plural(samples));
		print_outputs(report);
		printf("\n");
	} else {
		printf("The file has no float model to compare with.\n");
	}
	if (length_of(member(report, "layers"))) {
		print_layers(member(report, "layers"),
			     given(options, OPT(ALL)) ? SIZE_MAX : SHOWN_LAYERS);
		printf("\n");
	}
	print_device(report);
}

static void print_notes(struct json_object *report)
{
	struct json_object *kinds = member(report, "note_kinds");
	size_t index = 0;

	for_each_item(sentence, member(report, "notes")) {
		struct json_object *severity =
			member(json_object_array_get_idx(kinds, index++), "severity");
		bool warns = !strcmp(json_object_get_string(severity), "warning");

		print_note(warns ? ZDPU_SEVERITY_WARNING : ZDPU_SEVERITY_NOTE,
			   json_object_get_string(sentence));
	}
}

static int diff(struct workflow *flow, struct zdpu_error *err)
{
	struct json_object *report;
	char *text;
	int ret;

	if (workflow_open_device(flow, err) || workflow_open_network(flow, err))
		return err->code;
	flow->compile.fingerprint =
		zdpu_device_info(flow->device)->fingerprint ?: flow->compile.fingerprint;
	text = zdpu_network_diff(flow->network, &flow->compile, NULL, flow->device, err);
	if (!text)
		return err->code;
	report = need(json_tokener_parse(text));
	free(text);
	print_notes(report);
	if (given(flow->options, OPT(JSON)))
		put_json(stdout, report);
	else
		print_report(report, flow->options);
	ret = member(report, "departure") ? ALREADY_REPORTED : 0;
	json_object_put(report);
	return ret;
}

static int diff_main(const struct options *options, struct zdpu_error *err)
{
	struct workflow flow = { .options = options };
	int ret = diff(&flow, err);

	workflow_fini(&flow);
	return ret;
}

const struct command diff_command = {
	.name = "diff",
	.usage = "MODEL --calib DATA [--json]",
	.summary = "rank layers by the error that quantization adds",
	.details =
		"Runs the samples through the float model, the integer reference and the device. It "
		"ranks the layers by their share of the error in the outputs, and names the first "
		"tensor where the device departs from the reference; the status is then 1.",
	.operands = ONE_MODEL,
	.accepted = OPT(JSON) | OPT(ALL) | OPTS_MODEL,
	.required = OPT(CALIB),
	.run = diff_main,
};
