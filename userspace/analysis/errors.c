// SPDX-License-Identifier: MIT
/*
 * Each sample goes through the quantized graph, and then through the float one, for the total
 * error. The tuned one is fed the quantized results layer by layer, for what each layer adds, and
 * then runs once for each layer with only that addition, for what it does to the outputs.
 */
#include "analysis/errors.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "cpu/element.h"
#include "quant/rounding.h"

/* The last step takes a run for each layer, so it gets about this many, in 2 to 32 samples. */
#define HARM_RUNS 512

struct probe {
	struct zdpu_layer_error error;
	float *values; /* of the quantized graph, and then the error that this layer adds */
	double *harm;  /* for each output, or for each group of the judge */
};

struct meter {
	const struct zdpu_graph *source, *exact, *tuned, *quantized;
	struct zdpu_interpreter *on_source, *on_exact, *on_tuned, *on_quantized;
	struct zdpu_errors *errors;
	struct zdpu_error *err;
	struct zdpu_arena arena;

	ZDPU_VEC(struct probe) probes;
	struct probe **of_exact, **of_quantized; /* by tensor */
	const struct probe *injected;
	const void **inputs;
	void **outputs; /* of the source, and then of the tuned graph, undisturbed */
	double *harm_signal;
};

static int compare_probes(const void *a, const void *b)
{
	return strcmp(((const struct probe *)a)->error.exact->name,
		      ((const struct probe *)b)->error.exact->name);
}

static int add_probe(struct meter *m, const struct zdpu_tensor *tensor)
{
	if (tensor->dtype != ZDPU_FLOAT32)
		return 0;
	return zdpu_vec_push(&m->probes, (struct probe){ .error.exact = tensor }, m->err);
}

static size_t harm_count(const struct meter *m)
{
	return m->errors->judge ? m->errors->judge->groups.count : m->exact->outputs.count;
}

static int match(struct meter *m, const struct zdpu_node *node)
{
	const struct zdpu_tensor *result = node->outputs[0];
	bool converts = node->op == ZDPU_OP_CONVERT && node->inputs[0]->dtype == ZDPU_FLOAT32;
	/* A conversion has the name that its input had, which placing may have changed since. */
	const struct zdpu_tensor named = { .name = converts ? node->name : result->name };
	const struct probe key = { .error.exact = &named };
	struct probe *probe =
		bsearch(&key, m->probes.items, m->probes.count, sizeof(key), compare_probes);

	if (!probe || probe->values ||
	    !zdpu_shape_equal(&probe->error.exact->shape, &result->shape))
		return 0;
	probe->error.quantized = result;
	probe->values =
		zdpu_arena_alloc(&m->arena, zdpu_tensor_elements(result), sizeof(float), m->err);
	probe->harm = zdpu_arena_alloc(&m->arena, harm_count(m), sizeof(double), m->err);
	m->of_exact[probe->error.exact->id] = m->of_quantized[result->id] = probe;
	return probe->values && probe->harm ? 0 : m->err->code;
}

static int find_probes(struct meter *m)
{
	zdpu_vec_for_each(port, &m->exact->inputs)
		if (add_probe(m, port->tensor))
			return m->err->code;
	zdpu_for_each_node(node, m->exact)
		for (int i = 0; i < node->output_count; i++)
			if (add_probe(m, node->outputs[i]))
				return m->err->code;
	if (!m->probes.count)
		return 0;
	qsort(m->probes.items, m->probes.count, sizeof(struct probe), compare_probes);
	zdpu_for_each_node(node, m->quantized)
		if (node->output_count && node->outputs[0]->dtype == ZDPU_FIX8 && match(m, node))
			return m->err->code;
	return 0;
}

/* One graph may play several parts, and its kernels are then made once. */
static struct zdpu_interpreter *interpreter_of(const struct meter *m,
					       const struct zdpu_graph *graph,
					       const struct zdpu_quant_options *options)
{
	if (graph == m->tuned)
		return zdpu_interpreter_fork(m->on_tuned, options->custom_context, m->err);
	return zdpu_quant_interpreter(graph, options, m->err);
}

static int prepare(struct meter *m, const struct zdpu_quant_options *options)
{
	size_t outputs = m->exact->outputs.count;
	struct zdpu_error *err = m->err;

	m->of_exact = zdpu_arena_alloc(&m->arena, m->exact->tensor_ids, sizeof(void *), err);
	m->of_quantized =
		zdpu_arena_alloc(&m->arena, m->quantized->tensor_ids, sizeof(void *), err);
	m->inputs = zdpu_arena_alloc(&m->arena, m->exact->inputs.count, sizeof(void *), err);
	m->outputs = zdpu_arena_alloc(&m->arena, outputs, sizeof(void *), err);
	m->harm_signal = zdpu_arena_alloc(&m->arena, outputs, sizeof(double), err);
	m->errors->outputs = zdpu_calloc(outputs, sizeof(*m->errors->outputs), err);
	if (!m->of_exact || !m->of_quantized || !m->inputs || !m->outputs || !m->harm_signal ||
	    !m->errors->outputs)
		return err->code;
	for (size_t i = 0; i < outputs; i++) {
		m->outputs[i] = zdpu_arena_alloc(
			&m->arena, zdpu_tensor_bytes(m->exact->outputs.items[i].tensor), 1, err);
		if (!m->outputs[i])
			return err->code;
	}
	m->on_tuned = zdpu_quant_interpreter(m->tuned, options, err);
	m->on_source = m->on_tuned ? interpreter_of(m, m->source, options) : NULL;
	m->on_exact = m->on_source ? interpreter_of(m, m->exact, options) : NULL;
	m->on_quantized = m->on_exact ? zdpu_quant_interpreter(m->quantized, options, err) : NULL;
	return m->on_quantized ? find_probes(m) : err->code;
}

