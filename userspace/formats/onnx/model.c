// SPDX-License-Identifier: MIT
/* An ONNX file as a whole: parsing it, and its inputs and outputs. */
#include <string.h>

#include "formats/onnx/scope.h"

/* protobuf-c gives NULL for a damaged file and for a lack of memory alike. */
static void *allocate(void *context, size_t size)
{
	struct onnx_reader *r = context;
	void *memory = malloc(size ?: 1);

	r->allocation_failed |= !memory;
	return memory;
}

static void release(void *context, void *memory)
{
	free(memory);
}

void *onnx_unpack(struct onnx_reader *r, const ProtobufCMessageDescriptor *type, const void *data,
		  size_t size)
{
	void *message = protobuf_c_message_unpack(type, &r->allocator, size, data);

	if (!message && r->allocation_failed)
		zdpu_no_memory(r->b.err);
	else if (!message)
		zdpu_error_set(r->b.err, -EBADMSG, "the ONNX file is cut off or damaged");
	return message;
}

/* A cast at the model's ends is no work of any of its nodes. */
static struct zdpu_tensor *cast_port(struct onnx_reader *r, struct zdpu_tensor *x,
				     enum zdpu_dtype dtype)
{
	struct zdpu_builder b = zdpu_builder_append(r->b.graph, r->b.err);

	if (!x || x->dtype == dtype)
		return x;
	b.name = x->name;
	return ZDPU_EMIT(&b, ZDPU_OP_CAST, ZDPU_ATTRS(.dtype = dtype), x);
}

/* The symbol of input @index, unless that is only an initializer. */
static struct onnx_symbol *real_input(const struct onnx_scope *scope, size_t index)
{
	struct onnx_symbol *symbol =
		onnx_scope_find(scope, scope->reader->model->graph->input[index]->name);

	if (!symbol || symbol->initializer)
		return NULL;
	/* Drops the inputs that only the part which was cut off would read. */
	return symbol->needed || !scope->reader->options->output_count ? symbol : NULL;
}

static int add_input(struct onnx_reader *r, const Zdpu__Onnx__ValueInfo *info, size_t count,
		     struct onnx_symbol *symbol)
{
	struct zdpu_error *err = r->b.err;
	struct zdpu_tensor *input;
	struct zdpu_type type;

	if (onnx_declared_type(info, &type, err))
		return zdpu_wrap(err, "input '%s'", info->name);
	if (zdpu_import_fix_shape(r->options, info->name, count, &type.shape, err))
		return err->code;
	input = zdpu_graph_add_input(r->b.graph, info->name, type.dtype, &type.shape, err);
	symbol->value.tensor = cast_port(r, input, onnx_working_dtype(type.dtype));
	return symbol->value.tensor ? 0 : zdpu_wrap(err, "input '%s'", info->name);
}

static int add_inputs(const struct onnx_scope *scope)
{
	struct onnx_reader *r = scope->reader;
	const Zdpu__Onnx__Graph *graph = r->model->graph;
	size_t count = 0;

	for (size_t i = 0; i < graph->n_input; i++)
		count += !!real_input(scope, i);
	for (size_t i = 0; i < graph->n_input; i++) {
		struct onnx_symbol *symbol = real_input(scope, i);

		if (symbol && add_input(r, graph->input[i], count, symbol))
			return r->b.err->code;
	}
	return zdpu_import_check_shapes(r->options, r->b.graph, r->b.err);
}

static size_t output_count(const struct onnx_reader *r)
{
	return r->options->output_count ?: r->model->graph->n_output;
}

static const char *output_name(const struct onnx_reader *r, size_t index)
{
	if (r->options->output_count)
		return r->options->outputs[index];
	return r->model->graph->output[index]->name ?: "";
}

/* The user may name a node, to mean its first result. */
static struct onnx_symbol *output_symbol(const struct onnx_scope *scope, size_t index)
{
	const char *name = output_name(scope->reader, index);
	struct onnx_symbol *symbol = onnx_scope_find(scope, name);

	if (symbol || !scope->reader->options->output_count)
		return symbol;
	for (size_t i = 0; i < scope->node_count; i++)
		if (scope->nodes[i]->n_output && !strcmp(onnx_node_name(scope->nodes[i]), name))
			return onnx_scope_find(scope, scope->nodes[i]->output[0]);
	return NULL;
}

