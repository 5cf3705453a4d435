// SPDX-License-Identifier: MIT
/* The invariants of an executable. Its instructions are for the back end to judge. */
#include <string.h>

#include "container/executable.h"
#include "ir/infer.h"
#include "isa/target.h"

struct verifier {
	const struct zdpu_executable *exe;
	/* By tensor: one more than the latest part that reads it, and that has a place for it. */
	int *read_by, *bound_by;
	struct zdpu_error *err;
};

static int verify_region(const struct zdpu_program_region *region, struct zdpu_error *err)
{
	if ((unsigned int)region->kind > ZDPU_REGION_INTERFACE)
		return zdpu_fail(err, -EINVAL, "it is of the unknown kind %u", region->kind);
	if (region->size > ZDPU_MAX_REGION_BYTES)
		return zdpu_fail(err, -E2BIG, "it has %zu bytes, and the limit is %d", region->size,
				 ZDPU_MAX_REGION_BYTES);
	if ((region->kind == ZDPU_REGION_CONSTANT) != !!region->data ||
	    (region->data && region->data->size != region->size))
		return zdpu_fail(err, -EINVAL, "its contents do not match its %zu bytes",
				 region->size);
	return 0;
}

static bool lies_in(const struct zdpu_program *program, int index, enum zdpu_region_kind kind,
		    size_t offset, size_t size)
{
	const struct zdpu_program_region *region;

	if (index < 0 || index >= ZDPU_PROGRAM_REGIONS)
		return false;
	region = &program->regions[index];
	return region->kind == kind && offset <= region->size && size <= region->size - offset;
}

static int verify_binding(struct verifier *v, int part, const struct zdpu_binding *binding,
			  bool output)
{
	const struct zdpu_tensor *tensor = binding->tensor;
	bool made_here = tensor->producer && tensor->producer->part == part;

	if (made_here != output || (!output && v->read_by[tensor->id] != part + 1) ||
	    (output && (v->bound_by[tensor->id] == part + 1 || !zdpu_leaves_part(tensor))))
		return zdpu_fail(v->err, -EINVAL, "tensor '%s' is not one of its %s", tensor->name,
				 output ? "results" : "operands");
	if (zdpu_dtype_size(tensor->dtype) != 1)
		return zdpu_fail(v->err, -EINVAL, "tensor '%s' is %s, but the DPU moves only bytes",
				 tensor->name, zdpu_dtype_name(tensor->dtype));
	if (!lies_in(&v->exe->parts.items[part].program, binding->region, ZDPU_REGION_INTERFACE,
		     binding->offset, zdpu_tensor_bytes(tensor)))
		return zdpu_fail(v->err, -EINVAL,
				 "tensor '%s' does not fit at offset %zu of region %d",
				 tensor->name, binding->offset, binding->region);
	v->bound_by[tensor->id] = part + 1;
	return 0;
}

static int verify_layers(const struct verifier *v, const struct zdpu_blob *layers)
{
	for (size_t at = 0; layers && at < layers->size; at += sizeof(int32_t)) {
		int32_t place = INT32_MAX;

		if (layers->size - at >= sizeof(place))
			memcpy(&place, (const char *)layers->data + at, sizeof(place));
		if (place < -1 || place >= (int64_t)v->exe->graph->node_count)
			return zdpu_fail(v->err, -EINVAL, "instruction %zu is of no known layer",
					 at / sizeof(place));
	}
	return 0;
}

static int verify_program(struct verifier *v, int part)
{
	const struct zdpu_program *program = &v->exe->parts.items[part].program;

	if (!program->code || !program->code->size || program->code->size % sizeof(uint32_t))
		return zdpu_fail(v->err, -EINVAL, "its instructions are missing or cut off");
	for (int i = 0; i < ZDPU_PROGRAM_REGIONS; i++)
		if (verify_region(&program->regions[i], v->err))
			return zdpu_wrap(v->err, "region %d", i);
	zdpu_vec_for_each(binding, &program->inputs)
		if (verify_binding(v, part, binding, false))
			return v->err->code;
	zdpu_vec_for_each(binding, &program->outputs)
		if (verify_binding(v, part, binding, true))
			return v->err->code;
	zdpu_vec_for_each(constant, &program->verbatim)
		if (!lies_in(program, constant->region, ZDPU_REGION_CONSTANT, constant->offset,
			     constant->data->size))
			return zdpu_fail(v->err, -EINVAL, "a constant lies outside region %d",
					 constant->region);
	return verify_layers(v, program->layers);
}

static int expect_bound(const struct verifier *v, int part, const struct zdpu_tensor *tensor)
{
	if (v->bound_by[tensor->id] != part + 1)
		return zdpu_fail(v->err, -EINVAL, "the program has no place for tensor '%s'",
				 tensor->name);
	return 0;
}

static int verify_edge(const struct verifier *v, const struct zdpu_node *node)
{
	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_tensor *x = node->inputs[i];

		if (!x->data && (!x->producer || x->producer->part != node->part) &&
		    expect_bound(v, node->part, x))
			return v->err->code;
	}
	for (int i = 0; i < node->output_count; i++)
		if (zdpu_leaves_part(node->outputs[i]) &&
		    expect_bound(v, node->part, node->outputs[i]))
			return v->err->code;
	return 0;
}

static int verify_dpu_part(struct verifier *v, const struct zdpu_node *first)
{
	const struct zdpu_node *node;

	for (node = first; node && node->part == first->part; node = node->next)
		for (int i = 0; i < node->input_count; i++)
			v->read_by[node->inputs[i]->id] = first->part + 1;
	if (verify_program(v, first->part))
		return v->err->code;
	for (node = first; node && node->part == first->part; node = node->next)
		if (verify_edge(v, node))
			return v->err->code;
	return 0;
}

static int verify_parts(struct verifier *v)
{
	struct zdpu_target target;
	int next = 0;

	zdpu_for_each_node(node, v->exe->graph) {
		if (node->part == ZDPU_NO_PART || (node->prev && node->prev->part == node->part))
			continue;
		if (node->part != next || next == v->exe->parts.count)
			return zdpu_fail(v->err, -EINVAL, "node '%s' is in part %d, out of order",
					 node->name, node->part);
		if (v->exe->parts.items[next].on_dpu &&
		    (zdpu_target_init(&target, v->exe->fingerprint, v->err) ||
		     verify_dpu_part(v, node)))
			return zdpu_wrap(v->err, "part %d", next);
		next++;
	}
	if (next != v->exe->parts.count)
		return zdpu_fail(v->err, -EINVAL, "part %d has no nodes", next);
	return 0;
}

int zdpu_executable_verify(const struct zdpu_executable *exe, struct zdpu_error *err)
{
	struct verifier v = { .exe = exe, .err = err };
	size_t tensors = exe->graph->tensor_ids;
	int ret;

	if (zdpu_graph_verify(exe->graph, err))
		return err->code;
	v.read_by = zdpu_calloc(tensors, 2 * sizeof(int), err);
	if (!v.read_by)
		return -ENOMEM;
	v.bound_by = v.read_by + tensors;
	ret = verify_parts(&v);
	free(v.read_by);
	return ret;
}
