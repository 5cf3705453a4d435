// SPDX-License-Identifier: MIT
#include "cases.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "cpu/cpu.h"
#include "cpu/element.h"
#include "dpu/positions.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "isa/target.h"
#include "quant/quant.h"

/* Bounds on a case's size, which keep a thousand of them to a minute or two. */
#define MAX_MACS 600000000
#define MAX_ELEMENTS 3000000
#define SMALL_SHARE 50
#define MAX_LIVE 12

struct maker {
	struct zdpu_builder b;
	uint64_t state;
	int64_t macs, elements; /* the most for one node */
	bool must_land;
	unsigned int ones;		    /* a bit for each axis of the input that must be 1 */
	struct zdpu_tensor *live[MAX_LIVE]; /* earlier results, for skip connections */
	int live_count;
};

/* Makes a node on the image @x. NULL if its random attributes do not suit @x. */
typedef struct zdpu_tensor *make_fn(struct maker *m, struct zdpu_tensor *x);

static int pick(struct maker *m, int64_t low, int64_t high)
{
	return random_between(&m->state, (int)low, (int)zdpu_max(low, high));
}

static bool one_in(struct maker *m, int n)
{
	return pick(m, 1, n) == 1;
}

/* Each power of two up to @high is as likely as the next. */
static int pick_size(struct maker *m, int64_t high)
{
	int64_t top = INT64_C(1) << pick(m, 0, (int)ceil(log2((double)zdpu_max(high, 1))));

	return pick(m, top / 2 + 1, zdpu_min(top, high));
}

/* Mostly up to @usual, and now and then up to @rare. */
static int pick_mostly(struct maker *m, int low, int usual, int rare)
{
	return pick(m, low, one_in(m, 6) ? rare : usual);
}

static struct zdpu_tensor *constant(struct maker *m, struct zdpu_shape shape, int position)
{
	struct zdpu_tensor *t;

	if (zdpu_shape_elements(&shape) > 4 * m->elements)
		return NULL;
	t = zdpu_with_position(zdpu_emit_constant(&m->b, ZDPU_FIX8, shape, NULL), position);
	if (t)
		random_fill(&m->state, t->data->data, t->data->size);
	return t;
}

static struct zdpu_tensor *input(struct maker *m, struct zdpu_shape shape)
{
	char name[24];

	snprintf(name, sizeof(name), "x%zu", m->b.graph->inputs.count);
	return zdpu_with_position(
		zdpu_graph_add_input(m->b.graph, name, ZDPU_FIX8, &shape, m->b.err), pick(m, 0, 7));
}

/* Moves the position of half the results a little, and of a few a long way. */
static struct zdpu_tensor *shifted(struct maker *m, struct zdpu_tensor *y)
{
	int reach = one_in(m, 20) ? 18 : 2;

	if (y && one_in(m, 2))
		y->position = (int)zdpu_clamp(y->position + pick(m, -reach, reach), -12, 20);
	return y;
}

static enum zdpu_activation activation(struct maker *m)
{
	return (enum zdpu_activation)pick(m, ZDPU_ACT_NONE, ZDPU_ACT_LEAKY);
}

static int64_t channels_of(const struct zdpu_tensor *x)
{
	return x->shape.dim[x->shape.rank - 1];
}

/* Positions are such that the sums of random bytes fill the output's range and little more. */
static struct zdpu_tensor *layer(struct maker *m, enum zdpu_op op, struct zdpu_attrs *attrs,
				 struct zdpu_tensor *x, struct zdpu_shape shape)
{
	double terms = (double)zdpu_shape_product(&shape, 1, shape.rank);
	int cut = (int)log2(74 * sqrt(terms)) + pick(m, 0, 2), position = pick(m, 1, 6);
	struct zdpu_tensor *operands[3] = { x };

	attrs->act = activation(m);
	operands[1] = constant(m, shape, cut + position - x->position);
	operands[2] = constant(m, ZDPU_SHAPE(shape.dim[0]), position + pick_mostly(m, 0, 3, 14));
	x = zdpu_with_position(zdpu_emit(&m->b, op, attrs, one_in(m, 5) ? 2 : 3, operands),
			       position);
	return x && (double)zdpu_tensor_elements(x) * terms <= (double)m->macs ? x : NULL;
}

