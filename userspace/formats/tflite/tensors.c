// SPDX-License-Identifier: MIT
/* TFLite's tensors: their types, constants and quantization, and the ends of the model. */
#include "formats/tflite/model.h"

/* Fields of the schema's tables. */
enum {
	TENSOR_SHAPE,
	TENSOR_TYPE,
	TENSOR_BUFFER,
	TENSOR_NAME,
	TENSOR_QUANTIZATION,
	TENSOR_IS_VARIABLE,
	TENSOR_SPARSITY,
	TENSOR_SIGNATURE
};
enum {
	BUFFER_DATA,
	BUFFER_OFFSET,
	BUFFER_SIZE
};
enum {
	QUANTIZATION_SCALE = 2,
	QUANTIZATION_ZERO,
	QUANTIZATION_DETAILS,
	QUANTIZATION_AXIS = 6
};

#define TYPE_INT4 17

static const struct {
	int code;
	enum zdpu_dtype dtype;
} types[] = {
	{ 0, ZDPU_FLOAT32 },	  { 1, ZDPU_FLOAT16 }, { 2, ZDPU_INT32 },   { 3, ZDPU_UINT8 },
	{ 4, ZDPU_INT64 },	  { 6, ZDPU_BOOL },    { 7, ZDPU_INT16 },   { 9, ZDPU_INT8 },
	{ 10, ZDPU_FLOAT64 },	  { 12, ZDPU_UINT64 }, { 15, ZDPU_UINT32 }, { 16, ZDPU_UINT16 },
	{ TYPE_INT4, ZDPU_INT8 },
};

const char *zdpu_tflite_name(struct zdpu_tflite *t, size_t index)
{
	const char *name = zdpu_fb_string(zdpu_fb_table_at(t->tensors, index), TENSOR_NAME);

	return *name ? name : zdpu_arena_printf(&t->arena, t->b.err, "tensor%zu", index);
}

static int blame_tensor(struct zdpu_tflite *t, size_t index)
{
	return zdpu_wrap(t->b.err, "tensor '%s'",
			 zdpu_fb_string(zdpu_fb_table_at(t->tensors, index), TENSOR_NAME));
}

int zdpu_tflite_read_dims(struct zdpu_fb_vector dims, struct zdpu_shape *shape,
			  struct zdpu_error *err)
{
	if (dims.count > ZDPU_MAX_RANK)
		return zdpu_fail(err, -E2BIG, "rank %zu, limit %d", dims.count, ZDPU_MAX_RANK);
	*shape = (struct zdpu_shape){ (int)dims.count };
	for (size_t i = 0; i < dims.count; i++)
		shape->dim[i] = zdpu_fb_integer_at(dims, i);
	return 0;
}

int zdpu_tflite_type(struct zdpu_tflite *t, size_t index, struct zdpu_type *type)
{
	struct zdpu_fb_table tensor = zdpu_fb_table_at(t->tensors, index);
	int code = zdpu_fb_byte(tensor, TENSOR_TYPE);

	*type = (struct zdpu_type){ 0 };
	if (zdpu_tflite_read_dims(zdpu_fb_vector(tensor, TENSOR_SHAPE, sizeof(int32_t)),
				  &type->shape, t->b.err))
		return blame_tensor(t, index);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (types[i].code == code) {
			type->dtype = types[i].dtype;
			return 0;
		}
	}
	zdpu_error_set(t->b.err, -ENOTSUP, "TFLite element type %d is not supported", code);
	return blame_tensor(t, index);
}

static struct zdpu_fb_table quantization_of(struct zdpu_tflite *t, size_t index)
{
	return zdpu_fb_table(zdpu_fb_table_at(t->tensors, index), TENSOR_QUANTIZATION);
}

static struct zdpu_fb_vector scales_of(struct zdpu_tflite *t, size_t index)
{
	return zdpu_fb_vector(quantization_of(t, index), QUANTIZATION_SCALE, sizeof(float));
}

static struct zdpu_fb_vector zero_points_of(struct zdpu_tflite *t, size_t index)
{
	return zdpu_fb_vector(quantization_of(t, index), QUANTIZATION_ZERO, sizeof(int64_t));
}

