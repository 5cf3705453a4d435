// SPDX-License-Identifier: MIT
/*
 * Each thread makes a band of the result's rows. A row of the frame has its colours converted and
 * is resized across once, and then stays in a ring for as long as rows of the result need it.
 */
#include "runtime/fitter.h"

#include <math.h>

#include "cpu/kernel.h"

/* A band starts with an empty ring, so there are only enough of them to even out the threads. */
#define BANDS_PER_THREAD 2
#define LEAST_BAND_PIXELS 16384

enum {
	ACROSS,
	DOWN
};

/* @length of the frame's pixels, from @start, become filter.count of the result's, from @offset. */
struct axis {
	double start, length;
	size_t offset;
	bool copies; /* each pixel is one of the frame's, as it is */
	struct zdpu_pixel_filter filter;
};

struct workspace {
	uint8_t *colours, *ring, *result;
	const uint8_t **rows;
};

struct zdpu_fitter {
	struct zdpu_fitting fitting;
	struct axis axes[2];
	uint8_t *border; /* a row of the fill */
	struct workspace *workspaces;
	struct zdpu_arena arena;
};

static void place_axis(struct axis *axis, const struct zdpu_fitting *f, int side, double scale)
{
	int64_t from = f->from[side], to = f->to[side];

	*axis = (struct axis){ .length = (double)from, .filter.count = to };
	if (f->resize == ZDPU_RESIZE_CROP) {
		axis->length = fmin((double)to / scale, (double)from) * (f->crop ?: 1);
		axis->start = ((double)from - axis->length) / 2;
	} else if (f->resize != ZDPU_RESIZE_STRETCH) {
		axis->filter.count = zdpu_clamp(lround((double)from * scale), 1, to);
		if (f->resize == ZDPU_RESIZE_LETTERBOX)
			axis->offset = (to - axis->filter.count) / 2;
	}
	axis->copies =
		axis->length == (double)axis->filter.count && axis->start == floor(axis->start);
}

static double triangle(int64_t pixel, double centre, double radius)
{
	return fmax(1 - fabs((double)pixel + 0.5 - centre) / radius, 0);
}

static int weigh_axis(struct axis *axis, int64_t limit, struct zdpu_arena *arena,
		      struct zdpu_error *err)
{
	struct zdpu_pixel_filter *filter = &axis->filter;
	double step = axis->length / (double)filter->count, radius = fmax(step, 1);
	int64_t taps = zdpu_min((int64_t)ceil(2 * radius), limit);

	filter->taps = taps;
	filter->first = zdpu_arena_alloc(arena, filter->count, sizeof(*filter->first), err);
	filter->weights = zdpu_arena_alloc(arena, filter->count, taps * sizeof(uint32_t), err);
	if (!filter->first || !filter->weights)
		return -ENOMEM;

	for (size_t i = 0; i < filter->count; i++) {
		double centre = axis->start + ((double)i + 0.5) * step, sum = 0;
		int64_t first = zdpu_clamp(lround(centre - radius), 0, limit - taps);

		filter->first[i] = first;
		for (int64_t t = 0; t < taps; t++)
			sum += triangle(first + t, centre, radius);
		for (int64_t t = 0; t < taps; t++)
			filter->weights[i * taps + t] = lround(
				ldexp(triangle(first + t, centre, radius) / sum, ZDPU_FILTER_BITS));
	}
	return 0;
}

static int init_workspace(struct zdpu_fitter *fitter, struct workspace *w, struct zdpu_error *err)
{
	const struct zdpu_fitting *f = &fitter->fitting;
	size_t row_bytes = (size_t)f->to[ACROSS] * f->channels;
	size_t taps = fitter->axes[DOWN].filter.taps;
	struct zdpu_arena *arena = &fitter->arena;

	w->colours = zdpu_alloc_lines(arena, (size_t)f->from[ACROSS] * ZDPU_ROW_SCRATCH, err);
	w->ring = zdpu_alloc_lines(arena, taps * row_bytes, err);
	w->result = zdpu_alloc_lines(arena, row_bytes, err);
	w->rows = zdpu_alloc_lines(arena, taps * sizeof(*w->rows), err);
	if (!w->colours || !w->ring || !w->result || !w->rows)
		return -ENOMEM;
	memcpy(w->result, fitter->border, row_bytes);
	return 0;
}

static int init_fitter(struct zdpu_fitter *fitter, struct zdpu_error *err)
{
	const struct zdpu_fitting *f = &fitter->fitting;
	double scale = (f->resize == ZDPU_RESIZE_CROP ? fmax : fmin)(
		(double)f->to[ACROSS] / f->from[ACROSS], (double)f->to[DOWN] / f->from[DOWN]);

	for (int side = ACROSS; side <= DOWN; side++) {
		place_axis(&fitter->axes[side], f, side, scale);
		if (weigh_axis(&fitter->axes[side], f->from[side], &fitter->arena, err))
			return -ENOMEM;
	}
	fitter->border = zdpu_arena_alloc(&fitter->arena, f->to[ACROSS], f->channels, err);
	fitter->workspaces =
		zdpu_arena_alloc(&fitter->arena, f->threads, sizeof(*fitter->workspaces), err);
	if (!fitter->border || !fitter->workspaces)
		return -ENOMEM;
	memset(fitter->border, (int)f->fill, (size_t)f->to[ACROSS] * f->channels);
	for (size_t i = 0; i < f->threads; i++)
		if (init_workspace(fitter, &fitter->workspaces[i], err))
			return -ENOMEM;
	return 0;
}

