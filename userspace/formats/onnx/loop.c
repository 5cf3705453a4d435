// SPDX-License-Identifier: MIT
/*
 * ONNX's Loop, which is how tf2onnx writes the GRUs and plain RNNs of Keras 3. Its number of steps
 * must follow from shapes and constants. It is unrolled, and a recurrent layer is then rolled up.
 */
#include <string.h>

#include "formats/onnx/scope.h"
#include "formats/reroll.h"

/* The node's operands and its body's start alike. The body's results lack the first. */
enum {
	IN_STEP,
	IN_CONDITION,
	IN_VALUES,
	OUT_CONDITION = 0,
	OUT_VALUES,
};

struct unroller {
	struct onnx_node *n;
	const Zdpu__Onnx__Graph *graph;
	struct onnx_scope body;
	struct zdpu_loop loop;
	ZDPU_VEC(Zdpu__Onnx__Node *) nodes;  /* all that the body needs, in order */
	ZDPU_VEC(struct zdpu_tensor *) rows; /* of each result that is stacked, step by step */
};

static bool is_invariant(const struct unroller *u, int index)
{
	const struct onnx_symbol *symbol =
		onnx_scope_find(&u->body, u->graph->output[OUT_VALUES + index]->name);

	/* A symbol that has a value already belongs to an outer scope. */
	while (symbol && symbol->node && (*symbol->node)->n_input == 1 &&
	       !strcmp((*symbol->node)->op_type ?: "", "Identity") && !symbol->value.tensor &&
	       !symbol->value.items)
		symbol = onnx_scope_find(&u->body, (*symbol->node)->input[0]);
	return symbol == onnx_scope_find(&u->body, u->graph->input[IN_VALUES + index]->name);
}

static int prepare(struct unroller *u)
{
	const struct onnx_node *n = u->n;
	bool invariant[ZDPU_MAX_LOOP_VALUES];

	if (u->loop.count < 0 || u->loop.count > ZDPU_MAX_LOOP_VALUES ||
	    u->graph->n_input != n->input_count || n->output_count < u->loop.count ||
	    u->graph->n_output != OUT_VALUES + n->output_count)
		return zdpu_fail(
			n->b->err, -EINVAL,
			"its operands and results do not fit its body's, or it carries more than %d values",
			ZDPU_MAX_LOOP_VALUES);
	if (onnx_scope_init_graph(&u->body, u->graph))
		return n->b->err->code;
	for (size_t i = 0; i < u->graph->n_output; i++)
		if (onnx_scope_need(&u->body, u->graph->output[i]->name))
			return n->b->err->code;
	if (onnx_scope_plan(&u->body))
		return n->b->err->code;
	zdpu_vec_for_each(node, &u->body.order)
		if (zdpu_vec_push(&u->nodes, *node, n->b->err))
			return -ENOMEM;
	for (int i = 0; i < u->loop.count; i++) {
		if (!u->loop.initial[i])
			return zdpu_fail(n->b->err, -ENOTSUP, "input %d is no tensor",
					 IN_VALUES + i);
		invariant[i] = is_invariant(u, i);
	}
	return zdpu_loop_begin(&u->loop, invariant);
}

static void set_input(struct unroller *u, int index, struct zdpu_tensor *x)
{
	struct onnx_symbol *symbol = onnx_scope_find(&u->body, u->graph->input[index]->name);

	if (symbol) {
		symbol->changed = symbol->value.tensor != x;
		symbol->value.tensor = x;
	}
}

static bool is_stale(const struct unroller *u, const Zdpu__Onnx__Node *node)
{
	for (size_t i = 0; i < node->n_attribute; i++)
		if (node->attribute[i]->has_g)
			return true;
	for (size_t i = 0; i < node->n_input; i++) {
		const struct onnx_symbol *symbol = onnx_scope_find(&u->body, node->input[i]);

		if (symbol && symbol->changed)
			return true;
	}
	return !u->loop.steps;
}

/* Leaves out the nodes whose operands are as in the last step, so that steps share their weights.
 */
static void choose_nodes(struct unroller *u)
{
	u->body.order.count = 0;
	zdpu_vec_for_each(node, &u->nodes) {
		bool stale = is_stale(u, *node);

		for (size_t i = 0; i < (*node)->n_output; i++) {
			struct onnx_symbol *symbol = onnx_scope_find(&u->body, (*node)->output[i]);

			if (symbol)
				symbol->changed = stale;
		}
		if (stale)
			u->body.order.items[u->body.order.count++] = *node;
	}
}

static struct zdpu_tensor *body_result(const struct unroller *u, int index)
{
	struct onnx_value value;

	if (onnx_scope_value(&u->body, u->graph->output[index]->name, &value))
		return NULL;
	return value.tensor ?: onnx_unsupported(u->n, "result %d of its body is no tensor", index);
}

