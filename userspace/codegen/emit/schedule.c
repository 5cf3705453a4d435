// SPDX-License-Identifier: MIT
/*
 * A list scheduler on the timing model. Whenever an engine is free it takes the ready task that has
 * the longest path of work after it. The stream is in the order in which tasks start, so that
 * fetching is never in the way.
 */
#include "codegen/emit/tasks.h"
#include "isa/timing.h"

struct entry {
	int64_t key;
	uint32_t task;
};

/* A binary heap, smallest key first, with room for every task of its engine. */
struct heap {
	struct entry *entries;
	size_t count;
};

struct task_state {
	int64_t ready;
	int64_t tail;	  /* the cycles from its start to the end, along the longest path */
	uint32_t missing; /* tasks before it that are not issued yet */
};

struct scheduler {
	struct zdpu_tasks *tasks;
	struct zdpu_edges after;
	struct task_state *states;
	struct heap waiting[ZDPU_ENGINES], ready[ZDPU_ENGINES]; /* by time; by tail */
	struct zdpu_clock clock;
	const struct zdpu_task *previous[ZDPU_ENGINES];
};

static bool precedes(struct entry a, struct entry b)
{
	return a.key != b.key ? a.key < b.key : a.task < b.task;
}

static void heap_push(struct heap *heap, int64_t key, uint32_t task)
{
	struct entry entry = { key, task };
	size_t at = heap->count++;

	for (; at && precedes(entry, heap->entries[(at - 1) / 2]); at = (at - 1) / 2)
		heap->entries[at] = heap->entries[(at - 1) / 2];
	heap->entries[at] = entry;
}

static uint32_t heap_pop(struct heap *heap)
{
	struct entry *entries = heap->entries, last = entries[--heap->count];
	uint32_t top = entries[0].task;
	size_t at = 0;

	for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
		child += child + 1 < heap->count && precedes(entries[child + 1], entries[child]);
		if (!precedes(entries[child], last))
			break;
		entries[at] = entries[child];
	}
	entries[at] = last;
	return top;
}

static int reverse_edges(struct scheduler *s, struct zdpu_error *err)
{
	const struct zdpu_edges *before = &s->tasks->before;
	size_t count = s->tasks->list.count;
	uint32_t *first = zdpu_calloc(count + 2, sizeof(*first), err);

	s->after.first = first;
	if (!first || zdpu_vec_reserve(&s->after.tasks, before->tasks.count + 1, err))
		return -ENOMEM;
	zdpu_vec_for_each(task, &before->tasks)
		first[*task + 2]++;
	for (size_t task = 0; task < count; task++)
		first[task + 2] += first[task + 1];
	for (size_t task = 0; task < count; task++)
		zdpu_for_each_edge(other, before, task)
			s->after.tasks.items[first[*other + 1]++] = task;
	return 0;
}

/* When @engine could start its next task, which is then on top of one of its heaps. */
static struct entry next_on(struct scheduler *s, enum zdpu_engine engine)
{
	struct heap *waiting = &s->waiting[engine], *ready = &s->ready[engine];
	const int64_t *idle = engine == ZDPU_ENGINE_SAVE ? s->clock.finished : s->clock.free;
	int64_t now = zdpu_max(idle[engine], s->clock.fetched);

	while (waiting->count && waiting->entries[0].key <= now) {
		uint32_t task = heap_pop(waiting);

		heap_push(ready, -s->states[task].tail, task);
	}
	if (ready->count)
		return (struct entry){ now, ready->entries[0].task };
	return waiting->count ? waiting->entries[0] : (struct entry){ INT64_MAX };
}

static uint32_t choose(struct scheduler *s)
{
	struct entry best = { INT64_MAX, UINT32_MAX };
	int chosen = 0;

	for (int engine = 0; engine < ZDPU_ENGINES; engine++) {
		struct entry entry = next_on(s, engine);

		if (precedes(entry, best)) {
			best = entry;
			chosen = engine;
		}
	}
	return heap_pop(s->ready[chosen].count ? &s->ready[chosen] : &s->waiting[chosen]);
}

/* Returns when it is done. */
static int64_t issue(struct scheduler *s, const struct zdpu_task *task, int64_t ready)
{
	struct zdpu_insn insns[ZDPU_TASK_INSNS];
	int count = zdpu_task_decode(task, insns);
	bool skip_init = zdpu_task_repeats_init(task, s->previous[task->engine]);
	struct zdpu_isa_state state = { 0 };
	int64_t done = 0;

	for (int i = 0; i < count; i++) {
		struct zdpu_insn_cost cost = zdpu_insn_cost(s->tasks->target, &state, &insns[i]);
		bool init = zdpu_opcode_is_init(insns[i].opcode);

		zdpu_isa_state_step(&state, &insns[i]);
		cost.second_of_pair = i && task->engine == ZDPU_ENGINE_SAVE;
		if (!init || !skip_init)
			done = zdpu_clock_issue(&s->clock, &cost, init ? 0 : ready).done;
	}
	s->previous[task->engine] = task;
	return done;
}

