// SPDX-License-Identifier: MIT
/* Views that need not be there, or not so early. Each costs a copy or a trip through DDR. */
#include <string.h>

#include "codegen/layout/reform.h"

/* On a smaller image, the extra instructions take longer than the short transfers. */
#define LEAST_THIN_PIXELS 1024

/* Whether @slice takes a run of one @axis, and all of the others. */
static bool cuts_only(const struct zdpu_node *slice, int axis)
{
	if (!slice || slice->op != ZDPU_OP_SLICE)
		return false;
	for (int i = ZDPU_AXIS_H; i <= ZDPU_AXIS_C; i++)
		if (i == axis ? slice->attrs.step[i] != 1 :
				zdpu_dim(slice->outputs[0], i) != zdpu_dim(slice->inputs[0], i))
			return false;
	return true;
}

/* A slice that lies within one piece of a concat is a slice of that piece. */
static int look_through_concat(const struct zdpu_reformer *r, struct zdpu_node *slice)
{
	const struct zdpu_node *join = zdpu_made_by(slice->inputs[0], ZDPU_OP_CONCAT);
	struct zdpu_builder b = zdpu_builder_at(r->graph, slice, r->err);
	int axis = join ? join->attrs.axis : 0, piece = 0;
	int64_t begin = slice->attrs.begin[axis], count = zdpu_dim(slice->outputs[0], axis);

	if (!join || !cuts_only(slice, axis))
		return 0;
	while (begin >= zdpu_dim(join->inputs[piece], axis))
		begin -= zdpu_dim(join->inputs[piece++], axis);
	if (begin + count > zdpu_dim(join->inputs[piece], axis) || slice->outputs[0]->output_count)
		return 0;
	return zdpu_replace_node(&b, slice,
				 zdpu_emit_slice(&b, join->inputs[piece], axis, begin, 1, count));
}

/* How many pieces of @join, from @first on, are all of one tensor in order; or 0. */
static int count_rejoined(const struct zdpu_node *join, int first)
{
	const struct zdpu_node *slice = join->inputs[first]->producer;
	int axis = join->attrs.axis;
	int64_t end = 0;

	for (int i = first; i < join->input_count; i++) {
		const struct zdpu_node *next = join->inputs[i]->producer;

		if (!cuts_only(next, axis) || next->inputs[0] != slice->inputs[0] ||
		    next->attrs.begin[axis] != end)
			return 0;
		end += zdpu_dim(join->inputs[i], axis);
		if (end == zdpu_dim(slice->inputs[0], axis))
			return i - first + 1;
	}
	return 0;
}

/* A layer can save its whole result into a concat, but not a slice of it. */
static int rejoin_slices(const struct zdpu_reformer *r, struct zdpu_node *join)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, join, r->err);
	struct zdpu_tensor **pieces = zdpu_tensor_list(&b, join->input_count);
	int count = 0;

	if (!pieces)
		return -ENOMEM;
	for (int i = 0, run; i < join->input_count; i += run ?: 1) {
		run = count_rejoined(join, i);
		pieces[count++] = run ? join->inputs[i]->producer->inputs[0] : join->inputs[i];
	}
	if (count == join->input_count || (count == 1 && join->outputs[0]->output_count))
		return 0;
	return zdpu_replace_node(&b, join, zdpu_emit_concat(&b, join->attrs.axis, count, pieces));
}

/* A concat among the @earlier ones whose pieces are some of those of @join, from @first on. */
static const struct zdpu_node *find_inner_concat(const struct zdpu_node *join, int first,
						 const bool *earlier)
{
	const struct zdpu_node *best = NULL;

	zdpu_for_each_use(use, join->inputs[first]) {
		const struct zdpu_node *inner = use->node;
		int count = inner->input_count;

		if (!use->index && earlier[inner->id] && inner->attrs.axis == join->attrs.axis &&
		    count > (best ? best->input_count : 1) && count < join->input_count &&
		    first + count <= join->input_count &&
		    !memcmp(inner->inputs, join->inputs + first,
			    count * sizeof(struct zdpu_tensor *)))
			best = inner;
	}
	return best;
}

