// SPDX-License-Identifier: MIT
/*
 * Chooses the gains of all channels together, so that the modelled noise of weights, biases and
 * activations is least. With each maximum softened to a p-norm the noise is a posynomial of the
 * gains, so there is one optimum. Each gain moves towards where the terms that want it larger
 * balance those that want it smaller, while p rises.
 */
#include <math.h>

#include "quant/scales.h"

#define FIRST_ORDER 4
#define LAST_ORDER 32
#define STEPS_PER_ORDER 16
/* Smaller powers would be denormal, and slow. */
#define SMALLEST_POWER 1e-30

struct pull {
	double start; /* the gain when the tables were made */
	double power; /* the change since then, to the power of the order */
	double up, down;
};

/* The values of a term as of the start of an order: over their peak, to the power of the order. */
struct power_table {
	float *powers; /* [rows][columns] */
	double peak, total;
};

struct solver {
	struct zdpu_scales *scales;
	const zdpu_noise_model *model;
	struct pull *pulls;
	struct power_table *tables;
	double *row_share, *column_share, *column_factor; /* scratch */
	int order;
};

static double raise_to(double value, int order)
{
	for (; order > 1; order /= 2)
		value *= value;
	return value;
}

static int column_scale(const struct zdpu_noise_term *term, int64_t column)
{
	return term->column_scale ? term->column_scale[column] : ZDPU_FROZEN;
}

static int64_t column_count(const struct zdpu_noise_term *term)
{
	return zdpu_first_column(&term->layout, term->layout.rows);
}

static void tabulate(const struct solver *s, const struct zdpu_noise_term *term,
		     struct power_table *table)
{
	const struct zdpu_weight_layout *w = &term->layout;
	float *entry = table->powers, peak = 0;

	for (int64_t c = 0; c < column_count(term); c++)
		s->column_factor[c] = 1 / s->pulls[column_scale(term, c)].start;
	for (int64_t row = 0; row < w->rows; row++) {
		const double *factor = s->column_factor + zdpu_first_column(w, row);
		const float *values = term->values + row * w->taps * w->columns;
		double gain = s->pulls[term->row_scale[row]].start;

		for (int64_t c = 0; c < w->columns; c++, entry++) {
			float largest = 0;

			for (int64_t i = c; i < w->taps * w->columns; i += w->columns)
				largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
			*entry = (float)(largest * gain * factor[c]);
			peak = *entry > peak ? *entry : peak;
		}
	}
	table->peak = peak;
	table->total = 0;
	for (entry = table->powers; peak > 0 && entry < table->powers + w->rows * w->columns;
	     entry++) {
		double power = raise_to(*entry / peak, s->order);

		*entry = (float)(power > SMALLEST_POWER ? power : SMALLEST_POWER);
		table->total += *entry;
	}
}

static double share_row(const float *restrict powers, const double *restrict factors,
			double *restrict shares, double row_factor, int64_t count)
{
	double sums[4] = { 0 };
	int64_t c = 0;

	for (; c + 4 <= count; c += 4) {
		for (int i = 0; i < 4; i++) {
			double share = powers[c + i] * factors[c + i];

			shares[c + i] += share * row_factor;
			sums[i] += share;
		}
	}
	for (; c < count; c++) {
		shares[c] += powers[c] * factors[c] * row_factor;
		sums[0] += powers[c] * factors[c];
	}
	return (sums[0] + sums[1] + sums[2] + sums[3]) * row_factor;
}

/* How much of the p-norm each row and each column makes. Returns their total. */
static double find_shares(const struct solver *s, const struct zdpu_noise_term *term,
			  const struct power_table *table)
{
	const struct zdpu_weight_layout *w = &term->layout;
	double total = 0;

	for (int64_t c = 0; c < column_count(term); c++) {
		s->column_factor[c] = 1 / s->pulls[column_scale(term, c)].power;
		s->column_share[c] = 0;
	}
	for (int64_t row = 0; row < w->rows; row++) {
		int64_t first = zdpu_first_column(w, row);

		s->row_share[row] = share_row(table->powers + row * w->columns,
					      s->column_factor + first, s->column_share + first,
					      s->pulls[term->row_scale[row]].power, w->columns);
		total += s->row_share[row];
	}
	return total;
}

