// SPDX-License-Identifier: MIT
#include "compiler/context.h"

#include "base/sized.h"
#include "compiler/options.h"
#include "cpu/custom.h"
#include "ir/text.h"
#include "isa/target.h"

#define KNOWN_FLAGS (2 * ZDPU_COMPILE_FLOAT - 1)

static int run_custom(void *registry, const struct zdpu_node *node, const void *const *inputs,
		      void *const *outputs, struct zdpu_error *err)
{
	struct zdpu_array *arrays =
		zdpu_calloc((size_t)node->input_count + node->output_count, sizeof(*arrays), err);
	int ret = -ENOMEM;

	if (arrays)
		ret = zdpu_custom_run(zdpu_registry_find(registry, node->attrs.text), node, inputs,
				      outputs, arrays, err);
	free(arrays);
	return ret;
}

static int check_options(const struct zdpu_compile_options *options, struct zdpu_error *err)
{
	if (options->flags & ~KNOWN_FLAGS)
		return zdpu_fail(err, -EINVAL, "unknown flags 0x%x", options->flags & ~KNOWN_FLAGS);
	if ((unsigned int)options->format > ZDPU_BUILD_XMODEL)
		return zdpu_fail(err, -EINVAL, "unknown file format %u", options->format);
	if ((options->flags & ZDPU_COMPILE_FLOAT) && options->format == ZDPU_BUILD_XMODEL)
		return zdpu_fail(err, -EINVAL, "an .xmodel cannot hold a float model");
	return 0;
}

int zdpu_context_init(struct zdpu_context *ctx, const struct zdpu_network *network,
		      const struct zdpu_compile_options *options, struct zdpu_error *err)
{
	const struct zdpu_compile_options *o = &ctx->options;

	*ctx = (struct zdpu_context){ .network = network, .err = err };
	if (zdpu_sized_copy(&ctx->options, sizeof(*o), options, "zdpu_compile_options", err) ||
	    check_options(o, err) ||
	    zdpu_target_init(&ctx->machine.target,
			     o->fingerprint		       ?:
				     network->info.fingerprint ?:
								 ZDPU_FINGERPRINT_B4096,
			     err))
		return err->code;
	ctx->same_options = zdpu_options_restore(&ctx->options, &network->metadata.options);
	ctx->machine.conservative = zdpu_context_has(ctx, ZDPU_COMPILE_CONSERVATIVE);
	ctx->machine.approximate = zdpu_context_has(ctx, ZDPU_COMPILE_APPROXIMATE);
	ctx->machine.plain_ends = o->format == ZDPU_BUILD_XMODEL;
	ctx->codegen = (struct zdpu_codegen_options){
		.disabled = o->disabled & ZDPU_OPT_ALL,
		.dump = o->dump,
		.context = o->context,
	};
	ctx->quant = (struct zdpu_quant_options){
		.calibration = o->calibration,
		.spec = o->spec,
		.flags = o->quantize_flags,
		.placeholders = zdpu_context_has(ctx, ZDPU_COMPILE_PLACEHOLDERS),
		.approximate = ctx->machine.approximate,
		.plain_ends = ctx->machine.plain_ends,
		.custom = run_custom,
		.custom_context = network->registry,
		.pool = zdpu_pool_new(o->threads, err),
		.progress = o->progress,
		.progress_context = o->context,
	};
	return ctx->quant.pool ? 0 : err->code;
}

void zdpu_context_fini(struct zdpu_context *ctx)
{
	zdpu_pool_del(ctx->quant.pool);
}

int zdpu_context_finish_stage(const struct zdpu_context *ctx, const char *stage,
			      const struct zdpu_graph *graph)
{
	struct zdpu_buffer text = { 0 };
	int ret = 0;

	if (ctx->options.dump) {
		ret = zdpu_graph_print_brief(&text, graph, ctx->err);
		if (!ret)
			ctx->options.dump(ctx->options.context, stage, text.data ?: "");
		zdpu_buffer_fini(&text);
	}
	if (!ret && zdpu_graph_verify(graph, ctx->err))
		return zdpu_wrap(ctx->err, "after the stage '%s'", stage);
	return ret;
}

const char *zdpu_compile_optimisation(unsigned int index)
{
	return index < 31 ? zdpu_optimisation_name(1u << index) : NULL;
}

const char *zdpu_compile_stage(unsigned int index)
{
	static const char *const names[] = {
		"import",    "simplify", "quantize", "approximate", "legalize",
		"partition", "lower",	 "plan",     "tasks",
	};

	return index < ARRAY_SIZE(names) ? names[index] : NULL;
}
