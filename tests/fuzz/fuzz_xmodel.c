// SPDX-License-Identifier: MIT
/* The readers of AMD's files, quantized and compiled, and the runtime on what they accept. */
#include <zdpu/xmodel.h>

#include "formats/xmodel/xmodel.h"
#include "models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct zdpu_blob file = { (void *)data, size };

	free(zdpu_xmodel_describe(data, size, NULL));
	if (zdpu_xmodel_kind(&file) == ZDPU_XMODEL_QUANTIZED)
		import_and_run(data, size);
	else
		load_and_run(data, size);
	/* Only the compiler reads a file for another instruction set. */
	zdpu_network_del(open_network(data, size));
	return 0;
}
