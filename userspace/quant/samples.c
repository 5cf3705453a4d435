// SPDX-License-Identifier: MIT
#include "quant/samples.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cpu/rounding.h"
#include "ir/infer.h"

int zdpu_sampler_open(struct zdpu_sampler *samples, const struct zdpu_calibration *source,
		      const struct zdpu_graph *graph, struct zdpu_error *err)
{
	size_t count = graph->inputs.count;
	struct zdpu_calibration_input *inputs;
	int ret;

	*samples = (struct zdpu_sampler){ .source = source, .graph = graph };
	if (!source)
		return zdpu_fail(err, -ENODATA, "this needs sample inputs ({calibration})");
	if (source->size < sizeof(*source) || !source->open || !source->read)
		return zdpu_fail(err, -EINVAL, "a zdpu_calibration needs its size, open and read");
	inputs = zdpu_arena_alloc(&samples->arena, count, sizeof(*inputs), err);
	samples->inputs = zdpu_arena_alloc(&samples->arena, count, sizeof(void *), err);
	if (!inputs || !samples->inputs)
		return err->code;
	for (size_t i = 0; i < count; i++) {
		const struct zdpu_tensor *tensor = graph->inputs.items[i].tensor;

		inputs[i].name = graph->inputs.items[i].name;
		inputs[i].dtype = tensor->dtype == ZDPU_FIX8 ? ZDPU_FLOAT32 : tensor->dtype;
		inputs[i].rank = tensor->shape.rank;
		memcpy(inputs[i].shape, tensor->shape.dim, sizeof(inputs[i].shape));
		inputs[i].bytes = zdpu_tensor_elements(tensor) * zdpu_dtype_size(inputs[i].dtype);
		samples->inputs[i] = zdpu_arena_alloc(&samples->arena, inputs[i].bytes, 1, err);
		if (!samples->inputs[i])
			return err->code;
	}
	ret = source->open(source->context, inputs, count, &samples->count, err);
	if (ret)
		return err->code = ret;
	return samples->count ? 0 : zdpu_fail(err, -EINVAL, "the calibration data has no samples");
}

void zdpu_sampler_close(struct zdpu_sampler *samples)
{
	zdpu_arena_fini(&samples->arena);
}

int zdpu_sampler_blame(const struct zdpu_sampler *samples, size_t index, struct zdpu_error *err)
{
	char name[512] = "";

	if (samples->source->name)
		samples->source->name(samples->source->context, index, name, sizeof(name));
	name[sizeof(name) - 1] = 0;
	return *name ? zdpu_wrap(err, "%s", name) : zdpu_wrap(err, "sample %zu", index);
}

static size_t picked_sample(const struct zdpu_subset *subset, size_t index)
{
	return (2 * index + 1) * subset->total / (2 * subset->picked);
}

static size_t whole_index(const struct zdpu_subset *subset, size_t index)
{
	if (subset->of_picked)
		return picked_sample(subset, index);
	for (size_t i = 0; i < subset->picked; i++)
		index += picked_sample(subset, i) <= index;
	return index;
}

static int open_subset(void *context, const struct zdpu_calibration_input *inputs,
		       size_t input_count, size_t *samples, struct zdpu_error *err)
{
	const struct zdpu_subset *subset = context;
	int ret = subset->whole->open(subset->whole->context, inputs, input_count, samples, err);

	*samples = subset->of_picked ? subset->picked : subset->total - subset->picked;
	return ret;
}

static int read_subset(void *context, size_t index, void *const *data, struct zdpu_error *err)
{
	const struct zdpu_subset *subset = context;

	return subset->whole->read(subset->whole->context, whole_index(subset, index), data, err);
}

static void name_in_subset(void *context, size_t index, char *name, size_t size)
{
	const struct zdpu_subset *subset = context;

	index = whole_index(subset, index);
	if (subset->whole->name)
		subset->whole->name(subset->whole->context, index, name, size);
	if (!*name)
		snprintf(name, size, "sample %zu", index);
}

void zdpu_subset_init(struct zdpu_subset *subset, const struct zdpu_calibration *whole,
		      size_t total, size_t picked, bool of_picked)
{
	const struct zdpu_calibration source = { sizeof(source), subset, open_subset, read_subset,
						 name_in_subset };

	*subset = (struct zdpu_subset){ source, whole, total, picked, of_picked };
}

const char *zdpu_find_non_finite(const float *values, int64_t count)
{
	for (int64_t i = 0; i < count; i++)
		if (!isfinite(values[i]))
			return isnan(values[i]) ? "NaN" : "infinity";
	return NULL;
}

/* Samples for a fix8 input come as real values. */
static void round_in_place(const struct zdpu_tensor *input, void *data)
{
	for (int64_t i = 0; i < zdpu_tensor_elements(input); i++)
		((int8_t *)data)[i] = zdpu_fix_from_real(((const float *)data)[i], input->position,
							 ZDPU_ROUND_HALF_UP);
}

int zdpu_sampler_read(struct zdpu_sampler *samples, size_t index, struct zdpu_error *err)
{
	int ret = samples->source->read(samples->source->context, index, samples->inputs, err);

	if (ret)
		return err->code = ret;
	for (size_t i = 0; i < samples->graph->inputs.count; i++) {
		const struct zdpu_port *port = &samples->graph->inputs.items[i];
		const char *flaw;

		if (!zdpu_dtype_is(port->tensor->dtype, ZDPU_TYPES_LAYER))
			continue;
		flaw = zdpu_find_non_finite(samples->inputs[i], zdpu_tensor_elements(port->tensor));
		if (flaw) {
			zdpu_error_set(err, -EDOM,
				       "input '%s' holds %s; remove or mend this sample",
				       port->name, flaw);
			return zdpu_sampler_blame(samples, index, err);
		}
		if (port->tensor->dtype == ZDPU_FIX8)
			round_in_place(port->tensor, samples->inputs[i]);
	}
	return 0;
}

struct zdpu_interpreter *zdpu_quant_interpreter(const struct zdpu_graph *graph,
						const struct zdpu_quant_options *options,
						struct zdpu_error *err)
{
	const struct zdpu_interpreter_options interpreter = {
		.pool = options->pool,
		.custom = options->custom,
		.custom_context = options->custom_context,
	};

	return zdpu_interpreter_new(graph, &interpreter, err);
}

void zdpu_quant_progress(const struct zdpu_quant_options *options, const char *stage, size_t done,
			 size_t total)
{
	if (options->progress)
		options->progress(options->progress_context, stage, done, total);
}
