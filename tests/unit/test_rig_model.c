// SPDX-License-Identifier: MIT
/*
 * The rig's device model, driven as a careless driver would. The VM's tests only mean something if
 * the model objects to what registers.md forbids. Offsets are written out from that page.
 */
#include <stdlib.h>
#include <unistd.h>

#include "model/model.h"
#include "streams.h"
#include "support.h"

#define RAM_SIZE 0x10000
#define LOW_RAM 0x40000000
#define CODE 0x1000
#define INPUT 0x4000
#define OUTPUT 0x5000
#define PROFILE 0x6000

struct bench {
	struct model model;
	char *log;
	size_t log_size;
};

static struct bench bench;
static struct model *const model = &bench.model;

static uint32_t access_register(int window, uint32_t offset, bool write, uint32_t value)
{
	pthread_mutex_lock(&model->lock);
	model_access(model, window, offset, sizeof(value), write, &value);
	pthread_mutex_unlock(&model->lock);
	return value;
}

static uint32_t get(uint32_t offset)
{
	return access_register(0, offset, false, 0);
}

static void put(uint32_t offset, uint32_t value)
{
	access_register(0, offset, true, value);
}

static void put_address(uint32_t offset, uint64_t ram_offset)
{
	put(offset, model->ram_base + ram_offset);
	put(offset + 4, (model->ram_base + ram_offset) >> 32);
}

static uint64_t command(const char *text)
{
	uint64_t value = 0;
	bool known;

	pthread_mutex_lock(&model->lock);
	known = model_command(model, text, &value);
	pthread_mutex_unlock(&model->lock);
	assert_true(known);
	return value;
}

static uint32_t irqs(void)
{
	uint32_t levels;

	pthread_mutex_lock(&model->lock);
	levels = model_irqs(model);
	pthread_mutex_unlock(&model->lock);
	return levels;
}

/* Waits until core 0 has ended its run, or hung, or is being held. */
static enum core_state settle(void)
{
	enum core_state state;

	do {
		usleep(200);
		pthread_mutex_lock(&model->lock);
		state = model->cores[0].state;
		pthread_mutex_unlock(&model->lock);
	} while (state == CORE_RUNNING);
	return state;
}

static void power_on(const struct layout *layout, uint64_t ram_base)
{
	struct zdpu_buffer code = {};

	model_init(model, layout, 2);
	model->ram_base = ram_base;
	model->ram_size = RAM_SIZE;
	model->ram = calloc(1, RAM_SIZE);
	model->log = open_memstream(&bench.log, &bench.log_size);
	assert_true(model->ram && model->log);
	model_start(model);

	assemble(&code,
		 "LOAD channel=8 jump_read=8 send=save; SAVE channel=8 reg_id=1 wait=load; END");
	memcpy(model->ram + CODE, code.data, code.size);
	memcpy(model->ram + INPUT, "abcdefgh", 8);
	zdpu_buffer_fini(&code);
}

/* The model has objected in these words, or not at all if they are NULL. */
static void power_off(const char *objection)
{
	model_fini(model);
	fclose(model->log);
	if (objection ? !strstr(bench.log, objection) : bench.log_size)
		fail_msg("expected '%s', got '%s'", objection ?: "", bench.log);
	free(bench.log);
	free(model->ram);
}

static bool has_copied(void)
{
	return !memcmp(model->ram + OUTPUT, "abcdefgh", 8);
}

static void program_shared(void)
{
	put(0x004, 0xf);
	put(0x200, 0x07070f0f);
	put(0x20c, (model->ram_base + CODE) >> 12);
	for (int i = 0; i < 8; i++)
		put_address(0x224 + 8 * i, i ? OUTPUT : INPUT);
}

static void program_per_core(void)
{
	put(0x04, 1);
	put(0x08, 1);
	put(0x40, 1);
	put(0x48, 0x07070f0f);
	put_address(0x50, CODE);
	for (int i = 0; i < 8; i++)
		put_address(0x60 + 8 * i, i ? OUTPUT : INPUT);
}

