// SPDX-License-Identifier: MIT
/* The CPU ops of AMD's catalogue that are put together from other operators. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "formats/volume.h"
#include "formats/xmodel/functions.h"

#define SELU_ALPHA 1.67326324f
#define SELU_SCALE 1.05070099f
#define MAX_ASPECT_RATIOS 64
#define MAX_SIDE (1 << 15)

struct zdpu_tensor *zdpu_xreader_real(struct zdpu_xreader *r, const char *role, size_t index)
{
	struct zdpu_tensor *x = zdpu_xreader_operand(r, role, index);

	return x && x->dtype == ZDPU_FIX8 ? ZDPU_EMIT(&r->b, ZDPU_OP_CONVERT, NULL, x) : x;
}

static struct zdpu_tensor *input(struct zdpu_xreader *r)
{
	return zdpu_xreader_real(r, "input", 0);
}

struct zdpu_tensor *zdpu_xreader_table(struct zdpu_xreader *r, enum zdpu_dtype dtype,
				       struct zdpu_shape shape)
{
	if (zdpu_shape_check(&shape, dtype, r->b.err))
		return NULL;
	if (zdpu_shape_elements(&shape) > ZDPU_XMODEL_MAX_TABLE)
		return zdpu_xreader_fail(r, -E2BIG, "it needs a table of %s, and the limit is %d",
					 zdpu_shape_text(&shape).text, ZDPU_XMODEL_MAX_TABLE);
	return zdpu_emit_constant(&r->b, dtype, shape, NULL);
}

/* An axis outside the shape stays outside it, for inference to refuse. */
unsigned int zdpu_xreader_axes(const struct zdpu_xreader *r, const char *attribute, int rank)
{
	unsigned int axes = 0;
	int axis;

	for (size_t i = 0; (axis = zdpu_xattr_item(r->op->attrs, attribute, i, INT_MIN)) != INT_MIN;
	     i++) {
		axis += axis < 0 ? rank : 0;
		axes |= 1U << (axis >= 0 && axis < ZDPU_MAX_RANK ? axis : ZDPU_MAX_RANK);
	}
	return axes;
}

static struct zdpu_tensor *with_scalar(struct zdpu_xreader *r, enum zdpu_op op,
				       struct zdpu_tensor *x, float value)
{
	return ZDPU_EMIT(&r->b, op, NULL, x, zdpu_emit_scalar(&r->b, value));
}

/* Of one operand, or element by element of two. */
struct zdpu_tensor *zdpu_xmodel_function(struct zdpu_xreader *r, enum zdpu_op op)
{
	if (zdpu_op_is(op, ZDPU_OPF_UNARY))
		return ZDPU_EMIT(&r->b, op, NULL, input(r));
	if (!zdpu_xop_operand(&r->file, r->op, "input", 1))
		return zdpu_xreader_fail(r, -ENOTSUP, "the file does not hold its second operand");
	return ZDPU_EMIT(&r->b, op, NULL, input(r), zdpu_xreader_real(r, "input", 1));
}

struct zdpu_tensor *zdpu_xmodel_selu(struct zdpu_xreader *r, enum zdpu_op op)
{
	return with_scalar(r, ZDPU_OP_MUL,
			   ZDPU_EMIT(&r->b, ZDPU_OP_ELU, ZDPU_ATTRS(.alpha = SELU_ALPHA), input(r)),
			   SELU_SCALE);
}

static struct zdpu_tensor *read_celu(struct zdpu_xreader *r, enum zdpu_op op)
{
	float alpha = zdpu_xattr_float(r->op->attrs, "alpha", 1);
	struct zdpu_tensor *x = with_scalar(r, ZDPU_OP_DIV, input(r), alpha);

	if (x && !(alpha > 0))
		return zdpu_xreader_fail(r, -ENOTSUP, "its alpha is not positive");
	return with_scalar(r, ZDPU_OP_MUL, ZDPU_EMIT(&r->b, ZDPU_OP_ELU, ZDPU_ATTRS(.alpha = 1), x),
			   alpha);
}

struct zdpu_tensor *zdpu_xmodel_clamp(struct zdpu_xreader *r, enum zdpu_op op)
{
	const struct zdpu_attrs attrs = {
		.alpha = zdpu_xattr_float(r->op->attrs, "min", -INFINITY),
		.beta = zdpu_xattr_float(r->op->attrs, "max", INFINITY),
	};

