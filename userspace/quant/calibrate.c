// SPDX-License-Identifier: MIT
/* Statistics of the activations, gathered in two passes over the samples. */
#include <float.h>
#include <math.h>

#include "quant/curves.h"

/* Rows are summed in float this many at a time, and those sums in double. */
#define ROWS_PER_SUM 256
/* A channel's chance to exceed the tensor's peak goes with this power of its own. */
#define CROWD_ORDER 8
/* When it does, so does a patch of the map: about one pixel in so many, and at most so many. */
#define CLUSTER 32
#define LANES 8
/* The tail that is assumed, with the weight of so many channels, and the most that is believed. */
#define USUAL_TAIL 0.1
#define PRIOR_CHANNELS 4
#define LONGEST_TAIL 0.3
/* A channel is quiet below this share of the average peak. */
#define QUIET 0.4
/* The share of the tail that the whole tensor leaves room for. Gains see to the rest. */
#define COMMON_TAIL 0.6
#define MADE_UP_MARGIN 1.5
/* A tail of scores is long if it reaches this many times as far as nine tenths of them do. */
#define LONG_TAIL 4
#define BULK 0.9
/* Beyond this, a sigmoid tells no logit from another. */
#define LEAST_LOGIT 8

struct channel_sums {
	double sum, squares, active;
	float low, high;
	struct zdpu_interval latest; /* in the sample being run */
	float highest[2];	     /* the peaks of the two samples that have the largest */
};

struct measurement {
	struct zdpu_quantizer *q;
	struct channel_sums **sums; /* by tensor */
};

struct lanes {
	float low[LANES], high[LANES], sum[LANES], squares[LANES], active[LANES];
};

static inline void add_row(struct lanes *restrict lanes, const float *restrict row, int width)
{
	for (int i = 0; i < width; i++) {
		lanes->low[i] = row[i] < lanes->low[i] ? row[i] : lanes->low[i];
		lanes->high[i] = row[i] > lanes->high[i] ? row[i] : lanes->high[i];
		lanes->sum[i] += row[i];
		lanes->squares[i] += row[i] * row[i];
		lanes->active[i] += row[i] != 0 ? 1.0f : 0.0f;
	}
}

/* Returns false if a sum is not finite, so that the values need a closer look. */
static bool add_rows(struct channel_sums *sums, const float *values, int64_t rows, int64_t count)
{
	bool finite = true;

	for (int64_t first = 0; first < count; first += LANES) {
		int width = (int)zdpu_min(count - first, LANES);
		struct lanes lanes = { 0 };

		for (int i = 0; i < width; i++)
			lanes.low[i] = lanes.high[i] = values[first + i];
		for (int64_t row = 0; row < rows; row++) {
			if (width == LANES)
				add_row(&lanes, values + row * count + first, LANES);
			else
				add_row(&lanes, values + row * count + first, width);
		}
		for (int i = 0; i < width; i++) {
			struct zdpu_interval *latest = &sums[first + i].latest;

			latest->low = fminf(latest->low, lanes.low[i]);
			latest->high = fmaxf(latest->high, lanes.high[i]);
			sums[first + i].sum += lanes.sum[i];
			sums[first + i].squares += lanes.squares[i];
			sums[first + i].active += lanes.active[i];
			finite &= isfinite(lanes.sum[i]);
		}
	}
	return finite;
}

static float heeded_peak(struct zdpu_interval seen, struct zdpu_interval heeded)
{
	return fmaxf(fabsf(fminf(fmaxf(seen.low, heeded.low), heeded.high)),
		     fabsf(fminf(fmaxf(seen.high, heeded.low), heeded.high)));
}

/* A sample that was given twice tells nothing new, so an equal peak does not count again. */
static void end_sample(struct channel_sums *sums, struct zdpu_interval heeded)
{
	float peak = heeded_peak(sums->latest, heeded);

	if (peak != sums->highest[0])
		sums->highest[1] = fmaxf(sums->highest[1], fminf(peak, sums->highest[0]));
	sums->highest[0] = fmaxf(sums->highest[0], peak);
	sums->low = fminf(sums->low, sums->latest.low);
	sums->high = fmaxf(sums->high, sums->latest.high);
}

