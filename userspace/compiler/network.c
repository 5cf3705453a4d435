// SPDX-License-Identifier: MIT
#include "compiler/network.h"

#include <string.h>

#include <zdpu/detect.h>

#include "base/sized.h"
#include "container/port.h"
#include "cpu/custom.h"
#include "formats/compiled.h"
#include "formats/xmodel/xmodel.h"
#include "ir/builder.h"

static bool custom_known(void *registry, const char *type)
{
	return zdpu_registry_find(registry, type);
}

static int take_inferred(const struct zdpu_array *array, struct zdpu_type *type,
			 struct zdpu_error *err)
{
	if (array->rank < 0 || array->rank > ZDPU_MAX_RANK || !zdpu_type_name(array->dtype))
		return zdpu_fail(err, -EINVAL, "the custom operator gave a result no valid type");
	*type = (struct zdpu_type){ array->dtype, { array->rank } };
	memcpy(type->shape.dim, array->shape, array->rank * sizeof(array->shape[0]));
	return 0;
}

static int custom_infer(void *registry, const struct zdpu_attrs *attrs, int input_count,
			struct zdpu_tensor *const *inputs, int output_count,
			struct zdpu_type *results, struct zdpu_error *err)
{
	const struct zdpu_custom_op *op = zdpu_registry_find(registry, attrs->text);
	struct zdpu_array *arrays, *outputs;
	struct zdpu_custom_use use;
	int ret;

	if (!op || !op->infer)
		return 0;
	arrays = zdpu_calloc((size_t)input_count + output_count, sizeof(*arrays), err);
	if (!arrays)
		return -ENOMEM;
	use = zdpu_custom_use(attrs, "", input_count, output_count, arrays);
	outputs = use.call.outputs;
	for (int i = 0; i < input_count; i++)
		arrays[i] = zdpu_tensor_array(inputs[i],
					      inputs[i]->data ? inputs[i]->data->data : NULL);
	for (int i = 0; i < output_count; i++) {
		outputs[i].dtype = results[i].dtype;
		outputs[i].rank = results[i].shape.rank;
		memcpy(outputs[i].shape, results[i].shape.dim, sizeof(results[i].shape.dim));
	}
	zdpu_error_set(err, -EINVAL, "the custom operator refused its inputs");
	ret = op->infer(op->context, &use.call, err);
	if (ret)
		err->code = ret = ret < 0 ? ret : -EINVAL;
	for (int i = 0; i < output_count && !ret; i++)
		ret = take_inferred(&outputs[i], &results[i], err);
	free(arrays);
	return ret;
}

void zdpu_forget_placement(struct zdpu_graph *graph)
{
	zdpu_for_each_node(node, graph) {
		if (node->part != ZDPU_NO_PART)
			node->placement = (struct zdpu_node_placement){ 0 };
		node->part = ZDPU_NO_PART;
	}
}

void zdpu_network_forget_code(struct zdpu_network *network)
{
	zdpu_forget_placement(network->graph);
	zdpu_blob_put(network->compiled);
	network->compiled = NULL;
}

/* The sizes of a model that has no symbolic ones can only be confirmed. */
static int check_shapes(const struct zdpu_graph *graph, const struct zdpu_import_options *options,
			struct zdpu_error *err)
{
	for (size_t i = 0; i < options->shape_count; i++) {
		const struct zdpu_input_shape *given = &options->shapes[i];
		bool named = given->name && *given->name;
		const struct zdpu_port *found = NULL;

		zdpu_vec_for_each(port, &graph->inputs)
			if (named ? !strcmp(port->name, given->name) : graph->inputs.count == 1)
				found = port;
		if (!found)
			return zdpu_fail(err, -ENOENT, "the model has no input '%s'",
					 named ? given->name : "");
		if (!zdpu_shape_equal(&found->tensor->shape, &given->shape))
			return zdpu_fail(err, -EINVAL,
					 "input '%s' is fixed at %s, and cannot become %s",
					 found->name, zdpu_shape_text(&found->tensor->shape).text,
					 zdpu_shape_text(&given->shape).text);
	}
	return 0;
}

/* There is no code to keep or to check against, so it is as a network that was just quantized. */
static int recover(struct zdpu_network *network, struct zdpu_blob *file, bool cut,
		   struct zdpu_error *err)
{
	network->graph = zdpu_xmodel_recover(file, err);
	if (!network->graph)
		return err->code;
	network->quantized = true;
	if (cut)
		zdpu_forget_placement(network->graph);
	return 0;
}

static int read_compiled(struct zdpu_network *network, struct zdpu_blob *file, bool cut,
			 struct zdpu_error *err)
{
	struct zdpu_executable *exe = zdpu_executable_read(file, err);
	struct zdpu_graph **graph;

