// SPDX-License-Identifier: MIT
#include "cmd/commands.h"
#include "view/table.h"
#include "view/views.h"

/* An abridged table keeps the ends of each stretch of like nodes, and the costliest nodes. */
#define CONTEXT_ROWS 3
#define COSTLY_ROWS 12
#define MAX_LISTED_NODES 4
#define MAX_NOTES 10

static const struct column node_columns[] = {
	{ "Node", COLUMN_NAME },   { "Operator", COLUMN_NAME }, { "Runs on" }, { "Result" },
	{ "MACs", COLUMN_NUMBER }, { "Time", COLUMN_NUMBER },	{ "Note" },
};

struct node_row {
	struct json_object *node;
	struct json_object *last_layer; /* of those that count as its own */
	double macs, ms;
	size_t reason; /* from 1 */
	bool hidden;
};

/* A layer's figures go to the first of its nodes, so that the columns add up. */
static struct node_row *gather_rows(struct json_object *report)
{
	struct json_object *nodes = member(report, "nodes");
	struct node_row *rows = xcalloc(length_of(nodes), sizeof(*rows));

	for_each_item(node, nodes)
		rows[node_index].node = node;
	for_each_item(layer, member(report, "layers")) {
		struct json_object *owner = item_at(member(layer, "nodes"), 0);
		struct node_row *row = &rows[json_object_get_int(owner)];

		if (!owner || !string_is(row->node, "device", string_of(layer, "device")))
			continue;
		row->last_layer = layer;
		row->macs += number_of(layer, "macs");
		row->ms += number_of(layer, "ms");
	}
	for_each_item(reason, member(report, "reasons")) {
		for_each_item(index, member(reason, "nodes"))
			rows[json_object_get_int(index)].reason = reason_index + 1;
	}
	return rows;
}

static bool is_folded(const struct node_row *row)
{
	return string_is(row->node, "device", "folded");
}

static void add_node(struct table *table, const struct node_row *row)
{
	bool fused = !row->last_layer && !is_folded(row) && length_of(member(row->node, "layers"));

	table_row(table, string_of(row->node, "name"), string_of(row->node, "op"),
		  place_text(row->node).text,
		  row->last_layer ? result_text(row->last_layer).text : "",
		  macs_text(row->macs).text, ms_text(row->ms).text,
		  row->reason ? phrase("see %zu", row->reason).text :
		  fused	      ? "fused" :
				"");
}

/* How many rows from the first have one place and reason, folded nodes aside. */
static size_t stretch_length(const struct node_row *rows, size_t count)
{
	const struct node_row *model = NULL;
	size_t length = 0;

	for (; length < count; length++) {
		const struct node_row *row = &rows[length];

		if (is_folded(row))
			continue;
		model = model ?: row;
		if (row->reason != model->reason ||
		    !json_object_equal(member(row->node, "part"), member(model->node, "part")))
			break;
	}
	return length;
}

static void add_omission(struct table *table, const struct node_row *rows, size_t count)
{
	const struct node_row *model = rows;
	double ms = 0;

	for (size_t i = 0; i < count; i++) {
		model = is_folded(model) ? &rows[i] : model;
		ms += rows[i].ms;
	}
	table_row(table, phrase("(%zu more nodes)", count).text, "", place_text(model->node).text,
		  "", "", ms_text(ms).text, "");
}

static int compare_descending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a < b) - (a > b);
}

static void abridge(struct node_row *rows, size_t count)
{
	double *times = xcalloc(count, sizeof(*times));
	size_t length;

	for (size_t i = 0; i < count; i++)
		times[i] = rows[i].ms;
	qsort(times, count, sizeof(*times), compare_descending);
	for (size_t first = 0; first < count; first += length) {
		size_t before = 0, after = 0;

		length = stretch_length(rows + first, count - first);
		for (size_t i = first; i < first + length; i++)
			after += !is_folded(&rows[i]);
		for (size_t i = first; i < first + length; i++) {
			bool at_an_end = before < CONTEXT_ROWS || after <= CONTEXT_ROWS;

			rows[i].hidden = is_folded(&rows[i]) ||
					 (!at_an_end && rows[i].ms <= times[COSTLY_ROWS]);
			before += !is_folded(&rows[i]);
			after -= !is_folded(&rows[i]);
		}
	}
	free(times);
}

static void print_nodes(struct json_object *report, bool all)
{
	struct table table = { node_columns, ARRAY_SIZE(node_columns) };
	size_t count = length_of(member(report, "nodes")), length, hidden = 0;
	struct node_row *rows = gather_rows(report);

	if (!all && count > LONG_TABLE)
		abridge(rows, count);
	for (size_t first = 0; first < count; first += MAX(length, 1)) {
		for (length = 0; first + length < count && rows[first + length].hidden;)
			length++;
		if (length > 1)
			add_omission(&table, &rows[first], length);
		else
			add_node(&table, &rows[first]);
		hidden += length > 1 ? length : 0;
	}
	putchar('\n');
	table_print(&table);
	puts("\nImages are NHWC. A fused node shares the layer of an earlier one; a folded one needs no work.");
	if (hidden)
		printf("The costliest nodes are shown. --all lists the other %zu too.\n", hidden);
	free(rows);
}

