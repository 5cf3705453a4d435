// SPDX-License-Identifier: MIT
/*
 * read-hdf5: takes an HDF5 file on standard input, and gives the records of record.h.
 *
 * This is a program, and no part of the compiler's library, because libhdf5 trusts its input: a
 * damaged file can make it crash, loop or print. It also follows links to other files and loads
 * plug-ins, so this process gives up opening files before it reads a byte.
 */
#include <hdf5.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "formats/keras/record.h"

/* No deflated stream grows by more, so data sets that claim to be larger were never written. */
#define MAX_DEFLATE_RATIO 1032
#define BASE_SECONDS 10
#define BYTES_PER_SECOND (10 << 20)

#define DAMAGED "the HDF5 file is cut off or damaged"

static int64_t bytes_left, records_left = ZDPU_HDF5_MAX_RECORDS;

static void put(enum zdpu_hdf5_kind kind, const char *name, int rank, const hsize_t *dims,
		const void *data, size_t size)
{
	struct zdpu_hdf5_record record = { kind, rank, strlen(name) + 1, size };

	fwrite(&record, sizeof(record), 1, stdout);
	for (int i = 0; i < rank; i++)
		fwrite(&(uint32_t){ dims[i] }, sizeof(uint32_t), 1, stdout);
	fwrite(name, 1, record.name_size, stdout);
	if (size)
		fwrite(data, 1, size, stdout);
}

/* Skips the exit handlers, as libhdf5's may crash after an error. */
static _Noreturn void finish(enum zdpu_hdf5_kind kind, const char *text)
{
	put(kind, text, 0, NULL, NULL, 0);
	_exit(fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
}

static _Noreturn __attribute__((format(printf, 1, 2))) void refuse(const char *format, ...)
{
	char reason[512];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	finish(ZDPU_HDF5_REFUSAL, reason);
}

/* Takes the result of any call of libhdf5's. */
static int64_t checked(int64_t result)
{
	if (result < 0)
		refuse(DAMAGED);
	return result;
}

static void *allocated(void *memory)
{
	if (!memory)
		refuse("out of memory");
	return memory;
}

static void spend(uint64_t count, size_t size)
{
	if (size && count > (uint64_t)bytes_left / size)
		refuse("the HDF5 file is damaged, or its contents are over the limit of %d GiB",
		       (int)(ZDPU_HDF5_MAX_BYTES >> 30));
	bytes_left -= (int64_t)(count * size);
}

static char *record_name(const char *path, const char *separator, const char *last)
{
	size_t size = strlen(path) + strlen(separator) + strlen(last) + 1;
	char *name = allocated(malloc(size));

	if (!records_left--)
		refuse("the HDF5 file has more than %d objects", ZDPU_HDF5_MAX_RECORDS);
	spend(size, 1);
	snprintf(name, size, "%s%s%s", path, separator, last);
	return name;
}

static void add_text(FILE *texts, const char *text, size_t limit)
{
	size_t length = text ? strnlen(text, limit) : 0;

	spend(length + 1, 1);
	fwrite(text ?: "", 1, length, texts);
	fputc(0, texts);
}

/* Keras has stored its strings both with a fixed length and without. */
static void read_texts(hid_t attribute, hid_t type, size_t count, FILE *texts)
{
	bool variable = checked(H5Tis_variable_str(type));
	size_t size = variable ? sizeof(char *) : H5Tget_size(type);
	char *items;

	spend(count, size ?: 1);
	items = allocated(calloc(count + 1, size ?: 1));
	checked(H5Aread(attribute, type, items));
	for (size_t i = 0; i < count; i++) {
		if (variable)
			add_text(texts, ((char **)items)[i], SIZE_MAX);
		else
			add_text(texts, items + i * size, size);
	}
	free(items);
}

static herr_t put_attribute(hid_t group, const char *key, const H5A_info_t *info, void *path)
{
	hid_t attribute = checked(H5Aopen(group, key, H5P_DEFAULT));
	hid_t type = checked(H5Aget_type(attribute)), space = checked(H5Aget_space(attribute));

	if (H5Tget_class(type) == H5T_STRING) {
		char *name = record_name(path, "@", key), *data;
		size_t size;
		FILE *texts = allocated(open_memstream(&data, &size));

		read_texts(attribute, type, checked(H5Sget_simple_extent_npoints(space)), texts);
		if (ferror(texts) || fclose(texts))
			refuse("out of memory");
		put(ZDPU_HDF5_TEXTS, name, 0, NULL, data, size);
		free(data);
		free(name);
	}
	H5Sclose(space);
	H5Tclose(type);
	return H5Aclose(attribute);
}

static void put_group(hid_t group, const char *path)
{
	char *name = record_name(path, *path ? "/" : "", "");

	put(ZDPU_HDF5_GROUP, name, 0, NULL, NULL, 0);
	checked(H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, put_attribute, name));
	free(name);
}

