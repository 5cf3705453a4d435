// SPDX-License-Identifier: MIT
/* From the user's values to those of an input. Whatever is not copied goes by way of float32. */
#include "cpu/routines.h"
#include "runtime/quantized.h"
#include "runtime/samples/set.h"

static const struct {
	const char *name;
	float scale, mean[ZDPU_MAX_CHANNELS], std[ZDPU_MAX_CHANNELS];
} presets[] = {
	{ "imagenet", 1 / 255., { 0.485, 0.456, 0.406 }, { 0.229, 0.224, 0.225 } },
	{ "unit", 1 / 255., { 0 }, { 1, 1, 1, 1 } },
	{ "signed", 1, { 127.5, 127.5, 127.5, 127.5 }, { 127.5, 127.5, 127.5, 127.5 } },
	{ "raw", 1, { 0 }, { 1, 1, 1, 1 } },
};

int zdpu_preprocess_preset(struct zdpu_preprocess *preprocess, const char *name,
			   struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	for (size_t i = 0; i < ARRAY_SIZE(presets); i++) {
		if (strcasecmp(name, presets[i].name))
			continue;
		preprocess->scale = presets[i].scale;
		memcpy(preprocess->mean, presets[i].mean, sizeof(presets[i].mean));
		memcpy(preprocess->std, presets[i].std, sizeof(presets[i].std));
		return 0;
	}
	return zdpu_fail(err, -EINVAL,
			 "a preset is 'imagenet', 'unit', 'signed' or 'raw'; not '%.200s'", name);
}

bool zdpu_preprocess_is_per_channel(const struct zdpu_preprocess *preprocess)
{
	for (int c = 1; c < ZDPU_MAX_CHANNELS; c++) {
		if (preprocess->mean[c] != preprocess->mean[0] ||
		    (preprocess->std[c] ?: 1) != (preprocess->std[0] ?: 1))
			return true;
	}
	return preprocess->flags & ZDPU_PREPROCESS_BGR;
}

bool zdpu_source_is_own_type(const struct zdpu_feed *feed, const struct zdpu_feed_source *source)
{
	enum zdpu_dtype own = feed->port.type.dtype;

	return !source->info.is_picture && source->dtype == (own == ZDPU_FIX8 ? ZDPU_INT8 : own);
}

static bool is_pixels(const struct zdpu_feed *feed, const struct zdpu_feed_source *source)
{
	if (source->info.is_picture)
		return true;
	if (zdpu_source_is_own_type(feed, source) || zdpu_is_float(source->dtype) ||
	    source->dtype == ZDPU_BOOL)
		return false;
	return feed->pixel_rule == ZDPU_INTEGERS_ARE_PIXELS ||
	       (feed->pixel_rule == ZDPU_UINT8_IS_PIXELS && source->dtype == ZDPU_UINT8);
}

static bool takes_reals(const struct zdpu_feed *feed)
{
	return zdpu_is_float(feed->port.type.dtype) || feed->port.type.dtype == ZDPU_FIX8;
}

bool zdpu_source_is_normalised(const struct zdpu_feed *feed, const struct zdpu_feed_source *source)
{
	return is_pixels(feed, source) &&
	       (takes_reals(feed) || zdpu_port_normalises(&feed->port, &feed->preprocess));
}

/* Where to put real values that are bound for @to. */
static float *begin_reals(struct zdpu_feed *feed, void *to, struct zdpu_error *err)
{
	if (feed->port.type.dtype == ZDPU_FLOAT32)
		return to;
	if (!feed->reals)
		feed->reals = zdpu_calloc(zdpu_array_count(&feed->port.type), sizeof(float), err);
	return feed->reals;
}

static void end_reals(struct zdpu_feed *feed, const float *reals, size_t count, void *to)
{
	const struct zdpu_array *type = &feed->port.type;

	zdpu_feed_watch(feed, reals, count);
	if (type->dtype == ZDPU_FIX8) {
		struct zdpu_linear fix = zdpu_linear_fix8(type->position, ZDPU_ROUND_HALF_UP);

		zdpu_routines_for(zdpu_simd_best())->quantize(&fix, reals, to, count);
	} else if (feed->port.scale) {
		zdpu_port_quantize(&feed->port, reals, to, count);
	} else if (reals != to) {
		for (size_t i = 0; i < count; i++)
			zdpu_element_store(to, type->dtype, i, reals[i]);
	}
}

static void normalise_channel(const struct zdpu_preprocess *preprocess, size_t channel,
			      float *values, size_t count, size_t step)
{
	float scale = preprocess->scale ?: 1, mean = preprocess->mean[channel];
	float std = preprocess->std[channel] ?: 1;

	for (size_t i = 0; i < count; i += step)
		values[i] = (values[i] * scale - mean) / std;
}

