// SPDX-License-Identifier: MIT
/* The small pieces that rewrites are put together from. */
#include <string.h>

#include "cpu/rounding.h"
#include "dpu/emit.h"

struct zdpu_tensor **zdpu_tensor_list(struct zdpu_builder *b, int64_t count)
{
	return zdpu_arena_alloc(&b->graph->arena, count, sizeof(void *), b->err);
}

struct zdpu_tensor *zdpu_emit_filled(struct zdpu_builder *b, struct zdpu_shape shape, int position,
				     int value)
{
	struct zdpu_tensor *constant = zdpu_emit_constant(b, ZDPU_FIX8, shape, NULL);

	if (constant && value)
		memset(zdpu_values(constant), value, constant->data->size);
	return zdpu_with_position(constant, position);
}

struct zdpu_tensor *zdpu_constant_slice(struct zdpu_builder *b, struct zdpu_tensor *x, int axis,
					int64_t begin, int64_t step, int64_t count)
{
	struct zdpu_tensor *slice;
	struct zdpu_shape shape;
	int64_t outer, inner;

	if (!x || (!begin && step == 1 && count == x->shape.dim[axis]))
		return x;
	shape = x->shape;
	shape.dim[axis] = count;
	slice = zdpu_emit_filled(b, shape, x->position, 0);
	outer = zdpu_shape_product(&shape, 0, axis);
	inner = zdpu_shape_product(&shape, axis + 1, shape.rank);
	for (int64_t o = 0, run = step == 1 ? count : 1; slice && o < outer; o++)
		for (int64_t i = 0; i < count; i += run)
			memcpy(zdpu_values(slice) + (o * count + i) * inner,
			       zdpu_values(x) + (o * x->shape.dim[axis] + begin + i * step) * inner,
			       run * inner);
	return slice;
}

/* What @x is a reshape of, at the same position; or NULL. */
static struct zdpu_tensor *reshaped_from(const struct zdpu_tensor *x)
{
	const struct zdpu_node *reshape = zdpu_made_by(x, ZDPU_OP_RESHAPE);

	return reshape && reshape->inputs[0]->position == x->position ? reshape->inputs[0] : NULL;
}

struct zdpu_tensor *zdpu_view(struct zdpu_builder *b, struct zdpu_tensor *x,
			      struct zdpu_shape shape)
{
	while (x && !zdpu_shape_equal(&x->shape, &shape) && reshaped_from(x))
		x = reshaped_from(x);
	if (!x || !x->data || zdpu_shape_equal(&x->shape, &shape))
		return zdpu_emit_reshape(b, x, shape);
	return zdpu_with_position(
		zdpu_constant_new(b->graph, x->name, x->dtype, &shape, x->data, b->err),
		x->position);
}

struct zdpu_tensor *zdpu_view_pixels(struct zdpu_builder *b, struct zdpu_tensor *x,
				     int64_t channels)
{
	int64_t pixels, width = 1;

	if (!x)
		return NULL;
	for (struct zdpu_tensor *earlier = x; earlier; earlier = reshaped_from(earlier))
		if (zdpu_is_image(earlier) && zdpu_channels(earlier) == channels)
			return earlier;
	pixels = zdpu_tensor_elements(x) / channels;
	/* The innermost dimension that is not part of the channels is the width. */
	for (int axis = x->shape.rank - 1; axis > 0 && width == 1; axis--) {
		int64_t row = zdpu_shape_product(&x->shape, axis, x->shape.rank);

		if (row > channels && row % channels == 0)
			width = row / channels;
	}
	return zdpu_view(b, x, ZDPU_SHAPE(1, pixels / width, width, channels));
}

struct zdpu_tensor *zdpu_view_image(struct zdpu_builder *b, struct zdpu_tensor *x)
{
	return x ? zdpu_view_pixels(b, x, zdpu_channels(x)) : NULL;
}

struct zdpu_tensor *zdpu_view_axis(struct zdpu_builder *b, struct zdpu_tensor *x, int *axis)
{
	int64_t outer, length, inner, channels;

	if (!x || (zdpu_is_image(x) && *axis != ZDPU_AXIS_N))
		return x;
	outer = zdpu_shape_product(&x->shape, 0, *axis);
	length = x->shape.dim[*axis];
	inner = zdpu_shape_product(&x->shape, *axis + 1, x->shape.rank);
	channels = zdpu_channels(x);
	if (inner == 1) {
		int64_t width = *axis ? x->shape.dim[*axis - 1] : 1;

		*axis = ZDPU_AXIS_C;
		return zdpu_view(b, x, ZDPU_SHAPE(1, outer / width, width, length));
	}
	if (outer > 1) {
		*axis = ZDPU_AXIS_W;
		return zdpu_view(b, x, ZDPU_SHAPE(1, outer, length, inner));
	}
	*axis = ZDPU_AXIS_H;
	return zdpu_view(b, x, ZDPU_SHAPE(1, length, inner / channels, channels));
}