static void begin(const struct layout *layout, const char *setting)
{
	power_on(layout, LOW_RAM);
	if (setting)
		command(setting);
	if (layout == &shared_layout)
		program_shared();
	else
		program_per_core();
}

static enum core_state run(void)
{
	put(model->layout == &shared_layout ? 0x220 : 0x00, 1);
	return settle();
}

static void shared_sequence_works(void **state)
{
	begin(&shared_layout, NULL);
	assert_int_equal(get(0x1e0), 0x41000002);
	assert_int_equal(get(0x1f0), 0x56010407);
	assert_int_equal(run(), CORE_IDLE);
	assert_true(has_copied());
	assert_int_equal(irqs(), 1);
	assert_int_equal(get(0x608), 1);
	assert_int_equal(get(0x270), 1);
	assert_int_equal(get(0x26c), 2);

	put(0x60c, 1);
	put(0x220, 0);
	put(0x60c, 0);
	assert_int_equal(irqs(), 0);
	power_off(NULL);
}

static void per_core_sequence_works(void **state)
{
	begin(&per_core_layout, NULL);
	assert_int_equal(run(), CORE_IDLE);
	assert_true(has_copied());
	assert_int_equal(irqs(), 1);
	put(0x0c, get(0x0c));
	assert_int_equal(irqs(), 0);
	assert_int_equal(get(0x00), 0x6);
	assert_int_equal(get(0x00), 0x4);
	assert_int_equal(get(0x184), 1);
	assert_int_equal(get(0x194), 2);
	power_off(NULL);
}

