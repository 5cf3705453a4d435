/* SPDX-License-Identifier: MIT */
/*
 * The quantizer's results: a QDQ ONNX file, the error by layer, and a spec that keeps a model's
 * accuracy. Part of libzdpu-compiler. Documentation/quantization.md describes all three.
 */
#ifndef ZDPU_ACCURACY_H
#define ZDPU_ACCURACY_H

#include <zdpu/compiler.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A network quantized and written as standard QDQ ONNX. */
struct zdpu_qdq;

/**
 * struct zdpu_qdq_info - what was written
 * @data: the file, for zdpu_write_file()
 * @bytes: its size
 * @layers: the convolutions and dense layers of the network
 * @quantized_layers: those of them whose input and weights are both quantized
 */
struct zdpu_qdq_info {
	const void *data;
	size_t bytes;
	size_t layers;
	size_t quantized_layers;
};

/* Compiling the file gives the results that compiling @network with @options does. */
ZDPU_API struct zdpu_qdq *zdpu_qdq_new(const struct zdpu_network *network,
				       const struct zdpu_compile_options *options,
				       struct zdpu_error *err);
ZDPU_API void zdpu_qdq_del(struct zdpu_qdq *qdq);
ZDPU_API const struct zdpu_qdq_info *zdpu_qdq_info(const struct zdpu_qdq *qdq);
/* What the user should know: sentences from 0 on, then NULL. */
ZDPU_API const char *zdpu_qdq_note(const struct zdpu_qdq *qdq, unsigned int index);
/* The same, each with its code and severity. */
ZDPU_API const struct zdpu_note *zdpu_qdq_note_info(const struct zdpu_qdq *qdq, unsigned int index);

/*
 * Compiles @network, and runs @samples through the float model, the integer reference and @device
 * side by side. NULL stands for the calibration data, and for no device. Gives JSON, for free().
 */
ZDPU_API char *zdpu_network_diff(const struct zdpu_network *network,
				 const struct zdpu_compile_options *options,
				 const struct zdpu_calibration *samples, struct zdpu_device *device,
				 struct zdpu_error *err);

/**
 * struct zdpu_accuracy_goal - how much of a classifier's top-1 accuracy may be lost
 * @size: sizeof(struct zdpu_accuracy_goal)
 * @flags: none yet: must be zero
 * @max_drop: in percentage points
 * @samples: what to measure on; NULL for the calibration data
 * @labels: the right class for each row of the first output, run after run
 * @label_count: the length of @labels; rows beyond it do not count
 */
struct zdpu_accuracy_goal {
	uint32_t size;
	uint32_t flags;
	double max_drop;
	const struct zdpu_calibration *samples;
	const size_t *labels;
	size_t label_count;
};

/**
 * struct zdpu_accuracy - top-1 accuracies as fractions. It will never grow.
 * @source: of the network as it came
 * @before: quantized by the options alone
 * @after: quantized by the spec that was found
 * @float_nodes: how many nodes that spec leaves in float, beyond those of the options' own
 */
struct zdpu_accuracy {
	double source;
	double before;
	double after;
	size_t float_nodes;
};

/*
 * Repairs layers, the most harmful first, until @goal is met. Gives the spec of @options with an
 * entry added for each repair. Fails with -ERANGE if no repairs will do.
 */
ZDPU_API struct zdpu_spec *zdpu_network_fit_spec(const struct zdpu_network *network,
						 const struct zdpu_compile_options *options,
						 const struct zdpu_accuracy_goal *goal,
						 struct zdpu_accuracy *accuracy,
						 struct zdpu_error *err);

#ifdef __cplusplus
}
#endif

#endif
