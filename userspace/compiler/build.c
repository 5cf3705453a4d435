// SPDX-License-Identifier: MIT
#include "legalize/legalize.h"
/* The public calls that compile, and what they give. */
#include <string.h>

#include "analysis/build.h"
#include "analysis/profile.h"
#include "compiler/context.h"
#include "compiler/export.h"
#include "compiler/options.h"
#include "compiler/trial.h"
#include "dpu/cost.h"
#include "formats/compiled.h"
#include "partition/partition.h"

struct zdpu_network *zdpu_network_quantize(const struct zdpu_network *network,
					   const struct zdpu_compile_options *options,
					   struct zdpu_error *err)
{
	struct zdpu_network *result = NULL;
	struct zdpu_graph *graph;
	struct zdpu_context ctx;

	err = zdpu_error_or_local(err);
	if (zdpu_context_init(&ctx, network, options, err))
		return NULL;
	graph = zdpu_context_quantized(&ctx);
	zdpu_context_fini(&ctx);
	if (graph)
		result = zdpu_network_from_graph(network, graph, err);
	if (!result) {
		zdpu_network_blame(network, err);
		return NULL;
	}
	result->compiled = zdpu_blob_get(network->compiled);
	result->own_notes = network->own_notes;
	result->info.fingerprint = network->info.fingerprint;
	return result;
}

static bool keeps_code(const struct zdpu_context *ctx)
{
	const struct zdpu_network *network = ctx->network;

	return network->compiled && network->info.fingerprint == ctx->machine.target.fingerprint &&
	       ctx->same_options &&
	       !zdpu_context_has(ctx, ZDPU_COMPILE_RECOMPILE | ZDPU_COMPILE_FLOAT) &&
	       (ctx->options.format != ZDPU_BUILD_XMODEL || network->format == ZDPU_FORMAT_XMODEL);
}

static int model_latency(const struct zdpu_executable *exe, double *ms, struct zdpu_error *err)
{
	struct zdpu_profile profile;
	int ret = zdpu_profile_init(&profile, exe, false, err);

	if (!ret)
		*ms = (double)profile.cycles / ZDPU_USUAL_CLOCK_MHZ / 1e3 + profile.host_ns / 1e6;
	zdpu_profile_fini(&profile);
	return ret;
}

static bool has_curves(const struct zdpu_graph *graph)
{
	zdpu_for_each_node(node, graph)
		if (zdpu_can_approximate(node))
			return true;
	return false;
}

/* What the approximation is worth shows only beside the exact model, so that is compiled too. */
static int note_time_saved(const struct zdpu_context *ctx, struct zdpu_executable *exe)
{
	struct zdpu_context exact_ctx = *ctx;
	double with_ms = 0, without_ms = 0;
	struct zdpu_executable *exact;
	int ret;

	exact_ctx.machine.approximate = false;
	exact_ctx.options.dump = NULL;
	exact_ctx.codegen.dump = NULL;
	exact = zdpu_context_compile(&exact_ctx);
	if (!exact)
		return ctx->err->code;
	ret = model_latency(exe, &with_ms, ctx->err) ?: model_latency(exact, &without_ms, ctx->err);
	if (!ret)
		ret = zdpu_graph_note(
			exe->graph, ctx->err, "approximation-gain",
			"At %d MHz the modelled latency is %.3f ms in %zu part%s with approximated curves, and %.3f ms in %zu without.",
			ZDPU_USUAL_CLOCK_MHZ, with_ms, exe->parts.count,
			exe->parts.count == 1 ? "" : "s", without_ms, exact->parts.count);
	zdpu_executable_del(exact);
	return ret;
}

static struct zdpu_executable *compile_both_ways(const struct zdpu_context *ctx)
{
	struct zdpu_network quantized = { .graph = zdpu_context_quantized(ctx), .quantized = true };
	struct zdpu_executable *exe = NULL;
	struct zdpu_context rest = *ctx;

