// SPDX-License-Identifier: MIT
#include "analysis/nodes.h"

#include <string.h>

#include "partition/partition.h"

bool zdpu_is_host_work(const struct zdpu_executable *exe, const struct zdpu_node *layer)
{
	return zdpu_is_on_cpu(exe, layer) ||
	       (layer && layer->part == ZDPU_NO_PART && zdpu_needs_cpu(layer));
}

/* A node is where its real work is, whatever conversions serve it, and on the CPU if any is. */
static int say_of(const struct zdpu_executable *exe, const struct zdpu_node *layer)
{
	if (!zdpu_is_on_dpu(exe, layer) && !zdpu_is_host_work(exe, layer))
		return 0;
	return 1 + zdpu_is_host_work(exe, layer) + 2 * !zdpu_is_conversion(layer);
}

static int find_layers(struct zdpu_user_nodes *view, const struct zdpu_executable *exe,
		       const double *costs, struct zdpu_error *err)
{
	int place = 0;

	zdpu_for_each_node(layer, exe->graph)
		for (int i = 0; i < layer->source_count; i++)
			view->nodes[layer->sources[i]].layer_count++;
	for (size_t i = 0; i < exe->graph->sources.count; i++) {
		struct zdpu_user_node *node = &view->nodes[i];

		node->layers = zdpu_arena_alloc(&view->arena, node->layer_count, sizeof(int), err);
		if (!node->layers)
			return -ENOMEM;
		node->layer_count = 0;
	}
	zdpu_for_each_node(layer, exe->graph) {
		for (int i = 0; i < layer->source_count; i++) {
			struct zdpu_user_node *node = &view->nodes[layer->sources[i]];

			node->layers[node->layer_count++] = place;
			node->cost_ns += costs[layer->id] / layer->source_count;
			if (say_of(exe, layer) > say_of(exe, node->layer))
				node->layer = layer;
		}
		place++;
	}
	return 0;
}

/* As strcmp(), but any number equals any other. */
static int compare_wording(const char *a, const char *b)
{
	static const char digits[] = "0123456789";

	for (;; a++, b++) {
		a += strspn(a, digits);
		b += strspn(b, digits);
		if (*a != *b || !*a)
			return *a - *b;
	}
}

static int compare_reasons(const struct zdpu_user_node *a, const struct zdpu_user_node *b)
{
	const struct zdpu_node_placement *x = &a->layer->placement, *y = &b->layer->placement;

	return strcmp(x->rule ?: "", y->rule ?: "") ?:
		       compare_wording(x->reason ?: "", y->reason ?: "");
}

static int compare_nodes(const void *left, const void *right)
{
	const struct zdpu_user_node *a = *(struct zdpu_user_node *const *)left;
	const struct zdpu_user_node *b = *(struct zdpu_user_node *const *)right;

	return compare_reasons(a, b) ?: (a > b) - (a < b);
}

static int compare_groups(const void *left, const void *right)
{
	const struct zdpu_reason_group *a = left, *b = right;

	return (a->cost_ns < b->cost_ns) - (a->cost_ns > b->cost_ns) ?: a->first - b->first;
}

static int group_reasons(struct zdpu_user_nodes *view, const struct zdpu_executable *exe,
			 struct zdpu_error *err)
{
	size_t total = exe->graph->sources.count, count = 0;
	struct zdpu_user_node **sorted = zdpu_arena_alloc(&view->arena, total, sizeof(void *), err);

	view->groups = zdpu_arena_alloc(&view->arena, total, sizeof(*view->groups), err);
	if (!sorted || !view->groups)
		return -ENOMEM;
	for (size_t i = 0; i < total; i++)
		if (zdpu_is_on_cpu(exe, view->nodes[i].layer))
			sorted[count++] = &view->nodes[i];
	qsort(sorted, count, sizeof(void *), compare_nodes);
	for (size_t i = 0; i < count; i++) {
		int index = (int)(sorted[i] - view->nodes);
		struct zdpu_reason_group *group;

		if (i && !compare_reasons(sorted[i - 1], sorted[i]))
			sorted[i - 1]->next_alike = index;
		else
			view->groups[view->group_count++] =
				(struct zdpu_reason_group){ index, sorted[i] };
		sorted[i]->next_alike = -1;
		group = &view->groups[view->group_count - 1];
		group->cost_ns += sorted[i]->cost_ns;
		if (sorted[i]->cost_ns > group->costliest->cost_ns)
			group->costliest = sorted[i];
	}
	qsort(view->groups, view->group_count, sizeof(*view->groups), compare_groups);
	return 0;
}

int zdpu_user_nodes_init(struct zdpu_user_nodes *view, const struct zdpu_executable *exe,
			 struct zdpu_error *err)
{
	double *costs = zdpu_cut_costs(exe, err);
	int ret = -ENOMEM;

	*view = (struct zdpu_user_nodes){ 0 };
	view->nodes = zdpu_arena_alloc(&view->arena, exe->graph->sources.count,
				       sizeof(*view->nodes), err);
	if (costs && view->nodes)
		ret = find_layers(view, exe, costs, err) ?: group_reasons(view, exe, err);
	free(costs);
	return ret;
}

void zdpu_user_nodes_fini(struct zdpu_user_nodes *view)
{
	zdpu_arena_fini(&view->arena);
}
