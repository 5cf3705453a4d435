/* SPDX-License-Identifier: MIT */
/*
 * Boxes from a detector and classes from a segmenter. Part of libzdpu; see
 * Documentation/detection.md. A detector must have been compiled with --task detect, or
 *zdpu_network_end_at_boxes().
 *
 *	zdpu_request_set_frame(request, 0, &frame, NULL, &err);
 *	zdpu_request_run(request, &err);
 *	count = zdpu_request_detect(request, NULL, boxes, ZDPU_USUAL_DETECTIONS, &err);
 */
#ifndef ZDPU_DETECT_H
#define ZDPU_DETECT_H

#include <zdpu/preprocess.h>
#include <zdpu/zdpu.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Room for as many as the command and Python report by default. */
#define ZDPU_USUAL_DETECTIONS 300

/**
 * struct zdpu_detection - one object; it is passed in arrays, so it will never grow
 * @x1: the left edge, in pixels; the first column spans 0 to 1
 * @y1: the top edge
 * @x2: the right edge
 * @y2: the bottom edge
 * @score: from 0 to 1
 * @class_id: counted from 0
 * @name: of the class, which belongs to the model; NULL if it has no names
 */
struct zdpu_detection {
	float x1;
	float y1;
	float x2;
	float y2;
	float score;
	uint32_t class_id;
	const char *name;
};

/**
 * struct zdpu_detector_info - a model's detection head
 * @head: how it is decoded, in words
 * @class_count: 0 if the model chooses the classes itself
 * @score: the default of &zdpu_detect_options.score
 * @iou: the default of &zdpu_detect_options.iou; 1 for a head that needs no suppression
 */
struct zdpu_detector_info {
	const char *head;
	unsigned int class_count;
	float score;
	float iou;
};

/* NULL if the model was not compiled as a detector. */
ZDPU_API const struct zdpu_detector_info *zdpu_model_detector(const struct zdpu_model *model);

/* A box suppresses those of other classes too. */
#define ZDPU_DETECT_AGNOSTIC (1u << 0)

/**
 * struct zdpu_detect_options - for zdpu_request_detect()
 * @size: sizeof(struct zdpu_detect_options)
 * @flags: ZDPU_DETECT_*
 * @score: a box must score more than this; 0 for the model's default, so use FLT_MIN for none
 * @iou: a box goes if its intersection over union with a better one is more than this; likewise
 */
struct zdpu_detect_options {
	uint32_t size;
	uint32_t flags;
	float score;
	float iou;
};

/*
 * Decodes the latest run into at most @capacity @detections, best first, and returns their number.
 * They are in the pixels of the frame or picture that the input was made from, or else of the input
 * itself, and lie within it. It allocates nothing, and may be called again with other options.
 */
ZDPU_API int zdpu_request_detect(struct zdpu_request *request,
				 const struct zdpu_detect_options *options,
				 struct zdpu_detection *detections, size_t capacity,
				 struct zdpu_error *err);

/* Draws boxes, with their names and scores, into a frame in memory. */
ZDPU_API int zdpu_draw_detections(const struct zdpu_frame *frame,
				  const struct zdpu_detection *detections, size_t count,
				  struct zdpu_error *err);

/**
 * struct zdpu_class_map - an output, seen as a class for each pixel; it will never grow
 * @width: in pixels
 * @height: in pixels
 * @scores: how many each pixel has. 0 if it has its class itself, and 1 for an object or none
 * @class_axis: where those are
 */
struct zdpu_class_map {
	uint32_t width;
	uint32_t height;
	uint32_t scores;
	int class_axis;
};

/* Fails unless @output is what a segmenter makes of the pictures of @input. */
ZDPU_API int zdpu_class_map_init(struct zdpu_class_map *map, const struct zdpu_port_info *input,
				 const struct zdpu_port_info *output, struct zdpu_error *err);

/*
 * From the first output of the latest run, gives the class of each pixel of the frame or picture
 * that the input was made from, in @width by @height @classes that cover all of it. A pixel that
 * was cropped away gets ZDPU_NO_CLASS.
 */
#define ZDPU_NO_CLASS UINT16_MAX
ZDPU_API int zdpu_request_segment(struct zdpu_request *request, uint16_t *classes, uint32_t width,
				  uint32_t height, struct zdpu_error *err);

/* The colour in which a class is drawn, as 0xRRGGBB. */
ZDPU_API uint32_t zdpu_class_colour(uint32_t class_id);

#ifdef __cplusplus
}
#endif

#endif
