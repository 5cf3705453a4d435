/* SPDX-License-Identifier: MIT */
#ifndef ZDPU_TOOL_FOLDER_H
#define ZDPU_TOOL_FOLDER_H

#include "util.h"

struct listing {
	char **paths;
	size_t count;
};

bool is_folder(const char *path);
void listing_fini(struct listing *listing);
/* Creates a folder and any that lead to it, unless they exist. */
int folder_make(const char *path, struct zdpu_error *err);

#endif
