// SPDX-License-Identifier: MIT
/* From an .xmodel to a graph, and for a compiled one to AMD's parts and programs as well. */
#include <string.h>

#include <zdpu/zdpu.h>

#include "formats/xmodel/foreign.h"
#include "formats/xmodel/ops.h"
#include "formats/xmodel/xmodel.h"
#include "ir/infer.h"

/* The number in a key such as "REG_3". */
static int region_of(const char *key, struct zdpu_error *err)
{
	if (strncmp(key, "REG_", 4) || key[4] < '0' || key[4] >= '0' + ZDPU_PROGRAM_REGIONS ||
	    key[5])
		return zdpu_fail(err, -EINVAL, "the DPU has no region '%s'", key);
	return key[4] - '0';
}

static int read_region_sizes(struct zdpu_program *program, struct zdpu_xattrs attrs,
			     struct zdpu_error *err)
{
	const Zdpu__Xmodel__IntMap *sizes = zdpu_xattr(attrs, "reg_id_to_size")->int_map;
	const Zdpu__Xmodel__StringMap *kinds =
		zdpu_xattr(attrs, "reg_id_to_context_type_v2")->string_map;

	for (size_t i = 0; sizes && i < sizes->n_pairs; i++) {
		int region = region_of(sizes->pairs[i]->key, err);

		if (region < 0)
			return region;
		if (sizes->pairs[i]->value < 0)
			return zdpu_fail(err, -EINVAL, "region %d has a negative size", region);
		program->regions[region].kind = ZDPU_REGION_WORKSPACE;
		program->regions[region].size = sizes->pairs[i]->value;
	}
	/* Older files lack this map, but a binding marks its region too. */
	for (size_t i = 0; kinds && i < kinds->n_pairs; i++) {
		int region = region_of(kinds->pairs[i]->key, err);

		if (region < 0)
			return region;
		if (!strcmp(kinds->pairs[i]->value, "INTERFACE"))
			program->regions[region].kind = ZDPU_REGION_INTERFACE;
	}
	return 0;
}

static int read_parameters(struct zdpu_program *program, struct zdpu_xattrs attrs,
			   struct zdpu_error *err)
{
	const Zdpu__Xmodel__BytesMap *map =
		zdpu_xattr(attrs, "reg_id_to_parameter_value")->bytes_map;

	for (size_t i = 0; map && i < map->n_pairs; i++) {
		const Zdpu__Xmodel__Bytes *bytes = map->pairs[i]->value;
		int index = region_of(map->pairs[i]->key, err);
		struct zdpu_program_region *region;

		if (index < 0)
			return index;
		region = &program->regions[index];
		if (!bytes || region->data)
			continue;
		region->kind = ZDPU_REGION_CONSTANT;
		region->data = zdpu_blob_copy(bytes->value.data, bytes->value.len, err);
		if (!region->data)
			return -ENOMEM;
	}
	return 0;
}

static int read_program(struct zdpu_executable *exe, struct zdpu_program *program,
			struct zdpu_xattrs attrs, struct zdpu_error *err)
{
	ProtobufCBinaryData code = zdpu_xattr_bytes(attrs, "mc_code");
	uint64_t fingerprint = zdpu_xattr(attrs, "dpu_fingerprint")->u64;

	if (exe->fingerprint && exe->fingerprint != fingerprint)
		return zdpu_fail(err, -ENOTSUP,
				 "it is for another target than the subgraph before");
	exe->fingerprint = fingerprint;
	program->code = zdpu_blob_copy(code.data, code.len, err);
	if (!program->code)
		return -ENOMEM;
	return read_region_sizes(program, attrs, err) ?: read_parameters(program, attrs, err);
}

static bool is_dense(const struct zdpu_xop *op, const struct zdpu_shape *shape)
{
	int64_t stride = 1;

	for (int axis = shape->rank; axis--; stride *= shape->dim[axis])
		if (shape->dim[axis] > 1 &&
		    zdpu_xattr_item(op->tensor_attrs, "stride", axis, (int)stride) != stride)
			return false;
	return true;
}

/* The address is on the side of an upload or download that faces the DPU, which is @placed. */
static int make_binding(struct zdpu_xreader *r, const struct zdpu_xop *placed,
			struct zdpu_tensor *tensor, struct zdpu_binding *binding)
{
	int region = zdpu_xattr_int(placed->tensor_attrs, "reg_id", -1);
	int offset = zdpu_xattr_int(placed->tensor_attrs, "ddr_addr", -1);

