// SPDX-License-Identifier: MIT
/*
 * The cases are in tests/ir/simplify.ir and sources.ir. What simplifying leaves has to give the
 * original's results on the reference interpreter: exactly, unless they are float.
 */
#include "support.h"

#include <math.h>
#include <stdio.h>

#include "cpu/cpu.h"
#include "cpu/element.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "ir_file.h"
#include "simplify/simplify.h"

#define MAX_PORTS 16

static struct zdpu_error err;

static void *random_values(const struct zdpu_tensor *tensor, uint64_t *seed)
{
	void *data = malloc(zdpu_tensor_bytes(tensor) + 1);

	for (int64_t i = 0; i < zdpu_tensor_elements(tensor); i++)
		zdpu_store_real(tensor, data, i, random_between(seed, -4096, 4096) / 1024.0);
	return data;
}

static bool agree(const struct zdpu_tensor *tensor, const void *a, const void *b)
{
	double tolerance = 0;

	for (int64_t i = 0; tensor->dtype == ZDPU_FLOAT32 && i < zdpu_tensor_elements(tensor); i++)
		tolerance = fmax(tolerance, 2e-5 * (1 + fabs(zdpu_load_real(tensor, a, i))));
	for (int64_t i = 0; i < zdpu_tensor_elements(tensor); i++)
		if (!(fabs(zdpu_load_real(tensor, a, i) - zdpu_load_real(tensor, b, i)) <=
		      tolerance))
			return false;
	return true;
}

static bool equivalent(const struct zdpu_graph *a, const struct zdpu_graph *b)
{
	const struct zdpu_interpreter_options reference = { .reference = true };
	void *inputs[MAX_PORTS] = { 0 }, *of_a[MAX_PORTS] = { 0 }, *of_b[MAX_PORTS] = { 0 };
	uint64_t seed = 1;
	bool same = true;

	for (size_t i = 0; i < a->inputs.count; i++)
		inputs[i] = random_values(a->inputs.items[i].tensor, &seed);
	for (size_t i = 0; i < a->outputs.count; i++) {
		const struct zdpu_tensor *x = a->outputs.items[i].tensor;
		const struct zdpu_tensor *y = b->outputs.items[i].tensor;

		assert_true(x->dtype == y->dtype && x->position == y->position);
		assert_true(zdpu_shape_equal(&x->shape, &y->shape));
		of_a[i] = random_values(x, &seed);
		of_b[i] = random_values(y, &seed);
	}
	assert_ok(zdpu_interpret(a, &reference, (const void *const *)inputs, of_a, &err), &err);
	assert_ok(zdpu_interpret(b, &reference, (const void *const *)inputs, of_b, &err), &err);
	for (size_t i = 0; i < MAX_PORTS; i++) {
		if (i < a->outputs.count)
			same &= agree(a->outputs.items[i].tensor, of_a[i], of_b[i]);
		free(inputs[i]);
		free(of_a[i]);
		free(of_b[i]);
	}
	return same;
}

static void fail_on(const char *what, const struct zdpu_graph *graph,
		    const struct zdpu_graph *simple)
{
	struct zdpu_buffer text = { 0 };

	assert_ok(zdpu_graph_print_brief(&text, graph, &err), &err);
	zdpu_buffer_printf(&text, "became\n");
	assert_ok(zdpu_graph_print_brief(&text, simple, &err), &err);
	fputs(text.data, stderr);
	fail_msg("%s", what);
}

/* Takes @graph, and gives its simplified form once that has been checked against it. */
static struct zdpu_graph *simplified(struct zdpu_graph *graph,
				     const struct zdpu_simplify_options *options)
{
	struct zdpu_graph *simple = zdpu_graph_clone(graph, &err);
	size_t ids;

	assert_made(simple, &err);
	assert_ok(zdpu_simplify(simple, options, &err), &err);
	assert_ok(zdpu_graph_verify(simple, &err), &err);
	if (!equivalent(graph, simple))
		fail_on("the results differ", graph, simple);
	ids = simple->node_ids;
	assert_ok(zdpu_simplify(simple, options, &err), &err);
	if (simple->node_ids != ids)
		fail_on("a second run changes it", graph, simple);
	zdpu_graph_del(graph);
	return simple;
}

