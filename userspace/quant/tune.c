// SPDX-License-Identifier: MIT
/*
 * Runs the float model and the quantized one side by side, a node at a time, on as many samples as
 * a fixed amount of memory holds. Each layer is thus corrected for the error that really reaches
 * it, after the corrections of all the layers before.
 */
#include <math.h>
#include <string.h>

#include "cpu/rounding.h"
#include "dpu/positions.h"
#include "quant/curves.h"
#include "quant/finetune.h"
#include "quant/lanes.h"
#include "quant/remedies.h"
#include "quant/rounding.h"
#include "quant/twins.h"

#define MEMORY_BUDGET (INT64_C(256) << 20)
#define MAX_SAMPLES 128
/* If it holds fewer than this, as of a detector's large pictures, it may be so many times as large.
 */
#define WANTED_SAMPLES 26
#define MOST_BUDGETS 3
/* Weights that are fitted to fewer learn to damp what those lack, such as a detector's objects. */
#define REPRESENTATIVE 16
/* The most that a layer makes up for of a lost signal, and the values it takes to do half. */
#define MOST_FADING 0.1
#define FADING_DOUBT 200
/* In a map of scores few logits are above this. It takes so many to believe half their error. */
#define HIGH_LOGIT (-2.5f)
#define HIGH_ONE_IN 20
#define SCORE_DOUBT 10
/* Fine-tuning fits far more numbers, and gets this many times the memory and the samples. */
#define FINETUNE_ALLOWANCE 4

enum side {
	EXACT,
	ROUNDED,
	SIDES
};

/* A tensor for all the samples. */
struct held {
	char *values[SIDES];
	size_t last_reader; /* the id of that node */
};

struct tuner {
	struct zdpu_quantizer *q;
	struct held *held; /* by tensor */
	size_t samples;

	/* The node being run, as one side has it. */
	struct zdpu_node variant;
	struct zdpu_tensor *constants, **inputs;
	const void **in;
	void **out;
};

static size_t bytes_held(const struct tuner *t, const struct zdpu_tensor *tensor)
{
	return t->samples * zdpu_tensor_bytes(tensor);
}

static float *floats_held(const struct tuner *t, const struct zdpu_tensor *tensor, enum side side)
{
	return (float *)t->held[tensor->id].values[side];
}

static bool is_last_read(const struct tuner *t, const struct zdpu_node *node, int index)
{
	return !node->inputs[index]->data &&
	       t->held[node->inputs[index]->id].last_reader == node->id;
}

static void count_samples(struct tuner *t)
{
	int allowance = t->q->options->flags & ZDPU_QUANTIZE_FINETUNE ? FINETUNE_ALLOWANCE : 1;
	int64_t live = 0, peak = 1, budget;

	zdpu_for_each_node(node, t->q->graph)
		for (int i = 0; i < node->input_count; i++)
			t->held[node->inputs[i]->id].last_reader = node->id;
	zdpu_vec_for_each(port, &t->q->graph->inputs)
		live += (int64_t)zdpu_tensor_bytes(port->tensor);
	zdpu_for_each_node(node, t->q->graph) {
		for (int i = 0; i < node->output_count; i++)
			live += (int64_t)zdpu_tensor_bytes(node->outputs[i]);
		peak = zdpu_max(peak, live);
		for (int i = 0; i < node->input_count; i++)
			if (is_last_read(t, node, i) &&
			    (!i || node->inputs[i] != node->inputs[i - 1]))
				live -= (int64_t)zdpu_tensor_bytes(node->inputs[i]);
	}
	budget = zdpu_clamp(peak * SIDES * WANTED_SAMPLES, MEMORY_BUDGET,
			    MOST_BUDGETS * MEMORY_BUDGET);
	t->samples = zdpu_clamp(
		allowance * budget / (SIDES * peak), 1,
		zdpu_min((int64_t)allowance * MAX_SAMPLES, (int64_t)t->q->samples.count));
}

