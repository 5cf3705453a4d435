// SPDX-License-Identifier: MIT
/* TFLite's operators that compute shapes, or that join, pad and rearrange tensors. */
#include "formats/tflite/model.h"

/* The only option of the operators here, or the first. */
enum {
	FIRST_OPTION
};
enum {
	PACK_AXIS = 1
};

int zdpu_tflite_insert_axis(const struct zdpu_tflite_op *op, struct zdpu_shape *shape, int axis)
{
	if (shape->rank == ZDPU_MAX_RANK)
		return zdpu_fail(op->b->err, -E2BIG, "rank %d, limit %d", shape->rank + 1,
				 ZDPU_MAX_RANK);
	for (int i = shape->rank++; i > axis; i--)
		shape->dim[i] = shape->dim[i - 1];
	shape->dim[axis] = 1;
	return 0;
}

struct zdpu_shape zdpu_tflite_without_axes(const struct zdpu_shape *shape, unsigned int axes)
{
	struct zdpu_shape result = { 0 };

	for (int axis = 0; axis < shape->rank; axis++)
		if (!(axes >> axis & 1))
			result.dim[result.rank++] = shape->dim[axis];
	return result;
}

struct zdpu_tensor *zdpu_tflite_sequence(const struct zdpu_tflite_op *op, enum zdpu_dtype dtype,
					 struct zdpu_shape shape, double start, double step)
{
	struct zdpu_tensor *x = zdpu_emit_constant(op->b, dtype, shape, NULL);
	int64_t count = x ? zdpu_tensor_elements(x) : 0;

	for (int64_t i = 0; i < count; i++)
		zdpu_store_real(x, x->data->data, i, start + i * step);
	return x;
}

static int read_shape(const struct zdpu_tflite_op *op, int input, struct zdpu_shape *shape)
{
	int64_t rank = zdpu_tensor_elements(op->in[input]);

	*shape = (struct zdpu_shape){ 0 };
	if (zdpu_tflite_expect_ints(op, input, TFLITE_ANY_COUNT))
		return op->b->err->code;
	if (rank > ZDPU_MAX_RANK)
		return zdpu_fail(op->b->err, -E2BIG, "rank %" PRId64 ", limit %d", rank,
				 ZDPU_MAX_RANK);
	for (; shape->rank < rank; shape->rank++)
		shape->dim[shape->rank] = zdpu_tflite_int(op, input, shape->rank);
	return 0;
}

static struct zdpu_tensor *shape_constant(const struct zdpu_tflite_op *op,
					  const struct zdpu_shape *shape)
{
	return zdpu_emit_constant(op->b, ZDPU_INT64, ZDPU_SHAPE(shape->rank), shape->dim);
}

static struct zdpu_tensor *expand(const struct zdpu_tflite_op *op, struct zdpu_tensor *x,
				  const struct zdpu_shape *shape)
{
	return TFLITE_EMIT(op, ZDPU_OP_EXPAND, ZDPU_ATTRS(.shape = *shape), x);
}

struct zdpu_tensor *zdpu_tflite_shape(const struct zdpu_tflite_op *op)
{
	return shape_constant(op, &op->in[0]->shape);
}

struct zdpu_tensor *zdpu_tflite_rank(const struct zdpu_tflite_op *op)
{
	return zdpu_tflite_scalar(op, ZDPU_INT32, op->in[0]->shape.rank);
}

struct zdpu_tensor *zdpu_tflite_range(const struct zdpu_tflite_op *op)
{
	double start, limit, step, count;

	if (zdpu_tflite_real(op, 0, &start) || zdpu_tflite_real(op, 1, &limit) ||
	    zdpu_tflite_real(op, 2, &step))
		return NULL;
	count = ceil((limit - start) / step);
	if (!(count >= 0 && count <= INT32_MAX))
		return zdpu_tflite_refuse(op, "steps of %g do not lead from %g to %g", step, start,
					  limit);
	return zdpu_tflite_sequence(op, op->in[0]->dtype, ZDPU_SHAPE((int64_t)count), start, step);
}

