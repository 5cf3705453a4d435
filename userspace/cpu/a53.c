// SPDX-License-Identifier: MIT
/*
 * A Cortex-A53 issues in order, and waits several cycles for each NEON result. So every loop here
 * works on several vectors at once, a step at a time, and has no test inside it.
 */
#include "cpu/a53.h"

#ifdef __aarch64__
#include <arm_neon.h>

#include "cpu/exp.h"

#pragma GCC target("tune=cortex-a53")

#define INLINE static inline __attribute__((always_inline))
#define unrolled_for(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)

/* Each instruction serves 64 entries, and leaves alone the lanes whose index is beyond them. */
size_t zdpu_a53_look_up(const uint8_t *table, const uint8_t *in, uint8_t *out, size_t count)
{
	const uint8x16x4_t parts[] = { vld1q_u8_x4(table), vld1q_u8_x4(table + 64),
				       vld1q_u8_x4(table + 128), vld1q_u8_x4(table + 192) };
	size_t done = 0;

	for (; done + 64 <= count; done += 64) {
		uint8x16_t index[4], found[4];

		unrolled_for(size_t k = 0; k < 4; k++)
			index[k] = vld1q_u8(in + done + 16 * k);
		unrolled_for(size_t k = 0; k < 4; k++)
			found[k] = vqtbl4q_u8(parts[0], index[k]);
		unrolled_for(size_t part = 0; part < 3; part++) {
			unrolled_for(size_t k = 0; k < 4; k++)
				index[k] = vsubq_u8(index[k], vdupq_n_u8(64));
			unrolled_for(size_t k = 0; k < 4; k++)
				found[k] = vqtbx4q_u8(found[k], parts[part + 1], index[k]);
		}
		unrolled_for(size_t k = 0; k < 4; k++)
			vst1q_u8(out + done + 16 * k, found[k]);
	}
	return done;
}

INLINE int8x16_t narrow_above(int16x8_t first, int16x8_t second, int8x16_t low)
{
	return vmaxq_s8(vqmovn_high_s16(vqmovn_s16(first), second), low);
}

/* FCVTMS floors, saturates and turns NaN into 0, so half steps need only be halved upwards. */
size_t zdpu_a53_quantize(const struct zdpu_linear *how, const float *in, int8_t *out, size_t count)
{
	const int8x16_t low = vdupq_n_s8((int8_t)how->low);
	const float factor = 2 / how->scale;
	size_t done = 0;

	if (how->high != INT8_MAX || !how->is_signed)
		return 0;
	for (; done + 32 <= count; done += 32) {
		int32x4_t halves[8];
		int16x8_t steps[4];

		unrolled_for(size_t k = 0; k < 8; k++)
			halves[k] = vcvtmq_s32_f32(vld1q_f32(in + done + 4 * k) * factor);
		unrolled_for(size_t k = 0; k < 4; k++)
			steps[k] = vqrshrn_high_n_s32(vqrshrn_n_s32(halves[2 * k], 1),
						      halves[2 * k + 1], 1);
		unrolled_for(size_t k = 0; k < 2; k++)
			vst1q_s8(out + done + 16 * k,
				 narrow_above(steps[2 * k], steps[2 * k + 1], low));
	}
	return done;
}

/* With its top bit flipped, a signed byte is an unsigned one with 128 more for its zero. */
size_t zdpu_a53_dequantize(const struct zdpu_linear *how, const uint8_t *in, float *out,
			   size_t count)
{
	const int offset = how->is_signed ? 128 : 0;
	const uint8x16_t flip = vdupq_n_u8(offset), zero = vdupq_n_u8((int)how->zero + offset);
	const float scale = how->scale;
	size_t done = 0;

	for (; done + 32 <= count; done += 32) {
		int16x8_t steps[4];

		unrolled_for(size_t k = 0; k < 2; k++) {
			uint8x16_t bytes = vld1q_u8(in + done + 16 * k) ^ flip;

			steps[2 * k] = (int16x8_t)vsubl_u8(vget_low_u8(bytes), vget_low_u8(zero));
			steps[2 * k + 1] = (int16x8_t)vsubl_high_u8(bytes, zero);
		}
		unrolled_for(size_t k = 0; k < 4; k++) {
			vst1q_f32(out + done + 8 * k,
				  vcvtq_f32_s32(vmovl_s16(vget_low_s16(steps[k]))) * scale);
			vst1q_f32(out + done + 8 * k + 4,
				  vcvtq_f32_s32(vmovl_high_s16(steps[k])) * scale);
		}
	}
	return done;
}

/* A float operation takes so long that eight can be under way. */
#define CHAINS 8