	if (!exe)
		return err->code == ZDPU_ERROR_MISMATCH ? recover(network, file, cut, err) :
							  err->code;
	graph = exe->source ? &exe->source : &exe->graph;
	network->graph = *graph;
	network->own_notes = network->graph->notes.count;
	network->metadata = exe->metadata;
	network->info.fingerprint = exe->fingerprint;
	network->quantized = exe->fingerprint || network->format == ZDPU_FORMAT_XMODEL;
	if (exe->fingerprint && !cut)
		network->compiled = zdpu_blob_get(file);
	else
		zdpu_forget_placement(network->graph);
	*graph = NULL;
	exe->metadata = (struct zdpu_metadata){ 0 };
	zdpu_executable_del(exe);
	return 0;
}

static int read_graph(struct zdpu_network *network, struct zdpu_blob *file,
		      const struct zdpu_import_options *options, struct zdpu_error *err)
{
	if (network->format != ZDPU_FORMAT_XMODEL && network->format != ZDPU_FORMAT_ZDPU) {
		network->graph = zdpu_import(file, network->format, options, err);
		return network->graph ? 0 : err->code;
	}
	if (network->format == ZDPU_FORMAT_XMODEL &&
	    zdpu_xmodel_kind(file) == ZDPU_XMODEL_QUANTIZED)
		network->graph = zdpu_xmodel_import(file, err);
	else
		read_compiled(network, file, options->output_count, err);
	if (!network->graph)
		return err->code;
	if (network->format == ZDPU_FORMAT_XMODEL && network->quantized)
		network->xmodel = zdpu_blob_get(file);
	return check_shapes(network->graph, options, err) ?:
		       zdpu_import_cut(network->graph, options, err);
}

static bool any_custom_op(void *registry, const char *type)
{
	return true;
}

/*
 * Unknown operators become custom ones if the file declares the shapes of their results. If not,
 * the graph ends at @cut, which is before them.
 */
static int read_despite_unknown(struct zdpu_network *network, struct zdpu_blob *file,
				struct zdpu_import_options options, const struct zdpu_cut *cut,
				struct zdpu_error *err)
{
	const struct zdpu_error why = *err;

	options.cut = NULL;
	options.custom_known = any_custom_op;
	zdpu_metadata_fini(&network->metadata);
	if (!read_graph(network, file, &options, err))
		return 0;
	if (err->code == -ENOMEM)
		return -ENOMEM;
	*err = why;
	if (!cut->names.count)
		return err->code;
	options.custom_known = custom_known;
	options.outputs = cut->names.items;
	options.output_count = cut->names.count;
	zdpu_metadata_fini(&network->metadata);
	if (read_graph(network, file, &options, err))
		return err->code;
	return zdpu_graph_warn(network->graph, err, "unknown-operator",
			       "This is only what comes before the %s", why.message);
}

static void show_metadata(struct zdpu_network *network)
{
	for (size_t i = 0; i < network->info.input_count; i++)
		network->ports[i].preprocess = zdpu_metadata_preprocess(&network->metadata, i);
	network->info.class_count = network->metadata.classes.count;
	network->info.classes = (const char *const *)network->metadata.classes.items;
}

int zdpu_network_describe(struct zdpu_network *network, struct zdpu_error *err)
{
	const struct zdpu_graph *graph = network->graph;
	size_t inputs = graph->inputs.count, outputs = graph->outputs.count;
	struct zdpu_head head;

	network->info.format = zdpu_format_name(network->format);
	network->info.input_count = inputs;
	network->info.output_count = outputs;
	/* A detector that was cut elsewhere is one no longer. */
	if (zdpu_metadata_head(&network->metadata, graph, &head, &(struct zdpu_error){ 0 }))
		network->metadata.head = (struct zdpu_head){ 0 };
	network->info.head = network->metadata.head.level_count ? zdpu_head_name(&head) : NULL;
	free(network->ports);
	network->ports = zdpu_calloc(inputs + outputs, sizeof(*network->ports), err);
	/* With room for every input, what the ports point to never moves. */
	if (!network->ports || zdpu_vec_reserve(&network->metadata.preprocess, inputs, err))
		return -ENOMEM;
	for (size_t i = 0; i < inputs + outputs; i++) {
		const struct zdpu_port *port =
			i < inputs ? &graph->inputs.items[i] : &graph->outputs.items[i - inputs];

		network->ports[i].name = port->name;
		network->ports[i].type = zdpu_tensor_array(port->tensor, NULL);
		zdpu_port_find_scale(&network->ports[i], port->tensor);
	}
	show_metadata(network);
	return 0;
}