static struct zdpu_tensor *as_row(const struct onnx_node *n, struct zdpu_tensor *x)
{
	struct zdpu_shape shape = { x->shape.rank + 1, { 1 } };

	if (shape.rank > ZDPU_MAX_RANK)
		return onnx_unsupported(n, "a stacked result has more than %d axes", ZDPU_MAX_RANK);
	memcpy(shape.dim + 1, x->shape.dim, x->shape.rank * sizeof(*shape.dim));
	return onnx_reshape(n, x, shape);
}

static int take_step(struct unroller *u, struct zdpu_tensor *condition)
{
	const struct onnx_node *n = u->n;

	/* A step costs something even if it adds no node. */
	n->reader->translated += u->nodes.count + u->graph->n_output;
	if (n->reader->translated > ZDPU_MAX_NODES)
		return zdpu_fail(n->b->err, -E2BIG,
				 "its steps have more than the limit of %d nodes", ZDPU_MAX_NODES);
	set_input(u, IN_STEP, onnx_integer(n, u->loop.steps));
	set_input(u, IN_CONDITION, condition);
	for (int i = 0; i < u->loop.count; i++)
		set_input(u, IN_VALUES + i, zdpu_loop_values(&u->loop)[i]);
	choose_nodes(u);
	if (onnx_failed(n) || onnx_scope_run(&u->body))
		return n->b->err->code;
	for (int i = 0; i < n->output_count; i++) {
		n->out[i] = body_result(u, OUT_VALUES + i);
		if (!n->out[i] ||
		    (i >= u->loop.count &&
		     (zdpu_vec_push(&u->rows, as_row(n, n->out[i]), n->b->err) || onnx_failed(n))))
			return n->b->err->code;
	}
	return zdpu_loop_add_step(&u->loop, n->out);
}

static int stack_rows(const struct unroller *u)
{
	const struct onnx_node *n = u->n;
	int stacks = n->output_count - u->loop.count, steps = (int)u->loop.steps;
	struct zdpu_tensor **rows;

	if (stacks && !steps)
		return zdpu_fail(n->b->err, -ENOTSUP,
				 "it takes no step, so its results have no shape");
	rows = zdpu_calloc(steps, sizeof(void *), n->b->err);
	for (int i = 0; rows && i < stacks; i++) {
		for (int step = 0; step < steps; step++)
			rows[step] = u->rows.items[(size_t)step * stacks + i];
		n->out[u->loop.count + i] = onnx_emit(n, ZDPU_OP_CONCAT, NULL, steps, rows);
	}
	free(rows);
	return n->b->err->code;
}

static int unroll(struct unroller *u)
{
	const struct onnx_node *n = u->n;
	int64_t most = onnx_int_operand(n, IN_STEP, "trip count", INT64_MAX);
	bool more = onnx_int_operand(n, IN_CONDITION, "condition", true);
	struct zdpu_tensor *yes = onnx_cast(n, onnx_integer(n, 1), ZDPU_BOOL), *condition;

	if (onnx_failed(n) || prepare(u))
		return n->b->err->code;
	while (more && u->loop.steps < most) {
		if (take_step(u, yes))
			return n->b->err->code;
		/* Without a first condition, those of the body do not count. */
		if (!n->in[IN_CONDITION])
			continue;
		condition = body_result(u, OUT_CONDITION);
		if (!condition)
			return n->b->err->code;
		if (!condition->data || zdpu_tensor_elements(condition) != 1)
			return zdpu_fail(
				n->b->err, -ENOTSUP,
				"its number of steps depends on the data; export the model with a fixed length");
		more = zdpu_load_real(condition, condition->data->data, 0);
	}
	return zdpu_loop_end(&u->loop, n->out) ?: stack_rows(u);
}

int onnx_unroll_loop(struct onnx_scope *scope, struct onnx_node *n)
{
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, "body");
	struct unroller u = {
		.n = n,
		.body = { n->reader, scope, scope->caller, scope->depth + 1, scope->opset },
		.loop = { n->b, n->input_count - IN_VALUES, n->in + IN_VALUES },
	};
	Zdpu__Onnx__Graph *graph;
	int ret;

	if (!attr)
		return zdpu_fail(n->b->err, -EINVAL, "the body is missing");
	u.graph = graph = onnx_open_branch(n->reader, attr, scope->depth);
	if (!graph)
		return n->b->err->code;
	ret = unroll(&u);
	zdpu_vec_fini(&u.rows);
	zdpu_vec_fini(&u.nodes);
	zdpu_loop_fini(&u.loop);
	onnx_scope_fini(&u.body);
	onnx_close_branch(n->reader, graph);
	return ret;
}
