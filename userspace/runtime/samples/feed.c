// SPDX-License-Identifier: MIT
/* The files, arrays and pictures that supply one input. */
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/samples/set.h"

#define KEPT_FRAME_BYTES (64 << 20)

static void unload(struct zdpu_feed *feed)
{
	zdpu_file_array_fini(&feed->loaded);
	zdpu_blob_put(feed->loaded_file);
	feed->loaded_file = NULL;
	feed->loaded_path = NULL;
}

/* Afterwards, feed->loaded has storage unless the file is a picture. */
static int load(struct zdpu_feed *feed, const struct zdpu_feed_source *source,
		struct zdpu_error *err)
{
	const char *path = source->info.path;
	struct zdpu_blob *file;
	int ret = 0;

	if (feed->loaded_path == path)
		return 0;
	unload(feed);
	file = zdpu_blob_get(source->stream) ?: zdpu_data_file_read(path, err);
	if (!file)
		return err->code;
	feed->loaded_file = file;
	if (zdpu_is_npy(file))
		ret = zdpu_npy_parse(&feed->loaded, file, err);
	else if (zdpu_is_npz(file))
		ret = zdpu_npz_parse(&feed->loaded, file, feed->port.name, !feed->by_name, err);
	else
		ret = zdpu_expect_picture(file, err);
	if (ret)
		return zdpu_wrap(err, "%s", path);
	feed->loaded_path = path;
	return 0;
}

static int wrap_source(const struct zdpu_feed *feed, const struct zdpu_feed_source *source,
		       struct zdpu_error *err)
{
	if (source->info.path)
		return zdpu_wrap(err, "%s, for input '%s'", source->info.path, feed->port.name);
	return zdpu_wrap(err, "input '%s'", feed->port.name);
}

static int frame_shape(const struct zdpu_feed *feed, struct zdpu_frame_shape *shape,
		       struct zdpu_error *err)
{
	if (zdpu_frame_shape(&feed->port.type, &feed->preprocess, shape, err))
		return zdpu_wrap(err, "a picture cannot fill %s",
				 zdpu_array_shape_text(&feed->port.type).text);
	return 0;
}

/* @array is NULL for a picture. */
static int measure(const struct zdpu_feed *feed, struct zdpu_feed_source *source,
		   const struct zdpu_array *array, struct zdpu_error *err)
{
	struct zdpu_frame_shape shape;

	source->info.is_picture = !array;
	source->dtype = array ? array->dtype : ZDPU_UINT8;
	if (array ? zdpu_count_items(array, &feed->port.type, &source->items, err) :
		    frame_shape(feed, &shape, err))
		return wrap_source(feed, source, err);
	if (!array)
		source->items = zdpu_batch_of(&feed->port.type) / shape.batch;
	return 0;
}

static int append(struct zdpu_feed *feed, struct zdpu_feed_source *source, struct zdpu_error *err)
{
	source->first = feed->items;
	if (zdpu_vec_push(&feed->sources, *source, err))
		return -ENOMEM;
	feed->items += source->items;
	feed->info.sources++;
	return 0;
}

int zdpu_feed_add_memory(struct zdpu_feed *feed, struct zdpu_feed_source *source,
			 struct zdpu_error *err)
{
	return measure(feed, source, source->picture.pixels ? NULL : &source->array, err) ?:
		       append(feed, source, err);
}

static int add_file(struct zdpu_feed *feed, const char *path, struct zdpu_error *err)
{
	struct zdpu_feed_source source = { 0 };
	struct stat status;

	if (stat(path, &status))
		return zdpu_fail_errno(err, "%s", path);
	source.device = status.st_dev;
	source.inode = status.st_ino;
	source.info.path = zdpu_arena_printf(&feed->set->arena, err, "%s", path);
	if (!source.info.path || load(feed, &source, err))
		return err->code;
	if (measure(feed, &source, feed->loaded.storage ? &feed->loaded.array : NULL, err))
		return ZDPU_STRAY_FILE;
	if (!S_ISREG(status.st_mode))
		source.stream = feed->loaded_file;
	if (append(feed, &source, err))
		return -ENOMEM;
	zdpu_blob_get(source.stream);
	return 0;
}

