// SPDX-License-Identifier: MIT
/* Translating a scope's nodes in order. Functions and the taken branch of an If are inlined. */
#include <string.h>

#include "formats/onnx/scope.h"

struct onnx_function {
	const char *domain, *name, *overload;
	const Zdpu__Onnx__Function *proto;
	size_t size;  /* in nodes, with its own calls inlined; 0 until it has been surveyed */
	bool unknown; /* its body has an unknown operator */
};

/* A node's name in the file, to find those that share one. */
struct label {
	const char *name;
	size_t node;
};

static const char *plain_domain(const char *domain)
{
	return domain && strcmp(domain, "ai.onnx") ? domain : "";
}

int64_t onnx_opset(Zdpu__Onnx__Opset **imports, size_t count, int64_t fallback)
{
	while (count--)
		if (!*plain_domain(imports[count]->domain))
			return imports[count]->version;
	return fallback;
}

static int compare_functions(const void *left, const void *right)
{
	const struct onnx_function *a = left, *b = right;
	int order = strcmp(a->name, b->name) ?: strcmp(a->domain, b->domain);

	return order ?: strcmp(a->overload, b->overload);
}

int onnx_functions_init(struct onnx_reader *r)
{
	size_t count = r->model->n_functions;

	r->functions = zdpu_arena_alloc(&r->arena, count, sizeof(*r->functions), r->b.err);
	if (!r->functions)
		return r->b.err->code;
	for (size_t i = 0; i < count; i++) {
		const Zdpu__Onnx__Function *f = r->model->functions[i];

		r->functions[i] = (struct onnx_function){ plain_domain(f->domain), f->name ?: "",
							  f->overload ?: "", f };
	}
	qsort(r->functions, count, sizeof(*r->functions), compare_functions);
	return 0;
}

static const char *type_of(const Zdpu__Onnx__Node *node)
{
	return node->op_type ?: "";
}

static struct onnx_function *function_of(const struct onnx_reader *r, const Zdpu__Onnx__Node *node)
{
	const struct onnx_function key = { plain_domain(node->domain), type_of(node),
					   node->overload ?: "" };

	return bsearch(&key, r->functions, r->model->n_functions, sizeof(key), compare_functions);
}

static const struct onnx_op *op_of(const Zdpu__Onnx__Node *node)
{
	return onnx_find_op(plain_domain(node->domain), type_of(node));
}

static bool is_standard(const Zdpu__Onnx__Node *node, const char *type)
{
	return !*plain_domain(node->domain) && !strcmp(type_of(node), type);
}

static int too_many_nodes(struct zdpu_error *err)
{
	return zdpu_fail(err, -E2BIG, "with its functions inlined, more than the limit of %d nodes",
			 ZDPU_MAX_NODES);
}

/* For a function, only once it has been surveyed. */
static bool is_unknown(const struct onnx_reader *r, const Zdpu__Onnx__Node *node)
{
	const struct onnx_function *function = function_of(r, node);

	if (function)
		return function->unknown;
	return !op_of(node) && !is_standard(node, "If") && !is_standard(node, "Loop") &&
	       !zdpu_import_is_custom(r->options, type_of(node));
}

/* Gathers unknown operators, and adds to @size the nodes that inlining will give. */
static int survey(struct onnx_reader *r, Zdpu__Onnx__Node *const *nodes, size_t count, int depth,
		  struct zdpu_unknown_ops *unknown, size_t *size)
{
	for (size_t i = 0; i < count; i++) {
		struct onnx_function *function = function_of(r, nodes[i]);

		if (function && !function->size) {
			size_t body = 1;

			if (onnx_check_depth(depth, r->b.err) ||
			    survey(r, function->proto->node, function->proto->n_node, depth + 1,
				   unknown, &body))
				return r->b.err->code;
			function->size = body;
			for (size_t j = 0; j < function->proto->n_node; j++)
				function->unknown |= is_unknown(r, function->proto->node[j]);
		}
		*size += function ? function->size : 1;
		if (*size > ZDPU_MAX_NODES)
			return too_many_nodes(r->b.err);
		if (!function && is_unknown(r, nodes[i]))
			zdpu_unknown_ops_add(unknown, type_of(nodes[i]), onnx_node_name(nodes[i]));
	}
	return 0;
}

