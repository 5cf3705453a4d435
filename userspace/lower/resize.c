// SPDX-License-Identifier: MIT
/* Nearest and bilinear resizing. */
#include <math.h>

#include "cpu/resize.h"
#include "lower/rewrite.h"

/* About how many bytes of a row one block of a banded matrix reads or gives. */
#define BLOCK_BYTES 64

/* How often each pixel of a side is repeated, or 0 if that is not all that happens. */
static int64_t repeat_factor(const struct zdpu_node *node, int side)
{
	int64_t size = node->inputs[0]->shape.dim[ZDPU_AXIS_H + side];
	int64_t outputs = node->outputs[0]->shape.dim[ZDPU_AXIS_H + side], factor = outputs / size;

	if (outputs % size || factor > ZDPU_LIMIT_BLEND_PHASES)
		return 0;
	for (int64_t i = 0; i < outputs; i++)
		if (zdpu_resize_nearest(node, side, i) != i / factor)
			return 0;
	return factor;
}

/* The row or column that @tap of each output reads. Nearest has only the first. */
static struct zdpu_tensor *pick_tap(struct zdpu_builder *b, const struct zdpu_node *node, int side,
				    int tap, struct zdpu_tensor *x)
{
	int64_t outputs = node->outputs[0]->shape.dim[ZDPU_AXIS_H + side];
	struct zdpu_tensor *indices = zdpu_emit_indices(b, outputs);

	for (int64_t i = 0; indices && i < outputs; i++)
		((int32_t *)indices->data->data)[i] =
			(int32_t)zdpu_resize_taps(node, side, i).at[tap];
	return ZDPU_EMIT(b, ZDPU_OP_GATHER, ZDPU_ATTRS(.axis = ZDPU_AXIS_H + side), x, indices);
}

static struct zdpu_tensor *lower_nearest(struct zdpu_builder *b, const struct zdpu_node *node)
{
	const int64_t factors[2] = { repeat_factor(node, 0), repeat_factor(node, 1) };
	struct zdpu_tensor *x = node->inputs[0], *out = node->outputs[0], **pieces;

	/* The smaller of the two images is the one to rescale. */
	if (zdpu_tensor_elements(x) < zdpu_tensor_elements(out))
		x = zdpu_emit_fix(b, x, out->position);
	if (!factors[0] || !factors[1])
		return pick_tap(b, node, 0, 0, pick_tap(b, node, 1, 0, x));
	pieces = zdpu_tensor_list(b, factors[0] * factors[1]);
	if (!pieces)
		return NULL;
	for (int64_t i = 0; i < factors[0] * factors[1]; i++)
		pieces[i] = x;
	return zdpu_emit_interleave(b, factors, pieces, &out->shape.dim[ZDPU_AXIS_H]);
}

/* The input of a bilinear resize, extended by its edge pixels. */
struct blend_input {
	struct zdpu_tensor *image;
	struct zdpu_tensor *doubled; /* with each row twice; NULL until a phase needs it */
	int64_t margins[2];	     /* at the top and on the left */
};

/* A weight beyond int8 is shared between two copies of its row. */
static struct zdpu_tensor *double_rows(struct zdpu_builder *b, struct blend_input *x,
				       struct zdpu_sweep *rows)
{
	rows->origin *= 2;
	rows->kernel *= 2;
	rows->stride *= 2;
	if (!x->doubled)
		x->doubled =
			zdpu_emit_paired_rows(b, (struct zdpu_tensor *[]){ x->image, x->image });
	return x->doubled;
}

