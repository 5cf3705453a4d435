// SPDX-License-Identifier: MIT
/* The .zdpu format, and writing files. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "container/format.h"
#include "formats/compiled.h"
#include "executables.h"
#include "support.h"

static const char small[] = "input %x: float32[1,4,4,3]\n"
			    "const %w: fix8@7[4,3,3,3] = random(1)\n"
			    "%q: fix8@4 = convert(%x) dtype=fix8\n"
			    "%c: fix8@2 = conv(%q, %w) pad_before=[1,1] pad_after=[1,1] part=0\n"
			    "%s: fix8@7 = sigmoid(%c) part=1\n"
			    "output %s\n";

/* Every section is in use. */
static struct zdpu_executable *full_image(const char *text, const char *devices)
{
	struct zdpu_executable *exe = image_from_text(text, devices);
	struct zdpu_error err;

	exe->source = zdpu_graph_clone(exe->graph, &err);
	assert_made(exe->source, &err);
	assert_int_equal(zdpu_metadata_set_preprocess(&exe->metadata, 0, NULL, &err), 0);
	exe->metadata.preprocess.items[0] =
		(struct zdpu_preprocess){ sizeof(struct zdpu_preprocess), .scale = 0.5f,
					  .std = { 1, 2, 3 }, .fill = 114 };
	return exe;
}

static int try_read(struct zdpu_blob *file, struct zdpu_error *err)
{
	struct zdpu_executable *exe = zdpu_executable_read(file, err);

	zdpu_executable_del(exe);
	return exe ? 0 : err->code;
}

static void nothing_is_lost(void **state)
{
	struct zdpu_blob *file = file_of(full_image(small, "dc")), *again;
	struct zdpu_error err;
	struct zdpu_executable *exe = zdpu_executable_read(file, &err);

	assert_made(exe, &err);
	assert_true(exe->metadata.preprocess.items->std[2] == 3 &&
		    exe->metadata.preprocess.items->fill == 114);
	assert_int_equal(exe->source->node_count, 3);
	assert_non_null(exe->parts.items[0].program.layers);
	again = file_of(exe);
	assert_int_equal(again->size, file->size);
	assert_memory_equal(again->data, file->data, file->size);
	assert_same_results(file, "emu", again, "ref");
	zdpu_blob_put(again);
	zdpu_blob_put(file);
}

static bool lies_in(const struct zdpu_blob *part, const struct zdpu_blob *file)
{
	return (uintptr_t)part->data - (uintptr_t)file->data < file->size;
}

static void constants_are_stored_once_and_not_copied(void **state)
{
	static const char twins[] = "input %x: fix8@4[1,4,4,256]\n"
				    "const %v: fix8@9[32,3,3,256] = random(1)\n"
				    "const %w: fix8@9[32,3,3,256] = random(1)\n"
				    "%a: fix8@3 = conv(%x, %v) part=0\n"
				    "%b: fix8@3 = conv(%x, %w) part=1\n"
				    "output %a\noutput %b\n";
	struct zdpu_blob *file = file_of(full_image(twins, "dc"));
	struct zdpu_error err;
	struct zdpu_executable *exe = zdpu_executable_read(file, &err);
	const struct zdpu_blob *weights;

	assert_made(exe, &err);
	/* Two layers of two graphs, and one program. */
	assert_in_range(file->size, 32 * 9 * 256, 32 * 9 * 256 * 5 / 4);
	weights = exe->graph->first->inputs[1]->data;
	assert_ptr_equal(weights, exe->source->last->inputs[1]->data);
	assert_true(lies_in(weights, file));
	assert_true(lies_in(exe->parts.items[0].program.code, file));
	zdpu_executable_del(exe);
	zdpu_blob_put(file);
}

static void any_changed_byte_is_refused(void **state)
{
	struct zdpu_blob *file = file_of(full_image(small, "dc"));
	uint8_t *bytes = file->data;
	struct zdpu_error err;

	for (size_t i = 0; i < file->size * 8; i++) {
		bytes[i / 8] ^= 1 << i % 8;
		if (!try_read(file, &err))
			fail_msg("a change to byte %zu went unnoticed", i / 8);
		bytes[i / 8] ^= 1 << i % 8;
	}
	assert_ok(try_read(file, &err), &err);
	zdpu_blob_put(file);
}

static void any_other_length_is_refused(void **state)
{
	struct zdpu_blob *file = file_of(full_image(small, "dc"));
	struct zdpu_error err;

	for (size_t size = strlen(ZDPU_FILE_MAGIC); size < file->size + 2;
	     size += 1 + (size + 1 == file->size)) {
		struct zdpu_blob *other = zdpu_blob_new(size, &err);

		assert_made(other, &err);
		memcpy(other->data, file->data, zdpu_min(size, file->size));
		assert_int_equal(try_read(other, &err), -EINVAL);
		assert_message(&err, size < file->size ? "cut off" : "damaged");
		zdpu_blob_put(other);
	}
	zdpu_blob_put(file);
}

static struct zdpu_file_section *section_of(struct zdpu_blob *file, enum zdpu_section_type type)
{
	return (void *)((char *)file->data + zdpu_file_table_end(type - 1));
}

static void mend_checksums(struct zdpu_blob *file)
{
	struct zdpu_file_header *header = file->data;
	size_t begin = zdpu_file_table_end(header->section_count);

	for (int type = 1; type <= header->section_count; type++) {
		struct zdpu_file_section *section = section_of(file, type);

		section->checksum =
			zdpu_file_checksum(header, begin, section->offset + section->size);
		begin = section->offset + section->size;
	}
	header->checksum = zdpu_file_header_checksum(header, header->section_count);
}

