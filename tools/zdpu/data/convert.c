// SPDX-License-Identifier: MIT
#include "data/convert.h"

#include <math.h>

#include <zdpu/preprocess.h>
#include <zdpu/zdpu.h>

#include "text.h"

/* A shape without its axes of size 1, which do not affect where an element lies. */
struct extents {
	int count;
	int64_t sizes[ZDPU_MAX_RANK];
};

size_t batch_of(const struct zdpu_array *type)
{
	return type->rank ? MAX(type->shape[0], 1) : 1;
}

size_t item_size(const struct zdpu_array *type)
{
	return type->bytes / zdpu_type_size(type->dtype) / batch_of(type);
}

static struct extents extents_from(int first, int rank, const int64_t *shape)
{
	struct extents extents = { 0 };

	for (int axis = first; axis < rank; axis++) {
		if (shape[axis] != 1)
			extents.sizes[extents.count++] = shape[axis];
	}
	return extents;
}

static bool same_extents(struct extents a, struct extents b)
{
	return a.count == b.count && !memcmp(a.sizes, b.sizes, a.count * sizeof(*a.sizes));
}

/* 0 if the shapes do not agree. */
static size_t match(const struct array *array, const struct zdpu_array *type)
{
	struct extents whole = extents_from(0, array->rank, array->shape);
	struct extents slice = extents_from(1, array->rank, array->shape);
	struct extents input = extents_from(0, type->rank, type->shape);
	struct extents item = extents_from(1, type->rank, type->shape);

	if (same_extents(whole, input))
		return batch_of(type);
	if (same_extents(whole, item))
		return 1;
	/* A vector of the wrong length is a mistake, and not a set of single numbers. */
	if (same_extents(slice, item) && (item.count || batch_of(type) == 1))
		return array->shape[0];
	return same_extents(slice, input) ? array->shape[0] * batch_of(type) : 0;
}

/* Whether the array would do with the last of its final three axes moved first, or the reverse. */
static bool matches_transposed(const struct array *array, const struct zdpu_array *type,
			       bool to_planar)
{
	struct array moved = *array;

	if (array->rank < 3)
		return false;
	for (int i = 0, base = array->rank - 3; i < 3; i++)
		moved.shape[base + i] = array->shape[base + (i + (to_planar ? 2 : 1)) % 3];
	return match(&moved, type);
}

int count_items(const struct array *array, const struct zdpu_array *type, size_t *items,
		struct zdpu_error *err)
{
	static const char *const layouts[] = { "NHWC", "NCHW" };
	static const char *const orders[] = { "-3, -1", "-1, -3" };

	*items = match(array, type);
	if (*items)
		return 0;
	set_error(err, -EINVAL, "the array's shape is %s, but the input's is %s",
		  shape_text(array->rank, array->shape).text,
		  shape_text(type->rank, type->shape).text);
	if (!array->count)
		return advise(err, "the array is empty");
	for (int planar = 0; planar < 2; planar++) {
		if (matches_transposed(array, type, planar))
			return advise(
				err,
				"the array looks like %s and the model takes %s; save numpy.moveaxis(array, %s)",
				layouts[!planar], layouts[planar], orders[planar]);
	}
	return advise(err, "arrays are never resized; samples may be stacked along the first axis");
}

static bool takes_reals(const struct zdpu_array *type)
{
	return dtype_is_float(type->dtype) || type->dtype == ZDPU_FIX8;
}

static bool is_own_type(enum zdpu_dtype from, const struct zdpu_array *type)
{
	return from == (type->dtype == ZDPU_FIX8 ? ZDPU_INT8 : type->dtype);
}

bool is_normalised(enum zdpu_dtype from, const struct zdpu_array *type)
{
	return takes_reals(type) && !dtype_is_float(from) && !is_own_type(from, type);
}

static bool treats_channels_alike(const struct zdpu_preprocess *preprocess)
{
	for (int c = 1; c < ZDPU_MAX_CHANNELS; c++) {
		if (preprocess->mean[c] != preprocess->mean[0] ||
		    preprocess->std[c] != preprocess->std[0])
			return false;
	}
	return !(preprocess->flags & ZDPU_PREPROCESS_BGR);
}

/* Unlike a picture, an array is in the model's layout already, and may hold any integers. */
static int normalise(void *to, enum zdpu_dtype dtype, const struct zdpu_array *type,
		     const struct zdpu_preprocess *preprocess, const struct array *array,
		     size_t first, struct zdpu_error *err)
{
	struct zdpu_frame_shape frame = { .channels = 1 };
	size_t count = item_size(type), step = 1;
	bool swap;

	if (!treats_channels_alike(preprocess) && zdpu_frame_shape(type, preprocess, &frame, err))
		return wrap(err, "cannot find the channels");
	if (frame.layout == ZDPU_LAYOUT_NCHW)
		step = (size_t)frame.height * frame.width;
	swap = preprocess->flags & ZDPU_PREPROCESS_BGR && frame.channels >= 3;

	for (size_t i = 0; i < count; i++) {
		size_t c = (first + i) / step % frame.channels;
		size_t from = swap && c < 3 ? first + i - c * step + (2 - c) * step : first + i;
		float pixel = load_element(array->data, array->dtype, from);

		store_element(to, dtype, i,
			      (pixel * (preprocess->scale ?: 1) - preprocess->mean[c]) /
				      (preprocess->std[c] ?: 1));
	}
	return 0;
}

int convert_item(void *to, enum zdpu_dtype dtype, const struct zdpu_array *type,
		 const struct zdpu_preprocess *preprocess, const struct array *array, size_t index,
		 struct zdpu_error *err)
{
	size_t count = item_size(type), first = index * count, size = zdpu_type_size(dtype);
	bool own = is_own_type(array->dtype, type);
	/* As for a picture: pixels for an int8 input are centred on zero. */
	int offset = array->dtype == ZDPU_UINT8 && dtype == ZDPU_INT8 ? -128 : 0;
	double unit = own ? ldexp(1, -type->position) : 1;

	if (own && dtype == type->dtype) {
		memcpy(to, array->data + first * size, count * size);
		return 0;
	}
	if (is_normalised(array->dtype, type))
		return normalise(to, dtype, type, preprocess, array, first, err);

	for (size_t i = 0; i < count; i++) {
		double value = load_element(array->data, array->dtype, first + i) * unit + offset;

		if (!store_element(to, dtype, i, value))
			return fail(
				err, -EINVAL,
				"the input takes %s, which cannot hold the value %g; give it the integers that the model expects",
				zdpu_type_name(dtype), value);
	}
	return 0;
}
