// SPDX-License-Identifier: MIT
#include "graph.h"

#include <stdio.h>

/* The most constant nodes that one node is tried with. Real weights pass through two or three. */
#define MAX_TRIAL_NODES 32

static struct node *find(struct task *task, const struct graph *graph, const OrtNode *handle)
{
	size_t id = SIZE_MAX;

	return handle && ORT(task, Node_GetId, handle, &id) && id < graph->ids ? graph->by_id[id] :
										 NULL;
}

struct node *graph_producer(struct task *task, const struct graph *graph, const OrtValueInfo *value)
{
	const OrtNode *producer = NULL;

	if (value)
		ORT(task, ValueInfo_GetValueProducer, value, &producer, NULL);
	return find(task, graph, producer);
}

int graph_readers(struct task *task, const struct graph *graph, const OrtValueInfo *value)
{
	int stretch = NO_STRETCH;
	const OrtNode **readers;
	bool is_output = true;
	int64_t *indices;
	size_t count = 0;

	ORT(task, ValueInfo_IsGraphOutput, value, &is_output);
	ORT(task, ValueInfo_GetValueNumConsumers, value, &count);
	readers = task_alloc(task, count, sizeof(void *));
	indices = task_alloc(task, count, sizeof(*indices));
	if (is_output || !readers ||
	    !ORT(task, ValueInfo_GetValueConsumers, value, readers, indices, count))
		return NO_STRETCH;
	for (size_t i = 0; i < count; i++) {
		const struct node *reader = find(task, graph, readers[i]);

		if (!reader || (i && reader->stretch != stretch))
			return NO_STRETCH;
		stretch = reader->stretch;
	}
	return stretch;
}

static bool reads_only_constants(struct task *task, const struct graph *graph,
				 const struct node *node)
{
	for (size_t i = 0; i < node->inputs.count; i++) {
		const OrtValueInfo *input = node->inputs.items[i];
		const struct node *producer = graph_producer(task, graph, input);

		if (input && (producer ? !producer->constant : !task_is_constant(task, input)))
			return false;
	}
	return node->inputs.count && !node->implicit_inputs.count;
}

bool graph_read(struct task *task, struct graph *graph, const OrtGraph *handle)
{
	const OrtNode **handles;
	size_t id = 0;

	*graph = (struct graph){ handle };
	ORT(task, Graph_GetNumNodes, handle, &graph->count);
	handles = task_alloc(task, graph->count, sizeof(void *));
	if (!handles || !ORT(task, Graph_GetNodes, handle, handles, graph->count))
		return false;
	for (size_t i = 0; i < graph->count; i++)
		if (ORT(task, Node_GetId, handles[i], &id) && id >= graph->ids)
			graph->ids = id + 1;
	graph->nodes = task_alloc(task, graph->count, sizeof(*graph->nodes));
	graph->by_id = task_alloc(task, graph->ids, sizeof(void *));
	if (!graph->nodes || !graph->by_id)
		return false;

	for (size_t i = 0; i < graph->count && ORT(task, Node_GetId, handles[i], &id); i++) {
		struct node *node = graph->by_id[id] = &graph->nodes[i];

		node->handle = handles[i];
		node->inputs = task_values(task, handles[i], INPUTS);
		node->implicit_inputs = task_values(task, handles[i], IMPLICIT_INPUTS);
		node->outputs = task_values(task, handles[i], OUTPUTS);
		node->constant = reads_only_constants(task, graph, node);
		node->stretch = NO_STRETCH;
	}
	return !task->status;
}

/* One node, after the constant nodes that it depends on. */
struct trial {
	size_t count;
	struct node *nodes[MAX_TRIAL_NODES];
};

static bool add_to_trial(struct task *task, const struct graph *graph, struct trial *trial,
			 struct node *node, int depth)
{
	for (size_t i = 0; i < trial->count; i++)
		if (trial->nodes[i] == node)
			return true;
	if (depth == MAX_TRIAL_NODES)
		return false;
	for (size_t i = 0; i < node->inputs.count; i++) {
		struct node *producer = graph_producer(task, graph, node->inputs.items[i]);

		if (producer && producer->constant &&
		    !add_to_trial(task, graph, trial, producer, depth + 1))
			return false;
	}
	if (trial->count == MAX_TRIAL_NODES)
		return false;
	trial->nodes[trial->count++] = node;
	return true;
}

