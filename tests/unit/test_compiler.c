// SPDX-License-Identifier: MIT
/* The compiler's public calls: wrong arguments, the report's JSON, and running out of memory. */
#include <json-c/json.h>

#include "cases.h"
#include "analysis/build.h"
#include "base/json_write.h"
#include "codegen/codegen.h"
#include "compiler/network.h"
#include "compiler/trial.h"
#include "legalize/legalize.h"
#include "failing.h"
#include "primitives.h"
#include "partition/partition.h"

static const char model[] = "source \"a\\x22\\x1b\\xff\" \"Conv\"\n"
			    "source \"b\" \"Silu\"\n"
			    "source \"c\" \"Silu\"\n"
			    "source \"d\" \"Dropout\"\n"
			    "input %x: fix8@4[1,9,9,3]\n"
			    "const %w: fix8@8[3,3,3,3] = random(1)\n"
			    "%a = conv(%x, %w) sources=[0]\n"
			    "%b = silu(%a) sources=[1] rule=\"curve\" "
			    "reason=\"the DPU has no exact silu\"\n"
			    "%e = conv(%b, %w) dilation=[2,2] sources=[0]\n"
			    "%c: fix8@6 = silu(%e) sources=[2]\n"
			    "output %c\n";

/* An arena seldom calls malloc(), so its own calls are made to fail too. */
void *__real_zdpu_arena_alloc(struct zdpu_arena *arena, size_t count, size_t size,
			      struct zdpu_error *err);
void *__wrap_zdpu_arena_alloc(struct zdpu_arena *arena, size_t count, size_t size,
			      struct zdpu_error *err);

void *__wrap_zdpu_arena_alloc(struct zdpu_arena *arena, size_t count, size_t size,
			      struct zdpu_error *err)
{
	if (++allocations != failing)
		return __real_zdpu_arena_alloc(arena, count, size, err);
	zdpu_no_memory(err);
	return NULL;
}

static struct zdpu_network *open_model(void)
{
	struct zdpu_error err;
	struct zdpu_network *network = zdpu_network_open_memory(model, strlen(model), NULL, &err);

	assert_made(network, &err);
	return network;
}

static void wrong_options_are_refused(void **state)
{
	static const struct {
		struct zdpu_compile_options options;
		const char *words;
	} cases[] = {
		{ { .flags = 1u << 20 }, "unknown flags 0x100000" },
		{ { .format = 9 }, "unknown file format 9" },
		{ { .fingerprint = 0x0603000b56011861 }, "DPUCZDX8G" },
		{ { .flags = ZDPU_COMPILE_FLOAT, .format = ZDPU_BUILD_XMODEL }, "a float model" },
		{ { .flags = ZDPU_COMPILE_REQUIRE_DPU },
		  "The costliest is 'b': the DPU has no exact silu" },
	};
	struct zdpu_network *network = open_model();
	struct zdpu_error err;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct zdpu_compile_options options = cases[i].options;

		options.size = sizeof(options);
		assert_null(zdpu_compile(network, &options, &err));
		assert_message(&err, cases[i].words);
	}
	assert_int_equal(err.code, ZDPU_ERROR_NOT_ON_DPU);
	assert_null(zdpu_network_input(network, 1));
	assert_null(zdpu_network_output(network, 1));
	assert_int_equal(zdpu_network_set_preprocess(network, 1, NULL, &err), -EINVAL);
	zdpu_network_del(network);
}

static const char *at(json_object *report, const char *pointer)
{
	json_object *value;

	assert_int_equal(json_pointer_get(report, pointer, &value), 0);
	return value ? json_object_get_string(value) : "null";
}

