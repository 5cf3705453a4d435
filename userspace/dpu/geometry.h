/* SPDX-License-Identifier: MIT */
/*
 * Plans that depend on shapes alone. The rewrites carry them out and the rules ask whether there is
 * one, which is how the two cannot disagree.
 */
#ifndef ZDPU_DPU_GEOMETRY_H
#define ZDPU_DPU_GEOMETRY_H

#include "cpu/reference.h"
#include "dpu/machine.h"

/* What one instruction can express: targets.md section 4. */
#define ZDPU_LIMIT_CONV_KERNEL 16
#define ZDPU_LIMIT_CONV_STRIDE 8
#define ZDPU_LIMIT_ALU_WINDOW 256 /* kernel and stride alike */
#define ZDPU_LIMIT_LINES 2048
#define ZDPU_LIMIT_CHANNEL_GROUPS 256
#define ZDPU_LIMIT_LEADING_PAD 15
#define ZDPU_LIMIT_ARG_MAX 128
/* An ADD keeps this many bits of an input below the coarser one: isa.md section 8. */
#define ZDPU_ADD_GUARD_BITS 2

/* Bounds on what one node may grow to. Beyond them the CPU is the better place. */
#define ZDPU_LIMIT_PIECES 1024
#define ZDPU_LIMIT_AXIS 16777216
#define ZDPU_LIMIT_PHASES 4096
#define ZDPU_LIMIT_SUM 1024
#define ZDPU_LIMIT_SWAP 64	/* pieces of one step of a transpose */
#define ZDPU_LIMIT_SHUFFLE 2048 /* channels that a convolution rearranges */

int64_t zdpu_gcd(int64_t a, int64_t b);

/* A convolution with one group and no dilation. */
struct zdpu_conv_form {
	int64_t channels, filters;
	int64_t kernel[2], stride[2];
	int64_t out[2];
};

/* Of one group and one phase of a CONV, CONV_TRANSPOSE or DENSE. */
struct zdpu_conv_form zdpu_conv_form_of(const struct zdpu_node *node);
/* Into how many interleaved outputs dilation or transposition divides one side of a window. */
int64_t zdpu_phase_count(const struct zdpu_node *node, int side);
/* The bank lines that one filter takes. */
int64_t zdpu_conv_lines(const struct zdpu_conv_form *form, const struct zdpu_target *target);
bool zdpu_conv_is_primitive(const struct zdpu_conv_form *form, const struct zdpu_target *target);
/* Whether the two folds below make it a primitive. */
bool zdpu_conv_fits(struct zdpu_conv_form form, const struct zdpu_target *target);
/* The most input channels with which it would fit, up to its own; 0 if none would. */
int64_t zdpu_conv_capacity(struct zdpu_conv_form form, const struct zdpu_target *target);
/* Whether a depthwise convolution suits the ALU, but for its dilation, pads and activation. */
bool zdpu_suits_alu(const struct zdpu_node *node);

/*
 * Moves taps of one side into the channels: the input becomes @pieces views, @apart pixels apart,
 * of every @step-th pixel. Tap j * @apart + i * @step becomes tap i of piece j.
 */
struct zdpu_tap_fold {
	int64_t pieces, apart, step;
	int64_t kernel, stride;
};

/* False if the side needs none. */
bool zdpu_plan_tap_fold(const struct zdpu_conv_form *form, int side, struct zdpu_tap_fold *fold);
/* Into how many pixels to cut one with too many channels; 0 if no number helps. */
int zdpu_plan_channel_fold(const struct zdpu_conv_form *form, const struct zdpu_target *target);

bool zdpu_pool_fits(int64_t height, int64_t width, const struct zdpu_target *target);

/*
 * A reduction or a global pool, seen as an image of @rows x @columns blocks that each become one
 * pixel. There is one column unless the blocks are one pixel high.
 */
struct zdpu_blocks {
	int64_t rows, columns;
	int64_t height, width, channels;
};

