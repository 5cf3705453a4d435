// SPDX-License-Identifier: MIT
/* From an executable to the subgraphs of an .xmodel. */
#include <stdio.h>
#include <string.h>

#include "formats/xmodel/ops.h"
#include "formats/xmodel/writer.h"
#include "formats/xmodel/xmodel.h"
#include "ir/custom.h"
#include "isa/target.h"

#define VENDOR_REGIONS 4

static int check_tensor(const struct zdpu_tensor *tensor, struct zdpu_error *err)
{
	int32_t type, bits;

	if (!zdpu_xtype_of(tensor->dtype, &type, &bits))
		return zdpu_fail(err, -ENOTSUP, "the format has no type %s",
				 zdpu_dtype_name(tensor->dtype));
	if (!zdpu_tensor_elements(tensor) || (!tensor->shape.rank && !tensor->data))
		return zdpu_fail(err, -ENOTSUP, "the format has no empty or scalar tensors");
	return 0;
}

static int write_node(struct zdpu_xwriter *w, const struct zdpu_graph *graph,
		      const struct zdpu_node *node)
{
	const struct zdpu_xop *original = zdpu_xwriter_original(w, graph, node);
	struct zdpu_error *err = w->draft.err;

	if (original)
		return zdpu_xwriter_copy(w, graph, node, original);
	if (node->output_count != 1)
		return zdpu_fail(err, -ENOTSUP, "this %s has %d results, and AMD's ops have one",
				 zdpu_op_info(node->op)->name, node->output_count);
	for (int i = 0; i < zdpu_operand_count(node); i++)
		if (check_tensor(node->inputs[i], err))
			return -ENOTSUP;
	return check_tensor(node->outputs[0], err) ?: zdpu_xwriter_node(w, node);
}

static struct zdpu_xdraft_op *pass_on(struct zdpu_xwriter *w, const char *type,
				      struct zdpu_xdraft_op *x)
{
	struct zdpu_xdraft_op *op = zdpu_xdraft_op(&w->draft, type, "", x->result, x->position);

	zdpu_xdraft_role(op, "input", 1, &x);
	return op;
}

static void set_runners(struct zdpu_xdraft_attrs *attrs, const char *run, const char *simulate)
{
	const char *const pairs[] = { "run", run, "sim", simulate, "ref", "libvart-cpu-runner.so" };

	zdpu_xdraft_text_map(attrs, "runner", ARRAY_SIZE(pairs) / 2, pairs);
}

static void begin_cpu_subgraph(struct zdpu_xwriter *w)
{
	w->program = NULL;
	w->on_cpu = true;
	set_runners(zdpu_xdraft_begin_subgraph(&w->draft, "CPU"), "libvart-cpu-runner.so",
		    "libvart-cpu-runner.so");
}

static int check_program(const struct zdpu_program *program, struct zdpu_error *err)
{
	for (int i = VENDOR_REGIONS; i < ZDPU_PROGRAM_REGIONS; i++)
		if (program->regions[i].size)
			return zdpu_fail(
				err, -ENOTSUP,
				"its program uses region %d, and AMD's runtime is known to take only 0 to %d",
				i, VENDOR_REGIONS - 1);
	return 0;
}

/* AMD's runner takes the first dimension of a port for the batch, and replaces it by 1. */
static struct zdpu_shape port_shape(const struct zdpu_shape *shape)
{
	int merged = shape->rank == ZDPU_MAX_RANK;
	struct zdpu_shape port = { shape->rank + 1 - merged, { 1 } };

	if (shape->dim[0] == 1)
		return *shape;
	memcpy(port.dim + 1, shape->dim + merged, (port.rank - 1) * sizeof(*port.dim));
	port.dim[1] = zdpu_shape_product(shape, 0, 1 + merged);
	return port;
}

/* What crosses the edge of a DPU subgraph is known by the name of the tensor that it stands for. */
static void hand_name_on(struct zdpu_xdraft_op *from, struct zdpu_xdraft_op *to)
{
	if (from->port)
		return;
	to->tensor_name = from->tensor_name;
	from->tensor_name = NULL;
}

