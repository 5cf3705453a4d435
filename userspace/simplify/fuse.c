// SPDX-License-Identifier: MIT
/* Fusing batch norms, biases, activations, pads and crops into the layer next to them. */
#include <math.h>

#include "simplify/rules.h"

/* How many uses of shared weights we compare. Real models have a handful. */
#define MAX_COMPARED_USES 64
/* A pad beyond this stays a node, and the sum of two stays an int. */
#define MAX_PAD (1 << 15)
/* Exporters write minus infinity as the lowest float, or as that to a few digits. */
#define LOWEST_FLOAT (-1e38f)
/* How far from 1 the scalar after an average can be, and how exactly a file holds it. */
#define MAX_CORRECTION 0.1f
#define FACTOR_TOLERANCE 1e-6

/* x * scale + bias along one axis. Each constant is absent, or has one value or one a channel. */
struct channelwise {
	struct zdpu_tensor *x, *scale, *bias;
};

static bool lies_along(const struct zdpu_tensor *constant, const struct zdpu_shape *shape, int axis)
{
	int own = axis - (shape->rank - constant->shape.rank);
	int64_t count = zdpu_tensor_elements(constant);

	return count == 1 || (own >= 0 && constant->shape.dim[own] == count);
}

static bool as_channelwise(const struct zdpu_node *node, int axis, struct channelwise *c)
{
	const struct zdpu_tensor *y = node->outputs[0];
	struct zdpu_tensor *constant;
	int data;

	if (node->op == ZDPU_OP_AFFINE) {
		*c = (struct channelwise){ node->inputs[0], node->inputs[1],
					   node->input_count > 2 ? node->inputs[2] : NULL };
		return node->attrs.axis == axis && c->scale->data && (!c->bias || c->bias->data);
	}
	if (node->op != ZDPU_OP_ADD && node->op != ZDPU_OP_MUL)
		return false;
	data = !!zdpu_weights_of(node->inputs[0]);
	constant = node->inputs[!data];
	*c = (struct channelwise){ node->inputs[data] };
	*(node->op == ZDPU_OP_MUL ? &c->scale : &c->bias) = constant;
	return zdpu_weights_of(constant) && zdpu_shape_equal(&c->x->shape, &y->shape) &&
	       lies_along(constant, &y->shape, axis);
}

static bool is_plain(const struct channelwise *c)
{
	return (!c->scale || c->scale->data) && (!c->bias || c->bias->data);
}

static struct zdpu_tensor *as_vector(struct simplifier *s, struct zdpu_tensor *constant,
				     int64_t channels)
{
	int64_t count = zdpu_tensor_elements(constant);

	constant = zdpu_fold_reshape(&s->b, constant, ZDPU_SHAPE(count));
	if (count == channels)
		return constant;
	return ZDPU_FOLD(&s->b, ZDPU_OP_EXPAND, ZDPU_ATTRS(.shape = ZDPU_SHAPE(channels)),
			 constant);
}

/* Multiplies each filter by its channel's scale. */
static struct zdpu_tensor *scale_filters(struct simplifier *s, struct zdpu_tensor *w,
					 struct zdpu_tensor *scale)
{
	struct zdpu_shape column;

	if (!w)
		return NULL;
	column = w->shape;
	for (int axis = 1; axis < column.rank; axis++)
		column.dim[axis] = 1;
	scale = zdpu_fold_reshape(&s->b, as_vector(s, scale, column.dim[0]), column);
	return ZDPU_FOLD(&s->b, ZDPU_OP_MUL, NULL, w, scale);
}

/* Applies @c to the weights and bias in @inputs, and returns how many inputs there are now. */
static int apply(struct simplifier *s, const struct channelwise *c, int64_t channels, int count,
		 struct zdpu_tensor **inputs)
{
	struct zdpu_tensor *bias;

	for (int i = 1; c->scale && i < count; i++)
		inputs[i] = scale_filters(s, inputs[i], c->scale);
	if (!c->bias)
		return count;
	bias = as_vector(s, c->bias, channels);
	inputs[2] = count > 2 ? ZDPU_FOLD(&s->b, ZDPU_OP_ADD, NULL, inputs[2], bias) : bias;
	return 3;
}

static int channel_axis(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_AFFINE ? node->attrs.axis : node->outputs[0]->shape.rank - 1;
}

/* Shared weights stay shared only if every use is scaled alike. */
static bool all_scaled_by(const struct simplifier *s, const struct zdpu_tensor *weights,
			  const struct zdpu_tensor *scale)
{
	int compared = 0;

	/* Until equal constants are merged we cannot tell. */
	if (weights->id >= s->merged_ids)
		return false;
	zdpu_for_each_use(use, weights) {
		const struct zdpu_node *layer = use->node, *next;
		struct channelwise c;

		if (++compared > MAX_COMPARED_USES)
			break;
		if (!zdpu_op_is(layer->op, ZDPU_OPF_WEIGHTED) || layer->attrs.act)
			return false;
		next = zdpu_sole_user(layer->outputs[0]);
		if (!next || !as_channelwise(next, channel_axis(layer), &c) || c.scale != scale)
			return false;
	}
	return true;
}

