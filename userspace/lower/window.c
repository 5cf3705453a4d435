// SPDX-License-Identifier: MIT
/* What convolutions and pools have in common: batches, dilation, and padding beyond the fields. */
#include "lower/rewrite.h"

static int64_t sweep_length(const struct zdpu_sweep *s)
{
	return (s->count - 1) * s->stride + (int64_t)(s->kernel - 1) * s->dilation + 1;
}

struct zdpu_tensor *zdpu_emit_swept(struct zdpu_builder *b, struct zdpu_tensor *x,
				    const struct zdpu_sweep sweeps[2], int fill,
				    struct zdpu_window *window)
{
	struct zdpu_attrs slice = { 0 };
	bool empty = false;

	if (!x)
		return NULL;
	*window = (struct zdpu_window){ 0 };
	slice.shape = x->shape;
	for (int side = 0; side < 2; side++) {
		const struct zdpu_sweep *s = &sweeps[side];
		int axis = ZDPU_AXIS_H + side;
		int64_t length = sweep_length(s);
		int64_t first = zdpu_max(zdpu_ceil_div(-s->origin, s->step), 0);
		int64_t end = zdpu_ceil_div(x->shape.dim[axis] - s->origin, s->step);

		/* Pixels that are too few for another output need not be cut off. */
		if (end >= length + s->stride)
			end = length;
		if (first >= zdpu_min(end, length)) {
			empty = true;
			first = 0;
			end = length;
		}
		slice.begin[axis] = s->origin + first * s->step;
		slice.step[axis] = s->step;
		slice.shape.dim[axis] = end - first;
		window->kernel[side] = s->kernel;
		window->stride[side] = s->stride;
		window->dilation[side] = s->dilation;
		window->pad_before[side] = (int)first;
		window->pad_after[side] = (int)zdpu_max(length - end, 0);
	}
	if (empty)
		return zdpu_emit_filled(b, slice.shape, x->position, fill);
	if (zdpu_shape_equal(&slice.shape, &x->shape))
		return x;
	return ZDPU_EMIT(b, ZDPU_OP_SLICE, &slice, x);
}

static int fill_of(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_MAX_POOL ? INT8_MIN : 0;
}

/* The node again, with its weights, on another input. */
static struct zdpu_tensor *apply(struct zdpu_builder *b, const struct zdpu_node *node,
				 const struct zdpu_attrs *attrs, struct zdpu_tensor *x)
{
	return zdpu_emit_like(b, node, attrs, x, node->input_count > 1 ? node->inputs[1] : NULL,
			      zdpu_bias_of(node));
}

static struct zdpu_tensor *apply_swept(struct zdpu_builder *b, const struct zdpu_node *node,
				       const struct zdpu_sweep sweeps[2])
{
	struct zdpu_attrs attrs = node->attrs;
	struct zdpu_tensor *x;

	x = zdpu_emit_swept(b, node->inputs[0], sweeps, fill_of(node), &attrs.window);
	return apply(b, node, &attrs, x);
}

bool zdpu_samples_stack(const struct zdpu_node *node)
{
	const struct zdpu_window *w = &node->attrs.window;
	int64_t height = node->inputs[0]->shape.dim[ZDPU_AXIS_H];

	return node->op != ZDPU_OP_CONV_TRANSPOSE && !w->pad_before[0] && !w->pad_after[0] &&
	       w->dilation[0] == 1 && w->kernel[0] <= w->stride[0] && height % w->stride[0] == 0 &&
	       w->stride[0] <= ZDPU_LIMIT_CONV_STRIDE;
}

struct zdpu_tensor *zdpu_lower_batch(struct zdpu_lowering *l, struct zdpu_node *node)
{
	const int64_t *dim = node->inputs[0]->shape.dim;
	struct zdpu_builder *b = &l->b;
	struct zdpu_tensor *rows, **samples;

	rows = zdpu_view(b, node->inputs[0], ZDPU_SHAPE(1, dim[0] * dim[1], dim[2], dim[3]));
	if (zdpu_samples_stack(node))
		return apply(b, node, &node->attrs, rows);
	samples = zdpu_tensor_list(b, dim[0]);
	if (!samples)
		return NULL;
	for (int64_t n = 0; n < dim[0]; n++)
		samples[n] = apply(b, node, &node->attrs,
				   zdpu_emit_slice(b, rows, ZDPU_AXIS_H, n * dim[1], 1, dim[1]));
	return zdpu_emit_concat(b, ZDPU_AXIS_H, dim[0], samples);
}

/* Outputs @phase, @phase + @phases and so on read one phase of the input, without gaps. */
static struct zdpu_sweep sweep_phase(const struct zdpu_node *node, int side, int64_t phase)
{
	struct zdpu_sweep s = zdpu_sweep_of(node, side);

	s.origin += phase * s.stride;
	s.step = s.dilation;
	s.count = zdpu_ceil_div(s.count, zdpu_phase_count(node, side));
	s.stride /= (int)zdpu_gcd(s.stride, s.dilation);
	s.dilation = 1;
	return s;
}

struct zdpu_tensor *zdpu_lower_phases(struct zdpu_lowering *l, struct zdpu_node *node)
{
	const int64_t phases[2] = { zdpu_phase_count(node, 0), zdpu_phase_count(node, 1) };
	struct zdpu_tensor **pieces = zdpu_tensor_list(&l->b, phases[0] * phases[1]);

	if (!pieces)
		return NULL;
	for (int64_t i = 0; i < phases[0] * phases[1]; i++) {
		const struct zdpu_sweep sweeps[2] = { sweep_phase(node, 0, i / phases[1]),
						      sweep_phase(node, 1, i % phases[1]) };

		pieces[i] = apply_swept(&l->b, node, sweeps);
	}
	return zdpu_emit_interleave(&l->b, phases, pieces,
				    &node->outputs[0]->shape.dim[ZDPU_AXIS_H]);
}

/* For a window without dilation. Also drops a large stride if there is only one output. */
struct zdpu_tensor *zdpu_lower_padding(struct zdpu_lowering *l, struct zdpu_node *node)
{
	struct zdpu_sweep sweeps[2] = { zdpu_sweep_of(node, 0), zdpu_sweep_of(node, 1) };
	int limit = node->input_count > 1 ? ZDPU_LIMIT_CONV_STRIDE : ZDPU_LIMIT_ALU_WINDOW;
	struct zdpu_window *w = &node->attrs.window;
	struct zdpu_tensor *x = node->inputs[0];

	for (int side = 0; side < 2; side++) {
		if (sweeps[side].count == 1 && sweeps[side].stride > limit) {
			sweeps[side].stride = 1;
			return apply_swept(&l->b, node, sweeps);
		}
	}
	for (int side = 0; x && side < 2; side++) {
		int axis = ZDPU_AXIS_H + side, most = w->kernel[side] - 1;
		int64_t needed =
			sweep_length(&sweeps[side]) - w->pad_before[side] - x->shape.dim[axis];
		int before =
			(int)zdpu_min(w->pad_before[side], zdpu_min(most, ZDPU_LIMIT_LEADING_PAD));
		int after = (int)zdpu_clamp(needed, 0, most);

		x = zdpu_emit_pad(&l->b, x, axis, w->pad_before[side] - before,
				  zdpu_max(needed - after, 0), fill_of(node));
		w->pad_before[side] = before;
		w->pad_after[side] = after;
		w->overhang[side] = 0;
		w->dilation[side] = 1;
	}
	return x == node->inputs[0] ? node->outputs[0] : apply(&l->b, node, &node->attrs, x);
}
