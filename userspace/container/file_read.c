// SPDX-License-Identifier: MIT
/*
 * From the bytes of a .zdpu file to an executable. Checksums catch accidents; a file that was made
 * to pass them is still checked number by number, here and by zdpu_executable_verify().
 */
#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <string.h>

#include "base/sized.h"
#include "container/file.h"
#include "container/format.h"
#include "ir/text.h"

struct file_span {
	size_t offset, size;
};

struct reader {
	struct zdpu_blob *file;
	struct zdpu_executable *exe;
	struct zdpu_error *err;

	struct file_span sections[ZDPU_SECTION_END]; /* an offset of 0 marks a missing one */
	void *slices; /* a search tree of blobs, so that what is stored once is one object */
	struct zdpu_node **nodes; /* by place */
	struct file_span rest;	  /* of the section being read */
};

bool zdpu_is_container(const struct zdpu_blob *file)
{
	size_t size = strlen(ZDPU_FILE_MAGIC);

	return file->size >= size && !memcmp(file->data, ZDPU_FILE_MAGIC, size);
}

static const char *at(const struct reader *r, size_t offset)
{
	return (const char *)r->file->data + offset;
}

static int read_header(struct reader *r, struct zdpu_file_header *header)
{
	if (r->file->size < sizeof(*header))
		return zdpu_fail(r->err, -EINVAL, "the .zdpu file is cut off within its header");
	memcpy(header, r->file->data, sizeof(*header));
	if (header->version != ZDPU_FILE_VERSION)
		return zdpu_fail(
			r->err, -ENOTSUP,
			"the .zdpu file is of version %u, and zdpu %s reads version %d; update zdpu, or compile the model again",
			header->version, ZDPU_VERSION_STRING, ZDPU_FILE_VERSION);
	if (header->size != r->file->size)
		return zdpu_fail(
			r->err, -EINVAL,
			"the .zdpu file is %s: it has %zu bytes, and its header says %" PRIu64,
			header->size > r->file->size ? "cut off" : "damaged", r->file->size,
			header->size);
	if (header->section_count > ZDPU_FILE_MAX_SECTIONS ||
	    zdpu_file_table_end(header->section_count) > r->file->size ||
	    header->checksum != zdpu_file_header_checksum(r->file->data, header->section_count))
		return zdpu_fail(r->err, -EBADMSG,
				 "the .zdpu file is damaged: its header fails its checksum");
	return 0;
}

/* @end is that of the previous section, and moves on. */
static int read_section(struct reader *r, size_t index, size_t *end)
{
	struct zdpu_file_section section;
	size_t begin = *end;

	memcpy(&section, at(r, zdpu_file_table_end(index)), sizeof(section));
	if (section.offset < begin || section.offset % ZDPU_FILE_ALIGNMENT ||
	    check_add_overflow(section.offset, section.size, end) || *end > r->file->size)
		return zdpu_fail(r->err, -EINVAL, "section %zu is out of place", index);
	if (section.checksum != zdpu_file_checksum(r->file->data, begin, *end))
		return zdpu_fail(r->err, -EBADMSG,
				 "the .zdpu file is damaged: bytes %zu to %zu fail their checksum",
				 begin, *end);

	if (section.type && section.type < ZDPU_SECTION_END) {
		if (r->sections[section.type].offset)
			return zdpu_fail(r->err, -EINVAL, "two sections are of type %u",
					 section.type);
		r->sections[section.type] = (struct file_span){ section.offset, section.size };
	} else if (!(section.flags & ZDPU_SECTION_OPTIONAL)) {
		return zdpu_fail(r->err, -ENOTSUP,
				 "a section of type %u needs a newer zdpu than %s", section.type,
				 ZDPU_VERSION_STRING);
	}
	return 0;
}

static int read_frame(struct reader *r)
{
	struct zdpu_file_header header;
	size_t end;

	if (read_header(r, &header))
		return r->err->code;
	r->exe->fingerprint = header.fingerprint;
	end = zdpu_file_table_end(header.section_count);
	for (size_t i = 0; i < header.section_count; i++)
		if (read_section(r, i, &end))
			return r->err->code;
	if (end != r->file->size)
		return zdpu_fail(r->err, -EINVAL, "%zu bytes follow the last section",
				 r->file->size - end);
	return 0;
}

static int compare_slices(const void *left, const void *right)
{
	const struct zdpu_blob *a = left, *b = right;

	if (a->data != b->data)
		return a->data < b->data ? -1 : 1;
	return (a->size > b->size) - (a->size < b->size);
}

