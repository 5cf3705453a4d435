// SPDX-License-Identifier: MIT
/* The steps of a job that need only libzdpu. */
#include "job.h"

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

static bool device_is(const struct job *job, const char *name)
{
	return !strcmp(job->options->device ?: "auto", name);
}

int job_prepare(struct job *job, struct zdpu_error *err)
{
	const struct options *options = job->options;
	int ret = 0;

	if (job->registry)
		return 0;
	if (wants_all_targets(options))
		return fail(err, WRONG_CALL, "only inspect takes --target all");
	if (options->target && zdpu_fingerprint_parse(options->target, &job->target, err))
		return err->code;
	job->registry = zdpu_registry_new(err);
	if (!job->registry)
		return err->code;
	for (size_t i = 0; !ret && i < options->plugins.count; i++)
		ret = zdpu_registry_load_plugin(job->registry, options->plugins.items[i], err);
	return ret;
}

int job_open_device(struct job *job, struct zdpu_error *err)
{
	struct zdpu_device_options settings = { sizeof(settings), job->options->threads };
	const struct zdpu_device_info *info;

	if (job->device)
		return 0;
	if (job_prepare(job, err))
		return err->code;
	settings.fingerprint = job->target;
	job->device = zdpu_device_open(device_is(job, "float") ? "ref" : job->options->device,
				       &settings, err);
	if (!job->device)
		return err->code;

	info = zdpu_device_info(job->device);
	if (info->kind == ZDPU_DEVICE_DPU && job->target && job->target != info->fingerprint)
		return fail(err, ZDPU_ERROR_MISMATCH,
			    "%s is a %s, not a %s; leave out --target, or add --device emu",
			    info->name, target_text(info->fingerprint).text,
			    target_text(job->target).text);
	return 0;
}

static struct zdpu_model_options model_options(const struct job *job)
{
	return (struct zdpu_model_options){
		.size = sizeof(struct zdpu_model_options),
		.flags = given(job->options, OPT(PART)) ? ZDPU_MODEL_ALLOW_UNKNOWN_OPS : 0,
		.registry = job->registry,
	};
}

#ifdef HAVE_COMPILER

int job_load_build(struct job *job, struct zdpu_error *err)
{
	struct zdpu_model_options settings = model_options(job);
	const void *bytes;
	size_t size;

	if (job_open_device(job, err))
		return err->code;
	bytes = zdpu_build_bytes(job->build, &size, err);
	if (bytes)
		job->model = zdpu_model_load_memory(job->device, bytes, size, &settings, err);
	return job->model ? 0 : err->code;
}

/* @err says why the file could not be loaded as it is. */
static int compile_and_load(struct job *job, struct zdpu_error *err)
{
	uint32_t flags = device_is(job, "float") ? ZDPU_COMPILE_FLOAT : 0;
	int ret;

	if (err->code == ZDPU_ERROR_MISMATCH)
		note("%s\n  compiling it again; 'zdpu compile' would keep the result",
		     err->message);
	job->target = zdpu_device_info(job->device)->fingerprint ?: job->target;
	if (!flags && job->options->only_timing && !given(job->options, OPT(CALIB)))
		flags = ZDPU_COMPILE_PLACEHOLDERS;
	ret = job_build(job, flags, err);
	if (ret)
		return ret;
	print_build_notes(job->build, true);
	return job_load_build(job, err);
}

static bool has_known_head(struct job *job)
{
	return !job_open_network(job, &(struct zdpu_error){ 0 }) &&
	       zdpu_network_info(job->network)->head;
}

#else

static bool has_known_head(struct job *job)
{
	return false;
}

static int compile_and_load(struct job *job, struct zdpu_error *err)
{
	return advise(err,
		      "this zdpu was built without the compiler; run 'zdpu compile' elsewhere");
}

#endif

/* Whether the loaded model ends short of where the task needs it to. */
static bool lacks_task(struct job *job)
{
	const struct zdpu_port_info *input = zdpu_model_input(job->model, 0);
	const struct zdpu_port_info *output = zdpu_model_output(job->model, 0);
	enum task task = job->options->task;
	struct zdpu_class_map map;

	if (task == TASK_SEGMENT)
		return !input || !output || zdpu_class_map_init(&map, input, output, NULL) ||
		       map.scores > 1;
	if (!task || zdpu_model_detector(job->model))
		return false;
	return task == TASK_DETECT || (output && output->type.rank > 2 && has_known_head(job));
}

/* Leaves job->model NULL, and the reason in @err, if the file is not ready to run. */
static int load_as_it_is(struct job *job, struct zdpu_error *err)
{
	const struct options *options = job->options;
	struct zdpu_model_options settings = model_options(job);

	if (given(options, OPTS_RECOMPILE) || device_is(job, "float")) {
		set_error(err, -ENOEXEC, "--%s needs the model to be compiled",
			  device_is(job, "float") ? "device float" :
						    option_name(options->given & OPTS_RECOMPILE));
		return 0;
	}
	job->model = zdpu_model_load(job->device, options->model, &settings, err);
	if (!job->model)
		return err->code == -ENOEXEC || err->code == ZDPU_ERROR_MISMATCH ? 0 : err->code;

	/* The reference takes any target, but a target's rewrites are part of the graph. */
	if (job->target && zdpu_model_info(job->model)->fingerprint != job->target) {
		zdpu_model_del(job->model);
		job->model = NULL;
		set_error(err, -ENOEXEC, "%s is not compiled for %s", options->model,
			  target_text(job->target).text);
	} else if (lacks_task(job)) {
		zdpu_model_del(job->model);
		job->model = NULL;
		set_error(err, -ENOEXEC, "%s was compiled without --task %s", options->model,
			  options->task == TASK_SEGMENT ? "segment" : "detect");
	} else if (given(options, OPTS_QUANTIZE)) {
		warning("%s is compiled already, so --%s has no effect", options->model,
			option_name(options->given & OPTS_QUANTIZE));
	}
	return 0;
}

int job_load(struct job *job, struct zdpu_error *err)
{
	int ret = job_open_device(job, err);

	if (!ret)
		ret = load_as_it_is(job, err);
	if (!ret && !job->model)
		ret = compile_and_load(job, err);
	return ret;
}

void job_name_device(const struct job *job)
{
	const struct zdpu_device_info *info = zdpu_device_info(job->device);
	struct phrase target = target_text(zdpu_model_info(job->model)->fingerprint);
	const char *chosen = getenv("ZDPU_DEVICE");

	if (!device_is(job, "auto"))
		return;
	if (info->kind == ZDPU_DEVICE_DPU)
		note("running on %s, a %s", info->name, target.text);
	else if (chosen && !strcmp(chosen, info->name))
		note("running on %s, which ZDPU_DEVICE names, as a %s", info->name, target.text);
	else
		note("no DPU found; running on the emulator, as a %s", target.text);
}

void job_fini(struct job *job)
{
	zdpu_model_del(job->model);
#ifdef HAVE_COMPILER
	job_fini_compiler(job);
#endif
	zdpu_device_close(job->device);
	zdpu_registry_del(job->registry);
}
