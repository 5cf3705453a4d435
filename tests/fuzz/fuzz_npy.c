// SPDX-License-Identifier: MIT
/* The command's readers of NumPy's .npy and .npz files. */
#include "data/array.h"
#include "fuzz.h"

/* Every element that the shape promises must be there. */
static void read_elements(struct array *array)
{
	volatile double element;
	size_t count = 1;

	for (int i = 0; i < array->rank; i++)
		count *= array->shape[i];
	expect(count == array->count, "the shape has %zu elements, not %zu", count, array->count);
	for (size_t i = 0; i < count; i++)
		element = load_element(array->data, array->dtype, i);
	(void)element;
	array_fini(array);
}

static void read_archive(const struct file *file, struct zdpu_error *err)
{
	struct npz npz = { 0 };

	if (npz_open(&npz, file, err)) {
		expect_refusal(err);
		return;
	}
	npz_names(&npz);
	for (size_t i = 0; i < npz.count; i++) {
		struct array array = { 0 };

		if (npz_read(&npz, i, &array, err))
			expect_refusal(err);
		else
			read_elements(&array);
	}
	npz_fini(&npz);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct file file = { (uint8_t *)data, size };
	struct zdpu_error err = { 0 };
	struct array array = { 0 };

	if (is_npz(&file))
		read_archive(&file, &err);
	else if (npy_parse(&array, file.data, size, &err))
		expect_refusal(&err);
	else
		read_elements(&array);
	return 0;
}