/* An open size can only be the batch, which zdpu takes as 1. */
static bool gives_declared_shape(struct task *task, const OrtValueInfo *output,
				 const struct zdpu_port_info *port)
{
	struct tensor_type type;

	if (!port || !task_declared_type(task, output, &type) || type.rank != port->type.rank)
		return false;
	for (size_t axis = 0; axis < type.rank; axis++)
		if (port->type.shape[axis] != (!axis && type.shape[0] < 0 ? 1 : type.shape[axis]))
			return false;
	return true;
}

static bool refuse(struct task *task, const struct node *node, const char *why,
		   struct zdpu_error *err)
{
	const char *name = "", *type = "";

	ORT(task, Node_GetName, node->handle, &name);
	ORT(task, Node_GetOperatorType, node->handle, &type);
	snprintf(err->message, sizeof(err->message), "node '%s' (%s): %s", name, type, why);
	return false;
}

/* There is no list of operators here: zdpu's own reader is asked about each node. */
static bool is_readable(struct task *task, const struct graph *graph, struct node *node,
			struct zdpu_error *err)
{
	struct zdpu_network *network;
	struct trial trial = { 0 };
	size_t bodies = 0, ports = 0;
	bool agrees = true;
	struct file file;

	if (!ORT(task, Node_GetNumSubgraphs, node->handle, &bodies) || bodies)
		return refuse(task, node, "it has a body", err);
	/* zdpu pads its result to a fixed size. */
	if (task_is_op(task, node->handle, "NonMaxSuppression"))
		return refuse(task, node, "the size of its result depends on the data", err);
	if (!add_to_trial(task, graph, &trial, node, 0))
		return refuse(task, node, "its constants pass through too many nodes", err);
	file = graph_write(task, graph, trial.nodes, trial.count, NO_STRETCH);
	if (!file.data)
		return refuse(
			task, node,
			"an operand has no known shape, or an attribute is of a kind that zdpu lacks",
			err);
	network = zdpu_network_open_memory(file.data, file.size, NULL, err);
	if (!network)
		return false;
	for (size_t i = 0; agrees && i < node->outputs.count; i++)
		if (node->outputs.items[i])
			agrees = gives_declared_shape(task, node->outputs.items[i],
						      zdpu_network_output(network, ports++));
	zdpu_network_del(network);
	return agrees || refuse(task, node, "the shape of its result is not fixed", err);
}

static void deepen(struct task *task, const struct graph *graph, struct node *node,
		   struct values inputs)
{
	for (size_t i = 0; i < inputs.count; i++) {
		const struct node *producer = graph_producer(task, graph, inputs.items[i]);
		int depth;

		if (!producer || (producer->constant && producer->stretch != NO_STRETCH))
			continue;
		depth = producer->depth +
			((producer->stretch == NO_STRETCH) != (node->stretch == NO_STRETCH));
		if (depth > node->depth)
			node->depth = depth;
	}
}

/* Weights and scales must be in the stretch that reads them, or the compiler cannot see them. */
static void follow_readers(struct task *task, struct graph *graph)
{
	for (size_t i = graph->count; i--;) {
		struct node *node = &graph->nodes[i];
		int readers = NO_STRETCH;

		if (node->stretch == NO_STRETCH ||
		    (!node->constant && !task_is_op(task, node->handle, "DequantizeLinear")))
			continue;
		if (node->outputs.count == 1 && node->outputs.items[0])
			readers = graph_readers(task, graph, node->outputs.items[0]);
		if (node->constant || readers != NO_STRETCH)
			node->stretch = readers;
	}
}

void graph_find_stretches(struct task *task, struct graph *graph,
			  void (*refused)(void *context, const char *why), void *context)
{
	for (size_t i = 0; i < graph->count && !task->status; i++) {
		/* A trial holds a copy of the weights, which should not last. */
		struct task trial = { task->api };
		struct node *node = &graph->nodes[i];
		struct zdpu_error err;

		if (is_readable(&trial, graph, node, &err))
			node->stretch = 0;
		else
			refused(context, err.message);
		task_check(task, task_end(&trial));

		deepen(task, graph, node, node->inputs);
		deepen(task, graph, node, node->implicit_inputs);
		if (node->stretch != NO_STRETCH)
			node->stretch = node->depth;
		if (node->stretch >= graph->stretch_count)
			graph->stretch_count = node->stretch + 1;
	}
	follow_readers(task, graph);
}
