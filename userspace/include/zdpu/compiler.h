/* SPDX-License-Identifier: MIT */
/*
 * libzdpu-compiler: from a model in any format to one that libzdpu runs, and the reasons for it.
 * The conventions are those of zdpu.h. Documentation/report.md describes the JSON.
 *
 *	network = zdpu_network_open("net.onnx", NULL, &err);
 *	build = zdpu_compile(network, &options, &err);
 *	bytes = zdpu_build_bytes(build, &size, &err);
 *	model = zdpu_model_load_memory(device, bytes, size, NULL, &err);
 *
 * Calls that take a const object may share it between threads.
 */
#ifndef ZDPU_COMPILER_H
#define ZDPU_COMPILER_H

#include <zdpu/quantize.h>
#include <zdpu/samples.h>
#include <zdpu/zdpu.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A model as it was read: ONNX, TFLite, .xmodel, .zdpu or the text form of the IR. */
struct zdpu_network;
/* A network placed and compiled for one target. */
struct zdpu_build;

/*
 * Networks
 */

/**
 * struct zdpu_named_shape - the sizes of an input that the model leaves symbolic
 * @name: of the input; NULL for a model's only one
 * @rank: how many of @shape count
 * @shape: in the model's own layout
 *
 * It is passed in arrays, so it will never grow.
 */
struct zdpu_named_shape {
	const char *name;
	int rank;
	int64_t shape[ZDPU_MAX_RANK];
};

/*
 * Read as much as possible of a model with unknown operators, to report on it. They become custom
 * operators if the file gives the shapes of their results, and otherwise the network ends before
 * them. Its builds carry a warning with the code "unknown-operator".
 */
#define ZDPU_NETWORK_ALLOW_UNKNOWN_OPS (1u << 0)

/**
 * struct zdpu_network_options - for zdpu_network_open()
 * @size: sizeof(struct zdpu_network_options)
 * @flags: ZDPU_NETWORK_*
 * @shapes: for inputs with symbolic sizes; a symbolic batch is 1 without
 * @shape_count: the length of @shapes
 * @outputs: the names of tensors to end the model at, in place of its own outputs
 * @output_count: the length of @outputs
 * @registry: the custom operators, which must outlive the network
 * @signature: which of a TFLite model's to read; NULL for "serving_default", or its only one
 */
struct zdpu_network_options {
	uint32_t size;
	uint32_t flags;
	const struct zdpu_named_shape *shapes;
	size_t shape_count;
	const char *const *outputs;
	size_t output_count;
	struct zdpu_registry *registry;
	const char *signature;
};

/**
 * struct zdpu_network_info - a network as a whole
 * @format: "ONNX", "TFLite" and so on
 * @fingerprint: what it is compiled for, or 0 if it is not
 * @input_count: the number of inputs
 * @output_count: the number of outputs
 * @class_count: the length of @classes; 0 if the model does not name its classes
 * @classes: their names, from class 0 on
 * @head: a detector's head in words, or NULL if the network does not end at boxes
 */
struct zdpu_network_info {
	const char *format;
	uint64_t fingerprint;
	unsigned int input_count;
	unsigned int output_count;
	unsigned int class_count;
	const char *const *classes;
	const char *head;
};

/* Detects the format by content. The file must not be modified while it or a build of it lives. */
ZDPU_API struct zdpu_network *zdpu_network_open(const char *path,
						const struct zdpu_network_options *options,
						struct zdpu_error *err);
/* The same from a file's bytes, which are copied. */
ZDPU_API struct zdpu_network *zdpu_network_open_memory(const void *data, size_t size,
						       const struct zdpu_network_options *options,
						       struct zdpu_error *err);
ZDPU_API void zdpu_network_del(struct zdpu_network *network);

ZDPU_API const struct zdpu_network_info *zdpu_network_info(const struct zdpu_network *network);
/* The paths of the files beside it that hold its weights, from index 0 on, then NULL. */
ZDPU_API const char *zdpu_network_external_file(const struct zdpu_network *network,
						unsigned int index);
/* These give NULL for an index that is too large. */
ZDPU_API const struct zdpu_port_info *zdpu_network_input(const struct zdpu_network *network,
							 unsigned int index);
ZDPU_API const struct zdpu_port_info *zdpu_network_output(const struct zdpu_network *network,
							  unsigned int index);

/*
 * Records how pictures become an input, for builds to store, in place of what the model's own
 * metadata says. It does not change the model.
 */
