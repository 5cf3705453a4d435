// SPDX-License-Identifier: MIT
#include <unistd.h>

#include <zdpu/accuracy.h>

#include "cmd/commands.h"
#include "data/outputs.h"
#include "workflow.h"

/* A label for each of the calibration samples. */
static size_t *read_labels(struct workflow *flow, size_t *count, struct zdpu_error *err)
{
	const struct zdpu_network_info *info = zdpu_network_info(flow->network);
	const struct zdpu_array *scores = &zdpu_network_output(flow->network, 0)->type;
	size_t rows = scores->rank > 1 ? MAX(scores->shape[0], 1) : 1;
	size_t width = scores->bytes / zdpu_type_size(scores->dtype) / rows;
	struct class_names classes;
	size_t *labels = NULL;

	*count = zdpu_samples_info(flow->calibration_samples)->count;
	if (!class_names_init(&classes, flow->options, width > 1 ? width : info->class_count,
			      info->classes, info->class_count, err)) {
		labels = samples_labels(flow->calibration_samples, flow->options, &classes, err);
		/* The data has no labels of its own, so an option is missing. */
		if (!labels && !flow->options->labels && err->code == -EINVAL)
			err->code = WRONG_CALL;
	}
	class_names_fini(&classes);
	return labels;
}

/* Replaces the workflow's spec by one that keeps the accuracy. */
static int fit_spec(struct workflow *flow, struct zdpu_accuracy *accuracy, struct zdpu_error *err)
{
	struct zdpu_accuracy_goal goal = { .size = sizeof(goal),
					   .max_drop = flow->options->max_drop };
	size_t *labels = read_labels(flow, &goal.label_count, err);
	struct zdpu_spec *spec = NULL;

	goal.labels = labels;
	if (labels)
		spec = zdpu_network_fit_spec(flow->network, &flow->compile, &goal, accuracy, err);
	free(labels);
	if (!spec)
		return err->code;
	zdpu_spec_del(flow->spec);
	flow->compile.spec = flow->spec = spec;
	return 0;
}

static char *spec_path(const char *output)
{
	size_t stem = strlen(output) - (has_suffix(output, ".onnx") ? strlen(".onnx") : 0);

	return xprintf("%.*s.spec.json", (int)stem, output);
}

/* The user did not name this file, so it is replaced only if an earlier search left it so. */
static int check_spec_path(const struct options *options, struct zdpu_error *err)
{
	char *path = spec_path(options->output);
	struct zdpu_spec *old = zdpu_spec_load(path, NULL);
	int ret = output_spares_inputs(path, options, err);

	if (!ret && !access(path, F_OK) && !(old && zdpu_spec_is_fitted(old)))
		ret = fail(
			err, -EEXIST,
			"--max-drop would replace %s, which was written or edited by other means; move it, or choose another output",
			path);
	zdpu_spec_del(old);
	free(path);
	return ret;
}

static void print_result(const struct zdpu_qdq *qdq, const char *path)
{
	const struct zdpu_qdq_info *info = zdpu_qdq_info(qdq);

	for (unsigned int i = 0; zdpu_qdq_note(qdq, i); i++)
		print_note(zdpu_qdq_note_info(qdq, i)->severity, zdpu_qdq_note(qdq, i));
	put_text(stdout, path);
	printf(": %zu of %zu layer%s quantized, %s\n", info->quantized_layers, info->layers,
	       plural(info->layers), bytes_text((double)info->bytes).text);
}

static void print_accuracy(const struct zdpu_accuracy *accuracy, const char *path)
{
	put_text(stdout, path);
	printf(": %zu node%s left in float; top-1 %.2f%%, against %.2f%% for the source",
	       accuracy->float_nodes, plural(accuracy->float_nodes), 100 * accuracy->after,
	       100 * accuracy->source);
	if (accuracy->float_nodes)
		printf(" and %.2f%% with none", 100 * accuracy->before);
	printf("\n");
}

static int quantize(struct workflow *flow, struct zdpu_error *err)
{
	const char *output = flow->options->output;
	bool fits = given(flow->options, OPT(MAX_DROP));
	struct zdpu_accuracy accuracy = { 0 };
	struct zdpu_qdq *qdq;
	char *spec;
	int ret;

	if (workflow_open_network(flow, err) || (fits && fit_spec(flow, &accuracy, err)))
		return err->code;
	qdq = zdpu_qdq_new(flow->network, &flow->compile, err);
	if (!qdq)
		return workflow_explain(flow, err);
	spec = spec_path(output);
	ret = zdpu_write_file(output, zdpu_qdq_info(qdq)->data, zdpu_qdq_info(qdq)->bytes, err);
	if (!ret && fits)
		ret = zdpu_spec_save(flow->spec, spec, err);
	if (!ret)
		print_result(qdq, output);
	if (!ret && fits)
		print_accuracy(&accuracy, spec);
	free(spec);
	zdpu_qdq_del(qdq);
	return ret;
}

static int quantize_main(const struct options *options, struct zdpu_error *err)
{
	struct workflow flow = { .options = options };
	int ret;

	if (has_suffix(options->output, ".zdpu") || has_suffix(options->output, ".xmodel") ||
	    has_suffix(options->output, ".tflite"))
		return fail(err, WRONG_CALL,
			    "quantize writes ONNX; 'zdpu compile' writes a .zdpu or an .xmodel");
	if (given(options, OPT(MAX_DROP) | OPT(LABELS)) &&
	    !(given(options, OPT(MAX_DROP)) && given(options, OPT(CALIB))))
		return fail(err, WRONG_CALL,
			    "--labels is for --max-drop, which needs labelled --calib samples");
	if (given(options, OPT(MAX_DROP)) && check_spec_path(options, err))
		return err->code;
	ret = quantize(&flow, err);
	workflow_fini(&flow);
	return ret;
}

const struct command quantize_command = {
	.name = "quantize",
	.usage = "MODEL --calib DATA [--spec FILE] -o OUT.onnx",
	.summary = "quantize a model, and write it as QDQ ONNX",
	.details =
		"Writes standard QDQ ONNX with the DPU's power-of-two scales. Compiling that file "
		"gives the same results as compiling the model. With --max-drop and the --labels of "
		"the calibration samples, it repairs layers until it keeps their top-1 "
		"accuracy, and writes the choice to OUT.spec.json.",
	.operands = ONE_MODEL,
	.accepted = OPT(OUTPUT) | OPT(MAX_DROP) | OPT(LABELS) | OPT(CLASSES) | OPT(TARGET) |
		    OPT(APPROXIMATE) | OPT(DUMP) | OPTS_NETWORK | OPTS_PIXELS | OPTS_QUANTIZE,
	.required = OPT(OUTPUT),
	.run = quantize_main,
};
