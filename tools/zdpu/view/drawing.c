// SPDX-License-Identifier: MIT
#include "view/drawing.h"

#include "data/folder.h"
#include "data/outputs.h"
#include "data/picture.h"

/* A class with less of the picture is painted, but not listed. */
#define LEAST_SHARE 0.005

static const char *source_path(const struct runner *runner, size_t sample)
{
	return zdpu_samples_source(runner->samples, 0, sample)->path;
}

/* For free(). */
static char *target_path(const struct runner *runner, size_t sample)
{
	const char *path = runner->flow.options->draw,
		   *name = base_name(source_path(runner, sample));

	if (is_picture_name(path))
		return xprintf("%s", path);
	return xprintf("%s/%s%s", path, name, is_picture_name(name) ? "" : ".png");
}

int drawing_check_name(const char *path, struct zdpu_error *err)
{
	if (!path || is_picture_name(path) || is_folder(path) || !strchr(base_name(path), '.') ||
	    has_suffix(path, "/"))
		return 0;
	return fail(err, WRONG_CALL, "--draw takes a .jpg, a .png or a folder, not '%s'", path);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static int check_targets(const struct runner *runner, char **paths, struct zdpu_error *err)
{
	const struct zdpu_samples *calibration = runner->flow.calibration_samples;

	qsort(paths, runner->info->count, sizeof(*paths), compare_paths);
	for (size_t i = 0; i < runner->info->count; i++) {
		if (i && !strcmp(paths[i], paths[i - 1]))
			return fail(
				err, -EEXIST,
				"%s would be written for several pictures; --draw needs a folder, and pictures with different names",
				paths[i]);
		if (zdpu_samples_has_file(runner->samples, paths[i]) ||
		    (calibration && zdpu_samples_has_file(calibration, paths[i])))
			return fail(
				err, -EEXIST,
				"%s is an input, and drawing would destroy it; choose another folder",
				paths[i]);
		if (output_spares_inputs(paths[i], runner->flow.options, err))
			return err->code;
	}
	return 0;
}

int drawing_prepare(const struct runner *runner, struct zdpu_error *err)
{
	const char *path = runner->flow.options->draw;
	struct listing targets = { 0 };
	int ret = 0;

	for (size_t i = 0; !ret && i < runner->info->count; i++) {
		if (zdpu_samples_source(runner->samples, 0, i)->is_picture)
			append(targets.paths, targets.count, target_path(runner, i));
		else
			ret = fail(err, -EINVAL, "%s: --draw needs pictures, and this is an array",
				   source_path(runner, i));
	}
	if (!ret && targets.paths)
		ret = check_targets(runner, targets.paths, err);
	listing_fini(&targets);
	return ret || is_picture_name(path) ? ret : folder_make(path, err);
}

/* In RGB, so that a grey picture too can take colours. The pixels are for free(). */
static int open_canvas(struct zdpu_picture *canvas, const char *path, struct zdpu_error *err)
{
	struct zdpu_picture grey;
	int ret;

	if (picture_read(canvas, path, err))
		return err->code;
	if (canvas->channels == 3)
		return 0;
	grey = *canvas;
	ret = zdpu_picture_alloc(canvas, grey.width, grey.height, 3, err) ?:
		      zdpu_picture_fit(canvas, &grey, NULL, NULL, err);
	free(grey.pixels);
	return ret;
}

static int save_canvas(const struct runner *runner, size_t sample,
		       const struct zdpu_picture *canvas, struct zdpu_error *err)
{
	char *path = target_path(runner, sample);
	int ret = picture_write(canvas, path, err);

	free(path);
	return ret;
}

int draw_boxes(const struct runner *runner, size_t sample, const struct zdpu_detection *detections,
	       size_t count, struct zdpu_error *err)
{
	struct zdpu_picture canvas;
	int ret = open_canvas(&canvas, source_path(runner, sample), err);
	const struct zdpu_frame frame = { sizeof(frame), .width = canvas.width,
					  .height = canvas.height, .data = canvas.pixels,
					  .bytes = (size_t)canvas.width * canvas.height * 3 };

	if (!ret)
		ret = zdpu_draw_detections(&frame, detections, count, err) ?:
			      save_canvas(runner, sample, &canvas, err);
	free(canvas.pixels);
	return ret;
}

/* Class 0 is the background in most data sets, and shows through best unpainted. */
static void tint(const struct zdpu_picture *canvas, const uint16_t *classes, size_t *counts)
{
	uint32_t colour = 0, coloured = ZDPU_NO_CLASS;
	uint8_t *pixel = canvas->pixels;

	for (size_t i = 0; i < (size_t)canvas->width * canvas->height; i++, pixel += 3) {
		counts[classes[i]]++;
		if (!classes[i] || classes[i] == ZDPU_NO_CLASS)
			continue;
		if (coloured != classes[i])
			colour = zdpu_class_colour(classes[i]);
		coloured = classes[i];
		for (int c = 0; c < 3; c++)
			pixel[c] = (pixel[c] + (colour >> (16 - 8 * c) & 0xff)) / 2;
	}
}

static void put_shares(FILE *out, const size_t *counts, size_t pixels,
		       const struct class_names *names)
{
	for (size_t i = 0; i < ZDPU_NO_CLASS; i++) {
		double share = (double)counts[i] / (double)pixels;

		if (share < LEAST_SHARE)
			continue;
		fprintf(out, "  class %-3zu %5.1f%%  ", i, 100 * share);
		if (i)
			fprintf(out, "#%06x", zdpu_class_colour(i));
		else
			fputs("no tint", out);
		if (names->names && i < names->count) {
			fputs("  ", out);
			put_text(out, names->names[i]);
		}
		fputc('\n', out);
	}
}

int draw_classes(const struct runner *runner, size_t sample, const struct class_names *names,
		 FILE *out, struct zdpu_error *err)
{
	size_t *counts = xcalloc(ZDPU_NO_CLASS + 1, sizeof(*counts));
	struct zdpu_picture canvas;
	int ret = open_canvas(&canvas, source_path(runner, sample), err);
	size_t pixels = (size_t)canvas.width * canvas.height;
	uint16_t *classes = xcalloc(pixels, sizeof(*classes));

	if (!ret)
		ret = zdpu_request_segment(runner->request, classes, canvas.width, canvas.height,
					   err);
	if (!ret) {
		tint(&canvas, classes, counts);
		put_text(out, source_path(runner, sample));
		fputs(":\n", out);
		put_shares(out, counts, pixels, names);
		ret = save_canvas(runner, sample, &canvas, err);
	}
	free(canvas.pixels);
	free(classes);
	free(counts);
	return ret;
}
