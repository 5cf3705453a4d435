// SPDX-License-Identifier: MIT
#include "data/samples.h"

#include <unistd.h>

#include <zdpu/preprocess.h>

#include "data/folder.h"

/* Calibration reads each picture many times, so that fitted ones are worth keeping. */
#define CALIBRATION_FRAME_BYTES (64 << 20)

void samples_add_input(struct samples *samples, const struct zdpu_port_info *port,
		       const struct options *options)
{
	struct feed feed = {
		.name = xprintf("%s", port->name),
		.type = port->type,
		.preprocess = options_preprocess(options, port->preprocess),
	};

	append(samples->feeds, samples->feed_count, feed);
}

void samples_fini(struct samples *samples)
{
	for (size_t i = 0; i < samples->feed_count; i++)
		feed_fini(&samples->feeds[i]);
	free(samples->feeds);
	free(samples->dtypes);
	*samples = (struct samples){ 0 };
}

static int list_inputs(const struct samples *samples, struct zdpu_error *err)
{
	for (size_t i = 0; i < samples->feed_count; i++) {
		const struct feed *feed = &samples->feeds[i];

		advise(err, "input '%s' is %s %s", feed->name,
		       shape_text(feed->type.rank, feed->type.shape).text,
		       zdpu_type_name(feed->type.dtype));
	}
	return err->code;
}

/* Names and paths may both hold '=', so it is the inputs' names that say where to split. */
static struct feed *named_feed(const struct samples *samples, const char *argument)
{
	struct feed *best = NULL;

	for (size_t i = 0; i < samples->feed_count; i++) {
		struct feed *feed = &samples->feeds[i];
		size_t length = strlen(feed->name);

		if (!strncmp(argument, feed->name, length) && argument[length] == '=' &&
		    (!best || length > strlen(best->name)))
			best = feed;
	}
	return best;
}

/* An archive, or a folder of archives or of entries named after the inputs, serves them all. */
static int add_from_bundle(struct feed *feed, const char *bundle, struct zdpu_error *err)
{
	static const char *const suffixes[] = { "", ".npy" };
	int ret;

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *path = xprintf("%s/%s%s", bundle, feed->name, suffixes[i]);
		bool exists = !access(path, F_OK);

		ret = exists ? feed_add(feed, path, err) : 0;
		free(path);
		if (exists)
			return ret;
	}
	feed->by_name = true;
	return feed_add(feed, bundle, err);
}

/* Gives the arguments without a name to the inputs without an argument. */
static int add_unnamed(struct samples *samples, const struct strings *paths, struct zdpu_error *err)
{
	size_t hungry = 0, next = 0;
	bool bundles = true, in_order;
	int ret = 0;

	for (size_t i = 0; i < samples->feed_count; i++)
		hungry += !samples->feeds[i].items;
	for (size_t i = 0; i < paths->count; i++)
		bundles &= has_suffix(paths->items[i], ".npz") || is_folder(paths->items[i]);
	in_order = paths->count == hungry && !has_suffix(paths->items[0], ".npz");
	if (!hungry || (!in_order && !bundles)) {
		set_error(err, -EINVAL,
			  "%s: the model has %zu inputs; say which one with NAME=FILE",
			  paths->items[0], samples->feed_count);
		return list_inputs(samples, err);
	}

	for (struct feed *feed = samples->feeds; !ret && next < hungry; feed++) {
		if (feed->items)
			continue;
		if (in_order)
			ret = feed_add(feed, paths->items[next], err);
		for (size_t i = 0; !in_order && !ret && i < paths->count; i++)
			ret = add_from_bundle(feed, paths->items[i], err);
		next++;
	}
	return ret;
}

static int add_arguments(struct samples *samples, const struct strings *arguments,
			 struct zdpu_error *err)
{
	struct strings unnamed = { 0 };
	int ret = 0;

	for (size_t i = 0; !ret && i < arguments->count; i++) {
		const char *argument = arguments->items[i], *equals = strchr(argument, '=');
		struct feed *feed = named_feed(samples, argument);

		if (feed) {
			ret = feed_add(feed, argument + strlen(feed->name) + 1, err);
		} else if (equals && access(argument, F_OK)) {
			set_error(err, -ENOENT, "%s: no such file, and no input is named '%.*s'",
				  argument, (int)(equals - argument), argument);
			ret = list_inputs(samples, err);
		} else if (samples->feed_count == 1) {
			ret = feed_add(samples->feeds, argument, err);
		} else {
			append(unnamed.items, unnamed.count, argument);
		}
	}
	if (!ret && unnamed.count)
		ret = add_unnamed(samples, &unnamed, err);
	free(unnamed.items);
	return ret;
}