static struct zdpu_window window(struct maker *m, int kernel, int stride)
{
	struct zdpu_window w = { 0 };

	for (int side = 0; side < 2; side++) {
		bool square = side && !one_in(m, 3);

		w.kernel[side] = square ? w.kernel[0] : pick_mostly(m, 1, 3 + one_in(m, 3), kernel);
		w.stride[side] = square ? w.stride[0] : pick_mostly(m, 1, 1 + one_in(m, 2), stride);
		w.pad_before[side] = pick(m, 0, zdpu_min(w.kernel[side] - 1, 15));
		w.pad_after[side] = pick(m, 0, w.kernel[side] - 1);
	}
	return w;
}

static struct zdpu_tensor *convolve(struct maker *m, enum zdpu_op op, struct zdpu_tensor *x,
				    struct zdpu_window w, int groups, int filters)
{
	return layer(m, op, ZDPU_ATTRS(.window = w, .groups = groups), x,
		     ZDPU_SHAPE((int64_t)groups * filters, w.kernel[0], w.kernel[1],
				channels_of(x) / groups));
}

static int pick_filters(struct maker *m)
{
	return pick_size(m, one_in(m, 8) ? 2000 : 100);
}

static int pick_divisor(struct maker *m, int64_t n)
{
	int divisor = pick_size(m, n);

	while (n % divisor)
		divisor++;
	return divisor;
}

static struct zdpu_tensor *make_conv(struct maker *m, struct zdpu_tensor *x)
{
	return convolve(m, ZDPU_OP_CONV, x, window(m, 16, 8), 1, pick_filters(m));
}

static struct zdpu_tensor *make_same_conv(struct maker *m, struct zdpu_tensor *x)
{
	int half = pick(m, 0, 1), channels = (int)channels_of(x);
	struct zdpu_window w = { { 2 * half + 1, 2 * half + 1 },
				 .pad_before = { half, half },
				 .pad_after = { half, half } };

	return one_in(m, 3) ? convolve(m, ZDPU_OP_CONV, x, w, channels, 1) :
			      convolve(m, ZDPU_OP_CONV, x, w, 1, channels);
}

static struct zdpu_tensor *make_depthwise(struct maker *m, struct zdpu_tensor *x)
{
	return convolve(m, ZDPU_OP_CONV, x, window(m, 40, 20), (int)channels_of(x), 1);
}

/* Grouped, dilated, padded beyond the kernel, or with a kernel or stride beyond the fields. */
static struct zdpu_tensor *make_odd_conv(struct maker *m, struct zdpu_tensor *x)
{
	bool transposed = one_in(m, 3);
	struct zdpu_window w = transposed ? window(m, 9, 5) : window(m, 40, 20);
	int groups = one_in(m, 2) ? 1 : pick_divisor(m, channels_of(x));

	if (one_in(m, 4))
		groups = (int)channels_of(x);
	for (int side = 0; side < 2; side++) {
		if (one_in(m, 3))
			w.dilation[side] = pick_mostly(m, 1, 4, transposed ? 5 : 18);
		if (one_in(m, 3)) {
			w.pad_before[side] =
				pick(m, 0, w.kernel[side] * (w.dilation[side] + 1) + 2);
			w.pad_after[side] = pick(m, 0, w.kernel[side] * (w.dilation[side] + 1) + 2);
		}
		if (transposed && one_in(m, 3))
			w.pad_after[side] -= w.stride[side];
		if (transposed && one_in(m, 3)) {
			w.kernel[side] = w.stride[side];
			w.pad_before[side] = w.pad_after[side] = 0;
		}
	}
	return convolve(m, transposed ? ZDPU_OP_CONV_TRANSPOSE : ZDPU_OP_CONV, x, w, groups,
			groups == channels_of(x) && groups > 1 ? pick_mostly(m, 1, 1, 4) :
								 pick_size(m, 40));
}

static struct zdpu_tensor *make_dense(struct maker *m, struct zdpu_tensor *x)
{
	int64_t batch = x->shape.dim[0];

