// SPDX-License-Identifier: MIT
/*
 * The report is for strangers to read. It is made of numbers and of our own words, and never of a
 * path or of a message that may hold one.
 */
#include "board/survey.h"

#include <math.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <zdpu/system.h>

#include "board/devicetree.h"
#include "view/dpu.h"
#include "view/table.h"

#define REPORT_VERSION 1

static void set_text(struct json_object *object, const char *key, const char *text)
{
	set_member(object, key, need(json_object_new_string(text)));
}

static void set_flag(struct json_object *object, const char *key, bool flag)
{
	set_member(object, key, need(json_object_new_boolean(flag)));
}

static struct phrase cycles_text(double cycles)
{
	return phrase("%.*f", fabs(cycles) < 10 ? 2 : 0, cycles);
}

static void set_cycles(struct json_object *object, const char *key, double cycles)
{
	set_member(object, key,
		   need(json_object_new_double_s(cycles, phrase("%.3f", cycles).text)));
}

static void set_pair(struct json_object *object, const char *key, const uint64_t *numbers)
{
	struct json_object *array = need(json_object_new_array());

	for (int i = 0; i < 2; i++)
		add_item(array, need(json_object_new_int64(numbers[i])));
	set_member(object, key, array);
}

static void set_counts(struct json_object *object, const char *key, const uint32_t *counts)
{
	struct json_object *array = need(json_object_new_array());

	for (int engine = 0; engine < ZDPU_ENGINE_COUNT; engine++)
		add_item(array, need(json_object_new_int64(counts[engine])));
	set_member(object, key, array);
}

static struct json_object *system_as_json(void)
{
	struct json_object *object = need(json_object_new_object());
	char *board = read_attribute(path_of(DEVICE_TREE "/compatible"), NULL);
	char *zocl = zocl_device("");
	struct utsname kernel;

	/* What follows the numbers is the builder's choice, and may be a name. */
	uname(&kernel);
	kernel.release[strspn(kernel.release, "0123456789.")] = 0;
	set_text(object, "kernel", kernel.release);
	set_text(object, "board", board ?: "unknown");
	set_flag(object, "zocl_bound", zocl);
	set_flag(object, "wipes", !wipes_are_off());
	free(zocl);
	free(board);
	return object;
}

static bool is_same_node(const char *a, const char *b)
{
	struct stat first, second;

	return !stat(a, &first) && !stat(b, &second) && first.st_rdev == second.st_rdev;
}

/* Asks the driver again each time, since it may have retired a core or begun to poll. */
static struct json_object *device_as_json(const struct zdpu_device_info *info)
{
	bool is_dpu = info->kind == ZDPU_DEVICE_DPU;
	struct zdpu_dpu_list *list = is_dpu ? zdpu_dpu_list_new(&(struct zdpu_error){ 0 }) : NULL;
	const struct zdpu_dpu_info *dpu;
	struct json_object *object = NULL;

	for (unsigned int i = 0; list && !object && (dpu = zdpu_dpu_list_get(list, i)); i++)
		if (!dpu->error && is_same_node(dpu->path, info->name))
			object = dpu_as_json(dpu);
	zdpu_dpu_list_del(list);

	object = object ?: need(json_object_new_object());
	json_object_object_del(object, "path");
	set_text(object, "kind", is_dpu ? "dpu" : "emulator");
	if (info->fingerprint)
		set_text(object, "fingerprint",
			 phrase("0x%016llx", (unsigned long long)info->fingerprint).text);
	return object;
}

static int save(const struct survey *survey, const char *running, struct zdpu_error *err)
{
	struct json_object *report = need(json_object_new_object());
	struct document document;

	set_member(report, "report", need(json_object_new_int(REPORT_VERSION)));
	set_text(report, "zdpu", zdpu_version());
	if (running)
		set_text(report, "stopped_in", running);
	set_member(report, "system", system_as_json());
	set_member(report, "device", device_as_json(zdpu_device_info(survey->device)));
	set_member(report, "forms", json_object_get(survey->forms));
	set_member(report, "timing", json_object_get(survey->timing));
	set_member(report, "vectors", json_object_get(survey->vectors));

	document_open(&document);
	put_json(document.stream, report);
	json_object_put(report);
	return document_save(&document, survey->options->report, err);
}

void survey_init(struct survey *survey, const struct options *options, struct zdpu_device *device)
{
	*survey = (struct survey){
		.options = options,
		.device = device,
		.forms = need(json_object_new_array()),
		.timing = need(json_object_new_array()),
		.vectors = need(json_object_new_object()),
	};
}

void survey_fini(struct survey *survey)
{
	json_object_put(survey->forms);
	json_object_put(survey->timing);
	json_object_put(survey->vectors);
}

int survey_begin_step(struct survey *survey, const char *name, bool *run, struct zdpu_error *err)
{
	const struct strings *skipped = &survey->options->skipped;
	struct stat file;

	*run = !survey->is_stranded;
	for (size_t i = 0; i < skipped->count; i++)
		*run &= strcmp(skipped->items[i], name) != 0;

	/* A step may take the whole board down. A pipe, though, must get one report only. */
	if (!*run || (!stat(survey->options->report, &file) && !S_ISREG(file.st_mode)))
		return 0;
	if (zdpu_device_info(survey->device)->kind != ZDPU_DEVICE_DPU)
		return 0;
	fflush(stdout);
	return save(survey, name, err);
}

static const char *judge(struct survey *survey, int code)
{
	if (!code)
		return "passed";
	if (code == ZDPU_ERROR_MISMATCH)
		return "not for this target";
	if (code == -ECANCELED)
		return "not run";

	survey->failures++;
	if (code == -EIO || code == -ENODEV) {
		survey->is_stranded = true;
		return "no core left";
	}
	return code == -EILSEQ ? "wrong" : code == -ETIMEDOUT ? "hung" : strerror(-code);
}

