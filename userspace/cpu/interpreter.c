// SPDX-License-Identifier: MIT
/* Running a whole graph, node by node, reusing the buffer of each tensor that is no longer needed.
 */
#include <string.h>

#include "cpu/kernel.h"
#include "ir/head.h"

#define SIZE_CLASSES 33 /* one for each power of two up to ZDPU_MAX_TENSOR_BYTES */

struct buffer {
	size_t bytes;
	char *data;
	struct buffer *next_free;
};

struct value {
	struct buffer *buffer; /* NULL for constants and inputs */
	const struct zdpu_node *last_user;
	void *data;
};

struct zdpu_interpreter {
	const struct zdpu_graph *graph;
	struct zdpu_interpreter_options options;
	struct zdpu_arena arena;
	bool forked; /* the kernels are another's */

	struct value *values; /* by tensor id */
	struct zdpu_kernel *
		*kernels;    /* by node id; NULL where the reference or the caller runs it */
	const void **inputs; /* of the running node */
	void **outputs;
	void *scratch;
};

static int size_class(size_t bytes)
{
	return bytes ? 64 - __builtin_clzll(bytes) : 0;
}

/* Buffers serve tensors within a factor of two of each other, which bounds the waste. */
struct buffer_plan {
	struct buffer *buffers, *unused[SIZE_CLASSES];
	size_t count;
};

static void take_buffer(struct buffer_plan *plan, struct value *value, size_t bytes)
{
	struct buffer **unused = &plan->unused[size_class(bytes)];

	value->buffer = *unused ?: &plan->buffers[plan->count++];
	*unused = value->buffer->next_free;
	value->buffer->bytes = zdpu_max(value->buffer->bytes, bytes);
}

static void release_buffers(struct buffer_plan *plan, struct value *values,
			    const struct zdpu_node *node, struct zdpu_tensor *const *tensors,
			    int count)
{
	for (int i = 0; i < count; i++) {
		struct value *value = &values[tensors[i]->id];
		struct buffer **unused;

		if (!value->buffer || value->last_user != node || tensors[i]->output_count)
			continue;
		unused = &plan->unused[size_class(value->buffer->bytes)];
		value->last_user = NULL;
		value->buffer->next_free = *unused;
		*unused = value->buffer;
	}
}

static int plan_buffers(struct zdpu_interpreter *it, struct zdpu_error *err)
{
	const struct zdpu_graph *graph = it->graph;
	struct buffer_plan plan = { 0 };

	plan.buffers = zdpu_arena_alloc(&it->arena, graph->tensor_ids, sizeof(*plan.buffers), err);
	if (!plan.buffers)
		return -ENOMEM;
	/* An input that is also an output has to outlive the caller's copy. */
	zdpu_vec_for_each(port, &graph->inputs)
		if (port->tensor->output_count)
			take_buffer(&plan, &it->values[port->tensor->id],
				    zdpu_tensor_bytes(port->tensor));
	zdpu_for_each_node(node, graph) {
		for (int i = 0; i < node->output_count; i++)
			take_buffer(&plan, &it->values[node->outputs[i]->id],
				    zdpu_tensor_bytes(node->outputs[i]));
		release_buffers(&plan, it->values, node, node->inputs, node->input_count);
		release_buffers(&plan, it->values, node, node->outputs, node->output_count);
	}
	for (struct buffer *buffer = plan.buffers; buffer < plan.buffers + plan.count; buffer++) {
		buffer->data = zdpu_alloc_lines(&it->arena, buffer->bytes, err);
		if (!buffer->data)
			return -ENOMEM;
	}
	for (struct value *value = it->values; value < it->values + graph->tensor_ids; value++)
		if (value->buffer)
			value->data = value->buffer->data;
	return 0;
}

/* Whether the kernel of @node does the work of the next node too. */
static bool is_fused(const struct zdpu_interpreter *it, const struct zdpu_node *node)
{
	return node && it->options.fuse && !it->options.reference &&
	       zdpu_resize_feeds_arg_max(node);
}

