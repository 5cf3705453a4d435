// SPDX-License-Identifier: MIT
/* The mean intersection over union of a segmenter's classes, over all pixels of all pictures. */
#include <zdpu/detect.h>

#include "data/folder.h"
#include "data/picture.h"
#include "eval/eval.h"
#include "view/tree.h"

/* The label of a pixel that does not count, and one more than the last class. */
#define VOID_LABEL 255

struct pixel_tally {
	struct zdpu_class_map map;
	size_t common[VOID_LABEL], labelled[VOID_LABEL], found[VOID_LABEL];
};

static int count_pixels(struct pixel_tally *tally, const struct zdpu_picture *mask,
			const uint16_t *classes, struct zdpu_error *err)
{
	for (size_t i = 0; i < (size_t)mask->width * mask->height; i++) {
		/* The masks of one object are black and white. */
		unsigned int label = tally->map.scores == 1 ? !!mask->pixels[i] : mask->pixels[i];

		if (label == VOID_LABEL || classes[i] == ZDPU_NO_CLASS)
			continue;
		if (tally->map.scores > 1 && label >= tally->map.scores)
			return fail(
				err, -EINVAL,
				"a pixel is of class %u, and the model has %u; %d is for pixels that do not count",
				label, tally->map.scores, VOID_LABEL);
		tally->labelled[label]++;
		tally->common[label] += classes[i] == label;
		if (classes[i] < VOID_LABEL)
			tally->found[classes[i]]++;
	}
	return 0;
}

static int judge(struct pixel_tally *tally, struct runner *runner, size_t sample, const char *path,
		 struct zdpu_error *err)
{
	struct zdpu_picture mask;
	uint16_t *classes;
	int ret;

	if (mask_read(&mask, path, err))
		return err->code;
	classes = xcalloc((size_t)mask.width * mask.height, sizeof(*classes));
	ret = runner_run(runner, sample, err) ?:
		      zdpu_request_segment(runner->request, classes, mask.width, mask.height, err);
	if (!ret && count_pixels(tally, &mask, classes, err))
		ret = wrap(err, "%s", path);
	free(classes);
	free(mask.pixels);
	return ret;
}

static int print_tally(const struct pixel_tally *tally, size_t samples, bool json,
		       struct zdpu_error *err)
{
	double sum = 0, right = 0, pixels = 0;
	struct json_object *object;
	int classes = 0;

	for (size_t i = 0; i < VOID_LABEL; i++) {
		size_t either = tally->labelled[i] + tally->found[i] - tally->common[i];

		classes += !!either;
		sum += either ? (double)tally->common[i] / (double)either : 0;
		right += (double)tally->common[i];
		pixels += (double)tally->labelled[i];
	}
	if (!classes)
		return fail(err, -ENODATA, "the masks have no labelled pixel");
	if (!json) {
		printf("mIoU %.2f%% over %d classes, %.2f%% of pixels right, on %zu picture%s\n",
		       100 * sum / classes, classes, 100 * right / pixels, samples,
		       plural(samples));
		return 0;
	}
	object = need(json_object_new_object());
	set_member(object, "miou", json_object_new_double(sum / classes));
	set_member(object, "pixel_accuracy", json_object_new_double(right / pixels));
	set_member(object, "samples", json_object_new_uint64(samples));
	put_json(stdout, object);
	json_object_put(object);
	return 0;
}

int eval_masks(struct runner *runner, struct zdpu_error *err)
{
	const struct options *options = runner->flow.options;
	struct pixel_tally tally = { 0 };
	int ret = expect_pictures(runner, err) ?: runner_class_map(runner, &tally.map, err);

	if (!ret && (!options->labels || !is_folder(options->labels)))
		return fail(
			err, -EINVAL,
			"a segmenter needs --labels with a folder that has a PNG mask for each picture");
	for (size_t i = 0; !ret && i < runner->info->count; i++) {
		const char *picture = zdpu_samples_source(runner->samples, 0, i)->path;
		char *path = find_companion(picture, options->labels, ".png");

		ret = path ? judge(&tally, runner, i, path, err) :
			     fail(err, -ENOENT, "%s has no .png with the name of %s",
				  options->labels, picture);
		free(path);
		progress(NULL, "running", i + 1, runner->info->count);
	}
	if (ret || runner_check_ranges(runner, err))
		return err->code;
	return print_tally(&tally, runner->info->count, given(options, OPT(JSON)), err);
}