	quantized.metadata.head = ctx->network->metadata.head;
	quantized.metadata.head_outputs = ctx->network->metadata.head_outputs;
	rest.network = &quantized;
	if (quantized.graph)
		exe = zdpu_context_compile(&rest);
	if (exe && has_curves(quantized.graph) && note_time_saved(&rest, exe)) {
		zdpu_executable_del(exe);
		exe = NULL;
	}
	zdpu_graph_del(quantized.graph);
	return exe;
}

static int check_against_original(const struct zdpu_context *ctx, const struct zdpu_executable *exe)
{
	struct zdpu_executable *original = zdpu_executable_read(ctx->network->compiled, ctx->err);
	int ret;

	if (!original)
		return ctx->err->code;
	ret = zdpu_check_recompiled(original, exe, ctx->quant.pool, ctx->err);
	zdpu_executable_del(original);
	return ret;
}

static int require_dpu(const struct zdpu_executable *exe, struct zdpu_error *err)
{
	double *costs = zdpu_cut_costs(exe, err);
	const struct zdpu_node *worst = NULL;
	size_t count = 0;
	char remedy[512];

	if (!costs)
		return -ENOMEM;
	zdpu_for_each_node(node, exe->graph) {
		if (!zdpu_is_on_cpu(exe, node))
			continue;
		count += costs[node->id] > 0;
		if (!worst || costs[node->id] > costs[worst->id])
			worst = node;
	}
	free(costs);
	if (!worst)
		return 0;
	zdpu_spell_options(remedy, sizeof(remedy),
			   worst->placement.remedy ?: "compile the model again");
	return zdpu_fail(err, ZDPU_ERROR_NOT_ON_DPU,
			 "%zu layer%s on the CPU. The costliest is '%s': %s. Remedy: %s",
			 count ?: 1, count > 1 ? "s run" : " runs", worst->name,
			 worst->placement.reason ?: "the file has it there", remedy);
}

static int same_metadata(const struct zdpu_executable *exe, const struct zdpu_metadata *metadata,
			 bool *same, struct zdpu_error *err)
{
	struct zdpu_buffer old = { 0 }, new = { 0 };
	int ret = zdpu_metadata_print(&old, &exe->metadata, exe->graph, err) ?:
			  zdpu_metadata_print(&new, metadata, exe->graph, err);

	*same = !ret && !strcmp(old.data ?: "", new.data ?: "");
	zdpu_buffer_fini(&old);
	zdpu_buffer_fini(&new);
	return ret;
}

static int add_metadata(const struct zdpu_context *ctx, struct zdpu_build *build)
{
	struct zdpu_metadata *metadata = &build->exe->metadata;
	bool same = true;

	if (build->unchanged && same_metadata(build->exe, &ctx->network->metadata, &same, ctx->err))
		return ctx->err->code;
	if (!same) {
		zdpu_blob_put(build->unchanged);
		build->unchanged = NULL;
	}
	if (zdpu_metadata_copy(metadata, &ctx->network->metadata, ctx->err))
		return -ENOMEM;
	return build->exe->fingerprint ?
		       zdpu_options_record(&ctx->options, &metadata->options, ctx->err) :
		       0;
}

/* The file's own notes come with its code, but not those that were added after it was opened. */
static int add_later_notes(struct zdpu_graph *graph, const struct zdpu_network *network,
			   struct zdpu_error *err)
{
	for (size_t i = network->own_notes; i < network->graph->notes.count; i++) {
		const struct zdpu_note *note = &network->graph->notes.items[i];

		if (zdpu_graph_add_note(graph, err, note->severity, note->code, "%s", note->text))
			return err->code;
	}
	return 0;
}

static int make_image(const struct zdpu_context *ctx, struct zdpu_build *build)
{
	const struct zdpu_network *network = ctx->network;

	if (keeps_code(ctx)) {
		if (build->format == ZDPU_BUILD_XMODEL)
			build->unchanged = zdpu_blob_get(network->compiled);
		build->exe = zdpu_executable_read(network->compiled, ctx->err);
		return build->exe ? add_later_notes(build->exe->graph, network, ctx->err) :
				    ctx->err->code;
	}
	if (ctx->machine.approximate && !zdpu_context_has(ctx, ZDPU_COMPILE_FLOAT))
		build->exe = compile_both_ways(ctx);
	else
		build->exe = zdpu_context_compile(ctx);
	if (!build->exe)
		return ctx->err->code;
	return network->compiled ? check_against_original(ctx, build->exe) :
				   zdpu_check_generated(build->exe, ctx->quant.pool, ctx->err);
}