static int64_t work_of(const struct zdpu_target *target, const struct zdpu_task *task)
{
	struct zdpu_insn insns[ZDPU_TASK_INSNS];
	int count = zdpu_task_decode(task, insns);
	struct zdpu_isa_state state = { 0 };
	int64_t work = 0;

	for (int i = 0; i < count; i++) {
		work += zdpu_insn_cost(target, &state, &insns[i]).work;
		zdpu_isa_state_step(&state, &insns[i]);
	}
	return work;
}

/* The conv engine is nearly always the busiest, so its tasks count as a chain in their order. */
static void measure_tails(struct scheduler *s)
{
	int64_t conv_tail = 0;

	for (size_t task = s->tasks->list.count; task--;) {
		const struct zdpu_task *t = &s->tasks->list.items[task];
		bool conv = t->engine == ZDPU_ENGINE_CONV;
		int64_t tail = conv ? conv_tail : 0;

		zdpu_for_each_edge(other, &s->after, task)
			tail = zdpu_max(tail, s->states[*other].tail);
		s->states[task].tail = tail + work_of(s->tasks->target, t);
		if (conv)
			conv_tail = s->states[task].tail;
	}
}

/* Orders the tasks from @begin to @end. All before them are issued. */
static void run_range(struct scheduler *s, size_t begin, size_t end)
{
	const struct zdpu_task *list = s->tasks->list.items;

	for (size_t task = begin; task < end; task++)
		if (!s->states[task].missing)
			heap_push(&s->waiting[list[task].engine], s->states[task].ready, task);
	for (size_t i = begin; i < end; i++) {
		uint32_t task = choose(s);
		int64_t done = issue(s, &list[task], s->states[task].ready);

		s->tasks->order[i] = task;
		zdpu_for_each_edge(other, &s->after, task) {
			struct task_state *state = &s->states[*other];

			state->ready = zdpu_max(state->ready, done);
			if (!--state->missing && *other < end)
				heap_push(&s->waiting[list[*other].engine], state->ready, *other);
		}
	}
}

/* One repeat at a time, so that the next cannot take an engine that this one is about to need. */
static void run(struct scheduler *s)
{
	const struct zdpu_task *list = s->tasks->list.items;
	const uint32_t *first = s->tasks->before.first;
	size_t count = s->tasks->list.count, begin = 0;

	zdpu_clock_init(&s->clock);
	measure_tails(s);
	for (size_t task = 0; task < count; task++)
		s->states[task].missing = first[task + 1] - first[task];
	for (size_t end = 1; end <= count; end++)
		if (end == count || list[end].repeat != list[begin].repeat) {
			run_range(s, begin, end);
			begin = end;
		}
}

static int reorder_tasks(struct zdpu_tasks *tasks, struct zdpu_error *err)
{
	struct scheduler s = { .tasks = tasks };
	struct entry *entries = zdpu_calloc(tasks->list.count, 2 * sizeof(*entries), err);
	size_t counts[ZDPU_ENGINES] = { 0 }, used = 0;
	int ret;

	s.states = zdpu_calloc(tasks->list.count, sizeof(*s.states), err);
	ret = entries && s.states ? reverse_edges(&s, err) : -ENOMEM;
	if (!ret) {
		zdpu_vec_for_each(task, &tasks->list)
			counts[task->engine]++;
		for (int engine = 0; engine < ZDPU_ENGINES; used += 2 * counts[engine++]) {
			s.waiting[engine].entries = entries + used;
			s.ready[engine].entries = entries + used + counts[engine];
		}
		run(&s);
	}
	zdpu_edges_fini(&s.after);
	free(s.states);
	free(entries);
	return ret;
}

int zdpu_schedule(struct zdpu_tasks *tasks, bool reorder, struct zdpu_error *err)
{
	tasks->order = zdpu_calloc(tasks->list.count, sizeof(*tasks->order), err);
	if (!tasks->order)
		return -ENOMEM;
	if (reorder)
		return reorder_tasks(tasks, err);
	for (size_t i = 0; i < tasks->list.count; i++)
		tasks->order[i] = i;
	return 0;
}