/* A new reference to the one blob for these bytes of @parent. */
static struct zdpu_blob *shared_slice(struct reader *r, struct zdpu_blob *parent, size_t offset,
				      size_t size)
{
	struct zdpu_blob *slice = zdpu_blob_slice(parent, offset, size, r->err), **found;

	if (!slice)
		return NULL;
	found = tsearch(slice, &r->slices, compare_slices);
	if (!found || *found != slice)
		zdpu_blob_put(slice);
	if (!found) {
		zdpu_no_memory(r->err);
		return NULL;
	}
	return zdpu_blob_get(*found);
}

static struct zdpu_blob *load_data(void *context, uint64_t offset, size_t size,
				   struct zdpu_error *err)
{
	struct reader *r = context;
	const struct file_span *data = &r->sections[ZDPU_SECTION_DATA];

	if (offset > data->size || size > data->size - offset) {
		zdpu_error_set(err, -EINVAL,
			       "%zu bytes at %" PRIu64 " lie outside the data section", size,
			       offset);
		return NULL;
	}
	return shared_slice(r, r->file, data->offset + offset, size);
}

static int read_graph(struct reader *r, enum zdpu_section_type type, struct zdpu_graph **graph)
{
	const struct file_span *text = &r->sections[type];

	*graph = zdpu_graph_parse(at(r, text->offset), text->size, load_data, r, r->err);
	return *graph ? 0 :
			zdpu_wrap(r->err, "the %s graph",
				  type == ZDPU_SECTION_SOURCE ? "source" : "placed");
}

static const void *take(struct reader *r, size_t size)
{
	if (size > r->rest.size) {
		zdpu_error_set(r->err, -EINVAL, "the section ends too early");
		return NULL;
	}
	r->rest.offset += size;
	r->rest.size -= size;
	return at(r, r->rest.offset - size);
}

/* The next number, which must be below @limit. */
static int take_number(struct reader *r, const char *what, size_t limit, size_t *number)
{
	const void *bytes = take(r, sizeof(uint64_t));
	uint64_t value;

	*number = 0;
	if (!bytes)
		return -EINVAL;
	memcpy(&value, bytes, sizeof(value));
	if (value >= limit)
		return zdpu_fail(r->err, -EINVAL, "%s is %" PRIu64 ", but must be below %zu", what,
				 value, limit);
	*number = value;
	return 0;
}

static int take_size(struct reader *r, size_t *size)
{
	return take_number(r, "an offset or size", SIZE_MAX, size);
}

static int take_blob(struct reader *r, struct zdpu_blob **blob)
{
	size_t offset, size;

	if (take_size(r, &offset) || take_size(r, &size))
		return r->err->code;
	*blob = load_data(r, offset, size, r->err);
	return *blob ? 0 : r->err->code;
}

static int take_region(struct reader *r, struct zdpu_program_region *region)
{
	size_t kind;

	if (take_number(r, "a region's kind", ZDPU_REGION_INTERFACE + 1, &kind) ||
	    take_size(r, &region->size))
		return r->err->code;
	region->kind = kind;
	return kind == ZDPU_REGION_CONSTANT ? take_blob(r, &region->data) : 0;
}

static int take_binding(struct reader *r, struct zdpu_program *program, bool output)
{
	size_t place, operand, region;
	struct zdpu_binding binding;
	const struct zdpu_node *node;

	if (take_number(r, "a node", r->exe->graph->node_count, &place))
		return r->err->code;
	node = r->nodes[place];
	if (take_number(r, "an operand", output ? node->output_count : node->input_count,
			&operand) ||
	    take_number(r, "a region", ZDPU_PROGRAM_REGIONS, &region) ||
	    take_size(r, &binding.offset))
		return r->err->code;
	binding.tensor = output ? node->outputs[operand] : node->inputs[operand];
	binding.region = (int)region;
	return output ? zdpu_vec_push(&program->outputs, binding, r->err) :
			zdpu_vec_push(&program->inputs, binding, r->err);
}

static int take_input(struct reader *r, struct zdpu_program *program)
{
	return take_binding(r, program, false);
}

static int take_output(struct reader *r, struct zdpu_program *program)
{
	return take_binding(r, program, true);
}

static int take_verbatim(struct reader *r, struct zdpu_program *program)
{
	struct zdpu_verbatim constant;
	size_t region, size;

	if (take_number(r, "a region", ZDPU_PROGRAM_REGIONS, &region) ||
	    take_size(r, &constant.offset) || take_size(r, &size) ||
	    zdpu_vec_reserve(&program->verbatim, 1, r->err))
		return r->err->code;
	if (!program->regions[region].data)
		return zdpu_fail(r->err, -EINVAL, "region %zu holds no constants", region);
	constant.region = (int)region;
	constant.data = shared_slice(r, program->regions[region].data, constant.offset, size);
	if (!constant.data)
		return r->err->code;
	program->verbatim.items[program->verbatim.count++] = constant;
	return 0;
}