static int hold(struct tuner *t, const struct zdpu_tensor *tensor)
{
	for (int side = 0; side < SIDES; side++) {
		t->held[tensor->id].values[side] = zdpu_calloc(bytes_held(t, tensor), 1, t->q->err);
		if (!t->held[tensor->id].values[side])
			return t->q->err->code;
	}
	return 0;
}

static void release(struct held *held)
{
	for (int side = 0; side < SIDES; side++) {
		free(held->values[side]);
		held->values[side] = NULL;
	}
}

/* Does to a new result what each model's quantization does. */
static void round_to_position(const struct tuner *t, const struct zdpu_tensor *tensor)
{
	const struct zdpu_quant_tensor *state = zdpu_state(t->q, tensor);
	int64_t count = zdpu_tensor_elements(tensor);

	for (size_t i = 0; state->recorded && i < t->samples; i++) {
		zdpu_clamp_to_range(t->q, tensor, floats_held(t, tensor, EXACT) + i * count);
		/* Made-up samples leave the range far more often than real ones will. */
		if (!t->q->options->calibration)
			zdpu_clamp_to_range(t->q, tensor,
					    floats_held(t, tensor, ROUNDED) + i * count);
	}
	if (state->wanted && !zdpu_is_two_terms(t->q, tensor))
		zdpu_round_activation(floats_held(t, tensor, ROUNDED), (int64_t)t->samples * count,
				      state->position);
}

static int read_samples(struct tuner *t)
{
	const struct zdpu_graph *graph = t->q->graph;
	struct zdpu_sampler *samples = &t->q->samples;

	zdpu_vec_for_each(port, &graph->inputs)
		if (hold(t, port->tensor))
			return t->q->err->code;
	for (size_t n = 0; n < t->samples; n++) {
		if (zdpu_sampler_read(samples, n * samples->count / t->samples, t->q->err))
			return t->q->err->code;
		for (size_t i = 0; i < graph->inputs.count; i++) {
			const struct zdpu_tensor *input = graph->inputs.items[i].tensor;
			size_t bytes = zdpu_tensor_bytes(input);

			for (int side = 0; side < SIDES; side++)
				memcpy(t->held[input->id].values[side] + n * bytes,
				       samples->inputs[i], bytes);
		}
	}
	zdpu_vec_for_each(port, &graph->inputs)
		round_to_position(t, port->tensor);
	return 0;
}

/* Makes the variant @node, with the rounded values of the first @rounded of its inputs. */
static void vary(struct tuner *t, const struct zdpu_node *node, int rounded)
{
	t->variant = *node;
	t->variant.inputs = t->inputs;
	for (int i = 0; i < node->input_count; i++) {
		struct zdpu_blob *values = zdpu_state(t->q, node->inputs[i])->rounded;

		t->inputs[i] = node->inputs[i];
		if (i < rounded && values && zdpu_reads_quantized(t->q, node, i)) {
			t->constants[i] = *node->inputs[i];
			t->constants[i].data = values;
			t->inputs[i] = &t->constants[i];
		}
	}
}

static int run_sample(struct tuner *t, const struct zdpu_kernel *kernel, void *scratch,
		      enum side side, size_t sample)
{
	const struct zdpu_quant_options *options = t->q->options;
	const struct zdpu_node *node = &t->variant;

	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_tensor *x = node->inputs[i];

		t->in[i] = x->data ? x->data->data :
				     t->held[x->id].values[side] + sample * zdpu_tensor_bytes(x);
	}
	for (int i = 0; i < node->output_count; i++)
		t->out[i] = t->held[node->outputs[i]->id].values[side] +
			    sample * zdpu_tensor_bytes(node->outputs[i]);
	if (!kernel)
		return options->custom(options->custom_context, node, t->in, t->out, t->q->err);
	return zdpu_kernel_run(kernel, t->in, t->out, scratch, options->pool, t->q->err);
}