static int add_listed(struct zdpu_feed *feed, const char *path, const struct zdpu_listing *listing,
		      struct zdpu_error *err)
{
	size_t before = feed->sources.count, strays = 0;
	struct zdpu_error first = { 0 };

	zdpu_vec_for_each(file, &listing->paths) {
		int ret;

		if (feed->by_name && !zdpu_has_suffix(*file, ".npz"))
			continue;
		ret = add_file(feed, *file, err);
		if (ret && ret != ZDPU_STRAY_FILE && ret != -ENODATA && ret != -ENOENT)
			return ret;
		if (ret && !strays++)
			first = *err;
	}
	if (feed->sources.count == before)
		return zdpu_fail(err, -EINVAL,
				 "%s: the folder has no pictures or arrays for input '%s'%s%s",
				 path, feed->port.name, strays ? "\n  " : "", first.message);
	if (!strays)
		return 0;
	return zdpu_samples_warn(feed->set, err, "skipped-files",
				 "skipped %zu file%s in %s%s\n  %s", strays, zdpu_plural(strays),
				 path, strays > 1 ? ", of which the first is" : ":", first.message);
}

int zdpu_feed_add_path(struct zdpu_feed *feed, const char *path, struct zdpu_error *err)
{
	struct zdpu_listing listing;
	int ret;

	if (zdpu_is_folder(path)) {
		ret = zdpu_folder_list(&listing, path, err) ?:
							      add_listed(feed, path, &listing, err);
		zdpu_listing_fini(&listing);
		return ret;
	}
	ret = add_file(feed, path, err);
	/* These have a meaning of their own to callers. */
	if (ret == ZDPU_STRAY_FILE || ret == -ENODATA)
		ret = err->code = -EINVAL;
	return ret;
}

int zdpu_feed_add_bundle(struct zdpu_feed *feed, const char *path, struct zdpu_error *err)
{
	static const char *const suffixes[] = { "", ".npy" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *entry = zdpu_arena_printf(&feed->set->arena, err, "%s/%s%s", path,
						feed->port.name, suffixes[i]);

		if (!entry)
			return -ENOMEM;
		if (!access(entry, F_OK))
			return zdpu_feed_add_path(feed, entry, err);
	}
	feed->by_name = true;
	if (zdpu_feed_add_path(feed, path, err))
		return err->code;
	if (!zdpu_is_folder(path) && !zdpu_is_npz(feed->loaded_file))
		return zdpu_fail(err, -EINVAL,
				 "%s: the model has %zu inputs; say which one it is for", path,
				 feed->set->feed_count);
	return 0;
}

void zdpu_feed_fini(struct zdpu_feed *feed)
{
	unload(feed);
	zdpu_vec_for_each(source, &feed->sources) {
		zdpu_blob_put(source->stream);
		free(source->frame);
	}
	zdpu_vec_fini(&feed->sources);
	free(feed->reals);
}

static int compare_item(const void *key, const void *element)
{
	const struct zdpu_feed_source *source = element;
	size_t item = *(const size_t *)key;

	return item < source->first ? -1 : item - source->first >= source->items;
}

struct zdpu_feed_source *zdpu_feed_find(const struct zdpu_feed *feed, size_t item)
{
	if (item >= feed->items)
		return NULL;
	return bsearch(&item, feed->sources.items, feed->sources.count,
		       sizeof(struct zdpu_feed_source), compare_item);
}

static int refuse_altered(const struct zdpu_feed_source *source, struct zdpu_error *err)
{
	return zdpu_fail(err, -EINVAL, "%s: the file changed while it was in use",
			 source->info.path);
}

static int decode(struct zdpu_feed *feed, const struct zdpu_feed_source *source,
		  struct zdpu_picture *picture, struct zdpu_error *err)
{
	const struct zdpu_samples_options *options = &feed->set->options;

