// SPDX-License-Identifier: MIT
#include "compiler/trial.h"

#include <string.h>
#include <zlib.h>

#include "cpu/cpu.h"
#include "emu/emu.h"
#include "isa/target.h"

/* AMD's loads may read a little past the declared end of a region. */
#define REGION_SLACK 64
/* Of a part whose new code is tried: its multiplications, and the bytes of all its tensors. */
#define MOST_MACS (INT64_C(1) << 37)
#define MOST_BYTES (INT64_C(1) << 29)

/* One DPU part with memory to run in. Inputs of the same name get the same random bytes. */
struct trial {
	const struct zdpu_executable *exe;
	size_t part;
	bool generated; /* what it is compared with is not in doubt, as what a file held is */
	const struct zdpu_program *program;
	struct zdpu_emu_region regions[ZDPU_REGIONS];
	struct zdpu_arena arena;
};

static void *bytes_at(const struct trial *t, const struct zdpu_binding *binding)
{
	return (char *)t->regions[binding->region].data + binding->offset;
}

static void fill_randomly(const struct zdpu_tensor *tensor, int8_t *bytes)
{
	uint64_t state = crc32_z(0, (const Bytef *)tensor->name, strlen(tensor->name));

	for (size_t i = 0; i < zdpu_tensor_bytes(tensor); i++) {
		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		bytes[i] = (int8_t)(state >> 56);
	}
}

static int prepare_regions(struct trial *t, struct zdpu_error *err)
{
	for (int i = 0; i < ZDPU_REGIONS; i++) {
		const struct zdpu_program_region *from = &t->program->regions[i];
		struct zdpu_emu_region *region = &t->regions[i];

		if (from->data) {
			*region = (struct zdpu_emu_region){ from->data->data, from->size };
		} else if (from->kind != ZDPU_REGION_UNUSED) {
			region->size = from->size + REGION_SLACK;
			region->writable = true;
			region->data = zdpu_arena_alloc(&t->arena, region->size, 1, err);
			if (!region->data)
				return -ENOMEM;
		}
	}
	zdpu_vec_for_each(binding, &t->program->inputs)
		fill_randomly(binding->tensor, bytes_at(t, binding));
	return 0;
}

static int run_trial(struct trial *t, struct zdpu_pool *pool, struct zdpu_error *err)
{
	struct zdpu_emu_program *code;
	struct zdpu_target target;
	struct zdpu_emu *emu;
	int ret;

	t->program = &t->exe->parts.items[t->part].program;
	if (zdpu_target_init(&target, t->exe->fingerprint, err) || prepare_regions(t, err))
		return err->code;
	code = zdpu_emu_program_new(&target, t->program->code->data, t->program->code->size,
				    zdpu_pool_threads(pool) > 1, err);
	emu = code ? zdpu_emu_new(&target, zdpu_simd_best(), pool, err) : NULL;
	/* The banks hold whatever the job before left there. */
	if (emu)
		zdpu_emu_fill_banks(emu, 1);
	ret = emu ? zdpu_emu_run(emu, code, t->regions, NULL, err) : err->code;
	zdpu_emu_del(emu);
	zdpu_emu_program_del(code);
	return ret;
}

static int expect_output(const struct trial *t, const struct zdpu_binding *binding,
			 const void *expected, struct zdpu_error *err)
{
	if (!memcmp(bytes_at(t, binding), expected, zdpu_tensor_bytes(binding->tensor)))
		return 0;
	if (t->generated)
		return zdpu_fail(
			err, -EILSEQ,
			"the generated code of part %zu gives wrong values of '%s'. That is a fault of zdpu: please report it. {disable} may avoid it",
			t->part, binding->tensor->name);
	return zdpu_fail(
		err, -EILSEQ,
		"on a random input, the file's own code and the graph that was read from it give different values of '%s' in part %zu; compile the quantized model that it was made from",
		binding->tensor->name, t->part);
}

static int interpret_trial(struct trial *t, const struct zdpu_graph *piece,
			   struct zdpu_tensor *const *originals, struct zdpu_pool *pool,
			   struct zdpu_error *err)
{
	const struct zdpu_interpreter_options options = { .pool = pool };
	size_t inputs = piece->inputs.count, count = inputs + piece->outputs.count;
	void **data = zdpu_arena_alloc(&t->arena, count, sizeof(*data), err);

	for (size_t i = 0; data && i < count; i++) {
		const struct zdpu_tensor *tensor = i < inputs ?
							   piece->inputs.items[i].tensor :
							   piece->outputs.items[i - inputs].tensor;

		data[i] = zdpu_arena_alloc(&t->arena, zdpu_tensor_bytes(tensor), 1, err);
		if (!data[i])
			return -ENOMEM;
		if (i < inputs)
			fill_randomly(originals[tensor->id], data[i]);
	}
	if (!data || zdpu_interpret(piece, &options, (const void *const *)data, data + inputs, err))
		return err->code;
	for (size_t i = inputs; i < count; i++)
		zdpu_vec_for_each(binding, &t->program->outputs)
			if (binding->tensor ==
				    originals[piece->outputs.items[i - inputs].tensor->id] &&
			    expect_output(t, binding, data[i], err))
				return err->code;
	return 0;
}