ZDPU_API int zdpu_network_set_preprocess(struct zdpu_network *network, unsigned int input,
					 const struct zdpu_preprocess *preprocess,
					 struct zdpu_error *err);
/* The same for the names of its classes, which are copied. */
ZDPU_API int zdpu_network_set_classes(struct zdpu_network *network, const char *const *names,
				      unsigned int count, struct zdpu_error *err);

/* An empty set of samples for its inputs, with the preprocessing that it has now. */
ZDPU_API struct zdpu_samples *zdpu_samples_for_network(const struct zdpu_network *network,
						       const struct zdpu_samples_options *options,
						       struct zdpu_error *err);
/* Sets the context and callbacks of @calibration to read @samples, which must outlive it. */
ZDPU_API void zdpu_calibration_from_samples(struct zdpu_calibration *calibration,
					    struct zdpu_samples *samples);

/**
 * struct zdpu_head_options - for a detector that ends at raw maps, and so does not tell
 * @size: sizeof(struct zdpu_head_options)
 * @flags: none yet: must be zero
 * @head: "yolov3", "yolov5", "yolov8", "yolov10", "yolox" or "yolox-softmax"; NULL to judge by
 * shapes
 * @anchors: a width and a height for each, in pixels of the input, those of the finest grid first
 * @anchor_count: the number of those pairs
 */
struct zdpu_head_options {
	uint32_t size;
	uint32_t flags;
	const char *head;
	const float *anchors;
	size_t anchor_count;
};

/*
 * Makes a detector one for zdpu_request_detect(), which decodes its raw maps: those become the
 * outputs. Without preprocessing, it gets that of its family. Fails with -ENOTSUP, and changes
 * nothing, if the head is unknown. Earlier pointers to the network's ports are no longer valid.
 */
ZDPU_API int zdpu_network_end_at_boxes(struct zdpu_network *network,
				       const struct zdpu_head_options *options,
				       struct zdpu_error *err);
/* Likewise makes the first output of a segmenter each pixel's class, in place of the scores. */
ZDPU_API int zdpu_network_end_at_classes(struct zdpu_network *network, struct zdpu_error *err);

/*
 * Compiling
 */

/* Use no form of instruction that AMD's compiler is not known to use. */
#define ZDPU_COMPILE_CONSERVATIVE (1u << 0)
/* Take the cheapest curves that are accurate enough, even in a network that came quantized. */
#define ZDPU_COMPILE_APPROXIMATE (1u << 1)
/* Generate new code for a compiled network even if the target is its own. */
#define ZDPU_COMPILE_RECOMPILE (1u << 2)
/* Place the nodes of a compiled .xmodel afresh, in place of keeping AMD's cuts. */
#define ZDPU_COMPILE_REPARTITION (1u << 3)
/* Fail with ZDPU_ERROR_NOT_ON_DPU, and the costliest reason, if any node is left to the CPU. */
#define ZDPU_COMPILE_REQUIRE_DPU (1u << 4)
/* Do without calibration data. The placement and the report hold; the results mean nothing. */
#define ZDPU_COMPILE_PLACEHOLDERS (1u << 5)
/* Do not quantize: the network runs as it is, on the CPU, and there is no target. */
#define ZDPU_COMPILE_FLOAT (1u << 6)

/* The code of the error for a float network without calibration data. */
#define ZDPU_ERROR_NEEDS_CALIBRATION (-ENODATA)
#define ZDPU_ERROR_NOT_ON_DPU (-ENOTSUP)
/* For a network that quantizing would ruin, whatever is repaired. */
#define ZDPU_ERROR_INACCURATE (-EBADE)

/* The least fidelity that a quantized network must keep, in dB: see quantization.md. */
#define ZDPU_DEFAULT_FIDELITY 12.0
/* The codes of the note that says how accurate it is, or that this is not known. */
#define ZDPU_NOTE_CHECKED "accuracy-checked"
#define ZDPU_NOTE_UNCHECKED "accuracy-unchecked"

enum zdpu_build_format {
	ZDPU_BUILD_ZDPU = 0,
	ZDPU_BUILD_XMODEL = 1, /* for AMD's runtime */
};

/* Is shown the result of each stage, such as "simplify", as text. */
typedef void zdpu_dump_fn(void *context, const char *stage, const char *text);