	if (isinf(attrs.alpha) && isinf(attrs.beta))
		return zdpu_xreader_fail(r, -ENOTSUP, "the file does not hold its bounds");
	return ZDPU_EMIT(&r->b, ZDPU_OP_CLIP, &attrs, input(r));
}

struct zdpu_tensor *zdpu_xmodel_softmax(struct zdpu_xreader *r, enum zdpu_op op)
{
	unsigned int axes = zdpu_xreader_axes(r, "axis", r->shape.rank);

	if (!axes)
		return zdpu_xreader_fail(r, -ENOTSUP, "the file does not hold its axis");
	return ZDPU_EMIT(&r->b, op, ZDPU_ATTRS(.axis = __builtin_ctz(axes)), input(r));
}

/* A reshape, expansion or repetition, which the shape of the result settles. */
struct zdpu_tensor *zdpu_xmodel_to_shape(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *x = input(r);

	if (x && op == ZDPU_OP_TILE && x->shape.rank < r->shape.rank) {
		struct zdpu_shape padded = r->shape;
		int missing = r->shape.rank - x->shape.rank;

		for (int axis = 0; axis < padded.rank; axis++)
			padded.dim[axis] = axis < missing ? 1 : x->shape.dim[axis - missing];
		x = zdpu_emit_reshape(&r->b, x, padded);
	}
	return ZDPU_EMIT(&r->b, op, ZDPU_ATTRS(.shape = r->shape), x);
}

/* The axes that @to lacks or has at size 1, if there is just one way to choose them. */
static bool reduced_axes(const struct zdpu_shape *from, const struct zdpu_shape *to,
			 unsigned int *axes)
{
	unsigned int wide = 0, choices = 0;

	for (int axis = from->rank; axis--;)
		wide = wide << 1 | (from->dim[axis] != 1);
	for (unsigned int tried = 1; tried < 1U << from->rank; tried++) {
		bool keeps_dims = from->rank == to->rank;
		struct zdpu_shape left = { 0 };

		for (int axis = 0; axis < from->rank; axis++)
			if (keeps_dims || !(tried >> axis & 1))
				left.dim[left.rank++] = tried >> axis & 1 ? 1 : from->dim[axis];
		if (!zdpu_shape_equal(left.rank ? &left : &ZDPU_SHAPE(1), to))
			continue;
		choices += !choices || (tried & wide) != (*axes & wide);
		*axes = tried;
	}
	return choices == 1;
}

/* The shapes are asked first, as the attribute is often missing or stale. */
struct zdpu_tensor *zdpu_xmodel_reduce(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *x = input(r);
	struct zdpu_attrs attrs = { 0 };

	if (!x)
		return NULL;
	if (!reduced_axes(&x->shape, &r->shape, &attrs.axes))
		attrs.axes = zdpu_xreader_axes(r, "axis", x->shape.rank);
	if (!attrs.axes)
		return zdpu_xreader_fail(r, -ENOTSUP, "the file does not hold its axes");
	return zdpu_emit_reshape(&r->b, ZDPU_EMIT(&r->b, op, &attrs, x), r->shape);
}

static struct zdpu_tensor *read_l2_normalize(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_attrs attrs = { .axes = zdpu_xreader_axes(r, "axis", r->shape.rank),
				    .keep_dims = true };
	struct zdpu_tensor *x = input(r), *y = ZDPU_EMIT(&r->b, ZDPU_OP_MUL, NULL, x, x);

	attrs.axes = attrs.axes ?: (1U << r->shape.rank) - 1;
	y = with_scalar(r, ZDPU_OP_MAX, ZDPU_EMIT(&r->b, ZDPU_OP_REDUCE_SUM, &attrs, y),
			zdpu_xattr_float(r->op->attrs, "epsilon", 1e-12f));
	return ZDPU_EMIT(&r->b, ZDPU_OP_DIV, NULL, x, ZDPU_EMIT(&r->b, ZDPU_OP_SQRT, NULL, y));
}