static bool same_fitting(const struct zdpu_fitting *a, const struct zdpu_fitting *b)
{
	return !memcmp(a, b, offsetof(struct zdpu_fitting, crop)) && a->crop == b->crop;
}

int zdpu_fitter_prepare(struct zdpu_fitter **fitter, const struct zdpu_fitting *fitting,
			struct zdpu_error *err)
{
	struct zdpu_fitter *made;

	if (*fitter && same_fitting(&(*fitter)->fitting, fitting))
		return 0;
	if (fitting->channels == 2)
		return zdpu_fail(err, -EINVAL, "a picture has 1, 3 or 4 channels, not 2");
	made = zdpu_calloc(1, sizeof(*made), err);
	if (!made)
		return -ENOMEM;
	made->fitting = *fitting;
	if (init_fitter(made, err)) {
		zdpu_fitter_del(made);
		return -ENOMEM;
	}
	zdpu_fitter_del(*fitter);
	*fitter = made;
	return 0;
}

void zdpu_fitter_del(struct zdpu_fitter *fitter)
{
	if (fitter)
		zdpu_arena_fini(&fitter->arena);
	free(fitter);
}

struct zdpu_fit zdpu_fitter_fit(const struct zdpu_fitter *fitter)
{
	const struct axis *across = &fitter->axes[ACROSS], *down = &fitter->axes[DOWN];
	struct zdpu_fit fit = { .scale_x = (double)across->filter.count / across->length,
				.scale_y = (double)down->filter.count / down->length };

	fit.x = (double)across->offset - across->start * fit.scale_x;
	fit.y = (double)down->offset - down->start * fit.scale_y;
	return fit;
}

struct fitter_pass {
	const struct zdpu_fitter *fitter;
	const struct zdpu_frame_view *view;
	size_t bands;
	zdpu_row_fn *take;
	const void *context;
};

/* Row @y of the frame, at the result's scale. It is put in @out, unless it @may_stay where it is.
 */
static const uint8_t *resize_across(const struct fitter_pass *p, const struct workspace *w,
				    size_t y, uint8_t *out, bool may_stay)
{
	const struct axis *across = &p->fitter->axes[ACROSS];
	size_t channels = p->fitter->fitting.channels;
	const uint8_t *row = zdpu_frame_row(p->view, y, channels, w->colours);

	if (!across->copies) {
		p->view->routines->filter_across(&across->filter, row, out, channels);
		return out;
	}
	row += (size_t)across->start * channels;
	return may_stay ? row : memcpy(out, row, across->filter.count * channels);
}

/* Row @y of the picture's place in the result. The ring ends before row @next of the frame. */
static const uint8_t *make_row(const struct fitter_pass *p, const struct workspace *w, size_t y,
			       size_t *next)
{
	const struct axis *across = &p->fitter->axes[ACROSS], *down = &p->fitter->axes[DOWN];
	const struct zdpu_fitting *f = &p->fitter->fitting;
	size_t taps = down->filter.taps, first = down->filter.first[y];
	size_t length = across->filter.count * f->channels;
	uint8_t *out = w->result + across->offset * f->channels;
	bool whole = across->filter.count == f->to[ACROSS];

	if (down->copies) {
		const uint8_t *row = resize_across(p, w, (size_t)down->start + y, out, whole);

		return whole ? row : w->result;
	}
	for (*next = zdpu_max(*next, first); *next < first + taps; ++*next)
		resize_across(p, w, *next, w->ring + *next % taps * length, false);
	for (size_t t = 0; t < taps; t++)
		w->rows[t] = w->ring + (first + t) % taps * length;
	p->view->routines->filter_down(down->filter.weights + y * taps, w->rows, taps, out, length);
	return w->result;
}

/* Each band has its share of the picture's rows, and of the border's, which cost far less. */
static void make_band(void *context, size_t band, unsigned int thread)
{
	const struct fitter_pass *p = context;
	const struct axis *down = &p->fitter->axes[DOWN];
	size_t rows = down->filter.count, blank = p->fitter->fitting.to[DOWN] - rows, next = 0;

	for (size_t y = rows * band / p->bands; y < rows * (band + 1) / p->bands; y++)
		p->take(p->context, down->offset + y,
			make_row(p, &p->fitter->workspaces[thread], y, &next));
	for (size_t y = blank * band / p->bands; y < blank * (band + 1) / p->bands; y++)
		p->take(p->context, y < down->offset ? y : y + rows, p->fitter->border);
}

void zdpu_fitter_run(const struct zdpu_fitter *fitter, const struct zdpu_frame_view *view,
		     struct zdpu_pool *pool, zdpu_row_fn *take, const void *context)
{
	int64_t pixels = (int64_t)fitter->fitting.to[ACROSS] * fitter->fitting.to[DOWN];
	int64_t threads = zdpu_pool_threads(pool);
	struct fitter_pass p = {
		.fitter = fitter,
		.view = view,
		.bands =
			zdpu_clamp(zdpu_max(pixels, view->width * view->height) / LEAST_BAND_PIXELS,
				   1, threads > 1 ? threads * BANDS_PER_THREAD : 1),
		.take = take,
		.context = context,
	};

	zdpu_pool_run(pool, p.bands, make_band, &p);
}
