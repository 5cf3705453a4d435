// SPDX-License-Identifier: MIT
/*
 * COCO's mean average precision: over the classes that have objects, over ten thresholds of overlap
 * from 0.5 to 0.95, and over 101 levels of recall.
 */
#include <math.h>

#include "detector.h"
#include "eval/eval.h"
#include "eval/truth.h"
#include "view/tree.h"

#define THRESHOLDS 10
#define RECALLS 101
#define MOST_OF_A_CLASS 100 /* in one picture */
/* Weak boxes only ever add to the area under the curve. */
#define LEAST_SCORE 0.001f

/* What became of one box. */
struct outcome {
	size_t class_id, rank;
	int64_t order;
	float score;
	uint16_t hit, ignored; /* a bit for each threshold */
};

struct box_tally {
	struct outcome *outcomes;
	size_t count;
	size_t *objects; /* by class, without crowds */
};

static double overlap(const struct zdpu_detection *d, const struct object *o)
{
	double width = fmin(d->x2, o->x + o->width) - fmax(d->x1, o->x);
	double height = fmin(d->y2, o->y + o->height) - fmax(d->y1, o->y);
	double own = ((double)d->x2 - d->x1) * ((double)d->y2 - d->y1), common = width * height;

	if (width <= 0 || height <= 0)
		return 0;
	return common / (o->crowd ? own : own + o->width * o->height - common);
}

/* The free object, or with @crowd the crowd, that overlaps most and at least @least; or -1. */
static int64_t best_match(const struct zdpu_detection *d, const struct scene *scene,
			  const uint16_t *taken, int threshold, bool crowd)
{
	double least = 0.5 + threshold * (0.45 / (THRESHOLDS - 1));
	int64_t best = -1;

	for (size_t i = 0; i < scene->count; i++) {
		const struct object *o = &scene->objects[i];

		if (o->class_id != d->class_id || o->crowd != crowd || taken[i] >> threshold & 1 ||
		    overlap(d, o) < least)
			continue;
		least = overlap(d, o);
		best = (int64_t)i;
	}
	return best;
}

static bool is_surplus(const struct detector *detector, size_t index)
{
	size_t better = 0;

	for (size_t i = 0; i < index; i++)
		better += detector->found[i].class_id == detector->found[index].class_id;
	return better >= MOST_OF_A_CLASS;
}

static void judge(struct box_tally *tally, const struct detector *detector,
		  const struct scene *scene)
{
	uint16_t *taken = xcalloc(scene->count, sizeof(*taken));

	for (size_t i = 0; i < scene->count; i++)
		tally->objects[scene->objects[i].class_id] += !scene->objects[i].crowd;
	for (size_t i = 0; i < detector->count; i++) {
		const struct zdpu_detection *d = &detector->found[i];
		struct outcome v = { d->class_id, tally->count, scene->order, d->score };

		if (d->class_id >= MAX_BOX_CLASSES || is_surplus(detector, i))
			continue;
		for (int t = 0; t < THRESHOLDS; t++) {
			int64_t match = best_match(d, scene, taken, t, false);

			if (match >= 0) {
				taken[match] |= 1U << t;
				v.hit |= 1U << t;
			} else if (best_match(d, scene, taken, t, true) >= 0) {
				v.ignored |= 1U << t;
			}
		}
		append(tally->outcomes, tally->count, v);
	}
	free(taken);
}

static void scale_to_pixels(struct scene *scene, const struct zdpu_sample_source *picture)
{
	for (size_t i = 0; i < scene->count; i++) {
		scene->objects[i].x *= picture->width;
		scene->objects[i].width *= picture->width;
		scene->objects[i].y *= picture->height;
		scene->objects[i].height *= picture->height;
	}
}

static int compare_outcomes(const void *left, const void *right)
{
	const struct outcome *a = left, *b = right;

	if (a->class_id != b->class_id)
		return a->class_id < b->class_id ? -1 : 1;
	if (a->score != b->score)
		return a->score > b->score ? -1 : 1;
	if (a->order != b->order)
		return a->order < b->order ? -1 : 1;
	return a->rank < b->rank ? -1 : 1;
}

