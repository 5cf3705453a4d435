// SPDX-License-Identifier: MIT
/*
 * A file holds most weights twice: as the graph has them, and as the program reads them. A device
 * may make a third copy. Once the steps are prepared, a model keeps only the copy that runs.
 */
#include "runtime/model.h"

typedef ZDPU_VEC(struct zdpu_blob *) blob_list;

static void drop(struct zdpu_blob **blob)
{
	zdpu_blob_put(*blob);
	*blob = NULL;
}

static int keep(blob_list *kept, struct zdpu_blob *blob, struct zdpu_error *err)
{
	return blob ? zdpu_vec_push(kept, blob, err) : 0;
}

static int trim_program(const struct zdpu_run_step *step, blob_list *kept, struct zdpu_error *err)
{
	struct zdpu_program *program = &step->model->exe->parts.items[step->part].program;

	zdpu_vec_for_each(constant, &program->verbatim)
		drop(&constant->data);
	for (int i = 0; i < ZDPU_PROGRAM_REGIONS; i++) {
		if (!zdpu_dpu_step_reads_in_place(step, i))
			drop(&program->regions[i].data);
		if (keep(kept, program->regions[i].data, err))
			return -ENOMEM;
	}
	return keep(kept, program->code, err) ?: keep(kept, program->layers, err);
}

/* Whether a request reads @constant itself, rather than what a program's regions hold of it. */
static bool is_read(const struct zdpu_model *model, const struct zdpu_tensor *constant)
{
	zdpu_for_each_use(use, constant) {
		const struct zdpu_run_step *step;

		if (use->node->part == ZDPU_NO_PART)
			return true;
		step = &model->steps[model->parts[use->node->part].step];
		if (step->ops != &zdpu_dpu_step_ops)
			return true;
		for (size_t i = 0; i < step->input_count; i++)
			if (step->inputs[i] == constant)
				return true;
	}
	return constant->output_count;
}

int zdpu_model_trim(struct zdpu_model *model, struct zdpu_blob *file, struct zdpu_error *err)
{
	blob_list kept = { 0 };
	int ret = 0;

	zdpu_vec_for_each(constant, &model->exe->graph->constants) {
		if (!is_read(model, *constant))
			drop(&(*constant)->data);
		ret = ret ?: keep(&kept, (*constant)->data, err);
	}
	for (size_t i = 0; !ret && i < model->info.part_count; i++)
		ret = trim_program(&model->steps[model->parts[i].step], &kept, err);
	if (!ret)
		zdpu_blob_trim(file, kept.items, kept.count);
	zdpu_vec_fini(&kept);
	return ret;
}
