// SPDX-License-Identifier: MIT
/*
 * The reference, on cases worked out from the definitions in ir/ops.def, and the interpreter.
 * tests/e2e holds the comparisons with ONNX Runtime, LiteRT and a NumPy model.
 */
#include <stdio.h>

#include "cpu/reference.h"
#include "cpu/routines.h"
#include "ir/text.h"
#include "support.h"

/* One node on constants %a, %b and %c, with its result as %y. */
struct example {
	const char *operands[3], *node, *expected;
};

static const struct example examples[] = {
	/* Ties go upwards: 2.5 and -2.5. */
	{ { "fix8@1[4] = [5,-5,127,-128]" },
	  "convert(%a) dtype=fix8",
	  "fix8@0[4] = [3,-2,64,-64]" },
	{ { "fix8@0[3] = [1,0,-1]" }, "convert(%a) dtype=fix8", "fix8@64[3] = [127,0,-128]" },
	{ { "float32[4] = [2.5,-2.5,nan,1e30]" },
	  "convert(%a) dtype=fix8 rounding=half_away",
	  "fix8@0[4] = [3,-3,0,127]" },
	/* The first pixel of the worked example of isa.md: sums of -193 and -205. */
	{ { "fix8@3[2] = [-1,-5]", "fix8@5[2,2] = [93,20,100,21]", "fix8@5[2] = [10,-7]" },
	  "dense(%a,%b,%c)",
	  "fix8@4[2] = [-7,-16]" },
	/* A fine bias is floored to half steps: -1/4 becomes -1/2, and -3/4 becomes -1. */
	{ { "fix8@0[1] = [0]", "fix8@0[2,1] = [0,0]", "fix8@2[2] = [-1,-3]" },
	  "dense(%a,%b,%c)",
	  "fix8@2[2] = [-2,-4]" },
	/* A sum 100 bits below the bias still breaks its tie. */
	{ { "fix8@50[1] = [1]", "fix8@50[2,1] = [1,-1]", "fix8@1[2] = [1,1]" },
	  "dense(%a,%b,%c)",
	  "fix8@0[2] = [1,0]" },
	{ { "fix8@0[1] = [100]", "fix8@0[2,1] = [1,-1]" },
	  "dense(%a,%b) act=leaky",
	  "fix8@0[2] = [100,-10]" },
	{ { "fix8@0[1] = [100]", "fix8@0[2,1] = [1,-1]" },
	  "dense(%a,%b) act=relu6",
	  "fix8@3[2] = [96,0]" },
	/* An addition floors -1/8 to -1/4, and a subtraction is exact. */
	{ { "fix8@0[1] = [1]", "fix8@3[1] = [-1]" }, "add(%a,%b)", "fix8@3[1] = [6]" },
	{ { "fix8@0[1] = [1]", "fix8@3[1] = [1]" }, "sub(%a,%b)", "fix8@3[1] = [7]" },
	{ { "fix8@0[1,3,3,1] = fill(100)" },
	  "avg_pool(%a) kernel=[3,3] factor=7 shift=6",
	  "fix8@0[1,1,1,1] = [98]" },
	/* The product is one below a tie, and 24 bits round it onto the tie. */
	{ { "fix8@0[1305,1] = fill(1)" },
	  "reduce_mean(%a) axes=[0] factor=30935 shift=20",
	  "fix8@0[1] = [39]" },
	{ { "float32[1,1,3,1] = [1,2,6]" },
	  "avg_pool(%a) kernel=[1,3] stride=[1,2] pad_before=[0,1] pad_after=[0,3] overhang=[0,2] count_pad=true",
	  "float32[1,1,3,1] = [1,2.6666667,0]" },
	{ { "fix8@0[1,1,1,1] = [-5]" },
	  "max_pool(%a) kernel=[1,1] pad_before=[0,1]",
	  "fix8@0[1,1,2,1] = [-128,-5]" },
	{ { "fix8@0[4] = [-4,0,3,4]" },
	  "hard_sigmoid(%a) alpha=0.16666667 beta=0.5",
	  "fix8@6[4] = [0,32,64,75]" },
	{ { "fix8@4[3] = [-64,16,127]" }, "hard_swish(%a)", "fix8@4[3] = [0,11,126]" },
	{ { "float32[1,1,2,1] = [1,10]", "float32[1,1,3,1] = [1,2,3]" },
	  "conv_transpose(%a,%b) stride=[1,2] pad_before=[0,1] pad_after=[0,-1]",
	  "float32[1,1,5,1] = [2,13,20,30,0]" },
	{ { "int32[4] = [7,-7,7,-7]", "int32[4] = [2,2,-2,-2]" },
	  "div(%a,%b)",
	  "int32[4] = [3,-3,-3,3]" },
	{ { "int32[4] = [7,-7,7,-7]", "int32[4] = [3,3,-3,-3]" },
	  "mod(%a,%b)",
	  "int32[4] = [1,2,-2,-1]" },
	{ { "int64[1] = [-9223372036854775808]", "int64[1] = [-1]" },
	  "fmod(%a,%b)",
	  "int64[1] = [0]" },
	{ { "int64[1] = [-9007199254740993]" }, "abs(%a)", "int64[1] = [9007199254740993]" },
	{ { "uint64[2] = [18446744073709551615,1]", "uint64[1] = [2]" },
	  "less(%a,%b)",
	  "bool[2] = [0,1]" },
	{ { "float32[4] = [-1.9,1.9,nan,1e30]" },
	  "cast(%a) dtype=int32",
	  "int32[4] = [-1,1,0,2147483647]" },
	{ { "float32[2,0] = []" }, "reduce_prod(%a) axes=[1]", "float32[2] = [1,1]" },
	{ { "int32[4] = [1,5,5,0]" }, "arg_max(%a) last=true keep_dims=true", "int64[1] = [2]" },
	{ { "int32[3] = [1,2,3]" },
	  "pad(%a) before=[5] after=[1] pad_mode=reflect",
	  "int32[9] = [2,1,2,3,2,1,2,3,2]" },
	{ { "int32[3] = [1,2,3]" },
	  "pad(%a) before=[4] after=[1] pad_mode=symmetric",
	  "int32[8] = [3,3,2,1,1,2,3,3]" },
	{ { "int8[1,1,2,1] = [1,2]", "int8[1,1,2,1] = [3,4]" },
	  "interleave(%a,%b) stride=[1,2]",
	  "int8[1,1,4,1] = [1,3,2,4]" },
	{ { "fix8@0[1] = [3]", "fix8@2[1] = [3]" }, "concat(%a,%b)", "fix8@1[2] = [6,2]" },
	{ { "int32[2,2] = [1,2,3,4]", "int64[1,1] = [-1]", "int32[1,2] = [8,9]" },
	  "scatter_nd(%a,%b,%c)",
	  "int32[2,2] = [1,2,8,9]" },
	{ { "fix8@0[1,1,2,1] = [0,10]" },
	  "resize(%a) shape=[1,1,4,1] filter=linear coordinates=half_pixel",
	  "fix8@0[1,1,4,1] = [0,3,8,10]" },
};