/* Old converters left scales on shapes and indices, and a scale of 0 stands for none. */
static bool is_quantized(struct zdpu_tflite *t, size_t index, enum zdpu_dtype dtype)
{
	struct zdpu_fb_vector scales = scales_of(t, index);

	if (!zdpu_dtype_is(dtype, ZDPU_TYPES_INTEGER) || zdpu_dtype_size(dtype) > sizeof(int16_t))
		return false;
	return scales.count > 1 || (scales.count && zdpu_fb_float_at(scales, 0) != 0);
}

struct zdpu_tflite_grid zdpu_tflite_grid(struct zdpu_tflite *t, size_t index)
{
	int code = zdpu_fb_byte(zdpu_fb_table_at(t->tensors, index), TENSOR_TYPE);
	struct zdpu_fb_vector scales = scales_of(t, index), zeros = zero_points_of(t, index);
	struct zdpu_tflite_grid grid = { ZDPU_FLOAT32 };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (types[i].code == code)
			grid.dtype = types[i].dtype;
	if (!is_quantized(t, index, grid.dtype))
		return grid;
	grid.channels = scales.count;
	grid.scale = zdpu_fb_float_at(scales, 0);
	if (zeros.count)
		grid.zero = zdpu_clamp(zdpu_fb_integer_at(zeros, 0), INT32_MIN, INT32_MAX);
	return grid;
}

bool zdpu_tflite_is_variable(struct zdpu_tflite *t, size_t index)
{
	return zdpu_fb_byte(zdpu_fb_table_at(t->tensors, index), TENSOR_IS_VARIABLE);
}

bool zdpu_tflite_is_real(struct zdpu_tflite *t, size_t index, enum zdpu_dtype dtype)
{
	return dtype == ZDPU_FLOAT16 || is_quantized(t, index, dtype);
}

static struct zdpu_tensor *read_scales(struct zdpu_tflite *t, struct zdpu_fb_vector scales,
				       double factor)
{
	struct zdpu_tensor *result =
		zdpu_emit_constant(&t->b, ZDPU_FLOAT32, ZDPU_SHAPE(scales.count), NULL);

	for (size_t i = 0; result && i < scales.count; i++) {
		float scale = (float)(zdpu_fb_float_at(scales, i) * factor);

		if (!isfinite(scale) || scale < 0) {
			zdpu_error_set(t->b.err, -EINVAL, "a scale of %g is not valid", scale);
			return NULL;
		}
		zdpu_store_real(result, result->data->data, i, scale);
	}
	return result;
}

static struct zdpu_tensor *read_zero_points(struct zdpu_tflite *t, struct zdpu_fb_vector zeros,
					    enum zdpu_dtype dtype)
{
	struct zdpu_tensor *result =
		zdpu_emit_constant(&t->b, dtype, ZDPU_SHAPE(zeros.count), NULL);

	for (size_t i = 0; result && i < zeros.count; i++) {
		int64_t zero = zdpu_fb_integer_at(zeros, i);

		if (zero < zdpu_dtype_min(dtype) || zero > zdpu_dtype_max(dtype)) {
			zdpu_error_set(t->b.err, -EINVAL,
				       "a zero point of %" PRId64 " is outside %s", zero,
				       zdpu_dtype_name(dtype));
			return NULL;
		}
		zdpu_store_integer(result, result->data->data, i, zero);
	}
	return result;
}

/* The parameters of a tensor, or those that a kernel uses in their place. */
struct parameters {
	struct zdpu_fb_table table;
	struct zdpu_fb_vector scales, zeros;
	double factor; /* of the scales */
};

static struct parameters parameters_of(struct zdpu_tflite *t, size_t index)
{
	return (struct parameters){ quantization_of(t, index), scales_of(t, index),
				    zero_points_of(t, index), 1 };
}

