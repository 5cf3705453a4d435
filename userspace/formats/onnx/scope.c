// SPDX-License-Identifier: MIT
#include "formats/onnx/scope.h"

#include <string.h>

/* A node whose operands are being ordered, or one that waits for its turn. */
struct node_visit {
	size_t node;
	bool opened;
};

enum mark {
	UNSEEN,
	OPEN,
	DONE,
};

struct sorter {
	struct onnx_scope *scope;
	struct zdpu_error *err;
	uint8_t *marks;

	ZDPU_VEC(struct node_visit) stack;
};

const char *onnx_node_name(const Zdpu__Onnx__Node *node)
{
	if (node->name && *node->name)
		return node->name;
	return node->n_output ? node->output[0] : "";
}

static int compare_symbols(const void *a, const void *b)
{
	return strcmp(((const struct onnx_symbol *)a)->name, ((const struct onnx_symbol *)b)->name);
}

static struct onnx_symbol *find_local(const struct onnx_scope *scope, const char *name)
{
	const struct onnx_symbol key = { .name = name ?: "" };

	if (!scope->symbols.count)
		return NULL;
	return bsearch(&key, scope->symbols.items, scope->symbols.count, sizeof(key),
		       compare_symbols);
}

struct onnx_symbol *onnx_scope_find(const struct onnx_scope *scope, const char *name)
{
	struct onnx_symbol *symbol = NULL;

	for (; scope && !symbol; scope = scope->outer)
		symbol = find_local(scope, name);
	return symbol;
}

static int define(struct onnx_scope *scope, struct onnx_symbol symbol)
{
	if (!symbol.name || !*symbol.name)
		return 0;
	return zdpu_vec_push(&scope->symbols, symbol, scope->reader->b.err);
}

/* Old files list their initializers as inputs too, which is the only way to share a name. */
static int merge_duplicates(struct onnx_scope *scope)
{
	struct onnx_symbol *kept = scope->symbols.items;

	for (size_t i = 1; i < scope->symbols.count; i++) {
		const struct onnx_symbol *next = &scope->symbols.items[i];

		if (strcmp(kept->name, next->name))
			*++kept = *next;
		else if (kept->node || next->node || !kept->initializer == !next->initializer)
			return zdpu_fail(scope->reader->b.err, -EINVAL,
					 "tensor '%s' is defined twice", kept->name);
		else if (next->initializer)
			*kept = *next;
	}
	scope->symbols.count = kept + 1 - scope->symbols.items;
	return 0;
}

static int define_nodes(struct onnx_scope *scope, Zdpu__Onnx__Node **nodes, size_t count)
{
	struct zdpu_error *err = scope->reader->b.err;

	if (count > ZDPU_MAX_NODES)
		return zdpu_fail(err, -E2BIG, "%zu nodes, limit %d", count, ZDPU_MAX_NODES);
	scope->nodes = nodes;
	scope->node_count = count;
	scope->needed = zdpu_calloc(count, sizeof(*scope->needed), err);
	if (!scope->needed)
		return err->code;
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < nodes[i]->n_output; j++)
			if (define(scope, (struct onnx_symbol){ nodes[i]->output[j], &nodes[i] }))
				return err->code;
	if (!scope->symbols.count)
		return 0;
	qsort(scope->symbols.items, scope->symbols.count, sizeof(*scope->symbols.items),
	      compare_symbols);
	return merge_duplicates(scope);
}

static void declare(struct onnx_scope *scope, Zdpu__Onnx__ValueInfo **infos, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct onnx_symbol *symbol = find_local(scope, infos[i]->name);

		if (symbol && infos[i]->type && infos[i]->type->tensor_type &&
		    infos[i]->type->tensor_type->elem_type)
			symbol->declared = infos[i];
	}
}

int onnx_scope_init_graph(struct onnx_scope *scope, const Zdpu__Onnx__Graph *graph)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < graph->n_input; i++)
		ret = define(scope, (struct onnx_symbol){ graph->input[i]->name });
	for (size_t i = 0; !ret && i < graph->n_initializer; i++)
		ret = define(scope, (struct onnx_symbol){ graph->initializer[i]->name, NULL,
							  graph->initializer[i] });
	if (!ret)
		ret = define_nodes(scope, graph->node, graph->n_node);
	if (ret)
		return ret;
	declare(scope, graph->value_info, graph->n_value_info);
	declare(scope, graph->output, graph->n_output);
	return 0;
}

int onnx_scope_init_function(struct onnx_scope *scope, const Zdpu__Onnx__Function *function)
{
	for (size_t i = 0; i < function->n_input; i++)
		if (define(scope, (struct onnx_symbol){ function->input[i] }))
			return -ENOMEM;
	return define_nodes(scope, function->node, function->n_node);
}

void onnx_scope_fini(struct onnx_scope *scope)
{
	free(scope->needed);
	zdpu_vec_fini(&scope->symbols);
	zdpu_vec_fini(&scope->order);
}

int onnx_scope_need(struct onnx_scope *scope, const char *name)
{
	struct onnx_symbol *symbol = onnx_scope_find(scope, name);

	if (!symbol)
		return zdpu_fail(scope->reader->b.err, -EINVAL, "nothing defines output '%s'",
				 name ?: "");
	symbol->needed = true;
	return 0;
}

