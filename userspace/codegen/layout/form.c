// SPDX-License-Identifier: MIT
#include "codegen/layout/form.h"

#include <string.h>

#include "codegen/machine/views.h"

/* Wider pixels waste little of their last line. */
#define MAX_FOLDED_GROUPS 12
#define MAX_RECUT_BANDS 16

/* The number of rows, among the divisors of @pixels, that takes the fewest steps of all lanes. */
static int64_t best_rows(const struct zdpu_target *target, int64_t rows, int64_t pixels)
{
	for (int64_t other = 2; other <= (int64_t)MAX_RECUT_BANDS * target->pp; other++)
		if (pixels % other == 0 && zdpu_ceil_div(other, target->pp) * rows <
						   zdpu_ceil_div(rows, target->pp) * other)
			rows = other;
	return rows;
}

bool zdpu_form_shape(const struct zdpu_target *target, const struct zdpu_tensor *image, int form,
		     struct zdpu_shape *shape)
{
	int64_t *dim = shape->dim, pixels;

	*shape = image->shape;
	if (form == ZDPU_FORM_RECUT) {
		pixels = dim[ZDPU_AXIS_H] * dim[ZDPU_AXIS_W];
		dim[ZDPU_AXIS_H] = best_rows(target, dim[ZDPU_AXIS_H], pixels);
		dim[ZDPU_AXIS_W] = pixels / dim[ZDPU_AXIS_H];
		/* A signal fills the lanes as it is. */
		return dim[ZDPU_AXIS_H] != zdpu_dim(image, ZDPU_AXIS_H) &&
		       zdpu_dim(image, ZDPU_AXIS_H) > 1;
	}
	if (dim[ZDPU_AXIS_W] % form)
		return false;
	dim[ZDPU_AXIS_W] /= form;
	dim[ZDPU_AXIS_C] *= form;
	return form == 1 || dim[ZDPU_AXIS_C] <= (int64_t)MAX_FOLDED_GROUPS * target->cp;
}

static bool is_pointwise(const struct zdpu_window *window, int axis)
{
	return window->kernel[axis] == 1 && window->stride[axis] == 1;
}

static bool conv_can(const struct zdpu_target *target, const struct zdpu_node *node,
		     const struct zdpu_window *window, int fold)
{
	int64_t groups = zdpu_ceil_div(zdpu_channels(node->inputs[0]) * fold, target->cp);

	if (zdpu_max(window->kernel[0], window->kernel[1]) > ZDPU_LIMIT_CONV_KERNEL ||
	    !zdpu_has_proven_strides(window, window->stride[1],
				     zdpu_dim(node->outputs[0], ZDPU_AXIS_H)))
		return false;
	return groups * window->kernel[0] * window->kernel[1] <= ZDPU_BANK_LINES &&
	       (zdpu_is_full_conv(node) || groups <= MAX_FOLDED_GROUPS) &&
	       (node->attrs.act != ZDPU_ACT_LEAKY ||
		target->features & ZDPU_FEATURE_CONV_LEAKY_RELU);
}

/* The window of folded pixels that covers the windows of all the pixels in a folded result. */
static bool fold_window(const struct zdpu_node *node, struct zdpu_way way,
			struct zdpu_window *window)
{
	int stride = window->stride[1], pad = (int)zdpu_ceil_div(window->pad_before[1], way.in);
	int last = (way.out - 1) * stride + window->kernel[1] - 1 - window->pad_before[1];
	int results = zdpu_dim(node->outputs[0], ZDPU_AXIS_W) / way.out;
	int width = zdpu_dim(node->inputs[0], ZDPU_AXIS_W) / way.in;
	/* A lone window that reaches the end of the row has no use for its stride. */
	bool lone = results == 1 && last / way.in + 1 >= width;

	if (!lone && way.out * stride % way.in)
		return false;
	window->stride[1] = lone ? 1 : way.out * stride / way.in;
	window->kernel[1] = pad + last / way.in + 1;
	window->pad_before[1] = pad;
	window->pad_after[1] =
		zdpu_max((results - 1) * window->stride[1] + window->kernel[1] - pad - width, 0);
	return true;
}

bool zdpu_way_window(const struct zdpu_target *target, const struct zdpu_node *node,
		     struct zdpu_way way, struct zdpu_window *window)
{
	*window = zdpu_has_window(node) ?
			  node->attrs.window :
			  (struct zdpu_window){ .kernel = { 1, 1 }, .stride = { 1, 1 } };
	if (way.on_conv ? node->op != ZDPU_OP_CONV : zdpu_is_full_conv(node))
		return false;
	if (way.in == 1 && way.out == 1 && way.on_conv == zdpu_is_full_conv(node))
		return true;
	if (node->op == ZDPU_OP_ARG_MAX || (node->attrs.groups > 1 && zdpu_is_dilated(window)) ||
	    zdpu_node_is_gate(node))
		return false;
	if (way.in == ZDPU_FORM_RECUT || way.out == ZDPU_FORM_RECUT)
		return way.in == way.out && way.on_conv == zdpu_is_full_conv(node) &&
		       is_pointwise(window, 0) && is_pointwise(window, 1);
	if (!way.on_conv)
		return way.in == way.out && is_pointwise(window, 1);
	return fold_window(node, way, window) && conv_can(target, node, window, way.in);
}