	if (!one_in(m, 4))
		x = zdpu_emit_reshape(&m->b, x, ZDPU_SHAPE(batch, zdpu_tensor_elements(x) / batch));
	return layer(m, ZDPU_OP_DENSE, ZDPU_ATTRS(0), x,
		     ZDPU_SHAPE(pick_filters(m), channels_of(x)));
}

static struct zdpu_tensor *make_affine(struct maker *m, struct zdpu_tensor *x)
{
	int axis = one_in(m, 4) ? pick(m, 0, 3) : ZDPU_AXIS_C;

	return layer(m, ZDPU_OP_AFFINE, ZDPU_ATTRS(.axis = axis), x,
		     ZDPU_SHAPE(x->shape.dim[axis]));
}

static struct zdpu_tensor *make_pool(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_attrs a = { .window = window(m, one_in(m, 4) ? 120 : 13, 20) };
	bool average = one_in(m, 2);

	if (one_in(m, 5))
		a.window = (struct zdpu_window){ { (int)x->shape.dim[1], (int)x->shape.dim[2] } };
	for (int side = 0; side < 2; side++) {
		if (average && one_in(m, 3))
			a.window.overhang[side] = pick(m, 0, a.window.pad_after[side]);
		if (!average && one_in(m, 12)) {
			a.window.dilation[side] = pick(m, 2, 4);
			m->must_land = false;
		}
	}
	a.count_pad = one_in(m, 2);
	if (average && a.window.kernel[0] * a.window.kernel[1] > 1000 && a.window.stride[0])
		m->must_land = false;
	x = shifted(m, ZDPU_EMIT(&m->b, average ? ZDPU_OP_AVG_POOL : ZDPU_OP_MAX_POOL, &a, x));
	if (x && zdpu_tensor_elements(x) * a.window.kernel[0] * a.window.kernel[1] > m->macs)
		return NULL;
	return x;
}

static struct zdpu_tensor *make_reduction(struct maker *m, struct zdpu_tensor *x)
{
	static const enum zdpu_op ops[] = { ZDPU_OP_REDUCE_MEAN, ZDPU_OP_REDUCE_MAX,
					    ZDPU_OP_REDUCE_SUM };
	static const unsigned int axes[] = { 6, 6, 6, 2, 4, 8, 8, 12, 14, 1, 15 };
	struct zdpu_attrs a = { .axes = axes[pick(m, 0, ARRAY_SIZE(axes) - 1)],
				.keep_dims = one_in(m, 2) };
	struct zdpu_tensor *y = ZDPU_EMIT(&m->b, ops[pick(m, 0, ARRAY_SIZE(ops) - 1)], &a, x);

	if (y && y->producer->op == ZDPU_OP_REDUCE_SUM) {
		int64_t terms = zdpu_tensor_elements(x) / zdpu_tensor_elements(y);

		m->must_land &= terms <= 1024;
		y->position -= (int)(log2((double)terms) / 2);
	}
	return shifted(m, y);
}

static struct zdpu_tensor *second_operand(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_shape shape = x->shape;

	for (int i = 0; i < m->live_count; i++)
		if (zdpu_shape_equal(&m->live[i]->shape, &shape) && one_in(m, 2))
			return m->live[i];
	switch (pick(m, 0, 7)) {
	case 0:
		shape.rank = 0;
		break;
	case 1:
		shape = ZDPU_SHAPE(channels_of(x));
		break;
	case 2:
		shape.dim[1] = shape.dim[2] = 1;
		break;
	case 3:
		shape.dim[pick(m, 0, 3)] = 1;
		break;
	default:
		break;
	}
	for (int axis = 0; axis < 4; axis++)
		if (x->shape.dim[axis] > 1024 && !zdpu_shape_equal(&shape, &x->shape))
			m->must_land = false;
	if (one_in(m, 3))
		return constant(m, shape, x->position + pick(m, -4, 6));
	return input(m, shape);
}

