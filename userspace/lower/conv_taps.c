// SPDX-License-Identifier: MIT
/*
 * Filters whose taps the engine cannot reach: dilated, too far apart, too many or too deep. A sum
 * does not care whether its terms are neighbouring pixels or channels of one, so these rewrites
 * move taps between the two and change no result.
 */
#include <string.h>

#include "dpu/cost.h"
#include "lower/rewrite.h"

/* The weights for @fold. Taps that the kernel never had are zero. */
static struct zdpu_tensor *fold_weights(struct zdpu_builder *b, const struct zdpu_node *node,
					int side, const struct zdpu_tap_fold *fold)
{
	const struct zdpu_tensor *weights = node->inputs[1];
	struct zdpu_shape shape = weights->shape;
	int axis = ZDPU_AXIS_H + side, dilation = zdpu_sweep_of(node, side).dilation;
	int64_t outer = zdpu_shape_product(&shape, 0, axis), taps = shape.dim[axis];
	int64_t inner = side ? 1 : shape.dim[ZDPU_AXIS_W], channels = shape.dim[ZDPU_AXIS_C];
	struct zdpu_tensor *folded;

	shape.dim[axis] = fold->kernel;
	shape.dim[ZDPU_AXIS_C] *= fold->pieces;
	folded = zdpu_emit_filled(b, shape, weights->position, 0);
	for (int64_t run = 0; folded && run < outer * fold->kernel * inner * fold->pieces; run++) {
		int64_t piece = run % fold->pieces, pixel = run / fold->pieces;
		int64_t i = pixel / inner % fold->kernel, o = pixel / inner / fold->kernel;
		int64_t offset = piece * fold->apart + i * fold->step, tap = offset / dilation;

		if (offset % dilation == 0 && tap < taps)
			memcpy(zdpu_values(folded) + run * channels,
			       zdpu_values(weights) +
				       ((o * taps + tap) * inner + pixel % inner) * channels,
			       channels);
	}
	return folded;
}

/* The input for @fold, with @length pixels along the side and its padding made real. */
static struct zdpu_tensor *fold_input(struct zdpu_builder *b, const struct zdpu_node *node,
				      int side, const struct zdpu_tap_fold *fold, int64_t length)
{
	struct zdpu_tensor **pieces = zdpu_tensor_list(b, fold->pieces), *x = node->inputs[0];
	int64_t span = (fold->pieces - 1) * fold->apart + (length - 1) * fold->step + 1;
	int64_t before = node->attrs.window.pad_before[side];
	struct zdpu_shape shape = x->shape;
	int axis = ZDPU_AXIS_H + side;

	if (!pieces)
		return NULL;
	x = zdpu_emit_pad(b, x, axis, before, zdpu_max(span - before - shape.dim[axis], 0), 0);
	if (axis == ZDPU_AXIS_W && fold->apart == 1 && fold->step == fold->pieces) {
		shape.dim[axis] = length;
		shape.dim[ZDPU_AXIS_C] *= fold->pieces;
		return zdpu_view(b, zdpu_emit_slice(b, x, axis, 0, 1, span), shape);
	}
	for (int64_t j = 0; j < fold->pieces; j++)
		pieces[j] = zdpu_emit_slice(b, x, axis, j * fold->apart, fold->step, length);
	return zdpu_emit_concat(b, ZDPU_AXIS_C, fold->pieces, pieces);
}

static struct zdpu_tensor *fold_taps(struct zdpu_builder *b, const struct zdpu_node *node, int side,
				     const struct zdpu_tap_fold *fold)
{
	int64_t length = (zdpu_sweep_of(node, side).count - 1) * fold->stride + fold->kernel;
	struct zdpu_tensor *x = fold_input(b, node, side, fold, length);
	struct zdpu_attrs attrs = node->attrs;

	attrs.window.stride[side] = (int)fold->stride;
	attrs.window.dilation[side] = 1;
	attrs.window.pad_before[side] = 0;
	attrs.window.pad_after[side] = 0;
	return zdpu_emit_like(b, node, &attrs, x, fold_weights(b, node, side, fold),
			      zdpu_bias_of(node));
}

/* Each pixel becomes @pixels thinner ones, side by side. */
static struct zdpu_tensor *fold_channels(struct zdpu_builder *b, const struct zdpu_node *node,
					 int pixels)
{
	struct zdpu_sweep sweeps[2] = { zdpu_sweep_of(node, 0), zdpu_sweep_of(node, 1) };
	struct zdpu_tensor *x = node->inputs[0], *weights = node->inputs[1];
	int64_t channels = zdpu_channels(x), thin = zdpu_ceil_div(channels, pixels);
	const int64_t *dim = x->shape.dim, *kernel = weights->shape.dim;
	int64_t taps = zdpu_shape_product(&weights->shape, 0, ZDPU_AXIS_C);
	struct zdpu_shape shape = ZDPU_SHAPE(kernel[0], kernel[1], kernel[2] * pixels, thin);
	struct zdpu_attrs attrs = node->attrs;
	struct zdpu_tensor *folded;

	if (thin * pixels == channels) {
		folded = zdpu_view(b, weights, shape);
	} else {
		folded = zdpu_emit_filled(b, shape, weights->position, 0);
		for (int64_t tap = 0; folded && tap < taps; tap++)
			memcpy(zdpu_values(folded) + tap * thin * pixels,
			       zdpu_values(weights) + tap * channels, channels);
	}
	sweeps[1].origin *= pixels;
	sweeps[1].kernel *= pixels;
	sweeps[1].stride = sweeps[1].count > 1 ? sweeps[1].stride * pixels : 1;
	x = zdpu_emit_pad(b, x, ZDPU_AXIS_C, 0, thin * pixels - channels, 0);
	x = zdpu_view(b, x, ZDPU_SHAPE(1, dim[1], dim[2] * pixels, thin));
	x = zdpu_emit_swept(b, x, sweeps, 0, &attrs.window);
	return zdpu_emit_like(b, node, &attrs, x, folded, zdpu_bias_of(node));
}

