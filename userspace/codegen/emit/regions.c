// SPDX-License-Identifier: MIT
/* Addresses in DDR. Only four regions are used, in the roles that AMD's compiler gives them. */
#include "codegen/emit/regions.h"

#include <string.h>

#include "isa/timing.h"

enum {
	REGION_CONSTANT,
	REGION_WORKSPACE,
	REGION_INPUT,
	REGION_OUTPUT,
};

#define REGION_LIMIT (INT64_C(1) << 29)
/* A cache line; also the slack at each end of the workspace, for the ends of augmented LOADs. */
#define ALIGNMENT 64

static void note_use(struct zdpu_store *store, size_t step)
{
	if (!store)
		return;
	store->first_use = store->first_use ?: step;
	store->last_use = step;
}

/*
 * A signal is loaded a block at a time, well before all its rows are read. A SAVE that took its
 * place in between would have to wait for the LOAD itself, and such a token is unproven.
 */
static void keep_while_read(const struct zdpu_layer *layer, size_t step)
{
	for (int i = 0; i < layer->input_count; i++) {
		struct zdpu_store *store = layer->inputs[i]->home.store;

		if (store && store->first_use)
			store->last_use = step;
	}
}

static void find_lifetimes(const struct zdpu_steps *steps)
{
	size_t index = 0;

	zdpu_vec_for_each(step, &steps->list) {
		note_use(zdpu_step_store(step), ++index);
		if (step->kind == ZDPU_STEP_COMPUTE && step->out.tall)
			keep_while_read(step->layer, index);
	}
}

static void append(struct zdpu_program *program, struct zdpu_store *store, int region,
		   enum zdpu_region_kind kind, int alignment, int64_t repeats)
{
	store->region = region;
	store->offset = zdpu_round_up(program->regions[region].size + store->headroom, alignment);
	program->regions[region].kind = kind;
	program->regions[region].size = store->offset + store->size * repeats + store->tailroom;
}

static int bind_ports(struct zdpu_machine_graph *mg, const struct zdpu_graph *graph,
		      struct zdpu_program *program, struct zdpu_error *err)
{
	size_t inputs = graph->inputs.count;

	for (size_t i = 0; i < inputs + graph->outputs.count; i++) {
		int region = i < inputs ? REGION_INPUT : REGION_OUTPUT;
		struct zdpu_store *store = mg->stores.items[i];
		struct zdpu_binding binding = { i < inputs ?
							graph->inputs.items[i].tensor :
							graph->outputs.items[i - inputs].tensor };

		append(program, store, region, ZDPU_REGION_INTERFACE, ALIGNMENT, mg->repeats);
		binding.region = region;
		binding.offset = store->offset;
		if (i < inputs ? zdpu_vec_push(&program->inputs, binding, err) :
				 zdpu_vec_push(&program->outputs, binding, err))
			return -ENOMEM;
	}
	return 0;
}

static int fill_constants(const struct zdpu_machine_graph *mg, struct zdpu_program *program,
			  struct zdpu_error *err)
{
	struct zdpu_program_region *region = &program->regions[REGION_CONSTANT];

	if (!region->size)
		return 0;
	region->data = zdpu_blob_new(region->size, err);
	if (!region->data)
		return -ENOMEM;
	zdpu_vec_for_each(item, &mg->stores) {
		const struct zdpu_store *store = *item;
		struct zdpu_verbatim verbatim = { store->data, store->region, store->offset };

		if (store->kind != ZDPU_STORE_CONSTANT || !store->first_use)
			continue;
		memcpy((char *)region->data->data + store->offset, store->data->data, store->size);
		if (!store->verbatim)
			continue;
		if (zdpu_vec_push(&program->verbatim, verbatim, err))
			return -ENOMEM;
		zdpu_blob_get(store->data);
	}
	return 0;
}

static int by_first_use(const void *a, const void *b)
{
	const struct zdpu_store *left = *(struct zdpu_store *const *)a;
	const struct zdpu_store *right = *(struct zdpu_store *const *)b;

	return (left->first_use > right->first_use) - (left->first_use < right->first_use);
}