static void later_additions_are_skipped_or_named(void **state)
{
	struct zdpu_blob *file = file_of(full_image(small, "dc"));
	struct zdpu_file_section *section = section_of(file, ZDPU_SECTION_SOURCE);
	struct zdpu_error err;

	section->type = 77;
	mend_checksums(file);
	assert_int_equal(try_read(file, &err), -ENOTSUP);
	assert_message(&err, "type 77 needs a newer zdpu");
	section->flags = ZDPU_SECTION_OPTIONAL;
	mend_checksums(file);
	assert_ok(try_read(file, &err), &err);

	((struct zdpu_file_header *)file->data)->version = 2;
	assert_int_equal(try_read(file, &err), -ENOTSUP);
	assert_message(&err, "version 2");
	zdpu_blob_put(file);
}

/* Whether it got as far as running. The sanitizers judge the rest. */
static bool try_run(struct zdpu_device *device, const struct zdpu_blob *file)
{
	struct zdpu_error err;
	struct zdpu_model *model =
		zdpu_model_load_memory(device, file->data, file->size, NULL, &err);
	struct zdpu_request *request = model ? zdpu_request_new(model, &err) : NULL;
	bool ran = request && !zdpu_request_run(request, &err);

	zdpu_request_del(request);
	zdpu_model_del(model);
	return ran;
}

static void wrong_contents_with_right_checksums_are_harmless(void **state)
{
	struct zdpu_blob *file = file_of(full_image(small, "dc"));
	const struct zdpu_file_section *parts = section_of(file, ZDPU_SECTION_PARTS);
	static const int64_t changes[] = { 1, -1, 7, 4096, INT64_C(1) << 32, INT64_MIN };
	uint64_t *numbers = (void *)((char *)file->data + parts->offset);
	struct zdpu_error err;
	struct zdpu_device *device = zdpu_device_open("emu", NULL, &err);
	size_t tries = 0, ran = 0;

	assert_made(device, &err);
	for (size_t i = 0; i < parts->size / sizeof(*numbers); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(changes); j++, tries++) {
			numbers[i] += changes[j];
			mend_checksums(file);
			ran += try_run(device, file);
			numbers[i] -= changes[j];
		}
	}
	assert_in_range(ran, 1, tries / 3);
	zdpu_device_close(device);
	zdpu_blob_put(file);
}

static void expect_invalid(struct zdpu_executable *exe, const char *words)
{
	struct zdpu_error err;

	assert_int_equal(zdpu_executable_verify(exe, &err), -EINVAL);
	assert_message(&err, words);
	zdpu_executable_del(exe);
}

static void inconsistent_images_are_refused(void **state)
{
	struct zdpu_executable *exe = image_from_text(small, "dc");

	exe->parts.items[0].program.inputs.count = 0;
	expect_invalid(exe, "no place for tensor 'q'");
	exe = image_from_text(small, "dc");
	exe->parts.items[0].program.outputs.items[0].offset += 1 << 20;
	expect_invalid(exe, "'c' does not fit");
	exe = image_from_text(small, "dc");
	exe->graph->first->part = 1;
	expect_invalid(exe, "out of order");
	expect_invalid(image_from_text(small, "dcc"), "part 2 has no nodes");
}

/* Writes more than the system allows. That is an error, or with SIGXFSZ the writer's end. */
static int write_past_limit(const char *path, sighandler_t on_limit)
{
	static const char large[1 << 16];
	struct zdpu_error err;
	int status = 0;
	pid_t child = fork();

	if (!child) {
		signal(SIGXFSZ, on_limit);
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4096, 4096 });
		_exit(-zdpu_write_file(path, large, sizeof(large), &err));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

static void kill_self(int number)
{
	raise(SIGKILL);
}

static void a_failed_or_killed_write_leaves_the_old_file(void **state)
{
	char folder[] = "/tmp/zdpu-test-XXXXXX", path[PATH_MAX];
	struct zdpu_blob *file;
	struct zdpu_error err;
	int status;

	assert_non_null(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/net.zdpu", folder);
	assert_ok(zdpu_write_file(path, "old", 3, &err), &err);

	status = write_past_limit(path, SIG_IGN);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) == EFBIG);
	status = write_past_limit(path, kill_self);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

	file = zdpu_blob_map(path, &err);
	assert_made(file, &err);
	assert_int_equal(file->size, 3);
	assert_memory_equal(file->data, "old", 3);
	zdpu_blob_put(file);
	/* The folder is empty afterwards, so neither left a draft behind. */
	assert_int_equal(unlink(path), 0);
	assert_int_equal(rmdir(folder), 0);

	assert_int_equal(zdpu_write_file("/dev/full", "new", 3, &err), -ENOSPC);
	assert_message(&err, "cannot write /dev/full");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_is_lost),
		cmocka_unit_test(constants_are_stored_once_and_not_copied),
		cmocka_unit_test(any_changed_byte_is_refused),
		cmocka_unit_test(any_other_length_is_refused),
		cmocka_unit_test(later_additions_are_skipped_or_named),
		cmocka_unit_test(wrong_contents_with_right_checksums_are_harmless),
		cmocka_unit_test(inconsistent_images_are_refused),
		cmocka_unit_test(a_failed_or_killed_write_leaves_the_old_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
