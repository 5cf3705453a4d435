// SPDX-License-Identifier: MIT
#include "analysis/judge.h"

#include <math.h>
#include <string.h>

#include "cpu/element.h"
#include "quant/rules.h"

#define SURVEY_SAMPLES 32
/* Added to probabilities, so that the classes far down the list do not decide. */
#define SMOOTHING (1.0 / 512)
/* In nats. More classes do not make a given divergence less harmful to the first of them. */
#define MOST_INFORMATION 3.0
/* The errors of so many runners-up stand for those of any classes that may come close. */
#define RIVALS 5
/* A classifier is taken to have this doubt, with the weight of so many samples. */
#define USUAL_DOUBT 0.25
#define PRIOR_SAMPLES 2
/* An infinite error counts as this many times the signal. */
#define WORST_LOSS 1e6

/* Logits of classes tell samples apart, vary about a common level, and are not huge. */
#define LOGIT_INFORMATION 0.25
#define LOGIT_CLASSES 8
#define LOGIT_OFFSETS 8.0
#define LOGIT_DEVIATION 16.0
/* A vector this wide, whose values differ this much, is logits even if the samples are all alike.
 */
#define MANY_CLASSES 100
#define LEAST_DEVIATION 0.5
/* In a map of scores most logits are low, though not all as low as to be no logits. */
#define LOW_LOGIT (-2.0)
#define LOW_SHARE 0.9
#define LOWEST_PEAK (-12.0)

/*
 * Probabilities have a unit, so small errors are harmless even if the samples show little. Scores
 * have at least the signal of one of 0.25, or of 0.01 each. Classes have this share of the most.
 */
#define LEAST_SCORES (0.25 * 0.25)
#define LEAST_EACH_SCORE (0.01 * 0.01)
#define LEAST_INFORMATION 0.15

/*
 * A detector keeps only the best of several scores for an object, and nearly all its boxes are of
 * the background, where they are erratic and never used. So it may have this many times the error.
 */
#define MANY_PLACES 256
#define SCORE_ALLOWANCE 2
#define BOX_ALLOWANCE 4

/* What a group's values are like. The "view" is what its measure would make of them. */
struct value_survey {
	double elements, low, highest;
	double sum, squares;	      /* of the elements' means */
	double variation;	      /* the sum of squares about those means */
	double view_variation;	      /* the same for the view */
	double entropy, mean_entropy; /* of the view, and of its means */
	double doubt;
	double mass, view_squares; /* of the view's means */
};

static size_t group_at(const struct zdpu_judged *head, int64_t i)
{
	return head->first_group + (head->labels ? (size_t)head->labels[i] : 0);
}

static void load(const struct zdpu_judge *j, size_t head, const void *data, double *values)
{
	const struct zdpu_tensor *tensor = j->source->outputs.items[head].tensor;

	for (int64_t i = 0; i < j->heads.items[head].elements; i++)
		values[i] = tensor->dtype == ZDPU_FLOAT32 ? ((const float *)data)[i] :
							    zdpu_load_real(tensor, data, i);
}

static void softmax(double *row, int64_t count)
{
	double highest = -INFINITY, sum = 0;

	for (int64_t i = 0; i < count; i++)
		highest = fmax(highest, row[i]);
	for (int64_t i = 0; i < count; i++)
		sum += row[i] = exp(row[i] - highest);
	for (int64_t i = 0; i < count; i++)
		row[i] /= sum;
}

/* Turns logits and logarithms into probabilities, where the group's measure wants those. */
static void view(const struct zdpu_judge *j, const struct zdpu_judged *head, double *values)
{
	const struct zdpu_group *first = &j->groups.items[head->first_group];

	if (first->measure == ZDPU_MEASURE_CLASS_LOGITS) {
		for (int64_t row = 0; row < head->elements; row += first->classes)
			softmax(values + row, first->classes);
		return;
	}
	for (int64_t i = 0; i < head->elements; i++) {
		enum zdpu_measure measure = j->groups.items[group_at(head, i)].measure;

		if (measure == ZDPU_MEASURE_SCORE_LOGITS)
			values[i] = 1 / (1 + exp(-values[i]));
		else if (measure == ZDPU_MEASURE_LOG_PROBABILITIES)
			values[i] = exp(values[i]);
	}
}