struct zdpu_tensor *zdpu_tflite_fill(const struct zdpu_tflite_op *op)
{
	struct zdpu_shape shape;

	return read_shape(op, 0, &shape) ? NULL : expand(op, op->in[1], &shape);
}

struct zdpu_tensor *zdpu_tflite_zeros_like(const struct zdpu_tflite_op *op)
{
	return expand(op, zdpu_tflite_scalar(op, op->in[0]->dtype, 0), &op->in[0]->shape);
}

struct zdpu_tensor *zdpu_tflite_broadcast_to(const struct zdpu_tflite_op *op)
{
	struct zdpu_shape shape;

	return read_shape(op, 1, &shape) ? NULL : expand(op, op->in[0], &shape);
}

struct zdpu_tensor *zdpu_tflite_broadcast_args(const struct zdpu_tflite_op *op)
{
	struct zdpu_shape a, b;

	if (read_shape(op, 0, &a) || read_shape(op, 1, &b))
		return NULL;
	if (!zdpu_broadcast(&a, &b))
		return zdpu_tflite_refuse(op, "shapes %s and %s do not broadcast",
					  zdpu_shape_text(&a).text, zdpu_shape_text(&b).text);
	return shape_constant(op, &a);
}

/* Old models have the shape as an option, and a few have it only on the result. */
static int find_new_shape(const struct zdpu_tflite_op *op, struct zdpu_shape *shape)
{
	struct zdpu_fb_vector option = zdpu_fb_vector(op->options, FIRST_OPTION, sizeof(int32_t));

	if (op->in[1] && op->in[1]->shape.rank == 1)
		return read_shape(op, 1, shape);
	*shape = op->declared.shape;
	return option.count ? zdpu_tflite_read_dims(option, shape, op->b->err) : 0;
}

struct zdpu_tensor *zdpu_tflite_reshape(const struct zdpu_tflite_op *op)
{
	struct zdpu_shape shape;

	if (find_new_shape(op, &shape))
		return NULL;
	for (int axis = 0; axis < shape.rank; axis++) {
		if (shape.dim[axis] != -1)
			continue;
		shape.dim[axis] = 1;
		if (zdpu_shape_check(&shape, op->in[0]->dtype, op->b->err))
			return NULL;
		shape.dim[axis] =
			zdpu_tensor_elements(op->in[0]) / zdpu_max(zdpu_shape_elements(&shape), 1);
	}
	return zdpu_fold_reshape(op->b, op->in[0], shape);
}

struct zdpu_tensor *zdpu_tflite_squeeze(const struct zdpu_tflite_op *op)
{
	struct zdpu_fb_vector listed = zdpu_fb_vector(op->options, FIRST_OPTION, sizeof(int32_t));
	const struct zdpu_shape *shape = &op->in[0]->shape;
	unsigned int axes = 0;

	for (int axis = 0; !listed.count && axis < shape->rank; axis++)
		axes |= (shape->dim[axis] == 1) << axis;
	for (size_t i = 0; i < listed.count; i++) {
		int axis = zdpu_tflite_axis(op, zdpu_fb_integer_at(listed, i), shape->rank);

		if (axis < 0)
			return NULL;
		axes |= 1U << axis;
	}
	return zdpu_fold_reshape(op->b, op->in[0], zdpu_tflite_without_axes(shape, axes));
}

static struct zdpu_tensor *with_new_axis(const struct zdpu_tflite_op *op, struct zdpu_tensor *x,
					 int axis)
{
	struct zdpu_shape shape = x->shape;

	if (axis < 0 || zdpu_tflite_insert_axis(op, &shape, (int)zdpu_min(axis, shape.rank)))
		return NULL;
	return zdpu_fold_reshape(op->b, x, shape);
}

struct zdpu_tensor *zdpu_tflite_expand_dims(const struct zdpu_tflite_op *op)
{
	return with_new_axis(op, op->in[0],
			     zdpu_tflite_axis_input(op, 1, op->in[0]->shape.rank + 1));
}

