/* SPDX-License-Identifier: MIT */
/* The members of a zip file in memory: a .keras file, or what follows a TFLite model. */
#ifndef ZDPU_FORMATS_ARCHIVE_H
#define ZDPU_FORMATS_ARCHIVE_H

#include "base/blob.h"

/*
 * The contents of member @name, if they are at most @limit bytes. The error is -ENOENT if there is
 * no such member, and -ENOEXEC if @file is no zip file.
 */
struct zdpu_blob *zdpu_archive_read(const struct zdpu_blob *file, const char *name, size_t limit,
				    struct zdpu_error *err);

#endif