static void add_energy(struct zdpu_energy *energy, const float *exact, const float *other,
		       int64_t count)
{
	struct zdpu_energy sum = *energy;

	for (int64_t i = 0; i < count; i++) {
		double error = (double)other[i] - exact[i];

		sum.signal += (double)exact[i] * exact[i];
		sum.noise += error * error;
	}
	*energy = sum;
}

/* How output @index of @interpreter differs from the one in m->outputs. */
static struct zdpu_energy output_energy(const struct meter *m,
					const struct zdpu_interpreter *interpreter, size_t index)
{
	const struct zdpu_tensor *tensor = m->exact->outputs.items[index].tensor;
	const void *other = zdpu_interpreter_output(interpreter, index);
	int64_t count = zdpu_tensor_elements(tensor);
	struct zdpu_energy energy = { 0 };

	if (tensor->dtype == ZDPU_FLOAT32) {
		add_energy(&energy, m->outputs[index], other, count);
		return energy;
	}
	for (int64_t i = 0; i < count; i++)
		add_energy(&energy, &(float){ (float)zdpu_load_real(tensor, m->outputs[index], i) },
			   &(float){ (float)zdpu_load_real(tensor, other, i) }, 1);
	return energy;
}

static int keep_quantized(void *context, const struct zdpu_tensor *tensor, void *data,
			  struct zdpu_error *err)
{
	const struct probe *probe = ((struct meter *)context)->of_quantized[tensor->id];
	float step = ldexpf(1, -tensor->position);

	for (int64_t i = 0, count = probe ? zdpu_tensor_elements(tensor) : 0; i < count; i++)
		probe->values[i] = (float)((const int8_t *)data)[i] * step;
	return 0;
}

static void measure_added(struct probe *probe, const float *exact)
{
	int64_t count = zdpu_tensor_elements(probe->error.exact), outside = 0;
	float scale = ldexpf(1, probe->error.quantized->position);

	add_energy(&probe->error.added, exact, probe->values, count);
	for (int64_t i = 0; i < count; i++) {
		float steps = exact[i] * scale, miss = (steps - zdpu_nearest_level(steps)) / scale;

		outside += steps > INT8_MAX + 0.5f || steps < INT8_MIN - 0.5f;
		probe->error.rounding += (double)miss * miss;
	}
	probe->error.saturated += (double)outside / (double)zdpu_max(count, 1);
}

static int measure_total(void *context, const struct zdpu_tensor *tensor, void *data,
			 struct zdpu_error *err)
{
	struct probe *probe = ((struct meter *)context)->of_exact[tensor->id];

	if (probe)
		add_energy(&probe->error.total, data, probe->values, zdpu_tensor_elements(tensor));
	if (probe && !tensor->producer)
		measure_added(probe, data);
	return 0;
}

static int follow_quantized(void *context, const struct zdpu_tensor *tensor, void *data,
			    struct zdpu_error *err)
{
	struct probe *probe = ((struct meter *)context)->of_exact[tensor->id];
	float *exact = data;

	if (!probe || !tensor->producer)
		return 0;
	measure_added(probe, exact);
	for (int64_t i = 0, count = zdpu_tensor_elements(tensor); i < count; i++) {
		float quantized = probe->values[i];

		probe->values[i] -= exact[i];
		exact[i] = quantized;
	}
	return 0;
}

static int inject(void *context, const struct zdpu_tensor *tensor, void *data,
		  struct zdpu_error *err)
{
	const struct probe *probe = ((struct meter *)context)->injected;

	if (tensor->id == probe->error.exact->id && tensor->producer)
		for (int64_t i = 0, count = zdpu_tensor_elements(tensor); i < count; i++)
			((float *)data)[i] += probe->values[i];
	return 0;
}

/* Runs the float graph. Of its inputs, all are rounded, or just the one that is @only's. */
static int run_disturbed(struct meter *m, void *const *inputs, const struct probe *only,
			 zdpu_observer_fn *observer)
{
	for (size_t i = 0; i < m->exact->inputs.count; i++) {
		const struct probe *probe = m->of_exact[m->exact->inputs.items[i].tensor->id];

		m->inputs[i] = probe && (!only || probe == only) ? probe->values : inputs[i];
	}
	m->injected = only;
	return zdpu_interpreter_run(m->on_tuned, m->inputs, NULL, observer, m, m->err);
}

