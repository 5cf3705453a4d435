// SPDX-License-Identifier: MIT
/* The float model, the integer reference and a device side by side, as JSON. */
#include <math.h>
#include <string.h>

#include <zdpu/accuracy.h>

#include "analysis/errors.h"
#include "base/json_write.h"
#include "analysis/notes.h"
#include "compiler/mismatch.h"

/* What JSON gets for a ratio that has no noise, or no signal. */
#define LIMIT_DB 300.0

struct diff {
	struct zdpu_context ctx;
	struct zdpu_float_forms floats; /* empty for a network that has no float form */
	struct zdpu_build *build;
	struct zdpu_sampler samples;
	struct zdpu_errors errors;
	struct zdpu_mismatch mismatch;
	struct zdpu_json json;
};

static int compile(struct diff *d)
{
	const struct zdpu_context *ctx = &d->ctx;
	struct zdpu_network *quantized;
	struct zdpu_quantized forms;

	if (ctx->network->quantized || ctx->network->format == ZDPU_FORMAT_XMODEL) {
		d->build = zdpu_compile(ctx->network, &ctx->options, ctx->err);
		return d->build ? 0 : ctx->err->code;
	}
	d->ctx.lenient = true;
	if (zdpu_context_quantize(ctx, &forms))
		return zdpu_network_blame(ctx->network, ctx->err);
	d->floats = forms.floats;
	forms.floats = (struct zdpu_float_forms){ 0 };
	quantized = zdpu_network_from_graph(ctx->network, zdpu_quantized_keep(&forms, &forms.fixed),
					    ctx->err);
	d->build = quantized ? zdpu_compile(quantized, &ctx->options, ctx->err) : NULL;
	zdpu_network_del(quantized);
	return d->build ? 0 : ctx->err->code;
}

static void put_decibels(struct zdpu_json *json, const char *key, struct zdpu_energy energy)
{
	double decibels = energy.noise == 0 ? LIMIT_DB : 10 * log10(energy.signal / energy.noise);

	zdpu_json_real(json, key, fmin(fmax(decibels, -LIMIT_DB), LIMIT_DB));
}

/* The operator in the user's terms. */
static const char *op_of(const struct zdpu_graph *graph, const struct zdpu_node *node)
{
	for (int i = 0; i < node->source_count; i++)
		if (!strcmp(graph->sources.items[node->sources[i]].name, node->name))
			return graph->sources.items[node->sources[i]].op;
	return zdpu_op_info(node->op)->name;
}

static void put_layers(struct diff *d)
{
	struct zdpu_json *json = &d->json;
	double harm = 0;

	zdpu_vec_for_each(layer, &d->errors.layers)
		harm += layer->harm;
	zdpu_json_open(json, "layers", '[');
	zdpu_vec_for_each(layer, &d->errors.layers) {
		const struct zdpu_tensor *tensor = layer->exact;
		const struct zdpu_node *node;

		/* A change of layout is none of the user's nodes. */
		while (tensor->producer && d->floats.exact->sources.count &&
		       !tensor->producer->source_count &&
		       zdpu_op_is(tensor->producer->op, ZDPU_OPF_MOVEMENT))
			tensor = tensor->producer->inputs[0];
		node = tensor->producer;
		zdpu_json_open(json, NULL, '{');
		zdpu_json_string(json, "name", node ? node->name : tensor->name);
		zdpu_json_string(json, "op", node ? op_of(d->floats.exact, node) : "input");
		zdpu_json_string(json, "tensor", tensor->name);
		zdpu_json_integer(json, "position", layer->quantized->position);
		zdpu_json_real(json, "error_share", harm > 0 ? layer->harm / harm : 0);
		put_decibels(json, "snr_db", layer->added);
		put_decibels(json, "cumulative_snr_db", layer->total);
		zdpu_json_real(json, "saturation", layer->saturated);
		zdpu_json_close(json, '}');
	}
	zdpu_json_close(json, ']');
}

static void put_outputs(struct diff *d)
{
	zdpu_json_open(&d->json, "outputs", '[');
	for (size_t i = 0; d->floats.exact && i < d->floats.exact->outputs.count; i++) {
		zdpu_json_open(&d->json, NULL, '{');
		zdpu_json_string(&d->json, "name", d->floats.exact->outputs.items[i].name);
		put_decibels(&d->json, "snr_db", d->errors.outputs[i]);
		zdpu_json_close(&d->json, '}');
	}
	zdpu_json_close(&d->json, ']');
}

static void put_mismatch(struct zdpu_json *json, const struct zdpu_mismatch *mismatch)
{
	if (!mismatch->tensor) {
		zdpu_json_string(json, "departure", NULL);
		return;
	}
	zdpu_json_open(json, "departure", '{');
	zdpu_json_string(json, "tensor", mismatch->tensor->name);
	zdpu_json_string(json, "node", mismatch->tensor->producer->name);
	zdpu_json_integer(json, "sample", (int64_t)mismatch->sample);
	zdpu_json_integer(json, "elements", zdpu_tensor_elements(mismatch->tensor));
	zdpu_json_integer(json, "differing", mismatch->differing);
	zdpu_json_integer(json, "first", mismatch->first);
	zdpu_json_integer(json, "expected", mismatch->expected);
	zdpu_json_integer(json, "actual", mismatch->actual);
	zdpu_json_close(json, '}');
}

static int report(struct diff *d, const struct zdpu_device *device)
{
	struct zdpu_json *json = &d->json;

	zdpu_json_open(json, NULL, '{');
	zdpu_json_integer(json, "samples", (int64_t)d->samples.count);
	zdpu_put_accuracy(json, d->build->exe->graph);
	put_outputs(d);
	put_layers(d);
	zdpu_json_string(json, "device", device ? zdpu_device_info(device)->name : NULL);
	put_mismatch(json, &d->mismatch);
	zdpu_put_notes(json, d->build->exe->graph);
	zdpu_json_close(json, '}');
	return zdpu_buffer_status(&json->text, d->ctx.err);
}

static int diff(struct diff *d, const struct zdpu_calibration *samples, struct zdpu_device *device)
{
	const struct zdpu_context *ctx = &d->ctx;

	if (zdpu_sampler_open(&d->samples, samples ?: ctx->options.calibration, ctx->network->graph,
			      ctx->err) ||
	    compile(d) || !d->build)
		return ctx->err->code;
	if (d->floats.exact &&
	    zdpu_measure_errors(&d->errors, ctx->network->graph, &d->floats, d->build->exe->graph,
				&d->samples, &ctx->quant, ctx->err))
		return ctx->err->code;
	if (device && zdpu_find_mismatch(&d->mismatch, ctx, d->build, device, &d->samples))
		return ctx->err->code;
	return report(d, device);
}

char *zdpu_network_diff(const struct zdpu_network *network,
			const struct zdpu_compile_options *options,
			const struct zdpu_calibration *samples, struct zdpu_device *device,
			struct zdpu_error *err)
{
	struct diff d = { 0 };

	err = zdpu_error_or_local(err);
	if (zdpu_context_init(&d.ctx, network, options, err))
		return NULL;
	if (diff(&d, samples, device))
		zdpu_buffer_fini(&d.json.text);
	zdpu_build_del(d.mismatch.build);
	zdpu_errors_fini(&d.errors);
	zdpu_sampler_close(&d.samples);
	zdpu_build_del(d.build);
	zdpu_float_forms_fini(&d.floats);
	zdpu_context_fini(&d.ctx);
	return d.json.text.data;
}
