// SPDX-License-Identifier: MIT
/*
 * A range that just misses a power of two wastes nearly a bit. The channels of a tensor can take
 * one more gain between them, which moves that tensor and the weights on both sides against the
 * powers of two. These gains are chosen from sixteenths of an octave, by coordinate descent.
 */
#include <math.h>
#include <string.h>

#include "quant/scales.h"

#define PHASES 16
#define MAX_SWEEPS 16

/* Scales that meet in a tensor, and so move together. */
struct family {
	int parent;
	int phase, best;
	double least, most; /* further gain that all its members allow */
	double drift;	    /* the sum of the logarithms of their gains so far */
	int members;
	int first_link;
};

/* The noise of a term for each difference between the phases of its rows and its columns. */
struct cost {
	int rows, columns;
	double noise[PHASES];
};

/* Lists the costs that a family has a part in. Entry 0 ends a list. */
struct link {
	int cost, next;
};

struct aligner {
	struct zdpu_scales *scales;
	struct family *families; /* by scale */
	struct cost *costs;
	struct link *links;
	size_t cost_count;
};

static int family_of(const struct aligner *a, int scale)
{
	while (a->families[scale].parent != scale)
		scale = a->families[scale].parent = a->families[a->families[scale].parent].parent;
	return scale;
}

static void find_families(const struct aligner *a)
{
	const struct zdpu_scales *s = a->scales;

	for (size_t i = 0; i < s->all.count; i++)
		a->families[i] = (struct family){ .parent = (int)i, .most = INFINITY };
	zdpu_vec_for_each(tensor, &s->q->activations) {
		const int *scales = s->of[(*tensor)->id];

		for (int64_t c = 1; c < zdpu_channels(*tensor); c++) {
			int x = family_of(a, scales[0]), y = family_of(a, scales[c]);

			a->families[zdpu_max(x, y)].parent = (int)zdpu_min(x, y);
		}
	}
	for (size_t i = 0; i < s->all.count; i++) {
		struct family *family = &a->families[family_of(a, (int)i)];
		const struct zdpu_scale *scale = &s->all.items[i];

		family->least = fmax(family->least, scale->least / scale->gain);
		family->most = fmin(family->most, scale->most / scale->gain);
		family->drift += log2(scale->gain);
		family->members++;
	}
}

/* Of the gains with this phase, the allowed one that leaves values nearest the model's; or 0. */
static double gain_at(const struct family *family, int phase)
{
	double fraction = (double)phase / PHASES;
	double gain = exp2(fraction - round(fraction + family->drift / family->members));

	while (gain > family->most)
		gain /= 2;
	while (gain < family->least)
		gain *= 2;
	return gain <= family->most ? gain : 0;
}

static double gain_of_phase(int phase)
{
	return exp2((double)phase / PHASES);
}

/* The weights of a term's rows allow for zeroes already, so only other values are counted. */
static double count_values(const struct zdpu_histogram *histogram)
{
	return fmax((double)(histogram->total - histogram->counts[ZDPU_HISTOGRAM_BINS - 1]), 1);
}

static void cost_constant(const struct aligner *a, const struct zdpu_noise_term *term,
			  struct cost *cost)
{
	const struct zdpu_tensor *constant = term->tensors[0];
	struct zdpu_histogram histogram;
	double weight = 0, error;

	zdpu_histogram_of_values(&histogram, zdpu_floats(constant), zdpu_tensor_elements(constant));
	for (int64_t first = 0; first < term->layout.rows; first += term->layout.group_rows) {
		double rows, columns;

		zdpu_group_weights(term, a->scales, first, &rows, &columns);
		weight += rows * columns / count_values(&histogram);
	}
	for (int phase = 0; phase < PHASES && histogram.peak > 0 && isfinite(weight); phase++) {
		zdpu_histogram_position(&histogram, gain_of_phase(phase), 1, &error);
		cost->noise[phase] = weight * error;
	}
}

static void cost_activations(const struct aligner *a, const struct zdpu_noise_term *term,
			     struct cost *cost)
{
	const struct zdpu_quantizer *q = a->scales->q;
	int positions[PHASES];
	int64_t row = 0;