static int nest_concat(const struct zdpu_reformer *r, struct zdpu_node *join, const bool *earlier)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, join, r->err);
	struct zdpu_tensor **pieces = zdpu_tensor_list(&b, join->input_count);
	int count = 0;

	if (!pieces)
		return -ENOMEM;
	for (int i = 0; i < join->input_count; count++) {
		const struct zdpu_node *inner = find_inner_concat(join, i, earlier);

		pieces[count] = inner ? inner->outputs[0] : join->inputs[i];
		i += inner ? inner->input_count : 1;
	}
	if (count == join->input_count)
		return 0;
	return zdpu_replace_node(&b, join, zdpu_emit_concat(&b, join->attrs.axis, count, pieces));
}

/*
 * A concat that is a piece of another lies inside it, so that its own pieces are saved once. Going
 * backwards, each finds the earlier ones still as they were, with all their pieces.
 */
static int nest_concats(const struct zdpu_reformer *r)
{
	bool *earlier =
		zdpu_calloc(r->graph->node_ids + r->graph->node_count, sizeof(*earlier), r->err);
	int ret = 0;

	if (!earlier)
		return -ENOMEM;
	zdpu_for_each_node(node, r->graph)
		earlier[node->id] = node->op == ZDPU_OP_CONCAT;
	zdpu_for_each_node_reverse(node, r->graph) {
		if (ret || !earlier[node->id])
			continue;
		earlier[node->id] = false;
		ret = nest_concat(r, node, earlier);
	}
	free(earlier);
	return ret;
}

/* Whether only slices of channels read the result of @conv, and those have no more lines in all. */
static bool is_only_split(const struct zdpu_target *target, const struct zdpu_node *conv)
{
	const struct zdpu_tensor *y = conv->outputs[0];
	int64_t groups = 0;

	zdpu_for_each_use(use, y) {
		if (!cuts_only(use->node, ZDPU_AXIS_C))
			return false;
		groups += zdpu_ceil_div(zdpu_channels(use->node->outputs[0]), target->cp);
	}
	return !y->output_count && groups <= zdpu_ceil_div(zdpu_channels(y), target->cp);
}

/* Each slice becomes a convolution with its own filters, whose result can stay in the banks. */
static int split_filters(const struct zdpu_reformer *r, struct zdpu_node *conv)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, conv, r->err);
	int ret = 0;

	while (!ret && conv->outputs[0]->uses) {
		struct zdpu_node *slice = conv->outputs[0]->uses->node;
		int64_t begin = slice->attrs.begin[ZDPU_AXIS_C],
			count = zdpu_channels(slice->outputs[0]);
		struct zdpu_tensor *weights =
			zdpu_constant_slice(&b, conv->inputs[1], 0, begin, 1, count);
		struct zdpu_tensor *bias =
			zdpu_constant_slice(&b, zdpu_bias_of(conv), 0, begin, 1, count);

		ret = zdpu_replace_node(
			&b, slice,
			zdpu_emit_like(&b, conv, &conv->attrs, conv->inputs[0], weights, bias));
	}
	return ret;
}

/* Whether @image would pass through DDR a few bytes at a time. */
static bool is_thin(const struct zdpu_target *target, const struct zdpu_tensor *image)
{
	return zdpu_channels(image) <= target->cp &&
	       zdpu_tensor_elements(image) / zdpu_channels(image) >= LEAST_THIN_PIXELS;
}

static bool is_thin_concat(const struct zdpu_target *target, const struct zdpu_node *node)
{
	if (node->op != ZDPU_OP_CONCAT || node->attrs.axis != ZDPU_AXIS_C ||
	    !is_thin(target, node->outputs[0]))
		return false;
	for (int i = 0; i < node->input_count; i++)
		if (!zdpu_is_computed(node->inputs[i]))
			return false;
	return true;
}

