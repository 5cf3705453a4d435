/* SPDX-License-Identifier: MIT */
/*
 * Reading the models that people bring. The result is a float graph in NHWC with explicit
 * transposes, whose ports keep the model's own names, layout and types. Quantization in the source
 * becomes FAKE_QUANT on activations and on dequantized constant weights.
 */
#ifndef ZDPU_FORMATS_IMPORT_H
#define ZDPU_FORMATS_IMPORT_H

#include "container/metadata.h"
#include "formats/cut.h"
#include "ir/infer.h"

/* Protocol Buffers and FlatBuffers both end here; larger ONNX models keep their weights outside. */
#define ZDPU_MAX_MODEL_BYTES (INT64_C(1) << 31)

enum zdpu_format {
	ZDPU_FORMAT_ONNX,
	ZDPU_FORMAT_TFLITE,
	ZDPU_FORMAT_XMODEL, /* quantized or compiled */
	ZDPU_FORMAT_ZDPU,
	ZDPU_FORMAT_TEXT, /* ir/text.h */
	ZDPU_FORMAT_KERAS,
};

struct zdpu_input_shape {
	const char *name; /* NULL or empty for a model's only input */
	struct zdpu_shape shape;
};

/* Zero is the default throughout. */
struct zdpu_import_options {
	/* Of the model, to find external data. NULL for one in memory, which can have none. */
	const char *path;

	size_t shape_count;
	const struct zdpu_input_shape *shapes;
	/* Tensors to end the graph at, in place of its own outputs. What follows is never read. */
	size_t output_count;
	const char *const *outputs;
	const char *signature; /* of a TFLite model */
	/* Receives what the file says of its preprocessing and classes. */
	struct zdpu_metadata *metadata;
	/* Receives the paths of the files of external data that are read; or NULL. */
	zdpu_strings *external_files;
	/* If operators are unknown, receives the outputs that avoid them; or NULL. */
	struct zdpu_cut *cut;

	/* Whether the caller has an operator that the importer does not. */
	bool (*custom_known)(void *context, const char *type);
	/*
	 * Gives the types of its results. @results come filled with what the file declares, with a
	 * rank of -1 where it does not say. Without this callback, the file has to say.
	 */
	int (*custom_infer)(void *context, const struct zdpu_attrs *attrs, int input_count,
			    struct zdpu_tensor *const *inputs, int output_count,
			    struct zdpu_type *results, struct zdpu_error *err);
	void *custom_context;
};

/* "ONNX", "TFLite" and so on. */
const char *zdpu_format_name(enum zdpu_format format);

/*
 * Looks at the content only. For a SavedModel or a PyTorch checkpoint, the error gives the command
 * that exports it, for which it needs @path. That may be NULL.
 */
int zdpu_format_detect(const struct zdpu_blob *file, const char *path, enum zdpu_format *format,
		       struct zdpu_error *err);

/* Maps a model and detects its format. Explains a SavedModel folder too. Errors name @path. */
struct zdpu_blob *zdpu_format_open(const char *path, enum zdpu_format *format,
				   struct zdpu_error *err);

/*
 * Reads all but the two formats that hold code, which container/ reads. The graph is verified
 * but not yet simplified. Errors do not name the file.
 */
struct zdpu_graph *zdpu_import(struct zdpu_blob *file, enum zdpu_format format,
			       const struct zdpu_import_options *options, struct zdpu_error *err);

/* Applies options->outputs to a graph that was read whole. */
int zdpu_import_cut(struct zdpu_graph *graph, const struct zdpu_import_options *options,
		    struct zdpu_error *err);

#endif
