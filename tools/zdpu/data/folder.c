// SPDX-License-Identifier: MIT
#include "data/folder.h"

#include <dirent.h>
#include <sys/stat.h>

#define MAX_DEPTH 16

/* The folders that lead to one, by which a link back to any of them is known. */
struct ancestor {
	struct stat status;
	const struct ancestor *parent;
};

bool is_folder(const char *path)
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

static int visit(struct listing *listing, const char *path, const struct ancestor *parent,
		 struct zdpu_error *err)
{
	const char *slash = has_suffix(path, "/") ? "" : "/";
	struct ancestor self = { .parent = parent };
	struct dirent *entry;
	DIR *folder;
	int ret = 0;

	/* A link to nothing is listed too, so that it is reported like any unusable file. */
	if (stat(path, &self.status) || S_ISREG(self.status.st_mode))
		append(listing->paths, listing->count, xprintf("%s", path));
	if (!S_ISDIR(self.status.st_mode) || !may_enter(&self))
		return 0;

	folder = opendir(path);
	if (!folder)
		return fail_errno(err, path);
	while (!ret && (entry = readdir(folder))) {
		char *child = xprintf("%s%s%s", path, slash, entry->d_name);

		if (entry->d_name[0] != '.')
			ret = visit(listing, child, &self, err);
		free(child);
	}
	closedir(folder);
	return ret;
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

int folder_list(struct listing *listing, const char *path, struct zdpu_error *err)
{
	int ret;

	*listing = (struct listing){ 0 };
	ret = visit(listing, path, NULL, err);
	if (ret)
		listing_fini(listing);
	else if (listing->count)
		qsort(listing->paths, listing->count, sizeof(*listing->paths), compare_paths);
	return ret;
}

void listing_fini(struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		free(listing->paths[i]);
	free(listing->paths);
	*listing = (struct listing){ 0 };
}

int folder_make(const char *path, struct zdpu_error *err)
{
	char *partial = xprintf("%s/", path);
	int ret = 0;

	for (char *slash = strchr(partial + 1, '/'); slash && !ret;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (!is_folder(partial) && mkdir(partial, 0777))
			ret = fail_errno(err, partial);
		*slash = '/';
	}
	free(partial);
	return ret;
}
