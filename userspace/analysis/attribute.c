// SPDX-License-Identifier: MIT
/*
 * Which layer each instruction of an .xmodel works for. The file does not say, but it says where
 * each layer's constants lie. So an operation belongs to the layer whose bias or weights it reads,
 * or else to a layer of its kind that uses what it reads. A load belongs to the operation that
 * reads what it brought, and a save to the one that wrote what it takes.
 */
#include <string.h>

#include "analysis/profile.h"
#include "isa/access.h"
#include "isa/encode.h"
#include "isa/target.h"

#define NONE (-1)
/* Where data comes from is the place of a layer, or this for an input of the part. */
#define INPUT(index) (NONE - 1 - (index))
/* Who wrote DDR is remembered for blocks of this many bytes. */
#define GRAIN 64
/* How many views may stand between a layer and a user of its result. */
#define MAX_VIEWS 3
/* How far from the layer at work to look for the next, if nothing leads to it. */
#define HORIZON 32

struct parameter {
	const char *start, *end;
	int layer;
};

struct tracer {
	const struct zdpu_program *program;
	struct zdpu_target target;
	struct zdpu_arena arena;
	const struct zdpu_node **nodes; /* by place */
	int *places;			/* by the id of a node */
	int first, end;			/* the places of the part */
	ZDPU_VEC(struct parameter) parameters;

	int32_t *layers;	       /* by instruction */
	int32_t *makers;	       /* by instruction: the layer that computed what it wrote */
	int32_t *writers;	       /* by bank line: the last instruction to write it */
	int32_t *savers[ZDPU_REGIONS]; /* by grain: the layer that computed it */

	int index;	/* of the instruction being traced */
	int owner;	/* the layer of the constants that it reads */
	int sources[2]; /* the earliest and the latest layer that computed the rest */
	int latest;	/* the layer of the last operation */
};

int zdpu_layer_at(const struct zdpu_blob *layers, size_t index)
{
	int32_t layer = NONE;

	if (index < layers->size / sizeof(layer))
		memcpy(&layer, (const char *)layers->data + index * sizeof(layer), sizeof(layer));
	return layer;
}

static int compare_parameters(const void *left, const void *right)
{
	const struct parameter *a = left, *b = right;

	return (a->start >= b->end) - (b->start >= a->end);
}

static int list_parameters(struct tracer *t, struct zdpu_error *err)
{
	for (int place = t->first; place < t->end; place++) {
		for (int i = 0; i < t->nodes[place]->input_count; i++) {
			const struct zdpu_blob *data = t->nodes[place]->inputs[i]->data;
			struct parameter parameter = { .layer = place };

			if (!data || !data->size)
				continue;
			parameter.start = data->data;
			parameter.end = parameter.start + data->size;
			if (zdpu_vec_push(&t->parameters, parameter, err))
				return -ENOMEM;
		}
	}
	if (t->parameters.count)
		qsort(t->parameters.items, t->parameters.count, sizeof(struct parameter),
		      compare_parameters);
	return 0;
}

/* The graph's constants are slices of the region, unless the reader had to rearrange them. */
static int parameter_layer(const struct tracer *t, const struct zdpu_access *access)
{
	const struct zdpu_blob *region = t->program->regions[access->id].data;
	const struct parameter *found;
	struct parameter key;

	if (!region || !t->parameters.count || (size_t)access->start >= region->size)
		return NONE;
	key.start = (const char *)region->data + access->start;
	key.end = key.start + 1;
	found = bsearch(&key, t->parameters.items, t->parameters.count, sizeof(key),
			compare_parameters);
	return found ? found->layer : NONE;
}

