// SPDX-License-Identifier: MIT
/* From an executable to the subgraphs of an .xmodel. */
#include <stdio.h>
#include <string.h>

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

static int write_node(struct zdpu_xwriter *w, const struct zdpu_node *node)
{
	struct zdpu_error *err = w->draft.err;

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

static int begin_dpu_subgraph(struct zdpu_xwriter *w, const struct zdpu_executable *exe, int part)
{
	const struct zdpu_program *program = &exe->parts.items[part].program;
	struct zdpu_xdraft_attrs *attrs = zdpu_xdraft_begin_subgraph(&w->draft, "DPU");
	Zdpu__Xmodel__Value *fingerprint = zdpu_xdraft_value(attrs, "dpu_fingerprint");
	struct zdpu_target target;
	const char *name;

	if (check_program(program, w->draft.err) ||
	    zdpu_target_init(&target, exe->fingerprint, w->draft.err))
		return zdpu_wrap(w->draft.err, "part %d", part);
	name = zdpu_arena_printf(&w->draft.arena, w->draft.err, "DPUCZDX8G_ISA1_B%d",
				 2 * target.pp * target.cp * target.cp);
	if (!name)
		return -ENOMEM;
	w->program = program;
	fingerprint->has_u64 = true;
	fingerprint->u64 = exe->fingerprint;
	zdpu_xdraft_text(attrs, "dpu_name", name);
	zdpu_xdraft_bytes(attrs, "mc_code", program->code->data, program->code->size);
	zdpu_xdraft_bytes(attrs, "mc_code_preload", NULL, 0);
	set_runners(attrs, "libvart-dpu-runner.so", "libvart-sim-runner.so");
	zdpu_xdraft_regions(attrs, program);

	zdpu_vec_for_each(binding, &program->inputs) {
		const struct zdpu_tensor *tensor = binding->tensor;
		struct zdpu_xdraft_op *upload =
			pass_on(w, "upload",
				w->values[tensor->id].outside ?: zdpu_xwriter_operand(w, tensor));

		zdpu_xdraft_locate(upload, binding->region, binding->offset);
		zdpu_xwriter_define(w, tensor, upload);
	}
	return 0;
}

static void end_dpu_subgraph(struct zdpu_xwriter *w)
{
	zdpu_vec_for_each(binding, &w->program->outputs) {
		struct zdpu_xvalue *value = &w->values[binding->tensor->id];

		zdpu_xdraft_locate(value->inside, binding->region, binding->offset);
		value->outside = pass_on(w, "download", value->inside);
		value->outside->tensor_name = value->inside->tensor_name;
		value->inside->tensor_name = NULL;
	}
}

static int write_nodes(struct zdpu_xwriter *w, const struct zdpu_executable *exe)
{
	zdpu_for_each_node(node, exe->graph) {
		bool on_dpu = node->part != ZDPU_NO_PART && exe->parts.items[node->part].on_dpu;

		if (!node->prev || node->prev->part != node->part) {
			if (!on_dpu)
				begin_cpu_subgraph(w);
			else if (begin_dpu_subgraph(w, exe, node->part))
				return w->draft.err->code;
		}
		if (write_node(w, node))
			return zdpu_wrap(w->draft.err, "node '%s'", node->name);
		if (on_dpu && (!node->next || node->next->part != node->part))
			end_dpu_subgraph(w);
	}
	return 0;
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

		if (!y->producer || y->output_count > 1 || op->readers) {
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

int zdpu_xmodel_write(const struct zdpu_executable *exe, struct zdpu_buffer *file,
		      struct zdpu_error *err)
{
	struct zdpu_xwriter w = { .draft.err = err };
	int ret = zdpu_executable_verify(exe, err) ?: write_file(&w, exe, file);
	size_t length = strnlen(err->message, ret ? sizeof(err->message) : 0);

	zdpu_xdraft_fini(&w.draft);
	if (ret != -ENOTSUP)
		return ret;
	zdpu_spell_options(err->message + length, sizeof(err->message) - length,
			   "; write a .zdpu instead, or end the model earlier with {outputs}");
	return zdpu_wrap(err, "an .xmodel cannot express the model");
}
