// SPDX-License-Identifier: MIT
#include "cpu/element.h"

int64_t zdpu_load_integer(const struct zdpu_tensor *tensor, const void *data, int64_t i)
{
	switch (tensor->dtype) {
	case ZDPU_FIX8:
	case ZDPU_INT8:
		return ((const int8_t *)data)[i];
	case ZDPU_UINT8:
		return ((const uint8_t *)data)[i];
	case ZDPU_BOOL:
		return ((const uint8_t *)data)[i] != 0;
	case ZDPU_INT16:
		return ((const int16_t *)data)[i];
	case ZDPU_UINT16:
		return ((const uint16_t *)data)[i];
	case ZDPU_INT32:
		return ((const int32_t *)data)[i];
	case ZDPU_UINT32:
		return ((const uint32_t *)data)[i];
	default:
		return ((const int64_t *)data)[i];
	}
}

void zdpu_store_integer(const struct zdpu_tensor *tensor, void *data, int64_t i, int64_t value)
{
	switch (zdpu_dtype_size(tensor->dtype)) {
	case sizeof(uint8_t):
		((uint8_t *)data)[i] = tensor->dtype == ZDPU_BOOL ? value != 0 : (uint8_t)value;
		break;
	case sizeof(uint16_t):
		((uint16_t *)data)[i] = (uint16_t)value;
		break;
	case sizeof(uint32_t):
		((uint32_t *)data)[i] = (uint32_t)value;
		break;
	default:
		((int64_t *)data)[i] = value;
	}
}

double zdpu_load_real(const struct zdpu_tensor *tensor, const void *data, int64_t i)
{
	switch (tensor->dtype) {
	case ZDPU_FLOAT32:
		return ((const float *)data)[i];
	case ZDPU_FLOAT64:
		return ((const double *)data)[i];
	case ZDPU_FLOAT16:
		return zdpu_half_to_float(((const uint16_t *)data)[i]);
	case ZDPU_FIX8:
		return zdpu_fix_to_real(((const int8_t *)data)[i], tensor->position);
	case ZDPU_UINT64:
		return (double)((const uint64_t *)data)[i];
	default:
		return (double)zdpu_load_integer(tensor, data, i);
	}
}

static int64_t truncate_real(double value, enum zdpu_dtype dtype)
{
	if (dtype == ZDPU_BOOL)
		return value != 0;
	if (value >= 0x1p63 && dtype == ZDPU_UINT64)
		return value < 0x1p64 ? (int64_t)(uint64_t)value : -1;
	if (value >= 0x1p63)
		return zdpu_dtype_max(dtype);
	if (value <= -0x1p63)
		return zdpu_dtype_min(dtype);
	return isnan(value) ? 0 : (int64_t)value;
}

void zdpu_store_real(const struct zdpu_tensor *tensor, void *data, int64_t i, double value)
{
	switch (tensor->dtype) {
	case ZDPU_FLOAT32:
		((float *)data)[i] = (float)value;
		break;
	case ZDPU_FLOAT64:
		((double *)data)[i] = value;
		break;
	case ZDPU_FLOAT16:
		((uint16_t *)data)[i] = zdpu_half_from_real(value);
		break;
	case ZDPU_FIX8:
		((int8_t *)data)[i] =
			zdpu_fix_from_real(value, tensor->position, ZDPU_ROUND_HALF_UP);
		break;
	default:
		zdpu_store_integer(tensor, data, i, truncate_real(value, tensor->dtype));
	}
}

bool zdpu_index_next(const struct zdpu_shape *shape, unsigned int axes, int64_t *index)
{
	for (int axis = shape->rank - 1; axis >= 0; axis--) {
		if (!(axes >> axis & 1))
			continue;
		if (++index[axis] < shape->dim[axis])
			return true;
		index[axis] = 0;
	}
	return false;
}

void zdpu_index_at(const struct zdpu_shape *shape, int64_t offset, int64_t *index)
{
	for (int axis = shape->rank - 1; axis >= 0; axis--) {
		index[axis] = offset % shape->dim[axis];
		offset /= shape->dim[axis];
	}
}

int64_t zdpu_index_offset(const struct zdpu_shape *shape, const int64_t *index, int rank)
{
	int64_t offset = 0;

	for (int axis = 0; axis < shape->rank; axis++)
		if (shape->dim[axis] != 1)
			offset = offset * shape->dim[axis] + index[rank - shape->rank + axis];
	return offset;
}

struct zdpu_lines zdpu_lines_along(const struct zdpu_shape *shape, int axis)
{
	return (struct zdpu_lines){ zdpu_shape_product(shape, 0, axis), shape->dim[axis],
				    zdpu_shape_product(shape, axis + 1, shape->rank) };
}

bool zdpu_lines_over(const struct zdpu_shape *shape, unsigned int axes, struct zdpu_lines *lines)
{
	int first = axes ? __builtin_ctz(axes) : 0, end = first + __builtin_popcount(axes);

	*lines = (struct zdpu_lines){ zdpu_shape_product(shape, 0, first),
				      zdpu_shape_product(shape, first, end),
				      zdpu_shape_product(shape, end, shape->rank) };
	return axes >> end == 0;
}
