// SPDX-License-Identifier: MIT
#include "detector.h"

#include <float.h>

/* To the library, 0 stands for the default. */
static float threshold(const struct options *options, uint64_t option, double value, float usual)
{
	return given(options, option) ? MAX((float)value, FLT_MIN) : usual;
}

int detector_init(struct detector *detector, struct runner *runner, float score,
		  struct zdpu_error *err)
{
	const struct options *options = runner->flow.options;
	const struct zdpu_model *model = runner->flow.model;
	size_t classes = zdpu_model_detector(model)->class_count;

	*detector = (struct detector){
		.runner = runner,
		.options = { sizeof(detector->options),
			     given(options, OPT(AGNOSTIC)) ? ZDPU_DETECT_AGNOSTIC : 0,
			     threshold(options, OPT(SCORE), options->score, score),
			     threshold(options, OPT(IOU), options->iou, 0) },
		.capacity = options->top ?: ZDPU_USUAL_DETECTIONS,
	};
	detector->found = xcalloc(detector->capacity, sizeof(*detector->found));
	if (!classes && !options->classes)
		classes = zdpu_model_info(model)->class_count;
	return runner_class_names(runner, classes, &detector->classes, err);
}

int detector_run(struct detector *detector, size_t sample, struct zdpu_error *err)
{
	const struct class_names *classes = &detector->classes;
	struct runner *runner = detector->runner;
	int count;

	if (runner_run(runner, sample, err))
		return err->code;
	count = zdpu_request_detect(runner->request, &detector->options, detector->found,
				    detector->capacity, err);
	if (count < 0)
		return count;
	detector->count = count;
	for (struct zdpu_detection *d = detector->found; d < detector->found + count; d++)
		d->name = classes->names && d->class_id < classes->count ?
				  classes->names[d->class_id] :
				  NULL;
	progress(NULL, "running", sample + 1, runner->info->runs);
	return 0;
}

void detector_fini(struct detector *detector)
{
	class_names_fini(&detector->classes);
	free(detector->found);
}