static int trace_origin(const struct onnx_scope *scope, const Zdpu__Onnx__Node *node,
			struct zdpu_cut *cut)
{
	enum zdpu_origin origin =
		is_unknown(scope->reader, node) ? ZDPU_ORIGIN_AVOIDED : ZDPU_ORIGIN_CONSTANT;
	struct onnx_symbol *symbol;

	for (size_t i = 0; i < node->n_input; i++) {
		symbol = onnx_scope_find(scope, node->input[i]);
		if (symbol)
			origin = zdpu_origin_join(origin, symbol->origin);
	}
	/* Sizes are fixed, so what is computed from them alone is constant. */
	if (origin != ZDPU_ORIGIN_AVOIDED && !strcmp(type_of(node), "Shape"))
		origin = ZDPU_ORIGIN_CONSTANT;
	for (size_t i = 0; origin == ZDPU_ORIGIN_AVOIDED && i < node->n_input; i++) {
		symbol = onnx_scope_find(scope, node->input[i]);
		if (symbol &&
		    zdpu_cut_keep(cut, &symbol->origin, symbol->name, scope->reader->b.err))
			return -ENOMEM;
	}
	for (size_t i = 0; i < node->n_output; i++) {
		symbol = onnx_scope_find(scope, node->output[i]);
		if (symbol)
			symbol->origin = origin;
	}
	return 0;
}

/* Finds where to end the main graph so that no unknown operator is needed. */
static int find_cut(const struct onnx_scope *scope, struct zdpu_cut *cut)
{
	const struct zdpu_import_options *options = scope->reader->options;
	const Zdpu__Onnx__Graph *graph = scope->reader->model->graph;

	zdpu_vec_for_each(symbol, &scope->symbols)
		if (!symbol->node && !symbol->initializer)
			symbol->origin = ZDPU_ORIGIN_INPUT;
	zdpu_vec_for_each(node, &scope->order)
		if (trace_origin(scope, *node, cut))
			return -ENOMEM;
	for (size_t i = 0; i < (options->output_count ?: graph->n_output); i++) {
		struct onnx_symbol *symbol =
			onnx_scope_find(scope, options->output_count ? options->outputs[i] :
								       graph->output[i]->name);

		if (symbol &&
		    zdpu_cut_keep(cut, &symbol->origin, symbol->name, scope->reader->b.err))
			return -ENOMEM;
	}
	return 0;
}

static int check_operators(const struct onnx_scope *scope)
{
	struct zdpu_error *err = scope->reader->b.err;
	struct zdpu_unknown_ops *unknown = zdpu_calloc(1, sizeof(*unknown), err);
	size_t size = 0;
	int ret;

	if (!unknown)
		return err->code;
	ret = survey(scope->reader, scope->order.items, scope->order.count, scope->depth, unknown,
		     &size);
	if (!ret && unknown->count && !scope->depth && scope->reader->options->cut) {
		unknown->cut = scope->reader->options->cut;
		ret = find_cut(scope, scope->reader->options->cut);
	}
	if (!ret)
		ret = zdpu_unknown_ops_report(unknown, err);
	free(unknown);
	return ret;
}

/* Names a result, and what lies behind any change of layout that we added to it. */
static int name_result(struct zdpu_builder *b, struct zdpu_tensor *tensor, const char *name)
{
	name = zdpu_graph_string(b->graph, name, b->err);
	if (!name)
		return b->err->code;
	while (!*tensor->name) {
		tensor->name = name;
		if (!tensor->producer || tensor->producer->source_count)
			break;
		tensor = tensor->producer->inputs[0];
	}
	return 0;
}

