// SPDX-License-Identifier: MIT
/* Pools, and the reductions that are pools of another view. */
#include "lower/rewrite.h"

/* The ALU shifts a pool's result left by at most this. */
#define MAX_LEFT_SHIFT 7
#define MAX_RIGHT_SHIFT 55
/* Up to here a sum times its factor is exact in the ALU's 24 bits, as it is in a convolution. */
#define EXACT_AVERAGE 1024

static bool averages(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_AVG_POOL || node->op == ZDPU_OP_REDUCE_MEAN;
}

static struct zdpu_attrs factor_for(const struct zdpu_node *node, int64_t area)
{
	struct zdpu_attrs attrs = { .factor = node->attrs.factor, .shift = node->attrs.shift };

	if (averages(node) && !attrs.factor)
		zdpu_reciprocal(area, &attrs.factor, &attrs.shift);
	return attrs;
}

static struct zdpu_tensor *emit_pool(struct zdpu_builder *b, const struct zdpu_node *node,
				     const struct zdpu_attrs *attrs, struct zdpu_tensor *x)
{
	return zdpu_with_position(
		ZDPU_EMIT(b, averages(node) ? ZDPU_OP_AVG_POOL : ZDPU_OP_MAX_POOL, attrs, x),
		node->outputs[0]->position);
}

/* The ALU has one factor for all its windows, so each patch with its own divisor is a pool. */
static struct zdpu_tensor *emit_patch(struct zdpu_builder *b, const struct zdpu_node *node,
				      const int64_t first[2])
{
	struct zdpu_attrs attrs =
		factor_for(node, zdpu_window_taps(node, 0, first[0]).counted *
					 zdpu_window_taps(node, 1, first[1]).counted);
	struct zdpu_sweep sweeps[2];
	struct zdpu_tensor *x;

	for (int side = 0; side < 2; side++) {
		sweeps[side] = zdpu_sweep_of(node, side);
		sweeps[side].origin += first[side] * sweeps[side].stride;
		sweeps[side].count = zdpu_average_run(node, side, first[side]);
	}
	x = zdpu_emit_swept(b, node->inputs[0], sweeps, 0, &attrs.window);
	return emit_pool(b, node, &attrs, x);
}

static struct zdpu_tensor *lower_divisors(struct zdpu_builder *b, const struct zdpu_node *node)
{
	const int64_t *size = &node->outputs[0]->shape.dim[ZDPU_AXIS_H];
	/* A divisor rises to the kernel's size and falls again. */
	const int64_t most = 2 * ZDPU_LIMIT_ALU_WINDOW;
	struct zdpu_tensor **rows = zdpu_tensor_list(b, zdpu_min(size[0], most));
	struct zdpu_tensor **patches = zdpu_tensor_list(b, zdpu_min(size[1], most));
	int64_t at[2], row_count = 0;

	if (!rows || !patches)
		return NULL;
	for (at[0] = 0; at[0] < size[0]; at[0] += zdpu_average_run(node, 0, at[0])) {
		int64_t count = 0;

		for (at[1] = 0; at[1] < size[1]; at[1] += zdpu_average_run(node, 1, at[1]))
			patches[count++] = emit_patch(b, node, at);
		rows[row_count++] = zdpu_emit_concat(b, ZDPU_AXIS_W, count, patches);
	}
	return zdpu_emit_concat(b, ZDPU_AXIS_H, row_count, rows);
}

/* The maximum of a rectangle is that of the maxima of its rows. */
static struct zdpu_tensor *separate(struct zdpu_builder *b, const struct zdpu_node *node)
{
	const struct zdpu_window *w = &node->attrs.window;
	struct zdpu_tensor *x = node->inputs[0];

	for (int side = 1; side >= 0; side--) {
		struct zdpu_attrs attrs = { .window.kernel = { 1, 1 } };

		attrs.window.kernel[side] = w->kernel[side];
		attrs.window.stride[side] = w->stride[side];
		attrs.window.pad_before[side] = w->pad_before[side];
		attrs.window.pad_after[side] = w->pad_after[side];
		x = ZDPU_EMIT(b, ZDPU_OP_MAX_POOL, &attrs, x);
	}
	return x;
}