#define for_each_writer(writer, t, access)                                             \
	for (int run = 0; run < (access)->count; run++)                                \
		for (int32_t *writer = (t)->writers + (access)->id * ZDPU_BANK_LINES + \
				       (access)->start + run * (access)->stride,       \
			     *writer##_end = writer + (access)->size;                  \
		     writer < writer##_end; writer++)

/* NULL outside the region, or in one that is never written. */
static int32_t *saver_at(const struct tracer *t, int region, int64_t offset)
{
	if (!t->savers[region] || (size_t)offset >= t->program->regions[region].size)
		return NULL;
	return &t->savers[region][offset / GRAIN];
}

static void add_source(struct tracer *t, int layer)
{
	if (layer == NONE)
		return;
	if (t->sources[0] == NONE || layer < t->sources[0])
		t->sources[0] = layer;
	if (t->sources[1] == NONE || layer > t->sources[1])
		t->sources[1] = layer;
}

static void look_at_reads(void *context, const struct zdpu_access *access)
{
	struct tracer *t = context;

	if (access->write)
		return;
	if (access->ddr) {
		const int32_t *saver =
			saver_at(t, access->id, (access->start + zdpu_access_end(access)) / 2);

		t->owner = parameter_layer(t, access);
		add_source(t, saver ? *saver : NONE);
		return;
	}
	/* Weight banks beyond the last filter still hold an earlier layer's. */
	if (access->id > t->target.weight_bank && access->id < t->target.depthwise_bank)
		return;
	for_each_writer(writer, t, access) {
		if (*writer == NONE)
			continue;
		if (access->id >= t->target.weight_bank)
			t->owner = (int)zdpu_max(t->owner, t->layers[*writer]);
		add_source(t, t->makers[*writer]);
	}
}

static void mark_ddr(struct tracer *t, int region, int64_t start, int64_t end, int source)
{
	for (int64_t at = start; at < end && saver_at(t, region, at); at += GRAIN)
		*saver_at(t, region, at) = source;
}

static void claim(void *context, const struct zdpu_access *access)
{
	struct tracer *t = context;

	if (access->ddr) {
		if (access->write)
			mark_ddr(t, access->id, access->start, zdpu_access_end(access),
				 t->makers[t->index]);
		return;
	}
	for_each_writer(writer, t, access) {
		if (access->write)
			*writer = t->index;
		else if (*writer != NONE && t->layers[*writer] == NONE)
			t->layers[*writer] = t->layers[t->index];
	}
}

static bool alu_computes(const struct zdpu_aluinit_insn *init, const struct zdpu_node *node)
{
	switch (init->exec_mode) {
	case ZDPU_ALU_AVG_POOL:
		return node->op == ZDPU_OP_AVG_POOL || node->op == ZDPU_OP_REDUCE_MEAN;
	case ZDPU_ALU_MAX_POOL:
		return node->op == ZDPU_OP_REDUCE_MAX ||
		       (node->op == ZDPU_OP_MAX_POOL &&
			node->attrs.window.kernel[1] == init->kernel_w);
	case ZDPU_ALU_HARD_SIGMOID:
		return node->op == ZDPU_OP_HARD_SIGMOID || node->op == ZDPU_OP_HARD_SWISH;
	case ZDPU_ALU_LEAKY_RELU:
		return node->op == ZDPU_OP_LEAKY_RELU;
	default:
		return node->op == ZDPU_OP_MUL || node->op == ZDPU_OP_CONV ||
		       node->op == ZDPU_OP_RESIZE;
	}
}

static bool computes(const struct zdpu_reader *reader, const struct zdpu_node *node)
{
	const struct zdpu_insn *insn = &reader->insn;

	if (insn->opcode == ZDPU_INSN_CONV)
		return zdpu_op_is(node->op, ZDPU_OPF_WEIGHTED);
	if (insn->opcode == ZDPU_INSN_ALU)
		return alu_computes(&reader->state.aluinit, node);
	if (insn->elew.elew_type)
		return node->op == ZDPU_OP_MUL || node->op == ZDPU_OP_HARD_SWISH;
	if (insn->elew.num > 1)
		return node->op == ZDPU_OP_ADD;
	return zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT | ZDPU_OPF_UNARY) ||
	       node->op == ZDPU_OP_RESIZE || node->op == ZDPU_OP_CONVERT;
}

static const struct zdpu_tensor *tensor_of(const struct tracer *t, int source)
{
	return source < NONE ? t->program->inputs.items[INPUT(source)].tensor :
			       t->nodes[source]->outputs[0];
}

/* How well a node's operands agree with what the instruction reads. */
static int agreement(const struct tracer *t, const struct zdpu_node *node)
{
	const struct zdpu_tensor *earliest = tensor_of(t, t->sources[0]);
	const struct zdpu_tensor *first = node->inputs[0],
				 *last = node->inputs[node->input_count - 1];

	return (first == earliest || last == earliest) +
	       ((first == last || first->data || last->data) == (t->sources[0] == t->sources[1]));
}

/* Of the users of @x that the instruction could be computing, the one that fits best; or NONE. */
static int find_user(const struct tracer *t, const struct zdpu_reader *reader,
		     const struct zdpu_tensor *x, int views)
{
	int best = NONE, best_fit = 0;

	zdpu_for_each_use(use, x) {
		const struct zdpu_node *node = use->node;
		int place = t->places[node->id], fit = 1;

		if (place < t->first || place >= t->end)
			continue;
		if (computes(reader, node))
			fit = 2 + agreement(t, node);
		else if (views && zdpu_op_is(node->op, ZDPU_OPF_MOVEMENT))
			place = find_user(t, reader, node->outputs[0], views - 1);
		else
			continue;
		if (place != NONE && (fit > best_fit || (fit == best_fit && place < best))) {
			best = place;
			best_fit = fit;
		}
	}
	return best;
}

static int find_operation(const struct tracer *t, const struct zdpu_reader *reader)
{
	int place = t->owner;

	if (place == NONE && t->sources[1] != NONE)
		place = find_user(t, reader, tensor_of(t, t->sources[1]), MAX_VIEWS);
	/* The pieces of a concatenation share their grains, so the trail can be lost. */
	for (int i = 0; place == NONE && i < 2 * HORIZON; i++) {
		int near = t->latest + (i % 2 ? (i + 1) / 2 : -i / 2);

		if (near >= t->first && near < t->end && computes(reader, t->nodes[near]))
			place = near;
	}
	return place == NONE ? t->latest : place;
}