static int observe_channels(void *context, const struct zdpu_tensor *tensor, void *data,
			    struct zdpu_error *err)
{
	const struct measurement *m = context;
	int64_t channels = zdpu_channels(tensor), rows = zdpu_tensor_elements(tensor) / channels;
	const float *values = data;
	const char *flaw;
	bool finite = true;

	if (!m->sums[tensor->id])
		return 0;
	zdpu_clamp_to_range(m->q, tensor, data);
	for (int64_t c = 0; c < channels; c++)
		m->sums[tensor->id][c].latest = (struct zdpu_interval){ FLT_MAX, -FLT_MAX };
	for (int64_t row = 0; row < rows; row += ROWS_PER_SUM)
		finite &= add_rows(m->sums[tensor->id], values + row * channels,
				   zdpu_min(rows - row, ROWS_PER_SUM), channels);
	for (int64_t c = 0; rows && c < channels; c++)
		end_sample(&m->sums[tensor->id][c], zdpu_state(m->q, tensor)->heeded);
	flaw = finite ? NULL : zdpu_find_non_finite(values, rows * channels);
	if (!flaw)
		return 0;
	return zdpu_fail(
		err, -EDOM,
		"tensor '%s' of node '%s' holds %s; check the preprocessing, or leave the nodes around it in float with a spec",
		tensor->name, tensor->producer ? tensor->producer->name : "", flaw);
}

static int run_samples(struct zdpu_quantizer *q, const struct zdpu_graph *graph, const char *stage,
		       zdpu_observer_fn *observer, void *context)
{
	struct zdpu_interpreter *interpreter = zdpu_quant_interpreter(graph, q->options, q->err);
	struct zdpu_sampler *samples = &q->samples;
	int ret = interpreter ? 0 : q->err->code;

	for (size_t i = 0; !ret && i < samples->count; i++) {
		ret = zdpu_sampler_read(samples, i, q->err);
		if (!ret && zdpu_interpreter_run(interpreter, (const void *const *)samples->inputs,
						 NULL, observer, context, q->err))
			ret = zdpu_sampler_blame(samples, i, q->err);
		zdpu_quant_progress(q->options, stage, i + 1, samples->count);
	}
	zdpu_interpreter_del(interpreter);
	return ret;
}

/* The inputs beyond which @node gives the same result, to well within a step of its output. */
static struct zdpu_interval heeded_by(const struct zdpu_quantizer *q, const struct zdpu_node *node)
{
	if (zdpu_ramps_of(q, node))
		return zdpu_curve_domain(node);
	switch (node->op) {
	case ZDPU_OP_RELU:
		return (struct zdpu_interval){ 0, INFINITY };
	case ZDPU_OP_CLIP:
		return (struct zdpu_interval){ node->attrs.alpha, node->attrs.beta };
	case ZDPU_OP_SIGMOID:
		return (struct zdpu_interval){ -7.9f, 7.9f };
	case ZDPU_OP_TANH:
		return (struct zdpu_interval){ -3.9f, 3.9f };
	case ZDPU_OP_HARD_SIGMOID:
		if (!zdpu_is_dpu_hard_sigmoid(&node->attrs))
			break;
		return (struct zdpu_interval){ -3, 3 };
	case ZDPU_OP_HARD_SWISH:
	case ZDPU_OP_GELU:
	case ZDPU_OP_GELU_TANH:
		return (struct zdpu_interval){ -3.9f, INFINITY };
	case ZDPU_OP_SILU:
	case ZDPU_OP_MISH:
		return (struct zdpu_interval){ -7.9f, INFINITY };
	default:
		if (zdpu_copies_values(node))
			return zdpu_state(q, node->outputs[0])->heeded;
	}
	return (struct zdpu_interval){ -INFINITY, INFINITY };
}

static void find_heeded(struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	struct zdpu_interval *heeded = &zdpu_state(q, tensor)->heeded;

	*heeded = tensor->output_count ? (struct zdpu_interval){ -INFINITY, INFINITY } :
					 (struct zdpu_interval){ 0, 0 };
	zdpu_for_each_use(use, tensor) {
		struct zdpu_interval needed = heeded_by(q, use->node);

		heeded->low = fminf(heeded->low, needed.low);
		heeded->high = fmaxf(heeded->high, needed.high);
	}
}