static bool can_take(const struct simplifier *s, const struct zdpu_node *layer,
		     const struct channelwise *c)
{
	const struct zdpu_tensor *w = layer->inputs[1];

	if (layer->input_count > 2 && !layer->inputs[2]->data)
		return false;
	/* A quantized bias can be taken as it is, but not computed with. */
	if (!is_plain(c))
		return !c->scale && layer->input_count == 2 &&
		       zdpu_tensor_elements(c->bias) == w->shape.dim[0];
	return !c->scale ||
	       (w->data && (layer->op == ZDPU_OP_AFFINE || all_scaled_by(s, w, c->scale)));
}

static struct zdpu_tensor *fuse_into_layer(struct simplifier *s, const struct zdpu_node *node,
					   const struct zdpu_node *layer)
{
	struct zdpu_tensor *inputs[3] = { NULL };
	struct zdpu_attrs attrs = layer->attrs;
	struct channelwise c;
	int count;

	if (!as_channelwise(node, channel_axis(layer), &c) || !can_take(s, layer, &c))
		return NULL;
	for (int i = 0; i < layer->input_count; i++)
		inputs[i] = layer->inputs[i];
	count = apply(s, &c, layer->inputs[1]->shape.dim[0], layer->input_count, inputs);
	attrs.act = node->attrs.act;
	return simplify_rebuild(s, layer, &attrs, count, inputs);
}

static bool varies(const struct channelwise *c)
{
	return zdpu_tensor_elements(c->scale ?: c->bias) > 1;
}

/*
 * A multiply and an add on the channels of an image are a batch norm. Two scalars are more likely
 * the decoding of boxes, which must not look like a layer.
 */
static struct zdpu_tensor *fuse_into_affine(struct simplifier *s, const struct zdpu_node *node,
					    const struct zdpu_node *before)
{
	const struct zdpu_shape *shape = &node->outputs[0]->shape;
	struct zdpu_attrs attrs = { .axis = channel_axis(node), .act = node->attrs.act };
	struct channelwise first, second;
	struct zdpu_tensor *inputs[3];
	int count;

	if (!shape->rank || !as_channelwise(before, attrs.axis, &first) ||
	    !as_channelwise(node, attrs.axis, &second) || !is_plain(&first) || !is_plain(&second))
		return NULL;
	if (node->op != ZDPU_OP_AFFINE &&
	    (shape->rank != 4 || (!varies(&first) && !varies(&second))))
		return NULL;
	inputs[0] = first.x;
	inputs[1] = zdpu_emit_scalar(&s->b, 1);
	if (!inputs[1])
		return NULL;
	inputs[1] = as_vector(s, inputs[1], shape->dim[attrs.axis]);
	count = apply(s, &first, shape->dim[attrs.axis], 2, inputs);
	count = apply(s, &second, shape->dim[attrs.axis], count, inputs);
	return zdpu_emit(&s->b, ZDPU_OP_AFFINE, &attrs, count, inputs);
}

/* (x * a) * b and (x + a) + b */
static struct zdpu_tensor *fuse_scalars(struct simplifier *s, const struct zdpu_node *node,
					const struct zdpu_node *before)
{
	struct zdpu_tensor *x;
	float a, b;

	if (before->op != node->op || node->op == ZDPU_OP_AFFINE ||
	    !simplify_split_scalar(node, &b))
		return NULL;
	x = simplify_split_scalar(before, &a);
	if (!x)
		return NULL;
	a = node->op == ZDPU_OP_MUL ? a * b : a + b;
	return isfinite(a) ?
		       ZDPU_EMIT(&s->b, node->op, &node->attrs, x, zdpu_emit_scalar(&s->b, a)) :
		       NULL;
}

struct zdpu_tensor *simplify_fuse_scale_and_bias(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *before;

	if ((node->op != ZDPU_OP_ADD && node->op != ZDPU_OP_MUL && node->op != ZDPU_OP_AFFINE) ||
	    node->outputs[0]->dtype != ZDPU_FLOAT32)
		return NULL;
	before = simplify_private_producer(s, node->inputs[!!zdpu_weights_of(node->inputs[0])]);
	if (!before || before->attrs.act || before->output_count != 1 || simplify_keeps(s, node))
		return NULL;
	if (zdpu_op_is(before->op, ZDPU_OPF_WEIGHTED))
		return fuse_into_layer(s, node, before);
	return fuse_scalars(s, node, before) ?: fuse_into_affine(s, node, before);
}