static struct zdpu_error err;

static struct zdpu_graph *parse(const char *text)
{
	struct zdpu_graph *graph = zdpu_graph_from_text(text, &err);

	if (!graph)
		fail_msg("%s\n%s", err.message, text);
	return graph;
}

static void check_example(const struct example *example, bool reference)
{
	const struct zdpu_interpreter_options options = { .reference = reference };
	struct zdpu_buffer text = { 0 };
	const struct zdpu_tensor *expected;
	struct zdpu_graph *graph;
	int64_t got[16];

	for (int i = 0; i < 3 && example->operands[i]; i++)
		zdpu_buffer_printf(&text, "const %%%c: %s\n", 'a' + i, example->operands[i]);
	zdpu_buffer_printf(&text, "%%y: %.*s= %s\nconst %%want: %s\noutput %%y\noutput %%want\n",
			   (int)strcspn(example->expected, "="), example->expected, example->node,
			   example->expected);
	graph = parse(text.data);
	expected = graph->outputs.items[1].tensor;
	assert_ok(zdpu_interpret(graph, &options, NULL, (void *[]){ got, NULL }, &err), &err);
	if (memcmp(got, expected->data->data, zdpu_tensor_bytes(expected))) {
		for (int64_t i = 0; i < zdpu_tensor_elements(expected); i++)
			print_error("%.9g ", zdpu_load_real(expected, got, i));
		fail_msg("is the result of\n%s", text.data);
	}
	zdpu_graph_del(graph);
	zdpu_buffer_fini(&text);
}

static void examples_come_out(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		check_example(&examples[i], true);
		check_example(&examples[i], false);
	}
}

static float tuned(enum zdpu_op op, float x)
{
	assert_true(zdpu_routines_scalar.unary(op, ZDPU_ATTRS(0), &x, &x, 1));
	return x;
}

/* The tuned ones against the reference. GELU's tail is accurate only in absolute terms. */
static void float_functions_are_accurate(void **state)
{
	static const struct {
		enum zdpu_op op;
		double absolute;
	} functions[] = { { ZDPU_OP_EXP },
			  { ZDPU_OP_SIGMOID },
			  { ZDPU_OP_SILU },
			  { ZDPU_OP_TANH },
			  { ZDPU_OP_ERF },
			  { ZDPU_OP_GELU, 3e-7 },
			  { ZDPU_OP_GELU_TANH, 1e-7 },
			  { ZDPU_OP_HARD_SWISH, 2e-7 } };
	const struct zdpu_attrs none = { 0 };

	for (size_t f = 0; f < ARRAY_SIZE(functions); f++) {
		for (int i = -20000; i <= 20000; i++) {
			float x = (float)(86 * pow(i / 20000.0, 5));
			double exact = zdpu_unary_real(functions[f].op, &none, ZDPU_FLOAT64, x);
			double got = tuned(functions[f].op, x);

			if (!(fabs(got - exact) <= 1e-6 * fabs(exact) + functions[f].absolute))
				fail_msg("%s(%.9g) is %.9g, not %.9g",
					 zdpu_op_info(functions[f].op)->name, x, got, exact);
		}
	}
	assert_true(tuned(ZDPU_OP_EXP, -INFINITY) == 0);
	assert_true(isfinite(tuned(ZDPU_OP_EXP, 88.72f)));
	assert_true(isinf(tuned(ZDPU_OP_EXP, 88.73f)));
	assert_true(isnan(tuned(ZDPU_OP_TANH, NAN)));
}

