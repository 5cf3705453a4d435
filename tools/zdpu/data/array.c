// SPDX-License-Identifier: MIT
/* The elements of arrays, of any type. */
#include "data/array.h"

#include <math.h>

#include <zdpu/zdpu.h>

void array_fini(struct array *array)
{
	free(array->owned);
	*array = (struct array){ 0 };
}

bool dtype_is_float(enum zdpu_dtype dtype)
{
	return dtype == ZDPU_FLOAT32 || dtype == ZDPU_FLOAT16 || dtype == ZDPU_FLOAT64;
}

static double half_to_double(uint16_t half)
{
	int exponent = half >> 10 & 31, fraction = half & 1023;
	double value;

	if (exponent == 31)
		value = fraction ? NAN : INFINITY;
	else
		value = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
	return half & 0x8000 ? -value : value;
}

static uint16_t double_to_half(double value)
{
	uint16_t sign = signbit(value) ? 0x8000 : 0;
	int exponent;

	if (!(fabs(value) < 65520))
		return sign | (isnan(value) ? 0x7e00 : 0x7c00);
	exponent = value ? MAX(ilogb(value), -14) : -14;
	/* The leading bit of the fraction, or a carry out of it, adds itself to the exponent. */
	return sign | (((exponent + 14) << 10) + (int)rint(ldexp(fabs(value), 10 - exponent)));
}

#define LOAD(type) (*(type *)memcpy(&(type){ 0 }, bytes + index * sizeof(type), sizeof(type)))

double load_element(const void *data, enum zdpu_dtype dtype, size_t index)
{
	const uint8_t *bytes = data;

	switch (dtype) {
	case ZDPU_FLOAT32:
		return LOAD(float);
	case ZDPU_FLOAT64:
		return LOAD(double);
	case ZDPU_FLOAT16:
		return half_to_double(LOAD(uint16_t));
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
		return LOAD(int64_t);
	case ZDPU_UINT64:
		return LOAD(uint64_t);
	default:
		return bytes[index];
	}
}

#define STORE(type, value) memcpy(bytes, &(type){ value }, sizeof(type))

static bool store_integer(void *bytes, enum zdpu_dtype dtype, double value)
{
	bool is_signed = dtype == ZDPU_FIX8 || dtype == ZDPU_INT8 || dtype == ZDPU_INT16 ||
			 dtype == ZDPU_INT32 || dtype == ZDPU_INT64;
	size_t size = zdpu_type_size(dtype);
	double end = dtype == ZDPU_BOOL ? 2 : ldexp(1, 8 * size - is_signed);
	uint64_t bits;

	if (value != trunc(value) || value >= end || value < (is_signed ? -end : 0))
		return false;
	bits = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
	if (size == 1)
		STORE(uint8_t, bits);
	else if (size == 2)
		STORE(uint16_t, bits);
	else if (size == 4)
		STORE(uint32_t, bits);
	else
		STORE(uint64_t, bits);
	return true;
}

bool store_element(void *data, enum zdpu_dtype dtype, size_t index, double value)
{
	if (dtype == ZDPU_FLOAT32)
		((float *)data)[index] = value;
	else if (dtype == ZDPU_FLOAT64)
		((double *)data)[index] = value;
	else if (dtype == ZDPU_FLOAT16)
		((uint16_t *)data)[index] = double_to_half(value);
	else
		return store_integer((uint8_t *)data + index * zdpu_type_size(dtype), dtype, value);
	return true;
}
