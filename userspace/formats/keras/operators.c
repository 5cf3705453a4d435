// SPDX-License-Identifier: MIT
/*
 * Operators that were applied to a model's tensors directly, which Keras saves as layers. Each has
 * up to three names: in TensorFlow's interface, in a TensorFlow graph, and in keras.ops.
 */
#include "formats/keras/model.h"
#include "formats/slice.h"

#define MAX_PARTS 4096

static bool is_named(const struct keras_call *c, const char *name)
{
	return !strcmp(c->layer->type, name);
}

static struct zdpu_tensor *operand(const struct keras_call *c, int position, const char *names,
				   enum zdpu_dtype dtype)
{
	return keras_operand(c, keras_argument(c, position, names), dtype);
}

/* A constant takes the type of the tensor beside it, and an integer that of a float. */
static struct zdpu_tensor *binary(struct keras_call *c)
{
	struct keras_values tensors = c->in.count ? c->in : keras_tensors(c, keras_keywords(c));
	enum zdpu_dtype dtype = tensors.count ? tensors.items[0]->dtype : ZDPU_FLOAT32;
	bool in_reals = c->op == ZDPU_OP_DIV;
	struct zdpu_tensor *a = operand(c, 0, "x x1", in_reals ? ZDPU_FLOAT32 : dtype);
	struct zdpu_tensor *b = operand(c, 1, "y x2", in_reals ? ZDPU_FLOAT32 : dtype);

	if (a && b && (in_reals || a->dtype == ZDPU_FLOAT32 || b->dtype == ZDPU_FLOAT32)) {
		a = keras_cast(c, a, ZDPU_FLOAT32);
		b = keras_cast(c, b, ZDPU_FLOAT32);
	}
	return KERAS_EMIT(c, c->op, NULL, a, b);
}

static struct zdpu_tensor *floor_divide(struct keras_call *c)
{
	enum zdpu_dtype dtype = c->x ? c->x->dtype : ZDPU_FLOAT32;

	return keras_cast(c, KERAS_EMIT(c, ZDPU_OP_FLOOR, NULL, binary(c)), dtype);
}

static struct zdpu_tensor *matrix(const struct keras_call *c, int position, const char *names,
				  const char *transposed)
{
	struct zdpu_tensor *x = operand(c, position, names, ZDPU_FLOAT32);

	if (!x || x->shape.rank < 2 || !keras_flag(c, transposed, false))
		return x;
	return keras_move_axis(c, x, x->shape.rank - 1, x->shape.rank - 2);
}

static struct zdpu_tensor *matmul(struct keras_call *c)
{
	struct zdpu_tensor *a = matrix(c, 0, "a x1", "transpose_a adjoint_a");

	return KERAS_EMIT(c, ZDPU_OP_MATMUL, NULL, a,
			  matrix(c, 1, "b x2", "transpose_b adjoint_b"));
}

static struct zdpu_tensor *clip(struct keras_call *c)
{
	const struct zdpu_attrs attrs = {
		.alpha = keras_float(c, "clip_value_min x_min", -INFINITY),
		.beta = keras_float(c, "clip_value_max x_max", INFINITY),
	};

	return KERAS_EMIT(c, ZDPU_OP_CLIP, &attrs, c->x);
}

static unsigned int read_axes(const struct keras_call *c)
{
	int rank = c->x->shape.rank;

	return keras_axes(c, keras_argument(c, 1, "axis"), rank, (1U << rank) - 1);
}

static struct zdpu_tensor *reduce(struct keras_call *c)
{
	struct zdpu_attrs attrs = { .axes = read_axes(c) };

	if (keras_setting(c, "initial"))
		return keras_unsupported(c, "an initial value is not supported");
	attrs.keep_dims = keras_flag(c, "keepdims keep_dims", false);
	return KERAS_EMIT(c, c->op, &attrs, c->x);
}

static struct zdpu_tensor *l2_normalize(struct keras_call *c)
{
	return keras_unit_length(c, c->x, read_axes(c));
}

static struct zdpu_tensor *arg_max(struct keras_call *c)
{
	struct json_object *axis = keras_argument(c, 1, "axis");
	bool of_keras = is_named(c, "Argmax");
	struct zdpu_attrs attrs = {
		.axis = keras_axis(c, keras_int(c, axis, 0), c->x->shape.rank),
		.keep_dims = keras_flag(c, "keepdims", false),
		.dtype = keras_dtype(c, keras_setting(c, "output_type"),
				     of_keras ? ZDPU_INT32 : ZDPU_INT64),
	};

