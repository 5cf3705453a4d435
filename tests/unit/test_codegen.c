// SPDX-License-Identifier: MIT
/* The code generator alone. ZDPU_CASES sets how many random graphs, and ZDPU_SEED the first. */
#include <inttypes.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>

#include "codegen/codegen.h"
#include "ir/text.h"
#include "isa/check.h"
#include "isa/encode.h"
#include "cases.h"
#include "primitives.h"
#include "programs.h"
#include "support.h"

#ifdef __SANITIZE_ADDRESS__
#define CASES 120
#else
#define CASES 600
#endif

/* Of a CONV. Only a layer's own window can call for more than AMD's code has. */
#define PROVEN_STRIDE 3
#define LEGAL_STRIDE 8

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

static int check_strides(const struct zdpu_program *program, const struct zdpu_target *target,
			 int most, struct zdpu_error *err)
{
	struct zdpu_reader reader;
	const struct zdpu_convinit_insn *init = &reader.insn.convinit;
	int ret;

	zdpu_reader_init(&reader, target, program->code->data, program->code->size);
	while ((ret = zdpu_reader_next(&reader, err)) > 0)
		if (reader.insn.opcode == ZDPU_INSN_CONVINIT && init->stride_h > most)
			return zdpu_reader_fail(&reader, err, -EINVAL, "its stride_h is %d",
						init->stride_h);
	return ret;
}

static int try_graph(const struct zdpu_graph *graph, const struct zdpu_target *target,
		     const struct zdpu_codegen_options *options, int most_stride,
		     struct zdpu_error *err)
{
	struct zdpu_graph *copy = zdpu_graph_clone(graph, err);
	struct zdpu_program program = { 0 };
	int ret;