static int bind(struct onnx_scope *scope, const struct onnx_node *n, size_t index,
		struct onnx_value value)
{
	struct onnx_symbol *symbol = onnx_scope_find(scope, n->proto->output[index]);

	if (!symbol)
		return 0;
	if (!value.tensor && !value.items && symbol->needed)
		return zdpu_fail(n->b->err, -ENOTSUP, "result %zu ('%s') is not supported", index,
				 symbol->name);
	symbol->value = value;
	return value.tensor && !scope->depth ? name_result(n->b, value.tensor, symbol->name) : 0;
}

/* Gives a result of an inlined scope to the node that it stands for. */
static int pass_result(struct onnx_scope *scope, const struct onnx_node *n, size_t index,
		       const struct onnx_scope *inner, const char *name)
{
	struct onnx_value value;

	return onnx_scope_value(inner, name, &value) ?: bind(scope, n, index, value);
}

static int check_counts(const struct onnx_node *n, size_t inputs, size_t outputs)
{
	if (n->input_count > inputs || n->output_count > outputs)
		return zdpu_fail(n->b->err, -EINVAL,
				 "it has %d inputs and %d outputs, but its body has %zu and %zu",
				 n->input_count, n->output_count, inputs, outputs);
	return 0;
}

static int run_function(struct onnx_scope *scope, const struct onnx_node *n,
			struct onnx_scope *body)
{
	const Zdpu__Onnx__Function *f = n->function;
	int ret = check_counts(n, f->n_input, f->n_output) ?: onnx_scope_init_function(body, f);

	for (int i = 0; !ret && i < n->input_count; i++) {
		struct onnx_symbol *formal = onnx_scope_find(body, f->input[i]);

		if (formal)
			ret = onnx_scope_value(scope, n->proto->input[i], &formal->value);
	}
	for (int i = 0; !ret && i < n->output_count; i++)
		if (onnx_wants(n, i))
			ret = onnx_scope_need(body, f->output[i]);
	if (!ret)
		ret = onnx_scope_plan(body) ?: onnx_scope_run(body);
	for (int i = 0; !ret && i < n->output_count; i++)
		ret = pass_result(scope, n, i, body, f->output[i]);
	return ret;
}

static int inline_function(struct onnx_scope *scope, const struct onnx_node *n)
{
	const Zdpu__Onnx__Function *f = n->function;
	struct onnx_scope body = {
		.reader = n->reader,
		.caller = n,
		.depth = scope->depth + 1,
		.opset = onnx_opset(f->opset_import, f->n_opset_import, scope->opset),
	};
	int ret = onnx_check_depth(scope->depth, n->b->err) ?: run_function(scope, n, &body);

	onnx_scope_fini(&body);
	return ret;
}

static int run_branch(struct onnx_scope *scope, const struct onnx_node *n,
		      const Zdpu__Onnx__Graph *graph)
{
	struct onnx_scope branch = {
		.reader = n->reader,
		.outer = scope,
		.caller = scope->caller,
		.depth = scope->depth + 1,
		.opset = scope->opset,
	};
	int ret = check_counts(n, 1, graph->n_output) ?: onnx_scope_init_graph(&branch, graph);

	for (int i = 0; !ret && i < n->output_count; i++)
		ret = onnx_scope_need(&branch, graph->output[i]->name);
	if (!ret)
		ret = onnx_scope_plan(&branch) ?: onnx_scope_run(&branch);
	for (int i = 0; !ret && i < n->output_count; i++)
		ret = pass_result(scope, n, i, &branch, graph->output[i]->name);
	onnx_scope_fini(&branch);
	return ret;
}

/* Exporters write an If for questions about shapes, which we can answer now. */
static int inline_if(struct onnx_scope *scope, const struct onnx_node *n)
{
	const char *taken = onnx_int_operand(n, 0, "condition", 0) ? "then_branch" : "else_branch";
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, taken);
	Zdpu__Onnx__Graph *graph;
	int ret;

	if (!attr || !n->in[0])
		onnx_set_error(n, -EINVAL, "the condition or the %s is missing", taken);
	graph = attr && !onnx_failed(n) ? onnx_open_branch(n->reader, attr, scope->depth) : NULL;
	if (!graph)
		return n->b->err->code;
	ret = run_branch(scope, n, graph);
	onnx_close_branch(n->reader, graph);
	return ret;
}

