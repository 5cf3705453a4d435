// SPDX-License-Identifier: MIT
/*
 * Tries a head against the model's own decoding. One object is planted in maps that are otherwise
 * empty, and the tail is run. Its outputs must have a row with that object's score and box.
 */
#include <math.h>

#include "compiler/heads.h"
#include "cpu/boxes.h"
#include "cpu/cpu.h"
#include "cpu/element.h"

#define EMPTY_LOGIT (-8)
#define CLASS_LOGIT 1.5
#define OBJECT_LOGIT 1
#define TRIALS 2

/* Of a score, and of a box as a share of the input. A tail with 8-bit values needs more. */
#define SLACK 1e-4
#define ROUNDING_SLACK 0.025

/* What ranking leaves of each box: its corners, its score and its class. */
#define RANKED_WIDTH 6

/* A prior in fractions of the input may reach past its edge, but not this far. */
#define MOST_NORMALISED 4

/* How outputs spell a box. */
enum {
	FORM_CENTRE = 1 << 0,
	FORM_NORMALISED = 1 << 1,
	FORMS = 1 << 2
};

struct zdpu_head_probe {
	const struct zdpu_ending *ending;
	struct zdpu_graph *tail;
	struct zdpu_interpreter *interpreter;
	struct zdpu_arena arena;
	struct zdpu_tensor *tensors[ZDPU_HEAD_MAPS];
	void *maps[ZDPU_HEAD_MAPS], *inputs[ZDPU_HEAD_MAPS];
	struct zdpu_candidate *candidates;
	bool ranks;
	double slack;
};

/* An output, seen as a row for each box. */
struct value_table {
	const struct zdpu_tensor *tensor;
	const void *data;
	int64_t rows, width;
	bool transposed;
};

/* The model's own quantization is no part of the decoding, and would saturate a large box. */
static void skip_rounding(struct zdpu_graph *tail)
{
	zdpu_for_each_node(node, tail)
		if (node->op == ZDPU_OP_FAKE_QUANT)
			zdpu_replace_uses(tail, node->outputs[0], node->inputs[0]);
	for (size_t i = 0; i < tail->outputs.count; i++) {
		const struct zdpu_node *last = tail->outputs.items[i].tensor->producer;

		if (last && last->op == ZDPU_OP_QUANTIZE_LINEAR)
			zdpu_graph_set_output(tail, i, last->inputs[0]);
	}
	zdpu_graph_prune(tail);
}

static int init_probe(struct zdpu_head_probe *probe, struct zdpu_error *err)
{
	const struct zdpu_ending *ending = probe->ending;
	struct zdpu_tensor **originals;
	size_t boxes = 0;

	for (size_t i = 0; i < ending->map_count; i++) {
		probe->tensors[i] = ending->maps[i].tensor;
		probe->maps[i] = zdpu_arena_alloc(&probe->arena,
						  zdpu_tensor_bytes(probe->tensors[i]), 1, err);
		if (!probe->maps[i])
			return -ENOMEM;
		boxes += (size_t)ending->maps[i].rows * ending->maps[i].columns * ZDPU_HEAD_ANCHORS;
	}
	probe->candidates = zdpu_arena_alloc(&probe->arena, boxes, sizeof(*probe->candidates), err);
	if (!probe->candidates)
		return -ENOMEM;
	probe->tail = zdpu_graph_extract(ending->graph, ending->tail.items, ending->tail.count,
					 &originals, err);
	if (!probe->tail)
		return err->code;
	for (size_t i = 0; i < probe->tail->inputs.count; i++)
		for (size_t k = 0; k < ending->map_count; k++)
			if (originals[probe->tail->inputs.items[i].tensor->id] == probe->tensors[k])
				probe->inputs[i] = probe->maps[k];
	free(originals);
	skip_rounding(probe->tail);
	probe->interpreter = zdpu_interpreter_new(probe->tail, NULL, err);
	return probe->interpreter ? 0 : err->code;
}

struct zdpu_head_probe *zdpu_probe_new(const struct zdpu_ending *ending, struct zdpu_error *err)
{
	struct zdpu_head_probe *probe = zdpu_calloc(1, sizeof(*probe), err);

	if (!probe)
		return NULL;
	probe->ending = ending;
	probe->ranks = zdpu_tail_has(ending, ZDPU_OP_TOP_K) ||
		       zdpu_tail_has(ending, ZDPU_OP_NON_MAX_SUPPRESSION);
	probe->slack = SLACK;
	zdpu_vec_for_each(node, &ending->tail)
		if (zdpu_op_is((*node)->op, ZDPU_OPF_CONVERSION) && (*node)->op != ZDPU_OP_CAST)
			probe->slack = ROUNDING_SLACK;
	if (!init_probe(probe, err))
		return probe;
	zdpu_probe_del(probe);
	return NULL;
}

void zdpu_probe_del(struct zdpu_head_probe *probe)
{
	if (!probe)
		return;
	zdpu_interpreter_del(probe->interpreter);
	zdpu_graph_del(probe->tail);
	zdpu_arena_fini(&probe->arena);
	free(probe);
}