	if (load(feed, source, err))
		return err->code;
	if (feed->loaded.storage)
		return refuse_altered(source, err);
	if (zdpu_picture_decode(picture, feed->loaded_file, options->decode, options->context, err))
		return zdpu_wrap(err, "%s", source->info.path);
	return 0;
}

static int fit_picture(struct zdpu_feed *feed, struct zdpu_feed_source *source,
		       const struct zdpu_picture *frame, struct zdpu_error *err)
{
	struct zdpu_picture picture = source->picture;
	int ret = source->info.path ? decode(feed, source, &picture, err) : 0;

	if (!ret && zdpu_picture_fit(frame, &picture, &feed->preprocess, &source->info.fit, err))
		ret = wrap_source(feed, source, err);
	source->info.width = picture.width;
	source->info.height = picture.height;
	if (source->info.path)
		free(picture.pixels);
	return ret;
}

static int read_picture(struct zdpu_feed *feed, struct zdpu_feed_source *source, void *to,
			struct zdpu_error *err)
{
	struct zdpu_samples *set = feed->set;
	struct zdpu_frame_shape shape;
	struct zdpu_picture frame;
	size_t bytes;
	int ret;

	if (source->frame)
		return zdpu_convert_frame(feed, source, source->frame, to, err);
	if (frame_shape(feed, &shape, err) ||
	    zdpu_picture_alloc(&frame, shape.width, shape.height, shape.channels, err))
		return err->code;
	ret = fit_picture(feed, source, &frame, err);
	if (!ret && zdpu_convert_frame(feed, source, frame.pixels, to, err))
		ret = wrap_source(feed, source, err);

	bytes = (size_t)shape.width * shape.height * shape.channels;
	if (ret || !(set->options.flags & ZDPU_SAMPLES_KEEP_FRAMES) ||
	    set->frame_bytes + bytes > KEPT_FRAME_BYTES) {
		free(frame.pixels);
		return ret;
	}
	set->frame_bytes += bytes;
	source->frame = frame.pixels;
	return 0;
}

static int read_array(struct zdpu_feed *feed, const struct zdpu_feed_source *source, size_t first,
		      size_t count, void *to, struct zdpu_error *err)
{
	const struct zdpu_array *array = &source->array;
	size_t items;

	if (source->info.path) {
		array = &feed->loaded.array;
		if (load(feed, source, err))
			return err->code;
		if (!feed->loaded.storage || array->dtype != source->dtype ||
		    zdpu_count_items(array, &feed->port.type, &items, err) ||
		    items != source->items)
			return refuse_altered(source, err);
	}
	if (zdpu_convert_items(feed, source, array, first, count, to, err))
		return wrap_source(feed, source, err);
	return 0;
}

int zdpu_feed_read(struct zdpu_feed *feed, size_t run, void *to, struct zdpu_error *err)
{
	size_t batch = zdpu_batch_of(&feed->port.type), item_bytes = feed->port.type.bytes / batch;

	for (size_t row = 0, count; row < batch; row += count) {
		size_t item = (run * batch + row) % feed->items;
		struct zdpu_feed_source *source = zdpu_feed_find(feed, item);
		size_t first = item - source->first;
		void *at = (char *)to + row * item_bytes;

		count = zdpu_min(source->items - first, batch - row);
		if (source->info.is_picture ? read_picture(feed, source, at, err) :
					      read_array(feed, source, first, count, at, err))
			return err->code;
	}
	return 0;
}

const void *zdpu_feed_find_in_place(struct zdpu_feed *feed, size_t run)
{
	const struct zdpu_array *type = &feed->port.type;
	size_t batch = zdpu_batch_of(type);
	const struct zdpu_feed_source *source = zdpu_feed_find(feed, run * batch);
	size_t first = run * batch - source->first;
	const void *data;

	if (!source->array.data || !zdpu_source_is_own_type(feed, source) ||
	    source->items - first < batch ||
	    (uintptr_t)source->array.data % zdpu_dtype_size(type->dtype))
		return NULL;
	data = (const char *)source->array.data + first * (type->bytes / batch);
	if (type->dtype == ZDPU_FLOAT32)
		zdpu_feed_watch(feed, data, zdpu_array_count(type));
	return data;
}
