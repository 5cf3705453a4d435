// SPDX-License-Identifier: MIT
/* Element types, shapes and tensors. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ir/graph.h"

static const struct {
	const char *name;
	size_t size;
} dtypes[] = {
	[ZDPU_FLOAT32] = { "float32", 4 }, [ZDPU_FIX8] = { "fix8", 1 },
	[ZDPU_INT8] = { "int8", 1 },	   [ZDPU_UINT8] = { "uint8", 1 },
	[ZDPU_INT16] = { "int16", 2 },	   [ZDPU_UINT16] = { "uint16", 2 },
	[ZDPU_INT32] = { "int32", 4 },	   [ZDPU_UINT32] = { "uint32", 4 },
	[ZDPU_INT64] = { "int64", 8 },	   [ZDPU_UINT64] = { "uint64", 8 },
	[ZDPU_BOOL] = { "bool", 1 },	   [ZDPU_FLOAT16] = { "float16", 2 },
	[ZDPU_FLOAT64] = { "float64", 8 },
};

size_t zdpu_dtype_size(enum zdpu_dtype dtype)
{
	return (size_t)dtype < ARRAY_SIZE(dtypes) ? dtypes[dtype].size : 0;
}

const char *zdpu_dtype_name(enum zdpu_dtype dtype)
{
	return (size_t)dtype < ARRAY_SIZE(dtypes) ? dtypes[dtype].name : NULL;
}

int zdpu_shape_check(const struct zdpu_shape *shape, enum zdpu_dtype dtype, struct zdpu_error *err)
{
	int64_t bytes = zdpu_dtype_size(dtype);

	if (!bytes)
		return zdpu_fail(err, -EINVAL, "unknown element type %d", dtype);
	if (shape->rank < 0 || shape->rank > ZDPU_MAX_RANK)
		return zdpu_fail(err, -E2BIG, "rank %d, limit %d", shape->rank, ZDPU_MAX_RANK);
	for (int i = 0; i < shape->rank; i++) {
		if (shape->dim[i] < 0)
			return zdpu_fail(err, -EINVAL, "shape %s has a negative size",
					 zdpu_shape_text(shape).text);
		/* An empty axis counts as 1, so that the product of any axes is safe to take. */
		if (check_mul_overflow(bytes, zdpu_max(shape->dim[i], 1), &bytes) ||
		    bytes > ZDPU_MAX_TENSOR_BYTES)
			return zdpu_fail(err, -E2BIG,
					 "a %s tensor of %s is over the limit of %" PRId64 " bytes",
					 zdpu_dtype_name(dtype), zdpu_shape_text(shape).text,
					 ZDPU_MAX_TENSOR_BYTES);
	}
	return 0;
}

int64_t zdpu_shape_elements(const struct zdpu_shape *shape)
{
	int64_t elements = 1;

	for (int i = 0; i < shape->rank; i++)
		elements *= shape->dim[i];
	return elements;
}

bool zdpu_shape_equal(const struct zdpu_shape *a, const struct zdpu_shape *b)
{
	return a->rank == b->rank && !memcmp(a->dim, b->dim, a->rank * sizeof(a->dim[0]));
}

struct zdpu_shape_text zdpu_shape_text(const struct zdpu_shape *shape)
{
	struct zdpu_shape_text result = { "scalar" };
	size_t length = 0;

	for (int i = 0; i < shape->rank && i < ZDPU_MAX_RANK; i++)
		length += snprintf(result.text + length, sizeof(result.text) - length, "%s%" PRId64,
				   i ? "x" : "", shape->dim[i]);
	return result;
}

int64_t zdpu_tensor_elements(const struct zdpu_tensor *tensor)
{
	return zdpu_shape_elements(&tensor->shape);
}

size_t zdpu_tensor_bytes(const struct zdpu_tensor *tensor)
{
	return zdpu_tensor_elements(tensor) * zdpu_dtype_size(tensor->dtype);
}

struct zdpu_node *zdpu_sole_user(const struct zdpu_tensor *tensor)
{
	if (!tensor->uses || tensor->uses->next || tensor->output_count)
		return NULL;
	return tensor->uses->node;
}

struct zdpu_tensor *zdpu_tensor_new(struct zdpu_graph *graph, const char *name,
				    enum zdpu_dtype dtype, const struct zdpu_shape *shape,
				    struct zdpu_error *err)
{
	struct zdpu_tensor *tensor;

	if (zdpu_shape_check(shape, dtype, err))
		return NULL;
	tensor = zdpu_arena_alloc(&graph->arena, 1, sizeof(*tensor), err);
	if (!tensor)
		return NULL;
	tensor->name = zdpu_graph_string(graph, name, err);
	if (!tensor->name)
		return NULL;
	tensor->id = graph->tensor_ids++;
	tensor->dtype = dtype;
	tensor->shape.rank = shape->rank;
	memcpy(tensor->shape.dim, shape->dim, shape->rank * sizeof(shape->dim[0]));
	return tensor;
}

struct zdpu_tensor *zdpu_constant_new(struct zdpu_graph *graph, const char *name,
				      enum zdpu_dtype dtype, const struct zdpu_shape *shape,
				      struct zdpu_blob *data, struct zdpu_error *err)
{
	struct zdpu_tensor *tensor = zdpu_tensor_new(graph, name, dtype, shape, err);
	size_t bytes;

	if (!tensor || zdpu_vec_push(&graph->constants, tensor, err))
		return NULL;
	bytes = zdpu_tensor_bytes(tensor);
	graph->given_bytes += (int64_t)bytes;
	if (!data)
		tensor->data = zdpu_blob_new(bytes, err);
	else if (data->size != bytes)
		zdpu_error_set(err, -EINVAL, "constant '%s' has %zu bytes, but %s %s needs %zu",
			       tensor->name, data->size, zdpu_dtype_name(dtype),
			       zdpu_shape_text(shape).text, bytes);
	else if ((uintptr_t)data->data & (zdpu_dtype_size(dtype) - 1))
		tensor->data = zdpu_blob_copy(data->data, bytes, err);
	else
		tensor->data = zdpu_blob_get(data);
	return tensor->data ? tensor : NULL;
}

int64_t zdpu_shape_product(const struct zdpu_shape *shape, int begin, int end)
{
	int64_t product = 1;

	for (int axis = begin; axis < end; axis++)
		product *= shape->dim[axis];
	return product;
}