/* One phase of each side. */
static struct zdpu_tensor *emit_blend(struct zdpu_builder *b, const struct zdpu_node *node,
				      struct blend_input *input, const struct zdpu_blend blends[2],
				      const int64_t phase[2])
{
	struct zdpu_attrs attrs = { .groups = (int)zdpu_channels(input->image) };
	int position = node->outputs[0]->position, shares[2][2], bits = 0, largest = 1, copies;
	struct zdpu_tensor *x = input->image, *weights;
	struct zdpu_sweep sweeps[2];

	for (int side = 0; side < 2; side++) {
		const struct zdpu_blend *blend = &blends[side];

		shares[side][1] = blend->weight[phase[side]];
		shares[side][0] = (1 << blend->bits[phase[side]]) - shares[side][1];
		bits += blend->bits[phase[side]];
		largest *= (int)zdpu_max(shares[side][0], shares[side][1]);
		sweeps[side] = (struct zdpu_sweep){
			.origin = blend->first[phase[side]] + input->margins[side],
			.step = 1,
			.count = zdpu_ceil_div(node->outputs[0]->shape.dim[ZDPU_AXIS_H + side],
					       blend->phases),
			.kernel = shares[side][1] ? 2 : 1,
			.stride = (int)blend->stride,
			.dilation = 1,
		};
	}
	copies = largest > INT8_MAX ? 2 : 1;
	if (copies > 1)
		x = double_rows(b, input, &sweeps[0]);
	weights = zdpu_emit_filled(
		b, ZDPU_SHAPE(attrs.groups, sweeps[0].kernel, sweeps[1].kernel, 1), bits, 0);
	for (size_t i = 0; weights && i < weights->data->size; i++) {
		int row = (int)(i / sweeps[1].kernel % sweeps[0].kernel);
		int product = shares[0][row / copies] * shares[1][i % sweeps[1].kernel];

		zdpu_values(weights)[i] = (int8_t)((product + row % copies) / copies);
	}
	x = zdpu_emit_swept(b, x, sweeps, 0, &attrs.window);
	if (!x)
		return NULL;
	x = zdpu_emit_conv(b, &attrs, x, weights, NULL,
			   (int)zdpu_min(position, x->position + bits));
	return zdpu_emit_fix(b, x, position);
}

static struct zdpu_tensor *lower_blends(struct zdpu_builder *b, const struct zdpu_node *node,
					const struct zdpu_blend blends[2])
{
	const int64_t *size = &node->outputs[0]->shape.dim[ZDPU_AXIS_H];
	const int64_t phases[2] = { blends[0].phases, blends[1].phases };
	struct zdpu_attrs edges = { .pad_mode = ZDPU_PAD_EDGE };
	struct blend_input x = { 0 };
	struct zdpu_tensor **pieces;

	for (int side = 0; side < 2; side++) {
		int axis = ZDPU_AXIS_H + side;
		int64_t last = (int64_t)ceil(zdpu_resize_source(node, side, size[side] - 1));

		edges.before[axis] = x.margins[side] = zdpu_max(-blends[side].first[0], 0);
		edges.after[axis] = zdpu_max(last + 1 - node->inputs[0]->shape.dim[axis], 0);
	}
	x.image = ZDPU_EMIT(b, ZDPU_OP_PAD, &edges, node->inputs[0]);
	pieces = zdpu_tensor_list(b, phases[0] * phases[1]);
	if (!x.image || !pieces)
		return NULL;
	for (int64_t i = 0; i < phases[0] * phases[1]; i++)
		pieces[i] = emit_blend(b, node, &x, blends,
				       (const int64_t[]){ i / phases[1], i % phases[1] });
	return zdpu_emit_interleave(b, phases, pieces, size);
}

/* Gives @count channels, from @first on, the two weights of @taps. */
static void set_weights(struct zdpu_tensor *weights, int64_t first, int64_t count,
			struct zdpu_resize_taps taps)
{
	for (int64_t i = 2 * first; weights && i < 2 * (first + count); i++)
		zdpu_values(weights)[i] = (int8_t)(taps.weight[i % 2] * ZDPU_RESIZE_PLACES);
}

/* The engines cannot shift left. */
static int blend_position(const struct zdpu_node *node)
{
	return (int)zdpu_min(node->outputs[0]->position,
			     node->inputs[0]->position + ZDPU_RESIZE_BITS);
}

/* Blends each two rows of @x into one. */
static struct zdpu_tensor *blend_pairs(struct zdpu_builder *b, const struct zdpu_node *node,
				       struct zdpu_tensor *x, struct zdpu_tensor *weights)
{
	if (!x)
		return NULL;
	return zdpu_emit_conv(
		b, ZDPU_ATTRS(.window.stride = { 2, 1 }, .groups = (int)zdpu_channels(x)), x,
		weights, NULL, blend_position(node));
}