static int run_variant(struct tuner *t, enum side side)
{
	unsigned int threads = zdpu_pool_threads(t->q->options->pool);
	struct zdpu_kernel *kernel = NULL;
	void *scratch = NULL;
	int ret = 0;

	if (t->variant.op != ZDPU_OP_CUSTOM) {
		kernel = zdpu_kernel_new(&t->variant, zdpu_simd_best(), t->q->err);
		scratch = kernel ? zdpu_calloc(zdpu_kernel_scratch(kernel, threads), 1, t->q->err) :
				   NULL;
		ret = scratch ? 0 : t->q->err->code;
	}
	for (size_t sample = 0; !ret && sample < t->samples; sample++)
		ret = run_sample(t, kernel, scratch, side, sample);
	free(scratch);
	zdpu_kernel_del(kernel);
	return ret;
}

/* The sums of a layer, before its activation and with its bias in float. */
static int run_sums(struct tuner *t, const struct zdpu_node *layer, enum side side, bool rounded)
{
	vary(t, layer, rounded ? 2 : 0);
	t->variant.attrs.act = ZDPU_ACT_NONE;
	return run_variant(t, side);
}

/* The sums that an activation lets through unchanged. */
static struct zdpu_interval open_range(enum zdpu_activation act)
{
	return (struct zdpu_interval){ act == ZDPU_ACT_NONE ? -INFINITY : 0,
				       act == ZDPU_ACT_RELU6 ? 6 : INFINITY };
}

/* Whether @node lets next to nothing of a negative input through. */
static bool rectifies(const struct zdpu_node *node)
{
	return zdpu_is_gated(node) || node->op == ZDPU_OP_RELU || node->op == ZDPU_OP_ELU ||
	       node->op == ZDPU_OP_SOFTPLUS || (node->op == ZDPU_OP_CLIP && node->attrs.alpha == 0);
}

/*
 * The sums whose mean is to be matched. Those that an activation discards must not count: a small
 * loss of signal raises them, the correction would lower the rest, and the loss would compound.
 */
static struct zdpu_interval matched_range(const struct zdpu_node *layer)
{
	const struct zdpu_tensor *result = layer->outputs[0];
	bool rectified = !result->output_count && !layer->attrs.act &&
			 zdpu_tensor_elements(result) > zdpu_channels(result);

	zdpu_for_each_use(use, result)
		rectified &= rectifies(use->node);
	return open_range(rectified ? ZDPU_ACT_RELU : layer->attrs.act);
}

/* Adds @offsets, which may be NULL, and applies the activation. */
static void finish_sums(const struct tuner *t, const struct zdpu_node *layer, enum side side,
			const float *offsets)
{
	const struct zdpu_tensor *result = layer->outputs[0];
	int64_t channels = zdpu_channels(result),
		count = (int64_t)t->samples * zdpu_tensor_elements(result);
	float slope = layer->attrs.act == ZDPU_ACT_LEAKY ? ZDPU_LEAKY_SLOPE : 0;
	struct zdpu_interval open = open_range(layer->attrs.act);
	float *sums = floats_held(t, result, side);

	for (int64_t row = 0; row < count; row += channels) {
		for (int64_t c = 0; c < channels; c += ZDPU_QUAD) {
			zdpu_quad sum = zdpu_quad_load(sums + row + c, channels - c);

			if (offsets)
				sum += zdpu_quad_load(offsets + c, channels - c);
			sum = zdpu_quad_select(sum > open.high, zdpu_quad_of(open.high), sum);
			sum = zdpu_quad_select(sum < open.low, sum * slope, sum);
			zdpu_quad_store(sums + row + c, sum, channels - c);
		}
	}
}

/* The error of one channel, with the moments over samples that tell how well it is known. */
struct drift {
	double sum, count;
	double sum_squares, cross, count_squares;
};

