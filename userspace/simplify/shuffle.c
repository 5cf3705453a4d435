// SPDX-License-Identifier: MIT
/* Recognising what chains of data movement do. */
#include "simplify/index_map.h"

/* Checking a guess takes a step for each row, column and channel. */
#define MAX_SIDE (1 << 16)

static const int to_nhwc[] = { 0, 2, 3, 1 }, to_nchw[] = { 0, 3, 1, 2 };

/* A guess that a chain takes one image to another. The shapes are NHWC, whatever the layouts. */
struct shuffle {
	bool from_nchw, to_nchw;
	struct zdpu_shape in, out;
	struct index_map d;	   /* of the output, with strides in the input */
	int64_t pixel, row, image; /* strides of in */
};

static struct zdpu_shape as_nhwc(const struct zdpu_shape *shape, bool is_nchw)
{
	const int64_t *d = shape->dim;

	return is_nchw ? ZDPU_SHAPE(d[0], d[2], d[3], d[1]) : *shape;
}

static bool is_small_image(const struct zdpu_shape *shape)
{
	for (int axis = 0; axis < shape->rank; axis++)
		if (shape->dim[axis] > MAX_SIDE)
			return false;
	return shape->rank == 4;
}

static bool trace(struct shuffle *g, const struct chain *chain, int length)
{
	const struct zdpu_tensor *x = chain_start(chain, length), *y = chain->node[0]->outputs[0];

	if (!is_small_image(&x->shape) || !is_small_image(&y->shape))
		return false;
	g->in = as_nhwc(&x->shape, g->from_nchw);
	g->out = as_nhwc(&y->shape, g->to_nchw);
	g->pixel = g->in.dim[ZDPU_AXIS_C];
	g->row = g->pixel * g->in.dim[ZDPU_AXIS_W];
	g->image = g->row * g->in.dim[ZDPU_AXIS_H];
	g->d = index_map_of(x);
	return (!g->from_nchw || index_map_transpose(&g->d, &g->in, to_nchw)) &&
	       index_map_follow(&g->d, chain, length) &&
	       (!g->to_nchw || index_map_transpose(&g->d, &y->shape, to_nhwc)) &&
	       index_map_group(&g->d, &g->out);
}

/* Whether @axis moves by @stride after every @period steps, and within those in the same way. */
static bool advances(const struct shuffle *g, int axis, int64_t period, int64_t stride)
{
	for (int64_t i = 0; i < g->out.dim[axis]; i++)
		if (index_map_offset(&g->d, axis, i) !=
		    i / period * stride + index_map_offset(&g->d, axis, i % period))
			return false;
	return true;
}

static bool stays(const struct shuffle *g, int axis, int64_t period)
{
	for (int64_t i = 0; i < period; i++)
		if (index_map_offset(&g->d, axis, i))
			return false;
	return true;
}

/* By how much @to is larger than @from along @axis, or 0 if that is not a whole number. */
static int64_t growth(const struct zdpu_shape *from, const struct zdpu_shape *to, int axis)
{
	return to->dim[axis] % from->dim[axis] ? 0 : to->dim[axis] / from->dim[axis];
}

static bool keeps_batch(const struct shuffle *g)
{
	return g->in.dim[ZDPU_AXIS_N] == g->out.dim[ZDPU_AXIS_N] &&
	       advances(g, ZDPU_AXIS_N, 1, g->image);
}

/* Whether each pixel of the input gives a block of the output. */
static bool spreads(const struct shuffle *g, int64_t height, int64_t width)
{
	return height && width && advances(g, ZDPU_AXIS_H, height, g->row) &&
	       advances(g, ZDPU_AXIS_W, width, g->pixel);
}

static bool keeps_channels(const struct shuffle *g)
{
	return !g->d.base && g->out.dim[ZDPU_AXIS_C] == g->pixel && advances(g, ZDPU_AXIS_C, 1, 1);
}

