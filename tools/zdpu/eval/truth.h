/* SPDX-License-Identifier: MIT */
/* The objects that pictures really have, from YOLO's text labels or COCO's JSON. */
#ifndef ZDPU_TOOL_TRUTH_H
#define ZDPU_TOOL_TRUTH_H

#include "runner.h"

/* Limits on labels. */
#define MAX_BOX_CLASSES 100000
#define MAX_LABEL_BYTES (1 << 30)

struct object {
	double x, y, width, height; /* from the top left */
	size_t class_id;
	bool crowd; /* a region of many, in which boxes count neither for nor against */
};

struct scene {
	const char *picture;
	struct object *objects;
	size_t count;
	int64_t order; /* among equal scores, those of the lower come first */
};

struct truth {
	struct scene *scenes; /* one for each sample */
	size_t count;
	bool fractions; /* of the picture's sides, and not pixels */
};

/* Adds the objects of a text, which it cuts into lines. */
int scene_parse_yolo(struct scene *scene, char *text, size_t classes, struct zdpu_error *err);
/* Adds those of the scenes' pictures. */
int truth_parse_coco(struct truth *truth, const char *text, const struct class_names *classes,
		     struct zdpu_error *err);

/* From --labels, or by YOLO's custom. Call truth_fini() even if it fails. */
int truth_read(struct truth *truth, const struct runner *runner, const struct class_names *classes,
	       struct zdpu_error *err);
void truth_fini(struct truth *truth);

#endif
