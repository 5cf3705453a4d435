// SPDX-License-Identifier: MIT
/* Loading a model, and describing it to the application. */
#include "runtime/model.h"

#include <stdio.h>
#include <string.h>

#include "base/sized.h"
#include "container/port.h"
#include "formats/compiled.h"
#include "runtime/registry.h"

#define MODEL_FLAGS (ZDPU_MODEL_COMPATIBLE_TARGET | ZDPU_MODEL_ALLOW_UNKNOWN_OPS)

static int check_custom_ops(const struct zdpu_model *model, struct zdpu_error *err)
{
	const struct zdpu_executable *exe = model->exe;
	const struct zdpu_suppliers suppliers = { zdpu_registry_find, model->registry,
						  model->device->backend && !exe->source ? exe :
											   NULL };

	return zdpu_check_supplied(exe->source ?: exe->graph, &suppliers, err);
}

static int check_target(struct zdpu_model *model, uint32_t flags, struct zdpu_error *err)
{
	zdpu_vec_for_each(part, &model->exe->parts)
		if (part->on_dpu)
			return zdpu_device_target(model->device, model->exe->fingerprint,
						  flags & ZDPU_MODEL_COMPATIBLE_TARGET,
						  &model->target, err);
	return 0;
}

static int alloc_ports(struct zdpu_model *model, struct zdpu_port_list *ports, size_t count,
		       struct zdpu_error *err)
{
	ports->infos = zdpu_arena_alloc(&model->arena, count, sizeof(*ports->infos), err);
	ports->tensors = zdpu_arena_alloc(&model->arena, count, sizeof(*ports->tensors), err);
	return ports->infos && ports->tensors ? 0 : -ENOMEM;
}

/* A NULL @name stands for the tensor's. */
static void add_port(struct zdpu_port_list *ports, const char *name, struct zdpu_tensor *tensor)
{
	if (!name)
		name = *tensor->name || !tensor->producer ? tensor->name : tensor->producer->name;
	ports->infos[ports->count] =
		(struct zdpu_port_info){ .name = name, .type = zdpu_tensor_array(tensor, NULL) };
	ports->tensors[ports->count++] = tensor;
}

static void widen_margins(struct zdpu_port_info *info, const struct zdpu_run_step *step,
			  size_t input)
{
	size_t headroom, tailroom;

	if (zdpu_dpu_step_margins(step, input, &headroom, &tailroom)) {
		info->headroom = zdpu_max(info->headroom, headroom);
		info->tailroom = zdpu_max(info->tailroom, tailroom);
	}
}

/* A DPU part has the ports of its program, even where the reference runs it. */
static int describe_dpu_part(struct zdpu_model *model, struct zdpu_model_part *part,
			     const struct zdpu_program *program, struct zdpu_error *err)
{
	if (alloc_ports(model, &part->inputs, program->inputs.count, err) ||
	    alloc_ports(model, &part->outputs, program->outputs.count, err))
		return -ENOMEM;
	for (size_t i = 0; i < program->inputs.count; i++) {
		add_port(&part->inputs, NULL, program->inputs.items[i].tensor);
		widen_margins(&part->inputs.infos[i], &model->steps[part->step], i);
	}
	zdpu_vec_for_each(binding, &program->outputs)
		add_port(&part->outputs, NULL, binding->tensor);
	part->info.on_dpu = 1;
	part->info.code = program->code->data;
	part->info.code_bytes = program->code->size;
	return 0;
}

static int describe_cpu_part(struct zdpu_model *model, struct zdpu_model_part *part,
			     struct zdpu_error *err)
{
	const struct zdpu_run_step *step = &model->steps[part->step];

	if (alloc_ports(model, &part->inputs, step->input_count, err) ||
	    alloc_ports(model, &part->outputs, step->output_count, err))
		return -ENOMEM;
	for (size_t i = 0; i < step->input_count; i++)
		add_port(&part->inputs, NULL, step->inputs[i]);
	for (size_t i = 0; i < step->output_count; i++)
		add_port(&part->outputs, NULL, step->outputs[i]);
	return 0;
}

