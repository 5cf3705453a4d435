// SPDX-License-Identifier: MIT
/* The driver's validator and wipe, on the host: against real programs, and against the checker. */
#include <glob.h>
#include <stdio.h>

#include <zdpu_validate.h>
#include <zdpu_wipe.h>

#include "emu/vector.h"
#include "formats/xmodel/xmodel.h"
#include "isa/check.h"
#include "isa/target.h"
#include "streams.h"
#include "support.h"

#define VECTORS 280
#define COMPILED_FILES 21
/* AMD's augmented LOADs pass the declared end of a region by a few bytes. */
#define VENDOR_OVERRUN 64

static struct zdpu_verdict assert_valid(const char *name, const struct zdpu_target *target,
					const void *code, size_t size)
{
	struct zdpu_verdict verdict;

	if (zdpu_validate(target, code, size, &verdict))
		fail_msg("%s: byte %u: %s", name, verdict.offset, verdict.detail);
	return verdict;
}

static void assert_extents_hold_the_changes(const struct zdpu_vector *vector,
					    const struct zdpu_verdict *verdict)
{
	for (int i = 0; i < ZDPU_REGIONS; i++) {
		const struct zdpu_extent *extent = &verdict->extents[i];

		assert_true(extent->end <= vector->regions[i].size);
		for (size_t at = 0; at < vector->regions[i].size; at++) {
			if (vector->regions[i].initial[at] != vector->regions[i].expected[at])
				assert_true(extent->written && at >= extent->start &&
					    at < extent->end);
		}
	}
}

static void conformance_vectors_are_accepted(void **state)
{
	char pattern[PATH_MAX];
	struct zdpu_error err;
	glob_t found;

	assert_int_equal(glob(source_path(pattern, "tests/conformance/*.vec"), 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, VECTORS);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct zdpu_blob *file = zdpu_blob_map(found.gl_pathv[i], &err);
		struct zdpu_verdict verdict;
		struct zdpu_vector vector;

		assert_made(file, &err);
		assert_ok(zdpu_vector_parse(&vector, file->data, file->size, &err), &err);
		verdict = assert_valid(found.gl_pathv[i], &vector.target, vector.code,
				       vector.code_size);
		assert_extents_hold_the_changes(&vector, &verdict);
		zdpu_blob_put(file);
	}
	globfree(&found);
}

/* Returns the number of streams. */
static int assert_file_is_accepted(const char *path, struct zdpu_blob *file)
{
	struct zdpu_error err;
	struct zdpu_executable *image = zdpu_xmodel_read(file, &err);
	struct zdpu_target target;
	int streams = 0;

	assert_made(image, &err);
	assert_ok(zdpu_target_init(&target, image->fingerprint, &err), &err);
	zdpu_vec_for_each(part, &image->parts) {
		const struct zdpu_program *program = &part->program;
		struct zdpu_verdict verdict;

		if (!program->code)
			continue;
		verdict = assert_valid(path, &target, program->code->data, program->code->size);
		for (int i = 0; i < ZDPU_REGIONS; i++) {
			assert_true(verdict.extents[i].end <=
				    program->regions[i].size + VENDOR_OVERRUN);
			assert_false(verdict.extents[i].written && program->regions[i].data);
		}
		streams++;
	}
	zdpu_executable_del(image);
	return streams;
}

static void vendor_streams_are_accepted(void **state)
{
	char folder[PATH_MAX], pattern[PATH_MAX + 16];
	int files = 0, streams = 0;
	struct zdpu_error err;
	glob_t found;

	snprintf(pattern, sizeof(pattern), "%s/*.xmodel", model_path(folder, "xmodel"));
	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct zdpu_blob *file = zdpu_blob_map(found.gl_pathv[i], &err);

		assert_made(file, &err);
		if (zdpu_xmodel_kind(file) == ZDPU_XMODEL_COMPILED) {
			streams += assert_file_is_accepted(found.gl_pathv[i], file);
			files++;
		}
		zdpu_blob_put(file);
	}
	globfree(&found);
	assert_true(files >= COMPILED_FILES && streams >= files);
	print_message("%d streams in %d files are accepted\n", streams, files);
}

/*
 * The promise on which isolation rests: whatever is accepted runs within its extents. Each region
 * is given nothing beyond its extent, so the emulator or ASan objects to any other access.
 */