static struct zdpu_tensor *read_batchnorm(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_builder *b = &r->b;
	int axis = zdpu_xattr_int(r->op->attrs, "axis", -1);
	struct zdpu_tensor *scale, *bias;

	scale = with_scalar(r, ZDPU_OP_ADD, zdpu_xreader_real(r, "moving_var", 0),
			    zdpu_xattr_float(r->op->attrs, "epsilon", 0));
	scale = ZDPU_EMIT(b, ZDPU_OP_DIV, NULL, zdpu_xreader_real(r, "gamma", 0),
			  ZDPU_EMIT(b, ZDPU_OP_SQRT, NULL, scale));
	bias = ZDPU_EMIT(b, ZDPU_OP_MUL, NULL, zdpu_xreader_real(r, "moving_mean", 0), scale);
	bias = ZDPU_EMIT(b, ZDPU_OP_SUB, NULL, zdpu_xreader_real(r, "beta", 0), bias);
	return ZDPU_EMIT(b, ZDPU_OP_AFFINE,
			 ZDPU_ATTRS(.axis = axis < 0 ? axis + r->shape.rank : axis), input(r),
			 scale, bias);
}

struct zdpu_tensor *zdpu_xreader_group_norm(struct zdpu_xreader *r, struct zdpu_tensor *x, int axis,
					    int64_t groups)
{
	struct zdpu_attrs attrs = { .alpha = zdpu_xattr_float(r->op->attrs, "eps", NAN) };
	struct zdpu_shape grouped;

	if (!x)
		return NULL;
	if (axis < 1 || axis >= x->shape.rank || groups < 1 || x->shape.dim[axis] % groups ||
	    isnan(attrs.alpha))
		return zdpu_xreader_fail(r, -ENOTSUP, "its groups or its epsilon are missing");
	grouped = ZDPU_SHAPE(x->shape.dim[0], zdpu_shape_product(&x->shape, 1, axis), groups,
			     zdpu_shape_product(&x->shape, axis, x->shape.rank) / groups);
	attrs.axes = 1U << 1 | 1U << 3;
	return zdpu_emit_reshape(
		&r->b,
		ZDPU_EMIT(&r->b, ZDPU_OP_NORMALIZE, &attrs, zdpu_emit_reshape(&r->b, x, grouped)),
		x->shape);
}

/* An instance norm has a group for each channel. */
static struct zdpu_tensor *read_group_norm(struct zdpu_xreader *r, enum zdpu_op op)
{
	int axis = (int)zdpu_max(r->shape.rank - 1, 0);
	int channels = (int)zdpu_min(r->shape.dim[axis], INT_MAX);
	struct zdpu_tensor *y = zdpu_xreader_group_norm(
		r, input(r), axis, zdpu_xattr_int(r->op->attrs, "num_groups", channels));

	if (!zdpu_xattr_int(r->op->attrs, "affine", 1))
		return y;
	if (zdpu_xop_operand(&r->file, r->op, "weight", 0))
		y = ZDPU_EMIT(&r->b, ZDPU_OP_MUL, NULL, y, zdpu_xreader_real(r, "weight", 0));
	if (zdpu_xop_operand(&r->file, r->op, "bias", 0))
		y = ZDPU_EMIT(&r->b, ZDPU_OP_ADD, NULL, y, zdpu_xreader_real(r, "bias", 0));
	return y;
}

/* The IR has space to depth, and before it AMD's reorg transposes each scale^2 rows. */
static struct zdpu_tensor *read_reorg(struct zdpu_xreader *r, enum zdpu_op op)
{
	const struct zdpu_attrs block = { .count = zdpu_xattr_int(r->op->attrs, "scale", 0) };
	bool reverse = zdpu_xattr_int(r->op->attrs, "reverse", 0);
	struct zdpu_tensor *x = input(r);
	struct zdpu_shape large;
	int64_t rows;

