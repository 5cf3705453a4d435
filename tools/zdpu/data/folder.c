// SPDX-License-Identifier: MIT
#include "data/folder.h"

#include <sys/stat.h>

bool is_folder(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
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
