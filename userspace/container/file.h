/* SPDX-License-Identifier: MIT */
/* Compiled models as bytes. Documentation/file-format.md describes the .zdpu format. */
#ifndef ZDPU_CONTAINER_FILE_H
#define ZDPU_CONTAINER_FILE_H

#include "base/buffer.h"
#include "container/executable.h"

/* Whether @file begins as a .zdpu does. */
bool zdpu_is_container(const struct zdpu_blob *file);

/* Fills an empty @file with the .zdpu bytes of @exe. */
int zdpu_executable_write(const struct zdpu_executable *exe, struct zdpu_buffer *file,
			  struct zdpu_error *err);

/* Reads and verifies a @file that zdpu_is_container(). Constants and code refer to @file. */
struct zdpu_executable *zdpu_container_read(struct zdpu_blob *file, struct zdpu_error *err);

#endif
