// SPDX-License-Identifier: MIT
/* Convolutions and dense layers. conv_taps.c has the windows that the engine cannot take. */
#include <string.h>

#include "dpu/cost.h"
#include "lower/rewrite.h"

/* @count groups from @first on as one ordinary convolution, whose weights are block-diagonal. */
static struct zdpu_tensor *emit_bundle(struct zdpu_builder *b, const struct zdpu_node *node,
				       int64_t first, int64_t count)
{
	struct zdpu_tensor *weights = node->inputs[1], *bias = zdpu_bias_of(node), *x, *diagonal;
	const int64_t *dim = weights->shape.dim;
	int64_t filters = dim[0] / node->attrs.groups, taps = dim[1] * dim[2], channels = dim[3];
	struct zdpu_attrs attrs = node->attrs;

	diagonal =
		zdpu_emit_filled(b, ZDPU_SHAPE(count * filters, dim[1], dim[2], count * channels),
				 weights->position, 0);
	if (!diagonal)
		return NULL;
	for (int64_t row = 0; row < count * filters * taps; row++)
		memcpy(zdpu_values(diagonal) + (row * count + row / taps / filters) * channels,
		       zdpu_values(weights) + (first * filters * taps + row) * channels, channels);
	attrs.groups = 1;
	x = zdpu_emit_slice(b, node->inputs[0], ZDPU_AXIS_C, first * channels, 1, count * channels);
	return zdpu_emit_like(b, node, &attrs, x, diagonal,
			      zdpu_constant_slice(b, bias, 0, first * filters, 1, count * filters));
}

/* Small groups leave lanes idle and large bundles multiply zeroes. */
static int64_t choose_bundle(const struct zdpu_node *node, const struct zdpu_target *target)
{
	const struct zdpu_conv_form group = zdpu_conv_form_of(node);
	int64_t groups = node->attrs.groups, best = 1, least = INT64_MAX;

	for (int64_t size = 1; size <= zdpu_min(groups, 4 * target->cp); size++) {
		struct zdpu_conv_form bundle = group;
		int64_t cycles;

		bundle.channels *= size;
		bundle.filters *= size;
		if (!zdpu_conv_fits(bundle, target))
			break;
		cycles = zdpu_conv_cycles(&bundle, target);
		if (size < groups)
			cycles += zdpu_copy_cycles(bundle.out[0], bundle.out[1], bundle.filters,
						   target);
		cycles *= zdpu_ceil_div(groups, size);
		if (cycles < least) {
			least = cycles;
			best = size;
		}
	}
	return best;
}

static struct zdpu_tensor *lower_groups(struct zdpu_lowering *l, struct zdpu_node *node)
{
	int64_t groups = node->attrs.groups, size = choose_bundle(node, l->target);
	int64_t count = zdpu_ceil_div(groups, size);
	struct zdpu_tensor **bundles = zdpu_tensor_list(&l->b, count);

	if (!bundles)
		return NULL;
	for (int64_t i = 0; i < count; i++)
		bundles[i] = emit_bundle(&l->b, node, i * size, zdpu_min(size, groups - i * size));
	return zdpu_emit_concat(&l->b, ZDPU_AXIS_C, count, bundles);
}

static bool runs_on_alu(const struct zdpu_lowering *l, const struct zdpu_node *node)
{
	return zdpu_suits_alu(node) && (node->attrs.act != ZDPU_ACT_LEAKY ||
					(l->target->features & ZDPU_FEATURE_ALU_LEAKY_RELU));
}

