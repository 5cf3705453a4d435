// SPDX-License-Identifier: MIT
/* When the runtime and the containers allocate, and what they do when that fails. */
#include "formats/xmodel/xmodel.h"
#include "failing.h"
#include "executables.h"
#include "support.h"

static const char text[] = "input %x: float32[1,6,6,3]\n"
			   "const %w: fix8@7[3,3,3,1] = random(1)\n"
			   "%q: fix8@4 = convert(%x) dtype=fix8\n"
			   "%a: fix8@3 = conv(%q, %w) groups=3 part=0\n"
			   "%b: fix8@3 = leaky_relu(%a) alpha=0.25 part=0\n"
			   "%c: fix8@6 = tanh(%q) part=1\n"
			   "%y = convert(%b)\n"
			   "output %y\noutput %c\n";

static void infer_every_way(struct zdpu_request *request)
{
	static const uint8_t pixels[6 * 6 * 3];
	static float output[4 * 4 * 3];
	struct zdpu_error err;

	assert_ok(zdpu_request_set_pixels(request, 0, pixels, sizeof(pixels), 0, NULL, &err), &err);
	assert_ok(zdpu_request_run(request, &err), &err);
	assert_non_null(zdpu_request_input(request, 0));
	assert_ok(zdpu_request_bind_output(request, 0, output, sizeof(output), &err), &err);
	assert_ok(zdpu_request_submit(request, &err), &err);
	assert_ok(zdpu_request_wait(request, -1, &err), &err);
}

static void running_allocates_nothing(void **state)
{
	struct zdpu_blob *file = file_of(image_from_text(text, "dc"));
	static const char *const names[] = { "emu", "ref" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct zdpu_error err;
		struct zdpu_device *device = zdpu_device_open(names[i], NULL, &err);
		struct zdpu_model *model = load_file(device, file, NULL);
		struct zdpu_request *request = zdpu_request_new(model, &err);
		long before = allocations;

		assert_made(request, &err);
		assert_true(before > 0);
		infer_every_way(request);
		infer_every_way(request);
		assert_int_equal(allocations, before);
		zdpu_request_del(request);
		zdpu_model_del(model);
		zdpu_device_close(device);
	}
	zdpu_blob_put(file);
}

typedef int write_fn(const struct zdpu_executable *exe, struct zdpu_buffer *file,
		     struct zdpu_error *err);

static int write_load_and_run(const struct zdpu_executable *exe, write_fn *write,
			      struct zdpu_error *err)
{
	struct zdpu_request *request = NULL;
	struct zdpu_device *device = NULL;
	struct zdpu_model *model = NULL;
	struct zdpu_buffer file = { 0 };
	int ret;

	if (!write(exe, &file, err))
		device = zdpu_device_open("emu", NULL, err);
	if (device)
		model = zdpu_model_load_memory(device, file.data, file.size, NULL, err);
	if (model)
		request = zdpu_request_new(model, err);
	ret = request ? zdpu_request_run(request, err) : err->code;
	zdpu_request_del(request);
	zdpu_model_del(model);
	zdpu_device_close(device);
	zdpu_buffer_fini(&file);
	return ret;
}

static void every_failed_allocation_is_reported(void **state)
{
	write_fn *const writers[] = { zdpu_executable_write, zdpu_xmodel_write };
	struct zdpu_executable *exe = image_from_text(text, "dc");

	for (size_t i = 0; i < ARRAY_SIZE(writers); i++) {
		for (long number = 1;; number++) {
			struct zdpu_error err;
			int ret;

			failing = allocations + number;
			ret = write_load_and_run(exe, writers[i], &err);
			if (allocations < failing) {
				failing = 0;
				assert_ok(ret, &err);
				break;
			}
			if (ret != -ENOMEM)
				fail_msg("allocation %ld: %s", number,
					 ret ? err.message : "no error");
		}
	}
	zdpu_executable_del(exe);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(running_allocates_nothing),
		cmocka_unit_test(every_failed_allocation_is_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
