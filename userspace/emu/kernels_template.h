/* SPDX-License-Identifier: MIT */
/*
 * The kernels, written once for any vector width. Each instruction set's file includes
 * kernels_types.h, defines what that header lists, and then includes this one.
 */
#ifndef ZDPU_EMU_KERNELS_TEMPLATE_H
#define ZDPU_EMU_KERNELS_TEMPLATE_H

/* Enough pixels at a time to hide latency, and to widen each weight once for all of them. */
#define CHANNEL_TILE 4

INLINE vec vec_round(vec v, int shift)
{
	return (v + (1 << shift >> 1)) >> shift;
}

/* 26/256 is 13/16 and three more bits of shift. The product is split so that it cannot overflow. */
INLINE vec vec_round_leaky(vec v, int shift)
{
	vec scaled = (v >> 4) * 13 + ((v & 15) * 13 >> 4);

	return vec_max(vec_round(v, shift), vec_round(scaled, shift + 3));
}

INLINE void finish_line(int8_t *out, struct line v, struct line bias, struct zdpu_emu_finish how)
{
	for_each_part(k) {
		v.part[k] = vec_shift_left(v.part[k], how.up) + bias.part[k];
		v.part[k] = how.leaky ? vec_round_leaky(v.part[k], how.down) :
					vec_round(v.part[k], how.down);
	}
	bytes_store(out, bytes_min(bytes_max(line_narrow(v), bytes_splat(how.low)),
				   bytes_splat(how.high)));
}

INLINE struct line load_bias(const struct zdpu_window_job *job, int group)
{
	struct line bias = line_splat(job->addend);

	if (job->bias) {
		bias = line_load(job->bias + group * ZDPU_LINE);
		for_each_part(k)
			bias.part[k] = vec_shift_left(bias.part[k], job->bias_shift);
	}
	return bias;
}

/* Walks the kernel positions row by row, so that a tile may span rows. */
struct cursor {
	int row_start, offset, columns_left;
};

INLINE void next_positions(struct cursor *cursor, const struct zdpu_window_job *job, int *offsets,
			   int count)
{
	unrolled_for(p, count) {
		if (cursor->columns_left-- == 0) {
			cursor->row_start += job->row_step;
			cursor->offset = cursor->row_start;
			cursor->columns_left = job->columns - 1;
		}
		offsets[p] = cursor->offset;
		cursor->offset += job->column_step;
	}
}

INLINE void convolve_tile(const struct zdpu_window_job *job, struct cursor *cursor,
			  struct line start, struct line bias, int8_t *out, int count)
{
	struct line sums[CONV_TILE];
	int offsets[CONV_TILE];

	next_positions(cursor, job, offsets, count);
	conv_sums(job, offsets, sums, count);
	unrolled_for(p, count)
		finish_line(out + p * ZDPU_LINE, line_add(sums[p], start), bias, job->finish);
}

/* Kernels copy their job, as the compiler must assume that a store of bytes changes any other. */
TARGET static void convolve(const struct zdpu_window_job *shared)
{
	const struct zdpu_window_job job = *shared;
	struct line start = conv_prepare(&job), bias = load_bias(&job, 0);
	struct cursor cursor = { .columns_left = job.columns };
	int pixels = job.rows * job.columns, p = 0;

	for (; p + CONV_TILE <= pixels; p += CONV_TILE)
		convolve_tile(&job, &cursor, start, bias, job.out + p * ZDPU_LINE, CONV_TILE);
	for (; p < pixels; p++)
		convolve_tile(&job, &cursor, start, bias, job.out + p * ZDPU_LINE, 1);
}

enum reduction {
	WEIGHTED_SUM,
	SCALED_SUM,
	MAXIMUM
};

INLINE struct line line_scale(struct line sum, int factor)
{
	for_each_part(k)
		sum.part[k] = __builtin_convertvector(
			__builtin_convertvector(sum.part[k] * factor, vec_float), vec);
	return sum;
}

