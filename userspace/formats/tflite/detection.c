// SPDX-License-Identifier: MIT
/*
 * TFLite's detection post-processing and its non-maximum suppression, spelt out in the IR's own
 * operators. Results have a fixed number of rows, with zeroes after the last real one, and a count.
 */
#include "formats/tflite/model.h"

#define MAX_DETECTIONS (1 << 20)
#define DEFAULT_PER_CLASS 100

/* Columns of the result of ZDPU_OP_NON_MAX_SUPPRESSION. */
enum {
	COLUMN_CLASS = 1,
	COLUMN_BOX
};

/* What survived suppression. */
struct survivors {
	struct zdpu_tensor *rows;  /* [K, 3] */
	struct zdpu_tensor *count; /* [1] */
};

struct post_process {
	const struct zdpu_tflite_op *op;
	struct zdpu_builder *b;
	int64_t anchors, classes, detections, classes_per_detection, detections_per_class;
	bool by_class;
	float score_threshold, iou_threshold, scales[4];
};

static struct zdpu_tensor *gather(struct zdpu_builder *b, struct zdpu_tensor *x,
				  struct zdpu_tensor *indices)
{
	return ZDPU_EMIT(b, ZDPU_OP_GATHER, NULL, x, indices);
}

static struct zdpu_tensor *column(struct zdpu_builder *b, struct zdpu_tensor *rows, int which)
{
	if (!rows)
		return NULL;
	return zdpu_emit_reshape(b, zdpu_emit_slice(b, rows, 1, which, 1, 1),
				 ZDPU_SHAPE(rows->shape.dim[0]));
}

/* @boxes are [N, 4], and @scores [1, classes, N]. */
static struct survivors suppress(struct zdpu_builder *b, struct zdpu_tensor *boxes,
				 struct zdpu_tensor *scores, const struct zdpu_attrs *attrs)
{
	struct zdpu_tensor *rows = NULL;

	if (boxes && scores)
		rows = ZDPU_EMIT(
			b, ZDPU_OP_NON_MAX_SUPPRESSION, attrs,
			zdpu_emit_reshape(b, boxes,
					  ZDPU_SHAPE(1, zdpu_tensor_elements(boxes) / 4, 4)),
			scores);
	return (struct survivors){ rows, rows ? rows->producer->outputs[1] : NULL };
}

/* Replaces the rows of @x that stand for no box. @x has one or two axes. */
static struct zdpu_tensor *blank(const struct zdpu_tflite_op *op, struct zdpu_tensor *x,
				 struct zdpu_tensor *rows, double filler)
{
	struct zdpu_tensor *box, *absent;

	if (!x)
		return NULL;
	box = x->shape.rank == 1 ? column(op->b, rows, COLUMN_BOX) :
				   zdpu_emit_slice(op->b, rows, 1, COLUMN_BOX, 1, 1);
	absent = ZDPU_EMIT(op->b, ZDPU_OP_LESS, NULL, box, zdpu_tflite_scalar(op, ZDPU_INT64, 0));
	return ZDPU_EMIT(op->b, ZDPU_OP_WHERE, NULL, absent,
			 zdpu_tflite_scalar(op, x->dtype, filler), x);
}

/* (boxes [N, 4], scores [N], most, IoU threshold, score threshold, and in version 5, sigma) */
struct zdpu_tensor *zdpu_tflite_suppression(const struct zdpu_tflite_op *op)
{
	bool gives_scores = op->input_count > 5 && op->in[5];
	double iou, threshold, sigma = 0;
	struct zdpu_tensor *scores, *box;
	struct survivors kept;

	if (zdpu_tflite_expect_ints(op, 2, 1) || zdpu_tflite_real(op, 3, &iou) ||
	    zdpu_tflite_real(op, 4, &threshold) ||
	    (gives_scores && zdpu_tflite_real(op, 5, &sigma)))
		return NULL;
	if (sigma > 0)
		return zdpu_tflite_refuse(
			op, "soft suppression is not supported; export with a sigma of 0");
	scores = zdpu_emit_reshape(op->b, op->in[1],
				   ZDPU_SHAPE(1, 1, zdpu_tensor_elements(op->in[1])));
	/* Here an overlap that equals the threshold suppresses. */
	kept = suppress(op->b, op->in[0], scores,
			ZDPU_ATTRS(.count = zdpu_tflite_int(op, 2, 0),
				   .alpha = nextafterf((float)iou, -INFINITY),
				   .beta = (float)threshold));
	box = column(op->b, kept.rows, COLUMN_BOX);
	op->out[1] = blank(op, gather(op->b, op->in[1], box), kept.rows, 0);
	op->out[1 + gives_scores] =
		zdpu_emit_reshape(op->b, op->out[1] ? kept.count : NULL, (struct zdpu_shape){ 0 });
	return op->out[1 + gives_scores] ? blank(op, box, kept.rows, 0) : NULL;
}