static void print_reasons(struct json_object *report)
{
	if (length_of(member(report, "reasons")))
		puts("\nWhy nodes run on the CPU, the costliest first:");
	for_each_item(reason, member(report, "reasons")) {
		char *names = node_names(report, member(reason, "nodes"), MAX_LISTED_NODES);
		char *heading = xprintf("%s: %s", reason_heading(reason).text, names);

		putchar('\n');
		put_paragraph(stdout, phrase("%2zu.", reason_index + 1).text, heading, 4);
		put_paragraph(stdout, "    Why", string_of(reason, "reason"), LEAD_WIDTH);
		put_paragraph(stdout, "    Remedy", string_of(reason, "remedy"), LEAD_WIDTH);
		free(heading);
		free(names);
	}
}

static void print_list(struct json_object *report, const char *key, const char *heading, bool all)
{
	size_t count = length_of(member(report, key)), shown = all ? count : MIN(count, MAX_NOTES);

	if (count)
		printf("\n%s:\n", heading);
	for (size_t i = 0; i < shown; i++) {
		struct json_object *item = item_at(member(report, key), i);
		char *use = member(item, "form") ? unproven_text(report, item) : NULL;

		put_paragraph(stdout, "  -", use ?: json_object_get_string(item), 4);
		free(use);
	}
	if (shown < count)
		printf("  - and %zu more, which --all lists\n", count - shown);
}

static int save_text(const char *path, const char *text, struct zdpu_error *err)
{
	return zdpu_write_file(path, text, strlen(text), err);
}

static int save_views(struct json_object *report, const struct options *options,
		      struct zdpu_error *err)
{
	bool as_dot = options->svg && has_suffix(options->svg, ".dot");
	bool all = given(options, OPT(ALL));
	char *svg = (options->svg && !as_dot) || options->html ? graph_svg(report, all, err) : NULL;
	char *dot = as_dot ? graph_dot(report, all) : NULL;
	struct document page;
	int ret = 0;

	if (options->svg)
		ret = dot || svg ? save_text(options->svg, dot ?: svg, err) : err->code;
	if (!ret && options->html) {
		if (!svg)
			warning("the page will have no graph: %s", err->message);
		document_open(&page);
		put_page(page.stream, report, options->model, svg);
		ret = document_save(&page, options->html, err);
	}
	free(dot);
	free(svg);
	return ret;
}

static int require_dpu(struct json_object *report, struct zdpu_error *err)
{
	struct json_object *reason = item_at(member(report, "reasons"), 0);
	size_t count = number_of(member(report, "verdict"), "cpu_nodes");
	char *names;

	if (!count)
		return 0;
	names = node_names(report, member(reason, "nodes"), MAX_LISTED_NODES);
	set_error(err, ZDPU_ERROR_NOT_ON_DPU,
		  "--require-dpu: %zu node%s left to the CPU on %s\n  %s: %s", count,
		  count == 1 ? " is" : "s are", string_of(report, "target_name"), names,
		  string_of(reason, "reason"));
	free(names);
	return err->code;
}

static struct json_object *build_report(struct workflow *flow, struct zdpu_error *err)
{
	if (workflow_build(flow, flags_for_looking(flow->options), err))
		return NULL;
	return report_new(flow, flow->options->html ? ZDPU_REPORT_TIMELINE : 0, err);
}

static int inspect_one(struct workflow *flow, bool must_be_on_dpu, struct zdpu_error *err)
{
	const struct options *options = flow->options;
	struct json_object *report = build_report(flow, err);
	int ret = report ? save_views(report, options, err) : err->code;
	bool all = given(options, OPT(ALL));

	if (!ret && given(options, OPT(JSON))) {
		json_object_object_del(report, "timeline");
		put_json(stdout, report);
	} else if (!ret) {
		print_verdict(report, options->model);
		print_nodes(report, all);
		print_reasons(report);
		print_list(report, "notes", "Notes", all);
		print_list(report, "unproven", UNPROVEN_HEADING, all);
	}
	if (!ret && must_be_on_dpu)
		ret = require_dpu(report, err);
	json_object_put(report);
	return ret;
}

