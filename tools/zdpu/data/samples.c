// SPDX-License-Identifier: MIT
#include "data/samples.h"

#include <unistd.h>

#include "data/folder.h"
#include "data/outputs.h"
#include "data/picture.h"

#define NO_INPUT (-1)

struct zdpu_samples_options samples_options(uint32_t flags)
{
	return (struct zdpu_samples_options){ sizeof(struct zdpu_samples_options), flags,
					      picture_decode };
}

static unsigned int count_inputs(const struct zdpu_samples *samples)
{
	unsigned int count = 0;

	while (zdpu_samples_input(samples, count))
		count++;
	return count;
}

static const char *input_name(const struct zdpu_samples *samples, unsigned int input)
{
	return zdpu_samples_input(samples, input)->port->name;
}

static bool has_data(const struct zdpu_samples *samples, unsigned int input)
{
	return zdpu_samples_input(samples, input)->sources;
}

static int list_inputs(const struct zdpu_samples *samples, struct zdpu_error *err)
{
	for (unsigned int i = 0; i < count_inputs(samples); i++) {
		const struct zdpu_port_info *port = zdpu_samples_input(samples, i)->port;

		advise(err, "input '%s' is %s %s", port->name,
		       shape_text(port->type.rank, port->type.shape).text,
		       zdpu_type_name(port->type.dtype));
	}
	return err->code;
}

/* Names and paths may both hold '=', so it is the inputs' names that say where to split. */
static int named_input(const struct zdpu_samples *samples, const char *argument)
{
	int best = NO_INPUT;

	for (int i = 0; zdpu_samples_input(samples, i); i++) {
		size_t length = strlen(input_name(samples, i));

		if (!strncmp(argument, input_name(samples, i), length) && argument[length] == '=' &&
		    (best == NO_INPUT || length > strlen(input_name(samples, best))))
			best = i;
	}
	return best;
}

/* Gives the arguments without a name to the inputs without an argument. */
static int add_unnamed(struct zdpu_samples *samples, const struct strings *paths,
		       struct zdpu_error *err)
{
	bool bundles = true, in_order;
	unsigned int input = 0;
	size_t unfed = 0;
	int ret = 0;

	for (unsigned int i = 0; i < count_inputs(samples); i++)
		unfed += !has_data(samples, i);
	for (size_t i = 0; i < paths->count; i++)
		bundles &= has_suffix(paths->items[i], ".npz") || is_folder(paths->items[i]);
	in_order = paths->count == unfed && !has_suffix(paths->items[0], ".npz");
	if (!unfed || (!in_order && !bundles)) {
		set_error(err, -EINVAL, "%s: the model has %u inputs; say which one with NAME=FILE",
			  paths->items[0], count_inputs(samples));
		return list_inputs(samples, err);
	}
	for (size_t i = 0; !ret && i < paths->count; i++) {
		while (in_order && has_data(samples, input))
			input++;
		ret = zdpu_samples_add_path(samples, in_order ? input : ZDPU_ALL_INPUTS,
					    paths->items[i], err);
	}
	return ret;
}

static int add_arguments(struct zdpu_samples *samples, const struct strings *arguments,
			 struct zdpu_error *err)
{
	struct strings unnamed = { 0 };
	int ret = 0;

	for (size_t i = 0; !ret && i < arguments->count; i++) {
		const char *argument = arguments->items[i], *equals = strchr(argument, '=');
		int input = named_input(samples, argument);

		if (input != NO_INPUT) {
			argument += strlen(input_name(samples, input)) + 1;
			ret = zdpu_samples_add_path(samples, input, argument, err);
		} else if (equals && access(argument, F_OK)) {
			set_error(err, -ENOENT, "%s: no such file, and no input is named '%.*s'",
				  argument, (int)(equals - argument), argument);
			ret = list_inputs(samples, err);
		} else if (count_inputs(samples) == 1) {
			ret = zdpu_samples_add_path(samples, 0, argument, err);
		} else {
			append(unnamed.items, unnamed.count, argument);
		}
	}
	if (!ret && unnamed.count)
		ret = add_unnamed(samples, &unnamed, err);
	free(unnamed.items);
	return ret;
}