static int mark_outputs(struct onnx_scope *scope)
{
	const struct onnx_reader *r = scope->reader;

	if (!output_count(r))
		return zdpu_fail(r->b.err, -EINVAL, "the model has no outputs");
	for (size_t i = 0; i < output_count(r); i++) {
		const struct onnx_symbol *symbol = output_symbol(scope, i);

		if (!symbol && r->options->output_count)
			return zdpu_fail(r->b.err, -ENOENT,
					 "{outputs}: no tensor or node is named '%s'",
					 output_name(r, i));
		if (onnx_scope_need(scope, symbol ? symbol->name : output_name(r, i)))
			return r->b.err->code;
	}
	return 0;
}

static int add_output(const struct onnx_scope *scope, size_t index)
{
	const struct onnx_symbol *symbol = output_symbol(scope, index);
	struct onnx_reader *r = scope->reader;
	struct zdpu_error *err = r->b.err;
	struct onnx_value value;
	struct zdpu_type type;

	if (onnx_scope_value(scope, symbol->name, &value))
		return err->code;
	if (!value.tensor)
		return zdpu_fail(err, -ENOTSUP, "only tensors are supported");
	if (symbol->declared && onnx_declared_type(symbol->declared, &type, err))
		return err->code;
	if (symbol->declared && onnx_working_dtype(type.dtype) == value.tensor->dtype)
		value.tensor = cast_port(r, value.tensor, type.dtype);
	return zdpu_graph_add_output(r->b.graph, output_name(r, index), value.tensor, err);
}

static int add_outputs(const struct onnx_scope *scope)
{
	struct onnx_reader *r = scope->reader;

	for (size_t i = 0; i < output_count(r); i++)
		if (add_output(scope, i))
			return zdpu_wrap(r->b.err, "output '%s'", output_name(r, i));
	zdpu_vec_for_each(port, &r->extra_outputs)
		if (zdpu_graph_add_output(r->b.graph, port->name, port->tensor, r->b.err))
			return r->b.err->code;
	return 0;
}

static int read_model(struct onnx_reader *r)
{
	const Zdpu__Onnx__Model *model = r->model;
	struct onnx_scope scope = {
		.reader = r,
		/* One that has only functions of its own need not import the standard. */
		.opset = onnx_opset(model->opset_import, model->n_opset_import, ONNX_MIN_OPSET),
	};
	struct zdpu_error *err = r->b.err;
	bool failed;

	if (!model->graph || !model->n_opset_import)
		return zdpu_fail(err, -EBADMSG, "the ONNX file is cut off: it has no %s",
				 model->graph ? "opset" : "graph");
	if (scope.opset < ONNX_MIN_OPSET)
		return zdpu_fail(err, -ENOTSUP,
				 "opset %" PRId64
				 " is older than %d; upgrade it with onnx.version_converter",
				 scope.opset, ONNX_MIN_OPSET);
	if (scope.opset > ONNX_NEWEST_OPSET &&
	    zdpu_graph_note(r->b.graph, err, "newer-opset",
			    "The model has opset %" PRId64
			    ", and was read as opset %d, the newest known.",
			    scope.opset, ONNX_NEWEST_OPSET))
		return err->code;
	failed = onnx_functions_init(r) || onnx_scope_init_graph(&scope, model->graph) ||
		 mark_outputs(&scope) || onnx_scope_plan(&scope) || add_inputs(&scope) ||
		 onnx_scope_run(&scope) || add_outputs(&scope);
	onnx_scope_fini(&scope);
	return failed ? err->code : 0;
}

struct zdpu_graph *zdpu_onnx_import(struct zdpu_blob *file,
				    const struct zdpu_import_options *options,
				    struct zdpu_error *err)
{
	struct zdpu_graph *graph = zdpu_graph_new(err);
	struct onnx_reader r = {
		.options = options,
		.b = zdpu_builder_append(graph, err),
		.allocator = { allocate, release, &r },
	};

	if (!graph)
		return NULL;
	err->code = 0;
	r.model = onnx_unpack(&r, &zdpu__onnx__model__descriptor, file->data, file->size);
	if (r.model && !read_model(&r) &&
	    !zdpu_onnx_read_metadata(r.model, graph, options->metadata, err)) {
		zdpu_graph_prune(graph);
	} else {
		zdpu_graph_del(graph);
		graph = NULL;
	}
	zdpu__onnx__model__free_unpacked(r.model, &r.allocator);
	zdpu_blob_put(r.external);
	zdpu_vec_fini(&r.extra_outputs);
	zdpu_arena_fini(&r.arena);
	return graph;
}
