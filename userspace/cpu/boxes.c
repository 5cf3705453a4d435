// SPDX-License-Identifier: MIT
/*
 * Nearly all of a head's boxes score too little. A sigmoid keeps the order of its arguments, so the
 * threshold is taken back to a raw fix8 value, and only boxes that reach it get any arithmetic.
 * Those wait in a heap, and are decoded best first until enough have survived suppression.
 */
#include "cpu/boxes.h"

#include <math.h>

#include "cpu/element.h"
#include "cpu/routines.h"

/* The values of one field of one box. */
struct values {
	const struct zdpu_tensor *tensor;
	const void *data;
	size_t first, step;
	float unit; /* of fix8 */
};

struct box_finder {
	const struct zdpu_box_search *search;
	const struct zdpu_head *head;
	struct zdpu_candidate *heap;
	size_t count;
};

static struct values values_of(const struct box_finder *f, const struct zdpu_head_level *level,
			       enum zdpu_head_role which, size_t box)
{
	const struct zdpu_head_field *field = &level->fields[which];
	const struct zdpu_tensor *tensor = f->search->tensors[field->output];

	return (struct values){
		.tensor = tensor,
		.data = f->search->outputs[field->output],
		.first = zdpu_field_place(field, box / level->anchors, box % level->anchors, 0),
		.step = field->step,
		.unit = ldexpf(1, -tensor->position),
	};
}

static inline float value(const struct values *v, size_t i)
{
	size_t place = v->first + i * v->step;

	if (v->tensor->dtype == ZDPU_FIX8)
		return (float)((const int8_t *)v->data)[place] * v->unit;
	if (v->tensor->dtype == ZDPU_FLOAT32)
		return ((const float *)v->data)[place];
	return (float)zdpu_load_real(v->tensor, v->data, (int64_t)place);
}

static float sigmoid(float x)
{
	return 1 / (1 + expf(-x));
}

static float activate(const struct zdpu_head *head, float x)
{
	return head->score_coding == ZDPU_SCORE_PLAIN ? x : sigmoid(x);
}

/*
 * The class that ranks next after @previous, or the best one if that is -1. Of equals the first
 * ranks higher, and NaN has no rank. Gives -1 if there is none.
 */
static int64_t next_class(const struct values *scores, size_t classes, int64_t previous)
{
	float ceiling = previous < 0 ? INFINITY : value(scores, previous), best = -INFINITY;
	int64_t found = -1;

	for (int64_t i = 0; i < classes; i++) {
		float x = value(scores, i);

		if (x > best && (x < ceiling || (x == ceiling && i > previous))) {
			best = x;
			found = i;
		}
	}
	return found;
}

static float class_score(const struct zdpu_head *head, const struct values *scores, size_t class_id)
{
	float x = value(scores, class_id), sum = 0;

	if (head->score_coding != ZDPU_SCORE_SOFTMAX)
		return activate(head, x);
	for (size_t i = 0; i < head->classes; i++)
		sum += expf(value(scores, i) - x);
	return 1 / sum;
}

static bool ranks_before(const struct zdpu_candidate *a, const struct zdpu_candidate *b)
{
	if (a->score != b->score)
		return a->score > b->score;
	return a->level != b->level ? a->level < b->level : a->box < b->box;
}

static void heap_push(struct box_finder *f, struct zdpu_candidate candidate)
{
	size_t at = f->count++;

	for (; at && ranks_before(&candidate, &f->heap[(at - 1) / 2]); at = (at - 1) / 2)
		f->heap[at] = f->heap[(at - 1) / 2];
	f->heap[at] = candidate;
}

static struct zdpu_candidate heap_pop(struct box_finder *f)
{
	struct zdpu_candidate best = f->heap[0], last = f->heap[--f->count];
	size_t at = 0;

	for (size_t child = 1; child < f->count; at = child, child = 2 * at + 1) {
		child += child + 1 < f->count && ranks_before(&f->heap[child + 1], &f->heap[child]);
		if (!ranks_before(&f->heap[child], &last))
			break;
		f->heap[at] = f->heap[child];
	}
	f->heap[at] = last;
	return best;
}

