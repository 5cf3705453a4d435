// SPDX-License-Identifier: MIT
/* A .npz file is a ZIP archive of .npy files. */
#include <stdio.h>
#include <time.h>
#include <zip.h>

#include "base/memory.h"
#include "base/output.h"
#include "runtime/samples/array.h"

#define SUFFIX ".npy"
/* The best that DEFLATE can do. It bounds what a small file can make us allocate. */
#define MAX_RATIO 1032

bool zdpu_is_npz(const struct zdpu_blob *file)
{
	return zdpu_starts_with(file, "PK\3\4") || zdpu_starts_with(file, "PK\5\6");
}

static int archive_error(zip_error_t *cause, struct zdpu_error *err)
{
	int code = zip_error_code_zip(cause);

	/* libzip reports some failed allocations as other faults, or as none. */
	if (code == ZIP_ER_MEMORY || errno == ENOMEM)
		return zdpu_no_memory(err);
	if (code == ZIP_ER_COMPNOTSUPP || code == ZIP_ER_ENCRNOTSUPP || code == ZIP_ER_NOPASSWD)
		return zdpu_fail(err, -EINVAL, "the archive is not packed as NumPy packs a .npz");
	return zdpu_fail(err, -EINVAL, "the .npz archive is cut off or damaged");
}

/* @source, if not NULL, gets a reference to the bytes, from which a new archive can be read. */
static zip_t *open_archive(const void *data, size_t size, int flags, zip_source_t **source,
			   struct zdpu_error *err)
{
	zip_t *archive = NULL;
	zip_source_t *bytes;
	zip_error_t cause;

	errno = 0;
	zip_error_init(&cause);
	bytes = zip_source_buffer_create(data, size, 0, &cause);
	if (bytes)
		archive = zip_open_from_source(bytes, flags, &cause);
	if (!archive) {
		zip_source_free(bytes);
		archive_error(&cause, err);
	} else if (source) {
		zip_source_keep(bytes);
		*source = bytes;
	}
	zip_error_fini(&cause);
	return archive;
}

/* The length of a member's name without the suffix, or -1 if it is no array. */
static int stem_length(const char *member)
{
	int length = member ? (int)strlen(member) - (int)strlen(SUFFIX) : -1;

	return length >= 0 && !strcasecmp(member + length, SUFFIX) ? length : -1;
}

static zip_int64_t find_member(zip_t *archive, const char *name, bool or_only,
			       struct zdpu_error *err)
{
	zip_int64_t arrays = 0, last = 0;
	char names[256] = "";

	for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
		const char *member = zip_get_name(archive, i, ZIP_FL_ENC_RAW);
		int length = stem_length(member);
		size_t used = strlen(names);

		if (length < 0)
			continue;
		if (length == strlen(name) && !memcmp(member, name, length))
			return i;
		snprintf(names + used, sizeof(names) - used, "%s'%.*s'", arrays++ ? ", " : "",
			 length, member);
		last = i;
	}
	if (!arrays)
		return zdpu_fail(err, -EINVAL,
				 "the archive has no .npy arrays; unpack it into a folder");
	if (arrays == 1 && or_only)
		return last;
	return zdpu_fail(err, ZDPU_STRAY_FILE, "no array is named '%s'; the archive has %s", name,
			 names);
}

static struct zdpu_blob *unpack(zip_t *archive, zip_int64_t index, size_t archive_size,
				struct zdpu_error *err)
{
	struct zdpu_blob *plain = NULL;
	zip_file_t *member = NULL;
	zip_stat_t status;
	char beyond;

	if (!zip_stat_index(archive, index, 0, &status) && status.size / MAX_RATIO <= archive_size)
		member = zip_fopen_index(archive, index, 0);
	if (!member) {
		archive_error(zip_get_error(archive), err);
		return NULL;
	}
	plain = zdpu_blob_new(status.size, err);
	/* The checksum is compared when a read meets the end. */
	if (plain && (zip_fread(member, plain->data, plain->size) != plain->size ||
		      zip_fread(member, &beyond, 1))) {
		archive_error(zip_file_get_error(member), err);
		zdpu_blob_put(plain);
		plain = NULL;
	}
	zip_fclose(member);
	return plain;
}

