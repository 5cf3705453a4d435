// SPDX-License-Identifier: MIT
/* Linear and cubic resizing. Each input row is resized once, and kept while results need it. */
#include <math.h>

#include "cpu/element.h"
#include "cpu/kernel.h"

struct interpolation {
	bool fix;
	int64_t in_height, out_height, out_width, channels;
	size_t in_length, out_length; /* the elements of a row */
	size_t pitch;		      /* between rows in the scratch */
	struct zdpu_resize_taps *taps[2];
	struct zdpu_linear from, to;
};

/* The taps of one result are adjacent rows, so they never compete for a slot. */
struct row_cache {
	float *slots, *spare;
	int64_t held[ZDPU_MAX_RESIZE_TAPS];
};

static const float *resized_row(const struct zdpu_kernel_job *job, struct row_cache *cache,
				int64_t row)
{
	const struct zdpu_routines *routines = job->kernel->routines;
	const struct interpolation *p = job->plan;
	int slot = row % p->taps[0]->count;
	float *out = cache->slots + slot * p->pitch;

	if (cache->held[slot] == row)
		return out;
	cache->held[slot] = row;
	if (p->fix)
		routines->dequantize(&p->from, job->in + row * p->in_length, cache->spare,
				     p->in_length);
	routines->resample(p->taps[1],
			   p->fix ? cache->spare : (const float *)job->in + row * p->in_length, out,
			   p->out_width, p->channels);
	return out;
}

static void resize_rows(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
			unsigned int thread)
{
	const struct zdpu_routines *routines = job->kernel->routines;
	const struct interpolation *p = job->plan;
	struct row_cache cache = { zdpu_thread_scratch(job, thread), .held = { -1, -1, -1, -1 } };

	cache.spare = cache.slots + p->taps[0]->count * p->pitch;
	for (int64_t row = first; row < end; row++) {
		const struct zdpu_resize_taps *taps = &p->taps[0][row % p->out_height];
		const float *in[ZDPU_MAX_RESIZE_TAPS];

		for (int tap = 0; tap < taps->count; tap++)
			in[tap] = resized_row(job, &cache,
					      row / p->out_height * p->in_height + taps->at[tap]);
		routines->blend(taps, in,
				p->fix ? cache.spare : (float *)job->out + row * p->out_length,
				p->out_length);
		if (p->fix)
			routines->quantize(&p->to, cache.spare, job->out + row * p->out_length,
					   p->out_length);
	}
}

static void run(const struct zdpu_kernel *kernel, const struct zdpu_call *call)
{
	const struct interpolation *p = kernel->plan;
	struct zdpu_kernel_job job = zdpu_kernel_job(kernel, call);

	/* A range starts with an empty cache, so it pays to make it longer than its size suggests.
	 */
	zdpu_parallel(&job, call->node->outputs[0]->shape.dim[ZDPU_AXIS_N] * p->out_height,
		      p->out_length / 4, resize_rows);
}

/*
 * A resize whose result only an arg max reads. Where the four pixels that a result is made of agree
 * on a class, by more than rounding can undo, so does the result. Most pixels thus need no
 * arithmetic, and the scores of the others never leave the cache.
 */
#define UNSURE (-1)

struct source_row {
	int64_t held;
	float *scores;
	int32_t *classes;
};

static int32_t sure_class(const struct interpolation *p, const float *scores)
{
	float first = -INFINITY, second = -INFINITY, largest = 0;
	int32_t best = 0;

	for (int32_t c = 0; c < p->channels; c++) {
		if (!isfinite(scores[c]))
			return UNSURE;
		best = scores[c] > first ? c : best;
		second = fmaxf(second, fminf(first, scores[c]));
		first = fmaxf(first, scores[c]);
		largest = fmaxf(largest, fabsf(scores[c]));
	}
	/* Two classes that saturate would tie. */
	if (p->fix && !(first < INT8_MAX * p->to.scale && first > (INT8_MIN + 2) * p->to.scale))
		return UNSURE;
	return first - second > (p->fix ? 1.5f * p->to.scale : 0) + largest * 1e-4f ? best : UNSURE;
}

static void load_row(const struct zdpu_kernel_job *job, struct source_row *row, int64_t index)
{
	const struct interpolation *p = job->plan;

	if (row->held == index)
		return;
	row->held = index;
	if (p->fix)
		job->kernel->routines->dequantize(&p->from, job->in + index * p->in_length,
						  row->scores, p->in_length);
	else
		memcpy(row->scores, (const float *)job->in + index * p->in_length,
		       p->in_length * sizeof(float));
	for (size_t x = 0; x < p->in_length / p->channels; x++)
		row->classes[x] = sure_class(p, row->scores + x * p->channels);
}