static struct zdpu_tensor *make_binary(struct maker *m, struct zdpu_tensor *x)
{
	static const enum zdpu_op ops[] = { ZDPU_OP_ADD, ZDPU_OP_ADD, ZDPU_OP_ADD, ZDPU_OP_MUL,
					    ZDPU_OP_MUL, ZDPU_OP_SUB, ZDPU_OP_MAX };
	enum zdpu_op op = ops[pick(m, 0, ARRAY_SIZE(ops) - 1)];
	struct zdpu_attrs a = { .act = op == ZDPU_OP_MAX ? ZDPU_ACT_NONE : activation(m) };
	struct zdpu_tensor *other = second_operand(m, x), *y;

	if (!other)
		return NULL;
	if (op == ZDPU_OP_MAX && other->data && !other->shape.rank && one_in(m, 2))
		op = ZDPU_OP_MIN;
	y = one_in(m, 3) ? ZDPU_EMIT(&m->b, op, &a, other, x) : ZDPU_EMIT(&m->b, op, &a, x, other);
	return shifted(m,
		       zdpu_with_position(y, op == ZDPU_OP_MUL ?
						     x->position + other->position - 6 :
						     (int)zdpu_min(x->position, other->position)));
}

static struct zdpu_tensor *make_activation(struct maker *m, struct zdpu_tensor *x)
{
	static const enum zdpu_op ops[] = { ZDPU_OP_RELU,	ZDPU_OP_CLIP,
					    ZDPU_OP_LEAKY_RELU, ZDPU_OP_HARD_SIGMOID,
					    ZDPU_OP_HARD_SWISH, ZDPU_OP_NEG,
					    ZDPU_OP_ABS,	ZDPU_OP_CONVERT,
					    ZDPU_OP_PRELU };
	struct zdpu_attrs a = { .alpha = one_in(m, 4) ? 0.2f : 1.0f / 6, .beta = 0.5f };
	enum zdpu_op op = ops[pick(m, 0, ARRAY_SIZE(ops) - 1)];
	struct zdpu_tensor *slope;

	if (op == ZDPU_OP_CLIP) {
		a.alpha = one_in(m, 2) ? 0 : ldexpf((float)pick(m, -400, 100), -x->position - 1);
		a.beta = one_in(m, 3) ? 6 : a.alpha + ldexpf((float)pick(m, 0, 200), -x->position);
	} else if (op == ZDPU_OP_LEAKY_RELU) {
		a.alpha = (float)pick(m, -100, 600) / 1000;
	} else if (op == ZDPU_OP_CONVERT) {
		a = (struct zdpu_attrs){ .dtype = ZDPU_FIX8, .act = activation(m) };
	}
	if (op != ZDPU_OP_PRELU)
		return shifted(m, ZDPU_EMIT(&m->b, op, &a, x));
	slope = constant(m, ZDPU_SHAPE(one_in(m, 4) ? 1 : channels_of(x)), pick(m, 5, 10));
	for (size_t i = 0, signs = one_in(m, 3); slope && !signs && i < slope->data->size; i++)
		((int8_t *)slope->data->data)[i] &= INT8_MAX;
	return shifted(m, ZDPU_EMIT(&m->b, op, NULL, x, slope));
}

static struct zdpu_tensor *make_concat(struct maker *m, struct zdpu_tensor *x)
{
	int axis = one_in(m, 2) ? ZDPU_AXIS_C : pick(m, 0, 3), count = pick(m, 2, 4);
	struct zdpu_tensor *pieces[4];

	for (int i = 0; i < count; i++) {
		struct zdpu_shape shape = x->shape;

		shape.dim[axis] = pick_size(m, shape.dim[axis] + 3);
		pieces[i] = one_in(m, 2) ? input(m, shape) : second_operand(m, x);
		if (pieces[i] && pieces[i]->shape.rank != 4)
			pieces[i] = x;
		if (pieces[i] && !pieces[i]->producer && one_in(m, 2))
			pieces[i]->position = x->position;
	}
	pieces[pick(m, 0, count - 1)] = x;
	return shifted(m,
		       zdpu_emit(&m->b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = axis), count, pieces));
}