/* A convolution can pick it from up to PP lines in the time that writing it takes. */
static bool is_thin_slice(const struct zdpu_target *target, const struct zdpu_node *node)
{
	return cuts_only(node, ZDPU_AXIS_C) && is_thin(target, node->outputs[0]) &&
	       zdpu_is_computed(node->inputs[0]) &&
	       zdpu_channels(node->inputs[0]) <= (int64_t)target->pp * target->cp;
}

/* A constant whose first axis has @length entries: those of @x from @first on, and else zeroes. */
static struct zdpu_tensor *among_zeroes(struct zdpu_builder *b, const struct zdpu_tensor *x,
					int64_t first, int64_t length)
{
	struct zdpu_tensor *wide;
	struct zdpu_shape shape;

	if (!x)
		return NULL;
	shape = x->shape;
	shape.dim[0] = length;
	wide = zdpu_emit_filled(b, shape, x->position, 0);
	if (wide)
		memcpy(zdpu_values(wide) + first * zdpu_shape_product(&shape, 1, shape.rank),
		       zdpu_values(x), x->data->size);
	return wide;
}

/* An image of @length channels, in which channel c is channel c + @shift of @x, or else zero. */
static struct zdpu_tensor *shift_channels(struct zdpu_builder *b, struct zdpu_tensor *x,
					  int64_t shift, int64_t length)
{
	int64_t channels = zdpu_channels(x);
	struct zdpu_tensor *picks =
		zdpu_emit_filled(b, ZDPU_SHAPE(length, 1, 1, channels), ZDPU_UNIT_POSITION, 0);

	for (int64_t c = zdpu_max(-shift, 0); picks && c < zdpu_min(length, channels - shift); c++)
		zdpu_values(picks)[c * channels + c + shift] = ZDPU_UNIT;
	return zdpu_emit_conv(b, NULL, x, picks, NULL, x->position);
}

/* An image of @length channels: those of @x from @first on, and else zeroes. */
static struct zdpu_tensor *spread_channels(struct zdpu_builder *b, struct zdpu_tensor *x,
					   int64_t first, int64_t length)
{
	const struct zdpu_node *conv = x->producer;

	if (zdpu_is_full_conv(conv) && zdpu_sole_user(x))
		return zdpu_emit_like(b, conv, &conv->attrs, conv->inputs[0],
				      among_zeroes(b, conv->inputs[1], first, length),
				      among_zeroes(b, zdpu_bias_of(conv), first, length));
	return shift_channels(b, x, -first, length);
}

/* With each piece in its own lanes, their sum is the concat, and it stays in the banks. */
static int concat_by_sum(const struct zdpu_reformer *r, struct zdpu_node *join)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, join, r->err);
	struct zdpu_tensor *sum = NULL;
	int64_t first = 0;

	for (int i = 0; i < join->input_count; first += zdpu_channels(join->inputs[i++])) {
		struct zdpu_tensor *piece = spread_channels(&b, join->inputs[i], first,
							    zdpu_channels(join->outputs[0]));

		sum = i ? ZDPU_EMIT(&b, ZDPU_OP_ADD, NULL, sum, piece) : piece;
	}
	return zdpu_replace_node(&b, join, sum);
}

static int slice_by_product(const struct zdpu_reformer *r, struct zdpu_node *slice)
{
	struct zdpu_builder b = zdpu_builder_at(r->graph, slice, r->err);

	return zdpu_replace_node(&b, slice,
				 shift_channels(&b, slice->inputs[0],
						slice->attrs.begin[ZDPU_AXIS_C],
						zdpu_channels(slice->outputs[0])));
}

static bool is_shrinking_pool_of_concat(const struct zdpu_node *node)
{
	const struct zdpu_node *join = zdpu_made_by(node->inputs[0], ZDPU_OP_CONCAT);

	return (node->op == ZDPU_OP_MAX_POOL || node->op == ZDPU_OP_AVG_POOL) && join &&
	       join->attrs.axis == ZDPU_AXIS_C && zdpu_sole_user(node->inputs[0]) &&
	       2 * zdpu_tensor_elements(node->outputs[0]) <= zdpu_tensor_elements(node->inputs[0]);
}