/* Makes a candidate of a box with its class after @previous, if that scores enough. */
static void consider(struct box_finder *f, size_t index, size_t box, int64_t previous)
{
	const struct zdpu_head *head = f->head;
	const struct zdpu_head_level *level = &head->levels[index];
	struct values scores = values_of(f, level, ZDPU_FIELD_SCORES, box);
	int64_t class_id = next_class(&scores, head->classes, previous);
	float score;

	if (class_id < 0)
		return;
	score = class_score(head, &scores, class_id);
	if (head->flags & ZDPU_HEAD_OBJECTNESS) {
		struct values objectness = values_of(f, level, ZDPU_FIELD_OBJECTNESS, box);

		score *= activate(head, value(&objectness, 0));
	}
	if (score > f->search->score)
		heap_push(f, (struct zdpu_candidate){ score, index, box, class_id });
}

/* The least fix8 logit whose sigmoid passes the threshold; INT8_MAX if none does. */
static int8_t least_passing(const struct box_finder *f, float unit)
{
	int low = INT8_MIN, high = INT8_MAX;

	while (low < high) {
		int middle = low + (high - low) / 2;

		if (sigmoid((float)middle * unit) > f->search->score)
			high = middle;
		else
			low = middle + 1;
	}
	return (int8_t)low;
}

/* No factor of a score is above 1, so one that fails alone rules its box out. */
static void screen_objectness(struct box_finder *f, size_t index)
{
	const struct zdpu_head_level *level = &f->head->levels[index];
	const struct zdpu_head_field *field = &level->fields[ZDPU_FIELD_OBJECTNESS];
	struct values logits = values_of(f, level, ZDPU_FIELD_OBJECTNESS, 0);
	size_t cells = (size_t)level->rows * level->columns;
	/* A lower threshold than the true one, so that no rounding can lose a box. */
	float least = logf(f->search->score);

	for (size_t cell = 0; cell < cells; cell++) {
		for (size_t anchor = 0; anchor < level->anchors; anchor++) {
			logits.first = zdpu_field_place(field, cell, anchor, 0);
			if (value(&logits, 0) >= least)
				consider(f, index, cell * level->anchors + anchor, -1);
		}
	}
}

static void screen_classes(struct box_finder *f, size_t index, const struct values *logits)
{
	const struct zdpu_routines *routines = zdpu_routines_for(zdpu_simd_best());
	const struct zdpu_head_level *level = &f->head->levels[index];
	size_t classes = f->head->classes, boxes = zdpu_level_boxes(level);
	size_t pitch = level->fields[ZDPU_FIELD_SCORES].cell_step;
	const int8_t *data = (const int8_t *)logits->data + logits->first;
	int8_t least = least_passing(f, logits->unit);

	for (size_t box = 0; box < boxes; box++) {
		/* Where nothing lies between the boxes' scores, one search passes over many. */
		size_t length = pitch == classes ? (boxes - box) * classes : classes;
		size_t at = routines->find(data + box * pitch, length, least);

		box += zdpu_min(at, length - 1) / classes;
		if (at < length)
			consider(f, index, box, -1);
	}
}

static void gather(struct box_finder *f, size_t index)
{
	const struct zdpu_head *head = f->head;
	const struct zdpu_head_level *level = &head->levels[index];
	struct values first = values_of(f, level, ZDPU_FIELD_SCORES, 0);

	if (head->flags & ZDPU_HEAD_OBJECTNESS && head->score_coding != ZDPU_SCORE_PLAIN)
		screen_objectness(f, index);
	else if (first.tensor->dtype == ZDPU_FIX8 && head->score_coding == ZDPU_SCORE_SIGMOID &&
		 first.step == 1 && level->anchors == 1)
		screen_classes(f, index, &first);
	else
		for (size_t box = 0; box < zdpu_level_boxes(level); box++)
			consider(f, index, box, -1);
}

/* One of a box's four numbers. */
static float side_value(const struct values *v, size_t side, size_t bins)
{
	float largest = -INFINITY, sum = 0, moment = 0;

	if (bins == 1)
		return value(v, side);
	for (size_t i = 0; i < bins; i++)
		largest = fmaxf(largest, value(v, side * bins + i));
	for (size_t i = 0; i < bins; i++) {
		float weight = expf(value(v, side * bins + i) - largest);

		sum += weight;
		moment += weight * (float)i;
	}
	return moment / sum;
}