	for (int phase = 0; phase < PHASES; phase++)
		positions[phase] = zdpu_vote_position(q, term->tensors[0], gain_of_phase(phase));
	for (int i = 0; i < term->tensor_count; i++) {
		const struct zdpu_tensor *tensor = term->tensors[i];
		const struct zdpu_histogram *histogram = zdpu_state(q, tensor)->histogram;
		double weight = 0;

		for (int64_t end = row + zdpu_channels(tensor); row < end; row++) {
			double gain = a->scales->all.items[term->row_scale[row]].gain;

			weight += term->row_weight[row] / (gain * gain) / count_values(histogram);
		}
		for (int phase = 0; phase < PHASES && histogram->peak > 0 && isfinite(weight);
		     phase++)
			cost->noise[phase] +=
				weight * zdpu_histogram_error(histogram, gain_of_phase(phase),
							      positions[phase],
							      zdpu_caution(q, tensor));
	}
}

static void find_cost(const struct aligner *a, const struct zdpu_noise_term *term,
		      struct cost *cost)
{
	cost->rows = family_of(a, term->row_scale[0]);
	cost->columns = term->column_scale ? family_of(a, term->column_scale[0]) : ZDPU_FROZEN;
	if (term->tensors[0]->data)
		cost_constant(a, term, cost);
	else
		cost_activations(a, term, cost);
}

static double noise_of(const struct aligner *a, const struct cost *cost)
{
	int difference = a->families[cost->rows].phase - a->families[cost->columns].phase;

	return cost->noise[zdpu_mod(difference, PHASES)];
}

/* Returns whether the phase changed. */
static bool improve(const struct aligner *a, struct family *family)
{
	int before = family->phase, best = before;
	double least = INFINITY;

	for (int i = 0; i < PHASES; i++) {
		double noise = 0;

		family->phase = (before + i) % PHASES;
		for (int link = family->first_link; link; link = a->links[link].next)
			noise += noise_of(a, &a->costs[a->links[link].cost]);
		if (noise < least && gain_at(family, family->phase)) {
			least = noise;
			best = family->phase;
		}
	}
	family->phase = best;
	return best != before;
}

/* Descends from every family at @phase, and returns the noise that it ends at. */
static double descend(const struct aligner *a, const int *active, size_t count, int phase)
{
	bool changed = true;
	double noise = 0;

	for (size_t i = 0; i < count; i++)
		a->families[active[i]].phase = gain_at(&a->families[active[i]], phase) ? phase : 0;
	for (int sweep = 0; changed && sweep < MAX_SWEEPS; sweep++) {
		changed = false;
		for (size_t i = 0; i < count; i++)
			changed |= improve(a, &a->families[active[i]]);
	}
	for (size_t i = 0; i < a->cost_count; i++)
		noise += noise_of(a, &a->costs[i]);
	return noise;
}

/* Links each cost to its families, and lists those in @active. Returns their number. */
static size_t link_costs(const struct aligner *a, int *active)
{
	size_t count = 0;

	for (int link = 1; link <= 2 * a->cost_count; link++) {
		int cost = (link - 1) / 2;
		int index = link % 2 ? a->costs[cost].columns : a->costs[cost].rows;

		if (index == ZDPU_FROZEN)
			continue;
		if (!a->families[index].first_link)
			active[count++] = index;
		a->links[link] = (struct link){ cost, a->families[index].first_link };
		a->families[index].first_link = link;
	}
	return count;
}

static void align(const struct aligner *a, const zdpu_noise_model *model, int *active)
{
	double least = INFINITY;
	size_t count;

	find_families(a);
	for (size_t i = 0; i < a->cost_count; i++)
		find_cost(a, &model->items[i], &a->costs[i]);
	count = link_costs(a, active);
	for (int phase = 0; phase < PHASES; phase++) {
		double noise = descend(a, active, count, phase);

		for (size_t i = 0; noise < least && i < count; i++)
			a->families[active[i]].best = a->families[active[i]].phase;
		least = fmin(least, noise);
	}
	for (size_t i = 0; i < a->scales->all.count; i++) {
		const struct family *family = &a->families[family_of(a, (int)i)];

		a->scales->all.items[i].gain = gain_at(family, family->best) ?: 1;
	}
}

int zdpu_align_ranges(struct zdpu_scales *scales, const zdpu_noise_model *model)
{
	struct aligner a = { .scales = scales, .cost_count = model->count };
	struct zdpu_arena *arena = &scales->q->arena;
	struct zdpu_error *err = scales->q->err;
	int *active = zdpu_arena_alloc(arena, 2 * model->count, sizeof(*active), err);

	a.families = zdpu_arena_alloc(arena, scales->all.count, sizeof(*a.families), err);
	a.costs = zdpu_arena_alloc(arena, model->count, sizeof(*a.costs), err);
	a.links = zdpu_arena_alloc(arena, 2 * model->count + 1, sizeof(*a.links), err);
	if (!active || !a.families || !a.costs || !a.links)
		return err->code;
	align(&a, model, active);
	return 0;
}