static int compare_with_graph(struct trial *t, struct zdpu_pool *pool, struct zdpu_error *err)
{
	const struct zdpu_graph *graph = t->exe->graph;
	struct zdpu_node **nodes =
		zdpu_arena_alloc(&t->arena, graph->node_count, sizeof(void *), err);
	struct zdpu_tensor **originals = NULL;
	struct zdpu_graph *piece;
	size_t count = 0;
	int ret;

	if (!nodes)
		return -ENOMEM;
	zdpu_for_each_node(node, graph)
		if (node->part == (int)t->part)
			nodes[count++] = node;
	piece = zdpu_graph_extract(graph, nodes, count, &originals, err);
	ret = piece ? interpret_trial(t, piece, originals, pool, err) : err->code;
	zdpu_graph_del(piece);
	free(originals);
	return ret;
}

static bool is_huge(const struct zdpu_executable *exe, size_t part)
{
	double macs = 0, bytes = 0;

	zdpu_vec_for_each(binding, &exe->parts.items[part].program.inputs)
		bytes += (double)zdpu_tensor_bytes(binding->tensor);
	zdpu_for_each_node(node, exe->graph)
		if (node->part == (int)part) {
			macs += (double)zdpu_node_macs(node);
			bytes += (double)zdpu_tensor_bytes(node->outputs[0]);
		}
	return macs > MOST_MACS || bytes > MOST_BYTES;
}

static int check_against_graph(const struct zdpu_executable *exe, bool generated,
			       struct zdpu_pool *pool, struct zdpu_error *err)
{
	int ret = 0;

	for (size_t part = 0; part < exe->parts.count && !ret; part++) {
		struct trial t = { exe, part, generated };

		if (exe->parts.items[part].on_dpu && !(generated && is_huge(exe, part)))
			ret = run_trial(&t, pool, err) ?: compare_with_graph(&t, pool, err);
		zdpu_arena_fini(&t.arena);
	}
	return ret;
}

int zdpu_check_generated(const struct zdpu_executable *exe, struct zdpu_pool *pool,
			 struct zdpu_error *err)
{
	return check_against_graph(exe, true, pool, err);
}

static bool same_ports(const struct zdpu_binding *a, const struct zdpu_binding *b, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(a[i].tensor->name, b[i].tensor->name) != 0 ||
		    !zdpu_shape_equal(&a[i].tensor->shape, &b[i].tensor->shape))
			return false;
	return true;
}

/* Every rewrite that changes a result leaves a note, so equal notes mean equal arithmetic. */
static bool parts_correspond(const struct zdpu_executable *old, const struct zdpu_executable *new)
{
	if (old->parts.count != new->parts.count ||
	    old->graph->notes.count != new->graph->notes.count)
		return false;
	for (size_t i = 0; i < old->graph->notes.count; i++)
		if (strcmp(old->graph->notes.items[i].text, new->graph->notes.items[i].text) != 0)
			return false;
	for (size_t i = 0; i < old->parts.count; i++) {
		const struct zdpu_program *a = &old->parts.items[i].program;
		const struct zdpu_program *b = &new->parts.items[i].program;

		if (!a->code != !b->code || a->inputs.count != b->inputs.count ||
		    a->outputs.count != b->outputs.count ||
		    !same_ports(a->inputs.items, b->inputs.items, a->inputs.count) ||
		    !same_ports(a->outputs.items, b->outputs.items, a->outputs.count))
			return false;
	}
	return true;
}

static int compare_programs(const struct zdpu_executable *old, const struct zdpu_executable *new,
			    size_t part, struct zdpu_pool *pool, struct zdpu_error *err)
{
	struct trial before = { old, part }, after = { new, part };
	int ret = run_trial(&before, pool, err) ?: run_trial(&after, pool, err);

	for (size_t i = 0; !ret && i < after.program->outputs.count; i++)
		ret = expect_output(&after, &after.program->outputs.items[i],
				    bytes_at(&before, &before.program->outputs.items[i]), err);
	zdpu_arena_fini(&before.arena);
	zdpu_arena_fini(&after.arena);
	return ret;
}

int zdpu_check_recompiled(const struct zdpu_executable *old, const struct zdpu_executable *new,
			  struct zdpu_pool *pool, struct zdpu_error *err)
{
	/* With other cuts or a split sum, the graph that both come from is the common ground. */
	if (!parts_correspond(old, new))
		return check_against_graph(old, false, pool, err) ?:
			       zdpu_check_generated(new, pool, err);
	for (size_t part = 0; part < new->parts.count; part++)
		if (new->parts.items[part].on_dpu && compare_programs(old, new, part, pool, err))
			return err->code;
	return 0;
}