static int convert_shapes(const struct zdpu_network_options *options,
			  struct zdpu_input_shape *shapes, struct zdpu_error *err)
{
	for (size_t i = 0; i < options->shape_count; i++) {
		const struct zdpu_named_shape *given = &options->shapes[i];

		if (given->rank < 0 || given->rank > ZDPU_MAX_RANK)
			return zdpu_fail(err, -EINVAL, "a shape has rank %d, and the limit is %d",
					 given->rank, ZDPU_MAX_RANK);
		shapes[i] = (struct zdpu_input_shape){ given->name, { given->rank } };
		memcpy(shapes[i].shape.dim, given->shape, given->rank * sizeof(given->shape[0]));
	}
	return 0;
}

static int load(struct zdpu_network *network, struct zdpu_blob *file,
		const struct zdpu_network_options *given, struct zdpu_error *err)
{
	struct zdpu_network_options options;
	struct zdpu_import_options import;
	struct zdpu_input_shape *shapes;
	struct zdpu_cut cut = { 0 };
	int ret;

	if (zdpu_sized_copy(&options, sizeof(options), given, "zdpu_network_options", err))
		return err->code;
	if (options.flags & ~ZDPU_NETWORK_ALLOW_UNKNOWN_OPS)
		return zdpu_fail(err, -EINVAL, "unknown flags 0x%x", options.flags);
	if (options.signature && network->format != ZDPU_FORMAT_TFLITE)
		return zdpu_fail(err, -EINVAL, "{signature} is for TFLite models, and this is %s",
				 zdpu_format_name(network->format));
	shapes = zdpu_calloc(options.shape_count, sizeof(*shapes), err);
	if (!shapes)
		return -ENOMEM;
	network->registry = options.registry;
	import = (struct zdpu_import_options){
		.path = network->path,
		.shape_count = options.shape_count,
		.shapes = shapes,
		.output_count = options.output_count,
		.outputs = options.outputs,
		.signature = options.signature,
		.metadata = &network->metadata,
		.external_files = &network->external_files,
		.cut = &cut,
		.custom_known = custom_known,
		.custom_infer = custom_infer,
		.custom_context = options.registry,
	};
	ret = convert_shapes(&options, shapes, err) ?: read_graph(network, file, &import, err);
	if (ret == -ENOTSUP && !network->graph && (options.flags & ZDPU_NETWORK_ALLOW_UNKNOWN_OPS))
		ret = read_despite_unknown(network, file, import, &cut, err);
	zdpu_cut_fini(&cut);
	free(shapes);
	return ret ?: zdpu_network_describe(network, err);
}

static struct zdpu_network *network_new(const char *path, enum zdpu_format format,
					struct zdpu_error *err)
{
	struct zdpu_network *network = zdpu_calloc(1, sizeof(*network), err);

	if (!network)
		return NULL;
	network->format = format;
	network->path = path ? zdpu_strdup(path, err) : NULL;
	if (!path || network->path)
		return network;
	free(network);
	return NULL;
}

int zdpu_network_blame(const struct zdpu_network *network, struct zdpu_error *err)
{
	return network->path ? zdpu_wrap(err, "%s", network->path) : err->code;
}

static struct zdpu_network *open_file(struct zdpu_blob *file, const char *path,
				      enum zdpu_format format,
				      const struct zdpu_network_options *options,
				      struct zdpu_error *err)
{
	struct zdpu_network *network = network_new(path, format, err);

	if (network && load(network, file, options, err)) {
		zdpu_network_blame(network, err);
		zdpu_network_del(network);
		network = NULL;
	}
	zdpu_blob_put(file);
	return network;
}

struct zdpu_network *zdpu_network_open(const char *path, const struct zdpu_network_options *options,
				       struct zdpu_error *err)
{
	enum zdpu_format format;
	struct zdpu_blob *file;

	err = zdpu_error_or_local(err);
	file = zdpu_format_open(path, &format, err);
	return file ? open_file(file, path, format, options, err) : NULL;
}

struct zdpu_network *zdpu_network_open_memory(const void *data, size_t size,
					      const struct zdpu_network_options *options,
					      struct zdpu_error *err)
{
	struct zdpu_blob *file;
	enum zdpu_format format;

	err = zdpu_error_or_local(err);
	file = zdpu_blob_copy(data, size, err);
	if (file && !zdpu_format_detect(file, NULL, &format, err))
		return open_file(file, NULL, format, options, err);
	zdpu_blob_put(file);
	return NULL;
}

