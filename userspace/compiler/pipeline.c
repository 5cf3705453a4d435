// SPDX-License-Identifier: MIT
/* The passes, in their order. */
#include "compiler/context.h"
#include "compiler/heads.h"
#include "compiler/options.h"
#include "compiler/recompile.h"
#include "dpu/positions.h"
#include "legalize/legalize.h"
#include "partition/partition.h"
#include "quant/prepare.h"
#include "quant/spec.h"
#include "simplify/simplify.h"

/* What the passes make on their way to an executable. */
struct work {
	struct zdpu_graph *source;    /* simplified, and what the check compares with */
	struct zdpu_graph *converted; /* the same without another tool's quantization */
	struct zdpu_quantized quantized;
};

static struct zdpu_graph *take(struct zdpu_graph **graph)
{
	struct zdpu_graph *taken = *graph;

	*graph = NULL;
	return taken;
}

static int copy(struct zdpu_graph **to, const struct zdpu_graph *from, struct zdpu_error *err)
{
	*to = zdpu_graph_clone(from, err);
	return *to ? 0 : err->code;
}

static int check(const struct zdpu_context *ctx, struct work *w,
		 const struct zdpu_quant_options *options)
{
	const struct zdpu_check request = {
		.source = w->source,
		.graph = w->converted,
		.options = options,
		.min_fidelity = ctx->options.min_fidelity,
		.demand = ctx->demand,
		.lenient = ctx->lenient,
	};

	return zdpu_quantize_and_check(&w->quantized, &request, ctx->err);
}

/* What the network's kind and the options decide about where nodes may run. */
static void apply_choices(const struct zdpu_context *ctx, struct zdpu_graph *graph)
{
	struct zdpu_head head;

	/* A graph that was cut elsewhere has lost its head. */
	if (!ctx->network->compiled &&
	    !zdpu_metadata_head(&ctx->network->metadata, graph, &head, &(struct zdpu_error){ 0 }) &&
	    head.score_coding != ZDPU_SCORE_PLAIN)
		zdpu_head_keep_integers(&head, graph);
	if (zdpu_context_has(ctx, ZDPU_COMPILE_REPARTITION))
		zdpu_undo_cuts(graph);
	if (ctx->network->format == ZDPU_FORMAT_XMODEL && !ctx->machine.approximate)
		zdpu_keep_resizes_exact(graph);
}

/* Without @exe it stops once the graph is quantized. */
static int run_passes(const struct zdpu_context *ctx, struct work *w, struct zdpu_executable *exe)
{
	const struct zdpu_simplify_options keep = { zdpu_spec_keeps, (void *)ctx->options.spec };
	bool in_float = exe && zdpu_context_has(ctx, ZDPU_COMPILE_FLOAT);
	const struct zdpu_machine *machine = &ctx->machine;
	struct zdpu_quant_options quant = ctx->quant;
	struct zdpu_error *err = ctx->err;

	if (ctx->network->quantized) {
		if (copy(&w->quantized.fixed, ctx->network->graph, err))
			return err->code;
	} else {
		if (ZDPU_PASS(ctx, "import", w->source,
			      copy(&w->source, ctx->network->graph, err)) ||
		    (!in_float && zdpu_undo_dynamic_quantization(w->source, err)) ||
		    ZDPU_PASS(ctx, "simplify", w->source, zdpu_simplify(w->source, &keep, err)))
			return err->code;
		if (in_float) {
			exe->graph = take(&w->source);
			return zdpu_partition(exe, NULL, err) ?: zdpu_name_ports(exe, err);
		}
		quant.origin.quantized = zdpu_options_are_final(&ctx->network->metadata.options);
		if (copy(&w->converted, w->source, err) ||
		    zdpu_convert_quantization(w->converted, &quant, err) ||
		    (quant.origin.converted && zdpu_simplify(w->converted, &keep, err)) ||
		    ZDPU_PASS(ctx, "quantize", w->quantized.fixed, check(ctx, w, &quant)))
			return err->code;
	}
	if (!exe)
		return 0;

	/* The source is the same for every target, and is what a file is compiled from again. */
	exe->fingerprint = machine->target.fingerprint;
	exe->source = zdpu_quantized_keep(&w->quantized, &w->quantized.fixed);
	apply_choices(ctx, exe->source);
	if (machine->approximate &&
	    ZDPU_PASS(ctx, "approximate", exe->source, zdpu_approximate(exe->source, err)))
		return err->code;

	if (copy(&exe->graph, exe->source, err) || zdpu_lower_tables(exe->graph, machine, err) ||
	    zdpu_legalize(exe->graph, machine, err) ||
	    ZDPU_PASS(ctx, "legalize", exe->graph, zdpu_repair_positions(exe->graph, err)))
		return err->code;
	if (zdpu_partition(exe, machine, err) || zdpu_split_sums(exe, machine, err) ||
	    ZDPU_PASS(ctx, "partition", exe->graph, zdpu_name_ports(exe, err)))
		return err->code;
	return zdpu_generate_parts(ctx, exe);
}

/* @quantized receives what is left of that stage. It is empty after a failure. */
static int run(const struct zdpu_context *ctx, struct zdpu_quantized *quantized,
	       struct zdpu_executable *exe)
{
	struct work w = { 0 };
	int ret = run_passes(ctx, &w, exe);

	zdpu_graph_del(w.source);
	zdpu_graph_del(w.converted);
	if (ret || !quantized)
		zdpu_quantized_fini(&w.quantized);
	if (quantized)
		*quantized = w.quantized;
	return ret;
}

int zdpu_context_quantize(const struct zdpu_context *ctx, struct zdpu_quantized *result)
{
	return run(ctx, result, NULL);
}

struct zdpu_graph *zdpu_context_quantized(const struct zdpu_context *ctx)
{
	struct zdpu_quantized forms;

	return run(ctx, &forms, NULL) ? NULL : zdpu_quantized_keep(&forms, &forms.fixed);
}

struct zdpu_executable *zdpu_context_compile(const struct zdpu_context *ctx)
{
	struct zdpu_executable *exe;

	if (ctx->network->quantized && zdpu_context_has(ctx, ZDPU_COMPILE_FLOAT)) {
		zdpu_error_set(
			ctx->err, -EINVAL,
			"it is compiled, and no longer holds the float model; give the model that it was made from");
		return NULL;
	}
	exe = zdpu_executable_new(ctx->err);
	if (exe && !run(ctx, NULL, exe) && !zdpu_executable_verify(exe, ctx->err))
		return exe;
	zdpu_executable_del(exe);
	return NULL;
}
