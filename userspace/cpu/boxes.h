/* SPDX-License-Identifier: MIT */
/* Decoding a detection head: thresholds, boxes and suppression. */
#ifndef ZDPU_CPU_BOXES_H
#define ZDPU_CPU_BOXES_H

#include <zdpu/detect.h>

#include "ir/head.h"

/* A box that scores enough, before it is decoded. */
struct zdpu_candidate {
	float score;
	uint32_t level, box, class_id;
};

struct zdpu_box_search {
	const struct zdpu_head *head; /* which must fit the tensors */
	struct zdpu_tensor *const *tensors;
	const void *const *outputs;
	float score, iou;
	bool agnostic;
	struct zdpu_candidate *candidates; /* with room for zdpu_head_boxes() */
};

/*
 * Finds the best boxes, up to @capacity, in pixels of the input and without names. Returns their
 * number. A score that is NaN, or a box that is not finite, is left out. Allocates nothing.
 */
size_t zdpu_find_boxes(const struct zdpu_box_search *search, struct zdpu_detection *found,
		       size_t capacity);

#endif
