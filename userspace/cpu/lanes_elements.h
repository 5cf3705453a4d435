/* SPDX-License-Identifier: MIT */
/* Arithmetic on pairs of elements, tables, conversions and transposes. */
#ifndef ZDPU_CPU_LANES_ELEMENTS_H
#define ZDPU_CPU_LANES_ELEMENTS_H

#include "cpu/lanes.h"

INLINE vf vf_pair(enum zdpu_op op, vf a, vf b)
{
	switch (op) {
	case ZDPU_OP_ADD:
		return a + b;
	case ZDPU_OP_SUB:
		return a - b;
	case ZDPU_OP_MUL:
		return a * b;
	case ZDPU_OP_DIV:
		return a / b;
	case ZDPU_OP_MIN:
		return vf_select(vf_is_number(a), vf_min(a, b), a);
	case ZDPU_OP_MAX:
		return vf_select(vf_is_number(a), vf_max(a, b), a);
	default:
		return vf_select(a < 0, a * b, a);
	}
}

INLINE vi vi_pair(enum zdpu_op op, vi a, vi b)
{
	switch (op) {
	case ZDPU_OP_ADD:
		return a + b;
	case ZDPU_OP_SUB:
		return a - b;
	case ZDPU_OP_MUL:
		return a * b;
	case ZDPU_OP_MIN:
		return vi_select(a < b, a, b);
	default:
		return vi_select(a < b, b, a);
	}
}

INLINE vf vf_operand(const struct zdpu_pairs *p, int side, size_t row, size_t i, size_t count)
{
	const float *in = (const float *)(p->in[side] + row * p->in_step[side]);

	return p->repeats[side] ? vf_splat(*in) : vf_load(in + i, count);
}

INLINE vi vi_operand(const struct zdpu_pairs *p, int side, size_t row, size_t i, size_t count)
{
	const int8_t *in = (const int8_t *)p->in[side] + row * p->in_step[side];
	vi v = p->repeats[side] ? vi_splat(*in) : vi_load_bytes(in + i, true, count);

	return vi_shift_left(v, p->left[side]) >> p->right[side];
}

INLINE void run_pair(const struct zdpu_pairs *p, size_t row, size_t i, size_t count, bool fix)
{
	char *out = p->out + row * p->out_step;

	if (fix) {
		vi a = vi_operand(p, 0, row, i, count), b = vi_operand(p, 1, row, i, count);

		vi_store_bytes(out + i, vi_finish(vi_pair(p->op, a, b), &p->finish), count);
	} else {
		vf a = vf_operand(p, 0, row, i, count), b = vf_operand(p, 1, row, i, count);

		vf_store((float *)out + i, vf_finish(vf_pair(p->op, a, b), &p->finish), count);
	}
}

INLINE void run_pairs(const struct zdpu_pairs *pairs, bool fix)
{
	const struct zdpu_pairs p = *pairs; /* a copy, which no store can change */

	for (size_t row = 0; row < p.rows; row++) {
		size_t i = fix ? A53(pairs, pairs, row) : 0;

		for (; i + LANES <= p.columns; i += LANES)
			run_pair(&p, row, i, LANES, fix);
		if (i < p.columns)
			run_pair(&p, row, i, (p.columns - i) % LANES, fix);
	}
}

static TARGET void pairs_float32(const struct zdpu_pairs *pairs)
{
	run_pairs(pairs, false);
}

static TARGET void pairs_fix8(const struct zdpu_pairs *pairs)
{
	run_pairs(pairs, true);
}

static TARGET void look_up(const uint8_t *table, const uint8_t *in, uint8_t *out, size_t count)
{
	for (size_t i = look_up_vectors(table, in, out, count); i < count; i++)
		out[i] = table[in[i]];
}

/* The integer less the zero point. NaN gives 0. */
INLINE vf vf_steps(vf x, const struct zdpu_linear *how)
{
	x = how->divide ? x / how->scale : x * (1 / how->scale);
	x = vf_select(vf_is_number(x), x, vf_splat(0));
	return vf_round(vf_clamp(x, how->low - how->zero, how->high - how->zero), how->rounding);
}

/* The usual case, as the DPU rounds: half steps are floored, and then halved upwards. */
INLINE void quantize_to_fix8(const struct zdpu_linear *how, const float *in, char *out,
			     size_t count)
{
	const float factor = 2 / how->scale, low = 2 * how->low, high = 2 * how->high;

	for (size_t i = A53(quantize, how, in, (int8_t *)out, count); i < count; i += LANES) {
		vf x = vf_load(in + i, count - i) * factor;

		x = vf_clamp(vf_select(vf_is_number(x), x, vf_splat(0)), low, high);
		vi_store_bytes(out + i, (vi_from_vf(vf_floor(x)) + 1) >> 1, count - i);
	}
}

static TARGET void quantize(const struct zdpu_linear *how, const void *in, void *out, size_t count)
{
	const struct zdpu_linear linear = *how;

	if (!how->divide && how->rounding == ZDPU_ROUND_HALF_UP && how->zero == 0) {
		quantize_to_fix8(how, in, out, count);
		return;
	}
	for (size_t i = 0; i < count; i += LANES) {
		vf steps = vf_steps(vf_load((const float *)in + i, count - i), &linear);

		vi_store_bytes((char *)out + i, vi_from_vf(steps + linear.zero), count - i);
	}
}