static void shape_inputs(struct zdpu_xwriter *w, const struct zdpu_program *program)
{
	zdpu_vec_for_each(binding, &program->inputs) {
		struct zdpu_xvalue *value = &w->values[binding->tensor->id];
		struct zdpu_shape shape = port_shape(&binding->tensor->shape);
		struct zdpu_xdraft_op *x = value->outside;

		if (x && zdpu_shape_equal(&x->result.shape, &shape))
			continue;
		if (!w->on_cpu)
			begin_cpu_subgraph(w);
		x = x ?: zdpu_xwriter_operand(w, binding->tensor);
		value->outside = zdpu_xwriter_reshape(w, "", x, shape);
		hand_name_on(x, value->outside);
	}
}

static void put_count(struct zdpu_xdraft_attrs *attrs, const char *name, uint64_t count)
{
	Zdpu__Xmodel__Value *value = zdpu_xdraft_value(attrs, name);

	value->has_u64 = true;
	value->u64 = count;
}

/* AMD's tracing reads it. A multiply-add counts two. */
static uint64_t workload(const struct zdpu_node *first)
{
	uint64_t operations = 0;

	for (const struct zdpu_node *node = first; node && node->part == first->part;
	     node = node->next)
		operations += 2 * (uint64_t)zdpu_node_macs(node);
	return operations;
}

/* The part's nodes are numbered from 1, and the first has this @place in the graph. */
static void put_layers(struct zdpu_xdraft_attrs *attrs, const struct zdpu_blob *layers, int place)
{
	size_t count = layers->size / sizeof(int32_t);
	int64_t *numbers = zdpu_xdraft_alloc(attrs->draft, count, sizeof(*numbers));

	if (!numbers)
		return;
	for (size_t i = 0; i < count; i++) {
		int32_t layer;

		memcpy(&layer, (const char *)layers->data + i * sizeof(layer), sizeof(layer));
		numbers[i] = zdpu_max(layer - place + 1, 0);
	}
	zdpu_xdraft_ints(attrs, ZDPU_XMODEL_LAYERS, count, numbers);
}

/* Of the ops that a node became, from @first on, marks the one that does the work. */
static void mark_layer(struct zdpu_xwriter *w, size_t first, int number)
{
	struct zdpu_xdraft_op **ops = w->draft.ops.items;
	size_t main_op = w->draft.ops.count - 1;

	if (w->draft.failed || first > main_op)
		return;
	if (main_op > first && !strcmp(ops[main_op - 1]->type, "conv2d-fix"))
		main_op--;
	zdpu_xdraft_int(&ops[main_op]->tensor_attrs, ZDPU_XMODEL_LAYER, number);
}

static int begin_dpu_subgraph(struct zdpu_xwriter *w, const struct zdpu_executable *exe,
			      const struct zdpu_node *first, int place)
{
	const struct zdpu_program *program = &exe->parts.items[first->part].program;
	struct zdpu_xdraft_attrs *attrs;
	struct zdpu_target target;
	const char *name;

	if (check_program(program, w->draft.err) ||
	    zdpu_target_init(&target, exe->fingerprint, w->draft.err))
		return zdpu_wrap(w->draft.err, "part %d", first->part);
	name = zdpu_arena_printf(&w->draft.arena, w->draft.err, "DPUCZDX8G_ISA1_B%d",
				 zdpu_target_peak_ops(&target));
	if (!name)
		return -ENOMEM;
	shape_inputs(w, program);
	attrs = zdpu_xdraft_begin_subgraph(&w->draft, "DPU");
	w->program = program;
	w->on_cpu = false;
	put_count(attrs, "dpu_fingerprint", exe->fingerprint);
	put_count(attrs, "workload", workload(first));
	zdpu_xdraft_text(attrs, "dpu_name", name);
	zdpu_xdraft_bytes(attrs, "mc_code", program->code->data, program->code->size);
	zdpu_xdraft_bytes(attrs, "mc_code_preload", NULL, 0);
	set_runners(attrs, "libvart-dpu-runner.so", "libvart-sim-runner.so");
	zdpu_xdraft_regions(attrs, program);
	if (program->layers)
		put_layers(attrs, program->layers, place);

	zdpu_vec_for_each(binding, &program->inputs) {
		const struct zdpu_tensor *tensor = binding->tensor;
		struct zdpu_xdraft_op *op = pass_on(w, "upload", w->values[tensor->id].outside);

		zdpu_xdraft_locate(op, binding->region, binding->offset);
		if (!zdpu_shape_equal(&op->result.shape, &tensor->shape))
			op = zdpu_xwriter_reshape(w, "", op, tensor->shape);
		zdpu_xwriter_define(w, tensor, op);
	}
	return 0;
}

