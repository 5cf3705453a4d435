// SPDX-License-Identifier: MIT
/*
 * Making a network NHWC throughout. An importer wraps each image operator in a transpose to NHWC
 * and one back. We push the second past every operator that does not care about layout, until it
 * meets the next one's first and they cancel. What comes before the first image operator is turned
 * the other way, so that the one transpose left is at the input.
 */
#include <string.h>

#include "simplify/rules.h"

/* A tensor seen as an inner one, with its axes in another order and some of size 1 left out. */
struct view {
	int rank, inner_rank;
	int axis[ZDPU_MAX_RANK];      /* the inner axis of each */
	const struct zdpu_node *node; /* that makes it, or NULL */
};

static const struct view nchw = { 4, 4, { 0, 3, 1, 2 } };
static const struct view ncw = { 3, 4, { 0, 3, 2 } };

static bool has_perm(const struct zdpu_node *node, int rank, const int *perm)
{
	return node->op == ZDPU_OP_TRANSPOSE && node->outputs[0]->shape.rank == rank &&
	       !memcmp(node->attrs.perm, perm, rank * sizeof(*perm));
}

static bool puts_channels_last(const struct zdpu_node *node)
{
	return has_perm(node, 4, (int[]){ 0, 2, 3, 1 }) || has_perm(node, 3, (int[]){ 0, 2, 1 });
}

bool simplify_enters_image(const struct zdpu_node *node)
{
	const struct zdpu_shape *in = &node->inputs[0]->shape;

	return node->op == ZDPU_OP_RESHAPE && in->rank == 3 &&
	       zdpu_shape_equal(&node->attrs.shape,
				&ZDPU_SHAPE(in->dim[0], 1, in->dim[1], in->dim[2]));
}

/* Whether axes in the order of @axis hold the elements of @shape just as they lie. */
static bool keeps_order(const struct zdpu_shape *shape, const int *axis)
{
	int last = -1;

	for (int i = 0; i < shape->rank; i++) {
		if (shape->dim[i] == 1)
			continue;
		if (axis[i] < last)
			return false;
		last = axis[i];
	}
	return true;
}

static bool is_quantization(enum zdpu_op op)
{
	return op == ZDPU_OP_QUANTIZE_LINEAR || op == ZDPU_OP_DEQUANTIZE_LINEAR ||
	       op == ZDPU_OP_FAKE_QUANT;
}

/* Whether each result depends on its own element of the first input, and not on where that is. */
static bool is_pointwise(const struct zdpu_node *node)
{
	return zdpu_op_is(node->op, ZDPU_OPF_UNARY) || node->op == ZDPU_OP_CAST ||
	       node->op == ZDPU_OP_CONVERT ||
	       (is_quantization(node->op) && !zdpu_is_per_axis(node));
}

static bool works_along_axis(const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_AFFINE:
	case ZDPU_OP_CONCAT:
	case ZDPU_OP_SOFTMAX:
	case ZDPU_OP_LOG_SOFTMAX:
	case ZDPU_OP_CUMSUM:
	case ZDPU_OP_LRN:
	case ZDPU_OP_ARG_MAX:
	case ZDPU_OP_ARG_MIN:
		return true;
	case ZDPU_OP_GATHER:
		return node->inputs[1]->shape.rank == 1;
	default:
		return is_quantization(node->op) && zdpu_is_per_axis(node);
	}
}

static bool takes_shape(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_SLICE || node->op == ZDPU_OP_TILE || node->op == ZDPU_OP_EXPAND;
}

/* How many of its inputs have to change layout for @node to work in another; 0 if it cannot. */
static int laid_out_inputs(const struct zdpu_node *node)
{
	if (zdpu_op_is(node->op, ZDPU_OPF_BROADCAST) || node->op == ZDPU_OP_CONCAT)
		return node->input_count;
	return is_pointwise(node) || works_along_axis(node) || takes_shape(node) ||
	       zdpu_op_is(node->op, ZDPU_OPF_REDUCTION) || node->op == ZDPU_OP_NORMALIZE ||
	       node->op == ZDPU_OP_PAD;
}

/* The rank that @node works in. */
static int working_rank(const struct zdpu_node *node)
{
	return (int)zdpu_max(node->inputs[0]->shape.rank, node->outputs[0]->shape.rank);
}

