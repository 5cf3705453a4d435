/* SPDX-License-Identifier: MIT */
/* Writing a fake-quantized graph as QDQ ONNX. */
#ifndef ZDPU_FORMATS_ONNX_WRITE_H
#define ZDPU_FORMATS_ONNX_WRITE_H

#include "container/metadata.h"

/* Takes a graph from zdpu_fake_quantize(), and gives the bytes of the file, for free(). */
void *zdpu_qdq_write(const struct zdpu_graph *graph, const struct zdpu_metadata *metadata,
		     size_t *size, struct zdpu_error *err);

#endif