static void halves_survive_a_round_trip(void **state)
{
	for (int half = 0; half <= UINT16_MAX; half++)
		if (!isnan(zdpu_half_to_float(half)))
			assert_int_equal(zdpu_half_from_real(zdpu_half_to_float(half)), half);
	assert_true(zdpu_half_to_float(0x7bff) == 65504);
	assert_true(zdpu_half_to_float(1) == 0x1p-24);
	assert_int_equal(zdpu_half_from_real(2049), 0x6800);
	assert_int_equal(zdpu_half_from_real(2051), 0x6802);
}

static void run_fails(const char *text, const char *words)
{
	struct zdpu_graph *graph = parse(text);

	assert_true(zdpu_interpret(graph, NULL, NULL, NULL, &err) < 0);
	assert_message(&err, words);
	zdpu_graph_del(graph);
}

static void failures_name_the_node(void **state)
{
	run_fails("const %a: int32[1] = [0]\n%y = div(%a,%a) name=\"ratio\"\noutput %y\n",
		  "node 'ratio': integer division by zero");
	run_fails("const %a: int32[2] = [0,2]\n%y = gather(%a,%a) name=\"pick\"\noutput %y\n",
		  "node 'pick': index 2 is outside axis 0 of shape 2");
	run_fails("%y: int32[1] = custom() text=\"Mine\" name=\"odd\"\noutput %y\n",
		  "node 'odd': nothing supplies the custom operator 'Mine'");
}

/* %b outlives several tensors of its size, and the outputs repeat and include the input. */
static const char chain[] = "input %x: float32[2]\n"
			    "%a = add(%x,%x)\n%b = mul(%a,%a)\n%c = neg(%b)\n%d = add(%c,%x)\n"
			    "%e = abs(%d)\n%f = sub(%e,%b)\n"
			    "output %f\noutput %x\noutput %c\noutput %f as \"again\"\n";

static void buffers_are_shared_safely(void **state)
{
	struct zdpu_graph *graph = parse(chain);
	struct zdpu_interpreter *parent = zdpu_interpreter_new(graph, NULL, &err), *child;
	float x[] = { 1, 3 }, f[2], again[2];

	assert_made(parent, &err);
	child = zdpu_interpreter_fork(parent, NULL, &err);
	assert_made(child, &err);
	assert_ok(zdpu_interpreter_run(parent, (const void *[]){ x },
				       (void *[]){ f, NULL, NULL, again }, NULL, NULL, &err),
		  &err);
	x[0] = 2;
	assert_ok(zdpu_interpreter_run(child, (const void *[]){ x }, NULL, NULL, NULL, &err), &err);

	assert_memory_equal(f, ((float[]){ -1, -3 }), sizeof(f));
	assert_memory_equal(again, f, sizeof(f));
	assert_memory_equal(zdpu_interpreter_output(parent, 1), ((float[]){ 1, 3 }), sizeof(f));
	assert_memory_equal(zdpu_interpreter_output(parent, 2), ((float[]){ -4, -36 }), sizeof(f));
	assert_memory_equal(zdpu_interpreter_output(child, 0), ((float[]){ -2, -3 }), sizeof(f));
	zdpu_interpreter_del(child);
	zdpu_interpreter_del(parent);
	zdpu_graph_del(graph);
}

static int zero_the_square(void *context, const struct zdpu_tensor *tensor, void *data,
			   struct zdpu_error *error)
{
	++*(int *)context;
	if (tensor->producer && tensor->producer->op == ZDPU_OP_MUL)
		memset(data, 0, zdpu_tensor_bytes(tensor));
	return 0;
}

static void an_observer_may_change_results(void **state)
{
	struct zdpu_graph *graph = parse(chain);
	struct zdpu_interpreter *interpreter = zdpu_interpreter_new(graph, NULL, &err);
	const float x[] = { 1, 3 };
	int seen = 0;

	assert_made(interpreter, &err);
	assert_ok(zdpu_interpreter_run(interpreter, (const void *[]){ x }, NULL, zero_the_square,
				       &seen, &err),
		  &err);
	assert_int_equal(seen, 7);
	assert_memory_equal(zdpu_interpreter_output(interpreter, 0), x, sizeof(x));
	zdpu_interpreter_del(interpreter);
	zdpu_graph_del(graph);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(examples_come_out),
		cmocka_unit_test(float_functions_are_accurate),
		cmocka_unit_test(halves_survive_a_round_trip),
		cmocka_unit_test(failures_name_the_node),
		cmocka_unit_test(buffers_are_shared_safely),
		cmocka_unit_test(an_observer_may_change_results),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
