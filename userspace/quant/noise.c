// SPDX-License-Identifier: MIT
/*
 * How rounding errors reach the outputs. The sensitivity of a channel is the energy that noise of
 * unit variance on it adds to the outputs, relative to their own. It is carried backwards as if all
 * errors were independent, which is the diagonal of the Gauss-Newton matrix.
 */
#include <math.h>
#include <string.h>

#include "quant/remedies.h"
#include "quant/scales.h"

/* No channel is taken to be open less often than this: calibration does not see all. */
#define LEAST_OPENNESS 0.03
/* Nor does one count for less than this share of the average, so that every gain has an optimum. */
#define LEAST_SHARE 1e-9
/* An error in a weight or bias is the same at every pixel, so pooling does not average it away. */
#define COHERENCE 2.0
/* Bias correction removes most of what the mean of an input adds to the error of a weight. */
#define MEAN_SHARE 0.25
/* The share of the average peak that a channel may add on unseen data, however short its tail. */
#define PEAK_DOUBT 0.1

struct modeller {
	const struct zdpu_scales *scales;
	struct zdpu_quantizer *q;
	zdpu_noise_model *model;
	double **sensitivity; /* by tensor and channel */
	double *by_scale;     /* scratch */
};

static double *new_doubles(const struct modeller *m, int64_t count)
{
	return zdpu_arena_alloc(&m->q->arena, count, sizeof(double), m->q->err);
}

static double mean_of(const double *values, int64_t count)
{
	double sum = 0;

	for (int64_t i = 0; i < count; i++)
		sum += values[i];
	return sum / (double)count;
}

static void add_least_share(double *values, int64_t count)
{
	double least = LEAST_SHARE * mean_of(values, count);

	for (int64_t i = 0; i < count; i++)
		values[i] += least;
}

/* Noise on a channel that its ReLU has shut does no harm. */
static double openness(const struct modeller *m, const struct zdpu_tensor *tensor, int64_t channel)
{
	const struct zdpu_channel *channels = zdpu_state(m->q, tensor)->channels;

	return channels ? channels[channel].active + LEAST_OPENNESS : 1;
}

/* What leaves fix8 for good is an output, as far as the quantizer can tell. */
static void seed(struct modeller *m, const struct zdpu_tensor *tensor)
{
	const struct zdpu_channel *channels = zdpu_state(m->q, tensor)->channels;
	int64_t count = zdpu_channels(tensor);
	double *own = m->sensitivity[tensor->id], power = 0;
	bool leaves = tensor->output_count || !(mean_of(own, count) > 0);

	zdpu_for_each_use(use, tensor)
		leaves |= zdpu_is_host_scale(m->q, use->node);
	if (!channels || !leaves)
		return;
	for (int64_t c = 0; c < count; c++)
		power += channels[c].power;
	for (int64_t c = 0; power > 0 && c < count; c++)
		own[c] += 1 / power;
}

static void through_weights(struct modeller *m, const struct zdpu_node *node)
{
	struct zdpu_weight_layout w = zdpu_weight_layout(node);
	const double *out = m->sensitivity[node->outputs[0]->id];
	const float *weight = zdpu_floats(node->inputs[1]);

	for (int64_t row = 0; row < w.rows; row++) {
		double *in = m->sensitivity[node->inputs[0]->id] + zdpu_first_column(&w, row);
		double passed = out[row] * openness(m, node->outputs[0], row);

		for (int64_t tap = 0; tap < w.taps; tap++)
			for (int64_t c = 0; c < w.columns; c++, weight++)
				in[c] += passed * *weight * *weight;
	}
}

/* Channels that were moved are found again by their scales. */
static void through_movement(struct modeller *m, const struct zdpu_tensor *from,
			     const struct zdpu_tensor *to)
{
	const int *in = m->scales->of[from->id], *out = m->scales->of[to->id];
	double *sum = m->by_scale, *readers = sum + m->scales->all.count;

	for (int64_t c = 0; c < zdpu_channels(from); c++)
		sum[in[c]] = readers[in[c]] = 0;
	for (int64_t c = 0; c < zdpu_channels(from); c++)
		readers[in[c]]++;
	for (int64_t c = 0; c < zdpu_channels(to); c++)
		sum[out[c]] += m->sensitivity[to->id][c];
	for (int64_t c = 0; c < zdpu_channels(from); c++)
		m->sensitivity[from->id][c] += sum[in[c]] / readers[in[c]];
}

/* Pieces may have the same scales, as the sums of a residual stream do, so those cannot tell. */
static void through_concat(struct modeller *m, const struct zdpu_node *concat, int index)
{
	const double *out = m->sensitivity[concat->outputs[0]->id];
	const struct zdpu_tensor *piece = concat->inputs[index];

	for (int i = 0; i < index; i++)
		out += zdpu_channels(concat->inputs[i]);
	for (int64_t c = 0; c < zdpu_channels(piece); c++)
		m->sensitivity[piece->id][c] += out[c];
}