	if (reverse)
		x = ZDPU_EMIT(&r->b, ZDPU_OP_DEPTH_TO_SPACE, &block, x);
	if (!x)
		return NULL;
	large = x->shape;
	if (large.rank != 4 || block.count < 1 ||
	    large.dim[ZDPU_AXIS_H] % (block.count * block.count))
		return zdpu_xreader_fail(r, -ENOTSUP,
					 "the square of its scale does not divide its height");
	rows = zdpu_shape_product(&large, 0, 2) / (block.count * block.count);
	x = zdpu_emit_reshape(
		&r->b, x,
		ZDPU_SHAPE(rows, block.count, block.count, zdpu_shape_product(&large, 2, 4)));
	x = zdpu_emit_reshape(&r->b, zdpu_emit_transpose(&r->b, x, (int[]){ 0, 2, 1, 3 }), large);
	return reverse ? x : ZDPU_EMIT(&r->b, ZDPU_OP_SPACE_TO_DEPTH, &block, x);
}

/*
 * Makes @constant depend on the op's inputs, of which it only used the shapes. Otherwise they would
 * go as unused, although AMD's instructions give them and programs ask for them.
 */
static struct zdpu_tensor *tie_to_inputs(struct zdpu_xreader *r, struct zdpu_tensor *constant)
{
	const struct zdpu_shape scalar = { 0 };
	struct zdpu_builder *b = &r->b;
	struct zdpu_tensor *y = constant;

	for (size_t i = 0; y && zdpu_xop_operand(&r->file, r->op, "input", i); i++) {
		struct zdpu_tensor *x = zdpu_xreader_real(r, "input", i);

		x = x ? zdpu_emit_reshape(b, x, ZDPU_SHAPE(zdpu_tensor_elements(x))) : NULL;
		x = ZDPU_EMIT(b, ZDPU_OP_CAST, ZDPU_ATTRS(.dtype = y->dtype),
			      zdpu_emit_slice(b, x, 0, 0, 1, 1));
		y = ZDPU_EMIT(b, ZDPU_OP_WHERE, NULL,
			      zdpu_emit_constant(b, ZDPU_BOOL, scalar, &(uint8_t){ 1 }), y, x);
	}
	return y;
}

static struct zdpu_tensor *read_shape(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *x = zdpu_xreader_operand(r, "input", 0), *sizes;

	if (!x)
		return NULL;
	sizes = zdpu_emit_constant(&r->b, ZDPU_INT64, ZDPU_SHAPE(x->shape.rank), x->shape.dim);
	return ZDPU_EMIT(&r->b, ZDPU_OP_CAST, ZDPU_ATTRS(.dtype = r->dtype),
			 tie_to_inputs(r, sizes));
}

struct floats {
	size_t count;
	const float *items;
};

/* The default boxes of an SSD, as Caffe's PriorBox layer defines them. */
struct priors {
	struct floats min_sizes, max_sizes, variances;
	size_t ratio_count;
	float ratios[2 * MAX_ASPECT_RATIOS + 1]; /* the first is 1 */
	float step[2], offset, image[2];	 /* height, width */
	bool clip;
};

static struct floats floats_of(const struct zdpu_xreader *r, const char *name)
{
	const Zdpu__Xmodel__Floats *list = zdpu_xattr(r->op->attrs, name)->floats;

	return list ? (struct floats){ list->n_values, list->values } : (struct floats){ 0 };
}

static void add_ratio(struct priors *p, float ratio, bool flip)
{
	for (size_t i = 0; i < p->ratio_count; i++)
		if (fabsf(p->ratios[i] - ratio) < 1e-6f)
			return;
	p->ratios[p->ratio_count++] = ratio;
	if (flip)
		p->ratios[p->ratio_count++] = 1 / ratio;
}

static float *put_box(const struct priors *p, float *box, const float centre[2], float height,
		      float width)
{
	for (int i = 0; i < 4; i++) {
		int side = !(i % 2);
		double half = (side ? width : height) / 2.0;

		box[i] = (float)((centre[side] + (i < 2 ? -half : half)) / p->image[side]);
		if (p->clip)
			box[i] = fminf(fmaxf(box[i], 0), 1);
	}
	return box + 4;
}

/* Caffe takes the sizes as integers. */
static float *put_cell(const struct priors *p, float *box, int64_t row, int64_t column)
{
	const float centre[2] = { ((float)row + p->offset) * p->step[0],
				  ((float)column + p->offset) * p->step[1] };

	for (size_t i = 0; i < p->min_sizes.count; i++) {
		float size = truncf(p->min_sizes.items[i]);

		box = put_box(p, box, centre, size, size);
		if (p->max_sizes.count) {
			float mean = sqrtf(size * truncf(p->max_sizes.items[i]));

			box = put_box(p, box, centre, mean, mean);
		}
		for (size_t j = 1; j < p->ratio_count; j++)
			box = put_box(p, box, centre, size / sqrtf(p->ratios[j]),
				      size * sqrtf(p->ratios[j]));
	}
	return box;
}

