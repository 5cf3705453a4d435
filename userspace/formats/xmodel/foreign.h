/* SPDX-License-Identifier: MIT */
/* Files that were compiled for another instruction set, or for another of AMD's DPUs. */
#ifndef ZDPU_FORMATS_XMODEL_FOREIGN_H
#define ZDPU_FORMATS_XMODEL_FOREIGN_H

#include "formats/xmodel/file.h"

/* Where a compiled file's constants can be found. Only the first kind has code that we can run. */
enum zdpu_xstorage {
	ZDPU_XSTORAGE_NATIVE,
	ZDPU_XSTORAGE_IN_PARAMETERS, /* in the parameter regions, as in a native file */
	ZDPU_XSTORAGE_IN_OPS,	     /* each "const-fix" op has kept its data */
};

/* Fails, saying what the file is for, unless its constants can be recovered with certainty. */
int zdpu_xfile_storage(const struct zdpu_xfile *file, enum zdpu_xstorage *storage,
		       struct zdpu_error *err);
/* A file for AMD's engines for recurrent networks has no graph, and so looks quantized. */
int zdpu_xfile_refuse_recurrent(const struct zdpu_xfile *file, struct zdpu_error *err);

/* For messages: the name and fingerprint of the DPU, and the boards or releases that have it. */
struct zdpu_xtarget_text {
	char text[256];
};

struct zdpu_xtarget_text zdpu_xfile_target(const struct zdpu_xfile *file);

#endif
