// SPDX-License-Identifier: MIT
/*
 * Every reason for leaving a node to the CPU is provoked, and the manual's tables are those of the
 * code. ZDPU_UPDATE=1 in the environment rewrites them.
 */
#include <stdio.h>

#include "base/output.h"
#include "dpu/rules.h"
#include "ir/text.h"
#include "isa/target.h"
#include "support.h"

#define MANUAL "Documentation/operators.md"

#define IMAGE "input %x: fix8@4[1,16,16,8]\n"
#define LARGE "input %x: fix8@4[1,600,600,4]\n"

/* The last node of @refused breaks the rule, and that of @accepted, its nearest neighbour, none. */
static const struct provocation {
	const char *rule, *reason;
	const char *setting, *refused, *accepted;
	const char *target;
	bool conservative;
} provocations[] = {
	{ "custom", "Mine is a custom operator", IMAGE, "%y: fix8[4] = custom(%x) text=\"Mine\"" },
	{ "curve", "no exact silu", IMAGE, "%y = silu(%x)", "%y = hard_swish(%x)" },
	{ "operator", "the DPU has no softmax", IMAGE, "%y = softmax(%x) axis=3" },
	{ "weights", "its weights are computed at run time",
	  IMAGE "input %w: fix8[4,1,1,8]\nconst %c: fix8[4,1,1,8] = fill(1)\n", "%y = conv(%x, %w)",
	  "%y = conv(%x, %c)" },
	{ "weights", "multiplies 1x16x16x8 by 8x2", IMAGE "input %w: fix8[8,2]\n",
	  "%y = matmul(%x, %w)" },
	{ "type", "it works on float32", IMAGE "input %f: float32[4]\n", "%y = relu(%f)",
	  "%y = relu(%x)" },
	{ "type", "converts between int8 and float32", IMAGE, "%y = convert(%x)",
	  "%y = convert(%x) dtype=fix8" },
	{ "empty", "shape 1x0x16x8 is empty", IMAGE, "%y = slice(%x) shape=[1,0,16,8]",
	  "%y = slice(%x) shape=[1,1,16,8]" },
	{ "length", "the length of an axis is 16777217, and the limit is 16777216",
	  "input %x: fix8[1,16777217]\ninput %z: fix8[1,16777216]\n", "%y = relu(%x)",
	  "%y = relu(%z)" },
	{ "batch", "the batch is 1025, and the limit is 1024",
	  "input %x: fix8[1025,4,4,1]\ninput %z: fix8[1024,4,4,1]\n",
	  "%y = max_pool(%x) kernel=[2,2]", "%y = max_pool(%z) kernel=[2,2]" },
	{ "pool-window", "the kernel size is 257, and the limit is 256", LARGE,
	  "%y = max_pool(%x) kernel=[1,257]", "%y = max_pool(%x) kernel=[256,256]" },
	{ "pool-window", "the stride is 257", LARGE,
	  "%y = max_pool(%x) kernel=[2,2] stride=[257,1]",
	  "%y = max_pool(%x) kernel=[2,2] stride=[256,1]" },
	{ "pool-padding", "row 0 holds only padding", IMAGE,
	  "%y = max_pool(%x) kernel=[2,2] pad_before=[2,0]",
	  "%y = max_pool(%x) kernel=[2,2] pad_before=[1,0]" },
	{ "average-area", "is 2304, and the limit is 2048", LARGE,
	  "%y = avg_pool(%x) kernel=[65,256]", "%y = avg_pool(%x) kernel=[64,256]" },
	{ "average-dilation", "the dilation is 2", IMAGE,
	  "%y = avg_pool(%x) kernel=[2,2] dilation=[2,1]",
	  "%y = max_pool(%x) kernel=[2,2] dilation=[2,1]" },
	{ "phases", "is 4160, and the limit is 4096", LARGE "const %w: fix8[4,2,2,4] = fill(1)\n",
	  "%y = conv(%x, %w) dilation=[64,65]", "%y = conv(%x, %w) dilation=[64,64]" },
	{ "phases", "patches with a divisor of their own is 4225", LARGE,
	  "%y = avg_pool(%x) kernel=[65,65] pad_before=[32,32] pad_after=[32,32]",
	  "%y = avg_pool(%x) kernel=[65,65] pad_before=[32,32] pad_after=[32,32] count_pad=true" },
	{ "filter", "its 200x200 kernel does not fit",
	  LARGE "const %w: fix8[1,200,200,4] = fill(1)\nconst %v: fix8[1,100,100,4] = fill(1)\n",
	  "%y = conv(%x, %w)", "%y = conv(%x, %v)" },
	{ "reduction-axes", "are not neighbours", IMAGE, "%y = reduce_mean(%x) axes=[1,3]",
	  "%y = reduce_mean(%x) axes=[0,2,3]" },
	{ "sum-length", "the number of terms is 2400, and the limit is 1024", LARGE,
	  "%y = reduce_sum(%x) axes=[2,3]", "%y = reduce_sum(%x) axes=[2]" },
	{ "argmax-target", "the target has no argmax", IMAGE, "%y = arg_max(%x) axis=3", NULL,
	  "B4096-2.5" },
	{ "argmax-conservative", "not known to use", IMAGE, "%y = arg_max(%x) axis=3",
	  .conservative = true },
	{ "argmax-form", "it searches axis 2", IMAGE, "%y = arg_max(%x) axis=2",
	  "%y = arg_max(%x) axis=3" },
	{ "argmax-form", "the last of equal values", IMAGE, "%y = arg_max(%x) axis=3 last=true" },
	{ "argmax-form", "channels is 129, and the limit is 128",
	  "input %x: fix8[1,129]\ninput %z: fix8[1,128]\n", "%y = arg_max(%x) axis=1",
	  "%y = arg_max(%z) axis=1" },
	{ "minimum", "no minimum of two tensors", IMAGE "const %c: fix8[] = [3]\n",
	  "%y = min(%x, %x)", "%y = min(%x, %c)" },
	{ "slopes", "slopes have shape 16x1",
	  IMAGE "const %s: fix8[16,1] = fill(1)\nconst %t: fix8[8] = fill(1)\n",
	  "%y = prelu(%x, %s)", "%y = prelu(%x, %t)" },
	{ "slopes", "its slope is 200", IMAGE, "%y = leaky_relu(%x) alpha=200",
	  "%y = leaky_relu(%x) alpha=-127" },
	{ "transpose", "is 2056, and the limit is 256",
	  "input %x: fix8@4[1,1,257,8]\ninput %z: fix8@4[1,16,16,8]\n",
	  "%y = transpose(%x) perm=[0,3,1,2]", "%y = transpose(%z) perm=[0,3,1,2]" },
	{ "transpose", "exchanges is 600, and the limit is 64", LARGE,
	  "%y = transpose(%x) perm=[0,2,1,3]" },
	{ "indices", "computed at run time",
	  IMAGE "input %i: int64[2]\nconst %c: int64[2] = [7,-8]\n", "%y = gather(%x, %i) axis=3",
	  "%y = gather(%x, %c) axis=3" },
	{ "indices", "index 8 lies outside", IMAGE "const %c: int64[1] = [8]\n",
	  "%y = gather(%x, %c) axis=3" },
	{ "pieces", "slices to join is 1025, and the limit is 1024", IMAGE,
	  "%y = tile(%x) shape=[1,16400,16,8]", "%y = tile(%x) shape=[1,16384,16,8]" },
	{ "resize", "bilinear resize from 16x16 to 4097x16", IMAGE,
	  "%y = resize(%x) shape=[1,4097,16,8] filter=linear count=64",
	  "%y = resize(%x) shape=[1,4096,16,8] filter=linear count=64" },
	{ "resize", "bicubic", IMAGE, "%y = resize(%x) shape=[1,32,32,8] filter=cubic" },
};

