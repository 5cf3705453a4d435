// SPDX-License-Identifier: MIT
/* Every row of ir/ops.def is true, and every layer that has a table of operators has them all. */
#include <math.h>

#include "cpu/cpu.h"
#include "cpu/element.h"
#include "dpu/capabilities.h"
#include "formats/import.h"
#include "formats/onnx/write.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "ir/text_attrs.h"
#include "lower/lower.h"
#include "support.h"

#define EXAMPLES "tests/ir/operators.ir"

static void add_elementwise(struct zdpu_builder *b, enum zdpu_op op)
{
	static const float reals[] = { -2.5f, -0.7f, 0.3f, 0.9f, 1.5f, 4, 2, -3 };
	static const uint8_t bits[] = { 0, 0, 1, 1, 0, 0, 1, 0 };
	bool real = zdpu_dtype_is(ZDPU_FLOAT32, zdpu_op_types(op));
	enum zdpu_dtype byte =
		zdpu_dtype_is(ZDPU_UINT8, zdpu_op_types(op)) ? ZDPU_UINT8 : ZDPU_BOOL;
	struct zdpu_attrs attrs = { .alpha = zdpu_op_reads(op, ZDPU_KEY_ALPHA) ? 0.25f : 0,
				    .beta = zdpu_op_reads(op, ZDPU_KEY_BETA) ? 0.75f : 0 };
	struct zdpu_tensor *in[2];

	for (int i = 0; i < 2; i++)
		in[i] = zdpu_emit_constant(b, real ? ZDPU_FLOAT32 : byte, ZDPU_SHAPE(7),
					   real ? (const void *)(reals + i) : bits + i);
	assert_made(zdpu_emit(b, op, &attrs, zdpu_op_info(op)->min_inputs, in), b->err);
}

static int read_examples(void **state)
{
	struct zdpu_error err;
	char path[PATH_MAX];
	struct zdpu_blob *file = zdpu_blob_map(source_path(path, EXAMPLES), &err);
	struct zdpu_builder b;

	assert_made(file, &err);
	*state = zdpu_graph_parse(file->data, file->size, NULL, NULL, &err);
	zdpu_blob_put(file);
	assert_made(*state, &err);
	b = zdpu_builder_append(*state, &err);
#define ZDPU_UNARY(NAME, ...) add_elementwise(&b, ZDPU_OP_##NAME);
#define ZDPU_BINARY ZDPU_UNARY
#include "ir/ops.def"
	return 0;
}

static int free_examples(void **state)
{
	zdpu_graph_del(*state);
	return 0;
}

static const char *name_of(const struct zdpu_node *node)
{
	return zdpu_op_info(node->op)->name;
}

/* A graph of one node like @node, with its first operand as the input. */
static struct zdpu_graph *alone(const struct zdpu_node *node, const struct zdpu_attrs *attrs)
{
	struct zdpu_error err;
	struct zdpu_graph *graph = zdpu_graph_new(&err);
	struct zdpu_builder b = zdpu_builder_append(graph, &err);
	struct zdpu_tensor *in[8];

	assert_made(graph, &err);
	assert_in_range(node->input_count, 1, ARRAY_SIZE(in));
	for (int i = 0; i < node->input_count; i++) {
		const struct zdpu_tensor *x = node->inputs[i];

		in[i] = i ? zdpu_emit_constant(&b, x->dtype, x->shape, x->data->data) :
			    zdpu_graph_add_input(graph, "x", x->dtype, &x->shape, &err);
	}
	assert_made(zdpu_emit(&b, node->op, attrs, node->input_count, in), &err);
	for (int i = 0; i < node->output_count; i++)
		assert_ok(zdpu_graph_add_output(graph, (char[]){ (char)('a' + i), 0 },
						graph->last->outputs[i], &err),
			  &err);
	return graph;
}

static struct zdpu_interpreter *run(const struct zdpu_graph *graph, const struct zdpu_node *node,
				    bool reference)
{
	const struct zdpu_interpreter_options options = { .reference = reference };
	const void *x = node->inputs[0]->data->data;
	struct zdpu_error err;
	struct zdpu_interpreter *interpreter = zdpu_interpreter_new(graph, &options, &err);

	assert_made(interpreter, &err);
	assert_ok(zdpu_interpreter_run(interpreter, &x, NULL, NULL, NULL, &err), &err);
	return interpreter;
}

