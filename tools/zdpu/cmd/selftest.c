// SPDX-License-Identifier: MIT
#include <libgen.h>
#include <unistd.h>

#include <zdpu/samples.h>

#include "cmd/commands.h"
#include "data/folder.h"
#include "job.h"
#include "text.h"

struct tally {
	size_t passed, failed, skipped;
};

/* Beside build/zdpu in a checkout, or beside bin/zdpu wherever it was unpacked. For free(). */
static char *default_vectors(void)
{
	static const char *const places[] = { "tests/conformance", "share/zdpu/conformance" };
	char *self = realpath("/proc/self/exe", NULL), *found = NULL;
	const char *root = self ? dirname(dirname(self)) : NULL;

	for (size_t i = 0; root && !found && i < ARRAY_SIZE(places); i++) {
		char *folder = xprintf("%s/%s", root, places[i]);

		if (is_folder(folder))
			found = folder;
		else
			free(folder);
	}
	free(self);
	return found ?: xprintf("%s", CONFORMANCE_FOLDER);
}

static int add_vectors(struct listing *vectors, const char *path, struct zdpu_error *err)
{
	size_t before = vectors->count;
	char **files;

	if (!is_folder(path)) {
		if (access(path, R_OK))
			return fail_errno(err, path);
		append(vectors->paths, vectors->count, xprintf("%s", path));
		return 0;
	}
	files = zdpu_folder_files(path, err);
	if (!files)
		return err->code;
	for (char **file = files; *file; file++)
		if (has_suffix(*file, ".vec"))
			append(vectors->paths, vectors->count, xprintf("%s", *file));
	free(files);
	if (vectors->count == before)
		return fail(err, -ENOENT, "%s: the folder has no .vec files", path);
	return 0;
}

static int find_vectors(struct listing *vectors, const struct strings *paths,
			struct zdpu_error *err)
{
	char *folder;
	int ret = 0;

	for (size_t i = 0; i < paths->count && !ret; i++)
		ret = add_vectors(vectors, paths->items[i], err);
	if (paths->count)
		return ret;

	folder = default_vectors();
	ret = add_vectors(vectors, folder, err);
	free(folder);
	return ret ? advise(err, "install the conformance vectors, or name their folder") : 0;
}

static void run_vectors(struct zdpu_device *device, const struct listing *vectors,
			struct tally *tally)
{
	for (size_t i = 0; i < vectors->count; i++) {
		struct zdpu_error why;
		int ret = zdpu_device_run_vector(device, vectors->paths[i], &why);

		if (ret == 0) {
			tally->passed++;
		} else if (ret == ZDPU_ERROR_MISMATCH) {
			tally->skipped++;
		} else {
			tally->failed++;
			fputs("FAILED ", stdout);
			put_text(stdout, why.message);
			putchar('\n');
		}
	}
}

static int report(const struct zdpu_device_info *device, const struct tally *tally,
		  struct zdpu_error *err)
{
	if (!tally->passed && !tally->failed)
		return fail(err, ZDPU_ERROR_MISMATCH,
			    "no vector ran: %s is a %s, and %zu %s for other targets", device->name,
			    target_text(device->fingerprint).text, tally->skipped,
			    tally->skipped == 1 ? "is" : "are");
	printf("%s: %zu passed, %zu failed, %zu skipped", device->name, tally->passed,
	       tally->failed, tally->skipped);
	if (tally->skipped)
		printf(" (not for a %s)", target_text(device->fingerprint).text);
	putchar('\n');
	return tally->failed ? ALREADY_REPORTED : 0;
}

static int test_device(struct job *job, const struct listing *vectors, struct zdpu_error *err)
{
	const struct zdpu_device_info *info = zdpu_device_info(job->device);
	struct tally tally = { 0 };

	if (info->kind == ZDPU_DEVICE_REFERENCE)
		return fail(err, WRONG_CALL,
			    "--device %s runs no instructions; use auto, emu or a DPU's path",
			    job->options->device);
	if (info->kind == ZDPU_DEVICE_EMULATOR &&
	    strcmp(job->options->device ?: "auto", "auto") == 0)
		note("no DPU found; testing the emulator");
	run_vectors(job->device, vectors, &tally);
	return report(info, &tally, err);
}

static int selftest_main(const struct options *options, struct zdpu_error *err)
{
	struct job job = { .options = options };
	struct listing vectors = { 0 };
	int ret = find_vectors(&vectors, &options->operands, err) ?: job_open_device(&job, err);

	if (!ret)
		ret = test_device(&job, &vectors, err);
	listing_fini(&vectors);
	job_fini(&job);
	return ret;
}

const struct command selftest_command = {
	.name = "selftest",
	.usage = "[FILE.vec|FOLDER...]",
	.summary = "run the conformance vectors on the emulator or a board",
	.details =
		"Runs small programs whose results come from AMD's simulator, and compares every "
		"byte. A DPU, or the emulator with --target, runs the vectors for its fingerprint "
		"and skips the rest. The status is 1 if a vector fails or if none runs. Those named "
		"quirk_* test corners in which a real core may differ from the simulator.",
	.operands = ANY_OPERANDS,
	.accepted = OPT(DEVICE) | OPT(TARGET) | OPT(THREADS),
	.run = selftest_main,
};