static int make_kernels(struct zdpu_interpreter *it, struct zdpu_error *err)
{
	enum zdpu_simd simd = zdpu_simd_best();

	it->kernels = zdpu_arena_alloc(&it->arena, it->graph->node_ids, sizeof(*it->kernels), err);
	if (!it->kernels)
		return -ENOMEM;
	zdpu_for_each_node(node, it->graph) {
		if (node->op == ZDPU_OP_CUSTOM && !it->options.custom)
			return zdpu_fail(err, -ENOTSUP,
					 "node '%s': nothing supplies the custom operator '%s'",
					 node->name, node->attrs.text);
		if (node->op == ZDPU_OP_CUSTOM ||
		    (it->options.reference && !zdpu_kernel_approximates(node)))
			continue;
		it->kernels[node->id] = zdpu_kernel_new(node, simd, err);
		if (!it->kernels[node->id])
			return err->code;
		if (is_fused(it, node))
			zdpu_kernel_take_arg_max(it->kernels[node->id]);
	}
	return 0;
}

static int make_memory(struct zdpu_interpreter *it, struct zdpu_error *err)
{
	unsigned int threads = zdpu_pool_threads(it->options.pool);
	size_t operands = 0, scratch = 0;

	it->values = zdpu_arena_alloc(&it->arena, it->graph->tensor_ids, sizeof(*it->values), err);
	if (!it->values)
		return -ENOMEM;
	zdpu_for_each_node(node, it->graph) {
		const struct zdpu_kernel *kernel = it->kernels[node->id];

		for (int i = 0; i < node->input_count; i++)
			it->values[node->inputs[i]->id].last_user = node;
		for (int i = 0; i < node->output_count; i++)
			it->values[node->outputs[i]->id].last_user = node;
		if (is_fused(it, node->prev))
			it->values[node->prev->inputs[0]->id].last_user = node;
		operands = zdpu_max(operands, zdpu_max(node->input_count, node->output_count));
		scratch = zdpu_max(scratch, kernel ? zdpu_kernel_scratch(kernel, threads) :
						     zdpu_reference_scratch(node));
	}
	it->inputs = zdpu_arena_alloc(&it->arena, operands, sizeof(*it->inputs), err);
	it->outputs = zdpu_arena_alloc(&it->arena, operands, sizeof(*it->outputs), err);
	it->scratch = zdpu_arena_alloc(&it->arena, scratch, 1, err);
	return it->inputs && it->outputs && it->scratch ? plan_buffers(it, err) : -ENOMEM;
}

static struct zdpu_interpreter *complete(const struct zdpu_interpreter *start,
					 struct zdpu_error *err)
{
	struct zdpu_interpreter *it = zdpu_calloc(1, sizeof(*it), err);

	if (!it)
		return NULL;
	*it = *start;
	if ((!it->forked && make_kernels(it, err)) || make_memory(it, err)) {
		zdpu_interpreter_del(it);
		return NULL;
	}
	return it;
}

struct zdpu_interpreter *zdpu_interpreter_new(const struct zdpu_graph *graph,
					      const struct zdpu_interpreter_options *options,
					      struct zdpu_error *err)
{
	struct zdpu_interpreter start = { .graph = graph };

	if (options)
		start.options = *options;
	return complete(&start, err);
}

struct zdpu_interpreter *zdpu_interpreter_fork(const struct zdpu_interpreter *parent,
					       void *custom_context, struct zdpu_error *err)
{
	struct zdpu_interpreter start = { parent->graph, parent->options, .forked = true,
					  .kernels = parent->kernels };

	start.options.custom_context = custom_context;
	return complete(&start, err);
}

void zdpu_interpreter_del(struct zdpu_interpreter *interpreter)
{
	if (!interpreter)
		return;
	if (interpreter->kernels && !interpreter->forked)
		for (size_t id = 0; id < interpreter->graph->node_ids; id++)
			zdpu_kernel_del(interpreter->kernels[id]);
	zdpu_arena_fini(&interpreter->arena);
	free(interpreter);
}

