// SPDX-License-Identifier: MIT
/* The code generator alone. ZDPU_CASES sets how many random graphs, and ZDPU_SEED the first. */
#include <inttypes.h>
#include <stdio.h>

#include "codegen/codegen.h"
#include "ir/text.h"
#include "isa/check.h"
#include "cases.h"
#include "primitives.h"
#include "programs.h"
#include "support.h"

#ifdef __SANITIZE_ADDRESS__
#define CASES 120
#else
#define CASES 600
#endif

#define BIT(form) (1U << ZDPU_UNPROVEN_##form)
/* Those that stand for an operator. None is ever used for speed. */
#define ALLOWED_FORMS \
	(BIT(FIELD_RANGE) | BIT(RELU6) | BIT(ALU_PRELU) | BIT(ALU_LEAKY_RELU) | BIT(ARGMAX))

static int check_forms(const struct zdpu_program *program, const struct zdpu_target *target,
		       struct zdpu_error *err)
{
	struct zdpu_check_report report;
	int ret = zdpu_check_stream(target, program->code->data, program->code->size, NULL, &report,
				    err);

	if (!ret && report.unproven & ~ALLOWED_FORMS)
		return zdpu_fail(
			err, -EINVAL, "it uses %s",
			zdpu_unproven_name(__builtin_ctz(report.unproven & ~ALLOWED_FORMS)));
	if (!ret && report.pending_any_timing > ZDPU_ADVISED_PENDING)
		return zdpu_fail(err, -EINVAL, "%d tokens are pending", report.pending_any_timing);
	return ret;
}

static int try_graph(const struct zdpu_graph *graph, const struct zdpu_target *target,
		     const struct zdpu_codegen_options *options, struct zdpu_error *err)
{
	struct zdpu_graph *copy = zdpu_graph_clone(graph, err);
	struct zdpu_program program = { 0 };
	int ret;

	assert_made(copy, err);
	ret = zdpu_codegen(copy, target, options, &program, err);
	ret = ret ?: check_forms(&program, target, err);
	ret = ret ?: compare_program(&program, target, graph, 1, err);
	zdpu_program_fini(&program);
	zdpu_graph_del(copy);
	return ret;
}

/* Mostly a standard one, but any valid fingerprint must work. */
static struct zdpu_target random_target(uint64_t *state)
{
	struct zdpu_target target = zdpu_target_standard(random_between(state, 0, 7));

	while (!random_between(state, 0, 5)) {
		uint64_t fingerprint = UINT64_C(0x0101000010010000) | random_between(state, 0, 11) |
				       random_between(state, 1, 8) << 8 |
				       random_between(state, 2, 3) << 24 |
				       random_between(state, 0, 1) << 26 |
				       (uint64_t)(random_between(state, 0, 1) * 5) << 32;

		zdpu_target_decode(&target, fingerprint);
	}
	return target;
}

static void random_graphs(void **unused)
{
	uint64_t first, end;

	test_case_range(CASES, &first, &end);
	for (uint64_t seed = first; seed < end; seed++) {
		uint64_t state = seed;
		struct zdpu_target target = random_target(&state);
		struct zdpu_graph *graph = random_primitives(&state, &target);
		struct zdpu_codegen_options options = {
			.disabled = seed % 3 ? 0 : random_next(&state) & ZDPU_OPT_ALL,
		};
		struct zdpu_buffer text = { 0 };
		struct zdpu_error err, ignored;

		if (try_graph(graph, &target, &options, &err)) {
			zdpu_graph_print_brief(&text, graph, &ignored);
			fputs(text.data, stderr);
			fail_msg("seed %" PRIu64 " on %#llx without %#x: %s", seed,
				 target.fingerprint, options.disabled, err.message);
		}
		zdpu_graph_del(graph);
	}
}

/* Shapes at the ends of the contract, which chance would hardly find. */
static const char *const extremes[] = {
	/* The largest filter; the tallest window, with all the padding that it can have. */
	"input %x: fix8@4[1,18,18,64]\n const %w: fix8@14[20,16,16,64] = random(1)\n"
	"%y: fix8@4 = conv(%x, %w) pad_before=[15,15] pad_after=[15,15]\n output %y\n",
	"input %x: fix8@4[1,140,140,3]\n"
	"%y: fix8@4 = avg_pool(%x) kernel=[128,64] stride=[5,30] pad_before=[15,1] factor=64 shift=14\n"
	"output %y\n",
	"input %x: fix8@4[1,600,600,2]\n %y: fix8@4 = max_pool(%x) kernel=[2,3] stride=[256,256]\n"
	"output %y\n",
	/* Pixels further apart than a jump reaches, and wider than any instruction. */
	"input %x: fix8@4[1,3,3,70000]\n %y: fix8@3 = add(%x, %x)\n output %y\n",
	"input %x: fix8@4[1,1,2,8]\n const %w: fix8@9[40000,1,1,8] = random(1)\n"
	"%y: fix8@4 = conv(%x, %w)\n output %y\n",
	/* Many more tokens than a counter holds. */
	"input %x: fix8@4[1,4000,1,4]\n %a: fix8@4 = max_pool(%x) kernel=[3,1]\n"
	"%b: fix8@4 = slice(%a) shape=[1,3000,1,4]\n %y: fix8@4 = max_pool(%b) kernel=[2,1]\n"
	"output %y\n",
	/* No layer at all. */
	"input %x: fix8@4[2,3,5,7,11]\n %y: fix8@4 = reshape(%x) shape=[2310]\n output %y\n"
	"output %x\n",
};

static void extreme_shapes(void **unused)
{
	for (size_t i = 0; i < ARRAY_SIZE(extremes); i++) {
		struct zdpu_error err;
		struct zdpu_graph *graph = zdpu_graph_from_text(extremes[i], &err);

		assert_made(graph, &err);
		for (int t = 0; t < ZDPU_STANDARD_TARGETS; t++) {
			struct zdpu_target target = zdpu_target_standard(t);

			if (try_graph(graph, &target, &(struct zdpu_codegen_options){ 0 }, &err))
				fail_msg("case %zu on target %d: %s", i, t, err.message);
		}
		zdpu_graph_del(graph);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_graphs),
		cmocka_unit_test(extreme_shapes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