void survey_add_vector(struct survey *survey, const char *name, int code)
{
	if (code != ZDPU_ERROR_MISMATCH)
		set_text(survey->vectors, name, judge(survey, code));
}

static void add_measurements(struct json_object *entry, const struct zdpu_probe *probe,
			     bool is_measured)
{
	if (is_measured) {
		set_member(entry, "units", need(json_object_new_int(probe->units)));
		set_pair(entry, "cycles", probe->cycles);
		set_cycles(entry, "measured", probe->measured);
	}
	set_cycles(entry, "modelled", probe->modelled);
	set_cycles(entry, "contended", probe->contended);
}

static void add_probe(struct survey *survey, const struct zdpu_probe *probe,
		      const struct zdpu_error *why)
{
	bool is_dpu = zdpu_device_info(survey->device)->kind == ZDPU_DEVICE_DPU;
	bool is_timing = probe->kind == ZDPU_PROBE_TIMING;
	struct json_object *entry = need(json_object_new_object());
	size_t failures = survey->failures;

	set_text(entry, "name", probe->name);
	set_text(entry, is_timing ? "unit" : "form", probe->about);
	if (!is_timing)
		set_flag(entry, "amd_uses_it", probe->kind == ZDPU_PROBE_AMD_FORM);
	set_text(entry, "result", judge(survey, why->code));
	if (why->code == -EILSEQ)
		set_text(entry, "first_difference", why->message);
	if (is_dpu && (!why->code || why->code == -EILSEQ || why->code == -ETIMEDOUT)) {
		set_counts(entry, "started", probe->stats.started);
		set_counts(entry, "finished", probe->stats.finished);
	}
	if (is_timing && !why->code)
		add_measurements(entry, probe, is_dpu);
	add_item(is_timing ? survey->timing : survey->forms, entry);

	if (survey->failures > failures) {
		printf("FAILED %s (%s): ", probe->name, probe->about);
		put_text(stdout, why->message);
		putchar('\n');
	}
}

static void put_forms(struct json_object *forms, bool amd_uses_it, const char *title)
{
	size_t passed = 0, total = 0;

	for_each_item(form, forms) {
		if (json_object_get_boolean(member(form, "amd_uses_it")) != amd_uses_it)
			continue;
		passed += string_is(form, "result", "passed");
		total += !string_is(form, "result", "not for this target");
	}
	printf("%s: %zu of %zu passed\n", title, passed, total);
}

static void put_timing(struct json_object *timing)
{
	static const struct column columns[] = {
		{ "probe" },
		{ "cycles for" },
		{ "measured", COLUMN_NUMBER },
		{ "modelled", COLUMN_NUMBER },
		{ "with contention", COLUMN_NUMBER },
	};
	struct table table = { columns, ARRAY_SIZE(columns) };

	for_each_item(entry, timing) {
		struct phrase measured = cycles_text(number_of(entry, "measured"));

		if (member(entry, "modelled"))
			table_row(&table, string_of(entry, "name"), string_of(entry, "unit"),
				  member(entry, "measured") ? measured.text : NULL,
				  cycles_text(number_of(entry, "modelled")).text,
				  cycles_text(number_of(entry, "contended")).text);
	}
	if (!table.row_count)
		return;
	putchar('\n');
	table_print(&table);
	putchar('\n');
}

/* A slip of the finger must not run the very probe that took the board down. */
static int check_skipped(const struct zdpu_probes *probes, const struct strings *skipped,
			 struct zdpu_error *err)
{
	for (size_t i = 0; i < skipped->count; i++) {
		const struct zdpu_probe *probe;
		unsigned int index = 0;

		while ((probe = zdpu_probes_get(probes, index++)) &&
		       strcmp(probe->name, skipped->items[i]) != 0)
			;
		if (!probe && !has_suffix(skipped->items[i], ".vec"))
			return fail(err, WRONG_CALL,
				    "--skip takes names from a report, and '%s' is none",
				    skipped->items[i]);
	}
	return 0;
}

static int run_probe(struct survey *survey, struct zdpu_probes *probes, unsigned int index,
		     struct zdpu_error *err)
{
	const struct zdpu_probe *probe = zdpu_probes_get(probes, index);
	struct zdpu_error why = { .code = -ECANCELED };
	bool run;

	if (survey_begin_step(survey, probe->name, &run, err))
		return err->code;
	if (run)
		why.code = zdpu_probes_run(probes, index, &why);
	add_probe(survey, probe, &why);
	return 0;
}

int survey_run_probes(struct survey *survey, struct zdpu_error *err)
{
	struct zdpu_probes *probes = zdpu_probes_new(survey->device, err);
	int ret = probes ? check_skipped(probes, &survey->options->skipped, err) : err->code;

	for (unsigned int i = 0; !ret && zdpu_probes_get(probes, i); i++)
		ret = run_probe(survey, probes, i, err);
	zdpu_probes_del(probes);
	if (ret)
		return ret;

	put_forms(survey->forms, true, "Forms that AMD's compiler uses");
	put_forms(survey->forms, false, "Other forms");
	put_timing(survey->timing);
	return 0;
}

int survey_finish(struct survey *survey, struct zdpu_error *err)
{
	fflush(stdout);
	if (save(survey, NULL, err))
		return err->code;
	if (survey->is_stranded)
		note("no core is left, so the rest did not run; load the bitstream again, and "
		     "leave out what hung with --skip");
	note("wrote %s, which holds no names, paths or serial numbers", survey->options->report);
	return 0;
}