/* AMD's runner wants an address on every tensor but a download's, even one that has no place. */
static void locate_the_rest(struct zdpu_xwriter *w)
{
	const struct zdpu_xdraft *draft = &w->draft;
	int region = w->program->outputs.count ? w->program->outputs.items[0].region : 0;

	if (draft->failed)
		return;
	for (size_t i = draft->subgraphs.items[draft->subgraphs.count - 1]->first_op;
	     i < draft->ops.count; i++) {
		struct zdpu_xdraft_op *op = draft->ops.items[i];

		if (op->located || !strcmp(op->type, "download"))
			continue;
		zdpu_xdraft_int(&op->tensor_attrs, "location", 0);
		zdpu_xdraft_int(&op->tensor_attrs, "reg_id", region);
		zdpu_xdraft_int(&op->tensor_attrs, "ddr_addr", 0);
	}
}

static void end_dpu_subgraph(struct zdpu_xwriter *w)
{
	zdpu_vec_for_each(binding, &w->program->outputs) {
		struct zdpu_xvalue *value = &w->values[binding->tensor->id];
		struct zdpu_shape shape = port_shape(&binding->tensor->shape);
		struct zdpu_xdraft_op *y = value->inside;

		if (!zdpu_shape_equal(&y->result.shape, &shape))
			y = zdpu_xwriter_reshape(w, "", y, shape);
		zdpu_xdraft_locate(y, binding->region, binding->offset);
		value->outside = pass_on(w, "download", y);
		hand_name_on(value->inside, value->outside);
	}
	locate_the_rest(w);
}

/* Stands in for the results of a node that cannot be expressed, so that others are found too. */
static int skip_node(struct zdpu_xwriter *w, const struct zdpu_node *node)
{
	if (w->draft.err->code != -ENOTSUP || !w->refused)
		return w->draft.err->code;
	if (!w->refusal.code)
		w->refusal = *w->draft.err;
	w->refused[node->id] = true;
	for (int i = 0; i < node->output_count; i++) {
		const struct zdpu_tensor *y = node->outputs[i];

		w->values[y->id].outside = zdpu_xdraft_op(
			&w->draft, "data", "", (struct zdpu_type){ y->dtype, y->shape }, 0);
		zdpu_xwriter_define(w, y, w->values[y->id].outside);
	}
	return 0;
}

static int write_nodes(struct zdpu_xwriter *w, const struct zdpu_executable *exe)
{
	int place = 0, part_place = 0;

	zdpu_for_each_node(node, exe->graph) {
		bool on_dpu = node->part != ZDPU_NO_PART && exe->parts.items[node->part].on_dpu;
		size_t first_op;

		if (!node->prev || node->prev->part != node->part) {
			part_place = place;
			if (!on_dpu)
				begin_cpu_subgraph(w);
			else if (begin_dpu_subgraph(w, exe, node, place))
				return w->draft.err->code;
		}
		place++;
		first_op = w->draft.ops.count;
		if (write_node(w, exe->graph, node) &&
		    zdpu_wrap(w->draft.err, "node '%s'", node->name) && skip_node(w, node))
			return w->draft.err->code;
		if (on_dpu)
			mark_layer(w, first_op, place - part_place);
		if (on_dpu && (!node->next || node->next->part != node->part))
			end_dpu_subgraph(w);
	}
	if (w->refusal.code)
		*w->draft.err = w->refusal;
	return w->refusal.code;
}