/* First fit. The @count stores in @live are in order of address; returns their new number. */
static size_t place_temporary(struct zdpu_store **live, size_t count, struct zdpu_store *store)
{
	size_t kept = 0, at;

	for (size_t i = 0; i < count; i++)
		if (live[i]->last_use >= store->first_use)
			live[kept++] = live[i];
	store->offset = ALIGNMENT;
	for (at = 0; at < kept && live[at]->offset < store->offset + store->size; at++)
		store->offset = zdpu_round_up(live[at]->offset + live[at]->size, ALIGNMENT);
	memmove(live + at + 1, live + at, (kept - at) * sizeof(struct zdpu_store *));
	live[at] = store;
	return kept + 1;
}

static int place_workspace(const struct zdpu_machine_graph *mg, struct zdpu_program *program,
			   struct zdpu_error *err)
{
	struct zdpu_program_region *region = &program->regions[REGION_WORKSPACE];
	struct zdpu_store **stores =
		zdpu_calloc(mg->stores.count, sizeof(struct zdpu_store *), err);
	size_t count = 0, live = 0;

	if (!stores)
		return -ENOMEM;
	zdpu_vec_for_each(store, &mg->stores)
		if ((*store)->kind == ZDPU_STORE_WORKSPACE && (*store)->first_use)
			stores[count++] = *store;
	qsort(stores, count, sizeof(struct zdpu_store *), by_first_use);

	/* The live ones gather at the front, behind those still to come. */
	for (size_t i = 0; i < count; i++) {
		struct zdpu_store *store = stores[i];

		live = place_temporary(stores, live, store);
		store->region = REGION_WORKSPACE;
		region->kind = ZDPU_REGION_WORKSPACE;
		region->size = zdpu_max(region->size, store->offset + store->size + ALIGNMENT);
	}
	free(stores);
	return 0;
}

/* An argmax SAVE writes one byte, but is illegal unless a whole pixel would have fitted. */
static void add_argmax_slack(const struct zdpu_machine_graph *mg, struct zdpu_program *program)
{
	zdpu_vec_for_each(map, &mg->maps) {
		if (!(*map)->argmax)
			continue;
		zdpu_vec_for_each(view, &(*map)->destinations) {
			const struct zdpu_store *store = view->store;
			size_t *size = &program->regions[store->region].size;

			*size = zdpu_max(*size, store->offset + store->size * mg->repeats +
							(*map)->channels - 1);
		}
	}
}

int zdpu_assign_regions(struct zdpu_machine_graph *mg, const struct zdpu_steps *steps,
			const struct zdpu_graph *graph, struct zdpu_program *program,
			struct zdpu_error *err)
{
	static const char *const contents[] = { "constants", "workspace", "inputs or outputs" };
	int ret;

	find_lifetimes(steps);
	zdpu_vec_for_each(store, &mg->stores)
		if ((*store)->kind == ZDPU_STORE_CONSTANT && (*store)->first_use)
			append(program, *store, REGION_CONSTANT, ZDPU_REGION_CONSTANT,
			       ZDPU_BEAT_BYTES, 1);
	ret = bind_ports(mg, graph, program, err) ?: place_workspace(mg, program, err);
	if (ret)
		return ret;
	add_argmax_slack(mg, program);

	for (int i = 0; i < ZDPU_PROGRAM_REGIONS; i++)
		if (program->regions[i].size > REGION_LIMIT)
			return zdpu_fail(
				err, -EFBIG,
				"the %s would take %zu MiB, and the DPU addresses 512 MiB; use a smaller input",
				contents[zdpu_min(i, REGION_INPUT)],
				program->regions[i].size >> 20);
	return fill_constants(mg, program, err);
}

void zdpu_advance_ports(const struct zdpu_machine_graph *mg)
{
	zdpu_vec_for_each(store, &mg->stores)
		if ((*store)->kind == ZDPU_STORE_INPUT || (*store)->kind == ZDPU_STORE_OUTPUT)
			(*store)->offset += (*store)->size;
}
