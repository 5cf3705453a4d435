/* SPDX-License-Identifier: MIT */
/*
 * CPU ops that have no operator of their own in the IR, and are put together from others. They
 * compute in float, whatever their types. One whose attributes do not settle its meaning fails with
 * -ENOTSUP, and is then left to a plugin.
 */
#ifndef ZDPU_FORMATS_XMODEL_FUNCTIONS_H
#define ZDPU_FORMATS_XMODEL_FUNCTIONS_H

#include "formats/xmodel/ops.h"

/* The most entries in a table of boxes or indices, whose size only the file's shapes give. */
#define ZDPU_XMODEL_MAX_TABLE (1 << 24)

/* Those of AMD's catalogue, and what its PyTorch quantizer leaves over. NULL for any other. */
const struct zdpu_xhandler *zdpu_xmodel_catalogue_op(const struct zdpu_xop *op);
const struct zdpu_xhandler *zdpu_xmodel_torch_op(const struct zdpu_xop *op);

/* An operand, as float32 if it is fix8. */
struct zdpu_tensor *zdpu_xreader_real(struct zdpu_xreader *r, const char *role, size_t index);
/* A constant to fill in, within the limit above. */
struct zdpu_tensor *zdpu_xreader_table(struct zdpu_xreader *r, enum zdpu_dtype dtype,
				       struct zdpu_shape shape);
/* A bit for each axis that the attribute lists. */
unsigned int zdpu_xreader_axes(const struct zdpu_xreader *r, const char *attribute, int rank);
/* Normalizes each sample in @groups of the channels along @axis, which is 1 or the last. */
struct zdpu_tensor *zdpu_xreader_group_norm(struct zdpu_xreader *r, struct zdpu_tensor *x, int axis,
					    int64_t groups);

/* Shared by the two tables. */
zdpu_xop_fn zdpu_xmodel_function, zdpu_xmodel_selu, zdpu_xmodel_clamp, zdpu_xmodel_softmax,
	zdpu_xmodel_to_shape, zdpu_xmodel_reduce;

#endif
