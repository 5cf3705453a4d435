/* SPDX-License-Identifier: MIT */
/* One use of the compiler: a network, the caller's options once checked, and the threads. */
#ifndef ZDPU_COMPILER_CONTEXT_H
#define ZDPU_COMPILER_CONTEXT_H

#include "codegen/codegen.h"
#include "compiler/network.h"
#include "dpu/machine.h"
#include "quant/quant.h"

struct zdpu_context {
	const struct zdpu_network *network;
	struct zdpu_compile_options options;
	bool same_options; /* as shaped the code that the network came with */
	struct zdpu_machine machine;
	struct zdpu_quant_options quant; /* its pool belongs to the context */
	struct zdpu_codegen_options codegen;
	struct zdpu_error *err;
};

/* After a failure there is nothing to finish. */
int zdpu_context_init(struct zdpu_context *ctx, const struct zdpu_network *network,
		      const struct zdpu_compile_options *options, struct zdpu_error *err);
void zdpu_context_fini(struct zdpu_context *ctx);

static inline bool zdpu_context_has(const struct zdpu_context *ctx, uint32_t flags)
{
	return ctx->options.flags & flags;
}

/* Checks @graph at the end of a stage, and shows it to the caller if that was asked for. */
int zdpu_context_finish_stage(const struct zdpu_context *ctx, const char *stage,
			      const struct zdpu_graph *graph);

/* Copies of the network's graph, for deleting, that have come at least this far. */
struct zdpu_graph *zdpu_context_simplified(const struct zdpu_context *ctx);
struct zdpu_graph *zdpu_context_quantized(const struct zdpu_context *ctx);

/* Compiles afresh, whatever code the network came with. */
struct zdpu_executable *zdpu_context_compile(const struct zdpu_context *ctx);

#endif