static void assert_operators(const struct zdpu_graph *graph, const char *expected)
{
	static const char *const acts[] = { "", "+relu", "+relu6", "+leaky" };
	struct zdpu_buffer list = { 0 };

	zdpu_for_each_node(node, graph)
		zdpu_buffer_printf(&list, "%s%s%s", list.size ? " " : "",
				   zdpu_op_info(node->op)->name, acts[node->attrs.act]);
	assert_string_equal(list.data ?: "", expected);
	zdpu_buffer_fini(&list);
}

static long count_weights(const struct zdpu_graph *graph)
{
	long count = 0;

	zdpu_for_each_node(node, graph)
		count += node->op == ZDPU_OP_CONV && node->inputs[1]->uses->node == node;
	return count;
}

static void test_example(void **state)
{
	struct zdpu_graph *graph = simplified(ir_case_graph(*state), NULL);

	assert_operators(graph, ir_case_value(*state, "leaves", NULL));
	if (*ir_case_value(*state, "weights", ""))
		assert_int_equal(count_weights(graph), ir_case_number(*state, "weights"));
	zdpu_graph_del(graph);
}

/* Every node becomes one of the user's, named for its operator. */
static struct zdpu_graph *with_sources(struct zdpu_graph *graph)
{
	struct zdpu_builder b = zdpu_builder_append(graph, &err);

	zdpu_for_each_node(node, graph) {
		assert_ok(zdpu_builder_begin_source(&b, zdpu_op_info(node->op)->name, "Op"), &err);
		node->name = b.name;
		node->source_count = b.source_count;
		node->sources = b.sources;
	}
	return graph;
}

static bool keeps_named(void *name, const struct zdpu_graph *graph, const struct zdpu_node *node)
{
	return !strcmp(node->name, name);
}

static void test_sources(void **state)
{
	const struct zdpu_simplify_options options = { keeps_named,
						       (void *)ir_case_value(*state, "keep", "") };
	struct zdpu_graph *graph = simplified(with_sources(ir_case_graph(*state)), &options);
	struct zdpu_buffer list = { 0 };

	assert_operators(graph, ir_case_value(*state, "leaves", NULL));
	assert_string_equal(graph->first->name, zdpu_op_info(graph->first->op)->name);
	for (int i = 0; i < graph->first->source_count; i++)
		zdpu_buffer_printf(&list, "%s%d", i ? " " : "", graph->first->sources[i]);
	assert_string_equal(list.data ?: "", ir_case_value(*state, "sources", NULL));
	zdpu_buffer_fini(&list);
	zdpu_graph_del(graph);
}

/* It would take minutes, or gigabytes, if any pass were quadratic. */
static void test_long_chain(void **state)
{
	struct zdpu_graph *graph = zdpu_graph_new(&err);
	struct zdpu_builder b = zdpu_builder_append(graph, &err);
	struct zdpu_tensor *x =
		zdpu_graph_add_input(graph, "x", ZDPU_FLOAT32, &ZDPU_SHAPE(1, 2, 2, 2), &err);

	x = zdpu_emit_transpose(&b, x, (int[]){ 0, 3, 1, 2 });
	for (int i = 0; i < 20000; i++)
		x = ZDPU_EMIT(&b, ZDPU_OP_ADD, NULL, x, zdpu_emit_scalar(&b, 0.25f));
	x = zdpu_emit_transpose(&b, x, (int[]){ 0, 2, 3, 1 });
	assert_ok(zdpu_graph_add_output(graph, "y", x, &err), &err);
	graph = simplified(with_sources(graph), NULL);
	assert_operators(graph, "add");
	zdpu_graph_del(graph);
}

struct generator {
	struct zdpu_builder b;
	uint64_t seed;
	struct zdpu_tensor *made[MAX_PORTS];
	int count;
};

static int pick(struct generator *g, int64_t count)
{
	return random_between(&g->seed, 0, (int)count - 1);
}

static struct zdpu_tensor *random_constant(struct generator *g, const struct zdpu_tensor *like,
					   struct zdpu_shape shape)
{
	struct zdpu_tensor *t = zdpu_emit_constant(&g->b, like->dtype, shape, NULL);

