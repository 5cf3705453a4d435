// SPDX-License-Identifier: MIT
/* Once all data is there: which of it is pixels, and whether it makes whole samples. */
#include "runtime/samples/set.h"

/* An input with a shorter side holds sizes, boxes or the like. */
#define MIN_PICTURE_SIDE 5

static bool has_pictures(const struct zdpu_feed *feed)
{
	zdpu_vec_for_each(source, &feed->sources) {
		if (source->info.is_picture)
			return true;
	}
	return false;
}

static bool looks_like_picture(const struct zdpu_feed *feed)
{
	static const enum zdpu_layout layouts[] = { ZDPU_LAYOUT_NHWC, ZDPU_LAYOUT_NCHW };
	struct zdpu_frame_shape shape;
	struct zdpu_error ignored;

	for (size_t i = 0; feed->port.type.rank > 2 && i < ARRAY_SIZE(layouts); i++) {
		const struct zdpu_preprocess settings = { sizeof(settings), .layout = layouts[i] };

		if (!zdpu_frame_shape(&feed->port.type, &settings, &shape, &ignored) &&
		    shape.height >= MIN_PICTURE_SIDE && shape.width >= MIN_PICTURE_SIDE)
			return true;
	}
	return has_pictures(feed);
}

/* Beside a picture, integers for another input are a size, an index or a count. */
static void choose_pixel_rules(struct zdpu_samples *samples)
{
	bool any_picture = false;

	for (size_t i = 0; i < samples->feed_count; i++) {
		struct zdpu_feed *feed = &samples->feeds[i];
		bool is_picture = samples->feed_count == 1 || looks_like_picture(feed);

		feed->pixel_rule = is_picture ? ZDPU_INTEGERS_ARE_PIXELS : ZDPU_NO_PIXELS;
		any_picture |= is_picture;
	}
	for (size_t i = 0; !any_picture && i < samples->feed_count; i++)
		samples->feeds[i].pixel_rule = ZDPU_UINT8_IS_PIXELS;
}

static int describe_feed(struct zdpu_feed *feed, struct zdpu_error *err)
{
	if (!feed->items)
		return zdpu_fail(err, -EINVAL, "input '%s' has no data", feed->port.name);
	feed->sample_items = 1;
	zdpu_vec_for_each(source, &feed->sources) {
		feed->info.converted |= !zdpu_source_is_own_type(feed, source);
		feed->info.normalised |= zdpu_source_is_normalised(feed, source);
		if (source->info.is_picture)
			feed->sample_items = source->items;
	}
	zdpu_vec_for_each(source, &feed->sources) {
		if (source->items % feed->sample_items)
			return zdpu_fail(err, -EINVAL,
					 "%s ends in the middle of a picture for input '%s'",
					 source->info.path ?: "an array", feed->port.name);
	}
	return 0;
}

/* How many channels mean and std have values for, as far as that shows; 1 if they suit any. */
static unsigned int stated_channels(const struct zdpu_preprocess *preprocess)
{
	struct zdpu_preprocess values = *preprocess;
	unsigned int count = ZDPU_MAX_CHANNELS;

	values.flags = 0;
	if (!zdpu_preprocess_is_per_channel(&values))
		return 1;
	/* One of the two may be a single value, which stands in every place. */
	while (count > 1 && (!values.mean[count - 1] || values.mean[count - 1] == values.mean[0]) &&
	       ((values.std[count - 1] ?: 1) == 1 || values.std[count - 1] == values.std[0]))
		count--;
	return count;
}

/* Values for another number of channels are a mistake, often a decimal comma. */
static int check_channels(const struct zdpu_feed *feed, struct zdpu_error *err)
{
	unsigned int stated = stated_channels(&feed->preprocess), given = feed->given_channels;
	struct zdpu_frame_shape frame;

	if (!feed->info.normalised ||
	    zdpu_frame_shape(&feed->port.type, &feed->preprocess, &frame, err) ||
	    (given > 1 ? given == frame.channels : stated <= frame.channels))
		return 0;
	return zdpu_fail(
		err, -EINVAL,
		"the mean and std have %u values, but input '%s' has %u channel%s\n  give one value or one for each channel, with a point for decimals",
		given > 1 ? given : stated, feed->port.name, frame.channels,
		zdpu_plural(frame.channels));
}