static struct zdpu_tensor *make_slice(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_attrs a = { .shape = x->shape };

	for (int axis = 0; axis < 4; axis++) {
		int64_t size = x->shape.dim[axis];

		if (one_in(m, 2))
			continue;
		a.step[axis] = pick_mostly(m, 1, axis == ZDPU_AXIS_C ? 1 : 2, 9);
		a.begin[axis] = pick_size(m, size) - 1;
		a.shape.dim[axis] = zdpu_ceil_div(size - a.begin[axis], a.step[axis]);
		if (one_in(m, 2))
			a.shape.dim[axis] = pick(m, 1, a.shape.dim[axis]);
		if (one_in(m, 10) && size <= 100) {
			a.begin[axis] += (a.shape.dim[axis] - 1) * a.step[axis];
			a.step[axis] = -a.step[axis];
		}
	}
	return shifted(m, ZDPU_EMIT(&m->b, ZDPU_OP_SLICE, &a, x));
}

static struct zdpu_tensor *make_pad(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_attrs a = { .value = one_in(m, 3) ? (float)pick(m, -30, 30) / 7 : 0 };

	if (one_in(m, 2))
		a.pad_mode = (enum zdpu_pad_mode)pick(m, ZDPU_PAD_EDGE, ZDPU_PAD_WRAP);
	for (int axis = 0; axis < 4; axis++) {
		if (one_in(m, axis == ZDPU_AXIS_N ? 8 : 2)) {
			a.before[axis] = pick_mostly(m, 0, 2, 9);
			a.after[axis] = pick_mostly(m, 0, 2, 9);
		}
	}
	return shifted(m, ZDPU_EMIT(&m->b, ZDPU_OP_PAD, &a, x));
}

static struct zdpu_tensor *make_resize(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_attrs a = { .shape = x->shape };
	bool whole = one_in(m, 2);

	a.filter = one_in(m, 2) ? ZDPU_FILTER_LINEAR : ZDPU_FILTER_NEAREST;
	a.coordinates = (enum zdpu_coordinates)pick(m, 0, whole ? 2 : ZDPU_COORD_ALIGN_CORNERS);
	a.rounding = one_in(m, 2) ? ZDPU_ROUND_FLOOR : ZDPU_ROUND_HALF_DOWN;
	for (int axis = ZDPU_AXIS_H; axis <= ZDPU_AXIS_W; axis++) {
		int64_t size = x->shape.dim[axis];

		if (whole)
			a.shape.dim[axis] *= a.filter && one_in(m, 2) ? 1 << pick(m, 0, 3) :
									pick_mostly(m, 1, 3, 20);
		else if (a.coordinates == ZDPU_COORD_ALIGN_CORNERS && one_in(m, 2))
			a.shape.dim[axis] = (size - 1) * (1 << pick(m, 0, 3)) + 1;
		else
			a.shape.dim[axis] =
				one_in(m, 2) ? zdpu_max(size / 2, 1) : pick(m, 1, 2 * size);
	}
	if (a.filter == ZDPU_FILTER_LINEAR)
		m->must_land &= a.coordinates != ZDPU_COORD_TF_HALF_PIXEL &&
				zdpu_shape_product(&a.shape, 0, ZDPU_AXIS_W) <= 4096 &&
				a.shape.dim[ZDPU_AXIS_W] <= 4096;
	else
		m->must_land &= whole;
	return shifted(m, ZDPU_EMIT(&m->b, ZDPU_OP_RESIZE, &a, x));
}

static struct zdpu_tensor *make_blocks(struct maker *m, struct zdpu_tensor *x)
{
	enum zdpu_op op = one_in(m, 2) ? ZDPU_OP_DEPTH_TO_SPACE : ZDPU_OP_SPACE_TO_DEPTH;
	int block = pick(m, 2, 4);

	for (int axis = ZDPU_AXIS_H; x && axis <= ZDPU_AXIS_C; axis++) {
		int64_t unit = axis == ZDPU_AXIS_C ? block * block : block,
			size = x->shape.dim[axis];

		if ((axis == ZDPU_AXIS_C) == (op == ZDPU_OP_DEPTH_TO_SPACE))
			x = size < unit ? NULL :
					  zdpu_emit_slice(&m->b, x, axis, 0, 1, size - size % unit);
	}
	return shifted(m, ZDPU_EMIT(&m->b, op, ZDPU_ATTRS(.count = block), x));
}