static void a_build_outlives_its_network_and_explains_itself(void **state)
{
	static const char *const expected[][2] = {
		{ "/target", "0x0101000056010407" },
		{ "/verdict/dpu_parts", "2" },
		{ "/verdict/cpu_nodes", "2" },
		{ "/verdict/folded_nodes", "1" },
		{ "/verdict/macs", "4698" }, /* (7 * 7 + 3 * 3) * 81 */
		{ "/parts/0/inputs/0/name", "x" },
		{ "/parts/3/outputs/0/position", "6" },
		{ "/nodes/0/name", "a\"\033\xef\xbf\xbd" },
		{ "/nodes/0/layers", "[ 0, 2 ]" },
		{ "/nodes/3/device", "folded" },
		{ "/nodes/3/part", "null" },
		{ "/reasons/0/nodes", "[ 1, 2 ]" },
		{ "/edges/0/from", "i0" },
		{ "/edges/4/to", "o0" },
		{ "/timeline/0/engine", "load" },
	};
	const struct zdpu_report_options options = { sizeof(options), ZDPU_REPORT_TIMELINE };
	struct zdpu_network *network = open_model();
	struct zdpu_error err;
	struct zdpu_build *build = zdpu_compile(network, NULL, &err);
	json_object *report;
	char *text;

	assert_made(build, &err);
	zdpu_network_del(network);
	text = zdpu_build_report(build, &options, &err);
	assert_made(text, &err);
	report = json_tokener_parse(text);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		assert_string_equal(at(report, expected[i][0]), expected[i][1]);
	assert_null(zdpu_build_disassemble(build, 1, &err));
	assert_message(&err, "part 1 is not a DPU part");
	json_object_put(report);
	free(text);
	zdpu_build_del(build);
}

/* Wrong weights stand for any fault that leaves the stream legal. */
static void wrong_code_is_caught_in_any_part(void **state)
{
	struct zdpu_network *network = open_model();
	struct zdpu_error err;

	for (int part = 0; part <= 2; part += 2) {
		struct zdpu_build *build = zdpu_compile(network, NULL, &err);
		struct zdpu_blob *constants;

		assert_made(build, &err);
		assert_ok(zdpu_check_generated(build->exe, NULL, &err), &err);
		constants = build->exe->parts.items[part].program.regions[0].data;
		memset(constants->data, 1, constants->size);
		assert_int_equal(zdpu_check_generated(build->exe, NULL, &err), -EILSEQ);
		assert_message(&err,
			       part ? "code of part 2 gives wrong" : "code of part 0 gives wrong");
		zdpu_build_del(build);
	}
	zdpu_network_del(network);
}

static void names_become_inert_utf8(void **state)
{
	static const char *const cases[][2] = {
		{ "\xe5\xb1\xa4 \xf0\x9f\x99\x82 \\", "\xe5\xb1\xa4 \xf0\x9f\x99\x82 \\\\" },
		{ "\n\x7f\xc2\x9b\xe2\x80\xae", "\\u000a\\u007f\\u009b\\u202e" },
		{ "\xc0\xaf", "\\ufffd\\ufffd" },	     /* overlong */
		{ "\xed\xa0\x80", "\\ufffd\\ufffd\\ufffd" }, /* a surrogate */
		{ "a\xe2\x80", "a\\ufffd\\ufffd" },	     /* cut off */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct zdpu_buffer text = { 0 };

		zdpu_json_escape(&text, cases[i][0]);
		assert_string_equal(text.data, cases[i][1]);
		zdpu_buffer_fini(&text);
	}
}

/* Fails each allocation of @work in turn, or as many as @most of them, evenly spread. */
static void sweep(int (*work)(const void *subject, struct zdpu_error *err), const void *subject,
		  long most)
{
	long start = allocations, count;
	struct zdpu_error err;

	assert_ok(work(subject, &err), &err);
	count = allocations - start;
	for (long number = 1; number <= count; number += count / most + 1) {
		int ret;

		err.code = 0;
		failing = allocations + number;
		ret = work(subject, &err);
		failing = 0;
		if (ret != -ENOMEM || err.code != ret)
			fail_msg("allocation %ld of %ld fails, and the result is %d", number, count,
				 ret);
	}
}

static int explain(const struct zdpu_build *build, struct zdpu_error *err)
{
	char *report = zdpu_build_report(build, NULL, err);
	char *listing = report ? zdpu_build_disassemble(build, 0, err) : NULL;
	int ret = listing ? 0 : err->code;

	free(report);
	free(listing);
	return ret;
}