static bool runs_on_dpu(const struct provocation *p, const char *line, struct zdpu_refusal *why)
{
	struct zdpu_machine machine = { .conservative = p->conservative };
	struct zdpu_graph *graph;
	struct zdpu_error err;
	char text[1024];
	bool runs;

	assert_ok(zdpu_target_parse(&machine.target, p->target ?: "B4096", &err), &err);
	snprintf(text, sizeof(text), "%s%s\noutput %%y\n", p->setting, line);
	graph = zdpu_graph_from_text(text, &err);
	assert_made(graph, &err);
	runs = zdpu_runs_on_dpu(graph->last, &machine, why);
	zdpu_graph_del(graph);
	return runs;
}

static void each_reason_is_provoked(void **state)
{
	for (const struct provocation *p = provocations;
	     p < provocations + ARRAY_SIZE(provocations); p++) {
		struct zdpu_refusal why;

		if (p->accepted && !runs_on_dpu(p, p->accepted, &why))
			fail_msg("'%s' is refused: %s", p->accepted, why.reason);
		if (runs_on_dpu(p, p->refused, &why))
			fail_msg("'%s' is accepted", p->refused);
		assert_string_equal(why.rule->name, p->rule);
		if (!strstr(why.reason, p->reason))
			fail_msg("'%s' lacks '%s'", why.reason, p->reason);
	}
}