static void measure_sample(const struct tuner *t, const struct zdpu_node *layer, size_t sample,
			   float *restrict sums, float *restrict counts)
{
	const struct zdpu_tensor *result = layer->outputs[0];
	int64_t channels = zdpu_channels(result), count = zdpu_tensor_elements(result);
	const float *exact = floats_held(t, result, EXACT) + sample * count;
	const float *rounded = floats_held(t, result, ROUNDED) + sample * count;
	struct zdpu_interval open = matched_range(layer);

	memset(sums, 0, channels * sizeof(*sums));
	memset(counts, 0, channels * sizeof(*counts));
	for (int64_t row = 0; row < count; row += channels) {
		for (int64_t c = 0; c < channels; c += ZDPU_QUAD) {
			int64_t left = channels - c;
			zdpu_quad wanted = zdpu_quad_load(exact + row + c, left);
			zdpu_quad error = wanted - zdpu_quad_load(rounded + row + c, left);
			zdpu_quad passes =
				zdpu_quad_select((wanted > open.low) & (wanted < open.high),
						 zdpu_quad_of(1), zdpu_quad_of(0));

			zdpu_quad_store(sums + c, zdpu_quad_load(sums + c, left) + passes * error,
					left);
			zdpu_quad_store(counts + c, zdpu_quad_load(counts + c, left) + passes,
					left);
		}
	}
}

static double variance_of_mean(const struct drift *d)
{
	double mean = d->sum / d->count, scatter;

	scatter = d->sum_squares - 2 * mean * d->cross + mean * mean * d->count_squares;
	/* What a single sample shows may be chance, all of it. */
	if (d->count_squares >= d->count * d->count)
		return mean * mean / sqrt(d->count);
	return fmax(scatter, 0) / (d->count * d->count - d->count_squares);
}

/* The mean error of each channel where it is open, shrunk as far as it may be chance. */
static void estimate_drift(const struct tuner *t, const struct zdpu_node *layer,
			   struct drift *drifts, float *offsets, float *scratch)
{
	int64_t channels = zdpu_channels(layer->outputs[0]);
	double spread = 0, weights = 0;

	for (size_t sample = 0; sample < t->samples; sample++) {
		measure_sample(t, layer, sample, offsets, scratch);
		for (int64_t c = 0; c < channels; c++) {
			drifts[c].sum += offsets[c];
			drifts[c].count += scratch[c];
			drifts[c].sum_squares += (double)offsets[c] * offsets[c];
			drifts[c].cross += (double)offsets[c] * scratch[c];
			drifts[c].count_squares += (double)scratch[c] * scratch[c];
		}
	}
	for (const struct drift *d = drifts; d < drifts + channels; d++) {
		if (d->count > 0)
			spread += d->sum * d->sum / d->count - d->count * variance_of_mean(d);
		weights += d->count;
	}
	spread /= weights;
	for (int64_t c = 0; c < channels; c++) {
		const struct drift *d = &drifts[c];
		double offset = d->sum / d->count * spread / (spread + variance_of_mean(d));

		offsets[c] = spread > 0 && isfinite((float)offset) ? (float)offset : 0;
	}
}

/*
 * In a detector's map of logits only the few high ones matter, and noise lowers those more than the
 * rest. Returns by how much they fall short after @offsets, or 0 for any other layer.
 */
static float score_shortfall(const struct tuner *t, const struct zdpu_node *layer,
			     const float *offsets)
{
	const struct zdpu_tensor *result = layer->outputs[0];
	const float *exact = floats_held(t, result, EXACT),
		    *rounded = floats_held(t, result, ROUNDED);
	int64_t count = (int64_t)t->samples * zdpu_tensor_elements(result), high = 0;
	const float *gains = zdpu_state(t->q, result)->gains;
	int64_t channels = zdpu_channels(result);
	double sum = 0;

	if (isfinite(matched_range(layer).low) || zdpu_tensor_elements(result) == channels ||
	    !gains || gains[0] != 1)
		return 0;
	for (int64_t row = 0; row < count; row += channels) {
		for (int64_t c = 0; c < channels; c++) {
			float error = exact[row + c] - rounded[row + c] - offsets[c];

			if (exact[row + c] < HIGH_LOGIT)
				continue;
			sum += fminf(fmaxf(error, -1), 1);
			high++;
		}
	}
	return high < count / HIGH_ONE_IN ? (float)(sum / (double)(high + SCORE_DOUBT)) : 0;
}

static bool corrects_bias(const struct zdpu_quantizer *q, const struct zdpu_node *layer)
{
	return !(q->options->flags & ZDPU_QUANTIZE_NO_BIAS_CORRECTION) && layer->input_count > 2 &&
	       layer->inputs[2]->data && zdpu_sole_user(layer->inputs[2]);
}