struct zdpu_tensor *zdpu_emit_like(struct zdpu_builder *b, const struct zdpu_node *node,
				   const struct zdpu_attrs *attrs, struct zdpu_tensor *x,
				   struct zdpu_tensor *second, struct zdpu_tensor *third)
{
	struct zdpu_tensor *operands[] = { x, second, third };

	return zdpu_with_position(zdpu_emit(b, node->op, attrs, node->input_count, operands),
				  node->outputs[0]->position);
}

struct zdpu_tensor *zdpu_emit_conv(struct zdpu_builder *b, const struct zdpu_attrs *attrs,
				   struct zdpu_tensor *x, struct zdpu_tensor *weights,
				   struct zdpu_tensor *bias, int position)
{
	struct zdpu_tensor *operands[] = { x, weights, bias };

	return zdpu_with_position(zdpu_emit(b, ZDPU_OP_CONV, attrs, bias ? 3 : 2, operands),
				  position);
}

struct zdpu_tensor *zdpu_emit_concat(struct zdpu_builder *b, int axis, int64_t count,
				     struct zdpu_tensor *const *pieces)
{
	if (count == 1)
		return pieces[0];
	return zdpu_emit(b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = axis), (int)count, pieces);
}

struct zdpu_tensor *zdpu_emit_interleave(struct zdpu_builder *b, const int64_t phases[2],
					 struct zdpu_tensor *const *pieces, const int64_t size[2])
{
	struct zdpu_attrs attrs = { .window.stride = { (int)phases[0], (int)phases[1] } };
	int count = (int)(phases[0] * phases[1]);
	struct zdpu_tensor *whole = pieces[0];
	struct zdpu_shape shape;

	if (count > 1)
		whole = zdpu_emit(b, ZDPU_OP_INTERLEAVE, &attrs, count, pieces);
	if (!whole)
		return NULL;
	shape = ZDPU_SHAPE(1, size[0], size[1], zdpu_channels(whole));
	if (zdpu_shape_equal(&shape, &whole->shape))
		return whole;
	return ZDPU_EMIT(b, ZDPU_OP_SLICE, ZDPU_ATTRS(.shape = shape), whole);
}

struct zdpu_tensor *zdpu_emit_pad(struct zdpu_builder *b, struct zdpu_tensor *x, int axis,
				  int64_t before, int64_t after, int value)
{
	struct zdpu_attrs attrs = { 0 };

	if (!x || (!before && !after))
		return x;
	attrs.before[axis] = before;
	attrs.after[axis] = after;
	attrs.value = (float)zdpu_fix_to_real(value, x->position);
	return ZDPU_EMIT(b, ZDPU_OP_PAD, &attrs, x);
}

struct zdpu_tensor *zdpu_emit_indices(struct zdpu_builder *b, int64_t count)
{
	return zdpu_emit_constant(b, ZDPU_INT32, ZDPU_SHAPE(count), NULL);
}

static struct zdpu_tensor *spread_over(struct zdpu_builder *b, struct zdpu_tensor *constant,
				       struct zdpu_shape shape)
{
	if (zdpu_tensor_elements(constant) == zdpu_shape_elements(&shape))
		return zdpu_view(b, constant, shape);
	return zdpu_emit_filled(b, shape, constant->position, zdpu_values(constant)[0]);
}

struct zdpu_tensor *zdpu_emit_scaled(struct zdpu_builder *b, struct zdpu_tensor *x,
				     struct zdpu_tensor *scale, struct zdpu_tensor *bias,
				     enum zdpu_activation act, int position)
{
	int64_t channels;
	int finest;

	if (!x || !scale)
		return NULL;
	channels = zdpu_channels(x);
	if (bias) {
		bias = spread_over(b, bias, ZDPU_SHAPE(channels));
		if (!bias)
			return NULL;
	}
	/*
	 * The engines cannot shift left. A product that saturates at its own position saturates
	 * at any finer one, so a second pass gives the same.
	 */
	finest = (int)zdpu_min(position, x->position + scale->position);
	x = zdpu_emit_conv(b, ZDPU_ATTRS(.groups = (int)channels, .act = act), x,
			   spread_over(b, scale, ZDPU_SHAPE(channels, 1, 1, 1)), bias, finest);
	return zdpu_emit_fix(b, x, position);
}