struct zdpu_tensor *zdpu_tflite_transpose(const struct zdpu_tflite_op *op)
{
	int rank = op->in[0]->shape.rank, perm[ZDPU_MAX_RANK] = { 0 };
	int axes = zdpu_tflite_expect_ints(op, 1, rank) ?: zdpu_tflite_axes_input(op, 1, rank);

	if (axes < 0)
		return NULL;
	if (axes != (1 << rank) - 1)
		return zdpu_tflite_refuse(op, "the permutation has an axis twice");
	for (int axis = 0; axis < rank; axis++)
		perm[axis] = zdpu_tflite_axis(op, zdpu_tflite_int(op, 1, axis), rank);
	return zdpu_fold_transpose(op->b, op->in[0], perm);
}

static struct zdpu_tensor *join(const struct zdpu_tflite_op *op, int axis)
{
	if (axis < 0)
		return NULL;
	return zdpu_fold(op->b, zdpu_emit(op->b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = axis),
					  op->input_count, op->in));
}

struct zdpu_tensor *zdpu_tflite_concat(const struct zdpu_tflite_op *op)
{
	return join(op, zdpu_tflite_axis(op, zdpu_fb_int(op->options, FIRST_OPTION),
					 op->in[0]->shape.rank));
}

struct zdpu_tensor *zdpu_tflite_pack(const struct zdpu_tflite_op *op)
{
	int axis = zdpu_tflite_axis(op, zdpu_fb_int(op->options, PACK_AXIS),
				    op->in[0]->shape.rank + 1);

	for (int i = 0; i < op->input_count; i++) {
		op->in[i] = with_new_axis(op, op->in[i], axis);
		if (!op->in[i])
			return NULL;
	}
	return join(op, axis);
}

struct zdpu_tensor *zdpu_tflite_tile(const struct zdpu_tflite_op *op)
{
	struct zdpu_attrs attrs = { .shape = op->in[0]->shape };

	if (zdpu_tflite_expect_ints(op, 1, attrs.shape.rank))
		return NULL;
	for (int axis = 0; axis < attrs.shape.rank; axis++)
		attrs.shape.dim[axis] *= zdpu_tflite_int(op, 1, axis);
	return TFLITE_EMIT(op, ZDPU_OP_TILE, &attrs, op->in[0]);
}

/* An input holds a pair for each of @count axes from @first. */
static int read_margins(const struct zdpu_tflite_op *op, int input, int first, int count,
			struct zdpu_attrs *attrs)
{
	if (zdpu_tflite_expect_ints(op, input, 2 * count))
		return op->b->err->code;
	for (int i = 0; i < count; i++) {
		attrs->before[first + i] = zdpu_tflite_int(op, input, 2 * i);
		attrs->after[first + i] = zdpu_tflite_int(op, input, 2 * i + 1);
	}
	return 0;
}

static struct zdpu_tensor *pad(const struct zdpu_tflite_op *op, struct zdpu_attrs *attrs)
{
	if (read_margins(op, 1, 0, op->in[0]->shape.rank, attrs))
		return NULL;
	return zdpu_import_pad(op->b, attrs, op->in[0], op->in[2]);
}

struct zdpu_tensor *zdpu_tflite_pad(const struct zdpu_tflite_op *op)
{
	return pad(op, ZDPU_ATTRS(.pad_mode = ZDPU_PAD_CONSTANT));
}

struct zdpu_tensor *zdpu_tflite_mirror_pad(const struct zdpu_tflite_op *op)
{
	bool symmetric = zdpu_fb_byte(op->options, FIRST_OPTION);

	return pad(op, ZDPU_ATTRS(.pad_mode = symmetric ? ZDPU_PAD_SYMMETRIC : ZDPU_PAD_REFLECT));
}

struct zdpu_tensor *zdpu_tflite_blocks(const struct zdpu_tflite_op *op)
{
	return TFLITE_EMIT(op, op->op, ZDPU_ATTRS(.count = zdpu_fb_int(op->options, FIRST_OPTION)),
			   op->in[0]);
}