/* The first of the largest, or the first NaN, as in the reference. */
static int32_t work_out_class(const struct zdpu_kernel_job *job, struct source_row *const *rows,
			      const struct zdpu_resize_taps *down, int64_t x, float *scratch)
{
	const struct zdpu_routines *routines = job->kernel->routines;
	const struct interpolation *p = job->plan;
	const float *const across[] = { scratch, scratch + p->channels };
	float *scores = scratch + 2 * p->channels;
	int8_t *steps = (int8_t *)scratch;
	int32_t best = 0;

	for (int tap = 0; tap < 2; tap++)
		routines->resample(&p->taps[1][x], rows[tap]->scores, scratch + tap * p->channels,
				   1, p->channels);
	routines->blend(down, across, scores, p->channels);
	if (p->fix)
		routines->quantize(&p->to, scores, steps, p->channels);
	for (int32_t c = 0; c < p->channels; c++) {
		if (!p->fix && isnan(scores[c]))
			return c;
		best = (p->fix ? steps[c] > steps[best] : scores[c] > scores[best]) ? c : best;
	}
	return best;
}

static void classify_rows(const struct zdpu_kernel_job *job, int64_t first, int64_t end,
			  unsigned int thread)
{
	const struct interpolation *p = job->plan;
	const struct zdpu_tensor *result = job->kernel->node->next->outputs[0];
	float *scratch = zdpu_thread_scratch(job, thread);
	struct source_row slots[2], *rows[2];

	for (int i = 0; i < 2; i++, scratch += 2 * p->in_length)
		slots[i] = (struct source_row){ -1, scratch, (int32_t *)scratch + p->in_length };
	for (int64_t y = first; y < end; y++) {
		const struct zdpu_resize_taps *down = &p->taps[0][y % p->out_height];

		for (int tap = 0; tap < 2; tap++) {
			rows[tap] = &slots[down->at[tap] % 2];
			load_row(job, rows[tap], y / p->out_height * p->in_height + down->at[tap]);
		}
		for (int64_t x = 0, i = y * p->out_width; x < p->out_width; x++, i++) {
			const int64_t *at = p->taps[1][x].at;
			int32_t best = rows[0]->classes[at[0]];

			if (best == UNSURE || best != rows[0]->classes[at[1]] ||
			    best != rows[1]->classes[at[0]] || best != rows[1]->classes[at[1]])
				best = work_out_class(job, rows, down, x, scratch);
			zdpu_store_integer(result, job->out, i, best);
		}
	}
}

static void run_classes(const struct zdpu_kernel *kernel, const struct zdpu_call *call)
{
	const struct interpolation *p = kernel->plan;
	struct zdpu_kernel_job job = zdpu_kernel_job(kernel, call);

	zdpu_parallel(&job, call->node->outputs[0]->shape.dim[ZDPU_AXIS_N] * p->out_height,
		      p->out_width, classify_rows);
}

void zdpu_kernel_take_arg_max(struct zdpu_kernel *kernel)
{
	const struct interpolation *p = kernel->plan;

	kernel->run = run_classes;
	kernel->thread_scratch = (4 * p->in_length + 3 * p->channels) * sizeof(float);
}

int zdpu_plan_interpolation(struct zdpu_kernel *kernel, struct zdpu_error *err)
{
	const struct zdpu_node *node = kernel->node;
	const int64_t *in = node->inputs[0]->shape.dim, *out = node->outputs[0]->shape.dim;
	struct interpolation p = {
		.fix = node->inputs[0]->dtype == ZDPU_FIX8,
		.in_height = in[ZDPU_AXIS_H],
		.out_height = out[ZDPU_AXIS_H],
		.out_width = out[ZDPU_AXIS_W],
		.channels = in[ZDPU_AXIS_C],
		.in_length = in[ZDPU_AXIS_W] * in[ZDPU_AXIS_C],
		.out_length = out[ZDPU_AXIS_W] * out[ZDPU_AXIS_C],
		.from = zdpu_linear_fix8(node->inputs[0]->position, ZDPU_ROUND_HALF_UP),
		.to = zdpu_linear_fix8(node->outputs[0]->position, ZDPU_ROUND_HALF_UP),
	};

	for (int side = 0; side < 2; side++) {
		p.taps[side] = zdpu_arena_alloc(&kernel->arena, out[ZDPU_AXIS_H + side],
						sizeof(**p.taps), err);
		if (!p.taps[side])
			return -ENOMEM;
		for (int64_t i = 0; i < out[ZDPU_AXIS_H + side]; i++)
			p.taps[side][i] = zdpu_resize_taps(node, side, i);
	}
	p.pitch = zdpu_round_up(p.out_length, ZDPU_CACHE_LINE / sizeof(float));
	kernel->thread_scratch =
		(p.taps[0]->count * p.pitch + zdpu_max(p.in_length, p.out_length)) * sizeof(float);
	return zdpu_kernel_take(kernel, run, &p, sizeof(p), err);
}
