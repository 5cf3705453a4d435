/* SPDX-License-Identifier: MIT */
/* The files and folders that hold users' data. */
#ifndef ZDPU_RUNTIME_SAMPLES_FILES_H
#define ZDPU_RUNTIME_SAMPLES_FILES_H

#include "base/blob.h"
#include "base/memory.h"

struct zdpu_listing {
	struct zdpu_arena arena;
	ZDPU_VEC(char *) paths;
};

/* Maps a file, or reads a pipe to its end. Errors name @path. An empty file is -ENODATA. */
struct zdpu_blob *zdpu_data_file_read(const char *path, struct zdpu_error *err);

bool zdpu_is_folder(const char *path);
/*
 * The regular files in a folder and below it, but for hidden ones, sorted by their bytes. Links are
 * followed. Call zdpu_listing_fini() even if it fails.
 */
int zdpu_folder_list(struct zdpu_listing *listing, const char *path, struct zdpu_error *err);
void zdpu_listing_fini(struct zdpu_listing *listing);

/* A copy that ends with NULL, in one block for free(). */
char **zdpu_pack_strings(const char *const *strings, size_t count, struct zdpu_error *err);

/* Case is ignored. */
bool zdpu_has_suffix(const char *path, const char *suffix);

#endif
