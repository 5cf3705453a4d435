// SPDX-License-Identifier: MIT
/* Which file has the labels of a picture. */
#include <unistd.h>

#include "eval/eval.h"

#define IMAGES "/images/"

/* Takes over @path. */
static char *if_there(char *path)
{
	if (!access(path, F_OK))
		return path;
	free(path);
	return NULL;
}

static char *find_by_custom(const char *stem, const char *suffix)
{
	const char *images = NULL;
	char *found = NULL;

	for (const char *at = stem; (at = strstr(at, IMAGES)); at++)
		images = at;
	if (images)
		found = if_there(xprintf("%.*s/labels/%s%s", (int)(images - stem), stem,
					 images + strlen(IMAGES), suffix));
	return found ?: if_there(xprintf("%s%s", stem, suffix));
}

char *find_companion(const char *picture, const char *folder, const char *suffix)
{
	char *stem = xprintf("%s%s", *picture == '/' ? "" : "./", picture), *found = NULL;
	char *dot = strrchr(base_name(stem), '.');

	if (dot)
		*dot = '\0';
	if (!folder)
		found = find_by_custom(stem, suffix);
	/* A path that climbs could lead out of the folder, and back to the picture itself. */
	for (const char *rest = stem; folder && !found && (rest = strchr(rest, '/')); rest++)
		if (!strstr(rest, "/../"))
			found = if_there(xprintf("%s%s%s", folder, rest, suffix));
	free(stem);
	return found;
}

int expect_pictures(const struct runner *runner, struct zdpu_error *err)
{
	for (size_t i = 0; i < runner->info->count; i++) {
		const struct zdpu_sample_source *source =
			zdpu_samples_source(runner->samples, 0, i);

		if (!source->is_picture)
			return fail(err, -EINVAL,
				    "%s is an array, and these labels go by the names of pictures",
				    source->path);
	}
	return 0;
}
