/* SPDX-License-Identifier: MIT */
/*
 * Running the IR on the processor: one node on the plain reference, one node on a tuned kernel, or
 * a whole graph on either.
 *
 * A tuned kernel gives the same values whatever the instruction set and the number of threads. They
 * are the reference's, in float too, unless zdpu_kernel_approximates() says otherwise.
 *
 * Nodes must have passed zdpu_infer(), as those of a builder or a verified graph have. Operands are
 * dense, row-major, aligned to their type, and no output overlaps another operand. @inputs has a
 * pointer for every input, constants included. A run fails only for an index that is out of range
 * or an integer division by zero, and then names the node.
 */
#ifndef ZDPU_CPU_CPU_H
#define ZDPU_CPU_CPU_H

#include "base/pool.h"
#include "base/simd.h"
#include "ir/graph.h"

/* Runs any node but a ZDPU_OP_CUSTOM. It may allocate. */
int zdpu_reference_run(const struct zdpu_node *node, const void *const *inputs,
		       void *const *outputs, struct zdpu_error *err);

/* A node with its weights packed and its tables built. Immutable, so threads may share it. */
struct zdpu_kernel;

/* Takes any node but a ZDPU_OP_CUSTOM, which must outlive it. @simd is usually zdpu_simd_best(). */
struct zdpu_kernel *zdpu_kernel_new(const struct zdpu_node *node, enum zdpu_simd simd,
				    struct zdpu_error *err);
void zdpu_kernel_del(struct zdpu_kernel *kernel);
/* Whether the kernel of @node computes float32 functions, and so is only near the reference. */
bool zdpu_kernel_approximates(const struct zdpu_node *node);
/* The bytes that a run needs on a pool of up to @threads. */
size_t zdpu_kernel_scratch(const struct zdpu_kernel *kernel, unsigned int threads);
/* Allocates nothing. @scratch is aligned as by malloc(), and may hold junk. @pool may be NULL. */
int zdpu_kernel_run(const struct zdpu_kernel *kernel, const void *const *inputs,
		    void *const *outputs, void *scratch, struct zdpu_pool *pool,
		    struct zdpu_error *err);

/* Runs a ZDPU_OP_CUSTOM node, whose type is node->attrs.text. */
typedef int zdpu_custom_node_fn(void *context, const struct zdpu_node *node,
				const void *const *inputs, void *const *outputs,
				struct zdpu_error *err);

/*
 * Sees each input of the graph, then each result as soon as it is computed. It may change a result,
 * and later nodes then read the change, but not an input. Anything but 0 ends the run.
 */
typedef int zdpu_observer_fn(void *context, const struct zdpu_tensor *tensor, void *data,
			     struct zdpu_error *err);

/* Zeroes, or a NULL pointer, ask for the tuned kernels on the calling thread. */
struct zdpu_interpreter_options {
	/* But for nodes whose kernels approximate: every device has to give their bits. */
	bool reference;
	struct zdpu_pool *pool;
	zdpu_custom_node_fn *custom; /* without it, a graph with a custom node is refused */
	void *custom_context;
	bool fuse; /* no run has an observer, so a result in between need not be made */
};

/* A graph with its kernels and buffers. It does one run at a time. */
struct zdpu_interpreter;

/* @graph must stay as it is, constants included, until the interpreter is deleted. */
struct zdpu_interpreter *zdpu_interpreter_new(const struct zdpu_graph *graph,
					      const struct zdpu_interpreter_options *options,
					      struct zdpu_error *err);
/* Another with buffers of its own, that shares the kernels of @parent and must not outlive it. */
struct zdpu_interpreter *zdpu_interpreter_fork(const struct zdpu_interpreter *parent,
					       void *custom_context, struct zdpu_error *err);
void zdpu_interpreter_del(struct zdpu_interpreter *interpreter);
/*
 * @inputs and @outputs follow the graph's ports. @outputs, any of its entries and @observer may be
 * NULL. Results are computed in place, so no output may overlap another operand. Allocates nothing.
 */
int zdpu_interpreter_run(struct zdpu_interpreter *interpreter, const void *const *inputs,
			 void *const *outputs, zdpu_observer_fn *observer, void *context,
			 struct zdpu_error *err);
/* Output @index of the last run, valid until the next; in the caller's memory if it gave some. */
const void *zdpu_interpreter_output(const struct zdpu_interpreter *interpreter, size_t index);

/* Makes an interpreter, runs it once and deletes it. */
int zdpu_interpret(const struct zdpu_graph *graph, const struct zdpu_interpreter_options *options,
		   const void *const *inputs, void *const *outputs, struct zdpu_error *err);

#endif