/* The bias with which the unrounded weights would give the mean that @bias gives the rounded. */
static int keep_tuned_bias(struct zdpu_quantizer *q, const struct zdpu_node *layer,
			   const float *bias)
{
	const struct zdpu_quant_tensor *weights = zdpu_state(q, layer->inputs[1]);
	const struct zdpu_channel *in = zdpu_state(q, layer->inputs[0])->channels;
	const float *aimed = (weights->tuned ?: layer->inputs[1]->data)->data;
	const float *rounded = weights->rounded->data;
	struct zdpu_weight_layout w = zdpu_weight_layout(layer);
	struct zdpu_blob *tuned = zdpu_blob_copy(bias, w.rows * sizeof(*bias), q->err);

	if (!tuned)
		return q->err->code;
	zdpu_state(q, layer->inputs[2])->tuned = tuned;
	for (int64_t row = 0; in && layer->op != ZDPU_OP_CONV_TRANSPOSE && row < w.rows; row++)
		for (int64_t tap = 0; tap < w.taps; tap++)
			for (int64_t c = zdpu_first_column(&w, row), end = c + w.columns; c < end;
			     c++)
				((float *)tuned->data)[row] += (*rounded++ - *aimed++) * in[c].mean;
	return 0;
}

/* Moves the bias by @offsets, and leaves in them how far it moved once it was rounded. */
static int move_bias(struct zdpu_quantizer *q, const struct zdpu_node *layer, float *offsets)
{
	struct zdpu_quant_tensor *state = zdpu_state(q, layer->inputs[2]);
	const float *exact = zdpu_floats(layer->inputs[2]);
	int64_t count = zdpu_channels(layer->outputs[0]);
	float *bias;

	if (!state->rounded)
		state->rounded = zdpu_blob_new(count * sizeof(*bias), q->err);
	if (!state->rounded)
		return q->err->code;
	bias = state->rounded->data;
	for (int64_t c = 0; c < count; c++)
		bias[c] = exact[c] + offsets[c];
	if (keep_tuned_bias(q, layer, bias))
		return q->err->code;
	if (state->wanted) {
		int sum = zdpu_state(q, layer->inputs[0])->position +
			  zdpu_state(q, layer->inputs[1])->position;

		state->position =
			zdpu_clamp_bias_position(zdpu_least_squares_position(bias, count), sum);
		if (!zdpu_has_second_term(q, layer, ZDPU_SPEC_TWO_TERM_WEIGHTS))
			zdpu_round_constant(bias, bias, count, state->position);
	}
	for (int64_t c = 0; c < count; c++)
		offsets[c] = bias[c] - exact[c];
	return 0;
}

/* Twins that are moved a quarter of a step apart each way have a sum with one more bit. */
static float dither(const struct zdpu_quantizer *q, const struct zdpu_tensor *result,
		    int64_t channel)
{
	if (!zdpu_has_twins(q, result))
		return 0;
	return ldexpf(channel % 2 ? 0.25f : -0.25f, -zdpu_state(q, result)->position);
}

static int correct_bias(struct tuner *t, const struct zdpu_node *layer)
{
	int64_t channels = zdpu_channels(layer->outputs[0]);
	struct drift *drifts = zdpu_calloc(channels, sizeof(*drifts), t->q->err);
	float *offsets = zdpu_calloc(channels, 2 * sizeof(*offsets), t->q->err);
	int ret = drifts && offsets ? run_sums(t, layer, ROUNDED, true) : t->q->err->code;
	float shortfall;

	if (!ret && drifts && offsets) {
		estimate_drift(t, layer, drifts, offsets, offsets + channels);
		shortfall = score_shortfall(t, layer, offsets);
		for (int64_t c = 0; c < channels; c++)
			offsets[c] += shortfall + dither(t->q, layer->outputs[0], c);
		ret = move_bias(t->q, layer, offsets);
		finish_sums(t, layer, ROUNDED, offsets);
	}
	free(drifts);
	free(offsets);
	return ret;
}

