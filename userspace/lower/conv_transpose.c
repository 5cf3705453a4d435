// SPDX-License-Identifier: MIT
/*
 * A transposed convolution is one ordinary convolution for each phase of its output, with the taps
 * that land on that phase in reverse order.
 */
#include <string.h>

#include "lower/rewrite.h"

struct output_phase {
	struct zdpu_sweep sweep;
	int64_t last_tap, tap_step; /* @last_tap is negative if none lands here */
};

static int64_t phase_count(const struct zdpu_node *node, int side)
{
	return zdpu_min(node->attrs.window.stride[side], zdpu_sweep_of(node, side).count);
}

static struct output_phase plan_phase(const struct zdpu_node *node, int side, int64_t index)
{
	struct zdpu_sweep s = zdpu_sweep_of(node, side);
	int64_t common = zdpu_gcd(s.stride, s.dilation), offset = index - s.origin;
	struct output_phase p = { .last_tap = s.kernel - 1, .tap_step = s.stride / common };

	while (p.last_tap >= 0 && zdpu_mod(offset - p.last_tap * s.dilation, s.stride))
		p.last_tap--;
	p.sweep = (struct zdpu_sweep){
		.origin = p.last_tap < 0 ? 0 : (offset - p.last_tap * s.dilation) / s.stride,
		.step = 1,
		.count = zdpu_ceil_div(s.count, phase_count(node, side)),
		.kernel = (int)(zdpu_max(p.last_tap, 0) / p.tap_step + 1),
		.stride = 1,
		.dilation = (int)(s.dilation / common),
	};
	return p;
}

static struct zdpu_tensor *phase_weights(struct zdpu_builder *b, struct zdpu_tensor *weights,
					 const struct output_phase *down,
					 const struct output_phase *across)
{
	const int64_t *dim = weights->shape.dim;

	if (down->last_tap < 0 || across->last_tap < 0)
		return zdpu_emit_filled(b, ZDPU_SHAPE(dim[0], 1, 1, dim[3]), weights->position, 0);
	weights = zdpu_constant_slice(b, weights, ZDPU_AXIS_H, down->last_tap, -down->tap_step,
				      down->sweep.kernel);
	return zdpu_constant_slice(b, weights, ZDPU_AXIS_W, across->last_tap, -across->tap_step,
				   across->sweep.kernel);
}

/* The phases of a row can be the channels of one convolution if they all read the same pixels. */
static bool row_merges(const struct zdpu_lowering *l, const struct zdpu_node *node)
{
	int64_t filters = zdpu_channels(node->outputs[0]), count = phase_count(node, 1);
	const struct output_phase first = plan_phase(node, 1, 0);

	if (node->attrs.groups > 1 || count == 1 || filters % l->target->cp == 0)
		return false;
	for (int64_t i = 0; i < count; i++) {
		struct output_phase p = plan_phase(node, 1, i);

		if (p.last_tap < 0 || p.sweep.origin != first.sweep.origin ||
		    p.sweep.kernel != first.sweep.kernel)
			return false;
	}
	return zdpu_ceil_div(filters * count, l->target->cp) <
	       zdpu_ceil_div(filters, l->target->cp) * count;
}

/* Constants of one shape, one after another along their first axis. */
static struct zdpu_tensor *stack(struct zdpu_builder *b, struct zdpu_tensor *const *pieces,
				 int64_t count)
{
	struct zdpu_tensor *all;
	struct zdpu_shape shape;

	for (int64_t i = 0; i < count; i++)
		if (!pieces[i])
			return NULL;
	if (count == 1)
		return pieces[0];
	shape = pieces[0]->shape;
	shape.dim[0] *= count;
	all = zdpu_emit_filled(b, shape, pieces[0]->position, 0);
	for (int64_t i = 0; all && i < count; i++)
		memcpy(zdpu_values(all) + i * pieces[i]->data->size, zdpu_values(pieces[i]),
		       pieces[i]->data->size);
	return all;
}

/* @count neighbouring phases of one row of phases, as an image in which they alternate. */
static struct zdpu_tensor *emit_phases(struct zdpu_builder *b, const struct zdpu_node *node,
				       int64_t row, int64_t column, int64_t count)
{
	const struct output_phase down = plan_phase(node, 0, row),
				  across = plan_phase(node, 1, column);
	struct zdpu_tensor **pieces = zdpu_tensor_list(b, count), *weights, *bias = NULL, *x;
	struct zdpu_sweep sweeps[2] = { down.sweep, across.sweep };
	struct zdpu_attrs attrs = node->attrs;

	if (!pieces)
		return NULL;
	for (int64_t i = 0; i < count; i++) {
		struct output_phase next = plan_phase(node, 1, column + i);

		pieces[i] = phase_weights(b, node->inputs[1], &down, &next);
	}
	weights = stack(b, pieces, count);
	if (!weights)
		return NULL;
	if (zdpu_bias_of(node)) {
		for (int64_t i = 0; i < count; i++)
			pieces[i] = zdpu_bias_of(node);
		bias = stack(b, pieces, count);
		if (!bias)
			return NULL;
	}
	for (int side = 0; side < 2; side++)
		sweeps[side].kernel = (int)weights->shape.dim[ZDPU_AXIS_H + side];
	x = zdpu_emit_swept(b, node->inputs[0], sweeps, 0, &attrs.window);
	x = zdpu_emit_conv(b, &attrs, x, weights, bias, node->outputs[0]->position);
	return zdpu_view(b, x,
			 ZDPU_SHAPE(1, sweeps[0].count, sweeps[1].count * count,
				    zdpu_channels(node->outputs[0])));
}

struct zdpu_tensor *zdpu_lower_conv_transpose(struct zdpu_lowering *l, struct zdpu_node *node)
{
	int64_t merged = row_merges(l, node) ? phase_count(node, 1) : 1;
	const int64_t phases[2] = { phase_count(node, 0), phase_count(node, 1) / merged };
	struct zdpu_tensor **pieces;

	if (!zdpu_is_image(node->inputs[0]))
		return zdpu_lower_batch(l, node);
	pieces = zdpu_tensor_list(&l->b, phases[0] * phases[1]);
	if (!pieces)
		return NULL;
	for (int64_t i = 0; i < phases[0] * phases[1]; i++)
		pieces[i] = emit_phases(&l->b, node, i / phases[1], i % phases[1], merged);
	return zdpu_emit_interleave(&l->b, phases, pieces,
				    &node->outputs[0]->shape.dim[ZDPU_AXIS_H]);
}
