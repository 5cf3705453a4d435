// SPDX-License-Identifier: MIT
/* The code generator's passes, in order. Documentation/code-generation.md explains them. */
#include "codegen/codegen.h"

#include "codegen/dump.h"
#include "codegen/emit/regions.h"
#include "codegen/emit/rehearse.h"
#include "codegen/emit/tasks.h"
#include "codegen/tiling/variants.h"
#include "isa/check.h"

const char *zdpu_optimisation_name(enum zdpu_optimisation optimisation)
{
	static const char *const names[] = {
		"fuse",	 "augment", "pair-saves", "reorder",  "search", "fold",
		"pools", "balance", "views",	  "frames",   "trim",	"sweep",
		"tails", "strides", "unroll",	  "rehearse", "phases",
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
	int ret = 0;

	tasks->segment = 0;
	for (size_t i = 0; !ret && i < steps->list.count; i++) {
		tasks->segment += i == plan->segments.items[tasks->segment].end_step;
		ret = zdpu_emit_step(tasks, &steps->list.items[i], mg->options, err);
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

static int generate(struct zdpu_variant *variant, const struct zdpu_graph *graph,
		    struct zdpu_program *program, struct zdpu_error *err)
{
	struct zdpu_machine_graph *mg = &variant->mg;
	const struct zdpu_plan *plan = &variant->plan;
	struct zdpu_tasks tasks = { .target = mg->target };
	struct zdpu_steps *steps = &variant->steps;
	int ret;

	ret = zdpu_pack_bundles(mg, steps, err);
	ret = ret ?: zdpu_assign_regions(mg, steps, graph, program, err);
	for (; !ret && tasks.repeat < mg->repeats; tasks.repeat++) {
		ret = make_tasks(mg, plan, steps, &tasks, err);
		zdpu_advance_ports(mg);
	}
	zdpu_vec_fini(&steps->list);
	ret = ret ?: zdpu_link_tasks(&tasks, mg->options, program, err);
	if (!ret && mg->options->dump)
		ret = zdpu_dump_code(mg, plan, &tasks, program, err);
	zdpu_tasks_fini(&tasks);
	ret = ret ?: zdpu_check_code_size(program->code->size, err);
	return ret ?: check_program(mg->target, program, err);
}

static int plan_and_generate(const struct zdpu_repeated_graph *graph,
			     const struct zdpu_target *target,
			     const struct zdpu_codegen_options *options,
			     struct zdpu_program *program, struct zdpu_error *err)
{
	struct zdpu_variant *variant = zdpu_best_variant(graph->primitives, target, options, err);
	int ret;

	if (!variant)
		return err->code;
	variant->mg.repeats = graph->repeats;
	ret = generate(variant, graph->primitives, program, err);
	zdpu_variant_del(variant);
	return ret;
}

/* Exchanges the two if @rival is quicker under both timing models. */
static int keep_quicker(const struct zdpu_target *target, struct zdpu_program *program,
			struct zdpu_program *rival, struct zdpu_error *err)
{
	struct zdpu_program old = *program;
	struct zdpu_modelled_cycles before, after;

	if (zdpu_time_program(target, program, &before, err) ||
	    zdpu_time_program(target, rival, &after, err))
		return err->code;
	if (after.alone < before.alone && after.contended < before.contended) {
		*program = *rival;
		*rival = old;
	}
	return 0;
}

int zdpu_codegen_quickest(const struct zdpu_repeated_graph *graphs, int count,
			  const struct zdpu_target *target,
			  const struct zdpu_codegen_options *options, struct zdpu_program *program,
			  struct zdpu_error *err)
{
	int ret = plan_and_generate(&graphs[0], target, options, program, err);

	for (int i = 1; !ret && i < count; i++) {
		struct zdpu_program rival = { 0 };

		ret = plan_and_generate(&graphs[i], target, options, &rival, err);
		/* Frames that run together can need more memory than the DPU addresses. */
		if (ret == -EFBIG)
			ret = 0;
		else if (!ret)
			ret = keep_quicker(target, program, &rival, err);
		zdpu_program_fini(&rival);
	}
	if (ret)
		zdpu_program_fini(program);
	return ret;
}

int zdpu_codegen(struct zdpu_graph *primitives, const struct zdpu_target *target,
		 const struct zdpu_codegen_options *options, struct zdpu_program *program,
		 struct zdpu_error *err)
{
	return zdpu_codegen_quickest(&(struct zdpu_repeated_graph){ primitives, 1 }, 1, target,
				     options, program, err);
}
