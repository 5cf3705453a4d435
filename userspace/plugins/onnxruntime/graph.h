/* SPDX-License-Identifier: MIT */
/* ONNX Runtime's graph, and the stretches of it that zdpu can read. */
#ifndef ZDPU_PLUGINS_ONNXRUNTIME_GRAPH_H
#define ZDPU_PLUGINS_ONNXRUNTIME_GRAPH_H

#include "task.h"

/* The stretch of a node that is left to ONNX Runtime. */
#define NO_STRETCH (-1)

struct node {
	const OrtNode *handle;
	struct values inputs, implicit_inputs, outputs;
	bool constant; /* it reads only constants, as the DequantizeLinear of weights does */
	int stretch;
	int depth; /* how often a path to it passes between zdpu and ONNX Runtime, at most */
};

/* Its memory is the task's. */
struct graph {
	const OrtGraph *handle;
	size_t count, ids;
	struct node *nodes; /* in running order */
	struct node **by_id;
	int stretch_count; /* some may have no nodes */
};

bool graph_read(struct task *task, struct graph *graph, const OrtGraph *handle);
/* NULL for an input, an initializer, or a value that is left out. */
struct node *graph_producer(struct task *task, const struct graph *graph,
			    const OrtValueInfo *value);
/* The stretch of all that reads @value; NO_STRETCH if they differ or it is an output. */
int graph_readers(struct task *task, const struct graph *graph, const OrtValueInfo *value);

/*
 * Puts every node that zdpu can read into a stretch. No path leaves a stretch and returns to it,
 * so each can be fused into one node. Tells @refused why each other node is left out.
 */
void graph_find_stretches(struct task *task, struct graph *graph,
			  void (*refused)(void *context, const char *why), void *context);

struct file {
	void *data;
	size_t size;
};

/*
 * An ONNX model of @nodes, which are in running order, in the task's memory. Its outputs are the
 * results that are read outside @stretch, or with NO_STRETCH those of the last node.
 */
struct file graph_write(struct task *task, const struct graph *graph, struct node *const *nodes,
			size_t count, int stretch);

#endif