static double variance_of(const struct zdpu_channel *channel)
{
	return fmax(channel->power - (double)channel->mean * channel->mean, 0);
}

/* The mean square of the derivative of one channel of @node by its input @index. */
static double squared_slope(const struct modeller *m, const struct zdpu_node *node, int index,
			    int64_t c)
{
	const struct zdpu_channel *in = zdpu_state(m->q, node->inputs[index])->channels;
	const struct zdpu_channel *out = zdpu_state(m->q, node->outputs[0])->channels;
	double ratio = NAN;

	if (in && out && zdpu_ramps_of(m->q, node)) {
		ratio = variance_of(&out[c]) / variance_of(&in[c]);
		ratio += zdpu_is_gated(node) ? LEAST_OPENNESS :
					       LEAST_OPENNESS / (in[c].peak * in[c].peak);
	} else if (in && out && node->op == ZDPU_OP_MUL) {
		ratio = out[c].power / in[c].power;
	}
	return isfinite(ratio) ? ratio : fmin(openness(m, node->outputs[0], c), 1);
}

static void carry_back(struct modeller *m, const struct zdpu_node *node, int index)
{
	const struct zdpu_tensor *from = node->inputs[index], *to = node->outputs[0];
	const double *out = m->sensitivity[to->id];
	double *in = m->sensitivity[from->id], share = 1, mean = mean_of(out, zdpu_channels(to));
	bool alike = zdpu_channels(from) == zdpu_channels(to);

	if (node->op == ZDPU_OP_CONCAT && !alike) {
		through_concat(m, node, index);
		return;
	}
	if (zdpu_role_of(node) == ZDPU_ROLE_MOVEMENT) {
		through_movement(m, from, to);
		return;
	}
	if (node->op == ZDPU_OP_AVG_POOL || node->op == ZDPU_OP_REDUCE_MEAN)
		share = 1 / sqrt((double)zdpu_max(zdpu_pool_area(node), 1));
	for (int64_t c = 0; c < zdpu_channels(from); c++)
		in[c] += share * (alike ? out[c] * squared_slope(m, node, index, c) : mean);
}

static int find_sensitivity(struct modeller *m)
{
	zdpu_vec_for_each(tensor, &m->q->activations) {
		m->sensitivity[(*tensor)->id] = new_doubles(m, zdpu_channels(*tensor));
		if (!m->sensitivity[(*tensor)->id])
			return m->q->err->code;
	}
	zdpu_for_each_node_reverse(node, m->q->graph) {
		if (!m->q->nodes[node->id].fixed)
			continue;
		seed(m, node->outputs[0]);
		if (zdpu_can_rescale(m->q, node)) {
			through_weights(m, node);
			continue;
		}
		for (int i = 0; i < zdpu_data_inputs(node); i++)
			if (!node->inputs[i]->data)
				carry_back(m, node, i);
	}
	return 0;
}

static bool is_frozen(const int *scales, int64_t count)
{
	for (int64_t i = 0; scales && i < count; i++)
		if (scales[i] != ZDPU_FROZEN)
			return false;
	return true;
}

static void weigh_rows(const struct modeller *m, const struct zdpu_tensor *result,
		       double importance, double *weights)
{
	for (int64_t c = 0; c < zdpu_channels(result); c++)
		weights[c] = importance * m->sensitivity[result->id][c] * openness(m, result, c);
	add_least_share(weights, zdpu_channels(result));
}

static int add_term(const struct modeller *m, const struct zdpu_noise_term *term, int64_t columns)
{
	if (is_frozen(term->row_scale, term->layout.rows) && is_frozen(term->column_scale, columns))
		return 0;
	return zdpu_vec_push(m->model, *term, m->q->err);
}

/*
 * A channel that was quiet in calibration may wake on other data, towards the level of the rest.
 * One that is small but weighs heavily is not quiet: it only has other units.
 */
static void expect_peaks(const struct modeller *m, const struct zdpu_tensor *tensor, float *peaks)
{
	const struct zdpu_channel *channels = zdpu_state(m->q, tensor)->channels;
	const double *sensitivity = m->sensitivity[tensor->id];
	int64_t count = zdpu_channels(tensor);
	double doubt = PEAK_DOUBT + ZDPU_TAIL_DOUBT * zdpu_state(m->q, tensor)->tail;
	double mean_peak = 0, mean_effect = 0;

	for (int64_t c = 0; m->q->options->calibration && c < count; c++) {
		mean_peak += channels[c].peak / (double)count;
		mean_effect += channels[c].peak * sqrt(sensitivity[c]) / (double)count;
	}
	for (int64_t c = 0; c < count; c++) {
		double level = fmin(mean_peak, mean_effect / sqrt(sensitivity[c]));

		peaks[c] = hypotf(channels[c].peak, (float)(doubt * level));
	}
}