static bool reads_image(const struct zdpu_node *node)
{
	switch (node->op) {
	case ZDPU_OP_CONV:
	case ZDPU_OP_CONV_TRANSPOSE:
	case ZDPU_OP_MAX_POOL:
	case ZDPU_OP_AVG_POOL:
	case ZDPU_OP_MAX_POOL_INDEX:
	case ZDPU_OP_ROI_ALIGN:
	case ZDPU_OP_DEFORM:
	case ZDPU_OP_RESIZE:
	case ZDPU_OP_DEPTH_TO_SPACE:
	case ZDPU_OP_SPACE_TO_DEPTH:
		return true;
	default:
		return false;
	}
}

enum destination simplify_destination(const struct simplifier *s, const struct zdpu_tensor *x)
{
	return x->id < s->destinations.count ? s->destinations.items[x->id] : TO_NO_IMAGE;
}

int simplify_set_destination(struct simplifier *s, const struct zdpu_tensor *x, enum destination to)
{
	if (to <= simplify_destination(s, x))
		return 0;
	while (s->destinations.count <= x->id)
		if (zdpu_vec_push(&s->destinations, TO_NO_IMAGE, s->err))
			return s->err->code;
	s->destinations.items[x->id] = to;
	return 0;
}

static int lead_to_image(struct simplifier *s, const struct zdpu_tensor *image)
{
	const struct zdpu_node *from = image->producer;

	if (from && from->op == ZDPU_OP_RESHAPE && simplify_enters_image(from))
		from = from->inputs[0]->producer;
	if (from && puts_channels_last(from))
		return simplify_set_destination(s, from->inputs[0], TO_IMAGE_TRANSPOSED);
	return simplify_set_destination(s, image, TO_IMAGE_AS_IT_IS);
}

int simplify_find_destinations(struct simplifier *s)
{
	s->destinations.count = 0;
	zdpu_for_each_node_reverse(node, s->graph) {
		if (reads_image(node) && lead_to_image(s, node->inputs[0]))
			return s->err->code;
		for (int i = laid_out_inputs(node); i--;)
			if (node->inputs[i]->shape.rank == node->outputs[0]->shape.rank &&
			    simplify_set_destination(s, node->inputs[i],
						     simplify_destination(s, node->outputs[0])))
				return s->err->code;
	}
	return 0;
}

/* Whether @x is a transpose, or an image without some of its axes of size 1. */
static bool find_view(const struct simplifier *s, const struct zdpu_tensor *x, struct view *view)
{
	const struct zdpu_node *node = x->producer;
	const struct zdpu_shape *inner;
	int found = 0;

	if (!simplify_moves(s, node, ZDPU_OP_TRANSPOSE) &&
	    !simplify_moves(s, node, ZDPU_OP_RESHAPE))
		return false;
	inner = &node->inputs[0]->shape;
	*view = (struct view){ x->shape.rank, inner->rank, .node = node };
	if (node->op == ZDPU_OP_TRANSPOSE) {
		memcpy(view->axis, node->attrs.perm, sizeof(view->axis));
		/* What has just become NHWC is where we want it. */
		return view->rank != 4 || !puts_channels_last(node);
	}
	for (int axis = 0; axis < inner->rank; axis++) {
		if (found < view->rank && inner->dim[axis] == x->shape.dim[found])
			view->axis[found++] = axis;
		else if (inner->dim[axis] != 1)
			return false;
	}
	return found == view->rank && inner->rank == 4 && view->rank >= 2 && view->rank < 4;
}

static struct zdpu_shape widened(const struct zdpu_shape *shape, int rank)
{
	struct zdpu_shape wide = { .rank = rank };
	int added = rank - shape->rank;

	for (int axis = 0; axis < rank; axis++)
		wide.dim[axis] = axis < added ? 1 : shape->dim[axis - added];
	return wide;
}

static bool moves_elements(const struct view *view)
{
	return !keeps_order(&view->node->outputs[0]->shape, view->axis);
}

static bool comes_from_image(const struct simplifier *s, const struct view *view)
{
	struct view below;

	return has_perm(view->node, 4, nchw.axis) ||
	       (puts_channels_last(view->node) && find_view(s, view->node->inputs[0], &below) &&
		below.inner_rank == 4);
}