/* Sums for the regression of one channel's shortfall on its exact value. */
struct fading {
	double count, x, y, xx, xy;
};

static void measure_fading(const struct tuner *t, const struct zdpu_node *layer,
			   struct fading *sums)
{
	const struct zdpu_tensor *result = layer->outputs[0];
	const float *exact = floats_held(t, result, EXACT);
	const float *shortfall = floats_held(t, result, ROUNDED);
	int64_t channels = zdpu_channels(result);
	struct zdpu_interval open = matched_range(layer);

	for (int64_t row = 0; row < (int64_t)t->samples * zdpu_tensor_elements(result);
	     row += channels) {
		for (int64_t c = 0; c < channels; c++) {
			double passes = exact[row + c] > open.low && exact[row + c] < open.high;
			double x = passes * exact[row + c], y = passes * shortfall[row + c];

			sums[c].count += passes;
			sums[c].x += x;
			sums[c].y += y;
			sums[c].xx += x * x;
			sums[c].xy += x * y;
		}
	}
}

/*
 * Noise that passes an activation weakens the signal a little, and over many layers a detector's
 * scores fade. Each channel is boosted by what it has lost, as far as there are values to tell.
 */
static int find_boosts(const struct tuner *t, const struct zdpu_node *layer, float *boosts)
{
	int64_t channels = zdpu_channels(layer->outputs[0]);
	struct fading *sums = zdpu_calloc(channels, sizeof(*sums), t->q->err);

	if (!sums)
		return t->q->err->code;
	measure_fading(t, layer, sums);
	for (int64_t c = 0; c < channels; c++) {
		const struct fading *s = &sums[c];
		double lost = (s->xy - s->x * s->y / s->count) / (s->xx - s->x * s->x / s->count);

		lost = isfinite(lost) ? fmin(fmax(lost, -MOST_FADING), MOST_FADING) : 0;
		boosts[c] = (float)(1 / (1 - lost * s->count / (s->count + FADING_DOUBT)));
	}
	free(sums);
	return 0;
}

static int finetune(struct tuner *t, const struct zdpu_node *layer)
{
	const float *exact = floats_held(t, layer->outputs[0], EXACT);
	float *shortfall = floats_held(t, layer->outputs[0], ROUNDED), *boosts = NULL;
	struct zdpu_layer_data data = {
		.samples = t->samples,
		.inputs = floats_held(t, layer->inputs[0], ROUNDED),
		.shortfall = shortfall,
		.representative =
			t->samples >= zdpu_min(REPRESENTATIVE, (int64_t)t->q->samples.count),
		.centred = corrects_bias(t->q, layer),
	};
	int ret = run_sums(t, layer, ROUNDED, false);

	for (size_t i = 0; i < bytes_held(t, layer->outputs[0]) / sizeof(float); i++)
		shortfall[i] = exact[i] - shortfall[i];
	if (!ret && data.centred && !data.representative) {
		data.boosts = boosts =
			zdpu_calloc(zdpu_channels(layer->outputs[0]), sizeof(*boosts), t->q->err);
		ret = boosts ? find_boosts(t, layer, boosts) : t->q->err->code;
	}
	ret = ret ?: zdpu_finetune(t->q, layer, &data);
	free(boosts);
	return ret;
}

static bool is_tunable(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	return zdpu_role_of(node) == ZDPU_ROLE_LAYER && !node->inputs[0]->data &&
	       zdpu_owns_weights(q, node);
}

static int run_rounded(struct tuner *t, const struct zdpu_node *node)
{
	vary(t, node, node->input_count);
	return run_variant(t, ROUNDED);
}

/* Made-up samples and weights that were trained for their grid leave nothing to learn. */
static bool refits(const struct zdpu_quantizer *q)
{
	if (q->options->flags & ZDPU_QUANTIZE_FINETUNE)
		return true;
	return q->options->calibration && !q->learned &&
	       !(q->options->flags & ZDPU_QUANTIZE_NO_BIAS_CORRECTION);
}