/* Applies one of the three operators of linear quantization, for a tensor stored as @dtype. */
static struct zdpu_tensor *linear(struct zdpu_tflite *t, enum zdpu_op op, struct parameters p,
				  enum zdpu_dtype dtype, struct zdpu_tensor *x)
{
	struct zdpu_attrs attrs = { .rounding =
					    op == ZDPU_OP_FAKE_QUANT ? ZDPU_ROUND_HALF_AWAY : 0 };
	struct zdpu_tensor *scale, *zero;

	if (!x)
		return NULL;
	if (zdpu_fb_byte(p.table, QUANTIZATION_DETAILS)) {
		zdpu_error_set(t->b.err, -ENOTSUP,
			       "only quantization by tensor or by channel is supported");
		return NULL;
	}
	if (p.scales.count > 1 && x->shape.rank > 1)
		attrs.axis = zdpu_fb_int(p.table, QUANTIZATION_AXIS);
	scale = read_scales(t, p.scales, p.factor);
	if (!scale)
		return NULL;
	zero = p.zeros.count ? read_zero_points(t, p.zeros, dtype) :
			       zdpu_emit_constant(&t->b, dtype, scale->shape, NULL);
	return zdpu_fold(&t->b, ZDPU_EMIT(&t->b, op, &attrs, x, scale, zero));
}

static struct zdpu_tensor *dequantize(struct zdpu_tflite *t, struct parameters p,
				      struct zdpu_tensor *levels)
{
	if (!levels)
		return NULL;
	return linear(t, ZDPU_OP_FAKE_QUANT, p, levels->dtype,
		      linear(t, ZDPU_OP_DEQUANTIZE_LINEAR, p, levels->dtype, levels));
}

/* From what a constant or an input holds to its real value. */
static struct zdpu_tensor *real_value(struct zdpu_tflite *t, size_t index, struct zdpu_tensor *x)
{
	if (x && x->dtype == ZDPU_FLOAT16)
		return zdpu_tflite_cast(&t->b, x, ZDPU_FLOAT32);
	if (!x || !is_quantized(t, index, x->dtype))
		return x;
	return dequantize(t, parameters_of(t, index), x);
}

/* Large models keep their data after the FlatBuffer, and then give offsets above 1. */
static struct zdpu_blob *stored_bytes(struct zdpu_tflite *t, struct zdpu_fb_table tensor)
{
	uint32_t number = zdpu_fb_int(tensor, TENSOR_BUFFER);
	struct zdpu_fb_table buffer =
		number ? zdpu_fb_table_at(t->buffers, number) : (struct zdpu_fb_table){ &t->file };
	struct zdpu_fb_vector data = zdpu_fb_vector(buffer, BUFFER_DATA, 1);
	uint64_t offset = zdpu_fb_integer(buffer, BUFFER_OFFSET, sizeof(offset), 0);
	uint64_t size = zdpu_fb_integer(buffer, BUFFER_SIZE, sizeof(size), 0);

	if (offset <= 1)
		return zdpu_blob_slice(t->blob, data.at, data.count, t->b.err);
	if (offset > t->file.size || size > t->file.size - offset)
		t->file.damaged = true;
	return zdpu_blob_slice(t->blob, offset, size, t->b.err);
}

static struct zdpu_blob *unpack_nibbles(const struct zdpu_blob *packed, size_t count,
					struct zdpu_error *err)
{
	const uint8_t *from = packed->data;
	struct zdpu_blob *bytes;

	if (packed->size != (count + 1) / 2) {
		zdpu_error_set(err, -EINVAL, "%zu bytes do not hold %zu values of 4 bits",
			       packed->size, count);
		return NULL;
	}
	bytes = zdpu_blob_new(count, err);
	for (size_t i = 0; bytes && i < count; i++)
		((int8_t *)bytes->data)[i] = (int8_t)((from[i / 2] >> i % 2 * 4 & 0xf) ^ 8) - 8;
	return bytes;
}

static struct zdpu_blob *dense_bytes(struct zdpu_fb_table tensor, const struct zdpu_type *type,
				     struct zdpu_blob *stored, struct zdpu_error *err)
{
	struct zdpu_fb_table sparsity = zdpu_fb_table(tensor, TENSOR_SPARSITY);