/* Compiles and explains a file with each of @steps in turn, each taking the last one's result. */
static int compile_twice(const void *subject, struct zdpu_error *err)
{
	const struct zdpu_compile_options *steps = subject;
	struct zdpu_build *build = NULL;
	size_t size = strlen(model);
	const void *bytes = model;

	for (int i = 0; bytes && i < 2; i++) {
		struct zdpu_network *network = zdpu_network_open_memory(bytes, size, NULL, err);

		zdpu_build_del(build);
		build = network ? zdpu_compile(network, &steps[i], err) : NULL;
		bytes = build && !explain(build, err) ? zdpu_build_bytes(build, &size, err) : NULL;
		zdpu_network_del(network);
	}
	zdpu_build_del(build);
	return bytes ? 0 : err->code;
}

#define STEP(...)                                                                           \
	{                                                                                   \
		.size = sizeof(struct zdpu_compile_options), .threads = 1, .disabled = ~0u, \
		__VA_ARGS__                                                                 \
	}

static void the_pipeline_survives_any_failed_allocation(void **state)
{
	static const struct zdpu_compile_options again[] = {
		STEP(), STEP(.fingerprint = 0x0101000056010200)
	};
	static const struct zdpu_compile_options exported[] = {
		STEP(.flags = ZDPU_COMPILE_APPROXIMATE, .format = ZDPU_BUILD_XMODEL),
		{ .size = sizeof(*exported), .threads = 1 },
	};

	sweep(compile_twice, again, 2000);
	sweep(compile_twice, exported, 150);
}

static int lower_case(const void *subject, struct zdpu_error *err)
{
	const struct test_case *c = subject;
	struct zdpu_executable *exe = zdpu_executable_new(err);
	bool failed = !exe;
	bool whole = true;

	if (exe) {
		exe->graph = zdpu_graph_clone(c->graph, err);
		failed = !exe->graph || zdpu_legalize(exe->graph, &c->machine, err) ||
			 zdpu_partition(exe, &c->machine, err) ||
			 zdpu_split_sums(exe, &c->machine, err) || zdpu_name_ports(exe, err);
	}
	if (!failed) {
		zdpu_for_each_node(node, exe->graph)
			whole &= zdpu_is_on_dpu(exe, node);
		failed = whole && zdpu_lower(exe->graph, &c->machine, err);
	}
	zdpu_executable_del(exe);
	return failed ? err->code : 0;
}

static void so_does_every_rewrite(void **state)
{
	struct test_case c;

	for (size_t i = 0; test_case_corner(&c, i); i += 3) {
		sweep(lower_case, &c, 100);
		zdpu_graph_del(c.graph);
	}
	for (uint64_t seed = 1; seed <= 300; seed++) {
		c = test_case_make(seed, false);
		sweep(lower_case, &c, 100);
		zdpu_graph_del(c.graph);
	}
}

static int generate_code(const void *subject, struct zdpu_error *err)
{
	struct zdpu_graph *graph = zdpu_graph_clone(subject, err);
	const struct zdpu_target target = zdpu_target_standard(7);
	const struct zdpu_codegen_options options = { 0 };
	struct zdpu_program program = { 0 };
	int ret = graph ? zdpu_codegen(graph, &target, &options, &program, err) : err->code;

	zdpu_program_fini(&program);
	zdpu_graph_del(graph);
	return ret;
}

static void so_do_the_rewrites_of_the_code_generator(void **state)
{
	const struct zdpu_target target = zdpu_target_standard(7);

	for (uint64_t seed = 1; seed <= 12; seed++) {
		struct zdpu_graph *graph =
			random_primitives(&(uint64_t){ seed }, &target, MIX_IDIOMS);

		sweep(generate_code, graph, 40);
		zdpu_graph_del(graph);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wrong_options_are_refused),
		cmocka_unit_test(a_build_outlives_its_network_and_explains_itself),
		cmocka_unit_test(wrong_code_is_caught_in_any_part),
		cmocka_unit_test(names_become_inert_utf8),
		cmocka_unit_test(the_pipeline_survives_any_failed_allocation),
		cmocka_unit_test(so_does_every_rewrite),
		cmocka_unit_test(so_do_the_rewrites_of_the_code_generator),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