static struct zdpu_tensor *make_gather(struct maker *m, struct zdpu_tensor *x)
{
	int axis = one_in(m, 3) ? pick(m, 0, 3) : ZDPU_AXIS_C;
	int64_t size = x->shape.dim[axis], groups = one_in(m, 2) ? pick_divisor(m, size) : 0;
	int64_t count = groups ? size : pick_size(m, zdpu_min(2 * size, 100));
	struct zdpu_tensor *indices =
		zdpu_emit_constant(&m->b, ZDPU_INT64, ZDPU_SHAPE(count), NULL);

	for (int64_t i = 0; indices && i < count; i++)
		((int64_t *)indices->data->data)[i] =
			groups ? i % groups * (size / groups) + i / groups :
				 pick(m, -size, size - 1);
	m->must_land &= size <= 1024;
	return shifted(m, ZDPU_EMIT(&m->b, ZDPU_OP_GATHER, ZDPU_ATTRS(.axis = axis), x, indices));
}

static struct zdpu_tensor *make_repeat(struct maker *m, struct zdpu_tensor *x)
{
	bool tiles = one_in(m, 2);
	struct zdpu_attrs a = { .shape = x->shape };

	for (int axis = 0; axis < 4; axis++)
		if (tiles || x->shape.dim[axis] == 1)
			a.shape.dim[axis] *= pick_mostly(m, 1, 2, axis ? 9 : 2);
	return shifted(m, ZDPU_EMIT(&m->b, tiles ? ZDPU_OP_TILE : ZDPU_OP_EXPAND, &a, x));
}

/* The same elements in a random shape of @rank. */
static struct zdpu_tensor *refold(struct maker *m, struct zdpu_tensor *x, int rank)
{
	struct zdpu_shape shape = { rank };
	int64_t rest = zdpu_tensor_elements(x);

	for (int axis = rank - 1; axis >= 0; axis--) {
		shape.dim[axis] = axis ? pick_divisor(m, rest) : rest;
		if (axis == 1 && rank == 4)
			shape.dim[axis] = rest;
		rest /= shape.dim[axis];
	}
	return zdpu_emit_reshape(&m->b, x, shape);
}

/* Copies at both ends keep it from being taken for a conversion of the model's own layout. */
static struct zdpu_tensor *make_rearrangement(struct maker *m, struct zdpu_tensor *x)
{
	const struct zdpu_attrs copy = { .dtype = ZDPU_FIX8 };
	int perm[ZDPU_MAX_RANK] = { 0 }, rank = pick(m, 2, 6);

	x = refold(m, ZDPU_EMIT(&m->b, ZDPU_OP_CONVERT, &copy, x), rank);
	for (int i = 0; i < rank; i++) {
		int other = pick(m, 0, i);

		perm[i] = perm[other];
		perm[other] = i;
	}
	if (!one_in(m, 3)) {
		x = zdpu_emit_transpose(&m->b, x, perm);
		m->must_land = false;
	}
	return shifted(m, ZDPU_EMIT(&m->b, ZDPU_OP_CONVERT, &copy, x));
}

static struct zdpu_tensor *make_arg_max(struct maker *m, struct zdpu_tensor *x)
{
	struct zdpu_attrs a = { .axis = ZDPU_AXIS_C, .keep_dims = one_in(m, 2) };

	return channels_of(x) <= 128 ? ZDPU_EMIT(&m->b, ZDPU_OP_ARG_MAX, &a, x) : NULL;
}

static const struct {
	const char *name;
	make_fn *make;
	int weight;
} kinds[] = {
	{ "conv", make_conv, 10 },
	{ "same conv", make_same_conv, 4 },
	{ "depthwise", make_depthwise, 4 },
	{ "odd conv", make_odd_conv, 7 },
	{ "dense", make_dense, 3 },
	{ "affine", make_affine, 1 },
	{ "pool", make_pool, 7 },
	{ "reduction", make_reduction, 2 },
	{ "binary", make_binary, 7 },
	{ "activation", make_activation, 4 },
	{ "concat", make_concat, 3 },
	{ "slice", make_slice, 3 },
	{ "pad", make_pad, 2 },
	{ "resize", make_resize, 3 },
	{ "blocks", make_blocks, 1 },
	{ "gather", make_gather, 2 },
	{ "repeat", make_repeat, 1 },
	{ "rearrangement", make_rearrangement, 2 },
	{ "argmax", make_arg_max, 1 },
};

