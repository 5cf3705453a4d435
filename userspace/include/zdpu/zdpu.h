/* SPDX-License-Identifier: MIT */
/*
 * libzdpu: runs compiled models on a DPUCZDX8G or on its emulator. See Documentation/c-api.md.
 *
 * A call that can fail takes a struct zdpu_error last, and returns a negative errno or NULL.
 * The error may be NULL.
 * Devices and models may be shared between threads; a request is for one thread at a time.
 * Objects keep alive what they were made from, so they can be released in any order, and every
 * release function accepts NULL. After fork(), a child opens its own devices: calls on inherited
 * objects fail with -ECHILD, and releasing them does nothing.
 *
 * Structures grow only at the end. One that the caller fills in begins with its own size, and has
 * zero as the default of every other member; NULL stands for all defaults. One that the library
 * returns by pointer belongs to the object that it describes.
 */
#ifndef ZDPU_ZDPU_H
#define ZDPU_ZDPU_H

#include <errno.h>

#include <zdpu/common.h>

#ifdef __cplusplus
extern "C" {
#endif

struct zdpu_device;
struct zdpu_model;
struct zdpu_registry;
struct zdpu_request;

/* The code of the error for a model or vector that was made for another fingerprint. */
#define ZDPU_ERROR_MISMATCH (-EXDEV)

/* Such as "0.1.0". */
ZDPU_API const char *zdpu_version(void);

/* Such as "float32", and the bytes of one element. NULL and 0 for an unknown type. */
ZDPU_API const char *zdpu_type_name(enum zdpu_dtype dtype);
ZDPU_API size_t zdpu_type_size(enum zdpu_dtype dtype);

/* Creates or replaces a file, which appears whole or not at all. */
ZDPU_API int zdpu_write_file(const char *path, const void *data, size_t size,
			     struct zdpu_error *err);

/*
 * Targets. A target is a configuration of the DPU, and its 64-bit fingerprint identifies it.
 */

/* Enough for any text about a target. Less is safe, and cuts the text short. */
#define ZDPU_FINGERPRINT_TEXT_SIZE 512

/* @text is a size ("B4096", "B4096-2.5"), AMD's name, a fingerprint or an arch.json's path. */
ZDPU_API int zdpu_fingerprint_parse(const char *text, uint64_t *fingerprint,
				    struct zdpu_error *err);
/* The standard targets from B512 to B4096, then 0. */
ZDPU_API uint64_t zdpu_fingerprint_standard(unsigned int index);
/* The shortest text that parses to @fingerprint. Returns @text. */
ZDPU_API const char *zdpu_fingerprint_name(uint64_t fingerprint, char *text, size_t size);
/* One line on any fingerprint, valid or not. Returns @text. */
ZDPU_API const char *zdpu_fingerprint_explain(uint64_t fingerprint, char *text, size_t size);

/*
 * Devices
 */

enum zdpu_device_kind {
	ZDPU_DEVICE_DPU = 0,
	ZDPU_DEVICE_EMULATOR = 1,
	ZDPU_DEVICE_REFERENCE = 2, /* interprets the graph, and ignores the instructions */
};

/**
 * struct zdpu_device_options - for zdpu_device_open()
 * @size: sizeof(struct zdpu_device_options)
 * @threads: the most threads that compute for one call; 0 for one per processor
 * @fingerprint: makes the emulator refuse other targets as a core would; 0 follows each model
 */
struct zdpu_device_options {
	uint32_t size;
	uint32_t threads;
	uint64_t fingerprint;
};

/**
 * struct zdpu_device_info - what was opened
 * @name: "emu", "ref" or a path under /dev/accel
 * @kind: what runs the DPU parts
 * @cores: how many DPU parts can run at once
 * @threads: the bound on threads
 * @fingerprint: 0 if it takes any
 */
struct zdpu_device_info {
	const char *name;
	enum zdpu_device_kind kind;
	unsigned int cores;
	unsigned int threads;
	uint64_t fingerprint;
};

/* @name is "auto" or NULL (a DPU if there is one, else the emulator), "emu", "ref" or a path. */
ZDPU_API struct zdpu_device *zdpu_device_open(const char *name,
					      const struct zdpu_device_options *options,
					      struct zdpu_error *err);
ZDPU_API void zdpu_device_close(struct zdpu_device *device);
ZDPU_API const struct zdpu_device_info *zdpu_device_info(const struct zdpu_device *device);

/*
 * Runs the conformance vector in a .vec file. Fails with -EILSEQ if the result is wrong, and
 * with ZDPU_ERROR_MISMATCH if the vector is for another target.
 */
ZDPU_API int zdpu_device_run_vector(struct zdpu_device *device, const char *path,
				    struct zdpu_error *err);

/*
 * Custom operators. Fill a registry before sharing it between threads.
 */

ZDPU_API struct zdpu_registry *zdpu_registry_new(struct zdpu_error *err);
ZDPU_API void zdpu_registry_del(struct zdpu_registry *registry);
/* Copies @op and its name. Fails with -EEXIST if the name is taken. */
ZDPU_API int zdpu_registry_add(struct zdpu_registry *registry, const struct zdpu_custom_op *op,
			       struct zdpu_error *err);
/* Adds every operator of a shared object that defines zdpu_plugin_op(). */
ZDPU_API int zdpu_registry_load_plugin(struct zdpu_registry *registry, const char *path,
				       struct zdpu_error *err);
/* NULL if there is none. A NULL @registry is an empty one. */
ZDPU_API const struct zdpu_custom_op *zdpu_registry_find(const struct zdpu_registry *registry,
							 const char *type);

/* A plugin defines this, and needs no library: its operators from index 0 on, then NULL. */
ZDPU_API const struct zdpu_custom_op *zdpu_plugin_op(unsigned int index);

/*
 * Models
 */

/* Accept a core on which the code should mean the same, though the fingerprints differ. */
#define ZDPU_MODEL_COMPATIBLE_TARGET (1u << 0)
/* Load despite unknown custom operators, which then fail when they are reached. */
#define ZDPU_MODEL_ALLOW_UNKNOWN_OPS (1u << 1)

/**
 * struct zdpu_model_options - for zdpu_model_load()
 * @size: sizeof(struct zdpu_model_options)
 * @flags: ZDPU_MODEL_*
 * @registry: the custom operators
 */
struct zdpu_model_options {
	uint32_t size;
	uint32_t flags;
	struct zdpu_registry *registry;
};

/**
 * struct zdpu_model_info - a model as a whole
 * @fingerprint: what it was compiled for; 0 for a float model
 * @input_count: the number of inputs
 * @output_count: the number of outputs
 * @part_count: the number of parts
 * @device_bytes: the contiguous memory that the model takes
 * @request_device_bytes: the contiguous memory that each request takes
 * @class_count: the length of @classes; 0 if the model does not name its classes
 * @classes: their names, from class 0 on
 */
struct zdpu_model_info {
	uint64_t fingerprint;
	unsigned int input_count;
	unsigned int output_count;
	unsigned int part_count;
	size_t device_bytes;
	size_t request_device_bytes;
	unsigned int class_count;
	const char *const *classes;
};

/**
 * struct zdpu_port_info - an input or output of a model or of a part
 * @name: as in the source model
 * @type: its element type, shape and bytes, without data
 * @preprocess: what was stored for an input of the model, or NULL
 * @headroom: bytes before an input that the DPU reads and ignores
 * @tailroom: the same after it
 * @scale: for a quantized integer port, n stands for (n - @zero_point) * @scale; otherwise 0
 * @zero_point: see @scale
 */
struct zdpu_port_info {
	const char *name;
	struct zdpu_array type;
	const struct zdpu_preprocess *preprocess;
	size_t headroom;
	size_t tailroom;
	float scale;
	int32_t zero_point;
};

/**
 * struct zdpu_part_info - a stretch of the model that runs in one place
 * @on_dpu: 1 for the DPU, whose ports all have one byte an element; 0 for the CPU
 * @input_count: the number of inputs
 * @output_count: the number of outputs
 * @code: the little-endian instruction words of a DPU part
 * @code_bytes: their size
 */
struct zdpu_part_info {
	int on_dpu;
	unsigned int input_count;
	unsigned int output_count;
	const void *code;
	size_t code_bytes;
};

/*
 * Reads a .zdpu or a compiled .xmodel. The model does not depend on the file afterwards. Fails
 * with ZDPU_ERROR_MISMATCH, and the difference in words, if it is not for this device, and with
 * -ENOEXEC if it is not a compiled model at all.
 */
ZDPU_API struct zdpu_model *zdpu_model_load(struct zdpu_device *device, const char *path,
					    const struct zdpu_model_options *options,
					    struct zdpu_error *err);
/* The same from a file's bytes, which are copied. */
ZDPU_API struct zdpu_model *zdpu_model_load_memory(struct zdpu_device *device, const void *data,
						   size_t size,
						   const struct zdpu_model_options *options,
						   struct zdpu_error *err);
ZDPU_API void zdpu_model_del(struct zdpu_model *model);

/* These give NULL for an index that is too large. Parts are in running order. */
ZDPU_API const struct zdpu_model_info *zdpu_model_info(const struct zdpu_model *model);
ZDPU_API const struct zdpu_port_info *zdpu_model_input(const struct zdpu_model *model,
						       unsigned int index);
ZDPU_API const struct zdpu_port_info *zdpu_model_output(const struct zdpu_model *model,
							unsigned int index);
ZDPU_API const struct zdpu_part_info *zdpu_model_part(const struct zdpu_model *model,
						      unsigned int part);
ZDPU_API const struct zdpu_port_info *zdpu_model_part_input(const struct zdpu_model *model,
							    unsigned int part, unsigned int index);
ZDPU_API const struct zdpu_port_info *zdpu_model_part_output(const struct zdpu_model *model,
							     unsigned int part, unsigned int index);

/* The index of the port with this name, or -ENOENT with a message that lists the names. */
ZDPU_API int zdpu_model_find_input(const struct zdpu_model *model, const char *name,
				   struct zdpu_error *err);
ZDPU_API int zdpu_model_find_output(const struct zdpu_model *model, const char *name,
				    struct zdpu_error *err);

/*
 * Requests. A request holds the buffers of one inference, and running it allocates nothing.
 * Inputs stay as they are from run to run. Between a submit and its wait, leave the request and
 * its buffers alone.
 */

ZDPU_API struct zdpu_request *zdpu_request_new(struct zdpu_model *model, struct zdpu_error *err);
/* Waits for it first, if it is running. */
ZDPU_API void zdpu_request_del(struct zdpu_request *request);

/*
 * The request's own buffer for an input, to be filled in place; it is the device's memory
 * wherever that saves a copy. Asking for it selects it again after any of the calls below, of
 * which only zdpu_request_set_input() leaves its contents defined. NULL while a run is submitted.
 */
ZDPU_API void *zdpu_request_input(struct zdpu_request *request, unsigned int index);
/* Where an output is after a run. */
ZDPU_API const void *zdpu_request_output(const struct zdpu_request *request, unsigned int index);

/*
 * Copies an input of the port's own type, or rounds ZDPU_FLOAT32 values for a ZDPU_FIX8 port or
 * one with a scale.
 */
ZDPU_API int zdpu_request_set_input(struct zdpu_request *request, unsigned int index,
				    enum zdpu_dtype dtype, const void *data, size_t bytes,
				    struct zdpu_error *err);
/*
 * Converts a frame to an input in one pass. @pixels has the input's batch, height, width and
 * channels, interleaved and red first, in rows @stride bytes apart, or dense if that is 0.
 * A NULL @preprocess stands for the model's. More rows or fewer are refused: a frame of another
 * size or format is for zdpu_request_set_frame(), in zdpu/preprocess.h.
 */
ZDPU_API int zdpu_request_set_pixels(struct zdpu_request *request, unsigned int index,
				     const uint8_t *pixels, size_t bytes, size_t stride,
				     const struct zdpu_preprocess *preprocess,
				     struct zdpu_error *err);

/* Later runs use the caller's memory, aligned to its type. NULL returns to the request's own. */
ZDPU_API int zdpu_request_bind_input(struct zdpu_request *request, unsigned int index,
				     const void *data, size_t bytes, struct zdpu_error *err);
ZDPU_API int zdpu_request_bind_output(struct zdpu_request *request, unsigned int index, void *data,
				      size_t bytes, struct zdpu_error *err);
/*
 * Later runs read an input at @offset in a dma-buf; @fd may be closed. Returns 1 if the DPU will
 * read it in place, which takes a ZDPU_FIX8 port and its headroom and tailroom, or 0 if each run
 * will copy or convert it.
 */
ZDPU_API int zdpu_request_bind_dmabuf(struct zdpu_request *request, unsigned int index, int fd,
				      size_t offset, struct zdpu_error *err);

/* Runs the model and waits. The calling thread does the work, with help where parts overlap. */
ZDPU_API int zdpu_request_run(struct zdpu_request *request, struct zdpu_error *err);
/* Starts a run on the device's threads. Each submit needs a wait that does not time out. */
ZDPU_API int zdpu_request_submit(struct zdpu_request *request, struct zdpu_error *err);
/* The run's result, or -EAGAIN if it takes over @timeout_ms. A negative timeout has no end. */
ZDPU_API int zdpu_request_wait(struct zdpu_request *request, int timeout_ms,
			       struct zdpu_error *err);
/* The request's descriptor for poll(): readable from the end of a submitted run to its wait. */
ZDPU_API int zdpu_request_fd(struct zdpu_request *request, struct zdpu_error *err);

/*
 * Runs one part alone, from and to the caller's memory, with one pointer for each of its ports.
 * It may overwrite the request's own buffers.
 */
ZDPU_API int zdpu_request_run_part(struct zdpu_request *request, unsigned int part,
				   const void *const *inputs, void *const *outputs,
				   struct zdpu_error *err);

/* The engines of a core, in the order of its counters: load, save, conv and misc. */
#define ZDPU_ENGINE_COUNT 4

/**
 * struct zdpu_part_stats - measurements of a part's latest run
 * @start_ns: on the host's CLOCK_MONOTONIC
 * @end_ns: likewise
 * @cycles: counted by a real core; 0 elsewhere
 * @core: which one
 * @started: instructions that each engine of a real core began
 * @finished: and that it completed
 */
struct zdpu_part_stats {
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t cycles;
	uint32_t core;
	uint32_t started[ZDPU_ENGINE_COUNT];
	uint32_t finished[ZDPU_ENGINE_COUNT];
};

ZDPU_API const struct zdpu_part_stats *zdpu_request_part_stats(const struct zdpu_request *request,
							       unsigned int part);

/* Shown each output of each part as it is made, on any thread but one call at a time. */
typedef void zdpu_part_observer_fn(void *context, unsigned int part, const char *name,
				   const struct zdpu_array *array);

/* A NULL @observer removes it. */
ZDPU_API void zdpu_request_observe(struct zdpu_request *request, zdpu_part_observer_fn *observer,
				   void *context);

#ifdef __cplusplus
}
#endif

#endif
