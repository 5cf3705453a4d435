/* SPDX-License-Identifier: MIT */
/* Types shared by libzdpu and libzdpu-compiler. */
#ifndef ZDPU_COMMON_H
#define ZDPU_COMMON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ZDPU_API __attribute__((visibility("default")))

#define ZDPU_MAX_RANK 8

/**
 * struct zdpu_error - why a call failed
 * @code: a negative errno
 * @message: names the file, node, value, limit and remedy, as far as they apply
 *
 * The caller owns it, so that running out of memory can be reported too. A call that fails
 * returns @code or NULL; one that succeeds leaves the contents unspecified.
 */
struct zdpu_error {
	int code;
	char message[2044];
};

enum zdpu_severity {
	ZDPU_SEVERITY_NOTE,    /* what was done, such as a slope that was changed */
	ZDPU_SEVERITY_WARNING, /* probably not what the caller meant */
};

/**
 * struct zdpu_note - something that the user should be told, short of an error
 * @severity: how much it matters
 * @code: its kind, such as "split-sum", which later releases keep; may be empty
 * @text: a sentence
 *
 * The library owns it, and may add members at the end.
 */
struct zdpu_note {
	enum zdpu_severity severity;
	const char *code, *text;
};

/**
 * struct zdpu_option_spelling - how a program's users write the options that messages name
 * @size: sizeof(struct zdpu_option_spelling)
 * @prefix: goes before each name, such as "--"
 * @suffix: goes after it, such as "="
 * @renames: NULL, or pairs of the library's name and the program's, and then NULL
 *
 * The library's names are those of its own structures, such as calibration, shapes and outputs.
 */
struct zdpu_option_spelling {
	uint32_t size;
	const char *prefix, *suffix;
	const char *const *renames;
};

/* For all later messages of the process, as a locale is. @spelling must stay valid. */
ZDPU_API void zdpu_set_option_spelling(const struct zdpu_option_spelling *spelling);
/* Copies @text, as far as @size allows, with each {name} of an option spelled out. */
ZDPU_API void zdpu_spell_options(char *spelled, size_t size, const char *text);

/* Element types. The numbers are stored in files, and are only ever appended to. */
enum zdpu_dtype {
	ZDPU_FLOAT32 = 0,
	ZDPU_FIX8 = 1, /* int8 with a position p: the value is the integer times 2^-p */
	ZDPU_INT8 = 2,
	ZDPU_UINT8 = 3,
	ZDPU_INT16 = 4,
	ZDPU_UINT16 = 5,
	ZDPU_INT32 = 6,
	ZDPU_UINT32 = 7,
	ZDPU_INT64 = 8,
	ZDPU_UINT64 = 9,
	ZDPU_BOOL = 10, /* one byte, 0 or 1 */
	ZDPU_FLOAT16 = 11,
	ZDPU_FLOAT64 = 12,
};

/**
 * struct zdpu_array - a dense, row-major tensor in memory
 * @dtype: the type of the elements
 * @position: the binary point of ZDPU_FIX8, otherwise 0
 * @rank: the number of dimensions
 * @shape: the dimensions, outermost first
 * @data: the elements, or NULL where only the type is meant
 * @bytes: the size of the elements together
 *
 * It is passed in arrays, so it will never grow.
 */
struct zdpu_array {
	enum zdpu_dtype dtype;
	int position;
	int rank;
	int64_t shape[ZDPU_MAX_RANK];
	void *data;
	size_t bytes;
};

/* Where the channels of an image are. */
enum zdpu_layout {
	ZDPU_LAYOUT_AUTO = 0, /* judge by the shape */
	ZDPU_LAYOUT_NHWC = 1,
	ZDPU_LAYOUT_NCHW = 2,
};

/* How a picture is fitted to an input of another size. */
enum zdpu_resize {
	ZDPU_RESIZE_STRETCH = 0,
	ZDPU_RESIZE_CROP = 1,		  /* cover the input and keep the centre */
	ZDPU_RESIZE_LETTERBOX = 2,	  /* fit inside it, centred */
	ZDPU_RESIZE_LETTERBOX_CORNER = 3, /* fit inside it, at the top left */
};

#define ZDPU_MAX_CHANNELS 4

/* The model takes blue first. */
#define ZDPU_PREPROCESS_BGR (1u << 0)
/* A ZDPU_FIX8 input is rounded towards zero, as AMD's runtime does, and not to nearest. */
#define ZDPU_PREPROCESS_TRUNCATE (1u << 1)

/**
 * struct zdpu_preprocess - how pixels become the values (pixel * scale - mean) / std
 * @size: sizeof(struct zdpu_preprocess)
 * @flags: ZDPU_PREPROCESS_*
 * @scale: 0 stands for 1
 * @mean: for each channel, in the model's order
 * @std: likewise; 0 stands for 1
 * @layout: of the model's input
 * @resize: how a picture is fitted
 * @fill: the pixel value around a letterboxed picture
 * @crop: the share of the covering picture that ZDPU_RESIZE_CROP keeps; 0 stands for 1
 */
struct zdpu_preprocess {
	uint32_t size;
	uint32_t flags;
	float scale;
	float mean[ZDPU_MAX_CHANNELS];
	float std[ZDPU_MAX_CHANNELS];
	enum zdpu_layout layout;
	enum zdpu_resize resize;
	uint32_t fill;
	float crop;
};

/**
 * struct zdpu_custom_call - one use of a custom operator
 * @type: the operator's name in the model
 * @node: the name of the node
 * @input_count: the number of @inputs
 * @output_count: the number of @outputs
 * @inputs: not to be written
 * @outputs: for the operator to fill in
 * @attribute: gives the node's attribute of that name, or NULL, and takes this very structure.
 *	Integers are int64 and reals float32, of rank 0 or 1. A string is uint8, with no terminator.
 */
struct zdpu_custom_call {
	const char *type;
	const char *node;
	unsigned int input_count;
	unsigned int output_count;
	const struct zdpu_array *inputs;
	struct zdpu_array *outputs;
	const struct zdpu_array *(*attribute)(const struct zdpu_custom_call *call,
					      const char *name);
};

/**
 * struct zdpu_custom_op - an operator that the application supplies
 * @size: sizeof(struct zdpu_custom_op)
 * @flags: none yet: must be zero
 * @type: its name in models
 * @context: passed to both functions
 * @infer: sets dtype, rank and shape of each output. Only constant inputs have data. May be NULL
 *	if the models state the shapes themselves.
 * @run: computes the outputs. Several threads may call it at once.
 *
 * Both functions return 0, or a negative errno after writing a message to @err.
 */
struct zdpu_custom_op {
	uint32_t size;
	uint32_t flags;
	const char *type;
	void *context;
	int (*infer)(void *context, const struct zdpu_custom_call *call, struct zdpu_error *err);
	int (*run)(void *context, const struct zdpu_custom_call *call, struct zdpu_error *err);
};

#ifdef __cplusplus
}
#endif

#endif
