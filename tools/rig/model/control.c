// SPDX-License-Identifier: MIT
/* The model's switches, faults and counts, by name. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../control.h"
#include "isa/target.h"
#include "model.h"

#define AT(member) offsetof(struct settings, member)

static const struct setting {
	const char *name;
	size_t offset;
	uint64_t initial;
	const char *meaning;
} table[] = {
	{ "fingerprint", AT(fingerprint), ZDPU_FINGERPRINT_B4096, "of all cores" },
	{ "last-fingerprint", AT(last_fingerprint), 0, "of the last core instead, unless 0" },

	/* The unknowns of registers.md section 12, in its order. */
	{ "soft-reset", AT(soft_reset), 1, "the per-core layout has a soft reset" },
	{ "soft-reset-busy", AT(soft_reset_busy), 1, "it also works in the middle of a run" },
	{ "reset-each-core", AT(reset_each_core), 0, "a shared reset bit stops only its own core" },
	{ "counters-need-profile", AT(counters_need_profile), 0, "they read 0 without profiling" },
	{ "irq-wired", AT(irq_wired), 1, "the interrupts are where the device tree says" },
	{ "high-ddr", AT(high_ddr), 0, "the ports reach memory above 4 GiB" },
	{ "bus-error-hangs", AT(bus_error_hangs), 1,
	  "a bus error hangs a run, rather than end it" },
	{ "bad-opcode-hangs", AT(bad_opcode_hangs), 1, "the same for an illegal instruction" },
	{ "base-alignment", AT(base_alignment), 1, "bases lose the bits below this power of two" },
	{ "prefetch", AT(prefetch), 0, "the bytes that are fetched beyond END" },

	/* Faults. The counts go down as they are used. */
	{ "hang", AT(hang), 0, "this many jobs hang half way" },
	{ "hang-wipe", AT(hang_wipe), 0, "this many wipes of the banks do" },
	{ "hold", AT(hold), 0, "this many jobs make progress but do not end" },
	{ "hold-ms", AT(hold_ms), 0, "how long that lasts; 0 is until they are released" },
	{ "release", AT(release), 0, "this many held jobs end" },
	{ "lose-irq", AT(lose_irq), 0, "this many jobs end with no interrupt" },
	{ "refuse-reset", AT(refuse_reset), 0, "a mask of the cores that ignore every reset" },

	/* Counts. */
	{ "jobs", AT(jobs), 0, "runs started, other than wipes" },
	{ "wipes", AT(wipes), 0, "runs that loaded every line of every bank" },
	{ "hangs", AT(hangs), 0, "runs that hung" },
	{ "resets", AT(resets), 0, "resets of one core" },
	{ "interrupted", AT(interrupted), 0, "those that stopped a run which had not hung" },
	{ "running", AT(running), 0, "cores that are not idle" },
	{ "violations", AT(violations), 0, "of the rules for drivers" },
};

static uint64_t *value_of(struct settings *settings, const struct setting *setting)
{
	return (uint64_t *)((char *)settings + setting->offset);
}

void model_default_settings(struct settings *settings)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		*value_of(settings, &table[i]) = table[i].initial;
}

void model_describe_settings(FILE *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		fprintf(out, "  %-22s %s (%#" PRIx64 ")\n", table[i].name, table[i].meaning,
			table[i].initial);
}

bool model_command(struct model *model, const char *command, uint64_t *value)
{
	size_t length = strcspn(command, "=");
	uint64_t *setting = NULL;
	char *end;

	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		if (strlen(table[i].name) == length && !strncmp(command, table[i].name, length))
			setting = value_of(&model->settings, &table[i]);
	}
	if (!setting)
		return false;

	if (command[length]) {
		*value = strtoull(command + length + 1, &end, 0);
		if (*end || end == command + length + 1)
			return false;
		*setting = *value;
		pthread_cond_broadcast(&model->changed);
	}

	model->settings.running = 0;
	for (int i = 0; i < model->core_count; i++)
		model->settings.running += model->cores[i].state != CORE_IDLE;
	*value = *setting;
	return true;
}

static void add_character(struct model *model, char character)
{
	if (model->command_length < sizeof(model->command))
		model->command[model->command_length++] = character;
	if (character)
		return;

	model->command_failed = model->command[model->command_length - 1] ||
				!model_command(model, model->command, &model->command_value);
	model->command_length = 0;
}

bool model_control_access(struct model *model, uint32_t offset, bool write, uint32_t *value)
{
	uint32_t index = offset / sizeof(*value);

	if (write && index == RIG_CONTROL_CHARACTER)
		add_character(model, *value);
	else if (!write && index == RIG_CONTROL_FAILED)
		*value = model->command_failed;
	else if (!write && (index == RIG_CONTROL_VALUE_LOW || index == RIG_CONTROL_VALUE_HIGH))
		*value = word_of(model->command_value, index == RIG_CONTROL_VALUE_HIGH);
	else
		return false;
	return true;
}