	assert_made(copy, err);
	ret = zdpu_codegen(copy, target, options, &program, err);
	ret = ret ?: check_forms(&program, target, err);
	ret = ret ?: check_strides(&program, target, most_stride, err);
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

static void find_mark(void *context, const char *stage, const char *text)
{
	const char **mark = context;
	regex_t pattern;

	if (!*mark || strcmp(stage, "plan") != 0)
		return;
	assert_int_equal(regcomp(&pattern, *mark, REG_EXTENDED | REG_NOSUB), 0);
	if (!regexec(&pattern, text, 0, NULL, 0))
		*mark = NULL;
	regfree(&pattern);
}

/* Rehearsals take most of the time, so a third of the graphs do without only those. */
static unsigned int choose_disabled(uint64_t seed, uint64_t *state)
{
	if (seed % 3)
		return seed % 3 == 1 ? ZDPU_OPT_REHEARSE : 0;
	return random_next(state) & ZDPU_OPT_ALL;
}

/* If there is a @mark, at least a twentieth of the plans must have it. */
static void try_random_graphs(int cases, enum primitives_mix mix, const char *mark)
{
	uint64_t first, end, marked = 0;

	test_case_range(cases, &first, &end);
	for (uint64_t seed = first; seed < end; seed++) {
		uint64_t state = seed;
		struct zdpu_target target = random_target(&state);
		struct zdpu_graph *graph = random_primitives(&state, &target, mix);
		const char *missing = mark;
		struct zdpu_codegen_options options = {
			.disabled = choose_disabled(seed, &state),
			.dump = mark ? find_mark : NULL,
			.context = &missing,
		};
		struct zdpu_buffer text = { 0 };
		struct zdpu_error err, ignored;

		if (try_graph(graph, &target, &options, LEGAL_STRIDE, &err)) {
			zdpu_graph_print_brief(&text, graph, &ignored);
			fputs(text.data, stderr);
			fail_msg("seed %" PRIu64 " on %#llx without %#x: %s", seed,
				 target.fingerprint, options.disabled, err.message);
		}
		marked += !missing;
		zdpu_graph_del(graph);
	}
	assert_true(marked >= (end - first) / 20);
}

static void random_graphs(void **unused)
{
	try_random_graphs(CASES, MIX_ANY, NULL);
}

static void random_graphs_with_stacks(void **unused)
{
	try_random_graphs(CASES / 5, MIX_STACKS, NULL);
}

static void random_graphs_with_tails(void **unused)
{
	try_random_graphs(CASES / 3, MIX_DEEP, "tail dealt");
}

static void random_graphs_with_idioms(void **unused)
{
	try_random_graphs(CASES / 4, MIX_IDIOMS, "unrolls");
}

static void random_signals(void **unused)
{
	try_random_graphs(CASES / 3, MIX_SIGNALS, "margins.*restrides");
}

static void random_graphs_with_phases(void **unused)
{
	try_random_graphs(CASES / 10, MIX_PHASES, "ALU 3x3/1x1, [0-9]+x(8|9|16|18)x");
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
	/* A window without padding leaves a signal much shorter than it was loaded. */
	"input %x: fix8@4[1,367,1,16]\n const %u: fix8@9[16,49,1,1] = random(1)\n"
	"const %v: fix8@10[16,3,1,16] = random(2)\n"
	"%a: fix8@4 = conv(%x, %u) groups=16 stride=[2,1]\n"
	"%b: fix8@4 = conv(%a, %v) pad_before=[1,0] pad_after=[1,0]\n"
	"%y: fix8@4 = conv(%b, %v) pad_before=[1,0] pad_after=[1,0]\n output %y\n",
	/* A signal is loaded to its end before the first of its larger results is saved. */
	"input %x: fix8@4[1,501,1,32]\n const %w: fix8@10[64,3,1,32] = random(1)\n"
	"%a: fix8@4 = mul(%x, %x)\n %b: fix8@4 = slice(%a) shape=[1,500,1,32]\n"
	"%c: fix8@4 = conv(%b, %w) pad_before=[1,0] pad_after=[1,0]\n"
	"%d: fix8@4 = slice(%c) shape=[1,499,1,64]\n %y: fix8@4 = mul(%d, %d)\n output %y\n",
	/* No layer at all. */
	"input %x: fix8@4[2,3,5,7,11]\n %y: fix8@4 = reshape(%x) shape=[2310]\n output %y\n"
	"output %x\n",
};

#define PADDED " pad_before=[1,1] pad_after=[1,1]"

/* Each takes a path that chance seldom does, and whose mark is then in the plan. */
static const struct {
	const char *mark, *text;
} rewrites[] = {
	{ "trimmed", "input %x: fix8@4[1,80,64,20]\n const %w: fix8@10[20,3,3,20] = random(1)\n"
		     "%y: fix8@4 = conv(%x, %w)" PADDED "\n output %y\n" },
	/* The conv engine takes part of a dilated depthwise layer that has no bias. */
	{ "share=[1-9]",
	  "input %x: fix8@4[1,35,41,8]\n const %v: fix8@8[70,1,1,8] = random(1)\n"
	  "const %w: fix8@8[70,5,5,1] = random(2)\n %a: fix8@4 = conv(%x, %v)\n"
	  "%y: fix8@4 = conv(%a, %w) groups=70 dilation=[2,2] pad_before=[4,4] pad_after=[4,4]\n output %y\n" },
	/* A signal in a row, with a window beyond the reach of one phase. */
	{ "ALU 41x1/1x1, 1001x1x24",
	  "input %x: fix8@4[1,1,1001,24]\n const %w: fix8@9[24,1,41,1] = random(1)\n"
	  "%a: fix8@4 = conv(%x, %w) groups=24 pad_before=[0,15] pad_after=[0,25]\n"
	  "%y: fix8@4 = max_pool(%a) kernel=[1,3] stride=[1,2]\n output %y\n" },
	/* A concat of one line is a sum, and a slice of it a convolution. */
	{ "ELEW.*CONV 1x",
	  "input %x: fix8@4[1,37,37,3]\n const %w: fix8@9[5,3,3,3] = random(1)\n"
	  "%a: fix8@4 = conv(%x, %w)" PADDED "\n %b: fix8@4 = max_pool(%x) kernel=[3,3]" PADDED "\n"
	  "%c: fix8@4 = concat(%b, %a) axis=3\n %y: fix8@4 = slice(%c) begin=[0,0,0,1] shape=[1,37,37,4]\n output %y\n" },
	/* Concats inside each other, and slices that are joined again, need no copy. */
	{ "^[^W]*$",
	  "input %x: fix8@4[1,9,9,20]\n %a: fix8@4 = max_pool(%x) kernel=[3,3]" PADDED "\n"
	  "%l: fix8@4 = slice(%a) shape=[1,9,9,7]\n %r: fix8@4 = slice(%a) begin=[0,0,0,7] shape=[1,9,9,13]\n"
	  "%b: fix8@4 = max_pool(%r) kernel=[3,3]" PADDED
	  "\n %c: fix8@4 = concat(%l, %r, %b) axis=3\n"
	  "%d: fix8@4 = max_pool(%c) kernel=[3,3]" PADDED
	  "\n %y: fix8@4 = concat(%d, %l, %r, %b) axis=3\n output %y\n" },
	/* In strips, where one piece is wider than the others, and before a stride. */
	{ "strips=[2-9].*stack of 3",
	  "input %x: fix8@4[1,43,199,32]\n const %v: fix8@11[32,3,3,32] = random(1)\n"
	  "const %w: fix8@10[32,1,1,96] = random(2)\n %a: fix8@4 = conv(%x, %v)" PADDED "\n"
	  "%b: fix8@4 = max_pool(%a) kernel=[3,3]" PADDED
	  "\n %c: fix8@4 = concat(%b, %x, %a) axis=3\n"
	  "%d: fix8@4 = conv(%c, %w)\n %y: fix8@4 = max_pool(%d) kernel=[2,2] stride=[2,2]\n output %y\n" },
	/* The tail stays in its lanes from one 1x1 convolution, through a sum, to the next. */
	{ "3x3[^\n]*tail dealt.*CONV 1x1[^\n]*swept, tail dealt.*ELEW[^\n]*tail dealt",
	  "input %x: fix8@4[1,13,13,320]\n const %u: fix8@11[160,1,1,320] = random(1)\n"
	  "const %v: fix8@12[160,3,3,160] = random(2)\n const %w: fix8@11[320,1,1,160] = random(3)\n"
	  "%a: fix8@4 = conv(%x, %u)\n %b: fix8@4 = conv(%a, %v)" PADDED "\n"
	  "%c: fix8@4 = conv(%b, %w)\n %d: fix8@4 = add(%c, %x)\n %y: fix8@4 = conv(%d, %u)\n output %y\n" },
	/* Windows with a stride and padding on all sides, whose results are read with a stride. */
	{ "3x5/2x2[^\n]*tail dealt",
	  "input %x: fix8@4[1,17,45,48]\n const %w: fix8@12[96,3,5,48] = random(1)\n"
	  "%a: fix8@4 = conv(%x, %w) stride=[2,2] pad_before=[1,2] pad_after=[1,2]\n"
	  "%y: fix8@4 = max_pool(%a) kernel=[3,3] stride=[2,2]\n output %y\n" },
	/* Unrolled through a pool, once for two readers, while a third ignores the copies. */
	{ "ALU 3x1/1x1, 32x47x44 to 32x47x112, unrolls.*CONV 1x3[^\n]*x96, .*CONV 1x5[^\n]*x80, ",
	  "input %x: fix8@4[1,64,94,3]\n const %t: fix8@9[36,3,3,3] = random(1)\n"
	  "const %k: fix8@6[36] = random(2)\n const %u: fix8@11[96,3,3,36] = random(3)\n"
	  "const %v: fix8@11[80,3,5,36] = random(4)\n const %w: fix8@10[9,1,1,36] = random(5)\n"
	  "%a: fix8@4 = conv(%x, %t, %k)" PADDED
	  "\n %b: fix8@4 = max_pool(%a) kernel=[2,2] stride=[2,2]\n"
	  "%c: fix8@4 = conv(%b, %u)" PADDED "\n %d: fix8@4 = conv(%b, %v)" PADDED "\n"
	  "%e: fix8@4 = conv(%b, %w)\n output %c\n output %d\n output %e\n" },
	/* A depthwise layer starts on the first groups of a tail, before the others are made. */
	{ "14x14x320 to 14x14x500, [^\n]*tail dealt[^\n]*\n[^\n]*ALU",
	  "input %x: fix8@4[1,14,14,320]\n const %u: fix8@11[500,1,1,320] = random(1)\n"
	  "const %v: fix8@8[500,3,3,1] = random(2)\n const %w: fix8@11[500,1,1,500] = random(3)\n"
	  "%a: fix8@4 = conv(%x, %u)\n %b: fix8@4 = conv(%a, %v) groups=500" PADDED "\n"
	  "%y: fix8@4 = conv(%b, %w)\n output %y\n" },
	/* The pieces of a concat are pooled before they are joined. */
	{ "ALU 3x3/2x2, 21x21x20 to.*ALU 3x3/2x2, 21x21x33 to",
	  "input %x: fix8@4[1,21,21,20]\n const %w: fix8@10[33,3,3,20] = random(1)\n"
	  "%a: fix8@4 = conv(%x, %w)" PADDED "\n %b: fix8@4 = concat(%x, %a) axis=3\n"
	  "%y: fix8@3 = max_pool(%b) kernel=[3,3] stride=[2,2]" PADDED "\n output %y\n" },
	/* The stride of the next stage moves up through a sum, to the 3x3 convolution. */
	{ "CONV 3x3/2x2, 21x21x16.*ELEW 1x1/1x1, 11x11x64",
	  "input %x: fix8@4[1,21,21,64]\n const %u: fix8@10[16,1,1,64] = random(1)\n"
	  "const %v: fix8@10[16,3,3,16] = random(2)\n const %w: fix8@9[64,1,1,16] = random(3)\n"
	  "%a: fix8@4 = conv(%x, %u)\n %b: fix8@4 = conv(%a, %v)" PADDED
	  "\n %c: fix8@4 = conv(%b, %w)\n"
	  "%d: fix8@4 = add(%c, %x)\n %y: fix8@4 = conv(%d, %u) stride=[2,2]\n"
	  "%z: fix8@4 = max_pool(%d) kernel=[1,1] stride=[2,2]\n output %y\n output %z\n" },
	/* With nothing else to do, the conv engine adds. */
	{ "ELEW.*stack of 2",
	  "input %x: fix8@4[1,64,64,16]\n %a: fix8@2 = mul(%x, %x)\n %b: fix8@3 = add(%a, %x) act=relu\n"
	  "%c: fix8@4 = mul(%b, %x)\n %y: fix8@5 = add(%c, %b)\n output %y\n" },
	/* A depthwise layer of a concat is one for each piece. */
	{ "ALU 3x3[^\n]*x32, .*stack of 2",
	  "input %x: fix8@4[1,32,32,32]\n const %v: fix8@8[64,3,3,1] = random(1)\n"
	  "const %w: fix8@10[32,1,1,64] = random(2)\n %a: fix8@4 = mul(%x, %x)\n"
	  "%b: fix8@4 = concat(%a, %x) axis=3\n %c: fix8@4 = conv(%b, %v) groups=64" PADDED "\n"
	  "%y: fix8@4 = conv(%c, %w)\n output %y\n" },
	/* A product with the same constant in every pixel is depthwise. */
	{ "^[^W]*$",
	  "input %x: fix8@4[1,2,2,2]\n const %k: fix8@5[1,2,2,2] = [-128,77,-128,77,-128,77,-128,77]\n"
	  "%y: fix8@3 = mul(%k, %x) act=relu\n output %y\n" },
	/* A sum lays its rows out for a stride, though its input also has a reader without one. */
	{ "ELEW[^\n]*restrides",
	  "input %x: fix8@4[1,27,30,3]\n const %u: fix8@9[20,3,3,3] = random(1)\n"
	  "const %v: fix8@11[20,3,3,20] = random(2)\n const %w: fix8@9[20,1,1,20] = random(3)\n"
	  "%a: fix8@4 = conv(%x, %u)" PADDED "\n %b: fix8@4 = conv(%a, %v)" PADDED "\n"
	  "%c: fix8@4 = add(%a, %b)\n %y: fix8@4 = conv(%c, %v) stride=[2,2]" PADDED "\n"
	  "%z: fix8@4 = conv(%c, %w) stride=[2,2]\n output %y\n output %z\n" },
	/* A copy lets three pools of a signal share a segment. */
	{ "ALU 2x1/2x1[^\n]*\n[^\n]*ELEW[^\n]*restrides",
	  "input %x: fix8@4[1,701,1,32]\n const %w: fix8@10[32,5,1,32] = random(1)\n"
	  "%a: fix8@4 = max_pool(%x) kernel=[2,1] stride=[2,1]\n"
	  "%b: fix8@4 = conv(%a, %w) pad_before=[2,0] pad_after=[2,0]\n"
	  "%c: fix8@4 = max_pool(%b) kernel=[2,1] stride=[2,1]\n"
	  "%d: fix8@4 = conv(%c, %w) pad_before=[2,0] pad_after=[2,0]\n"
	  "%y: fix8@4 = max_pool(%d) kernel=[2,1] stride=[2,1]\n output %y\n" },
	/* The filters of a dense layer fill their lines, though its input is thin. */
	{ "CONV 7x[123]/", "input %x: fix8@4[1,7,6,3]\n const %w: fix8@10[300,7,6,3] = random(1)\n"
			   "%y: fix8@4 = conv(%x, %w)\n output %y\n" },
	{ "CONV 1x1/1x1, 5x5x40",
	  "input %x: fix8@4[1,5,5,40]\n const %w: fix8@9[40,1,1,40] = random(1)\n"
	  "%a: fix8@4 = interleave(%x, %x, %x, %x) stride=[2,2]\n %y: fix8@4 = conv(%a, %w)\n output %y\n" },
	{ "ELEW 1x1/1x1, 3x99x4",
	  "input %x: fix8@4[1,99,9,4]\n %y: fix8@4 = slice(%x) begin=[0,0,1,0] step=[1,1,3,1] shape=[1,99,3,4]\n output %y\n" },
};

static void rewrites_are_taken_and_exact(void **unused)
{
	for (size_t i = 0; i < ARRAY_SIZE(rewrites); i++) {
		const char *mark = rewrites[i].mark;
		const struct zdpu_codegen_options options = { .dump = find_mark, .context = &mark };
		struct zdpu_error err;
		struct zdpu_graph *graph = zdpu_graph_from_text(rewrites[i].text, &err);

		assert_made(graph, &err);
		for (int t = 0; t < ZDPU_STANDARD_TARGETS; t++) {
			struct zdpu_target target = zdpu_target_standard(t);

			if (try_graph(graph, &target, &options, PROVEN_STRIDE, &err))
				fail_msg("case %zu on target %d: %s", i, t, err.message);
		}
		if (mark)
			fail_msg("no plan of case %zu matches '%s'", i, mark);
		zdpu_graph_del(graph);
	}
}

static void extreme_shapes(void **unused)
{
	for (size_t i = 0; i < ARRAY_SIZE(extremes); i++) {
		struct zdpu_error err;
		struct zdpu_graph *graph = zdpu_graph_from_text(extremes[i], &err);

		assert_made(graph, &err);
		for (int t = 0; t < ZDPU_STANDARD_TARGETS; t++) {
			struct zdpu_target target = zdpu_target_standard(t);

			if (try_graph(graph, &target, &(struct zdpu_codegen_options){ 0 },
				      LEGAL_STRIDE, &err))
				fail_msg("case %zu on target %d: %s", i, t, err.message);
		}
		zdpu_graph_del(graph);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_graphs),
		cmocka_unit_test(random_graphs_with_stacks),
		cmocka_unit_test(random_graphs_with_tails),
		cmocka_unit_test(random_graphs_with_idioms),
		cmocka_unit_test(random_signals),
		cmocka_unit_test(random_graphs_with_phases),
		cmocka_unit_test(rewrites_are_taken_and_exact),
		cmocka_unit_test(extreme_shapes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
