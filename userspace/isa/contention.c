// SPDX-License-Identifier: MIT
/*
 * A simulation in time order. Between two events, such as an instruction starting or ending, every
 * running instruction advances at a constant rate.
 */
#include "isa/contention.h"

#include <math.h>

#include "isa/disasm.h"
#include "isa/encode.h"
#include "isa/work.h"

#define MAX_BANK_GROUPS 3
#define QUEUE ZDPU_CONTENDED_QUEUE_DEPTH
/* Instructions of one engine whose latency can be running at once: each takes a cycle at least. */
#define IN_FLIGHT (ZDPU_DDR_LATENCY + 2)
/* Less than this is rounding error. */
#define INSTANT 1e-6

enum resource {
	DDR,
	READ_PORTS,
	WRITE_PORTS = READ_PORTS + MAX_BANK_GROUPS,
	RESOURCES = WRITE_PORTS + MAX_BANK_GROUPS
};

/* One instruction, as far as its time goes. */
struct activity {
	double work; /* cycles that it takes alone */
	double demand[RESOURCES];
	int latency;
	uint8_t waits, sends;
};

/* Tokens that go out when a latency has passed. */
struct completion {
	double time;
	uint8_t sends;
};

struct engine {
	struct activity queue[QUEUE], running;
	struct completion completions[IN_FLIGHT];
	unsigned int fetched, started, ended, completed;
	size_t tokens[ZDPU_ENGINES];
	double rate;
};

struct core {
	const struct zdpu_target *target;
	struct zdpu_reader reader;
	struct engine engines[ZDPU_ENGINES];
	double now, first_half;
	bool fetching; /* the reader's instruction, until @fetched_at or until its queue has room */
	double fetched_at;
};

static double cycles_at(int rate, int count)
{
	return (double)rate * count / ZDPU_RATE_UNIT;
}

double zdpu_contended_bus_cycles(const struct zdpu_insn_cost *cost)
{
	if (cost->opcode == ZDPU_INSN_LOAD)
		return cycles_at(ZDPU_CONTENDED_LOAD_BEAT_RATE, cost->beats) +
		       cycles_at(ZDPU_CONTENDED_LOAD_RUN_RATE, cost->runs);
	return ceil(cycles_at(ZDPU_CONTENDED_SAVE_BEAT_RATE, cost->beats)) +
	       cycles_at(ZDPU_CONTENDED_SAVE_RUN_RATE, cost->runs);
}

static void describe_load(const struct zdpu_target *target, const struct zdpu_load_insn *load,
			  const struct zdpu_insn_cost *cost, struct activity *activity)
{
	double port = cycles_at(ZDPU_CONTENDED_LOAD_LINE_RATE, cost->lines);

	activity->demand[DDR] = zdpu_contended_bus_cycles(cost);
	if (load->bank_id < target->weight_bank)
		activity->demand[WRITE_PORTS + load->bank_id / target->pp] = port;
	activity->work = ceil(fmax(port, activity->demand[DDR]));
	activity->latency = ZDPU_DDR_LATENCY;
}

static void describe_save(struct core *core, const struct zdpu_insn *insn,
			  const struct zdpu_insn_cost *cost, struct activity *activity)
{
	bool first = !(insn->dpdby & 1 << ZDPU_ENGINE_SAVE), paired = first || cost->second_of_pair;
	double lines = (double)zdpu_save_bank_cycles(cost->lines);
	double bus = zdpu_contended_bus_cycles(cost);

	activity->demand[DDR] = bus;
	activity->demand[READ_PORTS + insn->save.bank_id / core->target->pp] =
		paired ? lines / 2 : lines;
	activity->work = first ? bus : fmax(bus, lines - (paired ? core->first_half : 0));
	activity->latency = first ? 0 : ZDPU_DDR_LATENCY;
	core->first_half = activity->work;
}

static void describe_operation(const struct zdpu_target *target, const struct zdpu_work *work,
			       struct activity *activity)
{
	const struct zdpu_bank_window *in = &work->window.in;
	double results = (double)work->columns * work->groups;

	activity->demand[WRITE_PORTS + work->out.bank_id / target->pp] = results * work->rows;
	if (work->opcode != ZDPU_INSN_ELEW) {
		activity->demand[READ_PORTS + in->bank_id / target->pp] =
			(double)work->columns * in->groups * in->kernel_h * in->kernel_w;
		return;
	}
	for (int i = 0; i < work->elew.num; i++)
		activity->demand[READ_PORTS + work->elew.in[i].bank_id / target->pp] += results;
}

static struct activity describe(struct core *core)
{
	const struct zdpu_isa_state *state = &core->reader.state;
	const struct zdpu_insn *insn = &core->reader.insn;
	struct zdpu_insn_cost cost = zdpu_insn_cost(core->target, state, insn);
	int others = ~(1 << zdpu_opcode_engine(insn->opcode));
	struct activity activity = {
		.work = (double)cost.work,
		.waits = insn->dpdon & others,
		.sends = insn->dpdby & others,
	};
	struct zdpu_work work;