static void fill_maps(struct zdpu_head_probe *probe, double value)
{
	for (size_t i = 0; i < probe->ending->map_count; i++) {
		size_t size = zdpu_dtype_size(probe->tensors[i]->dtype);
		size_t bytes = zdpu_tensor_bytes(probe->tensors[i]);
		char *data = probe->maps[i];

		zdpu_store_real(probe->tensors[i], data, 0, value);
		for (; size < bytes; size *= 2)
			memcpy(data + size, data, zdpu_min(size, bytes - size));
	}
}

struct seed {
	struct zdpu_head *head;
	struct zdpu_head_level *level;
	size_t anchor;
	int trial;
};

static void put(struct zdpu_head_probe *probe, const struct seed *s, enum zdpu_head_role which,
		size_t i, double value)
{
	const struct zdpu_head_field *field = &s->level->fields[which];
	size_t row = s->level->rows * (1 + s->trial) / 3;
	size_t column = s->level->columns * (3 - 2 * s->trial) / 4;

	zdpu_store_real(
		probe->tensors[field->output], probe->maps[field->output],
		(int64_t)zdpu_field_place(field, row * s->level->columns + column, s->anchor, i),
		value);
}

/* No two values of a box are alike, and all are within any range that a model may quantize to. */
static void plant(struct zdpu_head_probe *probe, const struct seed *s)
{
	static const double sides[TRIALS][4] = { { 0.25, 0.75, 0.125, 0.5 },
						 { 1.5, 0.125, 1, 0.75 } };
	size_t bins = s->head->bins;

	fill_maps(probe, EMPTY_LOGIT);
	for (size_t side = 0; side < 4; side++) {
		double value = sides[s->trial][side];
		size_t bin = zdpu_clamp((int64_t)(2 * value), 0, zdpu_max((int64_t)bins - 2, 0));

		put(probe, s, ZDPU_FIELD_BOX, side * bins + bin, value);
		if (bins > 1)
			put(probe, s, ZDPU_FIELD_BOX, side * bins + bin + 1, 1);
	}
	put(probe, s, ZDPU_FIELD_SCORES, s->trial ? s->head->classes - 1 : 0, CLASS_LOGIT);
	if (zdpu_head_has_field(s->head, ZDPU_FIELD_OBJECTNESS))
		put(probe, s, ZDPU_FIELD_OBJECTNESS, 0, OBJECT_LOGIT);
}

static bool decode_planted(struct zdpu_head_probe *probe, const struct zdpu_head *head,
			   struct zdpu_detection *planted)
{
	const struct zdpu_box_search search = { head,
						probe->tensors,
						(const void *const *)probe->maps,
						.score = ZDPU_USUAL_SCORE,
						.iou = 1,
						.candidates = probe->candidates };

	return zdpu_find_boxes(&search, planted, 1);
}

/* Each output gives two tables, as it stands and transposed. False if it has more axes than that.
 */
static bool table_at(const struct zdpu_head_probe *probe, size_t index, struct value_table *table)
{
	const struct zdpu_tensor *x = probe->tail->outputs.items[index / 2].tensor;
	int64_t sizes[2] = { 1, 1 };
	int count = 0;

	for (int axis = 0; axis < x->shape.rank; axis++) {
		if (x->shape.dim[axis] != 1 && count == 2)
			return false;
		if (x->shape.dim[axis] != 1)
			sizes[count++] = x->shape.dim[axis];
	}
	*table = (struct value_table){ x, zdpu_interpreter_output(probe->interpreter, index / 2),
				       sizes[index % 2], sizes[1 - index % 2], index % 2 };
	return true;
}

static double cell(const struct value_table *t, int64_t row, int64_t column)
{
	return zdpu_load_real(t->tensor, t->data,
			      t->transposed ? column * t->rows + row : row * t->width + column);
}

/* What a row gives @class_id, or NaN. */
static double score_in(const struct zdpu_head_probe *probe, const struct zdpu_head *head,
		       const struct value_table *t, int64_t row, uint32_t class_id)
{
	int64_t before = t->width - head->classes;

	if (probe->ranks)
		return t->width == RANKED_WIDTH && cell(t, row, 5) == class_id ? cell(t, row, 4) :
										 NAN;
	if (before != 0 && before != 4 && before != 5)
		return NAN;
	return cell(t, row, before + class_id) * (before == 5 ? cell(t, row, 4) : 1);
}

/* The box of a row of @scores is at its start, or else in another output. */
static bool read_box(const struct zdpu_head_probe *probe, const struct zdpu_head *head,
		     const struct value_table *scores, int64_t row, double box[4])
{
	struct value_table t = *scores;
	bool found = probe->ranks || t.width > head->classes;

	for (size_t i = 0; !found && i < 2 * probe->tail->outputs.count; i++)
		found = table_at(probe, i, &t) && t.tensor != scores->tensor && t.width == 4 &&
			t.rows == scores->rows;
	for (int i = 0; found && i < 4; i++)
		box[i] = cell(&t, row, i);
	return found;
}

