/* SPDX-License-Identifier: MIT */
/* The elements of arrays of any type, and NumPy's .npy and .npz files. */
#ifndef ZDPU_RUNTIME_SAMPLES_ARRAY_H
#define ZDPU_RUNTIME_SAMPLES_ARRAY_H

#include <zdpu/samples.h>

#include "base/blob.h"
#include "base/buffer.h"
#include "ir/graph.h"

/* The file is sound, but is not data for this input. In a folder, it is passed over. */
#define ZDPU_STRAY_FILE (-ENOMSG)

/* An array from a file. Its elements are in this machine's byte order, but may be unaligned. */
struct zdpu_file_array {
	struct zdpu_array array;
	struct zdpu_blob *storage;
};

static inline bool zdpu_is_float(enum zdpu_dtype dtype)
{
	return dtype == ZDPU_FLOAT32 || dtype == ZDPU_FLOAT16 || dtype == ZDPU_FLOAT64;
}

static inline size_t zdpu_array_count(const struct zdpu_array *array)
{
	return array->bytes / zdpu_dtype_size(array->dtype);
}

static inline bool zdpu_starts_with(const struct zdpu_blob *file, const char *magic)
{
	return file->size >= strlen(magic) && !memcmp(file->data, magic, strlen(magic));
}

/* Fails unless a caller's array has a known type, and the bytes that its shape implies. */
int zdpu_array_check(const struct zdpu_array *array, struct zdpu_error *err);
struct zdpu_shape_text zdpu_array_shape_text(const struct zdpu_array *array);
/* The real values of @count elements from @first on. */
void zdpu_array_to_floats(const struct zdpu_array *array, size_t first, size_t count, float *to);
/* Floats are rounded. Returns false if an integer type cannot hold @value exactly. */
bool zdpu_element_store(void *data, enum zdpu_dtype dtype, size_t index, double value);

void zdpu_file_array_fini(struct zdpu_file_array *array);

bool zdpu_is_npy(const struct zdpu_blob *file);
int zdpu_npy_parse(struct zdpu_file_array *result, struct zdpu_blob *file, struct zdpu_error *err);
/* Appends the whole of a .npy file. */
void zdpu_npy_format(struct zdpu_buffer *out, const struct zdpu_array *array);

bool zdpu_is_npz(const struct zdpu_blob *file);
/* The array called @name, else an only one if @or_only, else ZDPU_STRAY_FILE. */
int zdpu_npz_parse(struct zdpu_file_array *result, const struct zdpu_blob *file, const char *name,
		   bool or_only, struct zdpu_error *err);

#endif
