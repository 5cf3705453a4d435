// SPDX-License-Identifier: MIT
/* ONNX's element types, and its constants wherever their bytes are kept. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "cpu/rounding.h"
#include "formats/onnx/reader.h"

#define LOCATION_EXTERNAL 1

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw data is taken as it is");

static const enum zdpu_onnx_type onnx_types[] = {
	[ZDPU_FLOAT32] = ZDPU_ONNX_FLOAT,  [ZDPU_FIX8] = ZDPU_ONNX_INT8,
	[ZDPU_INT8] = ZDPU_ONNX_INT8,	   [ZDPU_UINT8] = ZDPU_ONNX_UINT8,
	[ZDPU_INT16] = ZDPU_ONNX_INT16,	   [ZDPU_UINT16] = ZDPU_ONNX_UINT16,
	[ZDPU_INT32] = ZDPU_ONNX_INT32,	   [ZDPU_UINT32] = ZDPU_ONNX_UINT32,
	[ZDPU_INT64] = ZDPU_ONNX_INT64,	   [ZDPU_UINT64] = ZDPU_ONNX_UINT64,
	[ZDPU_BOOL] = ZDPU_ONNX_BOOL,	   [ZDPU_FLOAT16] = ZDPU_ONNX_FLOAT16,
	[ZDPU_FLOAT64] = ZDPU_ONNX_DOUBLE,
};

enum zdpu_onnx_type zdpu_onnx_type_of(enum zdpu_dtype dtype)
{
	return onnx_types[dtype];
}

int onnx_dtype(int64_t type, enum zdpu_dtype *dtype, struct zdpu_error *err)
{
	static const char *const others[] = {
		[0] = "undefined",
		[ZDPU_ONNX_STRING] = "string",
		[14] = "complex64",
		"complex128",
		"bfloat16",
		"float8",
		"float8",
		"float8",
		"float8",
		"uint4",
		"int4",
		"float4",
		"float8",
		"uint2",
		"int2",
	};

	for (size_t i = 0; i < ARRAY_SIZE(onnx_types); i++) {
		if (i != ZDPU_FIX8 && onnx_types[i] == type) {
			*dtype = i;
			return 0;
		}
	}
	return zdpu_fail(err, -ENOTSUP, "element type %" PRId64 " (%s) is not supported", type,
			 (uint64_t)type < ARRAY_SIZE(others) ? others[type] : "unknown");
}

enum zdpu_dtype onnx_working_dtype(enum zdpu_dtype dtype)
{
	return zdpu_dtype_is(dtype, ZDPU_TYPES_FLOAT) ? ZDPU_FLOAT32 : dtype;
}

static int check_rank(size_t rank, struct zdpu_error *err)
{
	if (rank > ZDPU_MAX_RANK)
		return zdpu_fail(err, -E2BIG, "rank %zu, limit %d", rank, ZDPU_MAX_RANK);
	return 0;
}

int onnx_declared_type(const Zdpu__Onnx__ValueInfo *info, struct zdpu_type *type,
		       struct zdpu_error *err)
{
	const Zdpu__Onnx__TensorType *tensor = info->type ? info->type->tensor_type : NULL;

	*type = (struct zdpu_type){ .shape.rank = -1 };
	if (!tensor)
		return zdpu_fail(err, -ENOTSUP, "only tensors are supported");
	if (onnx_dtype(tensor->elem_type, &type->dtype, err))
		return err->code;
	if (!tensor->shape)
		return 0;
	if (check_rank(tensor->shape->n_dim, err))
		return err->code;
	type->shape.rank = (int)tensor->shape->n_dim;
	for (int i = 0; i < type->shape.rank; i++) {
		const Zdpu__Onnx__Dimension *dim = tensor->shape->dim[i];

		type->shape.dim[i] = dim->has_dim_value ? zdpu_max(dim->dim_value, -1) : -1;
	}
	return 0;
}

/* The folder of @path with its links resolved and a slash at its end. */
static int resolve_folder(const char *path, char folder[PATH_MAX], struct zdpu_error *err)
{
	const char *slash = strrchr(path, '/');
	char given[PATH_MAX];
	size_t length;

	snprintf(given, sizeof(given), "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
	if (!realpath(given, folder))
		return zdpu_fail_errno(err, "%s", path);
	length = strlen(folder);
	if (length > 1)
		snprintf(folder + length, PATH_MAX - length, "/");
	return 0;
}

static bool climbs(const char *location)
{
	for (const char *dots = location; (dots = strstr(dots, "..")); dots++)
		if ((dots == location || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
			return true;
	return false;
}

static int outside_folder(const char *location, struct zdpu_error *err)
{
	return zdpu_fail(
		err, -EACCES,
		"external data '%s' lies outside the model's folder; put it beside the model",
		location);
}

/* Download caches keep a model and its data side by side, and hand out links to both. */
static bool lies_beside_target(const char *model, const char *path)
{
	char target[PATH_MAX];

	return realpath(model, target) && !strncmp(path, target, strrchr(target, '/') + 1 - target);
}

/* A model from a stranger must not be able to read our other files into its weights. */
static int resolve_external(const char *model, const char *location, char path[PATH_MAX],
			    struct zdpu_error *err)
{
	char folder[PATH_MAX], joined[2 * PATH_MAX];

	if (!model)
		return zdpu_fail(err, -EINVAL, "external data '%s' needs the model to be a file",
				 location);
	if (*location == '/' || climbs(location))
		return outside_folder(location, err);
	if (resolve_folder(model, folder, err))
		return err->code;
	snprintf(joined, sizeof(joined), "%s%s", folder, location);
	if (!realpath(joined, path))
		return zdpu_fail_errno(err, "external data '%s'", joined);
	if (strncmp(path, folder, strlen(folder)) && !lies_beside_target(model, path))
		return outside_folder(location, err);
	return 0;
}

/* The reader holds the reference. */
static struct zdpu_blob *map_external(struct onnx_reader *r, const char *location)
{
	struct zdpu_error *err = r->b.err;
	char path[PATH_MAX];

	if (r->external && !strcmp(location, r->external_name))
		return r->external;
	if (resolve_external(r->options->path, location, path, err))
		return NULL;
	if (r->options->external_files &&
	    zdpu_strings_add(r->options->external_files, path, strlen(path), err))
		return NULL;
	r->external_name = zdpu_arena_printf(&r->arena, err, "%s", location);
	zdpu_blob_put(r->external);
	r->external = r->external_name ? zdpu_blob_map(path, err) : NULL;
	return r->external;
}

static const char *external_entry(const Zdpu__Onnx__Tensor *proto, const char *key)
{
	for (size_t i = 0; i < proto->n_external_data; i++)
		if (!strcmp(proto->external_data[i]->key ?: "", key))
			return proto->external_data[i]->value;
	return NULL;
}

/* Leaves @value alone if there is no such entry. */
static int external_number(const Zdpu__Onnx__Tensor *proto, const char *key, uint64_t *value,
			   struct zdpu_error *err)
{
	const char *text = external_entry(proto, key);
	char *end;

	if (!text)
		return 0;
	*value = strtoull(text, &end, 10);
	if (end == text || *end)
		return zdpu_fail(err, -EINVAL, "the %s of its external data is '%s'", key, text);
	return 0;
}

static struct zdpu_blob *wrong_size(uint64_t size, size_t needed, const char *unit,
				    struct zdpu_error *err)
{
	zdpu_error_set(err, -EINVAL, "it has %" PRIu64 " %s, but its shape needs %zu", size, unit,
		       needed);
	return NULL;
}

static struct zdpu_blob *external_bytes(struct onnx_reader *r, const Zdpu__Onnx__Tensor *proto,
					size_t size)
{
	const char *location = external_entry(proto, "location") ?: "";
	struct zdpu_error *err = r->b.err;
	uint64_t offset = 0, length = size;

	if (external_number(proto, "offset", &offset, err) ||
	    external_number(proto, "length", &length, err) || !map_external(r, location))
		return NULL;
	if (length != size)
		return wrong_size(length, size, "bytes", err);
	if (offset > r->external->size || size > r->external->size - offset) {
		zdpu_error_set(
			err, -EINVAL,
			"external data '%s' is cut off: it has %zu bytes, and %zu are needed from %" PRIu64,
			location, r->external->size, size, offset);
		return NULL;
	}
	return zdpu_blob_slice(r->external, offset, size, err);
}

/* The lists hold narrow types in wider numbers, whose low bytes are the value. */
static struct zdpu_blob *listed_bytes(const Zdpu__Onnx__Tensor *proto, enum zdpu_dtype dtype,
				      size_t elements, struct zdpu_error *err)
{
	size_t size = zdpu_dtype_size(dtype), count = proto->n_int32_data, stride = size;
	const void *list = proto->int32_data;
	struct zdpu_blob *blob;

	if (dtype == ZDPU_FLOAT32) {
		list = proto->float_data;
		count = proto->n_float_data;
	} else if (dtype == ZDPU_FLOAT64) {
		list = proto->double_data;
		count = proto->n_double_data;
	} else if (dtype == ZDPU_INT64) {
		list = proto->int64_data;
		count = proto->n_int64_data;
	} else if (dtype == ZDPU_UINT32 || dtype == ZDPU_UINT64) {
		list = proto->uint64_data;
		count = proto->n_uint64_data;
		stride = sizeof(*proto->uint64_data);
	} else {
		stride = sizeof(*proto->int32_data);
	}
	if (count != elements)
		return wrong_size(count, elements, "values", err);
	blob = zdpu_blob_new(count * size, err);
	for (size_t i = 0; blob && i < count; i++)
		memcpy((char *)blob->data + i * size, (const char *)list + i * stride, size);
	return blob;
}

static struct zdpu_blob *stored_bytes(struct onnx_reader *r, const Zdpu__Onnx__Tensor *proto,
				      enum zdpu_dtype dtype, size_t elements)
{
	size_t size = elements * zdpu_dtype_size(dtype);

	if (proto->data_location == LOCATION_EXTERNAL)
		return external_bytes(r, proto, size);
	if (!proto->raw_data.len)
		return listed_bytes(proto, dtype, elements, r->b.err);
	if (proto->raw_data.len != size)
		return wrong_size(proto->raw_data.len, size, "bytes", r->b.err);
	return zdpu_blob_copy(proto->raw_data.data, size, r->b.err);
}

static float real_at(const void *data, enum zdpu_onnx_type type, size_t index)
{
	uint32_t bits;
	uint16_t half;
	double wide;
	float value;

	if (type == ZDPU_ONNX_DOUBLE) {
		memcpy(&wide, (const char *)data + index * sizeof(wide), sizeof(wide));
		return (float)wide;
	}
	memcpy(&half, (const char *)data + index * sizeof(half), sizeof(half));
	if (type == ZDPU_ONNX_FLOAT16)
		return zdpu_half_to_float(half);
	bits = (uint32_t)half << 16;
	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* Takes @stored as it is, unless its type is one that we hold differently. */
static struct zdpu_tensor *make_constant(struct zdpu_builder *b, const Zdpu__Onnx__Tensor *proto,
					 const struct zdpu_type *type, struct zdpu_blob *stored)
{
	enum zdpu_dtype dtype = onnx_working_dtype(type->dtype);
	bool as_it_is = dtype == type->dtype && dtype != ZDPU_BOOL;
	struct zdpu_tensor *tensor = zdpu_constant_new(b->graph, proto->name, dtype, &type->shape,
						       as_it_is ? stored : NULL, b->err);
	int64_t count = tensor && !as_it_is ? zdpu_tensor_elements(tensor) : 0;

	for (int64_t i = 0; i < count; i++) {
		if (dtype == ZDPU_BOOL)
			((uint8_t *)tensor->data->data)[i] = !!((uint8_t *)stored->data)[i];
		else
			((float *)tensor->data->data)[i] =
				real_at(stored->data, proto->data_type, i);
	}
	return tensor;
}

static int stored_type(const Zdpu__Onnx__Tensor *proto, struct zdpu_type *type,
		       struct zdpu_error *err)
{
	bool bfloat = proto->data_type == ZDPU_ONNX_BFLOAT16;

	if (check_rank(proto->n_dims, err) ||
	    onnx_dtype(bfloat ? ZDPU_ONNX_FLOAT16 : proto->data_type, &type->dtype, err))
		return err->code;
	type->shape.rank = (int)proto->n_dims;
	for (int i = 0; i < type->shape.rank; i++)
		type->shape.dim[i] = proto->dims[i];
	return zdpu_shape_check(&type->shape, type->dtype, err);
}

struct zdpu_tensor *onnx_load_tensor(struct onnx_reader *r, const Zdpu__Onnx__Tensor *proto)
{
	struct zdpu_tensor *tensor = NULL;
	struct zdpu_blob *stored = NULL;
	struct zdpu_type type = { 0 };

	if (!stored_type(proto, &type, r->b.err))
		stored = stored_bytes(r, proto, type.dtype, zdpu_shape_elements(&type.shape));
	if (stored)
		tensor = make_constant(&r->b, proto, &type, stored);
	zdpu_blob_put(stored);
	if (!tensor)
		zdpu_wrap(r->b.err, "constant '%s'", proto->name ?: "");
	return tensor;
}