/* How many elements an average divides each of its sums by, or 0 if that varies. */
static int64_t average_area(const struct zdpu_node *node)
{
	const struct zdpu_window *w = &node->attrs.window;

	if (node->op == ZDPU_OP_REDUCE_MEAN)
		return zdpu_tensor_elements(node->inputs[0]) /
		       zdpu_max(zdpu_tensor_elements(node->outputs[0]), 1);
	for (int side = 0; side < 2; side++)
		if (node->attrs.count_pad ? w->overhang[side] :
					    w->pad_before[side] || w->pad_after[side])
			return 0;
	return (int64_t)w->kernel[0] * w->kernel[1];
}

/*
 * The DPU divides by multiplying with a factor of seven bits. AMD's quantizer imitates that with a
 * scalar near 1 after the average, such as 49 * 21 / 1024, and here it becomes the factor again.
 */
struct zdpu_tensor *simplify_fuse_average_factor(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor *x = NULL;
	const struct zdpu_node *average;
	struct zdpu_attrs attrs;
	float gain;

	if (node->op == ZDPU_OP_MUL && !node->attrs.act && !simplify_keeps(s, node))
		x = simplify_split_scalar(node, &gain);
	average = x ? simplify_private_producer(s, x) : NULL;
	if (!average || (average->op != ZDPU_OP_AVG_POOL && average->op != ZDPU_OP_REDUCE_MEAN) ||
	    average->attrs.factor || !average_area(average) || !(fabsf(gain - 1) < MAX_CORRECTION))
		return NULL;
	attrs = average->attrs;
	for (attrs.shift = 0;; attrs.shift++) {
		double ratio = ldexp(gain / (double)average_area(average), attrs.shift);

		if (ratio >= INT8_MAX + 0.5)
			return NULL;
		attrs.factor = (int)lround(ratio);
		if (fabs(ratio - attrs.factor) <= ratio * FACTOR_TOLERANCE)
			return simplify_rebuild_on(s, average, &attrs, average->inputs[0]);
	}
}

/* On fix8 only a ReLU gives the same before and after rounding. */
static enum zdpu_activation as_activation(const struct zdpu_node *node)
{
	const struct zdpu_tensor *x = node->inputs[0];

	if (node->op == ZDPU_OP_RELU && zdpu_dtype_is(x->dtype, ZDPU_TYPES_LAYER) &&
	    x->position == node->outputs[0]->position)
		return ZDPU_ACT_RELU;
	if (x->dtype != ZDPU_FLOAT32)
		return ZDPU_ACT_NONE;
	if (node->op == ZDPU_OP_CLIP && !node->attrs.alpha && node->attrs.beta == 6)
		return ZDPU_ACT_RELU6;
	if (node->op == ZDPU_OP_LEAKY_RELU && node->attrs.alpha == ZDPU_LEAKY_SLOPE)
		return ZDPU_ACT_LEAKY;
	return ZDPU_ACT_NONE;
}

static bool can_activate(const struct zdpu_node *layer)
{
	return layer && zdpu_op_is(layer->op, ZDPU_OPF_FUSES_ACT) && !layer->attrs.act &&
	       layer->op != ZDPU_OP_CONVERT;
}

/* Activations rise, so it makes no difference whether one comes before a maximum or after. */
static struct zdpu_tensor *activate_before_pool(struct simplifier *s, const struct zdpu_node *node,
						struct zdpu_node *pool)
{
	struct zdpu_tensor *x = simplify_rebuild_on(s, node, &node->attrs, pool->inputs[0]);

	if (x)
		x->name = pool->inputs[0]->name;
	s->absorbs = false;
	s->b.source_count = pool->source_count;
	s->b.sources = pool->sources;
	return simplify_rebuild_on(s, pool, &pool->attrs, x);
}

/* Whether a maximum never sees padding alone. */
static bool always_covers_input(const struct zdpu_window *w)
{
	for (int side = 0; side < 2; side++)
		if (w->dilation[side] != 1 || w->pad_before[side] >= w->kernel[side] ||
		    w->pad_after[side] >= w->kernel[side])
			return false;
	return true;
}

struct zdpu_tensor *simplify_fuse_activation(struct simplifier *s, struct zdpu_node *node)
{
	enum zdpu_activation act = as_activation(node);
	struct zdpu_node *layer = act ? simplify_private_producer(s, node->inputs[0]) : NULL;
	struct zdpu_attrs attrs;