static size_t pick_kind(struct maker *m)
{
	int total = 0, left;
	size_t kind = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		total += kinds[i].weight;
	for (left = pick(m, 0, total - 1); left >= kinds[kind].weight; kind++)
		left -= kinds[kind].weight;
	return kind;
}

static struct zdpu_shape pick_image(struct maker *m)
{
	for (;;) {
		int most = one_in(m, 3) ? 700 : 48;
		struct zdpu_shape shape = ZDPU_SHAPE(1, 1, 1, 1);

		shape.dim[ZDPU_AXIS_N] = one_in(m, 15) ? pick(m, 2, 3) : 1;
		for (int axis = ZDPU_AXIS_H; axis <= ZDPU_AXIS_W; axis++)
			shape.dim[axis] = one_in(m, 2) ? pick(m, 1, most) : pick_size(m, 3 * most);
		shape.dim[ZDPU_AXIS_C] = one_in(m, 10) ? pick(m, 1, 2000) : pick_size(m, 150);
		if (one_in(m, 40))
			shape = ZDPU_SHAPE(1, pick(m, 1, 3), pick(m, 1, 5), pick(m, 2000, 6000));
		for (int axis = ZDPU_AXIS_H; axis <= ZDPU_AXIS_C; axis++)
			if (m->ones >> axis & 1)
				shape.dim[axis] = 1;
		if (zdpu_shape_elements(&shape) <= m->elements)
			return shape;
	}
}

static int add_output(struct maker *m, struct zdpu_tensor *y)
{
	char name[24];

	snprintf(name, sizeof(name), "y%zu", m->b.graph->outputs.count);
	return zdpu_graph_add_output(m->b.graph, name, y, m->b.err);
}

/* A chain of @length nodes that sometimes goes back to an earlier result, which branches it. */
static bool make_graph(struct maker *m, size_t kind, int length)
{
	struct zdpu_tensor *x = input(m, pick_image(m));

	for (int i = 0; x && i < length; i++) {
		if (x->dtype != ZDPU_FIX8)
			break;
		if (i && one_in(m, 5))
			x = m->live[pick(m, 0, m->live_count - 1)];
		if (x->shape.rank != 4)
			x = refold(m, x, 4);
		m->live[m->live_count++] = x;
		x = kinds[i ? pick_kind(m) : kind].make(m, x);
		if (x && (zdpu_tensor_elements(x) > m->elements ||
			  (x->shape.rank && x->shape.dim[0] > 8)))
			return false;
	}
	if (!x)
		return false;
	zdpu_for_each_node(node, m->b.graph) {
		struct zdpu_tensor *y = node->outputs[0];

		if ((!y->uses || one_in(m, 12)) && add_output(m, y))
			return false;
	}
	return m->b.graph->outputs.count;
}

static struct test_case make_case(uint64_t seed, bool large, size_t kind, unsigned int ones)
{
	struct maker m = { .state = seed };
	struct test_case c = { .seed = seed };
	int length, share;
	struct zdpu_error err;

	c.machine.target = zdpu_target_standard(seed % ZDPU_STANDARD_TARGETS);
	kind = ones ? kind : pick_kind(&m);
	length = ones || one_in(&m, 2) ? 1 : pick(&m, 2, 7);
	share = large && one_in(&m, 3) ? 1 : SMALL_SHARE;
	c.kind = length > 1 ? "graph" : kinds[kind].name;
	c.machine.conservative = one_in(&m, 8);
	do {
		zdpu_graph_del(c.graph);
		c.graph = zdpu_graph_new(&err);
		assert_made(c.graph, &err);
		m = (struct maker){ zdpu_builder_append(c.graph, &err),
				    m.state,
				    MAX_MACS / share,
				    MAX_ELEMENTS / share,
				    true,
				    ones };
	} while (!make_graph(&m, kind, length));
	assert_ok(zdpu_repair_positions(c.graph, &err), &err);
	c.must_land = m.must_land;
	zdpu_for_each_node(node, c.graph)
		if (node->op == ZDPU_OP_ARG_MAX && c.machine.conservative)
			c.must_land = false;
	return c;
}

