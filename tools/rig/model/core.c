// SPDX-License-Identifier: MIT
/* What both layouts have in common: cores, their threads, and the rules for starting them. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

#include "model.h"

#define NS_PER_MS 1000000
#define NS_PER_S 1000000000
#define BUS_CONTROL 0x07070f0f
#define ALL_BASE_WORDS ((1u << 2 * ZDPU_REGIONS) - 1)
#define CODE_ALIGNMENT 0x1000

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

void model_violation(struct model *model, const char *format, ...)
{
	va_list arguments;

	model->settings.violations++;
	fputs("violation: ", model->log);
	va_start(arguments, format);
	vfprintf(model->log, format, arguments);
	va_end(arguments);
	fputc('\n', model->log);
	fflush(model->log);
}

uint64_t core_fingerprint(const struct core *core)
{
	const struct model *model = core->model;

	if (core->index == model->core_count - 1 && model->settings.last_fingerprint)
		return model->settings.last_fingerprint;
	return model->settings.fingerprint;
}

/* The shared layout's stock driver reads counters without profiling, so there that is known. */
static bool core_counts(const struct core *core)
{
	const struct model *model = core->model;

	return !model->layout->window_per_core || !model->settings.counters_need_profile ||
	       core->launch.profile_enable;
}

uint32_t core_counter(struct core *core, enum zdpu_engine engine, bool finished)
{
	if (!core_counts(core))
		return 0;
	if (core->state == CORE_HELD && engine == ZDPU_ENGINE_MISC && !finished) {
		core->monitor.started[engine]++;
		core->monitor.finished[engine]++;
	}
	return finished ? core->monitor.finished[engine] : core->monitor.started[engine];
}

/* The modelled time of a run that has ended. Until then the counter just runs, even in a hang. */
uint64_t core_cycles(const struct core *core)
{
	if (!core_counts(core))
		return 0;
	if (core->state == CORE_IDLE)
		return core->cycles;
	return (now_ns() - core->start_ns) * MODEL_CLOCK_MHZ / 1000;
}

bool core_configurable(struct core *core)
{
	if (core->state != CORE_IDLE)
		model_violation(core->model, "core %d is reprogrammed during a run", core->index);
	return core->state == CORE_IDLE;
}

void core_write_address(struct core *core, uint64_t *address, bool high, uint32_t value)
{
	if (!core_configurable(core))
		return;
	if (high && value > UINT8_MAX)
		model_violation(core->model, "core %d gets an address of over 40 bits",
				core->index);
	if (high)
		*address = (uint64_t)(uint8_t)value << 32 | (uint32_t)*address;
	else
		*address = *address >> 32 << 32 | value;
}

void core_write_base(struct core *core, int word, uint32_t value)
{
	if (word % 2 == 0)
		value &= -core->model->settings.base_alignment;
	core_write_address(core, &core->launch.bases[word / 2], word % 2, value);
	core->base_words_written |= 1u << word;
}

static void core_clear_counters(struct core *core)
{
	for (int engine = 0; engine < ZDPU_ENGINES; engine++) {
		core->monitor.started[engine] = 0;
		core->monitor.finished[engine] = 0;
	}
	core->cycles = 0;
}

void core_start(struct core *core)
{
	const struct launch *launch = &core->launch;
	struct model *model = core->model;

	if (core->state != CORE_IDLE) {
		model_violation(model, "core %d is started during a run", core->index);
		return;
	}
	if (core->done)
		model_violation(model, "core %d is started before its last run is acknowledged",
				core->index);
	if (core->base_words_written != ALL_BASE_WORDS)
		model_violation(model, "core %d is started with a base from an earlier run",
				core->index);
	if (launch->bus_control != BUS_CONTROL)
		model_violation(model, "core %d is started with bus control %#x", core->index,
				launch->bus_control);
	if (!launch->code || launch->code % CODE_ALIGNMENT)
		model_violation(model, "core %d is started at %#" PRIx64, core->index,
				launch->code);
	if (launch->profile_enable && launch->profile_address)
		model_violation(model, "core %d may write profiling data without bound",
				core->index);

	core_clear_counters(core);
	core->base_words_written = 0;
	core->irq_lost = false;
	core->start = true;
	core->start_ns = now_ns();
	core->monitor.cancel = false;
	core->state = CORE_RUNNING;
	pthread_cond_broadcast(&model->changed);
}

