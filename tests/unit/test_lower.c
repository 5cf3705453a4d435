// SPDX-License-Identifier: MIT
/* Lowering keeps every byte, and gives only what codegen.h allows. No code is generated here. */
#include <stdio.h>

#include "cases.h"
#include "codegen/codegen.h"
#include "dpu/positions.h"
#include "ir/infer.h"
#include "ir/text.h"
#include "ir_file.h"
#include "isa/target.h"
#include "legalize/legalize.h"
#include "lower/rewrite.h"
#include "partition/partition.h"
#include "quant/quant.h"

#define CASES 5000

static bool window_is_primitive(const struct zdpu_node *node, int kernel, int stride)
{
	const struct zdpu_window *w = &node->attrs.window;

	for (int side = 0; side < 2; side++)
		if (w->kernel[side] > kernel || w->stride[side] > stride ||
		    w->dilation[side] != 1 ||
		    w->pad_before[side] > zdpu_min(w->kernel[side] - 1, 15) ||
		    w->pad_after[side] >= w->kernel[side])
			return false;
	return true;
}

static bool conv_is_primitive(const struct zdpu_node *node, const struct zdpu_target *target)
{
	const int64_t *w = node->inputs[1]->shape.dim;
	int64_t groups = zdpu_ceil_div(w[3], target->cp);

	if (node->attrs.groups == 1)
		return window_is_primitive(node, 16, 8) && groups <= 256 &&
		       w[1] * w[2] * groups <= 2048;
	return (window_is_primitive(node, 256, 256) || zdpu_alu_dilates(&node->attrs.window)) &&
	       w[0] == node->attrs.groups && w[3] == 1 && w[1] * w[2] <= 2048 &&
	       node->attrs.act != ZDPU_ACT_LEAKY;
}

static bool is_view(const struct zdpu_node *node)
{
	for (int i = 0; i < node->input_count; i++)
		if (node->inputs[i]->position != node->outputs[0]->position)
			return false;
	return node->attrs.step[1] > 0 && node->attrs.step[2] > 0 && node->attrs.step[3] == 1;
}

/* The contract of codegen.h, written out afresh. */
static bool is_primitive(const struct zdpu_node *node, const struct zdpu_machine *machine)
{
	const struct zdpu_tensor *x = node->inputs[0], *out = node->outputs[0];
	const struct zdpu_attrs *a = &node->attrs;
	struct zdpu_repair repair;

	if (node->op == ZDPU_OP_RESHAPE)
		return is_view(node);
	if (!zdpu_is_image(x) || !zdpu_is_image(out))
		return false;
	if (node->op == ZDPU_OP_HARD_SIGMOID)
		return zdpu_is_dpu_hard_sigmoid(a) && x->position >= 0 && x->position <= 20 &&
		       out->position <= x->position + 14;
	if (!zdpu_positions_expressible(node, &repair))
		return false;
	switch (node->op) {
	case ZDPU_OP_CONV:
		return conv_is_primitive(node, &machine->target) &&
		       (!machine->conservative || a->act != ZDPU_ACT_RELU6);
	case ZDPU_OP_MAX_POOL:
	case ZDPU_OP_AVG_POOL:
		return window_is_primitive(node, 256, 256) &&
		       zdpu_ceil_div(a->window.kernel[0], machine->target.pp) *
				       a->window.kernel[1] <=
			       2048 &&
		       (node->op == ZDPU_OP_MAX_POOL || a->factor) &&
		       out->position <= x->position + a->shift + 7;
	case ZDPU_OP_LEAKY_RELU:
	case ZDPU_OP_PRELU:
	case ZDPU_OP_ARG_MAX:
		return !machine->conservative && a->alpha >= 0;
	case ZDPU_OP_MUL:
		if (zdpu_shape_equal(&node->inputs[1]->shape,
				     &ZDPU_SHAPE(1, 1, 1, zdpu_channels(x))) &&
		    out->position <= x->position + node->inputs[1]->position)
			return a->act <= ZDPU_ACT_RELU;
		__attribute__((fallthrough));
	case ZDPU_OP_ADD:
		return zdpu_shape_equal(&x->shape, &node->inputs[1]->shape) &&
		       a->act <= ZDPU_ACT_RELU;
	case ZDPU_OP_CONVERT:
		return abs(x->position - out->position) <= 15 && a->act <= ZDPU_ACT_RELU;
	case ZDPU_OP_SLICE:
	case ZDPU_OP_CONCAT:
	case ZDPU_OP_INTERLEAVE:
		return is_view(node);
	default:
		return false;
	}
}