	if (of_keras && !axis)
		return keras_unsupported(c, "it needs an axis");
	return KERAS_EMIT(c, ZDPU_OP_ARG_MAX, &attrs, c->x);
}

/* The rules below take any type, so theirs is the check that there is a tensor. */
static struct zdpu_tensor *first_tensor(const struct keras_call *c)
{
	return c->x ?: keras_invalid(c, "it has no input");
}

/* All floating point is computed in float32. */
static struct zdpu_tensor *cast(struct keras_call *c)
{
	struct json_object *type = keras_argument(c, 1, "dtype");
	enum zdpu_dtype dtype = keras_dtype(c, type, ZDPU_FLOAT32);

	if (!type)
		return keras_unsupported(c, "it names no type");
	return keras_cast(c, first_tensor(c),
			  zdpu_dtype_is(dtype, ZDPU_TYPES_FLOAT) ? ZDPU_FLOAT32 : dtype);
}

static struct zdpu_tensor *shape(struct keras_call *c)
{
	const struct zdpu_tensor *x = first_tensor(c);

	if (!x)
		return NULL;
	return keras_cast(
		c, zdpu_emit_constant(c->b, ZDPU_INT64, ZDPU_SHAPE(x->shape.rank), x->shape.dim),
		ZDPU_INT32);
}

static struct zdpu_tensor *reshape(struct keras_call *c)
{
	return keras_reshape_to(c, first_tensor(c),
				keras_ints(c, keras_argument(c, 1, "shape newshape")));
}

static struct zdpu_tensor *transpose(struct keras_call *c)
{
	struct keras_ints order = keras_ints(c, keras_argument(c, 1, "perm axes"));

	if (!first_tensor(c))
		return NULL;
	for (int i = order.count ? 0 : c->x->shape.rank; i--;)
		order.items[order.count++] = i;
	return keras_permute(c, c->x, order);
}

static struct zdpu_tensor *expand_dims(struct keras_call *c)
{
	return keras_insert_axis(c, first_tensor(c),
				 (int)keras_int(c, keras_argument(c, 1, "axis"), 0));
}

static struct zdpu_tensor *squeeze(struct keras_call *c)
{
	unsigned int ones = 0;

	if (!first_tensor(c) || c->layer->style == KERAS_GRAPH_OPERATOR)
		return keras_unsupported(c, "its axes are not known");
	for (int i = 0; i < c->x->shape.rank; i++)
		ones |= (unsigned int)(c->x->shape.dim[i] == 1) << i;
	return keras_remove_axes(
		c, c->x, keras_axes(c, keras_argument(c, 1, "axis"), c->x->shape.rank, ones));
}

static struct zdpu_tensor *tile(struct keras_call *c)
{
	struct keras_ints times = keras_ints(c, keras_argument(c, 1, "multiples repeats"));
	struct zdpu_attrs attrs = { 0 };

	if (!first_tensor(c) || times.count != c->x->shape.rank)
		return keras_unsupported(c, "it needs a number for each axis");
	attrs.shape = c->x->shape;
	for (size_t i = 0; i < times.count; i++)
		attrs.shape.dim[i] *= times.items[i];
	return KERAS_EMIT(c, ZDPU_OP_TILE, &attrs, c->x);
}

static struct zdpu_tensor *pad(struct keras_call *c)
{
	static const enum zdpu_pad_mode modes[] = { ZDPU_PAD_CONSTANT, ZDPU_PAD_REFLECT,
						    ZDPU_PAD_SYMMETRIC };
	struct keras_ints margins = keras_ints(c, keras_argument(c, 1, "paddings pad_width"));
	const struct zdpu_tensor *x = first_tensor(c);
	struct zdpu_attrs attrs = {
		.pad_mode = modes[KERAS_CHOOSE(c, "mode", "constant", "reflect", "symmetric")],
		.value = keras_float(c, "constant_values", 0),
	};

	if (!x || margins.count != 2 * x->shape.rank)
		return keras_unsupported(c, "it needs two numbers for each axis");
	for (size_t i = 0; i < margins.count; i++)
		(i % 2 ? attrs.after : attrs.before)[i / 2] = margins.items[i];
	return KERAS_EMIT(c, ZDPU_OP_PAD, &attrs, c->x);
}

/* The list may mix tensors with constants, as it does where a shape is put together. */
static void list_operands(struct keras_call *c)
{
	struct json_object *list = keras_argument(c, 0, "values xs x");
	enum zdpu_dtype dtype = c->x ? c->x->dtype : ZDPU_FLOAT32;

	if (keras_is_reference(list) || zdpu_json_count(list) <= c->in.count)
		return;
	c->in.items = keras_alloc(c->r, zdpu_json_count(list), sizeof(void *));
	c->in.count = c->in.items ? zdpu_json_count(list) : 0;
	for (size_t i = 0; i < c->in.count; i++)
		c->in.items[i] = keras_operand(c, zdpu_json_item(list, i), dtype);
}