	*binding = (struct zdpu_binding){ tensor, region, offset };
	if (r->storage != ZDPU_XSTORAGE_NATIVE)
		return 0;
	if (region < 0 || region >= ZDPU_PROGRAM_REGIONS || offset < 0)
		return zdpu_fail(r->b.err, -EINVAL, "tensor '%s' has no address",
				 placed->tensor_name);
	if (!is_dense(placed, &tensor->shape))
		return zdpu_fail(r->b.err, -ENOTSUP,
				 "tensor '%s' has gaps, but inputs and outputs must be dense",
				 placed->tensor_name);
	if (r->program->regions[region].kind == ZDPU_REGION_WORKSPACE)
		r->program->regions[region].kind = ZDPU_REGION_INTERFACE;
	return 0;
}

static int read_upload(struct zdpu_xreader *r, struct zdpu_xop *op)
{
	struct zdpu_binding binding;

	r->op = op;
	op->tensor = zdpu_xreader_operand(r, "input", 0);
	if (!op->tensor || make_binding(r, op, op->tensor, &binding))
		return r->b.err->code;
	return zdpu_vec_push(&r->program->inputs, binding, r->b.err);
}

static int read_download(struct zdpu_xreader *r, struct zdpu_xop *op)
{
	struct zdpu_xop *source = zdpu_xop_operand(&r->file, op, "input", 0);
	struct zdpu_binding binding;
	struct zdpu_tensor *y;

	r->op = op;
	y = zdpu_xreader_operand(r, "input", 0);
	/* An output takes the download's name, so it must be a tensor that can spare its own. */
	if (y && (!y->producer || y->producer->part != r->b.part || source->exported))
		y = ZDPU_EMIT(&r->b, ZDPU_OP_RESHAPE, ZDPU_ATTRS(.shape = y->shape), y);
	if (!y || make_binding(r, source, y, &binding))
		return r->b.err->code;
	source->exported = true;
	op->tensor = y;
	y->name = zdpu_graph_string(r->b.graph, op->tensor_name, r->b.err);
	return y->name ? zdpu_vec_push(&r->program->outputs, binding, r->b.err) : -ENOMEM;
}

static int read_nodes(struct zdpu_xreader *r, struct zdpu_xop *op)
{
	bool upload = r->program && !strcmp(op->type, "upload");
	bool download = r->program && !strcmp(op->type, "download");

	r->b.source_count = 0;
	if (!upload && !download && !zdpu_xop_is(op, "const") && !zdpu_xop_is(op, "data") &&
	    zdpu_builder_begin_source(&r->b, op->name, op->type))
		return r->b.err->code;
	if (!op->needed)
		return 0;
	if (upload)
		return read_upload(r, op);
	return download ? read_download(r, op) : zdpu_xmodel_translate(r, op);
}

static int read_op(struct zdpu_xreader *r, struct zdpu_xop *op)
{
	return read_nodes(r, op) ? zdpu_wrap(r->b.err, "op '%s' (%s)", op->name, op->type) : 0;
}

/* Whether it only changes the scale or the layout of the model's inputs, or of its outputs. */
static bool converts_an_end(const struct zdpu_xsubgraph *subgraph)
{
	static const char *const conversions[] = { "fix2float", "float2fix", "reshape", "flatten",
						   "transpose", "fix",	     "const" };
	bool exports = false;

	for (const struct zdpu_xop *op = subgraph->first; op; op = op->next) {
		bool converts = !op->needed;

		for (size_t i = 0; i < ARRAY_SIZE(conversions); i++)
			converts |= zdpu_xop_is(op, conversions[i]);
		if (!converts)
			return false;
		exports |= op->exported;
	}
	return !exports || !subgraph->dependent;
}

static bool is_part(const struct zdpu_xsubgraph *subgraph)
{
	return subgraph->device == ZDPU_XDEVICE_DPU ||
	       (subgraph->device == ZDPU_XDEVICE_CPU && !converts_an_end(subgraph));
}

static int compare_bindings(const void *a, const void *b)
{
	return strcmp(((const struct zdpu_binding *)a)->tensor->name,
		      ((const struct zdpu_binding *)b)->tensor->name);
}

static int compare_ports(const void *a, const void *b)
{
	return strcmp(((const struct zdpu_port *)a)->name, ((const struct zdpu_port *)b)->name);
}