/* The input channel that is channel @i before a DEPTH_TO_SPACE, or -1. */
static int64_t spread_channel(const struct shuffle *g, int64_t block, int64_t i)
{
	int64_t channels = g->out.dim[ZDPU_AXIS_C], place = i / channels;
	int64_t from = g->d.base + index_map_offset(&g->d, ZDPU_AXIS_H, place / block) +
		       index_map_offset(&g->d, ZDPU_AXIS_W, place % block) +
		       index_map_offset(&g->d, ZDPU_AXIS_C, i % channels);

	return from < g->pixel ? from : -1;
}

/* The channel after a SPACE_TO_DEPTH that is output channel @i, or -1. */
static int64_t packed_channel(const struct shuffle *g, int64_t block, int64_t i)
{
	int64_t from = g->d.base + index_map_offset(&g->d, ZDPU_AXIS_C, i);
	int64_t dy = from / g->row, dx = from % g->row / g->pixel;

	return dy < block && dx < block ? (dy * block + dx) * g->pixel + from % g->pixel : -1;
}

/* A vector of @count channels for a GATHER. NULL, and no error, if one of them is -1. */
static struct zdpu_tensor *list_channels(struct simplifier *s, const struct shuffle *g,
					 int64_t block, int64_t count,
					 int64_t (*channel)(const struct shuffle *, int64_t,
							    int64_t))
{
	struct zdpu_tensor *list;

	for (int64_t i = 0; i < count; i++)
		if (channel(g, block, i) < 0)
			return NULL;
	list = zdpu_emit_constant(&s->b, ZDPU_INT64, ZDPU_SHAPE(count), NULL);
	for (int64_t i = 0; list && i < count; i++)
		((int64_t *)list->data->data)[i] = channel(g, block, i);
	return list;
}

static struct zdpu_tensor *gather_channels(struct simplifier *s, struct zdpu_tensor *x,
					   struct zdpu_tensor *list)
{
	return ZDPU_EMIT(&s->b, ZDPU_OP_GATHER, ZDPU_ATTRS(.axis = ZDPU_AXIS_C), x, list);
}

static struct zdpu_tensor *change_layout(const struct simplifier *s, struct zdpu_tensor *x,
					 bool needed, const int *perm)
{
	struct zdpu_builder b = s->b;

	b.source_count = 0;
	b.sources = NULL;
	return needed ? zdpu_emit_transpose(&b, x, perm) : x;
}

static struct zdpu_tensor *as_upsampling(struct simplifier *s, const struct shuffle *g,
					 struct zdpu_tensor *x)
{
	int64_t height = growth(&g->in, &g->out, ZDPU_AXIS_H);
	int64_t width = growth(&g->in, &g->out, ZDPU_AXIS_W);

	if (height * width < 2 || !spreads(g, height, width) || !stays(g, ZDPU_AXIS_H, height) ||
	    !stays(g, ZDPU_AXIS_W, width) || !keeps_channels(g))
		return NULL;
	return ZDPU_EMIT(&s->b, ZDPU_OP_RESIZE,
			 ZDPU_ATTRS(.shape = g->out, .rounding = ZDPU_ROUND_FLOOR),
			 change_layout(s, x, g->from_nchw, to_nhwc));
}

/* With blocks of one pixel this is a channel shuffle. */
static struct zdpu_tensor *as_depth_to_space(struct simplifier *s, const struct shuffle *g,
					     struct zdpu_tensor *x)
{
	int64_t block = growth(&g->in, &g->out, ZDPU_AXIS_H);
	int64_t count = block * block * g->out.dim[ZDPU_AXIS_C];
	struct zdpu_tensor *list;

	if (block != growth(&g->in, &g->out, ZDPU_AXIS_W) || count > g->pixel ||
	    !spreads(g, block, block))
		return NULL;
	list = list_channels(s, g, block, count, spread_channel);
	if (!list)
		return NULL;
	x = gather_channels(s, change_layout(s, x, g->from_nchw, to_nhwc), list);
	return block == 1 ? x :
			    ZDPU_EMIT(&s->b, ZDPU_OP_DEPTH_TO_SPACE, ZDPU_ATTRS(.count = block), x);
}

