// SPDX-License-Identifier: MIT
/* Probes on a device. The emulator's plain definition says what each must compute. */
#include "probes/probes.h"

#include <zdpu/system.h>

#include "isa/contention.h"
#include "isa/target.h"
#include "runtime/device.h"
#include "runtime/vector.h"

/* The least of these counts, since other bus masters can only slow a job down. */
#define TIMING_RUNS 5

struct zdpu_probes {
	struct zdpu_device *device;
	struct zdpu_target target;
	size_t count;
	struct zdpu_probe items[];
};

/* A program with the bytes of its regions. */
struct probe_run {
	struct zdpu_probe_program program;
	struct zdpu_vector vector;
	struct zdpu_arena arena;
};

static void trial_fini(struct probe_run *trial)
{
	zdpu_buffer_fini(&trial->program.code);
	zdpu_arena_fini(&trial->arena);
}

static void fill_random(uint8_t *bytes, size_t size, uint64_t state)
{
	for (size_t i = 0; i < size; i++) {
		state = state * 6364136223846793005u + 1442695040888963407u;
		bytes[i] = state >> 56;
	}
}

/* No probe goes to a core unchecked. One that breaks a rule of the target is not for it. */
static int trial_init(struct probe_run *trial, const struct zdpu_target *target,
		      struct zdpu_error *err)
{
	const struct zdpu_probe_program *program = &trial->program;
	struct zdpu_vector *vector = &trial->vector;
	int ret = zdpu_check_stream(target, program->code.data, program->code.size,
				    program->region_sizes, NULL, err);

	if (ret)
		return err->code = ret == -EINVAL ? ZDPU_ERROR_MISMATCH : ret;

	vector->target = *target;
	vector->code = program->code.data;
	vector->code_size = program->code.size;
	for (int region = 0; region < ZDPU_REGIONS; region++) {
		size_t size = program->region_sizes[region];
		uint8_t *bytes = zdpu_arena_alloc(&trial->arena, size, 1, err);

		if (!bytes)
			return err->code;
		fill_random(bytes, size, region);
		vector->regions[region].initial = bytes;
		vector->regions[region].size = size;
	}
	return 0;
}

static int trial_predict(struct probe_run *trial, struct zdpu_error *err)
{
	struct zdpu_vector *vector = &trial->vector;
	struct zdpu_emu_region regions[ZDPU_REGIONS];
	struct zdpu_emu *emu;
	int ret;

	for (int region = 0; region < ZDPU_REGIONS; region++) {
		size_t size = vector->regions[region].size;
		uint8_t *bytes = zdpu_arena_alloc(&trial->arena, size, 1, err);

		if (!bytes)
			return err->code;
		vector->regions[region].expected =
			memcpy(bytes, vector->regions[region].initial, size);
		regions[region] = (struct zdpu_emu_region){ bytes, size, true };
	}

	emu = zdpu_emu_new(&vector->target, ZDPU_SIMD_SCALAR, NULL, err);
	if (!emu)
		return err->code;
	zdpu_emu_fill_banks(emu, 1);
	ret = zdpu_emu_run_stream(emu, vector->code, vector->code_size, regions, NULL, err);
	zdpu_emu_del(emu);
	return ret;
}

static int run_form(struct zdpu_probes *probes, const struct zdpu_form_probe *form,
		    struct zdpu_probe *probe, struct zdpu_error *err)
{
	struct probe_run trial = { 0 };
	int ret;

	if (form->features & ~probes->target.features)
		return zdpu_fail(err, ZDPU_ERROR_MISMATCH, "the target lacks this feature");

	ret = zdpu_form_probe_build(form, &probes->target, &trial.program, err) ?:
		      trial_init(&trial, &probes->target, err)			?:
		      trial_predict(&trial, err)				?:
		      zdpu_backend_run_vector(probes->device->backend, &trial.vector, &probe->stats,
					      err);
	trial_fini(&trial);
	return ret;
}

struct probe_cycles {
	int units;
	int64_t measured, modelled, contended;
};

static int model_cycles(const struct zdpu_vector *vector, struct probe_cycles *cycles,
			struct zdpu_error *err)
{
	struct zdpu_timing timing;

	if (zdpu_time_stream(&vector->target, vector->code, vector->code_size, &timing, NULL, NULL,
			     err))
		return err->code;
	cycles->modelled = timing.cycles;
	return zdpu_time_contended(&vector->target, vector->code, vector->code_size,
				   &cycles->contended, err);
}