static int declared_result(const struct onnx_scope *scope, const char *name, struct zdpu_type *type)
{
	const struct onnx_symbol *symbol = onnx_scope_find(scope, name);

	type->shape.rank = -1;
	if (!symbol || !symbol->declared)
		return 0;
	if (onnx_declared_type(symbol->declared, type, scope->reader->b.err))
		return scope->reader->b.err->code;
	type->dtype = onnx_working_dtype(type->dtype);
	for (int i = 0; i < type->shape.rank; i++)
		if (type->shape.dim[i] < 0)
			type->shape.rank = -1;
	return 0;
}

/* Tensors, graphs and lists of strings are left out. */
static int pass_attribute(const struct onnx_node *n, struct zdpu_custom_draft *draft,
			  const char *name)
{
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, name);
	struct zdpu_tensor *value;

	switch (attr ? attr->type : 0) {
	case ZDPU_ONNX_ATTR_INT:
		value = zdpu_emit_constant(n->b, ZDPU_INT64, (struct zdpu_shape){ 0 }, &attr->i);
		break;
	case ZDPU_ONNX_ATTR_FLOAT:
		value = zdpu_emit_constant(n->b, ZDPU_FLOAT32, (struct zdpu_shape){ 0 }, &attr->f);
		break;
	case ZDPU_ONNX_ATTR_INTS:
		value = zdpu_emit_constant(n->b, ZDPU_INT64, ZDPU_SHAPE(attr->n_ints), attr->ints);
		break;
	case ZDPU_ONNX_ATTR_FLOATS:
		value = zdpu_emit_constant(n->b, ZDPU_FLOAT32, ZDPU_SHAPE(attr->n_floats),
					   attr->floats);
		break;
	case ZDPU_ONNX_ATTR_STRING:
		value = zdpu_emit_constant(n->b, ZDPU_UINT8, ZDPU_SHAPE(attr->s.len), attr->s.data);
		break;
	default:
		return 0;
	}
	return zdpu_custom_set(draft, name, value);
}

static int translate_custom(const struct onnx_scope *scope, struct onnx_node *n)
{
	struct zdpu_type *results =
		zdpu_arena_alloc(&n->reader->arena, n->output_count, sizeof(*results), n->b->err);
	struct zdpu_custom_draft draft;
	const struct zdpu_node *node;

	if (!results || zdpu_custom_begin(&draft, n->b, type_of(n->proto), n->input_count, n->in))
		return n->b->err->code;
	for (size_t i = 0; i < n->proto->n_attribute; i++)
		if (pass_attribute(n, &draft, n->proto->attribute[i]->name ?: ""))
			return n->b->err->code;
	for (int i = 0; i < n->output_count; i++)
		if (declared_result(scope, n->proto->output[i], &results[i]))
			return n->b->err->code;
	node = zdpu_import_custom(&draft, n->reader->options, n->output_count, results);
	if (!node)
		return n->b->err->code;
	/* The callback may have set the error, which the reader would take for a failure. */
	n->b->err->code = 0;
	for (int i = 0; i < n->output_count; i++)
		n->out[i] = onnx_cast(n, node->outputs[i], onnx_working_dtype(results[i].dtype));
	return n->b->err->code;
}

static int translate(struct onnx_scope *scope, struct onnx_node *n)
{
	int ret = 0;

	for (int i = 0; i < n->input_count; i++) {
		struct onnx_value value;

		if (onnx_scope_value(scope, n->proto->input[i], &value))
			return n->b->err->code;
		n->in[i] = value.tensor;
		if (!i)
			n->sequence_in = value;
	}
	if (is_standard(n->proto, "If"))
		return inline_if(scope, n);
	if (is_standard(n->proto, "Loop"))
		ret = onnx_unroll_loop(scope, n);
	else
		ret = n->op ? onnx_translate(n) : translate_custom(scope, n);
	n->sequence_out.tensor = n->out[0];
	for (int i = 0; !ret && i < n->output_count; i++)
		ret = bind(scope, n, i, i ? (struct onnx_value){ n->out[i] } : n->sequence_out);
	return ret;
}

