// SPDX-License-Identifier: MIT
/*
 * Some of AMD's CPU ops are read as several nodes, or as a custom one, and cannot be told from
 * those again. When a compiled .xmodel is compiled again, its CPU parts pass through unchanged. So
 * such an op is copied from the original file, with its own roles and attributes.
 */
#include <string.h>

#include "formats/xmodel/ops.h"
#include "formats/xmodel/writer.h"

static const struct zdpu_tensor *find_named(const struct zdpu_graph *graph, const char *name)
{
	const struct zdpu_tensor *found = NULL;
	int count = 0;

	zdpu_vec_for_each(port, &graph->inputs) {
		if (!strcmp(port->tensor->name, name)) {
			found = port->tensor;
			count++;
		}
	}
	zdpu_for_each_node(node, graph) {
		if (node->output_count == 1 && !strcmp(node->outputs[0]->name, name)) {
			found = node->outputs[0];
			count++;
		}
	}
	return count == 1 ? found : NULL;
}

static bool is_own_constant(const struct zdpu_xop *op)
{
	return zdpu_xop_is(op, "const") && op->subgraph->device == ZDPU_XDEVICE_CPU &&
	       op->attrs.count <= ZDPU_XDRAFT_ATTRS;
}

static bool can_copy(const struct zdpu_xfile *origin, const struct zdpu_graph *graph,
		     const struct zdpu_xop *op)
{
	const Zdpu__Xmodel__Op *message = op->message;

	if (op->attrs.count > ZDPU_XDRAFT_ATTRS || message->n_args > ZDPU_XDRAFT_ROLES ||
	    !find_named(graph, op->tensor_name))
		return false;
	for (size_t i = 0; i < message->n_args; i++) {
		for (size_t j = 0; j < message->args[i]->n_ops; j++) {
			const struct zdpu_xop *x =
				zdpu_xfile_find(origin, message->args[i]->ops[j]);

			if (!is_own_constant(x) && !find_named(graph, x->tensor_name))
				return false;
		}
	}
	return true;
}

const struct zdpu_xop *zdpu_xwriter_original(const struct zdpu_xwriter *w,
					     const struct zdpu_graph *graph,
					     const struct zdpu_node *node)
{
	const struct zdpu_xop *op;

	if (!w->origin || w->program || node->source_count != 1)
		return NULL;
	op = zdpu_xfile_find(w->origin, graph->sources.items[node->sources[0]].name);
	if (!op || op->subgraph->device != ZDPU_XDEVICE_CPU ||
	    (node->op != ZDPU_OP_CUSTOM && zdpu_xmodel_is_basic(op)))
		return NULL;
	return can_copy(w->origin, graph, op) ? op : NULL;
}

/* Without its operands. */
static struct zdpu_xdraft_op *copy_op(struct zdpu_xwriter *w, const struct zdpu_xop *op)
{
	struct zdpu_xdraft_op *copy;
	struct zdpu_type type;

	if (zdpu_xop_dtype(op, &type.dtype, w->draft.err) ||
	    zdpu_xop_shape(op, &type.shape, w->draft.err))
		return NULL;
	copy = zdpu_xdraft_op(&w->draft, op->type, op->name, type,
			      zdpu_xattr_int(op->tensor_attrs, "fix_point",
					     zdpu_xattr_int(op->attrs, "fix_point", 0)));
	for (size_t i = 0; i < op->attrs.count; i++)
		copy->attrs.items[copy->attrs.count++] = op->attrs.items[i];
	copy->tensor_name = op->tensor_name;
	return copy;
}

static struct zdpu_xdraft_op *copy_operand(struct zdpu_xwriter *w, const struct zdpu_graph *graph,
					   const char *name)
{
	const struct zdpu_xop *op = zdpu_xfile_find(w->origin, name);
	const struct zdpu_tensor *x;

	if (is_own_constant(op))
		return copy_op(w, op);
	x = find_named(graph, op->tensor_name);
	if (w->values[x->id].outside)
		return zdpu_xwriter_operand(w, x);
	zdpu_error_set(w->draft.err, -ENOTSUP, "it reads '%s', which now comes later", name);
	return NULL;
}

int zdpu_xwriter_copy(struct zdpu_xwriter *w, const struct zdpu_graph *graph,
		      const struct zdpu_node *node, const struct zdpu_xop *op)
{
	struct zdpu_xdraft_op **operands[ZDPU_XDRAFT_ROLES], *copy;
	const Zdpu__Xmodel__Op *message = op->message;
	const struct zdpu_tensor *y = node->outputs[0];

	/* The others are steps on the way to the node that has the op's result. */
	if (strcmp(y->name, op->tensor_name) != 0)
		return 0;
	for (size_t i = 0; i < message->n_args; i++) {
		const Zdpu__Xmodel__Argument *arg = message->args[i];

		operands[i] = zdpu_xdraft_alloc(&w->draft, arg->n_ops, sizeof(*operands[i]));
		if (!operands[i])
			return zdpu_no_memory(w->draft.err);
		for (size_t j = 0; j < arg->n_ops; j++) {
			operands[i][j] = copy_operand(w, graph, arg->ops[j]);
			if (!operands[i][j])
				return w->draft.err->code;
		}
	}
	copy = copy_op(w, op);
	if (!copy)
		return w->draft.err->code;
	for (size_t i = 0; i < message->n_args; i++)
		zdpu_xdraft_role(copy, message->args[i]->role, message->args[i]->n_ops,
				 operands[i]);
	zdpu_xwriter_define(w, y, copy);
	w->values[y->id].outside = copy;
	return 0;
}