/* Whether @tensor has rounding errors of its own, and not only those of what it copies. */
static bool is_rounded(const struct zdpu_quantizer *q, const struct zdpu_tensor *tensor)
{
	const struct zdpu_node *node = tensor->producer;

	if (tensor->data || !zdpu_state(q, tensor)->channels)
		return false;
	if (!node || !zdpu_copies_values(node))
		return true;
	for (int i = 0; i < zdpu_data_inputs(node); i++)
		if (zdpu_leader(q, node->inputs[i]) != zdpu_leader(q, tensor))
			return true;
	return false;
}

static int add_activations(const struct modeller *m, const struct zdpu_tensor *first)
{
	struct zdpu_quantizer *q = m->q;
	struct zdpu_noise_term term = { 0 };
	int64_t rows = 0, count = 0;
	float *peaks;
	int *scales;

	zdpu_for_each_tied(tied, q, first) {
		count += is_rounded(q, tied);
		rows += is_rounded(q, tied) ? zdpu_channels(tied) : 0;
	}
	if (!count)
		return 0;
	term.layout = (struct zdpu_weight_layout){ rows, 1, 1, rows };
	term.tensors = zdpu_arena_alloc(&q->arena, count, sizeof(void *), q->err);
	term.values = peaks = zdpu_arena_alloc(&q->arena, rows, sizeof(*peaks), q->err);
	term.row_scale = scales = zdpu_arena_alloc(&q->arena, rows, sizeof(*scales), q->err);
	term.row_weight = new_doubles(m, rows);
	if (!term.tensors || !peaks || !scales || !term.row_weight)
		return q->err->code;
	rows = 0;
	zdpu_for_each_tied(tied, q, first) {
		if (!is_rounded(q, tied))
			continue;
		term.tensors[term.tensor_count++] = tied;
		memcpy(scales + rows, m->scales->of[tied->id],
		       zdpu_channels(tied) * sizeof(*scales));
		weigh_rows(m, tied, 1, term.row_weight + rows);
		expect_peaks(m, tied, peaks + rows);
		rows += zdpu_channels(tied);
	}
	return add_term(m, &term, 0);
}

static int add_parameters(const struct modeller *m, const struct zdpu_node *node)
{
	const struct zdpu_channel *in = zdpu_state(m->q, node->inputs[0])->channels;
	int64_t columns = zdpu_channels(node->inputs[0]), rows = zdpu_channels(node->outputs[0]);
	struct zdpu_noise_term term = {
		.tensor_count = 1,
		.layout = { rows, 1, 1, rows },
		.row_scale = m->scales->of[node->outputs[0]->id],
		.row_weight = new_doubles(m, rows),
	};

	if (!term.row_weight)
		return m->q->err->code;
	weigh_rows(m, node->outputs[0], COHERENCE, term.row_weight);
	if (node->input_count > 2) {
		term.tensors = &node->inputs[2];
		term.values = zdpu_floats(*term.tensors);
		if (add_term(m, &term, 0))
			return m->q->err->code;
	}
	term.tensors = &node->inputs[1];
	term.values = zdpu_floats(*term.tensors);
	term.layout = zdpu_weight_layout(node);
	term.column_scale = m->scales->of[node->inputs[0]->id];
	term.column_weight = new_doubles(m, columns);
	if (!term.column_weight)
		return m->q->err->code;
	for (int64_t c = 0; c < columns; c++) {
		double power = in ? in[c].power - (1 - MEAN_SHARE) * in[c].mean * in[c].mean : 1;

		term.column_weight[c] = fmax(power, 0) * (double)term.layout.taps;
	}
	add_least_share(term.column_weight, columns);
	return add_term(m, &term, columns);
}

int zdpu_model_noise(zdpu_noise_model *model, const struct zdpu_scales *scales)
{
	struct zdpu_quantizer *q = scales->q;
	struct modeller m = { .scales = scales, .q = q, .model = model };

	m.sensitivity = zdpu_arena_alloc(&q->arena, q->tensor_count, sizeof(void *), q->err);
	m.by_scale = new_doubles(&m, 2 * (int64_t)scales->all.count);
	if (!m.sensitivity || !m.by_scale || find_sensitivity(&m))
		return q->err->code;
	zdpu_for_each_node(node, q->graph)
		if (zdpu_can_rescale(q, node) && add_parameters(&m, node))
			return q->err->code;
	zdpu_vec_for_each(tensor, &q->wanted)
		if (zdpu_leader(q, *tensor)->first_tied == *tensor && add_activations(&m, *tensor))
			return q->err->code;
	return 0;
}

void zdpu_group_weights(const struct zdpu_noise_term *term, const struct zdpu_scales *scales,
			int64_t first, double *rows, double *columns)
{
	int64_t column = zdpu_first_column(&term->layout, first);
	const struct zdpu_scale *all = scales->all.items;

	*rows = 0;
	*columns = !term->column_scale;
	for (int64_t row = first; row < first + term->layout.group_rows; row++) {
		double gain = all[term->row_scale[row]].gain;

		*rows += term->row_weight[row] / (gain * gain);
	}
	for (int64_t c = column; term->column_scale && c < column + term->layout.columns; c++) {
		double gain = all[term->column_scale[c]].gain;

		*columns += term->column_weight[c] * gain * gain;
	}
}