/* Unlike a picture, an array is in the model's layout already, and may hold any integers. */
static int normalise(const struct zdpu_feed *feed, const struct zdpu_array *array, size_t first,
		     size_t count, float *to, struct zdpu_error *err)
{
	const struct zdpu_preprocess *preprocess = &feed->preprocess;
	struct zdpu_frame_shape frame = { .channels = 1 };
	size_t plane;
	bool swap;

	if (zdpu_preprocess_is_per_channel(preprocess) &&
	    zdpu_frame_shape(&feed->port.type, preprocess, &frame, err))
		return zdpu_wrap(err, "cannot find the channels");
	swap = preprocess->flags & ZDPU_PREPROCESS_BGR && frame.channels >= 3;

	if (frame.layout != ZDPU_LAYOUT_NCHW || frame.channels == 1) {
		zdpu_array_to_floats(array, first, count, to);
		for (size_t i = 0; swap && i < count; i += frame.channels) {
			float red = to[i];

			to[i] = to[i + 2];
			to[i + 2] = red;
		}
		for (size_t c = 0; c < frame.channels && c < count; c++)
			normalise_channel(preprocess, c, to + c, count - c, frame.channels);
		return 0;
	}

	plane = (size_t)frame.height * frame.width;
	if (zdpu_array_count(array) % (plane * frame.channels))
		return zdpu_fail(err, -EINVAL, "the array ends in the middle of a picture");
	for (size_t at = first; at < first + count; at += plane, to += plane) {
		size_t c = at / plane % frame.channels;

		zdpu_array_to_floats(array, swap && c < 3 ? at - c * plane + (2 - c) * plane : at,
				     plane, to);
		normalise_channel(preprocess, c, to, plane, 1);
	}
	return 0;
}

/* Element by element, and exactly. As for a picture, pixels for int8 are centred on zero. */
static int convert_exactly(const struct zdpu_feed *feed, const struct zdpu_feed_source *source,
			   const struct zdpu_array *array, size_t first, size_t count, void *to,
			   struct zdpu_error *err)
{
	enum zdpu_dtype dtype = feed->port.type.dtype;
	bool centred = dtype == ZDPU_INT8 && source->dtype == ZDPU_UINT8 && is_pixels(feed, source);

	for (size_t i = 0; i < count; i++) {
		double value = zdpu_array_value(array, first + i) - (centred ? 128 : 0);

		if (!zdpu_element_store(to, dtype, i, value))
			return zdpu_fail(
				err, -EINVAL,
				"the input takes %s, which cannot hold the value %g; give it the integers that the model expects",
				zdpu_type_name(dtype), value);
	}
	return 0;
}

int zdpu_convert_items(struct zdpu_feed *feed, const struct zdpu_feed_source *source,
		       const struct zdpu_array *array, size_t first, size_t count, void *to,
		       struct zdpu_error *err)
{
	enum zdpu_dtype dtype = feed->port.type.dtype;
	bool normalised = zdpu_source_is_normalised(feed, source);
	size_t size = zdpu_dtype_size(dtype);
	float *reals;

	first *= zdpu_item_size(&feed->port.type);
	count *= zdpu_item_size(&feed->port.type);
	if (!count)
		return 0;
	if (dtype != ZDPU_FLOAT32 && zdpu_source_is_own_type(feed, source)) {
		memcpy(to, (const char *)array->data + first * size, count * size);
		return 0;
	}
	if (!normalised && dtype != ZDPU_FLOAT32 && dtype != ZDPU_FIX8 &&
	    !(feed->port.scale && zdpu_is_float(source->dtype)))
		return convert_exactly(feed, source, array, first, count, to, err);

	reals = begin_reals(feed, to, err);
	if (!reals || (normalised && normalise(feed, array, first, count, reals, err)))
		return err->code;
	if (!normalised)
		zdpu_array_to_floats(array, first, count, reals);
	end_reals(feed, reals, count, to);
	return 0;
}

int zdpu_convert_frame(struct zdpu_feed *feed, const struct zdpu_feed_source *source,
		       const uint8_t *frame, void *to, struct zdpu_error *err)
{
	size_t count = source->items * zdpu_item_size(&feed->port.type);
	struct zdpu_array input = feed->port.type;
	bool truncates =
		input.dtype == ZDPU_FIX8 && feed->preprocess.flags & ZDPU_PREPROCESS_TRUNCATE;
	bool by_reals = zdpu_source_is_normalised(feed, source) && !truncates;

	input.shape[0] = (int64_t)source->items;
	input.dtype = by_reals ? ZDPU_FLOAT32 : input.dtype;
	input.data = by_reals ? begin_reals(feed, to, err) : to;
	input.bytes = count * zdpu_dtype_size(input.dtype);
	if (!input.data || zdpu_pixels_convert(&input, frame, count, 0, &feed->preprocess, err))
		return err->code;
	if (by_reals)
		end_reals(feed, input.data, count, to);
	return 0;
}