	assert_made(t, &err);
	t->position = t->dtype == ZDPU_FIX8 ? 6 : 0;
	for (int64_t i = 0; i < zdpu_tensor_elements(t); i++)
		zdpu_store_real(t, t->data->data, i, random_between(&g->seed, -8, 8) / 16.0);
	return t;
}

static struct zdpu_tensor *random_transpose(struct generator *g, struct zdpu_tensor *x)
{
	int perm[ZDPU_MAX_RANK] = { 0 };

	for (int i = 1; i < x->shape.rank; i++) {
		int other = pick(g, i + 1);

		perm[i] = perm[other];
		perm[other] = i;
	}
	return zdpu_emit_transpose(&g->b, x, perm);
}

/* Splits, merges, adds or drops an axis or two. */
static struct zdpu_tensor *random_reshape(struct generator *g, struct zdpu_tensor *x)
{
	struct zdpu_shape to = { 0 };

	for (int axis = 0; axis < x->shape.rank; axis++) {
		int64_t size = x->shape.dim[axis], part = 1 + pick(g, 3);
		int choice = pick(g, 4);

		if (!choice && to.rank) {
			to.dim[to.rank - 1] *= size;
			continue;
		}
		if (choice == 1 && size % part == 0 && to.rank + x->shape.rank - axis < 6) {
			to.dim[to.rank++] = size / part;
			size = part;
		}
		to.dim[to.rank++] = size;
	}
	return zdpu_emit_reshape(&g->b, x, to);
}

static struct zdpu_tensor *random_layer(struct generator *g, struct zdpu_tensor *x)
{
	const int64_t *d = x->shape.dim;
	int rank = x->shape.rank, pad = pick(g, 2);
	struct zdpu_attrs a = { .window = { .pad_before = { pad, 1 }, .pad_after = { 1, pad } } };
	bool nchw = pick(g, 3);
	struct zdpu_tensor *y = x;

	if (rank != 3 && rank != 4)
		return ZDPU_EMIT(&g->b, ZDPU_OP_MATMUL, NULL, x,
				 random_constant(g, x, ZDPU_SHAPE(d[rank - 1], 4)));
	if (rank == 3) {
		y = zdpu_emit_transpose(&g->b, x, (int[]){ 0, 2, 1 });
		y = zdpu_emit_reshape(&g->b, y, ZDPU_SHAPE(d[0], 1, d[2], d[1]));
		y = ZDPU_EMIT(&g->b, ZDPU_OP_CONV, NULL, y,
			      random_constant(g, x, ZDPU_SHAPE(d[1], 1, 1, d[1])));
		y = zdpu_emit_reshape(&g->b, y, ZDPU_SHAPE(d[0], d[2], d[1]));
		return zdpu_emit_transpose(&g->b, y, (int[]){ 0, 2, 1 });
	}
	if (nchw)
		y = zdpu_emit_transpose(&g->b, x, (int[]){ 0, 2, 3, 1 });
	a.window.kernel[0] = a.window.kernel[1] = 2 + pad;
	a.count_pad = pick(g, 2);
	if (pick(g, 3))
		y = ZDPU_EMIT(
			&g->b, ZDPU_OP_CONV, &a, y,
			random_constant(g, x, ZDPU_SHAPE(4, 2 + pad, 2 + pad, y->shape.dim[3])));
	else
		y = ZDPU_EMIT(&g->b, pick(g, 2) ? ZDPU_OP_MAX_POOL : ZDPU_OP_AVG_POOL, &a, y);
	return nchw ? zdpu_emit_transpose(&g->b, y, (int[]){ 0, 3, 1, 2 }) : y;
}

/* An earlier tensor of the same shape, or a constant along one axis. */
static struct zdpu_tensor *random_partner(struct generator *g, struct zdpu_tensor *x, int axis)
{
	struct zdpu_shape shape = { x->shape.rank - axis, { x->shape.dim[axis], 1, 1, 1, 1, 1 } };

	for (int i = 0; i < g->count; i++)
		if (zdpu_shape_equal(&g->made[i]->shape, &x->shape) && pick(g, 2))
			return g->made[i];
	return random_constant(g, x, shape);
}

