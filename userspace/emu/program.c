// SPDX-License-Identifier: MIT
/*
 * Decoding a stream once for many runs. Threads do not follow the stream's tokens, which may be
 * wrong and allow only four things at a time: each instruction joins the wave after the last one
 * that it conflicts with, so the result is always that of stream order.
 */
#include "emu/program.h"

#include "emu/core.h"
#include "isa/stamps.h"

struct zdpu_region_need zdpu_region_need(const struct zdpu_reader *reader)
{
	const struct zdpu_insn *insn = &reader->insn;
	struct zdpu_region_need need = { .index = reader->index, .offset = reader->offset };

	if (insn->opcode == ZDPU_INSN_LOAD) {
		need.region = insn->load.reg_id;
		need.extent = zdpu_load_extent(&insn->load);
	} else if (insn->opcode == ZDPU_INSN_SAVE) {
		need.region = insn->save.reg_id;
		need.extent = zdpu_save_extent(&insn->save);
		need.write = true;
	}
	return need;
}

int zdpu_emu_fetch(struct zdpu_reader *reader, struct zdpu_error *err)
{
	int ret = zdpu_reader_next(reader, err);

	if (ret == 0)
		return zdpu_fail(err, -EINVAL, "the instruction stream has no END");
	return ret < 0 ? ret : 0;
}

static int decode(struct zdpu_emu_program *program, struct zdpu_reader *reader,
		  struct zdpu_error *err)
{
	do {
		struct zdpu_region_need need;
		struct zdpu_work work;

		if (zdpu_emu_fetch(reader, err))
			return err->code;
		need = zdpu_region_need(reader);
		if (need.extent > program->needs[need.region][need.write].extent)
			program->needs[need.region][need.write] = need;
		if (zdpu_work_init(&work, &reader->state, &reader->insn) &&
		    zdpu_vec_push(&program->works, work, err))
			return -ENOMEM;
	} while (reader->insn.opcode != ZDPU_INSN_END);
	return 0;
}

/* Waves count from 1 here, as a stamp of 0 is none. */
struct wave_planner {
	struct zdpu_stamps read, written;
	uint32_t wave;
	int overreach; /* of the current instruction */
	int status;
	struct zdpu_error *err;
};

/* The tuned LOAD reads whole vectors. It discards the excess, but must not race for it. */
static int load_overreach(const struct zdpu_target *target, const struct zdpu_work *work)
{
	if (work->opcode != ZDPU_INSN_LOAD)
		return 0;
	return ZDPU_LINE - 1 - (work->load.channel - 1) % target->cp;
}

static struct zdpu_access widen(const struct wave_planner *planner, struct zdpu_access access)
{
	if (access.ddr) {
		access.size += planner->overreach;
		zdpu_access_join_runs(&access);
	}
	return access;
}

static void find_conflicts(void *context, const struct zdpu_access *exact)
{
	struct wave_planner *planner = context;
	struct zdpu_access access = widen(planner, *exact);

	planner->wave = zdpu_stamps_max(&planner->written, &access, planner->wave);
	if (access.write)
		planner->wave = zdpu_stamps_max(&planner->read, &access, planner->wave);
}

static void record_access(void *context, const struct zdpu_access *exact)
{
	struct wave_planner *planner = context;
	struct zdpu_access access = widen(planner, *exact);

	if (!planner->status)
		planner->status =
			zdpu_stamps_raise(access.write ? &planner->written : &planner->read,
					  &access, planner->wave, planner->err);
}

static int assign_waves(struct zdpu_emu_program *program, const struct zdpu_target *target,
			uint32_t *wave_of, struct zdpu_error *err)
{
	struct wave_planner planner = { .err = err };

	for (size_t i = 0; i < program->works.count && !planner.status; i++) {
		planner.wave = 0;
		planner.overreach = load_overreach(target, &program->works.items[i]);
		zdpu_work_accesses(target, &program->works.items[i], find_conflicts, &planner);
		wave_of[i] = planner.wave++;
		zdpu_work_accesses(target, &program->works.items[i], record_access, &planner);
		program->wave_count = zdpu_max(program->wave_count, planner.wave);
	}
	zdpu_stamps_fini(&planner.read);
	zdpu_stamps_fini(&planner.written);
	return planner.status;
}