int onnx_scope_value(const struct onnx_scope *scope, const char *name, struct onnx_value *value)
{
	struct onnx_symbol *symbol = onnx_scope_find(scope, name);

	if (symbol && symbol->initializer && !symbol->value.tensor) {
		ProtobufCBinaryData *raw = &symbol->initializer->raw_data;

		symbol->value.tensor = onnx_load_tensor(scope->reader, symbol->initializer);
		if (!symbol->value.tensor)
			return scope->reader->b.err->code;
		/* The constant has its own copy, and weights are most of a model. */
		free(raw->data);
		*raw = (ProtobufCBinaryData){ 0 };
	}
	*value = symbol ? symbol->value : (struct onnx_value){ 0 };
	return 0;
}

int onnx_check_depth(int depth, struct zdpu_error *err)
{
	if (depth >= ONNX_MAX_NESTING)
		return zdpu_fail(err, -ELOOP,
				 "functions or branches are nested deeper than the limit of %d",
				 ONNX_MAX_NESTING);
	return 0;
}

Zdpu__Onnx__Graph *onnx_open_branch(struct onnx_reader *r, const Zdpu__Onnx__Attribute *attr,
				    int depth)
{
	if (onnx_check_depth(depth, r->b.err))
		return NULL;
	return onnx_unpack(r, &zdpu__onnx__graph__descriptor, attr->g.data, attr->g.len);
}

void onnx_close_branch(struct onnx_reader *r, Zdpu__Onnx__Graph *branch)
{
	zdpu__onnx__graph__free_unpacked(branch, &r->allocator);
}

/* Puts the node that makes @name on the stack, if that is one of this scope's. */
static int depend_on(struct sorter *s, const char *name)
{
	struct onnx_symbol *symbol = find_local(s->scope, name);
	struct node_visit visit = { 0 };

	if (!symbol)
		return 0;
	symbol->needed = true;
	if (!symbol->node)
		return 0;
	visit.node = symbol->node - s->scope->nodes;
	if (s->marks[visit.node] == OPEN)
		return zdpu_fail(s->err, -EINVAL,
				 "the graph has a cycle: node '%s' depends on its own result '%s'",
				 onnx_node_name(*symbol->node), name);
	return s->marks[visit.node] == DONE ? 0 : zdpu_vec_push(&s->stack, visit, s->err);
}

/* A branch reads outer tensors by name, without its node listing them. */
static int depend_on_operands(struct sorter *s, const Zdpu__Onnx__Node *node, int depth)
{
	int ret = 0;

	for (size_t i = node->n_input; !ret && i--;)
		ret = depend_on(s, node->input[i]);
	for (size_t i = 0; !ret && i < node->n_attribute; i++) {
		Zdpu__Onnx__Graph *branch;

		if (!node->attribute[i]->has_g)
			continue;
		branch = onnx_open_branch(s->scope->reader, node->attribute[i], depth);
		if (!branch)
			return s->err->code;
		for (size_t j = 0; !ret && j < branch->n_node; j++)
			ret = depend_on_operands(s, branch->node[j], depth + 1);
		for (size_t j = 0; !ret && j < branch->n_output; j++)
			ret = depend_on(s, branch->output[j]->name);
		onnx_close_branch(s->scope->reader, branch);
	}
	return ret;
}

static int open_node(struct sorter *s, const Zdpu__Onnx__Node *node)
{
	for (size_t i = 0; i < node->n_input; i++)
		if (*node->input[i] && !onnx_scope_find(s->scope, node->input[i]))
			return zdpu_fail(s->err, -EINVAL,
					 "node '%s' reads '%s', which nothing defines",
					 onnx_node_name(node), node->input[i]);
	return depend_on_operands(s, node, s->scope->depth);
}

/* Appends @root to the order, after whatever it depends on that is not there yet. */
static int place(struct sorter *s, size_t root)
{
	int ret = zdpu_vec_push(&s->stack, (struct node_visit){ root }, s->err);

	while (!ret && s->stack.count) {
		struct node_visit *top = &s->stack.items[s->stack.count - 1];
		size_t node = top->node;

		if (s->marks[node] == UNSEEN) {
			s->marks[node] = OPEN;
			top->opened = true;
			ret = open_node(s, s->scope->nodes[node]);
			continue;
		}
		s->stack.count--;
		if (top->opened) {
			s->marks[node] = DONE;
			s->scope->needed[node] = true;
			ret = zdpu_vec_push(&s->scope->order, s->scope->nodes[node], s->err);
		}
	}
	return ret;
}

int onnx_scope_sort(struct onnx_scope *scope)
{
	struct sorter s = { .scope = scope, .err = scope->reader->b.err };
	int ret = 0;

	s.marks = zdpu_calloc(scope->node_count, sizeof(*s.marks), s.err);
	if (!s.marks)
		return s.err->code;
	zdpu_vec_for_each(symbol, &scope->symbols)
		if (!ret && symbol->needed && symbol->node)
			ret = place(&s, symbol->node - scope->nodes);

	/* Sorts the needed nodes again, starting from the file's order so that most of it stays. */
	memset(s.marks, UNSEEN, scope->node_count);
	scope->order.count = 0;
	for (size_t i = 0; !ret && i < scope->node_count; i++)
		if (scope->needed[i])
			ret = place(&s, i);
	zdpu_vec_fini(&s.stack);
	free(s.marks);
	return ret;
}