static int read_priors(struct zdpu_xreader *r, const struct zdpu_shape *map,
		       const struct zdpu_shape *image, struct priors *p)
{
	struct floats ratios = floats_of(r, "aspect_ratio"), steps = floats_of(r, "step");

	*p = (struct priors){ floats_of(r, "min_sizes"), floats_of(r, "max_sizes"),
			      floats_of(r, "variance") };
	if (map->rank != 4 || image->rank != 4 || ratios.count > MAX_ASPECT_RATIOS ||
	    !p->min_sizes.count ||
	    (p->max_sizes.count && p->max_sizes.count != p->min_sizes.count) ||
	    (p->variances.count != 1 && p->variances.count != 4))
		return zdpu_fail(r->b.err, -ENOTSUP,
				 "its sizes, aspect ratios or variances are not those of an SSD");
	add_ratio(p, 1, false);
	for (size_t i = 0; i < ratios.count; i++)
		add_ratio(p, ratios.items[i], zdpu_xattr_int(r->op->attrs, "flip", 1));
	for (int side = 0; side < 2; side++) {
		p->image[side] = (float)image->dim[ZDPU_AXIS_H + side];
		p->step[side] = steps.count ? steps.items[side % steps.count] : 0;
		if (!p->step[side])
			p->step[side] = p->image[side] / (float)map->dim[ZDPU_AXIS_H + side];
	}
	p->offset = zdpu_xattr_float(r->op->attrs, "offset", 0.5f);
	p->clip = zdpu_xattr_int(r->op->attrs, "clip", 0);
	return 0;
}

/* (feature map, image) gives [1, 2, 4 x boxes]: the corners, and then their variances. */
static struct zdpu_tensor *read_priorbox(struct zdpu_xreader *r, enum zdpu_op op)
{
	const struct zdpu_tensor *map = zdpu_xreader_operand(r, "input", 0);
	const struct zdpu_tensor *image = zdpu_xreader_operand(r, "input", 1);
	struct zdpu_tensor *table;
	struct priors p;
	int64_t height, width, boxes, length;
	float *values;

	if (!map || !image || read_priors(r, &map->shape, &image->shape, &p))
		return NULL;
	height = map->shape.dim[ZDPU_AXIS_H];
	width = map->shape.dim[ZDPU_AXIS_W];
	boxes = (int64_t)(p.min_sizes.count * p.ratio_count + p.max_sizes.count);
	table = zdpu_xreader_table(r, ZDPU_FLOAT32, ZDPU_SHAPE(2, height, width, boxes, 4));
	if (!table)
		return NULL;
	length = zdpu_tensor_elements(table) / 2;
	values = table->data->data;
	for (int64_t cell = 0; cell < height * width; cell++)
		values = put_cell(&p, values, cell / width, cell % width);
	for (int64_t i = 0; i < length; i++)
		values[i] = p.variances.items[i % p.variances.count];
	return tie_to_inputs(
		r, zdpu_xreader_constant(r, table, ZDPU_SHAPE(1, 2, length), table->data));
}

/* How the pixels of a stereo or flow op's operand are displaced, for each step d of a new axis. */
enum displacement {
	IN_PLACE,      /* not at all */
	IN_PLACE_PAST, /* not at all, but zero in the first d columns */
	TO_THE_RIGHT,  /* by d columns */
	AROUND,	       /* to each place of a square, row by row */
};

/* From [N, H, W, C] to [N, H, W, D, C], with zeroes for what lies outside. */
static struct zdpu_tensor *displace(struct zdpu_xreader *r, size_t operand, enum displacement how)
{
	const int64_t height = r->shape.dim[1], width = r->shape.dim[2], steps = r->shape.dim[3];
	const int64_t side = (int64_t)sqrt((double)steps);
	struct zdpu_tensor *x, *table;
	int32_t *places;