/* Only shares the work out, so being within a factor of two is enough. */
static int64_t estimate_cost(const struct zdpu_target *target, const struct zdpu_work *work)
{
	const struct zdpu_bank_window *in = &work->window.in;
	int64_t fixed = 100, lines;

	if (work->opcode == ZDPU_INSN_LOAD)
		return fixed + 2 * work->load.length * zdpu_pixel_lines(target, work->load.channel);
	if (work->opcode == ZDPU_INSN_SAVE)
		return fixed + 2 * work->save.length * zdpu_pixel_lines(target, work->save.channel);

	lines = work->rows * work->columns * work->groups;
	if (work->opcode == ZDPU_INSN_ELEW)
		return fixed + lines * (4 + work->elew.num);
	if (work->opcode == ZDPU_INSN_ALU)
		return fixed + lines * (6 + in->kernel_h * in->kernel_w);
	return fixed + (lines + 4) * (6 + 2 * in->kernel_h * in->kernel_w * in->groups);
}

/* A counting sort, which keeps stream order within a wave: neighbours share cache lines. */
static int fill_waves(struct zdpu_emu_program *program, const struct zdpu_target *target,
		      const uint32_t *wave_of, struct zdpu_error *err)
{
	size_t first = 0;

	program->steps = zdpu_calloc(program->works.count, sizeof(*program->steps), err);
	program->waves = zdpu_calloc(program->wave_count, sizeof(*program->waves), err);
	if (!program->steps || !program->waves)
		return -ENOMEM;

	for (size_t i = 0; i < program->works.count; i++)
		program->waves[wave_of[i]].count++;
	for (size_t i = 0; i < program->wave_count; i++) {
		size_t count = program->waves[i].count;

		program->waves[i] = (struct zdpu_emu_wave){ .first = first };
		first += count;
	}
	for (size_t i = 0; i < program->works.count; i++) {
		const struct zdpu_work *work = &program->works.items[i];
		struct zdpu_emu_wave *wave = &program->waves[wave_of[i]];

		program->steps[wave->first + wave->count++] =
			(struct zdpu_emu_step){ work, wave->effort };
		wave->effort += estimate_cost(target, work);
	}
	return 0;
}

static int plan_waves(struct zdpu_emu_program *program, const struct zdpu_target *target,
		      struct zdpu_error *err)
{
	uint32_t *wave_of = zdpu_calloc(program->works.count, sizeof(*wave_of), err);
	int ret;

	if (!wave_of)
		return -ENOMEM;
	ret = assign_waves(program, target, wave_of, err);
	if (!ret)
		ret = fill_waves(program, target, wave_of, err);
	free(wave_of);
	return ret;
}

struct zdpu_emu_program *zdpu_emu_program_new(const struct zdpu_target *target, const void *code,
					      size_t size, bool threaded, struct zdpu_error *err)
{
	struct zdpu_emu_program *program = zdpu_calloc(1, sizeof(*program), err);
	struct zdpu_reader reader;

	if (!program)
		return NULL;
	program->fingerprint = target->fingerprint;
	zdpu_reader_init(&reader, target, code, size);
	if (decode(program, &reader, err) || (threaded && plan_waves(program, target, err))) {
		zdpu_emu_program_del(program);
		return NULL;
	}
	return program;
}

void zdpu_emu_program_del(struct zdpu_emu_program *program)
{
	if (!program)
		return;
	zdpu_vec_fini(&program->works);
	free(program->steps);
	free(program->waves);
	free(program);
}