struct zdpu_network *zdpu_network_from_graph(const struct zdpu_network *model,
					     struct zdpu_graph *graph, struct zdpu_error *err)
{
	struct zdpu_network *network = network_new(model->path, model->format, err);

	if (!network) {
		zdpu_graph_del(graph);
		return NULL;
	}
	network->registry = model->registry;
	network->xmodel = zdpu_blob_get(model->xmodel);
	network->graph = graph;
	network->quantized = true;
	if (!zdpu_metadata_copy(&network->metadata, &model->metadata, err) &&
	    !zdpu_network_describe(network, err))
		return network;
	zdpu_network_del(network);
	return NULL;
}

void zdpu_network_del(struct zdpu_network *network)
{
	if (!network)
		return;
	zdpu_graph_del(network->graph);
	zdpu_blob_put(network->compiled);
	zdpu_blob_put(network->xmodel);
	zdpu_metadata_fini(&network->metadata);
	free(network->ports);
	zdpu_strings_fini(&network->external_files);
	free(network->path);
	free(network);
}

const struct zdpu_network_info *zdpu_network_info(const struct zdpu_network *network)
{
	return &network->info;
}

const char *zdpu_network_external_file(const struct zdpu_network *network, unsigned int index)
{
	return index < network->external_files.count ? network->external_files.items[index] : NULL;
}

const struct zdpu_port_info *zdpu_network_input(const struct zdpu_network *network,
						unsigned int index)
{
	return index < network->info.input_count ? &network->ports[index] : NULL;
}

const struct zdpu_port_info *zdpu_network_output(const struct zdpu_network *network,
						 unsigned int index)
{
	if (index >= network->info.output_count)
		return NULL;
	return &network->ports[network->info.input_count + index];
}

int zdpu_network_set_preprocess(struct zdpu_network *network, unsigned int input,
				const struct zdpu_preprocess *preprocess, struct zdpu_error *err)
{
	struct zdpu_preprocess copy;

	err = zdpu_error_or_local(err);
	if (input >= network->info.input_count)
		return zdpu_fail(err, -EINVAL, "there is no input %u, as the model has %u", input,
				 network->info.input_count);
	if (zdpu_sized_copy(&copy, sizeof(copy), preprocess, "zdpu_preprocess", err) ||
	    zdpu_metadata_set_preprocess(&network->metadata, input, preprocess ? &copy : NULL, err))
		return err->code;
	show_metadata(network);
	return 0;
}

int zdpu_network_set_classes(struct zdpu_network *network, const char *const *names,
			     unsigned int count, struct zdpu_error *err)
{
	zdpu_strings classes = { 0 };

	err = zdpu_error_or_local(err);
	for (unsigned int i = 0; i < count; i++) {
		if (zdpu_strings_add(&classes, names[i], strlen(names[i]), err)) {
			zdpu_strings_fini(&classes);
			return -ENOMEM;
		}
	}
	zdpu_strings_fini(&network->metadata.classes);
	network->metadata.classes = classes;
	show_metadata(network);
	return 0;
}

int zdpu_network_end_at_classes(struct zdpu_network *network, struct zdpu_error *err)
{
	struct zdpu_builder b = zdpu_builder_append(network->graph, zdpu_error_or_local(err));
	const struct zdpu_port_info *input = zdpu_network_input(network, 0);
	const struct zdpu_port_info *output = zdpu_network_output(network, 0);
	struct zdpu_class_map map;
	struct zdpu_tensor *x;

	if (!input || !output)
		return zdpu_fail(b.err, -EINVAL, "the model has no input or no output");
	if (zdpu_class_map_init(&map, input, output, b.err))
		return zdpu_network_blame(network, b.err);
	if (map.scores < 2)
		return 0;
	x = network->graph->outputs.items[0].tensor;
	/* Neither a softmax nor a change of scale can make another class the best. */
	while (x->producer &&
	       (x->producer->op == ZDPU_OP_QUANTIZE_LINEAR ||
		(x->producer->op == ZDPU_OP_CONVERT && x->dtype == ZDPU_FLOAT32 &&
		 !x->producer->attrs.act) ||
		(x->producer->op == ZDPU_OP_SOFTMAX && x->producer->attrs.axis == map.class_axis)))
		x = x->producer->inputs[0];
	b.name = "classes";
	x = ZDPU_EMIT(&b, ZDPU_OP_ARG_MAX, ZDPU_ATTRS(.axis = map.class_axis, .dtype = ZDPU_INT32),
		      x);
	if (!x)
		return b.err->code;
	zdpu_graph_set_output(network->graph, 0, x);
	zdpu_graph_prune(network->graph);
	zdpu_network_forget_code(network);
	return zdpu_network_describe(network, b.err);
}
