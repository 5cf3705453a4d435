// SPDX-License-Identifier: MIT
/* The pipeline's last step: each DPU part is cut out of the graph, lowered, and given its code. */
#include <string.h>

#include "compiler/context.h"
#include "lower/lower.h"
#include "partition/partition.h"

static int compare_bindings(const void *a, const void *b)
{
	return strcmp(((const struct zdpu_binding *)a)->tensor->name,
		      ((const struct zdpu_binding *)b)->tensor->name);
}

/* Moves bindings from a part's own graph to the whole one, in the order of AMD's runtime. */
static void rebind(struct zdpu_binding *bindings, size_t count, struct zdpu_tensor *const *tensors)
{
	for (size_t i = 0; i < count; i++)
		bindings[i].tensor = tensors[i];
	if (count)
		qsort(bindings, count, sizeof(*bindings), compare_bindings);
}

/* A batch may be quickest frame by frame, or with several frames sharing each layer's weights. */
static int lower_and_generate(const struct zdpu_context *ctx, const struct zdpu_graph *piece,
			      struct zdpu_program *program)
{
	int64_t frames = ctx->codegen.disabled & ZDPU_OPT_FRAMES ? 1 : zdpu_count_frames(piece);
	struct zdpu_repeated_graph ways[] = {
		{ .repeats = frames },
		{ .repeats = frames / zdpu_frames_together(piece, frames) },
	};
	int count = ways[1].repeats < frames ? 2 : 1;
	bool failed = false;

	for (int i = 0; !failed && i < count; i++) {
		struct zdpu_graph *graph = zdpu_graph_share(piece, ways[i].repeats, ctx->err);

		ways[i].primitives = graph;
		failed = !graph ||
			 ZDPU_PASS(ctx, "lower", graph, zdpu_lower(graph, &ctx->machine, ctx->err));
	}
	failed = failed || zdpu_codegen_quickest(ways, count, &ctx->machine.target, &ctx->codegen,
						 program, ctx->err);
	zdpu_graph_del(ways[0].primitives);
	zdpu_graph_del(ways[1].primitives);
	return failed ? ctx->err->code : 0;
}

/* @originals maps the tensors of @piece to the executable's. */
static int generate_part(const struct zdpu_context *ctx, struct zdpu_graph *piece,
			 struct zdpu_tensor *const *originals, struct zdpu_program *program)
{
	size_t inputs = piece->inputs.count, outputs = piece->outputs.count;
	struct zdpu_tensor **ports =
		zdpu_arena_alloc(&piece->arena, inputs + outputs, sizeof(void *), ctx->err);

	if (!ports)
		return -ENOMEM;
	for (size_t i = 0; i < inputs; i++)
		ports[i] = originals[piece->inputs.items[i].tensor->id];
	for (size_t i = 0; i < outputs; i++)
		ports[inputs + i] = originals[piece->outputs.items[i].tensor->id];
	if (lower_and_generate(ctx, piece, program))
		return ctx->err->code;
	rebind(program->inputs.items, inputs, ports);
	rebind(program->outputs.items, outputs, ports + inputs);
	return 0;
}

/* @nodes are those of one part, the first of which has this @place in the graph. */
static int extract_and_generate(const struct zdpu_context *ctx, struct zdpu_executable *exe,
				struct zdpu_node *const *nodes, size_t count, int place)
{
	struct zdpu_tensor **originals = NULL;
	struct zdpu_graph *piece;
	int ret, part = nodes[0]->part;

	piece = zdpu_graph_extract(exe->graph, nodes, count, &originals, ctx->err);
	if (!piece)
		return ctx->err->code;
	zdpu_for_each_node(node, piece)
		node->layer = place++;
	ret = generate_part(ctx, piece, originals, &exe->parts.items[part].program);
	zdpu_graph_del(piece);
	free(originals);
	return ret ? zdpu_wrap(ctx->err, "part %d", part) : 0;
}

int zdpu_generate_parts(const struct zdpu_context *ctx, struct zdpu_executable *exe)
{
	size_t total = exe->graph->node_count, first = 0, end = 0;
	struct zdpu_node **nodes = zdpu_calloc(total, sizeof(void *), ctx->err);
	int ret = nodes ? 0 : -ENOMEM;

	for (struct zdpu_node *node = exe->graph->first; node && !ret; node = node->next) {
		nodes[end++] = node;
		if (node->next && node->next->part == node->part)
			continue;
		if (zdpu_is_on_dpu(exe, node))
			ret = extract_and_generate(ctx, exe, nodes + first, end - first,
						   (int)first);
		if (ctx->options.progress)
			ctx->options.progress(ctx->options.context, "generating code", end, total);
		first = end;
	}
	free(nodes);
	return ret;
}
