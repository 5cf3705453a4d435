// SPDX-License-Identifier: MIT
/* The programs of "zdpu selftest --report" are what their names say, on every target. */
#include <math.h>

#include <zdpu/system.h>

#include "emu/emu.h"
#include "isa/target.h"
#include "probes/probes.h"
#include "support.h"

#define ALL_FEATURES (ZDPU_FINGERPRINT_B4096 | ZDPU_FEATURE_ALU_LEAKY_RELU)

static uint32_t forms_of(const char *name, const struct zdpu_target *target,
			 const struct zdpu_probe_program *program)
{
	struct zdpu_check_report report;
	struct zdpu_error err;

	if (zdpu_check_stream(target, program->code.data, program->code.size, program->region_sizes,
			      &report, &err)) {
		print_error("%s on a B%d: %s\n", name, zdpu_target_peak_ops(target), err.message);
		return UINT32_MAX;
	}
	return report.unproven;
}

/* The eight standard targets, and then one with every feature. */
static struct zdpu_target nth_target(unsigned int index)
{
	struct zdpu_target target = zdpu_target_standard(index);

	if (index == ZDPU_STANDARD_TARGETS)
		zdpu_target_decode(&target, ALL_FEATURES);
	return target;
}

static void each_holds_its_form_and_no_other(void **state)
{
	uint32_t covered = 0;
	int failures = 0;

	for (size_t i = 0; i < zdpu_form_probe_count * (ZDPU_STANDARD_TARGETS + 1); i++) {
		const struct zdpu_form_probe *probe = &zdpu_form_probes[i % zdpu_form_probe_count];
		struct zdpu_target target = nth_target(i / zdpu_form_probe_count);
		uint32_t wanted = probe->form == ZDPU_PROBE_PROVEN ? 0 : 1u << probe->form, found;
		struct zdpu_probe_program program;
		struct zdpu_error err;

		if (probe->features & ~target.features)
			continue;
		assert_ok(zdpu_form_probe_build(probe, &target, &program, &err), &err);
		found = forms_of(probe->name, &target, &program);
		if (found != wanted) {
			print_error("%s on a B%d has the forms %#x, not %#x\n", probe->name,
				    zdpu_target_peak_ops(&target), found, wanted);
			failures++;
		}
		covered |= found;
		zdpu_buffer_fini(&program.code);
	}
	assert_int_equal(failures, 0);

	for (enum zdpu_unproven form = 0; form < ZDPU_UNPROVEN_COUNT; form++)
		if (!(covered >> form & 1))
			fail_msg("probes/forms.c has no probe for %s", zdpu_unproven_name(form));
}

static void amds_forms_come_first(void **state)
{
	for (size_t i = 1; i < zdpu_form_probe_count; i++)
		assert_false(zdpu_form_probes[i].form == ZDPU_PROBE_PROVEN &&
			     zdpu_form_probes[i - 1].form != ZDPU_PROBE_PROVEN);
}

/* Of all that the program leaves in memory, after a start with junk in the banks. */
static uint64_t digest_of(const struct zdpu_form_probe *probe, struct zdpu_emu *emu,
			  const struct zdpu_target *target, uint64_t junk)
{
	struct zdpu_emu_region regions[ZDPU_REGIONS];
	struct zdpu_probe_program program;
	struct zdpu_error err;
	uint64_t digest = 0;

	assert_ok(zdpu_form_probe_build(probe, target, &program, &err), &err);
	for (int i = 0; i < ZDPU_REGIONS; i++) {
		size_t size = program.region_sizes[i];

		regions[i] = (struct zdpu_emu_region){ test_malloc(size), size, true };
		random_fill(&(uint64_t){ i + 1 }, regions[i].data, size);
	}
	zdpu_emu_fill_banks(emu, junk);
	assert_ok(
		zdpu_emu_run_stream(emu, program.code.data, program.code.size, regions, NULL, &err),
		&err);

	for (int i = 0; i < ZDPU_REGIONS; i++) {
		for (size_t at = 0; at < regions[i].size; at++)
			digest = digest * 1099511628211u + ((uint8_t *)regions[i].data)[at];
		test_free(regions[i].data);
	}
	zdpu_buffer_fini(&program.code);
	return digest;
}

/* A probe that gave its plain form's bytes would pass on a core that ignores the difference. */
static void results_show_the_form_and_not_the_junk(void **state)
{
	static const unsigned int targets[] = { 0, 3, ZDPU_STANDARD_TARGETS };
	int failures = 0;

	for (size_t t = 0; t < ARRAY_SIZE(targets); t++) {
		struct zdpu_target target = nth_target(targets[t]);
		struct zdpu_error err;
		struct zdpu_emu *emu = zdpu_emu_new(&target, zdpu_simd_best(), NULL, &err);

		assert_made(emu, &err);
		for (size_t i = 0; i < zdpu_form_probe_count; i++) {
			struct zdpu_form_probe probe = zdpu_form_probes[i];
			uint64_t digest;
			bool is_sound;

			if (probe.features & ~target.features)
				continue;
			digest = digest_of(&probe, emu, &target, 1);
			is_sound = digest == digest_of(&probe, emu, &target, 2);
			if (probe.changes[0].offset) {
				probe.changes[0].offset = 0;
				is_sound &= digest != digest_of(&probe, emu, &target, 1);
			}
			if (!is_sound) {
				print_error("%s on target %u\n", probe.name, targets[t]);
				failures++;
			}
		}
		zdpu_emu_del(emu);
	}
	assert_int_equal(failures, 0);
}