static int run_node(struct onnx_scope *scope, const Zdpu__Onnx__Node *proto)
{
	struct onnx_reader *r = scope->reader;
	const struct onnx_function *function = function_of(r, proto);
	size_t room = zdpu_max(zdpu_max(proto->n_input, proto->n_output), ONNX_MAX_OPERANDS);
	struct onnx_node n = {
		.reader = r,
		.b = &r->b,
		.proto = proto,
		.caller = scope->caller,
		.function = function ? function->proto : NULL,
		.op = op_of(proto),
		.opset = scope->opset,
		.input_count = (int)proto->n_input,
		.output_count = (int)proto->n_output,
	};
	int ret;

	if (++r->translated > ZDPU_MAX_NODES)
		return too_many_nodes(r->b.err);
	if (function)
		return inline_function(scope, &n);
	n.in = zdpu_calloc(2 * room, sizeof(void *), r->b.err);
	if (!n.in)
		return r->b.err->code;
	n.out = n.in + room;
	ret = translate(scope, &n);
	free(n.in);
	return ret;
}

static int compare_labels(const void *a, const void *b)
{
	return strcmp(((const struct label *)a)->name, ((const struct label *)b)->name);
}

/* Nodes that share a name lose it, and so go by their first output's. */
static int drop_shared_names(const struct onnx_scope *scope)
{
	struct zdpu_error *err = scope->reader->b.err;
	struct label *labels = zdpu_calloc(scope->node_count, sizeof(*labels), err);

	if (!labels)
		return err->code;
	for (size_t i = 0; i < scope->node_count; i++)
		labels[i] = (struct label){ scope->nodes[i]->name ?: "", i };
	qsort(labels, scope->node_count, sizeof(*labels), compare_labels);
	for (size_t first = 0, end = 1; first < scope->node_count; first = end++) {
		while (end < scope->node_count && !compare_labels(&labels[first], &labels[end]))
			end++;
		for (size_t i = first; end - first > 1 && i < end; i++)
			if (scope->nodes[labels[i].node]->name)
				*scope->nodes[labels[i].node]->name = '\0';
	}
	free(labels);
	return 0;
}

/* Nodes that nothing needs are still the user's, unless the user has cut them off. */
static int list_dead_nodes(const struct onnx_scope *scope)
{
	struct zdpu_builder *b = &scope->reader->b;

	for (size_t i = 0; !scope->reader->options->output_count && i < scope->node_count; i++)
		if (!scope->needed[i] &&
		    zdpu_graph_add_source(b->graph, onnx_node_name(scope->nodes[i]),
					  type_of(scope->nodes[i]), b->err) < 0)
			return b->err->code;
	return 0;
}

int onnx_scope_plan(struct onnx_scope *scope)
{
	if (!scope->depth && drop_shared_names(scope))
		return scope->reader->b.err->code;
	return onnx_scope_sort(scope) ?: check_operators(scope);
}

int onnx_scope_run(struct onnx_scope *scope)
{
	struct zdpu_builder *b = &scope->reader->b;
	/* What is inlined stands for the node of the main graph that it came from. */
	bool is_main = !scope->depth;

	zdpu_vec_for_each(node, &scope->order) {
		const char *name = onnx_node_name(*node), *type = type_of(*node);

		if (is_main && zdpu_builder_begin_source(b, name, type))
			return b->err->code;
		if (run_node(scope, *node))
			return zdpu_wrap(b->err, "node '%s' (%s)", name, type);
	}
	return is_main ? list_dead_nodes(scope) : 0;
}