static int64_t read_count(struct zdpu_flatbuffer *options, const char *key, int fallback)
{
	double value = zdpu_flex_number(options, key, fallback);

	return value >= 1 && value <= MAX_DETECTIONS ? (int64_t)value : 0;
}

static int read_options(struct post_process *d)
{
	static const char *const scales[] = { "y_scale", "x_scale", "h_scale", "w_scale" };
	struct zdpu_flatbuffer options = d->op->custom_options;

	d->classes = read_count(&options, "num_classes", 0);
	d->detections = read_count(&options, "max_detections", 0);
	d->classes_per_detection = read_count(&options, "max_classes_per_detection", 1);
	d->detections_per_class = read_count(&options, "detections_per_class", DEFAULT_PER_CLASS);
	d->by_class = zdpu_flex_number(&options, "use_regular_nms", 0) != 0;
	/* Here a score that equals the threshold passes. */
	d->score_threshold =
		nextafterf((float)zdpu_flex_number(&options, "nms_score_threshold", 0), -INFINITY);
	d->iou_threshold = (float)zdpu_flex_number(&options, "nms_iou_threshold", 0);
	for (size_t i = 0; i < ARRAY_SIZE(scales); i++)
		d->scales[i] = (float)zdpu_flex_number(&options, scales[i], 1);
	if (options.damaged)
		return zdpu_fail(d->b->err, -EINVAL, "its options are damaged");
	if (!d->classes || !d->detections || !d->classes_per_detection ||
	    (d->by_class && !d->detections_per_class))
		return zdpu_fail(d->b->err, -EINVAL,
				 "the numbers of classes and detections must be from 1 to %d",
				 MAX_DETECTIONS);
	return 0;
}

/* The first @count columns from @first of an input that is [1, anchors, n] or [anchors, n]. */
static struct zdpu_tensor *by_anchor(const struct post_process *d, int input, int64_t first,
				     int64_t count)
{
	struct zdpu_tensor *x = d->op->in[input];

	x = zdpu_fold_reshape(d->b, x, ZDPU_SHAPE(d->anchors, x->shape.dim[x->shape.rank - 1]));
	return zdpu_fold(d->b, zdpu_emit_slice(d->b, x, 1, first, 1, count));
}

/* From offsets to an anchor's centre and size, to [anchors, 4] corners. */
static struct zdpu_tensor *decode_boxes(const struct post_process *d)
{
	struct zdpu_tensor *anchor_size = by_anchor(d, 2, 2, 2), *codes, *centre, *half, *low;
	struct zdpu_builder *b = d->b;

	codes = ZDPU_EMIT(b, ZDPU_OP_DIV, NULL, by_anchor(d, 0, 0, 4),
			  zdpu_emit_constant(b, ZDPU_FLOAT32, ZDPU_SHAPE(4), d->scales));
	centre =
		ZDPU_EMIT(b, ZDPU_OP_MUL, NULL, zdpu_emit_slice(b, codes, 1, 0, 1, 2), anchor_size);
	centre = ZDPU_EMIT(b, ZDPU_OP_ADD, NULL, centre, by_anchor(d, 2, 0, 2));
	half = ZDPU_EMIT(b, ZDPU_OP_EXP, NULL, zdpu_emit_slice(b, codes, 1, 2, 1, 2));
	half = ZDPU_EMIT(
		b, ZDPU_OP_MUL, NULL, half,
		TFLITE_EMIT(d->op, ZDPU_OP_MUL, NULL, anchor_size, zdpu_emit_scalar(b, 0.5f)));
	low = ZDPU_EMIT(b, ZDPU_OP_SUB, NULL, centre, half);
	return ZDPU_EMIT(b, ZDPU_OP_CONCAT, ZDPU_ATTRS(.axis = 1), low,
			 ZDPU_EMIT(b, ZDPU_OP_ADD, NULL, centre, half));
}

/* Each is [K, n] or [K], for the K rows that were kept. */
struct detections {
	struct survivors kept;
	struct zdpu_tensor *classes, *scores;
};

static struct zdpu_tensor *indices_of(struct zdpu_tensor *top)
{
	return top ? top->producer->outputs[1] : NULL;
}

/* Boxes compete by their best class, and each that is left reports its best few. */
static struct detections detect_at_once(const struct post_process *d, struct zdpu_tensor *boxes,
					struct zdpu_tensor *scores)
{
	struct zdpu_tensor *best =
		ZDPU_EMIT(d->b, ZDPU_OP_REDUCE_MAX, ZDPU_ATTRS(.axes = 1U << 1), scores);
	struct detections found;

