/* SPDX-License-Identifier: MIT */
/*
 * The inner loops of the tuned kernels. They are written once, in lanes_*.h, and each
 * routines_*.c builds them from the primitives of one instruction set.
 *
 * No routine touches a byte outside its operands. Steps and offsets are in bytes.
 */
#ifndef ZDPU_CPU_ROUTINES_H
#define ZDPU_CPU_ROUTINES_H

#include "base/simd.h"
#include "cpu/resize.h"

/* What becomes of a sum on its way out. */
struct zdpu_finish {
	bool leaky;
	float low, high; /* the limits of the result, on fix8 too */
	int left, right; /* fix8 is shifted left, then right, then right by one with rounding */
};

#define ZDPU_MAX_LEFT_SHIFT 12
#define ZDPU_TILE_ROWS 6

/*
 * Some pixels times one panel of weights. A pixel is @runs stretches of @units each. The panel
 * holds a 32-bit bias for each column, then a row of weights for each unit, all in whole vectors.
 */
struct zdpu_tile {
	int rows, columns;
	const char *in[ZDPU_TILE_ROWS];
	char *out[ZDPU_TILE_ROWS];
	const ptrdiff_t *offsets; /* of each run from its pixel */
	size_t runs, units;
	const char *panel;
	struct zdpu_finish finish;
};

/* Adjacent output pixels whose windows meet the same taps, with each channel on its own. */
struct zdpu_strip {
	size_t pixels, channels, rows, columns;
	size_t pitch; /* the channels of a whole pixel, of output and of weights */
	const char *in;
	ptrdiff_t pixel_step, row_step, column_step;
	char *out;

	const char *weights, *bias; /* 32 bits each */
	size_t weight_row_step;
	double factor, divisor; /* of an average; the divisor is a power of two on fix8 */
	struct zdpu_finish finish;
};

/* Rows of two operands and a result. An operand that @repeats has one element in each row. */
struct zdpu_pairs {
	enum zdpu_op op;
	size_t rows, columns;
	const char *in[2];
	ptrdiff_t in_step[2];
	bool repeats[2];
	int left[2], right[2]; /* shifts that align fix8 operands */
	char *out;
	ptrdiff_t out_step;
	struct zdpu_finish finish;
};

/* Between bytes and floats: real = (integer - zero) * scale. */
struct zdpu_linear {
	float scale, zero, low, high;
	bool divide; /* the scale has no exact reciprocal */
	bool is_signed;
	enum zdpu_rounding rounding; /* ties up, to even or away */
};

/* To and from fix8 at @position. */
struct zdpu_linear zdpu_linear_fix8(int position, enum zdpu_rounding rounding);

/* From 8-bit pixels to elements of any type, by a table for each channel of the result. */
struct zdpu_recoding {
	size_t channels, size;
	bool reversed;	   /* the first and third channel change places */
	bool uniform;	   /* the tables are all alike */
	size_t plane_step; /* 0 keeps the channels interleaved */
	uint8_t tables[ZDPU_MAX_CHANNELS][256 * sizeof(uint64_t)] __attribute__((aligned(8)));
};

#define ZDPU_YUV_BITS 13

/* From Y'CbCr to RGB. The factors have ZDPU_YUV_BITS after the point. */
struct zdpu_yuv {
	int16_t black, luma, red_v, green_u, green_v, blue_u;
};

/* With 8 bits for the pixel, this leaves a sum two bits to spare. */
#define ZDPU_FILTER_BITS 22

/* Each of @count pixels is made of @taps adjacent ones, from its @first, which never falls. */
struct zdpu_pixel_filter {
	size_t count, taps;
	uint32_t *first, *weights;
};

typedef void zdpu_tile_fn(const struct zdpu_tile *tile);
typedef void zdpu_strip_fn(const struct zdpu_strip *strip);
typedef void zdpu_pairs_fn(const struct zdpu_pairs *pairs);
/* Element (row, column) of the output is (column, row) of the input. */
typedef void zdpu_transpose_fn(const char *in, ptrdiff_t in_step, char *out, ptrdiff_t out_step,
			       size_t rows, size_t columns);

/* Routines that exist for float32 and for fix8. */
struct zdpu_typed_routines {
	/* A unit of a tile is this many adjacent channels, of so many bytes each. */
	int unit_channels, channel_bytes;
	zdpu_tile_fn *tile;
	zdpu_strip_fn *depthwise, *maximum, *average;
	zdpu_pairs_fn *pairs; /* ADD, SUB, MUL, MIN, MAX, and on float32 DIV and PRELU */
	zdpu_transpose_fn *transpose;
};

struct zdpu_routines {
	int lanes, panel_columns;
	int input_offset; /* a tile's fix8 inputs have this added, to make them unsigned */
	struct zdpu_typed_routines float32, fix8;

	/* Turns fix8 into the inputs of a tile. */
	void (*stage)(const int8_t *in, void *out, size_t count);
	void (*look_up)(const uint8_t *table, const uint8_t *in, uint8_t *out, size_t count);
	/* False for an operator that it does not have, whatever the count. */
	bool (*unary)(enum zdpu_op op, const struct zdpu_attrs *attrs, const float *in, float *out,
		      size_t count);

	void (*dequantize)(const struct zdpu_linear *how, const void *in, void *out, size_t count);
	void (*quantize)(const struct zdpu_linear *how, const void *in, void *out, size_t count);
	void (*fake_quantize)(const struct zdpu_linear *how, const void *in, void *out,
			      size_t count);
	/* The place of the first element that is at least @least, or @count. */
	size_t (*find)(const int8_t *in, size_t count, int8_t least);

	/* Rows of pixels. Chroma covers an even number of them. */
	void (*nv12_to_rgb)(const struct zdpu_yuv *matrix, const uint8_t *luma,
			    const uint8_t *chroma, uint8_t *out, size_t width);
	void (*yuyv_to_rgb)(const struct zdpu_yuv *matrix, const uint8_t *in, uint8_t *out,
			    size_t width);
	void (*filter_across)(const struct zdpu_pixel_filter *filter, const uint8_t *in,
			      uint8_t *out, size_t channels);
	void (*filter_down)(const uint32_t *weights, const uint8_t *const *rows, size_t taps,
			    uint8_t *out, size_t count);
	void (*recode)(const struct zdpu_recoding *how, const uint8_t *in, char *out, size_t width);

	/* Over each of @rows dense rows, or down each of @columns in rows @pitch elements apart. */
	void (*softmax_rows)(const float *in, float *out, size_t rows, size_t length);
	void (*softmax_columns)(const float *in, float *out, size_t columns, size_t length,
				size_t pitch);

	/* Resizes one row to @width pixels, and then weighs such rows into one. */
	void (*resample)(const struct zdpu_resize_taps *taps, const float *in, float *out,
			 size_t width, size_t channels);
	void (*blend)(const struct zdpu_resize_taps *taps, const float *const *in, float *out,
		      size_t count);
};

/* Each exists only on its own architecture. */
extern const struct zdpu_routines zdpu_routines_scalar, zdpu_routines_avx2, zdpu_routines_avx512,
	zdpu_routines_neon;

const struct zdpu_routines *zdpu_routines_for(enum zdpu_simd simd);

#endif
