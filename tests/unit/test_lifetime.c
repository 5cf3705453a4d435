// SPDX-License-Identifier: MIT
/* A model outlives changes to its file, a child of fork() is safe, and errors may be NULL. */
#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <zdpu/accuracy.h>
#include <zdpu/xmodel.h>

#include "executables.h"
#include "support.h"

#define OUTPUT_BYTES (4 * 4 * 64)
/* After this many seconds a child counts as hung. */
#define PATIENCE 120

/* Weights of several pages, on the DPU and on the CPU. */
static const char text[] = "input %x: fix8@4[1,8,8,32]\n"
			   "const %w: fix8@9[64,3,3,32] = random(1)\n"
			   "const %v: fix8@9[64,3,3,64] = random(2)\n"
			   "%a: fix8@2 = conv(%x, %w) part=0\n"
			   "%b: fix8@0 = conv(%a, %v) part=1\n"
			   "output %b\n";

struct loaded {
	struct zdpu_device *device;
	struct zdpu_model *model;
	struct zdpu_request *request;
};

static char path[PATH_MAX];

static int write_model(void **state)
{
	struct zdpu_blob *file = file_of(image_from_text(text, "dc"));
	int ret = zdpu_write_file(path, file->data, file->size, NULL);

	zdpu_blob_put(file);
	return ret;
}

static struct loaded load(const char *device)
{
	const struct zdpu_device_options options = { sizeof(options), .threads = 2 };
	struct loaded it = { zdpu_device_open(device, &options, NULL) };

	it.model = it.device ? zdpu_model_load(it.device, path, NULL, NULL) : NULL;
	it.request = it.model ? zdpu_request_new(it.model, NULL) : NULL;
	return it;
}

static void unload(struct loaded it)
{
	zdpu_request_del(it.request);
	zdpu_model_del(it.model);
	zdpu_device_close(it.device);
}

static bool infer(struct loaded it, int8_t *output)
{
	fill_inputs(it.model, it.request, 1);
	if (zdpu_request_submit(it.request, NULL) || zdpu_request_wait(it.request, -1, NULL))
		return false;
	memcpy(output, zdpu_request_output(it.request, 0), OUTPUT_BYTES);
	return true;
}

static void a_model_does_not_depend_on_its_file(void **state)
{
	struct loaded emu = load("emu"), ref = load("ref");
	int8_t before[OUTPUT_BYTES], after[OUTPUT_BYTES];
	static const int8_t zeroes[OUTPUT_BYTES];

	assert_true(infer(ref, before));
	assert_memory_not_equal(before, zeroes, OUTPUT_BYTES);
	/* As cp does, before it writes. */
	assert_int_equal(truncate(path, 0), 0);
	assert_true(infer(emu, after));
	assert_memory_equal(after, before, OUTPUT_BYTES);
	assert_true(infer(ref, after));
	assert_memory_equal(after, before, OUTPUT_BYTES);
	unload(emu);
	unload(ref);
}

static bool child_is_safe(struct loaded inherited, const int8_t *expected)
{
	int8_t output[OUTPUT_BYTES];
	struct loaded own;
	bool ok = zdpu_request_wait(inherited.request, -1, NULL) == -ECHILD &&
		  zdpu_request_submit(inherited.request, NULL) == -ECHILD &&
		  zdpu_request_run(inherited.request, NULL) == -ECHILD &&
		  zdpu_request_fd(inherited.request, NULL) == -ECHILD &&
		  !zdpu_request_input(inherited.request, 0) &&
		  !zdpu_request_new(inherited.model, NULL) &&
		  !zdpu_model_load(inherited.device, path, NULL, NULL);

	unload(inherited);
	own = load("emu");
	ok = ok && own.request && infer(own, output) && !memcmp(output, expected, OUTPUT_BYTES);
	unload(own);
	return ok;
}

static void a_child_is_refused_its_parents_objects_and_makes_its_own(void **state)
{
	struct loaded it = load("emu");
	int8_t expected[OUTPUT_BYTES];
	int status;
	pid_t child;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	/* The sanitizers' own locks do not survive a fork() among threads. */
	unload(it);
	skip();
#endif
	assert_true(infer(it, expected));
	assert_int_equal(zdpu_request_submit(it.request, NULL), 0);
	child = fork();
	if (!child) {
		alarm(PATIENCE);
		_exit(!child_is_safe(it, expected));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_int_equal(zdpu_request_wait(it.request, -1, NULL), 0);
	assert_memory_equal(zdpu_request_output(it.request, 0), expected, OUTPUT_BYTES);
	unload(it);
}

static void calls_fail_without_an_error_to_fill_in(void **state)
{
	const struct zdpu_compile_options wrong = { sizeof(wrong), .flags = 1u << 30 };
	struct zdpu_network *network = zdpu_network_open(path, NULL, NULL);
	struct loaded it = load("emu");
	uint64_t fingerprint;
	char bytes[] = "junk";

	assert_null(zdpu_device_open("gpu", NULL, NULL));
	assert_null(zdpu_model_load(it.device, "", NULL, NULL));
	assert_null(zdpu_model_load_memory(it.device, bytes, sizeof(bytes), NULL, NULL));
	assert_null(zdpu_xmodel_describe(bytes, sizeof(bytes), NULL));
	assert_int_equal(zdpu_model_find_input(it.model, "y", NULL), -ENOENT);
	assert_int_equal(zdpu_request_set_input(it.request, 0, ZDPU_INT8, bytes, 1, NULL), -EINVAL);
	assert_int_equal(zdpu_request_bind_output(it.request, 9, bytes, 1, NULL), -EINVAL);
	assert_int_equal(zdpu_request_wait(it.request, 0, NULL), -EINVAL);
	assert_int_equal(zdpu_fingerprint_parse("B7", &fingerprint, NULL), -EINVAL);
	assert_null(zdpu_network_open("", NULL, NULL));
	assert_null(zdpu_spec_parse(bytes, sizeof(bytes), NULL));
	assert_null(zdpu_compile(network, &wrong, NULL));
	assert_null(zdpu_qdq_new(network, &wrong, NULL));
	zdpu_network_del(network);
	unload(it);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_model_does_not_depend_on_its_file, write_model),
		cmocka_unit_test_setup(a_child_is_refused_its_parents_objects_and_makes_its_own,
				       write_model),
		cmocka_unit_test_setup(calls_fail_without_an_error_to_fill_in, write_model),
	};
	int fd, ret;

	snprintf(path, sizeof(path), "%s/zdpu-lifetime-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	fd = mkstemp(path);
	if (fd < 0)
		return EXIT_FAILURE;
	close(fd);
	ret = cmocka_run_group_tests(tests, NULL, NULL);
	unlink(path);
	return ret;
}