static size_t samples_in(const struct zdpu_feed *feed)
{
	return feed->items / feed->sample_items;
}

static size_t samples_per_run(const struct zdpu_feed *feed)
{
	return zdpu_batch_of(&feed->port.type) / feed->sample_items;
}

static int check_count(const struct zdpu_feed *feed, struct zdpu_error *err)
{
	const struct zdpu_samples_info *info = &feed->set->info;
	size_t count = samples_in(feed), batch = samples_per_run(feed);

	if (count < batch && !has_pictures(feed)) {
		zdpu_error_set(
			err, -EINVAL,
			"the shape of input '%s' is %s, but the data fills only %zu of its %zu rows",
			feed->port.name, zdpu_array_shape_text(&feed->port.type).text, count,
			batch);
		return feed->sources.items->info.path ?
			       zdpu_wrap(err, "%s", feed->sources.items->info.path) :
			       err->code;
	}
	/* An input without the others' batch axis has one value for each run. */
	if (count != (batch == info->batch ? info->count : info->runs * batch))
		return zdpu_fail(
			err, -EINVAL,
			"the inputs have different numbers of samples: '%s' has %zu sample%s, but '%s' has %zu",
			feed->port.name, count, zdpu_plural(count), feed->set->feeds->port.name,
			info->count);
	return 0;
}

static bool says_how_to_normalise(const struct zdpu_preprocess *preprocess)
{
	for (int c = 0; c < ZDPU_MAX_CHANNELS; c++) {
		if (preprocess->mean[c] || preprocess->std[c])
			return true;
	}
	return preprocess->scale;
}

static int note_raw_pixels(struct zdpu_feed *feed, struct zdpu_error *err)
{
	/* A quantized input is normalised unasked only if its range is that of pixels. */
	if (!feed->info.normalised || feed->port.scale ||
	    says_how_to_normalise(&feed->preprocess) || !looks_like_picture(feed))
		return 0;
	return zdpu_samples_warn(
		feed->set, err, "raw-pixels",
		"input '%s' gets raw pixels from 0 to 255, as neither you nor the model gave a preprocessing\n  most models need {preprocess} imagenet, unit (0 to 1) or signed (-1 to 1); raw confirms this one",
		feed->port.name);
}

static int count_samples(struct zdpu_samples *samples, struct zdpu_error *err)
{
	struct zdpu_samples_info *info = &samples->info;
	int ret = 0;

	*info = (struct zdpu_samples_info){ 1, 1, 1 };
	if (samples->feed_count) {
		info->count = samples_in(samples->feeds);
		info->batch = samples_per_run(samples->feeds);
		info->runs = zdpu_ceil_div(info->count, info->batch);
	}
	for (size_t i = 0; !ret && i < samples->feed_count; i++)
		ret = check_count(&samples->feeds[i], err);
	if (!ret && info->count % info->batch && samples->unbatched_output)
		return zdpu_fail(
			err, -EINVAL,
			"input '%s' takes %zu rows at a time, and the data has %zu; the last run cannot be filled up, as output '%s' has no row for each",
			samples->feeds->port.name, info->batch, info->count,
			samples->unbatched_output);
	return ret;
}

int zdpu_samples_finish(struct zdpu_samples *samples, struct zdpu_error *err)
{
	int ret = 0;

	err = zdpu_error_or_local(err);
	if (samples->finished)
		return 0;
	choose_pixel_rules(samples);
	for (size_t i = 0; !ret && i < samples->feed_count; i++)
		ret = describe_feed(&samples->feeds[i], err) ?:
			      check_channels(&samples->feeds[i], err);
	if (!ret)
		ret = count_samples(samples, err);
	for (size_t i = 0; !ret && i < samples->feed_count; i++)
		ret = note_raw_pixels(&samples->feeds[i], err);
	if (ret)
		samples->info = (struct zdpu_samples_info){ 0 };
	samples->finished = !ret;
	return ret;
}