/* Beyond the shift field, a copy goes the rest of the way: the result is 0 or saturated by then. */
static struct zdpu_tensor *lower_shift(struct zdpu_builder *b, const struct zdpu_node *node)
{
	int exact = node->inputs[0]->position + (averages(node) ? node->attrs.shift : 0);
	int wanted = node->outputs[0]->position;
	int position = (int)zdpu_clamp(wanted, exact - MAX_RIGHT_SHIFT, exact + MAX_LEFT_SHIFT);

	if (position == wanted)
		return node->outputs[0];
	return zdpu_with_position(emit_pool(b, node, &node->attrs, node->inputs[0]), position);
}

struct zdpu_tensor *zdpu_lower_pool(struct zdpu_lowering *l, struct zdpu_node *node)
{
	const int *kernel = node->attrs.window.kernel;
	bool fits = zdpu_pool_fits(kernel[0], kernel[1], l->target);
	bool single = zdpu_is_image(node->inputs[0]);
	struct zdpu_tensor *result;
	struct zdpu_blocks blocks;

	if ((!fits || !single) && zdpu_plan_blocks(node, &blocks))
		return zdpu_lower_reduction(l, node);
	if (!single)
		return zdpu_lower_batch(l, node);
	if (averages(node) && !node->attrs.factor)
		return lower_divisors(&l->b, node);
	if (zdpu_sweep_of(node, 0).dilation > 1 || zdpu_sweep_of(node, 1).dilation > 1)
		return zdpu_lower_phases(l, node);
	if (!fits)
		return separate(&l->b, node);
	result = zdpu_lower_padding(l, node);
	return result == node->outputs[0] ? lower_shift(&l->b, node) : result;
}

/* A block's pixels are adjacent in memory, so any rectangle of that area will do. */
static bool refold(struct zdpu_blocks *blocks, const struct zdpu_target *target)
{
	int64_t area = blocks->height * blocks->width;

	if (zdpu_pool_fits(blocks->height, blocks->width, target))
		return true;
	blocks->rows *= blocks->columns;
	blocks->columns = 1;
	for (int64_t width = ZDPU_LIMIT_ALU_WINDOW; width; width--) {
		if (area % width == 0 && zdpu_pool_fits(area / width, width, target)) {
			blocks->height = area / width;
			blocks->width = width;
			return true;
		}
	}
	return false;
}

static struct zdpu_tensor *reduce_rows(struct zdpu_builder *b, const struct zdpu_node *node,
				       struct zdpu_attrs attrs, struct zdpu_tensor *x)
{
	enum zdpu_op op = averages(node) ? ZDPU_OP_REDUCE_MEAN : ZDPU_OP_REDUCE_MAX;

	attrs.axes = 1 << ZDPU_AXIS_W;
	return zdpu_with_position(ZDPU_EMIT(b, op, &attrs, x), node->outputs[0]->position);
}

/* An area with no handy factors is padded to one that has. A vast maximum is taken in stages. */
static struct zdpu_tensor *lower_odd_blocks(struct zdpu_lowering *l, const struct zdpu_node *node,
					    const struct zdpu_blocks *blocks)
{
	int64_t area = blocks->height * blocks->width, run = ZDPU_LIMIT_ALU_WINDOW;
	int spare = (int)(zdpu_round_up(area, run) - area);
	struct zdpu_window runs = { { 1, (int)run }, { 1, (int)run }, .pad_after = { 0, spare } };
	struct zdpu_tensor *x = zdpu_view(&l->b, node->inputs[0],
					  ZDPU_SHAPE(1, blocks->rows, area, blocks->channels));

	if (!averages(node)) {
		x = ZDPU_EMIT(&l->b, ZDPU_OP_MAX_POOL, ZDPU_ATTRS(.window = runs), x);
	} else if (spare) {
		x = zdpu_emit_pad(&l->b, x, ZDPU_AXIS_W, 0, spare, 0);
	} else {
		zdpu_error_set(l->b.err, -E2BIG, "an average is too large for the banks");
		return NULL;
	}
	return reduce_rows(&l->b, node, factor_for(node, area), x);
}

