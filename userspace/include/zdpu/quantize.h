/* SPDX-License-Identifier: MIT */
/* What the quantizer takes: calibration data, a spec and options. Part of libzdpu-compiler. */
#ifndef ZDPU_QUANTIZE_H
#define ZDPU_QUANTIZE_H

#include <zdpu/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * struct zdpu_calibration_input - one input of the model, as the model's file declares it
 * @name: the user's name for it
 * @dtype: its element type
 * @rank: how many of @shape count
 * @shape: in the model's own layout, the batch included
 * @bytes: the size of one such array
 */
struct zdpu_calibration_input {
	const char *name;
	enum zdpu_dtype dtype;
	int rank;
	int64_t shape[ZDPU_MAX_RANK];
	size_t bytes;
};

/**
 * struct zdpu_calibration - a source of samples, which are streamed and never all in memory
 * @size: sizeof(struct zdpu_calibration)
 * @context: passed to each callback
 * @open: learns the model's inputs and sets @samples to how many runs of the model the data
 *        fills. It comes before any @read, and may come again. @inputs lasts for the call only.
 * @read: fills @data[i] with input i of a sample. Samples are read many times and in any order,
 *        and must be the same each time. Calls never overlap, but may come from any thread.
 * @name: optional; writes what messages should call a sample, such as its file
 *
 * @open and @read return 0, or a negative errno after filling in @err.
 */
struct zdpu_calibration {
	size_t size;
	void *context;
	int (*open)(void *context, const struct zdpu_calibration_input *inputs, size_t input_count,
		    size_t *samples, struct zdpu_error *err);
	int (*read)(void *context, size_t sample, void *const *data, struct zdpu_error *err);
	void (*name)(void *context, size_t sample, char *name, size_t size);
};

/* Says that @done of @total steps of @stage are over. It runs on the caller's thread. */
typedef void zdpu_progress_fn(void *context, const char *stage, size_t done, size_t total);

/* Which layers to quantize, and how. Documentation/quantization.md describes the JSON form. */
struct zdpu_spec;

enum zdpu_spec_mode {
	ZDPU_SPEC_FULL = 0,    /* the default layers, with the entries on top */
	ZDPU_SPEC_PARTIAL = 1, /* only the entries */
};

enum zdpu_spec_placement {
	ZDPU_PLACEMENT_DPU = 0,	   /* every tensor that a DPU operator reads or writes */
	ZDPU_PLACEMENT_INPUTS = 1, /* inputs and weights of layers only, as TensorRT expects */
};

enum zdpu_spec_selector {
	ZDPU_SELECT_NAME = 0,
	ZDPU_SELECT_GLOB = 1,  /* '*', '?' and [sets] over node names */
	ZDPU_SELECT_CLASS = 2, /* "conv", "depthwise", "dense", "add", "concat" and so on */
};

enum zdpu_spec_flags {
	ZDPU_SPEC_FLOAT_INPUT = 1 << 0,	 /* "input": false */
	ZDPU_SPEC_FLOAT_WEIGHT = 1 << 1, /* "weight": false */
	ZDPU_SPEC_FLOAT = 3,		 /* "quantize": false */

	/* "repairs". An entry with these has no other flag, and no say in what is quantized. */
	ZDPU_SPEC_FINER_CURVE = 1 << 2,
	ZDPU_SPEC_FINEST_CURVE = 1 << 3,
	ZDPU_SPEC_HOST_SCALES = 1 << 4,
	ZDPU_SPEC_GROUP_SHIFTS = 1 << 5,
	ZDPU_SPEC_TWO_TERM_WEIGHTS = 1 << 6,
	ZDPU_SPEC_TWO_TERM_INPUT = 1 << 7,
	ZDPU_SPEC_TWO_TERM_RESULT = 1 << 8,
};

/**
 * struct zdpu_spec_entry - a choice for some nodes. Of entries that overlap, the last wins.
 * @size: sizeof(struct zdpu_spec_entry)
 * @selector: what @pattern is
 * @flags: enum zdpu_spec_flags
 * @pattern: a name, glob or class
 * @inputs: if not NULL, the only inputs of an Add or Concat to quantize, by index
 * @input_count: the length of @inputs
 */
struct zdpu_spec_entry {
	size_t size;
	enum zdpu_spec_selector selector;
	unsigned int flags;
	const char *pattern;
	const int *inputs;
	size_t input_count;
};

ZDPU_API struct zdpu_spec *zdpu_spec_new(enum zdpu_spec_mode mode,
					 enum zdpu_spec_placement placement,
					 struct zdpu_error *err);
ZDPU_API struct zdpu_spec *zdpu_spec_parse(const char *json, size_t size, struct zdpu_error *err);
ZDPU_API struct zdpu_spec *zdpu_spec_load(const char *path, struct zdpu_error *err);
/* Copies @entry and what it points to. */
ZDPU_API int zdpu_spec_add(struct zdpu_spec *spec, const struct zdpu_spec_entry *entry,
			   struct zdpu_error *err);
/* Writes the JSON form, whole or not at all. */
ZDPU_API int zdpu_spec_save(const struct zdpu_spec *spec, const char *path, struct zdpu_error *err);
/*
 * 1 if zdpu_network_fit_spec() found it and nobody has edited it since, which a checksum in its
 * file shows. Such a file can be replaced without losing anyone's work.
 */
ZDPU_API int zdpu_spec_is_fitted(const struct zdpu_spec *spec);
ZDPU_API void zdpu_spec_del(struct zdpu_spec *spec);

enum zdpu_quantize_flags {
	/* Refit the weights on more samples and in larger blocks. Slower. */
	ZDPU_QUANTIZE_FINETUNE = 1 << 0,
	/* Leave the ranges of channels as they are. */
	ZDPU_QUANTIZE_NO_EQUALISE = 1 << 1,
	/* Leave weights and biases at their nearest values. */
	ZDPU_QUANTIZE_NO_BIAS_CORRECTION = 1 << 2,
};

/*
 * What the instructions can express, for quantization-aware training
 */

/*
 * Moves @positions, which are those of the inputs of one @op and then of its result, as little as
 * the quantizer would to make them fit. @op is a name in the text form of the IR, such as "conv"
 * (input, weights and perhaps a bias), "add" or "hard_sigmoid". Returns 1 if any moved, else 0.
 */
ZDPU_API int zdpu_positions_fit(const char *op, int *positions, size_t count,
				struct zdpu_error *err);

#ifdef __cplusplus
}
#endif

#endif