/* Returns once the core's thread will not touch memory again. */
static void core_stop(struct core *core)
{
	struct model *model = core->model;

	core->monitor.cancel = true;
	while (core->state == CORE_RUNNING)
		pthread_cond_wait(&model->changed, &model->lock);
	core->state = CORE_IDLE;
}

/* The banks keep their contents, which is the worst that could be true. */
bool core_reset(struct core *core)
{
	struct settings *settings = &core->model->settings;

	if (settings->refuse_reset >> core->index & 1)
		return false;

	settings->resets++;
	settings->interrupted += core->state == CORE_RUNNING || core->state == CORE_HELD;
	core_stop(core);
	core_clear_counters(core);
	core->done = false;
	return true;
}

static void core_finish(struct core *core)
{
	struct model *model = core->model;

	core->state = CORE_IDLE;
	model->layout->on_done(core);
	if (model->on_irq)
		model->on_irq(model);
}

static void core_wait_while_held(struct core *core)
{
	struct model *model = core->model;
	uint64_t end = core->start_ns + model->settings.hold_ms * NS_PER_MS;
	struct timespec deadline = { end / NS_PER_S, end % NS_PER_S };

	if (model->settings.release) {
		model->settings.release--;
		core_finish(core);
	} else if (!model->settings.hold_ms) {
		pthread_cond_wait(&model->changed, &model->lock);
	} else if (now_ns() < end) {
		pthread_cond_clockwait(&model->changed, &model->lock, CLOCK_MONOTONIC, &deadline);
	} else {
		core_finish(core);
	}
}

static void *core_thread(void *data)
{
	struct core *core = data;
	struct model *model = core->model;

	pthread_mutex_lock(&model->lock);
	while (!model->stopping) {
		if (core->state == CORE_RUNNING) {
			core->state = core_run(core);
			if (core->monitor.cancel)
				pthread_cond_broadcast(&model->changed);
			else if (core->state == CORE_IDLE)
				core_finish(core);
		} else if (core->state == CORE_HELD) {
			core_wait_while_held(core);
		} else {
			pthread_cond_wait(&model->changed, &model->lock);
		}
	}
	pthread_mutex_unlock(&model->lock);
	return NULL;
}

uint32_t model_irqs(const struct model *model)
{
	uint32_t levels = 0;

	for (int i = 0; i < model->core_count && model->settings.irq_wired; i++) {
		if (model->layout->irq_level(&model->cores[i]) && !model->cores[i].irq_lost)
			levels |= 1u << i;
	}
	return levels;
}

int model_window_count(const struct model *model)
{
	return (model->layout->window_per_core ? model->core_count : 1) + 1;
}

bool model_access(struct model *model, int window, uint64_t offset, int size, bool write,
		  uint32_t *value)
{
	int control = model_window_count(model) - 1;
	bool ok;

	if (size != sizeof(*value) || offset % size || offset > UINT32_MAX || window > control)
		ok = false;
	else if (window == control)
		ok = model_control_access(model, offset, write, value);
	else if (write)
		ok = model->layout->write(model, window, offset, *value);
	else
		ok = model->layout->read(model, window, offset, value);

	if (!ok)
		model_violation(model, "window %d has no %d-byte register to %s at %#" PRIx64,
				window, size, write ? "write" : "read", offset);
	return ok;
}

void model_init(struct model *model, const struct layout *layout, int core_count)
{
	*model = (struct model){
		.layout = layout,
		.core_count = core_count,
		.log = stderr,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	model_default_settings(&model->settings);
	for (int i = 0; i < core_count; i++)
		model->cores[i] = (struct core){ .model = model, .index = i, .done_cleared = true };
}

void model_start(struct model *model)
{
	for (int i = 0; i < model->core_count; i++) {
		if (pthread_create(&model->cores[i].thread, NULL, core_thread, &model->cores[i])) {
			fputs("cannot start a thread\n", stderr);
			exit(EXIT_FAILURE);
		}
	}
}

void model_fini(struct model *model)
{
	pthread_mutex_lock(&model->lock);
	for (int i = 0; i < model->core_count; i++)
		core_stop(&model->cores[i]);
	model->stopping = true;
	pthread_cond_broadcast(&model->changed);
	pthread_mutex_unlock(&model->lock);

	for (int i = 0; i < model->core_count; i++) {
		pthread_join(model->cores[i].thread, NULL);
		zdpu_emu_del(model->cores[i].emu);
	}
}