static int tune_layer(struct tuner *t, const struct zdpu_node *layer)
{
	int ret = run_sums(t, layer, EXACT, false);

	if (!ret && refits(t->q) && layer->op != ZDPU_OP_CONV_TRANSPOSE)
		ret = finetune(t, layer);
	if (!ret)
		ret = corrects_bias(t->q, layer) ? correct_bias(t, layer) : run_rounded(t, layer);
	finish_sums(t, layer, EXACT, NULL);
	return ret;
}

static int tune_curve(struct tuner *t, const struct zdpu_node *curve)
{
	const struct zdpu_tensor *x = curve->inputs[0], *y = curve->outputs[0];
	int64_t count = (int64_t)t->samples * zdpu_tensor_elements(x);

	zdpu_scale_channels(t->q, x, floats_held(t, x, EXACT), count, true);
	if (run_variant(t, EXACT))
		return t->q->err->code;
	zdpu_scale_channels(t->q, y, floats_held(t, y, EXACT), count, false);
	if (!is_last_read(t, curve, 0))
		zdpu_scale_channels(t->q, x, floats_held(t, x, EXACT), count, false);
	return zdpu_tune_curve(t->q, curve, floats_held(t, x, ROUNDED), floats_held(t, y, ROUNDED),
			       count);
}

static int run_node(struct tuner *t, const struct zdpu_node *node)
{
	vary(t, node, 0);
	if (zdpu_ramps_of(t->q, node))
		return tune_curve(t, node);
	if (is_tunable(t->q, node))
		return tune_layer(t, node);
	return run_variant(t, EXACT) ?: run_rounded(t, node);
}

static int advance(struct tuner *t, const struct zdpu_node *node)
{
	for (int i = 0; i < node->output_count; i++)
		if (hold(t, node->outputs[i]))
			return t->q->err->code;
	if (run_node(t, node))
		return t->q->err->code;
	for (int i = 0; i < node->output_count; i++) {
		round_to_position(t, node->outputs[i]);
		if (!node->outputs[i]->uses)
			release(&t->held[node->outputs[i]->id]);
	}
	for (int i = 0; i < node->input_count; i++)
		if (is_last_read(t, node, i))
			release(&t->held[node->inputs[i]->id]);
	return 0;
}

static int tune(struct tuner *t)
{
	struct zdpu_quantizer *q = t->q;
	size_t layers = 0, done = 0;
	int64_t operands = 0;

	zdpu_for_each_node(node, q->graph) {
		operands = zdpu_max(operands, zdpu_max(node->input_count, node->output_count));
		layers += is_tunable(q, node) || zdpu_ramps_of(q, node);
	}
	t->constants = zdpu_arena_alloc(&q->arena, operands, sizeof(*t->constants), q->err);
	t->inputs = zdpu_arena_alloc(&q->arena, operands, sizeof(void *), q->err);
	t->in = zdpu_arena_alloc(&q->arena, operands, sizeof(void *), q->err);
	t->out = zdpu_arena_alloc(&q->arena, operands, sizeof(void *), q->err);
	count_samples(t);
	if (!t->constants || !t->inputs || !t->in || !t->out || read_samples(t))
		return q->err->code;
	for (const struct zdpu_node *node = q->graph->first; node && done < layers;
	     node = node->next) {
		if (advance(t, node))
			return q->err->code;
		if (is_tunable(q, node) || zdpu_ramps_of(q, node))
			zdpu_quant_progress(q->options, "correcting layers", ++done, layers);
	}
	return 0;
}

int zdpu_tune(struct zdpu_quantizer *q)
{
	unsigned int flags = q->options->flags;
	struct tuner t = { .q = q };
	int ret;

	if (!q->samples.count ||
	    (flags & ZDPU_QUANTIZE_NO_BIAS_CORRECTION && !(flags & ZDPU_QUANTIZE_FINETUNE)))
		return 0;
	t.held = zdpu_arena_alloc(&q->arena, q->tensor_count, sizeof(*t.held), q->err);
	if (!t.held)
		return q->err->code;
	ret = tune(&t);
	for (size_t id = 0; id < q->tensor_count; id++)
		release(&t.held[id]);
	return ret;
}