/* One channel group of @count pixels. */
INLINE void reduce_group(const struct zdpu_window_job *job, enum reduction kind, int group,
			 const int *offsets, int8_t *out, int count)
{
	const int8_t *row = job->in + group * ZDPU_LINE,
		     *weights = job->weights + group * ZDPU_LINE;
	struct line sums[CHANNEL_TILE], bias = load_bias(job, group);
	int pitch = job->groups * ZDPU_LINE;
	bytes maxima[CHANNEL_TILE];

	unrolled_for(p, count) {
		sums[p] = line_splat(0);
		maxima[p] = bytes_splat(INT8_MIN);
	}
	for (int i = 0; i < job->kernel_h; i++, row += job->row_pitch) {
		for (const int8_t *in = row; in < row + job->kernel_w * pitch; in += pitch) {
			unrolled_for(p, count) {
				bytes x = bytes_load(in + offsets[p]);

				if (kind == WEIGHTED_SUM)
					sums[p] =
						line_multiply_add(sums[p], x, bytes_load(weights));
				else if (kind == SCALED_SUM)
					sums[p] = line_add(sums[p], line_widen(x));
				else
					maxima[p] = bytes_max(maxima[p], x);
			}
			if (kind == WEIGHTED_SUM)
				weights += pitch;
		}
	}
	unrolled_for(p, count) {
		if (kind == SCALED_SUM)
			sums[p] = line_scale(sums[p], job->factor);
		else if (kind == MAXIMUM)
			sums[p] = line_widen(maxima[p]);
		finish_line(out + p * pitch, sums[p], bias, job->finish);
	}
}

INLINE void reduce_tile(const struct zdpu_window_job *job, enum reduction kind,
			struct cursor *cursor, int pixel, int count)
{
	int8_t *out = job->out + pixel * job->groups * ZDPU_LINE;
	int offsets[CHANNEL_TILE];

	next_positions(cursor, job, offsets, count);
	for (int group = 0; group < job->groups; group++)
		reduce_group(job, kind, group, offsets, out + group * ZDPU_LINE, count);
}

INLINE void reduce(const struct zdpu_window_job *shared, enum reduction kind)
{
	const struct zdpu_window_job job = *shared;
	struct cursor cursor = { .columns_left = job.columns };
	int pixels = job.rows * job.columns, p = 0;

	for (; p + CHANNEL_TILE <= pixels; p += CHANNEL_TILE)
		reduce_tile(&job, kind, &cursor, p, CHANNEL_TILE);
	for (; p < pixels; p++)
		reduce_tile(&job, kind, &cursor, p, 1);
}

TARGET static void depthwise(const struct zdpu_window_job *job)
{
	reduce(job, WEIGHTED_SUM);
}

TARGET static void scale_sum(const struct zdpu_window_job *job)
{
	reduce(job, SCALED_SUM);
}

TARGET static void maximum(const struct zdpu_window_job *job)
{
	reduce(job, MAXIMUM);
}

/* @mask is a comparison's result. */
INLINE vec vec_select(vec mask, vec chosen, vec other)
{
	return (chosen & mask) | (other & ~mask);
}

INLINE vec vec_rescale(vec v, struct zdpu_emu_finish how)
{
	return vec_round(vec_shift_left(v, how.up), how.down);
}

TARGET static void rectify(const struct zdpu_rectify_job *shared)
{
	const struct zdpu_rectify_job job = *shared;

	for (int pixel = 0, at = 0; pixel < job.pixels; pixel++) {
		for (int group = 0; group < job.groups; group++, at += ZDPU_LINE) {
			struct line slope = line_load(job.slopes + group * ZDPU_LINE);
			struct line v = line_load(job.in + at);

			for_each_part(k) {
				vec x = v.part[k], u = vec_select(x < 0, x * slope.part[k], x);

				v.part[k] = vec_select(u < 0, vec_rescale(u, job.negative),
						       vec_rescale(u, job.positive));
			}
			bytes_store(job.out + at, line_narrow(v));
		}
	}
}

INLINE void combine(const struct zdpu_elew_job *job, int inputs, bool multiply)
{
	struct zdpu_emu_finish finish = job->finish;

	finish.leaky = false;
	for (int at = 0; at < job->lines * ZDPU_LINE; at += ZDPU_LINE) {
		struct line v = line_splat(multiply);

		unrolled_for(i, inputs) {
			struct line x = line_load(job->in[i] + at);

			for_each_part(k) {
				vec e = x.part[k] * 4 >> job->shift_read[i];

				v.part[k] = multiply ? v.part[k] * e : v.part[k] + e;
			}
		}
		finish_line(job->out + at, v, line_splat(0), finish);
	}
}

TARGET static void elementwise(const struct zdpu_elew_job *shared)
{
	const struct zdpu_elew_job job = *shared;

	if (job.multiply)
		combine(&job, 2, true);
	else if (job.inputs == 1)
		combine(&job, 1, false);
	else if (job.inputs == 2)
		combine(&job, 2, false);
	else if (job.inputs == 3)
		combine(&job, 3, false);
	else
		combine(&job, 4, false);
}

const struct zdpu_emu_kernels KERNELS = {
	.convolve = convolve,
	.depthwise = depthwise,
	.scale_sum = scale_sum,
	.maximum = maximum,
	.rectify = rectify,
	.elementwise = elementwise,
};

#endif