static int set_preprocess(struct zdpu_samples *samples, const struct options *options,
			  struct zdpu_error *err)
{
	int ret = 0;

	for (unsigned int i = 0; !ret && i < count_inputs(samples); i++) {
		struct zdpu_preprocess settings = options_preprocess(
			options, zdpu_samples_input(samples, i)->port->preprocess);

		ret = zdpu_samples_set_preprocess(samples, i, &settings, options_channels(options),
						  err);
	}
	return ret;
}

static int check_all_fed(const struct zdpu_samples *samples, uint64_t option,
			 struct zdpu_error *err)
{
	for (unsigned int i = 0; i < count_inputs(samples); i++) {
		if (has_data(samples, i))
			continue;
		set_error(err, -EINVAL, "input '%s' has no data; add --%s %s=FILE",
			  input_name(samples, i), option_name(option), input_name(samples, i));
		return list_inputs(samples, err);
	}
	return 0;
}

/* With both -i and --calib, the options may be meant for the other. */
static void warn_if_unused(const struct zdpu_samples *samples, const struct options *options,
			   uint64_t option)
{
	if (!given(options, OPTS_NORMALISE) || (option == OPT(INPUT)) == given(options, OPT(CALIB)))
		return;
	for (unsigned int i = 0; i < count_inputs(samples); i++) {
		if (zdpu_samples_input(samples, i)->normalised)
			return;
	}
	warning("--%s does not apply to %s: input '%s' takes its values as they are",
		option_name(options->given & OPTS_NORMALISE),
		zdpu_samples_source(samples, 0, 0)->path, input_name(samples, 0));
}

int samples_fill(struct zdpu_samples *samples, const struct options *options, uint64_t option,
		 struct zdpu_error *err)
{
	const struct strings *arguments = option == OPT(INPUT) ? &options->inputs : &options->calib;

	if (!count_inputs(samples))
		return fail(err, -EINVAL, "%s: the model has no inputs", options->model);
	if ((given(options, OPTS_PIXELS) && set_preprocess(samples, options, err)) ||
	    add_arguments(samples, arguments, err) || check_all_fed(samples, option, err) ||
	    zdpu_samples_finish(samples, err) || outputs_spare_samples(options, samples, err))
		return err->code;
	samples_warn(samples);
	warn_if_unused(samples, options, option);
	return 0;
}

void samples_warn(struct zdpu_samples *samples)
{
	/* It is about the model, so -i and --calib need not both say it. */
	static bool told_of_raw_pixels;
	const struct zdpu_note *item;

	while ((item = zdpu_samples_take_note(samples))) {
		bool raw_pixels = !strcmp(item->code, "raw-pixels");

		if (!raw_pixels || !told_of_raw_pixels)
			warning("%s", item->text);
		told_of_raw_pixels |= raw_pixels;
	}
}

char *samples_name(const struct zdpu_samples *samples, size_t sample)
{
	size_t size = (size_t)zdpu_samples_name(samples, sample, NULL, 0) + 1;
	char *name = xcalloc(size, 1);

	zdpu_samples_name(samples, sample, name, size);
	return name;
}

int class_names_init(struct class_names *classes, const struct options *options, size_t count,
		     const char *const *own, size_t own_count, struct zdpu_error *err)
{
	*classes = (struct class_names){ own_count == count ? own : NULL, count };
	if (!options->classes)
		return 0;
	classes->owned = zdpu_class_names_read(options->classes, count, err);
	classes->names = classes->owned;
	if (!classes->names)
		return err->code;
	while (classes->names[classes->count])
		classes->count++;
	return 0;
}

void class_names_fini(struct class_names *classes)
{
	free(classes->owned);
}

size_t *samples_labels(struct zdpu_samples *samples, const struct options *options,
		       const struct class_names *classes, struct zdpu_error *err)
{
	const struct zdpu_labels from = {
		.size = sizeof(from),
		.path = options->labels,
		.class_count = classes->count,
		.class_names = classes->names,
	};
	size_t *labels = zdpu_samples_labels(samples, &from, err);

	samples_warn(samples);
	return labels;
}