static int take_list(struct reader *r, struct zdpu_program *program,
		     int (*take_item)(struct reader *r, struct zdpu_program *program))
{
	size_t count;
	int ret = take_size(r, &count);

	while (!ret && count--)
		ret = take_item(r, program);
	return ret;
}

static int take_part(struct reader *r, struct zdpu_part *part)
{
	struct zdpu_program *program = &part->program;
	size_t on_dpu;

	if (take_number(r, "its device", 2, &on_dpu))
		return r->err->code;
	part->on_dpu = on_dpu;
	if (!on_dpu)
		return 0;
	if (take_blob(r, &program->code) || take_blob(r, &program->layers))
		return r->err->code;
	if (!program->layers->size) {
		zdpu_blob_put(program->layers);
		program->layers = NULL;
	}
	for (int i = 0; i < ZDPU_PROGRAM_REGIONS; i++)
		if (take_region(r, &program->regions[i]))
			return r->err->code;
	if (take_list(r, program, take_input) || take_list(r, program, take_output))
		return r->err->code;
	return take_list(r, program, take_verbatim);
}

static int read_parts(struct reader *r)
{
	struct zdpu_executable *exe = r->exe;
	size_t place = 0, count;

	r->nodes = zdpu_calloc(exe->graph->node_count, sizeof(*r->nodes), r->err);
	if (!r->nodes)
		return -ENOMEM;
	zdpu_for_each_node(node, exe->graph)
		r->nodes[place++] = node;

	r->rest = r->sections[ZDPU_SECTION_PARTS];
	if (take_number(r, "the number of parts", exe->graph->node_count + 1, &count))
		return r->err->code;
	for (size_t i = 0; i < count; i++)
		if (zdpu_vec_push(&exe->parts, (struct zdpu_part){ 0 }, r->err) ||
		    take_part(r, &exe->parts.items[i]))
			return zdpu_wrap(r->err, "part %zu", i);
	return 0;
}

static int take_preprocess(struct reader *r, struct zdpu_preprocess *preprocess)
{
	const uint32_t *size = take(r, sizeof(*size));

	if (!size)
		return -EINVAL;
	if (!*size)
		return 0;
	if (!take(r, *size - sizeof(*size)) ||
	    zdpu_sized_copy(preprocess, sizeof(*preprocess), size, "zdpu_preprocess", r->err))
		return r->err->code;
	if ((unsigned int)preprocess->layout > ZDPU_LAYOUT_NCHW ||
	    (unsigned int)preprocess->resize > ZDPU_RESIZE_LETTERBOX_CORNER)
		return zdpu_fail(r->err, -ENOTSUP, "its layout or resizing is unknown");
	return 0;
}

static int read_metadata(struct reader *r)
{
	const struct file_span *text = &r->sections[ZDPU_SECTION_METADATA];
	struct zdpu_metadata *metadata = &r->exe->metadata;

	r->rest = r->sections[ZDPU_SECTION_PREPROCESS];
	for (size_t i = 0;
	     r->sections[ZDPU_SECTION_PREPROCESS].size && i < r->exe->graph->inputs.count; i++)
		if (zdpu_metadata_set_preprocess(metadata, i, NULL, r->err) ||
		    take_preprocess(r, &metadata->preprocess.items[i]))
			return zdpu_wrap(r->err, "the preprocessing of input %zu", i);
	return zdpu_metadata_parse(metadata, at(r, text->offset), text->size, NULL, r->err);
}

static int read_container(struct reader *r)
{
	if (read_frame(r) || read_graph(r, ZDPU_SECTION_GRAPH, &r->exe->graph))
		return r->err->code;
	if (r->sections[ZDPU_SECTION_SOURCE].size &&
	    read_graph(r, ZDPU_SECTION_SOURCE, &r->exe->source))
		return r->err->code;
	if (read_parts(r) || read_metadata(r))
		return r->err->code;
	return zdpu_executable_verify(r->exe, r->err);
}

static void put_slice(void *slice)
{
	zdpu_blob_put(slice);
}

struct zdpu_executable *zdpu_container_read(struct zdpu_blob *file, struct zdpu_error *err)
{
	struct reader r = { .file = file, .err = err };

	r.exe = zdpu_executable_new(err);
	if (r.exe && read_container(&r)) {
		zdpu_executable_del(r.exe);
		r.exe = NULL;
	}
	tdestroy(r.slices, put_slice);
	free(r.nodes);
	return r.exe;
}
