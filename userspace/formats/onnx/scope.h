/* SPDX-License-Identifier: MIT */
/* The names of an ONNX graph, function body or branch, and the order that its nodes run in. */
#ifndef ZDPU_FORMATS_ONNX_SCOPE_H
#define ZDPU_FORMATS_ONNX_SCOPE_H

#include "formats/onnx/reader.h"

struct onnx_symbol {
	const char *name;
	/* An input has neither. */
	Zdpu__Onnx__Node **node; /* in the scope's list */
	Zdpu__Onnx__Tensor *initializer;

	const Zdpu__Onnx__ValueInfo *declared; /* or NULL */
	struct onnx_value value;	       /* once it is known */
	bool needed;
	bool changed;		 /* in a loop, since the last step */
	enum zdpu_origin origin; /* only while looking for a way round unknown operators */
};

struct onnx_scope {
	struct onnx_reader *reader;
	struct onnx_scope *outer;	/* whose names a branch sees too, or NULL */
	const struct onnx_node *caller; /* of the function that this is, or is in; or NULL */
	int depth;			/* 0 for the model's own graph */
	int64_t opset;

	Zdpu__Onnx__Node **nodes;
	size_t node_count;
	bool *needed; /* for each node */

	ZDPU_VEC(struct onnx_symbol) symbols; /* sorted by name */
	ZDPU_VEC(Zdpu__Onnx__Node *) order;
};

/* Both want the first five members filled in and the rest zero. Call onnx_scope_fini() anyway. */
int onnx_scope_init_graph(struct onnx_scope *scope, const Zdpu__Onnx__Graph *graph);
int onnx_scope_init_function(struct onnx_scope *scope, const Zdpu__Onnx__Function *function);
void onnx_scope_fini(struct onnx_scope *scope);

/* Looks in the outer scopes too. NULL if there is none. */
struct onnx_symbol *onnx_scope_find(const struct onnx_scope *scope, const char *name);
/* Marks a result of the scope. */
int onnx_scope_need(struct onnx_scope *scope, const char *name);
/* Fills order with the nodes behind the results. Refuses cycles and names that nothing defines. */
int onnx_scope_sort(struct onnx_scope *scope);
/* The value of a symbol whose node has run. Loads an initializer on first use. */
int onnx_scope_value(const struct onnx_scope *scope, const char *name, struct onnx_value *value);

/* A graph inside an attribute of a node at @depth. NULL if that is too deep or it is damaged. */
Zdpu__Onnx__Graph *onnx_open_branch(struct onnx_reader *r, const Zdpu__Onnx__Attribute *attr,
				    int depth);
void onnx_close_branch(struct onnx_reader *r, Zdpu__Onnx__Graph *branch);
int onnx_check_depth(int depth, struct zdpu_error *err);

/* The node's name, or else its first output's. */
const char *onnx_node_name(const Zdpu__Onnx__Node *node);

/* loop.c: translates the Loop @n of @scope, and leaves its results in n->out. */
int onnx_unroll_loop(struct onnx_scope *scope, struct onnx_node *n);

/* walk.c */

/* Indexes the model's functions. */
int onnx_functions_init(struct onnx_reader *r);
/* The version of the standard's operators in a list of imports, or @fallback. */
int64_t onnx_opset(Zdpu__Onnx__Opset **imports, size_t count, int64_t fallback);
/* Sorts the scope's nodes, and lists all their unknown operators if there are any. */
int onnx_scope_plan(struct onnx_scope *scope);
/* Translates them, once the inputs have their values. */
int onnx_scope_run(struct onnx_scope *scope);

#endif