struct zdpu_tensor *zdpu_lower_large_filter(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_conv_form form = zdpu_conv_form_of(node);
	struct zdpu_tap_fold fold;
	int pixels;

	if (zdpu_conv_is_primitive(&form, l->target))
		return node->outputs[0];
	for (int side = 1; side >= 0; side--)
		if (zdpu_plan_tap_fold(&form, side, &fold))
			return fold_taps(&l->b, node, side, &fold);
	pixels = zdpu_plan_channel_fold(&form, l->target);
	if (pixels)
		return fold_channels(&l->b, node, pixels);
	zdpu_error_set(l->b.err, -E2BIG, "a filter of shape %s does not fit the banks",
		       zdpu_shape_text(&node->inputs[1]->shape).text);
	return NULL;
}

/* The ways to be rid of the dilation of one side. */
enum remedy {
	PHASES, /* one small convolution for each phase: no waste, but short rows */
	GAPS,	/* zero taps between the real ones */
	COPIES, /* a shifted copy of the input for each tap, as channels */
	REMEDIES
};

static int64_t dilation_cycles(const struct zdpu_lowering *l, const struct zdpu_node *node,
			       const enum remedy remedies[2])
{
	struct zdpu_conv_form form = zdpu_conv_form_of(node);
	const int64_t *out = &node->outputs[0]->shape.dim[ZDPU_AXIS_H];
	int64_t phases = 1, extra = 0, groups = node->attrs.groups;
	bool plain = true;

	for (int side = 0; side < 2; side++) {
		struct zdpu_sweep s = zdpu_sweep_of(node, side);

		if (remedies[side] == PHASES) {
			phases *= zdpu_phase_count(node, side);
			continue;
		}
		if (s.dilation == 1 || (remedies[side] == COPIES && groups > 1) ||
		    s.stride > ZDPU_LIMIT_CONV_STRIDE)
			return INT64_MAX;
		plain = false;
		form.out[side] = s.count;
		form.stride[side] = s.stride;
		form.kernel[side] = (int64_t)(s.kernel - 1) * s.dilation + 1;
		if (remedies[side] == COPIES) {
			form.channels *= s.kernel;
			form.kernel[side] = 1;
			extra += zdpu_copy_cycles(out[0], out[1], form.channels, l->target);
		}
	}
	if (!plain && !zdpu_conv_is_primitive(&form, l->target))
		return INT64_MAX;
	/* Phases are gathered and scattered pixel by pixel. */
	if (phases > 1)
		extra += zdpu_copy_cycles(form.out[0], form.out[1], form.filters * groups,
					  l->target) *
			 phases / 4;
	if (groups > 1)
		return extra + phases * zdpu_alu_cycles(form.out, form.kernel[0] * form.kernel[1],
							groups, l->target);
	return extra + phases * zdpu_conv_cycles(&form, l->target);
}

static struct zdpu_tensor *fill_gaps(struct zdpu_builder *b, const struct zdpu_node *node, int side)
{
	struct zdpu_sweep s = zdpu_sweep_of(node, side);
	struct zdpu_tap_fold spread = { 1, 0, 1, (int64_t)(s.kernel - 1) * s.dilation + 1 };
	struct zdpu_attrs attrs = node->attrs;

	attrs.window.dilation[side] = 1;
	return zdpu_emit_like(b, node, &attrs, node->inputs[0],
			      fold_weights(b, node, side, &spread), zdpu_bias_of(node));
}

struct zdpu_tensor *zdpu_lower_dilation(struct zdpu_lowering *l, struct zdpu_node *node)
{
	enum remedy best[2] = { PHASES, PHASES };
	int64_t least = INT64_MAX;

	for (int i = 0; i < REMEDIES * REMEDIES; i++) {
		const enum remedy remedies[2] = { i / REMEDIES, i % REMEDIES };
		int64_t cycles = dilation_cycles(l, node, remedies);

		if (cycles < least) {
			least = cycles;
			memcpy(best, remedies, sizeof(best));
		}
	}
	for (int side = 0; side < 2; side++) {
		struct zdpu_sweep s = zdpu_sweep_of(node, side);
		struct zdpu_tap_fold copies = { s.kernel, s.dilation, 1, 1, s.stride };

		if (best[side] == GAPS)
			return fill_gaps(&l->b, node, side);
		if (best[side] == COPIES)
			return fold_taps(&l->b, node, side, &copies);
	}
	return zdpu_lower_phases(l, node);
}
