// SPDX-License-Identifier: MIT
/* From a request's outputs to boxes in the caller's picture. */
#include <limits.h>
#include <math.h>

#include "base/sized.h"
#include "cpu/boxes.h"
#include "runtime/request.h"

const struct zdpu_detector_info *zdpu_model_detector(const struct zdpu_model *model)
{
	return model->head.level_count ? &model->detector : NULL;
}

static int read_options(struct zdpu_box_search *search, const struct zdpu_detector_info *defaults,
			const struct zdpu_detect_options *given, struct zdpu_error *err)
{
	struct zdpu_detect_options options;

	if (zdpu_sized_copy(&options, sizeof(options), given, "zdpu_detect_options", err))
		return err->code;
	if (options.flags & ~ZDPU_DETECT_AGNOSTIC)
		return zdpu_fail(err, -EINVAL, "unknown flags 0x%x", options.flags);
	if (!(options.score >= 0 && options.score <= 1 && options.iou >= 0 && options.iou <= 1))
		return zdpu_fail(err, -EINVAL, "{score} and {iou} are from 0 to 1, not %g and %g",
				 options.score, options.iou);
	search->score = options.score ?: defaults->score;
	search->iou = options.iou ?: defaults->iou;
	search->agnostic = options.flags & ZDPU_DETECT_AGNOSTIC;
	return 0;
}

static float unfit(float place, double offset, double scale, uint32_t limit)
{
	return (float)fmin(fmax((place - offset) / scale, 0), limit);
}

/* False if nothing of the box lies in the picture. */
static bool move_to_picture(struct zdpu_detection *d, const struct zdpu_origin *origin)
{
	const struct zdpu_fit *fit = &origin->fit;

	d->x1 = unfit(d->x1, fit->x, fit->scale_x, origin->width);
	d->x2 = unfit(d->x2, fit->x, fit->scale_x, origin->width);
	d->y1 = unfit(d->y1, fit->y, fit->scale_y, origin->height);
	d->y2 = unfit(d->y2, fit->y, fit->scale_y, origin->height);
	return d->x2 > d->x1 && d->y2 > d->y1;
}

int zdpu_request_detect(struct zdpu_request *request, const struct zdpu_detect_options *options,
			struct zdpu_detection *detections, size_t capacity, struct zdpu_error *err)
{
	const struct zdpu_model *model = request->model;
	struct zdpu_box_search search = { &model->head, model->outputs.tensors,
					  request->output_data, .candidates = request->candidates };
	struct zdpu_origin origin = { model->head.size[0], model->head.size[1], { 0, 0, 1, 1 } };
	size_t found, count = 0;

	err = zdpu_error_or_local(err);
	if (!model->head.level_count)
		return zdpu_fail(err, -EINVAL,
				 "the model gives no boxes; compile it with {task} detect");
	if (zdpu_request_expect_idle(request, err) ||
	    read_options(&search, &model->detector, options, err))
		return err->code;
	if (model->inputs.count && request->inputs[0].origin.width)
		origin = request->inputs[0].origin;
	for (size_t i = 0; i < model->outputs.count; i++)
		request->output_data[i] = zdpu_request_output(request, i);

	found = zdpu_find_boxes(&search, detections, capacity < INT_MAX ? capacity : INT_MAX);
	for (size_t i = 0; i < found; i++) {
		struct zdpu_detection d = detections[i];

		if (d.class_id < model->info.class_count)
			d.name = model->info.classes[d.class_id];
		if (move_to_picture(&d, &origin))
			detections[count++] = d;
	}
	return (int)count;
}