/* The ALU's weights vary only with the channel, so a whole row is taken for one pixel. */
static struct zdpu_tensor *lower_columns(struct zdpu_builder *b, const struct zdpu_node *node)
{
	const int64_t *in = node->inputs[0]->shape.dim;
	int64_t rows = in[0] * in[1], columns = node->outputs[0]->shape.dim[ZDPU_AXIS_W];
	struct zdpu_tensor *x = zdpu_view(b, node->inputs[0], ZDPU_SHAPE(1, rows, in[2], in[3]));
	struct zdpu_tensor *taps[2], *weights;

	for (int tap = 0; tap < 2; tap++)
		taps[tap] = pick_tap(b, node, 1, tap, x);
	weights = zdpu_emit_filled(b, ZDPU_SHAPE(columns * in[3], 2, 1, 1), ZDPU_RESIZE_BITS, 0);
	for (int64_t i = 0; i < columns; i++)
		set_weights(weights, i * in[3], in[3], zdpu_resize_taps(node, 1, i));
	x = zdpu_view(b, zdpu_emit_paired_rows(b, taps),
		      ZDPU_SHAPE(1, 2 * rows, 1, columns * in[3]));
	return blend_pairs(b, node, x, weights);
}

/* Output columns @first up to @end, as a product of @x's pixels, which are whole rows. */
static struct zdpu_tensor *multiply_columns(struct zdpu_builder *b, const struct zdpu_node *node,
					    struct zdpu_tensor *x, int64_t first, int64_t end)
{
	int64_t channels = zdpu_channels(node->inputs[0]);
	int64_t left = zdpu_resize_taps(node, 1, first).at[0];
	int64_t span = (zdpu_resize_taps(node, 1, end - 1).at[1] + 1 - left) * channels;
	struct zdpu_tensor *weights = zdpu_emit_filled(
		b, ZDPU_SHAPE((end - first) * channels, 1, 1, span), ZDPU_RESIZE_BITS, 0);

	for (int64_t filter = 0; weights && filter < weights->shape.dim[0]; filter++) {
		struct zdpu_resize_taps taps = zdpu_resize_taps(node, 1, first + filter / channels);
		int8_t *row = zdpu_values(weights) + filter * span + filter % channels;

		for (int tap = 0; tap < 2; tap++)
			row[(taps.at[tap] - left) * channels] +=
				(int8_t)(taps.weight[tap] * ZDPU_RESIZE_PLACES);
	}
	return zdpu_emit_conv(b, NULL, zdpu_emit_slice(b, x, ZDPU_AXIS_C, left * channels, 1, span),
			      weights, NULL, blend_position(node));
}

/* Thin columns are slow to pick one by one. A banded matrix, cut into blocks, needs no picking. */
static struct zdpu_tensor *lower_thin_columns(struct zdpu_lowering *l, const struct zdpu_node *node)
{
	const int64_t *in = node->inputs[0]->shape.dim;
	int64_t rows = in[0] * in[1], columns = node->outputs[0]->shape.dim[ZDPU_AXIS_W];
	int64_t block = zdpu_max(BLOCK_BYTES * zdpu_min(columns, in[2]) / (in[2] * in[3]), 1);
	int64_t count = zdpu_ceil_div(columns, block), height = zdpu_min(l->target->pp, rows);
	struct zdpu_tensor **blocks = zdpu_tensor_list(&l->b, count), *x;

	/* The engine works on PP rows at a time, and each row costs instructions. */
	while (rows % height)
		height++;
	x = zdpu_view(&l->b, node->inputs[0], ZDPU_SHAPE(1, height, rows / height, in[2] * in[3]));
	if (!blocks)
		return NULL;
	for (int64_t i = 0; i < count; i++)
		blocks[i] = multiply_columns(&l->b, node, x, i * block,
					     zdpu_min((i + 1) * block, columns));
	return zdpu_emit_concat(&l->b, ZDPU_AXIS_C, count, blocks);
}

/* The weights of that matrix grow with the square of the channels. */
static bool has_thin_columns(const struct zdpu_node *node)
{
	const int64_t *in = node->inputs[0]->shape.dim;
	bool uneven = node->outputs[0]->shape.dim[ZDPU_AXIS_W] % in[ZDPU_AXIS_W];

	return in[ZDPU_AXIS_C] <= (uneven ? BLOCK_BYTES : BLOCK_BYTES / 4);
}