/* The tuned kernels give for @other what the reference gives for @node. Deletes @other. */
static void expect_same(const struct zdpu_node *node, struct zdpu_graph *other, const char *when)
{
	struct zdpu_graph *graph = alone(node, &node->attrs);
	struct zdpu_interpreter *first = run(graph, node, true), *second = run(other, node, false);

	for (int port = 0; port < node->output_count; port++) {
		const struct zdpu_tensor *a = graph->outputs.items[port].tensor;
		const struct zdpu_tensor *b = other->outputs.items[port].tensor;

		if (a->dtype != b->dtype || !zdpu_shape_equal(&a->shape, &b->shape))
			fail_msg("%s has another type %s", name_of(node), when);
		for (int64_t i = 0; i < zdpu_tensor_elements(a); i++) {
			double want = zdpu_load_real(a, zdpu_interpreter_output(first, port), i);
			double got = zdpu_load_real(b, zdpu_interpreter_output(second, port), i);

			if (isnan(got) != isnan(want) || fabs(got - want) > 1e-5 * (1 + fabs(want)))
				fail_msg("%s gives %g for %g %s", name_of(node), got, want, when);
		}
	}
	zdpu_interpreter_del(first);
	zdpu_interpreter_del(second);
	zdpu_graph_del(graph);
	zdpu_graph_del(other);
}

static void every_operator_has_an_example(void **state)
{
	const struct zdpu_graph *examples = *state;
	bool found[ZDPU_OP_COUNT] = { [ZDPU_OP_CUSTOM] = true };

	zdpu_for_each_node(node, examples)
		found[node->op] = true;
	for (enum zdpu_op op = 0; op < ZDPU_OP_COUNT; op++)
		if (!found[op])
			fail_msg(EXAMPLES " has no %s", zdpu_op_info(op)->name);
}

static void only_the_attributes_in_its_row_matter(void **state)
{
	const struct zdpu_graph *examples = *state;

	zdpu_for_each_node(node, examples) {
		struct zdpu_attrs attrs = node->attrs;

		/* Set to 1, which every number, truth value and enumeration can be. */
		for (const struct zdpu_attr_info *info = zdpu_attr_table; info->name; info++) {
			char *member = (char *)&attrs + info->offset;

			if (zdpu_op_reads(node->op, info->key) || info->kind == ZDPU_ATTR_STRING)
				continue;
			if (info->kind == ZDPU_ATTR_FLOAT)
				memcpy(member, &(float){ 1 }, sizeof(float));
			else
				*member = 1;
		}
		expect_same(node, alone(node, &attrs), "with attributes that its row lacks");
	}
}

static void onnx_is_written_and_read_back(void **state)
{
	const struct zdpu_import_options options = { 0 };
	const struct zdpu_graph *examples = *state;

	zdpu_for_each_node(node, examples) {
		struct zdpu_graph *graph, *read;
		struct zdpu_blob *file;
		struct zdpu_error err = { 0 };
		size_t size;
		void *bytes;

		/* Only the stages after the quantizer make these. */
		if (node->op == ZDPU_OP_CONVERT || node->op == ZDPU_OP_INTERLEAVE)
			continue;
		graph = alone(node, &node->attrs);
		bytes = zdpu_qdq_write(graph, &(struct zdpu_metadata){ 0 }, &size, &err);
		if (!bytes)
			fail_msg("the ONNX writer lacks %s: %s", name_of(node), err.message);
		file = zdpu_blob_copy(bytes, size, &err);
		assert_made(file, &err);
		read = zdpu_import(file, ZDPU_FORMAT_ONNX, &options, &err);
		if (!read)
			zdpu_wrap(&err, "the ONNX reader lacks %s", name_of(node));
		assert_made(read, &err);
		expect_same(node, read, "after a trip through ONNX");
		zdpu_blob_put(file);
		zdpu_graph_del(graph);
		free(bytes);
	}
}

static void what_the_dpu_has_is_lowered(void **state)
{
	for (enum zdpu_op op = 0; op < ZDPU_OP_COUNT; op++)
		if (zdpu_can_lower(op) != !!zdpu_lowering_summary(op))
			fail_msg("lower/lower.c and dpu/capabilities.c disagree about %s",
				 zdpu_op_info(op)->name);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_operator_has_an_example),
		cmocka_unit_test(only_the_attributes_in_its_row_matter),
		cmocka_unit_test(onnx_is_written_and_read_back),
		cmocka_unit_test(what_the_dpu_has_is_lowered),
	};

	return cmocka_run_group_tests(tests, read_examples, free_examples);
}
