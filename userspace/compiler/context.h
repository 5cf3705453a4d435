/* SPDX-License-Identifier: MIT */
/* One use of the compiler: a network, the caller's options once checked, and the threads. */
#ifndef ZDPU_COMPILER_CONTEXT_H
#define ZDPU_COMPILER_CONTEXT_H

#include "codegen/codegen.h"
#include "compiler/check.h"
#include "compiler/network.h"
#include "dpu/machine.h"

struct zdpu_context {
	const struct zdpu_network *network;
	struct zdpu_compile_options options;
	bool same_options; /* as shaped the code that the network came with */
	struct zdpu_machine machine;
	struct zdpu_quant_options quant;  /* its pool belongs to the context */
	const struct zdpu_demand *demand; /* or NULL */
	bool lenient;			  /* a result below the floor is not refused */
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

/* True if @call fails. The graph is checked after each pass. */
#define ZDPU_PASS(ctx, stage, graph, call) ((call) || zdpu_context_finish_stage(ctx, stage, graph))

/* The network's graph once it is quantized, for deleting. */
struct zdpu_graph *zdpu_context_quantized(const struct zdpu_context *ctx);
/* The same in all its forms. A network that came quantized has only the one in fix8. */
int zdpu_context_quantize(const struct zdpu_context *ctx, struct zdpu_quantized *result);

/* Compiles afresh, whatever code the network came with. */
struct zdpu_executable *zdpu_context_compile(const struct zdpu_context *ctx);

/* parts.c: makes the code of each DPU part of @exe. */
int zdpu_generate_parts(const struct zdpu_context *ctx, struct zdpu_executable *exe);

#endif