static int write_inputs(struct zdpu_xwriter *w, const struct zdpu_graph *graph)
{
	zdpu_vec_for_each(port, &graph->inputs) {
		const struct zdpu_tensor *x = port->tensor;
		struct zdpu_xdraft_op *op;

		if (check_tensor(x, w->draft.err))
			return zdpu_wrap(w->draft.err, "input '%s'", port->name);
		zdpu_xdraft_begin_subgraph(&w->draft, "USER");
		op = zdpu_xdraft_op(&w->draft, x->dtype == ZDPU_FIX8 ? "data-fix" : "data",
				    port->name, (struct zdpu_type){ x->dtype, x->shape },
				    x->position);
		zdpu_xdraft_declare(op);
		op->tensor_name = port->name;
		op->port = true;
		w->values[x->id].outside = op;
	}
	return 0;
}

/* The format knows an output by having no reader, so one that has gets a copy. */
static void write_outputs(struct zdpu_xwriter *w, const struct zdpu_graph *graph)
{
	zdpu_vec_for_each(port, &graph->outputs) {
		const struct zdpu_tensor *y = port->tensor;
		struct zdpu_xdraft_op *op = w->values[y->id].outside;

		if (!y->producer || y->output_count > 1 || op->readers ||
		    op->result.dtype != y->dtype ||
		    !zdpu_shape_equal(&op->result.shape, &y->shape)) {
			begin_cpu_subgraph(w);
			op = zdpu_xwriter_operand(w, y);
			op = zdpu_xwriter_reshape(w, port->name, op, op->result.shape);
		}
		op->tensor_name = port->name;
		op->port = true;
	}
}

static int pack_with_metadata(struct zdpu_xwriter *w, const struct zdpu_executable *exe,
			      struct zdpu_buffer *file)
{
	struct zdpu_buffer text = { 0 };
	int ret = zdpu_metadata_print(&text, &exe->metadata, exe->graph, w->draft.err);

	w->draft.attrs.draft = &w->draft;
	if (!ret && text.size)
		zdpu_xdraft_text(&w->draft.attrs, ZDPU_METADATA_KEY, text.data);
	ret = ret ?: zdpu_xdraft_pack(&w->draft, file);
	zdpu_buffer_fini(&text);
	return ret;
}

static int write_file(struct zdpu_xwriter *w, const struct zdpu_executable *exe,
		      struct zdpu_buffer *file)
{
	const struct zdpu_graph *graph = exe->graph;
	bool has_dpu_part = false;

	zdpu_vec_for_each(part, &exe->parts)
		has_dpu_part |= part->on_dpu;
	if (!has_dpu_part)
		return zdpu_fail(w->draft.err, -ENOTSUP, "no part of the model runs on the DPU");
	w->values = zdpu_xdraft_alloc(&w->draft, graph->tensor_ids, sizeof(*w->values));
	if (!w->values || write_inputs(w, graph) || write_nodes(w, exe))
		return w->draft.err->code;
	write_outputs(w, graph);
	return pack_with_metadata(w, exe, file);
}

int zdpu_xmodel_try_write(const struct zdpu_executable *exe, const struct zdpu_blob *origin,
			  struct zdpu_buffer *file, bool *refused, struct zdpu_error *err)
{
	struct zdpu_xwriter w = { .draft.err = err, .refused = refused };
	struct zdpu_xfile parsed = { 0 };
	size_t length;
	int ret = zdpu_executable_verify(exe, err);

	if (!ret && origin) {
		ret = zdpu_xfile_parse(&parsed, origin, true, err);
		w.origin = &parsed;
	}
	ret = ret ?: write_file(&w, exe, file);
	zdpu_xdraft_fini(&w.draft);
	zdpu_xfile_fini(&parsed);
	if (ret != -ENOTSUP)
		return ret;
	length = strlen(err->message);
	snprintf(err->message + length, sizeof(err->message) - length, "; write a .zdpu instead");
	return zdpu_wrap(err, "an .xmodel cannot express the model");
}

int zdpu_xmodel_write(const struct zdpu_executable *exe, struct zdpu_buffer *file,
		      struct zdpu_error *err)
{
	return zdpu_xmodel_try_write(exe, NULL, file, NULL, err);
}