static struct zdpu_tensor *concat(struct keras_call *c)
{
	int position = c->layer->style == KERAS_GRAPH_OPERATOR ? (int)c->in.count : 1;
	int64_t axis = keras_int(c, keras_argument(c, position, "axis"), 0);

	list_operands(c);
	return keras_failed(c) ? NULL : keras_concatenate(c, axis);
}

static struct zdpu_tensor *stack(struct keras_call *c)
{
	int axis = (int)keras_int(c, keras_argument(c, 1, "axis"), 0);

	list_operands(c);
	for (size_t i = 0; i < c->in.count; i++)
		c->in.items[i] = keras_insert_axis(c, c->in.items[i], axis);
	return keras_failed(c) ? NULL : keras_concatenate(c, axis);
}

/* TensorFlow lists the sizes of the parts, one of which may be -1, and Keras where they end. */
static struct keras_ints sizes_of_parts(const struct keras_call *c, struct keras_ints given,
					int64_t length)
{
	struct keras_ints sizes = given;
	int64_t rest = length;

	if (!is_named(c, "split")) {
		if (sizes.count == ARRAY_SIZE(sizes.items))
			keras_set_error(c, -E2BIG, "it lists too many parts");
		for (size_t i = 1; i < given.count; i++)
			sizes.items[i] -= given.items[i - 1];
		sizes.items[keras_failed(c) ? 0 : sizes.count++] = -1;
	}
	for (size_t i = 0; i < sizes.count; i++)
		rest -= zdpu_max(sizes.items[i], 0);
	for (size_t i = 0; i < sizes.count; i++)
		sizes.items[i] = sizes.items[i] == -1 ? rest : sizes.items[i];
	return sizes;
}

static struct zdpu_tensor *divide_axis(struct keras_call *c)
{
	struct json_object *how = keras_argument(c, 1, "num_or_size_splits indices_or_sections");
	bool is_even = !json_object_is_type(how, json_type_array);
	struct keras_ints sizes = keras_ints(c, how);
	int64_t count, length;
	int axis;

	if (!first_tensor(c) || c->layer->style == KERAS_GRAPH_OPERATOR)
		return keras_unsupported(c, "its number of parts is not known");
	axis = keras_axis(c, keras_int(c, keras_argument(c, 2, "axis"), 0), c->x->shape.rank);
	length = c->x->shape.dim[axis];
	if (!is_even)
		sizes = sizes_of_parts(c, sizes, length);
	count = is_even ? sizes.items[0] : (int64_t)sizes.count;
	if (count < 1 || count > MAX_PARTS || (is_even && length % count))
		return keras_invalid(c, "it cannot split %" PRId64 " into %" PRId64, length, count);
	if (!keras_results(c, count))
		return NULL;
	for (int64_t i = 0, begin = 0; i < count; i++) {
		int64_t size = is_even ? length / count : sizes.items[i];

		c->out.items[i] = keras_slice(c, c->x, axis, begin, size);
		begin += size;
	}
	return c->out.items[0];
}

static struct zdpu_slice_term read_term(const struct keras_call *c, struct json_object *key)
{
	struct json_object *range = zdpu_json_member(key, "config") ?: key;
	struct zdpu_slice_term term = { ZDPU_SLICE_RANGE };

	if (!key) {
		term.kind = ZDPU_SLICE_NEW_AXIS;
	} else if (keras_is_class(key, "__ellipsis__")) {
		term.kind = ZDPU_SLICE_ELLIPSIS;
	} else if (json_object_object_get_ex(range, "start", NULL)) {
		term.step = keras_int(c, zdpu_json_member(range, "step"), 1);
		term.begin = keras_int(c, zdpu_json_member(range, "start"),
				       term.step < 0 ? INT32_MAX : 0);
		term.end = keras_int(c, zdpu_json_member(range, "stop"),
				     term.step < 0 ? INT32_MIN : INT32_MAX);
	} else if (zdpu_json_count(key) && !keras_is_reference(key)) {
		keras_set_error(c, -ENOTSUP, "a list of indices is not supported");
	} else {
		term = (struct zdpu_slice_term){ ZDPU_SLICE_INDEX, keras_int(c, key, 0) };
	}
	return term;
}