/* Adds the derivatives of a term by the logarithms of the gains. */
static void add_pulls(const struct solver *s, const struct zdpu_noise_term *term,
		      const struct power_table *table)
{
	const struct zdpu_scale *all = s->scales->all.items;
	const struct zdpu_weight_layout *w = &term->layout;
	double total = find_shares(s, term, table), noise = 0;
	double step2 = table->peak * table->peak * pow(total / table->total, 2.0 / s->order);

	for (int64_t first = 0; first < w->rows; first += w->group_rows) {
		int64_t column = zdpu_first_column(w, first);
		double rows, columns;

		zdpu_group_weights(term, s->scales, first, &rows, &columns);
		noise += step2 * rows * columns;
		for (int64_t row = first; row < first + w->group_rows; row++) {
			int scale = term->row_scale[row];

			s->pulls[scale].up += step2 * columns * term->row_weight[row] /
					      (all[scale].gain * all[scale].gain);
		}
		for (int64_t c = column; term->column_scale && c < column + w->columns; c++) {
			int scale = term->column_scale[c];

			s->pulls[scale].down += step2 * rows * term->column_weight[c] *
						all[scale].gain * all[scale].gain;
		}
	}
	for (int64_t row = 0; row < w->rows; row++)
		s->pulls[term->row_scale[row]].down += noise * s->row_share[row] / total;
	for (int64_t c = 0; c < column_count(term); c++)
		s->pulls[column_scale(term, c)].up += noise * s->column_share[c] / total;
}

static void take_step(const struct solver *s)
{
	/* Under half of Newton's step, as both sides of a weight move at once. */
	double rate = 0.6 / (s->order + 2), limit = exp2((double)FIRST_ORDER / s->order);

	for (size_t i = 0; i < s->scales->all.count; i++) {
		struct pull *pull = &s->pulls[i];

		pull->power = raise_to(s->scales->all.items[i].gain / pull->start, s->order);
		pull->up = pull->down = 0;
	}
	for (size_t i = 0; i < s->model->count; i++)
		if (s->tables[i].peak > 0 && isfinite(s->tables[i].total))
			add_pulls(s, &s->model->items[i], &s->tables[i]);
	for (size_t i = 0; i < s->scales->all.count; i++) {
		struct zdpu_scale *scale = &s->scales->all.items[i];
		double ratio = s->pulls[i].up / s->pulls[i].down;

		if (!isnormal(ratio))
			continue;
		scale->gain *= fmin(fmax(pow(ratio, rate), 1 / limit), limit);
		scale->gain = fmin(fmax(scale->gain, scale->least), scale->most);
	}
}

static int prepare(struct solver *s, struct zdpu_arena *arena, struct zdpu_error *err)
{
	int64_t widest = 1;

	s->pulls = zdpu_arena_alloc(arena, s->scales->all.count, sizeof(*s->pulls), err);
	s->tables = zdpu_arena_alloc(arena, s->model->count, sizeof(*s->tables), err);
	if (!s->pulls || !s->tables)
		return -ENOMEM;
	for (size_t i = 0; i < s->model->count; i++) {
		const struct zdpu_noise_term *term = &s->model->items[i];

		widest = zdpu_max(widest, zdpu_max(term->layout.rows, column_count(term)));
		s->tables[i].powers = zdpu_arena_alloc(
			arena, term->layout.rows * term->layout.columns, sizeof(float), err);
		if (!s->tables[i].powers)
			return -ENOMEM;
	}
	s->row_share = zdpu_arena_alloc(arena, 3 * widest, sizeof(double), err);
	if (!s->row_share)
		return -ENOMEM;
	s->column_share = s->row_share + widest;
	s->column_factor = s->column_share + widest;
	return 0;
}

static int balance(struct zdpu_scales *scales, const zdpu_noise_model *model)
{
	struct solver s = { .scales = scales, .model = model };
	struct zdpu_arena arena = { 0 };
	int ret = prepare(&s, &arena, scales->q->err);

	for (s.order = FIRST_ORDER; !ret && s.order <= LAST_ORDER; s.order *= 2) {
		for (size_t i = 0; i < scales->all.count; i++)
			s.pulls[i].start = scales->all.items[i].gain;
		for (size_t i = 0; i < model->count; i++)
			tabulate(&s, &model->items[i], &s.tables[i]);
		for (int step = 0; step < STEPS_PER_ORDER; step++)
			take_step(&s);
		zdpu_quant_progress(scales->q->options, "equalising", s.order, LAST_ORDER);
	}
	zdpu_arena_fini(&arena);
	return ret;
}

int zdpu_equalise(struct zdpu_quantizer *q)
{
	zdpu_noise_model model = { 0 };
	struct zdpu_scales scales = { .q = q };
	int ret = 0;

	if (zdpu_widen_steps(q) || zdpu_find_scales(&scales) || zdpu_model_noise(&model, &scales) ||
	    balance(&scales, &model) || zdpu_apply_gains(&scales) || zdpu_make_histograms(q) ||
	    zdpu_align_ranges(&scales, &model) || zdpu_apply_gains(&scales))
		ret = q->err->code;
	zdpu_vec_fini(&model);
	zdpu_vec_fini(&scales.all);
	return ret;
}
