// SPDX-License-Identifier: MIT
/* A .npy file is a magic string, a version, a Python dictionary and then the elements. */
#include "data/array.h"

#include <endian.h>
#include <inttypes.h>

#include <zdpu/zdpu.h>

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

/* How the elements in a file differ from those of a struct array. */
struct storage {
	bool swapped, fortran;
};

bool is_npy(const struct file *file)
{
	return file_starts_with(file, MAGIC);
}

static int bad_header(struct zdpu_error *err)
{
	return fail(err, -EINVAL, "the .npy header is damaged");
}

/* Where the value of @key starts, or an empty string. */
static const char *find_value(const char *header, const char *key)
{
	const char *at = strstr(header, key);

	return at ? at + strlen(key) + strspn(at + strlen(key), "'\": \t") : "";
}

static int parse_type(struct array *array, struct storage *storage, const char *value,
		      struct zdpu_error *err)
{
	const char *code = value + strspn(value, "<>|=");
	size_t length = strcspn(code, "'\"");

	if (!*value)
		return bad_header(err);
	storage->swapped = (*value == '<' || *value == '>') && *value != NATIVE_ORDER;
	for (size_t i = 0; i < ARRAY_SIZE(type_codes); i++) {
		array->dtype = i;
		if (i != ZDPU_FIX8 && length == 2 && !strncmp(code, type_codes[i], 2))
			return 0;
	}
	return fail(err, -EINVAL,
		    "the array holds %s, not plain numbers; save it with astype(numpy.float32)",
		    *code == '[' ? "records" :
		    *code == 'O' ? "pickled Python objects" :
		    *code == 'c' ? "complex numbers" :
				   phrase("elements of type %.*s", (int)length, code).text);
}

static int parse_shape(struct array *array, const char *value, struct zdpu_error *err)
{
	if (*value++ != '(')
		return bad_header(err);
	array->count = 1;
	/* Python 2 wrote an L after long integers. */
	for (value += strspn(value, " "); *value != ')'; value += strspn(value, "L, ")) {
		char *end;
		int64_t size = strtoll(value, &end, 10);

		if (end == value || size < 0 ||
		    __builtin_mul_overflow(array->count, size, &array->count))
			return bad_header(err);
		if (array->rank == ZDPU_MAX_RANK)
			return fail(err, -EINVAL, "the array has more than %d axes", ZDPU_MAX_RANK);
		array->shape[array->rank++] = size;
		value = end;
	}
	return 0;
}

static int parse_header(struct array *array, struct storage *storage, const uint8_t *data,
			size_t size, struct zdpu_error *err)
{
	char *header = need(strndup((const char *)data, size));
	const char *order = find_value(header, "fortran_order");
	int ret = parse_type(array, storage, find_value(header, "descr"), err);

	if (!ret)
		ret = parse_shape(array, find_value(header, "shape"), err);
	storage->fortran = !strncmp(order, "True", 4);
	if (!ret && !storage->fortran && strncmp(order, "False", 5))
		ret = bad_header(err);
	free(header);
	return ret;
}

/* Where element @index of the array lies when the first axis varies fastest. */
static size_t fortran_index(const struct array *array, size_t index)
{
	size_t result = 0;

	for (int axis = array->rank - 1; axis >= 0; axis--) {
		result = result * array->shape[axis] + index % array->shape[axis];
		index /= array->shape[axis];
	}
	return result;
}

static void rearrange(struct array *array, struct storage storage)
{
	size_t size = zdpu_type_size(array->dtype);
	uint8_t *copy = xcalloc(array->count, size);

	for (size_t i = 0; i < array->count; i++) {
		const uint8_t *from =
			array->data + size * (storage.fortran ? fortran_index(array, i) : i);

		for (size_t byte = 0; byte < size; byte++)
			copy[i * size + byte] = from[storage.swapped ? size - 1 - byte : byte];
	}
	array->data = copy;
	array->owned = copy;
}

int npy_parse(struct array *array, uint8_t *data, size_t size, struct zdpu_error *err)
{
	size_t start, header_size, present;
	struct storage storage = { 0 };
	int version, ret;

	*array = (struct array){ 0 };
	if (size < MAGIC_SIZE || memcmp(data, MAGIC, MAGIC_SIZE))
		return fail(err, -EINVAL, "not a .npy array");
	if (size < MAGIC_SIZE + 6)
		return fail(err, -EINVAL, "the file is cut off in its header");
	version = data[MAGIC_SIZE];
	if (version < 1 || version > 3)
		return fail(err, -EINVAL, ".npy version %d is unknown; 1 to 3 are read", version);
	start = MAGIC_SIZE + (version == 1 ? 4 : 6);
	header_size = load_le(data + MAGIC_SIZE + 2, version == 1 ? 2 : 4);
	if (header_size > MAX_HEADER_SIZE)
		return bad_header(err);
	if (header_size > size - start)
		return fail(err, -EINVAL, "the file is cut off in its header");
	ret = parse_header(array, &storage, data + start, header_size, err);
	if (ret)
		return ret;

	array->data = data + start + header_size;
	present = (size - start - header_size) / zdpu_type_size(array->dtype);
	if (present < array->count)
		return fail(err, -EINVAL, "the file is cut off: it has %zu of the %zu values of %s",
			    present, array->count, shape_text(array->rank, array->shape).text);
	if (storage.swapped || storage.fortran)
		rearrange(array, storage);
	return 0;
}

void npy_put_header(FILE *out, const struct array *array)
{
	const size_t start = MAGIC_SIZE + 4;
	struct document header;
	size_t size;
	char *text;

	document_open(&header);
	fprintf(header.stream, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
		zdpu_type_size(array->dtype) == 1 ? '|' : NATIVE_ORDER, type_codes[array->dtype]);
	for (int axis = 0; axis < array->rank; axis++)
		fprintf(header.stream, "%" PRId64 ", ", array->shape[axis]);
	fputs("), }", header.stream);
	text = document_close(&header);

	size = roundup(start + header.size + 1, HEADER_ALIGNMENT) - start;
	fprintf(out, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, (uint8_t)size, (uint8_t)(size >> 8),
		(int)size - 1, text);
	free(text);
}

int npy_write(const char *path, const struct array *array, struct zdpu_error *err)
{
	struct document file;

	document_open(&file);
	npy_put_header(file.stream, array);
	fwrite(array->data, zdpu_type_size(array->dtype), array->count, file.stream);
	return document_save(&file, path, err);
}