static int describe_parts(struct zdpu_model *model, struct zdpu_error *err)
{
	model->info.part_count = model->exe->parts.count;
	model->parts =
		zdpu_arena_alloc(&model->arena, model->info.part_count, sizeof(*model->parts), err);
	if (!model->parts)
		return -ENOMEM;
	for (size_t i = 0; i < model->step_count; i++) {
		int index = model->steps[i].part;
		const struct zdpu_part *placed;
		struct zdpu_model_part *part;

		if (index == ZDPU_NO_PART)
			continue;
		placed = &model->exe->parts.items[index];
		part = &model->parts[index];
		part->step = i;
		if (placed->on_dpu ? describe_dpu_part(model, part, &placed->program, err) :
				     describe_cpu_part(model, part, err))
			return err->code;
		part->info.input_count = part->inputs.count;
		part->info.output_count = part->outputs.count;
	}
	return 0;
}

static void describe_input(struct zdpu_model *model, size_t index)
{
	struct zdpu_port_info *info = &model->inputs.infos[index];

	info->preprocess = zdpu_metadata_preprocess(&model->exe->metadata, index);
	zdpu_port_find_scale(info, model->inputs.tensors[index]);
	zdpu_for_each_use(use, model->inputs.tensors[index]) {
		const struct zdpu_run_step *step;

		if (use->node->part == ZDPU_NO_PART)
			continue;
		step = &model->steps[model->parts[use->node->part].step];
		for (size_t i = 0; i < step->input_count; i++)
			if (step->inputs[i] == model->inputs.tensors[index])
				widen_margins(info, step, i);
	}
}

static int describe_head(struct zdpu_model *model, struct zdpu_error *err)
{
	const struct zdpu_head *head = &model->head;

	if (zdpu_metadata_head(&model->exe->metadata, model->exe->graph, &model->head, err))
		return err->code;
	model->detector = (struct zdpu_detector_info){
		.head = zdpu_head_name(head),
		.class_count = head->flags & ZDPU_HEAD_LABELLED ? 0 : head->classes,
		.score = ZDPU_USUAL_SCORE,
		.iou = head->iou,
	};
	return 0;
}

static int describe_model(struct zdpu_model *model, struct zdpu_error *err)
{
	const struct zdpu_graph *graph = model->exe->graph;

	if (describe_head(model, err) || describe_parts(model, err) ||
	    alloc_ports(model, &model->inputs, graph->inputs.count, err) ||
	    alloc_ports(model, &model->outputs, graph->outputs.count, err))
		return err->code;
	zdpu_vec_for_each(port, &graph->inputs) {
		add_port(&model->inputs, port->name, port->tensor);
		describe_input(model, model->inputs.count - 1);
	}
	zdpu_vec_for_each(port, &graph->outputs) {
		add_port(&model->outputs, port->name, port->tensor);
		zdpu_port_find_scale(&model->outputs.infos[model->outputs.count - 1], port->tensor);
	}
	model->info.class_count = model->exe->metadata.classes.count;
	model->info.classes = (const char *const *)model->exe->metadata.classes.items;
	model->info.fingerprint = model->exe->fingerprint;
	model->info.input_count = model->inputs.count;
	model->info.output_count = model->outputs.count;
	return 0;
}

static int init_model(struct zdpu_model *model, struct zdpu_blob *file,
		      const struct zdpu_model_options *given, struct zdpu_error *err)
{
	struct zdpu_model_options options;

	if (zdpu_sized_copy(&options, sizeof(options), given, "zdpu_model_options", err))
		return err->code;
	if (options.flags & ~MODEL_FLAGS)
		return zdpu_fail(err, -EINVAL, "the model flags 0x%x are unknown",
				 options.flags & ~MODEL_FLAGS);
	model->registry = zdpu_registry_get(options.registry);
	model->exe = zdpu_executable_read(file, err);
	if (!model->exe || check_target(model, options.flags, err))
		return err->code;
	if (!(options.flags & ZDPU_MODEL_ALLOW_UNKNOWN_OPS) && check_custom_ops(model, err))
		return err->code;
	/* Only the compiler has a use for it. */
	zdpu_graph_del(model->exe->source);
	model->exe->source = NULL;
	if (zdpu_plan_init(model, err) || describe_model(model, err))
		return err->code;
	return zdpu_model_trim(model, file, err);
}

