// SPDX-License-Identifier: MIT
#include "data/feed.h"

#include <zdpu/preprocess.h>

#include "data/folder.h"
#include "data/picture.h"
#include "text.h"

/* The file is sound, but not data for this input. In a folder, it is passed over. */
#define STRAY (-ENOMSG)

static void unload(struct feed *feed)
{
	array_fini(&feed->array);
	file_fini(&feed->file);
	feed->loaded = NULL;
}

static int load_member(struct feed *feed, struct zdpu_error *err)
{
	struct npz npz;
	size_t member;
	int ret = npz_open(&npz, &feed->file, err);

	if (ret)
		return ret;
	member = npz.count == 1 && !feed->by_name ? 0 : npz_find(&npz, feed->name);
	if (member < npz.count)
		ret = npz_read(&npz, member, &feed->array, err);
	else
		ret = fail(err, STRAY, "no array is named after the input '%s'; the archive has %s",
			   feed->name, npz_names(&npz).text);
	npz_fini(&npz);
	return ret;
}

static int load(struct feed *feed, const char *path, struct zdpu_error *err)
{
	const char *format;
	int ret;

	if (feed->loaded == path)
		return 0;
	unload(feed);
	ret = file_read(&feed->file, path, err);
	if (ret)
		return ret;

	format = foreign_picture_format(&feed->file);
	if (is_npy(&feed->file))
		ret = npy_parse(&feed->array, feed->file.data, feed->file.size, err);
	else if (is_npz(&feed->file))
		ret = load_member(feed, err);
	else if (format)
		ret = fail(err, STRAY, "%s pictures are not read; convert it to PNG or JPEG",
			   format);
	else if (!is_picture(&feed->file))
		ret = fail(err, STRAY, "not a PNG, JPEG or BMP picture, nor a .npy or .npz array");
	if (ret)
		return wrap(err, "%s", path);
	feed->loaded = path;
	return 0;
}

static int frame_shape(const struct feed *feed, struct zdpu_frame_shape *shape,
		       struct zdpu_error *err)
{
	struct phrase sizes = shape_text(feed->type.rank, feed->type.shape);

	if (!zdpu_frame_shape(&feed->type, &feed->preprocess, shape, err))
		return 0;
	wrap(err, "a picture cannot fill %s", sizes.text);
	return advise(err, "give a .npy array, or --layout if the input does hold pictures");
}

/* An input without a batch axis, such as 3x224x224, takes one picture for all of its items. */
static size_t items_per_picture(const struct feed *feed, const struct zdpu_frame_shape *shape)
{
	return batch_of(&feed->type) / shape->batch;
}

static int measure(struct feed *feed, struct source *source, struct zdpu_error *err)
{
	struct zdpu_frame_shape shape;

	source->is_picture = is_picture(&feed->file);
	source->dtype = feed->array.dtype;
	if (!source->is_picture)
		return count_items(&feed->array, &feed->type, &source->items, err);
	if (frame_shape(feed, &shape, err))
		return err->code;
	source->items = items_per_picture(feed, &shape);
	return 0;
}

static int add_file(struct feed *feed, const char *path, struct zdpu_error *err)
{
	struct source source = { .path = xprintf("%s", path), .first = feed->items };
	int ret = load(feed, source.path, err);

	if (!ret && measure(feed, &source, err)) {
		wrap(err, "%s, for input '%s'", path, feed->name);
		ret = STRAY;
	}
	if (ret) {
		unload(feed);
		free(source.path);
		return ret;
	}
	append(feed->sources, feed->source_count, source);
	feed->items += source.items;
	return 0;
}

static int add_folder(struct feed *feed, const char *path, struct zdpu_error *err)
{
	size_t before = feed->source_count, strays = 0;
	struct zdpu_error first_stray;
	struct listing listing;
	int ret = folder_list(&listing, path, err);

	for (size_t i = 0; !ret && i < listing.count; i++) {
		if (feed->by_name && !has_suffix(listing.paths[i], ".npz"))
			continue;
		ret = add_file(feed, listing.paths[i], err);
		if (ret != STRAY && ret != -ENODATA && ret != -ENOENT)
			continue;
		if (!strays++)
			first_stray = *err;
		ret = 0;
	}
	listing_fini(&listing);
	if (ret)
		return ret;

	if (feed->source_count == before) {
		set_error(err, -EINVAL, "%s: the folder has no pictures or arrays for input '%s'",
			  path, feed->name);
		return strays ? advise(err, "%s", first_stray.message) : err->code;
	}
	if (strays)
		warning("skipped %zu file%s in %s%s\n  %s", strays, plural(strays), path,
			strays > 1 ? ", of which the first is" : ":", first_stray.message);
	return 0;
}