/* The file is written first, as a plugin may supply them by the time that it runs. */
static int warn_of_missing_ops(const struct zdpu_context *ctx, struct zdpu_build *build)
{
	const struct zdpu_suppliers suppliers = { zdpu_registry_find, ctx->network->registry,
						  keeps_code(ctx) && !build->exe->source ?
							  build->exe :
							  NULL };
	struct zdpu_error why;
	size_t size;

	if (!zdpu_check_supplied(ctx->network->graph, &suppliers, &why))
		return 0;
	if (why.code != -ENOTSUP)
		return zdpu_no_memory(ctx->err);
	if (!zdpu_build_bytes(build, &size, ctx->err))
		return ctx->err->code;
	return zdpu_graph_warn(build->exe->graph, ctx->err, "unknown-operator",
			       "It cannot run by itself, as %s", why.message);
}

struct zdpu_build *zdpu_compile(const struct zdpu_network *network,
				const struct zdpu_compile_options *options, struct zdpu_error *err)
{
	struct zdpu_build *build;
	struct zdpu_context ctx;

	err = zdpu_error_or_local(err);
	if (zdpu_context_init(&ctx, network, options, err))
		return NULL;
	build = zdpu_calloc(1, sizeof(*build), err);
	if (build) {
		build->source_format = network->info.format;
		build->format = ctx.options.format;
		if (make_image(&ctx, build) || add_metadata(&ctx, build) ||
		    (zdpu_context_has(&ctx, ZDPU_COMPILE_REQUIRE_DPU) &&
		     require_dpu(build->exe, err)) ||
		    (build->format == ZDPU_BUILD_XMODEL && !build->unchanged &&
		     zdpu_export_xmodel(&ctx, build->exe, &build->file)) ||
		    warn_of_missing_ops(&ctx, build)) {
			zdpu_network_blame(network, err);
			zdpu_build_del(build);
			build = NULL;
		}
	}
	zdpu_context_fini(&ctx);
	return build;
}

void zdpu_build_del(struct zdpu_build *build)
{
	if (!build)
		return;
	zdpu_executable_del(build->exe);
	zdpu_blob_put(build->unchanged);
	zdpu_buffer_fini(&build->file);
	free(build);
}

uint64_t zdpu_build_fingerprint(const struct zdpu_build *build)
{
	return build->exe->fingerprint;
}

const struct zdpu_note *zdpu_build_note_info(const struct zdpu_build *build, unsigned int index)
{
	const struct zdpu_graph *graph = build->exe->graph;

	return index < graph->notes.count ? &graph->notes.items[index] : NULL;
}

const char *zdpu_build_note(const struct zdpu_build *build, unsigned int index)
{
	const struct zdpu_note *note = zdpu_build_note_info(build, index);

	return note ? note->text : NULL;
}

const void *zdpu_build_bytes(struct zdpu_build *build, size_t *size, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	if (build->unchanged) {
		*size = build->unchanged->size;
		return build->unchanged->data;
	}
	if (!build->file.size && zdpu_executable_write(build->exe, &build->file, err)) {
		zdpu_buffer_fini(&build->file);
		return NULL;
	}
	*size = build->file.size;
	return build->file.data;
}

unsigned int zdpu_build_part_count(const struct zdpu_build *build)
{
	return build->exe->parts.count;
}

const void *zdpu_build_code(const struct zdpu_build *build, unsigned int part, size_t *size)
{
	const struct zdpu_blob *code = NULL;

	if (part < build->exe->parts.count)
		code = build->exe->parts.items[part].program.code;
	*size = code ? code->size : 0;
	return code ? code->data : NULL;
}
