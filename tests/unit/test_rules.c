// SPDX-License-Identifier: MIT
/*
 * Every reason for leaving a node to the CPU is provoked, and the manual's tables are those of the
 * code. ZDPU_UPDATE=1 in the environment rewrites them.
 */
#include <stdio.h>

#include "base/buffer.h"
#include "base/output.h"
#include "dpu/rules.h"
#include "ir_file.h"
#include "isa/target.h"

#define MANUAL "Documentation/operators.md"
#define CASES "rules.ir"

static bool runs_on_dpu(const struct ir_case *c, const struct zdpu_port *port,
			struct zdpu_refusal *why)
{
	struct zdpu_machine machine = { .conservative = *ir_case_value(c, "conservative", "") };
	struct zdpu_error err;

	assert_ok(zdpu_target_parse(&machine.target, ir_case_value(c, "target", "B4096"), &err),
		  &err);
	return zdpu_runs_on_dpu(port->tensor->producer, &machine, why);
}

static void rule_is_provoked(void **state)
{
	struct zdpu_graph *graph = ir_case_graph(*state);
	const char *reason = ir_case_value(*state, "reason", NULL);
	struct zdpu_refusal why;

	if (graph->outputs.count > 1 && !runs_on_dpu(*state, &graph->outputs.items[1], &why))
		fail_msg("%%accepted is refused: %s", why.reason);
	assert_false(runs_on_dpu(*state, &graph->outputs.items[0], &why));
	assert_string_equal(why.rule->name, ir_case_value(*state, "rule", NULL));
	if (!strstr(why.reason, reason))
		fail_msg("'%s' lacks '%s'", why.reason, reason);
	zdpu_graph_del(graph);
}

static void no_rule_goes_untested(void **state)
{
	struct ir_file file = ir_file_read(CASES);
	const struct zdpu_rule_info *rule;

	for (size_t i = 0; (rule = zdpu_rule_at(i)); i++) {
		bool found = false;

		zdpu_vec_for_each(c, &file.cases)
			found |= !strcmp(ir_case_value(c, "rule", NULL), rule->name);
		if (!found)
			fail_msg("nothing provokes the rule '%s'", rule->name);
	}
	ir_file_fini(&file);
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
		cmocka_unit_test(no_rule_goes_untested),
		cmocka_unit_test(manual_is_current),
	};

	return ir_file_run(CASES, rule_is_provoked) + cmocka_run_group_tests(tests, NULL, NULL);
}