static bool find_row(const struct zdpu_head_probe *probe, const struct zdpu_head *head,
		     const struct zdpu_detection *planted, double box[4])
{
	struct value_table t;

	for (size_t i = 0; i < 2 * probe->tail->outputs.count; i++) {
		if (!table_at(probe, i, &t))
			continue;
		for (int64_t row = 0; row < t.rows; row++)
			if (fabs(score_in(probe, head, &t, row, planted->class_id) -
				 planted->score) <= probe->slack &&
			    read_box(probe, head, &t, row, box))
				return true;
	}
	return false;
}

/* Where @box, read in @form, begins and ends along an axis, in pixels. */
static void read_axis(const struct zdpu_head *head, const double box[4], unsigned int form,
		      int axis, double *low, double *high)
{
	double unit = form & FORM_NORMALISED ? head->size[axis] : 1;
	double a = box[axis] * unit, b = box[2 + axis] * unit;

	*low = form & FORM_CENTRE ? a - b / 2 : a;
	*high = form & FORM_CENTRE ? a + b / 2 : b;
}

/* The first trial of an anchor gives its size, and so only checks where the box is. */
static bool agrees(struct zdpu_head_probe *probe, const struct seed *s, const double box[4],
		   unsigned int form)
{
	float *size = s->level->sizes[s->anchor];
	bool learns = !s->trial && zdpu_head_has_anchors(s->head);
	struct zdpu_detection d;

	if (learns)
		size[0] = size[1] = 1;
	decode_planted(probe, s->head, &d);
	for (int axis = 0; axis < 2; axis++) {
		double first = axis ? d.y1 : d.x1, length = (axis ? d.y2 : d.x2) - first;
		double slack = probe->slack * fmax(s->head->size[axis], length), low, high;

		read_axis(s->head, box, form, axis, &low, &high);
		if (!(fabs((low + high - length) / 2 - first) <= slack) ||
		    !(learns ? high > low : fabs(high - low - length) <= 2 * slack))
			return false;
		if (learns)
			size[axis] = (float)((high - low) / length);
	}
	return true;
}

static int run_tail(struct zdpu_head_probe *probe, struct zdpu_error *err)
{
	return zdpu_interpreter_run(probe->interpreter, (const void *const *)probe->inputs, NULL,
				    NULL, NULL, err);
}

static int try_seed(struct zdpu_head_probe *probe, const struct seed *s, struct zdpu_error *err)
{
	struct zdpu_detection planted;
	double box[4];

	plant(probe, s);
	if (run_tail(probe, err))
		return err->code;
	if (!decode_planted(probe, s->head, &planted) || !find_row(probe, s->head, &planted, box))
		return 0;
	for (unsigned int form = 0; form < FORMS; form++)
		if (agrees(probe, s, box, form))
			return 1;
	return 0;
}

int zdpu_probe_confirms(struct zdpu_head_probe *probe, struct zdpu_head *head,
			struct zdpu_error *err)
{
	int ret = 1;

	for (size_t i = 0; ret > 0 && i < head->level_count; i++) {
		struct seed s = { head, &head->levels[i] };

		for (; ret > 0 && s.anchor < s.level->anchors; s.anchor++)
			for (s.trial = 0; ret > 0 && s.trial < TRIALS; s.trial++)
				ret = try_seed(probe, &s, err);
	}
	return ret;
}

/* Priors run along each row of a grid, so the first of their centres to move does so across. */
static bool read_priors(const struct value_table *t, struct zdpu_head *head)
{
	double largest = 0;
	int across = -1;

	for (int64_t row = 0; row < t->rows; row++) {
		for (int axis = 0; axis < 2; axis++) {
			double low = cell(t, row, axis), high = cell(t, row, 2 + axis);
			double first = cell(t, 0, axis) + cell(t, 0, 2 + axis);

			if (!(high > low))
				return false;
			if (across < 0 && fabs(low + high - first) > (high - low) / 100)
				across = axis;
			largest = fmax(largest, high);
		}
	}
	head->box_coding = across ? ZDPU_BOX_CORNERS_YX : ZDPU_BOX_CORNERS;
	for (int axis = 0; axis < 2; axis++)
		head->levels[0].stride[axis] =
			largest < MOST_NORMALISED ? (float)head->size[axis] : 1;
	return across >= 0;
}

int zdpu_probe_priors(struct zdpu_head_probe *probe, struct zdpu_head *head, struct zdpu_error *err)
{
	struct value_table t;

	fill_maps(probe, 0);
	if (run_tail(probe, err))
		return err->code;
	/* Four equal scores are no box, so they cannot be taken for one. */
	for (size_t i = 0; i < probe->tail->outputs.count; i++)
		if (table_at(probe, 2 * i, &t) && t.width == 4 && read_priors(&t, head))
			return 1;
	return 0;
}
