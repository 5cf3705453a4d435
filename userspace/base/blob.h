/* SPDX-License-Identifier: MIT */
/* Shared bytes: files, constants and programs. Nobody writes a blob once it has a second holder. */
#ifndef ZDPU_BASE_BLOB_H
#define ZDPU_BASE_BLOB_H

#include <stdatomic.h>

#include "base/error.h"

struct zdpu_blob {
	void *data;
	size_t size;

	/* private */
	atomic_uint references;
	struct zdpu_blob *parent;
	bool mapped;
};

/* Zeroed bytes, aligned for any type. */
struct zdpu_blob *zdpu_blob_new(size_t size, struct zdpu_error *err);
struct zdpu_blob *zdpu_blob_copy(const void *data, size_t size, struct zdpu_error *err);
/* A range of @parent, which it keeps alive. Fails if the range lies outside. */
struct zdpu_blob *zdpu_blob_slice(struct zdpu_blob *parent, size_t offset, size_t size,
				  struct zdpu_error *err);
/* Maps a file read-only. Errors name @path. An empty file is an error. */
struct zdpu_blob *zdpu_blob_map(const char *path, struct zdpu_error *err);
/* The same as a copy, which stays as it is whatever happens to the file. */
struct zdpu_blob *zdpu_blob_read(const char *path, struct zdpu_error *err);
/*
 * Gives back to the system the pages of @blob that none of the slices in @kept lies in. Nothing
 * else of it may be read afterwards. It sorts @kept, and ignores those that are not its slices.
 */
void zdpu_blob_trim(struct zdpu_blob *blob, struct zdpu_blob **kept, size_t count);

/* Both accept NULL. */
struct zdpu_blob *zdpu_blob_get(struct zdpu_blob *blob);
void zdpu_blob_put(struct zdpu_blob *blob);

#endif
