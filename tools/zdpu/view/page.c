// SPDX-License-Identifier: MIT
/* The page is complete without its script, which only sorts, filters, zooms and selects. */
#include "page_assets.h"
#include "view/views.h"

#define MAX_LISTED_NODES 12

static void put_element(FILE *out, const char *tag, const char *text)
{
	fprintf(out, "<%s>", tag);
	put_markup(out, text);
	fprintf(out, "</%.*s>", (int)strcspn(tag, " "), tag);
}

static void put_head(FILE *out, const char *model)
{
	fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	      "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n",
	      out);
	put_element(out, "title", base_name(model));
	fprintf(out, "\n<style>\n%s</style>\n</head>\n<body>\n", PAGE_STYLE);
}

static void put_verdict(FILE *out, struct json_object *report, const char *model)
{
	struct verdict verdict = report_verdict(report);

	put_element(out, "h1", base_name(model));
	put_element(out, "p class=\"aside\"",
		    phrase("For %s. All times are modelled.", verdict.target.text).text);
	fputs("\n<dl id=\"verdict\">\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(verdict.lines); i++) {
		put_element(out, "dt", verdict.lines[i].title);
		put_element(out, "dd", verdict.lines[i].text.text);
	}
	fputs("\n</dl>\n", out);
}

static void put_reasons(FILE *out, struct json_object *report)
{
	if (!length_of(member(report, "reasons")))
		return;
	fputs("<h2>Why nodes run on the CPU <small>the costliest first</small></h2>\n"
	      "<ol id=\"reasons\">\n",
	      out);
	for_each_item(reason, member(report, "reasons")) {
		char *names = node_names(report, member(reason, "nodes"), MAX_LISTED_NODES);

		fputs("<li>", out);
		put_element(out, "b", reason_heading(reason).text);
		fputs("<dl><dt>Nodes</dt>", out);
		put_element(out, "dd", names);
		fputs("<dt>Why</dt>", out);
		put_element(out, "dd", string_of(reason, "reason"));
		fputs("<dt>Remedy</dt>", out);
		put_element(out, "dd", string_of(reason, "remedy"));
		fputs("</dl></li>\n", out);
		free(names);
	}
	fputs("</ol>\n", out);
}

static void put_notes(FILE *out, struct json_object *report)
{
	if (length_of(member(report, "notes")))
		fputs("<h2>Notes</h2>\n", out);
	for_each_item(sentence, member(report, "notes"))
		put_element(out, "p class=\"note\"", json_object_get_string(sentence));
	if (length_of(member(report, "unproven")))
		put_element(out, "h2", UNPROVEN_HEADING);
	for_each_item(use, member(report, "unproven")) {
		char *text = unproven_text(report, use);

		put_element(out, "p class=\"note\"", text);
		free(text);
	}
}

static void put_figure(FILE *out, double value, struct phrase text)
{
	fprintf(out, "<td data-value=\"%.9g\">", value);
	put_markup(out, value ? text.text : "");
	fputs("</td>", out);
}

static void put_row(FILE *out, struct json_object *report, struct json_object *layer,
		    const char *label, double longest)
{
	char *operators = layer_operators(report, layer);
	char *nodes = node_names(report, member(layer, "nodes"), MAX_LISTED_NODES);
	double ms = number_of(layer, "ms"), macs = number_of(layer, "macs");
	double efficiency = number_of(layer, "efficiency"), bytes = number_of(layer, "ddr_bytes");
	int index = number_of(layer, "index");

	fprintf(out, "<tr data-layer=\"%d\" class=\"%s\" style=\"--share:%.1f%%\" title=\"", index,
		string_of(layer, "device"), longest ? 100 * ms / longest : 0);
	put_markup(out, nodes);
	fprintf(out, "\"><td data-value=\"%d\">%d</td><td class=\"name\">", index, index);
	put_element(out, "span", label);
	if (!string_is(layer, "name", label))
		put_element(out, "small class=\"whole\"", string_of(layer, "name"));
	if (member(layer, "reason"))
		put_element(out, "small", string_of(layer, "reason"));
	fputs("</td>", out);
	put_element(out, "td class=\"operators\"", operators);
	put_element(out, "td class=\"place\"", place_text(layer).text);
	put_element(out, "td", result_text(layer).text);
	put_figure(out, ms, ms_text(ms));
	put_figure(out, macs, macs_text(macs));
	put_figure(out, efficiency, percent_text(efficiency));
	put_figure(out, bytes, bytes_text(bytes));
	put_element(out, "td", bound_text(layer));
	fputs("</tr>\n", out);
	free(nodes);
	free(operators);
}

static void put_table(FILE *out, struct json_object *report)
{
	static const struct {
		const char *title, *meaning;
		bool is_figure;
	} columns[] = {
		{ "#", "Running order", true },
		{ "Layer", "One layer may do the work of several nodes" },
		{ "Operators", "Of the nodes that it works for" },
		{ "Runs on", "The host converts scale and layout at the model's ends" },
		{ "Result", "Images are NHWC" },
		{ "Time", "Modelled", true },
		{ "MACs", "Multiply-accumulates", true },
		{ "Efficiency", "MACs over what the DPU could do in that time", true },
		{ "DDR", "Bytes loaded and saved", true },
		{ "Bound by", "What is busy for longest" },
	};
	char **labels = layer_labels(report);
	double longest = 0;

	fputs("<table id=\"layers\">\n<thead><tr>", out);
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
		fprintf(out, "<th%s><button title=\"%s\">%s</button></th>",
			columns[i].is_figure ? " class=\"figure\"" : "", columns[i].meaning,
			columns[i].title);
	}
	fputs("</tr></thead>\n<tbody>\n", out);
	for_each_item(layer, member(report, "layers"))
		longest = MAX(longest, number_of(layer, "ms"));
	for_each_item(layer, member(report, "layers")) {
		put_row(out, report, layer, labels[layer_index], longest);
		free(labels[layer_index]);
	}
	free(labels);
	fputs("</tbody>\n</table>\n", out);
}

void put_page(FILE *out, struct json_object *report, const char *model, const char *svg)
{
	put_head(out, model);
	put_verdict(out, report, model);
	put_reasons(out, report);

	fputs("<h2>Timeline <label>zoom <input id=\"timeline-zoom\" type=\"range\" min=\"0\" max=\"5\" "
	      "step=\"0.1\" value=\"0\"></label> <small id=\"pointed\">grey is the host converting data and starting the DPU; point at a bar for its layer</small></h2>\n",
	      out);
	put_timeline(out, report);

	fputs("<main>\n<section>\n<h2>Layers <input id=\"filter\" type=\"search\" "
	      "placeholder=\"filter\" aria-label=\"filter\"> "
	      "<small>click a heading to sort, or a layer to find it</small></h2>\n"
	      "<div class=\"scroll\">\n",
	      out);
	put_table(out, report);
	fprintf(out,
		"</div>\n</section>\n<section>\n<h2>Graph <label>zoom <input id=\"graph-zoom\" "
		"type=\"range\" min=\"-3\" max=\"1\" step=\"0.1\" value=\"0\"></label></h2>\n"
		"<div id=\"graph\" class=\"scroll\">\n%s</div>\n</section>\n</main>\n",
		svg ?: "<p>Install Graphviz to have the graph drawn here.</p>\n");
	put_notes(out, report);
	fprintf(out, "<script>\n%s</script>\n</body>\n</html>\n", PAGE_SCRIPT);
}
