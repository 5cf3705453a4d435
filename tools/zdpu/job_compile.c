// SPDX-License-Identifier: MIT
/* The steps of a job that need libzdpu-compiler. */
#include "job.h"

#include "data/outputs.h"

static void dump(void *context, const char *stage, const char *text)
{
	const char *wanted = ((struct job *)context)->options->dump;

	if (!strcmp(wanted, "all") || !strcmp(wanted, stage))
		fprintf(stderr, "# after %s\n%s\n", stage, text);
}

/* The index of @name among those that @names gives. @takes begins the message if it is none. */
static int find_name(const char *name, const char *(*names)(unsigned int), const char *takes,
		     struct zdpu_error *err)
{
	struct phrase known = { "" };

	for (int i = 0; names(i); i++) {
		if (!strcmp(name, names(i)))
			return i;
		known = phrase("%s%s%s", known.text, i ? ", " : "", names(i));
	}
	return fail(err, WRONG_CALL, "%s %s; not '%s'", takes, known.text, name);
}

static uint32_t flag_for(const struct options *options, uint64_t option, uint32_t flag)
{
	return given(options, option) ? flag : 0;
}

static int read_compile_options(struct job *job, struct zdpu_error *err)
{
	const struct options *options = job->options;

	if (options->dump && strcmp(options->dump, "all") != 0 &&
	    find_name(options->dump, zdpu_compile_stage, "--dump takes all,", err) < 0)
		return err->code;
	if (options->spec) {
		job->spec = zdpu_spec_load(options->spec, err);
		if (!job->spec)
			return err->code;
	}
	job->compile = (struct zdpu_compile_options){
		.size = sizeof(job->compile),
		.flags = flag_for(options, OPT(CONSERVATIVE), ZDPU_COMPILE_CONSERVATIVE) |
			 flag_for(options, OPT(APPROXIMATE), ZDPU_COMPILE_APPROXIMATE) |
			 flag_for(options, OPT(REPARTITION), ZDPU_COMPILE_REPARTITION) |
			 flag_for(options, OPT(REQUIRE_DPU), ZDPU_COMPILE_REQUIRE_DPU),
		.threads = options->threads,
		.spec = job->spec,
		.quantize_flags = flag_for(options, OPT(FINETUNE), ZDPU_QUANTIZE_FINETUNE) |
				  flag_for(options, OPT(NO_EQUALISE), ZDPU_QUANTIZE_NO_EQUALISE) |
				  flag_for(options, OPT(NO_BIAS_CORRECTION),
					   ZDPU_QUANTIZE_NO_BIAS_CORRECTION),
		.min_fidelity = options->min_fidelity,
		.progress = progress,
		.dump = options->dump ? dump : NULL,
		.context = job,
	};
	for (size_t i = 0; i < options->disabled.count; i++) {
		int bit = find_name(options->disabled.items[i], zdpu_compile_optimisation,
				    "--disable takes", err);

		if (bit < 0)
			return bit;
		job->compile.disabled |= 1u << bit;
	}
	return 0;
}

static int spare_external_data(const struct job *job, struct zdpu_error *err)
{
	const char *path;
	int ret = 0;

	for (unsigned int i = 0; !ret && (path = zdpu_network_external_file(job->network, i)); i++)
		ret = outputs_spare_file(job->options, path, err);
	return ret;
}

static int read_network(struct job *job, struct zdpu_error *err)
{
	const struct options *options = job->options;
	struct zdpu_named_shape *shapes = xcalloc(options->shape_count, sizeof(*shapes));
	const struct zdpu_network_options settings = {
		.size = sizeof(settings),
		.flags = job->network_flags,
		.shapes = shapes,
		.shape_count = options->shape_count,
		.outputs = options->outputs.items,
		.output_count = options->outputs.count,
		.registry = job->registry,
		.signature = options->signature,
	};

	for (size_t i = 0; i < options->shape_count; i++) {
		shapes[i].name = options->shapes[i].name;
		shapes[i].rank = options->shapes[i].rank;
		memcpy(shapes[i].shape, options->shapes[i].shape, sizeof(shapes[i].shape));
	}
	job->network = zdpu_network_open(options->model, &settings, err);
	free(shapes);
	return job->network ? spare_external_data(job, err) : err->code;
}

