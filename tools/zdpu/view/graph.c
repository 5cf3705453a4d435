// SPDX-License-Identifier: MIT
/*
 * The graph of layers, drawn by Graphviz. Its identifiers are the report's (i0, l12, o1), and so
 * names appear only in labels. Graphviz gives each shape its identifier as a tooltip, which is
 * then replaced: that is simpler than to get a name through its own escapes for tooltips.
 */
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "view/fold.h"
#include "view/views.h"

#define MAX_TOOLTIP_NODES 8

struct colours {
	const char *fill, *line, *ground;
};

struct drawing {
	struct json_object *report, *layers;
	struct folding folding;
	FILE *out;
};

/* Blue and orange stay apart in every common kind of colour blindness. */
static const struct colours dpu_colours = { "#cfe3f7", "#2a6fb0", "#f4f9fe" };
static const struct colours cpu_colours = { "#fddcb5", "#c25e00", "#fff9f1" };
static const struct colours host_colours = { "#eeeeee", "#888888" };

static const struct colours *colours_of(struct json_object *item)
{
	if (string_is(item, "device", "dpu"))
		return &dpu_colours;
	return string_is(item, "device", "cpu") ? &cpu_colours : &host_colours;
}

static void drawing_init(struct drawing *drawing, struct json_object *report, bool all)
{
	*drawing = (struct drawing){ report, member(report, "layers") };
	folding_init(&drawing->folding, report, all);
}

/* Even in a label of the HTML kind, Graphviz expands \N and its like, and refuses empty text. */
static void put_label_text(FILE *out, const char *text)
{
	char *fitted = text_shorten(*text ? text : "-", MAX_LABEL_WIDTH), *markup;
	struct document escaped;

	document_open(&escaped);
	put_markup(escaped.stream, fitted);
	markup = document_close(&escaped);
	for (const char *c = markup; *c; c++) {
		if (*c == '\\')
			fputc('\\', out);
		if (*c == '[' || *c == ']')
			fprintf(out, "&#%d;", *c);
		else
			fputc(*c, out);
	}
	free(markup);
	free(fitted);
}

static void put_label(FILE *out, const char *name, const char *kind, const char *figures)
{
	fputs("label=<<table border=\"0\" cellspacing=\"0\" cellpadding=\"0\"><tr><td><b>", out);
	put_label_text(out, name);
	fputs("</b></td></tr><tr><td><font point-size=\"10\">", out);
	put_label_text(out, kind);
	if (figures) {
		fputs("</font></td></tr><tr><td><font point-size=\"10\" color=\"#555555\">", out);
		put_label_text(out, figures);
	}
	fputs("</font></td></tr></table>>];\n", out);
}

static void put_ports(const struct drawing *drawing, const char *key)
{
	for_each_item(port, member(drawing->report, key)) {
		fprintf(drawing->out, "%c%zu [id=%c%zu, fillcolor=white, color=\"#444444\", ", *key,
			port_index, *key, port_index);
		put_label(drawing->out, string_of(port, "name"),
			  phrase("%.*s, %s %s", (int)strlen(key) - 1, key, result_text(port).text,
				 string_of(port, "dtype"))
				  .text,
			  NULL);
	}
}

/* The layers of one box, taken together. */
struct contents {
	struct json_object *last;
	struct json_object *on_cpu; /* the costliest there */
	size_t cpu_layers;
	double ms;
};

static struct contents contents_of(const struct drawing *drawing, size_t first)
{
	struct contents c = { 0 };

	for (size_t i = first, left = drawing->folding.size[first]; left; i++) {
		if (drawing->folding.box[i] != first)
			continue;
		c.last = item_at(drawing->layers, i);
		c.ms += number_of(c.last, "ms");
		if (string_is(c.last, "device", "cpu")) {
			if (!c.on_cpu || number_of(c.last, "ms") > number_of(c.on_cpu, "ms"))
				c.on_cpu = c.last;
			c.cpu_layers++;
		}
		left--;
	}
	return c;
}