/* The ALU never mixes channels, and would take them for one-byte pixels, which is slow. */
static struct zdpu_tensor *lower_across_channels(struct zdpu_lowering *l,
						 const struct zdpu_node *node,
						 const struct zdpu_blocks *blocks)
{
	int64_t area = blocks->height * blocks->width, pixels = blocks->rows * blocks->columns;
	struct zdpu_tensor *x = node->inputs[0], *out = node->outputs[0];
	struct zdpu_attrs attrs = factor_for(node, area);
	struct zdpu_builder *b = &l->b;
	int lanes = l->target->cp;

	if (averages(node)) {
		if (area > EXACT_AVERAGE || x->position + attrs.shift < out->position)
			return out;
		return zdpu_emit_conv(
			b, NULL, zdpu_view_pixels(b, x, area),
			zdpu_emit_filled(b, ZDPU_SHAPE(1, 1, 1, area), attrs.shift, attrs.factor),
			NULL, out->position);
	}
	while (area % lanes)
		lanes--;
	if (lanes == 1 || lanes == area)
		return out;
	x = zdpu_view(b, x, ZDPU_SHAPE(blocks->rows, blocks->columns, area / lanes, lanes));
	x = ZDPU_EMIT(b, ZDPU_OP_REDUCE_MAX, ZDPU_ATTRS(.axes = 1 << ZDPU_AXIS_W), x);
	x = zdpu_view(b, x, ZDPU_SHAPE(blocks->rows, pixels / blocks->rows, lanes, 1));
	return reduce_rows(b, node, attrs, x);
}

struct zdpu_tensor *zdpu_lower_reduction(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0];
	struct zdpu_blocks blocks = { 0 };
	struct zdpu_attrs attrs;
	struct zdpu_shape shape;

	zdpu_plan_blocks(node, &blocks);
	if (blocks.channels == 1 && zdpu_op_is(node->op, ZDPU_OPF_REDUCTION)) {
		struct zdpu_tensor *result = lower_across_channels(l, node, &blocks);

		if (result != node->outputs[0])
			return result;
	}
	if (!refold(&blocks, l->target))
		return lower_odd_blocks(l, node, &blocks);
	attrs = factor_for(node, blocks.height * blocks.width);
	attrs.window.kernel[0] = (int)blocks.height;
	attrs.window.kernel[1] = (int)blocks.width;
	attrs.window.stride[0] = blocks.rows > 1 ? (int)blocks.height : 1;
	attrs.window.stride[1] = blocks.columns > 1 ? (int)blocks.width : 1;
	shape = ZDPU_SHAPE(1, blocks.rows * blocks.height, blocks.columns * blocks.width,
			   blocks.channels);
	/* Down the columns of an image, which need not become one long pixel for it. */
	if (zdpu_is_image(x) && shape.dim[ZDPU_AXIS_H] == 1 &&
	    shape.dim[ZDPU_AXIS_W] == x->shape.dim[ZDPU_AXIS_H]) {
		attrs.window = (struct zdpu_window){ .kernel = { (int)blocks.width, 1 } };
		shape = x->shape;
	}
	return emit_pool(&l->b, node, &attrs, zdpu_view(&l->b, x, shape));
}

struct zdpu_tensor *zdpu_lower_total(struct zdpu_lowering *l, struct zdpu_node *node)
{
	return zdpu_with_position(ZDPU_EMIT(&l->b, ZDPU_OP_REDUCE_MEAN,
					    ZDPU_ATTRS(.axes = node->attrs.axes, .factor = 1),
					    node->inputs[0]),
				  node->outputs[0]->position);
}

/* zdpu_legalize() has made it one over the last axis, to int8, with keep_dims. */
struct zdpu_tensor *zdpu_lower_arg_max(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_attrs attrs = node->attrs;

	if (zdpu_is_image(node->inputs[0]))
		return node->outputs[0];
	attrs.axis = ZDPU_AXIS_C;
	return ZDPU_EMIT(&l->b, ZDPU_OP_ARG_MAX, &attrs, zdpu_view_image(&l->b, node->inputs[0]));
}