/* Whether another operand, @x, can take the layout under @view, at no cost or at one worth it. */
static bool can_follow(const struct simplifier *s, const struct view *view, struct zdpu_tensor *x)
{
	struct zdpu_shape shape = widened(&x->shape, view->rank);

	if (view->node->op == ZDPU_OP_RESHAPE || zdpu_weights_of(x))
		return true;
	if (x->producer && has_perm(x->producer, view->rank, view->axis))
		return true;
	return moves_elements(view) &&
	       (keeps_order(&shape, view->axis) || comes_from_image(s, view));
}

static bool choose_view(const struct simplifier *s, const struct zdpu_node *node, int count,
			struct view *view)
{
	enum destination to = simplify_destination(s, node->outputs[0]);
	int rank = working_rank(node);

	if (to == TO_IMAGE_AS_IT_IS)
		return false;
	/* Trying each of a long concatenation's parts against all others would be quadratic. */
	for (int i = 0, tried = 0; i < count && tried < 2; i++) {
		bool followed = true;

		if (!find_view(s, node->inputs[i], view) || view->rank != rank)
			continue;
		for (int j = 0; j < count; j++)
			followed &= can_follow(s, view, node->inputs[j]);
		if (followed)
			return true;
		tried++;
	}
	*view = rank == 4 ? nchw : ncw;
	return to == TO_IMAGE_TRANSPOSED && node->outputs[0]->shape.rank == rank;
}

/* The place of each of the view's axes among them all, in the inner order. */
static void rank_axes(const struct view *view, int *place)
{
	for (int i = 0; i < view->rank; i++) {
		place[i] = 0;
		for (int j = 0; j < view->rank; j++)
			place[i] += view->axis[j] < view->axis[i];
	}
}

static struct zdpu_shape inner_shape(const struct view *view, const struct zdpu_shape *shape)
{
	struct zdpu_shape inner = widened(&(struct zdpu_shape){ 0 }, view->inner_rank);

	for (int i = 0; i < view->rank; i++)
		inner.dim[view->axis[i]] = shape->dim[i];
	return inner;
}

/* A change of layout is the work of the node that made the view, or of nobody. */
static struct zdpu_builder view_builder(const struct simplifier *s, const struct view *view)
{
	struct zdpu_builder b = s->b;

	b.source_count = view->node ? view->node->source_count : 0;
	b.sources = view->node ? view->node->sources : NULL;
	if (b.source_count)
		b.name = view->node->name;
	return b;
}

static struct zdpu_tensor *named_as(struct zdpu_tensor *tensor, const struct zdpu_tensor *other)
{
	if (tensor && !*tensor->name)
		tensor->name = other->name;
	return tensor;
}

/* What @x would be a view of. If it is one already, the two steps cancel later. */
static struct zdpu_tensor *to_inner(struct simplifier *s, const struct view *view,
				    struct zdpu_tensor *x)
{
	struct zdpu_builder b = view_builder(s, view);
	struct zdpu_shape shape = widened(&x->shape, view->rank);
	int place[ZDPU_MAX_RANK], perm[ZDPU_MAX_RANK];
	struct zdpu_tensor *y;

	if (view->node && x == view->node->outputs[0])
		return view->node->inputs[0];
	if (!x->shape.rank)
		return x;
	rank_axes(view, place);
	for (int i = 0; i < view->rank; i++)
		perm[place[i]] = i;
	y = named_as(zdpu_fold_transpose(&b, zdpu_fold_reshape(&b, x, shape), perm), x);
	return named_as(zdpu_fold_reshape(&b, y, inner_shape(view, &shape)), x);
}

static struct zdpu_tensor *to_outer(struct simplifier *s, const struct view *view,
				    struct zdpu_tensor *x, const struct zdpu_shape *result)
{
	struct zdpu_builder b = view_builder(s, view);
	struct zdpu_shape shape = { .rank = view->rank };
	int place[ZDPU_MAX_RANK];

	if (!x)
		return NULL;
	rank_axes(view, place);
	for (int i = 0; i < view->rank; i++)
		shape.dim[place[i]] = x->shape.dim[view->axis[i]];
	return zdpu_emit_reshape(
		&b, zdpu_emit_transpose(&b, zdpu_emit_reshape(&b, x, shape), place), *result);
}

