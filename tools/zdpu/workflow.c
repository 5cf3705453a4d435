// SPDX-License-Identifier: MIT
/* The steps of a workflow that need only libzdpu. */
#include "workflow.h"

#include <zdpu/detect.h>

/* With any of these, the code in a compiled file is not what was asked for. */
#define OPTS_RECOMPILE (OPT(SHAPE) | OPT(OUTPUTS) | OPT(SIGNATURE) | OPTS_HEAD | OPTS_COMPILE)

bool wants_all_targets(const struct options *options)
{
	return options->target && !strcasecmp(options->target, "all");
}

struct phrase target_text(uint64_t fingerprint)
{
	struct phrase name;

	zdpu_fingerprint_name(fingerprint, name.text, sizeof(name.text));
	return name;
}

int no_such_part(const struct options *options, unsigned int count, struct zdpu_error *err)
{
	if (options->part < count)
		set_error(err, -EINVAL, "%s: part %u runs on the CPU, and --part takes a DPU part",
			  options->model, options->part);
	else
		set_error(err, -EINVAL, "%s has %u part%s, counted from 0, and no part %u",
			  options->model, count, plural(count), options->part);
	return advise(err, "'zdpu inspect' lists the parts");
}

static bool device_is(const struct workflow *flow, const char *name)
{
	return !strcmp(flow->options->device ?: "auto", name);
}

int workflow_prepare(struct workflow *flow, struct zdpu_error *err)
{
	const struct options *options = flow->options;
	int ret = 0;

	if (flow->registry)
		return 0;
	if (wants_all_targets(options))
		return fail(err, WRONG_CALL, "only inspect takes --target all");
	if (options->target && zdpu_fingerprint_parse(options->target, &flow->target, err))
		return err->code;
	flow->registry = zdpu_registry_new(err);
	if (!flow->registry)
		return err->code;
	for (size_t i = 0; !ret && i < options->plugins.count; i++)
		ret = zdpu_registry_load_plugin(flow->registry, options->plugins.items[i], err);
	return ret;
}

int workflow_open_device(struct workflow *flow, struct zdpu_error *err)
{
	struct zdpu_device_options settings = { sizeof(settings), flow->options->threads };
	const struct zdpu_device_info *info;

	if (flow->device)
		return 0;
	if (workflow_prepare(flow, err))
		return err->code;
	settings.fingerprint = flow->target;
	flow->device = zdpu_device_open(device_is(flow, "float") ? "ref" : flow->options->device,
					&settings, err);
	if (!flow->device)
		return err->code;

	info = zdpu_device_info(flow->device);
	if (info->kind == ZDPU_DEVICE_DPU && flow->target && flow->target != info->fingerprint)
		return fail(err, ZDPU_ERROR_MISMATCH,
			    "%s is a %s, not a %s; leave out --target, or add --device emu",
			    info->name, target_text(info->fingerprint).text,
			    target_text(flow->target).text);
	return 0;
}

static struct zdpu_model_options model_options(const struct workflow *flow)
{
	return (struct zdpu_model_options){
		.size = sizeof(struct zdpu_model_options),
		.flags = given(flow->options, OPT(PART)) ? ZDPU_MODEL_ALLOW_UNKNOWN_OPS : 0,
		.registry = flow->registry,
	};
}

#ifdef HAVE_COMPILER

int workflow_load_build(struct workflow *flow, struct zdpu_error *err)
{
	struct zdpu_model_options settings = model_options(flow);
	const void *bytes;
	size_t size;

	if (workflow_open_device(flow, err))
		return err->code;
	bytes = zdpu_build_bytes(flow->build, &size, err);
	if (bytes)
		flow->model = zdpu_model_load_memory(flow->device, bytes, size, &settings, err);
	return flow->model ? 0 : err->code;
}

/* @err says why the file could not be loaded as it is. */
static int compile_and_load(struct workflow *flow, struct zdpu_error *err)
{
	uint32_t flags = device_is(flow, "float") ? ZDPU_COMPILE_FLOAT : 0;
	int ret;

	if (err->code == ZDPU_ERROR_MISMATCH)
		note("%s\n  compiling it again; 'zdpu compile' would keep the result",
		     err->message);
	flow->target = zdpu_device_info(flow->device)->fingerprint ?: flow->target;
	if (!flags && flow->options->only_timing && !given(flow->options, OPT(CALIB)))
		flags = ZDPU_COMPILE_PLACEHOLDERS;
	ret = workflow_build(flow, flags, err);
	if (ret)
		return ret;
	print_build_notes(flow->build, true);
	return workflow_load_build(flow, err);
}

