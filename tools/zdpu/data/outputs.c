// SPDX-License-Identifier: MIT
#include "data/outputs.h"

#include <sys/stat.h>

#define MAX_OUTPUTS 8

/* Those that were not given are NULL. */
struct outputs {
	const char *paths[MAX_OUTPUTS];
};

static struct outputs outputs_of(const struct options *options)
{
	return (struct outputs){ { options->output, options->svg, options->html, options->trace,
				   options->draw, options->report } };
}

/* A terminal or a pipe may well be both read and written. */
static bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return a && b && !stat(a, &first) && !stat(b, &second) && S_ISREG(first.st_mode) &&
	       first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int refuse(const char *output, const char *input, struct zdpu_error *err)
{
	if (!input || !strcmp(input, output))
		return fail(
			err, -EEXIST,
			"%s is an input, and writing it would destroy it; choose another output",
			output);
	return fail(err, -EEXIST,
		    "%s is the input %s, and writing it would destroy it; choose another output",
		    output, input);
}

int output_spares_inputs(const char *path, const struct options *options, struct zdpu_error *err)
{
	const char *files[4] = { options->labels, options->classes, options->spec,
				 options->target };
	const struct strings lists[] = { { files, ARRAY_SIZE(files) },
					 options->operands,
					 options->plugins,
					 options->inputs,
					 options->calib };

	for (const struct strings *list = lists; list < lists + ARRAY_SIZE(lists); list++) {
		for (size_t i = 0; i < list->count; i++) {
			if (same_file(path, list->items[i]))
				return refuse(path, list->items[i], err);
		}
	}
	return 0;
}

int outputs_spare_inputs(const struct options *options, struct zdpu_error *err)
{
	const struct outputs outputs = outputs_of(options);

	for (size_t i = 0; i < MAX_OUTPUTS; i++) {
		const char *path = outputs.paths[i];

		if (output_spares_inputs(path, options, err))
			return err->code;
		for (size_t j = 0; path && j < i; j++) {
			if (same_file(path, outputs.paths[j]) ||
			    !strcmp(path, outputs.paths[j] ?: ""))
				return fail(err, WRONG_CALL, "%s is given for two outputs", path);
		}
	}
	return 0;
}

int outputs_spare_file(const struct options *options, const char *input, struct zdpu_error *err)
{
	const struct outputs outputs = outputs_of(options);

	for (size_t i = 0; i < MAX_OUTPUTS; i++) {
		if (same_file(outputs.paths[i], input))
			return refuse(outputs.paths[i], input, err);
	}
	return 0;
}

int outputs_spare_samples(const struct options *options, const struct zdpu_samples *samples,
			  struct zdpu_error *err)
{
	const struct outputs outputs = outputs_of(options);

	for (size_t i = 0; i < MAX_OUTPUTS; i++) {
		if (outputs.paths[i] && zdpu_samples_has_file(samples, outputs.paths[i]))
			return refuse(outputs.paths[i], NULL, err);
	}
	return 0;
}