/* Each piece is then pooled while it is in the banks, and less of it goes through DDR. */
static int pool_pieces(const struct zdpu_reformer *r, struct zdpu_node *pool)
{
	const struct zdpu_node *join = pool->inputs[0]->producer;
	struct zdpu_builder b = zdpu_builder_at(r->graph, pool, r->err);
	struct zdpu_tensor **pieces = zdpu_tensor_list(&b, join->input_count);

	if (!pieces)
		return -ENOMEM;
	for (int i = 0; i < join->input_count; i++)
		pieces[i] = zdpu_emit_like(&b, pool, &pool->attrs, join->inputs[i], NULL, NULL);
	return zdpu_replace_node(&b, pool,
				 zdpu_emit_concat(&b, ZDPU_AXIS_C, join->input_count, pieces));
}

int zdpu_reform_views(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_for_each_node_safe(node, r->graph)
		if (!ret && node->op == ZDPU_OP_SLICE)
			ret = look_through_concat(r, node);
		else if (!ret && node->op == ZDPU_OP_CONCAT)
			ret = rejoin_slices(r, node);
	zdpu_graph_prune(r->graph);
	zdpu_for_each_node(node, r->graph)
		if (!ret && zdpu_is_full_conv(node) && is_only_split(r->target, node))
			ret = split_filters(r, node);
	zdpu_graph_prune(r->graph);
	zdpu_for_each_node_safe(node, r->graph)
		if (!ret && is_thin_concat(r->target, node))
			ret = concat_by_sum(r, node);
		else if (!ret && is_thin_slice(r->target, node))
			ret = slice_by_product(r, node);
		else if (!ret && is_shrinking_pool_of_concat(node))
			ret = pool_pieces(r, node);
	zdpu_graph_prune(r->graph);
	return ret ?: nest_concats(r);
}

static bool is_same_reshape(const struct zdpu_node *a, const struct zdpu_node *b)
{
	return a != b && a->op == ZDPU_OP_RESHAPE && b->op == ZDPU_OP_RESHAPE &&
	       zdpu_shape_equal(&a->outputs[0]->shape, &b->outputs[0]->shape);
}

/* The first in the list takes over the readers of the others, which then have none. */
void zdpu_reform_equal_reshapes(const struct zdpu_reformer *r)
{
	zdpu_for_each_node(node, r->graph) {
		if (node->op != ZDPU_OP_RESHAPE || !node->outputs[0]->uses)
			continue;
		zdpu_for_each_use(use, node->inputs[0]) {
			struct zdpu_tensor *other = use->node->outputs[0];

			while (is_same_reshape(node, use->node) && other->uses)
				zdpu_node_set_input(other->uses->node, other->uses->index,
						    node->outputs[0]);
		}
	}
}

static bool is_pointwise_on_upsampled(const struct zdpu_node *node)
{
	return node->op == ZDPU_OP_CONV && zdpu_has_unit_window(node) &&
	       zdpu_is_upsampling(node->inputs[0]->producer);
}

static int convolve_first(const struct zdpu_reformer *r, struct zdpu_node *conv)
{
	const struct zdpu_node *join = conv->inputs[0]->producer;
	struct zdpu_builder b = zdpu_builder_at(r->graph, conv, r->err);
	struct zdpu_tensor **pieces = zdpu_tensor_list(&b, join->input_count);

	if (!pieces)
		return -ENOMEM;
	pieces[0] = zdpu_emit_like(&b, conv, &conv->attrs, join->inputs[0], conv->inputs[1],
				   zdpu_bias_of(conv));
	for (int i = 1; i < join->input_count; i++)
		pieces[i] = pieces[0];
	return zdpu_replace_node(&b, conv,
				 zdpu_emit(&b, join->op, &join->attrs, join->input_count, pieces));
}

int zdpu_reform_upsampling(const struct zdpu_reformer *r)
{
	int ret = 0;

	zdpu_for_each_node_safe(node, r->graph)
		if (!ret && is_pointwise_on_upsampled(node))
			ret = convolve_first(r, node);
	return ret;
}