static struct zdpu_tensor *as_space_to_depth(struct simplifier *s, const struct shuffle *g,
					     struct zdpu_tensor *x)
{
	int64_t block = growth(&g->out, &g->in, ZDPU_AXIS_H), count = g->out.dim[ZDPU_AXIS_C];
	struct zdpu_tensor *list;

	if (block < 2 || block != growth(&g->out, &g->in, ZDPU_AXIS_W) ||
	    count != block * block * g->pixel || !advances(g, ZDPU_AXIS_H, 1, block * g->row) ||
	    !advances(g, ZDPU_AXIS_W, 1, block * g->pixel))
		return NULL;
	list = list_channels(s, g, block, count, packed_channel);
	if (!list)
		return NULL;
	x = ZDPU_EMIT(&s->b, ZDPU_OP_SPACE_TO_DEPTH, ZDPU_ATTRS(.count = block),
		      change_layout(s, x, g->from_nchw, to_nhwc));
	return gather_channels(s, x, list);
}

static struct zdpu_tensor *try_shuffle(struct simplifier *s, const struct chain *chain, int length,
				       bool from_nchw, bool into_nchw)
{
	struct shuffle g = { .from_nchw = from_nchw, .to_nchw = into_nchw };
	struct zdpu_tensor *x = chain_start(chain, length), *y;

	if (!trace(&g, chain, length) || !keeps_batch(&g))
		return NULL;
	/* Any reordering of axis 1 looks like a shuffle of NCHW, so that needs more evidence. */
	if (from_nchw &&
	    simplify_destination(s, chain->node[0]->outputs[0]) != TO_IMAGE_TRANSPOSED &&
	    g.in.dim[ZDPU_AXIS_H] == g.out.dim[ZDPU_AXIS_H])
		return NULL;
	y = as_upsampling(s, &g, x) ?: as_depth_to_space(s, &g, x);
	return change_layout(s, y ?: as_space_to_depth(s, &g, x), into_nchw, to_nchw);
}

/* A shuffle has to leave rank 4 on its way, to get at parts of the axes. */
static bool splits_axes(const struct chain *chain, int length)
{
	for (int i = 0; i < length; i++)
		if (chain->node[i]->op != ZDPU_OP_RESHAPE &&
		    chain->node[i]->outputs[0]->shape.rank != 4)
			return true;
	return false;
}

struct zdpu_tensor *simplify_find_shuffle(struct simplifier *s, struct zdpu_node *node)
{
	struct zdpu_tensor *y = NULL;
	struct chain chain;

	if (node->op != ZDPU_OP_RESHAPE || node->outputs[0]->shape.rank != 4)
		return NULL;
	chain = chain_to(s, node->outputs[0]);
	for (int length = chain.length; !y && splits_axes(&chain, length); length--)
		y = try_shuffle(s, &chain, length, false, false) ?:
			    try_shuffle(s, &chain, length, false, true);
	for (int length = chain.length; !y && splits_axes(&chain, length); length--)
		y = try_shuffle(s, &chain, length, true, true);
	return y;
}

/* Whether @split deals the phases of an image into a batch, and @join puts them back in place. */
static bool are_phases(const struct shuffle *split, const struct shuffle *join, const int64_t *rate)
{
	int64_t batch = split->in.dim[ZDPU_AXIS_N];

	if (rate[0] * rate[1] < 2 || join->out.dim[ZDPU_AXIS_N] != batch ||
	    split->out.dim[ZDPU_AXIS_N] != batch * rate[0] * rate[1] || !keeps_channels(split) ||
	    !keeps_channels(join) || !spreads(join, rate[0], rate[1]) ||
	    growth(&split->out, &split->in, ZDPU_AXIS_H) != rate[0] ||
	    growth(&split->out, &split->in, ZDPU_AXIS_W) != rate[1] ||
	    !advances(split, ZDPU_AXIS_H, 1, rate[0] * split->row) ||
	    !advances(split, ZDPU_AXIS_W, 1, rate[1] * split->pixel))
		return false;
	for (int64_t i = 0; i < split->out.dim[ZDPU_AXIS_N]; i++) {
		int64_t n = i % batch, dx = i / batch % rate[1], dy = i / batch / rate[1];
		int64_t start = index_map_offset(&join->d, ZDPU_AXIS_N, n) +
				index_map_offset(&join->d, ZDPU_AXIS_H, dy) +
				index_map_offset(&join->d, ZDPU_AXIS_W, dx);

		if (start % join->image ||
		    index_map_offset(&split->d, ZDPU_AXIS_N, start / join->image) !=
			    n * split->image + dy * split->row + dx * split->pixel)
			return false;
	}
	return true;
}

