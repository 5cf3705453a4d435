/* SPDX-License-Identifier: MIT */
/*
 * From pictures, arrays, files and folders to the inputs of each run. Part of libzdpu. The command
 * and the Python package have no rules but these, which Documentation/command.md describes.
 *
 *	samples = zdpu_samples_for_model(model, &options, &err);
 *	zdpu_samples_add_path(samples, ZDPU_ALL_INPUTS, "photos", &err);
 *	zdpu_samples_finish(samples, &err);
 *	for (run = 0; run < zdpu_samples_info(samples)->runs; run++) {
 *		zdpu_samples_set_inputs(samples, run, request, &err);
 *		zdpu_request_run(request, &err);
 *	}
 *
 * Files are streamed, and must stay as they are meanwhile. A set is for one thread at a time.
 * zdpu/compiler.h makes calibration data from one.
 */
#ifndef ZDPU_SAMPLES_H
#define ZDPU_SAMPLES_H

#include <zdpu/preprocess.h>
#include <zdpu/zdpu.h>

#ifdef __cplusplus
extern "C" {
#endif

struct zdpu_samples;

#define ZDPU_MAX_PICTURE_PIXELS 200000000

enum zdpu_picture_format {
	ZDPU_PICTURE_PNG = 0,
	ZDPU_PICTURE_JPEG = 1,
	ZDPU_PICTURE_BMP = 2,
};

/*
 * Decodes the bytes of a file into grey or RGB pixels, upright, in a picture that it makes with
 * zdpu_picture_alloc(). The library frees that, after a failure too. Returns 0, or a negative
 * errno after filling in @err.
 */
typedef int zdpu_picture_decode_fn(void *context, enum zdpu_picture_format format, const void *data,
				   size_t size, struct zdpu_picture *picture,
				   struct zdpu_error *err);

/* Dense, zeroed pixels for free(), if they are within ZDPU_MAX_PICTURE_PIXELS. */
ZDPU_API int zdpu_picture_alloc(struct zdpu_picture *picture, size_t width, size_t height,
				unsigned int channels, struct zdpu_error *err);

/* Tells the format of a file by its content, and decodes it. The pixels are for free(). */
ZDPU_API int zdpu_picture_read(struct zdpu_picture *picture, const char *path,
			       zdpu_picture_decode_fn *decode, void *context,
			       struct zdpu_error *err);

/*
 * The paths of the files in a folder and below it, as a set of samples would take them: sorted, and
 * without hidden ones. They end with NULL, and are all in one block for free().
 */
ZDPU_API char **zdpu_folder_files(const char *path, struct zdpu_error *err);

/* Sets scale, mean and std to those of "imagenet", "unit", "signed" or "raw". */
ZDPU_API int zdpu_preprocess_preset(struct zdpu_preprocess *preprocess, const char *name,
				    struct zdpu_error *err);

/*
 * Making a set
 */

/* Keep count of the values that are read, for zdpu_samples_check_ranges(). */
#define ZDPU_SAMPLES_WATCH_RANGES (1u << 0)
/* Samples will be read many times, so keep up to 64 MiB of fitted pictures. */
#define ZDPU_SAMPLES_KEEP_FRAMES (1u << 1)

/**
 * struct zdpu_samples_options - for zdpu_samples_new() and the like
 * @size: sizeof(struct zdpu_samples_options)
 * @flags: ZDPU_SAMPLES_*
 * @decode: without it, picture files are refused
 * @context: passed to @decode
 */
struct zdpu_samples_options {
	uint32_t size;
	uint32_t flags;
	zdpu_picture_decode_fn *decode;
	void *context;
};

/* An empty set for the inputs of a model, with the preprocessing that it stores. */
ZDPU_API struct zdpu_samples *zdpu_samples_for_model(const struct zdpu_model *model,
						     const struct zdpu_samples_options *options,
						     struct zdpu_error *err);
/* The same for any ports that the library gave, such as those of a part. They are copied. */
ZDPU_API struct zdpu_samples *zdpu_samples_new(const struct zdpu_port_info *const *inputs,
					       size_t input_count,
					       const struct zdpu_samples_options *options,
					       struct zdpu_error *err);
ZDPU_API void zdpu_samples_del(struct zdpu_samples *samples);

/*
 * Replaces an input's preprocessing, before any data is added. @channels is how many values the
 * user gave for mean and std, to be held against the input; 0 or 1 suits any.
 */
ZDPU_API int zdpu_samples_set_preprocess(struct zdpu_samples *samples, unsigned int input,
					 const struct zdpu_preprocess *preprocess,
					 unsigned int channels, struct zdpu_error *err);

/*
 * Stands for every input that has no data of its own. If the model has several, the path is a .npz
 * with an array for each name, a folder of those, or a folder with NAME.npy or NAME/ for each.
 */
#define ZDPU_ALL_INPUTS (~0u)

/* Each appends to the data of an input. @path is a picture, a .npy, a .npz or a folder of them. */
ZDPU_API int zdpu_samples_add_path(struct zdpu_samples *samples, unsigned int input,
				   const char *path, struct zdpu_error *err);
/* The elements are not copied, and must outlive the set. */
ZDPU_API int zdpu_samples_add_array(struct zdpu_samples *samples, unsigned int input,
				    const struct zdpu_array *array, struct zdpu_error *err);
/* Likewise the pixels. The picture may have any size. */
ZDPU_API int zdpu_samples_add_picture(struct zdpu_samples *samples, unsigned int input,
				      const struct zdpu_picture *picture, struct zdpu_error *err);

/* Checks that the data make whole samples. Only then can they be read, and none be added. */
ZDPU_API int zdpu_samples_finish(struct zdpu_samples *samples, struct zdpu_error *err);

/*
 * The oldest warning that was not yet taken, or NULL. It lasts as long as the set. The codes are
 * "skipped-files", "raw-pixels", "not-finite", "saturated", "faint" and "sorted-classes".
 */
ZDPU_API const struct zdpu_note *zdpu_samples_take_note(struct zdpu_samples *samples);

/*
 * What is in a set
 */

/**
 * struct zdpu_samples_info - a finished set as a whole
 * @count: the number of samples
 * @batch: how many of them one run takes
 * @runs: how many runs they fill. The first samples fill up the last one
 */
struct zdpu_samples_info {
	size_t count;
	size_t batch;
	size_t runs;
};

/**
 * struct zdpu_samples_input - the data of one input
 * @port: the input, with the preprocessing that is in use
 * @sources: how many files, arrays and pictures were added so far
 * @converted: 1 if some of them are not arrays of the input's own type; set by finishing
 * @normalised: 1 if scale, mean and std apply to some of them; likewise
 */
struct zdpu_samples_input {
	const struct zdpu_port_info *port;
	size_t sources;
	int converted;
	int normalised;
};

/**
 * struct zdpu_sample_source - the file, array or picture that holds a sample
 * @path: NULL if it is in memory
 * @is_picture: 1 if the rest applies, once the sample has been read
 * @width: of the picture, upright
 * @height: likewise
 * @fit: where it landed in the input
 */
struct zdpu_sample_source {
	const char *path;
	int is_picture;
	uint32_t width;
	uint32_t height;
	struct zdpu_fit fit;
};

ZDPU_API const struct zdpu_samples_info *zdpu_samples_info(const struct zdpu_samples *samples);
/* These give NULL for an index that is too large. Sample s is row s % batch of run s / batch. */
ZDPU_API const struct zdpu_samples_input *zdpu_samples_input(const struct zdpu_samples *samples,
							     unsigned int input);
ZDPU_API const struct zdpu_sample_source *zdpu_samples_source(const struct zdpu_samples *samples,
							      unsigned int input, size_t sample);
/* What to call a sample: "cat.png", "set.npy[7]" or "sample 7". Returns as snprintf() does. */
ZDPU_API int zdpu_samples_name(const struct zdpu_samples *samples, size_t sample, char *name,
			       size_t size);
/* 1 if @path is one of the set's files, by whatever name or link; otherwise 0. */
ZDPU_API int zdpu_samples_has_file(const struct zdpu_samples *samples, const char *path);
/* The type of @output over all runs, joined along its first axis, without the filling. */
ZDPU_API void zdpu_samples_joined_type(const struct zdpu_samples *samples,
				       const struct zdpu_array *output, struct zdpu_array *joined);

/*
 * Reading
 */

/* Fills @data[i] with input i of a run, in the input's own type and aligned to it. */
ZDPU_API int zdpu_samples_read(struct zdpu_samples *samples, size_t run, void *const *data,
			       struct zdpu_error *err);
/* The same into a request. An added array that needs no conversion is bound, and not copied. */
ZDPU_API int zdpu_samples_set_inputs(struct zdpu_samples *samples, size_t run,
				     struct zdpu_request *request, struct zdpu_error *err);
/* Adds a note for each input whose values so far suggest the wrong preprocessing. */
ZDPU_API int zdpu_samples_check_ranges(struct zdpu_samples *samples, struct zdpu_error *err);

/*
 * Classes and labels
 */

/*
 * Reads a text with the name of a class on each line: exactly @count names and then NULL, all in
 * one block for free(). A line too many is left out if it is the usual "background". A @count
 * of 0 takes as many as there are.
 */
ZDPU_API char **zdpu_class_names_read(const char *path, size_t count, struct zdpu_error *err);

/**
 * struct zdpu_labels - where the right class of each sample is to be found
 * @size: sizeof(struct zdpu_labels)
 * @flags: none yet: must be zero
 * @path: a .npy, or a text or CSV file
 * @array: in its place, classes or one-hot rows. With neither, each class has a folder
 * @class_count: how many classes there are, or 0 if that is not known
 * @class_names: NULL, or @class_count names, which labels and folders may then use
 */
struct zdpu_labels {
	uint32_t size;
	uint32_t flags;
	const char *path;
	const struct zdpu_array *array;
	size_t class_count;
	const char *const *class_names;
};

/* The class of each sample of a finished set, for free(). */
ZDPU_API size_t *zdpu_samples_labels(struct zdpu_samples *samples, const struct zdpu_labels *labels,
				     struct zdpu_error *err);

/*
 * Results
 */

/* The real value of an element, of any type. */
ZDPU_API double zdpu_array_value(const struct zdpu_array *array, size_t index);
/* Write NumPy's files, whole or not at all. ZDPU_FIX8 is saved as int8. */
ZDPU_API int zdpu_npy_write(const char *path, const struct zdpu_array *array,
			    struct zdpu_error *err);
ZDPU_API int zdpu_npz_write(const char *path, const char *const *names,
			    const struct zdpu_array *arrays, size_t count, struct zdpu_error *err);

#ifdef __cplusplus
}
#endif

#endif