static int measure_harm(struct meter *m, void *const *inputs)
{
	if (zdpu_interpreter_run(m->on_tuned, (const void *const *)inputs, m->outputs, NULL, NULL,
				 m->err))
		return m->err->code;
	zdpu_vec_for_each(probe, &m->probes) {
		if (!probe->error.added.noise)
			continue;
		if (run_disturbed(m, inputs, probe, inject))
			return m->err->code;
		if (m->errors->judge)
			zdpu_judge_add_errors(m->errors->judge, m->outputs, m->on_tuned,
					      probe->harm);
		for (size_t i = 0; !m->errors->judge && i < m->exact->outputs.count; i++)
			probe->harm[i] += output_energy(m, m->on_tuned, i).noise;
	}
	return 0;
}

static int measure_sample(struct meter *m, void *const *inputs, bool with_harm)
{
	const void *const *given = (const void *const *)inputs;

	if (zdpu_interpreter_run(m->on_quantized, given, NULL, keep_quantized, m, m->err) ||
	    zdpu_interpreter_run(m->on_source, given, m->outputs, NULL, NULL, m->err))
		return m->err->code;
	for (size_t i = 0; i < m->exact->outputs.count; i++) {
		struct zdpu_energy energy = output_energy(m, m->on_quantized, i);

		m->errors->outputs[i].signal += energy.signal;
		m->errors->outputs[i].noise += energy.noise;
		m->harm_signal[i] += with_harm ? energy.signal : 0;
	}
	if (zdpu_interpreter_run(m->on_exact, given, NULL, measure_total, m, m->err) ||
	    run_disturbed(m, inputs, NULL, follow_quantized))
		return m->err->code;
	return with_harm ? measure_harm(m, inputs) : 0;
}

static int compare_harm(const void *a, const void *b)
{
	const struct zdpu_layer_error *x = a, *y = b;
	double own = x->added.noise * y->added.signal - y->added.noise * x->added.signal;

	if (x->harm != y->harm)
		return x->harm > y->harm ? -1 : 1;
	if (own < 0 || own > 0)
		return own > 0 ? -1 : 1;
	return (x->exact->id > y->exact->id) - (x->exact->id < y->exact->id);
}

/* Layers that make the result infinite share the blame between them. */
static void share_loss(struct meter *m, size_t group)
{
	double total = 0;

	zdpu_vec_for_each(probe, &m->probes)
		if (probe->harm)
			total += probe->harm[group] = fmin(probe->harm[group], FLT_MAX);
	zdpu_vec_for_each(probe, &m->probes)
		if (probe->harm && total > 0)
			probe->error.harm += m->errors->losses[group] * probe->harm[group] / total;
}

static int rank(struct meter *m, size_t samples)
{
	struct zdpu_errors *errors = m->errors;

	for (size_t i = 0; errors->judge && i < harm_count(m); i++)
		share_loss(m, i);
	zdpu_vec_for_each(probe, &m->probes) {
		if (!(probe->error.added.noise > 0))
			continue;
		for (size_t i = 0; !errors->judge && i < m->exact->outputs.count; i++)
			if (isfinite(probe->harm[i] / m->harm_signal[i]))
				probe->error.harm += probe->harm[i] / m->harm_signal[i];
		probe->error.saturated /= (double)samples;
		if (zdpu_vec_push(&errors->layers, probe->error, m->err))
			return m->err->code;
	}
	if (errors->layers.count)
		qsort(errors->layers.items, errors->layers.count, sizeof(*errors->layers.items),
		      compare_harm);
	return 0;
}

int zdpu_measure_errors(struct zdpu_errors *errors, const struct zdpu_graph *source,
			const struct zdpu_float_forms *floats, const struct zdpu_graph *quantized,
			struct zdpu_sampler *samples, const struct zdpu_quant_options *options,
			struct zdpu_error *err)
{
	struct meter m = { .source = source,
			   .exact = floats->exact,
			   .tuned = floats->tuned,
			   .quantized = quantized,
			   .errors = errors,
			   .err = err };
	int64_t harm_samples = zdpu_clamp(HARM_RUNS / (int64_t)(m.exact->node_count + 1), 2, 32);
	size_t stride = zdpu_ceil_div((int64_t)samples->count, harm_samples);
	int ret = prepare(&m, options);

	for (size_t i = 0; !ret && i < samples->count; i++) {
		ret = zdpu_sampler_read(samples, i, err);
		if (!ret && measure_sample(&m, samples->inputs, i % stride == 0))
			ret = zdpu_sampler_blame(samples, i, err);
		zdpu_quant_progress(options, "comparing layers", i + 1, samples->count);
	}
	if (!ret)
		ret = rank(&m, samples->count);
	zdpu_interpreter_del(m.on_source);
	zdpu_interpreter_del(m.on_exact);
	zdpu_interpreter_del(m.on_tuned);
	zdpu_interpreter_del(m.on_quantized);
	zdpu_vec_fini(&m.probes);
	zdpu_arena_fini(&m.arena);
	return ret;
}

void zdpu_errors_fini(struct zdpu_errors *errors)
{
	zdpu_vec_fini(&errors->layers);
	free(errors->outputs);
	errors->outputs = NULL;
}