static struct zdpu_tensor *get_item(struct keras_call *c)
{
	struct json_object *key = keras_argument(c, 1, "slice_spec key");
	bool is_list = zdpu_json_count(key) && !keras_is_reference(key);
	struct zdpu_slice_term terms[ZDPU_MAX_SLICE_TERMS];
	size_t count = is_list ? zdpu_json_count(key) : 1;

	if (count > ZDPU_MAX_SLICE_TERMS)
		return keras_invalid(c, "%zu indices, limit %d", count, ZDPU_MAX_SLICE_TERMS);
	for (size_t i = 0; i < count; i++)
		terms[i] = read_term(c, is_list ? zdpu_json_item(key, i) : key);
	return !first_tensor(c) || keras_failed(c) ?
		       NULL :
		       zdpu_import_slice(c->b, c->x, terms, (int)count);
}

static struct zdpu_tensor *move_blocks(struct keras_call *c)
{
	int64_t block = keras_int(c, keras_setting(c, "block_size"), 0);

	KERAS_CHOOSE(c, "data_format", "NHWC");
	return KERAS_EMIT(c, c->op, ZDPU_ATTRS(.count = block), c->x);
}

static struct zdpu_tensor *resize(struct keras_call *c)
{
	struct keras_ints size = keras_ints(c, keras_argument(c, 1, "size"));

	KERAS_CHOOSE(c, "data_format", "channels_last");
	return keras_resize(c, c->x, size.items[0], size.items[1]);
}

const struct keras_rule keras_operator_rules[] = {
	{ "__operators__.add math.add AddV2 Add", binary, ZDPU_OP_ADD, KERAS_ANY_TYPE },
	{ "math.subtract Sub Subtract", binary, ZDPU_OP_SUB, KERAS_ANY_TYPE },
	{ "math.multiply Mul Multiply", binary, ZDPU_OP_MUL, KERAS_ANY_TYPE },
	{ "math.truediv math.divide RealDiv TrueDivide Divide", binary, ZDPU_OP_DIV,
	  KERAS_ANY_TYPE },
	{ "compat.v1.floor_div math.floordiv FloorDiv FloorDivide", floor_divide, ZDPU_OP_DIV,
	  KERAS_ANY_TYPE },
	{ "math.pow Pow Power", binary, ZDPU_OP_POW, KERAS_ANY_TYPE },
	{ "math.maximum Maximum", binary, ZDPU_OP_MAX, KERAS_ANY_TYPE },
	{ "math.minimum Minimum", binary, ZDPU_OP_MIN, KERAS_ANY_TYPE },
	{ "linalg.matmul MatMul Matmul", matmul, .flags = KERAS_ANY_TYPE },
	{ "clip_by_value Clip", clip },
	{ "math.reduce_mean Mean", reduce, ZDPU_OP_REDUCE_MEAN },
	{ "math.reduce_sum Sum", reduce, ZDPU_OP_REDUCE_SUM },
	{ "math.reduce_max Max", reduce, ZDPU_OP_REDUCE_MAX },
	{ "math.reduce_min Min", reduce, ZDPU_OP_REDUCE_MIN },
	{ "math.l2_normalize", l2_normalize },
	{ "math.argmax Argmax", arg_max },
	{ "cast Cast", cast, .flags = KERAS_ANY_TYPE },
	{ "compat.v1.shape shape Shape", shape, .flags = KERAS_ANY_TYPE },
	{ "reshape Reshape", reshape, .flags = KERAS_ANY_TYPE },
	{ "compat.v1.transpose transpose Transpose", transpose, .flags = KERAS_ANY_TYPE },
	{ "expand_dims ExpandDims", expand_dims, .flags = KERAS_ANY_TYPE },
	{ "compat.v1.squeeze squeeze Squeeze", squeeze, .flags = KERAS_ANY_TYPE },
	{ "tile Tile", tile, .flags = KERAS_ANY_TYPE },
	{ "compat.v1.pad pad Pad", pad, .flags = KERAS_ANY_TYPE },
	{ "concat ConcatV2 Concatenate", concat, .flags = KERAS_ANY_TYPE },
	{ "stack Stack", stack, .flags = KERAS_ANY_TYPE },
	{ "split Split", divide_axis, .flags = KERAS_ANY_TYPE },
	{ "__operators__.getitem GetItem", get_item, .flags = KERAS_ANY_TYPE },
	{ "nn.depth_to_space", move_blocks, ZDPU_OP_DEPTH_TO_SPACE },
	{ "nn.space_to_depth", move_blocks, ZDPU_OP_SPACE_TO_DEPTH },
	{ "image.resize Resize", resize },
	{ NULL },
};