struct test_case test_case_make(uint64_t seed, bool large)
{
	return make_case(seed, large, 0, 0);
}

struct test_case test_case_thin(uint64_t seed)
{
	size_t kind = seed % ARRAY_SIZE(kinds);
	unsigned int ones = (1 + seed / ARRAY_SIZE(kinds) % 7) << ZDPU_AXIS_H;

	/* No block fits an image that is thin both in space and in depth. */
	if (kinds[kind].make == make_blocks && ones != 1 << ZDPU_AXIS_C)
		ones &= ~(1U << ZDPU_AXIS_C);
	return make_case(seed, false, kind, ones);
}

void test_case_fail(const struct test_case *c, const char *what)
{
	char name[ZDPU_TARGET_NAME_SIZE];
	struct zdpu_buffer text = { 0 };
	struct zdpu_error err;

	assert_ok(zdpu_graph_print_brief(&text, c->graph, &err), &err);
	fprintf(stderr, "%s", text.data);
	zdpu_buffer_fini(&text);
	fail_msg("ZDPU_SEED=%" PRIu64 " (%s on %s%s): %s", c->seed, c->kind,
		 zdpu_target_name(&c->machine.target, name),
		 c->machine.conservative ? ", conservative" : "", what);
}

void test_case_range(uint64_t usual, uint64_t *first, uint64_t *end)
{
	const char *seed = getenv("ZDPU_SEED"), *count = getenv("ZDPU_CASES");

	*first = seed ? strtoull(seed, NULL, 0) : 1;
	*end = *first + (count ? strtoull(count, NULL, 0) : seed ? 1 : usual);
}

static int keep_value(void *context, const struct zdpu_tensor *tensor, void *data,
		      struct zdpu_error *err)
{
	struct test_values *values = context;
	void *copy = zdpu_arena_alloc(&values->arena, zdpu_tensor_bytes(tensor), 1, err);

	assert_made(copy, err);
	values->data[tensor->id] = memcpy(copy, data, zdpu_tensor_bytes(tensor));
	return 0;
}

void test_values_compute(struct test_values *values, const struct zdpu_graph *graph, uint64_t seed)
{
	struct zdpu_interpreter *interpreter;
	struct zdpu_error err;
	void **inputs;

	*values = (struct test_values){ 0 };
	values->data = zdpu_arena_alloc(&values->arena, graph->tensor_ids, sizeof(void *), &err);
	inputs = zdpu_arena_alloc(&values->arena, graph->inputs.count, sizeof(void *), &err);
	assert_made(values->data && inputs, &err);
	for (size_t i = 0; i < graph->inputs.count; i++) {
		size_t size = zdpu_tensor_bytes(graph->inputs.items[i].tensor);

		inputs[i] = zdpu_arena_alloc(&values->arena, size, 1, &err);
		assert_made(inputs[i], &err);
		random_fill(&seed, inputs[i], size);
	}
	interpreter = zdpu_interpreter_new(graph, NULL, &err);
	assert_made(interpreter, &err);
	assert_ok(zdpu_interpreter_run(interpreter, (const void *const *)inputs, NULL, keep_value,
				       values, &err),
		  &err);
	zdpu_interpreter_del(interpreter);
}

void test_values_fini(struct test_values *values)
{
	zdpu_arena_fini(&values->arena);
}

void test_case_expect_equal(const struct test_case *c, const struct zdpu_graph *a,
			    const struct zdpu_graph *b, const char *what)
{
	struct test_values first, second;

	test_values_compute(&first, a, c->seed);
	test_values_compute(&second, b, c->seed);
	for (size_t i = 0; i < a->outputs.count; i++) {
		const struct zdpu_tensor *x = a->outputs.items[i].tensor;
		const struct zdpu_tensor *y = b->outputs.items[i].tensor;

		if (!zdpu_shape_equal(&x->shape, &y->shape) || x->position != y->position ||
		    memcmp(first.data[x->id], second.data[y->id], zdpu_tensor_bytes(x)) != 0)
			test_case_fail(c, what);
	}
	test_values_fini(&first);
	test_values_fini(&second);
}