	if (!zdpu_xop_operand(&r->file, r->op, "input", 1) || r->shape.rank != 5 ||
	    (how == AROUND && (side * side != steps || side % 2 == 0)))
		return zdpu_xreader_fail(r, -ENOTSUP, "it does not compare two images");
	x = zdpu_xreader_real(r, "input", operand);
	table = x ? zdpu_xreader_table(r, ZDPU_INT32, ZDPU_SHAPE(height, width, steps)) : NULL;
	if (!table)
		return NULL;
	places = table->data->data;
	for (int64_t i = 0; i < zdpu_tensor_elements(table); i++) {
		int64_t step = i % steps, column = i / steps % width, row = i / steps / width;

		if (how == AROUND) {
			row += step / side - side / 2;
			column += step % side - side / 2;
		} else if (how == TO_THE_RIGHT || (how == IN_PLACE_PAST && column < step)) {
			column -= step;
		}
		if (row >= 0 && row < height && column >= 0 && column < width)
			places[i] = (int32_t)(1 + row * width + column);
	}
	x = zdpu_emit_reshape(
		&r->b, x, ZDPU_SHAPE(r->shape.dim[0], height * width, x->shape.dim[ZDPU_AXIS_C]));
	x = ZDPU_EMIT(&r->b, ZDPU_OP_PAD, ZDPU_ATTRS(.before[1] = 1), x);
	return ZDPU_EMIT(&r->b, ZDPU_OP_GATHER, ZDPU_ATTRS(.axis = 1), x, table);
}

static struct zdpu_tensor *read_cost_volume(struct zdpu_xreader *r, enum zdpu_op op)
{
	return ZDPU_EMIT(&r->b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = 4),
			 displace(r, 0, IN_PLACE_PAST), displace(r, 1, TO_THE_RIGHT));
}

static struct zdpu_tensor *read_correlation1d(struct zdpu_xreader *r, enum zdpu_op op)
{
	return ZDPU_EMIT(&r->b, ZDPU_OP_MUL, NULL, displace(r, 0, IN_PLACE),
			 displace(r, 1, TO_THE_RIGHT));
}

static struct zdpu_tensor *read_correlation2d(struct zdpu_xreader *r, enum zdpu_op op)
{
	return ZDPU_EMIT(&r->b, ZDPU_OP_MUL, NULL, displace(r, 0, IN_PLACE),
			 displace(r, 1, AROUND));
}

/* One @axis of a volume [N, H, W, D, C]. Attributes come in the order width, height, depth. */
static int read_side(const struct zdpu_xreader *r, const struct zdpu_shape *in,
		     const struct zdpu_shape *weights, int axis, struct zdpu_window *w, int side)
{
	const size_t item = axis == 3 ? 2 : 2 - axis;
	const struct zdpu_xattrs attrs = r->op->attrs;
	int64_t extra, before, after;

	w->kernel[side] = (int)zdpu_min(weights->dim[axis], INT_MAX);
	w->stride[side] = zdpu_xattr_item(attrs, "stride", item, 1);
	w->dilation[side] = zdpu_xattr_item(attrs, "dilation", item, 1);
	before = zdpu_xattr_item(attrs, "pad", 2 * item, 0);
	after = zdpu_xattr_item(attrs, "pad", 2 * item + 1, 0);
	if (zdpu_min(w->kernel[side], zdpu_min(w->stride[side], w->dilation[side])) < 1 ||
	    zdpu_max(w->kernel[side], zdpu_max(w->stride[side], w->dilation[side])) > MAX_SIDE ||
	    zdpu_min(before, after) < 0 || before + after > MAX_SIDE)
		return zdpu_fail(r->b.err, -EINVAL,
				 "its kernel, stride, dilation or pad lies outside 1 to %d",
				 MAX_SIDE);
	/* What the declared size needs beyond that. If it is absurd, the size is refused later. */
	extra = (r->shape.dim[axis] - 1) * w->stride[side] +
		(int64_t)(w->kernel[side] - 1) * w->dilation[side] + 1 - in->dim[axis] - before -
		after;
	extra = zdpu_clamp(extra, 0, MAX_SIDE);
	w->pad_before[side] =
		(int)(before +
		      (strcmp(zdpu_xattr_text(attrs, "pad_mode"), "SAME") ? 0 : extra / 2));
	w->pad_after[side] = (int)(before + after + extra - w->pad_before[side]);
	return 0;
}

