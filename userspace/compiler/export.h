/* SPDX-License-Identifier: MIT */
/* Writing a build as an .xmodel. */
#ifndef ZDPU_COMPILER_EXPORT_H
#define ZDPU_COMPILER_EXPORT_H

#include "compiler/context.h"

/*
 * Fills an empty @file. If the format cannot express @exe, the error names outputs at which the
 * model can be ended instead, where there are any.
 */
int zdpu_export_xmodel(const struct zdpu_context *ctx, const struct zdpu_executable *exe,
		       struct zdpu_buffer *file);

#endif
