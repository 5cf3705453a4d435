// SPDX-License-Identifier: MIT
/* Which task must come before which, from the exact lines and bytes that each reads and writes. */
#include <string.h>

#include "codegen/emit/tasks.h"
#include "isa/chunks.h"

#define NOBODY UINT32_MAX

/* Some of the lines or bytes of a chunk, and a task that touched them. Node 0 ends a list. */
struct use_node {
	uint64_t mask;
	uint32_t task, next;
};

/* The last writer of each part of a chunk, and who has read it since. */
struct chunk {
	uint32_t writers, readers;
};

struct task_notes {
	uint32_t last_follower; /* so that no edge is made twice */
	uint32_t first_reader;
	bool dead; /* only idle lanes can still read its results, which does not count */
};

struct dependency_finder {
	struct zdpu_tasks *tasks;
	ZDPU_VEC(struct chunk) spaces[ZDPU_SPACES];
	ZDPU_VEC(struct use_node) nodes;
	uint32_t unused; /* a list of nodes */
	struct task_notes *notes;
	unsigned int written_regions;
	uint32_t current;
	int ret;
	struct zdpu_error *err;
};

static void add_edge(struct dependency_finder *f, uint32_t from)
{
	if (from == f->current || f->notes[from].last_follower == f->current)
		return;
	f->notes[from].last_follower = f->current;
	f->ret = f->ret ?: zdpu_vec_push(&f->tasks->before.tasks, from, f->err);
}

/* Whether nothing can need what @load brought, once @task has overwritten that or its source. */
static bool ends_use(const struct zdpu_task *task, const struct zdpu_task *load)
{
	return task->engine == ZDPU_ENGINE_LOAD || task->segment != load->segment ||
	       task->repeat != load->repeat;
}

/*
 * LOADs may overlap each other, and a token from LOAD to SAVE is unproven. So a transfer that must
 * follow a LOAD follows the operation that read it.
 */
static void add_overwrite_edge(struct dependency_finder *f, uint32_t from)
{
	const struct zdpu_task *list = f->tasks->list.items;
	uint32_t reader = f->notes[from].first_reader;

	if (list[from].engine == ZDPU_ENGINE_LOAD && reader < f->current)
		from = reader;
	else if (list[from].engine == ZDPU_ENGINE_LOAD && reader == NOBODY)
		f->notes[from].dead |= ends_use(&list[f->current], &list[from]);
	add_edge(f, from);
}

/* There must be room for a node. */
static void push(struct dependency_finder *f, uint32_t *list, uint64_t mask)
{
	struct use_node *nodes = f->nodes.items;
	uint32_t n = f->unused;

	if (*list && nodes[*list].task == f->current) {
		nodes[*list].mask |= mask;
		return;
	}
	if (n)
		f->unused = nodes[n].next;
	else
		n = f->nodes.count++;
	nodes[n] = (struct use_node){ mask, f->current, *list };
	*list = n;
}

static void read_chunk(struct dependency_finder *f, struct chunk *chunk, uint64_t mask)
{
	const struct use_node *nodes = f->nodes.items;

	for (uint32_t n = chunk->writers; n; n = nodes[n].next) {
		struct task_notes *writer = &f->notes[nodes[n].task];

		if (!(nodes[n].mask & mask))
			continue;
		add_edge(f, nodes[n].task);
		if (writer->first_reader == NOBODY && !writer->dead)
			writer->first_reader = f->current;
	}
	push(f, &chunk->readers, mask);
}

static void overwrite(struct dependency_finder *f, uint32_t *link, uint64_t mask)
{
	while (*link) {
		uint32_t n = *link;
		struct use_node *node = &f->nodes.items[n];

		if (node->mask & mask)
			add_overwrite_edge(f, node->task);
		node->mask &= ~mask;
		if (node->mask) {
			link = &node->next;
		} else {
			*link = node->next;
			node->next = f->unused;
			f->unused = n;
		}
	}
}

static struct chunk *find_chunks(struct dependency_finder *f, const struct zdpu_access *access)
{
	__typeof__(&f->spaces[0]) space = &f->spaces[zdpu_access_space(access)];
	size_t needed = zdpu_ceil_div(zdpu_access_end(access), ZDPU_CHUNK);

