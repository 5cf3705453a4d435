// SPDX-License-Identifier: MIT
/* Which shapes of array an input takes. */
#include "runtime/samples/set.h"

/* A shape without its axes of size 1, which do not affect where an element lies. */
struct extents {
	int count;
	int64_t sizes[ZDPU_MAX_RANK];
};

static struct extents extents_from(int first, const struct zdpu_array *array)
{
	struct extents extents = { 0 };

	for (int axis = first; axis < array->rank; axis++) {
		if (array->shape[axis] != 1)
			extents.sizes[extents.count++] = array->shape[axis];
	}
	return extents;
}

static bool same_extents(struct extents a, struct extents b)
{
	return a.count == b.count && !memcmp(a.sizes, b.sizes, a.count * sizeof(*a.sizes));
}

/* The number of items, or 0 if the shapes do not agree. */
static size_t match(const struct zdpu_array *array, const struct zdpu_array *type)
{
	struct extents whole = extents_from(0, array), slice = extents_from(1, array);
	struct extents input = extents_from(0, type), item = extents_from(1, type);
	size_t batch = zdpu_batch_of(type);

	if (same_extents(whole, input))
		return batch;
	if (same_extents(whole, item))
		return 1;
	if (!array->bytes)
		return 0;
	/* A vector of the wrong length is a mistake, and not a set of single numbers. */
	if (same_extents(slice, item) && (item.count || batch == 1))
		return array->shape[0];
	return same_extents(slice, input) ? array->shape[0] * batch : 0;
}

/* Whether the array would do with the last of its final three axes moved first, or the reverse. */
static bool matches_transposed(const struct zdpu_array *array, const struct zdpu_array *type,
			       bool to_planar)
{
	struct zdpu_array moved = *array;

	if (array->rank < 3)
		return false;
	for (int i = 0, base = array->rank - 3; i < 3; i++)
		moved.shape[base + i] = array->shape[base + (i + (to_planar ? 2 : 1)) % 3];
	return match(&moved, type);
}

static const char *diagnose(const struct zdpu_array *array, const struct zdpu_array *type)
{
	if (!array->bytes)
		return "the array is empty";
	if (matches_transposed(array, type, false))
		return "the array looks like NCHW and the model takes NHWC; use numpy.moveaxis(array, -3, -1)";
	if (matches_transposed(array, type, true))
		return "the array looks like NHWC and the model takes NCHW; use numpy.moveaxis(array, -1, -3)";
	return "arrays are never resized; samples may be stacked along the first axis";
}

int zdpu_count_items(const struct zdpu_array *array, const struct zdpu_array *type, size_t *items,
		     struct zdpu_error *err)
{
	*items = match(array, type);
	if (*items)
		return 0;
	return zdpu_fail(err, -EINVAL, "the array's shape is %s, but the input's is %s\n  %s",
			 zdpu_array_shape_text(array).text, zdpu_array_shape_text(type).text,
			 diagnose(array, type));
}