/* Left alone, the compiler would finish each vector before the next, to save registers. */
INLINE void end_step(float32x4_t v[CHAINS])
{
	__asm__ volatile(""
			 : "+w"(v[0]), "+w"(v[1]), "+w"(v[2]), "+w"(v[3]), "+w"(v[4]), "+w"(v[5]),
			   "+w"(v[6]), "+w"(v[7]));
}

#define STEP(v, value)                                      \
	do {                                                \
		unrolled_for(size_t k = 0; k < CHAINS; k++) \
			(v)[k] = (value);                   \
		end_step(v);                                \
	} while (0)

/* Turns @r from x into the argument of the series, and leaves the factors of its sum in @scales. */
INLINE void reduce_range(float32x4_t r[CHAINS], float *scales)
{
	float32x4_t n[CHAINS], scale[CHAINS];

	STEP(scale, (float32x4_t)(r[k] < ZDPU_EXP_LEAST));
	STEP(r, vmaxq_f32(r[k], vdupq_n_f32(ZDPU_EXP_LEAST)));
	STEP(r, vminq_f32(r[k], vdupq_n_f32(ZDPU_EXP_MOST)));
	STEP(n, vdupq_n_f32(0x1.8p23f));
	STEP(n, vfmaq_n_f32(n[k], r[k], (float)M_LOG2E));
	STEP(scale, (float32x4_t)(~(uint32x4_t)scale[k] & ((uint32x4_t)n[k] + (ZDPU_FLOAT_BIAS - 1))
								  << ZDPU_FRACTION_BITS));
	unrolled_for(size_t k = 0; k < CHAINS; k++)
		vst1q_f32(scales + 4 * k, scale[k]);
	STEP(n, n[k] - 0x1.8p23f);
	STEP(r, vfmaq_n_f32(r[k], n[k], ZDPU_MINUS_LN2));
	STEP(r, vfmaq_n_f32(r[k], n[k], ZDPU_MINUS_LN2_REST));
}

size_t zdpu_a53_exp(const float *in, float *out, size_t count, float sign, float offset)
{
	static const float series[] = { ZDPU_EXP_SERIES };
	size_t done = 0;

	for (; done + 4 * CHAINS <= count; done += 4 * CHAINS) {
		float32x4_t r[CHAINS], sum[CHAINS], term[CHAINS];

		STEP(term, vld1q_f32(in + done + 4 * k));
		STEP(r, vdupq_n_f32(-offset));
		STEP(r, vfmaq_n_f32(r[k], term[k], sign));
		reduce_range(r, out + done);
		/* The scales wait in memory, as there are no registers for them. */
		__asm__ volatile("" ::: "memory");
		STEP(sum, vdupq_n_f32(series[0]));
		unrolled_for(size_t i = 1; i < ARRAY_SIZE(series); i++) {
			STEP(term, vdupq_n_f32(series[i]));
			STEP(sum, vfmaq_f32(term[k], sum[k], r[k]));
		}
		STEP(term, vld1q_f32(out + done + 4 * k));
		STEP(sum, sum[k] * term[k]);
		unrolled_for(size_t k = 0; k < CHAINS; k++)
			vst1q_f32(out + done + 4 * k, sum[k]);
	}
	return done;
}

#define GATE_BLOCK 512

size_t zdpu_a53_gate(const float *in, float *out, size_t count, bool itself)
{
	const uint32x4_t mask = vdupq_n_u32(itself ? UINT32_MAX : 0);
	size_t done = 0;

	while (done + 4 * CHAINS <= count) {
		float powers[GATE_BLOCK];
		size_t length =
			zdpu_a53_exp(in + done, powers, zdpu_min(count - done, GATE_BLOCK), -1, 0);

		for (size_t i = 0; i < length; i += 4 * CHAINS, done += 4 * CHAINS) {
			float32x4_t above[CHAINS], below[CHAINS];

			STEP(above, vbslq_f32(mask, vld1q_f32(in + done + 4 * k), vdupq_n_f32(1)));
			STEP(below, vld1q_f32(powers + i + 4 * k) + 1);
			STEP(above, above[k] / below[k]);
			unrolled_for(size_t k = 0; k < CHAINS; k++)
				vst1q_f32(out + done + 4 * k, above[k]);
		}
	}
	return done;
}