static void forbidden_writes_are_noticed(void **state)
{
	enum moment {
		BEFORE,
		DURING,
		AFTER
	};
	static const struct {
		const struct layout *layout;
		enum moment moment;
		const char *objection;
		struct {
			uint32_t offset, value;
		} writes[3];
		int count;
	} cases[] = {
		{ &shared_layout, BEFORE, "bus control", { { 0x200, 0 } }, 1 },
		{ &shared_layout, BEFORE, "started at 0", { { 0x20c, 0 } }, 1 },
		{ &shared_layout, BEFORE, "over 40 bits", { { 0x260, 0x100 } }, 1 },
		{ &shared_layout, BEFORE, "reset or clear is held", { { 0x004, 0 } }, 1 },
		{ &shared_layout, BEFORE, "to write at 0x604", { { 0x604, 0 } }, 1 },
		{ &shared_layout, BEFORE, "to write at 0x400", { { 0x400, 0 } }, 1 },
		{ &shared_layout, BEFORE, "to write at 0x202", { { 0x202, 0 } }, 1 },
		{ &shared_layout, BEFORE, "a SAVE outside RAM", { { 0x22c, 0 } }, 1 },
		{ &shared_layout,
		  BEFORE,
		  "a LOAD outside RAM",
		  { { 0x224, LOW_RAM + 0xffff } },
		  1 },
		{ &shared_layout, DURING, "reprogrammed", { { 0x224, 0 } }, 1 },
		{ &shared_layout, AFTER, "start is high", { { 0x60c, 1 }, { 0x60c, 0 } }, 2 },
		{ &shared_layout, AFTER, "start is high", { { 0x004, 0 }, { 0x004, 0xf } }, 2 },
		{ &shared_layout, AFTER, "never lowered", { { 0x220, 1 } }, 1 },
		{ &shared_layout, AFTER, "acknowledged", { { 0x220, 0 }, { 0x220, 1 } }, 2 },
		{ &per_core_layout, BEFORE, "raised by a write", { { 0x0c, 1 } }, 1 },
		{ &per_core_layout, BEFORE, "control bits", { { 0x00, 0x80 } }, 1 },
		{ &per_core_layout, BEFORE, "started at", { { 0x50, LOW_RAM + CODE + 16 } }, 1 },
		{ &per_core_layout, DURING, "global enable", { { 0x04, 1 } }, 1 },
		{ &per_core_layout, DURING, "started during", { { 0x40, 1 }, { 0x00, 1 } }, 2 },
		{ &per_core_layout, AFTER, "no done clear", { { 0x00, 1 } }, 1 },
		{ &per_core_layout, AFTER, "an earlier run", { { 0x40, 1 }, { 0x00, 1 } }, 2 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *settings = NULL;

		if (cases[i].moment == DURING)
			settings = "hold=1";
		begin(cases[i].layout, settings);
		if (cases[i].moment != BEFORE)
			run();
		assert_int_equal(command("violations"), 0);
		for (int w = 0; w < cases[i].count; w++)
			put(cases[i].writes[w].offset, cases[i].writes[w].value);
		if (cases[i].moment == BEFORE)
			run();
		power_off(cases[i].objection);
	}
}

static const char *setting(const char *name, int value)
{
	static char text[64];

	snprintf(text, sizeof(text), "%s=%d", name, value);
	return text;
}

static void reset_switches(int on)
{
	begin(&per_core_layout, setting("soft-reset", on));
	put(0x00, 0x20);
	assert_int_equal(get(0x00), on ? 0x44 : 0x04);
	power_off(NULL);

	begin(&per_core_layout, setting("soft-reset-busy", on));
	command("hang=1");
	assert_int_equal(run(), CORE_HUNG);
	put(0x00, 0x20);
	assert_int_equal(get(0x00), on ? 0x44 : 0x01);
	power_off(NULL);

	/* Core 1 alone is put in reset. */
	begin(&shared_layout, setting("reset-each-core", on));
	command("hold=1");
	run();
	put(0x004, 0xd);
	assert_int_equal(settle(), on ? CORE_HELD : CORE_IDLE);
	assert_int_equal(irqs(), 0);
	power_off(NULL);
}

static void profile_switches(int on)
{
	/* AMD's runtime gives profiling no address. */
	begin(&per_core_layout, setting("counters-need-profile", on));
	put(0x44, 1);
	if (on)
		put_address(0x58, PROFILE);
	run();
	assert_int_equal(get(0x180), 1);
	power_off(on ? "profiling data without bound" : NULL);

	begin(&per_core_layout, setting("counters-need-profile", on));
	run();
	assert_int_equal(get(0x180), !on);
	power_off(NULL);
}

static void wiring_switches(int on)
{
	begin(&shared_layout, setting("irq-wired", on));
	run();
	assert_int_equal(irqs(), on);
	power_off(NULL);

	power_on(&shared_layout, 0x800000000);
	command(setting("high-ddr", on));
	program_shared();
	run();
	assert_int_equal(has_copied(), on);
	power_off(NULL);
}

static void fault_switches(int on)
{
	begin(&shared_layout, setting("bus-error-hangs", on));
	put(0x224, 0);
	assert_int_equal(run(), on ? CORE_HUNG : CORE_IDLE);
	power_off("outside RAM");

	begin(&shared_layout, setting("bad-opcode-hangs", on));
	model->ram[CODE + 3] = 0xf0;
	assert_int_equal(run(), on ? CORE_HUNG : CORE_IDLE);
	power_off("opcode");

	begin(&shared_layout, setting("base-alignment", on ? 16 : 1));
	put_address(0x22c, OUTPUT + 3);
	run();
	assert_int_equal(model->ram[OUTPUT + (on ? 0 : 3)], 'a');
	power_off(NULL);

	begin(&shared_layout, setting("prefetch", on ? 64 : 0));
	run();
	power_off(on ? "not padding" : NULL);
}

static void each_unknown_goes_both_ways(void **state)
{
	for (int on = 0; on < 2; on++) {
		reset_switches(on);
		profile_switches(on);
		wiring_switches(on);
		fault_switches(on);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shared_sequence_works),
		cmocka_unit_test(per_core_sequence_works),
		cmocka_unit_test(forbidden_writes_are_noticed),
		cmocka_unit_test(each_unknown_goes_both_ways),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