static int watch(struct measurement *m, const struct zdpu_tensor *tensor)
{
	struct zdpu_quant_tensor *state = zdpu_state(m->q, tensor);
	struct zdpu_quantizer *q = m->q;

	if (m->sums[tensor->id] || tensor->data || tensor->dtype != ZDPU_FLOAT32 ||
	    (!q->options->calibration && !state->channels))
		return 0;
	m->sums[tensor->id] = zdpu_arena_alloc(&q->arena, zdpu_channels(tensor),
					       sizeof(struct channel_sums), q->err);
	if (!m->sums[tensor->id])
		return q->err->code;
	for (int64_t c = 0; c < zdpu_channels(tensor); c++)
		m->sums[tensor->id][c] = (struct channel_sums){ .low = FLT_MAX, .high = -FLT_MAX };
	return state->channels ? 0 : zdpu_add_channels(q, tensor);
}

/* Whether the samples decide the range of a tensor. Made-up ones only narrow it. */
static bool is_counted(const struct zdpu_quantizer *q, const struct zdpu_quant_tensor *state)
{
	return q->options->calibration && !(q->learned && state->recorded);
}

/*
 * Hill's estimate of a tail, from how far each channel's best sample stands above its second best.
 * It is 3% for a map of edges, and ten times that deep in a classifier, where a channel may wait
 * for its one kind of picture. Quiet channels count less, as they will get room to wake anyway.
 */
static float estimate_tail(const struct channel_sums *sums, int64_t channels)
{
	double level = 0, sum = USUAL_TAIL * PRIOR_CHANNELS, count = PRIOR_CHANNELS;

	for (int64_t c = 0; c < channels; c++)
		level += QUIET * sums[c].highest[0] / (double)channels;
	for (int64_t c = 0; c < channels; c++) {
		if (!(sums[c].highest[1] > 0))
			continue;
		sum += log(hypot(sums[c].highest[0], level) / hypot(sums[c].highest[1], level));
		count++;
	}
	return (float)fmin(sum / count, LONGEST_TAIL);
}

/*
 * A recorded range is that of a tensor's largest channel, on real data. Made-up pictures tell which
 * channels are far smaller, but only with a wide margin, and the wider the less of it they reach.
 */
static void narrow_bounds(const struct zdpu_quant_tensor *state, const struct channel_sums *sums,
			  int64_t channels)
{
	double reached = 0, bound = 0, doubt = 0, margin;

	for (int64_t c = 0; c < channels; c++) {
		reached = fmax(reached, sums[c].highest[0]);
		bound = fmax(bound, state->channels[c].peak);
		doubt += sums[c].highest[0] / (double)channels;
	}
	if (state->recorded)
		bound = heeded_peak(state->range, state->heeded);
	margin = MADE_UP_MARGIN * fmax(bound / reached, 1);
	doubt *= ZDPU_TAIL_DOUBT * estimate_tail(sums, channels);
	for (int64_t c = 0; reached > 0 && c < channels; c++)
		state->channels[c].peak = (float)fmin(fmin(state->channels[c].peak, bound),
						      margin * hypot(sums[c].highest[0], doubt));
}

static void finish(const struct measurement *m, const struct zdpu_tensor *tensor)
{
	struct zdpu_quant_tensor *state = zdpu_state(m->q, tensor);
	int64_t channels = zdpu_channels(tensor), rows = zdpu_tensor_elements(tensor) / channels;
	double count = (double)zdpu_max(rows, 1) * (double)m->q->samples.count;

	if (m->sums[tensor->id] && is_counted(m->q, state))
		state->tail = estimate_tail(m->sums[tensor->id], channels);
	else if (m->sums[tensor->id] && !m->q->options->calibration && !m->q->learned &&
		 tensor->producer)
		narrow_bounds(state, m->sums[tensor->id], channels);
	for (int64_t c = 0; m->sums[tensor->id] && c < channels; c++) {
		const struct channel_sums *sums = &m->sums[tensor->id][c];
		struct zdpu_channel *channel = &state->channels[c];

		channel->mean = (float)(sums->sum / count);
		channel->power = (float)(sums->squares / count);
		channel->active = (float)(sums->active / count);
		if (rows)
			channel->seen = (struct zdpu_interval){ sums->low, sums->high };
		if (is_counted(m->q, state))
			channel->peak = heeded_peak(channel->seen, state->heeded);
		else if (m->q->options->calibration)
			channel->peak = fmaxf(-state->range.low, state->range.high);
	}
}