#define sort_vec(vec, compare) \
	((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

static void explain_cpu_nodes(struct zdpu_xreader *r)
{
	for (struct zdpu_node *node = r->b.graph->last; node && node->part == r->b.part;
	     node = node->prev)
		node->placement = zdpu_on_cpu(ZDPU_CPU_VENDOR_CUT);
}

static int read_subgraph(struct zdpu_xreader *r, struct zdpu_executable *exe,
			 const struct zdpu_xsubgraph *subgraph)
{
	struct zdpu_part part = { .on_dpu = subgraph->device == ZDPU_XDEVICE_DPU };

	r->program = NULL;
	r->b.part = is_part(subgraph) ? (int)exe->parts.count : ZDPU_NO_PART;
	if (r->b.part != ZDPU_NO_PART && zdpu_vec_push(&exe->parts, part, r->b.err))
		return -ENOMEM;
	if (part.on_dpu) {
		r->program = &exe->parts.items[r->b.part].program;
		if (r->storage != ZDPU_XSTORAGE_IN_OPS &&
		    read_program(exe, r->program, subgraph->attrs, r->b.err))
			return zdpu_wrap(r->b.err, "subgraph '%s'", subgraph->message->name);
	}
	for (struct zdpu_xop *op = subgraph->first; op; op = op->next)
		if (read_op(r, op))
			return r->b.err->code;
	if (r->program) {
		sort_vec(&r->program->inputs, compare_bindings);
		sort_vec(&r->program->outputs, compare_bindings);
	} else if (r->b.part != ZDPU_NO_PART) {
		explain_cpu_nodes(r);
	}
	return 0;
}

static int read_ports(struct zdpu_xreader *r)
{
	struct zdpu_graph *graph = r->b.graph;

	for (size_t i = 0; i < r->file.op_count; i++) {
		const struct zdpu_xop *op = &r->file.ops[i];

		if (op->needed && !op->readers && !zdpu_xop_is(op, "data") &&
		    zdpu_graph_add_output(graph, op->tensor_name, op->tensor, r->b.err))
			return r->b.err->code;
	}
	if (!graph->outputs.count)
		return zdpu_fail(r->b.err, -EINVAL, "the model has no outputs");
	sort_vec(&graph->inputs, compare_ports);
	sort_vec(&graph->outputs, compare_ports);
	/* What goes are the weights that were rearranged, and their rounding. */
	zdpu_graph_prune(graph);
	return 0;
}

/* @places has the place of each node by its id, plus one. */
static int read_layers(struct zdpu_xreader *r, const struct zdpu_xsubgraph *subgraph,
		       const int32_t *places, struct zdpu_program *program)
{
	const Zdpu__Xmodel__Ints *numbers = zdpu_xattr(subgraph->attrs, ZDPU_XMODEL_LAYERS)->ints;
	int32_t *by_number, *layers;
	size_t ops = 0;

	if (!numbers)
		return 0;
	for (const struct zdpu_xop *op = subgraph->first; op; op = op->next)
		ops++;
	by_number = zdpu_arena_alloc(&r->b.graph->arena, ops + 1, sizeof(*by_number), r->b.err);
	program->layers =
		by_number ? zdpu_blob_new(numbers->n_values * sizeof(*layers), r->b.err) : NULL;
	if (!program->layers)
		return -ENOMEM;
	for (const struct zdpu_xop *op = subgraph->first; op; op = op->next) {
		size_t number = zdpu_xattr_int(op->tensor_attrs, ZDPU_XMODEL_LAYER, 0);

		if (number && number <= ops && op->tensor && op->tensor->producer)
			by_number[number] = places[op->tensor->producer->id];
	}
	layers = program->layers->data;
	for (size_t i = 0; i < numbers->n_values; i++)
		layers[i] =
			by_number[(size_t)numbers->values[i] <= ops ? numbers->values[i] : 0] - 1;
	return 0;
}

/* Our own files say which layer each instruction works for, and that tells our code from AMD's. */
static int read_all_layers(struct zdpu_xreader *r, struct zdpu_executable *exe)
{
	int32_t *places = zdpu_calloc(r->b.graph->node_ids, sizeof(*places), r->b.err);
	struct zdpu_part *part = exe->parts.items;
	int ret = 0, place = 0;

	if (!places)
		return -ENOMEM;
	zdpu_for_each_node(node, r->b.graph)
		places[node->id] = ++place;
	for (size_t i = 0; i < r->file.subgraph_count && !ret; i++) {
		const struct zdpu_xsubgraph *subgraph = &r->file.subgraphs[i];

		if (subgraph->device == ZDPU_XDEVICE_DPU)
			ret = read_layers(r, subgraph, places, &part->program);
		if (is_part(subgraph))
			part++;
	}
	free(places);
	return ret;
}

static int read_metadata(struct zdpu_xreader *r, struct zdpu_metadata *metadata)
{
	const struct zdpu_xattrs attrs = { r->file.message->n_attrs, r->file.message->attrs };
	const char *text = zdpu_xattr_text(attrs, ZDPU_METADATA_KEY);

	return zdpu_metadata_parse(metadata, text, strlen(text), r->b.graph, r->b.err);
}

static int read_subgraphs(struct zdpu_xreader *r, struct zdpu_executable *exe)
{
	for (size_t i = 0; i < r->file.subgraph_count; i++)
		if (read_subgraph(r, exe, &r->file.subgraphs[i]))
			return r->b.err->code;
	return read_ports(r);
}

static int read_with_code(struct zdpu_xreader *r, struct zdpu_executable *exe)
{
	if (r->storage != ZDPU_XSTORAGE_NATIVE)
		return zdpu_fail(r->b.err, ZDPU_ERROR_MISMATCH,
				 "it is compiled for %s, whose instructions zdpu cannot run",
				 zdpu_xfile_target(&r->file).text);
	if (read_subgraphs(r, exe) || read_metadata(r, &exe->metadata))
		return r->b.err->code;
	return read_all_layers(r, exe) ?: zdpu_executable_verify(exe, r->b.err);
}

static int read_without_code(struct zdpu_xreader *r, struct zdpu_executable *exe)
{
	if (read_subgraphs(r, exe) || zdpu_graph_verify(exe->graph, r->b.err))
		return r->b.err->code;
	return zdpu_graph_note(
		exe->graph, r->b.err, "unchecked-recompilation",
		"The file was compiled for %s. Its graph and weights were compiled again, and the result could not be checked against the old code.",
		zdpu_xfile_target(&r->file).text);
}

typedef int read_fn(struct zdpu_xreader *r, struct zdpu_executable *exe);

static struct zdpu_executable *read_compiled(struct zdpu_blob *file, read_fn *read,
					     struct zdpu_error *err)
{
	struct zdpu_executable *exe = zdpu_executable_new(err);
	struct zdpu_xreader r = { 0 };

	if (!exe)
		return NULL;
	exe->graph = zdpu_graph_new(err);
	r.b = zdpu_builder_append(exe->graph, err);
	if (!exe->graph || zdpu_xfile_parse(&r.file, file, true, err) ||
	    zdpu_xfile_storage(&r.file, &r.storage, err) || read(&r, exe)) {
		zdpu_executable_del(exe);
		exe = NULL;
	}
	zdpu_xfile_fini(&r.file);
	return exe;
}

struct zdpu_executable *zdpu_xmodel_read(struct zdpu_blob *file, struct zdpu_error *err)
{
	return read_compiled(file, read_with_code, err);
}

struct zdpu_graph *zdpu_xmodel_recover(struct zdpu_blob *file, struct zdpu_error *err)
{
	struct zdpu_executable *exe = read_compiled(file, read_without_code, err);
	struct zdpu_graph *graph;

	if (!exe)
		return NULL;
	graph = exe->graph;
	exe->graph = NULL;
	zdpu_executable_del(exe);
	return graph;
}

static int read_quantized(struct zdpu_xreader *r, const struct zdpu_blob *file)
{
	if (zdpu_xfile_parse(&r->file, file, false, r->b.err) ||
	    zdpu_xfile_refuse_recurrent(&r->file, r->b.err))
		return r->b.err->code;
	for (size_t i = 0; i < r->file.op_count; i++)
		if (read_op(r, &r->file.ops[i]))
			return r->b.err->code;
	return read_ports(r) ?: zdpu_graph_verify(r->b.graph, r->b.err);
}

struct zdpu_graph *zdpu_xmodel_import(struct zdpu_blob *file, struct zdpu_error *err)
{
	struct zdpu_graph *graph = zdpu_graph_new(err);
	struct zdpu_xreader r = { .b = zdpu_builder_append(graph, err) };

	if (graph && read_quantized(&r, file)) {
		zdpu_graph_del(graph);
		graph = NULL;
	}
	zdpu_xfile_fini(&r.file);
	return graph;
}
