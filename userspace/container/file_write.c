// SPDX-License-Identifier: MIT
/* From an executable to the bytes of a .zdpu file. */
#include <search.h>
#include <string.h>

#include "container/file.h"
#include "container/format.h"
#include "ir/text.h"

/* Bytes that the data section holds. */
struct stored {
	const void *data;
	size_t size;
	uint64_t offset;
};

struct writer {
	const struct zdpu_executable *exe;
	struct zdpu_buffer *file;
	struct zdpu_error *err;

	size_t data_start;
	void *stored; /* a search tree, ordered by contents */
	struct zdpu_arena arena;
	size_t *places; /* of the nodes in the graph's list, by id */

	struct zdpu_buffer contents[ZDPU_SECTION_END]; /* but for the data, which is in @file */
	struct zdpu_file_section table[ZDPU_SECTION_END];
	size_t section_count;
};

static void align_file(struct zdpu_buffer *file)
{
	zdpu_buffer_append(file, NULL, -file->size % ZDPU_FILE_ALIGNMENT);
}

static int compare_stored(const void *left, const void *right)
{
	const struct stored *a = left, *b = right;

	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return a->data == b->data || !a->size ? 0 : memcmp(a->data, b->data, a->size);
}

/* Records that these bytes are at @offset, unless equal ones are known, and gives the record. */
static const struct stored *remember(struct writer *w, const void *data, size_t size,
				     uint64_t offset)
{
	struct stored *entry = zdpu_arena_alloc(&w->arena, 1, sizeof(*entry), w->err), **found;

	if (!entry)
		return NULL;
	*entry = (struct stored){ data, size, offset };
	found = tsearch(entry, &w->stored, compare_stored);
	if (!found) {
		zdpu_no_memory(w->err);
		return NULL;
	}
	return *found;
}

static int store(struct writer *w, const void *data, size_t size, uint64_t *offset)
{
	const struct stored *entry;
	size_t end;

	align_file(w->file);
	end = w->file->size - w->data_start;
	entry = remember(w, data, size, size ? end : 0);
	if (!entry)
		return -ENOMEM;
	if (entry->offset == end)
		zdpu_buffer_append(w->file, data, size);
	*offset = entry->offset;
	return zdpu_buffer_status(w->file, w->err);
}

static int store_constant(void *context, const struct zdpu_tensor *constant, uint64_t *reference,
			  struct zdpu_error *err)
{
	return store(context, constant->data->data, zdpu_tensor_bytes(constant), reference);
}

static void put_number(struct writer *w, uint64_t number)
{
	zdpu_buffer_append(&w->contents[ZDPU_SECTION_PARTS], &number, sizeof(number));
}

static int put_blob(struct writer *w, const struct zdpu_blob *blob, uint64_t *offset)
{
	*offset = 0;
	if (blob && store(w, blob->data, blob->size, offset))
		return w->err->code;
	put_number(w, *offset);
	put_number(w, blob ? blob->size : 0);
	return 0;
}

/* A tensor is known by a node of the part that reads or makes it, and the operand's number. */
static void put_binding(struct writer *w, const struct zdpu_binding *binding, int part)
{
	const struct zdpu_node *node = binding->tensor->producer;
	int operand = 0;

	if (node && node->part == part) {
		while (node->outputs[operand] != binding->tensor)
			operand++;
	} else {
		const struct zdpu_use *first = NULL;

		zdpu_for_each_use(use, binding->tensor)
			if (use->node->part == part &&
			    (!first || w->places[use->node->id] < w->places[first->node->id] ||
			     (use->node == first->node && use->index < first->index)))
				first = use;
		if (!first)
			return;
		node = first->node;
		operand = first->index;
	}
	put_number(w, w->places[node->id]);
	put_number(w, operand);
	put_number(w, binding->region);
	put_number(w, binding->offset);
}

static int put_program(struct writer *w, const struct zdpu_program *program, int part)
{
	uint64_t offsets[ZDPU_PROGRAM_REGIONS], unused;

	if (put_blob(w, program->code, &unused) || put_blob(w, program->layers, &unused))
		return w->err->code;
	for (int i = 0; i < ZDPU_PROGRAM_REGIONS; i++) {
		put_number(w, program->regions[i].kind);
		put_number(w, program->regions[i].size);
		if (program->regions[i].data && put_blob(w, program->regions[i].data, &offsets[i]))
			return w->err->code;
	}
	put_number(w, program->inputs.count);
	zdpu_vec_for_each(binding, &program->inputs)
		put_binding(w, binding, part);
	put_number(w, program->outputs.count);
	zdpu_vec_for_each(binding, &program->outputs)
		put_binding(w, binding, part);

	put_number(w, program->verbatim.count);
	zdpu_vec_for_each(constant, &program->verbatim) {
		const char *region = program->regions[constant->region].data->data;

		put_number(w, constant->region);
		put_number(w, constant->offset);
		put_number(w, constant->data->size);
		if (!remember(w, region + constant->offset, constant->data->size,
			      offsets[constant->region] + constant->offset))
			return -ENOMEM;
	}
	return 0;
}

