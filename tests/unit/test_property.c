// SPDX-License-Identifier: MIT
/*
 * Random layers and small graphs on all eight targets: the code is clean and gives the reference's
 * bytes, whatever the banks and the workspace held and whichever optimisations are on.
 */
#include <stdio.h>

#include "cases.h"
#include "compiler/context.h"
#include "emu/emu.h"
#include "isa/check.h"
#include "partition/partition.h"

#ifdef __SANITIZE_ADDRESS__
#define CASES 400
#else
#define CASES 3000
#endif
#define THIN_CASES (CASES / 3)

/* Any code may have other sizes than AMD's. The other forms are those that operators need. */
#define ALWAYS_ALLOWED (1u << ZDPU_UNPROVEN_FIELD_RANGE)
#define ALLOWED_UNLESS_CONSERVATIVE                                                               \
	(1u << ZDPU_UNPROVEN_ARGMAX | 1u << ZDPU_UNPROVEN_RELU6 | 1u << ZDPU_UNPROVEN_ALU_PRELU | \
	 1u << ZDPU_UNPROVEN_ALU_LEAKY_RELU)

struct run {
	const struct test_case *c;
	const struct zdpu_program *program;
	const struct test_values *values;
	unsigned int disabled;
	struct zdpu_emu_region regions[ZDPU_REGIONS];
};

static void fail_run(const struct run *run, const char *what, const char *detail)
{
	char text[2200];

	snprintf(text, sizeof(text), "with optimisations 0x%x off, %s%s", run->disabled, what,
		 detail);
	test_case_fail(run->c, text);
}

static void check_stream(const struct run *run)
{
	const struct zdpu_machine *machine = &run->c->machine;
	uint32_t allowed =
		ALWAYS_ALLOWED | (machine->conservative ? 0 : ALLOWED_UNLESS_CONSERVATIVE);
	struct zdpu_check_report report;
	size_t sizes[ZDPU_REGIONS];
	struct zdpu_error err;

	for (int i = 0; i < ZDPU_REGIONS; i++)
		sizes[i] = run->program->regions[i].size;
	if (zdpu_check_stream(&machine->target, run->program->code->data, run->program->code->size,
			      sizes, &report, &err))
		fail_run(run, "the checker says: ", err.message);
	if (report.unproven & ~allowed)
		fail_run(run, "the code has ",
			 zdpu_unproven_name(__builtin_ctz(report.unproven & ~allowed)));
}

static char *bytes_at(const struct run *run, const struct zdpu_binding *binding)
{
	return (char *)run->regions[binding->region].data + binding->offset;
}

/* Regions have exactly their declared sizes, so the sanitizer sees any step beyond one. */
static void fill_regions(struct run *run)
{
	uint64_t junk = run->c->seed;

	for (int i = 0; i < ZDPU_REGIONS; i++) {
		const struct zdpu_program_region *from = &run->program->regions[i];
		struct zdpu_emu_region *region = &run->regions[i];

		*region = (struct zdpu_emu_region){ malloc(from->size ?: 1), from->size,
						    !from->data };
		assert_non_null(region->data);
		if (from->data)
			memcpy(region->data, from->data->data, from->size);
		else
			random_fill(&junk, region->data, region->size);
	}
	zdpu_vec_for_each(in, &run->program->inputs)
		memcpy(bytes_at(run, in), run->values->data[in->tensor->id],
		       zdpu_tensor_bytes(in->tensor));
}

static void expect_bytes(const struct run *run, const struct zdpu_binding *binding)
{
	if (memcmp(bytes_at(run, binding), run->values->data[binding->tensor->id],
		   zdpu_tensor_bytes(binding->tensor)) != 0)
		fail_run(run, "the emulator and the reference differ in ", binding->tensor->name);
}

static void emulate(struct run *run)
{
	const struct zdpu_target *target = &run->c->machine.target;
	const struct zdpu_blob *code = run->program->code;
	struct zdpu_emu_program *program;
	struct zdpu_error err;
	struct zdpu_emu *emu;

	emu = zdpu_emu_new(target, zdpu_simd_best(), NULL, &err);
	assert_made(emu, &err);
	program = zdpu_emu_program_new(target, code->data, code->size, false, &err);
	assert_made(program, &err);
	zdpu_emu_fill_banks(emu, run->c->seed);
	fill_regions(run);
	if (zdpu_emu_run(emu, program, run->regions, NULL, &err))
		fail_run(run, "the emulator says: ", err.message);
	zdpu_vec_for_each(out, &run->program->outputs)
		expect_bytes(run, out);
	zdpu_vec_for_each(in, &run->program->inputs)
		expect_bytes(run, in);
	for (int i = 0; i < ZDPU_REGIONS; i++)
		free(run->regions[i].data);
	zdpu_emu_program_del(program);
	zdpu_emu_del(emu);
}

static struct zdpu_executable *compile(const struct run *run)
{
	const struct zdpu_network network = { .graph = run->c->graph, .quantized = true };
	const struct zdpu_compile_options options = {
		.size = sizeof(options),
		.flags = run->c->machine.conservative ? ZDPU_COMPILE_CONSERVATIVE : 0,
		.fingerprint = run->c->machine.target.fingerprint,
		.threads = 1,
		.disabled = run->disabled,
	};
	struct zdpu_executable *exe;
	struct zdpu_error err;
	struct zdpu_context ctx;

	assert_ok(zdpu_context_init(&ctx, &network, &options, &err), &err);
	exe = zdpu_context_compile(&ctx);
	zdpu_context_fini(&ctx);
	if (!exe)
		fail_run(run, "compiling fails: ", err.message);
	return exe;
}

static void check_case(const struct test_case *c, unsigned int disabled)
{
	struct test_values values;
	struct run run = { .c = c, .values = &values, .disabled = disabled };
	struct zdpu_executable *exe = compile(&run);

	zdpu_for_each_node(node, exe->graph)
		if (c->must_land && zdpu_is_on_cpu(exe, node))
			test_case_fail(c, node->placement.reason);
	test_values_compute(&values, exe->graph, c->seed);
	zdpu_vec_for_each(part, &exe->parts) {
		if (!part->on_dpu)
			continue;
		run.program = &part->program;
		check_stream(&run);
		emulate(&run);
	}
	test_values_fini(&values);
	zdpu_executable_del(exe);
}

/* Every case has them all on. Then it has none, or some at random. */
static void random_graphs(void **state)
{
	uint64_t first, end;

	test_case_range(CASES, &first, &end);
	for (uint64_t seed = first; seed < end; seed++) {
		struct test_case c = test_case_make(seed, true);
		uint64_t choice = seed, some = random_next(&choice);

		check_case(&c, 0);
		check_case(&c, ZDPU_OPT_ALL & (some % 2 ? ~0u : some >> 8));
		zdpu_graph_del(c.graph);
	}
}

static void axes_of_one(void **state)
{
	uint64_t first, end;

	test_case_range(THIN_CASES, &first, &end);
	for (uint64_t seed = first; seed < end; seed++) {
		struct test_case c = test_case_thin(seed);

		check_case(&c, 0);
		zdpu_graph_del(c.graph);
	}
}

static void corners(void **state)
{
	struct test_case c;

	for (size_t i = 0; test_case_corner(&c, i); i++) {
		check_case(&c, 0);
		check_case(&c, ZDPU_OPT_ALL);
		zdpu_graph_del(c.graph);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_graphs),
		cmocka_unit_test(axes_of_one),
		cmocka_unit_test(corners),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
