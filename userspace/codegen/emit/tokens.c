// SPDX-License-Identifier: MIT
/*
 * The only place that sets dpdon and dpdby. Each task waits for the last task of every other engine
 * that it depends on, unless earlier tokens imply that already. Tasks go by their places in the
 * stream, counted from 1 so that 0 can stand for none.
 */
#include <string.h>

#include "codegen/emit/tasks.h"
#include "isa/check.h"
#include "isa/encode.h"

struct stream_slot {
	uint32_t needs[ZDPU_ENGINES]; /* the last task of each engine that must be done first */
	uint32_t knows[ZDPU_ENGINES]; /* the last that is certain to be */
	uint8_t engine, waits, sends;
};

struct token {
	uint32_t sender, taker;
};

struct linker {
	struct zdpu_tasks *tasks;
	bool reordered; /* since the slots were filled */
	struct stream_slot *slots;
	uint32_t count;
	ZDPU_VEC(struct token) counters[ZDPU_ENGINES][ZDPU_ENGINES];
	struct zdpu_error *err;
};

static void require(struct linker *l, uint32_t earlier, uint32_t later)
{
	uint32_t *needs = &l->slots[later].needs[l->slots[earlier].engine];

	*needs = zdpu_max(*needs, earlier);
}

static int find_needs(struct linker *l)
{
	const struct zdpu_tasks *tasks = l->tasks;
	uint32_t *places = zdpu_calloc(l->count, sizeof(*places), l->err);

	if (!places)
		return -ENOMEM;
	for (uint32_t at = 1; at <= l->count; at++) {
		uint32_t task = tasks->order[at - 1];

		places[task] = at;
		l->slots[at] = (struct stream_slot){ .engine = tasks->list.items[task].engine };
		zdpu_for_each_edge(other, &tasks->before, task)
			require(l, places[*other], at);
	}
	free(places);
	l->reordered = false;
	return 0;
}

/* The latest task that @slot needs and does not know to be done. Waiting for it may imply others.
 */
static uint32_t latest_unknown(const struct stream_slot *slot)
{
	uint32_t latest = 0;

	for (int e = 0; e < ZDPU_ENGINES; e++)
		if (e != slot->engine && slot->needs[e] > slot->knows[e])
			latest = zdpu_max(latest, slot->needs[e]);
	return latest;
}

static int place_tokens(struct linker *l)
{
	uint32_t previous[ZDPU_ENGINES] = { 0 }, from;

	for (int e = 0; e < ZDPU_ENGINES * ZDPU_ENGINES; e++)
		l->counters[e / ZDPU_ENGINES][e % ZDPU_ENGINES].count = 0;
	for (uint32_t at = 1; at <= l->count; at++) {
		struct stream_slot *slot = &l->slots[at];

		memcpy(slot->knows, l->slots[previous[slot->engine]].knows, sizeof(slot->knows));
		previous[slot->engine] = at;
		slot->knows[slot->engine] = at;
		slot->waits = 0;
		slot->sends = 0;
		while ((from = latest_unknown(slot))) {
			struct stream_slot *sender = &l->slots[from];

			sender->sends |= 1 << slot->engine;
			slot->waits |= 1 << sender->engine;
			for (int e = 0; e < ZDPU_ENGINES; e++)
				slot->knows[e] = zdpu_max(slot->knows[e], sender->knows[e]);
			if (zdpu_vec_push(&l->counters[sender->engine][slot->engine],
					  ((struct token){ from, at }), l->err))
				return -ENOMEM;
		}
	}
	return 0;
}

/* No SAVE depends directly on a LOAD, so among transfers alone the SAVEs can always go first. */
static void put_saves_first(struct linker *l, uint32_t first, uint32_t last)
{
	uint32_t *order = l->tasks->order, to = first - 1;

	for (uint32_t from = to; from < last; from++) {
		uint32_t task = order[from];

		if (l->tasks->list.items[task].engine != ZDPU_ENGINE_SAVE)
			continue;
		memmove(order + to + 1, order + to, (from - to) * sizeof(*order));
		order[to++] = task;
	}
	l->reordered = true;
}

/* Orders two tasks. A token from LOAD to SAVE is unproven, so that goes through an operation. */
static void order_pair(struct linker *l, uint32_t earlier, uint32_t later)
{
	uint32_t relay = earlier + 1;

	if (l->slots[earlier].engine != ZDPU_ENGINE_LOAD ||
	    l->slots[later].engine != ZDPU_ENGINE_SAVE) {
		require(l, earlier, later);
		return;
	}
	while (relay < later && l->slots[relay].engine < ZDPU_ENGINE_CONV)
		relay++;
	if (relay == later) {
		put_saves_first(l, earlier, later);
		return;
	}
	require(l, earlier, relay);
	require(l, relay, later);
}