static bool is_plain_window(const struct zdpu_window *w)
{
	for (int side = 0; side < 2; side++)
		if (w->stride[side] != 1 || w->dilation[side] != 1 || w->pad_before[side] ||
		    w->pad_after[side])
			return false;
	return true;
}

/* TensorFlow dilates by space-to-batch, a plain convolution, and batch-to-space. */
struct zdpu_tensor *simplify_find_dilation(struct simplifier *s, struct zdpu_node *node)
{
	struct chain after = chain_to(s, node->outputs[0]), before;
	struct shuffle split = { 0 }, join = { 0 };
	const struct zdpu_node *conv;
	struct zdpu_attrs attrs;
	int64_t rate[2];

	conv = after.length ? simplify_private_producer(s, chain_start(&after, after.length)) :
			      NULL;
	if (!conv || conv->op != ZDPU_OP_CONV || !is_plain_window(&conv->attrs.window) ||
	    conv->outputs[0]->shape.dim[ZDPU_AXIS_N] < 2 || !trace(&join, &after, after.length))
		return NULL;
	attrs = conv->attrs;
	for (int side = 0; side < 2; side++) {
		rate[side] = growth(&join.in, &join.out, ZDPU_AXIS_H + side);
		attrs.window.dilation[side] = (int)rate[side];
	}
	before = chain_to(s, conv->inputs[0]);
	for (int length = before.length; length; length--)
		if (trace(&split, &before, length) && are_phases(&split, &join, rate))
			return simplify_rebuild_on(s, conv, &attrs, chain_start(&before, length));
	return NULL;
}

/* Which place in a block of @x a slice picks from every block, or -1. */
static int64_t phase_of(const struct simplifier *s, const struct zdpu_node *slice,
			const struct zdpu_tensor *x, int64_t block)
{
	const int64_t *in = x->shape.dim, *begin, *step;

	if (!simplify_moves(s, slice, ZDPU_OP_SLICE) || slice->inputs[0] != x)
		return -1;
	begin = slice->attrs.begin;
	step = slice->attrs.step;
	if (in[1] % block || in[2] % block || begin[0] || begin[3] || step[1] != block ||
	    step[2] != block || begin[1] >= block || begin[2] >= block ||
	    !zdpu_shape_equal(&slice->attrs.shape,
			      &ZDPU_SHAPE(in[0], in[1] / block, in[2] / block, in[3])))
		return -1;
	return begin[1] * block + begin[2];
}

/* YOLO's "focus": every phase of an image as a strided slice, joined along the channels. */
struct zdpu_tensor *simplify_find_space_to_depth(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_node *first = node->inputs[0]->producer;
	struct zdpu_tensor *x, *list;
	int64_t block, channels;

	if (!simplify_moves(s, node, ZDPU_OP_CONCAT) || !simplify_moves(s, first, ZDPU_OP_SLICE) ||
	    node->outputs[0]->shape.rank != 4 || node->attrs.axis != ZDPU_AXIS_C)
		return NULL;
	x = first->inputs[0];
	block = first->attrs.step[ZDPU_AXIS_H];
	channels = x->shape.dim[ZDPU_AXIS_C];
	if (block < 2 || block * block != node->input_count)
		return NULL;
	for (int i = 0; i < node->input_count; i++)
		if (phase_of(s, node->inputs[i]->producer, x, block) < 0)
			return NULL;
	list = zdpu_emit_constant(&s->b, ZDPU_INT64, ZDPU_SHAPE(node->input_count * channels),
				  NULL);
	for (int64_t i = 0; list && i < node->input_count * channels; i++)
		((int64_t *)list->data->data)[i] =
			phase_of(s, node->inputs[i / channels]->producer, x, block) * channels +
			i % channels;
	x = ZDPU_EMIT(&s->b, ZDPU_OP_SPACE_TO_DEPTH, ZDPU_ATTRS(.count = block), x);
	return gather_channels(s, x, list);
}