static void timing_probes_use_amds_forms_only(void **state)
{
	int failures = 0;

	for (size_t i = 0; i < zdpu_timing_probe_count * ZDPU_STANDARD_TARGETS; i++) {
		const struct zdpu_timing_probe *probe =
			&zdpu_timing_probes[i % zdpu_timing_probe_count];
		struct zdpu_target target = nth_target(i / zdpu_timing_probe_count);

		for (int which = probe->sizes[0] == ZDPU_PROBE_NOTHING; which < 2; which++) {
			struct zdpu_probe_program program;
			struct zdpu_error err;
			uint32_t found;
			int units;

			assert_ok(zdpu_timing_probe_build(probe, probe->sizes[which], &target,
							  &program, &units, &err),
				  &err);
			found = forms_of(probe->name, &target, &program);
			if (found) {
				print_error("%s has the forms %#x\n", probe->name, found);
				failures++;
			}
			zdpu_buffer_fini(&program.code);
		}
	}
	assert_int_equal(failures, 0);
}

/* What scheduling.md sections 4.1 and 4.4 give, worked out by hand for a B4096. */
static const struct constant {
	const char *probe;
	double modelled, contended;
} constants[] = {
	{ "fetch", 6, 6 },
	{ "conv-fixed", 64, 64 },
	{ "alu-fixed", 64, 64 },
	{ "elew-fixed", 64, 64 },
	{ "conv-tap", 1, 1 },
	{ "alu-tap", 1, 1 },
	{ "elew-input", 1, 1 },
	{ "conv-result", 1, 1 },
	{ "alu-result", 1, 1 },
	{ "load-line", 0.7, 0.5 },
	{ "load-beat", 0.7, 0.5 },
	{ "load-run", 0.7 + 2, 0.5 + 2 },
	{ "load-latency", 3 + 40 + 65, 3 + 40 + 65 },
	{ "token-latency", 2 * 65, 2 * 65 },
	{ "save-line", 1 + 40 / 256., 1 + 40 / 256. },
	{ "save-beat", 1.25 + 41 / 256., 1 + 40 / 256. },
	{ "save-pair-beat", 1.25 + 42 / 512., 0.75 + 44 / 512. },
	{ "save-run", 1.25 + 1 + 40 / 256., 0.75 + 2 + 40 / 256. },
	{ "save-latency", 3 + 40, 3 + 40 },
};

static const struct zdpu_probe *run_named(struct zdpu_probes *probes, const char *name)
{
	struct zdpu_error err;
	unsigned int index = 0;

	while (strcmp(zdpu_probes_get(probes, index)->name, name) != 0)
		index++;
	assert_ok(zdpu_probes_run(probes, index, &err), &err);
	return zdpu_probes_get(probes, index);
}

static void assert_near(const char *name, double actual, double expected)
{
	if (fabs(actual - expected) > 0.03 * expected)
		fail_msg("%s gives %g, not %g", name, actual, expected);
}

/* Each costs thousands of cycles more if a queue overflows or a resource is shared, or else few. */
static void assert_costly(struct zdpu_probes *probes, const char *name, bool modelled,
			  bool contended)
{
	const struct zdpu_probe *probe = run_named(probes, name);

	if ((probe->modelled > 900) != modelled || (probe->contended > 900) != contended)
		fail_msg("%s gives %g and %g", name, probe->modelled, probe->contended);
}

static void timing_probes_isolate_the_constants(void **state)
{
	struct zdpu_error err;
	struct zdpu_device *device = zdpu_device_open("emu", NULL, &err);
	struct zdpu_probes *probes;

	assert_made(device, &err);
	probes = zdpu_probes_new(device, &err);
	assert_made(probes, &err);
	zdpu_device_close(device);

	for (size_t i = 0; i < ARRAY_SIZE(constants); i++) {
		const struct zdpu_probe *probe = run_named(probes, constants[i].probe);

		assert_near(probe->name, probe->modelled, constants[i].modelled);
		assert_near(probe->name, probe->contended, constants[i].contended);
		assert_true(probe->measured == 0);
	}
	assert_near("start", run_named(probes, "start")->modelled, 750 + 6 * 6 + 65 + 3 + 40);
	assert_costly(probes, "queue-24", false, false);
	assert_costly(probes, "queue-48", false, true);
	assert_costly(probes, "queue-96", false, true);
	assert_costly(probes, "queue-192", true, true);
	assert_costly(probes, "shared-bus", false, true);
	assert_costly(probes, "shared-read-port", false, true);
	assert_costly(probes, "shared-write-port", false, true);
	assert_int_equal(zdpu_probes_run(probes, UINT_MAX, NULL), -EINVAL);
	zdpu_probes_del(probes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_holds_its_form_and_no_other),
		cmocka_unit_test(amds_forms_come_first),
		cmocka_unit_test(results_show_the_form_and_not_the_junk),
		cmocka_unit_test(timing_probes_use_amds_forms_only),
		cmocka_unit_test(timing_probes_isolate_the_constants),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
