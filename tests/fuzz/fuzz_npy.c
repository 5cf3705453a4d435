// SPDX-License-Identifier: MIT
/* The readers of NumPy's .npy and .npz files. */
#include "fuzz.h"
#include "runtime/samples/array.h"

/* Every element that the shape promises must be there. */
static void read_elements(const struct zdpu_array *array)
{
	struct zdpu_error err = { 0 };
	volatile double element;

	expect(!zdpu_array_check(array, &err), "%s", err.message);
	for (size_t i = 0; i < zdpu_array_count(array); i++)
		element = zdpu_array_value(array, i);
	(void)element;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct zdpu_error err = { 0 };
	struct zdpu_blob *file = zdpu_blob_copy(data, size, &err);
	struct zdpu_file_array stored = { 0 };

	if (!file)
		return 0;
	if (zdpu_is_npz(file) ? zdpu_npz_parse(&stored, file, "x", true, &err) :
				zdpu_npy_parse(&stored, file, &err))
		expect_refusal(&err);
	else
		read_elements(&stored.array);
	zdpu_file_array_fini(&stored);
	zdpu_blob_put(file);
	return 0;
}
