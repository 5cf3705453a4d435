// SPDX-License-Identifier: MIT
#include "formats/archive.h"

#include <inttypes.h>
#include <zip.h>

/* No deflated stream grows by more, so a larger size is false and gets no memory. */
#define MAX_DEFLATE_RATIO 1032

static int report(zip_error_t *error, const char *name, struct zdpu_error *err)
{
	switch (zip_error_code_zip(error)) {
	case ZIP_ER_MEMORY:
		return zdpu_no_memory(err);
	case ZIP_ER_NOENT:
		return zdpu_fail(err, -ENOENT, "the zip file has no '%s'", name);
	case ZIP_ER_NOZIP:
		return zdpu_fail(err, -ENOEXEC, "the zip file is cut off or damaged");
	default:
		return zdpu_fail(err, -EBADMSG, "the zip file is damaged: '%s': %s", name,
				 zip_error_strerror(error));
	}
}

static int read_contents(zip_t *zip, const char *name, struct zdpu_blob *contents,
			 struct zdpu_error *err)
{
	zip_file_t *member = zip_fopen(zip, name, 0);
	int ret = 0;
	char more;

	if (!member)
		return report(zip_get_error(zip), name, err);
	/* The checksum is compared on reading past the end. */
	if (zip_fread(member, contents->data, contents->size) != (zip_int64_t)contents->size ||
	    zip_fread(member, &more, 1)) {
		zip_error_t *error = zip_file_get_error(member);

		if (!zip_error_code_zip(error))
			zip_error_set(error, ZIP_ER_INCONS, 0);
		ret = report(error, name, err);
	}
	zip_fclose(member);
	return ret;
}

static struct zdpu_blob *read_member(zip_t *zip, const char *name, size_t limit,
				     struct zdpu_error *err)
{
	struct zdpu_blob *contents;
	zip_stat_t stat;

	if (zip_stat(zip, name, 0, &stat)) {
		report(zip_get_error(zip), name, err);
		return NULL;
	}
	if (stat.size > limit) {
		zdpu_error_set(err, -EFBIG, "'%s' has %" PRIu64 " bytes, limit %zu", name,
			       stat.size, limit);
		return NULL;
	}
	contents = zdpu_blob_new(stat.size, err);
	if (contents && read_contents(zip, name, contents, err)) {
		zdpu_blob_put(contents);
		return NULL;
	}
	return contents;
}

struct zdpu_blob *zdpu_archive_read(const struct zdpu_blob *file, const char *name, size_t limit,
				    struct zdpu_error *err)
{
	struct zdpu_blob *contents = NULL;
	zip_source_t *source;
	zip_error_t error;
	zip_t *zip;

	if (file->size < limit / MAX_DEFLATE_RATIO)
		limit = file->size * MAX_DEFLATE_RATIO;
	zip_error_init(&error);
	source = zip_source_buffer_create(file->data, file->size, 0, &error);
	zip = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
	if (zip) {
		contents = read_member(zip, name, limit, err);
		zip_discard(zip);
	} else {
		report(&error, name, err);
		zip_source_free(source);
	}
	zip_error_fini(&error);
	return contents;
}
