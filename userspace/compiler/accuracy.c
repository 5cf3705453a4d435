// SPDX-License-Identifier: MIT
/* The public calls that give a QDQ file, and a spec that keeps accuracy. */
#include <zdpu/accuracy.h>

#include "base/sized.h"
#include "quant/spec.h"
#include "compiler/context.h"
#include "compiler/fit.h"
#include "compiler/options.h"
#include "formats/onnx/write.h"
#include "quant/rules.h"

struct zdpu_qdq {
	struct zdpu_qdq_info info;
	struct zdpu_graph *graph; /* for its notes */
};

static int require_source(const struct zdpu_context *ctx)
{
	if (!ctx->network->quantized && ctx->network->format != ZDPU_FORMAT_XMODEL)
		return 0;
	return zdpu_fail(
		ctx->err, -EINVAL,
		"it is in the DPU's own form already; give the model that it was made from");
}

static int write_qdq(struct zdpu_qdq *qdq, const struct zdpu_context *ctx)
{
	struct zdpu_metadata metadata = ctx->network->metadata;
	char word[] = ZDPU_OPTION_FINAL, *final = word;
	struct zdpu_quantized forms;

	if (require_source(ctx) || zdpu_context_quantize(ctx, &forms))
		return ctx->err->code;
	qdq->graph = zdpu_quantized_keep(&forms, &forms.fake);
	zdpu_for_each_node(node, qdq->graph) {
		qdq->info.layers += zdpu_role_of(node) == ZDPU_ROLE_LAYER;
		qdq->info.quantized_layers += zdpu_is_quantized_layer(node);
	}
	/* The file has no code for options to shape. */
	metadata.options.count = 0;
	if (qdq->info.layers && !qdq->info.quantized_layers && ctx->options.calibration)
		metadata.options = (zdpu_strings){ .items = &final, .count = 1 };
	qdq->info.data = zdpu_qdq_write(qdq->graph, &metadata, &qdq->info.bytes, ctx->err);
	return qdq->info.data ? 0 : ctx->err->code;
}

struct zdpu_qdq *zdpu_qdq_new(const struct zdpu_network *network,
			      const struct zdpu_compile_options *options, struct zdpu_error *err)
{
	struct zdpu_qdq *qdq;
	struct zdpu_context ctx;

	err = zdpu_error_or_local(err);
	if (zdpu_context_init(&ctx, network, options, err))
		return NULL;
	qdq = zdpu_calloc(1, sizeof(*qdq), err);
	if (qdq && write_qdq(qdq, &ctx)) {
		zdpu_network_blame(network, err);
		zdpu_qdq_del(qdq);
		qdq = NULL;
	}
	zdpu_context_fini(&ctx);
	return qdq;
}

void zdpu_qdq_del(struct zdpu_qdq *qdq)
{
	if (!qdq)
		return;
	free((void *)qdq->info.data);
	zdpu_graph_del(qdq->graph);
	free(qdq);
}

const struct zdpu_qdq_info *zdpu_qdq_info(const struct zdpu_qdq *qdq)
{
	return &qdq->info;
}

const struct zdpu_note *zdpu_qdq_note_info(const struct zdpu_qdq *qdq, unsigned int index)
{
	const struct zdpu_graph *graph = qdq->graph;

	return index < graph->notes.count ? &graph->notes.items[index] : NULL;
}

const char *zdpu_qdq_note(const struct zdpu_qdq *qdq, unsigned int index)
{
	const struct zdpu_note *note = zdpu_qdq_note_info(qdq, index);

	return note ? note->text : NULL;
}

struct zdpu_spec *zdpu_network_fit_spec(const struct zdpu_network *network,
					const struct zdpu_compile_options *options,
					const struct zdpu_accuracy_goal *goal,
					struct zdpu_accuracy *accuracy, struct zdpu_error *err)
{
	struct zdpu_accuracy_goal own;
	struct zdpu_spec *spec = NULL;
	struct zdpu_context ctx;

	err = zdpu_error_or_local(err);
	if (zdpu_sized_copy(&own, sizeof(own), goal, "zdpu_accuracy_goal", err) ||
	    zdpu_context_init(&ctx, network, options, err))
		return NULL;
	if (!require_source(&ctx))
		spec = zdpu_fit_spec(&ctx, &own, accuracy);
	if (spec)
		spec->fitted = true;
	else
		zdpu_network_blame(network, err);
	zdpu_context_fini(&ctx);
	return spec;
}