static int measure_cycles(struct zdpu_device *device, const struct zdpu_vector *vector,
			  struct zdpu_part_stats *stats, struct probe_cycles *cycles,
			  struct zdpu_error *err)
{
	for (int run = 0; device->info.kind == ZDPU_DEVICE_DPU && run < TIMING_RUNS; run++) {
		if (zdpu_backend_run_vector(device->backend, vector, stats, err))
			return err->code;
		if (!run || (int64_t)stats->cycles < cycles->measured)
			cycles->measured = stats->cycles;
	}
	return 0;
}

static int time_size(struct zdpu_probes *probes, const struct zdpu_timing_probe *timer, int size,
		     struct zdpu_probe *probe, struct probe_cycles *cycles, struct zdpu_error *err)
{
	struct probe_run trial = { 0 };
	int ret;

	if (size == ZDPU_PROBE_NOTHING)
		return 0;
	ret = zdpu_timing_probe_build(timer, size, &probes->target, &trial.program, &cycles->units, err) ?:
		      trial_init(&trial, &probes->target, err) ?:
		      model_cycles(&trial.vector, cycles, err) ?:
		      measure_cycles(probes->device, &trial.vector, &probe->stats, cycles, err);
	trial_fini(&trial);
	return ret;
}

static int run_timer(struct zdpu_probes *probes, const struct zdpu_timing_probe *timer,
		     struct zdpu_probe *probe, struct zdpu_error *err)
{
	struct probe_cycles few = { 0 }, many = { 0 };

	if (time_size(probes, timer, timer->sizes[0], probe, &few, err) ||
	    time_size(probes, timer, timer->sizes[1], probe, &many, err))
		return err->code;

	probe->units = many.units - few.units;
	probe->cycles[0] = few.measured;
	probe->cycles[1] = many.measured;
	probe->measured = (double)(many.measured - few.measured) / probe->units;
	probe->modelled = (double)(many.modelled - few.modelled) / probe->units;
	probe->contended = (double)(many.contended - few.contended) / probe->units;
	return 0;
}

static struct zdpu_probe describe(size_t index)
{
	const struct zdpu_timing_probe *timer;
	const struct zdpu_form_probe *form;

	if (index >= zdpu_form_probe_count) {
		timer = &zdpu_timing_probes[index - zdpu_form_probe_count];
		return (struct zdpu_probe){ timer->name, timer->unit, ZDPU_PROBE_TIMING };
	}
	form = &zdpu_form_probes[index];
	if (form->form == ZDPU_PROBE_PROVEN)
		return (struct zdpu_probe){ form->name, "a form that AMD's compiler uses",
					    ZDPU_PROBE_AMD_FORM };
	return (struct zdpu_probe){ form->name, zdpu_unproven_name(form->form),
				    ZDPU_PROBE_OWN_FORM };
}

struct zdpu_probes *zdpu_probes_new(struct zdpu_device *device, struct zdpu_error *err)
{
	size_t count = zdpu_form_probe_count + zdpu_timing_probe_count;
	struct zdpu_probes *probes;
	struct zdpu_target target;

	err = zdpu_error_or_local(err);
	if (device->info.kind == ZDPU_DEVICE_REFERENCE) {
		zdpu_error_set(err, -ENOTSUP, "the reference interpreter runs no instructions");
		return NULL;
	}
	if (zdpu_target_init(&target, device->info.fingerprint ?: ZDPU_FINGERPRINT_B4096, err))
		return NULL;
	probes = zdpu_calloc(1, sizeof(*probes) + count * sizeof(*probes->items), err);
	if (!probes)
		return NULL;

	probes->device = zdpu_device_get(device);
	probes->target = target;
	probes->count = count;
	for (size_t i = 0; i < count; i++)
		probes->items[i] = describe(i);
	return probes;
}

void zdpu_probes_del(struct zdpu_probes *probes)
{
	if (!probes)
		return;
	zdpu_device_close(probes->device);
	free(probes);
}

const struct zdpu_probe *zdpu_probes_get(const struct zdpu_probes *probes, unsigned int index)
{
	return index < probes->count ? &probes->items[index] : NULL;
}

int zdpu_probes_run(struct zdpu_probes *probes, unsigned int index, struct zdpu_error *err)
{
	struct zdpu_probe *probe;

	err = zdpu_error_or_local(err);
	if (index >= probes->count)
		return zdpu_fail(err, -EINVAL, "there is no probe %u, only %zu", index,
				 probes->count);

	probe = &probes->items[index];
	*probe = describe(index);
	if (index < zdpu_form_probe_count)
		return run_form(probes, &zdpu_form_probes[index], probe, err);
	return run_timer(probes, &zdpu_timing_probes[index - zdpu_form_probe_count], probe, err);
}