static void print_comparison(struct json_object *reports, const char *path)
{
	static const struct column columns[] = {
		{ "Target" },
		{ "DPU parts", COLUMN_NUMBER },
		{ "CPU nodes", COLUMN_NUMBER },
		{ "MACs on DPU", COLUMN_NUMBER },
		{ "Of peak", COLUMN_NUMBER },
		{ "DPU time", COLUMN_NUMBER },
		{ "Latency", COLUMN_NUMBER },
		{ "Frames/s", COLUMN_NUMBER },
		{ "Memory", COLUMN_NUMBER },
	};
	struct table table = { columns, ARRAY_SIZE(columns) };

	put_text(stdout, base_name(path));
	printf(" on each size of DPU, modelled for one core at %g MHz\n\n",
	       number_of(item_at(reports, 0), "clock_mhz"));
	for_each_item(report, reports) {
		struct json_object *verdict = member(report, "verdict");

		table_row(&table, string_of(report, "target_name"), string_of(verdict, "dpu_parts"),
			  string_of(verdict, "cpu_nodes"),
			  percent_text(number_of(verdict, "dpu_mac_share")).text,
			  percent_text(number_of(verdict, "efficiency")).text,
			  ms_text(number_of(verdict, "dpu_ms")).text,
			  ms_text(number_of(verdict, "latency_ms")).text,
			  phrase("%.1f", number_of(verdict, "frames_per_second")).text,
			  bytes_text(number_of(verdict, "contiguous_bytes")).text);
	}
	table_print(&table);
	puts("\nLatency adds the host's work. --target with one size gives its nodes and reasons.");
}

static int report_each_target(struct workflow *flow, struct json_object *reports,
			      struct zdpu_error *err)
{
	size_t count = 0;

	if (workflow_open_network(flow, err) ||
	    (flow->compile.calibration && workflow_quantize(flow, err)))
		return err->code;
	while (zdpu_fingerprint_standard(count))
		count++;
	for (size_t i = 0; i < count; i++) {
		struct json_object *report;

		flow->compile.fingerprint = zdpu_fingerprint_standard(i);
		report = build_report(flow, err);
		if (!report)
			return wrap(err, "for %s", target_text(flow->compile.fingerprint).text);
		add_item(reports, report);
		progress(NULL, "comparing targets", i + 1, count);
	}
	return 0;
}

static int inspect_all(struct workflow *flow, bool must_be_on_dpu, struct zdpu_error *err)
{
	struct json_object *comparison, *reports;
	int ret;

	comparison = need(json_object_new_object());
	reports = json_object_new_array();
	set_member(comparison, "targets", reports);
	ret = report_each_target(flow, reports, err);
	if (!ret && given(flow->options, OPT(JSON)))
		put_json(stdout, comparison);
	else if (!ret)
		print_comparison(reports, flow->options->model);
	for (size_t i = 0; !ret && must_be_on_dpu && i < length_of(reports); i++)
		ret = require_dpu(item_at(reports, i), err);
	json_object_put(comparison);
	return ret;
}

/* A model with unknown operators is still refused, but only after a report on the rest of it. */
static int open_what_is_known(struct workflow *flow, struct zdpu_error *refusal,
			      struct zdpu_error *err)
{
	if (!workflow_open_network(flow, err))
		return 0;
	if (flow->network || err->code != -ENOTSUP || given(flow->options, OPT(CALIB)))
		return err->code;
	*refusal = *err;
	flow->network_flags = ZDPU_NETWORK_ALLOW_UNKNOWN_OPS;
	return workflow_open_network(flow, err);
}

static int inspect_main(const struct options *options, struct zdpu_error *err)
{
	bool must_be_on_dpu = given(options, OPT(REQUIRE_DPU));
	struct options rest = *options;
	struct workflow flow = { .options = &rest };
	struct zdpu_error refusal = { 0 };
	int ret;

	if (wants_all_targets(options) && given(options, OPT(SVG) | OPT(HTML)))
		return fail(err, WRONG_CALL, "--svg and --html show one target, not all");
	/* The compiler would stop at a fallback, and the report on it is what the user is after. */
	rest.given &= ~OPT(REQUIRE_DPU);
	if (wants_all_targets(options))
		rest.target = NULL;
	ret = open_what_is_known(&flow, &refusal, err);
	if (!ret && wants_all_targets(options))
		ret = inspect_all(&flow, must_be_on_dpu, err);
	else if (!ret)
		ret = inspect_one(&flow, must_be_on_dpu, err);
	workflow_fini(&flow);
	if (refusal.code)
		*err = refusal;
	return refusal.code ?: ret;
}

const struct command inspect_command = {
	.name = "inspect",
	.usage = "MODEL [--json] [--svg FILE] [--html FILE] [--target all]",
	.summary = "show what runs where, why, and how fast",
	.details =
		"Compiles a model and shows where each node runs, why, and what would make it "
		"faster. It needs no calibration data. --target all compares the eight sizes of DPU.",
	.operands = ONE_MODEL,
	.accepted = OPT(JSON) | OPT(SVG) | OPT(HTML) | OPT(ALL) | OPT(CLOCK) | OPTS_MODEL,
	.run = inspect_main,
};
