// SPDX-License-Identifier: MIT
/*
 * Prints the objects in each picture, and draws the Nth into FOLDER/N.png:
 *
 *	zdpu compile yolov8n.onnx --calib photos/ --task detect -o yolov8n.zdpu
 *	detect yolov8n.zdpu FOLDER PICTURE...
 */
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include <zdpu/detect.h>

#include "picture.h"

static struct zdpu_error error;

static void check(int ok)
{
	if (!ok)
		errx(1, "%s", error.message);
}

int main(int argc, char **argv)
{
	struct zdpu_detection found[ZDPU_USUAL_DETECTIONS];
	struct zdpu_request *request;
	struct zdpu_device *device;
	struct zdpu_model *model;

	if (argc < 4)
		errx(2, "usage: detect MODEL FOLDER PICTURE...");
	device = zdpu_device_open("auto", NULL, &error);
	check(device != NULL);
	model = zdpu_model_load(device, argv[1], NULL, &error);
	check(model != NULL);
	request = zdpu_request_new(model, &error);
	check(request != NULL);

	for (int i = 3; i < argc; i++) {
		struct zdpu_picture picture = picture_read(argv[i]);
		/* A camera's frame would be ZDPU_PIXELS_NV12 or ZDPU_PIXELS_YUYV. */
		struct zdpu_frame frame = { sizeof(frame),
					    0,
					    ZDPU_PIXELS_RGB,
					    picture.width,
					    picture.height,
					    .data = picture.pixels,
					    .bytes = picture.height * picture.stride };
		char path[PATH_MAX];
		int count;

		check(!zdpu_request_set_frame(request, 0, &frame, NULL, &error));
		check(!zdpu_request_run(request, &error));
		count = zdpu_request_detect(request, NULL, found, ZDPU_USUAL_DETECTIONS, &error);
		check(count >= 0);

		for (const struct zdpu_detection *d = found; d < found + count; d++)
			printf("%s: %u %.4f %.1f %.1f %.1f %.1f\n", argv[i], d->class_id, d->score,
			       d->x1, d->y1, d->x2, d->y2);
		check(!zdpu_draw_detections(&frame, found, count, &error));
		snprintf(path, sizeof(path), "%s/%d.png", argv[2], i - 2);
		picture_write_png(path, &picture);
		free(picture.pixels);
	}

	zdpu_request_del(request);
	zdpu_model_del(model);
	zdpu_device_close(device);
	return 0;
}