static void *data_of(const struct zdpu_interpreter *it, const struct zdpu_tensor *tensor)
{
	return tensor->data ? tensor->data->data : it->values[tensor->id].data;
}

static void copy_tensor(void *to, const void *from, const struct zdpu_tensor *tensor)
{
	if (to != from && zdpu_tensor_bytes(tensor))
		memcpy(to, from, zdpu_tensor_bytes(tensor));
}

static int run_node(struct zdpu_interpreter *it, const struct zdpu_node *node,
		    struct zdpu_error *err)
{
	const struct zdpu_call call = { node, it->inputs, it->outputs, it->scratch, NULL, err };

	for (int i = 0; i < node->input_count; i++)
		it->inputs[i] = data_of(it, node->inputs[i]);
	for (int i = 0; i < node->output_count; i++)
		it->outputs[i] = data_of(it, node->outputs[i]);

	if (is_fused(it, node->prev))
		return 0;
	if (is_fused(it, node))
		it->outputs[0] = data_of(it, node->next->outputs[0]);
	if (node->op == ZDPU_OP_CUSTOM)
		return it->options.custom(it->options.custom_context, node, it->inputs, it->outputs,
					  err);
	if (!it->kernels[node->id])
		return zdpu_reference_call(&call);
	return zdpu_kernel_run(it->kernels[node->id], it->inputs, it->outputs, it->scratch,
			       it->options.pool, err);
}

/* Makes the outputs use the caller's buffers, where it has given any. */
static void bind_outputs(struct zdpu_interpreter *it, void *const *outputs)
{
	for (size_t i = 0; i < it->graph->outputs.count; i++) {
		struct value *value = &it->values[it->graph->outputs.items[i].tensor->id];

		if (value->buffer)
			value->data = outputs && outputs[i] ? outputs[i] : value->buffer->data;
	}
}

int zdpu_interpreter_run(struct zdpu_interpreter *interpreter, const void *const *inputs,
			 void *const *outputs, zdpu_observer_fn *observer, void *context,
			 struct zdpu_error *err)
{
	const struct zdpu_graph *graph = interpreter->graph;
	int ret = 0;

	bind_outputs(interpreter, outputs);
	for (size_t i = 0; !ret && i < graph->inputs.count; i++) {
		const struct zdpu_tensor *tensor = graph->inputs.items[i].tensor;
		struct value *value = &interpreter->values[tensor->id];

		if (value->buffer)
			copy_tensor(value->data, inputs[i], tensor);
		else
			value->data = (void *)inputs[i];
		if (observer)
			ret = observer(context, tensor, value->data, err);
	}
	for (const struct zdpu_node *node = graph->first; !ret && node; node = node->next) {
		ret = run_node(interpreter, node, err);
		for (int i = 0; !ret && observer && i < node->output_count; i++)
			ret = observer(context, node->outputs[i], interpreter->outputs[i], err);
	}
	for (size_t i = 0; !ret && outputs && i < graph->outputs.count; i++)
		if (outputs[i])
			copy_tensor(outputs[i], zdpu_interpreter_output(interpreter, i),
				    graph->outputs.items[i].tensor);
	return ret;
}

const void *zdpu_interpreter_output(const struct zdpu_interpreter *interpreter, size_t index)
{
	return data_of(interpreter, interpreter->graph->outputs.items[index].tensor);
}

int zdpu_interpret(const struct zdpu_graph *graph, const struct zdpu_interpreter_options *options,
		   const void *const *inputs, void *const *outputs, struct zdpu_error *err)
{
	struct zdpu_interpreter *interpreter = zdpu_interpreter_new(graph, options, err);
	int ret;

	if (!interpreter)
		return err->code;
	ret = zdpu_interpreter_run(interpreter, inputs, outputs, NULL, NULL, err);
	zdpu_interpreter_del(interpreter);
	return ret;
}
