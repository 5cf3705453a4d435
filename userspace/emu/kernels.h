/* SPDX-License-Identifier: MIT */
/*
 * The emulator's vector kernels. They know nothing of banks, rings or padding: operands and
 * results are dense runs of lines. They compute in 32 bits, which the caller has found enough.
 */
#ifndef ZDPU_EMU_KERNELS_H
#define ZDPU_EMU_KERNELS_H

#include "emu/core.h"

/* The most that a job may hold. */
#define ZDPU_MAX_INPUT_BYTES (512 << 10)
#define ZDPU_MAX_FILTER_LINES (ZDPU_BANK_LINES + 16)
#define ZDPU_MAX_FINISH_SHIFT 27
#define ZDPU_MAX_FINISH_VALUE (5 << 28) /* in magnitude, before rounding */

/* Enough for a convolution's input and filters at 16 bits a value. */
#define ZDPU_WORKSPACE_SIZE \
	(2 * (ZDPU_MAX_INPUT_BYTES + 64 + ZDPU_MAX_FILTER_LINES * ZDPU_LINE * ZDPU_LINE))

/* How a value v becomes a byte: ((v << @up) + bias) is rounded by @down bits, then clamped. */
struct zdpu_emu_finish {
	int up, down;
	int low, high;
	bool leaky; /* negative values are first multiplied by 26/256 */
};

/* Distances are in bytes. */
struct zdpu_window_job {
	const int8_t *in; /* with its padding, and one readable line after its end */
	int in_size;
	int row_pitch, row_step, column_step; /* between input rows; between kernel positions */
	int kernel_h, kernel_w;
	int groups; /* lines in a pixel */

	const int8_t *weights; /* for each tap, @groups lines */
	int filter_pitch;
	const int8_t *bias; /* @groups lines, or NULL */
	int bias_shift;
	int factor, addend;
	struct zdpu_emu_finish finish;

	int8_t *out;
	int rows, columns;
	void *workspace; /* aligned to 64 bytes */
};

struct zdpu_rectify_job {
	const int8_t *in, *slopes; /* @groups slope lines */
	int8_t *out;
	int pixels, groups;
	struct zdpu_emu_finish positive, negative;
};

struct zdpu_elew_job {
	const int8_t *in[ZDPU_ELEW_INPUTS];
	int shift_read[ZDPU_ELEW_INPUTS];
	int inputs;
	bool multiply;
	struct zdpu_emu_finish finish;
	int8_t *out;
	int lines;
};

struct zdpu_emu_kernels {
	/*
	 * ZDPU_LINE filters, @filter_pitch apart, give one line for each kernel position. A kernel
	 * row is taken as @kernel_w lines, wherever pixels begin, and @groups is 1.
	 */
	void (*convolve)(const struct zdpu_window_job *job);
	void (*depthwise)(const struct zdpu_window_job *job);
	/* The window's sum times @factor, through single precision, plus @addend. */
	void (*scale_sum)(const struct zdpu_window_job *job);
	void (*maximum)(const struct zdpu_window_job *job);
	void (*rectify)(const struct zdpu_rectify_job *job);
	void (*elementwise)(const struct zdpu_elew_job *job);
};

/* Each exists on its own architecture only. */
extern const struct zdpu_emu_kernels zdpu_emu_kernels_avx2, zdpu_emu_kernels_avx512,
	zdpu_emu_kernels_neon;

#endif
