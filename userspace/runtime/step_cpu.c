// SPDX-License-Identifier: MIT
/* A step on the processor: an interpreter for each request, all with the model's kernels. */
#include "cpu/cpu.h"
#include "runtime/model.h"

struct cpu_step {
	struct zdpu_graph *graph;
	struct zdpu_interpreter *interpreter; /* never run; instances are forked from it */
	size_t custom_operands;		      /* the most that one custom node has */
};

struct cpu_instance {
	const struct zdpu_registry *registry;
	struct zdpu_interpreter *interpreter;
	void **ports;		    /* inputs, then outputs */
	struct zdpu_array arrays[]; /* of the running custom node */
};

static int run_custom(void *context, const struct zdpu_node *node, const void *const *inputs,
		      void *const *outputs, struct zdpu_error *err)
{
	struct cpu_instance *instance = context;

	return zdpu_custom_run(zdpu_registry_find(instance->registry, node->attrs.text), node,
			       inputs, outputs, instance->arrays, err);
}

static int list_ports(struct zdpu_run_step *step, const struct zdpu_graph *graph,
		      struct zdpu_tensor *const *originals, struct zdpu_error *err)
{
	step->inputs =
		zdpu_arena_alloc(&step->model->arena, graph->inputs.count + graph->outputs.count,
				 sizeof(*step->inputs), err);
	if (!step->inputs)
		return -ENOMEM;
	zdpu_vec_for_each(port, &graph->inputs)
		step->inputs[step->input_count++] = originals[port->tensor->id];
	step->outputs = step->inputs + step->input_count;
	zdpu_vec_for_each(port, &graph->outputs)
		step->outputs[step->output_count++] = originals[port->tensor->id];
	return 0;
}

static int cpu_prepare(struct zdpu_run_step *step, struct zdpu_error *err)
{
	struct zdpu_model *model = step->model;
	struct cpu_step *cpu = zdpu_arena_alloc(&model->arena, 1, sizeof(*cpu), err);
	struct zdpu_interpreter_options options = {
		/* A float model has no instructions to be a second opinion on. */
		.reference = !model->device->backend && model->exe->fingerprint,
		.pool = model->device->pool,
		.custom = run_custom,
		.fuse = true,
	};
	struct zdpu_tensor **originals;
	int ret;

	if (!cpu)
		return -ENOMEM;
	step->prepared = cpu;
	cpu->graph = zdpu_graph_extract(model->exe->graph, step->nodes, step->node_count,
					&originals, err);
	if (!cpu->graph)
		return err->code;
	ret = list_ports(step, cpu->graph, originals, err);
	free(originals);
	if (ret)
		return ret;

	zdpu_for_each_node(node, cpu->graph)
		if (node->op == ZDPU_OP_CUSTOM)
			cpu->custom_operands = zdpu_max(cpu->custom_operands,
							node->input_count + node->output_count);
	cpu->interpreter = zdpu_interpreter_new(cpu->graph, &options, err);
	return cpu->interpreter ? 0 : err->code;
}

static void cpu_release(struct zdpu_run_step *step)
{
	struct cpu_step *cpu = step->prepared;

	zdpu_interpreter_del(cpu->interpreter);
	zdpu_graph_del(cpu->graph);
}

static void cpu_instance_del(const struct zdpu_run_step *step, void *opaque)
{
	struct cpu_instance *instance = opaque;

	zdpu_interpreter_del(instance->interpreter);
	free(instance->ports);
	free(instance);
}

static void *cpu_instance_new(const struct zdpu_run_step *step, struct zdpu_value *values,
			      struct zdpu_error *err)
{
	const struct cpu_step *cpu = step->prepared;
	struct cpu_instance *instance = zdpu_calloc(
		1, sizeof(*instance) + cpu->custom_operands * sizeof(instance->arrays[0]), err);

	if (!instance)
		return NULL;
	instance->registry = step->model->registry;
	instance->ports = zdpu_calloc(step->input_count + step->output_count, sizeof(void *), err);
	instance->interpreter = zdpu_interpreter_fork(cpu->interpreter, instance, err);
	if (!instance->ports || !instance->interpreter) {
		cpu_instance_del(step, instance);
		return NULL;
	}
	return instance;
}

static int cpu_run(const struct zdpu_run_step *step, void *opaque, const struct zdpu_value *values,
		   struct zdpu_part_stats *stats, struct zdpu_error *err)
{
	struct cpu_instance *instance = opaque;
	void **outputs = instance->ports + step->input_count;

	for (size_t i = 0; i < step->input_count; i++)
		instance->ports[i] = values[step->inputs[i]->id].data;
	for (size_t i = 0; i < step->output_count; i++)
		outputs[i] = values[step->outputs[i]->id].data;
	return zdpu_interpreter_run(instance->interpreter, (const void *const *)instance->ports,
				    outputs, NULL, NULL, err);
}

const struct zdpu_step_ops zdpu_cpu_step_ops = {
	.prepare = cpu_prepare,
	.release = cpu_release,
	.instance_new = cpu_instance_new,
	.instance_del = cpu_instance_del,
	.run = cpu_run,
};