static struct zdpu_tensor *random_node(struct generator *g, struct zdpu_tensor *x)
{
	static const enum zdpu_op binary[] = { ZDPU_OP_ADD, ZDPU_OP_SUB, ZDPU_OP_MUL, ZDPU_OP_MAX };
	static const enum zdpu_op unary[] = { ZDPU_OP_RELU,  ZDPU_OP_RELU, ZDPU_OP_TANH,
					      ZDPU_OP_PAD,   ZDPU_OP_TILE, ZDPU_OP_REDUCE_MAX,
					      ZDPU_OP_CUMSUM };
	int axis = pick(g, x->shape.rank), size = (int)x->shape.dim[axis];
	int begin = pick(g, zdpu_min(size, 2)), step = 1 + pick(g, 2);
	struct zdpu_attrs a = { .axis = axis, .axes = 1U << axis, .shape = x->shape };

	a.keep_dims = x->shape.rank == 1 || pick(g, 2);
	a.before[axis] = 1;
	a.shape.dim[axis] *= 2;
	switch (pick(g, 12)) {
	case 0:
		return random_transpose(g, x);
	case 1:
		return random_reshape(g, x);
	case 2:
		x = random_transpose(g, random_reshape(g, x));
		return zdpu_emit_reshape(&g->b, x, g->made[g->count - 1]->shape) ?: x;
	case 3:
		return zdpu_emit_slice(&g->b, x, axis, begin, step,
				       zdpu_ceil_div(size - begin, step));
	case 4:
		return ZDPU_EMIT(&g->b, ZDPU_OP_CONCAT, &a, x,
				 ZDPU_EMIT(&g->b, ZDPU_OP_NEG, NULL, x));
	case 5:
	case 6:
		return ZDPU_EMIT(&g->b, binary[pick(g, ARRAY_SIZE(binary))], NULL, x,
				 random_partner(g, x, axis));
	case 7:
	case 8:
	case 9:
		return ZDPU_EMIT(&g->b, unary[pick(g, ARRAY_SIZE(unary))], &a, x);
	default:
		return random_layer(g, x);
	}
}

static struct zdpu_graph *random_graph(uint64_t seed)
{
	struct zdpu_graph *graph = zdpu_graph_new(&err);
	struct generator g = { zdpu_builder_append(graph, &err), seed };
	struct zdpu_shape shape = { 3 + !!pick(&g, 4),
				    { 1 + !pick(&g, 4), 4, 1 + pick(&g, 4), 4 } };
	enum zdpu_dtype dtype = pick(&g, 3) ? ZDPU_FLOAT32 : ZDPU_FIX8;
	struct zdpu_tensor *x = zdpu_graph_add_input(graph, "x", dtype, &shape, &err);

	g.made[g.count++] = zdpu_with_position(x, dtype == ZDPU_FIX8 ? 4 : 0);
	for (int length = 3 + pick(&g, 10); g.count < length; g.made[g.count++] = x) {
		size_t first_new = graph->tensor_ids;

		x = g.made[pick(&g, 5) ? g.count - 1 : pick(&g, g.count)];
		x = random_node(&g, x);
		assert_made(x, &err);
		if (dtype == ZDPU_FIX8 && x->id >= first_new && !pick(&g, 4))
			x->position = 3 + pick(&g, 3);
	}
	for (int i = 1; i < g.count; i++)
		if (!g.made[i]->uses || i == g.count - 1)
			assert_ok(zdpu_graph_add_output(graph, "y", g.made[i], &err), &err);
	return graph;
}

/* ZDPU_SIMPLIFY_GRAPHS asks for a longer campaign. */
static void test_random_graphs(void **state)
{
	uint64_t count = strtoull(getenv("ZDPU_SIMPLIFY_GRAPHS") ?: "2000", NULL, 10);

	for (uint64_t seed = 0; seed < count; seed++)
		zdpu_graph_del(simplified(random_graph(seed), NULL));
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_long_chain),
		cmocka_unit_test(test_random_graphs),
	};

	return ir_file_run("simplify.ir", test_example) + ir_file_run("sources.ir", test_sources) +
	       cmocka_run_group_tests(tests, NULL, NULL);
}
