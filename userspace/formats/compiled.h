/* SPDX-License-Identifier: MIT */
/* Reading a compiled model of either format. */
#ifndef ZDPU_FORMATS_COMPILED_H
#define ZDPU_FORMATS_COMPILED_H

#include "container/file.h"

/*
 * Reads and verifies a .zdpu or a compiled .xmodel; anything else fails with -ENOEXEC.
 * Constants and code refer to @file.
 */
struct zdpu_executable *zdpu_executable_read(struct zdpu_blob *file, struct zdpu_error *err);

#endif
