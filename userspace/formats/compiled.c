// SPDX-License-Identifier: MIT
#include "formats/compiled.h"

#include "formats/xmodel/xmodel.h"

struct zdpu_executable *zdpu_executable_read(struct zdpu_blob *file, struct zdpu_error *err)
{
	enum zdpu_xmodel_kind kind;

	if (zdpu_is_container(file))
		return zdpu_container_read(file, err);
	kind = zdpu_xmodel_kind(file);
	if (kind == ZDPU_XMODEL_COMPILED)
		return zdpu_xmodel_read(file, err);
	zdpu_error_set(err, -ENOEXEC, "%s; 'zdpu compile' makes one",
		       kind ? "the .xmodel is quantized, but not a compiled model" :
			      "not a compiled model (.zdpu or .xmodel)");
	return NULL;
}