/*
 * Where a sender could run so far ahead that its counter overflows, it is held back until an older
 * token is taken. If that taker is later in the stream, it waits for this sender instead, and the
 * tokens between are no longer needed. Returns whether anything had to change.
 */
static bool limit_pending(struct linker *l, int from, int to)
{
	const struct token *tokens = l->counters[from][to].items;
	bool changed = false;
	size_t taken = 0;

	for (size_t sent = 0; sent < l->counters[from][to].count; sent++) {
		uint32_t sender = tokens[sent].sender, taker;

		while (tokens[taken].taker <= l->slots[sender].knows[to])
			taken++;
		if (sent - taken < ZDPU_ADVISED_PENDING)
			continue;
		taken = sent - ZDPU_ADVISED_PENDING / 2;
		taker = tokens[taken++].taker;
		order_pair(l, zdpu_min(taker, sender), zdpu_max(taker, sender));
		changed = true;
	}
	return changed;
}

static int resolve_tokens(struct linker *l)
{
	bool changed;

	do {
		if ((l->reordered && find_needs(l)) || place_tokens(l))
			return -ENOMEM;
		changed = false;
		for (int e = 0; e < ZDPU_ENGINES * ZDPU_ENGINES; e++)
			changed |= limit_pending(l, e / ZDPU_ENGINES, e % ZDPU_ENGINES);
	} while (changed);
	return 0;
}

struct stream {
	struct zdpu_buffer code, layers;
	const struct zdpu_task *previous[ZDPU_ENGINES];
	uint32_t last_init[ZDPU_ENGINES];
};

static int put(struct stream *stream, const struct zdpu_insn *insn, int32_t layer,
	       struct zdpu_error *err)
{
	zdpu_buffer_append(&stream->layers, &layer, sizeof(layer));
	return zdpu_encode(&stream->code, insn, err);
}

static int put_task(const struct linker *l, struct stream *stream, uint32_t at)
{
	const struct zdpu_task *task = &l->tasks->list.items[l->tasks->order[at - 1]];
	const struct stream_slot *slot = &l->slots[at];
	struct zdpu_insn insns[ZDPU_TASK_INSNS];
	int count = zdpu_task_decode(task, insns), first = 0, ret = 0;
	struct zdpu_insn *last = &insns[count - 1];

	/* Engines are pipelined, and only an INIT makes one wait for its own results (E6). */
	if (slot->needs[task->engine] < stream->last_init[task->engine] &&
	    zdpu_task_repeats_init(task, stream->previous[task->engine]))
		first = 1;
	else
		stream->last_init[task->engine] = at;
	stream->previous[task->engine] = task;

	last->dpdby |= slot->sends;
	if (task->engine == ZDPU_ENGINE_SAVE && count == 2) {
		insns[0].dpdon |= slot->waits;
		insns[0].dpdby = 0;
		last->dpdon = 0;
	} else {
		last->dpdon |= slot->waits;
	}
	for (int i = first; !ret && i < count; i++)
		ret = put(stream, &insns[i], task->layer, l->err);
	return ret;
}

static int put_tasks(const struct linker *l, struct zdpu_program *program)
{
	struct zdpu_insn end = zdpu_insn_blank(ZDPU_INSN_END);
	struct stream stream = { 0 };
	int ret = 0;

	for (uint32_t at = 1; !ret && at <= l->count; at++)
		ret = put_task(l, &stream, at);
	ret = ret ?: put(&stream, &end, -1, l->err) ?: zdpu_buffer_status(&stream.layers, l->err);
	if (!ret) {
		program->code = zdpu_blob_copy(stream.code.data, stream.code.size, l->err);
		program->layers = zdpu_blob_copy(stream.layers.data, stream.layers.size, l->err);
		ret = program->code && program->layers ? 0 : -ENOMEM;
	}
	zdpu_buffer_fini(&stream.code);
	zdpu_buffer_fini(&stream.layers);
	return ret;
}

int zdpu_write_stream(struct zdpu_tasks *tasks, struct zdpu_program *program,
		      struct zdpu_error *err)
{
	struct linker l = { .tasks = tasks, .count = tasks->list.count, .err = err };
	int ret;

	l.slots = zdpu_calloc(l.count + 1, sizeof(*l.slots), err);
	ret = l.slots ? find_needs(&l) : -ENOMEM;
	ret = ret ?: resolve_tokens(&l) ?: put_tasks(&l, program);
	for (int e = 0; e < ZDPU_ENGINES * ZDPU_ENGINES; e++)
		zdpu_vec_fini(&l.counters[e / ZDPU_ENGINES][e % ZDPU_ENGINES]);
	free(l.slots);
	return ret;
}
