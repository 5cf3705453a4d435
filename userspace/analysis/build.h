/* SPDX-License-Identifier: MIT */
/* What zdpu_compile() gives, and the analyses read. */
#ifndef ZDPU_ANALYSIS_BUILD_H
#define ZDPU_ANALYSIS_BUILD_H

#include <zdpu/compiler.h>

#include "base/buffer.h"
#include "container/executable.h"

struct zdpu_build {
	struct zdpu_executable *exe;
	const char *source_format;
	enum zdpu_build_format format;
	struct zdpu_blob *unchanged; /* the network's own file, if that is the result */
	struct zdpu_buffer file;     /* else the result, once it has been asked for */
};

#endif
