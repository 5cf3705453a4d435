/* SPDX-License-Identifier: MIT */
/*
 * A set of samples has a feed for each input, and a feed has sources: files, arrays and pictures.
 * An item is a slice of an input along its first axis, so a run takes as many as that is long.
 */
#ifndef ZDPU_RUNTIME_SAMPLES_SET_H
#define ZDPU_RUNTIME_SAMPLES_SET_H

#include <sys/types.h>

#include "runtime/samples/array.h"
#include "runtime/samples/files.h"

struct zdpu_feed_source {
	struct zdpu_sample_source info;
	size_t first, items;
	enum zdpu_dtype dtype; /* ZDPU_UINT8 for a picture */

	/* Of the caller's memory. */
	struct zdpu_array array;
	struct zdpu_picture picture;

	/* Of a file. */
	dev_t device;
	ino_t inode;
	struct zdpu_blob *stream; /* all that came from a pipe, which cannot be read again */

	uint8_t *frame; /* a picture after fitting, if there was room to keep it */
};

/* How the values of an input lie against the range that the DPU has for it. */
struct zdpu_range_watch {
	float limit; /* 0 if that is not known */
	float least, most;
	size_t values, clipped, not_finite;
};

/* Which integers are pixels, to be normalised, rather than plain numbers. */
enum zdpu_pixel_rule {
	ZDPU_NO_PIXELS,
	ZDPU_UINT8_IS_PIXELS,
	ZDPU_INTEGERS_ARE_PIXELS,
};

struct zdpu_feed {
	struct zdpu_samples *set;
	struct zdpu_samples_input info;
	struct zdpu_port_info port;
	struct zdpu_preprocess preprocess;
	unsigned int given_channels;
	enum zdpu_pixel_rule pixel_rule;
	bool has_own_data; /* so that ZDPU_ALL_INPUTS passes it by */
	bool by_name;	   /* an archive holds other inputs too, so it must name this one */

	ZDPU_VEC(struct zdpu_feed_source) sources;
	size_t items;
	size_t sample_items; /* 1, but a picture fills all of an input that has no batch axis */

	/* Only the file being read is in memory. */
	const char *loaded_path;
	struct zdpu_blob *loaded_file;
	struct zdpu_file_array loaded;

	float *reals; /* room for one run's values on their way to another type */
	struct zdpu_range_watch watch;
};

struct zdpu_samples {
	struct zdpu_samples_options options;
	struct zdpu_samples_info info;
	struct zdpu_arena arena;
	struct zdpu_feed *feeds;
	size_t feed_count;
	bool finished;
	size_t frame_bytes; /* of the pictures that are kept */

	/* An output that mixes the rows of a batch, so that the last run cannot be filled up. */
	const char *unbatched_output;

	ZDPU_VEC(struct zdpu_note *) notes;
	size_t notes_taken;
};

static inline size_t zdpu_batch_of(const struct zdpu_array *type)
{
	return type->rank ? zdpu_max(type->shape[0], 1) : 1;
}

/* The elements of one item. */
static inline size_t zdpu_item_size(const struct zdpu_array *type)
{
	return zdpu_array_count(type) / zdpu_batch_of(type);
}

static inline const char *zdpu_plural(size_t count)
{
	return count == 1 ? "" : "s";
}

/* set.c */
int zdpu_samples_warn(struct zdpu_samples *samples, struct zdpu_error *err, const char *code,
		      const char *format, ...) ZDPU_PRINTF(4, 5);
int zdpu_samples_expect_finished(const struct zdpu_samples *samples, struct zdpu_error *err);

/* match.c: how many items @array holds for an input of @type, or an error that says why none. */
int zdpu_count_items(const struct zdpu_array *array, const struct zdpu_array *type, size_t *items,
		     struct zdpu_error *err);

/* picture.c */
/* Fails with ZDPU_STRAY_FILE. */
int zdpu_expect_picture(const struct zdpu_blob *file, struct zdpu_error *err);
int zdpu_picture_decode(struct zdpu_picture *picture, const struct zdpu_blob *file,
			zdpu_picture_decode_fn *decode, void *context, struct zdpu_error *err);

/* feed.c */
int zdpu_feed_add_path(struct zdpu_feed *feed, const char *path, struct zdpu_error *err);
/* Takes from a .npz or a folder what is named after the input. */
int zdpu_feed_add_bundle(struct zdpu_feed *feed, const char *path, struct zdpu_error *err);
/* @source has its array or picture set. */
int zdpu_feed_add_memory(struct zdpu_feed *feed, struct zdpu_feed_source *source,
			 struct zdpu_error *err);
void zdpu_feed_fini(struct zdpu_feed *feed);
struct zdpu_feed_source *zdpu_feed_find(const struct zdpu_feed *feed, size_t item);
/* The whole input of a run. */
int zdpu_feed_read(struct zdpu_feed *feed, size_t run, void *to, struct zdpu_error *err);
/* That input within an array of the caller's, or NULL if it has to be made. */
const void *zdpu_feed_find_in_place(struct zdpu_feed *feed, size_t run);

/* convert.c */
bool zdpu_source_is_own_type(const struct zdpu_feed *feed, const struct zdpu_feed_source *source);
bool zdpu_source_is_normalised(const struct zdpu_feed *feed, const struct zdpu_feed_source *source);
bool zdpu_preprocess_is_per_channel(const struct zdpu_preprocess *preprocess);
/* These write @count items from @first on, or the items of one frame, in the input's own type. */
int zdpu_convert_items(struct zdpu_feed *feed, const struct zdpu_feed_source *source,
		       const struct zdpu_array *array, size_t first, size_t count, void *to,
		       struct zdpu_error *err);
int zdpu_convert_frame(struct zdpu_feed *feed, const struct zdpu_feed_source *source,
		       const uint8_t *frame, void *to, struct zdpu_error *err);

/* range.c */
float zdpu_input_limit(const struct zdpu_model *model, const struct zdpu_port_info *input);
void zdpu_feed_watch(struct zdpu_feed *feed, const float *values, size_t count);

#endif
