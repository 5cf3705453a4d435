// SPDX-License-Identifier: MIT
#include "isa/timing.h"

#include <string.h>

#include "base/memory.h"
#include "isa/disasm.h"

/* The DDR side of a transfer. */
struct bursts {
	int runs, beats, bytes;
};

static struct bursts count_bursts(int ddr_addr, int length, int size, int jump)
{
	int runs = length;

	if (length == 1 || jump <= size) {
		runs = 1;
		size += (length - 1) * jump;
	}
	return (struct bursts){
		.runs = runs,
		.beats = runs * zdpu_ceil_div(ddr_addr % ZDPU_BEAT_BYTES + size, ZDPU_BEAT_BYTES),
		.bytes = runs * size,
	};
}

static void cost_load(struct zdpu_insn_cost *cost, const struct zdpu_target *target,
		      const struct zdpu_load_insn *load)
{
	struct bursts bursts = { 0 };

	if (load->broadcast != ZDPU_BROADCAST_CONST)
		bursts = count_bursts(load->ddr_addr, load->length, load->channel, load->jump_read);
	cost->lines = load->length * zdpu_pixel_lines(target, load->channel);
	cost->ddr_bytes = bursts.bytes;
	cost->runs = bursts.runs;
	cost->beats = bursts.beats;
	cost->work = zdpu_rate_cycles(zdpu_max((int64_t)ZDPU_LOAD_LINE_RATE * cost->lines,
					       (int64_t)ZDPU_LOAD_BEAT_RATE * bursts.beats +
						       (int64_t)ZDPU_LOAD_RUN_RATE * bursts.runs));
}

static void cost_save(struct zdpu_insn_cost *cost, const struct zdpu_target *target,
		      const struct zdpu_save_insn *save)
{
	struct bursts bursts = count_bursts(save->ddr_addr, save->length,
					    save->argmax >= ZDPU_ARGMAX_INDEX ? 1 : save->channel,
					    save->jump_write);

	cost->lines = save->length * zdpu_pixel_lines(target, save->channel);
	cost->ddr_bytes = bursts.bytes;
	cost->runs = bursts.runs;
	cost->beats = bursts.beats;
	cost->work = zdpu_rate_cycles((int64_t)ZDPU_SAVE_BEAT_RATE * bursts.beats +
				      (int64_t)ZDPU_SAVE_RUN_RATE * bursts.runs);
}

struct zdpu_insn_cost zdpu_insn_cost(const struct zdpu_target *target,
				     const struct zdpu_isa_state *state,
				     const struct zdpu_insn *insn)
{
	struct zdpu_insn_cost cost = { .opcode = insn->opcode };

	switch (insn->opcode) {
	case ZDPU_INSN_LOAD:
		cost_load(&cost, target, &insn->load);
		break;
	case ZDPU_INSN_SAVE:
		cost_save(&cost, target, &insn->save);
		cost.second_of_pair = !(insn->dpdon & 1 << ZDPU_ENGINE_SAVE);
		break;
	case ZDPU_INSN_CONV:
		cost.work = zdpu_operation_work(
			insn->conv.length,
			state->convinit.kernel_h * state->convinit.kernel_w *
				insn->conv.channel_group,
			state->convinit.valid_pixel_parallel, target->conv_write_parallel);
		break;
	case ZDPU_INSN_ALU:
		cost.work = zdpu_operation_work(
			state->aluinit.length * state->aluinit.channel_group,
			state->aluinit.kernel_h * state->aluinit.kernel_w * insn->alu.kernel_d,
			insn->alu.valid_pixel_parallel, target->alu_write_parallel);
		break;
	case ZDPU_INSN_ELEW:
		cost.work = zdpu_operation_work(insn->elew.length * insn->elew.channel_group,
						insn->elew.num, insn->elew.valid_pixel_parallel,
						target->alu_write_parallel);
		break;
	default:
		break;
	}
	return cost;
}

void zdpu_clock_init(struct zdpu_clock *clock)
{
	memset(clock, 0, sizeof(*clock));
	clock->fetched = ZDPU_START_CYCLES;
}

/* What one instruction does to the clock. */
struct step {
	struct zdpu_insn_time time;
	int64_t fetched, free, bus;
};

static inline struct step take_step(const struct zdpu_clock *clock,
				    const struct zdpu_insn_cost *cost, int64_t ready)
{
	enum zdpu_engine engine = zdpu_opcode_engine(cost->opcode);
	/* Fetch stalls while the engine's queue is full. Slots not yet used hold zero. */
	int64_t queue_has_room = clock->starts[engine][clock->issued[engine] % ZDPU_QUEUE_DEPTH];
	int fetch = ZDPU_FETCH_CYCLES * zdpu_opcode_words(cost->opcode);
	struct step step = { .bus = clock->bus };
	int64_t start, end;

	step.fetched = zdpu_max(clock->fetched + fetch, queue_has_room);
	start = zdpu_max(zdpu_max(step.fetched, clock->free[engine]), ready);
	if (cost->opcode == ZDPU_INSN_SAVE) {
		if (!cost->second_of_pair)
			start = zdpu_max(start, clock->finished[engine]);
		step.bus = zdpu_max(step.bus, start) + cost->work;
		step.free = start;
		end = zdpu_max(start + zdpu_save_bank_cycles(cost->lines), step.bus) +
		      ZDPU_DDR_LATENCY;
	} else {
		step.free = start + cost->work;
		end = step.free + (cost->opcode == ZDPU_INSN_LOAD ? ZDPU_DDR_LATENCY : 0);
	}
	step.time = (struct zdpu_insn_time){ start, end, zdpu_max(clock->finished[engine], end) };
	return step;
}

