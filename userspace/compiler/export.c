// SPDX-License-Identifier: MIT
/*
 * The advice that comes with a refusal is tried before it is given. Ending a model earlier changes
 * what is fused and where things run, so the shorter model may be refused for another node.
 */
#include "compiler/export.h"

#include "formats/cut.h"
#include "formats/xmodel/xmodel.h"

#define MAX_TRIALS 8

struct export_search {
	const struct zdpu_context *ctx;
	bool *avoided; /* by the index of a source node */
	bool grown;    /* the latest refusal added to those */
	struct zdpu_cut cut;
};

static bool is_avoided(const void *context, const struct zdpu_node *node)
{
	const struct export_search *s = context;

	for (int i = 0; i < node->source_count; i++)
		if (s->avoided[node->sources[i]])
			return true;
	return false;
}

static void avoid(struct export_search *s, const struct zdpu_node *node)
{
	/* A conversion that the compiler added goes only with the node that it follows. */
	while (!node->source_count && node->input_count && node->inputs[0]->producer)
		node = node->inputs[0]->producer;
	for (int i = 0; i < node->source_count; i++) {
		if ((size_t)node->sources[i] >= s->ctx->network->graph->sources.count)
			continue;
		s->grown |= !s->avoided[node->sources[i]];
		s->avoided[node->sources[i]] = true;
	}
}

static int try_to_write(struct export_search *s, const struct zdpu_executable *exe,
			struct zdpu_buffer *file, struct zdpu_error *err)
{
	bool *refused = zdpu_calloc(exe->graph->node_ids, sizeof(*refused), err);
	int ret = refused ?
			  zdpu_xmodel_try_write(exe, s->ctx->network->xmodel, file, refused, err) :
			  -ENOMEM;

	s->grown = false;
	if (ret == -ENOTSUP)
		zdpu_for_each_node(node, exe->graph)
			if (refused[node->id])
				avoid(s, node);
	free(refused);
	return ret;
}

/* What the format can express does not depend on the scales, so this does not calibrate. */
static struct zdpu_executable *compile_cut(const struct export_search *s, struct zdpu_error *err)
{
	const struct zdpu_import_options ends = { .output_count = s->cut.names.count,
						  .outputs = s->cut.names.items };
	struct zdpu_network network = *s->ctx->network;
	struct zdpu_executable *exe = NULL;
	struct zdpu_context ctx = *s->ctx;

	ctx.network = &network;
	ctx.err = err;
	ctx.options.dump = NULL;
	ctx.options.flags |= ZDPU_COMPILE_PLACEHOLDERS;
	ctx.options.calibration = ctx.quant.calibration = NULL;
	ctx.quant.placeholders = true;
	network.compiled = NULL;
	network.graph = zdpu_graph_clone(network.graph, err);
	if (!network.graph)
		return NULL;
	zdpu_forget_placement(network.graph);
	if (!zdpu_import_cut(network.graph, &ends, err))
		exe = zdpu_context_compile(&ctx);
	zdpu_graph_del(network.graph);
	return exe;
}

static int try_cut(struct export_search *s, struct zdpu_error *err)
{
	struct zdpu_buffer file = { 0 };
	struct zdpu_executable *exe;
	int ret;

	s->grown = false;
	zdpu_cut_fini(&s->cut);
	if (zdpu_cut_graph(&s->cut, s->ctx->network->graph, is_avoided, s, err))
		return err->code;
	if (!s->cut.names.count)
		return -ENOTSUP;
	exe = compile_cut(s, err);
	ret = exe ? try_to_write(s, exe, &file, err) : err->code;
	zdpu_executable_del(exe);
	zdpu_buffer_fini(&file);
	return ret;
}

int zdpu_export_xmodel(const struct zdpu_context *ctx, const struct zdpu_executable *exe,
		       struct zdpu_buffer *file)
{
	struct export_search s = { ctx };
	struct zdpu_error trial_err;
	int ret;

	s.avoided = zdpu_calloc(ctx->network->graph->sources.count, sizeof(*s.avoided), ctx->err);
	if (!s.avoided)
		return -ENOMEM;
	ret = try_to_write(&s, exe, file, ctx->err);
	for (int trial = 0; s.grown && trial < MAX_TRIALS; trial++)
		if (!try_cut(&s, &trial_err))
			zdpu_cut_advise(&s.cut, ctx->err);
	zdpu_cut_fini(&s.cut);
	free(s.avoided);
	return ret;
}