static double entropy_term(double p)
{
	return -(p + SMOOTHING) * log(p + SMOOTHING);
}

/* One term of a sum that is Kullback and Leibler's divergence if both sides add up to 1. */
static double divergence_term(double p, double q)
{
	return (p + SMOOTHING) * log((p + SMOOTHING) / (q + SMOOTHING)) - p + q;
}

static void add_errors(const struct zdpu_judge *j, size_t index, const void *expected,
		       const void *actual, bool plain_logits, double *errors)
{
	const struct zdpu_judged *head = &j->heads.items[index];
	bool plain = plain_logits &&
		     j->groups.items[head->first_group].measure == ZDPU_MEASURE_CLASS_LOGITS;

	load(j, index, expected, head->expected);
	load(j, index, actual, head->actual);
	if (!plain) {
		view(j, head, head->expected);
		view(j, head, head->actual);
	}
	for (int64_t i = 0; i < head->elements; i++) {
		double p = head->expected[i], q = head->actual[i];
		size_t group = group_at(head, i);

		if (p == q || !isfinite(p))
			continue;
		errors[group] += zdpu_measures_classes(j->groups.items[group].measure) && !plain ?
					 divergence_term(p, q) :
					 (p - q) * (p - q);
	}
}

void zdpu_judge_add_errors(const struct zdpu_judge *judge, void *const *expected,
			   const struct zdpu_interpreter *run, double *errors)
{
	for (size_t i = 0; i < judge->heads.count; i++)
		add_errors(judge, i, expected[i], zdpu_interpreter_output(run, i), true, errors);
}

static int run_sample(const struct zdpu_judge *j, struct zdpu_interpreter *interpreter,
		      const struct zdpu_sampler *samples, size_t index)
{
	if (zdpu_interpreter_run(interpreter, (const void *const *)samples->inputs, NULL, NULL,
				 NULL, j->err))
		return zdpu_sampler_blame(samples, index, j->err);
	return 0;
}

/* Welford's update, as an offset may be far larger than what varies. */
static double add_to_mean(double *mean, double value, size_t count)
{
	double before = value - *mean;

	*mean += before / (double)count;
	return before * (value - *mean);
}

/* The likeliest class of those that are less likely than @above, or -1. */
static int64_t next_rival(const struct zdpu_judged *head, double above)
{
	int64_t best = -1;

	for (int64_t i = 0; i < head->elements; i++)
		if (head->expected[i] < above && head->expected[i] > 0 && head->actual[i] > 0 &&
		    (best < 0 || head->expected[i] > head->expected[best]))
			best = i;
	return best;
}

/*
 * A sample whose class is sure has next to no divergence, however wrong its logits are, and a few
 * samples may all be such. With the usual doubt, the same errors would give half their variance
 * times that doubt. Returns that, for the probabilities that add_errors() left in @head. The winner
 * is left out, as its logit may saturate and do no harm.
 */
static double usual_divergence(const struct zdpu_judged *head, const struct zdpu_group *group)
{
	int64_t rival, count = 0, most = zdpu_clamp(group->classes / 2, 2, RIVALS);
	double above, mean = 0, squares = 0;

	if (!zdpu_measures_classes(group->measure) || group->classes != head->elements)
		return 0;
	rival = next_rival(head, INFINITY);
	above = rival < 0 ? 0 : head->expected[rival];
	while (count < most && (rival = next_rival(head, above)) >= 0) {
		above = head->expected[rival];
		squares += add_to_mean(&mean, log(head->actual[rival] / above), ++count);
	}
	return count > 1 ? squares / (double)(count - 1) / 2 * group->doubt : 0;
}