static void no_rule_goes_untested(void **state)
{
	const struct zdpu_rule_info *rule;

	for (size_t i = 0; (rule = zdpu_rule_at(i)); i++) {
		bool found = false;

		for (size_t n = 0; n < ARRAY_SIZE(provocations); n++)
			found |= !strcmp(provocations[n].rule, rule->name);
		if (!found)
			fail_msg("nothing provokes the rule '%s'", rule->name);
	}
}

static void write_operators(struct zdpu_buffer *text)
{
	const char *separator = "";

	zdpu_buffer_printf(text, "| Operator | What it becomes |\n|---|---|\n");
	for (enum zdpu_op op = 0; op < ZDPU_OP_COUNT; op++)
		if (zdpu_lowering_summary(op))
			zdpu_buffer_printf(text, "| `%s` | %s |\n", zdpu_op_info(op)->name,
					   zdpu_lowering_summary(op));
	zdpu_buffer_printf(text, "\nThese run on the CPU:");
	for (enum zdpu_op op = 0, count = 0; op < ZDPU_OP_COUNT; op++) {
		if (zdpu_lowering_summary(op))
			continue;
		zdpu_buffer_printf(text, "%s%s`%s`", separator, count++ % 6 ? " " : "\n",
				   zdpu_op_info(op)->name);
		separator = ",";
	}
	zdpu_buffer_printf(text, ".\n");
}

static void write_rules(struct zdpu_buffer *text)
{
	static const struct zdpu_option_spelling as_the_command = { sizeof(as_the_command), "--" };
	const struct zdpu_rule_info *rule;

	zdpu_buffer_printf(text, "| Left to the CPU | Remedy |\n|---|---|\n");
	zdpu_set_option_spelling(&as_the_command);
	for (size_t i = 0; (rule = zdpu_rule_at(i)); i++) {
		char remedy[512];

		zdpu_spell_options(remedy, sizeof(remedy), rule->remedy);
		zdpu_buffer_printf(text, "| %s | %s |\n", rule->condition, remedy);
	}
}

/* Copies the manual up to the next generated stretch, writes that afresh, and gives the rest. */
static const char *regenerate(struct zdpu_buffer *text, const char *old,
			      void (*write)(struct zdpu_buffer *text))
{
	static const char begin[] = "<!-- generated -->\n", end[] = "<!-- end -->\n";
	const char *from = strstr(old, begin), *rest = from ? strstr(from, end) : NULL;

	assert_non_null(rest);
	zdpu_buffer_append(text, old, from + strlen(begin) - old);
	write(text);
	return rest;
}

static void manual_is_current(void **state)
{
	struct zdpu_buffer old = { 0 }, text = { 0 };
	struct zdpu_error err;
	char path[PATH_MAX];
	struct zdpu_blob *file = zdpu_blob_map(source_path(path, MANUAL), &err);
	const char *rest;

	assert_made(file, &err);
	zdpu_buffer_append(&old, file->data, file->size);
	zdpu_blob_put(file);
	rest = regenerate(&text, regenerate(&text, old.data, write_operators), write_rules);
	zdpu_buffer_printf(&text, "%s", rest);
	if (getenv("ZDPU_UPDATE"))
		assert_ok(zdpu_output_write(path, text.data, text.size, &err), &err);
	else if (strcmp(text.data, old.data) != 0)
		fail_msg(MANUAL " is stale; run this test with ZDPU_UPDATE=1");
	zdpu_buffer_fini(&old);
	zdpu_buffer_fini(&text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_reason_is_provoked),
		cmocka_unit_test(no_rule_goes_untested),
		cmocka_unit_test(manual_is_current),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