static void check_storage(hid_t set, const char *name)
{
	hid_t properties = checked(H5Dget_create_plist(set));

	if (checked(H5Pget_external_count(properties)) || H5Pget_layout(properties) == H5D_VIRTUAL)
		refuse("'%.200s' keeps its values in another file, and such links are never followed",
		       name);
	if (checked(H5Pget_nfilters(properties)) && H5Pall_filters_avail(properties) <= 0)
		refuse("'%.200s' is compressed in a way that needs a plug-in; save it uncompressed",
		       name);
	H5Pclose(properties);
}

static void put_numbers(hid_t set, const char *name)
{
	hid_t space = checked(H5Dget_space(set));
	int rank = (int)checked(H5Sget_simple_extent_ndims(space));
	hsize_t dims[H5S_MAX_RANK];
	uint64_t count = 1;
	float *values;

	checked(H5Sget_simple_extent_dims(space, dims, NULL));
	if (rank > ZDPU_HDF5_MAX_RANK)
		refuse("'%.200s' has rank %d, limit %d", name, rank, ZDPU_HDF5_MAX_RANK);
	for (int i = 0; i < rank; i++)
		if (dims[i] > INT32_MAX || __builtin_mul_overflow(count, dims[i], &count))
			refuse(DAMAGED);
	spend(count, sizeof(*values));
	values = allocated(calloc(count + 1, sizeof(*values)));
	checked(H5Dread(set, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
	put(ZDPU_HDF5_ARRAY, name, rank, dims, values, count * sizeof(*values));
	free(values);
	H5Sclose(space);
}

static void put_data_set(hid_t set, const char *path)
{
	char *name = record_name(path, "", "");
	hid_t type = checked(H5Dget_type(set));

	check_storage(set, name);
	if (H5Tget_class(type) == H5T_FLOAT || H5Tget_class(type) == H5T_INTEGER)
		put_numbers(set, name);
	else
		put(ZDPU_HDF5_OPAQUE, name, 0, NULL, NULL, 0);
	H5Tclose(type);
	free(name);
}

static herr_t put_object(hid_t root, const char *path, const H5L_info_t *link, void *unused)
{
	hid_t object;

	if (link->type != H5L_TYPE_HARD)
		refuse("'%.200s' is a link%s, and such links are never followed", path,
		       link->type == H5L_TYPE_SOFT ? " by name" : " to another file");
	/* What only training needs is often twice the size of the weights. */
	if (!strncmp(path, "optimizer", strlen("optimizer")))
		return 0;
	object = checked(H5Oopen(root, path, H5P_DEFAULT));
	if (H5Iget_type(object) == H5I_GROUP)
		put_group(object, path);
	else if (H5Iget_type(object) == H5I_DATASET)
		put_data_set(object, path);
	return H5Oclose(object);
}

static char *read_input(size_t *size)
{
	size_t capacity = 0;
	char *data = NULL;

	for (*size = 0; *size == capacity;) {
		capacity = 2 * capacity + BUFSIZ;
		data = allocated(realloc(data, capacity));
		*size += fread(data + *size, 1, capacity - *size, stdin);
	}
	return data;
}

static void set_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) ||
	    (value < limit.rlim_max && setrlimit(resource, &(struct rlimit){ value, value })))
		refuse("the reader of HDF5 files cannot limit itself");
}

static hid_t open_input(void)
{
	size_t size;
	char *data = read_input(&size);
	hid_t access;

	set_limit(RLIMIT_CORE, 0);
	set_limit(RLIMIT_CPU, BASE_SECONDS + size / BYTES_PER_SECOND);
	set_limit(RLIMIT_NOFILE, 0);
	bytes_left = (int64_t)size * MAX_DEFLATE_RATIO;
	if (bytes_left >= ZDPU_HDF5_MAX_BYTES)
		bytes_left = ZDPU_HDF5_MAX_BYTES - 1;

	checked(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
	checked(H5PLset_loading_state(0));
	access = checked(H5Pcreate(H5P_FILE_ACCESS));
	checked(H5Pset_fapl_core(access, BUFSIZ, false));
	checked(H5Pset_file_image(access, data, size));
	free(data);
	return checked(H5Fopen("input", H5F_ACC_RDONLY, access));
}

int main(void)
{
	hid_t root;

	/* The C library reports a damaged heap there, where the user would see it. */
	close(STDERR_FILENO);
	root = checked(H5Gopen2(open_input(), "/", H5P_DEFAULT));
	put_group(root, "");
	checked(H5Lvisit(root, H5_INDEX_NAME, H5_ITER_NATIVE, put_object, NULL));
	finish(ZDPU_HDF5_END, "");
}
