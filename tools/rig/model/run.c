// SPDX-License-Identifier: MIT
/* One run of a core: what it would reach on the bus, the faults it is to show, and its work. */
#include <inttypes.h>
#include <string.h>

#include "isa/encode.h"
#include "isa/target.h"
#include "isa/timing.h"
#include "model.h"

#define LOW_MEMORY_END (1ull << 32)
#define WORD_END 0x72200000

enum fault {
	FAULT_NONE,
	FAULT_BUS,
	FAULT_OPCODE,
};

struct run {
	struct core *core;
	struct model *model;
	struct zdpu_target target;
	const uint8_t *code;
	size_t size;
	bool is_wipe;
	/* Where it stops if it is to hang: the middle instruction. */
	size_t middle;
	enum zdpu_engine middle_engine;
};

/* Only meaningful for the bytes that check_dma() has passed. */
static uint8_t *host_address(const struct model *model, uint64_t address)
{
	return (uint8_t *)((uintptr_t)model->ram + (address - model->ram_base));
}

static uint64_t bytes_to_end_of_ram(const struct model *model, uint64_t address)
{
	return zdpu_max(model->ram_base + model->ram_size - address, 0);
}

/* High memory that the ports do not reach is the device tree's mistake, and not the driver's. */
static enum fault check_dma(struct run *run, const char *what, uint64_t start, uint64_t end)
{
	struct model *model = run->model;

	if (start < model->ram_base || end > model->ram_base + model->ram_size) {
		model_violation(model, "core %d: %s outside RAM, from %#" PRIx64 " to %#" PRIx64,
				run->core->index, what, start, end);
		return FAULT_BUS;
	}
	return end > LOW_MEMORY_END && !model->settings.high_ddr ? FAULT_BUS : FAULT_NONE;
}

static enum fault check_transfer(struct run *run, const struct zdpu_insn *insn)
{
	const uint64_t *bases = run->core->launch.bases;

	if (insn->opcode == ZDPU_INSN_LOAD)
		return check_dma(run, "a LOAD", bases[insn->load.reg_id] + insn->load.ddr_addr,
				 bases[insn->load.reg_id] + zdpu_load_extent(&insn->load));
	if (insn->opcode == ZDPU_INSN_SAVE)
		return check_dma(run, "a SAVE", bases[insn->save.reg_id] + insn->save.ddr_addr,
				 bases[insn->save.reg_id] + zdpu_save_extent(&insn->save));
	return FAULT_NONE;
}

static enum fault check_prefetch(struct run *run)
{
	uint64_t start = run->core->launch.code + run->size, size = run->model->settings.prefetch;
	enum fault fault = check_dma(run, "a prefetch", start, start + size);

	for (uint64_t offset = 0; !fault && offset + 4 <= size; offset += 4) {
		if (*(const uint32_t *)(run->code + run->size + offset) != WORD_END) {
			model_violation(run->model, "core %d prefetches what is not padding",
					run->core->index);
			break;
		}
	}
	return fault;
}

/* Reads the stream up to its END, and fills in what is known of the run. */
static enum fault survey(struct run *run)
{
	uint64_t code = run->core->launch.code;
	enum fault fault = check_dma(run, "a fetch", code, code + 4);
	size_t loaded_lines = 0, operations = 0;
	struct zdpu_reader reader;
	struct zdpu_error err;

	if (fault)
		return fault;

	run->code = host_address(run->model, code);
	zdpu_reader_init(&reader, &run->target, run->code, bytes_to_end_of_ram(run->model, code));
	do {
		int ret = zdpu_reader_next(&reader, &err);

		if (ret <= 0) {
			model_violation(run->model, "core %d: %s", run->core->index,
					ret ? err.message : "the stream has no END");
			return FAULT_OPCODE;
		}
		fault = check_transfer(run, &reader.insn);
		if (fault)
			return fault;
		if (reader.insn.opcode == ZDPU_INSN_LOAD)
			loaded_lines += reader.insn.load.length;
		else
			operations++;
	} while (reader.insn.opcode != ZDPU_INSN_END);

