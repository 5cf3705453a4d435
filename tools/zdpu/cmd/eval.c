// SPDX-License-Identifier: MIT
#include <math.h>

#include "cmd/commands.h"
#include "eval/eval.h"
#include "view/tree.h"

struct class_tally {
	size_t samples, top1, top5;
};

/* A model may end in an argmax, and give the class itself. */
static bool gives_class(const struct runner *runner)
{
	return runner_row_size(runner, 0) == 1 && !dtype_is_float(runner->ports[0]->type.dtype);
}

/* How many classes come before @label. Of equal scores the first wins, as in an argmax. */
static size_t rank_of(const struct runner *runner, size_t row, size_t label)
{
	size_t classes = runner_row_size(runner, 0), rank = 0;
	double own;

	if (gives_class(runner))
		return runner_value(runner, 0, row, 0) == label ? 0 : SIZE_MAX;
	own = runner_value(runner, 0, row, label);
	for (size_t i = 0; i < classes; i++) {
		double other = runner_value(runner, 0, row, i);

		rank += other > own || (other == own && i < label);
	}
	return isnan(own) ? SIZE_MAX : rank;
}

static int check_output(const struct runner *runner, struct zdpu_error *err)
{
	const struct zdpu_port_info *port = runner->ports[0];

	if ((!gives_class(runner) && !runner_gives_scores(runner, 0)) ||
	    runner_rows(runner, 0) != runner->info->batch)
		return fail(
			err, -EINVAL,
			"output '%s' is %s, not a score for each class; --outputs chooses another",
			port->name, shape_text(port->type.rank, port->type.shape).text);
	if (runner->output_count > 1)
		note("judging output '%s', the first of %zu; --outputs chooses another", port->name,
		     runner->output_count);
	return 0;
}

static size_t *read_labels(const struct runner *runner, struct zdpu_error *err)
{
	size_t count = gives_class(runner) ? zdpu_model_info(runner->flow.model)->class_count :
					     runner_row_size(runner, 0);
	struct class_names classes;
	size_t *labels = NULL;

	if (!runner_class_names(runner, count, &classes, err))
		labels = samples_labels(runner->samples, runner->flow.options, &classes, err);
	class_names_fini(&classes);
	return labels;
}

static int evaluate(struct runner *runner, struct class_tally *tally, struct zdpu_error *err)
{
	size_t rows = runner_rows(runner, 0), count = runner->info->count;
	size_t *labels = read_labels(runner, err);
	int ret = labels ? 0 : err->code;

	for (size_t i = 0; labels && i < count; i++) {
		size_t rank;

		ret = i % rows ? 0 : runner_run(runner, i / rows, err);
		if (ret)
			break;
		rank = rank_of(runner, i % rows, labels[i]);
		tally->samples++;
		tally->top1 += rank < 1;
		tally->top5 += rank < 5;
		progress(NULL, "running", i + 1, count);
	}
	free(labels);
	return ret;
}

static void print_tally(const struct class_tally *tally, bool json)
{
	double top1 = (double)tally->top1 / tally->samples;
	double top5 = (double)tally->top5 / tally->samples;
	struct json_object *object;

	if (!json) {
		printf("top-1 %.2f%%, top-5 %.2f%% on %zu sample%s\n", 100 * top1, 100 * top5,
		       tally->samples, plural(tally->samples));
		return;
	}
	object = need(json_object_new_object());
	set_member(object, "top1", json_object_new_double(top1));
	set_member(object, "top5", json_object_new_double(top5));
	set_member(object, "samples", json_object_new_uint64(tally->samples));
	put_json(stdout, object);
	json_object_put(object);
}

static int eval_classes(struct runner *runner, struct zdpu_error *err)
{
	struct class_tally tally = { 0 };

	if (check_output(runner, err) || evaluate(runner, &tally, err) ||
	    runner_check_ranges(runner, err))
		return err->code;
	print_tally(&tally, given(runner->flow.options, OPT(JSON)));
	return 0;
}

static int eval_task(struct runner *runner, struct zdpu_error *err)
{
	const struct options *options = runner->flow.options;
	struct zdpu_class_map map;

	if (zdpu_model_detector(runner->flow.model))
		return eval_boxes(runner, err);
	if (given(options, OPTS_BOXES))
		return fail(err, -EINVAL, "--%s is for a detector, and %s has no known head",
			    option_name(options->given & OPTS_BOXES), options->model);
	return runner_class_map(runner, &map, err) ? eval_classes(runner, err) :
						     eval_masks(runner, err);
}

static int eval_main(const struct options *given_options, struct zdpu_error *err)
{
	struct options options = *given_options;
	struct runner runner;
	int ret;

	options.task = options.task ?: TASK_DETECT_IF_KNOWN;
	ret = runner_open(&runner, &options, err) ?: eval_task(&runner, err);
	runner_fini(&runner);
	return ret;
}

const struct command eval_command = {
	.name = "eval",
	.usage = "MODEL -i DATA [--labels PATH] [--json]",
	.summary = "measure top-1 and top-5 accuracy, mAP or mIoU",
	.details =
		"Measures a model against labels. A classifier's are a .npy array, or a text or CSV "
		"with CLASS or FILE CLASS on each line; without --labels, each class has a folder. "
		"A detector's are a folder of YOLO's text files, or COCO's JSON. A segmenter's are "
		"a folder of PNG masks. --device float gives the accuracy before quantization.",
	.operands = ONE_MODEL,
	.accepted = OPT(INPUT) | OPT(LABELS) | OPT(CLASSES) | OPT(JSON) | OPTS_BOXES | OPTS_MODEL,
	.required = OPT(INPUT),
	.run = eval_main,
};