size_t zdpu_a53_blend(const float *first, float first_weight, const float *second,
		      float second_weight, float *out, size_t count)
{
	size_t done = 0;

	for (; done + 4 * CHAINS <= count; done += 4 * CHAINS) {
		float32x4_t a[CHAINS], b[CHAINS], sum[CHAINS];

		STEP(a, vld1q_f32(first + done + 4 * k));
		STEP(b, vld1q_f32(second + done + 4 * k));
		STEP(sum, vdupq_n_f32(0));
		STEP(sum, vfmaq_n_f32(sum[k], a[k], first_weight));
		STEP(sum, vfmaq_n_f32(sum[k], b[k], second_weight));
		unrolled_for(size_t k = 0; k < CHAINS; k++)
			vst1q_f32(out + done + 4 * k, sum[k]);
	}
	return done;
}

/* A product of two bytes fits 16 bits, and so does a sum, whose operands gain at most two. */
INLINE size_t combine(const struct zdpu_pairs *p, size_t row, bool multiply)
{
	const int8x16_t low = vdupq_n_s8((int8_t)p->finish.low);
	const int16x8_t shift = vdupq_n_s16((int16_t)(p->finish.left - p->finish.right - 1));
	const int16x8_t align_a = vdupq_n_s16((int16_t)(p->left[0] - p->right[0]));
	const int16x8_t align_b = vdupq_n_s16((int16_t)(p->left[1] - p->right[1]));
	const int8_t *a = (const int8_t *)p->in[0] + row * p->in_step[0];
	const int8_t *b = (const int8_t *)p->in[1] + row * p->in_step[1];
	int8_t *out = (int8_t *)p->out + row * p->out_step;
	size_t count = p->columns, done = 0;

	for (; done + 32 <= count; done += 32) {
		int16x8_t v[4];

		unrolled_for(size_t k = 0; k < 2; k++) {
			int8x16_t x = vld1q_s8(a + done + 16 * k), y = vld1q_s8(b + done + 16 * k);

			if (multiply) {
				v[2 * k] = vmull_s8(vget_low_s8(x), vget_low_s8(y));
				v[2 * k + 1] = vmull_high_s8(x, y);
				continue;
			}
			v[2 * k] = vshlq_s16(vmovl_s8(vget_low_s8(x)), align_a) +
				   vshlq_s16(vmovl_s8(vget_low_s8(y)), align_b);
			v[2 * k + 1] = vshlq_s16(vmovl_high_s8(x), align_a) +
				       vshlq_s16(vmovl_high_s8(y), align_b);
		}
		unrolled_for(size_t k = 0; k < 4; k++)
			v[k] = vqrshlq_s16(v[k], shift);
		unrolled_for(size_t k = 0; k < 2; k++)
			vst1q_s8(out + done + 16 * k, narrow_above(v[2 * k], v[2 * k + 1], low));
	}
	return done;
}

static __attribute__((noinline)) size_t multiply_row(const struct zdpu_pairs *pairs, size_t row)
{
	return combine(pairs, row, true);
}

static __attribute__((noinline)) size_t add_row(const struct zdpu_pairs *pairs, size_t row)
{
	return combine(pairs, row, false);
}

size_t zdpu_a53_pairs(const struct zdpu_pairs *pairs, size_t row)
{
	if (pairs->repeats[0] || pairs->repeats[1] || pairs->finish.leaky ||
	    pairs->finish.high != INT8_MAX)
		return 0;
	if (pairs->op == ZDPU_OP_MUL)
		return multiply_row(pairs, row);
	if (pairs->op == ZDPU_OP_ADD && pairs->left[0] <= 2 && pairs->left[1] <= 2)
		return add_row(pairs, row);
	return 0;
}

INLINE int16x8_t centred(uint8x8_t bytes, int zero)
{
	return vshlq_n_s16((int16x8_t)vsubl_u8(bytes, vdup_n_u8(zero)), 7);
}

/* Sixteen pixels, of which each even one and the odd one after it share their chroma. */
INLINE void store_rgb(const struct zdpu_yuv *m, uint8x8_t even, uint8x8_t odd, uint8x8_t u_bytes,
		      uint8x8_t v_bytes, uint8_t *out)
{
	int16x8_t u = centred(u_bytes, 128), v = centred(v_bytes, 128);
	int16x8_t first = vqrdmulhq_n_s16(centred(even, m->black), m->luma);
	int16x8_t second = vqrdmulhq_n_s16(centred(odd, m->black), m->luma);
	const int16x8_t chroma[] = {
		vqrdmulhq_n_s16(v, m->red_v),
		vqrdmulhq_n_s16(u, m->green_u) + vqrdmulhq_n_s16(v, m->green_v),
		vqrdmulhq_n_s16(u, m->blue_u),
	};
	uint8x16x3_t rgb;

	unrolled_for(size_t c = 0; c < 3; c++)
		rgb.val[c] =
			vzip1q_u8(vcombine_u8(vqrshrun_n_s16(first + chroma[c], 5), vdup_n_u8(0)),
				  vcombine_u8(vqrshrun_n_s16(second + chroma[c], 5), vdup_n_u8(0)));
	vst3q_u8(out, rgb);
}