	if (zdpu_shape_check(&type->shape, type->dtype, err))
		return NULL;
	if (!stored->size && zdpu_shape_elements(&type->shape) && !sparsity.at) {
		zdpu_error_set(
			err, -EINVAL,
			zdpu_fb_byte(tensor, TENSOR_IS_VARIABLE) ?
				"it is a variable, and a model cannot keep state between runs" :
				"it is read before anything has written it");
		return NULL;
	}
	if (zdpu_fb_byte(tensor, TENSOR_TYPE) == TYPE_INT4)
		return unpack_nibbles(stored, zdpu_shape_elements(&type->shape), err);
	return sparsity.at ? zdpu_tflite_densify(sparsity, type, stored, err) :
			     zdpu_blob_get(stored);
}

static struct zdpu_tensor *load_constant(struct zdpu_tflite *t, size_t index,
					 const struct zdpu_type *type)
{
	struct zdpu_fb_table tensor = zdpu_fb_table_at(t->tensors, index);
	struct zdpu_blob *stored = stored_bytes(t, tensor);
	struct zdpu_blob *dense = stored ? dense_bytes(tensor, type, stored, t->b.err) : NULL;
	struct zdpu_tensor *constant = NULL;

	if (dense)
		constant = zdpu_constant_new(t->b.graph, zdpu_fb_string(tensor, TENSOR_NAME),
					     type->dtype, &type->shape, dense, t->b.err);
	zdpu_blob_put(dense);
	zdpu_blob_put(stored);
	return constant;
}

/* Fills in t->stored for a constant. */
static int load(struct zdpu_tflite *t, size_t index)
{
	struct zdpu_type type;

	if (t->values[index] || t->stored[index])
		return 0;
	if (zdpu_tflite_type(t, index, &type))
		return t->b.err->code;
	t->stored[index] = load_constant(t, index, &type);
	return t->stored[index] ? 0 : blame_tensor(t, index);
}

static struct zdpu_tensor *blame_unless(struct zdpu_tflite *t, size_t index, struct zdpu_tensor *x)
{
	if (!x)
		blame_tensor(t, index);
	return x;
}

struct zdpu_tensor *zdpu_tflite_read(struct zdpu_tflite *t, size_t index)
{
	if (!t->values[index] && !load(t, index))
		t->values[index] = blame_unless(t, index, real_value(t, index, t->stored[index]));
	return t->values[index];
}

static bool is_symmetric(struct zdpu_fb_vector zeros, enum zdpu_dtype dtype)
{
	for (size_t i = 0; i < zeros.count; i++)
		if (zdpu_fb_integer_at(zeros, i))
			return false;
	return dtype != ZDPU_UINT8;
}

struct zdpu_tensor *zdpu_tflite_read_symmetric(struct zdpu_tflite *t, size_t index)
{
	struct parameters p = parameters_of(t, index);
	struct zdpu_tensor *x;

	if (load(t, index))
		return NULL;
	x = t->stored[index];
	if (!x || !is_quantized(t, index, x->dtype) || is_symmetric(p.zeros, x->dtype))
		return zdpu_tflite_read(t, index);
	p.zeros.count = 0;
	if (x->dtype == ZDPU_UINT8)
		x = zdpu_tflite_cast(&t->b, x, ZDPU_INT8);
	return blame_unless(t, index, dequantize(t, p, x));
}

struct zdpu_tensor *zdpu_tflite_read_bias(struct zdpu_tflite *t, size_t index, size_t data,
					  size_t weights)
{
	struct parameters p = parameters_of(t, weights);
	struct zdpu_tensor *x;

	if (load(t, index))
		return NULL;
	x = t->stored[index] ?: t->values[index];
	if (!zdpu_tensor_elements(x))
		return x;
	p.factor = zdpu_tflite_grid(t, data).scale;
	p.zeros.count = 0;
	x = zdpu_fold_reshape(&t->b, x, ZDPU_SHAPE(zdpu_tensor_elements(x)));
	return blame_unless(t, index, dequantize(t, p, x));
}