static TARGET void fake_quantize(const struct zdpu_linear *how, const void *in, void *out,
				 size_t count)
{
	const struct zdpu_linear linear = *how;

	for (size_t i = 0; i < count; i += LANES) {
		vf steps = vf_steps(vf_load((const float *)in + i, count - i), &linear);

		/* Adding 0 drops the sign of a zero, which an integer would not have. */
		vf_store((float *)out + i, (steps + 0) * linear.scale, count - i);
	}
}

INLINE void dequantize_vector(struct zdpu_linear how, bool is_signed, const char *in, float *out,
			      size_t count)
{
	vf x = vf_from_vi(vi_load_bytes(in, is_signed, count));

	vf_store(out, (x - how.zero) * how.scale, count);
}

INLINE void dequantize_bytes(struct zdpu_linear how, bool is_signed, const char *in, float *out,
			     size_t count)
{
	size_t i = 0;

#pragma GCC unroll 4
	for (; i < count / LANES * LANES; i += LANES)
		dequantize_vector(how, is_signed, in + i, out + i, LANES);
	if (i < count)
		dequantize_vector(how, is_signed, in + i, out + i, count % LANES);
}

/* A vector takes about a cycle, so any test inside the loop would show. */
static TARGET void dequantize(const struct zdpu_linear *how, const void *in, void *out,
			      size_t count)
{
	size_t i = A53(dequantize, how, in, out, count);

	if (how->is_signed)
		dequantize_bytes(*how, true, (const char *)in + i, (float *)out + i, count - i);
	else
		dequantize_bytes(*how, false, (const char *)in + i, (float *)out + i, count - i);
}

/* Picks lanes of two vectors. GCC 11, which most boards have, wants the indices as a vector. */
#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE(indices_t, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(indices_t, a, b, ...) __builtin_shuffle(a, b, (indices_t){ __VA_ARGS__ })
#endif

#define BYTE_BLOCK 16
typedef uint8_t byte_row __attribute__((vector_size(BYTE_BLOCK)));

/* Interleaving the first half of n rows with the second, log2(n) times, transposes them. */
INLINE void transpose_words(const char *in, ptrdiff_t in_step, char *out, ptrdiff_t out_step)
{
	vf rows[LANES], next[LANES];

	unrolled_for(int i = 0; i < LANES; i++)
		rows[i] = vf_load(in + i * in_step, LANES);
	unrolled_for(int round = 0; round < __builtin_ctz(LANES); round++) {
		unrolled_for(int i = 0; i < LANES / 2; i++) {
			next[2 * i] = SHUFFLE(vi, rows[i], rows[i + LANES / 2], ZIP_LOW);
			next[2 * i + 1] = SHUFFLE(vi, rows[i], rows[i + LANES / 2], ZIP_HIGH);
		}
		unrolled_for(int i = 0; i < LANES; i++)
			rows[i] = next[i];
	}
	unrolled_for(int i = 0; i < LANES; i++)
		vf_store(out + i * out_step, rows[i], LANES);
}

INLINE void transpose_bytes(const char *in, ptrdiff_t in_step, char *out, ptrdiff_t out_step)
{
	byte_row rows[BYTE_BLOCK], next[BYTE_BLOCK];

	unrolled_for(int i = 0; i < BYTE_BLOCK; i++)
		memcpy(&rows[i], in + i * in_step, BYTE_BLOCK);
	unrolled_for(int round = 0; round < __builtin_ctz(BYTE_BLOCK); round++) {
		unrolled_for(int i = 0; i < BYTE_BLOCK / 2; i++) {
			byte_row a = rows[i], b = rows[i + BYTE_BLOCK / 2];

			next[2 * i] = SHUFFLE(byte_row, a, b, ZIP_LOW_16);
			next[2 * i + 1] = SHUFFLE(byte_row, a, b, ZIP_HIGH_16);
		}
		unrolled_for(int i = 0; i < BYTE_BLOCK; i++)
			rows[i] = next[i];
	}
	unrolled_for(int i = 0; i < BYTE_BLOCK; i++)
		memcpy(out + i * out_step, &rows[i], BYTE_BLOCK);
}

/* An element at a time, along the longer side. */
INLINE void transpose_narrow(const char *in, ptrdiff_t in_step, char *out, ptrdiff_t out_step,
			     ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t size)
{
	bool tall = rows > columns;
	ptrdiff_t length = zdpu_max(rows, columns);
	ptrdiff_t from_step = tall ? size : in_step, to_step = tall ? out_step : size;

	for (ptrdiff_t line = 0; line < zdpu_min(rows, columns); line++) {
		const char *from = in + line * (tall ? in_step : size);
		char *to = out + line * (tall ? size : out_step);

#pragma GCC unroll 4
		for (ptrdiff_t i = 0; i < length; i++)
			memcpy(to + i * to_step, from + i * from_step, size);
	}
}

