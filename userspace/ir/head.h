/* SPDX-License-Identifier: MIT */
/*
 * A detection head: where the outputs of a graph hold boxes and scores, and how they are coded.
 */
#ifndef ZDPU_IR_HEAD_H
#define ZDPU_IR_HEAD_H

#include "ir/graph.h"

#define ZDPU_HEAD_LEVELS 8
#define ZDPU_HEAD_ANCHORS 8
#define ZDPU_HEAD_MAX_BINS 64
/* The least score of a box that is worth showing, by the custom of the field. */
#define ZDPU_USUAL_SCORE 0.25f

/* With the box's values (a, b, c, d), its cell's column and row, and everything times the stride.
 */
enum zdpu_box_coding {
	ZDPU_BOX_CORNERS,    /* x1, y1, x2, y2 */
	ZDPU_BOX_CORNERS_YX, /* y1, x1, y2, x2 */
	/* From the cell's centre to each edge. With several bins, each is the mean of a softmax. */
	ZDPU_BOX_DISTANCES,
	ZDPU_BOX_YOLOX,	 /* x = column + a, width = e^c */
	ZDPU_BOX_YOLOV3, /* x = column + sigmoid(a), width = anchor * e^c */
	ZDPU_BOX_YOLOV5, /* x = column + 2 sigmoid(a) - 1/2, width = anchor * (2 sigmoid(c))^2 */
	ZDPU_BOX_CODINGS
};

enum zdpu_score_coding {
	ZDPU_SCORE_PLAIN,
	ZDPU_SCORE_SIGMOID,
	ZDPU_SCORE_SOFTMAX, /* over the classes; the objectness is still a sigmoid */
	ZDPU_SCORE_CODINGS
};

enum zdpu_head_flags {
	/* The score is the class's times the box's objectness. */
	ZDPU_HEAD_OBJECTNESS = 1 << 0,
	/* There is one score, and the label says whose it is. */
	ZDPU_HEAD_LABELLED = 1 << 1,
	/* No two boxes are of one object, and a box may have several classes. */
	ZDPU_HEAD_UNIQUE = 1 << 2,
};

/* Value i of an anchor is element offset + cell * cell_step + anchor * anchor_step + i * step. */
struct zdpu_head_field {
	uint32_t output, offset, cell_step, anchor_step, step;
};

enum zdpu_head_role {
	ZDPU_FIELD_BOX,
	ZDPU_FIELD_SCORES,
	ZDPU_FIELD_OBJECTNESS,
	ZDPU_FIELD_LABEL,
	ZDPU_HEAD_FIELDS
};

/* One grid. Boxes that the graph has decoded itself are a single row of cells. */
struct zdpu_head_level {
	uint32_t rows, columns, anchors;
	float stride[2];		   /* across and down, in pixels of the input */
	float sizes[ZDPU_HEAD_ANCHORS][2]; /* of the anchors, in strides */
	struct zdpu_head_field fields[ZDPU_HEAD_FIELDS];
};

/* A graph that is no detector has no levels. */
struct zdpu_head {
	uint32_t level_count, box_coding, score_coding, flags;
	uint32_t classes, bins;
	uint32_t size[2]; /* the width and height of the input */
	float iou;	  /* the usual threshold of suppression */
	struct zdpu_head_level levels[ZDPU_HEAD_LEVELS];
};

static inline size_t zdpu_level_boxes(const struct zdpu_head_level *level)
{
	return (size_t)level->rows * level->columns * level->anchors;
}

static inline size_t zdpu_field_place(const struct zdpu_head_field *field, size_t cell,
				      size_t anchor, size_t i)
{
	return field->offset + cell * field->cell_step + anchor * field->anchor_step +
	       i * field->step;
}

static inline bool zdpu_head_has_field(const struct zdpu_head *head, enum zdpu_head_role which)
{
	if (which == ZDPU_FIELD_OBJECTNESS)
		return head->flags & ZDPU_HEAD_OBJECTNESS;
	return which != ZDPU_FIELD_LABEL || head->flags & ZDPU_HEAD_LABELLED;
}

static inline bool zdpu_head_has_anchors(const struct zdpu_head *head)
{
	return head->box_coding == ZDPU_BOX_YOLOV3 || head->box_coding == ZDPU_BOX_YOLOV5;
}

/* Whether @node is a bilinear resize of scores whose only use, just after it, is to pick a class.
 */
bool zdpu_resize_feeds_arg_max(const struct zdpu_node *node);

const char *zdpu_field_name(enum zdpu_head_role which);
size_t zdpu_head_boxes(const struct zdpu_head *head);
/* Such as "YOLOX grid". */
const char *zdpu_head_name(const struct zdpu_head *head);
/* What passes is safe to decode from the outputs of @graph, whatever file it came from. */
int zdpu_head_verify(const struct zdpu_head *head, const struct zdpu_graph *graph,
		     struct zdpu_error *err);

#endif