/* Where an axis of size 1 goes among the others: outside the next real axis, or else inside all. */
static int64_t sort_key(const struct index_map *d, int axis)
{
	if (d->first[axis] < d->first[axis + 1])
		return 2 * d->digit[d->first[axis]].stride;
	if (!d->first[axis])
		return INT64_MAX;
	if (d->first[axis] < d->count)
		return 2 * d->digit[d->first[axis]].stride + 1;
	return 2 * d->digit[d->count - 1].stride - 1;
}

/* A transpose passes a reshape that merges no axes which it has pulled apart. */
struct zdpu_tensor *simplify_reshape_before_transpose(struct simplifier *s, struct zdpu_node *node)
{
	const struct zdpu_shape *shape = &node->outputs[0]->shape;
	struct chain chain = chain_to(s, node->outputs[0]);
	struct zdpu_shape inner = { .rank = shape->rank };
	int perm[ZDPU_MAX_RANK] = { 0 };
	struct index_map d;

	if (node->op != ZDPU_OP_RESHAPE || chain.length < 2 ||
	    chain.node[1]->op != ZDPU_OP_TRANSPOSE || simplify_enters_image(node))
		return NULL;
	d = index_map_of(chain_start(&chain, 2));
	if (!index_map_follow(&d, &chain, 2) || !index_map_group(&d, shape))
		return NULL;
	for (int i = 0; i < shape->rank; i++) {
		if (d.first[i + 1] - d.first[i] > 1)
			return NULL;
		for (int j = 0; j < shape->rank; j++)
			perm[i] += sort_key(&d, j) > sort_key(&d, i) ||
				   (sort_key(&d, j) == sort_key(&d, i) && j < i);
		inner.dim[perm[i]] = shape->dim[i];
	}
	return zdpu_emit_transpose(&s->b, zdpu_emit_reshape(&s->b, chain_start(&chain, 2), inner),
				   perm);
}

/*
 * A reshape of NCHW that mixes channels with pixels is left between two transposes of the whole
 * image. One transpose of its digits does the same, mostly in long runs of bytes.
 */
struct zdpu_tensor *simplify_join_transposes(struct simplifier *s, struct zdpu_node *node)
{
	struct chain chain = chain_to(s, node->outputs[0]);
	int perm[ZDPU_MAX_RANK] = { 0 };
	struct zdpu_shape inner;
	struct zdpu_tensor *x;
	struct index_map d;

	if (!s->layout_is_final || node->op != ZDPU_OP_TRANSPOSE || chain.length < 3 ||
	    chain.node[1]->op != ZDPU_OP_RESHAPE || chain.node[2]->op != ZDPU_OP_TRANSPOSE ||
	    !zdpu_sole_user(node->inputs[0]))
		return NULL;
	x = chain_start(&chain, 3);
	d = index_map_of(x);
	if (!index_map_follow(&d, &chain, 3) ||
	    !index_map_group(&d, &ZDPU_SHAPE(zdpu_tensor_elements(x))) || d.count > ZDPU_MAX_RANK)
		return NULL;
	inner = (struct zdpu_shape){ .rank = d.count };
	for (int i = 0; i < d.count; i++) {
		for (int j = 0; j < d.count; j++)
			perm[i] += d.digit[j].stride > d.digit[i].stride;
		inner.dim[perm[i]] = d.digit[i].size;
	}
	if (d.count > 1)
		x = zdpu_emit_transpose(&s->b, zdpu_emit_reshape(&s->b, x, inner), perm);
	return zdpu_emit_reshape(&s->b, x, node->outputs[0]->shape);
}
