// SPDX-License-Identifier: MIT
#include "runtime/samples/array.h"

#include <math.h>

#include "cpu/rounding.h"
#include "ir/infer.h"

int zdpu_array_check(const struct zdpu_array *array, struct zdpu_error *err)
{
	size_t bytes = zdpu_type_size(array->dtype);

	if (!bytes || array->rank < 0 || array->rank > ZDPU_MAX_RANK)
		return zdpu_fail(err, -EINVAL, "an array has a known type and at most %d axes",
				 ZDPU_MAX_RANK);
	for (int axis = 0; axis < array->rank; axis++) {
		if (array->shape[axis] < 0 || check_mul_overflow(bytes, array->shape[axis], &bytes))
			return zdpu_fail(err, -EINVAL, "an array cannot have the shape %s",
					 zdpu_array_shape_text(array).text);
	}
	if (bytes != array->bytes || (bytes && !array->data))
		return zdpu_fail(err, -EINVAL, "an array of %s %s needs %zu bytes, but has %zu",
				 zdpu_array_shape_text(array).text, zdpu_type_name(array->dtype),
				 bytes, array->data ? array->bytes : 0);
	return 0;
}

struct zdpu_shape_text zdpu_array_shape_text(const struct zdpu_array *array)
{
	struct zdpu_shape shape = { .rank = array->rank };

	memcpy(shape.dim, array->shape, array->rank * sizeof(*array->shape));
	return zdpu_shape_text(&shape);
}

void zdpu_file_array_fini(struct zdpu_file_array *array)
{
	zdpu_blob_put(array->storage);
	*array = (struct zdpu_file_array){ 0 };
}

#define LOAD(type) (*(type *)memcpy(&(type){ 0 }, bytes + index * sizeof(type), sizeof(type)))

static inline double load(const uint8_t *bytes, enum zdpu_dtype dtype, size_t index)
{
	switch (dtype) {
	case ZDPU_FLOAT32:
		return LOAD(float);
	case ZDPU_FLOAT64:
		return LOAD(double);
	case ZDPU_FLOAT16:
		return zdpu_half_to_float(LOAD(uint16_t));
	case ZDPU_FIX8:
	case ZDPU_INT8:
		return LOAD(int8_t);
	case ZDPU_INT16:
		return LOAD(int16_t);
	case ZDPU_UINT16:
		return LOAD(uint16_t);
	case ZDPU_INT32:
		return LOAD(int32_t);
	case ZDPU_UINT32:
		return LOAD(uint32_t);
	case ZDPU_INT64:
		return (double)LOAD(int64_t);
	case ZDPU_UINT64:
		return (double)LOAD(uint64_t);
	default:
		return bytes[index];
	}
}

double zdpu_array_value(const struct zdpu_array *array, size_t index)
{
	double value = load(array->data, array->dtype, index);

	return array->dtype == ZDPU_FIX8 ? ldexp(value, -array->position) : value;
}

/* Inlined with a constant @dtype, so that the loop has no choice to make. */
static inline void load_all(const void *data, enum zdpu_dtype dtype, size_t first, size_t count,
			    float *restrict to)
{
	for (size_t i = 0; i < count; i++)
		to[i] = (float)load(data, dtype, first + i);
}

void zdpu_array_to_floats(const struct zdpu_array *array, size_t first, size_t count, float *to)
{
	if (array->dtype == ZDPU_FLOAT32) {
		memcpy(to, (const char *)array->data + first * sizeof(*to), count * sizeof(*to));
	} else if (array->dtype == ZDPU_UINT8) {
		load_all(array->data, ZDPU_UINT8, first, count, to);
	} else if (array->dtype == ZDPU_FLOAT64) {
		load_all(array->data, ZDPU_FLOAT64, first, count, to);
	} else {
		for (size_t i = 0; i < count; i++)
			to[i] = (float)zdpu_array_value(array, first + i);
	}
}

static bool store_integer(void *data, enum zdpu_dtype dtype, size_t index, double value)
{
	bool is_signed = zdpu_dtype_min(dtype) < 0;
	size_t size = zdpu_dtype_size(dtype);
	double end = dtype == ZDPU_BOOL ? 2 : ldexp(1, 8 * (int)size - is_signed);
	uint64_t bits;

	if (value != trunc(value) || value >= end || value < (is_signed ? -end : 0))
		return false;
	bits = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
	if (size == 1)
		((uint8_t *)data)[index] = bits;
	else if (size == 2)
		((uint16_t *)data)[index] = bits;
	else if (size == 4)
		((uint32_t *)data)[index] = bits;
	else
		((uint64_t *)data)[index] = bits;
	return true;
}

bool zdpu_element_store(void *data, enum zdpu_dtype dtype, size_t index, double value)
{
	if (dtype == ZDPU_FLOAT32)
		((float *)data)[index] = (float)value;
	else if (dtype == ZDPU_FLOAT64)
		((double *)data)[index] = value;
	else if (dtype == ZDPU_FLOAT16)
		((uint16_t *)data)[index] = zdpu_half_from_real(value);
	else
		return store_integer(data, dtype, index, value);
	return true;
}
