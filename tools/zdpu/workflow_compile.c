// SPDX-License-Identifier: MIT
/* The steps of a workflow that need libzdpu-compiler. */
#include "workflow.h"

#include "data/outputs.h"

static void dump(void *context, const char *stage, const char *text)
{
	const char *wanted = ((struct workflow *)context)->options->dump;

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

static int read_compile_options(struct workflow *flow, struct zdpu_error *err)
{
	const struct options *options = flow->options;

	if (options->dump && strcmp(options->dump, "all") != 0 &&
	    find_name(options->dump, zdpu_compile_stage, "--dump takes all,", err) < 0)
		return err->code;
	if (options->spec) {
		flow->spec = zdpu_spec_load(options->spec, err);
		if (!flow->spec)
			return err->code;
	}
	flow->compile = (struct zdpu_compile_options){
		.size = sizeof(flow->compile),
		.flags = flag_for(options, OPT(CONSERVATIVE), ZDPU_COMPILE_CONSERVATIVE) |
			 flag_for(options, OPT(APPROXIMATE), ZDPU_COMPILE_APPROXIMATE) |
			 flag_for(options, OPT(REPARTITION), ZDPU_COMPILE_REPARTITION) |
			 flag_for(options, OPT(REQUIRE_DPU), ZDPU_COMPILE_REQUIRE_DPU),
		.threads = options->threads,
		.spec = flow->spec,
		.quantize_flags = flag_for(options, OPT(FINETUNE), ZDPU_QUANTIZE_FINETUNE) |
				  flag_for(options, OPT(NO_EQUALISE), ZDPU_QUANTIZE_NO_EQUALISE) |
				  flag_for(options, OPT(NO_BIAS_CORRECTION),
					   ZDPU_QUANTIZE_NO_BIAS_CORRECTION),
		.min_fidelity = options->min_fidelity,
		.progress = progress,
		.dump = options->dump ? dump : NULL,
		.context = flow,
	};
	for (size_t i = 0; i < options->disabled.count; i++) {
		int bit = find_name(options->disabled.items[i], zdpu_compile_optimisation,
				    "--disable takes", err);

		if (bit < 0)
			return bit;
		flow->compile.disabled |= 1u << bit;
	}
	return 0;
}

static int spare_external_data(const struct workflow *flow, struct zdpu_error *err)
{
	const char *path;
	int ret = 0;

	for (unsigned int i = 0; !ret && (path = zdpu_network_external_file(flow->network, i)); i++)
		ret = outputs_spare_file(flow->options, path, err);
	return ret;
}

static int read_network(struct workflow *flow, struct zdpu_error *err)
{
	const struct options *options = flow->options;
	struct zdpu_named_shape *shapes = xcalloc(options->shape_count, sizeof(*shapes));
	const struct zdpu_network_options settings = {
		.size = sizeof(settings),
		.flags = flow->network_flags,
		.shapes = shapes,
		.shape_count = options->shape_count,
		.outputs = options->outputs.items,
		.output_count = options->outputs.count,
		.registry = flow->registry,
		.signature = options->signature,
	};

	for (size_t i = 0; i < options->shape_count; i++) {
		shapes[i].name = options->shapes[i].name;
		shapes[i].rank = options->shapes[i].rank;
		memcpy(shapes[i].shape, options->shapes[i].shape, sizeof(shapes[i].shape));
	}
	flow->network = zdpu_network_open(options->model, &settings, err);
	free(shapes);
	return flow->network ? spare_external_data(flow, err) : err->code;
}

static int store_preprocess(struct workflow *flow, struct zdpu_error *err)
{
	const struct zdpu_port_info *port;
	int ret = 0;

	for (unsigned int i = 0; !ret && (port = zdpu_network_input(flow->network, i)); i++) {
		struct zdpu_preprocess settings =
			options_preprocess(flow->options, port->preprocess);

		ret = zdpu_network_set_preprocess(flow->network, i, &settings, err);
	}
	return ret;
}

static int end_for_task(struct workflow *flow, struct zdpu_error *err)
{
	const struct options *options = flow->options;
	const struct zdpu_head_options head = { sizeof(head), 0, options->head,
						options->anchors.values,
						options->anchors.count / 2 };
	bool needs_head = options->task == TASK_DETECT || given(options, OPTS_HEAD);
	int ret;

	if (options->task == TASK_SEGMENT && needs_head)
		return fail(err, WRONG_CALL, "--head and --anchors are for detectors");
	if (options->task == TASK_SEGMENT)
		return zdpu_network_end_at_classes(flow->network, err);
	if (!needs_head && !options->task)
		return 0;
	ret = zdpu_network_end_at_boxes(flow->network, &head, err);
	return ret == -ENOTSUP && !needs_head ? 0 : ret;
}

static int open_calibration(struct workflow *flow, struct zdpu_error *err)
{
	const struct zdpu_samples_options settings = samples_options(0);

	flow->calibration_samples = zdpu_samples_for_network(flow->network, &settings, err);
	if (!flow->calibration_samples ||
	    samples_fill(flow->calibration_samples, flow->options, OPT(CALIB), err))
		return err->code;
	flow->calibration.size = sizeof(flow->calibration);
	zdpu_calibration_from_samples(&flow->calibration, flow->calibration_samples);
	flow->compile.calibration = &flow->calibration;
	return 0;
}

/* A compiled file's own, else the device's, else 0, which leaves it to the library. */
static uint64_t default_target(struct workflow *flow)
{
	uint64_t own = zdpu_network_info(flow->network)->fingerprint;
	struct zdpu_error ignored;

	if (own || workflow_open_device(flow, &ignored))
		return own;
	return zdpu_device_info(flow->device)->fingerprint;
}

int workflow_open_network(struct workflow *flow, struct zdpu_error *err)
{
	if (flow->network)
		return 0;
	if (workflow_prepare(flow, err) ||
	    (flow->options->device && workflow_open_device(flow, err)) ||
	    read_compile_options(flow, err) || read_network(flow, err) ||
	    (given(flow->options, OPTS_PIXELS) && store_preprocess(flow, err)) ||
	    end_for_task(flow, err))
		return err->code;
	if (given(flow->options, OPT(CALIB)) && open_calibration(flow, err))
		return err->code;
	flow->compile.fingerprint = flow->target ?: default_target(flow);
	return 0;
}

int workflow_explain(const struct workflow *flow, struct zdpu_error *err)
{
	if (err->code == ZDPU_ERROR_NEEDS_CALIBRATION && !flow->compile.calibration)
		return advise(err,
			      "add --calib with a folder of typical pictures or a .npy of samples");
	return err->code;
}

int workflow_quantize(struct workflow *flow, struct zdpu_error *err)
{
	struct zdpu_network *quantized;

	if (workflow_open_network(flow, err))
		return err->code;
	quantized = zdpu_network_quantize(flow->network, &flow->compile, err);
	if (!quantized)
		return workflow_explain(flow, err);
	zdpu_network_del(flow->network);
	flow->network = quantized;
	flow->compile.calibration = NULL;
	flow->compile.spec = NULL;
	return 0;
}

int workflow_build(struct workflow *flow, uint32_t flags, struct zdpu_error *err)
{
	struct zdpu_compile_options settings;

	if (workflow_open_network(flow, err))
		return err->code;
	settings = flow->compile;
	settings.flags |= flags;
	zdpu_build_del(flow->build);
	flow->build = zdpu_compile(flow->network, &settings, err);
	return flow->build ? 0 : workflow_explain(flow, err);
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

void workflow_fini_compiler(struct workflow *flow)
{
	zdpu_build_del(flow->build);
	zdpu_network_del(flow->network);
	zdpu_spec_del(flow->spec);
	zdpu_samples_del(flow->calibration_samples);
}