static bool has_known_head(struct workflow *flow)
{
	return !workflow_open_network(flow, &(struct zdpu_error){ 0 }) &&
	       zdpu_network_info(flow->network)->head;
}

#else

static bool has_known_head(struct workflow *flow)
{
	return false;
}

static int compile_and_load(struct workflow *flow, struct zdpu_error *err)
{
	return advise(err,
		      "this zdpu was built without the compiler; run 'zdpu compile' elsewhere");
}

#endif

/* Whether the loaded model ends short of where the task needs it to. */
static bool lacks_task(struct workflow *flow)
{
	const struct zdpu_port_info *input = zdpu_model_input(flow->model, 0);
	const struct zdpu_port_info *output = zdpu_model_output(flow->model, 0);
	enum task task = flow->options->task;
	struct zdpu_class_map map;

	if (task == TASK_SEGMENT)
		return !input || !output || zdpu_class_map_init(&map, input, output, NULL) ||
		       map.scores > 1;
	if (!task || zdpu_model_detector(flow->model))
		return false;
	return task == TASK_DETECT || (output && output->type.rank > 2 && has_known_head(flow));
}

/* Leaves flow->model NULL, and the reason in @err, if the file is not ready to run. */
static int load_as_it_is(struct workflow *flow, struct zdpu_error *err)
{
	const struct options *options = flow->options;
	struct zdpu_model_options settings = model_options(flow);

	if (given(options, OPTS_RECOMPILE) || device_is(flow, "float")) {
		set_error(err, -ENOEXEC, "--%s needs the model to be compiled",
			  device_is(flow, "float") ? "device float" :
						     option_name(options->given & OPTS_RECOMPILE));
		return 0;
	}
	flow->model = zdpu_model_load(flow->device, options->model, &settings, err);
	if (!flow->model)
		return err->code == -ENOEXEC || err->code == ZDPU_ERROR_MISMATCH ? 0 : err->code;

	/* The reference takes any target, but a target's rewrites are part of the graph. */
	if (flow->target && zdpu_model_info(flow->model)->fingerprint != flow->target) {
		zdpu_model_del(flow->model);
		flow->model = NULL;
		set_error(err, -ENOEXEC, "%s is not compiled for %s", options->model,
			  target_text(flow->target).text);
	} else if (lacks_task(flow)) {
		zdpu_model_del(flow->model);
		flow->model = NULL;
		set_error(err, -ENOEXEC, "%s was compiled without --task %s", options->model,
			  options->task == TASK_SEGMENT ? "segment" : "detect");
	} else if (given(options, OPTS_QUANTIZE)) {
		warning("%s is compiled already, so --%s has no effect", options->model,
			option_name(options->given & OPTS_QUANTIZE));
	}
	return 0;
}

int workflow_load(struct workflow *flow, struct zdpu_error *err)
{
	int ret = workflow_open_device(flow, err);

	if (!ret)
		ret = load_as_it_is(flow, err);
	if (!ret && !flow->model)
		ret = compile_and_load(flow, err);
	return ret;
}

void workflow_name_device(const struct workflow *flow)
{
	const struct zdpu_device_info *info = zdpu_device_info(flow->device);
	struct phrase target = target_text(zdpu_model_info(flow->model)->fingerprint);
	const char *chosen = getenv("ZDPU_DEVICE");

	if (!device_is(flow, "auto"))
		return;
	if (info->kind == ZDPU_DEVICE_DPU)
		note("running on %s, a %s", info->name, target.text);
	else if (chosen && !strcmp(chosen, info->name))
		note("running on %s, which ZDPU_DEVICE names, as a %s", info->name, target.text);
	else
		note("no DPU found; running on the emulator, as a %s", target.text);
}

void workflow_fini(struct workflow *flow)
{
	zdpu_model_del(flow->model);
#ifdef HAVE_COMPILER
	workflow_fini_compiler(flow);
#endif
	zdpu_device_close(flow->device);
	zdpu_registry_del(flow->registry);
}
