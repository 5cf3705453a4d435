// SPDX-License-Identifier: MIT
#include "codegen/emit/rehearse.h"

#include "codegen/emit/tasks.h"
#include "isa/contention.h"

/* Enough of the segment before for the first LOADs to overlap it, as they will. */
#define LEAD_STEPS 48
#define MOST_BYTES (INT64_C(1) << 28)
#define WRITTEN_REGION 1

int zdpu_time_program(const struct zdpu_target *target, const struct zdpu_program *program,
		      struct zdpu_modelled_cycles *cycles, struct zdpu_error *err)
{
	const struct zdpu_blob *code = program->code;
	struct zdpu_timing timing = { 0 };
	int ret = zdpu_time_stream(target, code->data, code->size, &timing, NULL, NULL, err);

	cycles->alone = timing.cycles;
	return ret ?: zdpu_time_contended(target, code->data, code->size, &cycles->contended, err);
}

/* Nothing is run, so only stores that are written must be apart. Returns whether they fit. */
static bool place_stores(const struct zdpu_step *begin, const struct zdpu_step *end)
{
	int64_t size = 0;

	for (const struct zdpu_step *step = begin; step < end; step++) {
		struct zdpu_store *store = zdpu_step_store(step);

		if (store && store->size > MOST_BYTES)
			return false;
		if (store) {
			store->region = 0;
			store->offset = store->headroom;
		}
	}
	for (const struct zdpu_step *step = begin; step < end && size <= MOST_BYTES; step++) {
		struct zdpu_store *store = zdpu_step_store(step);

		if (step->kind != ZDPU_STEP_SAVE || store->region)
			continue;
		store->region = WRITTEN_REGION;
		store->offset = zdpu_round_up(size + store->headroom, ZDPU_BEAT_BYTES);
		size = store->offset + store->size + store->tailroom;
	}
	return size <= MOST_BYTES;
}

int zdpu_rehearse(const struct zdpu_machine_graph *mg, const struct zdpu_steps *steps, size_t first,
		  struct zdpu_modelled_cycles *cycles, struct zdpu_error *err)
{
	const struct zdpu_step *list = steps->list.items;
	size_t begin = first - zdpu_min(first, LEAD_STEPS);
	struct zdpu_tasks tasks = { .target = mg->target };
	struct zdpu_program program = { 0 };
	struct zdpu_store unpacked = { 0 };
	int ret = 0;

	if (!place_stores(list + begin, list + steps->list.count))
		return -ENOSPC;
	for (size_t i = begin; !ret && i < steps->list.count; i++) {
		struct zdpu_step step = list[i];

		step.bundle.store = &unpacked;
		tasks.segment = i >= first;
		ret = zdpu_emit_step(&tasks, &step, mg->options, err);
	}
	ret = ret ?: zdpu_link_tasks(&tasks, mg->options, &program, err);
	ret = ret ?: zdpu_time_program(mg->target, &program, cycles, err);
	zdpu_program_fini(&program);
	zdpu_tasks_fini(&tasks);
	return ret;
}