static void put_box(const struct drawing *drawing, size_t first, char *const *names)
{
	struct json_object *layer = item_at(drawing->layers, first);
	size_t size = drawing->folding.size[first];
	const char *title = size > 1 ? drawing->folding.titles[first] : NULL;
	struct contents c = contents_of(drawing, first);
	struct phrase mixture = phrase(", %zu on the CPU", c.cpu_layers);
	char *kind;

	if (!c.cpu_layers || c.cpu_layers == size)
		*mixture.text = '\0';
	if (title)
		kind = xprintf("%zu layers%s", size, mixture.text);
	else if (size > 1)
		kind = xprintf("and %zu more layer%s%s", size - 1, plural(size - 1), mixture.text);
	else
		kind = layer_operators(drawing->report, layer);
	/* A block that is on both has the fill of the DPU and the outline of the CPU. */
	fprintf(drawing->out, "l%zu [id=l%zu, fillcolor=\"%s\", color=\"%s\", penwidth=%d, ", first,
		first, *mixture.text ? dpu_colours.fill : colours_of(layer)->fill,
		colours_of(c.on_cpu ?: layer)->line, *mixture.text ? 3 : 1);
	if (string_is(layer, "device", "host"))
		put_label(drawing->out, string_of(layer, "op"), "on the host", NULL);
	else
		put_label(drawing->out,
			  title ?: names[(size_t)number_of(c.on_cpu ?: layer, "index")], kind,
			  phrase("%s%s%s", result_text(c.last).text, c.ms ? ", " : "",
				 ms_text(c.ms).text)
				  .text);
	free(kind);
}

static void open_part(const struct drawing *drawing, struct json_object *part)
{
	const struct colours *colours = colours_of(part);

	fprintf(drawing->out,
		"subgraph cluster_%d {\nlabel=\"%s\\l%s\\l\"; labeljust=l; margin=16; style=\"rounded,filled\";\n"
		"fillcolor=\"%s\"; color=\"%s\"; fontcolor=\"%s\";\n",
		(int)number_of(part, "index"), place_text(part).text,
		time_text(number_of(part, "ms") / 1000).text, colours->ground, colours->line,
		colours->line);
}

static void put_layers(const struct drawing *drawing)
{
	struct json_object *parts = member(drawing->report, "parts"), *current = NULL;
	char **names = layer_labels(drawing->report);

	for_each_item(layer, drawing->layers) {
		struct json_object *part = drawing->folding.spans_parts ?
						   NULL :
						   item_for(parts, member(layer, "part"));

		if (current && part != current)
			fputs("}\n", drawing->out);
		if (part && part != current)
			open_part(drawing, part);
		current = part;
		if (drawing->folding.box[layer_index] == layer_index)
			put_box(drawing, layer_index, names);
	}
	for (size_t i = 0; i < drawing->folding.count; i++)
		free(names[i]);
	free(names);
	if (current)
		fputs("}\n", drawing->out);
}

static struct phrase edge_end(const struct drawing *drawing, const char *id)
{
	size_t index = *id ? strtoul(id + 1, NULL, 10) : 0;

	if (*id == 'l' && index < length_of(drawing->layers))
		index = drawing->folding.box[index];
	return phrase("%c%zu", *id, index);
}

char *graph_dot(struct json_object *report, bool all)
{
	struct drawing drawing;
	struct document dot;

	drawing_init(&drawing, report, all);
	document_open(&dot);
	drawing.out = dot.stream;
	fprintf(dot.stream,
		"strict digraph model {\n"
		"graph [fontname=\"DejaVu Sans\", fontsize=11, ranksep=0.22, nodesep=0.25, pad=0.1,\n"
		"       nslimit=20, labelloc=t, label=\"%s at %g MHz; times are modelled\"];\n"
		"node [fontname=\"DejaVu Sans\", fontsize=11, shape=box, style=\"rounded,filled\",\n"
		"      width=1.6, height=0.3, margin=\"0.12,0.05\"];\n"
		"edge [color=\"#666666\", arrowsize=0.6];\n",
		string_of(report, "target_name"), number_of(report, "clock_mhz"));
	put_ports(&drawing, "inputs");
	put_layers(&drawing);
	put_ports(&drawing, "outputs");
	for_each_item(edge, member(report, "edges")) {
		struct phrase from = edge_end(&drawing, string_of(edge, "from"));
		struct phrase to = edge_end(&drawing, string_of(edge, "to"));

		if (strcmp(from.text, to.text) != 0)
			fprintf(dot.stream, "%s -> %s;\n", from.text, to.text);
	}
	fputs("}\n", dot.stream);
	folding_fini(&drawing.folding);
	return document_close(&dot);
}

