// SPDX-License-Identifier: MIT
#include "ir/head.h"

/* Of a level. Real detectors have some tens of thousands in all. */
#define MAX_BOXES (1 << 24)

const char *zdpu_field_name(enum zdpu_head_role which)
{
	static const char *const names[] = { "box", "scores", "objectness", "label" };

	return names[which];
}

size_t zdpu_head_boxes(const struct zdpu_head *head)
{
	size_t count = 0;

	for (size_t i = 0; i < head->level_count; i++)
		count += zdpu_level_boxes(&head->levels[i]);
	return count;
}

const char *zdpu_head_name(const struct zdpu_head *head)
{
	static const char *const names[ZDPU_BOX_CODINGS] = {
		[ZDPU_BOX_CORNERS] = "SSD, decoded by the model",
		[ZDPU_BOX_CORNERS_YX] = "SSD, decoded by the model",
		[ZDPU_BOX_DISTANCES] = "YOLOv8 distances",
		[ZDPU_BOX_YOLOX] = "YOLOX grid",
		[ZDPU_BOX_YOLOV3] = "YOLOv3 anchors",
		[ZDPU_BOX_YOLOV5] = "YOLOv5 anchors",
	};

	if (head->box_coding == ZDPU_BOX_DISTANCES && head->flags & ZDPU_HEAD_UNIQUE)
		return "YOLOv10 distances, without suppression";
	return names[head->box_coding];
}

static bool field_fits(const struct zdpu_head_field *field, const struct zdpu_head_level *level,
		       size_t length, const struct zdpu_graph *graph)
{
	size_t cells = (size_t)level->rows * level->columns, elements;

	if (field->output >= graph->outputs.count)
		return false;
	elements = zdpu_tensor_elements(graph->outputs.items[field->output].tensor);
	/* Steps of 0 would let a small file ask for any amount of work. */
	return cells * level->anchors * length <= elements && field->step <= elements &&
	       field->cell_step <= elements &&
	       zdpu_field_place(field, cells - 1, level->anchors - 1, length - 1) < elements;
}

static bool level_fits(const struct zdpu_head *head, const struct zdpu_head_level *level,
		       const struct zdpu_graph *graph)
{
	uint64_t cells = (uint64_t)level->rows * level->columns;
	const size_t lengths[ZDPU_HEAD_FIELDS] = { 4 * (size_t)head->bins, head->classes, 1, 1 };

	if (!cells || cells > MAX_BOXES || !level->anchors || level->anchors > ZDPU_HEAD_ANCHORS)
		return false;
	for (size_t k = 0; k < ZDPU_HEAD_FIELDS; k++)
		if (zdpu_head_has_field(head, k) &&
		    !field_fits(&level->fields[k], level, lengths[k], graph))
			return false;
	return true;
}

int zdpu_head_verify(const struct zdpu_head *head, const struct zdpu_graph *graph,
		     struct zdpu_error *err)
{
	if (!head->level_count)
		return 0;
	if (head->level_count > ZDPU_HEAD_LEVELS || !head->classes || head->classes > MAX_BOXES ||
	    !head->bins || head->bins > ZDPU_HEAD_MAX_BINS || !head->size[0] || !head->size[1] ||
	    !(head->iou > 0 && head->iou <= 1))
		return zdpu_fail(err, -EINVAL, "the sizes of the detection head are out of range");
	for (size_t i = 0; i < head->level_count; i++)
		if (!level_fits(head, &head->levels[i], graph))
			return zdpu_fail(err, -EINVAL,
					 "level %zu of the detection head does not fit the outputs",
					 i);
	return 0;
}

bool zdpu_resize_feeds_arg_max(const struct zdpu_node *node)
{
	const struct zdpu_node *next = node->next;

	return node->op == ZDPU_OP_RESIZE && node->attrs.filter == ZDPU_FILTER_LINEAR &&
	       (node->inputs[0]->dtype == ZDPU_FIX8 || node->inputs[0]->dtype == ZDPU_FLOAT32) &&
	       zdpu_tensor_elements(node->inputs[0]) && zdpu_tensor_elements(node->outputs[0]) &&
	       next && next == zdpu_sole_user(node->outputs[0]) && next->op == ZDPU_OP_ARG_MAX &&
	       next->attrs.axis == ZDPU_AXIS_C && !next->attrs.last && next->part == node->part;
}