struct zdpu_insn_time zdpu_clock_peek(const struct zdpu_clock *clock,
				      const struct zdpu_insn_cost *cost, int64_t ready)
{
	return take_step(clock, cost, ready).time;
}

struct zdpu_insn_time zdpu_clock_issue(struct zdpu_clock *clock, const struct zdpu_insn_cost *cost,
				       int64_t ready)
{
	enum zdpu_engine engine = zdpu_opcode_engine(cost->opcode);
	struct step step = take_step(clock, cost, ready);

	clock->fetched = step.fetched;
	clock->bus = step.bus;
	clock->free[engine] = step.free;
	clock->finished[engine] = step.time.done;
	clock->starts[engine][clock->issued[engine]++ % ZDPU_QUEUE_DEPTH] = step.time.start;
	return step.time;
}

int64_t zdpu_clock_cycles(const struct zdpu_clock *clock)
{
	int64_t cycles = 0;

	for (int engine = 0; engine < ZDPU_ENGINES; engine++)
		cycles = zdpu_max(cycles, clock->finished[engine]);
	return cycles;
}

struct timer {
	struct zdpu_reader reader;
	struct zdpu_clock clock;
	/* By sender and taker: when each token was sent, and how many were taken. */
	ZDPU_VEC(int64_t) sent[ZDPU_ENGINES][ZDPU_ENGINES];
	size_t taken[ZDPU_ENGINES][ZDPU_ENGINES];
};

static int time_insn(struct timer *timer, const struct zdpu_insn_cost *cost,
		     struct zdpu_insn_time *time, struct zdpu_error *err)
{
	const struct zdpu_insn *insn = &timer->reader.insn;
	enum zdpu_engine own = zdpu_opcode_engine(insn->opcode);
	int64_t ready = 0;

	for (enum zdpu_engine from = 0; from < ZDPU_ENGINES; from++) {
		size_t *taken = &timer->taken[from][own];

		if (from == own || !(insn->dpdon & 1 << from))
			continue;
		if (*taken == timer->sent[from][own].count)
			return zdpu_reader_fail(
				&timer->reader, err, -EINVAL,
				"it waits for a token that the %s engine has not sent",
				zdpu_engine_name(from));
		ready = zdpu_max(ready, timer->sent[from][own].items[(*taken)++]);
	}
	*time = zdpu_clock_issue(&timer->clock, cost, ready);
	for (enum zdpu_engine to = 0; to < ZDPU_ENGINES; to++)
		if (to != own && insn->dpdby & 1 << to &&
		    zdpu_vec_push(&timer->sent[own][to], time->done, err))
			return -ENOMEM;
	return 0;
}

/* @saved is when the SAVEs before this instruction had ended. */
static void add_to_totals(struct zdpu_timing *timing, const struct zdpu_insn_cost *cost,
			  const struct zdpu_insn_time *time, int64_t saved)
{
	timing->instructions++;
	/* The save engine starts nothing new until a SAVE or pair has ended, latency and all. */
	if (cost->opcode == ZDPU_INSN_SAVE)
		timing->busy[ZDPU_ENGINE_SAVE] += time->done - zdpu_max(time->start, saved);
	else
		timing->busy[zdpu_opcode_engine(cost->opcode)] += cost->work;
	timing->busy_fetch += (int64_t)ZDPU_FETCH_CYCLES * zdpu_opcode_words(cost->opcode);
	if (cost->opcode == ZDPU_INSN_LOAD)
		timing->ddr_loaded += cost->ddr_bytes;
	else
		timing->ddr_saved += cost->ddr_bytes;
}

int zdpu_time_stream(const struct zdpu_target *target, const void *code, size_t size,
		     struct zdpu_timing *timing, zdpu_timing_fn *fn, void *context,
		     struct zdpu_error *err)
{
	struct timer timer = { 0 };
	struct zdpu_reader *reader = &timer.reader;
	int ret;

	*timing = (struct zdpu_timing){ 0 };
	zdpu_clock_init(&timer.clock);
	zdpu_reader_init(reader, target, code, size);
	while ((ret = zdpu_reader_next(reader, err)) > 0) {
		struct zdpu_insn_cost cost = zdpu_insn_cost(target, &reader->state, &reader->insn);
		int64_t saved = timer.clock.finished[ZDPU_ENGINE_SAVE];
		struct zdpu_insn_time time = { 0 };

		ret = time_insn(&timer, &cost, &time, err);
		if (ret)
			break;
		add_to_totals(timing, &cost, &time, saved);
		if (fn)
			fn(context, reader->index, &reader->insn, &cost, &time);
	}
	timing->cycles = zdpu_clock_cycles(&timer.clock);

	for (int from = 0; from < ZDPU_ENGINES; from++)
		for (int to = 0; to < ZDPU_ENGINES; to++)
			zdpu_vec_fini(&timer.sent[from][to]);
	return ret;
}