/* Zeroes that were padded on before are the engine's to supply, as far as its fields reach. */
static void absorb_padding(struct zdpu_node *node)
{
	const struct zdpu_node *join;

	while ((join = zdpu_made_by(node->inputs[0], ZDPU_OP_CONCAT))) {
		struct zdpu_window *w = &node->attrs.window;
		int axis = join->attrs.axis, side = axis - ZDPU_AXIS_H;
		int64_t pads[2] = { 0, 0 }, most;
		struct zdpu_tensor *inner = NULL;

		if (axis != ZDPU_AXIS_H && axis != ZDPU_AXIS_W)
			return;
		for (int i = 0; i < join->input_count; i++) {
			struct zdpu_tensor *piece = join->inputs[i];
			const int8_t *bytes = piece->data ? zdpu_values(piece) : NULL;

			if (bytes && !*bytes && !memcmp(bytes, bytes + 1, piece->data->size - 1))
				pads[!!inner] += piece->shape.dim[axis];
			else if (!inner)
				inner = piece;
			else
				return;
		}
		most = (int64_t)(w->kernel[side] - 1) * w->dilation[side];
		pads[0] += w->pad_before[side];
		pads[1] += w->pad_after[side];
		if (!inner || pads[0] > zdpu_min(most, ZDPU_LIMIT_LEADING_PAD) || pads[1] > most)
			return;
		w->pad_before[side] = (int)pads[0];
		w->pad_after[side] = (int)pads[1];
		zdpu_node_set_input(node, 0, inner);
	}
}

struct zdpu_tensor *zdpu_lower_conv(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_tensor *out = node->outputs[0], *result;

	if (!zdpu_is_image(node->inputs[0]))
		return zdpu_lower_batch(l, node);
	absorb_padding(node);
	if (node->attrs.groups > 1 && !runs_on_alu(l, node))
		return lower_groups(l, node);
	if (zdpu_sweep_of(node, 0).dilation > 1 || zdpu_sweep_of(node, 1).dilation > 1)
		return node->attrs.groups > 1 && zdpu_alu_dilates(&node->attrs.window) ?
			       out :
			       zdpu_lower_dilation(l, node);
	result = zdpu_lower_padding(l, node);
	if (result != out || node->attrs.groups > 1)
		return result;
	result = zdpu_lower_large_filter(l, node);
	return result != out ? result : zdpu_absorb_shuffle(l, node);
}

/*
 * A kernel that covers a flattened image reads it where it lies. Thin pixels waste part of each
 * line of weights, though, and loading those is what a dense layer's time goes on.
 */
static bool covering_pays(const struct zdpu_lowering *l, const struct zdpu_node *node,
			  const struct zdpu_tensor *image)
{
	struct zdpu_conv_form flat = zdpu_conv_form_of(node), covering = flat;
	const int64_t *dim = image->shape.dim;

	if (!zdpu_is_image(image) || zdpu_tensor_elements(image) != flat.channels)
		return false;
	covering.channels = dim[ZDPU_AXIS_C];
	covering.kernel[0] = dim[ZDPU_AXIS_H];
	covering.kernel[1] = dim[ZDPU_AXIS_W];
	return zdpu_conv_is_primitive(&covering, l->target) &&
	       zdpu_conv_cycles(&covering, l->target) <=
		       zdpu_conv_cycles(&flat, l->target) +
			       zdpu_copy_cycles(dim[1], dim[2], dim[3], l->target);
}

struct zdpu_tensor *zdpu_lower_dense(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_tensor *x = node->inputs[0], *weights = node->inputs[1];
	const struct zdpu_node *flatten = zdpu_made_by(x, ZDPU_OP_RESHAPE);
	struct zdpu_shape shape = ZDPU_SHAPE(1, 1, 1, zdpu_channels(x));

	if (flatten && covering_pays(l, node, flatten->inputs[0])) {
		x = flatten->inputs[0];
		shape = x->shape;
	} else {
		x = zdpu_view_image(&l->b, x);
	}
	shape.dim[0] = weights->shape.dim[0];
	return zdpu_emit_conv(&l->b, ZDPU_ATTRS(.act = node->attrs.act), x,
			      zdpu_view(&l->b, weights, shape), zdpu_bias_of(node),
			      node->outputs[0]->position);
}