/* A convolution treats its three axes alike, so AMD's height serves as the depth of volume.h. */
static struct zdpu_tensor *read_conv3d(struct zdpu_xreader *r, enum zdpu_op op)
{
	struct zdpu_tensor *in[3] = { input(r), zdpu_xreader_real(r, "weights", 0) };
	struct zdpu_window depth = { { 1, 1 }, { 1, 1 }, { 1, 1 } };
	struct zdpu_attrs attrs = { .groups = 1 };
	bool biased = zdpu_xop_operand(&r->file, r->op, "bias", 0);
	const int64_t *dim;

	if (biased)
		in[2] = zdpu_xreader_real(r, "bias", 0);
	if (!in[0] || !in[1] || (biased && !in[2]))
		return NULL;
	if (in[0]->shape.rank != 5 || in[1]->shape.rank != 5 || r->shape.rank != 5 ||
	    !zdpu_tensor_elements(in[0]) || !zdpu_tensor_elements(in[1]))
		return zdpu_xreader_fail(r, -EINVAL, "its tensors are not volumes");
	if (!zdpu_xreader_activation(r, &attrs.act))
		return zdpu_xreader_fail(r, -ENOTSUP, "its activation is not a ReLU");
	if (read_side(r, &in[0]->shape, &in[1]->shape, 1, &depth, 0) ||
	    read_side(r, &in[0]->shape, &in[1]->shape, 2, &attrs.window, 0) ||
	    read_side(r, &in[0]->shape, &in[1]->shape, 3, &attrs.window, 1))
		return NULL;
	if (strstr(r->op->type, "depthwise")) {
		dim = in[1]->shape.dim;
		attrs.groups = (int)zdpu_min(dim[4], INT_MAX);
		in[1] = zdpu_emit_reshape(
			&r->b, zdpu_emit_transpose(&r->b, in[1], (int[]){ 4, 0, 1, 2, 3 }),
			ZDPU_SHAPE(dim[4] * dim[0], dim[1], dim[2], dim[3], 1));
	}
	return in[1] ? zdpu_convolve_volume(&r->b, op, &attrs, &depth, in) : NULL;
}

static const struct zdpu_xhandler handlers[] = {
	{ "abs", zdpu_xmodel_function, ZDPU_OP_ABS },
	{ "cos", zdpu_xmodel_function, ZDPU_OP_COS },
	{ "pow", zdpu_xmodel_function, ZDPU_OP_POW },
	{ "reciprocal", zdpu_xmodel_function, ZDPU_OP_RECIPROCAL },
	{ "sin", zdpu_xmodel_function, ZDPU_OP_SIN },
	{ "sqrt", zdpu_xmodel_function, ZDPU_OP_SQRT },
	{ "celu", read_celu },
	{ "selu", zdpu_xmodel_selu },
	{ "clamp", zdpu_xmodel_clamp },
	{ "hard-softmax", zdpu_xmodel_softmax, ZDPU_OP_SOFTMAX },
	{ "reduction_min", zdpu_xmodel_reduce, ZDPU_OP_REDUCE_MIN },

	{ "conv3d", read_conv3d, ZDPU_OP_CONV },
	{ "depthwise-conv3d", read_conv3d, ZDPU_OP_CONV },
	{ "batchnorm", read_batchnorm },
	{ "groupnorm", read_group_norm },
	{ "instancenorm", read_group_norm },
	{ "l2_normalize", read_l2_normalize },

	{ "expand", zdpu_xmodel_to_shape, ZDPU_OP_EXPAND },
	{ "reorg", read_reorg },
	{ "shape", read_shape },
	{ "priorbox", read_priorbox },
	{ "cost_volume", read_cost_volume },
	{ "correlation1d_elemwise", read_correlation1d },
	{ "correlation2d_elemwise", read_correlation2d },
};

const struct zdpu_xhandler *zdpu_xmodel_catalogue_op(const struct zdpu_xop *op)
{
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
		if (zdpu_xop_is(op, handlers[i].type))
			return &handlers[i];
	return NULL;
}