static int trace(struct tracer *t, struct zdpu_error *err)
{
	struct zdpu_reader reader;
	int ret;

	zdpu_reader_init(&reader, &t->target, t->program->code->data, t->program->code->size);
	while ((ret = zdpu_reader_next(&reader, err)) > 0) {
		const struct zdpu_insn *insn = &reader.insn;
		int opcode = insn->opcode, index = (int)reader.index;

		t->index = index;
		t->owner = t->sources[0] = t->sources[1] = NONE;
		zdpu_insn_accesses(&t->target, &reader.state, insn, look_at_reads, t);
		if (opcode == ZDPU_INSN_CONV || opcode == ZDPU_INSN_ALU ||
		    opcode == ZDPU_INSN_ELEW) {
			t->latest = find_operation(t, &reader);
			t->layers[index] = t->makers[index] = t->latest;
		} else {
			t->makers[index] = t->sources[1];
			t->layers[index] = opcode == ZDPU_INSN_SAVE ?
						   (int)zdpu_max(t->sources[1], NONE) :
						   t->owner;
		}
		zdpu_insn_accesses(&t->target, &reader.state, insn, claim, t);
	}
	return ret;
}

/* An INIT goes with the next operation of its engine. */
static void label_inits(const struct zdpu_insn *insns, size_t count, int32_t *layers)
{
	int32_t next[ZDPU_ENGINES] = { NONE, NONE, NONE, NONE };

	while (count--) {
		enum zdpu_engine engine = zdpu_opcode_engine(insns[count].opcode);

		if (layers[count] == NONE)
			layers[count] = next[engine];
		next[engine] = layers[count];
	}
}

static int32_t *new_table(struct tracer *t, size_t count, struct zdpu_error *err)
{
	int32_t *table = zdpu_arena_alloc(&t->arena, count, sizeof(*table), err);

	return table ? memset(table, NONE, count * sizeof(*table)) : NULL;
}

static int infer_layers(struct tracer *t, const struct zdpu_executable *exe, size_t part,
			size_t instructions, struct zdpu_error *err)
{
	int place = 0;

	if (zdpu_target_init(&t->target, exe->fingerprint, err))
		return err->code;
	t->nodes = zdpu_arena_alloc(&t->arena, exe->graph->node_count, sizeof(void *), err);
	t->places = new_table(t, exe->graph->node_ids, err);
	t->makers = new_table(t, instructions, err);
	t->writers = new_table(t, (size_t)t->target.banks * ZDPU_BANK_LINES, err);
	if (!t->nodes || !t->places || !t->makers || !t->writers)
		return -ENOMEM;
	for (int i = 0; i < ZDPU_REGIONS; i++) {
		const struct zdpu_program_region *region = &t->program->regions[i];

		if (region->kind == ZDPU_REGION_UNUSED || region->kind == ZDPU_REGION_CONSTANT)
			continue;
		t->savers[i] = new_table(t, region->size / GRAIN + 1, err);
		if (!t->savers[i])
			return -ENOMEM;
	}
	zdpu_for_each_node(node, exe->graph) {
		if (node->part == (int)part) {
			t->first = t->end ? t->first : place;
			t->end = place + 1;
		}
		t->places[node->id] = place;
		t->nodes[place++] = node;
	}
	for (size_t i = 0; i < t->program->inputs.count; i++) {
		const struct zdpu_binding *in = &t->program->inputs.items[i];

		mark_ddr(t, in->region, (int64_t)in->offset,
			 (int64_t)(in->offset + zdpu_tensor_bytes(in->tensor)), INPUT((int)i));
	}
	t->latest = t->first;
	return list_parameters(t, err) ?: trace(t, err);
}

struct zdpu_blob *zdpu_instruction_layers(const struct zdpu_executable *exe, size_t part,
					  struct zdpu_error *err)
{
	struct tracer t = { .program = &exe->parts.items[part].program };
	struct zdpu_blob *layers = NULL;
	struct zdpu_insn *insns;
	size_t count;

	if (t.program->layers)
		return zdpu_blob_get(t.program->layers);
	insns = zdpu_decode(t.program->code->data, t.program->code->size, &count, err);
	if (insns)
		layers = zdpu_blob_new(count * sizeof(*t.layers), err);
	if (layers) {
		t.layers = layers->data;
		if (infer_layers(&t, exe, part, count, err)) {
			zdpu_blob_put(layers);
			layers = NULL;
		} else {
			label_inits(insns, count, t.layers);
		}
	}
	zdpu_vec_fini(&t.parameters);
	zdpu_arena_fini(&t.arena);
	free(insns);
	return layers;
}
