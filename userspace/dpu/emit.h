/* SPDX-License-Identifier: MIT */
/*
 * Building blocks for graphs in fix8, shared by the stages that rewrite them. As in ir/builder.h, a
 * function that gives a tensor gives NULL on failure and passes NULL on.
 */
#ifndef ZDPU_DPU_EMIT_H
#define ZDPU_DPU_EMIT_H

#include "dpu/geometry.h"
#include "ir/builder.h"

/* One is written as ZDPU_UNIT at ZDPU_UNIT_POSITION, which keeps shifts in their usual range. */
#define ZDPU_UNIT_POSITION 6
#define ZDPU_UNIT (1 << ZDPU_UNIT_POSITION)

static inline int8_t *zdpu_values(const struct zdpu_tensor *constant)
{
	return constant->data->data;
}

static inline bool zdpu_is_image(const struct zdpu_tensor *x)
{
	return x->shape.rank == 4 && x->shape.dim[ZDPU_AXIS_N] == 1;
}

static inline int64_t zdpu_channels(const struct zdpu_tensor *x)
{
	return x->shape.rank ? x->shape.dim[x->shape.rank - 1] : 1;
}

static inline struct zdpu_tensor *zdpu_bias_of(const struct zdpu_node *node)
{
	return node->input_count > 2 ? node->inputs[2] : NULL;
}

/* The node that makes @x, if it is an @op. */
static inline struct zdpu_node *zdpu_made_by(const struct zdpu_tensor *x, enum zdpu_op op)
{
	return x->producer && x->producer->op == op ? x->producer : NULL;
}

/* Room for @count tensors, which lasts as long as the graph. */
struct zdpu_tensor **zdpu_tensor_list(struct zdpu_builder *b, int64_t count);
/* A fix8 constant with @value everywhere. */
struct zdpu_tensor *zdpu_emit_filled(struct zdpu_builder *b, struct zdpu_shape shape, int position,
				     int value);
/* @count elements of one axis of a fix8 constant, as a constant. @step may be negative. */
struct zdpu_tensor *zdpu_constant_slice(struct zdpu_builder *b, struct zdpu_tensor *x, int axis,
					int64_t begin, int64_t step, int64_t count);

/* A reshape that looks through earlier ones, and leaves a constant a constant. */
struct zdpu_tensor *zdpu_view(struct zdpu_builder *b, struct zdpu_tensor *x,
			      struct zdpu_shape shape);
/* @x as an image of @channels, with the rows that it had when it was last one. */
struct zdpu_tensor *zdpu_view_pixels(struct zdpu_builder *b, struct zdpu_tensor *x,
				     int64_t channels);
struct zdpu_tensor *zdpu_view_image(struct zdpu_builder *b, struct zdpu_tensor *x);
/* @x as an image in which its axis *@axis is still an axis, whose number replaces it. */
struct zdpu_tensor *zdpu_view_axis(struct zdpu_builder *b, struct zdpu_tensor *x, int *axis);

/* A copy of @node with these attributes, and as many of these operands as it has. */
struct zdpu_tensor *zdpu_emit_like(struct zdpu_builder *b, const struct zdpu_node *node,
				   const struct zdpu_attrs *attrs, struct zdpu_tensor *x,
				   struct zdpu_tensor *second, struct zdpu_tensor *third);
/* A convolution to @position. @bias may be NULL. */
struct zdpu_tensor *zdpu_emit_conv(struct zdpu_builder *b, const struct zdpu_attrs *attrs,
				   struct zdpu_tensor *x, struct zdpu_tensor *weights,
				   struct zdpu_tensor *bias, int position);
/* These two give a lone piece as it is. */
struct zdpu_tensor *zdpu_emit_concat(struct zdpu_builder *b, int axis, int64_t count,
				     struct zdpu_tensor *const *pieces);
/* Interleaves @phases[0] x @phases[1] images, and keeps the top left @size of the result. */
struct zdpu_tensor *zdpu_emit_interleave(struct zdpu_builder *b, const int64_t phases[2],
					 struct zdpu_tensor *const *pieces, const int64_t size[2]);
/* Extends one axis with the integer @value. */
struct zdpu_tensor *zdpu_emit_pad(struct zdpu_builder *b, struct zdpu_tensor *x, int axis,
				  int64_t before, int64_t after, int value);
/* A constant of @count int32 indices to fill in, for ZDPU_OP_GATHER. */
struct zdpu_tensor *zdpu_emit_indices(struct zdpu_builder *b, int64_t count);

/*
 * act(@x * @scale + @bias) at @position, channel by channel. @scale and @bias are constants of one
 * value or one for each channel, and @bias may be NULL.
 */
struct zdpu_tensor *zdpu_emit_scaled(struct zdpu_builder *b, struct zdpu_tensor *x,
				     struct zdpu_tensor *scale, struct zdpu_tensor *bias,
				     enum zdpu_activation act, int position);

#endif