/* The operands of the operators that dilate a convolution. A sequence is an image of one row. */
struct batch_blocks {
	struct zdpu_tensor *exe;
	int64_t size[2];
	struct zdpu_attrs margins;
};

/* Returns the image. */
static struct zdpu_tensor *read_batch_blocks(const struct zdpu_tflite_op *op,
					     struct batch_blocks *blocks)
{
	int sides = op->in[0]->shape.rank - 2;

	*blocks = (struct batch_blocks){ op->in[0], { 1, 1 } };
	if (sides != 1 && sides != 2)
		return zdpu_tflite_refuse(op, "the input needs 3 or 4 dimensions");
	if (zdpu_tflite_expect_ints(op, 1, sides) ||
	    read_margins(op, 2, ZDPU_AXIS_C - sides, sides, &blocks->margins))
		return NULL;
	for (int i = 0; i < sides; i++) {
		int64_t size = zdpu_tflite_int(op, 1, i);

		if (size < 1 || size > ZDPU_MAX_WINDOW)
			return zdpu_tflite_refuse(op, "a block of %" PRId64 " is outside 1 to %d",
						  size, ZDPU_MAX_WINDOW);
		blocks->size[2 - sides + i] = size;
	}
	if (sides == 1)
		blocks->exe = with_new_axis(op, op->in[0], ZDPU_AXIS_H);
	return blocks->exe;
}

static struct zdpu_tensor *with_input_rank(const struct zdpu_tflite_op *op, struct zdpu_tensor *x)
{
	if (!x || op->in[0]->shape.rank == 4)
		return x;
	return zdpu_fold_reshape(op->b, x, zdpu_tflite_without_axes(&x->shape, 1U << ZDPU_AXIS_H));
}

struct zdpu_tensor *zdpu_tflite_space_to_batch(const struct zdpu_tflite_op *op)
{
	struct batch_blocks blocks;
	const int64_t *size = blocks.size, *dim;
	struct zdpu_tensor *x;

	if (!read_batch_blocks(op, &blocks))
		return NULL;
	x = TFLITE_EMIT(op, ZDPU_OP_PAD, &blocks.margins, blocks.exe);
	if (!x)
		return NULL;
	dim = x->shape.dim;
	x = zdpu_fold_reshape(
		op->b, x,
		ZDPU_SHAPE(dim[0], dim[1] / size[0], size[0], dim[2] / size[1], size[1], dim[3]));
	x = zdpu_fold_transpose(op->b, x, (int[]){ 2, 4, 0, 1, 3, 5 });
	x = zdpu_fold_reshape(
		op->b, x,
		ZDPU_SHAPE(size[0] * size[1] * dim[0], dim[1] / size[0], dim[2] / size[1], dim[3]));
	return with_input_rank(op, x);
}

struct zdpu_tensor *zdpu_tflite_batch_to_space(const struct zdpu_tflite_op *op)
{
	struct batch_blocks blocks;
	const int64_t *size = blocks.size, *dim;
	struct zdpu_attrs crop = { 0 };
	struct zdpu_tensor *x;
	int64_t batch;

	if (!read_batch_blocks(op, &blocks))
		return NULL;
	dim = blocks.exe->shape.dim;
	batch = dim[0] / (size[0] * size[1]);
	crop.shape = ZDPU_SHAPE(batch, dim[1] * size[0], dim[2] * size[1], dim[3]);
	x = zdpu_fold_reshape(op->b, blocks.exe,
			      ZDPU_SHAPE(size[0], size[1], batch, dim[1], dim[2], dim[3]));
	x = zdpu_fold_transpose(op->b, x, (int[]){ 2, 3, 0, 4, 1, 5 });
	x = zdpu_fold_reshape(op->b, x, crop.shape);
	for (int axis = ZDPU_AXIS_H; axis <= ZDPU_AXIS_W; axis++) {
		crop.begin[axis] = blocks.margins.before[axis];
		crop.shape.dim[axis] -= blocks.margins.before[axis] + blocks.margins.after[axis];
	}
	return with_input_rank(op, TFLITE_EMIT(op, ZDPU_OP_SLICE, &crop, x));
}
