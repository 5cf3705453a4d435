// SPDX-License-Identifier: MIT
/* The places where a graph is cut: what the tensors there are called, and what a cut costs. */
#include <string.h>

#include "dpu/capabilities.h"
#include "dpu/cost.h"
#include "partition/partition.h"

static struct zdpu_tensor *converted_by(const struct zdpu_node *node)
{
	return zdpu_is_conversion(node) ? node->inputs[0] : zdpu_arithmetic_operand(node);
}

static bool converts_an_end(const struct zdpu_node *node)
{
	return node && node->part == ZDPU_NO_PART && converted_by(node);
}

/* A tensor that is a conversion of a port, or is converted to one, goes by that port's name. */
void zdpu_name_ends(struct zdpu_graph *graph)
{
	zdpu_vec_for_each(port, &graph->inputs)
		port->tensor->name = port->name;
	for (struct zdpu_node *node = graph->first; converts_an_end(node); node = node->next)
		node->outputs[0]->name = converted_by(node)->name;
	zdpu_vec_for_each(port, &graph->outputs) {
		struct zdpu_tensor *tensor = port->tensor;

		while (converts_an_end(tensor->producer))
			tensor = converted_by(tensor->producer);
		if (tensor->producer)
			tensor->name = port->name;
	}
}

static bool crosses_to_dpu(const struct zdpu_executable *exe, const struct zdpu_tensor *tensor)
{
	if (zdpu_is_on_dpu(exe, tensor->producer))
		return zdpu_leaves_part(tensor);
	zdpu_for_each_use(use, tensor)
		if (zdpu_is_on_dpu(exe, use->node))
			return true;
	return false;
}

static int compare_names(const void *left, const void *right)
{
	const struct zdpu_tensor *a = *(struct zdpu_tensor *const *)left;
	const struct zdpu_tensor *b = *(struct zdpu_tensor *const *)right;

	return strcmp(a->name, b->name) ?: (a->id > b->id) - (a->id < b->id);
}

static size_t list_crossings(struct zdpu_executable *exe, struct zdpu_tensor **list)
{
	size_t count = 0;

	zdpu_vec_for_each(port, &exe->graph->inputs) {
		list[count] = port->tensor;
		count += crosses_to_dpu(exe, port->tensor);
	}
	zdpu_for_each_node(node, exe->graph) {
		for (int i = 0; i < node->output_count; i++) {
			struct zdpu_tensor *tensor = node->outputs[i];

			if (!crosses_to_dpu(exe, tensor))
				continue;
			if (!*tensor->name)
				tensor->name =
					*node->name ? node->name : zdpu_op_info(node->op)->name;
			list[count++] = tensor;
		}
	}
	return count;
}

int zdpu_name_ports(struct zdpu_executable *exe, struct zdpu_error *err)
{
	struct zdpu_tensor **list = zdpu_calloc(exe->graph->tensor_ids, sizeof(void *), err);
	const char *taken = NULL;
	size_t count, uses = 0;
	int ret = 0;

	if (!list)
		return -ENOMEM;
	count = list_crossings(exe, list);
	qsort(list, count, sizeof(void *), compare_names);
	for (size_t i = 0; i < count && !ret; i++) {
		const char *name = list[i]->name;

		uses = taken && !strcmp(taken, name) ? uses + 1 : 1;
		taken = name;
		if (uses > 1)
			name = zdpu_arena_printf(&exe->graph->arena, err, "%s#%zu", name, uses);
		if (name)
			list[i]->name = name;
		else
			ret = -ENOMEM;
	}
	free(list);
	return ret;
}

/* What the CPU part from @first to @last costs beyond the work of its own nodes. */
static double overhead_ns(const struct zdpu_executable *exe, const struct zdpu_node *first,
			  const struct zdpu_node *last)
{
	bool from_dpu = false, to_dpu = false;
	double ns = 0;

	for (const struct zdpu_node *node = first; node != last->next; node = node->next) {
		for (int i = 0; i < node->input_count; i++) {
			if (zdpu_is_on_dpu(exe, node->inputs[i]->producer)) {
				ns += zdpu_transfer_ns(node->inputs[i]);
				from_dpu = true;
			}
		}
		for (int i = 0; i < node->output_count; i++) {
			if (crosses_to_dpu(exe, node->outputs[i])) {
				ns += zdpu_transfer_ns(node->outputs[i]);
				to_dpu = true;
			}
		}
	}
	return ns + (from_dpu && to_dpu ? ZDPU_LAUNCH_NS : 0);
}

/* Conversions are there for the sake of the other nodes, if there are any, so those bear them. */
static void share_costs(const struct zdpu_executable *exe, const struct zdpu_node *first,
			const struct zdpu_node *last, double *costs)
{
	double shared = overhead_ns(exe, first, last);
	const struct zdpu_node *node;
	int all = 0, bearers = 0;

	for (node = first; node != last->next; node = node->next, all++)
		bearers += !zdpu_is_conversion(node);
	for (node = first; node != last->next; node = node->next) {
		if (bearers && zdpu_is_conversion(node))
			shared += zdpu_cpu_node_ns(node);
		else
			costs[node->id] = zdpu_cpu_node_ns(node);
	}
	for (node = first; node != last->next; node = node->next)
		if (!bearers || !zdpu_is_conversion(node))
			costs[node->id] += shared / (bearers ?: all);
}

double *zdpu_cut_costs(const struct zdpu_executable *exe, struct zdpu_error *err)
{
	double *costs = zdpu_calloc(exe->graph->node_ids, sizeof(*costs), err);
	const struct zdpu_node *first = exe->graph->first;

	for (const struct zdpu_node *node = first; costs && node; node = node->next) {
		if (node->next && node->next->part == node->part)
			continue;
		if (zdpu_is_on_cpu(exe, node))
			share_costs(exe, first, node, costs);
		first = node->next;
	}
	return costs;
}