/*
 * Pictures have three channels, too few for a block. Three rows of their bytes are shuffled into
 * three others: byte @j of row @k comes from one of 48 places, for elements of @size bytes.
 */
#define COLOURS 3
#define FROM_PLANES(j, k, size) \
	((16 * (k) + (j)) / (size) % 3 * 16 + (16 * (k) + (j)) / (size) / 3 * (size) + (j) % (size))
#define FROM_PIXELS(j, k, size) (((j) / (size)*3 + (k)) * (size) + (j) % (size))

#define OF_FIRST_TWO(j, place, k, size) (place(j, k, size) % 32)
#define OR_OF_THIRD(j, place, k, size) (place(j, k, size) < 32 ? (j) : place(j, k, size) - 16)
#define EACH_BYTE(f, ...)                                                                     \
	f(0, __VA_ARGS__), f(1, __VA_ARGS__), f(2, __VA_ARGS__), f(3, __VA_ARGS__),           \
		f(4, __VA_ARGS__), f(5, __VA_ARGS__), f(6, __VA_ARGS__), f(7, __VA_ARGS__),   \
		f(8, __VA_ARGS__), f(9, __VA_ARGS__), f(10, __VA_ARGS__), f(11, __VA_ARGS__), \
		f(12, __VA_ARGS__), f(13, __VA_ARGS__), f(14, __VA_ARGS__), f(15, __VA_ARGS__)
#define SHUFFLED(in, ...)                                                                  \
	SHUFFLE(byte_row,                                                                  \
		SHUFFLE(byte_row, (in)[0], (in)[1], EACH_BYTE(OF_FIRST_TWO, __VA_ARGS__)), \
		(in)[2], EACH_BYTE(OR_OF_THIRD, __VA_ARGS__))
#define WOVEN(in, place, k, size) \
	((size) == 1 ? SHUFFLED(in, place, k, 1) : SHUFFLED(in, place, k, 4))

/* Between three planes and dense pixels. The last step overlaps the one before it. */
INLINE void weave(const char *in, char *out, ptrdiff_t plane_step, ptrdiff_t pixels, ptrdiff_t size,
		  bool to_pixels)
{
	for (ptrdiff_t done = 0; done < pixels * size; done += BYTE_BLOCK) {
		ptrdiff_t at = zdpu_min(done, pixels * size - BYTE_BLOCK);
		byte_row from[COLOURS], to[COLOURS];

		unrolled_for(int k = 0; k < COLOURS; k++)
			memcpy(&from[k],
			       in + (to_pixels ? at + k * plane_step :
						 COLOURS * at + k * BYTE_BLOCK),
			       BYTE_BLOCK);
		to[0] = to_pixels ? WOVEN(from, FROM_PLANES, 0, size) :
				    WOVEN(from, FROM_PIXELS, 0, size);
		to[1] = to_pixels ? WOVEN(from, FROM_PLANES, 1, size) :
				    WOVEN(from, FROM_PIXELS, 1, size);
		to[2] = to_pixels ? WOVEN(from, FROM_PLANES, 2, size) :
				    WOVEN(from, FROM_PIXELS, 2, size);
		unrolled_for(int k = 0; k < COLOURS; k++)
			memcpy(out + (to_pixels ? COLOURS * at + k * BYTE_BLOCK :
						  at + k * plane_step),
			       &to[k], BYTE_BLOCK);
	}
}

/* The last block of each side overlaps the one before it. */
INLINE void run_transpose(const char *in, ptrdiff_t in_step, char *out, ptrdiff_t out_step,
			  ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t size)
{
	const ptrdiff_t block = size == 1 ? BYTE_BLOCK : LANES;

	if (LANES > 1 && columns == COLOURS && out_step == COLOURS * size && rows >= BYTE_BLOCK) {
		weave(in, out, in_step, rows, size, true);
		return;
	}
	if (LANES > 1 && rows == COLOURS && in_step == COLOURS * size && columns >= BYTE_BLOCK) {
		weave(in, out, out_step, columns, size, false);
		return;
	}
	if (rows < block || columns < block || LANES == 1) {
		transpose_narrow(in, in_step, out, out_step, rows, columns, size);
		return;
	}
	for (ptrdiff_t y = 0; y < rows; y += block) {
		for (ptrdiff_t x = 0; x < columns; x += block) {
			ptrdiff_t row = zdpu_min(y, rows - block),
				  column = zdpu_min(x, columns - block);
			const char *from = in + column * in_step + row * size;
			char *to = out + row * out_step + column * size;

			if (size == 1)
				transpose_bytes(from, in_step, to, out_step);
			else
				transpose_words(from, in_step, to, out_step);
		}
	}
}

static TARGET void transpose_float32(const char *in, ptrdiff_t in_step, char *out,
				     ptrdiff_t out_step, size_t rows, size_t columns)
{
	run_transpose(in, in_step, out, out_step, rows, columns, sizeof(float));
}

static TARGET void transpose_fix8(const char *in, ptrdiff_t in_step, char *out, ptrdiff_t out_step,
				  size_t rows, size_t columns)
{
	run_transpose(in, in_step, out, out_step, rows, columns, 1);
}

#endif
