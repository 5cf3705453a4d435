// SPDX-License-Identifier: MIT
/* A .npy file is a magic string, a version, a Python dictionary and then the elements. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/output.h"
#include "runtime/samples/array.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_SIZE 6
#define MAX_HEADER_SIZE 65535
#define HEADER_ALIGNMENT 64
#define NATIVE_ORDER (htole16(1) == 1 ? '<' : '>')

static const char *const type_codes[] = {
	[ZDPU_FLOAT32] = "f4", [ZDPU_FIX8] = "i1",   [ZDPU_INT8] = "i1",  [ZDPU_UINT8] = "u1",
	[ZDPU_INT16] = "i2",   [ZDPU_UINT16] = "u2", [ZDPU_INT32] = "i4", [ZDPU_UINT32] = "u4",
	[ZDPU_INT64] = "i8",   [ZDPU_UINT64] = "u8", [ZDPU_BOOL] = "b1",  [ZDPU_FLOAT16] = "f2",
	[ZDPU_FLOAT64] = "f8",
};

/* How the elements in a file differ from those of a struct zdpu_array. */
struct order {
	bool swapped, fortran;
};

bool zdpu_is_npy(const struct zdpu_blob *file)
{
	return zdpu_starts_with(file, MAGIC);
}

static int bad_header(struct zdpu_error *err)
{
	return zdpu_fail(err, -EINVAL, "the .npy header is damaged");
}

/* Where the value of @key starts, or an empty string. */
static const char *find_value(const char *header, const char *key)
{
	const char *at = strstr(header, key);

	return at ? at + strlen(key) + strspn(at + strlen(key), "'\": \t") : "";
}

static const char *describe_type(char code)
{
	switch (code) {
	case '[':
		return "records";
	case 'O':
		return "pickled Python objects";
	case 'c':
		return "complex numbers";
	case 'S':
	case 'U':
		return "strings";
	default:
		return "elements of an unusual type";
	}
}

static int parse_type(struct zdpu_array *array, struct order *order, const char *value,
		      struct zdpu_error *err)
{
	const char *code = value + strspn(value, "<>|=");
	size_t length = strcspn(code, "'\"");

	if (!*value)
		return bad_header(err);
	order->swapped = (*value == '<' || *value == '>') && *value != NATIVE_ORDER;
	for (size_t i = 0; i < ARRAY_SIZE(type_codes); i++) {
		array->dtype = i;
		if (i != ZDPU_FIX8 && length == 2 && !strncmp(code, type_codes[i], 2))
			return 0;
	}
	return zdpu_fail(
		err, -EINVAL,
		"the array holds %s, not plain numbers; save it with astype(numpy.float32)",
		describe_type(*code));
}

static int parse_shape(struct zdpu_array *array, const char *value, struct zdpu_error *err)
{
	if (*value++ != '(')
		return bad_header(err);
	array->bytes = zdpu_dtype_size(array->dtype);
	/* Python 2 wrote an L after long integers. */
	for (value += strspn(value, " "); *value != ')'; value += strspn(value, "L, ")) {
		char *end;
		int64_t size = strtoll(value, &end, 10);

		if (end == value || size < 0 ||
		    check_mul_overflow(array->bytes, size, &array->bytes))
			return bad_header(err);
		if (array->rank == ZDPU_MAX_RANK)
			return zdpu_fail(err, -EINVAL, "the array has more than %d axes",
					 ZDPU_MAX_RANK);
		array->shape[array->rank++] = size;
		value = end;
	}
	return 0;
}

static int parse_header(struct zdpu_array *array, struct order *order, const char *data,
			size_t size, struct zdpu_error *err)
{
	char *header = strndup(data, size);
	const char *fortran;
	int ret;

	if (!header)
		return zdpu_no_memory(err);
	fortran = find_value(header, "fortran_order");
	order->fortran = !strncmp(fortran, "True", 4);
	ret = parse_type(array, order, find_value(header, "descr"), err) ?:
		      parse_shape(array, find_value(header, "shape"), err);
	if (!ret && !order->fortran && strncmp(fortran, "False", 5))
		ret = bad_header(err);
	free(header);
	return ret;
}

/* Where element @index of the array lies when the first axis varies fastest. */
static size_t fortran_index(const struct zdpu_array *array, size_t index)
{
	size_t result = 0;

	for (int axis = array->rank - 1; axis >= 0; axis--) {
		result = result * array->shape[axis] + index % array->shape[axis];
		index /= array->shape[axis];
	}
	return result;
}