	if (!zdpu_work_init(&work, state, insn))
		return activity;
	if (insn->opcode == ZDPU_INSN_LOAD)
		describe_load(core->target, &insn->load, &cost, &activity);
	else if (insn->opcode == ZDPU_INSN_SAVE)
		describe_save(core, insn, &cost, &activity);
	else
		describe_operation(core->target, &work, &activity);
	for (int r = 0; r < RESOURCES; r++)
		activity.demand[r] = fmin(activity.demand[r] / activity.work, 1);
	return activity;
}

static int begin_fetch(struct core *core, struct zdpu_error *err)
{
	int ret = zdpu_reader_next(&core->reader, err);

	core->fetching = ret > 0;
	if (core->fetching)
		core->fetched_at =
			core->now + ZDPU_FETCH_CYCLES * zdpu_opcode_words(core->reader.insn.opcode);
	return zdpu_min(ret, 0);
}

/* Queues the instruction that is being fetched, if it has arrived and there is room. */
static bool end_fetch(struct core *core)
{
	struct engine *engine;

	if (!core->fetching || core->fetched_at > core->now + INSTANT)
		return false;
	engine = &core->engines[zdpu_opcode_engine(core->reader.insn.opcode)];
	if (engine->fetched - engine->started == QUEUE)
		return false;
	engine->queue[engine->fetched++ % QUEUE] = describe(core);
	return true;
}

static bool is_running(const struct engine *engine)
{
	return engine->started != engine->ended;
}

static bool start(struct core *core, enum zdpu_engine own)
{
	struct engine *engine = &core->engines[own];
	const struct activity *activity = &engine->queue[engine->started % QUEUE];

	if (is_running(engine) || engine->started == engine->fetched ||
	    (own == ZDPU_ENGINE_SAVE && engine->completed != engine->ended))
		return false;
	for (int from = 0; from < ZDPU_ENGINES; from++)
		if (activity->waits & 1 << from && !engine->tokens[from])
			return false;
	for (int from = 0; from < ZDPU_ENGINES; from++)
		engine->tokens[from] -= activity->waits >> from & 1;
	engine->running = *activity;
	engine->started++;
	return true;
}

static bool finish(struct core *core, enum zdpu_engine own)
{
	struct engine *engine = &core->engines[own];
	const struct completion *next = &engine->completions[engine->completed % IN_FLIGHT];

	if (engine->completed != engine->ended && next->time <= core->now + INSTANT) {
		for (int to = 0; to < ZDPU_ENGINES; to++)
			core->engines[to].tokens[own] += next->sends >> to & 1;
		engine->completed++;
		return true;
	}
	if (!is_running(engine) || engine->running.work > INSTANT)
		return false;
	engine->completions[engine->ended++ % IN_FLIGHT] =
		(struct completion){ core->now + engine->running.latency, engine->running.sends };
	return true;
}

static void set_rates(struct core *core)
{
	double total[RESOURCES] = { 0 };

	for (const struct engine *e = core->engines; e < core->engines + ZDPU_ENGINES; e++)
		for (int r = 0; is_running(e) && r < RESOURCES; r++)
			total[r] += e->running.demand[r];
	for (struct engine *e = core->engines; e < core->engines + ZDPU_ENGINES; e++) {
		double slowest = 1;

		for (int r = 0; is_running(e) && r < RESOURCES; r++)
			if (e->running.demand[r] > 0)
				slowest = fmax(slowest, total[r]);
		e->rate = is_running(e) ? 1 / slowest : 0;
	}
}

/* Moves on to the next event. Returns false if there is none. */
static bool advance(struct core *core)
{
	double next = core->fetching && core->fetched_at > core->now + INSTANT ? core->fetched_at :
										 INFINITY;

	set_rates(core);
	for (const struct engine *e = core->engines; e < core->engines + ZDPU_ENGINES; e++) {
		if (is_running(e))
			next = fmin(next, core->now + e->running.work / e->rate);
		if (e->completed != e->ended)
			next = fmin(next, e->completions[e->completed % IN_FLIGHT].time);
	}
	if (isinf(next))
		return false;
	for (struct engine *e = core->engines; e < core->engines + ZDPU_ENGINES; e++)
		if (is_running(e) && core->now + e->running.work / e->rate <= next)
			e->running.work = 0;
		else
			e->running.work -= (next - core->now) * e->rate;
	core->now = next;
	return true;
}

int zdpu_time_contended(const struct zdpu_target *target, const void *code, size_t size,
			int64_t *cycles, struct zdpu_error *err)
{
	struct core core = { .target = target, .now = ZDPU_START_CYCLES };
	bool changed = false;
	int ret;

	zdpu_reader_init(&core.reader, target, code, size);
	ret = begin_fetch(&core, err);
	while (!ret && (changed || advance(&core))) {
		changed = end_fetch(&core);
		if (changed)
			ret = begin_fetch(&core, err);
		for (enum zdpu_engine engine = 0; engine < ZDPU_ENGINES; engine++) {
			changed |= finish(&core, engine);
			changed |= start(&core, engine);
		}
	}
	for (enum zdpu_engine engine = 0; !ret && engine < ZDPU_ENGINES; engine++)
		if (core.engines[engine].started != core.engines[engine].fetched)
			ret = zdpu_fail(err, -EINVAL,
					"the %s engine waits for a token that never comes",
					zdpu_engine_name(engine));
	*cycles = llround(core.now);
	return ret;
}