static struct zdpu_graph *lower_copy(const struct test_case *c, const struct zdpu_graph *graph)
{
	struct zdpu_error err;
	struct zdpu_graph *lowered = zdpu_graph_clone(graph, &err);

	assert_made(lowered, &err);
	if (zdpu_lower(lowered, &c->machine, &err) || zdpu_graph_verify(lowered, &err))
		test_case_fail(c, err.message);
	zdpu_for_each_node(node, lowered) {
		snprintf(err.message, sizeof(err.message), "a %s is not a primitive",
			 zdpu_op_info(node->op)->name);
		if (!is_primitive(node, &c->machine))
			test_case_fail(c, err.message);
	}
	test_case_expect_equal(c, graph, lowered, "lowering changes the result");
	return lowered;
}

static struct zdpu_executable *place(const struct test_case *c)
{
	struct zdpu_error err;
	struct zdpu_executable *exe = zdpu_executable_new(&err);

	assert_made(exe, &err);
	exe->graph = zdpu_graph_clone(c->graph, &err);
	if (!exe->graph || zdpu_legalize(exe->graph, &c->machine, &err) ||
	    zdpu_repair_positions(exe->graph, &err) || zdpu_partition(exe, &c->machine, &err) ||
	    zdpu_split_sums(exe, &c->machine, &err) || zdpu_name_ports(exe, &err) ||
	    zdpu_graph_verify(exe->graph, &err))
		test_case_fail(c, err.message);
	return exe;
}

/* Gives whether the case is on the DPU. */
static bool check_case(const struct test_case *c)
{
	struct zdpu_executable *exe = place(c);
	const struct zdpu_graph *graph = exe->graph;
	struct zdpu_node **nodes = test_calloc(graph->node_count + 1, sizeof(void *));
	struct zdpu_graph *part;
	struct zdpu_error err;
	size_t count = 0;

	if (graph->notes.count == c->graph->notes.count)
		test_case_expect_equal(c, c->graph, graph, "a result changes without a note");
	zdpu_for_each_node(node, graph) {
		if (c->must_land && zdpu_is_on_cpu(exe, node))
			test_case_fail(c, node->placement.reason);
		if (zdpu_is_on_dpu(exe, node))
			nodes[count++] = node;
	}
	if (count) {
		part = zdpu_graph_extract(graph, nodes, count, NULL, &err);
		assert_made(part, &err);
		zdpu_graph_del(lower_copy(c, part));
		zdpu_graph_del(part);
	}
	test_free(nodes);
	zdpu_executable_del(exe);
	return count;
}

static void random_graphs(void **state)
{
	uint64_t first, end, landed = 0;

	test_case_range(CASES, &first, &end);
	for (uint64_t seed = first; seed < end; seed++) {
		struct test_case c = test_case_make(seed, false);

		landed += check_case(&c);
		zdpu_graph_del(c.graph);
	}
	assert_true(landed >= (end - first) * 9 / 10);
}

static void axes_of_one(void **state)
{
	uint64_t first, end;

	test_case_range(CASES / 2, &first, &end);
	for (uint64_t seed = first; seed < end; seed++) {
		struct test_case c = test_case_thin(seed);

		check_case(&c);
		zdpu_graph_del(c.graph);
	}
}

static void corners(void **state)
{
	struct test_case c;

	for (size_t i = 0; test_case_corner(&c, i); i++) {
		assert_true(check_case(&c));
		zdpu_graph_del(c.graph);
	}
}

static struct test_case case_of(struct zdpu_graph *graph, unsigned int target)
{
	struct test_case c = { .graph = graph, .kind = "text", .must_land = true };

	c.machine.target = zdpu_target_standard(target);
	return c;
}

static int count_op(const struct zdpu_graph *graph, enum zdpu_op op)
{
	int count = 0;

	zdpu_for_each_node(node, graph)
		count += node->op == op;
	return count;
}