	if (!layer || simplify_keeps(s, node))
		return NULL;
	if (simplify_moves(s, layer, ZDPU_OP_MAX_POOL) &&
	    always_covers_input(&layer->attrs.window) &&
	    can_activate(simplify_private_producer(s, layer->inputs[0])))
		return activate_before_pool(s, node, layer);
	if (!can_activate(layer))
		return NULL;
	attrs = layer->attrs;
	attrs.act = act;
	return simplify_rebuild_on(s, layer, &attrs, layer->inputs[0]);
}

static bool pads_only_image(const struct zdpu_attrs *pad, const struct zdpu_window *w)
{
	for (int side = 0; side < 2; side++)
		if (pad->before[ZDPU_AXIS_H + side] + w->pad_before[side] > MAX_PAD ||
		    pad->after[ZDPU_AXIS_H + side] + w->pad_after[side] > MAX_PAD)
			return false;
	return pad->pad_mode == ZDPU_PAD_CONSTANT && !pad->before[ZDPU_AXIS_N] &&
	       !pad->after[ZDPU_AXIS_N] && !pad->before[ZDPU_AXIS_C] && !pad->after[ZDPU_AXIS_C];
}

/* Whether the padding of @node, widened to that of @attrs, acts as the elements of @pad do. */
static bool pads_alike(const struct zdpu_node *node, const struct zdpu_attrs *attrs,
		       const struct zdpu_node *pad)
{
	const struct zdpu_window *own = &node->attrs.window;
	float value = pad->attrs.value;

	if (node->op == ZDPU_OP_MAX_POOL)
		return always_covers_input(&attrs->window) &&
		       (value <= LOWEST_FLOAT ||
			(!value && simplify_is_never_negative(pad->inputs[0])));
	if (node->op == ZDPU_OP_AVG_POOL && !node->attrs.count_pad && !node->attrs.factor)
		for (int side = 0; side < 2; side++)
			if (own->pad_before[side] || own->pad_after[side] != own->overhang[side])
				return false;
	return !value;
}

struct zdpu_tensor *simplify_fuse_pad(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *pad = node->inputs[0]->producer;
	struct zdpu_attrs attrs = node->attrs;

	if ((node->op != ZDPU_OP_CONV && node->op != ZDPU_OP_MAX_POOL &&
	     node->op != ZDPU_OP_AVG_POOL) ||
	    !simplify_moves(s, pad, ZDPU_OP_PAD) || !pads_only_image(&pad->attrs, &attrs.window) ||
	    !zdpu_tensor_elements(pad->inputs[0]))
		return NULL;
	for (int side = 0; side < 2; side++) {
		attrs.window.pad_before[side] += (int)pad->attrs.before[ZDPU_AXIS_H + side];
		attrs.window.pad_after[side] += (int)pad->attrs.after[ZDPU_AXIS_H + side];
	}
	attrs.count_pad = node->op == ZDPU_OP_AVG_POOL;
	if (!pads_alike(node, &attrs, pad))
		return NULL;
	return simplify_rebuild_on(s, node, &attrs, pad->inputs[0]);
}

/* Leaves @front and @back outputs off one side by changing the padding, if there is enough. */
static bool crop_window(enum zdpu_op op, struct zdpu_window *w, int side, int64_t front,
			int64_t back)
{
	int64_t step = op == ZDPU_OP_CONV_TRANSPOSE ? 1 : -w->stride[side];
	int64_t before = w->pad_before[side] + front * step,
		after = w->pad_after[side] + back * step;

	if (before < 0 || before > MAX_PAD || after > MAX_PAD || (after < 0 && step < 0))
		return false;
	w->pad_before[side] = (int)before;
	w->pad_after[side] = (int)after;
	return true;
}

/* A causal convolution is often padded on both sides and then cut, and so is a dilated one. */
struct zdpu_tensor *simplify_fuse_crop(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *conv = simplify_private_producer(s, node->inputs[0]);
	const struct zdpu_attrs *cut = &node->attrs;
	struct zdpu_attrs attrs;

	if (!conv || (conv->op != ZDPU_OP_CONV && conv->op != ZDPU_OP_CONV_TRANSPOSE) ||
	    !simplify_moves(s, node, ZDPU_OP_SLICE) || !zdpu_tensor_elements(node->outputs[0]))
		return NULL;
	attrs = conv->attrs;
	for (int axis = 0; axis < 4; axis++) {
		int64_t front = cut->begin[axis];
		int64_t back = node->inputs[0]->shape.dim[axis] - front - cut->shape.dim[axis];
		bool spatial = axis == ZDPU_AXIS_H || axis == ZDPU_AXIS_W;

		if (cut->step[axis] != 1 ||
		    (spatial ? !crop_window(conv->op, &attrs.window, axis - ZDPU_AXIS_H, front,
					    back) :
			       front || back))
			return NULL;
	}
	return simplify_rebuild_on(s, conv, &attrs, conv->inputs[0]);
}