/* The size of a pixel that divides a row of @bytes and leaves the fewest lanes empty. */
static int64_t fullest_pixel(int64_t bytes, int64_t channels, int lanes)
{
	for (int64_t size = 1; size <= 4 * lanes; size++)
		if (bytes % size == 0 &&
		    size * zdpu_round_up(channels, lanes) > channels * zdpu_round_up(size, lanes))
			channels = size;
	return channels;
}

/* A row has one pair of weights, so its bytes can be cut into pixels that fill the lanes. */
static struct zdpu_tensor *lower_rows(struct zdpu_lowering *l, const struct zdpu_node *node)
{
	const int64_t *in = node->inputs[0]->shape.dim;
	int64_t height = node->outputs[0]->shape.dim[ZDPU_AXIS_H], bytes = in[2] * in[3];
	int64_t channels = fullest_pixel(bytes, in[3], l->target->cp);
	struct zdpu_builder *b = &l->b;
	struct zdpu_tensor **rows = zdpu_tensor_list(b, in[0] * height);
	struct zdpu_tensor *x = zdpu_view(b, node->inputs[0],
					  ZDPU_SHAPE(1, in[0] * in[1], bytes / channels, channels));

	if (!rows)
		return NULL;
	for (int64_t i = 0; i < in[0] * height; i++) {
		struct zdpu_resize_taps taps = zdpu_resize_taps(node, 0, i % height);
		struct zdpu_tensor *weights =
			zdpu_emit_filled(b, ZDPU_SHAPE(channels, 2, 1, 1), ZDPU_RESIZE_BITS, 0);

		/* At an edge both taps read one row, and its neighbour stands in with no weight. */
		if (taps.at[0] == taps.at[1]) {
			bool last = taps.at[0];

			taps.at[0] -= last;
			taps.weight[0] = !last;
			taps.weight[1] = last;
		}
		set_weights(weights, 0, channels, taps);
		rows[i] = blend_pairs(
			b, node,
			zdpu_emit_slice(b, x, ZDPU_AXIS_H, i / height * in[1] + taps.at[0], 1, 2),
			weights);
	}
	return zdpu_emit_concat(b, ZDPU_AXIS_H, in[0] * height, rows);
}

static struct zdpu_tensor *lower_one_side(struct zdpu_lowering *l, const struct zdpu_node *node)
{
	int side;

	zdpu_plan_one_side(node, &side);
	if (node->inputs[0]->shape.dim[ZDPU_AXIS_H + side] == 1)
		return pick_tap(&l->b, node, side, 0, node->inputs[0]);
	if (!side)
		return lower_rows(l, node);
	return has_thin_columns(node) ? lower_thin_columns(l, node) : lower_columns(&l->b, node);
}

static struct zdpu_tensor *lower_samples(struct zdpu_builder *b, const struct zdpu_node *node)
{
	int64_t count = node->inputs[0]->shape.dim[ZDPU_AXIS_N];
	struct zdpu_tensor **samples = zdpu_tensor_list(b, count);
	struct zdpu_attrs attrs = node->attrs;

	if (!samples)
		return NULL;
	attrs.shape.dim[ZDPU_AXIS_N] = 1;
	for (int64_t n = 0; n < count; n++)
		samples[n] = zdpu_emit_like(
			b, node, &attrs, zdpu_emit_slice(b, node->inputs[0], ZDPU_AXIS_N, n, 1, 1),
			NULL, NULL);
	return zdpu_emit_concat(b, ZDPU_AXIS_H, count, samples);
}

struct zdpu_tensor *zdpu_lower_resize(struct zdpu_lowering *l, struct zdpu_node *node)
{
	bool picks = zdpu_resize_only_picks(node);
	struct zdpu_blend blends[2];

	if (!picks && !zdpu_plan_blends(node, blends))
		return lower_one_side(l, node);
	if (!zdpu_is_image(node->inputs[0]))
		return lower_samples(&l->b, node);
	return picks ? lower_nearest(&l->b, node) : lower_blends(&l->b, node, blends);
}