size_t zdpu_a53_nv12_to_rgb(const struct zdpu_yuv *matrix, const uint8_t *luma,
			    const uint8_t *chroma, uint8_t *out, size_t width)
{
	const struct zdpu_yuv m = *matrix;
	size_t done = 0;

	for (; done + 16 <= width; done += 16) {
		uint8x8x2_t y = vld2_u8(luma + done), uv = vld2_u8(chroma + done);

		store_rgb(&m, y.val[0], y.val[1], uv.val[0], uv.val[1], out + 3 * done);
	}
	return done;
}

size_t zdpu_a53_yuyv_to_rgb(const struct zdpu_yuv *matrix, const uint8_t *in, uint8_t *out,
			    size_t width)
{
	const struct zdpu_yuv m = *matrix;
	size_t done = 0;

	for (; done + 16 <= width; done += 16) {
		uint8x8x4_t v = vld4_u8(in + 2 * done);

		store_rgb(&m, v.val[0], v.val[2], v.val[1], v.val[3], out + 3 * done);
	}
	return done;
}

/* Four vectors of filtered sums, rounded and saturated to bytes. */
INLINE uint8x16_t finish_sums(const uint32x4_t sums[4])
{
	uint16x8_t first = vuzp2q_u16((uint16x8_t)sums[0], (uint16x8_t)sums[1]);
	uint16x8_t second = vuzp2q_u16((uint16x8_t)sums[2], (uint16x8_t)sums[3]);

	return vqrshrn_high_n_u16(vqrshrn_n_u16(first, ZDPU_FILTER_BITS - 16), second,
				  ZDPU_FILTER_BITS - 16);
}

/*
 * Four pixels at a time, each in a vector of its own. Loads and stores run over their pixel by up
 * to two more, so the pixels near the row's end are left to the caller.
 */
size_t zdpu_a53_filter_across(const struct zdpu_pixel_filter *filter, const uint8_t *in,
			      uint8_t *out)
{
	const uint8x16_t pack = { 0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14 };
	const size_t taps = filter->taps, count = filter->count;
	const uint32_t *first = filter->first, *weights = filter->weights;
	size_t done = 0;

	for (; done + 6 <= count && first[done + 3] + 2 <= first[count - 1]; done += 4) {
		uint32x4_t sums[4] = { 0 };
		const uint8_t *from[4];

		unrolled_for(size_t k = 0; k < 4; k++)
			from[k] = in + 3 * (size_t)first[done + k];
		for (size_t t = 0; t < taps; t++)
			unrolled_for(size_t k = 0; k < 4; k++)
				sums[k] = vmlaq_n_u32(
					sums[k],
					vmovl_u16(vget_low_u16(vmovl_u8(vld1_u8(from[k] + 3 * t)))),
					weights[(done + k) * taps + t]);
		vst1q_u8(out + 3 * done, vqtbl1q_u8(finish_sums(sums), pack));
	}
	return done;
}

size_t zdpu_a53_filter_down(const uint32_t *weights, const uint8_t *const *rows, size_t taps,
			    uint8_t *out, size_t count)
{
	size_t done = 0;

	for (; done + 32 <= count; done += 32) {
		uint32x4_t sums[8] = { 0 };

		for (size_t t = 0; t < taps; t++) {
			unrolled_for(size_t k = 0; k < 4; k++) {
				uint16x8_t v = vmovl_u8(vld1_u8(rows[t] + done + 8 * k));

				sums[2 * k] = vmlaq_n_u32(sums[2 * k], vmovl_u16(vget_low_u16(v)),
							  weights[t]);
				sums[2 * k + 1] =
					vmlaq_n_u32(sums[2 * k + 1], vmovl_high_u16(v), weights[t]);
			}
		}
		unrolled_for(size_t k = 0; k < 2; k++)
			vst1q_u8(out + done + 16 * k, finish_sums(sums + 4 * k));
	}
	return done;
}

size_t zdpu_a53_find(const int8_t *in, size_t count, int8_t least)
{
	size_t done = 0;

	for (; done + 128 <= count; done += 128) {
		int8x16_t v[8];

		unrolled_for(size_t k = 0; k < 8; k++)
			v[k] = vld1q_s8(in + done + 16 * k);
		unrolled_for(size_t half = 4; half; half /= 2)
			unrolled_for(size_t k = 0; k < half; k++)
				v[k] = vmaxq_s8(v[k], v[k + half]);
		if (vmaxvq_s8(v[0]) >= least)
			break;
	}
	return done;
}
#endif