/* Takes the reference to @file, which may be NULL. */
static struct zdpu_model *load(struct zdpu_device *device, struct zdpu_blob *file,
			       const struct zdpu_model_options *options, struct zdpu_error *err)
{
	struct zdpu_model *model = NULL;

	if (file && !zdpu_device_expect_own(device, err))
		model = zdpu_calloc(1, sizeof(*model), err);
	if (model) {
		atomic_init(&model->references, 1);
		model->device = zdpu_device_get(device);
		if (init_model(model, file, options, err)) {
			zdpu_model_del(model);
			model = NULL;
		}
	}
	zdpu_blob_put(file);
	return model;
}

struct zdpu_model *zdpu_model_load(struct zdpu_device *device, const char *path,
				   const struct zdpu_model_options *options, struct zdpu_error *err)
{
	struct zdpu_blob *file;
	struct zdpu_model *model;

	err = zdpu_error_or_local(err);
	file = zdpu_blob_read(path, err);
	model = load(device, file, options, err);
	if (file && !model)
		zdpu_wrap(err, "%s", path);
	return model;
}

struct zdpu_model *zdpu_model_load_memory(struct zdpu_device *device, const void *data, size_t size,
					  const struct zdpu_model_options *options,
					  struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	return load(device, zdpu_blob_copy(data, size, err), options, err);
}

struct zdpu_model *zdpu_model_get(struct zdpu_model *model)
{
	atomic_fetch_add(&model->references, 1);
	return model;
}

void zdpu_model_del(struct zdpu_model *model)
{
	if (!model || zdpu_device_is_inherited(model->device) ||
	    atomic_fetch_sub(&model->references, 1) != 1)
		return;
	zdpu_plan_fini(model);
	zdpu_arena_fini(&model->arena);
	zdpu_executable_del(model->exe);
	zdpu_registry_del(model->registry);
	zdpu_device_close(model->device);
	free(model);
}

const struct zdpu_model_info *zdpu_model_info(const struct zdpu_model *model)
{
	return &model->info;
}

static const struct zdpu_port_info *port_info(const struct zdpu_port_list *ports,
					      unsigned int index)
{
	return index < ports->count ? &ports->infos[index] : NULL;
}

const struct zdpu_port_info *zdpu_model_input(const struct zdpu_model *model, unsigned int index)
{
	return port_info(&model->inputs, index);
}

const struct zdpu_port_info *zdpu_model_output(const struct zdpu_model *model, unsigned int index)
{
	return port_info(&model->outputs, index);
}

const struct zdpu_part_info *zdpu_model_part(const struct zdpu_model *model, unsigned int part)
{
	return part < model->info.part_count ? &model->parts[part].info : NULL;
}

const struct zdpu_port_info *zdpu_model_part_input(const struct zdpu_model *model,
						   unsigned int part, unsigned int index)
{
	return part < model->info.part_count ? port_info(&model->parts[part].inputs, index) : NULL;
}

const struct zdpu_port_info *zdpu_model_part_output(const struct zdpu_model *model,
						    unsigned int part, unsigned int index)
{
	return part < model->info.part_count ? port_info(&model->parts[part].outputs, index) : NULL;
}

static int find_port(const struct zdpu_port_list *ports, const char *what, const char *name,
		     struct zdpu_error *err)
{
	struct zdpu_name_list names = { "" };

	for (size_t i = 0; i < ports->count; i++)
		if (!strcmp(ports->infos[i].name, name))
			return (int)i;
	for (size_t i = 0; i < ports->count; i++)
		zdpu_list_name(&names, ports->infos[i].name);
	return zdpu_fail(err, -ENOENT, "the model has no %s '%.250s'; it has %s", what, name,
			 ports->count ? names.text : "none");
}

int zdpu_model_find_input(const struct zdpu_model *model, const char *name, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	return find_port(&model->inputs, "input", name, err);
}

int zdpu_model_find_output(const struct zdpu_model *model, const char *name, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	return find_port(&model->outputs, "output", name, err);
}