/* False if a pool is not global, or a reduction's axes are not neighbours. */
bool zdpu_plan_blocks(const struct zdpu_node *node, struct zdpu_blocks *blocks);

/* The most pixels that one window can average. */
static inline int64_t zdpu_largest_average(const struct zdpu_target *target)
{
	return (int64_t)ZDPU_LIMIT_LINES * target->pp;
}

/* How many outputs of an AVG_POOL, from @index on along one side, have the same divisor. */
int64_t zdpu_average_run(const struct zdpu_node *node, int side, int64_t index);

/* A transpose on its way to the identity. */
struct zdpu_permutation {
	struct zdpu_shape shape;
	int perm[ZDPU_MAX_RANK];
};

/* [outer, first, second, inner] becomes [outer, second, first, inner]. */
struct zdpu_swap {
	int64_t outer, first, second, inner;
};

struct zdpu_permutation zdpu_permutation_of(const struct zdpu_node *transpose);
/* How many channels a convolution may rearrange for a transpose. */
int64_t zdpu_largest_shuffle(int64_t pixels);
/* Gives the next step and leaves @rest as what remains after it. False if nothing moves. */
bool zdpu_plan_swap(struct zdpu_permutation *rest, struct zdpu_swap *swap);

/* Whether a resize is by nearest pixel, or has only one pixel to blend. */
bool zdpu_resize_only_picks(const struct zdpu_node *resize);

/*
 * Whether the ALU can skip through its input for a dilated depthwise window, one phase at a time,
 * and still have few enough rows in each bank for the layer before to put them there.
 */
static inline bool zdpu_alu_dilates(const struct zdpu_window *window)
{
	for (int i = 0; i < 2; i++) {
		int step = window->dilation[i];

		if (window->stride[i] > 1 || window->kernel[i] > 7 || step > 4 ||
		    window->pad_before[i] % step ||
		    window->pad_before[i] + window->pad_after[i] > step * (window->kernel[i] - 1))
			return false;
	}
	return true;
}

#define ZDPU_LIMIT_BLEND_PHASES 16

/*
 * One side of a bilinear resize. Output p + t * @phases blends input @first[p] + t * @stride with
 * the next, which has the weight @weight[p] / 2^@bits[p].
 */
struct zdpu_blend {
	int64_t phases, stride;
	int64_t first[ZDPU_LIMIT_BLEND_PHASES];
	int weight[ZDPU_LIMIT_BLEND_PHASES], bits[ZDPU_LIMIT_BLEND_PHASES];
};

/* False unless the weights repeat, and every product of two is the sum of two int8. */
bool zdpu_plan_blends(const struct zdpu_node *resize, struct zdpu_blend blends[2]);

/* Weights that do not repeat must be multiples of 1 / this. A weight of 1 still fits an int8. */
#define ZDPU_RESIZE_BITS 6
#define ZDPU_RESIZE_PLACES (1 << ZDPU_RESIZE_BITS)

bool zdpu_resize_keeps_side(const struct zdpu_node *resize, int side);
/* Whether it is bilinear, and small enough to be done one side at a time. */
bool zdpu_resize_is_separable(const struct zdpu_node *resize);
/* False unless it changes one @side only, with such weights. */
bool zdpu_plan_one_side(const struct zdpu_node *resize, int *side);
/* Whether it only picks pixels, or has either plan. */
bool zdpu_resize_is_exact(const struct zdpu_node *resize);

/*
 * One side of a window that slides over every @step-th pixel of an image, from pixel @origin on.
 * Pixels outside the image are padding.
 */
struct zdpu_sweep {
	int64_t origin, step;
	int64_t count; /* of outputs */
	int kernel, stride, dilation;
};

/* The sweep of a convolution or pool as it stands. */
struct zdpu_sweep zdpu_sweep_of(const struct zdpu_node *node, int side);

#endif
