// SPDX-License-Identifier: MIT
/* The way to each importer, and what is done to the graph that it gives. */
#include "formats/import.h"

#include <inttypes.h>
#include <string.h>

#include "formats/common.h"
#include "formats/keras/keras.h"
#include "formats/onnx/onnx.h"
#include "formats/tflite/tflite.h"
#include "ir/text.h"

/* A tensor of that name, or failing that the result of a node of that name. */
static struct zdpu_tensor *find_tensor(const struct zdpu_graph *graph, const char *name)
{
	struct zdpu_tensor *of_node = NULL;

	zdpu_vec_for_each(port, &graph->outputs)
		if (!strcmp(port->name, name))
			return port->tensor;
	zdpu_vec_for_each(port, &graph->inputs)
		if (!strcmp(port->name, name))
			return port->tensor;
	zdpu_for_each_node_reverse(node, graph) {
		for (int i = 0; i < node->output_count; i++)
			if (!strcmp(node->outputs[i]->name, name))
				return node->outputs[i];
		if (!of_node && node->output_count && !strcmp(node->name, name))
			of_node = node->outputs[0];
	}
	return of_node;
}

int zdpu_import_cut(struct zdpu_graph *graph, const struct zdpu_import_options *options,
		    struct zdpu_error *err)
{
	size_t old_count = graph->outputs.count;

	if (!options->output_count)
		return 0;
	for (size_t i = 0; i < options->output_count; i++) {
		const char *name = options->outputs[i];
		struct zdpu_tensor *tensor = *name ? find_tensor(graph, name) : NULL;

		if (!tensor)
			return zdpu_fail(err, -ENOENT, "{outputs}: no tensor or node is named '%s'",
					 name);
		if (zdpu_graph_add_output(graph, name, tensor, err))
			return err->code;
	}
	for (size_t i = 0; i < old_count; i++)
		graph->outputs.items[i].tensor->output_count--;
	graph->outputs.count = options->output_count;
	memmove(graph->outputs.items, graph->outputs.items + old_count,
		graph->outputs.count * sizeof(*graph->outputs.items));
	zdpu_graph_prune(graph);
	return 0;
}

/* The text form has no symbolic sizes, so a given shape can only agree with it. */
static int apply_options(struct zdpu_graph *graph, const struct zdpu_import_options *options,
			 struct zdpu_error *err)
{
	zdpu_vec_for_each(port, &graph->inputs)
		if (zdpu_import_fix_shape(options, port->name, graph->inputs.count,
					  &port->tensor->shape, err))
			return err->code;
	if (zdpu_import_check_shapes(options, graph, err))
		return err->code;
	return zdpu_import_cut(graph, options, err);
}

static struct zdpu_graph *import_text(const struct zdpu_blob *file,
				      const struct zdpu_import_options *options,
				      struct zdpu_error *err)
{
	struct zdpu_graph *graph = zdpu_graph_parse(file->data, file->size, NULL, NULL, err);

	if (graph && apply_options(graph, options, err)) {
		zdpu_graph_del(graph);
		return NULL;
	}
	return graph;
}

static struct zdpu_graph *read_graph(struct zdpu_blob *file, enum zdpu_format format,
				     const struct zdpu_import_options *options,
				     struct zdpu_error *err)
{
	switch (format) {
	case ZDPU_FORMAT_ONNX:
		return zdpu_onnx_import(file, options, err);
	case ZDPU_FORMAT_TFLITE:
		return zdpu_tflite_import(file, options, err);
	case ZDPU_FORMAT_KERAS:
		return zdpu_keras_import(file, options, err);
	case ZDPU_FORMAT_TEXT:
		return import_text(file, options, err);
	default:
		zdpu_error_set(err, -ENOEXEC, "%s is not a format to import",
			       zdpu_format_name(format));
		return NULL;
	}
}

struct zdpu_graph *zdpu_import(struct zdpu_blob *file, enum zdpu_format format,
			       const struct zdpu_import_options *options, struct zdpu_error *err)
{
	static const struct zdpu_import_options defaults;
	struct zdpu_graph *graph;

	if (file->size >= ZDPU_MAX_MODEL_BYTES) {
		zdpu_error_set(err, -EFBIG,
			       "%zu bytes, limit %" PRId64 "; save the weights as external data",
			       file->size, ZDPU_MAX_MODEL_BYTES - 1);
		return NULL;
	}
	graph = read_graph(file, format, options ?: &defaults, err);
	if (graph && zdpu_graph_verify(graph, err)) {
		zdpu_graph_del(graph);
		return NULL;
	}
	return graph;
}
