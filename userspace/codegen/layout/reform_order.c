// SPDX-License-Identifier: MIT
/*
 * Only neighbours in the list can share a segment, and exporters often interleave branches. This
 * follows each chain to its end before it starts another, and takes short branches first, so that
 * the readers of one tensor are close together.
 */
#include "codegen/layout/reform.h"
#include "codegen/machine/views.h"

struct node_order {
	int missing; /* operands that are not made yet */
	int length;  /* of the chain that starts here and ends where branches join */
	size_t rank; /* in the old order */
};

struct orderer {
	struct node_order *places; /* by node */
	struct zdpu_node **stack;
	size_t count;
};

static void measure(struct orderer *o, const struct zdpu_graph *graph)
{
	size_t rank = graph->node_count;

	zdpu_for_each_node_reverse(node, graph) {
		struct node_order *place = &o->places[node->id];

		place->rank = --rank;
		for (int i = 0; i < node->input_count; i++)
			place->missing += !!node->inputs[i]->producer;
		zdpu_for_each_use(use, node->outputs[0])
			if (o->places[use->node->id].missing == 1)
				place->length =
					zdpu_max(place->length, o->places[use->node->id].length);
		place->length += !zdpu_op_is_view(node->op);
	}
}

/* The one to be taken first goes last. */
static int compare(const void *a, const void *b, void *context)
{
	const struct node_order *places = context;
	const struct node_order *left = &places[(*(struct zdpu_node *const *)a)->id];
	const struct node_order *right = &places[(*(struct zdpu_node *const *)b)->id];

	if (left->length != right->length)
		return right->length - left->length;
	return left->rank < right->rank ? 1 : -1;
}

static void sort_from(struct orderer *o, size_t first)
{
	qsort_r(o->stack + first, o->count - first, sizeof(struct zdpu_node *), compare, o->places);
}

static bool reorder(struct orderer *o, struct zdpu_graph *graph)
{
	size_t last_rank = 0;
	bool moved = false;

	zdpu_for_each_node(node, graph)
		if (!o->places[node->id].missing)
			o->stack[o->count++] = node;
	sort_from(o, 0);
	while (o->count) {
		struct zdpu_node *node = o->stack[--o->count];
		size_t first = o->count;

		if (!zdpu_op_is_view(node->op)) {
			moved |= o->places[node->id].rank < last_rank;
			last_rank = o->places[node->id].rank;
		}
		zdpu_node_move(graph, node, NULL);
		zdpu_for_each_use(use, node->outputs[0])
			if (!--o->places[use->node->id].missing)
				o->stack[o->count++] = use->node;
		sort_from(o, first);
	}
	return moved;
}

int zdpu_reform_order(const struct zdpu_reformer *r)
{
	struct orderer o = {
		.places = zdpu_calloc(r->graph->node_ids, sizeof(*o.places), r->err),
		.stack = zdpu_calloc(r->graph->node_count, sizeof(struct zdpu_node *), r->err),
	};
	int ret = -ENOMEM;

	if (o.places && o.stack) {
		measure(&o, r->graph);
		ret = reorder(&o, r->graph);
	}
	free(o.places);
	free(o.stack);
	return ret;
}
