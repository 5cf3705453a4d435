// SPDX-License-Identifier: MIT
/* From a placed graph to steps, and the order that their data forces on them. */
#include "runtime/model.h"

struct step_planner {
	struct zdpu_model *model;
	size_t *step_of; /* by node id */
	bool *early;	 /* by node id: it converts an input, and needs no part */
};

static bool needs_no_part(const struct step_planner *p, const struct zdpu_node *node)
{
	for (int i = 0; i < node->input_count; i++)
		if (node->inputs[i]->producer && !p->early[node->inputs[i]->producer->id])
			return false;
	return node->part == ZDPU_NO_PART;
}

/* Each input is converted by a step of its own, which a request can do without. */
static bool begins_step(const struct step_planner *p, const struct zdpu_node *node)
{
	const struct zdpu_node *prev = node->prev;

	if (!prev || prev->part != node->part || p->early[prev->id] != p->early[node->id])
		return true;
	return p->early[node->id] && (!node->input_count || node->inputs[0]->producer != prev);
}

static int cut_steps(struct step_planner *p, struct zdpu_error *err)
{
	struct zdpu_model *model = p->model;
	const struct zdpu_graph *graph = model->exe->graph;
	struct zdpu_node **nodes;
	size_t count = 0;

	zdpu_for_each_node(node, graph) {
		p->early[node->id] = needs_no_part(p, node);
		count += begins_step(p, node);
		p->step_of[node->id] = count - 1;
	}
	nodes = zdpu_arena_alloc(&model->arena, graph->node_count, sizeof(*nodes), err);
	model->steps = zdpu_arena_alloc(&model->arena, count, sizeof(*model->steps), err);
	model->tasks = zdpu_arena_alloc(&model->arena, count, sizeof(*model->tasks), err);
	if (!nodes || !model->steps || !model->tasks)
		return -ENOMEM;
	model->step_count = count;

	zdpu_for_each_node(node, graph) {
		struct zdpu_run_step *step = &model->steps[p->step_of[node->id]];

		if (!step->nodes)
			*step = (struct zdpu_run_step){ .model = model,
							.part = node->part,
							.nodes = nodes };
		*nodes++ = node;
		step->node_count++;
	}
	return 0;
}

static int prepare_step(struct step_planner *p, size_t index, struct zdpu_error *err)
{
	struct zdpu_model *model = p->model;
	struct zdpu_run_step *step = &model->steps[index];
	bool on_dpu = step->part != ZDPU_NO_PART && model->exe->parts.items[step->part].on_dpu;

	step->ops = on_dpu && model->device->backend ? &zdpu_dpu_step_ops : &zdpu_cpu_step_ops;
	if (step->ops->prepare(step, err))
		return on_dpu ? zdpu_wrap(err, "part %d", step->part) : err->code;
	for (size_t i = 0; i < step->input_count; i++) {
		const struct zdpu_node *producer = step->inputs[i]->producer;

		if (!producer)
			continue;
		if (zdpu_vec_push(&model->tasks[p->step_of[producer->id]].successors, index, err))
			return -ENOMEM;
		model->tasks[index].needs++;
	}
	return 0;
}

int zdpu_plan_init(struct zdpu_model *model, struct zdpu_error *err)
{
	size_t ids = model->exe->graph->node_ids;
	struct step_planner p = {
		.model = model,
		.step_of = zdpu_calloc(ids, sizeof(*p.step_of), err),
		.early = zdpu_calloc(ids, sizeof(*p.early), err),
	};
	int ret = p.step_of && p.early ? cut_steps(&p, err) : -ENOMEM;

	for (size_t i = 0; !ret && i < model->step_count; i++)
		ret = prepare_step(&p, i, err);
	free(p.step_of);
	free(p.early);
	return ret;
}

void zdpu_plan_fini(struct zdpu_model *model)
{
	for (size_t i = 0; i < model->step_count; i++) {
		if (model->steps[i].prepared)
			model->steps[i].ops->release(&model->steps[i]);
		zdpu_vec_fini(&model->tasks[i].successors);
	}
}