/* At each level of recall, the precision is the best that reaches it. */
static double average_precision(const struct outcome *outcomes, size_t count, size_t objects,
				int threshold)
{
	double precision[RECALLS] = { 0 }, hits = 0, boxes = 0, sum = 0;

	for (size_t i = 0; i < count; i++) {
		boxes += !(outcomes[i].ignored >> threshold & 1);
		if (!(outcomes[i].hit >> threshold & 1))
			continue;
		hits++;
		for (int r = 0; r < RECALLS && r * 0.01 <= hits / (double)objects; r++)
			precision[r] = fmax(precision[r], hits / boxes);
	}
	for (int r = 0; r < RECALLS; r++)
		sum += precision[r];
	return sum / RECALLS;
}

struct precision {
	double map, map50;
	size_t classes, objects;
};

static struct precision sum_up(const struct box_tally *tally)
{
	struct precision r = { 0 };

	if (tally->count)
		qsort(tally->outcomes, tally->count, sizeof(*tally->outcomes), compare_outcomes);
	for (size_t class_id = 0, first = 0, end = 0; class_id < MAX_BOX_CLASSES; class_id++) {
		size_t objects = tally->objects[class_id];

		for (first = end; end < tally->count && tally->outcomes[end].class_id == class_id;)
			end++;
		for (int t = 0; objects && end > first && t < THRESHOLDS; t++) {
			double ap =
				average_precision(tally->outcomes + first, end - first, objects, t);

			r.map += ap / THRESHOLDS;
			r.map50 += t ? 0 : ap;
		}
		r.classes += !!objects;
		r.objects += objects;
	}
	r.map /= (double)MAX(r.classes, 1);
	r.map50 /= (double)MAX(r.classes, 1);
	return r;
}

static void print_result(const struct precision *r, size_t samples, bool json)
{
	struct json_object *object;

	if (!json) {
		printf("mAP %.2f, mAP50 %.2f on %zu picture%s with %zu object%s\n", 100 * r->map,
		       100 * r->map50, samples, plural(samples), r->objects, plural(r->objects));
		return;
	}
	object = need(json_object_new_object());
	set_member(object, "map", json_object_new_double(r->map));
	set_member(object, "map50", json_object_new_double(r->map50));
	set_member(object, "samples", json_object_new_uint64(samples));
	set_member(object, "objects", json_object_new_uint64(r->objects));
	put_json(stdout, object);
	json_object_put(object);
}

static int evaluate(struct detector *detector, struct truth *truth, struct box_tally *tally,
		    struct zdpu_error *err)
{
	const struct runner *runner = detector->runner;
	struct precision result;

	for (size_t i = 0; i < truth->count; i++) {
		if (detector_run(detector, i, err))
			return err->code;
		if (truth->fractions)
			scale_to_pixels(&truth->scenes[i],
					zdpu_samples_source(runner->samples, 0, i));
		judge(tally, detector, &truth->scenes[i]);
	}
	if (runner_check_ranges(runner, err))
		return err->code;
	result = sum_up(tally);
	if (!result.objects)
		return fail(err, -ENODATA, "the labels have no object in any of these pictures");
	print_result(&result, truth->count, given(runner->flow.options, OPT(JSON)));
	return 0;
}

int eval_boxes(struct runner *runner, struct zdpu_error *err)
{
	struct box_tally tally = { .objects = xcalloc(MAX_BOX_CLASSES, sizeof(size_t)) };
	struct truth truth = { 0 };
	struct detector detector;
	int ret = detector_init(&detector, runner, LEAST_SCORE, err);

	if (!ret && detector.classes.count > MAX_BOX_CLASSES)
		ret = fail(err, -E2BIG, "the model has %zu classes, and the limit is %d",
			   detector.classes.count, MAX_BOX_CLASSES);
	if (!ret)
		ret = truth_read(&truth, runner, &detector.classes, err) ?:
			      evaluate(&detector, &truth, &tally, err);
	truth_fini(&truth);
	detector_fini(&detector);
	free(tally.outcomes);
	free(tally.objects);
	return ret;
}