	run->size = reader.offset + 4;
	/* Anything else that loads as much does something with it. */
	run->is_wipe =
		loaded_lines == (size_t)run->target.banks * ZDPU_BANK_LINES && operations < 5;
	return check_prefetch(run);
}

static void find_middle(struct run *run)
{
	struct zdpu_reader reader;
	struct zdpu_error err;

	zdpu_reader_init(&reader, NULL, run->code, run->size);
	while (zdpu_reader_next(&reader, &err) > 0 && reader.offset <= run->size / 2) {
		run->middle = reader.offset;
		run->middle_engine = zdpu_opcode_engine(reader.insn.opcode);
	}
}

/* The banks begin as junk, and last until the fingerprint changes. */
static bool prepare_emulator(struct run *run)
{
	uint64_t fingerprint = core_fingerprint(run->core);
	struct core *core = run->core;
	struct zdpu_error err;

	if (zdpu_target_init(&run->target, fingerprint, &err))
		goto fail;
	if (core->emu && core->emu_fingerprint == fingerprint)
		return true;

	zdpu_emu_del(core->emu);
	core->emu = zdpu_emu_new(&run->target, zdpu_simd_best(), NULL, &err);
	if (!core->emu)
		goto fail;
	core->emu_fingerprint = fingerprint;
	zdpu_emu_fill_banks(core->emu, core->index + 1);
	return true;

fail:
	model_violation(run->model, "core %d: %s", core->index, err.message);
	return false;
}

/* Runs the first @size bytes of the stream. */
static void compute(struct run *run, size_t size)
{
	struct zdpu_emu_region regions[ZDPU_REGIONS];
	struct core *core = run->core;
	struct zdpu_timing timing = {};
	struct zdpu_error err;
	int ret;

	for (int i = 0; i < ZDPU_REGIONS; i++) {
		regions[i] = (struct zdpu_emu_region){
			.data = host_address(run->model, core->launch.bases[i]),
			.size = bytes_to_end_of_ram(run->model, core->launch.bases[i]),
			.writable = true,
		};
	}

	pthread_mutex_unlock(&run->model->lock);
	ret = zdpu_emu_run_stream(core->emu, run->code, size, regions, &core->monitor, &err);
	if (!ret)
		ret = zdpu_time_stream(&run->target, run->code, size, &timing, NULL, NULL, &err);
	pthread_mutex_lock(&run->model->lock);

	if (ret && ret != -ECANCELED && size == run->size)
		model_violation(run->model, "core %d: %s", core->index, err.message);
	core->cycles = timing.cycles;
}

static bool take_one(uint64_t *count)
{
	if (!*count)
		return false;
	--*count;
	return true;
}

static enum core_state hang(struct run *run)
{
	run->model->settings.hangs++;
	run->core->monitor.started[run->middle_engine]++;
	return CORE_HUNG;
}

enum core_state core_run(struct core *core)
{
	struct run run = { .core = core, .model = core->model };
	struct settings *settings = &core->model->settings;
	enum fault fault;
	bool held;

	if (!prepare_emulator(&run))
		return hang(&run);

	fault = survey(&run);
	if (fault == FAULT_BUS)
		return settings->bus_error_hangs ? hang(&run) : CORE_IDLE;
	if (fault == FAULT_OPCODE)
		return settings->bad_opcode_hangs ? hang(&run) : CORE_IDLE;

	++*(run.is_wipe ? &settings->wipes : &settings->jobs);
	if (take_one(run.is_wipe ? &settings->hang_wipe : &settings->hang)) {
		find_middle(&run);
		compute(&run, run.middle);
		return hang(&run);
	}

	core->irq_lost = !run.is_wipe && take_one(&settings->lose_irq);
	held = !run.is_wipe && take_one(&settings->hold);
	compute(&run, run.size);
	return held ? CORE_HELD : CORE_IDLE;
}