/* Files in memory, unlike pipes, need no care over who reads when. */
static int run_dot(int input, int output, struct zdpu_error *err)
{
	static const char *const arguments[] = { "dot", "-q", "-Tsvg", NULL };
	posix_spawn_file_actions_t actions;
	int ret, status;
	pid_t child;

	if (posix_spawn_file_actions_init(&actions) ||
	    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) ||
	    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO))
		out_of_memory();
	ret = posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (ret)
		return fail(
			err, -ret,
			"cannot run dot, which draws the graph: %s\n  install Graphviz, or give --svg a name ending in .dot and draw that elsewhere",
			strerror(ret));
	if (waitpid(child, &status, 0) < 0 || !WIFEXITED(status) || WEXITSTATUS(status))
		return fail(err, -EIO, "Graphviz's dot failed to draw the graph");
	return 0;
}

static char *draw(const char *dot, struct zdpu_error *err)
{
	int input = memfd_create("dot", MFD_CLOEXEC), output = memfd_create("svg", MFD_CLOEXEC);
	char *svg = NULL;

	if (input < 0 || output < 0 || pwrite(input, dot, strlen(dot), 0) != strlen(dot)) {
		fail_errno(err, "cannot pass the graph to Graphviz");
	} else if (!run_dot(input, output, err)) {
		off_t size = MAX(lseek(output, 0, SEEK_END), 0);

		svg = xcalloc(size + 1, 1);
		if (pread(output, svg, size, 0) != size || !strstr(svg, "<svg")) {
			set_error(err, -EIO, "Graphviz's dot gave no SVG");
			free(svg);
			svg = NULL;
		}
	}
	if (input >= 0)
		close(input);
	if (output >= 0)
		close(output);
	return svg;
}

static void put_tooltip_line(FILE *out, const char *lead, const char *text)
{
	if (!*text)
		return;
	fprintf(out, "\n%s", lead);
	put_markup(out, text);
}

static void put_layer_tooltip(const struct drawing *drawing, size_t first)
{
	struct json_object *layer = item_at(drawing->layers, first);
	struct json_object *on_cpu = contents_of(drawing, first).on_cpu ?: layer;
	char *nodes = node_names(drawing->report, member(layer, "nodes"), MAX_TOOLTIP_NODES);
	size_t size = drawing->folding.size[first];
	FILE *out = drawing->out;

	put_markup(out, string_of(layer, "name"));
	for (size_t i = first + 1; size > 1 && i < drawing->folding.count; i++)
		if (drawing->folding.box[i] == first)
			put_tooltip_line(out, "", string_of(item_at(drawing->layers, i), "name"));
	put_tooltip_line(out, "Nodes: ", size == 1 ? nodes : "");
	put_tooltip_line(out, "Runs on: ",
			 size > 1 && drawing->folding.spans_parts ? "" : place_text(layer).text);
	put_tooltip_line(out, "Bound by: ", size == 1 ? bound_text(layer) : "");
	put_tooltip_line(out, "Why: ", string_of(on_cpu, "reason"));
	put_tooltip_line(out, "Remedy: ", string_of(on_cpu, "remedy"));
	free(nodes);
}

/* @id is followed by the end of its element. Edges and parts get no tooltip. */
static void put_tooltip(const struct drawing *drawing, const char *id)
{
	const char *key = *id == 'i' ? "inputs" : *id == 'o' ? "outputs" : "layers";
	char *end;
	size_t index = strtoul(id + 1, &end, 10);
	struct json_object *item = item_at(member(drawing->report, key), index);

	if (end == id + 1 || *end != '<' || !item)
		return;
	fputs("<title>", drawing->out);
	if (*id == 'l')
		put_layer_tooltip(drawing, index);
	else
		put_markup(drawing->out, string_of(item, "name"));
	fputs("</title>", drawing->out);
}

char *graph_svg(struct json_object *report, bool all, struct zdpu_error *err)
{
	char *dot = graph_dot(report, all), *drawn = draw(dot, err);
	const char *rest, *start, *end;
	struct drawing drawing;
	struct document svg;

	free(dot);
	if (!drawn)
		return NULL;
	drawing_init(&drawing, report, all);
	document_open(&svg);
	drawing.out = svg.stream;
	/* Without its prologue, which names a remote DTD, it also fits into a page. */
	rest = strstr(drawn, "<svg");
	while ((start = strstr(rest, "<title>")) && (end = strstr(start, "</title>"))) {
		fwrite(rest, 1, start - rest, svg.stream);
		put_tooltip(&drawing, start + strlen("<title>"));
		rest = end + strlen("</title>");
	}
	fputs(rest, svg.stream);
	folding_fini(&drawing.folding);
	free(drawn);
	return document_close(&svg);
}