/* Where a box begins and ends along one axis, in strides. */
static void decode_axis(enum zdpu_box_coding coding, float a, float b, float cell, float anchor,
			float *low, float *high)
{
	float centre = a, size = b;

	switch (coding) {
	case ZDPU_BOX_CORNERS:
	case ZDPU_BOX_CORNERS_YX:
		*low = a;
		*high = b;
		return;
	case ZDPU_BOX_DISTANCES:
		*low = cell + 0.5f - a;
		*high = cell + 0.5f + b;
		return;
	case ZDPU_BOX_YOLOX:
		centre = cell + a;
		size = expf(b);
		break;
	case ZDPU_BOX_YOLOV3:
		centre = cell + sigmoid(a);
		size = anchor * expf(b);
		break;
	case ZDPU_BOX_YOLOV5:
		centre = cell + 2 * sigmoid(a) - 0.5f;
		size = 2 * sigmoid(b);
		size *= size * anchor;
		break;
	case ZDPU_BOX_CODINGS:
		break;
	}
	*low = centre - size / 2;
	*high = centre + size / 2;
}

/* False if the result is no box. */
static bool decode(const struct box_finder *f, const struct zdpu_candidate *c,
		   struct zdpu_detection *d)
{
	const struct zdpu_head *head = f->head;
	const struct zdpu_head_level *level = &head->levels[c->level];
	struct values v = values_of(f, level, ZDPU_FIELD_BOX, c->box);
	size_t cell = c->box / level->anchors, swapped = head->box_coding == ZDPU_BOX_CORNERS_YX;
	const size_t place[2] = { cell % level->columns, cell / level->columns };
	float low[2], high[2];

	for (size_t axis = 0; axis < 2; axis++) {
		decode_axis(head->box_coding, side_value(&v, axis ^ swapped, head->bins),
			    side_value(&v, 2 + (axis ^ swapped), head->bins), (float)place[axis],
			    level->sizes[c->box % level->anchors][axis], &low[axis], &high[axis]);
		low[axis] *= level->stride[axis];
		high[axis] *= level->stride[axis];
		if (!isfinite(high[axis] - low[axis]))
			return false;
	}
	*d = (struct zdpu_detection){ low[0], low[1], high[0], high[1], c->score, c->class_id };
	if (head->flags & ZDPU_HEAD_LABELLED) {
		struct values labels = values_of(f, level, ZDPU_FIELD_LABEL, c->box);
		float label = value(&labels, 0);

		if (!(label >= 0 && label < 0x1p31f))
			return false;
		d->class_id = lrintf(label);
	}
	return isfinite(d->score);
}

static float area(const struct zdpu_detection *d)
{
	return (d->x2 - d->x1) * (d->y2 - d->y1);
}

static bool suppresses(const struct zdpu_box_search *search, const struct zdpu_detection *a,
		       const struct zdpu_detection *b)
{
	float width, height;

	if (a->class_id != b->class_id && !search->agnostic)
		return false;
	width = fminf(a->x2, b->x2) - fmaxf(a->x1, b->x1);
	height = fminf(a->y2, b->y2) - fmaxf(a->y1, b->y1);
	return width > 0 && height > 0 &&
	       width * height / (area(a) + area(b) - width * height) > search->iou;
}

size_t zdpu_find_boxes(const struct zdpu_box_search *search, struct zdpu_detection *found,
		       size_t capacity)
{
	struct box_finder f = { search, search->head, search->candidates };
	size_t count = 0;

	for (size_t level = 0; level < f.head->level_count; level++)
		gather(&f, level);
	while (f.count && count < capacity) {
		struct zdpu_candidate best = heap_pop(&f);
		size_t better = search->iou < 1 ? 0 : count;

		if (!decode(&f, &best, &found[count]))
			continue;
		if (f.head->flags & ZDPU_HEAD_UNIQUE)
			consider(&f, best.level, best.box, best.class_id);
		while (better < count && !suppresses(search, &found[better], &found[count]))
			better++;
		count += better == count;
	}
	return count;
}