struct zdpu_tensor *zdpu_tflite_levels(struct zdpu_tflite *t, size_t index, struct zdpu_tensor *x)
{
	struct zdpu_tflite_grid grid = zdpu_tflite_grid(t, index);

	if (!x || !grid.channels)
		return x;
	if (x == t->values[index] && t->stored[index])
		return t->stored[index];
	return linear(t, ZDPU_OP_QUANTIZE_LINEAR, parameters_of(t, index), grid.dtype, x);
}

struct zdpu_tensor *zdpu_tflite_quantized(struct zdpu_tflite *t, size_t index,
					  struct zdpu_tensor *x)
{
	enum zdpu_dtype dtype = zdpu_tflite_grid(t, index).dtype;

	if (x && zdpu_is_integral(x))
		return dequantize(t, parameters_of(t, index), zdpu_tflite_cast(&t->b, x, dtype));
	return linear(t, ZDPU_OP_FAKE_QUANT, parameters_of(t, index), dtype, x);
}

struct zdpu_tensor *zdpu_tflite_write(struct zdpu_tflite *t, size_t index, struct zdpu_tensor *x)
{
	struct zdpu_type type;

	if (zdpu_tflite_type(t, index, &type))
		return NULL;
	if (t->values[index] || t->stored[index]) {
		zdpu_error_set(t->b.err, -EINVAL, "it is written twice");
		x = NULL;
	} else if (is_quantized(t, index, type.dtype)) {
		x = zdpu_tflite_quantized(t, index, x);
	} else {
		/* Indices are int64 in the graph, and of any width in the file. */
		x = zdpu_tflite_cast(&t->b, x,
				     type.dtype == ZDPU_FLOAT16 ? ZDPU_FLOAT32 : type.dtype);
	}
	t->values[index] = blame_unless(t, index, x);
	return x;
}

int zdpu_tflite_add_input(struct zdpu_tflite *t, const struct zdpu_tflite_port *port)
{
	size_t index = port->tensor;
	struct zdpu_fb_vector signature = zdpu_fb_vector(zdpu_fb_table_at(t->tensors, index),
							 TENSOR_SIGNATURE, sizeof(int32_t));
	const char *name = port->name;
	struct zdpu_error *err = t->b.err;
	struct zdpu_type type;

	if (zdpu_tflite_type(t, index, &type))
		return err->code;
	if (t->values[index])
		return zdpu_fail(err, -EINVAL, "input '%s' is listed twice", name);
	/* A free size also has the last value that it was given, which serves unless it is 1. */
	for (size_t i = 0; i < signature.count && i < type.shape.rank; i++)
		if (zdpu_fb_integer_at(signature, i) < 0 &&
		    (type.shape.dim[i] == 1 || t->options->shape_count))
			type.shape.dim[i] = -1;
	if (zdpu_import_fix_shape(t->options, name, t->inputs.count, &type.shape, err))
		return err->code;
	t->b.name = zdpu_graph_string(t->b.graph, name, err);
	if (!t->b.name)
		return -ENOMEM;
	t->stored[index] = zdpu_graph_add_input(t->b.graph, name, type.dtype, &type.shape, err);
	t->values[index] = real_value(t, index, t->stored[index]);
	return t->values[index] ? 0 : blame_tensor(t, index);
}

int zdpu_tflite_add_output(struct zdpu_tflite *t, const struct zdpu_tflite_port *port)
{
	const char *name = port->name;
	size_t index = port->tensor;
	struct zdpu_tensor *x = zdpu_tflite_read(t, index);
	struct zdpu_type type;

	if (!x || zdpu_tflite_type(t, index, &type))
		return t->b.err->code;
	t->b.name = zdpu_graph_string(t->b.graph, name, t->b.err);
	if (!t->b.name)
		return -ENOMEM;
	if (is_quantized(t, index, type.dtype))
		x = linear(t, ZDPU_OP_QUANTIZE_LINEAR, parameters_of(t, index), type.dtype, x);
	else
		x = zdpu_tflite_cast(&t->b, x, type.dtype);
	return x ? zdpu_graph_add_output(t->b.graph, name, x, t->b.err) : blame_tensor(t, index);
}
