/* SPDX-License-Identifier: MIT */
/*
 * A model of the DPU's registers, after Documentation/hardware/registers.md, with the emulator
 * behind them. It shares no code with the driver, so that each checks the other's reading.
 */
#ifndef ZDPU_RIG_MODEL_H
#define ZDPU_RIG_MODEL_H

#include <pthread.h>
#include <stdio.h>

#include "emu/emu.h"

#define MODEL_MAX_CORES 4
#define MODEL_CLOCK_MHZ 300
#define MODEL_IP_VERSION 0x41

/* What model_command() can read and set. control.c describes each. */
struct settings {
	uint64_t fingerprint, last_fingerprint;

	uint64_t soft_reset, soft_reset_busy, reset_each_core;
	uint64_t counters_need_profile;
	uint64_t irq_wired, high_ddr;
	uint64_t bus_error_hangs, bad_opcode_hangs, base_alignment, prefetch;

	uint64_t hang, hang_wipe, hold, hold_ms, release, lose_irq, refuse_reset;

	uint64_t jobs, wipes, hangs, resets, interrupted, running, violations;
};

/* The addresses and options that a start latches. */
struct launch {
	uint64_t code, bases[ZDPU_REGIONS], profile_address;
	uint32_t bus_control, profile_enable;
};

enum core_state {
	CORE_IDLE,
	CORE_RUNNING, /* its thread is at work, and touches memory */
	CORE_HELD,    /* it has done the work, but goes on counting until it is released */
	CORE_HUNG,
};

struct core {
	struct model *model;
	int index;
	pthread_t thread;
	struct zdpu_emu *emu;
	uint64_t emu_fingerprint;

	struct launch launch;
	uint32_t base_words_written; /* since the last start */
	enum core_state state;
	struct zdpu_emu_monitor monitor;
	uint64_t start_ns, cycles;
	bool start, done;
	bool irq_lost; /* the line stays low for this run */

	/* The per-core layout's own. */
	bool done_cleared, reset_done;
	uint32_t global_irq_enable, irq_enable, irq_status;
};

/* An access returns false if there is no such register. */
struct layout {
	const char *name;
	bool window_per_core;
	bool (*read)(struct model *model, int window, uint32_t offset, uint32_t *value);
	bool (*write)(struct model *model, int window, uint32_t offset, uint32_t value);
	void (*on_done)(struct core *core);
	bool (*irq_level)(const struct core *core);
};

extern const struct layout shared_layout, per_core_layout;

struct model {
	const struct layout *layout;
	int core_count;
	uint8_t *ram;
	uint64_t ram_base, ram_size;
	FILE *log; /* for violations */
	/* Called with the lock held, from a core's thread, when a line may have changed. */
	void (*on_irq)(struct model *model);

	pthread_mutex_t lock;	/* for all below; held around every call but init, start and fini */
	pthread_cond_t changed; /* a core's state, or the settings */
	bool stopping;
	struct settings settings;
	struct core cores[MODEL_MAX_CORES];

	/* The shared layout's own. */
	uint32_t reset, irq_clear;

	/* The control window's. */
	char command[64];
	size_t command_length;
	bool command_failed;
	uint64_t command_value;
};

/* core.c. Between init and start, fill in the members above the lock. */
void model_init(struct model *model, const struct layout *layout, int core_count);
void model_start(struct model *model);
void model_fini(struct model *model);
/* The control window comes last. */
int model_window_count(const struct model *model);
/* False is a bus error. */
bool model_access(struct model *model, int window, uint64_t offset, int size, bool write,
		  uint32_t *value);
uint32_t model_irqs(const struct model *model);

/* Records something that a driver must never do. */
void model_violation(struct model *model, const char *format, ...) ZDPU_PRINTF(2, 3);

/* For the layouts. */
uint64_t core_fingerprint(const struct core *core);
uint32_t core_counter(struct core *core, enum zdpu_engine engine, bool finished);
uint64_t core_cycles(const struct core *core);
/* Whether the launch registers may be written now. */
bool core_configurable(struct core *core);
void core_write_address(struct core *core, uint64_t *address, bool high, uint32_t value);
void core_write_base(struct core *core, int word, uint32_t value);
void core_start(struct core *core);
/* Returns false if the core has been told to refuse. */
bool core_reset(struct core *core);

static inline uint32_t word_of(uint64_t value, bool high)
{
	return high ? value >> 32 : value;
}

/* run.c. Runs the core's launch with the lock held, but drops it while computing. */
enum core_state core_run(struct core *core);

/* control.c */
void model_default_settings(struct settings *settings);
/* Returns false for an unknown name or a bad value. */
bool model_command(struct model *model, const char *command, uint64_t *value);
bool model_control_access(struct model *model, uint32_t offset, bool write, uint32_t *value);
void model_describe_settings(FILE *out);

#endif