void zdpu_way_lines(const struct zdpu_target *target, const struct zdpu_node *node,
		    struct zdpu_way way, const struct zdpu_window *window, struct zdpu_trim *trim)
{
	const struct zdpu_window *old = &node->attrs.window;
	int in = zdpu_dim(node->inputs[0], ZDPU_AXIS_C),
	    out = zdpu_dim(node->outputs[0], ZDPU_AXIS_C);
	int shift = window->pad_before[1] * way.in - old->pad_before[1], cp = target->cp;
	int depth = zdpu_ceil_div(in * way.in, cp);

	for (int g = 0; g * cp < out * way.out; g++) {
		/* The first and the last pixel of the input that the group reads. */
		int first = g * cp / out * old->stride[1] + shift;
		int last = zdpu_min(((g + 1) * cp - 1) / out, way.out - 1) * old->stride[1] +
			   shift + old->kernel[1] - 1;

		trim->lines[g].begin = first / way.in * depth + first % way.in * in / cp;
		trim->lines[g].end =
			last / way.in * depth + zdpu_ceil_div((last % way.in + 1) * in, cp);
	}
}

/* A constant whose first axis is the channel, for @fold pixels. */
static struct zdpu_tensor *repeat(struct zdpu_builder *b, struct zdpu_tensor *constant, int fold,
				  bool vector)
{
	struct zdpu_shape shape =
		vector ? ZDPU_SHAPE(zdpu_tensor_elements(constant)) : constant->shape;
	size_t bytes = zdpu_tensor_bytes(constant);
	struct zdpu_tensor *repeated;

	if (fold <= 1)
		return constant;
	shape.dim[0] *= fold;
	repeated = zdpu_emit_constant(b, ZDPU_FIX8, shape, NULL);
	for (int i = 0; repeated && i < fold; i++)
		memcpy(zdpu_values(repeated) + i * bytes, zdpu_values(constant), bytes);
	return zdpu_with_position(repeated, constant->position);
}

/* Each pixel of a folded result has the old filter at its own offset, and zeroes around it. */
static struct zdpu_tensor *spread_filters(struct zdpu_builder *b, const struct zdpu_node *node,
					  struct zdpu_way way, const struct zdpu_window *window)
{
	const struct zdpu_window *old = &node->attrs.window;
	int64_t in = zdpu_channels(node->inputs[0]), out = zdpu_channels(node->outputs[0]);
	int64_t depth = zdpu_channels(node->inputs[1]), row = in * window->kernel[1] * way.in;
	int shift = window->pad_before[1] * way.in - old->pad_before[1];
	struct zdpu_tensor *spread = zdpu_emit_constant(
		b, ZDPU_FIX8,
		ZDPU_SHAPE(out * way.out, window->kernel[0], window->kernel[1], in * way.in), NULL);

	for (int64_t o = 0; spread && o < out * way.out; o++) {
		const int8_t *from = zdpu_values(node->inputs[1]) +
				     o % out * old->kernel[0] * old->kernel[1] * depth;
		int8_t *to = zdpu_values(spread) + o * window->kernel[0] * row +
			     (o / out * old->stride[1] + shift) * in + (depth < in ? o % out : 0);

		for (int i = 0; i < old->kernel[0]; i++)
			for (int j = 0; j < old->kernel[1]; j++, from += depth)
				memcpy(to + i * row + j * in, from, depth);
	}
	return zdpu_with_position(spread, node->inputs[1]->position);
}

int zdpu_way_apply(const struct zdpu_reformer *r, struct zdpu_node *node, struct zdpu_way way)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, node, r->err);
	struct zdpu_tensor *inputs[3], *result = node->outputs[0], *y;
	struct zdpu_attrs attrs = node->attrs;
	bool spread = way.on_conv && way.in != ZDPU_FORM_RECUT;
	struct zdpu_window window;
	struct zdpu_shape shape;

	zdpu_way_window(r->target, node, way, &window);
	zdpu_form_shape(r->target, node->inputs[0], way.in, &shape);
	for (int i = 0; i < node->input_count; i++) {
		if (i < zdpu_map_inputs(node))
			inputs[i] = zdpu_view(&b, node->inputs[i], shape);
		else if (i == 1 && spread)
			inputs[i] = spread_filters(&b, node, way, &window);
		else
			inputs[i] = repeat(&b, node->inputs[i], way.out, node->op == ZDPU_OP_PRELU);
	}
	if (node->op == ZDPU_OP_CONV) {
		attrs.window = window;
		attrs.groups = way.on_conv ? 1 : (int)shape.dim[ZDPU_AXIS_C];
	}
	y = zdpu_with_position(zdpu_emit(&b, node->op, &attrs, node->input_count, inputs),
			       result->position);
	return zdpu_replace_node(&b, node, zdpu_emit_reshape(&b, y, result->shape));
}