/* @least gets, by group, what the errors are taken to be at least. */
static int sum_errors(const struct zdpu_judge *j, struct zdpu_interpreter *interpreter,
		      struct zdpu_sampler *samples, double *errors, double *least)
{
	for (size_t n = 0; n < samples->count; n++) {
		if (zdpu_sampler_read(samples, n, j->err) ||
		    run_sample(j, j->on_source, samples, n) ||
		    run_sample(j, interpreter, samples, n))
			return j->err->code;
		for (size_t i = 0; i < j->heads.count; i++) {
			const struct zdpu_judged *head = &j->heads.items[i];

			add_errors(j, i, zdpu_interpreter_output(j->on_source, i),
				   zdpu_interpreter_output(interpreter, i), false, errors);
			if (samples->count < ZDPU_FEW_SAMPLES && head->group_count == 1)
				least[head->first_group] +=
					usual_divergence(head, &j->groups.items[head->first_group]);
		}
		zdpu_quant_progress(j->options, "checking accuracy", n + 1, samples->count);
	}
	return 0;
}

int zdpu_judge_graph(const struct zdpu_judge *judge, const struct zdpu_graph *graph,
		     struct zdpu_sampler *samples, double *losses)
{
	struct zdpu_graph *part = zdpu_judged_part(judge, graph);
	struct zdpu_interpreter *interpreter =
		part ? zdpu_quant_interpreter(part, judge->options, judge->err) : NULL;
	double *least =
		interpreter ? zdpu_calloc(judge->groups.count, sizeof(*least), judge->err) : NULL;
	int ret;

	memset(losses, 0, judge->groups.count * sizeof(*losses));
	ret = least ? sum_errors(judge, interpreter, samples, losses, least) : judge->err->code;
	for (size_t i = 0; least && i < judge->groups.count; i++) {
		double signal = judge->groups.items[i].signal * (double)samples->count;

		if (losses[i] < least[i])
			losses[i] = least[i];
		losses[i] = signal > 0 ? fmin(losses[i] / signal, WORST_LOSS) : 0;
	}
	free(least);
	zdpu_interpreter_del(interpreter);
	zdpu_graph_del(part);
	return ret;
}

/* The measure that the shape allows, which the survey then confirms or takes back. */
static void propose_measure(const struct zdpu_judge *j, struct zdpu_group *group)
{
	const struct zdpu_tensor *tensor = j->source->outputs.items[group->head].tensor;
	const struct zdpu_shape *shape = &tensor->shape;
	int64_t width = zdpu_shape_product(shape, shape->rank > 1, shape->rank);
	bool vector = false;

	if (group->measure != ZDPU_MEASURE_VALUES || tensor->dtype != ZDPU_FLOAT32)
		return;
	for (int axis = 0; axis < shape->rank; axis++)
		vector |= shape->dim[axis] == width;
	/* The levels of a detector of one class are joined into a vector. */
	if (!vector || (width >= MANY_PLACES && j->heads.items[group->head].labels)) {
		group->measure = ZDPU_MEASURE_SCORE_LOGITS;
	} else if (width > 1 && !j->heads.items[group->head].labels) {
		group->measure = ZDPU_MEASURE_CLASS_LOGITS;
		group->classes = width;
	}
}

/* @means has two for each element: of its values, and of their view. */
static void survey_sample(const struct zdpu_judge *j, size_t index, size_t count, double *means,
			  struct value_survey *surveys)
{
	const struct zdpu_judged *head = &j->heads.items[index];