int zdpu_measure_channels(struct zdpu_quantizer *q)
{
	struct measurement m = { .q = q };

	m.sums = zdpu_arena_alloc(&q->arena, q->tensor_count, sizeof(void *), q->err);
	if (!m.sums)
		return q->err->code;
	zdpu_vec_for_each(tensor, &q->wanted)
		if (watch(&m, *tensor))
			return q->err->code;
	zdpu_for_each_node(node, q->graph)
		if (q->nodes[node->id].fixed &&
		    (watch(&m, node->inputs[0]) || watch(&m, node->outputs[0])))
			return q->err->code;
	for (size_t i = q->activations.count; i--;)
		find_heeded(q, q->activations.items[i]);
	q->unscaled = zdpu_graph_clone(q->graph, q->err);
	if (!q->unscaled || run_samples(q, q->graph, "measuring ranges", observe_channels, &m))
		return q->err->code;
	zdpu_vec_for_each(tensor, &q->activations)
		finish(&m, *tensor);
	return 0;
}

/* The largest magnitude that the readers of @tensor heed, with its gains. */
static float heeded_reach(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	const struct zdpu_quant_tensor *state = zdpu_state(q, tensor);
	float gain = 0;

	for (int64_t c = 0; c < zdpu_channels(tensor); c++)
		gain = fmaxf(gain, state->gains[c]);
	return gain * fmaxf(-state->heeded.low, state->heeded.high);
}

/* Inputs have ranges by design, and so have many activations. */
static bool is_unbounded(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor,
			 float peak)
{
	const struct zdpu_node *node = tensor->producer;

	if (!node || peak >= heeded_reach(q, tensor))
		return false;
	return zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED) || node->op == ZDPU_OP_ADD ||
	       node->op == ZDPU_OP_MUL || zdpu_role_of(node) == ZDPU_ROLE_POOL ||
	       zdpu_is_gated(node);
}

/*
 * How many values of as much other data would exceed @peak. A result for the host may lie about a
 * large offset, which does not grow, so only the share of its peak that varies counts.
 */
static double expect_crowd(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor,
			   float peak)
{
	const struct zdpu_channel *channels = zdpu_state(q, tensor)->channels;
	int64_t count = zdpu_channels(tensor);
	bool result = true;
	double crowd = 0;

	zdpu_for_each_use(use, tensor)
		result &= !q->nodes[use->node->id].fixed;
	for (const struct zdpu_channel *c = channels; peak > 0 && c < channels + count; c++) {
		double varying = result && c->peak > 0 ? fmax(1 - fabsf(c->mean) / c->peak, 0) : 1;

		crowd += pow(fminf(c->peak / peak, 1), CROWD_ORDER) * varying * varying;
	}
	return crowd *
	       (double)zdpu_clamp(zdpu_tensor_elements(tensor) / count / CLUSTER, 1, CLUSTER);
}

static int start_histogram(struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	struct zdpu_quant_tensor *state = zdpu_state(q, tensor);
	float peak = 0;

	find_heeded(q, tensor);
	state->final = true;
	zdpu_for_each_use(use, tensor) {
		const struct zdpu_quant_tensor *next = zdpu_state(q, use->node->outputs[0]);
		int ahead = next->layers_ahead + (zdpu_role_of(use->node) == ZDPU_ROLE_LAYER);

		state->final &= zdpu_op_is(use->node->op, ZDPU_OPF_MOVEMENT) && next->final;
		state->layers_ahead = (int)zdpu_max(state->layers_ahead, ahead);
	}
	q->depth = (int)zdpu_max(q->depth, state->layers_ahead);
	if (!state->channels)
		return 0;
	state->histogram = zdpu_arena_alloc(&q->arena, 1, sizeof(*state->histogram), q->err);
	if (!state->histogram)
		return q->err->code;
	for (int64_t c = 0; c < zdpu_channels(tensor); c++)
		peak = fmaxf(peak, state->channels[c].peak);
	peak = fminf(peak, heeded_reach(q, tensor));
	if (is_counted(q, state))
		zdpu_histogram_init(state->histogram, peak);
	else
		zdpu_histogram_of_range(state->histogram, peak);
	state->histogram->crowd = expect_crowd(q, tensor, peak);
	if (is_unbounded(q, tensor, peak))
		state->histogram->tail = COMMON_TAIL * state->tail;
	return 0;
}

