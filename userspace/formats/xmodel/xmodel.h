/* SPDX-License-Identifier: MIT */
/* AMD's model files, as xmodel.md describes them. */
#ifndef ZDPU_FORMATS_XMODEL_XMODEL_H
#define ZDPU_FORMATS_XMODEL_XMODEL_H

#include "base/buffer.h"
#include "container/executable.h"

enum zdpu_xmodel_kind {
	ZDPU_XMODEL_NONE,
	ZDPU_XMODEL_QUANTIZED,
	ZDPU_XMODEL_COMPILED,
};

/* The format has no magic number, so this judges by the outer fields. It allocates nothing. */
enum zdpu_xmodel_kind zdpu_xmodel_kind(const struct zdpu_blob *file);

/*
 * A compiled file: a fix8 graph with AMD's cuts as its parts, and AMD's programs. The ports of
 * the graph and of each program are sorted by name, as in AMD's runtime.
 *
 * For another instruction set it fails with ZDPU_ERROR_MISMATCH if zdpu_xmodel_recover() can give
 * the graph alone, with AMD's cuts. Otherwise the message says what the file is for.
 */
struct zdpu_executable *zdpu_xmodel_read(struct zdpu_blob *file, struct zdpu_error *err);
struct zdpu_graph *zdpu_xmodel_recover(struct zdpu_blob *file, struct zdpu_error *err);

/* For zdpu_xmodel_describe(). */
char *zdpu_xmodel_to_json(const void *data, size_t size, struct zdpu_error *err);

/* A quantized file: a float graph with FAKE_QUANT nodes. */
struct zdpu_graph *zdpu_xmodel_import(struct zdpu_blob *file, struct zdpu_error *err);

/*
 * Fills an empty @file with an .xmodel for AMD's runtime, or names what the format cannot
 * express. The programs must keep to regions 0 to 3.
 */
int zdpu_xmodel_write(const struct zdpu_executable *exe, struct zdpu_buffer *file,
		      struct zdpu_error *err);
/*
 * The same, and it sets a flag in @refused, by node id, for every node that it cannot express.
 * @origin is NULL, or the compiled .xmodel that @exe was made from, whose rarer CPU ops are copied.
 */
int zdpu_xmodel_try_write(const struct zdpu_executable *exe, const struct zdpu_blob *origin,
			  struct zdpu_buffer *file, bool *refused, struct zdpu_error *err);

/* The @factor / 2^@shift that AMD's compiler takes for one over the area of a window. */
void zdpu_xmodel_reciprocal(int height, int width, int *factor, int *shift);

#endif
