// SPDX-License-Identifier: MIT
#include "runtime/samples/files.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#include <zdpu/samples.h>

#include "base/buffer.h"

/* A pipe has no size, and /dev/zero has no end. */
#define MAX_STREAM_BYTES (512 << 20)
#define MAX_DEPTH 16

/* The folders that lead to one, by which a link back to any of them is known. */
struct ancestor {
	struct stat status;
	const struct ancestor *parent;
};

static struct zdpu_blob *read_stream(const char *path, struct zdpu_error *err)
{
	struct zdpu_buffer bytes = { 0 };
	FILE *stream = fopen(path, "re");
	struct zdpu_blob *blob = NULL;
	char chunk[4096];

	while (stream && !feof(stream) && !ferror(stream) && !bytes.failed &&
	       bytes.size <= MAX_STREAM_BYTES)
		zdpu_buffer_append(&bytes, chunk, fread(chunk, 1, sizeof(chunk), stream));
	if (!stream || ferror(stream))
		zdpu_fail_errno(err, "%s", path);
	else if (bytes.failed)
		zdpu_no_memory(err);
	else if (bytes.size > MAX_STREAM_BYTES)
		zdpu_error_set(err, -EFBIG, "%s: over %d MiB from a pipe or device; give a file",
			       path, MAX_STREAM_BYTES >> 20);
	else if (!bytes.size)
		zdpu_error_set(err, -ENODATA, "%s: the file is empty", path);
	else
		blob = zdpu_blob_copy(bytes.data, bytes.size, err);
	if (stream)
		fclose(stream);
	zdpu_buffer_fini(&bytes);
	return blob;
}

struct zdpu_blob *zdpu_data_file_read(const char *path, struct zdpu_error *err)
{
	struct stat status;

	if (stat(path, &status) || S_ISDIR(status.st_mode) ||
	    (S_ISREG(status.st_mode) && status.st_size))
		return zdpu_blob_map(path, err);
	return read_stream(path, err);
}

bool zdpu_is_folder(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static bool may_enter(const struct ancestor *folder)
{
	int depth = 0;

	for (const struct ancestor *up = folder->parent; up; up = up->parent, depth++) {
		if (up->status.st_dev == folder->status.st_dev &&
		    up->status.st_ino == folder->status.st_ino)
			return false;
	}
	return depth <= MAX_DEPTH;
}

static int visit(struct zdpu_listing *listing, char *path, const struct ancestor *parent,
		 struct zdpu_error *err)
{
	const char *slash = zdpu_has_suffix(path, "/") ? "" : "/";
	struct ancestor self = { .parent = parent };
	struct dirent *entry;
	DIR *folder;
	int ret = 0;

	/* A link to nothing is listed too, so that it is reported like any unusable file. */
	if (stat(path, &self.status) || S_ISREG(self.status.st_mode))
		return zdpu_vec_push(&listing->paths, path, err);
	if (!S_ISDIR(self.status.st_mode) || !may_enter(&self))
		return 0;

	folder = opendir(path);
	if (!folder)
		return zdpu_fail_errno(err, "%s", path);
	while (!ret && (entry = readdir(folder))) {
		char *child;

		if (entry->d_name[0] == '.')
			continue;
		child = zdpu_arena_printf(&listing->arena, err, "%s%s%s", path, slash,
					  entry->d_name);
		ret = child ? visit(listing, child, &self, err) : -ENOMEM;
	}
	closedir(folder);
	return ret;
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

int zdpu_folder_list(struct zdpu_listing *listing, const char *path, struct zdpu_error *err)
{
	char *root;

	*listing = (struct zdpu_listing){ 0 };
	root = zdpu_arena_printf(&listing->arena, err, "%s", path);
	if (!root || visit(listing, root, NULL, err))
		return err->code;
	if (listing->paths.count)
		qsort(listing->paths.items, listing->paths.count, sizeof(char *), compare_paths);
	return 0;
}

void zdpu_listing_fini(struct zdpu_listing *listing)
{
	zdpu_vec_fini(&listing->paths);
	zdpu_arena_fini(&listing->arena);
}

char **zdpu_pack_strings(const char *const *strings, size_t count, struct zdpu_error *err)
{
	size_t size = (count + 1) * sizeof(char *);
	char **packed, *text;

	for (size_t i = 0; i < count; i++)
		size += strlen(strings[i]) + 1;
	packed = zdpu_calloc(size, 1, err);
	if (!packed)
		return NULL;
	text = (char *)(packed + count + 1);
	for (size_t i = 0; i < count; i++) {
		packed[i] = text;
		text = stpcpy(text, strings[i]) + 1;
	}
	return packed;
}

char **zdpu_folder_files(const char *path, struct zdpu_error *err)
{
	struct zdpu_listing listing;
	char **paths = NULL;

	err = zdpu_error_or_local(err);
	if (!zdpu_is_folder(path)) {
		zdpu_error_set(err, -ENOTDIR, "%s: no such folder", path);
		return NULL;
	}
	if (!zdpu_folder_list(&listing, path, err))
		paths = zdpu_pack_strings((const char *const *)listing.paths.items,
					  listing.paths.count, err);
	zdpu_listing_fini(&listing);
	return paths;
}

bool zdpu_has_suffix(const char *path, const char *suffix)
{
	size_t length = strlen(path);

	return length >= strlen(suffix) && !strcasecmp(path + length - strlen(suffix), suffix);
}
