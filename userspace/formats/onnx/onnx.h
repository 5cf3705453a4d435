/* SPDX-License-Identifier: MIT */
/* What the reader and the writer of ONNX share: the schema and the standard's enumerations. */
#ifndef ZDPU_FORMATS_ONNX_ONNX_H
#define ZDPU_FORMATS_ONNX_ONNX_H

#include "formats/import.h"
#include "onnx.pb-c.h"

enum zdpu_onnx_type {
	ZDPU_ONNX_FLOAT = 1,
	ZDPU_ONNX_UINT8 = 2,
	ZDPU_ONNX_INT8 = 3,
	ZDPU_ONNX_UINT16 = 4,
	ZDPU_ONNX_INT16 = 5,
	ZDPU_ONNX_INT32 = 6,
	ZDPU_ONNX_INT64 = 7,
	ZDPU_ONNX_STRING = 8,
	ZDPU_ONNX_BOOL = 9,
	ZDPU_ONNX_FLOAT16 = 10,
	ZDPU_ONNX_DOUBLE = 11,
	ZDPU_ONNX_UINT32 = 12,
	ZDPU_ONNX_UINT64 = 13,
	ZDPU_ONNX_BFLOAT16 = 16,
};

enum zdpu_onnx_attribute_type {
	ZDPU_ONNX_ATTR_FLOAT = 1,
	ZDPU_ONNX_ATTR_INT = 2,
	ZDPU_ONNX_ATTR_STRING = 3,
	ZDPU_ONNX_ATTR_TENSOR = 4,
	ZDPU_ONNX_ATTR_GRAPH = 5,
	ZDPU_ONNX_ATTR_FLOATS = 6,
	ZDPU_ONNX_ATTR_INTS = 7,
	ZDPU_ONNX_ATTR_STRINGS = 8,
};

/* Its name in the list of a recurrent layer's activations. */
static inline const char *zdpu_onnx_cell_function(enum zdpu_cell_function function)
{
	static const char *const names[] = {
		[ZDPU_CELL_LINEAR] = "Affine",
		[ZDPU_CELL_SIGMOID] = "Sigmoid",
		[ZDPU_CELL_HARD_SIGMOID] = "HardSigmoid",
		[ZDPU_CELL_TANH] = "Tanh",
		[ZDPU_CELL_RELU] = "Relu",
	};

	return names[function];
}

/* ZDPU_FIX8 is stored as int8. */
enum zdpu_onnx_type zdpu_onnx_type_of(enum zdpu_dtype dtype);

/* @metadata may be NULL. */
int zdpu_onnx_read_metadata(const Zdpu__Onnx__Model *model, const struct zdpu_graph *graph,
			    struct zdpu_metadata *metadata, struct zdpu_error *err);

struct zdpu_graph *zdpu_onnx_import(struct zdpu_blob *file,
				    const struct zdpu_import_options *options,
				    struct zdpu_error *err);

#endif