/* Values for the wrong number of channels, or for data that they do not apply to, are mistakes. */
static int check_preprocess(const struct feed *feed, const struct options *options, uint64_t option,
			    struct zdpu_error *err)
{
	int channels = options_channels(options);
	struct zdpu_frame_shape frame;
	bool applies = false;

	for (size_t i = 0; i < feed->source_count; i++) {
		const struct source *source = &feed->sources[i];

		applies |=
			is_normalised(source->is_picture ? ZDPU_UINT8 : source->dtype, &feed->type);
	}
	if (!applies && given(options, OPTS_NORMALISE) &&
	    (option == OPT(INPUT)) != given(options, OPT(CALIB)))
		warning("--%s does not apply to %s: input '%s' takes its values as they are",
			option_name(options->given & OPTS_NORMALISE), feed->sources[0].path,
			feed->name);
	if (applies && channels && !zdpu_frame_shape(&feed->type, &feed->preprocess, &frame, err) &&
	    frame.channels != channels)
		return fail(
			err, -EINVAL,
			"the mean and std have %d values, but input '%s' has %u channel%s\n  give one value or one for each channel, with a point for decimals",
			channels, feed->name, frame.channels, plural(frame.channels));
	return 0;
}

static int check_feed(const struct samples *samples, const struct feed *feed, uint64_t option,
		      struct zdpu_error *err)
{
	size_t batch = batch_of(&feed->type);

	if (!feed->items) {
		set_error(err, -EINVAL, "input '%s' has no data; add --%s %s=FILE", feed->name,
			  option_name(option), feed->name);
		return list_inputs(samples, err);
	}
	if (feed->items < batch && !feed->sources[0].is_picture)
		return fail(
			err, -EINVAL,
			"%s: the shape of input '%s' is %s, but the data fills only %zu of its %zu rows",
			feed->sources[0].path, feed->name,
			shape_text(feed->type.rank, feed->type.shape).text, feed->items, batch);
	if (howmany(feed->items, batch) != samples->runs)
		return fail(err, -EINVAL, "input '%s' has %zu sample%s, but input '%s' has %zu",
			    feed->name, feed->items, plural(feed->items), samples->feeds[0].name,
			    samples->items);
	return 0;
}

int samples_open(struct samples *samples, const struct options *options, uint64_t option,
		 struct zdpu_error *err)
{
	int ret;

	if (!samples->feed_count)
		return fail(err, -EINVAL, "%s: the model has no inputs", options->model);
	ret = add_arguments(samples, option == OPT(INPUT) ? &options->inputs : &options->calib,
			    err);
	if (ret)
		return ret;

	samples->batch = batch_of(&samples->feeds[0].type);
	samples->items = samples->feeds[0].items;
	samples->runs = howmany(samples->items, samples->batch);
	samples->dtypes = xcalloc(samples->feed_count, sizeof(*samples->dtypes));
	for (size_t i = 0; !ret && i < samples->feed_count; i++) {
		struct feed *feed = &samples->feeds[i];

		ret = check_feed(samples, feed, option, err);
		if (!ret)
			ret = check_preprocess(feed, options, option, err);
		samples->dtypes[i] = feed_dtype(feed);
		if (option == OPT(CALIB))
			feed->frame_budget = CALIBRATION_FRAME_BYTES / samples->feed_count;
	}
	return ret;
}

size_t samples_bytes(const struct samples *samples, size_t input)
{
	const struct zdpu_array *type = &samples->feeds[input].type;

	return batch_of(type) * item_size(type) * zdpu_type_size(samples->dtypes[input]);
}

int samples_read(struct samples *samples, size_t run, void *const *data, struct zdpu_error *err)
{
	int ret = 0;

	for (size_t i = 0; i < samples->feed_count; i++) {
		struct feed *feed = &samples->feeds[i];
		size_t batch = batch_of(&feed->type), bytes = samples_bytes(samples, i) / batch;

		for (size_t row = 0; !ret && row < batch; row++) {
			size_t item = (run * batch + row) % feed->items;
			const struct source *source = feed_source(feed, item);

			if (source->is_picture && source->items > 1 && item - source->first != row)
				return fail(err, -EINVAL,
					    "%s: the arrays before it end in mid-sample",
					    source->path);
			ret = feed_read(feed, item, samples->dtypes[i],
					(uint8_t *)data[i] + row * bytes, err);
		}
	}
	return ret;
}

char *samples_item_name(const struct samples *samples, size_t item)
{
	const struct source *source = feed_source(samples->feeds, item);

	if (source->is_picture || source->items == 1)
		return xprintf("%s", source->path);
	return xprintf("%s[%zu]", source->path, item - source->first);
}
