// SPDX-License-Identifier: MIT
/* The code generator's passes, in order. Documentation/code-generation.md explains them. */
#include "codegen/codegen.h"

#include "codegen/dump.h"
#include "codegen/emit/regions.h"
#include "codegen/emit/tasks.h"
#include "codegen/tiling/variants.h"
#include "isa/check.h"

const char *zdpu_optimisation_name(enum zdpu_optimisation optimisation)
{
	static const char *const names[] = {
		"fuse", "augment", "pair-saves", "reorder", "search", "fold", "pools", "balance",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (optimisation == 1U << i)
			return names[i];
	return NULL;
}

int zdpu_check_code_size(size_t bytes, struct zdpu_error *err)
{
	if (bytes <= ZDPU_MAX_CODE_BYTES)
		return 0;
	return zdpu_fail(err, -EFBIG,
			 "the code is over the limit of %d MiB for a part; use a smaller input",
			 ZDPU_MAX_CODE_BYTES >> 20);
}

static int make_tasks(const struct zdpu_machine_graph *mg, const struct zdpu_plan *plan,
		      const struct zdpu_steps *steps, struct zdpu_tasks *tasks,
		      struct zdpu_error *err)
{
	bool pair_saves = zdpu_optimises(mg->options, ZDPU_OPT_PAIR_SAVES);
	int ret = 0;

	tasks->segment = 0;
	for (size_t i = 0; !ret && i < steps->list.count; i++) {
		const struct zdpu_step *step = &steps->list.items[i];

		tasks->segment += i == plan->segments.items[tasks->segment].end_step;
		if (step->kind == ZDPU_STEP_COMPUTE)
			ret = zdpu_emit_operations(tasks, step, err);
		else
			ret = zdpu_emit_transfers(tasks, step, pair_saves, err);
	}
	return ret;
}

static int check_program(const struct zdpu_target *target, const struct zdpu_program *program,
			 struct zdpu_error *err)
{
	size_t sizes[ZDPU_REGIONS];

	for (int i = 0; i < ZDPU_REGIONS; i++)
		sizes[i] = program->regions[i].size;
	if (!zdpu_check_stream(target, program->code->data, program->code->size, sizes, NULL, err))
		return 0;
	return err->code == -ENOMEM ? -ENOMEM :
				      zdpu_wrap(err, "the generated code fails its check");
}

static int generate(struct zdpu_machine_graph *mg, struct zdpu_plan *plan,
		    const struct zdpu_graph *graph, struct zdpu_program *program,
		    struct zdpu_error *err)
{
	struct zdpu_tasks tasks = { .target = mg->target };
	struct zdpu_steps steps = { 0 };
	int ret;

	ret = zdpu_plan_steps(mg, plan, &steps, err);
	ret = ret ?: zdpu_pack_bundles(mg, &steps, err);
	ret = ret ?: zdpu_assign_regions(mg, &steps, graph, program, err);
	ret = ret ?: make_tasks(mg, plan, &steps, &tasks, err);
	zdpu_vec_fini(&steps.list);
	ret = ret ?: zdpu_find_dependencies(&tasks, err);
	ret = ret ?: zdpu_schedule(&tasks, zdpu_optimises(mg->options, ZDPU_OPT_REORDER), err);
	ret = ret ?: zdpu_write_stream(&tasks, program, err);
	if (!ret && mg->options->dump)
		ret = zdpu_dump_code(mg, plan, &tasks, program, err);
	zdpu_tasks_fini(&tasks);
	ret = ret ?: zdpu_check_code_size(program->code->size, err);
	return ret ?: check_program(mg->target, program, err);
}

int zdpu_codegen(struct zdpu_graph *primitives, const struct zdpu_target *target,
		 const struct zdpu_codegen_options *options, struct zdpu_program *program,
		 struct zdpu_error *err)
{
	struct zdpu_variant *variant = zdpu_best_variant(primitives, target, options, err);
	int ret;

	if (!variant)
		return err->code;
	ret = generate(&variant->mg, &variant->plan, primitives, program, err);
	zdpu_variant_del(variant);
	if (ret)
		zdpu_program_fini(program);
	return ret;
}
