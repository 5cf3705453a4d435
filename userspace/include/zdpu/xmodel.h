/* SPDX-License-Identifier: MIT */
/* The graph in an .xmodel as AMD's tools see it, for stand-ins of those. Part of libzdpu. */
#ifndef ZDPU_XMODEL_H
#define ZDPU_XMODEL_H

#include <zdpu/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The ops, tensors, subgraphs and attributes of a quantized or compiled file, as JSON for free().
 * Documentation/c-api.md describes it. The byte strings that it refers to, such as weights, follow
 * its terminator in the same block.
 */
ZDPU_API char *zdpu_xmodel_describe(const void *data, size_t size, struct zdpu_error *err);

#ifdef __cplusplus
}
#endif

#endif
