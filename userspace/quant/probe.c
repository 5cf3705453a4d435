// SPDX-License-Identifier: MIT
#include "quant/probe.h"

#include <math.h>

#include "cpu/element.h"
#include "quant/rules.h"
#include "quant/samples.h"

#define MOST_SAMPLES 8
#define NOISE_SAMPLES 2
/* The span of an input's range, in standard deviations of the noise. */
#define SPAN_IN_DEVIATIONS 8
/* The sum of so many uniform numbers is close to normal, with a variance of 1/3. */
#define UNIFORM_TERMS 4

static double normal(uint64_t *state)
{
	double sum = 0;

	for (int i = 0; i < UNIFORM_TERMS; i++) {
		*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
		sum += ldexp((double)(*state >> 11), -53) - 0.5;
	}
	return sum * sqrt(3);
}

/* Where zero is well inside a range, real data gathers about it, and the far end is an outlier. */
static struct zdpu_affine_range typical_part(struct zdpu_affine_range range)
{
	int64_t nearer = zdpu_min(range.below, range.above);

	if (nearer * SPAN_IN_DEVIATIONS >= range.below + range.above)
		range.below = range.above = nearer;
	return range;
}

/* Wider integers are likely to be indices, for which only 0 is safe. */
static void find_range(const struct zdpu_tensor *x, double *low, double *high)
{
	const struct zdpu_node *user = x->uses ? x->uses->node : NULL;
	bool real = x->dtype == ZDPU_FLOAT32;
	struct zdpu_affine_range range;
	double zero;

	*low = *high = 0;
	if (!real && x->dtype != ZDPU_INT8 && x->dtype != ZDPU_UINT8)
		return;
	*low = real ? -SPAN_IN_DEVIATIONS / 2.0 : (double)zdpu_dtype_min(x->dtype);
	*high = real ? SPAN_IN_DEVIATIONS / 2.0 : (double)zdpu_dtype_max(x->dtype);
	while (user && zdpu_op_is(user->op, ZDPU_OPF_MOVEMENT))
		user = zdpu_sole_user(user->outputs[0]);
	if (!user || user->op != (real ? ZDPU_OP_FAKE_QUANT : ZDPU_OP_DEQUANTIZE_LINEAR) ||
	    !zdpu_affine_range(user, &range))
		return;
	zero = real ? 0 : *low + (double)range.below;
	range = typical_part(range);
	*low = zero - (real ? range.scale : 1) * (double)range.below;
	*high = zero + (real ? range.scale : 1) * (double)range.above;
}

static int open_noise(void *graph, const struct zdpu_calibration_input *inputs, size_t input_count,
		      size_t *samples, struct zdpu_error *err)
{
	*samples = NOISE_SAMPLES;
	return 0;
}

static int read_noise(void *context, size_t sample, void *const *data, struct zdpu_error *err)
{
	const struct zdpu_graph *graph = context;
	uint64_t state = (sample + 1) * UINT64_C(0x9e3779b97f4a7c15);

	for (size_t port = 0; port < graph->inputs.count; port++) {
		const struct zdpu_tensor *x = graph->inputs.items[port].tensor;
		double low, high;

		find_range(x, &low, &high);
		for (int64_t i = 0, count = zdpu_tensor_elements(x); i < count; i++)
			zdpu_store_real(x, data[port], i,
					(low + high) / 2 +
						normal(&state) * (high - low) / SPAN_IN_DEVIATIONS);
	}
	return 0;
}

int zdpu_probe(const struct zdpu_graph *graph, const struct zdpu_quant_options *options,
	       zdpu_observer_fn *observer, void *context, struct zdpu_error *err)
{
	const struct zdpu_calibration noise = { sizeof(noise), (void *)graph, open_noise,
						read_noise };
	struct zdpu_interpreter *interpreter = NULL;
	struct zdpu_sampler samples;
	size_t count;
	int ret;

	if (!zdpu_sampler_open(&samples, options->calibration ?: &noise, graph, err))
		interpreter = zdpu_quant_interpreter(graph, options, err);
	ret = interpreter ? 0 : err->code;
	count = zdpu_min(samples.count, MOST_SAMPLES);
	for (size_t i = 0; !ret && i < count; i++) {
		size_t index = i * samples.count / count;

		ret = zdpu_sampler_read(&samples, index, err);
		if (!ret && zdpu_interpreter_run(interpreter, (const void *const *)samples.inputs,
						 NULL, observer, context, err))
			ret = zdpu_sampler_blame(&samples, index, err);
	}
	zdpu_interpreter_del(interpreter);
	zdpu_sampler_close(&samples);
	return ret;
}