	if (needed > space->count) {
		if (zdpu_vec_reserve(space, needed - space->count, f->err))
			return NULL;
		memset(space->items + space->count, 0,
		       (needed - space->count) * sizeof(struct chunk));
		space->count = needed;
	}
	return space->items;
}

static void note_access(void *context, const struct zdpu_access *access)
{
	struct zdpu_chunk_cursor cursor = zdpu_chunks_of(access);
	struct dependency_finder *f = context;
	struct chunk *chunks;

	if (f->ret || (access->ddr && !(f->written_regions & 1U << access->id)))
		return;
	chunks = find_chunks(f, access);
	while (zdpu_next_chunk(&cursor)) {
		if (!chunks || zdpu_vec_reserve(&f->nodes, 1, f->err)) {
			f->ret = -ENOMEM;
			return;
		}
		if (access->write) {
			overwrite(f, &chunks[cursor.chunk].readers, cursor.mask);
			overwrite(f, &chunks[cursor.chunk].writers, cursor.mask);
			push(f, &chunks[cursor.chunk].writers, cursor.mask);
		} else {
			read_chunk(f, &chunks[cursor.chunk], cursor.mask);
		}
	}
}

static void note_task(struct dependency_finder *f, uint32_t task)
{
	struct zdpu_insn insns[ZDPU_TASK_INSNS];
	int count = zdpu_task_decode(&f->tasks->list.items[task], insns);
	struct zdpu_isa_state state = { 0 };

	f->current = task;
	f->notes[task] = (struct task_notes){ NOBODY, NOBODY };
	for (int i = 0; i < count; i++) {
		zdpu_insn_accesses(f->tasks->target, &state, &insns[i], note_access, f);
		zdpu_isa_state_step(&state, &insns[i]);
	}
	f->tasks->before.first[task + 1] = f->tasks->before.tasks.count;
}

static unsigned int written_regions(const struct zdpu_tasks *tasks)
{
	struct zdpu_insn insns[ZDPU_TASK_INSNS];
	unsigned int regions = 0;

	zdpu_vec_for_each(task, &tasks->list)
		if (task->engine == ZDPU_ENGINE_SAVE && zdpu_task_decode(task, insns))
			regions |= 1U << insns[0].save.reg_id;
	return regions;
}

static int find_edges(struct zdpu_tasks *tasks, struct task_notes *notes, struct zdpu_error *err)
{
	struct dependency_finder f = { .tasks = tasks,
				       .notes = notes,
				       .written_regions = written_regions(tasks),
				       .err = err };

	tasks->before.tasks.count = 0;
	f.ret = zdpu_vec_push(&f.nodes, (struct use_node){ 0 }, err);
	for (size_t task = 0; !f.ret && task < tasks->list.count; task++)
		note_task(&f, task);
	for (int i = 0; i < ZDPU_SPACES; i++)
		zdpu_vec_fini(&f.spaces[i]);
	zdpu_vec_fini(&f.nodes);
	return f.ret;
}

/* A stride can skip rows. Nothing would order their tasks before END, so they have to go. */
static bool drop_unread(struct zdpu_tasks *tasks, const struct task_notes *notes)
{
	size_t kept = 0, count = tasks->list.count;

	for (size_t i = 0; i < count; i++)
		if (tasks->list.items[i].engine == ZDPU_ENGINE_SAVE ||
		    notes[i].first_reader != NOBODY)
			tasks->list.items[kept++] = tasks->list.items[i];
	tasks->list.count = kept;
	return kept < count;
}

int zdpu_find_dependencies(struct zdpu_tasks *tasks, struct zdpu_error *err)
{
	struct task_notes *notes = zdpu_calloc(tasks->list.count, sizeof(*notes), err);
	int ret;

	tasks->before.first = zdpu_calloc(tasks->list.count + 1, sizeof(uint32_t), err);
	ret = notes && tasks->before.first ? zdpu_vec_reserve(&tasks->before.tasks, 1, err) :
					     -ENOMEM;
	do
		ret = ret ?: find_edges(tasks, notes, err);
	while (!ret && drop_unread(tasks, notes));
	free(notes);
	return ret;
}