static struct zdpu_attrs inner_attrs(const struct zdpu_node *node, const struct view *view)
{
	const struct zdpu_attrs *outer = &node->attrs;
	struct zdpu_attrs a = *outer;

	if (works_along_axis(node))
		a.axis = view->axis[outer->axis];
	if (takes_shape(node))
		a.shape = inner_shape(view, &outer->shape);
	a.keep_dims |= node->outputs[0]->shape.rank < view->rank;
	a.axes = 0;
	for (int axis = 0; axis < ZDPU_MAX_RANK; axis++)
		a.begin[axis] = a.step[axis] = a.before[axis] = a.after[axis] = 0;
	for (int i = 0; i < view->rank; i++) {
		int axis = view->axis[i];

		a.axes |= (outer->axes >> i & 1) << axis;
		a.begin[axis] = outer->begin[i];
		a.step[axis] = outer->step[i];
		a.before[axis] = outer->before[i];
		a.after[axis] = outer->after[i];
	}
	return a;
}

struct zdpu_tensor *simplify_sink_view(struct simplifier *s, struct zdpu_node *node)
{
	int count = laid_out_inputs(node);
	struct zdpu_tensor **inputs, *inner;
	struct zdpu_attrs attrs;
	struct view view;

	if (!count || zdpu_weights_of(node->outputs[0]) || !choose_view(s, node, count, &view))
		return NULL;
	inputs = zdpu_calloc(node->input_count, sizeof(void *), s->err);
	if (!inputs)
		return NULL;
	for (int i = 0; i < node->input_count; i++)
		inputs[i] = i < count ? to_inner(s, &view, node->inputs[i]) : node->inputs[i];
	attrs = inner_attrs(node, &view);
	inner = simplify_rebuild(s, node, &attrs, node->input_count, inputs);
	free(inputs);
	if (!inner || (!view.node && simplify_set_destination(s, inner, TO_IMAGE_AS_IT_IS)))
		return NULL;
	s->absorbs = false;
	return to_outer(s, &view, inner, &node->outputs[0]->shape);
}

/* Any reshape passes what ignores shapes, which brings an activation next to its layer. */
struct zdpu_tensor *simplify_sink_reshape(struct simplifier *s, struct zdpu_node *node)
{
	struct view view = { .node = node->inputs[0]->producer };
	struct zdpu_tensor *inner;
	struct zdpu_builder b;

	if (!is_pointwise(node) || !simplify_moves(s, view.node, ZDPU_OP_RESHAPE) ||
	    !zdpu_sole_user(node->inputs[0]) || simplify_enters_image(view.node))
		return NULL;
	inner = simplify_rebuild_on(s, node, &node->attrs, view.node->inputs[0]);
	b = view_builder(s, &view);
	s->absorbs = false;
	return zdpu_emit_reshape(&b, inner, node->outputs[0]->shape);
}

/* Sinking leaves an axis of size 1 on a reduction, and a reshape that takes it off again. */
static struct zdpu_tensor *drop_kept_axes(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *from = simplify_private_producer(s, node->inputs[0]);
	struct zdpu_type types[ZDPU_MAX_INFERRED];
	struct zdpu_attrs attrs;

	if (!from || (from->op != ZDPU_OP_ARG_MAX && from->op != ZDPU_OP_ARG_MIN))
		return NULL;
	attrs = from->attrs;
	attrs.keep_dims = false;
	if (zdpu_infer(from->op, &attrs, 1, from->inputs, types, s->err) ||
	    !zdpu_shape_equal(&types[0].shape, &node->outputs[0]->shape))
		return NULL;
	return simplify_rebuild_on(s, from, &attrs, from->inputs[0]);
}

struct zdpu_tensor *simplify_finish_layout(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_shape *shape = &node->outputs[0]->shape;

	if (!s->layout_is_final)
		return NULL;
	if (simplify_moves(s, node, ZDPU_OP_TRANSPOSE) && keeps_order(shape, node->attrs.perm))
		return zdpu_emit_reshape(&s->b, node->inputs[0], *shape);
	return simplify_moves(s, node, ZDPU_OP_RESHAPE) ? drop_kept_axes(s, node) : NULL;
}