int zdpu_npz_parse(struct zdpu_file_array *result, const struct zdpu_blob *file, const char *name,
		   bool or_only, struct zdpu_error *err)
{
	zip_t *archive = open_archive(file->data, file->size, ZIP_RDONLY, NULL, err);
	struct zdpu_blob *member = NULL;
	zip_int64_t index;
	int ret;

	*result = (struct zdpu_file_array){ 0 };
	if (!archive)
		return err->code;
	index = find_member(archive, name, or_only, err);
	if (index >= 0)
		member = unpack(archive, index, file->size, err);
	ret = member ? zdpu_npy_parse(result, member, err) : err->code;
	zdpu_blob_put(member);
	zip_discard(archive);
	return ret;
}

/* The same in every time zone, so that equal results are equal files. ZIP stores local time. */
static time_t fixed_date(void)
{
	return mktime(&(struct tm){ .tm_year = 80, .tm_mday = 2, .tm_isdst = -1 });
}

/* The archive reads @bytes when it is closed. It must not own them: it frees them on some failures.
 */
static int add_member(zip_t *archive, const char *name, const struct zdpu_array *array,
		      struct zdpu_buffer *bytes, struct zdpu_error *err)
{
	struct zdpu_buffer member = { 0 };
	zip_source_t *source = NULL;
	zip_int64_t index = -1;

	zdpu_npy_format(bytes, array);
	zdpu_buffer_printf(&member, "%s" SUFFIX, name);
	if (!bytes->failed && !member.failed)
		source = zip_source_buffer(archive, bytes->data, bytes->size, 0);
	if (source)
		index = zip_file_add(archive, member.data, source, ZIP_FL_OVERWRITE);
	zdpu_buffer_fini(&member);
	if (index < 0)
		zip_source_free(source);
	if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) ||
	    zip_file_set_mtime(archive, index, fixed_date(), 0))
		return zdpu_no_memory(err);
	return 0;
}

static int save_source(zip_source_t *source, const char *path, struct zdpu_error *err)
{
	struct zdpu_blob *file;
	zip_stat_t status;
	int ret;

	if (zip_source_stat(source, &status) || zip_source_open(source))
		return zdpu_no_memory(err);
	file = zdpu_blob_new(status.size, err);
	if (file && zip_source_read(source, file->data, file->size) == file->size)
		ret = zdpu_output_write(path, file->data, file->size, err);
	else
		ret = zdpu_no_memory(err);
	zdpu_blob_put(file);
	zip_source_close(source);
	return ret;
}

int zdpu_npz_write(const char *path, const char *const *names, const struct zdpu_array *arrays,
		   size_t count, struct zdpu_error *err)
{
	zip_source_t *source = NULL;
	struct zdpu_buffer *members;
	zip_t *archive;
	int ret = 0;

	err = zdpu_error_or_local(err);
	for (size_t i = 0; i < count; i++) {
		if (strlen(names[i]) > UINT16_MAX - strlen(SUFFIX))
			return zdpu_fail(err, -ENAMETOOLONG, "%s: a name has at most %zu bytes",
					 path, UINT16_MAX - strlen(SUFFIX));
		if (zdpu_array_check(&arrays[i], err))
			return err->code;
	}
	/* The archive is made in memory, where only allocation can fail. */
	members = zdpu_calloc(count, sizeof(*members), err);
	archive = members ? open_archive(NULL, 0, ZIP_TRUNCATE, &source, err) : NULL;
	if (!archive) {
		free(members);
		return zdpu_no_memory(err);
	}
	for (size_t i = 0; !ret && i < count; i++)
		ret = add_member(archive, names[i], &arrays[i], &members[i], err);
	if (!ret && zip_close(archive))
		ret = zdpu_no_memory(err);
	for (size_t i = 0; i < count; i++)
		zdpu_buffer_fini(&members[i]);
	free(members);
	if (ret)
		zip_discard(archive);
	else
		ret = save_source(source, path, err);
	zip_source_free(source);
	return ret;
}