	load(j, index, zdpu_interpreter_output(j->on_source, index), head->expected);
	memcpy(head->actual, head->expected, head->elements * sizeof(double));
	view(j, head, head->actual);
	for (int64_t i = 0; i < head->elements; i++) {
		double value = head->expected[i], viewed = head->actual[i];
		struct value_survey *s = &surveys[group_at(head, i)];

		if (isfinite(value)) {
			s->variation += add_to_mean(&means[2 * i], value, count);
			s->low += value < LOW_LOGIT;
			s->highest = fmax(s->highest, value);
		}
		if (!isfinite(viewed))
			continue;
		s->view_variation += add_to_mean(&means[2 * i + 1], viewed, count);
		if (!zdpu_measures_classes(j->groups.items[group_at(head, i)].measure))
			continue;
		s->entropy += entropy_term(viewed);
		s->doubt += viewed * viewed * (1 / (viewed + SMOOTHING) - 1);
	}
}

static void survey_means(const struct zdpu_judged *head, const double *means,
			 struct value_survey *surveys)
{
	for (int64_t i = 0; i < head->elements; i++) {
		struct value_survey *s = &surveys[group_at(head, i)];

		s->elements++;
		s->sum += means[2 * i];
		s->squares += means[2 * i] * means[2 * i];
		s->mass += means[2 * i + 1];
		s->view_squares += means[2 * i + 1] * means[2 * i + 1];
		s->mean_entropy += entropy_term(fmax(means[2 * i + 1], 0));
	}
}

/* How the elements' means differ from one another, as a sum of squares. */
static double offsets_of(const struct value_survey *s)
{
	return s->squares - s->sum * s->sum / s->elements;
}

static bool confirms(const struct zdpu_group *group, const struct value_survey *s, double samples)
{
	double information = s->mean_entropy - s->entropy / samples;
	double variance = s->variation / fmax(samples - 1, 1);
	double deviation = sqrt((variance + fmax(offsets_of(s), 0)) / s->elements);
	double kinds = fmin(fmin(samples, (double)group->classes), LOGIT_CLASSES);

	if (group->measure == ZDPU_MEASURE_SCORE_LOGITS)
		return s->low >= LOW_SHARE * s->elements * samples && s->highest > LOWEST_PEAK &&
		       deviation > LEAST_DEVIATION;
	if (group->measure != ZDPU_MEASURE_CLASS_LOGITS)
		return true;
	if (!(deviation > LEAST_DEVIATION && deviation < LOGIT_DEVIATION))
		return false;
	return group->classes >= MANY_CLASSES ||
	       (information > LOGIT_INFORMATION * log(kinds) * s->mass &&
		offsets_of(s) < LOGIT_OFFSETS * variance);
}

static double signal_of_classes(const struct zdpu_group *group, const struct value_survey *s,
				double samples)
{
	double from_even = s->elements * entropy_term(s->mass / s->elements) - s->entropy / samples;
	double most = MOST_INFORMATION * s->elements / (double)group->classes;
	/* A few samples show only part of the information, as their mean is close to each. */
	double information = 2 * (s->mean_entropy - s->entropy / samples);

	information = fmax(information, LEAST_INFORMATION * log((double)group->classes));
	return fmin(fmin(from_even, most), samples > 1 ? information : INFINITY);
}

/* A few samples may all be alike, so the differences between the elements then count too. */
static double signal_of(const struct zdpu_group *group, const struct value_survey *s,
			double samples)
{
	double least = fmin(LEAST_SCORES, LEAST_EACH_SCORE * s->elements), signal;

	if (zdpu_measures_classes(group->measure))
		return signal_of_classes(group, s, samples);
	if (group->measure == ZDPU_MEASURE_SCORE_LOGITS)
		return fmax(samples > 1 ? s->view_variation / (samples - 1) : s->view_squares,
			    least);
	signal = s->variation / fmax(samples - 1, 1);
	if ((samples < ZDPU_FEW_SAMPLES || !(signal > 0)) && offsets_of(s) > 1e-9 * s->squares)
		signal += offsets_of(s);
	if (!(signal > 0))
		signal = s->squares;
	return group->measure == ZDPU_MEASURE_SCORES ? fmax(signal, least) : signal;
}