/**
 * struct zdpu_compile_options - for zdpu_compile() and zdpu_network_quantize()
 * @size: sizeof(struct zdpu_compile_options)
 * @flags: ZDPU_COMPILE_*
 * @fingerprint: the target; 0 for a compiled network's own, else B4096
 * @format: what zdpu_build_bytes() will give
 * @threads: the most threads to use; 0 for one per processor. The result is the same.
 * @calibration: samples; a network that is quantized already needs none
 * @spec: which layers to quantize
 * @quantize_flags: enum zdpu_quantize_flags
 * @disabled: optimisations to do without; bit i is zdpu_compile_optimisation(i)
 * @progress: told how far the work is
 * @dump: for debugging
 * @context: passed to @progress and @dump
 * @min_fidelity: the floor, in dB; 0 for ZDPU_DEFAULT_FIDELITY, and a negative number for none
 */
struct zdpu_compile_options {
	uint32_t size;
	uint32_t flags;
	uint64_t fingerprint;
	enum zdpu_build_format format;
	uint32_t threads;
	const struct zdpu_calibration *calibration;
	const struct zdpu_spec *spec;
	uint32_t quantize_flags;
	uint32_t disabled;
	zdpu_progress_fn *progress;
	zdpu_dump_fn *dump;
	void *context;
	double min_fidelity;
};

/* The names of the optimisations from index 0 on, then NULL. None of them changes a result. */
ZDPU_API const char *zdpu_compile_optimisation(unsigned int index);
/* The names of the stages that a zdpu_dump_fn can be shown, from index 0 on, then NULL. */
ZDPU_API const char *zdpu_compile_stage(unsigned int index);

/*
 * The steps of zdpu_compile() that do not depend on the target, as a new network, so that
 * compiling for several targets calibrates once.
 */
ZDPU_API struct zdpu_network *zdpu_network_quantize(const struct zdpu_network *network,
						    const struct zdpu_compile_options *options,
						    struct zdpu_error *err);

/*
 * Does whatever steps @network still needs. A compiled one keeps its code unless the target or a
 * flag asks for other code; new code is then checked against the old on a random input. The flags
 * and disabled optimisations that shaped the old code still hold.
 */
ZDPU_API struct zdpu_build *zdpu_compile(const struct zdpu_network *network,
					 const struct zdpu_compile_options *options,
					 struct zdpu_error *err);
ZDPU_API void zdpu_build_del(struct zdpu_build *build);

/* The target, or 0 for a float build. */
ZDPU_API uint64_t zdpu_build_fingerprint(const struct zdpu_build *build);
/* What the user should know, such as a slope that was changed: sentences from 0 on, then NULL. */
ZDPU_API const char *zdpu_build_note(const struct zdpu_build *build, unsigned int index);
/* The same, each with its code and severity. */
ZDPU_API const struct zdpu_note *zdpu_build_note_info(const struct zdpu_build *build,
						      unsigned int index);

/* The file, for zdpu_write_file() or zdpu_model_load_memory(). It belongs to @build. */
ZDPU_API const void *zdpu_build_bytes(struct zdpu_build *build, size_t *size,
				      struct zdpu_error *err);

/*
 * Explaining. Each text is UTF-8 and for free(). All times are modelled.
 */

/* Add the timeline of the engines. */
#define ZDPU_REPORT_TIMELINE (1u << 0)

/**
 * struct zdpu_report_options - for zdpu_build_report()
 * @size: sizeof(struct zdpu_report_options)
 * @flags: ZDPU_REPORT_*
 * @clock_mhz: of the DPU; 0 for 300
 */
struct zdpu_report_options {
	uint32_t size;
	uint32_t flags;
	double clock_mhz;
};

/* JSON: what runs where, why, and how long it takes. */
ZDPU_API char *zdpu_build_report(const struct zdpu_build *build,
				 const struct zdpu_report_options *options, struct zdpu_error *err);

/* The number of parts, and the instruction words of one; NULL for a CPU part. */
ZDPU_API unsigned int zdpu_build_part_count(const struct zdpu_build *build);
ZDPU_API const void *zdpu_build_code(const struct zdpu_build *build, unsigned int part,
				     size_t *size);
/* A line for each instruction of a DPU part, with its layer. Control codes in names are escaped. */
ZDPU_API char *zdpu_build_disassemble(const struct zdpu_build *build, unsigned int part,
				      struct zdpu_error *err);

#ifdef __cplusplus
}
#endif

#endif