static int store_preprocess(struct job *job, struct zdpu_error *err)
{
	const struct zdpu_port_info *port;
	int ret = 0;

	for (unsigned int i = 0; !ret && (port = zdpu_network_input(job->network, i)); i++) {
		struct zdpu_preprocess settings =
			options_preprocess(job->options, port->preprocess);

		ret = zdpu_network_set_preprocess(job->network, i, &settings, err);
	}
	return ret;
}

static int end_for_task(struct job *job, struct zdpu_error *err)
{
	const struct options *options = job->options;
	const struct zdpu_head_options head = { sizeof(head), 0, options->head,
						options->anchors.values,
						options->anchors.count / 2 };
	bool needs_head = options->task == TASK_DETECT || given(options, OPTS_HEAD);
	int ret;

	if (options->task == TASK_SEGMENT && needs_head)
		return fail(err, WRONG_CALL, "--head and --anchors are for detectors");
	if (options->task == TASK_SEGMENT)
		return zdpu_network_end_at_classes(job->network, err);
	if (!needs_head && !options->task)
		return 0;
	ret = zdpu_network_end_at_boxes(job->network, &head, err);
	return ret == -ENOTSUP && !needs_head ? 0 : ret;
}

static int open_calibration(struct job *job, struct zdpu_error *err)
{
	const struct zdpu_samples_options settings = samples_options(0);

	job->calibration_samples = zdpu_samples_for_network(job->network, &settings, err);
	if (!job->calibration_samples ||
	    samples_fill(job->calibration_samples, job->options, OPT(CALIB), err))
		return err->code;
	job->calibration.size = sizeof(job->calibration);
	zdpu_calibration_from_samples(&job->calibration, job->calibration_samples);
	job->compile.calibration = &job->calibration;
	return 0;
}

/* A compiled file's own, else the device's, else 0, which leaves it to the library. */
static uint64_t default_target(struct job *job)
{
	uint64_t own = zdpu_network_info(job->network)->fingerprint;
	struct zdpu_error ignored;

	if (own || job_open_device(job, &ignored))
		return own;
	return zdpu_device_info(job->device)->fingerprint;
}

int job_open_network(struct job *job, struct zdpu_error *err)
{
	if (job->network)
		return 0;
	if (job_prepare(job, err) || (job->options->device && job_open_device(job, err)) ||
	    read_compile_options(job, err) || read_network(job, err) ||
	    (given(job->options, OPTS_PIXELS) && store_preprocess(job, err)) ||
	    end_for_task(job, err))
		return err->code;
	if (given(job->options, OPT(CALIB)) && open_calibration(job, err))
		return err->code;
	job->compile.fingerprint = job->target ?: default_target(job);
	return 0;
}

int job_explain(const struct job *job, struct zdpu_error *err)
{
	if (err->code == ZDPU_ERROR_NEEDS_CALIBRATION && !job->compile.calibration)
		return advise(err,
			      "add --calib with a folder of typical pictures or a .npy of samples");
	return err->code;
}

int job_quantize(struct job *job, struct zdpu_error *err)
{
	struct zdpu_network *quantized;

	if (job_open_network(job, err))
		return err->code;
	quantized = zdpu_network_quantize(job->network, &job->compile, err);
	if (!quantized)
		return job_explain(job, err);
	zdpu_network_del(job->network);
	job->network = quantized;
	job->compile.calibration = NULL;
	job->compile.spec = NULL;
	return 0;
}

int job_build(struct job *job, uint32_t flags, struct zdpu_error *err)
{
	struct zdpu_compile_options settings;

	if (job_open_network(job, err))
		return err->code;
	settings = job->compile;
	settings.flags |= flags;
	zdpu_build_del(job->build);
	job->build = zdpu_compile(job->network, &settings, err);
	return job->build ? 0 : job_explain(job, err);
}

void print_note(enum zdpu_severity severity, const char *sentence)
{
	if (severity == ZDPU_SEVERITY_WARNING)
		warning("%s", sentence);
	else
		note("note: %s", sentence);
}

void print_build_notes(const struct zdpu_build *build, bool with_accuracy)
{
	const struct zdpu_note *info;

	for (unsigned int i = 0; (info = zdpu_build_note_info(build, i)); i++)
		if (with_accuracy || (strcmp(info->code, ZDPU_NOTE_CHECKED) &&
				      strcmp(info->code, ZDPU_NOTE_UNCHECKED)))
			print_note(info->severity, info->text);
}

void job_fini_compiler(struct job *job)
{
	zdpu_build_del(job->build);
	zdpu_network_del(job->network);
	zdpu_spec_del(job->spec);
	zdpu_samples_del(job->calibration_samples);
}