/* Whether the group has a score for each of many places, few of which stand out. */
static bool detects(const struct zdpu_group *group, const struct value_survey *s)
{
	double rows = s->elements / (double)(group->classes ?: 1);

	if (group->measure == ZDPU_MEASURE_PROBABILITIES)
		return rows >= MANY_PLACES;
	return group->measure == ZDPU_MEASURE_SCORE_LOGITS ||
	       (group->measure == ZDPU_MEASURE_SCORES && rows >= MANY_PLACES &&
		s->mass < (1 - LOW_SHARE) * rows);
}

static void conclude(struct zdpu_judge *j, const struct value_survey *surveys, double samples)
{
	bool detector = false;

	for (size_t i = 0; i < j->groups.count; i++) {
		struct zdpu_group *group = &j->groups.items[i];

		if (!surveys[i].elements)
			continue;
		if (!confirms(group, &surveys[i], samples))
			group->measure = ZDPU_MEASURE_VALUES;
		group->signal = signal_of(group, &surveys[i], samples);
		group->doubt = (fmax(surveys[i].doubt, 0) + USUAL_DOUBT * PRIOR_SAMPLES) /
			       (samples + PRIOR_SAMPLES);
		detector |= detects(group, &surveys[i]);
	}
	zdpu_vec_for_each(group, &j->groups)
		if (detector)
			group->signal *= group->measure == ZDPU_MEASURE_VALUES ? BOX_ALLOWANCE :
										 SCORE_ALLOWANCE;
}

static int survey(struct zdpu_judge *j, struct zdpu_sampler *samples, struct zdpu_arena *arena)
{
	size_t count = zdpu_min(samples->count, SURVEY_SAMPLES);
	struct value_survey *surveys =
		zdpu_arena_alloc(arena, j->groups.count, sizeof(*surveys), j->err);
	double **means = zdpu_arena_alloc(arena, j->heads.count, sizeof(*means), j->err);

	if (!surveys || !means)
		return j->err->code;
	for (size_t i = 0; i < j->heads.count; i++) {
		means[i] = zdpu_arena_alloc(arena, j->heads.items[i].elements, 2 * sizeof(double),
					    j->err);
		if (!means[i])
			return j->err->code;
	}
	for (size_t i = 0; i < j->groups.count; i++) {
		propose_measure(j, &j->groups.items[i]);
		surveys[i].highest = -INFINITY;
	}
	for (size_t n = 0; n < count; n++) {
		size_t sample = n * samples->count / count;

		if (zdpu_sampler_read(samples, sample, j->err) ||
		    run_sample(j, j->on_source, samples, sample))
			return j->err->code;
		for (size_t i = 0; i < j->heads.count; i++)
			survey_sample(j, i, n + 1, means[i], surveys);
		zdpu_quant_progress(j->options, "surveying outputs", n + 1, count);
	}
	for (size_t i = 0; i < j->heads.count; i++)
		survey_means(&j->heads.items[i], means[i], surveys);
	conclude(j, surveys, (double)count);
	return 0;
}

int zdpu_judge_init(struct zdpu_judge *judge, const struct zdpu_graph *source,
		    struct zdpu_sampler *samples, const struct zdpu_quant_options *options,
		    struct zdpu_error *err)
{
	struct zdpu_arena scratch = { 0 };
	int ret;

	*judge = (struct zdpu_judge){ .options = options, .err = err };
	if (zdpu_find_groups(judge, source))
		return err->code;
	judge->on_source = zdpu_quant_interpreter(judge->source, options, err);
	ret = judge->on_source ? survey(judge, samples, &scratch) : err->code;
	zdpu_arena_fini(&scratch);
	return ret;
}

void zdpu_judge_fini(struct zdpu_judge *judge)
{
	zdpu_interpreter_del(judge->on_source);
	zdpu_graph_del(judge->source);
	zdpu_vec_fini(&judge->heads);
	zdpu_vec_fini(&judge->groups);
	zdpu_arena_fini(&judge->arena);
}