static struct zdpu_blob *rearranged(const struct zdpu_array *array, struct order order,
				    struct zdpu_error *err)
{
	struct zdpu_blob *copy = zdpu_blob_new(array->bytes, err);
	size_t size = zdpu_dtype_size(array->dtype);

	for (size_t i = 0; copy && i < array->bytes / size; i++) {
		const uint8_t *from = (uint8_t *)array->data +
				      size * (order.fortran ? fortran_index(array, i) : i);
		uint8_t *to = (uint8_t *)copy->data + size * i;

		for (size_t byte = 0; byte < size; byte++)
			to[byte] = from[order.swapped ? size - 1 - byte : byte];
	}
	return copy;
}

/* Sets where the dictionary starts and ends. */
static int find_header(const struct zdpu_blob *file, size_t *start, size_t *end,
		       struct zdpu_error *err)
{
	const uint8_t *data = file->data;
	size_t size = 0;
	int version;

	if (!zdpu_is_npy(file))
		return zdpu_fail(err, -EINVAL, "not a .npy array");
	if (file->size < MAGIC_SIZE + 6)
		return zdpu_fail(err, -EINVAL, "the file is cut off in its header");
	version = data[MAGIC_SIZE];
	if (version < 1 || version > 3)
		return zdpu_fail(err, -EINVAL, ".npy version %d is unknown; 1 to 3 are read",
				 version);
	*start = MAGIC_SIZE + (version == 1 ? 4 : 6);
	for (size_t at = *start; at > MAGIC_SIZE + 2; at--)
		size = size << 8 | data[at - 1];
	if (size > MAX_HEADER_SIZE)
		return bad_header(err);
	*end = *start + size;
	if (*end > file->size)
		return zdpu_fail(err, -EINVAL, "the file is cut off in its header");
	return 0;
}

int zdpu_npy_parse(struct zdpu_file_array *result, struct zdpu_blob *file, struct zdpu_error *err)
{
	struct zdpu_array array = { 0 };
	struct order order = { 0 };
	size_t start = 0, end = 0;

	*result = (struct zdpu_file_array){ 0 };
	if (find_header(file, &start, &end, err) ||
	    parse_header(&array, &order, (char *)file->data + start, end - start, err))
		return err->code;
	if (file->size - end < array.bytes)
		return zdpu_fail(err, -EINVAL,
				 "the file is cut off: it has %zu of the %zu values of %s",
				 (file->size - end) / zdpu_dtype_size(array.dtype),
				 zdpu_array_count(&array), zdpu_array_shape_text(&array).text);
	array.data = (char *)file->data + end;
	if (order.swapped || order.fortran) {
		result->storage = rearranged(&array, order, err);
		if (!result->storage)
			return -ENOMEM;
		array.data = result->storage->data;
	} else {
		result->storage = zdpu_blob_get(file);
	}
	result->array = array;
	return 0;
}

void zdpu_npy_format(struct zdpu_buffer *out, const struct zdpu_array *array)
{
	const int start = MAGIC_SIZE + 4;
	char header[HEADER_ALIGNMENT + ZDPU_MAX_RANK * 22];
	int length, size;

	length = snprintf(
		header, sizeof(header), "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
		zdpu_dtype_size(array->dtype) == 1 ? '|' : NATIVE_ORDER, type_codes[array->dtype]);
	for (int axis = 0; axis < array->rank; axis++)
		length += snprintf(header + length, sizeof(header) - length, "%" PRId64 ", ",
				   array->shape[axis]);
	length += snprintf(header + length, sizeof(header) - length, "), }");
	size = (int)zdpu_round_up(start + length + 1, HEADER_ALIGNMENT) - start;

	zdpu_buffer_append(out, MAGIC, MAGIC_SIZE);
	zdpu_buffer_append(out, (uint8_t[]){ 1, 0, size & 0xff, size >> 8 }, 4);
	zdpu_buffer_printf(out, "%-*s\n", size - 1, header);
	zdpu_buffer_append(out, array->data, array->bytes);
}

int zdpu_npy_write(const char *path, const struct zdpu_array *array, struct zdpu_error *err)
{
	struct zdpu_buffer file = { 0 };
	int ret;

	err = zdpu_error_or_local(err);
	if (zdpu_array_check(array, err))
		return err->code;
	zdpu_npy_format(&file, array);
	ret = zdpu_buffer_status(&file, err) ?: zdpu_output_write(path, file.data, file.size, err);
	zdpu_buffer_fini(&file);
	return ret;
}
