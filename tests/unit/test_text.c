// SPDX-License-Identifier: MIT
/* The IR's text form loses nothing, and explains what it cannot read. */
#include "cases.h"
#include "ir/text.h"

static struct zdpu_buffer print(const struct zdpu_graph *graph)
{
	struct zdpu_buffer text = { 0 };
	struct zdpu_error err;

	assert_ok(zdpu_graph_print(&text, graph, NULL, NULL, &err), &err);
	return text;
}

static struct zdpu_graph *parse(const char *text)
{
	struct zdpu_error err;
	struct zdpu_graph *graph = zdpu_graph_from_text(text, &err);

	assert_made(graph, &err);
	return graph;
}

static void random_graphs_come_back(void **state)
{
	for (uint64_t seed = 1; seed <= 300; seed++) {
		struct test_case c = test_case_make(seed, false);
		struct zdpu_buffer text = print(c.graph), again;
		struct zdpu_graph *copy = parse(text.data);

		again = print(copy);
		assert_string_equal(again.data, text.data);
		test_case_expect_equal(&c, c.graph, copy, "the text means something else");
		zdpu_buffer_fini(&text);
		zdpu_buffer_fini(&again);
		zdpu_graph_del(copy);
		zdpu_graph_del(c.graph);
	}
}

static void every_annotation_comes_back(void **state)
{
	static const char text[] =
		"note \"a \\\"note\\\"\\x0a\\x1b\\xc3\\xa9\"\n"
		"source \"first\" \"Clip\"\n"
		"source \"second\" \"TopK\"\n"
		"input %0 \"x\": float32[2,3] as \"port\"\n"
		"%1: float32[2,3] = clip(%0) alpha=-inf beta=0.1 name=\"n\" sources=[0,1] part=2 layer=7 reason=\"why\" remedy=\"how\"\n"
		"%2 \"v\": float32[2,1], %3: int64[2,1] = top_k(%1) axis=1 smallest=true count=1\n"
		"output %2\n"
		"const %4: uint64[2] = [18446744073709551615,0]\n"
		"output %4 as \"big\"\n"
		"const %5: float32[] = [1.17549435e-38]\n"
		"output %5 as \"small\"\n";
	struct zdpu_graph *graph = parse(text);
	struct zdpu_buffer again = print(graph);
	struct zdpu_graph *copy = parse(again.data);

	assert_string_equal(copy->notes.items[0].text, "a \"note\"\n\033\xc3\xa9");
	assert_memory_equal(again.data, text, strstr(text, "1.17549") - text);
	assert_true(*(float *)copy->outputs.items[2].tensor->data->data == 0x1p-126f);
	zdpu_buffer_fini(&again);
	zdpu_graph_del(copy);
	zdpu_graph_del(graph);
}

static void errors_name_the_line(void **state)
{
	static const char *const cases[][2] = {
		{ "inptu %x: fix8[1]", "line 1: unknown statement 'inptu'" },
		{ "input %x", "%x needs a type and a shape" },
		{ "input %x: fix8[1]\r\n# comment\r\n%y = relu(%z)",
		  "line 3: %z is not defined yet" },
		{ "input %x: fix8[1]\n%x = relu(%x)", "%x is defined twice" },
		{ "input %x: fix8[1]\n%y = relu(%y)", "%y is not defined yet" },
		{ "input %x: fix8[1]\n%y = rule(%x)", "unknown operator 'rule'" },
		{ "input %x: fix8[1]\n%y = relu(%x) colour=1", "unknown attribute 'colour'" },
		{ "input %x: fix8[1]\n%y = relu(%x) act=swish", "unknown value 'swish'" },
		{ "input %x: fix8[1]\n%y = relu(%x) sources=[0]", "there is no source 0" },
		{ "input %x: fix8[1]\n%y, %z = relu(%x)", "relu has 1 results, not 2" },
		{ "input %x: fix8[1]\n%y = add(%x)", "line 2" },
		{ "input %x: fix8@65[1]", "line 1" },
		{ "input %x: fix8[65536,65536]", "line 1" },
		{ "input %x: fix8[1,1,1,1,1,1,1,1,1]", "line 1" },
		{ "const %c: int8[2] = [1]", "expected a list of 2 numbers" },
		{ "const %c: int8[1] = [128]", "line 1" },
		{ "const %c: int8[1] = ref(0)", "a constant cannot be 'ref' here" },
		{ "note \"open", "line 1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct zdpu_error err;

		assert_null(zdpu_graph_from_text(cases[i][0], &err));
		assert_message(&err, cases[i][1]);
	}
}

/* Each prefix lies at the end of its own allocation, where the sanitizer sees a read beyond it. */
static void cut_off_text_is_safe(void **state)
{
	static const char text[] = "source \"a\\x41\" \"b\"\ninput %x: fix8@-3[1,2,2,1] # c\n"
				   "const %w: fix8[1,1,1,1] = fill(-7)\n"
				   "%y = conv(%x, %w) stride=[2,2] act=relu sources=[0]\noutput %y";
	size_t parsed = 0;

	for (size_t size = 1; size < sizeof(text); size++) {
		char *prefix = malloc(size);
		struct zdpu_graph *graph;
		struct zdpu_error err;

		assert_non_null(prefix);
		graph = zdpu_graph_parse(memcpy(prefix, text, size), size, NULL, NULL, &err);
		parsed += graph && graph->outputs.count;
		zdpu_graph_del(graph);
		free(prefix);
	}
	assert_int_equal(parsed, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_graphs_come_back),
		cmocka_unit_test(every_annotation_comes_back),
		cmocka_unit_test(errors_name_the_line),
		cmocka_unit_test(cut_off_text_is_safe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