static size_t constant_bytes(const struct zdpu_graph *graph)
{
	size_t bytes = 0;

	zdpu_vec_for_each(constant, &graph->constants) {
		struct zdpu_tensor **earlier = graph->constants.items;

		while ((*earlier)->data != (*constant)->data)
			earlier++;
		bytes += earlier == constant ? (*constant)->data->size : 0;
	}
	return bytes;
}

/* A lowering can be right and still wasteful. These are as cheap as AMD's. */
static void lowering_is_lean(void **state)
{
	struct test_case c = case_of(ir_case_graph(*state), 7);
	struct zdpu_graph *lowered = lower_copy(&c, c.graph);

	assert_int_equal(lowered->node_count, ir_case_number(*state, "nodes"));
	assert_int_equal(count_op(lowered, ZDPU_OP_CONV), ir_case_number(*state, "convolutions"));
	assert_int_equal(constant_bytes(lowered), ir_case_number(*state, "constant bytes"));
	zdpu_graph_del(lowered);
	zdpu_graph_del(c.graph);
}

/* It leaves one note, and moves no result by more than so many steps. */
static void rewrite_stays_close(void **state)
{
	struct test_case c = case_of(ir_case_graph(*state), 0);
	struct zdpu_executable *exe = place(&c);
	const struct zdpu_tensor *y = c.graph->outputs.items[0].tensor;
	long steps = ir_case_number(*state, "steps");
	struct test_values before, after;
	const int8_t *a, *b;

	assert_true(check_case(&c));
	assert_int_equal(exe->graph->notes.count, 1);
	assert_non_null(
		strstr(exe->graph->notes.items[0].text, ir_case_value(*state, "note", NULL)));
	test_values_compute(&before, c.graph, 1);
	test_values_compute(&after, exe->graph, 1);
	a = before.data[y->id];
	b = after.data[exe->graph->outputs.items[0].tensor->id];
	for (size_t n = 0; n < zdpu_tensor_bytes(y); n++)
		assert_in_range(abs(a[n] - b[n]), 0, steps);
	test_values_fini(&before);
	test_values_fini(&after);
	zdpu_executable_del(exe);
	zdpu_graph_del(c.graph);
}

static double curve(const char *name, double x)
{
	if (!strcmp(name, "tanh"))
		return tanh(x);
	return (strcmp(name, "silu") ? 1 : x) / (1 + exp(-x));
}

static void check_curve(const char *name, int from, int to)
{
	int8_t x[256], y[256];
	struct zdpu_error err;
	struct test_case c;
	char text[200];

	snprintf(text, sizeof(text),
		 "input %%x: fix8@%d[2,128]\n%%y: fix8@%d = %s(%%x)\noutput %%y\n", from, to, name);
	c = case_of(zdpu_graph_from_text(text, &err), 7);
	assert_made(c.graph, &err);
	assert_ok(zdpu_approximate(c.graph, &err) ?: zdpu_repair_positions(c.graph, &err), &err);
	assert_int_equal(c.graph->notes.count, 1);
	assert_true(check_case(&c));
	for (int i = 0; i < 256; i++)
		x[i] = (int8_t)(i - 128);
	assert_ok(zdpu_interpret(c.graph, NULL, (const void *[]){ x }, (void *[]){ y }, &err),
		  &err);
	for (int i = 0; i < 256; i++) {
		double wanted = fmin(fmax(ldexp(curve(name, ldexp(x[i], -from)), to), -128), 127);

		if (fabs(y[i] - wanted) > 2)
			fail_msg("%s from %d to %d gives %d for %d, not %g", name, from, to, y[i],
				 x[i], wanted);
	}
	zdpu_graph_del(c.graph);
}

/* Over all the pairs of positions that calibration gives them, and some beyond. */
static void curves_are_within_two_steps(void **state)
{
	for (int from = -2; from <= 9; from++) {
		for (int to = from - 1; to <= from + 4; to++)
			check_curve("silu", from, to);
		for (int to = 6; to <= 9; to++) {
			check_curve("sigmoid", from, to);
			check_curve("tanh", from, to);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_graphs),
		cmocka_unit_test(axes_of_one),
		cmocka_unit_test(corners),
		cmocka_unit_test(curves_are_within_two_steps),
	};

	return ir_file_run("lower.ir", lowering_is_lean) +
	       ir_file_run("legalize.ir", rewrite_stays_close) +
	       cmocka_run_group_tests(tests, NULL, NULL);
}
