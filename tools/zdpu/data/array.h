/* SPDX-License-Identifier: MIT */
/* Arrays in memory, and NumPy's .npy and .npz files. */
#ifndef ZDPU_TOOL_ARRAY_H
#define ZDPU_TOOL_ARRAY_H

#include "text.h"

/* Dense, with the last axis varying fastest, in this machine's byte order, perhaps unaligned. */
struct array {
	enum zdpu_dtype dtype;
	int rank;
	int64_t shape[ZDPU_MAX_RANK];
	size_t count;
	uint8_t *data;
	void *owned; /* what array_fini() frees; if NULL, @data points into a file */
};

void array_fini(struct array *array);
bool dtype_is_float(enum zdpu_dtype dtype);
double load_element(const void *data, enum zdpu_dtype dtype, size_t index);
/* Floats are rounded. Returns false if an integer type cannot hold @value exactly. */
bool store_element(void *data, enum zdpu_dtype dtype, size_t index, double value);

bool is_npy(const struct file *file);
/* The array may point into @data. */
int npy_parse(struct array *array, uint8_t *data, size_t size, struct zdpu_error *err);
/* Prints all of a .npy file that comes before the elements. */
void npy_put_header(FILE *out, const struct array *array);
int npy_write(const char *path, const struct array *array, struct zdpu_error *err);

struct npz_member {
	char *name; /* without ".npy" */
	uint64_t offset, packed_size, size;
	uint32_t crc;
	int method;
};

/* The table of contents of a .npz file, which must outlive it. */
struct npz {
	const struct file *file;
	struct npz_member *members;
	size_t count;
};

bool is_npz(const struct file *file);
int npz_open(struct npz *npz, const struct file *file, struct zdpu_error *err);
/* The index of the member, or the count of members. */
size_t npz_find(const struct npz *npz, const char *name);
struct phrase npz_names(const struct npz *npz);
int npz_read(const struct npz *npz, size_t index, struct array *array, struct zdpu_error *err);
void npz_fini(struct npz *npz);
int npz_write(const char *path, const char *const *names, const struct array *arrays, size_t count,
	      struct zdpu_error *err);

#endif
