// SPDX-License-Identifier: MIT
/* Shape inference and the verifier: what they give, what they refuse, and that it is safe to run.
 */
#include "cpu/reference.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "support.h"

static struct zdpu_error err;

static const char operands[] = "input %image: float32[1,8,6,4]\n"
			       "input %fix: fix8@2[1,8,6,4]\n"
			       "input %w: float32[6,3,3,2]\n"
			       "input %row: float32[4]\n"
			       "input %matrix: float32[4,5]\n"
			       "input %pairs: int64[3,2]\n";

static struct zdpu_graph *with_node(const char *node)
{
	struct zdpu_buffer text = { 0 };
	struct zdpu_graph *graph;

	zdpu_buffer_printf(&text, "%s%%y = %s\noutput %%y\n", operands, node);
	graph = zdpu_graph_from_text(text.data, &err);
	zdpu_buffer_fini(&text);
	return graph;
}

static void shapes_are_inferred(void **state)
{
	static const char *const cases[][2] = {
		{ "conv(%image,%w) groups=2 stride=[2,1] dilation=[1,2] pad_after=[1,0]",
		  "1x4x2x6" },
		{ "conv_transpose(%image,%w) groups=2 stride=[2,2] pad_after=[-1,1]", "1x18x12x6" },
		{ "matmul(%image,%matrix)", "1x8x6x5" },
		{ "matmul(%row,%matrix)", "5" },
		{ "matmul(%row,%row)", "scalar" },
		{ "add(%row,%image)", "1x8x6x4" },
		{ "reduce_max(%image) axes=[1,3]", "1x6" },
		{ "gather(%image,%pairs) axis=2", "1x8x3x2x4" },
		{ "gather_nd(%image,%pairs)", "3x6x4" },
		{ "space_to_depth(%image) count=2", "1x4x3x16" },
		{ "transpose(%image) perm=[0,3,1,2]", "1x4x8x6" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct zdpu_graph *graph = with_node(cases[i][0]);

		assert_made(graph, &err);
		assert_string_equal(zdpu_shape_text(&graph->last->outputs[0]->shape).text,
				    cases[i][1]);
		zdpu_graph_del(graph);
	}
}

static void refusals_explain(void **state)
{
	static const char *const cases[][2] = {
		{ "conv(%image,%w)", "do not fit an input of 4 channels" },
		{ "conv(%image,%w,%row) groups=2",
		  "the bias has shape 4, but there are 6 channels" },
		{ "conv(%fix,%w) groups=2", "input 1 is float32, but input 0 is fix8" },
		{ "max_pool(%image) kernel=[9,1]",
		  "a height of 8, a window of 9 and padding of 0" },
		{ "add(%image,%matrix)", "shapes 1x8x6x4 and 4x5 do not broadcast" },
		{ "matmul(%matrix,%matrix)", "cannot multiply matrices of shapes 4x5 and 4x5" },
		{ "softmax(%row) axis=1", "has no axis 1" },
		{ "sigmoid(%pairs)", "cannot be of type int64" },
		{ "reshape(%row) shape=[5]", "cannot reshape 4 to 5" },
		{ "transpose(%matrix) perm=[1,1]", "axis 1 twice" },
		{ "slice(%row) shape=[3] step=[2]", "elements 0 to 4 lie outside" },
		{ "expand(%row) shape=[2147483648,4]", "over the limit" },
		{ "cast(%fix) dtype=int8", "fix8" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_null(with_node(cases[i][0]));
		assert_message(&err, cases[i][1]);
	}
}

static void assert_unsound(struct zdpu_graph *graph, const char *words)
{
	assert_int_equal(zdpu_graph_verify(graph, &err), -EINVAL);
	assert_message(&err, words);
	zdpu_graph_del(graph);
}

static void the_verifier_finds_faults(void **state)
{
	struct zdpu_graph *graph = with_node("relu(%row)");

	graph->last->outputs[0]->shape.dim[0] = 5;
	assert_unsound(graph, "result 0 is float32 5, but should be float32 4");
	graph = with_node("relu(%fix)");
	graph->last->outputs[0]->position = ZDPU_MAX_POSITION + 1;
	assert_unsound(graph, "has position 65");
	graph = with_node("relu(%row)\n%z = neg(%y)");
	zdpu_node_move(graph, graph->last, graph->first);
	assert_unsound(graph, "is read before it is written");
	graph = with_node("relu(%row)");
	graph->last->inputs[0]->uses = NULL;
	assert_unsound(graph, "does not list all of its uses");
}

static uint64_t seed;

/* Mostly small and valid, since most nodes would be refused otherwise. */
static int odd_number(int low)
{
	static const int extremes[] = { -1, 0, 64, 1 << 15, INT32_MAX, -INT32_MAX };

	if (random_between(&seed, 0, 39))
		return random_between(&seed, low, low + random_between(&seed, 0, 2));
	return extremes[random_between(&seed, 0, ARRAY_SIZE(extremes) - 1)];
}

static struct zdpu_shape odd_shape(int rank)
{
	struct zdpu_shape shape = { random_between(&seed, 0, 3) ? rank :
								  random_between(&seed, 0, 4) };

	for (int axis = 0; axis < shape.rank; axis++)
		shape.dim[axis] = odd_number(1);
	return shape;
}

static struct zdpu_attrs odd_attrs(int rank)
{
	struct zdpu_attrs a = {
		.groups = odd_number(1),
		.act = odd_number(0),
		.factor = odd_number(0),
		.shift = odd_number(0),
		.count_pad = odd_number(0),
		.axis = odd_number(0),
		.axes = odd_number(0),
		.count = odd_number(0),
		.alpha = (float)odd_number(0),
		.beta = (float)odd_number(0),
		.value = (float)odd_number(0),
		.shape = odd_shape(rank),
		.pad_mode = odd_number(0),
		.filter = odd_number(0),
		.coordinates = odd_number(0),
		.scale = { (float)odd_number(0), 1e-30f * odd_number(0) },
		.dtype = random_between(&seed, 0, ZDPU_FLOAT64),
		.rounding = odd_number(0),
	};

	for (int i = 0; i < 2; i++) {
		a.window.kernel[i] = odd_number(1);
		a.window.stride[i] = odd_number(1);
		a.window.dilation[i] = odd_number(1);
		a.window.pad_before[i] = odd_number(0);
		a.window.pad_after[i] = odd_number(0);
	}
	for (int i = 0; i < rank; i++) {
		a.perm[i] = rank - 1 - i;
		a.begin[i] = odd_number(0);
		a.step[i] = odd_number(1);
		a.before[i] = odd_number(0);
		a.after[i] = odd_number(0);
	}
	return a;
}

#define MOST_BYTES 4096

static struct zdpu_tensor *odd_constant(struct zdpu_builder *b, enum zdpu_dtype dtype, int rank)
{
	struct zdpu_shape shape = odd_shape(rank);
	struct zdpu_tensor *x;

	if (!random_between(&seed, 0, 3))
		dtype = random_between(&seed, 0, ZDPU_FLOAT64);
	if (zdpu_shape_check(&shape, dtype, &err) || zdpu_shape_elements(&shape) > MOST_BYTES)
		return NULL;
	x = zdpu_emit_constant(b, dtype, shape, NULL);
	assert_made(x, &err);
	if (random_between(&seed, 0, 3))
		random_fill(&seed, x->data->data, zdpu_tensor_bytes(x));
	x->position = dtype == ZDPU_FIX8 ? zdpu_clamp(odd_number(0), -64, 64) : 0;
	return x;
}

/* Both ways of running must end alike. The sanitizers watch for the rest. */
static void run_both_ways(const struct zdpu_graph *graph, const struct zdpu_tensor *y)
{
	static int64_t results[2][MOST_BYTES / sizeof(int64_t)];
	int ret[2];

	for (int i = 0; i < 2; i++)
		ret[i] = zdpu_interpret(graph, &(struct zdpu_interpreter_options){ .reference = i },
					NULL, (void *[]){ results[i] }, &err);
	assert_int_equal(ret[0], ret[1]);
	assert_true(!ret[0] || ret[0] == -ERANGE || ret[0] == -EDOM);
	for (int64_t i = 0; !ret[0] && y->dtype != ZDPU_FLOAT32 && i < zdpu_tensor_elements(y); i++)
		if (!isnan(zdpu_load_real(y, results[0], i)))
			assert_true(zdpu_load_real(y, results[0], i) ==
				    zdpu_load_real(y, results[1], i));
}

static bool try_odd_node(enum zdpu_op op)
{
	struct zdpu_graph *graph = zdpu_graph_new(&err);
	struct zdpu_builder b = zdpu_builder_append(graph, &err);
	int rank = random_between(&seed, 0, 1) ? 4 : random_between(&seed, 0, 3);
	int count = (int)zdpu_min(zdpu_op_info(op)->min_inputs + random_between(&seed, 0, 1),
				  zdpu_op_info(op)->max_inputs);
	enum zdpu_dtype dtype = random_between(&seed, 0, 1) ?
					random_between(&seed, 0, ZDPU_FIX8) :
					random_between(&seed, 0, ZDPU_FLOAT64);
	struct zdpu_attrs attrs = odd_attrs(rank);
	struct zdpu_tensor *in[8], *y;
	bool runs;

	assert_true(count <= ARRAY_SIZE(in));
	for (int i = 0; i < count; i++)
		in[i] = odd_constant(&b, dtype, i == 2 ? 1 : rank);
	y = zdpu_emit(&b, op, &attrs, count, in);
	runs = y && zdpu_tensor_bytes(y) <= MOST_BYTES;
	if (runs) {
		assert_ok(zdpu_graph_add_output(graph, "y", y, &err), &err);
		assert_ok(zdpu_graph_verify(graph, &err), &err);
		run_both_ways(graph, y);
	}
	zdpu_graph_del(graph);
	return runs;
}

static void what_is_accepted_runs(void **state)
{
	const char *setting = getenv("ZDPU_KERNEL_CASES");
	long rounds = setting ? strtol(setting, NULL, 10) : 500, accepted = 0;

	for (long round = 0; round < rounds; round++)
		for (enum zdpu_op op = 0; op < ZDPU_OP_CUSTOM; op++)
			accepted += try_odd_node(op);
	assert_true(accepted > rounds * ZDPU_OP_CUSTOM / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shapes_are_inferred),
		cmocka_unit_test(refusals_explain),
		cmocka_unit_test(the_verifier_finds_faults),
		cmocka_unit_test(what_is_accepted_runs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
