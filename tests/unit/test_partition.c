// SPDX-License-Identifier: MIT
/* How many parts a graph gets, what goes into them, and what the user is told. */
#include "ir/infer.h"
#include "ir/text.h"
#include "ir_file.h"
#include "isa/target.h"
#include "legalize/legalize.h"
#include "partition/partition.h"
#include "support.h"

#define SMALL "input %x: fix8@4[1,8,8,16]\nconst %w: fix8@7[16,1,1,16] = random(1)\n"

static struct zdpu_executable *place_for(const char *text, const char *target)
{
	struct zdpu_machine machine = { 0 };
	struct zdpu_error err;
	struct zdpu_executable *exe = zdpu_executable_new(&err);

	assert_made(exe, &err);
	exe->graph = zdpu_graph_from_text(text, &err);
	assert_made(exe->graph, &err);
	assert_ok(zdpu_target_parse(&machine.target, target, &err), &err);
	assert_ok(zdpu_partition(exe, &machine, &err), &err);
	assert_ok(zdpu_split_sums(exe, &machine, &err), &err);
	assert_ok(zdpu_name_ports(exe, &err), &err);
	assert_ok(zdpu_graph_verify(exe->graph, &err), &err);
	return exe;
}

/* @expected lists the nodes in order, with "D" or "C" before each part and "|" before an end. */
static void expect_placement(struct zdpu_executable *exe, const char *expected)
{
	struct zdpu_buffer text = { 0 };

	zdpu_for_each_node(node, exe->graph) {
		if (!node->prev || node->prev->part != node->part)
			zdpu_buffer_printf(&text, "%s ",
					   zdpu_is_on_dpu(exe, node) ? "D" :
					   zdpu_is_on_cpu(exe, node) ? "C" :
								       "|");
		zdpu_buffer_printf(&text, "%s ", node->name);
		assert_int_equal(zdpu_is_on_cpu(exe, node),
				 node->placement.reason && node->placement.remedy);
	}
	if (text.data)
		text.data[text.size - 1] = '\0';
	assert_string_equal(text.data, expected);
	zdpu_buffer_fini(&text);
	zdpu_executable_del(exe);
}

static void expect(const char *text, const char *expected)
{
	expect_placement(place_for(text, "B4096"), expected);
}

static void has_its_parts(void **state)
{
	const struct ir_case *c = *state;

	expect(c->text, ir_case_value(c, "parts", NULL));
}

static void a_trivial_node_does_not_start_the_dpu(void **state)
{
	struct zdpu_executable *exe = place_for(
		SMALL "%a = conv(%x, %w)\n%s = tanh(%a)\n%r = relu(%s)\n%y = tanh(%r)\noutput %y",
		"B4096");

	assert_non_null(strstr(exe->graph->last->prev->placement.reason, "for a trip to the DPU"));
	expect_placement(exe, "D a C s r y");
}

static void conversions_at_the_ends_are_no_parts(void **state)
{
	struct zdpu_executable *exe =
		place_for("input %x: float32[1,16,8,8]\nconst %w: fix8@7[16,1,1,16] = random(1)\n"
			  "%q: fix8@4 = convert(%x) dtype=fix8\n%t = transpose(%q) perm=[0,2,3,1]\n"
			  "%a = conv(%t, %w)\n%f = convert(%a)\n%y = transpose(%f) perm=[0,3,1,2]\n"
			  "%b = conv(%a, %w)\noutput %y\noutput %b",
			  "B4096");
	const struct zdpu_node *conv = exe->graph->first->next->next;

	assert_string_equal(conv->inputs[0]->name, "x");
	assert_string_equal(conv->outputs[0]->name, "y");
	expect_placement(exe, "| q t D a b | f y");
}

static void ports_get_names_that_differ(void **state)
{
	struct zdpu_executable *exe =
		place_for(SMALL "%1 = conv(%x, %w) name=\"twin\"\n%2 = conv(%x, %w) name=\"twin\"\n"
				"%y = div(%1, %2)\noutput %y",
			  "B4096");

	assert_string_equal(exe->graph->last->inputs[0]->name, "twin");
	assert_string_equal(exe->graph->last->inputs[1]->name, "twin#2");
	zdpu_executable_del(exe);
}

static void a_files_cuts_are_kept_while_they_can_be(void **state)
{
	static const char text[] = SMALL
		"%a = conv(%x, %w) part=0\n%r = relu(%a) part=1 reason=\"theirs\" remedy=\"none\"\n"
		"%b = conv(%r, %w) part=2\n%c = conv(%b, %w) part=3\n"
		"%y = arg_max(%c) axis=3 keep_dims=true dtype=int8 part=3\noutput %y";
	struct zdpu_executable *exe = place_for(text, "B4096-2.5");

	assert_non_null(strstr(exe->graph->notes.items[0].text, "cuts are not kept"));
	expect_placement(exe, "D a C r D b c C y");
	expect(text, "D a C r D b D c y");
}

static void a_cut_costs_more_than_a_tail(void **state)
{
	struct zdpu_executable *exe = place_for(
		SMALL "%a = conv(%x, %w)\n%s = exp(%a)\n%b = conv(%s, %w)\n%y = exp(%b)\noutput %y",
		"B4096");
	const struct zdpu_node *cut = exe->graph->first->next, *tail = exe->graph->last;
	struct zdpu_error err;
	double *costs = zdpu_cut_costs(exe, &err);

	assert_made(costs, &err);
	assert_in_range(costs[cut->id] - costs[tail->id], 65000, 66000);
	assert_non_null(strstr(cut->placement.remedy, "use an operator that the DPU has"));
	assert_non_null(strstr(tail->placement.remedy, "none needed"));
	free(costs);
	zdpu_executable_del(exe);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_trivial_node_does_not_start_the_dpu),
		cmocka_unit_test(conversions_at_the_ends_are_no_parts),
		cmocka_unit_test(ports_get_names_that_differ),
		cmocka_unit_test(a_files_cuts_are_kept_while_they_can_be),
		cmocka_unit_test(a_cut_costs_more_than_a_tail),
	};

	return ir_file_run("partition.ir", has_its_parts) +
	       cmocka_run_group_tests(tests, NULL, NULL);
}