int feed_add(struct feed *feed, const char *path, struct zdpu_error *err)
{
	return is_folder(path) ? add_folder(feed, path, err) : add_file(feed, path, err);
}

void feed_fini(struct feed *feed)
{
	unload(feed);
	for (size_t i = 0; i < feed->source_count; i++) {
		free(feed->sources[i].path);
		free(feed->sources[i].frame);
	}
	free(feed->sources);
	free(feed->name);
}

enum zdpu_dtype feed_dtype(const struct feed *feed)
{
	for (size_t i = 0; feed->type.dtype == ZDPU_FIX8 && i < feed->source_count; i++) {
		const struct source *source = &feed->sources[i];

		if (source->is_picture ? !(feed->preprocess.flags & ZDPU_PREPROCESS_TRUNCATE) :
					 source->dtype != ZDPU_INT8)
			return ZDPU_FLOAT32;
	}
	return feed->type.dtype;
}

static int compare_item(const void *key, const void *element)
{
	const struct source *source = element;
	size_t item = *(const size_t *)key;

	return item < source->first ? -1 : item - source->first >= source->items;
}

static struct source *find_source(const struct feed *feed, size_t item)
{
	return bsearch(&item, feed->sources, feed->source_count, sizeof(*feed->sources),
		       compare_item);
}

const struct source *feed_source(const struct feed *feed, size_t item)
{
	return find_source(feed, item);
}

static int fit_picture(struct feed *feed, const char *path, const struct zdpu_picture *frame,
		       struct zdpu_error *err)
{
	struct zdpu_picture picture;
	int ret = load(feed, path, err);

	if (ret)
		return ret;
	ret = picture_decode(&picture, &feed->file, err);
	if (!ret)
		ret = zdpu_picture_fit(frame, &picture, &feed->preprocess, NULL, err);
	free(picture.pixels);
	return ret ? wrap(err, "%s", path) : 0;
}

/* Fills all of the source's items. */
static int read_picture(struct feed *feed, struct source *source, enum zdpu_dtype dtype, void *to,
			struct zdpu_error *err)
{
	struct zdpu_array input = feed->type;
	struct zdpu_frame_shape shape;
	struct zdpu_picture frame;
	size_t bytes;
	int ret = frame_shape(feed, &shape, err);

	if (ret)
		return ret;
	frame = (struct zdpu_picture){ source->frame, 0, shape.width, shape.height,
				       shape.channels };
	bytes = (size_t)shape.width * shape.height * shape.channels;
	if (!frame.pixels) {
		frame.pixels = xcalloc(bytes, 1);
		ret = fit_picture(feed, source->path, &frame, err);
	}

	input.shape[0] = source->items;
	input.dtype = dtype;
	input.data = to;
	input.bytes = bytes * zdpu_type_size(dtype);
	ret = ret ?: zdpu_pixels_convert(&input, frame.pixels, bytes, 0, &feed->preprocess, err);

	if (!ret && !source->frame && bytes <= feed->frame_budget) {
		feed->frame_budget -= bytes;
		source->frame = frame.pixels;
	}
	if (!source->frame)
		free(frame.pixels);
	return ret;
}

int feed_read(struct feed *feed, size_t item, enum zdpu_dtype dtype, void *to,
	      struct zdpu_error *err)
{
	struct source *source = find_source(feed, item);
	size_t items;
	int ret;

	if (source->is_picture)
		return item == source->first ? read_picture(feed, source, dtype, to, err) : 0;
	ret = load(feed, source->path, err);
	if (ret)
		return ret;
	if (count_items(&feed->array, &feed->type, &items, err) || items != source->items ||
	    feed->array.dtype != source->dtype)
		return fail(err, -EINVAL, "%s: the file changed while it was in use", source->path);
	ret = convert_item(to, dtype, &feed->type, &feed->preprocess, &feed->array,
			   item - source->first, err);
	return ret ? wrap(err, "%s, for input '%s'", source->path, feed->name) : 0;
}