static void run_within_extents(struct zdpu_emu *emu, const void *code, size_t size,
			       const struct zdpu_verdict *verdict)
{
	struct zdpu_emu_region regions[ZDPU_REGIONS];
	void *memories[ZDPU_REGIONS];
	struct zdpu_error err;

	for (int i = 0; i < ZDPU_REGIONS; i++) {
		const struct zdpu_extent *extent = &verdict->extents[i];

		memories[i] = zdpu_calloc(extent->end - extent->start, 1, &err);
		assert_made(memories[i], &err);
		regions[i] = (struct zdpu_emu_region){
			.data = (void *)((uintptr_t)memories[i] - extent->start),
			.size = extent->end,
			.writable = extent->written,
		};
	}
	assert_ok(zdpu_emu_run_stream(emu, code, size, regions, NULL, &err), &err);
	for (int i = 0; i < ZDPU_REGIONS; i++)
		free(memories[i]);
}

static void damaged_streams_are_refused_or_harmless(void **state)
{
	struct zdpu_vector vector;
	struct zdpu_error err;
	char path[PATH_MAX];
	struct zdpu_blob *file = zdpu_blob_map(
		source_path(path, "tests/conformance/worked_example-b4096.vec"), &err);
	int accepted = 0, refused = 0;
	struct zdpu_blob *code;
	struct zdpu_emu *emu;

	assert_made(file, &err);
	assert_ok(zdpu_vector_parse(&vector, file->data, file->size, &err), &err);
	code = zdpu_blob_copy(vector.code, vector.code_size, &err);
	assert_made(code, &err);
	emu = zdpu_emu_new(&vector.target, zdpu_simd_best(), NULL, &err);
	assert_made(emu, &err);

	for (size_t bit = 0; bit < 8 * code->size; bit++) {
		struct zdpu_verdict verdict;

		((uint8_t *)code->data)[bit / 8] ^= 1 << bit % 8;
		if (zdpu_validate(&vector.target, code->data, code->size, &verdict)) {
			assert_true(verdict.offset <= code->size && verdict.detail);
			refused++;
		} else {
			run_within_extents(emu, code->data, code->size, &verdict);
			accepted++;
		}
		((uint8_t *)code->data)[bit / 8] ^= 1 << bit % 8;
	}
	assert_true(accepted > 1000 && refused > 400);

	zdpu_emu_del(emu);
	zdpu_blob_put(code);
	zdpu_blob_put(file);
}

static void assert_wipe_works(const struct zdpu_target *target)
{
	static const int8_t blank_line[ZDPU_MAX_CP];
	static uint8_t code[ZDPU_WIPE_MAX_SIZE];
	size_t size = zdpu_wipe_write(target, code);
	struct zdpu_verdict verdict = assert_valid("the wipe", target, code, size);
	struct zdpu_error err;
	struct zdpu_emu *emu = zdpu_emu_new(target, zdpu_simd_best(), NULL, &err);
	struct zdpu_check_report report;

	assert_made(emu, &err);
	assert_true(verdict.extents[ZDPU_WIPE_ZEROES_REGION].end <= ZDPU_WIPE_ZEROES_SIZE);
	zdpu_emu_fill_banks(emu, 1);
	run_within_extents(emu, code, size, &verdict);
	for (int line = 0; line < target->banks * ZDPU_BANK_LINES; line++) {
		if (memcmp(zdpu_emu_bank_line(emu, line / ZDPU_BANK_LINES, line % ZDPU_BANK_LINES),
			   blank_line, target->cp))
			fail_msg("line %d is not wiped", line);
	}
	zdpu_emu_del(emu);

	assert_ok(zdpu_check_stream(target, code, size, NULL, &report, &err), &err);
	assert_int_equal(report.unproven, 0);
}

static void wipe_clears_every_line_with_proven_forms(void **state)
{
	uint64_t seed = 1;

	for (int i = 0; i < 3 * ZDPU_STANDARD_TARGETS; i++) {
		struct zdpu_target target =
			i < ZDPU_STANDARD_TARGETS ? zdpu_target_standard(i) : random_target(&seed);

		assert_wipe_works(&target);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(conformance_vectors_are_accepted),
		cmocka_unit_test(vendor_streams_are_accepted),
		cmocka_unit_test(damaged_streams_are_refused_or_harmless),
		cmocka_unit_test(wipe_clears_every_line_with_proven_forms),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
