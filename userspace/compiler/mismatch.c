// SPDX-License-Identifier: MIT
/*
 * The real program is checked at the edges of its parts. If it departs there, the network is
 * compiled again with every tensor as an output, to find the layer. A fault that this second
 * program does not have is reported at the edge where it was seen.
 */
#include "compiler/mismatch.h"

#include <string.h>

/* A result that leaves a DPU part. */
struct edge {
	const struct zdpu_tensor *tensor;
	int8_t *bytes; /* from the device */
	bool seen;
};

struct comparison {
	const struct zdpu_context *ctx;
	const struct zdpu_executable *exe;
	struct zdpu_mismatch *mismatch;
	struct zdpu_model *model;
	struct zdpu_request *request;
	struct zdpu_interpreter *reference;
	struct edge *edges; /* by tensor */
	struct zdpu_arena arena;
};

static void keep_device(void *context, unsigned int part, const char *name,
			const struct zdpu_array *array)
{
	const struct comparison *c = context;

	zdpu_vec_for_each(binding, &c->exe->parts.items[part].program.outputs) {
		struct edge *edge = &c->edges[binding->tensor->id];

		if (!strcmp(binding->tensor->name, name) &&
		    array->bytes == zdpu_tensor_bytes(edge->tensor)) {
			memcpy(edge->bytes, array->data, array->bytes);
			edge->seen = true;
		}
	}
}

static int check_reference(void *context, const struct zdpu_tensor *tensor, void *data,
			   struct zdpu_error *err)
{
	const struct comparison *c = context;
	const struct edge *edge = &c->edges[tensor->id];
	struct zdpu_mismatch *mismatch = c->mismatch;
	const int8_t *expected = data;

	if (mismatch->tensor || !edge->seen)
		return 0;
	for (int64_t i = (int64_t)zdpu_tensor_bytes(tensor); i--;) {
		if (edge->bytes[i] == expected[i])
			continue;
		mismatch->tensor = tensor;
		mismatch->differing++;
		mismatch->first = i;
		mismatch->expected = (int)expected[i];
		mismatch->actual = (int)edge->bytes[i];
	}
	return 0;
}

static int prepare(struct comparison *c, struct zdpu_build *build, struct zdpu_device *device)
{
	const struct zdpu_model_options options = { sizeof(options), 0, c->ctx->network->registry };
	struct zdpu_error *err = c->ctx->err;
	size_t size;
	const void *bytes = zdpu_build_bytes(build, &size, err);

	c->model = bytes ? zdpu_model_load_memory(device, bytes, size, &options, err) : NULL;
	c->request = c->model ? zdpu_request_new(c->model, err) : NULL;
	c->reference =
		c->request ? zdpu_quant_interpreter(c->exe->graph, &c->ctx->quant, err) : NULL;
	c->edges = c->reference ? zdpu_arena_alloc(&c->arena, c->exe->graph->tensor_ids,
						   sizeof(*c->edges), err) :
				  NULL;
	if (!c->edges)
		return err->code;
	zdpu_vec_for_each(part, &c->exe->parts) {
		zdpu_vec_for_each(binding, &part->program.outputs) {
			struct edge *edge = &c->edges[binding->tensor->id];

			edge->tensor = binding->tensor;
			edge->bytes = zdpu_arena_alloc(&c->arena, zdpu_tensor_bytes(edge->tensor),
						       1, err);
			if (!edge->bytes)
				return err->code;
		}
	}
	zdpu_request_observe(c->request, keep_device, c);
	return 0;
}

static int compare_sample(struct comparison *c, struct zdpu_sampler *samples, size_t sample)
{
	struct zdpu_error *err = c->ctx->err;

	if (zdpu_sampler_read(samples, sample, err))
		return err->code;
	for (size_t i = 0; i < c->exe->graph->inputs.count; i++) {
		const struct zdpu_tensor *input = c->exe->graph->inputs.items[i].tensor;

		if (zdpu_request_set_input(c->request, i, input->dtype, samples->inputs[i],
					   zdpu_tensor_bytes(input), err))
			return err->code;
	}
	c->mismatch->sample = sample;
	return zdpu_request_run(c->request, err) ?:
		       zdpu_interpreter_run(c->reference, (const void *const *)samples->inputs,
					    NULL, check_reference, c, err);
}

/* Stops at the first mismatch in the samples from @first up to @end. */
static int compare(struct zdpu_mismatch *mismatch, const struct zdpu_context *ctx,
		   struct zdpu_build *build, struct zdpu_device *device,
		   struct zdpu_sampler *samples, size_t first, size_t end)
{
	struct comparison c = { .ctx = ctx, .exe = build->exe, .mismatch = mismatch };
	int ret = prepare(&c, build, device);

	for (size_t i = first; !ret && !mismatch->tensor && i < end; i++) {
		ret = compare_sample(&c, samples, i);
		zdpu_quant_progress(&ctx->quant, "checking the device", i + 1, end);
	}
	zdpu_interpreter_del(c.reference);
	zdpu_request_del(c.request);
	zdpu_model_del(c.model);
	zdpu_arena_fini(&c.arena);
	return ret;
}

static struct zdpu_build *compile_exposed(const struct zdpu_context *ctx,
					  const struct zdpu_executable *exe)
{
	struct zdpu_graph *graph = zdpu_graph_clone(exe->source ?: exe->graph, ctx->err);
	struct zdpu_compile_options options = ctx->options;
	struct zdpu_network *network;
	struct zdpu_build *build;

	if (!graph)
		return NULL;
	zdpu_for_each_node(node, graph) {
		struct zdpu_tensor *result = node->output_count ? node->outputs[0] : NULL;

		if (result && result->dtype == ZDPU_FIX8 && !result->output_count &&
		    !zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT) && node->op != ZDPU_OP_CONVERT &&
		    zdpu_graph_add_output(graph, result->name, result, ctx->err)) {
			zdpu_graph_del(graph);
			return NULL;
		}
	}
	options.fingerprint = exe->fingerprint;
	network = zdpu_network_from_graph(ctx->network, graph, ctx->err);
	build = network ? zdpu_compile(network, &options, ctx->err) : NULL;
	zdpu_network_del(network);
	return build;
}

int zdpu_find_mismatch(struct zdpu_mismatch *mismatch, const struct zdpu_context *ctx,
		       struct zdpu_build *build, struct zdpu_device *device,
		       struct zdpu_sampler *samples)
{
	struct zdpu_mismatch closer = { 0 };

	*mismatch = closer;
	if (compare(mismatch, ctx, build, device, samples, 0, samples->count))
		return ctx->err->code;
	if (!mismatch->tensor)
		return 0;
	closer.build = mismatch->build = compile_exposed(ctx, build->exe);
	if (!closer.build || compare(&closer, ctx, closer.build, device, samples, mismatch->sample,
				     mismatch->sample + 1))
		return ctx->err->code;
	if (closer.tensor)
		*mismatch = closer;
	return 0;
}