static int put_parts(struct writer *w)
{
	const struct zdpu_executable *exe = w->exe;
	size_t place = 0;

	w->places = zdpu_arena_alloc(&w->arena, exe->graph->node_ids, sizeof(*w->places), w->err);
	if (!w->places)
		return -ENOMEM;
	zdpu_for_each_node(node, exe->graph)
		w->places[node->id] = place++;

	put_number(w, exe->parts.count);
	for (size_t i = 0; i < exe->parts.count; i++) {
		put_number(w, exe->parts.items[i].on_dpu);
		if (exe->parts.items[i].on_dpu &&
		    put_program(w, &exe->parts.items[i].program, (int)i))
			return w->err->code;
	}
	return 0;
}

static int put_metadata(struct writer *w)
{
	const struct zdpu_metadata *metadata = &w->exe->metadata;

	for (size_t i = 0; i < w->exe->graph->inputs.count; i++) {
		const struct zdpu_preprocess *preprocess = zdpu_metadata_preprocess(metadata, i);

		zdpu_buffer_append(&w->contents[ZDPU_SECTION_PREPROCESS], preprocess,
				   preprocess ? sizeof(*preprocess) : sizeof(preprocess->size));
	}
	return zdpu_metadata_print(&w->contents[ZDPU_SECTION_METADATA], metadata, NULL, w->err);
}

static int put_graph(struct writer *w, enum zdpu_section_type type, const struct zdpu_graph *graph)
{
	return graph ? zdpu_graph_print(&w->contents[type], graph, store_constant, w, w->err) : 0;
}

/* Enters the bytes from @offset to the end of the file in the table. */
static int end_section(struct writer *w, enum zdpu_section_type type, size_t offset)
{
	struct zdpu_file_section *section = &w->table[type - 1];
	size_t begin = type > 1 ? section[-1].offset + section[-1].size :
				  zdpu_file_table_end(w->section_count);

	if (zdpu_buffer_status(&w->contents[type], w->err) || zdpu_buffer_status(w->file, w->err))
		return -ENOMEM;
	*section = (struct zdpu_file_section){
		.type = type,
		.flags = type == ZDPU_SECTION_METADATA ? ZDPU_SECTION_OPTIONAL : 0,
		.checksum = zdpu_file_checksum(w->file->data, begin, w->file->size),
		.offset = offset,
		.size = w->file->size - offset,
	};
	return 0;
}

static void put_header(struct writer *w)
{
	struct zdpu_file_header *header = (void *)w->file->data;

	memcpy(header->magic, ZDPU_FILE_MAGIC, sizeof(header->magic));
	header->version = ZDPU_FILE_VERSION;
	header->size = w->file->size;
	header->fingerprint = w->exe->fingerprint;
	header->section_count = w->section_count;
	memcpy(header + 1, w->table, w->section_count * sizeof(w->table[0]));
	header->checksum = zdpu_file_header_checksum(header, w->section_count);
}

static int write_file(struct writer *w)
{
	w->section_count = ZDPU_SECTION_END - 1;
	zdpu_buffer_append(w->file, NULL, zdpu_file_table_end(w->section_count));
	align_file(w->file);
	w->data_start = w->file->size;

	/* The programs go first, so that the graphs find their constants in the regions. */
	if (put_parts(w) || put_graph(w, ZDPU_SECTION_GRAPH, w->exe->graph) ||
	    put_graph(w, ZDPU_SECTION_SOURCE, w->exe->source) ||
	    end_section(w, ZDPU_SECTION_DATA, w->data_start) || put_metadata(w))
		return w->err->code;

	for (int type = ZDPU_SECTION_DATA + 1; type < ZDPU_SECTION_END; type++) {
		align_file(w->file);
		zdpu_buffer_append(w->file, w->contents[type].data, w->contents[type].size);
		if (end_section(w, type, w->file->size - w->contents[type].size))
			return w->err->code;
	}
	put_header(w);
	return 0;
}

static void leave_to_arena(void *entry)
{
}

int zdpu_executable_write(const struct zdpu_executable *exe, struct zdpu_buffer *file,
			  struct zdpu_error *err)
{
	struct writer w = { .exe = exe, .file = file, .err = err };
	int ret = zdpu_executable_verify(exe, err) ?: write_file(&w);

	for (int type = 0; type < ZDPU_SECTION_END; type++)
		zdpu_buffer_fini(&w.contents[type]);
	tdestroy(w.stored, leave_to_arena);
	zdpu_arena_fini(&w.arena);
	return ret;
}