	found.kept =
		suppress(d->b, boxes, zdpu_emit_reshape(d->b, best, ZDPU_SHAPE(1, 1, d->anchors)),
			 ZDPU_ATTRS(.count = d->detections, .alpha = d->iou_threshold,
				    .beta = d->score_threshold));
	found.scores = ZDPU_EMIT(
		d->b, ZDPU_OP_TOP_K,
		ZDPU_ATTRS(.axis = 1, .count = zdpu_min(d->classes_per_detection, d->classes)),
		gather(d->b, scores, column(d->b, found.kept.rows, COLUMN_BOX)));
	found.classes = indices_of(found.scores);
	return found;
}

/* Each class is suppressed alone, and the best of all that is left are kept. */
static struct detections detect_by_class(const struct post_process *d, struct zdpu_tensor *boxes,
					 struct zdpu_tensor *scores)
{
	int64_t most = zdpu_min(d->detections, d->classes * d->detections_per_class);
	struct zdpu_builder *b = d->b;
	struct detections found;
	struct survivors all;

	scores = zdpu_emit_reshape(b, zdpu_emit_transpose(b, scores, (int[]){ 1, 0 }),
				   ZDPU_SHAPE(1, d->classes, d->anchors));
	all = suppress(b, boxes, scores,
		       ZDPU_ATTRS(.count = zdpu_min(d->detections_per_class, most),
				  .alpha = d->iou_threshold, .beta = d->score_threshold));
	scores = blank(d->op, ZDPU_EMIT(b, ZDPU_OP_GATHER_ND, NULL, scores, all.rows), all.rows,
		       -INFINITY);
	found.scores = ZDPU_EMIT(b, ZDPU_OP_TOP_K, ZDPU_ATTRS(.count = most), scores);
	found.kept.rows = gather(b, all.rows, indices_of(found.scores));
	found.kept.count = ZDPU_EMIT(b, ZDPU_OP_MIN, NULL, all.count,
				     zdpu_tflite_scalar(d->op, ZDPU_INT64, (double)most));
	found.classes = column(b, found.kept.rows, COLUMN_CLASS);
	return found;
}

/* Lays out @x, with @width values for each class that a row reports, as [1, places, width]. */
static struct zdpu_tensor *lay_out(const struct post_process *d, struct zdpu_tensor *x,
				   struct zdpu_tensor *rows, int64_t width)
{
	struct zdpu_shape shape = ZDPU_SHAPE(1, d->detections * d->classes_per_detection, width);
	struct zdpu_attrs pad = { 0 };

	x = blank(d->op, zdpu_tflite_cast(d->b, x, ZDPU_FLOAT32), rows, 0);
	if (!x)
		return NULL;
	if (d->by_class)
		pad.after[0] = shape.dim[1] - x->shape.dim[0];
	else
		pad.after[1] = d->classes_per_detection * width - x->shape.dim[1];
	if (pad.after[0] || pad.after[1])
		x = ZDPU_EMIT(d->b, ZDPU_OP_PAD, &pad, x);
	shape.rank -= width == 1;
	return zdpu_emit_reshape(d->b, x, shape);
}

/*
 * (box codes [1, N, 4 or more], scores [1, N, classes and any background first], anchors [N, 4]).
 * Gives boxes, classes, scores and their number, all as floats.
 */
struct zdpu_tensor *zdpu_tflite_detection(const struct zdpu_tflite_op *op)
{
	const struct zdpu_shape *predictions = &op->in[1]->shape;
	struct post_process d = { op, op->b, .anchors = predictions->dim[1] };
	struct zdpu_tensor *boxes, *scores;
	struct detections found;

	if (op->in[0]->shape.rank != 3 || predictions->rank != 3 || op->in[2]->shape.rank != 2 ||
	    predictions->dim[0] != 1)
		return zdpu_tflite_refuse(
			op,
			"it needs boxes and scores of 3 dimensions with a batch of 1, and anchors of 2");
	if (read_options(&d))
		return NULL;
	boxes = decode_boxes(&d);
	scores = boxes ? by_anchor(&d, 1, predictions->dim[2] - d.classes, d.classes) : NULL;
	found = d.by_class ? detect_by_class(&d, boxes, scores) : detect_at_once(&d, boxes, scores);
	if (!found.classes)
		return NULL;

	boxes = gather(d.b, boxes, column(d.b, found.kept.rows, COLUMN_BOX));
	if (!d.by_class && found.classes->shape.dim[1] > 1)
		boxes = ZDPU_EMIT(d.b, ZDPU_OP_TILE,
				  ZDPU_ATTRS(.shape = ZDPU_SHAPE(d.detections,
								 4 * found.classes->shape.dim[1])),
				  boxes);
	op->out[1] = lay_out(&d, found.classes, found.kept.rows, 1);
	op->out[2] = lay_out(&d, found.scores, found.kept.rows, 1);
	op->out[3] = zdpu_tflite_cast(d.b, found.kept.count, ZDPU_FLOAT32);
	return op->out[1] && op->out[2] && op->out[3] ? lay_out(&d, boxes, found.kept.rows, 4) :
							NULL;
}