/* The second pass runs the graph as it was before the gains, because a curve cannot take them. */
struct counter {
	struct zdpu_quantizer *q;
	const struct zdpu_tensor **originals; /* by tensor of that graph */
};

static int observe_histogram(void *context, const struct zdpu_tensor *unscaled, void *data,
			     struct zdpu_error *err)
{
	const struct counter *counter = context;
	const struct zdpu_tensor *tensor = counter->originals[unscaled->id];
	struct zdpu_quant_tensor *state = zdpu_state(counter->q, tensor);
	int64_t count = zdpu_tensor_elements(tensor);

	if (state->recorded && tensor->producer) {
		zdpu_scale_channels(counter->q, tensor, data, count, false);
		zdpu_clamp_to_range(counter->q, tensor, data);
		zdpu_scale_channels(counter->q, tensor, data, count, true);
	}
	for (int64_t i = 0; state->final && state->histogram && i < count; i++)
		state->highest = fmaxf(state->highest, ((const float *)data)[i]);
	if (state->histogram && is_counted(counter->q, state))
		zdpu_histogram_add(state->histogram, data, count, state->heeded.low,
				   state->heeded.high, state->gains, zdpu_channels(tensor));
	return 0;
}

static int count_values(struct zdpu_quantizer *q)
{
	struct counter counter = { q };
	struct zdpu_tensor **next = q->activations.items;

	counter.originals =
		zdpu_arena_alloc(&q->arena, q->unscaled->tensor_ids, sizeof(void *), q->err);
	if (!counter.originals)
		return q->err->code;
	zdpu_vec_for_each(port, &q->unscaled->inputs)
		counter.originals[port->tensor->id] = *next++;
	zdpu_for_each_node(node, q->unscaled)
		for (int i = 0; i < node->output_count; i++)
			counter.originals[node->outputs[i]->id] = *next++;
	return run_samples(q, q->unscaled, "choosing scales", observe_histogram, &counter);
}

/*
 * A detector may give its background logits in the minus hundreds. Least squares would spend the
 * eight bits on those, and leave none for the scores near zero that decide.
 */
static int cut_negative_tail(struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	const struct zdpu_quant_tensor *state = zdpu_state(q, tensor);
	const struct zdpu_node *node = tensor->producer;
	float cap;

	if (!state->final || !state->wanted || !state->histogram || !node ||
	    !is_counted(q, state) || tensor->shape.rank < 3)
		return 0;
	cap = fmaxf(zdpu_histogram_quantile(state->histogram, BULK),
		    fmaxf(2 * state->highest, LEAST_LOGIT));
	if (state->histogram->peak < LONG_TAIL * cap)
		return 0;
	zdpu_histogram_cap(state->histogram, cap);
	if (zdpu_copies_values(node))
		return 0;
	return zdpu_graph_note(
		q->graph, q->err, "saturated-tail",
		"node '%s' gives what look like scores with a long negative tail, so those below %.0f may saturate; a spec can leave it in float",
		node->name, -cap);
}

int zdpu_make_histograms(struct zdpu_quantizer *q)
{
	for (size_t i = q->activations.count; i--;)
		if (start_histogram(q, q->activations.items[i]))
			return q->err->code;
	if (q->options->calibration && count_values(q))
		return q->err->code;
	zdpu_graph_del(q->unscaled);
	q->unscaled = NULL;
	zdpu_vec_for_each(tensor, &q->wanted)
		if (cut_negative_tail(q, *tensor))
			return q->err->code;
	return 0;
}
