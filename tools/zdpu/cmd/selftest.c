// SPDX-License-Identifier: MIT
#include <libgen.h>
#include <unistd.h>

#include <zdpu/samples.h>

#include "board/survey.h"
#include "cmd/commands.h"
#include "data/folder.h"
#include "workflow.h"
#include "text.h"

struct vector_tally {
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

static int find_vectors(struct listing *vectors, const struct options *options,
			struct zdpu_error *err)
{
	const struct strings *paths = &options->operands;
	char *folder;
	int ret = 0;

	for (size_t i = 0; i < paths->count && !ret; i++)
		ret = add_vectors(vectors, paths->items[i], err);
	if (paths->count)
		return ret;

	folder = default_vectors();
	ret = add_vectors(vectors, folder, err);
	free(folder);
	if (ret && options->report) {
		note("the conformance vectors are not installed, so the report goes without them");
		return 0;
	}
	return ret ? advise(err, "install the conformance vectors, or name their folder") : 0;
}

static int run_vector(struct zdpu_device *device, const char *path, struct vector_tally *tally)
{
	struct zdpu_error why;
	int ret = zdpu_device_run_vector(device, path, &why);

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
	return ret;
}

static int summarise(const struct zdpu_device_info *device, const struct vector_tally *tally,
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

static int survey_vectors(struct survey *survey, const struct listing *vectors,
			  struct zdpu_error *err)
{
	struct vector_tally tally = { 0 };

	for (size_t i = 0; i < vectors->count && !survey->is_stranded; i++) {
		const char *path = vectors->paths[i], *name = base_name(path);
		bool run;

		if (survey_begin_step(survey, name, &run, err))
			return err->code;
		survey_add_vector(survey, name,
				  run ? run_vector(survey->device, path, &tally) : -ECANCELED);
	}
	if (tally.passed || tally.failed)
		printf("Conformance vectors: %zu of %zu passed\n", tally.passed,
		       tally.passed + tally.failed);
	return 0;
}

/* The vectors come last, since some mix several forms that may hang a core. */
static int write_report(struct workflow *flow, const struct listing *vectors,
			struct zdpu_error *err)
{
	struct survey survey;
	int ret;

	survey_init(&survey, flow->options, flow->device);
	ret = survey_run_probes(&survey, err)		    ?:
		      survey_vectors(&survey, vectors, err) ?:
							      survey_finish(&survey, err);
	if (!ret && survey.failures)
		ret = ALREADY_REPORTED;
	survey_fini(&survey);
	return ret;
}

static int test_device(struct workflow *flow, const struct listing *vectors, struct zdpu_error *err)
{
	const struct zdpu_device_info *info = zdpu_device_info(flow->device);
	struct vector_tally tally = { 0 };

	if (info->kind == ZDPU_DEVICE_REFERENCE)
		return fail(err, WRONG_CALL,
			    "--device %s runs no instructions; use auto, emu or a DPU's path",
			    flow->options->device);
	if (info->kind == ZDPU_DEVICE_EMULATOR &&
	    strcmp(flow->options->device ?: "auto", "auto") == 0)
		note("no DPU found; testing the emulator");
	if (flow->options->report)
		return write_report(flow, vectors, err);

	for (size_t i = 0; i < vectors->count; i++)
		run_vector(flow->device, vectors->paths[i], &tally);
	return summarise(info, &tally, err);
}

static int selftest_main(const struct options *options, struct zdpu_error *err)
{
	struct workflow flow = { .options = options };
	struct listing vectors = { 0 };
	int ret;

	if (options->skipped.count && !options->report)
		return fail(err, WRONG_CALL, "--skip needs --report");

	ret = find_vectors(&vectors, options, err) ?: workflow_open_device(&flow, err);
	if (!ret)
		ret = test_device(&flow, &vectors, err);
	listing_fini(&vectors);
	workflow_fini(&flow);
	return ret;
}

const struct command selftest_command = {
	.name = "selftest",
	.usage = "[FILE.vec|FOLDER...] [--report FILE]",
	.summary = "run the conformance vectors on the emulator or a board",
	.details =
		"Runs small programs whose results come from AMD's simulator, and compares every "
		"byte. A DPU, or the emulator with --target, runs the vectors for its fingerprint "
		"and skips the rest. The status is 1 if a vector fails or if none runs. Those named "
		"quirk_* test corners in which a real core may differ from the simulator. On a new "
		"board use --report. It first climbs from the instruction forms that AMD's compiler "
		"uses to all others, one at a time, and measures each constant of the timing models. "
		"The file is saved before each step, so it names one that stops the board.",
	.operands = ANY_OPERANDS,
	.accepted = OPT(REPORT) | OPT(SKIP) | OPT(DEVICE) | OPT(TARGET) | OPT(THREADS),
	.run = selftest_main,
};
