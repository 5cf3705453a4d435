// SPDX-License-Identifier: MIT
#include "cmd/commands.h"
#include "detector.h"
#include "view/drawing.h"

/* The widest that the column of names grows. */
#define NAME_WIDTH 24

static void put_json_entry(FILE *out, const struct detector *detector, const char *file)
{
	fputs("{\"file\": ", out);
	put_json_string(out, file);
	fputs(", \"detections\": [", out);
	for (size_t i = 0; i < detector->count; i++) {
		const struct zdpu_detection *d = &detector->found[i];

		fprintf(out,
			"%s\n    {\"box\": [%.3f, %.3f, %.3f, %.3f], \"score\": %.8g, \"class\": %u, \"name\": ",
			i ? "," : "", d->x1, d->y1, d->x2, d->y2, d->score, d->class_id);
		put_json_string(out, d->name ?: phrase("%u", d->class_id).text);
		fputc('}', out);
	}
	fputs(detector->count ? "\n  ]}" : "]}", out);
}

static void put_text_entry(FILE *out, const struct detector *detector, const char *file)
{
	const struct zdpu_detection *end = detector->found + detector->count, *d;
	int width = 0;

	put_text(out, file);
	if (detector->count)
		fprintf(out, ": %zu object%s\n", detector->count, plural(detector->count));
	else
		fputs(": no objects\n", out);
	for (d = detector->found; d < end; d++)
		width = MAX(width, text_width(d->name ?: phrase("class %u", d->class_id).text));
	for (d = detector->found; d < end; d++) {
		struct phrase number = phrase("class %u", d->class_id);
		const char *name = d->name ?: number.text;

		fputs("  ", out);
		put_text(out, name);
		fprintf(out, "%*s  %.2f  from (%.0f, %.0f) to (%.0f, %.0f)\n",
			MAX(MIN(width, NAME_WIDTH) - text_width(name), 0), "", d->score, d->x1,
			d->y1, d->x2, d->y2);
	}
}

static int detect_samples(struct detector *detector, FILE *out, struct zdpu_error *err)
{
	struct runner *runner = detector->runner;
	const struct options *options = runner->flow.options;
	bool json = given(options, OPT(JSON));

	if (options->draw && drawing_prepare(runner, err))
		return err->code;
	for (size_t i = 0; i < runner->info->runs; i++) {
		char *name;

		if (detector_run(detector, i, err) ||
		    (options->draw && draw_boxes(runner, i, detector->found, detector->count, err)))
			return err->code;
		name = samples_name(runner->samples, i);
		fputs(!json ? "" : i ? ",\n  " : "[\n  ", out);
		(json ? put_json_entry : put_text_entry)(out, detector, name);
		free(name);
	}
	fputs(json ? "\n]\n" : "", out);
	return runner_check_ranges(runner, err);
}

static int detect_main(const struct options *given_options, struct zdpu_error *err)
{
	struct options options = *given_options;
	struct detector detector = { 0 };
	struct document results;
	struct runner runner;
	char *text;
	int ret;

	if (options.task == TASK_SEGMENT)
		return fail(err, WRONG_CALL, "--task segment is for run and eval");
	if (drawing_check_name(options.draw, err))
		return err->code;
	options.task = TASK_DETECT;
	document_open(&results);
	ret = runner_open(&runner, &options, err) ?: detector_init(&detector, &runner, 0, err);
	if (!ret)
		ret = detect_samples(&detector, results.stream, err);
	text = document_close(&results);
	if (!ret)
		fputs(text, stdout);
	free(text);
	detector_fini(&detector);
	runner_fini(&runner);
	return ret;
}

const struct command detect_command = {
	.name = "detect",
	.usage = "MODEL -i PICTURE... [--score X] [--iou X] [--draw OUT] [--json]",
	.summary = "find objects in pictures, with a YOLO or an SSD",
	.details = "Prints the boxes that a detector finds, in each picture's own pixels, best "
		   "first. The head is recognised by its structure, and the class names and "
		   "preprocessing are the model's own where it has them. --draw writes a .jpg or "
		   "a .png, or for several pictures a folder.",
	.operands = ONE_MODEL,
	.accepted = OPT(INPUT) | OPT(CLASSES) | OPT(JSON) | OPT(DRAW) | OPTS_BOXES | OPTS_MODEL,
	.required = OPT(INPUT),
	.run = detect_main,
};
